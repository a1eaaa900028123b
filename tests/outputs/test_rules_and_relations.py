"""What the outputs say of row rules, foreign keys and reconciliations, and what they hide."""

import io
import sqlite3

import pandas as pd
import polars as pl
import pytest

from prefect_dq import SqlQuery, SqlTable, split_rows
from prefect_dq.model.report.sentences import failure_message
from prefect_dq.outputs.junit import render_junit
from prefect_dq.outputs.terminal import print_report
from tests.checking import expect, report_on

WORD, NUMBER = "PLANTED", 73_519_246
ORDERS = pl.DataFrame(
    {
        "id": [1, 2, 3, 4, 5, 5],
        "shop": ["north"] * 3 + ["south"] * 3,
        "buyer": [f"{WORD}-{letter}" for letter in "abbbcc"],
        "price": [NUMBER, 2, 3, None, 5, 5],
        "total": [1, 2, 3, 4, 6, 6],
    }
)
SOURCE = pl.DataFrame(
    {
        "id": [1, 2, 4, 5, 9],
        "shop": ["north"] * 2 + ["south"] * 3,
        "buyer": [f"{WORD}-{letter}" for letter in "xbycz"],
        "price": [NUMBER + 1, 2, None, 5, 9],
        "total": [1, 2, 4, 6, 9],
    }
)
PEOPLE = pl.DataFrame({"email": [f"{WORD}-a"], "shop": ["north"]})
REFERENCES = {"source": SOURCE, "people": PEOPLE}


def rule(text, **kwargs):
    return expect("rows_to_satisfy", rule=text, **kwargs)


def exists(**kwargs):
    return expect("column_values_to_exist_in", **{"reference": "people", **kwargs})


def matches(**kwargs):
    return expect("table_to_match_reference", reference="source", **kwargs)


BUYER = exists(column="buyer", reference_column="email")
PAIR = exists(column_list=["shop", "buyer"], reference_column_list=["shop", "email"])


def checked(*suite, data=ORDERS, **options):
    return report_on(data, *suite, **{"references": REFERENCES, **options})


def printed(report):
    print_report(report, file=(file := io.StringIO()))
    return file.getvalue()


def lines(report):
    """The terminal's words for the one failure."""
    return [line.strip() for line in printed(report).split("\n\n")[1].splitlines()]


def shown(report, store):
    files = [file.read_text() for file in store.rglob("*") if file.is_file()]
    return "".join([repr(report.validations), report.to_markdown(), printed(report), render_junit(report), *files])


def test_a_rule_shows_its_columns_and_the_rows_that_it_could_not_decide():
    assert lines(checked(rule("total == price")))[:4] == [
        "FAILED  The rule total == price must hold.",
        "3 of 5 rows (60%), with 1 row left out for nulls",
        "Index  total  price",
        f"0      1      {NUMBER}",
    ]


@pytest.mark.parametrize("partition_by", [None, "shop"])
def test_orphans_are_counted_over_all_partitions(partition_by):
    assert lines(checked(BUYER, partition_by=partition_by))[:3] == [
        "FAILED  buyer must exist in people as email.",
        "5 of 6 rows (83.33%)",
        f'samples: "{WORD}-b" (3 rows), "{WORD}-c" (2 rows)',
    ]


def test_a_count_that_a_partition_may_add_to_is_a_lower_bound():
    one_each = {"result_format": "SUMMARY", "partial_unexpected_count": 1}
    report = checked(BUYER, partition_by="shop", result_format=one_each)
    assert lines(report)[2] == f'samples: "{WORD}-b" (at least 2 rows), "{WORD}-c" (2 rows), …'


def test_masked_orphans_keep_their_own_counts():
    assert lines(checked(BUYER, sensitive=["email"]))[2] == "samples: [masked] (3 rows), [masked] (2 rows)"


