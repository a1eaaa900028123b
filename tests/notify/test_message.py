"""What a message says, and since when it says that a failure has lasted."""

import pandas as pd
import pytest

from prefect_dq import SqlTable, create_runtime_batch_request, quality_gate, validate
from prefect_dq.outputs import stored_json
from prefect_dq.outputs.store import ResultStore
from tests.notify.fares import BAD, CELL, GOOD, rule, run_with, suite

FLIGHTS = pd.DataFrame(
    {
        "origin": ["EWR", "JFK", "LGA"] * 100,
        "fare": [5, 7, CELL] * 100,
        "at": pd.to_datetime(["2026-03-01"] * 150 + ["2026-03-02"] * 150),
    }
)


@pytest.fixture
def check(tmp_path, webhook, monkeypatch):
    monkeypatch.setenv("PREFECT_DQ_DOCS_URL", "https://docs.example.test")
    shared = {"store": tmp_path / "store", "notify": webhook.apprise_url, "on_failure": "continue"}
    return lambda data, rules=None, **options: validate.fn(data, rules or suite(), **shared | options)


def last(webhook):
    return webhook.payloads[-1]["message"]


def since(report, position=0):
    return next(filter(None, (one.results[position].failing_since for one in report.validations)))


def start(report):
    return report.started_at.isoformat()


def test_it_leads_from_the_run_to_the_failure(check, webhook, tmp_path):
    rules = {"name": "fares", "expectations": [rule("fare") | {"kwargs": {"column": "fare", "min_value": 0}}]}
    rules["expectations"].append(rule("fare", owner="pay") | {"description": "No fare is absurd"})
    (tmp_path / "landing").mkdir()
    reports = []
    for day in (1, 2):
        FLIGHTS.to_csv(file := tmp_path / "landing" / f"trips_2026-03-0{day}.csv", index=False)
        reports.append(check(file, rules, run_name=f"night {day}"))
    headline, dataset, failure, _, link = last(webhook).splitlines()
    assert headline.startswith("fares failed: 1 of 2 expectations failed") and headline.endswith("(run night 2)")
    assert dataset == "fares on trips_2026-03-02 (landing/trips_2026-03-02.csv)"
    assert failure.startswith("- No fare is absurd: failed, 100 of 300 rows")
    assert failure.endswith(f"Failing since {reports[0].started_at:%Y-%m-%d}. Owner: pay.")
    assert " New. " in webhook.payloads[0]["message"]
    page, _, place = link.removeprefix("Data Docs: https://docs.example.test/").partition("#")
    assert place.endswith("-2") and f'id="{place}"' in (tmp_path / "store/data_docs" / page).read_text()


def test_values_stay_out_unless_they_are_asked_for_and_sensitive_ones_always(check, webhook):
    data = FLIGHTS.drop(columns="at")
    check(data)
    assert "concentrated by origin" in last(webhook)
    assert "LGA" not in last(webhook) and str(CELL) not in last(webhook)
    check(data, notify_values=True)
    assert "origin = LGA" in last(webhook) and str(CELL) in last(webhook)
    check(data, notify_values=True, sensitive=["origin", "fare"], partition_by="origin")
    assert "LGA" not in last(webhook) and str(CELL) not in last(webhook)
    run_with({"type": "slack", "slack_webhook": webhook.url}, data=data, notify_values=True)
    assert "origin = LGA" in webhook.payloads[-1]["text"]


def test_a_partition_is_named_by_its_date_and_by_no_other_cell(check, webhook):
    data = create_runtime_batch_request.fn(FLIGHTS, data_asset_name="flights", batch_identifiers={"feed": "east"})
    check(data, partition_by={"at": "day", "origin": None})
    assert "fares on flights (day=2026-03-01, feed=east; day=2026-03-02, feed=east)" in last(webhook)
    assert "LGA" not in last(webhook)
    check(data, partition_by="origin", notify_values=True)
    assert "(feed=east, origin=LGA)" in last(webhook)


def test_an_absent_partition_is_not_named_by_a_cell(check, webhook):
    rules = {"name": "rows", "expectations": [{"type": "expect_table_row_count_to_be_usual", "min_runs": 2}]}
    for data in (FLIGHTS, FLIGHTS, FLIGHTS[FLIGHTS.origin != "LGA"]):
        check(data, rules, partition_by="origin")
    assert "is absent" in last(webhook) and "LGA" not in last(webhook)


def test_a_gate_tells_first_of_what_stopped_it_and_links_to_each_page(check, webhook, tmp_path):
    many = {"name": "noisy", "expectations": [rule("fare") | {"severity": "warning"}] * 80 + [rule("fare")]}
    with quality_gate(notify=webhook.apprise_url, store=tmp_path, on_failure="continue"):
        reports = [validate.fn(BAD, many), validate.fn(BAD, suite("second"))]
    message = last(webhook)
    assert len(message) <= 4000 and "\nsecond on data\n- fare must" in message and "- and more" in message
    assert [f"{report.docs_url}#" in message for report in reports] == [True, True]


