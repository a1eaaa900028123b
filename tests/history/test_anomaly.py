from datetime import date, timedelta

import great_expectations as gx
import pandas as pd
import pytest

from prefect_dq import SqlTable, create_runtime_batch_request, split_rows, write_data
from prefect_dq.expectations import ExpectColumnNullRateToBeUsual as NullRate
from prefect_dq.expectations import ExpectColumnStatisticToBeUsual as Statistic
from prefect_dq.expectations import ExpectTableRowCountToBeUsual as RowCount
from prefect_dq.expectations import ExpectTableSchemaToBeUnchanged as Schema
from prefect_dq.model.report.findings import trend
from tests.servers.databases import run_sql

ROWS = [RowCount(min_runs=3)]


def trips(rows, fare=10.0, **columns):
    return pd.DataFrame({"fare": [fare] * rows, **columns})


def first(report):
    return report.validations[0].results[0]


def named(frame, **identifiers):
    return create_runtime_batch_request.fn(frame, data_asset_name="trips", batch_identifiers=identifiers)


def test_history_builds_up_from_nothing_and_then_judges(check):
    suite = {"name": "trips", "expectations": [{"type": "expect_table_row_count_to_be_usual", "kwargs": {}}]}
    for runs, rows in enumerate([100, 104, 97, 101, 99]):
        report = check(trips(rows), suite)
        assert (report.status, first(report).status) == ("warned", "skipped")
        assert f"too little history: {runs} good run" in first(report).skip_reason
    assert check(trips(105), suite).status == "passed"
    report = check(trips(50), suite)
    history = first(report).result["details"]["history"]
    assert report.status == "failed"
    assert (history["values"], history["current"]) == ([100, 104, 97, 101, 99, 105], 50)
    assert 50 < history["low"] < 97 < 105 < history["high"] < 150
    assert "The number of rows must be as usual" in report.to_markdown()
    assert "xychart" in report.to_markdown()


def test_an_empty_batch_does_not_start_a_history(check):
    assert check(trips(0), ROWS).status == "failed"


def test_no_store_is_an_error(check):
    report = check(trips(5), ROWS, store=False)
    assert report.status == "errored"
    assert "store=" in first(report).error


@pytest.mark.parametrize(("severity", "status"), [("critical", "failed"), ("warning", "warned")])
def test_anomalies_do_not_move_the_band(check, severity, status):
    suite = [RowCount(min_runs=2, window=3, severity=severity)]
    statuses = [check(trips(rows), suite).status for rows in (100, 100, 300, 300, 300, 300, 102)]
    assert statuses[2:] == [status] * 4 + ["passed"]


@pytest.mark.parametrize("severity", ["critical", "warning"])
@pytest.mark.parametrize("by_day", [False, True])
def test_the_chart_has_the_abnormal_runs_too(check, severity, by_day):
    for day, rows in enumerate((100, 101, 300, 99, 20, 102), 1):
        data = named(trips(rows), day=f"2026-03-0{day}") if by_day else trips(rows)
        report = check(data, [RowCount(min_runs=2, severity=severity)])
    assert first(report).result["details"]["history"]["values"] == [100, 101, 99]
    assert (trend(first(report)).values, trend(first(report)).abnormal) == ((100, 101, 300, 99, 20, 102), (2, 4))


def test_a_new_normal_restarts_only_the_checks_that_failed(check):
    suite = [RowCount(min_runs=2), Statistic(column="fare", min_runs=2)]
    for _ in range(3):
        check(trips(100), suite)
    accepted = check(trips(300), suite, parameters={"accept_new_normal": True})
    assert [result.status for result in accepted.validations[0].results] == ["skipped", "passed"]
    assert [first(check(trips(rows), suite)).status for rows in (300, 301, 100)] == ["skipped", "passed", "failed"]


