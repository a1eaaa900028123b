"""A report regrouped for reading: each expectation once, with what it found. This may show cell values."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from attrs import evolve, field, frozen

from prefect_dq.model.as_of import in_words
from prefect_dq.model.report.relations import mismatch
from prefect_dq.model.report.results import (
    RECONCILIATION,
    ROW_RULE,
    SEVERITIES,
    Result,
    ResultStatus,
    RunStatus,
    Validation,
    worst,
)
from prefect_dq.model.report.text import (
    Text,
    counted,
    digest,
    is_number,
    join,
    prose,
    rounded,
    share,
    text,
    value,
    values,
    visible,
)

# A check that passed on some partitions and had no rows on the others has passed.
_WORST_FIRST: tuple[ResultStatus, ...] = ("errored", "failed", "passed", "skipped")
_READING_ORDER = ("failed", "errored", "muted", "skipped", "passed")
# These count the null rows too. The others look only at rows that hold a value.
_COUNT_NULLS = ("expect_column_values_to_be_null", "expect_column_values_to_not_be_null")

_BLOCKS = "▁▂▃▄▅▆▇█"
_DAYS = ("Mondays", "Tuesdays", "Wednesdays", "Thursdays", "Fridays", "Saturdays", "Sundays")
_ALARMS = {
    ("stalled", "grew"): "it always grew, and has stood still for three runs or more",
    ("stalled", "changed"): "it nearly always changed, and has stood still for three runs or more",
    ("leak", "sunk"): "it has sunk too far below its earlier level",
    ("leak", "risen"): "it has risen too far above its earlier level",
}

Why = Mapping[str, Any]  # the reasons for a band, as engine/band.py gives them


@frozen(eq=False)
class ResultGroup:
    """One expectation with its result on each batch."""

    outcomes: list[tuple[Validation, Result]]
    position: int = 0  # in the suite
    side: ResultStatus | None = None  # which to tell of, where it failed on some partitions and errored on others

    @cached_property
    def status(self) -> ResultStatus:
        return self.side or min({result.status for _, result in self.outcomes}, key=_WORST_FIRST.index)

    @cached_property
    def sides(self) -> list["ResultGroup"]:
        """Itself, and also its failures if an error in another partition would hide them."""
        hides = self.status == "errored" and any(result.status == "failed" for _, result in self.outcomes)
        return [evolve(self, side="failed"), self] if hides else [self]

    @cached_property
    def deciding(self) -> list[tuple[Validation, Result]]:
        """The outcomes that gave the check its status."""
        return [outcome for outcome in self.outcomes if outcome[1].status == self.status]

    @cached_property
    def worst_first(self) -> list[tuple[Validation, Result]]:
        """The deciding outcomes, by their bad rows or by how far they lie from their usual range."""
        return sorted(self.deciding, key=lambda outcome: -_badness(outcome[1]))

    @property
    def result(self) -> Result:
        return self.deciding[0][1]

    @property
    def results(self) -> list[Result]:
        return [result for _, result in self.deciding]

    def by_partition(self, most: int) -> list["ResultGroup"]:
        """The worst deciding outcomes, each as a check of its own."""
        return [ResultGroup([outcome], self.position) for outcome in self.worst_first[:most]]

    @cached_property
    def muted(self) -> bool:
        return self.status == "failed" and all(result.muted_until for result in self.results)

    @property
    def label(self) -> str:
        """The status, "muted", or the severity of a failure that is not critical."""
        if self.muted:
            return "muted"
        return self.result.severity if self.status == "failed" and self.result.severity != "critical" else self.status

    @cached_property
    def unexpected(self) -> tuple[int, int] | None:
        """The unexpected rows and the rows looked at, over all partitions."""
        counts = [count for _, result in self.outcomes if (count := _unexpected_rows(result))]
        if not any(map(_unexpected_rows, self.results)):
            return None
        return sum(bad for bad, _ in counts), sum(seen for _, seen in counts)


@frozen(eq=False)
class Section:
    """One suite on one asset: a single batch, or many partitions."""

    suite: str
    asset: str
    validations: list[Validation]
    checks: list[ResultGroup]  # failures first, by severity; otherwise in the suite's order

    @property
    def status(self) -> RunStatus:
        return worst(validation.status for validation in self.validations)

    @property
    def rows(self) -> int:
        return sum(validation.rows or 0 for validation in self.validations)

    @property
    def notes(self) -> str | None:
        return self.validations[0].notes

    @property
    def problems(self) -> Counter[str]:
        return Counter(validation.problem for validation in self.validations if validation.problem)

    @property
    def reading(self) -> Counter[str]:
        return Counter(sentence for validation in self.validations for sentence in validation.reading)

    def having(self, *statuses: ResultStatus) -> list[ResultGroup]:
        """A check that failed on some partitions and errored on others comes once for each."""
        return sorted(
            (one for check in self.checks for one in check.sides if one.status in statuses), key=_reading_order
        )

    def grid(self) -> tuple[list[ResultGroup], list[tuple[Validation, list[Result | None]]]]:
        """Partitions against the checks that went wrong, with the worst partitions first."""
        columns = self.having("failed", "errored")
        cells = [{id(validation): result for validation, result in check.outcomes} for check in columns]
        ordered = sorted(self.validations, key=lambda validation: _trouble(validation.status))
        return columns, [(validation, [column.get(id(validation)) for column in cells]) for validation in ordered]


def sections(validations: Iterable[Validation]) -> list[Section]:
    """The validations by suite and asset, with those that went wrong first. What was checked earlier is in none."""
    grouped: dict[tuple[str, str], list[Validation]] = {}
    for validation in (one for one in validations if not one.checked_earlier):
        grouped.setdefault((validation.suite, validation.asset), []).append(validation)
    found = [Section(suite, asset, members, _checks(members)) for (suite, asset), members in grouped.items()]
    return sorted(found, key=lambda section: _trouble(section.status))


def anchor(suite: str, asset: str, position: int | None = None) -> str:
    """The place on a run's page of a suite on an asset, or of its result at `position` in `Validation.results`.

    Messages that were sent link to it, so it can never change.
    """
    dataset = "d" + digest(f"{suite}\n{asset}", 6)
    return dataset if position is None else f"{dataset}-{position + 1}"


def _unexpected_rows(result: Result) -> tuple[int, int] | None:
    """How many rows broke a row-level expectation, and how many it looked at (0 when that is not known)."""
    found = result.result
    bad = found.get("observed_value" if result.type == "unexpected_rows_expectation" else "unexpected_count")
    if not is_number(bad) or _counts_distinct_values(result):
        return None
    if result.type == RECONCILIATION:
        return int(bad), 0  # missing rows are no share of the data's
    total, missing = (found[key] if is_number(found.get(key)) else 0 for key in ("element_count", "missing_count"))
    return int(bad), int(max(0, total if result.type in _COUNT_NULLS else total - missing))


def _badness(result: Result) -> float:
    if past := trend(result):
        return past.excess
    return (_unexpected_rows(result) or (0, 0))[0]


def _counts_distinct_values(result: Result) -> bool:
    """In these results `unexpected_count` and `missing_count` are numbers of values, not of rows."""
    return result.type.startswith("expect_column_distinct_values_")


def partition_name(validation: Validation) -> str:
    pairs = (f"{key}={'null' if part is None else part}" for key, part in validation.identifiers.items())
    name = visible(", ".join(pairs) or validation.source or validation.asset, 200)
    return f"{name} as of {in_words(validation.as_of)}" if validation.as_of else name


def _trouble(status: RunStatus) -> int:
    return ("failed", "errored", "warned", "passed").index(status)


def _checks(validations: list[Validation]) -> list[ResultGroup]:
    checks: dict[tuple[int, str, str], ResultGroup] = {}
    spelled: dict[int, str] = {}  # partitions usually share their arguments, which can be long
    for validation in validations:
        for position, result in enumerate(validation.results):
            if (arguments := spelled.get(id(result.kwargs))) is None:
                arguments = spelled[id(result.kwargs)] = repr(result.kwargs) if len(validations) > 1 else ""
            if (check := checks.get(key := (position, result.type, arguments))) is None:
                check = checks[key] = ResultGroup([], position)
            check.outcomes.append((validation, result))
    return sorted(checks.values(), key=_reading_order)


def _reading_order(check: ResultGroup) -> tuple[int, int, int]:
    severity = SEVERITIES.index(check.result.severity) if check.status == "failed" else 0
    return _READING_ORDER.index("muted" if check.muted else check.status), -severity, check.position


# What an expectation found: counts, observed values and history. These may show cell values.


@frozen
class Trend:
    """The recent values of a check over time, oldest first and ending with this run's, and its band."""

    values: tuple[float, ...]
    low: float | None
    high: float | None
    abnormal: tuple[int, ...] = ()  # the positions of earlier values that failed the check
    why: Why = field(factory=dict)  # empty for a steady band, which holds for the earlier runs too

    @property
    def extent(self) -> tuple[float, float]:
        """A range that holds the values and the band, and is never empty."""
        points = [point for point in (*self.values, self.low, self.high) if point is not None]
        margin = (max(points) - min(points)) * 0.08 or abs(points[0]) * 0.08 or 1
        return min(points) - margin, max(points) + margin

    @property
    def excess(self) -> float:
        """How far this run's value lies outside the band, in widths of the band."""
        now = self.values[-1]
        low, high = (now if edge is None else edge for edge in (self.low, self.high))
        return max(low - now, now - high, 0) / (abs(high - low) or 1)

    def sparkline(self, most: int = 20) -> str:
        bottom, top = self.extent
        steps = (int((point - bottom) / (top - bottom) * len(_BLOCKS)) for point in self.values[-most:])
        return "".join(_BLOCKS[min(step, len(_BLOCKS) - 1)] for step in steps)

    def band(self) -> Text:
        return expected(self.low, self.high, self.why)


