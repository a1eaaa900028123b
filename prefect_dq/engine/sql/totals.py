"""GX's metrics as aggregates, and the grouped statements that compute them all for all partitions."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from attrs import frozen
from sqlalchemy.sql import operators, visitors

from prefect_dq.compat.gx_metrics import Domain, Metric
from prefect_dq.dialects.base import ONE, Dialect
from prefect_dq.dialects.server import Select, Sql
from prefect_dq.engine.places import Samples, shaped
from prefect_dq.engine.pushdown.dataset import ROWS, Key, Slot, Totals, around_failures, as_gx_reads, may_hold
from prefect_dq.engine.sql.columns import Columns, is_bare_column
from prefect_dq.engine.sql.corrections import rewritten
from prefect_dq.engine.sql.scope import SqlScope
from prefect_dq.model import limits
from prefect_dq.model.errors import NeedsGx
from prefect_dq.sources.sql_snapshot import Snapshot

_UNIQUE = ("column_values.unique.unexpected_count", "compound_columns.unique.unexpected_count")
_PLAIN_DOMAIN = {"column", "column_A", "column_B", "column_list", "ignore_row_if"}
_OF_ROWS = (".filtered_row_count", ".unexpected_count")
_SEARCHES = (operators.regexp_match_op, operators.not_regexp_match_op)


# Aggregates that can share one scan, whatever their row conditions.


@frozen
class Total:
    metric: Metric
    expression: Sql
    violation: Sql | None = None  # for a count of unexpected rows, the condition that finds them


@frozen
class Duplicates:
    """The rows, among those that count, whose values another such row has too."""

    values: list[Sql]
    window_keys: list[Sql]
    counted: Sql

    def violation(self, partition: Sequence[Sql] = ()) -> Sql:
        alike = sa.func.count(sa.case((self.counted, ONE))).over(partition_by=[*partition, *self.window_keys])
        return sa.and_(self.counted, alike > ONE)


@frozen
class Deviation:
    """The standard deviation in a database that has no function for it."""

    value: Sql


Plan = Total | Duplicates | Deviation  # how a metric is computed for all partitions at once


def total_of(metric: Metric, matching: Sql, planner: SqlScope, columns: Columns) -> Plan:
    """`matching` is the row condition. Raises `NeedsGx` for a metric that needs statements of its own."""
    _require_plain(metric.domain)
    name = metric.name if metric.is_core or metric.name.endswith(_OF_ROWS) else ""  # a plugin may reuse a name
    if name == "table.row_count":
        return Total(metric, _count(matching))
    if name.endswith(".filtered_row_count"):
        return Total(metric, _count(_all(matching, not_ignored(metric, planner, columns))))
    if name == "column_values.nonnull.unexpected_count" and metric.is_core and matching is sa.true():
        cell = columns.or_null(metric.domain["column"])
        return Total(metric, sa.func.count() - sa.func.count(cell), cell.is_(None))
    if name.endswith(".unexpected_count"):
        rule = violation_of(metric, matching, planner, columns)
        return rule if isinstance(rule, Duplicates) else Total(metric, _count(rule), rule)

    def only_matching(value: Sql) -> Sql:
        return value if matching is sa.true() else sa.case((matching, value))

    column = metric.domain.get("column", "")
    if name.startswith("column.distinct_values.") and "value_set" in metric.arguments and name.endswith(".count"):
        listed = list(dict.fromkeys(metric.arguments["value_set"] or ()))
        among = sa.column(column).in_([value for value in listed if may_hold(columns.kinds[column], value)])
        counted = _all(matching, columns.on_relation(~among if "not_in_set" in name else among))
        found = sa.func.count(sa.distinct(sa.case((counted, columns.distinct(column)))))
        return Total(metric, found if "not_in_set" in name else len(listed) - found)
    if name == "column.standard_deviation" and not columns.dialect.has_deviation:
        return Deviation(only_matching(columns.exact(column)))
    value = only_matching(columns.exact(column)) if column else None
    if name and value is not None and (own := columns.statistic(name, column, value)) is not None:
        return Total(metric, own)
    # A custom aggregate may count rows, which a null in place of the value would not leave out.
    if not metric.is_aggregate or not (metric.is_core or matching is sa.true()):
        raise NeedsGx
    aggregate, domain = metric.aggregate(planner.inputs(metric))
    _require_plain(domain)
    _require_self_contained(aggregate)
    if not metric.is_core:
        return Total(metric, columns.on_relation(aggregate))
    return Total(metric, rewritten(aggregate, lambda element: value if is_bare_column(element) else None))


def violation_of(count: Metric, matching: Sql, scope: SqlScope, columns: Columns) -> Sql | Duplicates:
    """What an `unexpected_count` counts: a condition on a row, or `Duplicates`."""
    counted = _all(matching, not_ignored(count, scope, columns))
    if count.name in _UNIQUE and count.is_core:
        names = count.columns
        keys = [columns.dialect.window_key(columns.exact(name), columns.kinds[name]) for name in names]
        present = columns.or_null(count.domain["column"]).is_not(None) if "column" in count.domain else sa.true()
        return Duplicates(list(map(columns.distinct, names)), keys, _all(counted, present))
    unexpected, domain, _ = scope.value(count.condition(scope.engine))
    _require_plain(domain)
    first, *rest = unexpected.clauses if getattr(unexpected, "operator", None) is operators.and_ else [unexpected]
    _require_self_contained(unexpected)
    if "column" in count.domain and rest and first.compare(sa.column(count.domain["column"]).is_not(None)):
        # Tested last, the guard against null and NaN costs nothing on the many rows that are good.
        return _all(counted, columns.on_relation(sa.and_(*rest), keep_nan=True), columns.on_relation(first))
    return _all(counted, columns.on_relation(unexpected))


def _all(*conditions: Sql) -> Sql:
    tests = [condition for condition in conditions if condition is not sa.true()]
    return sa.and_(*tests) if tests else sa.true()


def _count(condition: Sql) -> Sql:
    return sa.func.count() if condition is sa.true() else sa.func.count(sa.case((condition, ONE)))


def not_ignored(metric: Metric, scope: SqlScope, columns: Columns) -> Sql:
    """GX's own filter for `ignore_row_if`."""
    kept = scope.engine.filter_of(metric.domain)
    return sa.true() if kept is None else columns.on_relation(kept)


