"""Splits delimited text into rows as pandas does, to see what pandas hides: gaps, ragged rows and stray quotes.

Tidy text is split on its bytes, twenty times faster than the csv module, which takes over where that is not sure.
"""

import codecs
import csv
import importlib.util
import io
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from prefect_dq.formats import ReaderOptions
from prefect_dq.formats.cells import KINDS, PADDING, THREE_DECIMALS, Cells, Positions, tally, tally_three_decimals
from prefect_dq.formats.header import is_placed, repeated_header
from prefect_dq.formats.table_file import TableFile

BLOCK_BYTES = 2**20
_THREADS = min(4, os.cpu_count() or 1)
_CELLS_AT_ONCE = 100_000
_NEWLINE, _RETURN, _QUOTE, _SPACE = b'\n\r" '
_DIALECT = ("quotechar", "quoting", "doublequote", "escapechar", "skipinitialspace")
_NOT_ON_BYTES = {*_DIALECT, "dialect", "skipfooter", "nrows", "comment", "lineterminator", "on_bad_lines"}
_GAP = np.dtype([("number", np.intp), ("line", np.intp), ("is_blank", bool), ("has_spaces", bool), ("width", np.intp)])
_IS_CONTENT = np.isin(np.arange(256), list(b"\0\t\n\r "), invert=True)


def _csv_without_a_limit() -> Any:
    """A copy of the module of our own: its limit on a cell's length is one for all its users, and pandas has none."""
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2**31 - 1)
    return module


_csv = _csv_without_a_limit()


class Record(NamedTuple):
    number: int  # from 0, as `skiprows` counts
    line: int  # where it starts, from 1, as an editor counts
    cells: list[str]  # none for a blank line; a lone pair of quotes is one

    @property
    def is_empty(self) -> bool:
        return not "".join(self.cells).strip(" \t")


def is_skipped(skiprows: Any) -> Callable[[int], object]:
    if callable(skiprows):
        return cast("Callable[[int], object]", skiprows)
    return (range(skiprows or 0) if isinstance(skiprows, int | None) else frozenset(skiprows)).__contains__


def records(
    lines: Iterable[str],
    options: ReaderOptions,
    strict_for: TableFile | None = None,
    start: tuple[int, int] = (0, 1),
) -> Iterator[Record]:
    """The rows that `skiprows` leaves. `start` is the number and the line of the first."""
    skipped, line = is_skipped(options.get("skiprows")), start[1]
    for number, (lines_read, cells) in enumerate(_split_text(lines, options, strict_for is not None), start[0]):
        if skipped(number):
            pass
        elif cells is not None:
            yield Record(number, line, cells)
        elif strict_for:
            raise strict_for.error(
                f"the quotes in the row on line {line} are not well-formed: one closes in mid-field, or never. "
                "Double a quote that is part of a value, or set `quoting=3` if quotes mean nothing in this file."
            )
        line = start[1] + lines_read


def _split_text(lines: Iterable[str], options: ReaderOptions, strict: bool) -> Iterator[tuple[int, list[str] | None]]:
    separator = options["sep"]
    dialect = {name: options[name] for name in _DIALECT if options.get(name) is not None}
    if options.get("dialect"):
        dialect = {name: getattr(csv.reader([], options["dialect"]).dialect, name) for name in _DIALECT}
    if dialect.get("quoting") != csv.QUOTE_NONE:
        dialect.pop("quoting", None)  # the other modes change types, not where cells end
    quote = dialect.get("quotechar") or '"'
    if (terminator := options.get("lineterminator")) and terminator not in "\r\n":
        lines = "".join(lines).split(terminator)
    if comment := options.get("comment"):
        quotes, mark = re.escape(quote), re.escape(comment)
        remark = re.compile(f"^((?:[^{quotes}{mark}]|{quotes}[^{quotes}]*{quotes})*){mark}.*")
        lines = (remark.sub(r"\1", line) for line in lines)
    if separator == r"\s+":
        lines = (line.strip().replace("\t", " ") for line in lines)
        separator, dialect["skipinitialspace"] = " ", True
    if len(separator) > 1:
        yield from ((n, re.split(separator, line.strip()) if line.strip() else []) for n, line in enumerate(lines, 1))
        return
    # Spaces after a closing quote are padding, which pandas lets pass and a strict reader would not.
    padded, latest = re.compile(rf"(?<={re.escape(quote)}) +(?={re.escape(separator)}|[\r\n]|$)"), ""

    def watched() -> Iterator[str]:
        nonlocal latest
        for latest in lines:
            yield padded.sub("", latest) if f"{quote} " in latest and separator != " " else latest

    reader = _csv.reader(watched(), delimiter=separator, strict=strict, **dialect)
    while True:
        try:
            for cells in reader:
                yield reader.line_num, cells if len(cells) > 1 or latest.strip(" \t\r\n") else []
            return
        except _csv.Error:
            yield reader.line_num, None


