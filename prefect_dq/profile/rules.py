"""A proposed expectation with the words of its note, and how far beyond what was seen its bounds must lie."""

import math
from collections.abc import Callable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np
from attrs import evolve, frozen

from prefect_dq.model.report import Result
from prefect_dq.model.suite import ExpectationSpec
from prefect_dq.profile.columns import Series, expect

# A trend is followed for this many times the span that it was seen over.
_TREND_SPANS = 3
_FEWEST_FOR_A_TREND = 5
_FEWEST_TO_TRIM = 8


def _all_hold(results: Sequence[Result]) -> bool:
    statuses = {result.status for result in results}
    return "passed" in statuses and statuses <= {"passed", "skipped"}


@frozen(eq=False)
class Rule:
    """It enters the suite if `accepts` the results of each trial. Else `otherwise` gets its turn."""

    spec: ExpectationSpec
    trials: tuple[ExpectationSpec, ...] = ()
    accepts: Callable[[Sequence[Result]], bool] = _all_hold
    otherwise: "Rule | None" = None

    def if_it_holds(self, **stricter: object) -> "Rule":
        """For what was only guessed. A trial that is stricter than the rule leaves the rule a margin."""
        kwargs = {**self.spec.kwargs, **stricter, "result_format": "BOOLEAN_ONLY"}
        return evolve(self, trials=(ExpectationSpec(self.spec.type, kwargs),))

    def choices(self) -> list["Rule"]:
        return [self, *(self.otherwise.choices() if self.otherwise else ())]


def critical(ending: str, note: str, **kwargs: object) -> Rule:
    # Beside a failure, "No value was null" would read as a finding.
    return Rule(evolve(expect(ending, **kwargs), notes=f"It was learned from earlier data. {note}"))


def warning(ending: str, note: str, **kwargs: object) -> Rule:
    return Rule(evolve(critical(ending, note, **kwargs).spec, severity="warning"))


def first_of(*rules: Rule) -> Rule:
    return evolve(rules[0], otherwise=first_of(*rules[1:])) if len(rules) > 1 else rules[0]


def span(values: Series | Sequence[float], unit: str = "") -> str:
    """Such as "3 to 7", or "3" if that is all."""
    ends = (f"{end:,.0f}" if abs(end) >= 1000 else f"{end:.4g}" for end in (min(values), max(values)))
    return " to ".join(f"{end}{unit}" for end in dict.fromkeys(ends))


def across(partitions: int) -> str:
    return f" in each of {partitions:,} partitions" if partitions > 1 else ""


# How far beyond what was seen a bound must lie.
#
# The next partition falls outside the range of k earlier ones 2 times in k + 1, and a suite has dozens of bounds.
# So every bound adds room for chance, for the drift between partitions, and for a trend.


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
