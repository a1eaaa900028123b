"""`notify=`: Apprise URLs and Prefect blocks."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from threading import Event, current_thread

import pandas as pd
import pytest
from prefect import flow
from prefect.blocks.notifications import CustomWebhookNotificationBlock, MattermostWebhook
from prefect.blocks.system import Secret

from prefect_dq import DeliveryFailed, ProjectError, ValidationFailed, quality_gate, split_rows, validate
from tests.notify.fares import BAD, CELL, GOOD, everything_in, link, suite
from tests.servers.mail import PASSWORD, USER
from tests.servers.webhook import SECRET


def check(data, **options):
    return validate.fn(data, suite(), on_failure="continue", **options)


def mail_url(port, mode, password=PASSWORD):
    return f"mailtos://{USER}:{password}@127.0.0.1:{port}?mode={mode}&from=dq@example.test&to=team@example.test"


def webhook_block(webhook):
    fields = {"subject": "{{subject}}", "body": "{{body}}"}
    return CustomWebhookNotificationBlock(name="hook", url=webhook.url, json_data=fields, secrets={"key": "planted"})


def apprise_block(webhook):
    return MattermostWebhook(hostname="127.0.0.1", port=webhook.server_port, token=SECRET, secure=False)


def test_a_failure_is_told_in_counts_with_a_link_to_the_docs(webhook, tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT_DQ_DOCS_URL", "https://docs.example.test")
    with pytest.raises(ValidationFailed) as failed:
        validate.fn(BAD, suite(), notify=webhook.apprise_url, store=tmp_path)
    [payload] = webhook.payloads
    assert (payload["title"], payload["type"]) == ("fares failed", "failure")
    assert "fare must be at most 100: failed, 1 of 3 rows" in payload["message"]
    assert payload["message"].endswith(f"Data Docs: {link(failed.value.report)}")
    assert str(CELL) not in webhook.received[0].body


@pytest.mark.parametrize(
    ("when", "told"),
    [
        (None, ["fares failed"]),
        ("success", ["fares passed", "fares passed with warnings"]),
        ("always", ["fares passed", "fares passed with warnings", "fares failed"]),
    ],
)
def test_notify_on_chooses_the_runs(webhook, when, told):
    for data, severity in [(GOOD, "critical"), (BAD, "warning"), (BAD, "critical")]:
        validate.fn(data, suite(severity=severity), on_failure="continue", notify=webhook.apprise_url, notify_on=when)
    assert [payload["title"] for payload in webhook.payloads] == told


@pytest.mark.parametrize("mode", ["ssl", "starttls"])
def test_mail_goes_encrypted_after_a_login(mail_server, mode):
    mailbox = mail_server(mode)
    check(BAD, notify=mail_url(mailbox.port, mode))
    [mail] = mailbox.mails
    assert (mail["Subject"], mail.recipients, mail.encrypted) == ("fares failed", ["team@example.test"], True)
    assert mailbox.logins == [USER]


def test_a_wrong_mail_password_is_named_but_not_shown(mail_server, caplog):
    caplog.set_level(1, "apprise")
    mailbox = mail_server("starttls")
    with pytest.raises(DeliveryFailed, match="refused the login") as failed:
        check(BAD, notify=mail_url(mailbox.port, "starttls", "planted-wrong"))
    assert "planted" not in everything_in(failed.value) + caplog.text


def test_a_mail_server_that_never_answers_stops_no_other_message(silent_port, webhook, monkeypatch):
    monkeypatch.setattr("prefect_dq.outputs.sending.DELIVERY_SECONDS", 1)
    with pytest.raises(ValidationFailed, match=r"(?s)fares failed.*Not delivered.*entry 1.*no answer") as failed:
        validate.fn(BAD, suite(), notify=[mail_url(silent_port, "starttls"), webhook.apprise_url])
    assert len(webhook.received) == 1
    assert PASSWORD not in everything_in(failed.value)


TARGETS = pytest.mark.parametrize(
    "target", [lambda webhook: webhook.apprise_url, webhook_block, apprise_block], ids=["url", "httpx", "apprise"]
)


@TARGETS
def test_an_outage_is_retried(webhook, target):
    webhook.faults = [503]
    check(BAD, notify=target(webhook))
    assert len(webhook.received) == 1


@TARGETS
def test_a_refusal_is_raised_at_once_and_leaks_nothing(webhook, target, caplog):
    notify, webhook.faults = target(webhook), [403, 403]
    for logger in (None, "apprise", "httpx", "urllib3"):
        caplog.set_level(logging.DEBUG, logger)
    with pytest.raises(DeliveryFailed, match="HTTP 403") as failed:
        check(GOOD, notify=notify, notify_on="always")
    assert failed.value.report.success
    assert webhook.faults == [403]
    assert SECRET not in everything_in(failed.value) + caplog.text


def test_a_delivery_leaves_no_filter_on_a_library_s_logger(webhook, monkeypatch):
    monkeypatch.setattr("prefect_dq.outputs.sending._abandoned", Event())  # as if no earlier test had timed out
    for name in ("apprise", "urllib3.connectionpool"):
        monkeypatch.setattr(logging.getLogger(name), "filters", [])
    webhook.faults = [503]
    check(BAD, notify=webhook.apprise_url)
    assert logging.getLogger("apprise").filters == logging.getLogger("urllib3.connectionpool").filters == []


def test_a_library_s_thread_that_outlives_a_delivery_logs_nothing(monkeypatch, caplog):
    class Slow:
        def notify(self, body, subject=None):
            self.thread, self.context = current_thread(), copy_context()
            given_up.wait(30)

    monkeypatch.setattr("prefect_dq.outputs.sending.DELIVERY_SECONDS", 0.5)
    block, given_up = Slow(), Event()
    with pytest.raises(DeliveryFailed, match="no answer"):
        check(GOOD, notify=block, notify_on="always")
    given_up.set()
    block.thread.join()
    block.context.run(logging.getLogger("apprise").warning, SECRET)
    assert SECRET not in caplog.text


def test_threads_that_share_a_block_each_learn_of_their_failure(webhook):
    block, webhook.faults = apprise_block(webhook), [403] * 4
    with ThreadPoolExecutor(4) as threads:
        errors = [future.exception() for future in [threads.submit(check, BAD, notify=block) for _ in range(4)]]
    assert [type(error) for error in errors] == [DeliveryFailed] * 4


def test_an_async_flow_reaches_sync_and_async_blocks_and_links_to_itself(prefect_server, webhook):
    class Pager:
        async def notify(self, body, subject=None):
            await asyncio.sleep(0)
            self.body = body

    pager = Pager()

    @flow
    async def nightly():
        targets = [webhook_block(webhook), pager, Secret(value=webhook.apprise_url)]
        return validate(BAD, suite(), on_failure="continue", notify=targets)

    report = asyncio.run(nightly())
    bodies = [webhook.payloads[0]["body"], pager.body, webhook.payloads[1]["message"]]
    assert all(body.endswith(f"/flow-run/{report.flow_run_id}") for body in bodies)


@pytest.mark.parametrize(
    "active",
    [
        *("<!channel>", "<@U123>", "@everyone", "<script>", "[a](b)", "https://evil.test", "**bold**", "`code`"),
        *("_em_", "&lt;", "{{key}}", "=?utf-8?q?=0A?=", "\r\nBcc: x"),
    ],
)
def test_names_stay_text(webhook, active):
    name = f"first {active} last"
    data = pd.DataFrame({name: [CELL]})
    validate.fn(data, suite(name, name), on_failure="continue", notify=webhook_block(webhook))
    for words in webhook.payloads[0].values():
        assert "first" in words and "last" in words
        assert active not in words and "planted" not in words


@pytest.mark.parametrize("wrong", ["nosuch://user:planted@host", "", 5])
def test_a_target_that_cannot_work_is_refused_before_the_data_is_read(wrong, tmp_path, caplog):
    for task in (validate, split_rows):
        with pytest.raises(ProjectError, match="notify entry 1") as refused:
            task.fn(tmp_path / "missing.csv", suite(), notify=wrong)
        assert "planted" not in everything_in(refused.value) + caplog.text


def test_a_gate_sends_one_message(webhook):
    with (
        pytest.raises(ValidationFailed),
        quality_gate(name="day", on_failure="raise_later", notify=webhook.apprise_url),
    ):
        validate.fn(BAD, suite("first"))
        validate.fn(BAD, suite("second"))
    [payload] = webhook.payloads
    assert "first on data" in payload["message"] and "second on data" in payload["message"]
