"""The statistics in the footers of Parquet files, as far as they can be relied on."""

import re
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal
from math import inf
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from prefect_dq.formats import Uses, format_of
from prefect_dq.formats.parquet import chunk_span, column_names, has_own_index, suits_polars_as_it_is
from prefect_dq.formats.table_file import TableFile, sentences
from prefect_dq.sources.base import ColumnStatistics, FrameSource, Part, Statistics
from prefect_dq.sources.staging import CONNECTIONS, hive_columns
from prefect_dq.storage import Entry, Location
from prefect_dq.storage.listing import Found
from prefect_dq.storage.location import Changed

SMALL_OBJECT = 2**20  # below this, a request for the footer costs about as much as one for all of it
_TAIL = 2**16
# Earlier parquet-mr ranked some types wrongly, and earlier Arrow lost the counts and bounds of dictionary arrays.
_TRUSTED_FROM = {"parquet-cpp-arrow": (12, 0), "parquet-mr": (1, 10), "DuckDB": (1, 0), "Polars": (1, 0)}
_WRITER = re.compile(r"(\S+)(?: \(\w+\))? version v?(\d+)\.(\d+)")
_NOT_A_TIME = -(2**63)  # which pandas reads as null


def statistics_of(
    found: Found, given_format: str | None, wanted: Collection[str], sized: Callable[[float], FrameSource]
) -> Statistics:
    """They have no parts unless the files are Parquet of one shape. What is wrong with a file is for a scan to say.

    `sized` gives these very files, to be read as if they had so many cells.
    """
    nothing = Statistics("Parquet's statistics", [], pa.schema([]), [], sized(0))
    if any(format_of(location, given_format, {})[0] != "parquet" for _, location in found):
        return nothing
    with suppress(pa.ArrowException, OSError, ValueError, Changed):
        footers, folders = _footers(found), hive_columns([entry.key for entry, _ in found], Uses())[0]
        own = [column_names(footer) for footer in footers]
        if not own or any(sorted(names) != sorted(set(own[0])) for names in own):
            return nothing
        if any(_least_size(footer) > entry.size for footer, (entry, _) in zip(footers, found, strict=True)):
            return nothing
        files = [TableFile(at.url, Path(), "parquet", {}, False, folders[n]) for n, (_, at) in enumerate(found)]
        added = [file.folder_columns(own[0]) for file in files]
        chosen = [name for name in own[0] if name in wanted]
        shared = _shared_columns(footers, chosen)
        parts = [part for footer in footers for part in _row_groups(footer, shared)]
        if (rows := sum(part.rows for part in parts)) == sum(footer.num_rows for footer in footers):
            source = sized(rows * max(1, len(chosen)))
            skippable = source if _loads_otherwise(footers, shared, parts) else sized(inf)
            names = [*own[0], *added[0]]
            return Statistics(nothing.told_by, names, shared, parts, source, skippable, sentences(files))
    return nothing


def _least_size(footer: pq.FileMetaData) -> int:
    """A shorter file has lost some of its pages, as an upload does that misses a part."""
    if not (footer.num_row_groups and footer.num_columns):
        return 0
    last = footer.row_group(footer.num_row_groups - 1).column(footer.num_columns - 1)
    return chunk_span(last).stop + int(footer.serialized_size) + 8


def _loads_otherwise(footers: Sequence[pq.FileMetaData], shared: pa.Schema, parts: Sequence[Part]) -> bool:
    """Whether samples differ between pandas and a scan, which has no index, and keeps integers beside a null."""
    integers = [column.name for column in shared if pa.types.is_integer(column.type)]
    may_widen = any(part.columns.get(name, ColumnStatistics()).nulls != 0 for part in parts for name in integers)
    return may_widen or any(map(has_own_index, footers))


