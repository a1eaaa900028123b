"""Reads one file with the reader for its format."""

from collections.abc import Collection, Hashable, Iterator

import numpy as np
import pandas as pd

from prefect_dq.data.tables.delimited import read_delimited
from prefect_dq.data.tables.excel import read_excel
from prefect_dq.data.tables.formats import DELIMITED
from prefect_dq.data.tables.json_records import read_json
from prefect_dq.data.tables.large_integers import read_exactly
from prefect_dq.data.tables.parquet import read_parquet
from prefect_dq.data.tables.piece import Piece
from prefect_dq.data.tables.table_file import TableFile


def read_pieces(
    file: TableFile, wanted: Collection[Hashable] | None, as_text: Collection[Hashable], in_chunks: bool
) -> Iterator[Piece]:
    """The wanted columns, partition folders included. Delimited text keeps the `as_text` columns as written."""
    pieces = read_exactly(file, lambda file: _read(file, wanted, as_text, in_chunks))
    while piece := file.guarded(lambda: next(pieces, None)):
        frame, columns = piece
        folders = {name: value for name, value in file.partition.items() if name not in columns}
        for name, value in folders.items():
            frame[name] = np.nan if value is None else value
        if wanted is not None and not all(chosen := [name in wanted for name in frame.columns]):
            frame = frame.loc[:, chosen]
        yield Piece(frame, [*columns, *folders])


def _read(
    file: TableFile, wanted: Collection[Hashable] | None, as_text: Collection[Hashable], in_chunks: bool
) -> Iterator[Piece]:
    if file.format in DELIMITED:
        for piece in read_delimited(file, wanted, as_text, in_chunks):
            yield piece if in_chunks else _without_doubt(file, piece)
    elif file.format == "parquet":
        yield read_parquet(file, wanted)
    else:
        reader = {"excel": read_excel, "json": read_json, "jsonl": read_json}.get(file.format, _read_with_pandas)
        frame = reader(file)
        piece = Piece(frame, list(frame.columns))
        yield _without_doubt(file, piece) if file.format == "excel" else piece


def _without_doubt(file: TableFile, piece: Piece) -> Piece:
    """Refuses a last row that is labelled as a total and adds up a column: it may or may not be data."""
    frame = piece.frame
    if file.declared or "skipfooter" in file.options or len(frame) < 3 or frame.empty:
        return piece
    if str(frame.iloc[-1, 0]).strip(" :").lower() in ("total", "totals", "grand total", "sum"):
        numbers = frame.select_dtypes("number")
        if np.isclose(numbers.iloc[:-1].sum().astype(float), numbers.iloc[-1].astype(float)).any():
            raise file.error(
                "its last row is a total. Set `skipfooter=1` to leave it out, or `skipfooter=0` to keep it."
            )
    return piece


def _read_with_pandas(file: TableFile) -> pd.DataFrame:
    options = dict(file.options)
    if file.format == "xml":
        options.setdefault("parser", "lxml" if file.declared else "etree")  # lxml may not be installed
    if file.format == "sas":
        options.setdefault("format", "xport" if ".xpt" in file.url.lower() else "sas7bdat")
    tables = getattr(pd, f"read_{file.format}")(file.path, **options)
    if isinstance(tables, list) and len(tables) != 1:
        raise file.error(f"it holds {len(tables)} tables. Choose one with the `match` or `attrs` option.")
    return tables[0] if isinstance(tables, list) else tables
