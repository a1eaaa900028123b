"""30 expectations on 1 million rows in PostgreSQL and MariaDB, beside plain GX and a hand-written query."""

import math
from collections.abc import Iterator
from typing import Any

import great_expectations as gx
import great_expectations.expectations as gxe
from great_expectations.core.partitioners import PartitionerColumnValue
from great_expectations.data_context.types.base import ProgressBarsConfig

from benchmarks.measure import timed
from prefect_dq import SqlTable, validate
from tests.servers.databases import mariadb, new_database, postgresql, run_sql

ROWS = 1_000_000
GX_PARTITIONS_TIMED = 4  # GX takes the same time for each of the 50, so that a few stand for all
TARGETS = {None: 3.0, "vendor": 8.0, "zone": 30.0}
WORK = {None: "whole table", "vendor": "3 partitions", "zone": "50 partitions"}

COLUMNS = {
    "id": ("BIGINT", "n"),
    "vendor": ("INTEGER", "n % 3"),
    "zone": ("INTEGER", "n % 50"),
    "passengers": ("INTEGER", "1 + n % 6"),
    "distance": ("DOUBLE PRECISION", "(n % 9973) / 100.0"),
    "fare": ("DOUBLE PRECISION", "3 + (n % 7919) / 50.0"),
    "tip": ("NUMERIC(8, 2)", "(n % 1009) / 100.0"),
    "minutes": ("INTEGER", "1 + n % 181"),
    "payment": ("VARCHAR(8)", "CASE n % 4 WHEN 0 THEN 'cash' WHEN 1 THEN 'card' WHEN 2 THEN 'app' ELSE 'none' END"),
    "plate": ("VARCHAR(12)", "CONCAT('T', 10000 + n % 80000)"),
}
RANGES = {
    "passengers": (1, 6),
    "distance": (0, 100),
    "fare": (0, 500),
    "tip": (0, 50),
    "minutes": (1, 240),
    "zone": (0, 49),
}
SETS = {"vendor": [0, 1, 2], "payment": ["cash", "card", "app", "none"]}
STATISTICS = [("Min", "fare"), ("Max", "fare"), ("Mean", "fare"), ("Max", "distance"), ("Mean", "distance")]
STATISTICS += [("Sum", "minutes"), ("Min", "passengers"), ("Max", "minutes"), ("Mean", "tip")]


def expectations() -> list[Any]:
    return [
        *(gxe.ExpectColumnValuesToNotBeNull(column=name) for name in COLUMNS),
        *(gxe.ExpectColumnValuesToBeBetween(column=name, min_value=a, max_value=b) for name, (a, b) in RANGES.items()),
        *(gxe.ExpectColumnValuesToBeInSet(column=name, value_set=values) for name, values in SETS.items()),
        *(getattr(gxe, f"ExpectColumn{kind}ToBeBetween")(column=name, min_value=0) for kind, name in STATISTICS),
        gxe.ExpectColumnValueLengthsToEqual(column="plate", value=6),
        gxe.ExpectColumnPairValuesAToBeGreaterThanB(column_A="fare", column_B="vendor"),
        gxe.ExpectTableRowCountToBeBetween(min_value=1),
    ]


def by_hand(key: str | None) -> str:
    broken = [f"{name} IS NULL" for name in COLUMNS]
    broken += [f"{name} NOT BETWEEN {low} AND {high}" for name, (low, high) in RANGES.items()]
    broken += [f"{name} NOT IN {tuple(values)}" for name, values in SETS.items()]
    broken += ["LENGTH(plate) <> 6", "fare <= vendor"]
    totals = [f"SUM(CASE WHEN {condition} THEN 1 ELSE 0 END)" for condition in broken]
    totals += [f"{kind.replace('Mean', 'Avg')}({name})" for kind, name in STATISTICS]
    return f"SELECT COUNT(*), {', '.join(totals)} FROM trips" + (f" GROUP BY {key}" if key else "")


def rows() -> Iterator[tuple[str, str, float, float, float]]:
    """The work, what it is timed against, our seconds, theirs, and the least ratio of theirs to ours."""
    for name, server in ("PostgreSQL", postgresql), ("MariaDB", mariadb):
        with server() as address:
            url = new_database(address)
            _fill(url)
            for key in TARGETS:
                yield from _compared(name, url, key)


def _compared(name: str, url: str, key: str | None) -> Iterator[tuple[str, str, float, float, float]]:
    suite = expectations()
    ours, report = timed(lambda: validate.fn(SqlTable(url, "trips"), suite, partition_by=key))
    hand, _ = timed(lambda: run_sql(url, by_hand(key)))
    checked = report.validations[:GX_PARTITIONS_TIMED]
    theirs = sum(_gx_seconds(url, key, validation) for validation in checked) * len(report.validations) / len(checked)
    work = f"{name}, {WORK[key]}"
    scaled = f", scaled from {len(checked)} partitions" if len(checked) < len(report.validations) else ""
    yield work, f"GX{scaled}", ours, theirs, TARGETS[key]
    yield work, "a hand-written query", ours, hand, 1 / 1.3


def _gx_seconds(url: str, key: str | None, ours: Any) -> float:
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    add = context.data_sources.add_postgres if url.startswith("postgresql") else context.data_sources.add_sql
    source = add("db", connection_string=url)
    partitioner = PartitionerColumnValue(column_name=key) if key else None
    asset = source.add_table_asset("trips", table_name="trips")
    definition = asset.add_batch_definition("trips", partitioner, validate_partitioner=False)
    suite = gx.ExpectationSuite("trips", expectations=expectations())
    for position, expectation in enumerate(suite.expectations):
        expectation.meta = {"position": position}
    seconds, theirs = timed(lambda: definition.get_batch(dict(ours.identifiers)).validate(suite), 1)
    source.get_execution_engine().close()
    for result in theirs.results:
        mine = ours.results[result.expectation_config.meta["position"]]
        numbers = {field: value for field, value in result.result.items() if isinstance(value, int | float)}
        same = numbers and all(
            math.isclose(mine.result[field], value, rel_tol=1e-9) for field, value in numbers.items()
        )
        if not same or result.success != (mine.status == "passed"):
            raise AssertionError(f"{mine.type} gives {mine.result}, and GX gives {result.result}")
    return seconds


def _fill(url: str) -> None:
    is_postgresql = url.startswith("postgresql")
    numbers = f"generate_series(1, {ROWS}) n" if is_postgresql else f"(SELECT seq AS n FROM seq_1_to_{ROWS}) numbers"
    run_sql(
        url,
        f"CREATE TABLE trips ({', '.join(f'{name} {kind}' for name, (kind, _) in COLUMNS.items())})",
        f"INSERT INTO trips SELECT {', '.join(value for _, value in COLUMNS.values())} FROM {numbers}",
        "VACUUM ANALYZE trips" if is_postgresql else "ANALYZE TABLE trips",
    )
