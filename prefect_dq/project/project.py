"""A GX project of any version, read without being changed, and the documents in its stores."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath

from attrs import evolve, frozen

from prefect_dq.compat import gx_objects
from prefect_dq.model.errors import ProjectError, did_you_mean
from prefect_dq.model.suite import Document, Suite
from prefect_dq.project.assets import asset_batches, frame_batch
from prefect_dq.project.checkpoints import Checkpoint, build_checkpoint, is_old_checkpoint, upgrade_checkpoint
from prefect_dq.project.config import (
    connectors_of,
    runtime_asset,
    upgrade_block_asset,
    upgrade_block_datasource,
    upgrade_config,
    upgrade_fluent_asset,
)
from prefect_dq.project.documents import (
    checked,
    entry,
    naming,
    read_document,
    refuse_unknown,
    required,
    unknown,
    without,
)
from prefect_dq.project.locations import CONFIG_FILE, backend_location, portable
from prefect_dq.project.plugins import Plugins, import_named, import_plugins
from prefect_dq.project.requests import LAST, LAST_ONLY, Asset, Request, chosen_values, read_request
from prefect_dq.project.suites import build_suite
from prefect_dq.project.tables import SQL_TYPES, connection_of
from prefect_dq.project.variables import Variables
from prefect_dq.sources import Batch
from prefect_dq.sources.sql import Database
from prefect_dq.storage import Location, lasting, locate

_SUFFIXES = (".json", ".yml", ".yaml")
_SHORTEST_SECRET = 4  # scrubbing a shorter one would garble every message
_NOUNS = {
    "expectations_store": "suite",
    "checkpoint_store": "checkpoint",
    "validation_definition_store": "validation definition",
}
_IN_MEMORY: Document = {name: {} for name in (*_NOUNS, "validation_results_store")}


@frozen
class FileStore:
    """The suites, checkpoints or validation definitions in a folder. `a/b.json` is named `a.b`."""

    noun: str
    location: Location | None

    def paths(self) -> dict[str, tuple[str, ...]]:
        parts = (_stem(file).parts for files in self._files.values() for file in files)
        return {".".join(path): path for path in parts}

    def find(self, name: str) -> Location:
        """The one file of that name. Only a listing can tell that there is no second."""
        files = self._files.get(_dotted(name).casefold(), [])
        if len(files) > 1:
            raise ProjectError(
                f"{' and '.join(map(str, files))} in {self.location} share the name {name!r}. "
                "Join them, or rename all but one."
            )
        if not self.location or not files or _dotted(str(_stem(files[0]))) != _dotted(name):
            raise unknown(self.noun, name, self.paths(), self.location)
        if files[0].suffix.lower() not in _SUFFIXES:
            raise ProjectError(
                f"{files[0]} in {self.location} looks like a {self.noun}, but is not read as one. "
                "End its name in .json or .yml, or move it out."
            )
        return self.location.child(str(files[0]))

    def read(self, name: str) -> tuple[object, str]:
        """The document, and how to refer to its place in an error."""
        file = self.find(name)
        return read_document(file), file.url

    @cached_property
    def _files(self) -> dict[str, list[PurePosixPath]]:
        """By name without letter case, which a checkout on macOS or Windows does not keep apart."""
        files: dict[str, list[PurePosixPath]] = {}
        for found in self.location.list() if self.location else ():
            file = PurePosixPath(found.key)
            if _stem(file) != file and not any(part.startswith(".") for part in file.parts):
                files.setdefault(_dotted(str(_stem(file))).casefold(), []).append(file)
        return files


def _stem(file: PurePosixPath) -> PurePosixPath:
    """Without the ending of a document, even a mistyped one or one that an editor put .txt after. A backup has none."""
    named = file.with_suffix("") if file.suffix.lower() == ".txt" else file
    is_document = not named.suffix.endswith("~") and did_you_mean(named.suffix, _SUFFIXES, likeness=0.8)
    return named.with_suffix("") if is_document else file


def _dotted(name: str) -> str:
    return name.replace("/", ".")


@frozen
class LiveStore:
    """The same over a store of a live GX context, which may be in memory."""

    noun: str
    context: gx_objects.LiveContext
    store: str

    def paths(self) -> dict[str, tuple[str, ...]]:
        return {".".join(key): key for key in self.context.keys(self.store)}

    def read(self, name: str) -> tuple[object, str]:
        if name not in (paths := self.paths()):
            raise unknown(self.noun, name, paths, "the context")
        where = f"The context's {self.noun} {name!r}"
        return checked(self.context.stored(self.store, paths[name]), dict, where), where


@frozen
class DocsSite:
    location: Location
    base_url: str | None = None


class Project:
    """Each part is read when it is used, so a part that is broken or unsupported does not stop the others."""

    def __init__(
        self,
        root: Path | None,
        context: gx_objects.LiveContext | None = None,
        credentials: object = None,
        allow_plugins: bool = False,
    ) -> None:
        self.root = root
        self.context = context
        self.credentials = credentials
        self.allow_plugins = allow_plugins
        self._stores: dict[str, FileStore] = {}
        self.config_file = str(root / CONFIG_FILE) if root else "The context"
        with naming(self.config_file):
            self.config = upgrade_config(checked(self._read_config(), dict, "The configuration"))
            self.variables = Variables(lambda: self.defined_variables, context.overrides if context else None)
            self.plugins = import_plugins(folder) if allow_plugins and (folder := self.plugins_folder) else Plugins()

    def __repr__(self) -> str:
        return f"Project({str(self.root or 'in memory')!r})"

    @property
    def is_0x(self) -> bool:
        return bool(self.config["config_version"] < 4)

    @property
    def secrets(self) -> frozenset[str]:
        """The passwords, tokens and webhooks in the parts that have been used so far."""
        return frozenset(secret for secret in tuple(self.variables.secrets) if len(secret) >= _SHORTEST_SECRET)

    def suite_names(self) -> list[str]:
        return list(self.suite_paths())

    def suite_paths(self) -> dict[str, tuple[str, ...]]:
        """Each suite's folders and file name, without the extension."""
        return self.store("expectations_store").paths()

    def suite(self, name: str) -> Suite:
        document, where = self.store("expectations_store").read(name)
        with naming(where):
            return self.plugins.bind(build_suite(document, name=name))

    def checkpoint_names(self) -> list[str]:
        return list(self.store("checkpoint_store").paths())

    def checkpoint(self, name: str, *, fill: bool = True) -> Checkpoint:
        """Without `fill`, variables stay as they are written."""
        document, where = self.store("checkpoint_store").read(name)
        with naming(where):
            document = checked(document, dict, "A checkpoint") | {"name": name}
            return self.build_checkpoint(document) if fill else build_checkpoint(self._upgraded(document), build_suite)

    def build_checkpoint(self, document: Mapping[str, object]) -> Checkpoint:
        filled = self.variables.fill(self._upgraded(document), strict=is_old_checkpoint(document))
        checkpoint = build_checkpoint(filled, build_suite)
        for action in checkpoint.actions if self.allow_plugins else ():
            if isinstance(action, dict) and (module := entry(action, "module_name", str)):
                import_named(module, self.plugins_folder)
        return checkpoint

    @property
    def results_store(self) -> Location | None:
        location = self.store_location("validation_results_store")
        return location and lasting(location)

    @property
    def docs_sites(self) -> dict[str, DocsSite]:
        sites = {}
        for name in (declared := self.config["data_docs_sites"]):
            with naming(self.config_file), naming(f"Data Docs site {name!r}"):
                backend = self.variables.fill(entry(entry(declared, name, dict), "store_backend", dict))
                if location := backend_location(backend, self.root, self.credentials):
                    sites[name] = DocsSite(lasting(location), entry(backend, "base_public_path", str))
        return sites

    def batches(self, request: object, batch_parameters: Mapping[str, object] | None = None) -> list[Batch]:
        """One batch for each chosen file, or one for a table, a query or a frame."""
        if isinstance(request, Batch):
            chosen_values(batch_parameters or {}, ())
            return [request]
        read = read_request(request)
        read = evolve(read, options={**read.options, **checked(batch_parameters or {}, dict, "`batch_parameters`")})
        if read.runtime and (batch := frame_batch(read)):
            return [batch]
        with naming(self.config_file), naming(f"Datasource {read.datasource!r}"):
            asset = self.filled(self.asset(read), read)
            if entry(asset.settings, "batch_metadata", dict).get(LAST_ONLY):
                read = evolve(read, window=read.window or LAST)
            return asset_batches(asset, read, self.root, self.credentials)

    def database(self, name: str) -> Database:
        """The connection of a SQL datasource."""
        with naming(self.config_file), naming(f"Datasource {name!r}"):
            datasource = self.datasource(name)
            if datasource["type"] not in SQL_TYPES:
                raise ProjectError(
                    f"A query needs a SQL datasource, and this one is {datasource['type']}. Name another."
                )
            return Database(*connection_of(self.variables.fill(datasource), self.root))

    def asset(self, request: Request) -> Asset:
        """What the request names, with its variables not yet filled in."""
        if request.live_datasource is not None:
            return upgrade_fluent_asset(gx_objects.dump_datasource(request.live_datasource), request)
        name, blocks = request.datasource or "", self.config["datasources"]
        if name in blocks and name not in self.config["fluent_datasources"]:
            return upgrade_block_asset(entry(blocks, name, dict), request)
        if "path" in request.runtime:
            return runtime_asset({"type": "pandas"}, request)
        datasource = self._fluent_datasource(name)
        return runtime_asset(datasource, request) if request.runtime else upgrade_fluent_asset(datasource, request)

    def datasource(self, name: str) -> Document:
        """In the 1.x shape, without its assets."""
        if name in (blocks := self.config["datasources"]) and name not in self.config["fluent_datasources"]:
            return upgrade_block_datasource(entry(blocks, name, dict))
        return without(self._fluent_datasource(name), "assets", "id", "name")

    def _fluent_datasource(self, name: str) -> Document:
        fluent = self.config["fluent_datasources"] if self.context is None else self.context.datasources()
        if name not in fluent:
            missing = unknown("datasource", name, [*fluent, *self.config["datasources"]])
            raise ProjectError(f"{missing} If it was made in code or never committed, declare it in this file.")
        return entry(fluent, name, dict) if self.context is None else gx_objects.dump_datasource(fluent[name])

    def filled(self, asset: Asset, request: Request) -> Asset:
        variables = self.variables
        live = request.live_datasource
        if live and not (self.context and self.context.holds(live)) and (owner := gx_objects.context_of(live)):
            variables = Variables(owner.variables, owner.overrides, variables.secrets)
        datasource = without(asset.datasource, "assets")
        parts = (part and variables.fill_braces(part) for part in (asset.partitioner, asset.splitter))
        return Asset(asset.name, variables.fill(datasource), variables.fill_braces(asset.settings), *parts)

    def store(self, name: str) -> FileStore | LiveStore:
        if self.context is not None:
            return LiveStore(_NOUNS[name], self.context, name)
        if name not in self._stores:
            self._stores[name] = FileStore(_NOUNS[name], self.store_location(name))
        return self._stores[name]

    def store_location(self, name: str) -> Location | None:
        with naming(self.config_file), naming(name):
            if isinstance(chosen := self.config["stores"][name], str):
                raise ProjectError(f"There is no store named {chosen!r} under `stores`. Add it, or name another.")
            backend = entry(entry(self.config["stores"], name, dict), "store_backend", dict)
            return backend_location(self.variables.fill(backend), self.root, self.credentials)

    @cached_property
    def defined_variables(self) -> Document:
        """The content of config_variables.yml, which a fresh clone does not have."""
        if not (path := self.config["config_variables_file_path"]):
            return {}
        file = locate(Path(self.root or "", portable(str(Variables().fill(path)))))
        with naming(file):
            return dict(checked((file.exists() and read_document(file)) or {}, dict, "This file"))

    @property
    def plugins_folder(self) -> Path | None:
        if not (path := self.config["plugins_directory"] or (self.root and "plugins")):
            return None
        return Path(self.root or "", portable(str(self.variables.fill(path)))).absolute()

    def _read_config(self) -> object:
        if self.context is not None:
            return self.context.config()
        return read_document(locate(self.config_file)) if self.root else {"config_version": 4, "stores": _IN_MEMORY}

    def _upgraded(self, document: Mapping[str, object]) -> Document:
        """In the 1.x shape, with its validation definitions inline and its variables not yet filled in."""
        operators = self.config.get("validation_operators", {})
        upgraded = upgrade_checkpoint(document, lambda name: self.store("checkpoint_store").read(name)[0], operators)
        if not is_old_checkpoint(document):
            upgraded["validation_definitions"] = list(
                map(self._inline, entry(document, "validation_definitions", list))
            )
        return upgraded

    def _inline(self, reference: object) -> object:
        if not isinstance(reference, Mapping) or "data" in reference:
            return reference
        refuse_unknown(reference, ("name", "id"))
        definition, where = self.store("validation_definition_store").read(required(reference, "name", str))
        with naming(where):
            definition = checked(definition, dict, "A validation definition")
            refuse_unknown(definition, ("name", "id", "data", "suite"))
            return {key: required(definition, key, dict) for key in ("data", "suite")}


