"""The places of samples in a frame or file. They begin as positions, and are all looked up together at the end."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from attrs import evolve

from prefect_dq.engine.check import Check
from prefect_dq.engine.frames.fused import FAULTS
from prefect_dq.engine.frames.table import Positions, Table
from prefect_dq.engine.outcome import Outcome
from prefect_dq.engine.places import Place, placed, sample_count, unique_key
from prefect_dq.formats.origins import Origin
from prefect_dq.model.report import Result
from prefect_dq.model.report.results import FILE, INDEX
from prefect_dq.sources.base import OpenFrame


def at_positions(result: Result, positions: Positions) -> Result:
    """`positions` are those of its first unexpected rows."""
    return placed(result, [{INDEX: position} for position in positions[: sample_count(result)].tolist()])


def located(outcomes: list[Outcome], checks: Sequence[Check], table: Table, read: OpenFrame) -> list[Outcome]:
    """Replaces each position with the place by which a user knows that row."""
    positions = sorted({at for outcome in outcomes for result in outcome.results for at in _positions(result)})
    if not positions:
        return outcomes
    found: dict[int, Place] = {}
    with suppress(*FAULTS):  # a verdict does not depend on its places
        found = dict(zip(positions, _places(np.array(positions), checks, table, read), strict=True))

    def moved(result: Result) -> Result:
        places = [found.get(at, {}) for at in _positions(result)]
        return placed(evolve(result, places=()), places) if places else result

    return [evolve(outcome, results=tuple(map(moved, outcome.results))) for outcome in outcomes]


def _positions(result: Result) -> list[int]:
    return [at for place in result.places if isinstance(at := place[INDEX], int)]


def _places(positions: Positions, checks: Sequence[Check], table: Table, read: OpenFrame) -> list[Place]:
    if read.origins:
        return list(_in_files(positions, read.origins))
    if read.is_ordered:
        index = table.take([], positions).index
        if None in index.names or len(set(index.names)) < index.nlevels:
            return [{INDEX: label} for label in index]
        return _cells(index.to_frame(index=False))
    key = unique_key(checks, table.names)
    return _cells(table.take(key, positions)) if key else [{}] * len(positions)


def _cells(rows: pd.DataFrame) -> list[Place]:
    return [{str(name): cell for name, cell in row.items()} for row in rows.to_dict("records")]


def _in_files(positions: Positions, origins: Sequence[Origin]) -> Iterator[Place]:
    """`positions` are in order."""
    ends = np.cumsum([origin.rows for origin in origins])
    for origin, end, own in zip(origins, ends, np.split(positions, np.searchsorted(positions, ends)), strict=False):
        for place in origin.places(own - (end - origin.rows)) if len(own) else ():
            yield {FILE: origin.name, **place} if origin.name else place
