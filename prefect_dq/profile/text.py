"""Simple patterns and lengths. Each is guessed from a sample, and kept only if all the data bears it out."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from prefect_dq.profile.columns import Column
from prefect_dq.profile.rules import Rule, critical, first_of, span, warning

# Written so that Python, Polars, databases and Spark read them alike.
_CLASSES = ("[A-Z]", "[a-z]", "[0-9]")
_CASES = {
    "^[^a-z]*$": "no lower-case letter",
    "^[^A-Z]*$": "no capital letter",
    "[A-Z].*[a-z]|[a-z].*[A-Z]": "both capital and lower-case letters",
}
_PLAIN_MARKS = "-_/:.,@#+ "
_LONGEST_SHAPE = 14
_MANY_VALUES = 300


def pattern_rule(column: Column) -> Iterator[Rule]:
    """The most telling pattern that holds: the values' shape, or else their letter case."""
    shape = None if column.is_sensitive else _shape(column.sample)
    patterns = {shape: "this shape"} if shape else {}
    patterns |= {case: words for case, words in _CASES.items() if _share(case, column.sample) >= 0.9}
    choices = []
    for regex, words in list(patterns.items())[:2]:
        if column.present.min() >= _MANY_VALUES and column.distinct.min() > 20:
            choices.append(_matching(column, regex, f"Every value had {words}.", 0.95).if_it_holds(mostly=1))
        choices.append(_matching(column, regex, f"At least 90% of values had {words}.", 0.6).if_it_holds(mostly=0.9))
    regex = max(_CASES, key=lambda case: _share(case, column.sample))
    choices.append(_matching(column, regex, f"Most values had {_CASES[regex]}.", 0.2).if_it_holds(mostly=0.5))
    yield first_of(*choices)


def length_rule(column: Column, may_grow: bool) -> Iterator[Rule]:
    lengths = [len(value) for value in column.sample]
    least, most = min(lengths), max(lengths)

    def between(low: int, high: int, note: str) -> Rule:
        return warning("column_value_lengths_to_be_between", note, column=column.name, min_value=low, max_value=high)

    note = f"Sampled values were {span(lengths)} characters long."
    loose = between(min(least, 1), 2 * most + 10, note).if_it_holds(max_value=int(1.5 * most) + 5)
    if least == most and len(lengths) >= 10 and not may_grow:
        yield first_of(between(least, most, f"Every value was {most} characters long.").if_it_holds(), loose)
    else:
        yield loose


def _matching(column: Column, regex: str, note: str, mostly: float) -> Rule:
    return critical("column_values_to_match_regex", note, column=column.name, regex=regex, mostly=mostly)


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
