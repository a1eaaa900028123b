"""A new database is one class and one line in a table."""

import sqlite3

import pytest
import sqlalchemy as sa
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from prefect_dq import ProjectError, SourceError, SqlQuery, SqlTable, split_rows
from prefect_dq.dialects import DIALECTS, Dialect
from tests.servers.databases import run_sql
from tests.sql.tables import check, expect, rows_query, stream_rows, values, verdicts


class ToyDriver(SQLiteDialect_pysqlite):
    """A database that SQLAlchemy knows and we do not."""

    name = "toy"
    supports_statement_cache = True


class Toy(Dialect):
    timeout_codes = (sqlite3.SQLITE_INTERRUPT,)

    def begin(self, undo):
        self.session.connection.connection.driver_connection.set_progress_handler(self.session.is_overdue, 1000)

    def error_code(self, error):
        return error.sqlite_errorcode

    def exact(self, column, declared, kind):
        return column.collate("binary") if kind == "text" else column


@pytest.fixture
def toy_url(sqlite_url, monkeypatch):
    monkeypatch.setitem(sa.dialects.registry.impls, "toy", lambda: ToyDriver)
    run_sql(sqlite_url, "CREATE TABLE t (x VARCHAR(9) COLLATE NOCASE)", "INSERT INTO t VALUES ('a'), ('A'), (NULL)")
    return sqlite_url.replace("sqlite:", "toy:")


def test_an_unknown_database_is_errored_on_all_that_it_might_answer_otherwise(toy_url):
    run_sql(toy_url, "ALTER TABLE t ADD n FLOAT", "UPDATE t SET n = rowid - 1")
    table = SqlTable(toy_url, "t")
    known = [
        values("be_between", "n", min_value=1),
        values("not_be_in_set", "n", value_set=[0]),
        values("be_unique", "n"),
        values("not_be_null", row_condition="n > 1"),
        expect("column_max_to_be_between", "n", max_value=1),
        rows_query("SELECT * FROM {batch} WHERE n > 5"),
    ]
    assert verdicts(table, *known) == ["failed:1", "failed:1", "passed", "failed:1", "failed", "passed"]
    unknown = [
        values("be_in_set", value_set=["a"]),
        values("match_like_pattern", like_pattern="a"),
        values("match_regex", "n", regex="."),
        values("not_be_null", "n", row_condition="x != 'a'"),
        values("not_be_null", "n", row_condition="n / 2 > 5"),
        expect("column_sum_to_be_between", "n", min_value=0),
        expect(
            "column_quantile_values_to_be_between", "n", quantile_ranges={"quantiles": [1], "value_ranges": [[0, 9]]}
        ),
    ]
    results = check(table, *unknown).validations[0].results
    assert [result.type for result in results if "It is not known" not in (result.error or "")] == []
    with pytest.raises(ProjectError, match="not known how toy compares text"):
        check(table, known[0], partition_by="x")


def test_nan_is_null_in_an_unknown_database(postgresql_url, monkeypatch):
    monkeypatch.delitem(DIALECTS, "postgresql")
    run_sql(postgresql_url, "CREATE TABLE t AS SELECT unnest('{NaN,0,1,Infinity,-Infinity}'::float8[]) AS x")
    table = SqlTable(postgresql_url.replace("postgresql:", "postgresql+psycopg:"), "t")
    assert verdicts(table, values("not_be_null"), values("be_between", max_value=1)) == ["failed:1", "failed:1"]


def test_an_unknown_database_gets_no_timeout(toy_url):
    assert verdicts(SqlTable(toy_url, "t"), values("not_be_null")) == ["failed:1"]
    with pytest.raises(ProjectError, match="not supported on toy"):
        check(SqlTable(toy_url, "t"), values("not_be_null"), statement_timeout=1)


def test_a_registered_dialect_decides_comparisons_splits_and_timeouts(toy_url, monkeypatch):
    monkeypatch.setitem(DIALECTS, "toy", Toy)
    table, small_letters = SqlTable(toy_url, "t"), values("be_in_set", value_set=["a"])
    assert verdicts(table, small_letters, values("be_unique")) == ["failed:1", "passed"]
    (bad,) = stream_rows(split_rows.fn(table, [small_letters], max_bad_fraction=1).bad)
    assert bad["x"].to_pylist() == ["A"]
    endless = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT x FROM n"
    with pytest.raises(SourceError, match=r"statement_timeout of 0\.05 s"):
        check(SqlQuery(toy_url, endless), expect("table_row_count_to_equal", value=1), statement_timeout=0.05)
