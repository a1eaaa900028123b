"""`notify={owner: targets}`."""

import json
from contextlib import suppress

import pandas as pd
import pytest
from click.testing import CliRunner
from prefect import flow
from prefect.blocks.notifications import CustomWebhookNotificationBlock

from prefect_dq import (
    DeliveryFailed,
    ProjectError,
    QualityPolicy,
    SourceError,
    ValidationFailed,
    quality_gate,
    split_rows,
    validate,
)
from prefect_dq.cli import main
from tests.notify.fares import heard, rule

COLUMNS = ("fare", "zone", "tip")


def trips(*bad):
    return pd.DataFrame({column: [1, 999 if column in bad else 2] for column in COLUMNS})


def owned(tip=None, **meta):
    rules = [rule("fare", owner="pay"), rule("zone", owner="geo"), rule("tip", **({"owner": tip} if tip else {}))]
    return {"name": "trips", "meta": meta, "expectations": rules}


def named(webhook):
    """For each receiver, the columns that each of its messages names."""
    return {
        name: [[column for column in COLUMNS if f"- {column} must" in one["message"]] for one in messages]
        for name, messages in heard(webhook).items()
    }


def titles(webhook):
    return {name: [one["title"] for one in messages] for name, messages in heard(webhook).items()}


@pytest.fixture
def routes(webhook):
    return {owner: f"{webhook.apprise_url}/{owner.replace('*', 'rest')}" for owner in ("pay", "geo", "*")}


def check(data, rules, notify, **options):
    return validate.fn(data, rules, notify=notify, on_failure="continue", **options)


@pytest.mark.parametrize("tip", [None, "payy", "Pay", ["pay"]])
def test_each_hears_of_their_own_and_the_star_of_the_rest(webhook, routes, tip):
    check(trips("fare", "tip"), owned(tip), routes)
    assert named(webhook) == {"pay": [["fare"]], "rest": [["tip"]]}
    assert titles(webhook) == {"pay": ["trips (pay) failed"], "rest": ["trips (the rest) failed"]}


def test_an_expectation_s_owner_wins_over_the_suite_s(webhook, routes):
    report = check(trips(*COLUMNS), owned(owner="geo"), routes)
    assert [result.owner for result in report.validations[0].results] == ["pay", "geo", "geo"]
    assert named(webhook) == {"pay": [["fare"]], "geo": [["zone", "tip"]]}


def test_with_no_star_all_hear_of_the_rest(webhook, routes):
    check(trips("fare", "tip"), owned(), routes | {"*": []})
    assert named(webhook) == {"pay": [["fare", "tip"]], "geo": [["tip"]]}


def test_a_target_that_is_named_twice_gets_one_message(webhook, routes):
    check(trips(*COLUMNS), owned(), {"pay": [routes["pay"]] * 2, "geo": routes["pay"], "*": routes["*"]})
    assert named(webhook) == {"pay": [["fare", "zone"]], "rest": [["tip"]]}


@pytest.mark.parametrize(("meta", "told"), [({}, "rest"), ({"owner": "geo"}, "geo"), ({"owner": "gone"}, "rest")])
def test_a_problem_of_the_batch_goes_to_the_suite_s_owner(webhook, routes, tmp_path, meta, told):
    check(trips()[:0], owned(**meta), routes)
    check({"a": trips(), "b": tmp_path / "missing.csv"}, owned(**meta), routes)
    assert list(heard(webhook)) == [told]
    empty, unread = heard(webhook)[told]
    assert "The batch has no rows" in empty["message"]
    assert unread["title"].endswith("errored") and "missing.csv, partition=b)" in unread["message"]


def test_data_that_cannot_be_read_is_told_to_the_suite_s_owner(webhook, routes, tmp_path):
    file = tmp_path / "trips.csv"
    options = {"notify_on": "change", "store": tmp_path / "store"}
    for _ in range(2):
        with pytest.raises(SourceError):
            check(file, owned(owner="geo"), routes, **options)
    trips().to_csv(file, index=False)
    check(file, owned(owner="geo"), routes, **options)
    assert titles(webhook) == {"geo": ["trips errored", "Recovered: trips (geo) passed"]}
    assert "/trips.csv)\n- " in heard(webhook)["geo"][0]["message"]


def test_another_s_failure_makes_no_warning_a_failure(webhook, routes):
    rules = owned()
    rules["expectations"][1]["severity"] = "warning"
    for when in ("failure", "success", "warning"):
        check(trips("fare", "zone"), rules, routes, notify_on=when)
    assert titles(webhook) == {"pay": ["trips (pay) failed"] * 2, "geo": ["trips (geo) passed with warnings"]}
    assert "Checks of other owners did not pass." in heard(webhook)["geo"][0]["message"]


def test_change_is_judged_for_each_owner(webhook, routes, tmp_path):
    for bad in [(), ("fare",), ("fare", "zone"), ("fare", "zone"), ("zone",), ()]:
        check(trips(*bad), owned(), routes, notify_on="change", store=tmp_path)
    assert titles(webhook) == {
        owner: [f"trips ({owner}) failed", f"Recovered: trips ({owner}) passed"] for owner in ("pay", "geo")
    }


