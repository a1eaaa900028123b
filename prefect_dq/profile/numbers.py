"""Signs, ranges and typical values."""

import math
import re
from collections.abc import Iterator

import numpy as np

from prefect_dq.model.kinds import NUMBERS
from prefect_dq.profile.columns import QUANTILES, Column, Series
from prefect_dq.profile.rules import Rule, across, critical, downwards, span, trend, upwards, usual_range, warning

Band = tuple[float | None, float | None]

_BETWEEN = "column_values_to_be_between"
# Where the greatest value is this many times as far above the median as the 90th percentile, it predicts nothing.
_HEAVY_TAIL = 25
_FEWEST_FOR_A_DEVIATION = 8

_CALENDAR = {
    **dict.fromkeys(("year", "yr"), (1000, 9999)),
    **dict.fromkeys(("quarter", "qtr", "season"), (0, 4)),
    **dict.fromkeys(("month", "mon", "mnth", "mo"), (0, 12)),
    **dict.fromkeys(("week", "wk"), (0, 53)),
    **dict.fromkeys(("weekday", "dow", "wday"), (0, 7)),
    **dict.fromkeys(("doy", "yday"), (0, 366)),
    **dict.fromkeys(("hour", "hr"), (0, 24)),
}
_ABOUT_DATES = {*_CALENDAR, "day", "date", "dt", "datetime", "timestamp", "ts", "epoch", "period"} - {"hour", "hr"}
_ABOUT_IDS = {"id", "uuid", "guid", "key", "pk", "no", "nr", "number", "seq", "sequence", "serial", "index"}
_FIRST_LIKELY_EPOCH = 3e8  # in 1979
_MANY_IDS = 300
_TIME_TEXT = re.compile(
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d:\d\d|^(19|20)\d\d([-/ ]?[QWM]?\d{1,4})?$"
    r"|^(\d+\W*)?(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    r"|nov(ember)?|dec(ember)?|(mon|tues|wednes|thurs|fri|satur|sun)day)(\W*\d.*)?$",
    re.IGNORECASE,
)


def sign_rule(column: Column) -> Iterator[Rule]:
    """All that can be said of values that move or must stay secret."""
    assert column.spread is not None
    if not column.is_sensitive and (known := calendar_range(column)):
        note = "It looks like a part of a date, so any value of that part is allowed."
        yield critical(_BETWEEN, note, column=column.name, min_value=known[0], max_value=known[1])
    elif column.spread.min() >= 0 < column.spread.max():
        why = "it is sensitive" if column.is_sensitive else "its values are bound to move"
        grade = critical if _stays_positive(column.spread) or column.kind == "integer" else warning
        yield grade(_BETWEEN, f"No value was negative. It has no other bound: {why}.", column=column.name, min_value=0)


def range_rule(column: Column) -> Iterator[Rule]:
    assert column.spread is not None
    spread, is_mirrored = _upright(column.spread)
    if not spread.any():
        return
    high = _greatest(spread, column)
    low = 0 if spread.min() >= 0 else _negated(_greatest(-spread[:, ::-1], column))
    is_certain = low == 0 and _stays_positive(spread)
    low, high = _rounded((low, high), is_mirrored)
    if (low, high) != (None, None):
        note = f"Values ran from {span(column.spread.ravel())}."
        yield (critical if is_certain else warning)(_BETWEEN, note, column=column.name, min_value=low, max_value=high)


def typical_rule(column: Column) -> Iterator[Rule]:
    """Quantiles catch a change of unit or sign, and a few outliers do not move them."""
    assert column.spread is not None
    if not column.present.all():
        return
    spread, is_mirrored = _upright(column.spread)
    rows = float(np.median(column.present))
    bands = [list(_rounded(_quantile_band(spread, place, rows), is_mirrored)) for place in (1, 2, 3)]
    low, middle, high = (span(series) for series in column.spread.T[1:4])
    yield critical(
        "column_quantile_values_to_be_between",
        f"The median was {middle}{across(len(spread))}, the 10th percentile {low}, and the 90th {high}.",
        column=column.name,
        quantile_ranges={"quantiles": list(QUANTILES), "value_ranges": bands[::-1] if is_mirrored else bands},
    )


