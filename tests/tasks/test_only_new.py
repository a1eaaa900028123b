"""`only_new` leaves out what has passed, and nothing else."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import great_expectations.expectations as gxe
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from prefect import flow

from prefect_dq import (
    DeliveryFailed,
    ProjectError,
    QualityPolicy,
    RunGreatExpectationsValidation,
    SqlTable,
    ValidationFailed,
    quality_gate,
    run_checkpoint,
    split_rows,
    validate,
    validated,
)
from prefect_dq.cli import main
from prefect_dq.outputs.docs import open_store
from prefect_dq.outputs.docs.state import embedded
from tests.checking import between, expect, not_null

SMALL = between(max_value=5)
UNIQUE = expect("column_values_to_be_unique", column="x")
BOTH_WAYS = pytest.mark.parametrize("per_file", [False, True])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("a", 1, 2)
    write("b", 3)


def write(name, *values, header="x"):
    (file := Path("lake", f"{name}.csv")).parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{line}\n" for line in (header, *values)))
    return file


def suite_of(*expectations):
    return {"name": "small", "expectations": list(expectations or [SMALL])}


def check(*expectations, data="lake", **options):
    options = {"store": "store", "only_new": True, "on_failure": "continue", **options}
    return validate.fn(data, suite_of(*expectations), **options)


def seen(report):
    """The status, the rows that were read, and the files that were not."""
    return report.status, sum(one.rows or 0 for one in report.validations), report.checked_earlier


def stored():
    return list(open_store("store")[0].reports())


@BOTH_WAYS
def test_only_new_and_rewritten_files_are_read(per_file):
    assert seen(check(per_file=per_file)) == ("passed", 3, 0)
    assert seen(check(per_file=per_file)) == ("passed", 0, 2)
    write("c", 4, 4, 4, 4)
    report = check(per_file=per_file)
    assert seen(report) == ("passed", 4, 2) and "2 files checked earlier" in report.to_markdown()
    write("a", 9)
    assert seen(check(per_file=per_file)) == seen(check(per_file=per_file)) == ("failed", 1, 2)


def test_parquet_files_are_left_out_too():
    def add(name, *values):
        pd.DataFrame({"x": values}).to_parquet(f"{name}.parquet")
        return seen(check(data="*.parquet"))

    assert [add("a", 1, 2), add("b", 3), add("c", 9)] == [("passed", 2, 0), ("passed", 1, 1), ("failed", 1, 2)]


def test_a_bad_file_is_read_again_with_those_that_shared_its_verdict():
    write("c", 9)
    assert [seen(check()) for _ in "12"] == [("failed", 4, 0)] * 2
    assert [seen(check(per_file=True)) for _ in "12"] == [("failed", 4, 0), ("failed", 1, 2)]


@BOTH_WAYS
def test_a_file_that_keeps_its_size_and_time_is_seen_to_change(per_file):
    before = write("b", 3).stat()
    check(per_file=per_file)
    os.utime(write("b", 9), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert seen(check(per_file=per_file)) == ("failed", 1, 1)


@pytest.mark.parametrize(
    "expectation",
    [
        between(max_value=0, severity="warning"),
        between(max_value=0) | {"meta": {"muted_until": "2099-01-01", "reason": "known"}},
        between("absent", max_value=5),
    ],
    ids=["warned", "muted", "errored"],
)
def test_only_an_outright_pass_counts(expectation):
    assert check(expectation, per_file=True).status != "passed"
    assert seen(check(expectation, per_file=True))[1:] == (3, 0)


def test_all_that_decides_a_verdict_is_in_the_key():
    bounded = between(max_value={"$PARAMETER": "most"})
    check(bounded, parameters={"most": 5})
    assert seen(check(bounded, parameters={"most": 5, "unused": 1})) == ("passed", 0, 2)
    assert seen(check(bounded, parameters={"most": 2})) == ("failed", 3, 0)
    assert seen(check(bounded, not_null(), parameters={"most": 5})) == ("passed", 3, 0)
    assert seen(check(bounded, parameters={"most": 5}, partition_by="x")) == ("passed", 3, 0)
    write("c")
    assert check(per_file=True, allow_empty=True) and not check(per_file=True)


def test_a_long_array_counts_to_its_last_value():
    values = np.arange(-2000, 2000)
    in_set = expect("column_values_to_be_in_set", column="x", value_set={"$PARAMETER": "values"})
    assert [check(in_set, parameters={"values": values}).checked_earlier for _ in "12"] == [0, 2]
    values[2003] = 0
    assert check(in_set, parameters={"values": values}).status == "failed"


def test_live_expectations_with_conditions_are_known_again():
    from great_expectations.expectations.row_conditions import Column

    def run():
        suite = [gxe.ExpectColumnValuesToBeBetween(column="x", max_value=5, row_condition=Column("x") > 1)]
        return validate.fn("lake", suite, store="store", only_new=True)

    assert [run().checked_earlier for _ in "12"] == [0, 2]


@BOTH_WAYS
def test_a_changed_reference_has_all_read_again(per_file):
    key = expect("column_values_to_exist_in", column="x", reference="known")
    options = {"references": {"known": "known.csv"}, "per_file": per_file}
    Path("known.csv").write_text("x\n1\n2\n3\n")
    assert [check(key, **options).checked_earlier for _ in "12"] == [0, 2]
    Path("known.csv").write_text("x\n1\n2\n4\n")
    assert seen(check(key, **options)) == ("failed", 3, 0)
    options["references"] = {"known": pd.DataFrame({"x": [1, 2, 3]})}
    assert [seen(check(key, **options)) for _ in "12"] == [("passed", 3, 0)] * 2


class ExpectSmallValues(gxe.ExpectColumnValuesToBeBetween):
    max_value: int = 5


@pytest.mark.parametrize(
    ("expectation", "why"),
    [
        (expect("column_to_be_fresh", column="at", max_age="36500d", timezone="UTC"), "depends on the time"),
        (between("at", max_value={"$PARAMETER": "now()"}), "depends on the time"),
        (expect("table_row_count_to_be_usual"), "depends on the time"),
        (ExpectSmallValues(column="x"), "code of its own"),
    ],
)
def test_some_suites_always_read_the_whole_table(expectation, why):
    for name in "ab":
        pd.DataFrame({"x": [1], "at": pd.to_datetime(["2020-01-01"])}).to_parquet(f"{name}.parquet")
    reports = [check(SMALL, expectation, data="*.parquet", as_of="2021-01-01") for _ in "12"]
    assert list(map(seen, reports)) == [("passed", 2, 0)] * 2
    assert why in reports[1].validations[0].reading[-1]


def test_frames_and_databases_are_always_read():
    frame = pd.DataFrame({"x": [1]})
    with closing(sqlite3.connect("shop.db")) as database:
        frame.to_sql("orders", database)
    for data in (frame, SqlTable("sqlite:///shop.db", "orders")) * 2:
        report = check(UNIQUE, data=data)
        assert seen(report) == ("passed", 1, 0) and "no version" in report.validations[0].reading[-1]


@pytest.mark.parametrize(
    "expectation",
    [
        UNIQUE,
        between(max_value=5, mostly=0.9),
        expect("column_mean_to_be_between", column="x", max_value=5),
        expect("table_row_count_to_be_between", min_value=1),
        expect("column_values_to_be_increasing", column="x"),
    ],
)
def test_what_needs_the_whole_table_is_refused_unless_each_file_is_one(expectation):
    assert [check(expectation, per_file=True).checked_earlier for _ in "12"] == [0, 2]
    assert [check(expectation, data="lake/b.csv", store="other").checked_earlier for _ in "12"] == [0, 1]
    Path("lake/unreadable.parquet").write_text("no table")
    with pytest.raises(ProjectError, match=f"{expectation['type']}.* needs the whole table.*per_file=True"):
        check(expectation)


def test_it_is_refused_without_a_store_and_by_split_rows():
    with pytest.raises(ProjectError, match="Pass `store=`"):
        check(store=False)
    with pytest.raises(ProjectError, match="returns every row"):
        split_rows.fn("lake", suite_of(), store="store", only_new=True)
    with quality_gate(store="store", only_new=True):
        assert [len(split_rows.fn("lake", suite_of()).good) for _ in "12"] == [3, 3]


@pytest.mark.parametrize("lines", [("x,y", "1,2"), ("x", "one"), ("x",)], ids=["wider", "text", "empty"])
def test_a_new_file_that_is_unlike_the_others_gets_the_verdict_of_a_full_run(lines):
    def verdict(**options):
        try:
            return seen(check(not_null(), **options))
        except Exception as error:
            return str(error)

    check(not_null())
    write("c", *lines[1:], header=lines[0])
    assert verdict() == verdict(only_new=False)


def test_new_files_keep_the_columns_of_their_folders():
    shutil.rmtree("lake")
    write("day=1/a", 1)
    days = between("day", max_value=2)
    check(days, partition_by="day")
    write("day=3/a", 1)
    report = check(days, partition_by="day")
    assert seen(report) == ("failed", 1, 1) and report.validations[0].identifiers == {"day": 3}


def test_passes_are_kept_only_with_their_results():
    Path("store/validations").mkdir(parents=True)
    Path("store/validations/small").write_text("in the way")
    with pytest.raises(DeliveryFailed):
        check()
    Path("store/validations/small").unlink()
    assert seen(check()) == ("passed", 3, 0)
    [index] = Path("store/validations/.prefect_dq/passed").glob("[!.]*")
    index.write_text(index.read_text()[:40])
    assert [check().checked_earlier for _ in "12"] == [0, 2]


def test_runs_at_once_lose_no_pass_and_invent_none():
    write("c", 9)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda name: check(data=f"lake/{name}.csv"), "abc"))
    assert seen(check(per_file=True)) == ("failed", 1, 2)


@pytest.mark.parametrize("ending", [".json", "passed"])
def test_a_process_that_is_killed_as_it_stores_leaves_no_pass(ending):
    script = f"""