class _Rows(NamedTuple):
    """A run of rows. A blank line has one cell."""

    cells: Cells
    widths: Positions
    is_blank: NDArray[np.bool_]  # as far as the quotes tell: it has one cell, and that is not quoted
    numbers: Positions
    lines: Positions


class _Found(NamedTuple):
    counts: Positions
    gaps: NDArray[Any]
    lines: Positions  # of the filled rows
    last_label: str  # the first cell of the last of them
    ragged: tuple[int, int] | None  # the line and width of the first such row
    repeat: int | None  # the line on which the header comes again


class Survey:
    """What all the rows below the header hold. A gap is a blank line or a row of bare separators."""

    def __init__(self, file: TableFile, options: ReaderOptions) -> None:
        self._file, self._options = file, options
        self.filled = self.last_line = 0
        self.last_label = ""
        self.bad_lines: list[int] = []
        self._gaps = [np.empty(0, _GAP)]
        with file.path.open(encoding="utf-8-sig", newline="") as text:
            rows = self._below_header(records(text, options, file))
            first = next(rows, None)
            self.counts = np.zeros((self.width, KINDS), np.intp)
            separator = options["sep"].encode()
            is_tidy = _NOT_ON_BYTES.isdisjoint(options) and isinstance(options.get("skiprows") or 0, int)
            if first and is_tidy and len(separator) == 1 and separator != b" ":
                self._survey_bytes(first, separator[0])
            elif first:
                self._survey_records(chain([first], rows))
        self.gaps = np.concatenate(self._gaps)

    def _below_header(self, rows: Iterator[Record]) -> Iterator[Record]:
        options = self._options
        names, header = options.get("names"), options.get("header", "infer")
        if header == "infer":
            header = 0 if names is None else None
        if footer := options.get("skipfooter"):
            rows = _without_last(rows, footer)
        above = 0 if header is None else 1 + (header if isinstance(header, int) else max(header))
        self.header: list[str] = []
        self.blank_above: list[Record] = []
        while above and (row := next(rows, None)):
            if row.cells or options.get("skip_blank_lines") is False:
                self.header, above = row.cells, above - 1
            else:
                self.blank_above.append(row)
        self.width = len(self.header) if names is None else len(names)
        # The header need not name the index, nor `names` the columns that are not used.
        if not self.width or options.get("index_col") is not None or (names is not None and "usecols" in options):
            ahead = list(islice(rows, 100))
            self.width = next((len(row.cells) for row in ahead if row.cells), self.width or 1)
            rows = chain(ahead, rows)
        return rows

    def _survey_bytes(self, first: Record, separator: int) -> None:
        with self._file.path.open(encoding="utf-8", newline="") as text:
            offset = sum(len(line.encode()) for line in islice(text, first.line - 1))
        number, line = first.number, first.line

        def look(block: bytearray) -> tuple[_Found, int, int] | None:
            split = _split_bytes(block, separator)
            return split and (self._inspect(split[0]), len(split[0].widths), split[1])

        with self._file.path.open("rb") as stream, ThreadPoolExecutor(_THREADS) as pool:
            offset = offset or len(codecs.BOM_UTF8) * (stream.read(3) == codecs.BOM_UTF8)
            stream.seek(offset)
            blocks = _blocks(stream)
            while batch := list(islice(blocks, 2 * _THREADS)):
                for block, seen in zip(batch, (pool.map if len(batch) > 1 else map)(look, batch), strict=True):
                    if seen is None:
                        stream.seek(offset)
                        with io.TextIOWrapper(stream, "utf-8", newline="") as rest:
                            return self._survey_records(records(rest, self._options, self._file, (number, line)))
                    self._add(seen[0], number, line)
                    offset, number, line = offset + len(block) - 1 - len(PADDING), number + seen[1], line + seen[2]
        return None

    def _survey_records(self, rows: Iterator[Record]) -> None:
        rows = self._chosen(rows)
        while batch := list(islice(rows, _CELLS_AT_ONCE // self.width + 1)):
            numbers, lines, cells = zip(*batch, strict=True)
            widths = np.fromiter(map(len, cells), np.intp)
            texts = Cells.of(list(chain.from_iterable(row or [" "] for row in cells)))
            self._add(self._inspect(_Rows(texts, widths.clip(1), widths == 0, np.array(numbers), np.array(lines))))

    def _chosen(self, rows: Iterator[Record]) -> Iterator[Record]:
        """Obeys `nrows` and `on_bad_lines`, under which pandas drops long rows and fills short ones."""
        remaining, is_lenient = self._options.get("nrows"), self._options.get("on_bad_lines", "error") != "error"
        for row in rows:
            if remaining == 0:
                return
            if is_lenient and len(row.cells) > self.width:
                self.bad_lines.append(row.line)
                continue
            if is_lenient and row.cells:
                row.cells.extend([""] * (self.width - len(row.cells)))
            if row.cells:
                remaining = remaining and remaining - 1
            yield row

    def _inspect(self, rows: _Rows) -> _Found:
        cells, widths, width = rows.cells, rows.widths, self.width
        firsts = cells.starts.take(np.cumsum(widths) - widths)
        is_gap = cells.text[firsts] <= _SPACE
        if is_gap.any():
            is_gap &= ~np.logical_or.reduceat(_IS_CONTENT.take(cells.text), firsts)
            is_gap &= rows.is_blank | (widths > 1) | (width > 1)  # in one column, `""` is a row
        gaps = np.empty(np.count_nonzero(is_gap), _GAP)
        gaps["number"], gaps["line"], gaps["is_blank"] = rows.numbers[is_gap], rows.lines[is_gap], rows.is_blank[is_gap]
        if len(gaps):
            gaps["width"] = widths[is_gap]
            gaps["has_spaces"] = np.logical_or.reduceat(cells.stops > cells.starts, np.cumsum(widths) - widths)[is_gap]
        is_ragged = ~is_gap & (widths != width)
        ragged = next(((rows.lines[at], widths[at]) for at in np.flatnonzero(is_ragged)), None)
        is_filled = ~(is_gap | is_ragged)
        if not is_filled.all():
            cells = cells.only(np.repeat(is_filled, widths))
        lines, counts = rows.lines[is_filled], tally(cells, width)
        if not len(lines):
            return _Found(counts, gaps, lines, "", ragged, None)
        if self._options["sep"] != ",":
            counts[:, THREE_DECIMALS] = tally_three_decimals(cells, width)
        repeat = next((lines[at] for at in self._like_header(cells)), None)
        return _Found(counts, gaps, lines, cells.cell(-width), ragged, repeat)

    def _like_header(self, cells: Cells) -> Sequence[int]:
        file = self._file
        if self.width < 2 or file.declared or is_placed(file) or "index_col" in file.options:
            return ()
        # The first cell of a joined file may come with its byte-order mark.
        first_bytes, first = cells.text[cells.starts[:: self.width]], Cells.of(self.header).text[1]
        alike = self.width * np.flatnonzero((first_bytes == first) | (first_bytes == codecs.BOM_UTF8[0]) | (not first))
        for at, name in enumerate((name.encode() for name in self.header[1:]), 1):
            alike = alike[cells.stops[alike + at] - cells.starts[alike + at] == len(name)]
            for offset, byte in enumerate(name if len(alike) else b""):
                alike = alike[cells.text[cells.starts[alike + at] + offset] == byte]
            if not len(alike):
                break
        return [at // self.width for at in alike.tolist() if cells.cell(at).strip('\ufeff"') == self.header[0]]

    def _add(self, found: _Found, number: int = 0, line: int = 0) -> None:
        if found.ragged:
            raise self._file.error(
                f"line {line + found.ragged[0]} has {found.ragged[1]} field(s), but the table has {self.width}. Fix "
                "that row or its quotes. For another separator set `sep`, and for text above or below the table, "
                "`skiprows` or `skipfooter`."
            )
        if found.repeat is not None:
            raise repeated_header(self._file, line + found.repeat)
        found.gaps["number"] += number
        found.gaps["line"] += line
        self._gaps.append(found.gaps)
        self.counts += found.counts
        if len(found.lines):
            self.filled += len(found.lines)
            self.last_line, self.last_label = line + found.lines[-1], found.last_label
            if (self._options.get("lineterminator") or "\n") in "\r\n":  # or else they are not an editor's lines
                self._file.starts.add(line + found.lines)


def _without_last(rows: Iterator[Record], count: int) -> Iterator[Record]:
    held = deque(islice(rows, count))
    for row in rows:
        held.append(row)
        yield held.popleft()


def _blocks(stream: io.BufferedReader) -> Iterator[bytearray]:
    """Whole rows, between a line end and `PADDING`. A block whose last row has no line end could not be completed."""
    while start := stream.read(BLOCK_BYTES):
        parts = [b"\n", start, b"" if start.endswith(b"\n") else stream.readline(BLOCK_BYTES)]
        quotes = int(np.count_nonzero(np.frombuffer(start, np.uint8) == _QUOTE)) if b'"' in start else 0
        quotes += parts[-1].count(b'"')
        while quotes % 2 and len(parts) < 1000:
            parts.append(stream.readline(BLOCK_BYTES))
            quotes += parts[-1].count(b'"')
        is_open = not stream.peek(1) and not next(filter(None, reversed(parts))).endswith(b"\n")
        yield bytearray().join([*parts, b"\n" * is_open, PADDING])


def _split_bytes(block: bytearray, separator: int) -> tuple[_Rows, int] | None:
    """The rows and the number of lines, unless a quote, a carriage return or a NUL is out of place."""
    if not block.endswith(b"\n" + PADDING) or block.find(0) < len(block) - len(PADDING):
        return None
    text = np.frombuffer(block, np.uint8)
    is_newline = text == _NEWLINE
    has_returns, has_quotes = b"\r" in block, b'"' in block
    if has_returns and ((text[:-1] == _RETURN) & ~is_newline[1:]).any():
        return None
    is_end = is_newline | (text == separator)
    ends = np.flatnonzero(is_end | (text == _QUOTE) if has_quotes else is_end)
    if has_quotes:
        is_quote = text.take(ends) == _QUOTE
        quotes = ends.compress(is_quote)
        beside = np.concatenate([text.take(quotes[::2] - 1), text.take(quotes[1::2] + 1)])
        is_placed_well = (beside == separator) | (beside == _NEWLINE) | (beside == _RETURN) | (beside == _QUOTE)
        if len(quotes) % 2 or not is_placed_well.all():
            return None
        ends = ends.compress(~(is_quote | np.logical_xor.accumulate(is_quote)))
    row_ends = np.flatnonzero(is_newline.take(ends))
    widths, numbers = np.diff(row_ends), np.arange(len(row_ends) - 1)
    starts, stops = ends[:-1] + 1, ends[1:]
    text[ends] = _NEWLINE
    if has_returns:
        stops = stops - (text.take(stops - 1) == _RETURN)
    is_blank, lines, line_count = widths == 1, numbers, np.count_nonzero(is_newline) - 1
    if line_count != len(numbers):
        lines = np.searchsorted(np.flatnonzero(is_newline), ends[row_ends[:-1]])
    if has_quotes:
        is_quoted = text.take(starts) == _QUOTE
        is_blank &= ~is_quoted[row_ends[:-1]]
        text[starts.compress(is_quoted)] = text[stops.compress(is_quoted) - 1] = _NEWLINE
        starts, stops = starts + is_quoted, stops - is_quoted
    return _Rows(Cells(text, starts, stops), widths, is_blank, numbers, lines), int(line_count)
