"""The command defers what GX imports and seldom uses. A run that does use it must not notice."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.project.shapes import config, write

PROGRAM = "from prefect_dq.cli import main; main()"
PLUGIN = """
import gc, sys
import great_expectations.expectations as gxe

print("loaded:", sorted({"scipy.stats", "altair", "azure.identity", "databricks.sql"} & sys.modules.keys()))
assert gc.isenabled() and gc.get_freeze_count()

from great_expectations.compatibility import azure, google
from scipy import stats

assert stats is sys.modules["scipy.stats"]
assert azure.AZURE_BLOB_STORAGE_NOT_IMPORTED is not google.GOOGLE_CLOUD_STORAGE_NOT_IMPORTED

class ExpectSmall(gxe.ExpectColumnValuesToBeBetween):
    max_value: float = float(stats.norm.ppf(0.99))
"""


def validate(folder, expectation, *arguments):
    (folder / "suite.json").write_text(json.dumps({"name": "one", "expectations": [expectation]}))
    command = [sys.executable, "-c", PROGRAM, "validate", *arguments, "--suite", "suite.json", "--json", "--no-store"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    return json.loads(done.stdout)["validations"][0]["results"][0]["result"], done.stderr


def test_kl_divergence_gets_scipy(tmp_path):
    (tmp_path / "data.csv").write_text("x\na\na\na\nb\n")
    kwargs = {"column": "x", "partition_object": {"values": ["a", "b"], "weights": [0.5, 0.5]}, "threshold": 0.1}
    result, _ = validate(
        tmp_path, {"type": "expect_column_kl_divergence_to_be_less_than", "kwargs": kwargs}, "data.csv"
    )
    assert result["observed_value"] == pytest.approx(0.130812)


def test_a_plugin_gets_real_libraries_and_a_database_is_read(tmp_path):
    write(tmp_path / "gx", {"great_expectations.yml": config(), "plugins/small.py": PLUGIN})
    with closing(sqlite3.connect(tmp_path / "data.db")) as database:
        database.executescript("CREATE TABLE t (x INTEGER); INSERT INTO t VALUES (1), (2), (3);")
    flags = ("--table", "t", "--project", "gx", "--allow-plugins")
    result, printed = validate(
        tmp_path, {"type": "expect_small", "kwargs": {"column": "x"}}, "sqlite:///data.db", *flags
    )
    assert result["unexpected_count"] == 1 and "loaded: []" in printed
