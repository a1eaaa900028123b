"""`prefect-dq run` and `prefect-dq validate`: their flags, their output and their exit codes."""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, Any, get_origin

import click

from prefect_dq.cli import EXIT_DATA_FAILED, EXIT_NOT_CHECKED
from prefect_dq.model.options import OPTIONS, Options
from prefect_dq.model.partitions import PartitionBy, spelt_with_colons

if TYPE_CHECKING:
    from prefect_dq.model.report import Report
    from prefect_dq.run.jobs import Run

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def named_values(
    _context: object, _flag: object, pairs: tuple[str, ...], decimal: Callable[[str], object] = float
) -> dict[str, object]:
    """NAME=VALUE pairs. A value is read as JSON where it is JSON, and else as text."""
    values = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"{pair!r} has no value. Write NAME=VALUE.")
        try:
            values[name] = json.loads(text, parse_float=decimal)
        except ValueError:
            values[name] = text
    return values


project_flag = click.option(
    "--project", metavar="DIR", help="The GX project. By default, the one at or above the working directory."
)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON, alone on standard output.")
suite_flag = click.option("--suite", required=True, help="A suite file, or a suite's name in the project.")
partition_flag = click.option(
    "--partition-by",
    multiple=True,
    callback=lambda _context, _flag, words: spelt_with_colons(words),
    metavar="COLUMN[:year|month|day]",
    help="Take each partition by itself.",
)


def together(*flags: Decorator) -> Decorator:
    """One decorator that adds these flags, in this order."""

    def add(command: Callable[..., None]) -> Callable[..., None]:
        for flag in reversed(flags):
            command = flag(command)
        return command

    return add


def option_flag(name: str) -> Decorator:
    """The flag for a field of `Options`."""
    option = OPTIONS[name]
    flag = partial(click.option, metavar=option.flag or None, help=option.meaning)
    word = f"--{name.replace('_', '-')}"
    if option.choices:
        return flag(word, type=click.Choice(option.choices))
    if option.plain is bool:
        return flag(f"{word}/--no-{word[2:]}" if option.default else word, is_flag=True, default=option.default)
    if get_origin(option.plain) is dict:  # each use gives one pair, so the word is singular
        return flag(word.removesuffix("s"), name, multiple=True, callback=named_values)
    if get_origin(option.plain) is list:
        # The environment keeps a secret out of the process's arguments.
        return flag(word, multiple=True, envvar=f"PREFECT_DQ_{name.upper()}" if option.secret else None)
    return flag(word, type=option.plain)


checking_flags = together(
    project_flag,
    json_flag,
    click.option("--junit", type=click.Path(dir_okay=False), help="Also write the report to this file as JUnit XML."),
    partition_flag,
    *(option_flag(name) for name, option in OPTIONS.items() if option.flag is not None),
    click.option("--no-store", is_flag=True, help="Keep no result."),
)


def check(
    make_run: "Callable[[Options], Run]", as_json: bool, junit: str | None, no_store: bool, **flags: object
) -> None:
    from prefect_dq.outputs.junit import render_junit
    from prefect_dq.outputs.terminal import print_report
    from prefect_dq.run.delivery import Output, deliver
    from prefect_dq.run.execution import execute, traced
    from prefect_dq.storage import locate

    outputs: dict[str, Output] = {}
    if junit:
        outputs["The JUnit file"] = lambda report: locate(junit).write(render_junit(report).encode())

    def record(errored: "Report", _is_outage: bool) -> "Report":
        delivered = deliver(run, errored, outputs)
        for failure in delivered.failures:
            click.echo(f"Not delivered. {failure}", err=True)
        return delivered.report

    # Plugins and actions may print, which must not spoil the JSON.
    with redirect_stdout(sys.stderr):
        run = make_run(Options.of(flags, {"store": False} if no_store else {}))
        with traced(run, record):
            report = execute(run)
        delivered = deliver(run, report, outputs)
    report = delivered.report
    if as_json:
        click.echo(json.dumps(report.to_dict(), indent=2))
    else:
        print_report(report)
    for failure in delivered.failures:
        click.echo(f"Not delivered. {failure}", err=True)
    if report.status == "failed":
        raise click.exceptions.Exit(EXIT_DATA_FAILED)
    if report.status == "errored" or delivered.failures:
        raise click.exceptions.Exit(EXIT_NOT_CHECKED)


