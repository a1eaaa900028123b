"""Small tables, and the one right verdict of many expectations on each. Every source must give it.

Work a verdict out from the data and the expectation's meaning, never from what the code returns.
"""

from datetime import UTC, date, datetime
from decimal import Decimal
from math import inf, nan

import pyarrow as pa
from great_expectations.expectations.row_conditions import Column

from tests.sources.gaps import (
    COMPUTED_TEXT,
    ISO_BOUNDS,
    LARGE_SUMS,
    LONG_NUMBERS,
    SPELLINGS,
    SPREAD_OF_INFINITY,
    SUMS_OF_BOOLEANS,
    TIMES_AS_TEXT,
    ZONED_STATISTICS,
    ZONES,
)
from tests.sources.verdicts import (
    ERRORED,
    SKIPPED,
    Table,
    allowed,
    between,
    column,
    expect,
    failed,
    forbidden,
    matches,
    pair,
    passed,
    quantile,
    rows,
    rows_where,
    rule,
    several,
    statistic,
    values,
)

BIG = 2**53
INTEGER = {"$PARAMETER": "integer"}  # each source's own name for the type
NEVER, ANY = {"ignore_row_if": "never"}, {"ignore_row_if": "any_value_is_missing"}
NEITHER, EITHER = {"ignore_row_if": "neither"}, {"ignore_row_if": "either_value_is_missing"}
GREATER, SUM, WITHIN = (
    "a_to_be_greater_than_b",
    "multicolumn_sum_to_equal",
    "select_column_values_to_be_unique_within_record",
)
COMMONEST, KL, Z = "most_common_value_to_be_in_set", "kl_divergence_to_be_less_than", "value_z_scores_to_be_less_than"


def decimals(*texts, precision=12, scale=2):
    return pa.array([text and Decimal(text) for text in texts], pa.decimal128(precision, scale))


def times(*texts, zone=None):
    return pa.array([text and datetime.fromisoformat(text) for text in texts], pa.timestamp("us", zone))


def dates(*texts):
    return pa.array([text and date.fromisoformat(text) for text in texts], pa.date32())


def shares(**weights):
    return {"values": list(weights), "weights": list(weights.values())}


TABLES = {}

