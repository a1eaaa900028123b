"""The verdict on one measure, given the earlier ones."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from math import isclose
from typing import Any
from zoneinfo import ZoneInfo

from attrs import evolve

from prefect_dq.engine.band import LOOKS_BACK, Point, Unjudged, band
from prefect_dq.engine.check import Check
from prefect_dq.engine.column_types import agreed
from prefect_dq.engine.over_time import is_within
from prefect_dq.model.as_of import is_a_day
from prefect_dq.model.report import Result
from prefect_dq.model.report.results import AWAITS_HISTORY
from prefect_dq.model.report.text import is_number
from prefect_dq.outputs.measures import Record
from prefect_dq.outputs.store import KEPT
from prefect_dq.run.past import Earlier

_CHARTED_RUNS = 60


def waiting(result: Result, reason: str, **details: object) -> Result:
    """Skipped, but later runs learn from what it measured."""
    found = {"observed_value": result.result["observed_value"], "details": {AWAITS_HISTORY: True, **details}}
    return evolve(result, status="skipped", skip_reason=reason, result=found)


def errored(result: Result, cause: str) -> Result:
    return evolve(result, status="errored", error=cause, result={})


def is_by_history(result: Result) -> bool:
    """Whether earlier batches gave the verdict."""
    return result.status in ("passed", "failed") and "baseline" not in result.result.get("details", {})


def is_same(one: object, other: object) -> bool:
    """A database may add up in another order each time."""
    return isclose(one, other) if is_number(one) and is_number(other) else one == other


# Whether a number lies in the band of earlier batches.


def without_a_number(result: Result) -> Result | None:
    """The verdict on a measure that no band could hold."""
    current = result.result["observed_value"]
    if current is None:
        return evolve(result, status="failed", result={"observed_value": None})
    if current in ("Infinity", "-Infinity"):
        return errored(result, "The statistic is infinite. Find such values with expect_column_values_to_be_between.")
    return None if is_number(current) else errored(result, "The statistic is no number. Choose a numeric column.")


def against_baseline(check: Check, result: Result) -> Result | None:
    if not (baseline := check.judge.arguments.get("baseline")):
        return None
    current = result.result["observed_value"]
    history = {"values": [], "low": baseline.get("min_value"), "high": baseline.get("max_value"), "current": current}
    found = {"observed_value": current, "details": {"history": history, "baseline": True}}
    return evolve(result, status="passed" if is_within(baseline, current) else "failed", result=found)


def against_band(
    check: Check, result: Result, batch: Record, choices: Iterable[Iterator[Earlier]], together: int
) -> Result:
    arguments, current = check.judge.arguments, result.result["observed_value"]
    earlier, zone = _best(choices, arguments["min_runs"]), ZoneInfo(arguments["timezone"])
    # With no day to tell them apart, a run that repeats a failed value may be a retry, and gets the same band.
    while earlier and not _has_a_day(batch) and _failed_with(current, earlier[-1]):
        batch = earlier.pop().record

    def point(record: Record, value: float, is_normal: bool, spread: float | None = None) -> Point:
        time = record.time if _has_a_day(record) else record.time.astimezone(zone)
        return Point(time, value, record.rows, is_normal, spread)

    points = [point(record, measure.value, measure.is_normal, measure.spread) for record, measure in earlier]
    measured = arguments["statistic"] if check.over_time == "statistic" else str(check.over_time)
    expected = band(points, now := point(batch, current, True), measured, arguments, together)
    if isinstance(expected, Unjudged):
        # A baseline tells of the data as it was before a new normal.
        return (None if _has_restarted(earlier) else against_baseline(check, result)) or waiting(
            result, expected.reason
        )
    if arguments["by_weekday"]:
        earlier = [one for one, its in zip(earlier, points, strict=True) if _weekday(its) == _weekday(now)]
    history = {"low": expected.low, "high": expected.high, "current": current, **_chart(earlier, arguments["window"])}
    found = {
        "observed_value": current,
        "details": {"history": history | ({"why": expected.why} if expected.why else {})},
    }
    return evolve(result, status="passed" if expected.holds(current) else "failed", result=found)


def _has_a_day(record: Record) -> bool:
    return record.is_dated or is_a_day(record.time)


def _failed_with(value: float, earlier: Earlier) -> bool:
    return earlier.measure.state == "failed" and is_same(earlier.measure.value, value)


def _best(choices: Iterable[Iterator[Earlier]], least: int) -> list[Earlier]:
    """The first choice that has enough normal measures, or else the one with the most. Oldest first."""
    best, most = list[Earlier](), 0
    for earlier in map(_recent, choices):
        if (normal := sum(one.measure.is_normal for one in earlier)) > most:
            best, most = earlier, normal
        if most >= least or _has_restarted(best):
            break
    return best


def _recent(newest_first: Iterable[Earlier]) -> list[Earlier]:
    """However long an anomaly lasts, it leaves room for the normal measures before it."""
    found, room = list[Earlier](), LOOKS_BACK - KEPT
    for one in newest_first:
        if is_number(one.measure.value) and (one.measure.is_normal or (room := room - 1) >= 0):
            found.append(one)
            if len(found) == LOOKS_BACK:
                break
    return found[::-1]


def _has_restarted(earlier: list[Earlier]) -> bool:
    return bool(earlier) and earlier[0].measure.state == "accepted"


def _weekday(point: Point) -> int | None:
    return point.time.weekday() if point.time else None


def _chart(earlier: list[Earlier], window: int) -> dict[str, Any]:
    values = [measure.value for _, measure in earlier if measure.is_normal][-window:]
    shown = [measure for _, measure in earlier[-_CHARTED_RUNS:]]
    if (recent := [measure.value for measure in shown]) == values:
        return {"values": values}
    abnormal = [at for at, measure in enumerate(shown) if measure.state == "failed"]
    return {"values": values, "recent": recent, "abnormal": abnormal}


# Whether columns were added, removed or retyped since the last good batch.


def against_last_schema(check: Check, result: Result, choices: Iterable[Iterator[Earlier]]) -> Result:
    now: Mapping[str, str] = result.result["observed_value"]
    entries = next((measure.value for _, measure in chain.from_iterable(choices) if measure.is_normal), None)
    if entries is None:
        return waiting(recorded(result, now), "There is no good run to compare the columns with yet.")
    before = {name: word for name, _, word in (entry.rpartition(": ") for entry in entries)}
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
    judged = recorded(result, {name: shared.get(name) or now[name] for name in now})
    if not any(changes.values()):
        return evolve(judged, status="passed")
    return evolve(judged, status="failed", result={**judged.result, "details": {"mismatched": changes}})


def recorded(result: Result, types: Mapping[str, str]) -> Result:
    """As a list, because masking hides whatever stands under a sensitive column's name."""
    return evolve(result, result={"observed_value": [f"{name}: {word}" for name, word in types.items()]})
