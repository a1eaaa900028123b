"""Finds the daily and weekly cycles of a series, as what each hour or weekday adds to the values around it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import pairwise
from statistics import median
from typing import NamedTuple

Series = dict[int, float]  # values by the positions of their runs, oldest first

_HOUR, _DAY = 3_600, 86_400
_AT_ONCE = 240  # seconds; runs that follow each other faster are a loop, or a retry
_LEAST_REPEATS = 8


class Cycle(NamedTuple):
    name: str  # "hour", "weekday", or "place" among seven runs
    slots: Sequence[int]  # of each run, ending with the present one
    runs: int  # in one turn

    def like_now(self, positions: Iterable[int]) -> list[int]:
        return [at for at in positions if self.slots[at] == self.slots[-1]]


def pace(times: Sequence[datetime]) -> float:
    """The usual seconds between runs, or 0 where they came too fast for their times to mean anything."""
    gap = median((later - one).total_seconds() for one, later in pairwise(times[-30:]))
    return gap if gap >= _AT_ONCE else 0


def possible_cycles(times: Sequence[datetime], runs: int) -> list[Cycle]:
    """Those that runs at these times could show. Without times, they go by their order."""
    if not times:
        return [Cycle("place", [at % 7 for at in range(runs)], 7)]
    gap = pace(times)
    if gap > 4 * _DAY:
        return []
    # A run in a loop says nothing of the weekday on which the loop ran.
    weekdays = [-1 if (later - one).total_seconds() < _AT_ONCE else one.weekday() for one, later in pairwise(times)]
    weekdays.append(times[-1].weekday())
    days = len(set(weekdays) - {-1})
    if gap > _DAY * 2 / 3:
        return [Cycle("weekday", weekdays, days)]
    # Runs that are due on the hour start a little early or late.
    hours = [(time.hour + (time.minute >= 55)) % 24 for time in times]
    a_day = min(len(set(hours)) * max(round(_HOUR / gap), 1), round(_DAY / gap))
    return [Cycle("hour", hours, a_day), Cycle("weekday", weekdays, a_day * days)]


def by_slot(series: Series, cycle: Cycle) -> list[list[int]]:
    positions = defaultdict(list)
    for at in series:
        positions[cycle.slots[at]].append(at)
    return list(positions.values())


def departures(series: Series, cycle: Cycle) -> Series:
    """How far each value lies from the median of the turn around it, which a trend does not change."""
    values = list(series.values())
    last = max(len(values) - cycle.runs, 0)
    middles = [median(values[start : start + cycle.runs]) for start in range(last + 1)]
    return {at: series[at] - middles[min(max(place - cycle.runs // 2, 0), last)] for place, at in enumerate(series)}


def without(cycle: Cycle, series: Series, apart: Series) -> Series | None:
    """The series less the cycle, if that is plain. No value explains itself, so chance makes no cycle."""
    effects = {
        at: median([apart[other] for other in positions if other != at])
        for positions in by_slot(series, cycle)
        if len(positions) > 1
        for at in positions
    }
    if len(effects) < max(_LEAST_REPEATS, len(series) / 2):
        return None
    before, after = sum(abs(apart[at]) for at in effects), sum(abs(apart[at] - effects[at]) for at in effects)
    # The fewer the runs, the more of their scatter a cycle must explain.
    if after >= before * (0.9 - 5 / len(effects)):
        return None
    return {at: value - effects[at] for at, value in series.items() if at in effects}
