"""`prefect-dq docs`: rebuilds the Data Docs from the stored results."""

import webbrowser

import click

from prefect_dq.cli.history import open_results, store_options
from prefect_dq.errors import ProjectError


@click.command("docs")
@store_options
@click.option("--open", "then_open", is_flag=True, help="Open the site in a browser.")
def command(project: str | None, store: str | None, then_open: bool) -> None:
    """Rebuild the Data Docs from the stored results."""
    from prefect_dq.outputs.destinations import open_store
    from prefect_dq.outputs.docs import DataDocs
    from prefect_dq.report.text import counted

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
        runs = site.rebuild(results)
        address = site.home_url() or (site.home.local_path and site.home.local_path.as_uri())
        click.echo(f"Built the Data Docs of {counted(runs, 'run')}: {address or site.home}")
        if then_open and not address:
            click.echo("A browser cannot read that bucket. Copy the site to a folder, or give it an address.", err=True)
        elif then_open and not webbrowser.open(str(address)):
            click.echo("No browser was found. Open that address yourself.", err=True)