def _require_plain(domain: Domain) -> None:
    if any(value is not None and name not in _PLAIN_DOMAIN for name, value in domain.items()):
        raise NeedsGx


def _require_self_contained(expression: Sql) -> None:
    """An expression that reads other rows would read those of other partitions too."""
    for element in visitors.iterate(expression):
        if isinstance(element, sa.SelectBase | sa.Over) or getattr(element, "table", None) is not None:
            raise NeedsGx


# The grouped statements that compute all totals of all partitions.


def scan(
    snapshot: Snapshot, columns: Columns, rows: Select, keys: list[Sql], wanted: Mapping[Slot, Plan], capped: bool
) -> Totals:
    """`rows` is a SELECT with no columns yet. If `capped`, one partition past the limit is the last to be read."""
    totals: Totals = {}
    simple = {slot: total for slot, total in wanted.items() if isinstance(total, Total)}

    def fused(slots: Sequence[Slot]) -> None:
        aggregates = [sa.func.count(), *(simple[slot].expression for slot in slots)]
        statement = rows.add_columns(*labelled([*keys, *aggregates])).group_by(*keys)
        for row in snapshot.rows(statement.limit(limits.PARTITIONS + 1) if keys and capped else statement):
            known = totals.setdefault(tuple(row[: len(keys)]), {ROWS: row[len(keys)]})
            for slot, value in zip(slots, row[len(keys) + 1 :], strict=True):
                metric = simple[slot].metric
                known[slot] = columns.as_frames_give(metric.name, metric.domain.get("column"), value)

    for slots in _batches(simple, columns.dialect):
        around_failures(fused, slots)
    if not totals:
        fused([])  # raises if the fault is the relation's own
    if capped and len(totals) > limits.PARTITIONS:
        return totals
    for slot, total in wanted.items():
        if not isinstance(total, Total):
            statement = (
                _duplicates(total, rows, keys) if isinstance(total, Duplicates) else _deviation(total, rows, keys)
            )
            with suppress(sa.exc.SQLAlchemyError):
                found: dict[Key, Any] = {tuple(row[:-1]): row[-1] for row in snapshot.rows(statement)}
                for key, known in totals.items():
                    value = as_gx_reads("", found.get(key))  # the deviation beside an infinity is NaN, and so None
                    known[slot] = int(found.get(key) or 0) if isinstance(total, Duplicates) else value
    return totals


