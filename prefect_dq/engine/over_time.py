"""The expectations about time. Importing this module registers them with GX."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, ClassVar, Literal
from zoneinfo import ZoneInfo

import pandas as pd

from prefect_dq.compat import gx
from prefect_dq.compat.gx import BatchExpectation, ColumnAggregateExpectation, OwnVerdict, pydantic
from prefect_dq.model.as_of import in_zone
from prefect_dq.model.errors import CannotEvaluate
from prefect_dq.model.report.results import SPREAD
from prefect_dq.model.report.text import is_number

_SECONDS = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "H", "hour", "hours"), 3_600),
    **dict.fromkeys(("d", "D", "day", "days"), 86_400),
    **dict.fromkeys(("w", "W", "week", "weeks"), 604_800),
}
_AMOUNT = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([A-Za-z]+)\s*")
# The greatest text is the newest time only where the year comes first.
_YEAR_FIRST = re.compile(r"\d{4}[-/]\d\d[-/]\d\d")

USUAL_RUNS = 5  # how many runs make something usual
_METRICS = {
    "mean": "column.mean",
    "median": "column.median",
    "min": "column.min",
    "max": "column.max",
    "sum": "column.sum",
    "stdev": "column.standard_deviation",
    "distinct_count": "column.distinct_values.count",
}
_UNJUDGED = "Only prefect_dq can compare this with earlier runs. Run the suite with its `validate` or `run_checkpoint`."


def _known_zone(name: str | None) -> str | None:
    try:
        return name if name is None else ZoneInfo(name).key
    except (LookupError, ValueError, OSError):
        raise ValueError(f'there is no time zone {name!r}. Use a name such as "UTC" or "Europe/Paris"') from None


class ExpectColumnToBeFresh(OwnVerdict, ColumnAggregateExpectation):
    """The column's newest time is at most `max_age` old. It needs no store, and also runs in plain GX.

    Args:
        max_age: A `timedelta`, or text such as "90 minutes", "6h" or "1 day 12 hours".
        timezone: The zone of times that carry none, such as "UTC" or "Europe/Paris". Without it they are an error.
        max_ahead: How far the newest time may lie in the future. One mistyped year would else be fresh for ever.
    """

    max_age: str | dict[str, Any]
    timezone: str | None = None
    max_ahead: str | dict[str, Any] = "1 day"

    metric_dependencies: ClassVar[tuple[str, ...]] = ("column.max",)
    success_keys: ClassVar[tuple[str, ...]] = ("max_age", "timezone", "max_ahead")

    @pydantic.validator("max_age", "max_ahead", pre=True)
    def _as_text(cls, length: object) -> object:
        if isinstance(length, timedelta):
            length = _in_words(length)
        if not isinstance(length, dict):  # a $PARAMETER
            _duration(length)
        return length

    _check_zone = pydantic.validator("timezone", allow_reuse=True)(_known_zone)

    def _verdict(self, metrics: gx.Arguments, engine: gx.Engine | None) -> gx.Verdict:
        if pd.isna(greatest := metrics["column.max"]):
            return False, {"observed_value": None}
        newest = self._instant(greatest, engine)
        # The plan adds it. It is no field, so that no suite can stop the clock.
        as_of = vars(self).get("as_of")
        now = in_zone(as_of, ZoneInfo(self.timezone or "UTC")) if as_of else datetime.now(UTC)
        age = now.astimezone(UTC) - newest
        found = {"observed_value": newest.isoformat(), "details": {"age_seconds": age // timedelta(seconds=1)}}
        return -_duration(self.max_ahead) <= age <= _duration(self.max_age), found

    def _instant(self, greatest: object, engine: gx.Engine | None) -> datetime:
        if isinstance(greatest, str) and _YEAR_FIRST.match(greatest):
            with suppress(ValueError):
                greatest = pd.Timestamp(greatest)
        if not isinstance(greatest, date):
            raise CannotEvaluate(
                f"{self.column!r} holds values that are neither times nor text such as 2026-03-01T06:00:00Z. "
                "Convert the column to times first."
            )
        moment: datetime = pd.Timestamp(greatest).to_pydatetime(warn=False)
        if moment.tzinfo:
            return moment
        # Spark hands these over in this process's zone, without saying so.
        if gx.spark_type_of(engine, self.column) == "timestamp":
            return moment.astimezone()
        if self.timezone is None:
            raise CannotEvaluate(
                f"The times in {self.column!r} have no time zone, so their age is unknown. "
                'Give the expectation their zone, as in timezone="UTC".'
            )
        return moment.replace(tzinfo=ZoneInfo(self.timezone))


def _duration(words: object) -> timedelta:
    amounts = _AMOUNT.findall(words) if isinstance(words, str) and not _AMOUNT.sub("", words) else []
    if not amounts or any(unit not in _SECONDS for _, unit in amounts):
        raise ValueError(f'{words!r} is no length of time. Write it as "90 minutes", "6h" or "2 days"')
    return timedelta(seconds=sum(float(amount) * _SECONDS[unit] for amount, unit in amounts))


def _in_words(length: timedelta) -> str:
    seconds = length.total_seconds()
    unit = next((unit for unit in ("day", "hour", "minute") if seconds % _SECONDS[unit] == 0), "second")
    amount = seconds / _SECONDS[unit]
    return f"{amount:.15g} {unit}{'' if amount == 1 else 's'}"


# Expectations that only measure a batch. run/history.py judges the measure against earlier runs.


class _Measure(OwnVerdict, BatchExpectation, ABC):
    over_time: ClassVar[str]  # "schema", "rows", "null_rate" or "statistic"

    @abstractmethod
    def _measured(self, metrics: gx.Arguments) -> object: ...

    def _verdict(self, metrics: gx.Arguments, engine: gx.Engine | None) -> gx.Verdict:
        # Never a pass: plain GX has no history to judge by.
        return False, {"observed_value": self._measured(metrics), "details": {"note": _UNJUDGED}}


class _Usual(_Measure, ABC):
    """A number lies in the band that the last good runs give, with their cycles and trend.

    Args:
        window: How many of the last good runs make the band.
        min_runs: With fewer, the result is `skipped`.
        deviations: The band's half-width, in robust standard deviations. It is widened while runs are few.
        tolerance: The least half-width, as a share of the expected value.
        by_weekday: Compare only with runs for the same day of the week.
        timezone: The zone in which a run's weekday is taken.
        per: The batch identifiers whose values each have their own history. By default, those that recur.
        baseline: A `min_value`, a `max_value` or both, which judge in place of a history that is missing or short.
    """

    window: int = pydantic.Field(default=30, ge=2, le=130)
    min_runs: int = pydantic.Field(default=USUAL_RUNS, ge=2)
    deviations: float = pydantic.Field(default=3.5, gt=0, allow_inf_nan=False)
    tolerance: float = pydantic.Field(default=0.05, ge=0, allow_inf_nan=False)
    by_weekday: bool = False
    timezone: str = "UTC"
    per: list[str] | None = None
    baseline: dict[str, Any] | None = None

    _check_zone = pydantic.validator("timezone", allow_reuse=True)(_known_zone)

    @pydantic.validator("min_runs", always=True)
    def _within_window(cls, min_runs: int, values: gx.Arguments) -> int:
        if min_runs > values.get("window", min_runs):
            raise ValueError(f"{min_runs} is more than the window holds, so nothing would ever be judged. Lower it")
        return min_runs

    @pydantic.validator("baseline")
    def _are_bounds(cls, baseline: dict[str, Any] | None) -> dict[str, Any] | None:
        if baseline is None:
            return None
        are_numbers = all(is_number(bound) and math.isfinite(bound) for bound in baseline.values())
        if not baseline or baseline.keys() - {"min_value", "max_value"} or not are_numbers:
            raise ValueError('give it one or two numbers, as in {"min_value": 190, "max_value": 520}')
        if baseline.get("min_value", -math.inf) > baseline.get("max_value", math.inf):
            raise ValueError("its min_value is above its max_value")
        return baseline

    def _verdict(self, metrics: gx.Arguments, engine: gx.Engine | None) -> gx.Verdict:
        if self.baseline is None:
            return super()._verdict(metrics, engine)
        measured = self._measured(metrics)
        return is_within(self.baseline, measured), {"observed_value": measured}


def is_within(baseline: Mapping[str, float], measured: object) -> bool:
    low, high = baseline.get("min_value", -math.inf), baseline.get("max_value", math.inf)
    return isinstance(measured, Real | Decimal) and math.isfinite(measured) and low <= float(measured) <= high


class ExpectTableRowCountToBeUsual(_Usual):
    """The number of rows is like that of the last good runs."""

    row_condition: gx.row_conditions.RowConditionType = None
    condition_parser: str | None = None

    over_time: ClassVar[str] = "rows"
    domain_keys: ClassVar[tuple[str, ...]] = ("batch_id", "row_condition", "condition_parser")
    metric_dependencies: ClassVar[tuple[str, ...]] = ("table.row_count",)

    def _measured(self, metrics: gx.Arguments) -> object:
        return int(metrics["table.row_count"])


class ExpectColumnNullRateToBeUsual(ColumnAggregateExpectation, _Usual):
    """The share of nulls in the column is like that of the last good runs."""

    over_time: ClassVar[str] = "null_rate"
    metric_dependencies: ClassVar[tuple[str, ...]] = ("table.row_count", "column_values.nonnull.unexpected_count")

    def _measured(self, metrics: gx.Arguments) -> object:
        rows = int(metrics["table.row_count"])
        return int(metrics["column_values.nonnull.unexpected_count"]) / rows if rows else None


class ExpectColumnStatisticToBeUsual(ColumnAggregateExpectation, _Usual):
    """A statistic of the column is like that of the last good runs."""

    statistic: Literal["mean", "median", "min", "max", "sum", "stdev", "distinct_count"] = "mean"

    over_time: ClassVar[str] = "statistic"

    @property
    def metric_dependencies(self) -> tuple[str, ...]:  # type: ignore[override]
        return (_METRICS[self.statistic], *([_METRICS["stdev"]] if self.statistic == "median" else ()))

    def _verdict(self, metrics: gx.Arguments, engine: gx.Engine | None) -> gx.Verdict:
        success, found = super()._verdict(metrics, engine)
        if self.statistic == "median":  # the spread of the rows tells how far chance moves it
            found = {**found, "details": {**found.get("details", {}), SPREAD: metrics[_METRICS["stdev"]]}}
        return success, found

    def _measured(self, metrics: gx.Arguments) -> object:
        return metrics[_METRICS[self.statistic]]


class ExpectTableSchemaToBeUnchanged(_Measure):
    """No column was added, removed or retyped since the last good run.

    Args:
        allow_added: Whether new columns are fine.
        ignore: Columns that may come, go and change.
    """

    allow_added: bool = False
    ignore: list[str] | None = None

    over_time: ClassVar[str] = "schema"
    metric_dependencies: ClassVar[tuple[str, ...]] = ("table.columns",)

    def _measured(self, metrics: gx.Arguments) -> object:
        return list(metrics["table.columns"])  # column_types.py adds the types
