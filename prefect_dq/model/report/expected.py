"""Words for the band of a check over time: what it expected, and why. engine/band.py gives the reasons."""

from collections.abc import Mapping
from typing import Any

from prefect_dq.model.report.text import Text, is_number, rounded, text, value

Why = Mapping[str, Any]

_DAYS = ("Mondays", "Tuesdays", "Wednesdays", "Thursdays", "Fridays", "Saturdays", "Sundays")
_ALARMS = {
    ("stalled", "grew"): "it always grew, and has stood still for three runs or more",
    ("stalled", "changed"): "it nearly always changed, and has stood still for three runs or more",
    ("leak", "sunk"): "it has sunk too far below its earlier level",
    ("leak", "risen"): "it has risen too far above its earlier level",
}


def expected(low: float | None, high: float | None, why: Why) -> Text:
    least, most = (() if edge is None else (value(rounded(edge)),) for edge in (low, high))
    if alarm := _alarm(why):
        bound = {"sunk": text("at least ", least), "risen": text("at most ", most)}.get(why.get("leak", ""))
        return text(alarm, text(", so ", bound, " was expected") if bound else "")
    if not (least and most):
        return text("usually at least " if least else "usually at most ", least, most) if least or most else ()
    span, peers = text(least, " to ", most), _peers(why)
    few = " with so few rows" if why.get("few_rows") else ""
    if change := _change(why):
        return text(change, ", so ", span, " was expected", f" for {peers}" if peers else "", few)
    if peers:
        return text(f"{peers} have ", span, few)
    return text("going by the last runs, " if why.get("wanders") else "usually ", span, few)


def unlike(why: Why) -> str:
    """Why a value failed, with no number that was measured."""
    if alarm := _alarm(why):
        return alarm
    if "growth" in why or "step" in why:
        return "off its trend"
    return f"unlike other {peers}" if (peers := _peers(why)) else ""


def _alarm(why: Why) -> str:
    return next((words for (key, kind), words in _ALARMS.items() if why.get(key) == kind), "")


def _peers(why: Why) -> str:
    """The earlier runs that stood at the same point of a cycle."""
    if "place" in why:
        return "runs at this point of its cycle of seven"
    day = _DAYS[why["weekday"]] if why.get("weekday") in range(7) else ""
    return f"{day or 'runs'} at {why['hour']:02}:00" if why.get("hour") in range(24) else day


def _change(why: Why) -> Text:
    if not is_number(change := why.get("growth", why.get("step"))):
        return ()
    size = float(f"{abs(change):.2g}")
    amount = f"{100 * size:g}%" if "growth" in why else value(size)
    return text(f"it has {'grown' if change > 0 else 'fallen'} by about ", amount, " a run")
