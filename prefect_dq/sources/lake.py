"""What Delta and Iceberg tables share: one snapshot, whose log may settle checks, and whose rows are read as Parquet.

Every pass of a run must see the same rows in the same places, and the formats' readers keep no order. So the needed
part is copied once, unless the table is large and its own files will do.
"""

from __future__ import annotations

import re
import tempfile
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Self, TypeVar
from urllib.parse import quote

from attrs import evolve, field, frozen

from prefect_dq.formats import Uses, parents_of
from prefect_dq.model.errors import DataQualityError, ProjectError, SourceError, did_you_mean, how_to_install
from prefect_dq.model.partitions import Partitioning
from prefect_dq.sources import files
from prefect_dq.sources.base import ColumnStatistics, FrameSource, OpenFrame, Outline, Part, Progress, Statistics
from prefect_dq.sources.files import FileData
from prefect_dq.sources.frames import Frame
from prefect_dq.storage import Location, locate
from prefect_dq.storage.local import disk_errors

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

T = TypeVar("T")

ROWS_A_GROUP = 2**17
_WHOLE = "unpartitioned"
_FIELD_ID = b"PARQUET:field_id"
_OUTAGE = r"timed out|error sending request|Could not connect|NETWORK_CONNECTION|\b(429 Too|50[0234] [A-Z])"
# A library's own words can quote a signed request or a cell, so they only choose among these.
_CAUSES = {
    r"Forbidden|Unauthorized|ACCESS_DENIED|Permission denied": "access was denied. Check the credentials",
    _OUTAGE: "its store did not answer. Check the endpoint, or try later",
    r"No such file|404 Not Found|File ?[nN]ot ?[fF]ound|Object at location .* not found": (
        "a file of this version is gone. If it was vacuumed or has expired, check a later version"
    ),
    r"Unsupported: Feature|Invalid protocol": "it has a table feature that is not supported. Load it with Spark",
    r"No space left": "the temporary folder is full. Free some space, or set TMPDIR",
}


class Term(NamedTuple):
    """A comparison that every wanted row meets. Equality with None is a test for null."""

    column: str
    operator: Literal["=", ">=", "<"]
    value: object


class LakeFile(NamedTuple):
    path: str  # as the log spells it
    size: int
    rows: int | None  # with the deleted ones
    columns: Mapping[str, ColumnStatistics]  # which may take deleted rows into account, or not
    deletes: Sequence[str] = ()  # the names of the lists of its deleted rows
    local_path: Path | None = None  # None too where its columns cannot be found by their names
    constants: Mapping[str, object] = {}  # the columns that only the log holds


