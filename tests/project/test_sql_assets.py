import traceback

import pytest
from sqlalchemy import make_url

from prefect_dq import ProjectError
from prefect_dq.model.partitions import Partitioning, PartitionKey
from tests.project.shapes import block, request, sql_engine

INFERRED = {"class_name": "InferredAssetSqlDataConnector", "include_schema_name": True}
MONTH = (PartitionKey("at", "year"), PartitionKey("at", "month"))


@pytest.fixture
def connect(make_project):
    def connect(kind="sql", **settings):
        datasource = {"type": kind, **settings, "assets": {"t": {"type": "table"}}}
        return make_project(fluent_datasources={"source": datasource}).batches(request("t"))[0].data

    return connect


def test_credentials_from_config_variables(make_project, monkeypatch):
    monkeypatch.setenv("DB_USER", "reader")
    credentials = {"drivername": "postgresql", "host": "db", "port": 5432, "username": "${DB_USER}", "database": "d"}
    project = make_project(
        {"uncommitted/config_variables.yml": {"creds": credentials | {"password": r"p@s/s\$word"}}},
        datasources={"source": block(sql_engine(credentials="${creds}", pool_pre_ping=True), tables=INFERRED)},
    )
    (batch,) = project.batches(request("public.trade", {"index": -1}))
    url = make_url(batch.data.connection)
    assert (url.username, url.password, url.port) == ("reader", "p@s/s$word", 5432)
    assert (batch.data.schema, batch.data.table, batch.data.engine_options) == (
        "public",
        "trade",
        {"pool_pre_ping": True},
    )
    assert "p@s/s$word" in project.secrets
    assert "word" not in repr(batch) + repr(project)


def test_the_environment_wins_and_a_number_can_be_part_of_a_url(make_project, monkeypatch):
    monkeypatch.setenv("DB_HOST", "live")
    datasource = {"type": "sql", "connection_string": "mysql://$DB_HOST:${port}/d", "assets": {"t": {"type": "table"}}}
    variables = {"uncommitted/config_variables.yml": {"DB_HOST": "test", "port": 3307}}
    project = make_project(variables, fluent_datasources={"source": datasource})
    assert project.batches(request("t"))[0].data.connection == "mysql://live:3307/d"


@pytest.mark.parametrize(
    "connection", ["postgresql://u:pa$hunter2@h/d", "u:hunter2@h/d", "postgresql://u:hunter2@h:x/d"]
)
def test_a_broken_connection_string_keeps_its_password(connect, connection):
    with pytest.raises(ProjectError) as caught:
        connect(connection_string=connection)
    chain = [caught.value, caught.value.__cause__, caught.value.__context__]
    assert "hunter2" not in "".join(map(str, chain)) + "".join(traceback.format_exception_only(caught.value))


@pytest.mark.parametrize(
    ("kind", "details", "url"),
    [
        ("snowflake", {"account": "org-a", "schema": "s", "role": "r"}, "snowflake://u:p@org-a/d/s?role=r"),
        (
            "redshift",
            {"host": "h", "port": 5439, "sslmode": "require"},
            "redshift+psycopg2://u:p@h:5439/d?sslmode=require",
        ),
        (
            "sql_server",
            {"host": "h", "driver": "D", "encrypt": "Strict"},
            "mssql+pyodbc://u:p@h:1433/d?Encrypt=strict&TrustServerCertificate=no&driver=D",
        ),
    ],
)
def test_connection_details_become_a_url(connect, kind, details, url):
    assert connect(kind, connection_string={"user": "u", "password": "p", "database": "d", **details}).connection == url


def test_a_relative_sqlite_file_is_found_beside_the_project(connect, tmp_path):
    (database := tmp_path / "repo" / "shop.db").parent.mkdir()
    database.touch()
    assert make_url(connect("sqlite", connection_string="sqlite:///shop.db").connection).database == str(database)


@pytest.mark.parametrize(
    ("splitter", "query", "expected"),
    [
        (("split_on_column_value", {"column_name": "v"}), None, Partitioning((PartitionKey("v"),))),
        (("_split_on_whole_table", {}), {"index": -1}, None),
        (("split_on_year_and_month", {"column_name": "at"}), {"index": -1}, Partitioning(MONTH, {}, slice(-1, None))),
        (
            ("split_on_date_parts", {"column_name": "at", "date_parts": ["month", "year"]}),
            {"batch_filter_parameters": {"at": {"year": 2024}}},
            Partitioning(MONTH, {"year": 2024}),
        ),
        (
            ("split_on_converted_datetime", {"column_name": "at", "date_format_string": "%Y-%m"}),
            {"batch_filter_parameters": {"at": "2024-02"}},
            Partitioning(MONTH, {"year": 2024, "month": 2}),
        ),
        (
            ("split_on_multi_column_values", {"column_names": ["a", "b"]}),
            None,
            Partitioning((PartitionKey("a"), PartitionKey("b"))),
        ),
    ],
)
def test_splitters_of_a_configured_connector(make_project, splitter, query, expected):
    asset = {
        "schema_name": "Sales",
        "include_schema_name": True,
        "splitter_method": splitter[0],
        "splitter_kwargs": splitter[1],
    }
    connector = {"class_name": "ConfiguredAssetSqlDataConnector", "assets": {"trips": asset}}
    project = make_project(datasources={"source": block(sql_engine(connection_string="sqlite://"), tables=connector)})
    (batch,) = project.batches(request("Sales.trips", query))
    assert (batch.data.schema, batch.data.table, batch.partitioning) == ("Sales", "trips", expected)


def test_a_simple_sqlalchemy_datasource_and_a_runtime_query(make_project):
    datasource = {"class_name": "SimpleSqlalchemyDatasource", "connection_string": "sqlite://"}
    datasource["introspection"] = {
        "whole_table": {"data_asset_name_suffix": "__whole_table", "included_tables": ["sales.fares"]}
    }
    project = make_project(datasources={"source": datasource})
    assert project.batches(request("trips__whole_table"))[0].data.table == "trips"
    assert project.batches(request("fares__whole_table"))[0].data.schema == "sales"
    query = r"SELECT * FROM t WHERE note ~ '\$HOME'"
    assert project.batches(request("q", runtime_parameters={"query": query}))[0].data.query == query


def test_an_unsplit_table_refuses_a_choice_of_partition(make_project):
    project = make_project(datasources={"source": block(sql_engine(connection_string="sqlite://"), tables=INFERRED)})
    with pytest.raises(ProjectError, match="no batch parameter 'year'"):
        project.batches(request("trips"), {"year": 2024})
    with pytest.raises(ProjectError, match="one batch"):
        project.batches(request("trips", {"index": 3}))


@pytest.mark.parametrize(
    ("asset", "message"),
    [
        ({"type": "table", "table_name": "t", "schema": "staging"}, "Did you mean 'schema_name'"),
        ({"type": "table", "table": "new_t"}, "`table` is unknown"),
        ({"type": "querry", "query": "SELECT * FROM new_t"}, "Did you mean 'query'"),
        ({"query": "SELECT * FROM new_t"}, "`query` is unknown"),
    ],
)
def test_a_mistyped_asset_does_not_read_another_table(make_project, asset, message):
    datasource = {"type": "sqlite", "connection_string": "sqlite://", "assets": {"t": asset}}
    with pytest.raises(ProjectError, match=message):
        make_project(fluent_datasources={"source": datasource}).batches(request("t"))
