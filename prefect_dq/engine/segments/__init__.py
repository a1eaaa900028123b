"""Where the bad rows are. A backend samples, `search` proposes, the backend counts exactly, and `choose` decides."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt
from attrs import frozen

from prefect_dq.model.report.results import Segment
from prefect_dq.model.suite import Json

Numbers: TypeAlias = npt.NDArray[np.float64]

FEWEST_ROWS = 20  # a smaller segment could point at a person
LEAST_SHARE_OF_BAD = 0.6
_MOST_SHARE_OF_ROWS = 2 / 3
_FEWEST_BAD = 3
_LEAST_LIFT = 4  # how much more often rows fail inside than outside
_LEAST_EVIDENCE = 5  # beyond the cost: odds of about 150 to 1
_TOLL = 0.002  # of the evidence for each unit of cost, so that the simpler cause wins a near tie in a large table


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


# Exact counts accept or reject the candidates.


def may_explain(total: Count) -> bool:
    """Whether any segment could be accepted, which is known before a row is read."""
    fewest = max(FEWEST_ROWS, total.bad * LEAST_SHARE_OF_BAD)
    return total.bad >= _FEWEST_BAD and fewest <= total.rows * _MOST_SHARE_OF_ROWS


def choose(candidates: Iterable[Candidate], counts: Mapping[Where, Count], total: Count) -> tuple[Segment, ...]:
    """The segments of the best candidate, or none if the bad rows are scattered."""
    standing: dict[Candidate, Count] = {}
    for candidate in candidates:
        parts = [counts[where] for where in candidate.wheres]
        inside = summed(parts)
        if _stands_out(inside, parts, total):
            standing[candidate] = inside
    if not standing:
        return ()
    bad, rows = np.array(list(standing.values()), float).T
    merits = merit(bad, rows, total, np.array([candidate.cost for candidate in standing]))
    if merits.max() <= _LEAST_EVIDENCE:
        return ()
    wheres = sorted(list(standing)[merits.argmax()].wheres, key=lambda where: -counts[where].bad)
    return tuple(Segment({test.column: _as_json(test) for test in where}, *counts[where]) for where in wheres)


def merit(bad: Numbers, rows: Numbers, total: Count, cost: Numbers) -> Numbers:
    """How much better two failure rates, inside and outside, tell the bad rows than one does, less what luck earns."""
    evidence = _fit(bad, rows) + _fit(total.bad - bad, total.rows - rows) - _fit(*total)
    return np.where(bad * total.rows > rows * total.bad, evidence * (1 - _TOLL * cost), 0) - cost


def _fit(bad: Numbers | float, rows: Numbers | float) -> Numbers:
    """The log-likelihood of these rows under their own failure rate."""
    rate = np.minimum(np.maximum(bad / np.maximum(rows, 1e-9), 1e-12), 1 - 1e-12)
    return np.asarray(bad * np.log(rate) + (rows - bad) * np.log1p(-rate))


def _stands_out(inside: Count, parts: Iterable[Count], total: Count) -> bool:
    if inside.bad < max(_FEWEST_BAD, total.bad * LEAST_SHARE_OF_BAD) or inside.rows > total.rows * _MOST_SHARE_OF_ROWS:
        return False
    rate_outside = (total.bad - inside.bad) / (total.rows - inside.rows)
    return all(part.rows >= FEWEST_ROWS and part.bad > part.rows * rate_outside * _LEAST_LIFT for part in parts)


def _as_json(test: Test) -> Json:
    match test:
        case Is(_, value):
            return int(value) if isinstance(value, float) and value.is_integer() else value
        case NotNull():
            return {"not": None}
        case OnDay(_, day):
            return {"day": day.isoformat()}
        case Within(_, low, below):
            return {name: bound for name, bound in (("from", low), ("below", below)) if bound is not None}