@frozen(eq=False, kw_only=True)
class LakeTable(FrameSource):
    library: ClassVar[str]
    extra: ClassVar[str]  # ours, which installs the library

    url: str  # the table's folder, which stays the same from version to version
    credentials: object = field(default=None, repr=False)
    partition: str | None = field(default=None, repr=False)  # one of `_partition_keys`, or None for all
    terms: tuple[Term, ...] = field(default=(), repr=False)

    @classmethod
    @abstractmethod
    def at(cls, location: Location, credentials: object) -> Self | None:
        """The table that a path stands for, if there is one of this format."""

    @abstractmethod
    def _pinned(self) -> Self:
        """The same table, which any process would read at the version that this one reads."""

    @abstractmethod
    def _version(self) -> str | None:
        """As the format's own tools show it. None before there is any."""

    @abstractmethod
    def _identity(self) -> object:
        """What tells this state from every other, even of a table that was made again in the same place."""

    @abstractmethod
    def _layout(self) -> object:
        """All but the files that decides which rows they stand for."""

    @abstractmethod
    def _files(self, described: Sequence[pa.Field] = ()) -> list[LakeFile]:
        """Those of `partition`, always in one order, with what the log tells of these columns."""

    @abstractmethod
    def _live_parts(self, described: Sequence[pa.Field]) -> list[Part]:
        """One for each of `_files`. Raises if a file is gone, or a scan would be refused."""

    @abstractmethod
    def _schema(self) -> pa.Schema: ...

    @abstractmethod
    def _partition_keys(self) -> Iterable[str]:
        """The `partition_key` of each partition that has a file."""

    @abstractmethod
    def _copy(self, columns: Sequence[str], target: Path) -> None:
        """Streams the live rows of `partition` to a Parquet file. Those that do not meet `terms` may be left out."""

    @property
    def name(self) -> str:
        return re.split(r"[/\\]", self.url)[-1]

    @property
    def names_itself(self) -> bool:
        return True

    def address(self) -> str:
        return self.url

    def table_version(self) -> str | None:
        return self._guarded(self._version)

    def version(self) -> object:
        if self.partition is None:
            return self.url, self._guarded(self._identity), None
        # No file is ever changed, so a partition keeps its version while others are written.
        held = [(file.path, file.size, file.deletes) for file in self._guarded(self._files)]
        return self.url, self._guarded(self._layout), self.partition, held

    def reach(self) -> None:
        self._guarded(self._schema)

    def outline(self) -> Outline:
        from prefect_dq.sources.outlines import LakeColumns

        return Outline(LakeColumns(self._guarded(self._schema)))

    def beside(self, name: str) -> FileData | None:
        return FileData(self.url, credentials=self.credentials).beside(name)

    def partitions(self) -> Mapping[str, Self]:
        keys = [] if self.partition else sorted(set(self._guarded(self._partition_keys)))
        return {} if keys == [_WHOLE] else {key: evolve(self._pinned(), partition=key) for key in keys}

    def narrowed(self, partitioning: Partitioning | None) -> Self:
        if partitioning is None or not partitioning.chosen:
            return self
        terms = tuple(_terms(partitioning, self._guarded(self._schema)))
        return evolve(self._pinned(), terms=terms)

    def fetch(self, columns: Sequence[str] | None, progress: Progress | None = None) -> pd.DataFrame:
        names = self._guarded(self._schema).names
        for name in columns or ():
            if name not in names:
                raise ProjectError(f"{self.url} has no column {name!r}.{did_you_mean(name, names)}")
        with self._copied(columns) as copy:
            return copy.fetch(columns)

    def loaded(self, uses: Uses) -> Frame:
        return Frame(self.fetch(None), is_ordered=False)

    @contextmanager
    def held_open(self) -> Iterator[Frame]:
        with self.open(None, Uses()) as opened:
            yield Frame(opened.frame, is_ordered=False)

    def statistics(self, columns: Collection[str]) -> Statistics | None:
        import pyarrow as pa

        from prefect_dq.formats.parquet import suits_polars_as_it_is

        schema = self._guarded(self._schema)
        wanted = filter(suits_polars_as_it_is, map(schema.field, self._needed(columns)))
        flat = [column for column in wanted if not pa.types.is_nested(column.type)]
        with suppress(SourceError):  # a scan has the last word
            parts = self._guarded(lambda: self._live_parts(flat))
            # If all columns are read in place, so are any of them.
            skippable = None if self._in_place(schema.names) is None else self
            return Statistics(f"The {type(self).__name__} log", schema.names, pa.schema(flat), parts, self, skippable)
        return None

    @contextmanager
    def open(self, columns: Collection[str] | None, uses: Uses) -> Iterator[OpenFrame]:
        from polars.exceptions import PanicException, PolarsError

        if (scan := self._in_place(self._needed(columns))) is None:
            with self._copied(columns) as copy, copy.open(None, uses) as opened:
                yield opened._replace(columns=self._schema().names, is_ordered=False, origins=(), others=None)
            return
        try:
            yield OpenFrame(scan, self._schema().names, is_ordered=False)
        except (PolarsError, PanicException, FileNotFoundError) as error:
            raise SourceError(f"The table {self.url} cannot be read to its end ({type(error).__name__}).") from None

    def _in_place(self, columns: Sequence[str]) -> pl.LazyFrame | None:
        import pyarrow as pa

        listed, schema = [], self._guarded(self._schema)
        with suppress(SourceError):  # a log may have statistics that cannot be parsed, and rows that can be copied
            listed = [] if self.terms or "://" in self.url else self._guarded(self._files)
        if not listed or sum(file.rows or 0 for file in listed) * len(schema) <= files.IN_MEMORY_PARQUET_CELLS:
            return None
        return self._guarded(lambda: _scan_in_place(listed, pa.schema(map(schema.field, columns))))

    def _needed(self, columns: Collection[str] | None) -> list[str]:
        names = self._guarded(self._schema).names
        wanted = {name.casefold() for name in (names if columns is None else columns)}
        wanted.update(*map(parents_of, wanted.difference(map(str.casefold, names))))
        return [name for name in names if name.casefold() in wanted] or names[:1]  # without a column, no rows

    @contextmanager
    def _copied(self, columns: Collection[str] | None) -> Iterator[FileData]:
        needed = self._needed(columns)
        with disk_errors("make a temporary folder for", self.url):
            folder = tempfile.TemporaryDirectory(prefix="prefect-dq-")
        with folder as scratch:
            target = Path(scratch, "rows.parquet")
            self._guarded(lambda: self._copy(needed, target))
            yield FileData(str(target), found=True)

    def _guarded(self, read: Callable[[], T]) -> T:
        from polars.exceptions import PanicException

        if not find_spec(self.library):
            raise ProjectError(f"Reading {self.url} needs {self.library}.{how_to_install(self.extra)}")
        try:
            return read()
        except DataQualityError:
            raise
        except (Exception, PanicException) as error:
            kind, sign = type(error).__name__, next((one for one in _CAUSES if re.search(one, repr(error))), "")
        cause = _CAUSES.get(sign, f"it is damaged, or beyond {self.library}. Open it with that library to see why")
        # Raised out here, so that the library's error is not chained to it.
        raise SourceError(f"Cannot read the table {self.url} ({kind}): {cause}.", outage=sign == _OUTAGE)

    def _refusal(self, feature: str, remedy: str = "Load it with Spark, and validate the frame") -> SourceError:
        return SourceError(f"The table {self.url} has {feature}, which cannot be read here. {remedy}.")


