"""GX's actions for web services. They keep GX's settings and addresses, and send our summary."""

import html
from typing import Any

from prefect_dq.errors import SourceError
from prefect_dq.outputs.notify import sending
from prefect_dq.outputs.notify.message import Message
from prefect_dq.outputs.notify.settings import Settings
from prefect_dq.report import Result
from prefect_dq.report.text import visible

SLACK_URL = "https://slack.com/api/chat.postMessage"
PAGERDUTY_URL = "https://events.pagerduty.com/v2/enqueue"
OPSGENIE_URL = "https://api.{region}opsgenie.com/v2/alerts"

_COLUMN_KEYS = ("column", "column_A", "column_B", "column_list")
_COUNT_KEYS = ("element_count", "unexpected_count", "unexpected_percent", "missing_count", "missing_percent")


def slack(settings: Settings, message: Message) -> None:
    payload = {"text": html.escape(message.body, quote=False), "unfurl_links": False}
    if not settings.text("slack_token") or settings.text("slack_webhook"):
        channel = settings.text("slack_channel")
        _post(settings.required("slack_webhook"), payload | ({"channel": channel} if channel else {}))
        return
    payload["channel"] = settings.required("slack_channel")
    answer = _post(SLACK_URL, payload, f"Bearer {settings.required('slack_token')}").json()
    if not answer.get("ok"):  # Slack's API refuses with HTTP 200
        raise SourceError(f"Slack answered {visible(answer.get('error'), 60)}. Check the token and the channel.")


def teams(settings: Settings, message: Message) -> None:
    # A TextRun, unlike a TextBlock, is not read as markdown.
    runs = [{"type": "TextRun", "text": line} for line in message.summary.splitlines()]
    runs[0]["weight"] = "Bolder"
    card = {
        "type": "AdaptiveCard",
        "version": "1.4",
        "body": [{"type": "RichTextBlock", "inlines": [run]} for run in runs],
        "actions": [{"type": "Action.OpenUrl", "title": label, "url": url} for label, url in message.links.items()],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    _post(settings.required("teams_webhook"), {"type": "message", "attachments": [attachment]})


def pagerduty(settings: Settings, message: Message) -> None:
    event = {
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


def opsgenie(settings: Settings, message: Message) -> None:
    region = settings.text("region").lower()
    alert = {
        "message": message.subject[:130],
        "description": message.body,
        "priority": settings.text("priority") or "P3",
        "tags": settings.items("tags"),
    }
    url = OPSGENIE_URL.format(region="" if region in ("", "us") else f"{region}.")
    _post(url, alert, f"GenieKey {settings.required('api_key')}")


def sns(settings: Settings, message: Message) -> None:
    import boto3
    from botocore.config import Config

    topic = settings.required("sns_topic_arn")
    region = topic.split(":")[3] if topic.count(":") >= 5 else None
    seconds = sending.SILENCE_SECONDS
    config = Config(connect_timeout=seconds, read_timeout=seconds, retries={"total_max_attempts": 1})
    # SNS takes a subject of under 100 characters on one line.
    subject = visible(settings.text("sns_message_subject"), 99) or message.subject
    client = boto3.Session().client("sns", region_name=region, config=config)
    client.publish(TopicArn=topic, Subject=subject.encode("ascii", "ignore").decode()[:99], Message=message.body)


def api(settings: Settings, message: Message) -> None:
    """GX's payload, without the values in it."""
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


def _counts_of(result: Result) -> dict[str, Any]:
    columns = {key: result.kwargs[key] for key in _COLUMN_KEYS if key in result.kwargs}
    return {
        "success": result.status in ("passed", "skipped"),
        "status": result.status,
        "expectation_config": {"type": result.type, "kwargs": columns, "severity": result.severity},
        "result": {key: result.result[key] for key in _COUNT_KEYS if key in result.result},
    }


def _post(url: str, payload: Any, authorization: str | None = None) -> Any:
    import requests

    headers = {"Authorization": authorization} if authorization else {}
    # A redirect would turn the POST into a GET, which succeeds and delivers nothing.
    answer = requests.post(url, json=payload, headers=headers, timeout=sending.SILENCE_SECONDS, allow_redirects=False)
    if answer.status_code >= 300:
        raise sending.refusal(answer.status_code)
    return answer
