"""Ways to connect, the snapshot, and what happens when the database misbehaves."""

import pickle
import socket
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from prefect_sqlalchemy import ConnectionComponents, SqlAlchemyConnector

from prefect_dq import ProjectError, SourceError, SqlQuery, SqlTable
from tests.servers.databases import PASSWORD, run_sql
from tests.servers.process import free_port
from tests.sql.tables import (
    before_statements,
    check,
    check_connection,
    expect,
    make_table,
    rows_query,
    values,
    verdicts,
)

SMALL = values("be_between", max_value=10)
ENDLESS = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT x FROM n"


@pytest.fixture
def table(database_url):
    return make_table(database_url, x=(sa.Integer, 1, 99))


@pytest.fixture(params=["postgresql", "mariadb"])
def server_url(request):
    url = request.getfixturevalue(f"{request.param}_url")
    make_table(url, x=(sa.Integer, 1, 99))
    return url


def sessions(url, doing=""):
    """The ids of the database's other connections."""
    if url.startswith("postgresql"):
        found = "pid, query FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    else:
        found = "id, info FROM information_schema.processlist WHERE db = database() AND id <> connection_id()"
    return [session for session, statement in run_sql(url, f"SELECT {found}") if doing in (statement or "")]


def whole_story(error):
    """Everything that an error tracker could find behind the error."""
    linked = [other for other in (error.__cause__, error.__context__) if other]
    return "".join([*traceback.format_exception_only(error), *map(whole_story, linked)])


def test_a_url_an_engine_and_a_block_all_work_and_pickle(table):
    url = sa.make_url(table.connection)
    parts = {name: getattr(url, name) for name in ("username", "password", "host", "port", "database")}
    used_block = SqlAlchemyConnector(connection_info=table.connection)
    used_block.get_engine()
    blocks = used_block, SqlAlchemyConnector(connection_info=ConnectionComponents(driver=url.drivername, **parts))
    for connection in (url, sa.create_engine(url, poolclass=sa.NullPool), *blocks):
        for data in SqlTable(connection, "t"), SqlQuery(connection, sa.select(sa.table("t", sa.column("x")))):
            assert verdicts(data, SMALL) == verdicts(pickle.loads(pickle.dumps(data)), SMALL) == ["failed:1"]
            assert PASSWORD not in repr(data)


def test_a_pickled_engine_keeps_its_connect_args(postgresql_url):
    run_sql(postgresql_url, "CREATE TABLE t AS SELECT 1 AS x; CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 99 AS x")
    engine = sa.create_engine(postgresql_url, connect_args={"options": "-csearch_path=s"})
    assert verdicts(pickle.loads(pickle.dumps(SqlTable(engine, "t"))), SMALL) == ["failed:1"]


def test_an_engine_is_left_as_it_was(table):
    engine = sa.create_engine(table.connection, isolation_level="AUTOCOMMIT", pool_size=1)
    assert verdicts(SqlTable(engine, "t"), SMALL, statement_timeout=0.3) == ["failed:1"]
    assert engine.pool.checkedout() == 0
    with engine.connect() as connection:
        connection.exec_driver_sql("INSERT INTO t VALUES (3)")
        setting = {"postgresql": "SHOW statement_timeout", "mysql": "SELECT @@max_statement_time"}
        assert float(connection.exec_driver_sql(setting.get(engine.name, "PRAGMA query_only")).scalar()) == 0
    engine.dispose()
    assert run_sql(table.connection, "SELECT count(*) FROM t") == [(3,)]


def test_a_database_in_memory():
    engine = sa.create_engine("sqlite://")
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE t AS SELECT 99 AS x")
    assert verdicts(SqlTable(engine, "t"), SMALL) == verdicts(SqlTable(engine, "t"), SMALL) == ["failed:1"]


def test_counts_and_samples_come_from_one_snapshot(table):
    if table.connection.startswith("sqlite"):
        run_sql(table.connection, "PRAGMA journal_mode = WAL")
    with before_statements("dq_samples", lambda: run_sql(table.connection, "UPDATE t SET x = 77")):
        result = check(table, SMALL).validations[0].results[0].result
    assert (result["unexpected_count"], result["partial_unexpected_list"]) == (1, [99])
    assert verdicts(table, SMALL) == ["failed:2"]


