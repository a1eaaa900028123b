"""The validating tasks inside real flows."""

import asyncio
import subprocess
import sys
from uuid import uuid4

import great_expectations as gx
import pandas as pd
import pytest
from prefect import flow, task
from prefect.cache_policies import INPUTS
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect.task_runners import ProcessPoolTaskRunner

import prefect_dq
from prefect_dq import (
    DeliveryFailed,
    ProjectError,
    Report,
    RunGreatExpectationsValidation,
    SourceError,
    ValidationFailed,
    create_runtime_batch_request,
    publish_report,
    run_checkpoint,
    validate,
)
from tests.checking import between
from tests.servers.rejecting_api import rejecting_artifacts

GOOD, BAD = pd.DataFrame({"x": [1, 2]}), pd.DataFrame({"x": [1, 7654]})
SMALL = [between(max_value=5)]


class Doubling(RunGreatExpectationsValidation):
    def prepare_data(self, data):
        return data * self.factor

    factor = 2


class OnFrames(RunGreatExpectationsValidation):
    def run(self, frame):
        report = super().run(batch_request=frame)
        assert isinstance(report, Report)
        return report


def run_flow(body, **options):
    return flow(body, name="test", **options)(return_state=True)


def test_a_failure_is_published_then_stops_the_flow_and_is_not_retried(server):
    name, loaded = f"suite-{uuid4().hex}", []

    def body():
        validate.with_options(retries=3)(BAD, {"name": name, "expectations": SMALL})
        loaded.append(True)

    state = run_flow(body)
    assert isinstance(state.result(raise_on_failure=False), ValidationFailed) and not loaded
    [artifact] = server.artifacts(state)
    assert "7654" in artifact.data.replace(",", "") and name in artifact.key
    [task_run] = server.task_runs(state, 1)
    assert task_run.run_count == 1 and "1 of 2 rows" in task_run.state.message
    [event] = server.events(name)
    assert event["event"] == "prefect-dq.validation.failed" and event["payload"]["failed"] == 1
    assert any(related["prefect.resource.role"] == "flow-run" for related in event["related"])
    assert "7654" not in f"{state.message} {task_run.state.message} {event['payload']} {artifact.description}"


def test_a_warning_is_a_state_and_the_caller_still_gets_the_report(server):
    mild = [between(max_value=5, severity="warning")]

    def body():
        return [
            report.status
            for report in (validate(BAD, mild), validate.submit(BAD, mild).result(), validate.fn(BAD, mild))
        ]

    state = run_flow(body)
    assert state.result() == ["warned"] * 3
    assert [run.state.name for run in server.task_runs(state, 2)] == ["Warned"] * 2


def test_a_changed_file_never_gets_a_cached_pass(server, tmp_path):
    path = tmp_path / "data.csv"
    cached = validate.with_options(cache_policy=INPUTS, persist_result=True)

    def body():
        GOOD.to_csv(path)
        cached(path, SMALL)
        BAD.to_csv(path)
        cached(path, SMALL)

    assert isinstance(run_flow(body, persist_result=True).result(raise_on_failure=False), ValidationFailed)


def test_a_call_on_a_failed_future_is_an_error_not_none(server):
    broken = task(lambda: 1 / 0, name="broken")
    state = run_flow(lambda: (validate(broken.submit(), SMALL), None)[1])
    assert isinstance(state.result(raise_on_failure=False), SourceError)


def test_map_passes_frames_suites_and_options_whole(server):
    def body():
        by_data = validate.map([GOOD, BAD], SMALL, on_failure="continue", sensitive=["x"]).result()
        by_suite = validate.map(BAD, [SMALL, [between(min_value=0)]], on_failure="continue").result()
        return [report.status for report in (*by_data, *by_suite)]

    assert run_flow(body).result() == ["passed", "failed", "failed", "passed"]


