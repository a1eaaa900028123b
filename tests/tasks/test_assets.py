"""The events of Prefect's assets carry the verdict. They are read back from the server."""

import asyncio
import threading
from uuid import uuid4

import pandas as pd
import pytest
from prefect import flow
from prefect.assets import add_asset_metadata, materialize
from prefect.task_runners import ProcessPoolTaskRunner, ThreadPoolTaskRunner

from prefect_dq import SourceError, quality_gate, split_rows, validate, validated
from tests.checking import between, not_null

GOOD, BAD = pd.DataFrame({"x": [1, 2]}), pd.DataFrame({"x": [1, 987654321]})
SUITE = [between(max_value=5), not_null()]


@pytest.fixture
def key():
    return f"s3://lake/{uuid4().hex}"


@pytest.fixture
def event_of(server):
    def event_of(key):
        [event] = server.matching({"event": {"prefix": ["prefect.asset.materialization."]}, "resource": {"id": [key]}})
        return event["event"].rpartition(".")[2], event["payload"]

    return event_of


def run(step, **options):
    return flow(lambda: step(), name="pipeline", **options)(return_state=True)


def gated(data, **options):
    with quality_gate(on_failure="raise_later", parallel=True, **options):
        validated(output=SUITE)(lambda: data)()


def made(check):
    return lambda key, data, **options: materialize(key, name="make")(lambda: check(data, **options))


def in_an_async_task(key, data, **options):
    @materialize(key)
    @validated(output=SUITE, **options)
    async def make():
        return data

    return lambda: asyncio.run(make())


WAYS = {
    "called": made(lambda data, **options: validate(data, SUITE, **options)),
    "submitted": made(lambda data, **options: validate.submit(data, SUITE, **options).result()),
    "fn": made(lambda data, **options: validate.fn(data, SUITE, **options)),
    "split_rows": made(lambda data, **options: split_rows(data, SUITE, **options).report),
    "gate": made(gated),
    "below": lambda key, data, **options: materialize(key, name="make")(
        validated(output=SUITE, **options)(lambda: data)
    ),
    "above": lambda key, data, **options: validated(output=SUITE, **options)(
        materialize(key, name="make")(lambda: data)
    ),
    "async": in_an_async_task,
}


@pytest.mark.parametrize("is_good", [True, False])
@pytest.mark.parametrize("way", WAYS)
def test_the_event_has_the_status_the_counts_and_the_link(server, event_of, key, published, way, is_good):
    run(WAYS[way](key, GOOD if is_good else BAD, context_root_dir=published))
    ending, payload = event_of(key)
    verdict = payload["prefect_dq"]
    assert (ending, verdict["status"], verdict["passed"], verdict["failed"]) == (
        ("succeeded", "passed", 2, 0) if is_good else ("failed", "failed", 1, 1)
    )
    assert verdict["url"].startswith("https://docs.example.com/") and "987654321" not in str(payload)
    ours = server.matching({"event": {"prefix": ["prefect-dq."]}, "related": {"id": [key], "role": ["asset"]}})
    assert {event["payload"]["status"] for event in ours} == {verdict["status"]}


def test_checks_merge_to_the_worst_on_each_asset_beside_the_users_metadata(event_of, key, published):
    reports = []

    @materialize(key, f"{key}/other")
    def make():
        add_asset_metadata(key, {"rows": 2})
        reports.extend(
            validate(data, SUITE, on_failure="continue", context_root_dir=published) for data in (GOOD, BAD, GOOD)
        )

    run(make)
    ending, payload = event_of(key)
    verdict = payload["prefect_dq"]
    assert (ending, payload["rows"], verdict["status"], verdict["passed"]) == ("succeeded", 2, "failed", 5)
    assert verdict["url"] == reports[1].docs_url
    assert event_of(f"{key}/other")[1] == {"prefect_dq": verdict}


def test_a_muted_failure_is_counted_apart(event_of, key):
    muted = {**between(max_value=5), "meta": {"muted_until": "2099-01-01", "reason": "Known."}}
    run(materialize(key, name="make")(lambda: validate(BAD, [muted])))
    verdict = event_of(key)[1]["prefect_dq"]
    assert (verdict["status"], verdict["failed"], verdict["muted"]) == ("warned", 0, 1)


def test_an_asset_that_checks_nothing_is_left_alone(event_of, key):
    run(lambda: (validate(GOOD, SUITE), materialize(key, name="make")(lambda: None)()))
    assert event_of(key) == ("succeeded", {})


@pytest.mark.parametrize("is_mended", [True, False])
def test_the_last_attempt_counts(event_of, key, tmp_path, published, is_mended):
    @materialize(key, retries=1)
    def make():
        try:
            validate(tmp_path / "orders.csv", SUITE, context_root_dir=published)
        except SourceError:
            GOOD.to_csv(tmp_path / ("orders.csv" if is_mended else "other.csv"))
            raise

    run(make)
    ending, payload = event_of(key)
    verdict = payload["prefect_dq"]
    assert (ending, verdict["status"]) == (("succeeded", "passed") if is_mended else ("failed", "errored"))
    assert verdict["validations"] == 1 and verdict["url"].startswith("https://docs.example.com/")


@pytest.mark.parametrize("runner", ["threads", "processes"])
def test_a_check_that_nobody_resolves_is_waited_for(event_of, key, runner):
    make = materialize(key, name="make")(lambda: validate.map([GOOD, BAD], SUITE) and None)
    run(make, task_runner=ThreadPoolTaskRunner(2) if runner == "threads" else ProcessPoolTaskRunner(1))
    verdict = event_of(key)[1]["prefect_dq"]
    assert (verdict["status"], verdict["passed"], verdict["failed"]) == ("failed", 3, 1)


def test_a_check_that_needs_the_tasks_own_worker_is_pending(event_of, key):
    @materialize(key)
    def make():
        validate(GOOD, SUITE)
        validate.submit(BAD, SUITE)

    run(make.submit, task_runner=ThreadPoolTaskRunner(1))
    assert event_of(key)[1] == {"prefect_dq": {"status": "pending", "success": False}}


def test_no_other_task_is_waited_for(event_of, key):
    release = threading.Event()
    slow = materialize(f"{key}/slow", name="slow")(lambda: release.wait(60))
    futures = []
    make = materialize(key, name="make")(lambda: (futures.append(slow.submit()), validate(GOOD, SUITE)))
    assert run(lambda: (make(), release.set(), futures[0].result())[2]).result() is True
    assert event_of(key)[1]["prefect_dq"]["status"] == "passed"