def trend(result: Result) -> Trend | None:
    match result.result.get("details"):
        case {"history": {"values": [*earlier], "current": current} as found} if is_number(current):
            low, high = (edge if is_number(edge := found.get(key)) else None for key in ("low", "high"))
            # `values` are the normal runs alone, which the band was learned from.
            shown = found.get("recent") or earlier[-60:]
            abnormal, why = tuple(found.get("abnormal", ())), found.get("why") or {}
            return Trend((*filter(is_number, shown), current), low, high, abnormal, why)
    return None


def row_count(bad: int, seen: int) -> str:
    return f"{bad:,} of {counted(seen, 'row')} ({share(bad, seen)})" if seen else counted(bad, "row")


def value_counts(check: ResultGroup) -> str:
    """How many distinct values were unexpected or missing, in the partition with the most."""
    results = [result.result for _, result in check.deciding if _counts_distinct_values(result)]
    most = {
        kind: max(filter(is_number, (found.get(f"{kind}_count", 0) for found in results)), default=0)
        for kind in ("unexpected", "missing")
    }
    return ", ".join(counted(count, f"{kind} value") for kind, count in most.items() if count)


def finding(check: ResultGroup) -> Text:
    """The count and share, the observed value, the cause of an error or the reason for a skip."""
    result = check.result
    if check.status == "errored":
        cause = join(" ", (prose(words) for words in (result.error, result.error_detail) if words))
        found = cause or ("Could not be evaluated.",)
    elif check.status == "skipped":
        found = (prose(result.skip_reason or "No rows to look at."),)
    elif result.type == RECONCILIATION:
        found = mismatch(check.results)
    elif check.unexpected:
        found = text(row_count(*check.unexpected) if check.unexpected[0] else "no unexpected rows", _undecided(check))
    elif counts := value_counts(check):
        missing = result.result.get("partial_missing_list")
        found = text(counts, text(": ", values(missing, 5)) if missing else "")
    else:
        found = _observed(check)
    if len(check.outcomes) == 1 or len(check.deciding) == len(check.outcomes):
        return found
    statuses = Counter(result.status for _, result in check.outcomes)
    if check.status == "passed":
        return join("; ", (found, f"skipped in {counted(statuses['skipped'], 'partition')}"))
    # With `mostly`, the partitions that passed may hold some of the rows that were counted.
    tolerated = any(result.status == "passed" and _badness(result) for _, result in check.outcomes)
    where = f"in {len(check.deciding):,} of {len(check.outcomes):,} partitions"
    if check.status != "failed":  # whose cause is a whole sentence
        return text(found, f" ({where})")
    return join(", ", (found, f"too many {where}" if check.unexpected and tolerated else where))


