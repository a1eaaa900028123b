"""Spreadsheets: the first visible sheet, or the one that `sheet_name` names.

pandas obeys the options, on cells that we fetch: its own reader hides error cells, formulas and a sheet's extent.
That takes two names that are not public, `ExcelFile._reader` and openpyxl's `WorkSheetParser`.
"""

import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import pandas as pd

from prefect_dq.formats import ReaderOptions, header
from prefect_dq.formats.compression import check_unpacked_size
from prefect_dq.formats.rows import is_skipped
from prefect_dq.formats.table_file import SPARE_COLUMNS, TableFile
from prefect_dq.model.errors import ProjectError

Grid = list[list[Any]]
_SAMPLE_ROWS = 50
_FIRST_DAY, _LAST_DAY = -693_594, 2_958_466  # just outside the years 1 to 9999, as a sheet counts days
_TYPING = ("converters", "parse_dates", "thousands", "decimal", "dtype_backend")


class ErrorText(str):
    """An error cell, such as #N/A, which is never a word for null."""


class _Uncalculated(str):
    """The address of a formula that has no stored value."""


def read_sheet(file: TableFile) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table as pandas types it, and its cells as they are."""
    options = dict(file.options)
    opening = {name: options.pop(name) for name in ("engine", "engine_kwargs") if name in options}
    if zipfile.is_zipfile(file.path):
        with zipfile.ZipFile(file.path) as archive:
            check_unpacked_size(file, file.path.stat().st_size, sum(part.file_size for part in archive.infolist()))
            if "xl/workbook.xml" in archive.namelist():
                opening = {"engine": "openpyxl"}
    if not isinstance(options.pop("sheet_name", 0), str | int):
        raise ProjectError(f"Set `sheet_name` to one sheet of {file.url}: a table is read from one sheet.")
    with file.path.open("rb") as stream, pd.ExcelFile(stream, **opening) as book:
        grid = _chosen_sheet(file, book)
        numbers = [] if header.is_placed(file) else list(range(2, len(grid) + 1))
        if not file.declared:
            grid, numbers = _table(file, grid, options.pop("skiprows", None))
        book._reader.get_sheet_data = lambda *_: [list(row) for row in grid]
        typed = pd.read_excel(book, 0, **options)
        cells = pd.read_excel(book, 0, **untyped(options, typed))
        for cell in cells.to_numpy().flat:
            if isinstance(cell, _Uncalculated):
                raise file.error(
                    f"the formula in cell {cell} has no stored value. "
                    "Open the file in a spreadsheet program and save it, or write values in place of formulas."
                )
    file.starts.add(numbers[: options.get("nrows")][: -(options.get("skipfooter") or 0) or None])
    if file.declared:
        return typed, cells
    spare = [name for name in cells if str(name).startswith("Unnamed: ") and _is_empty(list(cells[name]))]
    file.note(SPARE_COLUMNS, times=len(spare))
    return typed.drop(columns=spare), cells.drop(columns=spare)


def untyped(options: ReaderOptions, typed: pd.DataFrame) -> dict[str, Any]:
    """The options that give the cells of `typed` as they are written. An index obeys only a type for its own name."""
    placing = {name: value for name, value in options.items() if name not in _TYPING}
    return placing | {"dtype": dict.fromkeys([*typed.index.names, *typed], object), "na_filter": False}


def _chosen_sheet(file: TableFile, book: pd.ExcelFile) -> Grid:
    if "sheet_name" in file.options:
        return _grid(file, book, file.options["sheet_name"])
    names = book.sheet_names
    shown = [name for name in names if file.declared or not _is_hidden(book, name)]
    if not shown:
        raise file.error(f"all its sheets are hidden. Set `sheet_name` to one of {names}.")
    file.note("Left out {count} other sheet{s}{where}. `sheet_name` chooses one.", times=len(names) - 1)
    grid = _grid(file, book, shown[0])
    may_be_cover = not (file.declared or header.is_placed(file)) and all(len(row) < 2 for row in _sample(grid))
    if may_be_cover and any(_grid(file, book, other) for other in shown[1:]):
        raise file.error(f"its first sheet may be a cover. Set `sheet_name` to one of {shown}.")
    return grid


def _is_hidden(book: pd.ExcelFile, name: str) -> bool:
    sheet = book._reader.get_sheet_by_name(name)
    return getattr(sheet, "sheet_state", "visible") != "visible" or bool(getattr(sheet, "visibility", 0))


def _grid(file: TableFile, book: pd.ExcelFile, name: str | int) -> Grid:
    reader = book._reader
    sheet = reader.get_sheet_by_name(name) if isinstance(name, str) else reader.get_sheet_by_index(name)
    if book.engine != "openpyxl":  # the other readers give NaN for any error
        return [[ErrorText("#ERROR") if cell != cell else cell for cell in row] for row in reader.get_sheet_data(sheet)]
    cells = list(_stored_cells(sheet))
    height, width = (max((cell[at] for cell in cells), default=0) for at in (0, 1))
    file.require_dense(height, width, len(cells), "Clear the stray cells that lie far from the table.")
    empty = [""] * width
    grid = [empty] * height
    for row, column, value in cells:
        if grid[row - 1] is empty:
            grid[row - 1] = empty.copy()
        grid[row - 1][column - 1] = value
    return grid


def _stored_cells(sheet: Any) -> Iterator[tuple[int, int, Any]]:
    """The row, column and value of each cell that has one."""
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser

    class Parser(WorkSheetParser):  # type: ignore[misc]
        def parse_cell(self, element: Any) -> Any:
            # openpyxl would make an error of a number that is too large for its date format, and quote it in a warning.
            is_dated = int(element.get("s") or 0) in self.date_formats and element.get("t", "n") == "n"
            if is_dated and not _FIRST_DAY < float(element.findtext(VALUE_TAG) or 0) < _LAST_DAY:
                element.set("s", "-1")
            # Only a formula that gives text may store nothing.
            return super().parse_cell(element) | {
                "needs_value": element.find(FORMULA_TAG) is not None and element.get("t") != "str"
            }

    book, formulas = sheet.parent, []
    with sheet._get_source() as source:
        dates = {"epoch": book.epoch, "date_formats": book._date_formats, "timedelta_formats": book._timedelta_formats}
        for _, row in Parser(source, sheet._shared_strings, data_only=True, **dates).parse():
            for cell in row:
                value = cell["value"]
                if cell["data_type"] == "e" and value:
                    value = ErrorText(value)
                elif isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
                    value = int(value)
                if cell["needs_value"]:
                    formulas.append((cell["row"], cell["column"], value))
                elif value not in (None, ""):
                    yield cell["row"], cell["column"], value
    # XlsxWriter stores 0 for every formula, and asks for a calculation when the file is opened.
    are_stand_ins = formulas and all(value == 0 for _, _, value in formulas) and _asks_for_calculation(book)
    for row, column, value in formulas:
        yield (
            row,
            column,
            _Uncalculated(f"{get_column_letter(column)}{row}") if value is None or are_stand_ins else value,
        )


def _asks_for_calculation(book: Any) -> bool:
    return bool(re.search(rb'fullCalcOnLoad="(1|true)"', book._archive.read("xl/workbook.xml")))


def _table(file: TableFile, grid: Grid, skiprows: Any) -> tuple[Grid, list[int]]:
    """The rows from the header on, without the empty ones, and the numbers of those below the header."""
    options, is_found = file.options, not header.is_placed(file)
    if not grid:
        raise file.error("its sheet is empty, without even a header. Check the job that writes it.")
    title = header.leave_out_title(file, _sample(grid), range(1, _SAMPLE_ROWS + 1)) if is_found else 0
    skipped, names_at = is_skipped(skiprows or title), options.get("header", 0)
    above = 0 if names_at is None else 1 + (names_at if isinstance(names_at, int) else max(names_at))
    numbered = ((number + 1, row) for number, row in enumerate(grid) if not skipped(number))
    heading, rows = [row for _, row in islice(numbered, above)], {}
    empty = [number for number, row in enumerate(grid[:title], 1) if _is_empty(row)]
    for number, row in numbered:
        if is_found and len(row) > 1 and row == heading[0]:
            raise header.repeated_header(file, number)
        if _is_empty(row):
            empty.append(number)
        else:
            rows[number] = row
    file.note("Left out {count} empty row{s}{where}.", empty)
    if heading and isinstance(names_at, int) and options.get("names") is None:
        top = [heading[-1], *islice(rows.values(), _SAMPLE_ROWS)]
        header.require_distinct_names(file, [list(map(str, row)) for row in top])
        if is_found:
            header.require_one_header_row(file, _sample(top))
    return [*heading, *rows.values()], list(rows)


def _sample(grid: Grid) -> list[list[str]]:
    """The first rows as text, without the empty columns on either side of the table."""
    rows = [list(map(str, row)) for row in grid[:_SAMPLE_ROWS]]
    used = [at for at, column in enumerate(zip(*rows, strict=True)) if "".join(column).strip()]
    return [row[used[0] : used[-1] + 1] if used else [] for row in rows]


def _is_empty(cells: Sequence[object]) -> bool:
    return all(isinstance(cell, str) and not cell.strip() for cell in cells)
