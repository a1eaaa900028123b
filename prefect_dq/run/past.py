"""Finds the earlier batches that a batch is compared with: those of its series, in the store and in its own run."""

import json
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache
from heapq import heappop, heappush
from typing import NamedTuple

from attrs import evolve

from prefect_dq.outputs.measures import WHOLE_TIMES, Book, Measure, Record, Series
from prefect_dq.outputs.names import ASSET, undated
from prefect_dq.outputs.store import KEPT, ResultStore, for_each

Names = Mapping[str, object]
Per = Sequence[str] | None

_MOSTLY = 0.6


class Earlier(NamedTuple):
    record: Record
    measure: Measure


class Timeline:
    """The records of one series. A run puts its own in oldest first, each before it asks about a later time."""

    def __init__(self, stored: Iterable[Record], borrowed: Iterable[Record] = ()) -> None:
        own = {record.key: record for record in stored}
        self.unsaved = [record for record in borrowed if record.key not in own]
        self.stored = {record.key: record for record in self.unsaved} | own
        self._coming = dict(self.stored)
        self._order = sorted(self._coming)  # a heap
        self._passed: list[Record] = []
        self._measured: dict[tuple[str, str], tuple[int, list[Earlier]]] = {}

    def put(self, record: Record) -> None:
        """In place of an earlier run of the same batch."""
        if (key := record.key) not in self._coming:
            heappush(self._order, key)
        self._coming[key] = record
        self.unsaved.append(record)

    def before(self, time: datetime, like: Measure) -> Iterator[Earlier]:
        """What the same check measured, newest first, back to the last new normal."""
        while self._order and self._order[0][0] < time:
            self._passed.append(self._coming.pop(heappop(self._order)))
        seen, found = self._measured.get(like[:2], (0, []))
        found += (Earlier(record, same) for record in self._passed[seen:] if (same := record.measure(like)))
        self._measured[like[:2]] = len(self._passed), found
        for at in reversed(range(bisect_left(found, time, key=lambda one: one.record.time))):
            yield found[at]
            if found[at].measure.state == "accepted":
                return


class Lines(NamedTuple):
    """The timelines that one batch belongs to."""

    own: Timeline  # the same names, apart from dates
    peers: Timeline | None  # also apart from the names that are new in each run
    whole: Timeline  # the asset, or its family
    per: Mapping[tuple[str, ...], Timeline]
    watched: Sequence[Timeline]  # these only tell which names are new in each run
    has_past: bool  # in a store, or among the dates of its own run

    def put(self, record: Record) -> None:
        for line in {self.own, self.peers or self.own, self.whole, *self.per.values(), *self.watched}:
            line.put(record)

    def choices(self, batch: Record, like: Measure, per: Per) -> Iterator[Iterator[Earlier]]:
        """What a batch may be compared with, best choice first."""
        yield (self.own if per is None else self.per[tuple(per)]).before(batch.time, like)
        if per is None and self.peers:
            earlier = self.peers.before(batch.time, like)
            yield earlier if batch.is_dated else _each_once(earlier, batch)


