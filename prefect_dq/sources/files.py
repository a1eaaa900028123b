"""Tables in local files and object stores. pandas, Polars and Arrow load on first use."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from os import PathLike
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Self

from attrs import evolve, field, fields, frozen

from prefect_dq.formats import DELIMITED, ReaderOptions, Uses, format_of, parents_of
from prefect_dq.model.errors import ProjectError, SourceError, did_you_mean
from prefect_dq.sources.base import FrameSource, OpenFrame, Outline, Progress, Source, Statistics
from prefect_dq.sources.frames import Frame, note_reading
from prefect_dq.storage import locate, unsigned
from prefect_dq.storage.listing import Found, find_files

if TYPE_CHECKING:
    import pandas as pd

    from prefect_dq.formats.combine import Parts


# Past these sizes, data that is opened for validation is streamed.
IN_MEMORY_BYTES = 512 * 2**20
IN_MEMORY_PARQUET_CELLS = 20_000_000
_SHARE_BESIDE_ANOTHER = 1 / 8
_NO_SUITE = Uses()


@frozen(eq=False)
class FileData(FrameSource):
    """A file, folder, prefix or glob that has not been read yet."""

    url: str
    format: str | None = None  # "csv", "tsv", "parquet", "json", "jsonl", "excel", ...; by default from the name
    reader_options: ReaderOptions = field(factory=dict)  # as the pandas reader spells them
    credentials: object = field(default=None, repr=False)
    declared: bool = False  # a project's asset, whose columns are typed as GX would type them
    found: bool = False  # by a listing, which has made sure that it is no part of a Delta or Iceberg table

    def __attrs_post_init__(self) -> None:
        # A signed URL's query moves to the credentials, and so reaches no name, error or report.
        for name, value in zip(("url", "credentials"), unsigned(self.url, self.credentials), strict=True):
            object.__setattr__(self, name, value)

    @classmethod
    def of(cls, data: object, credentials: object = None) -> Self | None:
        if isinstance(data, cls):
            return evolve(data, credentials=credentials) if credentials and not data.credentials else data
        return cls(os.fspath(data), credentials=credentials) if isinstance(data, str | PathLike) else None

    @property
    def name(self) -> str:
        named = [part for part in PurePosixPath(self.url.replace("\\", "/")).parts if not set(part) & set("*?")]
        return (named[-1].partition(".")[0] if named else "") or "data"

    @property
    def names_itself(self) -> bool:
        return True

    @property
    def is_untyped(self) -> bool:
        return format_of(self.files()[0][1], self.format, self.reader_options)[0] in DELIMITED

    def address(self) -> str:
        return locate(self.url).url

    def version(self) -> object:
        return self, [entry for entry, _ in self.files()]

    def is_absent(self) -> bool:
        is_local_path = "://" not in self.url and not set(self.url) & set("*?[")
        return is_local_path and not os.path.exists(self.address())  # noqa: PTH110 - Path's raises on some names

    def reach(self) -> None:
        self.files()

    def outline(self) -> Outline:
        from prefect_dq.sources.outlines import outline_of_files

        return outline_of_files(self, self.files(), self)

    def files(self) -> Found:
        """Having none is an error."""
        return find_files(self.url, self.credentials, self.found)

    def parts(self) -> Mapping[str, Source]:
        files = {entry.key: evolve(self, url=location.url, found=True) for entry, location in self.files()}
        return {} if [*files] == [locate(self.url).name] else files

    def beside(self, name: str) -> FileData | None:
        """With the same ending, unless the name has one."""
        if set(self.url + name) & set("*?") or not (folders := (own := locate(self.url)).parents()):
            return None
        ending = "" if "." in name else "".join(own.name.partition(".")[1:])
        url = folders[0].child(name + ending).url
        return evolve(self, url=url, found=False) if ending else FileData(url, credentials=self.credentials)

    def fetch(self, columns: Sequence[str] | None, progress: Progress | None = None) -> pd.DataFrame:
        return read_frame(self, columns, progress)

    def loaded(self, uses: Uses) -> Frame:
        return Frame(read_frame(self, uses=uses))

    @contextmanager
    def held_open(self) -> Iterator[Frame]:
        with self.open(None, _NO_SUITE) as opened:
            yield Frame(opened.frame)

    @contextmanager
    def open(self, columns: Collection[str] | None, uses: Uses) -> Iterator[OpenFrame]:
        from polars.exceptions import PanicException, PolarsError

        try:
            with self._open(columns, uses) as opened:
                yield opened
        except (PolarsError, PanicException) as error:
            raise SourceError(f"{self.url} cannot be read to its end ({type(error).__name__}).") from None

    def _open(self, columns: Collection[str] | None, uses: Uses) -> AbstractContextManager[OpenFrame]:
        return open_frame(self, columns, uses)

    def statistics(self, columns: Collection[str]) -> Statistics | None:
        from prefect_dq.sources.footers import statistics_of

        if self.reader_options:  # which may filter rows, or change their types
            return None
        found, wanted = self.files(), _InAnyCase(name.casefold() for name in columns)
        return statistics_of(found, self.format, wanted, lambda cells: listed_as(self, found, cells))


@frozen(eq=False, kw_only=True)
class ListedFiles(FileData):
    """The very files that a listing found, whatever the folder holds by now."""

    listing: Found = field(repr=False)
    # Of all the columns that their footers were asked about. However few are left, they are read as all would be.
    cells: float

    def files(self) -> Found:
        return self.listing

    @contextmanager
    def _open(self, columns: Collection[str] | None, uses: Uses) -> Iterator[OpenFrame]:
        with open_frame(self, columns, uses, streams=self.cells > IN_MEMORY_PARQUET_CELLS) as opened:
            yield opened
        # A download moves on to an object's new version, of which the footers say nothing.
        if self.cells and not self.listing[0][1].local_path:
            now = {entry.key: entry.version for entry, _ in FileData.files(self)}
            if any(now.get(entry.key) != entry.version for entry, _ in self.listing):
                raise SourceError(f"{self.url} changed while it was read. Try again once it is written.", outage=True)


def listed_as(files: Source, listing: Found, cells: float = 0) -> ListedFiles:
    own = {one.name: getattr(files, one.name) for one in fields(FileData)}
    return ListedFiles(**own, listing=listing, cells=cells)


class _InAnyCase(frozenset[str]):
    """GX finds a column in any letter case, so each spelling of a wanted name must be read."""

    def __contains__(self, name: object) -> bool:
        return super().__contains__(str(name).casefold())


def read_frame(
    data: FileData,
    columns: Sequence[str] | None = None,
    progress: Progress | None = None,
    uses: Uses = _NO_SUITE,
) -> pd.DataFrame:
    """All the rows of all the files, with `columns` in that order."""
    from prefect_dq.formats.combine import Parts
    from prefect_dq.sources.staging import staged

    with staged(data.files(), data, columns, uses, progress) as (files, _):
        parts = Parts(files, None if columns is None or "index_col" in data.reader_options else set(columns), uses)
        frame = parts.load()
    for name in columns or ():
        if name not in parts.columns:
            raise ProjectError(f"{locate(data.url)} has no column {name!r}.{did_you_mean(name, parts.columns)}")
    frame = frame if columns is None else frame[list(columns)]
    note_reading(frame, parts.reading(), {str(name): words for name, words in parts.types.nulled.items()})
    return frame


@contextmanager
def open_frame(
    data: FileData, columns: Collection[str] | None, uses: Uses = _NO_SUITE, streams: bool = False
) -> Iterator[OpenFrame]:
    """The data as `read_frame` types it: in pandas if it is small, or as a Polars scan that lasts for the block."""
    from prefect_dq.formats.combine import Parts
    from prefect_dq.formats.readers import LOADED_TEXT
    from prefect_dq.sources.staging import PART_BYTES, staged

    columns = None if columns is None else _InAnyCase(str(name).casefold() for name in columns)
    with_parents = columns and _InAnyCase(columns.union(*map(parents_of, columns)))
    found = data.files()
    keys = [entry.key for entry, _ in found]
    with staged(found, data, with_parents, uses) as (files, scratch):
        if any(file.format not in (*DELIMITED, *LOADED_TEXT) for file in files):  # text has no fields
            columns = with_parents
        parts, share = Parts(files, columns, uses), _SHARE_BESIDE_ANOTHER if uses.shares_memory else 1
        frame = _frame_of(parts, scratch, 0 if streams else IN_MEMORY_PARQUET_CELLS * share, IN_MEMORY_BYTES * share)
        origins = parts.origins([None] if keys == [locate(data.url).name] else keys)

        def others(names: Collection[str]) -> object:
            folder = Path(mkdtemp(dir=scratch))
            return _frame_of(parts.of_columns(set(names)), folder, 0, IN_MEMORY_BYTES * _SHARE_BESIDE_ANOTHER)

        # Of a large Parquet object, only the wanted columns were fetched.
        has_holes = any(
            file.format == "parquet" and not location.local_path and entry.size > PART_BYTES
            for file, (entry, location) in zip(files, found, strict=True)
        )
        yield OpenFrame(frame, parts.columns, parts.reading(), origins=origins, others=None if has_holes else others)


def _frame_of(parts: Parts, scratch: Path, most_cells: float, most_bytes: float) -> object:
    """A scan where Parquet has more cells, or other files more bytes, than are to be loaded."""
    from prefect_dq.formats.combine import scan_parquet, spool
    from prefect_dq.formats.parquet import count_cells, has_struct, suits_polars
    from prefect_dq.formats.readers import LOADED_TEXT

    files, columns, scan = parts.files, parts.types.wanted, None
    if all(file.format == "parquet" and not file.options for file in files):
        is_large = sum(count_cells(file, columns) for file in files) > most_cells
        # In pandas a struct is a dict, which has lost the types of its fields.
        if (is_large or has_struct(files[0], columns)) and all(suits_polars(file, columns) for file in files):
            scan = scan_parquet(parts, scratch)
    elif sum(file.path.stat().st_size for file in files) > most_bytes:
        scan = None if any(file.format in LOADED_TEXT for file in files) else spool(parts, scratch)
    return parts.load() if scan is None else scan
