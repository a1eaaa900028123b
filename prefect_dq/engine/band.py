"""The range in which a measure is expected to lie: its cycles, its trend and its level, give or take its scatter."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from itertools import chain, groupby, pairwise
from statistics import median
from typing import Any, NamedTuple

from prefect_dq.model.report.text import counted

Series = dict[int, float]  # values by the positions of their runs, oldest first

LOOKS_BACK = 400  # earlier points beyond these are never read

_COUNTS = ("rows", "distinct_count")
_AVERAGES = ("mean", "median", "stdev", "null_rate")  # which chance moves more in fewer rows
_YOUNG = 100  # a history of fewer runs is known from its start
_HOURS = 200  # runs that are searched for cycles where there are several a day: over a week of hourly ones
_HOUR, _DAY = 3_600, 86_400
_AT_ONCE = 240  # seconds; runs that follow each other faster are a loop, or a retry
_LEAST_REPEATS = 8
_FEW_ROWS = 200
_LEAST_CHANGE_IN_NULL_RATE = 0.01
_TENTH, _FIFTH, _THIRD = (-math.log(1 - 1 / parts) for parts in (10, 5, 3))


class Point(NamedTuple):
    time: datetime | None  # that it stands for, on the clock by which weekdays and hours are told
    value: float
    rows: int | None = None  # that it was measured on
    normal: bool = True
    spread: float | None = None  # the standard deviation of those rows, kept for a median


class Band(NamedTuple):
    low: float
    high: float
    why: Mapping[str, Any]  # as JSON, which model/report/expected.py puts into words

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high


class Unjudged(NamedTuple):
    reason: str


class _Cycle(NamedTuple):
    name: str  # "hour", "weekday", or "place" among seven runs
    slots: Sequence[int]  # of each run, ending with the present one
    runs: int  # in one turn

    def like_now(self, positions: Iterable[int]) -> list[int]:
        return [at for at in positions if self.slots[at] == self.slots[-1]]


class _Scale(NamedTuple):
    """One on which a series is as noisy at its peaks as in its troughs, and on which down is towards no data."""

    to: Callable[[float], float]
    back: Callable[[float], float]


_SIGNED = _Scale(float, float)
_RATIOS = _Scale(lambda value: math.log(max(value, 1e-300)), lambda y: math.exp(min(y, 680)))
_TALLIES = _Scale(lambda count: math.log(count + 0.5), lambda y: max(_RATIOS.back(y) - 0.5, 0))
_SHARES = _Scale(lambda rate: -math.asin(math.sqrt(rate)), lambda y: math.sin(min(max(-y, 0), math.pi / 2)) ** 2)


def band(
    earlier: Sequence[Point], now: Point, measure: str, arguments: Mapping[str, Any], together: int = 1
) -> Band | Unjudged:
    """`earlier` is oldest first. `measure` is "rows", "null_rate" or a statistic. A run judges `together` series."""
    earlier, why = earlier[-LOOKS_BACK:], {}
    if arguments["by_weekday"] and now.time:
        why["weekday"] = now.time.weekday()
        earlier = [point for point in earlier if not point.time or point.time.weekday() == why["weekday"]]
    if (good := sum(point.normal for point in earlier)) < arguments["min_runs"]:
        have = counted(good, "good run") + (" on this weekday" if arguments["by_weekday"] else "")
        return Unjudged(f"There is too little history: {have}, and it needs {arguments['min_runs']}.")
    forecast = _Forecast([*earlier, now], measure, arguments, together)
    found = forecast.band()
    if measure in _COUNTS:
        found = Band(low := math.ceil(found.low), max(math.floor(found.high), low), found.why)
    found = found._replace(why={**why, **found.why})
    return (_stalled(earlier, now, found) if found.holds(now.value) else forecast.first_of_its_kind()) or found


class _Forecast:
    """What the normal runs lead one to expect of the last point."""

    def __init__(self, points: Sequence[Point], measure: str, arguments: Mapping[str, Any], together: int) -> None:
        self._points, self._now, self._measure, self._arguments = points, len(points) - 1, measure, arguments
        normal = _teaching(points[:-1], arguments["min_runs"])
        self._scale = _scale_of(measure, min(normal.values()))
        self._normal = series = {at: self._scale.to(value) for at, value in normal.items()}
        # What turns the logarithm of a ratio into a distance on the scale.
        self._unit = abs(median(normal.values())) if self._scale is _SIGNED else 1
        times = [point.time.replace(tzinfo=None) for point in points if point.time]
        self._times = times if len(times) == len(points) and _pace(times) else []
        self._cycles = _possible_cycles(self._times, len(points))
        self._why: dict[str, Any] = {}
        self._effect = 0.0  # of the cycles on the last point
        self._precedents: list[tuple[_Cycle, float]] = []  # values that may yet prove to be a cycle's
        for cycle in self._cycles:
            series = self._less_cycle(cycle, series)
        series = _last(arguments["window"], series)
        self._usual_step = median(abs(later - one) for one, later in pairwise(series.values()))
        self._levels, errors = self._less_trend(series)
        # Each of many series gets a smaller chance to cry wolf, and a few runs often lie close together by chance.
        self._deviations = math.sqrt(arguments["deviations"] ** 2 + 2 * math.log(together)) * (1 + 3 / len(errors))
        self._reach = self._deviations * self._deviation(errors)

    def band(self) -> Band:
        usual = self._around([level + self._effect for level in self._levels], self._why)
        precedents = (self._around([value], {cycle.name: cycle.slots[-1]}) for cycle, value in self._precedents)
        found = self._leashed(self._after_failures(usual))
        return next((one for one in chain([found], precedents) if one.holds(self._points[-1].value)), found)

    def first_of_its_kind(self) -> Unjudged | None:
        """A first weekend, or a first day's new hour, may differ by nature, though not tenfold."""
        usual, is_quiet = self._scale.back(self._levels[0]), self._points[-2].normal
        if not is_quiet or not usual or not 1 / 8 < self._points[-1].value / usual < 8:
            return None
        new = {cycle.name: cycle.slots[-1] for cycle in self._cycles if self._times and self._is_new(cycle)}
        if new.get("weekday", 0) >= 5:
            return Unjudged("It is unlike the other days, but no good run has fallen on this day of the weekend yet.")
        if "hour" in new and max(self._normal.values()) - min(self._normal.values()) > _FIFTH * self._unit:
            return Unjudged("It is unlike the other hours, but no good run has fallen in this hour of the day yet.")
        return None

    def _is_new(self, cycle: _Cycle) -> bool:
        """Whether the last point's slot did not come before today. In a young history, its failures do not count."""
        seen = self._normal if self._now < _YOUNG else range(self._now)[-_HOURS:]
        return all(self._times[at].date() == self._times[-1].date() for at in cycle.like_now(seen))

    def _less_cycle(self, cycle: _Cycle, series: Series) -> Series:
        kept = _last(_HOURS if self._cycles[0].name == "hour" else 2 * self._arguments["window"], series)
        if cycle is self._cycles[0]:
            kept = dict(sorted((kept | self._recurring(cycle)).items()))
        apart = _departures(kept, cycle)
        alike = cycle.like_now(kept)
        if self._now < _YOUNG and len(alike) in ((1, 2) if self._times else (2,)):
            self._precedents += [(cycle, kept[at] + self._effect) for at in alike]
        # The days of a first week differ from each other without being a cycle.
        is_first_week = cycle is not self._cycles[0] and self._now < _YOUNG and not alike
        if is_first_week or (rest := _without_cycle(cycle, kept, apart)) is None:
            return series
        if alike:
            self._effect += median(apart[at] for at in alike)
            self._why[cycle.name] = cycle.slots[-1]
        return rest

    def _recurring(self, cycle: _Cycle) -> Series:
        """Failures that are a slot's nature: they were among its first, were alike, and other runs passed since."""
        if self._now >= _YOUNG or len(self._normal) == self._now:
            return {}
        every = {at: self._scale.to(self._points[at].value) for at in range(max(self._normal) + 1)}
        return {
            at: every[at]
            for first in (positions[:3] for positions in _by_slot(every, cycle))
            for at in first
            if at not in self._normal and not all(other in self._normal for other in first[:2])
            if any(other != at and abs(every[other] - every[at]) < _THIRD * self._unit for other in first)
        }

    def _less_trend(self, series: Series) -> tuple[list[float], Series]:
        """Where the series may stand now, likeliest first, and by how much that way of telling missed earlier runs."""
        slope = _slope(series)
        flat = {at: value + slope * (self._now - at) for at, value in series.items()}
        levels = [median(flat.values())]
        errors = {at: value - levels[0] for at, value in flat.items()}
        if len(flat) >= 8:
            steps = {later: flat[later] - flat[at] for at, later in pairwise(flat)}
            # Around a steady level, the steps from run to run scatter 1.4 times as much as the values.
            if _scatter(steps) < 1.1 * _scatter(errors):
                levels, errors, self._why["wanders"] = [flat[max(flat)]], steps, True
            lately, most = median(_last(3, flat).values()) - levels[0], 2 * _scatter(errors)
            levels.append(levels[0] + min(max(lately, -most), most))
        if slope:
            now, before = self._scale.back(levels[0]), self._scale.back(levels[0] - slope)
            is_ratio = self._scale in (_RATIOS, _TALLIES) and before
            self._why |= {"growth": now / before - 1} if is_ratio else {"step": now - before}
            # The trend may have paused since the last good run, or gone on while no run came.
            runs = self._now - max(series)
            times = self._times
            due = (times[-1] - times[max(series)]).total_seconds() / _pace(times) if times else 0
            levels.append(levels[0] - math.copysign(min(abs(slope) * runs, _TENTH * self._unit), slope))
            levels.append(levels[0] + max(slope, 0) * max(due - runs, 0))
        return levels, errors

    def _deviation(self, errors: Series) -> float:
        rows = {at: self._points[at].rows or 0 for at in (*errors, self._now)}
        usual = median(rows.values())
        luck = dict.fromkeys(rows, 1.0)
        if self._measure in _AVERAGES:
            luck |= {at: min(math.sqrt(usual / count), 4) for at, count in rows.items() if 0 < count < usual}
        if luck[self._now] > 1.4:
            self._why["few_rows"] = True
        # What chance alone would do counts as one run more, so a small partition must prove that it is steady.
        chance = 0.0
        if self._arguments["tolerance"] and self._measure in _COUNTS:
            chance = 1 / math.sqrt(self._scale.back(self._levels[0] + self._effect) + 1)
        elif self._arguments["tolerance"] and self._measure != "null_rate" and usual:
            chance = 0.1 * self._unit / math.sqrt(usual)
        seen = _scatter({at: error / luck[at] for at, error in errors.items()})
        # No tolerance widens a band around zero, which a series that often moves would then never meet again.
        moves = [abs(error) for error in errors.values() if error]
        if not seen and not self._unit and len(moves) >= max(len(errors) / 4, 2):
            seen = min(moves)
        return luck[self._now] * max(math.hypot(seen, chance / math.sqrt(len(errors))), self._median_error(usual))

    def _median_error(self, rows: float) -> float:
        """A median of few rows can sit still for weeks and then jump between two usual values, so runs understate it.

        Only good runs tell how the rows spread, since a fault would widen its own band.
        """
        good = (self._points[at] for at in _last(self._arguments["window"], self._normal))
        spreads = [one.spread / (one.value if self._scale is _RATIOS else 1) for one in good if one.spread is not None]
        if not spreads or not 0 < rows < _FEW_ROWS or not self._arguments["tolerance"]:
            return 0
        error = math.sqrt(math.pi / 2 / rows) * median(spreads)
        return min(error, _FIFTH) if self._scale is _RATIOS else error

    def _around(self, levels: Sequence[float], why: Mapping[str, Any]) -> Band:
        back, reach, tolerance = self._scale.back, self._reach, self._arguments["tolerance"]
        centre, edges = back(levels[0]), [back(min(levels) - reach), back(max(levels) + reach)]
        least, bottom, top = (tolerance + 1e-9) * abs(centre), -math.inf, math.inf
        if self._scale is _TALLIES:
            # A count cannot change by less than one.
            least, bottom = max(least, 1.001 if tolerance and centre > 2.001 else 1e-9), 0
        elif self._scale is _SHARES:
            least = max(least, _LEAST_CHANGE_IN_NULL_RATE, self._deviations * self._chance_of_nulls())
            bottom, top = 0, 1
        elif self._scale is _RATIOS and reach > 1:
            edges = [centre * (1 - reach), centre * math.e * reach]  # so noisy a statistic may well cross zero
        return Band(max(min(*edges, centre - least), bottom), min(max(*edges, centre + least), top), why)

    def _chance_of_nulls(self) -> float:
        """A binomial deviation, as if one of the earlier rows had been null and one had not."""
        if not (rows := self._points[-1].rows) or not self._arguments["tolerance"]:
            return 0
        rates = [self._points[at].value for at in _last(self._arguments["window"], self._normal)]
        rate = (sum(rates) * rows + 1) / (len(rates) * rows + 2)
        return math.sqrt(rate * (1 - rate) / rows)

    def _after_failures(self, found: Band) -> Band:
        """Near misses show that a band is too narrow. After gross ones, a run must come over halfway back."""
        expected = self._levels[0] + self._effect
        centre, *limits = (self._scale.back(expected + side * _FIFTH * self._unit) for side in (0, -1, 1))
        # A run may have failed for another check's sake.
        failed = [point.value for point in self._points[-8:-1] if not point.normal and not found.holds(point.value)]
        down = max(min(centre - found.low, found.low - min(limits)), 0)
        up = max(min(found.high - centre, max(limits) - found.high), 0)
        share = sum(found.low - down <= value <= found.high + up for value in failed) / 7
        low, high = found.low - share * down, found.high + share * up
        if len(failed) >= 2 and not all(point.normal for point in self._points[-3:-1]):
            fault = median(failed)
            halfway = max(abs(fault - centre) / 2, self._arguments["tolerance"] * abs(centre))
            low = max(low, centre - halfway) if fault < min(limits) else low
            high = min(high, centre + halfway) if fault > max(limits) else high
        return Band(low, high, found.why)

    def _leashed(self, found: Band) -> Band:
        """A band follows a series only so far down from its best stretch, or a slow leak would lead it to nothing."""
        if self._scale is _SIGNED:
            return found
        values = list(self._normal.values())
        turn = max([7, *(cycle.runs for cycle in self._cycles if cycle.name in self._why)])
        best = max(median(values[at : at + turn]) for at in range(0, max(len(values) - turn, 0) + 1, turn))
        # A restless series may stray further. A leak widens the band, but hardly the usual step.
        fall = max(_FIFTH if self._scale is _SHARES else _THIRD, min(4 * self._reach, 20 * self._usual_step))
        limit, at_best = self._scale.back(best + self._effect - fall), self._around([best + self._effect], {})
        if self._scale is _SHARES:
            limit = max(limit, at_best.high)
            return found if found.high <= limit else Band(min(found.low, limit), limit, {"leak": "risen"})
        limit = min(limit, at_best.low)
        return found if found.low >= limit else Band(limit, max(found.high, limit), {"leak": "sunk"})