def test_only_the_owner_whose_message_was_lost_is_told_again(webhook, routes, tmp_path):
    webhook.faults = [403]
    for _ in range(3):
        with suppress(DeliveryFailed):
            check(trips("fare", "zone"), owned(), routes, notify_on="change", store=tmp_path)
    assert named(webhook) == {"pay": [["fare"]], "geo": [["zone"]]}


def test_a_check_that_is_stricter_than_its_gate_reaches_its_owner(webhook, routes):
    rules = [rule("fare", owner="pay") | {"severity": "warning"}, rule("zone")]
    with quality_gate(name="day", notify=routes, on_failure="continue"):
        validate.fn(trips("fare"), rules, fail_on="warning")
    assert titles(webhook) == {"pay": ["day (pay) failed"]}


def test_rows_that_mostly_tolerates_are_not_set_aside_unheard(webhook, routes):
    lenient = rule("fare", owner="pay") | {"kwargs": {"column": "fare", "max_value": 100, "mostly": 0.5}}
    split_rows.fn(trips("fare"), [lenient], max_bad_fraction=1, notify=routes, notify_on="warning")
    assert "1 of 2 rows (50%) set aside" in heard(webhook)["rest"][0]["message"]


def test_an_orphan_reaches_its_owner_and_a_gate_is_no_dataset(webhook, routes, tmp_path):
    (tmp_path / "great_expectations.yml").write_text("config_version: 3\n")
    (folder := tmp_path / "expectations" / "trips").mkdir(parents=True)
    (folder / "rules.json").write_text(json.dumps(owned(owner="geo") | {"name": "trips.rules"}))
    with quality_gate(tmp_path, name="day", notify=routes, on_failure="continue", store=False):
        validate.fn(trips(), [rule("fare")])
    assert titles(webhook) == {"geo": ["day (geo) failed"]}
    with suppress(ZeroDivisionError), quality_gate(name="day", notify=routes["*"]):
        validate.fn(trips(), [rule("fare")])
        raise ZeroDivisionError
    [told] = heard(webhook)["rest"]
    assert "The pipeline stopped" in told["message"] and "datasets" not in told["message"]


def test_what_a_gate_did_not_reach_has_not_recovered(webhook, routes, tmp_path):
    later = {"name": "later", "expectations": [rule("fare", owner="pay")]}
    for first in ((), ("zone",)):
        with suppress(ValidationFailed), quality_gate(name="day", notify=routes, notify_on="change", store=tmp_path):
            validate.fn(trips(*first), owned())
            validate.fn(trips("fare"), later)
    assert titles(webhook) == {"pay": ["day (pay) failed"], "geo": ["day (geo) failed"]}


@pytest.mark.parametrize("kind", ["block", "file"])
def test_a_policy_routes_too(webhook, routes, tmp_path, monkeypatch, kind):
    monkeypatch.setenv("PAY_URL", routes["pay"])
    (file := tmp_path / "policy.yml").write_text(f"notify:\n  pay: ['${{PAY_URL}}']\n  '*': {routes['*']}\n")
    block = QualityPolicy(notify=routes)
    assert "127.0.0.1" not in repr(block)
    with quality_gate(config=block if kind == "block" else file, on_failure="continue"):
        validate.fn(trips("fare", "tip"), owned())
    assert named(webhook) == {"pay": [["fare"]], "rest": [["tip"]]}


def test_saved_blocks_route_and_one_that_is_loaded_twice_is_one_target(webhook, routes, prefect_server):
    name = f"owners-{webhook.server_port}"
    QualityPolicy(notify=routes).save(name)
    CustomWebhookNotificationBlock(name="hook", url=f"{webhook.url}/both", json_data={"message": "{{body}}"}).save(name)

    @flow
    def nightly():
        with quality_gate(config=name, on_failure="continue"):
            twice = {owner: CustomWebhookNotificationBlock.load(name) for owner in ("pay", "geo")}
            validate(trips("fare", "zone"), owned(), notify=twice)

    nightly()
    assert named(webhook) == {"both": [["fare", "zone"]], "pay": [["fare"]], "geo": [["zone"]]}


def test_the_command_routes_too(webhook, routes, tmp_path):
    trips("fare", "tip").to_csv(data := tmp_path / "trips.csv", index=False)
    (rules := tmp_path / "trips.json").write_text(json.dumps(owned()))
    flags = ["--notify", f"pay={routes['pay']}", "--notify", routes["*"], "--notify-values"]
    assert CliRunner().invoke(main, ["validate", str(data), "--suite", str(rules), *flags]).exit_code == 1
    assert named(webhook) == {"pay": [["fare"]], "rest": [["tip"]]}
    assert "Samples: 999" in heard(webhook)["pay"][0]["message"]


@pytest.mark.parametrize("wrong", [{"pay": "nosuch://planted"}, {None: "json://planted"}, {"pay": {"a": "planted"}}])
def test_a_wrong_route_is_refused_before_the_data_is_read(wrong, tmp_path):
    with pytest.raises(ProjectError, match="notify") as refused:
        check(tmp_path / "missing.csv", owned(), wrong)
    assert "planted" not in str(refused.value)
