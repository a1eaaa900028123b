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

Checks = dict[str, list[Result]]  # one batch's results, by their identity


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
    past = _checks_by_run(earlier)
    starts: dict[tuple[int, str], str] = {}
    sets = LargeSets()
    for batch in batches:
        results, indexed = list(batch.results), batch.with_arguments(sets.abridged)
        failed = {(position, one.type): one for position, one in enumerate(indexed.results) if one.status == "failed"}
        if undated := failed.keys() - starts.keys():
            own, present = _checks_by_run(runs(batch, alone=True)[0] if is_crowded else []), _checks(indexed)
            for key in undated:
                starts[key] = min(_start(failed[key], present, one, now) for one in (past, own)).isoformat()
        for key in failed:
            results[key[0]] = evolve(results[key[0]], failing_since=starts[key])
        yield evolve(batch, results=tuple(results))


def _last_run_tells(earlier: Runs) -> bool:
    """Whether it is all there, and each of its checks either passed or knows its start."""
    last = [one for time, one in earlier if time == earlier[0][0]]
    is_whole = 0 < len(last) < len(earlier) and all(one.results for one in last)
    return is_whole and all(result.status == "passed" or result.failing_since for one in last for result in one.results)


def _checks_by_run(runs: Runs) -> list[tuple[datetime, list[Checks]]]:
    """Of each run's batches that could be checked."""
    by_time = groupby(runs, key=lambda one: one[0])
    return [(time, [_checks(batch) for _, batch in run if batch.results]) for time, run in by_time]


def _checks(batch: Validation) -> Checks:
    found: Checks = {}
    for result in batch.results:
        found.setdefault(result.identity, []).append(result)
    return found


def _start(result: Result, present: Checks, past: list[tuple[datetime, list[Checks]]], now: datetime) -> datetime:
    """A run that could not check it ends no streak."""
    start, identity = now, result.identity
    for time, checked in past:
        same = [other for one in checked for other in _same_check(result, present[identity], one.get(identity, []))]
        failed = [other for other in same if other.status == "failed"]
        if known := [datetime.fromisoformat(other.failing_since) for other in failed if other.failing_since]:
            return min(known)
        if failed:
            start = time
        elif checked and (not same or any(other.status == "passed" for other in same)):
            break
    return start


def _same_check(result: Result, twins: Sequence[Result], alike: Sequence[Result]) -> Iterator[Result]:
    """Its bounds may have changed, as a parameter's do. It is not taken for a twin that the suite still has."""
    if exact := [other for other in alike if other.kwargs == result.kwargs]:
        yield exact[0]
    elif len(changed := [other for other in alike if all(other.kwargs != one.kwargs for one in twins)]) == 1:
        yield changed[0]
