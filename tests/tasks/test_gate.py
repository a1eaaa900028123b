"""`quality_gate` and `@validated`."""

import asyncio
import inspect
import os
import threading
from importlib.metadata import entry_points
from uuid import uuid4

import numpy as np
import pandas as pd
import pytest
from great_expectations.expectations.expectation import BatchExpectation
from prefect import flow, task
from prefect.task_runners import ProcessPoolTaskRunner, ThreadPoolTaskRunner
from prefect_dask import DaskTaskRunner

from prefect_dq import (
    DeliveryFailed,
    ProjectError,
    QualityPolicy,
    ValidationFailed,
    profile_data,
    quality_gate,
    split_rows,
    validate,
    validated,
)
from prefect_dq.expectations import ExpectColumnToBeFresh
from tests.checking import between, expect, not_null

GOOD, BAD = pd.DataFrame({"x": [1, 2]}), pd.DataFrame({"x": [1, 9]})
SMALL = [between(max_value=5)]
ON_LOOPBACK = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
RUNNERS = {
    "threads": ThreadPoolTaskRunner,
    "processes": lambda: ProcessPoolTaskRunner(1),
    "dask": lambda: DaskTaskRunner(cluster_kwargs=ON_LOOPBACK),
}


@pytest.fixture
def project(project, add_suite):
    add_suite("orders/small", *SMALL, tags=["daily"])
    add_suite("totals/small", *SMALL, tags=["weekly"])
    return project


@validated(inputs="orders", output="totals")
def double(orders: pd.DataFrame) -> pd.DataFrame:
    """Twice as much."""
    return orders * 2


@validated(inputs={"frame": "orders"})
def use(frame):
    return frame


def verdicts(report):
    return [(validation.suite, validation.status) for validation in report.validations]


def test_a_decorated_function_keeps_its_signature_and_needs_no_gate(project, monkeypatch):
    monkeypatch.chdir(project.parent)
    assert (double.__name__, double.__doc__, list(inspect.signature(double).parameters)) == (
        "double",
        "Twice as much.",
        ["orders"],
    )
    assert double(orders=GOOD).x.tolist() == [2, 4]
    with pytest.raises(ValidationFailed, match="totals"):
        double(GOOD + 1)


def test_raise_fast_stops_before_the_step(project):
    steps = []
    with pytest.raises(ValidationFailed), quality_gate(project) as gate:
        validated(inputs="orders")(lambda orders: steps.append(1))(BAD)
    assert not steps and verdicts(gate.report) == [("orders.small", "failed")]


def test_raise_later_raises_once_with_every_failure(project):
    with pytest.raises(ValidationFailed) as failure, quality_gate(project, on_failure="raise_later"):
        doubled = double(BAD)
        validate.fn(GOOD, "small")
    assert doubled.x.tolist() == [2, 18]
    assert verdicts(failure.value.report) == [
        ("orders.small", "failed"),
        ("totals.small", "failed"),
        ("small", "passed"),
    ]


def test_continue_only_reports(project):
    with quality_gate(project, on_failure="continue") as gate:
        double(BAD)
    assert gate.report.status == "failed"


def test_a_caught_failure_or_error_is_not_lost(project):
    with pytest.raises(ValidationFailed) as failure, quality_gate(project, check_orphans=False):
        for data, suite in ((BAD, "small"), (GOOD, "no such suite")):
            with pytest.raises((ValidationFailed, ProjectError)):
                validate.fn(data, suite)
    assert [status for _, status in verdicts(failure.value.report)] == ["failed", "errored"]


def test_the_exception_of_the_body_wins_and_the_gate_still_reports(server, project):
    @flow
    def pipeline():
        with quality_gate(project, on_failure="raise_later"):
            use(BAD)
            raise KeyError("own")

    state = pipeline(return_state=True)
    assert isinstance(state.result(raise_on_failure=False), KeyError)
    [artifact] = server.artifacts(state)
    assert "orders.small" in artifact.data.replace("\\", "") and "KeyError" in artifact.data


