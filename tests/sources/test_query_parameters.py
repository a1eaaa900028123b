"""Values bound to the `:name`s of a `SqlQuery`, and of a suite's own query."""

import pickle
from datetime import date
from enum import Enum

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from prefect_dq import SqlQuery, profile_data, split_rows, validate
from prefect_dq.model.errors import ProjectError, SourceError
from tests.checking import between, not_null, report_on, result_on
from tests.sources.sources import SOURCES, on_source

ODD = "it's 5%: :shop é\\"
ORDERS = pa.table(
    {
        "id": range(1, 7),
        "shop": ["north", "south", ODD] * 2,
        "weight": [0.5, 1.5, 2.5, 3.5, 4.5, -2.5],
        "due": [date(2026, 3, day) for day in range(1, 7)],
    }
)
DATABASES = [on_source(name) for name in SOURCES if SOURCES[name].is_database]


def bad_rows(query):
    return {"type": "unexpected_rows_expectation", "kwargs": {"unexpected_rows_query": query}}


def counts(report):
    return [result.result.get("observed_value", result.error) for result in report.validations[0].results]


@pytest.fixture
def orders(request):
    return SOURCES["sqlite"].load(ORDERS, request.getfixturevalue)


@pytest.mark.parametrize("source", DATABASES)
def test_a_query_keeps_its_values_wherever_it_goes(source, request):
    table = SOURCES[source].load(ORDERS, request.getfixturevalue)
    name = ".".join(filter(None, (table.schema, table.table)))
    text = (
        f"WITH chosen AS (SELECT * FROM {name} WHERE shop IN :shops AND id NOT IN (:ids)) -- :not_one\n"
        "SELECT * FROM chosen WHERE weight > :low AND due >= :since AND due <= :until AND shop <> ':nor 5% this'"
    )
    values = {
        "shops": ["north", ODD],
        "ids": np.array([4]),
        "low": -3.5,
        "since": date(2026, 3, 1),
        "until": "2026-03-06",
    }
    if source not in ("sqlite", "postgresql", "mariadb", "duckdb"):  # not all compare text with a date
        values["until"] = date(2026, 3, 6)
    query = SqlQuery(table.connection, text, values, engine_options=table.engine_options)

    heavier = bad_rows("SELECT * FROM {batch} b WHERE weight > :low")  # the same name, with a value of its own
    report = report_on(pickle.loads(pickle.dumps(query)), heavier, parameters={"low": 1})
    assert (report.validations[0].rows, counts(report)) == (3, [1])

    split = split_rows.fn(query, [between("weight", min_value=0)], max_bad_fraction=0.5)
    written = (SqlQuery(table.connection, one.sql, engine_options=table.engine_options) for one in (query, split.bad))
    sides = (pickle.loads(pickle.dumps(split.good)), *written)
    assert [report_on(side, not_null("id")).validations[0].rows for side in sides] == [2, 3, 1]


@pytest.mark.parametrize("source", [*DATABASES, on_source("spark")])
def test_a_suites_query_takes_each_runs_values(source, request):
    table = SOURCES[source].load(ORDERS, request.getfixturevalue)
    queries = [
        bad_rows("SELECT * FROM {batch} b WHERE weight > :most AND shop IN :shops AND shop <> '08:30 :most' -- :no"),
        bad_rows("SELECT * FROM {batch} b WHERE weight > :mots"),
    ]
    suite = {"name": "suite", "expectations": queries, "suite_parameters": {"most": 0, "shops": ["north", ODD]}}
    found = [counts(validate.fn(table, suite, on_failure="continue", parameters=given)) for given in ({}, {"most": 3})]
    assert [first for first, _ in found] == [3, 1]
    assert found[0][1].endswith("Did you mean 'most'?")


def test_a_query_is_profiled(orders):
    query = SqlQuery(orders.connection, f"SELECT id, due FROM {orders.table} WHERE id < :end", {"end": 4})
    assert validate.fn(query, profile_data.fn(query)).success


def test_sqlite_still_tells_the_types(orders):
    query = SqlQuery(orders.connection, f"SELECT * FROM {orders.table} WHERE id < :end LIMIT :end", {"end": 4})
    schemas = [report_on(data, not_null("id")).validations[0].schema for data in (query, orders)]
    assert schemas[0] == schemas[1]


