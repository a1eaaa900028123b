"""From an asset in the 1.x shape to the batches that a request chooses."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path, PureWindowsPath

from attrs import evolve

from prefect_dq.compat.gx_objects import PrivateDatasource
from prefect_dq.formats import EXTENSIONS, format_of
from prefect_dq.model.errors import DataQualityError, ProjectError, SourceError, did_you_mean
from prefect_dq.model.suite import Document
from prefect_dq.project.config import runtime_asset, splitter_of
from prefect_dq.project.documents import entries, entry, refuse_unknown, required, unknown, without
from prefect_dq.project.locations import bucket_of, candidates, datasource_credentials, existing, portable, reachable
from prefect_dq.project.requests import Asset, NeedsData, Request, choose_files, partitioning_of, read_request
from prefect_dq.project.tables import SQL_TYPES, table_batch
from prefect_dq.sources import Batch
from prefect_dq.sources.files import FileData
from prefect_dq.storage import locate
from prefect_dq.storage.listing import data_keys, is_data

_OUR_FILES = ("pandas", "pandas_filesystem", "pandas_s3", "pandas_gcs", "pandas_abs")
_PLACES = ("", "_filesystem", "_dbfs", "_s3", "_gcs", "_abs")
_TYPES = {*SQL_TYPES, "fabric_powerbi", *(engine + place for engine in ("pandas", "spark") for place in _PLACES)}

_SQL_KEYS = {"table": ("table_name", "schema_name"), "query": ("query",)}  # by the type of the asset

# A key of `batch_metadata`: read the file as `fetch_data` does, as when its suite was learned.
UNDECLARED = "prefect_dq_detects_format"
_PATH_KEYS = ("path", "filepath_or_buffer", "path_or_buf", "path_or_buffer", "io")
_NOT_READER_OPTIONS = {"type", "connect_options", "batch_metadata", "row_limit", "kwargs", *_PATH_KEYS}


def runtime_batch(request: object, credentials: object = None) -> Batch | None:
    """The batch of a request that carries its own frame or path, which needs no project. Otherwise `None`."""
    read = read_request(request)
    # A `Request` comes from a checkpoint, whose project says what its path means.
    if read is not request and read.runtime.get("batch_data") is None and read.runtime.get("path") is not None:
        return asset_batches(runtime_asset({"type": "pandas"}, read), read, None, credentials)[0]
    return frame_batch(read)


def frame_batch(request: Request) -> Batch | None:
    options = dict(request.options)
    if (frame := request.runtime.get("batch_data")) is None and (frame := options.pop("dataframe", None)) is None:
        return None
    partitioning = partitioning_of(splitter_of(request.passthrough), evolve(request, options=options))
    return Batch(frame, request.asset or "data", request.identifiers, partitioning)


def check_supported(asset: Asset) -> None:
    """Raises for an asset that can never be opened. It connects to nothing."""
    if (reader := entry(asset.settings, "type", str)) in ("pickle", "hdf"):
        raise ProjectError(f"A {reader} file can run code when it is read, so it is refused. Save the data as Parquet.")
    if (kind := required(asset.datasource, "type", str)) not in _TYPES:
        raise unknown("datasource type", kind, _TYPES)
    if (reader == "query" or (reader == "table" and "table_name" in asset.settings)) and kind not in SQL_TYPES:
        raise ProjectError(f"A {reader} needs a SQL datasource, and this one is {kind}. Name another.")
    if kind in SQL_TYPES and path_key(asset.settings):
        raise ProjectError("A path needs a pandas or Spark datasource, and this one is SQL. Name another.")
    if kind in SQL_TYPES:
        # Without its schema, its table's name or its query, an asset would read another table that may well exist.
        if (reader := reader or "table") not in _SQL_KEYS:
            raise unknown("type of SQL asset", reader, _SQL_KEYS)
        refuse_unknown(asset.settings, ("type", "batch_metadata", "row_limit", "column_splitter", *_SQL_KEYS[reader]))


def asset_batches(asset: Asset, request: Request, root: Path | None, credentials: object) -> list[Batch]:
    check_supported(asset)
    kind = asset.settings.get("type")
    if kind == "dataframe":
        if batch := frame_batch(request):
            return [batch]
        raise NeedsData.of(asset.name)
    if asset.datasource["type"] in SQL_TYPES:
        return [table_batch(asset, request, root)]
    if asset.datasource["type"] in _OUR_FILES and kind in (None, "table", *EXTENSIONS):
        return _file_batches(asset, request, root, credentials)
    return _loaded_batches(asset, request, root)


# Assets that are made of files.


def _file_batches(asset: Asset, request: Request, root: Path | None, credentials: object) -> list[Batch]:
    for_files = datasource_credentials(asset.datasource, root, credentials)
    # The request chooses among files if there are any to choose from, and among rows otherwise.
    among_rows = request if path_key(asset.settings) else Request()
    partitioning = partitioning_of(asset.splitter, among_rows)
    options = _reader_options(asset)
    if "row_limit" in asset.settings:
        options["nrows"] = asset.settings["row_limit"]
    kind, declared = asset.settings.get("type"), True
    if entry(asset.settings, "batch_metadata", dict).get(UNDECLARED):
        kind, options, declared = None, {}, False
    return [
        Batch(FileData(url, kind, options, for_files, declared), asset.name, identifiers, partitioning)
        for url, identifiers in chosen_urls(asset, request, root, credentials).items()
    ]


def _reader_options(asset: Asset) -> Document:
    options: Document = asset.settings | entry(asset.settings, "kwargs", dict)
    return without(options, *_NOT_READER_OPTIONS)


def type_by_name(name: str) -> str:
    """The GX asset type for a file of that name."""
    kind, _ = format_of(locate(name), None, {})
    return {"tsv": "csv", "jsonl": "json"}.get(kind, kind)


def path_key(settings: Mapping[str, object]) -> str | None:
    """The setting that holds the path, if the asset is a single file."""
    return next((key for key in _PATH_KEYS if key in settings), None)


def chosen_urls(asset: Asset, request: Request, root: Path | None, credentials: object) -> dict[str, Document]:
    """The files that the request chooses, each with its identifiers."""
    if key := path_key(asset.settings):
        return {existing(required(asset.settings, key, str), root): dict(request.identifiers)}
    options = entry(asset.settings, "connect_options", dict)
    listings: Iterable[tuple[str, list[str]]]
    if bucket := bucket_of(asset.datasource, asset.settings):
        listings = [_list_bucket(asset, bucket, datasource_credentials(asset.datasource, root, credentials))]
    else:
        glob = entry(options, "glob_directive", str, "**/*")
        listings = ((str(folder), _list_folder(folder, glob)) for folder in _folders_of(asset.datasource, root))
    searched = {}
    for folder, names in listings:
        searched[folder] = names
        # A folder with files of the asset is the one meant, even if the request then chooses none of them.
        if choose_files(names, asset.partitioner or {}, Request(window=slice(1))):
            if files := _label(choose_files(names, asset.partitioner or {}, request), asset):
                return {f"{folder.rstrip('/')}/{name}": identifiers for name, identifiers in files.items()}
            searched = {folder: names}
            break
    raise _nothing_matches(asset, request, searched)


def _label(files: Mapping[str, Document], asset: Asset) -> dict[str, Document]:
    """Adds each file's name to identifiers that do not tell the files apart."""
    distinct = {tuple(identifiers.items()) for identifiers in files.values()}
    if len(distinct) == len(files) and (all(distinct) or asset.name in files):
        return dict(files)
    return {name: identifiers | {"path": name} for name, identifiers in files.items()}


