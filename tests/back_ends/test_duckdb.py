"""What is particular to DuckDB: its connections, files and relations, and the types that no other source has."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa
from prefect import flow

from prefect_dq import ProjectError, SourceError, SqlQuery, SqlTable, profile_data, split_rows, validate
from tests.back_ends.duckdb import connect
from tests.servers.process import missing
from tests.sources.verdicts import allowed, between, forbidden, matches, pair, rows_where, several, statistic
from tests.sql.tables import brief, check, check_connection, rows_query, values, verdicts

SMALL = between("x", high=10)
FAILS_AS_IT_RUNS = rows_query("SELECT * FROM {batch} WHERE CAST('n' || x AS INTEGER) = 1")
STATE = (
    "SELECT name, value FROM duckdb_settings() UNION ALL SELECT table_name, table_type FROM information_schema.tables"
)


@pytest.fixture
def duck(duckdb_connection):
    return duckdb_connection.execute("CREATE TABLE t AS SELECT unnest([1, 99]) AS x")


@pytest.fixture
def file(duck, tmp_path):
    duck.execute(f"ATTACH '{tmp_path}/shop.duckdb'; CREATE TABLE shop.t AS FROM t; DETACH shop")
    return tmp_path / "shop.duckdb"


def column_of(duck, declared, *cells):
    duck.execute(f"CREATE OR REPLACE TABLE t (x {declared})")
    return duck.executemany("INSERT INTO t VALUES (?)", [[cell] for cell in cells]).table("t")


def counts(data, *conditions):
    (validation,) = check(data, *map(rows_where, conditions)).validations
    return [result.result.get("observed_value", result.error_detail) for result in validation.results]


# A connection


def test_a_connection_shows_its_own_tables_and_is_left_as_it_was(duck):
    duck.register("given", pd.DataFrame({"x": [1, 99]}))
    duck.execute("CREATE TEMP TABLE brief AS FROM t; ATTACH ':memory:' AS far; CREATE TABLE far.\"Order\" AS FROM t")
    before = sorted(duck.execute(STATE).fetchall(), key=str)
    tables = [SqlTable(duck, name) for name in ("T", "given", "brief", "far.order")]
    for data in *tables, SqlTable(duck, "Order", schema="far.main"), SqlQuery(duck, "FROM brief;"), duck.table("t"):
        assert verdicts(data, FAILS_AS_IT_RUNS, SMALL, statement_timeout=60) == ["errored", "failed:1"]
    assert sorted(duck.execute(STATE).fetchall(), key=str) == before
    duck.begin().execute("INSERT INTO t VALUES (3)").commit()


@pytest.mark.parametrize(("ending", "rows"), [("COMMIT", 3), ("ROLLBACK", 2)])
def test_the_users_transaction_is_seen_and_stays_open(duck, ending, rows):
    duck.begin().execute("INSERT INTO t VALUES (50)")
    for data in SqlTable(duck, "t"), duck.sql("FROM t"):
        assert verdicts(data, rows_query("SELECT nothing"), rows_query("?"), SMALL) == [*["errored"] * 2, "failed:2"]
    with pytest.raises(SourceError, match="Did you mean 't'"):
        check(SqlTable(duck, "tt"), SMALL)
    with pytest.raises(ProjectError, match="Commit first"):
        check(SqlTable(duck, "t"), SMALL, statement_timeout=60)
    assert len(duck.execute(ending).table("t")) == rows


def test_a_transaction_that_duckdb_aborts_is_an_error(duck):
    for data in SqlTable(duck, "t"), duck.table("t"):
        duck.begin()
        with pytest.raises(SourceError, match="Roll it back") as raised:
            check(data, FAILS_AS_IT_RUNS)
        assert not raised.value.outage
        assert duck.rollback().execute("SHOW TABLES").fetchall() == [("t",)]


def test_an_unread_result_is_not_dropped(duck):
    assert duck.execute("FROM t").fetchone() == (1,)
    with pytest.raises(ProjectError, match="unfinished result"):
        check(SqlTable(duck, "t"), SMALL)
    assert duck.fetchall() == [(99,)]


def test_a_closed_connection_is_an_error(duck):
    duck.close()
    with pytest.raises(ProjectError, match="closed"):
        check(SqlTable(duck, "t"), SMALL)


def test_threads_share_a_connection_or_a_file(duck, file):
    relations = [duck.sql("FROM t WHERE x = $1", params=[x]) for x in (1, 99)]
    queries = [SqlQuery(given, f"FROM t WHERE x = {x}") for given in (duck, f"duckdb:///{file}") for x in (1, 99)]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda data: verdicts(data, SMALL, FAILS_AS_IT_RUNS)[0], [*relations, *queries] * 4)
        assert list(found) == ["passed", "failed:1"] * 12


def test_a_url_goes_to_another_process_and_a_connection_does_not(duck, file):
    bad = split_rows.fn(SqlTable(f"duckdb:///{file}", "t"), [SMALL], max_bad_fraction=1).bad
    assert verdicts(pickle.loads(pickle.dumps(bad)), SMALL) == ["failed:1"]
    with pytest.raises(ProjectError, match="Give a URL"):
        pickle.dumps(SqlTable(duck, "t"))


def test_an_engine_lends_its_connection(file):
    try:
        engine = sa.create_engine(f"duckdb:///{file}")
    except sa.exc.NoSuchModuleError:
        missing("duckdb-engine")
    assert verdicts(SqlTable(engine, "t"), FAILS_AS_IT_RUNS, SMALL, matches("x", "9")) == ["errored", *["failed:1"] * 2]
    assert engine.pool.checkedout() == 0
    engine.dispose()


def test_counts_and_samples_come_from_one_snapshot(duck):
    def write(connection, cursor, statement, *_):
        if "dq_samples" in statement:
            duck.cursor().execute("UPDATE t SET x = 77")

    sa.event.listen(sa.Engine, "before_cursor_execute", write)
    try:
        result = check(SqlTable(duck, "t"), rows_query("SELECT nothing"), SMALL).validations[0].results[1].result
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", write)
    assert (result["unexpected_count"], result["partial_unexpected_list"]) == (1, [99])
    assert verdicts(SqlTable(duck, "t"), SMALL) == ["failed:2"]


def test_a_query_cannot_write(duck):
    duck.execute("CREATE SEQUENCE counter")
    writes = "DELETE FROM t", "SELECT nextval('counter')", "WITH gone AS (DELETE FROM t RETURNING x) FROM gone"
    assert verdicts(SqlTable(duck, "t"), *map(rows_query, writes), SMALL) == [*["errored"] * 3, "failed:1"]
    assert duck.execute("SELECT count(*), nextval('counter') FROM t").fetchall() == [(2, 1)]


def test_a_slow_statement_is_stopped(duck):
    endless = SqlQuery(duck, "SELECT range AS x FROM range(1000000000000) WHERE range % 7 = 1")
    with pytest.raises(SourceError, match=r"statement_timeout of 0\.3 s") as raised:
        check(endless, SMALL, statement_timeout=0.3)
    assert not raised.value.outage
    assert duck.execute("SELECT current_setting('max_execution_time')").fetchall() == [(0,)]


@pytest.mark.parametrize("failing", ["CAST(x AS INTEGER)", "strptime(x, '%Y')", "timezone(x, now())"])
def test_a_failing_query_does_not_quote_a_cell(duck, failing):
    column_of(duck, "VARCHAR", "private")
    with pytest.raises(SourceError) as raised:
        check(SqlQuery(duck, f"SELECT x FROM t WHERE {failing} IS NOT NULL"), values("not_be_null"))
    assert "private" not in str(raised.value)


# A file


def test_a_file_is_only_read(file):
    before = file.read_bytes(), file.stat().st_mtime_ns
    assert verdicts(SqlTable(f"duckdb:///{file}", "t"), SMALL) == ["failed:1"]
    assert (file.read_bytes(), file.stat().st_mtime_ns) == before
    (text := file.with_name("text.duckdb")).write_text("no database")
    for path, words in (file.with_name("absent.duckdb"), "no database file"), (text, "not a valid DuckDB"):
        with pytest.raises(SourceError, match=words) as raised:
            check_connection(SqlTable(f"duckdb:///{path}", "t"))
        assert not raised.value.outage
    assert set(file.parent.iterdir()) == {file, text}


def test_a_file_that_this_process_is_writing(file):
    with connect(file) as writer:
        writer.execute("INSERT INTO t VALUES (50)").begin().execute("INSERT INTO t VALUES (60)")
        assert verdicts(SqlTable(f"duckdb:///{file}", "t"), SMALL) == ["failed:2"]
        assert len(writer.commit().table("t")) == 4
    with connect(file, config={"threads": 1}):
        assert verdicts(SqlTable(f"duckdb:///{file}?threads=1", "t"), SMALL) == ["failed:3"]
        with pytest.raises(SourceError, match="pass that connection"):
            check_connection(SqlTable(f"duckdb:///{file}", "t"))


def test_a_file_that_another_process_is_writing_is_an_outage(file):
    holding = [sys.executable, "-c", "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(); input()", file]
    with subprocess.Popen([holding[0], "-u", *holding[1:]], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with pytest.raises(SourceError, match="lock") as raised:
            check_connection(SqlTable(f"duckdb:///{file}", "t"))
        other.communicate(b"\n")
    assert raised.value.outage


def test_a_query_on_files_needs_no_database(duck, tmp_path):
    duck.table("t").write_parquet(str(tmp_path / "t.parquet"))
    assert verdicts(SqlQuery("duckdb://", f"FROM '{tmp_path}/t.parquet'"), SMALL) == ["failed:1"]


# A relation


def test_a_relation_is_not_taken_for_another_databases_block(duck):
    assert verdicts(duck.sql("SELECT x, x AS get_bigquery_client FROM t"), SMALL) == ["failed:1"]


def test_a_relation_is_split_into_relations(duck):
    days = pd.DataFrame({"x": [0.1, 0.2, 0.3, 99], "day": [date(2026, 3, day) for day in (2, 1, 2, 2)]})
    suite = [between("x", high=0.3), between("day", datetime(2026, 3, 1, 12)), values("be_unique")]
    split = split_rows.fn(duck.from_df(days).filter("x > 0"), suite, max_bad_fraction=1)
    assert sorted(split.good["x"].fetchall()) == [(0.1,), (0.3,)]
    assert sorted(split.bad["x"].fetchall()) == [(0.2,), (99,)]
    assert split.bad.columns == ["x", "day", "dq_reasons"]
    assert split_rows.fn(split.good, [forbidden("x", 0.1)], max_bad_fraction=1).good["x"].fetchall() == [(0.3,)]


@pytest.mark.parametrize(
    ("declared", "cells", "rule"),
    [
        ("INTERVAL", ("1 day", "3 days"), between("x", high=timedelta(2))),
        ("TIME", ("10:00", "12:00"), between("x", high="11:00")),
        ("BLOB", (b"a", b"'"), allowed("x", b"a")),
        ("FLOAT", (0.1, 0.7), between("x", high=0.1)),
    ],
)
def test_the_two_relations_hold_the_suites_values(duck, declared, cells, rule):
    rows = column_of(duck, declared, *cells)
    split = split_rows.fn(rows, [rule], max_bad_fraction=1)
    assert [*split.good.fetchall(), *split.bad["x"].fetchall()] == rows.fetchall()
    assert len(split.bad) == 1


def test_a_relation_goes_through_a_flow(duck, prefect_server):
    rows = duck.sql("SELECT range AS id, 'shop ' || range % 3 AS shop FROM range($1)", params=[300])

    @flow
    def nightly():
        suite = profile_data(rows)
        changed = rows.project("id, 7 AS shop")
        return [validate.submit(data, suite, on_failure="continue").result() for data in (rows, changed)]

    good, bad = pickle.loads(pickle.dumps(nightly()))
    assert good.status == "passed"
    assert {result.columns for result in bad.validations[0].results if result.status != "passed"} == {("shop",)}


# Types


@pytest.mark.parametrize(("declared", "big"), [("UBIGINT", 2**64 - 9), ("HUGEINT", 2**100), ("UHUGEINT", 2**100)])
def test_wide_integers_are_exact(duck, declared, big):
    rows = column_of(duck, declared, big, big + 1)
    rules = between("x", -1, big), allowed("x", big, 2.5, 1e300), statistic("sum", "x", high=2 * big)
    assert verdicts(rows, *rules, between("x", high=1e300)) == ["failed:1", "failed:1", "failed", "passed"]
    assert verdicts(rows, forbidden("x", Decimal(big + 1), 0.5)) == ["failed:1"]
    assert counts(rows, f"x - {big} == 1", "x % 2 == 0") == [1, 1]


def test_narrow_numbers_neither_overflow_nor_round(duck):
    rows = duck.sql("SELECT 200::UTINYINT AS a, 100::UTINYINT AS b, 16777217 AS n, 16777216::FLOAT AS x")
    rules = several("multicolumn_sum_to_equal", "a", "b", sum_total=300), pair("to_be_equal", "n", "x")
    assert verdicts(rows, *rules) == ["passed", "failed:1"]
    assert counts(rows, "b - a == -100", "n > x") == [1, 1]


def test_quartiles_lie_between_decimals(duck):
    rows = column_of(duck, "DECIMAL(4, 0)", 1, 2, 3, 4)  # the quartiles are 1.75 and 3.25
    assert verdicts(rows, values("not_be_outliers", method="iqr", multiplier=0.1)) == ["failed:2"]


def test_enums_and_uuids_are_text(duck):
    rows = column_of(duck, "ENUM('b', 'a', 'A')", "a", "b", "A")
    assert verdicts(rows, allowed("x", "a", "c"), between("x", "a", "b")) == ["failed:2", "failed:1"]
    known = "f47ac10b-58cc-4372-a567-0e02b2c3d479"
    rows = column_of(duck, "UUID", known, known.replace("f", "0"))
    assert verdicts(rows, allowed("x", known, "none"), matches("x", "^f")) == ["failed:1"] * 2


def test_a_columns_collation_is_ignored(duck):
    rows = column_of(duck, "VARCHAR COLLATE NOCASE.NOACCENT", "e", "E", "é")
    rules = values("be_unique"), allowed("x", "e"), values("match_like_pattern", like_pattern="e%")
    assert verdicts(rows, *rules) == ["passed", "failed:2", "failed:2"]
    assert counts(rows, 'x.str.contains("e")', 'x.str.strip() == "e"', 'x.str.lower() == "e"', 'x < "a"') == [
        1,
        1,
        2,
        1,
    ]
    assert len(check(rows, values("be_unique"), partition_by="x").validations) == 3


@pytest.mark.parametrize("case", ["lower", "upper"])
def test_every_letter_changes_case_as_in_python(duck, case):
    texts = [chr(code) for code in range(1, 0x20000) if chr(code).lower() != chr(code).upper()]
    texts += ["", "ΟΔΟΣ", "ΣΟΦΟΣ ΑΣ. ΑΣΣ", "Α'Σ'Α", "Α\u0301Σ\u0301", "Σ", "ªΣ", "Straße 'x' İ", "\u1c8a"]  # fmt: skip
    rows = duck.from_arrow(pa.table({"x": texts, "changed": list(map(getattr(str, case), texts))}))
    assert counts(rows, f"x.str.{case}() == changed") == [len(texts)]


@pytest.mark.parametrize(
    ("declared", "cell"),
    [("INTEGER[]", "[1]"), ("STRUCT(a INTEGER)", "{a: 1}"), ("MAP(TEXT, INTEGER)", "{a=1}"), ("JSON", '"a"')],
)
def test_nested_values_are_counted_and_not_compared(duck, declared, cell):
    rows = column_of(duck, declared, cell, cell, None)
    rules = forbidden("x", "a"), rows_where('x == "a"'), allowed("x", cell), between("x", high=cell)
    assert verdicts(rows, values("not_be_null"), values("be_unique"), *rules) == [
        "failed:1",
        "failed:2",
        *["errored"] * 4,
    ]


@pytest.mark.parametrize(("declared", "cell", "value"), [("BIGNUM", str(2**130 + 1), 2**130), ("BIT", "1", 1)])
def test_a_type_of_unknown_comparisons_is_errored(duck, declared, cell, value):
    rows = column_of(duck, declared, cell)
    assert verdicts(rows, between("x", high=value), forbidden("x", value)) == ["errored"] * 2
    assert "Cast the column" in check(rows, forbidden("x", value)).validations[0].results[0].error


def test_a_column_of_nulls_needs_no_type(duck):
    frame, rules = pd.DataFrame({"x": [None]}), (allowed("x", "a"), forbidden("x", 1), between("x", 1))
    assert (
        verdicts(duck.from_df(frame), *rules)
        == verdicts(duck.sql("SELECT NULL AS x"), *rules)
        == verdicts(frame, *rules)
    )


def test_an_hour_that_the_sessions_zone_has_twice(duck):
    first, second = (datetime(2026, 4, 4, hour, 30, tzinfo=UTC) for hour in (13, 14))
    rows = column_of(duck, "TIMESTAMPTZ", first, second)
    parts = check(rows, between("x", high=first), partition_by="x").validations
    assert list(map(brief, parts)) == [["passed"], ["failed:1"]]
    assert counts(rows, "x.dt.day == 4", "x.dt.hour == 13", 'x < "2026-04-05"') == [2, 1, 2]


def test_nanoseconds_count(duck):
    rows = column_of(duck, "TIMESTAMP_NS", "2026-03-01 00:00:00", "2026-03-01 00:00:00.000000001")
    rules = between("x", high=datetime(2026, 3, 1)), statistic("max", "x", high=datetime(2026, 3, 1))
    assert verdicts(rows, *rules) == ["failed:1", "failed"]
    parts = check(rows, *rules, partition_by="x").validations
    assert list(map(brief, parts)) == [["passed", "passed"], ["failed:1", "failed"]]


@pytest.mark.parametrize(
    ("declared", "fraction", "zone"),
    [("TIMESTAMP_NS", "000000001", ""), ("TIMESTAMP", "1", ""), ("TIMESTAMPTZ", "1", "+02:00")],
)
def test_a_suites_nanoseconds_count(duck, declared, fraction, zone):
    first, fine, later = (f"2026-03-01 00:00:00.{digits}{zone}" for digits in ("0", "000000001", fraction))
    rows = column_of(duck, declared, first, later)
    rules = between("x", fine), forbidden("x", fine), allowed("x", fine, first)
    assert verdicts(rows, *rules) == [
        "failed:1",
        *(["failed:1", "passed"] if later == fine else ["passed", "failed:1"]),
    ]
    assert len(split_rows.fn(rows, rules[:1], max_bad_fraction=1).bad) == 1


@pytest.mark.parametrize("declared", ["DATE", "TIMESTAMP", "TIMESTAMPTZ"])
def test_an_infinite_time_lies_past_every_bound(duck, declared):
    rows = column_of(duck, declared, "-infinity", "2026-03-15", "infinity")
    ends = date(2000, 1, 1), date(2100, 1, 1)
    rules = between("x", *ends), statistic("min", "x", *ends), statistic("max", "x", *ends), values("not_be_null")
    assert verdicts(rows, *rules) == ["failed:2", "failed", "failed", "passed"]
    parts = check(rows, values("not_be_null"), partition_by={"x": "year"}).validations
    assert [part.identifiers["year"] for part in parts] == [1, 2026, 9999]


def test_a_type_goes_by_duckdbs_names(duck):
    rows = duck.sql("SELECT 1.5::DECIMAL(9, 2) AS x, 1::UBIGINT AS n, [1] AS many, now() AS seen")
    right = {"x": "DECIMAL(9, 2)", "n": "ubigint", "many": "INTEGER[]", "seen": "TIMESTAMPTZ"}
    wrong = {"x": "DECIMAL(9, 3)", "n": "BIGINT", "many": "INTEGER", "seen": "TIMESTAMP"}
    for names, status in (right, "passed"), (wrong, "failed"):
        rules = [values("be_of_type", column, type_=name) for column, name in names.items()]
        rules += [values("be_in_type_list", column, type_list=["BLOB", name]) for column, name in names.items()]
        assert verdicts(rows, *rules) == [status] * 8


def test_a_quarantine_keeps_every_value(duck, tmp_path):
    kept = {
        f"'{2**128 - 1}'::UHUGEINT": Decimal(2**128 - 1),
        f"{2**64 - 1}::UBIGINT": 2**64 - 1,
        "0.1::FLOAT": pa.scalar(0.1, pa.float32()).as_py(),
        "'2026-03-01 00:00:00.000000001'::TIMESTAMP_NS": pd.Timestamp("2026-03-01 00:00:00.000000001"),
        "'2026-03-01 00:00:00+00'::TIMESTAMPTZ": datetime(2026, 3, 1, tzinfo=UTC),
        "'infinity'::DATE": "infinity",
        "'12026-03-01'::TIMESTAMP": "12026-03-01 00:00:00",
        "INTERVAL 1 MONTH": "1 month",
        "{a: [1, NULL]}": "{'a': [1, NULL]}",
        "'\\xFF'::BLOB": b"\xff",
    }
    rows = duck.sql(f"SELECT 99 AS x, {', '.join(f'{cell} AS c{at}' for at, cell in enumerate(kept))}")
    split_rows.fn(rows, [SMALL], max_bad_fraction=1, allow_empty=True, quarantine=tmp_path / "bad.parquet")
    (row,) = pq.read_table(tmp_path / "bad.parquet").to_pylist()
    assert list(row.values())[1:-1] == list(kept.values())


def test_a_cell_that_cannot_be_fetched_is_in_no_error():
    import duckdb

    with duckdb.connect() as connection:
        connection.execute("CREATE VIEW codes AS SELECT CAST(x AS INTEGER) AS a FROM (VALUES ('1'), ('hunter2')) t(x)")
        suite = [{"type": "expect_table_to_match_reference", "kwargs": {"reference": "codes", "key": ["a"]}}]
        references = {"codes": SqlTable(connection, "codes")}
        report = validate.fn(pd.DataFrame({"a": [1]}), suite, references=references, on_failure="continue")
    [result] = report.validations[0].results
    assert result.status == "errored"
    assert "hunter2" not in result.error
