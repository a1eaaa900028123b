"""How a column's values are distributed, for all partitions at once: which lie at some ranks, and how many of each."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import sqlalchemy as sa
from attrs import frozen

from prefect_dq.compat.gx_metrics import Metric
from prefect_dq.dialects.base import ONE, ZERO
from prefect_dq.dialects.server import Sql
from prefect_dq.engine.check import QUANTILE_RANKS, quantiles_asked
from prefect_dq.engine.pushdown.dataset import Key, may_hold
from prefect_dq.engine.sql.columns import Columns
from prefect_dq.engine.sql.statements import Grouped, constant, labelled
from prefect_dq.model.kinds import TIMES, Cell, Kind, as_written, fit

_MEDIAN, _QUANTILES, OUTLIERS = "column.median", "column.quantile_values", "column.outlier_statistics"
_NOT_IN_SET = "column.distinct_values.not_in_set"
_OF_ALL_VALUES = ("column.value_counts", "column.distinct_values", "column.distinct_values.missing_from_column")
_SHOWN = 20  # as in GX

Ranked = dict[int, Any]  # values by their ranks, which count from 0
Counts = dict[Key, list[tuple[Cell, int]]]  # in the order of the values


# Medians, quantiles and quartiles as pandas finds them, in one statement for all columns.


@frozen(eq=False)
class Ordered:
    """A metric that is read at some ranks of a column."""

    name: str
    value: Sql  # null in the rows that do not count
    kind: Kind
    shares: Sequence[float]
    method: str

    def places(self, count: int) -> list[float]:
        return [QUANTILE_RANKS[self.method](share * (count - 1)) for share in self.shares] if count else []

    def result(self, count: int, ranked: Ranked) -> object:
        found = [self._at(place, ranked) for place in self.places(count)] or [None] * len(self.shares)
        if self.name == OUTLIERS:
            low, high = map(finite, found)
            return low, high, None if low is None or high is None else high - low
        return self._as_frames_give(found[0]) if self.name == _MEDIAN else list(map(self._as_frames_give, found))

    def _at(self, place: float, ranked: Ranked) -> Any:
        low, high = ranked[math.floor(place)], ranked[math.ceil(place)]
        if not place % 1:
            return low
        return float(low + high) / 2 if self.name == _MEDIAN else float(low) + place % 1 * float(high - low)

    def _as_frames_give(self, value: Any) -> object:
        """The bounds are floats, and the decimal 0.3 is above the float 0.3."""
        if self.kind == "float32" and value is not None:
            return as_written(value)
        if self.kind in TIMES and isinstance(value, str):
            return fit(value, self.kind)
        return float(value) if isinstance(value, Decimal) else value


def finite(statistic: Any) -> float | None:
    """As GX's outlier statistics hold it."""
    return float(statistic) if statistic is not None and math.isfinite(float(statistic)) else None


def ordered_of(metric: Metric, matching: Sql, columns: Columns) -> Ordered | None:
    """None for a metric of another sort. `matching` is the row condition."""
    if metric.name == _MEDIAN:
        shares, method = [0.5], "linear"
    elif metric.name == OUTLIERS and metric.arguments["method"] == "iqr":
        shares, method = [0.25, 0.75], "linear"
    elif metric.name == _QUANTILES:
        shares, method = quantiles_asked(metric.arguments)
    else:
        return None
    name = metric.domain["column"]
    value = columns.dialect.as_float(columns.exact(name)) if metric.name == OUTLIERS else columns.in_full(name)
    value = value if matching is sa.true() else sa.case((matching, value))
    return Ordered(metric.name, value, columns.kinds[name], shares, method)


@frozen
class _Sort:
    """All that is wanted of one value, so that it is sorted once."""

    value: Sql
    counts: Mapping[Key, int]
    plans: list[Ordered]

    def ranks(self, count: int) -> list[int]:
        places = (place for plan in self.plans for place in plan.places(count))
        return sorted({step(place) for place in places for step in (math.floor, math.ceil)})


