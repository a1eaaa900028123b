"""Which columns may say where a failure's bad rows are."""

import re
from collections.abc import Sequence
from functools import partial

from attrs import evolve

from prefect_dq.engine.outcome import Access, Outcome
from prefect_dq.run.jobs import Job, Run
from prefect_dq.run.verdicts import Masks, validation_of


def explaining(access: Access, job: Job, run: Run, masks: Masks) -> Access:
    return evolve(access, nameable=partial(nameable, job, masks)) if run.options.explain else access


def nameable(job: Job, masks: Masks, outcome: Outcome, columns: Sequence[str]) -> list[str]:
    """Those whose value the masks would let stand as a batch's identifier, so that the two can never disagree."""
    if not masks.names:
        return list(columns)
    schema = {**dict.fromkeys(columns, ""), **outcome.schema}
    trial = evolve(validation_of(job, outcome), identifiers=dict.fromkeys(columns, True), schema=schema)
    shown = masks(trial).identifiers
    # Nobody chose to show these columns, so a likely copy, such as a merge's `email_x`, stays out too.
    hidden = set(filter(str.strip, map(_words, masks.names)))
    return [name for name in columns if shown[name] is True and not any(one in _words(name) for one in hidden)]


def _words(name: str) -> str:
    """With a space around each, so that only whole words match."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z\d])|[\W_]+", " ", name)
    return f" {parted.strip().casefold()} "
