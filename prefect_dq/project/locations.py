"""The folders, files and buckets that a project names, and the credentials that it declares for them."""

import os
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

from attrs import evolve

from prefect_dq.model.errors import ProjectError, SourceError
from prefect_dq.model.suite import Document
from prefect_dq.project.documents import (
    entry,
    not_null,
    refuse_misspelt,
    refuse_unknown,
    required,
)
from prefect_dq.storage import Location, locate
from prefect_dq.storage.azure import AzureLocation
from prefect_dq.storage.credentials import Declared
from prefect_dq.storage.local import disk_errors
from prefect_dq.storage.s3 import S3Location

CONFIG_FILE = "great_expectations.yml"
_FOLDERS = ("", "gx", "great_expectations")


# Finding a project's folder, and the files that it names by relative paths.


def find_project_root() -> Path | None:
    """The GX folder at or above the working directory. As in GX, the variable GX_HOME overrides the search."""
    if home := os.environ.get("GX_HOME"):
        return project_root(home)
    here = Path.cwd()
    return next(filter(None, map(root_in, (here, *here.parents))), None)


def project_root(given: str | os.PathLike[str] | None) -> Path:
    """The GX folder, given itself, its configuration file, the folder above it, or nothing to search for it."""
    if given is None:
        if root := find_project_root():
            return root
        raise ProjectError(
            f"No GX project at or above {Path.cwd()}: no gx/ or great_expectations/ folder holds a {CONFIG_FILE}. "
            "Name its folder, or make one with `prefect-dq init`."
        )
    if not isinstance(given, str | os.PathLike) or "\0" in os.fspath(given):
        raise ProjectError(f"A project is given by its folder, not by this {type(given).__name__}. Pass a path.")
    path = Path(os.path.abspath(os.path.expanduser(given)))  # noqa: PTH100, PTH111 - keeps symbolic links as given
    if root := root_in(path.parent if path.name == CONFIG_FILE else path):
        return root
    raise ProjectError(
        f"No GX project at {path}: there is no {CONFIG_FILE} in it, in gx/ or in great_expectations/. "
        "Check the path, or make a project with `prefect-dq init`."
    )


def root_in(folder: Path) -> Path | None:
    with disk_errors("look in", folder):
        return next((folder / name for name in _FOLDERS if (folder / name / CONFIG_FILE).is_file()), None)


def portable(path: str) -> str:
    """A path that may have been written on Windows."""
    if "\0" in path:
        raise ProjectError("A path holds a null character. Remove it.")
    return path.replace("\\", "/")


def reachable(path: str) -> str:
    """`portable` for data, whose path may be one that only its author's machine has."""
    if os.name != "nt" and PureWindowsPath(path).is_absolute() and not path.startswith("/"):
        raise SourceError(f"{path} is a path on a Windows machine, and this is not one. Make it a relative path.")
    return portable(path)


def candidates(path: str, root: Path | None) -> list[Path]:
    """What a fluent datasource may mean by a path, best first.

    GX takes it from the working directory. A cloned project runs from elsewhere, so the folder that holds the
    project and the project itself come next.
    """
    relative = os.path.expanduser(reachable(path))  # noqa: PTH111 - Path's raises for an unknown user
    bases = (Path.cwd(), root.parent, root) if root else (Path.cwd(),)
    return list(dict.fromkeys(base / relative for base in bases))


def existing(path: str, root: Path | None) -> str:
    """A URL as it is, or the first candidate that exists."""
    if "://" in path:
        return path
    options = candidates(path, root)
    return str(next(filter(os.path.exists, options), options[0]))


# Stores and datasources in buckets.


def _s3_store(backend: Mapping[str, object], credentials: object) -> Location:
    refuse_misspelt(backend, ("prefix", "boto3_options", "endpoint_url", "s3_put_options", "base_public_path"))
    options = _boto3_options(backend)
    if endpoint := entry(backend, "endpoint_url", str):
        options.setdefault("endpoint_url", endpoint)
    location = _under(f"s3://{required(backend, 'bucket', str)}", backend, Declared({"S3": options}, credentials))
    assert isinstance(location, S3Location)
    put_options = entry(backend, "s3_put_options", dict)
    return evolve(location, put_options=put_options | {"Metadata": entry(put_options, "Metadata", dict)})


