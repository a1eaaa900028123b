"""A partition or file that always came, and does not come."""

import pandas as pd
import pytest

from prefect_dq import SqlTable, create_runtime_batch_request, list_partitions, write_data
from prefect_dq.expectations import ExpectColumnToBeFresh
from prefect_dq.expectations import ExpectColumnToBeFresh as Fresh
from prefect_dq.expectations import ExpectTableRowCountToBeUsual as RowCount
from tests.checking import not_null

SUITE = [RowCount(min_runs=3), not_null("vendor")]


def trips(vendors, days=(1,)):
    rows = [(vendor, pd.Timestamp(2026, 3, day)) for vendor in vendors for day in days]
    return pd.DataFrame(rows, columns=["vendor", "at"])


def absent(report):
    return [one.identifiers for one in report.validations if "absent" in (one.problem or "")]


@pytest.fixture(params=["frame", "table", "dict", "files", "dated files", "dated name", "run id"])
def deliver(request, check, tmp_path, sqlite_url):
    """Checks one day's data of these vendors."""
    days = iter(range(1, 29))

    def run(vendors, **options):
        day, data, how = next(days), trips(vendors), {"partition_by": "vendor"}
        if request.param == "table":
            data.to_sql("trips", sqlite_url, if_exists="replace")
            data = SqlTable(sqlite_url, "trips")
        elif request.param == "dict":
            data, how = {vendor: trips(vendor) for vendor in vendors}, {}
        elif request.param == "dated name":
            data = write_data.fn(data, tmp_path / f"trips_2026-03-{day:02}.csv")
        elif request.param == "run id":
            data = create_runtime_batch_request.fn(data, batch_identifiers={"run_id": f"run {day}"})
        elif request.param != "frame":
            is_dated = request.param == "dated files"  # these stay in their folder
            data, how = tmp_path / ("landing" if is_dated else f"{day}/landing"), {"per_file": True}
            for vendor in vendors:
                write_data.fn(trips(vendor), data / f"{vendor}{f'_2026-03-{day:02}' * is_dated}.csv")
        return check(data, SUITE, **how, **options)

    return run


def test_it_fails_until_it_is_back(deliver):
    assert all(deliver("abc").success for _ in range(3))
    for _ in range(2):
        report = deliver("ac")
        assert report.status == "failed"
        assert [str(*identifiers.values())[0] for identifiers in absent(report)] == ["b"]
    assert deliver("abc").success


def test_it_may_stay_away_once_that_is_accepted(deliver):
    for _ in range(3):
        deliver("ab")
    assert deliver("a", parameters={"accept_new_normal": True}).success
    assert all(deliver(vendors).success for vendors in ("a", "ab", "ab", "ab", "a"))


def test_a_run_that_chooses_a_file_misses_no_other(check, tmp_path):
    for vendor in "ab":
        write_data.fn(trips(vendor), tmp_path / "landing" / f"{vendor}.csv")
    for _ in range(3):
        check(tmp_path / "landing", SUITE, per_file=True)
    assert all(check(file, SUITE).success for file in list_partitions.fn(tmp_path / "landing"))


def test_old_days_may_go_but_not_one_in_the_middle(check):
    def missed(days):
        return absent(check(trips("a", days), SUITE, partition_by={"at": "day"}))

    assert [missed(range(start, start + 8)) for start in range(1, 5)] == [[]] * 4
    assert missed([5, 6, 8, 9, 10, 11, 12]) == [{"year": 2026, "month": 3, "day": 7}]


def test_it_is_missed_among_more_partitions_than_the_history_holds_and_by_severity(check):
    suite = [Fresh(column="at", max_age="99999 days", timezone="UTC", severity="warning")]
    for _ in range(5):
        check(trips(range(140)), suite, partition_by="vendor")
    report = check(trips(range(1, 140)), suite, partition_by="vendor")
    assert (report.status, absent(report)) == ("warned", [{"vendor": 0}])


def test_sensitive_partitions_are_not_recorded(check, tmp_path):
    check(trips(["PLANTED"]), [RowCount(per=[])], partition_by="vendor", sensitive="vendor")
    assert not any(b"PLANTED" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_files_that_are_checked_one_by_one_miss_an_absent_one_once(check, tmp_path):
    def missed():
        return [one for file in list_partitions.fn(tmp_path / "landing") for one in absent(check(file, SUITE))]

    for vendor in "abc":
        write_data.fn(trips(vendor), tmp_path / "landing" / f"{vendor}.csv")
    assert [missed() for _ in range(3)] == [[]] * 3
    (tmp_path / "landing" / "a.csv").unlink()
    assert missed() == [{"partition": "a.csv"}]


def test_a_subclass_of_the_freshness_check_misses_a_partition_too(check):
    class ExpectVendorsToBeFresh(ExpectColumnToBeFresh):
        max_age: str = "1 hour"

    def status(vendors):
        frame = pd.DataFrame({"vendor": vendors, "at": pd.Timestamp.now("UTC")})
        return check(frame, [ExpectVendorsToBeFresh(column="at")], partition_by="vendor").status

    assert [status(vendors) for vendors in [["a", "b"]] * 5 + [["a"]]] == ["passed"] * 5 + ["failed"]
