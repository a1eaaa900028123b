"""What all object stores share: keys in place of folders, requests that are tried again, and conditional writes."""

import io
import mimetypes
import os
import random
import secrets
import tempfile
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import IO, ClassVar, Self, TypeVar

from attrs import evolve, field, frozen

from prefect_dq.model.errors import ProjectError, SourceError, how_to_install
from prefect_dq.storage.local import OURS, disk_errors
from prefect_dq.storage.location import AlreadyExists, Changed, Entry, FolderTest, Location, NotFound
from prefect_dq.storage.web import OUTAGE_STATUSES, requested

T = TypeVar("T")
Change = Callable[[bytes | None], bytes]

ABSENT = ""  # the version of an object that is not there
_WRITE_ID = "prefectdqwrite"  # Azure takes no hyphen in the name, and a proxy may drop a header with an underscore
_UPDATE_SECONDS = 120
_LONGEST_WAIT_SECONDS = 1.5
_PUBLIC_SECONDS = 3


class _Throttled(SourceError):
    """The store takes no more requests for now. Google lets one object be written about once a second."""


@frozen
class BucketLocation(Location):
    """A subclass makes single requests with its vendor's client, and says what that client's errors mean."""

    bucket: str
    key: str
    credentials: object = field(default=None, repr=False, eq=False)

    service: ClassVar[str]
    extra: ClassVar[str]  # ours, which installs the libraries
    libraries: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def _head(self) -> tuple[Entry, Mapping[str, str]] | None:
        """The object and its metadata. `None` for one that only marks a folder."""

    @abstractmethod
    def _get(self, span: range | None, version: str | None) -> bytes:
        """The bytes as they are stored, whatever their Content-Encoding."""

    @abstractmethod
    def _put(self, body: IO[bytes], size: int, content_type: str, metadata: dict[str, str], over: str | None) -> None:
        """`over` is the only version that may be replaced, if there is such a condition."""

    @abstractmethod
    def _page(self, prefix: str, recursive: bool, token: str | None) -> tuple[Sequence[Entry], str | None]:
        """One page of a listing, with whole keys, and the token of the next. A folder's key ends in a slash."""

    @abstractmethod
    def _web_address(self) -> str: ...

    @abstractmethod
    def _explain(self, error: Exception, cannot: str) -> SourceError | None:
        """`None` for an error that is not the client's, such as a full disk."""

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2] or self.bucket

    def parents(self) -> Sequence[Location]:
        steps = self.key.split("/") if self.key else []
        return [evolve(self, key="/".join(steps[:count])) for count in reversed(range(len(steps)))]

    def _descend(self, steps: Sequence[str]) -> Self:
        return evolve(self, key="/".join([self.key, *steps] if self.key else steps))

    @classmethod
    def require_libraries(cls) -> None:
        try:
            for library in cls.libraries:
                import_module(library)
        except ImportError:
            raise ProjectError(f"{cls.service} needs its client library.{how_to_install(cls.extra)}") from None

    def _request(self, action: str, send: Callable[[], T]) -> T:
        """`send()`, tried again through outages. `action` is a verb for the error, such as "read"."""
        self.require_libraries()
        return requested(send, lambda error: self._explain(error, f"Cannot {action} {self}"))

    def _answer(self, cannot: str, status: int, code: str = "") -> SourceError:
        said = f"HTTP {status} {code}".strip()
        if status == 404:
            return NotFound(f"{cannot}: there is no such object. Check the name.")
        if status == 412:
            return Changed(f"{cannot}: the object was replaced meanwhile. Try again once it has been written.")
        if status in OUTAGE_STATUSES:
            kind = _Throttled if status == 429 else SourceError
            return kind(f"{cannot}: {self.service} is unavailable ({said}). Try again later.", outage=True)
        if status in (401, 403):
            return SourceError(f"{cannot}: access was denied ({said}). Check the credentials and what they may do.")
        return SourceError(
            f"{cannot}: {self.service} refused the request ({said}). Check the name, the region and the endpoint."
        )

    # Reading

    def public_address(self) -> str | None:
        from urllib.request import urlopen

        address = self._request("find", self._web_address)
        with suppress(OSError), urlopen(address, timeout=_PUBLIC_SECONDS):
            return address
        return None

    def read(self) -> bytes:
        return self._request("read", lambda: self._get(None, None))

    def read_span(self, span: range, version: str) -> bytes:
        body = self._request("read", lambda: self._get(span, version))
        if len(body) != len(span):
            raise self._answer(f"Cannot read {self}", 412)
        return body

    def _found(self) -> tuple[Entry, Mapping[str, str]] | None:
        with suppress(NotFound):
            return self._request("read", self._head) if self.key else None
        return None

    def stat(self) -> Entry | None:
        return found[0] if (found := self._found()) else None

    def list(
        self, *, recursive: bool = True, starting_with: str = "", enters: FolderTest | None = None
    ) -> Iterator[Entry]:
        folder = f"{self.key}/" if self.key else ""
        files, folders = [], set[str]()
        for entry in self._entries(folder + starting_with, recursive):
            *above, name = (key := entry.key.removeprefix(folder)).split("/")
            folders.update("/".join(above[: count + 1]) for count in range(len(above)))
            if name and not name.startswith(OURS):
                files.append(entry._replace(key=key))
        # Some tools mark a folder by an empty object of its name. S3's directory buckets list in no order.
        return iter(sorted(file for file in files if file.size or file.key not in folders))

    def _entries(self, prefix: str, recursive: bool = True) -> Iterator[Entry]:
        token = None
        while True:
            page, token = self._request("list", partial(self._page, prefix, recursive, token))
            yield from page
            if not token:
                return

    # Writing

    def write(self, data: bytes, *, content_type: str | None = None, overwrite: bool = True) -> None:
        if not self._store(io.BytesIO(data), content_type, None if overwrite else ABSENT):
            raise AlreadyExists(f"{self} already exists. Choose another name.")

    def _store(self, body: IO[bytes], content_type: str | None, over: str | None) -> bool:
        """Whether the condition held."""
        if not self.key:
            raise ProjectError(f"{self} cannot be written as a file. Add a file's name to it.")
        write_id, size = secrets.token_hex(8), body.seek(0, os.SEEK_END)

        def send() -> None:
            body.seek(0)
            self._put(body, size, content_type or self._type(), {_WRITE_ID: write_id}, over)

        try:
            self._request("write", send)
        except (Changed, NotFound):
            if over is None:
                raise
            # When the answer to a write is lost, the second try collides with the first.
            return (found := self._found()) is not None and write_id in found[1].values()
        return True

    def _type(self) -> str:
        guessed, compression = mimetypes.guess_type(self.name)
        return guessed if guessed and not compression else "application/octet-stream"

    @contextmanager
    def writing(self) -> Iterator[Path]:
        with disk_errors("write a temporary copy of", self), tempfile.TemporaryDirectory(prefix="prefect-dq-") as spool:
            draft = Path(spool, "draft")
            yield draft
            self._upload(draft)

    def _upload(self, file: Path) -> None:
        with file.open("rb") as body:
            self._store(body, None, None)

    def update(self, change: Change, *, content_type: str | None = None) -> None:
        def attempt() -> bool:
            content, version = self._current()
            return self._store(io.BytesIO(change(content)), content_type, version)

        self._until_updated(attempt)

    def _until_updated(self, attempt: Callable[[], bool]) -> None:
        """`attempt` is false when another writer came between its read and its write."""
        deadline, longest_wait = time.monotonic() + _UPDATE_SECONDS, 0.02
        while time.monotonic() < deadline:
            with suppress(_Throttled):
                if attempt():
                    return
            time.sleep(random.uniform(0, longest_wait))
            longest_wait = min(2 * longest_wait, _LONGEST_WAIT_SECONDS)
        raise SourceError(f"Cannot update {self}: other writers kept changing it. Try again later.", outage=True)

    def _current(self) -> tuple[bytes | None, str]:
        """The version is read first, so a write over it fails if the content is newer."""
        with suppress(NotFound):
            if found := self.stat():
                return self.read(), found.version
        return None, ABSENT
