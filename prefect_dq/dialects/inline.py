"""Databases whose statements are rewritten as they are sent: values are written in, and padded texts get an end."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import date, datetime
from decimal import Decimal
from math import isfinite
from typing import Any, ClassVar

import sqlalchemy as sa
from sqlalchemy.sql import operators, visitors

from prefect_dq.dialects.base import EXTREMES, ONE, ORDERINGS, REFUSALS, ZERO, Comparison, Dialect, Mixed
from prefect_dq.dialects.server import Sql, Statement, all_of, with_parts_changed, with_parts_replaced
from prefect_dq.model.errors import CannotEvaluate
from prefect_dq.model.kinds import Kind

_PLAIN_TYPES = (sa.types.NullType, Mixed, sa.String, sa.Integer, sa.Numeric, sa.Float, sa.Boolean, sa.Date, sa.DateTime)
_PLAIN_VALUES = (str, int, float, Decimal, date, type(None))
_END_IN_A_LIST = "|"


class Inline(Dialect):
    """It gets its values written into the statement, since it binds too few, or its driver changes them."""

    def begin(self, undo: ExitStack) -> None:
        """With their values in them, few statements come twice."""
        self.session.connection.execution_options(compiled_cache=None)

    def final(self, statement: Statement) -> Statement:
        return with_parts_replaced(statement, self._written_in)

    def comparing(self, test: Comparison, values: list[Any], kind: Kind | None) -> list[Any]:
        """Beside one float, a column of exact numbers would be rounded to floats."""
        if kind == "float32":  # beside which an integer would be rounded to 4 bytes
            return [float(one) if type(one) is int and abs(one) < 2**53 else one for one in values]
        if kind not in ("integer", "decimal"):
            return values
        return [Decimal(str(one)) if isinstance(one, float) and 1e-9 < abs(one) < 1e16 else one for one in values]

    def as_whole(self, integer: Sql) -> Sql:
        return sa.cast(integer, sa.Numeric(38, 0))

    def text_literal(self, text: str) -> str:
        raise NotImplementedError

    def time_literal(self, time: datetime) -> str:
        raise NotImplementedError

    def float_literal(self, number: float) -> str:
        return f"CAST('{str(number).replace('inf', 'Infinity')}' AS {sa.Double().compile(self.driver)})"

    def _literal(self, value: object) -> str:
        match value:
            case str():
                return self.text_literal(value)
            case bool():
                return str(value).upper() if self.driver.supports_native_boolean else str(int(value))
            case int():
                return str(int(value))
            case Decimal() if isfinite(value):
                return format(value, "f")
            case float() | Decimal():
                return self.float_literal(float(value))
            case datetime():
                return self.time_literal(value)
            case date():
                return f"CAST('{value.isoformat()}' AS DATE)"
        return "NULL"

    def _written_in(self, element: Any) -> Any:
        if isinstance(element, sa.BinaryExpression) and _values_of(element.right) == []:
            return (ZERO == ONE if element.operator is operators.in_op else ONE == ONE).self_group(operators.inv)
        if (values := _values_of(element)) is None:
            return None
        written = ", ".join(map(self._literal, values))
        # The type decides how SQLAlchemy divides.
        return sa.literal_column(f"({written})" if element.expanding or written[0] == "-" else written, element.type)

    def _every_row_of(self, rows: sa.FromClause) -> str:
        """As the server would get it, for a command that describes a query."""
        return str(self.final(all_of(rows)).compile(dialect=self.driver, compile_kwargs={"literal_binds": True}))


def with_exponent(number: float) -> str:
    """Without one, the number would be a decimal."""
    return repr(number) if "e" in repr(number) else f"{number!r}e0"


def _values_of(element: Sql) -> list[object] | None:
    """None for what stays bound: a limit, which is of a subclass, and values that only their type can send."""
    if type(element) is not sa.BindParameter or element.required:
        return None
    if not isinstance(element.type, _PLAIN_TYPES) or isinstance(element.type, sa.Enum):
        return None
    values = list(element.effective_value or ()) if element.expanding else [element.effective_value]
    return values if all(isinstance(value, _PLAIN_VALUES) for value in values) else None


class ExactText(sa.Unicode):
    """Marks the texts whose trailing blanks count. A user's own SQL has none, and so keeps its meaning."""


