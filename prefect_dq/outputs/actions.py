"""A checkpoint's own actions, each under its own `notify_on`."""

import html
import smtplib
import ssl
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from functools import partial
from typing import TYPE_CHECKING

from attrs import frozen

from prefect_dq.compat import gx_objects
from prefect_dq.model.errors import ProjectError, SourceError
from prefect_dq.model.report import SEVERITIES, Report, Result
from prefect_dq.model.report.text import digest, visible
from prefect_dq.model.suite import COLUMN_ARGUMENTS, Document, Json
from prefect_dq.outputs import sending
from prefect_dq.outputs.message import EVERYONE, Message, message_of, shortened
from prefect_dq.outputs.names import fresh_part
from prefect_dq.outputs.sending import Attempt, send
from prefect_dq.outputs.stored_json import dump

if TYPE_CHECKING:
    from requests import Response

SLACK_URL = "https://slack.com/api/chat.postMessage"
PAGERDUTY_URL = "https://events.pagerduty.com/v2/enqueue"
OPSGENIE_URL = "https://api.{region}opsgenie.com/v2/alerts"

_OCCASIONS = ("all", "success", "failure", *SEVERITIES)
_COUNT_KEYS = ("element_count", "unexpected_count", "unexpected_percent", "missing_count", "missing_percent")


def is_a_message(action: gx_objects.Action) -> bool:
    """As against a user's own code."""
    return isinstance(action, dict) and action["type"] in _BUILT_IN


def run_actions(actions: Sequence[gx_objects.Action], values: bool, attempt: Attempt) -> None:
    """`actions` are dicts in the 1.x shape, or live custom actions. `values` lets a summary show cell values."""
    runner: gx_objects.ActionRunner | None = None

    def run(action: gx_objects.Action, report: Report) -> None:
        nonlocal runner
        if isinstance(action, dict) and is_a_message(action):
            _run_built_in(action, report, values)
            return
        if report.checked_earlier and not (report := fresh_part(report)).validations:
            return  # GX has no result for a run that read nothing
        custom = gx_objects.live_action(action) if isinstance(action, dict) else action
        runner = runner or _runner_for(report)
        runner.run(custom)  # once: we cannot know whether a user's code is safe to repeat

    for action in actions:
        name = action.get("name", action["type"]) if isinstance(action, dict) else action.name
        attempt(f"The action '{visible(name, 80)}'", partial(run, action))


def _run_built_in(action: Document, report: Report, values: bool) -> None:
    sender, default = _BUILT_IN[action["type"]]
    if (occasion := action.get("notify_on") or default) not in _OCCASIONS:
        raise ProjectError(f"Its notify_on is {occasion!r}. Use one of {', '.join(_OCCASIONS)}.")
    if occasion in _occasions_of(report):
        send(partial(sender, _Settings(action), message_of(report, values=values)))


def _occasions_of(report: Report) -> tuple[str, ...]:
    """As in GX, any unmet expectation is a failure, and a severity matches only when it is the highest."""
    if EVERYONE.alarm(report.validations) == "passed":
        return "all", "success"
    unmet = [
        result.severity
        for validation in report.validations
        for result in validation.results
        if result.status == "failed" and not result.muted_until
    ]
    unchecked = report.status == "errored" or any(validation.problem for validation in report.validations)
    return "all", "failure", "critical" if unchecked else max(unmet, key=SEVERITIES.index, default="critical")


def _runner_for(report: Report) -> gx_objects.ActionRunner:
    # With the position in its name, no result can replace another.
    stored = {
        "-".join(map(str, (validation.asset, *validation.identifiers.values(), position))): _as_met(report, position)
        for position, validation in enumerate(report.validations)
    }
    result = gx_objects.checkpoint_result(report.name, report.run_name, report.started_at, report.docs_url, stored)
    return gx_objects.ActionRunner(result)


def _as_met(report: Report, position: int) -> Document:
    """A custom action alerts by the batch's `success`, which a mute keeps. The muted expectation's own stays false."""
    return dump(report, position) | {"success": EVERYONE.alarm([report.validations[position]]) == "passed"}


