"""Reads files, and chunks of a file, as one table: in memory, or as a Polars scan of local Parquet files."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from itertools import count, groupby
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from prefect_dq.formats import Uses
from prefect_dq.formats.cells import EXACT_INTEGERS, ColumnTypes, Wanted, as_exact_numbers, holds, is_large
from prefect_dq.formats.parquet import as_in_pandas, column_names, scan_files, time_unit
from prefect_dq.formats.readers import open_text, read_pieces
from prefect_dq.formats.table_file import Origin, TableFile, first_few, sentences
from prefect_dq.model.errors import SourceError
from prefect_dq.storage.local import disk_errors

T = TypeVar("T")
PolarsDataType = pl.DataType | type[pl.DataType]

TIME_UNITS = ("ns", "us", "ms", "s")
_NUMBERS = ("integer", "floating", "mixed-integer-float")
_REMEDY = "Fix the file, or choose files of one shape with a glob."


class Agreement:
    """Remembers the first file's columns and the first type of each, and holds later files to them."""

    def __init__(self) -> None:
        self.columns: list[Any] = []
        self.first: TableFile | None = None
        self._kinds: dict[Hashable, tuple[str, TableFile]] = {}

    def check_columns(self, file: TableFile, columns: Sequence[Hashable]) -> None:
        if self.first is None:
            self.first, self.columns = file, list(columns)
        before, now = set(self.columns), set(columns)
        if before == now:
            return
        # A first row that was taken for a header holds values. Two headers that mostly agree are real ones.
        if 2 * len(before & now) > max(len(before), len(now)) and (lacking := before - now):
            detail = f"the second lacks {first_few([repr(name) for name in self.columns if name in lacking])}"
        else:
            detail = f"they have {len(before)} and {len(now)}, and share {len(before & now)}. One may have no header"
        raise SourceError(f"{self.first.url} and {file.url} have different columns: {detail}. {_REMEDY}")

    def clash(self, file: TableFile, name: Hashable, kind: str) -> SourceError | None:
        first_kind, first = self._kinds.setdefault(name, (kind, file))
        if kind == first_kind:
            return None
        return SourceError(f"Column {name!r} is {first_kind} in {first.url} but {kind} in {file.url}. {_REMEDY}")


class Parts:
    """The files of one table. Text is typed as one long file would be: a column that is text anywhere is text."""

    def __init__(self, files: Sequence[TableFile], wanted: Wanted, uses: Uses) -> None:
        self.files = files
        self.columns: list[Any] = []
        self.rows: dict[TableFile, int] = {}
        self._texts = [open_text(file) for file in files]
        agreement = Agreement()
        for text in filter(None, self._texts) if len(files) > 1 and "index_col" not in files[0].options else ():
            agreement.check_columns(text.file, list(dict.fromkeys([*text.counts, *text.file.partition])))
        self.types = ColumnTypes(list(filter(None, self._texts)), wanted, uses)

    def of_columns(self, names: set[Hashable]) -> "Parts":
        """The same files for other columns, less those known to be nested, with no second survey of their text."""
        others, wanted = copy(self), names.difference(*(file.nested for file in self.files))
        others.rows, others.types = {}, ColumnTypes(list(filter(None, self._texts)), wanted, self.types.uses)
        return others

    def reading(self) -> tuple[str, ...]:
        """What was left out or reinterpreted, once the table has been read."""
        return tuple(dict.fromkeys([*sentences(self.files), *self.types.sentences]))

    def origins(self, names: Sequence[str | None]) -> list[Origin]:
        """Once the table has been read."""
        return [
            Origin(name, self.rows[file], file.starts, file.format == "excel", "filters" in file.options)
            for name, file in zip(names, self.files, strict=True)
        ]

    def gather(self, keep: Callable[[pd.DataFrame], T], in_chunks: bool = False) -> list[T]:
        """`keep(frame)` for each piece."""
        types = self.types
        while True:
            agreement, kept, clashing = Agreement(), [], set()
            for file, text in zip(self.files, self._texts, strict=True):
                self.rows[file] = 0
                for frame, columns in read_pieces(file, text, types, in_chunks):
                    self.rows[file] += len(frame)
                    agreement.check_columns(file, columns)
                    for name, kind in _kinds(frame) if in_chunks or len(self.files) > 1 else ():
                        if name not in types.as_written and (clash := agreement.clash(file, name, kind)):
                            if not all(self._texts):
                                raise clash
                            clashing.add(name)
                    hoped = types.hoped_integers.intersection(frame) - types.as_written if text else ()
                    clashing.update(name for name in hoped if frame[name].dtype.kind != "i" and len(frame))
                    kept.append(keep(frame))
            if not clashing:
                self.columns = agreement.columns
                return kept
            types.leave_as_written(clashing)

    def load(self) -> pd.DataFrame:
        frames = self.gather(lambda frame: frame)
        frames = [frame for frame in frames if len(frame)] or frames[:1]  # a header alone has no types to offer
        if len(frames) == 1:
            return self.types.settle(frames[0])
        types = [frame.dtypes.to_dict() for frame in frames]
        for name in (name for name, dtype in types[0].items() if any(other[name] != dtype for other in types)):
            for frame, column in zip(frames, _under_one_type([frame[name] for frame in frames]), strict=True):
                frame[name] = column
        return self.types.settle(pd.concat(frames, ignore_index=not any(frames[0].index.names)))


