"""Null and range checks on clean Parquet, which its footer settles, against DuckDB."""

import tempfile
from datetime import datetime
from pathlib import Path

import duckdb
import great_expectations.expectations as gxe
import numpy as np
import polars as pl

from benchmarks.frames import ours
from benchmarks.measure import in_turns

ROWS = 10_000_000
YEAR = datetime(2026, 1, 1), datetime(2027, 1, 1)
RANGES = {"id": (0, ROWS), "riders": (1, 7), "zone": (1, 266), "cents": (0, 50_000), "pickup": YEAR, "dropoff": YEAR}


def write(path):
    rng, columns = np.random.default_rng(0), {}
    for name, bounds in RANGES.items():
        limits = pl.Series(bounds)
        columns[name] = pl.Series(rng.integers(*limits.to_physical(), ROWS)).cast(limits.dtype)
    pl.DataFrame(columns).write_parquet(path)


def by_duckdb(path, uses_footer):
    """Left to itself, DuckDB too answers this form of the query from the footer."""
    both = "count(*) - count({0}), count_if({0} NOT BETWEEN '{1}' AND '{2}')"
    counts = (both.format(name, *bounds) for name, bounds in RANGES.items())
    query, connection = f"SELECT count(*), {', '.join(counts)} FROM '{path}'", duckdb.connect()
    if not uses_footer:
        connection.execute("SET disabled_optimizers = 'statistics_propagation'")
    return lambda: connection.execute(query).fetchone()


def rows():
    suite = []
    for name, (low, high) in RANGES.items():
        suite.append(gxe.ExpectColumnValuesToNotBeNull(column=name))
        suite.append(gxe.ExpectColumnValuesToBeBetween(column=name, min_value=low, max_value=high))
    with tempfile.TemporaryDirectory() as folder:
        write(path := str(Path(folder, "trips.parquet")))
        works = lambda: ours(path, suite), by_duckdb(path, uses_footer=False), by_duckdb(path, uses_footer=True)
        (seconds, report), (scan, scanned), (lookup, looked_up) = in_turns(*works, repeats=5)
    [validation] = report.validations
    counts = validation.rows, *(result.result["unexpected_count"] for result in validation.results)
    if not counts == scanned == looked_up:
        raise AssertionError(f"{counts} differs from DuckDB's {scanned} or {looked_up}")
    work = f"{len(suite)} null and range checks, {ROWS:,} clean rows of Parquet"
    yield work, "a DuckDB scan", seconds, scan, 10
    yield work, "DuckDB, from the footer too", seconds, lookup, None
