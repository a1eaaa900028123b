"""Keys, small sets of values, large segments, variety and patterns."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from attrs import evolve

from prefect_dq.model.kinds import NUMBERS
from prefect_dq.model.suite import ExpectationSpec
from prefect_dq.profile.columns import Column, Series, count_of, observed
from prefect_dq.profile.numbers import is_named_as_id, is_serial
from prefect_dq.profile.rules import (
    ENOUGH_PARTITIONS,
    Rule,
    Trials,
    across,
    critical,
    first_of,
    percentages,
    revised,
    share_for_no_exception,
    span,
    trend,
    warning,
)

_IN_SET = "column_values_to_be_in_set"
_ROWS_FOR_EACH_VALUE = 8
_SURELY_VARIED = 4
_MOST_SEGMENTS = 20
_MOST_CATEGORIES = 100
_LEAST_SEGMENT = 0.03
_PAIRS_FOR_A_KEY = 20_000

# Written so that Python, Polars, databases and Spark read them alike.
_CLASSES = ("[A-Z]", "[a-z]", "[0-9]")
_CASES = {
    "^[^a-z]*$": "no lower-case letter",
    "^[^A-Z]*$": "no capital letter",
    "[A-Z].*[a-z]|[a-z].*[A-Z]": "both capital and lower-case letters",
}
_PLAIN_MARKS = "-_/:.,@#+ "
_LONGEST_SHAPE = 14


def key_rule(column: Column) -> Rule | None:
    """Amounts and names are often unique by chance, so a key needs a name, an order or much evidence."""
    if column.kind not in ("integer", "text") or not column.is_unique or (column.present < column.rows).any():
        return None
    note = f"No value was repeated{across(len(column.rows)).replace('each', 'any')}."
    # The id of a customer is unique too, among a few of their orders.
    pairs = (column.rows * (column.rows - 1) / 2).sum()
    if is_serial(column) or column.name.lower() == "id" or (is_named_as_id(column) and pairs >= _PAIRS_FOR_A_KEY):
        return critical("column_values_to_be_unique", note, column=column.name)
    # Such as one row a day for each shop.
    is_roster = len(column.rows) >= ENOUGH_PARTITIONS and column.rows.min() == column.rows.max() >= 10
    if is_roster and column.kind == "text":
        return critical("column_values_to_be_unique", note, column=column.name)
    is_likely = is_named_as_id(column) or (column.kind == "text" and column.rows.min() >= 100)
    return warning("column_values_to_be_unique", note, column=column.name) if is_likely else None


def is_key(column: Column) -> bool:
    return (rule := key_rule(column)) is not None and rule.spec.severity == "critical"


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
    if is_settled(column) and column.kind == "text":
        is_evident = len(column.rows) >= ENOUGH_PARTITIONS or column.present.sum() >= 1_000
        mostly = min(share_for_no_exception(column.present), 0.95 if is_evident else 0.7)
        yield critical(_IN_SET, f"{seen} Most must be known ones.", column=column.name, value_set=values, mostly=mostly)
    yield warning(_IN_SET, f"{seen} A new one may be right.", column=column.name, value_set=values)


def segments_rule(column: Column) -> Rule | None:
    """Against the loss of a source, region or vendor: the values that fill part of every partition must be there."""
    values = list(column.values or column.sample[:_MOST_SEGMENTS])
    if len(values) < 2 or column.distinct.max() > _MOST_CATEGORIES or not column.present.all():
        return None

    def settle(spec: ExpectationSpec, trials: Trials) -> ExpectationSpec | None:
        counts = {value: np.array(observed(results)) for value, results in zip(values, trials, strict=True)}
        large = {value: rows for value, rows in counts.items() if None not in rows and _is_always_there(rows, column)}
        if len(large) < 2:
            return None
        shares = percentages(np.concatenate([rows / column.rows for rows in large.values()]))
        return revised(spec, f"Each filled {shares} of the rows{across(len(column.rows))}.", value_set=sorted(large))

    rule = critical("column_distinct_values_to_contain_set", "These values were always there.", column=column.name)
    return evolve(rule, trials=tuple(count_of(column.name, value) for value in values), settle=settle)


def _is_always_there(counts: Series, column: Column) -> bool:
    if counts.min() == 0 or counts.sum() < _LEAST_SEGMENT * column.rows.sum():
        return False
    if len(counts) < ENOUGH_PARTITIONS:  # a value that is large today may be seasonal
        return column.values is not None and bool(counts.min() >= max(100, 0.08 * column.rows.max()))
    # The roots of counts that differ by chance deviate by a half, whatever their size.
    roots = np.sqrt(counts)
    return bool(roots.mean() >= 5 * max(roots.std(), 0.6 if np.ptp(counts) else 0))


def distinctness_rule(column: Column) -> Rule | None:
    """Where values seldom repeat, one that is stuck in part of the rows shows."""
    if len(column.rows) < ENOUGH_PARTITIONS or column.present.min() < 10:
        return None
    shares = column.distinct / column.present
    chance = math.sqrt((1 - shares.mean() + 1 / column.present.sum()) / np.median(column.present))
    room = 4 * max(shares.std(), chance / 2) + max(0.02, 1.5 / np.median(column.present)) + trend(shares)[0]
    # A larger batch repeats more values.
    floor = math.floor(100 * min(shares.mean() - room, 1 - 1.5 * (1 - shares.min()))) / 100
    if floor < 0.7:
        return None
    note = f"{percentages(shares)} of the values were distinct{across(len(shares))}."
    return critical("column_proportion_of_unique_values_to_be_between", note, column=column.name, min_value=floor)


def variety_rule(column: Column) -> Rule | None:
    """Against a column that is stuck on one value, unless it might be so by chance."""
    least = int(column.distinct.min())
    note = f"There were {span(column.distinct)} distinct values{across(len(column.rows))}."
    rule = critical("column_unique_value_count_to_be_between", note, column=column.name, min_value=2)
    # Few partitions cannot show that a value which fills most rows never fills them all.
    is_dominated = column.kind in NUMBERS and column.spread is not None and not np.diff(column.spread[:, 1:4]).all()
    if column.may_be_absent or (is_dominated and len(column.rows) < ENOUGH_PARTITIONS and column.rows.min() < 500):
        return None
    if least >= _SURELY_VARIED:
        return rule
    if least < 2 or column.values is None:
        return None

    def if_each_leaves_others(spec: ExpectationSpec, trials: Trials) -> ExpectationSpec | None:
        counts = np.array([observed(results) for results in trials])
        if None in counts:
            return None
        others = column.present - counts
        enough = 6 if len(column.rows) >= ENOUGH_PARTITIONS else 15
        return spec if others.min() >= 2 and np.median(others, axis=1).min() >= enough else None

    return evolve(
        rule, trials=tuple(count_of(column.name, value) for value in column.values), settle=if_each_leaves_others
    )


# Simple patterns. Each is guessed from a sample, and then counted on all the data.


def pattern_rule(column: Column) -> Iterator[Rule]:
    """The most telling pattern that holds: the values' shape, or else their letter case."""
    shape = None if column.is_sensitive else _shape(column.sample)
    case = max(_CASES, key=lambda case: _share(case, column.sample))
    tried = [(shape, "this shape", 0.8)] if shape else []
    tried.append((case, _CASES[case], 0.1))
    yield first_of(*(_matching(column, regex, words).for_most_rows(least) for regex, words, least in tried))


