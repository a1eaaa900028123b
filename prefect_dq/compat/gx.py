"""The non-public API of GX that the engine uses. tests/engine/test_gx_seam.py fails by name when GX changes a part."""

import inspect
import logging
import re
import threading
from abc import ABCMeta
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from typing import Any, Literal, cast

import pandas as pd
from great_expectations import util
from great_expectations.compatibility import pydantic
from great_expectations.compatibility.pydantic import ValidationError
from great_expectations.constants import MAX_RESULT_RECORDS
from great_expectations.exceptions.exceptions import MetricProviderError
from great_expectations.execution_engine.execution_engine import ExecutionEngine
from great_expectations.execution_engine.pandas_execution_engine import PandasExecutionEngine
from great_expectations.execution_engine.sparkdf_execution_engine import SparkDFExecutionEngine
from great_expectations.execution_engine.sqlalchemy_execution_engine import SqlAlchemyExecutionEngine
from great_expectations.expectations import registry, row_conditions
from great_expectations.expectations.expectation import (
    BatchExpectation,
    ColumnAggregateExpectation,
    ColumnMapExpectation,
    ColumnPairMapExpectation,
    Expectation,
    MulticolumnMapExpectation,
)
from great_expectations.expectations.expectation_configuration import parse_result_format
from great_expectations.expectations.metrics.map_metric_provider.column_condition_partial import (
    column_condition_partial,
)
from great_expectations.expectations.metrics.map_metric_provider.multicolumn_condition_partial import (
    multicolumn_condition_partial,
)
from great_expectations.expectations.metrics.map_metric_provider.multicolumn_map_metric_provider import (
    MulticolumnMapMetricProvider,
)
from great_expectations.expectations.metrics.util import compute_unexpected_pandas_indices
from great_expectations.validator.metric_configuration import MetricConfiguration
from great_expectations.validator.metrics_calculator import MetricsCalculator

from prefect_dq.model.errors import CannotEvaluate
from prefect_dq.model.kinds import to_the_nanosecond

__all__ = [
    "MAX_RESULT_RECORDS",
    "BatchExpectation",
    "ColumnAggregateExpectation",
    "ColumnMapExpectation",
    "Expectation",
    "MetricConfiguration",
    "MetricProviderError",
    "MulticolumnMapExpectation",
    "ValidationError",
    "parse_result_format",
    "pydantic",
    "row_conditions",
]

Engine = ExecutionEngine[Any]
Arguments = Mapping[str, Any]  # of an expectation, a metric or a result format, by name
Verdict = tuple[bool, Mapping[str, Any]]  # whether it was met, and GX's `result`
Shape = Literal["column", "pair", "multicolumn", "aggregate", "table"]  # the first three judge each row
RowRules = Mapping[str, Callable[..., pd.Series]]  # row-level metrics by name, each of a Series and the arguments

CONDITION_ARGUMENTS = ("row_condition", "condition_parser")
# What classes for GX 0.x list among their arguments, with no bearing on the verdict.
_OLD_BOOKKEEPING = {"auto", "profiler_config", "include_config", "catch_exceptions", "result_format", "meta"}
_SHAPES: dict[type, Shape] = {
    ColumnMapExpectation: "column",
    ColumnPairMapExpectation: "pair",
    MulticolumnMapExpectation: "multicolumn",
    ColumnAggregateExpectation: "aggregate",
}
_OWN_LOGIC = ("_validate", "get_validation_dependencies")
_TRUSTED_MODULES = ("great_expectations.", "prefect_dq.")
_log = logging.getLogger("great_expectations.util")
_log_lock = threading.Lock()


@contextmanager
def no_cells_logged() -> Iterator[None]:
    """GX logs each long decimal that it rounds, and logs must hold no cell."""

    def holds_no_cell(record: logging.LogRecord) -> bool:
        return "lossy conversion" not in str(record.msg)

    # Each list is a new one: a thread that was going through a list as it shrank would skip a filter.
    with _log_lock:
        _log.filters = [*_log.filters, holds_no_cell]
    try:
        yield
    finally:
        with _log_lock:
            _log.filters = [one for one in _log.filters if one is not holds_no_cell]


@no_cells_logged()
def convert_to_json_serializable(value: object) -> object:
    return util.convert_to_json_serializable(cast(Any, value))


# Expectation classes, GX's and users'.


