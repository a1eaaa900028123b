"""The batch of a table or query asset, and each way in which GX spells its connection."""

import base64
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prefect_dq.model.errors import ProjectError
from prefect_dq.model.suite import Document
from prefect_dq.project.documents import checked, entry, required
from prefect_dq.project.locations import existing
from prefect_dq.project.requests import Asset, Request, partitioning_of
from prefect_dq.sources import Batch
from prefect_dq.sources.sql import SqlQuery, SqlTable
from prefect_dq.storage import locate

if TYPE_CHECKING:
    from sqlalchemy import URL, Select

SQL_TYPES = {
    *("sql", "sqlite", "postgres", "alloy", "aurora", "citus", "neon", "redshift", "snowflake", "bigquery"),
    *("databricks_sql", "sql_server", "fabric"),
}
_QUOTES = ('""', "''", "``", "[]")

_DETAILS = (
    *("account", "user", "username", "password", "private_key", "database", "schema", "warehouse", "role", "host"),
    *("port", "driver", "encrypt", "trust_server_certificate", "tenant_id", "client_id", "client_secret"),
)
_ENCRYPTION = {"Mandatory": "yes", "Optional": "no", "Strict": "strict"}


def table_batch(asset: Asset, request: Request, root: Path | None) -> Batch:
    """The engine finds its partitions."""
    url, options = connection_of(asset.datasource, root)
    connection = url.render_as_string(hide_password=False)
    partitioning = partitioning_of(asset.splitter, request)
    data: SqlTable | SqlQuery
    if (limit := entry(asset.settings, "row_limit", int)) is not None:
        if partitioning:
            raise ProjectError("A sampler cannot be combined with a splitter. Remove the sampler to check every row.")
        data = SqlQuery(connection, select_all(asset).limit(limit), engine_options=options)
    elif asset.settings.get("type") == "query":
        data = SqlQuery(connection, required(asset.settings, "query", str), engine_options=options)
    else:
        table, schema = _table_and_schema(asset)
        data = SqlTable(connection, table, schema=schema, engine_options=options)
    return Batch(data, asset.name, request.identifiers, partitioning)


def select_all(asset: Asset) -> "Select[Any]":
    import sqlalchemy as sa

    source: sa.FromClause
    if asset.settings.get("type") == "query":
        query = required(asset.settings, "query", str).strip().rstrip(";").replace(":", r"\:")
        source = sa.text(query).columns().subquery("chosen")
    else:
        table, schema = _table_and_schema(asset)
        source = sa.table(table, schema=schema)
    return sa.select(sa.text("*")).select_from(source)


def _table_and_schema(asset: Asset) -> tuple[str, str | None]:
    """As in GX, a schema's name is lower-cased unless it is in quotes."""
    table = entry(asset.settings, "table_name", str) or asset.name
    schema = entry(asset.settings, "schema_name", str) or _default_schema(asset.datasource)
    return _unquoted(table) or table, schema and (_unquoted(schema) or schema.lower())


def _unquoted(name: str) -> str | None:
    """The name remembers its quotes, without which Snowflake would put it in capitals."""
    from sqlalchemy import quoted_name

    return quoted_name(name[1:-1], quote=True) if name[:1] + name[-1:] in _QUOTES else None


# Each way in which GX spells a database connection, as a SQLAlchemy URL and engine options.


def connection_of(datasource: Mapping[str, object], root: Path | None) -> tuple["URL", Document]:
    from prefect_dq.dialects import dialect_named

    given = datasource.get("connection_string") or {key: datasource[key] for key in _DETAILS if key in datasource}
    if not given:
        raise ProjectError("The datasource has no `connection_string` or `credentials`. Add one.")
    options = entry(datasource, "kwargs", dict)
    arguments = entry(options, "connect_args", dict)
    if isinstance(given, str):
        url = _parsed(given)
    else:
        details = checked(given, dict, "The connection")
        arguments |= entry(details, "connect_args", dict) | _private_key(details, root)
        url = _assembled(datasource.get("type"), details)
    if datasource.get("type") == "snowflake" and isinstance(key := arguments.get("private_key"), str):
        arguments["private_key"] = _decoded(key)
    if file := dialect_named(url.get_backend_name()).file_of(url):
        url = url.set(database=existing(file, root))
    return url, options | ({"connect_args": arguments} if arguments else {})


