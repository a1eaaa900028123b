"""Works out from a delimited file's first rows the reader options that the user left unsaid."""

import csv
import re
from collections.abc import Mapping
from itertools import islice
from typing import Any

from prefect_dq.data.tables.formats import DELIMITED
from prefect_dq.data.tables.header import require_one_header_row, title_rows
from prefect_dq.data.tables.records import records
from prefect_dq.data.tables.table_file import TableFile

PLACE_THE_HEADER = ("skiprows", "header", "names")
_SEPARATORS = ",;\t|"
_SAMPLE_LINES = 100


def find_layout(file: TableFile) -> tuple[dict[str, Any], bool]:
    """The options for pandas, and whether every line seems to end in a spare separator."""
    options = dict(file.options)
    given = options.pop("delimiter", None) or options.pop("sep", None)
    if options.pop("delim_whitespace", False):
        given = r"\s+"
    if dialect := options.get("dialect"):
        given = csv.reader([], dialect).dialect.delimiter
    placed = any(name in options for name in PLACE_THE_HEADER)
    skipped = options.get("skiprows")
    with file.path.open(encoding="utf-8-sig", newline="") as text:
        lines = list(islice(text, _SAMPLE_LINES + (skipped if isinstance(skipped, int) else 0)))
    if lines and "\0" in lines[0]:
        raise file.encoding_error()
    if len(lines) > 1 and not any(line.endswith("\n") for line in lines):
        options.setdefault("lineterminator", "\r")  # or pandas loses a character after each row that it skips
    if not placed and lines and (hint := re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE)):
        given, lines[0] = given or hint[1], "\n"  # Excel's way to name the separator
    options["sep"] = given or _choose_separator(file, lines, options, placed)
    title, rows = _table(lines, options, placed)
    if not rows and not options.get("names"):
        raise file.error("it is empty, without even a header. Check the job that writes it.")
    if title:
        options["skiprows"] = title
    if placed or file.declared:
        return options, False
    require_one_header_row(file, rows)
    if len(rows[0]) > 1 and all(name.startswith(" ") for name in rows[0][1:]):
        options.setdefault("skipinitialspace", True)
    return options, not any(row[-1].strip() for row in rows)


def _table(lines: list[str], options: Mapping[str, Any], placed: bool) -> tuple[int, list[list[str]]]:
    """The number of rows above the header, and the filled rows from the header on."""
    sample = list(records(lines, options))
    title = 0 if placed else title_rows([record.cells for record in sample])
    header = options.get("header")
    rows = [record.cells for record in sample[title:] if not record.is_empty]
    return title, rows[header:] if isinstance(header, int) else rows


def _choose_separator(file: TableFile, lines: list[str], options: Mapping[str, Any], placed: bool) -> str:
    usual, text = DELIMITED[file.format], "".join(lines)
    readings = {sep: _table(lines, {**options, "sep": sep}, placed) for sep in _SEPARATORS if sep in text}
    # The best reading has rows of one width (the sample's last may be cut short), and leaves out the fewest as a title.
    flaws = {
        sep: (len({len(row) for row in rows[:-1] or rows}) > 1, title)
        for sep, (title, rows) in readings.items()
        if rows and len(rows[0]) > 1
    }
    candidates = [sep for sep in flaws if flaws[sep] == min(flaws.values())]
    if len(candidates) <= 1:
        return candidates[0] if candidates else usual

    from clevercsv import Detector

    dialect = Detector().detect(text, delimiters=candidates)
    if dialect and dialect.delimiter in candidates:
        return str(dialect.delimiter)
    if usual in candidates:
        return usual
    raise file.error(f"its separator could be {' or '.join(map(repr, candidates))}. Set the `sep` option.")
