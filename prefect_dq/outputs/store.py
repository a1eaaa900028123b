"""Validation results in a folder or a bucket, as GX keeps them."""

import base64
import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import TypeVar

from attrs import evolve, frozen

from prefect_dq.model.as_of import stands_for
from prefect_dq.model.errors import SourceError
from prefect_dq.model.report import Report, Validation
from prefect_dq.model.report.results import LargeSets, with_sets_once
from prefect_dq.model.report.text import digest
from prefect_dq.model.suite import META_KEY, Document
from prefect_dq.outputs import stored_json
from prefect_dq.outputs.names import (
    ASSET,
    Dataset,
    family_of,
    lasting,
    run_folder,
    run_key,
    segment,
    stamp,
    time_of,
    undated,
    within_family,
)
from prefect_dq.outputs.stored_json import assemble, group_keys
from prefect_dq.storage import Location, NotFound

# No file in it ends in .json, so GX takes none of them for a result.
_INDEX_FOLDER = ".prefect_dq"
_JOURNAL_RUNS = 32
_MOST_PASSES = 200_000

# This many of the latest, and as many of the latest good ones, so that failures cannot push those out.
KEPT = 130

_SAMPLES = ("samples", "partial_unexpected", "unexpected_list", "unexpected_index", "unexpected_rows", "missing_rows")
_CELLS = (*_SAMPLES, "segments", "places")

Runs = list[tuple[datetime, Validation]]
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_THREADS = 8


@frozen
class ResultStore:
    """One immutable object for each validation. Failures to read or write raise `SourceError`."""

    location: Location
    for_0x: bool = False  # whether GX 0.x reads this store too

    def save(self, report: Report) -> list[str]:
        """Stores the report and returns its keys. Saving it again changes nothing, so a failed save can be retried.

        The indexes are written first: wherever the process is killed, no stored result is missing from them.
        A store that refuses the indexes is still given the results.
        """
        objects: dict[str, bytes] = {}
        histories: dict[str, list[bytes]] = {}
        written, sets = evolve(report, validations=with_sets_once(report.validations)), LargeSets()
        indexed = evolve(report, validations=tuple(one.with_arguments(sets.abridged) for one in report.validations))
        for position, validation in enumerate(report.validations):
            content = json.dumps(stored_json.dump(written, position, self.for_0x), default=str)
            # The key holds a digest of the content, so two validations cannot overwrite each other.
            batch = segment("-".join(map(str, (validation.asset, *validation.identifiers.values()))))
            objects[f"{run_folder(report, validation.suite)}/{batch}-{digest(content)}.json"] = content.encode()
            entry = _history_line(report, position, stored_json.dump(indexed, position, self.for_0x))
            for name in {_history_name(validation.suite, *series) for series in _series_of(validation)}:
                histories.setdefault(name, []).append(entry)
        try:
            self._announce(run_key(report), sorted({key.rpartition("/")[0] for key in objects}))
            for_each(lambda name: _add_lines(self._history(name), histories[name]), list(histories))
        except SourceError as error:
            if not error.outage:
                self._write(objects)
            raise
        self._write(objects)
        for key, versions in report.passes.items():  # last, so that nothing is left unread whose result is not stored
            _add_entries(self.index("passed", key), versions, _MOST_PASSES)
        return list(objects)

    def passed(self, key: str) -> dict[str, str]:
        """The versions that `Report.passes` held under that key. Without them, the data is only read again."""
        try:
            return _mapping(self.index("passed", key).read())
        except SourceError:  # saving the run reports a store that is out of reach
            return {}

    def _write(self, objects: Mapping[str, bytes]) -> None:
        for_each(lambda key: self.location.child(key).write(objects[key], content_type="application/json"), [*objects])

    def recent(self, suite: str, asset: str, identifiers: Mapping[str, object] | None = None, *, limit: int) -> Runs:
        """The latest validations that `save` stored, by their run's `as_of`, newest first, without sample rows.

        `identifiers=None` means any partition. Large sets are abridged.
        """
        return _read_history(self._history(_history_name(suite, asset, identifiers)), limit)

    def runs_of(
        self, dataset: Dataset, batch: Validation, alone: bool = False, limit: int | None = None
    ) -> tuple[Runs, bool]:
        """The latest of the dataset that `batch` is of, and whether there may be more.

        With `alone`, only those of the batch's own partition, which others cannot crowd out.
        """
        family = family_of(batch) if lasting(batch.asset) != batch.asset else None
        own = undated(within_family(batch) if family else batch.identifiers)
        limit = min(limit or KEPT, KEPT)
        found = self.recent(batch.suite, family or batch.asset, own if alone else None, limit=limit)
        return [run for run in found if dataset.holds(run[1])], len(found) == limit

    def index(self, kind: str, name: str) -> Location:
        """A file of ours beside the results."""
        return self.location.child(_INDEX_FOLDER, kind, name)

    def reports(self, *, oldest_first: bool = False) -> Iterator[Report]:
        """Every stored run, GX's own too, newest first. A run is read only when the iteration reaches it."""
        runs = group_keys(entry.key for entry in self.location.list())
        for keys in reversed(runs) if oldest_first else runs:
            yield from (report for report, _ in self._read(keys))

    def latest_except(self, is_known: Callable[[str], bool], if_last: str | None = None) -> Iterator[Report]:
        """The last few runs that were stored whole, apart from those whose `run_key` is known.

        There are none if another run has been saved since the run `if_last`.
        """
        journal = _mapping(content_of(self._journal_file))
        if if_last and [*journal][-1:] != [if_last]:
            return
        for run, folders in journal.items():
            if not is_known(run):
                found = (f"{folder}/{entry.key}" for folder in folders for entry in self.location.child(folder).list())
                for keys in group_keys(found):
                    yield from (report for report, whole in self._read(keys) if whole and run_key(report) == run)

    def _read(self, keys: Sequence[str]) -> Iterator[tuple[Report, bool]]:
        return assemble(keys, for_each(lambda key: self.location.child(key).read(), keys))

    def _announce(self, run: str, folders: list[str]) -> None:
        """The journal has the folders of the last runs, from which the Data Docs catch up."""
        _add_entries(self._journal_file, {run: folders}, _JOURNAL_RUNS)

    def _history(self, name: str) -> Location:
        return self.index("recent", name)

    @property
    def _journal_file(self) -> Location:
        return self.location.child(_INDEX_FOLDER, "latest")


