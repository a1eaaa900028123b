"""A suite and its checkpoint in the shapes of 0.x, for adding them to a 0.x project."""

from prefect_dq.project.assets.files import PATH_KEYS
from prefect_dq.project.entries import Document
from prefect_dq.suite import Suite


def old_suite(suite: Suite) -> Document:
    """0.x rejects fields that it does not know, so severity and description go among the arguments."""
    expectations = [
        {
            "expectation_type": spec.type,
            "kwargs": {**spec.kwargs}
            | ({"severity": spec.severity} if spec.severity != "critical" else {})
            | ({"description": spec.description} if spec.description else {}),
            "meta": {**spec.meta} | ({"notes": spec.notes} if spec.notes else {}),
        }
        for spec in suite.expectations
    ]
    return {
        "expectation_suite_name": suite.name,
        "expectations": expectations,
        "evaluation_parameters": dict(suite.parameters),
        "meta": {**suite.meta} | ({"notes": suite.notes} if suite.notes else {}),
    }


def old_checkpoint(name: str, suite: Suite, dataset: str, asset: Document) -> Document:
    """Its request carries the file's path, so great_expectations.yml stays as it is."""
    request: Document = {"data_asset_name": dataset}
    if path := next((asset[key] for key in PATH_KEYS if key in asset), None):
        request["runtime_parameters"] = {"path": path}
        request["batch_spec_passthrough"] = {"batch_metadata": asset["batch_metadata"]}
    validation = {"expectation_suite_name": suite.name} | ({"batch_request": request} if path else {})
    return {"name": name, "config_version": 1.0, "class_name": "SimpleCheckpoint", "validations": [validation]}
