"""Snowflake."""

import math
import re
import string
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from datetime import date, datetime
from decimal import Decimal
from typing import Any, ClassVar

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.sql import visitors

from prefect_dq.dialects.arrow import Export, Survey, arrow_type
from prefect_dq.dialects.base import UTC_ZONE, WHITE_SPACE, ZERO, Comparison, chance_from, has_nanoseconds, write_in
from prefect_dq.dialects.regex import RE2, spelt
from prefect_dq.dialects.server import Columns, Described, ErrorCode, Sql, SqlType, Statement
from prefect_dq.dialects.warehouse import Warehouse
from prefect_dq.model.errors import CannotEvaluate, ProjectError
from prefect_dq.model.kinds import Kind

_TIMES: Mapping[str, Kind] = {
    "TIMESTAMP_NTZ": "naive time",
    "TIMESTAMP_LTZ": "aware time",
    "TIMESTAMP_TZ": "aware time",
}
_SYNONYMS = {
    r"DECIMAL\(\d+, 0\)": ("INT", "INTEGER", "BIGINT", "SMALLINT", "TINYINT", "BYTEINT"),
    "DECIMAL": ("DECIMAL", "NUMBER", "NUMERIC"),
    "FLOAT": ("DOUBLE", "DOUBLE PRECISION", "REAL"),
    "VARCHAR": ("VARCHAR", "STRING", "TEXT"),
    "TIMESTAMP_NTZ": ("DATETIME",),
}
_NO_SUCH_OBJECT = 2003
_TIMEOUT = "STATEMENT_TIMEOUT_IN_SECONDS"