def _teaching(points: Sequence[Point], least: int) -> Series:
    """The normal values, but for one or two that passed by luck in a long fault."""
    stretches = [list(runs) for _, runs in groupby(range(len(points)), lambda at: points[at].normal)]
    lucky = {at for before, runs in pairwise(stretches) if len(before) > 3 and len(runs) < 3 for at in runs}
    normal = {at: point.value for at, point in enumerate(points) if point.normal}
    sound = {at: value for at, value in normal.items() if at not in lucky}
    return sound if len(sound) >= least else normal


def _scale_of(measure: str, least: float) -> _Scale:
    if measure == "null_rate":
        return _SHARES
    return _TALLIES if measure in _COUNTS else _RATIOS if least > 0 else _SIGNED


def _last(count: int, series: Series) -> Series:
    return dict(list(series.items())[-count:])


def _slope(series: Series) -> float:
    """The change in a run, if nine in ten stretches of a quarter of the series went the same way."""
    runs = list(series)
    stretches = zip(runs, runs[max(len(runs) // 4, 1) :], strict=False)
    slopes = [(series[end] - series[start]) / (end - start) for start, end in stretches]
    agreeing = max(sum(slope > 0 for slope in slopes), sum(slope < 0 for slope in slopes))
    return median(slopes) if agreeing >= max(0.9 * len(slopes), 4) else 0


def _scatter(errors: Series) -> float:
    """A standard deviation in which wild errors count no more than large ones."""
    sizes = sorted(map(abs, errors.values()))
    most = 4 * sizes[len(sizes) // 2]
    return math.hypot(*(min(size, most) for size in sizes)) / math.sqrt(max(len(sizes) - 1, 1))


def _stalled(earlier: Sequence[Point], now: Point, found: Band) -> Band | None:
    """A third run of standing still, in a series that always grew or hardly ever repeated a value."""
    before = [point.value for point in earlier if point.normal][-32:-2]
    held = [point.value for point in (*earlier[-3:], now)]
    if len(before) < 5 or not now.value:
        return None
    steps = [later - one for one, later in pairwise(before)]
    gains = [later - one for one, later in zip(before, before[3:], strict=False)]
    least = min(min(gains), median(gains) / 5)
    if (min(steps) >= 0 or len(steps) >= 12) and max(held) - min(held) < least:
        return Band(min(held) + least, max(found.high, min(held) + least), {"stalled": "grew"})
    if len(set(held)) == 1 and steps.count(0) + 1 <= len(steps) / 10:
        above = math.nextafter(now.value, math.inf)
        return Band(above, max(found.high, above), {"stalled": "changed"})
    return None


# Daily and weekly cycles, as what each hour or weekday adds to the values around it.


def _pace(times: Sequence[datetime]) -> float:
    """The usual seconds between runs, or 0 where they came too fast for their times to mean anything."""
    gap = median((later - one).total_seconds() for one, later in pairwise(times[-30:]))
    return gap if gap >= _AT_ONCE else 0


def _possible_cycles(times: Sequence[datetime], runs: int) -> list[_Cycle]:
    """Those that runs at these times could show. Without times, they go by their order."""
    if not times:
        return [_Cycle("place", [at % 7 for at in range(runs)], 7)]
    gap = _pace(times)
    if gap > 4 * _DAY:
        return []
    # A run in a loop says nothing of the weekday on which the loop ran.
    weekdays = [-1 if (later - one).total_seconds() < _AT_ONCE else one.weekday() for one, later in pairwise(times)]
    weekdays.append(times[-1].weekday())
    days = len(set(weekdays) - {-1})
    if gap > _DAY * 2 / 3:
        return [_Cycle("weekday", weekdays, days)]
    # Runs that are due on the hour start a little early or late.
    hours = [(time.hour + (time.minute >= 55)) % 24 for time in times]
    a_day = min(len(set(hours)) * max(round(_HOUR / gap), 1), round(_DAY / gap))
    return [_Cycle("hour", hours, a_day), _Cycle("weekday", weekdays, a_day * days)]


def _by_slot(series: Series, cycle: _Cycle) -> list[list[int]]:
    positions = defaultdict(list)
    for at in series:
        positions[cycle.slots[at]].append(at)
    return list(positions.values())


def _departures(series: Series, cycle: _Cycle) -> Series:
    """How far each value lies from the median of the turn around it, which a trend does not change."""
    values = list(series.values())
    last = max(len(values) - cycle.runs, 0)
    middles = [median(values[start : start + cycle.runs]) for start in range(last + 1)]
    return {at: series[at] - middles[min(max(place - cycle.runs // 2, 0), last)] for place, at in enumerate(series)}


def _without_cycle(cycle: _Cycle, series: Series, apart: Series) -> Series | None:
    """The series less the cycle, if that is plain. No value explains itself, so chance makes no cycle."""
    effects = {
        at: median([apart[other] for other in positions if other != at])
        for positions in _by_slot(series, cycle)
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
