"""Numbers the partitions of a frame, so that one pass can count them all."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property

import numpy as np
import polars as pl

from prefect_dq.engine.frames.aggregates import python_values
from prefect_dq.engine.frames.operand import Operand
from prefect_dq.engine.frames.table import Positions, Table
from prefect_dq.engine.outcome import choose_partitions, identifiers_of, too_many_partitions
from prefect_dq.model import limits
from prefect_dq.model.errors import CannotEvaluate, ProjectError
from prefect_dq.model.kinds import TIMES
from prefect_dq.model.partitions import Partitioning, PartitionKey

PARTITION = "partition"
ROWS_A_SLICE = 2**17
_ISO_DATE = r"^(\d{4}[-/]\d{2}[-/]\d{2})(?:[T ]|$)"


class Partitions:
    """With no partitioning, the whole table is the one partition."""

    def __init__(self, table: Table, partitioning: Partitioning | None) -> None:
        self._table = table
        self.is_whole = partitioning is None
        self.identifiers: list[dict[str, object]] = [{}]
        self.rows = [table.rows]
        if partitioning is None:
            return
        self._columns = [key.column for key in partitioning.keys]
        self._keys = {f"key {position}": key_values(table, key) for position, key in enumerate(partitioning.keys)}
        found = (
            table.lazy(self._columns).with_columns(**self._keys).group_by(*self._keys).len().collect(engine="streaming")
        )
        if found.height > limits.PARTITIONS and not partitioning.chosen and partitioning.window is None:
            raise too_many_partitions(key.name for key in partitioning.keys)
        keys = zip(*(python_values(found[name]) for name in self._keys), strict=True)
        position_of = {key: position for position, key in enumerate(keys)}
        chosen = choose_partitions(list(position_of), partitioning)
        found = found[np.array([position_of[key] for key in chosen], dtype=np.int64)]
        self.identifiers = [identifiers_of(key, partitioning) for key in chosen]
        self.rows = found["len"].to_list()
        self._numbered = found.drop("len").with_row_index(PARTITION)

    def on(self, table: Table) -> "Partitions":
        """The same partitions of an in-memory table that has the same rows."""
        moved = copy(self)
        moved._table = table
        if not self.is_whole:
            moved._numbers = self._numbers
        return moved

    def lazy(self, names: list[str]) -> pl.LazyFrame:
        """These columns with each row's partition number, which is null in partitions that were not chosen."""
        if self.is_whole:
            return self._table.lazy(names)
        if self._table.in_memory:
            return self._table.lazy(names).with_columns(self._numbers)
        return self._join(names)

    def mask(self, numbers: Sequence[int]) -> pl.Series:
        """Which rows are in these partitions."""
        if sum(self.rows[number] for number in numbers) == self._table.rows:
            return pl.repeat(True, self._table.rows, eager=True)
        is_inside = pl.col(PARTITION).is_in(numbers).fill_null(False)
        return self.lazy([]).select(is_inside).collect(engine="streaming").to_series()

    def slices(self) -> Iterator[tuple[int, pl.Series]]:
        """Where each slice of the rows starts, and its partition numbers."""
        starts = range(0, rows := self._table.rows, ROWS_A_SLICE)
        if self.is_whole:
            zeros = pl.zeros(min(rows, ROWS_A_SLICE), pl.UInt8, eager=True)
            return ((start, zeros.head(rows - start)) for start in starts)
        batches = self.lazy([]).select(PARTITION).collect_batches(chunk_size=ROWS_A_SLICE, engine="streaming")
        return zip(starts, (batch.to_series() for batch in batches), strict=True)

    @cached_property
    def positions(self) -> list[Positions | None]:
        if self.is_whole:
            return [None]
        order = np.argsort(self._numbers.fill_null(len(self.rows)).to_numpy(), kind="stable")
        return list(np.split(order, np.cumsum(self.rows))[:-1])

    @cached_property
    def _numbers(self) -> pl.Series:
        return self._join([]).select(PARTITION).collect().to_series()

    def _join(self, names: list[str]) -> pl.LazyFrame:
        keyed = self._table.lazy([*names, *self._columns]).with_columns(**self._keys)
        return keyed.join(self._numbered.lazy(), list(self._keys), "left", nulls_equal=True, maintain_order="left")


def key_values(table: Table, key: PartitionKey) -> pl.Expr:
    try:
        operand = table.operand(key.column)
    except CannotEvaluate as problem:
        raise ProjectError(f"The data cannot be partitioned. {problem}") from None
    if operand is None and table.take([key.column]).isna().all(axis=None):
        return pl.repeat(None, pl.len(), dtype=pl.Int32)
    if operand is None and table.kind(key.column) in TIMES:
        # Polars knows no zone such as +05:30. The text keeps each time's own date.
        operand = Operand(pl.lit(pl.Series(table.take([key.column]).iloc[:, 0].astype("str"))), pl.String(), "text")
    if operand is None or operand.dtype.is_nested():
        raise ProjectError(f"The data cannot be partitioned by {key.column!r}, which holds mixed or nested values.")
    if key.part is None:
        return operand.expr
    times = operand.expr
    if operand.kind == "text":
        times = times.str.extract(_ISO_DATE).str.replace_all("/", "-").str.to_date("%Y-%m-%d", strict=False)
    unread = (times.is_null() & operand.expr.is_not_null()).any()
    if operand.kind not in (*TIMES, "text") or table.lazy([key.column]).select(unread).collect().item():
        raise ProjectError(
            f"The data cannot be partitioned by the {key.part} of {key.column!r}, which holds values that are "
            "neither times nor text such as 2026-03-01. Convert the column to times first."
        )
    part: pl.Expr = getattr(times.dt, key.part)()
    return part
