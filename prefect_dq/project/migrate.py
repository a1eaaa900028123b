"""Writes the 1.x copy of a 0.x project, from the same upgrade that a run uses."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa
from attrs import evolve

from prefect_dq.engine.condition_parser import parse_condition, to_gx
from prefect_dq.engine.parameters import is_parameter
from prefect_dq.engine.plan import problem_with
from prefect_dq.model.errors import DataQualityError, ProjectError
from prefect_dq.model.partitions import DATE_PARTS, PartitionKey
from prefect_dq.model.suite import Document, ExpectationSpec, Suite, own_meta
from prefect_dq.project import assets
from prefect_dq.project.checkpoints import ACTION_TYPES, Checkpoint, ValidationSpec
from prefect_dq.project.config import CLOUD_OPTIONS
from prefect_dq.project.documents import entries, entry, not_null, without
from prefect_dq.project.locations import bucket_of, existing, portable
from prefect_dq.project.project import Project, datasource_names, declared_requests
from prefect_dq.project.requests import (
    LAST,
    LAST_ONLY,
    Asset,
    NeedsData,
    Request,
    chosen_values,
    compiled,
    group_names,
    partitioning_of,
    read_request,
)
from prefect_dq.project.saving import UPDATE_DOCS, VARIABLES_FILE, Draft, as_yaml, new_config, new_root, path_asset
from prefect_dq.project.tables import SQL_TYPES, connection_of, select_all
from prefect_dq.storage import locate
from prefect_dq.storage.local import disk_errors

Note = Callable[[str], None]
Declaration = tuple[Document, Document, Document | None]  # a datasource, an asset and a partitioner

_SEVERAL_BATCHES = "Where it has several batches, plain GX checks only the last. prefect-dq checks them all."
# An escape, a character class, the start of a capturing group, the start of another group, or a group's end.
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|(\((?:\?P<\w+>|(?!\?)))|(\()|(\))", re.DOTALL)

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_TYPES = {"sqlite": "sqlite", "postgresql": "postgres"}
_STAND_IN = 987650000  # a number, so that it can stand in for a port too
_DATAFRAME = {"type": "dataframe"}


class Migration(NamedTuple):
    root: Path
    suites: list[str]
    checkpoints: list[str]
    notes: list[str]  # what was left behind, or works differently in the copy


def migrate(project: Project, destination: Path) -> Migration:
    root = new_root(destination)
    if not project.is_0x:
        raise ProjectError(f"{project.root} is already a 1.x project, so there is nothing to migrate.")
    if project.root and root.resolve().is_relative_to(project.root.resolve()):
        raise ProjectError(f"{root} is the original project or lies inside it. Choose another destination.")
    with disk_errors("look in", root):
        if root.exists() and any(root.iterdir()):
            raise ProjectError(f"{root} is not empty. Choose another destination.")
    copy = _Copy(project)
    copy.gather()
    copy.draft.write_project(root, copy.config(), copy.other_files())
    if copy.variables:
        (root / VARIABLES_FILE).chmod(0o600)
    return Migration(root, list(copy.draft.suites), list(copy.draft.checkpoints), list(dict.fromkeys(copy.notes)))


class _Copy:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.draft = Draft()
        self.notes: list[str] = []
        self.variables = dict(project.defined_variables)

    @contextmanager
    def carrying(self, what: str) -> Iterator[Note]:
        try:
            yield lambda remark: self.notes.append(f"{what}: {remark}")
        except DataQualityError as error:
            self.notes.append(f"{what} was left out: {error}")

    def gather(self) -> None:
        for name in self.project.suite_names():
            with self.carrying(f"Suite {name!r}"):
                self.draft.add_suite(_migrate_suite(self.project.suite(name), self.notes.append))
        for name in self.project.checkpoint_names():
            # All of it or none: a checkpoint that lost a validation would pass data that the original fails.
            with self.carrying(f"Checkpoint {name!r}") as note:
                self.checkpoint(self.project.checkpoint(name, fill=False), note)
        for name in datasource_names(self.project):
            with self.carrying(f"Datasource {name!r}") as note:
                self.datasource(name, note)

    def checkpoint(self, checkpoint: Checkpoint, note: Note) -> None:
        validations = checkpoint.validations
        if not validations and checkpoint.default_suite:
            validations = (ValidationSpec(checkpoint.default_suite, parameters=checkpoint.parameters),)
        if not validations:
            raise ProjectError("It has neither a validation nor a suite, and a 1.x checkpoint needs one.")
        pairs = []
        for validation in validations:
            suite = self.suite_for(validation, checkpoint.name, note)
            pairs += [(suite, data) for data in self.data(read_request(validation.request or Request()), note)]
            if validation.result_format not in (None, checkpoint.result_format):
                note("A validation's own result format gave way to the checkpoint's.")
        if len({(suite, data["asset"]["id"]) for suite, data in pairs}) < len(pairs):
            note("Plain GX may keep only one result for a suite that runs twice on an asset. prefect-dq keeps each.")
        if checkpoint.run_name_template:
            note("1.x has no `run_name_template`. Pass `run_name` to the run.")
        if "StoreMetricsAction" in str(self.project.store("checkpoint_store").read(checkpoint.name)[0]):
            note("1.x has no StoreMetricsAction, so it was left out.")
        self.draft.add_checkpoint(checkpoint.name, pairs, self.actions(checkpoint, note), checkpoint.result_format)

    def suite_for(self, validation: ValidationSpec, checkpoint: str, note: Note) -> str:
        """The suite's name, or that of a copy which holds the validation's parameters."""
        if not isinstance(validation.suite, str):
            raise ProjectError("One of its validations names no suite.")
        suite = self.project.suite(validation.suite)
        used = " ".join(_parameter_names(suite))
        if not (parameters := {name: value for name, value in validation.parameters.items() if name in used}):
            if suite.name not in self.draft.suites:  # named with slashes
                self.draft.add_suite(_migrate_suite(suite, self.notes.append))
            return suite.name
        name = f"{suite.name}_for_{checkpoint.replace('.', '_')}"
        while name in self.draft.suites:
            name += "_"
        note(f"A 1.x checkpoint holds no parameters, so their present values are in {name!r}, a copy of its suite.")
        values = {**suite.parameters, **self.project.variables.fill(parameters)}
        self.draft.add_suite(_migrate_suite(evolve(suite, name=name, parameters=values), self.notes.append))
        return name

    def actions(self, checkpoint: Checkpoint, note: Note) -> list[Document]:
        actions: list[Document] = []
        if checkpoint.docs_sites is not None:
            actions.append(UPDATE_DOCS | {"site_names": checkpoint.docs_sites})
        for action in checkpoint.actions:
            assert isinstance(action, dict)  # it was read from a file
            if action["type"] in ACTION_TYPES.values():
                actions.append(action)
            else:
                note(f"The custom action {action.get('name')!r} was left out. Port it to 1.x and add it again.")
        return actions

    def data(self, request: Request, note: Note) -> list[Document]:
        declarations: list[Declaration]
        try:
            if request.datasource is None and not request.runtime:
                raise NeedsData
            declarations = self.declarations(self.project.asset(request), request, note)
        except NeedsData:
            note('Its data comes at run time: pass batch_parameters={"dataframe": ...}, or `batch_request=`.')
            declarations = [({"type": "pandas"}, _DATAFRAME, None)]
        references = []
        for place, (datasource, asset, partitioner) in enumerate(declarations, 1):
            kept = {"batch_metadata": entry(asset, "batch_metadata", dict) | {LAST_ONLY: True}}
            settings = asset | kept if partitioner and request.window == LAST else asset
            # GX tells results apart by asset, so each choice of data gets an asset of its own.
            choice = [*not_null(request.options).values(), *([place] if place > 1 else [])]
            names = (request.datasource or "runtime", "_".join(map(str, [request.asset or "data", *choice])), "batch")
            references.append(self.draft.add_data(names, datasource, settings, partitioner))
        return references

    def declarations(self, asset: Asset, request: Request, note: Note) -> list[Declaration]:
        assets.check_supported(asset)
        if asset.datasource["type"] not in SQL_TYPES:
            return _migrate_files(self.project, asset, request, note)
        datasource, settings, partitioner = _migrate_table(self.project, asset, request, note)
        return [(self.connection(request.datasource or "", datasource), settings, partitioner)]

    def connection(self, name: str, datasource: Document) -> Document:
        def note(remark: str) -> None:
            self.notes.append(f"Datasource {name!r}: {remark}")

        return _migrate_connection(self.project, name, datasource, self.variables, note)

    def datasource(self, name: str, note: Note) -> None:
        datasource = self.project.datasource(name)
        assets.check_supported(Asset(name, datasource, {}))
        for request in declared_requests(self.project, name):
            with self.carrying(f"Asset {request.asset!r} of {name!r}"):
                self.data(request, lambda _: None)
        if name not in self.draft.datasources:
            is_sql = datasource["type"] in SQL_TYPES
            settings = (
                self.connection(name, datasource) if is_sql else _with_absolute_folder(datasource, self.project.root)
            )
            self.draft.add_datasource(name, settings)
        if "Inferred" in str(self.project.config["datasources"].get(name)):
            note("1.x does not infer assets, so the copy declares only those that checkpoints use.")
        if any("base_directory" in source for source in self.draft.datasources.values()):
            self.notes.append("Data folders are absolute paths in the copy. Change them if the data moves.")

    def config(self) -> Document:
        config = new_config()
        for store in config["stores"]:
            with self.carrying(f"The place of {store}"):
                if (location := self.project.store_location(store)) and not location.local_path:
                    self.notes.append(f"1.x keeps {store} on disk only, so it is a folder in place of {location}.")
        (local,) = config["data_docs_sites"].values()
        sites = self.project.config["data_docs_sites"]
        config["data_docs_sites"] = {}
        for name in sites:
            backend = local["store_backend"] | {"base_directory": f"uncommitted/data_docs/{name}/"}
            config["data_docs_sites"][name] = local | {"store_backend": backend}
            if "Filesystem" not in str(entry(sites, name, dict).get("store_backend")):
                self.notes.append(f"1.x keeps Data Docs on disk only, so the site {name!r} is a local folder.")
        self.notes.append("Past results and Data Docs stay with the original project.")
        return config

    def other_files(self) -> dict[str, bytes]:
        files = {VARIABLES_FILE: as_yaml(self.variables)} if self.variables else {}
        if folder := self.project.plugins_folder:
            plugins = locate(folder)
            keys = [found.key for found in plugins.list() if "__pycache__" not in found.key]
            files |= {f"plugins/{key}": plugins.child(key).read() for key in keys}
            if any(key.endswith(".py") for key in keys):
                self.notes.append("The code in plugins/ is copied as it is. Port what it imports from GX 0.x.")
        return files


# What plain GX 1.x needs of a suite beyond its upgrade, and what it will make of the rest.


def _migrate_suite(suite: Suite, note: Note) -> Suite:
    expectations = []
    for place, spec in enumerate(suite.expectations, 1):
        remarks: list[str] = []
        expectations.append(_migrate_expectation(spec, suite.parameters, remarks.append))
        for remark in remarks:
            note(f"Suite {suite.name!r}, expectation {place}: {remark}")
    return evolve(suite, expectations=tuple(expectations))


def _parameter_names(suite: Suite) -> list[str]:
    arguments = (argument for spec in suite.expectations for argument in spec.kwargs.values())
    return [str(argument["$PARAMETER"]) for argument in arguments if is_parameter(argument)]


def _migrate_expectation(spec: ExpectationSpec, parameters: Mapping[str, object], note: Note) -> ExpectationSpec:
    if spec.stand_in:
        note(f"1.x takes no null there, so it became {spec.stand_in.type} with the same verdict.")
        spec = evolve(spec, type=spec.stand_in.type, kwargs=spec.stand_in.kwargs, stand_in=None)
    if problem := problem_with(spec):
        note(f"{problem} It is copied as it is: prefect-dq reports it as errored, and plain GX may skip it.")
        return spec
    kwargs = {name: _with_value(value, parameters, note) for name, value in spec.kwargs.items()}
    if isinstance(written := kwargs.get("row_condition"), str):
        parsed = parse_condition(written, kwargs.get("condition_parser"))
        condition = to_gx(parsed)
        if parsed is None or condition is not None:
            kwargs.pop("condition_parser", None)
            kwargs["row_condition"] = None if condition is None else condition.dict()
        else:
            note("GX's Condition objects cannot say its row condition, which stays as text.")
    if own_meta(spec.meta).get("parse_strings_as_datetimes"):
        note("plain GX has no `parse_strings_as_datetimes`; prefect-dq still honours it. Parse the column on reading.")
    return evolve(spec, kwargs=kwargs)


def _with_value(argument: Any, parameters: Mapping[str, object], note: Note) -> object:
    """A 1.x checkpoint holds no parameters, but an argument can hold its own parameter's value."""
    if not is_parameter(argument):
        return argument
    if (name := str(argument["$PARAMETER"])) in parameters:
        return argument | {f"$PARAMETER.{name}": parameters[name]}
    if name.startswith("urn:"):
        note("1.x has no URN parameters. Give it a plain name, and pass its value to the run.")
    elif any(known in name for known in parameters):
        note(f"plain GX needs the values in {name!r} passed as `expectation_parameters`.")
    return argument


