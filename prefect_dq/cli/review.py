"""`prefect-dq lint` and `prefect-dq backtest`, which review suites before they guard any data."""

import json
import math
import sys
from contextlib import redirect_stdout
from itertools import groupby
from typing import TYPE_CHECKING, Any

import click

from prefect_dq.cli import EXIT_DATA_FAILED, EXIT_NOT_CHECKED
from prefect_dq.cli.checking import (
    data_flags,
    json_flag,
    named_data,
    option_flag,
    partition_flag,
    project_flag,
    suite_flag,
    table_flags,
    together,
)
from prefect_dq.model import limits
from prefect_dq.model.options import Options
from prefect_dq.model.partitions import PartitionBy

if TYPE_CHECKING:
    from prefect_dq.backtest.result import Backtest

_BACKTEST_OPTIONS = ("fail_on", "parameters", "references", "sensitive", "allow_plugins", "statement_timeout")
_SHARE = click.FloatRange(0, 1)


@click.command("lint")
@click.argument("files", nargs=-1)
@project_flag
@click.option("--suite", "suites", multiple=True, help="Check only this suite: a file, or a name in the project.")
@click.option("--connect", is_flag=True, help="Also read stores in buckets, and try each suite on its data's columns.")
@click.option("--data", metavar="DATA", help="Data for the chosen suites, or else for those with none. It connects.")
@table_flags
@partition_flag
@together(*map(option_flag, ("parameters", "references", "statement_timeout", "allow_plugins")))
@json_flag
def lint_command(
    files: tuple[str, ...],
    project: str | None,
    suites: tuple[str, ...],
    connect: bool,
    partition_by: PartitionBy,
    as_json: bool,
    **flags: Any,
) -> None:
    """Find the mistakes in a project, or in suite FILES, without running anything.

    Exits 2 if there is an error, and 0 if there are only warnings.
    """
    from attrs import asdict

    from prefect_dq.run.lint import lint

    given, *how = (flags.pop(name) for name in ("data", "table", "query", "read"))
    if given is None and any(how):
        raise click.UsageError("--table, --query and --read apply to --data. Give that too.")
    data = None if given is None else named_data(given, *how)
    with redirect_stdout(sys.stderr):  # plugins may print
        findings = lint(project, Options.of(flags), files + suites, connect, data, partition_by)
    errors = sum(finding.level == "error" for finding in findings)
    if as_json:
        click.echo(json.dumps({"success": not errors, "findings": [asdict(found) for found in findings]}, indent=2))
    else:
        for found in findings:
            level = click.style(found.level, fg="red" if found.level == "error" else "yellow")
            click.echo(f"{found.file}: {level}: {found.message}")
        click.echo(f"Errors: {errors}. Warnings: {len(findings) - errors}." if findings else "No problems found.")
    raise click.exceptions.Exit(EXIT_NOT_CHECKED if errors else 0)


@click.command("backtest")
@data_flags
@suite_flag
@partition_flag
@click.option("--min-caught", type=_SHARE, default=0.0, help="Exit 1 if a smaller share of the faults is caught.")
@click.option("--max-false-alarms", type=_SHARE, default=1.0, help="Exit 1 if a larger share of the partitions fails.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Chooses the partitions, segments and faults.")
@click.option("--max-rows", default=limits.SPOILT_ROWS, help="A partition with more rows gets no faults.")
@project_flag
@json_flag
@together(*map(option_flag, _BACKTEST_OPTIONS))
def backtest_command(suite: str, min_caught: float, max_false_alarms: float, as_json: bool, **flags: Any) -> None:
    """Test a suite on past data and on planted faults.

    DATA is a table with --partition-by, or a folder whose files are the partitions. Nothing is stored or sent.
    """
    from prefect_dq.backtest.testing import backtest

    if math.isnan(min_caught + max_false_alarms):  # which lies in any range, and would let every suite pass
        raise click.UsageError("--min-caught and --max-false-alarms take a share from 0 to 1.")
    data = named_data(*(flags.pop(name) for name in ("data", "table", "query", "read")))
    options = Options.of({name: flags.pop(name) for name in _BACKTEST_OPTIONS})
    with redirect_stdout(sys.stderr):  # plugins may print, which must not spoil the JSON
        result = backtest(data, suite, options, **flags)
    if as_json:
        click.echo(json.dumps(result.to_dict(), indent=2))
    else:
        _print_backtest(result)
    if result.problem:
        click.echo(f"Error: {result.problem}", err=True)
        raise click.exceptions.Exit(EXIT_NOT_CHECKED)
    unmet = {
        f"{result.caught:.2%} of the faults were caught, under --min-caught.": result.caught < min_caught,
        f"{result.false_alarm_rate:.2%} of the partitions failed, over --max-false-alarms.": (
            result.false_alarm_rate > max_false_alarms
        ),
    }
    if reasons := [reason for reason, applies in unmet.items() if applies]:
        click.echo(f"Failed: {' '.join(reasons)}", err=True)
        raise click.exceptions.Exit(EXIT_DATA_FAILED)


def _print_backtest(result: "Backtest") -> None:
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Column, Table

    from prefect_dq.model.report.text import unstyled, visible

    console = Console(markup=False, emoji=False, highlight=False)
    console.print(f"{visible(result.name)}: {result.headline()}", style="bold", soft_wrap=True)
    for title, header, rows in result.tables():
        table = Table(*(Column(one, overflow="fold") for one in header), box=SIMPLE_HEAD, show_edge=False)
        for row in rows:
            table.add_row(*map(unstyled, row))
        if rows:
            console.print(f"\n{title}", style="bold")
            console.print(table)
    # No table, as its cells would break the lines that are to be copied.
    for column, misses in groupby(result.table_of_misses().rows, lambda row: row[0]):
        console.print(f"\nMissed in {unstyled(column)}", style="bold")
        for _, missed, remedy in misses:
            console.print(f"  {unstyled(missed)}", soft_wrap=True)
            console.print(f"    {unstyled(remedy)}", style="cyan", soft_wrap=True)
    console.print(f"\n{result.footnote()}", soft_wrap=True)
