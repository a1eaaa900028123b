"""Regexes for text that Python's parsers surely accept. They fail nothing: GX judges whatever they do not match."""

import re
from functools import cache

# Fields of a fixed width, each at most once. Only the end may vary in width, so Python splits the text as we do.
_NUMERIC_FORMAT = re.compile(r"(?=.*%Y)(?!.*(%.).*\1)(?:%[YmdHMS]|[-/.,_ T:])+(?:%f)?(?: ?%z|Z| UTC)?")
_YEAR = "[1-9][0-9]{3}"
_LEAP_YEAR = "[1-9][0-9](?:0[48]|[2468][048]|[13579][26])"
_LONG_MONTHS = "Jan(?:uary)?|Mar(?:ch)?|May|July?|Aug(?:ust)?|Oct(?:ober)?|Dec(?:ember)?"
_NOT_FEBRUARY = f"{_LONG_MONTHS}|Apr(?:il)?|June?|Sep(?:tember)?|Nov(?:ember)?"
_FEBRUARY = "Feb(?:ruary)?"
_WEEKDAY = "(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)"
_CALENDAR = tuple(
    {"%Y": year, "%m": month, "%b": name, "%d": day, "%e": day.replace("0[", "0?[")}
    for year, month, name, day in (
        (_YEAR, "0[1-9]|1[0-2]", f"{_NOT_FEBRUARY}|{_FEBRUARY}", "0[1-9]|1[0-9]|2[0-8]"),
        (_YEAR, "0[13-9]|1[0-2]", _NOT_FEBRUARY, "29|30"),
        (_YEAR, "0[13578]|1[02]", _LONG_MONTHS, "31"),
        (_LEAP_YEAR, "02", _FEBRUARY, "29"),
    )
)
_HOUR, _SIXTY = "(?:[01][0-9]|2[0-3])", "[0-5][0-9]"
_OFFSET = f"Z|[+-]{_HOUR}:?{_SIXTY}"
_CLOCK = {"%H": _HOUR, "%M": _SIXTY, "%S": _SIXTY, "%f": "[0-9]{1,6}", "%z": _OFFSET, ".": r"\."}

_SPACE = r"[ \t\n\r]*"
_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
# Python refuses an integer of very many digits.
_NUMBER = r"-?(?:0|[1-9][0-9]{0,19})(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"
# Each level makes the regex four times as long.
_JSON_DEPTH = 3


def surely_good(metric: str, strftime_format: object = None, **_: object) -> str | None:
    if metric == "json_parseable":
        return f"^{_SPACE}{_json(_JSON_DEPTH)}$"
    if metric == "dateutil_parseable":
        in_figures = "|".join(map(_times, ("%Y-%m-%d", "%Y/%m/%d", "%m/%d/%Y", "%d/%m/%Y")))
        in_words = "|".join(map(_times, ("%e %b %Y", "%e-%b-%Y", "%b %e, %Y", "%b %e %Y")))
        clock = rf"{_HOUR}:{_SIXTY}(?::{_SIXTY}(?:\.[0-9]{{1,9}})?)?"
        spoken = rf"{clock}(?: (?:GMT|UTC|{_OFFSET}))?|(?:0?[1-9]|1[0-2]):{_SIXTY}(?::{_SIXTY})? [AP]M"
        return f"^(?:(?:{in_figures})(?:[T ]{clock}(?:{_OFFSET})?)?|(?:{_WEEKDAY}, )?(?:{in_words})(?: (?:{spoken}))?)$"
    if metric == "match_strftime_format" and _NUMERIC_FORMAT.fullmatch(str(strftime_format)):
        return f"^(?:{_times(str(strftime_format))})$"
    return None


def _times(strftime_format: str) -> str:
    pieces = re.findall("%?.", strftime_format)
    return "|".join("".join(f"(?:{(_CLOCK | days).get(piece, piece)})" for piece in pieces) for days in _CALENDAR)


@cache
def _json(depth: int) -> str:
    """A value and the space after it."""
    forms = [_STRING, _NUMBER, "true|false|null"]
    if depth:
        item = _json(depth - 1)
        member = f"{_STRING}{_SPACE}:{_SPACE}{item}"
        forms.append(rf"\[{_SPACE}(?:{item}(?:,{_SPACE}{item})*)?\]")
        forms.append(rf"\{{{_SPACE}(?:{member}(?:,{_SPACE}{member})*)?\}}")
    return f"(?:{'|'.join(forms)}){_SPACE}"
