from datetime import datetime
from functools import partial

import pytest
import sqlalchemy as sa

from prefect_dq import DataQualityError, ProjectError, SqlTable
from prefect_dq.model import limits
from prefect_dq.model.partitions import Partitioning, PartitionKey
from prefect_dq.sources import Batch
from tests.back_ends.duckdb import connect
from tests.servers.databases import run_sql
from tests.sql.tables import brief, check, expect, make_table, rows_query, values

FUSABLE = [
    values("not_be_null"),
    values("be_unique"),
    values("be_between", min_value=0, row_condition="few >= 0", condition_parser="pandas"),
    expect("column_pair_values_a_to_be_greater_than_b", column_A="x", column_B="few", or_equal=True),
    expect("column_mean_to_be_between", "x", min_value=0),
    expect("column_stdev_to_be_between", "x", min_value=0),
    expect("column_proportion_of_unique_values_to_be_between", "x", min_value=0),
    expect("column_distinct_values_to_be_in_set", "few", value_set=[0, 1]),
    expect("column_to_exist", "x"),
    expect("table_row_count_to_be_between", min_value=1),
]


@pytest.fixture
def sales(database_url):
    times = [datetime(2025, 12, 31), datetime(2026, 1, 5), datetime(2026, 1, 6), None]
    return make_table(
        database_url, shop=(sa.String(5), "a", "a", None, "b"), at=(sa.DateTime, *times), x=(sa.Integer, 1, 2, 99, 3)
    )


def found(data, **options):
    report = check(data, values("be_between", max_value=10), **options)
    return [
        (*validation.identifiers.values(), validation.rows, *brief(validation)) for validation in report.validations
    ]


def test_each_value_has_its_result_and_null_too(sales):
    assert found(sales, partition_by="shop") == [("a", 2, "passed"), ("b", 1, "passed"), (None, 1, "failed:1")]
    assert len(found(sales, partition_by=["shop", "at"])) == 4


def test_months_and_a_choice_among_them(sales):
    months = PartitionKey("at", "year"), PartitionKey("at", "month")

    def among(**choice):
        return found(Batch(sales, "sales", partitioning=Partitioning(months, **choice)))

    assert among() == [(2025, 12, 1, "passed"), (2026, 1, 2, "failed:1"), (None, None, 1, "passed")]
    assert among(window=slice(-1, None)) == [(2026, 1, 2, "failed:1")]
    assert among(chosen={"month": "12"}) == [(2025, 12, 1, "passed")]


def test_a_passing_suite_takes_the_same_statements_for_any_number_of_partitions(database_url, statements):
    numbers = range(100)
    columns = {
        name: (sa.Integer, *(n % size for n in numbers)) for name, size in (("x", 100), ("few", 2), ("many", 25))
    }
    table = make_table(database_url, **columns)
    counts = []
    for key in ("few", "few", "many"):
        statements.clear()
        report = check(table, *FUSABLE, partition_by=key)
        assert {(result.status, result.engine) for v in report.validations for result in v.results} == {
            ("passed", "sql")
        }
        counts.append(len(statements))
    assert counts[1] == counts[2]
    scans = [statement for statement in statements if "GROUP BY" in statement and "dq_0" in statement]
    assert len(scans) == (3 if database_url.startswith("sqlite") else 2)  # totals, duplicates, and SQLite's deviation


def test_the_failures_of_all_partitions_are_sampled_in_one_statement(database_url, statements):
    keys = [None, *range(1, 10), *[0] * 300]
    table = make_table(database_url, k=(sa.Integer, *keys), x=(sa.Integer, *range(100, 100 + len(keys))))
    statements.clear()
    report = check(table, values("be_between", max_value=10), partition_by="k")
    samples = [validation.results[0].result["partial_unexpected_list"] for validation in report.validations]
    assert samples == [list(range(110, 130)), *([100 + n] for n in range(1, 10)), [100]]
    assert sum("x > " in statement for statement in statements) == 2  # totals and samples


def test_totals_past_the_column_limit_take_a_second_statement(postgresql_url, statements):
    run_sql(postgresql_url, "CREATE TABLE t AS SELECT 0 AS x")
    specs = [values("not_be_in_set", value_set=[n]) for n in range(1700)]
    (validation,) = check(SqlTable(postgresql_url, "t"), *specs, result_format="BOOLEAN_ONLY").validations
    assert brief(validation) == ["failed"] + ["passed"] * 1699
    assert sum("dq_0" in statement for statement in statements) == 2


def test_what_cannot_partition_is_refused(sqlite_url, monkeypatch):
    table = make_table(sqlite_url, x=(sa.Integer, 1, 2, 3, 4))
    with pytest.raises(DataQualityError, match="no column 'y'"):
        found(table, partition_by="y")
    monkeypatch.setattr(limits, "PARTITIONS", 2)
    with pytest.raises(DataQualityError, match="more than 2 partitions"):
        found(table, partition_by="x")


SPANS = [
    ("mariadb", "TIME", "'01:30:00'", True),
    ("mariadb", "TIME", "'100:30:00'", True),
    ("postgresql", "INTERVAL", "'1 month'", True),
    ("postgresql", "INTERVAL", "'1 year'", False),
    ("postgresql", "TIME", "'01:30:00'", True),
    ("sqlite", "TIME", "'01:30'", True),
    pytest.param("duckdb", "INTERVAL", "'1 month'", True, marks=pytest.mark.back_end),
    pytest.param("duckdb", "TIME", "'01:30:00'", True, marks=pytest.mark.back_end),
]


@pytest.mark.parametrize(("database", "declared", "key", "is_found"), SPANS)
def test_a_partition_of_a_duration_or_time_of_day_never_seems_empty(database, declared, key, is_found, request):
    url = request.getfixturevalue(f"{database}_url")
    making = f"CREATE TABLE t (k {declared}, x INT); INSERT INTO t VALUES ({key}, 1), ({key}, 2), ({key}, 99)"
    if database == "duckdb":
        with connect(sa.make_url(url).database) as connection:
            connection.execute(making)
    else:
        run_sql(url, *making.split(";"))
    far = expect("column_value_z_scores_to_be_less_than", "x", threshold=1, double_sided=True)
    run = partial(check, SqlTable(url, "t"), far, rows_query("SELECT * FROM {batch} WHERE x > 50"), partition_by="k")
    if is_found:
        assert [brief(one) for one in run().validations] == [["failed:1", "failed"]]
    else:
        with pytest.raises(ProjectError, match="Cast the column to text"):
            run()
