"""Spreadsheets: the first sheet, or the one that `sheet_name` names."""

import zipfile
from contextlib import suppress

import pandas as pd

from prefect_dq.data.tables.compression import check_unpacked_size
from prefect_dq.data.tables.header import require_one_header_row, title_rows
from prefect_dq.data.tables.layout import PLACE_THE_HEADER
from prefect_dq.data.tables.numbers import read_local_numbers
from prefect_dq.data.tables.piece import stripped_names
from prefect_dq.data.tables.survey import LEADING_ZERO
from prefect_dq.data.tables.table_file import TableFile
from prefect_dq.errors import ProjectError


def read_excel(file: TableFile) -> pd.DataFrame:
    if zipfile.is_zipfile(file.path):
        with zipfile.ZipFile(file.path) as archive:
            check_unpacked_size(file, file.path.stat().st_size, sum(part.file_size for part in archive.infolist()))
    options = dict(file.options)
    sheet = options.pop("sheet_name", 0)
    if not isinstance(sheet, str | int):
        raise ProjectError(f"Set `sheet_name` to one sheet of {file.url}: a table is read from one sheet.")
    opening = {name: options.pop(name) for name in ("engine", "engine_kwargs") if name in options}
    with file.path.open("rb") as stream, pd.ExcelFile(stream, **opening) as book:
        if file.declared:
            return pd.read_excel(book, sheet, **options)
        if not any(name in options for name in PLACE_THE_HEADER):
            top = _first_rows(book, sheet)
            may_be_cover = "sheet_name" not in file.options and all(len(row) < 2 for row in top)
            if may_be_cover and any(_first_rows(book, other) for other in book.sheet_names[1:]):
                raise file.error(f"its first sheet may be a cover. Set `sheet_name` to one of {book.sheet_names}.")
            options["skiprows"] = title_rows(top)
            require_one_header_row(file, top[options["skiprows"] :])
        # Left to itself, pandas would turn the text "007" into 7, and an empty row would turn integers into floats.
        typed = options.get("dtype") or {}
        if not isinstance(typed, dict):
            return pd.read_excel(book, sheet, **options)
        cells = pd.read_excel(book, sheet, **options | {"dtype": object})
    cells = cells.dropna(how="all")
    if "index_col" not in options:
        cells = cells.reset_index(drop=True)
    unnamed = [name for name in cells if str(name).startswith("Unnamed: ") and cells[name].isna().all()]
    cells = cells.drop(columns=unnamed)
    cells.columns = stripped_names(list(cells.columns))
    frame = pd.DataFrame({name: _typed(column, typed.get(name)) for name, column in cells.items()})
    if "decimal" not in options and "thousands" not in options:
        read_local_numbers(file, frame, "", [name for name in frame if name not in typed], None)
    return frame


def _first_rows(book: pd.ExcelFile, sheet: str | int) -> list[list[str]]:
    """As text, and without the empty columns to the left of the table."""
    rows = pd.read_excel(book, sheet, header=None, nrows=50, dtype=str, na_filter=False).fillna("").to_numpy().tolist()
    margin = min((next((at for at, cell in enumerate(row) if cell), len(row)) for row in rows), default=0)
    return [row[margin:] for row in rows]


def _typed(cells: pd.Series, dtype: object) -> pd.Series:
    if dtype is not None:
        return cells.astype(dtype).where(cells.notna())
    if pd.api.types.infer_dtype(cells) in ("string", "mixed", "mixed-integer"):
        if cells.astype(str).str.match(LEADING_ZERO).any():
            return cells.astype(str).where(cells.notna())
        with suppress(ValueError, TypeError):
            return pd.to_numeric(cells)
    return cells.infer_objects()
