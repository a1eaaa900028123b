"""The two statements that explain failures: a random sample, and the exact counts of the segments that it suggests."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date

import sqlalchemy as sa

from prefect_dq.dialects.base import ONE, ZERO
from prefect_dq.dialects.server import Rows, Select, Sql
from prefect_dq.engine.lowering import MICROSECONDS_A_DAY
from prefect_dq.engine.pushdown.dataset import Key, Totals
from prefect_dq.engine.pushdown.explanation import BAD, GOOD, IGNORED, LONGEST_TEXT, Failed, Marks, Shares, Tally
from prefect_dq.engine.pushdown.run import Prepared
from prefect_dq.engine.row_rule import JUDGED_ROWS
from prefect_dq.engine.segments import Is, NotNull, OnDay, Test, Within
from prefect_dq.engine.sql.dataset import SqlDataset
from prefect_dq.engine.sql.foreign_keys import SqlKey
from prefect_dq.engine.sql.statements import constant, labelled
from prefect_dq.engine.sql.totals import Duplicates, not_ignored, violation_of
from prefect_dq.model.errors import CannotEvaluate, NeedsGx
from prefect_dq.model.kinds import NUMBERS, TIMES, fit


class SqlMarks(Marks):
    def __init__(self, dataset: SqlDataset, partitions: Sequence[Key]) -> None:
        super().__init__(partitions)
        self._dataset, self._columns, self._dialect = dataset, dataset.columns, dataset.columns.dialect
        self._joined: sa.FromClause = dataset.rows
        self._marks: dict[Failed, Sql] = {}

    def add(self, failed: Failed, totals: Totals) -> None:
        if isinstance(plan := failed.plan, SqlKey):
            self._joined, is_bad = plan.orphaned(self._joined, f"dq_known_{failed.position}")
            is_judged = plan.is_judged
        else:
            assert isinstance(plan, Prepared)
            matching = sa.true() if plan.condition is None else self._dataset.matches(plan.condition)
            is_bad = self._is_bad(plan, matching, {key: totals[key] for key in failed.counts})
            is_judged = sa.and_(matching, self._is_judged(plan))
        self._marks[failed] = sa.case((is_bad, constant(BAD)), (is_judged, constant(GOOD)), else_=constant(IGNORED))

    def sample(self, columns: Sequence[str], shares: Shares) -> Rows:
        failures = list(dict.fromkeys(failed for failed, _ in shares))
        keys, marks, cells = self._split(self._marked(failures, list(map(self._cell, columns))), failures)
        statement = sa.select(*keys, *marks.values(), *cells)
        own = ((marks[failed] == constant(mark), constant(share)) for (failed, mark), share in shares.items())
        # Unlike a LIMIT, chance finds rows all over a table that is stored in order.
        chance = self._dialect.chance() if min(shares.values()) < 1 else ZERO
        return self._dataset.snapshot.rows(statement.where(chance < sa.case(*own)))

    def counts(self, tallies: Sequence[Tally]) -> Rows:
        failures = list(dict.fromkeys(failed for tally in tallies for failed in tally.failures))
        tests = list(dict.fromkeys(test for tally in tallies for test in tally.where))
        rows = self._marked(failures, [sa.case((self._holds(test), ONE), else_=ZERO) for test in tests])
        keys, marks, flags = self._split(self._dialect.computed_once(rows), failures)
        holds = {test: flag == ONE for test, flag in zip(tests, flags, strict=True)}

        def count(tally: Tally) -> Sql:
            is_marked = (marks[failed] >= constant(tally.mark) for failed in tally.failures)
            return sa.func.count(sa.case((sa.and_(*(holds[test] for test in tally.where), *is_marked), ONE)))

        # Most rows are good and in no segment, and are spared the many aggregates.
        wheres = dict.fromkeys(tally.where for tally in tallies if tally.where)
        inside = (sa.and_(*(holds[test] for test in where)) for where in wheres)
        matters = sa.or_(*inside, *(mark == constant(BAD) for mark in marks.values()))
        counted = sa.select(*labelled([*keys, *map(count, tallies)])).where(matters).group_by(*keys)
        return self._dataset.snapshot.rows(counted)

    def _marked(self, failures: Sequence[Failed], values: Sequence[Sql]) -> Select:
        columns = labelled([*self._dataset.keys, *(self._marks[failed] for failed in failures), *values], "dq_part")
        return self._dataset.narrowed(sa.select(*columns).select_from(self._joined), self.partitions)

    def _split(self, rows: Select, failures: Sequence[Failed]) -> tuple[list[Sql], dict[Failed, Sql], list[Sql]]:
        """The keys, marks and values as columns of a subquery, since a window can stand in no WHERE or aggregate."""
        keys, rest = self._dataset.grouped.split(rows.subquery("dq_marked"))
        return keys, dict(zip(failures, rest, strict=False)), rest[len(failures) :]

    def _is_bad(self, plan: Prepared, matching: Sql, totals: Totals) -> Sql:
        dataset, count = self._dataset, plan.unexpected
        assert count is not None
        if (known := dataset.known_duplicates((plan.condition, count.key), totals)) is not None:
            return known
        with suppress(NeedsGx):
            rule = violation_of(count, matching, dataset.planner, self._columns)
            return rule.violation(dataset.grouped.windows(dataset.keys)) if isinstance(rule, Duplicates) else rule
        # A z-score, for one, depends on the totals of its partition.
        return sa.or_(sa.false(), *(test for _, test in dataset.tests_by_partition(count, plan.condition, totals)))

    def _is_judged(self, plan: Prepared) -> Sql:
        rows, *nulls = plan.counts
        if nulls:
            return self._columns.or_null(nulls[0].domain["column"]).is_not(None)
        dataset = self._dataset
        return dataset.judged(rows) if rows.name == JUDGED_ROWS else not_ignored(rows, dataset.planner, self._columns)

    def _cell(self, name: str) -> Sql:
        dialect, kind = self._dialect, self._columns.kinds[name]
        column: Sql = sa.column(name)
        with suppress(CannotEvaluate):
            self._columns.require_plain(name)
            if kind in TIMES:
                return dialect.microseconds(column, kind)
            if kind in (*NUMBERS, "boolean"):
                return self._columns.in_full(name)
            start = dialect.substring(self._columns.exact(name), ONE, constant(LONGEST_TEXT))
            if kind == "text":
                return start
            if kind == "other" and dialect.any_column_holds_text:  # as a query's computed columns are there
                return sa.case((sa.func.length(column) > constant(LONGEST_TEXT), start), else_=column)
        return sa.case((column.is_not(None), sa.literal_column("''")))

    def _holds(self, test: Test) -> Sql:
        columns, name = self._columns, self._dataset.find(test.column)
        column: Sql = sa.column(name)
        kind = columns.kinds[name]
        match test:
            case Is(_, None) | NotNull():
                value = columns.or_null(name) if kind in NUMBERS else column
                return value.is_not(None) if isinstance(test, NotNull) else value.is_(None)
            case Is(_, wanted):
                return columns.on_relation(column.in_([fit(wanted, kind)]))
            case OnDay(_, day, True):
                return columns.on_relation(self._dialect.substring(column, ONE, constant(10)) == day.isoformat())
            case OnDay(_, day):
                start = (day - date(1970, 1, 1)).days * MICROSECONDS_A_DAY
                time = self._dialect.microseconds(column, kind)
                return time.between(constant(start), constant(start + MICROSECONDS_A_DAY - 1))
            case Within(_, low, below):
                ends = [] if low is None else [column >= fit(low, kind)]
                ends += [] if below is None else [column < fit(below, kind)]
                return columns.on_relation(sa.and_(*ends))
