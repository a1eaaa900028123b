"""What a table's log settles, and what is read in place, is what a scan of a copy gives."""

import json
import pickle
import struct
from datetime import UTC, date, datetime
from decimal import Decimal
from math import nan

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from prefect_dq import SourceError, list_partitions
from prefect_dq.sources.lake import LakeTable
from tests.back_ends.delta import Log, library, write_delta
from tests.back_ends.iceberg import (
    create_iceberg,
    data_files,
    delete_by_vectors,
    delete_equal,
    delete_positions,
    write_iceberg,
)
from tests.back_ends.test_lakes import Delta, files_of, in_bucket, make  # noqa: F401
from tests.checking import between, expect, not_null, outcome, report_on

# ruff: noqa: F811
ROWS = expect("table_row_count_to_equal", value=3)


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    monkeypatch.setattr("prefect_dq.engine.frames.settling.FEWEST_ROWS", 0)
    monkeypatch.setattr("prefect_dq.sources.files.IN_MEMORY_PARQUET_CELLS", -1)


def least(column="x"):
    return expect("column_min_to_be_between", column=column, min_value=0)


def judged(data, *checks):
    """For each check, its outcome, after "log " if the log settled it. A scan of a copy must agree."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LakeTable, "_in_place", lambda *_: None)
        patch.setattr(LakeTable, "statistics", lambda *_: None)
        [scanned] = report_on(data, *checks).validations
    [together], outcomes = report_on(data, *checks).validations, []
    for check, expected, beside_others in zip(checks, scanned.results, together.results, strict=True):
        [alone] = report_on(data, check).validations
        assert _told(alone.results[0]) == _told(beside_others) == _told(expected)
        assert alone.rows == scanned.rows
        outcomes.append("log " * any("log settled" in one for one in alone.reading) + outcome(expected))
    return outcomes


def _told(result):
    told = {key: one for key, one in result.result.items() if "index" not in key}  # rows have no order
    return result.status, {key: sorted(one, key=str) if "list" in key else one for key, one in told.items()}


def never_copy(monkeypatch):
    monkeypatch.setattr(LakeTable, "_copied", lambda *_: pytest.fail("The rows were copied."))


def test_a_log_settles_checks_without_a_row(make, monkeypatch):
    lake = make({"x": [1, None], "day": [date(2026, 1, 1)] * 2, "the.p": ["a b", "100%"]}, ["the.p"])
    lake.write({"x": [5], "day": [date(2026, 1, 2)], "the.p": ["é=/"]})
    checks = [ROWS, between("X", max_value=5), between("day", min_value="2026-01-01"), not_null("the.p")]
    assert judged(lake.table, *checks) == ["log passed"] * 4
    assert judged(lake.path, not_null(), between(max_value=4)) == ["failed:1"] * 2
    assert judged(lake.path, least()) == ["log passed" if isinstance(lake, Delta) else "passed"]
    monkeypatch.setattr(LakeTable, "open", None)
    assert report_on(lake.path, *checks).status == "passed"


def test_a_log_in_a_bucket_settles_checks(in_bucket):
    lake, keys = in_bucket[:2]
    for data, options in ((lake.table, {}), (lake.path, {"credentials": keys})):
        assert "log settled" in report_on(data, not_null(), **options).validations[0].reading[0]


def test_bounds_that_were_cut_or_rounded_pass_nothing(make):
    late, exact = datetime(2026, 1, 1, 0, 0, 0, 500, UTC), Decimal("9007199254740993.00")
    lake = make({"t": [late], "d": [exact], "s": ["a" * 99 + "z"], "f": [nan], "g": [1.0]})
    checks = [between("t", max_value=late.replace(microsecond=499)), between("d", max_value=2**53)]
    assert judged(lake.path, *checks, between("s", max_value="a" * 100), not_null("f")) == ["failed:1"] * 4
    wide = between("t", max_value=late.replace(second=1))
    assert judged(lake.path, wide, between("g", min_value=0)) == ["log passed", "passed"]


def test_each_version_and_partition_has_its_own_statistics(make):
    lake = make({"x": [-1, 1, 2], "p": [1, 2, 2]}, ["p"])
    parts = list_partitions.fn(lake.path)
    lake.table.delete("x = -1")
    assert [judged(part, between(min_value=0)) for part in parts] == [["failed:1"], ["log passed"]]
    assert judged(lake.path, between(min_value=0), ROWS) == ["log passed", "log failed"]


def test_a_log_does_not_vouch_for_a_file_that_is_gone(make):
    lake = make({"x": [1]})
    next(iter(files_of(lake))).unlink()
    with pytest.raises(SourceError, match="a file of this version is gone"):
        report_on(lake.path, not_null())


def test_files_are_read_in_place_and_cleared_ones_not_at_all(make, monkeypatch):
    lake = make({"x": [1, 2, None, 4, -5, 6], "p": ["a", "a", "a", None, "b", "c"]}, ["p"])
    among = expect("column_values_to_be_in_set", column="p", value_set=["a"])
    assert judged(lake.path, between(min_value=0), among, not_null("p")) == ["failed:1", "failed:2", "failed:1"]
    for file, rows in files_of(lake).items():
        if -5 not in rows["x"].to_pylist():
            with file.open("rb+") as stream:
                stream.write(b"PAR1" + b"\xff" * 30)
    never_copy(monkeypatch)
    [found] = report_on(lake.path, between(min_value=0)).validations
    assert (found.results[0].result["partial_unexpected_list"], found.results[0].result["missing_count"]) == ([-5], 1)
    assert report_on(lake.path, expect("column_sum_to_be_between", column="x", min_value=0)).status == "errored"


def test_a_partition_keeps_its_version_until_it_is_written(make):
    def versions():
        return [pickle.dumps(part.source.version()) for part in list_partitions.fn(lake.path)]

    lake = make({"x": [1, 2], "p": [1, 2]}, ["p"])
    before = versions()
    lake.write({"x": [3], "p": [2]})
    assert [old == new for old, new in zip(before, versions(), strict=True)] == [True, False]


def with_statistics(log, **told):
    """For the file that was added last."""
    added = log._pending[-1]["add"]
    added["stats"] = json.dumps(json.loads(added["stats"]) | told)


@pytest.mark.parametrize(
    "value",
    [
        True,
        nan,
        pa.scalar(0.1, pa.float32()),
        pa.scalar(-7, pa.int8()),
        Decimal("1.50"),
        date(2026, 3, 1),
        datetime(2026, 3, 1, 1, 2, 3, 4),
        datetime(2026, 3, 1, 1, 2, 3, 4, UTC),
        b"a",
    ],
    ids=str,
)
def test_deltas_partition_values_are_those_of_a_scan(tmp_path, value):
    url = write_delta(tmp_path, {"x": [1, 2], "p": pa.array([value, None])}, "p")
    checks = [expect(f"column_{name}", column="p") for name in ("values_to_be_null", "max_to_be_between")]
    assert judged(url, not_null("p"), *checks)[0] == ("failed:2" if value is nan else "failed:1")


def test_a_count_of_nulls_that_cannot_be_true_is_not_believed(tmp_path):
    log = Log(tmp_path)
    log.columns(("x", "long"))
    log.add({"x": [-1, None]})
    with_statistics(log, nullCount={"x": 2}, minValues={"x": -1}, maxValues={"x": -1})
    assert judged(log.commit(), between(min_value=0)) == ["failed:1"]


def test_deltas_deleted_rows_leave_only_bounds(tmp_path):
    log = Log(tmp_path, "deletionVectors")
    log.columns(("x", "long"), ("y", "long"))
    log.add({"x": [1, 2, 3, 4], "y": [None, 1, 1, None]}, deleted=[0])
    ends = {"minValues": {"x": 1, "y": 1}, "maxValues": {"x": 4, "y": 1}}
    with_statistics(log, tightBounds=False, nullCount={"x": 0, "y": 2}, **ends)
    assert judged(log.commit(), ROWS, between(min_value=1), not_null()) == ["log passed"] * 3
    assert judged(log.url, least(), between(min_value=2), between("y", min_value=1)) == ["passed"] * 3
    next(tmp_path.glob("*.bin")).unlink()
    with pytest.raises(SourceError):
        report_on(log.url, ROWS)


def test_deltas_statistics_go_by_stored_names(tmp_path):
    def column(name, stored, number):
        return name, "long", {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": stored}

    log = Log(tmp_path, "columnMapping")
    log.columns(column("y", "x", 1), column("x", "y", 2), columnMapping_mode="name")
    log.add({"x": [1], "y": [-1]})
    ends = {"x": 1, "y": -1}
    with_statistics(log, nullCount={"x": 0, "y": 0}, minValues=ends, maxValues=ends)
    assert judged(log.commit(), between(min_value=0), between("y", min_value=0)) == ["failed:1", "log passed"]


def test_what_deltas_log_leaves_out_is_scanned(tmp_path):
    wide = write_delta(tmp_path / "wide", {f"c{at}": [1] for at in range(33)})
    assert judged(wide, not_null("c31"), not_null("c32")) == ["log passed", "passed"]
    write_delta(wide, {"c0": [1], "x": [1]}, schema_mode="merge")
    assert judged(wide, not_null(), not_null("c31")) == ["failed:1"] * 2
    log = Log(tmp_path / "bare")
    log.columns(("x", "long"), ("p", "string"), partition_by=["p"])
    log.add({"x": [1]}, {"p": ""})
    assert judged(log.commit(), not_null(), not_null("p")) == ["passed", "failed:1"]
    log.add({"x": [1, 2]}, {"p": "a"})
    del log._pending[-1]["add"]["stats"]
    assert judged(log.commit(), ROWS) == ["passed"]


@pytest.mark.parametrize("delete", [delete_positions, delete_by_vectors])
def test_icebergs_deleted_rows_count_once(tmp_path, delete):
    table = write_iceberg(tmp_path, {"x": [1, 2, 3, 4, 5], "y": [None, 1, 1, 1, None]})
    [file] = data_files(table)
    delete(table, {file: [0]})
    delete(table, {file: [0, 1]})
    assert judged(table, ROWS, between(min_value=1)) == ["log passed"] * 2
    assert judged(table, between(min_value=3), between("y", min_value=1)) == ["passed"] * 2
    delete_equal(table, {"x": [3]})
    with pytest.raises(SourceError, match="has equality deletes"):
        report_on(table, ROWS)


def test_icebergs_statistics_go_by_field_ids(tmp_path):
    table = write_iceberg(tmp_path, {"a": [1], "b": [-1], "c": [1], "n": pa.array([-7], pa.int32())})
    long = library("pyiceberg.types").LongType()
    table.update_schema().rename_column("a", "t").delete_column("c").update_column("n", long).commit()
    table.update_schema().rename_column("b", "a").add_column("c", long).commit()
    table.update_schema().rename_column("t", "b").add_column("d", long, default_value=-5).commit()
    checks = [between(name, min_value=0) for name in "abnd"]
    assert judged(table, *checks) == ["failed:1", "log passed", "failed:1", "failed:1"]
    assert judged(table, not_null("c"), between("n", min_value=-7, max_value=-7)) == ["failed:1", "log passed"]


@pytest.mark.parametrize(("mode", "settled"), [("none", 0), ("counts", 1), ("full", 2)])
def test_icebergs_metrics_may_be_left_out(tmp_path, mode, settled):
    table = create_iceberg(tmp_path, (rows := pa.table({"x": [1]})).schema)
    table.transaction().set_properties({"write.metadata.metrics.default": mode}).commit_transaction()
    table.append(rows)
    assert judged(table, not_null(), between(min_value=0)) == ["log passed"] * settled + ["passed"] * (2 - settled)


def test_icebergs_counts_of_nan_settle_floats(tmp_path):
    table = write_iceberg(tmp_path, {"x": pa.array([0.1, nan, None], pa.float32())})
    [task] = table.scan().plan_files()
    task.file.nan_value_counts[1] = 1  # as Java's writers count them
    task.file.lower_bounds[1] = task.file.upper_bounds[1] = struct.pack("<f", 0.1)
    table.delete()
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(task.file)
    assert judged(table, between(min_value=0), not_null()) == ["log passed", "failed:2"]
    table.update_schema().update_column("x", library("pyiceberg.types").DoubleType()).commit()
    assert judged(table, between(min_value=0.1), between(max_value=0.1)) == ["log passed", "failed:1"]


def test_a_file_whose_rows_were_all_deleted_gives_no_extreme(tmp_path):
    log = Log(tmp_path, "deletionVectors")
    log.columns(("x", "long"), ("p", "long"), partition_by=["p"])
    log.add({"x": [1]}, {"p": "1"})
    log.add({"x": [1, 2]}, {"p": "9"}, deleted=[0, 1])
    assert judged(log.commit(), expect("column_max_to_be_between", column="p", min_value=9)) == ["log failed"]


def test_a_scan_in_place_does_not_believe_a_footer(tmp_path, monkeypatch):
    monkeypatch.setattr("prefect_dq.engine.frames.run._ROWS_WORTH_SAVING_MEMORY", 0)
    log = Log(tmp_path)
    log.columns(("x", "string"))
    log.add({"x": ["good", "zzzz"]})
    [file] = tmp_path.glob("*.parquet")
    content = file.read_bytes()
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    file.write_bytes(content[:start] + content[start:].replace(b"zzzz", b"good"))
    checks = [expect("column_values_to_not_be_in_set", column="x", value_set=["zzzz"])]
    assert judged(log.commit(), *checks) == ["failed:1"]


def converted(folder, values, **options):
    pq.write_table(pa.table({"x": values}), folder / "a.parquet", **options)
    library("deltalake").convert_to_deltalake(str(folder))
    return str(folder)


@pytest.mark.parametrize(
    ("value", "options"),
    [(1, {"write_statistics": False}), (datetime(2026, 3, 1, tzinfo=UTC), {"use_deprecated_int96_timestamps": True})],
)
def test_nulls_that_no_footer_counted_are_found_in_a_converted_table(tmp_path, value, options):
    assert judged(converted(tmp_path, [value, None], **options), not_null()) == ["failed:1"]


@pytest.mark.parametrize("values", [pa.array([1, 2**32 - 1], pa.uint32()), pa.array([2**64 - 1], pa.uint64())])
def test_unsigned_bounds_that_were_taken_for_signed_pass_nothing(tmp_path, values):
    with pytest.raises(SourceError):
        report_on(converted(tmp_path, values), between(max_value=5))


def test_negative_bounds_are_believed_of_signed_integers(tmp_path):
    assert judged(converted(tmp_path, [-2, -1]), between(max_value=5)) == ["log passed"]
