"""Actions in project files and live checkpoints, a user's own among them."""

import json
from typing import Literal

import great_expectations as gx
import pytest
import yaml
from great_expectations.checkpoint import SlackNotificationAction, ValidationAction

from prefect_dq import DeliveryFailed, run_checkpoint
from tests.notify.fares import BAD, CELL, GOOD, everything_in, rule, run_with, suite

SEEN = []
PLUGIN = """
from pathlib import Path
from typing import Literal
from great_expectations.checkpoint import ValidationAction

class WriteVerdict(ValidationAction):
    type: Literal["write_verdict"] = "write_verdict"
    path: str

    def run(self, checkpoint_result, action_context=None):
        Path(self.path).write_text(f"{checkpoint_result.name} {checkpoint_result.success}")
        return {}
"""


class Remember(ValidationAction):
    type: Literal["remember"] = "remember"
    limit: int = 0
    broken: bool = False

    def run(self, checkpoint_result, action_context=None):
        if self.broken:
            raise RuntimeError(f"planted {CELL}")
        SEEN.append((checkpoint_result, action_context.filter_results(Remember)))
        return {"by": self.name}


@pytest.fixture(autouse=True)
def nothing_seen():
    SEEN.clear()


def old_project(root, **action):
    (root / "checkpoints").mkdir()
    (root / "expectations").mkdir()
    (root / "great_expectations.yml").write_text("config_version: 3\nplugins_directory: plugins/\n")
    (root / "expectations" / "fares.json").write_text(json.dumps(suite()))
    checkpoint = {"expectation_suite_name": "fares", "action_list": [{"name": "tell", "action": action}]}
    (root / "checkpoints" / "nightly.yml").write_text(yaml.safe_dump(checkpoint))
    return {"context_root_dir": root, "batch_request": BAD, "on_failure": "continue", "store": False}


def test_to_a_custom_action_a_muted_failure_is_unmet_and_fails_no_batch():
    run_with(Remember(name="live"), rules={"name": "fares", "expectations": [rule("fare", muted_until="2099-01-31")]})
    [validation] = SEEN[0][0].run_results.values()
    assert SEEN[0][0].success and validation.success and not validation.results[0].success


def test_an_imported_action_gets_gx_s_result_with_every_partition():
    run_with(Remember(name="live"), {"type": "remember"}, partition_by="fare")
    (result, before_first), (_, before_second) = SEEN
    assert (result.name, result.success) == ("nightly", False)
    assert [one.success for one in result.run_results.values()] == [True, True, False]
    [unmet] = list(result.run_results.values())[-1].results
    assert (unmet.expectation_config.kwargs["column"], unmet.result["partial_unexpected_list"]) == ("fare", [CELL])
    assert json.loads(result.describe())["statistics"]["unsuccessful_validations"] == 1
    assert (before_first, before_second) == ([], [{"by": "live"}])


def test_it_sees_no_sensitive_value():
    run_with(Remember(name="live"), sensitive="fare")
    assert str(CELL) not in SEEN[0][0].describe()


def test_it_runs_when_an_expectation_is_unknown():
    run_with(Remember(name="live"), rules={"name": "odd", "expectations": [{"type": "expect_nonsense", "kwargs": {}}]})
    assert SEEN[0][0].success is False


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ({"type": "remember", "broken": True}, "RuntimeError"),
        ({"type": "remember", "limit": "planted"}, "settings do not fit"),
        ({"type": "carrier_pigeon"}, "'carrier_pigeon' is unknown"),
        ({"type": "Popen", "class_name": "Popen", "module_name": "subprocess"}, "'Popen' is unknown"),
    ],
)
def test_an_action_that_cannot_run_is_undelivered_and_stops_no_other(action, cause):
    with pytest.raises(DeliveryFailed, match=cause) as failed:
        run_with(action, Remember(name="next"), data=GOOD)
    assert len(SEEN) == 1
    assert "planted" not in everything_in(failed.value)


def test_a_plugin_runs_only_when_allowed(tmp_path):
    verdict = tmp_path / "verdict.txt"
    arguments = old_project(tmp_path, class_name="WriteVerdict", module_name="verdict_actions", path=str(verdict))
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins" / "verdict_actions.py").write_text(PLUGIN)
    with pytest.raises(DeliveryFailed, match="allow_plugins=True"):
        run_checkpoint.fn("nightly", **arguments)
    assert not verdict.exists()
    run_checkpoint.fn("nightly", allow_plugins=True, **arguments)
    assert verdict.read_text() == "nightly False"


def test_a_0_x_action_takes_its_webhook_from_a_variable(tmp_path, webhook, monkeypatch):
    monkeypatch.setenv("TEAMS", webhook.url)
    action = {"class_name": "MicrosoftTeamsNotificationAction", "microsoft_teams_webhook": "${TEAMS}"}
    run_checkpoint.fn("nightly", **old_project(tmp_path, **action, notify_on="failure"))
    assert "nightly failed" in webhook.received[0].body


def test_a_live_checkpoint_s_actions_run_once(webhook):
    context = gx.get_context(mode="ephemeral")
    batch = (
        context.data_sources.add_pandas("frames")
        .add_dataframe_asset("fares")
        .add_batch_definition_whole_dataframe("all")
    )
    rule = gx.expectations.ExpectColumnValuesToBeBetween(column="fare", max_value=100)
    definition = gx.ValidationDefinition(name="fares", data=batch, suite=gx.ExpectationSuite("fares", [rule]))
    actions = [SlackNotificationAction(name="slack", slack_webhook=webhook.url), Remember(name="own")]
    checkpoint = gx.Checkpoint(name="live", validation_definitions=[definition], actions=actions)
    run_checkpoint.fn(checkpoint=checkpoint, batch_parameters={"dataframe": GOOD})
    assert [payload["text"].partition(":")[0] for payload in webhook.payloads] == ["live passed"]
    assert [result.success for result, _ in SEEN] == [True]