def _undecided(check: ResultGroup) -> str:
    """A rule that nulls keep from most rows says little, however well the rest meet it."""
    rows = sum(result.result.get("missing_count") or 0 for _, result in check.outcomes if result.type == ROW_RULE)
    return f", with {counted(rows, 'row')} left out for nulls" if rows else ""


def brief_finding(result: Result) -> str:
    """A few characters for one cell of the table of partitions."""
    if result.status != "failed":
        return result.status
    if counts := _unexpected_rows(result):
        return f"{counts[0]:,} ({share(*counts)})" if counts[1] else f"{counts[0]:,}"
    observed = result.result.get("observed_value")
    return value(_tidy(observed, result)) if is_number(observed) else "failed"


def _observed(check: ResultGroup) -> Text:
    result = check.result
    if columns := _unlike_columns(result.result.get("details")):
        return columns
    seen = [_tidy(found, one) for _, one in check.deciding if (found := one.result.get("observed_value")) is not None]
    numbers = list(filter(is_number, seen))
    if len(numbers) == len(seen) and len(set(numbers)) > 1:
        return text("observed ", value(min(numbers)), " to ", value(max(numbers)), _worst_band(check))
    if not seen or seen == [[]]:
        return ("no values",) if "observed_value" in result.result and check.status == "failed" else ()
    observed = seen[0]
    if result.type.startswith("expect_table_columns") and check.status == "passed" and isinstance(observed, list):
        return (counted(len(observed), "column"),)
    if isinstance(observed, Mapping) and "quantiles" in observed:
        observed = observed.get("values")
    past = trend(result) if len(seen) == 1 else None
    others = " and others" if any(other != seen[0] for other in seen) else ""
    return join(", ", (text("observed ", values(observed), others), past.band() if past else ()))


