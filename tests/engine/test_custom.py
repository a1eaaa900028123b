"""Users' own expectations, which GX's engine computes one at a time."""

from typing import ClassVar

import great_expectations.expectations as gxe
import pandas as pd
import polars as pl
import pytest
from great_expectations.execution_engine import PandasExecutionEngine
from great_expectations.expectations.expectation import BatchExpectation, ColumnMapExpectation
from great_expectations.expectations.metrics import ColumnMapMetricProvider, column_condition_partial

from prefect_dq import split_rows
from tests.checking import expect, not_null, outcome, report_on


class ColumnValuesEven(ColumnMapMetricProvider):
    condition_metric_name = "column_values.even_in_tests"

    @column_condition_partial(engine=PandasExecutionEngine)
    def _pandas(cls, column, **kwargs):
        return column % 2 == 0


class ExpectColumnValuesToBeEven(ColumnMapExpectation):
    map_metric: ClassVar = "column_values.even_in_tests"


class ExpectSmallX(gxe.ExpectColumnValuesToBeBetween):
    column: str = "x"
    max_value: float = 2


class ExpectNoNegativeCell(BatchExpectation):
    def _validate(self, metrics, runtime_configuration=None, execution_engine=None):
        frame = execution_engine.get_domain_records({})
        return {"success": bool((frame.select_dtypes("number") >= 0).all(axis=None))}


DATA = {"x": [1, 2, 3, 5], "y": [0, 0, -1, 0], "k": ["a", "a", "b", "c"]}


@pytest.mark.parametrize("wrap", [pd.DataFrame, pl.DataFrame])
def test_only_the_custom_expectations_fall_back(wrap):
    even = expect("column_values_to_be_even", column="x", row_condition='k != "c"', condition_parser="pandas")
    results = report_on(wrap(DATA), even, not_null(), ExpectSmallX(), ExpectNoNegativeCell()).validations[0].results
    assert [(outcome(result), result.engine) for result in results] == [
        ("failed:2", "gx"),
        ("passed", "polars"),
        ("failed:2", "polars"),
        ("failed", "gx"),
    ]
    assert "even_in_tests" in results[0].fallback and results[2].kwargs["column"] == "x"


def test_a_custom_expectation_sees_all_columns_of_a_file_and_one_partition(tmp_path):
    pd.DataFrame(DATA).to_parquet(tmp_path / "data.parquet")
    report = report_on(tmp_path / "data.parquet", ExpectNoNegativeCell(), partition_by="k")
    assert [validation.status for validation in report.validations] == ["passed", "failed", "passed"]


def test_a_custom_rule_quarantines_its_rows():
    parts = split_rows.fn(pd.DataFrame(DATA), [ExpectColumnValuesToBeEven(column="x")], max_bad_fraction=1)
    assert parts.bad.x.tolist() == [1, 3, 5]
