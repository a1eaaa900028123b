"""The earlier runs that a batch is compared with, and the partitions that always came in them."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime
from functools import cached_property, lru_cache
from typing import NamedTuple

from attrs import evolve, field, frozen

from prefect_dq.model.errors import SourceError
from prefect_dq.model.report import Result, Validation
from prefect_dq.model.report.results import AWAITS_HISTORY
from prefect_dq.outputs.names import ASSET, day_of, family_of, lasting, undated, within_family
from prefect_dq.outputs.store import KEPT, ResultStore, Runs
from prefect_dq.sources import Batch
from prefect_dq.storage import NotFound

NEW_NORMAL = "new_normal"  # a key in a result's details

Identifiers = Mapping[str, object]

_RUNS_TO_TELL = 3
_LISTS_KEPT = 8

# For each partition, a mark for each of the last runs since it first came, oldest first.
Attendance = dict[str, str]

_CAME, _STAYED_AWAY = "1", "0"
_RUNS = 30


class Earlier(NamedTuple):
    time: datetime
    validation: Validation


class Recent:
    """A store's lists of the latest runs. The last few are kept, so that one read serves the band and the chart."""

    def __init__(self, store: ResultStore) -> None:
        self._store, self._read = store, lru_cache(_LISTS_KEPT)(self._from_store)

    def __call__(self, suite: str, asset: str, identifiers: Identifiers | None, good_only: bool) -> Runs:
        series = suite, asset, json.dumps(identifiers and dict(identifiers))
        runs = self._read(*series, False)
        good = [run for run in runs if run[1].status in ("passed", "warned")]
        if good_only and len(good) < len(runs) == KEPT:  # the store keeps older good ones too
            return self._read(*series, True)
        return good if good_only else runs

    def _from_store(self, suite: str, asset: str, identifiers: str, good_only: bool) -> Runs:
        return self._store.recent(suite, asset, json.loads(identifiers), limit=KEPT, good_only=good_only)


