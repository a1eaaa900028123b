"""Which text is null and which is a number. It is decided once, for all the files and chunks of a table.

Each file's cells are tallied first. pandas types the columns that leave no doubt; the others are read as written,
and become numbers only if all of the table's values allow it.
"""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray

from prefect_dq.formats import ReaderOptions, Uses
from prefect_dq.formats.header import is_word, labels
from prefect_dq.formats.table_file import Piece, TableFile, first_few

Positions = NDArray[np.intp]
Wanted = Collection[Hashable] | None

# pandas' own list. None is longer than eight bytes.
NULL_WORDS = (
    *("NA", "N/A", "n/a", "NULL", "null", "None", "NaN", "nan", "-NaN", "-nan", "<NA>"),
    *("#N/A", "#N/A N/A", "#NA", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)
# What a tally counts. A cell is one of the first four or a null word, and may have any of the next four marks.
OTHER, EMPTY, FIGURE, TWO_CAPITALS, DOUBTFUL, LONG, HAS_COMMA, THREE_DECIMALS, FIRST_WORD = range(9)
KINDS = FIRST_WORD + len(NULL_WORDS)
PADDING = bytes(16)  # lets several bytes be looked at from any cell's start
EXACT_INTEGERS = 2**53
_LONG_DIGITS = 15  # before the point; from here a float may lose the cents
_MAY_BE_LONG, _MAY_BE_WORD, _MAY_BE_CODE = 32, 64, 128

_CELL = pl.first().str.strip_chars(" \t")
_SPACES = " \u00a0\u202f'\u2019"
_ANY_NUMBER = rf"^[-+]?([0-9.,{_SPACES}]+([eE][-+]?[0-9]+)?|(?i:inf|infinity))$"
_WITH_MARK = {
    ",": rf"^[-+]?([0-9]+|[1-9][0-9]{{0,2}}([.{_SPACES}][0-9]{{3}})+)(,[0-9]+([eE][-+]?[0-9]+)?)?$",
    ".": r"^[-+]?([0-9]+|[1-9][0-9]{0,2}(,[0-9]{3})+)(\.[0-9]+)?$",
}
_POINTED_THOUSANDS = r"^([-+]?[1-9][0-9]{0,2}(\.[0-9]{3})*|0)$"
_PEEK = 50


class Cells(NamedTuple):
    """Rows of one width, as spans of UTF-8 text. Only line ends or NULs stand between them, and `PADDING` after."""

    text: NDArray[np.uint8]
    starts: Positions
    stops: Positions

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Cells":
        text = np.frombuffer("\0".join(["", *texts]).encode() + PADDING, np.uint8)
        ends = np.flatnonzero(text == 0)
        if len(ends) != len(texts) + len(PADDING):
            raise UnicodeError("Text holds no NUL.")
        return cls(text, ends[: len(texts)] + 1, ends[1 : len(texts) + 1])

    def only(self, chosen: Positions | NDArray[np.bool_] | slice) -> "Cells":
        return Cells(self.text, self.starts[chosen], self.stops[chosen])

    def cell(self, at: int) -> str:
        return self.text[self.starts[at] : self.stops[at]].tobytes().decode()

    def keys(self) -> NDArray[np.uint64]:
        """Each cell's first eight bytes, as a number."""
        shifts = (64 - 8 * np.minimum(self.stops - self.starts, 8)).astype(np.uint64)
        eights = np.ndarray(len(self.text) - 8, "<u8", self.text, strides=(1,))
        keys: NDArray[np.uint64] = eights[self.starts] << shifts >> shifts
        return keys

    def holding(self, places: Positions) -> Positions:
        found = np.searchsorted(self.starts, places, "right") - 1
        return found[(found >= 0) & (places < self.stops[found])]


def _kinds_by_first_two_bytes() -> NDArray[np.uint8]:
    kinds = np.full((256, 256), OTHER, np.uint8)
    digits, capitals = list(b"0123456789"), list(range(ord("A"), ord("Z") + 1))
    kinds[digits] = kinds[np.ix_(list(b"-+. "), [*digits, *b".-"])] = FIGURE
    kinds[np.ix_(capitals, capitals)] = TWO_CAPITALS
    kinds[np.ix_([*digits, *b"-"], digits)] |= _MAY_BE_LONG
    kinds[np.ix_(list(b"0+"), digits)] |= _MAY_BE_CODE
    kinds[np.ix_(list(b" \t"), [*digits, *b" \t+-"])] |= _MAY_BE_CODE
    for word in NULL_WORDS:
        if "#" not in word:  # those are found by that sign, since many numbers start as they do
            kinds[ord(word[0]), ord(word[1])] |= _MAY_BE_WORD
    return kinds.ravel()


_KINDS_BY_START = _kinds_by_first_two_bytes()
_WORD_KEYS = Cells.of(NULL_WORDS).keys()
_SORTED_KEYS = np.sort(_WORD_KEYS)


def tally(cells: Cells, width: int) -> Positions:
    """For each column, how many cells are of each kind."""
    text, starts, stops = cells
    if not len(starts):
        return np.zeros((width, KINDS), np.intp)
    lengths = np.subtract(stops, starts, dtype=np.int32, casting="unsafe")
    marked = _KINDS_BY_START.take(text.take(starts).astype(np.uint16) << 8 | text[1:].take(starts))
    kinds = marked & (_MAY_BE_LONG - 1)
    kinds *= (kinds != TWO_CAPITALS) | (lengths == 2)
    kinds += lengths == 0  # from OTHER to EMPTY

    signs = cells.holding(np.flatnonzero(text == ord("#")))
    short = np.concatenate([np.flatnonzero(marked & _MAY_BE_WORD != 0), signs])
    short = short[lengths[short] <= 8]
    keys = cells.only(short).keys()
    found = np.searchsorted(_SORTED_KEYS, keys) % len(NULL_WORDS)
    is_null = _SORTED_KEYS[found] == keys
    kinds[short[is_null]] = FIRST_WORD + _WORD_KEYS.argsort()[found[is_null]]
    by_column = np.tile(np.arange(0, width * KINDS, KINDS), len(kinds) // width)
    by_column += kinds
    counts = np.bincount(by_column, minlength=width * KINDS).reshape(width, KINDS)

    def is_digit(places: Positions) -> NDArray[np.bool_]:
        return text.take(places) - np.uint8(ord("0")) < 10

    long = np.flatnonzero((marked & _MAY_BE_LONG != 0) & (lengths >= _LONG_DIGITS))
    for offset in (4, 2, 3, *range(5, _LONG_DIGITS)):  # dates drop out first
        if not len(long := long[is_digit(starts.take(long) + offset)]):
            break
    # An exponent without a sign, or with three digits.
    es = np.flatnonzero((text[1:] | 32 == ord("e")) & (text[:-1] <= ord("9"))) + 1
    es = es[is_digit(es - 1)]
    es = es[is_digit(es + 1) | ((text[es + 1] > 32) & is_digit(es + 2) & is_digit(es + 3) & is_digit(es + 4))]
    commas = np.flatnonzero(text == ord(","))
    for kind, chosen in (
        (DOUBTFUL, np.concatenate([np.flatnonzero(marked >= _MAY_BE_CODE), cells.holding(es)])),
        (LONG, long),
        (HAS_COMMA, cells.holding(commas[is_digit(commas - 1)])),
    ):
        counts[:, kind] = np.bincount(chosen % width, minlength=width)
    return counts


def tally_three_decimals(cells: Cells, width: int) -> Positions:
    """Apart, because it is not worth its cost between commas, where a point never marks thousands."""
    pointed = (cells.text.take(cells.stops - 4, mode="clip") == ord(".")) & (cells.stops - cells.starts > 4)
    counts: Positions = pointed.reshape(-1, width).any(axis=0).astype(np.intp)
    return counts


class TextTable(Protocol):
    """A file whose cells are text, once they have been tallied."""

    file: TableFile
    separator: str
    counts: Mapping[Hashable, Positions]  # for each column

    def pieces(self, types: "ColumnTypes", in_chunks: bool) -> Iterator[Piece]: ...


class _Numbers(NamedTuple):
    """How a column's text becomes numbers."""

    replaced: Mapping[str, str]
    dtype: type[pl.DataType] = pl.Float64
    widened: bool = False  # as pandas makes floats of integers beside a null

    def text(self, cells: pl.Expr) -> pl.Expr:
        cells = cells.str.strip_chars(" \t")
        if len(self.replaced) == 1:  # several times faster
            return cells.str.replace_all(*next(iter(self.replaced.items())), literal=True)
        return cells.str.replace_many(dict(self.replaced)) if self.replaced else cells

    def of(self, cells: pl.Expr) -> pl.Expr:
        return self.text(cells).cast(pl.Float64 if self.widened else self.dtype)


class ColumnTypes:
    """`as_written` names the columns that readers leave as text, and `kept` the null words that stay text in each."""

    def __init__(self, tables: Sequence[TextTable], wanted: Wanted, uses: Uses) -> None:
        self.as_written: set[Hashable] = set()
        self.kept: dict[Hashable, set[str]] = {}
        self.nulled: dict[Hashable, list[str]] = {}  # the words that became null by default
        self.hoped_integers: set[Hashable] = set()
        self.sentences: list[str] = []
        self.wanted, self.uses = wanted, uses
        self._doubtful: list[Hashable] = []
        if not tables:
            return
        self._file, self._separators = tables[0].file, {table.separator for table in tables}
        self._counts: dict[Hashable, Positions] = {}
        for table in tables:
            for name, counts in table.counts.items():
                self._counts[name] = self._counts.get(name, 0) + counts
        self._options = options = self._file.options
        # A header is told from a row only by a word above numbers, or by a name that was asked for.
        is_known = "names" in options or any(
            name in (wanted or ()) or str(name).casefold() in uses.ways or (is_word(name) and one[FIGURE] > one[OTHER])
            for name, one in self._counts.items()
        )
        self._labels = labels(list(self._counts), is_doubted=not is_known)
        self._free = [name for at, name in enumerate(self._counts) if not is_typed_by_option(options, at, name)]
        if options.get("keep_default_na", True) and options.get("na_filter", True):
            self._choose_nulls()
        self._choose_doubtful()

    def _is_wanted(self, name: Hashable) -> bool:
        return self.wanted is None or name in self.wanted

    def _choose_nulls(self) -> None:
        options, counted = self._options, []
        numbers_have_na = any(
            one[FIRST_WORD] and one[FIGURE] > one[OTHER] + one[TWO_CAPITALS] for one in self._counts.values()
        )
        for name, counts in self._counts.items():
            found = {word: count for word, count in zip(NULL_WORDS, counts[FIRST_WORD:], strict=True) if count}
            by_default = set() if "keep_default_na" in options else found.keys() - null_values(options, name)
            if kept := by_default & self.uses.words_for(name):
                self.kept[name] = kept
            if nulled := sorted(by_default - kept):
                self.nulled[name] = nulled
            counted += [f"{n:,} `{word}` in {self._labels[name]}" for word, n in found.items() if word not in kept]
            are_codes = counts[TWO_CAPITALS] >= max(1, counts[OTHER] + counts[FIGURE])
            if (
                "NA" in nulled
                and are_codes
                and not numbers_have_na
                and self._is_wanted(name)
                and not self._file.declared
            ):
                raise self._file.error(
                    f"`NA` in {self._labels[name]} may be null, or a two-letter code like the other values. Set "
                    "`keep_default_na=True` for null, or `keep_default_na=False` and `na_values=['']` for text."
                )
        if counted:
            self.sentences.append(
                f"Read these words as null: {first_few(counted)}. "
                "Set `keep_default_na=False` and `na_values=['']` to keep them as text."
            )

    def _choose_doubtful(self) -> None:
        def having(kind: int) -> list[Hashable]:
            return [name for name in self._free if self._counts[name][kind] and name not in texts]

        texts = {name for name in self._free if name in self.kept or str(name).casefold() in self.uses.verbatim}
        self._finds_marks = not (self._file.declared or "decimal" in self._options or "thousands" in self._options)
        self._commas = having(HAS_COMMA) if self._finds_marks else []
        may_mark_thousands = self._commas or (self._finds_marks and ";" in self._separators)
        self._pointed = having(THREE_DECIMALS) if may_mark_thousands else []
        # pandas keeps long integers exact, and is quicker, as long as their column holds nothing else.
        is_plain = "index_col" not in self._options
        self.hoped_integers = {name for name in having(LONG) if is_plain and _are_all_figures(self._counts[name])}
        long = set(having(LONG)) - self.hoped_integers
        self._spelled = list(filter(self.uses.is_spelled, having(FIGURE))) if self._finds_marks else []
        doubtful = {*having(DOUBTFUL), *long, *self._commas, *self._pointed, *self._spelled}
        doubtful = set(filter(self._is_wanted, doubtful))
        # Any column may show how the table writes its numbers, whichever ones are wanted.
        if not doubtful.isdisjoint([*self._commas, *self._pointed]):
            doubtful.update(self._commas)
        self._doubtful = [name for name in self._free if name in doubtful]
        self.as_written = doubtful | texts

    def leave_as_written(self, names: set[Hashable]) -> None:
        """For columns that pandas turned out to type in two ways, or not as hoped."""
        self.as_written |= names
        self._doubtful += [name for name in self._free if name in names & self.hoped_integers]

    def needs(self, name: Hashable) -> bool:
        return self._is_wanted(name) or (name in self.as_written and name not in self.kept)

    def settle_scan(self, scan: pl.LazyFrame) -> pl.LazyFrame:
        types = scan.collect_schema()
        at = {name: pl.nth(number) for number, name in enumerate(types)}
        texts = {name: scan.select(at[name]) for name in types if name in self._doubtful and types[name] == pl.String}
        scan = scan.with_columns(numbers.of(at[name]) for name, numbers in self._choose_numbers(texts).items())
        return scan.select([column for name, column in at.items() if self._is_wanted(name)] or pl.first())

    def settle(self, frame: pd.DataFrame) -> pd.DataFrame:
        if not set(index := list(frame.index.names)).isdisjoint(self._doubtful) and None not in index:
            return self.settle(frame.reset_index()).set_index(index)
        texts, mixed = {}, set()
        for name in (name for name in frame if name in self.as_written and frame[name].dtype.kind == "O"):
            column = frame[name]
            if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
                # A sheet may hold real numbers, or dates, among those that were typed as text.
                held = {type(cell) for cell in column.dropna()}
                if str not in held or not held <= {str, int, float}:
                    frame[name] = exact_column(list(column)).set_axis(frame.index)
                    continue
                mixed.add(name)
                column = column.where([isinstance(cell, str) for cell in column])
            if name in self._doubtful:
                texts[name] = pl.LazyFrame({"cell": pl.from_pandas(column).cast(pl.String)})
        chosen = self._choose_numbers(texts)
        for name, numbers in chosen.items():
            if name in mixed:
                values = texts[name].select(numbers._replace(widened=False).of(pl.first())).collect().to_series()
                cells = [old if new is None else new for old, new in zip(frame[name], values, strict=True)]
                frame[name] = exact_column(cells).set_axis(frame.index)
                continue
            values = texts[name].select(numbers.of(pl.first())).collect().to_series()
            nullable: dict[type, object] = (
                {pl.Int64: pd.Int64Dtype(), pl.UInt64: pd.UInt64Dtype()} if values.has_nulls() else {}
            )
            kind = nullable.get(type(values.dtype))
            frame[name] = values.to_arrow().to_pandas(types_mapper=lambda _, kind=kind: kind).set_axis(frame.index)
            if backend := self._options.get("dtype_backend"):
                frame[name] = frame[name].convert_dtypes(
                    dtype_backend=backend, convert_integer=numbers.dtype != pl.Float64
                )
        for name in self.as_written.intersection(frame) - chosen.keys():
            if frame[name].dtype == object:
                frame[name] = (
                    frame[name].map(str, na_action="ignore") if name in mixed else frame[name]
                ).infer_objects()
        return frame if self.wanted is None else frame.loc[:, [name in self.wanted for name in frame]]

    def _choose_numbers(self, texts: Mapping[Any, pl.LazyFrame]) -> dict[Any, _Numbers]:
        texts = {name: texts[name] for name in self._doubtful if name in texts and _starts_with_numbers(texts[name])}
        possible = {name: _possible_decimal_marks(texts[name]) for name in texts if name in self._commas}
        certain = {marks for marks in possible.values() if len(marks) == 1}
        chosen: dict[Hashable, _Numbers] = {}
        changes: dict[str, list[str]] = {}
        for name in filter(self._is_wanted, texts):
            cells = texts[name]
            if name in self._spelled and not _is_spelled_as_printed(cells):
                continue
            if name in possible:
                if not (mark := self._decimal_mark(name, cells, possible[name], certain)):
                    continue
                change = "with a decimal comma" if mark == "," else "with commas between the thousands"
                is_grouped = mark == "." or holds(cells, pl.first().str.contains(f"[{_SPACES}.]").any())
                replaced = dict.fromkeys(f"{_SPACES}.," * is_grouped, "") | {mark: "."}
                if not (is_grouped or self._counts[name][DOUBTFUL] or self._counts[name][LONG]):
                    chosen[name] = _Numbers(replaced)
                    changes.setdefault(change, []).append(self._labels[name])
                    continue
            else:
                self._require_decimal_points(name, cells, certain)
                change = "that were stored as text" if self._file.format == "excel" else ""
                replaced = {".": "!", self._options.get("decimal") or ".": "."} if not self._finds_marks else {}
                replaced |= dict.fromkeys(self._options.get("thousands") or "", "")
            in_sheet = self._file.format == "excel" and name not in possible
            is_code, numbers = examine(cells, replaced, in_sheet, self.uses.is_text(name))
            if is_code and self._file.declared and not self.uses.needs_no_numbers(name):
                is_code, change = False, "as GX does, which loses a leading zero, a plus or other spelling,"
            if numbers and not is_code:
                chosen[name] = numbers
                if change:
                    changes.setdefault(change, []).append(self._labels[name])
        self.sentences += [
            f"Read numbers {change} in {first_few(names)}. Set `dtype` to keep the text."
            for change, names in changes.items()
        ]
        return chosen

    def _decimal_mark(self, name: Hashable, cells: pl.LazyFrame, possible: str, certain: set[str]) -> str:
        """The mark, or none if the commas are dirt among the numbers."""
        mark = next(iter(certain)) if len(possible) > 1 and len(certain) == 1 else possible
        has_comma = _CELL.str.contains(",", literal=True)
        if mark == "." or (len(mark) > 1 and "," in self._separators):
            # Whoever marks thousands marks all of them.
            if holds(cells, _CELL.str.contains(r"^[-+]?[0-9]{4}").any()):
                return ""
        elif mark == "," and "," in self._separators and holds(cells, has_comma.mean() < 0.5):
            return ""
        # Between commas, a quoted "1,2" is as likely to be a list.
        if len(mark) > 1 or (mark == "," and "," in self._separators):
            raise self._ambiguous(name, "commas that may mark decimals, thousands or a list")
        return mark

    def _require_decimal_points(self, name: Hashable, cells: pl.LazyFrame, certain: set[str]) -> None:
        if name not in self._pointed or not holds(cells, _CELL.str.contains(_POINTED_THOUSANDS).all()):
            return
        # A writer of decimals that pads 250.000 would not write a bare 17.
        is_uneven = _CELL.str.contains(r"\.[0-9]{2}0$").any() & _CELL.str.contains(r"^[-+]?[1-9][0-9]*$").any()
        if "," in certain or holds(cells, is_uneven):
            raise self._ambiguous(name, "points that may mark decimals or thousands")
        self.sentences.append(
            f"Read numbers with a decimal point in {self._labels[name]}. Set `thousands` if it marks thousands."
        )

    def _ambiguous(self, name: Hashable, what: str) -> Exception:
        return self._file.error(
            f"the numbers in {self._labels[name]} have {what}. Set the `decimal` or `thousands` option, "
            "or `dtype` to keep them as text."
        )


def examine(
    cells: pl.LazyFrame, replaced: Mapping[str, str], in_sheet: bool, is_text_to_suite: bool
) -> tuple[bool, _Numbers | None]:
    """Whether the text is a code, whose spelling matters; and its numbers, if they keep every value."""
    text = _Numbers(replaced).text(pl.first())
    floats = text.cast(pl.Float64, strict=False)
    spelling = r"^0[0-9]" + r"|^\+" * is_text_to_suite + r"|\.[0-9]*0$|[+eE]" * in_sheet
    # Where no other value is negative or a fraction, these are telephone numbers and codes such as 12E3.
    like_numbers = r"^(\+[0-9]{7,}|([0-9]{2,}|0)[eE][0-9]+|[0-9][eE][0-9]{3,})$"
    is_code = text.str.contains(spelling).any() | (
        text.str.contains(like_numbers).any() & ~text.str.contains_any([".", "-"]).any()
    )
    kinds: list[type[pl.DataType]] = [pl.Int64, pl.UInt64, pl.Float64]
    fits = [(text.cast(kind, strict=False).count() == text.count()).alias(str(kind)) for kind in kinds]
    code, widened, *fitting = (
        cells.select(
            is_code.alias("code"), (text.has_nulls() & (floats.abs().max() < EXACT_INTEGERS)).alias("wide"), *fits
        )
        .collect(engine="streaming")
        .row(0)
    )
    dtype = next((kind for kind, fit in zip(kinds, fitting, strict=True) if fit), None)
    if dtype == pl.Float64:

        def digits(number: pl.Expr) -> pl.Expr:
            return number.str.replace_all(r"[eE].*|[^0-9]", "").str.strip_chars("0")

        extreme = cells.filter((floats.abs() >= 10.0 ** (_LONG_DIGITS - 1)) | (floats == 0))
        is_lost = digits(text) != digits(floats.cast(pl.String))
        is_rounded = text.str.contains("[eE]") & floats.is_finite() & (floats != 0)  # by the writer, as floats are
        dtype = None if holds(extreme, (is_lost & ~is_rounded).any()) else dtype
    return bool(code), _Numbers(replaced, dtype, bool(widened)) if dtype else None


def exact_column(values: Sequence[object]) -> pd.Series:
    """Python's values under pandas' type for them, unless a float would round an integer."""
    column = pd.Series(values, dtype=None if values else object)
    if column.dtype == np.float64 and is_large(column):
        cells = pd.Series(values, dtype=object)
        if (
            any(type(cell) is int and float(cell) != cell for cell in values)
            or pd.api.types.infer_dtype(cells) == "integer"
        ):
            return as_exact_numbers([cells])[0]
    return column


def as_exact_numbers(columns: Sequence[pd.Series]) -> list[pd.Series]:
    """All under one type that holds each value: nullable integers, or else Python's own numbers."""
    for dtype in ("Int64", "UInt64"):
        try:
            exact = [column.astype(dtype) for column in columns]
        except (TypeError, ValueError, OverflowError):
            continue
        pairs = zip(columns, exact, strict=True)
        if all(old.dtype != object or old.dropna().tolist() == new.dropna().tolist() for old, new in pairs):
            return exact
    return [column.astype(object) for column in columns]


def is_large(column: pd.Series) -> bool:
    values = column.to_numpy(dtype="float64", na_value=np.nan) if column.dtype != np.float64 else column.to_numpy()
    return bool(max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)) >= EXACT_INTEGERS)