@pytest.mark.parametrize("runner", RUNNERS)
def test_futures_that_nobody_resolves_are_not_lost(server, project, runner):
    step, broken = task(double), task(lambda: 1 / 0, name="broken")

    @flow(task_runner=RUNNERS[runner]())
    def pipeline():
        with quality_gate(project, on_failure="raise_later"):
            validate.map([GOOD, BAD], "small")
            doubled = step.submit(GOOD + 1)
            validate.submit(doubled, "small", on_failure="raise_fast")
            validate.submit(broken.submit(), "small")

    state = pipeline(return_state=True)
    assert verdicts(state.result(raise_on_failure=False).report) == [
        ("small", "passed"),
        ("small", "failed"),
        ("orders.small", "passed"),
        ("totals.small", "failed"),
        ("small", "failed"),
        ("validate", "errored"),
    ]
    assert len(server.artifacts(state)) == 1


def test_a_worker_process_that_dies_is_an_error(server):
    dying = task(validated(output="orders", suites={"orders": SMALL})(lambda: os._exit(1)), name="dying")

    @flow(task_runner=ProcessPoolTaskRunner(1))
    @quality_gate(on_failure="raise_later")
    def pipeline():
        dying.submit()

    assert verdicts(pipeline(return_state=True).result(raise_on_failure=False).report) == [("dying", "errored")]


def test_an_interrupted_gate_does_not_wait_for_its_tasks(server):
    release = threading.Event()

    @flow
    def pipeline():
        with pytest.raises(KeyboardInterrupt), quality_gate() as gate:
            waiting = task(release.wait, name="waiting").submit(30)
            raise KeyboardInterrupt
        release.set()
        return waiting.result(), gate.report.status

    assert pipeline() == (True, "errored")


def test_async_tasks_under_an_async_gate(server, project):
    @validated(output="orders")
    @task(retries=2)
    async def extract(frame):
        attempts.append(1)
        return frame

    @quality_gate(project, check_orphans=False)
    @flow
    async def pipeline():
        await extract(GOOD)
        extract.submit(BAD)

    attempts = []
    with pytest.raises(ValidationFailed) as failure:
        asyncio.run(pipeline())
    assert verdicts(failure.value.report) == [("orders.small", "passed"), ("orders.small", "failed")]
    assert len(attempts) == 2


def test_a_task_is_retried_for_its_own_errors_but_not_for_bad_data(server, project):
    outcomes = [OSError(), BAD, GOOD]

    @task(retries=5)
    @validated(output="orders", context_root_dir=project)
    def extract():
        if isinstance(outcome := outcomes.pop(0), OSError):
            raise outcome
        return outcome

    with pytest.raises(ValidationFailed):
        extract()
    assert len(outcomes) == 1


def test_the_summary_names_every_quarantine_and_no_bystanding_project(project, monkeypatch):
    monkeypatch.chdir(project.parent)
    with quality_gate() as gate:
        for name in ("first", "second"):
            split_rows.fn(BAD, SMALL, max_bad_fraction=0.5, quarantine=f"{name}.parquet")
    assert gate.report.status == "warned"
    assert "first.parquet" in gate.report.to_markdown() and "second.parquet" in gate.report.to_markdown()


def test_bad_output_is_not_cached_past_its_check(server, project):
    key = uuid4().hex
    extract = task(validated(output="orders")(lambda: BAD), name="extract", cache_key_fn=lambda *_: key)

    @flow
    def pipeline():
        with quality_gate(project, on_failure="continue", check_orphans=False) as gate:
            extract()
        return verdicts(gate.report)

    assert pipeline() == pipeline() == [("orders.small", "failed")]


class ExpectToBeOfToday(ExpectColumnToBeFresh):
    max_age: str = "1 day"


@pytest.mark.parametrize(
    ("expectation", "checks"),
    [
        (expect("column_to_be_fresh", column="at", max_age="1 day", timezone="UTC"), 2),
        (ExpectToBeOfToday(column="at", timezone="UTC"), 2),
        (between("at", min_value={"$PARAMETER": "now() - timedelta(days=1)"}), 2),
        (between("at", min_value={"$PARAMETER": "datetime(2020, 1, 1)"}), 1),
    ],
)
def test_a_verdict_that_depends_on_the_time_is_not_reused(expectation, checks):
    step, frame = validated(inputs={"at": [expectation]})(lambda at: None), pd.DataFrame({"at": [pd.Timestamp.now()]})
    with quality_gate() as gate:
        step(frame)
        step(frame)
    assert len(gate.report.validations) == checks


