"""Reads GX projects of any version without changing them. Nothing outside this package knows GX's versions.

Here are the ways in: whatever a user passes as a project, a suite, a checkpoint or validations.
"""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path, PurePosixPath

from prefect_dq.compat import gx_objects
from prefect_dq.model.errors import ProjectError
from prefect_dq.model.suite import Suite, is_suite_name
from prefect_dq.project.assets import runtime_batch
from prefect_dq.project.checkpoints import Checkpoint, ValidationSpec, build_validations
from prefect_dq.project.documents import checked, naming, read_document
from prefect_dq.project.locations import find_project_root, project_root
from prefect_dq.project.project import Project
from prefect_dq.project.requests import OTHER_DATA, is_batch_request
from prefect_dq.project.suites import build_suite
from prefect_dq.storage import Location, NotFound, locate

__all__ = [
    "OTHER_DATA",
    "Checkpoint",
    "Project",
    "ValidationSpec",
    "find_project_root",
    "is_batch_request",
    "load_checkpoint",
    "load_suite",
    "open_project",
    "read_validations",
    "runtime_batch",
]


def open_project(
    root: str | os.PathLike[str] | None = None,
    *,
    context: object = None,
    credentials: object = None,
    allow_plugins: bool = False,
) -> Project:
    """The project in a folder or a live GX context; with neither, the one at or above the working directory."""
    if context is not None:
        if root is not None:
            raise ProjectError("Both a context and a project folder were given. Pass one.")
        if not gx_objects.is_gx(context, "AbstractDataContext"):
            raise ProjectError(
                f"`context` must be a GX context, not {type(context).__name__}. For a folder, pass `context_root_dir`."
            )
        live = gx_objects.LiveContext(context)
        return Project(live.folder, live, credentials, allow_plugins)
    return Project(project_root(root), None, credentials, allow_plugins)


def load_suite(suite: object, project: Project | None = None, credentials: object = None) -> Suite:
    """A suite from a live object, expectations, a dict, a file or URL, or a name in the project."""
    loaded = _read_suite(suite, project, credentials)
    return project.plugins.bind(loaded) if project and not is_suite_name(suite) else loaded


def _read_suite(suite: object, project: Project | None, credentials: object) -> Suite:
    if isinstance(suite, Suite):
        return suite if suite.expectations else build_suite([], name=suite.name)
    if not isinstance(suite, str | os.PathLike):
        return build_suite(suite)
    text = os.fspath(suite)
    if is_suite_name(suite):
        with naming(f"Suite {text!r}"):
            project = project or open_project(credentials=credentials)
        return project.suite(text)
    file = locate(text, credentials or (project and project.credentials))
    try:
        with naming(file):
            return build_suite(read_document(file), default_name=_name_by_place(file), stem=Path(file.name).stem)
    except NotFound:
        if project and text in project.suite_names():  # named after a data file, such as "orders.json"
            return project.suite(text)
        raise ProjectError(f"There is no suite file at {file}. Check the path, or give a suite's name.") from None


def _name_by_place(file: Location) -> str | None:
    """`orders/basic.json` is `orders.basic`, as in a project. A place that may differ in each run gives no name."""
    if file.local_path is None:
        return ".".join(PurePosixPath(file.url).with_suffix("").parts[2:])
    path = file.local_path.parent.resolve() / file.name
    home = next((folder for folder in path.parents if (folder / ".git").exists()), Path.cwd())
    return ".".join(path.relative_to(home).with_suffix("").parts) if path.is_relative_to(home) else None


def load_checkpoint(checkpoint: object, project: Project | None = None) -> tuple[Checkpoint, Project]:
    """A live checkpoint or validation definition, a dict or a name, with the project that resolves its data."""
    if isinstance(checkpoint, str):
        project = project or open_project()
        return project.checkpoint(checkpoint), project
    if gx_objects.is_gx(checkpoint, "ValidationDefinition"):
        document = {"name": checkpoint.name, "validation_definitions": [checkpoint]}
    elif gx_objects.is_gx(checkpoint, "Checkpoint"):
        document = gx_objects.dump_checkpoint(checkpoint)
    elif isinstance(checkpoint, Mapping):
        document = dict(checkpoint)
        project = project or Project(find_project_root())
    else:
        raise ProjectError(f"`checkpoint` must be a GX checkpoint or a mapping, not {type(checkpoint).__name__}.")
    if project is None:
        datasources = map(gx_objects.datasource_of, document["validation_definitions"])
        context = next(filter(None, map(gx_objects.context_of, datasources)), None)
        project = Project(context.folder, context) if context else Project(None)
    return project.build_checkpoint(document), project


def read_validations(entries: object, checkpoint: Checkpoint, project: Project | None) -> tuple[ValidationSpec, ...]:
    """A task's `validations=`, laid over the checkpoint's defaults."""
    return build_validations(checked(entries, list, "`validations`"), checkpoint, partial(load_suite, project=project))