def _nothing_matches(asset: Asset, request: Request, searched: Mapping[str, list[str]]) -> SourceError:
    pattern = (asset.partitioner or {}).get("regex", ".*")
    chosen = "".join(f", {name}={value!r}" for name, value in request.options.items() if value is not None)
    if not any(searched.values()):
        return SourceError(
            f"The asset {asset.name!r} has no files in {' or '.join(searched)}, which is missing or empty. "
            "If the data was never committed, put it there."
        )
    unindexed = evolve(request, window=None)
    if count := max(len(choose_files(names, asset.partitioner or {}, unindexed)) for names in searched.values()):
        return SourceError(
            f"The asset {asset.name!r} has {count} file{'s' * (count > 1)} in {' or '.join(searched)}, "
            "too few for the request's `index`. Add the missing files, or use -1 for the last."
        )
    hint = did_you_mean(asset.name, (name for names in searched.values() for name in names[:1000]))
    return SourceError(
        f"No file of the asset {asset.name!r} in {' or '.join(searched)} matches {pattern!r}{chosen}."
        f"{hint or ' Check the folder, the pattern and the batch parameters.'}"
    )


def _folders_of(datasource: Mapping[str, object], root: Path | None) -> list[Path]:
    """The folders that a filesystem datasource may mean, best first."""
    if folders := entries(datasource, "project_directories", str):
        return [Path(os.path.abspath(Path(root or "", *map(reachable, folders))))]  # noqa: PTH100
    folder = required(datasource, "base_directory", str)
    if above := entry(datasource, "data_context_root_directory", str):
        folder = str(Path(reachable(above), reachable(folder)))
    return candidates(folder, root)


