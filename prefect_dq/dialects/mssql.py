"""SQL Server 2017 and later, and Azure SQL."""

import math
import re
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import pairwise
from types import ModuleType
from typing import Any, ClassVar, cast

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import mssql, postgresql

from prefect_dq.dialects.arrow import Export, Survey
from prefect_dq.dialects.base import ONE, WHITE_SPACE, ZERO, Kinds, chance_from
from prefect_dq.dialects.inline import ExactText, Padded, with_exponent
from prefect_dq.dialects.server import (
    Described,
    ErrorCode,
    Sql,
    SqlType,
    Statement,
    with_parts_changed,
    with_parts_replaced,
)
from prefect_dq.model.errors import CannotEvaluate
from prefect_dq.model.kinds import Kind

_BY_CODE = "Latin1_General_100_BIN2"
_KNOWS_SURROGATES = "Latin1_General_100_CS_AS_SC"
_LONGEST_SHORT_TEXT = 4000  # a longer one is an NVARCHAR(max), which is slower
# A backslash before a line break would vanish with it, and SQLAlchemy reads a percent sign before another or a bracket.
_CUTS = re.compile(r"(?<=\\)(?=[\r\n])|(?<=%)(?=[%(])")
_TOKENS = re.compile(r"""'[^']*'|"[^"]*"|\[(?:[^\]]|\]\])*\]|--[^\n]*|/\*.*?\*/|;""", re.DOTALL)


