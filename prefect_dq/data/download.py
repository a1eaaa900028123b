"""Copies one version of an S3 object to the local disk, in parallel parts."""

from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from prefect_dq.data.location import Entry
from prefect_dq.data.retry import ATTEMPTS
from prefect_dq.data.s3 import S3Location
from prefect_dq.data.s3_client import Changed
from prefect_dq.data.tables.parquet import footer_length, unwanted_spans

PART_BYTES = 8 * 2**20
CONNECTIONS = 8
_SMALLEST_SKIP = 2**16  # a request costs more than the bytes of a smaller gap


def download(source: S3Location, entry: Entry, target: Path, parquet_columns: Collection[str] | None = None) -> None:
    """With `parquet_columns`, the other columns of a large Parquet object are left as holes in the copy."""
    for remaining in reversed(range(ATTEMPTS)):
        try:
            return _Copy(source, entry, target).make(parquet_columns)
        except Changed:
            if not remaining:
                raise
            entry = source.stat() or entry  # start again on the new version
    return None


class _Copy:
    def __init__(self, source: S3Location, entry: Entry, target: Path) -> None:
        self.source, self.entry, self.target = source, entry, target

    def make(self, parquet_columns: Collection[str] | None) -> None:
        size = self.entry.size
        if size <= PART_BYTES:
            self.target.write_bytes(self.source.read())  # one request sees one version
            return
        with self.target.open("wb") as copy:
            copy.truncate(size)
        skipped: list[range] = []
        if parquet_columns is not None:
            self._fetch(range(size - 8, size))
            self._fetch(range(size - footer_length(self.target), size))
            skipped = unwanted_spans(self.target, parquet_columns)
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            list(pool.map(self._fetch, _parts(size, skipped)))

    def _fetch(self, span: range) -> None:
        body, answer = self.source.get(Range=f"bytes={span.start}-{span.stop - 1}", IfMatch=self.entry.version)
        # Some stores ignore If-Match.
        if answer["ETag"].strip('"') != self.entry.version.strip('"') or len(body) != len(span):
            raise Changed(f"{self.source} was replaced while it was read. Try again once it has been written.")
        with self.target.open("rb+") as copy:
            copy.seek(span.start)
            copy.write(body)


def _parts(size: int, skipped: Iterable[range]) -> Iterator[range]:
    position = 0
    for gap in [*(gap for gap in skipped if len(gap) >= _SMALLEST_SKIP), range(size, size)]:
        for start in range(position, gap.start, PART_BYTES):
            yield range(start, min(start + PART_BYTES, gap.start))
        position = gap.stop
