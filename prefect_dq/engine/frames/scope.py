"""A parsed row condition as a Polars expression, and the values that a frame's cells must be asked about."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial

import numpy as np
import pandas as pd
import polars as pl
from attrs import evolve

from prefect_dq.dialects.regex import for_polars
from prefect_dq.engine import conditions as form
from prefect_dq.engine.check import COMPARING_COLUMNS, FORBIDDEN_SET, Check
from prefect_dq.engine.frames.by_value import Searcher
from prefect_dq.engine.frames.operand import Operand
from prefect_dq.engine.frames.rules import compared
from prefect_dq.engine.frames.table import Table
from prefect_dq.engine.lowering import Lowering, kind_of_time, with_times_in_any_spelling
from prefect_dq.model.errors import CannotEvaluate, NeedsGx
from prefect_dq.model.kinds import (
    ISO_TIME,
    NUMBERS,
    TIMES,
    Kind,
    UnlikeTypes,
    comparable,
    fit,
    kind_of_value,
    require_comparable,
    sort_of,
    spellings,
    texts_read_as,
)
from prefect_dq.model.limits import COMPUTED_INTEGER

_MISMATCH = (
    "The row condition applies a test to a column of another type, such as text against a number. "
    "Check the quotes around its values."
)


def with_values_as_held(check: Check, table: Table) -> Check:
    """The check, with its forbidden values spelt as this table's cells spell them. Raises `UnlikeTypes`."""
    if check.core_type in COMPARING_COLUMNS and not check.is_custom:
        if not _can_be_compared([form.Name(name) for name in check.columns], table):
            # A column with no values has no type to speak of.
            return evolve(check, memo={tuple(map(table.kind, check.columns)): check.judge})
    elif check.core_type == FORBIDDEN_SET and (values := check.judge.arguments["value_set"]):
        with suppress(UnlikeTypes):
            if (kind := table.kind(check.columns[0])) != "other":
                check.fitted(kind)
                return check
        return evolve(
            check, judge=check.judge.replace(value_set=_held(values, form.Name(check.columns[0]), table)), memo={}
        )
    return check


def matches(condition: form.Condition, table: Table) -> pl.Expr:
    """True or false for each row, never null."""
    return truth(condition, table).fill_null(False)


def truth(condition: form.Condition, table: Table, is_rule: bool = False) -> pl.Expr:
    """Null where it is unknown."""

    @cache
    def kind_of(name: str) -> Kind:
        return "other" if _is_blank(name, table) else table.kind(name)

    def is_text(name: str) -> bool:
        operand = table.operand(name)
        return operand is not None and operand.kind == "text" and not operand.categorical

    lowered = Lowering(kind_of, cache(partial(_time_kind, table=table)), is_rule).lowered(condition)
    return _truth(with_times_in_any_spelling(lowered, is_text, reads_times=True), table)


def _is_blank(name: str, table: Table) -> bool:
    """A file's column without values is floats or text or has no type, whatever it was meant to hold."""
    if (x := table.operand(name)) is None:
        return not table.cells(name)
    return x.kind in ("text", "float") and _first(x.expr.is_not_null(), name, table) is None


def _first(test: pl.Expr, name: str, table: Table) -> str | None:
    found = table.lazy([name]).filter(test).head(1).collect(engine="streaming")
    return str(found.item()) if found.height else None


def _time_kind(name: str, table: Table) -> Kind | None:
    if (x := table.operand(name)) is None or x.kind != "text":
        return None
    return kind_of_time(_first(x.expr.str.contains(f"^{ISO_TIME}$"), name, table))


def _truth(condition: form.Condition, table: Table, keeps_nan: bool = False) -> pl.Expr:
    match condition:
        case form.All(parts):
            return pl.all_horizontal([_truth(part, table, keeps_nan) for part in parts])
        case form.AnyOf(parts):
            return pl.any_horizontal([_truth(part, table, keeps_nan) for part in parts])
        case form.Not(part):
            return ~_truth(part, table, keeps_nan)
        case form.Settled(part, excuses):
            is_excused = pl.any_horizontal(False, *(_truth(excuse, table) for excuse in excuses))
            # It tests by itself that its numbers are finite.
            return _truth(part, table, keeps_nan=True).fill_null(False) | (is_excused & pl.lit(None, pl.Boolean))
        case form.Compare("<" | "<=" | ">" | ">=" as symbol, form.Name(name), form.Value(value)):
            if kind_of_value(value) == "aware time" and (x := table.operand(name)) and x.kind == "text":
                return x.as_times("aware time", strict=True).compare(symbol, value)
    test = _fitted(condition, table)
    try:
        return _test(test, table, keeps_nan)
    except NeedsGx:
        return pl.lit(_test_in_pandas(test, table))


