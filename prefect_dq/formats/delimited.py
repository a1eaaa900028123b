"""CSV and TSV: finds the options that the user left unsaid, surveys the rows, and lets pandas read them."""

import csv
import re
from collections.abc import Hashable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from prefect_dq.formats import DELIMITED, ReaderOptions, header
from prefect_dq.formats.cells import EMPTY, NULL_WORDS, ColumnTypes, Positions, null_values
from prefect_dq.formats.rows import Record, Survey, is_skipped, records
from prefect_dq.formats.table_file import BLANK_LINES, IS_OLDER_PANDAS, SPARE_COLUMNS, Piece, TableFile
from prefect_dq.model.errors import ignoring

CHUNK_CELLS = 4_000_000
_SEPARATORS = ",;\t|"
_SAMPLE_LINES = 100
_BLANKS = [space * count for space in " \t" for count in range(1, 81)]  # pandas would read them as text
_SET_BY_US = ("na_values", "nrows", "skiprows", "skip_blank_lines", "skipinitialspace", "lineterminator")


class DelimitedFile:
    def __init__(self, file: TableFile) -> None:
        self.file = file
        self._options, blank_above = _layout(file)
        self.separator: str = self._options["sep"]
        options, found = self._options, Survey(file, self._options)
        self._rows = self._place_gaps(found, blank_above)
        in_file = _names_in_file(file, options)
        self._names = dict(zip(in_file, header.clean_names(file, in_file), strict=True))

        has_index = options.get("index_col") is not None and options["index_col"] is not False
        counts = dict(zip(in_file, found.counts[max(0, found.width - len(in_file)) * has_index :], strict=False))
        self._spare = []
        if not (header.is_placed(file) or file.declared or has_index):
            unnamed = (name for name, cell in zip(in_file, found.header, strict=False) if not cell.strip())
            self._spare = [name for name in unnamed if counts[name][EMPTY] == found.filled and found.width > 1]
            file.note(SPARE_COLUMNS, times=len(self._spare))
        used = set(_names_in_file(file, options, "usecols") if options.get("usecols") is not None else in_file)
        self.counts: Mapping[Hashable, Positions] = {
            self._names[name]: one for name, one in counts.items() if name in used and name not in self._spare
        }
        header.require_no_total(file, found.last_label, self._frames(options | {"dtype": str}, in_chunks=True))

    def _place_gaps(self, found: Survey, blank_above: list[int]) -> int | None:
        """Sets the options that keep or leave out each gap. Returns how many rows pandas should then find, if known."""
        file, options, gaps = self.file, self._options, found.gaps
        skips = options.get("skip_blank_lines")
        is_blank, is_inside = gaps["is_blank"], (gaps["line"] < found.last_line) | (options.get("nrows") is not None)
        if skips is not None:
            is_row = np.full(len(gaps), not skips) | (~is_blank & file.declared)
        else:
            blank_is_null = found.width == 1 and not options.get("comment")
            is_row = np.where(is_blank, is_inside & blank_is_null, is_inside | file.declared)
            file.note(
                "Read {count} line{s} with no values as nulls{where}."
                + ("" if file.declared else " Set `skip_blank_lines=True` to leave such lines out."),
                gaps["line"][is_row].tolist(),
            )
        # pandas would refuse it, or make an index of the first columns and shift the rest.
        if len(too_wide := gaps["line"][is_row & (gaps["width"] > found.width)]):
            raise file.error(
                f"line {too_wide[0]} has no values, and more separators than the table. "
                "Remove it, or set `skip_blank_lines=True` to leave it out."
            )
        blank_above += [row.line for row in found.blank_above]
        file.note(BLANK_LINES, blank_above + gaps["line"][~is_row & is_blank].tolist())
        file.note(
            "Left out {count} row{s} of bare separators{where}. Set `skip_blank_lines=False` to read them as nulls.",
            gaps["line"][~is_row & ~is_blank].tolist(),
        )
        file.note("Left out {count} row{s} with too many fields{where}, as `on_bad_lines` asks.", found.bad_lines)

        if (is_row & gaps["has_spaces"]).any() and skips is None and "na_values" not in options:
            options["na_values"] = _BLANKS
            if found.width > 1:
                file.note("Read each cell of nothing but spaces as null{where}, as a whole row is like that.", times=1)

        file.starts.add(gaps["line"][is_row])
        rows = found.filled + int(is_row.sum())
        file.require_dense(rows, found.width, file.path.stat().st_size, "Remove the rows of bare separators.")
        skipped = set(gaps["number"][~is_row & ~is_blank & is_inside].tolist())
        if skips is None and (is_row & is_blank).any():
            options["skip_blank_lines"] = False
            skipped |= {row.number for row in found.blank_above}
        if skipped:
            by_option = is_skipped(options.get("skiprows"))
            options["skiprows"] = lambda number: number in skipped or by_option(number)
        rows_known = not ("on_bad_lines" in options or "nrows" in options or isinstance(options.get("header"), list))
        ends_early = (~is_row & ~is_inside & (~is_blank | (options.get("skip_blank_lines") is False))).any()
        if ends_early or (rows_known and options.get("skipfooter")):
            options["nrows"] = rows
            options.pop("skipfooter", None)
        return rows if rows_known else None

    def pieces(self, types: ColumnTypes, in_chunks: bool) -> Iterator[Piece]:
        options, names = dict(self._options), self._names
        if isinstance(typed := options.get("dtype") or {}, Mapping):
            text = {name: str for name, clean in names.items() if clean in types.as_written}
            if dtype := text | {name: typed[clean] for name, clean in names.items() if clean in typed} | {**typed}:
                options["dtype"] = dtype
        if types.kept:
            options["keep_default_na"], options["na_values"] = (
                False,
                {
                    name: {"", *NULL_WORDS, *null_values(options, name)} - types.kept.get(clean, set())
                    for name, clean in names.items()
                },
            )
        needs_more = (
            types.as_written or types.kept or any(options.get(n) != self.file.options.get(n) for n in _SET_BY_US)
        )
        if needs_more and options.get("engine") == "pyarrow":
            del options["engine"]  # it lacks these options, and under pandas 2 drops zeros before it makes the text

        # pandas reads whole rows on all cores, and chosen columns on one.
        columns = None
        if types.wanted is not None and {"usecols", "index_col", "header", "on_bad_lines"}.isdisjoint(options):
            chosen = [name for name, clean in names.items() if types.needs(clean)] or list(names)[:1]
            if in_chunks or 3 * len(chosen) < len(names):
                options["usecols"], columns = chosen, [names[name] for name in names if name not in self._spare]

        rows = 0
        for frame in self._frames(options, in_chunks):
            if self._spare:
                frame = frame.drop(columns=self._spare, errors="ignore")
            if any(name != clean for name, clean in names.items()):
                frame = frame.rename(columns=names)
            rows += len(frame)
            yield Piece(frame, columns or list(frame.columns))
        if self._rows not in (None, rows):
            raise self.file.error(
                "stray quotes or mixed line ends leave it unclear where its rows end. Save it again as CSV."
            )

    def _frames(self, options: dict[str, Any], in_chunks: bool) -> Iterator[pd.DataFrame]:
        path = self.file.path
        if options.get("skipfooter") or _is_pattern(options["sep"]) or options.get("engine") not in (None, "c"):
            yield pd.read_csv(path, **{"engine": "python"} | options)
            return
        if IS_OLDER_PANDAS:
            options = {"float_precision": "round_trip"} | options
        if in_chunks and options.get("nrows") != 0:
            chunking = {"chunksize": CHUNK_CELLS // len(self._names) + 1, "low_memory": False}
            with pd.read_csv(path, **options | chunking) as chunks:
                yield from chunks
        else:
            # pandas types a long file part by part, which can leave both 1 and "1" in a column. That is mended here.
            with ignoring(pd.errors.DtypeWarning, module=__name__):
                frame = pd.read_csv(path, **options)
            objects = (frame.iloc[:, at] for at, kind in enumerate(frame.dtypes) if pd.api.types.is_object_dtype(kind))
            mixed = any(pd.api.types.infer_dtype(column).startswith("mixed") for column in objects)
            yield pd.read_csv(path, **options | {"low_memory": False}) if mixed else frame


def _layout(file: TableFile) -> tuple[dict[str, Any], list[int]]:
    """The options for pandas, and the blank lines around the title. A project's asset gets no guesses, as in GX."""
    options = dict(file.options) | {"compression": None}
    given = options.pop("delimiter", None) or options.pop("sep", None)
    if options.pop("delim_whitespace", False):
        given = r"\s+"
    if dialect := options.get("dialect"):
        given = csv.reader([], dialect).dialect.delimiter
    if file.declared and "sep" not in file.options:
        given = given or ("\t" if re.search(r"\.(tsv|tab)(\.\w+)?$", file.url.lower()) else DELIMITED[file.format])
    is_found = not (header.is_placed(file) or file.declared)
    skipped = options.get("skiprows")
    with file.path.open(encoding="utf-8-sig", newline="") as text:
        lines = list(islice(text, _SAMPLE_LINES + (skipped if isinstance(skipped, int) else 0)))
    if lines and "\0" in lines[0]:
        raise file.encoding_error()
    if len(lines) > 1 and not any(line.endswith("\n") for line in lines):
        options.setdefault("lineterminator", "\r")  # or pandas loses a character after each row that it skips
    hint = re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE) if is_found and lines else None
    if hint:
        given, lines[0] = given or hint[1], "\n"  # Excel's way to name the separator
        file.note("Left out the line that names the separator{where}.", [1])
    options["sep"] = given or _choose_separator(file, lines, options, is_found)

    sample, title = list(records(lines, options)), 0
    if is_found:
        title = header.leave_out_title(file, [row.cells for row in sample], [row.line for row in sample])
    if title:
        options["skiprows"] = title
    rows = _filled(sample[title:], options)
    if not rows and options.get("names") is None:
        if len(lines) >= _SAMPLE_LINES:
            raise file.error(f"its first {len(lines)} lines hold no header. Set `skiprows` to the number above it.")
        raise file.error("it is empty, without even a header. Check the job that writes it.")
    later_names = rows[0][1:] if rows and is_found and "skipinitialspace" not in options else []
    if later_names and (all(name[:1] == " " for name in later_names) or any(n[:2] == ' "' for n in later_names)):
        options["skipinitialspace"] = True
        file.note("Left out the spaces after separators{where}. Set `skipinitialspace=False` to keep them.", times=1)
        rows = _filled(list(records(lines, options)), options)
    if options.get("names") is None and isinstance(options.get("header", 0), int | str):
        header.require_distinct_names(file, rows)
    if is_found:
        header.require_one_header_row(file, rows)
    return options, [row.line for row in sample[bool(hint) : title] if row.is_empty]


