"""The half of a dialect that needs a server: connecting, holding a snapshot, reading errors and describing rows."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeVar, cast

import sqlalchemy as sa
from sqlalchemy.engine.interfaces import DBAPICursor
from sqlalchemy.sql import visitors

from prefect_dq.dialects.arrow import Export, Survey, arrow_type
from prefect_dq.model.errors import ProjectError, SourceError, did_you_mean, how_to_install

Sql = sa.ColumnElement[Any]  # an expression
SqlType = sa.types.TypeEngine[Any]
Select = sa.Select[*tuple[Any, ...]]
Rows = sa.Result[*tuple[Any, ...]]
Described = Sequence[tuple[str, Sequence[Any]]]  # each column's name, and its entry in a cursor's `description`
Columns = list[tuple[str, SqlType]]
ErrorCode = str | int
Statement = TypeVar("Statement", bound=sa.Executable)

_BYTEA = 17


class Session(Protocol):
    """What a dialect may use of the snapshot that it serves."""

    connection: sa.Connection
    timeout: float | None  # seconds for each statement
    is_borrowed: bool  # the connection is from the user's own pool

    def rows(self, statement: sa.Executable) -> Rows: ...

    def is_overdue(self) -> bool:
        """Whether the running statement has passed the timeout."""


class Server:
    """The defaults suit a database of which nothing is known. They know the drivers that serve many databases."""

    extra: ClassVar[str | None] = None  # ours, which installs the driver
    # The modules that will do where a URL names no driver, the best first.
    drivers: ClassVar[Sequence[str]] = ()
    # Each driver's argument that limits connecting. PyMySQL's connect_timeout ends before the server's greeting.
    connect_limits: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(("psycopg", "psycopg2", "mysqldb"), "connect_timeout"),
        "pymysql": "read_timeout",
    }
    # What tells a refused login from an outage. Some drivers give no code for it, only the server's words.
    refused_login: ClassVar[re.Pattern[str]] = re.compile(
        r"authenticat|password|denied|does not exist|pg_hba|unknown database|not a database|unable to open"
    )
    timeout_codes: ClassVar[Collection[ErrorCode]] = {"57014"}
    outage_codes: ClassVar[Collection[ErrorCode]] = {"40001", "40P01", "57P01", "57P02", "57P03"}
    failure_ends_transaction: ClassVar[bool] = True

    def __init__(self, driver: sa.Dialect, session: Session) -> None:
        self.driver, self.session = driver, session

    @property
    def name(self) -> str:
        """As GX and our messages know the database."""
        return self.driver.name.lower()

    # Connecting

    @classmethod
    def reached_by(cls, given: object) -> sa.Engine | tuple[sa.URL, Mapping[str, Any]] | None:
        """For a connection or a block of this database's own: an engine, or a URL and options for `create_engine`.

        Every dialect is asked about every such object, so this imports nothing until it knows the object.
        """
        return None

    @classmethod
    def file_of(cls, url: sa.URL) -> str | None:
        """The path in the URL, for a database that is one file."""
        return None

    @classmethod
    def located(cls, url: sa.URL) -> sa.URL:
        """The URL as it holds in any working folder. Raises where connecting would create the database."""
        if (file := cls.file_of(url)) is None:
            return url
        if not Path(file).is_file():
            raise SourceError(f"There is no database file {file}. Check the path; an absolute one has four slashes.")
        return url.set(database=str(Path(file).absolute()))

    @classmethod
    def new_engine(cls, url: sa.URL, options: Mapping[str, Any], connect_seconds: float) -> sa.Engine:
        """An engine that keeps no connection."""
        chosen = url.drivername.partition("+")[2]
        installed = [name.lower() for name in cls.drivers if not chosen and find_spec(name)]
        options = {name: value for name, value in options.items() if not name.startswith(("pool", "max_overflow"))}
        try:
            if installed and url.get_driver_name() not in installed:
                url = url.set(drivername=f"{url.drivername}+{installed[0]}")
            given, limit = options.get("connect_args", {}), cls.connect_limits.get(url.get_driver_name(), "")
            if is_limited := limit and limit not in (*url.query, *given):
                options["connect_args"] = {limit: connect_seconds, **given}
            # The linter takes our joins for cartesian products in the compilers of MySQL and Snowflake.
            ours = {"poolclass": sa.NullPool, "hide_parameters": True, "enable_from_linting": False}
            engine = sa.create_engine(url, **{**options, **ours})
            if is_limited and limit == "read_timeout":  # once connected, a statement may take as long as it needs
                sa.event.listen(engine, "connect", lambda connection, _: setattr(connection, "_read_timeout", None))
            if not engine.dialect.is_async:
                return engine
            problem = "is asynchronous. Use a synchronous one, such as postgresql+psycopg or mysql+pymysql."
        except (ImportError, sa.exc.NoSuchModuleError):
            remedy = how_to_install(cls.extra) if cls.extra else ""
            is_ours = remedy and chosen in remedy.lower().replace("-", "_")
            problem = f"is not installed.{remedy if is_ours else ' Install it, or correct the start of the URL.'}"
            if not cls.extra and url.get_backend_name() not in sa.dialects.__all__:
                problem += did_you_mean(url.get_backend_name(), sa.dialects.__all__, 0.8)
        except (TypeError, ValueError, sa.exc.ArgumentError):
            problem = "does not accept this URL or these engine options. Correct them."
        raise ProjectError(f"The driver for {url.drivername} {problem}")

    @classmethod
    def lent(cls, engine: sa.Engine) -> sa.Engine:
        """The engine through which to use one that the user gave."""
        return engine

    # The snapshot

    def begin(self, undo: ExitStack) -> None:
        """Starts the read-only transaction and sets the timeout.

        `undo` gets what must be put back, since the connection may return to the user's own pool.
        """
        if self.session.timeout:
            raise ProjectError(f"statement_timeout is not supported on {self.name}. Set one for the database's user.")

    def recover(self) -> None:
        """Makes the connection usable after a statement has failed."""
        if self.failure_ends_transaction:
            self.session.connection.rollback()
            self.begin(ExitStack())

    def has_missed_a_reload(self) -> bool:
        """Whether a table that the last statement read was replaced after the snapshot began, and so looked empty."""
        return False

    @property
    def can_recover(self) -> bool:
        """Whether a statement can fail at no cost to the user, so that one may be sent which no verdict needs."""
        return True

    def error_code(self, error: BaseException) -> ErrorCode | None:
        """Of an error as the driver raised it."""
        if error.args and isinstance(error.args[0], int):
            return error.args[0]
        return getattr(error, "pgcode", None) or getattr(error, "sqlstate", None)

    @property
    def unwrapped_errors(self) -> tuple[type[Exception], ...]:
        """What the driver raises outside the classes of the DB-API when a request does not get through."""
        return ()

    @classmethod
    def words_of(cls, error: BaseException) -> str:
        """What our message may repeat of an error. A data error quotes the cell that caused it."""
        cause = getattr(error, "orig", None) or error
        return type(cause).__name__ if isinstance(error, sa.exc.DataError) else str(cause).strip().partition("\n")[0]

    def final(self, statement: Statement) -> Statement:
        """The last change to a statement, before it is run or is given to the user."""
        return statement

    def fetched(self, result: sa.CursorResult[*tuple[Any, ...]]) -> Rows:
        """The whole result, so that no error can come later."""
        cursor: DBAPICursor = result.cursor
        described = cursor.description if self.driver.driver == "psycopg2" else ()
        whole = result.freeze()
        if any(column[1] == _BYTEA for column in described or ()):  # which psycopg2 gives as a view of its memory
            rows = [[bytes(cell) if isinstance(cell, memoryview) else cell for cell in row] for row in whole()]
            whole = whole.with_new_rows(list(map(tuple, rows)))  # type: ignore[arg-type]
        return whole()

    @property
    def _timeout_in_milliseconds(self) -> int:
        return math.ceil((self.session.timeout or 0) * 1000)

    # Describing rows

    def table(self, name: str, schema: str | None) -> tuple[sa.TableClause | sa.Subquery, Columns]:
        """What to select from, and its columns. Raises `NoSuchTableError`."""
        columns = sa.inspect(self.session.connection).get_columns(name, schema)
        return sa.table(name, schema=schema), [(column["name"], column["type"]) for column in columns]

    def _unreflected(self, name: str, schema: str | None) -> tuple[sa.TableClause, Columns]:
        """A table that is described as a query is. Dots part the catalog, the schema and the table."""
        *within, name = filter(None, f"{schema or ''}.{name}".split("."))
        quoted = ".".join(map(self.driver.identifier_preparer.quote, within))
        rows = sa.table(name, schema=sa.quoted_name(quoted, quote=False) if within else None)
        return rows, self.columns_of(rows)

    def primary_key(self, table: sa.TableClause) -> list[str]:
        return sa.inspect(self.session.connection).get_pk_constraint(table.name, table.schema)["constrained_columns"]

    def columns_of(self, rows: sa.FromClause, text: str | None = None) -> Columns:
        """Of a query, or of a table that the driver cannot reflect."""
        with self.session.connection.execute(self.final(all_of(rows).where(sa.false()))) as empty:
            described = list(zip(empty.keys(), empty.cursor.description, strict=True))
        return list(zip((name for name, _ in described), self.query_types(rows, described, text), strict=True))

    def query_types(self, rows: sa.FromClause, described: Described, text: str | None) -> list[SqlType]:
        """The type of each column of a query, or `NullType`. `text` is the query, if it was given as text."""
        return [sa.types.NullType()] * len(described)

    def survey(self, column: Sql, declared: SqlType) -> Survey:
        """How to read a column as Arrow so that every value is kept."""
        return Survey.settled(Export(column, arrow_type(declared)))


def all_of(rows: sa.FromClause) -> Select:
    return sa.select(sa.text("*")).select_from(rows)


def with_parts_replaced(statement: Statement, replace: Callable[[Any], Any]) -> Statement:
    """A copy in which each part gives way to what `replace` makes of it. With None, its own parts are tried."""
    copy = visitors.replacement_traverse(cast(Any, statement), {}, lambda element, **_: replace(element))
    return cast(Statement, copy)


def with_parts_changed(statement: Statement, **changes: Callable[[Any], None]) -> Statement:
    """A copy whose parts are changed in place, each by the function that has SQLAlchemy's name for its kind."""
    return cast(Statement, visitors.cloned_traverse(cast(Any, statement), {}, changes))
