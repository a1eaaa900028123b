"""The tests that describe a segment, which each backend spells in its own way."""

from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

from attrs import frozen


@frozen
class Is:
    column: str
    value: str | float | None


@frozen
class NotNull:
    column: str


@frozen
class OnDay:
    column: str
    day: date
    is_text: bool = False  # the column holds ISO times as text


@frozen
class Within:
    column: str
    low: float | None
    below: float | None


Test = Is | NotNull | OnDay | Within
Where = tuple[Test, ...]


class Count(NamedTuple):
    bad: int
    rows: int  # those that the check looked at


def summed(counts: Iterable[Count]) -> Count:
    return Count(*map(sum, zip(*counts, strict=True)))


class Candidate(NamedTuple):
    """`cost` is the logarithm of how many such there were to choose from, which is what luck alone would earn."""

    wheres: tuple[Where, ...]  # disjoint
    cost: float
