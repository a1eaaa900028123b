"""great_expectations.yml of any version and the assets of its datasources, in the 1.x shape."""

import re
from collections.abc import Mapping

from attrs import evolve

from prefect_dq.model.errors import ProjectError
from prefect_dq.model.suite import Document
from prefect_dq.project.documents import (
    checked,
    entries,
    entry,
    named,
    not_null,
    refuse_misspelt,
    refuse_unknown,
    required,
    unknown,
    without,
)
from prefect_dq.project.requests import OTHER_DATA, Asset, NeedsData, Request, is_descending

# The 1.x name of each store: its class, its usual folder, and the key by which 0.x chose it.
_STORES = {
    "expectations_store": ("ExpectationsStore", "expectations/", "expectations_store_name"),
    "validation_results_store": ("ValidationResultsStore", "uncommitted/validations/", "validations_store_name"),
    "checkpoint_store": ("CheckpointStore", "checkpoints/", "checkpoint_store_name"),
    "validation_definition_store": ("ValidationDefinitionStore", "validation_definitions/", ""),
}
_KEYS = {
    *("stores", "data_docs_sites", "datasources", "fluent_datasources", "xdatasources", "plugins_directory"),
    *("config_variables_file_path", "validation_operators", "validations_store_name"),
    *(f"{name}_name" for name in _STORES),
}

_ENGINES = {"PandasExecutionEngine": "pandas", "SparkDFExecutionEngine": "spark", "SqlAlchemyExecutionEngine": "sql"}
# These datasources have no `execution_engine`. All but the first are of config_version 2.
_OWN_ENGINES = {
    "SimpleSqlalchemyDatasource": "SqlAlchemyExecutionEngine",
    "SqlAlchemyDatasource": "SqlAlchemyExecutionEngine",
    "PandasDatasource": "PandasExecutionEngine",
    "SparkDFDatasource": "SparkDFExecutionEngine",
}
_RUNTIME_KEYS = (
    *("batch_data", "path", "query", "table", "schema"),
    *("bigquery_temp_table", "snowflake_transient_table", "temp_table_schema_name", "ge_batch_id", "partition_id"),
)
_NOT_ENGINE_OPTIONS = {
    *("class_name", "module_name", "name", "id", "connection_string", "url", "credentials", "create_temp_table"),
    *("caching", "batch_spec_defaults", "concurrency", "introspection", "tables", "data_connectors"),
    *("data_asset_type", "batch_kwargs_generators", "generators"),
}
# For each kind of connector: the datasource's type, and the 1.x names of its settings and its assets' settings.
_PLACES = {
    "Filesystem": ("filesystem", {}, {"glob_directive": "glob_directive"}),
    "DBFS": ("dbfs", {}, {"glob_directive": "glob_directive"}),
    "S3": ("s3", {"bucket": "bucket", "boto3_options": "boto3_options"}, {"prefix": "s3_prefix"}),
    "GCS": ("gcs", {"bucket_or_name": "bucket_or_name", "gcs_options": "gcs_options"}, {"prefix": "gcs_prefix"}),
    "Azure": (
        "abs",
        {"azure_options": "azure_options"},
        {"container": "abs_container", "name_starts_with": "abs_name_starts_with"},
    ),
}
CLOUD_OPTIONS = {"s3": "boto3_options", "gcs": "gcs_options", "abs": "azure_options"}  # by a datasource's place
_SQL_CONNECTORS = ("InferredAssetSqlDataConnector", "ConfiguredAssetSqlDataConnector")
# Those of a connector and its assets that decide which data is read, and how.
_CONNECTOR_KEYS = (
    *("base_directory", "glob_directive", "prefix", "pattern", "group_names", "sorters", "batch_spec_passthrough"),
    *("schema_name", "table_name", "splitter_method", "splitter_kwargs", "reader_options"),
)


def folder_backend(folder: str) -> Document:
    return {"class_name": "TupleFilesystemStoreBackend", "base_directory": folder}


