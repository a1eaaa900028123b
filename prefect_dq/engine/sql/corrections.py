"""Mends the places where a database would silently read GX's SQL as another question."""

import re
import sys
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from math import copysign, isinf
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import sqlalchemy as sa
from sqlalchemy.sql import visitors
from sqlalchemy.sql.operators import eq, in_op, is_comparison, ne, not_regexp_match_op, regexp_match_op

from prefect_dq.engine.literals import NUMBERS, TIMES, Kind
from prefect_dq.engine.problems import CannotEvaluate

# psycopg 3 binds at most 65,535 values in a statement, and an array counts as one.
_VALUES_WORTH_AN_ARRAY = 200
_CLASS_OR_ESCAPE = re.compile(r"\[\^?\]?(?:\\.|[^\]\\])*\]|\\.", re.DOTALL)
# To PostgreSQL, \b is a backspace, so a forbidden word would never be found.
_WORD_BOUNDARIES = {r"\b": r"\y", r"\B": r"\Y"}


def corrected(statement: Any, family: str, kinds: Mapping[str, Kind], leave: Sequence[Any] = ()) -> Any:
    """A corrected copy. What is in `leave` is the user's own SQL, or is corrected already."""

    def function(call: Any) -> None:
        if family == "mysql" and call.name == "length":  # which counts bytes
            call.name = "char_length"

    def binary(test: Any) -> None:
        sides = [kinds.get(getattr(side, "name", "")) for side in (test.left, test.right)]
        if family == "sqlite" and is_comparison(test.operator) and all(side in TIMES for side in sides):
            test.left, test.right = _spelt(test.left), _spelt(test.right)
        if not isinstance(bound := test.right, sa.BindParameter) or bound.value is None:
            return
        values = list(bound.value) if bound.expanding else [bound.value]
        kind = sides[0]
        if kind == "integer" and is_comparison(test.operator):  # as a float, a large integer loses its last digits
            values = [int(value) if _is_whole(value) else value for value in values]
        if family == "sqlite" and values and all(isinstance(value, date) for value in values):
            test.left, values = _spelt(test.left), [_sqlite_time(value) for value in values]
        elif family == "sqlite" and values and all(isinstance(value, time) for value in values):
            test.left, values = _spelt(test.left, "%H:%M:%f"), [value.isoformat("milliseconds") for value in values]
        elif family == "postgresql" and _is_regex_test(test.operator):
            values = [_CLASS_OR_ESCAPE.sub(lambda found: _WORD_BOUNDARIES.get(found[0], found[0]), bound.value)]
        elif family == "mysql":
            values = [_for_mysql(value, kind) for value in values]
        values = [_plain(value) for value in values]
        common = _common_type(values)
        if family == "postgresql" and len(values) > _VALUES_WORTH_AN_ARRAY and not isinstance(common, _Mixed):
            _with_array(test, values, common or sa.literal(values[0]).type)
        elif common is not None:
            test.right = sa.bindparam(None, values if bound.expanding else values[0], common, expanding=bound.expanding)
            test.right.expand_op = bound.expand_op

    return visitors.cloned_traverse(statement, {"stop_on": leave}, {"function": function, "binary": binary})


def _is_regex_test(operator: Any) -> bool:
    return operator in (regexp_match_op, not_regexp_match_op) or getattr(operator, "opstring", None) in ("~", "!~")


def _spelt(column: Any, spelling: str = "%Y-%m-%d %H:%M:%f") -> Any:
    """SQLite keeps times as text in several spellings, and compares them as text."""
    return sa.func.coalesce(sa.func.strftime(spelling, column), column)


def _with_array(test: Any, values: list[Any], item_type: Any) -> None:
    if type(item_type) is sa.Numeric:  # an array holds one type
        values = [Decimal(str(value)) for value in values]
    array = sa.bindparam(None, values, sa.ARRAY(item_type))
    is_among = test.operator is in_op
    test.operator, test.negate = (eq, None) if is_among else (ne, None)
    test.right = (sa.any_ if is_among else sa.all_)(array)


def printable(expression: Any) -> Any:
    """GX writes values into its query for the failing rows with `repr`, which is SQL only for numbers and text."""

    def as_sql(value: Any) -> Any:
        if isinstance(value, date | time | timedelta | np.timedelta64):
            return str(_plain(value))
        return float(value) if isinstance(value, Decimal) else value

    def bindparam(bound: Any) -> None:
        bound.value = list(map(as_sql, bound.value)) if bound.expanding else as_sql(bound.value)
        if isinstance(bound.type, sa.Date | sa.DateTime | sa.Time):
            bound.type = sa.types.NullType()

    return visitors.cloned_traverse(expression, {}, {"bindparam": bindparam})


def _is_whole(value: Any) -> bool:
    return isinstance(value, float) and value.is_integer() and abs(value) < 2**63


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal) and value.is_infinite():  # psycopg2 would send NaN
        return float(value)
    if isinstance(value, np.timedelta64):
        return pd.Timedelta(value).to_pytimedelta()
    if isinstance(value, UUID):  # its column is read as text
        return str(value)
    return value.to_pydatetime(warn=False) if isinstance(value, pd.Timestamp) else value


def _common_type(values: list[Any]) -> Any:
    """SQLAlchemy types a list by its first value, and psycopg then rounds the 2.5 in [1, 2.5] to an integer."""
    if not values:
        return None
    if all(type(value) is int and abs(value) < 2**63 for value in values):
        return sa.Integer() if max(map(abs, values)) < 2**31 else sa.BigInteger()
    if all(type(value) in (int, float, Decimal) for value in values):
        return sa.Numeric() if any(type(value) is not float for value in values) else sa.Float()
    if any(isinstance(value, datetime) for value in values):
        return sa.DateTime(timezone=any(getattr(value, "tzinfo", None) for value in values))
    if all(isinstance(value, str) for value in values):
        return sa.String()
    # SQLAlchemy would send a duration to MySQL as a date.
    return None if len(set(map(type, values))) == 1 and not isinstance(values[0], timedelta) else _Mixed()


class _Mixed(sa.TypeDecorator[Any]):
    """Values of several types, each sent as it is."""

    impl = sa.types.NullType
    cache_ok = True

    def literal_processor(self, dialect: Any) -> Any:
        return lambda value: str(sa.literal(value).compile(dialect=dialect, compile_kwargs={"literal_binds": True}))


def _sqlite_time(value: date) -> str:
    moment = pd.Timestamp(value)
    return str((moment.tz_convert(UTC) if moment.tzinfo else moment).tz_localize(None).isoformat(" ", "milliseconds"))


def _for_mysql(value: Any, kind: Kind | None) -> Any:
    """MySQL has no infinity, and takes any word for the number 0."""
    if isinstance(value, float | Decimal) and isinf(value):
        return copysign(sys.float_info.max, value)
    if kind == "text" and isinstance(value, int | float | Decimal):
        return str(value)
    if kind in NUMBERS and isinstance(value, str):
        try:
            float(value)
        except ValueError:
            raise CannotEvaluate("A column of numbers is compared with text. Check the quotes.") from None
    return value
