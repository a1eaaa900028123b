"""Finds the row of column names under the title that people put above a table."""

import re
from collections.abc import Sequence

from prefect_dq.data.tables.table_file import TableFile

_FIGURE = re.compile(r"\s*[-+]?\d[\d.,:/ -]*")
_LONGEST_TITLE = 30


def title_rows(rows: Sequence[Sequence[str]]) -> int:
    """How many of a file's first rows lie above its header. In doubt, none: the caller then reports the shape."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    first = next((number for number, count in enumerate(filled) if count), 0)
    for number in range(first + 1, min(len(rows), first + _LONGEST_TITLE)):
        above, header = rows[first:number], rows[number]
        below = [row for row, count in zip(rows[number + 1 :], filled[number + 1 :], strict=True) if count]
        widest = max(filled[first:number])
        set_apart = filled[number - 1] == 0
        # A title is one cell. Details such as "Exported,2024-01-31" are two, and need an empty row below them.
        if widest >= filled[number] or widest > (2 if set_apart else 1) or not rows[first][0].strip():
            continue
        # Below a title that is set apart, columns may be named for years.
        named = _are_names(header) or (set_apart and widest == 1 and _are_names(header[:1]))
        if not named or 2 * sum(len(row) == len(header) for row in below) < (len(below) or widest - 1):
            continue
        # A title that is not set apart may be the name of a single column whose values hold the separator.
        if set_apart or _is_titled(above, below):
            return number
    return first


def require_one_header_row(file: TableFile, rows: Sequence[Sequence[str]]) -> None:
    """Refuses a header with gaps above a full row of names, which would be read as data."""
    if len(rows) < 3 or len(rows[0]) != len(rows[1]) or all(cell.strip() for cell in rows[0][1:]):
        return
    if all(cell.strip() for cell in rows[1]) and _are_names(rows[1]) and _hold_figures(rows[2:3]):
        raise file.error(
            "the header has unnamed columns, and the row below it looks like a header too. "
            "Set `skiprows` to the number of rows above the column names, or `header=0` to read it as it is."
        )


def _is_titled(above: Sequence[Sequence[str]], below: Sequence[Sequence[str]]) -> bool:
    if len(above) > 3 or len({len(row) for row in below}) > 1:
        return False
    return len(above[0]) > 1 or " " in above[0][0].strip() or _hold_figures(below)


def _are_names(row: Sequence[str]) -> bool:
    names = [cell.strip() for cell in row if cell.strip()]
    return len(set(names)) == len(names) and not _hold_figures([names])


def _hold_figures(rows: Sequence[Sequence[str]]) -> bool:
    return any(_FIGURE.fullmatch(cell) for row in rows for cell in row)
