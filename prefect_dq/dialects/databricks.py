"""Databricks SQL. It has no transaction for reading, so each statement sees the newest version of a table."""

import math
import re
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from types import ModuleType
from typing import ClassVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from prefect_dq.dialects.base import QUOTED, WHITE_SPACE, Kinds
from prefect_dq.dialects.inline import Inline, with_exponent
from prefect_dq.dialects.regex import PCRE, spelt
from prefect_dq.dialects.server import Columns, Described, ErrorCode, Sql, SqlType
from prefect_dq.model.kinds import Kind


class Tiny(sa.Integer):
    """Compiles to its name in Databricks, as the driver's own does, which is no `Integer`."""

    __visit_name__ = "user_defined"

    def get_col_spec(self) -> str:
        return "TINYINT"


class Collated(sa.String):
    """Text that may equal other text, as under UTF8_LCASE."""


_TYPES: dict[str, Callable[[], SqlType]] = dict.fromkeys(("string", "varchar", "char"), sa.String)
_TYPES |= {"tinyint": Tiny, "smallint": sa.SmallInteger, "int": sa.Integer, "bigint": sa.BigInteger}
_TYPES |= {"boolean": sa.Boolean, "float": sa.FLOAT, "double": sa.Double, "binary": sa.LargeBinary}
_TYPES |= {"date": sa.Date, "timestamp_ntz": sa.DateTime, "timestamp": lambda: sa.TIMESTAMP(timezone=True)}
_EPOCH: Sql = sa.literal_column("TIMESTAMP_NTZ '1970-01-01 00:00:00'")


class Databricks(Inline):
    extra = "databricks"
    refused_login = re.compile(r"\b40[134]\b|access token|credential|unauthorized|forbidden")
    timeout_codes = ("overdue",)
    outage_codes = ("RequestError", "MaxRetryDurationError", "NonRecoverableNetworkError", "UnsafeToRetryError")
    failure_ends_transaction = False  # there is none
    tokens = re.compile(rf"""\b[rR]'[^']*'|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|{QUOTED}|;""", re.DOTALL)
    # For this one, GX writes a regex as an operator, which `search` is then asked about.
    module_for_gx: ClassVar[ModuleType] = postgresql
    own_kinds: ClassVar[Kinds] = {sa.FLOAT: "float32"}

    # The server

    def begin(self, undo: ExitStack) -> None:
        super().begin(undo)
        if self.session.timeout:
            run = self.session.connection.exec_driver_sql
            run(f"SET STATEMENT_TIMEOUT = {math.ceil(self.session.timeout)}")
            undo.callback(run, "RESET STATEMENT_TIMEOUT")

    def error_code(self, error: BaseException) -> ErrorCode:
        """The driver's errors have no codes."""
        return "overdue" if self.session.is_overdue() else type(error).__name__

    @classmethod
    def words_of(cls, error: BaseException) -> str:
        """A data error quotes its cell after its name."""
        words = super().words_of(error)
        return words.partition(" ")[0] if "SQLSTATE: 22" in str(error) else words

    def table(self, name: str, schema: str | None) -> tuple[sa.TableClause, Columns]:
        """The driver reflects bytes, lists and structs as text, and tells no collation."""
        return self._unreflected(name, schema)

    def query_types(self, rows: sa.FromClause, described: Described, text: str | None) -> list[SqlType]:
        """A cursor describes times with and without a zone alike."""

        def type_of(written: str) -> SqlType:
            if decimal := re.fullmatch(r"decimal\((\d+),(\d+)\)", written):
                return sa.Numeric(int(decimal[1]), int(decimal[2]))
            made = _TYPES.get(re.split(r"\W", written)[0], sa.types.NullType)
            return Collated() if made is sa.String and "collate" in written else made()

        found = self.session.connection.exec_driver_sql(f"DESCRIBE QUERY {self._every_row_of(rows)}")
        return [type_of(column.data_type.lower()) for column in found]

    # Its SQL

    def text_literal(self, text: str) -> str:
        """`${name}` would be replaced, even between quotes."""
        return "'{}'".format(re.sub(r"['\\]", r"\\\g<0>", text).replace("$", r"\u0024"))

    def time_literal(self, time: datetime) -> str:
        """The driver would put a time without a zone into the session's zone."""
        return f"TIMESTAMP '{time.astimezone(UTC)}'" if time.tzinfo else f"TIMESTAMP_NTZ '{time}'"

    def float_literal(self, number: float) -> str:
        return with_exponent(number) if math.isfinite(number) else super().float_literal(number)

    def or_null(self, column: Sql, kind: Kind) -> Sql:
        return sa.case((~sa.func.isnan(column), column)) if kind in ("float", "float32") else column

    def exact(self, column: Sql, declared: SqlType, kind: Kind) -> Sql:
        return column.collate("UTF8_BINARY") if isinstance(declared, Collated) else self.or_null(column, kind)

    def statistic(self, metric: str, value: Sql, kind: Kind) -> Sql | None:
        """Outside ANSI mode, a sum of integers wraps around. A mean of decimals has only four more digits."""
        if metric == "column.sum" and kind in ("integer", "boolean"):
            return sa.func.sum(self.as_whole(value))
        return sa.func.avg(self.as_float(value)) if metric == "column.mean" and kind != "text" else None

    def floor(self, number: Sql) -> Sql:
        """Its own gives a BIGINT, which a large float does not fit."""
        is_small = sa.func.abs(number) < sa.literal_column("1e18")
        return sa.case((is_small, self.as_float(sa.func.floor(number))), else_=number)

    def in_microseconds(self, value: Sql, kind: Kind) -> Sql:
        if kind == "aware time":
            return sa.func.unix_micros(value)
        return sa.func.timestampdiff(sa.literal_column("MICROSECOND"), _EPOCH, sa.func.to_timestamp_ntz(value))

    def in_utc(self, instant: Sql) -> Sql:
        """To the second, which is all that the parts of a time need."""
        return _EPOCH + sa.func.unix_seconds(instant) * sa.literal_column("INTERVAL '1' SECOND")

    def stripped(self, text: Sql) -> Sql:
        return sa.func.btrim(text, WHITE_SPACE)

    def holds(self, test: str, text: Sql, part: str) -> Sql:
        return sa.Function(test, text, part, type_=sa.Boolean)

    def search(self, text: Sql, pattern: str) -> Sql:
        return text.op("RLIKE", is_comparison=True, precedence=5)(sa.literal(spelt(pattern, PCRE)))
