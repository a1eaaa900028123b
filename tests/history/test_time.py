"""A batch is judged by those that stand for an earlier time, whenever they were run."""

import shutil
import zlib
from datetime import date, timedelta
from itertools import count

import great_expectations as gx
import pandas as pd
import pytest
from attrs import evolve

from prefect_dq import SqlTable, create_runtime_batch_request, write_data
from prefect_dq.expectations import ExpectColumnStatisticToBeUsual as Statistic
from prefect_dq.expectations import ExpectTableRowCountToBeUsual as RowCount
from prefect_dq.expectations import ExpectTableSchemaToBeUnchanged as Schema
from prefect_dq.model.options import Options
from prefect_dq.model.partitions import Partitioning
from prefect_dq.outputs import measures
from prefect_dq.outputs.message import message_of
from prefect_dq.run.execution import execute
from prefect_dq.run.jobs import suite_run
from prefect_dq.storage import local

ROWS = [RowCount(min_runs=3)]
BY_DAY = {"partition_by": {"at": "day"}}
ACCEPT = {"parameters": {"accept_new_normal": True}}


def day(number):
    return date(2025, 3, 1) + timedelta(number)


def trips(rows, number=0, **columns):
    return pd.DataFrame({"at": pd.Timestamp(day(number)), "fare": [10.0] * rows, **columns})


def table(*sizes, **columns):
    return pd.concat([trips(rows, number, **columns) for number, rows in enumerate(sizes)], ignore_index=True)


def marks(report):
    """A letter for each batch: skipped, passed, failed or errored."""
    return "".join(one.results[0].status[0] for one in report.validations)


def learned_from(report):
    return report.validations[-1].results[0].result["details"]["history"]["values"]


@pytest.fixture(params=["as_of", "partition", "file", "with a run's id"])
def on_day(request, check, tmp_path):
    ids = count()

    def run(number, rows, suite=ROWS, columns=(), **options):
        data = trips(rows, number, **dict(columns))
        if request.param == "file":
            data = write_data.fn(data, tmp_path / f"trips_{day(number)}.parquet")
        elif request.param == "with a run's id":
            data = create_runtime_batch_request.fn(data, batch_identifiers={"run_id": f"run {next(ids)}"})
        how = {"as_of": {"as_of": day(number)}, "file": {}}.get(request.param, BY_DAY)
        return check(data, suite, **how, **options)

    return run


def test_each_day_counts_once_in_order_and_never_sees_its_future(on_day):
    for number in (2, 0, 9, 1, 2, 8):
        on_day(number, 100 + number)
    assert marks(on_day(2, 102)) == "s"
    assert marks(on_day(3, 10)) == "f"
    assert learned_from(on_day(3, 103)) == [100, 101, 102]
    assert learned_from(on_day(10, 110)) == [100, 101, 102, 103, 108, 109]


def test_drift_and_its_acceptance_have_their_place_in_time(on_day):
    def mark(number, columns=(), **options):
        return marks(on_day(number, 5, [Schema()], columns, **options))

    tip = {"tip": 1}
    assert [mark(0), mark(5, tip), mark(5, tip, **ACCEPT), mark(5, tip), mark(6, tip)] == [*"sfssp"]
    assert [mark(2), mark(3, tip), mark(7, tip), mark(8)] == [*"pfpf"]


@pytest.mark.parametrize("form", ["frame", "table", "dict", "files"])
@pytest.mark.parametrize("stored", [False, True])
def test_one_run_is_judged_by_its_own_past(check, form, stored, tmp_path, sqlite_url):
    sizes = (100, 101, 99, 100, 20, 102)
    data, how = table(*sizes), BY_DAY
    if form == "table":
        data.to_sql("trips", sqlite_url)
        data = SqlTable(sqlite_url, "trips")
    elif form == "dict":
        data, how = {str(day(number)): trips(rows) for number, rows in reversed([*enumerate(sizes)])}, {}
    elif form == "files":
        for number, rows in enumerate(sizes):
            write_data.fn(trips(rows), tmp_path / "landing" / f"{day(number)}.csv")
        data, how = tmp_path / "landing", {"per_file": True}
    for _ in range(2):
        report = check(data, ROWS, **how, **({} if stored else {"store": False}))
        judged = [(one.rows, one.status) for one in report.validations if one.status != "warned"]
        assert sorted(judged) == [(20, "failed"), (100, "passed"), (102, "passed")]


def test_a_spark_table_is_judged_by_its_own_past(check, spark):
    frame = spark.sql("SELECT date_add(DATE '2025-03-01', int(id / 100)) AS at FROM range(420)")
    assert marks(check(frame, ROWS, **BY_DAY, store=False)) == "ssspf"


def test_hours_are_in_order_and_may_each_have_a_history(check):
    frame = pd.concat([table(*[rows] * 4, hour=hour) for hour, rows in ((3, 10), (12, 500))])
    how = {"partition_by": ["hour", ("at", "day")], "store": False}
    assert marks(check(frame, [RowCount(min_runs=3, per=["hour"])], **how)) == "sssp" * 2
    files = {f"2025-03-01T{hour:02}": trips(100 + hour) for hour in (2, 0, 1, 3)}
    assert learned_from(check(files, ROWS, store=False)) == [100, 101, 102]


