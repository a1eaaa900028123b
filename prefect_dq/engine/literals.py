"""Makes a suite's values comparable with a column's: 0.1 means 0.1 to a decimal, and a date means its midnight."""

from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, Literal
from uuid import UUID

import numpy as np
import pandas as pd

from prefect_dq.engine.problems import CannotEvaluate

Kind = (
    Literal["integer", "float", "float32", "decimal", "boolean", "text", "other"]
    | Literal["date", "naive time", "aware time", "naive and aware", "time of day", "duration"]
)

NUMBERS: tuple[Kind, ...] = ("integer", "float", "float32", "decimal")
TIMES: tuple[Kind, ...] = ("date", "naive time", "aware time")
# A suite can only spell these as text, and their text sorts as they do.
READ_AS_TEXT = (UUID, pd.Period)

LARGEST_EXACT_FLOAT = 2**53
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def fit(value: Any, kind: Kind) -> Any:
    """`value` as a column of this kind would hold it. A value of another sort is returned as it is."""
    if kind in ("time of day", "duration") and isinstance(value, str | timedelta | np.timedelta64):
        with suppress(ValueError, TypeError):
            # Of all durations, only NumPy's can be in the arguments of a GX metric.
            return pd.Timedelta(value).as_unit("ns").asm8 if kind == "duration" else time.fromisoformat(value)  # type: ignore[arg-type]
    if kind == "text" and isinstance(value, READ_AS_TEXT):
        return str(value)
    if isinstance(value, np.generic):
        value = pd.Timestamp(value) if isinstance(value, np.datetime64) else value.item()
    if kind == "naive and aware":
        require_same_clock("naive time", "aware time")
    if kind in TIMES:
        return _fit_time(value, kind)
    if kind == "decimal" and isinstance(value, float):
        return Decimal(repr(value))
    if kind in ("float", "float32") and isinstance(value, Decimal):
        value = float(value)
    if kind == "float32" and isinstance(value, float) and abs(value) < _FLOAT32_MAX and as_written(value) == value:
        return float(np.float32(value))
    return value


def as_written(number: float) -> float:
    """The shortest decimal that gives the same float32."""
    return float(str(np.float32(number)))


def _fit_time(value: Any, kind: Kind) -> Any:
    if isinstance(value, str):
        try:
            value = pd.Timestamp(value)
        except ValueError:
            return value
    if not isinstance(value, date) or value is pd.NaT:
        return value
    moment = pd.Timestamp(value)
    require_same_clock(kind, "naive time" if moment.tzinfo is None else "aware time")
    return moment.date() if kind == "date" and moment.time() == time() else moment


def require_same_clock(*kinds: Kind) -> None:
    if "aware time" in kinds and ("naive time" in kinds or "date" in kinds):
        raise CannotEvaluate(
            "A time with a time zone is compared with one that has none. "
            "Give both a zone, as in '2026-03-01T00:00:00+00:00', or neither."
        )


def kind_of_value(value: Any) -> Kind:
    """The kind of a column of Python objects like this one."""
    if isinstance(value, datetime):
        return "naive time" if value.tzinfo is None else "aware time"
    if isinstance(value, date):
        return "date"
    kinds: dict[type, Kind] = {Decimal: "decimal", int: "integer", time: "time of day"}
    return kinds.get(type(value), "other")


def kind_of_values(values: Any) -> Kind:
    """Integers may stand among decimals, and dates among times."""
    kinds = set(map(kind_of_value, values))
    for wider, narrower in (("decimal", "integer"), ("naive time", "date")):
        if wider in kinds:
            kinds.discard(narrower)
    if kinds == {"naive time", "aware time"}:
        return "naive and aware"
    return kinds.pop() if len(kinds) == 1 else "other"
