"""deployments/prefect.yaml, deployed by the commands of docs/deploy.md and run by a process worker."""

import os
import subprocess
import sysconfig

import pytest
import yaml
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.filters import DeploymentFilter, WorkPoolFilter
from prefect.workers.process import ProcessWorker

from tests.flows.pages import LOCAL_API, code_of

POOL = "data-quality"


@pytest.fixture
def deployments(prefect_server):
    """Makes the work pool, gives a function that lists its deployments, and removes their schedules afterwards."""
    template = ProcessWorker.get_default_base_job_template()
    prefect_server.create_work_pool(
        WorkPoolCreate(name=POOL, type="process", base_job_template=template), overwrite=True
    )

    def read():
        return prefect_server.read_deployments(work_pool_filter=WorkPoolFilter(name={"any_": [POOL]}))

    yield read
    for deployment in read():
        prefect_server.delete_deployment(deployment.id)


def test_a_worker_completes_on_good_data_and_fails_on_bad(
    clone, git_server, tmp_path, bucket, deployments, prefect_server, prefect_api_url, artifacts_of
):
    for file, key in [("trips/2026-01-01.csv", "trips/good.csv"), ("faulty_trips.csv", "bad.csv")]:
        bucket.client.upload_file(f"flows/data/{file}", bucket.name, key)
    environment = os.environ | {
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
        "REPOSITORY_URL": git_server.url,
        "LAKE_URL": bucket.url,
        "GIT_TOKEN": git_server.token,
        "WAREHOUSE_URL": "sqlite:///warehouse.db",
    }

    def shell(script):
        done = subprocess.run(["bash", "-ec", script], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    shell("".join(code_of("deploy.md", "bash")).replace(LOCAL_API, prefect_api_url))
    declared = yaml.safe_load((clone.path / "deployments/prefect.yaml").read_text())["deployments"]
    assert {(one.entrypoint, len(one.schedules)) for one in deployments()} == {
        (one["entrypoint"], len(one.get("schedules", ()))) for one in declared
    }
    assert len(declared) == len(list(clone.path.glob("flows/*.py")))
    assert all(git_server.token not in one.model_dump_json() for one in deployments())

    main = prefect_server.read_deployment_by_name("check-and-load/daily")
    bad = {"data_url": f"{bucket.url}/bad.csv", "target_url": f"{bucket.url}/warehouse/bad.parquet"}
    prefect_server.create_flow_run_from_deployment(main.id, parameters=bad)
    log = shell(f"prefect worker start --pool {POOL} --run-once --install-policy never")

    runs = prefect_server.read_flow_runs(deployment_filter=DeploymentFilter(id={"any_": [main.id]}))
    by_hand = {run.parameters["data_url"]: run for run in runs if not run.auto_scheduled}
    completed, failed = by_hand[f"{bucket.url}/trips/"], by_hand[bad["data_url"]]
    assert (completed.state_name, failed.state_name) == ("Completed", "Failed"), log
    assert "fare must be between 3 and 200" in failed.state.message
    [passed_report], [failed_report] = artifacts_of(completed.id), artifacts_of(failed.id)
    assert "trips passed" in passed_report and "trips failed" in failed_report
    assert clone.git("rev-parse", "--short=7", "HEAD") in failed_report
    loaded = bucket.client.list_objects_v2(Bucket=bucket.name, Prefix="warehouse/")["Contents"]
    assert [found["Key"] for found in loaded] == ["warehouse/trips.parquet"]
    assert git_server.token not in log
    kept = list((tmp_path / "home").rglob("validations/**/*.json"))
    assert kept, "the results went with the run's folder"
    left = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert not [file for file in left if git_server.token.encode() in file.read_bytes()]
