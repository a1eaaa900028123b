"""Moves columns between pandas, Arrow and Polars, where no value changes on the way."""

from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from prefect_dq.engine.literals import READ_AS_TEXT

# What pandas infers of objects. Arrow reads the first sorts, and pandas has a type of its own for the others.
_READ_BY_ARROW = ("string", "decimal", "date", "boolean", "integer", "time", "mixed-integer-float")
_READ_BY_PANDAS = ("floating", "datetime", "datetime64", "timedelta", "timedelta64")
_REFUSALS = (pa.ArrowException, pl.exceptions.PolarsError, ArithmeticError, TypeError, ValueError)


def to_polars(column: pd.Series) -> pl.Series | None:
    """None for a column that Polars cannot hold as it is."""
    try:
        return _to_polars(column)
    except _REFUSALS:
        return None


def _to_polars(column: pd.Series) -> pl.Series | None:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = _to_polars(dtype.categories.to_series())
        codes = pl.Series(column.cat.codes.to_numpy())
        return None if categories is None else categories.gather(codes.set(codes < 0, None))
    if isinstance(dtype, np.dtype) and dtype.kind in "iufb":
        return pl.Series(column.to_numpy(), nan_to_null=True) if dtype.itemsize <= 8 else None
    if isinstance(dtype, pd.SparseDtype):
        return _to_polars(column.sparse.to_dense())
    if dtype == np.dtype(object):
        holds = pd.api.types.infer_dtype(column, skipna=True)
        if holds in _READ_BY_PANDAS:
            typed = column.dropna().infer_objects().dtype
            return None if typed == dtype else _to_polars(column.where(column.notna(), None).astype(typed))
        if holds not in _READ_BY_ARROW:
            return _as_text(column)
        # Arrow would cut the time off a datetime that stands among dates, and the zone off a time of day.
        if holds == "date" and len(set(map(type, column.dropna()))) > 1:
            return _to_polars(pd.to_datetime(column))
        if holds == "time" and any(value.tzinfo for value in column.dropna()):
            return None
    array = pa.array(column, from_pandas=True)
    if not _suits_polars(array.type):
        return _as_text(column)
    series = pl.Series(pl.from_arrow(array, rechunk=False))
    if series.dtype in (pl.Categorical, pl.Enum):
        return series.cast(pl.String)
    return series.fill_nan(None) if series.dtype.is_float() else series


def _as_text(column: pd.Series) -> pl.Series | None:
    present = column.notna().to_numpy()
    if not present.any() or not all(isinstance(value, READ_AS_TEXT) for value in column[present]):
        return None
    return pl.Series([str(value) if is_present else None for value, is_present in zip(column, present, strict=True)])


def arrow_frame(table: Any) -> pl.DataFrame | pd.DataFrame:
    """An Arrow table as a Polars frame, or as a pandas one if it has a type or a repeated name that Polars refuses."""
    try:
        if all(map(_suits_polars, table.schema.types)):
            return pl.DataFrame(pl.from_arrow(table, rechunk=False))
    except _REFUSALS:
        pass
    # The metadata would turn columns into an index.
    frame: pd.DataFrame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    return frame


def _suits_polars(arrow_type: Any) -> bool:
    """Polars panics at a wide decimal, and sees only the storage of an extension type."""
    return not (isinstance(arrow_type, pa.BaseExtensionType) or pa.types.is_decimal256(arrow_type))


def to_pandas(series: pl.Series) -> pd.Series:
    if series.dtype in (pl.Object, pl.Int128, pl.UInt128):
        return pd.Series(series.to_list(), dtype=object)
    if series.dtype.is_integer() and series.has_nulls():
        return series.to_pandas(use_pyarrow_extension_array=True).astype(str(series.dtype))
    return series.to_pandas(date_as_object=True)
