"""Rewrites a Python regex so that Polars matches the same texts. The two read `$`, `\\w` and `[[]` differently."""

import re
from functools import lru_cache
from re import _parser  # type: ignore[attr-defined]
from typing import Any

_CLASSES = {
    "CATEGORY_DIGIT": r"\d",
    "CATEGORY_NOT_DIGIT": r"\D",
    "CATEGORY_WORD": r"[\p{L}\p{N}_]",
    "CATEGORY_NOT_WORD": r"[^\p{L}\p{N}_]",
    "CATEGORY_SPACE": r"[\s\x1c-\x1f]",
    "CATEGORY_NOT_SPACE": r"[^\s\x1c-\x1f]",
}


@lru_cache(maxsize=1024)
def for_polars(pattern: str) -> str | None:
    """None for what Polars lacks or does otherwise: look-arounds, back-references, word boundaries and flags."""
    try:
        parsed = _parser.parse(pattern)
        return _sequence(parsed, at_end=True) if parsed.state.flags == re.UNICODE else None
    except (re.error, NotImplementedError, OverflowError, RecursionError):
        return None


def _sequence(nodes: Any, at_end: bool) -> str:
    last = len(nodes) - 1
    return "".join(_node(str(op), detail, at_end and position == last) for position, (op, detail) in enumerate(nodes))


def _node(op: str, detail: Any, at_end: bool) -> str:
    match op, detail:
        case "LITERAL", code:
            return _character(code)
        case "NOT_LITERAL", code:
            return f"[^{_character(code)}]"
        case "RANGE", (first, last):
            return f"{_character(first)}-{_character(last)}"
        case "CATEGORY", name:
            return _CLASSES[str(name)]
        case "NEGATE", _:
            return "^"
        case "IN", members:
            return f"[{_sequence(members, False)}]"
        case "ANY", _:
            return r"[^\n]"
        case "BRANCH", (_, choices):
            return f"(?:{'|'.join(_sequence(choice, at_end) for choice in choices)})"
        case "SUBPATTERN", (_, 0, 0, inner):
            return f"(?:{_sequence(inner, at_end)})"
        case "MAX_REPEAT" | "MIN_REPEAT", (least, most, inner):
            return f"(?:{_sequence(inner, False)}){{{least},{'' if most == _parser.MAXREPEAT else most}}}"
        case "AT", anchor if str(anchor) in ("AT_BEGINNING", "AT_BEGINNING_STRING"):
            return r"\A"
        case "AT", anchor if str(anchor) == "AT_END_STRING":
            return r"\z"
        case "AT", anchor if str(anchor) == "AT_END" and at_end:
            return r"\n?\z"
    raise NotImplementedError


def _character(code: int) -> str:
    return chr(code) if code < 128 and chr(code).isalnum() else rf"\x{{{code:x}}}"
