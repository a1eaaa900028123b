"""One test for each thing that compat/gx_metrics.py takes from GX's non-public API."""

import pytest
import sqlalchemy as sa

from prefect_dq.compat.gx import MAX_RESULT_RECORDS, MetricConfiguration
from prefect_dq.compat.gx_metrics import AllRows, Metric, SqlEngine, spark_engine, spark_rows_in, with_condition_changed
from prefect_dq.dialects.mysql import MySql
from prefect_dq.dialects.sqlite import Sqlite


@pytest.fixture
def engine():
    with sa.create_engine("sqlite://", poolclass=sa.NullPool).connect() as connection:
        connection.exec_driver_sql("CREATE TABLE t AS SELECT 1 AS x, NULL AS y")
        rows = sa.select(sa.text("*")).select_from(sa.table("t"))
        yield SqlEngine(
            Sqlite(connection.dialect, None), connection, connection.execute, lambda metric: metric.name
        ).on(selectable=rows)


def test_the_registry_tells_aggregates_expressions_and_queries_apart(engine):
    assert Metric.named("column.max", engine, column="x").is_aggregate
    assert Metric.named("column_values.null.condition", engine, column="x").is_expression
    assert Metric.named("unexpected_rows_query.table", engine).is_query
    median = Metric.named("column.median", engine, column="x")
    assert (median.is_aggregate, median.is_expression, median.is_query, median.is_core) == (False, False, False, True)


def test_get_evaluation_dependencies_leads_from_a_count_to_its_condition(engine):
    count = Metric.named("column_values.null.unexpected_count", engine, column="x")
    assert str(count.condition(engine).compute(engine, {"table.columns": ["x"]})[0]) == "x IS NOT NULL"


def test_get_domain_records_puts_ignore_row_if_in_a_where_clause(engine):
    assert engine.filter_of({"column": "x"}) is None
    kept = engine.filter_of({"column_A": "x", "column_B": "y", "ignore_row_if": "both_values_are_missing"})
    assert str(kept) == "NOT (x IS NULL AND y IS NULL)"


def test_metrics_run_their_statements_through_execute_query(engine):
    assert Metric.named("column.distinct_values", engine, column="x").compute(engine, {}) == {1}


def test_resolve_metrics_answers_by_metric_id(engine):
    wanted = MetricConfiguration("table.row_count", {})
    assert engine.resolve_metrics([wanted]) == {wanted.id: "table.row_count"}


def test_build_column_metadata_result_gives_names_and_types(engine):
    (column,) = engine.column_types([{"name": "x", "type": sa.INTEGER()}])
    assert (column["name"], str(column["type"])) == ("x", "INTEGER")


def test_metric_partial_fn_holds_an_aggregate_and_its_domain(engine):
    greatest = Metric.named("column.max", engine, column="x")
    partial = greatest.dependencies(engine)["metric_partial_fn"].compute(engine, {"table.columns": ["x"]})
    expression, domain = greatest.aggregate({"metric_partial_fn": partial})
    assert engine.execute_query(sa.select(expression).select_from(engine.rows_in(domain))).scalar() == 1


def test_unexpected_condition_is_an_expression_and_two_domains(engine):
    values = Metric.named("column_values.null.unexpected_values", engine, column="x")
    condition = values.condition(engine)
    inputs = {"unexpected_condition": condition.as_condition(sa.column("x") == 1), "table.columns": ["x"]}
    summary = {"result_format": "SUMMARY", "partial_unexpected_count": 5}
    assert values.compute(engine, inputs, result_format=summary) == [1]
    assert values.compute(engine, with_condition_changed(inputs, sa.not_), result_format=summary) == []


def test_add_column_row_condition_leaves_out_the_nulls_of_a_column(engine):
    def count(column):
        rows = engine.rows_in(engine.add_column_row_condition({"column": column}))
        return engine.execute_query(sa.select(sa.func.count()).select_from(rows)).scalar()

    assert (count("x"), count("y")) == (1, 0)


def test_get_connection_gives_the_snapshots_own(engine):
    with engine.get_connection() as connection:
        assert connection.exec_driver_sql("SELECT x FROM t").scalar() == 1


def test_dialect_module_is_found_without_connecting():
    engine = SqlEngine(MySql(sa.make_url("mariadb://").get_dialect()(), None), None, print, print)
    assert (engine.dialect_name, engine.dialect_module) == ("mysql", sa.dialects.mysql)


def test_a_query_metric_names_its_argument_and_fetches_a_sample_that_can_be_made_whole(engine):
    metric = Metric(MetricConfiguration("query.table", {}, {"query": "SELECT * FROM {batch}"}), engine)
    assert metric.query_argument == "query"
    assert Metric.named("unexpected_rows_query.table", engine).query_argument == "unexpected_rows_query"
    many = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n LIMIT 300) SELECT x FROM n"
    with engine.get_connection() as connection:

        def length(wrap):
            def execute(_):
                return wrap(connection.exec_driver_sql(many))

            on_many = SqlEngine(Sqlite(connection.dialect, None), connection, execute, print).on(table_name="t")
            return len(metric.compute(on_many, {}))

        assert (length(lambda result: result), length(AllRows)) == (MAX_RESULT_RECORDS, 300)


def test_the_spark_engine_takes_a_frame_in_its_own_session(spark):
    frame = spark.range(3)
    engine = spark_engine(frame)
    assert engine.spark is spark
    assert spark_rows_in(engine, {}) is frame