def deviation_rule(column: Column) -> Rule | None:
    """A floor that a constant or a much smaller unit breaks. No data deviates by less than a fifth of its width."""
    assert column.spread is not None
    widths = column.spread[:, 3] - column.spread[:, 1]
    is_tied = not np.diff(column.spread[:, 1:4]).all() or column.distinct.min() < 4
    if column.present.min() < _FEWEST_FOR_A_DEVIATION or is_tied or column.may_be_absent:
        return None
    floor = downwards(widths.min() / (25 if column.present.min() >= 30 else 60))
    note = f"The middle 80% of the values spanned {span(widths)}{across(len(widths))}."
    return critical("column_stdev_to_be_between", note, column=column.name, min_value=floor)


def _upright(spread: Series) -> tuple[Series, bool]:
    """Negative values, such as western longitudes, are reasoned about as positive ones."""
    is_negative = bool(spread.max() <= 0 and spread.min() < 0)
    return (-spread[:, ::-1] if is_negative else spread), is_negative


def _rounded(band: Band, is_mirrored: bool) -> Band:
    low, high = map(_negated, band[::-1]) if is_mirrored else band
    return (
        downwards(low) if low is not None and math.isfinite(low) else None,
        upwards(high) if high is not None and math.isfinite(high) else None,
    )


def _negated(bound: float | None) -> float | None:
    return bound and -bound


def _wanders(spread: Series) -> bool:
    """Whether partitions differ more than the values within one do, or each is like the one before it."""
    medians, width = spread[:, 2], np.median(spread[:, 3] - spread[:, 1])
    # Independent medians would jump by twice their variance.
    is_smooth = len(medians) >= 6 and np.mean(np.diff(medians) ** 2) < 0.8 * np.var(medians)
    return bool(np.ptp(medians) > (0.1 if is_smooth else 1) * width)


def _stays_positive(spread: Series) -> bool:
    """Amounts pile up at their floor or lean away from it. A temperature just thins out on its way towards zero."""
    least, (low, middle) = spread.min(), np.median(spread[:, 1:3], axis=0)
    wanders = _wanders(spread)
    is_near = 0 < least < (middle - least) * (2.5 if wanders else 0.5 + 0.3 / len(spread))
    thins_out = low - least > 0.4 * (middle - low)
    leans_away = spread.max() - middle > (2.5 if wanders else 1.3) * (middle - least)
    return bool(least >= 0 and (leans_away or not (is_near and thins_out)))


def _greatest(spread: Series, column: Column) -> float | None:
    """The longer the tail that was seen, the further the next record may lie."""
    top, middle, high = spread.max(), np.median(spread[:, 2]), np.quantile(spread[:, 3], 0.75)
    if column.values is not None:
        return float(top + 8 * max(abs(top), np.ptp(spread)))
    tail = (top - middle) / (high - middle) if high > middle else math.inf
    if tail > min(_HEAVY_TAIL, 3 + column.present.sum() / 50):
        return None
    reach = (top - middle) * (2 + tail) * (1 + 100 / column.present.sum())
    return float(top + reach + abs(top) * (0.5 + 1 / len(spread)) + trend(spread[:, 3])[1])