# A file asset as plain GX 1.x can declare it: by a path, or by a year, month and day in the name.


def _migrate_files(project: Project, asset: Asset, request: Request, note: Note) -> list[Declaration]:
    if asset.splitter:
        raise ProjectError("1.x cannot split a file's rows. Use `partition_by=` in the flow.")
    settings = {"nrows" if key == "row_limit" else key: value for key, value in asset.settings.items()}
    if key := assets.path_key(settings):
        path = existing(str(settings.pop(key)), project.root)
        kind = settings.get("type") or assets.type_by_name(path)
        return [({"type": "pandas"}, settings | path_asset(kind, path), None)]
    datasource = _with_absolute_folder(asset.datasource, project.root)
    if "_" not in datasource["type"] or str(settings.get("type")).startswith("directory_"):
        return [(datasource, settings, None)]
    if partitioner := _file_partitioner(asset, request, note):
        ending = re.sub(r"[\\$()]", "", partitioner["regex"]).rpartition("/")[2]
        with suppress(ProjectError):  # the pattern may not tell the type, and then the files do
            return [(datasource, settings | {"type": settings.get("type") or assets.type_by_name(ending)}, partitioner)]
    filled = project.filled(asset, request)
    urls = assets.chosen_urls(filled, request, project.root, project.credentials)
    if partitioner:
        return [(datasource, settings | {"type": assets.type_by_name(next(iter(urls)))}, partitioner)]
    note("1.x cannot choose files in this way, so the copy names the files that are chosen today.")
    above = (
        datasource.get("base_directory")
        or f"{bucket_of(filled.datasource, filled.settings)}/{assets.key_prefix(filled)}"
    )
    return [
        (
            datasource,
            settings | {"type": settings.get("type") or assets.type_by_name(url)},
            {"regex": re.escape(url.removeprefix(above).lstrip("/")) + "$", "param_names": []},
        )
        for url in urls
    ]