class Snowflake(Warehouse):
    extra = "snowflake"
    connect_limits: ClassVar[Mapping[str, str]] = {"snowflake": "login_timeout"}
    timeout_codes = ("57014", "HYT00")
    outage_codes = ("08001", "08003", "08006")
    backslash_escapes_in_like = False
    tokens = re.compile(r"""'(?:\\.|[^'\\])*'|"[^"]*"|\$\$.*?\$\$|(?:--|//)[^\n]*|/\*.*?\*/|;""", re.DOTALL)

    _quoted: Collection[str] = ()  # the columns whose names are in lower case, and need quotes

    # The server

    @classmethod
    def reached_by(cls, given: Any) -> tuple[sa.URL, Mapping[str, Any]] | None:
        if not hasattr(getattr(given, "credentials", None), "resolve_private_key"):  # a SnowflakeConnector
            return None
        arguments = {**_login(given.credentials), "schema": given.schema_, "warehouse": given.warehouse}
        return sa.URL.create("snowflake", database=given.database), {"connect_args": arguments}

    def begin(self, undo: ExitStack) -> None:
        if not self.session.timeout:
            return
        run = self.session.connection.exec_driver_sql
        if self.session.is_borrowed:
            before = run(f"SHOW PARAMETERS LIKE '{_TIMEOUT}' IN SESSION").first()
            was_set = before is not None and before.level == "SESSION"
            change = f"SET {_TIMEOUT} = {int(before.value)}" if before and was_set else f"UNSET {_TIMEOUT}"
            undo.callback(run, f"ALTER SESSION {change}")
        run(f"ALTER SESSION SET {_TIMEOUT} = {math.ceil(self.session.timeout)}")

    def error_code(self, error: BaseException) -> ErrorCode | None:
        """The driver gives no SQLSTATE where the network fails."""
        code = super().error_code(error)
        is_network = isinstance(error, self.driver.loaded_dbapi.OperationalError) and code not in self.timeout_codes
        return "08006" if is_network else code

    @classmethod
    def words_of(cls, error: BaseException) -> str:
        """An error of the class 22 quotes the cell that caused it. Others give their cause on a second line."""
        cause = getattr(error, "orig", None) or error
        if (state := str(getattr(cause, "sqlstate", ""))).startswith("22"):
            return f"a value cannot be converted (SQLSTATE {state})"
        return " ".join(str(cause).strip().splitlines()[:2])

    def table(self, name: str, schema: str | None) -> tuple[sa.TableClause | sa.Subquery, Columns]:
        """The driver's reflection drops the quotes of a name in lower case, and finds no columns in a missing table."""
        if schema is None and name.count(".") == 2:
            schema, _, name = name.rpartition(".")
        is_quoted = len(name) > 2 and name[0] == name[-1] == '"'
        rows = sa.table(sa.quoted_name(name[1:-1], quote=True) if is_quoted else name, schema=schema)
        try:
            return rows, self.columns_of(rows)
        except sa.exc.ProgrammingError as error:
            if getattr(error.orig, "errno", None) == _NO_SUCH_OBJECT:
                raise sa.exc.NoSuchTableError(name) from None
            raise

    def query_types(self, rows: sa.FromClause, described: Described, text: str | None) -> list[SqlType]:
        names = (self.driver.normalize_name(column[0]) for _, column in described)
        self._quoted = {name for name in names if getattr(name, "quote", False)}
        return [self._type_of(column) for _, column in described]

    def survey(self, column: Sql, declared: SqlType) -> Survey:
        kind, as_declared = self.kind(declared), Export(column, arrow_type(declared))
        if kind == "integer":
            greatest = sa.func.max(sa.func.abs(column))
            return Survey([greatest], lambda found: Export(column, pa.int64()) if (found or 0) < 2**63 else as_declared)
        if kind not in _TIMES.values():
            return super().survey(column, declared)
        # The driver drops nanoseconds, and so does the default format.
        is_aware = kind == "aware time"
        in_full = sa.func.to_char(column, "YYYY-MM-DD HH24:MI:SS.FF9" + "TZH:TZM" * is_aware)
        is_finer = sa.extract("nanosecond", column) % sa.literal_column("1000") != ZERO
        as_time = Export(column, pa.timestamp("us", "UTC" if is_aware else None))
        return Survey.if_any(is_finer, Export(in_full, pa.string()), as_time)

    def _type_of(self, column: Any) -> SqlType:
        from snowflake.connector.constants import FIELD_ID_TO_NAME

        name = FIELD_ID_TO_NAME[column.type_code]
        if name == "FIXED":
            return sa.DECIMAL(column.precision, column.scale, asdecimal=column.scale != 0)
        if name == "TEXT":
            return sa.VARCHAR(column.internal_size)
        made = getattr(self.driver, "ischema_names", {}).get("FLOAT" if name == "REAL" else name)
        return made() if made and name not in ("MAP", "VECTOR") else sa.types.NullType()

    # Its SQL

    def final(self, statement: Statement) -> Statement:
        if isinstance(statement, sa.ClauseElement):
            self.quote_names(statement)
        return super().final(statement)

    def quote_names(self, statement: sa.ClauseElement) -> None:
        for part in visitors.iterate(statement) if self._quoted else ():
            if isinstance(part, sa.ColumnClause | sa.Label) and part.name in self._quoted:
                part.name = sa.quoted_name(str(part.name), quote=True)

    def kind(self, declared: SqlType) -> Kind:
        if isinstance(declared, sa.DECIMAL) and declared.scale == 0:  # as every INTEGER is
            return "integer"
        return _TIMES.get(type(declared).__name__) or super().kind(declared)

    def other_names_of_type(self, name: str) -> set[str]:
        return {other for start, others in _SYNONYMS.items() if re.match(start, name) for other in others}

    def comparing(self, test: Comparison, values: list[Any], kind: Kind | None) -> list[Any]:
        """An integer may have 38 digits, which a comparison with a float would round."""
        if has_nanoseconds(values):
            write_in(test, [str(self.typed(value)) for value in values if isinstance(value, date)])
        if kind != "integer":
            return values
        return [int(value) if isinstance(value, float) and 2**53 <= abs(value) < 10**38 else value for value in values]

    def typed(self, value: object) -> Sql | None:
        """The driver writes a float as an exact number, and the others as text, which a DATE would cut to its day."""
        if isinstance(value, Decimal) and value.is_finite():
            return sa.literal_column(f"({value:f})")
        if isinstance(value, float | Decimal):
            return self.as_float(sa.literal_column(f"'{float(value)!r}'"))
        if isinstance(value, datetime):
            return sa.literal_column(f"CAST('{value}' AS TIMESTAMP_{'TZ' if value.tzinfo else 'NTZ'})")
        return sa.literal_column(f"CAST('{value}' AS DATE)") if isinstance(value, date) else None

    def typed_list(self, values: Sequence[object]) -> Sql | None:
        return None if all(isinstance(value, str | int) for value in values) else super().typed_list(values)

    def or_null(self, column: Sql, kind: Kind) -> Sql:
        """Here NaN equals NaN."""
        return sa.func.nullif(column, self.as_float(sa.literal_column("'NaN'"))) if kind == "float" else column

    def refusal(self, reason: str, subject: Sql) -> Sql:
        # The error quotes the text that is no number. The subject keeps it from being worked out beforehand.
        return self.as_text(sa.cast(sa.func.concat(reason, sa.func.left(subject, ZERO)), sa.Integer))

    def infinite(self, sign: int) -> Sql:
        return sa.literal(sign * math.inf)

    def chance(self) -> Sql:
        return chance_from(sa.func.random())

    def in_microseconds(self, value: Sql, kind: Kind) -> Sql:
        time = sa.func.to_timestamp_ntz(value) if kind == "date" else value
        return sa.func.date_part(sa.literal_column("epoch_microsecond"), time)

    def in_utc(self, instant: Sql) -> Sql:
        return sa.func.convert_timezone(UTC_ZONE, instant)

    def stripped(self, text: Sql) -> Sql:
        return sa.func.regexp_replace(text, f"^[{WHITE_SPACE}]+|[{WHITE_SPACE}]+$", "")

    def search(self, text: Sql, pattern: str) -> Sql:
        """REGEXP_LIKE anchors both ends. The functions that do not may overlook an empty match."""
        return sa.func.regexp_like(text, f".*({_posix(pattern)}).*", sa.literal_column("'s'"), type_=sa.Boolean)


