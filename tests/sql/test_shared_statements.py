"""Each scan is billed, so statements grow neither with the failures nor with the partitions."""

import random

import pyarrow as pa
import pytest
import sqlalchemy as sa

from prefect_dq import SqlTable
from tests.servers.databases import PASSWORD, run_sql
from tests.sources.sources import SOURCES, on_source, validations
from tests.sql.tables import brief, check, expect, make_table, values

DATABASES = [on_source(name) for name, source in SOURCES.items() if source.is_database]
ONLY_FEW = {"row_condition": "few > 0", "condition_parser": "pandas"}
INDEXED = {"result_format": "SUMMARY", "unexpected_index_column_names": ["id"], "include_unexpected_rows": True}


def quantiles(column, *shares, **kwargs):
    ranges = {"quantiles": list(shares), "value_ranges": [[0, None]] * len(shares)}
    return expect("column_quantile_values_to_be_between", column, quantile_ranges=ranges, **kwargs)


def z_scores(column, **kwargs):
    return expect("column_value_z_scores_to_be_less_than", column, threshold=1.3, double_sided=True, **kwargs)


COSTLY = [
    values("not_be_null"),
    values("be_between", max_value=80),
    values("be_between", "y", min_value=5, **ONLY_FEW),
    values("be_in_set", "word", value_set=["a", "b"]),
    values("be_unique"),
    expect("compound_columns_to_be_unique", column_list=["word", "few"]),
    expect("column_pair_values_a_to_be_greater_than_b", column_A="x", column_B="y"),
    expect("column_median_to_be_between", "x", min_value=0),
    expect("column_median_to_be_between", "y", min_value=0, **ONLY_FEW),
    quantiles("x", 0, 0.1, 0.5, 0.99, 1),
    quantiles("y", 0.25, 0.7),
    z_scores("x"),
    z_scores("y", **ONLY_FEW),
    values("not_be_outliers", "y", method="iqr", multiplier=0.25),
    values("not_be_outliers", "y", method="std", multiplier=1.1),
    expect("column_most_common_value_to_be_in_set", "few", value_set=[0]),
    expect("column_distinct_values_to_be_in_set", "word", value_set=["a"]),
    expect("column_distinct_values_to_contain_set", "word", value_set=["a", "z"]),
]


def rows(count):
    chance = random.Random(0)
    return pa.table(
        {
            "id": range(count),
            "part": [chance.choice([None, *range(-2, 5)]) for _ in range(count)],
            "few": [chance.randrange(3) for _ in range(count)],
            "word": [chance.choice("abcd") for _ in range(count)],
            "x": [chance.randrange(100) if chance.random() < 0.9 else None for _ in range(count)],
            "y": [chance.randrange(400) / 4 for _ in range(count)],
        }
    )


def scans(statements):
    return [statement for statement in statements if "dq_0" in statement or "unexpected_values" in statement]


def facts(result):
    """A database gives its rows in any order, and so shows others if it cannot show all."""
    found = {name: result.result.get(name) for name in ("unexpected_count", "observed_value")}
    samples = result.result.get("partial_unexpected_list", [])
    shown = sorted(map(repr, samples)) if len(samples) == found["unexpected_count"] else len(samples)
    return result.type, result.status, found, shown if found["unexpected_count"] else None


@pytest.mark.parametrize("source", DATABASES)
def test_partitions_take_the_statements_of_the_whole_and_give_a_frames_results(source, request, statements):
    table, counts = rows(120), []
    for key in (None, "part", "word"):
        statements.clear()
        found = validations(source, table, COSTLY, request, partition_by=key, explain=False)
        counts.append(len(scans(statements)))
        wanted = validations("pandas", table, COSTLY, request, partition_by=key, explain=False)
        for ours, theirs in zip(found, wanted, strict=True):
            assert [facts(one)[:3] for one in ours.results] == [facts(one)[:3] for one in theirs.results]
            on_integers = [at for at, one in enumerate(ours.results) if "x" not in one.columns]  # pandas has floats
            assert [facts(ours.results[at]) for at in on_integers] == [facts(theirs.results[at]) for at in on_integers]
    # Totals, 2 of duplicates, order, spread, samples and 3 of values. Some databases take 3 for their deviations.
    assert counts in ([9] * 3, [12] * 3)


