"""`prefect-dq migrate`."""

from pathlib import Path

import click


@click.command("migrate")
@click.argument("destination", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--project", metavar="DIR", help="The 0.x project. By default, the one at or above the working directory."
)
@click.option("--allow-plugins", is_flag=True, help="Import the project's Python, so that custom types are known.")
def command(destination: Path, project: str | None, allow_plugins: bool) -> None:
    """Write a GX 1.x copy of a 0.x project.

    It goes into DESTINATION/gx, and the original is left alone. Only plain GX needs it: prefect-dq runs both.
    """
    from prefect_dq.project import open_project
    from prefect_dq.project.authoring.migrate import migrate

    copy = migrate(open_project(project, allow_plugins=allow_plugins), destination)
    click.echo(f"Wrote {copy.root}. Suites: {len(copy.suites)}. Checkpoints: {', '.join(copy.checkpoints) or 'none'}.")
    click.secho("\nNot carried over, or different in the copy:", bold=True)
    for note in copy.notes:
        click.echo(f"  - {note}")
