"""Finds a dataset's suites by its name, and checks the dataset against them."""

import hashlib
import pickle
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from attrs import evolve

from prefect_dq.data.batch import Batch, FileData
from prefect_dq.data.listing import find_files
from prefect_dq.errors import ProjectError, did_you_mean
from prefect_dq.project import Project, load_suite
from prefect_dq.runner.batches import batches_of, each_file
from prefect_dq.runner.options import Options, as_names
from prefect_dq.runner.run import Job, Run, project_at
from prefect_dq.suite import Suite, is_suite_name

_FRAME_LIBRARIES = ("pandas", "polars", "pyarrow")


def dataset_run(
    dataset: str, data: Any, suites: list[Any] | None, folder: Any, options: Options, tags: tuple[str, ...] | None
) -> Run:
    """Without `suites`, those in `expectations/<dataset>/`. The run has no job if the tags select none."""
    needs_project = folder is not None or suites is None or any(map(is_suite_name, suites))
    project = project_at(folder, options) if needs_project else None
    if suites is None:
        assert project is not None
        found = list(_suites_of(dataset, project))
    else:
        found = [(load_suite(suite, project, options.credentials), "") for suite in suites]
    batches = [
        evolve(part, asset=dataset)
        for batch in batches_of(data, project, options.credentials, asset=dataset)
        for part in each_file(batch)
    ]
    pairs = [(suite, batch) for suite, own in found for batch in batches if not own or own in _partition_names(batch)]
    if not pairs:
        raise ProjectError(f"No suite fits the dataset {dataset!r}. Add one as expectations/{dataset}/<suite>.json.")
    return Run(dataset, tuple(Job(*pair) for pair in pairs if is_selected(pair[0], tags)), options, project)


def is_selected(suite: Suite, tags: tuple[str, ...] | None) -> bool:
    return tags is None or bool(set(tags) & set(as_names(suite.meta.get("tags"))))


def dataset_suites(project: Project) -> Mapping[str, tuple[str, ...]]:
    """The suites that belong to a dataset, which are those in a folder."""
    return {name: path for name, path in project.suite_paths().items() if len(path) > 1}


def fingerprint(run: Run) -> bytes | None:
    """Equal for the same suites on unchanged data. None where a change cannot be seen, as in a database."""
    digest = hashlib.sha1(usedforsecurity=False)
    batches = {id(job.batch): job.batch for job in run.jobs}.values()
    if not all(isinstance(batch.data, FileData) or _is_frame(batch.data) for batch in batches):
        return None
    content = [
        [entry for entry, _ in find_files(batch.data)] + [batch.data.url]
        if isinstance(batch.data, FileData)
        else batch.data
        for batch in batches
    ]
    options = run.options
    asked = repr((run.name, options, options.parameters, [(job.suite, job.batch) for job in run.jobs]))
    try:
        digest.update(pickle.dumps((asked, content), 5, buffer_callback=lambda buffer: digest.update(buffer.raw())))
    except Exception:
        return None
    return digest.digest()


def is_in_memory(run: Run) -> bool:
    return all(_is_frame(job.batch.data) for job in run.jobs)


def snapshot(run: Run) -> Run:
    """The run on copies of its frames, which later steps cannot change."""
    frames = {id(job.batch.data): job.batch.data for job in run.jobs}
    copies = {key: _copy(frame) for key, frame in frames.items()}
    jobs = (evolve(job, batch=evolve(job.batch, data=copies[id(job.batch.data)])) for job in run.jobs)
    return evolve(run, jobs=tuple(jobs))


def _is_frame(data: Any) -> bool:
    return any(kind.__module__.startswith(_FRAME_LIBRARIES) for kind in type(data).__mro__) and hasattr(data, "shape")


def _copy(frame: Any) -> Any:
    if hasattr(type(frame), "clone"):
        return frame.clone()
    return frame.copy(deep=True) if hasattr(type(frame), "copy") else frame


def _suites_of(dataset: str, project: Project) -> Iterator[tuple[Suite, str]]:
    """Each suite with the partition that it is for, or with "" for all."""
    paths = project.suite_paths()
    prefix = f"{dataset}."
    names = [name for name in paths if name == dataset or (name.startswith(prefix) and len(paths[name]) > 1)]
    if not names:
        known = {path[0] for path in paths.values()}
        raise ProjectError(
            f"The project has no suite for the dataset {dataset!r}.{did_you_mean(dataset, known)} "
            f"Add one as expectations/{dataset}/<suite>.json, or name one in `suites=`."
        )
    for name in names:
        yield project.suite(name), ".".join(paths[name][:-1])[len(prefix) :]


def _partition_names(batch: Batch) -> set[str]:
    """A partition is known by its key, with or without the file's extensions, or by one of its folders."""
    path = PurePosixPath(str(batch.identifiers.get("partition", "")))
    if not path.name:
        return set()
    bare = path.with_name(path.name.partition(".")[0] or path.name)
    return {str(name).replace("/", ".") for name in (path, path.with_suffix(""), bare, *path.parents[:-1])}
