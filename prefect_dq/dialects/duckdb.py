"""DuckDB."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import date, datetime
from decimal import Decimal
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import pandas as pd
import pyarrow as pa
import sqlalchemy as sa

from prefect_dq.dialects.arrow import Export, Survey, decimal_type
from prefect_dq.dialects.base import ONE, Comparison, Dialect, has_nanoseconds, miscased, write_in
from prefect_dq.dialects.duckdb_driver import Declared, borrowed, declared_as, engine_on, with_view_of
from prefect_dq.dialects.regex import RE2, spelt
from prefect_dq.dialects.server import Columns, Described, ErrorCode, Sql, SqlType
from prefect_dq.model.errors import ProjectError, SourceError, how_to_install
from prefect_dq.model.kinds import NUMBERS, TIMES, Kind

_Number = int | float | Decimal

_NARROW = ("TINYINT", "SMALLINT", "INTEGER", "UTINYINT", "USMALLINT", "UINTEGER")
# Each type's kind, and its Arrow type if that is the same for all columns of the type.
_TYPES: dict[str, tuple[Kind, pa.DataType | None]] = {
    **dict.fromkeys((*_NARROW, "BIGINT"), ("integer", pa.int64())),
    **dict.fromkeys(("HUGEINT", "UHUGEINT"), ("integer", pa.decimal256(39, 0))),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS"), ("naive time", pa.timestamp("us"))),
    **dict.fromkeys(("ENUM", "UUID"), ("text", None)),
    "UBIGINT": ("integer", pa.uint64()),
    "FLOAT": ("float32", pa.float32()),
    "DOUBLE": ("float", pa.float64()),
    "DECIMAL": ("decimal", None),
    "BOOLEAN": ("boolean", pa.bool_()),
    "VARCHAR": ("text", pa.string()),
    "BLOB": ("bytes", pa.binary()),
    "DATE": ("date", pa.date32()),
    "TIME": ("time of day", None),
    "INTERVAL": ("duration", None),
    "TIMESTAMP_NS": ("naive time", pa.timestamp("ns")),
    "TIMESTAMP WITH TIME ZONE": ("aware time", pa.timestamp("us", "UTC")),
}
_OTHER_NAMES = {
    "INTEGER": ("INT",),
    "FLOAT": ("REAL",),
    "DOUBLE": ("DOUBLE PRECISION", "DOUBLE_PRECISION"),
    "DECIMAL": ("NUMERIC",),
    "VARCHAR": ("TEXT", "STRING"),
    "TIMESTAMP": ("DATETIME",),
    "TIMESTAMP WITH TIME ZONE": ("TIMESTAMPTZ",),
}


class DuckDb(Dialect):
    extra = "duckdb"
    refused_login = re.compile(r"\A(?!.*conflicting lock)", re.DOTALL)  # only another process's lock goes away
    timeout_codes = ("InterruptException",)
    backslash_escapes_in_like = False
    has_durations = True
    name_for_gx = "postgresql"

    _in_users_transaction = False

    # The server

    @classmethod
    def reached_by(cls, given: object) -> sa.Engine | None:
        duckdb = sys.modules.get("duckdb")
        if duckdb and isinstance(given, duckdb.DuckDBPyConnection):
            return engine_on(partial(borrowed, given), sa.URL.create("duckdb"))
        if duckdb and isinstance(given, duckdb.DuckDBPyRelation):
            return engine_on(partial(with_view_of, given), sa.URL.create("duckdb"))
        return None

    @classmethod
    def file_of(cls, url: sa.URL) -> str | None:
        return None if re.match(r"\Z|:memory:|\w\w+:", url.database or "") else url.database

    @classmethod
    def new_engine(cls, url: sa.URL, options: Mapping[str, Any], connect_seconds: float) -> sa.Engine:
        if not find_spec("duckdb"):
            raise ProjectError(f"The driver for duckdb is not installed.{how_to_install('duckdb')}")
        settings = {**url.query, **options.get("connect_args", {}).get("config", {})}
        return engine_on(partial(_opened, url, settings), url)

    @classmethod
    def lent(cls, engine: sa.Engine) -> sa.Engine:
        """An engine of duckdb-engine lends only its connection."""
        return engine if engine.driver == "duckdb" else engine_on(partial(_taken_from, engine), engine.url)

    def begin(self, undo: ExitStack) -> None:
        run = self.session.connection.exec_driver_sql
        # Outside a transaction, each statement has its own. A second BEGIN would abort the user's.
        self._in_users_transaction = len({run("SELECT txid_current()").scalar() for _ in range(2)}) == 1
        if self.session.timeout:
            if self._in_users_transaction:
                raise ProjectError(
                    "Past a statement_timeout, DuckDB would abort the connection's open transaction. "
                    "Commit first, or leave the timeout out."
                )
            limit = "SET SESSION max_execution_time = {}".format
            undo.callback(run, limit(run("SELECT current_setting('max_execution_time')").scalar()))
            run(limit(self._timeout_in_milliseconds))
        if not self._in_users_transaction:
            run("BEGIN TRANSACTION READ ONLY")
            undo.callback(run, "ROLLBACK")

    def recover(self) -> None:
        """A transaction outlives a statement that DuckDB does not accept, but not one that fails as it runs."""
        run = self.session.connection.exec_driver_sql
        try:
            run("SELECT 1").all()
        except sa.exc.DBAPIError as error:
            if "transaction is aborted" not in str(error.orig):
                raise ProjectError(f"The DuckDB connection cannot be used. {error.orig}") from None
            if self._in_users_transaction:
                raise SourceError(
                    "A statement failed on the data, and DuckDB has aborted the connection's open transaction. "
                    "Roll it back. To see which expectation fails, validate outside a transaction."
                ) from None
            run("ROLLBACK")
            run("BEGIN TRANSACTION READ ONLY")

    @property
    def can_recover(self) -> bool:
        return not self._in_users_transaction

    def error_code(self, error: BaseException) -> ErrorCode:
        return type(error).__name__

    def table(self, name: str, schema: str | None) -> tuple[sa.TableClause | sa.Subquery, Columns]:
        """DuckDB itself finds the name, among temporary tables, registered frames and along the search path."""
        rows = sa.table(name, schema=schema)
        try:
            return rows, self.columns_of(rows)
        except sa.exc.DBAPIError as error:
            is_missing = self.error_code(error.orig or error) == "CatalogException"
            if is_missing and name not in self.driver.get_table_names(self.session.connection, schema):
                raise sa.exc.NoSuchTableError(name) from None
            raise  # as for a view of a table that is gone

    def primary_key(self, table: sa.TableClause) -> list[str]:
        name = self.driver.identifier_preparer.format_table(table)
        described = self.session.connection.exec_driver_sql(f"DESCRIBE {name}").mappings()
        return [column["column_name"] for column in described if column["key"] == "PRI"]

    def query_types(self, rows: sa.FromClause, described: Described, text: str | None) -> list[SqlType]:
        return [declared_as(description[1]) for _, description in described]

    def survey(self, column: Sql, declared: SqlType) -> Survey:
        if not isinstance(declared, Declared):  # a type that the user's own statement gives
            return super().survey(column, declared)
        kind, arrow = _TYPES.get(declared.bare, ("other", None))
        if kind == "decimal":
            arrow = decimal_type(*map(int, re.findall(r"\d+", declared.name)))
        kept = Export(column, arrow) if arrow else Export.as_text(column)
        if kind not in TIMES:
            return Survey.settled(kept)
        is_usual = super().part_of_time("year", column, kind).between(ONE, sa.literal_column("9999"))
        return Survey.if_any(sa.func.isinf(column) | ~is_usual, Export.as_text(column), kept)

    # Its SQL

    def kind(self, declared: SqlType) -> Kind:
        is_ours = isinstance(declared, Declared)
        return _TYPES.get(_bare(declared), ("other", None))[0] if is_ours else super().kind(declared)

    def type_for_gx(self, declared: SqlType) -> str:
        return declared.compile(self.driver)

    def other_names_of_type(self, name: str) -> set[str]:
        bare = Declared(name).bare
        return {name.replace(",", ", "), bare, *_OTHER_NAMES.get(bare, ())}

    def or_null(self, column: Sql, kind: Kind) -> Sql:
        return sa.func.nullif(column, sa.literal_column("'NaN'")) if kind in ("float", "float32") else column

    def exact(self, column: Sql, declared: SqlType, kind: Kind) -> Sql:
        if kind == "text":
            return self.as_text(column)
        if _bare(declared) in _NARROW:  # whose sum would overflow
            return sa.cast(column, sa.BigInteger)
        # DuckDB compares a UHUGEINT with a HUGEINT as floats.
        return self.as_whole(column) if _bare(declared) == "UHUGEINT" else self.or_null(column, kind)

    def refusal(self, reason: str, subject: Sql) -> Sql:
        return sa.func.error(sa.literal_column(f"'{reason}'"))

    def as_whole(self, integer: Sql) -> Sql:
        return sa.cast(integer, Declared("HUGEINT"))

    def statistic(self, metric: str, value: Sql, kind: Kind) -> Sql | None:
        if metric == "column.mean" and kind in (*NUMBERS, "boolean"):
            return sa.func.avg(sa.cast(value, sa.Integer) if kind == "boolean" else value)
        return None

    def at_shares(self, value: Sql, shares: Sequence[float]) -> Sql:
        return sa.func.quantile_disc(value, sa.literal_column(f"[{', '.join(f'{share:.16e}' for share in shares)}]"))

    def place_in_scan(self) -> Sql:
        return sa.func.row_number().over()

    def in_microseconds(self, value: Sql, kind: Kind) -> Sql:
        return sa.func.epoch_us(value)

    def part_of_time(self, part: str, time: Sql, kind: Kind) -> Sql:
        """An infinite time has no parts. In a frame it is the first or the last moment that Python has."""
        ends: list[tuple[Sql, Sql]] = [
            (time == sa.literal_column(infinite), sa.literal_column(str(getattr(end, part))))
            for infinite, end in (("'-infinity'", datetime.min), ("'infinity'", datetime.max))
        ]
        return sa.case(*ends, else_=super().part_of_time(part, time, kind))

    def as_text(self, value: Sql) -> Sql:
        """The column's collation, or the session's, may take different texts for equal."""
        return sa.cast(value, sa.String).collate("C")

    def in_case(self, case: str, text: Sql) -> Sql:
        """DuckDB changes each letter into one letter, whatever its neighbours."""
        odd = _miscased(case)
        pairs = ", ".join(f"'{letter}': '{getattr(letter, case)()}'" for letter in odd)
        each: Sql = sa.literal_column(f"lambda letter: coalesce((MAP {{{pairs}}})[letter], {case}(letter))")
        ready = sa.func.regexp_replace(text, _final_sigma(), r"\1ς\2", "g") if case == "lower" else text
        by_letter = sa.func.array_to_string(sa.func.list_transform(sa.func.string_split(ready, ""), each), "")
        return self.as_text(sa.case((text.regexp_match(f"[{odd}Σ]"), by_letter), else_=super().in_case(case, text)))

    def search(self, text: Sql, pattern: str) -> Sql:
        return sa.func.regexp_matches(text, spelt(pattern, RE2), type_=sa.Boolean)

    def comparing(self, test: Comparison, values: list[Any], kind: Kind | None) -> list[Any]:
        """Beside one float, DuckDB compares all integers as floats. It binds none of more than 128 bits."""
        if kind == "other":  # the text "[1]" would equal a list
            test.left = self.only_null(test.left)
        if kind in TIMES and has_nanoseconds(values):
            times = [pd.Timestamp(value) for value in values if isinstance(value, date)]
            test.left = self.in_utc(test.left) if kind == "aware time" else test.left
            write_in(test, [f"TIMESTAMP_NS '{time.tz_convert(None) if time.tzinfo else time}'" for time in times])
        if kind == "integer":
            values = [int(value) if _is_hugeint(value) else value for value in values]
            if getattr(test.right, "expanding", False):
                values = [value for value in values if _is_hugeint(value) or not isinstance(value, _Number)]
        if kind == "float32":
            test.left = self.as_float(test.left)
        return [float(value) if type(value) is int and not _is_hugeint(value) else value for value in values]


@contextmanager
def _opened(url: sa.URL, settings: dict[str, Any]) -> Iterator[Any]:
    import duckdb

    connect = partial(duckdb.connect, url.database or ":memory:", config=settings)
    try:
        connection = connect(read_only=DuckDb.file_of(url) is not None)
    except duckdb.ConnectionException:  # this process has the file open for writing, and can open it in no other way
        try:
            connection = connect()
        except duckdb.ConnectionException:
            raise ValueError("This process has it open with other settings, so pass that connection") from None
    with connection:
        yield connection


@contextmanager
def _taken_from(engine: sa.Engine) -> Iterator[Any]:
    with closing(engine.raw_connection()) as pooled:
        yield pooled.driver_connection


def _is_hugeint(value: object) -> bool:
    return isinstance(value, _Number) and value == value and -(2**127) < value < 2**127 and value == int(value)


def _bare(declared: SqlType) -> str:
    return getattr(declared, "bare", "")


@cache
def _characters() -> str:
    """The planes that have letters with a case, and the marks that may stand among them."""
    return "".join(map(chr, (*range(1, 0xD800), *range(0xE000, 0x20000), *range(0xE0000, 0xE01F0))))


@cache
def _miscased(case: str) -> str:
    import duckdb

    with duckdb.connect() as connection:
        ((theirs,),) = connection.execute(f"SELECT {case}($1)", [_characters()]).fetchall()
    return miscased(case, _characters(), theirs)


@cache
def _final_sigma() -> str:
    """Finds a sigma that ends a word, between two groups. Python looks past marks and the like to tell."""
    before = [one for one in _characters() if f"a{one}Σ".lower().endswith("ς")]
    cased = "".join(one for one in before if f"{one}Σ".lower().endswith("ς"))
    marks = re.escape("".join(one for one in before if not f"{one}Σ".lower().endswith("ς")))
    return rf"([{cased}][{marks}]*)Σ([{marks}]*(?:[^{cased}{marks}]|\z))"