def _fitted(test: form.Condition, table: Table) -> form.Condition:
    """The test with its values as the column holds them."""
    match test:
        case form.Compare("==", term, form.Value(value)):
            return _fitted(form.Among(term, (value,)), table)
        case form.Among(term, values):
            if (kind := _kind(term, table)) == "other":
                # As in GX, a value picks the cells of its own sort where the column has some.
                sorts = {sort_of(kind_of_value(cell)) for cell in _cells(term, table)}
                if len(sorts) > 1 and all(sort_of(kind_of_value(value)) in sorts for value in values):
                    return test
            else:
                with suppress(UnlikeTypes):
                    return form.Among(term, tuple(comparable(value, kind) for value in values))
            return form.Among(term, tuple(_held(values, term, table)))
        case form.Compare(_, term, form.Value(value)) if _kind(term, table) == "other":
            _held([value], term, table)  # refuses a value that is like no cell
        case form.Compare(symbol, term, form.Value(value)):
            try:
                return form.Compare(symbol, term, form.Value(comparable(value, _kind(term, table))))
            except UnlikeTypes:
                cells, kind = _cells(term, table), kind_of_value(value)
                read = texts_read_as(kind, cells) if kind != "other" else {}
                if len(read) < len(cells):
                    raise
            kind = "naive time" if kind == "date" else kind  # whose cells may have a time of day
            holds, bound = form.COMPARISONS[symbol], fit(value, kind)
            return form.Among(term, tuple(text for text, meaning in read.items() if holds(fit(meaning, kind), bound)))
        case form.Compare(_, left, right) if not _can_be_compared([left, right], table):
            return form.Among(right if _cells(left, table) else left, ())  # unknown in every row
    return test


def _held(values: Sequence[object], term: form.Term, table: Table) -> list[object]:
    cells, kind = _cells(term, table), _kind(term, table)
    if cells and kind not in ("text", "other"):
        return [comparable(value, kind) for value in values]
    return spellings(values, cells)


def _can_be_compared(terms: Sequence[form.Term], table: Table) -> bool:
    """Raises for columns of unlike types, but is only false if one of them has no values."""
    kinds = [_kind(term, table) for term in terms]
    with suppress(UnlikeTypes):
        require_comparable(*kinds)
        if "other" not in kinds:
            return True
    held = [set(map(kind_of_value, _cells(term, table))) for term in terms]
    present = [found for found in held if found]
    for found in present[1:]:
        if set(map(sort_of, found)).isdisjoint(map(sort_of, present[0])):
            raise UnlikeTypes(min(present[0]), min(found))
    return all(held)


def _kind(term: form.Term, table: Table) -> Kind:
    return table.kind(term.column) if isinstance(term, form.Name) else _computed(term, table).kind


def _cells(term: form.Term, table: Table) -> list[object]:
    if isinstance(term, form.Name):
        return table.cells(term.column)
    return table.cells_of(_computed(term, table), form.columns_in(term))


def _computed(term: form.Term, table: Table) -> Operand:
    try:
        return _operand(term, table)
    except NeedsGx:
        raise CannotEvaluate(_MISMATCH) from None


def _test(test: form.Condition, table: Table, keeps_nan: bool) -> pl.Expr:
    def tested(term: form.Term) -> Operand:
        x = _operand(term, table)
        may_be_nan = x.kind == "float" and not isinstance(term, form.Name)
        return evolve(x, expr=x.expr.fill_nan(None)) if may_be_nan and not keeps_nan else x

    match test:
        case form.IsNull(term):
            return tested(term).expr.is_null()
        case form.Among(term, values):
            return tested(term).among(values)
        case form.Compare(symbol, left, form.Value(value)):
            return tested(left).compare(symbol, value)
        case form.Compare(symbol, left, right):
            return compared(tested(left), symbol, tested(right))
        case form.TextTest(name, term, text) if (subject := tested(term)).kind == "text":
            if name in ("startswith", "endswith"):
                return subject.expr.str.starts_with(text) if name == "startswith" else subject.expr.str.ends_with(text)
            if (pattern := text if name == "contains" else for_polars(text)) is not None:
                return subject.expr.str.contains(pattern, literal=name == "contains")
            cells = pd.Series(table.cells_of(subject, form.columns_in(term)), dtype=object)
            return subject.among(cells[_searched(text, cells)])
    raise NeedsGx


