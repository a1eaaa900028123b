"""0.x checkpoints in the 1.x shape, with their validations inline."""

from collections.abc import Callable, Mapping
from typing import Any

from prefect_dq.errors import ProjectError
from prefect_dq.project.entries import Document, checked, entries, entry, required

ACTION_TYPES = {
    "APINotificationAction": "api",
    "EmailAction": "email",
    "MicrosoftTeamsNotificationAction": "microsoft",
    "OpsgenieAlertAction": "opsgenie",
    "PagerdutyAlertAction": "pagerduty",
    "SNSNotificationAction": "sns",
    "SlackNotificationAction": "slack",
    "UpdateDataDocsAction": "update_data_docs",
}
_STORE_RESULT = "StoreValidationResultAction"
_OBSOLETE = ("StoreEvaluationParametersAction", "StoreMetricsAction", "NoOpAction")
_RENAMED = {"microsoft_teams_webhook": "teams_webhook"}


def is_old_checkpoint(checkpoint: Mapping[str, Any]) -> bool:
    return "validation_definitions" not in checkpoint


def upgrade_checkpoint(checkpoint: Mapping[str, Any], read_template: Callable[[str], Any]) -> Document:
    if not is_old_checkpoint(checkpoint):
        return dict(checkpoint)
    if "batches" in checkpoint or checkpoint.get("class_name") == "LegacyCheckpoint":
        raise ProjectError(
            "This is a legacy checkpoint, whose `batches` need a config_version 2 datasource. Rewrite it with "
            "`validations`, or check the data with `prefect-dq validate DATA --suite SUITE`."
        )
    merged = _with_templates(checkpoint, read_template, ())
    validations = entries(merged, "validations")
    request = entry(merged, "batch_request", dict)
    actions = [*_actions(merged), *(action for validation in validations for action in _actions(validation))]
    distinct = [action for place, action in enumerate(actions) if action not in actions[:place]]
    return {
        "name": entry(merged, "name", str),
        "validation_definitions": validations or ([{}] if request.get("data_asset_name") else []),
        "actions": [
            _upgrade_action(action) for action in distinct if _class_of(action) not in (_STORE_RESULT, *_OBSOLETE)
        ],
        "result_format": result_format_of(merged),
        "stores_results": any(_class_of(action) == _STORE_RESULT for action in actions),
        "run_name_template": entry(merged, "run_name_template", str),
        "suite_parameters": entry(merged, "evaluation_parameters", dict),
        "default_suite": entry(merged, "expectation_suite_name", str),
        "default_request": request,
    }


def result_format_of(holder: Mapping[str, Any]) -> Any:
    return holder.get("result_format") or entry(holder, "runtime_configuration", dict).get("result_format")


def _with_templates(checkpoint: Any, read_template: Callable[[str], Any], above: tuple[str, ...]) -> Document:
    own = {key: value for key, value in checked(checkpoint, dict, "A checkpoint").items() if value is not None}
    if own.get("class_name") == "SimpleCheckpoint" and not own.get("action_list"):
        own["action_list"] = _simple_actions(own)
    if not (name := entry(own, "template_name", str)):
        return own
    if name in above or len(above) > 20:
        raise ProjectError(f"The template {name!r} is its own template, or lies over 20 deep. Break the chain.")
    template = _with_templates(read_template(name), read_template, (*above, name))
    inherited = entries(template, "validations")
    actions = {action.get("name"): action for action in _named_actions(template) + _named_actions(own)}
    return _overlay(template, own) | {
        "validations": inherited + [found for found in entries(own, "validations") if found not in inherited],
        "action_list": list(actions.values()),
    }


def _overlay(below: Mapping[str, Any], above: Mapping[str, Any]) -> Document:
    merged = dict(below)
    for key, value in above.items():
        both_mappings = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _overlay(merged[key], value) if both_mappings else value
    return merged


def _simple_actions(checkpoint: Mapping[str, Any]) -> list[Document]:
    actions: dict[str, Document] = {"store_validation_result": {"class_name": _STORE_RESULT}}
    if sites := checkpoint.get("site_names", "all"):
        actions["update_data_docs"] = {"class_name": "UpdateDataDocsAction", "site_names": sites}
    if checkpoint.get("slack_webhook"):
        settings = {key: checkpoint[key] for key in ("slack_webhook", "notify_on", "notify_with") if key in checkpoint}
        actions["send_slack_notification"] = {"class_name": "SlackNotificationAction", **settings}
    return [{"name": name, "action": action} for name, action in actions.items()]


def _named_actions(holder: Mapping[str, Any]) -> list[Document]:
    return [action | {"name": entry(action, "name", str, "action")} for action in entries(holder, "action_list")]


def _actions(holder: Mapping[str, Any]) -> list[Document]:
    """A null `action` is how a checkpoint removes one that its template has."""
    return [action for action in _named_actions(holder) if action.get("action", {}) is not None]


def _class_of(action: Mapping[str, Any]) -> str:
    return str(required(required(action, "action", dict), "class_name"))


def _upgrade_action(action: Mapping[str, Any]) -> Document:
    settings = {_RENAMED.get(key, key): value for key, value in entry(action, "action", dict).items()}
    module = entry(settings, "module_name", str, "great_expectations")
    if (kind := _class_of(action)) not in ACTION_TYPES or module.partition(".")[0] != "great_expectations":
        return settings | {"type": kind, "name": action["name"]}
    for key in ("class_name", "module_name", "renderer"):
        settings.pop(key, None)
    for key in ("site_names", "notify_with"):
        if settings.get(key) == "all":
            del settings[key]
    given = {key: value for key, value in settings.items() if value is not None}
    return given | {"type": ACTION_TYPES[kind], "name": action["name"]}
