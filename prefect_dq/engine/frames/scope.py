"""A parsed row condition as a Polars expression. As in pandas, a null fails every test but `!=`."""

from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from prefect_dq.engine import condition_form as form
from prefect_dq.engine.frames.operand import Operand
from prefect_dq.engine.frames.regex import for_polars
from prefect_dq.engine.frames.table import Table
from prefect_dq.engine.literals import NUMBERS, TIMES, fit
from prefect_dq.engine.problems import CannotEvaluate, NeedsGx

_MISMATCH = (
    "The row condition applies a test to a column of another type, such as text against a number. "
    "Check the quotes around its values."
)


def matches(condition: form.Condition, table: Table) -> pl.Expr:
    """True or false for each row, never null."""
    match condition:
        case form.All(parts):
            return pl.all_horizontal([matches(part, table) for part in parts])
        case form.AnyOf(parts):
            return pl.any_horizontal([matches(part, table) for part in parts])
        case form.Not(part):
            return ~matches(part, table)
        case form.Compare("!=", left, right):
            return ~matches(form.Compare("==", left, right), table)
    try:
        return _test(condition, table).fill_null(False)
    except NeedsGx:
        return pl.lit(pl.Series(_test_in_pandas(condition, table)))


def _test(test: form.Condition, table: Table) -> pl.Expr:
    match test:
        case form.IsNull(term):
            return _operand(term, table).expr.is_null()
        case form.Among(term, values):
            subject = _operand(term, table)
            found = subject.among(fit(value, subject.kind) for value in values)
            return found.fill_null(True) if None in values else found
        case form.Compare(symbol, left, form.Value(value)):
            subject = _operand(left, table)
            return subject.compare(symbol, fit(value, subject.kind))
        case form.Compare(symbol, left, right):
            return _operand(left, table).compare_to(symbol, _operand(right, table))
        case form.TextTest(name, term, text) if (subject := _operand(term, table)).kind == "text":
            if name in ("startswith", "endswith"):
                return subject.expr.str.starts_with(text) if name == "startswith" else subject.expr.str.ends_with(text)
            if (pattern := text if name == "contains" else for_polars(text)) is not None:
                return subject.expr.str.contains(pattern, literal=name == "contains")
    raise NeedsGx


def _operand(term: form.Term, table: Table) -> Operand:
    match term:
        case form.Name(column) if operand := table.operand(column):
            return operand
        case form.Value(int(number) | float(number)):
            return Operand(pl.lit(number), *_NUMBER_TYPES[isinstance(number, float) or abs(number) >= 2**63])
        case form.Arithmetic(symbol, left, right):
            sides = [_operand(left, table), _operand(right, table)]
            whole = symbol != "/" and all(side.kind == "integer" for side in sides)
            values = [side.expr.cast(pl.Int128) if whole else side.number() for side in sides]
            computed = form.ARITHMETIC[symbol](*values)
            return Operand(computed if whole else computed.fill_nan(None), *_NUMBER_TYPES[not whole])
        case form.Function(name, inner):
            return _function(name, _operand(inner, table))
    raise NeedsGx


_NUMBER_TYPES: dict[bool, tuple[Any, Any]] = {False: (pl.Int128, "integer"), True: (pl.Float64, "float")}


def _function(name: str, subject: Operand) -> Operand:
    if name == "abs" and subject.kind in NUMBERS:
        return Operand(subject.expr.abs(), subject.dtype, subject.kind)
    if name == "len" and subject.kind == "text":
        return Operand(subject.expr.str.len_chars(), pl.UInt32, "integer")
    if name in ("lower", "upper", "strip") and subject.kind == "text":
        method = {"lower": "to_lowercase", "upper": "to_uppercase", "strip": "strip_chars"}[name]
        return Operand(getattr(subject.expr.str, method)(), pl.String, "text")
    if name in ("year", "month", "day", "hour") and subject.kind in TIMES:
        return Operand(getattr(subject.expr.dt, name)().cast(pl.Int32), pl.Int32, "integer")
    raise CannotEvaluate(_MISMATCH)


def _test_in_pandas(test: form.Condition, table: Table) -> Any:
    """For mixed objects, ordered categories, and regexes that Polars lacks."""

    def column(name: str) -> pd.Series:
        return table.take([name]).iloc[:, 0]

    try:
        match test:
            case form.IsNull(form.Name(name)):
                found = column(name).isna()
            case form.Among(form.Name(name), values):
                found = column(name).isin([fit(value, table.kind(name)) for value in values])
            case form.Compare(symbol, form.Name(name), form.Value(value)):
                found = form.COMPARISONS[symbol](column(name), fit(value, table.kind(name)))
            case form.Compare(symbol, form.Name(name), form.Name(other)):
                found = form.COMPARISONS[symbol](column(name), column(other))
            case form.TextTest(method, form.Name(name), text):
                options = {"regex": method == "search"} if method in ("search", "contains") else {}
                found = getattr(column(name).str, "contains" if options else method)(text, na=False, **options)
            case _:
                raise CannotEvaluate(_MISMATCH)
    except CannotEvaluate:
        raise
    except Exception:
        raise CannotEvaluate(_MISMATCH) from None
    return found.to_numpy(dtype=np.bool_, na_value=False)
