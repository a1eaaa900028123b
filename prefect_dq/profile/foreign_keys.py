"""Finds the columns that are keys into references.

A sample of each column is looked up in the references' unique columns, all at once. Only the few pairs that their
values and names then suggest are tried on every row.
"""

import math
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from attrs import evolve, frozen

from prefect_dq.engine.outcome import Access
from prefect_dq.engine.references.foreign_key import DOUBTFUL_WORD
from prefect_dq.engine.references.reading import Wanted, is_same_table, read
from prefect_dq.formats import Uses
from prefect_dq.model.kinds import Cell
from prefect_dq.model.report import Result
from prefect_dq.model.suite import ExpectationSpec, Suite
from prefect_dq.profile.columns import Column, Series, Survey, expect, first_values, observed, one_kind, words_in
from prefect_dq.profile.rules import critical, warning
from prefect_dq.sources import Batch, Source

_EXIST_IN = "column_values_to_exist_in"
# Floats are what pandas makes of integers with a null, and decimals are a warehouse's integers.
_KEY_KINDS = ("text", "integer", "float", "decimal")
_TRIED_FOR_EACH_COLUMN = 2
# The share of values that must be found, with names that agree and without.
_NAMED_SHARE, _UNNAMED_SHARE = 0.5, 0.9
_ROWS_THAT_RULE_OUT_CHANCE = 50
_DIGITS_THAT_RULE_OUT_CHANCE = 7
_ABOVE_SMALL_INTEGERS = 400  # beyond ages, percentages, degrees and days of the year

_ID_WORDS = ("id", "key", "code", "no", "nr", "num", "number", "uuid", "guid", "ref", "sk", "pk", "fk")
_NAMES_ANYTHING = {*_ID_WORDS, "name", "index", "rownames", "unnamed", "value", "type", "description", ""}
_NAMES_NO_TABLE = {"dim", "table", "tbl", "data", "dataset", "lookup", "ref", "master"}
# What the key says better, and what would fail when the reference grows.
_REPLACED = {
    f"expect_column_{ending}"
    for ending in ("values_to_be_in_set", "values_to_be_between", "value_lengths_to_equal", "stdev_to_be_between")
}


class _AnyMayBeAKey(Uses):
    """How a reference's file is read while its key is unknown: `NA` may be Namibia."""

    def words_for(self, name: Hashable) -> set[str]:
        return {DOUBTFUL_WORD}


class Key(NamedTuple):
    """A reference's column that has no value twice."""

    reference: str
    name: str
    is_own: bool  # it is what the table's rows go by, and not unique by chance
    rows: int
    ends: tuple[float, float] | None  # of whole numbers


@frozen(eq=False)
class Pair:
    column: Column
    key: Key
    share: float  # of the sample that is among the keys
    found: Sequence[str]  # the different values of the sample that are
    beside: int  # of those, the whole numbers whose successor is a key too

    @property
    def naming(self) -> int:
        """2 for `customer_id` into `customers.id`, 1 for `carrier` into `airlines.carrier`, else 0."""
        words, own = _words(self.column.name), "".join(_words(self.key.name))
        tails = {"".join(words[start:]) for start in range(len(words))}
        is_same = own in tails and own not in _NAMES_ANYTHING
        named = {one + ending for one in _singulars(self.key.reference) for ending in ("", own, *_ID_WORDS)}
        return 2 * bool(tails & named and (self.key.is_own or is_same)) + (is_same and self.key.is_own)

    @property
    def is_beyond_chance(self) -> bool:
        """Whether the values alone show it. Any small integer lies among ids that have no gaps, as a letter does."""
        if self.key.ends or all(re.fullmatch("0|[1-9][0-9]*", value) for value in self.found):
            is_long = all(len(value) >= _DIGITS_THAT_RULE_OUT_CHANCE for value in self.found)
            is_enough = len(self.found) >= (1 if is_long else 10)
            return self.key.is_own and is_enough and self.beside < 0.25 * len(self.found)
        is_varied = max(len(self.found), self.column.distinct.max()) >= 3
        is_sure = self.key.is_own or self.key.rows >= _ROWS_THAT_RULE_OUT_CHANCE
        return is_varied and is_sure and any(len(value) > 1 for value in self.found)

    @property
    def spans_the_ids(self) -> bool:
        """Whether its values recur, and start and end where the ids do."""
        ends, spread = self.key.ends, self.column.spread
        if not ends or spread is None or self.column.is_unique or not self.key.is_own:
            return False
        gap = max(abs(spread.min() - ends[0]), abs(spread.max() - ends[1]))
        return bool(ends[1] > _ABOVE_SMALL_INTEGERS and gap <= 0.02 * (ends[1] - ends[0]))

    @property
    def is_worth_trying(self) -> bool:
        if self.naming:  # the first rows, which are the sample, may be the very orphans
            return True
        return self.share >= _NAMED_SHARE and (self.is_beyond_chance or self.spans_the_ids)

    @property
    def arguments(self) -> dict[str, object]:
        return {"column": self.column.name, "reference": self.key.reference, "reference_column": self.key.name}