def read_ranks(grouped: Grouped, wanted: Mapping[Ordered, Mapping[Key, int]]) -> dict[Ordered, Mapping[Key, Ranked]]:
    """The values that each `result` needs, given how many each partition has."""
    sorts: list[_Sort] = []
    for plan, counts in wanted.items():
        if not (same := [sort for sort in sorts if sort.counts == counts and sort.value.compare(plan.value)]):
            sorts += (same := [_Sort(plan.value, counts, [])])
        same[0].plans.append(plan)
    sorts = [sort for sort in sorts if sort.ranks(max(sort.counts.values(), default=0))]
    found = (_by_aggregates(grouped, sorts) or _by_windows(grouped, sorts)) if sorts else []
    return {plan: ranked for sort, ranked in zip(sorts, found, strict=True) for plan in sort.plans}


def _aim(rank: int, count: int) -> float:
    """A share that reaches this rank and no other. It is a round one, so that all partitions need only a few."""
    steps = 2 << count.bit_length()
    return ((2 * rank + 1) * steps + count) // (2 * count) / steps


def _by_aggregates(grouped: Grouped, sorts: Sequence[_Sort]) -> list[dict[Key, Ranked]] | None:
    aims = [sorted({_aim(rank, n) for n in set(sort.counts.values()) for rank in sort.ranks(n)}) for sort in sorts]
    offered = (grouped.dialect.at_shares(sort.value, shares) for sort, shares in zip(sorts, aims, strict=True))
    if not (lists := [one for one in offered if one is not None]):
        return None
    found: list[dict[Key, Ranked]] = [{} for _ in sorts]
    width = len(grouped.keys)
    for row in grouped.run(grouped.aggregate(*lists)):
        key = tuple(row[:width])
        for sort, shares, values, ranked in zip(sorts, aims, row[width:], found, strict=True):
            if count := sort.counts.get(key):
                at = dict(zip(shares, values, strict=True))
                ranked[key] = {rank: at[_aim(rank, count)] for rank in sort.ranks(count)}
    return found


def _by_windows(grouped: Grouped, sorts: Sequence[_Sort]) -> list[dict[Key, Ranked]]:
    keys, values = grouped.split(grouped.select(*(sort.value for sort in sorts)).subquery("dq_values"))
    windows, columns = grouped.windows(keys), []
    for sort, value in zip(sorts, values, strict=True):
        nulls_last = [sa.case((value.is_(None), ONE), else_=ZERO)] if len(sorts) > 1 else []
        rank = sa.func.row_number().over(partition_by=windows or None, order_by=[*nulls_last, value]) - ONE
        count, *others = set(sort.counts.values())
        columns += [value, rank, sa.func.count(value).over(partition_by=windows) if others else constant(count)]
    present = sa.or_(*(value.is_not(None) for value in values))
    rows = sa.select(*labelled([*keys, *columns], "dq_ranked")).where(present).subquery("dq_ranks")
    _, columns = grouped.split(rows)
    # The ranks on both sides of each share, with room for rounding.
    near = (
        (sa.func.abs(rank - sa.literal_column(f"{share:.16e}") * (count - ONE)) < constant(1.5), ONE)
        for sort, rank, count in zip(sorts, columns[1::3], columns[2::3], strict=True)
        for share in sorted({share for plan in sort.plans for share in plan.shares})
    )
    found: list[dict[Key, Ranked]] = [defaultdict(dict) for _ in sorts]
    for row in grouped.run(sa.select(rows).where(sa.case(*near) == ONE)):
        key, cells = tuple(row[: len(keys)]), row[len(keys) :]
        for ranked, cell, place in zip(found, cells[::3], cells[1::3], strict=True):
            if cell is not None:
                ranked[key][int(place)] = cell
    return found


# The distinct values of a column, and how often each occurs.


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
