"""Rewrites a Python regex so that Polars matches the same texts. The two read `$`, `\\w` and `[[]` differently."""

import re
from functools import cache, lru_cache
from re import _compiler, _parser  # type: ignore[attr-defined]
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
    """None for what Polars lacks or does otherwise: look-arounds, back-references, word boundaries and some flags."""
    try:
        parsed = _parser.parse(pattern)
        if (flags := parsed.state.flags) & (re.ASCII | re.MULTILINE):
            return None
        return _sequence(parsed, flags, at_end=True)
    except (re.error, NotImplementedError, OverflowError, RecursionError):
        return None


def _sequence(nodes: Any, flags: int, at_end: bool = False) -> str:
    last = len(nodes) - 1
    return "".join(_node(node, flags, at_end and position == last) for position, node in enumerate(nodes))


def _node(node: Any, flags: int, at_end: bool) -> str:
    op, detail = node
    match str(op), detail:
        case "LITERAL" | "NOT_LITERAL" | "IN", _ if flags & re.IGNORECASE:
            return _in_any_case(node)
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
            return f"[{_sequence(members, flags)}]"
        case "ANY", _:
            return r"(?s:.)" if flags & re.DOTALL else r"[^\n]"
        case "BRANCH", (_, choices):
            return f"(?:{'|'.join(_sequence(choice, flags, at_end) for choice in choices)})"
        case "SUBPATTERN", (_, 0, 0, inner):
            return f"(?:{_sequence(inner, flags, at_end)})"
        case "MAX_REPEAT" | "MIN_REPEAT", (least, most, inner):
            return f"(?:{_sequence(inner, flags)}){{{least},{'' if most == _parser.MAXREPEAT else most}}}"
        case "AT", anchor if str(anchor) in ("AT_BEGINNING", "AT_BEGINNING_STRING"):
            return r"\A"
        case "AT", anchor if str(anchor) == "AT_END_STRING":
            return r"\z"
        case "AT", anchor if str(anchor) == "AT_END" and at_end:
            return r"\n?\z"
    raise NotImplementedError


def _in_any_case(node: Any) -> str:
    """The two fold letter case differently, so Python says which letters join a class and which leave it."""

    def letters(flags: int) -> set[int]:
        matcher = _compiler.compile(_parser.SubPattern(_parser.State(), [node]), re.UNICODE | flags)
        return set(map(ord, matcher.findall(_cased_letters())))

    exact, folded = letters(0), letters(re.IGNORECASE)
    joining, leaving = ("".join(map(_character, sorted(codes))) for codes in (folded - exact, exact - folded))
    widened = f"[{_node(node, 0, False)}{joining}]"
    return f"[{widened}--[{leaving}]]" if leaving else widened


@cache
def _cased_letters() -> str:
    """No plane past the second has letters with a case."""
    return "".join(letter for letter in map(chr, range(0x20000)) if letter.lower() != letter.upper())


def _character(code: int) -> str:
    return chr(code) if code < 128 and chr(code).isalnum() else rf"\x{{{code:x}}}"
