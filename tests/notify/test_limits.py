"""Each service gets no more than it takes. Those with a fixed address are pointed at the loopback server."""

from urllib.parse import parse_qs

import pytest
from apprise.plugins import discord, pagerduty
from prefect import flow
from prefect.blocks.notifications import DiscordWebhook
from prefect.settings import PREFECT_UI_URL

from prefect_dq import run_checkpoint, validate
from prefect_dq.outputs import actions
from tests.notify.fares import BAD, link, run_with, suite

LONG_NAME = "fares_of_" + "every_borough_" * 13


@pytest.fixture(autouse=True)
def public_hosts_are_local(webhook, monkeypatch):
    monkeypatch.setattr(discord.NotifyDiscord, "notify_url", webhook.url)
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", webhook.url)
    monkeypatch.setattr(actions, "OPSGENIE_URL", webhook.url)
    monkeypatch.setenv("AWS_ENDPOINT_URL", webhook.url)
    monkeypatch.setenv("PREFECT_DQ_DOCS_URL", "https://docs.example.test")


def fail_often(target, store, name="fares"):
    [rule] = suite()["expectations"]
    rules = [rule | {"kwargs": {"column": "fare", "max_value": most}} for most in range(100, 140)]
    return validate.fn(BAD, {"name": name, "expectations": rules}, notify=target, store=store, on_failure="continue")


@pytest.mark.parametrize("service", ["pagerduty", "discord", "discord block"])
def test_many_failures_are_cut_above_the_link(webhook, tmp_path, service):
    target = {
        "pagerduty": "pagerduty://key@key",
        "discord": f"discord://{'1' * 24}/{'t' * 64}",
        "discord block": DiscordWebhook(webhook_id="1" * 24, webhook_token="t" * 64),
    }[service]
    report = fail_often(target, tmp_path)
    [payload] = webhook.payloads
    text, limit = (payload["payload"]["summary"], 1024) if service == "pagerduty" else (payload["content"], 2000)
    assert limit - 150 < len(text) <= limit
    assert text.startswith("fares failed")
    assert text.endswith(f"- and more\n\nData Docs: {link(report)}")


def test_the_room_of_a_text_message_holds_the_verdict_and_the_link(webhook, tmp_path, monkeypatch):
    monkeypatch.setattr(pagerduty.NotifyPagerDuty, "body_maxlen", 160)
    report = fail_often("pagerduty://key@key", tmp_path, LONG_NAME)
    text = webhook.payloads[0]["payload"]["summary"]
    assert len(text) <= 160
    assert text.startswith("fares") and text.endswith(f" failed\r\nData Docs: {link(report)}")


def test_a_long_name_does_not_push_the_verdict_out_of_a_subject(webhook):
    webhook.answer = b"<PublishResponse><PublishResult/></PublishResponse>"
    tell = [{"name": "a", "type": "opsgenie", "api_key": "k"}, {"name": "b", "type": "sns", "sns_topic_arn": "quality"}]
    checkpoint = {"name": LONG_NAME, "validation_definitions": [{"suite": suite(), "data": BAD}], "actions": tell}
    run_checkpoint.fn(checkpoint=checkpoint, on_failure="continue")
    [subject] = parse_qs(webhook.received.pop().body)["Subject"]
    assert [(len(one), one[-7:]) for one in (webhook.payloads[0]["message"], subject)] == [
        (130, " failed"),
        (99, " failed"),
    ]


def test_a_fifo_topic_gets_a_group_and_one_id_for_each_run(webhook):
    webhook.answer = b"<PublishResponse><PublishResult/></PublishResponse>"
    for topic in ("quality.fifo", "quality.fifo", "quality"):
        run_with({"type": "sns", "sns_topic_arn": f"arn:aws:sns:eu-west-1:123456789012:{topic}"})
    first, second, standard = (parse_qs(request.body) for request in webhook.received)
    assert first["MessageGroupId"] == second["MessageGroupId"]
    assert first["MessageDeduplicationId"] != second["MessageDeduplicationId"]
    assert "MessageDeduplicationId" not in standard


@pytest.mark.usefixtures("prefect_server")
def test_a_server_without_a_ui_gives_no_link(webhook, monkeypatch):
    @flow
    def check():
        return validate(BAD, suite(), notify=webhook.apprise_url, on_failure="continue").flow_run_url

    assert check().startswith("http://127.0.0.1")
    monkeypatch.setattr(PREFECT_UI_URL, "value", lambda: None)  # as on the temporary server
    assert check() is None
    assert ["Flow run" in payload["message"] for payload in webhook.payloads] == [True, False]
