"""The foreign key: its expectation, its reference's keys and its result. Importing this module registers it with GX."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import polars as pl
from attrs import define, evolve, field

from prefect_dq.compat import gx
from prefect_dq.compat.gx import ColumnMapExpectation, pydantic
from prefect_dq.engine.check import Check
from prefect_dq.engine.outcome import Access, ColumnNames
from prefect_dq.engine.references.equality import Column, comparable
from prefect_dq.engine.references.reading import Rows, Wanted, is_same_table, read_reference, settings_of
from prefect_dq.formats import Uses, Way
from prefect_dq.model.errors import CannotEvaluate
from prefect_dq.model.kinds import Cell
from prefect_dq.model.report import Result
from prefect_dq.sources import Source

_METRIC = "column_values.exist_in"
_UNJUDGED = "Only prefect_dq can find the reference. Run the suite with its `validate` or `run_checkpoint`."
_Names = list[pydantic.StrictStr] | dict[str, Any] | None  # the dict is a $PARAMETER
# A file may mean null by it, or Namibia. It is a key where a reference has it among other words.
DOUBTFUL_WORD = "NA"
_FIGURES = ("integer", "float")


class ExpectColumnValuesToExistIn(ColumnMapExpectation):
    """Each value is among those of a column of another table. A row with a null in its key is missing.

    Args:
        column: The key. For a compound key, give `column_list` instead.
        reference: The name of an entry of `references`, of a project's asset, or of a table beside this one.
        reference_column: The reference's key, or `reference_column_list`. By default it has the same names.
    """

    column: pydantic.StrictStr | None = None  # type: ignore[assignment]
    column_list: _Names = None
    reference: pydantic.StrictStr | dict[str, Any]
    reference_column: pydantic.StrictStr | dict[str, Any] | None = None
    reference_column_list: _Names = None

    map_metric: ClassVar[str] = _METRIC
    success_keys: ClassVar[tuple[str, ...]] = ("mostly", "reference", "reference_column", "reference_column_list")

    @pydantic.root_validator(skip_on_failure=True)
    def _keys_pair_up(cls, given: dict[str, Any]) -> dict[str, Any]:
        if (given["column"] is None) == (not given["column_list"]):
            raise ValueError("Give either column, or column_list for a compound key")
        if given["reference_column"] is not None and given["reference_column_list"] is not None:
            raise ValueError("Give either reference_column or reference_column_list")
        ours, theirs = given["column_list"] or [given["column"]], _reference_columns(given)
        if isinstance(ours, list) and isinstance(theirs, list) and len(ours) != len(theirs):
            raise ValueError(f"The key has {len(ours)} column(s) and the reference's {len(theirs)}. Name as many")
        return given

    def get_validation_dependencies(self, *given: Any, **named: Any) -> Any:
        """None, since no engine of GX's has the reference."""
        return gx.BatchExpectation.get_validation_dependencies(self, *given, **named)

    def _validate(self, metrics: dict[str, Any], *given: Any, **named: Any) -> Any:
        if f"{_METRIC}.unexpected_count" not in metrics:  # for which GX would pass it
            return {"success": False, "result": {"details": {"note": _UNJUDGED}}}
        return super()._validate(metrics, *given, **named)


def is_foreign_key(check: Check) -> bool:
    return check.problem is None and check.judge.map_metric == _METRIC and not check.has_own_logic


def reference_of(check: Check) -> tuple[str, tuple[str, ...]]:
    """The reference's name, and the columns of its key."""
    given = check.judge.arguments
    return given["reference"], tuple(_reference_columns(given) or check.columns)


def _reference_columns(given: gx.Arguments) -> Any:
    return given["reference_column_list"] if given["reference_column"] is None else [given["reference_column"]]


def most_shown(check: Check) -> int:
    """How many values the result format shows."""
    wanted = check.judge.result_format
    is_complete = wanted["result_format"] == "COMPLETE"
    return max(int(wanted["partial_unexpected_count"]), gx.MAX_RESULT_RECORDS if is_complete else 1)


@define
class Orphans:
    """What was found among the rows of one partition that match the row condition."""

    rows: int = 0
    missing: int = 0
    count: int = 0
    commonest: list[tuple[Sequence[Cell], int]] = field(factory=list)  # keys with their counts
    samples: Mapping[str, object] = field(factory=dict)  # GX's metrics that show rows, by their last names

    def result(self, check: Check, engine: str) -> Result:
        is_compound, most = check.judge.arguments["column"] is None, most_shown(check)
        counts = [
            {"value": dict(zip(check.columns, key, strict=True)) if is_compound else key[0], "count": count}
            for key, count in self.commonest
        ]
        values: list[Cell] = []
        for shown, (_, count) in zip(counts, self.commonest, strict=True):
            values += [shown["value"]] * min(count, most - len(values))
        own = {"unexpected_count": self.count, "unexpected_values": values, "unexpected_rows": [], **self.samples}
        metrics = {"table.row_count": self.rows, "column_values.nonnull.unexpected_count": self.missing}
        success, result = check.judge.verdict({**metrics, **{f"{_METRIC}.{name}": own[name] for name in own}})
        if "partial_unexpected_counts" in result:  # GX counts only among its few samples
            listed = counts[: check.judge.result_format["partial_unexpected_count"]]
            result = {**result, "partial_unexpected_counts": listed}
        return check.decided((success, result), self.rows - self.missing, engine)


# The reference's keys, and the rows of a Polars frame that are not among them.


