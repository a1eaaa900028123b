"""Small data, a suite and checkpoints for the tests of messages."""

import traceback

import pandas as pd

from prefect_dq import run_checkpoint
from prefect_dq.model.report.findings import anchor

CELL = 987654
GOOD = pd.DataFrame({"fare": [5, 7, 9]})
BAD = pd.DataFrame({"fare": [5, 7, CELL]})


def suite(name="fares", column="fare", severity="critical"):
    kwargs = {"column": column, "max_value": 100}
    expectation = {"type": "expect_column_values_to_be_between", "kwargs": kwargs, "severity": severity}
    return {"name": name, "expectations": [expectation]}


def run_with(*actions, data=BAD, rules=None, **options):
    """Runs a 1.x checkpoint that has these actions."""
    actions = [{"name": "tell", **action} if isinstance(action, dict) else action for action in actions]
    validation = {"suite": rules or suite(), "data": data}
    checkpoint = {"name": "nightly", "validation_definitions": [validation], "actions": actions}
    return run_checkpoint.fn(checkpoint=checkpoint, **{"on_failure": "continue", **options})


def everything_in(error):
    """An error with all that it is chained to, shown or not."""
    chained = [link for link in (error.__cause__, error.__context__) if link]
    return "".join(traceback.format_exception_only(error)) + "".join(map(everything_in, chained))


def rule(column, **meta):
    return {"type": "expect_column_values_to_be_between", "kwargs": {"column": column, "max_value": 100}, "meta": meta}


def link(report):
    """To the first expectation."""
    return f"{report.docs_url}#{anchor(report.name, 'data', 0)}"


def heard(webhook):
    """The payloads by the last step of the URL that each was sent to."""
    found = {}
    for request, payload in zip(webhook.received, webhook.payloads, strict=True):
        found.setdefault(request.path.rpartition("/")[2], []).append(payload)
    return found
