"""Freshness in a table that is partitioned by day, where only the newest day can be fresh by the run's own time."""

from collections.abc import Sequence
from datetime import date

from attrs import evolve

from prefect_dq.engine.check import Check
from prefect_dq.model.as_of import end_of
from prefect_dq.model.report import Result, Validation
from prefect_dq.outputs.names import day_of, undated


def fresh_in_their_day(checks: Sequence[Check], partitions: Sequence[Validation]) -> list[Validation]:
    """A day that a later one follows need only have been fresh as it ended. `partitions` are those of one table."""
    places = [place for place, check in enumerate(checks) if check.judges_freshness]
    dated = [(day, one) for one in partitions if places and (day := _own_day(one))]
    rejudged: dict[int, list[Result]] = {}
    for place in places:
        newest: dict[str, date] = {}
        for day, one in sorted(dated, key=lambda pair: pair[0], reverse=True):
            result, series = one.results[place], repr(undated(one.identifiers))
            if result.result.get("observed_value") is None:
                continue
            if newest.setdefault(series, day) > day and result.status == "failed":
                rejudged.setdefault(id(one), list(one.results))[place] = _as_of(day, checks[place], result)
    return [evolve(one, results=tuple(rejudged.get(id(one), one.results))) for one in partitions]


def _own_day(partition: Validation) -> date | None:
    """Only where one key holds a date: with two, it is not known which day the rows came."""
    keys = {name: partition.identifiers.get(name) for name in partition.identifier_columns}
    columns = {partition.identifier_columns[name] for name, part in undated(keys).items() if part == "*"}
    is_one_date = len(columns) == 1 or columns == {"year", "month", "day"}
    return day_of({name: part for name, part in keys.items() if undated(keys)[name] == "*"}) if is_one_date else None


def _as_of(day: date, check: Check, result: Result) -> Result:
    if check.is_custom:  # a subclass may need more than the newest time
        return result
    judge = check.judge.replace(as_of=end_of(day))
    was_fresh, found = judge.verdict({"column.max": result.result["observed_value"]})
    return evolve(result, status="passed", result=found, muted_until=None) if was_fresh else result
