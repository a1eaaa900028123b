from datetime import timedelta

import great_expectations as gx
import pandas as pd
import polars as pl
import pytest

from prefect_dq import SqlTable
from prefect_dq.expectations import ExpectColumnToBeFresh as Fresh
from prefect_dq.expectations import ExpectTableSchemaToBeUnchanged as Unchanged
from tests.servers.databases import run_sql

SCHEMA = [Unchanged()]
TRIPS = pd.DataFrame(
    {
        "id": [1, 2],
        "fare": [1.5, 2.0],
        "city": ["Oslo", "Rome"],
        "paid": [True, False],
        "at": pd.to_datetime(["2026-03-01 10:00", "2026-03-02 11:00"]),
    }
)


def first(report):
    return report.validations[0].results[0]


def test_each_change_is_named_until_it_is_accepted(check):
    changed = TRIPS.drop(columns="city").assign(tip=1, id=["a", "b"])
    assert first(check(TRIPS, SCHEMA, sensitive="id")).status == "skipped"
    for _ in range(2):
        report = check(changed, SCHEMA, sensitive="id")
        assert first(report).result["details"]["mismatched"] == {
            "added": ["tip"],
            "removed": ["city"],
            "retyped": ["id: integer to text"],
        }
    assert "id: integer to text" in report.to_markdown()
    assert check(changed, SCHEMA, parameters={"accept_new_normal": True}).success
    assert [check(frame, SCHEMA).status for frame in (changed, TRIPS)] == ["passed", "failed"]


def test_the_same_data_in_another_container_is_no_drift(check, tmp_path):
    TRIPS.to_csv(tmp_path / "data.csv", index=False)
    TRIPS.to_parquet(tmp_path / "data.parquet")
    check(TRIPS, SCHEMA)
    others = [
        pl.from_pandas(TRIPS),
        tmp_path / "data.csv",
        tmp_path / "data.parquet",
        TRIPS.astype({"id": "Int32", "city": "category", "fare": "float32"}),
        TRIPS.astype({"city": object}).iloc[:, ::-1],
    ]
    assert [check(data, SCHEMA).status for data in others] == ["passed"] * 5


def test_nulls_are_no_drift_and_hide_none(check):
    with_nulls = TRIPS.assign(id=[1, None], paid=[True, None], city=float("nan"))
    frames = (TRIPS, with_nulls, TRIPS.assign(id=[1.5, None]), TRIPS.astype({"id": float}), TRIPS.assign(city=3), TRIPS)
    assert [check(frame, SCHEMA).status for frame in frames][1:] == ["passed", "failed", "failed", "failed", "passed"]


def test_allowed_changes(check):
    suite = [Unchanged(allow_added=True, ignore=["city"])]
    frames = (TRIPS, TRIPS.assign(tip=1).drop(columns="city"), TRIPS.drop(columns="fare"))
    assert [check(frame, suite).status for frame in frames] == ["warned", "passed", "failed"]


def test_drift_in_a_database(check, sqlite_url):
    def status(columns):
        run_sql(sqlite_url, "DROP TABLE IF EXISTS t", f"CREATE TABLE t ({columns})", "INSERT INTO t VALUES (1, 'x')")
        return check(SqlTable(sqlite_url, "t"), SCHEMA).status

    tables = ("a INTEGER, b VARCHAR(5)", "a BIGINT, b TEXT", "a TEXT, b TEXT")
    assert list(map(status, tables)) == ["warned", "passed", "failed"]


def ago(hours, zone="UTC"):
    return pd.Timestamp.now(zone) - pd.Timedelta(hours=hours)


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo", "America/Los_Angeles"])
@pytest.mark.parametrize(("hours", "status"), [(1, "passed"), (3, "failed"), (-100, "failed")])
def test_freshness_in_any_zone_and_spelling(check, zone, hours, status):
    times = [ago(50, zone), ago(hours, zone), None]
    frame = pd.DataFrame({"aware": times})
    frame = frame.assign(naive=frame.aware.dt.tz_localize(None), text=[time and time.isoformat() for time in times])
    suite = [Fresh(column=name, max_age=timedelta(hours=2), timezone=zone) for name in frame]
    assert [result.status for result in check(frame, suite, store=False).validations[0].results] == [status] * 3


@pytest.mark.parametrize(
    ("values", "max_age", "cause"),
    [
        ([pd.Timestamp("2026-03-01")], "2h", "no time zone"),
        (["01/03/2026"], "2h", "Convert the column"),
        ([1_800_000_000], "2h", "Convert the column"),
        ([ago(0)], 24, "no length of time"),
        ([ago(0)], "1M", "no length of time"),
    ],
)
def test_an_unknown_age_is_an_error(check, values, max_age, cause):
    suite = [{"type": "expect_column_to_be_fresh", "kwargs": {"column": "at", "max_age": max_age}}]
    assert cause in first(check(pd.DataFrame({"at": values}), suite, store=False)).error


def test_a_column_without_times_is_not_fresh(check):
    frame = pd.DataFrame({"at": pd.to_datetime([None], utc=True)})
    assert first(check(frame, [Fresh(column="at", max_age="1 day 2h")], store=False)).status == "failed"


def test_freshness_in_a_database_and_in_plain_gx(check, sqlite_url):
    run_sql(sqlite_url, "CREATE TABLE t (at DATETIME)", f"INSERT INTO t VALUES ('{ago(3):%Y-%m-%d %H:%M:%S}')")
    suite = [Fresh(column="at", max_age=age, timezone="UTC") for age in ("4h", "2h")]
    results = check(SqlTable(sqlite_url, "t"), suite, store=False).validations[0].results
    assert [result.status for result in results] == ["passed", "failed"]
    source = gx.get_context(mode="ephemeral").data_sources.add_pandas("frames")
    batch = source.read_dataframe(pd.DataFrame({"at": [ago(3)]}))
    assert [batch.validate(expectation).success for expectation in suite] == [True, False]
