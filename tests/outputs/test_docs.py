import io
import json
import posixpath
import re
from urllib.request import urlopen

import pytest
from click.testing import CliRunner

from prefect_dq.cli import main
from prefect_dq.outputs.docs import DataDocs, health, open_store, state
from prefect_dq.outputs.junit import render_junit
from prefect_dq.outputs.terminal import print_report
from prefect_dq.storage import locate
from tests.report.examples import failure, report, result, validation


def crawl(docs):
    """Every page that can be reached from the home page. A broken link raises."""
    pages, waiting = {}, ["index.html"]
    while waiting:
        if (page := waiting.pop()) not in pages:
            pages[page] = docs.location.child(page).read().decode()
            links = re.findall(r'href="([^"]+\.html)"', pages[page])
            waiting += [posixpath.normpath(posixpath.join(posixpath.dirname(page), link)) for link in links]
    return pages


def publish(url, days, results=None):
    store, docs = open_store(url)
    for day in days:
        run = report(validation(results or (failure() if day == 1 else result())), day=day)
        store.save(run)
        docs.add(run)
    return store, docs


def cli(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def test_old_runs_move_to_archives_and_a_rebuild_gives_the_same_site(tmp_path, monkeypatch):
    for name, size in {"HOME_RUNS": 4, "ARCHIVE_RUNS": 3, "SUITE_RUNS": 2}.items():
        monkeypatch.setattr(state, name, size)
    monkeypatch.setattr(health, "TREND_RUNS", 2)
    monkeypatch.setattr("prefect_dq.outputs.store._JOURNAL_RUNS", 2)
    store, docs = publish(tmp_path, range(14))
    pages = crawl(docs)
    assert sum(page.startswith("runs/") for page in pages) == 14
    assert pages["index.html"].count('class="run"') == 5
    rebuilt = DataDocs(locate(tmp_path / "again"))
    assert rebuilt.rebuild(store) == 14
    assert crawl(rebuilt) == pages


def test_requests_do_not_grow_with_history(bucket, s3_proxy):
    counts = []
    locate(f"{bucket.url}/first").update(lambda _: b"")  # a process tries out a store once
    for day in range(4):
        s3_proxy.requests.clear()
        publish(bucket.url, [day])
        counts.append(len(s3_proxy.requests))
        assert not any("list-type" in path for _, path in s3_proxy.requests)
    assert len(set(counts)) == 1


def test_adding_twice_changes_nothing_and_a_late_run_does_not_become_the_latest(tmp_path):
    store, docs = publish(tmp_path, [2, 1])
    pages = crawl(docs)
    docs.add(next(store.reports()))
    assert crawl(docs) == pages
    assert "The dataset is passing" in pages["index.html"]


def test_the_home_page_of_an_earlier_gx_site_is_kept(tmp_path):
    locate(tmp_path).child("data_docs/index.html").write(b"<html>GX</html>")
    store, docs = publish(tmp_path, [0, 1])
    docs.rebuild(store)
    assert crawl(docs)["earlier-index.html"] == "<html>GX</html>"


def test_only_a_site_that_a_browser_can_open_has_an_address(tmp_path, bucket):
    run = report(validation(failure()))
    assert DataDocs(locate(tmp_path)).run_url(run) is None
    assert DataDocs(locate(tmp_path), "https://docs.test/dq/").run_url(run).startswith("https://docs.test/dq/runs/")
    assert open_store(f"{bucket.url}/private")[1].run_url(run) is None

    rule = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": f"arn:aws:s3:::{bucket.name}/*"}
    bucket.client.put_bucket_policy(
        Bucket=bucket.name, Policy=json.dumps({"Version": "2012-10-17", "Statement": [rule]})
    )
    docs = open_store(f"{bucket.url}/a b")[1]
    address = docs.run_url(run)
    docs.add(run)
    with urlopen(address) as page:
        assert page.headers.get_content_type() == "text/html"
        assert b"1001" in page.read()


def test_history_lists_and_shows(tmp_path):
    publish(tmp_path, range(3))
    lines = cli("history", "--store", tmp_path).output.splitlines()
    assert [line.split()[3] for line in lines] == ["passed", "failed", "passed"]
    assert "samples: 1001" in cli("history", lines[1].split()[0], "--store", tmp_path).output
    listed = json.loads(cli("history", "--store", tmp_path, "--json", "--limit", 2).stdout)
    assert [run["run_name"] for run in listed] == ["run-2", "run-1"]
    assert json.loads(cli("history", "last", "--failed", "--store", tmp_path, "--json").stdout) == listed[1]
    assert "No runs" in cli("history", "--store", tmp_path, "--suite", "other").output


def test_docs_rebuilds_and_opens_a_projects_site(tmp_path, monkeypatch):
    def backend(folder):
        return {"store_backend": {"class_name": "TupleFilesystemStoreBackend", "base_directory": folder}}

    config = {
        "config_version": 3,
        "validations_store_name": "kept",
        "stores": {"kept": {"class_name": "ValidationsStore", **backend("validations")}},
        "data_docs_sites": {"local": {"class_name": "SiteBuilder", **backend("site")}},
    }
    (tmp_path / "great_expectations.yml").write_text(json.dumps(config))
    publish(tmp_path, range(2))
    opened = []
    monkeypatch.setattr("webbrowser.open", lambda address: not opened.append(address))
    assert "2 runs" in cli("docs", "--project", tmp_path, "--open").output
    assert opened == [(tmp_path / "site/index.html").as_uri()]
    assert len(crawl(DataDocs(locate(tmp_path / "site")))) == 4


@pytest.mark.parametrize("arguments", [["history"], ["history", "x", "--store", "."], ["docs", "--store", "typo"]])
def test_mistakes_exit_2_and_write_nothing(tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    outcome = cli(*arguments)
    assert (outcome.exit_code, outcome.stderr[:6], list(tmp_path.iterdir())) == (2, "Error:", [])


def test_what_a_reader_left_out_is_in_every_output(tmp_path):
    sentence = "2 blank lines were left out."
    run = report(*(validation(result(), identifiers={"n": n}, reading=(sentence,)) for n in range(3)))
    docs = open_store(tmp_path)[1]
    docs.add(run)
    print_report(run, file=(terminal := io.StringIO()))
    page = next(text for name, text in crawl(docs).items() if name.startswith("runs/"))
    assert [shown.count(sentence) for shown in (run.to_markdown(), page, terminal.getvalue())] == [1, 1, 1]
    assert sentence in render_junit(run)
