"""Regexes for text that Python's parsers surely accept. They fail nothing: GX judges whatever they do not match."""

import re
from functools import cache

# Fields of a fixed width, each at most once. Only the end may vary in width, so Python splits the text as we do.
_NUMERIC_FORMAT = re.compile(r"(?=.*%Y)(?!.*(%.).*\1)(?:%[YmdHMS]|[-/.,_ T:])+(?:%f)?(?: ?%z|Z| UTC)?")
_YEAR = "[1-9][0-9]{3}"
_CALENDAR = (
    {"%Y": _YEAR, "%m": "0[1-9]|1[0-2]", "%d": "0[1-9]|1[0-9]|2[0-8]"},
    {"%Y": _YEAR, "%m": "0[13-9]|1[0-2]", "%d": "29|30"},
    {"%Y": _YEAR, "%m": "0[13578]|1[02]", "%d": "31"},
    {"%Y": "[1-9][0-9](?:0[48]|[2468][048]|[13579][26])", "%m": "02", "%d": "29"},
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
        days = "|".join(map(_times, ("%Y-%m-%d", "%Y/%m/%d", "%m/%d/%Y", "%d/%m/%Y")))
        return rf"^(?:{days})(?:[T ]{_HOUR}:{_SIXTY}(?::{_SIXTY}(?:\.[0-9]{{1,9}})?)?(?:{_OFFSET})?)?$"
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
