"""Versions of data that hold from one run to the next, found without reading it."""

import os
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa

from prefect_dq.formats import Uses
from prefect_dq.model.errors import DataQualityError, SourceError
from prefect_dq.sources.base import FrameSource, NoOutline, Source
from prefect_dq.sources.files import FileData, ListedFiles, listed_as
from prefect_dq.sources.lake import LakeTable
from prefect_dq.storage import Entry, Location, locate
from prefect_dq.storage.listing import Found

WHOLE = ""  # the key of data that is one piece

_WORTH_A_LISTING = 10
_TICK_SECONDS, _COARSE_TICK_SECONDS, _LATELY_SECONDS = 0.02, 2.0, 60


class Stamp(NamedTuple):
    version: str
    tick: float = 0  # for how many seconds yet a write could leave the version as it is


class Stamps(NamedTuple):
    how: object  # all else that decides which rows are read from the pieces
    pieces: Mapping[str, Stamp]
    files: Found = ()


def stamps_of(sources: Sequence[Source]) -> list[Stamps | None]:
    """None where a change cannot be seen, or where the data is out of reach, which reading it will report."""
    listed = _listed([source for source in sources if isinstance(source, FileData) and source.found])
    return [_stamps(source, listed) for source in sources]


def file_versions(source: Source) -> dict[str, str]:
    """Of data that is plain files. A web server may give a new version for each request, so its files have none."""
    [stamps] = stamps_of([source]) if isinstance(source, FileData) else [None]
    return {place.url: entry.version for entry, place in (stamps.files if stamps else ()) if place.reads_spans}


def require_versions(source: Source, first: Mapping[str, str]) -> None:
    """Of two versions that a run reads in turn, each might pass the checks that the other would fail."""
    if first and file_versions(source) != first:
        raise SourceError(f"{source.address()} changed during the run. Try again once it is written.", outage=True)


def only(source: Source, stamps: Stamps, keys: Collection[str]) -> Source:
    """The table of some of a folder's files, as they were listed."""
    return listed_as(source, [file for file in stamps.files if file[0].key in keys])


def stored_types(files: Source, columns: Collection[str]) -> dict[str, str]:
    """As the last file declares them, if it does. To pandas, dates, decimals and lists are all objects."""
    with suppress(NoOutline):
        if (outline := files.outline()).declares == "types" and isinstance(outline.source, FrameSource):
            with outline.source.open(columns, Uses()) as opened:
                return {one.name: str(one.type) for one in pa.table(opened.frame).schema if one.name in columns}
    return {}


def _stamps(source: Source, listed: Mapping[str, Entry]) -> Stamps | None:
    with suppress(SourceError, OSError):
        if isinstance(source, LakeTable):
            return Stamps((source.url, source.partition), {WHOLE: Stamp(repr(source.version()))})
        if isinstance(source, FileData):
            own = locate(source.url)
            files = [(listed[own.url], own)] if own.url in listed else _as_they_are(source)
            pieces = {WHOLE if place.url == own.url else entry.key: _stamp(entry, place) for entry, place in files}
            return Stamps((own.url, source.format, source.reader_options, source.declared), pieces, files)
    return None


def _as_they_are(data: FileData) -> Found:
    """On a disk, a look at a few files costs less than a listing."""
    if isinstance(data, ListedFiles) and data.listing[0][1].local_path:
        return [(now._replace(key=entry.key), place) for entry, place in data.listing if (now := place.stat())]
    return FileData.files(data)


def _stamp(entry: Entry, location: Location) -> Stamp:
    if location.local_path is None:
        # An ETag comes back with the content, so alone it would hide another version that was read in between.
        return Stamp(f"{entry.version} {entry.size} {int(entry.modified.timestamp())}")
    changed = location.local_path.stat().st_ctime_ns  # which, unlike the time of the last write, nobody can set back
    tick = _TICK_SECONDS if changed % 10**9 else _COARSE_TICK_SECONDS
    is_recent = time.time() - max(changed / 10**9, entry.modified.timestamp()) < _LATELY_SECONDS
    return Stamp(f"{entry.version} {changed}", tick if is_recent else 0)


def _listed(files: Sequence[FileData]) -> dict[str, Entry]:
    """The entries of many objects by their URLs, at a request for each thousand and not for each one."""
    buckets: dict[str, list[Location]] = {}
    for file in files:
        if "://" in file.url and not (location := locate(file.url, file.credentials)).local_path:
            buckets.setdefault("/".join(location.steps()[:3]), []).append(location)
    entries: dict[str, Entry] = {}
    for objects in (objects for objects in buckets.values() if len(objects) >= _WORTH_A_LISTING):
        start = os.path.commonprefix([one.url for one in objects])  # noqa: RUF071 - a name's start narrows the listing
        for folder in [one for one in objects[0].parents() if start.startswith(f"{one.url.rstrip('/')}/")][:1]:
            with suppress(DataQualityError):  # whoever may not list asks for each
                found = folder.list(starting_with=start[len(folder.url.rstrip("/")) + 1 :])
                entries |= {folder.listed(entry).url: entry for entry in found}
    return entries
