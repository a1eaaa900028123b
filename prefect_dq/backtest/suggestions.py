"""Finds, among the profiler's rules, expectations that catch the missed faults and fail no partition that passed."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

import pandas as pd
from attrs import evolve

from prefect_dq.backtest.faults import Fault, Segment
from prefect_dq.backtest.replay import COPY, Copy, Replay, is_about_values, stack, touches
from prefect_dq.engine.outcome import json_value
from prefect_dq.engine.plan import plan
from prefect_dq.model.options import Options
from prefect_dq.model.suite import Document, ExpectationSpec, Suite
from prefect_dq.run.profiling import learn_suite

# A partition's place, and a fault's kind, columns and segment.
FaultKey = tuple[int, str, tuple[str, ...], Segment | None]


def key_of(copy: Copy, fault: Fault) -> FaultKey:
    return copy.place, fault.kind, fault.columns, fault.segment


def suggest(
    replay: Replay,
    copies: Sequence[Copy],
    plant: Callable[[Copy], Iterable[Fault]],
    missed: Collection[FaultKey],
    private: Collection[str],
) -> dict[FaultKey, Document]:
    """The rules are learned from the copies alone, so every other partition is a fair test of them."""
    if not (learned := list(_candidates(copies, missed, private))):
        return {}
    segments, candidates = zip(*learned, strict=True)
    suite = evolve(replay.suite, expectations=candidates)
    trial = Replay(evolve(replay.run, jobs=tuple(evolve(job, suite=suite) for job in replay.run.jobs)))
    if [one.identifiers for one in trial.validations] != [one.identifiers for one in replay.validations]:
        return {}  # partitions came or went meanwhile, so nothing can be vouched for
    pairs = zip(replay.validations, trial.validations, strict=True)
    clean = [tried.results for before, tried in pairs if before.status in ("passed", "warned")]
    quiet = {
        at
        for at in range(len(candidates))
        if all(results and results[at].status in ("passed", "skipped") for results in clean)
    }

    catchers: dict[FaultKey, Collection[int]] = {}
    for copy in copies:
        own = {None, *(segment for place, *_, segment in missed if place == copy.place)}
        checks = trial.usable_on(copy, [at for at in sorted(quiet) if segments[at] in own])
        faults = (fault for fault in plant(copy) if key_of(copy, fault) in missed)
        for fault, failed in trial.failures(copy, checks, faults):
            catchers[key_of(copy, fault)] = [at for at in failed if fault.columns or _counts_rows(candidates[at])]
    return {key: _document(candidates[at]) for key, at in _fewest(catchers, candidates).items()}


def _candidates(
    copies: Sequence[Copy], missed: Collection[FaultKey], private: Collection[str]
) -> Iterator[tuple[Segment | None, ExpectationSpec]]:
    shared = [name for name in copies[0].frame if all(name in copy.frame for copy in copies)]
    for segment in dict.fromkeys([None, *(segment for *_, segment in missed)]):
        spoilt = {columns for _, _, columns, where in missed if segment in (None, where)}
        frames = [copy.frame for copy in copies]
        if segment:
            frames = [one[one[segment.column].isin([segment.value])] for one in frames if segment.column in one]
        changed = {name for columns in spoilt for name in columns}
        names = [name for name in shared if not segment or name in (*changed, segment.column)]
        specs = _learned([frame[names] for frame in frames], private) if names else []
        for spec, check in zip(specs, plan(Suite("candidates", tuple(specs))), strict=True):
            is_of_use = (changed and touches(changed, check)) or (() in spoilt and _counts_rows(spec))
            if is_of_use and is_about_values(check) and not (segment and check.condition):
                yield segment, ExpectationSpec(spec.type, json_value({**spec.kwargs, **_condition(segment)}))


def _counts_rows(spec: ExpectationSpec) -> bool:
    """A statistic may fail on lost rows too, but its failure would not say what happened."""
    return "row_count" in spec.type or spec.type.endswith("be_unique")


def _learned(frames: Sequence[pd.DataFrame], private: Collection[str]) -> Sequence[ExpectationSpec]:
    options = Options(sensitive=tuple(name for name in private if name in frames[0]))
    return learn_suite(stack(frames), options, partition_by=COPY, exclude=COPY).expectations


def _condition(segment: Segment | None) -> dict[str, str]:
    if segment is None:
        return {}
    value = json_value(segment.value)
    column = json.dumps(segment.column, ensure_ascii=False)
    spelt = json.dumps(value, ensure_ascii=False) if isinstance(value, str) else value
    return {"row_condition": f"col({column}) == {spelt}", "condition_parser": "great_expectations"}


def _fewest(catchers: Mapping[FaultKey, Collection[int]], candidates: Sequence[ExpectationSpec]) -> dict[FaultKey, int]:
    """Those on all rows come first, as they also guard the other segments. Then those that catch the most."""
    chosen: dict[FaultKey, int] = {}
    while counts := Counter(at for key, some in catchers.items() if key not in chosen for at in some):
        best = min(counts, key=lambda at: ("row_condition" in candidates[at].kwargs, -counts[at], at))
        chosen |= {key: best for key, some in catchers.items() if best in some and key not in chosen}
    return chosen


def _document(spec: ExpectationSpec) -> Document:
    return {"type": spec.type, "kwargs": dict(spec.kwargs)}
