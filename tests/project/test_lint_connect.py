"""`lint --connect` tries each suite on its data's columns."""

import gzip
import json
import re
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

from prefect_dq import SqlTable, validate
from prefect_dq.model.options import Options
from prefect_dq.project.suites import ON_THE_SCHEMA
from prefect_dq.run.lint import lint
from tests.project import shapes
from tests.project.shapes import block, inferred, old_checkpoint, request, snapshot, sql_engine, write
from tests.sources.cases import TABLES
from tests.sources.sources import SOURCES, on_source
from tests.sources.verdicts import between, expect, values

TRIED = ("small_csv", "small_parquet", "sqlite", "postgresql", "mariadb", "duckdb", "delta", "mssql")
ORDERS = pa.table({"id": [1, 2], "shop": ["a", "b"], "amount": [1.5, 2.5], "day": [date(2026, 3, 1)] * 2})
SHOPS = pa.table({"shop": ["a", "b"], "opened": [date(2020, 1, 1)] * 2})
SOUND = [
    between("amount", 0, row_condition="shop == 'a' and day > '2026-01-01'"),
    expect("column_mean_to_be_between", column="amount", min_value=1),
    expect("table_row_count_to_be_between", min_value=1),
    expect("rows_to_satisfy", rule="amount >= id"),
    values("exist_in", "shop", reference="shops"),
    expect("table_to_match_reference", reference="shops", key=["shop"], columns=["shop"]),
    expect("table_to_match_reference", reference="shops", columns=["shop"]),
]
MISTAKES = [
    (between("amont", 0), "no column 'amont'. Did you mean 'amount'"),
    (between("amount", 0, row_condition="shp == 'a'"), "no column 'shp'"),
    (between("amount", {"$PARAMETER": "lowst"}), "--parameter lowst=.*Did you mean 'lowest'"),
    (between("amount", 0, row_condition="id == 'abc'"), "can never match"),
    (expect("column_to_exist", column="shp"), "columns fail"),
    (expect("rows_to_satisfy", rule="amount >= idd"), "no column 'idd'"),
    (values("exist_in", "shp", reference="shops", reference_column="shop"), "no column 'shp'"),
    (values("exist_in", "id", reference="shops"), "reference 'shops' has no column 'id'"),
    (values("exist_in", "shop", reference="shopz"), "reference 'shopz'"),
    (values("exist_in", "id", reference="shops", reference_column="opened"), "never"),
    (values("exist_in", "id", reference="orders", reference_column="day"), "never"),
    (expect("table_to_match_reference", reference="shops", key=["shop"]), "Only the reference has 'opened'"),
    (expect("table_to_match_reference", reference="shops", key="id", columns="shop"), "no column 'id'"),
]


def query(text, **more):
    return expect("unexpected_rows_expectation", unexpected_rows_query=text, **more)


@pytest.fixture
def tried(tmp_path, monkeypatch):
    """The level and message of each finding, with no project."""
    monkeypatch.chdir(tmp_path)

    def findings(data, suite, partition_by=None, **options):
        Path("suite.json").write_text(json.dumps(suite, default=lambda condition: condition.dict()))
        found = lint(None, Options(**options), ["suite.json"], data=data, partition_by=partition_by)
        return [(one.level, one.message) for one in found]

    return findings


def assert_finds(found, mistakes, after=0):
    assert [level for level, _ in found] == ["error"] * len(mistakes), found
    for place, ((_, message), (_, pattern)) in enumerate(zip(found, mistakes, strict=True), after + 1):
        assert re.match(f"Expectation {place}: .*{pattern}", message), message


@pytest.mark.parametrize("name", [on_source(name) for name in TRIED])
def test_it_finds_each_mistake_and_no_other(name, tried, request):
    orders = SOURCES[name].load(ORDERS, request.getfixturevalue)
    shops = SOURCES[name if name.startswith("small") else "small_parquet"].load(SHOPS, request.getfixturevalue)
    suite = SOUND + [expectation for expectation, _ in MISTAKES]
    found = tried(orders, suite, references={"shops": shops, "orders": orders}, parameters={"lowest": 0})
    assert_finds(found, MISTAKES, after=len(SOUND))
    assert tried(orders, SOUND[:1], {"day": "month"}) == []
    [(level, message)] = tried(orders, SOUND[:1], "shp")
    assert level == "error" and "cannot be partitioned" in message


