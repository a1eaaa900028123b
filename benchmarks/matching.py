"""Reconciliation: its speed on frames beside datacompy, and its memory on 10 million rows against 10 million."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measure import elsewhere, in_turns
from benchmarks.memory import in_a_new_process, status
from prefect_dq import validate

SUITE = [{"type": "expect_table_to_match_reference", "reference": "source", "key": "id"}]
FAULTS = 100  # of each kind


def orders(count):
    """A source, and a load of it in another order, with missing, extra and changed rows."""
    random = np.random.default_rng(0)
    everything = pl.DataFrame(
        {
            "id": np.arange(count + FAULTS),
            "customer": random.integers(0, 10**6, count + FAULTS),
            "amount": random.integers(0, 10**6, count + FAULTS) / 100,
            "status": pl.Series(["paid", "open", "refunded"]).gather(random.integers(0, 3, count + FAULTS)),
            "placed": pl.Series(random.integers(0, 10**9, count + FAULTS) * 10**6).cast(pl.Datetime("us")),
        }
    ).with_columns(reference=pl.format("order-{}", "id"))
    changed = pl.col("amount") + 0.01 * pl.col("id").is_between(FAULTS, 2 * FAULTS, "left")
    return everything[FAULTS:].with_columns(changed).sample(fraction=1, shuffle=True, seed=0), everything[:count]


def ours(data, source):
    report = validate.fn(data, SUITE, references={"source": source}, on_failure="continue")
    details = report.validations[0].results[0].result["details"]
    require_all_faults(details["missing"], details["extra"], details["changed"])


def theirs(ask, engine, paths):
    require_all_faults(*ask(engine, *map(str, paths)))


def require_all_faults(*counts):
    if counts != (FAULTS,) * 3:
        raise AssertionError(f"Found {counts} missing, extra and changed rows")


def peak(data, source):
    ours(data, source)
    return status("VmHWM")


def rows():
    with tempfile.TemporaryDirectory() as folder:
        paths, frames = [Path(folder, f"{name}.parquet") for name in ("loaded", "source")], orders(2_000_000)
        for frame, path in zip(frames, paths, strict=True):
            frame.write_parquet(path)
        with elsewhere("datacompy") as ask:
            engines = [partial(theirs, ask, engine, paths) for engine in ("polars", "pandas")]
            # The first turn reads the files, so the best is a later one.
            (seconds, _), *others = in_turns(partial(ours, *map(pl.read_parquet, paths)), *engines)
        fastest = min(taken for taken, _ in others)
        yield "Reconciling frames of 2 million rows by key", "datacompy's fastest engine", seconds, fastest, 2

        data, source = orders(10_000_000)
        data.write_parquet(paths[0])
        source.write_csv(written := Path(folder, "source.csv"))
        del data, source
        memory = in_a_new_process(peak, paths[0], written)
    yield "Peak memory, reconciling 10 million rows of Parquet with CSV", "2 GiB", memory, 2_048, 1, "MiB"
