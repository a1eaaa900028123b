"""Row conditions in each spelling, and those that are refused."""

import pickle
import subprocess
import sys

import great_expectations as gx
import great_expectations.expectations as gxe
import pandas as pd
import pytest
from great_expectations.expectations.row_conditions import Column

from prefect_dq import validate
from prefect_dq.engine.condition_parser import parse_condition, to_gx
from prefect_dq.model import limits
from tests.checking import between, report_on, result_on

FRAME = pd.DataFrame(
    {
        "x": [0, 1, 2, 3],
        "k": ["a", "b", "c", None],
        "unit price": [1.5, 2.5, None, 4.0],
        "open": [True, False, True, False],
        "at": pd.to_datetime(["2026-01-01", "2026-02-01", "2026-03-01", None]),
        "mixed": [1, "1", None, 2.5],
    }
)


def matching(condition, parser="pandas"):
    """The result of an expectation that every row fails, so that its samples are the matching rows."""
    return result_on(FRAME, between(min_value=100, row_condition=condition, condition_parser=parser))


@pytest.mark.parametrize(
    ("condition", "parser", "rows"),
    [
        ('k == "a" | k == "c"', "pandas", [0, 2]),
        ('k != "a"', "pandas", [1, 2, 3]),
        ('k == ["a", "b"] and not open', "pandas", [1]),
        ("`unit price` >= 2.5", "pandas", [1, 3]),
        ("1 <= x < 3", "pandas", [1, 2]),
        ("x % 2 == 1 & k.notna()", "pandas", [1]),
        ('at >= "2026-02-01"', "pandas", [1, 2]),
        ("at.dt.month == 3", "pandas", [2]),
        ('k.str.contains("(?=[ab])")', "pandas", [0, 1]),
        ('k.str.upper().isin(["B"])', "pandas", [1]),
        ("x.between(2, 9)", "pandas", [2, 3]),
        ("mixed == 1", "pandas", [0]),
        ('mixed.str.startswith("1")', "pandas", [1]),
        ("at >= datetime.date(2026, 2, 1)", "pandas", [1, 2]),
        ('at < datetime.datetime(2026, 1, 1, 0, 1) or at == Timestamp("2026-03-01")', "pandas", [0, 2]),
        ('not (k == "a" or `unit price` > 3)', "pandas", [1, 2]),
        ('k not in ["a", None]', "pandas", [1, 2]),
        ('k not in ["a"]', None, [1, 2, 3]),
        ("x != `unit price`", "pandas", [0, 1, 2, 3]),
        (Column("x") != Column("unit price"), None, [0, 1, 3]),
        (Column("k") != "a", None, [1, 2, 3]),
        ("k <> 'a'", "spark", [1, 2]),
        ("NOT (k IN ('a') OR `unit price` > 3)", "spark", [1]),
        ('k == "a|b" or x == 3', "pandas", [3]),
        ('col("k")=="b" | col("k")=="a"', "great_expectations", [0, 1]),
        ('col("k").notNull() & col("x")>1', "great_expectations__experimental__", [2]),
        ('col("at")>date("2026-01-15")', "great_expectations", [1, 2]),
        (r'k.str.contains("^\w$") and x>1and open', "pandas", [2]),
        ("k == '''a'''  # it's the first\r\n or k == r'c'", "pandas", [0, 2]),
        ("k IS NULL OR (x <> 0 AND k = 'b')", "spark", [1, 3]),
        ((Column("x") > 0) & Column("k").is_in(["a", "b"]) | Column("k").is_null(), None, [1, 3]),
        ({"type": "comparison", "column": {"name": "k"}, "operator": "NOT_IN", "parameter": ["a"]}, None, [1, 2, 3]),
    ],
)
def test_a_condition_picks_its_rows(condition, parser, rows):
    assert matching(condition, parser).result["partial_unexpected_list"] == rows


