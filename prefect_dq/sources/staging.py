"""Brings data files to the local disk, unpacked, for as long as they are read."""

import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import unquote

from prefect_dq.formats import ReaderOptions, Uses, check_reader_options, format_of
from prefect_dq.formats.compression import first_lines, unpacked
from prefect_dq.formats.parquet import footer_length, unwanted_spans
from prefect_dq.formats.table_file import TableFile
from prefect_dq.model.errors import SourceError
from prefect_dq.sources.base import Progress
from prefect_dq.storage import Entry, Location
from prefect_dq.storage.listing import Found
from prefect_dq.storage.local import disk_errors
from prefect_dq.storage.location import Changed
from prefect_dq.storage.retry import ATTEMPTS

PART_BYTES = 8 * 2**20
START_BYTES = 2**20
CONNECTIONS = 8
_SMALLEST_SKIP = 2**16  # a request costs more than the bytes of a smaller gap


class HowToRead(Protocol):
    @property
    def format(self) -> str | None: ...
    @property
    def reader_options(self) -> ReaderOptions: ...
    @property
    def declared(self) -> bool: ...


@contextmanager
def staged(
    found: Found,
    data: HowToRead,
    wanted: Collection[str] | None,
    uses: Uses,
    progress: Progress | None = None,
) -> Iterator[tuple[list[TableFile], Path]]:
    """The files, to be read as `data` says, and a scratch folder. `progress` hears how many of them have arrived."""
    check_reader_options(data.reader_options)
    formats = [format_of(location, data.format, data.reader_options) for _, location in found]
    partitions, unpadded = hive_columns([entry.key for entry, _ in found], uses)

    def stage(number: int, scratch: Path) -> TableFile:
        (entry, location), (kind, compression) = found[number], formats[number]
        options = {name: value for name, value in data.reader_options.items() if name != "compression"}
        path = location.local_path or scratch / str(number)
        with disk_errors("make a temporary copy of", location):
            if not location.local_path:
                by_column = kind == "parquet" and not compression and not options
                _download(location, entry, path, wanted if by_column else None)
                compression = compression or _content_encoding(path)
            file = TableFile(location.url, path, kind, options, data.declared, partitions[number])
            return unpacked(file, compression, scratch / f"{number}-plain")

    with disk_errors("make a temporary folder for", found[0][1]):
        # Windows deletes no file that a frame still maps.
        folder = tempfile.TemporaryDirectory(prefix="prefect-dq-", ignore_cleanup_errors=True)
    with folder as scratch:
        files: list[TableFile] = []
        pool = ThreadPoolExecutor(CONNECTIONS)
        try:
            arriving = pool.map(lambda number: stage(number, Path(scratch)), range(len(found)))
            if progress:
                progress(0, len(found))
            for file in arriving:
                files.append(file)
                if progress:
                    progress(len(files), len(found))
        finally:
            pool.shutdown(cancel_futures=True)
        files[0].note(
            "Read {count} padded folder name{s} such as `month=01` as numbers, to which the suite compares them.",
            times=unpadded,
        )
        yield files, Path(scratch)
    for entry, location in found:
        _require_unchanged(entry, location)


@contextmanager
def staged_start(found: Found, data: HowToRead, uses: Uses) -> Iterator[TableFile]:
    """Of the last file, as much as tells its columns: Parquet's footer, or the first lines of text."""
    check_reader_options(data.reader_options)
    (entry, location), folders = found[-1], hive_columns([entry.key for entry, _ in found], uses)[0][-1]
    kind, compression = format_of(location, data.format, data.reader_options)
    options = {name: value for name, value in data.reader_options.items() if name != "compression"}
    with disk_errors("make a temporary copy of", location), tempfile.TemporaryDirectory(prefix="prefect-dq-") as folder:
        path = location.local_path or Path(folder, "ends")
        if not location.local_path:
            _Copy(location, entry, path).make(parquet_columns=() if kind == "parquet" else None, only_ends=True)
            compression = compression or _content_encoding(path)
        file = TableFile(location.url, path, kind, options, data.declared, folders)
        yield file if kind == "parquet" else first_lines(file, compression, Path(folder, "start"), START_BYTES)