def _default_schema(datasource: Mapping[str, object]) -> str | None:
    """SQL Server's URL has no place for the schema that its datasource names."""
    details = datasource.get("connection_string") or datasource
    is_sql_server = datasource.get("type") in ("sql_server", "fabric")
    return entry(details, "schema", str) if is_sql_server and isinstance(details, dict) else None


def _parsed(text: str) -> "URL":
    from sqlalchemy import exc, make_url

    try:
        return make_url(text.strip())
    except (exc.ArgumentError, ValueError):
        pass  # their message may hold the password, so ours is not chained to it
    raise ProjectError("The connection string is not a URL. Write dialect+driver://user:password@host:port/database.")


def _assembled(kind: object, details: Document) -> "URL":
    from sqlalchemy import URL

    if text := entry(details, "connection_string", str) or entry(details, "url", str):
        return _parsed(text)
    keys = ("username", "user", "password", "host", "port", "database", "schema")
    username, user, password, host, port, database, schema = (_text(details.get(key)) for key in keys)
    query = entry(details, "query", dict)
    if "drivername" in details:
        if not re.fullmatch(r"\w+(\+\w+)?", driver := required(details, "drivername", str)):
            raise ProjectError("`drivername` is written dialect or dialect+driver, such as mysql+pymysql. Correct it.")
    elif kind == "snowflake":
        driver, host = "snowflake", required(details, "account", str)
        database = "/".join(filter(None, (database, schema)))
        query = {key: details.get(key) for key in ("warehouse", "role")}
    elif kind == "redshift":
        driver = "redshift+psycopg2"
        query = {"sslmode": details.get("sslmode"), "options": schema and f"-csearch_path={schema}"}
    elif kind in ("sql_server", "fabric"):
        driver, port, query = "mssql+pyodbc", port or "1433", _odbc_settings(details)
    else:
        raise ProjectError("The credentials have no `drivername`. Add one, such as postgresql or mysql+pymysql.")
    if port and not port.isdecimal():
        raise ProjectError("The `port` of the connection must be a number. Correct it.")
    settings = {key: str(value) for key, value in query.items() if value is not None}
    return URL.create(driver, username or user, password, host, int(port) if port else None, database, settings)


def _odbc_settings(details: Mapping[str, object]) -> Document:
    settings = {
        "driver": entry(details, "driver", str, "ODBC Driver 18 for SQL Server"),
        "Encrypt": _ENCRYPTION.get(entry(details, "encrypt", str, ""), "yes"),
        "TrustServerCertificate": "yes" if details.get("trust_server_certificate") else "no",
    }
    if "client_id" in details:
        settings["authentication"] = "ActiveDirectoryServicePrincipal"
        for ours, theirs in (("TenantId", "tenant_id"), ("UID", "client_id"), ("PWD", "client_secret")):
            settings[ours] = required(details, theirs, str)
    return settings


def _private_key(details: Mapping[str, object], root: Path | None) -> Document:
    """Snowflake's key: 1.x holds it as base64, and 0.x names a PEM file."""
    if not (path := entry(details, "private_key_path", str)):
        return {"private_key": details["private_key"]} if details.get("private_key") else {}
    from cryptography.hazmat.primitives import serialization as pem

    passphrase = _text(details.get("private_key_passphrase"))
    try:
        key = pem.load_pem_private_key(locate(existing(path, root)).read(), passphrase.encode() if passphrase else None)
    except (ValueError, TypeError):
        raise ProjectError(f"The private key {path} cannot be read. Check it and its passphrase.") from None
    return {"private_key": key.private_bytes(pem.Encoding.DER, pem.PrivateFormat.PKCS8, pem.NoEncryption())}


def _decoded(key: str) -> bytes:
    try:
        return base64.standard_b64decode(key)
    except ValueError:
        raise ProjectError("`private_key` must be the key in base64, without its PEM header. Correct it.") from None


def _text(value: object) -> str | None:
    return None if value in (None, "") else str(value)
