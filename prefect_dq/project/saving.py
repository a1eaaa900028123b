"""Writing projects that plain GX opens: a new one, or a suite with its checkpoint added to one."""

import copy
import io
import json
import os
import re
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from attrs import evolve

from prefect_dq.formats import format_of
from prefect_dq.model.errors import ProjectError
from prefect_dq.model.suite import Document, Suite
from prefect_dq.project import load_suite
from prefect_dq.project.assets import UNDECLARED, path_key, type_by_name
from prefect_dq.project.config import folder_backend, upgrade_config
from prefect_dq.project.documents import parse_document, read_document, without
from prefect_dq.project.locations import CONFIG_FILE, root_in
from prefect_dq.project.project import Project
from prefect_dq.project.schema import SCHEMA_FILE, schema_text
from prefect_dq.project.suites import build_suite, suite_document
from prefect_dq.sources import Lakes
from prefect_dq.sources.files import FileData
from prefect_dq.storage import Location, locate

if TYPE_CHECKING:
    from ruamel.yaml import YAML

VARIABLES_FILE = "uncommitted/config_variables.yml"

UPDATE_DOCS: Document = {"type": "update_data_docs", "name": "update_data_docs", "site_names": []}
_READER_OPTIONS: dict[str, Document] = {"tsv": {"sep": "\t"}, "jsonl": {"lines": True}}
_PATH_ARGUMENTS = {"parquet": "path", "feather": "path", "orc": "path", "spss": "path", "json": "path_or_buf"}
_PATH_ARGUMENTS |= {"excel": "io", "html": "io", "xml": "path_or_buffer"}


# The files of a 1.x project, gathered in memory and written at the end.


def new_config() -> Document:
    site = {
        "class_name": "SiteBuilder",
        "store_backend": folder_backend("uncommitted/data_docs/local_site/"),
        "site_index_builder": {"class_name": "DefaultSiteIndexBuilder"},
    }
    given = {"config_variables_file_path": VARIABLES_FILE, "plugins_directory": "plugins/"}
    config = upgrade_config({"config_version": 4, "data_docs_sites": {"local_site": site}, **given})
    del config["datasources"]
    return config | {"analytics_enabled": False, "data_context_id": str(uuid.uuid4())}


class Draft:
    """GX ties its documents together by name and id, and refuses to run them where the two disagree."""

    def __init__(self) -> None:
        self.datasources: Document = {}
        self.suites: dict[str, Document] = {}
        self.definitions: dict[str, Document] = {}
        self.checkpoints: dict[str, Document] = {}

    def add_suite(self, suite: Suite) -> None:
        document = suite_document(suite)
        document["expectations"] = list(map(_with_id, document["expectations"]))
        self.suites[suite.name] = _with_id(document)

    def add_datasource(self, name: str, settings: Mapping[str, object]) -> str:
        """Returns the name that it got: its own, unless other settings have that."""
        return _place(self.datasources, name, settings, "assets")

    def add_data(
        self, names: Sequence[str], datasource: Document, asset: Document, partitioner: Document | None = None
    ) -> Document:
        """Declares a datasource, an asset and a batch definition under those three names, and refers to them."""
        reference = {}
        siblings = self.datasources
        levels = (
            ("datasource", datasource, "assets"),
            ("asset", asset, "batch_definitions"),
            ("batch_definition", {"partitioner": partitioner}, None),
        )
        for wanted, (level, settings, children) in zip(names, levels, strict=True):
            # GX makes the file name of a result from these names.
            name = _place(siblings, re.sub(r"[/\\]", "_", wanted), settings, children)
            reference[level] = {"name": name, "id": siblings[name]["id"]}
            siblings = siblings[name].get(children)
        return reference

    def add_checkpoint(
        self, name: str, validations: Sequence[tuple[str, Document]], actions: Sequence[Document], result_format: object
    ) -> None:
        """Each validation is the name of a suite that was added, and a reference from `add_data`."""
        references = []
        for place, (suite, data) in enumerate(validations, 1):
            title = name if len(validations) == 1 else f"{name}-{place}"
            while title in self.definitions:
                title += "_"
            suite_reference = {"name": suite, "id": self.suites[suite]["id"]}
            self.definitions[title] = _with_id({"name": title, "data": data, "suite": suite_reference})
            references.append({"name": title, "id": self.definitions[title]["id"]})
        fields = {"validation_definitions": references, "actions": actions, "result_format": result_format or "SUMMARY"}
        self.checkpoints[name] = _with_id({"name": name, **fields})

    def files(self, suites: Location, definitions: Location, checkpoints: Location) -> dict[Location, bytes]:
        """GX turns the dots of a suite's name into folders, and keeps the other names whole."""
        documents = {suite_file(suites, name): suite for name, suite in self.suites.items()}
        documents |= {definitions.child(f"{name}.json"): found for name, found in self.definitions.items()}
        documents |= {checkpoints.child(f"{name}.json"): found for name, found in self.checkpoints.items()}
        return {file: _as_json(document) for file, document in documents.items()}

    def write_project(self, root: Path, config: Document, more: Mapping[str, bytes] | None = None) -> None:
        """The configuration comes last: a folder without it is no project, so a broken write leaves none."""
        folder = locate(root)
        files = self.files(*map(folder.child, ("expectations", "validation_definitions", "checkpoints")))
        named = {".gitignore": b"uncommitted/\n", **(more or {})}
        named[CONFIG_FILE] = as_yaml(config | {"fluent_datasources": self.datasources})
        for file, content in (files | {folder.child(name): content for name, content in named.items()}).items():
            file.write(content)


