"""Checks every row of a delimited file for what pandas hides: short and long rows, empty rows and leading zeros."""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from attrs import define, field

from prefect_dq.data.tables.records import Record, records
from prefect_dq.data.tables.regular_rows import survey_regular_rows
from prefect_dq.data.tables.table_file import TableFile

LEADING_ZERO = " *0[0-9]"
_ANY_LEADING_ZERO = re.compile(f"\0{LEADING_ZERO}")
_SHAPE_THE_ROWS = {
    *("skiprows", "skipfooter", "nrows", "header", "names", "index_col", "comment", "lineterminator"),
    *("dialect", "quotechar", "quoting", "doublequote", "escapechar", "skipinitialspace", "skip_blank_lines"),
}
_CELLS_AT_ONCE = 100_000


@define
class Survey:
    codes: set[int] = field(factory=set)  # the positions of the columns that have a leading zero
    empty_rows: set[int] = field(factory=set)  # rows of bare separators, numbered as `skiprows` does
    width: int = 0
    rows: int | None = None  # counted when the file is untidy, for a second opinion on pandas' reading


def survey(file: TableFile, options: Mapping[str, Any]) -> Survey:
    if _SHAPE_THE_ROWS.isdisjoint(options) and (codes := survey_regular_rows(file.path, options["sep"])) is not None:
        return Survey(codes)
    found, counted = Survey(), 0
    with file.path.open(encoding="utf-8-sig", newline="") as text:
        rows = _data_rows(file, records(text, options), options, found.empty_rows)
        for first in rows:
            batch = [first, *islice(rows, _CELLS_AT_ONCE // len(first))]
            counted += len(batch)
            found.width = len(first)
            for position, cells in enumerate(zip(*batch, strict=True)):
                if _ANY_LEADING_ZERO.search("\0" + "\0".join(cells)):
                    found.codes.add(position)
    if _SHAPE_THE_ROWS.isdisjoint(file.options) and "on_bad_lines" not in options:
        found.rows = counted
    return found


def _data_rows(
    file: TableFile, rows: Iterator[Record], options: Mapping[str, Any], empty_rows: set[int]
) -> Iterator[list[str]]:
    names, header = options.get("names"), options.get("header", "infer")
    if header == "infer":
        header = 0 if names is None else None
    if footer := options.get("skipfooter"):
        rows = _without_last(rows, footer)
    keep_empty = not options.get("skip_blank_lines", True)
    above = 0 if header is None else 1 + (header if isinstance(header, int) else max(header))
    heading = list(islice(rows if keep_empty else (row for row in rows if not row.is_blank_line), above))
    width = len(heading[-1].cells) if heading else None
    if names is not None:
        width = len(names) if options.get("usecols") is None else None
    if options.get("index_col") is not None:
        width = None  # the header need not name the index

    remaining = options.get("nrows")
    for row in rows:
        if remaining == 0:
            return
        if row.is_blank_line:
            continue
        width = width or len(row.cells)
        if width > 1 and not keep_empty and row.is_empty:
            empty_rows.add(row.number)
            continue
        if len(row.cells) == width:
            yield row.cells
        elif options.get("on_bad_lines", "error") == "error":
            raise file.error(
                f"line {row.line} has {len(row.cells)} field(s), but the table has {width}. Fix that row or its "
                "quotes. For another separator set `sep`, and for text above or below the table, "
                "`skiprows` or `skipfooter`."
            )
        remaining = remaining and remaining - 1


def _without_last(rows: Iterator[Record], count: int) -> Iterator[Record]:
    held = deque(islice(rows, count))
    for row in rows:
        held.append(row)
        yield held.popleft()
