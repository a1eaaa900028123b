"""Checks a run's jobs and makes the report."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from itertools import groupby
from typing import Any

from attrs import evolve

from prefect_dq.engine.check import Check
from prefect_dq.engine.evaluation import evaluate, loaded_for
from prefect_dq.engine.outcome import Access, Outcome, json_value
from prefect_dq.engine.plan import plan
from prefect_dq.model.errors import DataQualityError, SourceError, masked_errors
from prefect_dq.model.report import Report, Validation
from prefect_dq.outputs.names import moment_of, undated
from prefect_dq.run.attendance import absent
from prefect_dq.run.delivery import require_deliverable
from prefect_dq.run.history import NO_STORE, History
from prefect_dq.run.jobs import Job, References, Run
from prefect_dq.run.only_new import OnlyNew
from prefect_dq.run.verdicts import (
    Masks,
    explaining,
    fresh_in_their_day,
    unchecked,
    validation_of,
    with_private_parameters,
)
from prefect_dq.sources.labels import labelled
from prefect_dq.storage.checkouts import commit_of


def execute(run: Run) -> Report:
    """A batch that cannot be read is errored and spoils no other. If none can be read, that is a `SourceError`."""
    require_deliverable(run)
    with masked_errors(Masks(run).names):
        validations, passes = _validations(run)
        return evolve(report_of(run, validations), passes=passes)


@contextmanager
def traced(run: Run, record: Callable[[Report, bool], Report]) -> Iterator[None]:
    """Surrounds all reading of a run's data. If that cannot be read, the run is recorded as errored.

    `record` gets the report and whether the cause is an outage, and returns the report as it was delivered.
    The `SourceError` is then raised as it was, with that report.
    """
    try:
        with masked_errors(Masks(run).names):
            if run.unfound:
                raise run.unfound
            yield
    except SourceError as error:
        # `execute` knows each batch's own cause. A hook may have let the error of another run through.
        if run.jobs and (error.report is None or error.report.started_at != run.started_at):
            # A folder that could not be listed is not the source that its files would have had.
            unread = (unchecked(job, str(error)) if run.unfound else _unread(job, error) for job in run.jobs)
            error.report = report_of(run, unread)
        if error.report is not None:
            error.report = record(error.report, error.outage)
        raise


def _unread(job: Job, error: SourceError) -> Validation:
    validation = unchecked(job, str(error))
    with suppress(DataQualityError):  # the address itself may be what is wrong
        return evolve(validation, source=job.batch.source.address())
    return validation


def _validations(run: Run) -> tuple[list[Validation], dict[str, dict[str, str]]]:
    """With the passes that `only_new` is to remember."""
    validations: list[Validation] = []
    passes: dict[str, dict[str, str]] = {}
    unread: list[SourceError] = []
    references, masks = References(run), Masks(run)
    suites = [(jobs := list(same), checks_of(jobs[0], run)) for _, same in groupby(run.jobs, _plan_of)]
    news = [OnlyNew(run, jobs, checks, references) for jobs, checks in suites]  # any refusal comes before all reading
    for (jobs, checks), new in zip(suites, news, strict=True):
        checked: list[tuple[Job, Validation]] = []
        for job in filter(new.has_news, jobs):
            try:
                access = explaining(references.access(job), job, run, masks)
                with labelled(suite=job.suite.name):
                    outcomes = new.outcomes(job, partial(_outcomes, access=access))
                    found = [validation_of(job, outcome) for outcome in outcomes]
                checked += [(job, new.noted(job, one)) for one in fresh_in_their_day(checks, found)]
            except SourceError as error:
                unread.append(error)
                checked.append((job, _unread(job, error)))
        judged = _judged(run, checks, checked, references)
        for key, versions in new.passes([(job, one) for (job, _), one in zip(checked, judged, strict=True)]).items():
            passes.setdefault(key, {}).update(versions)
        batches = [*judged, *absent(run, checks, checked), *new.checked_earlier()]
        validations += with_private_parameters(batches, jobs[0].suite)
    if len(unread) == len(run.jobs):
        unread[0].report = report_of(run, map(_unread, run.jobs, unread))
        raise unread[0]
    return validations, passes


def _judged(
    run: Run, checks: Sequence[Check], measured: Sequence[tuple[Job, Validation]], references: References
) -> list[Validation]:
    """A chosen date that lacks a history takes it from the earlier dates of its table."""
    history = History(run, checks, measured)
    batches = history.judged()
    lacking: dict[Job, list[Validation]] = {}
    for (job, _), batch in zip(measured, batches, strict=True):
        if any(result.awaits_history or result.error == NO_STORE for result in batch.results):
            lacking.setdefault(job, []).append(batch)
    if earlier := [(job, one) for job, its in lacking.items() for one in _dates_before(its, job, checks, references)]:
        history = History(run, checks, [*earlier, *measured], unchecked=len(earlier))
        batches = history.judged()
    history.keep()
    return batches


def _dates_before(
    chosen: Sequence[Validation], job: Job, checks: Sequence[Check], references: References
) -> list[Validation]:
    """The same series' earlier partitions, which the job left out. Only the checks over time look at them."""
    split, moments = job.batch.partitioning, [moment for one in chosen if (moment := moment_of(one))]
    if not (split and split.chooses and moments):
        return []
    spelt = json_value(split.chosen)
    steady = {name: split.chosen[name] for name, part in undated(spelt).items() if part == spelt[name]}
    if split.window is None and steady == split.chosen:
        return []
    measuring = [check for check in checks if check.over_time]
    try:
        with labelled(suite=job.suite.name):
            outcomes = evaluate(
                measuring, job.batch.source, evolve(split, chosen=steady, window=None), references.access(job)
            )
    except SourceError:  # the chosen dates then say that they lack a history
        return []
    found = []
    for outcome in outcomes:
        results = dict(zip(measuring, outcome.results, strict=True))
        every = tuple(results.get(check) or check.on_missing_partition() for check in checks)
        found.append(validation_of(job, evolve(outcome, results=every)))
    series, first = {repr(undated(one.identifiers)) for one in chosen}, min(moments)
    return [one for one in found if repr(undated(one.identifiers)) in series and (moment_of(one) or first) < first]


