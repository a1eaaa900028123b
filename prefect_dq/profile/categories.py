"""Keys, small sets of values, and columns that are never constant."""

from collections.abc import Iterator, Sequence

import numpy as np
from attrs import evolve

from prefect_dq.profile.columns import NUMBERS, Column
from prefect_dq.profile.movement import is_named_as_id, is_serial
from prefect_dq.profile.rules import Rule, across, critical, span, warning
from prefect_dq.profile.survey import expect, observed
from prefect_dq.report import Result

_IN_SET = "column_values_to_be_in_set"
_ROWS_FOR_EACH_VALUE = 8
_SURELY_VARIED = 4
_PAIRS_FOR_A_KEY = 4_000


def key_rule(column: Column) -> Rule | None:
    """Amounts and names are often unique by chance, so a key needs a name, an order or much evidence."""
    if column.kind not in ("integer", "text") or not column.is_unique or (column.present < column.rows).any():
        return None
    note = f"No value was repeated{across(len(column.rows)).replace('each', 'any')}."
    # The id of a customer is unique too, among a few of their orders.
    pairs = (column.rows * (column.rows - 1) / 2).sum()
    if is_serial(column) or column.name.lower() == "id" or (is_named_as_id(column) and pairs >= _PAIRS_FOR_A_KEY):
        return critical("column_values_to_be_unique", note, column=column.name)
    is_likely = is_named_as_id(column) or (column.kind == "text" and column.rows.min() >= 100)
    return warning("column_values_to_be_unique", note, column=column.name) if is_likely else None


def is_category(column: Column) -> bool:
    """Whether the same few values keep coming back."""
    if column.values is None or column.is_sensitive or column.kind == "boolean":
        return False
    if column.kind != "text" and not all(isinstance(value, int | float) for value in column.values):
        return False
    count = len(column.values)
    is_repeated = column.present.sum() >= _ROWS_FOR_EACH_VALUE * count
    # A small partition cannot show every value.
    return bool(is_repeated and np.median(column.distinct) >= 0.5 * min(count, np.median(column.present) / 2))


def is_settled(column: Column) -> bool:
    """Whether most values will still be among those seen. A constant may only be slow, and a measure may drift."""
    values = column.values or ()
    return len(values) > 1 and all(isinstance(value, str) or value == int(value) for value in values)


def set_rules(column: Column) -> Iterator[Rule]:
    """A new value is worth a warning. Many at once mean another spelling, code or column."""
    values = list(column.values or ())
    seen = f"{column.present.sum():,} rows held only {'these values' if len(values) > 1 else 'this value'}."
    if is_settled(column):
        mostly = 0.7 if column.present.min() >= 30 else 0.5
        yield critical(_IN_SET, f"{seen} Most must be known ones.", column=column.name, value_set=values, mostly=mostly)
    yield warning(_IN_SET, f"{seen} A new one may be right.", column=column.name, value_set=values)


def variety_rule(column: Column) -> Rule | None:
    """Against a column that is stuck on one value, unless it might be so by chance."""
    least = int(column.distinct.min())
    note = f"There were {span(column.distinct)} distinct values{across(len(column.rows))}."
    rule = critical("column_unique_value_count_to_be_between", note, column=column.name, min_value=2)
    # Few partitions cannot show that a value which fills most rows never fills them all.
    is_dominated = column.kind in NUMBERS and column.spread is not None and not np.diff(column.spread[:, 1:4]).all()
    if column.may_be_absent or (is_dominated and len(column.rows) < 5 and column.rows.min() < 500):
        return None
    if least >= _SURELY_VARIED:
        return rule
    if least < 2 or column.values is None:
        return None

    def leaves_enough_others(results: Sequence[Result]) -> bool:
        if None in (counts := observed(results)):
            return False
        others = column.present - np.array(counts)
        return bool(others.min() >= 2 and np.median(others) >= (6 if len(others) >= 5 else 15))

    conditions = (
        {"type": "comparison", "column": {"name": column.name}, "operator": "==", "parameter": value}
        for value in column.values
    )
    counts = tuple(expect("table_row_count_to_be_between", min_value=0, row_condition=rows) for rows in conditions)
    return evolve(rule, trials=counts, accepts=leaves_enough_others)
