"""The columns that may explain a failure, whether the checks read them or not, and the file of each row."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from prefect_dq.engine.frames.fused import COLUMNS_A_STREAM
from prefect_dq.engine.frames.operand import alias
from prefect_dq.engine.frames.partitions import PARTITION, ROWS_A_SLICE, Partitions
from prefect_dq.engine.frames.table import PandasTable, Positions, Table, to_polars
from prefect_dq.engine.polars_values import kind_of
from prefect_dq.engine.segments.where import Candidate, Is, NotNull, OnDay, Test, Within
from prefect_dq.formats.origins import Origin
from prefect_dq.model.report.results import FILE

_CELLS_A_STREAM = 2**23  # each stream reads the footers again, so a short, wide file takes few
_ROW = "row"


class Clues:
    """Each of `tables` has the same rows, and gives the columns that are listed with it."""

    def __init__(self, tables: Mapping[Table, Sequence[str]], files: Sequence[Origin]) -> None:
        self._tables = tables
        self._table_of = {name: table for table, names in tables.items() for name in names}
        self._files = pl.Series(FILE, [file.name for file in files], pl.String)
        self._ends = np.cumsum([file.rows for file in files])
        self._sampled: dict[str, pl.DataType] = {}

    def named(self, wanted: Iterable[str]) -> set[str]:
        """Those that a suite means by these names."""
        folded = set(map(str.casefold, wanted))
        return {name for name in self._table_of if name.casefold() in folded}

    def schema(self) -> dict[str, str]:
        return {name: kind for table in self._tables for name, kind in table.schema().items()}

    def cells(self, positions: Positions) -> pl.DataFrame:
        columns = [one for table, names in self._tables.items() if names for one in _cells(table, names, positions)]
        cells = pl.DataFrame([*columns, self._file_at(positions)] if len(self._files) else columns)
        self._sampled = dict(cells.schema)
        return cells

    def can_count(self, candidate: Candidate) -> bool:
        """False where a column of objects has another type than its sample had."""
        return all(
            (table := self._table_of.get(test.column)) is None
            or ((x := table.operand(test.column)) is not None and x.kind == kind_of(self._sampled[test.column]))
            for where in candidate.wheres
            for test in where
        )

    def tested(
        self, tests: Collection[Test], partitions: Partitions
    ) -> Iterator[tuple[int, dict[Test, pl.Series], pl.Series | None]]:
        """For each slice of the rows: where it starts, which rows meet each test, and their partitions."""
        wanted = {test.column for test in tests}
        parts = [
            table.lazy(used) for table, names in self._tables.items() if (used := sorted(wanted.intersection(names)))
        ]
        if not partitions.is_whole:
            parts.append(partitions.lazy([]).select(PARTITION))
        rows = pl.concat(parts, how="horizontal") if parts else pl.LazyFrame(height=int(self._ends[-1]))
        is_held = all(table.in_memory for table in self._tables)
        start = 0
        for frame in [rows.collect()] if is_held else rows.collect_batches(chunk_size=ROWS_A_SLICE, engine="streaming"):
            if FILE in wanted:
                frame = frame.with_columns(self._file_at(np.arange(start, start + frame.height)).alias(alias(FILE)))
            holds = frame.select(_holds(test).fill_null(False).alias(str(at)) for at, test in enumerate(tests))
            yield start, dict(zip(tests, holds, strict=True)), frame.get_column(PARTITION, default=None)
            start += frame.height

    def _file_at(self, positions: Positions) -> pl.Series:
        return self._files.gather(self._ends.searchsorted(positions, side="right"))


def _cells(table: Table, names: Sequence[str], positions: Positions) -> Iterator[pl.Series]:
    if isinstance(table, PandasTable):  # which would convert whole columns
        wanted = set(names)
        for label, cells in table.take(None, positions).items():
            if str(label) in wanted and (column := to_polars(cells)) is not None:
                yield column.alias(str(label))
        return
    step = len(names) if table.in_memory else max(COLUMNS_A_STREAM, _CELLS_A_STREAM // table.rows)
    for some in (names[start : start + step] for start in range(0, len(names), step)):
        rows = table.lazy(some)
        if table.in_memory:
            rows = rows.select(pl.all().gather(pl.Series(positions)))
        else:
            is_wanted = pl.col(_ROW).is_in(pl.Series(positions, dtype=pl.get_index_type()).implode())
            rows = rows.with_row_index(_ROW).filter(is_wanted).drop(_ROW)
        found = rows.collect(engine="in-memory" if table.in_memory else "streaming")
        yield from (column.alias(name) for name, column in zip(some, found, strict=True))


def _holds(test: Test) -> pl.Expr:
    cells = pl.col(alias(test.column))
    match test:
        case Is(_, None):
            return cells.is_null()
        case Is(_, value):
            return (cells if isinstance(value, str | bool) else cells.cast(pl.Float64)) == value
        case NotNull():
            return cells.is_not_null()
        case OnDay(_, day, is_text):
            return cells.str.starts_with(day.isoformat()) if is_text else cells.dt.date() == day
        case Within(_, low, below):
            numbers = cells.cast(pl.Float64)
            return pl.all_horizontal(low is None or numbers >= low, below is None or numbers < below)
