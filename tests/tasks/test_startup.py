"""A flow loads GX while it waits, and without what GX seldom uses. Nothing else in its process may notice."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from prefect.settings import PREFECT_API_URL

import prefect_dq

pytestmark = pytest.mark.slow

SAMPLE = Path(prefect_dq.__file__).parent / "demo" / "sample"
PRELUDE = """
import gc, sys, threading
from pathlib import Path
from prefect import flow, task
from prefect_dq import clone_project, fetch_data

GX, DATA = "great_expectations", "repository/good_trips.csv"

def loaded():
    return {GX, "scipy.stats", "altair", "azure.identity"} & sys.modules.keys()

def on_import(wanted, step):
    class Finder:
        def find_spec(self, name, *_):
            if name == wanted:
                step()
    sys.meta_path.insert(0, Finder())

def rides(frame):
    return frame[frame["payment"] != "test"]

def check(project, frame):
    from prefect_dq import run_checkpoint
    assert run_checkpoint("trips", context_root_dir=project, batch_parameters=dict(dataframe=rides(frame))).success
"""


@pytest.fixture
def run(tmp_path, prefect_server):
    repository = shutil.copytree(SAMPLE, tmp_path / "repository")
    for arguments in (["init"], ["add", "."], ["commit", "--message=Add"]):
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
        subprocess.run(git, cwd=repository, check=True, capture_output=True)

    def run(program, **environment):
        (tmp_path / "program.py").write_text(PRELUDE + program)
        environment |= {"PREFECT_API_URL": PREFECT_API_URL.value(), "PREFECT_DQ_CACHE": str(tmp_path / "cache")}
        command = [sys.executable, "program.py"]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stderr

    return run


def test_gx_loads_during_the_download_and_the_user_then_gets_the_real_libraries(run):
    run("""
import multiprocessing, pickle, weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock
from prefect.task_runners import ProcessPoolTaskRunner
from prefect_dq import validate

PARTITION = {"values": ["a", "b"], "weights": [0.5, 0.5]}
KL = [{"type": "expect_column_kl_divergence_to_be_less_than", "kwargs": {"column": "x", "partition_object": PARTITION}}]

def divergence(_=None):
    import pandas as pd
    report = validate.fn(pd.DataFrame({"x": list("aaab")}), KL)
    assert round(report.validations[0].results[0].result["observed_value"], 6) == 0.130812

def users_import():
    from scipy.stats import norm
    import altair
    assert norm.cdf(0) == 0.5 and altair.Chart

@flow(task_runner=ProcessPoolTaskRunner(max_workers=1))
def main():
    from prefect_dq.sources import staging
    loading, unpacked = threading.Event(), staging.unpacked
    on_import(GX, loading.set)
    with mock.patch.object(staging, "unpacked", lambda *given: unpacked(*given) if loading.wait(60) else None):
        frame = fetch_data(DATA)
    check(clone_project("repository"), frame)
    assert loaded() == {GX} and gc.isenabled()
    assert validate.submit(rides(frame), "repository/gx/expectations/trips.json").result().success

if __name__ == "__main__":
    cycle = lambda: None
    cycle.itself, reference = cycle, weakref.ref(cycle)
    main()
    del cycle
    gc.collect()
    assert reference() is None, "the user's objects were frozen"

    child = multiprocessing.get_context("fork").Process(target=users_import)
    child.start()
    child.join()
    assert child.exitcode == 0
    with ThreadPoolExecutor() as pool:
        for future in [pool.submit(work) for work in (divergence, users_import, divergence)]:
            future.result()

    from great_expectations.compatibility import azure
    from great_expectations.expectations.core import expect_column_kl_divergence_to_be_less_than as module
    from scipy import stats
    assert azure is sys.modules[GX + ".compatibility.azure"]
    assert pickle.loads(pickle.dumps(module.stats)) is stats
    real = stats.entropy
    for target in ("scipy.stats.entropy", module.__name__ + ".stats.entropy"):
        with mock.patch(target) as fake:
            assert module.stats.entropy is stats.entropy is fake
        assert module.stats.entropy is stats.entropy is real