class SqlServer(Padded):
    extra = "mssql"
    drivers = ("pyodbc", "pymssql")
    connect_limits: ClassVar[Mapping[str, str]] = {"pymssql": "login_timeout", "pyodbc": "timeout"}
    refused_login = re.compile(r"login failed|cannot open (database|server)")
    timeout_codes = (20003, "HYT00")
    outage_codes = (1205, 3961, 40197, 40501, 40613, "40001")
    failure_ends_transaction = False  # or it leaves none to roll back
    backslash_escapes_in_like = False
    tokens = _TOKENS
    module_for_gx: ClassVar[ModuleType] = postgresql  # for which GX writes a regex, so that `search` can refuse it
    own_kinds: ClassVar[Kinds] = {
        sa.REAL: "float32",
        sa.Uuid: "text",
        mssql.XML: "other",
        mssql.DATETIMEOFFSET: "aware time",
        (mssql.MONEY, mssql.SMALLMONEY): "decimal",
    }
    end = sa.literal_column("NCHAR(1)")
    failed_cast = re.compile("dq_not_ascii")

    # The server

    def begin(self, undo: ExitStack) -> None:
        """Without snapshots, any stricter isolation than the default would keep writers waiting."""
        super().begin(undo)
        connection = self.session.connection
        allowed = "SELECT snapshot_isolation_state FROM sys.databases WHERE name = DB_NAME()"
        if connection.exec_driver_sql(allowed).scalar() == 1:
            connection.rollback()
            connection.execution_options(isolation_level="SNAPSHOT")
        if self.session.timeout:  # which only the driver can enforce
            raw: Any = connection.connection.driver_connection
            holder, name = (raw._conn, "query_timeout") if self.driver.driver == "pymssql" else (raw, "timeout")
            before = getattr(holder, name)
            undo.callback(lambda: None if connection.invalidated else setattr(holder, name, before))
            setattr(holder, name, math.ceil(self.session.timeout))

    def error_code(self, error: BaseException) -> ErrorCode | None:
        return next((code for code in error.args[:1] if isinstance(code, int | str)), None)

    @classmethod
    def words_of(cls, error: BaseException) -> str:
        """A failed conversion quotes its cell."""
        return re.sub(r"(\bvalue)\b.*", r"\1", super().words_of(error))

    def final(self, statement: Statement) -> Statement:
        return with_parts_replaced(with_parts_changed(super().final(statement), case=_with_tests), _as_tsql)

    def nestable(self, query: str) -> str:
        """With a name for each column, and an OFFSET for its ORDER BY."""
        outline = _outline(query)
        if not (selected := _SELECTED.search(outline)):
            return query
        words = outline.upper().split()
        if re.search(r"\bORDER\s+BY\b", outline, re.IGNORECASE) and "OFFSET" not in words and not selected["top"]:
            query += "\nOFFSET 0 ROWS"
        start, end = selected.span("columns")
        commas = [start - 1, *(at for at in range(start, end) if outline[at] == ","), end]
        for number, (before, after) in reversed(list(enumerate(pairwise(commas), 1))):
            if not _HAS_NAME.fullmatch(outline[before + 1 : after].strip()):
                at = len(outline[:after].rstrip())
                query = f"{query[:at]} AS column_{number} {query[at:]}"
        return query

    def query_types(self, rows: sa.FromClause, described: Described, text: str | None) -> list[SqlType]:
        def type_of(column: sa.RowMapping) -> SqlType:
            name, _, size = str(column["system_type_name"]).removesuffix(")").partition("(")
            made: Any = getattr(self.driver, "ischema_names", {}).get(name, sa.types.NullType)
            sizes = map(int, re.findall(r"\d+", size)) if issubclass(made, sa.String | sa.Numeric) else ()
            return cast(SqlType, made(*sizes))

        describe = sa.text("EXEC sp_describe_first_result_set :query").bindparams(query=self._every_row_of(rows))
        return list(map(type_of, self.session.connection.execute(describe).mappings()))

    def survey(self, column: Sql, declared: SqlType) -> Survey:
        if not isinstance(declared, mssql.DATETIME2 | mssql.DATETIMEOFFSET):
            return super().survey(column, declared)
        # These have a seventh digit, which Python would drop.
        is_finer = sa.extract("nanosecond", column) % 1000 != ZERO
        as_time = Export(column, pa.timestamp("us", "UTC" if isinstance(declared, mssql.DATETIMEOFFSET) else None))
        return Survey.if_any(is_finer, Export.as_text(column), as_time)

    # Its SQL

    def text_literal(self, text: str) -> str:
        pieces = ["N'{}'".format(piece.replace("'", "''")) for piece in _CUTS.split(text)]
        return pieces[0] if len(pieces) == 1 else f"(CAST(N'' AS NVARCHAR(max)) + {' + '.join(pieces)})"

    def time_literal(self, time: datetime) -> str:
        """pymssql would drop the zone and the microseconds."""
        if time.tzinfo:
            return f"CAST('{time.astimezone(UTC).isoformat()}' AS DATETIMEOFFSET)"
        return f"CAST('{time.isoformat()}' AS DATETIME2)"

    def float_literal(self, number: float) -> str:
        """It has no infinity."""
        return with_exponent(math.copysign(sys.float_info.max, number) if math.isinf(number) else number)

    def infinite(self, sign: int) -> Sql:
        return sa.literal(sign * math.inf)

    def exact(self, column: Sql, declared: SqlType, kind: Kind) -> Sql:
        if isinstance(declared, sa.DATETIME):  # whose .003 is otherwise compared as .0033333
            return sa.cast(column, mssql.DATETIME2(precision=3))  # type: ignore[no-untyped-call]
        if kind != "text":
            return column
        length = getattr(declared, "length", 36)
        is_short = length and length < _LONGEST_SHORT_TEXT and not isinstance(declared, sa.Text | sa.UnicodeText)
        # Collated before it is Unicode, text would change its code page.
        text: Sql = sa.cast(column, sa.NVARCHAR(length if is_short else None))
        if isinstance(declared, sa.CHAR | sa.NCHAR):
            text = sa.func.rtrim(text)
        elif isinstance(declared, sa.Uuid):
            text = sa.func.lower(text)
        return sa.type_coerce(text.collate(_BY_CODE), ExactText)

    def chance(self) -> Sql:
        """RAND() alone is drawn once for the whole statement."""
        return chance_from(sa.func.checksum(sa.func.newid()))

    def in_microseconds(self, value: Sql, kind: Kind) -> Sql:
        since: Sql = sa.literal_column("CAST('1970-01-01' AS DATETIME2)")
        time = self.in_utc(value) if kind == "aware time" else value
        return sa.func.datediff_big(sa.literal_column("microsecond"), since, sa.cast(time, mssql.DATETIME2))

    def in_utc(self, instant: Sql) -> Sql:
        return sa.func.switchoffset(instant, sa.literal_column("'+00:00'"))

    def as_text(self, value: Sql) -> Sql:
        return sa.cast(value, sa.NVARCHAR())

    def length(self, text: Sql) -> Sql:
        """LEN leaves out trailing blanks, and under most collations counts an emoji twice."""
        return sa.func.len(self.as_text(text).collate(_KNOWS_SURROGATES).concat(self.end), type_=sa.Integer) - ONE

    def is_beyond_ascii(self, text: Sql) -> Sql:
        return sa.func.patindex(sa.literal_column("N'%[^' + NCHAR(1) + N'-~]%'"), text) > ZERO

    def stripped(self, text: Sql) -> Sql:
        return sa.func.trim(sa.literal(WHITE_SPACE).op("FROM")(text), type_=ExactText)

    def search(self, text: Sql, pattern: str) -> Sql:
        raise CannotEvaluate(
            "This takes a regex, which SQL Server does not have. Use a LIKE pattern, or check the rows as a frame."
        )


