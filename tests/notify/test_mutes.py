"""`meta: {muted_until: DATE}`, and `notify_on="warning"`."""

import json
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pytest
from click.testing import CliRunner
from prefect import flow
from prefect.transactions import transaction

from prefect_dq import quality_gate, split_rows, validate
from prefect_dq.cli import main
from prefect_dq.expectations import ExpectTableRowCountToBeUsual, ExpectTableSchemaToBeUnchanged
from prefect_dq.outputs.docs import open_store
from tests.notify.fares import BAD, GOOD, rule, run_with

LATER = "2099-01-31"
MUTED = rule("fare", muted_until=LATER, reason="The vendor knows")


def check(data, *rules, **options):
    return validate.fn(data, {"name": "fares", "expectations": rules}, on_failure="continue", **options)


def first(report):
    return report.validations[0].results[0]


def command(tmp_path, meta, *words):
    BAD.to_csv(tmp_path / "fares.csv", index=False)
    (file := tmp_path / "fares.yml").write_text(
        f"- {{type: expect_column_values_to_be_between, column: fare, max_value: 100, meta: {{{meta}}}}}"
    )
    return CliRunner().invoke(main, [*map(str, words), "--suite", str(file)])


@pytest.mark.parametrize("when", ["failure", "warning", "change"])
def test_a_muted_failure_stops_nothing_and_tells_nobody(webhook, tmp_path, when):
    with quality_gate(notify=webhook.apprise_url, notify_on=when, store=tmp_path) as gate:
        report = validate.fn(BAD, [MUTED], notify=webhook.apprise_url)
    assert (report.status, gate.report.status) == ("warned", "warned")
    assert (first(report).status, first(report).muted_until) == ("failed", LATER)
    assert not webhook.received


def test_a_transaction_commits(prefect_server):
    @flow
    def load():
        with transaction() as writes:
            validate(BAD, [MUTED])
        return writes.is_committed()

    assert load()


def test_a_mute_lasts_through_its_day():
    today = datetime.now(UTC).date()
    statuses = [check(BAD, rule("fare", muted_until=day)).status for day in (today, today - timedelta(1))]
    assert statuses == ["warned", "failed"] or datetime.now(UTC).date() != today


@pytest.mark.parametrize("written", [LATER, f"'{LATER}'"])
def test_a_yaml_date_and_its_text_work_alike(tmp_path, written):
    ran = command(tmp_path, f"muted_until: {written}", "validate", tmp_path / "fares.csv", "--store", tmp_path)
    [stored] = open_store(tmp_path)[0].reports()
    assert (ran.exit_code, stored.status) == (0, "warned")
    assert first(stored).muted_until == first(stored).meta["muted_until"] == LATER


@pytest.mark.parametrize(
    "wrong",
    [
        *("01/02/2099", "2099-02-30", "20990131", 20990131, "2099-W05-1", "2099", "2099-01-31\n", "soon", ""),
        *("2206-01-31", "9999-12-31", True, None, [LATER], datetime(2099, 1, 31, 12)),
    ],
    ids=repr,
)
def test_what_is_no_date_is_an_error(wrong):
    for data in (GOOD, BAD):
        report = check(data, rule("fare", muted_until=wrong))
        assert (report.status, first(report).muted_until) == ("errored", None)
        assert "YYYY-MM-DD" in first(report).error


@pytest.mark.parametrize(
    ("meta", "code", "words"),
    [
        (f"muted_until: {LATER}", 0, "No problems"),
        ("muted_until: 2020-01-31", 0, "warning: Expectation 1: Its mute expired after 2020-01-31"),
        ("muted_until: 1/2/2099", 2, "YYYY-MM-DD"),
        (f"mute_until: {LATER}", 2, "Did you mean 'muted_until'?"),
        ("owner: [a, b]", 0, "`owner` is not one name"),
    ],
)
def test_lint(tmp_path, meta, code, words):
    ran = command(tmp_path, meta, "lint")
    assert ran.exit_code == code and words in ran.output


def test_it_hides_no_error_no_empty_batch_and_no_other_failure(webhook):
    assert check(BAD.add_prefix("other_"), MUTED).status == "errored"
    assert check(BAD[:0], MUTED).status == "failed"
    assert check(BAD.assign(tip=999), MUTED, rule("tip"), notify=webhook.apprise_url).status == "failed"
    message = webhook.payloads[0]["message"]
    assert "- tip must" in message and "1 muted" in message and "- fare must" not in message


def test_warning_tells_of_warnings_and_worse(webhook):
    warning, options = rule("fare") | {"severity": "warning"}, {"notify": webhook.apprise_url, "notify_on": "warning"}
    for data, rules in [(GOOD, [warning]), (BAD, [MUTED]), (BAD, [MUTED, warning]), (BAD, [rule("fare")])]:
        check(data, *rules, **options)
    assert [one["title"] for one in webhook.payloads] == ["fares passed with warnings", "fares failed"]


