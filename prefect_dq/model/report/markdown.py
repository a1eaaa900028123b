"""The Prefect artifact: the verdict, then what went wrong, then the rest. Users' text stays text in it."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC
from itertools import islice
from urllib.parse import quote

from prefect_dq.model.report.evidence import explanation, note, same_rows, sample_rows, samples, standing
from prefect_dq.model.report.findings import (
    ResultGroup,
    Section,
    Trend,
    anchor,
    brief_finding,
    finding,
    partition_name,
    sections,
    trend,
)
from prefect_dq.model.report.requirements import describe
from prefect_dq.model.report.results import Result, RunResults, Validation
from prefect_dq.model.report.sentences import problems, reading, set_aside, tally, verdict
from prefect_dq.model.report.text import (
    Code,
    Link,
    Text,
    capitalised,
    counted,
    digest,
    duration,
    join,
    linked,
    listed,
    name,
    prose,
    rounded,
    slug,
    text,
    value,
    visible,
)

# Budgets in bytes.
_WHOLE = 195_000
_TROUBLE, _SMALLEST_SHARE, _OVERVIEW, _PASSES, _ASIDE = 90_000, 15_000, 12_000, 25_000, 6_000
_GRID_COLUMNS, _GRID_ROWS, _CHARTS, _SAMPLE_TABLES = 8, 40, 3, 10

_ICONS = {
    "passed": "✅",
    "warned": "⚠️",
    "failed": "❌",
    "errored": "💥",
    "skipped": "⏭️",
    "warning": "⚠️",
    "info": "ℹ️",
    "muted": "🔕",
}
_SLUG = r"[a-z0-9]+(-[a-z0-9]+)*"

# Markup, and the characters by which a renderer spots a bare address. An underscore inside a word is never markup.
_ACTIVE = re.compile(r"[\\`*\[\]<>|&~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)
# A code span is the most inert form, but renderers disagree about these characters inside one in a table.
_UNFIT_FOR_SPAN = re.compile(r"[`|<]|\]\(|\\$|^ | $")

_HIDDEN_AXIS = {"showLabel": False, "showTick": False, "showAxisLine": False}


def artifact_key(name: str) -> str:
    """A stable Prefect artifact key. A name that is not already a key gets a digest after `--`, so none collide."""
    if len(name) <= 100 and re.fullmatch(_SLUG, name):
        return f"dq-{name}"
    return f"dq-{slug(name, 100)}--{digest(name, 12)}"


def render_markdown(report: RunResults) -> str:
    """The report as markdown of less than 200 kB, in which data is always text."""
    parts = sections(report.validations)
    counts = capitalised(tally(parts, report.checked_earlier))
    blocks = [
        f"## {_ICONS[report.status]} {escape(verdict(report))}",
        " · ".join(filter(None, [f"**{counts}.**", link("Data Docs", report.docs_url)])),
        _quarantine(report),
        _overview(parts) if len(parts) > 1 else "",
        *_troubles(parts, report),
        _reading(parts),
        _fold(parts, [check for part in parts for check in part.having("passed")]),
        _fallbacks(parts),
        _facts(report, parts),
    ]
    return "\n\n".join(within(_WHOLE, blocks)) + "\n"


def _quarantine(report: RunResults) -> str:
    return "<br>".join(within(_ASIDE, (f"**Quarantine:** {inline(words)}." for words in set_aside(report))))


def _overview(parts: Sequence[Section]) -> str:
    rows = ([_ICONS[part.status], _dataset(part), inline((name(part.suite),)), tally([part])] for part in parts)
    return table(["", "Dataset", "Suite", "Result"], rows, len(parts), _OVERVIEW)


def _dataset(part: Section) -> str:
    """In a gate's report, each dataset has a page of its own: that of its worst run."""
    pages = (one.docs_url for one in sorted(part.validations, key=lambda one: one.status != part.status))
    page, label = next(filter(None, pages), None), escape(name(part.asset))
    return link(label, page and f"{page}#{anchor(part.suite, part.asset)}") or inline((name(part.asset),))


