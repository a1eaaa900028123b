"""Fills in `$PARAMETER` arguments. GX's own evaluator keeps global state and takes None for "no bound"."""

import ast
import math
import operator
from collections.abc import Callable, Collection, Mapping
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from prefect_dq.model import limits
from prefect_dq.model.as_of import in_zone
from prefect_dq.model.errors import CannotEvaluate, did_you_mean

_Functions = Mapping[str, Callable[..., object]]

_MARK = "$PARAMETER"
_NESTED = (dict, list, tuple)
_OPERATORS: dict[type, Callable[..., object]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,  # overflows at once, where integer powers could run for ever
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: _Functions = {
    "abs": abs,
    "cos": math.cos,
    "datetime": datetime,
    "exp": math.exp,
    "now": datetime.now,
    "round": lambda number, digits=None: round(number) if digits is None else round(float(number), int(digits)),
    "sgn": lambda number: (number > 0) - (number < 0),
    "sin": math.sin,
    "tan": math.tan,
    "timedelta": timedelta,
    "trunc": int,
}
_CONSTANTS = {"pi": math.pi, "e": math.e}


def is_parameter(argument: object) -> bool:
    return isinstance(argument, dict) and _MARK in argument


def has_parameter(argument: object) -> bool:
    if isinstance(argument, dict):
        return _MARK in argument or has_parameter(list(argument.values()))
    return isinstance(argument, list | tuple) and any(
        has_parameter(one) for one in argument if isinstance(one, _NESTED)
    )


def substitute(argument: Any, parameters: Mapping[str, object], as_of: datetime | None = None) -> Any:
    """GX leaves a parameter inside a list as it is, where it matches nothing."""
    if not has_parameter(argument):
        return argument
    if not isinstance(argument, dict):
        return [substitute(item, parameters, as_of) for item in argument]
    if is_parameter(argument):
        return _evaluate(argument, parameters, as_of)
    return {name: substitute(value, parameters, as_of) for name, value in argument.items()}


def _evaluate(argument: Mapping[str, object], parameters: Mapping[str, object], as_of: datetime | None) -> object:
    text = str(argument[_MARK]).strip()
    if (stored := f"{_MARK}.{text}") in argument:
        parameters = {text: argument[stored], **parameters}
    if text in parameters or text.startswith("urn:"):
        return _lookup(text, parameters)
    if len(text) > limits.PARAMETER_EXPRESSION_CHARACTERS:
        raise CannotEvaluate(
            f"A parameter expression is longer than {limits.PARAMETER_EXPRESSION_CHARACTERS:,} characters."
        )
    functions = {**_FUNCTIONS, "now": lambda: in_zone(as_of, None).replace(tzinfo=None)} if as_of else _FUNCTIONS
    try:
        value = _compute(ast.parse(text.replace("^", "**"), mode="eval").body, parameters, functions)
    except (SyntaxError, ArithmeticError, TypeError, ValueError, RecursionError, MemoryError):
        value = math.nan
    if value != value:
        raise CannotEvaluate(
            f"The parameter expression {text!r} cannot be computed. "
            f"It may use parameters, numbers, + - * / ^ and {', '.join(_FUNCTIONS)}."
        )
    return value


def _lookup(name: str, parameters: Mapping[str, object]) -> object:
    if name not in parameters:
        raise CannotEvaluate(
            f"The parameter {name!r} has no value. Pass parameters={{{name!r}: ...}}.{did_you_mean(name, parameters)}"
        )
    value = parameters[name]
    if type(value).__name__ in ("NoneType", "NAType", "NaTType") or (isinstance(value, float) and math.isnan(value)):
        raise CannotEvaluate(f"The parameter {name!r} is {value}, which would switch the check off. Give it a value.")
    return value


def _single(value: Any) -> object:
    """NumPy's numbers would wrap around, and divide by zero to give a bound that nothing exceeds."""
    if isinstance(value, np.number) and not isinstance(value, np.timedelta64):
        return value.item()
    return float(value) if isinstance(value, Collection) else value  # type: ignore[arg-type]


def _compute(node: ast.expr, parameters: Mapping[str, object], functions: _Functions) -> object:
    match node:
        case ast.Constant(int(number) | float(number)):
            return number
        case ast.Name(name) if name not in parameters and name.lower() in _CONSTANTS:
            return _CONSTANTS[name.lower()]
        case ast.Name(name):
            return _single(_lookup(name, parameters))
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_compute(operand, parameters, functions))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_compute(left, parameters, functions), _compute(right, parameters, functions))
        case ast.Call(ast.Name(name), arguments, keywords) if name in functions:
            named = {str(keyword.arg): _compute(keyword.value, parameters, functions) for keyword in keywords}
            return functions[name](*(_compute(argument, parameters, functions) for argument in arguments), **named)
    raise ValueError
