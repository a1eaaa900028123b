"""Errors, logs and messages quote no parameter's value and no bound of a sensitive column."""

import pytest

from prefect_dq import ValidationFailed, split_rows, validate
from tests.notify.fares import BAD, everything_in

GIVEN = {"$PARAMETER": "given"}
BETWEEN = {"type": "expect_column_values_to_be_between", "column": "fare"}
MATCHES = {"type": "expect_column_values_to_match_regex", "column": "zone"}


@pytest.fixture(params=[validate, split_rows], ids=["validate", "split_rows"])
def told(request, webhook):
    def words(rule, **options):
        with pytest.raises(ValidationFailed) as raised:
            request.param.fn(BAD.assign(zone="north"), [rule], notify=webhook.apprise_url, **options)
        return everything_in(raised.value) + webhook.payloads[-1]["message"]

    return words


@pytest.mark.parametrize(
    ("rule", "given", "words"),
    [
        (BETWEEN | {"min_value": 0, "max_value": GIVEN}, 4171, "between 0 and $max_value"),
        (BETWEEN | {"min_value": GIVEN, "max_value": 1}, 4171, "errored"),
        (BETWEEN | {"max_value": 1, "row_condition": GIVEN}, 'zone != "x4171"', "where $row_condition"),
        (BETWEEN | {"max_value": 1, "row_condition": GIVEN}, 'zone !! "x4171"', "errored"),
        (MATCHES | {"regex": GIVEN}, "x4171", "zone must match $regex"),
        (MATCHES | {"regex": GIVEN}, "(x4171", "errored"),
        ({"type": "expect_rows_to_satisfy", "rule": GIVEN}, "fare < 4171", "The rule $rule must hold"),
        ({"type": "expect_rows_to_satisfy", "rule": GIVEN}, "fare < < 4171", "errored"),
    ],
)
def test_a_parameter(told, rule, given, words):
    said = told(rule, parameters={"given": given})
    assert words in said and "4171" not in said


def test_a_parameter_that_has_no_value_is_named(told):
    assert "The parameter 'given' has no value" in told(BETWEEN | {"max_value": GIVEN})


@pytest.mark.parametrize(
    "rule", [BETWEEN | {"max_value": 4171}, BETWEEN | {"min_value": 4171, "max_value": 1}, MATCHES | {"regex": "x4171"}]
)
def test_a_sensitive_column(told, rule):
    assert "4171" in told(rule)
    assert "4171" not in told(rule, sensitive=["fare", "zone"])
