"""SQLite, where any column may hold anything and times are text."""

import math
import re
import sqlite3
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import UTC, date, time
from functools import cached_property
from types import ModuleType
from typing import Any, ClassVar, cast

import pandas as pd
import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from prefect_dq.dialects.arrow import Export, Survey, arrow_type
from prefect_dq.dialects.base import MILLION, ONE, ORDERINGS, Comparison, Dialect, Kinds, chance_from
from prefect_dq.dialects.regex import Searcher, longest_safe_text, parsed
from prefect_dq.dialects.server import Described, ErrorCode, Session, Sql, SqlType
from prefect_dq.model.errors import CannotEvaluate
from prefect_dq.model.kinds import NUMBERS, TIMES, Kind

_ARROW_TYPES = {"integer": pa.int64(), "real": pa.float64(), "integer,real": pa.float64(), "blob": pa.binary()}
_IN_GLOB = {"%": "*", "_": "?"}
_NO_CHARACTER: Sql = sa.literal_column("CAST(x'ff' AS TEXT)")  # UTF-8 never holds this byte


class Sqlite(Dialect):
    timeout_codes = ("SQLITE_INTERRUPT",)
    outage_codes = ("SQLITE_BUSY",)
    failure_ends_transaction = False
    module_for_gx: ClassVar[ModuleType] = sqlite
    columns_in_a_statement = 1980
    has_deviation = False
    backslash_escapes_in_like = False
    any_column_holds_text = True
    own_kinds: ClassVar[Kinds] = {sa.Numeric: "float"}

    def __init__(self, driver: sa.Dialect, session: Session) -> None:
        super().__init__(driver, session)
        self._search_failed: str | None = None
        self._searchers: dict[str, tuple[int, Callable[[str], object], Searcher]] = {}

    # The server

    @classmethod
    def file_of(cls, url: sa.URL) -> str | None:
        file = url.database
        return None if not file or file == ":memory:" or ("uri" in url.query and file.startswith("file:")) else file

    def begin(self, undo: ExitStack) -> None:
        run, own = self.session.connection.exec_driver_sql, self._own_connection
        if all(name != "sqrt" for name, *_ in own.execute("PRAGMA function_list")):  # not every build has it
            own.create_function("sqrt", 1, lambda number: None if number is None else math.sqrt(number))
        own.create_function("dq_lower", 1, lambda text: text.lower(), deterministic=True)
        own.create_function("dq_upper", 1, lambda text: text.upper(), deterministic=True)
        own.create_function("dq_search", 2, self._search, deterministic=True)
        if not self.session.is_borrowed:  # whose functions are its owner's
            own.create_function("regexp", 2, self._search, deterministic=True)
        undo.callback(run, f"PRAGMA query_only = {run('PRAGMA query_only').scalar()}")
        run("PRAGMA query_only = ON")
        if not own.in_transaction:
            run("BEGIN")
        if self.session.timeout:
            undo.callback(own.set_progress_handler, None, 0)
            own.set_progress_handler(self.session.is_overdue, 10_000)

    def error_code(self, error: BaseException) -> ErrorCode | None:
        return getattr(error, "sqlite_errorname", None)

    @classmethod
    def words_of(cls, error: BaseException) -> str:
        """These errors go on to quote a cell."""
        return re.sub(r"(Could not decode to UTF-8|JSON path).*", r"\1", super().words_of(error))

    def query_types(self, rows: sa.FromClause, described: Described, text: str | None) -> list[SqlType]:
        """SQLite tells the declared types of a view's columns, and not those of a query's."""
        if text:
            with suppress(sqlite3.Error):  # as where the user's connection forbids views
                self._change_temporary(f"CREATE TEMP VIEW dq_source AS SELECT * FROM ({text}\n)")
                try:
                    columns = sa.inspect(self.session.connection).get_columns("dq_source", "temp")
                    return [column["type"] for column in columns]
                finally:
                    self._change_temporary("DROP VIEW temp.dq_source")
        return super().query_types(rows, described, text)

    def survey(self, column: Sql, declared: SqlType) -> Survey:
        """The declared type is only a hint."""
        call = sa.func
        stored = call.nullif(call.typeof(column), "null")
        is_long = sa.and_(stored == "integer", column != sa.cast(column, sa.REAL))
        cases: list[tuple[Sql, str | None]] = [(is_long, "long integer")]
        if isinstance(declared, sa.Date | sa.DateTime):
            day = column if isinstance(declared, sa.Date) else call.substr(column, 1, 10)
            is_plain = (call.length(column) <= 26) & (call.ltrim(call.substr(column, 12), "0123456789:.") == "")
            cases.append(((call.date(column, "+0 days") == day) & is_plain, None))

        def decide(found: str | None) -> Export:
            kinds = set(found.split(",")) if found else set()
            if "real" not in kinds and "long integer" in kinds:
                kinds = kinds - {"long integer"} | {"integer"}
            fitting = _ARROW_TYPES.get(",".join(sorted(kinds))) if kinds else arrow_type(declared)
            return Export(column, fitting or pa.string())

        return Survey([call.group_concat(sa.distinct(sa.case(*cases, else_=stored)))], decide)

    # Its SQL

    def respelt(self, token: str) -> str:
        """SQLite reads a misspelt "name" as text, and a misspelt `name` as the mistake that it is."""
        return "`" + token[1:-1].replace('""', '"').replace("`", "``") + "`" if token.startswith('"') else token

    def type_for_gx(self, declared: SqlType) -> SqlType:
        """GX looks for SQLite's own classes, and reflection gives the general ones."""
        own = {"DATETIME": sqlite.DATETIME, "DATE": sqlite.DATE, "TIME": sqlite.TIME}.get(type(declared).__name__)
        return own() if own else declared

    def exact(self, column: Sql, declared: SqlType, kind: Kind) -> Sql:
        return column.collate("binary") if kind in ("text", "other") else column

    def ordered(self, value: Sql, kind: Kind | None) -> Sql:
        if kind not in TIMES:
            return value
        return sa.case((_is_no_time(value), self.refusal("dq_misfit", value)), else_=_spelt(value))

    def distinct(self, value: Sql, kind: Kind) -> Sql:
        return _spelt(value) if kind in TIMES else _spelt_time_of_day(value) if kind == "time of day" else value

    def misfit(self, column: Sql, kind: Kind, used_as: Kind = "other") -> Sql | None:
        if kind == "other" and used_as == "text":
            return sa.func.typeof(column).not_in([_text("text"), _text("null")])
        kind = used_as if kind in ("text", "other") else kind
        if kind in TIMES:
            return _is_no_time(column)
        if kind in (*NUMBERS, "boolean"):
            return _is_word(column)
        return None

    def unlike(self, first: Sql, second: Sql) -> Sql:
        return _is_word(first) != _is_word(second)

    def representative(self, value: Sql, texts_matter: bool) -> Sql:
        alike = {"integer": sa.literal(0), "real": sa.literal(0.5), "text": value if texts_matter else sa.literal("")}
        return sa.case(alike, value=sa.func.typeof(value), else_=value)

    def refusal(self, reason: str, subject: Sql) -> Sql:
        # The error quotes the path that is none. The subject keeps it from being worked out beforehand.
        return sa.func.json_extract(_text("{}"), _text(reason).concat(sa.func.typeof(subject)))

    def reason_for(self, error: sa.exc.DBAPIError) -> str | None:
        reason, self._search_failed = self._search_failed, None  # SQLite does not pass on what a function raised
        if re.match("parser stack overflow|Expression tree is too large", str(error.orig)):
            return "The rule or row condition is too long or deep for SQLite. Split it, or list values with `in`."
        return reason or super().reason_for(error)

    def as_float(self, number: Sql) -> Sql:
        return sa.cast(number, sa.REAL)

    def overflowed(self, result: Sql) -> Sql:
        return sa.func.abs(result) > sa.literal_column(str(2**63 - 1))

    def infinite(self, sign: int) -> Sql:
        return sa.literal_column(f"{sign}e999")

    def floor(self, number: Sql) -> Sql:
        whole = sa.func.round(number)
        return whole - sa.cast(whole > number, sa.Integer)

    def chance(self) -> Sql:
        return chance_from(sa.func.random())

    def place_in_scan(self) -> Sql:
        return sa.func.row_number().over()

    def microseconds(self, value: Sql, kind: Kind) -> Sql:
        spelt = _spelt(value)
        seconds = sa.cast(sa.func.strftime(_text("%s"), _substr(spelt, 1, 19)), sa.Integer)
        return sa.case((~_is_no_time(value), seconds * MILLION + sa.cast(_substr(spelt, 21, 6), sa.Integer)))

    def part_of_time(self, part: str, time: Sql, kind: Kind) -> Sql:
        """In a column of text, as on a frame, each time keeps the date that it spells."""
        return super().part_of_time(part, _substr(time, 1, 10) if kind == "text" and part != "hour" else time, kind)

    def length(self, text: Sql) -> Sql:
        # length() stops at a NUL character, and instr() does not.
        return sa.func.instr(_ended(text), _NO_CHARACTER) - ONE if self._is_utf8 else sa.func.length(text)

    def in_case(self, case: str, text: Sql) -> Sql:
        """SQLite's own functions know ASCII only, and ours are on our connections only."""
        other = _glob(text, sa.literal("*[^\x01-\x7f]*"))
        is_portable = self.exported_rows is not None and not self._is_any(self.exported_rows, other)
        beyond = self.refusal("dq_letter_case", text) if is_portable else getattr(sa.func, f"dq_{case}")(text)
        return sa.case((other, beyond), else_=super().in_case(case, text))

    def holds(self, test: str, text: Sql, part: str) -> Sql | None:
        if test == "endswith":
            return sa.func.instr(_ended(text), _ended(sa.literal(part))) > 0 if self._is_utf8 else None
        position = sa.func.instr(text, part)
        return position == 1 if test == "startswith" else position > 0

    def search(self, text: Sql, pattern: str) -> Sql:
        parsed(pattern)
        return sa.func.dq_search(pattern, text) == 1 if self.exported_rows is None else text.regexp_match(pattern)

    def like(self, text: Sql, pattern: str, escape: str | None) -> Sql:
        super().like(text, pattern, escape)
        parts = re.findall(f"{re.escape(escape)}.|." if escape else ".", pattern, re.DOTALL)
        glob = "".join(_IN_GLOB.get(part) or re.sub(r"[*?[]", r"[\g<0>]", part[-1]) for part in parts)
        return _glob(text, sa.literal(glob))

    def comparing(self, test: Comparison, values: list[Any], kind: Kind | None) -> list[Any]:
        if values and all(isinstance(value, date) for value in values):
            cell, test.left = test.left, _spelt(test.left)
            if kind in TIMES and test.operator not in ORDERINGS:  # seconds since 1970 would equal no time
                test.left = sa.case(
                    (~_is_word(cell) & cell.is_not(None), self.refusal("dq_misfit", cell)), else_=test.left
                )
            return [_spelt_moment(value) for value in values]
        if values and all(isinstance(value, time) for value in values):
            test.left = _spelt_time_of_day(test.left)
            return [value.isoformat("microseconds") for value in values]
        return values

    def _search(self, pattern: str, value: object) -> bool | None:
        if value is None:
            return None
        text = value.decode(errors="replace") if type(value) is bytes else str(value)
        try:
            if pattern not in self._searchers:
                self._searchers[pattern] = longest_safe_text(pattern), re.compile(pattern).search, Searcher(pattern)
            longest_safe, search, search_with_limit = self._searchers[pattern]
            return search(text) is not None if len(text) <= longest_safe else search_with_limit(text)
        except CannotEvaluate as problem:
            self._search_failed = str(problem)
            raise

    def _is_any(self, rows: sa.FromClause, test: Sql) -> bool:
        return bool(self.session.rows(sa.select(sa.exists().select_from(rows).where(test))).scalar())

    def _change_temporary(self, statement: str) -> None:
        own = self._own_connection
        own.execute("PRAGMA query_only = OFF")  # a temporary view is not in the database's file
        try:
            own.execute(statement)
        finally:
            own.execute("PRAGMA query_only = ON")

    @cached_property
    def _is_utf8(self) -> bool:
        return bool(self._own_connection.execute("PRAGMA encoding").fetchone()[0] == "UTF-8")

    @property
    def _own_connection(self) -> sqlite3.Connection:
        return cast(sqlite3.Connection, self.session.connection.connection.driver_connection)