def _kinds(frame: pd.DataFrame) -> Iterator[tuple[Hashable, str]]:
    for name, column in frame.items():
        if len(column) and column.notna().any():
            values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
            kind = pd.api.types.infer_dtype(values)
            zone = getattr(column.dtype, "tz", None)
            yield name, "numeric" if kind in _NUMBERS else f"{kind} in {zone}" if zone else kind


def _under_one_type(columns: list[pd.Series]) -> list[pd.Series]:
    """The parts of a column, such that joining them changes no value."""
    # A part that is all null was typed without evidence.
    if filled := [column.dtype for column in columns if column.notna().any()]:
        dtype = filled[-1]
        holds_nulls = isinstance(dtype, pd.api.extensions.ExtensionDtype) or dtype.kind not in "iub"
        nullable = dtype if holds_nulls else object if dtype.kind == "b" else float
        columns = [one if one.notna().any() else pd.Series(index=one.index, dtype=nullable) for one in columns]
    kinds = {column.dtype.kind for column in columns}
    if kinds <= set("iuf") and len(kinds) > 1 and any(one.dtype.kind != "f" and is_large(one) for one in columns):
        return as_exact_numbers(columns)
    if kinds in ({"M"}, {"m"}) and not any(isinstance(column.dtype, pd.ArrowDtype) for column in columns):
        for unit in (unit for unit in TIME_UNITS if any(column.dt.unit == unit for column in columns)):
            with suppress(ValueError):  # too far off for a fine unit, or too fine for a coarse one
                return [pd.Series(one.array.as_unit(unit, round_ok=False), one.index) for one in columns]
        return [column.astype(object) for column in columns]
    return columns


class _NotForArrow(Exception):
    """Python objects or names that only pandas can hold."""


def scan_parquet(parts: Parts, scratch: Path) -> pl.LazyFrame | None:
    """Here and in `spool`, None says that the data must be loaded."""
    agreement = Agreement()
    for file in parts.files:
        footer = pq.read_metadata(file.path)
        parts.rows[file] = footer.num_rows
        file.require_distinct(column_names(footer))
        unit = file.guarded(lambda: time_unit(file, footer, parts.types.wanted))  # noqa: B023
        # Polars reads INT96 times in nanoseconds alone, and unlike pandas in the zone that Arrow noted for them.
        if unit == "us" or (unit and b"ARROW:schema" in (footer.metadata or {})):
            return spool(parts, scratch)
        agreement.check_columns(file, [*(own := column_names(footer)), *file.folder_columns(own)])
    parts.columns = agreement.columns
    # A frame without columns would have no rows.
    return _joined(parts.files, list(filter(parts.types.needs, parts.columns)) or parts.columns[:1], agreement)


def spool(parts: Parts, scratch: Path) -> pl.LazyFrame | None:
    """Copies the needed columns to Parquet a chunk at a time."""
    numbers = count()

    def keep(frame: pd.DataFrame) -> TableFile:
        if not all(isinstance(name, str) for name in frame.columns):
            raise _NotForArrow
        try:
            arrays = {name: _array(column) for name, column in frame.items()} or {"path": pa.nulls(len(frame))}
        except (pa.ArrowException, OverflowError):
            raise _NotForArrow from None
        if any(pa.types.is_nested(array.type) for array in arrays.values()):
            raise _NotForArrow
        path = scratch / f"chunk-{next(numbers)}"
        with disk_errors("make a temporary copy of", parts.files[0].url):
            pq.write_table(pa.table(arrays), path, compression="lz4", use_dictionary=False, row_group_size=2**17)
        return TableFile(parts.files[0].url, path, "parquet", {}, declared=False)

    try:
        chunks = parts.gather(keep, in_chunks=True)
    except _NotForArrow:
        return None
    scan = _joined(chunks, pq.read_schema(chunks[0].path).names, None)
    # pandas reads a column with no values as floats.
    as_floats = pl.selectors.by_dtype(pl.Null).cast(pl.Float64)
    return None if scan is None else parts.types.settle_scan(scan.with_columns(as_floats))


