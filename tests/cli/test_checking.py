"""`prefect-dq run` and `prefect-dq validate`."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from click.testing import CliRunner

from prefect_dq.cli import main
from prefect_dq.outputs.docs import open_store
from tests.checking import between, not_null


def dq(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text("x,at\n1,2026-01-05\n4321,2026-02-05\n")


def test_data_that_cannot_be_read_is_stored_as_errored():
    result = validate(not_null(), "--store", "store", "--junit", "junit.xml", data="absent.csv")
    assert result.exit_code == 2 and result.stderr.startswith("Error: ")
    assert [report.status for report in open_store("store", None)[0].reports()] == ["errored"]
    assert "absent.csv" in ElementTree.parse("junit.xml").find(".//error").get("message")


def validate(expectation, *flags, data="data.csv"):
    Path("suite.json").write_text(json.dumps({"name": "small", "expectations": [expectation]}))
    return dq("validate", data, "--suite", "suite.json", *flags)


@pytest.mark.parametrize(
    ("expectation", "flags", "code", "status"),
    [
        (not_null(), (), 0, "passed"),
        (between(max_value=5, severity="warning"), (), 0, "warned"),
        (between(max_value=5, severity="warning"), ("--fail-on", "warning"), 1, "failed"),
        (between(max_value={"$PARAMETER": "top"}), ("--parameter", "top=5"), 1, "failed"),
        (not_null("y"), (), 2, "errored"),
    ],
)
def test_exit_codes_with_json_alone_on_standard_output(expectation, flags, code, status):
    done = validate(expectation, "--json", *flags)
    assert (done.exit_code, json.loads(done.stdout)["status"]) == (code, status)


def test_the_report_shows_values_unless_they_are_sensitive(tmp_path):
    assert "4321" in validate(between(max_value=5)).stdout.replace(",", "")
    done = validate(between(max_value=5), "--sensitive", "x", "--junit", "out/junit.xml")
    assert "4321" not in (done.output + (tmp_path / "out/junit.xml").read_text()).replace(",", "")
    assert len(ElementTree.parse("out/junit.xml").findall(".//failure")) == 1


def test_partitions_and_a_sql_table(tmp_path):
    pd.read_csv("data.csv").to_sql("trips", url := f"sqlite:///{tmp_path}/trips.db", index=False)
    for data, flags in (("data.csv", ()), (url, ("--table", "trips"))):
        done = validate(between(max_value=5), "--json", "--partition-by", "at:month", *flags, data=data)
        verdicts = [(one["batch"]["identifiers"], one["status"]) for one in json.loads(done.stdout)["validations"]]
        assert verdicts == [({"year": 2026, "month": 1}, "passed"), ({"year": 2026, "month": 2}, "failed")]


def test_a_checkpoint_runs_on_its_own_data_or_on_other(tmp_path):
    assert dq("init").exit_code == 0
    [checkpoint] = (tmp_path / "gx" / "checkpoints").glob("*.json")
    assert dq("run", checkpoint.stem).exit_code == 0
    assert dq("run", checkpoint.stem, "--data", "data.csv", "--no-store").exit_code == 2
    assert len(json.loads(dq("history", "--json").stdout)) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("validate", "nothing.csv", "--suite", "suite.json"), "nothing.csv"),
        (("validate", "data.csv", "--suite", "nothing.json"), "nothing.json"),
        (("validate", "data.csv", "--suite", "suite.json", "--store", "data.csv"), "Not delivered"),
        (("validate", "data.csv", "--suite", "suite.json", "--parameter", "top"), "NAME=VALUE"),
        (("validate", "postgresql://me:hunter22@127.0.0.1:9/shop", "--suite", "suite.json"), "--table"),
        (("validate", "sqlite:///x.db", "--table", "t", "--read", "nrows=1", "--suite", "suite.json"), "--read"),
        (("run", "trips", "--project", "nowhere"), "nowhere"),
    ],
)
def test_a_mistake_is_a_message_and_exit_2(arguments, cause):
    validate(not_null())
    done = dq(*arguments)
    assert done.exit_code == 2 and cause in done.stderr and "hunter22" not in done.output


def test_a_fault_of_our_own_is_never_taken_for_failed_data(monkeypatch):
    monkeypatch.setattr("prefect_dq.run.execution.plan", lambda *_: 1 / 0)
    assert validate(not_null()).exit_code == 2


def test_help_loads_no_heavy_library():
    program = (
        "import sys; from prefect_dq.cli import main; main(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    shown = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "validate" in shown and not {"prefect", "pandas", "great_expectations", "boto3"} & set(shown)


def test_ctrl_c_does_not_exit_as_failed_data(monkeypatch):
    def interrupted(run):
        raise KeyboardInterrupt

    monkeypatch.setattr("prefect_dq.run.execution.execute", interrupted)
    assert validate(not_null()).exit_code == 2


def test_a_mistyped_command_gets_a_suggestion():
    assert "Did you mean 'validate'?" in dq("valdate").stderr


def test_run_takes_the_reader_option_that_its_error_asks_for():
    dq("init")
    Path("excel.csv").write_bytes("order_id;status;amount;city\r\n1;paid;1,5;Köln\r\n".encode("cp1252"))
    assert "`encoding`" in dq("run", "orders", "--data", "excel.csv").stderr
    done = dq("run", "orders", "--data", "excel.csv", "--read", "encoding=cp1252", "--json")
    (validation,) = json.loads(done.stdout)["validations"]
    assert (validation["batch"]["asset"], validation["rows"]) == ("excel", 1)


def test_a_pipe_with_the_encoding_of_windows_still_gets_the_verdict():
    Path("data.csv").write_text("東\n9\n", "utf-8")
    rule = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "東", "max_value": 5}}
    Path("suite.json").write_text(json.dumps({"name": "small", "expectations": [rule]}))
    done = CliRunner("cp1252").invoke(main, ["validate", "data.csv", "--suite", "suite.json"])
    assert (done.exit_code, r"\u6771" in done.stdout) == (1, True)


def test_a_plugin_that_exits_is_not_taken_for_a_pass():
    dq("init")
    Path("gx/plugins").mkdir()
    Path("gx/plugins/leaving.py").write_text(
        "import sys\n"
        "from great_expectations.expectations import ExpectColumnValuesToNotBeNull\n"
        "class ExpectColumnToLeave(ExpectColumnValuesToNotBeNull):\n"
        "    def _validate(self, *_, **__):\n"
        "        sys.exit()\n"
    )
    Path("suite.json").write_text(json.dumps([{"type": "expect_column_to_leave", "column": "x"}]))
    command = ["validate", "data.csv", "--suite", "suite.json", "--project", "gx", "--allow-plugins"]
    done = subprocess.run(
        [sys.executable, "-c", "from prefect_dq.cli import main; main()", *command], capture_output=True
    )
    assert done.returncode == 2 and b"SystemExit" in done.stdout + done.stderr
