"""Reads one file with the reader for its format."""

import html
import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow as pa
from attrs import evolve

from prefect_dq.formats import DELIMITED, ReaderOptions, header
from prefect_dq.formats.cells import (
    DOUBTFUL,
    FIGURE,
    THREE_DECIMALS,
    Cells,
    ColumnTypes,
    Positions,
    TextTable,
    is_large,
    is_typed_by_option,
    tally,
    tally_three_decimals,
)
from prefect_dq.formats.delimited import DelimitedFile
from prefect_dq.formats.excel import ErrorText, read_sheet, untyped
from prefect_dq.formats.json_records import read_json, regular_pieces
from prefect_dq.formats.parquet import read_parquet
from prefect_dq.formats.table_file import BLANK_LINES, Piece, TableFile

LOADED_TEXT = ("excel", "fwf", "xml", "html")
# The formats that have types of their own, and for which pandas' `read_<format>` does not do.
_OWN_READERS: dict[str, Callable[[TableFile, ColumnTypes], Piece]] = {
    "parquet": lambda file, types: read_parquet(file, types.wanted),
    **dict.fromkeys(("json", "jsonl"), lambda file, types: _whole(read_json(file, types.uses))),
}
_FIXED_LAYOUT = ("colspecs", "widths", "infer_nrows", "delimiter", "comment", "encoding", "encoding_errors")


def open_text(file: TableFile) -> TextTable | None:
    """The file with its cells tallied, if its format leaves their types to the reader."""
    if file.format in DELIMITED:
        return file.guarded(lambda: DelimitedFile(file))
    return file.guarded(lambda: _LoadedText(file)) if file.format in LOADED_TEXT else None


def read_pieces(file: TableFile, text: TextTable | None, types: ColumnTypes, in_chunks: bool) -> Iterator[Piece]:
    """The needed columns, partition folders included."""
    pieces = text.pieces(types, in_chunks) if text else _typed_pieces(file, types, in_chunks)
    while piece := file.guarded(lambda: next(pieces, None)):
        frame, columns = piece
        file.require_distinct(columns)
        folders = file.folder_columns(columns)
        for name, value in folders.items():
            frame[name] = np.nan if value is None else value
        if not all(chosen := list(map(types.needs, frame.columns))):
            frame = frame.loc[:, chosen]
        yield Piece(frame, [*columns, *folders])


def _typed_pieces(file: TableFile, types: ColumnTypes, in_chunks: bool) -> Iterator[Piece]:
    yield from regular_pieces(file, types, in_chunks) or [_read_typed(file, types)]


def _read_typed(file: TableFile, types: ColumnTypes) -> Piece:
    def read(file: TableFile) -> Piece:
        own = _OWN_READERS.get(file.format)
        return own(file, types) if own else _whole(_read_with_pandas(file))

    frame, columns = read(file)
    file.require_distinct(columns)
    # pandas makes floats of integers that stand beside a null, and a float cannot hold every integer past 2**53.
    floats = [name for name, dtype in frame.dtypes.items() if dtype == np.float64]
    if file.format not in ("parquet", "feather", "orc"):
        return Piece(frame, columns)
    if rounded := [name for name in floats if is_large(frame[name]) and frame[name].hasnans]:
        exact = read(evolve(file, options={**file.options, "dtype_backend": "numpy_nullable"})).frame
        for name in rounded:
            if exact[name].dtype.kind in "iu":
                frame[name] = exact[name].set_axis(frame.index)
    # It does the same to the fields of a struct, and makes integers of their nanosecond times.
    structs = [name for name, column in frame.items() if column.dtype == object and _holds_dicts(column)]
    if structs and file.options.get("engine") != "fastparquet":
        exact = read(evolve(file, options={**file.options, "dtype_backend": "pyarrow"})).frame
        for name in structs:
            cells = pa.array(exact[name])
            if _has_float32(cells.type):  # a dict would widen it, and 0.1 would no longer be 0.1
                frame[name] = exact[name].set_axis(frame.index)
            else:
                frame[name] = pd.Series(cells.to_pylist(), frame.index, object)
    return Piece(frame, columns)


def _has_float32(kind: pa.DataType) -> bool:
    return any(_has_float32(part.type) for part in kind) if pa.types.is_struct(kind) else bool(kind == pa.float32())


def _holds_dicts(column: pd.Series) -> bool:
    return isinstance(next((cell for cell in column if cell is not None), None), dict)


def _whole(frame: pd.DataFrame) -> Piece:
    return Piece(frame, list(frame.columns))


