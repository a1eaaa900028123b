"""What `meta` says of the care of a check: who owns it, and until when its failure is muted."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime

from prefect_dq.model.errors import did_you_mean

MUTE = "muted_until"
# Python reads other forms too, such as 20260301 and 2026-W09.
DATE_PATTERN = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$"


def owner_in(meta: Mapping[str, object]) -> str | None:
    """Only a name is an owner, since `meta` may hold anything."""
    owner = meta.get("owner")
    return str(owner).strip() or None if isinstance(owner, str) or type(owner) is int else None


def last_muted_day(meta: Mapping[str, object]) -> date | None:
    given = meta.get(MUTE)
    with suppress(ValueError):
        if isinstance(given, str | date) and re.match(DATE_PATTERN, str(given)):
            return date.fromisoformat(str(given))
    return None


def is_muted(meta: Mapping[str, object]) -> bool:
    """By the real clock, whatever time a run stands for."""
    last = last_muted_day(meta)
    return last is not None and datetime.now(UTC).date() <= last


def mistake_in_mute(meta: Mapping[str, object]) -> str | None:
    if MUTE not in meta:
        misspelt = (key for key in meta if did_you_mean(key, [MUTE], likeness=0.87))
        return next((f"The key `{key}` in `meta` mutes nothing. Did you mean {MUTE!r}?" for key in misspelt), None)
    if last_muted_day(meta) is None:
        return f"`{MUTE}` in `meta` is not a date. Write the last day of the mute as YYYY-MM-DD, with no time."
    return None
