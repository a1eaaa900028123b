"""Takes marked rows out of a frame, in the frame's own library."""

from collections.abc import Collection, Sequence
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from prefect_dq.errors import ProjectError


def part(frame: Any, marks: Sequence[tuple[str, pl.Series]], column: str) -> tuple[Any, Any]:
    """The unmarked rows, and the marked ones with a column that joins the reasons of their marks."""
    is_bad = reduce(or_, (mask for _, mask in marks), pl.repeat(False, len(frame), eager=True))
    each_reason = [pl.when(mask.filter(is_bad)).then(pl.lit(reason)) for reason, mask in marks]
    reasons = pl.Series(dtype=pl.String)
    if marks:
        reasons = pl.select(pl.concat_str(each_reason, separator="; ", ignore_nulls=True)).to_series()

    try:
        return _parted(frame, is_bad, reasons, column)
    except (pa.ArrowNotImplementedError, ValueError) as error:
        raise ProjectError(
            f"The frame's own library cannot take rows out of one of its columns ({error}). Cast it to a plain type."
        ) from None


def _parted(frame: Any, is_bad: pl.Series, reasons: pl.Series, column: str) -> tuple[Any, Any]:
    if isinstance(frame, pl.DataFrame):
        return frame.filter(~is_bad), frame.filter(is_bad).with_columns(reasons.alias(free_name(column, frame.columns)))
    if not isinstance(frame, pd.DataFrame):
        bad = frame.filter(is_bad.to_arrow())
        name = free_name(column, frame.column_names)
        return frame.filter((~is_bad).to_arrow()), bad.append_column(name, reasons.to_arrow().cast(pa.string()))
    marked = is_bad.to_numpy()
    bad = frame.take(np.flatnonzero(marked))
    bad[free_name(column, frame.columns)] = reasons.to_pandas().array
    return frame.take(np.flatnonzero(~marked)), bad


def free_name(name: str, taken: Collection[Any]) -> str:
    return free_name(f"{name}_", taken) if name in taken else name


def storable(frame: Any) -> Any:
    """Bad rows often mix types in a column, which Parquet cannot hold. Such a column becomes text."""
    if not isinstance(frame, pd.DataFrame):
        return frame
    frame = frame.copy(deep=False)
    for position in np.flatnonzero(frame.dtypes == np.dtype(object)):
        column = frame.iloc[:, position]
        try:
            pa.array(column, from_pandas=True)
        except (pa.ArrowException, ArithmeticError, TypeError):
            frame.isetitem(position, column.map(str, na_action="ignore"))
    return frame