def registered_types() -> Mapping[str, type[Expectation]]:
    return registry._registered_expectations


def defaults_of(implementation: type[Expectation]) -> dict[str, Any]:
    """Each argument of an expectation class with its default, which is None if it has none."""
    return {name: field.default for name, field in implementation.__fields__.items()}


def with_arguments(expectation: Expectation, arguments: Arguments) -> Expectation:
    """A copy with other arguments, which GX does not get to convert or refuse."""
    return expectation.copy(update=dict(arguments))


def complaints_in(invalid: ValidationError) -> list[str]:
    """The first thing that is wrong with each argument."""
    first = {error["loc"][0]: error["msg"] for error in reversed(invalid.errors())}
    return [text if name == "__root__" else f"{name}: {text}" for name, text in reversed(first.items())]


def as_data(row_condition: object) -> object:
    """A `Condition` object as GX saves it. Anything else is returned as it is."""
    return row_condition.dict() if isinstance(row_condition, row_conditions.Condition) else row_condition


@cache
def shape_of(implementation: type) -> Shape:
    return next((shape for base, shape in _SHAPES.items() if issubclass(implementation, base)), "table")


@cache
def core_type_of(implementation: type) -> str | None:
    """The GX core type that the class is or extends."""
    for ancestor in implementation.__mro__:
        if ancestor.__module__.startswith("great_expectations.expectations.core"):
            return str(ancestor.expectation_type)  # type: ignore[attr-defined]
    return None


def is_custom(implementation: type) -> bool:
    return not implementation.__module__.startswith(_TRUSTED_MODULES)


def _overrides(implementation: type, name: str) -> bool:
    """Whether a user's class, and not GX's or ours, defines this attribute."""
    owner = next((ancestor for ancestor in implementation.__mro__ if name in vars(ancestor)), None)
    return owner is not None and is_custom(owner)


def has_own_logic(implementation: type) -> bool:
    """Whether a user's class plans or judges by itself, and so may read the data through GX's engine."""
    return any(_overrides(implementation, method) for method in _OWN_LOGIC)


def old_defaults_of(implementation: type[Expectation]) -> dict[str, Any]:
    """The `default_kwarg_values` of a class for GX 0.x. Raises `CannotEvaluate` for a class that would run wrongly."""
    name = "default_kwarg_values"
    listed = defaults_of(implementation).get(name) or getattr(implementation, name, None) or {}
    old = {name: value for name, value in listed.items() if value is not None and name not in _OLD_BOOKKEEPING}
    _require_runnable(implementation, old)
    return old


def _require_runnable(implementation: type[Expectation], old_defaults: Arguments) -> None:
    """GX 1.x would run most of these classes, with None for an argument, and might pass anything."""
    name, fields = implementation.__name__, defaults_of(implementation)
    built_in = next(base for base in implementation.__mro__ if issubclass(base, Expectation) and not is_custom(base))
    listed = {*implementation.success_keys, *old_defaults} - {*built_in.success_keys, *built_in.domain_keys}
    unread = listed - {*fields, *_OLD_BOOKKEEPING, *CONDITION_ARGUMENTS, "mostly"}
    if missing := sorted(key for key in unread if not hasattr(implementation, key)):
        raise CannotEvaluate(
            f"{name} lists {', '.join(missing)} in success_keys or default_kwarg_values, as for GX 0.x. "
            f"Declare each as a field of the class, as in `{missing[0]}: Any = {old_defaults.get(missing[0])!r}`."
        )
    for method in _OWN_LOGIC:
        if not _overrides(implementation, method):
            continue
        if list(inspect.signature(getattr(implementation, method)).parameters)[1:2] == ["configuration"]:
            raise CannotEvaluate(
                f"{name}.{method} takes `configuration`, as for GX 0.x. Remove that parameter, "
                "and read the arguments from `self`."
            )
        with suppress(OSError, TypeError):  # a class typed at a prompt has no source
            _require_ported(implementation, inspect.getsource(getattr(implementation, method)))
    for method in ("metrics_validate", "_build_evr"):
        if _overrides(implementation, method):
            raise CannotEvaluate(f"{name} overrides {method}, which is not called here. Move its logic to _validate.")


