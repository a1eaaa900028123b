"""`prefect-dq profile`."""

import re
import sys
from pathlib import Path
from shlex import join
from typing import TYPE_CHECKING, Any

import click

from prefect_dq.cli.checking import is_a_database, named_data, option_flag, partition_flag, table_flags

if TYPE_CHECKING:
    from prefect_dq.sources import Source


@click.command("profile")
@click.argument("data", required=False)
@table_flags
@click.option("--name", help="The dataset's name, which the checkpoint gets. By default, the file's or table's.")
@click.option("--project", type=click.Path(path_type=Path), help="Where the project is, or is to be made.")
@click.option("--exclude", multiple=True, metavar="COLUMN", help="A column that the suite does not mention.")
@click.option("--sensitive", multiple=True, metavar="COLUMN", help="A column whose values are never written or shown.")
@partition_flag
@click.option("--partition", multiple=True, metavar="VALUE", help="Learn from this partition or file alone.")
@click.option("--as-one-table", is_flag=True, help="Take the files of a folder or prefix together, not as partitions.")
@click.option(
    "--reference",
    "references",
    multiple=True,
    metavar="NAME[=PATH]",
    help="Look for foreign keys into this table. With no path, it lies beside the data.",
)
@click.option("--over-time/--no-over-time", default=True, help="Learn checks over time, which plain GX does not know.")
@option_flag("statement_timeout")
@click.option("--overwrite", is_flag=True, help="Replace a suite of the same name.")
def profile_command(data: str | None, name: str | None, project: Path | None, overwrite: bool, **flags: Any) -> None:
    """Learn a suite from data.

    DATA is a file or folder, by its path or URL, or a database.
    The suite is saved with a checkpoint into the project, which is made if there is none.
    """
    from attrs import evolve

    from prefect_dq.model.options import Options
    from prefect_dq.project import find_project_root
    from prefect_dq.project.saving import save_suite
    from prefect_dq.run.jobs import batches_of
    from prefect_dq.run.profiling import learn_suite
    from prefect_dq.storage import unsigned

    data = data or _ask("The data to learn from (a path or URL)", "DATA")
    if is_a_database(data) and not (flags["table"] or flags["query"]):
        flags["table"] = _ask("The table", "--table or --query")
    source = named_data(data, flags["table"], flags["query"], dict(flags["read"]))
    [batch] = batches_of(source, None)
    own_name = batch.asset
    name = name or (click.prompt("The dataset's name", default=own_name) if _on_a_terminal() else own_name)
    partition, partition_by = flags["partition"], flags["partition_by"]
    paths = dict(word.partition("=")[::2] for word in flags["references"])
    references = {table: path or _beside(batch.source, table) for table, path in paths.items()}
    suite = learn_suite(
        source,
        Options.of({key: flags[key] for key in ("sensitive", "statement_timeout")}, {"references": references}),
        exclude=flags["exclude"],
        partition_by=partition_by,
        partition=(partition[0] if len(partition) == 1 else partition) or None,
        per_file=not flags["as_one_table"],
        over_time=flags["over_time"],
    )

    # A checkpoint's own data is a whole file or folder, read with no options and no signature.
    is_plain_path = not (flags["table"] or flags["query"] or flags["read"])
    if is_signed := bool(unsigned(data)[1]):
        data = "SIGNED_URL"
    is_plain = is_plain_path and not partition and not is_signed
    is_whole = is_plain and bool(flags["as_one_table"] or partition_by or not batch.source.parts())
    root = project or find_project_root() or Path.cwd()
    suite = evolve(suite, name=_suite_name(partition, flags["sensitive"]))
    saved = save_suite(root, suite, dataset=name, data_url=data if is_whole else None, overwrite=overwrite)

    warnings = sum(spec.severity == "warning" for spec in suite.expectations)
    click.echo(f"{suite.notes} {len(suite.expectations) - warnings} expectations are critical, and {warnings} warn.")
    keys = [spec.kwargs for spec in suite.expectations if "reference" in spec.kwargs]
    for key in keys:
        click.echo(f"{key['column']} is a key into {key['reference']}.{key['reference_column']}.")
    click.echo(f"Saved the suite {saved.suite!r} and the checkpoint {saved.checkpoint!r} in {saved.root}.")
    click.echo(f"Review it: {saved.suite_file}")
    words = ["run", saved.checkpoint, *([] if is_whole else ["--data", "FILE"])]
    if not is_plain_path:
        words = ["validate", *_source_words(data, flags), "--suite", saved.suite]
        for column in () if partition else partition_by:
            words += ["--partition-by", column if isinstance(column, str) else ":".join(column)]
    for table, path in paths.items():
        if path and any(key["reference"] == table for key in keys):
            words += ["--reference", f"{table}={'SIGNED_URL' if unsigned(path)[1] else path}"]
    click.echo(f"Run it:    prefect-dq {join([*words, *(['--project', str(project)] if project else [])])}")


def _beside(source: "Source", name: str) -> object:
    if (other := source.beside(name)) is None:
        raise click.UsageError(f"No table lies beside this data. Write --reference {name}=PATH.")
    return other.data


def _on_a_terminal() -> bool:
    return sys.stdin.isatty()


def _ask(question: str, flag: str) -> str:
    if not _on_a_terminal():
        raise click.UsageError(f"Missing {flag}.")
    return str(click.prompt(question)).strip()


def _suite_name(partition: tuple[str, ...], sensitive: tuple[str, ...]) -> str:
    if not partition:
        return "learned"
    # The partition's value may be one of a sensitive column.
    return "partition" if sensitive else re.sub(r"[^\w-]+", "_", "-".join(partition))


def _source_words(data: str, flags: dict[str, Any]) -> list[str]:
    if flags["table"] or flags["query"]:
        # The real URL may hold a password.
        return ["DATABASE_URL", *(["--table", flags["table"]] if flags["table"] else ["--query", "QUERY"])]
    return [data, *(word for name, value in flags["read"].items() for word in ("--read", f"{name}={value}"))]