def partition_key(values: Iterable[tuple[str, object]]) -> str:
    """Spelt as Hive's folders are, in which the value of a sensitive column is masked."""
    texts = ((name, "__HIVE_DEFAULT_PARTITION__" if value is None else str(value)) for name, value in values)
    return "/".join(f"{quote(name, '')}={quote(text, '')}" for name, text in texts) or _WHOLE


def table_url(uri: str) -> str:
    """A library's name for a table's folder, as we would spell its path."""
    return locate(re.sub("^file:/+", "file:///", uri)).url if uri.startswith("file:") else uri.rstrip("/")


def _terms(partitioning: Partitioning, schema: pa.Schema) -> Iterator[Term]:
    """The engine still chooses among the rows, so a choice that has no sure comparison gives none."""
    import pyarrow as pa

    chosen = partitioning.chosen
    for key in partitioning.keys:
        if key.name not in chosen or key.column not in schema.names:
            continue
        kind, value = schema.field(key.column).type, chosen[key.name]
        terms: list[Term] = []
        with suppress(ValueError, OverflowError):
            if key.part == "year" and (pa.types.is_date(kind) or pa.types.is_timestamp(kind)):
                parts = [chosen.get(one.name) for one in partitioning.keys if one.column == key.column and one.part]
                start, end = (_as_held(day, kind) for day in _period(parts))
                terms = [Term(key.column, ">=", start), Term(key.column, "<", end)]
            elif key.part is None:
                terms = [Term(key.column, "=", _as_held(value, kind))]
        yield from terms