import os
from prefect_dq import validate
from prefect_dq.storage.local import LocalLocation

def write(self, *arguments, original=LocalLocation.writing):
    if self.url.endswith({ending!r}) or self.path.parent.name == {ending!r}:
        os._exit(9)
    return original(self, *arguments)

LocalLocation.writing = write
validate.fn("lake", {suite_of()!r}, store="store", only_new=True)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 9
    assert [check().checked_earlier for _ in "12"] == [0, 2]


def test_a_store_of_the_first_release_skips_nothing():
    shutil.copytree(Path(__file__).parents[1] / "outputs" / "format_1", "store")
    assert [check().checked_earlier for _ in "12"] == [0, 2]


@BOTH_WAYS
def test_nothing_new_is_no_evidence(per_file, webhook):
    options = {"notify": webhook.apprise_url, "notify_on": "change", "per_file": per_file}
    check(**options)
    bad = write("c", 9)
    check(**options)
    bad.unlink()
    site = Path("store/data_docs/index.html").read_bytes()
    assert seen(check(**options)) == ("passed", 0, 2)
    assert len(stored()) == 2 and Path("store/data_docs/index.html").read_bytes() == site
    assert [one["title"] for one in webhook.payloads] == ["small failed"]
    write("d", 1)
    check(**options)
    assert webhook.payloads[-1]["title"] == "Recovered: small passed"
    assert "2 files checked earlier" in webhook.payloads[-1]["message"]


