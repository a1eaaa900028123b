"""The data files of a Delta or Iceberg table as its log lists them, and a scan of them where they lie."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from prefect_dq.formats.statistics import ColumnStatistics, Part

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa

_PATH = "\0path"
_FIELD_ID = b"PARQUET:field_id"


class LakeFile(NamedTuple):
    path: str  # as the log spells it
    size: int
    rows: int | None  # with the deleted ones
    columns: Mapping[str, ColumnStatistics]  # which may take deleted rows into account, or not
    deletes: Sequence[str] = ()  # the names of the lists of its deleted rows
    local_path: Path | None = None  # None too where its columns cannot be found by their names
    constants: Mapping[str, object] = {}  # the columns that only the log holds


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


def scan_in_place(files: Sequence[LakeFile], schema: pa.Schema) -> pl.LazyFrame | None:
    """The rows of the files in turn. None unless each is local, has lost no row, and has these very columns."""
    import polars as pl
    import pyarrow as pa

    from prefect_dq.formats.parquet import suits_polars_as_it_is

    paths = [str(file.local_path) for file in files if file.local_path and not file.deletes]
    is_plain = all(suits_polars_as_it_is(column) and not pa.types.is_nested(column.type) for column in schema)
    if not is_plain or len(set(paths)) < len(files):
        return None
    types, constant = pl.Schema(schema), [name for name in schema.names if name in files[0].constants]
    stored = pa.schema(column for column in schema if column.name not in constant)
    if not _hold(files, stored):
        return None
    scan = pl.scan_parquet(
        paths,
        schema=pl.Schema(stored),
        extra_columns="ignore",
        glob=False,
        hive_partitioning=False,
        include_file_paths=_PATH if constant else None,
        use_statistics=False,  # given a filter, Polars would skip row groups on the word of any footer
    )
    for name in constant:
        values = pl.Series(pa.array([file.constants[name] for file in files], schema.field(name).type))
        scan = scan.with_columns(pl.col(_PATH).replace_strict(paths, values, return_dtype=types[name]).alias(name))
    return scan.select(pl.selectors.by_name(schema.names)).with_columns(pl.selectors.float().fill_nan(None))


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
