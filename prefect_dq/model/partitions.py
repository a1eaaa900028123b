"""How rows are split into partitions, and the one reading of `partition_by`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, get_args

from attrs import field, frozen

from prefect_dq.model.errors import ProjectError

DatePart = Literal["year", "month", "day"]
PartitionBy = str | Sequence[str | tuple[str, DatePart | None]] | Mapping[str, DatePart | None] | None

DATE_PARTS: tuple[DatePart, ...] = get_args(DatePart)


@frozen
class PartitionKey:
    """One identifier of a partition: a column's value, or a part of the date that it holds."""

    column: str
    part: DatePart | None = None

    @property
    def name(self) -> str:
        return self.part or self.column


@frozen
class Partitioning:
    """How rows are split into partitions, and which of them to check. By default, all.

    Partitions are sorted by their keys, nulls last. `chosen` (key name to value) narrows them first,
    then `window` slices what is left.
    """

    keys: tuple[PartitionKey, ...]
    chosen: Mapping[str, object] = field(factory=dict)
    window: slice | None = None
    descending: bool = False

    @classmethod
    def of(cls, partition_by: PartitionBy) -> "Partitioning | None":
        """`partition_by` is a column, several, or `{column: "year" | "month" | "day"}`."""
        if partition_by is None or (isinstance(partition_by, str) and not partition_by):
            return None
        several = partition_by.items() if isinstance(partition_by, Mapping) else partition_by
        entries = several if isinstance(several, Iterable) and not isinstance(several, str) else [several]
        keys = tuple(dict.fromkeys(key for entry in entries for key in keys_of(entry)))
        if len({key.name for key in keys}) < len(keys):
            raise ProjectError(
                "partition_by gives two identifiers one name. Split only one column by year, month or day."
            )
        return cls(keys) if keys else None

    @property
    def partition_by(self) -> dict[str, DatePart | None]:
        """What `of` makes these keys from."""
        return {key.column: key.part for key in self.keys}

    @property
    def chooses(self) -> bool:
        return bool(self.chosen or self.window)


def keys_of(entry: object) -> tuple[PartitionKey, ...]:
    """A column is one key. With a period, such as "month", it is one for each part of the date down to that."""
    match entry:
        case str(column) | (str(column), None):
            return (PartitionKey(column),)
        case (str(column), period) if period in DATE_PARTS:
            return tuple(PartitionKey(column, part) for part in DATE_PARTS[: DATE_PARTS.index(period) + 1])
    raise ProjectError(
        f"partition_by holds {entry!r}. Give a column, a list of columns, or {{column: 'year', 'month' or 'day'}}."
    )


def spelt_with_colons(words: Iterable[str]) -> PartitionBy:
    """The command line's `COLUMN[:year|month|day]`."""
    return [
        next(((word.removesuffix(f":{part}"), part) for part in DATE_PARTS if word[1:].endswith(f":{part}")), word)
        for word in words
    ]
