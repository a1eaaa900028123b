"""Settles checks from a source's statistics, where those prove the very result of a scan, and narrows other scans.

No comparison is written twice: a check's own expressions run on each part's least and greatest values. A range holds
all that lies between two of its values, so where both are good, every value of the part is.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from heapq import nlargest
from itertools import accumulate, groupby

import numpy as np
import polars as pl
import pyarrow as pa

from prefect_dq.engine.check import Check
from prefect_dq.engine.frames.aggregates import python_values
from prefect_dq.engine.frames.compile import compile_check
from prefect_dq.engine.frames.fused import FAULTS
from prefect_dq.engine.frames.samples import at_positions, no_samples, sample_limit, samples
from prefect_dq.engine.frames.table import PolarsTable, Table
from prefect_dq.engine.frames.types import field_sought
from prefect_dq.model.report import Result
from prefect_dq.sources.base import ColumnStatistics, Part, Statistics

FEWEST_ROWS = 100_000  # a smaller table is scanned at once, which also shows that it can be read
_MOST_SKIPS = 16  # after each, Polars seeks anew through the files
_UNKNOWN = ColumnStatistics()
_EXTREMES = ("column.min", "column.max")
_SETTLED = {
    *(f"expect_column_values_to_{name}" for name in ("be_null", "not_be_null", "be_between")),
    *(f"expect_column_{name}_to_be_between" for name in ("min", "max", "proportion_of_non_null_values")),
    *(f"expect_table_{name}_count_to_{test}" for name in ("row", "column") for test in ("be_between", "equal")),
    *(f"expect_table_columns_to_match_{name}" for name in ("set", "ordered_list")),
    "expect_column_to_exist",
}


def may_be_settled(check: Check) -> bool:
    is_plain = not (check.is_custom or check.condition or check.parses_times or check.over_time)
    return check.core_type in _SETTLED and is_plain and not field_sought(check)


class Proof:
    """What statistics show of one check. `ends` holds each part's least values, and below them its greatest."""

    def __init__(self, check: Check, parts: Sequence[Part], ends: Table) -> None:
        self._check, self._parts, self._ends = check, parts, ends
        self._compiled = compile_check(check, ends, partitioned=False)
        self._rows = sum(part.rows for part in parts)
        name = str(ends.names.find(check.columns[0])) if check.columns else ""
        self._told = [part.columns.get(name, _UNKNOWN) for part in parts]
        is_float = bool(name) and ends.kind(name) in ("float", "float32")
        self._missing = [_missing(told, is_float) if name else 0 for told in self._told]
        self._clear = list(self._cleared())

    def _cleared(self) -> Iterator[bool]:
        """For each part, whether it can add to the result nothing but what is known of it."""
        compiled, count = self._compiled, len(self._parts)
        are_good = [True] * 2 * count
        if compiled.judge.map_metric == "column_values.between" and compiled.violations is not None:
            are_good = self._on_ends(~compiled.violations & pl.first().is_not_null()).to_list()
        elif compiled.aggregates.keys() & _EXTREMES:
            known = self._on_ends(pl.first().is_not_null())
            are_good = [is_known and told.is_exact for is_known, told in zip(known, self._told * 2, strict=True)]
        for at, (part, missing) in enumerate(zip(self._parts, self._missing, strict=True)):
            if compiled.judge.map_metric == "column_values.nonnull":
                yield missing == 0
            elif compiled.judge.map_metric == "column_values.null":
                yield missing == part.rows
            else:
                yield missing is not None and (missing == part.rows or (are_good[at] and are_good[count + at]))

    def _on_ends(self, expr: pl.Expr) -> pl.Series:
        return self._ends.lazy(self._check.columns).select(expr).collect(engine="in-memory").to_series()

    def settled(self) -> Result | None:
        if not all(self._clear):
            return None
        return self._judged(sum(filter(None, self._missing)), 0, no_samples(self._compiled))

    def _skipped(self) -> list[range]:
        """The longest runs of cleared parts, by their numbers."""
        runs = (list(run) for is_clear, run in groupby(range(len(self._clear)), self._clear.__getitem__) if is_clear)
        longest = nlargest(_MOST_SKIPS, runs, key=lambda run: sum(self._parts[at].rows for at in run))
        return [range(run[0], run[-1] + 1) for run in sorted(longest)]

    def narrows(self) -> bool:
        """Whether it saves more than sharing a pass with other checks would."""
        saved = sum(self._parts[at].rows for run in self._skipped() for at in run)
        return self._compiled.violations is not None and 2 * saved >= self._rows

    def scanned(self, table: Table) -> tuple[Result, pl.Series]:
        """The result and a mark for each bad row, from those rows of `table` that are in doubt."""
        check, skipped = self._check, self._skipped()
        compiled = compile_check(check, table, partitioned=False)  # a scan reads Arrow's date64 as times, not as days
        marked = table.lazy(check.columns).select(bad=compiled.violations, missing=pl.first().is_null())
        starts = [0, *accumulate(part.rows for part in self._parts)]
        missing, done, marks = sum(self._missing[at] or 0 for run in skipped for at in run), 0, []
        for start, stop in [*((starts[run.start], starts[run.stop]) for run in skipped), (self._rows, self._rows)]:
            if start > done:
                found = marked.slice(done, start - done).collect(engine="streaming")
                missing += int(found["missing"].sum())
                marks.append(found["bad"])
            marks.append(pl.repeat(False, stop - start, eager=True))
            done = stop
        bad = pl.concat(marks)
        if not (unexpected := int(bad.sum())) or not compiled.samples:
            return self._judged(missing, unexpected, no_samples(compiled)), bad
        positions = bad.arg_true()[: sample_limit(compiled)].to_numpy().astype(np.int64)
        shown = next(samples(check, compiled, table, [positions]))
        return at_positions(self._judged(missing, unexpected, shown), positions), bad

    def _judged(self, missing: int, unexpected: int, shown: Mapping[str, object]) -> Result:
        """A metric that is not known here is a `KeyError`, and so leaves the check to a scan."""
        compiled, rows, names = self._compiled, self._rows, self._ends.names.all
        known: dict[str, object] = {
            "table.row_count": rows,
            "table.columns": list(names),
            "table.column_count": len(names),
            "column_values.nonnull.unexpected_count": missing,
            "column.non_null_proportion": (rows - missing) / rows,
        }
        for name in compiled.aggregates.keys() & _EXTREMES:
            extreme = compiled.aggregates[name]
            known[name] = extreme.finish(*(python_values(self._on_ends(one))[0] for one in extreme.parts.values()))
        metrics = {name: known[name] for name in (*compiled.aggregates, *compiled.schema_metrics)}
        if compiled.violations is not None:
            metrics |= {f"{compiled.judge.map_metric}.unexpected_count": unexpected, **shown}
        looked_at = {"values": rows - missing, "rows": rows, "table": None}[self._check.looks_at]
        return self._check.decided(compiled.judge.verdict(metrics, compiled.engine), looked_at, "polars")