TABLES["every_type"] = Table(
    {
        "id": [1, 2, 3, 4, 5, 6],
        "n": [1, 2, 2, 3, 4, 18],
        "m": [1, 1, 2, 5, 3, 2],
        "word": ["ab", "ab", "ab", "abc", "b1", "cd"],
        "json": ['{"k": 1}', '{"k": 2}', '{"j": 3}', "[1]", "{k", '{"k": 4}'],
        "written": ["2026-03-01", "2026-03-02", "2026-02-30", "3 March 2026", "soon", "2026-12-31"],
    },
    [
        (values("not_be_null", "n"), passed(0, of=6)),
        (values("be_null", "n"), failed(6, of=6)),
        (between("n", 2, 4), failed(2, of=6)),
        (between("n", 2, 4, strict_min=True, strict_max=True), failed(5, of=6)),
        (between("n", 1.5, mostly=0.8), passed(1, of=6)),
        (between("word", "ab", "b1"), failed(1, of=6)),
        (allowed("word", "ab", "cd"), failed(2, of=6)),
        (allowed("n", 1, 2.4, 18.0), failed(4, of=6)),
        (forbidden("n", 2, 7), failed(2, of=6)),
        (values("be_unique", "n"), failed(2, of=6)),
        (values("be_unique", "id"), passed(0, of=6)),
        (values("be_increasing", "n"), passed(0, of=6)),
        (values("be_increasing", "n", strictly=True), failed(1, of=6)),
        (values("be_decreasing", "m"), failed(2, of=6)),
        (column("value_lengths_to_equal", "word", value=2), failed(1, of=6)),
        (column("value_lengths_to_be_between", "word", min_value=3), failed(5, of=6)),
        (matches("word", "b"), failed(1, of=6)),
        (values("not_match_regex", "word", regex=r"\d"), failed(1, of=6)),
        (values("match_regex_list", "word", regex_list=["^a", "c"], match_on="all"), failed(5, of=6)),
        (values("match_regex_list", "word", regex_list=["^a", "c"], match_on="any"), failed(1, of=6)),
        (values("not_match_regex_list", "word", regex_list=["^b", "d$"]), failed(2, of=6)),
        (values("match_like_pattern", "word", like_pattern="a%"), failed(2, of=6)),
        (values("match_like_pattern", "word", like_pattern="A%"), failed(6, of=6)),
        (values("not_match_like_pattern", "word", like_pattern="_b"), failed(3, of=6)),
        (values("match_like_pattern_list", "word", like_pattern_list=["a%", "%d"]), failed(1, of=6)),
        (values("not_match_like_pattern_list", "word", like_pattern_list=["%1", "c_"]), failed(2, of=6)),
        (matches("n", r"^\d$"), failed(1, of=6)),
        (column("value_lengths_to_equal", "n", value=1), failed(1, of=6)),
        (values("be_json_parseable", "json"), failed(1, of=6)),
        (values("match_json_schema", "json", json_schema={"required": ["k"]}, row_condition="id < 4"), failed(1, of=3)),
        (values("match_strftime_format", "written", strftime_format="%Y-%m-%d"), failed(3, of=6)),
        (values("be_dateutil_parseable", "written"), failed(2, of=6)),
        # n has the mean 5, the standard deviation 6.45, and the quartiles 2 and 3.75.
        (column(Z, "n", threshold=0.5, double_sided=True), failed(2, of=6)),
        (column(Z, "n", threshold=0.5, double_sided=False), failed(1, of=6)),
        (values("not_be_outliers", "n", method="iqr", multiplier=0.5), failed(2, of=6)),
        (values("not_be_outliers", "n", method="std", multiplier=2), failed(1, of=6)),
        (pair("to_be_equal", "n", "m"), failed(4, of=6)),
        (pair(GREATER, "n", "m"), failed(3, of=6)),
        (pair(GREATER, "n", "m", or_equal=True), failed(1, of=6)),
        (pair("to_be_in_set", "n", "word", value_pairs_set=[(2, "ab"), (3, "cd")]), failed(4, of=6)),
        (several("compound_columns_to_be_unique", "n", "word"), failed(2, of=6)),
        (several(SUM, "n", "m", sum_total=4), failed(5, of=6)),
        (several("multicolumn_values_to_be_equal", "id", "n", "m"), failed(5, of=6)),
        (several(WITHIN, "id", "n", "m"), failed(3, of=6)),
        (statistic("min", "n", 2), failed(observed=1)),
        (statistic("max", "n", 18, 18), passed(observed=18)),
        (statistic("max", "n", high=18, strict_max=True), failed(observed=18)),
        (statistic("sum", "n", 30, 30), passed(observed=30)),
        (statistic("mean", "m", 2.33333, 2.33334), passed(observed=14 / 6)),
        (statistic("median", "n", 2.5, 2.5), passed(observed=2.5)),
        (statistic("stdev", "n", high=6), failed(observed=41.6**0.5)),
        (quantile("id", 0.15, 2, 2), passed()),  # the nearest value, at position 0.75 of 0 to 5
        (quantile("n", 0.85, high=4, low=4), passed()),
        (quantile("n", 0.9, 11, 11, allow_relative_error="linear"), passed()),
        (quantile("n", 1, 0, 17), failed()),
        (statistic("unique_value_count", "word", high=3), failed(observed=4)),
        (statistic("proportion_of_unique_values", "n", 0.8), passed(observed=5 / 6)),
        (statistic("proportion_of_non_null_values", "n", 1), passed(observed=1)),
        (column(COMMONEST, "word", value_set=["ab"]), passed(observed=["ab"])),
        (column(COMMONEST, "m", value_set=[1]), failed()),
        (column(COMMONEST, "m", value_set=[1], ties_okay=True), passed()),
        (column("distinct_values_to_be_in_set", "word", value_set=["ab", "abc", "cd"]), failed()),
        (column("distinct_values_to_contain_set", "n", value_set=[1, 18]), passed()),
        (column("distinct_values_to_contain_set", "n", value_set=[1, 77]), failed()),
        (column("distinct_values_to_equal_set", "m", value_set=[1, 2, 3, 5]), passed()),
        (column("distinct_values_to_equal_set", "m", value_set=[1, 2, 3]), failed()),
        # The divergence is ln(2) / 2 + ln(2 / 3) / 2 = 0.144.
        (column(KL, "word", partition_object=shares(ab=0.25, abc=0.25, b1=0.25, cd=0.25), threshold=0.14), failed()),
        (column(KL, "word", partition_object=shares(ab=0.25, abc=0.25, b1=0.25, cd=0.25), threshold=0.15), passed()),
        # The bins hold 3 and 3 of the values, so the divergence is ln(2) / 2 + ln(2 / 3) / 2 again.
        (column(KL, "n", partition_object={"bins": [1, 3, 18], "weights": [0.25, 0.75]}, threshold=0.14), failed()),
        (column(KL, "n", partition_object={"bins": [1, 3, 18], "weights": [0.25, 0.75]}, threshold=0.15), passed()),
        (column("to_exist", "word"), passed()),
        (column("to_exist", "absent"), failed()),
        (column("type_to_be", "n", type_=INTEGER), passed()),
        (values("be_of_type", "n", type_=INTEGER), passed()),
        (values("be_of_type", "word", type_=INTEGER), failed()),
        (values("be_in_type_list", "n", type_list=[INTEGER]), passed()),
        (values("be_in_type_list", "word", type_list=[INTEGER]), failed()),
        (expect("table_column_count_to_equal", value=6), passed(observed=6)),
        (expect("table_column_count_to_be_between", max_value=5), failed(observed=6)),
        (expect("table_columns_to_match_set", column_set=["id", "n"], exact_match=False), passed()),
        (expect("table_columns_to_match_set", column_set=["id", "n"]), failed()),
        (several("table_columns_to_match_ordered_list", "id", "n", "m", "word", "json", "written"), passed()),
        (several("table_columns_to_match_ordered_list", "n", "id", "m", "word", "json", "written"), failed()),
        (expect("table_row_count_to_equal", value=6), passed(observed=6)),
        (expect("table_row_count_to_be_between", min_value=7), failed(observed=6)),
        (expect("table_row_count_to_equal_other_table", other_table_name="t"), passed()),
        (expect("unexpected_rows_expectation", unexpected_rows_query="SELECT * FROM {batch} WHERE n = 2"), failed()),
        (values("not_be_null", "absent"), ERRORED),
        (matches("word", "("), ERRORED),
        (statistic("mean", "word", 0), ERRORED),
    ],
)

