"""Each use of Prefect's non-public API in `compat/prefect.py`, so that a change in Prefect fails by name."""

import asyncio
import inspect
import pickle
import subprocess
import sys
import threading
from contextvars import copy_context
from uuid import uuid4

import pytest
from prefect import allow_failure, flow, task
from prefect.artifacts import create_markdown_artifact, create_progress_artifact, update_progress_artifact
from prefect.assets import materialize
from prefect.context import AssetContext, FlowRunContext, hydrated_context, serialize_context
from prefect.flow_engine import AsyncFlowRunEngine, FlowRunEngine
from prefect.futures import PrefectFutureList, resolve_futures_to_results, resolve_futures_to_states
from prefect.results import should_persist_result
from prefect.states import Completed
from prefect.task_engine import AsyncTaskRunEngine, SyncTaskRunEngine
from prefect.task_runners import ThreadPoolTaskRunner
from prefect.transactions import get_transaction, transaction

from prefect_dq import validate  # noqa: F401  (adds our steps to the engines)
from prefect_dq.compat import prefect as seam

pytestmark = pytest.mark.usefixtures("server")

one = task(lambda: 1, name="one")


@pytest.mark.parametrize("engine", [SyncTaskRunEngine, AsyncTaskRunEngine, FlowRunEngine, AsyncFlowRunEngine])
def test_the_engines_have_the_methods_that_we_extend(engine):
    is_a_task = "Task" in engine.__name__
    assert [*inspect.signature(engine.handle_success).parameters][1:] == ["result", "transaction"][: 1 + is_a_task]
    is_generator = inspect.isasyncgenfunction if "Async" in engine.__name__ else inspect.isgeneratorfunction
    assert is_generator(inspect.unwrap(engine.start)) and is_generator(inspect.unwrap(engine.run_context))


@pytest.mark.parametrize("is_async", [False, True])
def test_the_engine_emits_an_assets_events_as_it_leaves_asset_context(monkeypatch, is_async):
    async def nothing():
        pass

    steps = []
    monkeypatch.setattr("prefect_dq.tasks.following._Run.assets_to_be_announced", lambda _: steps.append("ours"))
    monkeypatch.setattr(AssetContext, "emit_events", lambda *_: steps.append("events"))
    make = materialize("s3://lake/orders", name="make")(nothing if is_async else lambda: None)
    asyncio.run(make()) if is_async else make()
    assert steps == ["ours", "events"]


def test_sync_gives_a_value_in_an_async_flow():
    @flow
    async def body():
        progress = seam.call_sync(create_progress_artifact, 1.0)
        made = [seam.call_sync(update_progress_artifact, progress, 2.0), seam.call_sync(create_markdown_artifact, "a")]
        return [type(value).__name__ for value in (*made, seam.call_sync(Completed(data=1).result))]

    assert asyncio.run(body()) == ["UUID", "UUID", "int"]


def test_submit_and_map_reach_the_runners_submit_which_is_new_for_each_attempt():
    counts = []

    @flow(retries=1)
    def body():
        one.submit()
        task(lambda x: x, name="same").map([1, 2])
        counts.append(len(seam.kept_for_this_attempt()))
        assert len(counts) == 2

    body()
    assert counts == [3, 3]


@pytest.mark.parametrize(
    ("look", "is_handled"),
    [
        (resolve_futures_to_states, False),
        (lambda future: task(lambda x: x, name="same")(future), False),
        (lambda future: future.state, True),
        (resolve_futures_to_results, True),
        (allow_failure, True),
        (lambda future: PrefectFutureList([future]).result(), True),
    ],
)
def test_prefects_own_look_at_a_future_is_told_from_the_users(look, is_handled):
    @flow
    def body():
        future = one.submit()
        future.wait()
        look(future)
        return seam.note_on(future).was_waited_for, seam.note_on(future).is_handled

    assert body() == (True, is_handled)


def test_a_note_on_a_state_is_pickled_but_not_sent_to_the_api():
    seam.attach(state := Completed(), "planted")
    assert seam.note_on(pickle.loads(pickle.dumps(state.model_copy()))) == "planted"
    assert "planted" not in state.model_dump_json() + repr(state)


def test_a_workers_context_is_detached():
    @flow
    def body():
        with hydrated_context(serialize_context()):
            there = seam.is_in_a_worker()
        return seam.is_in_a_worker(), there

    assert body() == (False, True)


