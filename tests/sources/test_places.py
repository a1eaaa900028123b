"""Each sample of a failure comes with the key or line of its row."""

import gzip
import random
from uuid import uuid4

import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy as sa

from prefect_dq import SqlQuery, SqlTable
from prefect_dq.sources.files import FileData
from tests.back_ends.delta import library
from tests.checking import between, expect, not_null, report_on, result_on
from tests.servers.databases import run_sql
from tests.sources.sources import SOURCES, on_source, validations
from tests.sources.verdicts import rule
from tests.sql.tables import rows_query

ROWS = pa.table({"id": [10, 11, 12, 13, 14], "shop": list("nsnss"), "x": [1, 7, 8, 1, 9], "y": [1, 2, 3, 1, 9]})
SMALL = between(max_value=5)
UNIQUE_ID = expect("column_values_to_be_unique", column="id")
# Each with the positions of the rows that break it.
CASES = [
    (SMALL, [1, 2, 4]),
    (between(max_value=5, row_condition='shop == "s"', condition_parser="pandas"), [1, 4]),
    (between(max_value=5, result_format="COMPLETE"), [1, 2, 4]),
    (expect("column_pair_values_to_be_equal", column_A="x", column_B="y"), [1, 2]),
    (expect("column_values_to_be_unique", column="x"), [0, 3]),
    (expect("compound_columns_to_be_unique", column_list=["x", "y"]), [0, 3]),
    (rule("x + y < 10"), [2, 4]),
]


def place_of(source, position):
    if source.endswith("csv"):
        return {"(line)": position + 2}
    if source == "streamed_parquet":
        return {"(file)": f"part-{position // 2 * 2:04}.parquet", "(row)": position % 2 + 1}
    if source == "small_parquet":
        return {"(row)": position + 1}
    is_frame = source in ("pandas", "nullable_pandas", "polars", "arrow")
    return {"(index)": position} if is_frame else {"id": position + 10}


def found(result):
    """A database gives its rows in any order."""
    return sorted(zip(result.places, result.result["partial_unexpected_list"], strict=True), key=repr)


def wanted(source, result, positions):
    rows = ROWS.select(list(result.columns)).take(positions).to_pylist()
    values = [row["x"] if len(row) == 1 else list(row.values()) if "pair" in result.type else row for row in rows]
    return sorted(zip([place_of(source, at) for at in positions], values, strict=True), key=repr)


@pytest.mark.parametrize("source", [on_source(name) for name in SOURCES])
def test_every_source_places_its_samples(source, request):
    (whole,) = validations(source, ROWS, [UNIQUE_ID, *(case for case, _ in CASES)], request)
    for result, (_, positions) in zip(whole.results[1:], CASES, strict=True):
        assert found(result) == wanted(source, result, positions)
    north, south = (
        one.results[0] for one in validations(source, ROWS, [SMALL, UNIQUE_ID], request, partition_by="shop")
    )
    assert (found(north), found(south)) == (wanted(source, north, [2]), wanted(source, south, [1, 4]))


def test_a_pass_has_no_places():
    assert result_on(ROWS, between(max_value=5, mostly=0.1)).places == ()


@pytest.mark.parametrize("result_format", ["SUMMARY", "BASIC"])
@pytest.mark.parametrize("values", [[1, None, 7, 8], [1, None, 7, 8.5j]], ids=["polars", "gx"])
@pytest.mark.parametrize(
    ("index", "places"),
    [
        (pd.Index(list("dcba")), [{"(index)": "b"}, {"(index)": "a"}]),
        (pd.Index([5, 6, 6, 5]), [{"(index)": 6}, {"(index)": 5}]),
        (pd.Index(list("abcd"), name="code"), [{"code": "c"}, {"code": "d"}]),
        (
            pd.MultiIndex.from_product([[1, 2], ["ab", "c"]], names=["n", "m"]),
            [{"n": 2, "m": "ab"}, {"n": 2, "m": "c"}],
        ),
    ],
)
def test_pandas_gives_the_label(index, places, values, result_format):
    frame = pd.DataFrame({"x": pd.array(values, object)}, index)
    result = result_on(
        frame, expect("column_values_to_be_in_set", column="x", value_set=[1]), result_format=result_format
    )
    assert result.engine == ("gx" if isinstance(values[-1], complex) else "polars")
    assert list(result.places) == places


