"""Whatever Parquet's footers settle or skip, a scan gives the same."""

import os
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from prefect_dq import SourceError
from prefect_dq.sources.files import FileData
from tests.checking import between, expect, not_null, outcome, report_on

GROUP, GROUPS = 2048, 4  # DuckDB makes no smaller row groups
START = datetime(2026, 3, 1)
# For each type, the value that stands for a number from 0 to 100.
KINDS = {
    "int8": (pa.int8(), lambda n: n - 50),
    "int64": (pa.int64(), lambda n: 2**62 + n),
    "uint16": (pa.uint16(), lambda n: 2**15 - 50 + n),
    "uint32": (pa.uint32(), lambda n: 2**31 - 50 + n),
    "uint64": (pa.uint64(), lambda n: 2**63 - 50 + n),
    "decimal": (pa.decimal128(9, 2), lambda n: Decimal(n - 50) / 4),
    "wide": (pa.decimal128(30, 2), lambda n: Decimal(n - 50) / 4),
    "float": (pa.float64(), lambda n: n / 4),
    "text": (pa.string(), lambda n: f"{'x' * 300}{n:03}"),
    "date": (pa.date32(), lambda n: date(1969, 12, 1) + timedelta(n)),
    "seconds": (pa.timestamp("s"), lambda n: START + timedelta(seconds=n)),
    "nanos": (pa.timestamp("ns"), lambda n: START + timedelta(microseconds=n)),
    "zoned": (pa.timestamp("us", "Asia/Tokyo"), lambda n: START.replace(tzinfo=UTC) + timedelta(hours=n)),
}


@pytest.fixture(autouse=True)
def at_any_size(monkeypatch):
    monkeypatch.setattr("prefect_dq.engine.frames.settling.FEWEST_ROWS", 0)


@pytest.fixture
def streaming(monkeypatch):
    monkeypatch.setattr("prefect_dq.sources.files.IN_MEMORY_PARQUET_CELLS", 0)


def as_scanned(data, *expectations, **options):
    """The validation, once a scan has agreed with all of it."""
    [quick] = report_on(data, *expectations, **options).validations
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FileData, "statistics", lambda *_: None)
        [scanned] = report_on(data, *expectations, **options).validations
    for ours, theirs in zip(quick.results, scanned.results, strict=True):
        assert ours == theirs
    assert (quick.rows, quick.status, set(quick.schema)) == (scanned.rows, scanned.status, set(scanned.schema))
    assert tuple(line for line in quick.reading if "statistics" not in line) == scanned.reading
    return quick


def settled(count):
    return f"Parquet's statistics settled {count} check{'s' * (count > 1)} without a scan."


NARROWED = "Parquet's statistics spared 1 check half of the rows or more."


def by_pyarrow(table, path, **options):
    pq.write_table(table, path, **{"row_group_size": GROUP, **options})
    return str(path)


def by_pyarrow_in_pages(table, path):
    return by_pyarrow(table, path, store_decimal_as_integer=True, data_page_size=64, write_batch_size=300)


def by_polars(table, path):
    pl.from_arrow(table).write_parquet(path, row_group_size=GROUP, data_page_size=512)
    return str(path)


def by_duckdb(table, path):
    import duckdb

    duckdb.connect().from_arrow(table).write_parquet(str(path), row_group_size=GROUP)
    return str(path)


