"""The verdict rules, and the cases in which plain GX passes bad data or refuses good data."""

import datetime as dt
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal as D

import great_expectations.expectations as gxe
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from prefect_dq import ProjectError, ValidationFailed, validate
from tests.checking import between, expect, not_null, outcome, report_on, result_on

NAN = float("nan")
INF = float("inf")
TIMES = pd.to_datetime(["2026-03-02 08:00", "2026-05-09 17:30"])
AWARE = TIMES.tz_localize("UTC")
DATES = [dt.date(2026, 3, 2), dt.date(2026, 5, 9)]
FLOAT32 = pd.Series([0.1, 0.3], dtype="float32")


def on_x(name, **kwargs):
    return expect(f"column_{name}", column="x", **kwargs)


def in_set(*values):
    return on_x("values_to_be_in_set", value_set=list(values))


def not_in_set(*values):
    return on_x("values_to_not_be_in_set", value_set=list(values))


def statistic(name, low=None, high=None, **kwargs):
    return on_x(f"{name}_to_be_between", min_value=low, max_value=high, **kwargs)


VALUES = {
    "decimal on its bounds": ([D("0.3"), D("0.1")], between(min_value=0.1, max_value=0.3), "passed"),
    "decimal just past a bound": ([D("0.30000000000000000001")], between(max_value=0.3), "failed:1"),
    "decimal in a set": ([D("0.10"), D("0.7")], in_set(0.1), "failed:1"),
    "decimal in a forbidden set": ([D("0.10"), D("0.7")], not_in_set(0.1), "failed:1"),
    "decimal distinct values": (
        [D("0.10"), D("0.7")],
        on_x("distinct_values_to_equal_set", value_set=[0.1, 0.7]),
        "passed",
    ),
    "decimal minimum": ([D("0.3"), D("0.1")], statistic("min", 0.1, 0.1), "passed"),
    "decimal sum": ([D("0.2"), D("0.1")], statistic("sum", 0.3, 0.3), "passed"),
    "decimal mean": ([D("0.2"), D("0.1")], statistic("mean", 0.15, 0.15), "passed"),
    "decimal median": ([D("0.2"), D("0.1")], statistic("median", 0.15, 0.15), "passed"),
    "decimal mode": ([D("0.1")], on_x("most_common_value_to_be_in_set", value_set=[0.1]), "passed"),
    "infinite decimal": ([D("0.1"), D("Infinity")], between(min_value=0.1, max_value=10), "failed:1"),
    "infinite decimal maximum": ([D(5), D("Infinity")], statistic("max", high=10), "failed"),
    "infinite decimal mean": ([D(5), D("Infinity")], statistic("mean", high=10), "failed"),
    "NaN decimal": ([D(5), D("NaN")], not_null(), "failed:1"),
    "float32 in a set": (FLOAT32, in_set(0.1, 0.3), "passed"),
    "float32 in a forbidden set": (FLOAT32, not_in_set(0.1), "failed:1"),
    "float32 on its bounds": (FLOAT32, between(min_value=0.1, max_value=0.3), "passed"),
    "float32 on a strict bound": (FLOAT32, between(min_value=0.1, strict_min=True), "failed:1"),
    "float32 maximum": (FLOAT32, statistic("max", high=0.3), "passed"),
    "float32 mean": (FLOAT32, statistic("mean", 0.2, 0.2), "passed"),
    "large integer": ([2**53 + 1], between(max_value=2**53), "failed:1"),
    "large bound": ([2**53], between(min_value=2**53 + 1), "failed:1"),
    "long decimal bound": ([D("0.30000000000000000002")], between(min_value=D("0.30000000000000000003")), "failed:1"),
    "large maximum": ([2**53 + 1], statistic("max", high=2**53), "failed"),
    "large integer in a set": ([2**53 + 1], in_set(2**53, 0.5), "failed:1"),
    "integer past 64 bits": ([2**70, 1], between(max_value=2**69), "failed:1"),
    "sum past 64 bits": ([2**62] * 4, statistic("sum", high=10), "failed"),
    "bound past the column's type": (pd.Series([1], dtype="uint8"), between(min_value=-5, max_value=999), "passed"),
    "NaN in Arrow": (pd.arrays.ArrowExtensionArray(pa.array([1.0, NAN])), not_null(), "failed:1"),
    "NaN in Arrow, mean": (pd.arrays.ArrowExtensionArray(pa.array([1.0, NAN])), statistic("mean", 1, 1), "passed"),
    "infinity hides no z-score": (
        [1, 2, 3, INF],
        on_x("value_z_scores_to_be_less_than", threshold=3, double_sided=True),
        "failed:1",
    ),
    "the largest float hides no z-score": (
        [*range(100), -1.7e308, -1.7e308],
        on_x("value_z_scores_to_be_less_than", threshold=3, double_sided=True),
        "failed:2",
    ),
    "the largest float is an outlier": (
        [*range(100), 1.7e308],
        on_x("values_to_not_be_outliers", method="std", multiplier=3),
        "failed:1",
    ),
    "infinity is an outlier": (
        [1, 2, 3, INF],
        on_x("values_to_not_be_outliers", method="std", multiplier=3),
        "failed:1",
    ),
    "dates bound timestamps": (TIMES, between(min_value="2026-03-01", max_value="2026-04-01"), "failed:1"),
    "dates bound the newest timestamp": (TIMES, statistic("max", "2026-03-01", "2026-06-01"), "passed"),
    "dates bound dates": (DATES, between(min_value="2026-03-02", max_value="2026-04-01"), "failed:1"),
    "times bound dates": (DATES, between(min_value="2026-03-02 00:00:01"), "failed:1"),
    "dates bound text": (["2026-03-02", "2026-05-09"], between(max_value="2026-04-01"), "failed:1"),
    "text in a forbidden set of dates": (DATES, not_in_set("2026-03-02"), "failed:1"),
    "one nanosecond late": (
        pd.to_datetime(["2026-03-01 00:00:00.000000001"]),
        between(max_value="2026-03-01"),
        "failed:1",
    ),
    "another zone": (AWARE, between(max_value="2026-03-02T09:00:00+01:00"), "failed:1"),
    "naive set, aware column": (AWARE, not_in_set(TIMES[0].to_pydatetime()), "errored"),
    "aware set, naive column": (TIMES, not_in_set(AWARE[0].to_pydatetime()), "errored"),
    "naive bound, aware column": (AWARE, between(min_value="2020-01-01"), "errored"),
    "naive bound, aware maximum": (AWARE, statistic("max", "2020-01-01"), "errored"),
    "naive set, aware objects": (
        pd.Series([AWARE[0], AWARE[1].tz_convert("CET")], dtype=object),
        not_in_set(TIMES[0]),
        "errored",
    ),
    "text is of type object": (["a"], on_x("values_to_be_of_type", type_="object"), "passed"),
    "text is in a type list": (["a"], on_x("values_to_be_in_type_list", type_list=["VARCHAR", "str"]), "passed"),
    "text is no integer": (["1"], on_x("values_to_be_in_type_list", type_list=["int"]), "failed"),
    "numbers are no objects": ([1], on_x("values_to_be_of_type", type_="object"), "failed"),
    "times of any unit": (
        TIMES.as_unit("us"),
        on_x("values_to_be_in_type_list", type_list=["datetime64[ns]"]),
        "passed",
    ),
    "objects by their own type": ([1, "a"], on_x("values_to_be_of_type", type_="int"), "failed:1"),
    "text as times": (
        ["2 March 2026", "9 May 2026"],
        between(max_value="1 April 2026", parse_strings_as_datetimes=True),
        "failed:1",
    ),
    "text as times, maximum": (
        ["2 March 2026", "10 May 2026"],
        statistic("max", high="2026-04-01", parse_strings_as_datetimes=True),
        "failed",
    ),
    "text that is no time": (["soon"], between(max_value="2026-04-01", parse_strings_as_datetimes=True), "errored"),
    "text against a number": (["5"], between(max_value=10), "errored"),
    "look-ahead": (["ab1", "abc"], on_x("values_to_match_regex", regex=r"^(?=.*\d)"), "failed:1"),
    "bracket in a class": (["[", "b"], on_x("values_to_not_match_regex", regex=r"[\[a&&a]"), "failed:1"),
    "combining mark is no word": (["e\u0301"], on_x("values_to_match_regex", regex=r"^\w+$"), "failed:1"),
    "arithmetic past 63 bits": (
        [2**64 - 9, 2**64 - 8],
        on_x("values_to_be_null", row_condition=f"x - {2**64 - 9} == 1 and x / {10**20} > 0"),
        "failed:1",
    ),
    "z-score at the threshold": (
        [0, 49, 98],
        on_x("value_z_scores_to_be_less_than", threshold=1, double_sided=True),
        "failed:2",
    ),
    "bad regex": (["a"], on_x("values_to_match_regex", regex="("), "errored"),
    "mixed objects": ([1, "1", None, 2.5], in_set(1, 2.5), "failed:1"),
    "a time among dates": ([DATES[0], dt.datetime(2026, 3, 2, 5)], on_x("values_to_be_unique"), "passed"),
    "lists": ([[1], None], not_null(), "failed:1"),
    "ordered categories": (
        pd.Categorical(["low", "high"], ["low", "high"], True),
        on_x("values_to_be_increasing"),
        "passed",
    ),
    "mostly exactly met": ([1] * 9 + [50, None], between(max_value=10, mostly=0.9), "passed"),
    "all null": ([NAN, NAN], between(max_value=1), "skipped"),
    "all None": ([None, None], on_x("values_to_match_regex", regex="a"), "skipped"),
    "all null, mean": ([NAN], statistic("mean", high=1), "failed"),
    "all null, sum": ([NAN], statistic("sum", high=1), "failed"),
    "all null, not null": ([NAN], not_null(), "failed:1"),
    "all null, share of values": ([NAN], statistic("proportion_of_non_null_values", 0.5), "failed"),
    "all null lacks required values": ([NAN], on_x("distinct_values_to_contain_set", value_set=[1]), "failed"),
    "impossible bounds": ([1], statistic("mean", 2, 1), "errored"),
    "NaN bound": ([1], between(max_value=NAN), "errored"),
    "another letter case": ([1, None], not_null("X"), "failed:1"),
}


