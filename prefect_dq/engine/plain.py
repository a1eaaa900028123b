"""Turns results into values that strict JSON can hold."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from prefect_dq.engine import gx


def plain(value: Any) -> Any:
    kind = type(value)
    if value is None or kind is str or kind is int or kind is bool:
        return value
    if isinstance(value, float):
        if math.isfinite(value):
            return float(value)
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if kind is list or kind is tuple:
        return [plain(item) for item in value]
    if kind is dict or isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, str):
        return str(getattr(value, "value", value))
    if kind.__name__ == "NaTType":
        return None
    if kind.__name__ == "timedelta64":  # which GX would take for an integer
        return plain(pd.Timedelta(value))
    if kind.__name__ == "DataFrame" and hasattr(value, "itertuples"):
        return plain(value.to_dict("records"))
    try:
        converted = gx.convert_to_json_serializable(value)
    except (TypeError, ValueError, ArithmeticError):
        return str(value)
    return int(converted) if converted is value and isinstance(value, int) else plain(converted)
