"""What an explanation adds to a failing run, in seconds of CPU, since most runs here are too short for the clock.

python -m benchmarks.explaining
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.profiling import wide_frame
from prefect_dq import validate


def at_least(column, least=0):
    return {"type": "expect_column_values_to_be_between", "kwargs": {"column": column, "min_value": least}}


def spoilt(count):
    frame = wide_frame(count)
    return frame.assign(amount_1=frame.amount_1.mask(frame.payment == "cash", -1))


def cases(folder):
    """Each suite has ten expectations unless it says otherwise, and the first fails on one kind of payment."""
    suite = [at_least(name) for name in ("amount_1", "amount_2", "amount_3", "amount_4", "count_3", "count_7", "tip")]
    suite += [
        {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": name}} for name in ("zone", "start")
    ] + [{"type": "expect_column_values_to_be_unique", "kwargs": {"column": "trip_id"}}]
    frame = spoilt(300_000)
    yield "1,000 rows", frame.head(1_000), suite, {}
    yield "300,000 rows", frame, suite, {}
    yield "365 partitions", frame.assign(day=frame.trip_id % 365), suite, {"partition_by": "day"}
    many = [at_least(f"amount_{(1 + number) % 7}", number / 200) for number in range(200)]
    yield "200 expectations, most failing", frame, many, {}
    more = pd.DataFrame(np.random.default_rng(0).random((5_000, 980))).add_prefix("more_")
    yield (
        "5,000 rows of 1,000 columns, 990 expectations",
        frame.head(5_000).join(more),
        [*suite, *map(at_least, more)],
        {},
    )
    frame.to_csv(folder / "trips.csv", index=False)
    yield "CSV, 300,000 rows", folder / "trips.csv", suite, {}
    frame.to_parquet(folder / "trips.parquet")
    yield "Parquet, 300,000 rows", folder / "trips.parquet", suite, {}
    frame = spoilt(5_000_000)
    yield "5,000,000 rows", frame, suite, {}
    frame.to_parquet(folder / "trips.parquet")
    yield "Streamed Parquet, 5,000,000 rows", folder / "trips.parquet", suite, {}


def seconds(data, expectations, **options):
    start = time.process_time()
    report = validate.fn(data, {"name": "trips", "expectations": expectations}, on_failure="continue", **options)
    taken = time.process_time() - start
    if options["explain"] and not report.validations[0].results[0].segments:
        raise AssertionError("The planted cause was not found.")
    return taken


if __name__ == "__main__":
    print("| Failing run | `explain=False` | Explained | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name, data, expectations, options in cases(Path(scratch)):
            plain, explained = (
                min(seconds(data, expectations, explain=explain, **options) for _ in range(2))
                for explain in (False, True)
            )
            verdict = "" if explained <= 2 * plain else ", **missed**"
            print(f"| {name} | {plain:.3f} s | {explained:.3f} s | {explained / plain:.1f}x{verdict} |", flush=True)
