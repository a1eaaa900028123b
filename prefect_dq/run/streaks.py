"""Tells since when each failure has lasted. A stored failure holds its own start, so the last run usually tells."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import groupby

from attrs import evolve

from prefect_dq.model.report import Report, Result, Validation
from prefect_dq.outputs.names import family_of, lasting, lasting_folder, lasting_identifiers
from prefect_dq.outputs.store import KEPT, ResultStore

Earlier = tuple[datetime, Validation]

_GLANCE = 3  # the runs that are unpacked at first


def with_streaks(report: Report, store: ResultStore) -> Report:
    """The report with `failing_since` on each failure. Only the datasets that have one are looked up."""
    datasets: dict[tuple[object, ...], list[Validation]] = {}
    for one in report.validations:
        datasets.setdefault((one.suite, _indexed_as(one), _dataset_of(one)), []).append(one)
    dated: dict[int, Validation] = {}
    for batches in datasets.values():
        streaks = _Streaks(store, batches, report.started_at)
        dated |= {id(one): streaks.dated(one) for one in batches}
    return evolve(report, validations=tuple(dated[id(one)] for one in report.validations))


class _Streaks:
    """Those of one dataset."""

    def __init__(self, store: ResultStore, batches: Sequence[Validation], now: datetime) -> None:
        self._store, self._batch, self._now = store, batches[0], now
        self._limit = min(_GLANCE * len(batches), KEPT)
        self._by_series: dict[str | None, list[Earlier]] | None = None
        self._starts: dict[tuple[str | None, int, str], datetime] = {}
        self._has_more = self._is_crowded = False

    def dated(self, batch: Validation) -> Validation:
        results = (
            evolve(result, failing_since=self._start(batch, position).isoformat())
            if result.status == "failed"
            else result
            for position, result in enumerate(batch.results)
        )
        return evolve(batch, results=tuple(results))

    def _start(self, batch: Validation, position: int) -> datetime:
        """Runs with the same given identifiers come first, so that one vendor's pass ends no streak of another's."""
        if self._by_series is None:
            self._by_series = self._read()
        result, own = batch.results[position], _series_of(batch)
        series = own if own in self._by_series else None
        if (key := (series, position, result.type)) in self._starts:
            return self._starts[key]
        start, is_settled = _walk(result, batch, self._by_series[series], self._now)
        if self._has_more and self._limit < KEPT and not (is_settled and series):
            self._limit, self._by_series = KEPT, None
            return self._start(batch, position)
        if self._is_crowded and start == self._now and (series is None or batch.identifier_columns):
            # The last run's failure may be among the partitions that the index had no room for.
            own_runs = self._store.recent(batch.suite, batch.asset, batch.identifiers, limit=_GLANCE)
            start = _walk(result, batch, own_runs, self._now)[0]
        return self._starts.setdefault(key, start)

    def _read(self) -> dict[str | None, list[Earlier]]:
        found = self._store.recent(self._batch.suite, _indexed_as(self._batch), limit=self._limit)
        self._has_more = len(found) == self._limit
        self._is_crowded = len(found) == KEPT and found[0][0] == found[-1][0]
        by_series: dict[str | None, list[Earlier]] = {None: []}
        for time, one in found:
            if _dataset_of(one) == _dataset_of(self._batch):
                for series in (None, _series_of(one)):
                    by_series.setdefault(series, []).append((time, one))
        return by_series


def _walk(result: Result, batch: Validation, earlier: Iterable[Earlier], now: datetime) -> tuple[datetime, bool]:
    """The streak's start, and whether older runs cannot change it. A run that could not check it ends no streak."""
    start = now
    for time, run in groupby((one for one in earlier if one[0] < now), key=lambda one: one[0]):
        checked = [validation for _, validation in run if validation.results]
        same = [other for validation in checked for other in _same_check(result, batch, validation)]
        failed = [other for other in same if other.status == "failed"]
        if known := [datetime.fromisoformat(other.failing_since) for other in failed if other.failing_since]:
            return min(known), True
        if failed:
            start = time
        elif checked and (not same or any(other.status == "passed" for other in same)):
            return start, True
    return start, False


def _same_check(result: Result, batch: Validation, earlier: Validation) -> Iterator[Result]:
    """Its bounds may have changed, as a parameter's do. It is not taken for a twin that the suite still has."""
    alike = [
        other for other in earlier.results if other.columns == result.columns and _subject(other) == _subject(result)
    ]
    if exact := [other for other in alike if other.kwargs == result.kwargs]:
        yield exact[0]
    elif len(changed := [other for other in alike if all(other.kwargs != one.kwargs for one in batch.results)]) == 1:
        yield changed[0]


def _subject(result: Result) -> tuple[object, ...]:
    return result.type, *map(result.kwargs.get, ("row_condition", "rule", "statistic", "reference"))


def _indexed_as(batch: Validation) -> str:
    return (family_of(batch) if lasting(batch.asset) != batch.asset else None) or batch.asset


def _dataset_of(batch: Validation) -> tuple[str, str | None]:
    return lasting(batch.asset), lasting_folder(batch)


def _series_of(batch: Validation) -> str:
    return repr(lasting_identifiers(batch))
