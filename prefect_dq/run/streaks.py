"""Tells since when each failure has lasted. A stored failure holds its own start, so the last run usually tells."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby

from attrs import evolve

from prefect_dq.model.as_of import stands_for
from prefect_dq.model.report import Report, Result, Validation
from prefect_dq.model.report.results import LargeSets
from prefect_dq.outputs.names import Dataset, datasets_of
from prefect_dq.outputs.store import ResultStore, Runs, in_order

_GLANCE = 4  # the batches that are unpacked at first


def with_streaks(report: Report, store: ResultStore) -> Report:
    """The report with `failing_since` on each failure. Only the datasets that have one are looked up."""
    dated: dict[int, Validation] = {}
    for dataset, batches in datasets_of(report.validations).items():
        if failing := [one for one in batches if any(result.status == "failed" for result in one.results)]:
            dated |= zip(map(id, failing), _dated(dataset, failing, store, report), strict=True)
    return evolve(report, validations=tuple(dated.get(id(one), one) for one in report.validations))


def _dated(dataset: Dataset, batches: Sequence[Validation], store: ResultStore, report: Report) -> Iterator[Validation]:
    now = stands_for(report.as_of, report.started_at)

    def runs(batch: Validation, alone: bool = False, limit: int | None = None) -> tuple[Runs, bool]:
        found, is_full = store.runs_of(dataset, batch, alone, limit)
        return [run for run in in_order(found, report.started_at) if run[0] <= now], is_full

    earlier, is_full = runs(batches[0], limit=_GLANCE)
    if is_full and not _last_run_tells(earlier):
        earlier, is_full = runs(batches[0])
    # The last run's failure may be among the batches that the index had no room for.
    is_crowded = is_full and len({time for time, _ in earlier}) < 2
    starts: dict[tuple[int, str], str] = {}
    sets = LargeSets()
    for batch in batches:
        results, indexed = list(batch.results), batch.with_arguments(sets.abridged)
        failed = {(position, one.type): one for position, one in enumerate(indexed.results) if one.status == "failed"}
        own = runs(batch, alone=True)[0] if is_crowded and failed.keys() - starts.keys() else []
        for key, result in failed.items():
            if key not in starts:
                starts[key] = min(_start(result, indexed, past, now) for past in (earlier, own)).isoformat()
            results[key[0]] = evolve(results[key[0]], failing_since=starts[key])
        yield evolve(batch, results=tuple(results))


def _last_run_tells(earlier: Runs) -> bool:
    """Whether it is all there, and each of its checks either passed or knows its start."""
    last = [one for time, one in earlier if time == earlier[0][0]]
    is_whole = 0 < len(last) < len(earlier) and all(one.results for one in last)
    return is_whole and all(result.status == "passed" or result.failing_since for one in last for result in one.results)


def _start(result: Result, batch: Validation, earlier: Runs, now: datetime) -> datetime:
    """A run that could not check it ends no streak."""
    start = now
    for time, run in groupby(earlier, key=lambda one: one[0]):
        checked = [validation for _, validation in run if validation.results]
        same = [other for validation in checked for other in _same_check(result, batch, validation)]
        failed = [other for other in same if other.status == "failed"]
        if known := [datetime.fromisoformat(other.failing_since) for other in failed if other.failing_since]:
            return min(known)
        if failed:
            start = time
        elif checked and (not same or any(other.status == "passed" for other in same)):
            break
    return start


def _same_check(result: Result, batch: Validation, earlier: Validation) -> Iterator[Result]:
    """Its bounds may have changed, as a parameter's do. It is not taken for a twin that the suite still has."""
    identity = result.identity
    alike = [other for other in earlier.results if other.type == result.type and other.identity == identity]
    if exact := [other for other in alike if other.kwargs == result.kwargs]:
        yield exact[0]
    elif len(changed := [other for other in alike if all(other.kwargs != one.kwargs for one in batch.results)]) == 1:
        yield changed[0]
