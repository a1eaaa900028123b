"""From a URL, an `Engine` or a connector block to an engine, and to words that hold no password."""

import inspect
import threading
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from cachetools import LRUCache

from prefect_dq.data.sql_source import SqlSource, SqlTable
from prefect_dq.errors import ProjectError, SourceError

CONNECT_SECONDS = 30
_DRIVERS = {"postgresql": ("psycopg", "psycopg2"), "mysql": ("MySQLdb", "pymysql")}
# PyMySQL's connect_timeout ends before the server's greeting.
_CONNECT_LIMITS = dict.fromkeys(("psycopg", "psycopg2", "mysqldb"), "connect_timeout") | {"pymysql": "read_timeout"}

# These keep their compiled statements between runs, and never a connection.
_engines: LRUCache[tuple[str, str], sa.Engine] = LRUCache(32)
_engines_lock = threading.Lock()


def family_of(dialect_name: str) -> str:
    return "mysql" if dialect_name == "mariadb" else dialect_name


def address_of(source: SqlSource) -> tuple[sa.URL, dict[str, Any]]:
    """The URL, and the options for `create_engine`."""
    given, options = source.connection, dict(source.engine_options)
    if isinstance(given, sa.Engine):
        return given.url, options
    if hasattr(given, "connection_info"):
        options["connect_args"] = {**(given.connect_args or {}), **options.get("connect_args", {})}
        info = given.connection_info
        given = info.create_url() if hasattr(info, "create_url") else str(info)
    if not isinstance(given, str | sa.URL):
        raise ProjectError(
            f"The connection is a {type(given).__name__}. Give a URL, a SQLAlchemy Engine or a SqlAlchemyConnector."
        )
    return _parsed(given), options


def portable_address_of(source: SqlSource) -> tuple[sa.URL, dict[str, Any]]:
    """What another process needs to reach the same database."""
    url, options = address_of(source)
    if isinstance(engine := source.connection, sa.Engine):
        # `connect_args` can choose the schema or demand TLS, and only the pool's closure remembers them.
        creator = engine.pool._creator
        arguments = inspect.getclosurevars(creator).nonlocals.get("cparams") if inspect.isfunction(creator) else None
        if arguments is None:
            raise ProjectError("An Engine with its own `creator` cannot go to another process. Give a URL or a block.")
        implied = engine.dialect.create_connect_args(url)[1]
        own = {name: value for name, value in arguments.items() if name not in implied or implied[name] != value}
        options["connect_args"] = own
    return url, options


def engine_of(source: SqlSource) -> sa.Engine:
    url, options = address_of(source)
    file = url.database if url.get_backend_name() == "sqlite" and "uri" not in url.query else None
    if file and file != ":memory:":
        if not Path(file).is_file():
            raise SourceError(f"There is no SQLite database {file}. Check the path; an absolute one has four slashes.")
        url = url.set(database=str(Path(file).absolute()))
    if isinstance(source.connection, sa.Engine):
        return source.connection
    key = url.render_as_string(hide_password=False), repr(options)
    with _engines_lock:
        if key not in _engines:
            _engines[key] = _new_engine(url, options)
        return _engines[key]


def describe(source: SqlSource) -> str:
    """The dialect, the database and the table, without credentials."""
    url, _ = address_of(source)
    database = " ".join(filter(None, (url.get_backend_name(), "database", url.database)))
    return f"{name_of(source)} in {database}" if isinstance(source, SqlTable) else f"a query on {database}"


def name_of(source: SqlSource) -> str:
    """The name of the asset, where the user gives none."""
    return ".".join(filter(None, (source.schema, source.table))) if isinstance(source, SqlTable) else "query"


def without_secrets(text: str, source: SqlSource) -> str:
    url, options = address_of(source)
    settings = {"password": url.password, **options.get("connect_args", {})}.items()
    for name, value in (("password", url.password), *url.query.items(), *settings):
        if value and any(word in name.lower() for word in ("pass", "pwd", "secret", "token", "key", "odbc")):
            text = text.replace(str(value), "***")
    return text


def _parsed(given: str | sa.URL) -> sa.URL:
    try:
        url = sa.make_url(given)
    except (sa.exc.ArgumentError, ValueError):
        url = None  # their message may hold the password, so ours is not chained to it
    # An unescaped @ leaves the rest of the password in the host or the database, which messages name.
    if url is None or (url.password and "@" in f"{url.host}{url.database}"):
        raise ProjectError(
            "The connection is not a URL. Write dialect+driver://user:password@host:port/database, "
            "with %40 for an @ in the password."
        )
    return url


def _new_engine(url: sa.URL, options: dict[str, Any]) -> sa.Engine:
    # Where the URL names no driver and SQLAlchemy's default is not installed, another one will do.
    installed = [name.lower() for name in _DRIVERS.get(family_of(url.drivername), ()) if find_spec(name)]
    if installed and url.get_driver_name() not in installed:
        url = url.set(drivername=f"{url.drivername}+{installed[0]}")
    options = {name: value for name, value in options.items() if not name.startswith(("pool", "max_overflow"))}
    try:
        given, limit = options.get("connect_args", {}), _CONNECT_LIMITS.get(url.get_driver_name(), "")
        if is_limited := limit and limit not in (*url.query, *given):
            options["connect_args"] = {limit: CONNECT_SECONDS, **given}
        engine = sa.create_engine(url, **{**options, "poolclass": sa.NullPool, "hide_parameters": True})
        if is_limited and limit == "read_timeout":  # once connected, a statement may take as long as it needs
            sa.event.listen(engine, "connect", lambda connection, _: setattr(connection, "_read_timeout", None))
        if not engine.dialect.is_async:
            return engine
        problem = "is asynchronous. Use a synchronous one, such as postgresql+psycopg or mysql+pymysql"
    except (ImportError, sa.exc.NoSuchModuleError):
        problem = "is not installed. Install it, as with prefect-dq[postgresql] or prefect-dq[mysql]"
    except (TypeError, ValueError, sa.exc.ArgumentError):
        problem = "does not accept this URL or these engine options. Correct them"
    raise ProjectError(f"The driver for {url.drivername} {problem}.")