TABLES["nulls"] = Table(
    {
        "id": [1, 2, 3, 4, 5, 6, 7],
        "a": [None, None, 3, 2, 5, 3, None],
        "b": [None, 4, None, 2, 1, None, None],
        "c": [None, None, 3, 2, 0, 1, None],
        "x": [nan, 1.5, None, 2.5, nan, 8.0, 1.5],
        "k": ["u", None, "v", None, "u", None, None],
        "flag": [True, None, False, True, None, True, True],
    },
    [
        (values("not_be_null", "a"), failed(3, of=7)),
        (values("not_be_null", "x"), failed(3, of=7)),
        (values("be_null", "k"), failed(3, of=7)),
        (values("be_null", "k", mostly=0.5), passed(3, of=7)),
        (between("a", 3), failed(1, of=4)),
        (between("a", 3, mostly=0.75), passed(1, of=4)),
        (between("a", 3, mostly=0.8), failed(1, of=4)),
        (between("x", high=3), failed(1, of=4)),
        (allowed("k", "u"), failed(1, of=3)),
        (allowed("k", "u", None), failed(1, of=3)),
        (allowed("flag", True), failed(1, of=5)),
        (forbidden("a", 3, None), failed(2, of=4)),
        (values("be_unique", "b"), passed(0, of=3)),
        (values("be_unique", "x"), failed(2, of=4)),
        (values("be_increasing", "x"), failed(1, of=4)),
        (values("be_decreasing", "b", strictly=True), passed(0, of=3)),
        (matches("k", "u"), failed(1, of=3)),
        (values("not_match_regex", "k", regex="(?i)n"), passed(0, of=3)),
        (column("value_lengths_to_equal", "k", value=1), passed(0, of=3)),
        (column(Z, "x", threshold=1, double_sided=True), failed(1, of=4)),
        # A null is neither equal to anything nor greater, so a row that is not ignored for it is unexpected.
        (pair(GREATER, "a", "b"), failed(4, of=5)),
        (pair(GREATER, "a", "b", **EITHER), failed(1, of=2)),
        (pair(GREATER, "a", "b", or_equal=True), failed(3, of=5)),
        (pair(GREATER, "a", "b", or_equal=True, **NEITHER), failed(5, of=7)),
        (pair("to_be_equal", "a", "b"), failed(4, of=5)),
        (pair("to_be_equal", "a", "b", **EITHER), failed(1, of=2)),
        (pair("to_be_equal", "a", "b", **NEITHER), failed(6, of=7)),
        (pair("to_be_in_set", "a", "b", value_pairs_set=[(2, 2), (5, 1)]), failed(3, of=5)),
        (pair("to_be_in_set", "a", "b", value_pairs_set=[(2, 2), (3, None)]), failed(2, of=5)),
        (several(SUM, "a", "b", sum_total=4), failed(4, of=5)),
        (several(SUM, "a", "b", sum_total=4, **ANY), failed(1, of=2)),
        (several(SUM, "a", "b", sum_total=4, **NEVER), failed(6, of=7)),
        # Where whole rows or a row's own cells are compared, one null is like another.
        (several("compound_columns_to_be_unique", "a", "b"), failed(2, of=5)),
        (several("compound_columns_to_be_unique", "a", "b", **ANY), passed(0, of=2)),
        (several("compound_columns_to_be_unique", "a", "b", **NEVER), failed(4, of=7)),
        (several("multicolumn_values_to_be_equal", "a", "b", "c"), failed(4, of=5)),
        (several("multicolumn_values_to_be_equal", "a", "c", **NEVER), failed(2, of=7)),
        (several(WITHIN, "a", "b", "c"), failed(3, of=5)),
        (several(WITHIN, "a", "b", **NEVER), failed(3, of=7)),
        (statistic("min", "x", 1.5), passed(observed=1.5)),
        (statistic("max", "x", high=8), passed(observed=8)),
        (statistic("sum", "x", 13.5, 13.5), passed(observed=13.5)),
        (statistic("mean", "a", 3.25, 3.25), passed(observed=3.25)),
        (statistic("median", "x", 2, 2), passed(observed=2)),
        (statistic("stdev", "b", 1), passed(observed=(7 / 3) ** 0.5)),
        (quantile("b", 0, 1, 1), passed()),
        (quantile("b", 0.5, 2, 2), passed()),
        (statistic("sum", "flag", 4, 4), passed(observed=4), SUMS_OF_BOOLEANS),
        (statistic("mean", "flag", 0.9), failed(observed=0.8), SUMS_OF_BOOLEANS),
        (statistic("unique_value_count", "x", 3, 3), passed(observed=3)),
        (statistic("proportion_of_unique_values", "a", 0.75), passed(observed=0.75)),
        (statistic("proportion_of_non_null_values", "x", 0.6), failed(observed=4 / 7)),
        (column(COMMONEST, "k", value_set=["u"]), passed(observed=["u"])),
        (column("distinct_values_to_be_in_set", "k", value_set=["u", None]), failed()),
        (column("distinct_values_to_equal_set", "k", value_set=["u", "v"]), passed()),
    ],
)

TABLES["no_values"] = Table(
    {
        "id": [1, 2, 3],
        "x": pa.nulls(3, pa.float64()),
        "y": pa.nulls(3, pa.int64()),
        "k": pa.nulls(3, pa.string()),
        "one": [None, 7, None],
    },
    [
        *((statistic(name, "x", -1, 1), failed()) for name in ("min", "max", "sum", "mean", "median", "stdev")),
        *((statistic(name, "id", 0, row_condition="id > 3"), failed()) for name in ("max", "sum", "mean", "median")),
        (statistic("stdev", "one", 0), failed()),
        (quantile("y", 0.5, 0, 1), failed()),
        (statistic("proportion_of_unique_values", "k", 0.1), failed()),
        (column(COMMONEST, "k", value_set=["u"]), failed()),
        (column(KL, "k", partition_object=shares(u=0.5, v=0.5), threshold=1), failed()),
        (statistic("unique_value_count", "k", 1), failed(observed=0)),
        (statistic("proportion_of_non_null_values", "x", 0.1), failed(observed=0)),
        (column("distinct_values_to_contain_set", "k", value_set=["u"]), failed()),
        (values("not_be_null", "y"), failed(3, of=3)),
        (values("be_null", "x"), passed(0, of=3)),
        (between("x", 0), SKIPPED),
        (forbidden("k", "u"), SKIPPED),
        (matches("k", "u"), SKIPPED),
        (values("be_unique", "y"), SKIPPED),
        (pair("to_be_equal", "x", "y"), SKIPPED),
        (pair(GREATER, "id", "y"), failed(3, of=3)),
        (values("not_be_null", "id", row_condition="id > 3"), SKIPPED),
        (rows_where('k == "u"'), rows(0)),
    ],
)

