"""`as_of`: what it takes, what it changes, and that a backfill leaves the present alone."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from prefect import flow

from prefect_dq import ProjectError, SqlTable, quality_gate, run_checkpoint, split_rows, validate, validated
from prefect_dq.cli import main
from prefect_dq.outputs.docs import open_store, state
from tests.checking import between, expect, report_on
from tests.notify.fares import heard, rule

TODAY = datetime.now(UTC).date()
DAYS = [date(2026, 1, 1) + timedelta(days=number) for number in range(90)]
BAD_DAYS = [DAYS[4], *DAYS[31:41], DAYS[78]]
SPANS = "2026-01-05, 2026-02-01 to 2026-02-10, 2026-03-20."
SUITE = {"name": "trips", "expectations": [rule("fare", owner="pay"), rule("tip", owner="geo")]}


def fresh(max_age="6 hours", **kwargs):
    return expect("column_to_be_fresh", column="t", max_age=max_age, **kwargs)


def hours(first="2026-03-01", days=1, tz="UTC"):
    return pd.DataFrame({"t": pd.date_range(first, periods=24 * days, freq="h", tz=tz)})


def fares(is_bad=False):
    return pd.DataFrame({"fare": [1, 999 if is_bad else 2], "tip": [1, 2]})


def ago(days):
    return TODAY - timedelta(days=days)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (date(2026, 3, 1), "2026-03-01T23:59:59.999999"),
        ("2026-03-01", "2026-03-01T23:59:59.999999"),
        ("2026-03-01 06:00", "2026-03-01T06:00:00"),
        ("2026-03-01T06:00:00+01:00", "2026-03-01T05:00:00"),
        (pd.Timestamp("2026-03-01 09:00", tz="Asia/Tokyo"), "2026-03-01T00:00:00"),
    ],
)
def test_it_is_read_and_stored(check, tmp_path, given, meant):
    report = check(fares(), SUITE, as_of=given)
    [stored] = open_store(tmp_path / "store")[0].reports()
    assert report.to_dict()["as_of"] == stored.as_of.isoformat() == f"{meant}+00:00"
    assert stored.started_at.date() >= TODAY


@pytest.mark.parametrize(
    "given", ["03/04/2026", "2026-02-30", "2026-03", "", 20260301, True, pd.NaT, ago(-3), date.max]
)
def test_what_names_no_sure_past_time_is_refused(given):
    with pytest.raises(ProjectError, match=r"as_of is .* Give a"):
        validate.fn(fares(), SUITE, as_of=given)


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo", "America/Los_Angeles"])
@pytest.mark.parametrize("max_age", ["2 hours", "1 day"])
def test_a_days_data_is_fresh_as_of_that_day_alone(zone, max_age):
    days = ("2026-02-27", "2026-03-01", "2026-03-02", None)
    found = [report_on(hours(tz=None), fresh(max_age, timezone=zone), as_of=day).success for day in days]
    assert found == [False, True, False, False]


def test_a_day_that_is_not_over_ends_now():
    assert report_on({"t": [datetime.now(UTC)]}, fresh("5 minutes"), as_of=TODAY).success


def test_every_source_and_a_column_of_dates(tmp_path):
    days = pd.DataFrame({"t": [date(2026, 3, 1)]})
    days.to_sql("days", url := f"sqlite:///{tmp_path}/days.db")
    for data in (days, pl.from_pandas(days), SqlTable(url, "days")):
        found = [report_on(data, fresh("1 day", timezone="UTC"), as_of=f"2026-03-0{day}").status for day in (1, 2)]
        assert found == ["passed", "failed"]


def test_a_suite_cannot_stop_the_clock():
    assert report_on(hours(), fresh(as_of="2026-03-01")).status == "errored"


def test_threads_do_not_mix_their_times():
    recent = between("t", min_value={"$PARAMETER": "now() - timedelta(days=2)"})

    def statuses(as_of):
        report = report_on(hours(tz=None), fresh(timezone="UTC"), recent, as_of=as_of)
        return {result.status for result in report.validations[0].results}

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(statuses, ["2026-03-01", "2026-03-09", None] * 6))
    assert found == [{"passed"}, {"failed"}, {"failed"}] * 6


def test_each_way_in_takes_it(tmp_path):
    suite, day = {"name": "s", "expectations": [fresh()]}, "2026-03-01"
    assert validate.with_options(as_of=day).fn(hours(), suite).success
    assert split_rows.fn(hours(), suite, as_of=day).report.as_of
    with quality_gate(as_of=day) as gate:
        validated(output=suite)(hours)()
    assert f"as of {day} passed" in gate.report.to_markdown()
    hours().to_parquet(data := tmp_path / "t.parquet")
    (file := tmp_path / "s.json").write_text(json.dumps(suite))
    done = CliRunner().invoke(main, ["validate", str(data), "--suite", str(file), "--as-of", day])
    assert (done.exit_code, f"as of {day} passed" in done.output) == (0, True)


def test_check_once_tells_the_days_apart():
    frame = fares()
    with quality_gate() as gate:
        for day in (DAYS[0], DAYS[1], DAYS[1]):
            validated(output=SUITE, as_of=day)(lambda: frame)()
    assert [one.as_of.date() for one in gate.report.validations] == DAYS[:2]


def test_a_mute_stays_on_the_real_clock():
    suite = {"name": "trips", "expectations": [rule("fare", muted_until="2026-02-01")]}
    assert validate.fn(fares(True), suite, as_of=DAYS[0], on_failure="continue").status == "failed"


@pytest.mark.parametrize("result_format", [None, "BOOLEAN_ONLY"])
def test_only_a_day_that_another_follows_is_judged_as_of_its_end(result_format):
    data = pd.concat([hours(days=3).drop(range(30, 48)).assign(vendor="a"), hours(days=2).assign(vendor="b")])
    options = {"partition_by": ["vendor", ("t", "day")], "result_format": result_format}
    found = [one.status == "passed" for one in report_on(data, fresh(), as_of="2026-03-03", **options).validations]
    assert found == [True, False, True, True, False]


def card(tmp_path):
    [dataset] = state.embedded(open_store(tmp_path / "store")[1].home.read())["datasets"]
    return dataset


@pytest.mark.parametrize("is_bad", [True, False])
def test_an_old_day_changes_nothing_of_the_present(check, tmp_path, webhook, is_bad):
    told = {"notify": webhook.url.replace("http", "json", 1), "notify_on": "change"}
    first = check(fares(is_bad), SUITE, **told)
    before = card(tmp_path)
    for days in (9, 3, 5):
        check(fares(not is_bad), SUITE, as_of=ago(days), **told)
    store, site = open_store(tmp_path / "store")
    for _ in range(2):
        after = card(tmp_path)
        assert [after[part] for part in ("since", "hours", "lag")] == [before["since"], before["hours"], 0]
        assert after["points"][0] == before["points"][0]
        assert [point["key"][:8] for point in after["points"][1:]] == [f"{ago(days):%Y%m%d}" for days in (3, 5, 9)]
        assert all(site.location.child(state.run_page(point["key"])).exists() for point in after["points"])
        site.rebuild(store)
    again = check(fares(is_bad), SUITE, **told)
    assert again.validations[0].results[0].failing_since == (first.started_at.isoformat() if is_bad else None)
    titles = [json.loads(request.body)["title"] for request in webhook.received]
    assert titles == (["trips failed"] if is_bad else [f"trips as of {ago(days)} failed" for days in (9, 3, 5)])


def test_a_long_backfill_does_not_crowd_the_present_out(check):
    first = check(fares(True), SUITE)
    for days in range(1, 8):
        check(fares(), SUITE, as_of=ago(days))
    assert check(fares(True), SUITE).validations[0].results[0].failing_since == first.started_at.isoformat()


def test_a_job_that_stands_for_yesterday_fails_and_recovers(check, tmp_path, webhook):
    told = {"notify": webhook.url.replace("http", "json", 1), "notify_on": "change"}
    reports = [
        check(fares(is_bad), SUITE, as_of=ago(days), **told) for days, is_bad in ((3, 1), (2, 1), (2, 0), (1, 1))
    ]
    starts = [report.validations[0].results[0].failing_since for report in reports]
    assert [start and start[:10] for start in starts] == [str(ago(3)), str(ago(3)), None, str(ago(1))]
    assert ["Recovered" in json.loads(request.body)["title"] for request in webhook.received] == [False, True, False]
    assert "New in this run" in reports[-1].to_markdown()


def test_a_gate_over_old_days_is_no_recovery(tmp_path, webhook):
    told = {"notify": webhook.url.replace("http", "json", 1), "notify_on": "change", "store": tmp_path}
    for days, is_bad in (([None], True), (DAYS[:3], False), ([None], True)):
        with quality_gate(on_failure="continue", **told):
            for day in days:
                validate.fn(fares(is_bad), SUITE, as_of=day)
    assert len(webhook.received) == 1


def test_each_owner_hears_once_of_ninety_days(webhook, tmp_path):
    bounded = rule("fare", owner="pay")
    bounded["kwargs"]["max_value"] = {"$PARAMETER": "most"}
    suite = {"name": "trips", "expectations": [bounded, rule("tip", owner="geo")]}
    url = webhook.url.replace("http", "json", 1)
    with quality_gate(on_failure="continue", notify={"pay": f"{url}/pay", "geo": f"{url}/geo"}):
        for number, day in enumerate(DAYS):
            fares(day in BAD_DAYS).to_parquet(file := tmp_path / f"trips_{day}.parquet")
            validate.fn(file, suite, as_of=day, parameters={"most": 100 + number})
    [(owner, [message])] = heard(webhook).items()
    assert (owner, message["message"].count("fare must")) == ("pay", 1)
    assert "as of 2026-01-01 to 2026-03-31 failed" in message["title"]
    assert "12 of 90" in message["message"]
    assert f"As of {SPANS}" in message["message"]


def test_one_run_names_its_bad_days(webhook):
    data = pd.concat(fares(day in BAD_DAYS).assign(day=day) for day in DAYS)
    validate.fn(data, SUITE, partition_by="day", on_failure="continue", notify=webhook.url.replace("http", "json", 1))
    [request] = webhook.received
    assert f"Days: {SPANS}" in request.body


def checkpoint_for(webhook):
    actions = [{"name": "tell", "type": "slack", "slack_webhook": webhook.url}]
    return {"name": "daily", "validation_definitions": [{"suite": SUITE, "data": fares()}], "actions": actions}


def test_a_checkpoints_action_tells_once_of_mapped_days(prefect_server, webhook, tmp_path):
    data = [fares(True), fares(), fares(True), tmp_path / "absent.csv"]

    @flow
    def backfill():
        with quality_gate(on_failure="continue"):
            run_checkpoint.map(checkpoint=checkpoint_for(webhook), batch_request=data, as_of=DAYS[:4]).wait()

    backfill()
    [request] = webhook.received
    assert "As of 2026-01-01, 2026-01-03." in request.body
    assert "As of 2026-01-04." in request.body


def test_a_gate_for_each_day_leaves_the_message_to_the_outer_one(webhook):
    with quality_gate(on_failure="continue"):
        for day in DAYS[:3]:
            with quality_gate(as_of=day):
                validate.fn(fares(True), SUITE, notify=webhook.url.replace("http", "json", 1))
    [request] = webhook.received
    assert "As of 2026-01-01 to 2026-01-03." in request.body


def backfill(check, rule, frames, **options):
    """The first letter of each day's status."""
    suite = {"name": "trips", "expectations": [rule, between(min_value=0)]}
    return "".join(
        check(frame, suite, as_of=day, **options).status[0] for day, frame in zip(DAYS, frames, strict=False)
    )


