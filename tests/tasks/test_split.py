"""`split_rows`."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from prefect import flow
from sqlalchemy import create_engine

from prefect_dq import DeliveryFailed, ProjectError, SqlTable, ValidationFailed, fetch_data, quality_gate, split_rows
from tests.checking import between, expect, not_null, report_on
from tests.engine.random_cases import Cases

DATA = {"x": [1, 9, None, 2, 9], "k": ["a", "b", "c", "d", None]}
SUITE = [between(max_value=5), not_null(), not_null("k")]
REASONS = [
    "expect_column_values_to_be_between(x)",
    "expect_column_values_to_not_be_null(x)",
    "expect_column_values_to_be_between(x); expect_column_values_to_not_be_null(k)",
]


def split(data, suite=SUITE, **options):
    return split_rows.fn(data, suite, **{"max_bad_fraction": 1, **options})


def test_order_index_and_dtypes_are_kept():
    frame = pd.DataFrame(DATA, index=[7, 7, 3, 3, 7]).astype({"x": "Int8", "k": "category"})
    parts = split(frame)
    pd.testing.assert_frame_equal(parts.good, frame.iloc[[0, 3]])
    pd.testing.assert_frame_equal(parts.bad.drop(columns="dq_reasons"), frame.iloc[[1, 2, 4]])
    assert parts.bad.dq_reasons.tolist() == REASONS
    assert (parts.report.status, list(frame)) == ("warned", ["x", "k"])


@pytest.mark.parametrize("wrap", [pl.DataFrame, pa.table])
def test_the_library_is_kept(wrap):
    parts = split(frame := wrap(DATA))
    assert type(parts.good) is type(parts.bad) is type(frame) and parts.good.schema == frame.schema
    assert pl.DataFrame(parts.bad)["dq_reasons"].to_list() == REASONS


def test_a_lazy_frame_is_collected_once_and_both_sides_are_lazy(tmp_path):
    runs = []
    lazy = pl.LazyFrame(DATA).map_batches(lambda rows: runs.append(len(rows)) or rows, streamable=False)
    parts = split(lazy, [*SUITE, expect("table_row_count_to_equal", value=2)], quarantine=tmp_path / "bad.parquet")
    assert parts.good.collect()["x"].to_list() == [1, 2]
    assert parts.bad.collect()["dq_reasons"].to_list() == REASONS
    assert pq.read_table(tmp_path / "bad.parquet")["dq_reasons"].to_pylist() == REASONS
    assert (parts.report.status, runs) == ("warned", [5])


@pytest.mark.parametrize("seed", range(6))
def test_bad_rows_are_those_that_the_counts_count(seed):
    cases = Cases(seed)
    suite = [{"type": kind, "kwargs": kwargs} for kind, kwargs in cases.expectations()]
    results = report_on(cases.frame, *suite, result_format="COMPLETE").validations[0].results
    counted = {label for result in results for label in result.result.get("unexpected_index_list", ())}
    parts = split(cases.frame, suite, on_failure="continue")
    assert set(parts.bad.index) >= counted and len(parts.good) + len(parts.bad) == len(cases.frame)
    at_first = parts.bad.dq_reasons[parts.bad.index.isin(counted)]
    for result in results:
        if count := len(result.result.get("unexpected_index_list", ())):
            assert at_first.str.contains(f"{result.type}(", regex=False).sum() == count, result


def test_there_is_no_cap_and_mostly_hides_no_row():
    parts = split(pd.DataFrame({"x": np.arange(100_000)}), [between(min_value=1_000, mostly=0.5)])
    assert (len(parts.bad), parts.report.quarantine.bad_rows) == (1_000, 1_000)


def test_rows_below_fail_on_stay_good():
    mild = [between(max_value=5, severity="warning")]
    assert len(split(pd.DataFrame(DATA), mild).bad) == 0
    assert len(split(pd.DataFrame(DATA), mild, fail_on="warning").bad) == 2


@pytest.mark.parametrize(
    ("extra", "status"),
    [
        (expect("column_max_to_be_between", column="x", max_value=2), "warned"),
        (expect("table_row_count_to_be_between", min_value=3), "failed"),
        (expect("column_values_to_be_of_type", column="x", type_="str"), "failed"),
        (not_null("missing"), "errored"),
    ],
)
def test_other_expectations_are_judged_on_the_good_rows(extra, status):
    assert split(pd.DataFrame(DATA), [*SUITE, extra], on_failure="continue").report.status == status


def test_too_many_bad_rows_raise_after_they_are_written(server, bucket):
    @flow
    def audit():
        split_rows(
            pd.DataFrame({"x": [1, "one", 9]}),
            [expect("column_values_to_be_in_set", column="x", value_set=[1])],
            quarantine=bucket.url,
        )

    state = audit(return_state=True)
    error = state.result(raise_on_failure=False)
    assert isinstance(error, ValidationFailed) and "max_bad_fraction=0.01" in str(error)
    url = error.report.quarantine.url
    assert fetch_data.fn(url).x.tolist() == ["one", "9"]
    assert url in server.artifacts(state)[0].data.replace("\\", "")


def test_bad_rows_that_cannot_be_written_are_an_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DeliveryFailed, match="quarantine"):
        split(pd.DataFrame(DATA), quarantine=tmp_path / "file")


def test_a_type_that_parquet_lacks_loses_the_quarantine_and_not_the_verdict(tmp_path):
    binned = pd.DataFrame(DATA).assign(bin=pd.cut(range(5), 2))
    with pytest.raises(DeliveryFailed, match="one that Parquet lacks") as raised:
        split(binned, quarantine=tmp_path)
    assert raised.value.report.quarantine.lost and not list(tmp_path.iterdir())


def test_an_arrow_table_with_a_repeated_column_is_quarantined(tmp_path):
    table = pa.table(DATA).append_column("y", [range(5)]).append_column("y", [range(5)])
    written = pq.ParquetFile(split(table, quarantine=tmp_path).report.quarantine.url).read()
    assert (written.column_names, len(written)) == (["x", "k", "y", "y", "dq_reasons"], 3)


def test_a_percentage_is_refused():
    with pytest.raises(ProjectError, match="from 0 to 1"):
        split(pd.DataFrame(DATA), max_bad_fraction=5)


def test_a_table_streams_its_bad_rows_out_and_keeps_the_good_as_a_query(database_url, tmp_path):
    engine = create_engine(database_url)
    pd.DataFrame(DATA).to_sql("orders", engine, index=False)
    largest = expect("column_max_to_be_between", column="x", max_value=2)
    parts = split(SqlTable(database_url, "orders"), [*SUITE, largest], quarantine=tmp_path / "bad")
    assert sorted(pd.read_sql(parts.good.query, engine).k) == ["a", "d"]
    assert sorted(fetch_data.fn(tmp_path / "bad").dq_reasons) == sorted(REASONS)
    assert (parts.report.status, parts.report.quarantine.bad_rows) == ("warned", 3)
    engine.dispose()


def in_order(direction="increasing", **kwargs):
    return expect(f"column_values_to_be_{direction}", column="x", **kwargs)


Z_SCORE = expect("column_value_z_scores_to_be_less_than", column="x", threshold=3, double_sided=True)
OUTLIERS = expect("column_values_to_not_be_outliers", column="x", method="std", multiplier=3)
# Each large value hides the smaller ones, by widening the spread.
NESTED_OUTLIERS = [*(float(number % 5) for number in range(40)), 1e2, 1e4, 1e6]


@pytest.mark.parametrize("wrap", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("values", "rule", "kept"),
    [
        ([2, 8, 3, None, 4, 8, 9], in_order(), [2, 8, None, 8, 9]),
        ([2, 8, 3, 4, 8, 9], in_order(strictly=True), [2, 8, 9]),
        (["m", "c", "k", "j", "a"], in_order("decreasing"), ["m", "c", "a"]),
        ([0, 5_000, *range(1, 4_000), 5_001], in_order(), [0, 5_000, 5_001]),
        ([1, 8, 2, 3, 9, 10], in_order(mostly=0.8), [1, 8, 3, 9, 10]),
        (NESTED_OUTLIERS, Z_SCORE, NESTED_OUTLIERS[:40]),
        (NESTED_OUTLIERS, OUTLIERS, NESTED_OUTLIERS[:40]),
    ],
)
def test_rows_are_taken_out_until_the_rest_passes(wrap, values, rule, kept):
    parts = split(wrap({"x": values}), [rule])
    assert pl.DataFrame(parts.good)["x"].to_list() == kept and len(parts.bad) == len(values) - len(kept)
    assert set(pl.DataFrame(parts.bad)["dq_reasons"]) == {f"{rule['type']}(x)"}
    assert report_on(parts.good, rule).success and parts.report.quarantine.bad_rows == len(parts.bad)


def test_order_under_a_condition_looks_at_the_matching_rows_of_a_file(tmp_path):
    pd.DataFrame({"x": [500, 999, *range(200), 501], "k": ["a", "b", *"ab" * 100, "a"]}).to_csv(tmp_path / "f.csv")
    parts = split(tmp_path / "f.csv", [in_order(row_condition="k == 'a'", condition_parser="pandas")])
    assert parts.good.x.tolist() == [500, 999, *range(1, 200, 2), 501]


def test_one_rules_rows_can_uncover_those_of_another():
    frame = pd.DataFrame({"x": NESTED_OUTLIERS[:42], "k": [*"a" * 41, None]})
    assert split(frame, [not_null("k"), Z_SCORE]).bad.x.tolist() == [1e2, 1e4]


def test_a_split_that_does_not_settle_fails():
    halving = pd.DataFrame({"x": [0.0, 1.0] * 20 + [100.0**power for power in range(1, 70)]})
    with pytest.raises(ValidationFailed, match="did not make the rest meet"):
        split(halving, [Z_SCORE])


def test_good_rows_with_nothing_left_to_check_do_not_pass():
    with pytest.raises(ValidationFailed, match="nothing was checked"):
        split(pd.DataFrame({"x": [9, None]}), [between(max_value=5)])


@pytest.mark.parametrize("rule", [Z_SCORE, OUTLIERS])
def test_the_good_rows_of_a_table_pass_too(database_url, tmp_path, rule):
    engine = create_engine(database_url)
    large = [100.0**power for power in range(1, 9)]
    pd.DataFrame({"x": [*NESTED_OUTLIERS[:40], *large]}).to_sql("readings", engine, index=False)
    parts = split(SqlTable(database_url, "readings"), [rule], quarantine=tmp_path / "bad")
    assert report_on(parts.good, rule).success and len(pd.read_sql(parts.good.sql, engine)) == 40
    assert sorted(fetch_data.fn(tmp_path / "bad").x) == large and parts.report.quarantine.bad_rows == 8
    engine.dispose()


def test_each_split_in_a_gate_has_its_own_count_and_outcome(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DeliveryFailed), quality_gate(on_failure="raise_later") as gate:
        split(pd.DataFrame(DATA), {"name": "kept", "expectations": SUITE}, quarantine=tmp_path / "kept.parquet")
        split(pd.DataFrame(DATA), {"name": "lost", "expectations": SUITE[:1]}, quarantine=tmp_path / "file")
    kept, lost = gate.report.quarantine.parts
    assert (kept.name, kept.bad_rows, kept.lost, len(fetch_data.fn(kept.url))) == ("kept", 3, False, 3)
    assert (lost.name, lost.bad_rows, lost.lost, lost.url) == ("lost", 2, True, None)
    assert gate.report.to_markdown().count("set aside") == 1


def test_a_row_that_was_taken_out_is_not_missing_from_a_reconciliation():
    delivery = pd.DataFrame({"id": [1, 2, 3], "fare": [5, -1, 7]})
    suite = [
        {"type": "expect_rows_to_satisfy", "rule": "fare > 0"},
        {"type": "expect_table_to_match_reference", "reference": "delivery", "key": "id"},
    ]
    options = {"references": {"delivery": delivery}, "max_bad_fraction": 0.5, "on_failure": "continue"}
    assert split_rows.fn(delivery.copy(), suite, **options).report.status == "warned"
    assert split_rows.fn(delivery.head(2), suite, **options).report.status == "failed"


@pytest.mark.parametrize("data", ["orders/all.parquet", "orders", "orders/*.parquet"])
def test_the_bad_rows_never_replace_other_data(tmp_path, data):
    (tmp_path / "orders").mkdir()
    pd.DataFrame({"x": [1, 9]}).to_parquet(file := tmp_path / "orders" / "all.parquet")
    for given in (tmp_path / data, pd.read_parquet(file)):
        with pytest.raises(ProjectError, match="Name another place"):
            split_rows.fn(given, [between(max_value=5)], max_bad_fraction=1, quarantine=file)
    assert pd.read_parquet(file).x.tolist() == [1, 9]


def test_the_bad_rows_replace_an_earlier_quarantine(tmp_path):
    for bad in (8, 9):
        frame = pd.DataFrame({"x": [1, bad]})
        split_rows.fn(frame, [between(max_value=5)], max_bad_fraction=1, quarantine=tmp_path / "bad.parquet")
    assert pd.read_parquet(tmp_path / "bad.parquet").x.tolist() == [9]


@pytest.mark.parametrize("name", ["orders", "orders/rejects"])
def test_the_bad_rows_never_join_the_data(tmp_path, name):
    (tmp_path / "orders").mkdir()
    pd.DataFrame({"x": [1, 9]}).to_parquet(tmp_path / "orders" / "all.parquet")
    with pytest.raises(ProjectError, match="the data itself"):
        split_rows.fn(tmp_path / "orders", [between(max_value=5)], max_bad_fraction=1, quarantine=tmp_path / name)
    assert pd.read_parquet(tmp_path / "orders").x.tolist() == [1, 9]