def _content_encoding(copy: Path) -> str | None:
    """An object with `Content-Encoding: gzip` comes as it is stored, and its name does not tell."""
    with copy.open("rb") as file:
        return "gzip" if file.read(3) == b"\x1f\x8b\x08" else None


def _require_unchanged(entry: Entry, location: Location) -> None:
    """A local file is read where it lies, more than once, so a change would mix two versions."""
    if location.local_path and ((now := location.stat()) is None or now.version != entry.version):
        raise SourceError(f"{location} changed while it was read. Try again once it has been written.", outage=True)


def _download(source: Location, entry: Entry, target: Path, parquet_columns: Collection[str] | None = None) -> None:
    """Copies one version, in parallel parts. A large Parquet object has holes where it has other columns."""
    for remaining in reversed(range(ATTEMPTS)):
        try:
            return _Copy(source, entry, target).make(parquet_columns)
        except Changed:
            if not remaining:
                raise
            entry = source.stat() or entry  # start again on the new version
    return None


class _Copy:
    def __init__(self, source: Location, entry: Entry, target: Path) -> None:
        self.source, self.entry, self.target = source, entry, target

    def make(self, parquet_columns: Collection[str] | None, only_ends: bool = False) -> None:
        size = self.entry.size
        if size <= PART_BYTES or not self.source.reads_spans:
            self.source.copy_to(self.target)
            return
        with self.target.open("wb") as copy:
            copy.truncate(size)
        skipped = [range(2 * START_BYTES, size - START_BYTES)] if only_ends else []  # a zip's index is at its end
        if parquet_columns is not None:
            self._fetch(range(size - 8, size))
            self._fetch(range(size - footer_length(self.target), size))
            skipped = unwanted_spans(self.target, parquet_columns)
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            list(pool.map(self._fetch, _parts(size, skipped)))

    def _fetch(self, span: range) -> None:
        body = self.source.read_span(span, self.entry.version)
        with self.target.open("rb+") as copy:
            copy.seek(span.start)
            copy.write(body)


def _parts(size: int, skipped: Iterable[range]) -> Iterator[range]:
    position = 0
    for gap in [*(gap for gap in skipped if len(gap) >= _SMALLEST_SKIP), range(size, size)]:
        for start in range(position, gap.start, PART_BYTES):
            yield range(start, min(start + PART_BYTES, gap.start))
        position = gap.stop


def hive_columns(keys: Sequence[str], uses: Uses) -> tuple[Sequence[Mapping[str, str | int | None]], int]:
    """For each key, the values of its `name=value` folders; and how many names lost their padding.

    A name whose values are all integers has integers. `month=01` is a code unless the suite compares it with numbers.
    """
    rows: list[dict[str, Any]] = []
    for key in keys:
        folders = (folder.partition("=") for folder in key.split("/")[:-1])
        texts = {
            unquote(name): unquote(value, errors="backslashreplace")
            for name, equals, value in folders
            if name and equals
        }
        rows.append({name: None if text == "__HIVE_DEFAULT_PARTITION__" else text for name, text in texts.items()})
        if rows[-1].keys() != rows[0].keys():
            raise SourceError(f"{keys[0]} and {key} have different partition folders. Choose one layout with a glob.")
    unpadded = 0
    for name in rows[0]:
        filled = [row for row in rows if row[name] is not None]
        values = {row[name] for row in filled}
        if not all(re.fullmatch(r"-?[0-9]{1,18}", text) for text in values):
            continue
        padded = sum(text != str(int(text)) for text in values)
        if not padded or uses.is_number(name):
            unpadded += padded
            for row in filled:
                row[name] = int(row[name])
    return rows, unpadded