def _operand(term: form.Term, table: Table) -> Operand:
    match term:
        case form.Name(column) if operand := table.operand(column):
            return operand
        case form.Value(int(number)) if abs(number) <= COMPUTED_INTEGER:
            return _number(pl.lit(int(number), pl.Int128), is_whole=True)
        case form.Value(int(number) | float(number)):
            return _number(pl.lit(float(number)), is_whole=False)
        case form.Arithmetic(symbol, left, right):
            return _arithmetic(symbol, _numeric(left, table), _numeric(right, table))
        case form.Function("abs" | "floor" | "nonzero" as name, inner):
            return _function(name, _numeric(inner, table))
        case form.Function(name, inner):
            return _function(name, _operand(inner, table))
        case form.Microseconds(name, kind, lenient):
            return _number(_microseconds(name, kind, lenient, table), is_whole=False)
        case form.Choice(test, then, otherwise, kind):
            first, second = (_branch(branch, kind, table) for branch in (then, otherwise))
            chosen = pl.when(_truth(test, table)).then(first).otherwise(second)
            return Operand(chosen, pl.String, kind) if kind == "text" else _number(chosen, kind == "integer")
    raise NeedsGx


def _numeric(term: form.Term, table: Table) -> Operand:
    if isinstance(term, form.Name) and table.kind(term.column) not in NUMBERS and _is_blank(term.column, table):
        return _number(pl.lit(None, pl.Float64), is_whole=False)
    return _operand(term, table)


def _branch(term: form.Term, kind: Kind, table: Table) -> pl.Expr:
    if kind != "text":
        x = _numeric(term, table)
        return x.expr.cast(pl.Int128) if kind == "integer" else x.number()
    if isinstance(term, form.Value):
        return pl.lit(term.value)
    return (
        pl.lit(None, pl.String)
        if isinstance(term, form.Name) and _is_blank(term.column, table)
        else _operand(term, table).expr
    )


def _arithmetic(symbol: str, a: Operand, b: Operand) -> Operand:
    are_whole = a.kind == b.kind == "integer"
    if symbol == "/" or (symbol == "%" and not are_whole):
        divide = partial(_divided, symbol)
        return _number(pl.map_batches([a.number(), b.number()], divide, pl.Float64, is_elementwise=True), False)
    if not are_whole:
        return _number(form.ARITHMETIC[symbol](a.number(), b.number()), is_whole=False)
    left, right = a.expr.cast(pl.Int128), b.expr.cast(pl.Int128)
    if symbol == "*" and {a.dtype, b.dtype} & {pl.Int128, pl.UInt64}:
        return _number(pl.map_batches([left, right], _product, pl.Int128, is_elementwise=True), is_whole=True)
    return _number(form.ARITHMETIC[symbol](left, right), is_whole=True)


def _divided(symbol: str, sides: Sequence[pl.Series]) -> pl.Series:
    """Polars would multiply by the inverse of a constant, so that 35 / 100 is not 0.35, and 49.0 % 49 is 49."""
    left, right = (side.to_numpy() for side in sides)
    with np.errstate(all="ignore"):
        result = pl.Series(left / right if symbol == "/" else left - right * np.floor(left / right))
    return pl.select(pl.when(sides[0].is_not_null(), sides[1].is_not_null()).then(result)).to_series()


def _product(factors: Sequence[pl.Series]) -> pl.Series:
    """Polars would wrap around."""
    left, right = factors
    if ((left.cast(pl.Float64) * right.cast(pl.Float64)).abs() > float(COMPUTED_INTEGER)).any():
        raise CannotEvaluate("A product of integers has more than 36 digits. Multiply by 1.0 first to use floats.")
    return left * right


