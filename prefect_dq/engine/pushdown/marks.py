"""What a backend provides so that its failures can be explained: a sample, and then exact counts."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from attrs import frozen

from prefect_dq.engine.pushdown.dataset import Key, Totals
from prefect_dq.engine.pushdown.foreign_keys import RemoteKey
from prefect_dq.engine.pushdown.run import Prepared
from prefect_dq.engine.segments import Count, Where
from prefect_dq.model.kinds import Cell

IGNORED, GOOD, BAD = range(3)  # what a check made of a row
LONGEST_TEXT = 101  # too long for a category, so the rest of a text need not be fetched


@frozen(eq=False)
class Failed:
    """A row-level check that failed in some partition."""

    position: int
    plan: Prepared | RemoteKey
    counts: Mapping[Key, Count]  # of the partitions in which it failed
    passing: Mapping[Key, Count]  # of the others


Shares = Mapping[tuple[Failed, int], float]  # to sample, of the rows that have this mark from this failure


class Tally(NamedTuple):
    """Counts the rows of a segment that have this mark, or a worse one, from each of these failures."""

    failures: tuple[Failed, ...]
    mark: int
    where: Where = ()


class Marks(ABC):
    """The rows of some partitions, each with a mark from every failure that was added."""

    def __init__(self, partitions: Sequence[Key]) -> None:
        self.partitions = partitions  # if a filter cannot list them, the others' rows are there too

    @abstractmethod
    def add(self, failed: Failed, totals: Totals) -> None:
        """Reads no data. Raises for a check that is no test of each row."""

    @abstractmethod
    def sample(self, columns: Sequence[str], shares: Shares) -> Iterable[Sequence[Cell]]:
        """Rows drawn at random, each with the first share that applies to it.

        A row gives its partition, those failures' marks and its cells. A time comes as microseconds since 1970, and a
        cell of an unusual type as empty text.
        """

    @abstractmethod
    def counts(self, tallies: Sequence[Tally]) -> Iterable[Sequence[Cell]]:
        """Each partition that has a bad row, followed by its tallies. Only bad rows and those of segments count."""
