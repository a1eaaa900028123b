"""A suite as plain data in the GX 1.x shape, whatever it was read from."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from attrs import field, frozen

# The key in a suite's, an expectation's or a stored result's `meta` that holds what GX has no field for.
META_KEY = "prefect_dq"
KEEPS_TOLERATED_ROWS = "keep_tolerated_rows"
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
