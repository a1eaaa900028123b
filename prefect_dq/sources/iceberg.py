"""Iceberg tables. pyiceberg finds the files, and Polars reads them.

pyiceberg's own reader holds whole files in memory, and makes an empty list of a null list of structs.
"""

from __future__ import annotations

import gzip
import io
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, cached_property, reduce
from operator import and_
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from attrs import field, frozen

from prefect_dq.compat.polars import scan_iceberg_files
from prefect_dq.model.errors import SourceError
from prefect_dq.sources.base import ColumnStatistics, Part
from prefect_dq.sources.lake import ROWS_A_GROUP, LakeFile, LakeTable, Term, live_part, partition_key, table_url
from prefect_dq.storage import Location, locate

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa
    from pyiceberg.expressions import BooleanExpression
    from pyiceberg.manifest import DataFile
    from pyiceberg.table import FileScanTask, Table
    from pyiceberg.types import NestedField

_METADATA = re.compile(r"(v(?P<number>\d+)(\.gz)?|.*)\.metadata\.json(\.gz)?")
_POSITION = "\0position"
# The types whose bounds are never cut short, with the lengths that a bound can have: it keeps its type of old.
_BOUND_BYTES = {"int": [4], "long": [4, 8], "float": [4], "double": [4, 8], "decimal": range(1, 17), "date": [4]}
_BOUND_BYTES |= {"timestamp": [8], "timestamptz": [8]}