def test_a_live_expectation_keeps_its_condition():
    live = gxe.ExpectColumnMaxToBeBetween(column="x", max_value=1, row_condition=Column("x") < Column("unit price"))
    assert validate.fn(FRAME, [live], on_failure="continue").validations[0].results[0].result == {"observed_value": 3}


def test_an_unknown_parser_is_an_error():
    assert "no condition_parser 'sql'" in matching("x > 0", "sql").error


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_live_expectation_keeps_every_clause_of_its_text():
    text = 'col("k")=="a" | col("k")=="c"'
    live = gxe.ExpectColumnValuesToBeBetween(
        column="x", min_value=9, row_condition=text, condition_parser="great_expectations"
    )
    copies = (pickle.loads(pickle.dumps(live)), live.configuration, live.configuration.to_domain_obj())
    for one in (live, *copies, *gx.ExpectationSuite("suite", expectations=[live]).expectations):
        assert result_on(FRAME, one).result["partial_unexpected_list"] == [0, 2]


@pytest.mark.parametrize("order", ["prefect_dq, great_expectations", "great_expectations, prefect_dq"])
def test_a_live_expectation_keeps_a_long_bound_whichever_is_imported_first(order):
    build = "great_expectations.expectations.ExpectColumnMaxToBeBetween(column='x', min_value=2**53 + 1)"
    program = f"import {order}\nprint({build}.min_value)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == str(2**53 + 1)


@pytest.mark.parametrize(
    ("text", "parser"),
    [('k != "a"', "pandas"), ("k <> 'a'", "spark"), ("k NOT IN ('a')", "spark"), ("x <> `unit price`", "spark")],
)
def test_a_condition_keeps_its_rows_as_a_gx_object(text, parser):
    assert matching(to_gx(parse_condition(text, parser)), None).result == matching(text, parser).result


def test_equal_values_of_different_types_pick_their_own_rows():
    suite = [between(min_value=100, row_condition=f"k == {value}") for value in ("1", "True")]
    results = report_on({"x": [0, 1], "k": ["1", "true"]}, *suite).validations[0].results
    assert [result.result["partial_unexpected_list"] for result in results] == [[0], [0, 1]]


def test_a_bound_on_times_needs_a_year():
    assert "no year" in result_on(FRAME, between("at", min_value="Jan 5")).error


def test_a_condition_that_matches_nothing_is_skipped():
    assert matching('k == "A"').status == "skipped"


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("kk == 1", "no column 'kk'"),
        ("k > 1", "another type"),
        ("at > datetime.date(2026, 13, 1)", "no valid time"),
        ("k ==", "not a valid expression"),
        ("k == @outside", "not a valid expression"),
        ("k == None", "isnull"),
        ("x + None > 1", "isnull"),
        ("1 == 1", "names no column"),
        ('k not in ["a" "b"]', "side by side"),
        ('k == "a', "never closed"),
        ("x < " + "9" * 400, "too large"),
        ('at > Timestamp("now")', "no valid time"),
        *((f'at > "{time}"', "no year") for time in ("09:00", "Jan 5", "today", "12:00:00.1234")),
        ('at not in ["09:00"]', "no year"),
        ('at - at < "1,5 hours"', "a time or a duration"),
        ('at - at < pd.Timedelta("P1M")', "no valid duration"),
        ('at > "2026-01-01T00:00:00Z"', "time zone"),
        ("x" + " + 1" * 200 + " > 0", "nested"),
        ("(" * 5_000 + "x > 0" + ")" * 5_000, "refused"),
        ("x > 0" + " " * limits.CONDITION_CHARACTERS, "longer than"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_condition_is_an_error_with_its_cause(condition, cause):
    result = matching(condition)
    assert result.status == "errored" and cause in result.error


def test_a_condition_runs_no_code(tmp_path):
    target = tmp_path / "written.csv"
    for condition in (
        f"x.to_csv('{target}')",
        {"type": "pass_through", "pass_through_filter": f"open('{target}', 'w')"},
    ):
        assert "refused" in matching(condition).error
    assert not target.exists()
