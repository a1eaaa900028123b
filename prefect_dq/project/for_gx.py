"""Suites, file assets and SQL assets as plain GX 1.x can declare them."""

import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from attrs import evolve

from prefect_dq.engine.condition_parser import parse_condition, to_gx
from prefect_dq.engine.parameters import is_parameter
from prefect_dq.engine.plan import problem_with
from prefect_dq.model.errors import ProjectError
from prefect_dq.model.partitions import PartitionKey
from prefect_dq.model.suite import Document, ExpectationSpec, Suite, own_meta
from prefect_dq.project import assets
from prefect_dq.project.config import CLOUD_OPTIONS
from prefect_dq.project.documents import entries, entry, without
from prefect_dq.project.locations import bucket_of, existing, portable
from prefect_dq.project.project import Project
from prefect_dq.project.requests import LAST, Asset, Request, chosen_values, compiled, group_names, partitioning_of
from prefect_dq.project.saving import path_asset
from prefect_dq.project.tables import connection_of, select_all

Note = Callable[[str], None]

Declaration = tuple[Document, Document, Document | None]  # a datasource, an asset and a partitioner

_SEVERAL_BATCHES = "Where it has several batches, plain GX checks only the last. prefect-dq checks them all."
_DATES = ["year", "month", "day"]
# An escape, a character class, the start of a capturing group, the start of another group, or a group's end.
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|(\((?:\?P<\w+>|(?!\?)))|(\()|(\))", re.DOTALL)

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_TYPES = {"sqlite": "sqlite", "postgresql": "postgres"}
_STAND_IN = 987650000  # a number, so that it can stand in for a port too


# What plain GX 1.x needs of a suite beyond its upgrade, and what it will make of the rest.


def migrate_suite(suite: Suite, note: Note) -> Suite:
    expectations = []
    for place, spec in enumerate(suite.expectations, 1):
        remarks: list[str] = []
        expectations.append(_migrate_expectation(spec, suite.parameters, remarks.append))
        for remark in remarks:
            note(f"Suite {suite.name!r}, expectation {place}: {remark}")
    return evolve(suite, expectations=tuple(expectations))


def parameter_names(suite: Suite) -> list[str]:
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


def migrate_files(project: Project, asset: Asset, request: Request, note: Note) -> list[Declaration]:
    if asset.splitter:
        raise ProjectError("1.x cannot split a file's rows. Use `partition_by=` in the flow.")
    settings = {"nrows" if key == "row_limit" else key: value for key, value in asset.settings.items()}
    if key := assets.path_key(settings):
        path = existing(str(settings.pop(key)), project.root)
        kind = settings.get("type") or assets.type_by_name(path)
        return [({"type": "pandas"}, settings | path_asset(kind, path), None)]
    datasource = with_absolute_folder(asset.datasource, project.root)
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


def with_absolute_folder(datasource: Document, root: Path | None) -> Document:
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
    is_dated = bool(free) and sorted(free, key=str) == sorted(_DATES[: len(free)])
    order = [sorter.get("name") for sorter in sorters] or free
    descending = {sorter.get("orderby") == "desc" for sorter in sorters}
    same_order = (order == _DATES[: len(free)] and True not in descending) if is_dated else not sorters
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
    return {"regex": regex, "param_names": _DATES[: len(free)] if is_dated else []}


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


def migrate_connection(project: Project, name: str, datasource: Document, variables: Document, note: Note) -> Document:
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


def migrate_table(project: Project, asset: Asset, request: Request, note: Note) -> Declaration:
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
    if parts != ["year", "month", "day"][: len(parts)]:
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
