"""A checkpoint's own actions, each under its own `notify_on`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from prefect_dq.errors import ProjectError
from prefect_dq.outputs.notify import mail, services
from prefect_dq.outputs.notify.custom import CustomActions
from prefect_dq.outputs.notify.message import message_of
from prefect_dq.outputs.notify.sending import send
from prefect_dq.outputs.notify.settings import Settings
from prefect_dq.outputs.notify.targets import Attempt
from prefect_dq.report import SEVERITIES, Report
from prefect_dq.report.text import visible

# GX's type, our sender, and GX's default for notify_on.
_BUILT_IN = {
    "api": (services.api, "all"),
    "email": (mail.email, "all"),
    "microsoft": (services.teams, "all"),
    "opsgenie": (services.opsgenie, "failure"),
    "pagerduty": (services.pagerduty, "failure"),
    "slack": (services.slack, "all"),
    "sns": (services.sns, "all"),
}
_OCCASIONS = ("all", "success", "failure", *SEVERITIES)


def run_actions(actions: Sequence[Any], attempt: Attempt) -> None:
    """`actions` are dicts in the 1.x shape, or live custom actions."""
    custom = CustomActions()
    for action in actions:
        is_dict = isinstance(action, Mapping)
        name = action.get("name", action["type"]) if is_dict else action.name
        run = _run_built_in if is_dict and action["type"] in _BUILT_IN else custom.run
        attempt(f"The action '{visible(name, 80)}'", partial(run, action))


def _run_built_in(action: Mapping[str, Any], report: Report) -> None:
    sender, default = _BUILT_IN[action["type"]]
    if (occasion := action.get("notify_on") or default) not in _OCCASIONS:
        raise ProjectError(f"Its notify_on is {occasion!r}. Use one of {', '.join(_OCCASIONS)}.")
    if occasion in _occasions_of(report):
        send(partial(sender, Settings(action), message_of(report)))


def _occasions_of(report: Report) -> tuple[str, ...]:
    """As in GX, any unmet expectation is a failure, and a severity matches only when it is the highest."""
    if report.status == "passed":
        return "all", "success"
    unmet = [
        result.severity
        for validation in report.validations
        for result in validation.results
        if result.status == "failed"
    ]
    unchecked = report.status == "errored" or any(validation.problem for validation in report.validations)
    return "all", "failure", "critical" if unchecked else max(unmet, key=SEVERITIES.index, default="critical")
