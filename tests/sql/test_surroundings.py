"""A loader at work, a server's own settings, and what only a catalog tells of a column: none may pass bad data."""

from contextlib import contextmanager

import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy as sa

from prefect_dq import ProjectError, SourceError, SqlQuery, SqlTable
from tests.servers.databases import run_sql
from tests.sql.tables import before_statements, check, expect, rows_query, stream_rows, values, verdicts

SMALL = values("be_between", max_value=10)
RELOADS = {
    "truncate": ("TRUNCATE t", "INSERT INTO t VALUES (99)"),
    "drop": ("DROP TABLE t", "CREATE TABLE t AS SELECT 99 AS x"),
    "rename": ("INSERT INTO staged VALUES (99)", "ALTER TABLE t RENAME TO old", "ALTER TABLE staged RENAME TO t"),
}


def rows(data):
    return pa.concat_tables(stream_rows(data)).to_pylist()


@contextmanager
def loading(url, statements):
    """Runs them once, when the run has begun to read the catalog and has not yet touched the table."""
    waiting = [statements]
    run_sql(url, "CREATE TABLE t AS SELECT 98 AS x", "CREATE TABLE staged (x INT)")
    trigger = "SHOW CREATE" if "mysql" in url else "dq_0"
    with before_statements(trigger, lambda: waiting and run_sql(url, *waiting.pop())):
        yield SqlTable(url, "t")
    assert not waiting


@pytest.mark.parametrize("reload", RELOADS)
@pytest.mark.parametrize("server", ["postgresql", "mariadb"])
def test_a_table_that_is_reloaded_during_the_run_does_not_look_empty(server, reload, request):
    with loading(request.getfixturevalue(f"{server}_url"), RELOADS[reload]) as table:
        assert verdicts(table, SMALL) == ["failed:1"]


def test_a_reloaded_table_is_streamed_whole(postgresql_url):
    with loading(postgresql_url, RELOADS["truncate"]) as table:
        assert rows(table) == [{"x": 99}]


def test_a_new_index_is_no_reload(postgresql_url):
    with loading(postgresql_url, ("CREATE INDEX ON t (x)", "UPDATE t SET x = 1")) as table:
        assert verdicts(table, SMALL) == ["failed:1"]


def test_floats_keep_their_digits_where_the_server_would_round_them(postgresql_url):
    run_sql(postgresql_url, "CREATE TABLE t AS SELECT 1.0000000000000002::float8 AS x")
    table = SqlTable(postgresql_url, "t", engine_options={"connect_args": {"options": "-cextra_float_digits=0"}})
    assert verdicts(table, expect("column_max_to_be_between", "x", max_value=1)) == ["failed"]
    assert verdicts(table, rows_query("SELECT * FROM {batch}"), partition_by="x") == ["failed"]


def test_times_are_read_whatever_style_the_server_writes_them_in(postgresql_url):
    url = postgresql_url.replace("postgresql:", "postgresql+psycopg:")
    options = {"connect_args": {"options": "-cDateStyle=SQL,DMY"}}
    query = SqlQuery(url, "SELECT timestamptz '03/02/2026 00:00+00' AS x", engine_options=options)
    assert rows(query) == [{"x": pd.Timestamp("2026-02-03", tz="UTC")}]


def test_no_prepared_statement_is_left_for_a_pooler_to_hand_on(postgresql_url):
    run_sql(postgresql_url, "CREATE TABLE t AS SELECT generate_series(1, 9) AS x")
    table = SqlTable(postgresql_url.replace("postgresql:", "postgresql+psycopg:"), "t")
    assert check(table, rows_query("SELECT name FROM pg_prepared_statements"), partition_by="x").success


def test_a_mysql_session_neither_cuts_results_nor_changes_values(mariadb_url):
    run_sql(mariadb_url, "CREATE TABLE t (x CHAR(3))", "INSERT INTO t VALUES ('a'), (''), ('b')")
    settings = "SET sql_select_limit = 2, sql_mode = 'EMPTY_STRING_IS_NULL,PAD_CHAR_TO_FULL_LENGTH'"
    engine = sa.create_engine(mariadb_url, connect_args={"init_command": settings})
    assert verdicts(SqlTable(engine, "t"), values("not_be_in_set", value_set=["", "a"])) == ["failed:2"]
    assert len(rows(SqlTable(engine, "t"))) == 3
    with engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT x FROM t").scalars().all() == ["a  ", "   "]
    engine.dispose()