@pytest.mark.parametrize(("values", "expectation", "right"), VALUES.values(), ids=VALUES)
def test_the_right_result(values, expectation, right):
    report = report_on({"x": values}, expectation)
    assert outcome(report.validations[0].results[0]).startswith(right)
    json.dumps(report.to_dict(), allow_nan=False)


@pytest.mark.parametrize("name", ["mean", "sum", "stdev"])
def test_a_statistic_pinned_to_what_gx_once_saw_still_passes(name):
    values = pd.Series(np.random.default_rng(1).random(10_001) * 1e3)
    seen = getattr(values, "std" if name == "stdev" else name)()
    assert result_on({"x": values}, statistic(name, seen, seen)).status == "passed"


@pytest.mark.parametrize("wrap", [pl.DataFrame, pa.table])
def test_nan_is_null_in_every_library(wrap):
    report = report_on(wrap({"x": [1.0, NAN, None]}), not_null(), between(max_value=2), statistic("max", high=2))
    assert list(map(outcome, report.validations[0].results)) == ["failed:2", "passed", "passed"]


@pytest.mark.parametrize(
    ("a", "b", "right"),
    [([2**53 + 1], [float(2**53)], "failed:1"), ([D("0.10")], [0.1], "passed"), (TIMES, AWARE, "errored")],
)
def test_pairs_compare_exactly(a, b, right):
    equal = expect("column_pair_values_to_be_equal", column_A="a", column_B="b")
    assert outcome(result_on({"a": a, "b": b}, equal)) == right


