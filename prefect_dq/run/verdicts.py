"""From the engine's results to the verdict on a batch."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial

from attrs import evolve

from prefect_dq.engine.outcome import Outcome, json_value
from prefect_dq.engine.parameters import has_parameter
from prefect_dq.model.errors import CannotEvaluate, SourceError
from prefect_dq.model.options import Options
from prefect_dq.model.report import Result, RunStatus, Validation
from prefect_dq.model.report.masking import Memo, kept_private, known_columns, mask, reference_key
from prefect_dq.model.report.results import FOREIGN_KEY, RECONCILIATION
from prefect_dq.model.report.sensitive import Sensitive, renamed_by
from prefect_dq.model.suite import ExpectationSpec, Suite, is_muted, last_muted_day, mistake_in_mute, owner_in
from prefect_dq.run.jobs import Job, Run, sensitive_columns
from prefect_dq.run.references import References

_ALLOW = "If that is fine, pass allow_empty=True."


def judge(results: Collection[Result], rows: int, options: Options) -> tuple[RunStatus, str | None]:
    """The status, and the reason for it where the results do not show one."""
    statuses = {result.status for result in results}
    failed = [result for result in results if result.status == "failed"]
    problem = None
    if rows and results and all(result.awaits_history for result in results):
        # Not a pass, but not a failure either: only good runs build the history up.
        return "warned", "Nothing was checked yet. This run adds to the history that the checks need."
    if not options.allow_empty and (rows == 0 or statuses == {"skipped"}):
        cause = "The batch has no rows" if rows == 0 else "Every expectation was skipped for want of values"
        problem = f"{cause}, so nothing was checked. {_ALLOW}"
    if "errored" in statuses:
        return "errored", problem
    if problem or any(result.stops(options.fail_on) for result in failed):
        return "failed", problem
    return ("warned" if failed else "passed"), None


def muted(result: Result) -> Result:
    """Marks a failure whose mute is in force."""
    is_quiet = result.status == "failed" and is_muted(result.meta)
    return evolve(result, muted_until=str(last_muted_day(result.meta))) if is_quiet else result


def cared_for(result: Result, suite: Suite) -> Result:
    """With its owner and its mute. A mute that cannot be read is an error, so that nobody relies on it."""
    if owner := owner_in(result.meta) or owner_in(suite.meta):
        result = evolve(result, owner=owner)
    if result.status != "errored" and (mistake := mistake_in_mute(result.meta)):
        return evolve(result, status="errored", error=mistake, skip_reason=None, result={}, segments=(), places=())
    return muted(result)


def with_private_parameters(validation: Validation, suite: Suite) -> Validation:
    return each_with_private_parameters([validation], suite)[0]


def each_with_private_parameters(validations: Sequence[Validation], suite: Suite) -> list[Validation]:
    filled_in: dict[tuple[int, int], list[str]] = {}  # partitions share their arguments, which can be long

    def private(result: Result, spec: ExpectationSpec) -> Result:
        if (key := (id(result.kwargs), id(spec))) not in filled_in:
            filled_in[key] = _filled_in(result, spec)
        return kept_private(result, filled_in[key])

    return [evolve(one, results=tuple(map(private, one.results, suite.expectations))) for one in validations]


def _filled_in(result: Result, spec: ExpectationSpec) -> list[str]:
    """The arguments that hold a parameter's value. One that the suite leaves out may, as a class's default."""
    open_ = (key for key in result.kwargs if key not in spec.kwargs or has_parameter(spec.kwargs[key]))
    return [key for key in open_ if not has_parameter(result.kwargs[key])]


def judged(validation: Validation, options: Options) -> Validation:
    status, problem = judge(validation.results, validation.rows or 0, options)
    return evolve(validation, status=status, problem=problem)


def validation_of(job: Job, outcome: Outcome) -> Validation:
    """What was found. It is errored until it has been judged."""
    batch = job.batch
    return Validation(
        suite=job.suite.name,
        asset=batch.asset,
        identifiers={**json_value(batch.identifiers), **outcome.identifiers},
        rows=outcome.rows,
        status="errored",
        results=tuple(cared_for(result, job.suite) for result in outcome.results),
        notes=job.suite.notes,
        source=batch.source.address(),
        schema=outcome.schema,
        identifier_columns={key.name: key.column for key in batch.partitioning.keys} if batch.partitioning else {},
        reading=outcome.reading,
        version=batch.source.table_version(),
        owner=owner_in(job.suite.meta),
    )


def unchecked(job: Job, problem: str) -> Validation:
    names = job.suite.name, job.batch.asset, json_value(job.batch.identifiers)
    return Validation(*names, None, "errored", (), problem, owner=owner_in(job.suite.meta))


class Masks:
    """What one run hides. A column that one of its suites calls sensitive is masked in the results of all."""

    def __init__(self, run: Run) -> None:
        suites = {id(job.suite): job.suite for job in run.jobs}.values()
        self.names = {*run.options.sensitive, *(name for suite in suites for name in sensitive_columns(suite))}
        references = References(run)
        self.names.update(*(_parameters_naming(self.names, job, references) for job in run.jobs if self.names))
        self._queries = set(filter(None, (job.batch.source.query for job in run.jobs if self.names)))
        self._query_of = cache(partial(_reference_query, references))
        self._memo: Memo = {}

    def __call__(self, validation: Validation) -> Validation:
        renamed = (renamed_by(query, self.names, known_columns(validation)) for query in self._queries)
        return mask(validation, self.names.union(*renamed, self._renamed_in_references(validation)), self._memo)

    def _renamed_in_references(self, validation: Validation) -> Iterator[str]:
        for result in validation.results if self.names else ():
            if result.type in (FOREIGN_KEY, RECONCILIATION):
                query = self._query_of(str(result.kwargs.get("reference")))
                yield from renamed_by(query, self.names, reference_key(result.kwargs) or known_columns(validation))


def _parameters_naming(sensitive: Collection[str], job: Job, references: References) -> list[str]:
    """In a query, as in `payload ->> :key`, such a parameter stands for the sensitive column."""
    columns, parameters = Sensitive(sensitive), references.access(job).parameters
    naming = (name for name, value in parameters.items() if isinstance(value, str) and columns.named_in(value))
    return [name for name in naming if any(f":{name}" in str(spec.kwargs) for spec in job.suite.expectations)]


def _reference_query(references: References, name: str) -> str:
    try:
        return references.access(references.run.jobs[0]).reference(name).query or ""
    except (CannotEvaluate, SourceError):  # the expectation has said so
        return ""
