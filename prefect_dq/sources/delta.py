"""Delta tables, read by deltalake's own engine. Polars' scan refuses column mapping."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote, unquote

from attrs import evolve, field, frozen

from prefect_dq.model.errors import SourceError
from prefect_dq.sources.base import ColumnStatistics, Part
from prefect_dq.sources.lake import ROWS_A_GROUP, LakeFile, LakeTable, Term, live_part, partition_key, table_url
from prefect_dq.storage import Location, locate

if TYPE_CHECKING:
    import pyarrow as pa
    from deltalake import DeltaTable

_LOG_FILE = re.compile(r"(\d{20})\.(json$|checkpoint)")
# Before it, some zones were off UTC by odd seconds, and long before it Spark may have stored another calendar's days.
_FIRST_PLAIN_YEAR = 1973
# Those that the tests have seen it read rightly.
_READER_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}


@frozen(eq=False, kw_only=True)
class Delta(LakeTable):
    library, extra = "deltalake", "delta"

    number: int | None = None  # of the version; by default, the latest at first use
    table_id: str | None = None  # a table that is made again in the same place has the same numbers
    storage_options: Mapping[str, str] | None = field(default=None, repr=False)  # a DeltaTable's own

    @classmethod
    def of(cls, data: object, credentials: object = None) -> Self | None:
        deltalake = sys.modules.get("deltalake")
        if not (deltalake and isinstance(data, deltalake.DeltaTable)):
            return None
        # The object itself moves on whenever it is written through.
        options = getattr(data, "_storage_options", None) or {}
        url = table_url(data.table_uri if data.table_uri.startswith("file:") else unquote(data.table_uri))
        return cls(url=url, number=data.version(), table_id=_id_of(data), storage_options=options)

    @classmethod
    def at(cls, location: Location, credentials: object) -> Self | None:
        has_log = any(location.child("_delta_log").list(recursive=False))
        return cls(url=location.url, credentials=credentials) if has_log else None

    @cached_property
    def _table(self) -> DeltaTable:
        from deltalake import DeltaTable

        options = self.storage_options
        options = locate(self.url, self.credentials).reader_options() if options is None else options
        # deltalake takes a bucket's key for a URL's path, in which `%`, `#` and `?` would lead to another table.
        table = DeltaTable(quote(self.url, ":/@$") if "://" in self.url else self.url, self.number, dict(options))
        if self.table_id not in (None, _id_of(table)):
            raise SourceError(f"The table {self.url} was dropped and made again since it was loaded. Load it again.")
        if unknown := set(table.protocol().reader_features or ()) - _READER_FEATURES:
            raise self._refusal(f"the reader feature {', '.join(sorted(unknown))}")
        if self.storage_options is None or "://" not in self.url:  # a DeltaTable's credentials are not ours to use
            self._require_whole_commits(table.version())
        return table

    def _require_whole_commits(self, version: int) -> None:
        """deltalake takes a commit of no bytes for one that changed nothing."""
        log = locate(self.url, self.credentials).child("_delta_log").list(recursive=False)
        numbered = [(int(found[1]), found[2], one.size) for one in log if (found := _LOG_FILE.match(one.key))]
        first = max((number for number, kind, _ in numbered if kind == "checkpoint" and number <= version), default=-1)
        for number, kind, size in numbered:
            if kind == "json" and not size and first < number <= version:
                raise SourceError(
                    f"The commit of version {number} of the table {self.url} is an empty file, so its changes are "
                    "lost. Restore that file of `_delta_log`, or check an earlier version."
                )

    def _pinned(self) -> Self:
        return evolve(self, number=self._table.version(), table_id=_id_of(self._table))

    def _version(self) -> str:
        return str(self._table.version())

    def _identity(self) -> object:
        return _id_of(self._table), self._table.version()

    def _layout(self) -> object:
        return _id_of(self._table), str(self._schema()), self._stored_names()

    def _stored_names(self) -> dict[str, str]:
        is_mapped = self._table.metadata().configuration.get("delta.columnMapping.mode", "none").lower() != "none"
        fields = self._table.schema().fields
        return {one.name: one.metadata["delta.columnMapping.physicalName"] for one in fields} if is_mapped else {}

    def _actions(self, described: Sequence[str] = ()) -> list[dict[str, Any]]:
        """The log's entries for the files of `partition`. Of their statistics, only those of these stored names."""
        import pyarrow as pa

        log = pa.table(self._table.get_add_actions())
        kinds = [kind for kind in ("null_count", "min", "max") if kind in log.column_names]
        told = {f"{kind}.{name}" for kind in kinds for name in described}
        chosen, flat = log.drop_columns(kinds), log.select(kinds).flatten()
        for name in told.intersection(flat.column_names):
            chosen = chosen.append_column(name, flat[name])
        actions = sorted(chosen.to_pylist(), key=lambda action: action["path"])
        if self.partition is None:
            return actions
        names = self._table.metadata().partition_columns
        return [one for one in actions if partition_key((n, one["partition"][n]) for n in names) == self.partition]

    def _files(self, described: Sequence[pa.Field] = ()) -> list[LakeFile]:
        return [file for file, _ in self._listed(described)]

    def _listed(self, described: Sequence[pa.Field]) -> Iterator[tuple[LakeFile, int]]:
        """With the number of each file's deleted rows."""
        mapped = self._stored_names()
        names = {column.name: mapped.get(column.name, column.name) for column in described}
        # deltalake does not pass on `tightBounds`, which any file of such a table may deny.
        is_tight = "deletionVectors" not in (self._table.protocol().reader_features or ())
        for action in self._actions(list(names.values())):
            path, vector = unquote(action["path"]), action.get("deletion_vector")
            columns = {column.name: _told(action, column, names[column.name], is_tight) for column in described}
            file = LakeFile(
                path,
                action["size_bytes"],
                action["num_records"],
                columns,
                deletes=[str(vector)] if vector else [],
                local_path=None if mapped or ":/" in path else Path(self.url, path),
                constants=action.get("partition") or {},
            )
            yield file, vector["cardinality"] if vector else 0

    def _live_parts(self, described: Sequence[pa.Field]) -> list[Part]:
        import pyarrow as pa
        import pyarrow.parquet as pq
        from deltalake.fs import DeltaStorageHandler
        from pyarrow.fs import FileSelector

        listed = list(self._listed(described))
        store = DeltaStorageHandler.from_table(self._table._table, self._table._storage_options)
        sizes = {one.path: one.size for one in store.get_file_info_selector(FileSelector("", recursive=True))}
        if any(sizes.get(file.path) != file.size for file, _ in listed):
            raise FileNotFoundError
        # A converted file's log gives unsigned integers past the signed range as negative ones.
        for file, _ in listed:
            if any(isinstance(told.greatest, int) and told.greatest < 0 for told in file.columns.values()):
                with store.open_input_file(file.path) as stream:
                    if any(map(pa.types.is_unsigned_integer, pq.read_schema(stream).types)):
                        raise ValueError("The log's bounds are not those of this file.")
        if any(deleted for _, deleted in listed):
            self._table.deletion_vectors()  # fails if one is lost
        return [live_part(file, deleted) for file, deleted in listed]

    def _schema(self) -> pa.Schema:
        import pyarrow as pa

        return pa.schema(self._table.schema().to_arrow())

    def _partition_keys(self) -> dict[str, list[Term]]:
        """With the terms that choose each."""
        import pyarrow as pa

        if not (names := self._table.metadata().partition_columns):
            return {partition_key([]): []}
        files = pa.table(self._table.get_add_actions())
        found = ([Term(name, "=", values[name]) for name in names] for values in files["partition"].to_pylist())
        return {partition_key((term.column, term.value) for term in terms): terms for terms in found}

    def _copy(self, columns: Sequence[str], target: Path) -> None:
        import pyarrow as pa
        import pyarrow.compute as pc
        import pyarrow.parquet as pq

        terms = [*self.terms, *(self._partition_keys()[self.partition] if self.partition else ())]
        settings = {"datafusion.execution.batch_size": ROWS_A_GROUP}
        # In Delta's protocol, an empty partition value is null. deltalake lists it so, and scans it as empty.
        fields = map(self._schema().field, self._table.metadata().partition_columns)
        blanks = {one.name for one in fields if one.type in (pa.string(), pa.binary())}
        condition = " AND ".join(_sql(term, term.column in blanks) for term in terms)
        rows = self._table.scan(list(columns), condition or None, settings)
        schema = pa.schema(self._schema().field(name).with_nullable(True) for name in columns)
        with pq.ParquetWriter(target, schema, compression="lz4", use_dictionary=False, write_statistics=False) as file:
            for batch in pa.RecordBatchReader.from_stream(rows):
                cast = zip(columns, batch.cast(schema).columns, strict=True)
                held = [pc.if_else(pc.equal(one, ""), None, one) if name in blanks else one for name, one in cast]
                file.write_batch(pa.record_batch(held, schema=schema))


