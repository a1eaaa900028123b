"""Files on this machine."""

import errno
import os
import secrets
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Self, TypeVar

from attrs import evolve, frozen
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_random

from prefect_dq.model.errors import SourceError
from prefect_dq.storage.location import AlreadyExists, Entry, FolderTest, Location, NotFound

T = TypeVar("T")

LOCK_SECONDS = 120
IN_USE_SECONDS = 5.0
ABANDONED_SECONDS = 3600
OURS = ".prefect-dq-"  # starts the names of drafts and locks, which listings leave out
_REMEDIES = {
    errno.ENOSPC: "Free some space on that disk.",
    errno.EDQUOT: "Free some space on that disk.",
    errno.EROFS: "Choose a folder that can be written.",
    errno.EACCES: "Check the permissions and, on Windows, that no other program has it open.",
}


@contextmanager
def disk_errors(action: str, path: object) -> Iterator[None]:
    """Turns the system's errors into ours. `action` is a verb, such as "read"."""
    try:
        yield
    except OSError as error:
        if action == "read" and isinstance(error, FileNotFoundError | NotADirectoryError):
            raise NotFound(f"There is no file at {path}. Check the path.") from None
        remedy = _REMEDIES.get(error.errno or 0, "Check the path.")
        raise SourceError(f"Cannot {action} {path}: {error.strerror or error}. {remedy}") from None


def _when_free(action: Callable[[], T]) -> T:
    """Windows refuses to replace a file while another reads it, and to open one while it is being replaced."""
    return Retrying(
        retry=retry_if_exception(lambda error: isinstance(error, PermissionError) and hasattr(error, "winerror")),
        stop=stop_after_delay(IN_USE_SECONDS),
        wait=wait_random(0, 0.05),
        reraise=True,
    )(action)


def _entry(key: str, status: os.stat_result) -> Entry:
    version = f"{status.st_ino:x}-{status.st_mtime_ns:x}-{status.st_size:x}"
    return Entry(key, status.st_size, datetime.fromtimestamp(status.st_mtime, UTC), version)


@frozen
class LocalLocation(Location):
    path: Path

    @classmethod
    def at(cls, address: str, credentials: object) -> Self:
        from urllib.request import url2pathname

        return cls(Path(url2pathname(address.removeprefix("localhost"))).absolute())

    @property
    def url(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def local_path(self) -> Path:
        return self.path

    def parents(self) -> Sequence[Location]:
        """By way of its links too."""
        return [LocalLocation(path) for path in dict.fromkeys([*self.path.parents, *self.path.resolve().parents])]

    def _descend(self, steps: Sequence[str]) -> Self:
        return evolve(self, path=self.path.joinpath(*steps))

    def read(self) -> bytes:
        with disk_errors("read", self):
            return _when_free(self.path.read_bytes)

    def stat(self) -> Entry | None:
        with disk_errors("read", self):
            return _entry(self.name, self.path.stat()) if self.path.is_file() else None

    def write(self, data: bytes, *, content_type: str | None = None, overwrite: bool = True) -> None:
        with self.writing(overwrite) as draft:
            draft.write_bytes(data)

    @contextmanager
    def writing(self, overwrite: bool = True) -> Iterator[Path]:
        with disk_errors("write", self):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            _clear_drafts(self.path.parent, time.time() // ABANDONED_SECONDS)
            draft = self.path.with_name(f"{OURS}{secrets.token_hex(8)}.tmp")
            try:
                yield draft
                with draft.open("rb+") as written:
                    os.fsync(written.fileno())
                if overwrite:
                    with suppress(FileNotFoundError):
                        draft.chmod(self.path.stat().st_mode)
                    _when_free(lambda: draft.replace(self.path))
                else:
                    self._create_from(draft)
            finally:
                with suppress(OSError):
                    draft.unlink()

    def _create_from(self, draft: Path) -> None:
        with suppress(OSError):
            return self.path.hardlink_to(draft)
        with self._lock():  # the file exists, or this is a mounted volume without hard links
            if self.path.exists():
                raise AlreadyExists(f"{self} already exists. Choose another name.")
            draft.replace(self.path)
        return None

    def update(self, change: Callable[[bytes | None], bytes], *, content_type: str | None = None) -> None:
        with disk_errors("write", self), self._lock():
            self.write(change(self.read() if self.exists() else None))

    @contextmanager
    def _lock(self) -> Iterator[None]:
        """The system releases it when its holder is killed."""
        from filelock import FileLock

        self.path.parent.mkdir(parents=True, exist_ok=True)
        lock = self.path.with_name(f"{OURS}{zlib.crc32(os.fsencode(self.name)):x}.lock")
        with FileLock(lock).acquire(LOCK_SECONDS, poll_interval=0.005):
            yield

    def list(
        self, *, recursive: bool = True, starting_with: str = "", enters: FolderTest | None = None
    ) -> Iterator[Entry]:
        def is_wanted(folder: str) -> bool:
            on_the_way = folder.startswith(starting_with) or starting_with.startswith(f"{folder}/")
            return recursive and on_the_way and (enters is None or enters(folder))

        with disk_errors("list", self):
            return iter(sorted(_walk(self.path, "", is_wanted, starting_with, frozenset())))


@lru_cache(maxsize=256)
def _clear_drafts(folder: Path, _period: float) -> None:
    """Removes what killed writers left. The cache spares a busy folder a listing at each write."""
    with suppress(OSError):
        for draft in folder.glob(f"{OURS}*.tmp"):
            if time.time() - draft.stat().st_mtime > ABANDONED_SECONDS:
                draft.unlink()


def _walk(folder: Path, above: str, enters: FolderTest, start: str, ancestors: frozenset[Path]) -> Iterator[Entry]:
    real = folder.resolve()
    if real in ancestors or not folder.is_dir():
        return
    with disk_errors("list", folder), os.scandir(folder) as items:
        for item in items:
            key = above + item.name
            if item.is_dir():
                if enters(key):
                    yield from _walk(Path(item), f"{key}/", enters, start, ancestors | {real})
            elif key.startswith(start) and not item.name.startswith(OURS):
                try:
                    yield _entry(key, Path(item).stat())  # on Windows, the item's own has no inode and may be stale
                except FileNotFoundError:  # deleted since the folder was read, or else a link to data that is missing
                    if Path(item).is_symlink():
                        yield Entry(key, 0, datetime.fromtimestamp(0, UTC), "")
