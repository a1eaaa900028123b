"""Stand-ins for files and lake tables, on which a suite can be tried without a scan."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq
from attrs import frozen

from prefect_dq.formats import DELIMITED, Uses, format_of
from prefect_dq.formats.combine import Parts
from prefect_dq.formats.parquet import column_names
from prefect_dq.sources.base import FrameSource, NoOutline, OpenFrame, Outline, Source
from prefect_dq.sources.staging import PART_BYTES, START_BYTES, HowToRead, staged_start
from prefect_dq.storage.listing import Found


def outline_of_files(whole: Source, found: Found, data: HowToRead) -> Outline:
    entry, location = found[-1]
    kind, _ = format_of(location, data.format, data.reader_options)
    has_records_by_line = kind == "jsonl" or (kind == "json" and data.reader_options.get("lines"))
    declares: Literal["names", "nothing"] = "nothing" if has_records_by_line else "names"
    if kind != "parquet" and sum(one.size for one, _ in found) <= START_BYTES:
        return Outline(whole, declares, is_whole=True)
    if not (kind == "parquet" or kind in DELIMITED or has_records_by_line):
        raise NoOutline(f"{location} tells its columns only when it is read whole. Lint with a small sample of it.")
    if entry.size > PART_BYTES and not location.reads_spans:
        raise NoOutline(f"{location} can only be downloaded whole. Lint with a small sample of it.")
    return Outline(_Start(found, data, whole), "types" if kind == "parquet" else declares)


@frozen(eq=False)
class _Start(FrameSource):
    found: Found
    how: HowToRead
    whole: Source

    @property
    def is_untyped(self) -> bool:
        return self.whole.is_untyped

    @contextmanager
    def open(self, columns: Collection[str] | None, uses: Uses) -> Iterator[OpenFrame]:
        with staged_start(self.found, self.how, uses) as file:
            if file.format != "parquet":
                parts = Parts([file], None, uses)
                opened = OpenFrame(parts.load(), parts.columns)
            else:
                footer = file.guarded(lambda: pq.read_metadata(file.path))
                file.require_distinct(names := column_names(footer))
                row = _made_up_row(footer.schema.to_arrow_schema(), uses).select(names)
                for name, value in file.folder_columns(names).items():
                    row = row.append_column(name, pa.array([value]))
                opened = OpenFrame(row)
        yield opened


@frozen(eq=False)
class LakeColumns(FrameSource):
    schema: pa.Schema

    def open(self, columns: Collection[str] | None, uses: Uses) -> AbstractContextManager[OpenFrame]:
        return nullcontext(OpenFrame(_made_up_row(self.schema, uses), is_ordered=False))


def _made_up_row(schema: pa.Schema, uses: Uses) -> pa.Table:
    """To the engine, a column without values matches any type."""
    return pa.Table.from_arrays([_made_up(column.type, column.name, uses) for column in schema], schema.names)


def _made_up(kind: pa.DataType, name: str, uses: Uses) -> pa.Array:
    if pa.types.is_struct(kind) and kind.num_fields:
        parts = [_made_up(part.type, f"{name}.{part.name}", uses) for part in kind]
        return pa.StructArray.from_arrays(parts, [part.name for part in kind])
    if pa.types.is_boolean(kind):
        return pa.array([True])
    if kind in (pa.string(), pa.large_string()):  # real text may spell whatever the suite takes it for
        return pa.array(["0" if uses.is_number(name) else None], kind)
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    is_time = pa.types.is_temporal(kind) and not pa.types.is_interval(kind)
    return pa.array([0], kind) if is_number or is_time else pa.nulls(1, kind)
