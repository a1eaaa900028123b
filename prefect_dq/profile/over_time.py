"""The few checks over time that are worth reading. Each has a baseline, so that it also judges without a history."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice

import numpy as np
from attrs import evolve

from prefect_dq.model.suite import ExpectationSpec, Suite
from prefect_dq.profile.columns import Column, Series
from prefect_dq.profile.numbers import is_moving_measure
from prefect_dq.profile.rules import across, critical, downwards, span, trend, upwards, warning

# Says of each expectation whether all partitions pass it, when they are judged against each other.
Replay = Callable[[Sequence[ExpectationSpec]], Sequence[bool]]

# The least change that counts. The first catches a drop by a third, and the others are for data that had worse.
_TOLERANCES = (0.25, 0.45, 0.7)
_FEWEST_PARTITIONS = 7
_RUNS_THAT_SHOW_A_WEEK = 14
_MOST_OF_A_KIND = 3
_FACTOR_OF_ANOTHER_UNIT = 30
_LEAST_DRIFT_IN_NULL_RATE = 0.1
_MAX_AGE = "4 days"  # a long weekend


def with_checks_over_time(suite: Suite, columns: Sequence[Column], replay: Replay) -> Suite:
    rows, specs = columns[0].rows, list(suite.expectations)
    fixed = next(spec for spec in specs if spec.type == "expect_table_row_count_to_be_between")
    proposed = [_row_count(fixed, rows)]
    if len(rows) >= _FEWEST_PARTITIONS:
        proposed += [*islice(_medians(columns), _MOST_OF_A_KIND), *islice(_null_rates(columns), _MOST_OF_A_KIND)]
    row_count, *others = _tolerant(proposed, replay)
    if row_count:
        specs.insert((place := specs.index(fixed)) + 1, row_count)
        # The table may now outgrow its ceiling. That still warns, and so fails plain GX, which has no other.
        if row_count.severity == "critical" and row_count.kwargs["tolerance"] == _TOLERANCES[0]:
            floor, ceiling = (evolve(fixed, kwargs={edge: fixed.kwargs[edge]}) for edge in ("min_value", "max_value"))
            specs[place : place + 1] = floor, evolve(ceiling, severity="warning")
    return evolve(suite, expectations=(*specs, *filter(None, others), *islice(_freshness(columns), 1)))


def _tolerant(proposed: Sequence[ExpectationSpec], replay: Replay) -> list[ExpectationSpec | None]:
    """Each with the least tolerance at which the data passes it, or None."""
    passed: dict[int, ExpectationSpec] = {}
    for tolerance in _TOLERANCES:
        tried = {
            place: evolve(spec, kwargs={**spec.kwargs, "tolerance": tolerance})
            for place, spec in enumerate(proposed)
            if place not in passed
        }
        if tried:
            verdicts = replay(list(tried.values()))
            passed |= {place: tried[place] for place, holds in zip(tried, verdicts, strict=True) if holds}
    return [passed.get(place) for place in range(len(proposed))]


def _row_count(band: ExpectationSpec, rows: Series) -> ExpectationSpec:
    """It only warns where too few partitions have shown how much the count varies."""
    is_known = len(rows) >= _FEWEST_PARTITIONS
    # Otherwise five weekdays would make Saturday an anomaly.
    is_steady = is_known and rows.max() <= (1 + _TOLERANCES[0]) * rows.min()
    return (critical if is_known else warning)(
        "table_row_count_to_be_usual",
        f"There were {span(rows)} rows{across(len(rows))}.",
        baseline={edge: band.kwargs[edge] for edge in ("min_value", "max_value")},
        min_runs=None if is_steady else _RUNS_THAT_SHOW_A_WEEK,
    ).spec


def _medians(columns: Sequence[Column]) -> Iterator[ExpectationSpec]:
    """For a measure that gets no fixed range, such as a meter's reading or the day's exchange rate."""
    for column in columns:
        if column.spread is None or column.is_sensitive or not is_moving_measure(column):
            continue
        medians = np.median(column.spread, axis=1)
        if column.present.all() and medians.min() > 0:
            low = downwards(medians.min() / _FACTOR_OF_ANOTHER_UNIT)
            high = upwards(medians.max() * _FACTOR_OF_ANOTHER_UNIT)
            yield critical(
                "column_statistic_to_be_usual",
                f"The median was {span(medians)}{across(len(medians))}, and moved too much for a fixed range.",
                column=column.name,
                statistic="median",
                baseline={"min_value": low, "max_value": high},
            ).spec


def _null_rates(columns: Sequence[Column]) -> Iterator[ExpectationSpec]:
    """For a column that is filling up, whose fixed floor is left far behind."""
    for column in columns:
        rates = 1 - column.present / column.rows
        if (
            not column.is_sensitive
            and trend(rates)[0]
            and np.ptp(rates) > _LEAST_DRIFT_IN_NULL_RATE
            and rates.max() < 1
        ):
            yield warning(
                "column_null_rate_to_be_usual",
                f"The nulls fell from {rates.max():.0%} of the rows to {rates.min():.0%}.",
                column=column.name,
                baseline={"max_value": round(float(1 + rates.max()) / 2, 3)},
            ).spec


def _freshness(columns: Sequence[Column]) -> Iterator[ExpectationSpec]:
    """Only for a whole table that has long been written to, and still is. A day's batch is rightly old in a rerun."""
    now, day = datetime.now(UTC), timedelta(days=1)
    for column in columns:
        if column.kind == "aware time" and column.spread is not None and len(column.rows) == 1:
            oldest, newest = (datetime.fromisoformat(time).astimezone(UTC) for time in column.spread[0])
            if now - day <= newest <= now and newest - oldest >= 7 * day and not column.is_sensitive:
                note = "Its newest time was less than a day old."
                yield warning("column_to_be_fresh", note, column=column.name, max_age=_MAX_AGE).spec
