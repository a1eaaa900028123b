"""The rows that all partitions read together, and how much fits into one statement on them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import sqlalchemy as sa
from attrs import frozen
from sqlalchemy.sql import operators, visitors

from prefect_dq.dialects.base import Dialect
from prefect_dq.dialects.server import Rows, Select, Sql
from prefect_dq.engine.pushdown.dataset import Key
from prefect_dq.model.kinds import TIMES, Kind

T = TypeVar("T")

_SEARCHES = (operators.regexp_match_op, operators.not_regexp_match_op)
_MOST_HALVINGS = 5  # SQL Server nests CASE ten deep


@frozen
class Grouped:
    rows: Select  # with no columns yet
    keys: Sequence[Sql]
    kinds: Sequence[Kind]  # of the keys
    dialect: Dialect
    run: Callable[[Select], Rows]

    def select(self, *values: Sql) -> Select:
        """The keys, and then these."""
        return self.rows.add_columns(*labelled([*self.keys, *values]))

    def aggregate(self, *values: Sql) -> Select:
        """A row for each partition."""
        more = (one for pair in zip(self.keys, self.kinds, strict=True) for one in self.dialect.tie_breakers(*pair))
        return self.select(*values).group_by(*self.keys, *more)

    def split(self, rows: sa.Subquery) -> tuple[list[Sql], list[Sql]]:
        """Its keys, and its other columns."""
        columns: list[Sql] = list(rows.c)
        return columns[: len(self.keys)], columns[len(self.keys) :]

    def windows(self, keys: Sequence[Sql]) -> list[Sql]:
        """What to partition a window by. As in GROUP BY, each spelling of a time is a partition of its own."""
        return [
            key if kind in (*TIMES, "time of day") else self.dialect.window_key(key, kind)
            for key, kind in zip(keys, self.kinds, strict=True)
        ]

    def by_partition(self, values: Mapping[Key, Sql], within: Callable[[Key], Sql], depth: int = _MOST_HALVINGS) -> Sql:
        """The value for a row's partition. Where a key is an integer, the database finds it by halving."""
        for at, expression in enumerate(self.keys if depth and len(values) > 4 else ()):
            cells = {key[at] for key in values} - {None}
            if len(cells) > 1 and self.kinds[at] == "integer" and all(type(cell) is int for cell in cells):
                middle = sorted(cells)[len(cells) // 2]
                low = {key: value for key, value in values.items() if key[at] is not None and key[at] < middle}
                high = {key: value for key, value in values.items() if key not in low}
                first, second = (self.by_partition(half, within, depth - 1) for half in (low, high))
                return sa.case((expression < constant(middle), first), else_=second)
        return sa.case(*((within(key), value) for key, value in values.items())) if self.keys else values[()]


def labelled(expressions: Sequence[Sql], stem: str = "dq") -> list[Sql]:
    return [expression.label(f"{stem}_{number}") for number, expression in enumerate(expressions)]


def constant(number: float) -> Sql:
    """For our own numbers, which would use up the values that a statement can bind."""
    return sa.literal_column(repr(number))


def batches(parts: Mapping[T, Sql], dialect: Dialect, most: int) -> Iterator[list[T]]:
    """Up to `most` parts in each, and no more regexes and bound values than a statement takes."""
    batch: list[T] = []
    used: Counter[str | None] = Counter()
    for part, expression in parts.items():
        own = _uses(expression)
        both = used + own
        regexes = len(both.keys() - {None})
        is_full = regexes > dialect.regexes_in_a_statement or both[None] > dialect.values_in_a_statement
        if batch and (is_full or len(batch) == most):
            yield batch
            batch, both = [], own
        batch.append(part)
        used = both
    if batch:
        yield batch


def _uses(expression: Sql) -> Counter[str | None]:
    """Its regexes, and under None its bound values."""
    uses: Counter[str | None] = Counter()
    elements: Iterator[Any] = visitors.iterate(expression)
    for element in elements:
        if isinstance(element, sa.BindParameter):
            uses[None] += len(element.value or ()) if element.expanding else 1
        elif isinstance(element, sa.BinaryExpression) and element.operator in _SEARCHES:
            uses[str(getattr(element.right, "value", ""))] += 1
    return uses
