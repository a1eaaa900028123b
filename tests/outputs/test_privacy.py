"""A planted value, through real runs, in every output."""

import io
import re
import sqlite3
import traceback

import great_expectations.expectations as gxe
import pandas as pd
import pytest

from prefect_dq import SourceError, SqlQuery, SqlTable, create_runtime_batch_request, validate
from prefect_dq.model.report.sensitive import Sensitive, renamed_by
from prefect_dq.model.report.sentences import failure_message
from prefect_dq.outputs.docs import open_store
from prefect_dq.outputs.junit import render_junit
from prefect_dq.outputs.terminal import print_report

WORD, NUMBER = "PLANTED", 73_519_246
FRAME = pd.DataFrame(
    {"id": [1, 2, 3], "name": [WORD, WORD, f"{WORD}2"], "pay": [NUMBER] * 3, "fare": [5, 1001, 7], "mixed": WORD}
)


def suite():
    few = {"max_value": 0}
    return [
        *(kind(column="pay", **few) for kind in (gxe.ExpectColumnMinToBeBetween, gxe.ExpectColumnMaxToBeBetween)),
        *(kind(column="pay", **few) for kind in (gxe.ExpectColumnMeanToBeBetween, gxe.ExpectColumnMedianToBeBetween)),
        gxe.ExpectColumnQuantileValuesToBeBetween(
            column="pay", quantile_ranges={"quantiles": [0.5], "value_ranges": [[0, 1]]}
        ),
        gxe.ExpectColumnKLDivergenceToBeLessThan(
            column="name", partition_object={"values": [WORD, "b"], "weights": [0.5, 0.5]}, threshold=0.1
        ),
        gxe.ExpectColumnValuesToBeBetween(column="pay", **few),
        gxe.ExpectColumnValuesToBeBetween(column="name", **few),
        gxe.ExpectColumnValueLengthsToEqual(column="name", value=1),
        gxe.ExpectColumnValuesToBeUnique(column="name"),
        gxe.ExpectColumnValuesToBeNull(column="name"),
        gxe.ExpectColumnValuesToBeInSet(column="name", value_set=[WORD]),
        gxe.ExpectColumnValuesToNotBeInSet(column="pay", value_set=[NUMBER]),
        gxe.ExpectColumnValuesToMatchRegex(column="name", regex="^x"),
        gxe.ExpectColumnValuesToBeOfType(column="mixed", type_="int"),
        gxe.ExpectColumnValuesToBeJsonParseable(column="name"),
        gxe.ExpectColumnValuesToMatchStrftimeFormat(column="name", strftime_format="%Y"),
        gxe.ExpectColumnDistinctValuesToEqualSet(column="name", value_set=["a"]),
        gxe.ExpectColumnDistinctValuesToBeInSet(column="name", value_set=["a"]),
        gxe.ExpectColumnDistinctValuesToContainSet(column="name", value_set=[f"{WORD}3"]),
        gxe.ExpectColumnMostCommonValueToBeInSet(column="name", value_set=["a"]),
        gxe.ExpectColumnPairValuesAToBeGreaterThanB(column_A="fare", column_B="pay"),
        gxe.ExpectColumnPairValuesToBeInSet(column_A="id", column_B="name", value_pairs_set=[(1, WORD)]),
        gxe.ExpectCompoundColumnsToBeUnique(column_list=["name", "pay"]),
        gxe.ExpectMulticolumnSumToEqual(column_list=["id", "pay"], sum_total=1),
        gxe.ExpectColumnValuesToBeBetween(column="fare", max_value=1000),
        gxe.ExpectColumnValuesToBeNull(
            column="fare", row_condition=f'col("name")=="{WORD}"', condition_parser="great_expectations"
        ),
        gxe.UnexpectedRowsExpectation(unexpected_rows_query="select * from {batch}"),
        gxe.UnexpectedRowsExpectation(unexpected_rows_query="select name as n from {batch}"),
    ]