def test_vendors_of_one_day_are_no_past(check):
    frame = pd.concat([trips(9, vendor=vendor) for vendor in "abcdef"])
    assert marks(check(frame, ROWS, partition_by=["vendor", ("at", "day")], store=False)) == "e" * 6


def test_an_incident_fails_each_run_until_it_is_accepted(check):
    sizes = [100] * 4 + [20]
    nights = [table(*sizes), table(*sizes, 100), pd.concat([table(*sizes, 100), trips(100).assign(at=pd.NaT)])]
    assert [check(night, ROWS, **BY_DAY).status for night in nights for _ in range(2)] == ["failed"] * 6
    assert check(table(*sizes, 100), ROWS, **BY_DAY, **ACCEPT).success
    assert marks(check(table(*sizes, *[100] * 4), ROWS, **BY_DAY)) == "ssspssspp"
    assert marks(check(table(*sizes, *[100] * 4, 20), ROWS, **BY_DAY)).endswith("ppf")


@pytest.mark.parametrize(
    "sizes", [[1000, 1010, 990, 1005, 995, 1002, 998, 1007, 993, 1001, 900], [*[100] * 5, 40, 40] * 4 + [40]]
)
def test_no_number_of_retries_makes_a_failure_pass(check, sizes):
    for rows in sizes[:-1]:
        check(trips(rows), ROWS)
    assert "".join(marks(check(trips(sizes[-1]), ROWS)) for _ in range(9)) == "f" * 9


def test_a_file_that_is_overwritten_under_a_dated_name_is_judged_by_its_runs(check, tmp_path):
    def statuses(rows, columns=(), **options):
        file = write_data.fn(trips(rows, **dict(columns)), tmp_path / "sales_2025-03.csv")
        return "".join(one.status[0] for one in check(file, [*ROWS, Schema()], **options).validations[0].results)

    assert [statuses(rows) for rows in (100, 101, 102, 103, 10, 10)] == ["ss", "sp", "sp", "pp", "fp", "fp"]
    assert statuses(104, {"tip": 1}) == "pf"
    assert [statuses(10, **ACCEPT), statuses(11)] == ["sp", "sp"]


def absent_days(report):
    return [one.identifiers["day"] for one in report.validations if not one.rows]


def test_a_day_that_never_came_fails_until_it_is_accepted(check):
    sizes = [5] * 8 + [0, 0, 5]
    assert absent_days(check(table(*sizes), ROWS, **BY_DAY, store=False)) == [str(day(8))]
    assert check(table(*sizes[:9]), ROWS, **BY_DAY).success
    for more in (0, 0, 1):
        report = check(table(*sizes, *[5] * more), ROWS, **BY_DAY)
        assert (report.status, absent_days(report)) == ("failed", [str(day(8))])
    assert check(table(*sizes), ROWS, **BY_DAY, **ACCEPT).success
    assert [absent_days(check(table(*sizes, *[5] * more), ROWS, **BY_DAY)) for more in (0, 1, 40, 41)] == [[]] * 4
    assert absent_days(check(table(*sizes, *[5] * 41, 0, 5), ROWS, **BY_DAY)) == [str(day(52))]


def test_a_first_runs_message_names_the_day_that_failed(check):
    assert f"(day={day(4)};" in message_of(check(table(*[100] * 4, 20), ROWS, **BY_DAY)).summary


def test_a_table_without_sundays_misses_none(check):
    assert check(table(*[5, 0, 5, 5, 5, 5, 5] * 6), ROWS, **BY_DAY).success


def test_the_measures_hold_no_sensitive_value(check, tmp_path):
    frame, suite = table(*[5] * 4, who="Zebedee", pay=987654.0), [*ROWS, Schema(), Statistic(column="pay")]
    for keys in ([], ["who"]):
        check(frame, suite, partition_by=[*keys, ("at", "day")], sensitive=["who", "pay"])
    files = (file.read_bytes() for file in tmp_path.rglob("measures/*"))
    kept = b"".join(zlib.decompress(content) for content in files if content)  # locks are empty
    assert b"2025-03-04" in kept
    assert b"Zebedee" not in kept
    assert b"987654" not in kept


@pytest.mark.parametrize("suite", [[Statistic(column="fare", min_runs=3)], [Schema()]], ids=["unit", "column"])
def test_a_change_to_all_of_a_table_does_not_vouch_for_itself(check, suite):
    check(table(*[9] * 6), suite, **BY_DAY)
    for days in (7, 7, 8):
        changed = table(*[9] * days, tip=1).assign(fare=1000.0)
        assert check(changed, suite, **BY_DAY).validations[-1].status == "failed"
    assert check(changed, suite, **BY_DAY, **ACCEPT).success
    assert marks(check(changed, suite, **BY_DAY)).endswith("ppp")