def test_the_artifact_links_to_each_datasets_page(server, project, published):
    gate = quality_gate(project, on_failure="continue")

    @flow
    def pipeline():
        with gate, quality_gate(name="inner"):
            double(GOOD + 1)

    [artifact] = server.artifacts(pipeline(return_state=True))
    pages = [validation.docs_url for validation in gate.report.validations]
    assert len(set(pages)) == 2 and all(page in artifact.data for page in pages)
    assert all((project / "site" / page.removeprefix("https://docs.example.com/")).exists() for page in pages)


class ExpectToWaitForTheTest(BatchExpectation):
    def _validate(self, metrics, runtime_configuration=None, execution_engine=None):
        assert GO_ON.wait(30)
        return {"success": bool(execution_engine.get_domain_records({}).x.max() <= 5)}


GO_ON = threading.Event()


def test_parallel_checks_a_snapshot_while_the_pipeline_goes_on():
    slow = validated(inputs="orders", suites={"orders": [ExpectToWaitForTheTest()]})(lambda orders: orders)
    GO_ON.clear()
    with (
        pytest.raises(ValidationFailed),
        quality_gate(parallel=True, max_in_flight=1, on_failure="raise_later") as gate,
    ):
        frame = slow(BAD.copy())
        frame.loc[1, "x"] = 0
        threading.Timer(0.2, GO_ON.set).start()
        slow(frame)
        assert GO_ON.is_set(), "the second check did not wait for a free slot"
    assert [status for _, status in verdicts(gate.report)] == ["failed", "passed"]


@pytest.mark.parametrize(("check_once", "count"), [(None, 2), (False, 3)])
def test_a_dataset_is_checked_once_until_it_changes(project, check_once, count):
    frame = GOOD.copy()
    with quality_gate(project, on_failure="continue", check_orphans=False, check_once=check_once) as gate:
        use(use(frame))
        frame.loc[0, "x"] = 9
        use(frame)
    assert len(gate.report.validations) == count and gate.report.status == "failed"


def test_tags_select_suites_and_leave_no_orphans(project):
    with quality_gate(project, tags="daily") as gate:
        double(GOOD + 3)
    assert verdicts(gate.report) == [("orders.small", "passed")]


def test_a_suite_whose_dataset_never_came_is_an_orphan(project):
    with pytest.raises(ValidationFailed, match="orphan") as failure, quality_gate(project):
        use(GOOD)
    assert verdicts(failure.value.report) == [("orders.small", "passed"), ("totals.small", "failed")]


def test_a_gate_that_checked_nothing_does_not_pass():
    with pytest.raises(ValidationFailed, match="nothing was checked"), quality_gate():
        pass


@pytest.mark.parametrize("kind", ["dict", "folder", "s3"])
def test_generic_suites_run_on_every_partition_and_its_own_on_one(project, add_suite, tmp_path, request, kind):
    add_suite("orders/south/complete", not_null())
    data = frames = {"north": GOOD, "south": pd.DataFrame({"x": [1, None], "y": 1})}
    if kind != "dict":
        from prefect_dq import write_data

        data = str(tmp_path / "orders") if kind == "folder" else f"{request.getfixturevalue('bucket').url}/orders/"
        for name, frame in frames.items():
            write_data.fn(frame, f"{data.rstrip('/')}/{name}.csv")
    with quality_gate(project, on_failure="continue", check_orphans=False) as gate:
        use(data)
    assert [(one.suite, one.identifiers["partition"][:5], one.status) for one in gate.report.validations] == [
        ("orders.small", "north", "passed"),
        ("orders.small", "south", "passed"),
        ("orders.south.complete", "south", "failed"),
    ]


def test_a_file_or_a_block_wins_over_the_code(server, project, tmp_path):
    (tmp_path / "policy.yml").write_text("on_failure: continue\ncheck_orphans: false\n")
    QualityPolicy(on_failure="continue", check_orphans=False, tags=[]).save(name := f"policy-{uuid4().hex}")
    for config in (tmp_path / "policy.yml", name):
        with quality_gate(project, on_failure="raise_fast", config=config) as gate:
            use(BAD)
        assert verdicts(gate.report) == [("orders.small", "failed")]
    assert entry_points(group="prefect.collections")["prefect_dq"].load().QualityPolicy is QualityPolicy


def test_an_inner_gate_reports_to_the_outer_one(project):
    with pytest.raises(ValidationFailed) as failure, quality_gate(project, on_failure="raise_later"):
        with quality_gate(on_failure="continue"):
            use(BAD)
        double(GOOD + 1)
    assert [status for _, status in verdicts(failure.value.report)] == ["failed", "passed", "failed"]


