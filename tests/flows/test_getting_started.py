"""docs/getting-started.md, typed into one shell as it is written."""

import os
import signal
import subprocess
import sysconfig
import time

import pandas as pd
from prefect.client.schemas.filters import DeploymentFilter

from tests.flows.pages import LOCAL_API, code_of

PAGE = "getting-started.md"


def test_a_csv_file_becomes_a_scheduled_gated_deployment(tmp_path, prefect_server, prefect_api_url, artifacts_of):
    [pipeline] = code_of(PAGE, "python")
    (tmp_path / "pipeline.py").write_text(pipeline)
    *set_up, run_now = code_of(PAGE, "bash")
    wait_as_told = "until grep -q 'being served' terminal.log; do kill -0 $!; sleep 0.1; done\n"
    script = "".join([*set_up, wait_as_told, run_now]).replace(LOCAL_API, prefect_api_url)
    environment = {
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
        "PREFECT_RUNNER_POLL_FREQUENCY": "1",
        "PYTHONUNBUFFERED": "1",
    }
    log = tmp_path / "terminal.log"
    with log.open("w") as terminal:
        streams = {"stdin": subprocess.DEVNULL, "stdout": terminal, "stderr": terminal}
        shell = subprocess.Popen(
            ["bash", "-ec", script], cwd=tmp_path, env=os.environ | environment, start_new_session=True, **streams
        )
    try:
        assert shell.wait(150) == 0, log.read_text()
        deployment = prefect_server.read_deployment_by_name("load-orders/daily")
        bad, good = finished_runs(prefect_server, deployment)
    finally:
        os.killpg(shell.pid, signal.SIGKILL)  # the shell's own group, with the flow that it left serving
    prefect_server.delete_deployment(deployment.id)

    assert [(one.schedule.cron, one.active) for one in deployment.schedules] == [("0 6 * * *", True)]
    assert all(words in log.read_text() for words in ("orders passed", '"PAID"', "Exit code 1"))
    assert (bad.state_name, good.state_name) == ("Failed", "Completed"), log.read_text()
    [failed_report], [passed_report] = artifacts_of(bad.id), artifacts_of(good.id)
    assert "PAID" in failed_report and "load-orders passed" in passed_report
    assert set(pd.read_parquet(tmp_path / "paid_orders.parquet")["status"]) == {"paid"}


def finished_runs(client, deployment):
    """The runs that were started by hand, oldest first. pytest's own timeout ends the wait."""
    while True:
        runs = client.read_flow_runs(deployment_filter=DeploymentFilter(id={"any_": [deployment.id]}))
        by_hand = sorted((run for run in runs if not run.auto_scheduled), key=lambda run: run.created)
        if all(run.state.is_final() for run in by_hand):
            return by_hand
        time.sleep(0.2)
