"""Turns each spelling of a row condition into the one parsed form. Text is parsed and never run."""

import ast
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from itertools import pairwise, product
from math import prod

import pandas as pd
from dateutil.parser import isoparse

from prefect_dq.compat.gx import as_data
from prefect_dq.compat.gx import row_conditions as gx_conditions
from prefect_dq.compat.gx_import import WHOLE_CONDITION
from prefect_dq.engine import conditions as form
from prefect_dq.engine.lowering import MISREAD_DURATION, lacks_year
from prefect_dq.model import limits
from prefect_dq.model.errors import CannotEvaluate
from prefect_dq.model.kinds import is_null

_GX_MAX_TESTS = 100
# GX 0.x also knew "python", for pandas text.
_PARSERS = ("great_expectations", "great_expectations__experimental__", "pandas", "python", "spark")

_STRING = r""" "{3}(?:[^\\]|\\.)*?"{3} | '{3}(?:[^\\]|\\.)*?'{3} | "(?!"")(?:[^"\\]|\\.)*" | '(?!'')(?:[^'\\]|\\.)*' """
_TOKENS = rf"""
    (?P<raw>\b[rR])? (?P<text>{_STRING}) (?P<another>(?=\s*[rR]?["']))? | (?P<unclosed>["'])
    | `[^`]*` | \#[^\r\n]* | [&|\r\n]
    | (?P<number>(?<![\w.]) \.?\d[\d.]*+ (?=and|or|not|i[fns]|else|for))
"""
_PANDAS_TOKENS = re.compile(_TOKENS, re.VERBOSE)
_SQL_TOKENS = re.compile(
    rf"{_TOKENS} | [<>!=]= | <> | = | \b(?:and|or|not|in|is|null|true|false)\b", re.VERBOSE | re.IGNORECASE
)
_ESCAPE = re.compile(r"""(\\[\\'"abfnrtvxuUN0-7]) | \\""", re.VERBOSE)
# As in DataFrame.query, & and | bind as loosely as `and` and `or`.
_AS_PYTHON = {"&": " and ", "|": " or ", "\n": " ", "\r": " ", "=": "==", "<>": "!=", "null": "None"}
_AS_PYTHON |= {"true": "True", "false": "False"}
_IF_THEN = re.compile(rf"{_STRING} | (?<![.\w]) (?:if|then) \b", re.VERBOSE | re.IGNORECASE)
# Python's grammar has one form that begins with a word, has two parts and binds more loosely than `or`.
_AS_LAMBDA = {"if": "lambda dq_if=", "then": ":"}


def parse_condition(row_condition: object, condition_parser: object = None) -> form.Condition | None:
    """Raises `CannotEvaluate` for a condition that is malformed or would run code."""
    if not isinstance(condition_parser, str | None) or condition_parser not in (None, *_PARSERS):
        raise CannotEvaluate(
            f"There is no condition_parser {condition_parser!r}. "
            'Use "great_expectations", "pandas" or "spark", or leave it out.'
        )
    if row_condition is None or (isinstance(row_condition, str) and not row_condition.strip()):
        return None
    return _parsed(as_data(row_condition), condition_parser == "spark", depth=0)


def parse_rule(rule: str) -> form.Condition:
    """A null leaves each test of a rule unknown, as in SQL."""
    with form.about_a_rule():
        return _spelt_out(_parse_text(rule, sql_spelling=False), as_pandas=False)


