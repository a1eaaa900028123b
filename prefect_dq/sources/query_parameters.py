"""Finds the `:name` parameters in a user's SQL, and keeps their values out of errors."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from types import MappingProxyType
from typing import Any, NamedTuple
from uuid import UUID

from prefect_dq.model.errors import ProjectError, did_you_mean

Parameters = Mapping[str, object]
NO_PARAMETERS: Parameters = MappingProxyType({})
COMMENTS = ("--", "/*", "#", "//")  # how they begin, in one database or another

# Not `x::type`, a field as in `column:field`, a slice as in `array[:end]`, or an escaped colon.
_PARAMETER = re.compile(
    r"""(?:(?<![\w:\\'"`)\]}])(?<![\w"`)\]]\[)|(?<=\bARRAY\[)):(?P<name>[^\W\d]\w*)""", re.IGNORECASE
)
# After anything else, as in `column :field`, the colon may be the database's own.
_BEFORE_A_VALUE = re.compile(
    r"(?:[-+*/%=<>(\[,|&^~!]|\b(?:select|where|and|or|not|in|between|i?like|when|then|else|on|having|limit|offset))\Z",
    re.IGNORECASE,
)
_OPENS_A_LIST = re.compile(r"\bIN\s*\(\Z", re.IGNORECASE)
_WORD = re.compile(r"\w+")
_HIDDEN = "***"
# A driver may send anything else, such as an enum or a future, as its name or its repr, which no row would equal.
_PLAIN = str | bytes | int | float | Decimal | date | time | timedelta | UUID | None


class Marked(NamedTuple):
    """A query with a mark of our own for each value, and for each item of a list."""

    text: str
    values: dict[str, object]  # by mark
    used: set[str]  # the user's names


def marked(query: str, parameters: Parameters, tokens: re.Pattern[str], colon: str = ":") -> Marked:
    """`tokens` finds quoted text and comments. `colon` takes the place of each colon that begins no parameter."""
    outline = tokens.sub(_blanked, query)
    parts, position = [], 0
    values: dict[str, object] = {}
    marks: dict[str, list[str]] = {}
    for found in _PARAMETER.finditer(outline):
        name, before = found["name"], outline[: found.start()].rstrip()[-80:]
        if name not in parameters and _BEFORE_A_VALUE.search(before):
            raise ProjectError(
                f"The query's parameter :{name} has no value. Pass parameters={{{name!r}: ...}}."
                + did_you_mean(name, parameters)
            )
        if name not in parameters:
            continue
        if name not in marks:
            own = {f"dq_{len(values) + number}": item for number, item in enumerate(_items(name, parameters[name]))}
            marks[name], values = list(own), values | own
        listed = ", ".join(f":{mark}" for mark in marks[name])
        needs_brackets = _is_list(parameters[name]) and not _OPENS_A_LIST.search(before)
        parts += [_with_colons(query[position : found.start()], colon), f"({listed})" if needs_brackets else listed]
        position = found.end()
    return Marked("".join(parts) + _with_colons(query[position:], colon), values, set(marks))


def require_all_used(parameters: Parameters, used: set[str], query: str) -> None:
    if unused := next((name for name in parameters if name not in used), None):
        hint = did_you_mean(unused, used)
        remedy = "Take it out of its quotes" if f":{unused}" in query else "Use it or remove it"
        raise ProjectError(f"The query does not use the parameter {unused!r}. {remedy}.{hint}")


def require_no_nulls(query: Marked, parameters: Parameters) -> None:
    """For a query that finds bad rows, where a comparison with null would find none."""
    import pandas as pd

    for name in sorted(query.used):
        if any(map(pd.isna, _items(name, parameters[name]))):
            raise ProjectError(f"The parameter {name!r} holds a null, which would switch the check off. Give a value.")


def without_values(words: str, values: Iterable[object]) -> str:
    """Word by word, since a database may quote a value with escapes, or only its start."""
    secret = {word.casefold() for value in _leaves(values) for word in _WORD.findall(str(value))}

    def is_secret(word: str) -> bool:
        return word in secret or (len(word) > 3 and any(other.startswith(word) for other in secret))

    return _WORD.sub(lambda found: _HIDDEN if is_secret(found[0].casefold()) else found[0], words)


def with_words_in(query: str, parameters: Parameters) -> str:
    """For masking alone: a value may name a sensitive column, as in `IDENTIFIER(:column)`."""

    def words(found: re.Match[str]) -> str:
        value = parameters.get(found["name"])
        return " ".join([found[0], *(_WORD.findall(value) if isinstance(value, str) else ())])

    return _PARAMETER.sub(words, query)


def _blanked(token: re.Match[str]) -> str:
    return (" " if token[0].startswith(COMMENTS) else "'") * len(token[0])


def _with_colons(text: str, colon: str) -> str:
    """Queries written for GX may have their colons escaped already."""
    return text if colon == ":" else re.sub(r"\\?:", lambda _: colon, text)


def _is_list(value: object) -> bool:
    return (
        isinstance(value, Iterable) and not isinstance(value, str | bytes | bytearray) and getattr(value, "ndim", 1) > 0
    )


def _items(name: str, value: Any) -> list[Any]:
    items = list(value) if _is_list(value) else [value]
    if not items:
        raise ProjectError(f"The parameter {name!r} is an empty list, which SQL cannot spell. Give it a value.")
    # A dict or a frame would give its keys.
    if isinstance(value, Mapping) or getattr(value, "ndim", 1) > 1 or any(map(_is_list, items)):
        raise ProjectError(f"The parameter {name!r} is nested. Give a plain value, or a list of them.")
    items = list(map(_plain, items))
    if odd := next((type(item) for item in items if not isinstance(item, _PLAIN)), None):
        raise ProjectError(f"The parameter {name!r} holds a {odd.__name__}. Give a text, a number or a time.")
    return items


def _plain(item: Any) -> object:
    """Drivers do not know the types of NumPy, pandas and Arrow, and SQLite would take some for bytes."""
    import pandas as pd

    kind = getattr(getattr(item, "dtype", None), "kind", "O")
    if item is pd.NA or item is pd.NaT:
        return None
    if isinstance(item, bytearray):
        return bytes(item)
    if hasattr(item, "as_py"):
        return _plain(item.as_py())
    if hasattr(item, "to_pydatetime"):
        return item.to_pydatetime()
    if kind in "mM" and item.dtype.name.endswith("[ns]"):  # which would become an integer
        return item.astype(f"{kind}8[us]").item()
    return item if kind == "O" else item.item()


def _leaves(values: Iterable[Any]) -> Iterator[object]:
    for value in values:
        yield from value if _is_list(value) else [value]
