"""SQLAlchemy's way to DuckDB, for reading only.

duckdb-engine cannot describe a table under SQLAlchemy 2.1, and it rolls back and closes a connection that it is given.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import UTC, date, datetime, time, timedelta
from itertools import islice
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import pandas as pd
import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.sql import compiler

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation

RELATION = "dq_relation"  # the view that stands for a user's relation during a snapshot

# The types that would not come back as they are: how to select each, and what to make of that in Python.
_READ_AS: dict[str, tuple[str, Callable[[Any], object]]] = {
    "FLOAT": ("CAST({} AS VARCHAR)", float),
    "TIMESTAMP_NS": ("CAST({} AS VARCHAR)", lambda text: text if "inf" in text else pd.Timestamp(text)),
    "TIMESTAMP WITH TIME ZONE": (
        "timezone('UTC', {})",
        lambda found: found.replace(tzinfo=UTC) if isinstance(found, datetime) else found,
    ),
}
_NESTED = re.compile(r"(STRUCT|MAP|UNION|VARIANT|JSON)\b|.*\]\Z", re.DOTALL)

_turns: WeakKeyDictionary[DuckDBPyConnection, threading.RLock] = WeakKeyDictionary()


class Declared(sa.types.UserDefinedType[Any]):
    """A type by DuckDB's name for it."""

    cache_ok = True

    def __init__(self, name: str = "") -> None:
        self.name, self.bare = name, re.sub(r"\(.*\)", "", name, flags=re.DOTALL)

    def get_col_spec(self, **_: object) -> str:
        return self.name


class _Nested(Declared, sa.JSON):
    """Lists and documents, which the driver gives as they are."""

    cache_ok = True

    def result_processor(self, dialect: sa.Dialect, coltype: object) -> None:
        return None


def declared_as(found: object) -> Declared:
    return (_Nested if _NESTED.match(str(found)) else Declared)(str(found))


def engine_on(opened: Callable[[], AbstractContextManager[DuckDBPyConnection]], url: sa.URL) -> sa.Engine:
    """Each connection of the engine lasts for one block of `opened`."""
    import duckdb

    dbapi = SimpleNamespace(Error=duckdb.Error, Binary=bytes)
    driver = _Driver(paramstyle="numeric_dollar", dbapi=dbapi)  # type: ignore[arg-type]
    pool = sa.NullPool(lambda: _Connection(opened()), dialect=driver)  # type: ignore[arg-type]
    return sa.Engine(pool, driver, url, hide_parameters=True)


@contextmanager
def borrowed(connection: DuckDBPyConnection) -> Iterator[DuckDBPyConnection]:
    """Threads take turns, since a connection has one transaction and only it sees its temporary tables."""
    with _turns.setdefault(connection, threading.RLock()):
        yield connection


@contextmanager
def with_view_of(relation: DuckDBPyRelation) -> Iterator[DuckDBPyConnection]:
    import duckdb

    # Nothing public tells a relation's connection, and it runs on no other.
    with borrowed(relation._con) as connection:
        connection.register(RELATION, relation)
        try:
            yield connection
        finally:
            with suppress(duckdb.TransactionException):  # the rollback of an aborted transaction drops the view
                connection.unregister(RELATION)


class _Connection:
    def __init__(self, opened: AbstractContextManager[DuckDBPyConnection]) -> None:
        block = ExitStack()
        self._own, self.close = block.enter_context(opened), block.close

    def cursor(self) -> _Cursor:
        return _Cursor(self._own)

    def rollback(self) -> None:
        """An open transaction may be the user's. The dialect ends the one that it began."""


class _Cursor:
    rowcount = -1

    def __init__(self, connection: DuckDBPyConnection) -> None:
        self._connection = connection
        self.description: Sequence[Sequence[object]] | None = None
        self._rows: Iterator[Sequence[object]] = iter(())

    def execute(self, statement: str, values: Sequence[object] = ()) -> None:
        # Unlike `execute`, these two steps keep the transaction after a mistake, and drop no unread result.
        (parsed,) = self._connection.extract_statements(statement)
        exact = [str(value) if getattr(value, "nanosecond", 0) else value for value in values]
        if (found := self._connection.sql(parsed, params=exact or None)) is not None:
            self.description, self._rows, self._found = found.description, _rows_of(found), found

    def fetch_table(self) -> pa.Table:
        import duckdb

        try:
            with _as_data_errors():
                return self._found.to_arrow_table()
        except duckdb.Error as error:  # SQLAlchemy wraps only the errors of its own calls
            raise sa.exc.DBAPIError.instance(None, None, error, duckdb.Error) from None

    def fetchmany(self, size: int | None = 1) -> list[Sequence[object]]:
        return list(islice(self._rows, size))

    def fetchall(self) -> list[Sequence[object]]:
        return self.fetchmany(None)

    def fetchone(self) -> Sequence[object] | None:
        return next(self._rows, None)

    def close(self) -> None:
        self._rows = iter(())


