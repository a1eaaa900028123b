"""Each non-public part of GX that the engine leans on. A failure here names what GX changed."""

from decimal import Decimal

import great_expectations
import great_expectations.expectations as gxe
import pandas as pd
import pytest

from prefect_dq.compat import gx
from prefect_dq.compat.gx_import import WHOLE_CONDITION
from prefect_dq.compat.gx_metrics import spark_engine
from prefect_dq.expectations import ExpectColumnToBeFresh

SUMMARY = {"result_format": "SUMMARY", "partial_unexpected_count": 20, "include_unexpected_rows": False}


@pytest.fixture
def judge():
    return gx.Judge(gxe.ExpectColumnValuesToBeBetween(column="x", max_value=5), SUMMARY)


def test_the_registry_of_expectations_does_not_get_our_subclasses(judge):
    assert gx.registered_types()["expect_column_values_to_be_between"] is gxe.ExpectColumnValuesToBeBetween


def test_get_validation_dependencies_works_without_an_engine(judge):
    assert judge.needs()["column_values.between.unexpected_count"].metric_value_kwargs["max_value"] == 5


def test_get_metric_kwargs_reads_the_kept_configuration(judge):
    count = judge.replace(max_value="as it is").needs()["column_values.between.unexpected_count"]
    assert count.metric_value_kwargs["max_value"] == "as it is"


def test_validate_judges_from_metrics_by_name():
    judge = gx.Judge(gxe.ExpectColumnMaxToBeBetween(column="x", max_value=5), SUMMARY)
    assert judge.verdict({"column.max": 6}) == (False, {"observed_value": 6})


def test_metrics_calculator_computes_on_a_private_engine(judge):
    assert judge.verdict_on(gx.pandas_engine(pd.DataFrame({"x": [1, 9]})))[1]["partial_unexpected_list"] == [9]


def test_the_pandas_engine_lets_a_condition_be_replaced(judge):
    engine = gx.pandas_engine(pd.DataFrame({"x": [1, 9]}), {"column_values.between": lambda x, **_: x > 5})
    assert judge.verdict_on(engine)[1]["partial_unexpected_list"] == [1]


def test_the_condition_metric_marks_unexpected_rows(judge):
    assert judge.unexpected_on(gx.pandas_engine(pd.DataFrame({"x": [1, 9]}))).tolist() == [False, True]


def test_metric_providers_unwrap_to_functions_of_a_series():
    assert gx.pandas_metric("column_values.json_parseable.condition")(pd.Series(["1", "{"])).tolist() == [True, False]


def test_compute_unexpected_pandas_indices_needs_no_engine():
    rows = pd.DataFrame({"x": [9], "id": [7]})
    assert gx.unexpected_indices(rows, ["x"], {"unexpected_index_column_names": ["id"]}) == [{"x": 9, "id": 7}]


def test_fields_hold_the_defaults_of_a_class():
    assert gx.defaults_of(gxe.ExpectColumnValuesToBeBetween).items() >= {"column": None, "mostly": 1}.items()


def test_pydantic_names_each_invalid_argument():
    with pytest.raises(gx.ValidationError) as invalid:
        gxe.ExpectColumnValuesToBeNull(mostly="most")
    assert [complaint.partition(":")[0] for complaint in gx.complaints_in(invalid.value)] == ["column", "mostly"]


def test_base_classes_and_modules_tell_the_shape_and_the_core_type():
    pairs = gxe.ExpectColumnPairValuesToBeEqual
    others = gxe.ExpectColumnValuesToBeNull, gxe.ExpectCompoundColumnsToBeUnique, gxe.ExpectColumnSumToBeBetween
    assert list(map(gx.shape_of, (pairs, *others))) == ["pair", "column", "multicolumn", "aggregate"]
    assert gx.core_type_of(pairs) == "expect_column_pair_values_to_be_equal"


@pytest.mark.parametrize(
    "name",
    ["_validate", "get_validation_dependencies", "metrics_validate", "_build_evr", "success_keys", "domain_keys"],
)
def test_an_expectation_has_what_we_look_for_in_a_users_class(name):
    assert hasattr(gx.Expectation, name)


def test_gx_asks_our_expectations_for_their_verdict_through_validate():
    source = great_expectations.get_context(mode="ephemeral").data_sources.pandas_default
    fresh = ExpectColumnToBeFresh(column="x", max_age="1h")
    assert source.read_dataframe(pd.DataFrame({"x": [pd.Timestamp.now("UTC")]})).validate(fresh).success


def test_conditions_are_saved_as_tagged_dicts():
    column = gx.row_conditions.Column("x")
    saved = gx.as_data(gx.row_conditions.OrCondition(conditions=[column > 1, column.is_null()]))
    assert saved == {
        "type": "or",
        "conditions": [
            {"type": "comparison", "column": {"name": "x"}, "operator": ">", "parameter": 1},
            {"type": "nullity", "column": {"name": "x"}, "is_null": True},
        ],
    }


def test_parse_result_format_fills_in_the_defaults():
    assert gx.parse_result_format({"result_format": "SUMMARY"}).items() >= SUMMARY.items()


def test_a_metric_that_an_engine_lacks_is_a_metric_provider_error():
    like = gx.Judge(gxe.ExpectColumnValuesToMatchLikePattern(column="x", like_pattern="a"), SUMMARY)
    with pytest.raises(gx.MetricProviderError):
        like.verdict_on(gx.pandas_engine(pd.DataFrame({"x": ["a"]})))


def test_lists_of_unexpected_values_stop_at_max_result_records():
    complete = gx.parse_result_format("COMPLETE")
    nulls = gx.Judge(gxe.ExpectColumnValuesToBeNull(column="x"), complete)
    _, result = nulls.verdict_on(gx.pandas_engine(pd.DataFrame({"x": range(gx.MAX_RESULT_RECORDS + 1)})))
    assert len(result["unexpected_list"]) == gx.MAX_RESULT_RECORDS


def test_the_registry_of_metrics_tells_what_a_verdict_rests_on(judge, monkeypatch):
    monkeypatch.setattr(gx, "is_custom", lambda provider: provider.__name__ == "ColumnValuesNonNull")
    assert judge.plugin_metric(gx.plugin_metrics()).startswith("column_values.nonnull")


def test_gx_logs_the_decimals_that_it_rounds_unless_we_ask(caplog):
    long = Decimal("0.30000000000000000001")
    assert (gx.convert_to_json_serializable(long), caplog.text) == (0.3, "")
    great_expectations.util.convert_to_json_serializable(long)
    assert str(long) in caplog.text


def test_the_constructor_keeps_a_long_number():
    assert gxe.ExpectColumnValuesToBeBetween(column="x", max_value=2**53 + 1).max_value == 2**53 + 1


def test_the_grammar_of_conditions_tells_the_constructor_which_it_has_cut():
    def whole(text):
        built = gxe.ExpectColumnValuesToBeNull(column="x", row_condition=text, condition_parser="great_expectations")
        return gx.as_data(built.row_condition).get(WHOLE_CONDITION)

    compound = 'col("k")=="a" | col("k")=="b"'
    assert (whole('col("k")=="a"'), whole(compound)) == (None, compound)


def test_the_spark_engine_has_its_frame(spark):
    engine = spark_engine(spark.sql("SELECT TIMESTAMP '2026-03-01 00:00:00' AS x"))
    assert gx.spark_type_of(engine, "x") == "timestamp"
