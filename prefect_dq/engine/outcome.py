"""What every backend returns, and the choices that they all make alike."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Protocol, TypeVar

import pandas as pd
from attrs import evolve, field, frozen

from prefect_dq.compat import gx
from prefect_dq.model import limits
from prefect_dq.model.errors import CannotEvaluate, ProjectError, did_you_mean
from prefect_dq.model.kinds import Cell, ColumnType
from prefect_dq.model.partitions import Partitioning
from prefect_dq.model.report import Result
from prefect_dq.sources import Source

Rule = TypeVar("Rule")


@frozen
class Outcome:
    """The results of all checks, in their order, on one partition or on the whole batch."""

    identifiers: Mapping[str, Cell]
    rows: int
    results: tuple[Result, ...]
    schema: Mapping[str, str] = field(factory=dict)
    reading: tuple[str, ...] = ()
    types: Mapping[str, ColumnType] = field(factory=dict)  # found only for a check on the schema


def renumbered(outcome: Outcome, some: Sequence[Rule], among: Sequence[Rule]) -> Outcome:
    """The outcome of `some` checks, whose `same_rows` are to be positions `among` all of them."""
    if len(some) == len(among) or not any(result.same_rows for result in outcome.results):
        return outcome
    chosen = set(some)
    positions = [position for position, check in enumerate(among) if check in chosen]
    results = (evolve(one, same_rows=tuple(positions[at] for at in one.same_rows)) for one in outcome.results)
    return evolve(outcome, results=tuple(results))


def _no_reference(name: str) -> Source:
    raise CannotEvaluate(f"There is no reference {name!r}.")


@frozen
class Access:
    """How a backend may reach data."""

    statement_timeout: float | None = None
    named: Mapping[str, Source] = field(factory=dict)  # the datasources that a suite's queries name
    reference: Callable[[str], Source] = _no_reference  # raises `CannotEvaluate`
    kept: dict[Hashable, Any] = field(factory=dict)  # what was read of references, for the run's other batches
    checked: Source | None = None  # the data as it was given, which a reference may name too
    is_one_of_several: bool = False  # the data is one file or part of a table, whose others are checked apart
    parameters: Mapping[str, object] = field(factory=dict, repr=False)  # for the `:name`s in a suite's queries
    explains: bool = False
    # Of these columns, those that may say where an outcome's bad rows are.
    nameable: Callable[[Outcome, Sequence[str]], list[str]] = lambda _, columns: list(columns)
    use_statistics: bool = True  # those in footers and table logs, in place of a scan


class Parting(Protocol[Rule]):
    """Takes bad rows out in rounds, since that moves the mean and changes the neighbours of the rest."""

    most_rounds: ClassVar[int]

    def check_good(self) -> Outcome:
        """The row-level checks, on the rows that are still good."""

    def take_out(self, reasons: Mapping[Rule, str]) -> bool:
        """Takes out the rows that broke these checks in `check_good`. False if there were none."""

    def sides(self) -> tuple[Source, Source, int]:
        """The good rows, the bad rows, and how many are bad."""


class ColumnNames:
    """Finds a suite's column in the data. As in GX, letter case is ignored where no name matches exactly."""

    def __init__(self, names: Iterable[Hashable]) -> None:
        self.all: list[Any] = list(names)  # a frame's labels need not be text
        self._alike: dict[str, list[Hashable]] = {}
        for name in self.all:
            self._alike.setdefault(str(name).casefold(), []).append(name)

    def lists(self, wanted: str) -> bool:
        return wanted.casefold() in self._alike

    def finds(self, wanted: str) -> bool:
        try:
            self.find(wanted)
        except CannotEvaluate:
            return False
        return True

    def find(self, wanted: str) -> Hashable:
        alike = self._alike.get(wanted.casefold(), [])
        found = [name for name in alike if str(name) == wanted] or alike
        if len(found) > 1:
            raise CannotEvaluate(f"The data has {len(found)} columns named {wanted!r}. Rename or drop all but one.")
        if not found:
            raise CannotEvaluate(f"The data has no column {wanted!r}.{did_you_mean(wanted, self.all)}")
        return found[0]


def choose_partitions(found: Sequence[tuple[Cell, ...]], partitioning: Partitioning) -> list[tuple[Cell, ...]]:
    """The keys to check, in order, out of those in the data. None is left when the choice matches no row."""
    names = [key.name for key in partitioning.keys]
    for name in partitioning.chosen:
        if name not in names:
            raise ProjectError(f"The data is not partitioned by {name!r}, but by {', '.join(names)}.")
    chosen = [
        key for key in found if all(_same(key[names.index(name)], value) for name, value in partitioning.chosen.items())
    ]
    # Sorting by type first keeps a column of mixed objects sortable.
    chosen.sort(
        key=lambda key: [(value is None, isinstance(value, str), 0 if value is None else value) for value in key]
    )
    if partitioning.descending:
        chosen.reverse()
    if partitioning.window is not None:
        # "The latest partition" is never the rows that have no date.
        chosen = ([key for key in chosen if None not in key] or chosen)[partitioning.window]
    if len(chosen) > limits.PARTITIONS:
        raise too_many_partitions(names)
    return chosen


def too_many_partitions(names: Iterable[str]) -> ProjectError:
    return ProjectError(
        f"Partitioning by {', '.join(names)} gives more than {limits.PARTITIONS:,} partitions. "
        "Partition by a coarser column, or by year, month or day."
    )


def identifiers_of(key: tuple[Cell, ...], partitioning: Partitioning) -> dict[str, Cell]:
    return {part.name: json_value(value) for part, value in zip(partitioning.keys, key, strict=True)}


def _same(value: object, chosen: object) -> bool:
    # Configuration files and the command line spell 2 as "2", and March as "03".
    if isinstance(chosen, str) and not isinstance(value, str):
        return chosen == str(json_value(value)) or (chosen.isdecimal() and int(chosen) == value)
    return bool(value == chosen)


def json_value(value: Cell) -> Any:
    """A value that strict JSON can hold."""
    kind = type(value)
    if value is None or kind is str or kind is int or kind is bool:
        return value
    if isinstance(value, float):
        if math.isfinite(value):
            return float(value)
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if kind is list or kind is tuple:
        return [json_value(item) for item in value]
    if kind is dict or isinstance(value, Mapping):
        return {str(key): json_value(item) for key, item in value.items()}
    if isinstance(value, str):
        return str(getattr(value, "value", value))
    if kind.__name__ == "NaTType":
        return None
    if kind.__name__ == "timedelta64":  # which GX would take for an integer
        return json_value(pd.Timedelta(value))
    if kind.__name__ == "DataFrame" and hasattr(value, "itertuples"):
        return json_value(value.to_dict("records"))
    try:
        converted = gx.convert_to_json_serializable(value)
    except (TypeError, ValueError, ArithmeticError):
        return str(value)
    return int(converted) if converted is value and isinstance(value, int) else json_value(converted)