class _LoadedText:
    """A sheet, or text in a format that pandas reads whole: both as pandas types it and as it is written."""

    separator = ""

    def __init__(self, file: TableFile) -> None:
        self.file = file
        self._typed, self._cells = read_sheet(file) if file.format == "excel" else _read_as_written(file)
        self._index: list[Hashable] = list(self._typed.index.names)
        if None in self._index or file.options.get("parse_dates") is True:
            self._index = []
        else:  # typed like any column
            self._typed, self._cells = self._typed.reset_index(), self._cells.reset_index()
        self._typed.columns = self._cells.columns = pd.Index(header.clean_names(file, list(self._typed.columns)))
        self.counts: Mapping[Hashable, Positions] = {name: self._tally(cells) for name, cells in self._cells.items()}
        if not self._cells.empty:
            header.require_no_total(file, str(self._cells.iloc[-1, 0]), [self._cells])

    def _tally(self, column: pd.Series) -> Positions:
        texts = Cells.of([cell for cell in column if type(cell) is str])
        counts: Positions = tally(texts, 1)[0]
        counts[THREE_DECIMALS] = tally_three_decimals(texts, 1)[0]
        if self.file.format == "excel":
            counts[DOUBTFUL] += counts[FIGURE] + (not self.file.declared or ErrorText in map(type, column))
            counts[FIGURE] += len(column) - len(texts.starts)
        return counts

    def pieces(self, types: ColumnTypes, in_chunks: bool) -> Iterator[Piece]:
        frame, file = self._typed.copy(), self.file
        for at, (name, cells) in enumerate(self._cells.items()):
            if name in types.as_written and not is_typed_by_option(file.options, at, name):
                kept = types.kept.get(name, ())
                is_text = np.array([isinstance(cell, ErrorText) or cell in kept for cell in cells], dtype=bool)
                values = np.array([str(cell) if isinstance(cell, str) else cell for cell in cells], dtype=object)
                values[frame[name].isna().to_numpy() & ~is_text] = np.nan
                frame[name] = pd.Series(values, frame.index, object)
        if self._index:
            frame = frame.set_index(list(frame.columns[: len(self._index)]))
        yield _whole(frame)


def _read_as_written(file: TableFile) -> tuple[pd.DataFrame, pd.DataFrame]:
    defaults: dict[str, object] = {}
    if file.format == "html":  # pandas would drop the rows that a style hides, and make 15 of 1,5
        defaults = {"displayed_only": False, "thousands": "," if file.declared else None}
    if file.format == "fwf":
        lines = file.path.read_text(file.options.get("encoding") or "utf-8").removesuffix("\n").split("\n")
        defaults["infer_nrows"] = len(lines)  # pandas would cut the values that are wider than the first hundred
        if file.options.get("skip_blank_lines", True):
            file.note(BLANK_LINES, [number for number, line in enumerate(lines, 1) if not line.strip()])
        if not header.is_placed(file):
            file.starts.add([number for number, line in enumerate(lines, 1) if line.strip()][1:])
            layout = {name: value for name, value in file.options.items() if name in _FIXED_LAYOUT}
            top = pd.read_fwf(file.path, **defaults | layout, header=None, dtype=str, nrows=50, na_filter=False)
            header.require_distinct_names(file, rows := top.to_numpy().tolist())
            if not file.declared:
                header.require_one_header_row(file, rows)
        typed = _read_with_pandas(file, defaults)
        return typed, pd.read_fwf(file.path, **defaults | untyped(file.options, typed))
    if file.format == "xml" and file.options.keys().isdisjoint(("xpath", "iterparse", "names")):
        rows = ElementTree.parse(file.path).getroot()
        for row in () if file.declared else rows:  # pandas would keep the last of each name, whatever its namespace
            file.require_distinct([name.rpartition("}")[2] for name in (*row.attrib, *(cell.tag for cell in row))])
        names = [name for row in rows for name in (*row.attrib, *(cell.tag for cell in row))]
        file.require_dense(len(rows), len(set(names)), len(names), "Give the records the same fields.")
        file.note(
            "Left out the attributes and inner elements of {count} field{s}{where}. `xpath` chooses the rows.",
            times=sum(bool(len(cell) or cell.attrib) for row in rows for cell in row),
        )
    typed = _read_with_pandas(file, defaults)
    if file.format == "html" and not file.declared:  # pandas gives a repeated name a suffix, which the page lacks
        page = html.unescape(file.path.read_text(file.options.get("encoding") or "utf-8", "replace"))
        file.require_distinct([name if name in page else re.sub(r"\.\d+$", "", name) for name in map(str, typed)])
    # A converter is the one way to see each cell that all these readers share.
    seen: dict[Hashable, list[object]] = {name: [] for name in typed}
    _read_with_pandas(file, defaults, converters={name: seen[name].append for name in seen}, parse_dates=False)
    cells = {name: ["" if cell is None else cell for cell in column] for name, column in seen.items()}
    return typed, pd.DataFrame(cells, typed.index, dtype=object)


def _read_with_pandas(file: TableFile, defaults: ReaderOptions | None = None, **overrides: object) -> pd.DataFrame:
    options = {**(defaults or {}), **file.options, **overrides}
    if file.format == "xml":
        options.setdefault("parser", "lxml" if file.declared else "etree")  # lxml may not be installed
    if file.format == "sas":
        options.setdefault("format", "xport" if ".xpt" in file.url.lower() else "sas7bdat")
    tables = getattr(pd, f"read_{file.format}")(file.path, **options)
    if isinstance(tables, list) and len(tables) != 1:
        raise file.error(f"it holds {len(tables)} tables. Choose one with the `match` or `attrs` option.")
    return tables[0] if isinstance(tables, list) else tables
