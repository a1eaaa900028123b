"""Measures data with the engine that validates it, and holds what was seen of each column."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from attrs import evolve, field, frozen

from prefect_dq.engine.evaluation import evaluate
from prefect_dq.engine.outcome import Access, Outcome
from prefect_dq.engine.plan import plan
from prefect_dq.model.kinds import NUMBERS, TIMES, Cell, ColumnType, Kind
from prefect_dq.model.report import Result
from prefect_dq.model.report.text import is_number
from prefect_dq.model.suite import ExpectationSpec, Suite
from prefect_dq.sources import Batch, Source

Key = TypeVar("Key", bound=Hashable)

Series = np.ndarray[Any, Any]

_QUANTILES = (0.02, 0.1, 0.5, 0.9, 0.98)

# A suite is learned alike for both.
_WIDER: dict[Kind, Kind] = {"float32": "float", "date": "naive time"}
_MOST_VALUES: dict[Kind, int] = {"text": 20, "integer": 12, "float": 12}  # GX lists no more than 20
_LISTS = {"result_format": "SUMMARY", "partial_unexpected_count": 200}  # so many values of a column are sampled
_FEWEST_FOR_A_BULK = 8


@frozen
class Survey:
    """Each call is one pass over the data, which stays in its database, cluster or file."""

    batches: Sequence[Batch]
    statement_timeout: float | None = None
    references: Mapping[str, Source] = field(factory=dict)

    def of_partitions(self, probes: Mapping[Key, ExpectationSpec]) -> tuple[list[int], dict[Key, list[Result]]]:
        """The rows of each partition that has any, and each probe's result on it."""
        outcomes = self._outcomes(probes.values())
        results = {key: [outcome.results[place] for outcome in outcomes] for place, key in enumerate(probes)}
        return [outcome.rows for outcome in outcomes], results

    def of_wholes(self, probes: Mapping[Key, ExpectationSpec]) -> dict[Key, list[Result]]:
        """For what costs a database a statement for each partition."""
        return self._wholes().of_partitions(probes)[1] if probes else {}

    def types(self) -> dict[str, set[ColumnType]]:
        """The columns that every batch has, with their types in those. It is empty if the data has no rows."""
        found = [outcome.types for outcome in self._wholes()._outcomes([expect("table_schema_to_be_unchanged")])]
        shared = [name for name in (found[0] if found else ()) if all(name in types for types in found)]
        return {name: {types[name] for types in found} for name in shared}

    def _wholes(self) -> "Survey":
        """A chosen partition is still the only one read."""
        wholes = [
            batch if batch.partitioning and batch.partitioning.chosen else evolve(batch, partitioning=None)
            for batch in self.batches
        ]
        return evolve(self, batches=wholes)

    def _outcomes(self, probes: Iterable[ExpectationSpec]) -> list[Outcome]:
        checks = plan(Suite("probes", tuple(probes)))
        access = Access(self.statement_timeout, reference=self.references.__getitem__)
        return [
            outcome
            for batch in self.batches
            for outcome in evaluate(checks, batch.source, batch.partitioning, evolve(access, checked=batch.source))
            if outcome.rows
        ]


def expect(ending: str, **kwargs: object) -> ExpectationSpec:
    return ExpectationSpec(f"expect_{ending}", {name: value for name, value in kwargs.items() if value is not None})


def where(column: str, operator: str, value: Cell) -> dict[str, object]:
    """A row condition."""
    return {"type": "comparison", "column": {"name": column}, "operator": operator, "parameter": value}


def count_of(column: str, value: Cell) -> ExpectationSpec:
    return expect("table_row_count_to_be_between", min_value=0, row_condition=where(column, "==", value))


def observed(results: Sequence[Result]) -> list[Cell]:
    return [result.result.get("observed_value") for result in results]


@frozen(eq=False)
class Column:
    """Each series has an entry for each partition, in their order."""

    name: str
    kind: Kind
    rows: Series
    present: Series  # rows that are not null
    distinct: Series
    type_names: frozenset[str]  # as GX reports them
    # A row for each partition with values: the least, a number's 10th, 50th and 90th percentiles, and the greatest.
    spread: Series | None
    values: Sequence[Cell] | None = None  # all of them, if they are few
    sample: Sequence[str] = field(factory=list)  # the commonest first
    # Likewise the 2nd, 50th and 98th percentiles, without the zeros if `zero_is_apart`.
    bulk: Series | None = None
    bulk_rows: float = 0  # how many values those are of, in a typical partition
    is_sensitive: bool = False

    @property
    def nulls(self) -> Series:
        return np.subtract(self.rows, self.present)

    @property
    def is_unique(self) -> bool:
        return bool((self.distinct == self.present).all() and self.present.max() > 1)

    @property
    def zero_is_apart(self) -> bool:
        """Whether the values end at zero, which then stands for "none" and stays the same in every unit."""
        if self.kind not in NUMBERS or self.spread is None:
            return False
        return bool((self.spread.min() == 0) != (self.spread.max() == 0))

    @property
    def may_be_absent(self) -> bool:
        """Whether it is so often null that too few partitions were seen to rule out one with next to no values."""
        return bool(len(self.rows) < 5 and self.present.sum() < 0.5 * self.rows.sum())

    @property
    def is_flat(self) -> bool:
        """Whether it has one value in each partition, as a partition's date or label has."""
        return bool(self.distinct.max() <= 1 < self.present.max())


