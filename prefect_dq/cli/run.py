"""`prefect-dq run`."""

from typing import Any

import click

from prefect_dq.cli.checking import check, checking_flags, named_values
from prefect_dq.cli.validate import read_flag, source_of


@click.command("run")
@click.argument("checkpoint")
@click.option("--data", metavar="PATH_OR_URL", help="Check this in place of the checkpoint's own data.")
@read_flag
@click.option(
    "--batch-parameter",
    "batch_parameters",
    multiple=True,
    callback=named_values,
    metavar="NAME=VALUE",
    help="Choose a partition, as in year=2026.",
)
@checking_flags
def command(
    checkpoint: str, data: str | None, batch_parameters: Any, project: str | None, partition_by: Any, **flags: Any
) -> None:
    """Run a checkpoint of a GX project."""
    from prefect_dq.runner.run import checkpoint_run, project_at

    read = flags.pop("read")
    if read and data is None:
        raise click.UsageError("--read applies to --data. The checkpoint's own data has its options in the project.")
    batch = source_of(data, None, None, read) if data and read else data
    chosen = {"batch_request": batch, "batch_parameters": batch_parameters, "partition_by": partition_by}
    check(lambda options: checkpoint_run(checkpoint, project_at(project, options), options, **chosen), **flags)
