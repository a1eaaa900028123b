"""Trino. Each statement is a request of its own, and reads the table as it then is."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cached_property
from types import ModuleType
from typing import Any, ClassVar

import pandas as pd
import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from prefect_dq.dialects.arrow import Export, Survey, arrow_type
from prefect_dq.dialects.base import (
    BECOMES_TWO_LETTERS,
    MILLION,
    ONE,
    UTC_ZONE,
    Comparison,
    Dialect,
    Kinds,
    cased_letters,
    miscased,
    write_in,
)
from prefect_dq.dialects.regex import Syntax, spelt
from prefect_dq.dialects.server import Columns, Described, ErrorCode, Sql, SqlType, Statement, with_parts_replaced
from prefect_dq.model.kinds import Kind, kind_of_value, sort_of

# Given \z, Trino's engine counts back from the end in bytes, and misses a match after a wide character.
_JONI = Syntax(r"\x{{{:x}}}", r"(?!(?s:.))", is_perl=False, most_repeats=100_000)
_TIME_LIMIT = "query_max_run_time"


class Trino(Dialect):
    extra = "trino"
    module_for_gx: ClassVar[ModuleType] = postgresql  # for which GX writes a regex as an operator, where we find it
    timeout_codes = ("EXCEEDED_TIME_LIMIT", "ADMINISTRATIVELY_KILLED", "USER_CANCELED")
    outage_codes = (
        *("TrinoConnectionError", "Http502Error", "Http503Error", "Http504Error", "QUERY_QUEUE_FULL"),
        *("SERVER_STARTING_UP", "SERVER_SHUTTING_DOWN", "NO_NODES_AVAILABLE", "REMOTE_HOST_GONE", "REMOTE_TASK_ERROR"),
        *("REMOTE_TASK_MISMATCH", "TOO_MANY_REQUESTS_FAILED", "PAGE_TRANSPORT_ERROR", "PAGE_TRANSPORT_TIMEOUT"),
    )
    refused_login = re.compile("")  # connecting sends nothing, so what fails there is no outage
    backslash_escapes_in_like = False
    own_kinds: ClassVar[Kinds] = {sa.REAL: "float32", sa.Uuid: "text"}

    # The server

    def begin(self, undo: ExitStack) -> None:
        run = self.session.connection.exec_driver_sql
        run("SELECT 1").all()  # as the first request, it finds a server that is down or refuses the login
        if self.session.timeout:
            before = run(f"SHOW SESSION LIKE '{_TIME_LIMIT}'").one()[1]
            undo.callback(run, f"SET SESSION {_TIME_LIMIT} = '{before}'")
            run(f"SET SESSION {_TIME_LIMIT} = '{self._timeout_in_milliseconds}ms'")

    def recover(self) -> None:
        self.session.connection.rollback()

    @property
    def unwrapped_errors(self) -> tuple[type[Exception], ...]:
        from trino.exceptions import HttpError

        return (HttpError,)

    def error_code(self, error: BaseException) -> ErrorCode:
        return getattr(error, "error_name", None) or type(error).__name__

    @classmethod
    def words_of(cls, error: BaseException) -> str:
        """An error with no place in the statement arose from the data, and may quote a cell."""
        cause: Any = getattr(error, "orig", None)
        if not hasattr(cause, "error_name"):
            return super().words_of(error)
        return str(
            cause.message if cause.error_location or cause.error_name == "PERMISSION_DENIED" else cause.error_name
        )

    def reason_for(self, error: sa.exc.DBAPIError) -> str | None:
        if self.error_code(error.orig or error) == "QUERY_TEXT_TOO_LARGE":
            return "The statement is longer than the server's query.max-length. Give fewer values, or raise that limit."
        if "dq_picoseconds" in str(error.orig):
            return "The column holds times finer than a nanosecond. Round them in a SqlQuery."
        return super().reason_for(error)

    def final(self, statement: Statement) -> Statement:
        def written(element: Any) -> Any:
            value = element.effective_value if isinstance(element, sa.BindParameter) else None
            if not isinstance(value, float | date | time) or element.type.bind_processor(self.driver):
                return None
            return sa.literal_column(_literal(value), sa.Double if isinstance(value, float) else element.type)

        return with_parts_replaced(statement, written)

    def table(self, name: str, schema: str | None) -> tuple[sa.TableClause | sa.Subquery, Columns]:
        """The driver reflects only the tables of the URL's catalog."""
        has_catalog = (f"{schema}.{name}" if schema else name).count(".") == 2
        return self._unreflected(name, schema) if has_catalog else super().table(name, schema)

    def query_types(self, rows: sa.FromClause, described: Described, text: str | None) -> list[SqlType]:
        from trino.sqlalchemy.datatype import parse_sqltype

        return [parse_sqltype(description[1]) for _, description in described]

    def survey(self, column: Sql, declared: SqlType) -> Survey:
        kind = self.kind(declared)
        if isinstance(declared, sa.Date | sa.DateTime):
            is_odd: Sql = ~self.part_of_time("year", column, kind).between(ONE, sa.literal_column("9999"))
            if _is_finer_than(6, declared):
                is_odd |= _has_more_digits(6, column)
            return Survey.text_if_any(is_odd, self.in_utc(column) if kind == "aware time" else column, declared)
        if isinstance(declared, sa.Time):
            return Survey.settled(Export.as_text(column))
        if kind == "bytes":
            return Survey.settled(Export(column, pa.binary()))
        return Survey.settled(
            Export(self.exact(column, declared, kind) if kind == "text" else column, arrow_type(declared))
        )

    # Its SQL

    def stored_type(self, declared: SqlType) -> SqlType:
        return declared.impl_instance if isinstance(declared, sa.TypeDecorator) else declared

    def other_names_of_type(self, name: str) -> set[str]:
        return {re.sub(r"\([\d, ]*\)", "", name)}

    def or_null(self, column: Sql, kind: Kind) -> Sql:
        return sa.case((~sa.func.is_nan(column), column)) if kind in ("float", "float32") else column

    def exact(self, column: Sql, declared: SqlType, kind: Kind) -> Sql:
        if isinstance(declared, sa.CHAR):  # whose padding is no part of the value
            return sa.func.rtrim(self.as_text(column), sa.literal_column("' '"))
        if isinstance(declared, sa.Uuid):
            return self.as_text(column)
        # The driver would read the hour that a zone has twice in autumn as the earlier one.
        value = self.in_utc(column) if kind == "aware time" else self.or_null(column, kind)
        if _is_finer_than(9, declared):  # which no frame holds, and which could not be fetched
            value = sa.case((_has_more_digits(9, column), self.refusal("dq_picoseconds", column)), else_=value)
        return sa.type_coerce(value, _FineTime()) if _is_finer_than(6, declared) else value

    def refusal(self, reason: str, subject: Sql) -> Sql:
        return sa.func.fail(sa.literal_column(f"'{reason}'"))

    def as_whole(self, integer: Sql) -> Sql:
        return sa.cast(integer, sa.Numeric(38, 0))

    def statistic(self, metric: str, value: Sql, kind: Kind) -> Sql | None:
        # Reals would be added up in 4 bytes, and the mean of decimals would have no more digits than they have.
        if metric == "column.mean" and kind in ("float32", "decimal", "boolean"):
            return sa.func.avg(self.as_float(value))
        if metric == "column.sum" and kind in ("float32", "integer", "boolean"):
            return sa.func.sum(self.as_float(value) if kind == "float32" else self.as_whole(value))
        return None

    def in_microseconds(self, value: Sql, kind: Kind) -> Sql:
        time = sa.cast(value, sa.TIMESTAMP) if kind == "date" else value
        instant = time if kind == "aware time" else sa.func.with_timezone(time, UTC_ZONE)
        return sa.func.round(sa.func.to_unixtime(instant) * MILLION)

    def in_utc(self, instant: Sql) -> Sql:
        return sa.func.at_timezone(instant, UTC_ZONE)

    def in_case(self, case: str, text: Sql) -> Sql:
        widening = BECOMES_TWO_LETTERS[case]
        odd = miscased(case, cased_letters(), self._cased_by_server[case == "upper"])
        # The small letter of a sigma depends on its place in the word.
        unclear = f"[{odd.replace(widening, '')}{'Σ' * (case == 'lower')}\ud7ff]"
        changed = super().in_case(case, sa.func.replace(text, widening, getattr(widening, case)()))
        return sa.case((_found(text, unclear), self.refusal("dq_letter_case", text)), else_=changed)

    def search(self, text: Sql, pattern: str) -> Sql:
        return _found(text, spelt(pattern, _JONI))

    def comparing(self, test: Comparison, values: list[Any], kind: Kind | None) -> list[Any]:
        """Numbers and times are written into the statement."""
        is_set = isinstance(test.right, sa.BindParameter) and test.right.expanding
        if is_set and kind and kind != "other":  # the members of a set must have one type
            values = [value for value in values if _may_equal(value, kind)]
        if kind == "float32":
            values = [float(value) if type(value) is int else value for value in values]
        if values and all(texts := list(map(_literal, values))):
            write_in(test, texts)
        return values

    @cached_property
    def _cased_by_server(self) -> Sequence[str]:
        return self.session.rows(sa.select(sa.func.lower(cased_letters()), sa.func.upper(cased_letters()))).one()


