"""`prefect-dq list`."""

import json
from typing import Any

import click


@click.command("list")
@click.option("--project", metavar="DIR", help="The GX project. By default, the one at or above the working directory.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(project: str | None, as_json: bool) -> None:
    """Show a project's checkpoints, suites and datasources."""
    from prefect_dq.project import open_project
    from prefect_dq.project.survey import contents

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
