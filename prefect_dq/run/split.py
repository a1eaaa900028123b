"""Parts the rows that break a suite from the rest."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from os import PathLike
from typing import Any
from uuid import uuid4

from attrs import evolve, field, frozen

from prefect_dq.engine.check import Check
from prefect_dq.engine.evaluation import evaluate, loaded_for, parting
from prefect_dq.engine.matching.run import is_match
from prefect_dq.engine.outcome import Access, Outcome, Parting, renumbered
from prefect_dq.engine.plan import plan
from prefect_dq.engine.references.foreign_key import is_foreign_key
from prefect_dq.formats.writers import write_batches
from prefect_dq.model.errors import DataQualityError, ProjectError, masked_errors
from prefect_dq.model.options import require_place
from prefect_dq.model.report import Quarantine, Report, Result, Validation, worst
from prefect_dq.model.report.requirements import reasons, subject
from prefect_dq.model.report.text import is_number
from prefect_dq.model.suite import KEEPS_TOLERATED_ROWS, ExpectationSpec, Suite, is_muted, own_meta
from prefect_dq.outputs.names import segment
from prefect_dq.run.delivery import require_deliverable
from prefect_dq.run.execution import checks_of, report_of
from prefect_dq.run.history import History
from prefect_dq.run.jobs import References, Run
from prefect_dq.run.verdicts import Masks, explaining, judge, muted, validation_of, with_private_parameters
from prefect_dq.sources import Source, source_of
from prefect_dq.sources.labels import labelled
from prefect_dq.storage import Location, lasting, locate
from prefect_dq.storage.listing import is_data

REASONS = "dq_reasons"


@frozen(eq=False)
class Split:
    """`good` and `bad` add up to the input. `bad` has one more column, which lists each row's reasons."""

    good: Any = field(repr=False)
    bad: Any = field(repr=False)
    report: Report


@frozen(eq=False)
class _Parted:
    good: Source
    bad: Source
    bad_rows: int
    outcome: Outcome  # of the row-level checks, on all rows
    on_good: Outcome  # and on the good ones


def split(run: Run, max_bad_fraction: float, quarantine: str | PathLike[str] | None) -> tuple[Split, list[str]]:
    """The split, and why its bad rows were not written, if they were not."""
    if not is_number(max_bad_fraction) or not 0 <= max_bad_fraction <= 1:
        raise ProjectError(f"max_bad_fraction is {max_bad_fraction!r}. Give a share from 0 to 1, such as 0.05.")
    if len(run.jobs) > 1 or run.jobs[0].batch.partitioning:
        raise ProjectError("split_rows takes one table, not a partitioned one. Map it over the partitions.")
    require_place("quarantine", quarantine)
    require_deliverable(run)
    job = run.jobs[0]
    if quarantine and (harm := _harm_of(quarantine, job.batch.source, run.options.credentials)):
        raise ProjectError(f"`quarantine` {harm}. Name another place.")
    checks, access = checks_of(job, run), References(run).access(job)
    row_checks = [check for check in checks if check.is_row_level]
    matches = [check for check in checks if is_match(check)]  # to which a row that was taken out would be missing
    others = [check for check in checks if not check.is_row_level and check not in matches]
    masks = Masks(run)
    with masked_errors(masks.names):
        source = loaded_for(checks, job.batch.source, access)
    with labelled(suite=job.suite.name):
        parted = _part(parting(row_checks, source, REASONS, explaining(access, job, run, masks)), row_checks, run)
        on_good = evaluate(others, parted.good, None, access)[0].results if others else ()
        on_all = evaluate(matches, source, None, access)[0].results if matches else ()
    on_rows = renumbered(parted.outcome, row_checks, checks).results
    results = dict(zip((*row_checks, *others, *matches), (*on_rows, *on_good, *on_all), strict=True))
    outcome = evolve(parted.outcome, results=tuple(results[check] for check in checks))
    counted = parted.bad_rows
    unmuted = [check for check in row_checks if not is_muted(check.spec.meta)]
    if counted and counted / outcome.rows > max_bad_fraction and unmuted != row_checks:
        # Rows that only a muted check took out must not fail the run.
        with labelled(suite=job.suite.name):
            counted = _part(parting(unmuted, source, REASONS, access), unmuted, run).bad_rows if unmuted else 0

    def with_status(whole: Validation) -> Validation:
        results = dict(zip(checks, whole.results, strict=True))
        left = results | {
            check: muted(result)
            for check, result in zip(row_checks, parted.on_good.results, strict=True)
            if results[check].status != "errored"
        }
        return _judged(whole, left, parted, counted, max_bad_fraction, run)

    history = History(run, checks, [(job, validation_of(job, outcome))])
    [validation] = history.judged(with_status)
    history.keep()

    url, failures = None, []
    if quarantine and parted.bad_rows:
        try:
            url = _write(parted.bad, quarantine, run)
        except DataQualityError as error:
            failures.append(f"The quarantine: {error}")
    set_aside = Quarantine(parted.bad_rows, outcome.rows, url, lost=bool(failures))
    report = evolve(report_of(run, with_private_parameters([validation], job.suite)), quarantine=set_aside)
    return Split(parted.good.data, parted.bad.data, report), failures