def test_the_transaction_refuses_a_write(server_url):
    run_sql(server_url, "CREATE SEQUENCE counter")
    advance = (
        "SELECT nextval('counter') AS x" if server_url.startswith("postgresql") else "SELECT nextval(counter) AS x"
    )
    (validation,) = check(SqlTable(server_url, "t"), rows_query(advance), SMALL).validations
    assert [result.status for result in validation.results] == ["errored", "failed"]
    assert "read only" in validation.results[0].error_detail.lower().replace("-", " ")
    with pytest.raises(SourceError):
        check(SqlQuery(server_url, f"SELECT * FROM ({advance}) n WHERE x > 0"), values("not_be_null"))
    assert run_sql(server_url, advance) == [(1,)]


def test_a_query_is_one_select(table):
    assert verdicts(table, rows_query("DELETE FROM t"), rows_query("SELECT 1; DELETE FROM t")) == ["errored"] * 2
    with pytest.raises(ProjectError, match="more than one statement"):
        check_connection(SqlQuery(table.connection, "SELECT * FROM t; DELETE FROM t"))
    with pytest.raises(SourceError):
        check_connection(SqlQuery(table.connection, "DELETE FROM t"))
    assert run_sql(table.connection, "SELECT count(*) FROM t") == [(2,)]


def test_a_slow_statement_is_stopped_and_not_retried(database_url, statements):
    slow = "SELECT seq AS x FROM seq_1_to_100000000000 WHERE seq % 7 = 9" if "mysql" in database_url else ENDLESS
    with pytest.raises(SourceError, match=r"statement_timeout of 0\.3 s") as raised:
        check(SqlQuery(database_url, slow), values("not_be_null"), statement_timeout=0.3)
    assert not raised.value.outage
    assert sum("dq_0" in statement for statement in statements) == 1


@pytest.mark.parametrize("drops", [1, 4])
def test_a_connection_dropped_in_mid_query_is_retried_and_never_passes(server_url, drops, caplog):
    is_postgresql = server_url.startswith("postgresql")
    nap = "pg_sleep(0.4) IS NOT NULL" if is_postgresql else "sleep(0.4) = 0"
    dropped = set()

    def drop():
        deadline = time.monotonic() + 30
        while len(dropped) < drops and time.monotonic() < deadline:
            for session in set(sessions(server_url, "AS napping")) - dropped:
                run_sql(server_url, f"SELECT pg_terminate_backend({session})" if is_postgresql else f"KILL {session}")
                dropped.add(session)

    with ThreadPoolExecutor(1) as pool:
        dropping = pool.submit(drop)
        napping = rows_query(f"SELECT x AS napping FROM t WHERE CASE WHEN x = 99 THEN {nap} END")
        if drops == 1:
            assert verdicts(SqlTable(server_url, "t"), napping) == ["failed"]
        else:
            with pytest.raises(SourceError, match="Cannot read t") as raised:
                check(SqlTable(server_url, "t"), napping)
            assert raised.value.outage
            assert PASSWORD not in whole_story(raised.value) + caplog.text
        dropping.result()
    assert len(dropped) == drops


def test_refusals_name_their_cause_and_no_password(server_url, caplog):
    caplog.set_level("DEBUG")
    url = sa.make_url(server_url)
    cases = [
        (SqlTable(url.set(password=f"{PASSWORD}-2"), "t"), "password", False),
        (SqlTable(url.set(database="absent"), "t"), "absent", False),
        (SqlTable(url.set(port=free_port()), "t"), "is up", True),
        (SqlTable(url, "tt"), "Did you mean 't'", False),
        (SqlQuery(url, "SELECT nothing FROM t"), "nothing", False),
    ]
    for data, words, outage in cases:
        with pytest.raises(SourceError, match=words) as raised:
            check_connection(data)
        assert raised.value.outage is outage
        assert PASSWORD not in whole_story(raised.value)
    assert PASSWORD not in str(check(SqlTable(url, "t"), SMALL, rows_query("?")).to_dict()) + caplog.text