def _with_absolute_folder(datasource: Document, root: Path | None) -> Document:
    """GX 1.x takes a relative folder from the working directory, and the copy lies elsewhere anyway."""
    migrated = without(datasource, "project_directories", "assets")
    written = datasource.get("project_directories") or [datasource.get("base_directory")]
    if written[0] is not None:
        found = assets.folder_of(datasource, root)
        starts_with_variable = str(written[0]).startswith("$")
        migrated["base_directory"] = str(Path(*map(portable, written)) if starts_with_variable else found)
    return without(migrated, *(key for place, key in CLOUD_OPTIONS.items() if not migrated["type"].endswith(place)))


def _file_partitioner(asset: Asset, request: Request, note: Note) -> Document | None:
    """The pattern with the request's choices written into it, or `None` if that cannot make the same choice."""
    old = asset.partitioner or {}
    groups = group_names(old)
    pinned = chosen_values(request.options, [*groups.values(), "path"]) | entry(old, "fixed", dict)
    free = [name for name in groups.values() if name not in pinned]
    sorters = [sorter for sorter in entries(old, "sorters", dict) if sorter.get("name") in free]
    dates = list(DATE_PARTS[: len(free)])
    is_dated = bool(free) and sorted(free) == sorted(dates)
    order = [sorter.get("name") for sorter in sorters] or free
    descending = {sorter.get("orderby") == "desc" for sorter in sorters}
    same_order = (order == dates and True not in descending) if is_dated else not sorters
    if "path" in pinned.keys() - groups.values() or request.window not in (None, LAST):
        return None
    if request.window and not same_order:
        return None
    regex = _rewritten(compiled(old).pattern, groups, pinned).replace("\\\\", "/")
    if old.get("whole_key") and (prefix := assets.key_prefix(asset)):
        # 1.x puts the prefix in front of the pattern itself.
        if not (start := re.match(f"\\^?({re.escape(prefix)}|{re.escape(re.escape(prefix))})", regex)):
            return None
        regex = regex[start.end() :]
    if not request.window and (free or "data_asset_name" not in pinned):
        note(_SEVERAL_BATCHES)
    return {"regex": regex, "param_names": dates if is_dated else []}