def _judged(
    whole: Validation, left: dict[Check, Result], parted: _Parted, counted: int, most: float, run: Run
) -> Validation:
    """The verdict is that of the good rows. Those that were taken out only warn, while `counted` are few enough."""
    rows, bad_rows = parted.outcome.rows, parted.bad_rows
    status, problem = judge(left.values(), rows, run.options)
    unmet = [result for check, result in left.items() if check.is_row_level and result.stops(run.options.fail_on)]
    if rows and counted / rows > most:
        problem = f"{counted:,} of {rows:,} rows are bad, which is more than max_bad_fraction={most:g}."
    elif rows and bad_rows == rows and not run.options.allow_empty:
        problem = "No good row is left. If that is fine, pass allow_empty=True."
    elif bad_rows and unmet:
        names = ", ".join(dict.fromkeys(map(subject, unmet)))
        problem = f"Taking out {bad_rows:,} rows did not make the rest meet {names}. Mend the data or the expectation."
    status = worst([status, "failed" if problem else "warned" if bad_rows else "passed"])
    passes = (one for one in whole.results if one.status == "passed" and one.is_severe(run.options.fail_on))
    is_tolerant = any(one.result.get("unexpected_count") for one in passes)
    # Alerts go by the failures of each owner, and would miss these rows beside a mute or another owner's result.
    is_divided = any(one.muted_until or one.owner != whole.owner for one in whole.results)
    if status == "warned" and bad_rows and is_tolerant and is_divided:
        problem = "Some of the rows that were set aside are ones that `mostly` tolerates."
    return evolve(whole, status=status, problem=problem)


def _reasons(checks: Sequence[Check], outcome: Outcome, run: Run) -> dict[Check, str]:
    """Of every check that can take rows out, so that a reason does not depend on which others failed."""
    masked = Masks(run)(validation_of(run.jobs[0], outcome)).results
    severe = {
        check: result for check, result in zip(checks, masked, strict=True) if result.is_severe(run.options.fail_on)
    }
    return dict(zip(severe, reasons(list(severe.values())), strict=True))


def _to_take_out(
    checks: Sequence[Check], outcome: Outcome, named: Mapping[Check, str], is_first_round: bool
) -> dict[Check, str]:
    """The checks that name bad rows, each with its reason. At first, one that met `mostly` has some too."""
    return {
        check: named[check]
        for check, result in zip(checks, outcome.results, strict=True)
        if check in named and _may_have_bad_rows(check, result, is_first_round)
    }


def _may_have_bad_rows(check: Check, result: Result, is_first_round: bool) -> bool:
    """A table's two queries are run later, when a foreign key that has no orphan now may have some."""
    if is_first_round and result.status != "errored" and is_foreign_key(check):
        return True
    is_strict = is_first_round and own_meta(check.spec.meta).get(KEEPS_TOLERATED_ROWS) is not True
    is_counted = result.status == "failed" or (is_strict and result.status == "passed")
    return is_counted and result.result.get("unexpected_count") != 0


def _part(rows: Parting[Check], checks: Sequence[Check], run: Run) -> _Parted:
    first = outcome = rows.check_good()
    named = _reasons(checks, first, run)
    for _ in range(rows.most_rounds):
        if not rows.take_out(_to_take_out(checks, outcome, named, is_first_round=outcome is first)):
            break
        outcome = rows.check_good()
    return _Parted(*rows.sides(), first, outcome)


def _harm_of(quarantine: str | PathLike[str], source: Source, credentials: object) -> str | None:
    """What writing the bad rows there would spoil."""
    with suppress(DataQualityError):  # writing reports an address that is wrong, once the verdict is safe
        target = locate(quarantine, credentials)
        data, place = (f"{url.rstrip('/')}/" for url in (source.address() or "(none)", target.url))
        if place.startswith(data) and is_data(place.removeprefix(data)):
            return "lies in the data itself, which the bad rows would spoil"
        if _is_one_file(target) and (entry := target.stat()) and entry.size and not _has_reasons(target, credentials):
            return f"would replace {target}, which has no column {REASONS} and so is no earlier quarantine"
    return None


def _has_reasons(file: Location, credentials: object) -> bool:
    on_names = Suite("", (ExpectationSpec("expect_column_to_exist", {"column": REASONS}),))
    [outcome] = evaluate(plan(on_names), source_of(file.url, credentials), None, Access())
    return outcome.results[0].status == "passed"


def _is_one_file(quarantine: Location) -> bool:
    return quarantine.name.lower().endswith(".parquet")


def _write(bad: Source, quarantine: str | PathLike[str], run: Run) -> str:
    target = lasting(locate(quarantine, run.options.credentials))
    if not _is_one_file(target):
        target = target.child(f"{segment(run.name)}-{run.started_at:%Y%m%dT%H%M%S}-{uuid4().hex[:8]}.parquet")
    with labelled(suite=run.name):
        write_batches(bad.tables(run.options.statement_timeout), target)
    return target.url