def _id_of(table: DeltaTable) -> str:
    return str(table.metadata().id)  # a UUID, which deltalake annotates as an integer


def _told(action: Mapping[str, Any], column: pa.Field, stored_name: str, is_tight: bool) -> ColumnStatistics:
    """The log counts no NaN, cuts text short, and may hold a decimal as a float."""
    import pyarrow as pa

    rows, partition = action["num_records"], action.get("partition") or {}
    is_ranked = pa.types.is_integer(column.type) or pa.types.is_temporal(column.type)
    if column.name in partition:
        value = partition[column.name]
        bound = value if is_ranked else None
        return ColumnStatistics(rows if value is None else 0, None, bound, bound, is_exact=True)
    nulls, least, greatest = (action.get(f"{kind}.{stored_name}") for kind in ("null_count", "min", "max"))
    if least is None and nulls != rows:  # deltalake says 0 of a column whose footer had no statistics
        return ColumnStatistics()
    nulls = nulls if is_tight or nulls in (0, rows) else None
    is_early = isinstance(least, date) and least.year < _FIRST_PLAIN_YEAR
    if not is_ranked or least is None or greatest is None or is_early:
        return ColumnStatistics(nulls)
    if pa.types.is_timestamp(column.type):  # cut down to milliseconds
        return ColumnStatistics(nulls, None, least, greatest + timedelta(microseconds=999))
    return ColumnStatistics(nulls, None, least, greatest, is_exact=is_tight)


def _sql(term: Term, is_null_if_empty: bool) -> str:
    column, value = '"{}"'.format(term.column.replace('"', '""')), term.value
    if value is None:
        return f"({column} IS NULL OR {column} = '')" if is_null_if_empty else f"{column} IS NULL"
    if isinstance(value, bytes):
        return f"{column} {term.operator} X'{value.hex()}'"
    literal = str(value) if isinstance(value, int) else "'{}'".format(str(value).replace("'", "''"))
    return f"{column} {term.operator} {literal}"