def with_foreign_keys(suite: Suite, columns: Sequence[Column], survey: Survey) -> tuple[Suite, list[str]]:
    """The suite with the keys that were found, and a sentence on each reference that has none."""
    samples = _samples([column for column in columns if column.kind in _KEY_KINDS and column.present.any()], survey)
    pairs: list[Pair] = []
    causes: dict[str, str] = {}
    for name, source in survey.references.items():
        table = source.loaded(_AnyMayBeAKey()) if source.is_untyped else source
        keys = _keys(name, table, survey.statement_timeout)
        is_itself = any(batch.data is source.data or is_same_table(batch.source, source) for batch in survey.batches)
        looked_up = _pairs(samples, keys, table, survey.statement_timeout) if keys else ()
        pairs += [pair for pair in looked_up if not (is_itself and pair.column.name == pair.key.name)]
        causes[name] = (
            f"No column's values and name point to its unique {' or '.join(repr(key.name) for key in keys[:3])}."
            if keys
            else "It has no rows, or no column of text or whole numbers that is unique."
        )
    pairs = sorted((pair for pair in pairs if pair.is_worth_trying), key=_merit, reverse=True)
    tried = [
        pair for column in samples for pair in [one for one in pairs if one.column is column][:_TRIED_FOR_EACH_COLUMN]
    ]

    found: dict[str, ExpectationSpec] = {}
    trials = {pair: expect(_EXIST_IN, **pair.arguments, result_format="BASIC") for pair in tried}
    for pair, results in survey.of_partitions(trials)[1].items() if trials else ():
        if isinstance(learned := _expectation(pair, results), ExpectationSpec):
            found.setdefault(pair.column.name, learned)
        elif pair.naming:
            causes[pair.key.reference] = f"{pair.column.name!r} is named as one, but {learned}"
    used = {spec.kwargs["reference"] for spec in found.values()}
    sure = {name for name, spec in found.items() if spec.severity == "critical"}
    kept = [spec for spec in suite.expectations if not (spec.type in _REPLACED and spec.kwargs.get("column") in sure)]
    unused = [f"No foreign key into {name!r} was found. {cause}" for name, cause in causes.items() if name not in used]
    return evolve(suite, expectations=(*kept, *found.values())), unused


def _merit(pair: Pair) -> tuple[int, float, bool, int]:
    """Of two references that hold the values, the smaller says more."""
    return pair.naming, pair.share, pair.key.is_own, -pair.key.rows


def _samples(columns: Sequence[Column], survey: Survey) -> dict[Column, list[str]]:
    """The first values of each column as text, unless some are fractions."""
    probes = {column: first_values(column) for column in columns}
    samples = {
        column: [_spelt(value) for result in results for value in result.result.get("partial_unexpected_list") or ()]
        for column, results in survey.of_wholes(probes).items()
    }
    return {
        column: values
        for column, values in samples.items()
        if values and (column.kind == "text" or all(value.lstrip("-").isdigit() for value in values))
    }