@pytest.mark.parametrize("statistic", ["mean", "median", "min", "max", "sum", "stdev", "distinct_count"])
def test_each_statistic_is_measured_on_the_fast_path_under_boolean_only(check, statistic):
    suite = [Statistic(column="fare", statistic=statistic, min_runs=2)]
    batches = [range(1, 21)] * 3 + [range(100, 900, 10)]
    results = [first(check(pd.DataFrame({"fare": fares}), suite, result_format="BOOLEAN_ONLY")) for fares in batches]
    assert [(one.status, one.engine) for one in results[2:]] == [("passed", "polars"), ("failed", "polars")]


def test_the_null_rate_of_a_sensitive_column_is_still_judged(check):
    distinct = Statistic(column="fare", statistic="distinct_count", min_runs=2)
    suite = [NullRate(column="fare", min_runs=2), RowCount(min_runs=2), distinct]
    batches = [[7.0] * 200] * 2 + [[7.0] * 199 + [None], [7.0, None] * 100, [None] * 200]
    statuses = [check(pd.DataFrame({"fare": fares}), suite, sensitive="fare").status for fares in batches]
    assert statuses[2:] == ["passed", "failed", "failed"]


def test_what_masking_would_make_unfindable_is_an_error(check):
    assert "sensitive" in first(check(trips(3), [Statistic(column="fare")], sensitive="fare")).error
    assert "per=[]" in first(check(trips(3), ROWS, sensitive="fare", partition_by="fare")).error
    assert first(check(trips(3), [RowCount(per=[])], sensitive="fare", partition_by="fare")).status == "skipped"


def test_a_partition_that_recurs_has_its_own_history(check):
    def statuses(*sizes):
        frame = pd.concat([trips(rows, vendor=vendor) for vendor, rows in enumerate(sizes)])
        return [one.results[0].status for one in check(frame, ROWS, partition_by="vendor").validations]

    for _ in range(3):
        assert statuses(10, 500) == ["skipped", "skipped"]
    assert statuses(500, 500, 70) == ["failed", "passed", "skipped"]


@pytest.mark.parametrize("name", ["2026-03-0{}.csv", "year=2026/month=3/day={}", "run-{}"])
def test_partitions_that_move_share_a_history(check, name):
    for number in (1, 2, 3):
        for vendor, rows in (("a", 10), ("b", 500)):
            check(named(trips(rows), file=name.format(number), vendor=vendor), ROWS)
    assert first(check(named(trips(500), file=name.format(4), vendor="b"), ROWS)).status == "passed"
    assert first(check(named(trips(500), file=name.format(4), vendor="a"), ROWS)).status == "failed"


@pytest.mark.parametrize("per", [None, ["vendor"]])
def test_many_vendors_a_day_each_keep_their_history(check, per):
    def statuses(day, rows_of_first):
        frame = pd.DataFrame({"vendor": [0] * rows_of_first + list(range(70)) * 10, "at": pd.Timestamp(2026, 3, day)})
        report = check(frame, [RowCount(min_runs=3, per=per)], partition_by=["vendor", ("at", "day")])
        return [one.results[0].status for one in report.validations]

    for day in (1, 2, 3):
        statuses(day, 0)
    assert statuses(4, 90) == ["failed"] + ["passed"] * 69


def test_by_weekday_goes_by_the_day_that_the_data_is_for(check):
    suite = [RowCount(min_runs=2, by_weekday=True)]
    days = [date(2026, 3, 2) + timedelta(number) for number in range(14)]
    frame = pd.concat([trips(20 if day.weekday() > 4 else 100, at=pd.Timestamp(day)) for day in days])
    check(frame, suite, partition_by={"at": "day"})
    verdicts = [
        check(trips(20, at=pd.Timestamp(day)), suite, partition_by={"at": "day"}).status
        for day in ("2026-03-16", "2026-03-21")
    ]
    assert verdicts == ["failed", "passed"]


def test_split_rows_judges_the_good_rows(tmp_path):
    suite = [RowCount(min_runs=2), gx.expectations.ExpectColumnValuesToNotBeNull(column="fare")]
    reports = [
        split_rows.fn(trips(rows), suite, store=tmp_path, on_failure="continue").report for rows in (9, 9, 9, 40)
    ]
    assert [report.status for report in reports] == ["passed", "passed", "passed", "failed"]


