"""`prefect-dq history` and `prefect-dq docs`: the stored runs."""

from __future__ import annotations

import json
import webbrowser
from itertools import islice
from typing import TYPE_CHECKING

import click

from prefect_dq.cli.checking import json_flag, project_flag, together
from prefect_dq.model.errors import ProjectError

if TYPE_CHECKING:
    from prefect_dq.model.report import Report
    from prefect_dq.outputs.store import ResultStore
    from prefect_dq.project import Project


store_options = together(
    project_flag,
    click.option("--store", metavar="URL", help="The folder or bucket URL that runs were given as their store."),
)


def open_results(project: str | None, store: str | None) -> tuple[ResultStore, Project | None]:
    """As in a run, `--store` takes the place of the project's own store."""
    from prefect_dq.outputs.docs import open_store
    from prefect_dq.outputs.store import ResultStore
    from prefect_dq.project import find_project_root, open_project

    if store is not None:
        return open_store(store)[0], None
    if project is None and find_project_root() is None:
        raise ProjectError("There is no GX project here. Say where the results are with --project or --store.")
    opened = open_project(project)
    if opened.results_store is None:
        raise ProjectError(f"{opened.config_file} has no store for results. Name one with --store.")
    return ResultStore(opened.results_store), opened


@click.command("history")
@click.argument("run", required=False)
@store_options
@click.option("--suite", help="Only runs of this suite.")
@click.option("--failed", is_flag=True, help="Only runs that failed or errored.")
@click.option("--limit", type=click.IntRange(min=1), default=20, show_default=True, help="How many runs to list.")
@json_flag
def history_command(
    run: str | None, project: str | None, store: str | None, suite: str | None, failed: bool, limit: int, as_json: bool
) -> None:
    """List past runs, or show one.

    RUN is an id from the list, a run's name, or "last".
    """
    from prefect_dq.outputs.terminal import print_report, print_runs

    results, _ = open_results(project, store)
    reports = (
        report
        for report in results.reports()
        if not (failed and report.success) and (suite is None or any(one.suite == suite for one in report.validations))
    )
    if run is not None:
        report = next((report for report in reports if run in ("last", report.id, report.run_name)), None)
        if report is None:
            raise ProjectError(f"There is no run {run!r} in {results.location}. List them with `prefect-dq history`.")
        return click.echo(json.dumps(_as_json(report), indent=2)) if as_json else print_report(report)
    listed = list(islice(reports, limit))
    if as_json:
        return click.echo(json.dumps([_as_json(report) for report in listed], indent=2))
    return print_runs(listed) if listed else click.echo(f"No runs found in {results.location}.")


def _as_json(report: Report) -> dict[str, object]:
    return {"id": report.id, **report.to_dict()}


@click.command("docs")
@store_options
@click.option("--open", "then_open", is_flag=True, help="Open the site in a browser.")
@click.option(
    "--retire", multiple=True, metavar="NAME", help="Drop a dataset's or a suite's health until its next run."
)
def docs_command(project: str | None, store: str | None, then_open: bool, retire: tuple[str, ...]) -> None:
    """Rebuild the Data Docs from the stored results."""
    from prefect_dq.model.report.text import counted
    from prefect_dq.outputs.docs import DataDocs, open_store

    results, opened = open_results(project, store)
    if opened:
        sites = [DataDocs(site.location, site.base_url) for site in opened.docs_sites.values()]
    else:
        sites = [open_store(store or "")[1]]
    if not sites:
        raise ProjectError("The project has no Data Docs site. Add one under `data_docs_sites`.")
    if not opened and next(results.reports(), None) is None:  # a mistyped path must not make a new site
        raise ProjectError(f"There are no results in {results.location}. Check --store, or run a validation first.")
    for site in sites:
        runs = site.rebuild(results, retire)
        address = site.home_url() or (site.home.local_path and site.home.local_path.as_uri())
        click.echo(f"Built the Data Docs of {counted(runs, 'run')}: {address or site.home}")
        if then_open and not address:
            click.echo("A browser cannot read that bucket. Copy the site to a folder, or give it an address.", err=True)
        elif then_open and not webbrowser.open(str(address)):
            click.echo("No browser was found. Open that address yourself.", err=True)
