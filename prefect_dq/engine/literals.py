"""Makes a suite's values comparable with a column's: 0.1 means 0.1 to a decimal, and a date means its midnight."""

from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, Literal

import numpy as np
import pandas as pd

from prefect_dq.engine.problems import CannotEvaluate

Kind = Literal["integer", "float", "float32", "decimal", "boolean", "text", "date", "naive time", "aware time", "other"]

NUMBERS: tuple[Kind, ...] = ("integer", "float", "float32", "decimal")
TIMES: tuple[Kind, ...] = ("date", "naive time", "aware time")

_FLOAT32_MAX = float(np.finfo(np.float32).max)


def fit(value: Any, kind: Kind) -> Any:
    """`value` as a column of this kind would hold it. A value of another sort is returned as it is."""
    if isinstance(value, np.generic):
        value = pd.Timestamp(value) if isinstance(value, np.datetime64) else value.item()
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
    return "decimal" if isinstance(value, Decimal) else "other"
