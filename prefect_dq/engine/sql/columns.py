"""A relation's columns as checks must see them, and row conditions on them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date
from functools import cached_property
from typing import Any, TypeGuard

import pandas as pd
import sqlalchemy as sa
from sqlalchemy.sql import operators

from prefect_dq.dialects.base import EXTREMES, ONE, ZERO, Dialect
from prefect_dq.dialects.server import Sql
from prefect_dq.engine import conditions as form
from prefect_dq.engine.lowering import FRACTIONS
from prefect_dq.engine.pushdown.dataset import as_gx_reads
from prefect_dq.engine.pushdown.translation import Translation
from prefect_dq.engine.sql.corrections import corrected, rewritten
from prefect_dq.model.errors import CannotEvaluate
from prefect_dq.model.kinds import NUMBERS, TIMES, Kind, as_written, fit, is_null, kind_of_value, spellings
from prefect_dq.sources.sql_relation import Relation

_MEASURES = (*EXTREMES, "column.sum", "column.mean", "column.standard_deviation")

_MOST_NESTED = 4
_OF_NUMBERS = ("abs", "floor", "nonzero")
_OF_TEXT = ("len", "lower", "upper", "strip")


class Columns:
    """NaN is null, and text equals only the very same text."""

    def __init__(self, relation: Relation, dialect: Dialect) -> None:
        self.dialect = dialect
        repeats = Counter(name for name, _ in relation.columns)
        self.types = {name: dialect.stored_type(declared) for name, declared in relation.columns if repeats[name] == 1}
        self.kinds = {name: dialect.kind(declared) for name, declared in self.types.items()}

    def or_null(self, name: str) -> Sql:
        return self.dialect.or_null(sa.column(name), self.kinds[name])

    def exact(self, name: str) -> Sql:
        return self.dialect.exact(sa.column(name), self.types[name], self.kinds[name])

    def distinct(self, name: str) -> Sql:
        return self.dialect.distinct(self.exact(name), self.kinds[name])

    def in_full(self, name: str) -> Sql:
        """As a double, a float32 comes back with all of its digits."""
        return self.dialect.as_float(self.exact(name)) if self.kinds[name] == "float32" else self.exact(name)

    def as_stored(self, name: str, cell: Any) -> Any:
        """A cell that was selected `in_full`."""
        return as_written(cell) if cell is not None and self.kinds[name] == "float32" else cell

    @cached_property
    def all_exact(self) -> list[Sql]:
        return [self.exact(name).label(name) for name in self.types]

    def on_relation(self, expression: Sql, keep_nan: bool = False) -> Sql:
        """GX names bare columns. This is its expression as it must run on the relation itself."""

        def replace(element: Sql) -> Sql | None:
            if is_bare_column(element) and element.name in self.types:
                return element if keep_nan and self.kinds[element.name] in FRACTIONS else self.exact(str(element.name))
            return element if self._ignores_collation(element) else None

        return rewritten(corrected(expression, self.dialect, self.kinds), replace)

    def statistic(self, metric: str, name: str, value: Sql) -> Sql | None:
        """The aggregate of `value`, which stands for the named column, or None where GX's own is right."""
        kind = self.kinds[name]
        if metric == "column.distinct_values.count":
            return sa.func.count(sa.distinct(self.dialect.distinct(value, kind)))
        if (own := self.dialect.statistic(metric, value, kind)) is not None or metric not in EXTREMES:
            return own
        return EXTREMES[metric](self.dialect.ordered(value, kind))

    def as_frames_give(self, metric: str, name: str | None, value: Any) -> object:
        kind = self.kinds.get(name or "")
        if metric == "column.sum" and value is None:
            return 0
        if kind == "float32" and metric in _MEASURES and value is not None:
            return as_written(value)
        if kind and kind in TIMES and metric in EXTREMES and isinstance(value, str):
            value = fit(value, kind)  # a database without a type for times gives them as text
        return as_gx_reads(metric, value)

    def require_plain(self, name: str) -> None:
        """A list or a document never equals a value of the suite's."""
        if isinstance(self.types[name], sa.ARRAY | sa.JSON):
            raise CannotEvaluate(f"{name!r} holds lists or documents. Choose a column of plain values.")
        self.dialect.require_comparisons(self.kinds[name])

    def type_name(self, name: str) -> str | None:
        try:
            return str(self.types[name].compile(self.dialect.driver))
        except (KeyError, sa.exc.CompileError):  # a repeated name, or a type that SQLAlchemy does not know
            return None

    def _ignores_collation(self, element: Sql) -> bool:
        """Converting text only to measure it, or to see whether it is null, would slow the scan."""
        if isinstance(element, sa.Function) and element.name == "char_length":
            return all(map(is_bare_column, element.clauses))
        tests_null = getattr(element, "operator", None) in (operators.is_, operators.is_not)
        return tests_null and is_bare_column(element.left) and self.kinds.get(element.left.name) == "text"


def is_bare_column(element: object) -> TypeGuard[sa.ColumnClause[Any]]:
    return isinstance(element, sa.ColumnClause) and not element.is_literal and element.table is None


