"""GX's own SQL for the rows of one partition, for what cannot be read for all partitions at once."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
import sqlalchemy as sa
from sqlalchemy.sql import visitors

from prefect_dq.compat import gx
from prefect_dq.compat.gx_metrics import Domain, Metric, SqlEngine, with_condition_changed
from prefect_dq.dialects.server import Rows, Select, Sql
from prefect_dq.engine.conditions import Condition
from prefect_dq.engine.outcome import ColumnNames
from prefect_dq.engine.places import Place, Samples, names_own_key
from prefect_dq.engine.pushdown.dataset import Key, Known, Scope
from prefect_dq.engine.row_rule import BROKEN_ROWS, JUDGED_ROWS
from prefect_dq.engine.sql.columns import Columns
from prefect_dq.engine.sql.corrections import Clause, bindable, corrected
from prefect_dq.engine.sql.distribution import Counts, Ordered, ordered_of, read_ranks
from prefect_dq.engine.sql.queries import Comparisons, query_metric
from prefect_dq.engine.sql.statements import Grouped, labelled
from prefect_dq.model.errors import NeedsGx
from prefect_dq.model.kinds import ISO_TIME, NUMBERS, TIMES, Kind, fit, kind_of_value
from prefect_dq.sources.sql_snapshot import Snapshot

_UNIQUE = ("column_values.unique", "column_values.count_per_value")  # these need the names of all columns
_BY_SPREAD = ("column_values.z_score.under_threshold.condition", "column_values.not_outliers.condition")


class Whole(Protocol):
    """What a scope needs of the dataset that it is a part of."""

    snapshot: Snapshot
    rows: sa.TableClause | sa.Subquery
    columns: Columns
    names: ColumnNames
    comparisons: Comparisons
    parameters: Mapping[str, object]
    row_key: Callable[[], Sequence[str]]

    @property
    def planner(self) -> Scope: ...

    def matches(self, condition: Condition) -> Sql: ...

    def judged(self, metric: Metric) -> Sql: ...

    def broken(self, metric: Metric) -> Sql: ...

    def within(self, key: Key) -> Sql: ...

    def rows_of(self, statement: sa.Executable) -> Rows: ...

    def value_counts(self, metric: Metric, condition: Condition | None) -> Counts | None: ...


class _SampleKeys:
    """Adds a key to the statement with which GX fetches samples. GX gets its own columns, and `places` the others."""

    def __init__(self, key: Sequence[str]) -> None:
        self._key = key
        self.places: list[Place] = []

    def fetch(self, execute: Callable[[Select], Rows], statement: Select) -> Rows:
        width = len(statement.selected_columns)
        key: list[Sql] = [sa.column(name) for name in self._key]
        try:
            found = execute(statement.add_columns(*labelled(key, "dq_key"))).freeze()
        except sa.exc.SQLAlchemyError:  # a custom metric may select from rows that lack the key
            return execute(statement)
        self.places = [dict(zip(self._key, row[width:], strict=True)) for row in found()]
        return found().columns(*range(width))


class SqlScope(Scope):
    def __init__(self, dataset: Whole, key: Key | None, condition: Condition | None, known: Known):
        super().__init__(key, condition, known)
        self._dataset, self._columns = dataset, dataset.columns

    @cached_property
    def engine(self) -> SqlEngine:
        return self._engine(self._rows)

    @cached_property
    def _rows(self) -> Select:
        return self._select(*self._columns.all_exact)

    def aggregate(self, metric: Metric, expression: Sql, domain: Domain) -> object:
        name = metric.domain.get("column") if metric.is_core else None
        own = self._columns.statistic(metric.name, name, sa.column(name)) if name in self._columns.kinds else None
        rows = self.engine.rows_in(domain)
        found = self.engine.execute_query(sa.select(expression if own is None else own).select_from(rows))
        return self._columns.as_frames_give(metric.name, name, found.scalar())

    def inputs(self, metric: Metric) -> Mapping[str, object]:
        inputs = super().inputs(metric)
        is_on_one_column = metric.is_core and metric.is_expression and "column" in metric.domain
        if not is_on_one_column or metric.name.startswith(_UNIQUE):
            return inputs
        # GX would search all columns for each expectation, which is slow on a wide table.
        own = [metric.domain["column"]]
        # It also refuses bounds on a column that it knows to be text, even where they are text too.
        # That stands for times, which the order of text would misjudge in a cell such as 03/02/2027.
        bounds = _bounds(metric)
        is_among_texts = bounds and all(isinstance(bound, str) and not re.match(ISO_TIME, bound) for bound in bounds)
        types = [{"name": own[0]}] if is_among_texts and self._columns.kinds.get(own[0]) == "text" else self._types(own)
        return ChainMap({"table.columns": own, "table.column_types": types}, inputs)  # type: ignore[arg-type]

    def compute(self, metric: Metric) -> object:
        if metric.name == BROKEN_ROWS:
            return metric.as_condition(self._dataset.broken(metric))
        if metric.name == JUDGED_ROWS:  # once the shared scan has failed, so that the cause shows
            return self._dataset.rows_of(self._select(sa.func.count()).where(self._dataset.judged(metric))).scalar()
        if metric.name == "table.column_types":
            return self._types(self._dataset.names.all)
        if metric.name.startswith("table.column") and self.key is not None:
            return self._dataset.planner.value(metric)
        if metric.domain.get("table") and not self._dataset.snapshot.reads_rows:
            other = sa.select(sa.func.count()).select_from(self.engine.rows_in(metric.domain))
            return self.engine.execute_query(other.where(sa.false())).scalar()
        if metric.is_query and metric.name == "comparison_query.data_source_table":
            return self._dataset.comparisons.rows(metric)
        if metric.is_query:
            return query_metric(
                metric, self, self._select(sa.text("*")), self._dataset.snapshot, self._dataset.parameters
            )
        if metric.name.endswith((".unexpected_values", ".unexpected_rows")):
            return self._samples(metric)
        if metric.name.endswith(".unexpected_index_query"):
            inputs = with_condition_changed(self.inputs(metric), _printable)
            return metric.compute(self._engine(_printable(self._rows)), inputs)
        if not metric.is_core:
            return super().compute(metric)
        if metric.domain.keys() - {"batch_id"} == {"column"} and self.key is not None:
            if ordered := ordered_of(metric, sa.true(), self._columns):
                return self._ordered(ordered, metric.domain["column"])
            if (counts := self._dataset.value_counts(metric, self.condition)) is not None:
                return metric.compute(self._answering(counts[self.key]), self.inputs(metric))
        if metric.name.endswith(".condition") and metric.arguments.get("value_pairs_set") == []:
            return metric.as_condition(sa.true())  # GX would allow every pair
        value = super().compute(metric)
        if metric.name == "column.most_common_value":  # a database may give times as text
            kind = self._columns.kinds[metric.domain["column"]]
            return [fit(one, kind) if isinstance(one, str) else one for one in value]
        return (self._unexpected(metric, value[0]), *value[1:]) if metric.name.endswith(".condition") else value

    def _samples(self, metric: Metric) -> object:
        wanted = metric.arguments["result_format"]
        # GX would have the driver fetch every failing row, and then keep the first few.
        limit = gx.MAX_RESULT_RECORDS if wanted["result_format"] == "COMPLETE" else None
        key = self._dataset.row_key() if metric.name.endswith("_values") and not names_own_key(wanted) else ()
        keys = _SampleKeys(key) if key else None
        values = metric.compute(self._engine(self._rows, limit, keys), self.inputs(metric))
        return Samples(values, keys.places) if keys else values

    def _unexpected(self, condition: Metric, unexpected: Sql) -> Sql:
        """GX's condition for the unexpected rows, made to find those that a frame finds."""
        names = condition.columns
        if condition.name in _BY_SPREAD and self._is_constant(*names):
            return sa.false()  # rounding may give equal values a spread
        kinds = [self._columns.kinds.get(name, "other") for name in names]
        columns: list[Sql] = list(map(sa.column, names))
        if condition.name == "column_values.nonnull.condition" and kinds[0] in TIMES:
            return self._columns.or_null(names[0]).is_(None)
        more = []
        if condition.name == "column_values.between.condition":
            is_capped = kinds[0] in NUMBERS and condition.arguments.get("max_value") is not None
            more = [] if is_capped else self._misfits(columns, kinds, _bounds(condition))
        elif condition.name == "multicolumn_sum.equal.condition":
            more = self._misfits(columns, kinds, [0])
        elif condition.name == "column_pair_values.a_greater_than_b.condition":
            more = self._misfits(columns, kinds, [])
            if "other" in kinds and (unlike := self._columns.dialect.unlike(*columns)) is not None:
                more.append(unlike)
            if condition.arguments.get("or_equal") and condition.domain.get("ignore_row_if") == "neither":
                more.append(sa.and_(*(column.is_(None) for column in columns)))
        return sa.or_(unexpected, *more) if more else unexpected

    def _misfits(self, columns: list[Sql], kinds: list[Kind], bounds: list[object]) -> list[Sql]:
        """A database may let a word into any column, rank it above every number and among dates, and add it as 0."""
        used_as = kind_of_value(bounds[0]) if bounds else "other"
        tests = (
            self._columns.dialect.misfit(column, kind, used_as) for column, kind in zip(columns, kinds, strict=True)
        )
        return [test for test in tests if test is not None]

    def _ordered(self, ordered: Ordered, name: str) -> object:
        """For one that only the data shows a need for, or once the shared statement has failed."""
        rows = self.value(Metric.named("table.row_count", self.engine))
        count = int(rows - (self._of_column("column_values.nonnull.unexpected_count", name) or 0))
        alone = Grouped(self._select(), [], [], self._columns.dialect, self._dataset.rows_of)
        return ordered.result(count, read_ranks(alone, {ordered: {(): count}}).get(ordered, {}).get((), {}))

    def _answering(self, rows: Sequence[object]) -> SqlEngine:
        """GX gets these rows in answer to its statement, and makes its metric of them."""
        answer = SimpleNamespace(fetchall=lambda: rows)
        return SqlEngine(self._columns.dialect, None, lambda _: answer, self.value).on(selectable=self._rows)

    def _is_constant(self, name: str) -> bool:
        return bool(self._of_column("column.min", name) == self._of_column("column.max", name))

    def _of_column(self, metric: str, name: str) -> Any:
        return self.value(Metric.named(metric, self.engine, column=name))

    def _types(self, names: Iterable[str]) -> Sequence[Mapping[str, object]]:
        columns = self._columns
        typed = (
            {"name": name}
            | ({"type": columns.dialect.type_for_gx(columns.types[name])} if columns.type_name(name) else {})
            for name in names
        )
        return self.engine.column_types(typed)

    def _select(self, *columns: Sql | sa.TextClause) -> Select:
        rows = sa.select(*columns).select_from(self._dataset.rows)
        if self.key:
            rows = rows.where(self._dataset.within(self.key))
        return rows.where(self._dataset.matches(self.condition)) if self.condition else rows

    def _engine(self, rows: Select, limit: int | None = None, keys: _SampleKeys | None = None) -> SqlEngine:
        dataset, snapshot = self._dataset, self._dataset.snapshot

        def execute(statement: Select) -> Rows:
            if self.key is None:
                raise NeedsGx
            statement = corrected(statement, snapshot.dialect, self._columns.kinds, leave=[engine.rows])
            return dataset.rows_of(statement.limit(limit) if limit else statement)

        # A custom metric that reaches for the database while it is planned finds none, and so is not fused.
        connection = None if self.key is None else snapshot.connection
        engine = SqlEngine(snapshot.dialect, connection, partial(keys.fetch, execute) if keys else execute, self.value)
        is_whole_table = isinstance(dataset.rows, sa.TableClause) and not (self.key or self.condition)
        return engine.on(
            selectable=rows,
            source_table_name=dataset.rows.name if is_whole_table else None,
            source_schema_name=dataset.rows.schema,
        )


def _bounds(metric: Metric) -> list[object]:
    return [bound for name in ("min_value", "max_value") if (bound := metric.arguments.get(name)) is not None]


def _printable(expression: Clause) -> Clause:
    """GX writes values into its query for the failing rows with `repr`, which is SQL only for numbers and text."""

    def as_sql(value: object) -> object:
        if isinstance(value, date | time | timedelta | np.timedelta64):
            return str(bindable(value))
        return float(value) if isinstance(value, Decimal) else value

    def bindparam(bound: Any) -> None:
        bound.value = list(map(as_sql, bound.value)) if bound.expanding else as_sql(bound.value)
        if isinstance(bound.type, sa.Date | sa.DateTime | sa.Time):
            bound.type = sa.types.NullType()

    return visitors.cloned_traverse(expression, {}, {"bindparam": bindparam})
