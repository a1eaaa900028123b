"""A data file on the local disk, and what reading it gives: rows and their lines, notes on changes, or an error."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from attrs import field, frozen
from numpy.typing import NDArray

from prefect_dq.formats import ReaderOptions
from prefect_dq.model import limits
from prefect_dq.model.errors import DataQualityError, ProjectError, SourceError
from prefect_dq.model.report.results import LINE, ROW

T = TypeVar("T")

# The libraries' messages that are known to quote no cell.
_ABOUT_OPTIONS = re.compile(
    r"unexpected keyword argument|unknown encoding|Worksheet (named|index)|Usecols do not match"
    r"|Missing column provided to|Duplicate names are not allowed|data type .* not understood"
)
# Before 3.1, pandas by default rounds the last digit of a float in CSV, and makes dates of numbers in JSON.
IS_OLDER_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
BLANK_LINES = "Left out {count} blank line{s}{where}."
SPARE_COLUMNS = "Left out {count} column{s} with no name and no values{where}."
_BYTES_AT_ONCE = 2**14
_LINES_NAMED = 5
_COLUMNS_NAMED = 10


class Piece(NamedTuple):
    """Rows from one file. `frame` may lack columns that were not wanted, and `columns` names them all."""

    frame: pd.DataFrame
    columns: list[Hashable]


class Note(NamedTuple):
    times: int
    first_lines: list[int]


class RowStarts:
    """The lines on which rows start, as one bit for each line."""

    def __init__(self) -> None:
        self._bits = bytearray()

    def __len__(self) -> int:
        return int.from_bytes(self._bits).bit_count()

    def add(self, lines: Sequence[int] | NDArray[np.intp]) -> None:
        """`lines` are in order."""
        if len(lines):
            first, stop = int(lines[0]) // 8, int(lines[-1]) // 8 + 1
            self._bits.extend(bytes(max(0, stop - len(self._bits))))
            marks = np.zeros(8 * (stop - first), bool)
            marks[np.asarray(lines) - 8 * first] = True
            np.frombuffer(self._bits, np.uint8)[first:stop] |= np.packbits(marks)

    def at(self, positions: NDArray[np.int64]) -> list[int]:
        """The lines of the rows at these positions, which are in order."""
        bits, found, rows = np.frombuffer(self._bits, np.uint8), [], 0
        for start in range(0, len(bits), _BYTES_AT_ONCE):
            lines = 8 * start + np.flatnonzero(np.unpackbits(bits[start : start + _BYTES_AT_ONCE]))
            low, high = np.searchsorted(positions, [rows, rows + len(lines)])
            found += lines[positions[low:high] - rows].tolist()
            rows += len(lines)
        return found


class Origin(NamedTuple):
    """One file's share of a table, whose rows are those of its files in turn."""

    name: str | None  # below the folder, if the table is one
    rows: int
    starts: RowStarts
    is_sheet: bool
    is_filtered: bool

    def places(self, positions: NDArray[np.int64]) -> list[dict[str, int]]:
        """Lines are trusted only if there is one for each row that was read."""
        if len(self.starts) == self.rows:
            return [{ROW if self.is_sheet else LINE: line} for line in self.starts.at(positions)]
        # In these, counting the rows would lead to another one.
        return [{} if self.is_sheet or self.is_filtered else {ROW: at + 1} for at in positions.tolist()]


