"""What the layers above may ask of any data. None of them asks what kind it is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self, TypeVar

from prefect_dq.formats import Uses
from prefect_dq.model.errors import CannotEvaluate, ProjectError
from prefect_dq.model.partitions import Partitioning

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from prefect_dq.formats.table_file import Origin
    from prefect_dq.sources.sql_snapshot import Snapshot

T = TypeVar("T")
Progress = Callable[[int, int], None]  # hears how many files have arrived, and of how many


class Source(ABC):
    """Making one reads nothing. The defaults are those of data that is at hand and about which little is known."""

    # The module of `engine` that computes on it.
    backend: ClassVar[Literal["frames", "sql", "spark"]]

    @classmethod
    def of(cls, data: object, credentials: object = None) -> Self | None:
        """The source for what a user passed, or None if that is of another kind."""
        return None

    @property
    def data(self) -> object:
        """What a user would pass, and what a hook or a split hands back."""
        return self

    @property
    def name(self) -> str:
        """The name of the asset, where the user gives none."""
        return "data"

    @property
    def names_itself(self) -> bool:
        """Whether its name wins over that of the asset which it stands in for."""
        return False

    @property
    def query(self) -> str | None:
        """The SQL that made its columns, which may have renamed a sensitive one."""
        return None

    @property
    def is_untyped(self) -> bool:
        """Whether it holds only text, so that a reader has chosen the types of its columns."""
        return False

    def address(self) -> str | None:
        """Where it is, without credentials."""
        return None

    def version(self) -> object | None:
        """A value whose pickle is the same while the data is. None where a change cannot be seen."""
        return None

    def table_version(self) -> str | None:
        """The version that is read, where the data numbers its own."""
        return None

    def is_absent(self) -> bool:
        """Whether it is plain, without asking a server, that there is nothing to read."""
        return False

    def reach(self) -> None:  # noqa: B027
        """Raises a `SourceError` unless it can be read."""

    def outline(self) -> Outline:
        """What a suite can be tried on without a scan."""
        raise NoOutline("Its columns cannot be known without reading all of it.")

    def parts(self) -> Mapping[str, Source]:
        """The files that it is made of, by their keys. Data that is one piece has none."""
        return {}

    def beside(self, name: str) -> Source | None:
        """The table of that name in the same database or folder, which need not exist."""
        return None

    def partitions(self) -> Mapping[str, Source]:
        """The pieces that workers can read apart, by their keys."""
        return self.parts()

    def narrowed(self, partitioning: Partitioning | None) -> Self:
        """The data with all the rows of the chosen partitions, and as few others as is cheap."""
        return self

    def fetch(self, columns: Sequence[str] | None, progress: Progress | None = None) -> pd.DataFrame:
        """All the rows, with `columns` in that order."""
        raise ProjectError("fetch_data reads files and lake tables. Pass a path, a URL, or a Delta or Iceberg table.")

    @property
    def is_in_memory(self) -> bool:
        return False

    def copy(self) -> Source:
        """Data in memory, as later steps cannot change it."""
        return self

    def loaded(self, uses: Uses) -> Source:
        """The data in memory or in its database, where its rows can be changed or split."""
        return self

    def derived(self, data: object) -> object:
        """`data`, which a hook made from this source's, with what a reader has said of that."""
        return data

    def held_open(self) -> AbstractContextManager[Source]:
        """The data as it is cheapest to read many times."""
        return nullcontext(self)

    def tables(self, statement_timeout: float | None = None) -> Iterator[pa.Table]:
        """All rows, for a quarantine."""
        raise cannot_split()

    def on_snapshot(self, read: Callable[[Snapshot], T], statement_timeout: float | None = None) -> T:
        """What `read` finds on a snapshot of its database. After an outage, `read` is called again."""
        raise CannotEvaluate("A query needs a SQL datasource. Name another.")


class Outline(NamedTuple):
    """A stand-in with the columns of some data, and with few of its rows or none."""

    source: Source
    declares: Literal["types", "names", "nothing"] = "types"  # what the data tells of its columns apart from its rows
    is_whole: bool = False


class NoOutline(Exception):
    """Only a scan would tell the data's columns."""


class OpenFrame(NamedTuple):
    """`frame` has every row, and at least the wanted columns."""

    frame: object
    columns: list[Hashable] | None = None  # all of a file's, in order
    reading: Sequence[str] = ()  # what the reader left out or reinterpreted
    nulled: Mapping[str, Sequence[str]] = {}  # for each column, the words that became null before a suite was known
    is_ordered: bool = True  # false where the rows come in an order that means nothing
    origins: Sequence[Origin] = ()  # the files that the rows came from, in their order
    # Reads columns that were not wanted at first, of these very rows. It lasts for as long as `frame` does.
    others: Callable[[Collection[str]], object] | None = None


class ColumnStatistics(NamedTuple):
    """None is unknown. No value of the part lies below `least` or above `greatest`, apart from NaN."""

    nulls: int | None = None
    nans: int | None = None  # matters only in a column of floats
    least: Any = None  # as `pyarrow.array` takes it for the column's type
    greatest: Any = None
    is_exact: bool = False  # whether both are values of the part, and not just bounds


class Part(NamedTuple):
    """A row group or a file. Its counts are exact, so deleted rows are not among them."""

    rows: int
    columns: Mapping[str, ColumnStatistics]  # nothing is known of one that is left out


class Statistics(NamedTuple):
    """What is known of a table before any row is read."""

    told_by: str  # begins a sentence of the report, as in "Parquet's statistics"
    names: Sequence[str]  # all of the table's columns, in order
    schema: pa.Schema  # those that `parts` may describe, with the types that a scan gives them
    parts: Sequence[Part]  # together they hold each row once
    source: FrameSource  # the very version that they describe, on which the other checks run
    # The same again, but as a scan even if it is small. None unless both give the rows of `parts` in turn.
    skippable: FrameSource | None = None
    reading: Sequence[str] = ()  # what `open` would say, whichever columns it read


class FrameSource(Source):
    """Data that Polars computes on, in this process."""

    backend = "frames"

    @abstractmethod
    def open(self, columns: Collection[str] | None, uses: Uses) -> AbstractContextManager[OpenFrame]:
        """A frame or a scan, which lasts for the block. `columns` (None: all) are the only ones that are needed."""

    def statistics(self, columns: Collection[str]) -> Statistics | None:
        """What its metadata tells of these columns, in any letter case. None leaves every check to `open`."""
        return None


def cannot_split() -> ProjectError:
    return ProjectError("Rows are split in memory or in a database. Load the data first, or use `validate`.")
