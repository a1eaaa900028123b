import json
import time

import pytest
from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter, TaskRunFilter

from tests.checking import between

DOCS = "https://docs.example.com/"


@pytest.fixture
def project(tmp_path):
    """A 0.x project with the checkpoint `small`, whose file passes, and a function that adds suites to it."""
    root = tmp_path / "gx"
    (root / "checkpoints").mkdir(parents=True)
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "good.csv").write_text("x\n1\n2\n")
    connector = {
        "class_name": "InferredAssetFilesystemDataConnector",
        "base_directory": "../data",
        "default_regex": {"pattern": "(.*)", "group_names": ["data_asset_name"]},
    }
    engine = {"class_name": "PandasExecutionEngine"}
    datasource = {"class_name": "Datasource", "execution_engine": engine, "data_connectors": {"files": connector}}
    (root / "great_expectations.yml").write_text(json.dumps({"config_version": 3, "datasources": {"disk": datasource}}))
    request = {"datasource_name": "disk", "data_connector_name": "files", "data_asset_name": "good.csv"}
    checkpoint = {"name": "small", "config_version": 1, "class_name": "Checkpoint", "expectation_suite_name": "small"}
    (root / "checkpoints" / "small.yml").write_text(
        json.dumps({**checkpoint, "validations": [{"batch_request": request}]})
    )
    (root / "checkpoints" / "bare.yml").write_text(json.dumps(checkpoint))
    add_suite(root, "small", between(max_value=5))
    return root


@pytest.fixture
def published(project):
    """The project, with Data Docs in `site` that have an address."""
    file = project / "great_expectations.yml"
    backend = {"class_name": "TupleFilesystemStoreBackend", "base_directory": "site", "base_public_path": DOCS}
    sites = {"site": {"class_name": "SiteBuilder", "store_backend": backend}}
    file.write_text(json.dumps({**json.loads(file.read_text()), "data_docs_sites": sites}))
    return project


def add_suite(root, path, *expectations, **meta):
    file = root / "expectations" / f"{path}.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({"name": path.replace("/", "."), "expectations": expectations, "meta": meta}))


@pytest.fixture(name="add_suite")
def add_suite_fixture(project):
    return lambda *args, **meta: add_suite(project, *args, **meta)


@pytest.fixture
def server(prefect_server):
    return Server(prefect_server)


class Server:
    """Reads back what a flow run left on the Prefect server."""

    def __init__(self, client):
        self.client = client

    def artifacts(self, state):
        of_run = ArtifactFilter(flow_run_id={"any_": [state.state_details.flow_run_id]}, type={"any_": ["markdown"]})
        return self.client.read_artifacts(artifact_filter=of_run)

    def task_runs(self, state, count):
        """Task states reach the server as events, a moment after the flow has ended."""
        of_run = FlowRunFilter(id={"any_": [state.state_details.flow_run_id]})
        ended = TaskRunFilter(state={"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}})
        return self.eventually(
            lambda: (
                runs
                if len(runs := self.client.read_task_runs(flow_run_filter=of_run, task_run_filter=ended)) >= count
                else None
            )
        )

    def events(self, name):
        labels = {"prefect.resource.name": name}
        return self.matching({"event": {"prefix": ["prefect-dq."]}, "resource": {"labels": labels}})

    def matching(self, event_filter):
        wanted = {"filter": event_filter}
        return self.eventually(lambda: self.client.request("POST", "/events/filter", json=wanted).json()["events"])

    @staticmethod
    def eventually(read):
        for _ in range(300):
            if found := read():
                return found
            time.sleep(0.1)
        pytest.fail("the server never showed it")
