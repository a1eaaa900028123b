"""Formats, folders, globs and S3."""

import bz2
import datetime
import gzip
import lzma
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal
from prefect import flow
from prefect.client.schemas.filters import ArtifactFilter
from prefect.runtime import flow_run
from prefect_aws import AwsClientParameters, MinIOCredentials

from prefect_dq import ProjectError, SourceError, fetch_data, split_rows, write_data
from prefect_dq.formats.writers import write_batches
from prefect_dq.sources.files import FileData, open_frame, read_frame
from prefect_dq.storage import locate
from tests.checking import between, not_null, outcome, result_on
from tests.servers.s3 import KEY, SECRET

fetch, write = fetch_data.fn, write_data.fn
FRAME = pd.DataFrame({"id": [1, 2], "zip": ["01234", "94110"], "note": ["=1+1", None], "x": [0.25, 1e-20]})


@pytest.fixture(params=["local", "s3"])
def root(request, tmp_path):
    return str(tmp_path / "data (1) [a]") if request.param == "local" else f"{request.getfixturevalue('bucket').url}/d"


@pytest.fixture
def streaming(monkeypatch):
    monkeypatch.setattr("prefect_dq.sources.files.IN_MEMORY_BYTES", 0)
    monkeypatch.setattr("prefect_dq.sources.files.IN_MEMORY_PARQUET_CELLS", 0)


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("prefect_dq.sources.staging.PART_BYTES", 2**16)


def put(root, files):
    for key, content in files.items():
        if isinstance(content, str):
            locate(f"{root}/{key}").write(content.encode())
        else:
            write(pd.DataFrame(content), f"{root}/{key}")


@pytest.mark.parametrize(
    "extension", ["csv", "TSV", "parquet", "json", "jsonl.gz", "xlsx", "csv.bz2", "csv.xz", "csv.zst", "csv.zip"]
)
def test_what_is_written_is_read_back(root, extension):
    for frame in (FRAME, pl.from_pandas(FRAME), pa.Table.from_pandas(FRAME)):
        read = fetch(write(frame, f"{root}/a.{extension}"))
        assert_frame_equal(read.fillna("none"), FRAME.fillna("none"), check_exact=True)
    read.loc[0, "id"] = 5
    assert list(fetch(f"{root}/a.{extension}", columns=["x", "id"])) == ["x", "id"]


@pytest.mark.parametrize(
    "text", ['[{"a": "01"}, {"a": "2"}]', '\ufeff{"a": "01"}\r\n\r\n{"a": "2"}', '{"a": {"0": "01", "1": "2"}}']
)
def test_json_keeps_its_own_types_in_each_layout(tmp_path, text):
    put(tmp_path, {"a.json": text})
    assert_frame_equal(fetch(tmp_path / "a.json"), pd.DataFrame({"a": ["01", "2"]}))


def test_broken_json_is_named_by_its_line(tmp_path):
    put(tmp_path, {"a.jsonl": '{"a": 1}\n{"a": 2}\n{"a": '})
    with pytest.raises(SourceError, match="line 3 is not valid JSON"):
        fetch(tmp_path)


def test_a_named_index_and_a_row_of_nulls_are_written(tmp_path):
    assert list(fetch(write(FRAME.set_index("id"), tmp_path / "a.csv"))) == list(FRAME)
    assert len(fetch(write(pd.DataFrame({"a": [1, None], "b": [2, None]}), tmp_path / "b.csv"))) == 2


def test_a_level_of_the_index_that_is_also_a_column_is_written_once(tmp_path):
    frame = FRAME.set_index(["id", "zip"], drop=False).drop(columns="id")
    assert list(fetch(write(frame, tmp_path / "a.csv"))) == list(FRAME)


def test_an_array_is_written_in_full(tmp_path):
    frame = pd.DataFrame({"x": [np.array([0.123456789012]), np.arange(2000)]})
    short, long = fetch(write(frame, tmp_path / "a.csv"))["x"]
    assert short == "[0.123456789012]"
    assert long.strip("[]").split() == list(map(str, range(2000)))


def test_two_names_that_json_would_spell_alike_are_refused(tmp_path):
    with pytest.raises(ProjectError, match="same name"):
        write(pd.DataFrame({1: [1], "1": [2]}), tmp_path / "a.json")


