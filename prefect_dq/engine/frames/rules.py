"""GX's row-level metrics as Polars expressions that are true for a good row.

One expression serves the count, the samples and the quarantine. Operands are null outside the row condition.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import combinations
from typing import cast

import numpy as np
import pandas as pd
import polars as pl

from prefect_dq.compat import gx
from prefect_dq.dialects.regex import for_polars
from prefect_dq.engine.check import VAST
from prefect_dq.engine.frames.by_value import ByValue, parsed_by_python, strftime
from prefect_dq.engine.frames.operand import Operand
from prefect_dq.model.errors import NeedsGx
from prefect_dq.model.kinds import fit, times_meant

Rule = Callable[..., pl.Expr]

# Below this many rows, Polars' own duplicate search is quicker than sorting hashes.
_MANY_ROWS = 50_000
_TICKS_A_ROW = 8  # as many bytes as a hash takes


def _between(x: Operand, min_value: object, max_value: object, strict_min: bool, strict_max: bool) -> pl.Expr:
    if min_value is None and max_value is None:
        raise NeedsGx("it has no bound")
    if x.kind == "text" and (times := times_meant(min_value, max_value)):
        kind, (min_value, max_value) = times
        x = x.as_times(kind)
    bounds = ((">" if strict_min else ">=", min_value), ("<" if strict_max else "<=", max_value))
    return pl.all_horizontal([x.compare(symbol, bound) for symbol, bound in bounds if bound is not None])


def _length(x: Operand) -> Operand:
    return Operand(_text(x).str.len_chars(), pl.UInt32, "integer")


def _text(x: Operand) -> pl.Expr:
    if x.kind not in ("text", "integer"):
        raise NeedsGx("the column is not text")
    return x.expr if x.kind == "text" else x.expr.cast(pl.String)


def _search(x: Operand, regex: object) -> pl.Expr:
    text = _text(x)
    if not isinstance(regex, str) or (pattern := for_polars(regex)) is None:
        raise ByValue("Polars reads the regex differently")
    return text.str.contains(pattern)


def _search_list(x: Operand, regex_list: list[str], match_on: str = "any") -> pl.Expr:
    if not regex_list or match_on not in ("any", "all"):
        raise NeedsGx("its arguments are unusual")
    return (pl.all_horizontal if match_on == "all" else pl.any_horizontal)([_search(x, regex) for regex in regex_list])


def _text_is(metric: str) -> Rule:
    def rule(x: Operand, **arguments: object) -> pl.Expr:
        # Whatever type a plain str is of, its subclasses are of too.
        if not gx.pandas_metric(f"column_values.{metric}.condition")(pd.Series([""], dtype=object), **arguments).all():
            raise NeedsGx("each object has its own type")
        return x.expr.is_not_null()

    return rule


def _unique(*columns: Operand) -> pl.Expr:
    if len(columns) == 1:
        return columns[0].equatable().map_batches(_is_unique, pl.Boolean)
    rows = pl.struct([x.equatable().alias(str(position)) for position, x in enumerate(columns)])
    scope = columns[0].scope
    return (rows if scope is None else pl.when(scope).then(rows)).map_batches(_is_unique, pl.Boolean)


def _is_unique(values: pl.Series) -> pl.Series:
    if len(values) < _MANY_ROWS:
        return values.is_unique()
    present = values.drop_nulls()
    if present.dtype.is_integer() and (present[1:] > present[:-1]).all():
        return values.is_not_null()
    if present.dtype in (pl.Int32, pl.Int64, pl.UInt32, pl.UInt64) and _are_distinct_and_close(present):
        return values.is_not_null()
    # Sorting hashes is several times quicker and smaller than a hash table, and leaves few suspects.
    hashes = present.hash().sort(in_place=True)
    repeated = hashes[1:].filter(hashes[1:] == hashes[:-1])
    unique = pl.repeat(True, len(values), eager=True)
    if repeated.is_empty():
        return unique
    suspects = values.hash().is_in(repeated.implode()).arg_true()
    return unique.scatter(suspects, values.gather(suspects).is_unique())


def _are_distinct_and_close(integers: pl.Series) -> bool:
    """Serial numbers in any order lie so close together that each possible one can be ticked off."""
    least, greatest = cast(int, integers.min()), cast(int, integers.max())
    if greatest - least > _TICKS_A_ROW * len(integers):
        return False
    seen = np.zeros(greatest - least + 1, bool)
    for start in range(0, len(integers), _MANY_ROWS):
        seen[integers.slice(start, _MANY_ROWS).to_numpy() - least] = True
    return int(np.count_nonzero(seen)) == len(integers)


def compared(a: Operand, symbol: str, b: Operand) -> pl.Expr:
    """Two texts that spell times are ordered as times: in a CSV file, offsets change when the clocks do."""
    if symbol in ("==", "!=") or not a.kind == b.kind == "text":
        return a.compare_to(symbol, b)

    def judge(sides: Sequence[pl.Series]) -> pl.Series:
        if _spelt_alike(sides[0], sides[1]):
            return sides[2]
        texts = pl.DataFrame({"a": sides[0], "b": sides[1], "holds": sides[2]})
        # Equal texts need no second look, and nor do dates alone.
        rows = texts.with_row_index().filter(pl.col("a") != pl.col("b"))
        rows = rows.filter(pl.any_horizontal(pl.col("a", "b").str.contains(":", literal=True)))
        if rows.is_empty():
            return sides[2]
        first, second = (Operand(pl.col(name), pl.String, "text").as_times("naive and aware") for name in "ab")
        zoned = [pl.col(name).str.contains(r":\d\d(\.\d+)? ?[ZU+-]") for name in "ab"]
        too_fine = pl.any_horizontal(pl.col("a", "b").str.contains(r"\.\d{7}"))
        as_times = pl.when((zoned[0] == zoned[1]) & ~too_fine).then(first.compare_to(symbol, second))
        return sides[2].clone().scatter(rows["index"], rows.select(as_times.fill_null(pl.col("holds"))).to_series())

    return pl.map_batches([a.expr, b.expr, a.compare_to(symbol, b)], judge, pl.Boolean, is_elementwise=True)


def _spelt_alike(*columns: pl.Series) -> bool:
    """Whether all are times of one length, form and zone, whose order is that of their text."""
    first = str(columns[0].first(ignore_nulls=True))
    if not re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9:.]+Z?", first):
        return False
    form = re.sub("[0-9]", "[0-9]", first.replace(".", r"\."))
    return all(column.str.contains(f"^{form}$").all() for column in columns)


def _in_order(symbol: str) -> Rule:
    def rule(x: Operand, strictly: bool) -> pl.Expr:
        x.ordered()
        previous = Operand(x.expr.shift().forward_fill(), x.dtype, x.kind)
        return compared(x, symbol if strictly else f"{symbol}=", previous).fill_null(True)

    return rule


def _finite(x: Operand) -> pl.Expr:
    """One infinite value would make the mean NaN, and with it every row good."""
    return pl.when(x.number().is_finite()).then(x.number())


def _squarable(x: Operand) -> Operand:
    """Shrunk by a power of two where need be, which changes no score."""
    factor = pl.when(_finite(x).abs().max() > VAST).then(2.0**-600).otherwise(1.0)
    return Operand(x.number() * factor, pl.Float64, "float") if x.kind == "float" else x


def _z_score(x: Operand, threshold: float, double_sided: bool) -> pl.Expr:
    x = _squarable(x)
    values = _finite(x)
    # Polars divides by multiplying with the inverse, which would let a score of just the threshold pass.
    gap, spread = x.number() - values.mean(), values.std()
    good = gap.abs() < abs(threshold) * spread if double_sided else gap < threshold * spread
    return pl.when(values.min() < values.max()).then(good).otherwise(values.is_not_null())


def _not_outlier(x: Operand, method: str, multiplier: float) -> pl.Expr:
    values = _finite(x if method == "iqr" else _squarable(x))
    if method == "iqr":
        low, high = values.quantile(0.25, "linear"), values.quantile(0.75, "linear")
        reach = multiplier * (high - low)
        return values.is_between(low - reach, high + reach)
    if method != "std" or not multiplier:
        raise NeedsGx("its arguments are unusual")
    good = (values - values.mean()).abs() < multiplier * values.std()
    return pl.when(values.min() < values.max()).then(good).otherwise(values.is_not_null())


def _pair_in_set(a: Operand, b: Operand, value_pairs_set: Iterable[Sequence[object]]) -> pl.Expr:
    pairs = [(first, second) for first, second in value_pairs_set]
    cells, allowed, possible = {}, {}, np.ones(len(pairs), dtype=bool)
    for name, x, values in (("a", a, [pair[0] for pair in pairs]), ("b", b, [pair[1] for pair in pairs])):
        cells[name], allowed[name] = x.stored(values)
        # Only None matches a null, and not a value that the column cannot hold.
        possible &= allowed[name].is_not_null().to_numpy() | np.array([value is None for value in values], dtype=bool)
    return pl.struct(a=cells["a"], b=cells["b"]).is_in(pl.DataFrame(allowed).filter(possible).to_struct().implode())


def _sum_equal(*columns: Operand, sum_total: float) -> pl.Expr:
    kinds = {x.kind for x in columns}
    if kinds <= {"integer", "boolean"}:
        total = reduce(pl.Expr.add, (x.ordered().cast(pl.Int128) for x in columns))
        return Operand(total, pl.Int128, "integer").among([sum_total])
    if kinds <= {"integer", "decimal"}:
        dtype = pl.Decimal(38, max(x.scale for x in columns))
        total = reduce(pl.Expr.add, (x.ordered().cast(dtype) for x in columns))
        return Operand(total, dtype, "decimal").among([fit(sum_total, "decimal")])
    # From eight columns on, NumPy adds in another order, which rounds differently.
    if not kinds <= {"integer", "float"} or len(columns) >= 8:
        raise NeedsGx("Polars rounds the sum differently")
    return reduce(pl.Expr.add, (x.number() for x in columns)).eq(sum_total)


def _same(a: Operand, b: Operand) -> pl.Expr:
    return a.compare_to("==", b).fill_null(a.expr.is_null() & b.expr.is_null())


RULES: dict[str, Rule] = {
    "column_values.nonnull": lambda x: x.expr.is_not_null(),
    "column_values.null": lambda x: x.expr.is_null(),
    "column_values.between": _between,
    "column_values.in_set": lambda x, value_set: x.expr.is_not_null() if value_set is None else x.among(value_set),
    "column_values.not_in_set": lambda x, value_set: ~x.among(value_set or ()),
    "column_values.value_length.between": lambda x, **bounds: _between(_length(x), **bounds),
    "column_values.value_length.equals": lambda x, value: _length(x).among([value]),
    "column_values.match_regex": _search,
    "column_values.not_match_regex": lambda x, regex: ~_search(x, regex),
    "column_values.match_regex_list": _search_list,
    "column_values.not_match_regex_list": lambda x, regex_list: ~_search_list(x, regex_list),
    "column_values.match_strftime_format": strftime,
    "column_values.dateutil_parseable": parsed_by_python,
    "column_values.json_parseable": parsed_by_python,
    "column_values.match_json_schema": parsed_by_python,
    "column_values.of_type": _text_is("of_type"),
    "column_values.in_type_list": _text_is("in_type_list"),
    "column_pair_values.equal": lambda a, b: compared(a, "==", b),
    "column_pair_values.a_greater_than_b": lambda a, b, or_equal: compared(a, ">=" if or_equal else ">", b),
    "column_pair_values.in_set": _pair_in_set,
    "multicolumn_sum.equal": _sum_equal,
    "multicolumn_values.equal": lambda first, *rest: pl.all_horizontal([_same(first, other) for other in rest]),
    "select_column_values.unique.within_record": lambda *columns: (
        ~pl.any_horizontal([_same(a, b) for a, b in combinations(columns, 2)])
    ),
}
# These judge a row by the others in its partition.
WINDOW_RULES: dict[str, Rule] = {
    "column_values.unique": _unique,
    "compound_columns.unique": _unique,
    "column_values.increasing": _in_order(">"),
    "column_values.decreasing": _in_order("<"),
    "column_values.z_score.under_threshold": _z_score,
    "column_values.not_outliers": _not_outlier,
}
