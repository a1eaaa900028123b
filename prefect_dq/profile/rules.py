"""A proposed expectation with the words of its note, and how far beyond what was seen its bounds must lie."""

import math
from collections.abc import Callable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import partial

import numpy as np
from attrs import evolve, frozen

from prefect_dq.model.report import Result
from prefect_dq.model.suite import KEEPS_TOLERATED_ROWS, META_KEY, ExpectationSpec
from prefect_dq.profile.columns import Series, expect

# A trend is followed for this many times the span that it was seen over.
_TREND_SPANS = 3
# With fewer, it is only assumed how partitions differ.
ENOUGH_PARTITIONS = 5
_FEWEST_TO_TRIM = 8


# The results of each trial, on each partition.
Trials = Sequence[Sequence[Result]]


@frozen(eq=False)
class Rule:
    """`settle` makes the expectation from the results of the trials. If it makes none, `otherwise` gets its turn."""

    spec: ExpectationSpec
    trials: tuple[ExpectationSpec, ...] = ()
    settle: Callable[[ExpectationSpec, Trials], ExpectationSpec | None] = lambda spec, _: spec
    otherwise: "Rule | None" = None

    def if_it_holds(self, **stricter: object) -> "Rule":
        """For what was only guessed. A trial that is stricter than the rule leaves the rule a margin."""
        trial = revised(self.spec, **stricter, result_format="BOOLEAN_ONLY")
        return evolve(self, trials=(trial,), settle=_if_all_hold)

    def for_most_rows(self, least: float) -> "Rule":
        """Its `mostly` follows from how many rows broke it. Under `least`, it says too little to be kept."""
        trial = revised(self.spec, result_format={"result_format": "BASIC", "partial_unexpected_count": 1})
        return evolve(self, trials=(trial,), settle=partial(_with_mostly, least))

    def choices(self) -> list["Rule"]:
        return [self, *(self.otherwise.choices() if self.otherwise else ())]


def revised(spec: ExpectationSpec, more_notes: str = "", /, **kwargs: object) -> ExpectationSpec:
    return evolve(spec, kwargs={**spec.kwargs, **kwargs}, notes=f"{spec.notes} {more_notes}".strip())


def _if_all_hold(spec: ExpectationSpec, trials: Trials) -> ExpectationSpec | None:
    statuses = {result.status for result in trials[0]}
    return spec if "passed" in statuses and statuses <= {"passed", "skipped"} else None


def _with_mostly(least: float, spec: ExpectationSpec, trials: Trials) -> ExpectationSpec | None:
    found = [result.result for result in trials[0] if result.status != "skipped"]
    if not found or not all("unexpected_count" in one for one in found):
        return None
    odd = np.array([one["unexpected_count"] for one in found])
    rows = np.array([one["element_count"] - (one.get("missing_count") or 0) for one in found])
    mostly = least_share(odd, rows)
    seen = f"{percentages(odd / rows)} of rows{across(len(rows))}" if odd.any() else "no row"
    settled = revised(spec, f"The exceptions were {seen}.", mostly=mostly)
    return None if mostly < least else tolerant(settled) if odd.any() else settled


def tolerant(spec: ExpectationSpec) -> ExpectationSpec:
    """Good data has rows that break it, so `split_rows` must not set them aside while it passes."""
    return evolve(spec, meta={META_KEY: {KEEPS_TOLERATED_ROWS: True}})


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


def percentages(shares: Series) -> str:
    return span(np.round(100 * shares, 2), "%")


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
    if len(series) < ENOUGH_PARTITIONS or np.ptp(series) == 0:
        return 0, 0
    correlation = np.corrcoef(np.arange(len(series)), np.sort(series).searchsorted(series))[0, 1]
    if abs(correlation) < max(0.7, 2.1 / math.sqrt(len(series))):
        return 0, 0
    half = len(series) // 2
    change = 2 * _TREND_SPANS * float(np.median(series[-half:]) - np.median(series[:half]))
    return max(-change, 0), max(change, 0)


def count_band(counts: Series) -> tuple[int, int]:
    """Counts vary by factors."""
    logs, seen = np.log(counts), len(counts)
    low, high = usual_range(logs)
    down, up = (min(change, math.log(20)) for change in trend(logs))
    drift = 0.5 * (high - low)
    # Arrivals at random vary by the root of their number. One partition cannot show how much they do.
    chance = 2.5 / math.sqrt(counts.min()) if np.ptp(counts) or seen < ENOUGH_PARTITIONS else 0
    least = math.exp(low - max(0.33 + 0.25 / seen, drift, chance) - down)
    most = math.exp(high + max(0.5 + 0.35 / seen, drift, chance) + up)
    return max(int(downwards(min(least, 0.9 * counts.min()))), 1), math.ceil(upwards(max(most, 1.1 * counts.max())))


def least_share(odd: Series, rows: Series, burst: float = 0) -> float:
    """The share of rows that must be ordinary. It is high enough, where odd ones are rare, to see a tenth turn odd."""
    shares, few_rows = odd / rows, float(np.quantile(rows, 0.1))
    usual = (odd.sum() + 1) / (rows.sum() + 2)
    chance = math.sqrt(usual * (1 - usual) / few_rows)
    # Few partitions cannot show how much they differ.
    unseen = usual * (1 - usual) / len(rows)
    likely = max(shares.max() + burst, usual + 4 * max(chance, shares.std()) + unseen)
    allowed = likely + max(0.015, 1 / few_rows)
    return math.floor(100 * (1 - float(allowed))) / 100


def share_for_no_exception(rows: Series, burst: float = 0) -> float:
    """`least_share` where no row was odd. Even in a tiny partition, half must hold."""
    return max(least_share(np.zeros(len(rows)), rows.clip(1), burst), 0.5)


def downwards(bound: float) -> float:
    """To two digits, which is easier to review and claims no more precision than there is."""
    return float(Context(2, ROUND_FLOOR).create_decimal(repr(float(bound))))


def upwards(bound: float) -> float:
    return float(Context(2, ROUND_CEILING).create_decimal(repr(float(bound))))
