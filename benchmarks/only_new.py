"""A folder of which one file in a hundred is new, with `only_new` and in full."""

import tempfile
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measure import in_turns
from prefect_dq import validate

FILES, NEW, ROWS = 1_000, 10, 10_000

SUITE = {
    "name": "orders",
    "expectations": [
        {"type": f"expect_column_values_to_{kind}", "kwargs": kwargs}
        for kind, kwargs in [
            ("not_be_null", {"column": "id"}),
            ("be_between", {"column": "price", "min_value": 0, "max_value": 100}),
            ("be_in_set", {"column": "city", "value_set": ["Berlin", "Paris", "Rome"]}),
            ("match_regex", {"column": "code", "regex": r"^A-\d+$"}),
        ]
    ],
}


def write(folder, number):
    rng = np.random.default_rng(number)
    orders = pl.DataFrame({"id": np.arange(ROWS) + number * ROWS, "price": rng.uniform(0, 100, ROWS).round(2)})
    city = pl.Series(["Berlin", "Paris", "Rome"]).gather(rng.integers(0, 3, ROWS))
    orders.with_columns(city=city, code=pl.format("A-{}", "id")).write_parquet(folder / f"part-{number:04}.parquet")


def compared(folder, stores, per_file, repeats):
    check = partial(validate.fn, folder, SUITE, per_file=per_file)
    check(store=stores / "new", only_new=True)
    turns = count()

    def deliver():
        first = next(turns) * NEW
        for number in range(first, first + NEW):
            write(folder, number)

    _, (ours, new), (theirs, full) = in_turns(
        deliver,
        partial(check, store=stores / "new", only_new=True),
        partial(check, store=stores / "full"),
        repeats=repeats,
    )
    read = [sum(one.rows or 0 for one in report.validations) for report in (new, full)]
    if (new.status, new.checked_earlier, read) != (full.status, FILES - NEW, [NEW * ROWS, FILES * ROWS]):
        raise AssertionError(f"{new} and {full} read {read} rows.")
    way = "each by itself" if per_file else "as one table"
    return f"`only_new`: {FILES:,} Parquet files of {ROWS:,} rows {way}, {NEW} new", "our full run", ours, theirs, 20


def rows():
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "orders")).mkdir()
        for number in range(FILES):
            write(folder, number)
        yield compared(folder, Path(scratch, "table"), per_file=False, repeats=3)
        yield compared(folder, Path(scratch, "files"), per_file=True, repeats=1)