# What a project holds, for `list`, `lint` and `migrate`. Only stores are read, never data.


def datasource_names(project: Project) -> list[str]:
    return list(project.config["datasources"] | project.config["fluent_datasources"])


def declared_requests(project: Project, datasource: str) -> Iterator[Request]:
    """One for each asset or batch definition that is written down. An inferred connector has none."""
    if datasource in (fluent := project.config["fluent_datasources"]):
        for asset in (assets := entry(entry(fluent, datasource, dict), "assets", dict)):
            for definition in entry(entry(assets, asset, dict), "batch_definitions", dict) or [None]:
                yield Request(datasource, asset, batch_definition=definition)
        return
    for connector in (connectors := connectors_of(entry(project.config["datasources"], datasource, dict))):
        for asset in entry(entry(connectors, connector, dict), "assets", dict):
            yield Request(datasource, asset, connector)


def assets_named(project: Project, name: str) -> list[Request]:
    """A request for each whole asset that is called `name` or `datasource.name`."""
    declared = (request for source in datasource_names(project) for request in declared_requests(project, source))
    named = {
        (request.datasource, request.asset): evolve(request, batch_definition=None)
        for request in declared
        if name in (request.asset, f"{request.datasource}.{request.asset}")
    }
    return list(named.values())


def contents(project: Project) -> Document:
    """The checkpoints, suites and datasources. One that cannot be read has a `problem` in place of its details."""

    def checkpoint(name: str) -> Document:
        validations = project.checkpoint(name, fill=False).validations
        return {"validations": [{"suite": getattr(v.suite, "name", v.suite), "asset": v.asset} for v in validations]}

    def suite(name: str) -> Document:
        return {"expectations": len(project.suite(name).expectations)}

    def datasource(name: str) -> Document:
        assets = dict.fromkeys(request.asset for request in declared_requests(project, name))
        return {"type": entry(project.datasource(name), "type", str), "assets": list(assets)}

    sections = {
        "checkpoints": (project.checkpoint_names(), checkpoint),
        "suites": (project.suite_names(), suite),
        "datasources": (datasource_names(project), datasource),
    }
    listed: Document = {section: [] for section in sections}
    for section, (names, describe) in sections.items():
        for name in names:
            try:
                listed[section].append({"name": name, **describe(name)})
            except ProjectError as problem:
                listed[section].append({"name": name, "problem": str(problem)})
    return listed