def _spelt(value: Cell) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _keys(reference: str, source: Source, statement_timeout: float | None) -> list[Key]:
    survey = Survey([Batch(source.data, reference)], statement_timeout)
    kinds = {name: kind for name, held in survey.types().items() if (kind := one_kind(held)) in _KEY_KINDS and name}
    measures = {
        "present": "proportion_of_non_null_values",
        "distinct": "unique_value_count",
        "least": "min",
        "most": "max",
    }
    probes = {
        (name, what): expect(f"column_{measure}_to_be_between", column=name, min_value=0)
        for name, kind in kinds.items()
        for what, measure in measures.items()
        if kind != "text" or what in ("present", "distinct")
    }
    counts, results = survey.of_partitions(probes) if probes else ([], {})
    seen = {probe: observed(found)[0] for probe, found in results.items()}
    keys: list[Key] = []
    for name, kind in kinds.items():
        rows = round(counts[0] * (seen[name, "present"] or 0))
        ends = None if kind == "text" else (seen[name, "least"], seen[name, "most"])
        is_whole = all(_spelt(end).lstrip("-").isdigit() for end in ends or ())
        if rows == seen[name, "distinct"] and rows > 0.5 * counts[0] and is_whole:
            # The first one counts, unless it only numbers the lines of a file.
            is_first = all(key.name.lower().startswith(("unnamed", "rownames", "index")) for key in keys)
            is_own = is_first or "".join(_words(name)).endswith(_ID_WORDS)
            keys.append(Key(reference, name, is_own, rows, ends))
    return keys


def _pairs(
    samples: Mapping[Column, Sequence[str]], keys: Sequence[Key], source: Source, statement_timeout: float | None
) -> Iterator[Pair]:
    """The reference is read once, and each key is searched once for the values of all columns."""
    distinct = {column: list(dict.fromkeys(values)) for column, values in samples.items()}
    numbers = (value for values in distinct.values() for value in values if re.fullmatch("-?[0-9]{1,38}", value))
    successors = {value: str(int(value) + 1) for value in numbers}
    sought = pl.Series(list(set(successors.values()).union(*distinct.values())), dtype=pl.String).implode()
    with read(source, Wanted([key.name for key in keys]), Access(statement_timeout)) as rows:
        for key in keys:
            spelt = rows.column(key.name).values.cast(pl.String)
            spelt = spelt.str.replace(r"\.0+$", "") if key.ends else spelt
            held = set(rows.frame.select(spelt.filter(spelt.is_in(sought))).collect(engine="streaming").to_series())
            for column, values in samples.items():
                found = [value for value in distinct[column] if value in held]
                share = sum(value in held for value in values) / len(values)
                yield Pair(column, key, share, found, sum(successors.get(value) in held for value in found))


def _expectation(pair: Pair, results: Sequence[Result]) -> ExpectationSpec | str:
    """Or why there is none."""
    if errored := next((result for result in results if result.status == "errored"), None):
        return f"cannot be compared. {errored.error}"
    counted = [one.result for one in results if one.result.get("element_count", 0) > one.result.get("missing_count", 0)]
    present = np.array([one["element_count"] - one["missing_count"] for one in counted])
    known = present - np.array([one["unexpected_count"] for one in counted])
    seen = f"{known.sum():,} of its {present.sum():,} values were in {pair.key.reference}.{pair.key.name}."
    if known.sum() <= (_NAMED_SHARE if pair.naming else _UNNAMED_SHARE) * present.sum():
        return f"only {seen}"
    grade, arguments = critical, pair.arguments
    if not (pair.naming or pair.is_beyond_chance):
        grade, seen = warning, f"{seen} Only their range suggests a key, so confirm that it is one."
    if (known < present).any():
        if (mostly := _least_share(known, present)) <= 0:
            return f"in some partitions hardly any value was known. {seen}"
        arguments["mostly"] = mostly
    return grade(_EXIST_IN, seen, **arguments).spec


def _least_share(known: Series, present: Series) -> float:
    """With room for chance, and for half as many orphans again: a reference that lags falls further behind."""
    usual = 1 - known.sum() / present.sum()
    chance = 3 * math.sqrt(usual * (1 - usual) / np.median(present)) + 1 / np.median(present)
    return math.floor(100 * float(min((known / present).min() - 0.01, 1 - 1.5 * usual - chance))) / 100


def _words(name: str) -> list[str]:
    """Without the letter of a table, as in `c_custkey`."""
    words = words_in(name)
    return words[1:] if len(words) > 1 and len(words[0]) == 1 else words


def _singulars(reference: str) -> set[str]:
    """What one row of the table may be called."""
    word = next((word for word in reversed(_words(reference)) if word not in _NAMES_NO_TABLE), "")
    forms = {re.sub(plural, singular, word) for plural, singular in (("(?<![su])s$", ""), ("es$", ""), ("ies$", "y"))}
    # A column named "customers" counts them.
    return (forms - {word} or forms) - {""}
