"""Splits delimited text into rows as pandas does under the same options, keeping what pandas hides."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

# The csv module's limit is for the whole process, and pandas has none.
csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
_DIALECT = ("dialect", "quotechar", "quoting", "doublequote", "escapechar", "skipinitialspace")


class Record(NamedTuple):
    number: int  # from 0, as `skiprows` counts
    line: int  # where it starts, from 1, as an editor counts
    cells: list[str]

    @property
    def is_empty(self) -> bool:
        return not "".join(self.cells).strip(" \t")

    @property
    def is_blank_line(self) -> bool:
        """Whether pandas skips it. A lone pair of quotes is a row with a missing value."""
        return not self.cells or (len(self.cells) == 1 and self.cells[0] != "" and self.is_empty)


def records(lines: Iterable[str], options: Mapping[str, Any]) -> Iterator[Record]:
    """The rows that `skiprows` leaves."""
    skipped = options.get("skiprows") or 0
    if not callable(skipped):
        skipped = (range(skipped) if isinstance(skipped, int) else frozenset(skipped)).__contains__
    line = 1
    for number, (last_line, cells) in enumerate(_split(lines, options)):
        if not skipped(number):
            yield Record(number, line, cells)
        line = last_line + 1


def _split(lines: Iterable[str], options: Mapping[str, Any]) -> Iterator[tuple[int, list[str]]]:
    separator = options["sep"]
    dialect = {name: options[name] for name in _DIALECT if options.get(name) is not None}
    if dialect.get("quoting") != csv.QUOTE_NONE:
        dialect.pop("quoting", None)  # the other modes change types, not where cells end
    if (terminator := options.get("lineterminator")) and terminator not in "\r\n":
        lines = "".join(lines).split(terminator)
    if comment := options.get("comment"):
        quote, mark = re.escape(dialect.get("quotechar", '"')), re.escape(comment)
        remark = re.compile(f"^((?:[^{quote}{mark}]|{quote}[^{quote}]*{quote})*){mark}.*")
        lines = (remark.sub(r"\1", line) for line in lines)
    if separator == r"\s+":
        lines = (line.strip().replace("\t", " ") for line in lines)
        separator, dialect["skipinitialspace"] = " ", True
    if len(separator) > 1:
        return ((n, re.split(separator, line.strip()) if line.strip() else []) for n, line in enumerate(lines, 1))
    reader = csv.reader(lines, delimiter=separator, **dialect)
    return ((reader.line_num, cells) for cells in reader)
