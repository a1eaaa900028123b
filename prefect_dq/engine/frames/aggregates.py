"""GX's column metrics as Polars aggregations, each with the step that gives it GX's form."""

from collections.abc import Callable
from decimal import Decimal

import numpy as np
import numpy.typing as npt
import pandas as pd
import polars as pl
from attrs import frozen

from prefect_dq.compat import gx
from prefect_dq.engine.frames.operand import Operand
from prefect_dq.engine.frames.rules import RULES
from prefect_dq.model.errors import NeedsGx
from prefect_dq.model.kinds import LARGEST_EXACT_FLOAT, Cell, as_written, fit

# How the names of parts begin that give a Series, and of all that need many values at once.
SERIES_PARTS = ("values", "numbers", "uniques", "modes")
HOLDING_PARTS = (*SERIES_PARTS, "median", "distinct count")
_ROUNDING: dict[object, Callable[..., npt.NDArray[np.float64]]] = {
    "nearest": np.around,
    "lower": np.floor,
    "higher": np.ceil,
}


@frozen(eq=False)
class Aggregate:
    """`finish` takes a value for each part. A part's name is the same wherever it means the same."""

    parts: dict[str, pl.Expr]
    finish: Callable[..., Cell] = lambda value: value


def row_count(scope: pl.Expr | None) -> pl.Expr:
    return pl.len() if scope is None else scope.sum()


def _counts(x: Operand, finish: Callable[[int, int], float]) -> Aggregate:
    return Aggregate({"rows": row_count(x.scope), "count": x.expr.count()}, finish)


def _statistic(name: str) -> Callable[[Operand], Aggregate]:
    def aggregate(x: Operand) -> Aggregate:
        if x.kind in ("naive time", "aware time", "duration") and name in ("mean", "median"):
            return Aggregate(_values(x), lambda times: getattr(times.to_pandas(), name)())
        values = x.number()
        # Adding float32s in 64 bits shows digits that the data never had.
        return Aggregate({name: getattr(values, name)()}, _as_float32 if x.kind == "float32" else lambda value: value)

    return aggregate


def _extreme(name: str) -> Callable[[Operand], Aggregate]:
    def aggregate(x: Operand) -> Aggregate:
        if x.ranked_as is None:
            return Aggregate({name: getattr(x.ordered(), name)()})
        times = x.as_times(x.ranked_as, strict=True).expr
        return Aggregate({f"{name} as {x.ranked_as}": getattr(x.expr, f"{name}_by")(times)})

    return aggregate


def _as_float32(value: float | None) -> float | None:
    return value and as_written(value)


def _sum(x: Operand) -> Aggregate:
    if x.kind == "decimal":
        return Aggregate({"sum": x.ordered().sum()}, _as_number)
    if x.kind not in ("integer", "boolean"):
        return _statistic("sum")(x)
    return Aggregate({"sum": x.ordered().cast(pl.Int128).sum()})


def _mean(x: Operand) -> Aggregate:
    if x.kind != "decimal":
        return _statistic("mean")(x)
    parts = {"sum": x.ordered().sum(), "count": x.expr.count()}
    return Aggregate(parts, lambda total, count: _as_number(total / count) if count else None)


def _as_number(exact: Decimal) -> float:
    return round(exact) if abs(exact) > LARGEST_EXACT_FLOAT else float(exact)


def _values(x: Operand) -> dict[str, pl.Expr]:
    return {"values": x.ordered().drop_nulls()}