def _array(column: pd.Series) -> pa.Array:
    if column.dtype == object and pd.api.types.infer_dtype(column).startswith(("mixed", "datetime")):
        raise _NotForArrow  # Arrow would bring them to one type
    return pa.array(column, from_pandas=True) if column.notna().any() else pa.nulls(len(column))


def _joined(files: Sequence[TableFile], chosen: list[str], agreement: Agreement | None) -> pl.LazyFrame | None:
    schemas = [file.guarded(scan_files([file.path], {}).collect_schema) for file in files]
    firsts, scans = [], []
    # One scan for each run of like files: it reads far fewer of them at once than a scan for each file would.
    for schema, run in groupby(zip(files, schemas, strict=True), key=lambda pair: pair[1]):
        alike = [file for file, _ in run]
        folders = {name: pl.Series([file.partition[name] for file in alike]) for name in chosen if name not in schema}
        scans.append(as_in_pandas(scan_files([file.path for file in alike], folders), chosen))
        firsts.append(alike[0])
    types = [scan.collect_schema() for scan in scans]
    casts = []  # by position, since Polars takes the name `*` for all columns
    for at, name in enumerate(chosen):
        if len({schema[name] for schema in types}) == 1:
            continue
        columns = [scan.select(pl.nth(at)) for scan in scans]
        filled = [n for n, column in enumerate(columns) if column.drop_nulls().head(1).collect().height]
        for n in filled:
            if agreement and (clash := agreement.clash(firsts[n], name, _kind(types[n][name]))):
                raise clash
        has_gap = any(column.head(1).collect().height for n, column in enumerate(columns) if n not in filled)
        if (dtype := _shared_type([columns[n] for n in filled] or columns[:1], has_gap)) is None:
            return None
        casts.append(pl.nth(at).cast(dtype))
        scans = [
            scan if n in filled else scan.with_columns(pl.lit(None, dtype).alias(name)) for n, scan in enumerate(scans)
        ]
    return pl.concat([scan.with_columns(casts) for scan in scans] if casts else scans)


def _shared_type(columns: Sequence[pl.LazyFrame], has_gap: bool) -> PolarsDataType | None:
    """The type that pandas gives the parts of a column when they are loaded, if it holds each value of each."""
    types = [column.collect_schema().dtypes()[0] for column in columns]
    if len({_kind(dtype) for dtype in types}) > 1:
        return None
    candidates: list[PolarsDataType] = []
    if _kind(types[0]) == "numeric":
        joined = pd.concat([pl.Series([0], dtype=dtype).to_pandas() for dtype in types]).dtype
        if joined.kind != "f" and not has_gap:
            return pl.Series(pd.Series([0], dtype=joined)).dtype
        integers = (column for column, dtype in zip(columns, types, strict=True) if dtype.is_integer())
        if not any(holds(column, (pl.first().cast(pl.Float64).abs() >= EXACT_INTEGERS).any()) for column in integers):
            return pl.Float32 if joined == "float32" else pl.Float64
        candidates = [pl.Int64, pl.UInt64]
    elif len(set(types)) == 1:
        return types[0]
    elif _kind(types[0]) == "string":
        return pl.String
    elif isinstance(types[0], pl.Datetime | pl.Duration):
        candidates = [one for unit in TIME_UNITS for one in set(types) if getattr(one, "time_unit", None) == unit]

    def survives(column: pl.LazyFrame, own: pl.DataType, dtype: PolarsDataType) -> bool:
        back = pl.first().cast(dtype, strict=False).cast(own, strict=False)
        return own == dtype or holds(column, back.eq_missing(pl.first()).all())

    pairs = list(zip(columns, types, strict=True))
    return next((dtype for dtype in candidates if all(survives(*pair, dtype) for pair in pairs)), None)


def _kind(dtype: pl.DataType) -> str:
    if dtype.is_integer() or dtype.is_float():
        return "numeric"
    if isinstance(dtype, pl.Datetime):
        return f"datetime in {dtype.time_zone}" if dtype.time_zone else "datetime"
    return "string" if isinstance(dtype, pl.Categorical | pl.Enum) else dtype.base_type().__name__.lower()
