"""`notify_on="change"`."""

from contextlib import suppress

import pandas as pd
import pytest

from prefect_dq import DeliveryFailed, ProjectError, ValidationFailed, quality_gate, validate
from tests.notify.fares import BAD, CELL, GOOD, suite


@pytest.fixture
def policy(webhook, tmp_path):
    return {"notify": webhook.apprise_url, "notify_on": "change", "store": tmp_path, "on_failure": "continue"}


def titles(webhook):
    return [payload["title"] for payload in webhook.payloads]


def test_only_a_new_failure_and_a_recovery_are_told(webhook, policy):
    for data in (GOOD, GOOD, BAD, BAD, GOOD, GOOD):
        validate.fn(data, suite(), **policy)
    assert titles(webhook) == ["fares failed", "Recovered: fares passed"]


def test_a_day_s_file_is_compared_with_the_last_day_s(webhook, policy, tmp_path):
    for day, data in enumerate((BAD, BAD, GOOD), 1):
        data.to_csv(file := tmp_path / f"fares_2026-03-0{day}.csv", index=False)
        validate.fn(file, suite(), **policy)
    assert titles(webhook) == ["fares failed", "Recovered: fares passed"]


def test_runs_that_told_nobody_count_too(webhook, policy):
    for _ in range(2):
        validate.fn(BAD, suite(), **{**policy, "notify": None})
        validate.fn(GOOD, suite(), **policy)
    assert titles(webhook) == ["Recovered: fares passed"] * 2


def test_a_lost_message_is_sent_by_the_next_run(webhook, policy):
    webhook.faults = [403]
    with pytest.raises(DeliveryFailed):
        validate.fn(BAD, suite(), **policy)
    for _ in range(2):
        validate.fn(BAD, suite(), **policy)
    assert titles(webhook) == ["fares failed"]


def test_more_partitions_than_the_history_keeps(webhook, policy, monkeypatch):
    monkeypatch.setattr("prefect_dq.outputs.store.KEPT", 2)
    for first in (CELL, CELL, 1):
        validate.fn(pd.DataFrame({"day": range(4), "fare": [first, 1, 1, 1]}), suite(), partition_by="day", **policy)
    assert titles(webhook) == ["fares failed", "Recovered: fares passed"]


def test_a_gate_is_compared_with_its_last_run_however_far_that_got(webhook, policy):
    for first, second in [(GOOD, GOOD), (GOOD, BAD), (BAD, BAD), (GOOD, GOOD), (GOOD, GOOD)]:
        with suppress(ValidationFailed), quality_gate(name="day", **{**policy, "on_failure": "raise_fast"}):
            validate.fn(first, suite("first"))
            validate.fn(second, suite("second"))
    assert titles(webhook) == ["day failed", "Recovered: day passed"]


def test_a_gate_s_own_finding_is_told_once(webhook, policy):
    for _ in range(2):
        with quality_gate(name="day", **policy):
            pass
    assert titles(webhook) == ["day errored"]


def test_it_needs_a_store(policy, tmp_path):
    del policy["store"]
    with pytest.raises(ProjectError, match="no store"):
        validate.fn(tmp_path / "missing.csv", suite(), **policy)
    with pytest.raises(ProjectError, match="no store"), quality_gate(**policy):
        pytest.fail("The pipeline ran.")
