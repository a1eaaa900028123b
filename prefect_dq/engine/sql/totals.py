"""GX's metrics as aggregates, and the grouped statements that compute them all for all partitions."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile

import sqlalchemy as sa
from attrs import field, frozen
from sqlalchemy.sql import operators, visitors

from prefect_dq.compat.gx_metrics import Domain, Metric
from prefect_dq.dialects.base import ONE
from prefect_dq.dialects.server import Select, Sql
from prefect_dq.engine.pushdown.dataset import ROWS, Key, Slot, Totals, around_failures, as_gx_reads
from prefect_dq.engine.sql.columns import Columns, is_bare_column
from prefect_dq.engine.sql.corrections import rewritten
from prefect_dq.engine.sql.distribution import OUTLIERS, Ordered, finite, is_in_set, ordered_of, read_ranks
from prefect_dq.engine.sql.scope import SqlScope
from prefect_dq.engine.sql.statements import Grouped, batches, constant, labelled
from prefect_dq.model import limits
from prefect_dq.model.errors import NeedsGx

_UNIQUE = ("column_values.unique.unexpected_count", "compound_columns.unique.unexpected_count")
_PLAIN_DOMAIN = {"column", "column_A", "column_B", "column_list", "ignore_row_if"}
_OF_ROWS = (".filtered_row_count", ".unexpected_count")
_SORTS_IN_A_STATEMENT = 60  # each may have two windows, of which MySQL takes 127
_LEAST_DUPLICATES, _LEAST_OF_A_PARTITION = 100, 10  # enough for the format COMPLETE, and for the usual sample
_LISTED_DUPLICATES = 2000


# Aggregates that can share one scan, whatever their row conditions.


@frozen
class Total:
    metric: Metric
    expression: Sql
    violation: Sql | None = None  # for a count of unexpected rows, the condition that finds them


@frozen
class Duplicates:
    """The rows, among those that count, whose values another such row has too."""

    names: list[str]
    window_keys: list[Sql]
    counted: Sql
    # Once they are counted: how each partition's least duplicates begin, and how many rows each of them has.
    least: dict[Key, list[tuple[Key, int]]] = field(factory=dict)

    def violation(self, partition: Sequence[Sql] = ()) -> Sql:
        alike = sa.func.count(sa.case((self.counted, ONE))).over(partition_by=[*partition, *self.window_keys])
        return sa.and_(self.counted, alike > ONE)

    def candidates(self, counts: Mapping[Key, int], most: int, columns: Columns) -> Sql:
        """True for the first `most` duplicates of each partition. With it, not all rows need sorting."""
        if not all(self._lists(key, min(most, count)) for key, count in counts.items()):
            return self.counted
        firsts = (first for key in counts for first, _ in self.least[key][:most])
        each = zip(self.names, map(dict.fromkeys, zip(*firsts, strict=True)), strict=False)
        listed = ((name, cells) for name, cells in each if len(cells) <= _LISTED_DUPLICATES and None not in cells)
        return _all(*(columns.on_relation(sa.column(name).in_(list(cells))) for name, cells in listed), self.counted)

    def all_values(self, counts: Mapping[Key, int]) -> dict[Key, list[object]] | None:
        """Those that one column has more than once, if they are few."""
        if len(self.names) > 1 or not all(self._lists(key, count) for key, count in counts.items()):
            return None
        values = {key: [cell for first, _ in self.least[key] for cell in first] for key in counts}
        return values if 0 < sum(map(len, values.values())) <= _LISTED_DUPLICATES else None

    def _lists(self, partition: Key, rows: int) -> bool:
        return partition in self.least and sum(size for _, size in self.least[partition]) >= rows


@frozen
class Deviation:
    """The standard deviation in a database that has no function for it."""

    value: Sql


@frozen
class Spread:
    """What outliers are measured against by the method `std`."""

    mean: Total
    deviation: Total | Deviation


@frozen
class Ranks:
    """An order statistic. The rows less the nulls are the values that it ranks."""

    ordered: Ordered
    rows: Metric
    nulls: Metric


Plan = Total | Duplicates | Deviation | Spread | Ranks  # how a metric is computed for all partitions at once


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
        listed, among = set(metric.arguments["value_set"] or ()), is_in_set(metric, columns)
        counted = _all(matching, columns.on_relation(~among if "not_in_set" in name else among))
        found = sa.func.count(sa.distinct(sa.case((counted, columns.distinct(column)))))
        return Total(metric, found if "not_in_set" in name else len(listed) - found)
    if name and (ordered := ordered_of(metric, matching, columns)):
        nulls = Metric.named("column_values.nonnull.unexpected_count", planner.engine, column=column)
        return Ranks(ordered, Metric.named("table.row_count", planner.engine), nulls)
    if name == OUTLIERS and metric.arguments["method"] == "std":
        number = only_matching(columns.dialect.as_float(columns.exact(column)))
        deviation = Total(metric, sa.func.stddev_samp(number)) if columns.dialect.has_deviation else Deviation(number)
        return Spread(Total(metric, sa.func.avg(number)), deviation)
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
        return Duplicates(names, keys, _all(counted, present))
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


def scan(grouped: Grouped, columns: Columns, wanted: Mapping[Slot, Plan], capped: bool) -> Totals:
    """If `capped`, one partition past the limit is the last to be read."""
    plans = dict(wanted)
    spreads = {slot: plan for slot, plan in wanted.items() if isinstance(plan, Spread)}
    for slot, spread in spreads.items():
        plans |= {_part(slot, "mean"): spread.mean, _part(slot, "deviation"): spread.deviation}
    totals = fused(grouped, columns, {slot: plan for slot, plan in plans.items() if isinstance(plan, Total)}, capped)
    if capped and len(totals) > limits.PARTITIONS:
        return totals
    for slot, plan in plans.items():
        with suppress(sa.exc.SQLAlchemyError):
            if isinstance(plan, Duplicates):
                counts = _duplicates(plan, grouped, columns)
                for key, known in totals.items():
                    known[slot] = counts.get(key, 0)
            elif isinstance(plan, Deviation):
                found = {tuple(row[:-1]): row[-1] for row in grouped.run(_deviation(plan, grouped))}
                for key, known in totals.items():
                    known[slot] = as_gx_reads("", found.get(key))  # beside an infinity it is NaN, and so None
    for slot in spreads:
        for known in totals.values():
            with suppress(KeyError):
                mean, deviation = (finite(known[_part(slot, name)]) for name in ("mean", "deviation"))
                known[slot] = mean, mean, deviation
    ranks = {slot: plan for slot, plan in plans.items() if isinstance(plan, Ranks)}
    values = {slot: plan.ordered.value for slot, plan in ranks.items()}
    for slots in batches(values, grouped.dialect, _SORTS_IN_A_STATEMENT):
        around_failures(partial(_add_ranks, ranks, grouped, totals), slots)
    return totals


def fused(grouped: Grouped, columns: Columns, wanted: Mapping[Slot, Total], capped: bool = False) -> Totals:
    totals: Totals = {}
    width = len(grouped.keys)

    def together(slots: Sequence[Slot]) -> None:
        statement = grouped.aggregate(sa.func.count(), *(wanted[slot].expression for slot in slots))
        for row in grouped.run(statement.limit(limits.PARTITIONS + 1) if width and capped else statement):
            known = totals.setdefault(tuple(row[:width]), {ROWS: row[width]})
            for slot, value in zip(slots, row[width + 1 :], strict=True):
                metric = wanted[slot].metric
                known[slot] = columns.as_frames_give(metric.name, metric.domain.get("column"), value)

    expressions = {slot: total.expression for slot, total in wanted.items()}
    for slots in batches(expressions, grouped.dialect, grouped.dialect.columns_in_a_statement):
        around_failures(together, slots)
    if not totals:
        together([])  # raises if the fault is the relation's own
    return totals


def _part(slot: Slot, name: str) -> Slot:
    return slot[0], f"{name} of {slot[1]}"


def _add_ranks(plans: Mapping[Slot, Ranks], grouped: Grouped, totals: Totals, slots: Sequence[Slot]) -> None:
    counts = {}
    for slot in slots:
        plan = plans[slot]
        rows, nulls = (slot[0], plan.rows.key), (slot[0], plan.nulls.key)
        counts[plan.ordered] = {key: int(known[rows] - known[nulls]) for key, known in totals.items()}
    found = read_ranks(grouped, counts)
    for slot in slots:
        ordered = plans[slot].ordered
        for key, count in counts[ordered].items():
            with suppress(KeyError, TypeError, ValueError):  # the partition is asked again, and the fault shows there
                totals[key][slot] = ordered.result(count, found[ordered][key] if ordered.places(count) else {})


def _duplicates(duplicates: Duplicates, grouped: Grouped, columns: Columns) -> dict[Key, int]:
    # Integers and text are sure to be themselves when they are sent back.
    names = list(takewhile(lambda name: columns.kinds[name] in ("integer", "text"), duplicates.names))
    first, rest = list(map(columns.exact, names)), map(columns.distinct, duplicates.names[len(names) :])
    groups = grouped.select(sa.func.count(), *first).where(duplicates.counted).group_by(*grouped.keys, *first, *rest)
    keys, (size, *first) = grouped.split(groups.having(sa.func.count() > ONE).subquery("dq_groups"))
    ordering = [columns.dialect.window_key(cell, columns.kinds[name]) for name, cell in zip(names, first, strict=True)]
    windows = grouped.windows(keys) or None
    number = sa.func.row_number().over(partition_by=windows, order_by=[*ordering, size])
    total = sa.func.sum(size).over(partition_by=windows)
    rows = sa.select(*labelled([*keys, number, total, size, *first], "dq_group")).subquery("dq_duplicates")
    place, counts = rows.c[len(keys)], {}
    is_least = place <= constant(_LEAST_OF_A_PARTITION if keys else _LEAST_DUPLICATES)
    for row in grouped.run(sa.select(rows).where(is_least).order_by(place)):
        key, (_, count, times, *cells) = tuple(row[: len(keys)]), row[len(keys) :]
        counts[key] = int(count)
        duplicates.least.setdefault(key, []).append((tuple(cells), int(times)))
    return counts


def _deviation(deviation: Deviation, grouped: Grouped) -> Select:
    value, keys = 1.0 * deviation.value, grouped.keys
    mean: Sql = sa.func.avg(value)
    mean = mean.over(partition_by=keys) if keys else grouped.rows.add_columns(mean).correlate(None).scalar_subquery()
    partition, (distance,) = grouped.split(grouped.select(value - mean).subquery())
    variance = sa.func.sum(distance * distance) / sa.func.nullif(sa.func.count(distance) - 1.0, 0)
    return sa.select(*partition, sa.func.sqrt(variance)).group_by(*partition)
