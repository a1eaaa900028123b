"""Says where the bad rows are, with one read for a sample and one for exact counts, whatever has failed."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice

import numpy as np
import polars as pl
from attrs import evolve

from prefect_dq.engine.outcome import Access, Outcome
from prefect_dq.engine.pushdown.dataset import ROWS, Dataset, Key
from prefect_dq.engine.pushdown.foreign_keys import RemoteKey
from prefect_dq.engine.pushdown.marks import BAD, GOOD, Failed, Marks, Tally
from prefect_dq.engine.pushdown.run import Findings, Prepared
from prefect_dq.engine.segments.choice import choose, may_explain
from prefect_dq.engine.segments.search import BAD_ROWS, OTHER_ROWS, Failure, propose
from prefect_dq.engine.segments.where import Candidate, Count, Where
from prefect_dq.model.kinds import NUMBERS, TIMES, Cell, Kind

# With these, the counts fit one statement in every database.
_MOST_FAILURES = 100
_MOST_CANDIDATES = 100
_MOST_PAIRS = 200
_MOST_COLUMNS = 800
_MOST_BAD_ROWS = 10_000  # in the sample, for all failures together
_MOST_WASTE = 10  # how many times larger a sample may be for its rows from partitions that passed

_Candidates = Mapping[Failed, Sequence[Candidate]]


def explained(
    findings: Findings, dataset: Dataset, marks_of: Callable[[Sequence[Key]], Marks], access: Access
) -> list[Outcome]:
    """The outcomes with their `segments` and `same_rows`. After any fault, they are as they were."""
    outcomes = list(findings.outcomes.values())
    with _harmless():
        if access.nameable and (failures := list(islice(_failures(findings, dataset), _MOST_FAILURES))):
            keys = [key for key in findings.outcomes if any(key in failed.counts for failed in failures)]
            marks = marks_of(keys)
            failures = [failed for failed in failures if _is_added(failed, marks, findings)]
            candidates: _Candidates = {}
            with _harmless():  # the same rows can be proved even if some column cannot be read
                names = access.nameable(findings.outcomes[keys[0]], list(dataset.schema))
                candidates = _candidates(failures, names, marks, findings, dataset)
            outcomes = _with_counts(failures, candidates, marks, findings, len(dataset.keys))
    return outcomes


@contextmanager
def _harmless() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # whose words may quote a cell
        logging.getLogger(__name__).debug("A failure is left unexplained (%s).", type(error).__name__)


def _failures(findings: Findings, dataset: Dataset) -> Iterator[Failed]:
    for position, plan in findings.plans.items():
        failing = [key for key, outcome in findings.outcomes.items() if outcome.results[position].status == "failed"]
        if failing and plan.check.is_row_level and not plan.check.judges_the_type:
            counts = {key: _count(plan, key, findings, dataset) for key in findings.outcomes}
            if own := {key: counts[key] for key in failing if counts[key].bad}:
                yield Failed(position, plan, own, {key: counts[key].bad for key in counts.keys() - own})


def _count(plan: Prepared | RemoteKey, key: Key, findings: Findings, dataset: Dataset) -> Count:
    """As the verdict had it, since a result format may hide the counts."""
    if isinstance(plan, RemoteKey):
        return plan.counts[key]
    scope = dataset.scope(key, plan.condition, findings.totals[key])
    if plan.unexpected is None or not all(map(scope.knows, (plan.unexpected, *plan.counts))):
        return Count(0, 0)
    return Count(int(scope.value(plan.unexpected) or 0), plan.looked_at(scope) or 0)


def _is_added(failed: Failed, marks: Marks, findings: Findings) -> bool:
    with _harmless():
        marks.add(failed, findings.totals)
        return True
    return False


# The sample, from which the search proposes.


def _candidates(
    failures: Sequence[Failed], names: Sequence[str], marks: Marks, findings: Findings, dataset: Dataset
) -> _Candidates:
    wanted = [failed for failed in failures if any(map(may_explain, failed.counts.values()))]
    own_names = {dataset.find(name): name for name in names if dataset.names.finds(name)}
    columns = [column for column in own_names if column not in findings.key_columns][:_MOST_COLUMNS]
    if not wanted or not columns:
        return {}
    failing = {key for failed in wanted for key in failed.counts}
    rows = sum(findings.outcomes[key].rows for key in failing)
    read = marks.partitions if len(marks.partitions) <= dataset.keys_in_a_filter else findings.totals.keys()
    drawn = _share(OTHER_ROWS, rows, sum(findings.totals[key][ROWS] for key in read if key not in failing))
    most = min(BAD_ROWS, _MOST_BAD_ROWS // len(wanted))
    shares = {
        failed: max(drawn, _share(most, failed.total.bad, sum(failed.tolerated.get(key, 0) for key in read)))
        for failed in wanted
    }
    wanted.sort(key=shares.__getitem__, reverse=True)

    width = len(dataset.keys)
    found = marks.sample(columns, {failed: shares[failed] for failed in wanted}, drawn)
    sample = [row for row in found if tuple(row[:width]) in failing]
    keys, values = [tuple(row[:width]) for row in sample], list(zip(*sample, strict=True))[width:]
    marked = {failed: np.array(one) for failed, one in zip(wanted, values, strict=False)}
    cells = zip(columns, values[len(wanted) :], strict=True)
    frame = pl.DataFrame([_series(own, dataset.kind(column)).alias(own_names[column]) for column, own in cells])

    # A row that came for one failure's sake would bias the others' samples, so its lot is drawn again for them.
    chances = np.select([marked[failed] == BAD for failed in wanted], [shares[failed] for failed in wanted], drawn)
    lots = np.random.default_rng(0).random(len(sample)) * chances

    def searched(failed: Failed) -> Failure:
        is_kept = (marked[failed] >= GOOD) & (lots < shares[failed]) & [key in failed.counts for key in keys]
        flags = pl.Series(marked[failed] == BAD).set(pl.Series(~is_kept), None)
        return Failure(
            flags, failed.total, [own_names.get(dataset.find(name), name) for name in failed.plan.check.columns]
        )

    proposed = propose(frame, pl.Series(lots < drawn), list(map(searched, wanted)))
    return {failed: some[: _MOST_CANDIDATES // len(wanted)] for failed, some in zip(wanted, proposed, strict=True)}


def _share(wanted: int, rows: int, others: int) -> float:
    """For about so many of the rows, though as large a share of the others comes along."""
    return min(1.0, wanted / rows, wanted * _MOST_WASTE / (rows + others))


def _series(cells: Sequence[Cell], kind: Kind) -> pl.Series:
    """Of mixed or unusual values, it tells only which are null."""
    with suppress(TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        types = set(map(type, cells)) - {type(None)}
        if types == {str} and any(cells):
            return pl.Series(cells, dtype=pl.String)
        if not types & {str, bytes}:
            numbers = pl.Series([None if cell is None else float(cell) for cell in cells], dtype=pl.Float64)
            if kind in TIMES:
                return numbers.cast(pl.Int64, strict=False).cast(pl.Datetime("us"))
            return numbers if kind in (*NUMBERS, "other") else numbers.cast(pl.Boolean)
    return pl.Series([None if cell is None else b"" for cell in cells], dtype=pl.Binary)


# The exact counts, which decide.


def _with_counts(
    failures: Sequence[Failed], candidates: _Candidates, marks: Marks, findings: Findings, width: int
) -> list[Outcome]:
    wheres = {failed: [where for one in candidates.get(failed, ()) for where in one.wheres] for failed in failures}
    pairs = list(islice(_equally_many(failures), _MOST_PAIRS))
    asked = [Tally((failed,), mark, where) for failed in failures for where in wheres[failed] for mark in (BAD, GOOD)]
    asked += [Tally(pair, BAD) for pair in pairs]
    asked += [Tally((failed,), BAD) for tally in asked for failed in tally.failures]
    tallies, outcomes = list(dict.fromkeys(asked)), dict(findings.outcomes)
    for row in marks.counts(tallies) if tallies else ():
        key, counted = tuple(row[:width]), dict(zip(tallies, map(int, row[width:]), strict=True))
        if key not in outcomes:
            continue
        # Where there is no snapshot, the rows may have changed since the verdict.
        agreeing = [
            one for one in failures if key in one.counts and counted.get(Tally((one,), BAD)) == one.counts[key].bad
        ]
        results, same = list(outcomes[key].results), _same_rows(agreeing, counted)
        for failed in agreeing:
            counts = {where: _counted(failed, where, counted) for where in wheres[failed]}
            segments = choose(candidates.get(failed, ()), counts, failed.counts[key])
            others = tuple(sorted(same[failed] - {failed.position}))
            results[failed.position] = evolve(results[failed.position], segments=segments, same_rows=others)
        outcomes[key] = evolve(outcomes[key], results=tuple(results))
    return list(outcomes.values())


def _counted(failed: Failed, where: Where, counted: Mapping[Tally, int]) -> Count:
    return Count(*(counted[Tally((failed,), mark, where)] for mark in (BAD, GOOD)))


def _equally_many(failures: Sequence[Failed]) -> Iterator[tuple[Failed, Failed]]:
    """Neighbours come first, since a chain of them proves a whole group."""
    for distance in range(1, len(failures)):
        for one, other in zip(failures, failures[distance:], strict=False):
            if any(key in other.counts and other.counts[key].bad == count.bad for key, count in one.counts.items()):
                yield one, other


def _same_rows(failures: Sequence[Failed], counted: Mapping[Tally, int]) -> dict[Failed, set[int]]:
    """For each failure, the positions of all that have its rows."""
    groups = {failed: {failed} for failed in failures}
    for tally, both in counted.items():
        pair = [failed for failed in tally.failures if failed in groups]
        if len(pair) == 2 and all(counted[Tally((failed,), BAD)] == both for failed in pair):
            joined = groups[pair[0]] | groups[pair[1]]
            groups |= dict.fromkeys(joined, joined)
    return {failed: {one.position for one in group} for failed, group in groups.items()}