def test_a_null_beside_a_value_is_unequal_in_nullable_columns_too():
    frame = pd.DataFrame({"a": [1, 2, None], "b": [1, None, None]}, dtype="Int64")
    assert outcome(result_on(frame, expect("column_pair_values_to_be_equal", column_A="a", column_B="b"))) == "failed:1"


@pytest.mark.parametrize("repeats", [0, 1])
@pytest.mark.parametrize(
    ("dtype", "least", "gap"),
    [
        ("Int64", -(2**63), 1),
        ("Int64", -5, 7),
        ("Int64", -(2**62), 2**46),
        ("UInt64", 2**64 - 2**17, 2),
        ("Int32", -(2**31), 3),
        ("Int16", -(2**15), 1),
    ],
)
def test_many_shuffled_integers_have_the_duplicates_that_pandas_finds(dtype, least, gap, repeats):
    numbers = [least + gap * place for place in np.random.default_rng(0).permutation(60_000).tolist()]
    values = pd.Series([None, *numbers, None, *numbers[:repeats]], dtype=dtype)
    result = result_on(pd.DataFrame({"x": values}), on_x("values_to_be_unique"))
    assert (result.result["unexpected_count"], result.engine) == (values.dropna().duplicated(False).sum(), "polars")


@pytest.mark.parametrize("rows", [1, 2, 6, 100_003])
@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_quantiles_are_the_cells_that_pandas_picks(rows, dtype):
    values = pd.Series(np.random.default_rng(0).integers(-(2**62), 2**62, rows), dtype=dtype)
    shares = [0, 0.1, 1 / 3, 0.5, 0.7, 0.999, 1]
    ranges = {"quantiles": shares, "value_ranges": [[-INF, None]] * len(shares)}
    result = result_on(pd.DataFrame({"x": values}), on_x("quantile_values_to_be_between", quantile_ranges=ranges))
    assert result.result["observed_value"]["values"] == values.quantile(shares, interpolation="nearest").tolist()


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        *(
            (on_x("quantile_values_to_be_between", quantile_ranges={"quantiles": shares, "value_ranges": ranges}), text)
            for shares, ranges, text in [([0, 1], [[0, 2]], "each"), ([], [], "one or more"), ([0], [[50, 1]], "Swap")]
        ),
        (on_x("values_to_not_be_in_set", value_set=""), "Give a list"),
    ],
)
def test_arguments_that_leave_something_unchecked_are_errors(rule, message):
    result = result_on({"x": [1, 99]}, rule)
    assert result.status == "errored"
    assert message in result.error