TABLES["text"] = Table(
    {
        "id": [1, 2, 3, 4, 5, 6],
        "name": ["é", "É", "e", "E", "e ", "日本😀"],
        "digits": ["x12", "x٣", "x²", "x_", "x\u00a0", "x-"],
        "lines": ["a\nb", "ab\n", "a\rb", "a b", "café au lait", "b\na"],
        "marks": ["it's", "50%", "a\\b", "{x}", ":y", 'say "hi"'],
    },
    [
        (allowed("name", "e"), failed(5, of=6)),
        (forbidden("name", "É", "日本😁"), failed(1, of=6)),
        (forbidden("marks", "it's", "50%", "a\\b", "{x}", ":y", 'say "hi"'), failed(6, of=6)),
        (values("be_unique", "name"), passed(0, of=6)),
        (statistic("unique_value_count", "name", 6), passed(observed=6)),
        (column("distinct_values_to_contain_set", "name", value_set=["È"]), failed()),
        (between("name", "a", "z"), failed(4, of=6)),
        (column("value_lengths_to_equal", "name", value=1), failed(2, of=6)),
        (column("value_lengths_to_be_between", "name", max_value=3), passed(0, of=6)),
        # A regex means what it means to Python.
        (matches("name", r"^\w$"), failed(2, of=6)),
        (values("not_match_regex", "name", regex=r"\w"), failed(6, of=6)),
        (values("not_match_regex", "name", regex="(?i)é"), failed(2, of=6)),
        (matches("name", "^[a-z]"), failed(4, of=6)),
        (matches("name", "^.{3}$"), failed(5, of=6)),
        (values("not_match_regex", "digits", regex=r"\d"), failed(2, of=6)),
        (matches("digits", r"^\w+$"), failed(2, of=6)),
        (values("not_match_regex", "digits", regex=r"\s"), failed(1, of=6)),
        (matches("lines", "^.{1,3}$"), failed(3, of=6)),
        (matches("lines", "b$"), failed(2, of=6)),
        (matches("lines", r"b\Z"), failed(3, of=6)),
        (matches("lines", "^a"), failed(2, of=6)),
        (matches("lines", "(?m)^a"), failed(1, of=6)),
        (matches("lines", "(?s)^a.b"), failed(3, of=6)),
        (values("not_match_regex", "lines", regex=r"\bcaf\b"), passed(0, of=6)),
        (values("not_match_regex", "lines", regex=r"\bcafé\b"), failed(1, of=6)),
        (values("not_match_regex", "lines", regex=r"a(?! )(?=\s)"), failed(2, of=6)),
        (values("not_match_regex", "marks", regex=r"[\\%']"), failed(3, of=6)),
        (rows_where('name == "e"'), rows(1)),
        (rows_where('name.str.lower() == "é"'), rows(2)),
        (rows_where('name.str.upper() == "É"'), rows(2)),
        (rows_where("name.str.len() == 3"), rows(1)),
        (rows_where('lines.str.strip() == "ab"'), rows(1)),
        (rows_where(r'name.str.contains("^\\w$")'), rows(4)),
        (rows_where('marks.str.endswith("%")'), rows(1)),
    ],
)

TABLES["empty_text"] = Table(
    {"id": [1, 2, 3, 4], "k": ["", " ", None, "a"]},
    [
        (values("not_be_null", "k"), failed(1, of=4)),
        (forbidden("k", ""), failed(1, of=3)),
        (values("be_unique", "k"), passed(0, of=3)),
        (column("value_lengths_to_be_between", "k", min_value=1), failed(1, of=3)),
        (matches("k", r"\S"), failed(2, of=3)),
        (rows_where('k == ""'), rows(1)),
    ],
)

TABLES["numbers"] = Table(
    {
        "big": [BIG + 1, BIG, None, 1],
        "near": [BIG, BIG, 0, 1],
        "huge": [2**62, 2**62, 2**62, 1],
        "price": decimals("0.10", "0.30", "19.99", None),
        "tax": decimals("0.20", "0.00", "0.01", "0.30"),
        "single": pa.array([0.1, 0.3, 9.99, None], pa.float32()),
        "double": [0.1, 0.1 + 0.2, 0.3, -0.0],
        "zeros": [0.0, -0.0, 1.0, 2.0],
        "rounded": [float(BIG), float(BIG), 0.0, 1.0],
        "offset": [1e9 + 1, 1e9 + 2, 1e9 + 3, 1e9 + 4],
    },
    [
        (between("big", high=BIG), failed(1, of=3)),
        (between("big", high=float(BIG)), failed(1, of=3)),
        (forbidden("big", BIG + 1), failed(1, of=3)),
        (allowed("big", float(BIG), 1), failed(1, of=3)),
        (values("be_unique", "big"), passed(0, of=3)),
        (pair("to_be_equal", "big", "near", **EITHER), failed(1, of=3)),
        (statistic("max", "big", high=BIG), failed(observed=BIG + 1)),
        (statistic("sum", "big", high=2 * BIG + 1), failed(observed=2 * BIG + 2)),
        (statistic("sum", "huge", 0), passed(observed=3 * 2**62 + 1), LARGE_SUMS),
        (statistic("mean", "huge", 2**61), passed()),
        (rows_where(f"big == {BIG + 1}"), rows(1)),
        (between("price", 0.1, 0.3), failed(1, of=3)),
        (between("price", 0.1, 19.99, strict_min=True, strict_max=True), failed(2, of=3)),
        (forbidden("price", 0.3, Decimal("19.990")), failed(2, of=3)),
        (statistic("min", "price", 0.1, 0.1), passed(observed=0.1)),
        (statistic("sum", "price", 20.38, 20.4), passed(observed=20.39)),
        (statistic("mean", "price", 6.7966666, 6.7966667), passed(observed=20.39 / 3)),
        (statistic("median", "price", 0.3, 0.3), passed(observed=0.3)),
        (rows_where("price == 0.3"), rows(1)),
        (between("single", 0.1, 0.3), failed(1, of=3)),
        (forbidden("single", 0.1, 9.99), failed(2, of=3)),
        (statistic("max", "single", 9.99, 9.99), passed()),
        (rows_where("single <= 0.1"), rows(1)),
        (between("double", high=0.3), failed(1, of=4)),
        (forbidden("double", 0), failed(1, of=4)),
        (values("be_unique", "double"), passed(0, of=4)),
        (values("be_unique", "zeros"), failed(2, of=4)),
        (pair(GREATER, "big", "rounded", **EITHER), failed(2, of=3)),
        (several(SUM, "price", "tax", sum_total=20), failed(3, of=4)),
        (several(SUM, "big", "near", sum_total=2 * BIG, **ANY), failed(2, of=3)),
        (statistic("stdev", "offset", 1.29, 1.3), passed()),
    ],
)

TABLES["long_decimals"] = Table(
    {"id": [1, 2], "amount": decimals("12345678901234567.01", "12345678901234567.02", precision=20)},
    [
        (values("be_unique", "amount"), passed(0, of=2)),
        (forbidden("amount", Decimal("12345678901234567.02")), failed(1, of=2)),
        (between("amount", high=12345678901234567), failed(2, of=2), LONG_NUMBERS),
    ],
)