def _period(parts: Sequence[object]) -> tuple[date, date]:
    """The first day of a year, month or day, and that of the next."""
    match [int(str(part)) for part in takewhile(lambda part: part is not None, parts)]:
        case [year]:
            return date(year, 1, 1), date(year + 1, 1, 1)
        case [year, month]:
            return date(year, month, 1), date(year + month // 12, month % 12 + 1, 1)
        case [year, month, day]:
            return date(year, month, day), date(year, month, day) + timedelta(1)
    raise ValueError


def _as_held(value: object, kind: pa.DataType) -> object:
    """Raises a ValueError unless the value has one sure meaning in a column of this type."""
    import pyarrow as pa

    if value is None and not pa.types.is_floating(kind):  # NaN is null to us, and not to the formats
        return None
    if pa.types.is_integer(kind):
        return pa.scalar(int(str(value)), kind).as_py()
    if pa.types.is_date(kind):
        return date.fromisoformat(str(value))
    if pa.types.is_timestamp(kind) and type(value) is date:
        return datetime(value.year, value.month, value.day, tzinfo=UTC if kind.tz else None)
    if str(kind).endswith("string") and isinstance(value, str) and value != "None":  # which chooses null too
        return value
    raise ValueError


def live_part(file: LakeFile, deleted: int) -> Part:
    """Once rows are deleted, bounds are only bounds, and a count holds only if it is of no rows or of all."""
    if file.rows is None or deleted > file.rows:
        raise ValueError("The log does not count the rows of this file.")
    rows = file.rows - deleted
    sound = {name: told for name, told in file.columns.items() if _is_possible(told, file.rows)}
    if not rows:  # its bounds are of values that are gone
        return Part(0, dict.fromkeys(file.columns, ColumnStatistics(0, 0)))
    if not deleted:
        return Part(rows, sound)
    counts: dict[int | None, int] = {0: 0, file.rows: rows}
    columns = {
        name: ColumnStatistics(counts.get(told.nulls), counts.get(told.nans), told.least, told.greatest)
        for name, told in sound.items()
    }
    return Part(rows, columns)


def _is_possible(told: ColumnStatistics, rows: int) -> bool:
    """A log may repeat a footer that overcounts nulls, or read the bounds of unsigned integers as signed."""
    are_swapped = told.least is not None and told.greatest is not None and told.least > told.greatest
    return not are_swapped and (told.nulls or 0) + (told.least is not None) <= rows


def _scan_in_place(files: Sequence[LakeFile], schema: pa.Schema) -> pl.LazyFrame | None:
    """The rows of the files in turn. None unless each is local, has lost no row, and has these very columns."""
    import polars as pl
    import pyarrow as pa

    from prefect_dq.formats.parquet import as_in_pandas, scan_files, suits_polars_as_it_is

    paths = [file.local_path for file in files if file.local_path and not file.deletes]
    is_plain = all(suits_polars_as_it_is(column) and not pa.types.is_nested(column.type) for column in schema)
    if not is_plain or len(set(paths)) < len(files):
        return None
    constant = [name for name in schema.names if name in files[0].constants]
    stored = pa.schema(column for column in schema if column.name not in constant)
    if not _hold(files, stored):
        return None
    constants = {
        name: pl.Series(pa.array([file.constants[name] for file in files], schema.field(name).type))
        for name in constant
    }
    return as_in_pandas(scan_files(paths, constants, pl.Schema(stored)), schema.names)


def _hold(files: Sequence[LakeFile], stored: pa.Schema) -> bool:
    """Whether the files' footers agree with the log. A field's id outlives its name."""
    import polars as pl
    import pyarrow as pa
    import pyarrow.parquet as pq

    ids = {column.name: number for column in stored if (number := (column.metadata or {}).get(_FIELD_ID))}
    agreed = None
    for file in files:
        footer = pq.read_metadata(file.local_path)
        held = footer.schema.to_arrow_schema()
        if footer.num_rows != file.rows or not set(stored.names) <= set(held.names):
            return False
        if agreed is None or not held.equals(agreed, check_metadata=True):
            has_ids = all((held.field(name).metadata or {}).get(_FIELD_ID) == ids[name] for name in ids)
            if not has_ids or pl.Schema(pa.schema(map(held.field, stored.names))) != pl.Schema(stored):
                return False
            agreed = held
    return True
