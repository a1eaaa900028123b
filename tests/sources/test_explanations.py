"""Where the bad rows are, in databases and Spark: the same as on a frame, in two statements that can do no harm."""

import random
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
import sqlalchemy as sa

from prefect_dq import SqlQuery, SqlTable, split_rows, validate
from tests.servers.databases import run_sql
from tests.servers.stand_in import library
from tests.sources.sources import SOURCES, on_source
from tests.sources.verdicts import allowed, between, pair, rule, several, values

IN_PLACE = [on_source(name) for name in SOURCES if SOURCES[name].is_database or name == "spark"]
ODD = "L'G%(A)s:x\\"


def flights(rows=600):
    """Each column from `a` on is spoilt in one segment."""
    draw, table = random.Random(1), []
    for number in range(rows):
        origin = draw.choice([ODD, ODD.lower(), f"{ODD} ", "JFK", "EWR"])
        left = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=draw.randrange(8 * 24 * 60))
        due = date(2026, 3, 1) + timedelta(draw.randrange(8))
        booked = f"2025-12-0{draw.randrange(1, 9)}T10:{draw.randrange(10, 60)}"
        gate, is_late, fare = draw.choice([None, 1, 2, 3, 4]), draw.random() < 0.2, draw.randrange(20) * 50 + 25
        table.append(
            {"shop": "ns"[number % 2], "origin": origin, "departed": left, "due": due, "booked": booked}
            | {"gate": gate, "is_late": is_late, "fare": Decimal(fare) + Decimal("0.25")}
            | {"a": None if number % 7 == 0 else -1 if origin == ODD else 1, "b": -1 if left.day == 3 else 1}
            | {"c": -1 if due.day == 5 else 1, "d": -1 if booked < "2025-12-02" else 1, "e": -1 if gate is None else 1}
            | {"f": -1 if is_late else 1, "g": -1 if fare > 800 else 1, "h": -1 if draw.random() < 0.1 else 1}
            | {"ticket": number // 20 if gate == 2 else 1000 + number, "seat": None if gate == 3 else 1}
            | {"z": 1000.0 if gate == 4 else draw.random()}
        )
    return pa.Table.from_pylist(table)


FLIGHTS = flights()
SPOILT = [*"abcdefgh", "ticket", "seat", "z"]
SUITE = [
    *(between(name, 0) for name in "abcdefgh"),
    values("be_unique", "ticket"),
    values("not_be_null", "seat"),
    rule("a + 1 > 0"),
    allowed("a", 1, row_condition="fare > 200"),
    several("compound_columns_to_be_unique", "ticket", "shop"),
    pair("a_to_be_greater_than_b", "ticket", "z", row_condition="gate != 2"),
    {
        "type": "expect_column_value_z_scores_to_be_less_than",
        "kwargs": {"column": "z", "threshold": 1, "double_sided": True},
    },
    values("exist_in", "a", reference="signs", reference_column="sign"),
    between("gate", 0),
]


def explanations(data, suite, **options):
    """For each partition and result, its status, its segments and the results that have its rows."""
    return [
        [
            (one.status, [(s.where, s.unexpected_count, s.rows) for s in one.segments], one.same_rows)
            for one in part.results
        ]
        for part in validate.fn(data, suite, on_failure="continue", **options).validations
    ]


@contextmanager
def before_statements(action):
    def listener(connection, cursor, statement, *_):
        action(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", listener)
    try:
        yield
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", listener)


def statements_of(data, suite, **options):
    sent = []
    with before_statements(sent.append):
        validate.fn(data, suite, on_failure="continue", **options)
    return [one for one in sent if "pg_locks" not in one]  # PostgreSQL is asked this after each read


@pytest.mark.parametrize("partition_by", [None, "shop"])
@pytest.mark.parametrize("source", IN_PLACE)
def test_the_segments_and_the_same_rows_are_those_of_a_frame(source, partition_by, request):
    options = {"partition_by": partition_by, "references": {"signs": pa.table({"sign": [1]})}}
    found = explanations(SOURCES[source].load(FLIGHTS, request.getfixturevalue), SUITE, **options)
    for ours, of_frame in zip(found, explanations(FLIGHTS, SUITE, **options), strict=True):
        assert ours == of_frame
    assert [[where for where, *_ in segments] for _, segments, _ in found[0][:10]] == [
        [{"origin": ODD}],
        [{"departed": {"day": "2026-01-03"}}],
        [{"due": {"day": "2026-03-05"}}],
        [{"booked": {"day": "2025-12-01"}}],
        [{"gate": None}],
        [{"is_late": True}],
        [{"fare": {"from": 800}}],
        [],
        [{"gate": 2}],
        [{"gate": 3}],
    ]
    assert found[0][0][2] == (10, 15)


@pytest.mark.parametrize("source", IN_PLACE)
def test_a_large_table_that_is_stored_in_order_is_sampled_all_over(source, request):
    numbers = range(8000)
    table = pa.table(
        {
            "batch": [f"b{number // 1000}" for number in numbers],
            "x": [-1 if number >= 7000 or (number < 600 and number % 2) else 1 for number in numbers],
        }
    )
    (((_, segments, _),),) = explanations(SOURCES[source].load(table, request.getfixturevalue), [between("x", 0)])
    assert segments[0] == ({"batch": "b7"}, 1000, 1000)


@pytest.mark.parametrize("source", [on_source(name) for name in ("sqlite", "postgresql", "mariadb", "duckdb", "spark")])
def test_a_foreign_key_that_is_joined_in_place_is_explained(source, request):
    table = pa.table(
        {"id": range(200), "boss": [999 if n % 5 == 0 else n // 9 for n in range(200)], "team": list("abcde") * 40}
    )
    data = SOURCES[source].load(table, request.getfixturevalue)
    suite = [values("exist_in", "boss", reference="staff", reference_column="id"), between("boss", 0, 500)]
    (found,) = explanations(data, suite, references={"staff": data})
    assert found == [("failed", [({"team": "a"}, 40, 40)], (other,)) for other in (1, 0)]


@pytest.fixture
def orders(database_url):
    table = pa.table({"shop": list("ns") * 150, "team": list("abcde") * 60, "x": [-1, 1, 1, 1, 1] * 60})
    name = {"mysql": "mariadb"}.get(backend := sa.make_url(database_url).get_backend_name(), backend)
    return SOURCES[name].load(table, lambda _: database_url)


def test_a_query_is_explained_by_a_column_that_it_computes(orders):
    query = SqlQuery(
        orders.connection, "SELECT upper(team) AS loud, x FROM t WHERE shop = :shop", parameters={"shop": "n"}
    )
    assert explanations(query, [between("x", 0)]) == [[("failed", [({"loud": "A"}, 30, 30)], ())]]


def test_more_partitions_than_a_filter_lists_are_explained_each_by_its_own_counts(sqlite_url):
    numbers = range(210 * 100)
    table = pa.table({"lot": [n // 100 for n in numbers], "team": list("abcde") * 4200, "x": [-1, 1, 1, 1, 1] * 4200})
    found = explanations(SOURCES["sqlite"].load(table, lambda _: sqlite_url), [between("x", 0)], partition_by="lot")
    assert found == [[("failed", [({"team": "a"}, 20, 20)], ())]] * 210


def test_each_partition_may_have_its_own_cause_among_the_few_rows_of_a_condition(sqlite_url):
    run_sql(
        sqlite_url,
        "DROP TABLE IF EXISTS t",
        """CREATE TABLE t AS WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers LIMIT 200000)
        SELECT n % 3 AS lot, n % 5 AS team, n < 600 AS is_new, CASE WHEN n % 5 = n % 3 THEN -1 ELSE 1 END AS x
        FROM numbers""",
    )
    found = explanations(SqlTable(sqlite_url, "t"), [between("x", 0, row_condition="is_new == 1")], partition_by="lot")
    assert found == [[("failed", [({"team": lot}, 40, 40)], ())] for lot in range(3)]


def test_a_split_explains_the_rows_that_it_takes_out(orders):
    split = split_rows.fn(orders, [between("x", 0)], max_bad_fraction=1, on_failure="continue")
    assert [segment.where for segment in split.report.validations[0].results[0].segments] == [{"team": "a"}]


def test_equal_counts_are_not_taken_for_the_same_rows(orders):
    suite = [allowed("team", *"abcd"), between("x", 0), allowed("team", *"abce"), allowed("team", *"bcde")]
    assert [same for *_, same in explanations(orders, suite)[0]] == [(), (3,), (), (1,)]


def test_all_failures_and_partitions_take_two_statements_and_a_pass_none(database_url, orders):
    def added(suite):
        options = {"partition_by": "shop", "references": {"teams": pa.table({"team": list("bcde")}), "own": orders}}
        without = statements_of(orders, suite, explain=False, **options)
        without = statements_of(orders, suite, explain=False, **options)  # the first also greets the server
        return len(statements_of(orders, suite, **options)) - len(without)

    keys = [
        values("exist_in", "team", reference="teams"),
        values("exist_in", "team", reference="own", reference_column="shop"),
    ]
    assert added([between("x", 0), rule("x > 0"), values("be_unique", "team"), *keys]) == 2
    assert added([between("x", -1), between("x", 0, mostly=0.5)]) == 0


@pytest.mark.parametrize("partition_by", [None, "email"])
@pytest.mark.parametrize("source", IN_PLACE)
def test_neither_a_sensitive_column_nor_its_copy_is_named(source, partition_by, request):
    emails = [f"{name}@example.com" for name in ("ann", "bob", "cy")] * 100
    sent = ["Sent to ann@example.com", *["none"] * 4] * 60
    table = pa.table({"email": emails, "note": sent, "x": [-1, 1, 1, 1, 1] * 60})
    data, suite = SOURCES[source].load(table, request.getfixturevalue), [between("x", 0)]
    assert explanations(data, suite, partition_by=partition_by)[0][0][1]
    assert explanations(data, suite, partition_by=partition_by, sensitive=["email"])[0] == [("failed", [], ())]


@pytest.mark.parametrize("private", ["{'code': illness}", "[illness]", "encode(illness)"])
def test_no_text_is_named_beside_a_sensitive_column_that_cannot_be_sampled(private):
    with library("duckdb").connect() as connection:
        connection.sql(f"""CREATE TABLE t AS SELECT n % 5 - 1 AS x, if(x < 0, 'measles', 'none') AS illness,
            {private} AS private FROM range(300) numbers(n)""")
        data, suite = SqlTable(connection, "t"), [between("x", 0)]
        assert explanations(data, suite) == [[("failed", [({"illness": "measles"}, 60, 60)], ())]]
        assert explanations(data, suite, sensitive=["private"]) == [[("failed", [], ())]]


TWO = [between("x", 0), rule("x >= 0")]
UNEXPLAINED = [("failed", [], (1,)), ("failed", [], (0,))]
NUMBERED = """SELECT CASE WHEN n % 5 = 0 THEN -1 ELSE 1 END AS x, chr(CAST(97 + n % 5 AS int)) AS team, {}
    FROM generate_series(1, 200) AS numbers(n)"""


def test_unusual_types_and_long_texts_are_passed_over(postgresql_url):
    odd = """'{"a": 1}'::json AS j, ARRAY[n] AS l, point(n, n) AS p, repeat('x', 9999) AS long, 'NaN'::float AS nan,
        CASE WHEN n > 9 THEN 'infinity' ELSE now() END AS until, interval '1 month' AS i, 'x'::bytea AS b"""
    ((found, _),) = explanations(SqlQuery(postgresql_url, NUMBERED.format(odd)), TWO)
    assert found == ("failed", [({"team": "a"}, 40, 40)], (1,))


def test_a_column_that_may_not_be_read_costs_only_the_segments(postgresql_url):
    run_sql(
        postgresql_url,
        "DROP TABLE IF EXISTS t",
        f"CREATE TABLE t AS {NUMBERED.format('n % 2 AS shop, n AS salary')}",
        "DROP ROLE IF EXISTS clerk",
        "CREATE ROLE clerk",
        "GRANT SELECT (x, team, shop) ON t TO clerk",
    )
    engine = sa.create_engine(postgresql_url, connect_args={"options": "-c role=clerk"}, poolclass=sa.NullPool)
    try:
        assert explanations(SqlTable(engine, "t"), TWO, partition_by="shop") == [UNEXPLAINED] * 2
    finally:
        run_sql(postgresql_url, "DROP TABLE t", "DROP ROLE clerk")


def test_a_timeout_in_the_explanation_leaves_the_verdict_and_the_quarantine(postgresql_url):
    slow = "CREATE OR REPLACE FUNCTION slow(n int) RETURNS int STABLE LANGUAGE sql AS 'SELECT n FROM pg_sleep(60)'"
    run_sql(postgresql_url, slow)
    query = SqlQuery(postgresql_url, NUMBERED.format("slow(n) AS slow"))
    split = split_rows.fn(query, [between("x", 0)], statement_timeout=1, max_bad_fraction=1, on_failure="continue")
    (result,) = split.report.validations[0].results
    assert (result.status, result.result["unexpected_count"], result.segments) == ("failed", 40, ())
    assert validate.fn(split.bad, [between("x", -1, -1)]).validations[0].rows == 40


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_column_that_fails_to_compute_leaves_a_duckdb_connection_as_it_was(in_transaction):
    connection = library("duckdb").connect()
    connection.execute(f"CREATE VIEW t AS {NUMBERED.format('CAST(team AS int) AS broken')}; CREATE TABLE work (n int)")
    connection.execute(f"{'BEGIN;' * in_transaction} INSERT INTO work VALUES (1)")
    (found,) = explanations(SqlTable(connection, "t"), [between("x", 0), between("x", 0, 9)])
    assert [(status, segments) for status, segments, _ in found] == [("failed", [])] * 2
    assert connection.execute("SELECT count(*) FROM work").fetchall() == [(1,)]


def test_the_counts_come_from_the_snapshot_of_the_verdict(postgresql_url):
    run_sql(postgresql_url, "DROP TABLE IF EXISTS t", f"CREATE TABLE t AS {NUMBERED.format('1 AS y')}")
    with before_statements(lambda sent: "dq_marked" in sent and run_sql(postgresql_url, "UPDATE t SET team = 'z'")):
        assert explanations(SqlTable(postgresql_url, "t"), TWO[:1]) == [[("failed", [({"team": "a"}, 40, 40)], ())]]


@pytest.mark.parametrize("field", ["payload ->> 'ward'", "json_extract(payload, '$.ward')"])
def test_a_sensitive_field_that_a_query_takes_out_is_no_explanation(field, sqlite_url):
    rows = ", ".join(["""(-1, '{"ward": "A"}')""", *["""(1, '{"ward": "B"}')"""] * 2] * 30)
    run_sql(sqlite_url, "CREATE TABLE t (x INT, payload TEXT)", f"INSERT INTO t VALUES {rows}")
    query, suite = SqlQuery(sqlite_url, f"SELECT x, {field} AS place FROM t"), [between("x", 0)]
    assert explanations(query, suite) == [[("failed", [({"place": "A"}, 30, 30)], ())]]
    assert explanations(query, suite, sensitive=["ward"]) == [[("failed", [], ())]]
