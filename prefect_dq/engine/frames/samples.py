"""The unexpected rows that a result shows, and their places.

They are taken by position from the user's own data, so that they read as GX's do.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from attrs import evolve

from prefect_dq.compat import gx
from prefect_dq.engine.check import Check
from prefect_dq.engine.frames.compile import Compiled
from prefect_dq.engine.frames.fused import FAULTS
from prefect_dq.engine.frames.table import Positions, Table
from prefect_dq.engine.outcome import Outcome
from prefect_dq.engine.places import Place, placed, sample_count, unique_key
from prefect_dq.formats.table_file import Origin
from prefect_dq.model.report import Result
from prefect_dq.model.report.results import FILE, INDEX
from prefect_dq.sources.base import OpenFrame


def sample_limit(compiled: Compiled) -> int | None:
    """How many unexpected rows the result format shows. None is all."""
    wanted = compiled.judge.result_format
    lists_every_row = wanted.get("return_unexpected_index_query") or wanted.get("exclude_unexpected_values")
    if wanted["result_format"] == "COMPLETE" or lists_every_row:
        return None
    return max(int(wanted["partial_unexpected_count"]), 1)


def no_samples(compiled: Compiled) -> dict[str, object]:
    shown = {"unexpected_index_query": _index_query([], compiled.judge.result_format)}
    return {f"{compiled.judge.map_metric}.{name}": shown.get(name, []) for name in compiled.samples}


def samples(check: Check, compiled: Compiled, table: Table, positions: list[Positions]) -> Iterator[dict[str, object]]:
    """The sample metrics of each partition in turn."""
    wanted = compiled.judge.result_format
    rows = table.sampled(check.columns, wanted, np.concatenate(positions))
    labels = [table.names.find(name) for name in check.columns]
    index = rows.index.to_list()
    shown = None if wanted["result_format"] == "COMPLETE" else wanted["partial_unexpected_count"]
    most = min(gx.MAX_RESULT_RECORDS, gx.MAX_RESULT_RECORDS if shown is None else shown)
    stops = np.cumsum([len(part) for part in positions]).tolist()
    spans = list(zip([0, *stops], stops, strict=False))
    # Only the first rows of each partition are shown, however many are indexed.
    heads = np.concatenate([np.arange(start, min(stop, start + most)) for start, stop in spans])
    values = iter(_values(check, rows if len(heads) == len(rows) else rows.take(heads), labels))
    has_plain_index = rows.index.names[0] is None and not wanted.get("unexpected_index_column_names")

    for start, stop in spans:
        found: dict[str, object] = {"unexpected_values": [next(values) for _ in range(min(stop - start, most))]}
        if "unexpected_rows" in compiled.samples:
            found["unexpected_rows"] = rows.iloc[start : min(stop, start + most)]
        if "unexpected_index_list" in compiled.samples:
            indices = index[start:stop] if has_plain_index else _indices(rows.iloc[start:stop], labels, wanted)
            found["unexpected_index_list"] = indices[:shown]
        if "unexpected_index_query" in compiled.samples:
            found["unexpected_index_query"] = _index_query(index[start:stop], wanted)
        yield {f"{compiled.judge.map_metric}.{name}": found[name] for name in compiled.samples}


def _values(check: Check, rows: pd.DataFrame, labels: list[Hashable]) -> list[object]:
    if check.shape == "column":
        return list(map(_with_one_nan, rows[labels[0]]))
    if check.shape == "pair":
        return list(zip(*(map(_with_one_nan, _in_utc(rows[label]).values) for label in labels), strict=True))
    return [{label: _with_one_nan(cell) for label, cell in row.items()} for row in rows[labels].to_dict("records")]


def _in_utc(column: pd.Series) -> pd.Series:
    """As GX shows the times of a pair."""
    return column.dt.tz_convert(None) if isinstance(column.dtype, pd.DatetimeTZDtype) else column


def _with_one_nan(cell: object) -> object:
    """GX would count each NaN as a value of its own, unless they are all one object."""
    return np.nan if cell is pd.NA or (isinstance(cell, float | np.floating) and np.isnan(cell)) else cell


def _indices(rows: pd.DataFrame, labels: list[Hashable], wanted: gx.Arguments) -> list[object]:
    if rows.index.is_unique:
        return gx.unexpected_indices(rows, labels, wanted)
    # GX looks cells up by label, which a repeated label would turn into whole Series.
    if rows.index.names[0] is None:
        return gx.unexpected_indices(rows.reset_index(drop=True), labels, wanted)
    return [found for row in range(len(rows)) for found in gx.unexpected_indices(rows.iloc[[row]], labels, wanted)]


def _index_query(index: list[object], wanted: gx.Arguments) -> str | None:
    return None if wanted.get("return_unexpected_index_query") is False else f"df.filter(items={index}, axis=0)"


# Places begin as positions, and are all looked up together at the end.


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