def suite_file(folder: Location, name: str) -> Location:
    return folder.child(f"{name.replace('.', '/')}.json")


def _as_json(document: object) -> bytes:
    return (json.dumps(document, indent=2, default=_json_value) + "\n").encode()


def as_yaml(document: object) -> bytes:
    # Through JSON, so that a value that is used twice is not written as an alias.
    return _dumped(json.loads(_as_json(document)))


def _with_datasources(config: bytes, datasources: Document) -> bytes:
    """great_expectations.yml with the datasources and assets that it lacks, and with its comments kept."""

    def add_missing(into: Document, additions: Document) -> None:
        for key, value in additions.items():
            if into.get(key) is None:
                into[key] = value
            elif isinstance(value, dict):
                add_missing(into[key], value)

    document = _editor().load(config)
    add_missing(document, {"fluent_datasources": datasources})
    return _dumped(document)


def _editor() -> "YAML":
    """GX's own YAML library, which quotes what GX would otherwise read as another type."""
    from ruamel.yaml import YAML

    editor = YAML()
    editor.preserve_quotes, editor.width = True, 4096
    editor.indent(mapping=2, sequence=4, offset=2)
    return editor


def _dumped(document: object) -> bytes:
    _editor().dump(document, written := io.BytesIO())
    return written.getvalue()


def _json_value(value: object) -> object:
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    # In turn: a date, a NumPy value, and a GX row condition.
    method = next((name for name in ("isoformat", "tolist", "dict") if hasattr(value, name)), "__str__")
    return getattr(value, method)()


def _with_id(document: Mapping[str, object]) -> Document:
    return {**document, "id": str(uuid.uuid4())}


def _place(siblings: Document, wanted: str, settings: Mapping[str, object], children: str | None) -> str:
    name, count = wanted, 1
    while name in siblings:
        if without(siblings[name], "id", children) == settings:
            siblings[name].setdefault("id", str(uuid.uuid4()))
            break
        name = f"{wanted}_{(count := count + 1)}"
    else:
        siblings[name] = _with_id(settings)
    if children:
        siblings[name][children] = siblings[name].get(children) or {}
    return name


# Adding a suite with its checkpoint to a project, which is made if there is none.

