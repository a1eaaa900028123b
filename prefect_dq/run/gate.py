"""What a gate decides: which suites a dataset has, whether it has changed, and the verdict on the whole pipeline."""

import hashlib
import io
import pickle
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any

from attrs import evolve

from prefect_dq.engine.check import Check
from prefect_dq.model.errors import DataQualityError, ProjectError, SourceError, did_you_mean, masked_errors
from prefect_dq.model.options import Folder, Options, as_names
from prefect_dq.model.report import Quarantine, Report
from prefect_dq.model.report.results import PIPELINE
from prefect_dq.model.suite import Suite, is_suite_name, own_meta, owner_in
from prefect_dq.project import Project, find_project_root, load_suite
from prefect_dq.run.delivery import Readers, require_deliverable
from prefect_dq.run.execution import checks_of
from prefect_dq.run.jobs import (
    Job,
    NamedSources,
    Run,
    batches_of,
    each_file,
    project_at,
    sensitive_in,
    unfound_job,
)
from prefect_dq.run.ledger import Checked, Held, Ledger, current_policy
from prefect_dq.run.policy import Policy
from prefect_dq.run.verdicts import Masks
from prefect_dq.sources import Batch

_ORPHAN = (
    "This suite is an orphan: the pipeline never met its dataset or partition, so that was not checked. "
    "If other pipelines share the project, pass check_orphans=False."
)


# A dataset and its suites


def dataset_run(
    dataset: str,
    data: object,
    suites: Sequence[object] | None,
    folder: Folder | None,
    options: Options,
    tags: tuple[str, ...] | None,
) -> Run:
    """Without `suites`, those in `expectations/<dataset>/`. The run has no job if the tags select none."""
    needs_project = folder is not None or suites is None or any(map(is_suite_name, suites))
    project = project_at(folder, options) if needs_project else None
    if suites is None:
        assert project is not None
        found = list(_suites_of(dataset, project))
    else:
        found = [(load_suite(suite, project, options.credentials), "") for suite in suites]
    try:
        with masked_errors(sensitive_in((suite for suite, _ in found), options)):
            whole = batches_of(data, project, options.credentials, asset=dataset)
            batches = [evolve(part, asset=dataset) for batch in whole for part in each_file(batch)]
    except SourceError as error:
        jobs = (unfound_job(suite, data) for suite, _ in found if _is_selected(suite, tags))
        named = tuple(evolve(job, batch=evolve(job.batch, asset=dataset)) for job in jobs)
        return Run(dataset, named, options, project, unfound=error)
    pairs = [(suite, batch) for suite, own in found for batch in batches if _is_for(suite, own, batch)]
    if not pairs:
        raise ProjectError(f"No suite fits the dataset {dataset!r}. Add one as expectations/{dataset}/<suite>.json.")
    return Run(
        dataset,
        tuple(Job(*pair, NamedSources(project)) for pair in pairs if _is_selected(pair[0], tags)),
        options,
        project,
    )


def _is_selected(suite: Suite, tags: tuple[str, ...] | None) -> bool:
    return tags is None or bool(set(tags) & set(as_names(suite.meta.get("tags"))))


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


def _is_for(suite: Suite, folder: str, batch: Batch) -> bool:
    """A suite is for one partition if it lies in that one's folder, or was learned from it alone."""
    if folder and folder not in _partition_names(batch):
        return False
    learned_from = set(as_names(own_meta(suite.meta).get("partitions")))
    if not learned_from or "partition" not in batch.identifiers:
        return True
    key = str(batch.identifiers["partition"])
    return bool(learned_from & {key, hashlib.sha256(key.encode()).hexdigest()})


def _partition_names(batch: Batch) -> set[str]:
    """A partition is known by its key, with or without the file's extensions, or by one of its folders."""
    path = PurePosixPath(str(batch.identifiers.get("partition", "")))
    if not path.name:
        return set()
    bare = path.with_name(path.name.partition(".")[0] or path.name)
    return {str(name).replace("/", ".") for name in (path, path.with_suffix(""), bare, *path.parents[:-1])}


