"""On ordinary data, every result equals the one from GX's own SQL engine."""

import math
from datetime import date, datetime, timedelta
from decimal import Decimal
from random import Random

import great_expectations as gx
import pytest
import sqlalchemy as sa
from great_expectations.expectations.registry import get_expectation_impl, list_registered_expectation_implementations
from great_expectations.expectations.row_conditions import Column

from prefect_dq import SqlQuery, validate
from prefect_dq.engine.outcome import json_value
from tests.sql.tables import expect, make_table, rows_query, values

ROWS = 60
NEEDS_A_PROJECT = {"expect_query_results_to_match_comparison"}  # see test_projects.py
NOT_IN_SQL = [
    values("be_increasing", "n"),
    values("be_decreasing", "n"),
    values("be_dateutil_parseable", "word"),
    values("be_json_parseable", "word"),
    values("match_json_schema", "word", json_schema={"type": "string"}),
    values("match_strftime_format", "word", strftime_format="%Y"),
]
PAIR = {"column_A": "n", "column_B": "m"}
WEIGHTS = {"values": ["ab", "abc", "b1", "cd"], "weights": [0.25] * 4}
ROW_LEVEL = [
    values("not_be_null", "n"),
    values("not_be_null", "id"),
    values("be_null", "word", mostly=0.05),
    values("be_between", "n", min_value=1, max_value=7, strict_max=True),
    values("be_between", "price", min_value=2),
    values("be_between", "ratio", max_value=0.9, mostly=0.5),
    values("be_between", "at", min_value=datetime(2026, 1, 20, 1)),
    values("be_in_set", "word", value_set=["ab", "cd"]),
    values("not_be_in_set", "n", value_set=[1, 2]),
    values("be_unique", "id"),
    values("be_unique", "price"),
    values("match_regex", "word", regex="^a"),
    values("not_match_regex", "word", regex="[0-9]"),
    values("match_regex_list", "word", regex_list=["^a", "c$"], match_on="all"),
    values("not_match_regex_list", "word", regex_list=["^b", "d$"]),
    values("match_like_pattern", "word", like_pattern="a%"),
    values("not_match_like_pattern", "word", like_pattern="_b"),
    values("match_like_pattern_list", "word", like_pattern_list=["a%", "%d"]),
    values("not_match_like_pattern_list", "word", like_pattern_list=["%1"]),
    values("not_be_outliers", "ratio", multiplier=0.1),
    expect("column_value_lengths_to_equal", "word", value=2),
    expect("column_value_lengths_to_be_between", "word", min_value=3),
    expect("column_value_z_scores_to_be_less_than", "ratio", threshold=1.3, double_sided=True),
    expect("column_pair_values_to_be_equal", **PAIR),
    expect("column_pair_values_a_to_be_greater_than_b", **PAIR, ignore_row_if="either_value_is_missing"),
    expect("column_pair_values_to_be_in_set", **PAIR, value_pairs_set=[(1, 1), (2, 3), (5, 0)]),
    expect("compound_columns_to_be_unique", column_list=["n", "m"]),
    expect("multicolumn_sum_to_equal", column_list=["n", "m"], sum_total=7),
    expect("multicolumn_values_to_be_equal", column_list=["n", "m"]),
    expect("select_column_values_to_be_unique_within_record", column_list=["n", "m"]),
    values(
        "be_between",
        "n",
        max_value=4,
        row_condition=(Column("word") != "ab") & Column("word").is_not_null() & (Column("m") > 0),
    ),
    values("be_unique", "m", row_condition=Column("n").is_in([1, 2]) | (Column("word") == "cd")),
    rows_query("SELECT id, word FROM {batch} WHERE word LIKE 'a%' AND n > 4"),
]
SUMMARIES = [
    *(expect(f"column_{name}_to_be_between", "n", min_value=1, max_value=5) for name in ("min", "max", "mean", "sum")),
    *(expect(f"column_{name}_to_be_between", "price", min_value=1) for name in ("min", "median", "sum")),
    expect("column_max_to_be_between", "day", max_value=date(2026, 2, 1)),
    expect("column_mean_to_be_between", "ratio", min_value=0.5, row_condition=Column("n") > 3),
    expect("column_stdev_to_be_between", "ratio", min_value=0.5, row_condition=Column("n") > 3),
    expect("column_quantile_values_to_be_between", "n", quantile_ranges={"quantiles": [0.5], "value_ranges": [[0, 9]]}),
    expect("column_unique_value_count_to_be_between", "word", max_value=3),
    expect("column_proportion_of_unique_values_to_be_between", "price", min_value=0.2),
    expect("column_proportion_of_non_null_values_to_be_between", "n", min_value=0.99),
    expect("column_most_common_value_to_be_in_set", "word", value_set=["ab"]),
    expect("column_distinct_values_to_be_in_set", "word", value_set=["ab", "abc", "cd"]),
    expect("column_distinct_values_to_contain_set", "n", value_set=[1, 77]),
    expect("column_distinct_values_to_equal_set", "word", value_set=["ab", "abc", "b1", "cd"]),
    expect("column_kl_divergence_to_be_less_than", "word", partition_object=WEIGHTS, threshold=0.5),
    expect("column_to_exist", "word"),
    expect("column_type_to_be", "n", type_="INTEGER"),
    values("be_of_type", "n", type_="INTEGER"),
    values("be_in_type_list", "word", type_list=["INTEGER", "DATE"]),
    expect("table_column_count_to_equal", value=3),
    expect("table_column_count_to_be_between", min_value=3),
    expect("table_columns_to_match_set", column_set=["id", "n"], exact_match=False),
    expect("table_columns_to_match_ordered_list", column_list=["id", "n"]),
    expect("table_row_count_to_equal", value=ROWS),
    expect("table_row_count_to_be_between", max_value=5, row_condition=Column("n") > 3),
    expect("table_row_count_to_equal_other_table", other_table_name="other"),
]