class Reference:
    def __init__(self, check: Check, access: Access) -> None:
        """Raises `CannotEvaluate` if there is none, or if the check could never fail."""
        self.name, self.columns = reference_of(check)
        self.source = access.reference(self.name)
        self.is_checked = is_same_table(self.source, access.checked)
        self._check, self._access = check, access
        if self.is_checked and [*map(str.casefold, self.columns)] == [*map(str.casefold, check.columns)]:
            raise CannotEvaluate(
                f"The reference {self.name!r} is the very table that is checked, so each key would find itself. "
                f"Pass another as references={{{self.name!r}: data}}, or name its key in `reference_column`."
            )

    def found_in(self, held: ColumnNames) -> list[str]:
        found = Wanted(self.columns, whose=f"The reference {self.name!r}").among(held)
        return [found[name] for name in self.columns]

    def empty(self) -> CannotEvaluate:
        return CannotEvaluate(f"The reference {self.name!r} has no keys. Load it before the data is checked.")

    def keys(self, codes: tuple[str, ...] = ()) -> list[Column]:
        """Read once in a run, also where that fails. `codes` are the columns whose spelling counts."""
        kept, slot = self._access.kept, ("keys", self.name, self.columns, codes, self.source.address())
        # One address may stand for tables on several servers, each beside its own data.
        source, found = kept.get(slot, (None, None))
        if source is None or (source is not self.source and settings_of(source) != settings_of(self.source)):
            try:
                found = self._read(codes)
            except CannotEvaluate as problem:
                found = str(problem)
            kept[slot] = self.source, found
        if isinstance(found, str):
            raise CannotEvaluate(found)
        return list(map(found.column, self.columns))

    def unmatched(self, rows: pl.LazyFrame, ours: Sequence[Column], theirs: Sequence[Column]) -> pl.LazyFrame:
        """The orphans among `rows`, and those with a null in their key."""
        if not theirs[0].has_values() and (not self.is_checked or all(one.has_values() for one in ours)):
            raise self.empty()
        parts = zip(self.columns, ours, theirs, strict=True)
        codes = tuple(name for name, own, other in parts if other.kind in _FIGURES and has_figures(own))
        if codes and self.source.is_untyped and not self.is_checked:
            theirs = self.keys(codes)
        pairs = list(map(self._comparable, self._check.columns, ours, theirs))
        names = [f"compared {number}" for number in range(len(pairs))]
        left, right = (dict(zip(names, side, strict=True)) for side in zip(*pairs, strict=True))
        return rows.with_columns(**left).join(theirs[0].frame.select(**right), names, "anti").drop(names)

    def _comparable(self, name: str, ours: Column, theirs: Column) -> tuple[pl.Expr, pl.Expr]:
        ours, theirs = _as_written(ours, self._access.checked, theirs), _as_written(theirs, self.source, ours)
        try:
            return comparable(ours, theirs)
        except CannotEvaluate as problem:
            raise CannotEvaluate(
                f"The keys in {name!r} ({ours.kind}) and those of the reference {self.name!r} ({theirs.kind}) are of "
                f"different types. {problem}"
            ) from None

    def _read(self, codes: Sequence[str]) -> Rows:
        rows = self._read_with(self.columns, codes)
        numbers = [name for name in self.columns if _is_null_in_numbers(rows.column(name)) and self.source.is_untyped]
        return self._read_with([name for name in self.columns if name not in numbers], codes) if numbers else rows

    def _read_with(self, keeping_word: Sequence[str], codes: Sequence[str]) -> Rows:
        uses = with_keys(Uses(), self.columns, keeping_word, codes)
        names, distinct = list(dict.fromkeys(self.columns)), not self.source.is_in_memory
        with read_reference(self.name, names, self._access, distinct, uses) as rows:
            present = rows.frame.drop_nulls()
            try:
                return evolve(rows, frame=(present.unique() if distinct else present).collect().lazy())
            except (pl.exceptions.PolarsError, OSError) as error:
                raise self.unreadable(f"It cannot be read to its end ({type(error).__name__}).") from None

    def unreadable(self, cause: str) -> CannotEvaluate:
        return CannotEvaluate(f"The reference {self.name!r} cannot be read. {cause}")


def with_keys(uses: Uses, columns: Sequence[str], keeping_word: Sequence[str], codes: Sequence[str]) -> Uses:
    """A file's keys keep their leading zeros, some the `DOUBTFUL_WORD`, and `codes` a spelling such as 1.10 or +49."""
    ways: dict[str, set[Way]] = {name.casefold(): {*uses.ways.get(name.casefold(), ()), "either"} for name in columns}
    words = {name.casefold(): {*uses.words_for(name), DOUBTFUL_WORD} for name in keeping_word}
    spelled = uses.spelled.union(map(str.casefold, codes))
    return evolve(uses, ways={**uses.ways, **ways}, words={**uses.words, **words}, spelled=spelled)


def has_doubtful_word(column: Column) -> bool:
    return column.kind == "text" and _ask(column, (column.values == DOUBTFUL_WORD).any())


def has_figures(column: Column) -> bool:
    """Whether it is text of which some could be read as a number."""
    return column.kind == "text" and _ask(column, column.values.cast(pl.Float64, strict=False).is_finite().any())


def _is_null_in_numbers(column: Column) -> bool:
    if not has_doubtful_word(column):
        return False
    is_number = column.values.cast(pl.Float64, strict=False).is_not_null()
    return _ask(column, is_number.any() & (is_number | (column.values == DOUBTFUL_WORD)).all())


def _as_written(column: Column, source: Source | None, other: Column) -> Column:
    """Beside codes such as 007 and 12, a file's 12 is a code too. It became a number for want of a leading zero."""
    if column.kind not in _FIGURES or not (source and source.is_untyped and has_figures(other)):
        return column
    return evolve(column, values=column.values.cast(pl.String).str.strip_suffix(".0"))


def _ask(column: Column, question: pl.Expr) -> bool:
    return bool(column.frame.select(question).collect(engine="streaming").item())