def goes_to_the_background(run: Run, policy: Policy) -> bool:
    in_memory = (job.batch.source.is_in_memory for job in run.jobs)
    may_wait = policy.parallel and run.options.on_failure != "raise_fast" and not run.unfound
    return may_wait and all(in_memory) and not any(map(_refers, _checks(run)))


def _checks(run: Run) -> list[Check]:
    """As they are planned: with the defaults of their classes, and with their parameters filled in."""
    jobs = {id(job.suite): job for job in run.jobs}.values()
    return [check for job in jobs for check in checks_of(job, run) if check.problem is None]


def _refers(check: Check) -> bool:
    """A reference may change unseen, and is not copied."""
    return "reference" in check.judge.arguments


def fingerprint(run: Run) -> bytes | None:
    """Equal for the same suites and options on unchanged data. None where a change cannot be seen, as in a database."""
    batches = {id(job.batch): job.batch for job in run.jobs}
    with masked_errors(Masks(run).names):
        versions = [(evolve(batch, data=None), batch.source.version()) for batch in batches.values()]
    checks = _checks(run)
    reads_the_clock = any(check.judges_freshness for check in checks)
    if reads_the_clock or any(map(_refers, checks)) or any(version is None for _, version in versions):
        return None
    arguments = [check.spec.kwargs for check in checks]  # which differ each time if a parameter calls `now()`
    places = {key: place for place, key in enumerate(batches)}
    jobs = [(job.suite, places[id(job.batch)]) for job in run.jobs]
    digest, stream = hashlib.sha1(usedforsecurity=False), io.BytesIO()
    pickler = pickle.Pickler(stream, 5, buffer_callback=lambda buffer: digest.update(buffer.raw()))
    pickler.fast = True  # or else equal values differ by which of their parts are one object
    try:
        pickler.dump((run.name, run.project and run.project.root, evolve(run.options, references={})))
        pickler.dump((jobs, arguments, versions))
    except Exception:
        return None
    digest.update(stream.getbuffer())
    return digest.digest()


def snapshot(run: Run) -> Run:
    """The run on copies of its frames and parameters, which later steps cannot change."""
    sources = {id(job.batch.data): job.batch.source for job in run.jobs}
    copies = {key: source.copy().data for key, source in sources.items()}
    jobs = (evolve(job, batch=evolve(job.batch, data=copies[id(job.batch.data)])) for job in run.jobs)
    return evolve(run, jobs=tuple(jobs), options=evolve(run.options, parameters=deepcopy(run.options.parameters)))


# The gate as a whole


