"""Processes that are killed, that share one store, or that cannot write."""

import errno
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from prefect_dq import SourceError
from prefect_dq.outputs import docs as site
from prefect_dq.outputs.docs import open_store, render
from tests.checking import not_null, report_on
from tests.report.examples import failure, report, result, validation

# One interpreter forks the writers, which is far quicker than starting each.
WRITERS = """
import os, signal, sys
from prefect_dq.outputs.docs import open_store
from tests.outputs.test_faults import publish

def start(job):
    if not (child := os.fork()):
        job()
        os._exit(0)
    return child

def die_at_write(url, number):
    writes, sync = iter(range(99)), os.fsync
    os.fsync = lambda file: os.kill(os.getpid(), signal.SIGKILL) if next(writes) == number else sync(file)
    publish(url, 1)

mode, url = sys.argv[1:]
if mode == "kill":
    children = [start(lambda: (publish(f"{url}/{n}", 0), die_at_write(f"{url}/{n}", n))) for n in range(10)]
else:
    import boto3
    children = [start(lambda: publish(url, n)) for n in range(16)]
print(*(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children))
"""


def publish(url, day):
    run = report(validation(result(), identifiers={"n": 1}), validation(failure(), identifiers={"n": 2}), day=day)
    store, docs = open_store(url)
    store.save(run)
    docs.add(run)


def exit_codes(mode, url):
    command = [sys.executable, "-c", WRITERS, mode, str(url)]
    return subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True).split()


def listed(docs):
    """The names of the runs on the home page, each of which must have its page."""
    home = docs.home.read().decode()
    assert all(docs.location.child(page).exists() for page in re.findall(r'href="([^"]+\.html)"', home))
    return sorted(re.findall(r"<small>(run-\d+)</small>", home))


def test_the_next_run_repairs_a_kill_at_any_write(tmp_path):
    codes = exit_codes("kill", tmp_path)
    assert codes == ["-9"] * 9 + ["0"]  # every write has been tried
    for folder in tmp_path.iterdir():
        store, docs = open_store(folder)
        assert listed(docs)
        publish(folder, 2)
        runs = list(store.reports())
        assert listed(docs) == sorted(run.run_name for run in runs if run.status == "failed")
        assert {"run-0", "run-2"} <= set(listed(docs))
        assert not any(run.success for run in runs)


@pytest.mark.parametrize("where", ["disk", "s3"])
def test_sixteen_processes_lose_nothing(where, tmp_path, request):
    url = tmp_path if where == "disk" else request.getfixturevalue("bucket").url
    assert exit_codes("share", url) == ["0"] * 16
    store, docs = open_store(url)
    assert listed(docs) == sorted(f"run-{n}" for n in range(16)) == sorted(run.run_name for run in store.reports())
    assert len(store.recent("trips", "rides", limit=99)) == 32
    assert b"32 validations" in docs.home.read()


@pytest.mark.parametrize(("code", "words"), [(errno.ENOSPC, "Free some space"), (errno.EROFS, "can be written")])
def test_a_full_or_read_only_disk_is_a_clear_error_and_damages_nothing(tmp_path, monkeypatch, code, words):
    def refuse(_):
        raise OSError(code, os.strerror(code))

    def files():
        return {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}

    publish(tmp_path, 0)
    before = files()
    monkeypatch.setattr(os, "fsync", refuse)
    store, docs = open_store(tmp_path)
    for write in (store.save, docs.add):
        with pytest.raises(SourceError, match=words):
            write(report(validation(result()), day=1))
    assert files() == before


@pytest.mark.parametrize("where", ["disk", "s3"])
def test_many_threads_on_one_store_write_each_page_once(where, tmp_path, request, monkeypatch):
    url = tmp_path if where == "disk" else request.getfixturevalue("bucket").url
    pages = []
    monkeypatch.setattr(site, "render", lambda *given, **named: pages.append(given[0]) or render(*given, **named))
    with ThreadPoolExecutor(40) as pool:
        assert all(pool.map(lambda n: report_on({"x": [n]}, not_null(), store=url), range(40)))
    assert (pages.count("run"), pages.count("suite")) == (40, 40)
    assert b"40 validations" in open_store(url)[1].home.read()


def test_only_the_last_writer_adds_the_runs_of_others_and_each_counts_once(tmp_path, monkeypatch):
    monkeypatch.setattr(site.state, "HOME_RUNS", 2)
    monkeypatch.setattr(site.state, "ARCHIVE_RUNS", 3)
    store, docs = open_store(tmp_path)
    runs = [report(validation(result()), day=day) for day in range(8)]
    for run in runs:
        store.save(run)
    docs.add(runs[0])
    assert listed(docs) == ["run-0"]
    for run in reversed(runs):  # the first ones are in an archive by the time that their own writers come
        docs.add(run)
    assert b"8 validations" in docs.home.read()
