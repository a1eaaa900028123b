"""A checkpoint's built-in GX actions. Services with a fixed address are pointed at the loopback server."""

import logging
from urllib.parse import parse_qs

import pytest

from prefect_dq import DeliveryFailed, ValidationFailed
from prefect_dq.outputs import actions as services
from tests.notify.fares import BAD, CELL, GOOD, everything_in, run_with, suite
from tests.servers.mail import PASSWORD, USER
from tests.servers.webhook import SECRET


@pytest.fixture(autouse=True)
def public_hosts_are_local(webhook, monkeypatch):
    for name in ("SLACK_URL", "PAGERDUTY_URL", "OPSGENIE_URL"):
        monkeypatch.setattr(services, name, f"{webhook.url}/{getattr(services, name).removeprefix('https://')}")
    monkeypatch.setenv("AWS_ENDPOINT_URL", webhook.url)


def web_action(kind, webhook):
    return {
        "slack": {"type": "slack", "slack_webhook": webhook.url},
        "slack by token": {"type": "slack", "slack_token": "planted-token", "slack_channel": "#data"},
        "teams": {"type": "microsoft", "teams_webhook": webhook.url},
        "pagerduty": {"type": "pagerduty", "api_key": "unused", "routing_key": "planted-key", "severity": "error"},
        "opsgenie": {"type": "opsgenie", "api_key": "planted-key", "region": "eu", "priority": "P1", "tags": ["dq"]},
        "api": {"type": "api", "url": webhook.url},
    }[kind]


def email_action(port, **settings):
    addresses = {"sender_alias": "dq@example.test", "receiver_emails": "a@example.test, b@example.test"}
    return {"type": "email", "smtp_address": "127.0.0.1", "smtp_port": str(port), **addresses, **settings}


EVERY_KIND = pytest.mark.parametrize("kind", ["slack", "slack by token", "teams", "pagerduty", "opsgenie", "api"])
LOGIN = {"sender_login": USER, "sender_password": PASSWORD}


@EVERY_KIND
def test_it_is_delivered_through_an_outage_without_cell_values(webhook, kind):
    webhook.faults = [500, 429]
    run_with(web_action(kind, webhook))
    [request] = webhook.received
    assert ("expect_column_values_to_be_between" if kind == "api" else "fare must be at most 100") in request.body
    assert str(CELL) not in request.body


@EVERY_KIND
def test_a_lasting_outage_is_raised_and_leaks_nothing(webhook, kind, caplog):
    caplog.set_level(logging.DEBUG, "urllib3")
    webhook.faults = [500] * 4
    with pytest.raises(DeliveryFailed, match=r"The action 'tell'.*HTTP 500") as failed:
        run_with(web_action(kind, webhook))
    assert "planted" not in everything_in(failed.value) + caplog.text


def test_each_service_gets_the_request_that_it_documents(webhook):
    run_with(*(web_action(kind, webhook) for kind in ("slack by token", "teams", "pagerduty", "opsgenie", "api")))
    slack, teams, pagerduty, opsgenie, api = webhook.payloads
    sent = [(one.path.removeprefix(f"/{SECRET}"), one.headers["Authorization"]) for one in webhook.received]
    assert sent == [
        ("/slack.com/api/chat.postMessage", "Bearer planted-token"),
        ("", None),
        ("/events.pagerduty.com/v2/enqueue", None),
        ("/api.eu.opsgenie.com/v2/alerts", "GenieKey planted-key"),
        ("", None),
    ]
    assert slack["channel"] == "#data"
    assert teams["attachments"][0]["content"]["type"] == "AdaptiveCard"
    assert (pagerduty["routing_key"], pagerduty["event_action"]) == ("planted-key", "trigger")
    assert (pagerduty["payload"]["summary"], pagerduty["payload"]["severity"]) == ("nightly failed", "error")
    assert (opsgenie["message"], opsgenie["priority"], opsgenie["tags"]) == ("nightly failed", "P1", ["dq"])
    assert (api[0]["test_suite_name"], api[0]["validation_results"][0]["result"]["unexpected_count"]) == ("fares", 1)