def _worst_band(check: ResultGroup) -> Text:
    if check.status != "failed" or not (past := trend(check.worst_first[0][1])):
        return ()
    return text(" (at worst ", join(", ", (value(rounded(past.values[-1])), past.band())), ")")


def _unlike_columns(details: object) -> Text:
    """Which columns a schema expectation missed, which says more than the list of all columns."""
    match details:
        case {"mismatched": {**kinds}}:
            return join("; ", (text(f"{prose(kind)} ", values(found)) for kind, found in kinds.items() if found))
        case {"mismatched": [{"Expected Column Position": position, "Expected": expected, "Found": found}, *_]}:
            return text("found ", value(found), " at index ", value(position), ", expected ", value(expected))
    return ()


def _tidy(observed: object, result: Result) -> object:
    """Rounds a statistic, unless it would then look equal to the bound that it broke."""
    if not isinstance(observed, float) or not is_number(observed):
        return observed
    return observed if rounded(observed) in result.kwargs.values() else rounded(observed)


# What the band of a check over time expected, and why.


def expected(low: float | None, high: float | None, why: Why) -> Text:
    least, most = (() if edge is None else (value(rounded(edge)),) for edge in (low, high))
    if alarm := _alarm(why):
        bound = {"sunk": text("at least ", least), "risen": text("at most ", most)}.get(why.get("leak", ""))
        return text(alarm, text(", so ", bound, " was expected") if bound else "")
    if not (least and most):
        return text("usually at least " if least else "usually at most ", least, most) if least or most else ()
    span, peers = text(least, " to ", most), _peers(why)
    few = " with so few rows" if why.get("few_rows") else ""
    if change := _change(why):
        return text(change, ", so ", span, " was expected", f" for {peers}" if peers else "", few)
    if peers:
        return text(f"{peers} have ", span, few)
    return text("going by the last runs, " if why.get("wanders") else "usually ", span, few)


def unlike(why: Why) -> str:
    """Why a value failed, with no number that was measured."""
    if alarm := _alarm(why):
        return alarm
    if "growth" in why or "step" in why:
        return "off its trend"
    return f"unlike other {peers}" if (peers := _peers(why)) else ""


def _alarm(why: Why) -> str:
    return next((words for (key, kind), words in _ALARMS.items() if why.get(key) == kind), "")


def _peers(why: Why) -> str:
    """The earlier runs that stood at the same point of a cycle."""
    if "place" in why:
        return "runs at this point of its cycle of seven"
    day = _DAYS[why["weekday"]] if why.get("weekday") in range(7) else ""
    return f"{day or 'runs'} at {why['hour']:02}:00" if why.get("hour") in range(24) else day


def _change(why: Why) -> Text:
    if not is_number(change := why.get("growth", why.get("step"))):
        return ()
    size = float(f"{abs(change):.2g}")
    amount = f"{100 * size:g}%" if "growth" in why else value(size)
    return text(f"it has {'grown' if change > 0 else 'fallen'} by about ", amount, " a run")
