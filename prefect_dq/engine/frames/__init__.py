"""The backend for pandas, Polars and Arrow frames, and for files."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import reduce
from operator import or_
from typing import ClassVar

import polars as pl
from attrs import evolve

from prefect_dq.engine.check import Check
from prefect_dq.engine.column_types import with_types
from prefect_dq.engine.forks import require_polars_threads
from prefect_dq.engine.frames.explanation import with_explanations
from prefect_dq.engine.frames.foreign_keys import ForeignKeys
from prefect_dq.engine.frames.run import FrameRun, outcomes_of
from prefect_dq.engine.frames.scope import matches
from prefect_dq.engine.frames.settling import Settled, may_be_settled
from prefect_dq.engine.frames.table import table_of
from prefect_dq.engine.frames.types import held_types
from prefect_dq.engine.frames.uses import columns_read, uses_of
from prefect_dq.engine.outcome import Access, Outcome
from prefect_dq.model.errors import NeedsGx
from prefect_dq.model.partitions import Partitioning
from prefect_dq.sources.base import FrameSource, OpenFrame
from prefect_dq.sources.frames import Frame

_NO_TEXT = pl.Series(dtype=pl.String)
_DESCENDS = {"expect_column_values_to_be_increasing": False, "expect_column_values_to_be_decreasing": True}


def evaluate(
    checks: Sequence[Check], source: FrameSource, partitioning: Partitioning | None, access: Access
) -> list[Outcome]:
    require_polars_threads()
    narrowed, settled = source.narrowed(partitioning), Settled()
    keys = ForeignKeys(checks, access, opens_every_row=narrowed is source)
    may_settle = access.use_statistics and partitioning is None and any(map(may_be_settled, checks))
    if may_settle and (statistics := source.statistics({name for check in checks for name in check.all_columns})):
        narrowed, settled = statistics.source, Settled(checks, statistics)
        if settled.results.keys() >= set(checks):
            results = tuple(settled.results[check] for check in checks)
            return [Outcome({}, settled.rows, results, settled.schema, (*statistics.reading, *settled.sentences()))]
        if statistics.skippable and {*settled.results, *settled.narrowing} >= set(checks):
            narrowed = statistics.skippable
    columns = columns_read([check for check in checks if check not in settled.results], partitioning)
    if columns is not None:
        columns.update(keys.own_columns)
    uses = keys.added_to(uses_of(checks))

    def rerun(failed: Sequence[Check], others: Sequence[str], stack: ExitStack) -> tuple[FrameRun, OpenFrame]:
        whole = stack.enter_context(narrowed.open(columns and {*columns, *others}, evolve(uses, shares_memory=True)))
        table = table_of(whole.frame, whole.columns)
        return outcomes_of(failed, table, partitioning, whole, keys, keep_violations=False)[1], whole

    with narrowed.open(columns, uses) as opened:
        table = table_of(opened.frame, opened.columns)
        outcomes, run = outcomes_of(checks, table, partitioning, opened, keys, keep_violations=False, settled=settled)
        outcomes = with_explanations(checks, outcomes, run, opened, partitioning, access, rerun)
        return with_types(checks, outcomes, lambda _: held_types(table, from_file=opened.columns is not None))


def parting(checks: Sequence[Check], source: Frame, column: str, access: Access) -> "FrameParting":
    require_polars_threads()
    return FrameParting(checks, source, column, access)


class FrameParting:
    """Marks the rows of a frame that break row-level checks."""

    most_rounds: ClassVar[int] = 50

    def __init__(self, checks: Sequence[Check], whole: Frame, column: str, access: Access) -> None:
        self._checks, self._column, self._access = checks, column, access
        self._keys = ForeignKeys(checks, access)
        self._is_lazy = isinstance(whole.frame, pl.LazyFrame)
        self._good = self._bad = self._whole = whole.collected()
        self._violations: dict[Check, pl.Series] = {}
        self._marks: dict[Check, pl.Series] = {}
        self._reasons: dict[Check, str] = {}

    def check_good(self) -> Outcome:
        whole = None if self._good is self._whole else table_of(self._whole.frame)
        table, read = table_of(self._good.frame, whole=whole), self._good.noted()
        outcomes, run = outcomes_of(self._checks, table, None, read, self._keys, keep_violations=True)
        self._violations = run.violations
        if self._good is self._whole:
            outcomes = with_explanations(self._checks, outcomes, run, read, None, self._access)
        return outcomes[0]

    def take_out(self, reasons: Mapping[Check, str]) -> bool:
        found = {check: self._violations[check] for check in reasons if check in self._violations}
        if self._good is self._whole:
            self._marks = found
        elif not found:
            return False
        else:
            if len(found) == 1:
                found = {check: _behind_the_record(check, self._good.frame, mask) for check, mask in found.items()}
            self._marks = _widened(self._marks, found)
        self._reasons |= reasons
        marks = [(self._reasons[check], self._marks[check]) for check in self._checks if check in self._marks]
        is_bad = reduce(or_, self._marks.values(), pl.repeat(False, len(self._whole.frame), eager=True))
        each = [pl.when(mask.filter(is_bad)).then(pl.lit(reason)) for reason, mask in marks]
        joined = pl.select(pl.concat_str(each, separator="; ", ignore_nulls=True)).to_series() if marks else _NO_TEXT
        self._good, self._bad = self._whole.split(is_bad, joined, self._column)
        return any(mask.any() for mask in found.values())

    def sides(self) -> tuple[Frame, Frame, int]:
        good, bad = (Frame(side.frame.lazy()) if self._is_lazy else side for side in (self._good, self._bad))
        return good, bad, len(self._bad.frame)


def _widened(marks: Mapping[Check, pl.Series], more: Mapping[Check, pl.Series]) -> dict[Check, pl.Series]:
    """`marks` on all rows, together with `more` on the rows that those left unmarked."""
    is_bad = reduce(or_, marks.values())
    places, none = (~is_bad).arg_true(), pl.repeat(False, len(is_bad), eager=True)
    return {
        **marks,
        **{check: marks.get(check, none).clone().scatter(places.filter(mask), True) for check, mask in more.items()},
    }


def _behind_the_record(check: Check, frame: object, violations: pl.Series) -> pl.Series:
    """For a check on order, all the rows that would break it in their turn, which could else take a round each."""
    if check.core_type not in _DESCENDS or check.has_own_logic or check.parses_times:
        return violations
    table = table_of(frame)
    with suppress(NeedsGx):
        if operand := table.operand(check.columns[0]):
            values = operand.within(None if check.condition is None else matches(check.condition, table)).ordered()
            rank = values.rank("dense", descending=_DESCENDS[check.core_type])
            record = rank.cum_max().forward_fill().shift(1)
            behind = rank <= record if check.judge.arguments.get("strictly") else rank < record
            return violations | table.lazy(check.all_columns).select(behind.fill_null(False)).collect().to_series()
    return violations