def _median(x: Operand) -> Aggregate:
    if x.kind != "decimal":
        return _statistic("median")(x)

    def middle(values: pl.Series) -> float | None:
        ordered, count = values.sort(), len(values)
        return _as_number((ordered[(count - 1) // 2] + ordered[count // 2]) / Decimal(2)) if count else None

    return Aggregate(_values(x), middle)


def _quantiles(x: Operand, quantiles: list[float], allow_relative_error: object) -> Aggregate:
    x.number()
    rounding = _ROUNDING.get(allow_relative_error or "nearest")

    def finish(values: pl.Series) -> list[float]:
        last = len(values) - 1
        if x.kind == "decimal":
            values = values.cast(pl.Float64)
        if rounding is None or last < 0 or x.kind == "boolean":
            found = gx.pandas_metric("column.quantile_values")(values.to_pandas(), quantiles, allow_relative_error)
        else:
            ranks = rounding(np.asarray(quantiles) * last).astype(int)
            found = _at_ranks(values, ranks.tolist())
        return list(map(as_written, found) if x.kind == "float32" else found)

    return Aggregate(_values(x), finish)


def _at_ranks(values: pl.Series, ranks: list[int]) -> list[Cell]:
    """Selecting is many times quicker than sorting, but would turn integers into floats."""
    if values.dtype.is_float():
        return values.quantile([rank / max(len(values) - 1, 1) for rank in ranks], "nearest")
    return values.sort().gather(ranks).to_list()


def _distinct_count(x: Operand) -> pl.Expr:
    return x.equatable().n_unique() - x.expr.has_nulls().cast(pl.UInt32)


def _from_distinct(metric: str) -> Callable[..., Aggregate]:
    def aggregate(x: Operand, **arguments: object) -> Aggregate:
        given = {name: value for name, value in arguments.items() if value is not None or name == "value_set"}

        def finish(values: pl.Series) -> object:
            found = python_values(values.drop_nulls())
            if x.kind == "duration":  # under pandas 2, only the set's own type of duration hashes alike
                found = [fit(value, x.kind) for value in found]
            return gx.pandas_metric(metric)(pd.Series(found, dtype=object), **given)

        return Aggregate({"uniques": x.equatable().unique()}, finish)

    return aggregate


def _value_counts(x: Operand, sort: str = "value", collate: object = None) -> Aggregate:
    if sort != "value" or collate:
        raise NeedsGx("its arguments are unusual")

    def finish(values: pl.Series) -> pd.Series:
        counts = values.alias("value").value_counts().sort("value")
        return pd.Series(
            counts["count"].to_list(), pd.Index(python_values(counts["value"]), name="value"), name="count"
        )

    return Aggregate(_values(x), finish)


def _histogram(x: Operand, bins: npt.ArrayLike) -> Aggregate:
    numbers = {"numbers": x.number().drop_nulls()}
    return Aggregate(numbers, lambda values: list(np.histogram(values.to_numpy(), bins)[0]))


def _count_between(x: Operand, **given: object) -> Aggregate:
    bounds = dict.fromkeys(("min_value", "max_value", "strict_min", "strict_max")) | given
    return Aggregate({f"between {bounds}": RULES["column_values.between"](x, **bounds).sum()})


def python_values(series: pl.Series) -> list[Cell]:
    """Lists stay Series, and times keep their nanoseconds."""
    if series.dtype in (pl.Datetime, pl.Duration):
        return [None if time is pd.NaT else time for time in series.to_pandas()]
    return list(series) if series.dtype == pl.List else series.to_list()


AGGREGATES: dict[str, Callable[..., Aggregate]] = {
    "column_values.nonnull.unexpected_count": lambda x: _counts(x, lambda rows, count: rows - count),
    "column_values.nonnull.count": lambda x: _counts(x, lambda rows, count: count),
    "column.non_null_count": lambda x: _counts(x, lambda rows, count: count),
    "column.non_null_proportion": lambda x: _counts(x, lambda rows, count: count / rows if rows else 0),
    "column.min": _extreme("min"),
    "column.max": _extreme("max"),
    "column.sum": _sum,
    "column.mean": _mean,
    "column.median": _median,
    "column.standard_deviation": _statistic("std"),
    "column.quantile_values": _quantiles,
    "column.distinct_values.count": lambda x: Aggregate({"distinct count": _distinct_count(x)}),
    "column.unique_proportion": lambda x: Aggregate(
        {"distinct count": _distinct_count(x), "count": x.expr.count()},
        lambda distinct, count: distinct / count if count else 0,
    ),
    "column.most_common_value": lambda x: Aggregate({"modes": x.ordered().drop_nulls().mode().sort()}, python_values),
    "column.value_counts": _value_counts,
    "column.histogram": _histogram,
    "column_values.between.count": _count_between,
    **{
        metric: _from_distinct(metric)
        for name in ("not_in_set", "not_in_set.count", "missing_from_column", "missing_from_column.count")
        for metric in [f"column.distinct_values.{name}"]
    },
}
