"""GX's metrics as aggregates that can share one scan, whatever their row conditions."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa
from attrs import frozen
from sqlalchemy.sql import operators, visitors

from prefect_dq.engine.literals import NUMBERS
from prefect_dq.engine.problems import NeedsGx
from prefect_dq.engine.pushdown.dataset import Scope
from prefect_dq.engine.pushdown.gx_metrics import Metric
from prefect_dq.engine.sql.columns import Columns, is_bare_column

_UNIQUE = ("column_values.unique.unexpected_count", "compound_columns.unique.unexpected_count")
_PLAIN_DOMAIN = {"column", "column_A", "column_B", "column_list", "ignore_row_if"}
_ONE: Any = sa.literal_column("1")


@frozen
class Total:
    metric: str
    expression: Any
    violation: Any = None  # for a count of unexpected rows, the condition that finds them


@frozen
class Duplicates:
    """The rows, among those that count, whose values another such row has too."""

    values: list[Any]
    counted: Any


@frozen
class Deviation:
    """The standard deviation on SQLite, which has no function for it."""

    value: Any


def total_of(metric: Metric, matching: Any, planner: Scope, columns: Columns) -> Total | Duplicates | Deviation:
    """`matching` is the row condition. Raises `NeedsGx` for a metric that needs statements of its own."""
    _require_plain(metric.domain)
    name = metric.name
    if name == "table.row_count":
        return Total(name, _count(matching))
    if name.endswith(".filtered_row_count"):
        return Total(name, _count(_all(matching, _not_ignored(metric, planner, columns))))
    if name == "column_values.nonnull.unexpected_count" and matching is sa.true():
        value = columns.or_null(metric.domain["column"])
        return Total(name, sa.func.count() - sa.func.count(value), value.is_(None))
    if name.endswith(".unexpected_count"):
        rule = violation_of(metric, matching, planner, columns)
        return rule if isinstance(rule, Duplicates) else Total(name, _count(rule), rule)

    def only_matching(value: Any) -> Any:
        return value if matching is sa.true() else sa.case((matching, value))

    column = metric.domain.get("column", "")
    if name.startswith("column.distinct_values.") and "value_set" in metric.arguments and name.endswith(".count"):
        listed = list(dict.fromkeys(metric.arguments["value_set"] or ()))
        among = sa.column(column).in_([value for value in listed if value is not None])
        counted = _all(matching, columns.on_relation(~among if "not_in_set" in name else among))
        found = sa.func.count(sa.distinct(sa.case((counted, columns.exact(column)))))
        return Total(name, found if "not_in_set" in name else len(listed) - found)
    if name == "column.standard_deviation" and columns.family == "sqlite":
        return Deviation(only_matching(columns.exact(column)))
    if name == "column.mean" and columns.family == "postgresql" and columns.kinds[column] in NUMBERS:
        # It needs no `1.0 *`, with which GX would have it convert every value.
        return Total(name, sa.func.avg(only_matching(columns.exact(column))))
    if name == "column.mean" and columns.family == "mysql" and columns.kinds[column] == "decimal":
        # GX's `1.0 *` would make floats of them, and without any factor the mean has only four more digits.
        return Total(name, sa.func.avg(only_matching(columns.exact(column)) * sa.literal_column(f"1.{'0' * 16}")))
    # A custom aggregate may count rows, which a null in place of the value would not leave out.
    if not metric.is_aggregate or not (metric.is_core or matching is sa.true()):
        raise NeedsGx
    aggregate, domain, _ = planner.inputs(metric)["metric_partial_fn"]
    _require_plain(domain)
    value = only_matching(columns.exact(column)) if column else None
    if name in ("column.min", "column.max") and columns.family == "sqlite" and columns.kinds[column] == "naive time":
        # Times are ranked as text, where a T before the hour outweighs the hour.
        value = sa.case((sa.func.typeof(value) == "text", sa.func.replace(value, "T", " ")), else_=value)

    def replace(element: Any, **_: Any) -> Any:
        return value if is_bare_column(element) else None

    aggregate = _self_contained(aggregate)
    return Total(
        name,
        visitors.replacement_traverse(aggregate, {}, replace) if metric.is_core else columns.on_relation(aggregate),
    )


def violation_of(count: Metric, matching: Any, scope: Scope, columns: Columns) -> Any:
    """What an `unexpected_count` counts: a condition on a row, or `Duplicates`."""
    counted = _all(matching, _not_ignored(count, scope, columns))
    if count.name in _UNIQUE:
        values = [columns.exact(name) for name in count.domain.get("column_list") or [count.domain["column"]]]
        return Duplicates(values, _all(counted, values[0].is_not(None)) if "column" in count.domain else counted)
    inputs = count.dependencies(scope.engine)
    if "metric_partial_fn" in inputs:
        inputs = inputs["metric_partial_fn"].dependencies(scope.engine)
    unexpected, domain, _ = scope.value(inputs["unexpected_condition"])
    _require_plain(domain)
    first, *rest = unexpected.clauses if getattr(unexpected, "operator", None) is operators.and_ else [unexpected]
    _self_contained(unexpected)
    if "column" in count.domain and rest and first.compare(sa.column(count.domain["column"]).is_not(None)):
        # Tested last, the guard against null and NaN costs nothing on the many rows that are good.
        return _all(counted, columns.on_relation(sa.and_(*rest), keep_nan=True), columns.on_relation(first))
    return _all(counted, columns.on_relation(unexpected))


def _all(*conditions: Any) -> Any:
    tests = [condition for condition in conditions if condition is not sa.true()]
    return sa.and_(*tests) if tests else sa.true()


def _count(condition: Any) -> Any:
    return sa.func.count() if condition is sa.true() else sa.func.count(sa.case((condition, _ONE)))


def _not_ignored(metric: Metric, scope: Scope, columns: Columns) -> Any:
    """GX's own filter for `ignore_row_if`."""
    kept = scope.engine.get_domain_records(dict(metric.domain))
    return sa.true() if kept is scope.engine.rows else columns.on_relation(kept.element.whereclause)


def _require_plain(domain: Mapping[str, Any]) -> None:
    if any(value is not None and name not in _PLAIN_DOMAIN for name, value in domain.items()):
        raise NeedsGx


def _self_contained(expression: Any) -> Any:
    """An expression that reads other rows would read those of other partitions too."""
    for element in visitors.iterate(expression):
        if isinstance(element, sa.SelectBase | sa.Over) or getattr(element, "table", None) is not None:
            raise NeedsGx
    return expression