@pytest.mark.slow
def test_a_thousand_partitions_share_the_samples_of_a_hundred_checks(database_url, statements):
    numbers = range(1200)
    columns = {"j": [n % 1000 // 100 for n in numbers], "k": [n % 100 for n in numbers], "x": numbers}
    table = make_table(database_url, **{name: (sa.Integer, *cells) for name, cells in columns.items()})
    suite = [values("not_be_in_set", value_set=list(range(n, 1200, 100))) for n in range(100)]
    suite += [z_scores("x"), quantiles("x", 1)]
    report = check(table, *suite, partition_by=["j", "k"], explain=False, result_format="BASIC")
    assert len(scans(statements)) == 4 + database_url.startswith("sqlite")
    for key, validation in enumerate(report.validations):
        own = list(range(key, 1200, 1000))
        assert validation.results[key % 100].result["partial_unexpected_list"] == own
        assert validation.results[-1].result["observed_value"]["values"] == own[-1:]


@pytest.mark.parametrize("key", [None, "few"])
def test_samples_are_the_first_rows_however_many_fail(database_url, statements, key):
    numbers = range(10_500)
    columns = {"id": numbers, "few": [n % 2 for n in numbers], "x": [n // 2 % 5000 for n in numbers]}
    table = make_table(database_url, **{name: (sa.Integer, *cells) for name, cells in columns.items()})
    suite = [
        values("be_between", "id", max_value=9),
        values("be_between", "id", max_value=10_495, result_format=INDEXED),
        values("be_unique"),
        values("be_unique", result_format="COMPLETE"),
    ]
    first = check(table, *suite, partition_by=key, explain=False).validations[0]
    frequent, rare, unique, complete = (one.result for one in first.results)
    step = 2 if key else 1
    assert frequent["partial_unexpected_list"] == list(range(10, 10 + 20 * step, step))
    assert rare["partial_unexpected_index_list"] == [{"id": n} for n in range(10_496, 10_500, step)]
    assert [row["x"] for row in rare["unexpected_rows"]] == [n // 2 % 5000 for n in range(10_496, 10_500, step)]
    assert complete["unexpected_list"] == [n // (4 // step) for n in range(200)]
    assert unique["partial_unexpected_list"] == complete["unexpected_list"][:20]
    assert len(scans(statements)) == 3


def test_a_sample_needs_no_right_to_other_columns(postgresql_url):
    url = sa.make_url(postgresql_url)
    run_sql(
        postgresql_url,
        "CREATE TABLE t (id INT PRIMARY KEY, secret TEXT, x INT)",
        "INSERT INTO t VALUES (1, 'a', 7), (2, 'b', 7), (3, 'c', 1)",
        f"CREATE ROLE {(reader := f'reader_{url.database}')} LOGIN PASSWORD '{PASSWORD}'",
        f"GRANT SELECT (x) ON t TO {reader}",
    )
    table = SqlTable(url.set(username=reader).render_as_string(hide_password=False), "t")
    common = expect("column_most_common_value_to_be_in_set", "x", value_set=[1])
    (found,) = check(table, values("be_between", max_value=5), values("be_unique"), common).validations
    assert brief(found) == ["failed:2", "failed:2", "failed"]
    assert [one.result["partial_unexpected_list"] for one in found.results[:2]] == [[7, 7], [7, 7]]


def test_a_broken_median_leaves_the_others_and_a_domain_has_its_own(postgresql_url):
    making = "CREATE DOMAIN age AS INT", "CREATE TABLE t AS SELECT 7::age AS x, point(1, 2) AS y"
    run_sql(postgresql_url, *making)
    medians = (expect("column_median_to_be_between", name, min_value=7, max_value=7) for name in "xy")
    assert brief(check(SqlTable(postgresql_url, "t"), *medians).validations[0]) == ["passed", "errored"]


@pytest.mark.parametrize("key", [None, "half"])
@pytest.mark.parametrize("pairs", [10, 150], ids=["listed", "too many to list"])
def test_duplicates_are_explained_as_on_a_frame(pairs, key, request, statements):
    numbers = range(2000)
    ids = [n - n % 4 // 2 * 2 if n < 4 * pairs else n for n in numbers]
    shops = ["twice" if n < 4 * pairs else "abc"[n % 3] for n in numbers]
    table = pa.table({"x": ids, "half": [n % 2 for n in numbers], "shop": shops})
    ours, theirs = (
        [one.results[0].segments for one in validations(name, table, [values("be_unique")], request, partition_by=key)]
        for name in ("sqlite", "pandas")
    )
    assert ours == theirs and all(ours)
    assert {"OVER" in one for one in statements if "dq_marked" in one} == {pairs > 10}


def test_long_keys_that_begin_alike_stay_apart_beside_a_distinct_count(database_url):
    table = make_table(database_url, k=(sa.String(1200), *("q" * 1100 + end for end in "aab")), x=(sa.Integer, 1, 2, 3))
    distinct = expect("column_unique_value_count_to_be_between", "x", min_value=2)
    report = check(table, distinct, partition_by="k")
    assert {one.identifiers["k"][-1]: brief(one) for one in report.validations} == {"a": ["passed"], "b": ["failed"]}


@pytest.mark.parametrize("source", ["sqlite", pytest.param("spark", marks=pytest.mark.back_end)])
def test_quantiles_are_exact_whatever_error_is_allowed(source, request):
    suite = [quantiles("x", 0.5, 0.9, allow_relative_error=error) for error in (True, 0.1, 1e-5, "liner")]
    *exact, misspelt = validations(source, pa.table({"x": range(101)}), suite, request)[0].results
    assert [one.result["observed_value"]["values"] for one in exact] == [[50, 90]] * 3
    assert misspelt.status == "errored" and "linear" in misspelt.error
