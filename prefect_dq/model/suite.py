"""A suite as plain data in the GX 1.x shape, whatever it was read from."""

import hashlib
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, TypeAlias

from attrs import field, frozen

if TYPE_CHECKING:
    import polars as pl

# The key in a suite's, an expectation's or a stored result's `meta` that holds what GX has no field for.
META_KEY = "prefect_dq"
KEEPS_TOLERATED_ROWS = "keep_tolerated_rows"
MUTE = "muted_until"
# Python reads other forms too, such as 20260301 and 2026-W09. A year such as 2206 is a slip, and would mute for ever.
DATE_PATTERN = r"^20[0-9]{2}-[0-9]{2}-[0-9]{2}$"
COLUMN_ARGUMENTS = ("column", "column_A", "column_B", "column_list")

Json: TypeAlias = "Mapping[str, Json] | Sequence[Json] | str | int | float | bool | None"
# A mapping in one of GX's shapes, or in one of ours that is stored. Its keys say what its values are.
Document = dict[str, Any]


@frozen
class ExpectationSpec:
    """One expectation as the user wrote it. The engine finds out whether it can run."""

    type: str
    kwargs: Mapping[str, Any]
    severity: str = "critical"
    notes: str | None = None
    description: str | None = None
    meta: Mapping[str, Any] = field(factory=dict)
    # The class of a live GX object, which a worker process may not have registered under `type`.
    implementation: Any = field(default=None, eq=False, repr=False)
    problem: str | None = None  # why it cannot run, where its project knows
    stand_in: "ExpectationSpec | None" = None  # what runs in the place of one that GX 1.x cannot say


@frozen
class Suite:
    name: str
    expectations: tuple[ExpectationSpec, ...]
    notes: str | None = None
    meta: Mapping[str, Any] = field(factory=dict)
    parameters: Mapping[str, Any] = field(factory=dict)


def is_suite_name(suite: object) -> bool:
    return isinstance(suite, str) and "://" not in suite and not suite.lower().endswith((".json", ".yml", ".yaml"))


def named_columns(kwargs: Mapping[str, object]) -> tuple[str, ...]:
    """The columns that an expectation's arguments name. A `$PARAMETER` that has no value names none."""
    *single, listed = map(kwargs.get, COLUMN_ARGUMENTS)
    named = (*single, *(listed if isinstance(listed, list | tuple) else ()))
    return tuple(str(column) for column in named if column is not None and not isinstance(column, Mapping))


def own_meta(meta: Mapping[str, Any]) -> Mapping[str, Any]:
    """What a suite's or an expectation's `meta` holds under our key."""
    own = meta.get(META_KEY)
    return own if isinstance(own, Mapping) else {}


# What `meta` says of the care of a check: who owns it, and until when its failure is muted.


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
        misspelt = (key for key in meta if get_close_matches(str(key).lower(), [MUTE], cutoff=0.87))
        return next((f"The key `{key}` in `meta` mutes nothing. Did you mean {MUTE!r}?" for key in misspelt), None)
    if last_muted_day(meta) is None:
        return f"`{MUTE}` in `meta` is no date of this century. Write the mute's last day as YYYY-MM-DD, with no time."
    return None


class PolarsRule(str):
    """A Polars expression in a suite, as text that GX and reports can hold and compare."""

    expression: "pl.Expr"

    def __new__(cls, expression: "pl.Expr") -> "PolarsRule":
        text = str(expression)
        # Polars leaves out parts of long lists and texts, and names and histories must still tell two rules apart.
        if "…" in text or "Series" in text:
            text += f" #{hashlib.sha256(expression.meta.serialize()).hexdigest()[:8]}"
        rule = super().__new__(cls, text)
        rule.expression = expression
        return rule

    def __reduce__(self) -> tuple[type, tuple["pl.Expr"]]:
        return PolarsRule, (self.expression,)


def as_text(argument: object) -> object:
    """Anything but a Polars expression is returned as it is."""
    polars = sys.modules.get("polars")
    return PolarsRule(argument) if polars and isinstance(argument, polars.Expr) else argument