def upgrade_config(config: Mapping[str, object]) -> Document:
    """Block-style `datasources` stay as they are: their assets are known only once a request names them."""
    refuse_misspelt(config, _KEYS)
    declared = entry(config, "stores", dict)
    stores: Document = {}
    for name, (kind, folder, old_key) in _STORES.items():
        chosen = entry(config, f"{name}_name", str) or entry(config, old_key, str)
        usual = {"store_backend": folder_backend(folder)}
        # A name that matches no store is kept as text, and reported when that store is needed.
        store = declared.get(chosen, chosen) if chosen else declared.get(name, usual)
        stores[name] = {"class_name": kind} | store if isinstance(store, dict) else store
    return {
        "config_version": _version_of(config),
        "config_variables_file_path": entry(config, "config_variables_file_path", str),
        "plugins_directory": entry(config, "plugins_directory", str),
        "stores": stores,
        **{f"{name}_name": name for name, (_, _, old_key) in _STORES.items() if old_key},
        "data_docs_sites": entry(config, "data_docs_sites", dict),
        "fluent_datasources": entry(config, "fluent_datasources", dict) | entry(config, "xdatasources", dict),
        "datasources": entry(config, "datasources", dict),
    } | ({"validation_operators": found} if (found := entry(config, "validation_operators", dict)) else {})


def _version_of(config: Mapping[str, object]) -> float:
    version = str(config.get("config_version"))
    if version.partition(".")[0] not in ("1", "2", "3", "4"):
        raise ProjectError("`config_version` must be 2 or 3 (GX 0.x) or 4 (GX 1.x). Set it.")
    return float(version.partition(".")[0])


# An asset of a fluent datasource, from 0.16 on, in the 1.x shape.


def upgrade_fluent_asset(datasource: Mapping[str, object], request: Request) -> Asset:
    """Up to 0.18 the asset held what a batch definition now does."""
    settings = named(entry(datasource, "assets", dict), request.asset or "", "data asset")
    definitions = entry(settings, "batch_definitions", dict)
    order = [_order_by(key) for key in entry(settings, "order_by", list)]
    if request.batch_definition is not None:
        partitioner = entry(named(definitions, request.batch_definition, "batch definition"), "partitioner", dict)
    elif request.partitioner:
        partitioner = dict(request.partitioner)
    elif regex := entry(settings, "batching_regex", str):
        partitioner = {"regex": regex, "sorters": order}
    elif partitioner := entry(settings, "splitter", dict) or entry(settings, "partitioner", dict):
        partitioner["sort_ascending"] = not (order and order[0]["orderby"] == "desc")
    settings = without(
        settings, "name", "id", "batch_definitions", "order_by", "batching_regex", "splitter", "partitioner"
    )
    source = without(datasource, "assets", "id", "name")
    by_name, by_value = (partitioner, None) if "regex" in partitioner else (None, partitioner or None)
    return Asset(request.asset or "", source, settings, by_name, by_value)


def _order_by(key: object) -> Document:
    if isinstance(key, str):
        return {"name": key.lstrip("+-"), "orderby": "desc" if key.startswith("-") else "asc"}
    key = checked(key, dict, "Each item of `order_by`")
    return {"name": required(key, "key", str), "orderby": "desc" if key.get("reverse") else "asc"}


# An asset of a block-style datasource, as a 1.x datasource, asset and partitioner.
#
# A file partitioner gains the keys `group_names`, `fixed`, `sorters` and `whole_key`, and an asset gains `row_limit`.


def upgrade_block_datasource(block: Mapping[str, object]) -> Document:
    """The datasource without its place: for files, each connector has its own."""
    if (whole := entry(block, "class_name", str)) in _OWN_ENGINES:
        engine = {**block, "class_name": _OWN_ENGINES[whole]}
    elif not (engine := entry(block, "execution_engine", dict)):
        raise ProjectError(
            f"The datasource class {whole} is not supported. Declare it again under `fluent_datasources`. {OTHER_DATA}"
        )
    if (kind := _ENGINES.get(required(engine, "class_name", str))) is None:
        raise unknown("supported execution engine", engine["class_name"], _ENGINES)
    if kind != "sql":
        return {"type": kind} | _picked(engine, {name: name for name in ("spark_config", *CLOUD_OPTIONS.values())})
    connection = engine.get("connection_string") or engine.get("url") or engine.get("credentials")
    options = {key: value for key, value in engine.items() if key not in _NOT_ENGINE_OPTIONS and value is not None}
    return {"type": kind, "connection_string": connection} | ({"kwargs": options} if options else {})


