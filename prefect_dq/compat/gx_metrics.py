"""GX's non-public API for metrics on SQL and Spark. tests/sql/test_gx_seam.py fails by name when GX changes it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy, deepcopy
from functools import cache
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any, Protocol, cast

import sqlalchemy as sa
from great_expectations.core.metric_function_types import MetricPartialFunctionTypes
from great_expectations.execution_engine.execution_engine import ExecutionEngine
from great_expectations.execution_engine.sparkdf_execution_engine import SparkDFExecutionEngine
from great_expectations.execution_engine.sqlalchemy_batch_data import SqlAlchemyBatchData
from great_expectations.execution_engine.sqlalchemy_execution_engine import SqlAlchemyExecutionEngine
from great_expectations.expectations.metrics.query_metric_provider import QueryMetricProvider
from great_expectations.expectations.metrics.util import CaseInsensitiveString, _build_column_metadata_result
from great_expectations.expectations.row_conditions import Column
from great_expectations.validator.validation_graph import ValidationGraph

from prefect_dq.compat.gx import MAX_RESULT_RECORDS, MetricConfiguration, no_cells_logged
from prefect_dq.model.suite import COLUMN_ARGUMENTS

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Engine = ExecutionEngine[Any]
Domain = Mapping[str, Any]  # which columns and rows a metric is about


class Metric:
    """One of GX's metrics. It holds no engine and no data, so it is kept with the plan."""

    def __init__(self, configuration: MetricConfiguration, engine: Engine) -> None:
        graph: Any = ValidationGraph(engine)
        self._provider, self._function = graph.set_metric_configuration_default_kwargs_if_absent(configuration)
        self._configuration = configuration
        self._dependencies: dict[str, Metric] | None = None
        self.name: str = configuration.metric_name
        self.domain = {name: value for name, value in configuration.metric_domain_kwargs.items() if value is not None}
        self.arguments: Mapping[str, Any] = configuration.metric_value_kwargs
        # GX's own id alone takes a date and its text for the same argument.
        self.key = repr((self.name, sorted(self.domain.items()), self.arguments, configuration.metric_value_kwargs_id))
        self.is_aggregate = self._function is None
        self.is_expression = isinstance(getattr(self._function, "metric_fn_type", None), MetricPartialFunctionTypes)
        self.is_query = issubclass(self._provider, QueryMetricProvider)
        self.query_argument: str = getattr(self._provider, "query_param_name", "query")
        self.is_core = self._provider.__module__.startswith("great_expectations.")

    @classmethod
    def named(cls, name: str, engine: Engine, **domain: object) -> "Metric":
        return cls(MetricConfiguration(name, domain), engine)

    @property
    def columns(self) -> list[str]:
        domain = self.domain
        return list(domain.get("column_list") or [domain[key] for key in COLUMN_ARGUMENTS if key in domain])

    def as_condition(self, unexpected: object) -> tuple[object, Domain, Domain]:
        """An expression as the value of a condition, from which GX derives the counts and samples."""
        columns = {key: value for key, value in self.domain.items() if key in COLUMN_ARGUMENTS}
        return unexpected, {key: value for key, value in self.domain.items() if key not in columns}, columns

    def aggregate(self, inputs: Mapping[str, Any]) -> tuple[Any, Domain]:
        """The expression of a metric that `is_aggregate`, and the rows that it is to run on."""
        expression, domain, _ = inputs["metric_partial_fn"]
        return expression, domain

    def condition(self, engine: Engine) -> "Metric":
        """What an `unexpected_count` counts. Its value is an expression and two domains."""
        inputs = self.dependencies(engine)
        if "metric_partial_fn" in inputs:
            inputs = inputs["metric_partial_fn"].dependencies(engine)
        return inputs["unexpected_condition"]

    def in_full(self) -> "Metric":
        """A query's metric with all of its rows, where this one may stop at a sample."""
        whole = copy(self)
        whole.arguments, whole.key = {**self.arguments, "fetch_all": True}, f"{self.key} in full"
        return whole

    def dependencies(self, engine: Engine) -> Mapping[str, "Metric"]:
        if self._dependencies is None:
            found = self._provider.get_evaluation_dependencies(self._configuration, execution_engine=engine)
            others = {name: other for name, other in found.items() if other.id != self._configuration.id}
            self._dependencies = {name: Metric(other, engine) for name, other in others.items()}
        return self._dependencies

    @no_cells_logged()
    def compute(self, engine: Engine, dependencies: Mapping[str, object], **arguments: object) -> Any:
        assert self._function is not None
        return self._function(
            cls=self._provider,
            execution_engine=engine,
            metric_domain_kwargs=deepcopy(self._configuration.metric_domain_kwargs),  # GX edits it
            metric_value_kwargs={**self.arguments, **arguments},
            metrics=dependencies,
            runtime_configuration={},
        )