# Row conditions in SQLAlchemy's words, with every value bound.


def day_in_utc(value: object) -> object:
    """A database keeps no zone with its instants, so a day is UTC's, as in the partitions."""
    is_day = type(value) is date or (isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", value))
    with suppress(ValueError):
        return pd.Timestamp(value, tz=UTC) if is_day else value
    return value


class SqlTranslation(Translation[Sql]):
    def __init__(
        self,
        find: Callable[[str], str],
        columns: Columns,
        cells: Callable[[Sql], list[object]],
        require_text_order: Callable[[Sequence[str]], None],
    ) -> None:
        self._require_text_order = require_text_order
        self._find, self._columns, self._dialect, self._cells = find, columns, columns.dialect, cells

    def function(self, name: str) -> Callable[..., Sql]:
        function: Callable[..., Sql] = self._dialect.substring if name == "substr" else getattr(sa.func, name)
        return function

    def column(self, name: str) -> tuple[Sql, Kind]:
        found = self._find(name)
        return sa.column(found), self._columns.kinds[found]

    def literal(self, value: object) -> Sql:
        return sa.literal(value)

    def is_null(self, subject: Sql) -> Sql:
        return subject.is_(None)

    def among(self, subject: Sql, values: list[object]) -> Sql:
        return subject.in_(values) if values else subject != subject

    def search(self, subject: Sql, regex: str) -> Sql:
        return subject.regexp_match(regex)

    def part_of_time(self, part: str, subject: Sql) -> Sql:
        self._dialect.require_functions()
        kind = self._columns.kinds.get(getattr(subject, "name", ""), "other")
        return self._dialect.part_of_time(part, subject, kind)

    def case(self, *branches: tuple[Sql, Sql], otherwise: Sql) -> Sql:
        return sa.case(*branches, else_=otherwise)

    def flag(self, value: int | None) -> Sql:
        return sa.null() if value is None else ONE if value else ZERO

    def fit(self, value: object, kind: Kind) -> object:
        return super().fit(day_in_utc(value) if kind == "aware time" else value, kind)

    def matches(self, condition: form.Condition) -> Sql:
        if isinstance(condition, form.All | form.AnyOf | form.Not | form.IsNull | form.Settled):
            return super().matches(condition)
        for name in form.columns_in(condition):
            self._columns.require_plain(self._find(name))
        match condition:
            case form.Compare("==" | "!=" as symbol, term, form.Value(value)):
                found = self.matches(form.Among(term, (value,)))
                return found if symbol == "==" else ~found
            case form.Among(term, values):
                subject, kind = self._term(term)
                held = self.as_held(values, subject, kind)
                test = super().matches(condition) if held is None else self.among(subject, held)
                return test if isinstance(term, form.Name) else self._strictly(test, term, "other")
            case form.Compare(symbol, left, right):
                (first, kind), (second, other) = self._term(left), self._term(right)
                if isinstance(right, form.Value):
                    second, other = self.literal(self.fit(right.value, kind)), kind_of_value(right.value)
                test = super().matches(condition)
                if kind == "text" and symbol not in ("==", "!="):
                    if other == "text" and isinstance(left, form.Name) and isinstance(right, form.Name):
                        self._require_text_order([first.name, second.name])
                    test = self.compare(symbol, self._dialect.ordered(first, kind), second)
                return self._strictly(self._strictly(test, left, other), right, kind)
        return self._strictly(super().matches(condition), condition.term, "text")

    def as_held(self, values: Sequence[object], subject: Sql, kind: Kind) -> list[object] | None:
        """The values as the cells spell them, where the column's type does not tell: 12 may be "012" or "12.0"."""
        texts_matter = not all(is_null(value) or isinstance(fit(value, "text"), str) for value in values)
        if not ((kind == "text" and texts_matter) or (kind == "other" and self._dialect.any_column_holds_text)):
            return None
        return spellings(values, self._cells(self._dialect.representative(subject, texts_matter)))

    def _strictly(self, test: Sql, term: form.Term, used_as: Kind) -> Sql:
        """The test, but an error on a cell of another type, or an overflow, for which it would hold by chance."""
        refusals = []
        for name, needs in dict.fromkeys(_uses(term, used_as)):
            column, kind = self.column(name)
            if (misfit := self._dialect.misfit(column, kind, needs)) is not None:
                refusals.append((misfit, self._dialect.refusal("dq_misfit", column)))
        for step in dict.fromkeys(one for one in form.nodes_in(term) if isinstance(one, form.Arithmetic)):
            result, kind = self._term(step)
            if kind == "integer" and (overflowed := self._dialect.overflowed(result)) is not None:
                refusals.append((overflowed, self._dialect.refusal("dq_overflow", result)))
        return sa.case(*refusals, else_=test) if refusals else test

    def _text_test(self, name: str, subject: Sql, text: str) -> Sql:
        self._dialect.require_functions()
        own = None if name == "search" else self._dialect.holds(name, subject, text)
        return super()._text_test(name, subject, text) if own is None else own

    def _term(self, term: form.Term) -> tuple[Sql, Kind]:
        if _nesting(term) > _MOST_NESTED:
            raise CannotEvaluate(f"In SQL, a condition can nest /, %, lower and upper {_MOST_NESTED} deep. Shorten it.")
        if not isinstance(term, form.Name | form.Value):
            self._dialect.require_functions()
        match term:
            case form.Value(int(whole)) if not -(2**63) <= whole < 2**63 and self._dialect.overflowed(ONE) is not None:
                raise CannotEvaluate("This database computes with integers of 64 bits. Write a larger one as 1e20.")
            case form.Arithmetic(symbol, left, right):
                return self._computed(symbol, self._number(left), self._number(right), form.may_be_zero(right))
            case form.Microseconds(name, _, _):
                return self._dialect.as_float(self._dialect.microseconds(*self.column(name))), "float"
            case form.Choice(test, then, otherwise, kind):
                first, second = (self._branch(branch, kind) for branch in (then, otherwise))
                return sa.case((self.matches(test), first), else_=second), kind
            case form.Function("floor", inner):
                return self._dialect.floor(self._number(inner)[0]), "float"
            case form.Function("nonzero", inner):
                number, kind = self._number(inner)
                return sa.func.nullif(number, ZERO), "integer" if kind == "boolean" else kind
            case form.Function("lower" | "upper" as case, inner):
                return self._dialect.in_case(case, self._typed(inner, ("text",))), "text"
            case form.Function("strip", inner):
                return self._dialect.stripped(self._typed(inner, ("text",))), "text"
            case form.Function("year" | "month" | "day" | "hour", inner) if not self._dialect.any_column_holds_text:
                self._typed(inner, TIMES)  # a database may take text that is no time for null
            case form.Function("abs", inner):
                number, kind = self._number(inner)
                is_computed = isinstance(inner, form.Arithmetic)
                return sa.func.abs(
                    self._dialect.distinct(number, kind), type_=number.type if is_computed else None
                ), kind
        return super()._term(term)

    def _branch(self, term: form.Term, kind: Kind) -> Sql:
        if kind == "text":
            return self._typed(term, ("text",))
        return (self._dialect.as_whole if kind == "integer" else self._as_float)(self._number(term)[0])

    def _as_float(self, number: Sql) -> Sql:
        """Only once, since databases limit how deeply expressions nest."""
        is_float = isinstance(number.type, sa.Float) and not isinstance(number, sa.BindParameter)
        return number if is_float else self._dialect.as_float(number)

    def _number(self, term: form.Term) -> tuple[Sql, Kind]:
        number, kind = self._numeric(term, (*NUMBERS, "boolean", "other"))
        return (sa.cast(number, sa.Integer) if kind == "boolean" else number), kind

    def _computed(self, symbol: str, a: tuple[Sql, Kind], b: tuple[Sql, Kind], may_be_zero: bool) -> tuple[Sql, Kind]:
        """As on a frame: integers stay exact, the rest are floats, and a remainder has the divisor's sign."""
        dialect, sides = self._dialect, (a, b)
        kinds = {kind for _, kind in sides}
        is_whole = symbol != "/" and (kinds == {"integer"} or (symbol != "%" and kinds <= {"integer", "other"}))
        left, right = ((dialect.as_whole if is_whole else self._as_float)(number) for number, _ in sides)
        if symbol not in "/%":
            return form.ARITHMETIC[symbol](left, right), "integer" if is_whole and len(kinds) == 1 else "float"
        divisor = sa.func.nullif(right, ZERO) if may_be_zero else right
        if is_whole:
            return (left % divisor + divisor) % divisor, "integer"
        quotient = left.op("/", precedence=8)(divisor)
        if symbol == "%":
            return left - divisor * dialect.floor(quotient), "float"
        if not may_be_zero:
            return quotient, "float"
        endless = sa.case((left > ZERO, dialect.infinite(1)), (left < ZERO, dialect.infinite(-1)))
        return sa.case((right == ZERO, endless), else_=quotient), "float"


def _uses(term: form.Term, used_as: Kind) -> Iterator[tuple[str, Kind]]:
    """Each column in the term, with what its cells must be."""
    match term:
        case form.Name(name):
            yield name, used_as
        case form.Microseconds(name, _, lenient=False):
            yield name, "naive time"
        case form.Arithmetic(_, left, right):
            yield from (*_uses(left, "float"), *_uses(right, "float"))
        case form.Choice(_, then, otherwise, kind):
            yield from (*_uses(then, kind), *_uses(otherwise, kind))
        case form.Function(name, inner):
            yield from _uses(inner, "float" if name in _OF_NUMBERS else "text" if name in _OF_TEXT else "naive time")


def _nesting(term: form.Term) -> int:
    """Of what names its operands several times, so that the SQL grows with each one inside another."""
    match term:
        case form.Arithmetic(symbol, left, right):
            return (symbol == "%" or (symbol == "/" and form.may_be_zero(right))) + max(_nesting(left), _nesting(right))
        case form.Function(name, inner):
            return (name in ("lower", "upper")) + _nesting(inner)
    return 0
