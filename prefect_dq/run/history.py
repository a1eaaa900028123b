"""Judges what the checks over time measured against the earlier runs in the result store."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property, partial
from itertools import combinations
from statistics import median
from typing import Any
from zoneinfo import ZoneInfo

from attrs import evolve

from prefect_dq.engine.check import Check
from prefect_dq.engine.column_types import agreed
from prefect_dq.engine.over_time import USUAL_RUNS, ExpectColumnToBeFresh
from prefect_dq.model.care import is_muted, owner_in
from prefect_dq.model.errors import SourceError
from prefect_dq.model.report import Result, Validation
from prefect_dq.model.report.text import counted, is_number
from prefect_dq.outputs.names import day_of, within_family
from prefect_dq.outputs.store import ResultStore
from prefect_dq.run.delivery import result_store
from prefect_dq.run.jobs import Job, Run
from prefect_dq.run.past import (
    NEW_NORMAL,
    Earlier,
    Past,
    Recent,
    errored,
    normal_results,
    rolls_of,
    same_results,
    waiting,
)
from prefect_dq.run.verdicts import Masks, cared_for, judge, muted

ACCEPT = "accept_new_normal"  # the name of a run's parameter

_NO_STORE = (
    "It compares with earlier runs, but no result is stored. "
    "Pass `store=` a folder or a bucket's URL, or run it in a project."
)
_ABSENT = (
    "A partition or file that came in each earlier run is absent. Check the job that delivers it. "
    f"If it need not come, run once with the parameter {ACCEPT}."
)
_MASKED_VALUE = (
    "This statistic of a sensitive column is never stored, so it can have no history. "
    'Check the null rate or statistic="distinct_count", or give fixed bounds.'
)
_MASKED_PARTITION = (
    "The batch is named by values of a sensitive column, which are never stored, so its history cannot be found. "
    "Name it by other columns, or pass per=[] to compare all partitions with each other."
)

# The median distance between two normal values, in standard deviations.
_MEDIAN_DISTANCE = 0.954
_LEAST_CHANGE_IN_NULL_RATE = 0.01
_CHARTED_RUNS = 60
_LAST_GOOD = "last_good"  # a key in a result's details


class History:
    """The past of one run. Each list of earlier runs is read at most once."""

    def __init__(self, run: Run) -> None:
        self._run, self._masks = run, Masks(run)
        self._pasts: dict[tuple[str, str], Past] = {}

    def compared(self, job: Job, checks: Sequence[Check], batch: Validation) -> Validation:
        """`batch` with a verdict for each measure that it holds."""
        if not any(check.over_time for check in checks):
            return batch
        as_stored = self._masks(batch)
        results = (
            self._judge(check, result, stored, batch, as_stored, job.batch.listing) if result.awaits_history else result
            for check, result, stored in zip(checks, batch.results, as_stored.results, strict=True)
        )
        return evolve(batch, results=tuple(results))

    def absent(self, checks: Sequence[Check], checked: Sequence[tuple[Job, Validation]]) -> Iterator[Validation]:
        """A failed validation for each partition that always came, and is not among those that one suite checked."""
        watching = [check for check in checks if check.problem is None and _expects_more_data(check)]
        if not watching or self._store is None:
            return
        least = min(check.judge.arguments.get("min_runs", USUAL_RUNS) for check in watching)
        is_accepted = self._run.options.parameters.get(ACCEPT) is True
        suite = checked[0][0].suite
        # As with an empty batch, no mute hides it.
        results = tuple(
            evolve(cared_for(_on_absence(check, check in watching), suite), muted_until=None) for check in checks
        )
        status = judge(results, 1, self._run.options)[0]
        for roll in rolls_of([(job.batch, validation) for job, validation in checked], self._masks):
            batch = Validation(roll.suite, roll.asset, {}, 0, status, results, _ABSENT)
            batch = evolve(batch, identifier_columns=roll.columns, owner=owner_in(suite.meta))
            try:
                missed = roll.call(self._store, least, is_accepted)
            except SourceError as error:
                yield evolve(batch, rows=None, status="errored", results=(), problem=str(error))
            else:
                yield from (evolve(batch, identifiers=identifiers) for identifiers in missed)

    def _judge(
        self,
        check: Check,
        result: Result,
        stored: Result,
        batch: Validation,
        as_stored: Validation,
        listing: Sequence[str],
    ) -> Result:
        if self._recent is None:
            return errored(result, _NO_STORE)
        if problem := _lost_to_masking(check, result, stored, batch, as_stored):
            return errored(result, problem)
        names = (as_stored.suite, as_stored.asset)
        past = self._pasts.setdefault(names, Past(self._recent, *names, listing=listing))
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
        return muted(judged)

    @cached_property
    def _store(self) -> ResultStore | None:
        return result_store(self._run)

    @cached_property
    def _recent(self) -> Recent | None:
        return None if self._store is None else Recent(self._store)


def _expects_more_data(check: Check) -> bool:
    return check.over_time is not None or check.spec.type == ExpectColumnToBeFresh.expectation_type


def _on_absence(check: Check, is_watching: bool) -> Result:
    result = evolve(check.on_missing_partition(), skip_reason=None if is_watching else "The partition is absent.")
    found = {"observed_value": 0} if check.over_time == "rows" else {}
    return evolve(result, status="failed", result=found) if is_watching else result


def _lost_to_masking(
    check: Check, result: Result, stored: Result, batch: Validation, as_stored: Validation
) -> str | None:
    if check.over_time != "schema" and stored.result.get("observed_value") != result.result["observed_value"]:
        return _MASKED_VALUE
    per = () if check.over_time == "schema" else check.judge.arguments["per"]
    renamed = (as_stored.suite, as_stored.asset) != (batch.suite, batch.asset)
    hidden = [name for name, value in batch.identifiers.items() if as_stored.identifiers[name] != value]
    return _MASKED_PARTITION if renamed or any(per is None or name in per for name in hidden) else None


# Whether a number lies in the band of earlier runs.


def against_band(check: Check, result: Result, stored: Result, batch: Validation, past: Past, now: datetime) -> Result:
    """`stored` and `batch` are masked, as the earlier runs are."""
    arguments, current = check.judge.arguments, result.result["observed_value"]
    if current is None:
        return evolve(result, status="failed", result={"observed_value": None})
    if current in ("Infinity", "-Infinity"):
        return errored(result, "The statistic is infinite. Find such values with expect_column_values_to_be_between.")
    if not is_number(current):
        return errored(result, "The statistic is no number. Choose a numeric column.")
    for name in arguments["per"] or ():
        if name not in batch.identifiers:
            known = ", ".join(batch.identifiers) or "none"
            return errored(result, f"`per` names {name!r}, which is not among the batch's identifiers ({known}).")

    values, recent = _earlier_results(arguments, stored, batch, past, now)
    if len(values) < arguments["min_runs"]:
        on_weekday = " on this weekday" if arguments["by_weekday"] else ""
        have = counted(len(values), "good run") + on_weekday
        return waiting(result, f"There is too little history: {have}, and it needs {arguments['min_runs']}.")
    low, high = _band(check, values)
    history = {"values": values, "low": low, "high": high, "current": current}
    if (charted := [one.result["observed_value"] for one in recent]) != values:
        history |= {"recent": charted, "abnormal": [at for at, one in enumerate(recent) if one.status == "failed"]}
    found = {"observed_value": current, "details": {"history": history}}
    return evolve(result, status="passed" if low <= current <= high else "failed", result=found)


def _earlier_results(
    arguments: Mapping[str, Any], like: Result, batch: Validation, past: Past, now: datetime
) -> tuple[list[float], list[Result]]:
    """The values that the band is learned from, and the results to chart, abnormal ones too. Oldest first."""

    def weekday(time: datetime, validation: Validation) -> int:
        return (day_of(within_family(validation)) or time.astimezone(ZoneInfo(arguments["timezone"]))).weekday()

    def measured(found: Iterable[tuple[Earlier, Result]]) -> list[Result]:
        return [
            result
            for run, result in found
            if is_number(result.result.get("observed_value"))
            and (not arguments["by_weekday"] or weekday(*run) == weekday(now, batch))
        ]

    normal: list[float] = []
    every: list[Result] = []
    series = (one.series(batch, arguments["per"]) for one in (past, past.with_failures))
    for good_runs, runs in zip(*series, strict=True):
        found = [one.result["observed_value"] for one in measured(normal_results(good_runs, like))]
        charted = measured(same_results(runs, like))
        if len(found) < arguments["min_runs"] and any(one.status == "failed" for one in charted):
            found = max(found, _handed_down(charted[0]), key=len)
        if len(found) > len(normal):
            normal, every = found, charted
        if len(normal) >= arguments["min_runs"]:
            break
    return normal[: arguments["window"]][::-1], every[:_CHARTED_RUNS][::-1]


def _handed_down(last: Result) -> list[float]:
    """The normal values that the last run knew, newest first. A long anomaly pushes their runs out of the index."""
    history = last.result.get("details", {}).get("history", {})
    return [*([history["current"]] if history and last.status == "passed" else ()), *history.get("values", ())[::-1]]


def _band(check: Check, values: Sequence[float]) -> tuple[float, float]:
    """Distances between runs measure the spread: a quarter of the runs can be wild without widening it."""
    arguments, centre = check.judge.arguments, median(values)
    deviation = median(abs(one - other) for one, other in combinations(values, 2)) / _MEDIAN_DISTANCE
    # A few runs often lie close together by chance.
    reach = arguments["deviations"] * (1 + 3 / len(values)) * deviation
    reach = max(reach, arguments["tolerance"] * abs(centre), 1e-9 * abs(centre))
    if check.over_time == "null_rate":
        reach = max(reach, _LEAST_CHANGE_IN_NULL_RATE)
        return max(centre - reach, 0), min(centre + reach, 1)
    if check.over_time == "rows" or arguments["statistic"] == "distinct_count":
        # A count cannot change by less than one.
        reach = max(reach, 1 if arguments["tolerance"] and centre > 2 else 0)
        return max(centre - reach, 0), centre + reach
    return centre - reach, centre + reach


# Whether columns were added, removed or retyped since the last good run.


def against_last_schema(check: Check, result: Result, batch: Validation, past: Past) -> Result:
    now: Mapping[str, str] = result.result["observed_value"]
    if (before := _last_schema(result, batch, past)) is None:
        return waiting(_recorded(result, now), "There is no good run to compare the columns with yet.")
    arguments = check.judge.arguments
    ignored = set(arguments["ignore"] or ())
    shared = {name: agreed(before[name], now[name]) for name in now if name in before}
    changes = {
        "added": [name for name in now if name not in before and name not in ignored and not arguments["allow_added"]],
        "removed": [name for name in before if name not in now and name not in ignored],
        "retyped": [
            f"{name}: {before[name]} to {now[name]}"
            for name, allowed in shared.items()
            if not allowed and name not in ignored
        ],
    }
    # What an earlier run settled is carried on, so that a type cannot change by way of a batch that hides it.
    judged = _recorded(result, {name: shared.get(name) or now[name] for name in now})
    if not any(changes.values()):
        return evolve(judged, status="passed")
    # A long mute or warning pushes the last good run out of the index.
    may_last = is_muted(result.meta) or result.severity != "critical"
    kept = {_LAST_GOOD: _recorded(result, before).result["observed_value"]} if may_last else {}
    return evolve(judged, status="failed", result={**judged.result, "details": {"mismatched": changes, **kept}})


def _recorded(result: Result, types: Mapping[str, str]) -> Result:
    """As a list, because masking hides whatever stands under a sensitive column's name."""
    return evolve(result, result={"observed_value": [f"{name}: {word}" for name, word in types.items()]})


def _last_schema(like: Result, batch: Validation, past: Past) -> dict[str, str] | None:
    # Partitions may differ for good, so a partition's own last run comes first.
    for read in (partial(past.of_partition, batch.identifiers), past.of_asset, partial(past.of_family, batch)):
        for _, result in same_results(read(), like):
            entries = result.result.get("details", {}).get(_LAST_GOOD)
            if result.status == "passed" or result.awaits_history:
                entries = result.result["observed_value"]
            if entries is not None:
                return {name: word for name, _, word in (entry.rpartition(": ") for entry in entries)}
    return None
