"""The metrics for which GX's Spark engine would give another answer than a frame does.

GX's own pass a null in a comparison, take it for 0 in a sum, round large integers and read a regex as Java does.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache, partial, reduce
from itertools import combinations
from operator import add, and_, or_
from typing import Any, NamedTuple

import pandas as pd
from pyspark.sql import Column, DataFrame, Row, Window, functions, types

from prefect_dq.compat import gx
from prefect_dq.compat.gx_metrics import Metric
from prefect_dq.engine.check import QUANTILE_RANKS, quantiles_asked
from prefect_dq.engine.conditions import COMPARISONS
from prefect_dq.engine.pushdown.dataset import Key, as_gx_reads, is_sample_of_query, require_few
from prefect_dq.engine.spark.columns import Operand, aliased, numbered, search
from prefect_dq.model import limits
from prefect_dq.model.errors import CannotEvaluate
from prefect_dq.model.kinds import (
    LARGEST_EXACT_FLOAT,
    UnlikeTypes,
    as_written,
    fit,
    kind_of_value,
    sort_of,
    times_meant,
)
from prefect_dq.sources.query_parameters import Parameters, marked, require_no_nulls, without_values


def _all(tests: Iterable[Column]) -> Column:
    return reduce(and_, tests, functions.lit(True))


def _any(tests: Iterable[Column]) -> Column:
    return reduce(or_, tests, functions.lit(False))


def _between(x: Operand, min_value: Any, max_value: Any, strict_min: bool, strict_max: bool) -> Column:
    if min_value is None and max_value is None:
        raise CannotEvaluate("It has no bound. Give it a min_value or a max_value.")
    finer = None
    if x.kind == "text" and (times := times_meant(min_value, max_value)):
        kind, (min_value, max_value) = times
        x, finer = x.as_times(kind), x.nanoseconds()
    bounds = ((">" if strict_min else ">=", min_value), ("<" if strict_max else "<=", max_value))
    for kind in {kind_of_value(bound) for _, bound in bounds if bound is not None}:
        if x.kind != "other" and sort_of(kind) != sort_of(x.kind):
            raise UnlikeTypes(x.kind, kind)

    def holds(symbol: str, bound: object) -> Column:
        compare: Callable[[Column, object], Column] = COMPARISONS[symbol]
        if finer is None:
            return compare(x.column, x.literal(bound))
        coarse = x.literal(pd.Timestamp(bound).replace(nanosecond=0))
        exact = compare(finer, pd.Timestamp(bound).nanosecond)
        return functions.when(x.column == coarse, exact).otherwise(compare(x.column, coarse))

    return _all(holds(symbol, bound) for symbol, bound in bounds if bound is not None)


def _search_list(x: Operand, regex_list: list[str], match_on: str = "any") -> Column:
    return {"all": _all, "any": _any}[match_on](search(x.column, regex) for regex in regex_list)


def _in_order(symbol: str, x: Operand, strictly: bool | None) -> Column:
    earlier = Window.orderBy(functions.monotonically_increasing_id()).rowsBetween(Window.unboundedPreceding, -1)
    previous = x._replace(column=functions.last(x.column, ignorenulls=True).over(earlier))
    return functions.coalesce(x.compare_by_value(symbol if strictly else f"{symbol}=", previous), functions.lit(True))


def _pair_in_set(a: Operand, b: Operand, value_pairs_set: Iterable[tuple[object, object]]) -> Column:
    """Spark looks a struct up in a set, and takes two null fields for equal."""

    @lru_cache(None, typed=True)  # each takes calls to the JVM
    def field(name: str, value: object) -> Column:
        return sides[name].literal(value).alias(name)

    sides = {"a": a, "b": b}
    pairs = [
        functions.struct(field("a", first), field("b", second))
        for first, second in value_pairs_set
        if (first is None or a.may_hold(first)) and (second is None or b.may_hold(second))
    ]
    return functions.struct(a.column.alias("a"), b.column.alias("b")).isin(pairs)


def _sum_equal(*columns: Operand, sum_total: float) -> Column:
    total = reduce(add, (x.exact() for x in columns))
    is_exact = all(x.kind in ("integer", "boolean", "decimal") for x in columns)
    return total == functions.lit(fit(sum_total, "decimal") if is_exact else sum_total)


def _same(a: Operand, b: Operand) -> Column:
    both_null = a.column.isNull() & b.column.isNull()
    return functions.coalesce(a.compare_to("==", b), both_null) if sort_of(a.kind) == sort_of(b.kind) else both_null


def _unique(*columns: Operand) -> Column:
    return functions.count("*").over(Window.partitionBy(*(x.column for x in columns))) == 1


# Each is true for a good row. A row for which it is unknown is unexpected, unless the expectation ignores it.
RULES: dict[str, Callable[..., Column]] = {
    "column_values.between": _between,
    "column_values.in_set": lambda x, value_set: x.column.isNotNull() if value_set is None else x.among(value_set),
    "column_values.not_in_set": lambda x, value_set: ~x.among(value_set or ()),
    "column_values.match_regex": lambda x, regex: search(x.column, regex),
    "column_values.not_match_regex": lambda x, regex: ~search(x.column, regex),
    "column_values.match_regex_list": _search_list,
    "column_values.not_match_regex_list": lambda x, regex_list: ~_search_list(x, regex_list),
    "column_values.increasing": partial(_in_order, ">"),
    "column_values.decreasing": partial(_in_order, "<"),
    "column_pair_values.equal": lambda a, b: a.compare_by_value("==", b),
    "column_pair_values.a_greater_than_b": lambda a, b, or_equal: a.compare_by_value(">=" if or_equal else ">", b),
    "column_pair_values.in_set": _pair_in_set,
    "multicolumn_sum.equal": _sum_equal,
    # GX's own take the field `a.x` for a column `x`.
    "multicolumn_values.equal": lambda first, *rest: _all(_same(first, other) for other in rest),
    "select_column_values.unique.within_record": lambda *row: ~_any(_same(a, b) for a, b in combinations(row, 2)),
    "compound_columns.unique": _unique,
}


class Total(NamedTuple):
    """An aggregate that can share a job, and the step that gives its value GX's form."""

    expression: Column
    finish: Callable[[Any], object]


