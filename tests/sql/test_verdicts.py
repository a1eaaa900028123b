"""Cases in which a database, asked naively, passes bad data or fails good data."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pytest
import sqlalchemy as sa
from great_expectations.execution_engine import SqlAlchemyExecutionEngine
from great_expectations.expectations.expectation import ColumnMapExpectation
from great_expectations.expectations.metrics import ColumnMapMetricProvider, column_condition_partial

from prefect_dq import SqlQuery, SqlTable
from tests.servers.databases import run_sql
from tests.sql.tables import brief, check, expect, make_table, rows_query, values, verdicts


def where(condition, parser="pandas"):
    return values("be_between", max_value=10, row_condition=condition, condition_parser=parser)


@pytest.mark.parametrize("as_query", [False, True])
def test_text_equals_only_the_very_same_text(database_url, as_query):
    blind = sa.String(9).with_variant(sa.String(9, collation="NOCASE"), "sqlite")
    table = make_table(database_url, k=(blind, "abc", "ABC", "abc ", "ábc"), x=(sa.Integer, 1, 99, 99, 99))
    data = SqlQuery(database_url, "SELECT * FROM t") if as_query else table
    assert verdicts(
        data,
        values("be_in_set", "k", value_set=["abc"]),
        values("match_regex", "k", regex="^abc$"),
        values("be_unique", "k"),
        expect("column_unique_value_count_to_be_between", "k", min_value=4),
        expect("column_distinct_values_to_be_in_set", "k", value_set=["abc"]),
        expect("column_value_lengths_to_be_between", "k", min_value=4),
        where('k == "abc"'),
        where('k.str.startswith("ab")'),
    ) == ["failed:3", "failed:3", "passed", "passed", "failed:3", "failed:3", "passed", "failed:1"]
    report = check(data, values("be_between", max_value=10), rows_query("SELECT * FROM {batch}"), partition_by="k")
    found = {
        v.identifiers["k"]: (v.results[0].status, v.results[1].result["observed_value"]) for v in report.validations
    }
    assert found == {k: ("passed" if k == "abc" else "failed", 1) for k in ("abc", "ABC", "abc ", "ábc")}


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
@pytest.mark.parametrize("kind", ["numeric", "float8", "real"])
def test_nan_is_null_and_infinity_is_out_of_range(postgresql_url, kind, driver):
    run_sql(
        postgresql_url, f"CREATE TABLE t (x {kind})", "INSERT INTO t VALUES (5), ('NaN'), ('Infinity'), ('-Infinity')"
    )
    url = postgresql_url.replace("postgresql", f"postgresql+{driver}")
    for data in SqlTable(url, "t"), SqlQuery(url, "SELECT x FROM t"):
        (validation,) = check(
            data,
            values("be_between", max_value=10),
            values("be_between", min_value=float("-inf")),
            values("not_be_null"),
            expect("column_max_to_be_between", "x", max_value=10),
            expect("column_mean_to_be_between", "x", min_value=0),
        ).validations
        assert brief(validation) == ["failed:1", "passed", "failed:1", "failed", "failed"]
        assert validation.results[0].result["partial_unexpected_list"] == ["Infinity"]


def test_infinity_does_not_pass_by_spoiling_the_spread(postgresql_url):
    table = make_table(postgresql_url, x=(sa.Double, 1, 2, 3, float("inf")))
    z_score = expect("column_value_z_scores_to_be_less_than", "x", threshold=1, double_sided=True)
    assert (
        verdicts(table, z_score, values("not_be_outliers"), values("not_be_outliers", method="std")) == ["errored"] * 3
    )


def test_the_largest_float_does_not_pass_by_spoiling_the_spread(sqlite_url):
    table = make_table(sqlite_url, x=(sa.Double, *range(100), -1.7e308))
    z_score = expect("column_value_z_scores_to_be_less_than", "x", threshold=3, double_sided=True)
    assert verdicts(table, z_score, values("not_be_outliers", method="std")) == ["errored"] * 2


def test_numbers_are_compared_as_they_were_written(database_url):
    single = sa.REAL().with_variant(sa.FLOAT(), "mysql")
    table = make_table(
        database_url,
        x=(sa.Numeric(6, 2), Decimal("0.1"), Decimal("0.3"), Decimal("0.3")),
        f=(single, 0.1, 0.3, 0.3),
        n=(sa.BigInteger, 1, 2, 2**53 + 1),
    )
    exact = [
        spec
        for column in "xf"
        for spec in (
            values("be_between", column, min_value=0.1, max_value=0.3),
            values("be_in_set", column, value_set=[0.1, 0.3]),
            expect("column_distinct_values_to_equal_set", column, value_set=[0.1, 0.3]),
            expect("column_min_to_be_between", column, min_value=0.1, max_value=0.1),
            expect("column_median_to_be_between", column, min_value=0.3, max_value=0.3),
        )
    ]
    assert verdicts(table, *exact) == ["passed"] * len(exact)
    assert verdicts(
        table,
        values("be_between", "n", max_value=2**53),
        values("be_in_set", "n", value_set=[1, 2.4]),
        values("be_in_set", "n", value_set=[1, 2, 2**53 + 1]),
    ) == ["failed:1", "failed:2", "passed"]
    report = check(table, rows_query("SELECT * FROM {batch}"), partition_by="f")
    assert [(v.identifiers["f"], v.results[0].result["observed_value"]) for v in report.validations] == [
        (0.1, 1),
        (0.3, 2),
    ]


def test_a_null_in_a_set_does_not_pass_every_row(database_url):
    table = make_table(database_url, x=(sa.Integer, 1, 2, None), k=(sa.String(3), "a", "0", "b"))
    assert verdicts(
        table,
        values("be_in_set", value_set=[1, None]),
        values("be_in_set", value_set=[None]),
        values("not_be_in_set", value_set=[1, None]),
        expect("column_distinct_values_to_be_in_set", "x", value_set=[1, None]),
    ) == ["failed:1", "failed:2", "failed:1", "failed:1"]
    assert verdicts(table, values("be_in_set", "k", value_set=[0])) == ["failed:3"]


def test_dates_bound_timestamps_in_any_spelling(database_url):
    run_sql(
        database_url,
        "CREATE TABLE t (x TIMESTAMP NULL, d DATE)",
        "INSERT INTO t VALUES ('2026-03-01 00:00:00', '2026-03-01'), ('2026-03-31T08:00:00', '2026-03-31')",
    )
    assert verdicts(
        SqlTable(database_url, "t"),
        values("be_between", min_value="2026-03-01", max_value="2026-03-31 09:00"),
        values("be_between", max_value="2026-03-31"),
        expect("column_max_to_be_between", "x", max_value="2026-03-31"),
        values("be_in_set", "d", value_set=["2026-03-01", date(2026, 3, 31)]),
        values("not_be_null", row_condition='x > "2026-03-31 09:00"', condition_parser="pandas"),
        values("be_between", max_value="2026-04-01T00:00:00+00:00"),
    ) == ["passed", "failed:1", "failed", "passed", "skipped", "errored"]


def test_row_conditions(database_url):
    table = make_table(
        database_url,
        x=(sa.Integer, 99, 1, 50, 70),
        k=(sa.String(9), "a", "b", "c%'", None),
        n=(sa.Integer, 3, 2, -1, 0),
        at=(sa.DateTime, *[datetime(2026, month, 1) for month in (1, 2, 3, 4)]),
    )
    cases = [
        (where('col("k")=="b" | col("k")=="a"', "great_expectations"), "failed:1"),
        (where('col("k")!="a"', "great_expectations"), "failed:2"),
        (where('k != "a"'), "failed:2"),
        (where('k not in ["a", "b"] and n < 0'), "failed:1"),
        (where("""k.str.endswith("%'")"""), "failed:1"),
        (where('k.str.contains("^[ac]")'), "failed:2"),
        (where("n / 2 == 1.5"), "failed:1"),
        (where("x / n > 1"), "failed:2"),
        (where("n % 3 == 2"), "failed:1"),
        (where("at.dt.month >= 3"), "failed:2"),
        (where('k == "A"'), "skipped"),
        (where("kk == 1"), "errored"),
    ]
    assert verdicts(table, *(spec for spec, _ in cases)) == [expected for _, expected in cases]


def test_a_broken_expectation_is_the_only_one_errored(database_url):
    table = make_table(database_url, x=(sa.Integer, 1, 99), k=(sa.String(9), "a", "b"), e=(sa.Integer, None, None))
    assert verdicts(
        table,
        values("not_be_null"),
        values("match_regex", "k", regex="("),
        values("not_be_null", "Misspelt"),
        rows_query("SELECT nothing FROM nowhere"),
        values("be_between", max_value=10),
        values("be_between", "e", max_value=10),
        expect("column_mean_to_be_between", "e", max_value=10),
    ) == ["passed", "errored", "errored", "errored", "failed:1", "skipped", "failed"]


def test_an_empty_table_fails(database_url):
    table = make_table(database_url, x=(sa.Integer,))
    assert check(table, values("not_be_null"), values("be_unique")).status == "failed"
    assert check(table, values("not_be_null"), partition_by="x").status == "failed"


def test_awkward_names(database_url):
    names = ["Mixed Case", "order", "100% a:b", 'it"s', "group"]
    table = make_table(database_url, "My Table", **dict.fromkeys(names, (sa.Integer, 1, 1)))
    specs = [values(kind, name) for name in (*names, "ORDER") for kind in ("be_null", "be_unique")]
    (validation,) = check(table, *specs, partition_by="group", result_format="COMPLETE").validations
    assert brief(validation) == ["failed:2"] * len(specs)


def test_columns_that_differ_only_in_case_are_told_apart(postgresql_url):
    table = make_table(postgresql_url, x=(sa.Integer, 1), X=(sa.Integer, None))
    assert verdicts(table, values("not_be_null", "x"), values("not_be_null", "X")) == ["passed", "failed:1"]


def test_a_repeated_column_spoils_only_its_own_expectations(postgresql_url):
    query = SqlQuery(postgresql_url, "SELECT 1 AS a, 2 AS a, 99 AS x")
    assert verdicts(query, values("be_null", "a"), values("be_between", max_value=10)) == ["errored", "failed:1"]


def test_postgresql_types_and_schemas(postgresql_url):
    run_sql(
        postgresql_url,
        "CREATE SCHEMA shop; CREATE TYPE mood AS ENUM ('ok', 'sad'); CREATE DOMAIN amount AS float8",
        "CREATE TABLE shop.t (m mood, u uuid, a amount, j jsonb, p point, at timestamptz, ok boolean)",
        "INSERT INTO shop.t VALUES ('sad', gen_random_uuid(), 'NaN', '{}', '(1,2)', '2026-03-01 10:00+02', true)",
    )
    for data in SqlTable(postgresql_url, "t", schema="shop"), SqlQuery(postgresql_url, "TABLE shop.t"):
        assert verdicts(
            data,
            values("be_in_set", "m", value_set=["ok", "unheard of"]),
            values("match_regex", "u", regex="^[-0-9a-f]{36}$"),
            *(values("not_be_null", name) for name in "ajp"),
            values("be_between", "at", max_value="2026-03-01T08:00:00+00:00"),
            values("be_in_set", "ok", value_set=[False]),
            values("be_of_type", "ok", type_="BOOLEAN"),
        ) == ["failed:1", "passed", "failed:1", "passed", "passed", "passed", "failed:1", "passed"]


def test_counts_are_whole_and_true_past_the_samples(database_url, statements):
    table = make_table(database_url, x=(sa.Integer, *range(500)))
    (validation,) = check(
        table, values("be_null"), rows_query("SELECT * FROM {batch}"), result_format="COMPLETE"
    ).validations
    first, second = (result.result for result in validation.results)
    assert repr((first["unexpected_count"], second["observed_value"])) == "(500, 500)"
    assert len(first["unexpected_list"]) == len(second["details"]["unexpected_rows"]) == 200
    assert ["BETWEEN 1 AND" in statement for statement in statements if "dq_samples" in statement] == [True]


def test_the_query_for_failing_rows_finds_those_of_its_partition(database_url):
    days = (date(2026, 1, 1), date(2026, 1, 2))
    table = make_table(database_url, day=(sa.Date, *days), x=(sa.Numeric(4, 1), 5, 6))
    report = check(table, values("be_between", max_value=0.5), partition_by="day", result_format="COMPLETE")
    queries = [validation.results[0].result["unexpected_index_query"] for validation in report.validations]
    assert [run_sql(database_url, query) for query in queries] == [[(5,)], [(6,)]]


def test_queries_keep_their_percent_signs_colons_and_comments(database_url):
    make_table(database_url, x=(sa.Integer, 1, 2, 3), k=(sa.String(9), "a :b%", "a :b%", "c;"))
    query = SqlQuery(database_url, "SELECT * FROM t WHERE k = 'a :b%' AND x % 2 < 2 AND k <> ';'; -- that's all")
    own = rows_query("SELECT a.x FROM {batch} a JOIN {batch} b ON a.x < b.x WHERE a.k LIKE '% :b%'")
    (validation,) = check(query, own, partition_by="k").validations
    assert (validation.rows, validation.results[0].result["observed_value"]) == (2, 1)


def test_sqlite_does_not_take_a_misspelt_name_for_text_or_a_word_for_a_number(sqlite_url):
    run_sql(sqlite_url, "CREATE TABLE t (x INTEGER)", "INSERT INTO t VALUES (NULL), ('n/a'), (1)")
    assert verdicts(
        SqlTable(sqlite_url, "t"),
        rows_query('SELECT * FROM {batch} WHERE "y" IS NULL'),
        rows_query('SELECT * FROM {batch} WHERE "x" IS NULL'),
        values("be_between", min_value=0),
    ) == ["errored", "failed", "failed:1"]


class Even(ColumnMapMetricProvider):
    condition_metric_name = "column_values.even_in_sql"

    @column_condition_partial(engine=SqlAlchemyExecutionEngine)
    def _sqlalchemy(cls, column, **kwargs):
        return column % 2 == 0


class Largest(ColumnMapMetricProvider):
    condition_metric_name = "column_values.largest_in_sql"

    @column_condition_partial(engine=SqlAlchemyExecutionEngine)
    def _sqlalchemy(cls, column, _table, **kwargs):
        return column == sa.select(sa.func.max(column)).select_from(_table).correlate(None).scalar_subquery()


class ExpectColumnValuesToBeEvenInSql(ColumnMapExpectation):
    map_metric = Even.condition_metric_name


class ExpectColumnValuesToBeLargestInSql(ColumnMapExpectation):
    map_metric = Largest.condition_metric_name


def test_custom_expectations_see_one_partition(database_url):
    table = make_table(database_url, k=(sa.Integer, 1, 1, 2), x=(sa.Integer, 2, 3, 8))
    custom = values("be_even_in_sql"), values("be_largest_in_sql")
    first, second = check(table, *custom, partition_by="k").validations
    assert (brief(first), brief(second)) == (["failed:1", "failed:1"], ["passed", "passed"])
    assert [result.engine for result in first.results] == ["sql", "gx"]


def test_times_in_two_columns_compare_as_times(database_url):
    day = date(2026, 1, 1)
    table = make_table(database_url, x=(sa.Date, day, day), y=(sa.DateTime, datetime(2026, 1, 1), datetime(2026, 1, 2)))
    assert verdicts(
        table,
        expect("select_column_values_to_be_unique_within_record", column_list=["x", "y"]),
        expect("column_pair_values_a_to_be_greater_than_b", column_A="y", column_B="x"),
        expect("column_most_common_value_to_be_in_set", "x", value_set=["2026-01-01"]),
    ) == ["failed:1", "failed:1", "passed"]


def test_a_time_of_day_is_found_by_its_text(database_url):
    table = make_table(database_url, x=(sa.Time, time(1), time(9)))
    suite = values("not_be_in_set", value_set=["09:00:00"]), values("be_between", max_value="01:00:00")
    assert verdicts(table, *suite) == ["failed:1", "failed:1"]


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_a_value_set_may_be_longer_than_the_limit_on_bound_values(postgresql_url, driver):
    url = postgresql_url.replace("postgresql", f"postgresql+{driver}")
    days = [date.fromordinal(730_000 + number) for number in range(300)]
    table = make_table(
        url, x=(sa.Integer, 1, -1, -2, None), k=(sa.Text, "1", "a", "b", None), day=(sa.Date, days[0], *[date.max] * 3)
    )
    assert verdicts(
        table,
        values("not_be_in_set", value_set=list(range(66_000))),
        values("be_in_set", value_set=[-1.2, *range(300)]),
        values("be_in_set", "k", value_set=list(map(str, range(300)))),
        values("be_in_set", "day", value_set=days),
        expect("column_distinct_values_to_be_in_set", "x", value_set=list(range(300))),
        where(f"x not in {list(range(300))}"),
        result_format="COMPLETE",
    ) == ["failed:1", "failed:2", "failed:2", "failed:3", "failed:2", "passed"]


def test_text_has_no_sum(database_url):
    table = make_table(database_url, x=(sa.String(9), "1", "many"))
    suite = [expect(f"column_{name}_to_be_between", "x", max_value=5) for name in ("sum", "mean", "stdev")]
    assert verdicts(table, *suite) == ["errored"] * 3


def test_sqlite_passes_nothing_that_does_not_belong_in_a_column(sqlite_url):
    run_sql(
        sqlite_url,
        "CREATE TABLE t (x INTEGER, day DATE, seen TIMESTAMP)",
        "INSERT INTO t VALUES (1, '2019-01-01', '2026-01-01T08:00:00'), ('many', '03/01/2030', '2026-01-01 09:00:00')",
    )
    assert verdicts(
        SqlTable(sqlite_url, "t"),
        expect("column_mean_to_be_between", "x", max_value=5),
        values("be_between", "day", max_value="2020-01-01"),
        expect("column_max_to_be_between", "seen", max_value="2026-01-01T08:30:00"),
    ) == ["errored", "failed:1", "failed"]


def test_a_word_boundary_is_one_in_every_database(database_url):
    table = make_table(database_url, k=(sa.String(9), "a test", "testy"), x=(sa.Integer, 99, 99))
    assert (
        verdicts(
            table,
            values("not_match_regex", "k", regex=r"\btest\b"),
            values("match_regex_list", "k", regex_list=[r"test\B"]),
            where(r'k.str.contains(r"test\b")'),
        )
        == ["failed:1"] * 3
    )


@pytest.mark.parametrize(("server", "kind"), [("postgresql", "INTERVAL"), ("mariadb", "TIME")])
def test_durations_and_the_mean_of_decimals(server, kind, request):
    url = request.getfixturevalue(f"{server}_url")
    run_sql(url, f"CREATE TABLE t (x {kind}, d NUMERIC(9, 2))", "INSERT INTO t VALUES ('01:00', 0.1), ('30:00', 0.2)")
    assert verdicts(
        SqlTable(url, "t"),
        values("not_be_in_set", value_set=[timedelta(hours=30)]),
        values("be_between", max_value="1 day"),
        expect("column_mean_to_be_between", "d", min_value=0.15, max_value=0.15),
        result_format="COMPLETE",
    ) == ["failed:1", "failed:1", "passed"]