TABLES["infinity"] = Table(
    {"id": [1, 2, 3, 4, 5], "x": [1.0, 2.0, 3.0, inf, None]},
    [
        (values("not_be_null", "x"), failed(1, of=5)),
        (between("x", high=1e308), failed(1, of=4)),
        (rule("x > 0"), passed(0, of=4)),
        (rule("x - x >= 0"), failed(1, of=4)),
        (rule("x * 0 != 5"), failed(1, of=4)),
        (rule("id == x * 1"), failed(1, of=4)),
        (rule("x == id * 1.0"), failed(1, of=4)),
        (statistic("max", "x", high=1e308), failed()),
        (statistic("mean", "x", 0, 10), failed()),
        (statistic("stdev", "x", 0, 10), failed()),
        (statistic("median", "x", 2.5, 2.5), passed(observed=2.5)),
        (column(Z, "x", threshold=3, double_sided=True), failed(1, of=4), SPREAD_OF_INFINITY),
    ],
)

TABLES["times"] = Table(
    {
        "id": [1, 2, 3, 4],
        "day": dates("2026-03-01", "2026-03-02", "9999-12-31", None),
        "at": times("2026-03-01T00:00", "2026-03-01T23:30", None, "2026-04-01T12:00:00.000001"),
        "utc": times("2026-03-01T00:00Z", "2026-03-01T23:30Z", "2026-03-02T00:30Z", None, zone="UTC"),
        "paris": times("2026-03-01T01:00+01:00", "2026-03-02T00:45+01:00", None, None, zone="Europe/Paris"),
    },
    [
        (between("day", "2026-03-02", "2100-01-01"), failed(2, of=3)),
        (between("day", high=date(2026, 3, 1)), failed(2, of=3)),
        (between("day", datetime(2026, 3, 1, 12)), failed(1, of=3)),
        (forbidden("day", "9999-12-31"), failed(1, of=3)),
        (forbidden("day", date(2026, 3, 1)), failed(1, of=3)),
        (allowed("day", date(2026, 3, 1), date(2026, 3, 2)), failed(1, of=3), TIMES_AS_TEXT),
        (statistic("max", "day", high="2100-01-01"), failed()),
        (between("at", high="2026-03-01"), failed(2, of=3)),
        (between("at", high=datetime(2026, 4, 1, 12)), failed(1, of=3)),
        (forbidden("at", "2026-03-01T23:30:00"), failed(1, of=3)),
        (forbidden("at", datetime(2026, 3, 1, 23, 30)), failed(1, of=3)),
        (statistic("min", "at", date(2026, 3, 1)), passed()),
        (values("be_increasing", "at", strictly=True), passed(0, of=3)),
        (between("utc", high="2026-03-02T01:00:00+01:00"), failed(1, of=3), ZONES),
        (between("paris", high=datetime(2026, 3, 1, 23, 45, tzinfo=UTC)), passed(0, of=2), ZONES),
        (forbidden("paris", datetime(2026, 3, 1, tzinfo=UTC)), failed(1, of=2), ZONES),
        (statistic("max", "utc", high="2026-03-02T01:00:00+01:00"), failed(), ZONES, ZONED_STATISTICS),
        (forbidden("at", datetime(2026, 3, 1, tzinfo=UTC)), ERRORED),
        (column("to_be_fresh", "utc", max_age="1 day", timezone="UTC"), failed()),
        (column("to_be_fresh", "at", max_age="9999 weeks", max_ahead="9999 weeks", timezone="UTC"), passed()),
        (rows_where('day >= "2026-03-02"'), rows(2)),
        (rows_where('col("day") == date("2026-03-01")'), rows(1)),
        (rows_where(Column("at") > datetime(2026, 3, 1, 12)), rows(2)),
        (rows_where("at.dt.month == 3"), rows(2), TIMES_AS_TEXT),
    ],
)

TABLES["two_zones"] = Table(
    {
        "utc": times("2026-03-01T00:00Z", "2026-03-01T23:30Z", zone="UTC"),
        "paris": times("2026-03-01T01:00+01:00", "2026-03-02T00:15+01:00", zone="Europe/Paris"),
    },
    [
        # One row differs, but both do in a CSV file, whose times are text and equal only as text, as in GX.
        (pair("to_be_equal", "utc", "paris"), failed(of=2)),
        (pair(GREATER, "paris", "utc", or_equal=True), failed(1, of=2)),
        (rows_where("utc > paris"), rows(1)),
    ],
)

TABLES["times_as_text"] = Table(
    {
        "day": ["2026-03-01", "2026-04-01", "03/02/2027", None],
        "at": ["2026-03-01T09:00:00", "2026-03-01 10:00:00", None, "2026-03-01"],
        "zoned": ["2026-03-02T00:30:00+01:00", "2026-03-01T23:45:00+00:00", None, None],
    },
    [
        # In the order of text, each of these would pass.
        (between("day", high="2026-04-01"), failed(1, of=3), ISO_BOUNDS),
        (between("at", high="2026-03-01T09:30:00"), failed(1, of=3), ISO_BOUNDS),
        (between("zoned", high="2026-03-02T00:40:00+01:00"), failed(1, of=2), ISO_BOUNDS),
        (statistic("max", "day", high="2026-04-01"), ERRORED),
        (statistic("max", "at", high="2026-03-01T09:30:00"), failed(), ISO_BOUNDS),
        (statistic("max", "zoned", high="2026-03-02T00:40:00+01:00"), failed(), ISO_BOUNDS),
        (between("zoned", high="2026-04-01"), ERRORED),
    ],
)

