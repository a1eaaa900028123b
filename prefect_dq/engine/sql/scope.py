"""GX's own SQL for the rows of one partition: samples, and the metrics that cannot share a scan."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from prefect_dq.engine import gx
from prefect_dq.engine.condition_form import Condition
from prefect_dq.engine.literals import fit
from prefect_dq.engine.problems import NeedsGx
from prefect_dq.engine.pushdown.dataset import Key, Scope, Slot, as_gx_reads
from prefect_dq.engine.pushdown.gx_metrics import Metric, SqlEngine
from prefect_dq.engine.sql.corrections import corrected, printable
from prefect_dq.engine.sql.queries import query_metric

if TYPE_CHECKING:
    from prefect_dq.engine.sql.dataset import SqlDataset

_UNIQUE = ("column_values.unique", "column_values.count_per_value")  # these need the names of all columns


class SqlScope(Scope):
    def __init__(self, dataset: SqlDataset, key: Key | None, condition: Condition | None, known: dict[Slot, Any]):
        super().__init__(key, condition, known)
        self._dataset = dataset

    @cached_property
    def engine(self) -> SqlEngine:
        return self._engine(self._rows)

    @cached_property
    def _rows(self) -> Any:
        return self._select(*self._dataset.columns.all_exact)

    def aggregate(self, metric: Metric, expression: Any, domain: Mapping[str, Any]) -> Any:
        rows: Any = self.engine.get_domain_records(dict(domain))
        statement = sa.select(expression).select_from(rows.subquery() if isinstance(rows, sa.Select) else rows)
        return as_gx_reads(metric.name, self.engine.execute_query(statement).scalar())

    def inputs(self, metric: Metric) -> Mapping[str, Any]:
        inputs = super().inputs(metric)
        if not (metric.is_core and metric.is_expression and "column" in metric.domain) or metric.name.startswith(
            _UNIQUE
        ):
            return inputs
        # GX would search all columns for each expectation, which is slow on a wide table.
        own = [metric.domain["column"]]
        return ChainMap({"table.columns": own, "table.column_types": self._column_types(own)}, inputs)  # type: ignore[arg-type]

    def compute(self, metric: Metric) -> Any:
        if metric.name == "table.column_types":
            return self._column_types(self._dataset.names.all)
        if metric.name.startswith("table.column") and self.key is not None:
            return self._dataset.planner.value(metric)
        if metric.is_query:
            return query_metric(metric, self, self._select(sa.text("*")), self._dataset)
        is_sample = metric.name.endswith((".unexpected_values", ".unexpected_rows"))
        if is_sample and metric.arguments["result_format"]["result_format"] == "COMPLETE":
            # GX would have the driver fetch every failing row, and then keep the first few.
            return metric.compute(self._engine(self._rows, gx.MAX_RESULT_RECORDS), self.inputs(metric))
        if metric.name.endswith(".unexpected_index_query"):
            inputs = dict(self.inputs(metric))
            unexpected, *domains = inputs["unexpected_condition"]
            inputs["unexpected_condition"] = (printable(unexpected), *domains)
            return metric.compute(self._engine(printable(self._rows)), inputs)
        value = super().compute(metric)
        if metric.name == "column.median":
            return _as_float(value)
        if metric.name == "column.quantile_values":
            return list(map(_as_float, value))
        if metric.name == "column.most_common_value" and self._dataset.dialect == "sqlite":  # which gives times as text
            return [fit(one, self._dataset.kind(metric.domain["column"])) for one in value]
        if metric.name == "column_values.between.condition" and self._dataset.dialect == "sqlite":
            return _with_misfits(metric, *value)
        return value

    def _column_types(self, names: Iterable[str]) -> Any:
        columns = self._dataset.columns
        typed = (
            {"name": name, "type": columns.types[name]} if columns.type_name(name) else {"name": name} for name in names
        )
        return self.engine.column_types(typed)

    def _select(self, *columns: Any) -> Any:
        rows = sa.select(*columns).select_from(self._dataset.rows)
        if self.key:
            rows = rows.where(self._dataset.within(self.key))
        return rows.where(self._dataset.matches(self.condition)) if self.condition else rows

    def _engine(self, rows: Any, limit: int | None = None) -> SqlEngine:
        dataset, snapshot = self._dataset, self._dataset.snapshot

        def execute(statement: Any) -> Any:
            if self.key is None:
                raise NeedsGx
            statement = corrected(statement, dataset.dialect, dataset.columns.kinds, leave=[engine.rows])
            return snapshot.rows(statement.limit(limit) if limit else statement)

        # A custom metric that reaches for the database while it is planned finds none, and so is not fused.
        dialect_only = SimpleNamespace(engine=SimpleNamespace(dialect=snapshot.connection.dialect))
        engine = SqlEngine(dialect_only if self.key is None else snapshot.connection, execute, self.value)
        is_whole_table = isinstance(dataset.rows, sa.TableClause) and not (self.key or self.condition)
        return engine.on(
            selectable=rows,
            source_table_name=dataset.rows.name if is_whole_table else None,
            source_schema_name=dataset.rows.schema,
        )


def _as_float(value: Any) -> Any:
    """The bounds are floats, and the decimal 0.3 is above the float 0.3."""
    return float(value) if isinstance(value, Decimal) else value


def _with_misfits(between: Metric, unexpected: Any, *domains: Any) -> tuple[Any, ...]:
    """SQLite lets a word into any column, and ranks it above every number, and among the dates."""
    column: Any = sa.column(between.domain["column"])
    low, high = between.arguments.get("min_value"), between.arguments.get("max_value")
    if high is None and isinstance(low, int | float):
        unexpected |= sa.func.typeof(column).in_(["text", "blob"])
    elif isinstance(low or high, date):
        unexpected |= column.is_not(None) & sa.func.date(column).is_(None)
    return (unexpected, *domains)
