"""HTTP requests that show no signature, and single files on web servers, which can be neither listed nor written."""

from __future__ import annotations

import io
import logging
import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, ClassVar, Self, TypeVar
from urllib.parse import unquote, urljoin

from attrs import evolve, field, frozen

from prefect_dq.model.errors import ProjectError, SourceError
from prefect_dq.storage.location import Entry, FolderTest, Location, NotFound
from prefect_dq.storage.retry import retry_outages

if TYPE_CHECKING:
    from requests import Response

T = TypeVar("T")

TIMEOUT = (10, 20)  # seconds to connect, and of silence
OUTAGE_STATUSES = (408, 429, 500, 502, 503, 504)
_BLOCK = 2**20
_HOST = re.compile(r"([\w.-]+|\[[0-9a-fA-F:]+\])(:\d+)?")
_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*(<[?!][^>]*>\s*)*<(!doctype\s+html|(html|head|script)[\s>])", re.IGNORECASE)
_is_signing = ContextVar("is_signing", default=False)


def requested(send: Callable[[], T], explain: Callable[[Exception], SourceError | None]) -> T:
    """`send()`, tried again through outages. `explain` gives our error for a client's, and None for any other."""
    # urllib3 logs each request's query. Only the requests that this thread makes in here are silenced.
    for name in ("urllib3.connectionpool", "urllib3.connection"):
        logging.getLogger(name).addFilter(_is_unsigned)

    def attempt() -> T:
        token = _is_signing.set(True)
        try:
            return send()
        except Exception as error:
            if not (ours := explain(error)):
                raise
        finally:
            _is_signing.reset(token)
        raise ours  # out here, so that the client's error, which can hold a signature, is not chained to it

    return retry_outages(attempt)


def _is_unsigned(_: logging.LogRecord) -> bool:
    return not _is_signing.get()


def connection_failure(error: Exception, cannot: str, also: tuple[type[Exception], ...] = ()) -> SourceError | None:
    """For an error of requests or of a client on top of it. Their messages hold the URL's query."""
    from requests import exceptions
    from urllib3.exceptions import HTTPError

    if not isinstance(error, (exceptions.RequestException, HTTPError, ConnectionError, *also)):
        return None
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return SourceError(f"{cannot}: its TLS certificate is not trusted. Check the host and REQUESTS_CA_BUNDLE.")
    if isinstance(error, ValueError | exceptions.TooManyRedirects):
        return SourceError(f"{cannot}: the address leads nowhere ({type(error).__name__}). Check it and its redirects.")
    return SourceError(
        f"{cannot}: the connection failed or was cut short ({type(error).__name__}). Check the address, or try later.",
        outage=True,
    )


