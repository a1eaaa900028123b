"""Says where the bad rows of a frame or file are, and which failures are the same rows."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial
from hashlib import sha256
from typing import NamedTuple

import numpy as np
import polars as pl
from attrs import evolve

from prefect_dq.engine.check import Check
from prefect_dq.engine.frames.compile import compile_check, scope_name
from prefect_dq.engine.frames.fused import COLUMNS_A_STREAM, FAULTS
from prefect_dq.engine.frames.operand import alias
from prefect_dq.engine.frames.partitions import PARTITION, ROWS_A_SLICE, Partitions
from prefect_dq.engine.frames.run import FrameRun
from prefect_dq.engine.frames.scope import matches
from prefect_dq.engine.frames.table import PandasTable, Positions, Table, scanned_at, table_of, to_polars
from prefect_dq.engine.outcome import Access, Outcome
from prefect_dq.engine.polars_values import kind_of
from prefect_dq.engine.segments import (
    Candidate,
    Count,
    Is,
    NotNull,
    OnDay,
    Test,
    Where,
    Within,
    choose,
    may_explain,
    summed,
)
from prefect_dq.engine.segments.search import BAD_ROWS, OTHER_ROWS, PARTITIONS_APART, Failure, in_words, propose
from prefect_dq.formats import parents_of
from prefect_dq.formats.table_file import Origin
from prefect_dq.model.errors import CannotEvaluate
from prefect_dq.model.partitions import Partitioning
from prefect_dq.model.report import Result
from prefect_dq.model.report.results import FILE, Segment
from prefect_dq.model.report.text import MASK
from prefect_dq.sources.base import OpenFrame

_STREAMED_FLAGS = 2**28  # bits, so that a stream's memory does not grow with its failures
_ALL_BAD_ROWS, _FEWEST_BAD_ROWS = 4_000, 100  # many failures share one sample
_CELLS_A_STREAM = 2**23  # each stream reads the footers again, so a short, wide file takes few
_ROWS_A_FILE = 8  # that are compared with its name

# Runs these checks again beside these columns, for as long as the stack lasts.
_Rerun = Callable[[Sequence[Check], Sequence[str], ExitStack], tuple[FrameRun, OpenFrame]]


def with_explanations(
    checks: Sequence[Check],
    outcomes: list[Outcome],
    run: FrameRun,
    read: OpenFrame,
    partitioning: Partitioning | None,
    access: Access,
    rerun: _Rerun | None = None,
) -> list[Outcome]:
    """Also masks the files that are named after a sensitive value. After a fault, all may be, and none is explained."""
    files = read.origins if all(one.name for one in read.origins) else ()
    if not (access.explains or files) or not (failed := _failed_counts(checks, outcomes)):
        return outcomes
    names = [name for name in map(str, run.table.names.all) if name != FILE and run.table.names.finds(name)]
    hidden = set(names).difference(access.nameable(outcomes[0], names))
    secret_files = {one.name for one in files if hidden}
    with suppress(*FAULTS), ExitStack() as stack:
        constant = [key.column for key in partitioning.keys if key.part in (None, "day")] if partitioning else []
        names = [name for name in names if name in hidden or (access.explains and name not in constant)]
        lacks_columns = read.others is None and not run.table.schema().keys() >= set(names)
        may_explain_some = access.explains and any(_explicable(one, checks, outcomes, failed[one]) for one in failed)
        if rerun and lacks_columns and (secret_files or may_explain_some):
            with suppress(*FAULTS):
                run, read = rerun(list(failed), names, stack)
        tables = cache(partial(_tables, run, read, names, hidden))
        if secret_files:
            secret_files = _named_after_cells(files, _Clues(tables(), (), hidden))
        # A folder such as `email=...` would give a sensitive value away too.
        if secret_files or len(files) < 2 or (hidden and any("=" in str(one.name) for one in files)):
            files = ()
        if access.explains:
            outcomes = _explained(checks, outcomes, run, lambda: _Clues(tables(), files, hidden))
    return [_without_files(one, secret_files) for one in outcomes] if secret_files else outcomes


def _tables(run: FrameRun, read: OpenFrame, names: Sequence[str], hidden: set[str]) -> dict[Table, list[str]]:
    """The tables that have these columns, each with the names of its share."""
    held = run.table.schema()
    tables = {run.table: [name for name in names if name in held]}
    if read.others and (others := set(names).difference(held)):
        with suppress(*FAULTS):  # a column that no check reads may be unreadable, and the rest can still explain
            table = table_of(read.others(others), read.columns)
            if table.rows == run.table.rows:
                tables[table] = [name for name in table.schema() if name in others]
    if hidden.difference(*tables.values()):
        raise CannotEvaluate("Without the sensitive columns, their copies cannot be told.")
    return tables


def _named_after_cells(files: Sequence[Origin], clues: "_Clues") -> set[str | None]:
    """The files whose names hold what a hidden column has in at least half of a few of their rows."""
    files = [one for one in files if one.rows]
    sizes = np.array([one.rows for one in files])
    within = np.linspace(0, sizes - 1, _ROWS_A_FILE, axis=1).astype(np.int64)
    named = set()
    for column in clues.hidden_cells(((sizes.cumsum() - sizes)[:, None] + within).ravel()):
        for number, file in enumerate(files):
            # The masks know a folder such as `email=...` by its name.
            words = in_words(re.sub(r"[^/]*=[^/]*/", "", str(file.name)))
            cells = column.slice(number * _ROWS_A_FILE, _ROWS_A_FILE).drop_nulls().to_list()
            if cells and 2 * sum(in_words(cell) in words for cell in cells) >= len(cells):
                named.add(file.name)
    return named


def _without_files(outcome: Outcome, names: Collection[str | None]) -> Outcome:
    def masked(result: Result) -> Result:
        places = ({**place, FILE: MASK} if place.get(FILE) in names else place for place in result.places)
        return evolve(result, places=tuple(places))

    return evolve(outcome, results=tuple(map(masked, outcome.results)))


# The columns that may explain a failure, whether the checks read them or not, and the file of each row.


class _Clues:
    """Each of `tables` has the same rows, and gives the columns that are listed with it."""

    def __init__(self, tables: Mapping[Table, Sequence[str]], files: Sequence[Origin], hidden: set[str]) -> None:
        self._tables, self.hidden = tables, hidden
        self._table_of = {name: table for table, names in tables.items() for name in names}
        self._files = pl.Series(FILE, [file.name for file in files], pl.String)
        self._ends = np.cumsum([file.rows for file in files])
        self._sampled: dict[str, pl.DataType] = {}

    def named(self, wanted: Iterable[str]) -> set[str]:
        """Those that a suite means by these names."""
        folded = set(map(str.casefold, wanted))
        return {name for name in self._table_of if name.casefold() in folded}

    def schema(self) -> dict[str, str]:
        return {name: kind for table in self._tables for name, kind in table.schema().items()}

    def cells(self, positions: Positions) -> pl.DataFrame:
        columns = list(self._cells(self._table_of.keys(), positions))
        cells = pl.DataFrame([*columns, self._file_at(positions)] if len(self._files) else columns)
        self._sampled = dict(cells.schema)
        return cells

    def hidden_cells(self, positions: Positions) -> Iterator[pl.Series]:
        return self._cells(self.hidden, positions)

    def can_count(self, candidate: Candidate) -> bool:
        """False where a column of objects has another type than its sample had."""
        return all(
            (table := self._table_of.get(test.column)) is None
            or ((x := table.operand(test.column)) is not None and x.kind == kind_of(self._sampled[test.column]))
            for where in candidate.wheres
            for test in where
        )

    def tested(
        self, tests: Collection[Test], partitions: Partitions
    ) -> Iterator[tuple[int, dict[Test, pl.Series], pl.Series | None]]:
        """For each slice of the rows: where it starts, which rows meet each test, and their partitions."""
        wanted = {test.column for test in tests}
        parts = [
            table.lazy(used) for table, names in self._tables.items() if (used := sorted(wanted.intersection(names)))
        ]
        if not partitions.is_whole:
            parts.append(partitions.lazy([]).select(PARTITION))
        rows = pl.concat(parts, how="horizontal") if parts else pl.LazyFrame(height=int(self._ends[-1]))
        is_held = all(table.in_memory for table in self._tables)
        start = 0
        for frame in [rows.collect()] if is_held else rows.collect_batches(chunk_size=ROWS_A_SLICE, engine="streaming"):
            if FILE in wanted:
                frame = frame.with_columns(self._file_at(np.arange(start, start + frame.height)).alias(alias(FILE)))
            holds = frame.select(_holds(test).fill_null(False).alias(str(at)) for at, test in enumerate(tests))
            yield start, dict(zip(tests, holds, strict=True)), frame.get_column(PARTITION, default=None)
            start += frame.height

    def _cells(self, wanted: Collection[str], positions: Positions) -> Iterator[pl.Series]:
        for table, names in self._tables.items():
            if some := [name for name in names if name in wanted]:
                yield from _cells(table, some, positions, self.hidden)

    def _file_at(self, positions: Positions) -> pl.Series:
        return self._files.gather(self._ends.searchsorted(positions, side="right"))


def _cells(table: Table, names: Sequence[str], positions: Positions, hidden: set[str]) -> Iterator[pl.Series]:
    if isinstance(table, PandasTable):  # which would convert whole columns
        wanted = set(names)
        for label, cells in table.take(None, positions).items():
            if str(label) in wanted and (column := to_polars(cells)) is not None:
                yield column.alias(str(label))
            elif str(label) in wanted and str(label) in hidden:  # even mixed or nested cells may have been copied
                yield pl.Series(str(label), list(map(str, cells)))
        return
    step = len(names) if table.in_memory else max(COLUMNS_A_STREAM, _CELLS_A_STREAM // table.rows)
    for some in (names[start : start + step] for start in range(0, len(names), step)):
        rows = table.lazy(some)
        found = (
            rows.select(pl.all().gather(pl.Series(positions))).collect()
            if table.in_memory
            else scanned_at(rows, positions)
        )
        yield from (column.alias(name) for name, column in zip(some, found, strict=True))


def _holds(test: Test) -> pl.Expr:
    cells = pl.col(alias(test.column))
    match test:
        case Is(_, None):
            return cells.is_null()
        case Is(_, value):
            return (cells if isinstance(value, str | bool) else cells.cast(pl.Float64)) == value
        case NotNull():
            return cells.is_not_null()
        case OnDay(_, day, is_text):
            return cells.str.starts_with(day.isoformat()) if is_text else cells.dt.date() == day
        case Within(_, low, below):
            numbers = cells.cast(pl.Float64)
            return pl.all_horizontal(low is None or numbers >= low, below is None or numbers < below)


# The search, on a sample, and then the exact counts.


class _Failed(NamedTuple):
    """A check that failed. The masks have a flag for each row of the table."""

    check: Check
    totals: Mapping[int, Count]  # for each partition that failed and might be explained
    bad: pl.Series
    looked_at: pl.Series


def _failed_counts(checks: Sequence[Check], outcomes: Sequence[Outcome]) -> dict[Check, dict[int, int]]:
    """The count of bad rows of each row-level check, in each partition where it failed."""
    counts: dict[Check, dict[int, int]] = {}
    for number, outcome in enumerate(outcomes):
        for check, result in zip(checks, outcome.results, strict=True):
            if result.status == "failed" and (count := result.result.get("unexpected_count")):
                counts.setdefault(check, {})[number] = count
    return counts


def _explained(
    checks: Sequence[Check], outcomes: Sequence[Outcome], run: FrameRun, clues: Callable[[], _Clues]
) -> list[Outcome]:
    """`clues` is called only if some failure may have a segment."""
    table, partitions = run.table, run.partitions
    counts = {check: found for check, found in _failed_counts(checks, outcomes).items() if check in run.bad_rows}
    most = None if table.in_memory else _STREAMED_FLAGS // table.rows + 1
    totals = {check: _explicable(check, checks, outcomes, found) for check, found in counts.items()}
    compared = _equally_many(counts)
    # Finding a check's bad rows can take as long as the check did.
    wanted = [check for check in counts if totals[check] or check in compared][:most]
    masks = {check: run.bad_rows[check]().fill_null(False) for check in wanted}
    failed = [_Failed(one, totals[one], masks[one], _looked_at(one, totals[one], run)) for one in masks if totals[one]]
    segments, schema = {}, {}
    if failed:
        at_hand = clues()
        segments = _segments(failed, partitions, at_hand)
        # The masks trust only a column that the schema lists.
        named = {name for found in segments.values() for segment in found for name in segment.where}
        schema = {name: kind for name, kind in at_hand.schema().items() if name in named}
    alike = _alike({check: masks[check] for check in masks if check in compared}, compared, partitions)

    def told(number: int, outcome: Outcome) -> Iterator[Result]:
        same: dict[bytes | None, list[int]] = {}
        for position, check in enumerate(checks):
            same.setdefault(alike.get((check, number)), []).append(position)
        same[None] = []
        for position, (check, result) in enumerate(zip(checks, outcome.results, strict=True)):
            others = tuple(other for other in same[alike.get((check, number))] if other != position)
            found = segments.get((check, number), ())
            yield evolve(result, segments=found, same_rows=others) if found or others else result

    schema = {**outcomes[0].schema, **schema}
    return [evolve(one, results=tuple(told(number, one)), schema=schema) for number, one in enumerate(outcomes)]


def _explicable(
    check: Check, checks: Sequence[Check], outcomes: Sequence[Outcome], counts: Mapping[int, int]
) -> dict[int, Count]:
    """The totals of the partitions whose bad rows could have a segment."""
    position = checks.index(check)
    results = {number: outcomes[number].results[position].result for number in counts}
    totals = {
        number: Count(counts[number], result["element_count"] - (result.get("missing_count") or 0))
        for number, result in results.items()
    }
    return {number: total for number, total in totals.items() if may_explain(total)}


def _looked_at(check: Check, totals: Mapping[int, Count], run: FrameRun) -> pl.Series:
    table = run.table
    if all(total.rows == run.partitions.rows[number] for number, total in totals.items()):
        return pl.repeat(True, table.rows, eager=True)
    scope = matches(check.condition, table) if check.condition else pl.repeat(True, pl.len())
    rows = run.partitions.lazy(list(check.all_columns)).with_columns(scope.alias(scope_name(check)))
    if check.rule is not None:
        steps = compile_check(check, table, not run.partitions.is_whole).derived
        for step in steps:
            rows = rows.with_columns(expr.alias(name) for name, expr in step.items())
        (judged,) = steps[-1]
        tests = [pl.col(judged)]
    else:
        tests = [pl.col(scope_name(check)), *_present(check, table)]
    looked_at = rows.select(pl.all_horizontal(tests)).collect(engine="in-memory" if table.in_memory else "streaming")
    table.release(check.all_columns)
    return looked_at.to_series()


def _present(check: Check, table: Table) -> list[pl.Expr]:
    is_key = "reference" in check.judge.arguments
    if check.looks_at == "rows" and not (check.ignores_rows_with or is_key):
        return []
    present = [
        x.expr.is_not_null() if (x := table.operand(name)) else pl.lit(table.take([name]).notna().to_numpy().ravel())
        for name in check.columns
    ]
    return [pl.any_horizontal(present)] if check.ignores_rows_with == "only nulls" and not is_key else present


def _segments(
    failed: Sequence[_Failed], partitions: Partitions, clues: _Clues
) -> dict[tuple[Check, int], tuple[Segment, ...]]:
    candidates = _proposed(failed, partitions, clues)
    wheres = {one.check: {where for found in candidates[one.check] for where in found.wheres} for one in failed}
    counted = _counted([one for one in failed if wheres[one.check]], wheres, partitions, clues)
    segments = {}
    for one in failed:
        for number, total in one.totals.items() if wheres[one.check] else ():
            counts = {where: Count(*both[:, number].tolist()) for where, both in counted[one.check].items()}
            if counts[()] == total:  # or the masks are not what the verdict counted
                segments[one.check, number] = choose(candidates[one.check], counts, total)
    return segments


def _proposed(failed: Sequence[_Failed], partitions: Partitions, clues: _Clues) -> dict[Check, list[Candidate]]:
    searches = [(one, list(one.totals)) for one in failed]
    apart = [(one, [number]) for one in failed if len(one.totals) > 1 for number in one.totals]
    searches += sorted(apart, key=lambda search: -search[0].totals[search[1][0]].bad)[:PARTITIONS_APART]
    most_bad = min(BAD_ROWS, max(_FEWEST_BAD_ROWS, _ALL_BAD_ROWS // len(searches)))
    drawn = _spread(pl.repeat(True, len(failed[0].bad), eager=True), OTHER_ROWS)
    chosen = []
    for one, numbers in searches:
        looked_at = one.looked_at & partitions.mask(numbers)
        is_good = looked_at & ~one.bad
        good = drawn[is_good[drawn].to_numpy()]
        if 2 * len(good) < len(drawn):
            good = _spread(is_good, OTHER_ROWS // 2)
        chosen.append((_spread(looked_at & one.bad, most_bad), good))
    positions = np.unique(np.concatenate([rows for pair in chosen for rows in pair]))
    failures = []
    for (one, numbers), (bad, good) in zip(searches, chosen, strict=True):
        flags = pl.repeat(None, len(positions), dtype=pl.Boolean, eager=True)
        flags = flags.scatter(positions.searchsorted(bad), True).scatter(positions.searchsorted(good), False)
        total = summed(one.totals[number] for number in numbers)
        failures.append(Failure(flags, total, clues.named(_with_parents(one.check.columns))))
    candidates: dict[Check, list[Candidate]] = {one.check: [] for one in failed}
    proposals = propose(clues.cells(positions), failures, clues.hidden)
    for (one, _), found in zip(searches, proposals, strict=True):
        candidates[one.check] += [new for new in found if new not in candidates[one.check] and clues.can_count(new)]
    return candidates


def _with_parents(names: Sequence[str]) -> list[str]:
    return [*names, *(parent for name in names for parent in parents_of(name))]


def _spread(mask: pl.Series, count: int) -> Positions:
    """The positions of some of the marked rows, drawn evenly, and the same each time."""
    marked = int(mask.sum())
    ranks = np.sort(np.random.default_rng(0).choice(marked, min(count, marked), replace=False))
    if marked == len(mask):
        return ranks
    found = []
    for start in range(0, len(mask), ROWS_A_SLICE):
        hits = mask.slice(start, ROWS_A_SLICE).arg_true().to_numpy()
        found.append(hits[ranks[(ranks >= 0) & (ranks < len(hits))]].astype(np.int64) + start)
        ranks -= len(hits)
    return np.concatenate(found)


def _counted(
    failed: Sequence[_Failed], wheres: Mapping[Check, set[Where]], partitions: Partitions, clues: _Clues
) -> dict[Check, dict[Where, Positions]]:
    """For each where, and for the empty one, its bad rows above its rows, with a column for each partition."""
    size = len(partitions.rows)
    counts = {one.check: {where: np.zeros((2, size), np.int64) for where in ((), *wheres[one.check])} for one in failed}
    tests = {test for one in failed for where in wheres[one.check] for test in where}
    for start, holds, numbers in clues.tested(tests, partitions) if failed else ():
        for one in failed:
            length = len(next(iter(holds.values())))
            bad, looked_at = one.bad.slice(start, length), one.looked_at.slice(start, length)
            for where, count in counts[one.check].items():
                inside = looked_at
                for test in where:
                    inside = inside & holds[test]
                count += [_by_partition(mask, numbers, size) for mask in (inside & bad, inside)]
    return counts


def _by_partition(mask: pl.Series, numbers: pl.Series | None, size: int) -> Positions:
    if numbers is None:
        return np.array([mask.sum()])
    return np.bincount(numbers.filter(mask).drop_nulls().to_numpy(), minlength=size)


def _equally_many(counts: Mapping[Check, Mapping[int, int]]) -> dict[Check, list[int]]:
    """For a check, the partitions in which another has as many bad rows."""
    seen = Counter(pair for found in counts.values() for pair in found.items())
    shared = {check: [pair[0] for pair in found.items() if seen[pair] > 1] for check, found in counts.items()}
    return {check: numbers for check, numbers in shared.items() if numbers}


def _alike(
    masks: Mapping[Check, pl.Series], compared: Mapping[Check, Sequence[int]], partitions: Partitions
) -> dict[tuple[Check, int], bytes]:
    """A digest of the positions of the bad rows, in each partition that is to be compared."""
    digests = {(check, number): sha256() for check in masks for number in compared[check]}
    for start, numbers in partitions.slices() if digests else ():
        for check in masks:
            hits = masks[check].slice(start, len(numbers)).arg_true()
            frame = pl.DataFrame({"row": hits.cast(pl.Int64) + start, PARTITION: numbers[hits]}).drop_nulls()
            order = np.argsort(frame[PARTITION], kind="stable")
            found, starts = np.unique(frame[PARTITION].to_numpy()[order], return_index=True)
            for number, rows in zip(found.tolist(), np.split(frame["row"].to_numpy()[order], starts)[1:], strict=True):
                if (check, number) in digests:
                    digests[check, number].update(rows.tobytes())
    return {key: digest.digest() for key, digest in digests.items()}
