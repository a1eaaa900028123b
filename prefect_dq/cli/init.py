"""`prefect-dq init`."""

from pathlib import Path
from shlex import quote

import click


@click.command("init")
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option("--project", type=click.Path(file_okay=False, path_type=Path), help="The same as FOLDER.")
def command(folder: Path | None, project: Path | None) -> None:
    """Make a small working project.

    It goes into FOLDER, by default the working directory: gx/ with a suite and a checkpoint, and a sample in data/.
    """
    from prefect_dq.project.authoring.sample import init_project

    folder = folder or project
    saved = init_project(folder or Path.cwd())
    where = f" --project {quote(str(folder))}" if folder else ""
    click.echo(
        f"Made a project in {saved.root}, with the suite {saved.suite!r} and the checkpoint {saved.checkpoint!r}."
    )
    click.echo(f"Run it:  prefect-dq run {saved.checkpoint}{where}")
    click.echo(f"Edit it: {saved.suite_file}")