TABLES["one_time_in_two_spellings"] = Table(
    {
        "id": [1, 2, 3, 4],
        "spaced": ["2026-03-01 00:00:00", "2026-03-01 09:00:00", "2026-03-01 13:00:00.5", None],
        "with_t": ["2026-03-01T00:00:00", "2026-03-01T10:00:00", "2026-03-01T12:00:00", None],
        "day": ["2026-03-01", "2026-03-01", "2026-03-02", None],
        "eve": ["2026-02-28", "2026-03-01", "2026-03-01", None],
    },
    [
        (pair("to_be_equal", "spaced", "with_t"), failed(3, of=3)),
        (pair(GREATER, "spaced", "eve"), passed(0, of=3)),
        (pair(GREATER, "spaced", "day"), failed(2, of=3), ISO_BOUNDS),
        (rows_where("spaced == with_t"), rows(0)),
        (rows_where("spaced > eve"), rows(3)),
        (rows_where("with_t > spaced"), rows(1), ISO_BOUNDS),
        (rows_where('with_t == "2026-03-01 10:00"'), rows(1)),
        (rows_where('spaced in ["2026-03-01", "2026-03-01T09:00:00"]'), rows(2)),
        (rows_where('spaced != "2026-03-01"'), rows(3)),
        (rows_where('with_t < "2026-03-01 12:00:00"'), rows(2)),
        (rows_where('with_t <= "2026-03-01 10:00"'), rows(2)),
        (rows_where('spaced >= "2026-03-01T09:00:00"'), rows(2)),
        (rows_where('spaced > "2026-03-01T13:00"'), rows(1)),
        (rows_where('spaced > "2026-03-01"'), rows(2)),
        (rows_where('day >= "2026-03-01T00:00:00"'), rows(3)),
        (rows_where('day > "2026-03-01"'), rows(1)),
    ],
)

TABLES["odd_names"] = Table(
    {"a.b": [1, 2, 2], "50% (é)": [3, None, 1], "select": ["u", "v", "v"], 'it\'s "x"': [1, 1, 3], ":y {z}": [0, 0, 9]},
    [
        (values("be_unique", "a.b"), failed(2, of=3)),
        (between("50% (É)", 2), failed(1, of=2)),
        (matches("SELECT", "u"), failed(2, of=3)),
        (forbidden('it\'s "x"', 3, row_condition="`50% (é)` > 0"), failed(1, of=2)),
        (pair(GREATER, "a.b", ":y {z}"), failed(1, of=3)),
        (several("compound_columns_to_be_unique", "a.b", "select"), failed(2, of=3)),
        (several(SUM, "a.b", 'it\'s "x"', sum_total=3), failed(2, of=3)),
        (statistic("mean", "a.b", 2), failed(observed=5 / 3)),
        (statistic("median", ":y {z}", 0, 0), passed(observed=0)),
        (column(Z, "a.b", threshold=1, double_sided=True), failed(1, of=3)),
        (column(COMMONEST, 'it\'s "x"', value_set=[1]), passed()),
        (column("to_exist", "a.b"), passed()),
        (several("table_columns_to_match_ordered_list", "a.b", "50% (é)", "select", 'it\'s "x"', ":y {z}"), passed()),
    ],
)

TABLES["no_rows"] = Table(
    {"n": pa.array([], pa.int64()), "k": pa.array([], pa.string())},
    [
        (expect("table_row_count_to_be_between", min_value=1), failed(observed=0)),
        (column("to_exist", "k"), passed()),
        (values("not_be_null", "n"), SKIPPED),
        (forbidden("k", "u"), SKIPPED),
        (statistic("sum", "n", 0), failed()),
        (statistic("median", "n", 0), failed()),
    ],
)

TABLES["conditions"] = Table(
    {
        "n": [1, 2, 3, 4, 5, -7],
        "k": ["a", "a", "b", "c", None, "b"],
        "x": [0.5, None, 3.5, 4.0, 9.0, 1.0],
        "is paid": [True, False, True, None, False, True],
    },
    [
        (rows_where('k == "a" or k == "c"', "pandas"), rows(3)),
        (rows_where('col("k") == "a" | col("k") == "c"', "great_expectations"), rows(3)),
        (rows_where("k = 'a' OR k IN ('c')", "spark"), rows(3)),
        (rows_where((Column("k") == "a") | Column("k").is_in(["c"])), rows(3)),
        # A null fails every test but "is not" and "is not in", as in pandas.
        (rows_where('k != "a"', "pandas"), rows(4)),
        (rows_where('k != "a"'), rows(4)),
        (rows_where('col("k") != "a"', "great_expectations"), rows(4)),
        (rows_where(Column("k") != "a"), rows(4)),
        (rows_where(Column("k").is_not_in(["a", "b"])), rows(2)),
        (rows_where("~(x > 1)"), rows(3)),
        (rows_where("x != n"), rows(5)),
        # As GX reads them, these two spellings leave a null out.
        (rows_where("k <> 'a'", "spark"), rows(3)),
        (rows_where(Column("x") != Column("n")), rows(4)),
        (rows_where("x > n"), rows(3)),
        (rows_where("k.isnull() | x.isnull()"), rows(2)),
        (rows_where('col("k").notnull()', "great_expectations"), rows(5)),
        (rows_where("k IS NULL", "spark"), rows(1)),
        (rows_where("`is paid`"), rows(3)),
        (rows_where("`is paid` == False"), rows(2)),
        (rows_where("1 < n <= 4"), rows(3)),
        (rows_where("n.between(2, 3)"), rows(2)),
        (rows_where("n % 2 == 1"), rows(4)),
        (rows_where("n / 2 > 1"), rows(3)),
        (rows_where("abs(n) * 2 - x > 4"), rows(1)),
        (rows_where('k.str.startswith("b") and n > 0'), rows(1)),
        (rows_where("absent == 1"), ERRORED),
        (between("x", high=3, row_condition='k != "a"'), failed(3, of=4)),
        (values("not_be_null", "x", row_condition='k == "a"'), failed(1, of=2)),
        (values("be_unique", "k", row_condition="n > 0"), failed(2, of=4)),
        (values("be_increasing", "n", row_condition='k == "b"'), failed(1, of=2)),
        (pair(GREATER, "x", "n", row_condition='k == "b"'), passed(0, of=2)),
        (pair("to_be_in_set", "k", "n", value_pairs_set=[("a", 1)], row_condition="n in [1, 2]"), failed(1, of=2)),
        (several("compound_columns_to_be_unique", "k", "is paid", row_condition="n > 0"), passed(0, of=5)),
        (statistic("sum", "n", 0, row_condition='k == "b"'), failed(observed=-4)),
        (statistic("median", "x", 4, row_condition="n > 2"), passed(observed=4)),
        (column("distinct_values_to_equal_set", "k", value_set=["a"], row_condition="n in [1, 2]"), passed()),
    ],
)