class Past:
    """The good runs of one suite on one asset, or on one family of assets, newest first."""

    def __init__(
        self,
        recent: Recent,
        suite: str,
        asset: str,
        is_family: bool = False,
        listing: Collection[str] = (),
        good_only: bool = True,
    ) -> None:
        self._listing, self._good_only = listing, good_only
        self._recent, self._names, self._is_family = recent, (suite, asset), is_family
        self._families: dict[str, Past] = {}
        self._of_asset: list[Earlier] | None = None
        self._of_partition: tuple[Identifiers, list[Earlier]] | None = None

    @cached_property
    def with_failures(self) -> "Past":
        """The same with the bad runs too, which are shown and never learned from."""
        return Past(self._recent, *self._names, self._is_family, self._listing, good_only=False)

    def of_asset(self) -> list[Earlier]:
        if self._of_asset is None:
            self._of_asset = self._read(None)
        return self._of_asset

    def of_partition(self, identifiers: Identifiers) -> list[Earlier]:
        # A partition's checks are judged together, so only the last one needs keeping.
        if self._of_partition is None or self._of_partition[0] != identifiers:
            self._of_partition = identifiers, self._read(identifiers)
        return self._of_partition[1]

    def of_family(self, batch: Validation, per: Collection[str] | None = None) -> list[Earlier]:
        """The runs on assets whose names differ from the batch's only in a date, or in a number that never recurs."""
        if (name := family_of(batch)) is None:
            return []
        family = self._families.setdefault(name, Past(self._recent, self._names[0], name, True, (), self._good_only))
        identifiers = within_family(batch)
        if per is None or set(per) == batch.identifiers.keys():
            return family._peers(identifiers)
        is_one_series = undated(identifiers)[ASSET] != batch.asset or family._moves(ASSET, identifiers)
        runs = family.of_asset() if is_one_series else []
        return [one for one in runs if all(_value(one, name) == identifiers.get(name) for name in per)]

    def series(self, batch: Validation, per: Collection[str] | None) -> Iterator[list[Earlier]]:
        """The runs to compare a batch with, best choice first.

        Vendor 2 is compared with vendor 2. A day's file is compared with the days before it, each once.
        """
        yield from self._own_series(batch.identifiers, per)
        yield self.of_family(batch, per)

    def _own_series(self, identifiers: Identifiers, per: Collection[str] | None) -> Iterator[list[Earlier]]:
        if per is not None:
            shared = {name: identifiers.get(name) for name in per}
            if shared == identifiers:
                yield self.of_partition(identifiers)
            else:
                for runs in (self._read(_lasting(identifiers, identifiers.keys() - per)), self.of_asset()):
                    yield [one for one in runs if all(_value(one, name) == shared[name] for name in per)]
            return
        if undated(identifiers) == identifiers or day_of(identifiers) is None:
            yield self.of_partition(identifiers)
            yield self._peers(identifiers)
        else:
            yield self._peers(identifiers)
            yield self.of_partition(identifiers)

    def _peers(self, identifiers: Identifiers) -> list[Earlier]:
        moving = [name for name in identifiers if self._moves(name, identifiers)]
        lasting, day = _lasting(identifiers, moving), day_of(identifiers)
        latest: dict[str, Earlier] = {}
        for one in self._alike(identifiers, moving) if moving else self._read(lasting):
            theirs = one.validation.identifiers
            if theirs != identifiers and _lasting(theirs, moving) == lasting:
                latest.setdefault(repr(theirs), one)
        if day is None:
            return list(latest.values())
        dated = ((day_of(one.validation.identifiers) or day, one) for one in latest.values())
        return [one for then, one in sorted(dated, key=lambda pair: pair[0], reverse=True) if then <= day]

    def _moves(self, name: str, identifiers: Identifiers) -> bool:
        """Whether nearly every run brings new values of this identifier, as it does of a run's id."""
        alike = self._alike(identifiers, [name])
        runs = alike if any(_value(one, name) != identifiers[name] for one in alike) else self.of_asset()
        if name == "partition" and self._listing:  # files that came together are one run, though each is checked alone
            together = set(self._listing)
            runs = [one for one in runs if _value(one, name) not in together]
        seen = {(one.time, repr(undated(one.validation.identifiers).get(name))) for one in runs}
        runs_of = Counter(value for _, value in seen)
        once = sum(count == 1 for count in runs_of.values())
        if len({time for time, _ in seen}) >= _RUNS_TO_TELL:
            return once > 0.6 * len(seen)
        # A run or two of many partitions fill the asset's index, so the partitions' own have to tell.
        is_crowded = len(identifiers) == 1 and len(runs) == KEPT and once > 0.6 * len(seen)
        return is_crowded and not self.of_partition(identifiers) and self._none_recurs

    @cached_property
    def _none_recurs(self) -> bool:
        return all(len(self._read(one.validation.identifiers)) == 1 for one in self.of_asset()[:: KEPT // 5])

    def _alike(self, identifiers: Identifiers, apart_from: Collection[str]) -> list[Earlier]:
        """The runs that differ only in dates and in these identifiers. Some such series have an index of their own."""
        lasting = _lasting(identifiers, apart_from)
        found = [one for one in self.of_asset() if _lasting(one.validation.identifiers, apart_from) == lasting]
        has_index = len(self.of_asset()) == KEPT and len(identifiers) > 1 and lasting != undated(identifiers)
        return max(found, self._read(lasting) if has_index else [], key=len)

    def _read(self, identifiers: Identifiers | None) -> list[Earlier]:
        return [
            Earlier(time, evolve(one, identifiers=within_family(one)) if self._is_family else one)
            for time, one in self._recent(*self._names, identifiers, self._good_only)
        ]


def same_results(runs: Iterable[Earlier], like: Result) -> Iterator[tuple[Earlier, Result]]:
    """What the same check found in each run that had it."""
    for run in runs:
        same = [result for result in run.validation.results if _subject(result) == _subject(like)]
        # A suite may check one thing twice, with a narrow band that warns and a wide one that fails.
        if same:
            yield run, next((one for one in same if one.kwargs == like.kwargs), same[0])


def normal_results(runs: Iterable[Earlier], like: Result) -> Iterator[tuple[Earlier, Result]]:
    """What the same check measured, back to the last new normal. An anomaly that only warned is left out."""
    for run, result in same_results(runs, like):
        if result.status == "passed" or result.awaits_history:
            yield run, result
            if result.result.get("details", {}).get(NEW_NORMAL):
                return


def waiting(result: Result, reason: str, **details: object) -> Result:
    """Skipped, but later runs learn from what it measured."""
    found = {"observed_value": result.result["observed_value"], "details": {AWAITS_HISTORY: True, **details}}
    return evolve(result, status="skipped", skip_reason=reason, result=found)


def errored(result: Result, cause: str) -> Result:
    return evolve(result, status="errored", error=cause, result={})


def _subject(result: Result) -> tuple[object, ...]:
    return result.type, result.columns, result.kwargs.get("statistic", "mean"), result.kwargs.get("row_condition")


def _value(run: Earlier, name: str) -> object:
    return run.validation.identifiers.get(name)


def _lasting(identifiers: Identifiers, moving: Collection[str]) -> dict[str, object]:
    return undated(identifiers) | {name: "*" for name in moving if name in identifiers}


@frozen
class Roll:
    """All the partitions of one asset that one run found."""

    suite: str
    asset: str
    series: str
    columns: Mapping[str, str]  # of the identifiers that are read from cells
    present: list[Identifiers] = field(factory=list)

    def call(self, store: ResultStore, least: int, is_accepted: bool) -> list[Identifiers]:
        """Those that are absent. A run that misses one is not recorded, so the next run misses it too."""
        file, came = store.attendance(self.series), self._names()
        try:
            attendance: Attendance = json.loads(file.read())
        except NotFound:
            attendance = {}
        except ValueError:
            raise SourceError(f"Cannot read the history in {file}. Delete it to start afresh.") from None
        regulars = (name for name, marks in attendance.items() if _STAYED_AWAY not in marks and len(marks) >= least)
        days = self._days()
        missed = [one for name in regulars if name not in came and _is_due(one := json.loads(name), days)]
        if missed and not is_accepted:
            return missed
        with suppress(SourceError):  # storing the run itself comes next, and reports a store that cannot be written
            file.update(lambda content: json.dumps(_marked(json.loads(content or "{}"), came, least)).encode())
        return []

    def _names(self) -> set[str]:
        """Each partition, and also, without its date, each one of the newest day: old days may stay for ever."""
        newest = (None, *self._days()[-1:])
        series = (undated(identifiers) for identifiers in self.present if day_of(identifiers) in newest)
        exact = (identifiers for identifiers in self.present if day_of(identifiers))
        return {json.dumps(identifiers) for identifiers in (*exact, *series)}

    def _days(self) -> list[date]:
        return sorted(set(filter(None, map(day_of, self.present))))


def rolls_of(checked: Iterable[tuple[Batch, Validation]], masked: Callable[[Validation], Validation]) -> list[Roll]:
    """A roll for each asset whose partitions were all looked for. A run that chose some of them misses none."""
    rolls: dict[str, Roll] = {}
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
        roll = rolls.setdefault(series, Roll(validation.suite, validation.asset, series, keys))
        found = {name: part for name, part in validation.identifiers.items() if name in own}
        # Sensitive values are never stored, and data that could not be read may hold any partition.
        if masked(validation).identifiers != validation.identifiers or (keys and validation.rows is None):
            unknown.add(series)
        elif keys.keys() <= found.keys():  # a table with no rows has no partition
            roll.present.append(found)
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


def _is_due(identifiers: Identifiers, days: list[date]) -> bool:
    """A day is missed only between two others: old days are deleted, and a backfill lacks the new ones."""
    day = day_of(identifiers)
    return day is None or (bool(days) and days[0] < day < days[-1])


def _marked(attendance: Attendance, came: set[str], least: int) -> Attendance:
    marks = {
        name: (attendance.get(name, "") + (_CAME if name in came else _STAYED_AWAY))[-max(_RUNS, least) :]
        for name in sorted({*attendance, *came})
    }
    return {name: its for name, its in marks.items() if _CAME in its}
