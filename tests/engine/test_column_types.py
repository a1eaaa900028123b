"""Less common types of column get the verdicts that their values deserve."""

import datetime as dt
import re
from decimal import Decimal as D
from uuid import UUID

import great_expectations.expectations as gxe
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from prefect_dq import ProjectError, split_rows, validate
from tests.checking import between, expect, not_null, outcome, report_on, result_on

INF = float("inf")
DURATIONS = [dt.timedelta(hours=hours) for hours in (1, 2, 50)]
CLOCK = [dt.time(hour) for hour in (1, 2, 20)]
TIMES = [dt.datetime(2026, 1, day) for day in (1, 2, 9)]
INDIAN = pd.to_datetime([f"2026-01-0{day}T00:00+05:30" for day in (1, 2, 9)])
IDS = [UUID(int=number) for number in (1, 2, 3)]
MONTHS = ["2026-01", "2026-02", "2026-09"]
TENTHS = [0.1, 0.3, 0.7]
DECIMALS = [D("0.1"), D("0.3"), D("0.7")]
ARROW_IDS = pa.array([one.bytes for one in IDS], pa.uuid())


def on_x(name, **kwargs):
    return expect(f"column_{name}", column="x", **kwargs)


def texts(values):
    return list(map(str, values))


def objects(*values):
    return {"x": pd.Series(values, dtype=object)}


# Three rising values, and how a suite spells them.
COLUMNS = {
    "durations": ({"x": DURATIONS}, DURATIONS),
    "durations as text": (pl.DataFrame({"x": DURATIONS}), ["1h", "2 hours", "2 days 02:00:00"]),
    "NumPy durations": ({"x": DURATIONS}, np.array(DURATIONS, "m8[ns]")),
    "times of day": ({"x": CLOCK}, ["01:00", "02:00:00", "20:00"]),
    "periods": ({"x": pd.PeriodIndex(MONTHS, freq="M")}, MONTHS),
    "UUIDs as text": ({"x": IDS}, texts(IDS)),
    "UUIDs": ({"x": IDS}, IDS),
    "Arrow UUIDs": (pa.table({"x": ARROW_IDS}), texts(IDS)),
    "Arrow UUIDs in pandas": ({"x": pd.arrays.ArrowExtensionArray(ARROW_IDS)}, texts(IDS)),
    "float16": ({"x": np.array(TENTHS, "float16")}, TENTHS),
    "Polars float16": (pl.DataFrame({"x": TENTHS}, schema={"x": pl.Float16}), TENTHS),
    "sparse": ({"x": pd.arrays.SparseArray([0, 2, 9])}, [0, 2, 9]),
    "128-bit integers": (pl.DataFrame({"x": [1, 2, 9]}, schema={"x": pl.Int128}), [1, 2, 9]),
    "wide decimals": (pa.table({"x": pa.array(DECIMALS, pa.decimal256(50, 2))}), TENTHS),
    "decimals of any size": ({"x": [D("1e-30"), D("0.3"), D("1e30")]}, [1e-30, 0.3, 1e30]),
    "decimals and integers": (objects(*DECIMALS[:2], 7), [0.1, 0.3, 7]),
    "dates and times": (objects(TIMES[0], TIMES[1], TIMES[2].date()), texts(TIMES)),
    "NumPy times as objects": (objects(*map(np.datetime64, TIMES)), texts(TIMES)),
    "a zone of +05:30": ({"x": INDIAN}, texts(INDIAN)),
    "a zone of +05:30 in Arrow": (pa.table({"x": INDIAN}), texts(INDIAN)),
    "Arrow with a repeated name": (pa.table([[0] * 3, [0] * 3, [1, 2, 9]], names=["a", "a", "x"]), [1, 2, 9]),
}


@pytest.mark.parametrize(("data", "spelt"), COLUMNS.values(), ids=COLUMNS)
def test_a_suite_finds_the_values_however_they_are_held(data, spelt):
    low, middle, high = spelt
    report = report_on(
        data,
        on_x("values_to_not_be_in_set", value_set=[high]),
        on_x("values_to_be_in_set", value_set=[low, middle]),
        on_x("distinct_values_to_equal_set", value_set=spelt),
        on_x("values_to_be_increasing", strictly=True)
        if isinstance(low, UUID)
        else on_x("min_to_be_between", min_value=low, max_value=low),
    )
    assert list(map(outcome, report.validations[0].results)) == ["failed:1", "failed:1", "passed", "passed"]