def _rewritten(regex: str, groups: Mapping[int, str], pinned: Mapping[str, object]) -> str:
    """Gives each group its name, and puts a pinned group's value in its place."""
    text, done, count = "", 0, 0
    unclosed: list[tuple[str | None, int]] = []
    for token in _TOKEN.finditer(regex):
        text, done = text + regex[done : token.start()], token.end()
        if token[1] or token[2]:
            count += bool(token[1])
            name = groups.get(count) if token[1] else None
            unclosed.append((name, len(text)))
            text += f"(?P<{name}>" if name and name.isidentifier() else token[0]
        elif token[3] and unclosed:
            name, start = unclosed.pop()
            if name is None or name not in pinned:
                text += ")"
            else:
                padding = "0*" if type(pinned[name]) is int else ""
                text = text[:start] + padding + re.escape(portable(str(pinned[name]))) + "$" * (done == len(regex))
        else:
            text += token[0]
    return text + regex[done:]


# A SQL datasource and its assets as plain GX 1.x can declare them.


def _migrate_connection(project: Project, name: str, datasource: Document, variables: Document, note: Note) -> Document:
    """1.x takes a URL only. One that is made from credentials goes into `variables`, which is not committed."""
    migrated = without(datasource, "assets")
    if datasource["type"] not in ("sql", "sqlite"):
        return migrated
    given = datasource.get("connection_string")
    if isinstance(given, str) and (variable := _VARIABLE.fullmatch(given)):
        if (given := project.defined_variables.get(variable[1])) is None and variable[1] not in os.environ:
            note(f"{variable[1]} is not in config_variables.yml. Where it is set, 1.x needs it to be a URL.")
        if not isinstance(given, dict):
            return migrated | {"type": _type_of(project, datasource)}
    if isinstance(given, dict):
        url, options = _url_with_variables(project, datasource | {"connection_string": given})
        if "private_key" in options.get("connect_args", {}):
            raise ProjectError("Its private key has to be declared anew, in a 1.x Snowflake datasource.")
        if _VARIABLE.search(url):
            note("Its credentials became a URL, so the variables in them must hold URL-encoded values.")
        variables[key := re.sub(r"\W", "_", f"{name}_url")] = url
        migrated |= {"connection_string": f"${{{key}}}"} | ({"kwargs": options} if options else {})
    elif isinstance(given, str) and given.startswith("sqlite") and "$" not in given:
        migrated["connection_string"] = f"sqlite:///{connection_of(datasource, project.root)[0].database or ''}"
    return migrated | {"type": _type_of(project, datasource)}


