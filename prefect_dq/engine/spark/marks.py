"""The two jobs that explain failures: a random sample, and the exact counts of the segments that it suggests."""

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from operator import and_, or_
from typing import TYPE_CHECKING

from pyspark.sql import Column, DataFrame, Row, Window, functions

from prefect_dq.engine.lowering import MICROSECONDS_A_DAY
from prefect_dq.engine.pushdown.dataset import Key, Totals
from prefect_dq.engine.pushdown.explanation import BAD, GOOD, IGNORED, LONGEST_TEXT, Failed, Marks, Shares, Tally
from prefect_dq.engine.pushdown.run import Prepared
from prefect_dq.engine.row_rule import JUDGED_ROWS
from prefect_dq.engine.segments import Is, NotNull, OnDay, Test, Within
from prefect_dq.engine.spark.columns import aliased
from prefect_dq.engine.spark.foreign_keys import SparkKey
from prefect_dq.engine.spark.violations import IN_ORDER, UNIQUE, Z_SCORE, with_z_scores
from prefect_dq.model.errors import NeedsGx
from prefect_dq.model.kinds import NUMBERS, TIMES, fit

if TYPE_CHECKING:
    from prefect_dq.engine.spark import SparkDataset


class SparkMarks(Marks):
    def __init__(self, dataset: "SparkDataset", partitions: Sequence[Key]) -> None:
        super().__init__(partitions)
        self._dataset, self._joined = dataset, dataset.narrowed(partitions)
        self._marks: dict[Failed, Column] = {}

    def add(self, failed: Failed, totals: Totals) -> None:
        condition = failed.plan.check.condition
        is_judged = functions.lit(True) if condition is None else self._dataset.matches(condition)
        if isinstance(plan := failed.plan, SparkKey):
            self._joined, is_bad = plan.orphaned(self._joined, f"dq_known_{failed.position}")
            is_judged &= reduce(and_, self._present(plan.names))
        else:
            assert isinstance(plan, Prepared)
            is_judged &= self._is_judged(plan)
            is_bad = self._is_bad(plan, is_judged, {key: totals[key] for key in failed.counts})
        self._marks[failed] = functions.when(is_judged, functions.when(is_bad, BAD).otherwise(GOOD)).otherwise(IGNORED)

    def sample(self, columns: Sequence[str], shares: Shares) -> list[Row]:
        rows = self._selected(list(dict.fromkeys(failed for failed, _ in shares)), list(map(self._cell, columns)))
        own = (functions.when(_mark(failed) == mark, share) for (failed, mark), share in shares.items())
        return rows.where(functions.rand(0) < functions.coalesce(*own)).collect()

    def counts(self, tallies: Sequence[Tally]) -> list[Row]:
        failures = list(dict.fromkeys(failed for tally in tallies for failed in tally.failures))
        tests = list(dict.fromkeys(test for tally in tallies for test in tally.where))
        rows = self._selected(failures, list(map(self._holds, tests)))

        def count(tally: Tally) -> Column:
            holds = (functions.col(f"value_{tests.index(test)}") for test in tally.where)
            return functions.count_if(reduce(and_, (*holds, *(_mark(one) >= tally.mark for one in tally.failures))))

        return rows.groupBy(*rows.columns[: len(self._dataset.keys)]).agg(*map(count, tallies)).collect()

    def _selected(self, failures: Sequence[Failed], values: Sequence[Column]) -> DataFrame:
        marks = (self._marks[failed].alias(f"mark_{failed.position}") for failed in failures)
        return self._joined.select(*aliased("key", self._dataset.keys), *marks, *aliased("value", values))

    def _is_bad(self, plan: Prepared, is_judged: Column, totals: Totals) -> Column:
        dataset, count, name = self._dataset, plan.unexpected, plan.judge.map_metric
        assert count is not None
        if name in UNIQUE and count.is_core:
            values = (operand.column for operand in dataset.operands(count))
            return functions.count_if(is_judged).over(Window.partitionBy(*dataset.keys, *values)) > 1
        may_read_neighbours = name in IN_ORDER or not (count.is_core or plan.check.rule is not None)
        if may_read_neighbours and (dataset.keys or plan.condition):
            raise NeedsGx  # among all rows, they would be others
        if name == Z_SCORE:
            with suppress(NeedsGx):
                self._joined, is_far = with_z_scores(dataset, self._joined, plan.condition, count, totals)
                return is_far
        try:
            is_bad = dataset.violation(count)
        except NeedsGx:  # an outlier, for one, depends on the totals of its partition
            scopes = {key: dataset.scope(key, plan.condition, known) for key, known in totals.items()}
            own = (dataset.within(key) & scope.value(count.condition(scope.engine))[0] for key, scope in scopes.items())
            is_bad = functions.array_contains(functions.array(*own), True)
        return is_bad

    def _is_judged(self, plan: Prepared) -> Column:
        if (rows := plan.counts[0]).name == JUDGED_ROWS:
            return self._dataset.judged(rows)
        ignored = "any null" if plan.check.looks_at == "values" else plan.check.ignores_rows_with
        if ignored is None:
            return functions.lit(True)
        return reduce(and_ if ignored == "any null" else or_, self._present(plan.check.columns))

    def _present(self, names: Sequence[str]) -> list[Column]:
        return [self._dataset.operand(name).column.isNotNull() for name in names]

    def _cell(self, name: str) -> Column:
        x = self._dataset.operand(name)
        if x.kind in TIMES:
            return functions.unix_date(x.column.cast("date")).cast("long") * MICROSECONDS_A_DAY
        if x.kind == "text":
            return x.column.substr(1, LONGEST_TEXT)
        return x.column if x.kind in (*NUMBERS, "boolean") else functions.when(x.column.isNotNull(), "")

    def _holds(self, test: Test) -> Column:
        x = self._dataset.operand(test.column)
        match test:
            case Is(_, None):
                return x.column.isNull()
            case NotNull():
                return x.column.isNotNull()
            case Is(_, wanted):
                return x.among([fit(wanted, x.kind)])
            case OnDay(_, day, is_text):
                return x.column.startswith(day.isoformat()) if is_text else x.column.cast("date") == day
            case Within(_, low, below):
                ends = [] if low is None else [x.column >= x.literal(fit(low, x.kind))]
                ends += [] if below is None else [x.column < x.literal(fit(below, x.kind))]
                return reduce(and_, ends)


def _mark(failed: Failed) -> Column:
    return functions.col(f"mark_{failed.position}")
