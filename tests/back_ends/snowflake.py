"""Snowflake's own driver on fakesnow, which runs its SQL on DuckDB."""

import uuid
from importlib.util import find_spec
from pathlib import Path

import pytest
import sqlalchemy as sa

from tests.back_ends.warehouses import LOOKING_AROUND
from tests.servers.databases import PASSWORD
from tests.servers.process import INSTALLED, free_port, missing, program, serving
from tests.sources.gaps import OF_DATABASES
from tests.sources.loading import Source, in_database, rows_of


@pytest.fixture(scope="session")
def snowflake_port():
    if not find_spec("snowflake"):
        missing("snowflake-sqlalchemy")
    port, script = free_port(), Path(__file__).parents[1] / "servers/fake_snowflake.py"
    with serving([program("python", INSTALLED / "fakesnow/bin"), "-I", script, str(port)], port):
        yield port


@pytest.fixture
def snowflake_url(snowflake_port, monkeypatch):
    """A URL cannot ask for plain HTTP. The address is set here too, so that no account leads anywhere else."""
    import snowflake.connector

    here = {"host": "127.0.0.1", "port": snowflake_port, "protocol": "http"}
    connect = snowflake.connector.connect
    monkeypatch.setattr(snowflake.connector, "connect", lambda **given: connect(**given | here))
    return f"snowflake://dq:{PASSWORD}@127.0.0.1:{snowflake_port}/db/test_{uuid.uuid4().hex[:12]}?account=test"


def snowflake(table, fixture):
    from snowflake.sqlalchemy import TIMESTAMP_NTZ, TIMESTAMP_TZ

    types = {"naive": TIMESTAMP_NTZ(), "zoned": TIMESTAMP_TZ(), "float32": sa.Double()}
    loaded = in_database(fixture("snowflake_url"), table.slice(0, 0), types)
    # The driver can write neither NaN nor, for several rows at once, a name with a bracket.
    rows = [
        tuple(repr(cell) if isinstance(cell, float) else cell for cell in row.values())
        for row in rows_of(table, holds_nan=True)
    ]
    if rows:
        with sa.create_engine(loaded.connection, poolclass=sa.NullPool).begin() as connection:
            connection.exec_driver_sql(f"INSERT INTO t VALUES ({', '.join(['%s'] * table.num_columns)})", rows)
    return loaded


SOURCES = {"snowflake": Source(snowflake, "BIGINT", (), (*OF_DATABASES, LOOKING_AROUND), is_database=True)}
