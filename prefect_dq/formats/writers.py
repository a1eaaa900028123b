"""Writes a pandas, Polars or Arrow table in the format that its name says."""

import csv
import io
import json
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from datetime import datetime
from itertools import chain, islice
from numbers import Number
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from prefect_dq.formats import DELIMITED, ReaderOptions, format_of
from prefect_dq.formats.compression import packing
from prefect_dq.model.errors import ProjectError
from prefect_dq.storage.location import Location

# The Python types that may share a column of Arrow's. A bool is a Number too, so it comes first.
_KINDS: tuple[Any, ...] = ((bool, np.bool_), Number, str, datetime, dict, (list, tuple, set, np.ndarray))
_EXCEL_CELL_CHARACTERS = 32_767
_EXCEL_LARGEST_INTEGER = 10**15


def write_table(data: object, location: Location, given_format: str | None, options: ReaderOptions) -> None:
    kind, compression = format_of(location, given_format, options)
    if kind not in _WRITERS or location.name.lower().endswith((".xls", ".xlsb", ".ods")):
        raise ProjectError(f"Cannot write {location} in that format. Use csv, tsv, parquet, json, jsonl or xlsx.")
    table = _as_table(data, options)
    if kind != "parquet":
        options = {name: value for name, value in options.items() if name != "compression"}
        # Arrow's own types keep an integer column with nulls from becoming floats.
        table = table if isinstance(table, pd.DataFrame) else table.to_pandas(types_mapper=pd.ArrowDtype)
    if options.get("mode", "w") != "w" or "partition_cols" in options:
        raise ProjectError(f"Cannot write {location} with `mode` or `partition_cols`: a write makes one whole file.")
    with location.writing() as draft, packing(draft, compression, location.name) as stream, _arrays_in_full():
        try:
            return _WRITERS[kind](table, stream, kind, options)
        except (OSError, ProjectError):
            raise
        except Exception as error:
            # Only a complaint about an option is repeated. Others may quote a cell.
            cause = str(error) if "keyword argument" in str(error) else type(error).__name__
        raise ProjectError(
            f"Cannot write {location} as {kind} ({cause}). Check the options, and that the format can hold each "
            "column: Parquet takes no mixed types, and xlsx no time zones or control characters."
        )


def _arrays_in_full() -> AbstractContextManager[object]:
    """A list from Parquet is a NumPy array, whose text would round its numbers and leave out its middle."""
    return np.printoptions(threshold=sys.maxsize, linewidth=sys.maxsize, floatmode="unique")


def _as_table(data: object, options: ReaderOptions) -> pd.DataFrame | pa.Table:
    if isinstance(data, pd.DataFrame):
        # An index with a name is data, and one without is only a numbering.
        named = any(name is not None and name not in data.columns for name in data.index.names)
        if not named or "index" in options:
            return data
        return data.droplevel([name for name in data.index.names if name in data.columns]).reset_index()
    if type(data).__module__.startswith("polars.") and hasattr(data, "lazy"):
        return data.lazy().collect().to_arrow()
    if isinstance(data, pa.Table | pa.RecordBatch):
        return pa.table(data)
    raise ProjectError(f"Cannot write a {type(data).__name__}. Pass a pandas or Polars frame, or an Arrow table.")


def as_arrow(frame: object) -> pa.Table:
    """Bad rows often mix types in a column, which Parquet cannot hold. Such a column becomes text."""
    if not isinstance(table := _as_table(frame, {}), pd.DataFrame):
        return table
    table = table.copy(deep=False)
    for position in (position for position, dtype in enumerate(table.dtypes) if pd.api.types.is_object_dtype(dtype)):
        if _would_change(column := table.iloc[:, position]) or not _has_parquet_type(column):
            with _arrays_in_full():
                table.isetitem(position, column.map(str, na_action="ignore"))
    try:
        return pa.Table.from_pandas(table, preserve_index=False)
    except (pa.ArrowException, ValueError, TypeError) as error:
        cause = type(error).__name__  # its message may quote a cell
    raise _not_for_parquet(cause)


def _has_parquet_type(column: pd.Series) -> bool:
    try:
        kind = pa.array(column, from_pandas=True).type
        pq.write_table(pa.schema({"cell": kind}).empty_table(), pa.BufferOutputStream())  # it has no type for {}
    except (pa.ArrowException, ArithmeticError, TypeError):
        return False
    return True


def _would_change(column: pd.Series) -> bool:
    """Arrow gives objects the type of the first: 5 below a date becomes a day of 1970, and a time loses its hour."""
    if column.dtype != object or pd.api.types.infer_dtype(column) in ("string", "integer", "floating", "decimal"):
        return False
    cells = column.dropna().to_numpy()
    kinds = {next((one for one in _KINDS if issubclass(kind, one)), kind) for kind in set(map(type, cells))}
    if kinds == {datetime}:
        return len({cell.tzinfo is None for cell in cells}) > 1 or any(getattr(cell, "nanosecond", 0) for cell in cells)
    return len(kinds) > 1