@pytest.mark.parametrize("rows", [5, 60_000])
@pytest.mark.parametrize("dtype", ["int64", "float64", "str"])
def test_duplicates_are_found_under_a_repeated_index(rows, dtype):
    values = pd.Series([*range(rows), 3, 3]).astype(dtype)
    frame = pd.DataFrame({"x": values, "y": 1}).set_axis([0] * (rows + 2))
    compound = expect("compound_columns_to_be_unique", column_list=["x", "y"])
    results = report_on(frame, on_x("values_to_be_unique"), compound).validations[0].results
    assert [(outcome(result), result.engine) for result in results] == [("failed:3", "polars")] * 2


@pytest.mark.parametrize(
    ("data", "expectations", "options", "status"),
    [
        ({"x": []}, [not_null()], {}, "failed"),
        ({"x": []}, [not_null()], {"allow_empty": True}, "passed"),
        ({"x": []}, [expect("column_to_exist", column="x")], {}, "failed"),
        ({"x": []}, [not_null()], {"partition_by": "x"}, "failed"),
        ({"x": []}, [expect("table_row_count_to_be_between", min_value=1)], {"allow_empty": True}, "failed"),
        ({"x": [NAN]}, [between(max_value=1)], {}, "failed"),
        ({"x": [NAN], "y": [1]}, [between(max_value=1), not_null("y")], {}, "passed"),
        ({"x": [9]}, [between(max_value=1, severity="warning")], {}, "warned"),
        ({"x": [9]}, [between(max_value=1, severity="warning")], {"fail_on": "warning"}, "failed"),
        ({"x": [9]}, [between(max_value=1, severity="info")], {"fail_on": "warning"}, "warned"),
        ({"x": [9]}, [not_null("y", severity="info")], {}, "errored"),
    ],
)
def test_the_status_of_a_run(data, expectations, options, status):
    report = report_on(data, *expectations, **options)
    assert (report.status, report.success) == (status, status in ("passed", "warned"))


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (expect("column_values_to_not_be_nul", column="x"), "Did you mean 'expect_column_values_to_not_be_null'"),
        (between(max_valeu=1), "Did you mean 'max_value'"),
        (not_null("xx"), "no column 'xx'. Did you mean 'x'"),
        (not_null(mostly=7), "mostly"),
        (between(max_value={"$PARAMETER": "top"}), "'top' has no value"),
        (expect("column_values_to_match_like_pattern", column="x", like_pattern="a%"), "SQL"),
    ],
)
def test_a_broken_expectation_names_its_cause_and_spoils_no_other(broken, cause):
    first, second, third = report_on({"x": [1, 9]}, not_null(), broken, between(max_value=5)).validations[0].results
    assert list(map(outcome, (first, second, third))) == ["passed", "errored", "failed:1"]
    assert cause in second.error


