"""pandas makes floats of integers that stand beside a null, and a float cannot hold every integer past 2**53."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
from attrs import evolve

from prefect_dq.data.tables.piece import Piece
from prefect_dq.data.tables.table_file import TableFile


def read_exactly(file: TableFile, read: Callable[[TableFile], Iterator[Piece]]) -> Iterator[Piece]:
    """The pieces of `read(file)`. A column that may have been rounded is read again, as nullable integers."""
    nullable = enumerate(read(evolve(file, options={**file.options, "dtype_backend": "numpy_nullable"})))
    for number, piece in enumerate(read(file)):
        floats = [name for name, dtype in piece.frame.dtypes.items() if dtype == np.float64]
        if rounded := [name for name in floats if _is_large(piece.frame[name]) and piece.frame[name].hasnans]:
            exact = next(again for position, again in nullable if position == number).frame
            for name in rounded:
                if pd.api.types.infer_dtype(exact[name]) == "integer":
                    piece.frame[name] = exact[name].set_axis(piece.frame.index)
        yield piece


def keep_exact_together(frames: list[pd.DataFrame]) -> None:
    """Where one frame has large integers and another whole floats, makes both nullable integers, in place."""
    for name in frames[0]:
        columns = [frame[name] for frame in frames]
        mixed = {column.dtype.kind for column in columns} == {"i", "f"}
        if mixed and any(column.dtype.kind == "i" and _is_large(column) for column in columns):
            with suppress(TypeError, ValueError, OverflowError):
                for frame, column in zip(frames, [column.astype("Int64") for column in columns], strict=True):
                    frame[name] = column


def _is_large(column: pd.Series) -> bool:
    values = column.to_numpy(dtype="float64", na_value=np.nan) if column.dtype != np.float64 else column.to_numpy()
    return bool(np.fmax.reduce(values, initial=0) >= 2**53 or np.fmin.reduce(values, initial=0) <= -(2**53))