@pytest.fixture
def table(database_url):
    random = Random(4)

    def some(draw):
        return [None if random.random() < 0.1 else draw() for _ in range(ROWS)]

    make_table(database_url, "other", id=(sa.Integer, 1))
    return make_table(
        database_url,
        id=(sa.Integer, *range(ROWS)),
        n=(sa.Integer, *some(lambda: random.randrange(9))),
        m=(sa.Integer, *some(lambda: random.randrange(5))),
        price=(sa.Numeric(8, 2), *some(lambda: Decimal(random.randrange(900)) / 50)),
        ratio=(sa.Double, *some(random.random)),
        word=(sa.String(9), *some(lambda: random.choice(WEIGHTS["values"]))),
        day=(sa.Date, *some(lambda: date(2026, 1, 1) + timedelta(random.randrange(60)))),
        at=(sa.DateTime, *some(lambda: datetime(2026, 1, 1, 9) + timedelta(random.randrange(60)))),
    )


def by_gx(url, expectations, result_format):
    source = gx.get_context(mode="ephemeral").data_sources.add_sql("db", connection_string=url)
    batch = source.add_table_asset("t", table_name="t").add_batch_definition_whole_table("all").get_batch()
    suite = gx.ExpectationSuite("suite")
    suite.expectations = expectations
    results = batch.validate(suite, result_format=result_format).results
    source.get_execution_engine().close()
    return sorted(results, key=lambda result: result.expectation_config.meta["position"])


def built(specs):
    return [get_expectation_impl(spec["type"])(**spec["kwargs"], meta={"position": n}) for n, spec in enumerate(specs)]


def comparable(value):
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [comparable(item) for item in value]
    return pytest.approx(value, rel=1e-12) if isinstance(value, float) and math.isfinite(value) else value