def test_a_parameter_without_a_value_is_no_column():
    unfilled = {"$PARAMETER": "which"}
    suite = not_null(unfilled), expect("compound_columns_to_be_unique", column_list=["x", unfilled])
    results = report_on({"x": [1]}, *suite).validations[0].results
    assert [(result.status, result.columns) for result in results] == [("errored", ()), ("errored", ("x",))]


def test_two_columns_of_one_name_are_an_error():
    assert "2 columns named 'x'" in result_on(pd.DataFrame([[1, None]], columns=["x", "x"]), not_null()).error


@pytest.mark.parametrize("name", ["*", "^x.*$", "partition", "rows", "a b", "bad 0"])
@pytest.mark.parametrize("wrap", [pd.DataFrame, pl.DataFrame])
def test_any_column_name_is_only_a_name(name, wrap):
    result = result_on(wrap({name: [1, 9], "xy": [9, 9]}), between(name, max_value=5), partition_by="xy")
    assert (result.result["partial_unexpected_list"], result.engine) == ([9], "polars")


@pytest.mark.parametrize(
    ("expression", "parameters", "right"),
    [
        ("top", {"top": 5}, "failed:1"),
        ("top * 2 - 1", {"top": "5"}, "passed"),
        ("trunc(top ^ 2 / 3)", {"top": 5}, "failed:1"),
        ("upstream.max-value", {"upstream.max-value": 9}, "passed"),
        ("top", {"top": None}, "errored"),
        ("top + 1", {"top": NAN}, "errored"),
        ("9 ^ 9 ^ 9 ^ 9", {}, "errored"),
        ("1 +" * 400 + "1", {}, "errored"),
        ("__import__('os').getpid()", {}, "errored"),
    ],
)
def test_parameters(expression, parameters, right):
    bounded = between(min_value=0, max_value={"$PARAMETER": expression})
    assert outcome(result_on({"x": [1, 9]}, bounded, parameters=parameters)) == right


@pytest.mark.parametrize(("expression", "right"), [("top / none", "errored"), ("top * top", "passed")])
def test_numpy_numbers_in_a_parameter_neither_wrap_nor_divide_by_zero(expression, right):
    bounded = between(max_value={"$PARAMETER": expression})
    assert outcome(result_on({"x": [9]}, bounded, parameters={"top": np.int8(16), "none": np.float64(0)})) == right


def test_a_parameter_can_count_back_from_now():
    recent = between(min_value={"$PARAMETER": "now() - timedelta(days=7)"})
    ages = pd.Timestamp.now() - pd.to_timedelta([1, 8], unit="D")
    assert outcome(result_on({"x": ages}, recent)) == "failed:1"


def test_a_suite_that_is_edited_in_place_is_planned_again():
    expectation = gxe.ExpectColumnValuesToBeInSet(column="x", value_set=[1, 2])
    frame = pd.DataFrame({"x": [1, 2]})
    assert validate.fn(frame, [expectation]).success
    expectation.value_set.remove(2)
    assert not validate.fn(frame, [expectation], on_failure="continue").success


def test_a_report_cannot_be_changed_through_its_dict():
    report = report_on({"x": [9]}, between(max_value=1))
    report.to_dict()["validations"][0]["results"][0]["kwargs"].clear()
    assert pickle.loads(pickle.dumps(report)).to_dict()["validations"][0]["results"][0]["kwargs"]["max_value"] == 1
    with pytest.raises(AttributeError):
        report.name = "other"


def test_an_edit_to_a_report_reaches_no_later_run():
    rule = in_set(1) | {"meta": {"owners": ["a"]}}
    edited = result_on({"x": [1]}, rule)
    edited.kwargs["value_set"].append(2)
    edited.meta["owners"].clear()
    later = result_on({"x": [2]}, rule)
    assert (later.status, later.kwargs["value_set"], later.meta) == ("failed", [1], {"owners": ["a"]})