def everything_shown(report, folder):
    print_report(report, file=(terminal := io.StringIO()))
    history = [open_store(folder)[0].recent(one.suite, one.asset, limit=9) for one in report.validations]
    files = [f"{file} {file.read_text()}" for file in folder.rglob("*") if file.is_file()]
    outputs = (report.validations, report.to_markdown(), render_junit(report), terminal.getvalue(), history, files)
    return repr(outputs)


@pytest.fixture(params=["frame", "table"])
def data(request, tmp_path):
    if request.param == "frame":
        return FRAME.astype({"mixed": object}).set_index("name", drop=False).rename_axis(None)
    with sqlite3.connect(tmp_path / "db") as connection:
        FRAME.to_sql("people", connection, index=False)
    connection.close()
    return SqlTable(f"sqlite:///{tmp_path / 'db'}", "people")


@pytest.mark.parametrize(
    "options",
    [
        {"result_format": "BASIC", "partition_by": "name"},
        {"result_format": {"result_format": "SUMMARY", "unexpected_index_column_names": ["id", "name"]}},
        {"result_format": {"result_format": "COMPLETE", "include_unexpected_rows": True}},
    ],
)
def test_sensitive_values_are_in_no_output(data, tmp_path, options):
    store = tmp_path / "store"
    report = validate.fn(
        data, suite(), on_failure="continue", store=store, sensitive=["NAME", "pay", "mixed"], **options
    )
    shown = everything_shown(report, store)
    assert [shown[found.start() - 200 : found.end()] for found in re.finditer(f"{WORD}|{NUMBER}", shown)] == []
    assert "1001" in report.to_markdown()


def test_without_masking_the_artifact_has_values_and_the_message_has_none(data):
    report = validate.fn(data, suite(), on_failure="continue", partition_by="name")
    assert WORD in report.to_markdown()
    assert not any(str(planted) in failure_message(report) for planted in (WORD, NUMBER))


NULL_USER = gxe.ExpectColumnValuesToBeNull(column="user")
SPELLINGS = {
    "a field of a dict": ({"user": [{"contact": [{"email": WORD}]}]}, NULL_USER, "email"),
    "a field of JSON text": ({"user": [f'{{"Email": "{WORD}"}}']}, NULL_USER, "email"),
    "an entry of a map": ({"user": [[("email", WORD)]]}, NULL_USER, "email"),
    "the parent of a field": ({"user": [{"email": WORD}]}, NULL_USER, "user.email"),
    "a qualified name": ({"user": [WORD]}, NULL_USER, 'people."User"'),
    **{
        f"{column} as {name}": ({column: [WORD]}, gxe.ExpectColumnValuesToBeNull(column=column), name)
        for column, name in [
            *(("user.email", "user"), ("user.email", "email"), ("user__email", "email")),
            *(("email_y", "email"), ("cafe\u0301", "caf\u00e9"), ("PII_home_address", "pii_*")),
        ]
    },
}


@pytest.mark.parametrize("case", SPELLINGS)
def test_a_column_is_masked_under_any_spelling(case, tmp_path):
    columns, rule, name = SPELLINGS[case]
    frame = pd.DataFrame({**columns, "email_x": "", "fare": 1001})
    rules = [rule, gxe.ExpectColumnValuesToBeNull(column="fare")]
    options = {"result_format": {"result_format": "COMPLETE", "include_unexpected_rows": True}}
    assert WORD in repr(validate.fn(frame, rules, on_failure="continue", **options).validations)
    report = validate.fn(frame, rules, on_failure="continue", store=tmp_path, sensitive=name, **options)
    assert WORD not in everything_shown(report, tmp_path)
    assert "1001" in report.to_markdown()


