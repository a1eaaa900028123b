"""`prefect-dq demo`: runs the main flow on a good and a bad sample from the package, and says what happened."""

import logging
import os
import shutil
import sysconfig
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from shlex import quote
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import click
import pandas as pd
from prefect import flow, get_client, settings

from prefect_dq import (
    Report,
    clone_project,
    create_runtime_batch_request,
    fetch_data,
    run_checkpoint,
    transform_data,
    write_data,
)
from prefect_dq.model.errors import ValidationFailed
from prefect_dq.model.report.markdown import artifact_key
from prefect_dq.outputs.terminal import print_report
from prefect_dq.storage.git import GitCommand, Remote

SAMPLE = Path(__file__).with_name("sample")

_STARTUP_SECONDS = 300  # Prefect's own 20 are too few to create its database on a busy machine
_PROBE_SECONDS = 5

_LOCAL_SERVER = "http://127.0.0.1:4200"
_ACTS = {"good": "1. Good data", "bad": "2. Bad data: some fares in cents, a repeated id and misspelt payments"}


def drop_test_rides(trips: pd.DataFrame) -> pd.DataFrame:
    return trips[trips["payment"] != "test"]


@flow(name="prefect-dq-demo", persist_result=False)
def check_trips(repo_url: str, data_url: str, target_url: str) -> Report:
    project = clone_project(repo_url, ref="main")
    trips = transform_data(fetch_data(data_url), drop_test_rides)
    batch = create_runtime_batch_request(trips, data_asset_name="trips")
    report = run_checkpoint("trips", context_root_dir=project, batch_request=batch)
    write_data(trips, target_url)  # reached only by good data
    return report


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Holds the checkout and its results too, so that the demo leaves none behind."""
    with TemporaryDirectory(prefix="prefect-dq-demo-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        with patch.dict(os.environ, PREFECT_DQ_CACHE=str(folder / "cache"), PREFECT_DQ_HOME=str(folder / "home")):
            yield folder


def sample_repository(folder: Path) -> str:
    shutil.copytree(SAMPLE / "gx", folder / "gx")
    git = GitCommand(Remote(str(folder)), timeout=_STARTUP_SECONDS)
    git(folder, "init", "--quiet", "--template=", "--initial-branch=main")
    git(folder, "add", "--force", "gx")
    author = ("-c", "user.name=prefect-dq", "-c", "user.email=demo@example.invalid")
    git(folder, *author, "commit", "--no-gpg-sign", "--message=Add the trips suite")
    return folder.as_uri()


def server_answers() -> bool:
    """Whether the user's Prefect profile names a server that can take the runs."""
    if not settings.PREFECT_API_URL.value():
        return False
    limits: Any = {"api.request_timeout": _PROBE_SECONDS, "client.max_retries": 0}
    try:
        with settings.temporary_settings(limits), get_client(sync_client=True) as client:
            client.read_flow_runs(limit=1)
    except Exception:
        return False
    return True


@contextmanager
def temporary_server() -> Iterator[None]:
    """Prefect starts it on first use. It writes to the database that `prefect server start` opens."""
    changes: Any = {
        "api.url": None,
        "server.ephemeral.enabled": True,
        "server.ephemeral.startup_timeout_seconds": _STARTUP_SECONDS,
        "server.analytics_enabled": False,
    }
    # Prefect announces the server's end as the process exits, after the demo's last word.
    logging.getLogger("prefect").addFilter(lambda record: not str(record.msg).startswith("Stopping temporary server"))
    with settings.temporary_settings(changes):
        yield


@contextmanager
def quiet_console() -> Iterator[None]:
    """The runs' logs still reach the server."""

    def drop(_record: logging.LogRecord) -> bool:
        return False

    with ExitStack() as restore:
        for handler in logging.getLogger().handlers:
            handler.addFilter(drop)
            restore.callback(handler.removeFilter, drop)
        yield


def show() -> None:
    click.echo("This flow clones a GX project, fetches and transforms taxi trips, checks them, and loads them.")
    with quiet_console(), scratch_folder() as folder:
        repo_url = sample_repository(folder / "project")
        if not (has_server := server_answers()):
            unreachable = "Your Prefect server cannot be used. " if settings.PREFECT_API_URL.value() else ""
            click.echo(f"{unreachable}Starting a temporary Prefect server, which can take half a minute.")
        with nullcontext() if has_server else temporary_server():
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
    state = run(repo_url, str(SAMPLE / f"{kind}_trips.csv"), str(target), return_state=True)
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
