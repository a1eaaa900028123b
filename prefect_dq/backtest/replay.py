"""Runs a suite on each past partition as of its own time, and on spoilt copies of some. Nothing is written."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby, pairwise

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from prefect_dq.backtest.faults import Fault
from prefect_dq.engine.check import Check
from prefect_dq.engine.evaluation import evaluate
from prefect_dq.engine.frames.uses import columns_read, uses_of
from prefect_dq.engine.plan import plan
from prefect_dq.engine.references.reading import fetch
from prefect_dq.model.errors import CannotEvaluate, SourceError
from prefect_dq.model.partitions import Partitioning
from prefect_dq.model.report import Result, Validation
from prefect_dq.outputs.names import moment_of
from prefect_dq.run.history import History
from prefect_dq.run.jobs import Job, References, Run
from prefect_dq.run.verdicts import cared_for, unchecked, validation_of
from prefect_dq.sources.frames import Frame

COPY = "(copy)"  # the column that numbers the frames of a stack
_DAY = timedelta(days=1)
_ABOUT_COLUMNS = ("expect_table_column", "expect_column_to_exist")


@frozen(eq=False)
class Copy:
    """The rows of a partition, by its place in the replay."""

    place: int
    frame: pd.DataFrame


class Replay:
    """`validations` has the verdict on each partition. It is not masked."""

    def __init__(self, run: Run) -> None:
        self.run, self.suite, self._references = run, run.jobs[0].suite, References(run)
        self.checks = self._planned(datetime(2000, 1, 1, tzinfo=UTC))
        pairs = enumerate(zip(self.checks, self._planned(datetime(2001, 2, 3, 4, tzinfo=UTC)), strict=True))
        self._timed = [
            at for at, (one, other) in pairs if one.judges_freshness or repr(one.spec.kwargs) != repr(other.spec.kwargs)
        ]
        measured = [(job, validation) for job in run.jobs for validation in self._measured(job)]
        self.jobs = [job for job, _ in measured]
        self._ends = _ends([validation for _, validation in measured])
        in_time = [(job, self._in_its_time(place, one)) for place, (job, one) in enumerate(measured)]
        self._history = History(run, self.checks, in_time)
        self.validations = self._history.judged()

    def copy(self, place: int) -> Copy:
        job, validation = self.jobs[place], self.validations[place]
        uses = uses_of([check for check in self.checks if check.problem is None])
        try:
            frame = fetch(job.batch.source, _only(job, validation), uses, self._references.access(job))
        except CannotEvaluate as problem:
            raise SourceError(f"A partition cannot be fetched to plant faults in. {problem}") from None
        if len(frame) != validation.rows:
            raise SourceError("A partition changed during the backtest. Leave out the rows that are still arriving.")
        if not frame.columns.is_unique:
            raise SourceError("The data has several columns of one name, so no fault can be planted. Rename them.")
        return Copy(place, frame.rename(columns=str))

    def usable_on(self, copy: Copy, among: Iterable[int]) -> dict[int, Check]:
        """The checks that give on the unspoilt copy what they gave in place. Another would catch faults by accident."""
        planned = self._checks_of(copy.place)
        checks = {at: planned[at] for at in among}
        [control] = self._stacked(copy.place, list(checks.values()), [copy.frame])
        in_place = self.validations[copy.place].results
        same = (at for at, result in zip(checks, control, strict=True) if result.status == in_place[at].status)
        return {at: checks[at] for at in same if in_place[at].status != "errored"}

    def failures(
        self, copy: Copy, checks: dict[int, Check], faults: Iterable[Fault]
    ) -> Iterator[tuple[Fault, dict[int, Result]]]:
        """Each fault with the failures that it alone causes. The faults of one column share an evaluation."""
        in_place = self.validations[copy.place].results
        for columns, same_columns in groupby(faults, lambda fault: fault.columns):
            alike = list(same_columns)
            near = {at: one for at, one in checks.items() if touches(columns, one) and in_place[at].status != "failed"}
            found = self._stacked(copy.place, list(near.values()), [fault.frame for fault in alike])
            for fault, results in zip(alike, found, strict=True):
                yield fault, {at: one for at, one in zip(near, results, strict=True) if one.status == "failed"}

    def _stacked(self, place: int, checks: list[Check], frames: Sequence[pd.DataFrame]) -> list[Sequence[Result]]:
        if not checks:
            return [()] * len(frames)
        read = columns_read(checks, None)
        kept = [name for name in frames[0] if read is None or _is_among(str(name), read)]
        # The reference that is the checked table itself is still to be read where it lies.
        access = evolve(self._references.access(self.jobs[place]), checked=None)
        outcomes = evaluate(checks, Frame(stack([one[kept] for one in frames])), Partitioning.of(COPY), access)
        spoilt = (
            evolve(self.validations[place], rows=one.rows, results=self._cared_for(one.results)) for one in outcomes
        )
        return [self._history.tried(place, checks, one).results for one in spoilt]

    def _measured(self, job: Job) -> list[Validation]:
        batch = job.batch
        try:
            outcomes = evaluate(self.checks, batch.source, batch.partitioning, self._references.access(job))
        except SourceError as error:
            if error.outage or len(self.run.jobs) == 1:
                raise
            return [unchecked(job, str(error))]
        return [validation_of(job, outcome) for outcome in outcomes]

    def _in_its_time(self, place: int, validation: Validation) -> Validation:
        """With other results for the checks that read the clock."""
        if not self._timed or validation.rows is None:
            return validation
        job, checks, results = self.jobs[place], self._checks_of(place), list(validation.results)
        again = []
        for at in self._timed:
            check, newest = checks[at], results[at].result.get("observed_value")
            if check.judges_freshness and newest and not check.is_custom:  # which needs no other look at the data
                results[at] = check.decided(check.judge.verdict({"column.max": newest}), None, "gx")
            else:
                again.append(at)
        access = self._references.access(job)
        some = [checks[at] for at in again]
        for outcome in evaluate(some, job.batch.source, _only(job, validation), access) if again else ():
            for at, result in zip(again, outcome.results, strict=True):
                results[at] = result
        return evolve(validation, results=self._cared_for(results))

    def _checks_of(self, place: int) -> list[Check]:
        timed = dict(zip(self._timed, self._planned(self._ends[place], self._timed), strict=True))
        return [timed.get(at, check) for at, check in enumerate(self.checks)]

    def _planned(self, as_of: datetime | None, only: Sequence[int] | None = None) -> list[Check]:
        specs = self.suite.expectations
        suite = self.suite if only is None else evolve(self.suite, expectations=tuple(specs[at] for at in only))
        return plan(suite, self.run.options.parameters, "BOOLEAN_ONLY", as_of)

    def _cared_for(self, results: Iterable[Result]) -> tuple[Result, ...]:
        return tuple(cared_for(result, self.suite) for result in results)


def stack(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One frame, which `COPY` partitions into these."""
    numbers = np.repeat(np.arange(len(frames)), list(map(len, frames)))
    return pd.concat([pd.concat(frames, ignore_index=True), pd.Series(numbers, name=COPY)], axis="columns")


