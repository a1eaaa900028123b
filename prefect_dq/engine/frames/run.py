"""Runs checks on a frame or file: on the fast path where Polars gives GX's answer, else by GX, one at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl

from prefect_dq.engine.check import Check
from prefect_dq.engine.conditions import Condition
from prefect_dq.engine.frames.compile import Compiled, compile_check, scope_name
from prefect_dq.engine.frames.fallback import results_by_gx, violations_by_gx, with_parsed_times
from prefect_dq.engine.frames.foreign_keys import ForeignKeys
from prefect_dq.engine.frames.fused import COLUMNS_A_STREAM, FAULTS, Pass
from prefect_dq.engine.frames.partitions import Partitions
from prefect_dq.engine.frames.samples import at_positions, located, no_samples, sample_limit, samples
from prefect_dq.engine.frames.scope import matches, with_values_as_held
from prefect_dq.engine.frames.settling import Proof, Settled
from prefect_dq.engine.frames.table import Positions, Table
from prefect_dq.engine.frames.types import verdict_on_type
from prefect_dq.engine.frames.uses import unseen
from prefect_dq.engine.outcome import Outcome
from prefect_dq.engine.references.foreign_key import is_foreign_key
from prefect_dq.model.errors import CannotEvaluate, NeedsGx, SourceError
from prefect_dq.model.partitions import Partitioning
from prefect_dq.model.report import Result
from prefect_dq.sources.base import OpenFrame

# From here on, text columns are copied to Polars one after another, and files are read a few columns at a time.
_ROWS_WORTH_SAVING_MEMORY = 1_000_000
# Polars and NumPy add in different orders, so these differ in their last digits.
_ROUNDED_METRICS = ("column.mean", "column.sum", "column.standard_deviation")
_POLARS_FAILED = "Polars could not compute it"


def outcomes_of(
    checks: Sequence[Check],
    table: Table,
    partitioning: Partitioning | None,
    read: OpenFrame,
    keys: ForeignKeys,
    keep_violations: bool,
    settled: Settled | None = None,
) -> tuple[list[Outcome], "FrameRun"]:
    """With them comes the run, which knows the rows that break each row-level check."""
    partitions = Partitions(table, partitioning)
    if not partitions.identifiers:
        return [], FrameRun(table, partitions)
    settled = settled or Settled()
    if (settled.results or settled.narrowing) and settled.rows != table.rows:
        raise SourceError("The data has more or fewer rows than its statistics say. Pass use_statistics=False.")
    known = {check: check.errored(problem) for check in checks if (problem := unseen(check, table, read))}
    known |= settled.results
    run = FrameRun(table, partitions, keep_violations)
    narrowed = [check for check, proof in settled.narrowing.items() if run.run_narrowed(check, proof)]
    seen = [check for check in checks if check not in known and check not in run.results]
    run.run([check for check in seen if not is_foreign_key(check)])
    for check in filter(is_foreign_key, seen):
        run.run_foreign_key(check, keys, read)
    schema, reading = settled.schema | table.schema(), (*read.reading, *settled.sentences(len(narrowed)))

    def results(number: int) -> tuple[Result, ...]:
        return tuple(known.get(check) or run.results[check][number] for check in checks)

    parts = enumerate(zip(partitions.identifiers, partitions.rows, strict=True))
    outcomes = [Outcome(names, rows, results(number), schema, reading) for number, (names, rows) in parts]
    return located(outcomes, checks, table, read), run


class FrameRun:
    """`results` holds a result for each check and partition. With `keep_violations`, `violations` marks bad rows."""

    def __init__(self, table: Table, partitions: Partitions, keep_violations: bool = False) -> None:
        self.table = table
        self.partitions = partitions
        self._keep_violations = keep_violations
        self._count = len(partitions.identifiers)
        self._refused: dict[str, str] = {}
        self.results: dict[Check, list[Result]] = {}
        self.violations: dict[Check, pl.Series] = {}
        self.bad_rows: dict[Check, Callable[[], pl.Series]] = {}  # finds them later, for a check that has some

    def run(self, checks: Sequence[Check], parse_times: bool = True) -> "FrameRun":
        groups: dict[frozenset[str], list[Check]] = {}
        for check in dict.fromkeys(checks):
            try:
                costly = [name for name in check.all_columns if self._is_costly(name)]
                if check.parses_times and parse_times:
                    self._run_on_parsed_times(check)
                elif (held := with_values_as_held(check, self.table)) is not check:
                    self._run_instead(held, check)
                else:
                    groups.setdefault(frozenset(costly), []).append(check)
            except CannotEvaluate as problem:
                self._errored(check, problem)

        def run_and_release(costly: frozenset[str]) -> None:
            self._run_group(groups[costly])
            self.table.release(costly)

        # Copying a column keeps only one core busy, so a second group runs meanwhile.
        with ThreadPoolExecutor(2) as pool:
            list((pool.map if len(groups) > 1 else map)(run_and_release, groups))
        return self

    def run_foreign_key(self, check: Check, keys: ForeignKeys, read: OpenFrame) -> None:
        try:
            self.results[check], orphans = keys.results(check, self.table, self.partitions, read)
            self._note_bad_rows(check, orphans)
            self.table.release(check.all_columns)
        except SourceError:
            raise
        except FAULTS as error:
            self._errored(check, error)

    def run_narrowed(self, check: Check, proof: Proof) -> bool:
        """False if the check is left to `run`. Rows that are in memory have been read already."""
        if not self.table.in_memory:
            with suppress(*FAULTS):
                result, bad = proof.scanned(self.table)
                self.results[check] = [result]
                self._note_bad_rows(check, bad.clone)
        return check in self.results

    def _note_bad_rows(self, check: Check, find: Callable[[], pl.Series]) -> None:
        if self._keep_violations:
            self.violations[check] = find()
            find = self.violations[check].clone
        if any(result.status == "failed" for result in self.results[check]):
            self.bad_rows[check] = find

    def _is_costly(self, name: str) -> bool:
        self.table.names.find(name)
        return self.table.rows > _ROWS_WORTH_SAVING_MEMORY and self.table.is_costly(name)

    def _run_on_parsed_times(self, check: Check) -> None:
        table = with_parsed_times(check, self.table)
        run = FrameRun(table, self.partitions.on(table), self._keep_violations).run([check], parse_times=False)
        self.results |= run.results
        self.violations |= run.violations
        self.bad_rows |= run.bad_rows

    def _run_instead(self, held: Check, check: Check) -> None:
        self._run_group([held])
        self.results[check] = self.results.pop(held)
        if held in self.violations:
            self.violations[check] = self.violations.pop(held)
        if held in self.bad_rows:
            self.bad_rows[check] = self.bad_rows.pop(held)

    def _run_group(self, checks: list[Check]) -> None:
        fused: dict[Check, Compiled] = {}
        scopes: dict[str, pl.Expr] = {}
        for check in checks:
            try:
                if check.condition and scope_name(check) not in scopes:
                    scopes[scope_name(check)] = self._matches(check.condition)
                if (verdict := verdict_on_type(check, self.table)) is not None:
                    self.results[check] = [check.decided(verdict, None, "polars")] * self._count
                else:
                    fused[check] = compile_check(check, self.table, not self.partitions.is_whole)
            except NeedsGx as reason:
                self._run_by_gx(check, str(reason))
            except FAULTS as error:
                self._errored(check, error)
        streams_much = not self.table.in_memory and self.table.rows > _ROWS_WORTH_SAVING_MEMORY
        # Python may give up on a slow regex, and should not spend that time again as a spoilt pass is halved.
        alone = [{check: fused.pop(check)} for check in list(fused) if fused[check].by_value]
        for together in (*alone, *(_small_passes(fused) if streams_much else [fused])):
            self._run_fused(together, scopes)

    def _matches(self, condition: Condition) -> pl.Expr:
        """Finding that a condition is refused may take a regex's whole allowance, so it is done once."""
        if (key := repr(condition)) in self._refused:
            raise CannotEvaluate(self._refused[key])
        try:
            return matches(condition, self.table)
        except CannotEvaluate as problem:
            self._refused[key] = str(problem)
            raise

    def _run_fused(self, fused: dict[Check, Compiled], scopes: dict[str, pl.Expr]) -> None:
        if not fused:
            return
        table = self.table
        needed = {name: scopes[name] for check in fused if check.condition for name in [scope_name(check)]}
        try:
            source = self.partitions.lazy([name for check in fused for name in check.all_columns])
            sifts = table.is_file and not table.in_memory and table.rows > _ROWS_WORTH_SAVING_MEMORY
            counted = Pass(list(fused.values()), source, needed, self.partitions, table.rows, table.in_memory, sifts)
            failing = [one for one in fused.values() if one.samples and any(counted.unexpected_counts(one))]
            positions = counted.first_violations({one: sample_limit(one) for one in failing}) if failing else {}
        except FAULTS as error:
            # One expression has spoilt the pass. Halving finds it, and the others keep their speed.
            items, half = list(fused.items()), len(fused) // 2
            if half:
                self._run_fused(dict(items[:half]), scopes)
                self._run_fused(dict(items[half:]), scopes)
            elif isinstance(error, CannotEvaluate):
                self._errored(items[0][0], error)
            else:
                self._run_by_gx(items[0][0], _POLARS_FAILED)
            return
        for check, compiled in fused.items():
            try:
                self.results[check] = self._judge(check, compiled, counted, positions.get(compiled))
                if compiled.violations is not None:
                    self._note_bad_rows(check, counted.violations(compiled))
            except FAULTS as error:
                self._run_by_gx(check, str(error) if isinstance(error, NeedsGx) else _POLARS_FAILED)

    def _judge(
        self, check: Check, compiled: Compiled, counted: Pass, positions: list[Positions] | None
    ) -> list[Result]:
        names = self.table.names.all
        constants: dict[str, object]
        constants = {name: list(names) if name == "table.columns" else len(names) for name in compiled.schema_metrics}
        if check.judges_the_type:
            constants["table.column_types"] = [{"name": check.columns[0], "type": np.dtype(object)}]
        sampled = samples(check, compiled, self.table, positions) if positions else None
        engine = "gx" if compiled.by_value else "polars"
        results = []
        for partition in range(self._count):
            metrics = {name: counted.value(aggregate, partition) for name, aggregate in compiled.aggregates.items()}
            _require_clear_of_bounds(check, metrics)
            if compiled.violations is not None:
                unexpected = counted.unexpected_counts(compiled)[partition]
                metrics[f"{compiled.judge.map_metric}.unexpected_count"] = unexpected
                metrics |= next(sampled) if sampled else no_samples(compiled)
            looked_at = counted.value(compiled.looked_at, partition) if compiled.looked_at else None
            verdict = compiled.judge.verdict(metrics | constants, compiled.engine)
            results.append(check.decided(verdict, looked_at, engine, compiled.by_value))
        return list(map(at_positions, results, positions)) if positions else results

    def _run_by_gx(self, check: Check, reason: str) -> None:
        try:
            results = self.results[check] = results_by_gx(check, self.table, self.partitions, reason)
            may_have_bad_rows = any(
                result.status != "errored" and "observed_value" not in result.result for result in results
            )
            if check.is_row_level and may_have_bad_rows:
                self._note_bad_rows(check, partial(violations_by_gx, check, self.table, self.partitions))
        except FAULTS as error:
            self._errored(check, error)

    def _errored(self, check: Check, error: BaseException) -> None:
        # Polars may have added its expression to our message, on further lines.
        cause = str(error).partition("\n")[0] if isinstance(error, CannotEvaluate) else error
        self.results[check] = [check.errored(cause)] * self._count


def _small_passes(fused: dict[Check, Compiled]) -> Iterator[dict[Check, Compiled]]:
    """Polars reads several row groups ahead, and buffers all of a pass's columns if one check holds values."""
    yield from ({check: compiled} for check, compiled in fused.items() if compiled.holds_values)
    together: dict[Check, Compiled] = {}
    columns: set[str] = set()
    for check in sorted((check for check in fused if not fused[check].holds_values), key=lambda one: one.all_columns):
        if together and len(columns.union(check.all_columns)) > COLUMNS_A_STREAM:
            yield together
            together, columns = {}, set()
        together[check] = fused[check]
        columns.update(check.all_columns)
    yield together


def _require_clear_of_bounds(check: Check, metrics: dict[str, object]) -> None:
    for name in _ROUNDED_METRICS:
        if isinstance(value := metrics.get(name), float):
            for bound in check.bounds:
                if (
                    isinstance(bound, float)
                    and value != bound
                    and math.isclose(value, bound, rel_tol=1e-12, abs_tol=1e-15)
                ):
                    raise NeedsGx("the value is within rounding of its bound")
