"""Gives each sample of a failure a place, by which its row can be found."""

from collections.abc import Iterable, Mapping, Sequence

from attrs import evolve

from prefect_dq.compat import gx
from prefect_dq.engine.check import Check
from prefect_dq.engine.outcome import ColumnNames, json_value
from prefect_dq.model.kinds import Cell
from prefect_dq.model.report import Result

Place = Mapping[str, Cell]
_UNIQUE = ("expect_column_values_to_be_unique", "expect_compound_columns_to_be_unique")


class Samples(list[Cell]):
    """The value of a metric that gives unexpected values, with the place of each."""

    def __init__(self, values: Iterable[Cell], places: Iterable[Place]) -> None:
        super().__init__(values)
        self.places = list(places)


def shaped(cells: Sequence[Cell], names: Sequence[str], domain: gx.Arguments) -> Cell:
    """One row's unexpected value, as GX gives it for one column, a pair or a list."""
    if "column_list" in domain:
        return dict(zip(names, cells, strict=True))
    return cells[0] if "column" in domain else tuple(cells)


def sample_count(result: Result) -> int:
    """Only those of a failure get places."""
    samples = result.result.get("partial_unexpected_list")
    return len(samples) if result.status == "failed" and isinstance(samples, list) else 0


def placed(result: Result, places: Sequence[Place]) -> Result:
    """`places` are those of the unexpected rows, in their order. Unless each sample has one, none gets one."""
    count = sample_count(result)
    if not count or len(places) < count or not all(places[:count]):
        return result
    return evolve(result, places=tuple(map(json_value, places[:count])))


def unique_key(checks: Sequence[Check], names: ColumnNames) -> Sequence[str]:
    """The first columns that the suite expects to tell all rows apart, if there are any."""
    unique = (check for check in checks if check.core_type in _UNIQUE and check.condition is None)
    keys = (check.columns for check in unique if check.spec.kwargs.get("mostly", 1) == 1)
    return next((key for key in keys if all(map(names.finds, key))), ())


def names_own_key(result_format: gx.Arguments) -> bool:
    """Whether GX's result holds a key of the user's choice, so that no other is needed."""
    is_listed = result_format["result_format"] in ("SUMMARY", "COMPLETE")
    return is_listed and bool(result_format.get("unexpected_index_column_names"))
