"""Blobs in Azure Storage, with or without a hierarchical namespace, through Microsoft's client."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import IO, Any, Self
from urllib.parse import unquote

from attrs import evolve, field, frozen

from prefect_dq.model.errors import ProjectError, SourceError
from prefect_dq.storage.bucket import ABSENT, BucketLocation
from prefect_dq.storage.credentials import circumstances, settings_of
from prefect_dq.storage.location import Changed, Entry, Location
from prefect_dq.storage.web import TIMEOUT, connection_failure

BLOB_HOST = re.compile(
    r"(?P<account>[a-z0-9]+)\.(?:blob|dfs)\.(?P<suffix>core\.(?:windows\.net|usgovcloudapi\.net|chinacloudapi\.cn))",
    re.IGNORECASE,
)
_PRINCIPAL = ("tenant_id", "client_id", "client_secret")
_OPTIONS = (
    *("connection_string", "account_url", "account_name", "account_key", "sas_token", *_PRINCIPAL),
    *("credential", "anonymous"),
)
_VARIABLES = {
    **{f"AZURE_STORAGE_{name.upper()}": name for name in _OPTIONS[:5]},
    "AZURE_STORAGE_ACCOUNT": "account_name",
    "AZURE_STORAGE_KEY": "account_key",  # as the `az` command names them
}
_CONFLICTS = ("ConditionNotMet", "BlobAlreadyExists")


@frozen(repr=False)
class _Access:
    """An account, and what opens it. With nothing that does, it is Azure's default chain of identities."""

    account: str | None = None
    endpoint: str | None = None
    account_key: str | None = None
    sas_token: str | None = None
    tenant_id: str | None = None
    client_id: str | None = None
    client_secret: str | None = None
    credential: object = None  # one of azure-identity's
    anonymous: bool = False


@lru_cache(maxsize=16)
def _access_of(settings: tuple[tuple[str, Any], ...]) -> _Access:
    from azure.storage.blob import BlobServiceClient

    given = dict(settings)
    text, url, account = (given.pop(name, None) for name in ("connection_string", "account_url", "account_name"))
    if 0 < len(given.keys() & _PRINCIPAL) < len(_PRINCIPAL):
        raise ProjectError("A service principal needs `tenant_id`, `client_id` and `client_secret`. Give all three.")
    if not text and not url:
        return _Access(account, **given)
    try:
        parsed = BlobServiceClient.from_connection_string(text) if text else BlobServiceClient(url)
    except (ValueError, AttributeError):
        raise ProjectError("Azure's connection string or account URL is malformed. Copy it again.") from None
    endpoint, _, query = parsed.url.partition("?")
    given.setdefault("account_key", getattr(parsed.credential, "account_key", None))
    given.setdefault("sas_token", query or None)
    return _Access(account or parsed.account_name, endpoint.rstrip("/"), **given)


@lru_cache(maxsize=16)
def _client_for(access: _Access, circumstances: object) -> Any:
    from azure.core.credentials import AzureNamedKeyCredential, AzureSasCredential
    from azure.identity import ClientSecretCredential, DefaultAzureCredential
    from azure.storage.blob import BlobServiceClient

    credential: Any = None
    try:
        if access.sas_token:
            credential = AzureSasCredential(access.sas_token)
        elif access.account_key:
            credential = AzureNamedKeyCredential(access.account or "", access.account_key)
        elif access.tenant_id and access.client_id and access.client_secret:
            credential = ClientSecretCredential(access.tenant_id, access.client_id, access.client_secret)
        elif not access.anonymous:
            credential = access.credential or DefaultAzureCredential()
        limits = {"connection_timeout": TIMEOUT[0], "read_timeout": TIMEOUT[1], "max_single_put_size": 16 * 2**20}
        return BlobServiceClient(str(access.endpoint), credential, retry_total=0, **limits)  # type: ignore[arg-type]
    except (ValueError, TypeError):
        raise ProjectError(
            "Azure's client rejects these credentials. Check their types; all but keys and SAS tokens need https."
        ) from None