def test_a_repair_of_an_early_day_replaces_it(check):
    check(table(100, 3, 100, 100, 100), ROWS, **BY_DAY)
    assert learned_from(check(table(100, 101, 100, 100, 100), ROWS, **BY_DAY)) == [100, 101, 100, 100]


@pytest.mark.parametrize("store", [False, "store"])
def test_a_chosen_date_takes_its_past_from_the_table(store, tmp_path):
    run = suite_run(table(100, 100, 100, 100, 20, 500), ROWS, Options(store=store and tmp_path))
    split = evolve(Partitioning.of({"at": "day"}), chosen={"year": 2025, "month": 3, "day": 5})
    [job] = run.jobs
    report = execute(evolve(run, jobs=(evolve(job, batch=evolve(job.batch, partitioning=split)),)))
    assert (marks(report), learned_from(report)) == ("f", [100] * 4)


def test_old_days_are_judged_by_each_other_and_leave_today_alone(check, monkeypatch):
    monkeypatch.setattr(measures, "LOOKS_BACK", 4)
    monkeypatch.setattr(measures, "KEPT", 4)
    for number in range(300, 305):
        check(trips(500), ROWS, as_of=day(number))
    old = [marks(check(trips(rows), ROWS, as_of=day(number))) for number, rows in enumerate([50] * 6 + [500], 28)]
    assert old == [*"ssspppf"]
    assert set(learned_from(check(trips(500), ROWS, as_of=day(305)))) == {500}


def test_a_store_that_has_only_results_goes_on(check, tmp_path):
    for number in range(3):
        check(trips(100 + number, number), ROWS, **BY_DAY)
    shutil.rmtree(tmp_path / "store" / "validations" / ".prefect_dq" / "measures")
    check(trips(103, 3), ROWS, **BY_DAY)
    assert learned_from(check(trips(104, 4), ROWS, **BY_DAY)) == [100, 101, 102, 103]


def test_the_indexes_are_not_asked_about_each_partition(check, monkeypatch):
    def requests(days):
        asked.clear()
        frame = pd.concat([table(*[2] * days, vendor=vendor) for vendor in "ab"])
        check(frame, [RowCount(), Schema()], partition_by=["vendor", ("at", "day")])
        return sum(".prefect_dq" in url for url in asked)

    asked, read = [], local.LocalLocation.read
    monkeypatch.setattr(local.LocalLocation, "read", lambda file, *more: asked.append(file.url) or read(file, *more))
    requests(8)
    assert 0 < requests(40) == requests(9)


def test_a_backfill_misses_no_vendor_that_came_later_and_excuses_none(check):
    def missed(number, vendors, **options):
        frame = pd.concat([trips(5, vendor=vendor) for vendor in vendors])
        report = check(frame, ROWS, partition_by="vendor", as_of=day(number), **options)
        return [one.identifiers["vendor"] for one in report.validations if not one.rows]

    assert [missed(number, "ab") for number in (10, 11, 12)] + [missed(number, "a") for number in (1, 2)] == [[]] * 5
    assert [missed(13, "a"), missed(13, "a", **ACCEPT), missed(13, "a"), missed(14, "a")] == [["b"], [], [], []]


@pytest.mark.parametrize("options", [{}, {"store": False}])
def test_the_first_run_misses_a_vendor_that_stopped(check, options):
    for days in (7, 8):
        frame = pd.concat([table(*[5] * days, vendor="a"), table(*[5] * 5, vendor="b")])
        report = check(frame, ROWS, partition_by=["vendor", ("at", "day")], **options)
        assert [one.identifiers["vendor"] for one in report.validations if one.status == "failed"] == ["b"]


def test_a_baseline_judges_until_there_is_a_history(check):
    suite = [RowCount(min_runs=2, baseline={"min_value": 50, "max_value": 500})]
    assert [marks(check(trips(rows), suite, store=False)) for rows in (60, 10)] == [*"pf"]
    assert [marks(check(trips(rows), suite)) for rows in (10, 100, 100, 400)] == [*"fppf"]
    assert [marks(check(trips(900), suite, **options)) for options in (ACCEPT, {}, {})] == [*"ssp"]


def test_a_baseline_judges_a_sensitive_statistic_and_in_plain_gx(check):
    usual = Statistic(column="fare", baseline={"max_value": 4321})
    report = check(trips(3).assign(fare=9876.0), [usual], sensitive="fare")
    assert marks(report) == "f"
    assert not any(number in str(report.validations[0].to_dict()) for number in ("4321", "9876"))
    source = gx.get_context(mode="ephemeral").data_sources.add_pandas("frames")
    batch = source.read_dataframe(trips(3))
    assert [batch.validate(one).success for one in (usual, RowCount(baseline={"min_value": 4}))] == [True, False]


@pytest.mark.parametrize("baseline", [{}, {"low": 1}, {"min_value": "1"}, {"min_value": 2, "max_value": 1}])
def test_a_wrong_baseline_is_named(check, baseline):
    suite = [{"type": "expect_table_row_count_to_be_usual", "kwargs": {"baseline": baseline}}]
    assert "baseline" in check(trips(3), suite).validations[0].results[0].error
