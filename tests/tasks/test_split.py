"""`split_rows`."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from prefect import flow
from sqlalchemy import create_engine

from prefect_dq import DeliveryFailed, ProjectError, SqlTable, ValidationFailed, fetch_data, split_rows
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


@pytest.mark.parametrize("seed", range(6))
def test_bad_rows_are_those_that_the_counts_count(seed):
    cases = Cases(seed)
    suite = [{"type": kind, "kwargs": kwargs} for kind, kwargs in cases.expectations()]
    results = report_on(cases.frame, *suite, result_format="COMPLETE").validations[0].results
    counted = {label for result in results for label in result.result.get("unexpected_index_list", ())}
    parts = split(cases.frame, suite, on_failure="continue")
    assert set(parts.bad.index) == counted and len(parts.good) + len(parts.bad) == len(cases.frame)
    for result in results:
        if count := len(result.result.get("unexpected_index_list", ())):
            assert parts.bad.dq_reasons.str.contains(f"{result.type}(", regex=False).sum() == count, result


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
