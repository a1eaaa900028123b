"""Objects in Google Cloud Storage, through Google's client."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import IO, Any, Self

from attrs import frozen

from prefect_dq.model.errors import ProjectError, SourceError
from prefect_dq.storage.bucket import ABSENT, BucketLocation
from prefect_dq.storage.credentials import circumstances, settings_of
from prefect_dq.storage.location import Entry
from prefect_dq.storage.web import TIMEOUT, connection_failure

_OPTIONS = ("service_account_info", "service_account_file", "project", "api_endpoint", "anonymous")
_ONCE = {"timeout": TIMEOUT, "retry": None}  # the client would try again for two minutes
_UPLOAD_PART_BYTES = 16 * 2**20


@lru_cache(maxsize=16)
def _client_for(settings: str, circumstances: object) -> Any:
    from google.auth.credentials import AnonymousCredentials
    from google.cloud.storage import Client  # type: ignore[import-untyped]
    from google.oauth2 import service_account

    given, identity = json.loads(settings), None
    keys: Any = service_account.Credentials
    try:
        if given.get("anonymous"):
            identity = AnonymousCredentials()  # type: ignore[no-untyped-call]
        elif "service_account_info" in given:
            identity = keys.from_service_account_info(json.loads(given["service_account_info"]))
        elif "service_account_file" in given:
            identity = keys.from_service_account_file(given["service_account_file"])
    except (OSError, ValueError, TypeError, AttributeError) as error:
        cause = type(error).__name__
    else:
        return Client(given.get("project"), identity, client_options={"api_endpoint": given.get("api_endpoint")})
    raise ProjectError(f"The service account's key cannot be read ({cause}). Give the JSON key as Google issued it.")


def _entry(key: str, blob: Any) -> Entry:
    return Entry(key, blob.size, blob.updated, str(blob.generation))


@frozen
class GcsLocation(BucketLocation):
    service, extra, libraries = "Google Cloud Storage", "gcs", ("google.cloud.storage",)

    @classmethod
    def at(cls, address: str, credentials: object) -> Self:
        bucket, _, key = address.partition("/")
        if not re.fullmatch(r"[a-z0-9]([\w.-]*[a-z0-9])?", bucket):  # not repeated, as it may hold a password
            raise ProjectError("A GCS URL is written gs://bucket/key. Pass any keys as `credentials`, not in the URL.")
        return cls(bucket, key.rstrip("/"), credentials)

    @property
    def url(self) -> str:
        return f"gs://{self.bucket}/{self.key}".removesuffix("/")

    def _settings(self) -> dict[str, str]:
        settings = settings_of(self.credentials, _OPTIONS, "GcpCredentials")
        if isinstance(key := settings.get("service_account_info"), Mapping):
            settings["service_account_info"] = json.dumps(dict(key), default=str)
        if file := settings.get("service_account_file"):
            settings["service_account_file"] = os.path.expanduser(str(file))  # noqa: PTH111 - Path's can raise
        return {name: str(value) for name, value in settings.items()}

    def reader_options(self) -> dict[str, str]:
        """Without a key, a reader finds the application default credentials by itself, and renews them."""
        settings, emulator = self._settings(), os.environ.get("STORAGE_EMULATOR_HOST")
        options = {}
        if endpoint := settings.get("api_endpoint", emulator):
            options = {"google_base_url": endpoint, "allow_http": str(endpoint.startswith("http:")).lower()}
        if "anonymous" not in settings:
            if key := settings.get("service_account_info"):
                return options | {"google_service_account_key": key}
            if file := settings.get("service_account_file"):
                return options | {"google_service_account": file}
        return options | ({"google_skip_signature": "true"} if emulator or "anonymous" in settings else {})

    def _bucket(self) -> Any:
        client = _client_for(json.dumps(self._settings()), circumstances("GOOGLE_", "STORAGE_EMULATOR_"))
        return client.bucket(self.bucket)

    def _head(self) -> tuple[Entry, Mapping[str, str]]:
        blob = self._bucket().blob(self.key)
        blob.reload(**_ONCE)
        return _entry(self.name, blob), blob.metadata or {}

    def _get(self, span: range | None, version: str | None) -> bytes:
        part = {"start": span.start, "end": span.stop - 1, "checksum": None} if span else {}
        blob = self._bucket().blob(self.key)
        body: bytes = blob.download_as_bytes(raw_download=True, if_generation_match=version, **part, **_ONCE)
        return body

    def _put(self, body: IO[bytes], size: int, content_type: str, metadata: dict[str, str], over: str | None) -> None:
        blob = self._bucket().blob(self.key, chunk_size=_UPLOAD_PART_BYTES)
        blob.metadata = metadata
        blob.cache_control = "no-cache"  # or a public page is served for an hour after it has changed
        generation = 0 if over == ABSENT else over
        blob.upload_from_file(body, size=size, content_type=content_type, if_generation_match=generation, **_ONCE)

    def _page(self, prefix: str, recursive: bool, token: str | None) -> tuple[Sequence[Entry], str | None]:
        found = self._bucket().list_blobs(
            prefix=prefix, delimiter=None if recursive else "/", page_token=token, **_ONCE
        )
        return [_entry(blob.name, blob) for blob in next(found.pages)], found.next_page_token

    def _web_address(self) -> str:
        return str(self._bucket().blob(self.key).public_url)

    def _explain(self, error: Exception, cannot: str) -> SourceError | None:
        from google.api_core.exceptions import GoogleAPICallError
        from google.auth.exceptions import GoogleAuthError, TransportError
        from google.cloud.storage.exceptions import DataCorruption  # type: ignore[import-untyped]

        if isinstance(error, GoogleAPICallError):
            # Only the bucket can be missing from a listing or a write.
            is_about_bucket = not cannot.startswith("Cannot read") or "bucket does not exist" in str(error)
            if error.code == 404 and is_about_bucket:
                return SourceError(f"{cannot}: there is no such bucket. Check its name.")
            if error.code in (401, 403):
                _client_for.cache_clear()  # so that a key which was rotated on disk is read again
            return self._answer(cannot, int(error.code or 0))
        if isinstance(error, GoogleAuthError) and not isinstance(error, TransportError):
            _client_for.cache_clear()
            return SourceError(
                f"{cannot}: Google found no credentials, or did not accept them ({type(error).__name__}). Set "
                "GOOGLE_APPLICATION_CREDENTIALS, or pass `credentials` a GcpCredentials block or {'anonymous': True}.",
                outage=error.retryable,
            )
        return connection_failure(error, cannot, also=(TransportError, DataCorruption))