def is_about_values(check: Check) -> bool:
    """No fault changes the names or types of columns."""
    is_about_columns = check.judges_the_type or (check.core_type or "").startswith(_ABOUT_COLUMNS)
    return check.problem is None and not is_about_columns and check.over_time != "schema"


def touches(columns: Collection[str], check: Check) -> bool:
    """Whether a fault in these columns, or with none in the rows, can change the check's result."""
    return not columns or check.may_read_any_column or any(_is_among(name, check.all_columns) for name in columns)


def _is_among(column: str, names: Iterable[str]) -> bool:
    """A suite may name a column in another letter case, or by one of its fields."""
    return any(f"{name}.".casefold().startswith(f"{column}.".casefold()) for name in names)


def _only(job: Job, validation: Validation) -> Partitioning | None:
    if (partitioning := job.batch.partitioning) is None:
        return None
    return Partitioning(partitioning.keys, {key.name: validation.identifiers[key.name] for key in partitioning.keys})


def _ends(validations: Sequence[Validation]) -> list[datetime | None]:
    """Each period's last moment. Unless it is said to be a day, it is as long as the least step between two."""
    starts = list(map(moment_of, validations))
    steps = (later - one for one, later in pairwise(sorted(set(filter(None, starts)))))
    least = _DAY if any("day" in one.identifiers for one in validations) else min(steps, default=_DAY)
    is_in_months = least.days >= 28 and all(start.day == 1 for start in filter(None, starts))
    length = pd.DateOffset(months=round(least.days / 30.4)) if is_in_months else least
    return [start and (pd.Timestamp(start) + length - timedelta.resolution).to_pydatetime() for start in starts]