@pytest.mark.parametrize("partition_by", [None, "shop"])
def test_a_reconciliation_says_what_differs(partition_by):
    assert lines(checked(matches(key="id"), partition_by=partition_by))[:7] == [
        "FAILED  The rows must match those of source by id.",
        "1 missing row; 1 extra row; 2 changed rows (buyer in 2, price in 1); 1 repeated key",
        f'samples: changed id = 1: buyer "{WORD}-a" (reference "{WORD}-x"), price {NUMBER} (reference {NUMBER + 1})',
        f'changed id = 4: buyer "{WORD}-b" (reference "{WORD}-y")',
        "extra id = 3",
        "missing id = 9",
        "repeated id = 5",
    ]


def test_totals_that_differ_do_not_cancel_over_partitions():
    data, source = (pl.DataFrame({"shop": list(shops), "total": 1}) for shops in ("aab", "abb"))
    report = checked(matches(), data=data, references={"source": source}, partition_by="shop")
    assert lines(report)[:4] == [
        "FAILED  The row count, nulls and sums must match those of source.",
        "1 row fewer than the reference; 1 row more than the reference; the sum differs in total",
        "samples: sum of total in shop=a: 2 (reference 1)",
        "sum of total in shop=b: 1 (reference 2)",
    ]


def test_messages_hold_sentences_and_counts_only():
    report = checked(rule("buyer != shop and price < 0"), BUYER, matches(key="buyer"), matches())
    message = failure_message(report)
    assert "- The rule buyer != shop and price < 0 must hold: failed, 5 of 5 rows (100%) unexpected" in message
    assert "buyer must exist in people as email: failed, 5 of 6 rows (83.33%) unexpected" in message
    assert "source: failed, 1 row more than the reference; the sum differs in id, price" in message
    assert WORD not in message + repr(report) and str(NUMBER)[:5] not in message + repr(report)


NESTED = ORDERS.select("id", who=pl.struct("buyer", "shop"))
IN_NESTED = {"data": NESTED, "references": {"source": SOURCE.select("id", who=pl.struct("buyer", "shop"))}}
LEAKS = {
    "a rule's samples": ("buyer", [rule("buyer == shop")], {}),
    "a rule's literals": ("buyer", [{**rule(f'buyer.isin(["{WORD}-a"])'), "description": f"Only {WORD}-a"}], {}),
    "a Polars expression": ("price", [rule(pl.col("price") != NUMBER)], {}),
    "a key": ("buyer", [BUYER, PAIR, matches(key="buyer", columns=["total"])], {}),
    "part of a key": ("buyer", [matches(key=["id", "buyer"], columns=["total"])], {"partition_by": "shop"}),
    "the reference's name for it": ("email", [BUYER, PAIR, expect("column_values_to_be_unique", column="buyer")], {}),
    "a reconciled column": ("buyer", [matches(key="id", columns=["buyer"])], {}),
    "a slip, in a partition that the data lacks": (
        "buyers",
        [matches(key="buyer")],
        {"data": ORDERS.head(3), "partition_by": "shop"},
    ),
    "a sum": ("price", [matches()], {}),
    "a field in a rule": ("who.buyer", [rule(f'`who.buyer` == "{WORD}-a"')], IN_NESTED),
    "a field as a key": ("buyer", [exists(column="who.buyer", reference_column="email")], {"data": NESTED}),
    "a field of a reconciled column": ("buyer", [matches(key="id")], IN_NESTED),
}


@pytest.mark.parametrize("place", LEAKS)
def test_a_sensitive_value_appears_nowhere_and_the_counts_stay(place, tmp_path):
    column, suite, options = LEAKS[place]
    secret = str(NUMBER)[:5] if column == "price" else WORD
    plain = checked(*suite, result_format="COMPLETE", **options)
    masked = checked(*suite, result_format="COMPLETE", **options, sensitive=[column], store=tmp_path)
    assert plain.status == "failed" and secret in plain.to_markdown()
    assert secret not in shown(masked, tmp_path)
    counts = [
        [line.rpartition(": failed")[2].partition(" unexpected")[0] for line in failure_message(one).splitlines()]
        for one in (plain, masked)
    ]
    assert counts[0] == counts[1]