TABLES["other_types"] = Table(
    {
        "n": [99, 0, 1, 7],
        "x": [99.0, 0.5, 1.0, None],
        "code": ["99", "099", "abc", "1.5"],
        "written": ["2026-03-01", "2026-03-02", None, "2026-03-01"],
        "flag": [True, False, True, True],
    },
    [
        # A value of another type is compared by value where its spelling is exact, and is an error elsewhere.
        (forbidden("n", "99"), failed(1, of=4)),
        (forbidden("n", "99", 7), failed(2, of=4)),
        (forbidden("x", "0.5"), failed(1, of=3)),
        (forbidden("code", 99), failed(2, of=4), SPELLINGS),
        (forbidden("code", 0), passed(0, of=4), SPELLINGS),
        (forbidden("written", date(2026, 3, 1)), failed(2, of=3), SPELLINGS),
        (forbidden("n", "abc"), ERRORED),
        (forbidden("n", date(2026, 3, 1)), ERRORED),
        (forbidden("flag", "maybe"), ERRORED),
        (between("code", 0, 100), ERRORED),
        (pair("to_be_equal", "n", "x", **EITHER), failed(1, of=3)),
        (rows_where('n == "99"'), rows(1)),
        (rows_where('n != "99"'), rows(3)),
        (rows_where('n in ["99", "7"]'), rows(2)),
        (rows_where("code == 99"), rows(2), SPELLINGS),
        (rows_where(Column("written") == date(2026, 3, 1)), rows(2), SPELLINGS),
        (rows_where('n == "abc"'), ERRORED),
        (rows_where("n == code"), ERRORED),
        (pair("to_be_equal", "n", "code"), ERRORED),
        (between("written", high="2026-03-01T00:00:00"), failed(1, of=3), ISO_BOUNDS),
        # An allowed value of another type matches nothing, as in GX, so that its rows fail.
        (allowed("n", "99", 0, 1, 7), failed(1, of=4)),
        (allowed("code", 99, "099", "abc", 1.5), failed(2, of=4)),
        (pair("to_be_in_set", "n", "code", value_pairs_set=[("99", "99"), (0, "099"), (7, 1.5)]), failed(3, of=4)),
        (column("distinct_values_to_be_in_set", "n", value_set=["99", 0, 1, 7]), failed()),
        (column("distinct_values_to_contain_set", "n", value_set=["99"]), failed()),
        (column("distinct_values_to_contain_set", "n", value_set=[1, 1.0]), passed()),
        (several(WITHIN, "n", "x"), failed(2, of=4)),
    ],
)

TABLES["partitions"] = Table(
    {"k": ["é", "a", None, "A", "a", "é", "a"], "n": [1, 1, 2, None, 1, 9, 4]},
    partition_by="k",
    partitions=[({"k": "A"}, 1), ({"k": "a"}, 3), ({"k": "é"}, 2), ({"k": None}, 1)],
    cases=[
        (values("not_be_null", "n"), [failed(1, of=1), passed(0, of=3), passed(0, of=2), passed(0, of=1)]),
        (between("n", 2), [SKIPPED, failed(2, of=3), failed(1, of=2), passed(0, of=1)]),
        (values("be_unique", "n"), [SKIPPED, failed(2, of=3), passed(0, of=2), passed(0, of=1)]),
        (statistic("sum", "n", high=6), [failed(), passed(observed=6), failed(observed=10), passed(observed=2)]),
        (statistic("median", "n", 2), [failed(), failed(observed=1), passed(observed=5), passed(observed=2)]),
        (rows_where("n > 1"), [rows(0), rows(1), rows(1), rows(1)]),
    ],
)

TABLES["months"] = Table(
    {"at": times("2026-03-31T23:59", "2025-03-01T00:00", None, "2026-03-01T00:00"), "n": [1, 2, 3, 4]},
    partition_by={"at": "month"},
    partitions=[({"year": 2025, "month": 3}, 1), ({"year": 2026, "month": 3}, 2), ({"year": None, "month": None}, 1)],
    cases=[(between("n", high=2), [passed(0, of=1), failed(1, of=2), failed(1, of=1)])],
)

TABLES["two_keys"] = Table(
    {"paid": [True, False, True, None, True], "price": decimals("1.50", "1.50", None, "0.10", "1.50"), "n": range(5)},
    partition_by=["paid", "price"],
    partitions=[
        ({"paid": False, "price": 1.5}, 1),
        ({"paid": True, "price": 1.5}, 2),
        ({"paid": True, "price": None}, 1),
        ({"paid": None, "price": 0.1}, 1),
    ],
    cases=[(statistic("max", "n", high=3), [passed(observed=1), failed(observed=4), passed(observed=2), passed()])],
)

TABLES["rules"] = Table(
    {
        "a": [1, 2, None, 4, 0, 6],
        "b": [1, 0, 3, None, 0, 2],
        "kind": ["x", "y", None, "x", "y", "x"],
        "paid": [True, None, False, True, None, True],
    },
    [
        (rule("a >= b"), passed(0, of=4)),
        (rule("a != b"), failed(2, of=4)),
        (rule("not a == b", mostly=0.5), passed(2, of=4)),
        (rule("kind not in ['y']"), failed(2, of=5)),
        (rule("a > 1 or b > 1"), failed(2, of=6)),
        (rule("a > 1 and b > 5"), failed(5, of=5)),
        (rule("a == b", row_condition="kind == 'x'"), failed(1, of=2)),
        (rule("if kind == 'x' then b.notnull()"), failed(1, of=6)),
        (rule("if kind == 'x' then a == b"), failed(1, of=4)),
        (rule("a / b >= 1"), failed(2, of=4)),
        (rule("not a / b < 1"), failed(2, of=4)),
        (rule("a % b == 0"), failed(2, of=4)),
        (rule("(a / b).notnull()"), failed(4, of=6)),
        (rule("a >= 0  # it's a count\nand b > 0"), failed(2, of=4)),
        (rule("paid# > 0"), ERRORED),
        (rule("if b != 0 then a / b >= 1"), passed(0, of=4)),
        (rule("coalesce(a / b, 1) >= 1"), failed(2, of=6)),
        (rule("a.fillna(0) + b.fillna(0) > 2"), failed(3, of=6)),
        (rule("coalesce(a, b, 0) in [1, 3]"), failed(4, of=6)),
        (rule("kind.fillna('x') == 'x'"), failed(2, of=6)),
        (rule("paid.fillna(False)"), failed(3, of=6)),
        (rule("a > b", row_condition="a.isnull()"), SKIPPED),
        (rule("a > nowhere"), ERRORED),
        (rule("a + 1"), ERRORED),
        (rule("a * 2 > kind"), ERRORED),
        (rows_where("if kind == 'x' then a == b"), rows(4)),
        (rows_where("b.fillna(0) == 0"), rows(3)),
    ],
)

