"""What Delta and Iceberg tables both do."""

import io
import json
import pickle
import traceback
from datetime import UTC, date, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from prefect import flow

from prefect_dq import (
    ProjectError,
    SourceError,
    fetch_data,
    list_partitions,
    profile_data,
    quality_gate,
    run_checkpoint,
    split_rows,
    validate,
    validated,
)
from prefect_dq.cli import main
from prefect_dq.engine import frames
from prefect_dq.model.report.markdown import render_markdown
from prefect_dq.outputs import stored_json
from prefect_dq.outputs.terminal import print_report
from prefect_dq.storage import locate
from tests.back_ends.delta import library, rows_in, write_delta
from tests.back_ends.iceberg import write_iceberg
from tests.checking import between, expect, not_null, outcome, report_on, result_on
from tests.servers.s3 import KEY, SECRET

POSITIVE = {"name": "positive", "expectations": [between(min_value=0)]}


class Delta:
    """`table` is the library's object, and `path` what a user would pass now."""

    def __init__(self, folder, rows, partition_by=None, bucket=None):
        self.path = self.root = f"{bucket.url if bucket else folder}/trips"
        keys = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET, "aws_region": "us-east-1"}
        options = bucket and keys | {"aws_endpoint_url": bucket.endpoint, "aws_allow_http": "true"}
        write_delta(self.path, rows, partition_by, storage_options=options)
        self.table = library("deltalake").DeltaTable(self.path, storage_options=options)

    def write(self, rows, mode="append"):
        library("deltalake").write_deltalake(self.table, pa.table(rows), mode=mode)

    @property
    def version(self):
        return str(self.table.version())


class Iceberg:
    def __init__(self, folder, rows, partition_by=None, bucket=None):
        keys = {"s3.access-key-id": KEY, "s3.secret-access-key": SECRET, "s3.region": "us-east-1"}
        options = keys | {"s3.endpoint": bucket.endpoint, "warehouse": bucket.url} if bucket else {}
        self.table = write_iceberg(folder, rows, partition_by, **options)
        self.root = self.table.location().removeprefix("file://")

    def write(self, rows, mode="append"):
        getattr(self.table, mode)(pa.table(rows))

    @property
    def path(self):
        return self.table.metadata_location.removeprefix("file://")

    @property
    def version(self):
        return str(self.table.current_snapshot().snapshot_id)


