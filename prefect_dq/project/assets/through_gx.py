"""Assets that GX's own classes open: Spark, Google Cloud, Azure, and pandas readers that need no file."""

import os
import re
from pathlib import Path
from typing import Any

from prefect_dq.data.batch import Batch
from prefect_dq.errors import DataQualityError, SourceError
from prefect_dq.project.assets import files
from prefect_dq.project.assets.choice import choose_files, partitioning_of
from prefect_dq.project.entries import Document, entry
from prefect_dq.project.model import Asset, Request


def loaded_batches(asset: Asset, request: Request, root: Path | None) -> list[Batch]:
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
    from great_expectations.core.partitioners import FileNamePartitionerPath

    kind = asset.settings.get("type")
    source = _new_datasource(asset, root)
    options = files.reader_options(asset) | entry(asset.settings, "connect_options", dict)
    if source.type in ("pandas", "fabric_powerbi") or str(kind).startswith("directory_"):
        for key in asset.settings.keys() & files.PATH_KEYS:
            (options[key],) = files.chosen_urls(asset, request, root, None)
        whole = getattr(source, f"add_{kind}_asset")("whole", **options)
        frame = whole.get_batch(whole.build_batch_request()).data.dataframe
        return [Batch(frame, asset.name, request.identifiers, partitioning_of(asset.splitter, request))]

    def asset_of(file_type: str) -> Any:
        if file_type not in source.get_asset_names():
            getattr(source, f"add_{file_type}_asset")(file_type, **options)
        return source.get_asset(file_type)

    # GX lists and reads, but the choice is ours: it would check the last file only.
    listing = asset_of(kind or "csv")
    keys = [found["path"] for found in listing.get_batch_identifiers_list(listing.build_batch_request())]
    folder = files.key_prefix(asset)
    names = keys if (asset.partitioner or {}).get("whole_key") else [key.removeprefix(folder) for key in keys]
    if not (chosen := files.label(choose_files(names, asset.partitioner or {}, request), asset)):
        raise files.nothing_matches(asset, request, {f"the {source.type} datasource": names})
    batches = []
    for name, identifiers in chosen.items():
        reader = asset_of(kind or files.type_by_name(name))
        relative = name.removeprefix(folder) if names is keys else name
        only = FileNamePartitionerPath(regex=re.compile(f"{re.escape(relative)}$"))
        frame = reader.get_batch(reader.build_batch_request(partitioner=only)).data.dataframe
        batches.append(Batch(frame, asset.name, identifiers, partitioning_of(asset.splitter, Request())))
    return batches


def _new_datasource(asset: Asset, root: Path | None) -> Any:
    """In a context of its own: GX shares an engine, and so its data, among the users of a datasource."""
    from great_expectations.data_context.data_context.ephemeral_data_context import EphemeralDataContext
    from great_expectations.data_context.types.base import DataContextConfig, InMemoryStoreBackendDefaults

    settings: Document = dict(asset.datasource)
    if settings["type"].endswith(("_filesystem", "_dbfs")):
        folders = files.folders_of(settings, root)
        settings["base_directory"] = next(filter(os.path.isdir, folders), folders[0])
        settings.pop("project_directories", None)
    stores = InMemoryStoreBackendDefaults(init_temp_docs_sites=False)
    context = EphemeralDataContext(DataContextConfig(store_backend_defaults=stores, analytics_enabled=False))
    return getattr(context.data_sources, f"add_{settings.pop('type')}")(name="private", **settings)
