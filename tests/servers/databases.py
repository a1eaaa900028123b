"""PostgreSQL, MariaDB and SQLite. Each test gets the URL of an empty database of its own."""

import os
import shutil
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.servers.process import free_port, program, serving

PASSWORD = "planted-Pa55word"
DATABASES = ("postgresql", "mariadb", "sqlite")


def run_sql(url, *statements):
    """Runs statements as they are written, and returns the rows of the last."""
    import sqlalchemy as sa

    engine = sa.create_engine(url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        for statement in statements:
            result = connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
        return [tuple(row) for row in result] if result.returns_rows else None


@contextmanager
def postgresql():
    """Yields the server's URL, without a database."""
    binaries = subprocess.check_output([program("pg_config"), "--bindir"], text=True).strip()
    with _home_of("postgres") as (home, as_owner):
        (home / "password").write_text(PASSWORD)
        setup = [program("initdb", binaries), "-D", "data", "-U", "dq", "--pwfile=password", "-A", "password"]
        subprocess.run([*setup, "-E", "UTF8", "--locale=C", "--no-sync"], check=True, capture_output=True, **as_owner)
        port = free_port()
        settings = ["--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--fsync=off", "--timezone=UTC"]
        with serving([program("postgres", binaries), "-D", "data", "-p", str(port), *settings], port, **as_owner):
            url = f"postgresql://dq:{PASSWORD}@127.0.0.1:{port}"
            _wait_for(f"{url}/postgres")
            yield url


@contextmanager
def mariadb():
    """Yields the server's URL, without a database."""
    server = program("mariadbd", f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    with _home_of("mysql") as (home, as_owner):
        options = ["--no-defaults", f"--datadir={home}/data", "--innodb-log-file-size=32M", "--skip-name-resolve"]
        setup = [program("mariadb-install-db"), *options, "--skip-test-db"]
        subprocess.run(setup, check=True, capture_output=True, **as_owner)
        (home / "user.sql").write_text(f"GRANT ALL ON *.* TO dq@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n")
        port = free_port()
        options += [f"--port={port}", "--bind-address=127.0.0.1", f"--socket={home}/s", f"--init-file={home}/user.sql"]
        options += ["--character-set-server=utf8mb4", "--innodb-flush-log-at-trx-commit=0"]
        with serving([server, *options], port, **as_owner):
            url = f"mysql+pymysql://dq:{PASSWORD}@127.0.0.1:{port}"
            _wait_for(url)
            yield url


def new_database(server):
    name = f"test_{uuid.uuid4().hex[:12]}"
    run_sql(f"{server}/postgres" if server.startswith("postgresql") else server, f"CREATE DATABASE {name}")
    return f"{server}/{name}"


@contextmanager
def _home_of(account):
    """A folder, and the options that run a program in it. The servers refuse to run as root."""
    with tempfile.TemporaryDirectory(prefix=f"prefect-dq-{account}-") as home:
        as_owner = {"cwd": home}
        if os.geteuid() == 0:
            shutil.chown(home, account)
            as_owner["user"] = account
        yield Path(home), as_owner


def _wait_for(url):
    from sqlalchemy.exc import OperationalError

    for _ in range(600):
        try:
            return run_sql(url, "SELECT 1")
        except OperationalError:
            time.sleep(0.05)
    return run_sql(url, "SELECT 1")


@pytest.fixture(scope="session")
def postgresql_server():
    with postgresql() as url:
        yield url


@pytest.fixture(scope="session")
def mariadb_server():
    with mariadb() as url:
        yield url


@pytest.fixture
def postgresql_url(postgresql_server):
    return new_database(postgresql_server)


@pytest.fixture
def mariadb_url(mariadb_server):
    return new_database(mariadb_server)


@pytest.fixture
def sqlite_url(tmp_path_factory):
    path = tmp_path_factory.mktemp("sqlite") / "test.db"
    path.touch()
    return f"sqlite:///{path}"


@pytest.fixture(params=DATABASES)
def database_url(request):
    return request.getfixturevalue(f"{request.param}_url")