def null_values(options: ReaderOptions, name: Hashable) -> set[object]:
    """Those that `na_values` gives for the column."""
    given = options.get("na_values")
    given = given.get(name) if isinstance(given, Mapping) else given
    return set(given) if pd.api.types.is_list_like(given) else set() if given is None else {given}  # type: ignore[arg-type]


def is_typed_by_option(options: ReaderOptions, position: int, name: Hashable) -> bool:
    typed, dates = options.get("dtype") or {}, options.get("parse_dates")
    if not isinstance(typed, Mapping):
        return True
    named = [*typed, *(options.get("converters") or ()), *(dates if isinstance(dates, list) else ())]
    return any((one.strip() if isinstance(one, str) else one) in (position, name) or one == name for one in named)


def _are_all_figures(counts: Positions) -> bool:
    return bool(counts[FIGURE] == counts[:DOUBTFUL].sum() + counts[FIRST_WORD:].sum())


def holds(cells: pl.LazyFrame, claim: pl.Expr) -> bool:
    return bool(cells.select(claim).collect(engine="streaming").item())


def _is_spelled_as_printed(cells: pl.LazyFrame) -> bool:
    """Whether a regex would see the same text in the numbers. Integers beside a null would become floats."""
    text = pl.first()
    integers, floats = (text.cast(kind, strict=False).cast(pl.String) for kind in (pl.Int64, pl.Float64))
    return holds(cells, (integers.eq_missing(text).all() & ~text.has_nulls()) | floats.eq_missing(text).all())


def _starts_with_numbers(cells: pl.LazyFrame) -> bool:
    return holds(cells.drop_nulls().head(_PEEK), _CELL.str.contains(_ANY_NUMBER).all())


def _possible_decimal_marks(cells: pl.LazyFrame) -> str:
    fits = {mark: _CELL.str.contains(pattern).all() for mark, pattern in _WITH_MARK.items()}
    return "".join(mark for mark, fit in fits.items() if holds(cells.head(1000), fit) and holds(cells, fit))
