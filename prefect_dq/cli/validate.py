"""`prefect-dq validate`."""

from typing import Any

import click

from prefect_dq.cli.checking import check, checking_flags, named_values, together

read_flag = click.option(
    "--read",
    multiple=True,
    callback=named_values,
    metavar="OPTION=VALUE",
    help="A reader option, as in sep=';' or encoding=cp1252.",
)

data_flags = together(
    click.argument("data"),
    click.option("--table", metavar="[SCHEMA.]NAME", help="With a database URL as DATA: the table."),
    click.option("--query", metavar="SELECT", help="With a database URL as DATA: the rows of this query."),
    read_flag,
)


def source_of(data: str, table: str | None, query: str | None, read: dict[str, Any]) -> Any:
    from prefect_dq.data.batch import FileData
    from prefect_dq.data.sql_source import SqlQuery, SqlTable

    if table and query:
        raise click.UsageError("Give --table or --query, not both.")
    scheme, is_url, _ = data.partition("://")
    if is_url and not (table or query) and scheme.lower() not in ("s3", "s3a", "file", "http", "https"):
        raise click.UsageError("DATA looks like a database. Say what to read with --table or --query.")
    if table:
        schema, _, name = table.rpartition(".")
        return SqlTable(data, name, schema=schema or None)
    return SqlQuery(data, query) if query else FileData(data, read.pop("format", None), read)


@click.command("validate")
@data_flags
@click.option("--suite", required=True, help="A suite file, or a suite's name in the project.")
@click.option("--per-file", is_flag=True, help="Check each file of a folder or prefix by itself.")
@checking_flags
def command(suite: str, per_file: bool, project: str | None, partition_by: Any, **flags: Any) -> None:
    """Check data against a suite.

    DATA is a file, a folder, an s3:// URL, or a database URL with --table or --query.
    """
    from prefect_dq.runner.run import suite_run

    data = source_of(*(flags.pop(name) for name in ("data", "table", "query", "read")))
    check(lambda options: suite_run(data, suite, options, project, partition_by, per_file), **flags)