def _footers(found: Found) -> list[pq.FileMetaData]:
    if found[0][1].local_path:
        return [pq.read_metadata(location.local_path) for _, location in found]
    if not found[0][1].reads_spans or sum(entry.size for entry, _ in found) < SMALL_OBJECT * len(found):
        return []
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        return list(pool.map(lambda one: _fetched_footer(*one), found))


def _fetched_footer(entry: Entry, location: Location) -> pq.FileMetaData:
    def last(length: int) -> bytes:
        return location.read_span(range(max(0, entry.size - length), entry.size), entry.version) if entry.size else b""

    tail = last(_TAIL)
    length = int.from_bytes(tail[-8:-4], "little") + 8
    return pq.read_metadata(pa.BufferReader(last(length) if tail.endswith(b"PAR1") and length > _TAIL else tail))


def _shared_columns(footers: Sequence[pq.FileMetaData], names: Sequence[str]) -> pa.Schema:
    """Those with one plain type in all files. Floats are left out: no footer counts NaN, which we take as null."""
    schemas = [footer.schema.to_arrow_schema() for footer in footers]

    def is_plain(column: pa.Field) -> bool:
        unfit = (pa.types.is_nested, pa.types.is_dictionary, pa.types.is_floating)
        return suits_polars_as_it_is(column) and not any(test(column.type) for test in unfit)

    def is_shared(first: pa.Field) -> bool:
        return all((column := one.field(first.name)).type == first.type and is_plain(column) for one in schemas)

    return pa.schema(filter(is_shared, map(schemas[0].field, names)))


def _row_groups(footer: pq.FileMetaData, shared: pa.Schema) -> list[Part]:
    writer = _trusted_writer(footer)
    kinds = {column.name: column.type for column in shared} if writer else {}
    leaves = {
        at: (leaf.name, _Reader(kinds[leaf.name], leaf.physical_type, writer))
        for at, leaf in enumerate(footer.schema)
        if leaf.name in kinds and leaf.path == leaf.name and leaf.physical_type != "INT96"
    }
    return [
        Part(group.num_rows, {name: read(group.column(at), group.num_rows) for at, (name, read) in leaves.items()})
        for group in map(footer.row_group, range(footer.num_row_groups))
    ]


def _trusted_writer(footer: pq.FileMetaData) -> str | None:
    named = _WRITER.match(footer.created_by or "")
    if not named or named[1] not in _TRUSTED_FROM:
        return None
    return named[1] if (int(named[2]), int(named[3])) >= _TRUSTED_FROM[named[1]] else None


class _Reader:
    """Reads one column's statistics. Only signed integers are ranked alike by all writers, and never cut short."""

    def __init__(self, kind: pa.DataType, physical: str, writer: str | None) -> None:
        self._is_time = pa.types.is_timestamp(kind) or pa.types.is_duration(kind)
        self._scale = kind.scale if pa.types.is_decimal(kind) else None
        is_signed = pa.types.is_signed_integer(kind) or kind in (pa.uint8(), pa.uint16(), pa.date32())
        self._is_ranked = physical in ("INT32", "INT64") and (is_signed or self._is_time or self._scale is not None)
        self._counts_nulls = writer != "Polars"  # which has counted them anew for each page

    def __call__(self, chunk: pq.ColumnChunkMetaData, rows: int) -> ColumnStatistics:
        told = chunk.statistics
        nulls = told.null_count if told is not None and told.has_null_count and chunk.num_values == rows else -1
        if not 0 <= nulls <= (rows if self._counts_nulls else 0):
            return ColumnStatistics()
        if not (self._is_ranked and told.has_min_max):
            return ColumnStatistics(None if self._is_time and nulls < rows else nulls)
        least, greatest = told.min_raw, told.max_raw
        if least > greatest or nulls == rows or (self._is_time and least == _NOT_A_TIME):
            return ColumnStatistics()
        if self._scale is not None:
            least, greatest = (Decimal(f"{bound}e{-self._scale}") for bound in (least, greatest))
        return ColumnStatistics(nulls, None, least, greatest, is_exact=True)
