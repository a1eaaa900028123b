"""Sorts the sampled cells of a column into bins: its categories, its days, null or not, or spans of its numbers."""

import re
from collections.abc import Callable, Iterator
from math import log
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import polars as pl

from prefect_dq.engine.segments.choice import Numbers
from prefect_dq.engine.segments.where import Is, NotNull, OnDay, Test, Within

Codes = npt.NDArray[np.intp]

SPANS = 128
_ISO_DAY = r"^(\d{4}-\d{2}-\d{2})(?:[T ]|$)"
_LONGEST_CATEGORY = 100
_LARGEST_EXACT = 2**53
# Among causes that hold the same rows, a name says more than a day, and that more than a number or a null.
_COST_OF_DAY, _COST_OF_NUMBER, _COST_OF_NULL = 1.0, 6.0, 2.0


class Values(NamedTuple):
    """Bins that are each a test. Bin 0 holds the cells that none of them describes."""

    column: str
    codes: Codes
    size: int
    cost: float
    test: Callable[[int], Test]


class Spans(NamedTuple):
    """Bin 0 holds the nulls, and bin 1 the numbers below the first cut."""

    column: str
    codes: Codes
    cuts: Numbers

    @property
    def size(self) -> int:
        return SPANS + 2

    def test(self, first: int, last: int) -> Within:
        low, below = (self.cuts[at] if 0 <= at < len(self.cuts) else None for at in (first - 2, last - 1))
        return Within(self.column, _plain(low), _plain(below))


def bins_of(cells: pl.Series) -> Iterator[Values | Spans]:
    name, dtype = cells.name, cells.dtype
    cells = cells.alias("")  # Polars would take a name such as `^a$` for a pattern
    if dtype.is_float() and cells.is_nan().any():
        cells = cells.fill_nan(None)
    if cells.null_count() == len(cells) or dtype == pl.Object:
        return
    if cells.has_nulls():
        codes = cells.is_null().to_numpy().astype(np.intp) + 1
        yield Values(name, codes, 3, _COST_OF_NULL, lambda code: NotNull(name) if code == 1 else Is(name, None))
    if dtype in (pl.Date, pl.Datetime):
        yield _days(name, cells.dt.date(), is_text=False)
    elif dtype in (pl.String, pl.Categorical, pl.Enum):
        yield _texts(name, cells.cast(pl.String))
    elif dtype == pl.Boolean:
        yield _categories(name, cells, 0, lambda value: Is(name, value))
    elif dtype.is_numeric():
        yield from _numbers(name, cells)


def _categories(name: str, cells: pl.Series, cost: float, test: Callable[..., Test]) -> Values:
    codes = cells.rank("dense").fill_null(0).to_numpy().astype(np.intp)
    size = int(codes.max()) + 1
    return Values(name, codes, size, cost + log(size), lambda code: test(cells[int(np.argmax(codes == code))]))


def _days(name: str, days: pl.Series, is_text: bool) -> Values:
    return _categories(name, days, _COST_OF_DAY, lambda day: OnDay(name, day, is_text))


def _texts(name: str, texts: pl.Series) -> Values:
    if all(re.match(_ISO_DAY, text) for text in texts.drop_nulls().head(10)):
        return _days(name, texts.str.extract(_ISO_DAY).str.to_date("%Y-%m-%d", strict=False), is_text=True)
    found = _categories(name, texts, 0, lambda value: Is(name, value))
    is_long = texts.str.len_bytes().to_numpy() > _LONGEST_CATEGORY
    return found._replace(codes=np.where(is_long, 0, found.codes))


def _numbers(name: str, cells: pl.Series) -> Iterator[Values | Spans]:
    numbers = cells.cast(pl.Float64).to_numpy()
    order = np.argsort(numbers)[: len(cells) - cells.null_count()]
    ranked = numbers[order]
    finite = ranked[np.isfinite(ranked)]
    if not len(finite) or finite[0] == finite[-1]:
        return

    def coded(ranks: Codes) -> Codes:
        codes = np.zeros(len(numbers), np.intp)
        codes[order] = ranks
        return codes

    is_new = np.append(True, ranked[1:] != ranked[:-1])
    distinct, is_exact = ranked[is_new], max(-ranked[0], ranked[-1]) < _LARGEST_EXACT
    if is_exact and (distinct == np.floor(distinct)).all():
        cost = _COST_OF_NUMBER / 2 + log(len(distinct))
        codes = coded(np.cumsum(is_new))
        yield Values(name, codes, len(distinct) + 1, cost, lambda code: Is(name, int(distinct[code - 1])))
    if len(distinct) > 2 and max(-finite[0], finite[-1]) < _LARGEST_EXACT:
        cuts = _round_cuts(finite)
        yield Spans(name, coded(np.searchsorted(cuts, ranked, side="right") + 1), cuts)


def _round_cuts(ranked: Numbers) -> Numbers:
    """The roundest number between each two quantiles, so that a bound tells next to nothing of any one cell."""
    quantiles = np.unique(ranked[np.linspace(0, len(ranked) - 1, min(SPANS, len(ranked) // 4 + 2)).astype(int)])
    lows, highs = quantiles[:-1], quantiles[1:]
    power = np.floor(np.log10(highs - lows)).clip(min=-300)  # a smaller one has no inverse
    cuts = highs
    # Dividing by a whole power of ten gives 0.3, where multiplying by a tenth would not.
    up, down = 10 ** np.maximum(-power, 0), 10 ** np.maximum(power, 0)
    for multiple in (1, 5, 10, 100):
        rounded = np.floor(highs * up / down / multiple + 1e-9) * multiple * down / up
        cuts = np.where(rounded > lows, rounded, cuts) if multiple > 1 else rounded
    return np.unique(cuts)


def _plain(bound: float | None) -> float | None:
    return None if bound is None else int(bound) if bound == int(bound) else float(bound)