def _migrate_table(project: Project, asset: Asset, request: Request, note: Note) -> Declaration:
    """A 1.x checkpoint cannot choose a partition, so a chosen one becomes a query."""
    partitioning = partitioning_of(asset.splitter, request)
    keys, chosen = (partitioning.keys, partitioning.chosen) if partitioning else ((), {})
    settings = asset.settings
    if chosen or "row_limit" in settings:
        query = select_all(asset).where(*(_equals(key, chosen[key.name]) for key in keys if key.name in chosen))
        settings = {"type": "query", "query": _written(query.limit(settings.get("row_limit")), project, asset)}
    if partitioning is None or len(chosen) == len(keys):
        return asset.datasource, settings, None
    if request.window not in (None, LAST):
        raise ProjectError("1.x cannot choose partitions by position. Pass `batch_parameters` to the run.")
    if not request.window:
        note(_SEVERAL_BATCHES)
    return asset.datasource, settings, _partitioner(keys) | {"sort_ascending": not partitioning.descending}


def _partitioner(keys: tuple[PartitionKey, ...]) -> Document:
    parts = [key.part for key in keys if key.part]
    if not parts and len(keys) > 1:
        return {"method_name": "partition_on_multi_column_values", "column_names": [key.column for key in keys]}
    if parts != list(DATE_PARTS[: len(parts)]):
        return {"method_name": "partition_on_date_parts", "column_name": keys[0].column, "datetime_parts": parts}
    return {"method_name": f"partition_on_{'_and_'.join(parts) or 'column_value'}", "column_name": keys[0].column}