def _posix(pattern: str) -> str:
    """With characters in place of their codes, plain groups, and no anchors but ^ and $."""

    def character(escaped: re.Match[str]) -> str:
        found = chr(int(escaped[1], 16))
        return r"\x00" if found == "\0" else f"\\{found}" if found in string.punctuation else found

    regex = re.sub(r"\A\(\?m:\^\)", r"(^|\\n)", re.sub(r"\(\?m:\$\)\Z", r"($|\\n)", spelt(pattern, RE2)))
    if "(?m:" in regex:
        raise CannotEvaluate("Snowflake finds the start or end of a line only at the start or end of a regex. Move it.")
    for ours, theirs in (("(?:", "("), (r"\A", "^"), (r"\z", "$"), (r"\n", "\n")):
        regex = regex.replace(ours, theirs)
    return re.sub(r"\\x\{(\w+)\}", character, regex)


def _login(credentials: Any) -> dict[str, object]:
    """The driver's arguments, which the block gives only to a connection of its own."""
    unused = {"block_type_slug", "private_key", "private_key_path", "private_key_passphrase", "endpoint", "autocommit"}
    login = {
        name: value.get_secret_value() if hasattr(value, "get_secret_value") else value
        for name, value in credentials.model_dump(exclude_none=True, exclude=unused).items()
    }
    if login["authenticator"] == "okta_endpoint":
        login["authenticator"] = credentials.endpoint
    try:
        key = credentials.resolve_private_key()
    except Exception:  # the block has errors of its own for this, and ours is not chained to them
        key = b""
    if key == b"":
        raise ProjectError("The private key of the Snowflake block cannot be read. Check it and its passphrase.")
    if key:
        login.pop("password", None)
        login["private_key"] = key
        if login["authenticator"] == "snowflake":  # the block's default, which the driver refuses beside a key
            login["authenticator"] = "snowflake_jwt"
    return login