def _gcs_store(backend: Mapping[str, object], credentials: object) -> Location:
    refuse_misspelt(backend, ("prefix", "project", "public_urls", "base_public_path"))
    declared = Declared({"GCS": {"project": entry(backend, "project", str)}}, credentials)
    return _under(f"gs://{required(backend, 'bucket', str)}", backend, declared)


def _azure_store(backend: Mapping[str, object], credentials: object) -> Location:
    refuse_misspelt(backend, ("prefix", "connection_string", "account_url", "credential", "base_public_path"))
    options = _azure_options(backend, "connection_string")
    container = _container(required(backend, "container", str), options)
    return _under(container, backend, Declared({"Azure": options}, credentials))


def _under(bucket: str, backend: Mapping[str, object], credentials: Declared) -> Location:
    return locate(f"{bucket}/{entry(backend, 'prefix', str, '').strip('/')}", credentials)


_BACKENDS = {
    "TupleS3StoreBackend": _s3_store,
    "TupleGCSStoreBackend": _gcs_store,
    "TupleAzureBlobStoreBackend": _azure_store,
}


def backend_location(backend: Mapping[str, object], root: Path | None, credentials: object) -> Location | None:
    """The folder of a `store_backend`, or `None` for one that is kept in memory."""
    kind = entry(backend, "class_name", str, "InMemoryStoreBackend")
    if kind == "InMemoryStoreBackend":
        return None
    if kind == "TupleFilesystemStoreBackend":
        above = Path(portable(entry(backend, "root_directory", str, "")))
        return locate(Path(root or "", above, portable(required(backend, "base_directory", str))))
    if kind in _BACKENDS:
        return _BACKENDS[kind](backend, credentials)
    raise ProjectError(
        f"The store backend {kind} is not supported. Use TupleFilesystemStoreBackend, {', '.join(_BACKENDS)}; "
        "for results and Data Docs, `store=` also takes its place."
    )


def bucket_of(datasource: Document, settings: Document) -> str | None:
    """The URL of the bucket in which the files of an asset with these settings lie, if they lie in one."""
    if datasource["type"].endswith("_s3"):
        return f"s3://{required(datasource, 'bucket', str)}"
    if datasource["type"].endswith("_gcs"):
        return f"gs://{required(datasource, 'bucket_or_name', str)}"
    if datasource["type"].endswith("_abs"):
        name = required(entry(settings, "connect_options", dict), "abs_container", str)
        return _container(name, _azure_options(entry(datasource, "azure_options", dict), "conn_str"))
    return None


def datasource_credentials(datasource: Mapping[str, object], root: Path | None, given: object) -> Declared:
    azure = _azure_options(entry(datasource, "azure_options", dict), "conn_str")
    if azure.keys() == {"account_url"}:  # GX signs in for a store, but not for a datasource
        azure["anonymous"] = True
    gcs = _gcs_options(entry(datasource, "gcs_options", dict), root)
    return Declared({"S3": _boto3_options(datasource), "GCS": gcs, "Azure": azure}, given)


def _boto3_options(parent: Mapping[str, object]) -> Document:
    for name, value in (options := entry(parent, "boto3_options", dict)).items():
        if isinstance(value, dict | list):
            raise ProjectError(f"`{name}` in `boto3_options` must be a single value. Correct it.")
    return options


def _gcs_options(options: Document, root: Path | None) -> Document:
    refuse_unknown(options, ("filename", "info", "project", "client_options"))
    file = entry(options, "filename", str)
    return not_null(
        {
            "service_account_file": file and existing(file, root),
            "service_account_info": options.get("info"),
            "project": options.get("project"),
            "api_endpoint": entry(entry(options, "client_options", dict), "api_endpoint", str),
        }
    )


def _azure_options(options: Mapping[str, object], connection_key: str) -> Document:
    credential, kind = options.get("credential"), "credential"
    if isinstance(credential, str):
        kind = "sas_token" if "sig=" in credential else "account_key"
    text, url = entry(options, connection_key, str), entry(options, "account_url", str)
    return not_null({"connection_string": text, "account_url": url, kind: credential})


def _container(name: str, declared: Document) -> str:
    container = AzureLocation.at(name, declared)
    return (container.in_its_account() if declared else container).url
