"""How well learned suites judge later data, and how long learning takes. Needs the `bench` extra.

python -m benchmarks.profiling [TABLE ...]
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.measure import gx_checkpoint, timed
from benchmarks.public_tables import HELD_OUT, TABLES, periods_of
from prefect_dq import backtest_suite, profile_data

LEARNED, CHECKED = 14, 30


def print_quality(names: list[str], learned: int) -> None:
    """A suite is learned from the first periods of each table, and backtested on the next."""
    print("| Table | Use | Columns | Expectations | Periods failed | Whole-batch faults | Segment faults |")
    print("|---|---|---|---|---|---|---|")
    planted, alarms = [], []
    for name in names:
        periods = [(start.isoformat(), rows) for start, rows in periods_of(name, LEARNED + CHECKED).items()]
        suite = profile_data.fn(dict(periods[LEARNED - learned : LEARNED]))
        result = backtest_suite.fn(dict(periods[LEARNED:]), suite)
        use = "held out" if name in HELD_OUT else "tuning"
        found = [(use, one.fault, one.segment is not None, one.status == "caught") for one in result.faults]
        whole, segment = ([hit for *_, is_part, hit in found if is_part == wanted] for wanted in (False, True))
        print(
            f"| {name} | {use} | {periods[0][1].shape[1]} | {len(suite.expectations)} "
            f"| {result.partitions - result.passed} of {result.partitions} | {_share(whole)} | {_share(segment)} |",
            flush=True,
        )
        planted += found
        alarms += [f"{name}: {one.expectation}: {', '.join(one.partitions)}" for one in result.false_alarms]
    faults = pd.DataFrame(planted, columns=["use", "fault", "in a segment", "caught"])
    for by in ("use", "fault"):
        print(f"\n{faults.groupby([by, 'in a segment']).caught.agg(_share).unstack().to_string()}")
    print("", *alarms, sep="\n")


def _share(caught: list[bool] | pd.Series) -> str:
    return f"{np.mean(caught):.1%} of {len(caught):,}" if len(caught) else "no segment"


def wide_frame(count: int) -> pd.DataFrame:
    """20 columns: a key, two times, four of text, and whole and fractional numbers."""
    random = np.random.default_rng(0)
    start = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.sort(random.integers(0, 30 * 86_400, count)), "s")

    def texts(values: list[str]) -> pd.Series:
        return pd.Series(values).take(random.integers(0, len(values), count)).reset_index(drop=True)

    return pd.DataFrame(
        {
            "trip_id": np.arange(count),
            "start": start,
            "end": start + pd.to_timedelta(random.integers(60, 3_600, count), "s"),
            "flag": texts(["Y", "N"]),
            "payment": texts(["card", "cash", "voucher", "dispute"]),
            "zone": texts([f"Zone {number}" for number in range(260)]),
            "plate": texts([f"T{number:06}C" for number in range(50_000)]),
            **{f"count_{top}": random.integers(1, top, count) for top in (3, 7, 10, 100, 266)},
            **{f"amount_{number}": random.lognormal(number / 2, 0.7, count).round(2) for number in range(7)},
            "tip": np.where(random.random(count) < 0.05, np.nan, random.exponential(2, count).round(2)),
        }
    )


def rows(count: int = 5_000_000) -> Iterator[tuple[str, str, float, float, float]]:
    """The work, what it is compared with, our seconds, theirs, and the least ratio of theirs to ours."""
    frame = wide_frame(count)
    profile_data.fn(frame.head(1_000))  # imports are not timed
    ours, suite = timed(lambda: profile_data.fn(frame, over_time=False), 1)
    checkpoint = gx_checkpoint(suite.expectations)
    theirs, results = timed(lambda: checkpoint(frame), 1)
    if not all(result.success for result in results):
        raise RuntimeError("The learned suite does not pass on its own data in plain GX.")
    against = f"plain GX validating them with the {len(suite.expectations)} learned expectations"
    yield f"Profile {count:,} rows by {frame.shape[1]} columns", against, ours, theirs, 1.0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--learned", type=int, default=LEARNED, help="learn from only the last so many periods")
    chosen = parser.parse_args()
    print_quality(chosen.tables, chosen.learned)
