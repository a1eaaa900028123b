"""Partitions of frames and files, and files that are streamed."""

import uuid
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from prefect_dq import ProjectError, SourceError, validate
from prefect_dq.model import limits
from tests.checking import between, expect, not_null, outcome, report_on

TRIPS = pd.DataFrame(
    {
        "x": [1, 9, 1, 9, 1],
        "vendor": [2, 1, 2, None, 1],
        "at": ["2026-01-31 23:00", "2026-02-01 00:00", "2026-02-01 09:00", None, "2025-02-01 00:00"],
    }
)


def by_partition(report):
    return [(tuple(one.identifiers.values()), one.rows, one.status) for one in report.validations]


def test_each_value_is_a_partition_and_so_is_null():
    report = report_on(TRIPS, between(max_value=5), partition_by="vendor")
    assert by_partition(report) == [((1,), 2, "failed"), ((2,), 2, "passed"), ((None,), 1, "failed")]
    assert [one.results[0].result["partial_unexpected_index_list"] for one in report.validations] == [[1], [], [3]]


@pytest.mark.parametrize("as_times", [False, True])
def test_months_of_different_years_stay_apart(as_times):
    frame = TRIPS.assign(at=pd.to_datetime(TRIPS["at"])) if as_times else TRIPS
    assert by_partition(report_on(frame, between(max_value=5), partition_by={"at": "month"})) == [
        ((2025, 2), 1, "passed"),
        ((2026, 1), 1, "passed"),
        ((2026, 2), 2, "failed"),
        ((None, None), 1, "failed"),
    ]


@pytest.mark.parametrize(
    ("partition_by", "cause"),
    [("vendr", "Did you mean 'vendor'"), ({"x": "day"}, "neither times nor text"), ({"at": "week"}, "'month'")],
)
def test_an_impossible_partitioning_names_its_cause(partition_by, cause):
    with pytest.raises(ProjectError, match=cause):
        report_on(TRIPS, not_null(), partition_by=partition_by)


def test_too_many_partitions_are_refused():
    with pytest.raises(ProjectError, match="coarser"):
        report_on({"x": range(limits.PARTITIONS + 1)}, not_null(), partition_by="x")


def test_a_dict_of_frames_is_a_partitioned_dataset():
    report = validate.fn({"good": TRIPS[:1], "bad": TRIPS}, [between(max_value=5)], on_failure="continue")
    assert by_partition(report) == [(("good",), 1, "passed"), (("bad",), 5, "failed")]


def test_a_folder_is_one_table_or_a_batch_a_file(tmp_path):
    for name in "ab":
        TRIPS[:2].to_csv(tmp_path / f"{name}.csv", index=False)
    unique = expect("column_values_to_be_unique", column="x")
    assert by_partition(report_on(tmp_path, unique)) == [((), 4, "failed")]
    (tmp_path / "c.parquet").write_text("cut short")
    assert by_partition(report_on(tmp_path, unique, per_file=True)) == [
        (("a.csv",), 2, "passed"),
        (("b.csv",), 2, "passed"),
        (("c.parquet",), None, "errored"),
    ]


def test_data_that_is_not_there_is_an_error_even_when_told_to_continue(tmp_path):
    with pytest.raises(SourceError, match=tmp_path.name):
        report_on(tmp_path, not_null())


@pytest.fixture
def streaming(monkeypatch):
    def stream():
        monkeypatch.setattr("prefect_dq.sources.files.IN_MEMORY_BYTES", 0)
        monkeypatch.setattr("prefect_dq.sources.files.IN_MEMORY_PARQUET_CELLS", -1)
        monkeypatch.setattr("prefect_dq.engine.frames.fused.ROWS_A_SLICE", 2)
        monkeypatch.setattr("prefect_dq.engine.frames.run._ROWS_WORTH_SAVING_MEMORY", 0)
        monkeypatch.setattr("prefect_dq.engine.frames.run.COLUMNS_A_STREAM", 1)

    return stream