def test_casts_and_slices_are_no_parameters(request):
    table = SOURCES["postgresql"].load(ORDERS, request.getfixturevalue)
    text = "SELECT * FROM {batch} b WHERE id = ANY((ARRAY[:one::int, 2, 3])[:id]) AND (ARRAY[1])[id :id] IS NOT NULL"
    assert counts(report_on(table, bad_rows(text), parameters={"one": "1", "int": 0})) == [3]


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"shpo": "a"}, "has no value.*Did you mean 'shpo'"),
        ({}, ":shop has no value"),
        ({"shop": "a", "shops": "b"}, "does not use the parameter 'shops'.*Did you mean 'shop'"),
        ({"shop": "a", "quoted": "b"}, "out of its quotes"),
        ({"shop": []}, "empty list"),
        ({"shop": {"a": 1}}, "nested"),
        ({"shop": pd.DataFrame({"shop": ["north"]})}, "nested"),
        ({"shop": ["north", Enum("Shop", {"SOUTH": "south"}).SOUTH]}, "holds a Shop"),
    ],
)
def test_a_wrong_parameter_is_named(orders, parameters, words):
    query = SqlQuery(orders.connection, f"SELECT * FROM {orders.table} WHERE shop IN (:shop, ':quoted')", parameters)
    with pytest.raises(ProjectError, match=words):
        validate.fn(query, [not_null("id")])


@pytest.mark.parametrize("value", [None, float("nan"), pd.NA, pd.NaT, ["north", None]])
def test_a_null_does_not_switch_a_suites_query_off(orders, value):
    result = result_on(orders, bad_rows("SELECT * FROM {batch} WHERE shop NOT IN (:a)"), parameters={"a": value})
    assert "holds a null" in result.error


def test_no_error_or_repr_quotes_a_value(orders):
    values = {"path": "hunter2"}
    query = SqlQuery(orders.connection, f"SELECT json_extract('{{}}', :path) AS x FROM {orders.table}", values)
    try:
        said = repr(report_on(query, not_null()).validations[0].results[0].error_detail)
    except SourceError as error:
        said = str(error)
    result = result_on(orders, bad_rows("SELECT * FROM {batch} WHERE json_extract('{}', :path)"), parameters=values)
    assert "JSON path" in said and "JSON path" in result.error_detail
    assert "hunter2" not in said + repr(query) + result.error + result.error_detail


def test_a_value_that_names_a_sensitive_field_does_not_unmask_it(orders):
    picked = "json_extract(json_object('em' || 'ail', 'secret'), :path)"  # as from a column of JSON
    options = {"sensitive": ["email"], "result_format": "COMPLETE"}
    values = {"path": "$.email"}
    own = result_on(orders, bad_rows(f"SELECT {picked} AS shop FROM {{batch}}"), parameters=values, **options)
    query = SqlQuery(orders.connection, f"SELECT {picked} AS x", values)
    chosen = result_on(query, {"type": "expect_column_values_to_be_null", "kwargs": {"column": "x"}}, **options)
    assert (own.status, chosen.status) == ("failed", "failed")
    assert "secret" not in repr([own.result, chosen.result])


@pytest.mark.parametrize("made", [pd.Timestamp, np.datetime64, lambda text: np.datetime64(text, "ns")])
def test_a_time_from_pandas_or_numpy_is_a_value(orders, made):
    query = SqlQuery(orders.connection, "SELECT * FROM t WHERE due > :since", {"since": made("2026-03-04T12:00")})
    assert result_on(query, not_null("id")).result["element_count"] == 2


@pytest.mark.parametrize("ids", [{1: "a", 2: "b"}.keys(), pa.array([1, 2]), pd.Series([1, 2]), [np.array(1), 2]])
def test_any_flat_collection_is_a_list(orders, ids):
    query = SqlQuery(orders.connection, "SELECT * FROM t WHERE id IN :ids", {"ids": ids})
    assert result_on(query, not_null("id")).result["element_count"] == 2


def test_a_bytearray_is_one_value(orders):
    query = SqlQuery(orders.connection, "SELECT * FROM t WHERE CAST(shop AS BLOB) IN (:a)", {"a": bytearray(b"north")})
    assert result_on(query, not_null("id")).result["element_count"] == 2
