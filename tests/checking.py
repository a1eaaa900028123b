"""Short ways to write an expectation and to get its result."""

from collections import Counter

import pandas as pd

from prefect_dq import validate


def expect(name, severity="critical", **kwargs):
    return {"type": f"expect_{name}", "kwargs": kwargs, "severity": severity}


def between(column="x", **kwargs):
    return expect("column_values_to_be_between", column=column, **kwargs)


def not_null(column="x", **kwargs):
    return expect("column_values_to_not_be_null", column=column, **kwargs)


def report_on(data, *expectations, **options):
    frame = pd.DataFrame(data) if isinstance(data, dict) else data
    suite = {"name": "suite", "expectations": list(expectations)}
    return validate.fn(frame, suite, on_failure="continue", **options)


def result_on(data, expectation, **options):
    return report_on(data, expectation, **options).validations[0].results[0]


def outcome(result):
    """A status, with the count where rows failed, as in "failed:2"."""
    count = result.result.get("unexpected_count")
    return f"failed:{count}" if result.status == "failed" and count else result.status


def added_up(counts):
    return Counter(str(one["value"]) for one in counts for _ in range(one["count"]))
