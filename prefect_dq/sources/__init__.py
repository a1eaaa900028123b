"""The kinds of data that can be checked, and the batches that name them."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from attrs import field, frozen

from prefect_dq.model.partitions import Partitioning
from prefect_dq.sources.base import Source
from prefect_dq.sources.files import FileData
from prefect_dq.sources.frames import Frame, SparkFrame
from prefect_dq.sources.lake_paths import FORMATS
from prefect_dq.sources.sql import DuckDbRelation, SqlRows

__all__ = ["Batch", "Source", "source_of"]

# The first that knows the data takes it.
_KINDS: tuple[type[Source], ...] = (FileData, SqlRows, DuckDbRelation, SparkFrame, *FORMATS)


def source_of(data: object, credentials: object = None) -> Source:
    """Whatever no kind knows is taken for a frame, since a hook may yet make one of it."""
    known = (source for kind in _KINDS if (source := kind.of(data, credentials)))
    return next(known, None) or (data if isinstance(data, Source) else Frame(data))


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
