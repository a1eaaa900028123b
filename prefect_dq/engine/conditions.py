"""The one parsed form of a row condition, whichever way it was spelt.

It means what it would in SQL: a null makes a test unknown, `Not` leaves it unknown, and only a true row matches.
Where a spelling has another rule for nulls, its form says so with `IsNull`. No `Value` or `Among` holds a null.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from attrs import field, frozen

from prefect_dq.model.errors import CannotEvaluate
from prefect_dq.model.kinds import Cell, Kind

COMPARISONS: dict[str, Callable[..., Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": operator.mod,
}


@frozen
class Name:
    column: str


@frozen
class Value:
    """Equal conditions share their rows. Python finds 1, 1.0 and True equal, but they pick different texts."""

    value: Cell = field(eq=lambda value: (type(value), value))


@frozen
class Arithmetic:
    operator: str
    left: Term
    right: Term


@frozen
class Function:
    """abs, len, lower, upper, strip, year, month, day, hour, total_seconds or days.

    Lowering replaces the last two, and adds floor and nonzero, which is null for 0.
    """

    name: str
    term: Term


@frozen
class Round:
    term: Term
    digits: int


@frozen
class Coalesce:
    terms: tuple[Term, ...]


@frozen
class Compare:
    """A `Value`, if there is one, stands on the right, and never after `!=`, which is `Not` of `==`."""

    operator: str
    left: Term
    right: Term


@frozen(cache_hash=True)
class Among:
    term: Term
    values: tuple[Cell, ...] = field(eq=lambda values: (tuple(map(type, values)), values))


@frozen
class IsNull:
    term: Term


@frozen
class TextTest:
    name: str  # startswith, endswith, contains (plain text) or search (a regex)
    term: Term
    text: str


@frozen
class Not:
    part: Condition


@frozen
class All:
    parts: tuple[Condition, ...]


@frozen
class AnyOf:
    parts: tuple[Condition, ...]


# Only lowering makes the next three. A backend sees them in place of `Round`, `Coalesce` and arithmetic on times.


@frozen
class Microseconds:
    """A duration, or a time since 1970, as a whole float. Text that is no time is null if `lenient`, else an error."""

    column: str
    kind: Kind  # "naive and aware" for text in which no time was found
    lenient: bool


@frozen
class Choice:
    test: Condition
    then: Term
    otherwise: Term
    kind: Kind  # integer, float or text


@frozen
class Settled:
    """Unknown only where one of `excuses` is true. Where `part` is unknown for another reason, it is false."""

    part: Condition
    excuses: tuple[Condition, ...]


Term = Name | Value | Arithmetic | Function | Round | Coalesce | Microseconds | Choice
Condition = Compare | Among | IsNull | TextTest | Not | All | AnyOf | Settled


def nodes_in(node: Condition | Term | None) -> Iterator[Condition | Term]:
    """The node and all that are inside it."""
    inner: tuple[Condition | Term, ...] = ()
    match node:
        case None:
            return
        case Arithmetic(_, left, right) | Compare(_, left, right):
            inner = (left, right)
        case Function(_, one) | Among(one, _) | IsNull(one) | TextTest(_, one, _) | Round(one, _):
            inner = (one,)
        case Not(part):
            inner = (part,)
        case All(parts) | AnyOf(parts):
            inner = parts
        case Coalesce(terms):
            inner = terms
        case Choice(test, then, otherwise, _):
            inner = (test, then, otherwise)
        case Settled(part, excuses):
            inner = (part, *excuses)
    yield node
    for other in inner:
        yield from nodes_in(other)


def columns_in(node: Condition | Term | None) -> Iterator[str]:
    return (one.column for one in nodes_in(node) if isinstance(one, Name | Microseconds))


def may_be_zero(term: Term) -> bool:
    match term:
        case Value(value):
            return not value
        case Function("abs", inner):
            return may_be_zero(inner)
    return not (isinstance(term, Function) and term.name == "nonzero")


@contextmanager
def about_a_rule() -> Iterator[None]:
    """Rules share their code with row conditions, and its errors must name the right argument."""
    try:
        yield
    except CannotEvaluate as problem:
        raise CannotEvaluate(str(problem).replace("row condition", "rule")) from None