def _require_ported(implementation: type[Expectation], source: str) -> None:
    name = implementation.__name__
    for called in re.findall(r"self\.(get_\w+_kwargs|get_result_format)\(", source):
        if not hasattr(implementation, called):
            raise CannotEvaluate(
                f"{name} calls self.{called}, as for GX 0.x. Call self._{called}, without `configuration`."
            )
    if re.search(r"_validate_metric_value_between\([^)]*\bconfiguration=", source):
        raise CannotEvaluate(
            f"{name} passes `configuration` to _validate_metric_value_between, as for GX 0.x. Leave it out."
        )


class OwnVerdict:
    """The first base of each expectation of ours, which then need not know how GX asks for a verdict."""

    __slots__ = ()

    def _verdict(self, metrics: Arguments, engine: Engine | None) -> Verdict:
        raise NotImplementedError

    def _validate(
        self, metrics: Arguments, runtime_configuration: object = None, execution_engine: Engine | None = None
    ) -> dict[str, object]:
        success, result = self._verdict(metrics, execution_engine)
        return {"success": success, "result": result}


def declare_multicolumn_metric(name: str, arguments: tuple[str, ...], refusal: str) -> None:
    """Has GX derive counts and samples from a row-level metric that our backends compute, and its own refuse."""

    def refuse(*_: object, **__: object) -> None:
        raise CannotEvaluate(refusal)

    engines = (PandasExecutionEngine, SqlAlchemyExecutionEngine, SparkDFExecutionEngine)
    conditions = {f"_on_{engine.__name__}": multicolumn_condition_partial(engine=engine)(refuse) for engine in engines}
    about = {"__module__": __name__, "condition_metric_name": name, "condition_value_keys": arguments}
    type("DeclaredMetric", (MulticolumnMapMetricProvider,), about | conditions)


# Verdicts from metrics.


def plugin_metrics() -> frozenset[str]:
    """The metrics that users' classes provide. One with the name of a built-in metric has replaced it."""
    return frozenset(
        name
        for name, metric in list(registry._registered_metrics.items())
        for provider, _ in list(metric["providers"].values())
        if is_custom(provider)
    )


@cache
def _with_kept_configuration(implementation: type) -> type:
    # GX rebuilds `configuration` on each of its many reads. ABCMeta.__new__ makes a subclass that GX does not register.
    namespace = {"__slots__": ("_kept",), "configuration": property(lambda self: self._kept)}
    return ABCMeta.__new__(type(implementation), implementation.__name__, (implementation,), namespace)


