"""Text that knows which of its parts are names and values, so that each output can escape and style them."""

import hashlib
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeGuard

MASK = "[masked]"
_LONGEST_VALUE = 100
# An address ends before the punctuation of its sentence. One that was cut short leads nowhere, and stays text.
_ADDRESS = re.compile(r"""(?<!\w)(https?://[^\s<>"`\\|…]*[\w/=#&%-])(?=[.,;:!?)\]'"]*(?:\s|$))""")


class Code(str):
    """A name or a value inside a sentence."""

    __slots__ = ()


class Link(str):
    """An http or https address inside a note."""

    __slots__ = ()


Text = tuple[str, ...]


def text(*parts: str | Text) -> Text:
    return tuple(piece for part in parts for piece in ((part,) if isinstance(part, str) else part) if piece)


def join(separator: str, parts: Iterable[str | Text]) -> Text:
    return text(*(piece for part in parts if part for piece in (separator, part)))[1:]


def unstyled(parts: Text) -> str:
    return "".join(parts)


def visible(words: object, longest: int = 300) -> str:
    """One line of bounded length, with line breaks, terminal escapes and invisible characters spelled out."""
    line = str(words)
    if len(line) > longest:
        line = line[: longest - 1] + "…"
    return line if line.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def prose(words: object, longest: int = 600) -> str:
    """Notes and error messages as one line: their line breaks are layout, not data."""
    return visible(" ".join(str(words).split()), longest)


def capitalised(words: str) -> str:
    """Unlike `str.capitalize`, it leaves the other letters as they are."""
    return words[:1].upper() + words[1:]


def slug(words: str, longest: int) -> str:
    return "-".join(re.findall("[a-z0-9]+", words.lower()))[:longest]


def linked(words: str) -> Text:
    return text(*(Link(piece) if place % 2 else piece for place, piece in enumerate(_ADDRESS.split(words))))


def name(words: object) -> Code:
    return Code(visible(words, 2 * _LONGEST_VALUE) or '""')


def value(item: object) -> Code:
    """A value as it would be typed. Text is quoted, so that "1", 1 and "1 " can be told apart."""
    return Code(visible(_spelled(item), 3 * _LONGEST_VALUE))


def values(items: object, most: int = 8) -> Text:
    if not isinstance(items, list | tuple):
        return (value(items),)
    if not items:
        return ("(none)",)
    return listed([value(item) for item in items[:most]], len(items))


def names(items: object, most: int = 8) -> Text:
    if not isinstance(items, list | tuple) or not items:
        return values(items)
    return listed([name(item) for item in items[:most]], len(items))


def is_number(item: object) -> TypeGuard[float]:
    return isinstance(item, int | float) and not isinstance(item, bool) and abs(item) < 1e300


def rounded(number: float) -> float:
    """Six significant digits, and never fewer than two decimals."""
    return round(number, max(2, 5 - math.floor(math.log10(abs(number))))) if number else number


def counted(number: float, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def share(part: float, whole: float) -> str:
    """A percentage that is 0% or 100% only when it is exactly that."""
    percent = 100 * part / whole
    if 0 < percent < 0.01:
        return "under 0.01%"
    if 99.99 < percent < 100:
        return "over 99.99%"
    return f"{round(percent, 2):g}%"


def duration(seconds: float) -> str:
    if seconds >= 120:
        return f"{seconds // 60:.0f} min {seconds % 60:.0f} s"
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{seconds * 1000:.0f} ms"


def digest(words: str, length: int = 16) -> str:
    """Stands for a text in a key or a file's name. Stored names hold it, so it can never change."""
    return hashlib.sha256(words.encode(errors="surrogatepass")).hexdigest()[:length]


def listed(shown: Sequence[Code | Text], total: int) -> Text:
    return text(join(", ", shown), f" and {total - len(shown):,} more" if total > len(shown) else "")


def _spelled(item: object) -> str:
    if item is None or isinstance(item, bool):
        return {None: "null", True: "true", False: "false"}[item]
    if isinstance(item, str):
        return item if item == MASK else f'"{visible(item, _LONGEST_VALUE)}"'
    if isinstance(item, float):
        return str(item).removesuffix(".0")
    if isinstance(item, Mapping):
        if "$PARAMETER" in item:
            return f"${item['$PARAMETER']}"
        return "{" + ", ".join(f"{key}: {_spelled(cell)}" for key, cell in list(item.items())[:30]) + "}"
    if isinstance(item, list | tuple):
        return "(" + ", ".join(map(_spelled, item[:30])) + (", …)" if len(item) > 30 else ")")
    return str(item)