def connectors_of(block: Mapping[str, object]) -> Document:
    """A SimpleSqlalchemyDatasource spells its connectors as `introspection` and `tables`."""
    connectors: Document = entry(block, "data_connectors", dict)
    for name in (introspection := entry(block, "introspection", dict)):
        connectors[name] = entry(introspection, name, dict) | {"class_name": _SQL_CONNECTORS[0]}
    configured: Document = {}
    for table in (tables := entry(block, "tables", dict)):
        for name, asset in entry(entry(tables, table, dict), "partitioners", dict).items():
            configured.setdefault(name, {"class_name": _SQL_CONNECTORS[1], "assets": {}})["assets"][table] = asset
    return connectors | configured


def upgrade_block_asset(block: Mapping[str, object], request: Request) -> Asset:
    datasource = upgrade_block_datasource(block)
    name = request.asset or ""
    if request.runtime:
        # A config_version 2 datasource holds the defaults of how its files are read.
        declared = _picked(block, {"reader_method": "reader_method", "reader_options": "reader_options"})
        options = entry(declared, "reader_options", dict) | entry(request.passthrough, "reader_options", dict)
        passthrough = declared | dict(request.passthrough) | {"reader_options": options}
        return runtime_asset(datasource, evolve(request, passthrough=passthrough))
    connectors = connectors_of(block)
    only = next(iter(connectors)) if len(connectors) == 1 else ""
    connector = named(connectors, request.connector or only, "data connector")
    kind = required(connector, "class_name", str)
    if kind == "RuntimeDataConnector":
        raise NeedsData.of(name)
    if not name:
        raise ProjectError("The batch request has no `data_asset_name`. Add it.")
    if datasource["type"] == "sql" and kind in _SQL_CONNECTORS:
        return _sql_asset(datasource, connector, request)
    style, _, place = kind.removesuffix("DataConnector").partition("Asset")
    if datasource["type"] == "sql" or style not in ("Inferred", "Configured") or place not in _PLACES:
        raise ProjectError(f"The connector {kind} is not supported here. Use one of GX's own. {OTHER_DATA}")
    return _file_asset(datasource, connector, request, place, is_inferred=style == "Inferred")


def runtime_asset(datasource: Document, request: Request) -> Asset:
    """The query or path that a request carries."""
    name, passthrough = request.asset or "data", request.passthrough
    refuse_unknown(request.runtime, _RUNTIME_KEYS, OTHER_DATA)
    if "table" in request.runtime and "query" not in request.runtime:  # a legacy checkpoint's
        settings = _table_settings(required(request.runtime, "table", str), entry(request.runtime, "schema", str))
    elif request.runtime.get("query") is not None:
        settings = {"type": "query", "query": required(request.runtime, "query", str)}
    elif (path := request.runtime.get("path")) is not None:
        settings = _reader_settings(passthrough) | {"path": str(path)}
        if datasource["type"] == "spark":  # whose 1.x datasources read from a folder only
            folder, _, file = settings.pop("path").replace("\\", "/").rpartition("/")
            datasource = datasource | {"type": "spark_filesystem", "base_directory": folder or "."}
            return Asset(name, datasource, settings, {"regex": f"{re.escape(file)}$"}, splitter_of(passthrough))
    else:
        raise ProjectError("`runtime_parameters` must hold `batch_data`, `path` or `query`. Add one.")
    return Asset(name, datasource, settings | _row_limit(passthrough), splitter=splitter_of(passthrough))


def _file_asset(datasource: Document, connector: Document, request: Request, place: str, is_inferred: bool) -> Asset:
    name = request.asset or ""
    asset = {} if is_inferred else named(entry(connector, "assets", dict), name, "data asset")
    merged = connector | not_null(asset)
    refuse_misspelt(merged, _CONNECTOR_KEYS)
    suffix, source_keys, asset_keys = _PLACES[place]
    datasource = datasource | _picked(merged, source_keys) | {"type": f"{datasource['type']}_{suffix}"}
    options = _picked(merged, asset_keys)
    if "glob_directive" in asset_keys:
        options.setdefault("glob_directive", "*" if is_inferred else "**/*")
        # Unlike a fluent datasource's, these folders are relative to the project.
        folders = [required(connector, "base_directory", str), entry(asset, "base_directory", str, "")]
        datasource["project_directories"] = folders
    else:
        options[f"{suffix}_recursive_file_discovery"] = is_inferred or merged.get("delimiter") == ""
    regex = entry(connector, "default_regex", dict) | _picked(
        asset, {"pattern": "pattern", "group_names": "group_names"}
    )
    partitioner = {
        "regex": required(regex, "pattern", str),
        "group_names": entries(regex, "group_names", str),
        "fixed": {"data_asset_name": name} if is_inferred else {},
        "sorters": entries(connector, "sorters", dict),
        "whole_key": True,
    }
    passthrough = _passthrough(connector, asset, request)
    settings = _reader_settings(_picked(asset, {"reader_options": "reader_options"}) | passthrough)
    settings |= _row_limit(passthrough) | {"connect_options": options}
    return Asset(name, datasource, settings, partitioner, splitter_of(passthrough))


