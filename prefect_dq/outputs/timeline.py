"""Stored runs in the order of the times that they stand for, which after a backfill is not that of their starts."""

from datetime import datetime

from prefect_dq.model.as_of import stands_for
from prefect_dq.model.report import Validation
from prefect_dq.outputs.store import Runs


def in_order(runs: Runs, started_before: datetime) -> Runs:
    """Each with the time that its run stands for, latest first. A rerun for the same time replaces the first."""
    started = [(one.started_at or time, one) for time, one in runs]
    timed = [(stands_for(one.as_of, start), start, one) for start, one in started if start < started_before]
    timed.sort(key=lambda entry: entry[:2], reverse=True)
    last_starts: dict[tuple[datetime, str], datetime] = {}
    return [(time, one) for time, start, one in timed if last_starts.setdefault((time, _batch(one)), start) == start]


def _batch(validation: Validation) -> str:
    return repr((validation.asset, validation.identifiers))