def _rows_of(found: DuckDBPyRelation) -> Iterator[Sequence[object]]:
    ways = [_READ_AS.get(str(declared), ("{}", None)) for declared in found.types]
    if any(convert for _, convert in ways):
        found = found.project(", ".join(sql.format(f"#{number}") for number, (sql, _) in enumerate(ways, 1)))
    with _as_data_errors():
        for row in found.iter_rows():
            cells = zip(row, ways, strict=True)
            yield tuple(convert(cell) if convert and cell is not None else cell for cell, (_, convert) in cells)


@contextmanager
def _as_data_errors() -> Iterator[None]:
    """These may quote a cell, as only a `DataError` is expected to."""
    import duckdb

    try:
        yield
    except (duckdb.InvalidInputException, duckdb.NotImplementedException) as error:
        raise duckdb.DataError(str(error)) from None


class _Compiler(compiler.SQLCompiler):
    def visit_regexp_match_op_binary(self, binary: sa.BinaryExpression[Any], operator: object, **how: Any) -> str:
        return f"regexp_matches({self.process(binary.left, **how)}, {self.process(binary.right, **how)})"

    def visit_not_regexp_match_op_binary(self, binary: sa.BinaryExpression[Any], operator: object, **how: Any) -> str:
        return f"(NOT {self.visit_regexp_match_op_binary(binary, operator, **how)})"

    def visit_withingroup(self, withingroup: Any, **how: Any) -> str:
        function, order = withingroup.element, withingroup.order_by
        if function.name == "percentile_cont":  # which would cut a point between two decimals to their scale
            (ascending,) = order
            order = sa.cast(ascending.element, sa.Double).asc()
        return f"{self.process(function, **how)} WITHIN GROUP (ORDER BY {self.process(order, **how)})"

    def visit_empty_set_expr(self, element_types: Sequence[object], **_: object) -> str:
        return f"SELECT {', '.join('NULL' for _ in element_types or [None])} WHERE false"

    def render_literal_value(self, value: Any, type_: sa.types.TypeEngine[Any]) -> str:
        """With its type, since a bare 0.1 is a decimal, and a bare time beside a date loses its hour."""
        if isinstance(value, float):
            return f"CAST('{value}' AS DOUBLE)"
        if isinstance(value, datetime):
            return f"{'TIMESTAMPTZ' if value.tzinfo else 'TIMESTAMP'} '{value}'"
        if isinstance(value, date | time):
            return f"{'DATE' if isinstance(value, date) else 'TIME'} '{value}'"
        if isinstance(value, timedelta):
            return f"to_microseconds({value // timedelta.resolution})"
        return f"unhex('{value.hex()}')" if isinstance(value, bytes) else super().render_literal_value(value, type_)


class _Preparer(compiler.IdentifierPreparer):
    def _requires_quotes(self, value: str) -> bool:
        """DuckDB reserves many words, and ignores letter case inside quotes too."""
        return True

    def quote_schema(self, schema: str, force: object = None) -> str:
        """A schema may begin with the name of an attached database."""
        return ".".join(map(self.quote, schema.split(".", 1)))


class _Driver(DefaultDialect):
    name = driver = "duckdb"
    statement_compiler = _Compiler
    preparer = _Preparer
    supports_statement_cache = supports_native_boolean = supports_native_decimal = True
    div_is_floordiv = False

    def get_table_names(self, connection: sa.Connection, schema: str | None = None, **_: Any) -> list[str]:
        """Views too."""
        within = "coalesce($1, current_schema()) IN (table_schema, table_catalog, table_catalog || '.' || table_schema)"
        listing = f"SELECT table_name FROM information_schema.tables WHERE {within}"
        return list(connection.exec_driver_sql(listing, (schema,)).scalars())

    def get_view_names(self, connection: sa.Connection, schema: str | None = None, **_: Any) -> list[str]:
        return []
