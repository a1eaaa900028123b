"""Finds the data and the references to learn from, as validation would find them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from datetime import date
from functools import partial
from hashlib import sha256
from pathlib import PurePosixPath

from attrs import evolve

from prefect_dq.model.errors import ProjectError, did_you_mean, masked_errors
from prefect_dq.model.options import Folder, Options, as_names
from prefect_dq.model.partitions import PartitionBy
from prefect_dq.model.suite import META_KEY, ExpectationSpec, Suite, own_meta
from prefect_dq.profile.columns import Survey
from prefect_dq.profile.foreign_keys import with_foreign_keys
from prefect_dq.profile.learning import learn
from prefect_dq.profile.over_time import with_checks_over_time
from prefect_dq.project import Project
from prefect_dq.run.execution import execute
from prefect_dq.run.jobs import Job, Run, batches_of, each_file, partitioned, project_at
from prefect_dq.sources import Batch, Source


def learn_suite(
    data: object,
    options: Options,
    *,
    name: str | None = None,
    exclude: str | Sequence[str] = (),
    partition_by: PartitionBy = None,
    partition: object = None,
    per_file: bool = True,
    folder: Folder | None = None,
    over_time: bool = False,
    warn: Callable[[str], object] = lambda _sentence: None,
) -> Suite:
    """`warn` and the suite's notes are told of each reference into which no key was found."""
    with masked_errors(options.sensitive), ExitStack() as stack:
        project = None if folder is None else project_at(folder, options)
        batches = batches_of(data, project, options.credentials)
        references = {one: _reference(one, project, options) for one in options.references}
        name = name or batches[0].asset
        if per_file and not partition_by and not isinstance(data, Mapping):
            batches = [file for batch in batches for file in each_file(batch)]
        batches = [partitioned(batch, partition_by) for batch in batches]
        if partition is not None:
            batches = _chosen(batches, partition)
        keys = [
            str(batch.identifiers["partition"])
            for batch in batches
            if "partition" in batch.identifiers and not batch.partitioning
        ]
        as_run = Survey(batches, options.statement_timeout, references)  # a file's keys are read with these in mind
        if len(batches) == 1:
            # Parsed once for all the passes. Many files are read again, so that only one is in memory.
            source = batches[0].source.narrowed(batches[0].partitioning)
            batches = [evolve(batches[0], data=stack.enter_context(source.held_open()).data)]
        suite, columns = learn(Survey(batches, options.statement_timeout), name, as_names(exclude), options.sensitive)
        if over_time:
            suite = with_checks_over_time(suite, columns, partial(_replayed, batches, options))
        suite, unmatched = with_foreign_keys(suite, columns, as_run) if references else (suite, [])
    for sentence in unmatched:
        warn(sentence)
        suite = evolve(suite, notes=f"{suite.notes} {sentence}")
    learned_from: dict[str, object] = {}
    if partition is not None and keys:  # which may hold the value of a sensitive column
        learned_from["partitions"] = [sha256(key.encode()).hexdigest() if options.sensitive else key for key in keys]
    elif partition is None and partition_by and (partitioning := batches[0].partitioning):
        learned_from["partition_by"] = partitioning.partition_by
    return evolve(suite, meta={META_KEY: {**own_meta(suite.meta), **learned_from}}) if learned_from else suite


def _reference(name: str, project: Project | None, options: Options) -> Source:
    first, *others = batches_of(options.references[name], project, options.credentials)
    if others:
        raise ProjectError(f"The reference {name!r} is several files or partitions. Pass one table, folder or glob.")
    return first.source


def _replayed(batches: Sequence[Batch], options: Options, specs: Sequence[ExpectationSpec]) -> list[bool]:
    """A run with no store, in which dated partitions are each other's history."""
    suite = Suite("replay", tuple(specs))
    jobs = tuple(Job(suite, batch, {}) for batch in batches)
    report = execute(Run(suite.name, jobs, Options(statement_timeout=options.statement_timeout, store=False)))
    results = [validation.results for validation in report.validations if validation.rows]
    return [all(one.status in ("passed", "skipped") for one in across) for across in zip(*results, strict=True)]


def _chosen(batches: list[Batch], partition: object) -> list[Batch]:
    if all(batch.partitioning for batch in batches):
        return [_narrowed(batch, partition) for batch in batches]
    if not any(batch.identifiers for batch in batches):
        raise ProjectError("`partition` chooses among partitions, but the data has none. Pass `partition_by` too.")
    wanted = {str(value) for value in (partition.values() if isinstance(partition, Mapping) else [partition])}
    if chosen := [batch for batch in batches if wanted <= _spellings(batch)]:
        return chosen
    known = {spelling for batch in batches for spelling in _spellings(batch)}
    raise ProjectError(f"The data has no partition {partition!r}.{did_you_mean(partition, known)}")


def _spellings(batch: Batch) -> set[str]:
    names = [str(value) for value in batch.identifiers.values()]
    return {*names, *(PurePosixPath(name).name.partition(".")[0] for name in names)}


def _narrowed(batch: Batch, partition: object) -> Batch:
    assert batch.partitioning is not None
    keys = batch.partitioning.keys
    if isinstance(partition, Mapping):
        chosen = dict(partition)
    else:
        values: Sequence[object] = list(partition) if isinstance(partition, list | tuple) else [partition]
        if len(values) == 1 and all(key.part for key in keys):
            day = partition.isoformat() if isinstance(partition, date) else str(values[0])
            values = [*day[:10].split("-")][: len(keys)]
        if len(values) != len(keys):
            raise ProjectError(f"`partition` needs a value for each of: {', '.join(key.name for key in keys)}.")
        chosen = {key.name: value for key, value in zip(keys, values, strict=True)}
    return evolve(batch, partitioning=evolve(batch.partitioning, chosen=chosen))
