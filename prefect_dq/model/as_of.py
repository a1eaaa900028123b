"""The time that a run stands for. A bare date is kept as the last instant of that day in UTC."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?P<time>[T ]\d.*)?")
_MOST_AHEAD = timedelta(days=1)  # some zone has begun tomorrow already
_EARLIEST_YEAR = 1900


def read_as_of(given: object) -> datetime:
    """In UTC, which is also the zone of a time that has none. Raises `ValueError`."""
    if isinstance(given, str) and (spelt := _ISO.fullmatch(given.strip())):
        with suppress(ValueError):
            given = (datetime if spelt["time"] else date).fromisoformat(spelt[0])
    if not isinstance(given, date) or given != given or not _EARLIEST_YEAR <= given.year < date.max.year:
        raise ValueError(
            f"as_of is {given!r:.60}, which names no sure time. "
            'Give a date, a datetime, or text such as "2026-03-04" or "2026-03-04T06:00:00+01:00".'
        )
    if isinstance(given, datetime):
        # Of the plain class, whichever library's it was.
        moment = datetime.combine(given.date(), given.time(), UTC) - (given.utcoffset() or timedelta())
    else:
        moment = end_of(given)
    if (moment - timedelta(days=1) if is_a_day(moment) else moment) > datetime.now(UTC) + _MOST_AHEAD:
        raise ValueError(f"as_of is {in_words(moment)}, which is in the future. Give a time that has come.")
    return moment


def end_of(day: date) -> datetime:
    return datetime.combine(day, time.max, UTC)


def is_a_day(as_of: datetime) -> bool:
    return as_of.timetz() == time.max.replace(tzinfo=UTC)


def in_zone(as_of: datetime, zone: tzinfo | None) -> datetime:
    """On the clock of that zone, or of this machine. A day ends at that zone's midnight, or now if that is to come."""
    moment = min(as_of.replace(tzinfo=zone).astimezone(UTC), datetime.now(UTC)) if is_a_day(as_of) else as_of
    return moment.astimezone(zone)


def stands_for(as_of: datetime | None, started_at: datetime) -> datetime:
    """A run's place among others. None is ahead of a run that started later and stands for its own start."""
    return min(as_of or started_at, started_at)


def in_words(as_of: datetime) -> str:
    return f"{as_of:%Y-%m-%d}" if is_a_day(as_of) else f"{as_of.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
