"""Objects in S3 and in stores that speak its protocol, some of which have no conditional writes."""

import io
import re
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import IO, Any, Literal, Self, TypeVar

from attrs import evolve, field, frozen

from prefect_dq.model.errors import ProjectError, SourceError
from prefect_dq.model.report.text import digest
from prefect_dq.storage import s3_client
from prefect_dq.storage.bucket import ABSENT, BucketLocation, Change
from prefect_dq.storage.local import OURS
from prefect_dq.storage.location import AlreadyExists, Entry, NotFound
from prefect_dq.storage.s3_client import Denied, Expired, setting

T = TypeVar("T")
# How a store wants the ETag of a conditional write. With "none" it refuses conditions, or ignores them.
Conditions = Literal["quoted", "bare", "none"]

LEASE_SECONDS = 30.0  # a claim that is seen for this long is that of a killed writer
_POLL_SECONDS = 0.02
_tried: dict[tuple[str, str], Conditions] = {}  # by endpoint and bucket


@frozen
class S3Location(BucketLocation):
    put_options: Mapping[str, Any] = field(factory=dict, repr=False, eq=False)  # a project's, under the caller's

    service = "S3"

    @classmethod
    def at(cls, address: str, credentials: object) -> Self:
        bucket, _, key = address.partition("/")
        if not re.fullmatch(r"[\w.-]+", bucket):  # the message does not repeat it, as it may hold a password
            raise ProjectError("An S3 URL is written s3://bucket/key. Pass any keys as `credentials`, not in the URL.")
        if not isinstance(setting(credentials, "s3_put_options"), Mapping | None):
            raise ProjectError('`s3_put_options` is a dict, such as {"ServerSideEncryption": "AES256"}. Correct it.')
        return cls(bucket, key.rstrip("/"), credentials)

    @property
    def url(self) -> str:
        return f"s3://{self.bucket}/{self.key}".removesuffix("/")

    @property
    def _payer(self) -> dict[str, str]:
        return {"RequestPayer": "requester"} if setting(self.credentials, "requester_pays") else {}

    @property
    def _for_writes(self) -> dict[str, Any]:
        return {**self.put_options, **(setting(self.credentials, "s3_put_options") or {}), **self._payer}

    @property
    def _object(self) -> dict[str, str]:
        # What is written with a customer's own key can be read only with it.
        own_key = {name: value for name, value in self._for_writes.items() if name.startswith("SSECustomer")}
        return {"Bucket": self.bucket, "Key": self.key, **own_key, **self._payer}

    @property
    def _client(self) -> Any:
        return s3_client.client_of(self.credentials)

    def _web_address(self) -> str:
        signed: str = self._client.generate_presigned_url("get_object", {"Bucket": self.bucket, "Key": self.key})
        return signed.partition("?")[0]

    def reader_options(self) -> dict[str, str]:
        options = self._request("read", lambda: s3_client.reader_options(self._client, self.bucket))
        return options | ({"aws_request_payer": "true"} if self._payer else {})

    def _beside(self, name: str) -> Self:
        """An object of our own in the same folder, which listings leave out."""
        return evolve(self, key=self.key.removesuffix(self.name) + OURS + name)

    def _explain(self, error: Exception, cannot: str) -> SourceError | None:
        return s3_client.explain(error, cannot)

    def _request(self, action: str, send: Callable[[], T]) -> T:
        try:
            with suppress(Expired):  # a new client finds keys that were renewed meanwhile
                return super()._request(action, send)
            return super()._request(action, send)
        except Denied:
            if action != "read" or not self._is_absent():
                raise
        raise self._answer(f"Cannot read {self}", 404)

    # Reading

    def _is_absent(self) -> bool:
        """A role that may list only some folders is denied a missing object, and the name of such a folder too."""
        with suppress(Denied):
            return self._first_key(self.key) != self.key
        with suppress(Denied):
            return self._first_key(f"{self.key}/") is not None
        return False

    def _get(self, span: range | None, version: str | None) -> bytes:
        part = {"Range": f"bytes={span.start}-{span.stop - 1}", "IfMatch": version} if span else {}
        body, tag = self._tagged(**part)
        if version and tag.strip('"') != version.strip('"'):  # some stores ignore If-Match
            raise self._answer(f"Cannot read {self}", 412)
        return body

    def _tagged(self, **conditions: object) -> tuple[bytes, str]:
        answer = self._client.get_object(**self._object, **conditions)
        return answer["Body"].read(), answer["ETag"]

    def _head(self) -> tuple[Entry, Mapping[str, str]]:
        client = self._client
        try:
            found = client.head_object(**self._object)
        except client.exceptions.ClientError as error:
            if error.response["Error"]["Code"] == "400":  # only an answer with a body tells the cause
                client.get_object(**self._object, Range="bytes=0-0")["Body"].close()
            raise
        return Entry(self.name, found["ContentLength"], found["LastModified"], found["ETag"]), found.get("Metadata", {})

    def stat(self) -> Entry | None:
        entry = super().stat()
        with suppress(Denied):
            if entry and not entry.size and self._first_key(f"{self.key}/"):
                return None  # some tools mark a folder by an empty object of its name
        return entry

    def _page(self, prefix: str, recursive: bool, token: str | None) -> tuple[Sequence[Entry], str | None]:
        query = ({} if recursive else {"Delimiter": "/"}) | ({"ContinuationToken": token} if token else {})
        page = self._listing(Prefix=prefix, **query)
        entries = [Entry(one["Key"], one["Size"], one["LastModified"], one["ETag"]) for one in page.get("Contents", ())]
        entries += [Entry(one["Prefix"], 0, datetime.min, "") for one in page.get("CommonPrefixes", ())]
        return entries, page["NextContinuationToken"] if page.get("IsTruncated") else None

    def _listing(self, **query: object) -> Any:
        return self._client.list_objects_v2(Bucket=self.bucket, **self._payer, **query)

    def _first_key(self, start: str) -> str | None:
        page = self._request("list", lambda: self._listing(Prefix=start, MaxKeys=1))
        if page.get("IsTruncated") and not page.get("Contents"):  # a page may hold only deleted versions
            return next((entry.key for entry in self._entries(start)), None)
        return next((one["Key"] for one in page.get("Contents", ())), None)

    # Writing

    def write(self, data: bytes, *, content_type: str | None = None, overwrite: bool = True) -> None:
        def create(content: bytes | None) -> bytes:
            if content is not None:
                raise AlreadyExists(f"{self} already exists. Choose another name.")
            return data

        if overwrite:
            super().write(data, content_type=content_type)
        else:  # the store may ignore the condition
            self.update(create, content_type=content_type)

    def _put(self, body: IO[bytes], size: int, content_type: str, metadata: dict[str, str], over: str | None) -> None:
        condition = {} if over is None else {"IfNoneMatch": "*"} if over == ABSENT else {"IfMatch": over}
        arguments = {**self._for_writes, **self._object, **condition, "ContentType": content_type}
        arguments["Metadata"] = {**arguments.get("Metadata", {}), **metadata}
        self._client.put_object(Body=body, **arguments)

    def _delete(self) -> None:
        with suppress(NotFound):
            self._request("delete", lambda: self._client.delete_object(Bucket=self.bucket, Key=self.key, **self._payer))

    def _upload(self, file: Path) -> None:
        from boto3.s3.transfer import TransferManager

        def send() -> None:
            options = {**self._for_writes, "ContentType": self._type()}
            with TransferManager(self._client) as manager:
                # Its own list lacks some of put_object's, such as BucketKeyEnabled.
                manager.ALLOWED_UPLOAD_ARGS = [*options]
                manager.upload(str(file), self.bucket, self.key, options).result()

        self._request("write", send)

    # Updating: by conditional writes where the store honours them, and else in turns

    def update(self, change: Change, *, content_type: str | None = None) -> None:
        conditions, turns = self._conditions(), _Turns(self)

        def in_turn() -> bool:
            with turns.try_one() as is_alone:
                if not is_alone():
                    return False
                changed = change(self._current()[0])
                return is_alone() and self._store(io.BytesIO(changed), content_type, None)

        def on_condition() -> bool:
            content, tag = self._current()
            return self._store(io.BytesIO(change(content)), content_type, _spelt(tag, conditions))

        self._until_updated(in_turn if conditions == "none" else on_condition)

    def _current(self) -> tuple[bytes | None, str]:
        with suppress(NotFound):
            return self._request("read", self._tagged)
        return None, ABSENT

    def _conditions(self) -> Conditions:
        """A store that ignores a condition does not say so. Each process tries it out on an object of its own."""
        client = self._request("write", lambda: self._client)
        if (store := (client.meta.endpoint_url, self.bucket)) not in _tried and not s3_client.is_amazon(client):
            trial = self._beside(f"trial-{secrets.token_hex(8)}")
            trial.write(b"")
            try:
                _tried[store] = trial._try_conditions()
            finally:
                with suppress(SourceError):
                    trial._delete()
        return _tried.get(store, "quoted")

    def _try_conditions(self) -> Conditions:
        def replaces(version: str) -> bool:
            return self._store(io.BytesIO(), None, version)

        tag = self._current()[1]
        try:
            if not (replaces(ABSENT) or replaces("0" * 32)):
                spellings: tuple[Conditions, ...] = ("quoted", "bare")
                return next((one for one in spellings if replaces(_spelt(tag, one))), "none")
        except SourceError as error:  # the same write went through without a condition
            if error.outage:
                raise
        return "none"


