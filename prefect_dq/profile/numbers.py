"""Signs, ranges, and the bounds of the bulk."""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from prefect_dq.model.kinds import NUMBERS
from prefect_dq.profile.columns import Column, Series, where, words_in
from prefect_dq.profile.rules import (
    ENOUGH_PARTITIONS,
    Rule,
    across,
    critical,
    downwards,
    span,
    trend,
    upwards,
    usual_range,
    warning,
)

Band = tuple[float | None, float | None]

_BETWEEN = "column_values_to_be_between"
# Where the greatest value is this many times as far above the median as the 90th percentile, it predicts nothing.
_HEAVY_TAIL = 25
_FEWEST_FOR_A_DEVIATION = 8

_MONTHS = (1, 12)
_CALENDAR = {
    **dict.fromkeys(("year", "yr"), (1000, 9999)),
    **dict.fromkeys(("quarter", "qtr", "season"), (0, 4)),
    **dict.fromkeys(("month", "mon", "mnth", "mo"), _MONTHS),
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


def sign_rule(column: Column, columns: Sequence[Column]) -> Iterator[Rule]:
    """All that can be said of values that move or must stay secret."""
    assert column.spread is not None
    least, most = column.spread.min(), column.spread.max()
    has_month = any(calendar_range(other) == _MONTHS for other in columns)
    if not column.is_sensitive and (known := calendar_range(column, has_month)):
        note = "It looks like a part of a date, so any value of that part is allowed."
        yield critical(_BETWEEN, note, column=column.name, min_value=known[0], max_value=known[1])
    elif not column.is_sensitive and not _is_id(column) and 0 < most - least < least / 100:
        # Such as seconds since 1970, which must not turn into milliseconds.
        note = f"Values moved only from {span([least, most])}, so they must keep their order of magnitude."
        yield critical(
            _BETWEEN, note, column=column.name, min_value=downwards(least / 10), max_value=upwards(10 * most)
        )
    elif least >= 0 < most:
        why = "it is sensitive" if column.is_sensitive else "its values are bound to move"
        grade = critical if _stays_positive(column.spread) or column.kind == "integer" else warning
        yield grade(_BETWEEN, f"No value was negative. It has no other bound: {why}.", column=column.name, min_value=0)


def range_rules(column: Column, has_set: bool) -> Iterator[Rule]:
    """A change of unit or sign takes a segment's rows out of the bulk. A long tail needs outer bounds as well."""
    assert column.spread is not None
    if not column.spread.any():
        return
    if column.bulk is None:
        yield from _outer_rule(column)
        return
    low, high = _bulk_band(column)
    values = "values other than 0" if column.zero_is_apart else "values"
    rule = critical(
        _BETWEEN,
        f"The middle 96% of the {values} lay within {span(column.bulk.ravel())}.",
        column=column.name,
        min_value=low,
        max_value=high,
        row_condition=where(column.name, "!=", 0) if column.zero_is_apart else None,
    )
    if has_set or not _is_contained(column, low, high):
        yield rule.for_most_rows(0.5)
        yield from _outer_rule(column)
    else:
        yield rule


def _is_contained(column: Column, low: float | None, high: float | None) -> bool:
    """Whether among many values none came near the bounds, so that they can hold for every row."""
    assert column.spread is not None and column.bulk is not None
    if low is None or high is None or len(column.bulk) < ENOUGH_PARTITIONS or column.present.sum() < 250:
        return False
    least, most = column.spread.min(), column.spread.max()
    is_count = column.zero_is_apart and column.kind == "integer" and low == 1 and column.present.sum() >= 5_000
    if column.zero_is_apart and not is_count:
        return False
    is_above = is_count or least > (low + column.bulk.min()) / 2
    return bool(is_above and most < (high + column.bulk.max()) / 2)


def misses_a_smaller_unit(column: Column) -> bool:
    """Whether the bounds of the bulk, if it has any, let values shrink towards zero."""
    low, high = (None, None) if column.bulk is None else _bulk_band(column)
    return low is None or high is None or low <= 0 <= high or (column.kind == "integer" and low <= 1)


def _outer_rule(column: Column) -> Iterator[Rule]:
    assert column.spread is not None
    spread, is_mirrored = _upright(column.spread)
    high = _greatest(spread, column)
    low = 0 if spread.min() >= 0 else _negated(_greatest(-spread[:, ::-1], column))
    is_certain = low == 0 and _is_surely_positive(spread, column)
    low, high = _rounded((low, high), is_mirrored)
    if (low, high) != (None, None):
        note = f"Values ran from {span(column.spread.ravel())}."
        yield (critical if is_certain else warning)(_BETWEEN, note, column=column.name, min_value=low, max_value=high)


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


def _is_surely_positive(spread: Series, column: Column) -> bool:
    """A few values within a narrow range, such as one day's temperatures, do not show where the floor is."""
    is_glimpse = column.kind != "integer" and column.present.sum() < 100 and spread.max() < 3 * spread.min()
    return _stays_positive(spread) and not is_glimpse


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


def _bulk_band(column: Column) -> Band:
    """Amounts vary by factors, and values that may cross zero by steps."""
    assert column.spread is not None and column.bulk is not None
    bulk, is_mirrored = _upright(column.bulk)
    spread = -column.spread[:, ::-1] if is_mirrored else column.spread
    seen, rows = len(bulk), max(column.bulk_rows, 1)
    doubt = 1 + 1 / seen + 2 / math.sqrt(rows) + min(100 / (seen * rows), 2)

    def widened(points: Series, room: float, share: float) -> tuple[float, float]:
        """By `room` and a share of the distance from the median, and for the drift and the trend of that."""
        lows, middles, highs = points.T
        low, middle, high = usual_range(lows)[0], np.median(middles), usual_range(highs)[1]
        # A level that wanders, as a price does, goes on wandering.
        drift = np.ptp(usual_range(middles)) * (2 if _wanders(spread) else 0.5)
        down, up = trend(middles)
        return (
            low - doubt * (room + share * (middle - low)) - drift - down,
            high + doubt * (room + share * (high - middle)) + drift + up,
        )

    if bulk.min() <= 0:
        return _rounded(widened(bulk, 0, 1), is_mirrored)
    half_level = float(np.median(bulk[:, 1])) / 2
    log_low, log_high = widened(np.log(bulk), 0.5, 0.3)
    # In logarithms, a trend or a wide drift would soon allow anything.
    low = max(math.exp(log_low), bulk.min() / 8)
    high = math.exp(min(log_high, math.log(widened(bulk, half_level, 1)[1])))
    if column.kind == "integer":
        # A count may be as small as 1, and a small one easily doubles.
        low, high = 1 if column.zero_is_apart else max(math.floor(low), 1), math.ceil(high) + 2
    elif not column.zero_is_apart and not _is_surely_positive(spread, column):
        # Some values may cross zero, but not as far as a flipped sign would take them.
        low = min(low, max(widened(bulk, 0, 0.4)[0], -half_level))
    return _rounded((low, high), is_mirrored)


# Recognises columns whose values are bound to move: dates, parts of dates, and growing ids.


def is_named_as_id(column: Column) -> bool:
    return not _ABOUT_IDS.isdisjoint(words_in(column.name)[-1:]) or words_in(column.name)[:1] == ["id"]


def calendar_range(column: Column, has_month: bool = False) -> tuple[int, int] | None:
    """All that a part of a date can be, if the column is one."""
    words = words_in(column.name)
    if column.kind != "integer" or column.spread is None or not words or {"per", "of", "in"} & set(words):
        return None
    # Without a month beside it, a day may be one that is counted on and on.
    known = (1, 31) if words == ["day"] and has_month else _CALENDAR.get(words[-1])
    if not known or not (0 if known[0] == 1 else known[0]) <= column.spread.min() or column.spread.max() > known[1]:
        return None
    return min(known[0], int(column.spread.min())), known[1]


def moves(column: Column) -> bool:
    words = words_in(column.name)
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
    is_label = is_named_as_id(column) or not {"time", "at", "ms", *_ABOUT_DATES}.isdisjoint(words_in(column.name)[-1:])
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
