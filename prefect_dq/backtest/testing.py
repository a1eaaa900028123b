"""One backtest: the replay, the faults in a few partitions that passed, and what would catch the misses."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from numbers import Integral

import numpy as np
import pandas as pd
from attrs import evolve

from prefect_dq.backtest.faults import Fault, Segment, faults
from prefect_dq.backtest.replay import COPY, Copy, Replay, is_about_values, stack, touches
from prefect_dq.backtest.result import Alarm, Backtest, Planted
from prefect_dq.engine.outcome import Outcome, json_value
from prefect_dq.engine.plan import plan
from prefect_dq.model.errors import ProjectError, masked_errors
from prefect_dq.model.options import Folder, Options
from prefect_dq.model.partitions import PartitionBy
from prefect_dq.model.report import RunStatus, Severity, Validation
from prefect_dq.model.report.findings import partition_name
from prefect_dq.model.report.requirements import title
from prefect_dq.model.report.sensitive import Sensitive
from prefect_dq.model.report.text import prose
from prefect_dq.model.suite import Document, ExpectationSpec, Suite
from prefect_dq.profile.learning import no_such_column
from prefect_dq.run.jobs import Run, own_partitioning, partitioned, suite_run
from prefect_dq.run.profiling import learn_suite
from prefect_dq.run.verdicts import Masks, nameable, with_private_parameters

_SPOILT_PARTITIONS = 3


def backtest(
    data: object,
    suite: object,
    options: Options,
    project: Folder | None,
    partition_by: PartitionBy,
    seed: int,
    max_rows: int,
    own_sensitive: Sequence[str] | None = None,
) -> Backtest:
    """Each of `own_sensitive` must name a column. By default, those are all of the options' sensitive names."""
    for name, number in (("seed", seed), ("max_rows", max_rows)):
        if not isinstance(number, Integral) or number < 0:
            raise ProjectError(f"{name} is {number!r}. Give a whole number, from 0.")
    options = evolve(options, store=False, as_of=None)
    run = suite_run(data, suite, options, project, partition_by, not partition_by and not isinstance(data, Mapping))
    if run.unfound:
        raise run.unfound
    if len(run.jobs) == 1 and not (job := run.jobs[0]).batch.listed:
        batch = partitioned(job.batch, own_partitioning(job.suite, job.batch))
        run = evolve(run, jobs=(evolve(job, batch=batch),))
        if batch.partitioning is None:
            raise ProjectError("A backtest needs partitions. Pass `partition_by` (--partition-by), a folder or a dict.")
    with masked_errors(Masks(run).names):
        return _tested(run, int(seed), max_rows, options.sensitive if own_sensitive is None else own_sensitive)


def _tested(run: Run, seed: int, max_rows: int, sensitive: Sequence[str]) -> Backtest:
    replay, masks = Replay(run), Masks(run)
    shown = list(map(masks, with_private_parameters(replay.validations, replay.suite)))
    # A partition on which every check waited for history neither passed nor failed.
    judged = {place: one for place, one in enumerate(shown) if not (one.status == "warned" and one.problem)}
    passed = [place for place, one in judged.items() if one.status in ("passed", "warned")]
    alarms = _alarms(list(judged.values()), run.options.fail_on)
    result = Backtest(shown[0].suite if shown else run.name, seed, len(judged), len(passed), alarms)
    if errored := sum(one.status == "errored" for one in shown):
        result = evolve(result, problem=f"The suite errored on {errored:,} of the partitions. Mend that first.")
    if len(passed) < _SPOILT_PARTITIONS:
        few = f"Faults need {_SPOILT_PARTITIONS} partitions that pass. Give more partitions, or mend the false alarms."
        return evolve(result, problem=result.problem or few)

    small = [place for place in passed if 0 < (shown[place].rows or 0) <= max_rows]
    if not small:
        large = f"No partition that passed has 1 to {max_rows:,} rows. Partition more finely, or raise max_rows."
        return evolve(result, problem=result.problem or large)
    # Where a check over time had too little history, it could not have caught a fault.
    shuffled = np.random.default_rng(seed).permutation(small).tolist()
    waiting = {place: sum(one.awaits_history for one in shown[place].results) for place in small}
    chosen = sorted(shuffled, key=waiting.__getitem__)[:_SPOILT_PARTITIONS]
    ready = [place for place in chosen if not waiting[place]] or chosen
    copies = [replay.copy(place) for place in sorted(ready)]
    for name in sensitive:
        _require_a_column(name, replay, copies)
    return _with_faults(result, replay, copies, shown)