@pytest.mark.parametrize(
    "cells",
    [
        [datetime.date(2024, 1, 31), 5],
        [datetime.date(2024, 1, 31), datetime.datetime(2024, 1, 31, 5)],
        [datetime.datetime(2024, 1, 31), datetime.datetime(2024, 1, 31, tzinfo=datetime.UTC)],
        [pd.Timestamp(1), pd.Timestamp(2)],
        [1.5, True],
    ],
)
def test_mixed_cells_are_quarantined_as_text_and_not_written_as_one_type(tmp_path, cells):
    frame = pd.DataFrame({"x": None, "mixed": pd.Series(cells, dtype=object)})
    split = split_rows.fn(frame, [not_null()], max_bad_fraction=1, on_failure="continue", quarantine=tmp_path)
    assert fetch(split.report.quarantine.url)["mixed"].tolist() == list(map(str, cells))
    with pytest.raises(ProjectError, match="mixed types"):
        write(frame, tmp_path / "a.parquet")


def test_a_formula_stays_text_in_a_spreadsheet(tmp_path):
    sheet = openpyxl.load_workbook(write(pd.DataFrame({"=A2": ["=1+1"]}), tmp_path / "a.xlsx")).active
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [("=A2", "s"), ("=1+1", "s")]


def test_a_spreadsheet_as_people_save_it(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("data")
    day = datetime.datetime(2024, 1, 31)
    for row in [["Sales"], [], ["id ", "amount", "day"], [1, "1.234,5", day], [], ["2", 3.5, day]]:
        sheet.append([None, *row])
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(SourceError, match="sheet_name"):
        fetch(tmp_path / "a.xlsx")
    frame = fetch(tmp_path / "a.xlsx", sheet_name="data")
    assert frame.to_dict("list") == {"id": [1, 2], "amount": [1234.5, 3.5], "day": [day, day]}
    assert [dtype.kind for dtype in frame.dtypes] == ["i", "f", "M"]


def test_a_failed_write_keeps_the_old_file_and_shows_no_value(root):
    url = write(FRAME, f"{root}/a.parquet")
    with pytest.raises(ProjectError, match="mixed types") as raised:
        write(pd.DataFrame({"a": [1, "planted"]}), url)
    assert "planted" not in str(raised.value)
    assert raised.value.__context__ is None
    assert len(fetch(root)) == 2


def test_batches_are_joined_under_one_schema(root):
    assert write_batches([pa.table({"a": [None]}), pa.table({"a": ["x"]})], locate(f"{root}/a.parquet")) == 2
    assert fetch(root)["a"].fillna("none").tolist() == ["none", "x"]


def test_folders_and_globs_choose_the_data_files(root):
    put(root, dict.fromkeys(["b.csv", "_a.csv", "old/c.csv", "_SUCCESS", ".b.csv.crc", "_temporary/d.csv"], "n\n1\n"))
    put(root, {"_spark_metadata/0": "v1\n"})
    put(f"{root}-other", {"e.csv": "n\n1\n"})

    def keys(pattern):
        return [key.rpartition("]/")[2] for key in (entry.key for entry, _ in FileData(root + pattern).files())]

    assert keys("") == keys("/") == keys("/**/*.csv") == ["_a.csv", "b.csv", "old/c.csv"]
    assert keys("/*.csv") == ["_a.csv", "b.csv"]
    assert keys("/o*/?.csv") == ["old/c.csv"]
    assert (not FileData(f"{root}/b.csv").parts(), not FileData(root).parts()) == (True, False)
    with pytest.raises(SourceError, match=r"no data file at .*\*\.json"):
        fetch(f"{root}/*.json")


def test_csv_files_are_typed_as_one_file_would_be(tmp_path):
    put(tmp_path, {"a.csv": "zip,n,s\n94110,1,\n", "b.csv": "s,n,zip\nx,2.5,01234\n", "c.csv": "zip,n,s\n"})
    put(tmp_path / ".one", {"all.csv": "zip,n,s\n94110,1,\n01234,2.5,x\n"})
    assert_frame_equal(fetch(tmp_path), fetch(tmp_path / ".one"))


@pytest.mark.parametrize(("other", "message"), [({"b": [1]}, "different columns"), ({"a": ["1"]}, "'a' is numeric")])
def test_files_that_disagree_are_refused(tmp_path, streaming, other, message):
    put(tmp_path, {"1.parquet": {"a": [1]}, "2.parquet": other})
    with pytest.raises(SourceError, match=message):
        fetch(tmp_path)
    with pytest.raises(SourceError, match=message), open_frame(FileData(str(tmp_path)), None):
        pass


@pytest.mark.parametrize("extension", ["parquet", "csv"])
def test_partition_folders_become_columns(root, streaming, extension):
    folders = ["year=2023/city=New%20York", "year=2024/city=__HIVE_DEFAULT_PARTITION__", "year=2025/city=Rome"]
    put(
        root,
        {f"{folder}/p.{extension}": {"x": [x], "y": [1]} for folder, x in zip(folders, [1, 2.5, np.nan], strict=True)},
    )
    expected = {"x": [1, 2.5, None], "year": [2023, 2024, 2025], "city": ["New York", None, "Rome"]}
    assert pl.from_pandas(fetch(root, columns=list(expected))).to_dict(as_series=False) == expected
    with open_frame(FileData(root), {*expected, "unknown"}) as opened:
        assert opened.columns == ["x", "y", "year", "city"]
        assert opened.frame.collect(engine="streaming").to_dict(as_series=False) == expected
    with open_frame(FileData(root), ()) as opened:
        assert opened.frame.select(pl.len()).collect().item() == 3


@pytest.mark.parametrize("extension", ["parquet", "csv", "json"])
def test_no_wanted_column_still_counts_the_rows(tmp_path, extension):
    with open_frame(FileData(write(FRAME, tmp_path / f"a.{extension}")), ()) as opened:
        assert (len(opened.frame), opened.columns) == (2, list(FRAME))


@pytest.mark.parametrize(("kind", "save"), [("feather", "to_feather"), ("orc", "to_orc"), ("stata", "to_stata")])
def test_a_declared_asset_may_have_another_pandas_format(tmp_path, kind, save):
    getattr(FRAME[["id"]], save)(tmp_path / "data")
    assert read_frame(FileData(str(tmp_path / "data"), kind, declared=True))["id"].tolist() == [1, 2]


@pytest.mark.parametrize(("name", "kind"), [("a.pkl", None), ("a.csv", "pickle"), ("a.csv", "hdf")])
def test_a_format_that_runs_code_is_refused(tmp_path, name, kind):
    FRAME.to_pickle(tmp_path / name)
    with pytest.raises(ProjectError, match="can run code"):
        read_frame(FileData(str(tmp_path / name), kind, declared=True))


def test_a_bomb_or_a_cut_archive_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("prefect_dq.model.limits.DECOMPRESSED_BYTES_AT_ANY_RATIO", 1000)
    (tmp_path / "bomb.csv.gz").write_bytes(gzip.compress(b"1\n" * 10**6))
    with zipfile.ZipFile(tmp_path / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 10**6)
    for name in ("bomb.csv.gz", "bomb.xlsx"):
        with pytest.raises(SourceError, match="decompressed size"):
            fetch(tmp_path / name)
    for extension in ("gz", "bz2", "xz", "zst"):
        file = locate(write(pd.DataFrame({"n": range(99)}), tmp_path / f"cut.csv.{extension}"))
        file.write(file.read()[:-12])
        with pytest.raises(SourceError, match="not a whole"):
            fetch(file.url)


@pytest.mark.parametrize(("extension", "codec"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_joined_archives_are_read_whole_or_refused(tmp_path, extension, codec):
    file, first, second = tmp_path / f"a.csv.{extension}", codec.compress(b"x\n1\n"), codec.compress(b"-1\n")
    file.write_bytes(first + bytes(0 if codec is bz2 else 4) + second)  # the other formats allow padding
    assert fetch(file)["x"].tolist() == [1, -1]
    file.write_bytes(first + b"?" + second[1:])
    with pytest.raises(SourceError, match="not a whole"):
        fetch(file)


def test_a_local_file_that_changes_while_it_is_scanned_is_an_error(tmp_path, streaming):
    url = write(FRAME, tmp_path / "a.parquet")
    with pytest.raises(SourceError, match="changed while it was read"), open_frame(FileData(url), None):
        write(FRAME.head(1), url)


def test_a_block_brings_its_own_endpoint(bucket, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    parameters = AwsClientParameters(endpoint_url=bucket.endpoint)
    block = MinIOCredentials(minio_root_user=KEY, minio_root_password=SECRET, aws_client_parameters=parameters)
    assert len(fetch(write(FRAME, f"{bucket.url}/a.csv", credentials=block), credentials=block)) == 2


@pytest.mark.parametrize("fault", [503, "cut", "replace"])
def test_a_fault_between_parts_gives_one_whole_version(bucket, s3_proxy, small_parts, tmp_path, monkeypatch, fault):
    def upload(digit):
        bucket.client.put_object(Bucket=bucket.name, Key="a.csv", Body=b"n\n" + digit * 100_000)

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    upload(b"1\n")
    s3_proxy.inject((lambda: upload(b"2\n")) if fault == "replace" else fault, method="GET", after=2)
    assert fetch(f"{bucket.url}/a.csv")["n"].sum() == (200_000 if fault == "replace" else 100_000)
    assert list(tmp_path.iterdir()) == []


def test_a_download_that_is_always_cut_short_is_an_error(bucket, s3_proxy):
    url = write(FRAME, f"{bucket.url}/a.csv")
    s3_proxy.inject("cut", method="GET", times=None)
    with pytest.raises(SourceError, match="connection to S3 failed"):
        fetch(url)


def test_a_failed_upload_leaves_no_object(bucket, s3_proxy):
    s3_proxy.inject(503, method="PUT", times=None)
    with pytest.raises(SourceError, match="HTTP 503"):
        write(FRAME, f"{bucket.url}/a.csv")
    assert list(locate(bucket.url).list()) == []


def test_only_the_wanted_parquet_columns_are_downloaded(bucket, s3_proxy, small_parts, streaming):
    frame = pd.DataFrame(np.random.default_rng(0).random((20_000, 20))).add_prefix("c.")
    url = write(frame, f"{bucket.url}/a.parquet", row_group_size=10_000)
    s3_proxy.requests.clear()
    with open_frame(FileData(url), ["c.7"]) as opened:
        assert_frame_equal(opened.frame.filter(pl.col("c.7") >= 0).collect().to_pandas(), frame[["c.7"]])
    assert len(s3_proxy.requests) < 12  # the whole object is 60 parts
    assert_frame_equal(fetch(url, columns=["c.19", "c.0"]), frame[["c.19", "c.0"]])


def test_a_listing_goes_past_a_thousand_keys(bucket):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: bucket.client.put_object(Bucket=bucket.name, Key=f"{n}.csv"), range(1001)))
    assert len(FileData(bucket.url).files()) == 1001


def test_a_long_read_shows_its_progress(tmp_path, prefect_server, monkeypatch):
    monkeypatch.setattr("prefect_dq.tasks.data.MANY_FILES", 2)
    put(tmp_path, {"a.csv": "n\n1\n", "b.csv": "n\n2\n"})

    @flow
    def read():
        return flow_run.id, len(fetch_data(tmp_path)), len(fetch_data(tmp_path / "a.csv"))

    run, *rows = read()
    artifacts = prefect_server.read_artifacts(artifact_filter=ArtifactFilter(flow_run_id={"any_": [run]}))
    assert (rows, [(artifact.type, artifact.data) for artifact in artifacts]) == ([2, 1], [("progress", 100)])


def test_slow_imports_do_not_make_a_read_long(tmp_path, prefect_server, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("prefect_dq.tasks.data.time", clock)

    def read_after_a_minute(*arguments):
        clock.monotonic = lambda: 60
        return read_frame(*arguments)

    monkeypatch.setattr("prefect_dq.sources.files.read_frame", read_after_a_minute)
    put(tmp_path, {"a.csv": "n\n1\n"})
    run = flow(lambda: fetch_data(tmp_path / "a.csv").size, name="read")(return_state=True).state_details.flow_run_id
    assert prefect_server.read_artifacts(artifact_filter=ArtifactFilter(flow_run_id={"any_": [run]})) == []


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.jsonl"])
@pytest.mark.parametrize("in_memory", [0, 10**6])
def test_a_files_column_is_found_in_any_case_as_a_frames_is(name, in_memory, bucket, monkeypatch):
    for limit in ("files.IN_MEMORY_BYTES", "files.IN_MEMORY_PARQUET_CELLS"):
        monkeypatch.setattr(f"prefect_dq.sources.{limit}", in_memory)
    monkeypatch.setattr("prefect_dq.sources.staging.PART_BYTES", 500)
    monkeypatch.setattr("prefect_dq.sources.staging._SMALLEST_SKIP", 1)
    url = write_data.fn(pd.DataFrame({"id": [1, 2], "Fare": [1, 9]}), f"{bucket.url}/{name}")
    assert outcome(result_on(url, between("FARE", max_value=5))) == "failed:1"