def _write_parquet(table: pd.DataFrame | pa.Table, stream: IO[bytes], kind: str, options: ReaderOptions) -> None:
    if isinstance(table, pd.DataFrame) and any(_would_change(column) for _, column in table.items()):
        raise TypeError
    options = dict(options)
    options.pop("engine", None)
    index = options.pop("index", False)
    arrow = pa.Table.from_pandas(table, preserve_index=index) if isinstance(table, pd.DataFrame) else table
    pq.write_table(arrow, stream, **options)


def _write_delimited(frame: pd.DataFrame, stream: IO[bytes], kind: str, options: ReaderOptions) -> None:
    defaults: dict[str, object] = {"sep": DELIMITED[kind], "index": False}
    # pandas leaves these bare, and a reader would take them for the end of a row, or for a lone column's separator.
    marks = "\r" if frame.shape[1] > 1 else "[\r,;|\t]"
    columns = (column for _, column in frame.items() if column.dtype.kind in "OU")
    texts = (one if isinstance(one.dtype, pd.StringDtype) else one.astype(object).map(str) for one in columns)
    if any(column.astype("string").str.contains(marks).any() for column in texts):
        defaults["quoting"] = csv.QUOTE_NONNUMERIC
    if frame.shape[1] > 1 and frame.tail(1).isna().all(axis=None):
        defaults["na_rep"] = "NULL"  # a last row of bare separators would be read back as no row
    with io.TextIOWrapper(stream, options.get("encoding") or "utf-8", newline="") as text:
        frame.to_csv(text, **defaults | {**options, "encoding": None})


def _write_json(frame: pd.DataFrame, stream: IO[bytes], kind: str, options: ReaderOptions) -> None:
    if options:
        defaults = {"orient": "records", "lines": kind == "jsonl", "date_format": "iso", "double_precision": 15}
        stream.write(frame.to_json(**defaults | {**options}).encode())
        return
    if len(set(names := list(map(str, frame.columns)))) < len(names):
        raise ProjectError("JSON cannot hold two columns with the same name. Rename one.")
    # pandas' own writer rounds floats to 15 decimals at most.
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    encode = json.JSONEncoder(ensure_ascii=False, default=_plain_value).encode
    lines = (encode(dict(zip(names, row, strict=True))) for row in rows)
    text = "".join(f"{line}\n" for line in lines) if kind == "jsonl" else "[" + ",\n".join(lines) + "]\n"
    stream.write(text.encode())


def _plain_value(value: object) -> object:
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _write_excel(frame: pd.DataFrame, stream: IO[bytes], kind: str, options: ReaderOptions) -> None:
    workbook = io.BytesIO()
    writer = pd.ExcelWriter(workbook, engine="openpyxl")
    frame.astype(object).map(_excel_value).to_excel(writer, **{"index": False, **options})
    for sheet in writer.sheets.values():
        for row in sheet.iter_rows():
            for cell in row:
                if cell.data_type in ("f", "e"):  # openpyxl takes "=1+1" for a formula and "#N/A" for an error
                    cell.data_type, cell.quotePrefix = "s", True
    writer.close()
    stream.write(workbook.getvalue())


def _excel_value(value: object) -> object:
    if isinstance(value, str) and len(value) > _EXCEL_CELL_CHARACTERS:
        raise ProjectError(f"An xlsx cell holds {_EXCEL_CELL_CHARACTERS:,} characters at most. Write Parquet or CSV.")
    return str(value) if isinstance(value, int) and abs(value) >= _EXCEL_LARGEST_INTEGER else value


_WRITERS: dict[str, Callable[[pd.DataFrame, IO[bytes], str, ReaderOptions], None]] = {
    "csv": _write_delimited,
    "tsv": _write_delimited,
    "parquet": _write_parquet,
    "json": _write_json,
    "jsonl": _write_json,
    "excel": _write_excel,
}


def write_batches(batches: Iterable[pa.Table], location: Location) -> int:
    """Streams tables into one Parquet file, whole or not at all, and counts the rows. No tables, no file."""
    remaining = iter(batches)
    if not (first := list(islice(remaining, 2))):
        return 0
    with location.writing() as draft:
        try:
            if len(first) > 1:
                return _write_unified(chain(first, remaining), draft)
            pq.write_table(first[0], draft)
            return len(first[0])
        except (pa.ArrowNotImplementedError, TypeError, ValueError) as error:
            cause = type(error).__name__  # its message may quote a cell
        raise _not_for_parquet(cause)


def _write_unified(batches: Iterable[pa.Table], path: Path) -> int:
    """A column may be all null in one batch and typed in the next, so the batches wait on disk for the full schema."""
    with tempfile.TemporaryDirectory(prefix="prefect-dq-") as scratch:
        schemas, rows = [], 0
        for number, batch in enumerate(batches):
            with pa.ipc.new_stream(f"{scratch}/{number}", batch.schema) as waiting:
                waiting.write(batch)
            schemas.append(batch.schema)
            rows += batch.num_rows
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        with pq.ParquetWriter(path, schema) as writer:
            for number in range(len(schemas)):
                with pa.OSFile(f"{scratch}/{number}") as waiting:
                    writer.write_table(pa.ipc.open_stream(waiting).read_all().cast(schema))
        return rows


def _not_for_parquet(cause: str) -> ProjectError:
    return ProjectError(
        f"Cannot write the rows as Parquet ({cause}): a column has values of several types or of one that Parquet "
        "lacks, or two have one name. Cast or rename it."
    )
