"""The data and its reference, opened with the same columns, narrowed to the same rows and partitioned alike."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property

import polars as pl
from attrs import evolve, frozen

from prefect_dq.engine.check import Check
from prefect_dq.engine.conditions import Condition, columns_in
from prefect_dq.engine.frames.aggregates import python_values
from prefect_dq.engine.frames.operand import alias
from prefect_dq.engine.frames.partitions import key_values
from prefect_dq.engine.frames.scope import matches
from prefect_dq.engine.frames.table import Table, table_of
from prefect_dq.engine.frames.uses import uses_of
from prefect_dq.engine.outcome import Access, ColumnNames, choose_partitions, identifiers_of, json_value
from prefect_dq.engine.references.equality import Column, comparable, zoned_like
from prefect_dq.engine.references.reading import Rows, Wanted, read, read_reference
from prefect_dq.formats import Uses
from prefect_dq.formats.cells import NULL_WORDS
from prefect_dq.formats.table_file import first_few
from prefect_dq.model.errors import CannotEvaluate, ProjectError
from prefect_dq.model.kinds import NUMBERS, Cell
from prefect_dq.model.partitions import Partitioning
from prefect_dq.sources import Source

GROUP = "group"  # the number of a row's partition


@frozen(eq=False)
class Side:
    """`frame` has the rows to compare: each one's `GROUP`, and the compared columns under their `label`."""

    name: str  # "data" or "reference"
    frame: pl.LazyFrame
    in_memory: bool

    def label(self, column: str) -> str:
        return f"{self.name} {column}"

    def column(self, name: str) -> Column:
        return Column(self.frame, pl.col(self.label(name)))


@frozen(eq=False)
class Opened:
    """Both tables whole, before a row condition or a choice of partitions."""

    data: Rows
    reference: Rows
    key: list[str]
    compared: list[str]  # apart from the key

    @cached_property
    def tables(self) -> tuple[Table, Table]:
        return table_of(self.data.frame), table_of(self.reference.frame)


@contextmanager
def opened(check: Check, source: Source, also: Sequence[str], access: Access) -> Iterator[Opened]:
    """`also` are columns that are needed without being compared."""
    arguments = check.judge.arguments
    reference, key, columns = arguments["reference"], _listed(arguments["key"]), _listed(arguments["columns"])
    names = list(dict.fromkeys([*key, *columns, *also])) if columns else None
    uses = evolve(uses_of([check]), shares_memory=True)
    with ExitStack() as stack:

        def read_theirs(uses: Uses) -> Rows:
            return stack.enter_context(read_reference(reference, names, access, uses=uses))

        def read_ours(uses: Uses) -> Rows:
            return stack.enter_context(read(source, Wanted(names, uses=uses), access))

        theirs, ours = read_theirs(uses), read_ours(uses)
        theirs = _named_like(theirs, ours)
        if settled := _settled_by(theirs, ours, uses):
            ours = read_ours(settled)
        if settled := _settled_by(ours, theirs, uses):
            theirs = _named_like(read_theirs(settled), ours)
        key = [str(ColumnNames(ours.names).find(name)) for name in key]
        compared = [name for name in columns or ours.names if name not in key]
        yield Opened(*_in_one_zone(ours, theirs), key, compared)


def comparable_as(name: str, ours: Column, theirs: Column) -> tuple[pl.Expr, pl.Expr]:
    try:
        return comparable(ours, theirs)
    except CannotEvaluate as problem:
        raise CannotEvaluate(f"{name!r} cannot be compared with the reference's. {problem}") from None


def _listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names or ()))


def _named_like(theirs: Rows, ours: Rows) -> Rows:
    """Engines differ on the letter case of names."""
    own = {name: name for name in ours.names if name in theirs.names}
    unpaired = [name for name in theirs.names if name not in own]
    for name in ours.names:
        alike = [other for other in unpaired if other.casefold() == name.casefold()]
        if name not in own and len(alike) == 1:
            own[name] = unpaired.pop(unpaired.index(alike[0]))
    alone = {"data": [name for name in ours.names if name not in own], "reference": unpaired}
    if found := [f"Only the {side} has {first_few(list(map(repr, names)))}." for side, names in alone.items() if names]:
        raise CannotEvaluate(f"{' '.join(found)} Give both the same columns, or list those to compare in `columns`.")
    clocks = {name: theirs.clocks[other] for name, other in own.items() if other in theirs.clocks}
    renamed = theirs.frame.select(theirs.column(other).values.alias(name) for name, other in own.items())
    return evolve(theirs, frame=renamed, clocks=clocks)


def _settled_by(other: Rows, rows: Rows, uses: Uses) -> Uses | None:
    """How to read `rows` again, if at all. Only the other side can tell that a file's 1234 or None is text."""
    verbatim, words = set(), {}
    for name in rows.names:
        own, beside = rows.column(name), other.column(name)
        if beside.kind != "text":
            continue
        if own.kind in (*NUMBERS, "boolean") and own.has_values() and beside.has_values():
            verbatim.add(name.casefold())
        if rows.reading:  # which tells of any word that became null
            held = beside.frame.filter(beside.values.is_in(NULL_WORDS)).select(beside.values).unique()
            if found := set(held.collect(engine="streaming").to_series()):
                words[name.casefold()] = found | uses.words_for(name)
    return evolve(uses, verbatim=frozenset(verbatim), words={**uses.words, **words}) if verbatim or words else None