@pytest.mark.parametrize(
    ("query", "column", "others_shown"),
    [
        ("select * from people", '"Name"', True),
        ("select fare * 1 as fare, coalesce(name, 'x') as who from people", "who", True),
        ("select fare, b as c from (select fare, a b from (select fare, p.name a from people p))", "c", True),
        ("select fare, mixed as who from people where 0 union all select fare, name from people", "who", False),
    ],
)
@pytest.mark.parametrize("data", ["table"], indirect=True)
def test_a_query_cannot_rename_a_column_out_of_its_mask(data, query, column, others_shown):
    rules = [gxe.ExpectColumnValuesToBeNull(column=name) for name in (column, "fare")]
    report = validate.fn(SqlQuery(data.connection, query), rules, on_failure="continue", sensitive="name")
    assert [result.status for result in report.validations[0].results] == ["failed", "failed"]
    assert WORD not in repr(report.validations)
    assert ("1001" in report.to_markdown()) is others_shown


@pytest.mark.parametrize(
    ("query", "masked"),
    [
        ("SELECT * EXCEPT (email), LOWER(email) AS who FROM p", "who"),
        ("SELECT * RENAME (email AS who) FROM p", "who"),
        ("SELECT p.* EXCLUDE (id) REPLACE (fare AS fare, email AS who) FROM p", "who"),
        ("SELECT fare IS DISTINCT FROM 3 AS odd, email AS who, fare FROM p", "who"),
        ("SELECT ARRAY[email, zone] AS who, fare FROM p", "who"),
        ("SELECT {'a': email, 'b': zone} AS who, fare FROM p", "who"),
        ("SELECT doc #>> '{user,email}' AS who, fare FROM p", "who"),
        ("SELECT TOP 9 who = email, fare FROM p WITH (NOLOCK)", "who"),
        ("SELECT email [who], fare FROM [dbo].[p]", "who"),
        ("SELECT email AS 'who', fare FROM p", "who"),
        ("SELECT who, fare FROM (SELECT email FROM p) AS t (who), q", "who fare"),
        ("SELECT CASE WHEN fare = 1 THEN email::text END who, fare::text FROM p", "who"),
        ("SELECT who, fare FROM p JOIN q ON p.id = q.id, UNNEST(p.email) AS who", "who fare"),
        ("SELECT * FROM p UNPIVOT (who FOR kind IN (email, phone))", "who fare"),
        ("SELECT email.* FROM p", "who fare"),
        (r"SELECT 'it\'s' AS a, email AS who, 'x' AS b, fare FROM p", "who fare"),
        ("SELECT * FROM read_csv('a.csv') p JOIN q ON lower(p.email) = q.who WHERE kind = 'union'", ""),
        ("SELECT who, fare FROM (SELECT DISTINCT ON (email) * FROM p) t GROUP BY who, lower(email)", ""),
        ("SELECT * FROM p QUALIFY row_number() OVER (PARTITION BY email) = 1", ""),
    ],
)
def test_a_new_name_is_followed_in_the_sql_of_any_database(query, masked):
    hidden = Sensitive({"email", *renamed_by(query, ["email"], ["who", "fare"])})
    assert [column for column in ("who", "fare") if column in hidden] == masked.split()


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("marked", [True, "yes", "name", ["name"]], ids=str)
def test_an_expectation_may_call_a_column_sensitive(marked, is_nested):
    meta = {"prefect_dq": {"sensitive": marked}} if is_nested else {"sensitive": marked}
    rules = [gxe.ExpectColumnValuesToBeNull(column=column) for column in ("name", "fare")]
    rules.append(gxe.ExpectColumnValuesToBeUnique(column="name", meta=meta))
    shown = validate.fn(FRAME[["name", "fare"]], rules, on_failure="continue").to_markdown()
    assert WORD not in shown and "1001" in shown


@pytest.mark.parametrize("marked", [["name"], {"name"}, "name pay", "pay;name", "phone, name, pay"], ids=str)
def test_an_expectation_may_list_other_columns_in_any_form(marked):
    rules = [gxe.ExpectColumnValuesToBeNull(column=column) for column in ("name", "fare", "user.name")]
    rules.append(gxe.ExpectColumnValuesToBeUnique(column="id", meta={"sensitive": marked}))
    shown = validate.fn(FRAME.assign(**{"user.name": WORD}), rules, on_failure="continue").to_markdown()
    assert WORD not in shown and "1001" in shown


