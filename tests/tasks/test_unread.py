"""A run whose data cannot be read is recorded as errored, and then raises."""

import logging
import os
import pickle
import sqlite3
import subprocess
import sys

import pandas as pd
import pytest
from prefect import flow, task
from prefect.settings import PREFECT_API_URL

from prefect_dq import (
    RunGreatExpectationsValidation,
    SourceError,
    SqlTable,
    quality_gate,
    run_checkpoint,
    split_rows,
    validate,
    validated,
)
from prefect_dq.outputs.docs import open_store
from tests.checking import between, expect

SMALL = {"name": "small", "expectations": [between(max_value=5)]}
GOOD = pd.DataFrame({"x": [1, 2]})
DOWN = "postgresql+psycopg2://user:planted@127.0.0.1:9/shop"


class Prepared(RunGreatExpectationsValidation):
    def prepare_data(self, data):
        return data


WAYS = {
    "validate": lambda data, _, **options: validate.fn(data, SMALL, **options),
    "per_file": lambda data, _, **options: validate.fn(data, SMALL, per_file=True, **options),
    "split_rows": lambda data, _, **options: split_rows.fn(data, SMALL, **options),
    "validated": lambda data, _, **options: validated(inputs={"orders": SMALL}, **options)(lambda orders: 0)(data),
    "checkpoint": lambda data, root, **options: run_checkpoint.fn(
        "bare", context_root_dir=root, batch_request=data, **options
    ),
    "hook": lambda data, root, **options: Prepared("bare", context_root_dir=root).fn(batch_request=data, **options),
}


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def stored(store):
    reports = open_store(store, None)[0].reports(oldest_first=True)
    return [(one.suite, one.asset, one.status) for report in reports for one in report.validations]


def spoilable(fault, folder):
    """Good data, and what spoils it."""
    (folder / "orders").mkdir()
    GOOD.to_parquet(file := folder / "orders" / "part.parquet")
    with sqlite3.connect(folder / "shop.db") as database:
        GOOD.to_sql("orders", database)
    return {
        "missing": (file, file.unlink),
        "corrupt": (file, lambda: file.write_text("no Parquet")),
        "empty folder": (file.parent, file.unlink),
        "empty glob": (file.parent / "*.parquet", file.unlink),
        "no table": (SqlTable(f"sqlite:///{folder}/shop.db", "orders"), lambda: database.execute("drop table orders")),
    }[fault]


@pytest.mark.parametrize("fault", ["missing", "corrupt", "empty folder", "empty glob", "no table"])
@pytest.mark.parametrize("way", WAYS)
def test_it_is_stored_and_sent_under_the_names_of_a_good_run(project, tmp_path, store, webhook, way, fault):
    data, spoil = spoilable(fault, tmp_path)
    WAYS[way](data, project, store=store)
    spoil()
    with pytest.raises(SourceError) as error:
        WAYS[way](data, project, store=store, notify=webhook.apprise_url, on_failure="continue")
    good, errored = stored(store)
    assert errored == (*good[:2], "errored")
    assert ["errored" in payload["title"] for payload in webhook.payloads] == [True]
    report = pickle.loads(pickle.dumps(error.value)).report
    assert report.validations[0].problem == str(error.value)


def test_a_projects_asset_whose_files_are_gone_gets_a_page(project, tmp_path, store):
    run_checkpoint.fn("small", context_root_dir=project, store=store)
    (tmp_path / "data" / "good.csv").unlink()
    with pytest.raises(SourceError, match="has no files"):
        run_checkpoint.fn("small", context_root_dir=project, store=store)
    assert stored(store) == [("small", "good.csv", "passed"), ("small", "good.csv", "errored")]
    assert any("has no files" in page.read_text() for page in store.rglob("*.html"))


def test_each_unread_file_keeps_its_own_cause(tmp_path):
    with pytest.raises(SourceError, match="first") as error:
        validate.fn({name: tmp_path / f"{name}.csv" for name in ("first", "second")}, SMALL)
    assert "second.csv" in error.value.report.validations[1].problem


def test_no_password_or_sensitive_folder_is_kept_or_sent(tmp_path, store, webhook):
    for data in (SqlTable(DOWN, "orders"), tmp_path / "email=planted" / "*.csv"):
        with pytest.raises(SourceError) as error:
            validate.fn(data, SMALL, store=store, notify=webhook.apprise_url, sensitive="email")
        assert "planted" not in str(error.value.report.to_dict())
    assert [status for *_, status in stored(store)] == ["errored"] * 2
    assert not any(b"planted" in file.read_bytes() for file in store.rglob("*") if file.is_file())
    assert len(webhook.payloads) == 2 and "planted" not in str(webhook.payloads)


