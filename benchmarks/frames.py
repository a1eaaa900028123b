"""Frames in memory, against a GX checkpoint."""

import great_expectations.expectations as gxe
import numpy as np
import pandas as pd

from benchmarks.measure import gx_checkpoint, in_turns, require_equal
from benchmarks.trips import TEXT, mixed_suite, trips
from prefect_dq import split_rows, validate
from prefect_dq.engine import plan

GX = "a GX checkpoint"


def ours(frame, suite, **options):
    return validate.fn(frame, suite, on_failure="continue", **options)


def side_by_side(frame, suite, repeats=2, first_use=False):
    def our_side():
        if first_use:
            plan._planned.clear()
        return ours(frame, suite)

    checkpoint = gx_checkpoint(suite)
    (seconds, report), (theirs, expected) = in_turns(our_side, lambda: checkpoint(frame), repeats=repeats)
    require_equal(report.validations[0], expected)
    return seconds, theirs


def usual_sizes():
    suite, small, large = mixed_suite(), trips(10_000), trips(5_000_000)
    yield "10,000 rows, repeated", GX, *side_by_side(small, suite, 7), 10
    yield "10,000 rows, first use of the suite", GX, *side_by_side(small, suite, 5, first_use=True), 3
    yield "5 million rows in pandas", GX, *side_by_side(large, suite, 3), 30
    (splitting, _), (validating, _), (copying, _) = in_turns(
        lambda: split_rows.fn(large, suite, max_bad_fraction=1, on_failure="continue"),
        lambda: ours(large, suite),
        large.copy,
    )
    yield "`split_rows`, 5 million rows", "twice `validate`, plus a copy", splitting, 2 * validating + copying, 1


def other_shapes():
    suite, frame = mixed_suite(), trips(1_000_000, seed=1)
    yield "1 million rows, `object` text", GX, *side_by_side(frame.astype(dict.fromkeys(TEXT, object)), suite), 5
    yield (
        "1 million rows, categorical text",
        GX,
        *side_by_side(frame.astype(dict.fromkeys(TEXT, "category")), suite),
        None,
    )
    numeric = [
        one for one in suite if getattr(one, "column", None) not in TEXT and not getattr(one, "row_condition", None)
    ]
    yield "1 million rows, numeric checks", GX, *side_by_side(frame, numeric), None
    halved = frame.assign(
        **{name: frame[name].where(frame.trip_id % 2 == 0, -1) for name in frame.select_dtypes("number")}
    )
    yield "1 million rows, half of them failing", GX, *side_by_side(halved, suite), None

    ids = frame.trip_id.astype(str)
    texts = pd.DataFrame(
        {"email": "rider" + ids + "@example.com", "code": frame.plate + "/" + ids, "day": frame.pickup.astype(str)}
    )
    on_text = [
        gxe.ExpectColumnValuesToMatchRegex(column="email", regex=r"^[\w.]+@\w+\.[a-z]{2,}$"),
        gxe.ExpectColumnValuesToNotMatchRegex(column="code", regex=r"\s"),
        gxe.ExpectColumnValuesToMatchStrftimeFormat(column="day", strftime_format="%Y-%m-%d %H:%M:%S"),
        *(gxe.ExpectColumnValuesToBeUnique(column=name) for name in ("email", "code")),
        *(gxe.ExpectColumnValueLengthsToBeBetween(column=name, min_value=5, max_value=40) for name in texts),
        *(gxe.ExpectColumnValuesToNotBeNull(column=name) for name in texts),
    ]
    yield "1 million rows, all text distinct", GX, *side_by_side(texts, on_text), None


def many_parts():
    suite = mixed_suite()
    frame = trips(1_000_000, seed=2).assign(rate_code=lambda frame: frame.trip_id % 1_000)
    checkpoint, parts = gx_checkpoint(suite), list(frame.groupby("rate_code"))[::100]
    (seconds, report), (theirs, expected) = in_turns(
        lambda: ours(frame, suite, partition_by="rate_code"), lambda: [checkpoint(part) for _, part in parts], repeats=2
    )
    for validation, results in zip(report.validations[::100], expected, strict=True):
        require_equal(validation, results)
    yield "1,000 partitions", "a GX checkpoint on each (10 timed, times 100)", seconds, theirs * 100, 20

    wide = pd.DataFrame(np.random.default_rng(3).normal(size=(10_000, 1_000))).add_prefix("c")
    kinds = (
        lambda name: gxe.ExpectColumnValuesToNotBeNull(column=name),
        lambda name: gxe.ExpectColumnValuesToBeBetween(column=name, min_value=-4, max_value=4),
        lambda name: gxe.ExpectColumnMeanToBeBetween(column=name, min_value=-1, max_value=1),
    )
    yield (
        "1,000 columns, 3,000 expectations, first use",
        GX,
        *side_by_side(wide, [kind(name) for name in wide for kind in kinds], 1),
        5,
    )


def rows():
    for group in (usual_sizes, other_shapes, many_parts):
        yield from group()