@pytest.mark.parametrize("kind", [list, tuple])
def test_map_never_deals_the_expectations_of_a_suite_out_to_the_frames(server, kind):
    bounds = ({"max_value": 5}, {"min_value": 0})
    suite = kind({"type": "expect_column_values_to_be_between", "column": "x", **bound} for bound in bounds)
    reports = run_flow(lambda: validate.map([GOOD, BAD], suite, on_failure="continue").result()).result()
    assert [report.status for report in reports] == ["passed", "failed"]


def test_an_async_flow_publishes_too(server):
    async def body():
        publish_report(validate(GOOD, SMALL, publish=False))
        validate.fn(GOOD, SMALL)

    assert len(server.artifacts(asyncio.run(run_flow(body)))) == 2


@pytest.mark.parametrize(("frame", "error"), [(GOOD, DeliveryFailed), (BAD, ValidationFailed)])
def test_an_artifact_that_the_api_rejects_is_an_error_that_hides_no_verdict(server, tmp_path, frame, error):
    with rejecting_artifacts(PREFECT_API_URL.value()) as url, temporary_settings({PREFECT_API_URL: url}):
        state = run_flow(lambda: validate(frame, SMALL, store=tmp_path / "kept"))
        raised = state.result(raise_on_failure=False)
    assert type(raised) is error and "The artifact: The Prefect API answered 413" in str(raised)
    assert "7654" not in str(raised) and raised.__context__ is None
    assert list((tmp_path / "kept").rglob("*.json"))


def test_a_checkpoint_is_found_from_the_working_directory(project, monkeypatch):
    monkeypatch.chdir(project.parent)
    assert run_checkpoint.fn("small").validations[0].asset == "good.csv"


def test_a_runtime_batch_replaces_the_data_without_a_copy(project):
    batch = create_runtime_batch_request.fn(BAD, data_asset_name="orders", batch_identifiers={"day": 3})
    assert batch.data is BAD
    for name in ("small", "bare"):
        with pytest.raises(ValidationFailed) as failure:
            run_checkpoint.fn(name, context_root_dir=project, batch_request=batch)
        [validation] = failure.value.report.validations
        assert (validation.asset, validation.identifiers) == ("orders", {"day": 3})


def test_validations_replace_the_list_and_none_overwrites_another(project):
    validations = [{"batch_request": frame} for frame in (BAD, GOOD)]
    report = run_checkpoint.fn("small", context_root_dir=project, validations=validations, on_failure="continue")
    assert [validation.status for validation in report.validations] == ["failed", "passed"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"checkpoint_name": "bare"}, "'bare' has no validation"),
        ({"checkpoint_name": "small", "validations": []}, "no validation"),
        ({"checkpoint_name": "smal"}, "Did you mean 'small'"),
        ({}, "checkpoint_name"),
        ({"checkpoint_name": "small", "on_falure": "continue"}, "Did you mean 'on_failure'"),
        ({"checkpoint_name": "small", "fail_on": "error"}, "'critical'"),
        ({"checkpoint_name": "small", "allow_empty": "false"}, "bool"),
        ({"checkpoint_name": "small", "on_failure": "raise_later"}, "needs a gate"),
        ({"checkpoint_name": "small", "batch_request": [1, 2]}, "A list cannot be validated"),
    ],
)
def test_a_mistaken_call_names_its_cause(project, arguments, cause):
    with pytest.raises(ProjectError, match=cause):
        run_checkpoint.fn(context_root_dir=project, **arguments)


def test_a_live_context_or_checkpoint_runs():
    context = gx.get_context(mode="ephemeral")
    batches = (
        context.data_sources.add_pandas("source")
        .add_dataframe_asset("frames")
        .add_batch_definition_whole_dataframe("all")
    )
    suite = context.suites.add(
        gx.ExpectationSuite("small", [gx.expectations.ExpectColumnMaxToBeBetween(column="x", max_value=5)])
    )
    definition = context.validation_definitions.add(gx.ValidationDefinition(name="one", data=batches, suite=suite))
    checkpoint = context.checkpoints.add(gx.Checkpoint(name="live", validation_definitions=[definition]))
    assert run_checkpoint.fn("live", context=context, batch_parameters={"dataframe": GOOD}).success
    assert not run_checkpoint.fn(checkpoint=checkpoint, batch_request=BAD, on_failure="continue").success