class Judge:
    """A GX expectation that says which metrics it needs, and gives its verdict from them."""

    def __init__(self, expectation: Expectation, result_format: Arguments) -> None:
        self._original = expectation
        self.result_format = dict(result_format)
        self.arguments: Arguments = expectation.__dict__
        self.map_metric: str | None = getattr(expectation, "map_metric", None)
        kept: Expectation = object.__new__(_with_kept_configuration(expectation.__class__))
        self._expectation = kept
        kept.__setstate__(expectation.__getstate__())
        configuration = expectation.configuration
        vars(configuration)["to_domain_obj"] = lambda: kept
        object.__setattr__(kept, "_kept", configuration)

    def is_a(self, kind: type) -> bool:
        return isinstance(self._original, kind)

    def replace(self, **arguments: object) -> "Judge":
        return Judge(with_arguments(self._original, arguments), self.result_format)

    @no_cells_logged()
    def needs(self, engine: Engine | None = None) -> dict[str, MetricConfiguration]:
        """The metrics by the name under which `verdict` expects their values."""
        dependencies = self._expectation.get_validation_dependencies(engine, self._runtime())
        return dict(dependencies.metric_configurations)

    def plugin_metric(self, plugged: frozenset[str]) -> str | None:
        """One of `plugin_metrics` that the verdict rests on, however indirectly."""
        if not plugged:
            return None
        engine, waiting, seen = PandasExecutionEngine(), [], set()
        # Some expectations choose their metrics by the data, and some metrics do not exist for pandas.
        with suppress(Exception):
            waiting = list(self.needs().values())
        for metric in waiting:
            if metric.metric_name not in seen:
                seen.add(metric.metric_name)
                with suppress(Exception):
                    provider, _ = registry.get_metric_provider(metric.metric_name, engine)
                    waiting += provider.get_evaluation_dependencies(metric, None, engine, self._runtime()).values()
        return min(plugged & {*seen, f"{self.map_metric}.condition"}, default=None)

    @no_cells_logged()
    def verdict(self, metrics: dict[str, object], engine: Engine | None = None) -> Verdict:
        if any(isinstance(self.arguments.get(bound), datetime) for bound in ("min_value", "max_value")):
            metrics = {name: to_the_nanosecond(value) or value for name, value in metrics.items()}
        answer = self._expectation._validate(
            metrics=metrics, runtime_configuration=self._runtime(), execution_engine=engine
        )
        success, result = (
            (answer["success"], answer.get("result")) if isinstance(answer, dict) else (answer.success, answer.result)
        )
        result = result or {}
        if self.result_format["result_format"] == "BOOLEAN_ONLY":
            asked = self.result_format.get("return_unexpected_index_query")
            kept = ("unexpected_index_query", "unexpected_index_column_names") if asked else ()
            result = {key: result[key] for key in kept if key in result}
        return bool(success), result

    def verdict_on(self, engine: Engine) -> Verdict:
        """The verdict with every metric computed by one of GX's own engines."""
        return self.verdict(self._compute(self.needs(engine), engine), engine)

    @no_cells_logged()
    def _compute(self, metrics: Mapping[str, MetricConfiguration], engine: Engine) -> dict[str, Any]:
        values, _ = MetricsCalculator(engine, show_progress_bars=False).compute_metrics(
            list(metrics.values()), runtime_configuration={**self._runtime(), "catch_exceptions": False}
        )
        return {name: values[metric.id] for name, metric in metrics.items()}

    def unexpected_on(self, engine: Engine) -> Any:
        """GX's own row condition: a boolean Series on pandas, an expression in SQL."""
        count = self.needs(engine)[f"{self.map_metric}.unexpected_count"]
        condition = MetricConfiguration(
            f"{self.map_metric}.condition", count.metric_domain_kwargs, count.metric_value_kwargs
        )
        return self._compute({"condition": condition}, engine)["condition"][0]

    def _runtime(self) -> dict[str, object]:
        return {"result_format": dict(self.result_format)}


# GX's engines.


class _Engine(PandasExecutionEngine):
    conditions: RowRules

    def _process_direct_and_bundled_metric_computation_configurations(
        self, metric_fn_direct_configurations: Any, metric_fn_bundle_configurations: Any
    ) -> Any:
        steps = list(map(self._replaced, metric_fn_direct_configurations))
        return super()._process_direct_and_bundled_metric_computation_configurations(
            steps, metric_fn_bundle_configurations
        )

    def _replaced(self, step: Any) -> Any:
        ours = self.conditions.get(step.metric_configuration.metric_name.removesuffix(".condition"))
        if ours is None or is_custom(step.metric_provider_kwargs["cls"]):
            return step
        wrap = column_condition_partial(engine=PandasExecutionEngine)
        return replace(step, metric_fn=wrap(lambda cls, column, _metrics, **arguments: ours(column, **arguments)))


# GX finds the providers of a metric by the name of the engine's class.
_Engine.__name__ = PandasExecutionEngine.__name__


def pandas_engine(frame: pd.DataFrame, conditions: RowRules | None = None) -> Engine:
    """A private engine for one frame. GX's shared ones mix up the frames of concurrent threads.

    `conditions` stand in for GX's own row-level metrics of those names.
    """
    engine = _Engine()
    engine.conditions = conditions or {}
    engine.load_batch_data("batch", frame)
    return engine


def spark_type_of(engine: Engine | None, column: str) -> str | None:
    """None on any other engine."""
    if type(engine).__name__ != "SparkDFExecutionEngine":
        return None
    return str(cast(Any, engine).dataframe.select(column).dtypes[0][1])


def pandas_metric(name: str) -> Callable[..., Any]:
    """GX's own function from a pandas Series and the metric's arguments to the metric."""
    provider, function = registry._registered_metrics[name]["providers"][PandasExecutionEngine.__name__]
    return partial(inspect.unwrap(function), provider)


def unexpected_indices(rows: pd.DataFrame, columns: Sequence[Hashable], result_format: Arguments) -> list[object]:
    """How GX identifies these unexpected rows of a pandas frame."""
    metrics = {"table.columns": list(rows.columns)}
    return list(compute_unexpected_pandas_indices(rows, columns, dict(result_format), None, metrics))  # type: ignore[arg-type]