def _as_number(x: Operand, value: Any) -> object:
    if isinstance(value, Decimal):
        return round(value) if abs(value) > LARGEST_EXACT_FLOAT else float(value)
    if isinstance(value, float) and math.isnan(value):
        return None
    return as_written(value) if x.kind == "float32" and value is not None else value


def _sum(x: Operand) -> Total:
    is_whole = x.kind in ("integer", "boolean")
    return Total(functions.sum(x.exact()), lambda total: int(total) if is_whole and total else _as_number(x, total))


def _mean(x: Operand) -> Total:
    """Spark's own mean of decimals has only four more digits than they do."""
    parts = functions.struct(functions.sum(x.exact()), functions.count(x.column))
    return Total(parts, lambda found: _as_number(x, found[0] / found[1]) if found[1] else None)


def _end(name: str, x: Operand) -> Total:
    """The least or greatest value. Text that spells times is ranked as those are."""
    plain = getattr(functions, name)(x.column)
    if x.kind != "text":
        return Total(plain, partial(as_gx_reads, f"column.{name}"))
    time = x.time_spelt(types.TimestampType())
    counts = (functions.count(x.column), functions.count(time), functions.count_if(time.isNotNull() & x.spells_zone()))

    def finish(found: Row) -> object:
        as_text, as_time, values, times, zoned = found
        if times not in (0, values) or zoned not in (0, values):
            raise CannotEvaluate("The column mixes ISO times with other text, or zones with none. Cast it to one type.")
        return as_time if times else as_text

    rank = functions.when(time.isNotNull(), functions.struct(time, x.nanoseconds()))
    return Total(functions.struct(plain, getattr(functions, f"{name}_by")(x.column, rank), *counts), finish)


TOTALS: dict[str, Callable[[Operand], Total]] = {
    "column.min": partial(_end, "min"),
    "column.max": partial(_end, "max"),
    "column.sum": _sum,
    "column.mean": _mean,
    "column.standard_deviation": lambda x: Total(functions.stddev_samp(x.exact()), partial(_as_number, x)),
}


def _strangers(x: Operand, value_set: Sequence[object]) -> Total:
    return Total(functions.count_distinct(functions.when(~x.among(value_set), x.column)), int)


def _absentees(x: Operand, value_set: Sequence[object]) -> Total:
    size = len(set(value_set))
    return Total(functions.count_distinct(functions.when(x.among(value_set), x.column)), lambda found: size - found)


SET_COUNTS: dict[str, Callable[..., Total]] = {
    "column.distinct_values.not_in_set.count": _strangers,
    "column.distinct_values.missing_from_column.count": _absentees,
}


# Exact medians and quantiles: those of all columns and partitions come from one sort.

RANKED = ("column.median", "column.quantile_values")


class Ranked(NamedTuple):
    """How many values a partition has, and those at the ranks that are asked for."""

    total: int
    at: dict[int, Any]


