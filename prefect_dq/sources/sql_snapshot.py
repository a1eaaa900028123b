"""One connection in one read-only transaction, which tells outages from broken statements."""

import inspect
import math
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, Self, TypeVar

import sqlalchemy as sa
from attrs import field, frozen
from cachetools import LRUCache

from prefect_dq.dialects import DIALECTS, dialect_named
from prefect_dq.dialects.server import Rows
from prefect_dq.model.errors import ProjectError, SourceError
from prefect_dq.sources.labels import comment
from prefect_dq.storage.retry import retry_outages

CONNECT_SECONDS = 30
_NETWORK_ERRORS = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError, OSError)

# These keep what they have learned of their server between runs, and never a connection.
_engines: LRUCache[tuple[str, str], sa.Engine] = LRUCache(32)
_engines_lock = threading.Lock()

T = TypeVar("T")


@frozen(eq=False)
class Connector:
    """The way to a database, whether a URL, an `Engine` or a block gave it."""

    url: sa.URL
    options: Mapping[str, Any] = field(repr=False)  # for `create_engine`
    users_engine: sa.Engine | None = None
    reads_rows: bool = True  # if not, every table and query is taken to be empty

    @classmethod
    def of(cls, given: Any, options: Mapping[str, Any]) -> Self:
        if not isinstance(given, str | sa.URL | sa.Engine):
            given = next(filter(None, (kind.reached_by(given) for kind in DIALECTS.values())), None) or _in_block(given)
        if type(given) is tuple:  # a URL is a tuple too
            given, own = given
            arguments = {**own.get("connect_args", {}), **options.get("connect_args", {})}
            options = {**own, **options, "connect_args": arguments}
        return cls(given.url, options, given) if isinstance(given, sa.Engine) else cls(parsed_url(given), options)

    @property
    def name(self) -> str:
        """The kind of database and its name, without credentials."""
        return " ".join(filter(None, (self.url.get_backend_name(), "database", self.url.database)))

    def portable(self) -> tuple[sa.URL, dict[str, object]]:
        """The URL and the options with which another process reaches the same database."""
        if self.users_engine is None:
            return self.url, dict(self.options)
        # `connect_args` can choose the schema or demand TLS, and only the pool's closure remembers them.
        creator = self.users_engine.pool._creator
        arguments = inspect.getclosurevars(creator).nonlocals.get("cparams") if inspect.isfunction(creator) else None
        if arguments is None:
            raise ProjectError(
                "An open connection, or an Engine with its own `creator`, cannot go to another process. "
                "Give a URL or a block."
            )
        implied = self.users_engine.dialect.create_connect_args(self.url)[1]
        own = {name: value for name, value in arguments.items() if name not in implied or implied[name] != value}
        return self.url, {**self.options, "connect_args": own}

    def read(self, subject: str, timeout: float | None, read: Callable[["Snapshot"], T]) -> T:
        """Calls `read`, and after an outage calls it again from the start, on a new snapshot."""

        def attempt() -> T:
            with self.snapshot(subject, timeout) as snapshot:
                return read(snapshot)

        with unchained():
            return retry_outages(attempt)

    @contextmanager
    def snapshot(self, subject: str, timeout: float | None) -> Iterator["Snapshot"]:
        """Any database error that leaves the block becomes a `SourceError` about `subject`.

        The connection is always released.
        """
        if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < 2e6):
            raise ProjectError(f"statement_timeout is {timeout!r}. Give a positive number of seconds.")
        connection, undo = self._connect(subject), ExitStack()
        # A compiled `SELECT *` remembers its columns, which hold only for this snapshot.
        connection.execution_options(compiled_cache=sa.util.LRUCache(500))
        try:
            snapshot = Snapshot(self, subject, connection, timeout)
            with snapshot.guarded():
                snapshot.dialect.begin(undo)
            sa.event.listen(connection, "before_cursor_execute", partial(_commented, comment()), retval=True)
            yield snapshot
            if snapshot.lost:  # a custom expectation, or GX, may have swallowed it
                raise snapshot.lost
        except sa.exc.SQLAlchemyError as error:
            raise self.unreadable(subject, error, outage=False) from None
        finally:
            try:
                undo.close()
                connection.rollback()
            except sa.exc.SQLAlchemyError:
                connection.invalidate()
            with suppress(sa.exc.SQLAlchemyError):
                connection.close()

    def unreadable(self, subject: str, error: BaseException, outage: bool) -> SourceError:
        words = dialect_named(self.url.get_backend_name()).words_of(error)
        remedy = "Check that the database is up" if outage else "Check the connection, the query and the user's rights"
        return SourceError(f"Cannot read {subject}: {self._without_secrets(words).rstrip('.')}. {remedy}.", outage)

    def _connect(self, subject: str) -> sa.Connection:
        engine = self._engine()
        try:
            return engine.connect()
        except Exception as error:  # drivers also raise plain errors, as for a host name that cannot be encoded
            is_network = isinstance(error, _NETWORK_ERRORS)
            is_refused = dialect_named(engine.dialect.name).refused_login.search(str(error).lower())
            problem = self.unreadable(subject, error, outage=is_network and not is_refused)
        raise problem

    def _engine(self) -> sa.Engine:
        dialect = dialect_named(self.url.get_backend_name())
        url = dialect.located(self.url)
        if self.users_engine is not None:
            return dialect.lent(self.users_engine)
        key = url.render_as_string(hide_password=False), repr(dict(self.options))
        with _engines_lock:
            if key not in _engines:
                _engines[key] = dialect.new_engine(url, self.options, CONNECT_SECONDS)
            return _engines[key]

    def _without_secrets(self, text: str) -> str:
        arguments = self.options.get("connect_args", {})
        for name, value in (("password", self.url.password), *self.url.query.items(), *arguments.items()):
            if value and any(word in name.lower() for word in ("pass", "pwd", "secret", "token", "key", "odbc")):
                text = text.replace(str(value), "***")
        return text


