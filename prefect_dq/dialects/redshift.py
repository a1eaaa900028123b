"""Redshift."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import datetime
from typing import Any, ClassVar

import sqlalchemy as sa
from attrs import evolve

from prefect_dq.dialects.base import ONE, QUOTED, WHITE_SPACE, ZERO, Kinds
from prefect_dq.dialects.inline import ExactText, Padded
from prefect_dq.dialects.regex import PCRE, spelt
from prefect_dq.dialects.server import Columns, Described, ErrorCode, Sql, SqlType
from prefect_dq.model.kinds import Kind

# The type codes of the wire protocol.
_TYPES = (
    {16: "boolean", 20: "bigint", 21: "smallint", 23: "integer", 700: "real", 701: "double precision"}
    | {25: "character varying", 1042: "character", 1043: "character varying", 1082: "date", 1083: "time"}
    | {1114: "timestamp without time zone", 1184: "timestamp with time zone"}
)
_NUMERIC = 1700
_PCRE_ON_ASCII = evolve(PCRE, ascii_boundary=r"\b")
_MATCHES_BEYOND_ASCII = re.compile(r"\[\^|\\p|\\x\{(?:[89a-f]\w|\w{3,})\}")


class Redshift(Padded):
    extra = "redshift"
    drivers = ("psycopg2", "redshift_connector")
    columns_in_a_statement = 1580
    tokens = re.compile(rf"'(?:\\.|[^'\\])*'|{QUOTED}|(?P<tag>\$\w*\$).*?(?P=tag)|;", re.DOTALL)
    own_kinds: ClassVar[Kinds] = {sa.REAL: "float32"}
    end = sa.literal_column("CHR(1)")
    failed_cast = re.compile("dq_not_ascii|Invalid digit, Value 'd', Pos 0")

    # The server

    def begin(self, undo: ExitStack) -> None:
        """Every transaction has a snapshot. With no savepoints, a failed statement is followed by a new one."""
        connection = self.session.connection
        connection.exec_driver_sql("SET TRANSACTION READ ONLY")
        if self.session.timeout:
            connection.exec_driver_sql(f"SET LOCAL statement_timeout = {self._timeout_in_milliseconds}")
        listener = connection, "before_cursor_execute", _with_single_percents
        if self.driver.driver == "redshift_connector" and not sa.event.contains(*listener):
            sa.event.listen(*listener, retval=True)
            undo.callback(sa.event.remove, *listener)

    def error_code(self, error: BaseException) -> ErrorCode | None:
        fields = error.args[0] if error.args else None
        return fields.get("C") if isinstance(fields, dict) else super().error_code(error)

    @classmethod
    def words_of(cls, error: BaseException) -> str:
        """redshift_connector gives every field of an error, and the detail may quote a cell."""
        match getattr(error, "orig", error).args:
            case [{"C": str(code), "M": str(message)}]:
                return f"Data error {code}" if code.startswith("22") else message
        return super().words_of(error)

    def table(self, name: str, schema: str | None) -> tuple[sa.TableClause, Columns]:
        """sqlalchemy-redshift 1.0 reflects no table under SQLAlchemy 2.1."""
        return self._unreflected(name, schema)

    def primary_key(self, table: sa.TableClause) -> list[str]:
        """None, since the driver takes the first column of an external table for one."""
        return []

    def query_types(self, rows: sa.FromClause, described: Described, text: str | None) -> list[SqlType]:
        def type_of(description: Sequence[Any]) -> SqlType:
            _, code, _, _, precision, scale, _ = description
            made = getattr(self.driver, "ischema_names", {}).get(_TYPES.get(code), sa.types.NullType)
            return sa.NUMERIC(precision, scale) if code == _NUMERIC else made()

        return [type_of(description) for _, description in described]

    # Its SQL

    def text_literal(self, text: str) -> str:
        """Its SQLAlchemy dialect does not know that a backslash escapes, and takes `%(` for a placeholder."""
        quoted = "'{}'".format(text.replace("\\", "\\\\").replace("'", "''"))
        return "({})".format(quoted.replace("%(", "%' || '(")) if "%(" in text else quoted

    def time_literal(self, time: datetime) -> str:
        return f"CAST('{time.isoformat(' ')}' AS {'TIMESTAMPTZ' if time.tzinfo else 'TIMESTAMP'})"

    def or_null(self, column: Sql, kind: Kind) -> Sql:
        """By its spelling, since Redshift does not promise that NaN equals NaN."""
        is_number = sa.func.lower(self.as_text(column)) != sa.literal_column("'nan'")
        return sa.case((is_number, column)) if kind in ("float", "float32") else column

    def exact(self, column: Sql, declared: SqlType, kind: Kind) -> Sql:
        if kind != "text":
            return self.or_null(column, kind)
        text = sa.func.rtrim(self.as_text(column)) if isinstance(declared, sa.CHAR) else column
        return sa.type_coerce(sa.Function("COLLATE", text, sa.literal_column("'case_sensitive'")), ExactText)

    def in_microseconds(self, value: Sql, kind: Kind) -> Sql:
        time = self.in_utc(value) if kind == "aware time" else value
        since: Sql = sa.literal_column("CAST('1970-01-01' AS TIMESTAMP)")
        return sa.func.datediff(sa.literal_column("'microsecond'"), since, sa.cast(time, sa.TIMESTAMP))

    def as_text(self, value: Sql) -> Sql:
        return sa.cast(value, sa.VARCHAR(4096))  # as long as a CHAR can be

    def is_beyond_ascii(self, text: Sql) -> Sql:
        return sa.func.octet_length(text) > sa.func.len(text)

    def stripped(self, text: Sql) -> Sql:
        return self._if_ascii(text, sa.func.btrim(text, "".join(filter(str.isascii, WHITE_SPACE))))

    def search(self, text: Sql, pattern: str) -> Sql:
        """Nothing says whether its PCRE reads bytes or characters, so it gets only what is the same either way."""
        is_alike = not _MATCHES_BEYOND_ASCII.search(spelt(pattern, PCRE))
        # The match is always the first character, as an empty one has no documented position.
        regex = rf"(?s)\A(?=.*?(?:{spelt(pattern, _PCRE_ON_ASCII)}))."
        position = sa.func.regexp_instr(text, regex, ONE, ONE, ZERO, sa.literal_column("'p'"), type_=sa.Integer)
        found = sa.case((sa.func.len(text) == ZERO, ONE if re.search(pattern, "") else ZERO), else_=position)
        return found > (ZERO if is_alike else self.only_ascii(text))


def _with_single_percents(*event: Any) -> tuple[str, object]:
    """SQLAlchemy doubles them, and with no values to bind, redshift_connector sends them so."""
    _, _, statement, parameters, *_ = event
    return statement if parameters else statement.replace("%%", "%"), parameters
