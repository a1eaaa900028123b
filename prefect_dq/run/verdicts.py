"""From the engine's results to the verdict on a batch, and to what a report may show of it."""

import re
from collections.abc import Collection, Iterator, Sequence
from datetime import date
from functools import cache, partial

from attrs import evolve

from prefect_dq.engine.check import Check
from prefect_dq.engine.outcome import Access, Outcome, json_value
from prefect_dq.engine.parameters import has_parameter
from prefect_dq.model.as_of import end_of
from prefect_dq.model.errors import CannotEvaluate, SourceError
from prefect_dq.model.options import Options
from prefect_dq.model.report import Result, RunStatus, Validation
from prefect_dq.model.report.masking import Memo, kept_private, known_columns, mask, reference_key
from prefect_dq.model.report.results import FOREIGN_KEY, RECONCILIATION
from prefect_dq.model.report.sensitive import Sensitive, renamed_by
from prefect_dq.model.suite import ExpectationSpec, Suite, is_muted, last_muted_day, mistake_in_mute, owner_in
from prefect_dq.outputs.names import day_of, undated
from prefect_dq.run.jobs import Job, References, Run, sensitive_in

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


def with_private_parameters(validations: Sequence[Validation], suite: Suite) -> list[Validation]:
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
        self.names = sensitive_in({id(job.suite): job.suite for job in run.jobs}.values(), run.options)
        self.names.update(*(_parameters_naming(self.names, job, run) for job in run.jobs if self.names))
        self._queries = set(filter(None, (job.batch.source.query for job in run.jobs if self.names)))
        self._query_of = cache(partial(_reference_query, References(run)))
        self._memo: Memo = {}

    def __call__(self, validation: Validation) -> Validation:
        renamed = (renamed_by(query, self.names, known_columns(validation)) for query in self._queries)
        return mask(validation, self.names.union(*renamed, self._renamed_in_references(validation)), self._memo)

    def _renamed_in_references(self, validation: Validation) -> Iterator[str]:
        for result in validation.results if self.names else ():
            if result.type in (FOREIGN_KEY, RECONCILIATION):
                query = self._query_of(str(result.kwargs.get("reference")))
                yield from renamed_by(query, self.names, reference_key(result.kwargs) or known_columns(validation))


def _parameters_naming(sensitive: Collection[str], job: Job, run: Run) -> list[str]:
    """In a query, as in `payload ->> :key`, such a parameter stands for the sensitive column."""
    columns, parameters = Sensitive(sensitive), run.parameters_of(job)
    naming = (name for name, value in parameters.items() if isinstance(value, str) and columns.named_in(value))
    return [name for name in naming if any(f":{name}" in str(spec.kwargs) for spec in job.suite.expectations)]


def _reference_query(references: References, name: str) -> str:
    try:
        return references.access(references.run.jobs[0]).reference(name).query or ""
    except (CannotEvaluate, SourceError):  # the expectation has said so
        return ""


# Which columns may say where a failure's bad rows are.


def explaining(access: Access, job: Job, run: Run, masks: Masks) -> Access:
    return evolve(access, explains=run.options.explain, nameable=partial(nameable, job, masks))


def nameable(job: Job, masks: Masks, outcome: Outcome, columns: Sequence[str]) -> list[str]:
    """Those whose value the masks would let stand as a batch's identifier, so that the two can never disagree."""
    if not masks.names:
        return list(columns)
    schema = {**dict.fromkeys(columns, ""), **outcome.schema}
    trial = evolve(validation_of(job, outcome), identifiers=dict.fromkeys(columns, True), schema=schema)
    shown = masks(trial).identifiers
    # Nobody chose to show these columns, so a likely copy, such as a merge's `email_x`, stays out too.
    hidden = set(filter(str.strip, map(_words, masks.names)))
    return [name for name in columns if shown[name] is True and not any(one in _words(name) for one in hidden)]


def _words(name: str) -> str:
    """With a space around each, so that only whole words match."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z\d])|[\W_]+", " ", name)
    return f" {parted.strip().casefold()} "


# Freshness in a table that is partitioned by day, where only the newest day can be fresh by the run's own time.


def fresh_in_their_day(checks: Sequence[Check], partitions: Sequence[Validation]) -> list[Validation]:
    """A day that a later one follows need only have been fresh as it ended. `partitions` are those of one table."""
    places = [place for place, check in enumerate(checks) if check.judges_freshness]
    dated = [(day, one) for one in partitions if places and (day := _own_day(one))]
    rejudged: dict[int, list[Result]] = {}
    for place in places:
        newest: dict[str, date] = {}
        for day, one in sorted(dated, key=lambda pair: pair[0], reverse=True):
            result, series = one.results[place], repr(undated(one.identifiers))
            if result.result.get("observed_value") is None:
                continue
            if newest.setdefault(series, day) > day and result.status == "failed":
                rejudged.setdefault(id(one), list(one.results))[place] = _as_of(day, checks[place], result)
    return [evolve(one, results=tuple(rejudged.get(id(one), one.results))) for one in partitions]


def _own_day(partition: Validation) -> date | None:
    """Only where one key holds a date: with two, it is not known which day the rows came."""
    keys = {name: partition.identifiers.get(name) for name in partition.identifier_columns}
    columns = {partition.identifier_columns[name] for name, part in undated(keys).items() if part == "*"}
    is_one_date = len(columns) == 1 or columns == {"year", "month", "day"}
    return day_of({name: part for name, part in keys.items() if undated(keys)[name] == "*"}) if is_one_date else None


def _as_of(day: date, check: Check, result: Result) -> Result:
    if check.is_custom:  # a subclass may need more than the newest time
        return result
    judge = check.judge.replace(as_of=end_of(day))
    was_fresh, found = judge.verdict({"column.max": result.result["observed_value"]})
    return evolve(result, status="passed", result=found, muted_until=None) if was_fresh else result
