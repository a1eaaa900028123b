"""Delta tables, read by deltalake's own engine. Polars' scan refuses column mapping."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import quote, unquote

from attrs import evolve, field, frozen

from prefect_dq.model.errors import SourceError
from prefect_dq.sources.lake import ROWS_A_GROUP, LakeTable, Term, partition_key, table_url
from prefect_dq.storage import Location, locate

if TYPE_CHECKING:
    import pyarrow as pa
    from deltalake import DeltaTable

_LOG_FILE = re.compile(r"(\d{20})\.(json$|checkpoint)")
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

    def _schema(self) -> pa.Schema:
        import pyarrow as pa

        return pa.schema(self._table.schema().to_arrow())

    def _partition_keys(self) -> Iterable[str]:
        return self._partitions()

    def _partitions(self) -> dict[str, list[Term]]:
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

        terms = [*self.terms, *(self._partitions()[self.partition] if self.partition else ())]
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


def _sql(term: Term, is_null_if_empty: bool) -> str:
    column, value = '"{}"'.format(term.column.replace('"', '""')), term.value
    if value is None:
        return f"({column} IS NULL OR {column} = '')" if is_null_if_empty else f"{column} IS NULL"
    if isinstance(value, bytes):
        return f"{column} {term.operator} X'{value.hex()}'"
    literal = str(value) if isinstance(value, int) else "'{}'".format(str(value).replace("'", "''"))
    return f"{column} {term.operator} {literal}"