def test_a_query_heeds_letter_case_under_a_lenient_collation(postgresql_url):
    lenient = "CREATE COLLATION lenient (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
    run_sql(postgresql_url, lenient, "CREATE TABLE t AS SELECT 'A' COLLATE lenient AS x, 1 AS n")
    for query in ("SELECT * FROM t", "SELECT x, n, n FROM t"):
        assert verdicts(SqlQuery(postgresql_url, query), values("be_in_set", value_set=["a"])) == ["failed:1"]


def test_a_composite_with_a_null_field_is_not_null(postgresql_url):
    run_sql(postgresql_url, "CREATE TYPE pair AS (a INT, b INT)")
    query = SqlQuery(postgresql_url, "SELECT ROW(NULL, 1)::pair AS x")
    assert verdicts(query, values("be_null"), values("not_be_null")) == ["failed:1", "passed"]


def test_arrays_are_streamed_with_every_value(postgresql_url):
    arrays = r"ARRAY['\x00'::bytea] AS a, ARRAY[interval '1 month'] AS b, ARRAY[date 'infinity'] AS c, ARRAY[1] AS d"
    (row,) = rows(SqlQuery(postgresql_url, f"SELECT {arrays}"))
    assert list(row.values()) == [r'{"\\x00"}', '{"1 mon"}', "{infinity}", "[1]"]


def test_a_uuid_is_text_in_mariadb(mariadb_url):
    known = "12151fd2-7586-11e9-8f9e-2a86e4085a59"
    run_sql(mariadb_url, "CREATE TABLE t (x UUID)", f"INSERT INTO t VALUES ('{known}')")
    assert verdicts(SqlTable(mariadb_url, "t"), values("not_be_in_set", value_set=[known])) == ["failed:1"]


def test_a_materialized_view_is_found_by_its_schema_and_name(postgresql_url):
    run_sql(postgresql_url, "CREATE SCHEMA shop", "CREATE MATERIALIZED VIEW shop.totals AS SELECT 99 AS x")
    assert verdicts(SqlTable(postgresql_url, "shop.totals"), SMALL) == ["failed:1"]


@pytest.mark.parametrize("name", [None, "", sa.table("t")], ids=["none", "empty", "table"])
def test_a_table_is_named_in_text(name):
    with pytest.raises(ProjectError, match="name as text"):
        SqlTable("sqlite://", name)


@pytest.mark.parametrize(("server", "text"), [("postgresql", r"E'it\'s; :a'"), ("mariadb", r'"a \"; :a"')])
def test_an_escaped_quote_does_not_end_a_text(server, text, request):
    query = SqlQuery(request.getfixturevalue(f"{server}_url"), f"SELECT 99 AS x WHERE {text} <> :b", {"b": "b"})
    assert verdicts(query, SMALL) == ["failed:1"]


@pytest.mark.parametrize(
    ("server", "query"),
    [
        ("postgresql", "SELECT x::regclass AS x FROM t"),
        ("sqlite", "SELECT x || CAST(x'ff' AS TEXT) AS x FROM t"),
        ("sqlite", "SELECT json_extract('{}', x) AS x FROM t"),
    ],
)
def test_an_error_from_a_cell_does_not_quote_it(server, query, request):
    run_sql(url := request.getfixturevalue(f"{server}_url"), "CREATE TABLE t AS SELECT 'private' AS x")
    with pytest.raises(SourceError) as raised:
        rows(SqlQuery(url, query))
    assert "private" not in str(raised.value)


def test_an_error_from_a_reference_does_not_quote_its_parameters(mariadb_url):
    reference = SqlQuery(mariadb_url, "SELECT extractvalue('<a/>', :path) AS x", {"path": "~hunter2"})
    report = check(pd.DataFrame({"x": [1]}), values("exist_in", reference="known"), references={"known": reference})
    error = report.validations[0].results[0].error
    assert "XPATH syntax error" in error and "hunter2" not in error


def test_a_borrowed_sqlite_connection_keeps_its_own_functions():
    engine = sa.create_engine("sqlite://")
    sa.event.listen(engine, "connect", lambda connection, _: connection.create_function("sqrt", 1, lambda _: 99))
    assert verdicts(SqlQuery(engine, "SELECT sqrt(1) AS x"), SMALL) == ["failed:1"]
    engine.dispose()