class Quantiles(NamedTuple):
    name: str
    x: Operand
    shares: Sequence[float]
    method: str
    is_median: bool = False

    @classmethod
    def of(cls, metric: Metric, x: Operand) -> "Quantiles":
        x.exact()  # which refuses all but numbers
        [name] = metric.columns
        if metric.name == "column.median":
            return cls(name, x, [0.5], "midpoint", is_median=True)
        return cls(name, x, *quantiles_asked(metric.arguments))

    def among(self, rows: DataFrame) -> object:
        """For these rows alone."""
        return self.finish(ranked(rows, [], [self.x.column], self.shares).get(((), 0)))

    def finish(self, found: Ranked | None) -> object:
        values = [self._at(share, found) if found else None for share in self.shares]
        return values[0] if self.is_median else values

    def _at(self, share: float, found: Ranked) -> object:
        position = QUANTILE_RANKS[self.method](share * (found.total - 1))
        low, high, part = found.at[math.floor(position)], found.at[math.ceil(position)], position % 1
        weight = Decimal(part) if self.x.kind == "decimal" else part
        return _as_number(self.x, low if low == high else low * (1 - weight) + high * weight)


def ranked(
    rows: DataFrame, keys: Sequence[Column], series: Sequence[Column], shares: Sequence[float]
) -> Mapping[tuple[Key, int], Ranked]:
    """By partition and position in `series`, where there are values. Each series keeps its type in its own column."""
    key_names, names = numbered("key", keys), numbered("value", series)
    number = functions.col("number")
    present = functions.array(*(functions.when(values.isNotNull(), at) for at, values in enumerate(series)))
    stacked = rows.select(*aliased("key", keys), *aliased("value", series), functions.explode(present).alias("number"))
    own = (functions.when(number == at, functions.col(name)).alias(name) for at, name in enumerate(names))
    in_order = Window.partitionBy(*key_names, number).orderBy(*names)
    whole = in_order.rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing)
    places = {"rank": functions.row_number().over(in_order) - 1, "total": functions.count("*").over(whole)}
    counted = stacked.where(number.isNotNull()).select(*key_names, number, *own).withColumns(places)
    rank, last = functions.col("rank"), functions.col("total") - 1
    near = (functions.abs(rank - last * share) <= 1 for share in set(shares))
    found: dict[tuple[Key, int], Ranked] = {}
    for row in counted.where(_any(near)).collect():
        place = tuple(row[: len(keys)]), row["number"]
        found.setdefault(place, Ranked(row["total"], {})).at[row["rank"]] = row[names[row["number"]]]
    return found


# A suite's own query, with values bound to its parameters.

_QUERY_FIELDS = {"col": "column", "column_A": "column_A", "column_B": "column_B"}
_QUOTED = re.compile(r"""\b[rR]'[^']*'|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`|--[^\n]*|/\*.*?\*/""", re.DOTALL)


def queried(metric: Metric, batch: DataFrame, parameters: Parameters) -> object:
    """GX would keep 200 rows, and put the batch in one view of the session, where threads read each other's."""
    query = marked(_filled_in(metric), parameters, _QUOTED)
    require_no_nulls(query, parameters)
    try:
        rows = batch.sparkSession.sql(f"SELECT * FROM ({query.text}\n)", query.values or None, batch=batch)
        if metric.name.endswith(".row_count"):
            return rows.count()
        found = rows.limit(gx.MAX_RESULT_RECORDS if is_sample_of_query(metric) else limits.COMPARED_ROWS + 1).collect()
    except Exception as error:
        if not query.values:
            raise
        raise RuntimeError(without_values(str(error), query.values.values())) from None
    require_few(found)
    return [row.asDict() for row in found]


def _filled_in(metric: Metric) -> str:
    """The metric's query as a template whose only field is `{batch}`."""
    given = metric.arguments
    fields = {f"col_{number}": name for number, name in enumerate(given.get("columns") or (), 1)}
    fields |= {name: given[key] for name, key in _QUERY_FIELDS.items() if key in given}
    fields |= {**(given.get("template_dict") or {}), "batch": "\0"}
    query: str = given[metric.query_argument]
    try:
        query = query.format(**fields)
    except (LookupError, ValueError):  # it has braces of its own, such as a regex's {5}
        query = re.sub(r"\{(\w+)\}", lambda field: str(fields.get(field[1], field[0])), query)
    return query.strip().removesuffix(";").replace("{", "{{").replace("}", "}}").replace("\0", "{batch}")
