"""A failure's age, `notify_on="change"` and the Data Docs agree on which runs are of the same data."""

import pytest

from prefect_dq import SqlTable, create_runtime_batch_request, validate
from prefect_dq.outputs.docs import open_store
from tests.notify.fares import BAD, GOOD, suite
from tests.outputs.test_health import shown


@pytest.fixture(params=["folder", "dated file", "dotted file", "identifier", "database"])
def check(request, tmp_path, webhook):
    def run(data, shop, day):
        if request.param == "identifier":
            given = create_runtime_batch_request.fn(data, batch_identifiers={"shop": shop, "run_id": "ab" * day})
        elif request.param == "database":
            given = SqlTable(f"sqlite:///{tmp_path / shop}.db", "fares")
            data.to_sql("fares", given.connection, index=False, if_exists="replace")
        elif request.param == "dotted file":
            data.to_csv(given := tmp_path / f"fares.{shop}.csv", index=False)
        else:
            (tmp_path / shop).mkdir(exist_ok=True)
            name = "fares.csv" if request.param == "folder" else f"fares_2026-03-0{day}.csv"
            data.to_csv(given := tmp_path / shop / name, index=False)
        options = {"store": tmp_path, "notify": webhook.apprise_url, "notify_on": "change", "on_failure": "continue"}
        return validate.fn(given, suite(), **options)

    return run


def test_each_shop_fails_and_recovers_by_itself(check, webhook, tmp_path):
    def since(report):
        return report.validations[0].results[0].failing_since

    north, south = check(BAD, "north", 1), check(BAD, "south", 1)
    check(GOOD, "west", 1)
    assert since(south) == south.started_at.isoformat()
    assert since(check(BAD, "north", 2)) == north.started_at.isoformat()
    assert "2 of 3 datasets are failing" in shown(open_store(tmp_path)[1])
    check(GOOD, "south", 2)
    assert "1 of 3 datasets is failing" in shown(open_store(tmp_path)[1])
    assert [one["title"] for one in webhook.payloads] == ["fares failed", "fares failed", "Recovered: fares passed"]