def test_a_store_that_is_down_too_hides_neither_the_cause_nor_the_alert(tmp_path, store, webhook, caplog):
    store.write_text("no folder")
    with pytest.raises(SourceError, match=r"absent\.csv"), caplog.at_level(logging.WARNING):
        validate.fn(tmp_path / "absent.csv", SMALL, store=store, notify=webhook.apprise_url, notify_on="change")
    assert len(webhook.payloads) == 1 and "Not delivered. The stored result" in caplog.text


def test_an_errored_run_is_no_history(tmp_path, store):
    suite, file = [expect("table_row_count_to_be_usual", min_runs=3)], tmp_path / "orders.csv"
    for _ in range(3):
        GOOD.to_csv(file)
        validate.fn(file, suite, store=store)
        file.unlink()
        with pytest.raises(SourceError):
            validate.fn(file, suite, store=store)
    GOOD.to_csv(file)
    [result] = validate.fn(file, suite, store=store).validations[0].results
    assert result.result["details"]["history"]["values"] == [2, 2, 2]


@pytest.mark.parametrize("way", ["validate", "validated"])
def test_a_gate_has_one_entry_and_sends_one_message(server, tmp_path, store, webhook, way):
    gate = quality_gate(store=store, notify=webhook.apprise_url, on_failure="raise_later", parallel=True)

    @flow
    def pipeline():
        with gate:
            task(lambda: WAYS[way](tmp_path / "orders.csv", None), name="step", retries=2).submit().result()

    state = pipeline(return_state=True)
    assert isinstance(state.result(raise_on_failure=False), SourceError)
    [validation] = gate.report.validations
    assert [(validation.suite, validation.asset, validation.status)] == stored(store)
    [artifact] = server.artifacts(state)
    assert len(webhook.payloads) == 1 and "orders.csv" in artifact.data.replace("\\", "")


class Flaky(RunGreatExpectationsValidation):
    def prepare_data(self, data):
        if self.outages:
            raise SourceError(self.outages.pop(), outage=True)
        return data


@pytest.mark.parametrize("outages", [2, 3])
@pytest.mark.parametrize("retried", ["check", "task", "flow"])
def test_an_outage_is_told_once_and_only_if_no_retry_mends_it(server, project, store, webhook, retried, outages):
    retries = {"check": 0, "task": 0, "flow": 0, retried: 2}
    check = Flaky("small", context_root_dir=project, store=store, notify=webhook.apprise_url, retries=retries["check"])
    check.outages = ["The database is down."] * outages
    step = task(lambda: check.submit().result(), name="step", retries=retries["task"])
    state = flow(lambda: step(), name="pipeline", retries=retries["flow"])(return_state=True)
    is_mended = outages == 2
    assert state.is_completed() == is_mended
    assert stored(store) == [("small", "good.csv", "passed" if is_mended else "errored")]
    assert (len(webhook.payloads), len(server.artifacts(state))) == (0 if is_mended else 1, 1)


KILLED_BEFORE_ITS_RETRY = """
import os, signal, sys, time
from prefect import flow
from prefect_dq import SourceError, validate

@flow(retries=1)
def pipeline():
    try:
        validate.fn("orders.csv", [{"type": "expect_column_to_exist", "column": "x"}], store="store")
    except SourceError:
        os.kill(os.getpid(), getattr(signal, sys.argv[1]))
        time.sleep(60)

pipeline()
"""


@pytest.mark.slow
@pytest.mark.parametrize(("name", "statuses"), [("SIGTERM", ["errored"]), ("SIGKILL", [])])
def test_an_error_that_is_held_back_leaves_a_trace_when_the_process_is_ended(server, tmp_path, store, name, statuses):
    (tmp_path / "program.py").write_text(KILLED_BEFORE_ITS_RETRY)
    environment = os.environ | {"PREFECT_API_URL": PREFECT_API_URL.value()}
    done = subprocess.run(
        [sys.executable, "program.py", name], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode and "orders.csv" in done.stderr.partition("unless a retry mends it")[2]
    assert [status for *_, status in stored(store)] == statuses


@pytest.mark.parametrize("ending", ["caught", "not reached again"])
def test_retries_that_check_nothing_lose_no_error(server, tmp_path, store, ending):
    attempts = []

    @flow(retries=1)
    def pipeline():
        attempts.append(1)
        assert len(attempts) == 1
        validate(tmp_path / "orders.csv", SMALL, store=store, return_state=ending == "caught")

    state = pipeline(return_state=True)
    assert stored(store) == [("small", "orders", "errored")] and len(server.artifacts(state)) == 1