def sized(*counts, **columns):
    return [pd.DataFrame({"x": range(count), **columns}) for count in counts]


USUAL_SIZE = expect("table_row_count_to_be_usual", min_runs=3)


@pytest.mark.parametrize(
    ("rule", "bad", "verdicts"),
    [
        (USUAL_SIZE, sized(100, 101, 99, 100, 102, y=1), "pppff"),
        (expect("table_schema_to_be_unchanged"), sized(1000, 1010, 990, 1000, 1020), "pffff"),
    ],
)
def test_a_second_backfill_cannot_make_bad_data_normal_until_it_is_accepted(check, rule, bad, verdicts):
    good = sized(1000, 1010, 990, 1000, 1020, y=1)
    assert backfill(check, rule, good) == "ppppp"
    assert [backfill(check, rule, bad) for _ in range(3)] == [verdicts] * 3
    assert backfill(check, rule, good) == "ppppp"
    assert backfill(check, rule, bad, parameters={"accept_new_normal": True}) == backfill(check, rule, bad) == "ppppp"


def test_a_repaired_first_day_takes_the_place_of_the_broken_one(check):
    backfill(check, USUAL_SIZE, sized(10, 1010, 990, 1000))
    backfill(check, USUAL_SIZE, sized(1005))
    found = check(sized(1000)[0], {"name": "trips", "expectations": [USUAL_SIZE]}, as_of=DAYS[3])
    assert found.validations[0].results[0].result["details"]["history"]["values"] == [1005, 1010, 990]


def test_repeated_backfills_do_not_wear_down_a_short_history(check):
    backfill(check, USUAL_SIZE, sized(1000, 1007, 1003))
    assert [backfill(check, USUAL_SIZE, sized(100, 107, 103, 110)) for _ in range(3)] == ["pppf"] * 3
