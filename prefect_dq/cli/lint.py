"""`prefect-dq lint`."""

import json

import click

from prefect_dq.cli import EXIT_NOT_CHECKED


@click.command("lint")
@click.option("--project", metavar="DIR", help="The GX project. By default, the one at or above the working directory.")
@click.option("--connect", is_flag=True, help="Also read stores on S3, and test that databases and files are there.")
@click.option("--allow-plugins", is_flag=True, help="Import the project's Python, so that custom types are known.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_context
def command(ctx: click.Context, project: str | None, connect: bool, allow_plugins: bool, as_json: bool) -> None:
    """Find the mistakes in a project without running it.

    Exits 2 if there is an error, and 0 if there are only warnings.
    """
    from attrs import asdict

    from prefect_dq.project.lint import lint

    findings = lint(project, connect=connect, allow_plugins=allow_plugins)
    errors = sum(finding.level == "error" for finding in findings)
    if as_json:
        click.echo(json.dumps({"success": not errors, "findings": [asdict(found) for found in findings]}, indent=2))
    else:
        for found in findings:
            level = click.style(found.level, fg="red" if found.level == "error" else "yellow")
            click.echo(f"{found.file}: {level}: {found.message}")
        click.echo(f"Errors: {errors}. Warnings: {len(findings) - errors}." if findings else "No problems found.")
    ctx.exit(EXIT_NOT_CHECKED if errors else 0)
