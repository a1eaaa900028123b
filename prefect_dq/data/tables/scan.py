"""Data that may not fit in memory, as a Polars scan of local Parquet files."""

from collections.abc import Collection, Sequence
from itertools import count, groupby
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from prefect_dq.data.local import disk_errors
from prefect_dq.data.tables.combine import Agreement, gather
from prefect_dq.data.tables.parquet import column_names
from prefect_dq.data.tables.table_file import TableFile

Scan = tuple[pl.LazyFrame, list[Any]]

_PATH = "\0path"


class _NotForArrow(Exception):
    """Python objects or names that only pandas can hold."""


def scan_parquet(files: Sequence[TableFile], wanted: Collection[str] | None) -> Scan:
    agreement = Agreement()
    schemas = []
    for file in files:
        stored = column_names(pq.read_metadata(file.path))
        agreement.check_columns(file, list(dict.fromkeys([*stored, *file.partition])))
        schemas.append(file.guarded(_scan([file]).collect_schema))
    # A frame without columns would have no rows.
    chosen = [name for name in agreement.columns if wanted is None or name in wanted] or agreement.columns[:1]

    scans = []
    # One scan for each run of like files: it reads far fewer of them at once than a scan for each file would.
    for schema, run in groupby(zip(files, schemas, strict=True), key=lambda pair: pair[1]):
        alike = [file for file, _ in run]
        for name in chosen:
            if name in schema and (kind := _kind(schema[name])) and (clash := agreement.clash(alike[0], name, kind)):
                raise clash
        folders = {name: _folder_column(name, alike) for name in chosen if name not in schema}
        scans.append(_scan(alike, _PATH if folders else None).with_columns(**folders).select(chosen))
    # pandas, and so GX, takes NaN for a missing value.
    frame = pl.concat(scans, how="vertical_relaxed").with_columns(pl.selectors.float().fill_nan(None))
    return frame, agreement.columns


def _scan(files: Sequence[TableFile], path_column: str | None = None) -> pl.LazyFrame:
    paths = [file.path for file in files]
    return pl.scan_parquet(paths, glob=False, hive_partitioning=False, include_file_paths=path_column)


def _folder_column(name: str, files: Sequence[TableFile]) -> pl.Expr:
    values = pl.Series([file.partition[name] for file in files])
    return pl.col(_PATH).replace_strict([str(file.path) for file in files], values, return_dtype=values.dtype)


def _kind(dtype: pl.DataType) -> str | None:
    if dtype.is_integer() or dtype.is_float():
        return "numeric"
    if isinstance(dtype, pl.Datetime):
        return f"datetime in {dtype.time_zone}" if dtype.time_zone else "datetime"
    if isinstance(dtype, pl.Categorical | pl.Enum):
        return "string"
    return None if dtype == pl.Null else dtype.base_type().__name__.lower()


def spool(files: Sequence[TableFile], wanted: Collection[str] | None, scratch: Path) -> Scan | None:
    """Copies the wanted columns to Parquet a chunk at a time. `None` if Arrow cannot hold them."""
    numbers = count()

    def keep(frame: pd.DataFrame) -> TableFile:
        if not all(isinstance(name, str) for name in frame.columns):
            raise _NotForArrow
        try:
            arrays = {name: _array(column) for name, column in frame.items()} or {_PATH[1:]: pa.nulls(len(frame))}
        except (pa.ArrowException, OverflowError):
            raise _NotForArrow from None
        if any(pa.types.is_nested(array.type) for array in arrays.values()):
            raise _NotForArrow
        path = scratch / f"chunk-{next(numbers)}"
        with disk_errors("make a temporary copy of", files[0].url):
            pq.write_table(pa.table(arrays), path, compression="lz4", use_dictionary=False, row_group_size=2**17)
        return TableFile(files[0].url, path, "parquet", {}, declared=False)

    try:
        chunks, columns = gather(files, wanted, keep, in_chunks=True)
    except _NotForArrow:
        return None
    # pandas reads a column with no values as floats.
    return scan_parquet(chunks, None)[0].cast({pl.Null: pl.Float64}), columns


def _array(column: pd.Series) -> Any:
    return pa.array(column, from_pandas=True) if column.notna().any() else pa.nulls(len(column))
