"""A report for people at a terminal."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import IO

from rich.console import Console
from rich.text import Text as Styled

from prefect_dq.model.report import Report
from prefect_dq.model.report.evidence import explanation, note, same_rows, sample_lines, standing
from prefect_dq.model.report.findings import ResultGroup, Section, finding, partition_name, sections, trend
from prefect_dq.model.report.requirements import describe
from prefect_dq.model.report.sentences import problems, reading, set_aside, tally, verdict
from prefect_dq.model.report.text import Code, Text, counted, duration, prose, text, unstyled, visible

_STYLES = {
    **dict.fromkeys(("warned", "warning", "info", "muted"), "yellow"),
    "passed": "green",
    "failed": "red",
    "errored": "magenta",
    "skipped": "dim",
}
_MOST_CHECKS, _MOST_PARTITIONS = 50, 5


def print_report(report: Report, *, file: IO[str] | None = None) -> None:
    """Prints the verdict and what went wrong, to standard output by default. Colours appear on terminals only."""
    console = _console(file)
    parts = sections(report.validations)
    title = Styled.assemble(
        (verdict(report), f"bold {_STYLES[report.status]}"), f": {tally(parts, report.checked_earlier)}"
    )
    console.print(title)
    for part in parts:
        if len(parts) > 1:
            name = f"\n{visible(part.suite)} on {visible(part.asset)}"
            title = Styled.assemble((name, f"bold {_STYLES[part.status]}"), f": {tally([part])}")
            console.print(title)
        for block in _section(part, report.started_at):
            console.print(block)
    console.print()
    for line in _facts(report):
        console.print(line, style="dim")


def print_runs(reports: Iterable[Report]) -> None:
    """One line for each run."""
    console = _console(None)
    for report in reports:
        when = f"{report.started_at.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z"
        run_name = f" ({visible(report.run_name, 80)})" if report.run_name else ""
        line = Styled.assemble(
            (f"{visible(report.id)}  {when}  ", "dim"),
            (f"{report.status:8}", _STYLES[report.status]),
            (visible(report.name, 80), "bold"),
            f"{run_name}: {tally(sections(report.validations))}",
        )
        console.print(line)


def _console(file: IO[str] | None) -> Console:
    return Console(file=file, markup=False, emoji=False, highlight=False, soft_wrap=True)


def _section(part: Section, started_at: datetime) -> Iterator[Styled]:
    yield from (Styled(f"\n  {problem}", "red") for problem in problems(part))
    for status in ("failed", "errored", "skipped"):
        checks = part.having(status)
        for check in checks[:_MOST_CHECKS]:
            yield from _check(check, started_at)
        if len(checks) > _MOST_CHECKS:
            yield Styled(f"\n  and {len(checks) - _MOST_CHECKS:,} more {status}; --json has them all")
    if sentences := reading(part):
        yield Styled("\n  How the data was read:", "bold")
        yield from (_styled(text("  - ", sentence)) for sentence in sentences)
    if part.notes:
        yield Styled(f"\n  Notes: {prose(part.notes)}", "dim")


def _check(check: ResultGroup, started_at: datetime) -> Iterator[Styled]:
    """Long lines are left for the terminal to wrap, so that they can be searched and copied."""
    result = check.worst_first[0][1]
    label = (f"\n  {check.label.upper():8}", f"bold {_STYLES[check.label]}")
    yield Styled.assemble(label, _styled(describe(result)))
    partitions = [partition_name(validation) for validation, _ in check.worst_first[:_MOST_PARTITIONS]]
    more = len(check.deciding) - len(partitions)
    details = [
        note(check),
        finding(check),
        explanation(check),
        same_rows(check),
        *sample_lines(check),
        (past.sparkline(),) if (past := trend(result)) else (),
        text("in ", "; ".join(partitions), f" and {more:,} more" if more else "") if len(check.outcomes) > 1 else (),
        standing(check, started_at),
    ]
    yield from (_styled(text(" " * 10, detail)) for detail in details if detail)


def _facts(report: Report) -> Iterator[str]:
    yield from (f"Quarantine: {unstyled(words)}" for words in set_aside(report))
    if report.docs_url:
        yield f"Data Docs: {visible(report.docs_url, 2_000)}"
    versions = dict.fromkeys((one.asset, one.version) for one in report.validations if one.version)
    yield from (f"Read {visible(asset)} at version {visible(version)}." for asset, version in versions)
    commit = f" at commit {visible(report.commit[:12])}" if report.commit else ""
    ran = sum(not one.checked_earlier for one in report.validations)
    yield f"Ran {counted(ran, 'validation')}{commit} in {duration(report.seconds)}."


def _styled(parts: Text) -> Styled:
    return Styled.assemble(*((str(part), "cyan" if isinstance(part, Code) else "") for part in parts))
