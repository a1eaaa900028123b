"""Lints a project or some suites, and finds the data on which to try each suite."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from attrs import frozen

from prefect_dq.model.errors import DataQualityError, ProjectError, masked_errors
from prefect_dq.model.options import Options
from prefect_dq.model.partitions import PartitionBy
from prefect_dq.model.suite import Suite, is_suite_name
from prefect_dq.project import Project, ValidationSpec, find_project_root, load_suite
from prefect_dq.project.lint import Finding, Linter
from prefect_dq.project.locations import CONFIG_FILE, project_root
from prefect_dq.project.requests import NeedsData
from prefect_dq.run.jobs import Job, NamedSources, Run, batches_of, own_partitioning, partitioned, sensitive_columns
from prefect_dq.run.trial import mistakes
from prefect_dq.sources import Batch
from prefect_dq.storage import locate


def lint(
    folder: str | None,
    options: Options,
    chosen: Sequence[str] = (),
    connect: bool = False,
    data: object = None,
    partition_by: PartitionBy = None,
) -> list[Finding]:
    """`chosen` are suites' names or files. `data` is for those, or with none chosen, for the suites that have none."""
    needs_project = folder is not None or not chosen or any(map(is_suite_name, chosen))
    root = project_root(folder) if needs_project else find_project_root()
    try:
        project = Project(root, allow_plugins=options.allow_plugins)
    except ProjectError as error:
        file = str(root and root / CONFIG_FILE)
        return [Finding(file, "error", str(error).removeprefix(f"{file}: "))]
    linter = Linter(project, connect or data is not None)
    if not chosen:
        linter.run()
    elif root and (linter.connect or any(map(is_suite_name, chosen))):
        linter.suites = linter.files("expectations_store")
    validations = linter.validations() if root and linter.connect else []
    trials = _Trials(linter, options, validations, data, bool(chosen), partition_by)
    for file, suite in _suites(linter, chosen):
        with linter.checking(file):
            linter.suite(suite, file)
        if linter.connect:
            trials.try_suite(suite, file)
    for inline in (spec.suite for spec in validations if isinstance(spec.suite, Suite) and not chosen):
        trials.try_suite(project.plugins.bind(inline), linter.config)
    return list(linter.findings)


def _suites(linter: Linter, chosen: Sequence[str]) -> Iterator[tuple[str, Suite]]:
    """Each with its file. A file in the project's store is called by its name there, as checkpoints call it."""
    files = linter.suites or {}
    names = {file: name for name, file in files.items()}
    for given in chosen or files:
        name = given if given in files or is_suite_name(given) else names.get(locate(given).url)
        file = files.get(name, linter.config) if name else locate(given).url
        with linter.checking(file):
            yield file, linter.project.suite(name) if name else load_suite(given, linter.project)


@frozen
class _Trials:
    linter: Linter
    options: Options
    validations: Sequence[ValidationSpec]
    data: object
    replaces_data: bool
    partition_by: PartitionBy

    def try_suite(self, suite: Suite, file: str) -> None:
        specs = [spec for spec in self.validations if getattr(spec.suite, "name", spec.suite) == suite.name]
        tried = [self._tried(suite, file, spec) for spec in specs or [ValidationSpec()]]
        if not any(tried):
            self.linter.add(file, "Not tried: no checkpoint gives it data. Lint it with --data.", "warning")

    def _tried(self, suite: Suite, file: str, spec: ValidationSpec) -> bool:
        """False if there is no data for it."""
        project = self.linter.project
        try:
            with masked_errors(sensitive_columns(suite)):
                if (batch := self._batch(spec)) is None:
                    return False
                batch = partitioned(batch, self.partition_by or own_partitioning(suite, batch))
                job = Job(suite, batch, NamedSources(project), spec.parameters, spec.result_format)
                batch.source.reach()
                for level, message in mistakes(job, Run(suite.name, (job,), self.options, project)):
                    self.linter.add(file, message, level)
        except DataQualityError as error:
            # Data that is out of reach is one error, in the file that declares it if that was linted too.
            cause = str(error).rpartition(": ")[2]
            is_known = any(found.message.endswith(cause) for found in self.linter.findings if found.level == "error")
            self.linter.add(file, f"Not tried: {error}", "warning" if is_known else "error")
        return True

    def _batch(self, spec: ValidationSpec) -> Batch | None:
        """The last of an asset's batches stands for all."""
        project = self.linter.project
        if spec.request is not None and not (self.replaces_data and self.data is not None):
            with suppress(NeedsData):
                return batches_of(spec.request, project, asset=spec.asset)[-1]
        return None if self.data is None else batches_of(self.data, project)[-1]
