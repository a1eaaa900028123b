"""Writes markdown in which users' text stays text, within a budget of bytes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote

from prefect_dq.model.report.text import Code, Link, Text

# Markup, and the characters by which a renderer spots a bare address. An underscore inside a word is never markup.
_ACTIVE = re.compile(r"[\\`*\[\]<>|&~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)
# A code span is the most inert form, but renderers disagree about these characters inside one in a table.
_UNFIT_FOR_SPAN = re.compile(r"[`|<]|\]\(|\\$|^ | $")


def escape(words: str) -> str:
    """One line of text, for use after the start of a line."""
    return _ACTIVE.sub(_entity, words)


def inline(parts: Text) -> str:
    return "".join(map(_part, parts))


def _part(part: str) -> str:
    if isinstance(part, Link):
        return link(escape(part), part) or escape(part)
    return _code(part) if isinstance(part, Code) and part else escape(part)


def link(label: str, url: str | None) -> str:
    """A link, or nothing for an address that a browser would not open."""
    if not url or not url.startswith(("http://", "https://")) or len(url) > 2_000:
        return ""
    return f"[{label}]({quote(url, safe=':/?#&=%@+,;', errors='replace')})"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], total: int, budget: int) -> str:
    """As many of the `total` rows as fit in `budget` bytes, and a count of the rest. Rows are made only if needed."""
    lines = [_row(header), _row([":--"] * len(header))]
    for cells in rows:
        line = _row(cells)
        if (budget := budget - size(line) - 1) < 0:
            break
        lines.append(line)
    left = total - (len(lines) - 2)
    return "\n".join(lines) + (f"\n\n… and {left:,} more." if left else "")


def folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def within(budget: int, blocks: Iterable[str]) -> Iterator[str]:
    """The blocks that fit, leaving out empty ones."""
    for block in blocks:
        if block and (cost := size(block) + 2) <= budget:
            budget -= cost
            yield block


def size(markdown: str) -> int:
    return len(markdown.encode())


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _code(words: str) -> str:
    return f"<code>{escape(words)}</code>" if _UNFIT_FOR_SPAN.search(words) else f"`{words}`"


def _entity(match: re.Match[str]) -> str:
    # Prefect's UI looks for addresses after it has decoded entities, so a tag has to split them.
    split = "<wbr>" if match[0] in ":.@" else ""
    return split + {"<": "&lt;", ">": "&gt;", "&": "&amp;"}.get(match[0], f"&#{ord(match[0])};")