def test_an_orphan_has_its_line(tmp_path):
    (path := tmp_path / "rows.csv").write_text("shop,x\nn,1\n\ns,7\nn,8\n")
    known = expect("column_values_to_exist_in", column="x", reference="known")
    report = report_on(path, known, references={"known": pd.DataFrame({"x": [1]})}, partition_by="shop")
    assert [one.results[0].places for one in report.validations] == [({"(line)": 5},), ({"(line)": 4},)]


@pytest.mark.parametrize("seed", range(12))
def test_a_line_is_the_one_that_an_editor_shows(seed, tmp_path, monkeypatch):
    """Each row's `x` is the line on which it starts."""
    chance = random.Random(seed)
    monkeypatch.setattr("prefect_dq.formats.rows.BLOCK_BYTES", 64)
    monkeypatch.setattr("prefect_dq.formats.table_file._BYTES_AT_ONCE", 3)
    if seed % 2:
        monkeypatch.setattr("prefect_dq.sources.files.IN_MEMORY_BYTES", 0)
        monkeypatch.setattr("prefect_dq.formats.delimited.CHUNK_CELLS", 20)
    options = chance.choice([{}, {}, {"skip_blank_lines": True}, {"quotechar": '"'}, {"comment": "#"}])
    text = chance.choice(["", "\n", "Sales of March\n\n"]) + "note,x,y\n"
    for _ in range(40):
        text += chance.choice(["", "", "\n", ",,\n", "# remark\n" * ("comment" in options)])
        note = chance.choice(["a", "b", '"two\nlines"', '"a\n\n""b"""'])
        text += f"{note},{text.count(chr(10)) + 1},0\n"
    path = tmp_path / "rows.csv.gz"
    path.write_bytes(gzip.compress(text.replace("\n", chance.choice(["\n", "\r\n"])).encode()))
    every = {"result_format": "SUMMARY", "partial_unexpected_count": 40}
    result = result_on(FileData(str(path), reader_options=options), between(max_value=0, result_format=every))
    assert len(result.places) == 40
    assert list(result.places) == [{"(line)": line} for line in result.result["partial_unexpected_list"]]


@pytest.mark.parametrize(
    ("name", "text", "options", "place"),
    [
        ("a.csv", "x,y\n1,1\n,\n", {"skip_blank_lines": False}, {"(line)": 3}),
        ("a.csv", "x\n1\n\n2\n", {}, {"(line)": 3}),
        ("a.csv", "x,y\n1,1\n1,1\n,1\n", {"skiprows": [1]}, {"(line)": 4}),
        ("a.csv", "x,y\n1,1\n1,1,1\n,1\n", {"on_bad_lines": "skip"}, {"(line)": 4}),
        ("a.csv", "1,1\n,1\n", {"names": ["x", "y"]}, {"(line)": 2}),
        ("a.csv", "x,y~1,1~,1", {"lineterminator": "~"}, {"(row)": 2}),
        ("a.jsonl", '{"x": 1}\n\n{"x": null}\n', {}, {"(line)": 3}),
        ("a.json", '[\n{"x": 1},\n{"x": null}]', {}, {"(row)": 2}),
        ("a.fwf", "y  x\n1  1\n\n2   \n", {}, {"(line)": 4}),
    ],
)
def test_text_files(name, text, options, place, tmp_path):
    (path := tmp_path / name).write_text(text)
    data = FileData(str(path), path.suffix[1:], options)
    assert result_on(data, not_null()).places == (place,)


def test_a_sheet_gives_its_own_row_number(tmp_path):
    cells = [["Sales of March", None], [None, None], ["x", "y"], [1, 1], [None, None], [7, 1]]
    pd.DataFrame(cells).to_excel(path := tmp_path / "a.xlsx", header=False, index=False)
    assert result_on(path, SMALL).places == ({"(row)": 6},)


def test_a_folder_names_the_file(tmp_path):
    for name, text in {"a.csv": "x,y\n7,0\n1,0\n", "b.csv": "x,y\n", "c.csv": "x,y\n\n8,0\n"}.items():
        (tmp_path / name).write_text(text)
    assert result_on(tmp_path, SMALL).places == ({"(file)": "a.csv", "(line)": 2}, {"(file)": "c.csv", "(line)": 3})


def test_filtered_parquet_has_no_row_numbers(tmp_path):
    ROWS.to_pandas().to_parquet(path := tmp_path / "a.parquet")
    result = result_on(FileData(str(path), reader_options={"filters": [("shop", "=", "s")]}), SMALL)
    assert (result.result["unexpected_count"], result.places) == (2, ())