def _filled(sample: list[Record], options: ReaderOptions) -> list[list[str]]:
    """The rows that hold something, from the header on."""
    above = options.get("header")
    rows = [row for row in sample if row.cells or options.get("skip_blank_lines") is False]
    return [row.cells for row in rows[above if isinstance(above, int) else 0 :] if not row.is_empty]


def _choose_separator(file: TableFile, lines: list[str], options: ReaderOptions, has_title: bool) -> str:
    usual, text = DELIMITED[file.format], "".join(lines)
    # The best reading has rows of one width (the sample's last may be cut short), and leaves out the fewest as a title.
    flaws = {}
    for separator in (separator for separator in _SEPARATORS if separator in text):
        sample = list(records(lines, {"skipinitialspace": True, **options, "sep": separator}))
        title = header.title_rows([row.cells for row in sample])[0] if has_title else 0
        if (rows := _filled(sample[title:], options)) and len(rows[0]) > 1:
            flaws[separator] = (len({len(row) for row in rows[:-1] or rows}) > 1, title)
    candidates = [separator for separator in flaws if flaws[separator] == min(flaws.values())]
    if len(candidates) <= 1:
        return candidates[0] if candidates else usual

    from clevercsv import Detector

    dialect = Detector().detect(text, delimiters=candidates)
    if dialect and dialect.delimiter in candidates:
        return str(dialect.delimiter)
    if usual in candidates:
        return usual
    raise file.error(f"its separator could be {' or '.join(map(repr, candidates))}. Set the `sep` option.")


def _names_in_file(file: TableFile, options: dict[str, Any], obeying: str = "") -> list[Hashable]:
    names, used = options.get("names"), options.get("usecols")
    if names is not None and used is not None and not obeying:
        if callable(used) or len(names) != len(used) or not all(isinstance(position, int) for position in used):
            return list(names)
        named = dict(zip(sorted(used), names, strict=True))  # the columns that are not used get their positions
        return [named.get(position, position) for position in range(max(named) + 1)]
    choosing = {"usecols", "index_col", "skipfooter", "dtype", "converters", "parse_dates", "engine"} - {obeying}
    header_only = {name: value for name, value in options.items() if name not in choosing} | {"nrows": 0}
    return list(pd.read_csv(file.path, **header_only, engine="python" if _is_pattern(options["sep"]) else "c"))


def _is_pattern(separator: str) -> bool:
    """Whether only pandas' Python engine can split on it."""
    return len(separator.encode()) > 1 and separator != r"\s+"
