"""Exact medians and quantiles: those of all columns and partitions come from one sort."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

from pyspark.sql import Column, DataFrame, Window, functions

from prefect_dq.compat.gx_metrics import Metric
from prefect_dq.engine.pushdown.dataset import QUANTILE_RANKS, Key, quantiles_asked
from prefect_dq.engine.spark.columns import Operand, aliased
from prefect_dq.engine.spark.metrics import as_number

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
        return cls(name, x, *quantiles_asked(metric))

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
        return as_number(self.x, low if low == high else low * (1 - weight) + high * weight)


def ranked(
    rows: DataFrame, keys: Sequence[Column], series: Sequence[Column], shares: Sequence[float]
) -> Mapping[tuple[Key, int], Ranked]:
    """By partition and position in `series`, where there are values. Each series keeps its type in its own column."""
    key_names, names = [f"key_{at}" for at in range(len(keys))], [f"value_{at}" for at in range(len(series))]
    number = functions.col("number")
    present = functions.array(*(functions.when(values.isNotNull(), at) for at, values in enumerate(series)))
    stacked = rows.select(*aliased([*keys, *series], [*key_names, *names]), functions.explode(present).alias("number"))
    own = (functions.when(number == at, functions.col(name)).alias(name) for at, name in enumerate(names))
    in_order = Window.partitionBy(*key_names, number).orderBy(*names)
    whole = in_order.rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing)
    places = {"rank": functions.row_number().over(in_order) - 1, "total": functions.count("*").over(whole)}
    counted = stacked.where(number.isNotNull()).select(*key_names, number, *own).withColumns(places)
    rank, last = functions.col("rank"), functions.col("total") - 1
    near = (functions.abs(rank - last * share) <= 1 for share in set(shares))
    is_near = reduce(or_, near, functions.lit(False))
    found: dict[tuple[Key, int], Ranked] = {}
    for row in counted.where(is_near).collect():
        place = tuple(row[: len(keys)]), row["number"]
        found.setdefault(place, Ranked(row["total"], {})).at[row["rank"]] = row[names[row["number"]]]
    return found
