"""What the checks over time measured, kept in a store by series and in the order of the time that it stands for."""

import json
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple

from attrs import frozen

from prefect_dq.engine.band import LOOKS_BACK
from prefect_dq.model.errors import SourceError
from prefect_dq.model.report import Result, Validation
from prefect_dq.model.report.text import digest
from prefect_dq.outputs.names import ASSET, moment_of, undated, within_family
from prefect_dq.outputs.store import KEPT, ResultStore, content_of
from prefect_dq.storage import Location

NEW_NORMAL = "new_normal"  # a key in a result's details
WHOLE_TIMES = 3  # the last times whose batches are all kept, however many they are

_QUARTERS_BACK = 5
_MOST_IN_A_QUARTER = 2_500  # a batch an hour

# A spoilt measure was fine itself, in a batch that failed another check.
State = Literal["normal", "accepted", "failed", "spoilt"]


class Measure(NamedTuple):
    subject: str
    arguments: str
    value: Any
    state: State
    spread: float | None = None  # the standard deviation of the rows, for a median

    @property
    def is_normal(self) -> bool:
        return self.state in ("normal", "accepted")


class Record(NamedTuple):
    """One batch. Its names are its asset and its identifiers, but for its run's id."""

    time: datetime
    is_dated: bool  # by its names, and not by its run
    names: Mapping[str, object]
    rows: int | None
    measures: tuple[Measure, ...] = ()

    @property
    def key(self) -> tuple[datetime, str]:
        """The same for each run of one batch."""
        return self.time, json.dumps(undated(self.names) if self.is_dated else self.names, sort_keys=True)

    def measure(self, like: Measure) -> Measure | None:
        """A suite may check one thing twice, with a narrow band that warns and a wide one that fails."""
        same = [one for one in self.measures if one.subject == like.subject]
        return next((one for one in same if one.arguments == like.arguments), same[0] if same else None)


def record_of(batch: Validation, run_time: datetime) -> Record:
    moment = moment_of(batch)
    names = {name: "*" if name == "run_id" else part for name, part in within_family(batch).items()}
    return Record(moment or run_time, moment is not None, names, batch.rows)


def measure_of(result: Result, is_good_batch: bool = True) -> Measure:
    details = result.result.get("details")
    state: State = "accepted" if isinstance(details, Mapping) and details.get(NEW_NORMAL) else "normal"
    return Measure(
        digest(result.identity, 10),
        digest(json.dumps(dict(result.kwargs), sort_keys=True), 6),
        result.result.get("observed_value"),
        "failed" if result.status == "failed" else state if is_good_batch else "spoilt",
    )


@frozen
class Series:
    """The batches of an asset, or of a family of assets, whose names fit a pattern. With none, all of them."""

    suite: str
    asset: str
    pattern: str | None = None  # as JSON, with `*` for what may differ


@frozen
class Book:
    """A series in a store. One file has the latest records and names the files of older ones, one for a quarter."""

    store: ResultStore
    series: Series

    def read(self, times: Collection[datetime]) -> list[Record]:
        """The latest records, and enough of the older ones to judge batches of these times. A later one wins."""
        if (content := content_of(self._file())) is None:
            return self._from_results()
        records, quarters = self._unpacked(content)
        if sum(record.time < min(times) for record in records) >= KEPT:
            return records
        first, last = _quarter(min(times)), _quarter(max(times))
        before = [one for one in quarters if one < first][-_QUARTERS_BACK:]
        files = map(self._file, [*before, *(one for one in quarters if first <= one <= last)])
        return [*(record for file in files for record in self._unpacked(content_of(file))[0]), *records]

    def add(self, records: Collection[Record]) -> None:
        older: dict[str, list[Record]] = {}

        def change(content: bytes | None) -> bytes:
            known, quarters = self._unpacked(content) if content else (self._from_results(), [])
            latest, rest = _latest_and_rest(in_order([*known, *records]))
            older.clear()
            for record in rest if self.series.pattern else ():
                older.setdefault(_quarter(record.time), []).append(record)
            return _packed(latest, sorted({*quarters, *older}))

        self._file().update(change)
        for quarter, moved in older.items():
            self._add_to(quarter, moved)

    def _add_to(self, quarter: str, records: list[Record]) -> None:
        def change(content: bytes | None) -> bytes:
            return _packed(in_order([*self._unpacked(content)[0], *records])[-_MOST_IN_A_QUARTER:], [])

        self._file(quarter).update(change)

    def _from_results(self) -> list[Record]:
        """A series that has no book yet goes on from the store's list of its latest results."""
        pattern = json.loads(self.series.pattern or "null")
        asset = self.series.asset
        if pattern and "*" not in pattern[ASSET]:
            asset = pattern.pop(ASSET)
        elif pattern and "*" not in asset:
            del pattern[ASSET]
        return [
            record_of(batch, batch.as_of or time)._replace(measures=measures)
            for time, batch in self.store.recent(self.series.suite, asset, pattern, limit=2 * KEPT)[::-1]
            if (measures := _measures_in(batch))
        ]

    def _file(self, quarter: str | None = None) -> Location:
        name = digest(json.dumps([self.series.suite, self.series.asset, self.series.pattern]))
        return self.store.index("measures", f"{name}-{quarter}" if quarter else name)

    def _unpacked(self, content: bytes | None) -> tuple[list[Record], list[str]]:
        try:
            rows, quarters = json.loads(zlib.decompress(content)) if content else ([], [])
            return [
                Record(datetime.fromisoformat(time), is_dated, names, count, tuple(Measure(*one) for one in measures))
                for time, is_dated, names, count, measures in rows
            ], quarters
        except (ValueError, TypeError, zlib.error):
            raise SourceError(f"Cannot read the history in {self._file()}. Delete it to start afresh.") from None


def own_runs(store: ResultStore, batch: Validation) -> list[Record]:
    """The stored runs on this very asset and partition, by the time of the run and not by a date in the name."""
    runs = store.recent(batch.suite, batch.asset, batch.identifiers, limit=2 * KEPT)
    return [Record(one.as_of or time, False, {}, one.rows, _measures_in(one)) for time, one in runs[::-1]]


def in_order(records: Iterable[Record]) -> list[Record]:
    """Oldest first, and each batch once, as it was given last."""
    return sorted({record.key: record for record in records}.values(), key=lambda record: record.time)


def _packed(records: list[Record], quarters: list[str]) -> bytes:
    return zlib.compress(json.dumps([records, quarters], default=datetime.isoformat).encode(), 3)


def _quarter(time: datetime) -> str:
    return f"{time.year:04}q{(time.month + 2) // 3}"


def _latest_and_rest(records: list[Record]) -> tuple[list[Record], list[Record]]:
    """Each check's last normal measures stay among the latest, so that a long anomaly cannot push them out."""
    whole = sorted({record.time for record in records})[-WHOLE_TIMES:]
    latest: list[Record] = []
    rest: list[Record] = []
    normal = Counter[str]()
    for record in reversed(records):
        subjects = {one.subject for one in record.measures if one.is_normal}
        normal.update(subjects)
        stays = len(latest) < LOOKS_BACK or record.time in whole or any(normal[one] <= KEPT for one in subjects)
        (latest if stays else rest).append(record)
    return latest[::-1], rest[::-1]


def _measures_in(batch: Validation) -> tuple[Measure, ...]:
    return tuple(
        measure_of(result, batch.success)
        for result in batch.results
        if result.type.endswith(("_to_be_usual", "_to_be_unchanged")) and "observed_value" in result.result
    )
