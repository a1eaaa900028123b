"""Reading text files: CSV with one row of bare separators, and JSON Lines."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.measure import in_turns
from prefect_dq import fetch_data

ROWS = 3_000_000


def orders():
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {"id": np.arange(ROWS), "price": rng.uniform(0, 100, ROWS).round(2), "items": rng.integers(1, 7, ROWS)}
    ).with_columns(
        city=pl.col("items").replace_strict(range(1, 7), ["Berlin", "Paris", "Rome", "Oslo", "Wien", "Porto"]),
        code=pl.format("A-{}", "id"),
        paid=pl.col("price") < 90,
    )


def bare_separators(table, folder):
    clean, gapped, middle = folder / "clean.csv", folder / "gapped.csv", ROWS // 2
    table.write_csv(clean)
    pl.concat([table[:middle], table.clear(1), table[middle:]]).write_csv(gapped)
    (ours, frame), (theirs, expected) = in_turns(lambda: fetch_data.fn(gapped), lambda: fetch_data.fn(clean))
    if frame.iloc[middle].notna().any():
        raise AssertionError("The row of bare separators is not null.")
    others = frame.drop(index=middle).reset_index(drop=True).astype(expected.dtypes)
    pd.testing.assert_frame_equal(others, expected, check_exact=True)
    return f"Reading {ROWS:,} rows of CSV with one row of bare separators", "the clean file", ours, theirs, 1 / 1.5


def json_lines(table, folder):
    table.write_ndjson(path := folder / "orders.jsonl")
    (ours, frame), (theirs, expected) = in_turns(lambda: fetch_data.fn(path), lambda: pl.read_ndjson(path))
    pd.testing.assert_frame_equal(frame, expected.to_pandas(), check_exact=True)
    return f"Reading {ROWS:,} rows of flat JSON Lines", "Polars", ours, theirs, 1 / 2


def rows():
    table = orders()
    with tempfile.TemporaryDirectory() as folder:
        yield bare_separators(table, Path(folder))
        yield json_lines(table, Path(folder))