def with_condition_changed(inputs: Mapping[str, Any], change: Callable[[Any], object]) -> dict[str, object]:
    """The inputs of a metric that derives from a condition."""
    unexpected, *domains = inputs["unexpected_condition"]
    return {**inputs, "unexpected_condition": (change(unexpected), *domains)}


class AllRows:
    """The result of a query. GX asks one for its first 200 rows, and judges them as if they were all."""

    def __init__(self, result: sa.Result[*tuple[Any, ...]]) -> None:
        self._result = result

    def fetchmany(self, size: int | None = None) -> Sequence[object]:
        return self._result.fetchall() if size == MAX_RESULT_RECORDS else self._result.fetchmany(size)

    def __iter__(self) -> Iterator[object]:
        return iter(self._result)

    def __getattr__(self, name: str) -> object:
        return getattr(self._result, name)


class KnownDialect(Protocol):
    """What GX must be told of a database."""

    @property
    def name(self) -> str: ...

    @property
    def name_for_gx(self) -> str | None: ...

    @property
    def driver(self) -> sa.Dialect: ...

    @property
    def module_for_gx(self) -> ModuleType | None: ...


class SqlEngine(SqlAlchemyExecutionEngine):
    """GX's SQL engine on our snapshot. GX's own opens a connection for each statement and disposes of the engine."""

    def __init__(
        self,
        dialect: KnownDialect,
        connection: sa.Connection | None,
        execute: Callable[[Any], object],
        resolve: Callable[[Metric], object],
    ) -> None:
        """With no connection, a custom metric that reaches for the database finds none."""
        ExecutionEngine.__init__(self)
        self._name_of_dialect = dialect.name_for_gx or dialect.name
        self._ours, self._execute, self._resolve = connection, execute, resolve
        self._inspector = None
        self.engine = connection.engine if connection else cast(sa.Engine, SimpleNamespace(dialect=dialect.driver))
        self.dialect_module = dialect.module_for_gx or _dialect_module(self._name_of_dialect)

    def on(self, **batch: Any) -> "SqlEngine":
        """`batch` is a `selectable` or a `table_name`, and perhaps a `source_table_name` and `source_schema_name`."""
        data = SqlAlchemyBatchData(self, create_temp_table=False, **batch)
        self.load_batch_data("batch", data)
        self.rows = cast(sa.FromClause, data.selectable)
        return self

    def rows_in(self, domain: Domain) -> sa.FromClause:
        rows = self.get_domain_records(dict(domain))
        return rows.subquery() if isinstance(rows, sa.Select) else cast(sa.FromClause, rows)

    def filter_of(self, domain: Domain) -> sa.ColumnElement[bool] | None:
        """What GX makes of `ignore_row_if`."""
        kept: Any = self.get_domain_records(dict(domain))
        return None if kept is self.rows else kept.element.whereclause

    def column_types(self, columns: Iterable[dict[str, Any]]) -> Sequence[Mapping[str, object]]:
        """The metric `table.column_types`. Asked for no type, GX reports the name of the class of what it finds."""
        found = [dict(column) for column in _build_column_metadata_result(list(columns), set(), self)]
        for column in found:
            if isinstance(name := column.get("type"), str):
                column["type"] = _named_class(re.sub(r"\(.*\)| COLLATE .*", "", name))(name)
        return found

    @property
    def dialect_name(self) -> str:
        return self._name_of_dialect

    def add_column_row_condition(
        self, domain_kwargs: Domain, column_name: str | None = None, *_: object, **__: object
    ) -> dict[str, object]:
        """GX writes "is not null" as text for a parser that cannot read every column's name."""
        return {**domain_kwargs, "row_condition": Column(column_name or domain_kwargs["column"]).is_not_null()}

    def execute_query(self, query: Any) -> Any:
        return self._execute(query)

    @contextmanager
    def get_connection(self) -> Iterator[sa.Connection]:
        assert self._ours is not None
        yield self._ours

    def resolve_metrics(
        self,
        metrics_to_resolve: Iterable[MetricConfiguration],
        metrics: object = None,
        runtime_configuration: object = None,
    ) -> Any:
        return {wanted.id: self._resolve(Metric(wanted, self)) for wanted in metrics_to_resolve}

    def close(self) -> None:
        """The snapshot owns the connection."""


@cache
def _named_class(name: str) -> type[str]:
    return type(name, (CaseInsensitiveString,), {"__reduce__": lambda self: (str, (str.__str__(self),))})


@cache
def _dialect_module(name: str) -> Any:
    named: Any = SimpleNamespace(dialect=SimpleNamespace(name=name))
    return SqlAlchemyExecutionEngine(engine=named).dialect_module


def spark_engine(frame: "DataFrame") -> Engine:
    """Given the frame's session, GX neither looks for another nor changes its settings."""
    engine = SparkDFExecutionEngine(spark=frame.sparkSession, persist=False)
    engine.load_batch_data("batch", frame)
    return engine


def spark_rows_in(engine: Engine, domain: Domain) -> "DataFrame":
    return cast("DataFrame", engine.get_domain_records(dict(domain)))
