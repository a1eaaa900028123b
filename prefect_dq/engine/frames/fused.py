"""Evaluates many compiled checks together: one pass for the counts, and a second only to find samples."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from prefect_dq.engine.frames.aggregates import SERIES_PARTS, Aggregate, python_values
from prefect_dq.engine.frames.compile import Compiled
from prefect_dq.engine.frames.partitions import PARTITION, ROWS_A_SLICE, Partitions
from prefect_dq.engine.frames.table import Positions
from prefect_dq.model.kinds import Cell

FAULTS = (Exception, pl.exceptions.PanicException)
COLUMNS_A_STREAM = 5  # Polars reads several row groups ahead, of all the columns of a stream
# The streaming engine spreads one expression over all cores, but takes longer to start.
_ROWS_WORTH_STREAMING = 200_000


class Pass:
    def __init__(
        self,
        compiled: Sequence[Compiled],
        source: pl.LazyFrame,
        scopes: Mapping[str, pl.Expr],
        partitions: Partitions,
        rows: int,
        in_memory: bool,
        sifts: bool = False,
    ) -> None:
        self._partitions = partitions
        self._in_memory = in_memory
        self._mask_names = {one: f"bad {n}" for n, one in enumerate(compiled) if one.violations is not None}
        masks = {name: one.violations for one, name in self._mask_names.items()}
        source = source.with_columns(**scopes)
        for columns in (step for one in compiled for step in one.derived):
            source = source.with_columns(expr.alias(name) for name, expr in columns.items())
        self._frame = source.with_columns(**masks)
        parts = {"rows": pl.len(), **{name: pl.col(name).sum() for name in masks}}
        for one in compiled:
            for aggregate in (*one.aggregates.values(), one.looked_at):
                parts.update(aggregate.parts if aggregate else {})
        if in_memory:
            if masks:  # the columns that only masks read need not be kept
                read = {name for part in parts.values() for name in part.meta.root_names()}
                self._frame = self._frame.select(pl.selectors.by_name(*read, PARTITION, require_all=False))
            # A mask is one bit a row. Keeping it saves computing the rule again for samples and quarantine.
            self._masked = self._frame.collect(engine="streaming" if rows > _ROWS_WORTH_STREAMING else "in-memory")
            self._frame = self._masked.lazy()
        sifted = self._sift(source, parts, rows) if sifts and partitions.is_whole else {}
        self._totals = self._collect({name: part for name, part in parts.items() if name not in sifted})
        self._totals |= sifted

    def _sift(self, source: pl.LazyFrame, parts: Mapping[str, pl.Expr], rows: int) -> dict[str, list[Cell]]:
        """The parts that a text column's bad and null rows alone give.

        Polars runs a filter on one column over Parquet's dictionary, so each distinct text is judged once a row group.
        """
        totals: dict[str, list[Cell]] = {}
        for column in {one.sifts for one in self._mask_names if one.sifts}:
            cells = pl.col(column)
            masks = {
                name: one.violations
                for one, name in self._mask_names.items()
                if one.sifts == column and one.violations is not None
            }
            suspects = source.select(cells).filter(pl.any_horizontal(cells.is_null(), *masks.values()))
            found = suspects.select(cells.null_count(), **{name: mask.sum() for name, mask in masks.items()})
            counts = found.collect(engine="streaming").row(0, named=True)
            totals |= {name: [counts[name]] for name in masks}
            totals |= {name: [rows - counts[column]] for name, part in parts.items() if part.meta.eq(cells.count())}
        return totals

    def _collect(self, parts: dict[str, pl.Expr]) -> dict[str, list[Cell]]:
        """Each part's value in each partition."""
        lists = {name: part for name, part in parts.items() if name.startswith(SERIES_PARTS)}
        apart: dict[str, list[Cell]] = {}
        if not self._partitions.is_whole:
            query = self._frame.group_by(PARTITION).agg(**parts).drop_nulls(PARTITION).sort(PARTITION)
        elif self._in_memory:
            query = self._frame.select(**parts | {name: part.implode() for name, part in lists.items()})
        else:
            # To implode even a few distinct values, a stream would load their whole column.
            apart = {name: [self._frame.select(lists[name]).collect(engine="streaming").to_series()] for name in lists}
            query = self._frame.select(**{name: part for name, part in parts.items() if name not in lists})
        totals = query.collect(engine="in-memory" if self._in_memory else "streaming")
        return {series.name: python_values(series) for series in totals} | apart

    def value(self, aggregate: Aggregate, partition: int) -> Cell:
        return aggregate.finish(*(self._totals[name][partition] for name in aggregate.parts))

    def unexpected_counts(self, compiled: Compiled) -> list[int]:
        return self._totals[self._mask_names[compiled]]

    def violations(self, compiled: Compiled) -> Callable[[], pl.Series]:
        """What finds the check's bad rows. It holds on to no other column of the pass."""
        name = self._mask_names[compiled]
        if self._in_memory:
            return self._masked[name].clone
        return lambda: self._frame.select(name).collect(engine="streaming").to_series()

    def first_violations(self, limits: Mapping[Compiled, int | None]) -> dict[Compiled, list[Positions]]:
        """The first rows that break each check in each partition, up to its limit. Reading stops once all are found."""
        missing = {one: np.minimum(self.unexpected_counts(one), limit or 2**62) for one, limit in limits.items()}
        counts = {one: wanted.copy() for one, wanted in missing.items()}
        found: dict[Compiled, list[Positions]] = {one: [] for one in limits}
        offset = 0
        for rows in self._slices([self._mask_names[one] for one in limits]):
            for one, wanted in list(missing.items()):
                found[one].append(self._first_in(rows, self._mask_names[one], wanted, offset))
                if not wanted.any():
                    del missing[one]
            offset += rows.height
            if not missing:
                break
        positions = {}
        for one in limits:
            numbers, hits = np.concatenate(found[one], axis=1)
            positions[one] = np.split(hits[np.argsort(numbers, kind="stable")], np.cumsum(counts[one])[:-1])
        return positions

    def _first_in(self, rows: pl.DataFrame, mask: str, wanted: Positions, offset: int) -> Positions:
        """Partition numbers above row positions. Counts what it finds off `wanted`."""
        hits = rows[mask].arg_true().to_numpy().astype(np.int64)
        if self._partitions.is_whole:
            hits = hits[: wanted[0]]
            numbers = np.zeros(len(hits), np.int64)
        else:
            numbers = rows[PARTITION].gather(hits).cast(pl.Int64).fill_null(len(wanted)).to_numpy()
            order = np.argsort(numbers, kind="stable")
            hits, numbers = hits[order], numbers[order]
            rank = np.arange(len(hits)) - np.searchsorted(numbers, numbers)
            needed = rank < np.append(wanted, 0)[numbers]
            hits, numbers = hits[needed], numbers[needed]
        wanted -= np.bincount(numbers, minlength=len(wanted))
        return np.stack([numbers, hits + offset])

    def _slices(self, masks: list[str]) -> Iterator[pl.DataFrame]:
        names = masks if self._partitions.is_whole else [*masks, PARTITION]
        if self._in_memory:
            return self._masked[names].iter_slices(ROWS_A_SLICE)
        return self._frame.select(names).collect_batches(chunk_size=ROWS_A_SLICE, engine="streaming")
