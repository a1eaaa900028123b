"""The batch of a table or query asset. The engine finds its partitions."""

from pathlib import Path
from typing import Any

from prefect_dq.data.batch import Batch
from prefect_dq.data.sql_source import SqlQuery, SqlTable
from prefect_dq.errors import ProjectError
from prefect_dq.project.assets.choice import partitioning_of
from prefect_dq.project.assets.connections import connection_of, default_schema
from prefect_dq.project.entries import entry, required
from prefect_dq.project.model import Asset, Request

SQL_TYPES = {
    *("sql", "sqlite", "postgres", "alloy", "aurora", "citus", "neon", "redshift", "snowflake", "bigquery"),
    *("databricks_sql", "sql_server", "fabric"),
}
_QUOTES = ('""', "''", "``", "[]")


def table_batch(asset: Asset, request: Request, root: Path | None) -> Batch:
    url, options = connection_of(asset.datasource, root)
    connection = url.render_as_string(hide_password=False)
    partitioning = partitioning_of(asset.splitter, request)
    data: SqlTable | SqlQuery
    if (limit := entry(asset.settings, "row_limit", int)) is not None:
        if partitioning:
            raise ProjectError("A sampler cannot be combined with a splitter. Remove the sampler to check every row.")
        data = SqlQuery(connection, select_all(asset).limit(limit), engine_options=options)
    elif asset.settings.get("type") == "query":
        data = SqlQuery(connection, required(asset.settings, "query"), engine_options=options)
    else:
        table, schema = _table_and_schema(asset)
        data = SqlTable(connection, table, schema=schema, engine_options=options)
    return Batch(data, asset.name, request.identifiers, partitioning)


def select_all(asset: Asset) -> Any:
    import sqlalchemy as sa

    source: Any
    if asset.settings.get("type") == "query":
        query = required(asset.settings, "query").strip().rstrip(";").replace(":", r"\:")
        source = sa.text(query).columns().subquery("chosen")
    else:
        table, schema = _table_and_schema(asset)
        source = sa.table(table, schema=schema)
    return sa.select(sa.text("*")).select_from(source)


def _table_and_schema(asset: Asset) -> tuple[str, str | None]:
    """As in GX, a schema's name is lower-cased unless it is in quotes."""
    table = entry(asset.settings, "table_name", str) or asset.name
    schema = entry(asset.settings, "schema_name", str) or default_schema(asset.datasource)
    return _unquoted(table) or table, schema and (_unquoted(schema) or schema.lower())


def _unquoted(name: str) -> str | None:
    return name[1:-1] if name[:1] + name[-1:] in _QUOTES else None