def folder_of(datasource: Mapping[str, object], root: Path | None) -> Path:
    """The first of the datasource's folders that exists, or else the best."""
    folders = _folders_of(datasource, root)
    return next(filter(os.path.isdir, folders), folders[0])


def key_prefix(asset: Asset) -> str:
    """The start of the asset's keys in its bucket. By GX's rule it is a folder unless its last part has a dot."""
    options = entry(asset.settings, "connect_options", dict)
    prefix = str(
        next((text for key, text in options.items() if key.endswith(("_prefix", "_starts_with"))), "") or ""
    ).strip()
    return prefix if "." in prefix.rpartition("/")[2] else f"{prefix.rstrip('/')}/".lstrip("/")


def _list_folder(folder: Path, glob: str) -> list[str]:
    if not glob or PureWindowsPath(glob).anchor:
        raise ProjectError(f"`glob_directive` must be a relative pattern such as *.csv, not {glob!r}.")
    return data_keys(folder, portable(glob))


def _list_bucket(asset: Asset, bucket: str, credentials: object) -> tuple[str, list[str]]:
    """A connector's regex sees the whole key, and a fluent asset's what follows the prefix."""
    options, place = entry(asset.settings, "connect_options", dict), asset.datasource["type"].rpartition("_")[2]
    folder, _, start = key_prefix(asset).rpartition("/")
    recursive = bool(options.get(f"{place}_recursive_file_discovery")) or options.get(f"{place}_delimiter") == ""
    listed = locate(f"{bucket}/{folder}", credentials).list(recursive=recursive, starting_with=start)
    names = [found.key for found in listed if is_data(found.key)]
    if folder and (asset.partitioner or {}).get("whole_key"):
        return bucket, [f"{folder}/{name}" for name in names]
    return f"{bucket}/{folder}", names


# Assets that GX's own classes open: Spark, DBFS, and pandas readers that need no file.


def _loaded_batches(asset: Asset, request: Request, root: Path | None) -> list[Batch]:
    try:
        return _load(asset, request, root)
    except DataQualityError:
        raise
    except Exception as error:  # GX lets through whatever Spark and the cloud libraries raise
        cause = type(error).__name__
    # GX's own message can repeat the datasource's keys and the data's values.
    raise SourceError(
        f"GX cannot open the asset {asset.name!r} of this {asset.datasource['type']} datasource ({cause}). "
        "Check its settings and files, and that the libraries it needs are installed."
    )


def _load(asset: Asset, request: Request, root: Path | None) -> list[Batch]:
    kind, settings = asset.settings.get("type"), dict(asset.datasource)
    if settings["type"].endswith(("_filesystem", "_dbfs")):
        settings["base_directory"] = folder_of(settings, root)
        settings.pop("project_directories", None)
    options = _reader_options(asset) | entry(asset.settings, "connect_options", dict)
    if settings["type"] in ("pandas", "fabric_powerbi") or str(kind).startswith("directory_"):
        for key in asset.settings.keys() & _PATH_KEYS:
            (options[key],) = chosen_urls(asset, request, root, None)
        frame = PrivateDatasource(settings, options).frame(str(kind))
        return [Batch(frame, asset.name, request.identifiers, partitioning_of(asset.splitter, request))]
    # GX lists and reads, but the choice is ours: it would check the last file only.
    source = PrivateDatasource(settings, options)
    keys, folder = source.files(kind or "csv"), key_prefix(asset)
    names = keys if (asset.partitioner or {}).get("whole_key") else [key.removeprefix(folder) for key in keys]
    if not (chosen := _label(choose_files(names, asset.partitioner or {}, request), asset)):
        raise _nothing_matches(asset, request, {f"the {settings['type']} datasource": names})
    batches = []
    for name, identifiers in chosen.items():
        frame = source.frame(kind or type_by_name(name), name.removeprefix(folder) if names is keys else name)
        batches.append(Batch(frame, asset.name, identifiers, partitioning_of(asset.splitter, Request())))
    return batches
