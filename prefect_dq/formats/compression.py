"""Unpacks compressed files within the size limit, and packs written ones."""

import codecs
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
from attrs import evolve

from prefect_dq.formats import DELIMITED
from prefect_dq.formats.table_file import TableFile
from prefect_dq.model import limits

_BLOCK = 2**20


def unpacked(file: TableFile, compression: str | None, target: Path) -> TableFile:
    """`file` without its compression and, if it is delimited text, in UTF-8. It is copied to `target` if need be."""
    return file.guarded(lambda: _unpack(file, compression, target))


def _unpack(file: TableFile, compression: str | None, target: Path) -> TableFile:
    options = dict(file.options)
    encoding, errors = "utf-8", "strict"
    if file.format in DELIMITED:
        encoding, errors = options.pop("encoding", None) or encoding, options.pop("encoding_errors", None) or errors
    recode = errors != "strict" or codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig")
    if not compression and not recode:
        return evolve(file, options=options)
    packed_size = file.path.stat().st_size
    with _open_packed(file, compression) as packed, target.open("wb") as plain:
        source: Any = io.TextIOWrapper(packed, encoding, errors, newline="") if recode else packed
        while block := source.read(_BLOCK):
            plain.write(block.encode() if recode else block)
            check_unpacked_size(file, packed_size, plain.tell())
    return evolve(file, path=target, options=options)


def first_lines(file: TableFile, compression: str | None, target: Path, size: int) -> TableFile:
    """As `unpacked`, with only the lines that end within the first `size` characters of a text file."""
    options = dict(file.options)
    encoding, errors = options.pop("encoding", None) or "utf-8", options.pop("encoding_errors", None)

    def copy() -> None:
        with _open_packed(file, compression) as packed, io.TextIOWrapper(packed, encoding, errors) as text:
            lines = text.read(size).split("\n")
            lines = lines[:-1] if text.read(1) else lines
        # A line break after an odd number of quotes is inside a cell.
        quotes = accumulate(line.count(options.get("quotechar", '"')) for line in lines)
        end = max((number for number, count in enumerate(quotes, 1) if count % 2 == 0), default=len(lines))
        target.write_bytes("\n".join(lines[:end]).encode())

    file.guarded(copy)
    return evolve(file, path=target, options=options)


def check_unpacked_size(file: TableFile, packed: int, plain: int) -> None:
    by_ratio = max(limits.DECOMPRESSED_BYTES_AT_ANY_RATIO, packed * limits.DECOMPRESSION_RATIO)
    if plain > (limit := min(limits.DECOMPRESSED_BYTES, by_ratio)):
        raise file.error(
            f"its decompressed size is past the limit, which is {limit:,} bytes for a file of {packed:,}. "
            "If you trust the file, decompress it first or save it as Parquet."
        )


@contextmanager
def _open_packed(file: TableFile, compression: str | None) -> Iterator[IO[bytes]]:
    if compression != "zip":
        with file.path.open("rb") as raw, _READERS[compression](raw) as stream:
            yield stream
        return
    with zipfile.ZipFile(file.path) as archive:
        members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        if len(members) != 1:
            raise file.error(f"the archive holds {len(members)} files. Unpack it, or zip each file by itself.")
        with archive.open(members[0]) as stream:
            yield stream


@contextmanager
def packing(path: Path, compression: str | None, name: str) -> Iterator[IO[bytes]]:
    """A binary stream that is compressed into `path`. `name` is the file's final name."""
    if compression != "zip":
        with path.open("wb") as raw, _WRITERS[compression](raw) as stream:
            yield stream
        return
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open(Path(name).stem, "w", force_zip64=True) as stream,
    ):
        yield stream


class _XzStreams(io.RawIOBase):
    """The streams of an xz file in turn. `lzma.open` takes padding or a damaged later stream for the file's end."""

    def __init__(self, packed: IO[bytes]) -> None:
        self._blocks, self._stream = iter(partial(packed.read, _BLOCK), b""), lzma.LZMADecompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        plain = b""
        while not plain:
            packed = b""
            if self._stream.eof:
                rest = (block.lstrip(b"\0") for block in chain([self._stream.unused_data], self._blocks))
                if not (packed := next(filter(None, rest), b"")):
                    return 0
                self._stream = lzma.LZMADecompressor()
            elif self._stream.needs_input and not (packed := next(self._blocks, b"")):
                raise EOFError
            plain = self._stream.decompress(packed, len(buffer))
        buffer[: len(plain)] = plain
        return len(plain)


_READERS: dict[str | None, Callable[[IO[bytes]], Any]] = {
    None: lambda raw: raw,
    "gzip": gzip.open,
    "bz2": partial(pa.CompressedInputStream, compression="bz2"),  # `bz2.open` ends quietly at a damaged later stream
    "xz": lambda raw: io.BufferedReader(_XzStreams(raw)),
    "zstd": partial(pa.CompressedInputStream, compression="zstd"),
}
_WRITERS: dict[str | None, Callable[[IO[bytes]], Any]] = {
    None: lambda raw: raw,
    "gzip": lambda raw: gzip.GzipFile("", "wb", 6, raw),
    "bz2": partial(pa.CompressedOutputStream, compression="bz2"),
    "xz": partial(lzma.open, mode="wb"),
    "zstd": partial(pa.CompressedOutputStream, compression="zstd"),
}