class _FineTime(sa.TypeDecorator[pd.Timestamp]):
    """Fetched as text, since the driver would round it to the microsecond."""

    impl = sa.types.NullType
    cache_ok = True

    def column_expression(self, column: Sql) -> Sql:
        return sa.type_coerce(sa.cast(column, sa.Text), self)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> pd.Timestamp | None:
        return None if value is None else pd.Timestamp(re.sub(r"(\.\d{6})0+\b", r"\1", value))


def _is_finer_than(digits: int, declared: SqlType) -> bool:
    return isinstance(declared, sa.DateTime) and (getattr(declared, "precision", None) or 0) > digits


def _has_more_digits(digits: int, time: Sql) -> Sql:
    return sa.func.regexp_like(sa.cast(time, sa.Text), sa.literal_column(rf"'\.\d{{{digits}}}\d*[1-9]'"))


def _may_equal(value: Any, kind: Kind) -> bool:
    if sort_of(kind_of_value(value)) != sort_of(kind):
        return False
    # One float would have the whole set compared as floats.
    return kind not in ("integer", "decimal") or (not isinstance(value, float) and abs(value) < 1e38)


def _found(text: Sql, regex: str) -> Sql:
    return sa.func.regexp_like(text, regex, type_=sa.Boolean)


def _literal(value: object) -> str:
    """Empty for anything but a number or a time.

    SQLAlchemy would write a time as text and a float as a decimal or a real. The driver misspells early years and
    most zones, and drops nanoseconds.
    """
    match value:
        case bool():
            return ""
        case float():
            return f"DOUBLE '{repr(float(value)).replace('inf', 'Infinity').replace('nan', 'NaN')}'"
        case int() if abs(value) < 2**63:
            return str(value)
        case int() | Decimal():
            return f"DECIMAL '{Decimal(value):f}'" if -1e38 < value < 1e38 else _literal(float(value))
        case datetime() if value.tzinfo:
            return f"TIMESTAMP '{value.astimezone(UTC).replace(tzinfo=None).isoformat(' ')} UTC'"
        case datetime():
            return f"TIMESTAMP '{value.isoformat(' ')}'"
        case date() | time():
            return f"{'DATE' if isinstance(value, date) else 'TIME'} '{value.isoformat()}'"
    return ""