def _troubles(parts: Sequence[Section], report: RunResults) -> Iterator[str]:
    told = [part for part in parts if part.problems or part.notes or part.having("failed", "errored", "skipped")]
    room = _TROUBLE
    for index, part in enumerate(told):
        left = len(told) - index
        if room < _SMALLEST_SHARE:
            yield f"… and {counted(left, 'more suite')}."
            return
        title = inline(text(name(part.suite), " on ", name(part.asset)))
        blocks = [f"### {_ICONS[part.status]} {title}"] if len(parts) > 1 else []
        blocks += within(room, _trouble(part, report, max(room // left, _SMALLEST_SHARE)))
        room -= sum(size(block) + 2 for block in blocks)
        yield from blocks


def _trouble(part: Section, report: RunResults, budget: int) -> Iterator[str]:
    yield from (f"> ❗ {escape(problem)}" for problem in islice(problems(part), 3))
    checks = part.having("failed", "errored", "skipped")
    partitioned = len(part.validations) > 1
    if checks:
        # Thousands of failures must not push the errors out of the table, so a few of those go early.
        numbered = list(enumerate(checks, 1))
        errors = [(number, check) for number, check in numbered[20:] if check.status == "errored"][:10]
        shown = dict([*numbered[:20], *errors, *numbered[20:500]])
        yield _findings(shown, len(checks), partitioned, report, budget * 5 // 8)
    yield _sample_tables(part, budget // 8)
    worst = (check.worst_first[0] for check in part.having("failed"))
    charts = (_chart(one, past, batch if partitioned else None) for batch, one in worst if (past := trend(one)))
    yield from islice(charts, _CHARTS)
    if partitioned and part.status != "passed":
        yield _grid(part, budget // 4)
    if part.notes:
        yield f"**Notes:** {inline(linked(prose(part.notes, 2_000)))}"


def _findings(checks: Mapping[int, ResultGroup], total: int, numbered: bool, report: RunResults, budget: int) -> str:
    sampled = any(samples(check) for check in checks.values())
    rows = (
        [
            (f"#{number}&nbsp;" if numbered else "") + f"{_ICONS[check.label]}&nbsp;{check.label}",
            _sentence(check),
            _lines(
                _found(check),
                _bold(explanation(check)),
                inline(same_rows(check)),
                _aside(standing(check, report.started_at)),
            ),
            *([_lines(*map(inline, samples(check)))] if sampled else []),
        ]
        for number, check in checks.items()
    )
    return table(["", "Expectation", "Found", *(["Sample values"] if sampled else [])], rows, total, budget)


def _lines(*lines: str) -> str:
    return "<br>".join(filter(None, lines))


def _bold(words: Text) -> str:
    return f"<strong>{inline(words)}</strong>" if words else ""


def _aside(words: Text) -> str:
    return f"<em>{inline(words)}</em>" if words else ""


def _sentence(check: ResultGroup) -> str:
    return _lines(inline(describe(check.result)), _aside(note(check)))


def _found(check: ResultGroup) -> str:
    past = trend(check.result) if len(check.deciding) == 1 else None
    return _lines(inline(finding(check)), past.sparkline() if past else "")


def _sample_tables(part: Section, budget: int) -> str:
    found = ((check, shown) for check in part.having("failed") if (shown := sample_rows(check)))
    tables = (
        f"🔎 {inline(describe(check.result)[:20])}\n\n"
        + table(_cells(shown.header), map(_cells, shown.rows), len(shown.rows), budget)
        + (f"\n\n… and {counted(shown.more_columns, 'more column')}." if shown.more_columns else "")
        for check, shown in islice(found, _SAMPLE_TABLES)
    )
    body = "\n\n".join(within(budget, tables))
    return body and folded("🔎 Sample rows, and where to find them", body)


def _cells(parts: Sequence[str]) -> list[str]:
    return [inline((part,)) for part in parts]


def _grid(part: Section, budget: int) -> str:
    """Partitions against failures. The columns carry the numbers of the table above, and the last has all the rest."""
    checks, partitions = part.grid()
    titles = [f"#{number} {inline(_column(check.result))}" for number, check in enumerate(checks[:_GRID_COLUMNS], 1)]
    has_more = len(checks) > _GRID_COLUMNS
    bad = sum(validation.status != "passed" for validation, _ in partitions)
    shown = partitions if len(partitions) <= 12 else partitions[:bad]
    rows = (
        [
            f"{_ICONS[validation.status]} {inline((name(partition_name(validation)),))}",
            "" if validation.rows is None else f"{validation.rows:,}",
            *(_cell(result) for result in results[:_GRID_COLUMNS]),
            *([_other_cells(checks, results)] if has_more else []),
        ]
        for validation, results in shown[:_GRID_ROWS]
    )
    grid = table(["Partition", "Rows", *titles, *(["Others"] if has_more else [])], rows, len(shown), budget)
    return grid + (
        f"\n\n✅ {counted(len(partitions) - bad, 'other partition')} passed." if len(shown) < len(partitions) else ""
    )


def _other_cells(checks: Sequence[ResultGroup], results: Sequence[Result | None]) -> str:
    pairs = islice(enumerate(zip(checks, results, strict=True), 1), _GRID_COLUMNS, None)
    numbers = [f"#{number}" for number, (check, result) in pairs if result and result.status == check.status]
    return _bold(listed([(number,) for number in numbers[:10]], len(numbers))) or "✓"


def _column(result: Result) -> tuple[str, ...]:
    column = result.kwargs.get("column")
    return (name(visible(column, 30)),) if column else ()


def _cell(result: Result | None) -> str:
    if result is None or result.status == "passed":
        return "✓" if result else ""
    if result.muted_until:
        return f"{_ICONS['muted']}&nbsp;{escape(brief_finding(result))}"
    return f"**{escape(brief_finding(result))}**" if result.status == "failed" else result.status


def _reading(parts: Sequence[Section]) -> str:
    # Several suites on one asset read it alike.
    notes = dict.fromkeys((part.asset, sentence) for part in parts for sentence in reading(part))
    several = len({part.asset for part in parts}) > 1
    lines = [f"- {inline(text(name(asset), ': ')) if several else ''}{_listed(sentence)}" for asset, sentence in notes]
    shown = list(within(_ASIDE, lines))
    more = [f"- … and {len(lines) - len(shown):,} more."] if len(shown) < len(lines) else []
    return "\n".join(["**How the data was read**\n", *shown, *more]) if lines else ""


def _listed(sentence: Text) -> str:
    """An entity keeps a first word such as "#" or "1." from being read as markup."""
    return re.sub(r"^(?:[#+-]|\d(?=\d*[.)]))", lambda first: f"&#{ord(first[0])};", inline(sentence))


def _fold(parts: Sequence[Section], passes: Sequence[ResultGroup]) -> str:
    if not passes:
        return ""
    several = len(parts) > 1
    rows = (
        [*([inline((name(check.outcomes[0][0].suite),))] if several else []), _sentence(check), _found(check)]
        for check in passes
    )
    header = [*(["Suite"] if several else []), "Expectation", "Found"]
    return folded(f"✅ {counted(len(passes), 'expectation')} passed", table(header, rows, len(passes), _PASSES))


def _fallbacks(parts: Sequence[Section]) -> str:
    slow = [
        result
        for part in parts
        for check in part.checks
        if (result := next((result for _, result in check.outcomes if result.fallback), None))
    ]
    if not slow:
        return ""
    rows = ([inline(describe(result)), escape(prose(result.fallback or ""))] for result in slow)
    summary = f"{counted(len(slow), 'expectation')} ran on GX's own engine"
    return folded(summary, table(["Expectation", "Why"], rows, len(slow), _ASIDE))


def _facts(report: RunResults, parts: Sequence[Section]) -> str:
    facts = {
        "Batch": inline(join("; ", (_batch(part) for part in parts[:3]))) + ("; …" if len(parts) > 3 else ""),
        "Suite": inline((name(parts[0].suite),)) if len(parts) == 1 else "",
        "Commit": inline((name(report.commit),)) if report.commit else "",
        "Run": f"{inline((name(report.run_name),))}, {report.started_at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC, "
        f"took {duration(report.seconds)}",
    }
    return "<br>".join(f"**{label}** {fact}" for label, fact in facts.items() if fact)


def _batch(part: Section) -> tuple[str, ...]:
    first = part.validations[0]
    sources = {validation.source for validation in part.validations}
    source = (
        text(" from ", name(first.source)) if first.source and sources != {part.asset} and len(sources) == 1 else ""
    )
    versions = dict.fromkeys(validation.version for validation in part.validations if validation.version)
    if versions:
        source = text(source, " at version ", name(", ".join(versions)))
    if len(part.validations) > 1:
        return text(name(part.asset), source, f", {len(part.validations):,} partitions")
    return text(name(part.asset), source, text(", ", name(partition_name(first))) if first.identifiers else "")


# A check's recent values and its band as a Mermaid chart, the one kind of drawing that Prefect's UI keeps.


def _chart(result: Result, past: Trend, partition: Validation | None) -> str:
    """Only numbers enter the diagram, so no name or value can be read as its syntax."""
    bottom, top = past.extent
    edges = [[edge] * len(past.values) for edge in (past.low, past.high) if edge is not None]
    # The axes are hidden, because their labels cannot be read on the UI's dark code block. The caption has the scale.
    size_and_axes = {"width": 640, "height": 110, **dict.fromkeys(("xAxis", "yAxis"), _HIDDEN_AXIS)}
    colours = {"plotColorPalette": ", ".join(["#46c988"] * len(edges) + ["#ff7a7f"]), "backgroundColor": "transparent"}
    lines = [
        f"%%{{init: {json.dumps({'xyChart': size_and_axes, 'themeVariables': {'xyChart': colours}})}}}%%",
        "xychart-beta",
        "y-axis 0 --> 100",
        *(
            f"line {[round(100 * (y - bottom) / (top - bottom), 1) for y in series]}"
            for series in (*edges, past.values)
        ),
    ]
    runs = text(f"The last {counted(len(past.values), 'run')}, ending at ", value(rounded(past.values[-1])))
    abnormal = f", after {counted(len(past.abnormal), 'earlier failure')}" if past.abnormal else ""
    where = text("The worst partition is ", name(partition_name(partition)), ". ") if partition else ""
    # Mermaid draws a line across the whole chart or not at all.
    green = "; in green, the range for the last run alone: " if past.why else "; in green, "
    caption = text(describe(result)[:20], " ", where, join(green, (text(runs, abnormal), past.band())), ".")
    return "\n".join([f"📈 {inline(caption)}\n", "```mermaid", *lines, "```"])


# Markdown in which users' text stays text, within a budget of bytes.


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
