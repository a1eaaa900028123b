"""A report for people at a terminal."""

from collections.abc import Iterator
from typing import IO

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text as Styled

from prefect_dq.report import Report
from prefect_dq.report.checks import Check, Section, partition_name, sections
from prefect_dq.report.findings import finding, history, samples
from prefect_dq.report.sentences import describe, problems, set_aside, tally, verdict
from prefect_dq.report.text import Code, Text, counted, duration, prose, text, visible

STATUS_STYLES = {
    **dict.fromkeys(("warned", "warning", "info"), "yellow"),
    "passed": "green",
    "failed": "red",
    "errored": "magenta",
    "skipped": "dim",
}
_MOST_CHECKS, _MOST_PARTITIONS = 50, 5


def print_report(report: Report, *, file: IO[str] | None = None) -> None:
    """Prints the verdict and what went wrong, to standard output by default. Colours appear on terminals only."""
    console = Console(file=file, markup=False, emoji=False, highlight=False)
    parts = sections(report.validations)
    title = Styled.assemble((verdict(report), f"bold {STATUS_STYLES[report.status]}"), f": {tally(parts)}")
    console.print(title, soft_wrap=True)
    for part in parts:
        if len(parts) > 1:
            name = f"\n{visible(part.suite)} on {visible(part.asset)}"
            console.print(Styled.assemble((name, f"bold {STATUS_STYLES[part.status]}"), f": {tally([part])}"))
        for block in _section(part):
            console.print(Padding(block, (1, 0, 0, 2), expand=False))
    console.print()
    for line in _facts(report):
        console.print(line, style="dim", soft_wrap=True)


def _section(part: Section) -> Iterator[RenderableType]:
    yield from (Styled(problem, "red") for problem in problems(part))
    for status in ("failed", "errored", "skipped"):
        checks = part.having(status)
        yield from map(_check, checks[:_MOST_CHECKS])
        if len(checks) > _MOST_CHECKS:
            yield Styled(f"and {len(checks) - _MOST_CHECKS:,} more {status}; --json has them all")
    if part.notes:
        yield Styled(f"Notes: {prose(part.notes)}", "dim")


def _check(check: Check) -> Table:
    result = check.result
    column = result.kwargs.get("column") if result.description else None
    grid = Table.grid(padding=(0, 1))
    grid.add_column(width=7, style=f"bold {STATUS_STYLES[check.label]}")
    grid.add_column(overflow="fold")
    grid.add_row(check.label.upper(), _styled(text(f"{visible(column)}: " if column else "", describe(result))))
    partitions = [partition_name(validation) for validation, _ in check.deciding[:_MOST_PARTITIONS]]
    more = len(check.deciding) - len(partitions)
    details = [
        finding(check),
        text("samples: ", shown) if (shown := samples(check)) else (),
        (past.sparkline(),) if (past := history(result)) else (),
        text("in ", "; ".join(partitions), f" and {more:,} more" if more else "") if len(check.outcomes) > 1 else (),
        (prose(result.notes),) if result.notes else (),
    ]
    for detail in filter(None, details):
        grid.add_row("", _styled(detail))
    return grid


def _facts(report: Report) -> Iterator[str]:
    if report.quarantine:
        url = report.quarantine.url
        yield f"Quarantine: {set_aside(report)}" + (f" in {visible(url, 1_000)}" if url else "")
    if report.docs_url:
        yield f"Data Docs: {visible(report.docs_url, 2_000)}"
    commit = f" at commit {visible(report.commit[:12])}" if report.commit else ""
    yield f"Ran {counted(len(report.validations), 'validation')}{commit} in {duration(report.seconds)}."


def _styled(parts: Text) -> Styled:
    return Styled.assemble(*((str(part), "cyan" if isinstance(part, Code) else "") for part in parts))