def _sql_asset(datasource: Document, connector: Document, request: Request) -> Asset:
    name = request.asset or ""
    if connector["class_name"].startswith("Inferred"):
        asset = _inferred_table(connector, name)
    else:
        declared = entry(connector, "assets", dict)
        assets = {key: {"table_name": key} | entry(declared, key, dict) for key in declared}
        asset = named(assets | {_full_name(key, connector | assets[key]): assets[key] for key in assets}, name, "table")
    merged = connector | not_null(asset)
    refuse_misspelt(merged, _CONNECTOR_KEYS)
    merged |= _passthrough(connector, asset, request)
    settings = _table_settings(required(merged, "table_name", str), entry(merged, "schema_name", str))
    splitter = splitter_of(merged)
    if splitter and (sorters := entries(merged, "sorters", dict)):
        splitter["sort_ascending"] = not is_descending(sorters[0])
    return Asset(name, datasource, settings | _row_limit(merged), splitter=splitter)


def _table_settings(table: str, schema: str | None) -> Document:
    if "." in table and schema in (None, table.rpartition(".")[0]):
        schema, _, table = table.rpartition(".")
    # 0.x kept the case of a schema's name, which 1.x does only inside quotes.
    settings = {"type": "table", "table_name": table}
    if schema:
        settings["schema_name"] = schema if schema == schema.lower() else f'"{schema}"'
    return settings


def _inferred_table(connector: Mapping[str, object], name: str) -> Document:
    prefix, suffix = (entry(connector, f"data_asset_name_{end}", str, "") for end in ("prefix", "suffix"))
    table = name.removeprefix(prefix).removesuffix(suffix)
    schema = entry(entry(connector, "introspection_directives", dict), "schema_name", str)
    listed = (found.rpartition(".") for found in entries(connector, "included_tables", str))
    schema = next((above for above, _, found in listed if found == table), schema)
    return {"table_name": table, "schema_name": None if "." in table else schema}


def _full_name(key: str, asset: Mapping[str, object]) -> str:
    schema = f"{asset['schema_name']}." if asset.get("include_schema_name") and asset.get("schema_name") else ""
    return f"{asset.get('data_asset_name_prefix') or ''}{schema}{key}{asset.get('data_asset_name_suffix') or ''}"


def _passthrough(connector: Mapping[str, object], asset: Mapping[str, object], request: Request) -> Document:
    declared: Document = entry(connector, "batch_spec_passthrough", dict) | entry(asset, "batch_spec_passthrough", dict)
    return declared | dict(request.passthrough)


def _reader_settings(passthrough: Mapping[str, object]) -> Document:
    """Without a reader method, the type is left to each file's name."""
    method = entry(passthrough, "reader_method", str, "")
    settings: Document = entry(passthrough, "reader_options", dict) | {"type": method.removeprefix("read_") or None}
    return settings | _picked(passthrough, {"batch_metadata": "batch_metadata"})


def splitter_of(holder: Mapping[str, object]) -> Document | None:
    if not (method := entry(holder, "splitter_method", str)):
        return None
    return dict(entry(holder, "splitter_kwargs", dict)) | {"method_name": method}


def _row_limit(holder: Mapping[str, object]) -> Document:
    if not (method := entry(holder, "sampling_method", str)):
        return {}
    if method.lstrip("_") != "sample_using_limit":
        raise ProjectError(f"The sampler {method} is not supported. Remove it to check every row, or use a query.")
    count = str(entry(holder, "sampling_kwargs", dict).get("n"))
    if not count.isdecimal():
        raise ProjectError("`sampling_kwargs` needs a whole number `n`. Add it.")
    return {"row_limit": int(count)}


def _picked(source: Mapping[str, object], names: Mapping[str, str]) -> Document:
    return {new: source[old] for old, new in names.items() if source.get(old) is not None}