def _in_one_zone(ours: Rows, theirs: Rows) -> tuple[Rows, Rows]:
    """The data's, so that an instant falls on the same day on both sides."""
    own, others = list[pl.Expr](), list[pl.Expr]()
    for name in ours.names:
        first, second = ours.column(name), theirs.column(name)
        first, second = zoned_like(first, second), zoned_like(second, first)
        zone = first.clock or getattr(first.dtype, "time_zone", None)
        for side, column in ((own, first), (others, second)):
            is_zoned = zone and column.kind == "aware time"
            side.append((column.values.dt.convert_time_zone(str(zone)) if is_zoned else column.values).alias(name))
    return (
        evolve(ours, frame=ours.frame.select(own), clocks={}),
        evolve(theirs, frame=theirs.frame.select(others), clocks={}),
    )


Key = tuple[Cell, ...]


@frozen(eq=False)
class Groups:
    """The data's partitions come first, in the order in which they are checked, and then those that it lacks."""

    data: Side
    reference: Side
    rows: list[int]  # of each of the data's, before the row condition
    lacking: list[Mapping[str, Cell]]  # the identifiers of the others

    def __len__(self) -> int:
        return len(self.rows) + len(self.lacking)


def grouped(both: Opened, condition: Condition | None, partitioning: Partitioning | None) -> Groups:
    names = [*both.key, *both.compared]
    ours = _Parts(both.tables[0], names, condition, partitioning)
    try:
        theirs = _Parts(both.tables[1], names, condition, partitioning)
    except (CannotEvaluate, ProjectError) as problem:
        raise CannotEvaluate(f"The reference cannot be narrowed as the data is. {problem}") from None
    rows, lacking = ([ours.rows], []) if partitioning is None else _number(ours, theirs, partitioning)
    return Groups(
        ours.side("data", both.data.in_memory), theirs.side("reference", both.reference.in_memory), rows, lacking
    )


class _Parts:
    """One table's rows with their partition keys."""

    def __init__(self, table: Table, names: list[str], condition: Condition | None, by: Partitioning | None) -> None:
        self.rows, self._names = table.rows, names
        keys = by.keys if by else ()
        self.labels = [f"part {number}" for number in range(len(keys))]
        self.all = table.lazy([*names, *columns_in(condition), *(key.column for key in keys)]).with_columns(
            key_values(table, key).alias(label) for key, label in zip(keys, self.labels, strict=True)
        )
        self.matching = self.all if condition is None else self.all.filter(matches(condition, table))
        self.numbered = self.matching.with_columns(pl.lit(0, pl.UInt32).alias(GROUP))

    def number(self, found: pl.DataFrame, numbers: list[int | None]) -> None:
        """Rows of a partition without a number are left out."""
        chosen = found.select(self.labels).with_columns(pl.Series(GROUP, numbers, pl.UInt32)).drop_nulls(GROUP)
        self.numbered = self.matching.join(chosen.lazy(), self.labels, nulls_equal=True)

    def side(self, name: str, in_memory: bool) -> Side:
        side = Side(name, self.numbered, in_memory)
        columns = (pl.col(alias(column)).alias(side.label(column)) for column in self._names)
        return evolve(side, frame=self.numbered.select(GROUP, *columns))


def _number(ours: _Parts, theirs: _Parts, by: Partitioning) -> tuple[list[int], list[Mapping[str, Cell]]]:
    """Numbers both. Gives the rows of the data's chosen partitions, and the identifiers of those that it lacks."""
    own = ours.all.group_by(ours.labels).len().collect(engine="streaming")
    other = theirs.matching.select(theirs.labels).unique().collect(engine="streaming")
    own_meanings, other_meanings = _meanings(own, other, ours.labels, by)
    chosen = choose_partitions(list(own_meanings), by)

    # The reference's latest partition may be later than the data's, so a window is laid over those of both.
    any_window = evolve(by, chosen=json_value(by.chosen), window=None)
    held = set(own_meanings.values())
    absent = {other_meanings[key]: key for key in choose_partitions(list(other_meanings), any_window)}
    absent = {meaning: key for meaning, key in absent.items() if meaning not in held}
    present = [own_meanings[key] for key in choose_partitions(list(own_meanings), evolve(by, window=None))]
    lacking = [one for one in choose_partitions([*present, *absent], evolve(by, chosen={})) if one in absent]

    own_numbers = {key: number for number, key in enumerate(chosen)}
    numbers = {meaning: number for number, meaning in enumerate([*map(own_meanings.get, chosen), *lacking])}
    ours.number(own, list(map(own_numbers.get, own_meanings)))
    theirs.number(other, list(map(numbers.get, other_meanings.values())))
    rows = dict(zip(own_meanings, own["len"], strict=True))
    return [rows[key] for key in chosen], [identifiers_of(absent[meaning], by) for meaning in lacking]


def _meanings(own: pl.DataFrame, other: pl.DataFrame, labels: list[str], by: Partitioning) -> list[dict[Key, Key]]:
    """For each side, its partitions' keys, and for each key one that is equal to the other side's where they agree."""
    pairs = [
        comparable_as(key.column, Column(own.lazy(), pl.col(label)), Column(other.lazy(), pl.col(label)))
        for key, label in zip(by.keys, labels, strict=True)
    ]
    meanings = []
    for found, values in zip((own, other), zip(*pairs, strict=True), strict=True):
        keys, meant = (zip(*map(python_values, one), strict=True) for one in (found[labels], found.select(values)))
        # As text, a value that the other side cannot hold stays apart from null and from all its values.
        meanings.append(
            {
                key: tuple(
                    str(cell) if one is None and cell is not None else one for cell, one in zip(key, ones, strict=True)
                )
                for key, ones in zip(keys, meant, strict=True)
            }
        )
    return meanings