@pytest.mark.parametrize(
    "rule",
    [
        *(statistic(name, high=9) for name in ("min", "max", "mean", "median", "stdev", "sum")),
        on_x("quantile_values_to_be_between", quantile_ranges={"quantiles": [0.5], "value_ranges": [[None, 9]]}),
        on_x("most_common_value_to_be_in_set", value_set=[1]),
        on_x("kl_divergence_to_be_less_than", partition_object={"bins": [0, 1, 2], "weights": [0.5, 0.5]}, threshold=9),
        statistic("proportion_of_unique_values", 0.5),
    ],
    ids=lambda rule: rule["type"],
)
def test_a_statistic_of_no_values_fails(rule):
    for nulls in ([NAN], [None], pd.Series([None], dtype="Int64"), pd.Series([None], dtype="str")):
        assert result_on({"x": nulls}, rule).status == "failed"
    assert result_on({"x": [1]}, rule | {"kwargs": rule["kwargs"] | {"row_condition": "x > 1"}}).status == "failed"
    parts = report_on({"x": [1, 1, NAN], "k": [1, 1, 2]}, rule, partition_by="k").validations
    assert [part.results[0].status for part in parts] == ["passed", "failed"]


@pytest.mark.parametrize("name", ["increasing", "decreasing"])
@pytest.mark.parametrize("strictly", [False, True])
def test_order_is_judged_past_nulls_and_within_each_partition(name, strictly):
    chance = np.random.default_rng(0)
    frame = pd.DataFrame({"x": chance.choice([1, 2, 3, NAN], 90), "k": chance.choice(3, 90), "y": chance.choice(4, 90)})
    rule = on_x(f"values_to_be_{name}", strictly=strictly, row_condition="y > 0")
    report = report_on(pl.from_pandas(frame), rule, partition_by="k")
    for validation, (_, rows) in zip(report.validations, frame[frame.y > 0].groupby("k"), strict=True):
        steps = rows.x.dropna().diff() * (1 if name == "increasing" else -1)
        assert outcome(validation.results[0]) == f"failed:{(steps <= 0 if strictly else steps < 0).sum()}"


def test_an_empty_suite_is_an_error_that_names_it():
    with pytest.raises(ProjectError, match="orders"):
        validate.fn(pd.DataFrame({"x": [1]}), {"name": "orders", "expectations": []})


def test_a_failure_names_counts_and_no_values():
    suite = [
        between(max_value=5),
        statistic("max", high=5),
        on_x("values_to_be_json_parseable"),
        between("s", max_value=1),
    ]
    with pytest.raises(ValidationFailed) as failure:
        validate.fn(pd.DataFrame({"x": [1, 4321], "s": ["a", "private"]}), suite)
    error = pickle.loads(pickle.dumps(failure.value))
    assert "x must be at most 5" in str(error) and "1 of 2 rows" in str(error)
    assert "4321" not in str(error).replace(",", "") and "private" not in str(error)
    assert error.report.status == "errored"


def test_frames_on_many_threads_each_get_their_own_verdict():
    suite = [between(max_value=0), on_x("values_to_be_of_type", type_="int")]

    def bad_rows(count):
        frame = pd.DataFrame({"x": pd.Series([1] * count + [0] * 5, dtype=object)})
        results = validate.fn(frame, suite, on_failure="continue").validations[0].results
        return results[0].result["unexpected_count"], results[1].result["element_count"]

    counts = [number % 2 * number for number in range(200)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(bad_rows, counts)) == [(count, count + 5) for count in counts]


@pytest.mark.parametrize("expectation", [between(max_value=9), statistic("mean", high=9), statistic("max", high=9)])
def test_a_stray_word_among_numbers_is_named_as_the_cause(expectation):
    assert "'x' holds text" in result_on({"x": ["1", "n/a"]}, expectation).error


def test_a_misspelt_sensitive_column_is_still_masked():
    frame = {"salary": [4321], "x": [1234]}
    report = report_on(frame, between("salary", max_value=1), between(max_value=1), sensitive=["salery", "ssn"])
    assert "4321" not in json.dumps(report.to_dict()["validations"]) and "1234" in report.to_markdown()
