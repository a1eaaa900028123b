"""The jobs that a Spark frame's partitions share."""

import uuid

import pytest

from tests.sql.tables import check, expect, values

pytestmark = pytest.mark.back_end

ONLY_SOME = {"row_condition": "k == 1", "condition_parser": "pandas"}  # which most partitions have no row for
INDEXED = {"result_format": "SUMMARY", "unexpected_index_column_names": ["id"]}
QUARTILES = {"quantiles": [0, 0.25, 0.75, 1], "value_ranges": [[0, 90]] * 4}
IN_FRAME_ORDER = [
    values("not_be_null", "n"),
    values("be_between", max_value=2),
    values("be_between", "n", max_value=20, result_format=INDEXED, **ONLY_SOME),
    expect("column_pair_values_a_to_be_greater_than_b", column_A="n", column_B="x"),
    expect("rows_to_satisfy", rule="n > x * 20"),
    expect("column_value_z_scores_to_be_less_than", "x", threshold=1.3, double_sided=True),
    expect("column_value_z_scores_to_be_less_than", "n", threshold=1, double_sided=False, **ONLY_SOME),
    expect("column_distinct_values_to_be_in_set", "t", value_set=[f"t{number}" for number in range(5)]),
    expect("column_median_to_be_between", "x", min_value=2),
    expect("column_median_to_be_between", "n", min_value=2, **ONLY_SOME),
    expect("column_quantile_values_to_be_between", "n", quantile_ranges=QUARTILES),
    expect("column_quantile_values_to_be_between", "x", quantile_ranges=QUARTILES, allow_relative_error="linear"),
]
SUITE = [
    *IN_FRAME_ORDER,
    values("be_unique", "n", result_format="COMPLETE"),
    expect("compound_columns_to_be_unique", column_list=["n", "t"], result_format="COMPLETE"),
]


def run(spark, partitions):
    frame = spark.range(0, 240, 1, 3).selectExpr(
        "id",
        f"nullif(id % {partitions}, 0) AS k",
        "IF(id % 17 = 0, NULL, id * 7 % 120) AS n",
        "IF(id % 13 = 0, 'NaN'::DOUBLE, id % 29 / 8) AS x",
        "concat('t', id % 5) AS t",
    )
    spark.sparkContext.setJobGroup(group := uuid.uuid4().hex, "counted")
    report = check(frame, *SUITE, partition_by="k")
    return frame, report, len(spark.sparkContext.statusTracker().getJobIdsForGroup(group))


@pytest.fixture(scope="module")
def in_twelve(spark):
    return run(spark, 12)


def test_more_partitions_take_no_more_jobs(spark, in_twelve):
    assert in_twelve[2] <= run(spark, 3)[2] <= 18  # only the larger partitions are worth a search for segments


def test_shared_jobs_give_what_a_pandas_frame_gives(in_twelve):
    frame, report, _ = in_twelve
    expected = check(frame.toPandas().astype({"k": "Int64", "n": "Int64"}), *SUITE, partition_by="k")

    def facts(result, position):
        found = result.result
        samples = found.get("unexpected_list") or found.get("partial_unexpected_list") or []
        samples = samples if position < len(IN_FRAME_ORDER) else sorted(samples, key=repr)
        index = found.get("partial_unexpected_index_list") if result.kwargs.get("result_format") == INDEXED else None
        return result.status, found.get("unexpected_count") or 0, found.get("observed_value"), samples, index or None

    for ours, theirs in zip(report.validations, expected.validations, strict=True):
        for position, (one, other) in enumerate(zip(ours.results, theirs.results, strict=True)):
            assert facts(one, position) == facts(other, position), (ours.identifiers, position)
    assert all(one.status == "failed" for one in report.validations[0].results[:7])


def test_z_scores_find_their_partition_by_a_time_in_any_zone(spark):
    frame = spark.range(8).selectExpr("timestamp_micros(id % 2) AS at", "IF(id < 2, 100, id) AS x")
    suite = expect("column_value_z_scores_to_be_less_than", "x", threshold=1, double_sided=True)
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    spark.sparkContext.setJobGroup(group := uuid.uuid4().hex, "counted")
    try:
        report = check(frame, suite, partition_by="at", explain=False)
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")
    assert [one.results[0].result["partial_unexpected_list"] for one in report.validations] == [[100], [100]]
    assert len(spark.sparkContext.statusTracker().getJobIdsForGroup(group)) == 5  # two are broadcasts


def test_a_check_that_breaks_in_one_partition_spoils_no_other_result(spark):
    frame = spark.range(4).selectExpr("id % 2 AS k", "id AS x", "IF(id = 3, raise_error('broken'), id) AS y")
    suite = values("be_between", "y", max_value=1), values("be_between", max_value=1)
    report = check(frame, *suite, partition_by="k", explain=False)
    assert [
        [one.result.get("partial_unexpected_list", one.status) for one in validation.results]
        for validation in report.validations
    ] == [[[2], [2]], ["errored", [3]]]


def test_a_set_of_pairs_is_looked_up_with_its_nulls(spark):
    frame = spark.sql("SELECT * FROM VALUES (1L, 'a'), (1, 'b'), (NULL, 'a'), (2, NULL), (4, 'z') AS t(n, t)")
    pairs = [[1, "a"], [None, "a"], ["2", None], [1.5, "b"], *([number, "z"] for number in range(5))]
    suite = expect("column_pair_values_to_be_in_set", column_A="n", column_B="t", value_pairs_set=pairs)
    [[result]] = [validation.results for validation in check(frame, suite, explain=False).validations]
    assert result.result["partial_unexpected_list"] == [[1, "b"], [2, None]]


def test_a_huge_float_in_a_set_does_not_round_the_integers(spark):
    frame = spark.range(2**62, 2**62 + 2).selectExpr("id AS x", "0 AS y")
    pairs = [[2**62, 0], [1e30, 0]]
    suite = expect("column_pair_values_to_be_in_set", column_A="x", column_B="y", value_pairs_set=pairs)
    [validation] = check(frame, suite, values("be_in_set", value_set=[2**62, 1e30]), explain=False).validations
    assert [one.result["unexpected_count"] for one in validation.results] == [1, 1]