def _is_file(blob: Any) -> bool:
    """With a hierarchical namespace, each folder is an empty blob that says so."""
    return {name.lower(): value for name, value in (blob.metadata or {}).items()}.get("hdi_isfolder") != "true"


def _entry(key: str, blob: Any) -> Entry:
    return Entry(key, blob.size, blob.last_modified, blob.etag.strip('"'))


def _only(version: str | None) -> dict[str, object]:
    from azure.core import MatchConditions

    return {"etag": f'"{version}"', "match_condition": MatchConditions.IfNotModified} if version else {}


@frozen
class AzureLocation(BucketLocation):
    account: str | None = None  # if the URL names it
    suffix: str = "core.windows.net"
    signature: str | None = field(default=None, repr=False, eq=False)

    service, extra, libraries = "Azure Storage", "azure", ("azure.storage.blob", "azure.identity")

    @classmethod
    def at(cls, address: str, credentials: object) -> Self:
        first, _, key = address.partition("/")
        container, _, host = first.rpartition("@")
        if not (named := BLOB_HOST.fullmatch(host)):
            container = first
        elif not container:  # an https URL
            container, _, key = unquote(key).partition("/")
        # A whole account is of use as a prefix in `credentials`. The message repeats nothing, which may hold a key.
        if not re.fullmatch(r"\$?[a-z0-9-]+", container) and (container or key or not named):
            raise ProjectError(
                "An Azure URL is written az://container/path or abfss://container@account.dfs.core.windows.net/path. "
                "Pass any keys as `credentials`, not in the URL."
            )
        where = {name: text.lower() for name, text in named.groupdict().items()} if named else {}
        return cls(container, key.rstrip("/"), credentials, **where)

    def in_its_account(self) -> Self:
        """With a URL that names the account of its credentials, so that other credentials cannot move it."""
        self.require_libraries()
        access = self._given()
        named = BLOB_HOST.search(access.endpoint or "")
        return evolve(self, account=access.account, suffix=named["suffix"] if named else self.suffix)

    @property
    def url(self) -> str:
        root = f"abfss://{self.bucket}@{self.account}.dfs.{self.suffix}" if self.account else f"az://{self.bucket}"
        return f"{root}/{self.key}".removesuffix("/")

    def steps(self) -> Sequence[str]:
        return f"{self.account or ''}/{self.bucket}/{self.key}".rstrip("/").split("/")

    def signed(self, query: str, origin: Location) -> Self:
        if not isinstance(origin, AzureLocation):
            return self
        is_its_account = not self.account or self.account == (origin.account or self._given().account)
        return evolve(self, signature=query) if is_its_account else self

    def _given(self) -> _Access:
        settings = settings_of(self.credentials, _OPTIONS, "AzureBlobStorageCredentials")
        settings = settings or {name: os.environ[key] for key, name in _VARIABLES.items() if os.environ.get(key)}
        plain = ((name, value if name == "credential" else str(value)) for name, value in settings.items())
        return _access_of(tuple(plain))

    def _access(self) -> _Access:
        """A key or SAS token goes to no account but its own. An identity may open any."""
        access = self._given()
        if self.account and (access.account or access.endpoint) and access.account != self.account:
            if self.credentials and not self.signature and (access.account_key or access.sas_token):
                raise ProjectError(
                    f"The Azure credentials are for {access.account or access.endpoint}, and {self} is in another "
                    "account. Give `credentials` a dict from URL prefixes to the credentials of each."
                )
            access = evolve(access, account=None, endpoint=None, account_key=None, sas_token=None)
        account = access.account or self.account
        if not self.bucket or not (account or access.endpoint):
            raise ProjectError(
                f"{self} needs a container and an account. Write abfss://container@account.dfs.core.windows.net/path, "
                "or name the account in `credentials` or in AZURE_STORAGE_CONNECTION_STRING."
            )
        endpoint = access.endpoint or f"https://{account}.blob.{self.suffix}"
        return evolve(access, account=account, endpoint=endpoint, sas_token=self.signature or access.sas_token)

    def reader_options(self) -> dict[str, str]:
        access = self._request("read", self._access)
        options = {"azure_storage_endpoint": access.endpoint, "azure_storage_account_name": access.account}
        options["allow_http"] = str(str(access.endpoint).startswith("http:")).lower()
        if access.sas_token:
            options["azure_storage_sas_key"] = access.sas_token
        elif access.account_key:
            options["azure_storage_account_key"] = access.account_key
        elif access.client_secret:
            options |= {f"azure_storage_{name}": getattr(access, name) for name in _PRINCIPAL}
        elif access.anonymous:
            options["azure_skip_signature"] = "true"
        else:  # a reader knows only some of the default chain's identities
            scope = "https://storage.azure.com/.default"
            options["azure_storage_token"] = self._request("read", lambda: self._blobs().credential.get_token(scope)[0])
        return {name: value for name, value in options.items() if value}

    def _blobs(self) -> Any:
        return _client_for(self._access(), circumstances("AZURE_")).get_container_client(self.bucket)

    def _head(self) -> tuple[Entry, Mapping[str, str]] | None:
        blob = self._blobs().get_blob_client(self.key).get_blob_properties()
        return (_entry(self.name, blob), blob.metadata) if _is_file(blob) else None

    def _get(self, span: range | None, version: str | None) -> bytes:
        part = {"offset": span.start, "length": len(span)} if span else {}
        body: bytes = self._blobs().download_blob(self.key, decompress=False, **part, **_only(version)).readall()
        return body

    def _put(self, body: IO[bytes], size: int, content_type: str, metadata: dict[str, str], over: str | None) -> None:
        from azure.storage.blob import ContentSettings

        settings = {"content_settings": ContentSettings(content_type), "metadata": metadata, **_only(over)}
        self._blobs().upload_blob(self.key, body, length=size, overwrite=over != ABSENT, **settings)

    def _page(self, prefix: str, recursive: bool, token: str | None) -> tuple[Sequence[Entry], str | None]:
        from azure.storage.blob import BlobProperties

        blobs = self._blobs()
        pages = (blobs.list_blobs if recursive else blobs.walk_blobs)(prefix or None, ["metadata"]).by_page(token)
        files = [blob for blob in next(pages) if isinstance(blob, BlobProperties) and _is_file(blob)]
        return [_entry(blob.name, blob) for blob in files], pages.continuation_token

    def _web_address(self) -> str:
        return str(self._blobs().get_blob_client(self.key).url)

    def _explain(self, error: Exception, cannot: str) -> SourceError | None:
        from azure.core.exceptions import AzureError, ClientAuthenticationError

        response = getattr(error, "response", None) if isinstance(error, AzureError) else None
        code = re.sub(r"\W", "", response.headers.get("x-ms-error-code", "")) if response else ""
        if code == "ContainerNotFound":
            return SourceError(f"{cannot}: there is no such container. Check its name and the account.")
        if code in _CONFLICTS:
            return Changed(f"{cannot}: the blob was replaced meanwhile. Try again once it has been written.")
        if isinstance(error, ClientAuthenticationError) and not code:
            _client_for.cache_clear()
            return SourceError(
                f"{cannot}: Azure found no credentials, or did not accept them ({type(error).__name__}). Sign in, or "
                "pass `credentials` an AzureBlobStorageCredentials block, a dict of keys, or {'anonymous': True}."
            )
        if response and response.status_code >= 300:
            # A leased blob is answered with 412 too, and trying again would not help.
            return self._answer(cannot, 409 if code.startswith("Lease") else response.status_code, code)
        return connection_failure(error, cannot, also=(AzureError,))
