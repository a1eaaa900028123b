"""Runs the flow on good and on bad data, and says what happened."""

import shutil
import sysconfig
from contextlib import nullcontext
from pathlib import Path
from shlex import quote

import click
from prefect import settings

from prefect_dq.demo import stage
from prefect_dq.demo.flow import check_trips
from prefect_dq.errors import ValidationFailed
from prefect_dq.outputs.terminal import print_report
from prefect_dq.report import Report
from prefect_dq.report.markdown import artifact_key

_LOCAL_SERVER = "http://127.0.0.1:4200"
_ACTS = {"good": "1. Good data", "bad": "2. Bad data: fares in cents, a repeated id and misspelt payments"}


def show() -> None:
    click.echo("This flow clones a GX project, fetches and transforms taxi trips, checks them, and loads them.")
    with stage.quiet_console(), stage.scratch_folder() as folder:
        repo_url = stage.sample_repository(folder / "project")
        if not (has_server := stage.server_answers()):
            unreachable = "Your Prefect server cannot be used. " if settings.PREFECT_API_URL.value() else ""
            click.echo(f"{unreachable}Starting a temporary Prefect server, which can take half a minute.")
        with nullcontext() if has_server else stage.temporary_server():
            reports = [_act(kind, repo_url, folder) for kind in _ACTS]

    click.secho("\nEach run left its report in Prefect as an artifact.", bold=True)
    if has_server:
        click.echo("To see them in the Prefect UI, open:")
    else:
        click.echo(f"To see them in the Prefect UI, run:\n  {_server_command()}\nand open:")
    ui = settings.PREFECT_UI_URL.value() if has_server else _LOCAL_SERVER
    click.echo(f"  {ui}/artifacts/key/{artifact_key(reports[-1].name)}")


def _act(kind: str, repo_url: str, folder: Path) -> Report:
    click.secho(f"\n{_ACTS[kind]}\n", bold=True)
    target = folder / f"{kind}.parquet"
    run = check_trips.with_options(flow_run_name=f"{kind}-data")
    state = run(repo_url, str(stage.SAMPLE / f"{kind}_trips.csv"), str(target), return_state=True)
    try:
        report: Report = state.result()
    except ValidationFailed as failure:
        report = failure.report
    print_report(report)
    click.echo(f"The flow run ended as {state.name}, and the trips were {'' if target.exists() else 'not '}loaded.")
    return report


def _server_command() -> str:
    """As it must be typed here: the environment may not be active, and the profile may point elsewhere."""
    ours = shutil.which("prefect", path=sysconfig.get_path("scripts"))
    program = quote(ours) if ours and ours != shutil.which("prefect") else "prefect"
    address = f"PREFECT_API_URL={_LOCAL_SERVER}/api " if settings.PREFECT_API_URL.value() else ""
    return f"{address}{program} server start"