@pytest.mark.parametrize(("data", "error"), [(GOOD, DeliveryFailed), (BAD, ValidationFailed)])
def test_a_failed_delivery_waits_for_the_verdict(tmp_path, data, error):
    (tmp_path / "file").touch()
    with pytest.raises(error, match="Not delivered"), quality_gate(on_failure="raise_later", store=tmp_path / "file"):
        validate.fn(GOOD, SMALL)
        validate.fn(data, SMALL)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"parallel": True}, "raise_later"),
        ({"tags": ["hourly"]}, "No suite has any of the tags"),
        ({"on_failure": "later"}, "raise_later"),
        ({"config": {"paralel": True}}, "no option 'paralel'"),
        ({"config": "nowhere.yml"}, "nowhere.yml"),
    ],
)
def test_a_wrong_policy_is_refused_before_the_pipeline_starts(project, options, cause):
    with pytest.raises(ProjectError, match=cause), quality_gate(project, **options):
        pytest.fail("the body ran")


def test_mistakes_in_the_decorator_are_named(project):
    with pytest.raises(ProjectError, match="Did you mean 'orders'"):
        validated(inputs="order")(lambda orders: None)
    with pytest.raises(ProjectError, match="nothing to check"):
        validated()
    with pytest.raises(ProjectError, match="no suite for the dataset 'ordres'"):
        validated(output="ordres", context_root_dir=project)(lambda: GOOD)()
    with pytest.raises(ProjectError, match="needs a gate"):
        validated(output="orders", on_failure="raise_later")(lambda: pytest.fail("the task ran"))()


def test_suites_can_stand_in_for_the_names_of_datasets(project):
    @validated(inputs={"orders": SMALL}, output=(None, str(project / "expectations" / "small.json")))
    def with_count(orders):
        return len(orders), orders * 5

    with quality_gate(on_failure="continue") as gate:
        with_count(GOOD)
    assert [(part.asset, part.status) for part in gate.report.validations] == [
        ("orders", "passed"),
        ("with_count.1", "failed"),
    ]
    with pytest.raises(ValidationFailed):
        validated(output=SMALL)(lambda: BAD)()


@pytest.mark.parametrize(
    ("mistake", "meant"),
    [
        (lambda: validated(outputs="orders"), "output"),
        (lambda: quality_gate(check_orphan=False), "check_orphans"),
        (lambda: validate.fn(GOOD, SMALL, partition="x"), "partition_by"),
        (lambda: split_rows.fn(GOOD, SMALL, max_bad_frac=1), "max_bad_fraction"),
    ],
)
def test_a_mistyped_argument_gets_a_suggestion(mistake, meant):
    with pytest.raises(ProjectError, match=f"Did you mean '{meant}'"):
        mistake()


@pytest.mark.parametrize("wrap", [np.array, pd.Series, pd.Index])
def test_a_change_deep_in_a_parameter_is_checked_again(wrap):
    suite = [expect("column_values_to_be_in_set", column="x", value_set={"$PARAMETER": "known"})]
    with quality_gate(on_failure="continue") as gate:
        for middle in (1_500, 1_500, -1):
            known = wrap([*range(1_500), middle, *range(1_501, 3_000)])
            validated(output=suite, parameters={"known": known})(lambda: pd.DataFrame({"x": [1_500]}))()
    assert [status for _, status in verdicts(gate.report)] == ["passed", "failed"]


def test_a_suite_learned_from_one_file_runs_on_that_file_alone(tmp_path):
    (tmp_path / "orders").mkdir()
    for name, start in (("a", 0), ("b", 10**6)):
        pd.DataFrame({"x": [start + number % 7 for number in range(50)]}).to_csv(tmp_path / f"orders/{name}.csv")
    learned = profile_data.fn(tmp_path / "orders", partition="a.csv")
    with quality_gate() as gate:
        validated(output=learned)(lambda: tmp_path / "orders")()
    assert [one.identifiers["partition"] for one in gate.report.validations] == ["a.csv"]


def test_an_inner_gate_with_a_project_of_its_own_finds_its_orphans(project):
    with pytest.raises(ValidationFailed, match="orphan"), quality_gate(), quality_gate(project):
        use(GOOD)