def test_a_streak_ends_with_a_pass_and_not_with_an_error(check):
    reports = [check(data) for data in (BAD, BAD.add_prefix("no_"), BAD[:0], BAD, GOOD, BAD)]
    assert [since(reports[at]) for at in (0, 3, 5)] == [start(reports[at]) for at in (0, 0, 5)]
    assert check(BAD, store=False).validations[0].results[0].failing_since is None


def test_a_streak_outlasts_the_index(check, monkeypatch):
    monkeypatch.setattr("prefect_dq.outputs.store.KEPT", 2)
    reports = [check(BAD, notify=None) for _ in range(5)]
    assert since(reports[-1]) == start(reports[0])


def test_a_streak_is_of_one_check_on_one_series(check):
    def run(data, vendor, *limits):
        rules = [rule("fare") | {"kwargs": {"column": "fare", "max_value": most}} for most in limits]
        batch = create_runtime_batch_request.fn(data, batch_identifiers={"vendor": vendor})
        return check(batch, {"name": "fares", "expectations": rules})

    began = run(BAD, "a", 100)
    for _ in range(4):
        run(GOOD, "b", 100)
    assert since(run(BAD, "a", 101)) == start(began)
    twins = run(BAD, "a", 50, 101)
    assert [since(twins, 0), since(twins, 1)] == [start(twins), start(began)]


def test_a_query_that_replaces_another_does_not_inherit_its_streak(check, sqlite_url):
    BAD.to_sql("trips", sqlite_url, index=False)

    def run(where):
        query = f"select * from {{batch}} where {where}"
        rules = [{"type": "unexpected_rows_expectation", "unexpected_rows_query": query}]
        return check(SqlTable(sqlite_url, "trips"), {"name": "fares", "expectations": rules})

    began, again, other = run("fare > 100"), run("fare > 100"), run("fare < 6")
    assert [since(again), since(other)] == [start(began), start(other)]


@pytest.mark.parametrize("year", [1, 9999, 10**15])
def test_a_partition_whose_year_or_hour_is_impossible_is_still_told_of(check, webhook, year):
    data = pd.DataFrame({"year": [2026, year], "hour": [10**15, 1], "fare": CELL})
    rules = {"name": "fares", "expectations": [rule("fare"), {"type": "expect_table_row_count_to_be_usual"}]}
    for _ in range(2):
        assert check(data, rules, partition_by=["year", "hour"]).status == "failed"
        assert "in 2 of 2 partitions" in last(webhook)


def test_many_partitions_take_few_requests_and_a_pass_takes_none(check, monkeypatch):
    monkeypatch.setattr("prefect_dq.outputs.store.KEPT", 4)
    asked, recent = [], ResultStore.recent
    monkeypatch.setattr(ResultStore, "recent", lambda *given, **more: asked.append(given) or recent(*given, **more))
    data = pd.DataFrame({"shop": range(20), "fare": [CELL] * 10 + [1] * 10})
    check(data.assign(fare=1), partition_by="shop")
    assert not asked
    began, again = check(data, partition_by="shop"), check(data, partition_by="shop")
    assert since(again) == start(began) and len(asked) == 6


def test_a_long_history_is_not_unpacked_when_the_last_run_tells(check, monkeypatch):
    began, *_ = [check(BAD, notify=None) for _ in range(8)]
    unpacked, load = [], stored_json.load
    monkeypatch.setattr(stored_json, "load", lambda stored: unpacked.append(stored) or load(stored))
    assert since(check(BAD)) == start(began) and len(unpacked) == 4


def test_a_damaged_history_changes_no_verdict(check, webhook, monkeypatch):
    monkeypatch.setattr(ResultStore, "recent", lambda *_, **__: 1 / 0)
    assert check(BAD).status == "failed"
    assert "- fare must" in last(webhook) and "New" not in last(webhook)


def test_an_author_s_words_stay_text_in_a_mail(check, mail_server):
    mailbox, words = mail_server(), "a\r\nBcc: x@example.test <!channel>"
    rules = {"name": "fares", "expectations": [rule("fare", owner=words) | {"description": words}, rule("fare")]}
    url = f"mailto://127.0.0.1:{mailbox.port}?from=dq@example.test&to=team@example.test&format=text"
    batch = create_runtime_batch_request.fn(BAD, batch_identifiers={"feed": words})
    check(batch, rules, notify={words: url, "*": Deaf()}, run_name=words)
    [mail] = mailbox.mails
    assert (mail.recipients, mail["Bcc"]) == (["team@example.test"], None)
    for text in (mail["Subject"], mail.get_content()):
        assert "channel" in text and "<!" not in text and "\nBcc" not in text


class Deaf:
    def notify(self, body, subject=None):
        pass
