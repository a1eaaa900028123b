"""Recognises columns whose values are bound to move: dates, parts of dates, and growing ids."""

import re

import numpy as np

from prefect_dq.profile.columns import NUMBERS, Column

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
