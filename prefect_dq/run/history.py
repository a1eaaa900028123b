"""Judges what the checks over time measured in a run's batches, oldest first, each against those before it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property, partial
from itertools import chain
from math import isclose
from statistics import median
from typing import Any
from zoneinfo import ZoneInfo

from attrs import evolve

from prefect_dq.engine.band import LOOKS_BACK, Point, Unjudged, band
from prefect_dq.engine.check import Check
from prefect_dq.engine.column_types import agreed
from prefect_dq.engine.over_time import is_within
from prefect_dq.model.as_of import is_a_day
from prefect_dq.model.errors import SourceError
from prefect_dq.model.report import Result, Validation
from prefect_dq.model.report.results import AWAITS_HISTORY, SPREAD
from prefect_dq.model.report.text import is_number
from prefect_dq.outputs.measures import NEW_NORMAL, Measure, Record, Series, measure_of, own_runs, record_of
from prefect_dq.outputs.names import family_of, moment_of
from prefect_dq.outputs.store import KEPT, ResultStore
from prefect_dq.run.delivery import kept_in, result_store
from prefect_dq.run.jobs import Job, Run
from prefect_dq.run.past import Earlier, Lines, Past, Per, Timeline
from prefect_dq.run.verdicts import Masks, judged, muted

ACCEPT = "accept_new_normal"  # the name of a run's parameter

NO_STORE = (
    "It compares with earlier runs, but no result is stored. "
    "Pass `store=` a folder or a bucket's URL, run it in a project, or partition the data by date."
)
_MASKED_VALUE = (
    "This statistic of a sensitive column is never stored, so it can have no history. "
    'Check the null rate or statistic="distinct_count", or give fixed bounds.'
)
_MASKED_PARTITION = (
    "The batch is named by values of a sensitive column, which are never stored, so its history cannot be found. "
    "Name it by other columns, or pass per=[] to compare all partitions with each other."
)
_ACCEPTED = "It was accepted as the new normal, so its history starts again."
_DATED = "The batch has a date in its name, so only earlier dates count."


class History:
    """The batches that one suite measured in one run, among the earlier ones in the store.

    The `unchecked` ones come first in `measured`. They were measured only to be the past of the others.
    """

    def __init__(
        self, run: Run, checks: Sequence[Check], measured: Sequence[tuple[Job, Validation]], unchecked: int = 0
    ) -> None:
        self._run, self._checks, self._measured, self._unchecked = run, checks, measured, unchecked
        self._masks = Masks(run)
        self._status_of: Callable[[Validation], Validation] = partial(judged, options=run.options)
        self._pasts: list[Past] = []
        self._batches: dict[int, Record] = {}  # by position, as are the lines
        self._lines: dict[int, Lines] = {}
        self._unreadable: str | None = None
        self._rewritten = Counter[tuple[Timeline, str]]()

    def judged(self, status_of: Callable[[Validation], Validation] | None = None) -> list[Validation]:
        """Each batch with its verdicts and its status, in the order given. `status_of` replaces the usual rule."""
        self._status_of = status_of or self._status_of
        found = [batch for _, batch in self._measured]
        if any(check.over_time for check in self._checks):
            try:
                self._look_up()
            except SourceError as error:
                self._unreadable = str(error)
        for position in sorted(self._batches, key=lambda position: self._batches[position].time):
            found[position] = self.tried(position, self._checks, found[position])
            self._note(position, found[position])
        return [self._with_status(batch) for batch in found[self._unchecked :]]

    def tried(self, position: int, checks: Sequence[Check], batch: Validation) -> Validation:
        """The verdict that `batch` gets in the place of that position's. It enters no history."""
        if position not in self._batches:
            return self._with_status(batch)
        as_stored = self._masks(batch)
        results = (
            muted(self._verdict(position, check, result, stored, batch, as_stored)) if result.awaits_history else result
            for check, result, stored in zip(checks, batch.results, as_stored.results, strict=True)
        )
        return self._with_status(evolve(batch, results=tuple(results)))

    def keep(self) -> None:
        """Adds the batches to the history, if the run's results are stored."""
        if self._pasts and not self._unreadable and kept_in(self._run):
            with suppress(SourceError):  # storing the run itself comes next, and reports a store that cannot be written
                for past in self._pasts:
                    past.keep()

    def _with_status(self, batch: Validation) -> Validation:
        return batch if batch.rows is None else self._status_of(batch)

    def _look_up(self) -> None:
        assets: dict[Series, dict[int, Validation]] = {}
        for position, (_, batch) in enumerate(self._measured):
            if batch.results:
                stored = self._masks(batch)
                self._batches[position] = record_of(stored, self._run_time)
                assets.setdefault(Series(stored.suite, family_of(stored) or stored.asset), {})[position] = stored
        pers = [per for check in self._checks if (per := _per(check)) is not None]
        for whole, batches in assets.items():
            listing = self._measured[next(iter(batches))][0].batch.listing
            past = Past(self._store, whole, [self._batches[position] for position in batches], listing)
            self._pasts.append(past)
            for position, stored in batches.items():
                self._lines[position] = past.lines(self._batches[position], stored.identifier_columns, pers)
                self._count_changes(position, stored)

    def _verdict(
        self, position: int, check: Check, result: Result, stored: Result, batch: Validation, as_stored: Validation
    ) -> Result:
        is_schema, like = check.over_time == "schema", measure_of(stored)
        if not is_schema and (verdict := _without_a_number(result)):
            return verdict
        if unknown := next((name for name in _per(check) or () if name not in batch.identifiers), None):
            known = ", ".join(batch.identifiers) or "none"
            return _errored(result, f"`per` names {unknown!r}, which is not among the batch's identifiers ({known}).")
        if self._unreadable:
            return _errored(result, self._unreadable)
        record, lines = self._batches[position]._replace(rows=batch.rows), self._lines[position]
        if problem := _lost_to_masking(check, result, stored, batch, as_stored) if lines.has_past else NO_STORE:
            return _against_baseline(check, result) or _errored(result, problem)

        together = max(self._together[record.time], len(self._measured[position][0].batch.listing))

        def against(choices: Iterable[Iterator[Earlier]], now: Record) -> Result:
            if is_schema:
                return _against_last_schema(check, result, choices)
            return _against_band(check, result, now, choices, together)

        choices = lines.choices(record, like, _per(check))
        verdict = against([*choices, lines.whole.before(record.time, like)] if is_schema else choices, record)
        if self._store and not _is_by_history(verdict) and record.is_dated and not moment_of(evolve(batch, asset="")):
            # A file that is overwritten under one dated name never gets an earlier date.
            runs = Timeline(own_runs(self._store, as_stored)).before(self._run_time, like)
            by_runs = against([runs], record._replace(time=self._run_time, is_dated=False))
            verdict = by_runs if _is_by_history(by_runs) else verdict
        before = self._last_run_of(position, like)
        was_accepted = (
            before and before.state == "accepted" and _is_same(before.value, verdict.result["observed_value"])
        )
        if was_accepted or (verdict.status == "failed" and self._accepts):
            return _waiting(verdict, _ACCEPTED, **{NEW_NORMAL: True})
        if verdict.status == "skipped" and record.is_dated:
            return evolve(verdict, skip_reason=f"{verdict.skip_reason} {_DATED}")
        return verdict

    def _note(self, position: int, batch: Validation) -> None:
        """Puts the batch in its timelines, for the later ones."""
        if self._unreadable:
            return
        lines, measures = self._lines[position], []
        forms = self._measured[position][1].results, batch.results, self._masks(batch).results
        for check, measured, result, stored in zip(self._checks, *forms, strict=True):
            value = stored.result.get("observed_value")
            if check.over_time and (is_number(value) or isinstance(value, list)):
                measure = measure_of(stored, batch.status in ("passed", "warned"))
                if is_number(spread := measured.result.get("details", {}).get(SPREAD)):
                    measure = measure._replace(spread=spread)
                stays = not _is_by_history(result) and (
                    self._rewritten[lines.own, measure.subject] > 0 or self._strays(position, measure)
                )
                measures.append((self._last_run_of(position, measure) if stays else None) or measure)
        if measures:
            lines.put(self._batches[position]._replace(measures=tuple(measures)))

    def _count_changes(self, position: int, batch: Validation) -> None:
        """A table whose past days have nearly all changed agrees with itself, so its first days must stay as stored."""
        if self._accepts or len(self._together) == 1:
            return
        for at, (check, result) in enumerate(zip(self._checks, batch.results, strict=True)):
            if result.awaits_history:
                is_schema = check.over_time == "schema"
                found = self._measured[position][1].results[at].result["observed_value"]  # with no type masked
                now = measure_of(_recorded(result, found) if is_schema else result)
                if (before := self._last_run_of(position, now)) and before.is_normal:
                    self._rewritten[self._lines[position].own, now.subject] += (
                        -1 if _is_same(before.value, now.value) else 1
                    )

    def _strays(self, position: int, now: Measure) -> bool:
        """Whether a past day, checked again by itself, is less like the other days than it was when it was stored.

        Nothing judges the first days, so a second backfill could otherwise make bad data normal, one day at a time.
        """
        before, time = self._last_run_of(position, now), self._batches[position].time
        if self._accepts or len(self._together) > 1 or not (before and before.is_normal):
            return False
        stored = self._lines[position].own.stored.values()
        others = {one.time: its for one in stored if one.time != time and (its := one.measure(now))}
        has_restarted = any(one.state == "accepted" for its_time, one in others.items() if its_time < time)
        if has_restarted or max(others, default=time) <= time or _is_same(before.value, now.value):
            return False
        usual = [one.value for one in others.values() if one.is_normal] or [before.value]
        if all(map(is_number, (before.value, now.value, *usual))):
            usual += [] if len(usual) % 2 else [before.value]  # or one bad day of two would move the median halfway
            return bool(abs(now.value - median(usual)) > abs(before.value - median(usual)))
        return now.value not in usual

    def _last_run_of(self, position: int, like: Measure) -> Measure | None:
        own = self._lines[position].own.stored
        record = own and own.get(self._batches[position].key)
        return record.measure(like) if record else None

    @property
    def _accepts(self) -> bool:
        return self._run.options.parameters.get(ACCEPT) is True

    @cached_property
    def _together(self) -> Counter[datetime]:
        return Counter(batch.time for batch in self._batches.values())

    @property
    def _run_time(self) -> datetime:
        return self._run.options.as_of or self._run.started_at

    @cached_property
    def _store(self) -> ResultStore | None:
        return result_store(self._run)


