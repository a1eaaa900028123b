import pickle

import pytest

from prefect_dq.model.report.findings import finding, sections
from prefect_dq.model.report.requirements import TEMPLATES, describe
from prefect_dq.model.report.sentences import LONGEST_MESSAGE, failure_message, headline
from prefect_dq.model.report.text import unstyled
from tests.report.examples import anomaly, failure, report, result, validation

EITHER = {
    "type": "or",
    "conditions": [
        {
            "type": "and",
            "conditions": [
                {"type": "comparison", "column": {"name": "b"}, "operator": ">", "parameter": 1},
                {"type": "comparison", "column": {"name": "c"}, "operator": "IN", "parameter": ["x", "y"]},
            ],
        },
        {"type": "nullity", "column": {"name": "d"}, "is_null": True},
    ],
}


@pytest.mark.parametrize(
    ("ending", "kwargs", "sentence"),
    [
        ("values_to_be_between", {"min_value": 0, "max_value": 9.0}, "a must be between 0 and 9."),
        (
            "values_to_be_between",
            {"min_value": 0, "strict_min": True, "max_value": 9},
            "a must be above 0 and at most 9.",
        ),
        ("mean_to_be_between", {"max_value": {"$PARAMETER": "top"}}, "The mean of a must be at most $top."),
        ("values_to_not_be_null", {"mostly": 0.995}, "a must not be null, in at least 99.5% of rows."),
        ("values_to_be_in_set", {"value_set": list(range(10))}, "a must be one of 0, 1, 2, 3, 4, 5, 6, 7 and 2 more."),
        ("values_to_be_increasing", {"strictly": False}, "a must never fall from row to row."),
        ("values_to_match_regex_list", {"regex_list": [r"\d", "x"]}, r"a must match any of \d, x."),
        ("values_to_be_unique", {"row_condition": 'b=="x"'}, 'a must be unique, where b=="x".'),
        (
            "values_to_be_unique",
            {"row_condition": EITHER},
            'a must be unique, where (b > 1 and c is one of "x", "y") or d is null.',
        ),
        ("values_to_be_prime", {"below": 100}, "a must be prime (below 100)."),
        ("skew_to_be_small", {}, "Column skew must be small for a."),
    ],
)
def test_sentences(ending, kwargs, sentence):
    assert unstyled(describe(result(type=f"expect_column_{ending}", kwargs={"column": "a", **kwargs}))) == sentence


def test_a_description_wins_and_the_column_is_still_named():
    assert unstyled(describe(result(description="Prices are sane"))) == "Prices are sane (fare)"


def test_every_type_of_gx_has_a_sentence_that_uses_its_real_arguments():
    from string import Formatter

    from great_expectations.expectations.registry import _registered_expectations

    from prefect_dq.model.report.requirements import CLAUSES

    core = {name: kind for name, kind in _registered_expectations.items() if kind.__module__.startswith("great_exp")}
    assert len(core) >= 59
    for name, kind in core.items():
        fields = {field.partition("?")[0] for _, field, _, _ in Formatter().parse(TEMPLATES[name]) if field}
        assert fields - set(CLAUSES) <= set(kind.__fields__), name


@pytest.mark.parametrize("junk", [None, 7, "x", [], [[1]], {"a": 1}, float("nan"), 10**400])
def test_the_arguments_of_a_broken_suite_still_make_a_sentence(junk):
    names = (
        "column",
        "column_list",
        "mostly",
        "min_value",
        "quantile_ranges",
        "row_condition",
        "value_set",
        "match_on",
    )
    for type in TEMPLATES:
        assert unstyled(describe(result(type=type, kwargs=dict.fromkeys(names, junk)))).endswith(".")


@pytest.mark.parametrize(
    ("found", "words"),
    [
        ({"element_count": 200, "missing_count": 100, "unexpected_count": 1}, "1 of 100 rows (1%)"),
        ({"element_count": 5_000_000, "unexpected_count": 1}, "1 of 5,000,000 rows (under 0.01%)"),
        ({"observed_value": 12.3456789}, "observed 12.3457"),
        ({"observed_value": 1000.0000001}, "observed 1000.0000001"),
        ({"observed_value": ["a"], "details": {"mismatched": {"missing": ["b"]}}}, 'missing "b"'),
        (anomaly().result, "observed 310, usually 90 to 110"),
    ],
)
def test_findings(found, words):
    [part] = sections([validation(failure(result=found))])
    assert unstyled(finding(part.checks[0])) == words


def test_distinct_values_are_not_counted_as_rows():
    found = {"observed_value": None, "unexpected_count": 2, "missing_count": 1, "partial_missing_list": ["a"]}
    run = report(validation(failure(type="expect_column_distinct_values_to_equal_set", result=found)))
    assert '2 unexpected values, 1 missing value: `"a"`' in run.to_markdown()
    assert failure_message(run).endswith("failed, 2 unexpected values, 1 missing value")


def test_the_message_counts_over_partitions_and_holds_no_values():
    broken = result("errored", column="tip", error="The data has no column 'tip'.", error_detail="PLANTED")
    listed = {"column": "fare", "value_set": ["PLANTED"], "row_condition": "a==1"}
    bad = failure("PLANTED", "PLANTED", type="expect_column_values_to_not_be_in_set", kwargs=listed)
    mean = failure(type="expect_column_mean_to_be_between", result={"observed_value": "PLANTED"}, severity="warning")
    run = report(*(validation(bad, mean, broken, identifiers={"k": f"PLANTED{n}"}, source="PLANTED") for n in (1, 2)))
    assert failure_message(run).splitlines() == [
        "nightly errored: 2 of 3 expectations failed, 1 errored; 192 rows checked; 2 of 2 partitions did not pass",
        "- fare must not be any of the listed values, where a==1: failed in 2 of 2 partitions, "
        "4 of 192 rows (2.08%) unexpected",
        "- The mean of fare must be at most 1000: failed (warning) in 2 of 2 partitions",
        "- tip must be at most 1000: errored in 2 of 2 partitions. The data has no column 'tip'.",
    ]


def test_the_message_is_bounded_and_counts_the_rest():
    lines = failure_message(report(validation(*(failure(column=f"c{n}") for n in range(3_000))))).splitlines()
    assert len("\n".join(lines)) <= LONGEST_MESSAGE
    assert lines[-1] == f"- and {3_000 - (len(lines) - 2):,} more"


def test_headlines():
    assert headline(report(validation(result(), result("skipped")))) == (
        "nightly passed: 1 of 2 expectations passed, 1 skipped; 96 rows checked"
    )
    assert headline(report(validation(failure(severity="warning")))).startswith("nightly passed with warnings: 1 of 1")
    assert headline(report()) == "nightly errored: nothing was checked"


def test_a_report_keeps_its_id_when_pickled():
    run = report(validation(result()))
    assert pickle.loads(pickle.dumps(run)).id == run.id