def _equals(key: PartitionKey, value: object) -> sa.ColumnElement[bool]:
    if not isinstance(value, str | int | float | date) or (key.part and not str(value).isdecimal()):
        raise ProjectError(f"The value that chooses {key.name!r} cannot be written into a query. Correct it.")
    column: sa.ColumnClause[object] = sa.column(key.column)
    return sa.extract(key.part, column) == int(str(value)) if key.part else column == value


def _written(query: sa.Select[Any], project: Project, asset: Asset) -> str:
    url, _ = connection_of(project.variables.fill(asset.datasource), project.root)
    try:
        dialect = url.get_dialect()(paramstyle="named")  # type: ignore[call-arg]
    except sa.exc.NoSuchModuleError:
        raise ProjectError(f"Its query needs the SQLAlchemy dialect {url.drivername}. Install it.") from None
    return " ".join(str(query.compile(dialect=dialect, compile_kwargs={"literal_binds": True})).split(" \n"))


def _type_of(project: Project, datasource: Document) -> str:
    with suppress(ProjectError):  # a variable may be unset here; the general type works too
        url, _ = connection_of(project.variables.fill(datasource), project.root)
        return _TYPES.get(url.get_backend_name(), "sql")
    return str(datasource["type"])


def _url_with_variables(project: Project, datasource: Document) -> tuple[str, Document]:
    """Variables stay as references, so that no secret moves from the environment into a file."""
    names = list(dict.fromkeys(_VARIABLE.findall(text := json.dumps(datasource, default=str))))
    masked = json.loads(_VARIABLE.sub(lambda found: str(_STAND_IN + names.index(found[1])), text))
    url, options = connection_of(project.variables.fill(masked, strict=False), project.root)
    if _VARIABLE.match(str(datasource["connection_string"].get("database"))):
        url = url.set(database=masked["connection_string"]["database"])  # not a SQLite path to make absolute
    text = json.dumps([url.render_as_string(hide_password=False), options], default=lambda _: "")
    for place, name in enumerate(names):
        text = text.replace(str(_STAND_IN + place), f"${{{name}}}")
    written, options = json.loads(text)
    return written, options