read_flag = click.option(
    "--read",
    multiple=True,
    callback=named_values,
    metavar="OPTION=VALUE",
    help="A reader option, as in sep=';' or encoding=cp1252.",
)

table_flags = together(
    click.option("--table", metavar="[SCHEMA.]NAME", help="With a database URL as DATA: the table."),
    click.option("--query", metavar="SELECT", help="With a database URL as DATA: the rows of this query."),
    read_flag,
)
data_flags = together(click.argument("data"), table_flags)


def is_a_database(data: str) -> bool:
    from prefect_dq.storage import is_place

    return not is_place(data)


def named_data(data: str, table: str | None, query: str | None, read: dict[str, Any]) -> object:
    from prefect_dq.sources.files import FileData
    from prefect_dq.sources.sql import SqlQuery, SqlTable

    if table and query:
        raise click.UsageError("Give --table or --query, not both.")
    if is_a_database(data) and not (table or query):
        raise click.UsageError("DATA looks like a database. Say what to read with --table or --query.")
    if (table or query) and not is_a_database(data):
        raise click.UsageError("--table and --query need a database URL as DATA, and this one names files.")
    if (table or query) and read:
        raise click.UsageError("--read applies to files, and DATA is a database. Leave it out.")
    if table:
        schema, _, name = table.rpartition(".")
        return SqlTable(data, name, schema=schema or None)
    return SqlQuery(data, query) if query else FileData(data, read.pop("format", None), read)


@click.command("validate")
@data_flags
@suite_flag
@click.option("--per-file", is_flag=True, help="Check each file of a folder or prefix by itself.")
@checking_flags
def validate_command(suite: str, per_file: bool, project: str | None, partition_by: PartitionBy, **flags: Any) -> None:
    """Check data against a suite.

    DATA is a file or folder, by its path or URL, or a database URL with --table or --query.
    """
    from prefect_dq.run.jobs import suite_run

    data = named_data(*(flags.pop(name) for name in ("data", "table", "query", "read")))
    check(lambda options: suite_run(data, suite, options, project, partition_by, per_file), **flags)


@click.command("run")
@click.argument("checkpoint")
@click.option("--data", metavar="PATH_OR_URL", help="Check this in place of the checkpoint's own data.")
@read_flag
@click.option(
    "--batch-parameter",
    "batch_parameters",
    multiple=True,
    # As a number, the version 1.10 would choose the batch 1.1.
    callback=partial(named_values, decimal=lambda text: float(text) if repr(float(text)) == text else text),
    metavar="NAME=VALUE",
    help="Choose a partition, as in year=2026.",
)
@checking_flags
def run_command(
    checkpoint: str,
    data: str | None,
    batch_parameters: dict[str, object],
    project: str | None,
    partition_by: PartitionBy,
    **flags: Any,
) -> None:
    """Run a checkpoint of a GX project."""
    from prefect_dq.run.jobs import checkpoint_run, project_at

    read = flags.pop("read")
    if read and data is None:
        raise click.UsageError("--read applies to --data. The checkpoint's own data has its options in the project.")
    batch = named_data(data, None, None, read) if data and read else data

    def make_run(options: Options) -> "Run":
        opened = project_at(project, options)
        return checkpoint_run(
            checkpoint,
            opened,
            options,
            batch_request=batch,
            batch_parameters=batch_parameters,
            partition_by=partition_by,
        )

    check(make_run, **flags)
