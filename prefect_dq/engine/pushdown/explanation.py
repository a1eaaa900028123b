"""Says where the bad rows are, with one read for a sample and one for exact counts, whatever has failed."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl
from attrs import evolve, frozen

from prefect_dq.engine.forks import require_polars_threads
from prefect_dq.engine.outcome import Access, Outcome
from prefect_dq.engine.pushdown.dataset import ROWS, Dataset, Key, Totals
from prefect_dq.engine.pushdown.foreign_keys import RemoteKey
from prefect_dq.engine.pushdown.run import Findings, Prepared
from prefect_dq.engine.segments import Candidate, Count, Where, choose, may_explain, summed
from prefect_dq.engine.segments.search import BAD_ROWS, OTHER_ROWS, PARTITIONS_APART, Failure, propose
from prefect_dq.model.kinds import NUMBERS, TIMES, Cell, Kind

IGNORED, GOOD, BAD = range(3)  # what a check made of a row
LONGEST_TEXT = 101  # too long for a category, so the rest of a text need not be fetched
# With these, the counts fit one statement in every database.
_MOST_FAILURES = 100
_MOST_CANDIDATES = 100
_MOST_PAIRS = 200
_MOST_COLUMNS = 800
_FULLY_SAMPLED = 20  # more failures than so many get fewer rows each
_MOST_WASTE = 10  # how many times larger a sample may be for its rows from partitions that passed


@frozen(eq=False)
class Failed:
    """A row-level check that failed in some partition."""

    position: int
    plan: Prepared | RemoteKey
    counts: Mapping[Key, Count]  # of the partitions in which it failed
    passing: Mapping[Key, Count]  # of the others


Shares = Mapping[tuple[Failed, int], float]  # to sample, of the rows that have this mark from this failure
_Candidates = Mapping[Failed, Sequence[Candidate]]


class Tally(NamedTuple):
    """Counts the rows of a segment that have this mark, or a worse one, from each of these failures."""

    failures: tuple[Failed, ...]
    mark: int
    where: Where = ()


class Marks(ABC):
    """What a backend provides: the rows of some partitions, each with a mark from every failure that was added."""

    def __init__(self, partitions: Sequence[Key]) -> None:
        self.partitions = partitions  # if a filter cannot list them, the others' rows are there too

    @abstractmethod
    def add(self, failed: Failed, totals: Totals) -> None:
        """Reads no data. Raises for a check that is no test of each row."""

    @abstractmethod
    def sample(self, columns: Sequence[str], shares: Shares) -> Iterable[Sequence[Cell]]:
        """Rows drawn at random, each with the first share that applies to it.

        A row gives its partition, those failures' marks and its cells. A time comes as microseconds since 1970, and a
        cell of an unusual type as empty text.
        """

    @abstractmethod
    def counts(self, tallies: Sequence[Tally]) -> Iterable[Sequence[Cell]]:
        """Each partition that has a bad row, followed by its tallies. Only bad rows and those of segments count."""


def explained(
    findings: Findings, dataset: Dataset, marks_of: Callable[[Sequence[Key]], Marks], access: Access
) -> list[Outcome]:
    """The outcomes with their `segments` and `same_rows`. After any fault, they are as they were."""
    outcomes = list(findings.outcomes.values())
    with _harmless():
        if access.explains and (failures := list(islice(_failures(findings), _MOST_FAILURES))):
            keys = [key for key in findings.outcomes if any(key in failed.counts for failed in failures)]
            marks = marks_of(keys)
            failures = [failed for failed in failures if _is_added(failed, marks, findings)]
            candidates: _Candidates = {}
            with _harmless():  # the same rows can be proved even if some column cannot be read
                hidden = dataset.schema.keys() - access.nameable(findings.outcomes[keys[0]], list(dataset.schema))
                candidates = _candidates(failures, hidden, marks, findings, dataset)
            outcomes = _with_counts(failures, candidates, marks, findings, len(dataset.keys))
    return outcomes


@contextmanager
def _harmless() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # whose words may quote a cell
        logging.getLogger(__name__).debug("A failure is left unexplained (%s).", type(error).__name__)


def _failures(findings: Findings) -> Iterator[Failed]:
    for position, plan in findings.plans.items():
        results = {key: outcome.results[position] for key, outcome in findings.outcomes.items()}
        counts = {key: _count(one.result) for key, one in results.items() if "unexpected_count" in one.result}
        failing = {key: count for key, count in counts.items() if count.bad and results[key].status == "failed"}
        if failing and plan.check.is_row_level:
            yield Failed(position, plan, failing, {key: counts[key] for key in counts.keys() - failing})


def _count(result: Mapping[str, Cell]) -> Count:
    return Count(
        result["unexpected_count"] or 0, (result.get("element_count") or 0) - (result.get("missing_count") or 0)
    )


def _is_added(failed: Failed, marks: Marks, findings: Findings) -> bool:
    with _harmless():
        marks.add(failed, findings.totals)
        return True
    return False


# The sample, from which the search proposes.


def _candidates(
    failures: Sequence[Failed], hidden: set[str], marks: Marks, findings: Findings, dataset: Dataset
) -> _Candidates:
    wanted = [one for one in failures if any(may_explain(own) and own.bad < own.rows for own in one.counts.values())]
    own_names = {dataset.find(name): name for name in dataset.schema if dataset.names.finds(name)}
    secret = [column for column, name in own_names.items() if name in hidden]  # sampled so that their copies are told
    others = [column for column, name in own_names.items() if name not in hidden and column not in findings.key_columns]
    if not wanted or not others:
        return {}
    require_polars_threads()
    columns = [*secret, *others][:_MOST_COLUMNS]
    shares = _shares(wanted, marks.partitions, findings, dataset)
    sample, width = list(marks.sample(columns, shares)), len(dataset.keys)
    keys, values = [tuple(row[:width]) for row in sample], iter(list(zip(*sample, strict=True))[width:])
    marked = {failed: np.array(next(values)) for failed in dict.fromkeys(failed for failed, _ in shares)}
    cells = pl.DataFrame([_series(next(values), dataset.kind(name)).alias(own_names[name]) for name in columns])
    if any(column.dtype == pl.Binary for column in cells if column.name in hidden):  # unseen, so any text may copy it
        cells = cells.select(column for column in cells if column.dtype != pl.String or column.name in hidden)

    # A row that came for one failure's sake would bias the others' samples, so its lot is drawn again for them.
    chances = np.select([marked[failed] == mark for failed, mark in shares], list(shares.values()))
    lots = np.random.default_rng(0).random(len(sample)) * chances

    def searched(failed: Failed, partitions: Collection[Key]) -> Failure:
        is_bad, is_good = ((marked[failed] == mark) & (lots < shares[failed, mark]) for mark in (BAD, GOOD))
        is_kept = (is_bad | is_good) & [key in partitions for key in keys]
        own = [own_names.get(dataset.find(name), name) for name in failed.plan.check.columns]
        return Failure(
            pl.Series(is_bad).set(pl.Series(~is_kept), None), summed(failed.counts[key] for key in partitions), own
        )

    searches = [*((failed, failed.counts) for failed in wanted), *_worst_partitions(wanted)]
    proposals = propose(cells, [searched(*search) for search in searches], hidden)
    candidates: dict[Failed, list[Candidate]] = {failed: [] for failed in wanted}
    for (failed, _), proposed in zip(searches, proposals, strict=True):
        candidates[failed] += proposed
    return {failed: some[: _MOST_CANDIDATES // len(wanted)] for failed, some in candidates.items()}


def _worst_partitions(failures: Sequence[Failed]) -> list[tuple[Failed, Collection[Key]]]:
    each = [(failed, key) for failed in failures if len(failed.counts) > 1 for key in failed.counts]
    each.sort(key=lambda one: -one[0].counts[one[1]].bad)
    return [(failed, {key}) for failed, key in each[:PARTITIONS_APART]]


def _shares(failures: Sequence[Failed], partitions: Sequence[Key], findings: Findings, dataset: Dataset) -> Shares:
    """Enough of each failure's bad and good rows. As large a share comes from the other partitions read."""
    is_listed = len(partitions) <= dataset.keys_in_a_filter
    checked = sum(outcome.rows for outcome in findings.outcomes.values())
    unchosen = 1 if is_listed else sum(known[ROWS] for known in findings.totals.values()) / checked
    shares = {}
    for failed in failures:
        own = summed(failed.counts.values())
        read = summed([own, *(count for key, count in failed.passing.items() if not is_listed or key in partitions)])
        sides = (BAD, BAD_ROWS, own.bad, read.bad), (GOOD, OTHER_ROWS, own.rows - own.bad, read.rows - read.bad)
        for mark, enough, rows, all_rows in sides:
            wanted = enough * min(1, _FULLY_SAMPLED / len(failures))
            shares[failed, mark] = min(1.0, wanted / max(1, rows, all_rows * unchosen / _MOST_WASTE))
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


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