def words_in(name: str) -> list[str]:
    """In lower case, whether the name is written as `orderId` or as `order_id`."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+", name)]


def one_kind(types: Iterable[ColumnType]) -> Kind:
    """Text that may spell times is text, and floats that may be integers are floats."""
    held = ("text" if "text" in one.kinds else one.kinds[-1] for one in types if one.kinds)
    kinds = {_WIDER.get(kind, kind) for kind in held}
    if len(kinds) == 1:
        return kinds.pop()
    return "float" if kinds and kinds <= set(NUMBERS) else "other"


def observe(survey: Survey, kinds: Mapping[str, Kind]) -> tuple[Series, list[Column]]:
    probes = {(name, what): probe for name, kind in kinds.items() for what, probe in _probes(name, kind).items()}
    counts, found = survey.of_partitions(probes)
    rows = np.array(counts)
    columns = [_column(name, kind, rows, found) for name, kind in kinds.items()]
    columns = _without_zeros(columns, survey)
    listed = survey.of_wholes({column: probe for column in columns if (probe := _listing(column))})
    return rows, [_with_values(column, listed[column]) if column in listed else column for column in columns]


def _probes(name: str, kind: Kind) -> dict[str, ExpectationSpec]:
    probes = {"present": expect("column_proportion_of_non_null_values_to_be_between", column=name, min_value=0)}
    if kind in (*NUMBERS, *TIMES, "text", "boolean"):
        probes["distinct"] = expect("column_unique_value_count_to_be_between", column=name, min_value=0)
        probes["type"] = expect("column_values_to_be_in_type_list", column=name)
    if kind in (*NUMBERS, *TIMES):
        probes |= {edge: expect(f"column_{edge}_to_be_between", column=name) for edge in ("min", "max")}
    if kind in NUMBERS:
        probes["quantiles"] = _quantiles(name)
    return probes


def _quantiles(name: str, condition: object = None) -> ExpectationSpec:
    anything = {"quantiles": list(_QUANTILES), "value_ranges": [[None, None]] * len(_QUANTILES)}
    return expect(
        "column_quantile_values_to_be_between", column=name, quantile_ranges=anything, row_condition=condition
    )


def _without_zeros(columns: list[Column], survey: Survey) -> list[Column]:
    probes = {}
    for column in columns:
        if column.zero_is_apart:
            others = where(column.name, "!=", 0)
            probes[column, "quantiles"] = _quantiles(column.name, others)
            probes[column, "zeros"] = count_of(column.name, 0)
    found = survey.of_partitions(probes)[1] if probes else {}

    def revised(column: Column) -> Column:
        listed = (one["values"][::2] for one in observed(found[column, "quantiles"]) if one)
        points = [row for row in listed if all(map(is_number, row))]
        others = column.present - np.array([count or 0 for count in observed(found[column, "zeros"])])
        is_enough = points and others.min() >= _FEWEST_FOR_A_BULK and others.sum() >= 6 * _FEWEST_FOR_A_BULK
        return evolve(column, bulk=np.array(points, dtype=float) if is_enough else None, bulk_rows=np.median(others))

    return [revised(column) if column.zero_is_apart else column for column in columns]


def _column(name: str, kind: Kind, rows: Series, found: Mapping[tuple[str, str], list[Result]]) -> Column:
    def seen(what: str) -> list[Cell]:
        return observed(found[name, what]) if (name, what) in found else [None] * len(rows)

    present = np.rint(rows * np.array([share or 0 for share in seen("present")])).astype(int)
    points = [
        [least, *(quantiles["values"] if quantiles else ()), greatest]
        for count, least, quantiles, greatest in zip(present, seen("min"), seen("quantiles"), seen("max"), strict=True)
        if count
    ]
    spread = bulk = None
    if kind in NUMBERS and points and all(len(row) > 2 and all(map(is_number, row)) for row in points):
        numbers = np.array(points, dtype=float)
        spread, bulk = numbers[:, [0, 2, 3, 4, 6]], numbers[:, [1, 3, 5]]
    elif kind in TIMES and all(None not in row for row in points):
        spread = np.array(points, dtype=str)
    distinct = np.array([count or 0 for count in seen("distinct")], dtype=int)
    type_names = frozenset(str(one) for one, count in zip(seen("type"), present, strict=True) if one and count)
    values = (False, True) if kind == "boolean" else None
    return Column(
        name,
        kind,
        rows,
        present,
        distinct,
        type_names,
        spread if points else None,
        values,
        bulk=bulk,
        bulk_rows=float(np.median(present)),
    )


def _listing(column: Column) -> ExpectationSpec | None:
    """A probe that every value fails, so that its result lists them."""
    if _has_few(column):
        return expect("column_distinct_values_to_be_in_set", column=column.name, value_set=[None], result_format=_LISTS)
    return first_values(column) if column.kind == "text" else None


def first_values(column: Column) -> ExpectationSpec:
    return expect("column_values_to_be_null", column=column.name, result_format=_LISTS)


def _has_few(column: Column) -> bool:
    return bool(0 < column.distinct.max() <= _MOST_VALUES.get(column.kind, 0))


def _with_values(column: Column, results: Sequence[Result]) -> Column:
    listed = (result.result.get("partial_unexpected_list") or () for result in results)
    values = [value for value, _ in Counter(chain(*listed)).most_common() if value is not None]
    counts = [len(values), *(result.result.get("unexpected_count", math.inf) for result in results)]
    is_all = _has_few(column) and max(counts) <= _MOST_VALUES[column.kind]
    return evolve(
        column,
        values=sorted(values, key=lambda value: (isinstance(value, str), value)) if is_all else None,
        sample=[value for value in values if isinstance(value, str)] if column.kind == "text" else [],
    )
