import shutil
from pathlib import Path

import pytest
from prefect.client.schemas.filters import ArtifactFilter

ROOT = Path(__file__).parents[2]


@pytest.fixture
def clone(repository, monkeypatch):
    """A git repository with the flows and deployments, as the working directory."""
    for folder in ("flows", "deployments"):
        left_out = shutil.ignore_patterns("__pycache__", "output", "uncommitted")
        shutil.copytree(ROOT / folder, repository.path / folder, ignore=left_out)
    repository.commit()
    monkeypatch.chdir(repository.path)
    return repository


@pytest.fixture
def artifacts_of(prefect_server):
    """The markdown that a flow run published."""

    def read(flow_run_id):
        chosen = ArtifactFilter(flow_run_id={"any_": [flow_run_id]}, type={"any_": ["markdown"]})
        return [artifact.data for artifact in prefect_server.read_artifacts(artifact_filter=chosen)]

    return read