def test_one_new_file_is_of_the_same_dataset_on_the_site():
    def cards():
        return [one["points"][0]["status"] for one in embedded(site.home.read())["datasets"]]

    store, site = open_store("store")
    write("c", 9)
    check(per_file=True)
    write("c", 1)
    check(per_file=True)
    assert cards() == ["passed"]
    site.rebuild(store)
    assert cards() == ["passed"]


def test_a_gate_with_nothing_new_passes_and_says_so(project, add_suite, server, caplog):
    add_suite("orders/small", SMALL)

    @flow
    def pipeline():
        with quality_gate(project, config=QualityPolicy(only_new=True)) as gate:
            assert validated(inputs="orders")(lambda orders: orders)("lake") == "lake"
        return gate.report

    assert seen(pipeline()) == ("passed", 3, 0)
    state = pipeline(return_state=True)
    assert seen(state.result()) == ("passed", 0, 2)
    assert "Nothing new; 2 files checked earlier" in server.artifacts(state)[0].data
    assert "orders passed: nothing new; 2 files checked earlier" in caplog.text


def test_a_checkpoint_skips_unless_a_hook_has_a_say(project):
    class Strict(RunGreatExpectationsValidation):
        def decide_outcome(self, report):
            return not any(one.rows for one in report.validations)

    class Doubled(RunGreatExpectationsValidation):
        def prepare_data(self, data):
            return data * 3

    options = {"context_root_dir": project, "store": "store", "only_new": True}
    assert [run_checkpoint.fn("small", **options).checked_earlier for _ in "12"] == [0, 1]
    for task in (Strict(), Doubled()):
        with pytest.raises(ValidationFailed):
            task.fn("small", **options)
    report = Strict().fn("small", on_failure="continue", **options)
    assert "`Strict` overrides `decide_outcome`" in report.to_markdown()


