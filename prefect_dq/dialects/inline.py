"""A database that gets its values written into the statement, since it binds too few, or its driver changes them."""

from contextlib import ExitStack
from datetime import date, datetime
from decimal import Decimal
from math import isfinite
from typing import Any, cast

import sqlalchemy as sa
from sqlalchemy.sql import operators, visitors

from prefect_dq.dialects.base import ONE, ZERO, Comparison, Dialect, Mixed
from prefect_dq.dialects.server import Sql, Statement
from prefect_dq.model.kinds import Kind

_PLAIN_TYPES = (sa.types.NullType, Mixed, sa.String, sa.Integer, sa.Numeric, sa.Float, sa.Boolean, sa.Date, sa.DateTime)
_PLAIN_VALUES = (str, int, float, Decimal, date, type(None))


class Inline(Dialect):
    def begin(self, undo: ExitStack) -> None:
        """With their values in them, few statements come twice."""
        self.session.connection.execution_options(compiled_cache=None)

    def final(self, statement: Statement) -> Statement:
        return cast(Statement, visitors.replacement_traverse(cast(Any, statement), {}, self._written_in))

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

    def _written_in(self, element: Any, **_: object) -> Any:
        if isinstance(element, sa.BinaryExpression) and _values_of(element.right) == []:
            return (ZERO == ONE if element.operator is operators.in_op else ONE == ONE).self_group(operators.inv)
        if (values := _values_of(element)) is None:
            return None
        written = ", ".join(map(self._literal, values))
        # The type decides how SQLAlchemy divides.
        return sa.literal_column(f"({written})" if element.expanding or written[0] == "-" else written, element.type)

    def _qualified(self, name: str, schema: str | None) -> sa.TableClause:
        """Dots part the catalog, the schema and the table."""
        *within, name = filter(None, f"{schema or ''}.{name}".split("."))
        quoted = ".".join(map(self.driver.identifier_preparer.quote, within))
        return sa.table(name, schema=sa.quoted_name(quoted, quote=False) if within else None)

    def _every_row_of(self, rows: sa.Subquery) -> str:
        """As the server would get it, for a command that describes a query."""
        statement = self.final(sa.select(sa.text("*")).select_from(rows))
        return str(statement.compile(dialect=self.driver, compile_kwargs={"literal_binds": True}))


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
