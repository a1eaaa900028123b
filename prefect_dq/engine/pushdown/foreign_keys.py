"""A foreign key on data that stays where it is. Its backend joins, or else counts its keys for Polars to look up."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import polars as pl
import pyarrow as pa

from prefect_dq.engine.check import Check
from prefect_dq.engine.outcome import Access
from prefect_dq.engine.pushdown.dataset import Dataset, Key
from prefect_dq.engine.references.equality import Column
from prefect_dq.engine.references.foreign_key import Orphans, Reference, most_shown
from prefect_dq.model import limits
from prefect_dq.model.errors import CannotEvaluate, NeedsGx
from prefect_dq.model.kinds import TIMES, Cell, Kind, as_written, fit
from prefect_dq.model.report import Result

Counted = tuple[Key, Key, int]  # a partition, a key, and the rows that have both
# As `Counted`, with the partition's count of all orphans, or of all missing rows if the key has a null.
Ranked = tuple[Key, Key, int, int]


class RemoteKey(ABC):
    def __init__(self, check: Check, dataset: Dataset, access: Access) -> None:
        self.check, self.reference = check, Reference(check, access)
        self.names = list(map(dataset.find, check.columns))
        self.kinds = list(map(dataset.kind, self.names))
        self.clocks: list[str | None] = [None] * len(self.names)
        self._orphans: list[Key] | None = None
        self._engine = "sql" if dataset.is_sql else "gx"
        self._index = check.judge.result_format.get("unexpected_index_column_names") or ()
        self._index_names = list(map(dataset.find, self._index))

    @abstractmethod
    def rows_matching(self) -> Mapping[Key, int]:
        """How many rows of each partition match the row condition."""

    @abstractmethod
    def counted(self) -> Iterable[Counted]:
        """All distinct keys of the matching rows."""

    @abstractmethod
    def ranked(self) -> Iterable[Ranked] | None:
        """Each partition's commonest keys without a match, commonest first. None if the backend cannot join."""

    @abstractmethod
    def rows_with(self, partition: Key, keys: Sequence[Key], most: int) -> list[dict[str, Cell]]: ...

    def reference_keys(self) -> list[Column]:
        return self.reference.keys()

    def results(self, sizes: Mapping[Key, int]) -> dict[Key, Result]:
        """For the partitions that have these numbers of rows."""
        found, most = defaultdict[Key, Orphans](Orphans), most_shown(self.check)
        if (ranked := self.ranked()) is not None:
            for partition, key, count, total in ranked:
                if None in key:
                    found[partition].missing = total
                else:
                    found[partition].count = total
                    found[partition].commonest.append((key, count))
        else:
            unmatched = self._looked_up()[1]
            orphans = dict.fromkeys(key for _, key, _ in unmatched if None not in key)
            self._orphans = list(orphans) if len(orphans) * len(self.names) <= limits.LISTED_KEY_VALUES else None
            for partition, key, count in unmatched:
                if None in key:
                    found[partition].missing += count
                else:
                    found[partition].count += count
                    found[partition].commonest += [(key, count)] * (len(found[partition].commonest) < most)
        matching = sizes if self.check.condition is None else self.rows_matching()
        return {partition: self._result(partition, found[partition], matching.get(partition, 0)) for partition in sizes}

    def listed_orphans(self) -> list[Key]:
        """All that `results` looked up in vain, unless they are too many to list."""
        if self._orphans is None:
            raise NeedsGx
        return list(map(self._as_held, self._orphans))

    def found_keys(self) -> list[Key]:
        """Those of the matching rows that the reference has."""
        counted, unmatched = self._looked_up()
        orphans = {key for _, key, _ in unmatched}
        return [self._as_held(key) for _, key, _ in counted if key not in orphans]

    def _looked_up(self) -> tuple[list[Counted], list[Counted]]:
        """All keys, and those without a match, commonest first."""
        theirs, counted = self.reference_keys(), list(self.counted())
        frame = frame_of([key for _, key, _ in counted], self.check.columns, self.kinds)
        rows = frame.with_columns(count=pl.Series([count for *_, count in counted], dtype=pl.Int64)).with_row_index()
        ours = [
            Column(frame.lazy(), pl.col(name), clock) for name, clock in zip(frame.columns, self.clocks, strict=True)
        ]
        unmatched = self.reference.unmatched(rows.lazy(), ours, theirs).sort(-pl.col("count"), *frame.columns)
        return counted, [counted[number] for number in unmatched.collect()["index"]]

    def _as_held(self, key: Sequence[Cell]) -> Key:
        return tuple(map(_as_held, key, self.kinds))

    def _result(self, partition: Key, found: Orphans, rows: int) -> Result:
        keys = [self._as_held(key) for key, _ in found.commonest]
        if keys and (self._index or self.check.judge.result_format["include_unexpected_rows"]):
            shown = self.rows_with(partition, keys, most_shown(self.check))
            names = dict(zip((*self._index, *self.check.columns), (*self._index_names, *self.names), strict=True))
            indices = [{name: row[held] for name, held in names.items()} for row in shown]
            found.samples = {"unexpected_rows": shown, "unexpected_index_list": indices if self._index else None}
        found.rows = rows
        written = (list(map(_as_shown, key, self.kinds)) for key in keys)
        found.commonest = [(key, count) for key, (_, count) in zip(written, found.commonest, strict=True)]
        return found.result(self.check, self._engine)


def can_join(ours: Kind, theirs: Kind) -> bool:
    """Whether a backend compares keys of these kinds as a frame would."""
    return ours == theirs != "other" or {ours, theirs} == {"integer", "decimal"}


def frame_of(keys: Sequence[Key], names: Sequence[str], kinds: Sequence[Kind]) -> pl.DataFrame:
    columns = {}
    for number, (name, kind) in enumerate(zip(names, kinds, strict=True)):
        try:
            cells = pa.array([_as_held(key[number], kind) for key in keys], pa.float32() if kind == "float32" else None)
        except (pa.ArrowException, OverflowError, TypeError):
            cells = None
        if cells is None or pa.types.is_nested(cells.type) or pa.types.is_decimal256(cells.type):
            raise CannotEvaluate(f"{name!r} holds mixed or unusual values, which make no key. Cast it to a plain type.")
        columns[f"part {number}"] = pl.Series(cells)
    return pl.DataFrame(columns)


def _as_shown(cell: Cell, kind: Kind) -> Cell:
    return as_written(cell) if kind == "float32" else cell


def _as_held(cell: Cell, kind: Kind) -> Cell:
    """A database may give times as text."""
    return fit(cell, kind) if isinstance(cell, str) and kind in (*TIMES, "time of day") else cell