@pytest.mark.parametrize(
    ("data", "expectation", "expected"),
    [
        ({"x": DURATIONS}, between(max_value="1 day"), "failed:1"),
        ({"x": CLOCK}, between(min_value=dt.time(2)), "failed:1"),
        (objects(2**53 + 1, 0.5), between(max_value=2**53), "failed:1"),
        ({"x": [2**53 + 1]}, on_x("mean_to_be_between", max_value=2**53), "failed"),
        ({"x": [2**53 + 1]}, on_x("median_to_be_between", max_value=2**53), "failed"),
        ({"x": [D(2**53 + 1)]}, on_x("sum_to_be_between", max_value=2**53), "failed"),
        (objects(1.0, 2.0, 3.0, INF), on_x("values_to_not_be_outliers", method="std", multiplier=3), "failed:1"),
        (objects(D(5), D(1), D("Infinity")), on_x("values_to_not_be_outliers", method="std", multiplier=3), "errored"),
        (
            {"x": pd.Series([None], dtype="str")},
            on_x("values_to_not_be_outliers", method="std", multiplier=3),
            "skipped",
        ),
        (objects(TIMES[0], INDIAN[0]), on_x("values_to_not_be_in_set", value_set=[INDIAN[1]]), "errored"),
        ({"x": INDIAN}, on_x("values_to_not_be_in_set", value_set=["2026-01-01"]), "errored"),
        ({"x": np.array([1, np.nan], np.longdouble)}, not_null(), "failed:1"),
        (
            {0: pd.Series([1, "a"], dtype=object)},
            expect("column_values_to_be_in_set", column="0", value_set=[1]),
            "failed:1",
        ),
        (
            {"x": DECIMALS[:2]},
            on_x(
                "kl_divergence_to_be_less_than",
                partition_object={"values": TENTHS[:2], "weights": [0.5, 0.5]},
                threshold=0.01,
            ),
            "passed",
        ),
    ],
)
def test_verdict(data, expectation, expected):
    assert outcome(result_on(data, expectation)) == expected


@pytest.mark.parametrize("forbidden", [pd.Series([5]), pd.Index([5]), np.array([5]), pl.Series([5])], ids=type)
def test_a_set_may_be_any_array(forbidden):
    expectation = on_x("values_to_not_be_in_set", value_set={"$PARAMETER": "banned"})
    assert outcome(result_on({"x": [5, 6]}, expectation, parameters={"banned": forbidden})) == "failed:1"


def test_a_series_that_gx_made_into_a_dict_is_refused():
    suite = [gxe.ExpectColumnValuesToNotBeInSet(column="x", value_set=pd.Series([5]))]
    assert validate.fn(pd.DataFrame({"x": [5]}), suite, on_failure="continue").status == "errored"


def test_a_parameter_inside_a_list_is_filled_in():
    expectation = on_x("values_to_not_be_in_set", value_set=[1, {"$PARAMETER": "banned"}])
    assert outcome(result_on({"x": [5, 6]}, expectation, parameters={"banned": 5})) == "failed:1"
    assert outcome(result_on({"x": [5, 6]}, expectation)) == "errored"


def test_a_subclass_may_declare_its_condition_as_text():
    class ExpectSmallInShopA(gxe.ExpectColumnValuesToBeBetween):
        column: str = "x"
        max_value: float = 9
        row_condition: str = 'k == "a"'

    report = validate.fn(pd.DataFrame({"x": [50, 60], "k": ["a", "b"]}), [ExpectSmallInShopA()], on_failure="continue")
    assert outcome(report.validations[0].results[0]) == "failed:1"


def test_times_are_partitioned_in_their_own_zone():
    report = report_on({"x": INDIAN}, not_null(), partition_by={"x": "day"})
    assert [part.identifiers["day"] for part in report.validations] == [1, 2, 9]


def test_a_frame_that_its_library_cannot_split_is_refused():
    with pytest.raises(ProjectError, match="plain type"):
        split_rows.fn(
            pd.DataFrame({"x": np.array([1, 50], ">i4")}), {"name": "s", "expectations": [between(max_value=9)]}
        )


def test_a_long_decimal_is_not_logged(caplog):
    result = result_on({"x": [D("0.30000000000000000001")]}, between(max_value=0.3))
    assert outcome(result) == "failed:1"
    assert "0.3" not in caplog.text


@pytest.mark.parametrize(
    ("data", "expectation"),
    [
        (objects("a", None, "b"), on_x("values_to_be_of_type", type_="str")),
        (objects("a", None, "b"), on_x("values_to_be_in_type_list", type_list=["int", "str"])),
        (objects(1.5, None, 50.0), between(max_value=9)),
        (objects(*TIMES, None), on_x("values_to_be_unique")),
        ({"x": TIMES}, on_x("mean_to_be_between", max_value=TIMES[2])),
        ({"x": TIMES}, on_x("median_to_be_between", max_value=TIMES[0])),
        ({"x": DURATIONS}, on_x("values_to_be_increasing")),
    ],
)
def test_the_fast_path_gives_the_result_of_gx(data, expectation, monkeypatch):
    fast = result_on(data, expectation)
    monkeypatch.setattr("prefect_dq.engine.frames.table.to_polars", lambda column: None)
    by_gx = result_on(data, expectation)
    assert (fast.engine, by_gx.engine) == ("polars", "gx")
    assert (fast.status, fast.result) == (by_gx.status, by_gx.result)


@pytest.mark.parametrize("regex", [r"(?i)^i$", r"(?i)[^a-k]", r"(?i)^[\Ws]+$", r"(?i)[^ß]", r"(?i)σ|É", r"(?sx) a . b"])
def test_regex_flags_mean_what_they_do_in_python(regex):
    values = [*"aAiIİıkK\u212asSſßẞσςΣéÉ1 ", "a\nb"]
    result = result_on({"x": values}, on_x("values_to_match_regex", regex=regex), result_format="COMPLETE")
    assert result.engine == "polars"
    assert result.result["unexpected_list"] == [value for value in values if not re.search(regex, value)]


def test_one_suite_serves_columns_of_each_width_in_turn():
    forbidden = on_x("values_to_not_be_in_set", value_set=[0.3, 0.123])
    for dtype in ("float32", "float16", "float64", "float32"):
        assert outcome(result_on({"x": np.array(TENTHS, dtype)}, forbidden)) == "failed:1", dtype