def length_rule(column: Column) -> Iterator[Rule]:
    """A code that was cut short, or lost its leading zeros, keeps its shape."""
    length, *others = set(map(len, column.sample))
    if not others and len(column.sample) >= 10:
        note = "Every value had this length."
        yield warning("column_value_lengths_to_equal", note, column=column.name, value=length).if_it_holds()


def demands_letters(column: Column, has_set: bool) -> bool:
    """Whether its set or its shape would refuse numbers in place of its text."""
    if has_set:
        return all(any(map(str.isalpha, value)) for value in column.sample)
    return not column.is_sensitive and any(map(str.isalpha, _shape(column.sample) or ""))


def _matching(column: Column, regex: str, words: str) -> Rule:
    return critical("column_values_to_match_regex", f"Values had {words}.", column=column.name, regex=regex)


def _share(regex: str, sample: Sequence[str]) -> float:
    return sum(bool(re.search(regex, value)) for value in sample) / len(sample)


def _shape(sample: Sequence[str]) -> str | None:
    """Such as `^[A-Z]+-[0-9]+$`. Runs have no fixed length, because numbers grow."""
    shapes = Counter(tuple(token for token, _ in groupby(map(_token, value[:100]))) for value in sample)
    shape, count = shapes.most_common(1)[0]
    # A few words that happen to look alike say nothing of the next one.
    is_evident = len(sample) >= 10 or "[0-9]+" in shape
    if not is_evident or count < 0.9 * len(sample) or not 0 < len(shape) <= _LONGEST_SHAPE or "" in shape:
        return None
    return f"^{''.join(shape)}$"


def _token(character: str) -> str:
    if character in _PLAIN_MARKS:
        return f"[{character}]" if character in ".+" else character
    return next((f"{kind}+" for kind in _CLASSES if re.match(kind, character)), "")
