"""`prefect-dq init`, `list`, `schema` and `migrate`, and `demo`, which brings a project of its own."""

import json
import os
from pathlib import Path
from shlex import quote
from typing import Any

import click

from prefect_dq.cli.checking import json_flag, option_flag, project_flag


@click.command("init")
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option("--project", type=click.Path(file_okay=False, path_type=Path), help="The same as FOLDER.")
def init_command(folder: Path | None, project: Path | None) -> None:
    """Make a small working project.

    It goes into FOLDER, by default the working directory: gx/ with a suite, a checkpoint and a JSON Schema
    for editors, a sample in data/, and the same suite as YAML in suites/.
    """
    from prefect_dq.project.saving import SAMPLE_FILE, SAMPLE_SUITE_FILE, init_project

    folder = folder or project
    saved = init_project(folder or Path.cwd())
    where = f" --project {quote(str(folder))}" if folder else ""
    click.echo(
        f"Made a project in {saved.root}, with the suite {saved.suite!r} and the checkpoint {saved.checkpoint!r}."
    )
    click.echo(f"Run it:  prefect-dq run {saved.checkpoint}{where}")
    click.echo(f"Edit it: {saved.suite_file}")
    data, by_hand = (quote(os.path.relpath(saved.root.parent / name)) for name in (SAMPLE_FILE, SAMPLE_SUITE_FILE))
    click.echo(f"Or write suites in YAML: prefect-dq validate {data} --suite {by_hand}")


@click.command("list")
@project_flag
@json_flag
def list_command(project: str | None, as_json: bool) -> None:
    """Show a project's checkpoints, suites and datasources."""
    from prefect_dq.project import open_project
    from prefect_dq.project.project import contents

    listed = contents(open_project(project))
    if as_json:
        click.echo(json.dumps(listed, indent=2))
        return
    for section, items in listed.items():
        click.secho(f"{section.capitalize()} ({len(items)})", bold=True)
        width = max((len(item["name"]) for item in items), default=0)
        for item in items:
            click.echo(f"  {item['name']:{width}}  {_details(item)}")


def _details(item: dict[str, Any]) -> str:
    if "problem" in item:
        return click.style(f"cannot be used: {item['problem']}", fg="red")
    if "expectations" in item:
        return f"{item['expectations']} expectation{'s' * (item['expectations'] != 1)}"
    if "assets" in item:
        return f"{item['type']}{': ' * bool(item['assets'])}{', '.join(item['assets'])}"
    pairs = (f"{pair['suite']} on {pair['asset'] or 'data given at run time'}" for pair in item["validations"])
    return "; ".join(dict.fromkeys(pairs)) or "no validations"


@click.command("schema")
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@project_flag
@option_flag("allow_plugins")
def schema_command(file: Path | None, project: str | None, allow_plugins: bool) -> None:
    """Write the JSON Schema with which editors complete and check suites.

    It goes into FILE, by default suite.schema.json in the project.
    """
    from prefect_dq.project import open_project
    from prefect_dq.project.schema import SCHEMA_FILE, schema_text
    from prefect_dq.storage import locate

    if file is None or allow_plugins:
        root = open_project(project, allow_plugins=allow_plugins).root
        file = file or Path(root or "", SCHEMA_FILE)
    locate(file).write(schema_text())
    click.echo(f"Wrote {file}. Begin a YAML suite with this line, giving the path from the suite's folder:")
    click.echo(f"# yaml-language-server: $schema=../{file.name}")


@click.command("migrate")
@click.argument("destination", type=click.Path(file_okay=False, path_type=Path))
@project_flag
@option_flag("allow_plugins")
def migrate_command(destination: Path, project: str | None, allow_plugins: bool) -> None:
    """Write a GX 1.x copy of a 0.x project.

    It goes into DESTINATION/gx, and the original is left alone. Only plain GX needs it: prefect-dq runs both.
    """
    from prefect_dq.project import open_project
    from prefect_dq.project.migrate import migrate

    copy = migrate(open_project(project, allow_plugins=allow_plugins), destination)
    click.echo(f"Wrote {copy.root}. Suites: {len(copy.suites)}. Checkpoints: {', '.join(copy.checkpoints) or 'none'}.")
    click.secho("\nNot carried over, or different in the copy:", bold=True)
    for note in copy.notes:
        click.echo(f"  - {note}")


@click.command("demo")
def demo_command() -> None:
    """Run the main flow on good and on bad sample data.

    The runs go to your Prefect server if it answers, and else to a temporary one.
    """
    os.environ.setdefault("DO_NOT_TRACK", "1")  # Prefect reads it as it is imported
    from prefect_dq.demo import show

    show()