def _text(constant: str) -> Sql:
    return sa.literal_column(f"'{constant}'", sa.String)


def _glob(text: Sql, pattern: Sql) -> Sql:
    return text.op("GLOB", is_comparison=True, precedence=5)(pattern)


def _is_no_time(column: Sql) -> Sql:
    """julianday() alone would take 'now', '12:00', 30 February and any small number."""
    day = _substr(column, 1, 10)
    has_no_day = sa.func.date(day, _text("+0 days")).is_distinct_from(day)
    return column.is_not(None) & (sa.func.julianday(column).is_(None) | has_no_day)


def _is_word(column: Sql) -> Sql:
    return sa.func.typeof(column).in_([_text("text"), _text("blob")])


def _ended(text: Sql) -> Sql:
    return text.op("||", precedence=100)(_NO_CHARACTER)


def _spelt(column: Sql, whole: str = "%Y-%m-%d %H:%M:%S") -> Sql:
    """One spelling for a time, to the microsecond, which strftime() would round. What is no time stays as it is."""
    shape = re.sub("%.", "??", whole.replace("%Y", "????"))
    head, rest = _substr(column, 1, len(shape)), _substr(column, len(shape) + 1)
    seconds = sa.func.strftime(_text(whole), head.concat(sa.func.ltrim(rest, _text(".0123456789"))))
    fraction = _substr(sa.func.printf(_text("%.9f"), _text("0").concat(rest)), 2, 7)
    # The usual spellings need no parsing.
    endings = {f"{shape}.{'[0-9]' * 6}": "", shape: ".000000", "????-??-??": " 00:00:00.000000"}
    quick = ((_glob(column, _text(glob)), column.concat(_text(ending))) for glob, ending in endings.items())
    return sa.case(*quick, else_=sa.func.coalesce(seconds.concat(fraction), column))


def _substr(text: Sql, *numbers: int) -> Sql:
    return sa.func.substr(text, *(sa.literal_column(str(number)) for number in numbers))


def _spelt_time_of_day(column: Sql) -> Sql:
    return _spelt(column, "%H:%M:%S")


def _spelt_moment(value: date) -> str:
    moment = pd.Timestamp(value)
    return str((moment.tz_convert(UTC) if moment.tzinfo else moment).tz_localize(None).isoformat(" ", "microseconds"))
