"""A foreign key in Spark: an anti-join where the reference is there too, and else only distinct keys move."""

from collections.abc import Iterable, Sequence
from datetime import UTC
from functools import cached_property, reduce
from operator import and_, or_
from typing import TYPE_CHECKING

from pyspark.sql import Column, DataFrame, Window, functions

from prefect_dq.engine.check import Check
from prefect_dq.engine.outcome import Access
from prefect_dq.engine.pushdown.dataset import Key
from prefect_dq.engine.pushdown.foreign_keys import Counted, Ranked, RemoteKey, can_join
from prefect_dq.engine.references.foreign_key import most_shown
from prefect_dq.engine.spark.columns import numbered
from prefect_dq.model.kinds import Cell
from prefect_dq.sources.frames import SparkFrame

if TYPE_CHECKING:
    from prefect_dq.engine.spark import SparkDataset


class SparkKey(RemoteKey):
    def __init__(self, check: Check, dataset: "SparkDataset", access: Access) -> None:
        super().__init__(check, dataset, access)
        self._dataset, frame = dataset, dataset.frame
        self._rows = frame if check.condition is None else frame.filter(dataset.matches(check.condition))
        self._operands = list(map(dataset.operand, check.columns))
        zone = frame.sparkSession.conf.get("spark.sql.session.timeZone")
        self.clocks = [zone if operand.zoned_kind == "aware time" else None for operand in self._operands]
        self._partition, self._key = numbered("partition", dataset.keys), numbered("key", self.names)

    def rows_matching(self) -> dict[Key, int]:
        return {tuple(row[:-1]): row[-1] for row in self._rows.groupBy(*self._dataset.keys).count().collect()}

    def counted(self) -> Iterable[Counted]:
        width = len(self._partition)
        for row in self._counts().collect():
            # Spark hands instants over in this process's zone, without saying so.
            cells = zip(row[width:-1], self.clocks, strict=True)
            key = tuple(cell and cell.astimezone(UTC) if zone else cell for cell, zone in cells)
            yield tuple(row[:width]), key, row[-1]

    def ranked(self) -> Iterable[Ranked] | None:
        if (known := self._known) is None:
            return None
        alike = Window.partitionBy(*self._partition, reduce(or_, map(functions.isnull, self._key)))
        rank = functions.row_number().over(alike.orderBy(functions.desc("count"), *self._key))
        unmatched = self._counts().join(known, self._key, "left_anti").select(*self._partition, *self._key, "count")
        ranked = unmatched.withColumns({"total": functions.sum("count").over(alike), "rank": rank})
        rows = ranked.filter(functions.col("rank") <= most_shown(self.check)).collect()
        width = len(self._partition)
        return [
            (tuple(row[:width]), tuple(row[width:-3]), row[-3], row[-2])
            for row in sorted(rows, key=lambda row: row[-1])
        ]

    def rows_with(self, partition: Key, keys: Sequence[Key], most: int) -> list[dict[str, Cell]]:
        rows = self._rows.filter(self._dataset.within(partition) & self._among(keys))
        return [row.asDict() for row in rows.limit(most).collect()]

    def orphaned(self, rows: DataFrame, alias: str) -> tuple[DataFrame, Column]:
        """`rows` with what they must be joined to, and the condition for a key that the reference lacks."""
        if self._known is None:
            return rows, self._among(self.listed_orphans())
        theirs = [f"{alias}_{name}" for name in self._key]
        equal = [one.column == functions.col(name) for one, name in zip(self._operands, theirs, strict=True)]
        return rows.join(self._known.distinct().toDF(*theirs), equal, "left"), functions.isnull(theirs[0])

    def _among(self, keys: Sequence[Key]) -> Column:
        if len(self._operands) == 1:
            return self._operands[0].column.isin([key[0] for key in keys])
        tests = (
            reduce(and_, (one.column == cell for one, cell in zip(self._operands, key, strict=True))) for key in keys
        )
        return functions.array_contains(functions.array(*tests), True)

    def _counts(self) -> DataFrame:
        columns = [*self._dataset.keys, *(operand.column for operand in self._operands)]
        names = [*self._partition, *self._key]
        return self._rows.select(*columns).toDF(*names).groupBy(*names).count()

    @cached_property
    def _known(self) -> DataFrame | None:
        """The reference's keys, if this session has them and compares them with ours as a frame would."""
        source = self.reference.source
        if not isinstance(source, SparkFrame) or source.frame.sparkSession is not self._rows.sparkSession:
            return None
        other = type(self._dataset)(source.frame)
        theirs = list(map(other.operand, self.reference.found_in(other.names)))
        if not all(can_join(one.zoned_kind, two.zoned_kind) for one, two in zip(self._operands, theirs, strict=True)):
            return None
        known = other.frame.select(*(operand.column for operand in theirs)).toDF(*self._key).dropna()
        if known.isEmpty():
            raise self.reference.empty()
        return known