def _per(check: Check) -> Per:
    return None if check.problem or check.over_time in (None, "schema") else check.judge.arguments["per"]


def _lost_to_masking(
    check: Check, result: Result, stored: Result, batch: Validation, as_stored: Validation
) -> str | None:
    if check.over_time != "schema" and stored.result.get("observed_value") != result.result["observed_value"]:
        return _MASKED_VALUE
    per = () if check.over_time == "schema" else _per(check)
    renamed = (as_stored.suite, as_stored.asset) != (batch.suite, batch.asset)
    hidden = [name for name, value in batch.identifiers.items() if as_stored.identifiers[name] != value]
    return _MASKED_PARTITION if renamed or any(per is None or name in per for name in hidden) else None


# The verdict on one measure, given the earlier ones.


_CHARTED_RUNS = 60


def _waiting(result: Result, reason: str, **details: object) -> Result:
    """Skipped, but later runs learn from what it measured."""
    found = {"observed_value": result.result["observed_value"], "details": {AWAITS_HISTORY: True, **details}}
    return evolve(result, status="skipped", skip_reason=reason, result=found)


def _errored(result: Result, cause: str) -> Result:
    return evolve(result, status="errored", error=cause, result={})


def _is_by_history(result: Result) -> bool:
    """Whether earlier batches gave the verdict."""
    return result.status in ("passed", "failed") and "baseline" not in result.result.get("details", {})


