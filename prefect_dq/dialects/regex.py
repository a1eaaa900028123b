r"""Spells a Python regex out for another engine, which has its own idea of `.`, `$`, `\w` and letter case."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from math import prod
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

import numpy as np
import numpy.typing as npt
import regex
from attrs import evolve, frozen

from prefect_dq.model import limits
from prefect_dq.model.errors import CannotEvaluate

Node = tuple[object, Any]  # of Python's parser: an operation and its details
Mask = npt.NDArray[np.bool_]  # true for each code point of a set

_CODE_POINTS = 0x110000
_ONE_CHARACTER = ("LITERAL", "NOT_LITERAL", "IN", "ANY")
_POSIX_CLASS = re.compile(r"\[[^\]]*\[:\^?[a-z<>]+:\]")
_WORD = _parser.parse(r"\w")[0]
_STEPS = 1_000_000  # a tenth of those after which PCRE gives up
_LIMITS_IN_ALL = 3


@frozen
class Syntax:
    escape: str  # formats a code point
    end: str  # matches at the very end of the text
    is_perl: bool  # it has \p{L} and atomic groups, and backtracks as Python does
    most_repeats: int
    ascii_boundary: str | None = None  # makes it the syntax for ASCII text alone, which is shorter and quicker
    looks_around: bool = True  # and refers back
    has_all_of_python: bool = False  # even conditionals, and back-references that ignore case


PCRE = Syntax(r"\x{{{:x}}}", r"\z", is_perl=True, most_repeats=65_535)  # ICU and Java read it alike
POSTGRESQL = Syntax(r"\U{:08x}", r"\Z", is_perl=False, most_repeats=255)
POSTGRESQL_ON_ASCII = evolve(POSTGRESQL, ascii_boundary=r"\y")
RE2 = Syntax(r"\x{{{:x}}}", r"\z", is_perl=False, most_repeats=1000, looks_around=False)
POLARS = evolve(RE2, most_repeats=_parser.MAXREPEAT)
POLARS_ON_ASCII = evolve(POLARS, ascii_boundary=r"(?-u:\b)")
_REGEX_LIBRARY = Syntax(r"\U{:08x}", r"\Z", is_perl=True, most_repeats=_parser.MAXREPEAT, has_all_of_python=True)


@lru_cache(maxsize=1024)
def spelt(pattern: str, syntax: Syntax) -> str:
    """A regex that is found in the very texts in which Python finds `pattern`."""
    nodes = parsed(pattern)
    refers_back = any(str(operation).startswith("GROUPREF") for operation, _ in _walk(nodes))
    if refers_back and not syntax.is_perl and not longest_safe_text(pattern):
        raise _unsupported("a back-reference beside a repeated group")
    return _Speller(syntax, refers_back).sequence(nodes, nodes.state.flags, is_last=True)


def parsed(pattern: str) -> Any:
    _refuse_posix_classes(pattern)
    try:
        re.compile(pattern)
        return _parser.parse(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise CannotEvaluate(f"The regex is not valid in Python ({error}). Correct it.") from None


def _refuse_posix_classes(pattern: str) -> None:
    """Python would read [[:digit:]] as a bracket, a colon or a few letters, and so find no digit."""
    if _POSIX_CLASS.search(pattern):
        raise CannotEvaluate(
            "Regexes are Python's, which has no class such as [[:digit:]]. Write \\d, or list the characters."
        )


def longest_safe_text(pattern: str) -> int:
    """Up to this length, no text keeps a backtracking engine busy for long."""
    nodes = [(str(operation), detail) for operation, detail in _walk(parsed(pattern))]
    repeats = [detail for operation, detail in nodes if operation.endswith("_REPEAT")]
    if any(
        most > 1 and not all(str(part[0]) in _ONE_CHARACTER for part in _leaves(inner)) for _, most, inner in repeats
    ):
        return 0
    spans = [most - least + 1 for least, most, _ in repeats]
    choices = prod(len(detail[1]) for operation, detail in nodes if operation == "BRANCH")
    choices *= prod(span for span in spans if span < 10)
    starts_anywhere = not pattern.startswith(("^", r"\A")) or "|" in pattern
    return int((_STEPS // choices) ** (1 / max(starts_anywhere + sum(span >= 10 for span in spans), 1)))


def required_characters(pattern: str) -> list[str]:
    """Some of what every match holds, each as a regex."""
    nodes = parsed(pattern)
    speller = _Speller(PCRE, captures=False)
    return [*{speller.character(node, nodes.state.flags): 0 for node in nodes if str(node[0]) == "LITERAL"}]


@frozen
class _Speller:
    syntax: Syntax
    captures: bool

    def sequence(self, nodes: Sequence[Node], flags: int, is_last: bool = False) -> str:
        return "".join(self._node(node, flags, is_last and at == len(nodes) - 1) for at, node in enumerate(nodes))

    def _node(self, node: Node, flags: int, is_last: bool) -> str:
        match str(node[0]), node[1]:
            case operation, _ if operation in _ONE_CHARACTER:
                return self.character(node, flags)
            case "BRANCH", (_, choices):
                return f"(?:{'|'.join(self.sequence(choice, flags, is_last) for choice in choices)})"
            case "SUBPATTERN", (group, added, removed, inner):
                flags = flags & ~(re.ASCII if added & re.UNICODE else 0) & ~removed | added
                return f"({'' if group and self.captures else '?:'}{self.sequence(inner, flags, is_last)})"
            case "MAX_REPEAT", (least, most, inner):
                return self._repeat(self.sequence(inner, flags), least, most)
            case "MIN_REPEAT", (least, most, inner):  # which only an atomic group could tell from the greedy one
                return self._repeat(self.sequence(inner, flags), least, most, "?" if self.syntax.is_perl else "")
            case "POSSESSIVE_REPEAT", (least, most, inner) if self.syntax.is_perl:
                return f"(?>{self._repeat(self.sequence(inner, flags), least, most)})"
            case "ATOMIC_GROUP", inner if self.syntax.is_perl:
                return f"(?>{self.sequence(inner, flags)})"
            case "ASSERT" | "ASSERT_NOT" | "GROUPREF" | "FAILURE", _ if not self.syntax.looks_around:
                raise _unsupported("a look-around or a back-reference")
            case "ASSERT" | "ASSERT_NOT" as operation, (direction, inner):
                text = self.sequence(inner, flags)
                if not self.syntax.is_perl and re.search(r"\((?!\?)", text):  # PostgreSQL does not count such groups
                    raise _unsupported("a group inside a look-around, beside a back-reference")
                return f"(?{'<' if direction < 0 else ''}{'=' if operation == 'ASSERT' else '!'}{text})"
            case "GROUPREF_EXISTS", (group, then, otherwise) if self.syntax.has_all_of_python:
                return f"(?({group}){self.sequence(then, flags)}|{self.sequence(otherwise or (), flags)})"
            case "GROUPREF", group if self.syntax.has_all_of_python:
                return rf"(?{'i-f' if flags & re.IGNORECASE else ''}:\g<{group}>)"
            case "GROUPREF", group if not flags & re.IGNORECASE:
                return rf"(?:\{group})"
            case "AT", anchor:
                return self._anchor(str(anchor), flags, is_last)
            case "FAILURE", _:
                return r"(?!\A)\A"
        raise _unsupported("a conditional, an atomic group, or a back-reference that ignores case")

    def _repeat(self, text: str, least: int, most: int, manner: str = "") -> str:
        limit, is_open = self.syntax.most_repeats, most == _parser.MAXREPEAT
        if limit < (least if is_open else most) <= 20 * limit and not self.captures:
            first = min(least, limit)
            rest = self._repeat(text, least - first, most if is_open else most - limit, manner)
            return self._repeat(text, first, limit, manner) + rest
        is_atom = re.fullmatch(r"\w|\[[^\]]*\]", text)
        return f"{text if is_atom else f'(?:{text})'}{{{least},{'' if is_open else most}}}{manner}"

    def _anchor(self, anchor: str, flags: int, is_last: bool) -> str:
        end, by_line = self.syntax.end, flags & re.MULTILINE
        if not self.syntax.looks_around:
            if by_line and anchor in ("AT_BEGINNING", "AT_END"):
                return "(?m:^)" if anchor == "AT_BEGINNING" else "(?m:$)"
            is_known_boundary = anchor == "AT_BOUNDARY" and self.syntax.ascii_boundary
            if ("BOUNDARY" in anchor and not is_known_boundary) or (anchor == "AT_END" and not is_last):
                raise _unsupported("a word boundary, or a $ before its end")
        if anchor.startswith("AT_BEGINNING"):
            return r"(?<![^\n])" if anchor == "AT_BEGINNING" and by_line else r"\A"
        if anchor == "AT_END":
            return r"(?![^\n])" if by_line else rf"\n?{end}" if is_last else rf"(?=\n?{end})"
        if anchor == "AT_END_STRING":
            return end
        word = self.character(_WORD, flags & re.ASCII)
        if anchor == "AT_BOUNDARY":
            return self.syntax.ascii_boundary or f"(?:(?<={word})(?!{word})|(?<!{word})(?={word}))"
        not_empty = "" if re.search(r"\B", "") else rf"(?!\A{end})"
        return f"(?:(?<={word})(?={word})|(?<!{word})(?!{word}){not_empty})"

    def character(self, node: Node, flags: int) -> str:
        if str(node[0]) == "LITERAL" and not (flags & re.IGNORECASE and chr(node[1]).lower() != chr(node[1]).upper()):
            return self._escaped(node[1])
        detail = tuple(node[1]) if isinstance(node[1], list) else node[1]
        return self._class((node[0], detail), flags & (re.ASCII | re.IGNORECASE | re.DOTALL))

    @lru_cache(maxsize=1024)  # noqa: B019 - spellers are few, and equal ones share their entries
    def _class(self, node: Node, flags: int) -> str:
        if self.syntax.ascii_boundary:
            return f"[{self._ranges(_matching(node, flags, 128)) or self._escaped(128)}]"
        found = _matching(node, flags)
        for negation, members in (("", found), ("^", ~found)):
            # The ranges of \w would soon make a pattern too large for PCRE.
            is_small = self.syntax.is_perl and np.count_nonzero(members) < _CODE_POINTS / 2
            if is_small and members[letters := _letters_and_numbers()].all():
                return rf"[{negation}\p{{L}}\p{{N}}{self._ranges(members & ~letters)}]"
        listed, others = self._ranges(found), self._ranges(~found)
        return f"[^{others}]" if not listed or 0 < len(others) < len(listed) else f"[{listed}]"

    def _ranges(self, members: Mask) -> str:
        members = members.copy()
        members[0xD800:0xE000] = False  # surrogates, which no text holds and PCRE refuses
        edges = np.flatnonzero(np.diff(members, prepend=False, append=False)).reshape(-1, 2)
        return "".join("-".join(map(self._escaped, sorted({first, past - 1}))) for first, past in edges.tolist())

    def _escaped(self, code: int) -> str:
        return chr(code) if code < 128 and chr(code).isalnum() else self.syntax.escape.format(code)


@lru_cache(maxsize=8)
def _matching(node: Node, flags: int, size: int = _CODE_POINTS) -> Mask:
    """Python itself says which characters the node matches."""
    state = _parser.State()
    run = _parser.SubPattern(state, [(_parser.MAX_REPEAT, (1, _parser.MAXREPEAT, _parser.SubPattern(state, [node])))])
    members = np.zeros(size, dtype=bool)
    matcher = _compiler.compile(run, flags if flags & re.ASCII else flags | re.UNICODE)
    for found in matcher.finditer(_every_character(), 0, size):
        members[found.start() : found.end()] = True
    return members


@cache
def _every_character() -> str:
    return np.arange(_CODE_POINTS, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


@cache
def _letters_and_numbers() -> Mask:
    operation, members = _parser.parse(r"[^\W_]")[0]
    return _matching((operation, tuple(members)), 0)


def _walk(part: Any) -> Iterator[Node]:
    if isinstance(part, _parser.SubPattern):
        for node in part:
            yield node
            yield from _walk(node[1])
    elif isinstance(part, tuple | list):
        for inner in part:
            yield from _walk(inner)


def _leaves(nodes: Sequence[Node]) -> Iterator[Node]:
    return (node for node in _walk(nodes) if str(node[0]) != "SUBPATTERN")


def _unsupported(what: str) -> CannotEvaluate:
    return CannotEvaluate(f"The regex has {what}, which this source cannot match as Python does. Write it without.")


# Searches in this process. `re` cannot be interrupted, so a regex goes to Polars, which takes linear time, or else to
# the `regex` library, which takes a timeout.


@lru_cache(maxsize=1024)
def for_polars(pattern: str, syntax: Syntax = POLARS) -> str | None:
    """None for what Polars lacks: look-arounds, back-references and word boundaries."""
    try:
        return spelt(pattern, syntax)
    except (CannotEvaluate, RecursionError):
        return None


@lru_cache(maxsize=1024)
def interruptible(pattern: str) -> "regex.Pattern[str]":
    """Raises `re.error` for a regex that Python does not read."""
    _refuse_posix_classes(pattern)
    re.compile(pattern)
    return regex.compile(spelt(pattern, _REGEX_LIBRARY), regex.VERSION1)


class Searcher:
    """Whether a text has a match. One text may take `limits.REGEX_SECONDS`, and slow ones together a few times that."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self._credit = _LIMITS_IN_ALL * limits.REGEX_SECONDS
        # Far more than a search takes that does not backtrack.
        self._seconds_a_character = 5e-6 + 2e-8 * len(pattern)

    @cached_property
    def _search(self) -> "Callable[..., regex.Match[str] | None]":
        return interruptible(self.pattern).search

    def __call__(self, text: str) -> bool:
        if self._credit > 0:
            start = time.perf_counter()
            try:
                # The timeout counts the whole process's time, so other Python threads must wait.
                found = self._search(text, concurrent=False, timeout=limits.REGEX_SECONDS + len(text) * 1e-6)
            except (TimeoutError, MemoryError):
                pass
            else:
                spent = min(time.perf_counter() - start, limits.REGEX_SECONDS)  # any more was spent waiting
                fair = 1e-4 + self._seconds_a_character * len(text)
                self._credit = min(self._credit + fair - spent, _LIMITS_IN_ALL * limits.REGEX_SECONDS)
                return found is not None
        self._credit = 0
        raise CannotEvaluate(
            f"The regex {self.pattern!r} backtracks too much: it has {limits.REGEX_SECONDS:g} s for a value, and "
            f"{_LIMITS_IN_ALL * limits.REGEX_SECONDS:g} s for all slow values. Remove repeats within repeats, such as "
            "(a+)+, or do without look-arounds, back-references and word boundaries."
        )
