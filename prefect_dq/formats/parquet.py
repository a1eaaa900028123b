"""Parquet files, and what their footers tell."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from prefect_dq.formats.table_file import Piece, TableFile

_PATH = "\0path"


def read_parquet(file: TableFile, wanted: Collection[Hashable] | None) -> Piece:
    # Partition folders are added by the caller, and only those under the folder that was asked for.
    options = {**file.options} | ({} if file.options.get("engine") == "fastparquet" else {"partitioning": None})
    footer = pq.read_metadata(file.path)
    names = column_names(footer)
    file.require_distinct(names)
    if "partitioning" in options and (unit := time_unit(file, footer, None if file.options else wanted)):
        options.setdefault("coerce_int96_timestamp_unit", unit)
    if wanted is None or file.options:
        frame = pd.read_parquet(file.path, **options)
        return Piece(frame, list(frame.columns))
    chosen = [name for name in names if name in wanted]
    if chosen or has_own_index(footer):
        return Piece(pd.read_parquet(file.path, columns=chosen, **options), list(names))
    return Piece(pd.DataFrame(index=range(footer.num_rows)), list(names))


def time_unit(file: TableFile, footer: pq.FileMetaData, wanted: Collection[Hashable] | None) -> str | None:
    """The unit for INT96 times, as Spark and Hive write them: in nanoseconds, the year 9999 would wrap to 1816."""
    leaves = [column.path for column in footer.schema if column.physical_type == "INT96"]
    if not leaves:
        return None
    chosen = [
        name
        for name in column_names(footer)
        if (wanted is None or name in wanted) and any(f"{leaf}.".startswith(f"{name}.") for leaf in leaves)
    ]
    with pq.ParquetFile(file.path, metadata=footer, coerce_int96_timestamp_unit="us") as times:
        for batch in times.iter_batches(columns=chosen) if chosen else ():
            if not all(map(_fits_nanoseconds, batch.columns)):
                file.note("Read INT96 times to the microsecond{where}, as some lie outside 1677 to 2262.", times=1)
                return "us"
    return "ns"


def _fits_nanoseconds(values: pa.Array) -> bool:
    if pa.types.is_struct(values.type):
        return all(map(_fits_nanoseconds, values.flatten()))
    if pa.types.is_nested(values.type):
        return _fits_nanoseconds(values.values)
    if not pa.types.is_timestamp(values.type) or values.type.unit != "us":
        return True
    return (pc.max(pc.abs(values.cast(pa.int64()))).as_py() or 0) < 2**63 // 1000


def column_names(footer: pq.FileMetaData) -> list[str]:
    """The columns that pandas shows: those that hold its index are not among them."""
    schema = footer.schema.to_arrow_schema()
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in schema.names if name not in index]


def has_own_index(footer: pq.FileMetaData) -> bool:
    """Whether pandas would label its rows otherwise than by position."""
    plain = {"kind": "range", "name": None, "start": 0, "stop": footer.num_rows, "step": 1}
    return (footer.schema.to_arrow_schema().pandas_metadata or {}).get("index_columns", []) not in ([], [plain])


def count_cells(file: TableFile, wanted: Collection[Hashable] | None) -> int:
    footer = file.guarded(lambda: pq.read_metadata(file.path))
    return int(footer.num_rows) * max(1, sum(wanted is None or name in wanted for name in column_names(footer)))


def has_struct(file: TableFile, wanted: Collection[Hashable] | None) -> bool:
    schema = file.guarded(lambda: pq.read_schema(file.path))
    return any(pa.types.is_struct(column.type) for column in schema if wanted is None or column.name in wanted)


def suits_polars(file: TableFile, wanted: Collection[Hashable] | None) -> bool:
    schema = file.guarded(lambda: pq.read_schema(file.path))
    return all(suits_polars_as_it_is(column) for column in schema if wanted is None or column.name in wanted)


def suits_polars_as_it_is(column: pa.Field) -> bool:
    """False for the types that Polars would read as their bare storage, or not at all."""
    if pa.types.is_struct(kind := column.type):
        return all(map(suits_polars_as_it_is, kind))
    is_extension = isinstance(kind, pa.BaseExtensionType) or b"ARROW:extension:name" in (column.metadata or {})
    has_offset = (getattr(kind, "tz", None) or "").startswith(("+", "-"))
    return not (is_extension or has_offset or pa.types.is_decimal256(kind) or getattr(kind, "ordered", False))


def scan_files(
    paths: Sequence[Path], constants: Mapping[str, pl.Series], schema: pl.Schema | None = None
) -> pl.LazyFrame:
    """The files' rows in turn. `constants` are further columns, with one value for each file."""
    scan = pl.scan_parquet(
        list(paths),
        schema=schema,
        extra_columns="raise" if schema is None else "ignore",
        glob=False,
        hive_partitioning=False,
        include_file_paths=_PATH if constants else None,
        use_statistics=False,  # given a filter, Polars would skip row groups on the word of any footer
    )
    return scan.with_columns(
        pl.col(_PATH).replace_strict(list(map(str, paths)), values, return_dtype=values.dtype).alias(name)
        for name, values in constants.items()
    )


def as_in_pandas(scan: pl.LazyFrame, columns: Sequence[str]) -> pl.LazyFrame:
    """pandas, and so GX, takes NaN for a missing value."""
    return scan.select(pl.selectors.by_name(columns)).with_columns(pl.selectors.float().fill_nan(None))


def footer_length(path: Path) -> int:
    """How many bytes at the end are the footer. Only the last eight need to be there."""
    with path.open("rb") as stream:
        size = stream.seek(-8, 2) + 8
        length, magic = int.from_bytes(stream.read(4), "little") + 8, stream.read()
    return length if magic == b"PAR1" and length <= size else 8


def unwanted_spans(path: Path, wanted: Collection[str]) -> list[range]:
    """The bytes that hold only other columns, in order. A damaged footer gives none, and the reader reports it."""
    spans: list[range] = []
    with suppress(pa.ArrowException, OSError):
        footer = pq.read_metadata(path)
        names = set(column_names(footer))
        paths = (footer.schema.column(at).path for at in range(footer.num_columns))
        skipped = [at for at, leaf in enumerate(paths) if _is_unwanted(leaf, names, wanted)]
        for group in map(footer.row_group, range(footer.num_row_groups)):
            for span in map(chunk_span, map(group.column, skipped)):
                if start := span.start:
                    spans.append(range(spans.pop().start if spans and spans[-1].stop == start else start, span.stop))
    return sorted(spans, key=lambda span: span.start)


def chunk_span(chunk: pq.ColumnChunkMetaData) -> range:
    """It starts at 0 if the footer does not tell where."""
    start = min(filter(None, (chunk.dictionary_page_offset, chunk.data_page_offset)), default=0)
    return range(start, start + chunk.total_compressed_size)


def _is_unwanted(leaf: str, names: set[str], wanted: Collection[str]) -> bool:
    """Whether a leaf such as "a.b" is unwanted: it may be a column of that name, or a field of the column "a"."""
    steps = leaf.split(".")
    owners = names.intersection(".".join(steps[:length]) for length in range(1, len(steps) + 1))
    return bool(owners) and not any(owner in wanted for owner in owners)