def random_column(rng, name):
    kind, value = KINDS[name]
    values = np.random.default_rng(rng.getrandbits(32)).integers(40, 61, GROUP * GROUPS).tolist()
    values = list(map(value, values))
    for _ in range(rng.choice([0, 0, 1, 2])):
        at = rng.randrange(len(values))
        fault = rng.choice([None, value(0), value(100), float("nan") if name == "float" else None])
        stop, at = rng.choice([(at + 1, at), (at // GROUP * GROUP + GROUP, at // GROUP * GROUP)])
        values[at:stop] = [fault] * (stop - at)
    return pa.array(values, kind)


def random_checks(rng, name):
    def bounds():
        low, high = (KINDS[name][1](n) for n in (rng.choice([0, 39, 40]), rng.choice([60, 61, 100])))
        low, high = (float(one) if isinstance(one, Decimal) else one for one in (low, high))
        both = {"min_value": low, "max_value": high, "strict_min": rng.random() < 0.3, "strict_max": rng.random() < 0.3}
        return both | rng.choice([{}, {}, {"min_value": None}, {"max_value": None}])

    def manner():
        shape = rng.choice(["BOOLEAN_ONLY", "BASIC", "SUMMARY", "COMPLETE"])
        return {"mostly": rng.choice([1, 1, 0.9]), "result_format": shape}

    yield between(name, **bounds(), **manner())
    yield expect(f"column_values_to_{rng.choice(['not_be', 'not_be', 'be'])}_null", column=name, **manner())
    yield expect(f"column_{rng.choice(['min', 'max'])}_to_be_between", column=name, **bounds())
    yield expect("column_proportion_of_non_null_values_to_be_between", column=name, min_value=0.9)


def compare_at_random(write, folder, monkeypatch, kinds=KINDS, seeds=2):
    for seed in range(int(os.environ.get("TEST_SEEDS", seeds))):
        rng = random.Random(f"{write.__name__} {seed}")
        monkeypatch.setattr("prefect_dq.sources.files.IN_MEMORY_PARQUET_CELLS", seed % 2 * 10**9)
        path = write(pa.table({name: random_column(rng, name) for name in kinds}), folder / f"{seed}.parquet")
        found = as_scanned(path, *(one for name in kinds for one in random_checks(rng, name)), explain=False)
        assert "settled" in " ".join(found.reading)
        assert {"passed", "failed"} <= {result.status for result in found.results}


@pytest.mark.parametrize(
    "write", [by_pyarrow, by_pyarrow_in_pages, by_polars, pytest.param(by_duckdb, marks=pytest.mark.back_end)]
)
def test_random_files_give_the_results_of_a_scan(write, tmp_path, monkeypatch):
    compare_at_random(write, tmp_path, monkeypatch)


def test_files_from_spark_give_the_results_of_a_scan(spark, tmp_path, monkeypatch):
    def by_spark(table, path):
        plain = by_pyarrow(table, path.with_suffix(".plain"))
        spark.read.parquet(plain).write.option("maxRecordsPerFile", GROUP).parquet(str(path))
        return str(path)

    kinds = [name for name in KINDS if name != "nanos" and not name.startswith("uint")]
    compare_at_random(by_spark, tmp_path, monkeypatch, kinds)


def numbers(**faults):
    """`x` runs from 0 to 9, but for the faults, as in `at_5=None`."""
    values = [n % 10 for n in range(GROUP * GROUPS)]
    for place, value in faults.items():
        values[int(place.removeprefix("at_"))] = value
    return pa.table({"x": values, "group": [f"g{n // GROUP}" for n in range(len(values))]})


def wipe(path, groups):
    """Overwrites the pages of these row groups, so that reading them is an error."""
    footer = pq.read_metadata(path)
    with open(path, "r+b") as file:  # noqa: PTH123
        for chunk in (footer.row_group(group).column(at) for group in groups for at in range(footer.num_columns)):
            file.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
            file.write(b"\xff" * chunk.total_compressed_size)


def test_a_settled_suite_reads_no_row(tmp_path):
    path = by_pyarrow(numbers(at_7=None), tmp_path / "a.parquet")
    suite = [
        between("X", min_value=0, max_value=9),
        not_null("group"),
        expect("column_max_to_be_between", column="x", max_value=8),
        expect("table_row_count_to_equal", value=GROUP * GROUPS),
        expect("table_columns_to_match_ordered_list", column_list=["x", "group"]),
        expect("column_to_exist", column="y"),
    ]
    before = as_scanned(path, *suite)
    assert [one.status for one in before.results] == ["passed", "passed", "failed", "passed", "passed", "failed"]
    assert before.reading == (settled(6),)
    wipe(path, range(GROUPS))
    assert report_on(path, *suite).validations[0].results == before.results


@pytest.mark.parametrize(("fault", "check"), [(99, between(max_value=9)), (None, not_null())])
def test_only_the_row_group_in_doubt_is_read(fault, check, tmp_path, streaming):
    path = by_pyarrow(numbers(at_4100=fault, at_4200=fault), tmp_path / "a.parquet")
    before = as_scanned(path, check)
    assert (outcome(before.results[0]), before.reading) == ("failed:2", (NARROWED,))
    assert before.results[0].places[0] == {"(row)": 4101}
    wipe(path, [0, 1, 3])
    assert report_on(path, check).validations[0].results == before.results


@pytest.mark.parametrize("name", ["int8", "int64", "decimal", "date", "seconds", "zoned"])
def test_the_samples_of_one_row_group_are_those_of_the_loaded_file(name, tmp_path):
    kind, value = KINDS[name]
    values = pa.array([*[value(50)] * 3 * GROUP, value(100), None], kind)
    path = by_pyarrow_in_pages(pa.table({"x": values}), tmp_path / "a.parquet")
    found = as_scanned(path, between(max_value=0.5 if name == "decimal" else value(60)), not_null())
    assert list(map(outcome, found.results)) == ["failed:1", "failed:1"]
    assert bool(found.reading) != name.startswith("int")  # pandas makes floats of these, so they are loaded


@pytest.mark.parametrize("index", [pd.RangeIndex(5, 5 + GROUP * GROUPS), pd.Index(np.arange(GROUP * GROUPS) ** 2)])
def test_samples_keep_the_index_that_pandas_stored(index, tmp_path):
    numbers(at_3=99).to_pandas().set_axis(index).to_parquet(tmp_path / "a.parquet", row_group_size=GROUP)
    [result] = as_scanned(tmp_path / "a.parquet", between(max_value=9)).results
    assert result.result["partial_unexpected_index_list"] == [index[3]]
    assert as_scanned(tmp_path / "a.parquet", expect("table_row_count_to_equal", value=1)).rows == len(index)


def test_many_scattered_row_groups_are_all_found(tmp_path):
    path = by_pyarrow(numbers(**{f"at_{n}": 99 for n in range(0, 2000, 50)}), tmp_path / "a.parquet", row_group_size=16)
    found = as_scanned(path, between(max_value=9), result_format="COMPLETE")
    assert (outcome(found.results[0]), found.reading) == ("failed:40", (NARROWED,))


def test_a_failure_is_explained_by_a_column_that_was_not_read(tmp_path):
    path = by_pyarrow(numbers(**{f"at_{n}": 99 for n in range(GROUP, 2 * GROUP)}), tmp_path / "a.parquet")
    found = as_scanned(path, not_null("group"), between(max_value=9), between(max_value=50))
    assert found.results[1].segments[0].where == {"group": "g1"}
    assert found.results[1].same_rows == (2,)


def test_nan_is_null_though_no_footer_counts_it(tmp_path):
    path = by_pyarrow(pa.table({"x": [1.0, float("nan")]}), tmp_path / "a.parquet")
    found = as_scanned(path, not_null(), between(min_value=0))
    assert (outcome(found.results[0]), found.results[1].result["missing_count"], found.reading) == ("failed:1", 1, ())


def test_the_time_that_pandas_reads_as_null_is_not_counted_as_a_value(tmp_path):
    path = by_pyarrow(pa.table({"x": pa.array([0, -(2**63)], pa.timestamp("ns"))}), tmp_path / "a.parquet")
    assert as_scanned(path, not_null()).reading == ()


def test_a_file_without_statistics_is_scanned_among_the_others(tmp_path, streaming):
    for name in "abc":
        by_pyarrow(numbers(at_3=None), tmp_path / f"{name}.parquet")
    by_pyarrow(numbers(at_5=99, at_6=None), tmp_path / "bb.parquet", write_statistics=False)
    found = as_scanned(f"{tmp_path}/*.parquet", between(max_value=9))
    assert (found.results[0].result["missing_count"], found.reading) == (4, (NARROWED,))
    assert found.results[0].places == ({"(file)": "bb.parquet", "(row)": 6},)


@pytest.mark.parametrize("writer", ["parquet-cpp-arrow version 11.0", "parquet-mr version 1.8.1", "mine version 99.0"])
def test_the_footer_of_an_old_or_unknown_writer_is_not_believed(writer, tmp_path):
    path = tmp_path / "a.parquet"
    by_pyarrow(numbers(), path)
    own = pq.read_metadata(path).created_by
    path.write_bytes(path.read_bytes().replace(own.encode(), writer.ljust(len(own)).encode()))
    assert as_scanned(path, not_null(), between(max_value=9)).reading == ()


def test_unusual_columns_are_scanned(tmp_path):
    columns = {
        "struct": [{"a": 1}, {"a": None}],
        "a": [1, 2],
        "list": [[None, 1], [1]],
        "words": pa.array(["a", None]).dictionary_encode(),
        "int96": [START, datetime(9999, 1, 1)],
    }
    path = by_pyarrow(pa.table(columns), tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    found = as_scanned(path, *map(not_null, [*columns, "struct.a", "absent"]))
    assert found.reading[-1] == settled(1)
    assert list(map(outcome, found.results)) == [*["passed"] * 3, "failed:1", "passed", "failed:1", "errored"]


def test_bounds_of_another_type_or_zone_err_as_in_a_scan(tmp_path):
    path = by_pyarrow(pa.table({"x": [1], "at": [START]}), tmp_path / "a.parquet")
    found = as_scanned(path, between(min_value="2026-01-01"), between("at", min_value=5), between(), not_null())
    assert list(map(outcome, found.results)) == ["errored", "errored", "errored", "passed"]


def test_a_column_of_nulls_is_not_a_pass(tmp_path):
    path = by_pyarrow(pa.table({"x": pa.nulls(3, pa.int64())}), tmp_path / "a.parquet")
    found = as_scanned(path, between(min_value=0), expect("column_min_to_be_between", column="x", min_value=0))
    assert list(map(outcome, found.results)) == ["skipped", "failed"]


def test_folder_columns_and_an_index_are_as_in_a_scan(tmp_path):
    for year in (2025, 2026):
        (folder := tmp_path / f"year={year}" / "x=99").mkdir(parents=True)
        pd.DataFrame({"x": [1, 2]}, pd.Index([5, 7], name="id")).to_parquet(folder / "a.parquet")
    suite = [between(max_value=9), expect("table_columns_to_match_ordered_list", column_list=["x", "year"])]
    assert as_scanned(tmp_path, *suite).reading[-1] == settled(2)
    found = as_scanned(tmp_path, *suite, between("year", min_value=2026))
    assert list(map(outcome, found.results)) == ["passed", "passed", "failed:2"]


@pytest.mark.parametrize("other", [pa.table({"x": [1]}), pa.table({"x": ["1"], "group": ["g"]})])
def test_files_that_disagree_are_still_an_error(other, tmp_path):
    by_pyarrow(numbers(), tmp_path / "a.parquet")
    by_pyarrow(other, tmp_path / "b.parquet")
    with pytest.raises(SourceError, match="files of one shape"):
        report_on(tmp_path, not_null())


def test_a_damaged_footer_is_still_an_error(tmp_path):
    (path := tmp_path / "a.parquet").write_bytes(b"PAR1 and no more")
    with pytest.raises(SourceError, match="well-formed"):
        report_on(path, not_null())


def test_conditions_partitions_and_reader_options_are_scanned(tmp_path):
    path = by_pyarrow(numbers(), tmp_path / "a.parquet")
    assert as_scanned(path, not_null(row_condition="x > 4", condition_parser="pandas")).reading == ()
    filtered = as_scanned(FileData(path, reader_options={"filters": [("x", ">", 4)]}), not_null())
    assert filtered.rows < GROUP * GROUPS
    assert [one.rows for one in report_on(path, not_null(), partition_by="group").validations] == [GROUP] * GROUPS


def test_statistics_can_be_turned_off(tmp_path):
    path = by_pyarrow(numbers(), tmp_path / "a.parquet")
    wipe(path, [1])
    assert report_on(path, not_null()).status == "passed"
    with pytest.raises(SourceError):
        report_on(path, not_null(), use_statistics=False)


def test_a_small_table_is_scanned(tmp_path, monkeypatch):
    monkeypatch.setattr("prefect_dq.engine.frames.settling.FEWEST_ROWS", GROUP * GROUPS + 1)
    assert as_scanned(by_pyarrow(numbers(), tmp_path / "a.parquet"), not_null()).reading == ()


@pytest.fixture
def upload(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr("prefect_dq.sources.footers.SMALL_OBJECT", 0)

    def upload(table, **options):
        bucket.client.upload_file(by_pyarrow(table, tmp_path / "a.parquet", **options), bucket.name, "a.parquet")
        return f"{bucket.url}/a.parquet"

    return upload


@pytest.mark.parametrize(("rows_a_group", "requests"), [(GROUP, 1), (8, 2)])
def test_only_the_footer_is_fetched_from_s3(rows_a_group, requests, upload, s3_proxy):
    url, spans = upload(numbers(), row_group_size=rows_a_group), []
    s3_proxy.rule = lambda request: request.path.endswith("a.parquet") and spans.append(request.headers["Range"])
    assert report_on(url, not_null(), between(max_value=9)).validations[0].reading == (settled(2),)
    assert (
        len(list(filter(None, spans))) == s3_proxy.requests.count(("GET", "/" + url.removeprefix("s3://"))) == requests
    )


def test_an_object_that_changes_after_its_footer_was_read_is_an_outage(upload, s3_proxy):
    url = upload(numbers())
    s3_proxy.inject(lambda: upload(numbers(at_5=None)), method="GET", path="a.parquet", after=1)
    with pytest.raises(SourceError, match="changed while it was read"):
        report_on(url, not_null(), expect("column_values_to_be_unique", column="group"))


def test_a_local_file_that_changes_after_its_footer_was_read_is_an_outage(tmp_path, monkeypatch):
    path, read_footers = by_pyarrow(numbers(at_5=99), tmp_path / "a.parquet"), FileData.statistics

    def then_replaced(*arguments):
        found = read_footers(*arguments)
        Path(by_pyarrow(numbers(at_5000=99), tmp_path / "new")).replace(path)
        return found

    monkeypatch.setattr(FileData, "statistics", then_replaced)
    with pytest.raises(SourceError, match="changed while it was read"):
        report_on(path, between(max_value=9))


def test_a_file_that_is_too_short_for_its_footer_is_an_error(tmp_path):
    content = Path(by_pyarrow(numbers(), path := tmp_path / "a.parquet")).read_bytes()
    path.write_bytes(content[:100] + content[600:])
    with pytest.raises(SourceError):
        report_on(path, not_null())


@pytest.mark.parametrize("bound", [{"min_value": "2026-01-01"}, {"max_value": "2027-01-01"}])
def test_dates_that_a_scan_reads_as_times_are_held_to_their_bounds(tmp_path, bound):
    days = [START.date()] * (GROUP * GROUPS - 2) + [date(1999, 1, 1), date(2099, 1, 1)]
    path = by_pyarrow(pa.table({"x": pa.array(days, pa.date64())}), tmp_path / "x.parquet")
    assert outcome(report_on(path, between(**bound)).validations[0].results[0]) == "failed:1"


@pytest.mark.parametrize("most_cells", [0, 10])
def test_int96_times_with_a_zone_are_in_utc_at_any_size(tmp_path, monkeypatch, most_cells):
    monkeypatch.setattr("prefect_dq.sources.files.IN_MEMORY_PARQUET_CELLS", most_cells)
    times = pa.array([datetime(2026, 3, 1, 20, tzinfo=UTC)], pa.timestamp("us", "Asia/Tokyo"))
    path = by_pyarrow(pa.table({"x": times}), tmp_path / "x.parquet", flavor="spark")
    assert report_on(path, expect("rows_to_satisfy", rule="x.dt.hour == 20")).status == "passed"