@pytest.fixture(params=["sqlite", "postgresql", "mariadb", on_source("duckdb")])
def keyed(request):
    """A table with a primary key of two columns."""
    name = f"keyed_{uuid4().hex[:8]}"
    making = [
        f"CREATE TABLE {name} (shop VARCHAR(5), n INTEGER, x INTEGER, PRIMARY KEY (shop, n))",
        f"INSERT INTO {name} VALUES ('n', 1, 1), ('n', 2, 7), ('s', 1, 1), ('s', 3, 8)",
    ]
    if request.param == "duckdb":
        with library("duckdb").connect() as connection:
            connection.execute(";".join(making))
            yield SqlTable(connection, name)
        return
    url = request.getfixturevalue(f"{request.param}_url")
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        for statement in making:
            connection.exec_driver_sql(statement)
    yield SqlTable(url, name)


def test_a_table_gives_its_primary_key(keyed):
    small, unique = report_on(keyed, SMALL, expect("column_values_to_be_unique", column="x")).validations[0].results
    assert found(small) == [({"shop": "n", "n": 2}, 7), ({"shop": "s", "n": 3}, 8)]
    assert found(unique) == [({"shop": "n", "n": 1}, 1), ({"shop": "s", "n": 1}, 1)]
    assert result_on(SqlQuery(keyed.connection, f"SELECT * FROM {keyed.table}"), SMALL).places == ()


def test_a_key_of_the_users_choice_is_not_stored_twice(keyed):
    named = {"result_format": "SUMMARY", "unexpected_index_column_names": ["n"]}
    result = result_on(keyed, SMALL, result_format=named)
    assert (len(result.result["partial_unexpected_index_list"]), result.places) == (2, ())


def test_the_key_costs_no_scan_and_a_pass_does_not_ask_for_it(keyed):
    seen = []

    def record(connection, cursor, statement, *_):
        seen.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", record)
    try:
        result_on(keyed, between(max_value=5, mostly=0.5), explain=False)
        passing, seen[:] = list(seen), []
        result_on(keyed, SMALL, explain=False)
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", record)
    samples = [[one for one in run if "dq_samples" in one] for run in (passing, seen)]
    assert [["shop" in one for one in run] for run in samples] == [[False], [True]]


def test_a_failed_query_shows_a_few_of_its_rows(keyed):
    query = rows_query("SELECT a.shop, a.x FROM {batch} a CROSS JOIN {batch} b WHERE a.x > 5")
    report = report_on(keyed, query, sensitive=["n"])
    result = report.validations[0].results[0].result
    assert (result["observed_value"], len(result["details"]["unexpected_rows"])) == (8, 5)
    assert {(row["shop"], row["x"]) for row in result["details"]["unexpected_rows"]} == {("n", 7), ("s", 8)}
    assert "| `shop` | `x` |" in report.to_markdown()
    masked = result_on(keyed, rows_query("SELECT * FROM {batch} WHERE x = 8"), sensitive=["shop"])
    assert masked.result["details"]["unexpected_rows"] == [{"shop": "[masked]", "n": 3, "x": 8}]
    none = {"result_format": "SUMMARY", "partial_unexpected_count": 0}
    assert result_on(keyed, query, result_format=none).result == {"observed_value": 8}


def test_a_cell_that_cannot_be_read_costs_a_query_only_its_rows(postgresql_url):
    run_sql(postgresql_url, "CREATE TABLE t AS SELECT 0 AS x")
    result = result_on(SqlTable(postgresql_url, "t"), rows_query("SELECT 1 / x AS y FROM {batch}"))
    assert (result.status, result.result) == ("failed", {"observed_value": 1})


@pytest.mark.filterwarnings("error::sqlalchemy.exc.SAWarning")
def test_postgresql_gives_its_key_beside_bigquerys_driver(postgresql_url):
    library("sqlalchemy_bigquery")
    making = 'CREATE TABLE "S"."a""B" (x INT, id INT PRIMARY KEY)', """INSERT INTO "S"."a""B" VALUES (7, 1)"""
    run_sql(postgresql_url, 'CREATE SCHEMA "S"', *making)
    assert result_on(SqlTable(postgresql_url, 'a"B', schema="S"), SMALL).places == ({"id": 1},)


def test_a_fault_in_finding_places_leaves_the_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr("prefect_dq.formats.table_file.RowStarts.at", None)
    (path := tmp_path / "a.csv").write_text("x,y\n7,0\n")
    result = result_on(path, SMALL)
    assert (result.status, result.result["partial_unexpected_list"], result.places) == ("failed", [7], ())
