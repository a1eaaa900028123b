"""Opens what an explanation needs beyond the checks' own columns, and keeps its faults from the verdict."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial

from prefect_dq.engine.check import Check
from prefect_dq.engine.frames.clues import Clues
from prefect_dq.engine.frames.fused import FAULTS
from prefect_dq.engine.frames.run import FrameRun
from prefect_dq.engine.frames.segments import explained, explicable, failed_counts
from prefect_dq.engine.frames.table import table_of
from prefect_dq.engine.outcome import Access, Outcome
from prefect_dq.formats.origins import Origin
from prefect_dq.model.partitions import Partitioning
from prefect_dq.model.report.results import FILE
from prefect_dq.sources.base import OpenFrame

# Runs these checks again beside these columns, for as long as the stack lasts.
Rerun = Callable[[Sequence[Check], Sequence[str], ExitStack], tuple[FrameRun, OpenFrame]]


def with_explanations(
    checks: Sequence[Check],
    outcomes: list[Outcome],
    run: FrameRun,
    read: OpenFrame,
    partitioning: Partitioning | None,
    access: Access,
    rerun: Rerun | None = None,
) -> list[Outcome]:
    if access.nameable is None or not (failed := failed_counts(checks, outcomes)):
        return outcomes
    with suppress(*FAULTS), ExitStack() as stack:
        names = [name for name in map(str, run.table.names.all) if name != FILE and run.table.names.finds(name)]
        nameable = access.nameable(outcomes[0], names)
        # A folder such as `email=...` would give a sensitive value away.
        files = [one for one in read.origins if one.name and (len(nameable) == len(names) or "=" not in one.name)]
        files = files if len(files) == len(read.origins) > 1 else []
        constant = [key.column for key in partitioning.keys if key.part in (None, "day")] if partitioning else []
        nameable = [name for name in nameable if name not in constant]
        lacks_columns = read.others is None and not run.table.schema().keys() >= set(nameable)
        if rerun and lacks_columns and any(explicable(one, checks, outcomes, failed[one]) for one in failed):
            with suppress(*FAULTS):
                run, read = rerun(list(failed), nameable, stack)
        return explained(checks, outcomes, run, partial(_clues, run, read, nameable, files))
    return outcomes


def _clues(run: FrameRun, read: OpenFrame, names: Sequence[str], files: Sequence[Origin]) -> Clues:
    held = run.table.schema()
    tables = {run.table: [name for name in names if name in held]}
    if read.others and (others := set(names).difference(held)):
        with suppress(*FAULTS):  # a column that no check reads may be unreadable, and the rest can still explain
            table = table_of(read.others(others), read.columns)
            if table.rows == run.table.rows:
                tables[table] = [name for name in table.schema() if name in others]
    return Clues(tables, files)
