"""Finds the partitions and files that always came, and are absent."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from itertools import pairwise

from attrs import evolve, field, frozen

from prefect_dq.engine.check import Check
from prefect_dq.engine.over_time import USUAL_RUNS
from prefect_dq.model.errors import SourceError
from prefect_dq.model.report import Result, Validation
from prefect_dq.model.report.text import digest
from prefect_dq.model.suite import owner_in
from prefect_dq.outputs.names import day_of, lasting, moment_of, stamp, time_of, undated
from prefect_dq.outputs.store import ResultStore
from prefect_dq.run.delivery import result_store
from prefect_dq.run.history import ACCEPT
from prefect_dq.run.jobs import Job, Run
from prefect_dq.run.verdicts import Masks, cared_for, judge
from prefect_dq.sources import Batch
from prefect_dq.storage import NotFound

Identifiers = Mapping[str, object]
# The partitions that came, each as JSON, by the stamp of the time that their run stands for.
Attendance = dict[str, set[str]]

_RUNS = 30
_WEEK = 7
_TIMES = ""  # the key in the stored file that says what time each mark is for
_UNKNOWN = "0"  # starts the stamp of a run whose time is not known, so that it comes before all others
_ACCEPTED = "{}"  # stands among the partitions of a run whose absences were accepted
_ABSENT = (
    "A partition or file that always came is absent. Check the job that delivers it. "
    f"If it need not come, run once with the parameter {ACCEPT}."
)


def absent(run: Run, checks: Sequence[Check], checked: Sequence[tuple[Job, Validation]]) -> Iterator[Validation]:
    """A failed validation for each partition that always came, and is not among those that one suite checked."""
    if not (watching := [check for check in checks if check.problem is None and _expects_more_data(check)]):
        return
    least = min(check.judge.arguments.get("min_runs", USUAL_RUNS) for check in watching)
    suite, store = checked[0][0].suite, result_store(run)
    if store is None and not any(check.over_time for check in watching):
        return
    # As with an empty batch, no mute hides it.
    results = tuple(evolve(cared_for(_on_absence(one, one in watching), suite), muted_until=None) for one in checks)
    status = judge(results, 1, run.options)[0]
    for roll in _rolls_of([(job.batch, validation) for job, validation in checked], Masks(run)):
        batch = Validation(roll.suite, roll.asset, {}, 0, status, results, _ABSENT)
        batch = evolve(batch, identifier_columns=roll.columns, owner=owner_in(suite.meta))
        try:
            missed = roll.call(run, store, least)
        except SourceError as error:
            yield evolve(batch, rows=None, status="errored", results=(), problem=str(error))
        else:
            yield from (evolve(batch, identifiers=identifiers) for identifiers in missed)


def _expects_more_data(check: Check) -> bool:
    return check.over_time is not None or check.judges_freshness


def _on_absence(check: Check, is_watching: bool) -> Result:
    result = evolve(check.on_missing_partition(), skip_reason=None if is_watching else "The partition is absent.")
    found = {"observed_value": 0} if check.over_time == "rows" else {}
    return evolve(result, status="failed", result=found) if is_watching else result


@frozen
class _Roll:
    """All the partitions of one asset that one run found, each with its date if it has one."""

    suite: str
    asset: str
    series: str
    columns: Mapping[str, str]  # of the identifiers that are read from cells
    present: list[tuple[datetime | None, Identifiers]] = field(factory=list)

    def call(self, run: Run, store: ResultStore | None, least: int) -> list[Identifiers]:
        """Those that are absent. A run that misses one is not recorded, so the next run misses it too."""
        file = store and store.index("attendance", digest(self.series))
        try:
            known = _unpacked(file.read()) if file else {}
        except NotFound:
            known = {}
        except ValueError:
            raise SourceError(f"Cannot read the history in {file}. Delete it to start afresh.") from None
        *own_past, (now, came) = self._by_time(run.options.as_of or run.started_at, least).items()
        # A day that no run has called yet owes what is still absent, or the absence would pass for usual.
        found: Attendance = {}
        for time, names in own_past:
            if time not in known:
                owed = _regulars(known | found, time, least) - came
                found[time] = names | {
                    name for name in owed if all(name not in its for then, its in own_past if then > time)
                }
        due = _regulars(known | found, now, least)
        due &= known[now] if _ACCEPTED in known.get(now, ()) else due
        days = sorted({moment.date() for moment, _ in self.present if moment})
        missed = [one for name in sorted(due - came) if _is_due(one := json.loads(name), days)]
        gaps = set(_gaps(days, [time for time in known if time <= now], least)) - set(map(day_of, missed))
        missed += [{"day": str(day)} for day in sorted(gaps)]
        if missed and run.options.parameters.get(ACCEPT) is not True:
            return missed
        found[now] = came | ({_ACCEPTED} if missed else known.get(now, set()) & {_ACCEPTED})
        if file:
            with suppress(SourceError):  # storing the run itself comes next, and reports a store that cannot be written
                file.update(lambda content: _packed(_unpacked(content) | found, now, max(_RUNS, least)))
        return []

    def _by_time(self, run_time: datetime, least: int) -> Attendance:
        """What runs on its last dates would have found: each partition so far, and those of that date without it."""
        series: dict[datetime | None, set[str]] = {}
        exact: dict[datetime | None, set[str]] = {}
        for moment, identifiers in self.present:
            series.setdefault(moment, set()).add(json.dumps(undated(identifiers)))
            exact.setdefault(moment, set()).update([json.dumps(identifiers)] if day_of(identifiers) else ())
        times = sorted(filter(None, series))[-max(_RUNS, least) - 1 :] or [run_time]
        return {
            stamp(time): series.get(time, set()).union(
                series.get(None, ()), *(names for then, names in exact.items() if then is None or then <= time)
            )
            for time in times
        }


def _rolls_of(checked: Iterable[tuple[Batch, Validation]], masked: Masks) -> list[_Roll]:
    """A roll for each asset whose partitions were all looked for. A run that chose some of them misses none."""
    rolls: dict[str, _Roll] = {}
    unknown = set()
    for batch, validation in _with_listings(checked):
        split = batch.partitioning
        if (split and split.chooses) or not (split or batch.listed):
            continue
        keys = {key.name: key.column for key in split.keys} if split else {}
        listing = batch.identifiers.keys() if batch.listed else set[str]()
        own = {*keys, *(["partition"] if "partition" in listing else listing)}
        # Identifiers that the caller gave to the whole batch say which series it is of.
        given = {name: part for name, part in batch.identifiers.items() if name not in own and name != "run_id"}
        whose = {name: lasting(str(part)) for name, part in undated(given).items()}
        series = json.dumps([validation.suite, lasting(validation.asset), keys, whose], sort_keys=True)
        roll = rolls.setdefault(series, _Roll(validation.suite, validation.asset, series, keys))
        found = {name: part for name, part in validation.identifiers.items() if name in own}
        # Sensitive values are never stored, and data that could not be read may hold any partition.
        if masked(validation).identifiers != validation.identifiers or (keys and validation.rows is None):
            unknown.add(series)
        elif keys.keys() <= found.keys():  # a table with no rows has no partition
            roll.present.append((moment_of(validation), found))
    return [roll for series, roll in rolls.items() if series not in unknown]


def _with_listings(checked: Iterable[tuple[Batch, Validation]]) -> Iterator[tuple[Batch, Validation]]:
    """Where each file of a listing has a run of its own, the first answers for all."""
    firsts = {}
    for batch, validation in checked:
        yield batch, validation
        if batch.listing[:1] == (batch.identifiers.get("partition"),):
            firsts[batch] = validation
    for batch, validation in firsts.items():
        whole = evolve(batch, partitioning=None, listed=True)
        yield from ((whole, evolve(validation, identifiers={"partition": name}, results=())) for name in batch.listing)


def _regulars(attendance: Attendance, now: str, least: int) -> set[str]:
    """Those that came in each of the last runs before `now` since they first came, and in `least` of them."""
    runs = [attendance[time] for time in sorted(attendance) if time < now][-max(_RUNS, least) :]
    if len(runs) < least:
        return set()
    irregular = set[str]().union(*(names - following for names, following in pairwise(runs)))
    return runs[-least] - irregular - {_ACCEPTED}


def _is_due(identifiers: Identifiers, days: list[date]) -> bool:
    """A day is missed only between two others: old days are deleted, and a backfill lacks the new ones."""
    day = day_of(identifiers)
    return day is None or (bool(days) and days[0] < day < days[-1])


def _gaps(days: list[date], called: list[str], least: int) -> Iterator[date]:
    """The first day of each gap in a series that came daily. A recorded run has seen those before its dates."""
    seen = {time_of(time).date() for time in called if time[0] != _UNKNOWN}
    oldest, unbroken = min(seen, default=date.min), 0
    for count, (day, following) in enumerate(pairwise(days), 1):
        unbroken += 1
        if (due := day + timedelta(days=1)) < following:
            if unbroken >= max(min(count, _RUNS), least, _WEEK) and oldest < following and following not in seen:
                yield due
            unbroken = 0


# In the store, each partition has a mark for each run since it first came: 1 if it came, else 0.


def _unpacked(content: bytes | None) -> Attendance:
    marks: dict[str, str] = json.loads(content or "{}")
    unknown = [f"{_UNKNOWN}{number:03}" for number in range(max(map(len, marks.values()), default=0))]
    times = marks.pop(_TIMES).split() if _TIMES in marks else unknown
    return {
        time: {name for name, its in marks.items() if len(its) >= back and its[-back] == "1"}
        for back, time in enumerate(reversed(times), 1)
    }


def _packed(attendance: Attendance, now: str, runs: int) -> bytes:
    """Of the latest runs, and of those that lead up to `now`, from which a backfill goes on."""
    times = sorted(attendance)
    times = sorted({*times[-runs - 1 :], *[time for time in times if time <= now][-runs - 1 :]})
    names = sorted(set[str]().union(*(attendance[time] for time in times)))
    marks = {name: "".join("01"[name in attendance[time]] for time in times).lstrip("0") for name in names}
    return json.dumps({_TIMES: " ".join(times), **marks}).encode()