def _missing(told: ColumnStatistics, is_float: bool) -> int | None:
    nans = told.nans if is_float else 0
    return None if told.nulls is None or nans is None else told.nulls + nans


class Settled:
    """`results` are of the checks that need no scan, and `narrowing` are the proofs of those that need a short one."""

    def __init__(self, checks: Sequence[Check] = (), statistics: Statistics | None = None) -> None:
        self.results: dict[Check, Result] = {}
        self.narrowing: dict[Check, Proof] = {}
        self.schema: dict[str, str] = {}
        self.rows = sum(part.rows for part in statistics.parts) if statistics else 0
        self._told_by = statistics.told_by if statistics else ""
        if statistics and self.rows >= max(FEWEST_ROWS, 1):
            with suppress(*FAULTS):  # here and below, a scan has the last word, and says what is wrong
                self._prove(checks, statistics, _ends(statistics))

    def _prove(self, checks: Sequence[Check], statistics: Statistics, ends: Table) -> None:
        self.schema = ends.schema()
        for check in filter(may_be_settled, checks):
            with suppress(*FAULTS):
                if all(ends.names.find(name) in self.schema for name in check.columns):
                    proof = Proof(check, statistics.parts, ends)
                    if result := proof.settled():
                        self.results[check] = result
                    elif statistics.skippable and proof.narrows():
                        self.narrowing[check] = proof

    def sentences(self, narrowed: int = 0) -> list[str]:
        counts = {"settled {} without a scan": len(self.results), "spared {} half of the rows or more": narrowed}
        return [
            f"{self._told_by} {words.format(f'{count:,} check' + 's' * (count > 1))}."
            for words, count in counts.items()
            if count
        ]


def _ends(statistics: Statistics) -> Table:
    columns = {}
    for column in statistics.schema:
        if not pa.types.is_nested(column.type):
            told = [part.columns.get(column.name, _UNKNOWN) for part in statistics.parts]
            values = [*(one.least for one in told), *(one.greatest for one in told)]
            # Text may be cut short, and may spell times that are not in its order.
            tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_temporal)
            is_ranked = any(test(column.type) for test in tests)
            columns[column.name] = pa.array(values, column.type) if is_ranked else pa.nulls(len(values), column.type)
    return PolarsTable(pl.DataFrame(pl.from_arrow(pa.table(columns))), statistics.names)
