"""The metrics that show unexpected rows, taken by position from the user's own data so that they read as GX's do."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from prefect_dq.engine import gx
from prefect_dq.engine.check import Check
from prefect_dq.engine.frames.compile import Compiled
from prefect_dq.engine.frames.table import Positions, Table


def sample_limit(compiled: Compiled) -> int | None:
    """How many unexpected rows the result format shows. None is all."""
    wanted = compiled.judge.result_format
    lists_every_row = wanted.get("return_unexpected_index_query") or wanted.get("exclude_unexpected_values")
    if wanted["result_format"] == "COMPLETE" or lists_every_row:
        return None
    return max(int(wanted["partial_unexpected_count"]), 1)


def sampled_columns(check: Check, table: Table) -> list[str] | None:
    """None is all."""
    wanted = check.judge.result_format
    if wanted["include_unexpected_rows"]:
        return None
    # Names that are no column may be levels of the index, which GX looks up itself.
    known = {str(name).casefold() for name in table.names.all} if wanted.get("unexpected_index_column_names") else ()
    return [
        *check.columns,
        *(name for name in wanted.get("unexpected_index_column_names") or () if name.casefold() in known),
    ]


def no_samples(compiled: Compiled) -> dict[str, Any]:
    shown = {"unexpected_index_query": _index_query([], compiled.judge.result_format)}
    return {f"{compiled.judge.map_metric}.{name}": shown.get(name, []) for name in compiled.samples}


def samples(check: Check, compiled: Compiled, table: Table, positions: list[Positions]) -> Iterator[dict[str, Any]]:
    """The sample metrics of each partition in turn."""
    wanted = compiled.judge.result_format
    rows = table.take(sampled_columns(check, table), np.concatenate(positions))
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
        found: dict[str, Any] = {"unexpected_values": [next(values) for _ in range(min(stop - start, most))]}
        if "unexpected_rows" in compiled.samples:
            found["unexpected_rows"] = rows.iloc[start : min(stop, start + most)]
        if "unexpected_index_list" in compiled.samples:
            indices = index[start:stop] if has_plain_index else _indices(rows.iloc[start:stop], labels, wanted)
            found["unexpected_index_list"] = indices[:shown]
        if "unexpected_index_query" in compiled.samples:
            found["unexpected_index_query"] = _index_query(index[start:stop], wanted)
        yield {f"{compiled.judge.map_metric}.{name}": found[name] for name in compiled.samples}


def _values(check: Check, rows: pd.DataFrame, labels: list[Any]) -> list[Any]:
    if check.shape == "pair":
        return list(zip(rows[labels[0]].values, rows[labels[1]].values, strict=True))
    return list(rows[labels[0]] if check.shape == "column" else rows[labels].to_dict("records"))


def _indices(rows: pd.DataFrame, labels: list[Any], wanted: Mapping[str, Any]) -> list[Any]:
    if rows.index.is_unique:
        return gx.unexpected_indices(rows, labels, wanted)
    # GX looks cells up by label, which a repeated label would turn into whole Series.
    if rows.index.names[0] is None:
        return gx.unexpected_indices(rows.reset_index(drop=True), labels, wanted)
    return [found for row in range(len(rows)) for found in gx.unexpected_indices(rows.iloc[[row]], labels, wanted)]


def _index_query(index: list[Any], wanted: Mapping[str, Any]) -> str | None:
    return None if wanted.get("return_unexpected_index_query") is False else f"df.filter(items={index}, axis=0)"