@pytest.mark.parametrize(("workers", "is_scarce"), [(2, True), (None, False)])
def test_a_runner_keeps_its_limit_in_max_workers(workers, is_scarce):
    asks = task(seam.holds_a_scarce_worker)
    assert flow(lambda: asks(), name="body", task_runner=ThreadPoolTaskRunner(workers))() is is_scarce


def test_a_future_has_a_final_state_only_once_a_wait_has_seen_its_end():
    release = threading.Event()

    @flow
    def body():
        future = task(lambda: release.wait(60), name="held").submit()
        future.wait(0)
        early = seam.note_on(future).was_waited_for
        release.set()
        future.wait()
        return early, seam.note_on(future).was_waited_for

    assert body() == (False, True)


def test_the_context_says_whether_a_flow_is_persisted():
    @flow(persist_result=True)
    def body():
        before = should_persist_result()
        seam.do_not_persist_the_flow()
        return before, should_persist_result(), FlowRunContext.get().persist_result

    assert body() == (True, False, False)


def test_a_failed_state_holds_its_error():
    state = flow(lambda: [task(lambda: 1 / 0, name="broken")(return_state=True)], name="body")(return_state=True)
    [failed] = state.result(raise_on_failure=False)
    assert isinstance(seam.error_of(failed), ZeroDivisionError)


def test_a_task_whose_transaction_does_not_write_is_not_cached():
    ran, key = [], uuid4().hex
    step = task(lambda: ran.append(seam.do_not_cache_the_task()), name="step", cache_key_fn=lambda *_: key)
    flow(lambda: (step(), step()), name="body")()
    assert len(ran) == 2


class Ruled:
    def __init__(self, ruling):
        self.ruling = lambda: ruling

    def is_done(self):
        return True


def test_a_child_that_does_not_commit_rolls_back_all_the_open_transactions():
    with transaction() as outer, transaction() as inner:
        seam.guard_transactions(Ruled("roll_back"), None)
    assert outer.is_rolled_back() and inner.is_rolled_back()


def test_a_transaction_has_a_token_only_while_it_is_open():
    with transaction() as ended:
        context = copy_context()
    context.run(seam.guard_transactions, Ruled("roll_back"), None)
    assert context.run(get_transaction) is ended and ended.children == []


def test_a_tasks_transaction_is_known_by_its_silent_rollback_hook():
    @task
    def step():
        seam.guard_transactions(Ruled("do_not_cache"), None)
        return [get_transaction()]

    @flow(persist_result=True)
    def body():
        with transaction() as users:
            [tasks] = step()
        return users.write_on_commit, tasks.write_on_commit, tasks.is_committed()

    assert body() == (True, False, True)


def printed(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=200).stdout


@pytest.mark.parametrize("first", ["prefect_dq", "prefect.flow_engine"])
def test_a_flow_fails_though_only_its_submitted_task_uses_us(first):
    program = f"""
import {first}, prefect_dq, time
from prefect import flow, task

@task
def late():
    time.sleep(0.5)
    prefect_dq.validate("absent.csv", "absent.json")

print(flow(lambda: late.submit() and None, name="body")(return_state=True).name)
"""
    assert printed(program) == "Failed\n"


def test_a_finder_leaves_once_its_module_has_loaded():
    program = """
import sys, prefect_dq

def ours():
    return sum(type(finder).__module__.startswith("prefect_dq") for finder in sys.meta_path)

print(ours())
import prefect.flow_engine
print(ours())
import great_expectations
print(ours())
"""
    assert printed(program).split() == ["4", "3", "0"]


def test_prefect_is_left_alone_where_it_only_loads_our_block():
    program = """
import sys, prefect.plugins
block = prefect.plugins.load_prefect_collections()["prefect_dq"].QualityPolicy
import prefect.flow_engine
print(block.__name__, "prefect_dq.compat.prefect" in sys.modules)
"""
    assert printed(program) == "QualityPolicy False\n"


def test_a_flow_that_is_under_way_when_it_first_uses_us_still_fails():
    program = """
from prefect import flow

def body():
    import prefect_dq
    prefect_dq.validate.submit("absent.csv", "absent.json")

print(flow(body)(return_state=True).name)
"""
    assert printed(program) == "Failed\n"