@frozen(eq=False, kw_only=True)
class Iceberg(LakeTable):
    library, extra = "pyiceberg", "iceberg"

    metadata_file: str
    held: Table | None = field(default=None, repr=False)  # a user's table, which has its own access to files
    catalog_name: str | None = None

    @classmethod
    def of(cls, data: object, credentials: object = None) -> Self | None:
        tables = sys.modules.get("pyiceberg.table")
        if not (tables and isinstance(data, tables.Table)):
            return None
        # The object itself moves on whenever it is written through or refreshed.
        held = _static(data.metadata_location, data.metadata, data.io)
        name = None if isinstance(data, tables.StaticTable) else data.name()[-1]
        return cls(url=table_url(data.location()), metadata_file=data.metadata_location, held=held, catalog_name=name)

    @classmethod
    def at(cls, location: Location, credentials: object) -> Self | None:
        file = location if _METADATA.fullmatch(location.name) else _current_metadata(location.child("metadata"))
        if file is None:
            return None
        url = re.sub(r"([/\\]metadata)?[/\\][^/\\]*$", "", file.url)
        return cls(url=url, metadata_file=file.url, credentials=credentials)

    @property
    def name(self) -> str:
        return self.catalog_name or super().name

    @cached_property
    def _table(self) -> Table:
        from pyiceberg.table.metadata import TableMetadataUtil

        if self.held is not None:
            return self.held
        # `StaticTable.from_metadata` would let the file's properties name an endpoint, and a class to import.
        content = locate(self.metadata_file, self.credentials).read()
        text = (gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content).decode()
        table = _static(self.metadata_file, TableMetadataUtil.parse_raw(text), _Files(self.credentials))
        if (snapshot := table.current_snapshot()) and self._has_copy_of(snapshot.manifest_list):
            raise SourceError(
                f"{self.url} is a copy of an Iceberg table, and its metadata still names the files of the original. "
                "Pass the original, or rewrite the copy's paths, as Spark's `rewrite_table_path` does."
            )
        return table

    def _has_copy_of(self, path: str) -> bool:
        """Whether another file of that name lies beside the metadata. One file can have several addresses."""
        named = _located(path, self.credentials)
        own = locate(re.sub(r"[^/\\]*$", "", self.metadata_file), self.credentials).child(named.name)
        with suppress(SourceError):  # a signature may open the metadata file alone
            return own.url != named.url and (found := own.stat()) is not None and found != named.stat()
        return False

    def _pinned(self) -> Self:
        return self

    def _version(self) -> str | None:
        snapshot = self._table.current_snapshot()
        return None if snapshot is None else str(snapshot.snapshot_id)

    def _identity(self) -> object:
        metadata = self._table.metadata
        return metadata.table_uuid, metadata.current_snapshot_id, metadata.current_schema_id, metadata.last_updated_ms

    def _layout(self) -> object:
        metadata = self._table.metadata
        return metadata.table_uuid, metadata.current_schema_id, metadata.properties.get("schema.name-mapping.default")

    def _files(self, described: Sequence[pa.Field] = ()) -> list[LakeFile]:
        names = {column.name for column in described}
        fields = [one for one in self._table.schema().fields if one.name in names]
        return [
            LakeFile(
                path := task.file.file_path,
                task.file.file_size_in_bytes,
                task.file.record_count,
                {one.name: _told(task.file, one) for one in fields},
                deletes=sorted(file.file_path for file in task.delete_files),
                local_path=_located(path, None).local_path if path.startswith("file:") or "://" not in path else None,
            )
            for task in self._readable_tasks()
        ]

    def _live_parts(self, described: Sequence[pa.Field]) -> list[Part]:
        from prefect_dq.sources.staging import CONNECTIONS

        files = self._files(described)
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            if any(pool.map(lambda file: len(self._table.io.new_input(file.path)) != file.size, files)):
                raise FileNotFoundError
        deleted = {task.file.file_path: len(gone) for task, gone in self._deleted(self._tasks)}
        return [live_part(file, deleted.get(file.path, 0)) for file in files]

    def _schema(self) -> pa.Schema:
        return self._table.schema().as_arrow()

    def _partition_keys(self) -> Iterable[str]:
        return [self._key(task.file) for task in self._tasks]

    def _key(self, file: DataFile) -> str:
        """A value that is derived from a column, such as its day, goes by the column's name, which may be sensitive."""
        schema, spec = self._table.schema(), self._table.specs()[file.spec_id]
        values = []
        for at, (own, held) in enumerate(zip(spec.fields, spec.partition_type(schema).fields, strict=True)):
            value = file.partition[at]
            text = None if value is None else own.transform.to_human_string(held.field_type, value)
            values.append((schema.find_column_name(own.source_id) or own.name, text))
        return partition_key(values)

    @cached_property
    def _tasks(self) -> list[FileScanTask]:
        from pyiceberg.expressions import AlwaysTrue
        from pyiceberg.manifest import DataFileContent, ManifestContent

        table, snapshot = self._table, self._table.current_snapshot()
        # Planning refuses them too, but only those that its filter has not dropped.
        for manifest in snapshot.manifests(table.io) if snapshot else ():
            entries = manifest.fetch_manifest_entry(table.io) if manifest.content == ManifestContent.DELETES else ()
            if any(entry.data_file.content == DataFileContent.EQUALITY_DELETES for entry in entries):
                raise self._refusal("equality deletes", "Compact it, or load it with Spark and validate the frame")
        tasks = table.scan(reduce(and_, map(_expression, self.terms), AlwaysTrue())).plan_files()
        return [task for task in tasks if self.partition is None or self.partition == self._key(task.file)]

    def _readable_tasks(self) -> list[FileScanTask]:
        if other := {task.file.file_format.name for task in self._tasks} - {"PARQUET"}:
            raise self._refusal(f"{' and '.join(sorted(other))} data files")
        return self._tasks

    def _copy(self, columns: Sequence[str], target: Path) -> None:
        import polars as pl

        rows = pl.concat(self._scans(self._readable_tasks()), parallel=False).select(pl.selectors.by_name(columns))
        # Suites spell a UUID as text, and Polars reads its bytes.
        uuids = [name for name in columns if str(self._table.schema().find_type(name)) == "uuid"]
        spelt = pl.selectors.by_name(uuids).bin.encode("hex").str.replace("(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
        rows.with_columns(spelt).sink_parquet(target, compression="lz4", statistics=False, row_group_size=ROWS_A_GROUP)

    def _scans(self, tasks: Sequence[FileScanTask]) -> Iterator[pl.LazyFrame]:
        """Polars reads no delete file that covers several data files, so rows are dropped here."""
        import polars as pl
        from pyiceberg.table import FileScanTask

        is_ours = tasks and self.held is None
        options = _located(tasks[0].file.file_path, self.credentials).reader_options() if is_ours else None
        yield scan_iceberg_files(self._table, [task for task in tasks if not task.delete_files], options)
        for task, gone in self._deleted(tasks):
            rows = scan_iceberg_files(self._table, [FileScanTask(task.file)], options).with_row_index(_POSITION)
            yield rows.filter(~pl.col(_POSITION).is_in(gone.cast(pl.get_index_type()).implode())).drop(_POSITION)

    def _deleted(self, tasks: Sequence[FileScanTask]) -> Iterator[tuple[FileScanTask, pl.Series]]:
        """The files that have deletes, and the position of each deleted row, once."""
        import polars as pl

        deleted_by = cache(self._deleted_by)
        for task in (task for task in tasks if task.delete_files):
            lists = [deleted_by(file).get(task.file.file_path, pl.Series(dtype=pl.Int64)) for file in task.delete_files]
            gone = pl.concat(lists).unique()
            yield task, gone.filter(gone < task.file.record_count)

    def _deleted_by(self, file: DataFile) -> dict[str, pl.Series]:
        """Positions by data file. A vector that was replaced does no harm: the new one holds all its rows."""
        import polars as pl
        from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
        from pyiceberg.table.puffin import PuffinFile

        with self._table.io.new_input(file.file_path).open() as stream:
            content = stream.read()
        if file.file_format.name != "PUFFIN":
            lists = pl.read_parquet(content, columns=["file_path", "pos"]).group_by("file_path")
            return {path: rows["pos"] for (path,), rows in lists}
        vectors = deletion_vectors_from_puffin_file(PuffinFile(content))
        positions = {one.referenced_data_file: pl.Series(one.to_vector(), dtype=pl.Int64) for one in vectors}
        if len(positions) < len(vectors):  # pyiceberg does not tell which is live
            raise self._refusal("two deletion vectors for one data file in one Puffin file")
        return positions


def _current_metadata(folder: Location) -> Location | None:
    """Only a catalog knows which of several files was committed, unless the folder is its own, as with Hadoop's."""
    entries = list(folder.list(recursive=False))
    files = {entry: match["number"] for entry in entries if (match := _METADATA.fullmatch(entry.key))}
    is_own_catalog = all(files.values()) and any(entry.key == "version-hint.text" for entry in entries)
    if files and (is_own_catalog or len(files) == 1):
        return folder.listed(max(files, key=lambda entry: int(files[entry] or 0)))  # the hint itself may lag
    return None


def _told(file: DataFile, column: NestedField) -> ColumnStatistics:
    """The format promises bounds, and not that they are values. A file knows nothing of a column that came later."""
    from pyiceberg.conversions import from_bytes

    kind: Any = column.field_type
    nulls, nans = ((told or {}).get(column.field_id) for told in (file.null_value_counts, file.nan_value_counts))
    ends = ((told or {}).get(column.field_id, b"") for told in (file.lower_bounds, file.upper_bounds))
    lengths = _BOUND_BYTES.get(str(kind).partition("(")[0], ())
    least, greatest = (from_bytes(kind, end) if len(end) in lengths else None for end in ends)
    return ColumnStatistics(nulls, nans, least, greatest)


def _expression(term: Term) -> BooleanExpression:
    from pyiceberg.expressions import EqualTo, GreaterThanOrEqual, IsNull, LessThan

    comparisons: dict[str, Any] = {"=": EqualTo, ">=": GreaterThanOrEqual, "<": LessThan, "null": IsNull}
    found: BooleanExpression = (
        comparisons["null"](term.column) if term.value is None else comparisons[term.operator](term.column, term.value)
    )
    return found


def _static(metadata_file: str, metadata: Any, files: Any) -> Table:
    from pyiceberg.catalog.noop import NoopCatalog
    from pyiceberg.table import StaticTable

    return StaticTable(("static", metadata_file), metadata, metadata_file, files, NoopCatalog("static"))


def _located(path: str, credentials: object) -> Location:
    """Iceberg's `file:` addresses are not escaped, as URLs are."""
    return locate(re.sub(r"^file:(//)?(/(?=[A-Za-z]:))?", "", path), credentials)


@frozen
class _Files:
    """As much of pyiceberg's FileIO and InputFile as planning needs, with our own credentials, retries and errors."""

    credentials: object = field(repr=False)
    location: str = ""
    properties: dict[str, str] = field(factory=dict)

    def new_input(self, location: str) -> _Files:
        return _Files(self.credentials, location)

    def __len__(self) -> int:
        entry = _located(self.location, self.credentials).stat()
        return entry.size if entry else 0

    def __bool__(self) -> bool:
        return True

    def open(self, seekable: bool = True) -> io.BytesIO:
        return io.BytesIO(_located(self.location, self.credentials).read())
