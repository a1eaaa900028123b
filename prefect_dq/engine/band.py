"""The range in which a measure is expected to lie, given its earlier values."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import combinations
from statistics import median
from typing import Any, NamedTuple

from prefect_dq.model.report.text import counted

LOOKS_BACK = 400  # earlier points beyond these are never read

# The median distance between two normal values, in standard deviations.
_MEDIAN_DISTANCE = 0.954
_LEAST_CHANGE_IN_NULL_RATE = 0.01


class Point(NamedTuple):
    time: datetime | None  # that it stands for, on the clock by which weekdays and hours are told
    value: float
    rows: int | None = None  # that it was measured on
    normal: bool = True


class Band(NamedTuple):
    low: float
    high: float
    why: Mapping[str, Any]  # for the report, as JSON


class Unjudged(NamedTuple):
    reason: str


def band(
    earlier: Sequence[Point], now: Point, measure: str, arguments: Mapping[str, Any], together: int = 1
) -> Band | Unjudged:
    """`earlier` is oldest first. `measure` is "rows", "null_rate" or a statistic. A run judges `together` series."""
    if arguments["by_weekday"] and now.time:
        earlier = [point for point in earlier if point.time and point.time.weekday() == now.time.weekday()]
    values = [point.value for point in earlier if point.normal][-arguments["window"] :]
    if len(values) < arguments["min_runs"]:
        have = counted(len(values), "good run") + (" on this weekday" if arguments["by_weekday"] else "")
        return Unjudged(f"There is too little history: {have}, and it needs {arguments['min_runs']}.")
    centre = median(values)
    deviation = median(abs(one - other) for one, other in combinations(values, 2)) / _MEDIAN_DISTANCE
    # A few runs often lie close together by chance.
    reach = arguments["deviations"] * (1 + 3 / len(values)) * deviation
    reach = max(reach, arguments["tolerance"] * abs(centre), 1e-9 * abs(centre))
    if measure == "null_rate":
        reach = max(reach, _LEAST_CHANGE_IN_NULL_RATE)
        return Band(max(centre - reach, 0), min(centre + reach, 1), {})
    if measure in ("rows", "distinct_count"):
        # A count cannot change by less than one.
        reach = max(reach, 1 if arguments["tolerance"] and centre > 2 else 0)
        return Band(max(centre - reach, 0), centre + reach, {})
    return Band(centre - reach, centre + reach, {})
