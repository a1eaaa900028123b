"""The kinds of data that can be checked, which of them a user's data or path is, and the batches that name them."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from attrs import evolve, field, frozen

from prefect_dq.formats import EXTENSIONS, ReaderOptions
from prefect_dq.model.errors import ProjectError, SourceError
from prefect_dq.model.partitions import Partitioning
from prefect_dq.sources.base import Source
from prefect_dq.sources.delta import Delta
from prefect_dq.sources.files import FileData
from prefect_dq.sources.frames import Frame, SparkFrame
from prefect_dq.sources.iceberg import Iceberg
from prefect_dq.sources.lake import LakeTable
from prefect_dq.sources.sql import DuckDbRelation, SqlRows
from prefect_dq.storage import locate

__all__ = ["Batch", "Lakes", "Source", "source_of", "source_to_read"]

# A Delta table can keep Iceberg metadata too, which may lag.
_LAKES: tuple[type[LakeTable], ...] = (Delta, Iceberg)
# The first that knows the data takes it.
_KINDS: tuple[type[Source], ...] = (FileData, SqlRows, DuckDbRelation, SparkFrame, *_LAKES)
_OF_FILES = {extension for extensions in EXTENSIONS.values() for extension in extensions}


def source_of(data: object, credentials: object = None) -> Source:
    """Whatever no kind knows is taken for a frame, since a hook may yet make one of it."""
    known = (source for kind in _KINDS if (source := kind.of(data, credentials)))
    return next(known, None) or (data if isinstance(data, Source) else Frame(data))


def source_to_read(url: object, format: str | None, reader_options: ReaderOptions, credentials: object) -> Source:
    source = source_of(url, credentials)
    if isinstance(source, FileData):
        return evolve(source, format=format, reader_options=reader_options)
    _require_no_options(reader_options)
    return source


@frozen(eq=False)
class Batch:
    """Data with the names under which its results are kept."""

    data: Any = field(repr=False)
    asset: str
    identifiers: Mapping[str, object] = field(factory=dict)
    partitioning: Partitioning | None = None
    listed: bool = False  # it came with all the other partitions of its asset, so one that is absent can be missed
    listing: tuple[str, ...] = field(default=(), repr=False)  # the files that came with it, if each is checked alone

    @cached_property
    def source(self) -> Source:
        return source_of(self.data)


class Lakes:
    """The tables of one run. A path that comes twice gives the same one, and so the same version."""

    def __init__(self) -> None:
        self._tables: dict[str, LakeTable] = {}

    def resolved(self, source: Source) -> Source:
        """The table that a path stands for. Any other source is itself."""
        if not isinstance(source, FileData) or source.found:
            return source
        url = source.address()
        if (table := self._tables.get(url) or _table_at(source)) is None:
            return source
        _require_no_options(source.reader_options)
        return self._tables.setdefault(url, table)


def _require_no_options(options: ReaderOptions) -> None:
    if options:
        raise ProjectError(
            f"The reader option `{next(iter(options))}` is for files alone. Remove it. "
            "To read an earlier version of a table, pass a DeltaTable at that version, or its Iceberg metadata file."
        )


def _table_at(data: FileData) -> LakeTable | None:
    location = locate(data.url, data.credentials)
    if data.url.endswith((".metadata.json", ".metadata.json.gz")):  # it needs no right to list
        return Iceberg.at(location, data.credentials)
    endings = [] if data.url.endswith("/") else location.name.split(".")[1:]
    if not location.local_path and _OF_FILES.intersection(map(str.lower, endings)):
        return None  # each look costs a request
    # Reading it as files meets the same error, or refuses a table.
    with suppress(SourceError):
        return next(filter(None, (kind.at(location, data.credentials) for kind in _LAKES)), None)
    return None