def test_constructor_arguments_are_defaults_that_instances_do_not_share(project):
    lenient = Doubling("small", context_root_dir=project, on_failure="continue", retries=2)
    strict = lenient.with_options(name="strict", on_failure="raise_fast")
    strict.factor = 3
    assert (type(strict), strict.name, strict.retries, lenient.name) == (Doubling, "strict", 2, "Doubling")
    assert lenient.fn().success and not lenient.fn(batch_request=BAD).success
    with pytest.raises(ValidationFailed):
        strict.fn()
    assert not strict.fn(on_failure="continue").success


def test_hooks_load_render_and_decide(server, project):
    class Fussy(RunGreatExpectationsValidation):
        def load_project(self, context_root_dir, context, options):
            return super().load_project(project, None, options)

        def render_artifact(self, report):
            return f"{report.status} it is"

        def decide_outcome(self, report):
            return report.validations[0].rows > 2

    state = run_flow(lambda: Fussy()("small"))
    assert isinstance(state.result(raise_on_failure=False), ValidationFailed)
    assert [artifact.data for artifact in server.artifacts(state)] == ["passed it is"]


def test_an_async_subclass_runs_in_an_async_flow(server, project):
    class Waiting(RunGreatExpectationsValidation):
        async def run(self, frame):
            await asyncio.sleep(0)
            return super().run("small", context_root_dir=project, batch_request=frame, on_failure="continue")

    async def body():
        return [(await Waiting()(frame)).status for frame in (GOOD, BAD)]

    async def result():
        return await (await run_flow(body)).result()

    assert asyncio.run(result()) == ["passed", "failed"]


def test_a_subclass_runs_on_the_process_runner(server, project):
    checked = OnFrames("small", context_root_dir=project).with_options(name="on frames")

    def body():
        good, bad = (future.result(raise_on_failure=False) for future in checked.map([GOOD, BAD]))
        return good.status, type(bad), bad.report.status

    assert run_flow(body, task_runner=ProcessPoolTaskRunner(1)).result() == ("passed", ValidationFailed, "failed")


def test_importing_the_tasks_loads_no_heavy_library_and_fn_needs_no_server():
    program = f"""
import sys
from prefect_dq import {", ".join(prefect_dq.__all__)}
assert not {{"great_expectations", "pandas", "polars", "boto3", "git"}} & set(sys.modules)
import pandas
report = validate.fn(pandas.DataFrame({{"x": [9]}}), {SMALL}, on_failure="continue")
print(report.status, publish_report.fn(report))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr) == ("failed None\n", "")


def test_the_flows_traceback_goes_straight_from_the_call_to_the_verdict(server):
    @flow
    def check():
        with pytest.raises(ValidationFailed) as failure:
            validate(pd.DataFrame({"x": [9]}), [between(max_value=5)])
        return [entry.name for entry in failure.traceback]

    assert check() == ["check", "__call__", "_result"]


READERS = {
    "split_rows": lambda path, project, **options: prefect_dq.split_rows.fn(path, SMALL, **options).report,
    "prepare_data": lambda path, project, **options: Doubling("bare", context_root_dir=project).fn(
        batch_request=path, **options
    ),
    "validated": lambda path, project, **options: prefect_dq.validated(output=SMALL, **options)(lambda: path)(),
}


@pytest.mark.parametrize("how", READERS)
def test_an_error_names_no_folder_that_holds_a_sensitive_value(project, tmp_path, how):
    with pytest.raises(SourceError) as error:
        READERS[how](tmp_path / "email=planted" / "*.csv", project, sensitive="email")
    assert "email=" in str(error.value) and "planted" not in str(error.value)


@pytest.mark.parametrize("how", ["split_rows", "prepare_data"])
def test_what_the_reader_left_out_reaches_the_report(project, tmp_path, how):
    (path := tmp_path / "spaced.csv").write_text("x,k\n1,a\n\n2,b\n")
    said = validate.fn(path, SMALL).validations[0].reading
    assert said and READERS[how](path, project).validations[0].reading == said