@frozen(eq=False)
class TableFile:
    url: str  # where it came from, for messages
    path: Path
    format: str
    options: ReaderOptions
    declared: bool
    partition: Mapping[str, str | int | None] = field(factory=dict)
    notes: dict[str, Note] = field(factory=dict)  # by sentence, so that a second read adds nothing
    starts: RowStarts = field(factory=RowStarts, init=False)  # filled by a reader that can tell
    nested: set[Hashable] = field(factory=set, init=False)  # and so are the columns of objects and lists

    def note(self, sentence: str, lines: Iterable[int] = (), times: int | None = None) -> None:
        """Records a change. `sentence` holds no cell, and may hold `{count}`, `{s}` for a plural, and `{where}`."""
        lines = list(lines)
        if times := len(lines) if times is None else times:
            self.notes[sentence] = Note(times, lines[:_LINES_NAMED])

    def folder_columns(self, own: Collection[Hashable]) -> dict[str, str | int | None]:
        """What its `name=value` folders add to its own columns."""
        hidden = sum(name in own for name in self.partition)
        self.note(
            "Left out {count} folder name{s} such as `year=2024`{where}, as the file has that column.", times=hidden
        )
        return {name: value for name, value in self.partition.items() if name not in own}

    def require_distinct(self, columns: Sequence[Hashable]) -> None:
        if len(set(columns)) < len(columns):
            raise self.error("it has a repeated column name, so a check would miss a column. Rename one.")

    def require_dense(self, rows: int, columns: int, filled: int, remedy: str) -> None:
        if rows * columns > max(limits.SPARSE_CELLS, limits.CELLS_FOR_EACH_VALUE * filled):
            raise self.error(
                f"it spans {rows:,} rows and {columns:,} columns for only {filled:,} values. The limit is "
                f"{limits.SPARSE_CELLS:,} cells, or {limits.CELLS_FOR_EACH_VALUE} for each value. {remedy}"
            )

    def error(self, problem: str) -> SourceError:
        return SourceError(f"Cannot read {self.url}: {problem}")

    def encoding_error(self) -> SourceError:
        return self.error(
            f"it is not {self.options.get('encoding') or 'UTF-8'} text, or holds a NUL. Set the `encoding` option to "
            "the one it was saved in, such as 'cp1252' (Excel on Western Windows) or 'utf-16', or save it as UTF-8."
        )

    def guarded(self, read: Callable[[], T]) -> T:
        """`read()`, with a library's error replaced by ours. Theirs is not chained, because it may quote a cell."""
        try:
            return read()
        except (DataQualityError, MemoryError):
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno:
                ours: DataQualityError = self.error(f"{error.strerror}. Check the permissions and the free disk space.")
            elif isinstance(error, UnicodeError):
                ours = self.encoding_error()
            elif isinstance(error, ImportError) or _ABOUT_OPTIONS.search(str(error)):
                ours = ProjectError(f"Cannot read {self.url} as {self.format}: {error}")
            else:
                options = f", and the options {', '.join(self.options)}" if self.options else ""
                ours = self.error(
                    f"it is not a whole, well-formed {self.format} file ({type(error).__name__}). "
                    f"Check the file, its extension or the `format` option{options}."
                )
        raise ours


def sentences(files: Sequence[TableFile]) -> list[str]:
    """One sentence for each kind of change, however many files and lines it touched."""
    touched: dict[str, list[TableFile]] = {}
    for file in files:
        for sentence in file.notes:
            touched.setdefault(sentence, []).append(file)
    said = []
    for sentence, some in touched.items():
        count, first = sum(file.notes[sentence].times for file in some), some[0].notes[sentence]
        places = []
        if first.first_lines:
            unit = ("row" if some[0].format == "excel" else "line") + "s" * (first.times > 1)
            more = " and more" if first.times > len(first.first_lines) else ""
            places.append(f"{unit} {', '.join(map(str, first.first_lines))}{more}")
        if len(files) > 1:  # without its folders, whose names may be values
            others = f", and {len(some) - 1:,} more of the files" if len(some) > 1 else ""
            places.append(f"in {PureWindowsPath(some[0].url).name}{others}")
        where = f" ({' '.join(places)})" if places else ""
        said.append(sentence.format(count=f"{count:,}", s="s" * (count > 1), where=where))
    return said


def first_few(items: Sequence[str]) -> str:
    more = f" and {len(items) - _COLUMNS_NAMED:,} more" if len(items) > _COLUMNS_NAMED else ""
    return ", ".join(items[:_COLUMNS_NAMED]) + more
