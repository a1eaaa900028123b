"""Columns, volume, repeated rows, types, nulls, and columns that never cross."""

from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np

from prefect_dq.engine.column_types import word_for
from prefect_dq.model.kinds import NUMBERS, Kind
from prefect_dq.profile.columns import Column, Series
from prefect_dq.profile.rules import (
    ENOUGH_PARTITIONS,
    Rule,
    across,
    count_band,
    critical,
    first_of,
    least_share,
    percentages,
    share_for_no_exception,
    span,
    tolerant,
    warning,
)

# Each family's names in pandas, Spark and SQL, so that a wider or narrower type of the same family passes.
_TYPE_NAMES: dict[Kind, tuple[str, str, str]] = {
    "integer": ("int64 int32 Int64Dtype", "IntegerType LongType", "INTEGER BIGINT SMALLINT"),
    "float": ("float64 float32 Float64Dtype", "DoubleType FloatType", "DOUBLE_PRECISION DOUBLE FLOAT REAL NUMERIC"),
    "text": ("CategoricalDtype str", "StringType", "VARCHAR TEXT CHAR"),
    "boolean": ("bool BooleanDtype", "BooleanType", "BOOLEAN"),
    "naive time": ("datetime64[s] datetime64[ms] datetime64[us] datetime64[ns]", "", ""),
}
_MOST_COLUMNS_OF_A_ROW = 12
_BURST = 0.1

_NOT_NULL = "column_values_to_not_be_null"
_FEWEST_ROWS = 100
_COLUMNS_FOR_EACH_PAIR = 3


def table_rules(names: Sequence[str], is_every_column: bool, rows: Series) -> Iterator[Rule]:
    note = f"These {len(names):,} columns were there. Others are allowed."
    yield critical("table_columns_to_match_set", note, column_set=list(names), exact_match=False).if_it_holds()
    if is_every_column:
        note = "These were all the columns, in this order."
        yield warning("table_columns_to_match_ordered_list", note, column_list=list(names)).if_it_holds()
    note = f"There were {span(rows)} rows{across(len(rows))}."
    least, most = count_band(rows)
    yield critical("table_row_count_to_be_between", note, min_value=least, max_value=most)


def repeats_rule(columns: Sequence[Column]) -> Iterator[Rule]:
    """Against rows that were loaded twice, in a table with no key. The most varied columns stand for the row."""
    varied = sorted((column for column in columns if column.distinct.max() > 1), key=lambda one: -one.distinct.sum())
    names = [column.name for column in columns if column in varied[:_MOST_COLUMNS_OF_A_ROW]]
    if len(names) > 1:
        note = "These columns told the rows apart."
        yield critical("compound_columns_to_be_unique", note, column_list=names).for_most_rows(0.3)


def type_rule(column: Column, is_never_null: bool) -> Iterator[Rule]:
    # On a column of objects GX checks each value, which the name of the column's own type would defeat.
    seen = sorted(column.type_names - {"object_"})
    is_spark = any(one.endswith("Type") and "Dtype" not in one for one in seen)
    backend = 1 if is_spark else 2 if any(map(str.isupper, seen)) else 0
    # One null turns pandas' integers into floats, and a file of whole amounts is read as integers.
    is_any_number = column.kind in NUMBERS and not (column.kind == "integer" and is_never_null)
    families: tuple[Kind, ...] = ("float", "integer") if is_any_number else (column.kind,)
    alike = (name for family in families for name in _TYPE_NAMES.get(family, ("",) * 3)[backend].split())
    note = f"It held {word_for(column.kind)} values."
    # A reader gives any type to a column that happens to be empty.
    grade = critical if is_any_number or column.present.min() >= min(3, column.rows.min()) else warning
    if column.kind == "text" and set(seen) <= {"str"}:
        # No list of types admits the text of pandas 3 in GX.
        yield grade("column_values_to_be_of_type", note, column=column.name, type_="str").if_it_holds()
    elif names := list(dict.fromkeys((*seen, *alike))):
        yield grade("column_values_to_be_in_type_list", note, column=column.name, type_list=names).if_it_holds()


def is_never_null(column: Column, identifies: bool, columns: Sequence[Column]) -> bool:
    """Where other columns have gaps, a complete one may have been lucky, above all a measure. Ids and dates are not."""
    if column.nulls.any():
        return False
    share_with_nulls = np.mean([other.nulls.any() for other in columns])
    if identifies or not share_with_nulls:
        return True
    return column.kind != "float" and bool(share_with_nulls < 0.35 and column.rows.sum() >= 200)


def null_rules(column: Column, never_null: bool, columns: Sequence[Column]) -> Iterator[Rule]:
    name, nulls, rows = column.name, column.nulls, column.rows
    if not nulls.any():
        note = f"None of {rows.sum():,} rows was null."
        yield (critical if never_null else warning)(_NOT_NULL, note, column=name)
        if not never_null:
            mostly = share_for_no_exception(rows, _BURST if rows.sum() < 500 else 0)
            yield critical(_NOT_NULL, f"{note} A few may be.", column=name, mostly=mostly)
        return
    if column.may_be_absent:
        return
    # Gaps that came in bursts, as cancellations do, will come in larger ones. Little data cannot rule that out.
    is_evident = len(rows) >= ENOUGH_PARTITIONS and nulls.sum() >= 30
    comes_in_bursts = not is_evident or np.var(nulls / rows) > 1.5 * np.mean(nulls / rows**2)
    mostly = least_share(nulls, rows, _BURST if comes_in_bursts else 0)
    note = f"{percentages(nulls / rows)} of rows were null{across(len(rows))}."
    alone = [Rule(tolerant(critical(_NOT_NULL, note, column=name, mostly=mostly).spec))] if mostly > 0 else []
    twin = _twin(column, columns)
    if twin is None:
        yield from alone
        return
    # However many rows lack both, few may lack just this one.
    condition = {"type": "nullity", "column": {"name": twin.name}, "is_null": False}
    paired = critical(_NOT_NULL, f"It was null where {twin.name} was.", column=name, row_condition=condition)
    paired = paired.for_most_rows(max(least_share(nulls, rows) + 0.01, 0.9))
    # One of the two must see both go missing.
    is_first = (nulls.sum(), name) < (twin.nulls.sum(), twin.name)
    yield from (*alone, paired) if is_first else (first_of(paired, *alone),)


def _twin(column: Column, columns: Sequence[Column]) -> Column | None:
    """Another column with about as many gaps in each partition, which may well be in the same rows."""
    distances = {other: np.abs(other.nulls - column.nulls).sum() for other in columns if other is not column}
    nearest = min(distances, key=distances.__getitem__, default=None)
    return nearest if nearest and distances[nearest] <= column.nulls.sum() / 3 and column.nulls.sum() >= 5 else None


# Columns that never cross, such as a low and a high. Nothing else notices when two such columns change places.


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
            mostly=share_for_no_exception(upper.rows),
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