def test_muting_is_no_recovery_and_the_end_of_a_mute_is_a_change(webhook, tmp_path):
    for one in (rule("fare"), MUTED, MUTED, rule("fare", muted_until=date(2020, 1, 31))):
        report = check(BAD, one, notify=webhook.apprise_url, notify_on="change", store=tmp_path)
    assert [one["title"] for one in webhook.payloads] == ["fares failed", "fares passed with warnings", "fares failed"]
    assert (
        first(report).failing_since == next(open_store(tmp_path)[0].reports(oldest_first=True)).started_at.isoformat()
    )


def test_a_checkpoint_s_actions_take_it_for_a_success(webhook):
    occasions = ("success", "failure", "critical")
    actions = [
        {"name": one, "type": "slack", "slack_webhook": f"{webhook.url}/{one}", "notify_on": one} for one in occasions
    ]
    run_with(*actions, rules={"name": "fares", "expectations": [MUTED]})
    assert [request.path.rpartition("/")[2] for request in webhook.received] == ["success"]


@pytest.mark.parametrize(("bad_tips", "status"), [(1, "warned"), (3, "failed")])
def test_its_rows_are_set_aside_and_not_counted_as_too_many(bad_tips, status):
    data = pd.DataFrame({"fare": [999] * 6 + [1] * 4, "tip": [999] * bad_tips + [1] * (10 - bad_tips)})
    parts = split_rows.fn(data, [MUTED, rule("tip")], max_bad_fraction=0.2, on_failure="continue")
    assert (len(parts.good), len(parts.bad), parts.report.status) == (4, 6, status)


def test_a_split_that_leaves_no_row_fails(webhook):
    options = {"on_failure": "continue", "notify": webhook.apprise_url, "notify_on": "warning"}
    assert [split_rows.fn(data, [MUTED], **options).report.status for data in (BAD, BAD[2:])] == ["warned", "failed"]
    assert ["No good row is left" in one["message"] for one in webhook.payloads] == [True]


def test_an_api_is_told_that_it_was_not_met(webhook):
    run_with({"type": "api", "url": webhook.url}, rules={"name": "fares", "expectations": [MUTED]})
    [[batch]] = webhook.payloads
    assert [(one["success"], one["status"]) for one in batch["validation_results"]] == [(False, "muted")]


def test_a_mute_hides_no_rows_that_mostly_tolerates(webhook):
    lenient = rule("tip") | {"kwargs": {"column": "tip", "max_value": 100, "mostly": 0.5}}
    options = {"max_bad_fraction": 1, "notify": webhook.apprise_url, "notify_on": "warning"}
    for tips in ([1, 1, 1], [999, 1, 1]):
        assert split_rows.fn(BAD.assign(tip=tips), [MUTED, lenient], **options).report.status == "warned"
    assert ["mostly" in one["message"] for one in webhook.payloads] == [True]


def test_its_reason_shows_on_a_sensitive_column():
    listed = {"type": "expect_column_values_to_be_in_set", "column": "fare", "value_set": [4321]}
    meta = {"muted_until": LATER, "reason": "The vendor dropped 4321", "sample": 4321}
    report = check(BAD, listed | {"meta": meta}, sensitive=["fare"])
    assert "The vendor dropped" in report.to_markdown() and "4321" not in str(first(report).to_dict())


@pytest.mark.parametrize("quiet", [{"meta": {"muted_until": LATER}}, {"severity": "warning"}], ids=str)
def test_a_lasting_anomaly_never_becomes_the_normal(tmp_path, monkeypatch, quiet):
    for module in ("outputs.measures", "run.history"):
        monkeypatch.setattr(f"prefect_dq.{module}.KEPT", 3)
        monkeypatch.setattr(f"prefect_dq.{module}.LOOKS_BACK", 5)

    def statuses(data, **settings):
        rules = ExpectTableRowCountToBeUsual(min_runs=2, **settings), ExpectTableSchemaToBeUnchanged(**settings)
        report = check(data, *rules, store=tmp_path)
        return report.status, *(result.status for result in report.validations[0].results)

    odd = pd.concat([GOOD] * 50).assign(extra=1)
    for _ in range(3):
        statuses(GOOD)
    assert {statuses(odd, **quiet) for _ in range(8)} == {("warned", "failed", "failed")}
    assert [statuses(data) for data in (GOOD, odd)] == [("passed",) * 3, ("failed",) * 3]


def test_an_editor_knows_the_keys(tmp_path):
    from jsonschema import Draft7Validator

    CliRunner().invoke(main, ["schema", str(tmp_path / "schema.json")])
    editor = Draft7Validator(json.loads((tmp_path / "schema.json").read_text()))
    assert editor.is_valid([MUTED]) and not editor.is_valid([rule("fare", muted_until="soon")])