@pytest.mark.parametrize("partition_by", [None, "vendor"])
@pytest.mark.parametrize("layout", ["trips.csv", "trips.parquet", "hive"])
def test_a_streamed_file_gives_the_results_of_a_loaded_one(tmp_path, streaming, layout, partition_by):
    path, frame = (
        tmp_path / layout,
        TRIPS.astype({"vendor": "Int64"}).dropna(subset="vendor" if layout == "hive" else "x"),
    )
    if layout.endswith("csv"):
        frame.to_csv(path, index=False)
    else:
        frame.astype({"vendor": "int64" if layout == "hive" else "float64"}).to_parquet(
            path, index=False, partition_cols=["vendor"] if layout == "hive" else None
        )
    suite = [
        between(max_value=5),
        not_null("at"),
        expect("column_values_to_be_unique", column="x"),
        expect("column_values_to_match_regex", column="at", regex="(?=2026)", row_condition="x < 5"),
        expect("column_median_to_be_between", column="x", max_value=2),
        expect("column_values_to_be_of_type", column="vendor", type_="float64"),
        expect("table_column_count_to_equal", value=3),
        expect("column_distinct_values_to_equal_set", column="at", value_set=["2026-01-31 23:00"]),
        expect("column_most_common_value_to_be_in_set", column="x", value_set=[1]),
        between("at", max_value="2026-02-01", parse_strings_as_datetimes=True),
    ]
    loaded = report_on(path, *suite, partition_by=partition_by).to_dict()["validations"]
    streaming()
    assert report_on(path, *suite, partition_by=partition_by).to_dict()["validations"] == loaded


def test_a_streamed_file_that_is_corrupt_inside_never_passes(tmp_path, streaming):
    path = tmp_path / "trips.parquet"
    pd.DataFrame({"x": range(5_000)}).to_parquet(path)
    content = bytearray(path.read_bytes())
    content[4:2_000] = bytes(1_996)
    path.write_bytes(content)
    streaming()
    assert outcome(report_on(path, between(min_value=0)).validations[0].results[0]) == "errored"


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.jsonl", "folder"])
def test_large_integers_beside_a_null_stay_exact(tmp_path, streaming, name, streamed):
    frame = pl.DataFrame({"x": [2**53 + 1, 2**53, None], "k": 1})
    parts = {"folder/a.csv": frame[:2], "folder/b.csv": frame[2:]} if name == "folder" else {name: frame}
    for path, part in parts.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        writer = {"csv": part.write_csv, "parquet": part.write_parquet, "jsonl": part.write_ndjson}
        writer[path.rpartition(".")[2]](tmp_path / path)
    if streamed:
        streaming()
    unique = expect("column_values_to_be_unique", column="x")
    results = report_on(tmp_path / name, between(max_value=2**53), unique).validations[0].results
    assert list(map(outcome, results)) == ["failed:1", "passed"]


@pytest.mark.parametrize(
    ("values", "forbidden"),
    [
        (pa.array([uuid.UUID(int=1).bytes], pa.uuid()), str(uuid.UUID(int=1))),
        (pa.array(pd.period_range("2026-01", periods=1, freq="M").array), "2026-01"),
        (pa.array([Decimal("0.1")], pa.decimal256(50, 1)), 0.1),
        (pa.array([0], pa.timestamp("ms", "+05:30")), "1970-01-01T00:00:00Z"),
    ],
)
def test_a_large_file_keeps_the_types_that_polars_lacks(tmp_path, streaming, values, forbidden):
    pq.write_table(pa.table({"x": values}), tmp_path / "a.parquet")
    streaming()
    report = report_on(
        tmp_path / "a.parquet", expect("column_values_to_not_be_in_set", column="x", value_set=[forbidden])
    )
    assert outcome(report.validations[0].results[0]) == "failed:1"


@pytest.mark.parametrize("most_bytes", [0, 2**30], ids=["streamed", "loaded"])
def test_null_integers_are_counted_together(most_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr("prefect_dq.sources.files.IN_MEMORY_BYTES", most_bytes)
    (path := tmp_path / "gaps.csv").write_text("x,y\n1,1\n,2\n,2\n")
    suite = not_null(), expect("column_pair_values_to_be_equal", column_A="x", column_B="y")
    results = report_on(path, *suite, result_format="SUMMARY").validations[0].results
    assert [one.result["partial_unexpected_counts"] for one in results] == [
        [{"value": None, "count": 2}],
        [{"value": [None, 2], "count": 2}],
    ]