_SAMPLE = b"""order_id,status,amount
1001,paid,24.90
1002,paid,112.00
1003,refunded,8.50
1004,open,57.25
"""
_SAMPLE_SUITE = """expectations:
  - type: expect_table_row_count_to_be_between
    min_value: 1
  - type: expect_column_values_to_not_be_null
    column: order_id
  - type: expect_column_values_to_be_unique
    column: order_id
  - type: expect_column_values_to_be_in_set
    column: status
    value_set: [open, paid, refunded]
  - type: expect_column_values_to_be_between
    column: amount
    min_value: 0
    max_value: 1000
"""
SAMPLE_FILE = "data/sample_orders.csv"
SAMPLE_SUITE_FILE = "suites/orders.yml"  # beside the project, as GX itself reads only JSON suites


class Saved(NamedTuple):
    suite: str
    checkpoint: str
    root: Path
    suite_file: str


def new_root(folder: Path) -> Path:
    folder = Path(os.path.normpath(folder.absolute()))
    return folder if folder.name in ("gx", "great_expectations") else folder / "gx"


def save_suite(
    root: Path, suite: object, *, dataset: str, data_url: str | None, overwrite: bool, credentials: object = None
) -> Saved:
    """Writes the suite under expectations/<dataset>/, with a checkpoint that runs it on `data_url`.

    Without a URL, the checkpoint takes its data at run time. A project is made in `root` if it has none.
    """
    loaded = load_suite(suite)
    loaded = evolve(loaded, name=f"{dataset}.{loaded.name.removeprefix(f'{dataset}.')}")
    if not all(part.strip() for part in loaded.name.split(".")) or set(loaded.name) & set("/\\\0"):
        raise ProjectError(f"{loaded.name!r} cannot name a suite. Leave out slashes and empty parts.")
    if not (found := root_in(Path(os.path.normpath(Path(root).absolute())))):
        found = new_root(Path(root))
        draft = _draft(loaded, dataset, dataset, _asset(data_url, found, credentials), {})
        file = suite_file(locate(found / "expectations"), loaded.name)
        _refuse_existing([file], overwrite)
        draft.write_project(found, new_config(), {SCHEMA_FILE: schema_text()})
        return Saved(loaded.name, dataset, found, file.url)

    project = Project(found, credentials=credentials)
    suites, checkpoints = (_folder(project, store) for store in ("expectations_store", "checkpoint_store"))
    name, asset = _checkpoint_name(project, dataset, loaded.name), _asset(data_url, found, credentials)
    if project.is_0x:
        files = {
            suite_file(suites, loaded.name): _as_json(_old_suite(loaded)),
            checkpoints.child(f"{name.replace('.', '/')}.yml"): as_yaml(_old_checkpoint(name, loaded, dataset, asset)),
        }
        _refuse_existing(list(files), overwrite)
    else:
        draft = _draft(loaded, name, dataset, asset, project.config["fluent_datasources"])
        files = draft.files(suites, _folder(project, "validation_definition_store"), checkpoints)
        _refuse_existing(list(files), overwrite)
        _keep_id(files, suite_file(suites, loaded.name), draft.suites[loaded.name]["id"])
        config = locate(found / CONFIG_FILE)
        files = {config: _with_datasources(config.read(), draft.datasources)} | files
    for file, content in files.items():
        file.write(content)
    return Saved(loaded.name, name, found, suite_file(suites, loaded.name).url)


def path_asset(kind: str, path: str) -> Document:
    """A pandas asset for one file."""
    return {"type": kind, _PATH_ARGUMENTS.get(kind, "filepath_or_buffer"): path}


def _asset(url: str | None, root: Path, credentials: object) -> Document:
    if url is None:
        return {"type": "dataframe"}
    data = FileData(url, credentials=credentials)
    first = data.files()[0][1].url if Lakes().resolved(data) is data else "a-lake-table.parquet"
    if local := locate(url).local_path:
        path = Path(os.path.normpath(local))
        # Relative where it can be, so that the project works in any checkout.
        url = (path.relative_to(root.parent) if path.is_relative_to(root.parent) else path).as_posix()
    options = _READER_OPTIONS.get(format_of(locate(first), None, {})[0], {})
    return path_asset(type_by_name(first), url) | options | {"batch_metadata": {UNDECLARED: True}}


