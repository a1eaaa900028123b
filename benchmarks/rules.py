"""A rule on a Polars frame and in DuckDB and PostgreSQL, beside the same counts written by hand."""

import tempfile
from pathlib import Path

import duckdb
import polars as pl

from benchmarks.measure import in_turns
from prefect_dq import SqlTable, validate
from prefect_dq.expectations import ExpectRowsToSatisfy
from tests.servers.databases import new_database, postgresql, run_sql

FRAME_ROWS, TABLE_ROWS = 10_000_000, 2_000_000
REPEATS, TARGET = 5, 1 / 1.3
ORDERS = """
    SELECT price, quantity, price * quantity + CASE WHEN n % 1000 = 0 THEN 1 ELSE 0 END AS total, pickup,
        pickup + (n % 200) * INTERVAL '1 minute' AS dropoff
    FROM (
        SELECT n, CAST(n % 9973 AS FLOAT8) / 100 AS price, 1 + n % 7 AS quantity,
            TIMESTAMP '2026-01-01' + n * INTERVAL '1 second' AS pickup
        FROM generate_series(1, {rows}) numbers(n)
    ) orders
"""
# Each rule, with the test for a bad row in Polars and in SQL.
RULES = {
    "total == price * quantity": (
        (pl.col("total") - pl.col("price") * pl.col("quantity")).abs() > 1e-9,
        "ABS(total - price * quantity) > 1e-9",
    ),
    "dropoff - pickup <= '3 hours'": (
        pl.col("dropoff") - pl.col("pickup") > pl.duration(hours=3),
        "dropoff - pickup > INTERVAL '3 hours'",
    ),
}


def rows():
    frame = duckdb.sql(ORDERS.format(rows=FRAME_ROWS)).pl()
    for rule, (bad, _) in RULES.items():
        counts = frame.lazy().select(pl.len(), bad.null_count().alias("missing"), bad.sum().alias("bad"))
        yield _compared("10 million rows in Polars", frame, rule, lambda counts=counts: counts.collect().row(0))
    with tempfile.TemporaryDirectory() as folder:
        with duckdb.connect(file := Path(folder, "orders.duckdb")) as connection:
            connection.sql(f"CREATE TABLE orders AS {ORDERS.format(rows=FRAME_ROWS)}")
        yield from _in_sql("10 million rows in DuckDB", f"duckdb:///{file}", lambda query: _on_duckdb(file, query))
    with postgresql() as address:
        url = new_database(address)
        run_sql(url, f"CREATE TABLE orders AS {ORDERS.format(rows=TABLE_ROWS)}", "VACUUM ANALYZE orders")
        yield from _in_sql("2 million rows in PostgreSQL", url, lambda query: run_sql(url, query)[0])


def _on_duckdb(file, query):
    with duckdb.connect(file, read_only=True) as connection:
        return connection.sql(query).fetchall()[0]


def _in_sql(where, url, run):
    for rule, (_, bad) in RULES.items():
        query = f"SELECT COUNT(*), COUNT(*) - COUNT({bad}), COUNT(CASE WHEN {bad} THEN 1 END) FROM orders"
        yield _compared(where, SqlTable(url, "orders"), rule, lambda query=query: run(query))


def _compared(where, data, rule, by_hand):
    suite = [ExpectRowsToSatisfy(rule=rule)]
    (ours, report), (theirs, counts) = in_turns(
        lambda: validate.fn(data, suite, on_failure="continue", explain=False), by_hand, repeats=REPEATS
    )
    found = report.validations[0].results[0].result
    if (found["element_count"], found["missing_count"], found["unexpected_count"]) != tuple(counts):
        raise AssertionError(f"{rule} gives {found}, and by hand {counts}")
    return f"`{rule}`, {where}, `explain=False`", "the counts by hand", ours, theirs, TARGET