def checks_of(job: Job, run: Run) -> list[Check]:
    return plan(job.suite, run.parameters_of(job), run.options.result_format or job.result_format, run.options.as_of)


def report_of(run: Run, validations: Iterable[Validation]) -> Report:
    return Report(
        name=run.name,
        run_name=run.run_name,
        validations=tuple(evolve(one, as_of=run.options.as_of) for one in map(Masks(run), validations)),
        fail_on=run.options.fail_on,
        started_at=run.started_at,
        as_of=run.options.as_of,
        seconds=(datetime.now(UTC) - run.started_at).total_seconds(),
        commit=commit_of(run.project.root) if run.project and run.project.root else None,
    )


def _plan_of(job: Job) -> tuple[int, ...]:
    return id(job.suite), id(job.parameters or None), id(job.result_format)


def _outcomes(checks: Sequence[Check], job: Job, access: Access) -> list[Outcome]:
    source, partitioning = job.batch.source, job.batch.partitioning
    if outcomes := evaluate(checks, source, partitioning, access):
        return outcomes
    if partitioning and partitioning.chooses:
        return [Outcome(json_value(partitioning.chosen), 0, tuple(check.on_missing_partition() for check in checks))]
    # A table with no rows has no partitions, and is checked as the empty batch that it is.
    return evaluate(checks, source, None, access)


def prepared(run: Run, prepare: Callable[[Any], object]) -> Run:
    """The run on what `prepare` makes of each source's data. Files are read first."""
    by_data: dict[int, list[Job]] = {}
    for job in run.jobs:
        by_data.setdefault(id(job.batch.data), []).append(job)

    def made_from(jobs: list[Job]) -> object:
        with masked_errors(Masks(run).names):
            source = loaded_for([check for job in jobs for check in checks_of(job, run)], jobs[0].batch.source)
        return source.derived(prepare(source.data))

    made = {key: made_from(jobs) for key, jobs in by_data.items()}
    return evolve(
        run, jobs=tuple(evolve(job, batch=evolve(job.batch, data=made[id(job.batch.data)])) for job in run.jobs)
    )
