"""With a key: pairs the rows of both tables, and counts those that are missing, extra, changed or repeated."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from prefect_dq.compat import gx
from prefect_dq.engine.frames.aggregates import python_values
from prefect_dq.engine.matching.numbers import are_close, are_exact
from prefect_dq.engine.matching.sides import GROUP, Groups, Side, comparable_as
from prefect_dq.engine.references.reading import scratch_folder
from prefect_dq.model.kinds import NUMBERS
from prefect_dq.storage.local import disk_errors

BUCKET_BYTES = 64 * 2**20  # of both sides together
_BYTES_TO_PAIR_A_ROW = 32
_BYTES_OF_A_CELL = 16  # and the length of its text
_BUCKET = "bucket"
_KINDS = ("missing", "extra", "changed", "repeated")
_COUNTS = ("missing", "extra", "changed", "repeated_keys", "repeated_keys_in_reference", "reference_rows")

# For each key and side, the first row that has it and how many do.
_OUR_ROW, _THEIR_ROW = "our row", "their row"
_OUR_COUNT, _THEIR_COUNT = "our count", "their count"
_OURS, _THEIRS = pl.col(_OUR_COUNT), pl.col(_THEIR_COUNT)
_IS_PAIR = (_OURS == 1) & (_THEIRS == 1)


def verdicts(groups: Groups, key: Sequence[str], names: Sequence[str], tolerance: float, most: int) -> list[gx.Verdict]:
    """`most` is the number of samples for each partition."""
    comparison = _Comparison(groups, key, names, tolerance, most)
    for ours, theirs in _buckets(groups.data, groups.reference, comparison.keys):
        comparison.add(ours, theirs)
    samples = comparison.samples()
    return [comparison.verdict(group, samples[group]) for group in range(len(groups))]


class _Comparison:
    def __init__(self, groups: Groups, key: Sequence[str], names: Sequence[str], tolerance: float, most: int) -> None:
        self._sides = data, reference = groups.data, groups.reference
        self._key, self._names, self._tolerance, self._most = key, names, tolerance, most
        self._columns = {name: (data.column(name), reference.column(name)) for name in (*key, *names)}
        self._values = {name: comparable_as(name, *pair) for name, pair in self._columns.items()}
        self.keys = [[self._values[name][side].alias(f"key {name}") for name in key] for side in (0, 1)]
        self._labels = [f"key {name}" for name in key]
        self._counts: dict[int, Counter[str]] = defaultdict(Counter)
        self._samples: list[pl.DataFrame] = []

    def add(self, ours: pl.DataFrame, theirs: pl.DataFrame) -> None:
        keys = _paired(ours.select(GROUP, *self.keys[0]), theirs.select(GROUP, *self.keys[1]))
        keys = keys.with_columns(self._changes(name, keys, ours, theirs) for name in self._names)
        changes = [pl.col(f"changed {name}") for name in self._names]
        is_changed = pl.any_horizontal(pl.repeat(False, pl.len()), *changes)
        self._count(keys, element_count=_OURS, reference_rows=_THEIRS)
        wrong = keys.filter(~_IS_PAIR | is_changed)
        has_key = pl.all_horizontal(pl.col(label).is_not_null() for label in self._labels)
        self._count(
            wrong,
            *changes,
            missing=_THEIRS * (_OURS == 0),
            extra=_OURS * (_THEIRS == 0),
            changed=is_changed,
            repeated_keys=has_key & (_OURS > 1),
            repeated_keys_in_reference=has_key & (_THEIRS > 1),
            repeated=(_OURS * (_OURS > 1) + _THEIRS * (_THEIRS > 1)) * ((_OURS > 0) & (_THEIRS > 0)),
        )
        kind = pl.when(_OURS == 0).then(0).when(_THEIRS == 0).then(1).when(_IS_PAIR).then(2).otherwise(3)
        first = self._first_of_each_kind(wrong.with_columns(kind=kind))
        for rows, position in ((ours, _OUR_ROW), (theirs, _THEIR_ROW)):
            first = first.hstack(_rows_at(rows.drop(GROUP), first[position]))
        self._samples = [self._first_of_each_kind(pl.concat([*self._samples, first]))]

    def samples(self) -> dict[int, list[dict[str, object]]]:
        """The kinds take turns, so that a few changed rows show among many missing ones."""
        turns = self._samples[0].with_columns(turn=pl.int_range(pl.len()).over(GROUP, "kind"))
        shown = turns.sort("turn", "kind").filter(pl.int_range(pl.len()).over(GROUP) < self._most).sort("kind", "turn")
        samples = defaultdict(list)
        for cells in zip(*map(python_values, shown), strict=True):
            row = dict(zip(shown.columns, cells, strict=True))
            samples[row[GROUP]].append(self._sample(row))
        return samples

    def verdict(self, group: int, samples: list[dict[str, object]]) -> gx.Verdict:
        counts = self._counts[group]
        by_column = {name: count for name in self._names if (count := counts[f"changed {name}"])}
        details = {**{name: counts[name] for name in _COUNTS}, "changed_by_column": by_column, "samples": samples}
        wrong = sum(counts[kind] for kind in _KINDS)
        return not wrong, {"element_count": counts["element_count"], "unexpected_count": wrong, "details": details}

    def _changes(self, name: str, keys: pl.DataFrame, ours: pl.DataFrame, theirs: pl.DataFrame) -> pl.Series:
        """For each key, whether it has one row on each side and these differ in the column."""
        (first, second), (own, other) = self._columns[name], self._values[name]
        both = _rows_at(ours.select(first.values), keys[_OUR_ROW])
        both = both.hstack(_rows_at(theirs.select(second.values), keys[_THEIR_ROW]))
        is_loose = {first.kind, second.kind} <= set(NUMBERS) and (self._tolerance or not are_exact(first, second))
        is_same = first.values.is_null() & second.values.is_null()
        if not (is_loose and (first.scale or second.scale)):  # a long decimal shares a float with its neighbours
            is_same |= (own == other).fill_null(False)
        differs = both.select(~is_same).to_series() & keys.select(_IS_PAIR).to_series()
        if is_loose and differs.any():
            is_close = both.filter(differs).select(are_close(first, second, self._tolerance).fill_null(False))
            differs = differs.scatter(differs.arg_true(), ~is_close.to_series())
        return differs.alias(f"changed {name}")

    def _count(self, keys: pl.DataFrame, *flags: pl.Expr, **amounts: pl.Expr) -> None:
        sums = [*(flag.sum() for flag in flags), *(amount.sum().alias(name) for name, amount in amounts.items())]
        for found in keys.group_by(GROUP).agg(sums).iter_rows(named=True):
            self._counts[found[GROUP]].update(found)

    def _first_of_each_kind(self, keys: pl.DataFrame) -> pl.DataFrame:
        """In the order of their keys, which is the same on every source."""
        return keys.sort(self._labels, nulls_last=True).filter(pl.int_range(pl.len()).over(GROUP, "kind") < self._most)

    def _sample(self, row: dict[str, Any]) -> dict[str, object]:
        kind, (data, reference) = _KINDS[row["kind"]], self._sides
        key = {name: row[(reference if kind == "missing" else data).label(name)] for name in self._key}
        changed = (name for name in self._names if row[f"changed {name}"])
        values = {name: {side.name: row[side.label(name)] for side in self._sides} for name in changed}
        return {"kind": kind, "key": key, "values": values}


# Buckets cut two tables into pairs of pieces that fit in memory, such that equal keys are in the same pair.


def _buckets(ours: Side, theirs: Side, keys: Sequence[Sequence[pl.Expr]]) -> Iterator[list[pl.DataFrame]]:
    """`keys` has those of each side. Their hash only chooses the bucket, so a collision hides nothing."""
    sides = ours, theirs
    count = 1 if ours.in_memory and theirs.in_memory else ceil(sum(_size(side.frame) for side in sides) / BUCKET_BYTES)
    if count <= 1:
        yield [side.frame.collect(engine="in-memory" if side.in_memory else "streaming") for side in sides]
        return
    with scratch_folder() as folder:
        for side, own in zip(sides, keys, strict=True):
            _scatter(side.frame.with_columns((pl.struct(own).hash() % count).alias(_BUCKET)), folder / side.name)
        for number in range(count):
            yield [_gathered(side.frame, folder / side.name / str(number)) for side in sides]


def _size(frame: pl.LazyFrame) -> int:
    schema = frame.collect_schema()
    lengths = pl.selectors.string().str.len_bytes().cast(pl.UInt64).sum()
    rows, *texts = frame.select(pl.len(), lengths).collect(engine="streaming").row(0)
    return int(rows * (_BYTES_TO_PAIR_A_ROW + _BYTES_OF_A_CELL * len(schema)) + sum(texts))


def _scatter(frame: pl.LazyFrame, folder: Path) -> None:
    held: list[pl.DataFrame] = []
    written = 0

    def write() -> None:
        nonlocal written
        for (bucket,), rows in pl.concat(held).partition_by(_BUCKET, as_dict=True, include_key=False).items():
            with disk_errors("make a temporary copy of", "a table"):
                (folder / str(bucket)).mkdir(parents=True, exist_ok=True)
                rows.write_ipc(folder / str(bucket) / str(written), compression="lz4")
        written += 1
        held.clear()

    for batch in frame.collect_batches(maintain_order=False, engine="streaming"):
        held.append(batch)
        if sum(one.estimated_size() for one in held) > BUCKET_BYTES // 2:
            write()
    if held:
        write()


def _gathered(frame: pl.LazyFrame, folder: Path) -> pl.DataFrame:
    if not folder.exists():
        return frame.clear().collect()
    return pl.concat([pl.read_ipc(path.read_bytes()) for path in folder.iterdir()], rechunk=True)


# Pairing finds each key's rows in two tables, without multiplying those of a repeated key.


def _paired(ours: pl.DataFrame, theirs: pl.DataFrame) -> pl.DataFrame:
    """A row for each key, from two frames of keys. One with a null in it pairs with none."""
    if (pairs := _by_hash(ours, theirs)) is not None:
        return pairs
    own, other = (
        keys.with_row_index(row).group_by(keys.columns).agg(pl.col(row).first(), pl.len().alias(count))
        for keys, row, count in ((ours, _OUR_ROW, _OUR_COUNT), (theirs, _THEIR_ROW, _THEIR_COUNT))
    )
    return own.join(other, ours.columns, "full", coalesce=True).with_columns(
        pl.col(_OUR_COUNT, _THEIR_COUNT).fill_null(0)
    )


def _rows_at(rows: pl.DataFrame, positions: pl.Series) -> pl.DataFrame:
    """Where a position is null, any row. Gathering nulls takes twice as long."""
    filled = positions.fill_null(0)
    return (
        pl.DataFrame([column.rechunk().gather(filled) for column in rows]) if len(rows) else rows.clear(len(positions))
    )


def _by_hash(ours: pl.DataFrame, theirs: pl.DataFrame) -> pl.DataFrame | None:
    """Several times faster than a join. None where a key is repeated or null, or shares its hash with another."""
    hashes, index = ours.hash_rows(), pd.Index(theirs.hash_rows().to_numpy())
    if not index.is_unique or hashes.n_unique() < len(ours):
        return None
    found = index.get_indexer(pd.Index(hashes.to_numpy()))
    partners = pl.Series(_THEIR_ROW, found).cast(pl.get_index_type(), strict=False)  # which makes a null of -1
    for own, other in zip(ours, _rows_at(theirs, partners), strict=True):
        if not ((own == other).fill_null(False) | partners.is_null()).all():
            return None
    is_alone = np.ones(len(theirs), bool)
    is_alone[found[found >= 0]] = False
    sides = (
        ours.with_row_index(_OUR_ROW).hstack([partners]),
        theirs.with_row_index(_THEIR_ROW).filter(pl.Series(is_alone)),
    )
    counts = {_OUR_COUNT: pl.col(_OUR_ROW).is_not_null(), _THEIR_COUNT: pl.col(_THEIR_ROW).is_not_null()}
    return pl.concat(sides, how="diagonal", rechunk=True).with_columns(
        has_row.cast(pl.get_index_type()).alias(name) for name, has_row in counts.items()
    )