def _draft(suite: Suite, checkpoint: str, dataset: str, asset: Document, datasources: Document) -> Draft:
    draft = Draft()
    draft.datasources = copy.deepcopy(datasources)
    draft.add_suite(suite)
    data = draft.add_data(("files", dataset, "whole"), {"type": "pandas"}, asset)
    draft.add_checkpoint(checkpoint, [(suite.name, data)], [UPDATE_DOCS], None)
    return draft


def _folder(project: Project, store: str) -> Location:
    if (location := project.store_location(store)) is None:
        raise ProjectError(f"{project.config_file}: {store} is kept in memory. Give it a folder.")
    return location


def _checkpoint_name(project: Project, dataset: str, suite: str) -> str:
    """The dataset's name, unless a checkpoint of that name runs something else."""
    if dataset not in project.checkpoint_names():
        return dataset
    suites = [validation.suite for validation in project.checkpoint(dataset, fill=False).validations]
    return dataset if suites == [suite] else suite


def _refuse_existing(files: list[Location], overwrite: bool) -> None:
    if not overwrite and (taken := next((file for file in files if file.exists()), None)):
        raise ProjectError(f"{taken} already exists. Choose another name, or pass --overwrite to replace it.")


def _keep_id(files: dict[Location, bytes], suite: Location, new_id: str) -> None:
    """Other validation definitions may refer to the suite that is being replaced."""
    if suite.exists() and isinstance(old := read_document(suite), dict) and old.get("id"):
        for file, content in files.items():
            files[file] = content.replace(new_id.encode(), str(old["id"]).encode())


# A suite and its checkpoint in the shapes of 0.x, for adding them to a 0.x project.


def _old_suite(suite: Suite) -> Document:
    """0.x rejects fields that it does not know, so severity and description go among the arguments."""
    expectations = [
        {
            "expectation_type": spec.type,
            "kwargs": {**spec.kwargs}
            | ({"severity": spec.severity} if spec.severity != "critical" else {})
            | ({"description": spec.description} if spec.description else {}),
            "meta": {**spec.meta} | ({"notes": spec.notes} if spec.notes else {}),
        }
        for spec in suite.expectations
    ]
    return {
        "expectation_suite_name": suite.name,
        "expectations": expectations,
        "evaluation_parameters": dict(suite.parameters),
        "meta": {**suite.meta} | ({"notes": suite.notes} if suite.notes else {}),
    }


def _old_checkpoint(name: str, suite: Suite, dataset: str, asset: Document) -> Document:
    """Its request carries the file's path, so great_expectations.yml stays as it is."""
    request: Document = {"data_asset_name": dataset}
    if path := (key := path_key(asset)) and asset[key]:
        request["runtime_parameters"] = {"path": path}
        request["batch_spec_passthrough"] = {"batch_metadata": asset["batch_metadata"]}
    validation = {"expectation_suite_name": suite.name} | ({"batch_request": request} if path else {})
    return {"name": name, "config_version": 1.0, "class_name": "SimpleCheckpoint", "validations": [validation]}


# The small working project that `prefect-dq init` makes.


def init_project(folder: Path) -> Saved:
    """Makes gx/ in the folder, with a sample file in data/, a suite for it, its YAML twin and a checkpoint."""
    if found := root_in(folder):
        raise ProjectError(f"There is already a project at {found}. Choose another folder.")
    root = new_root(folder)
    sample, by_hand = (locate(root.parent / name) for name in (SAMPLE_FILE, SAMPLE_SUITE_FILE))
    if not (sample.exists() and sample.read() == _SAMPLE):
        sample.write(_SAMPLE, overwrite=False)
    text = f"# yaml-language-server: $schema=../{root.name}/{SCHEMA_FILE}\n{_SAMPLE_SUITE}".encode()
    if not by_hand.exists():
        by_hand.write(text)
    suite = build_suite(parse_document(text, is_json=False), name="basic")
    return save_suite(root, suite, dataset="orders", data_url=sample.url, overwrite=False)
