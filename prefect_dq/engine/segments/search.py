"""Proposes, from a sample, the few segments that are worth an exact count."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, cached_property
from itertools import islice
from math import log
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import polars as pl

from prefect_dq.engine.segments import (
    FEWEST_ROWS,
    LEAST_SHARE_OF_BAD,
    Candidate,
    Count,
    Is,
    NotNull,
    Numbers,
    OnDay,
    Test,
    Within,
    may_explain,
    merit,
)
from prefect_dq.model.kinds import LARGEST_EXACT_FLOAT

Codes = npt.NDArray[np.intp]
Mask = npt.NDArray[np.bool_]

_SPANS = 128
_ISO_DAY = r"^(\d{4}-\d{2}-\d{2})(?:[T ]|$)"
_LONGEST_CATEGORY = 100
# Among causes that hold the same rows, a name says more than a day, and that more than a number or a null.
_COST_OF_DAY, _COST_OF_NUMBER, _COST_OF_NULL = 1.0, 6.0, 2.0

BAD_ROWS = 500  # to sample for each failure
OTHER_ROWS = 3000  # to draw evenly from all rows
PARTITIONS_APART = 8  # the worst are searched alone as well, since each may have a cause of its own
_KEPT = 4  # of the single causes, and as many of the pairs
_SHARE_IN_SAMPLE = LEAST_SHARE_OF_BAD - 0.1  # a sample may fall short by chance
_COST_OF_SPAN = 3 + 2 * log(_SPANS)
_LEAST_EXCESS = 0.15  # its share of the bad rows, less its share of the good ones
_NEAR_THE_BEST = 0.5
_RESTATES = 0.95  # a correlation of ranks, or a share of the rows
_WORD = re.compile(r"[^\W_]+")
_TELLING = len(" four ")


# The sampled cells of a column go into bins: its categories, its days, null or not, or spans of its numbers.


class _Values(NamedTuple):
    """Bins that are each a test. Bin 0 holds the cells that none of them describes."""

    column: str
    codes: Codes
    size: int
    cost: float
    test: Callable[[int], Test]


class _Spans(NamedTuple):
    """Bin 0 holds the nulls, and bin 1 the numbers below the first cut."""

    column: str
    codes: Codes
    cuts: Numbers

    @property
    def size(self) -> int:
        return _SPANS + 2

    def test(self, first: int, last: int) -> Within:
        low, below = (self.cuts[at] if 0 <= at < len(self.cuts) else None for at in (first - 2, last - 1))
        return Within(self.column, _plain(low), _plain(below))


def _bins_of(cells: pl.Series) -> Iterator[_Values | _Spans]:
    name, dtype = cells.name, cells.dtype
    cells = cells.alias("")  # Polars would take a name such as `^a$` for a pattern
    if dtype.is_float() and cells.is_nan().any():
        cells = cells.fill_nan(None)
    if cells.null_count() == len(cells) or dtype == pl.Object:
        return
    if cells.has_nulls():
        codes = cells.is_null().to_numpy().astype(np.intp) + 1
        yield _Values(name, codes, 3, _COST_OF_NULL, lambda code: NotNull(name) if code == 1 else Is(name, None))
    if dtype in (pl.Date, pl.Datetime):
        yield _days(name, cells.dt.date(), is_text=False)
    elif dtype in (pl.String, pl.Categorical, pl.Enum):
        yield _texts(name, cells.cast(pl.String))
    elif dtype == pl.Boolean:
        yield _categories(name, cells, 0, lambda value: Is(name, value))
    elif dtype.is_numeric():
        yield from _numbers(name, cells)


def _categories(name: str, cells: pl.Series, cost: float, test: Callable[..., Test]) -> _Values:
    codes = cells.rank("dense").fill_null(0).to_numpy().astype(np.intp)
    size = int(codes.max()) + 1
    return _Values(name, codes, size, cost + log(size), lambda code: test(cells[int(np.argmax(codes == code))]))


def _days(name: str, days: pl.Series, is_text: bool) -> _Values:
    return _categories(name, days, _COST_OF_DAY, lambda day: OnDay(name, day, is_text))


def _texts(name: str, texts: pl.Series) -> _Values:
    if all(re.match(_ISO_DAY, text) for text in texts.drop_nulls().head(10)):
        return _days(name, texts.str.extract(_ISO_DAY).str.to_date("%Y-%m-%d", strict=False), is_text=True)
    found = _categories(name, texts, 0, lambda value: Is(name, value))
    is_long = texts.str.len_bytes().to_numpy() > _LONGEST_CATEGORY
    return found._replace(codes=np.where(is_long, 0, found.codes))


def _numbers(name: str, cells: pl.Series) -> Iterator[_Values | _Spans]:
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
    distinct, is_exact = ranked[is_new], max(-ranked[0], ranked[-1]) < LARGEST_EXACT_FLOAT
    if is_exact and (distinct == np.floor(distinct)).all():
        cost = _COST_OF_NUMBER / 2 + log(len(distinct))
        codes = coded(np.cumsum(is_new))
        yield _Values(name, codes, len(distinct) + 1, cost, lambda code: Is(name, int(distinct[code - 1])))
    if len(distinct) > 2 and max(-finite[0], finite[-1]) < LARGEST_EXACT_FLOAT:
        cuts = _round_cuts(finite)
        yield _Spans(name, coded(np.searchsorted(cuts, ranked, side="right") + 1), cuts)


def _round_cuts(ranked: Numbers) -> Numbers:
    """The roundest number between each two quantiles, so that a bound tells next to nothing of any one cell."""
    quantiles = np.unique(ranked[np.linspace(0, len(ranked) - 1, min(_SPANS, len(ranked) // 4 + 2)).astype(int)])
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


# The search among the bins of all columns.


class Failure(NamedTuple):
    flags: pl.Series  # for each row of the sample: true if bad, false if good, null if the check did not look at it
    total: Count
    own: Collection[str]  # the columns that the check reads


def propose(cells: pl.DataFrame, failures: Sequence[Failure], hidden: Collection[str]) -> list[list[Candidate]]:
    """The candidates for each failure. None names a `hidden` column, a copy of one, or one of its values."""
    sample = _Sample(cells, hidden)
    return [_Search(sample, one).candidates() if sample.bins and may_explain(one.total) else [] for one in failures]


class _Sample:
    """The bins of all columns, numbered through so that one `bincount` counts them all. Spans come first."""

    def __init__(self, cells: pl.DataFrame, hidden: Collection[str]) -> None:
        found = [bins for column in cells for bins in _bins_of(column)]
        self.cells, self.hidden = cells, hidden
        self.finest = {bins.column: bins.codes for bins in found}
        found = [bins for bins in found if bins.column not in hidden]
        self.spans = [bins for bins in found if isinstance(bins, _Spans)]
        self.values = [bins for bins in found if isinstance(bins, _Values)]
        self.bins: list[_Spans | _Values] = [*self.spans, *self.values]
        sizes = np.array([bins.size for bins in self.bins], np.intp)
        self.starts, self.owners = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
        self.columns = np.array([bins.column for bins in self.bins], object)
        self.codes = np.array([bins.codes for bins in self.bins], np.int32).T + self.starts.astype(np.int32)
        self.costs = np.array([_COST_OF_SPAN] * len(self.spans) + [bins.cost for bins in self.values])
        self.costs += log(sum(name not in hidden for name in cells.columns) + 1)

    def counted(self, rows: Codes) -> Numbers:
        return np.bincount(self.codes[rows].ravel(), minlength=len(self.owners)).astype(float)

    def gives_away(self, test: Test) -> bool:
        """Whether its value holds a hidden cell or is part of one. Short values turn up everywhere by chance."""
        if not isinstance(test, Is) or isinstance(test.value, bool | None):
            return False
        words = in_words(test.value)
        return len(words) >= _TELLING and any(secret in words or words in secret for secret in self._secrets)

    @cached_property
    def _secrets(self) -> set[str]:
        columns = (column.drop_nulls() for column in self.cells if column.name in self.hidden)
        return {words for column in columns for cell in column.to_list() if len(words := in_words(cell)) >= _TELLING}


def in_words(cell: object) -> str:
    """A cell as a name or a copy might spell it, with a space around each word so that only whole words match."""
    text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    return f" {' '.join(_WORD.findall(text.casefold()))} "


class _Piece(NamedTuple):
    owner: int  # which of the sample's bins
    runs: tuple[tuple[int, int], ...]  # the first and last bin of each segment
    bad: float
    good: float


class _Cause(NamedTuple):
    merit: float
    cost: float
    owner: int
    runs: tuple[tuple[int, int], ...]
    is_beyond_luck: bool  # in the sample's own counts; scaling them up makes luck look like evidence


class _Search:
    def __init__(self, sample: _Sample, failure: Failure) -> None:
        self._sample, self._total, self._own = sample, failure.total, failure.own
        self._bad = np.flatnonzero(failure.flags.fill_null(False).to_numpy())
        self._good = np.flatnonzero(~failure.flags.fill_null(True).to_numpy())
        self._is_offered = np.array([column not in failure.own for column in sample.columns])
        self._restates = cache(self._is_restated)

    def candidates(self) -> list[Candidate]:
        if not len(self._bad) or not len(self._good):
            return []
        singles = self._causes(self._bad, self._good, self._is_offered, 0)
        found = [
            (one.merit, Candidate(tuple((test,) for test in self._tests(one)), one.cost))
            for one in singles
            if one.is_beyond_luck
        ]
        pairs = [pair for one in singles if len(one.runs) == 1 for pair in self._narrowed(one)]
        # Where the sample holds few of a segment's rows, it cannot tell a pair from its half.
        found += sorted(pairs, key=lambda pair: -pair[0])[:_KEPT]
        least = max([0, *(worth * _NEAR_THE_BEST for worth, _ in found)])
        return list(dict.fromkeys(candidate for worth, candidate in found if worth > least))

    def _narrowed(self, first: _Cause) -> Iterator[tuple[float, Candidate]]:
        sample, ((low, high),) = self._sample, first.runs
        codes = sample.bins[first.owner].codes
        bad, good = (rows[(codes[rows] >= low) & (codes[rows] <= high)] for rows in (self._bad, self._good))
        is_offered = self._is_offered & (sample.columns != sample.columns[first.owner])
        for second in self._causes(bad, good, is_offered, first.cost)[:2]:
            if len(second.runs) == 1 and second.is_beyond_luck and second.merit > first.merit - second.cost:
                where = tuple(sorted((*self._tests(first), *self._tests(second)), key=lambda test: test.column))
                yield second.merit, Candidate((where,), second.cost)

    def _causes(self, bad_rows: Codes, good_rows: Codes, is_offered: Mask, cost: float) -> list[_Cause]:
        """The best bin, two bins or run of spans of each column, best first. Counts are scaled to the whole table."""
        sample, total = self._sample, self._total
        bad_scale, good_scale = total.bad / len(self._bad), (total.rows - total.bad) / len(self._good)
        bad, good = sample.counted(bad_rows) * bad_scale, sample.counted(good_rows) * good_scale
        bad[sample.starts] = 0
        found = [*self._values(bad, good), *self._spans(bad, good)]
        found = [one for one in found if is_offered[one.owner] and self._is_promising(one)]
        if not found:
            return []
        owners, runs, inside, spared = zip(*found, strict=True)
        costs = cost + sample.costs[list(owners)] * [len(one) for one in runs]
        rows = np.maximum(np.add(inside, spared), FEWEST_ROWS)
        merits = merit(np.array(inside), rows, total, costs)
        seen, sampled = np.divide(inside, bad_scale), Count(len(self._bad), len(self._bad) + len(self._good))
        beyond_luck = merit(seen, seen + np.divide(spared, good_scale), sampled, costs) > 0
        causes = list(map(_Cause, merits.tolist(), costs.tolist(), owners, runs, beyond_luck.tolist()))
        causes.sort(key=lambda one: -one.merit)
        telling = (one for one in causes if one.merit + one.cost > 1)
        return list(islice(filter(self._is_news, telling), _KEPT))

    def _is_promising(self, piece: _Piece) -> bool:
        share = piece.bad / self._total.bad
        return share >= max(_SHARE_IN_SAMPLE, piece.good / (self._total.rows - self._total.bad) + _LEAST_EXCESS)

    def _values(self, bad: Numbers, good: Numbers) -> Iterator[_Piece]:
        sample, total = self._sample, self._total
        heavy = np.flatnonzero((bad >= total.bad * 0.03) & (sample.owners >= len(sample.spans)))
        excess = bad[heavy] / total.bad - good[heavy] / (total.rows - total.bad)
        best: dict[int, list[int]] = {}
        for at in heavy[np.argsort(-excess, kind="stable")][: np.count_nonzero(excess > 0)].tolist():
            best.setdefault(int(sample.owners[at]), []).append(at)
        for owner, ranked in best.items():
            for chosen in (ranked[:1], ranked[:2])[: len(ranked)]:
                runs = tuple((code, code) for at in chosen for code in [at - int(sample.starts[owner])])
                yield _Piece(owner, runs, sum(bad[at] for at in chosen), sum(good[at] for at in chosen))

    def _spans(self, bad: Numbers, good: Numbers) -> Iterator[_Piece]:
        """In each column, the run that holds the most bad rows beyond its share of the good ones."""
        count, total = len(self._sample.spans), self._total
        bad, good = (one[: count * (_SPANS + 2)].reshape(count, _SPANS + 2).cumsum(axis=1) for one in (bad, good))
        excess = bad / total.bad - good / (total.rows - total.bad)
        gains = excess - np.minimum.accumulate(excess, axis=1)
        for owner in np.flatnonzero(gains.max(axis=1) >= _LEAST_EXCESS).tolist():
            last = int(gains[owner].argmax())
            before = last - 1 - int(excess[owner, last - 1 :: -1].argmin())
            inside, spared = (one[owner, last] - one[owner, before] for one in (bad, good))
            if before or last <= len(self._sample.spans[owner].cuts):
                yield _Piece(owner, ((before + 1, last),), inside, spared)

    def _tests(self, cause: _Cause) -> list[Test]:
        bins = self._sample.bins[cause.owner]
        return [bins.test(first, last) if isinstance(bins, _Spans) else bins.test(first) for first, last in cause.runs]

    def _is_news(self, cause: _Cause) -> bool:
        """Whether it says something that is neither the failure itself nor a secret."""
        sample = self._sample
        if any(self._restates(sample.columns[cause.owner], other) for other in (*self._own, *sample.hidden)):
            return False
        return not any(map(sample.gives_away, self._tests(cause)))

    def _is_restated(self, column: str, own: str) -> bool:
        """Whether one column is the other in another unit or spelling, in the bad rows as in the good."""
        finest, cells = self._sample.finest, self._sample.cells
        is_secret = own in self._sample.hidden  # so that even a doubtful or partial copy counts
        if own not in finest:
            return False
        if cells[column].equals(cells[own]):
            return True
        rows = np.concatenate([self._bad, self._good[: 2 * len(self._bad) + 100]])
        theirs, ours = finest[column][rows], finest[own][rows]
        if not is_secret and np.count_nonzero(ours[: len(self._bad)]) < np.count_nonzero(theirs[: len(self._bad)]):
            return False  # it has values where the checked column lacks them
        theirs, ours = (codes[(theirs > 0) & (ours > 0)] for codes in (theirs, ours))
        kinds, their_kinds = (np.count_nonzero(np.bincount(codes)) for codes in (ours, theirs))
        if min(kinds, their_kinds) < (2 if is_secret else 3):
            return False
        both = cells[column].dtype, cells[own].dtype
        follows = bool(abs(np.corrcoef(ours, theirs)[0, 1]) >= _RESTATES)
        if is_secret:
            return follows or min(_told_by(ours, theirs), _told_by(theirs, ours)) >= _RESTATES
        if all(one.is_numeric() for one in both) or all(one.is_temporal() for one in both):
            return follows
        if cells[own].dtype.is_numeric():
            return False  # a price that each product fixes is no other spelling of the product
        return _told_by(ours, theirs) == _told_by(theirs, ours) == 1


def _told_by(known: Codes, sought: Codes) -> float:
    """The share of the rows in which the best guess of one code from the other is right."""
    width = sought.max() + 1
    pairs, counts = np.unique(known * width + sought, return_counts=True)
    best = np.zeros(known.max() + 1, np.intp)
    np.maximum.at(best, pairs // width, counts)
    return float(best.sum() / len(known))