def _is_same(one: object, other: object) -> bool:
    """A database may add up in another order each time."""
    return isclose(one, other) if is_number(one) and is_number(other) else one == other


# Whether a number lies in the band of earlier batches.


def _without_a_number(result: Result) -> Result | None:
    """The verdict on a measure that no band could hold."""
    current = result.result["observed_value"]
    if current is None:
        return evolve(result, status="failed", result={"observed_value": None})
    if current in ("Infinity", "-Infinity"):
        return _errored(result, "The statistic is infinite. Find such values with expect_column_values_to_be_between.")
    return None if is_number(current) else _errored(result, "The statistic is no number. Choose a numeric column.")


def _against_baseline(check: Check, result: Result) -> Result | None:
    if not (baseline := check.judge.arguments.get("baseline")):
        return None
    current = result.result["observed_value"]
    history = {"values": [], "low": baseline.get("min_value"), "high": baseline.get("max_value"), "current": current}
    found = {"observed_value": current, "details": {"history": history, "baseline": True}}
    return evolve(result, status="passed" if is_within(baseline, current) else "failed", result=found)


def _against_band(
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
        return (None if _has_restarted(earlier) else _against_baseline(check, result)) or _waiting(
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
    return earlier.measure.state == "failed" and _is_same(earlier.measure.value, value)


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


def _against_last_schema(check: Check, result: Result, choices: Iterable[Iterator[Earlier]]) -> Result:
    now: Mapping[str, str] = result.result["observed_value"]
    entries = next((measure.value for _, measure in chain.from_iterable(choices) if measure.is_normal), None)
    if entries is None:
        return _waiting(_recorded(result, now), "There is no good run to compare the columns with yet.")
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
    judged = _recorded(result, {name: shared.get(name) or now[name] for name in now})
    if not any(changes.values()):
        return evolve(judged, status="passed")
    return evolve(judged, status="failed", result={**judged.result, "details": {"mismatched": changes}})


def _recorded(result: Result, types: Mapping[str, str]) -> Result:
    """As a list, because masking hides whatever stands under a sensitive column's name."""
    return evolve(result, result={"observed_value": [f"{name}: {word}" for name, word in types.items()]})