class Past:
    """The past of one suite on one asset or family of assets. Each series is read once, and written once."""

    def __init__(self, store: ResultStore | None, whole: Series, batches: Sequence[Record], listing: Collection[str]):
        self._store, self._whole, self._listing = store, whole, set(listing)
        self._times = {batch.time for batch in batches}
        self._latest = self._read(None)
        self._lines: dict[str | None, Timeline] = {None: Timeline(self._latest)}
        self._dated = [batch for batch in batches if batch.is_dated]
        self._by_pattern = cache(self._grouped)
        self._moves = cache(self._is_new_in_each_run)

    def lines(self, batch: Record, columns: Collection[str], pers: Iterable[Sequence[str]]) -> Lines:
        """`columns` are the names that were read from cells. The others came from the caller, or from a file."""
        names = batch.names
        has_many = len(names) > 2
        given = [name for name in names if has_many and name not in (*columns, "partition", ASSET)]
        steady = [name for name, part in undated(names).items() if part != "*"]
        watched = [self._line(names, [name]) for name in given if name in steady]
        moving = [name for name in steady if self._moves(name, _pattern(names, [name]))]
        # Of a date whose day is not sure, as in 03-04-2026, there is no telling which is the earlier.
        own = self._line(names, ()) if batch.is_dated or undated(names) == names else self._open(_spelt(names), [])
        peers = self._line(names, moving)
        apart_from = {*names} if ASSET in moving else {*names} - {ASSET}
        # Each hour of the day may have its own history, but no whole date can.
        dates = names.keys() - steady
        per = {
            tuple(one): self._line(names, apart_from - {*one}, () if dates <= {*one} else dates & {*one})
            for one in pers
        }
        has_past = self._store is not None or (batch.is_dated and len(self._times) > 1)
        return Lines(own, None if peers is own else peers, self._lines[None], per, watched, has_past)

    def keep(self) -> None:
        if store := self._store:
            changed = [(self._series(pattern), line.unsaved) for pattern, line in self._lines.items() if line.unsaved]
            for_each(lambda one: Book(store, one[0]).add(one[1]), changed)

    def _line(self, names: Names, apart_from: Collection[str], exact: Collection[str] = ()) -> Timeline:
        pattern = _pattern(names, apart_from, exact)
        return self._open(pattern, self._by_pattern(frozenset(apart_from), frozenset(exact)).get(pattern, []))

    def _open(self, pattern: str, among_latest: list[Record]) -> Timeline:
        """A series that no run has needed yet starts from its batches among the asset's latest."""
        if pattern not in self._lines:
            self._lines[pattern] = Timeline(self._read(pattern), among_latest)
        return self._lines[pattern]

    def _series(self, pattern: str | None) -> Series:
        return evolve(self._whole, pattern=pattern)

    def _read(self, pattern: str | None) -> list[Record]:
        return Book(self._store, self._series(pattern)).read(self._times) if self._store else []

    def _grouped(
        self, apart_from: frozenset[str], exact: frozenset[str], with_dated: bool = False
    ) -> dict[str, list[Record]]:
        groups: dict[str, list[Record]] = {}
        for record in [*self._latest, *self._dated] if with_dated else self._latest:
            groups.setdefault(_pattern(record.names, apart_from, exact), []).append(record)
        return groups

    def _is_new_in_each_run(self, name: str, pattern: str) -> bool:
        """Judged by the batches that differ in this name alone, or else by all of the asset."""
        line = self._lines.get(pattern)
        alike = [
            *(line.stored.values() if line else ()),
            *self._by_pattern(frozenset([name]), frozenset(), True).get(pattern, ()),
        ]
        if pattern and len({_steady(record, name) for record in alike}) < 2:
            return self._moves(name, "")
        records = alike if pattern else [*self._latest, *self._dated]
        if name == "partition":  # files that came together are one run, though each is checked alone
            records = [one for one in records if one.is_dated or one.names.get(name) not in self._listing]
        seen = {(record.time, _steady(record, name)) for record in records}
        once = sum(count == 1 for count in Counter(value for _, value in seen).values())
        times = len({time for time, _ in seen})
        return (times >= WHOLE_TIMES or (times == 2 and len(seen) >= KEPT)) and once > _MOSTLY * len(seen)


def _pattern(names: Names, apart_from: Collection[str], exact: Collection[str] = ()) -> str:
    """The names with `*` for those that may differ, and for dates."""
    stars = {name: "*" for name in apart_from if name in names}
    return _spelt(undated(names) | stars | {name: names.get(name) for name in exact})


def _spelt(names: Names) -> str:
    return json.dumps(names, sort_keys=True)


def _steady(record: Record, name: str) -> str:
    return repr(undated({name: record.names.get(name)})[name])


def _each_once(earlier: Iterable[Earlier], batch: Record) -> Iterator[Earlier]:
    """The last run of each other batch."""
    seen = {_spelt(batch.names)}
    for one in earlier:
        if (names := _spelt(one.record.names)) not in seen:
            seen.add(names)
            yield one
