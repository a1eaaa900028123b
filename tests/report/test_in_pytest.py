"""`assert report` in a user's own tests."""

import pickle
import subprocess
import sys
import tomllib
from pathlib import Path

from tests.report.examples import failure, report, result, validation

ROOT = Path(__file__).parents[2]
FAILED = report(validation(result(), *(failure("PLANTED", column=f"c{number}") for number in range(9))))
TESTS = """
import pickle
from pathlib import Path

def validate():
    return pickle.loads(Path(__file__).with_name("report").read_bytes())

def test_bare():
    report = validate()
    assert report

def test_success():
    assert validate().success

def test_status():
    assert validate().status == "passed"

def test_something_else():
    validate()
    assert 1 == 2
"""


def test_pytest_prints_every_failure_and_no_value(tmp_path, monkeypatch):
    (tmp_path / "report").write_bytes(pickle.dumps(FAILED))
    (tmp_path / "test_user.py").write_text(TESTS)
    plugin = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["pytest11"]["prefect_dq"]
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    command = [sys.executable, "-m", "pytest", "-p", plugin, "-rN"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "4 failed" in printed and "PLANTED" not in printed
    for number in range(9):
        assert printed.count(f"c{number} must be at most 1000: failed, 1 of 96 rows") == 3, printed


def test_the_repr_is_one_short_line_that_names_the_first_failures():
    assert repr(report(validation(result()))) == "<Report 'nightly' passed>"
    assert repr(FAILED).startswith("<Report 'nightly' failed: expect_column_values_to_be_between(c0), expect_")
    assert repr(FAILED).endswith("(c3) and 5 more>") and len(repr(FAILED)) <= 240