def _spelt(tag: str, conditions: Conditions) -> str:
    return tag.strip('"') if conditions == "bare" else tag


class _Turns:
    """One writer's tries to be the only one. It times claims itself, so no two clocks need agree.

    A writer leaves an empty object as its claim, and then lists the claims. Of any two writers, at least one sees the
    other, so one that sees only its own is alone.
    """

    def __init__(self, file: S3Location) -> None:
        self._file = file
        self._first_seen: dict[str, float] = {}

    @contextmanager
    def try_one(self) -> Iterator[Callable[[], bool]]:
        """Yields a test of whether this writer is alone, with time left for a write."""
        if self._live():
            yield lambda: False
            return
        own, deadline = secrets.token_hex(8), time.monotonic() + LEASE_SECONDS / 2
        self._claim(own).write(b"")
        try:
            # Of those who came together, the first by name waits for the others to withdraw.
            while (live := self._live()) != {own} and min(live, default=own) >= own and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
            yield lambda: live == {own} and time.monotonic() < deadline
        finally:
            self._claim(own)._delete()

    def _claim(self, name: str) -> S3Location:
        return self._file._beside(f"claim-{digest(self._file.name)}-{name}")

    def _live(self) -> set[str]:
        asked, start = time.monotonic(), self._claim("").key
        names = {entry.key.removeprefix(start) for entry in self._file._entries(start)}
        dead = {name for name in names if asked - self._first_seen.setdefault(name, time.monotonic()) > LEASE_SECONDS}
        for name in dead:
            self._claim(name)._delete()
        return names - dead
