"""Columns that never cross, such as a low and a high. Nothing else notices when two such columns change places."""

from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np

from prefect_dq.profile.columns import NUMBERS, Column
from prefect_dq.profile.rules import Rule, critical

_FEWEST_ROWS = 100
_COLUMNS_FOR_EACH_PAIR = 3


def order_rules(columns: Sequence[Column]) -> Iterator[Rule]:
    usable = [
        column
        for column in columns
        if column.spread is not None and column.present.all() and column.present.sum() >= _FEWEST_ROWS
    ]
    pairs = sorted((pair for pair in permutations(usable, 2) if _lies_just_above(*pair)), key=lambda pair: _gap(*pair))
    for upper, lower in pairs[: len(columns) // _COLUMNS_FOR_EACH_PAIR + 1]:
        yield critical(
            "column_pair_values_a_to_be_greater_than_b",
            "Their values overlapped, yet they were in this order in every row.",
            column_A=upper.name,
            column_B=lower.name,
            or_equal=True,
            ignore_row_if="either_value_is_missing",
            mostly=0.8,
        ).if_it_holds(mostly=1)


def _lies_just_above(upper: Column, lower: Column) -> bool:
    """Columns whose values lie far apart are in order by accident, and their ranges tell them apart anyway."""
    high, low = upper.spread, lower.spread
    assert high is not None and low is not None
    if upper.kind != lower.kind and not (upper.kind in NUMBERS and lower.kind in NUMBERS):
        return False
    if not (high >= low).all() or (high == low).all():
        return False
    if upper.kind not in NUMBERS:
        return bool((high[:, 0] < low[:, -1]).all())
    widths = [np.median(spread[:, 3] - spread[:, 1]) for spread in (high, low)]
    return bool(np.median(high[:, 1] - low[:, 3]) < 0 and max(widths) < 2 * min(widths))


def _gap(upper: Column, lower: Column) -> float:
    assert upper.spread is not None and lower.spread is not None
    if upper.kind not in NUMBERS:
        return 0
    return float(np.median(upper.spread - lower.spread) / np.ptp(upper.spread))
