"""How far beyond what was seen a bound must lie.

The next partition falls outside the range of k earlier ones 2 times in k + 1, and a suite has dozens of bounds.
So every bound adds room for chance, for the drift between partitions, and for a trend.
"""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np

from prefect_dq.profile.columns import Series

# A trend is followed for this many times the span that it was seen over.
_TREND_SPANS = 3
_FEWEST_FOR_A_TREND = 5
_FEWEST_TO_TRIM = 8


def usual_range(series: Series) -> tuple[float, float]:
    """Without the extremes where there are enough values, so that one odd partition does not set the margin."""
    cut = len(series) // 20 + 1 if len(series) >= _FEWEST_TO_TRIM else 0
    ordered = np.sort(series)
    return float(ordered[cut]), float(ordered[-1 - cut])


def trend(series: Series) -> tuple[float, float]:
    """How much further down and up the series would go if it kept its direction."""
    if len(series) < _FEWEST_FOR_A_TREND or np.ptp(series) == 0:
        return 0, 0
    correlation = np.corrcoef(np.arange(len(series)), np.sort(series).searchsorted(series))[0, 1]
    if abs(correlation) < max(0.7, 2.1 / math.sqrt(len(series))):
        return 0, 0
    half = len(series) // 2
    change = 2 * _TREND_SPANS * float(np.median(series[-half:]) - np.median(series[:half]))
    return max(-change, 0), max(change, 0)


def count_band(counts: Series, width: float) -> tuple[int, int]:
    """Counts vary by factors. `width` 1 is for a bound that fails the run, and less for one that warns."""
    logs, seen = np.log(counts), len(counts)
    low, high = usual_range(logs)
    down, up = (min(change, math.log(20)) for change in trend(logs))
    drift = 0.5 * (high - low)
    # Arrivals at random vary by the root of their number. One partition cannot show how much they do.
    chance = 2.5 / math.sqrt(counts.min()) if np.ptp(counts) or seen < _FEWEST_FOR_A_TREND else 0
    least = math.exp(low - width * max(0.33 + 0.25 / seen, drift, chance) - down)
    most = math.exp(high + width * max(0.5 + 0.35 / seen, drift, chance) + up)
    return max(int(downwards(min(least, 0.9 * counts.min()))), 1), math.ceil(upwards(max(most, 1.1 * counts.max())))


def least_share(present: Series, rows: Series) -> float:
    """The share of rows with a value below which a partition is unusual."""
    shares = present / rows
    typical, (low, _) = float(np.median(shares)), usual_range(shares)
    smoothed = (present.sum() + 1) / (rows.sum() + 2)
    chance = 3 * math.sqrt(smoothed * (1 - smoothed) / np.median(rows))
    return min(float(shares.min()) - 0.01, low - max(typical - low, chance, (1 - typical) * typical / len(rows)) - 0.01)


def downwards(bound: float) -> float:
    """To two digits, which is easier to review and claims no more precision than there is."""
    return float(Context(2, ROUND_FLOOR).create_decimal(repr(float(bound))))


def upwards(bound: float) -> float:
    return float(Context(2, ROUND_CEILING).create_decimal(repr(float(bound))))