@pytest.mark.parametrize("name", ["small_parquet", "sqlite"])
def test_no_sound_expectation_of_any_type_is_a_mistake(name, tried, request):
    source, table = SOURCES[name], TABLES["every_type"]
    sound = [
        case.expectation
        for case in table.cases
        if case.right[0].status != "errored"
        and case.expectation["type"] not in ON_THE_SCHEMA
        and not case.gap_among(source.gaps, table.data)
    ]
    data = source.load(table.data, request.getfixturevalue)
    assert len(sound) > 60
    assert tried(data, sound, parameters={"integer": source.integer}) == []


def test_a_reference_with_other_declared_types_can_never_match(tried, sqlite_url):
    pq.write_table(ORDERS.set_column(2, "amount", pa.array(["1.5", "2.5"])), "other.parquet")
    data = SOURCES["sqlite"].load(ORDERS, {"sqlite_url": sqlite_url}.get)
    suite = [expect("table_to_match_reference", reference="other", key="id", columns=one) for one in ("day", None)]
    assert_finds(tried(data, suite, references={"other": "other.parquet"}), [(0, "never match")], after=1)


@pytest.mark.parametrize(
    ("database", "trap"), [("sqlite_url", "abs(-9223372036854775807 - id / id)"), ("postgresql_url", "1 / (id - id)")]
)
def test_no_statement_reads_a_row(database, trap, tried, request):
    url = request.getfixturevalue(database)
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE trap_rows AS SELECT 1 AS id")
        connection.exec_driver_sql(f"CREATE VIEW trap AS SELECT id FROM trap_rows WHERE {trap} > 0")
        connection.exec_driver_sql("CREATE VIEW twin AS SELECT id FROM trap")
    reading_the_view = [
        query("WITH most AS (SELECT max(id) AS id FROM trap) SELECT * FROM most WHERE id > 0; -- the end"),
        query("SELECT * FROM trap WHERE id > :lowest"),
        expect("table_row_count_to_equal_other_table", other_table_name="trap"),
        values("exist_in", "id", reference="twin"),
        expect("table_to_match_reference", reference="twin", key=["id"]),
    ]
    mistakes = [
        (query("selct * form {batch}"), "syntax error"),
        (query("SELECT * FROM {batch} WHERE idd = 1"), "idd"),
        (query("SELECT * FROM {batch} WHERE id > :lowst"), "lowst"),
        (expect("table_row_count_to_equal_other_table", other_table_name="trp"), "trp"),
    ]
    suite = [between("id", 0), values("be_unique", "id"), *reading_the_view]
    options = {"parameters": {"lowest": 0}}
    found = tried(SqlTable(url, "trap"), suite + [expectation for expectation, _ in mistakes], **options)
    assert_finds(found, mistakes, after=len(suite))
    pq.write_table(ORDERS.select(["id"]), "orders.parquet")
    assert (
        tried(
            "orders.parquet", reading_the_view[-2:], references=dict.fromkeys(("trap", "twin"), SqlTable(url, "trap"))
        )
        == []
    )
    run = validate.fn(SqlTable(url, "trap_rows"), reading_the_view, on_failure="continue", **options)
    assert {result.status for result in run.validations[0].results} == {"errored"}


@pytest.mark.parametrize("name", ["large.csv", "large.csv.gz"])
def test_a_large_file_is_not_read_to_its_end(name, tried, monkeypatch):
    monkeypatch.setattr("prefect_dq.sources.outlines.START_BYTES", 100)
    monkeypatch.setattr("prefect_dq.sources.staging.START_BYTES", 1000)
    text = b"id,note,late\n" + b"".join(b'%d,"two\nlines",\n' % number for number in range(20_000)) + b"\xff\0"
    Path(name).write_bytes(gzip.compress(text)[:-100] if name.endswith("gz") else text)
    suite = [
        between("id", 0, row_condition="late.str.lower() == 'no value among the first rows'"),
        between("idd", 0),
        between("id", 0, row_condition="note > 5"),
    ]
    (name_level, _), (type_level, message) = tried(name, suite)
    assert (name_level, type_level) == ("error", "warning") and "3: Judging by the first rows" in message