def _parsed(condition: object, sql_spelling: bool, depth: int) -> form.Condition:
    if depth > limits.CONDITION_NESTING:
        raise _too_deep()
    if isinstance(condition, Mapping) and WHOLE_CONDITION in condition:
        condition = condition[WHOLE_CONDITION]
    if isinstance(condition, Mapping) and "operator" in condition:
        condition = {**condition, "operator": str(getattr(condition["operator"], "value", condition["operator"]))}
    match condition:
        case str(text) | {"type": "pass_through", "pass_through_filter": str(text)}:
            return _spelt_out(_parse_text(text, sql_spelling), as_pandas=not sql_spelling)
        case {"type": "and" | "or" as joint, "conditions": [_, *_] as parts}:
            parsed = tuple(_parsed(part, sql_spelling, depth + 1) for part in parts)
            return form.All(parsed) if joint == "and" else form.AnyOf(parsed)
        case {"type": "nullity", "column": {"name": str(column)}, "is_null": bool(wants_null)}:
            return form.IsNull(form.Name(column)) if wants_null else form.Not(form.IsNull(form.Name(column)))
        case {"column": {"name": str(column)}, "operator": symbol, "other_column": {"name": str(other)}}:
            if symbol in form.COMPARISONS:  # GX leaves out the rows with a null here, even on pandas
                return form.Compare(symbol, form.Name(column), form.Name(other))
        case {"column": {"name": str(column)}, "operator": symbol, "parameter": value} if not is_null(value):
            many = isinstance(value, list | tuple | set)
            if symbol in ("IN", "NOT_IN") and many and not any(map(_is_container, value)):
                among = form.Among(form.Name(column), tuple(value))
                return _spelt_out(among, as_pandas=True, negated=symbol == "NOT_IN")
            if symbol in form.COMPARISONS and not _is_container(value):
                return _spelt_out(form.Compare(symbol, form.Name(column), form.Value(value)), as_pandas=True)
    raise CannotEvaluate('The row condition is neither text nor a GX Condition. Write it as `kind == "a"`.')


def _spelt_out(condition: form.Condition, as_pandas: bool, negated: bool = False) -> form.Condition:
    """With its rule for nulls spelt out. In pandas a null fails each test, so it meets `!=`, `not in` and `not`."""
    match condition:
        case form.Not(part):
            return _spelt_out(part, as_pandas, not negated)
        case form.All(parts) | form.AnyOf(parts):
            joint = form.All if isinstance(condition, form.All) != negated else form.AnyOf
            return joint(tuple(_spelt_out(part, as_pandas, negated) for part in parts))
        case form.Among(term, values) if any(map(is_null, values)):
            present = form.Among(term, tuple(value for value in values if not is_null(value)))
            return _spelt_out(form.AnyOf((present, form.IsNull(term))), as_pandas, negated)
        case form.Compare("!=", left, right):
            return _spelt_out(form.Compare("==", left, right), as_pandas, not negated)
    if not negated:
        return condition
    if not as_pandas or isinstance(condition, form.IsNull):
        return form.Not(condition)
    assert not isinstance(condition, form.Settled)
    terms = (condition.left, condition.right) if isinstance(condition, form.Compare) else (condition.term,)
    nulls = (form.IsNull(term) for term in terms if not isinstance(term, form.Value))
    return form.AnyOf((form.Not(condition), *nulls))


def _is_container(value: object) -> bool:
    return isinstance(value, list | tuple | set | Mapping)


# The parsed form as a GX `Condition`.


def to_gx(condition: form.Condition | None) -> gx_conditions.Condition | None:
    """The same condition as a GX object, or None where GX has no way to say it."""
    try:
        groups = _alternatives(condition)
    except (ValueError, TypeError):
        return None
    joined = [group[0] if len(group) == 1 else gx_conditions.AndCondition(conditions=group) for group in groups]
    return joined[0] if len(joined) == 1 else gx_conditions.OrCondition(conditions=joined)


def _alternatives(condition: form.Condition | None) -> list[list[gx_conditions.Condition]]:
    """GX takes an OR of ANDs only."""
    column = gx_conditions.Column
    match condition:
        case form.AnyOf((form.Not(test), form.IsNull(form.Name(name)))) if unequal := _unequal(test, name):
            groups = [[unequal]]
        case form.Not(form.Compare(_, form.Name(name)) | form.Among(form.Name(name)) as test) if unequal := _unequal(
            test, name
        ):
            groups = [[unequal, column(name).is_not_null()]]
        case form.Not(form.Compare("==", form.Name(name), form.Name(other))):
            groups = [[column(name) != column(other)]]
        case form.AnyOf(parts):
            groups = [group for part in parts for group in _alternatives(part)]
        case form.All(parts):
            choices = [_alternatives(part) for part in parts]
            if prod(map(len, choices)) > _GX_MAX_TESTS:
                raise ValueError
            groups = [[test for group in chosen for test in group] for chosen in product(*choices)]
        case form.Compare(symbol, form.Name(name), form.Value(other)):
            groups = [[form.COMPARISONS[symbol](column(name), other)]]
        case form.Compare(symbol, form.Name(name), form.Name(other)):
            groups = [[form.COMPARISONS[symbol](column(name), column(other))]]
        case form.Among(form.Name(name), values):
            groups = [[column(name).is_in(values)]]
        case form.IsNull(form.Name(name)):
            groups = [[column(name).is_null()]]
        case form.Not(form.IsNull(form.Name(name))):
            groups = [[column(name).is_not_null()]]
        case _:
            raise ValueError
    if sum(map(len, groups)) > _GX_MAX_TESTS:
        raise ValueError
    return groups