class Padded(Inline):
    """It takes "a" and "a " for equal under every collation, so each text gets an end before it is compared."""

    exact_hinders_index = True
    has_deviation = False  # nothing promises that its own keeps the digits of large numbers that lie close together
    end: ClassVar[Sql]  # the character U+0001, which leaves texts in their order
    failed_cast: ClassVar[re.Pattern[str]]  # the error from `only_ascii`

    def final(self, statement: Statement) -> Statement:
        return super().final(with_parts_changed(statement, select=self._heed_blanks))

    def is_beyond_ascii(self, text: Sql) -> Sql:
        raise NotImplementedError

    def only_ascii(self, text: Sql) -> Sql:
        """0, but an error on other text. The cast is outside the CASE, whose every branch a database may evaluate."""
        return sa.cast(sa.case((self.is_beyond_ascii(text), "dq_not_ascii"), else_="0"), sa.Integer)

    def reason_for(self, error: sa.exc.DBAPIError) -> str | None:
        reason = (
            "The column has characters beyond ASCII, on which this database may not do as Python does. "
            "Leave out the function or regex, or check the rows as a frame."
        )
        return reason if self.failed_cast.search(str(error.orig)) else None

    def require_comparisons(self, kind: Kind) -> None:
        if kind == "other":
            raise CannotEvaluate(REFUSALS["dq_unknown_type"])

    def distinct(self, value: Sql, kind: Kind) -> Sql:
        return _joined(value, self.end) if kind == "text" else super().distinct(value, kind)

    def statistic(self, metric: str, value: Sql, kind: Kind) -> Sql | None:
        if metric in EXTREMES and kind == "text":
            ended = EXTREMES[metric](self.distinct(value, kind))
            return self.substring(ended, ONE, sa.func.len(ended) - ONE)
        number = sa.cast(value, sa.Integer) if kind == "boolean" else value
        if metric == "column.mean" and kind != "text":  # AVG keeps the type, and so drops the fraction of integers
            return sa.func.avg(self.as_float(number))
        if metric == "column.sum" and kind in ("integer", "boolean"):
            # Typed as a decimal, it would pass through a float in the dialect for redshift_connector.
            return sa.func.sum(self.as_whole(number), type_=sa.types.NullType)
        return sa.func.sum(self.as_float(value)) if metric == "column.sum" and kind == "float32" else None

    def substring(self, text: Sql, start: Sql | int, length: Sql | int | None = None) -> Sql:
        return sa.func.substring(text, start, 2**30 if length is None else length, type_=sa.Unicode)

    def in_case(self, case: str, text: Sql) -> Sql:
        return self._if_ascii(text, super().in_case(case, text))

    def holds(self, test: str, text: Sql, part: str) -> Sql:
        """Unlike `=`, LIKE heeds trailing blanks."""
        before, after = "%" * (test != "startswith"), "%" * (test != "endswith")
        return text.like(before + re.sub(r"[!%_[]", r"!\g<0>", part) + after, escape="!")

    def _if_ascii(self, text: Sql, changed: Sql) -> Sql:
        return sa.type_coerce(sa.case((self.only_ascii(text) == ZERO, changed)), ExactText)

    def _heed_blanks(self, select: Any) -> None:
        """Changes a copy of one SELECT in place, without those inside it."""
        # GX selects bare names from the rows that we give it.
        beneath = (part for rows in select._from_obj for part in visitors.iterate(rows))
        names = {part.name for part in beneath if isinstance(part, sa.Label) and isinstance(part.type, ExactText)}

        def is_text(value: object) -> bool:
            is_marked = isinstance(value, sa.ColumnElement) and isinstance(value.type, ExactText)
            return is_marked or (isinstance(value, sa.ColumnClause) and value.name in names)

        def ended(value: Sql) -> Sql:
            return _joined(value, self.end) if is_text(value) else value

        for part in list(_own_parts(select)):
            if isinstance(part, sa.BinaryExpression) and (is_text(part.left) or is_text(part.right)):
                self._compare_ended(part)
            elif isinstance(part, sa.UnaryExpression) and part.operator is operators.distinct_op:
                part.element = ended(part.element)
            elif isinstance(part, sa.Over) and part.partition_by is not None:
                part.partition_by.clauses = [ended(key) for key in part.partition_by]
        if select._distinct and any(map(is_text, columns := select._raw_columns)):
            select._distinct = False
            select._group_by_clauses = tuple(one.element if isinstance(one, sa.Label) else one for one in columns)
        select._group_by_clauses += tuple(map(ended, filter(is_text, select._group_by_clauses)))

    def _compare_ended(self, test: Comparison) -> None:
        if test.operator in (operators.eq, operators.ne, *ORDERINGS):
            test.left, test.right = _joined(test.left, self.end), _joined(test.right, self.end)
        elif isinstance(listed := test.right, sa.BindParameter) and listed.expanding:
            test.left = _joined(test.left, sa.literal(_END_IN_A_LIST))
            values = [value + _END_IN_A_LIST if isinstance(value, str) else value for value in listed.value or ()]
            test.right = sa.bindparam(None, values, sa.String, expanding=True)


def _joined(text: Sql, end: Sql) -> Sql:
    joined = sa.BinaryExpression(text.self_group(operators.concat_op), end, operators.concat_op, type_=sa.Unicode())
    return joined.self_group(operators.eq)


def _own_parts(element: Any) -> Iterator[object]:
    for part in element.get_children():
        if isinstance(part, sa.ColumnElement) or not isinstance(part, sa.Selectable):
            yield part
            yield from _own_parts(part)
