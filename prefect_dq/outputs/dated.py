"""The dates in a partition's identifiers, which change from run to run while the rest stays."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from typing import Any

_CALENDAR = ("year", "quarter", "month", "week", "day", "date", "hour")
_DATE = re.compile(
    r"(?<!\d)((?:19|20)\d\d)(?:[-_/.]|/month=)?(0[1-9]|1[0-2]|(?<==)\d)(?:(?:[-_/.]|/day=)?([0-3]\d|(?<==)\d))?"
    r"(?:[T _]\d\d(?::?\d\d){0,2}(?:\.\d+)?)?(?!\d)"
)


def undated(identifiers: Mapping[str, Any]) -> dict[str, Any]:
    """The identifiers with `*` for each date, so that one vendor's days look alike."""
    return {
        name: "*" if name.lower() in _CALENDAR else _DATE.sub("*", value) if isinstance(value, str) else value
        for name, value in identifiers.items()
    }


def day_of(identifiers: Mapping[str, Any]) -> date | None:
    """The day that a partition is for, if its identifiers tell."""
    spelt = [match.groups("1") for value in identifiers.values() if (match := _DATE.search(str(value)))]
    if "year" in identifiers:
        spelt.insert(0, tuple(identifiers.get(part, 1) for part in ("year", "month", "day")))
    for parts in spelt:
        with suppress(TypeError, ValueError):
            return date(*map(int, parts))
    return None