@pytest.mark.parametrize(
    ("specs", "result_format"),
    [
        (ROW_LEVEL + SUMMARIES, {"result_format": "COMPLETE", "unexpected_index_column_names": ["id"]}),
        (ROW_LEVEL[::3] + SUMMARIES[::4], {"result_format": "SUMMARY", "include_unexpected_rows": True}),
        (ROW_LEVEL[1::3] + SUMMARIES[1::4], "BASIC"),
        (ROW_LEVEL[2::3] + SUMMARIES[2::4], "BOOLEAN_ONLY"),
    ],
    ids=["complete", "summary", "basic", "boolean"],
)
def test_results_equal_those_of_gx(table, specs, result_format):
    theirs = by_gx(table.connection, built(specs), result_format)
    (ours,) = validate.fn(table, built(specs), result_format=result_format, on_failure="continue").validations
    differences = []
    for spec, mine, gxs in zip(specs, ours.results, theirs, strict=True):
        assert "raised_exception': True" not in str(gxs.exception_info), spec
        expected, found = json_value(gxs.result), dict(mine.result)
        if spec["type"] == "unexpected_rows_expectation" and "details" not in expected:
            found.pop("details", None)  # we keep a few of its rows in every format
        if names_other_rows(spec, table):
            assert bool(expected.pop("unexpected_index_query", "")) == bool(found.pop("unexpected_index_query", ""))
        if "unique" in spec["type"]:  # MariaDB gives equal values in no fixed order
            for result in expected, found:
                result.update({key: sorted(value, key=str) for key, value in result.items() if isinstance(value, list)})
        if (mine.status, found) != ("passed" if gxs.success else "failed", comparable(expected)):
            keys = [key for key in {*found, *expected} if found.get(key) != comparable(expected.get(key))]
            differences.append((spec, mine.error_detail, [(key, found.get(key), expected.get(key)) for key in keys]))
    assert not differences, "\n".join(map(str, differences))


def names_other_rows(spec, table):
    """Whether our query for the failing rows is worded differently from GX's."""
    one_sided = spec["type"].endswith("values_to_be_between") and "max_value" not in spec["kwargs"]
    may_hold_words = one_sided or spec["type"].endswith(("a_to_be_greater_than_b", "multicolumn_sum_to_equal"))
    if "outliers" in spec["type"] and table.connection.startswith("mysql"):  # where GX's quartiles have 4 bytes
        return True
    is_unique = spec["type"] in ("expect_column_values_to_be_unique", "expect_compound_columns_to_be_unique")
    if spec["kwargs"].get("column") == "at":  # for which GX writes Python's datetime.datetime(...) into the SQL
        return True
    return "row_condition" in spec["kwargs"] or is_unique or (may_hold_words and table.connection.startswith("sqlite"))


def test_a_partition_gets_the_results_of_its_rows_alone(table):
    specs = [spec for spec in ROW_LEVEL + SUMMARIES if "type" not in spec["type"]]
    report = validate.fn(table, built(specs), partition_by="word", on_failure="continue")
    assert [validation.identifiers["word"] for validation in report.validations] == [*WEIGHTS["values"], None]
    for position, where in ((0, "word = 'ab'"), (-1, "word IS NULL")):
        query = SqlQuery(table.connection, f"SELECT * FROM t WHERE {where}")
        (alone,) = validate.fn(query, built(specs), on_failure="continue").validations
        for part, whole in zip(report.validations[position].results, alone.results, strict=True):
            assert (part.type, part.status, part.result) == (whole.type, whole.status, comparable(whole.result))
            assert part.status != "errored", part


def test_every_type_of_gx_is_compared_or_cannot_run_in_sql(sqlite_url):
    known = list_registered_expectation_implementations()
    core = {name for name in known if get_expectation_impl(name).__module__.startswith("great_expectations.")}
    assert core == {spec["type"] for spec in ROW_LEVEL + SUMMARIES + NOT_IN_SQL} | NEEDS_A_PROJECT
    table = make_table(sqlite_url, n=(sa.Integer, 1), word=(sa.Text, "a"))
    (validation,) = validate.fn(table, built(NOT_IN_SQL), on_failure="continue").validations
    assert all("GX cannot compute" in result.error for result in validation.results)
