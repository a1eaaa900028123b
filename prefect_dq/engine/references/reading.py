"""Columns of any source as a Polars scan, within bounded memory. Each backend's `export` module brings them."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

import pandas as pd
import polars as pl
import pyarrow as pa
from attrs import asdict, field, frozen

from prefect_dq.engine.forks import require_polars_threads
from prefect_dq.engine.outcome import Access, ColumnNames
from prefect_dq.engine.references.equality import Column
from prefect_dq.formats import Uses
from prefect_dq.model.errors import CannotEvaluate, DataQualityError
from prefect_dq.model.partitions import Partitioning
from prefect_dq.sources import Source
from prefect_dq.sources.stamps import file_versions, require_versions
from prefect_dq.storage.local import disk_errors

_NO_SUITE = Uses()
_NOT_ABOUT_ROWS = ("url", "found", "credentials", "chosen")  # apart from the address, which is compared itself


@frozen(eq=False)
class Wanted:
    """What to read of a source."""

    names: Sequence[str] | None = None  # None: all columns
    distinct: bool = False  # a database or Spark then sends each different row once
    uses: Uses = _NO_SUITE  # settles a file's text that has two readings
    whose: str = "The data"  # for messages

    def among(self, held: ColumnNames) -> dict[str, Any]:
        """For each name that the scan will have, the source's own."""
        try:
            return {name: held.find(name) for name in (map(str, held.all) if self.names is None else self.names)}
        except CannotEvaluate as problem:
            raise CannotEvaluate(str(problem).replace("The data", self.whose, 1)) from None


@frozen(eq=False)
class Rows:
    """`frame` has the wanted columns, under the names that were asked for. NaN is null, and categories are text."""

    frame: pl.LazyFrame
    clocks: Mapping[str, str] = field(factory=dict)  # see `Column.clock`
    in_memory: bool = False
    reading: Sequence[str] = ()  # what a file's reader left out or reinterpreted

    @cached_property
    def names(self) -> list[str]:
        return self.frame.collect_schema().names()

    def column(self, name: str) -> Column:
        return Column(self.frame, pl.selectors.by_name(name).as_expr(), self.clocks.get(name))


class _Export(Protocol):
    def rows(self, source: Any, wanted: Wanted, access: Access) -> AbstractContextManager[Rows]: ...

    def fetch(self, source: Any, partition: Partitioning | None, uses: Uses, access: Access) -> pd.DataFrame: ...


def read(source: Source, wanted: Wanted, access: Access) -> AbstractContextManager[Rows]:
    """The scan lasts for the block. Raises `CannotEvaluate` for a column that is missing or has no plain values."""
    return _export(source).rows(source, wanted, access)


def fetch(source: Source, partition: Partitioning | None, uses: Uses, access: Access) -> pd.DataFrame:
    """All columns of the chosen partition, or of the whole source. No other row leaves a database or Spark."""
    return _export(source).fetch(source, partition, uses, access)


def _export(source: Source) -> _Export:
    require_polars_threads()
    return cast(_Export, import_module(f"prefect_dq.engine.{source.backend}.export"))


@contextmanager
def read_reference(
    name: str, columns: Sequence[str] | None, access: Access, distinct: bool = False, uses: Uses = _NO_SUITE
) -> Iterator[Rows]:
    """As `read`, but short of an outage, a reference that cannot be read spoils only the expectations that name it."""
    wanted = Wanted(columns, distinct, uses, f"The reference {name!r}")
    with ExitStack() as stack:
        try:
            source = access.reference(name)
            if (first := access.kept.get(slot := ("versions", name, source.address()))) is None:
                access.kept[slot] = file_versions(source)
            rows = stack.enter_context(read(source, wanted, access))
            require_versions(source, first or {})
        except DataQualityError as error:
            if getattr(error, "outage", False):
                raise
            raise CannotEvaluate(f"{wanted.whose} cannot be read. {error}") from None
        yield rows


def is_same_table(one: Source, other: Source | None) -> bool:
    """Whether both are one frame, or are read from one place in one way."""
    if other is None:
        return False
    if one.data is other.data:
        return True
    if type(one) is not type(other) or one.address() is None or one.query is not None:
        return False
    return one.address() == other.address() and settings_of(one) == settings_of(other)


def settings_of(source: Source) -> dict[str, object]:
    return asdict(source, recurse=False, filter=lambda field, _: field.name not in _NOT_ABOUT_ROWS)  # type: ignore[arg-type]


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with disk_errors("make a temporary folder for", "a comparison"):
        folder = tempfile.TemporaryDirectory(prefix="prefect-dq-", ignore_cleanup_errors=True)
    with folder as path:
        yield Path(path)


@contextmanager
def spooled(tables: Iterable[pa.Table]) -> Iterator[pl.LazyFrame]:
    """A scan of a temporary copy of one or more tables of one schema."""
    with scratch_folder() as folder:
        paths = []
        for number, table in enumerate(tables):
            for column in table.schema:
                if pa.types.is_decimal256(column.type):
                    raise CannotEvaluate(f"{column.name!r} has more than 38 digits. Cast it in a SqlQuery.")
            paths.append(folder / str(number))
            with disk_errors("make a temporary copy of", "a table"):
                pl.DataFrame(table).write_parquet(paths[-1], compression="lz4", statistics=False)
        yield pl.scan_parquet(paths, glob=False).with_columns(pl.selectors.float().fill_nan(None))
