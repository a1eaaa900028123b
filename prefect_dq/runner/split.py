"""Parts the rows that break a suite from the rest."""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from attrs import evolve, field, frozen

from prefect_dq.data.batch import Batch, FileData
from prefect_dq.data.files import read_frame, write_frame, write_parquet_batches
from prefect_dq.data.sql_source import SqlQuery, SqlTable
from prefect_dq.data.storage import locate
from prefect_dq.engine.check import Check
from prefect_dq.engine.evaluation import evaluate, evaluate_with_violations
from prefect_dq.engine.frames.parting import free_name, part, storable
from prefect_dq.engine.outcome import Outcome
from prefect_dq.engine.problems import CannotEvaluate
from prefect_dq.errors import DataQualityError, ProjectError
from prefect_dq.outputs.keys import segment
from prefect_dq.report import Quarantine, Report, Result, Validation, worst
from prefect_dq.report.sentences import subject
from prefect_dq.runner.delivery import require_deliverable
from prefect_dq.runner.execution import checks_of, report_of
from prefect_dq.runner.history import History
from prefect_dq.runner.run import Run
from prefect_dq.runner.verdicts import counts_as_failure, judge, validation_of

REASONS = "dq_reasons"


@frozen(eq=False)
class Split:
    """`good` and `bad` add up to the input. `bad` has one more column, which lists each row's reasons."""

    good: Any = field(repr=False)
    bad: Any = field(repr=False)
    report: Report


@frozen(eq=False)
class _Parted:
    good: Any
    bad: Any
    bad_rows: int
    outcome: Outcome  # of the row-level checks, on all rows
    absorbed: Sequence[Check]  # the checks whose bad rows were taken out


def split(run: Run, max_bad_fraction: float, quarantine: Any) -> tuple[Split, list[str]]:
    """The split, and why its bad rows were not written, if they were not."""
    if not isinstance(max_bad_fraction, int | float) or not 0 <= max_bad_fraction <= 1:
        raise ProjectError(f"max_bad_fraction is {max_bad_fraction!r}. Give a share from 0 to 1, such as 0.05.")
    if len(run.jobs) > 1 or run.jobs[0].batch.partitioning:
        raise ProjectError("split_rows takes one table, not a partitioned one. Map it over the partitions.")
    require_deliverable(run)
    job = run.jobs[0]
    checks = checks_of(job, run)
    row_checks = [check for check in checks if check.is_row_level]
    others = [check for check in checks if not check.is_row_level]
    data = read_frame(job.batch.data) if isinstance(job.batch.data, FileData) else job.batch.data
    parted = (_part_table if isinstance(data, SqlTable | SqlQuery) else _part_frame)(row_checks, data, run)

    on_good = _evaluate(others, parted.good, run).results if others else ()
    results = dict(zip((*row_checks, *others), (*parted.outcome.results, *on_good), strict=True))
    outcome = evolve(parted.outcome, results=tuple(results[check] for check in checks))
    outcome = History(run).judged(job, checks, outcome)
    results = dict(zip(checks, outcome.results, strict=True))
    validation = _judged(validation_of(job, outcome, run.options), results, parted, max_bad_fraction, run)

    url, failures = None, []
    if quarantine and parted.bad_rows:
        try:
            url = _write(parted.bad, quarantine, run)
        except DataQualityError as error:
            failures.append(f"The quarantine: {error}")
    report = evolve(report_of(run, [validation]), quarantine=Quarantine(parted.bad_rows, outcome.rows, url))
    return Split(parted.good, parted.bad, report), failures


def _judged(whole: Validation, results: dict[Check, Result], parted: _Parted, most: float, run: Run) -> Validation:
    """Rows that were taken out only warn, while they are few enough."""
    rows, bad_rows = parted.outcome.rows, parted.bad_rows
    left = [
        evolve(result, status="passed") if check in parted.absorbed else result for check, result in results.items()
    ]
    status, problem = judge(left, rows, run.options)
    if rows and bad_rows / rows > most:
        problem = f"{bad_rows:,} of {rows:,} rows are bad, which is more than max_bad_fraction={most:g}."
    elif rows and bad_rows == rows and not run.options.allow_empty:
        problem = "No good row is left. If that is fine, pass allow_empty=True."
    return evolve(
        whole, status=worst([status, "failed" if problem else "warned" if bad_rows else "passed"]), problem=problem
    )


def _to_take_out(checks: Sequence[Check], outcome: Outcome, run: Run) -> dict[Check, str]:
    """The checks that name bad rows, each with its reason. One that met `mostly` has some too."""
    return {
        check: subject(result)
        for check, result in zip(checks, outcome.results, strict=True)
        if result.status in ("passed", "failed")
        and counts_as_failure(result.severity, run.options.fail_on)
        and result.result.get("unexpected_count") != 0
    }


def _part_frame(checks: Sequence[Check], frame: Any, run: Run) -> _Parted:
    outcome, violations = evaluate_with_violations(checks, frame)
    reasons = {check: text for check, text in _to_take_out(checks, outcome, run).items() if check in violations}
    good, bad = part(frame, [(text, violations[check]) for check, text in reasons.items()], REASONS)
    return _Parted(good, bad, len(bad), outcome, list(reasons))


def _part_table(checks: Sequence[Check], table: Any, run: Run) -> _Parted:
    from prefect_dq.engine import sql

    outcome = _evaluate(checks, table, run)
    reasons = {check: text for check, text in _to_take_out(checks, outcome, run).items() if not check.judges_the_type}
    column = free_name(REASONS, outcome.schema)
    try:
        good, bad = sql.split(
            list(reasons), table, list(reasons.values()), column, statement_timeout=run.options.statement_timeout
        )
    except CannotEvaluate as problem:
        raise ProjectError(f"The table cannot be split. {problem}") from None
    return _Parted(good, bad, _evaluate([], bad, run).rows, outcome, list(reasons))


def _evaluate(checks: Sequence[Check], data: Any, run: Run) -> Outcome:
    return evaluate(checks, Batch(data, run.name), statement_timeout=run.options.statement_timeout)[0]


def _write(bad: Any, quarantine: Any, run: Run) -> str:
    credentials = run.options.credentials
    target = locate(quarantine, credentials)
    if not target.name.lower().endswith(".parquet"):
        target = target.child(f"{segment(run.name)}-{run.started_at:%Y%m%dT%H%M%S}-{uuid4().hex[:8]}.parquet")
    if not isinstance(bad, SqlQuery):
        return write_frame(storable(bad), target.url, credentials=credentials)
    from prefect_dq.data.sql_connection import stream_rows

    rows = stream_rows(bad, statement_timeout=run.options.statement_timeout)
    write_parquet_batches(rows, target.url, credentials=credentials)
    return target.url