class Snapshot:
    """A broken statement raises SQLAlchemy's error and leaves the snapshot usable. Its loss is a `SourceError`."""

    def __init__(self, connector: Connector, subject: str, connection: sa.Connection, timeout: float | None) -> None:
        self.subject, self.connection, self.timeout = subject, connection, timeout
        self.reads_rows = connector.reads_rows
        self.is_borrowed = connector.users_engine is not None
        self.dialect = dialect_named(connection.dialect.name)(connection.dialect, self)
        self.lost: SourceError | None = None
        self._connector = connector
        self._deadline = math.inf

    def rows(self, statement: sa.Executable) -> Rows:
        """The whole result, already fetched."""
        with self.guarded():
            result = self.connection.execute(self.dialect.final(statement))
            if not (result.returns_rows and result.cursor.description):  # which would pass for "no bad rows"
                raise sa.exc.ResourceClosedError("The database answered a query with no columns.")
            rows = self.dialect.fetched(result)
            self.require_current()
            return rows

    def require_current(self) -> None:
        """After a statement that reads rows. As after an outage, the work starts again on a new snapshot."""
        if self.dialect.has_missed_a_reload():
            message = f"Cannot read {self.subject}: it was replaced as it was being read. Run again after the load."
            self.lost = SourceError(message, outage=True)
            raise self.lost

    def is_overdue(self) -> bool:
        return time.monotonic() > self._deadline

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Surrounds every use of the connection."""
        if self.lost:
            raise self.lost
        self._deadline = time.monotonic() + (self.timeout or math.inf)
        try:
            yield
        except sa.exc.DBAPIError as error:
            error.hide_parameters = True
            self.lost = self._loss_in(error) or self._recover()
            if self.lost:
                raise self.lost from None
            raise
        except self.dialect.unwrapped_errors as error:
            is_outage = self.dialect.error_code(error) in self.dialect.outage_codes
            self.lost = self._connector.unreadable(self.subject, error, is_outage)
            raise self.lost from None

    def _loss_in(self, error: sa.exc.DBAPIError) -> SourceError | None:
        code = self.dialect.error_code(error.orig or error)
        if code in self.dialect.timeout_codes:
            limit = f"statement_timeout of {self.timeout:g} s" if self.timeout else "time limit, or was cancelled"
            return SourceError(f"A statement on {self.subject} ran past its {limit}. Allow it more time.")
        is_outage = error.connection_invalidated or code in self.dialect.outage_codes
        return self._connector.unreadable(self.subject, error, outage=True) if is_outage else None

    def _recover(self) -> SourceError | None:
        try:
            self.dialect.recover()
        except SourceError as loss:
            return loss
        except sa.exc.SQLAlchemyError as error:
            return self._connector.unreadable(self.subject, error, outage=True)
        return None


@contextmanager
def unchained() -> Iterator[None]:
    """Drops the driver's error from behind ours, since it may quote a password or a cell."""
    try:
        yield
    except SourceError as error:
        error.__context__ = None
        raise


def _commented(comment: str, *event: Any) -> tuple[str, object]:
    """At the end, since Snowflake drops a comment at the start."""
    _, _, statement, parameters, *_ = event
    return f"{statement.rstrip().removesuffix(';')}\n{comment}", parameters


def _in_block(given: Any) -> tuple[str | sa.URL, Mapping[str, Any]]:
    if (info := getattr(given, "connection_info", None)) is None:
        raise ProjectError(
            f"The connection is a {type(given).__name__}. Give a URL, a SQLAlchemy Engine or a SqlAlchemyConnector."
        )
    return info.create_url() if hasattr(info, "create_url") else str(info), {"connect_args": given.connect_args or {}}


def parsed_url(given: str | sa.URL) -> sa.URL:
    try:
        url = sa.make_url(given.strip() if isinstance(given, str) else given)
    except (sa.exc.ArgumentError, ValueError):
        url = None  # their message may hold the password, so ours is not chained to it
    # An unescaped @ leaves the rest of the password in the host or the database, which messages name.
    is_cut_at_a_query = isinstance(given, str) and re.search(r"@.*\?[^=]*@", given)
    if url is None or (url.password and (is_cut_at_a_query or "@" in f"{url.host}{url.database}")):
        raise ProjectError(
            "The connection is not a URL. Write dialect+driver://user:password@host:port/database, "
            "with %40 for an @ in the password."
        )
    return url