for name, money in (("floats", lambda *texts, **_: list(map(float, texts))), ("decimals", decimals)):
    TABLES[f"rules_on_{name}"] = Table(
        {
            "price": money("0.10", "19.99", "1.15", "0.35", "1000000.10"),
            "quantity": [3, 7, 100, 3, 1],
            "total": money("0.30", "139.93", "115.00", "1.05", "1000000.11"),
            "rest": money("0.20", "119.94", "113.85", "0.70", "0.01"),
            "half": money("2.675", "-2.675", "0.125", "1.005", "2.674", scale=3),
            "cents": money("2.68", "-2.68", "0.13", "1.01", "2.67"),
        },
        [
            (rule("total == price * quantity"), failed(1, of=5)),
            (rule("total != price * quantity"), failed(4, of=5)),
            (rule("price * quantity <= total"), passed(0, of=5)),
            (rule("price * quantity >= total"), failed(1, of=5)),
            (rule("price * quantity < total"), failed(4, of=5)),
            (rule("rest == total - price"), passed(0, of=5)),
            (rule("abs(total - price * quantity) <= 0.01"), passed(0, of=5)),
            (rule("price % 0.05 == 0"), failed(1, of=5)),
            (rule("round(half, 2) == cents"), passed(0, of=5)),
            (rule("half.round(2) == half"), failed(5, of=5)),
            (rule("round(total, -1) in [0, 120, 140]"), failed(1, of=5)),
            (rows_where("round(half, 2) == 2.68"), rows(1)),
        ],
    )

TABLES["division"] = Table(
    {"id": [1, 2, 3, 4], "cents": [35, 70, 49, None], "price": [0.35, 0.7, 49.0, None]},
    [
        (rows_where("cents / 100 == 0.35"), rows(1)),
        (rows_where("cents / 100 <= price"), rows(3)),
        (rows_where("round(price, 2) == price"), rows(3)),
        (rows_where("price % 49 == 0"), rows(1)),
    ],
)

TABLES["rules_on_rounding"] = Table(
    {
        "low": [1e9, 100.0, 0.1],
        "high": [1e9 + 2, 100.1, 0.3],
        "area": [900.0, 0.01, 0.04],
        "slope": [0.5, 10.0, 5.0],
        "gap": pa.array([1.5, 0.1, 0.2], pa.float32()),
    },
    [
        (rule("area == (high - low) * (high - low)"), failed(1, of=3)),
        (rule("slope == 1 / (high - low)"), passed(0, of=3)),
        (rule("1 / (low * 3 - high) <= 100"), failed(1, of=3)),
        (rule("slope / (1 + 0.25) > 1"), failed(1, of=3)),
        (rule("high == low + gap"), failed(1, of=3)),
        (rule("gap == high - low"), failed(1, of=3)),
        (rule("area % gap == 0"), failed(2, of=3)),
    ],
)

TABLES["rules_on_times"] = Table(
    {
        "pickup": times("2026-03-01T10:00", "2026-03-01T23:00", "1969-12-31T23:59:59.5", None, "2026-03-08T01:00"),
        "dropoff": times(
            "2026-03-01T13:00", "2026-03-02T02:00:00.001", "1970-01-01T00:00", "2026-03-01T00:00", "2026-03-08T00:00"
        ),
        "due": dates("2026-03-03", "2026-03-03", "1970-01-01", "2026-03-01", None),
    },
    [
        (rule("dropoff - pickup <= '3 hours'"), failed(1, of=4)),
        (rule("dropoff - pickup < pd.Timedelta(hours=3)"), failed(2, of=4)),
        (rule("dropoff <= pickup + timedelta(minutes=180)"), failed(1, of=4)),
        (rule("(dropoff - pickup).dt.total_seconds() in [0.5, 10800.001]"), failed(2, of=4)),
        (rule("(dropoff - pickup).dt.days == 0"), failed(1, of=4)),
        (rule("abs(dropoff - pickup) / pd.Timedelta('1h') >= 1"), failed(1, of=4)),
        (rule("(due - dropoff).dt.days == 0"), failed(1, of=4)),
        (rule("dropoff >= coalesce(pickup, due)"), failed(1, of=5)),
        (rule("dropoff - pickup <= 3"), ERRORED),
        (rule("dropoff - pickup <= '3'"), ERRORED),
        (rule("dropoff + pickup > dropoff"), ERRORED),
        (rows_where("dropoff - pickup >= '3h'"), rows(2)),
    ],
)

TABLES["rules_on_instants"] = Table(
    {
        "sent": times("2026-03-29T00:30+00:00", "2026-10-25T00:30+00:00", zone="Europe/Paris"),
        "seen": times("2026-03-29T01:30+00:00", "2026-10-25T02:30+00:00", zone="UTC"),
    },
    [(rule("seen - sent == '1 hour'"), failed(1, of=2))],
)

TABLES["rules_on_text"] = Table(
    {
        "start": ["2026-03-01T10:00:00", "2026-03-01 10:00", "2026-03-01T10:00:00", None, "2026-03-01T10:00:00"],
        "stop": ["2026-03-01 11:00:00", "2026-03-01T10:30:00", "soon", "2026-03-01", "2026-02-30T10:00:00"],
        "ordered": ["01/05/2026"] * 5,
        "shipped": ["12/31/2025"] * 5,
    },
    [
        (rule("shipped >= ordered"), ERRORED),
        (rule("ordered < '2026-01-01'"), ERRORED),
        (rule("stop - start <= '1 hour'"), failed(2, of=4), COMPUTED_TEXT),
        (rule("stop > start"), failed(2, of=4), COMPUTED_TEXT),
        (rule("stop > '2026-01-01'"), failed(2, of=5), COMPUTED_TEXT),
        (rows_where("stop - start <= '1 hour'"), ERRORED),
    ],
)
