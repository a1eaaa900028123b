"""A typed Polars expression that compares with Python values exactly."""

import math
from collections.abc import Iterable
from datetime import date, time
from decimal import Decimal
from fractions import Fraction
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from attrs import evolve, frozen
from polars.datatypes import DataTypeClass

from prefect_dq.engine.conditions import COMPARISONS
from prefect_dq.engine.polars_values import iso_nanoseconds, kind_of
from prefect_dq.model.errors import NeedsGx
from prefect_dq.model.kinds import NUMBERS, TIMES, Cell, Kind, require_comparable, sort_of

Dtype = pl.DataType | DataTypeClass

_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SECONDS_A_DAY = 86_400
# Up to this many, comparing with each text beats hashing.
_FEW_TEXTS = 8


def alias(name: str) -> str:
    """A column's name inside a pass, which no name of ours and no Polars selector can clash with."""
    return f"column {name}"


@frozen(eq=False)
class Operand:
    expr: pl.Expr
    dtype: Dtype
    kind: Kind
    categorical: bool = False  # pandas orders its values by category, which Polars does not see
    scope: pl.Expr | None = None
    ranked_as: Kind | None = None  # text whose least and greatest are those of the times that it spells

    @classmethod
    def of(cls, name: str, dtype: Dtype, categorical: bool = False) -> "Operand":
        if dtype == pl.Float16:
            return cls(
                pl.col(alias(name)).map_batches(_widened, pl.Float32, is_elementwise=True), pl.Float32, "float32"
            )
        return cls(pl.col(alias(name)), dtype, kind_of(dtype), categorical)

    def within(self, scope: pl.Expr | None) -> "Operand":
        """Null outside the scope, so that rules and aggregates see only the rows inside it."""
        return self if scope is None else evolve(self, expr=pl.when(scope).then(self.expr), scope=scope)

    def ordered(self) -> pl.Expr:
        if self.categorical or self.kind == "other":
            raise NeedsGx("the order of the column's values is pandas' own")
        return self.expr

    def equatable(self) -> pl.Expr:
        if self.kind == "other":
            raise NeedsGx("Polars compares the column's type differently")
        return self.expr

    def number(self) -> pl.Expr:
        if self.categorical or self.kind not in (*NUMBERS, "boolean"):
            raise NeedsGx("the column is not numeric")
        return self.expr if self.dtype == pl.Float64 else self.expr.cast(pl.Float64)

    def as_times(self, kind: Kind, strict: bool = False) -> "Operand":
        """A column of ISO text as times. Other text is null, or with `strict` an error.

        They are counts of nanoseconds, since no time type of Polars has both that precision and the year 9999.
        """
        read = partial(iso_nanoseconds, kind=kind, strict=strict)
        return Operand(self.expr.map_batches(read, pl.Int128, is_elementwise=True), pl.Int128(), kind, scope=self.scope)

    def compare(self, symbol: str, value: object) -> pl.Expr:
        """Ranks it against a value that has been through `kinds.fit`; `among` tests equality. Null for nulls."""
        self.ordered()
        point = self._on_axis(value)
        if point is None:
            raise NeedsGx("the column and the value are of different types")
        if self.kind == "text":
            return _compare(symbol, self.expr, pl.lit(point))
        if self.kind in ("float", "float32"):
            nearest = float(point)
            if nearest != point:
                symbol = symbol[0] + ("=" if (nearest > point) == (symbol[0] == ">") else "")
            return _compare(symbol, self.number(), nearest)
        whole, dtype = self._whole_numbers()
        low, high = _range(dtype)
        if not low <= point <= high:
            return pl.when(self.expr.is_not_null()).then(COMPARISONS[symbol](0, point - low))
        rounded = math.floor(point) if symbol in ("<=", ">") else math.ceil(point)
        return _compare(symbol, whole, pl.lit(rounded, dtype))

    def among(self, values: Iterable[object]) -> pl.Expr:
        """Null for nulls. Values of another type match nothing."""
        cells, stored = self.stored(values)
        points = stored.drop_nulls()
        if self.kind == "text" and 0 < len(points) <= _FEW_TEXTS:
            return pl.any_horizontal([cells == pl.lit(point) for point in points])
        return cells.is_in(points.implode())

    def stored(self, values: Iterable[object]) -> tuple[pl.Expr, pl.Series]:
        """The column and the values in one type. A value that no cell could equal is null."""
        self.equatable()
        points = map(self._on_axis, values)
        if self.kind == "text":
            return self.expr, pl.Series(list(points), dtype=pl.String)
        if self.kind in ("float", "float32"):
            exact = [float(point) if point is not None and float(point) == point else None for point in points]
            return self.number(), pl.Series(exact, dtype=pl.Float64)
        whole, dtype = self._whole_numbers()
        low, high = _range(dtype)
        fitting = [
            int(point) if point is not None and low <= point <= high and point == int(point) else None
            for point in points
        ]
        return whole, pl.Series(fitting, dtype=dtype)

    def compare_to(self, symbol: str, other: "Operand") -> pl.Expr:
        """Null where either side is."""
        kinds = {self.kind, other.kind}
        if sort_of(self.kind) != sort_of(other.kind):
            raise NeedsGx("the columns are of different types")
        require_comparable(self.kind, other.kind)
        left, right = (self.expr, other.expr) if symbol in ("==", "!=") else (self.ordered(), other.ordered())
        if self.dtype == other.dtype and self.kind != "other":
            return _compare(symbol, left, right)
        if kinds <= set(TIMES):
            return _compare(symbol, self._nanoseconds(), other._nanoseconds())
        if kinds <= {"integer", "decimal"}:
            return _compare(symbol, left, right)
        if not kinds <= {*NUMBERS, "boolean"}:
            raise NeedsGx("the columns are of different types")
        approximate = _compare(symbol, self.number(), other.number())
        if "integer" not in kinds:
            return approximate
        # Integers past 2**53 share a float with their neighbours.
        exact = _compare(symbol, left.cast(pl.Int128, strict=False), right.cast(pl.Int128, strict=False))
        return pl.when(self.number() == other.number()).then(exact).otherwise(approximate)

    @property
    def scale(self) -> int:
        return self.dtype.scale if isinstance(self.dtype, pl.Decimal) else 0

    @property
    def _ticks_a_second(self) -> Fraction:
        if self.kind == "date":
            return Fraction(1, _SECONDS_A_DAY)
        return Fraction(_TICKS_A_SECOND[getattr(self.dtype, "time_unit", "ns")])

    def _nanoseconds(self) -> pl.Expr:
        return self.expr.to_physical().cast(pl.Int128) * int(10**9 / self._ticks_a_second)

    def _whole_numbers(self) -> tuple[pl.Expr, Dtype]:
        """Integers, decimals, booleans and times are all stored as whole numbers."""
        if self.kind == "boolean":
            return self.expr.cast(pl.UInt8), pl.UInt8
        if self.dtype.is_integer():
            return self.expr, self.dtype
        return self.expr.to_physical(), {"decimal": pl.Int128, "date": pl.Int32}.get(self.kind, pl.Int64)

    def _on_axis(self, value: object) -> Cell:
        """Where the value lies among the stored ones, exactly. None if it is of another type."""
        if self.kind == "text":
            return value if isinstance(value, str) else None
        if self.kind in TIMES:
            if not isinstance(value, date) or value is pd.NaT:
                return None
            moment = pd.Timestamp(value)
            return Fraction(int(moment.asm8.view("int64")), _TICKS_A_SECOND[moment.unit]) * self._ticks_a_second
        if self.kind == "time of day":
            return pl.Series([value]).to_physical().item() if isinstance(value, time) and not value.tzinfo else None
        if self.kind == "duration":
            if not isinstance(value, np.timedelta64) or np.isnat(value):
                return None
            return Fraction(int(value.astype("int64")), 10**9) * self._ticks_a_second
        if not isinstance(value, int | float | Decimal) or value != value:
            return None
        if value in (math.inf, -math.inf):
            return float(value)
        if self.kind == "decimal":
            return Fraction(value) * 10**self.scale
        return Fraction(value) if isinstance(value, Decimal) else value


def _compare(symbol: str, left: pl.Expr, right: pl.Expr | float) -> pl.Expr:
    comparison: pl.Expr = COMPARISONS[symbol](left, right)
    return comparison


def _widened(halves: pl.Series) -> pl.Series:
    """Each float16 as the float32 that is written the same, so that 0.1 stays 0.1."""
    distinct = halves.drop_nulls().unique().to_numpy()
    written = pl.Series(distinct.astype(str).astype(np.float32))
    return halves.cast(pl.Float32).replace(pl.Series(distinct.astype(np.float32)), written)


def _range(dtype: Dtype) -> tuple[int, int]:
    bits = int(str(dtype).lstrip("UInt"))
    return (0, 2**bits - 1) if dtype.is_unsigned_integer() else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