def _batches(totals: Mapping[Slot, Total], dialect: Dialect) -> Iterator[list[Slot]]:
    batch: list[Slot] = []
    regexes: set[str] = set()
    for slot, total in totals.items():
        parts: Iterator[Any] = visitors.iterate(total.expression)
        own = {str(getattr(part.right, "value", "")) for part in parts if getattr(part, "operator", None) in _SEARCHES}
        is_full = len(batch) == dialect.columns_in_a_statement or len(regexes | own) > dialect.regexes_in_a_statement
        if batch and is_full:
            yield batch
            batch, regexes = [], set()
        batch.append(slot)
        regexes |= own
    if batch:
        yield batch


def unexpected_values(
    snapshot: Snapshot, rows: Select, keys: list[Sql], metric: Metric, columns: Columns, row_key: Sequence[str]
) -> dict[Key, Samples]:
    """The values of these rows by partition, each in the shape that GX's own metric gives it."""
    names, width = metric.columns, len(keys) + len(metric.columns)
    found: dict[Key, Samples] = {}
    with suppress(sa.exc.SQLAlchemyError):
        for row in snapshot.rows(rows.add_columns(*labelled([*keys, *map(columns.exact, [*names, *row_key])]))):
            samples = found.setdefault(tuple(row[: len(keys)]), Samples([], []))
            samples.append(shaped(row[len(keys) : width], names, metric.domain))
            samples.places.append(dict(zip(row_key, row[width:], strict=True)))
    wanted = metric.arguments["result_format"]
    limit = None if wanted["result_format"] == "COMPLETE" else wanted["partial_unexpected_count"]
    return {key: Samples(values[:limit], values.places[:limit]) for key, values in found.items()}


def labelled(expressions: Sequence[Sql], stem: str = "dq") -> list[Sql]:
    return [expression.label(f"{stem}_{number}") for number, expression in enumerate(expressions)]


def _duplicates(duplicates: Duplicates, rows: Select, keys: list[Sql]) -> Select:
    groups = rows.add_columns(*labelled([*keys, sa.func.count()])).where(duplicates.counted)
    *partition, size = groups.group_by(*keys, *duplicates.values).having(sa.func.count() > 1).subquery().c
    return sa.select(*partition, sa.func.sum(size)).group_by(*partition)


def _deviation(deviation: Deviation, rows: Select, keys: list[Sql]) -> Select:
    value = 1.0 * deviation.value
    mean: Sql = sa.func.avg(value)
    mean = mean.over(partition_by=keys) if keys else rows.add_columns(mean).correlate(None).scalar_subquery()
    *partition, distance = rows.add_columns(*labelled([*keys, value - mean])).subquery().c
    variance = sa.func.sum(distance * distance) / sa.func.nullif(sa.func.count(distance) - 1.0, 0)
    return sa.select(*partition, sa.func.sqrt(variance)).group_by(*partition)