def test_of_large_objects_only_the_ends_are_fetched(tried, bucket, s3_proxy, monkeypatch):
    for module, limit in [("outlines", "START_BYTES"), ("staging", "START_BYTES"), ("staging", "PART_BYTES")]:
        monkeypatch.setattr(f"prefect_dq.sources.{module}.{limit}", 2**15)
    pq.write_table(pa.table({"id": range(300_000)}), "a.parquet")
    Path("a.csv").write_text("\n".join(map(str, ["id", *range(300_000)])))
    for name in ("a.parquet", "a.csv"):
        bucket.client.upload_file(name, bucket.name, name)
        before = len(s3_proxy.requests)
        assert_finds(tried(f"s3://{bucket.name}/{name}", [between("id", 0), between("idd", 0)]), [(0, "'idd'")], 1)
        assert len(s3_proxy.requests) - before < 20 < Path(name).stat().st_size / 2**15


def test_nested_fields_and_partition_folders_are_columns(tried):
    Path("t/year=2026").mkdir(parents=True)
    pq.write_table(pa.table({"address": [{"zip": 1}], "word": ["a"]}), "t/year=2026/a.parquet")
    suite = [between("address.zip", 0), between("year", 0), between("address.zpi", 0), between("word", 0)]
    assert_finds(tried("t", suite), [(0, "zpi"), (0, "")], after=2)


def test_a_header_alone_gives_names_and_no_types(tried):
    write(Path(), {"orders.csv": "id,shop,amount,day\n", "shops.csv": "shop\n"})
    assert_finds(tried("orders.csv", [*SOUND, MISTAKES[0][0]]), MISTAKES[:1], after=len(SOUND))


def test_what_only_a_scan_would_tell_is_not_an_error(tried, monkeypatch):
    monkeypatch.setattr("prefect_dq.sources.outlines.START_BYTES", 1)
    write(Path(), {"a.json": [{"id": 1}], "a.jsonl": '{"id": 1}\n'})
    assert [(level, message[:9]) for level, message in tried("a.json", SOUND)] == [("warning", "Not tried")]
    assert [level for level, _ in tried("a.jsonl", [between("rare", 0)])] == ["warning"]


def test_a_project_is_tried_with_its_checkpoints_and_left_as_it_was(make_project, cli, tmp_path):
    url = shapes.trips_database(tmp_path / "t.db")
    tables = {"class_name": "InferredAssetSqlDataConnector"}
    sources = {"source": block(files=inferred()), "db": block(sql_engine(connection_string=url), tables=tables)}
    files = {
        "expectations/top.yml": [between("x", 0, {"$PARAMETER": "top"})],
        "expectations/alone.yml": [between("vendor", 0)],
        "checkpoints/a.yml": old_checkpoint(request("a.csv")),
        "checkpoints/b.yml": old_checkpoint(
            request("trips", datasource="db"), suite="top", evaluation_parameters={"top": 1}
        ),
    }
    root = make_project(files, {"a.csv": "x\n99\n"}, datasources=sources).root
    before = snapshot(tmp_path)

    def found(*flags):
        findings = json.loads(cli("lint", "--project", root, "--json", *flags).stdout)["findings"]
        return [(Path(one["file"]).name, one["level"]) for one in findings]

    assert found() == []
    assert found("--connect") == [("alone.yml", "warning")]
    assert found("--data", url, "--table", "trips") == [("alone.yml", "error")]
    assert found("--data", url, "--query", "SELECT 1 AS vendor") == []
    assert found("--suite", "small", "--data", url, "--query", "SELECT 1 AS y") == [("small.json", "error")]
    assert found(root / "expectations/top.yml", "--connect") == []
    assert found("--suite", "small", "--data", "absent.csv") == [("small.json", "error")]
    assert snapshot(tmp_path) == before
