"""Says where the bad rows of a frame or file are, and which failures are the same rows."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple

import numpy as np
import polars as pl
from attrs import evolve

from prefect_dq.engine.check import Check
from prefect_dq.engine.frames.clues import Clues
from prefect_dq.engine.frames.compile import compile_check, scope_name
from prefect_dq.engine.frames.partitions import PARTITION, ROWS_A_SLICE, Partitions
from prefect_dq.engine.frames.run import FrameRun
from prefect_dq.engine.frames.scope import matches
from prefect_dq.engine.frames.table import Positions, Table
from prefect_dq.engine.outcome import Outcome
from prefect_dq.engine.segments.choice import choose, may_explain
from prefect_dq.engine.segments.search import BAD_ROWS, OTHER_ROWS, PARTITIONS_APART, Failure, propose
from prefect_dq.engine.segments.where import Candidate, Count, Where, summed
from prefect_dq.formats import parents_of
from prefect_dq.model.report import Result
from prefect_dq.model.report.results import Segment

_STREAMED_FLAGS = 2**28  # bits, so that a stream's memory does not grow with its failures
_ALL_BAD_ROWS, _FEWEST_BAD_ROWS = 4_000, 100  # many failures share one sample


class _Failed(NamedTuple):
    """A check that failed. The masks have a flag for each row of the table."""

    check: Check
    totals: Mapping[int, Count]  # for each partition that failed and might be explained
    bad: pl.Series
    looked_at: pl.Series


def failed_counts(checks: Sequence[Check], outcomes: Sequence[Outcome]) -> dict[Check, dict[int, int]]:
    """The count of bad rows of each row-level check, in each partition where it failed."""
    counts: dict[Check, dict[int, int]] = {}
    for number, outcome in enumerate(outcomes):
        for check, result in zip(checks, outcome.results, strict=True):
            if result.status == "failed" and (count := result.result.get("unexpected_count")):
                counts.setdefault(check, {})[number] = count
    return counts


def explained(
    checks: Sequence[Check], outcomes: Sequence[Outcome], run: FrameRun, clues: Callable[[], Clues]
) -> list[Outcome]:
    """`clues` is called only if some failure may have a segment."""
    table, partitions = run.table, run.partitions
    counts = {check: found for check, found in failed_counts(checks, outcomes).items() if check in run.bad_rows}
    most = None if table.in_memory else _STREAMED_FLAGS // table.rows + 1
    totals = {check: explicable(check, checks, outcomes, found) for check, found in counts.items()}
    compared = _equally_many(counts)
    # Finding a check's bad rows can take as long as the check did.
    wanted = [check for check in counts if totals[check] or check in compared][:most]
    masks = {check: run.bad_rows[check]().fill_null(False) for check in wanted}
    failed = [_Failed(one, totals[one], masks[one], _looked_at(one, totals[one], run)) for one in masks if totals[one]]
    segments, schema = {}, {}
    if failed:
        at_hand = clues()
        segments = _segments(failed, partitions, at_hand)
        # The masks trust only a column that the schema lists.
        named = {name for found in segments.values() for segment in found for name in segment.where}
        schema = {name: kind for name, kind in at_hand.schema().items() if name in named}
    alike = _alike({check: masks[check] for check in masks if check in compared}, compared, partitions)

    def told(number: int, outcome: Outcome) -> Iterator[Result]:
        same: dict[bytes | None, list[int]] = {}
        for position, check in enumerate(checks):
            same.setdefault(alike.get((check, number)), []).append(position)
        same[None] = []
        for position, (check, result) in enumerate(zip(checks, outcome.results, strict=True)):
            others = tuple(other for other in same[alike.get((check, number))] if other != position)
            found = segments.get((check, number), ())
            yield evolve(result, segments=found, same_rows=others) if found or others else result

    schema = {**outcomes[0].schema, **schema}
    return [evolve(one, results=tuple(told(number, one)), schema=schema) for number, one in enumerate(outcomes)]


def explicable(
    check: Check, checks: Sequence[Check], outcomes: Sequence[Outcome], counts: Mapping[int, int]
) -> dict[int, Count]:
    """The totals of the partitions whose bad rows could have a segment."""
    position = checks.index(check)
    results = {number: outcomes[number].results[position].result for number in counts}
    totals = {
        number: Count(counts[number], result["element_count"] - (result.get("missing_count") or 0))
        for number, result in results.items()
    }
    return {number: total for number, total in totals.items() if may_explain(total)}


def _looked_at(check: Check, totals: Mapping[int, Count], run: FrameRun) -> pl.Series:
    table = run.table
    if all(total.rows == run.partitions.rows[number] for number, total in totals.items()):
        return pl.repeat(True, table.rows, eager=True)
    scope = matches(check.condition, table) if check.condition else pl.repeat(True, pl.len())
    rows = run.partitions.lazy(list(check.all_columns)).with_columns(scope.alias(scope_name(check)))
    if check.rule is not None:
        steps = compile_check(check, table, not run.partitions.is_whole).derived
        for step in steps:
            rows = rows.with_columns(**step)
        (judged,) = steps[-1]
        tests = [pl.col(judged)]
    else:
        tests = [pl.col(scope_name(check)), *_present(check, table)]
    looked_at = rows.select(pl.all_horizontal(tests)).collect(engine="in-memory" if table.in_memory else "streaming")
    table.release(check.all_columns)
    return looked_at.to_series()


def _present(check: Check, table: Table) -> list[pl.Expr]:
    is_key = "reference" in check.judge.arguments
    if check.looks_at == "rows" and not (check.ignores_rows_with or is_key):
        return []
    present = [
        x.expr.is_not_null() if (x := table.operand(name)) else pl.lit(table.take([name]).notna().to_numpy().ravel())
        for name in check.columns
    ]
    return [pl.any_horizontal(present)] if check.ignores_rows_with == "only nulls" and not is_key else present


def _segments(
    failed: Sequence[_Failed], partitions: Partitions, clues: Clues
) -> dict[tuple[Check, int], tuple[Segment, ...]]:
    candidates = _proposed(failed, partitions, clues)
    wheres = {one.check: {where for found in candidates[one.check] for where in found.wheres} for one in failed}
    counted = _counted([one for one in failed if wheres[one.check]], wheres, partitions, clues)
    segments = {}
    for one in failed:
        for number, total in one.totals.items() if wheres[one.check] else ():
            counts = {where: Count(*both[:, number].tolist()) for where, both in counted[one.check].items()}
            if counts[()] == total:  # or the masks are not what the verdict counted
                segments[one.check, number] = choose(candidates[one.check], counts, total)
    return segments


def _proposed(failed: Sequence[_Failed], partitions: Partitions, clues: Clues) -> dict[Check, list[Candidate]]:
    searches = [(one, list(one.totals)) for one in failed]
    apart = [(one, [number]) for one in failed if len(one.totals) > 1 for number in one.totals]
    searches += sorted(apart, key=lambda search: -search[0].totals[search[1][0]].bad)[:PARTITIONS_APART]
    most_bad = min(BAD_ROWS, max(_FEWEST_BAD_ROWS, _ALL_BAD_ROWS // len(searches)))
    drawn = _spread(pl.repeat(True, len(failed[0].bad), eager=True), OTHER_ROWS)
    chosen = []
    for one, numbers in searches:
        looked_at = one.looked_at & partitions.mask(numbers)
        is_good = looked_at & ~one.bad
        good = drawn[is_good[drawn].to_numpy()]
        if 2 * len(good) < len(drawn):
            good = _spread(is_good, OTHER_ROWS // 2)
        chosen.append((_spread(looked_at & one.bad, most_bad), good))
    positions = np.unique(np.concatenate([rows for pair in chosen for rows in pair]))
    failures = []
    for (one, numbers), (bad, good) in zip(searches, chosen, strict=True):
        flags = pl.repeat(None, len(positions), dtype=pl.Boolean, eager=True)
        flags = flags.scatter(positions.searchsorted(bad), True).scatter(positions.searchsorted(good), False)
        total = summed(one.totals[number] for number in numbers)
        failures.append(Failure(flags, total, clues.named(_with_parents(one.check.columns))))
    candidates: dict[Check, list[Candidate]] = {one.check: [] for one in failed}
    proposals = propose(clues.cells(positions), failures)
    for (one, _), found in zip(searches, proposals, strict=True):
        candidates[one.check] += [new for new in found if new not in candidates[one.check] and clues.can_count(new)]
    return candidates


def _with_parents(names: Sequence[str]) -> list[str]:
    return [*names, *(parent for name in names for parent in parents_of(name))]


def _spread(mask: pl.Series, count: int) -> Positions:
    """The positions of some of the marked rows, drawn evenly, and the same each time."""
    marked = int(mask.sum())
    ranks = np.sort(np.random.default_rng(0).choice(marked, min(count, marked), replace=False))
    if marked == len(mask):
        return ranks
    found = []
    for start in range(0, len(mask), ROWS_A_SLICE):
        hits = mask.slice(start, ROWS_A_SLICE).arg_true().to_numpy()
        found.append(hits[ranks[(ranks >= 0) & (ranks < len(hits))]].astype(np.int64) + start)
        ranks -= len(hits)
    return np.concatenate(found)


def _counted(
    failed: Sequence[_Failed], wheres: Mapping[Check, set[Where]], partitions: Partitions, clues: Clues
) -> dict[Check, dict[Where, Positions]]:
    """For each where, and for the empty one, its bad rows above its rows, with a column for each partition."""
    size = len(partitions.rows)
    counts = {one.check: {where: np.zeros((2, size), np.int64) for where in ((), *wheres[one.check])} for one in failed}
    tests = {test for one in failed for where in wheres[one.check] for test in where}
    for start, holds, numbers in clues.tested(tests, partitions) if failed else ():
        for one in failed:
            length = len(next(iter(holds.values())))
            bad, looked_at = one.bad.slice(start, length), one.looked_at.slice(start, length)
            for where, count in counts[one.check].items():
                inside = looked_at
                for test in where:
                    inside = inside & holds[test]
                count += [_by_partition(mask, numbers, size) for mask in (inside & bad, inside)]
    return counts


def _by_partition(mask: pl.Series, numbers: pl.Series | None, size: int) -> Positions:
    if numbers is None:
        return np.array([mask.sum()])
    return np.bincount(numbers.filter(mask).drop_nulls().to_numpy(), minlength=size)


def _equally_many(counts: Mapping[Check, Mapping[int, int]]) -> dict[Check, list[int]]:
    """For a check, the partitions in which another has as many bad rows."""
    seen = Counter(pair for found in counts.values() for pair in found.items())
    shared = {check: [pair[0] for pair in found.items() if seen[pair] > 1] for check, found in counts.items()}
    return {check: numbers for check, numbers in shared.items() if numbers}


def _alike(
    masks: Mapping[Check, pl.Series], compared: Mapping[Check, Sequence[int]], partitions: Partitions
) -> dict[tuple[Check, int], bytes]:
    """A digest of the positions of the bad rows, in each partition that is to be compared."""
    digests = {(check, number): sha256() for check in masks for number in compared[check]}
    for start, numbers in partitions.slices() if digests else ():
        for check in masks:
            hits = masks[check].slice(start, len(numbers)).arg_true()
            frame = pl.DataFrame({"row": hits.cast(pl.Int64) + start, PARTITION: numbers[hits]}).drop_nulls()
            order = np.argsort(frame[PARTITION], kind="stable")
            found, starts = np.unique(frame[PARTITION].to_numpy()[order], return_index=True)
            for number, rows in zip(found.tolist(), np.split(frame["row"].to_numpy()[order], starts)[1:], strict=True):
                if (check, number) in digests:
                    digests[check, number].update(rows.tobytes())
    return {key: digest.digest() for key, digest in digests.items()}