def in_order(runs: Runs, started_before: datetime) -> Runs:
    """By the times that they stand for, latest first. After a backfill, that is not the order of their starts.

    A rerun for the same time replaces the first run.
    """
    started = [(one.started_at or time, one) for time, one in runs]
    timed = [(stands_for(one.as_of, start), start, one) for start, one in started if start < started_before]
    timed.sort(key=lambda entry: entry[:2], reverse=True)
    last_starts: dict[tuple[datetime, str], datetime] = {}
    return [(time, one) for time, start, one in timed if last_starts.setdefault((time, _batch(one)), start) == start]


def _batch(validation: Validation) -> str:
    return repr((validation.asset, validation.identifiers))


def _series_of(validation: Validation) -> Iterator[tuple[str, Mapping[str, object] | None]]:
    """The assets and identifiers under which `recent` finds the validation."""
    yield validation.asset, None
    yield validation.asset, undated(validation.identifiers)
    if family := family_of(validation):
        yield family, None
        if (identifiers := undated(within_family(validation)))[ASSET] != validation.asset:
            yield family, identifiers


def content_of(file: Location) -> bytes | None:
    """`None` if there is no such file."""
    try:
        return file.read()
    except NotFound:
        return None


def _mapping(content: bytes | None) -> Document:
    """The journal or a list of passes. Both only save work, so a damaged one is started afresh."""
    try:
        return dict(json.loads(content or "{}"))
    except (ValueError, TypeError):
        return {}


def _add_entries(file: Location, entries: Mapping[str, object], most: int) -> None:
    """The oldest make room, as they are the least likely to be needed again."""

    def change(content: bytes | None) -> bytes:
        earlier = [one for one in _mapping(content).items() if one[0] not in entries]
        return json.dumps(dict([*earlier, *entries.items()][-most:])).encode()

    file.update(change, content_type="application/json")


# The latest validations of each suite and asset, each list in one file, so that reading history is one request.
#
# A line is `time good|bad name payload`. Payloads are packed one by one, so that adding a line unpacks none.


def _history_name(suite: str, asset: str, identifiers: Mapping[str, object] | None) -> str:
    partition = None if identifiers is None else sorted((str(key), str(part)) for key, part in identifiers.items())
    return f"{digest(json.dumps([suite, asset, partition]))}.txt"


def _history_line(report: Report, position: int, stored: Document) -> bytes:
    """`stored` without its samples and segments, whose cell values only the stored result itself should hold."""
    results = [
        {**one, "result": _without_samples(one["result"]), "meta": {META_KEY: _without_samples(one["meta"][META_KEY])}}
        for one in stored["results"]
    ]
    payload = base64.b64encode(zlib.compress(json.dumps({**stored, "results": results}, default=str).encode(), 3))
    grade = "good" if report.validations[position].success else "bad"
    time = stamp(stands_for(report.as_of, report.started_at))
    return f"{time} {grade} {digest(report.id)}-{position:06} ".encode() + payload


def _add_lines(file: Location, lines: Iterable[bytes]) -> None:
    def change(content: bytes | None) -> bytes:
        by_name = {tuple(one[:80].split(b" ")[:3:2]): one for one in (*(content or b"").splitlines(), *lines)}
        newest_first = [by_name[name] for name in sorted(by_name, reverse=True)]
        room = KEPT - sum(map(_is_good, newest_first[:KEPT]))
        return b"\n".join([*newest_first[:KEPT], *list(filter(_is_good, newest_first[KEPT:]))[:room]])

    file.update(change, content_type="text/plain")


def _read_history(file: Location, limit: int) -> Runs:
    chosen = (content_of(file) or b"").splitlines()[:limit]
    try:
        return [
            (time_of(time.decode()), stored_json.load(json.loads(zlib.decompress(base64.b64decode(payload)))))
            for time, _, _, payload in (one.split(b" ") for one in chosen)
        ]
    except (ValueError, zlib.error) as error:
        raise SourceError(f"Cannot read the history in {file}: {error}. Delete it to start afresh.") from None


def _without_samples(found: object) -> object:
    if not isinstance(found, Mapping):
        return found
    kept = {key: item for key, item in found.items() if not str(key).startswith(_CELLS)}
    return {**kept, "details": _without_samples(kept["details"])} if "details" in kept else kept


def _is_good(one: bytes) -> bool:
    return b" good " in one[:40]


# Many small reads or writes at once, since each mostly waits for the disk or the network.


def for_each(action: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """The outcomes in order. The first item goes alone, so that a store that is down is asked only once."""
    first = [action(item) for item in items[:1]]
    if len(items) <= 2:
        return first + [action(item) for item in items[1:]]
    with ThreadPoolExecutor(_THREADS) as pool:
        return first + list(pool.map(action, items[1:]))
