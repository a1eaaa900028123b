import pytest
from click.testing import CliRunner

from prefect_dq.cli import main
from prefect_dq.project import open_project
from tests.project.shapes import config, old_suite, write


@pytest.fixture
def make_project(tmp_path, monkeypatch):
    """Writes a 0.x project with the suite `small`, away from the working directory. `files` are relative to it."""
    monkeypatch.chdir(write(tmp_path / "elsewhere", {".keep": ""}))

    def make(files=None, data=None, **changes):
        write(tmp_path / "repo" / "data", data or {})
        usual = {"great_expectations.yml": config(**changes), "expectations/small.json": old_suite()}
        return open_project(write(tmp_path / "repo" / "great_expectations", usual | (files or {})))

    return make


@pytest.fixture
def cli():
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
