"""Judges what the checks over time measured against the earlier runs in the result store."""

from collections.abc import Collection, Sequence
from functools import cached_property

from attrs import evolve

from prefect_dq.engine.check import Check
from prefect_dq.engine.outcome import Outcome
from prefect_dq.errors import SourceError
from prefect_dq.outputs.store import ResultStore
from prefect_dq.report import Result, Validation
from prefect_dq.runner.delivery import result_store
from prefect_dq.runner.past.anomaly import against_band
from prefect_dq.runner.past.drift import against_last_schema
from prefect_dq.runner.past.series import NEW_NORMAL, Past, errored, waiting
from prefect_dq.runner.run import Job, Run
from prefect_dq.runner.verdicts import masked, validation_of
from prefect_dq.suite import Suite

ACCEPT = "accept_new_normal"  # the name of a run's parameter

_NO_STORE = (
    "It compares with earlier runs, but no result is stored. "
    "Pass `store=` a folder or an s3:// URL, or run it in a project."
)
_MASKED_VALUE = (
    "This statistic of a sensitive column is never stored, so it can have no history. "
    'Check the null rate or statistic="distinct_count", or give fixed bounds.'
)
_MASKED_PARTITION = (
    "The batch is named by values of a sensitive column, which are never stored, so its history cannot be found. "
    "Name it by other columns, or pass per=[] to compare all partitions with each other."
)


class History:
    """The past of one run. Each list of earlier runs is read at most once."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._pasts: dict[tuple[str, str], Past] = {}

    def judged(self, job: Job, checks: Sequence[Check], outcome: Outcome) -> Outcome:
        if not any(check.over_time for check in checks):
            return outcome
        batch = validation_of(job, outcome, self._run.options)
        as_stored = masked(batch, self._suites, self._run.options)
        results = (
            self._judge(check, result, stored, batch, as_stored)
            if check.over_time and result.status == "failed"
            else result
            for check, result, stored in zip(checks, outcome.results, as_stored.results, strict=True)
        )
        return evolve(outcome, results=tuple(results))

    def _judge(self, check: Check, result: Result, stored: Result, batch: Validation, as_stored: Validation) -> Result:
        if self._store is None:
            return errored(result, _NO_STORE)
        if problem := _lost_to_masking(check, result, stored, batch, as_stored):
            return errored(result, problem)
        names = (as_stored.suite, as_stored.asset)
        past = self._pasts.setdefault(names, Past(self._store, *names))
        try:
            if check.over_time == "schema":
                judged = against_last_schema(check, result, as_stored, past)
            else:
                judged = against_band(check, result, stored, as_stored, past, self._run.started_at)
        except SourceError as error:
            return errored(result, str(error))
        if judged.status == "failed" and self._run.options.parameters.get(ACCEPT) is True:
            return waiting(
                judged, "It was accepted as the new normal, so its history starts again.", **{NEW_NORMAL: True}
            )
        return judged

    @cached_property
    def _store(self) -> ResultStore | None:
        return result_store(self._run)

    @cached_property
    def _suites(self) -> Collection[Suite]:
        return {id(job.suite): job.suite for job in self._run.jobs}.values()


def _lost_to_masking(
    check: Check, result: Result, stored: Result, batch: Validation, as_stored: Validation
) -> str | None:
    if check.over_time != "schema" and stored.result.get("observed_value") != result.result["observed_value"]:
        return _MASKED_VALUE
    per = () if check.over_time == "schema" else check.judge.arguments["per"]
    renamed = (as_stored.suite, as_stored.asset) != (batch.suite, batch.asset)
    hidden = [name for name, value in batch.identifiers.items() if as_stored.identifiers[name] != value]
    return _MASKED_PARTITION if renamed or any(per is None or name in per for name in hidden) else None