@pytest.mark.parametrize("names", [["id", "email", "fare"], ["id", "fare"]])
def test_a_first_row_that_was_taken_for_a_header_is_masked(tmp_path, names):
    (tmp_path / "a.csv").write_text(f"a,{WORD},b\nc,{WORD}2,d\n")
    rules = [
        gxe.ExpectTableColumnsToMatchSet(column_set=names),
        gxe.ExpectTableColumnsToMatchOrderedList(column_list=names),
    ]
    report = validate.fn(tmp_path / "a.csv", rules, on_failure="continue", store=tmp_path / "store", sensitive="email")
    assert report.status == "failed"
    assert WORD not in everything_shown(report, tmp_path / "store")


@pytest.mark.parametrize("options", [{}, {"per_file": True}])
def test_errors_do_not_name_the_folder_of_a_sensitive_value(tmp_path, options):
    (tmp_path / f"email={WORD}").mkdir()
    (tmp_path / f"email={WORD}" / "a.parquet").write_text("not Parquet")
    with pytest.raises(SourceError, match=r"email=masked-\w+/a.parquet") as raised:
        validate.fn(tmp_path, {"expectations": [NULL_USER], "meta": {"sensitive": ["email"]}}, **options)
    assert WORD not in "".join(traceback.format_exception(raised.value))


def test_the_error_of_a_reference_does_not_name_the_folder_of_a_sensitive_value(tmp_path):
    rules = [{"type": "expect_column_values_to_exist_in", "column": "id", "reference": "known"}]
    references = {"known": tmp_path / f"email={WORD}" / "a.csv"}
    report = validate.fn(FRAME, rules, references=references, sensitive="email", store=tmp_path, on_failure="continue")
    assert re.search(r"email=masked-\w+/a.csv", failure_message(report))
    assert WORD not in everything_shown(report, tmp_path)


def test_an_expression_with_no_alias_is_masked(sqlite_url):
    FRAME.to_sql("people", sqlite_url, index=False)
    query = SqlQuery(sqlite_url, "SELECT fare, name || ' jr' FROM people")
    rule = gxe.ExpectColumnValuesToBeBetween(column="fare", max_value=10)
    form = {"result_format": "COMPLETE", "include_unexpected_rows": True}
    report = validate.fn(query, [rule], on_failure="continue", sensitive="name", result_format=form)
    [row] = report.validations[0].results[0].result["unexpected_rows"]
    assert row["fare"] == 1001 and WORD not in str(row)


def test_an_asset_that_is_named_after_a_sensitive_identifier_is_masked():
    batch = create_runtime_batch_request.fn(FRAME, data_asset_name=f"of_{WORD}", batch_identifiers={"name": WORD})
    report = validate.fn(batch, [gxe.ExpectColumnToExist(column="id")], sensitive="name")
    assert report.validations[0].asset.startswith("of_masked-")


def test_a_real_explanation_and_its_places_leave_sensitive_values_out(tmp_path):
    for name, fare in ((WORD, 2000), ("other", 5), ("third", 5)):
        (folder := tmp_path / "rides" / f"name={name}").mkdir(parents=True)
        pd.DataFrame({"name": name, "fare": [fare] * 40}).to_parquet(folder / "part.parquet")
    checks = [gxe.ExpectColumnValuesToBeBetween(column="fare", max_value=1000)]
    options = {"data": tmp_path / "rides", "suite": checks, "on_failure": "continue"}
    plain, masked = validate.fn(**options), validate.fn(**options, sensitive=["name"], store=tmp_path / "store")
    assert "All 40 are in" in plain.to_markdown() and WORD in plain.to_markdown()
    assert masked.validations[0].results[0].places and WORD not in everything_shown(masked, tmp_path / "store")
