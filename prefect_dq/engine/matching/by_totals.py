"""Without a key: compares the number of rows, and each column's nulls and sum."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from prefect_dq.compat import gx
from prefect_dq.engine.matching.numbers import Sum, readings
from prefect_dq.engine.matching.sides import GROUP, Groups, Side, comparable_as
from prefect_dq.engine.references.equality import Column
from prefect_dq.model.kinds import NUMBERS

_SUMMED = (*NUMBERS, "boolean")
_Totals = dict[str, Any]  # of one side in one partition


def verdicts(groups: Groups, names: Sequence[str], tolerance: float) -> list[gx.Verdict]:
    pairs = {name: (groups.data.column(name), groups.reference.column(name)) for name in names}
    summed: dict[str, list[tuple[Column, Column]]] = {}
    for name, pair in pairs.items():
        if any(column.kind in _SUMMED for column in pair):
            comparable_as(name, *pair)
        if all(column.kind in _SUMMED for column in pair):
            summed[name] = readings(*pair)

    def totals(side: Side, position: int) -> dict[int, _Totals]:
        wanted = {f"nulls {name}": side.column(name).values.null_count() for name in names}
        for name, ways in summed.items():
            wanted |= {f"sum {way} {name}": Sum.expression(pair[position]) for way, pair in enumerate(ways)}
        found = side.frame.group_by(GROUP).agg(rows=pl.len(), **wanted).collect(engine="streaming")
        return {row[GROUP]: row for row in found.iter_rows(named=True)}

    def verdict(ours: _Totals, theirs: _Totals) -> gx.Verdict:
        differing = {}
        for name in names:
            nulls = ours.get(f"nulls {name}", 0), theirs.get(f"nulls {name}", 0)
            found: dict[str, object] = {} if nulls[0] == nulls[1] else {"nulls": _both(*nulls)}
            sums = [
                (Sum.of(one, ours.get(f"sum {way} {name}")), Sum.of(other, theirs.get(f"sum {way} {name}")))
                for way, (one, other) in enumerate(summed.get(name, ()))
            ]
            if sums and not any(one.is_close(other, *pairs[name], tolerance) for one, other in sums):
                found["sum"] = _both(*(one.value for one in sums[0]))
            if found:
                differing[name] = found
        rows, reference_rows = ours.get("rows", 0), theirs.get("rows", 0)
        details = {"rows": rows, "reference_rows": reference_rows, "columns": differing}
        return rows == reference_rows and not differing, {"element_count": rows, "details": details}

    ours, theirs = totals(groups.data, 0), totals(groups.reference, 1)
    return [verdict(ours.get(group, {}), theirs.get(group, {})) for group in range(len(groups))]


def _both(ours: float, theirs: float) -> dict[str, float]:
    return {"data": ours, "reference": theirs}