def _with_tests(case: sa.Case[Any]) -> None:
    """`WHEN 0` is no test, and so becomes `WHEN 0 = 1`."""
    case.whens = [(test == ONE if isinstance(test, sa.True_ | sa.False_) else test, then) for test, then in case.whens]


def _as_tsql(element: Any) -> Any:
    if isinstance(element, sa.TextualSelect) and isinstance(text := element.element, sa.TextClause):
        if any(isinstance(value, sa.BindParameter) for value in text.get_children()):
            return None
        return _with_clauses_lifted(str(text).replace(":", r"\:"))  # with the values that were written in
    if isinstance(element, sa.sql.functions.count):  # which overflows past 2**31 rows
        return sa.func.count_big(*element.clauses, type_=sa.BigInteger)
    return None


# A derived table takes no WITH, no ORDER BY alone and no column without a name. What follows fits a user's query into
# one. A query that is misread here is one that the server rejects.

_NAME = r"(?:(?!(?:END|NULL)\b)[^\W\d][\w@#$]*|\[_*\]|\"_*\"|\{\w+\})"
_HAS_NAME = re.compile(
    rf"(?:{_NAME}\s*\.\s*)*(?:{_NAME}|\*)|{_NAME}\s*=.*"  # a column, or `name = value`
    rf"|.*(?:\bAS\s*'_*'|(?:[\w\]\"'}}](?<!COLLATE)\s|\))\s*{_NAME})",  # an alias at the end
    re.IGNORECASE | re.DOTALL,
)
_SELECTED = re.compile(
    r"\bSELECT\b(?:\s+(?:ALL|DISTINCT)\b)?(?P<top>\s+TOP\b\s*(?:\d+|\(_*\))(?:\s+PERCENT\b)?(?:\s+WITH\s+TIES\b)?)?"
    r"(?P<columns>.*?)(?=\b(?:FROM|WHERE|UNION|EXCEPT|INTERSECT|ORDER)\b|\Z)",
    re.IGNORECASE | re.DOTALL,
)
_WITH = re.compile(r"(?:\A|(?<=\())\s*WITH\b", re.IGNORECASE)
_CLAUSE = re.compile(rf"\s*(?P<name>{_NAME}\s*(?:\(_*\))?)\s*AS\s*\((?P<query>_*)\)(?P<more>\s*,)?", re.IGNORECASE)


def _with_clauses_lifted(query: str) -> sa.TextualSelect | None:
    """Its WITH clauses become SQLAlchemy's, which go to the start of the whole statement. None if it has none."""
    if not (found := _WITH.search(_without_quotes(query))):
        return None
    before, rest = query[: found.start()], query[found.end() :]
    clauses = []
    while clause := _CLAUSE.match(_outline(rest)):
        name, body = (rest[slice(*clause.span(part))] for part in ("name", "query"))
        clauses.append(sa.text(body).columns().cte(sa.quoted_name(name.strip(), quote=False)))
        rest = rest[clause.end() :]
        if not clause["more"]:
            break
    return sa.text(before + rest).columns().add_cte(*clauses) if clauses else None


def _without_quotes(query: str) -> str:
    """Of the same length, with blanks for comments, and underscores between quotes."""

    def hidden(token: re.Match[str]) -> str:
        is_quoted = token[0][0] in "'\"["
        return token[0][0] + "_" * (len(token[0]) - 2) + token[0][-1] if is_quoted else " " * len(token[0])

    return _TOKENS.sub(hidden, query)


def _outline(query: str) -> str:
    """With underscores between brackets too."""
    depth, shown = 0, []
    for character in _without_quotes(query):
        depth -= character == ")"
        shown.append("_" if depth > 0 else character)
        depth += character == "("
    return "".join(shown)
