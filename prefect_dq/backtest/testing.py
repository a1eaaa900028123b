"""One backtest: the replay, the faults in a few partitions that passed, and what would catch the misses."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral

import numpy as np
from attrs import evolve

from prefect_dq.backtest.faults import Fault, faults
from prefect_dq.backtest.replay import Copy, Replay, is_about_values
from prefect_dq.backtest.result import Alarm, Backtest, Planted
from prefect_dq.backtest.suggestions import FaultKey, key_of, suggest
from prefect_dq.engine.outcome import Outcome, json_value
from prefect_dq.model.errors import ProjectError, masked_errors
from prefect_dq.model.options import Options
from prefect_dq.model.partitions import PartitionBy
from prefect_dq.model.report import RunStatus, Severity, Validation
from prefect_dq.model.report.findings import partition_name
from prefect_dq.model.report.requirements import title
from prefect_dq.model.report.sensitive import Sensitive
from prefect_dq.model.report.text import prose
from prefect_dq.run.explaining import nameable
from prefect_dq.run.jobs import ProjectFolder, Run, own_partitioning, partitioned, suite_run
from prefect_dq.run.verdicts import Masks, with_private_parameters

_SPOILT_PARTITIONS = 3


def backtest(
    data: object,
    suite: object,
    options: Options,
    project: ProjectFolder,
    partition_by: PartitionBy,
    seed: int,
    max_rows: int,
) -> Backtest:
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
        return _tested(run, int(seed), max_rows)


def _tested(run: Run, seed: int, max_rows: int) -> Backtest:
    replay, masks = Replay(run), Masks(run)
    shown = [masks(with_private_parameters(one, replay.suite)) for one in replay.validations]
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
    return _with_faults(result, replay, [replay.copy(place) for place in sorted(ready)], shown)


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
            planted[key_of(copy, fault)] = Planted(
                fault.kind,
                fault.columns,
                segment,
                partition_name(validation),
                "caught" if is_caught else "warned" if failed else "missed",
            )
    missed = {key: one for key, one in planted.items() if one.status != "caught"}
    found = suggest(replay, copies, plant, missed, private) if missed else {}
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
    outcome = Outcome({}, len(frame), (), replay.validations[copy.place].schema)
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