# GX's built-in actions. They keep GX's settings and addresses, and send our summary.
# Apprise has a plugin for each service, but the receiver would see a difference. Each sender says which.


@frozen(repr=False)
class _Settings:
    """Those of a built-in action. A variable's value is text, whatever it stands for."""

    action: Mapping[str, object]

    def text(self, key: str) -> str:
        return "" if self.action.get(key) is None else str(self.action[key])

    def required(self, key: str) -> str:
        if not (value := self.text(key).strip()):
            raise ProjectError(f"It has no `{key}`. Add it to the checkpoint.")
        return value

    def items(self, key: str) -> list[str]:
        """A list, or text with commas."""
        given = self.action.get(key)
        parts = map(str, given) if isinstance(given, list) else self.text(key).split(",")
        return [part.strip() for part in parts if part.strip()]

    def flag(self, key: str) -> bool:
        word = self.text(key).strip().lower()
        if word not in ("true", "yes", "on", "1", "false", "no", "off", "0", ""):
            raise ProjectError(f"Its `{key}` is neither true nor false. Correct it.")
        return word in ("true", "yes", "on", "1")


def _slack(settings: _Settings, message: Message) -> None:
    # Apprise puts the text in an attachment, and posts only to Slack's own hosts, not to any webhook.
    payload: dict[str, Json] = {"text": html.escape(message.body, quote=False), "unfurl_links": False}
    if not settings.text("slack_token") or settings.text("slack_webhook"):
        channel = settings.text("slack_channel")
        _post(settings.required("slack_webhook"), payload | ({"channel": channel} if channel else {}))
        return
    payload["channel"] = settings.required("slack_channel")
    answer = _post(SLACK_URL, payload, f"Bearer {settings.required('slack_token')}").json()
    if not answer.get("ok"):  # Slack's API refuses with HTTP 200
        raise SourceError(f"Slack answered {visible(answer.get('error'), 60)}. Check the token and the channel.")


def _teams(settings: _Settings, message: Message) -> None:
    # Apprise's card has no buttons, and its TextBlock is read as markdown, which a TextRun is not.
    runs = [{"type": "TextRun", "text": line} for line in message.summary.splitlines()]
    runs[0]["weight"] = "Bolder"
    card: Json = {
        "type": "AdaptiveCard",
        "version": "1.4",
        "body": [{"type": "RichTextBlock", "inlines": [run]} for run in runs],
        "actions": [{"type": "Action.OpenUrl", "title": label, "url": url} for label, url in message.links.items()],
    }
    attachment: Json = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    _post(settings.required("teams_webhook"), {"type": "message", "attachments": [attachment]})


def _pagerduty(settings: _Settings, message: Message) -> None:
    # Apprise's event has room for one link, with no label, and always names a component.
    event: Json = {
        "routing_key": settings.required("routing_key"),
        "dedup_key": message.report.name[:255],
        "event_action": "trigger",
        "payload": {
            "summary": message.subject,
            "severity": settings.text("severity") or "critical",
            "source": "prefect-dq",
            "custom_details": {"summary": message.summary},
        },
        "links": [{"text": label, "href": url} for label, url in message.links.items()],
    }
    _post(PAGERDUTY_URL, event)


def _opsgenie(settings: _Settings, message: Message) -> None:
    # Apprise adds a `source` and a `type` detail, which the alert shows and routing rules can match.
    region = settings.text("region").lower()
    alert = {
        "message": shortened(message.subject, 130),
        "description": message.body,
        "priority": settings.text("priority") or "P3",
        "tags": settings.items("tags"),
    }
    url = OPSGENIE_URL.format(region="" if region in ("", "us") else f"{region}.")
    _post(url, alert, f"GenieKey {settings.required('api_key')}")