def test_the_command_knows_another_process_s_passes_and_minds_reader_options():
    Path("small.json").write_text(json.dumps(suite_of()))
    words = ["validate", "lake", "--suite", "small.json", "--store", "store", "--only-new"]
    subprocess.run([Path(sys.executable).with_name("prefect-dq"), *words], check=True, capture_output=True)
    again = CliRunner().invoke(main, [*words, "--junit", "junit.xml"])
    assert again.exit_code == 0 and "small passed: nothing new; 2 files checked earlier" in again.output
    assert '<skipped message="2 files checked earlier."' in Path("junit.xml").read_text()
    assert json.loads(CliRunner().invoke(main, [*words, "--json"]).stdout)["validations"][0]["checked_earlier"] == 2
    assert "on 3 rows" in CliRunner().invoke(main, [*words, "--read", "sep=;"]).output


@pytest.mark.back_end
def test_a_delta_table_is_read_again_after_a_commit():
    from deltalake import write_deltalake

    write_deltalake("table", pd.DataFrame({"x": [1, 2]}))
    assert [check(UNIQUE, data="table").checked_earlier for _ in "12"] == [0, 1]
    write_deltalake("table", pd.DataFrame({"x": [2]}), mode="append")
    assert seen(check(UNIQUE, data="table")) == ("failed", 3, 0)


def put(bucket, name, value):
    bucket.client.put_object(Bucket=bucket.name, Key=f"lake/{name}.csv", Body=f"x\n{value}\n".encode())


@BOTH_WAYS
def test_on_s3_no_request_is_made_for_a_file_that_passed(per_file, bucket, s3_proxy):
    options = {"data": f"{bucket.url}/lake", "store": f"{bucket.url}/store", "per_file": per_file}
    for number in range(12):
        put(bucket, f"old{number}", 1)
    check(**options)
    s3_proxy.requests.clear()
    assert seen(check(**options)) == ("passed", 0, 12) and len(s3_proxy.requests) < 10
    put(bucket, "new", 9)
    assert seen(check(**options)) == ("failed", 1, 12)
    assert not [path for _, path in s3_proxy.requests if re.search(r"/old\d+\.csv", path)]


@BOTH_WAYS
def test_a_version_that_was_listed_but_not_read_has_not_passed(per_file, bucket, s3_proxy):
    options = {"data": f"{bucket.url}/lake", "per_file": per_file}
    put(bucket, "a", 9)
    s3_proxy.inject(lambda: put(bucket, "a", 1), method="GET", path="/lake/a.csv")
    assert seen(check(**options)) == ("passed", 1, 0)
    put(bucket, "a", 9)
    assert seen(check(**options)) == ("failed", 1, 0)
