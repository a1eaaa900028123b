"""The distinct values of a column and how often each occurs, for all partitions at once."""

from collections import defaultdict

import sqlalchemy as sa

from prefect_dq.compat.gx_metrics import Metric
from prefect_dq.dialects.server import Sql
from prefect_dq.engine.pushdown.dataset import Key, may_hold
from prefect_dq.engine.sql.columns import Columns
from prefect_dq.engine.sql.statements import Grouped, constant, labelled
from prefect_dq.model.kinds import Cell

_NOT_IN_SET = "column.distinct_values.not_in_set"
_OF_ALL_VALUES = ("column.value_counts", "column.distinct_values", "column.distinct_values.missing_from_column")
_SHOWN = 20  # as in GX

Counts = dict[Key, list[tuple[Cell, int]]]  # in the order of the values


def question_of(metric: Metric) -> str | None:
    """The same for the metrics that `value_counts` gives one answer. None for those that it cannot answer."""
    if metric.name in _OF_ALL_VALUES and metric.arguments.get("sort") != "count":
        return str(metric.domain["column"])
    return metric.key if metric.name == _NOT_IN_SET else None


def is_in_set(metric: Metric, columns: Columns) -> Sql:
    """Like GX's conditions, it names a bare column."""
    name, listed = metric.domain["column"], dict.fromkeys(metric.arguments["value_set"] or ())
    return sa.column(name).in_([value for value in listed if may_hold(columns.kinds[name], value)])


def value_counts(metric: Metric, matching: Sql, grouped: Grouped, columns: Columns) -> Counts:
    name = metric.domain["column"]
    value = columns.in_full(name)
    rows = grouped.select(value).where(matching, value.is_not(None))
    if metric.name == _NOT_IN_SET:
        rows = rows.where(columns.on_relation(~is_in_set(metric, columns)))
    keys, (value,) = grouped.split(rows.subquery("dq_values"))
    counted = sa.select(*keys, value, sa.func.count().label("dq_count")).group_by(*keys, value)
    if metric.name == _NOT_IN_SET:
        keys, (value, count) = grouped.split(counted.subquery("dq_counted"))
        number = sa.func.row_number().over(partition_by=grouped.windows(keys) or None, order_by=value)
        numbered = sa.select(*labelled([*keys, value, count, number], "dq_shown")).subquery("dq_numbered")
        keys, (value, count, place) = grouped.split(numbered)
        counted = sa.select(*keys, value, count).where(place <= constant(int(metric.arguments.get("limit") or _SHOWN)))
    found: Counts = defaultdict(list)
    for *key, cell, times in grouped.run(counted.order_by(value)):
        found[tuple(key)].append((columns.as_stored(name, cell), times))
    return found