def test_sns_publishes_in_the_topic_s_region(webhook):
    webhook.answer = b"<PublishResponse><PublishResult><MessageId>1</MessageId></PublishResult></PublishResponse>"
    topic = "arn:aws:sns:eu-west-1:123456789012:quality"
    run_with({"type": "sns", "sns_topic_arn": topic})
    [request] = webhook.received
    fields = parse_qs(request.body)
    assert (fields["Action"], fields["TopicArn"], fields["Subject"]) == (["Publish"], [topic], ["nightly failed"])
    assert "/eu-west-1/sns/" in request.headers["Authorization"]


def test_slack_s_refusal_with_status_200_is_a_failure(webhook):
    webhook.answer = b'{"ok": false, "error": "channel_not_found"}'
    with pytest.raises(DeliveryFailed, match="channel_not_found"):
        run_with(web_action("slack by token", webhook))


def test_a_redirect_is_not_taken_for_a_delivery(webhook):
    webhook.faults = [302]
    with pytest.raises(DeliveryFailed, match="HTTP 302"):
        run_with(web_action("slack", webhook))


@pytest.mark.parametrize(
    ("data", "severity", "sent"),
    [
        (GOOD, "critical", {"default", "all", "success"}),
        (BAD, "warning", {"default", "all", "failure", "warning"}),
        (BAD, "critical", {"default", "all", "failure", "critical"}),
        (BAD.add_prefix("other_"), "info", {"default", "all", "failure", "critical"}),
        (BAD[:0], "info", {"default", "all", "failure", "critical"}),
    ],
)
def test_each_action_has_its_own_notify_on(webhook, data, severity, sent):
    occasions = ("all", "success", "failure", "info", "warning", "critical")
    actions = [{"type": "slack", "slack_webhook": f"{webhook.url}/{when}", "notify_on": when} for when in occasions]
    default = {"type": "slack", "slack_webhook": f"{webhook.url}/default"}
    run_with(*actions, default, data=data, rules=suite(severity=severity))
    assert {request.path.rpartition("/")[2] for request in webhook.received} == sent


def test_paging_is_for_failures_by_default(webhook):
    run_with(web_action("pagerduty", webhook), web_action("opsgenie", webhook), data=GOOD)
    assert webhook.received == []


@pytest.mark.parametrize(
    ("security", "settings"),
    [(None, {"use_tls": "False"}), ("ssl", {"use_ssl": True, **LOGIN}), ("starttls", {"use_tls": "true", **LOGIN})],
)
def test_email_is_delivered_after_a_busy_answer(mail_server, security, settings):
    mailbox = mail_server(security)
    mailbox.faults = ["451 Try again"]
    run_with(email_action(mailbox.port, **settings))
    [mail] = mailbox.mails
    assert (mail["Subject"], mail.recipients) == ("nightly failed", ["a@example.test", "b@example.test"])
    assert mail.encrypted == bool(security) == bool(mailbox.logins)
    assert "1 of 3 rows" in mail.get_content()


@pytest.mark.parametrize(
    ("server", "settings", "cause"),
    [
        ({"security": "starttls"}, {"sender_password": "planted-wrong"}, "refused the login"),
        ({"security": "starttls", "trusted": False}, {}, "not trusted"),
        ({}, {}, "no STARTTLS"),
        ({"security": "starttls"}, {"receiver_emails": ["a@example.test", "nobody@example.test"]}, "refused 1 of"),
        ({}, {"smtp_address": None}, "no `smtp_address`"),
        ({}, {"notify_on": "failures"}, "Use one of"),
    ],
)
def test_an_undelivered_email_names_its_cause(mail_server, server, settings, cause):
    action = email_action(mail_server(**server).port, **{"use_tls": True, **LOGIN, **settings})
    with pytest.raises(DeliveryFailed, match=cause) as failed:
        run_with(action, data=GOOD)
    assert "planted" not in everything_in(failed.value)


def test_a_silent_mail_server_hides_neither_the_verdict_nor_the_next_action(silent_port, webhook, monkeypatch):
    monkeypatch.setattr("prefect_dq.outputs.sending.SILENCE_SECONDS", 0.2)
    with pytest.raises(ValidationFailed, match=r"(?s)nightly failed.*Not delivered. The action 'tell'"):
        run_with(email_action(silent_port), web_action("slack", webhook), on_failure="raise_fast")
    assert len(webhook.received) == 1
