"""A Spark frame in 50 partitions against the same in 5, with failures and the costly expectations."""

import os
import sys
import tempfile

import great_expectations.expectations as gxe
from pyspark.sql import SparkSession

from benchmarks.measure import in_turns, same
from prefect_dq import validate

ROWS = 500_000
SETTINGS = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
}
# Each partition has a few repeated ids, null and huge fares, and unknown kinds.
COLUMNS = (
    "id % 5 AS few",
    "id % 50 AS many",
    "IF(id % 997 = 0, id - 50, id) AS trip",
    "CASE WHEN id % 991 = 0 THEN NULL WHEN id % 983 = 0 THEN 5000D ELSE id * 7919 % 10007 / 100D END AS fare",
    "id * 31 % 613 AS minutes",
    "IF(id % 977 = 0, 'boat', 'cab') AS kind",
)


def suite():
    quartiles = {"quantiles": [0.25, 0.5, 0.75], "value_ranges": [[0, 700]] * 3}
    return [
        gxe.ExpectColumnValuesToNotBeNull(column="fare"),
        gxe.ExpectColumnValuesToBeBetween(column="fare", min_value=0, max_value=1000),
        gxe.ExpectColumnValuesToBeInSet(column="kind", value_set=["cab"]),
        gxe.ExpectColumnValuesToBeUnique(column="trip"),
        gxe.ExpectColumnMeanToBeBetween(column="fare", min_value=1),
        gxe.ExpectColumnMedianToBeBetween(column="fare", min_value=1),
        gxe.ExpectColumnQuantileValuesToBeBetween(column="minutes", quantile_ranges=quartiles),
        gxe.ExpectColumnValueZScoresToBeLessThan(column="fare", threshold=4, double_sided=True),
    ]


def rows():
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    with tempfile.TemporaryDirectory() as folder:
        settings = SETTINGS | {"spark.sql.warehouse.dir": folder}
        with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as spark:
            spark.sparkContext.setLogLevel("OFF")
            yield _compared(spark, f"{folder}/trips")


def _compared(spark, path):
    spark.range(ROWS).selectExpr(*COLUMNS).write.parquet(path)
    frame = spark.read.parquet(path)

    def check(data, key):
        return validate.fn(data, suite(), partition_by=key, on_failure="continue")

    # The best of three leaves out the first turn, in which the JVM compiles.
    (many, in_many), (few, in_few) = in_turns(lambda: check(frame, "many"), lambda: check(frame, "few"))
    for report, key in ((in_many, "many"), (in_few, "few")):
        for ours, expected in zip(report.validations, check(path, key).validations, strict=True):
            if not all(map(_agree, ours.results, expected.results)):
                raise AssertionError(f"Spark and Polars differ in the partition {ours.identifiers}")
    work = f"Spark, {ROWS:,} rows in 50 partitions, with failures, uniqueness, medians, quantiles and z-scores"
    return work, "the same in 5 partitions", many, few, 1 / 1.5


def _agree(ours, expected):
    """Which rows are the samples is the engine's choice."""
    fields = ("observed_value", "element_count", "unexpected_count")
    return ours.status == expected.status and all(same(ours.result.get(at), expected.result.get(at)) for at in fields)