@pytest.mark.parametrize(
    "url",
    [
        f"postgresql//dq:{PASSWORD}@127.0.0.1/db",
        f"postgresql://dq:first@{PASSWORD}@127.0.0.1/db",
        f"postgresql://dq:{PASSWORD}@127.0.0.1?rest@127.0.0.1/db",
        f"postgresql://dq:{PASSWORD}/db",
        f"nodialect://dq:{PASSWORD}@127.0.0.1/db",
    ],
)
def test_a_mistyped_url_does_not_show_its_password(url):
    with pytest.raises(ProjectError) as raised:
        check(SqlTable(url, "t"), SMALL)
    assert PASSWORD not in whole_story(raised.value)


@pytest.mark.parametrize(
    ("start", "remedy"),
    [
        ("postgresql", r'prefect-dq\[postgresql\].* pip install "psycopg'),
        ("mysql+pymysql", r'prefect-dq\[mysql\].* pip install "(?i:pymysql)'),
        ("mysql+mysqldb", "Install it, or correct"),  # which the extra would not bring
        ("postgres", "Install it, or correct.* Did you mean 'postgresql'"),
    ],
)
def test_a_missing_driver_names_its_extra(start, remedy, monkeypatch):
    for module in ("psycopg", "psycopg2", "pymysql", "MySQLdb"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ProjectError, match=remedy):
        check_connection(SqlTable(f"{start}://dq@127.0.0.1:{free_port()}/shop", "t"))


def test_a_driver_without_its_dialect_names_the_extra(monkeypatch):
    def absent():
        raise sa.exc.NoSuchModuleError

    monkeypatch.setitem(sa.dialects.registry.impls, "redshift", absent)
    with pytest.raises(ProjectError, match=r"prefect-dq\[redshift\]"):
        check_connection(SqlTable(f"redshift://dq@127.0.0.1:{free_port()}/shop", "t"))


def test_a_failing_query_does_not_quote_a_cell(postgresql_url):
    make_table(postgresql_url, k=(sa.Text, "private"))
    with pytest.raises(SourceError) as raised:
        check(SqlQuery(postgresql_url, "SELECT k FROM t WHERE k::int > 0"), values("not_be_null", "k"))
    assert "private" not in whole_story(raised.value)


def test_a_missing_sqlite_file_is_not_created(tmp_path):
    url = f"sqlite:///{tmp_path}/absent.db"
    for connection in url, sa.create_engine(url):
        with pytest.raises(SourceError, match="no database file"):
            check_connection(SqlTable(connection, "t"))
    assert not list(tmp_path.iterdir())


def test_many_runs_on_threads_get_their_own_verdicts_and_leave_nothing_behind(server_url):
    def run(number):
        query = SqlQuery(server_url, f"SELECT x FROM t WHERE x = {99 if number % 2 else 1}")
        return verdicts(query, SMALL, rows_query("broken"))[0]

    run(0)
    threads = set(threading.enumerate())
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(40))) == ["passed", "failed:1"] * 20
    assert set(threading.enumerate()) <= threads
    # A server takes a moment to notice that a connection has closed.
    assert any(not sessions(server_url) for _ in range(50))


def test_a_mysql_server_that_never_answers_is_given_up_on(monkeypatch):
    monkeypatch.setattr("prefect_dq.sources.sql_snapshot.CONNECT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(SourceError, match="database is up"):
        check_connection(SqlTable(f"mysql+pymysql://dq@127.0.0.1:{silent.getsockname()[1]}/shop", "t"))


def test_a_statement_may_take_longer_than_connecting_may(mariadb_url, monkeypatch):
    monkeypatch.setattr("prefect_dq.sources.sql_snapshot.CONNECT_SECONDS", 0.5)
    table = make_table(mariadb_url, x=(sa.Integer, 1))
    assert verdicts(table, rows_query("SELECT * FROM {batch} WHERE sleep(0.6) = 1")) == ["passed"]


def test_a_query_sees_the_columns_that_its_table_has_now(server_url):
    query = SqlQuery(server_url, "SELECT * FROM t")
    for change, names in (("ADD y INT", ["x"]), ("DROP y", ["x", "y"]), ("RENAME COLUMN x TO z", ["x"]), (None, ["z"])):
        assert verdicts(query, expect("table_columns_to_match_ordered_list", column_list=names)) == ["passed"]
        if change:
            run_sql(server_url, f"ALTER TABLE t {change}")