def _unequal(test: form.Condition, name: str) -> gx_conditions.Condition | None:
    """GX's `!=` or `not in` for the negated test. Both take in the nulls of the column."""
    match test:
        case form.Compare("==", form.Name(tested), form.Value(value)) if tested == name:
            unequal: gx_conditions.Condition = gx_conditions.Column(name) != value
            return unequal
        case form.Among(form.Name(tested), values) if tested == name:
            return gx_conditions.Column(name).is_not_in(values)
    return None


# Conditions written as pandas, GX or Spark text.

_COMPARISONS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Mod: "%"}
_TIMES: dict[str, Callable[..., object]] = {"date": date, "datetime": datetime, "time": time, "Timestamp": pd.Timestamp}
_DURATIONS: dict[str, Callable[..., object]] = {"timedelta": timedelta, "Timedelta": pd.Timedelta}
_MOST_DIGITS = 15
_HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")  # JSON's two escapes for an emoji stay two halves in Python


def _parse_text(text: str, sql_spelling: bool) -> form.Condition:
    if len(text) > limits.CONDITION_CHARACTERS:
        raise CannotEvaluate(f"The row condition is longer than {limits.CONDITION_CHARACTERS:,} characters.")
    python = (_SQL_TOKENS if sql_spelling else _PANDAS_TOKENS).sub(_as_python, text).strip()
    if _AS_LAMBDA.keys() <= {word.lower() for word in _IF_THEN.findall(python)}:
        python = _IF_THEN.sub(lambda word: _AS_LAMBDA.get(word[0].lower(), word[0]), python)
    try:
        tree = ast.parse(python, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise _refusal("it is not a valid expression; a name such as `from` or `unit price` needs backticks") from None
    if any(_HALF_CHARACTER.search(text) for text in _texts_in(tree)):
        raise _refusal(r"its text holds half of a character, such as \ud83d; write the character itself")
    level: list[ast.AST] = [tree]
    for _ in range(limits.CONDITION_NESTING):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise _too_deep()
    return _condition(tree)


def _texts_in(tree: ast.expr) -> list[str]:
    return [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def _too_deep() -> CannotEvaluate:
    return CannotEvaluate(f"The row condition is nested more than {limits.CONDITION_NESTING} levels deep.")


def _as_python(match: re.Match[str]) -> str:
    token = match.group()
    if match["unclosed"]:
        raise _refusal("one of its quotes is never closed")
    if match["another"] is not None:  # Python would join them, and ["a" "b"] would match neither
        raise _refusal("two quoted texts stand side by side; put a comma between them, or a backslash before a quote")
    if match["text"]:  # Python keeps the backslash of a regex's \d too, but warns of it
        return token if match["raw"] else _ESCAPE.sub(lambda escape: escape[1] or r"\\", token)
    if match["number"]:  # and it warns of `1and`
        return f"{token} "
    if token[0] == "#":  # or it would take in the next lines, which are joined to this one
        if match.start() and not match.string[match.start() - 1].isspace():
            raise _refusal("it has a # inside a word; put a column's name in backticks")
        return ""
    return f"col({token[1:-1]!r})" if token[0] == "`" else _AS_PYTHON.get(token.lower(), token.lower())


def _refusal(reason: str) -> CannotEvaluate:
    return CannotEvaluate(
        f"The row condition is refused: {reason}. Compare columns with values or other columns, "
        'and join the tests with `and`, `or` and `not`, as in `kind == "a" and size > 1`.'
    )


def _condition(node: ast.expr) -> form.Condition:
    match node:
        case ast.BoolOp(op, values):
            return (form.All if isinstance(op, ast.And) else form.AnyOf)(tuple(map(_condition, values)))
        case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
            return form.Not(_condition(operand))
        case ast.Compare(left, ops, comparators):
            sides = pairwise([left, *comparators])
            parts = tuple(_comparison(op, *pair) for op, pair in zip(ops, sides, strict=True))
            return parts[0] if len(parts) == 1 else form.All(parts)
        case ast.Lambda(ast.arguments(args=[ast.arg("dq_if")], defaults=[premise]), conclusion):
            return form.AnyOf((form.Not(_condition(premise)), _condition(conclusion)))
        case ast.Call(ast.Attribute(subject, method), arguments, keywords) if method != "fillna":
            return _test(subject, method, arguments, {keyword.arg: _value(keyword.value) for keyword in keywords})
    term = _term(node)
    if not isinstance(term, form.Name | form.Coalesce):
        raise _refusal("it compares nothing")
    return form.Compare("==", _about_a_column(node), form.Value(True))


def _comparison(op: ast.cmpop, left: ast.expr, right: ast.expr) -> form.Condition:
    test: form.Condition
    match op, right:
        case (ast.Is() | ast.IsNot(), ast.Constant(None)):
            test = form.IsNull(_about_a_column(left))
        case (ast.In() | ast.NotIn(), _) | (ast.Eq() | ast.NotEq(), ast.List() | ast.Tuple()):
            test = form.Among(_about_a_column(left), _values(right))
        case _ if type(op) in _COMPARISONS:
            symbol = _COMPARISONS[type(op)]
            if isinstance(_term(left), form.Value):
                symbol, left, right = _MIRRORED.get(symbol, symbol), right, left
            return form.Compare(symbol, _about_a_column(left), _term(right))
        case _:
            raise _refusal("it uses `is` with something other than None")
    return form.Not(test) if isinstance(op, ast.IsNot | ast.NotIn | ast.NotEq) else test


def _test(
    subject: ast.expr, method: str, arguments: list[ast.expr], options: dict[str | None, object]
) -> form.Condition:
    if options.get("na") is False:
        del options["na"]  # what these tests do with nulls anyway
    match subject, method.lower(), arguments:
        case (_, "isnull" | "isna", []) if not options:
            return form.IsNull(_about_a_column(subject))
        case (_, "notnull" | "notna" | "isnotnull", []) if not options:
            return form.Not(form.IsNull(_about_a_column(subject)))
        case (_, "isin", [values]) if not options:
            return form.Among(_about_a_column(subject), _values(values))
        case (_, "between", [low, high]) if not options:
            return form.All((_comparison(ast.GtE(), subject, low), _comparison(ast.LtE(), subject, high)))
        case (ast.Attribute(column, "str"), "startswith" | "endswith" | "contains", [ast.Constant(str(text))]):
            name = "search" if method == "contains" and options.pop("regex", True) else method.lower()
            if not options:
                return form.TextTest(name, _about_a_column(column), text)
    raise _refusal(f"it calls .{method}(), which is not supported in this form")


def _about_a_column(node: ast.expr) -> form.Term:
    term = _term(node)
    if not any(True for _ in form.columns_in(term)):
        raise _refusal("one of its tests names no column")
    return term


def _term(node: ast.expr) -> form.Term:
    match node:
        case ast.Name(column) | ast.Call(ast.Name("col"), [ast.Constant(str(column))], []):
            return form.Name(column)
        case ast.Constant(None):
            raise _refusal("it has None for a value, where `column.isnull()` or `column.notnull()` is meant")
        case ast.Constant(int(number)) | ast.UnaryOp(_, ast.Constant(int(number))) if number > sys.float_info.max:
            raise _refusal("it has a number that is too large for any column")
        case ast.Constant(str() | int() | float() as value):
            return form.Value(value)
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, ast.Constant(int(number) | float(number))):
            return form.Value(-number if isinstance(sign, ast.USub) else number)
        case ast.UnaryOp(ast.USub(), operand):
            return form.Arithmetic("-", form.Value(0), _term(operand))
        case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
            return form.Arithmetic(_ARITHMETIC[type(op)], _operand(left), _operand(right))
        case ast.Call(ast.Name("date"), [ast.Constant(str(text))], []):
            try:
                isoparse(text)
            except (ValueError, OverflowError):
                raise _refusal('date() takes a date such as "2026-03-01"') from None
            return form.Value(text)
        case ast.Call(ast.Name(maker) | ast.Attribute(ast.Name("datetime" | "dt" | "pd"), maker), parts, []) if (
            maker in _TIMES
        ):
            return form.Value(_time(maker, parts))
        case ast.Call(ast.Name("abs"), [operand], []) | ast.Call(ast.Attribute(operand, "abs"), [], []):
            return form.Function("abs", _term(operand))
        case ast.Call(
            ast.Attribute(ast.Attribute(operand, "str"), "len" | "lower" | "upper" | "strip" as name), [], []
        ):
            return form.Function(name, _term(operand))
        case ast.Attribute(ast.Attribute(operand, "dt"), "year" | "month" | "day" | "hour" | "days" as name):
            return form.Function(name, _term(operand))
        case ast.Call(ast.Attribute(ast.Attribute(operand, "dt") | operand, "total_seconds"), [], []):
            return form.Function("total_seconds", _term(operand))
        case ast.Attribute(ast.BinOp() as operand, "days"):
            return form.Function("days", _term(operand))
        case ast.Call(ast.Name(maker) | ast.Attribute(ast.Name("datetime" | "dt" | "pd"), maker), parts, keywords) if (
            maker in _DURATIONS
        ):
            return form.Value(_duration(maker, parts, keywords))
        case ast.Call(ast.Name("round"), [operand, *digits], []) | ast.Call(
            ast.Attribute(operand, "round"), digits, []
        ):
            return form.Round(_term(operand), _digits(digits))
        case ast.Call(ast.Name("coalesce"), [first, *defaults], []) | ast.Call(
            ast.Attribute(first, "fillna"), defaults, []
        ) if defaults:
            if len(defaults) > limits.CONDITION_NESTING:  # each default lies inside the one before it
                raise _too_deep()
            return form.Coalesce((_about_a_column(first), *map(_operand, defaults)))
        case ast.Attribute(parent, field) if not field.startswith("__"):
            if isinstance(outer := _term(parent), form.Name) and not outer.column.endswith((".dt", ".str")):
                return form.Name(f"{outer.column}.{field}")
    raise _refusal("it holds something other than columns, values and simple arithmetic")


def _operand(node: ast.expr) -> form.Term:
    match term := _term(node):
        case form.Value(int(number)) if abs(number) > limits.COMPUTED_INTEGER:
            raise _refusal("it computes with an integer of more than 36 digits; write it as a float, such as 1e40")
    return term


def _digits(given: list[ast.expr]) -> int:
    match list(map(_value, given)) or [0]:
        case [int(digits)] if abs(digits) <= _MOST_DIGITS:
            return digits
    raise _refusal(f"round() takes a whole number of digits, at most {_MOST_DIGITS}")


def _duration(maker: str, parts: list[ast.expr], keywords: list[ast.keyword]) -> object:
    given = list(map(_value, parts))
    if not any(isinstance(part, str) and MISREAD_DURATION.search(part) for part in given):
        with suppress(TypeError, ValueError, OverflowError):
            length = _DURATIONS[maker](*given, **{str(one.arg): _value(one.value) for one in keywords})
            if pd.Timedelta(length) is not pd.NaT:
                return length
    raise _refusal(f'its {maker}() is no valid duration, such as "1.5 hours"')


def _time(maker: str, parts: list[ast.expr]) -> object:
    given = list(map(_value, parts))
    if not any(map(lacks_year, given)):
        with suppress(TypeError, ValueError, OverflowError):
            if (moment := _TIMES[maker](*given)) is not pd.NaT:
                return moment
    raise _refusal(f'its {maker}() is no valid time, such as "2026-03-01 12:00"')


def _value(node: ast.expr) -> object:
    if isinstance(node, ast.Constant) and node.value is None:
        return None
    term = _term(node)
    if not isinstance(term, form.Value):
        raise _refusal("a column stands where a value is needed; put text in quotes")
    return term.value


def _values(node: ast.expr) -> tuple[object, ...]:
    return tuple(map(_value, node.elts)) if isinstance(node, ast.List | ast.Tuple | ast.Set) else (_value(node),)
