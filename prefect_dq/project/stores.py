"""Where a project keeps its documents, and finding them there by name."""

import json
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from attrs import frozen

from prefect_dq.data.storage import Location, locate
from prefect_dq.errors import ProjectError
from prefect_dq.project.documents import read_document
from prefect_dq.project.entries import checked, entry, required, unknown
from prefect_dq.project.paths import portable

_SUFFIXES = (".json", ".yml", ".yaml")


def backend_location(backend: Mapping[str, Any], root: Path | None, credentials: Any) -> Location | None:
    """The folder of a `store_backend`, or `None` for one that is kept in memory."""
    kind = entry(backend, "class_name", str, "InMemoryStoreBackend")
    if kind == "InMemoryStoreBackend":
        return None
    if kind == "TupleFilesystemStoreBackend":
        above = Path(portable(entry(backend, "root_directory", str, "")))
        return locate(Path(root or "", above, portable(required(backend, "base_directory"))))
    if kind == "TupleS3StoreBackend":
        options = entry(backend, "boto3_options", dict)
        if endpoint := entry(backend, "endpoint_url", str):
            options.setdefault("endpoint_url", endpoint)
        url = f"s3://{required(backend, 'bucket')}/{entry(backend, 'prefix', str, '').strip('/')}"
        return locate(url, s3_credentials(options, credentials))
    raise ProjectError(
        f"The store backend {kind} is not supported. Use TupleFilesystemStoreBackend or TupleS3StoreBackend; "
        "for results and Data Docs, `store=` also takes its place."
    )


def s3_credentials(boto3_options: Mapping[str, Any], given: Any) -> Any:
    """The caller's credentials win. Given as options, they are laid over the project's, such as its endpoint."""
    for name, value in boto3_options.items():
        if isinstance(value, dict | list):
            raise ProjectError(f"`{name}` in `boto3_options` must be a single value. Correct it.")
    if isinstance(given, Mapping | None):
        return {**boto3_options, **(given or {})} or None
    return given


@frozen
class FileStore:
    """The suites, checkpoints or validation definitions in a folder. `a/b.json` is named `a.b`."""

    noun: str
    location: Location | None

    def paths(self) -> dict[str, tuple[str, ...]]:
        return {name: file.with_suffix("").parts for name, file in self._files().items()}

    def find(self, name: str) -> Location:
        """The file of that name. `child` refuses a name that leads out of the folder."""
        if self.location is None:
            raise unknown(self.noun, name, ())
        self.location.child(name)
        if all(name.split(".")):  # the usual places first: listing a large store is slow
            for stem in dict.fromkeys((name.replace(".", "/"), name)):
                for suffix in _SUFFIXES[:2]:
                    if len(name) < 200 and (file := self.location.child(stem + suffix)).exists():
                        return file
        if name not in (files := self._files()):
            raise unknown(self.noun, name, files, self.location)
        return self.location.child(str(files[name]))

    def read(self, name: str) -> tuple[Any, str]:
        """The document, and how to refer to its place in an error."""
        file = self.find(name)
        return read_document(file), file.url

    def _files(self) -> dict[str, PurePosixPath]:
        listed = (PurePosixPath(found.key) for found in (self.location.list() if self.location else ()))
        return {
            ".".join(file.with_suffix("").parts): file
            for file in listed
            if file.suffix.lower() in _SUFFIXES and not any(part.startswith(".") for part in file.parts)
        }


@frozen
class LiveStore:
    """The same over a store of a live GX context, which may be in memory."""

    noun: str
    store: Any

    def paths(self) -> dict[str, tuple[str, ...]]:
        return {".".join(key): key for key in sorted(key.to_tuple() for key in self.store.list_keys())}

    def read(self, name: str) -> tuple[Any, str]:
        if name not in (paths := self.paths()):
            raise unknown(self.noun, name, paths, "the context")
        stored = self.store.store_backend.get(paths[name])
        where = f"The context's {self.noun} {name!r}"
        return checked(json.loads(stored) if isinstance(stored, str) else stored, dict, where), where