def _require_a_column(name: str, replay: Replay, copies: Sequence[Copy]) -> None:
    """The values of the column that a misspelt name means would stand in segments and suggestions."""
    hidden, columns = Sensitive([name]), [column for copy in copies for column in copy.frame.items()]
    # It may also be a column that a query renames, or one of a reference.
    elsewhere = replay.jobs[0].batch.source.query, *(check.spec.kwargs for check in replay.checks)
    if any(column in hidden for column, _ in columns) or any(map(hidden.named_in, elsewhere)):
        return
    if not any(hidden.is_field_of(cell) for _, cells in columns for cell in cells):
        raise no_such_column("sensitive", name, [column for column, _ in columns])


def _with_faults(result: Backtest, replay: Replay, copies: Sequence[Copy], shown: Sequence[Validation]) -> Backtest:
    private = {name for copy in copies for name in _private(replay, copy)}
    fleeting = {name for name in copies[0].frame.columns if not _recurs(name, copies)}
    keys = {column.casefold() for one in replay.validations for column in one.identifier_columns.values()}

    def plant(copy: Copy) -> Iterator[Fault]:
        spared = [name for name in copy.frame.columns if name.casefold() in keys]
        return faults(copy.frame, result.seed * len(shown) + copy.place, spared=spared, no_segments=private | fleeting)

    planted: dict[FaultKey, Planted] = {}
    untried: dict[int, str] = {}
    of_use = [at for at, check in enumerate(replay.checks) if is_about_values(check)]
    for copy in copies:
        checks, validation = replay.usable_on(copy, of_use), shown[copy.place]
        untried |= {at: title(validation.results[at]) for at in of_use if at not in checks}
        for fault, failed in replay.failures(copy, checks, plant(copy)):
            segment = json_value(fault.segment._asdict()) if fault.segment else None
            is_caught = any(one.stops(replay.run.options.fail_on) for one in failed.values())
            planted[_key_of(copy, fault)] = Planted(
                fault.kind,
                fault.columns,
                segment,
                partition_name(validation),
                "caught" if is_caught else "warned" if failed else "missed",
            )
    missed = {key: one for key, one in planted.items() if one.status != "caught"}
    found = _suggest(replay, copies, plant, missed, private) if missed else {}
    suggested = (evolve(one, suggestion=found.get(key)) for key, one in planted.items())
    return evolve(result, faults=tuple(suggested), untried=tuple(untried.values()))


def _recurs(column: str, copies: Sequence[Copy]) -> bool:
    """Whether some value is in every copy. A rule for a load's id, say, would never apply again."""
    held = [set(map(str, copy.frame[column].dropna())) for copy in copies if column in copy.frame]
    return bool(set.intersection(*held))


def _private(replay: Replay, copy: Copy) -> set[str]:
    """The columns that a report would not name a segment by, and those with a sensitive field inside their text."""
    masks, frame = Masks(replay.run), copy.frame
    if not masks.names:
        return set()
    in_place = replay.validations[copy.place]
    outcome = Outcome({}, len(frame), in_place.results, in_place.schema)  # a foreign key may lead to a sensitive column
    is_field_of = Sensitive(masks.names).is_field_of
    named = nameable(replay.jobs[copy.place], masks, outcome, list(frame.columns))
    return {name for name in frame.columns if name not in named or any(map(is_field_of, frame[name]))}


def _alarms(validations: Sequence[Validation], fail_on: Severity) -> tuple[Alarm, ...]:
    """The most frequent first. Arguments may differ between partitions, so the first one's words stand for all."""
    found: dict[Alarm, list[str]] = {}
    titles: dict[int, str] = {}
    for validation in validations:
        raised = []
        if validation.problem:
            raised.append(Alarm(validation.status, None, None, prose(validation.problem)))
        for at, one in enumerate(validation.results):
            if one.status in ("failed", "errored"):
                status: RunStatus = (
                    "errored" if one.status == "errored" else "failed" if one.stops(fail_on) else "warned"
                )
                raised.append(Alarm(status, at, titles.setdefault(at, title(one)), one.error and prose(one.error)))
        for alarm in raised:
            found.setdefault(alarm, []).append(partition_name(validation))
    alarms = (evolve(alarm, partitions=tuple(partitions)) for alarm, partitions in found.items())
    return tuple(sorted(alarms, key=lambda alarm: -len(alarm.partitions)))


# Among the profiler's rules, those that catch the missed faults and fail no partition that passed.


# A partition's place, and a fault's kind, columns and segment.
FaultKey = tuple[int, str, tuple[str, ...], Segment | None]


def _key_of(copy: Copy, fault: Fault) -> FaultKey:
    return copy.place, fault.kind, fault.columns, fault.segment


def _suggest(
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
        faults = (fault for fault in plant(copy) if _key_of(copy, fault) in missed)
        for fault, failed in trial.failures(copy, checks, faults):
            catchers[_key_of(copy, fault)] = [at for at in failed if fault.columns or _counts_rows(candidates[at])]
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