def test_a_database_measures_in_its_one_scan(check, sqlite_url):
    run_sql(sqlite_url, "CREATE TABLE t (fare REAL)", "INSERT INTO t VALUES " + ", ".join(["(1), (2), (NULL)"] * 100))
    suite = [RowCount(min_runs=2), NullRate(column="fare", min_runs=2), Statistic(column="fare", min_runs=2)]
    assert [check(SqlTable(sqlite_url, "t"), suite).status for _ in range(3)] == ["warned", "warned", "passed"]
    run_sql(sqlite_url, "INSERT INTO t VALUES " + ", ".join(["(90)"] * 300))
    results = check(SqlTable(sqlite_url, "t"), suite).validations[0].results
    assert {(result.status, result.engine) for result in results} == {("failed", "sql")}


def test_a_file_is_read_for_the_measured_column_alone(check, tmp_path):
    trips(3, tip=1).to_parquet(tmp_path / "trips.parquet")
    report = check(tmp_path / "trips.parquet", [Statistic(column="fare")])
    assert list(report.validations[0].schema) == ["fare"]


def test_plain_gx_never_passes_a_check_that_it_cannot_judge():
    source = gx.get_context(mode="ephemeral").data_sources.add_pandas("frames")
    result = source.read_dataframe(trips(4)).validate(RowCount())
    assert (result.success, result.result["observed_value"]) == (False, 4)


@pytest.mark.parametrize(
    ("kwargs", "cause"),
    [
        ({"min_runs": 40}, "window"),
        ({"timezone": "Mars"}, "time zone"),
        ({"statistic": "mode"}, "statistic"),
        ({"per": ["vendor"]}, "identifiers"),
        ({"column": "city", "statistic": "max"}, "numeric"),
    ],
)
def test_wrong_arguments_are_named(check, kwargs, cause):
    suite = [{"type": "expect_column_statistic_to_be_usual", "kwargs": {"column": "fare", **kwargs}}]
    assert cause in first(check(trips(3, city="Oslo"), suite)).error


@pytest.mark.parametrize(
    "name",
    ["trips_2026-03-0{}", "202603{:02}", "trips-0{}.03.2026", "trips_{}Mar2026", "trips_2026030{}063000", "batch_{}"],
)
@pytest.mark.parametrize("per", [None, []])
def test_files_named_by_date_or_number_form_one_series(check, tmp_path, name, per):
    def status(number, frame):
        frame.to_parquet(path := tmp_path / f"{name.format(number)}.parquet")
        return [one.status for one in check(path, [RowCount(min_runs=3, per=per), Schema()]).validations[0].results]

    for number in range(1, 5):
        status(number, trips(100))
    assert status(5, trips(101)) == ["passed", "passed"]
    assert status(6, trips(3, tip=1)) == ["failed", "failed"]


def test_numbered_assets_that_recur_and_dated_files_of_other_folders_keep_apart(check, tmp_path):
    def status(name, rows):
        return first(check(write_data.fn(trips(rows), tmp_path / f"{name}.csv"), ROWS)).status

    for day in range(1, 5):
        sizes = {"shop1": 10, "shop2": 500, f"north/2026-03-0{day}": 20, f"south/2026-03-0{day}": 900}
        statuses = [status(*one) for one in sizes.items()]
    assert statuses == ["passed"] * 4
    assert status("shop3", 70) == "skipped"


def test_a_statistic_of_no_values_fails_and_waiting_excuses_no_empty_column(check):
    empty = trips(3, fare=float("nan"))
    assert first(check(empty, [Statistic(column="fare")])).status == "failed"
    bounded = gx.expectations.ExpectColumnValuesToBeBetween(column="fare", min_value=0)
    assert check(empty, [RowCount(), bounded]).status == "failed"
