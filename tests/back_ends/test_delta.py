"""What is particular to Delta tables. test_lakes.py has what both formats do."""

import re
import runpy
import shutil
from datetime import UTC, date, datetime
from decimal import Decimal
from types import MappingProxyType

import pyarrow as pa
import pytest

from prefect_dq import SourceError, fetch_data, list_partitions
from prefect_dq.storage import locate
from tests.back_ends.delta import Log, library, rows_in, write_delta
from tests.checking import between, not_null, outcome, report_on, result_on
from tests.flows.pages import DOCS


@pytest.fixture(autouse=True)
def deltalake():
    return library("deltalake")


def mapped(number):
    return {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": f"col-{number}"}


def numbered(**columns):
    fields = [pa.field(f"col-{n[1:]}", pa.int64(), metadata={"PARQUET:field_id": n[1:]}) for n in columns]
    return pa.table(list(columns.values()), schema=pa.schema(fields))


def test_a_delta_table_is_read_at_the_version_that_it_has_loaded(tmp_path, deltalake):
    for x in (-1, 1):
        write_delta(tmp_path, {"x": [x]}, mode="overwrite")
    tables = {"old": deltalake.DeltaTable(tmp_path, version=0), "new": deltalake.DeltaTable(tmp_path)}
    found = report_on(MappingProxyType(tables), between(min_value=0)).validations
    assert [(one.version, one.status, one.source) for one in found] == [
        ("0", "failed", str(tmp_path)),
        ("1", "passed", str(tmp_path)),
    ]


def test_deletion_vectors_are_honoured_in_every_row_group(tmp_path):
    log, size = Log(tmp_path, "deletionVectors"), 300_000
    deleted = {0, 5, 131_072, size - 2}
    log.columns(("x", "long"), ("p", "string"), partition_by=["p"])
    log.add({"x": [-1 if at in deleted else at for at in range(size)]}, {"p": "a"}, deleted, row_group_size=50_000)
    log.add({"x": [-2, -3, -4]}, {"p": "b"}, deleted=[0])
    url = log.commit()
    result = result_on(url, between(min_value=0)).result
    assert (result["element_count"], sorted(result["partial_unexpected_list"])) == (size - 2, [-4, -3])
    assert report_on(url, not_null("p")).validations[0].rows == size - 2  # though no column of a file is read
    assert [len(fetch_data.fn(part.data)) for part in list_partitions.fn(url)] == [size - 4, 2]


def test_a_lost_deletion_vector_is_an_error(tmp_path):
    log = Log(tmp_path, "deletionVectors")
    log.columns(("x", "long"))
    log.add({"x": [1, 2]}, deleted=[0])
    next(tmp_path.glob("*.bin")).unlink()
    with pytest.raises(SourceError, match="is gone"):
        fetch_data.fn(log.commit())


@pytest.mark.parametrize("mode", ["name", "id"])
def test_mapped_columns_can_be_swapped_dropped_and_added_again(tmp_path, mode):
    log, settings = Log(tmp_path, "columnMapping"), {"columnMapping_mode": mode, "columnMapping_maxColumnId": "5"}
    columns = [(name, "long", mapped(number)) for number, name in enumerate("abcp", 1)]
    log.columns(*columns, partition_by=["p"], **settings)
    log.add(numbered(_1=[1], _2=[2], _3=[3]), {"col-4": "7"})
    log.commit()
    columns = [(name, "long", mapped(number)) for name, number in {"b": 1, "a": 2, "c": 5, "the p": 4}.items()]
    log.columns(*columns, partition_by=["the p"], **settings)
    log.add(numbered(_1=[10], _2=[20], _5=[50]), {"col-4": None})
    url = log.commit()
    rows = [{"b": 1, "a": 2, "c": None, "the p": 7}, {"b": 10, "a": 20, "c": 50, "the p": None}]
    assert rows_in(url) == rows
    assert [rows_in(part.data) for part in list_partitions.fn(url)] == [rows[:1], rows[1:]]


def test_an_added_column_is_null_in_older_rows(tmp_path):
    write_delta(tmp_path, {"x": [1]})
    url = write_delta(tmp_path, {"x": [2], "y": ["a"]}, schema_mode="merge")
    assert outcome(result_on(url, not_null("y"))) == "failed:1"


def test_an_empty_commit_is_an_error_from_its_version_on(tmp_path, deltalake):
    write_delta(tmp_path, {"x": [1]})
    url = write_delta(tmp_path, {"x": [9]})
    next(tmp_path.glob("_delta_log/*1.json")).write_bytes(b"")
    with pytest.raises(SourceError, match=r"commit of version 1 .* is an empty file"):
        report_on(url, between(max_value=5))
    assert rows_in(deltalake.DeltaTable(url, version=0)) == [{"x": 1}]


def test_sparks_int96_times_keep_their_year(tmp_path):
    log, times = Log(tmp_path), [datetime(2026, 3, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)]
    log.columns(("x", "timestamp"))
    log.add({"x": times}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert sorted(fetch_data.fn(log.commit())["x"]) == times


@pytest.mark.parametrize("feature", ["v2Checkpoint", "vacuumProtocolCheck", "variantType", "variantType-preview"])
def test_a_table_is_read_from_its_checkpoint(tmp_path, deltalake, feature):
    log = Log(tmp_path, feature)
    log.columns(("x", "long"))
    log.add({"x": [1]})
    deltalake.DeltaTable(url := log.commit()).create_checkpoint()
    next(tmp_path.glob("_delta_log/*0.json")).unlink()
    assert rows_in(url) == [{"x": 1}]


@pytest.mark.parametrize("feature", ["typeWidening", "catalogManaged", "variantShredding", "fromTheFuture"])
def test_other_reader_features_are_refused(tmp_path, feature):
    log = Log(tmp_path, feature)
    log.columns(("x", "long"))
    log.add({"x": [1]})
    with pytest.raises(SourceError, match=f"reader feature {feature}|a table feature that is not supported"):
        report_on(log.commit(), not_null())


@pytest.mark.parametrize(
    "values",
    [
        [True, False],
        [0.1, float("nan")],
        pa.array([0.1, 0.2], pa.float32()),
        [Decimal("1.50"), Decimal("22.25")],
        [date(2026, 3, 1), date(2026, 3, 2)],
        [datetime(2026, 3, 1, 1, 2, 3, 4), datetime(2026, 3, 1)],
        [datetime(2026, 3, 1, 1, 2, 3, 4, UTC), datetime(2026, 3, 1, tzinfo=UTC)],
        [-(2**63), 2**63 - 1],
        [b"a", b"b"],
    ],
    ids=lambda values: str(pa.array(values).type),
)
def test_partitions_of_any_type_hold_each_row_once(tmp_path, values):
    url = write_delta(tmp_path, {"x": [1, 2], "p": values}, "p")
    assert sorted(fetch_data.fn(part.data)["x"].tolist() for part in list_partitions.fn(url)) == [[1], [2]]


@pytest.mark.parametrize(("empty", "filled"), [("", "a"), (b"", b"a")])
def test_an_empty_partition_value_is_null_and_its_rows_are_listed(tmp_path, empty, filled):
    url = write_delta(tmp_path, {"x": [-1, 1, 2], "p": [empty, None, filled]}, "p")
    assert sorted(sorted(fetch_data.fn(part.data)["x"]) for part in list_partitions.fn(url)) == [[-1, 1], [2]]
    assert outcome(result_on(url, not_null("p"))) == "failed:2"


def test_a_table_that_was_made_again_does_not_stand_in_for_the_old_one(tmp_path, deltalake):
    url = write_delta(tmp_path / "trips", {"x": [-1], "p": ["a"]}, "p")
    held = [deltalake.DeltaTable(url), *list_partitions.fn(url)]
    shutil.rmtree(url)
    write_delta(url, {"x": [1], "p": ["a"]}, "p")
    for data in held:
        with pytest.raises(SourceError, match="dropped and made again"):
            report_on(data, between(min_value=0))


@pytest.mark.parametrize("cloud", ["bucket", "azure_bucket"])
def test_a_key_is_not_taken_for_a_urls_path(request, tmp_path, deltalake, cloud):
    root, names = locate(request.getfixturevalue(cloud).url), ["a b", "a%20b", "a b#old", "a b?"]
    for x, name in enumerate(names):
        made = locate(write_delta(tmp_path / str(x), {"x": [x]}))
        for entry in made.list():
            root.child(name, entry.key).write(made.listed(entry).read())
    assert [rows_in(root.child(name).url) for name in names] == [[{"x": x}] for x in range(len(names))]
    table = deltalake.DeltaTable(f"{root}/a%20b", storage_options=root.reader_options())
    assert (rows_in(table), report_on(table, not_null()).validations[0].source) == ([{"x": 0}], f"{root}/a b")


def test_the_example_of_the_docs_runs(tmp_path, monkeypatch, prefect_server):
    monkeypatch.chdir(tmp_path)
    [code] = re.findall(r"```python\n(.*?)```", (DOCS / "lake-tables.md").read_text(), re.DOTALL)
    (script := tmp_path / "example.py").write_text(code)
    assert "suite" in runpy.run_path(str(script))