""")


def test_gx_loads_while_git_waits_and_a_disabled_collector_stays_so(run, tmp_path):
    (slow_git := tmp_path / "bin" / "git").parent.mkdir()
    wait = f'until [ -e "{tmp_path}/loading" ]; do sleep 0.1; done'
    slow_git.write_text(f'#!/bin/sh\nif [ "$3" = ls-remote ]; then {wait}; fi\nexec {shutil.which("git")} "$@"\n')
    slow_git.chmod(0o700)
    program = """
from prefect_dq import run_checkpoint
gc.disable()
on_import(GX, Path("loading").touch)
flow(lambda: clone_project("repository", timeout=20))()
assert loaded() == {GX} and not gc.isenabled()
"""
    run(program, PATH=f"{slow_git.parent}:{os.environ['PATH']}")


def test_gx_is_not_loaded_ahead_where_that_could_be_noticed_or_wasted(run):
    run("""
@flow
def main():
    clone_project("repository"), fetch_data(DATA)
    assert not loaded(), "no validating task was imported"
    from prefect_dq import run_checkpoint
    fetch_data.with_options(timeout_seconds=100)(DATA)
    assert not loaded(), "the task had a time limit"
    clone_project.submit("repository").result(), fetch_data.submit(DATA).result()
    assert not loaded(), "the flow's own thread ran beside the tasks"

    go = threading.Event()
    def users_imports():
        go.wait()
        import great_expectations.expectations, scipy.stats, altair
    thread = threading.Thread(target=users_imports, daemon=True)
    thread.start()
    fetch_data(DATA)
    assert not loaded(), "the user had a thread"
    go.set()
    project, frame = clone_project("repository"), fetch_data(DATA)
    thread.join()
    check(project, frame)
    module = sys.modules[GX + ".expectations.core.expect_column_kl_divergence_to_be_less_than"]
    assert module.stats is sys.modules["scipy.stats"]

main()
""")


def test_an_import_that_fails_or_is_interrupted_leaves_nothing_behind(run):
    run("""
import pandas
from prefect_dq import run_checkpoint
from prefect_dq.compat.gx_import import load_gx

errors = [ImportError, KeyboardInterrupt]
def fail():
    raise errors[0]
on_import(GX, fail)
finders, frozen = list(sys.meta_path), gc.get_freeze_count()
assert len(flow(lambda: fetch_data(DATA))())
errors.pop(0)
try:
    load_gx()
except KeyboardInterrupt:
    errors.pop(0)
ours = [finder for finder in sys.meta_path if type(finder).__name__ == "AroundImport"]
assert not errors and gc.isenabled() and gc.get_freeze_count() == frozen and all(one in finders for one in ours)
""")


def test_a_validating_task_defers_too_after_the_user_has_imported_those_libraries(run):
    run("""
import pandas, scipy.stats
flow(lambda: check("repository/gx", pandas.read_csv(DATA)))()
assert loaded() == {GX, "scipy.stats"}
""")


def test_a_collection_during_the_look_at_other_threads_is_no_deadlock(run):
    run("""
import faulthandler, pandas
from prefect_dq import validate

def litter(*_):
    cycle = [threading.local()]
    cycle.append(cycle)

looks = []

def collect_at_once(event, _):
    if event == "sys._current_frames":
        looks.append(event)
        gc.callbacks.append(litter)
        gc.set_threshold(1)
        litter()
    elif event == "import" and litter in gc.callbacks:
        gc.callbacks.clear()
        gc.set_threshold(700)

for _ in range(5):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
sys.addaudithook(collect_at_once)
faulthandler.dump_traceback_later(60, exit=True)
suite = [{"type": "expect_column_to_exist", "kwargs": {"column": "x"}}]
assert validate.fn(pandas.DataFrame({"x": [1]}), suite).success
assert looks and gc.isenabled()
""")