@frozen
class HttpsLocation(Location):
    address: str  # the host and the path
    query: str = field(default="", repr=False)

    scheme: ClassVar[str] = "https"
    reads_spans = False  # few servers promise that two ranges are of one version

    @classmethod
    def at(cls, address: str, credentials: object) -> Self:
        if credentials or not _HOST.fullmatch(address.partition("/")[0]):  # not repeated, as it may hold a password
            raise ProjectError(
                f"A web URL is written {cls.scheme}://host/path, and takes no `credentials`. "
                "Use a signed URL, or put the login in ~/.netrc."
            )
        return cls(address)

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.address}"

    @property
    def name(self) -> str:
        return unquote(self.address.partition("/")[2].rstrip("/").rpartition("/")[2])

    def signed(self, query: str, origin: Location) -> Self:
        return evolve(self, query=query) if self.steps()[:3] == origin.steps()[:3] else self

    def parents(self) -> Sequence[Location]:
        return []

    def _descend(self, steps: Sequence[str]) -> Self:
        return evolve(self, address="/".join([self.address.rstrip("/"), *steps]))

    def _request(self, take: Callable[[Response], T]) -> T:
        """Always a GET, since a URL is signed for one method."""
        import requests

        def send() -> T:
            url = f"{self.url}?{self.query}" if self.query else self.url
            headers, hooks = {"Accept-Encoding": "identity"}, {"response": self._require_secure}
            with requests.get(url, headers=headers, hooks=hooks, stream=True, timeout=TIMEOUT) as response:
                self._require_file(response)
                return take(response)

        return requested(send, lambda error: connection_failure(error, f"Cannot read {self}", also=(ValueError,)))

    def _require_secure(self, response: Response, **_: object) -> None:
        target = urljoin(response.url, response.headers["Location"]) if response.is_redirect else response.url
        if response.url.startswith("https:") and not target.lower().startswith("https:"):
            response.close()
            raise SourceError(f"Cannot read {self}: it redirects to plain http. Give that address if you trust it.")

    def _require_file(self, response: Response) -> None:
        cannot, status = f"Cannot read {self}", response.status_code
        if status in (404, 410):
            raise NotFound(f"{cannot}: there is no such file (HTTP {status}). Check the address.")
        if status in (401, 403):
            raise SourceError(f"{cannot}: access was denied (HTTP {status}). Check that the URL has not expired.")
        if status in OUTAGE_STATUSES:
            raise SourceError(f"{cannot}: the server is unavailable (HTTP {status}). Try again later.", outage=True)
        if status != 200:
            raise SourceError(f"{cannot}: the server did not send the file (HTTP {status}). Check the address.")

    def _save(self, response: Response, copy: IO[bytes]) -> None:
        """urllib3 raises if the body is shorter than the server said, or lacks its last chunk."""
        if response.raw.length_remaining is None and not response.raw.chunked:
            raise SourceError(
                f"Cannot read {self}: the server does not tell where the file ends, so a part of it could pass for the "
                "whole. Have it send Content-Length, or download the file first."
            )
        start = response.raw.read(_BLOCK)
        is_page = "html" in response.headers.get("Content-Type", "").lower() or _PAGE.match(start[:4096])
        if is_page and (response.history or not self.name.lower().endswith(".html")):
            raise SourceError(
                f"Cannot read {self}: the server sent a web page, perhaps to log in, and not the file. "
                "Give the address of the raw file, signed if it is private."
            )
        copy.seek(0)
        copy.truncate()
        copy.write(start)
        while block := response.raw.read(_BLOCK):
            copy.write(block)

    def read(self) -> bytes:
        copy = io.BytesIO()
        self._request(lambda response: self._save(response, copy))
        return copy.getvalue()

    def copy_to(self, target: Path) -> None:
        with target.open("wb") as copy:
            self._request(lambda response: self._save(response, copy))

    def stat(self) -> Entry | None:
        with suppress(NotFound):
            return self._request(self._entry)
        return None

    def _entry(self, response: Response) -> Entry:
        modified = datetime.now(UTC)
        with suppress(ValueError):
            modified = parsedate_to_datetime(response.headers.get("Last-Modified", ""))
        # Only a strong tag vouches for the content. Without one, the file counts as changed.
        tag = response.headers.get("ETag", "")
        version = tag if tag.startswith('"') else secrets.token_hex(8)
        return Entry(self.name, response.raw.length_remaining or 0, modified, version)

    def _read_only(self) -> SourceError:
        return SourceError(f"Cannot write {self}: files on a web server can only be read. Use a folder or a bucket.")

    def write(self, data: bytes, *, content_type: str | None = None, overwrite: bool = True) -> None:
        raise self._read_only()

    def writing(self) -> AbstractContextManager[Path]:
        raise self._read_only()

    def update(self, change: Callable[[bytes | None], bytes], *, content_type: str | None = None) -> None:
        raise self._read_only()

    def list(
        self, *, recursive: bool = True, starting_with: str = "", enters: FolderTest | None = None
    ) -> Iterator[Entry]:
        raise NotFound(
            f"There is no file at {self}, and a web server's folders cannot be listed. Give the address of one file."
        )


class HttpLocation(HttpsLocation):
    scheme = "http"
