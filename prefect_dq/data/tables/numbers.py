"""Numbers that were saved with a decimal comma or with marks between the thousands."""

import re
from collections.abc import Callable, Collection, Hashable

import pandas as pd

from prefect_dq.data.tables.table_file import TableFile

_SPACES = " \u00a0\u202f'\u2019"
_WITH_COMMA = rf" *[-+]?([0-9]+|[1-9][0-9]{{0,2}}([.{_SPACES}][0-9]{{3}})+)(,[0-9]+([eE][-+]?[0-9]+)?)? *"
_WITH_POINT = r" *[-+]?([0-9]+|[1-9][0-9]{0,2}(,[0-9]{3})+)(\.[0-9]+)? *"
_POINTED_THOUSANDS = r" *[-+]?[1-9][0-9]{0,2}(\.[0-9]{3})* *|0"
_PEEK = 50


def read_local_numbers(
    file: TableFile,
    frame: pd.DataFrame,
    separator: str,
    untyped: Collection[Hashable],
    as_written: Callable[[list[Hashable]], pd.DataFrame] | None,
) -> None:
    """Converts, in place, those `untyped` columns that hold only such numbers. `as_written` reads columns as text."""
    marks = {name: found for name in untyped if (found := _possible_decimal_marks(frame[name]))}
    certain = {found for found in marks.values() if len(found) == 1}
    floats = [name for name in untyped if frame[name].dtype.kind == "f"]
    if "," in certain and floats and as_written:
        for name, cells in as_written(floats).items():
            values = cells.dropna()
            if values.str.fullmatch(_POINTED_THOUSANDS).all() and values.str.contains(".", regex=False).any():
                raise _ambiguous(file, name, "points that may mark decimals or thousands")
    for name, possible in marks.items():
        mark = next(iter(certain)) if len(possible) > 1 and len(certain) == 1 else possible
        # Between commas, a quoted "1,2" is as likely to be a list.
        if len(mark) > 1 or mark == separator:
            raise _ambiguous(file, name, "commas that may mark decimals, thousands or a list")
        digits = _texts(frame[name]).str.replace(f"[{_SPACES}{'.' if mark == ',' else ','}]", "", regex=True)
        cells = frame[name].astype(object)
        cells[_is_text(frame[name])] = digits.str.replace(mark, ".", regex=False).to_numpy()
        frame[name] = pd.to_numeric(cells)


def _possible_decimal_marks(column: pd.Series) -> str:
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return ""
    if not all(_may_be_number(cell) for cell in column.array[:_PEEK]):
        return ""
    values = _texts(column)
    if values.empty or not values.str.contains(",", regex=False).any():
        return ""
    patterns = {",": _WITH_COMMA, ".": _WITH_POINT}
    return "".join(mark for mark, pattern in patterns.items() if values.str.fullmatch(pattern).all())


def _is_text(column: pd.Series) -> pd.Series:
    """A spreadsheet's column may hold real numbers among those that were typed as text."""
    return column.map(lambda cell: isinstance(cell, str)) if column.dtype == object else column.notna()


def _texts(column: pd.Series) -> pd.Series:
    return column[_is_text(column).astype(bool)]


def _may_be_number(cell: object) -> bool:
    return not isinstance(cell, str) or bool(re.fullmatch(f"{_WITH_COMMA}|{_WITH_POINT}", cell))


def _ambiguous(file: TableFile, name: Hashable, what: str) -> Exception:
    return file.error(
        f"the numbers in column {name!r} have {what}. Set the `decimal` or `thousands` option, "
        f"or dtype={{{name!r}: 'str'}} to keep them as text."
    )