def _quantile_band(spread: Series, place: int, rows: float) -> Band:
    series, seen = spread[:, place], len(spread)
    least, most, (usual_low, usual_high) = series.min(), series.max(), usual_range(series)
    left, right = np.median(np.diff(spread[:, 1:4]), axis=0)
    # A level that wanders, as a price does, goes on wandering, and further the longer it has.
    drift = (usual_high - usual_low) * (0.8 + 3 / seen) + abs(np.median(series)) * (0.2 + 0.3 / seen)
    drift *= 2.2 if rows >= _FEWEST_FOR_A_DEVIATION and _wanders(spread) else 1
    # A quantile moves most easily where the values are far apart.
    chance = 0.8 + 1.2 / seen + 4 / math.sqrt(rows)
    below, above = (right if place == 3 else left), (left if place == 1 else right)
    down, up = trend(series)
    low, high = least - drift - chance * below - down, most + drift + chance * above + up
    # In a skewed column, a bad day moves many values into what was the tail. Among ties, a quantile jumps.
    steps = np.diff(spread, axis=1)
    is_tied = rows >= _FEWEST_FOR_A_DEVIATION and not steps[:, 1:3].all()
    if right > 2 * left or is_tied or not steps[:, place].all():
        tail = spread[:, place + 1].max() if right else spread.max()
        high = max(high, tail if place < 3 else max(3 * most, 2 * tail if is_tied or not right else 0))
    if left > 2 * right or (not right and np.median(series) == spread.max()):
        low = min(low, spread.min() - np.ptp(spread))
    elif not steps[:, place - 1].all():
        low = min(low, spread.min())
    is_positive = _stays_positive(spread)
    if least > 0:
        factor = min((most / least) ** 0.75, 5 + 15 / rows)
        high = max(high, most * factor)
        if place == 3 and is_positive and not (is_tied and spread[:, 2].min() == 0):
            low = max(low, least / (4 * factor))
    if place == 3 and spread.min() >= np.median(spread[:, 2]) / 3 >= 0 and rows >= _FEWEST_FOR_A_DEVIATION:
        low = max(low, 0)  # some values may cross zero, but hardly all
    is_at_floor = low <= 0 or (spread.min() == 0 and (place < 3 or is_tied) and low < least / 2)
    return (None if is_positive and is_at_floor else low), high


# Recognises columns whose values are bound to move: dates, parts of dates, and growing ids.


def is_named_as_id(column: Column) -> bool:
    return not _ABOUT_IDS.isdisjoint(_words(column.name)[-1:]) or _words(column.name)[:1] == ["id"]


def calendar_range(column: Column) -> tuple[int, int] | None:
    """All that a part of a date can be, if the column is one."""
    words = _words(column.name)
    if column.kind != "integer" or column.spread is None or not words or {"per", "of", "in"} & set(words):
        return None
    known = _CALENDAR.get(words[-1])
    return known if known and known[0] <= column.spread.min() and column.spread.max() <= known[1] else None


def moves(column: Column) -> bool:
    words = _words(column.name)
    if column.kind == "text" and column.sample and all(map(_TIME_TEXT.search, column.sample)):
        return True
    # Such as "sales_last_year".
    is_amount = column.kind in ("float", "decimal") and len(words) > 1 and words[-1] in (*_CALENDAR, "day", "period")
    if "per" not in words and not is_amount and not _ABOUT_DATES.isdisjoint(words[-1:]):
        return True
    if column.is_flat:
        return len(column.values or ()) != 1 or is_named_as_id(column)
    if column.kind not in NUMBERS or column.spread is None:
        return False
    is_epoch = column.spread.min() > _FIRST_LIKELY_EPOCH and bool({"time", "at", "ms", *_ABOUT_DATES} & set(words))
    return is_epoch or _is_id(column) or _marches(column)


def is_moving_measure(column: Column) -> bool:
    """Whether it is a number that moves, and neither a date nor an id."""
    is_label = is_named_as_id(column) or not {"time", "at", "ms", *_ABOUT_DATES}.isdisjoint(_words(column.name)[-1:])
    return column.kind in NUMBERS and not is_label and not is_serial(column) and moves(column)


def is_serial(column: Column) -> bool:
    """Whether it holds unique whole numbers with few gaps, which chance would not give."""
    if column.kind != "integer" or column.spread is None or not column.is_unique:
        return False
    counts = column.present[column.present > 0]
    return bool(counts.sum() >= 20 and np.mean(np.ptp(column.spread, axis=1) <= 3 * counts) >= 0.8)


def _is_id(column: Column) -> bool:
    is_many = column.distinct.max() > _MANY_IDS or column.distinct.sum() > 0.5 * column.present.sum()
    return is_serial(column) or (is_named_as_id(column) and bool(is_many))


def _marches(column: Column) -> bool:
    """Whether each partition takes up where the last left off."""
    assert column.spread is not None
    ordered = column.spread if column.spread[0, 2] <= column.spread[-1, 2] else column.spread[::-1]
    medians = ordered[:, 2]
    enough = len(ordered) >= (2 if column.present.min() >= 20 else 6)
    apart = (ordered[1:, 1] >= ordered[:-1, 3]).mean() >= 0.9 if enough else False
    return bool(apart and (np.diff(medians) > 0).mean() >= 0.9)


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