@pytest.fixture(params=[Delta, Iceberg], ids=["delta", "iceberg"])
def make(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments, **options: request.param(tmp_path / "the lake", *arguments, **options)


def files_of(lake):
    return {file: pq.read_table(file, partitioning=None) for file in Path(lake.root).rglob("*.parquet")}


def keep_only(lake, x):
    for file, rows in files_of(lake).items():
        if not set(x) & set(rows["x"].to_pylist()):
            file.unlink()


def test_only_live_rows_count_and_every_output_tells_the_version(make):
    lake = make({"x": [-1, -2]})
    lake.write({"x": [1, 2, -3]}, "overwrite")
    lake.table.delete("x = 2")
    for data in (lake.path, lake.table):
        report = report_on(data, between(min_value=0))
        [found] = report.validations
        assert (found.rows, outcome(found.results[0])) == (2, "failed:1")
        batch = {"asset": "trips", "identifiers": {}, "source": lake.root, "version": lake.version}
        assert report.to_dict()["validations"][0]["batch"] == batch
    assert stored_json.load(json.loads(json.dumps(stored_json.dump(report, 0)))).version == lake.version
    assert f"at version `{lake.version}`" in render_markdown(report)
    print_report(report, file=(printed := io.StringIO()))
    assert f"Read trips at version {lake.version}." in printed.getvalue()


def test_history_goes_on_across_versions(make):
    lake, suite = make({"x": [1]}), [expect("table_schema_to_be_unchanged")]
    assert report_on(lake.path, *suite, store="results").status == "warned"
    lake.write({"x": [2]})
    assert report_on(lake.table, *suite, store="results").status == "passed"


@pytest.mark.parametrize("way", ["path", "table"])
def test_a_run_reads_one_version_while_others_write(make, monkeypatch, way):
    lake, evaluate = make({"x": [1]}), frames.evaluate
    first, data = lake.version, getattr(lake, way)

    def then_write(*arguments):
        outcomes = evaluate(*arguments)
        lake.write({"x": [-1]})
        return outcomes

    monkeypatch.setattr(frames, "evaluate", then_write)
    Path("gx/expectations").mkdir(parents=True)
    Path("gx/great_expectations.yml").write_text("config_version: 4")
    for name in "ab":
        Path(f"gx/expectations/{name}.json").write_text(json.dumps(POSITIVE | {"name": name}))
    checkpoint = {"name": "both", "validations": [{"expectation_suite_name": name} for name in "ab"]}
    report = run_checkpoint.fn(checkpoint, batch_request=data)
    assert [(one.rows, one.version) for one in report.validations] == [(1, first)] * 2
    assert len(rows_in(lake.table)) == 3


def test_listed_partitions_are_pinned_and_read_only_their_own_files(make):
    regions = ["a b", "it's 100%/x=[y]*?#", "é", None]
    lake = make({"x": [0, 1, 2, 3], "region": regions}, ["region"])
    parts, first = pickle.loads(pickle.dumps(list_partitions.fn(lake.table))), lake.version
    lake.write({"x": [4], "region": ["a b"]})
    rows = [{"x": x, "region": region} for x, region in enumerate(regions)]
    assert sorted((rows_in(part.data) for part in parts), key=repr) == [[row] for row in rows]
    keep_only(lake, [0])
    [part] = [part for part in parts if part.identifiers["partition"] == "region=a%20b"]
    [found] = validate.fn(part, POSITIVE).validations
    assert (found.asset, found.rows, found.version) == ("trips", 1, first)
    assert len(split_rows.fn(part, POSITIVE).good) == 1


def test_a_sensitive_partitions_value_is_masked(make):
    [part] = list_partitions.fn(make({"x": [1], "the rider": ["Ann Other/Smith"]}, ["the rider"]).path)
    assert "Smith" in json.dumps(report_on(part, not_null()).to_dict())
    told = json.dumps(report_on(part, not_null(), sensitive="the rider").to_dict())
    assert not any(word in told for word in ("Ann", "Other", "Smith"))


def test_partition_columns_keep_their_type_and_their_nulls(make):
    lake = make({"x": [1, -1, 1], "code": ["01", "1", None], "day": [date(2026, 3, 1)] * 3}, ["code", "day"])
    found = report_on(lake.path, between(min_value=0), partition_by="code").validations
    assert [(one.identifiers["code"], one.status) for one in found] == [
        ("01", "passed"),
        ("1", "failed"),
        (None, "passed"),
    ]
    assert set(fetch_data.fn(lake.path, columns="day")["day"]) == {date(2026, 3, 1)}


_DAYS = [date(2025, 12, 31), date(2026, 1, 1), date(2026, 1, 2), None]
_TIMES = [datetime(2025, 12, 31, 23, 59, 59, 999_999), datetime(2026, 1, 1), datetime(2026, 1, 2), None]


@pytest.mark.parametrize(
    ("values", "partition_by", "chosen", "kept"),
    [
        (["a", "it's", "c", None], "the.p", "it's", [1]),
        (["a", "b", "c", None], "the.p", {"the.p": None}, [3]),
        ([1, 2, 3, None], "the.p", "02", [1]),
        (_DAYS, "the.p", "2026-01-01", [1]),
        (_DAYS, {"the.p": "year"}, 2026, [1, 2]),
        (_TIMES, {"the.p": "month"}, "2025-12", [0]),
        (pa.array(_TIMES, pa.timestamp("us", "UTC")), {"the.p": "day"}, datetime(2026, 1, 1, tzinfo=UTC), [1]),
    ],
)
@pytest.mark.parametrize("is_partitioned", [True, False])
def test_a_chosen_partition_needs_no_other_file(make, values, partition_by, chosen, kept, is_partitioned):
    rows = pa.table({"x": range(4), "the.p": values})
    lake = make(rows[:1], ["the.p"] if is_partitioned else None)
    for at in range(1, 4):
        lake.write(rows[at : at + 1])
    keep_only(lake, [*kept, 3])  # statistics cannot rule out a file of nulls

    def learned(data):
        suite = profile_data.fn(data, name="trips", partition_by=partition_by, partition=chosen)
        return suite.notes, [one.configuration.kwargs for one in suite.expectations if getattr(one, "column", 0) == "x"]

    assert learned(lake.path) == learned(rows)
    with pytest.raises(SourceError, match="a file of this version is gone"):
        report_on(lake.path, not_null())


def test_other_columns_are_not_read(make):
    lake = make({"y": ["a"], "x": [1]})
    for file in files_of(lake):
        with file.open("rb+") as stream:
            stream.write(b"PAR1" + b"\xff" * 30)
    assert report_on(lake.path, not_null("X"), expect("table_columns_to_match_ordered_list", column_list=["y", "x"]))
    assert rows_in(lake.path, columns=["x"]) == [{"x": 1}]
    with pytest.raises(SourceError, match="it is damaged"):
        report_on(lake.path, not_null("y"))


def test_rows_are_split_and_their_order_is_not_judged(make):
    lake = make({"x": [1, -1, 2]})
    split = split_rows.fn(lake.table, POSITIVE, max_bad_fraction=0.5, quarantine="bad.parquet")
    assert (sorted(split.good["x"]), split.report.validations[0].version) == ([1, 2], lake.version)
    assert pq.read_table("bad.parquet")["x"].to_pylist() == [-1]
    in_order = expect("column_values_to_be_increasing", column="x")
    split = split_rows.fn(lake.table, {"name": "order", "expectations": [in_order]}, on_failure="continue")
    assert split.report.status == result_on(lake.table, in_order).status == "errored"


def test_a_gate_checks_each_version_once_and_the_table_whole(make, prefect_server):
    lake = make({"x": [1, 2], "p": [1, 2]}, ["p"])

    @validated(inputs={"trips": POSITIVE})
    def use(trips):
        return len(fetch_data(trips))

    @flow
    def pipeline():
        with quality_gate(on_failure="continue") as gate:
            use(lake.path), use(lake.table)
            lake.write({"x": [-1], "p": [1]})
            use(lake.table)
        return [(one.rows, one.status) for one in gate.report.validations]

    assert pipeline() == [(2, "passed"), (3, "failed")]


def test_the_command_line_profiles_and_validates_a_table(make):
    lake = make({"x": [1, 2, 3]})
    Path("suite.json").write_text(json.dumps(POSITIVE))
    commands = (["validate", lake.path, "--suite", "suite.json"], ["profile", lake.path], ["run", "trips"])
    done = [CliRunner().invoke(main, words) for words in commands]
    assert [one.exit_code for one in done] == [0, 0, 0], [one.output for one in done]
    assert all(f"at version {lake.version}" in one.output for one in done[::2])


def test_mistakes_are_named(make, monkeypatch):
    lake = make({"x": [1]})
    for inside in (next(iter(files_of(lake))), f"{lake.root}/**/*.parquet", Path(lake.root).parent):
        with pytest.raises(SourceError, match=r"not read as files\. Pass the"):
            fetch_data.fn(inside)
    with pytest.raises(ProjectError, match="has no column 'xx'"):
        fetch_data.fn(lake.path, columns=["xx"])
    for data in (lake.path, lake.table):
        with pytest.raises(ProjectError, match="`version` is for files alone"):
            fetch_data.fn(data, version=0)
    monkeypatch.setattr("prefect_dq.sources.lake.find_spec", lambda name: None)
    with pytest.raises(ProjectError, match=r"extra prefect-dq\[(delta|iceberg)\]"):
        fetch_data.fn(lake.path)


@pytest.fixture
def in_bucket(make, bucket, s3_proxy, monkeypatch):
    """A table, and credentials without which it cannot be read. A client that looks for more asks the proxy."""
    lake = make({"x": [1, -1], "p": ["a b%", None]}, ["p"], bucket)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    for name in ("AWS_METADATA_ENDPOINT", "AWS_EC2_METADATA_SERVICE_ENDPOINT"):
        monkeypatch.setenv(name, s3_proxy.endpoint)
    yield lake, {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET, "endpoint_url": s3_proxy.endpoint}
    assert all(path.startswith(f"/{bucket.name}") for _, path in s3_proxy.requests)


def test_a_bucket_is_read_with_the_given_credentials_or_the_tables_own(in_bucket):
    lake, credentials = in_bucket
    rows = [{"x": -1, "p": None}, {"x": 1, "p": "a b%"}]
    assert rows_in(lake.path, credentials=credentials) == rows_in(lake.table) == rows
    parts = pickle.loads(pickle.dumps(list_partitions.fn(lake.path, credentials=credentials)))
    assert sorted(outcome(result_on(part, between(min_value=0))) for part in parts) == ["failed:1", "passed"]


def test_a_delta_table_is_read_from_azure(azure_bucket, monkeypatch):
    url = f"{azure_bucket.url}/trips"
    write_delta(url, {"x": [1], "p": ["a b"]}, "p", storage_options=locate(url).reader_options())
    monkeypatch.delenv("AZURE_STORAGE_CONNECTION_STRING")
    assert rows_in(url, credentials={"connection_string": azure_bucket.connection_string}) == [{"x": 1, "p": "a b"}]


def test_an_iceberg_table_is_read_from_azure(azure_bucket, tmp_path):
    files = {"py-io-impl": "tests.back_ends.iceberg.Files"}
    table = write_iceberg(tmp_path, {"x": [1]}, warehouse=azure_bucket.url, **files)
    assert rows_in(table.metadata_location) == [{"x": 1}]


def test_a_table_in_a_bucket_that_is_named_like_a_file_needs_its_slash(bucket):
    url = write_delta(f"{bucket.url}/trips.parquet", {"x": [1]}, storage_options=locate(bucket.url).reader_options())
    with pytest.raises(SourceError, match=f"Pass the table itself, as {url}/"):
        fetch_data.fn(url)
    assert rows_in(f"{url}/") == [{"x": 1}]


@pytest.mark.parametrize("denied", ["everything", "data files"])
def test_a_refusal_shows_no_secret(in_bucket, s3_server, s3_proxy, denied):
    lake, credentials = in_bucket
    if denied == "data files":
        s3_proxy.inject(403, path=".parquet", times=None)
    elif s3_server.is_minio:
        credentials["aws_secret_access_key"] = "not-the-" + SECRET
    else:
        pytest.skip("moto accepts any secret")
    with pytest.raises(SourceError, match="access was denied") as caught:
        report_on(lake.path, not_null(), credentials=credentials)
    assert not caught.value.outage and isinstance(caught.value.__context__, SourceError | None)  # no library's
    assert not any(word in "".join(traceback.format_exception(caught.value)) for word in (KEY, SECRET))
