"""Runs a user's own GX actions on a `CheckpointResult` that is built from the report."""

import sys
from collections.abc import Mapping
from typing import Any

from prefect_dq.errors import ProjectError
from prefect_dq.outputs import stored_json
from prefect_dq.report import Report
from prefect_dq.report.text import visible


class CustomActions:
    """The actions of one run share a result and an `ActionContext`, as they do in GX."""

    def __init__(self) -> None:
        self._result: Any = None
        self._context: Any = None

    def run(self, given: Any, report: Report) -> None:
        """It runs once: we cannot know whether a user's code is safe to repeat."""
        from great_expectations.checkpoint.actions import ActionContext

        action = _action_of(given) if isinstance(given, Mapping) else given
        if self._result is None:
            self._result, self._context = checkpoint_result(report), ActionContext()
        answer = action.run(checkpoint_result=self._result, action_context=self._context)
        self._context.update(action=action, action_result=answer)


def checkpoint_result(report: Report) -> Any:
    from great_expectations import Checkpoint, RunIdentifier
    from great_expectations.checkpoint.checkpoint import CheckpointResult
    from great_expectations.core.expectation_validation_result import ExpectationSuiteValidationResultSchema
    from great_expectations.data_context.types import resource_identifiers as keys

    run_id = RunIdentifier(run_name=report.run_name, run_time=report.started_at)
    results = {}
    for position, validation in enumerate(report.validations):
        result = ExpectationSuiteValidationResultSchema().load(stored_json.dump(report, position))
        result.result_url = report.docs_url
        # With the position in its key, no result can replace another.
        batch = "-".join(map(str, (validation.asset, *validation.identifiers.values(), position)))
        results[keys.ValidationResultIdentifier(keys.ExpectationSuiteIdentifier(validation.suite), run_id, batch)] = (
            result
        )
    checkpoint = Checkpoint(name=report.name, validation_definitions=[])
    return CheckpointResult(run_id=run_id, run_results=results, checkpoint_config=checkpoint)


def _action_of(settings: Mapping[str, Any]) -> Any:
    """Only a class that is imported already, and is an action, can be named by a project."""
    from great_expectations import Checkpoint
    from great_expectations.checkpoint.actions import ValidationAction
    from great_expectations.exceptions.exceptions import ValidationActionRegistryRetrievalError

    try:
        if "class_name" not in settings:
            actions: list[Any] = [dict(settings)]
            return Checkpoint(name="actions", validation_definitions=[], actions=actions).actions[0]
        kind = getattr(sys.modules.get(str(settings.get("module_name"))), settings["class_name"], None)
        if isinstance(kind, type) and issubclass(kind, ValidationAction):
            own = {key: value for key, value in settings.items() if key not in ("class_name", "module_name", "type")}
            return kind(**own, type=kind.__fields__["type"].default or settings["type"])
    except ValidationActionRegistryRetrievalError:
        pass
    except ValueError:  # whose text would quote the settings
        raise ProjectError("Its settings do not fit its class. Compare them with the class's fields.") from None
    raise ProjectError(
        f"Its type '{visible(settings['type'], 80)}' is unknown. Import its ValidationAction subclass first, "
        "or keep it in plugins/ and pass allow_plugins=True."
    )