def test_the_other_columns_of_a_reconciliation_stay():
    assert lines(checked(matches(key="id"), sensitive=["buyer"]))[2] == (
        f"samples: changed id = 1: buyer [masked] (reference [masked]), price {NUMBER} (reference {NUMBER + 1})"
    )


@pytest.mark.parametrize("without_header", ["data", "source"])
def test_a_first_row_that_was_taken_for_the_header_is_masked(without_header, tmp_path):
    ORDERS.with_columns(total=7).write_csv(tmp_path / "rows.csv", include_header=False)
    tables = {"data": ORDERS, "source": ORDERS, without_header: tmp_path / "rows.csv"}
    options = {"data": tables["data"], "references": {"source": tables["source"]}, "store": tmp_path / "store"}
    report = checked(matches(key="id"), rule("buyer != shop"), sensitive=["buyer"], **options)
    assert "Only the reference has" in printed(report) and WORD not in shown(report, tmp_path / "store")


@pytest.fixture
def database(tmp_path):
    with sqlite3.connect(tmp_path / "shop.db") as connection:
        ORDERS.to_pandas().to_sql("orders", connection)
        SOURCE.rename({"buyer": "email"}).to_pandas().to_sql("source", connection)
    connection.close()
    return f"sqlite:///{tmp_path / 'shop.db'}"


@pytest.mark.parametrize("check", [matches(key="id", columns=["buyer"]), exists(column="buyer", reference="source")])
def test_a_column_that_the_references_query_renames_is_masked(check, database, tmp_path):
    references = {"source": SqlQuery(database, "SELECT id, email AS buyer FROM source")}
    report = checked(check, references=references, sensitive=["email"], store=tmp_path / "store")
    assert report.status == "failed" and WORD not in shown(report, tmp_path / "store")


@pytest.mark.parametrize("in_database", [False, True])
def test_reasons_tell_rules_and_foreign_keys_apart(in_database, database, tmp_path):
    suite = [
        rule("total < 2"),
        {**rule("total < 3"), "description": "It's 100%; :small \\ é"},
        rule(f'buyer != "{WORD}-b"'),
        BUYER,
        exists(column="buyer", reference="source"),
    ]
    data = SqlTable(database, "orders") if in_database else ORDERS
    references = {"people": PEOPLE, "source": PEOPLE.rename({"email": "buyer"})}
    options = {"references": references, "sensitive": ["buyer"], "quarantine": tmp_path / "bad.parquet"}
    split_rows.fn(data, suite, max_bad_fraction=1, **options)
    assert pd.read_parquet(tmp_path / "bad.parquet").set_index("id")["dq_reasons"][3].split("; ") == [
        "expect_rows_to_satisfy(total < 2)",
        "It's 100%, :small \\ é",
        "expect_rows_to_satisfy(buyer)",
        "expect_column_values_to_exist_in(buyer): buyer must exist in people as email",
        "expect_column_values_to_exist_in(buyer): buyer must exist in source",
    ]


def test_users_text_stays_text(tmp_path):
    tag = "<img src=x>|"
    data = pl.DataFrame({tag: [tag], "v": [tag]})
    suite = (
        rule(f'`{tag}` != "{tag}"'),
        exists(column=tag, reference=tag),
        {**matches(), "kwargs": {"reference": tag, "key": tag}},
    )
    report = checked(*suite, data=data, references={tag: pl.DataFrame({tag: ["b"], "v": [tag]})}, store=tmp_path)
    [page] = (tmp_path / "data_docs" / "runs").rglob("*.html")
    assert [result.status for result in report.validations[0].results] == ["failed"] * 3
    assert "<img" not in report.to_markdown() + page.read_text()
    tables = [block.splitlines() for block in report.to_markdown().split("\n\n") if block.startswith("|")]
    assert tables and all(len({line.count("|") for line in table}) == 1 for table in tables)
