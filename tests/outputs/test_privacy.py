"""A planted value, through real runs, in every output."""

import io
import re
import sqlite3

import great_expectations.expectations as gxe
import pandas as pd
import pytest

from prefect_dq import SqlTable, validate
from prefect_dq.outputs.destinations import open_store
from prefect_dq.outputs.junit import render_junit
from prefect_dq.outputs.terminal import print_report
from prefect_dq.report.sentences import failure_message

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