def _sns(settings: _Settings, message: Message) -> None:
    # Apprise needs keys in its URL in place of boto3's chain, and calls CreateTopic in place of taking an ARN.
    import boto3
    from botocore.config import Config

    topic = settings.required("sns_topic_arn")
    region = topic.split(":")[3] if topic.count(":") >= 5 else None
    seconds = sending.SILENCE_SECONDS
    config = Config(connect_timeout=seconds, read_timeout=seconds, retries={"total_max_attempts": 1})
    # SNS takes a subject of under 100 characters on one line.
    subject = visible(settings.text("sns_message_subject"), 99) or message.subject
    fields = {"Subject": shortened(subject.encode("ascii", "ignore").decode().strip(), 99), "Message": message.body}
    if topic.endswith(".fifo"):  # a second attempt has the same id, so the topic drops it if the first arrived
        fields["MessageGroupId"] = digest(message.report.name)
        fields["MessageDeduplicationId"] = digest(f"{message.report.id} {subject}")
    client = boto3.Session().client("sns", region_name=region, config=config)
    client.publish(TopicArn=topic, **fields)


def _api(settings: _Settings, message: Message) -> None:
    """GX's payload, without the values in it. That is a list, and Apprise posts only an object."""
    payload = [
        {
            "test_suite_name": validation.suite,
            "data_asset_name": validation.asset,
            "status": validation.status,
            "validation_results": [_counts_of(result) for result in validation.results],
        }
        for validation in message.report.validations
    ]
    _post(settings.required("url"), payload)


def _counts_of(result: Result) -> Json:
    columns = {key: result.kwargs[key] for key in COLUMN_ARGUMENTS if key in result.kwargs}
    return {
        "success": result.status in ("passed", "skipped"),
        "status": "muted" if result.muted_until else result.status,
        "expectation_config": {"type": result.type, "kwargs": columns, "severity": result.severity},
        "result": {key: result.result[key] for key in _COUNT_KEYS if key in result.result},
    }


def _post(url: str, payload: Json, authorization: str | None = None) -> "Response":
    import requests

    headers = {"Authorization": authorization} if authorization else {}
    # A redirect would turn the POST into a GET, which succeeds and delivers nothing.
    answer = requests.post(url, json=payload, headers=headers, timeout=sending.SILENCE_SECONDS, allow_redirects=False)
    if answer.status_code >= 300:
        raise sending.refusal(answer.status_code)
    return answer


def _email(settings: _Settings, message: Message) -> None:
    # Apprise sends each receiver a mail of their own, so that none could reply to all.
    login, password = settings.text("sender_login"), settings.text("sender_password")
    if password and not login:
        raise ProjectError("It has a `sender_password` but no `sender_login`. Add it to the checkpoint.")
    mail = _mail(settings, message)
    with closing(_connect(settings)) as server:
        if settings.flag("use_tls") and not settings.flag("use_ssl"):
            server.starttls(context=ssl.create_default_context())
        if password:
            server.login(login, password)
        refused = server.send_message(mail)
        # The mail is accepted by now, so a broken goodbye must not have it sent again.
        with suppress(OSError):
            server.quit()
    if refused:
        raise SourceError(f"The mail server refused {len(refused)} of the recipients. Check `receiver_emails`.")


def _mail(settings: _Settings, message: Message) -> EmailMessage:
    settings.required("receiver_emails")
    mail = EmailMessage()
    mail["From"] = settings.text("sender_alias") or settings.required("sender_login")
    mail["To"] = ", ".join(settings.items("receiver_emails"))
    mail["Subject"] = message.subject
    mail["Date"] = formatdate()
    mail["Message-ID"] = make_msgid(domain="prefect-dq.invalid")
    mail.set_content(message.body, cte="quoted-printable")
    return mail


def _connect(settings: _Settings) -> smtplib.SMTP:
    host, port = settings.required("smtp_address"), settings.required("smtp_port")
    if not port.isdecimal():
        raise ProjectError("Its `smtp_port` is not a number. Correct it.")
    if settings.flag("use_ssl"):
        return smtplib.SMTP_SSL(host, int(port), timeout=sending.SILENCE_SECONDS, context=ssl.create_default_context())
    return smtplib.SMTP(host, int(port), timeout=sending.SILENCE_SECONDS)


# GX's type, our sender, and GX's default for notify_on.
_BUILT_IN = {
    "api": (_api, "all"),
    "email": (_email, "all"),
    "microsoft": (_teams, "all"),
    "opsgenie": (_opsgenie, "failure"),
    "pagerduty": (_pagerduty, "failure"),
    "slack": (_slack, "all"),
    "sns": (_sns, "all"),
}