def _microseconds(name: str, kind: Kind, lenient: bool, table: Table) -> pl.Expr:
    if _is_blank(name, table):
        return pl.lit(None, pl.Float64)
    x = _operand(form.Name(name), table)
    if x.kind == "text":
        if kind not in TIMES:
            raise CannotEvaluate(
                f"The row condition needs numbers or ISO times in {name!r}, which holds other text. "
                "In a file, one stray word makes a whole column of numbers text. "
                "To rank other text, use expect_column_pair_values_a_to_be_greater_than_b."
            )
        return (x.as_times(kind, strict=not lenient).expr // 1000).cast(pl.Float64)
    if x.kind not in (*TIMES, "duration"):
        raise NeedsGx
    ticks, unit = x.expr.to_physical(), getattr(x.dtype, "time_unit", "day")
    if unit in ("us", "ns"):
        return (ticks if unit == "us" else ticks // 1000).cast(pl.Float64)
    return ticks.cast(pl.Float64) * (1e3 if unit == "ms" else 86_400e6)


def _number(expr: pl.Expr, is_whole: bool) -> Operand:
    return Operand(expr, pl.Int128, "integer") if is_whole else Operand(expr, pl.Float64, "float")


def _function(name: str, subject: Operand) -> Operand:
    if name == "abs" and subject.kind in ("integer", "boolean"):  # Polars would leave an Int8's -128 negative
        return _number(subject.expr.cast(pl.Int128).abs(), is_whole=True)
    if name == "abs" and subject.kind in NUMBERS:
        return Operand(subject.expr.abs(), subject.dtype, subject.kind)
    if name == "floor":
        return _number(subject.number().floor(), is_whole=False)
    if name == "nonzero":
        return evolve(subject, expr=pl.when(subject.number() != 0).then(subject.expr))
    if name == "len" and subject.kind == "text":
        return Operand(subject.expr.str.len_chars(), pl.UInt32, "integer")
    if name in ("lower", "upper", "strip") and subject.kind == "text":
        method = {"lower": "to_lowercase", "upper": "to_uppercase", "strip": "strip_chars"}[name]
        return Operand(getattr(subject.expr.str, method)(), pl.String, "text")
    if name in ("year", "month", "day", "hour") and subject.kind in TIMES and (name, subject.kind) != ("hour", "date"):
        return Operand(getattr(subject.expr.dt, name)().cast(pl.Int32), pl.Int32, "integer")
    raise CannotEvaluate(_MISMATCH)


def _searched(pattern: str, texts: pd.Series) -> pd.Series:
    try:
        Searcher(pattern).in_each(pd.Series([""]))  # with no texts, as in a lint, nothing would read the pattern
        return Searcher(pattern).in_each(texts)
    except (re.error, ValueError):
        raise CannotEvaluate(f"The regex {pattern!r} in the row condition is not valid. Correct it.") from None


def _test_in_pandas(test: form.Condition, table: Table) -> pl.Series:
    """For mixed objects and ordered categories."""

    def column(name: str) -> pd.Series:
        return table.take([name]).iloc[:, 0]

    try:
        match test:
            case form.IsNull(form.Name(name)):
                return pl.Series(column(name).isna().to_numpy())
            case form.Among(form.Name(name), values):
                found = column(name).isin(values)
            case form.Compare(symbol, form.Name(name), form.Value(value)):
                found = form.COMPARISONS[symbol](column(name), value)
            case form.Compare(symbol, form.Name(name), form.Name(other)):
                found = form.COMPARISONS[symbol](column(name), column(other))
            case form.TextTest(method, form.Name(name), text):
                cells = column(name).astype(object).reset_index(drop=True)
                texts = cells[[isinstance(cell, str) for cell in cells]]
                if texts.empty and cells.notna().any():
                    raise CannotEvaluate(_MISMATCH)
                layout = {"startswith": r"\A{}", "endswith": r"{}\Z", "contains": "{}"}.get(method)
                found = _searched(layout.format(re.escape(text)) if layout else text, texts)
                found = found.reindex(cells.index, fill_value=False)
            case _:
                raise CannotEvaluate(_MISMATCH)
    except CannotEvaluate:
        raise
    except Exception:
        raise CannotEvaluate(_MISMATCH) from None
    unknown = table.take(list(form.columns_in(test))).isna().any(axis="columns").to_numpy()
    return pl.Series(found.to_numpy(dtype=np.bool_, na_value=False)).set(pl.Series(unknown), None)