class Summary:
    """Made as a gate opens, so that a wrong project or policy is refused before the pipeline starts."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        project = _project_of(policy)
        self._run = Run("gate", (), Options.of(policy.options), project)
        require_deliverable(self._run)
        self._expected = _expected_suites(project, policy) if project else {}

    def of(self, ledger: Ledger, flow_name: str | None, error: BaseException | None) -> tuple[Run, Checked]:
        """All the checks as one, with what the pipeline left unchecked. `error` is what stopped the pipeline."""
        run = evolve(self._run, name=self._policy.name or flow_name or "quality gate")
        if error is None:
            self._record_gaps(ledger, run.name)
        elif not isinstance(error, DataQualityError) or not ledger.entries():
            stopped = f"The pipeline stopped with {type(error).__name__}, so later checks did not run."
            ledger.add_problem(run.name, stopped, PIPELINE)
        # A cancelled run must not wait for its tasks.
        entries = ledger.entries(wait=error is None or isinstance(error, Exception))
        undelivered = tuple(failure for entry in entries for failure in entry.undelivered)
        whole = _merged(run, [entry.report for entry in entries])
        held = tuple(one for entry in entries for one in entry.held)
        return run, Checked(whole, any(entry.stops for entry in entries), undelivered, held=held)

    def _record_gaps(self, ledger: Ledger, name: str) -> None:
        policy = self._policy
        expected = self._expected if policy.check_orphans and not _is_outers(self._run.project) else {}
        ran = {validation.suite for entry in ledger.entries() for validation in entry.report.validations}
        # A project that merely lies in the working directory is not this pipeline's, unless a dataset of it was met.
        is_in_use = policy.context_root_dir is not None or bool(ran & expected.keys())
        for suite, dataset in expected.items():
            if is_in_use and suite not in ran:
                ledger.add_problem(suite, _ORPHAN, dataset, "failed", self._owner_of(suite))
        if not ledger.entries():
            if policy.tags is not None:
                raise _nothing_selected(policy)
            ledger.add_problem(name, "No validation ran inside the gate, so nothing was checked.", PIPELINE)

    def _owner_of(self, suite: str) -> str | None:
        with suppress(DataQualityError):  # a suite that cannot be read is an orphan all the same
            return owner_in(self._run.project.suite(suite).meta) if self._run.project else None
        return None


def _expected_suites(project: Project, policy: Policy) -> dict[str, str]:
    """The dataset of each suite that the pipeline should run. A suite belongs to one if it lies in a folder."""
    paths = {name: path for name, path in project.suite_paths().items() if len(path) > 1}
    if policy.tags is not None:
        selected = {name for name in project.suite_names() if _is_selected(project.suite(name), policy.tags)}
        if paths and not selected:
            raise _nothing_selected(policy)
        paths = {name: path for name, path in paths.items() if name in selected}
    return {name: path[0] for name, path in paths.items()}


def _project_of(policy: Policy) -> Project | None:
    folder = policy.context_root_dir or find_project_root()
    return None if folder is None else project_at(folder, Options.of(policy.options))


def _is_outers(project: Project | None) -> bool:
    """A gate around this one looks for the orphans of its own project."""
    outer = _project_of(policy) if (policy := current_policy()) else None
    return outer is not None and project is not None and outer.root == project.root


def _nothing_selected(policy: Policy) -> ProjectError:
    return ProjectError(
        f"No suite has any of the tags {list(policy.tags or ())} in its meta.tags. Check their spelling."
    )


def tell_of_all(held: Sequence[Held], run: Run, summary: Report) -> list[str]:
    """One message for all the runs that have the same name and readers. Returns what could not be delivered."""
    groups: list[tuple[tuple[str, Readers], list[Report]]] = []  # readers can be compared, but not hashed
    for readers, report in held:
        if (reports := next((some for key, some in groups if key == (report.name, readers)), None)) is None:
            groups.append(((report.name, readers), reports := []))
        reports.append(report)
    return [
        failure
        for (name, readers), reports in groups
        for failure in readers.tell(evolve(_merged(run, reports), name=name, flow_run_url=summary.flow_run_url))
    ]


def _merged(run: Run, reports: list[Report]) -> Report:
    # The link and the commit that matter most are those of what went wrong.
    by_urgency = sorted(reports, key=lambda report: report.success)
    return Report(
        name=run.name,
        run_name=run.run_name,
        validations=tuple(
            evolve(
                validation,
                docs_url=validation.docs_url or report.docs_url,
                fail_on=validation.fail_on or report.fail_on,
                as_of=validation.as_of or run.options.as_of,
            )
            for report in reports
            for validation in report.validations
        ),
        fail_on=run.options.fail_on,
        started_at=run.started_at,
        as_of=run.options.as_of,
        seconds=(datetime.now(UTC) - run.started_at).total_seconds(),
        commit=next((report.commit for report in by_urgency if report.commit), None),
        docs_url=next((report.docs_url for report in by_urgency if report.docs_url), None),
        quarantine=_quarantines(reports),
    )


def _quarantines(reports: list[Report]) -> Quarantine | None:
    parts: list[Any] = []
    for report in reports:
        if report.quarantine:
            parts += report.quarantine.parts or [evolve(report.quarantine, name=report.name)]
    if len(parts) < 2:
        return parts[0] if parts else None
    bad_rows, total_rows = sum(part.bad_rows for part in parts), sum(part.total_rows for part in parts)
    # No one file holds the total, so only the parts have an address.
    return Quarantine(bad_rows, total_rows, lost=any(part.lost for part in parts), parts=parts)
