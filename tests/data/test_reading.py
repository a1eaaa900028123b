"""What a reader leaves out or reinterprets, in every format and at every size."""

import csv
import datetime
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from prefect_dq import SourceError, fetch_data, split_rows, write_data
from prefect_dq.sources.files import FileData, open_frame
from prefect_dq.storage import locate
from tests.checking import between, expect, not_null, outcome, report_on, result_on

fetch = fetch_data.fn
BIG = 2**53 + 1


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["loaded", "streamed"])
def size(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr("prefect_dq.sources.files.IN_MEMORY_BYTES", 0)
        monkeypatch.setattr("prefect_dq.sources.files.IN_MEMORY_PARQUET_CELLS", -1)
        monkeypatch.setattr("prefect_dq.formats.delimited.CHUNK_CELLS", 1)
        monkeypatch.setattr("prefect_dq.formats.rows.BLOCK_BYTES", 16)
    return request.param


def save(text, name="t.csv"):
    locate(name).write(text.encode())
    return name


def sheet(rows, name="t.xlsx", **cells):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for address, value in cells.items():
        book.active[address] = value
    book.save(name)
    return name


def in_format(kind, cells):
    """A column `x` of these texts, beside a numbering."""
    rows = [("n", "x"), *((str(n), cell) for n, cell in enumerate(cells, 1))]
    if kind == "xlsx":
        return sheet(rows)
    if kind == "xml":
        return save("<t>" + "".join(f"<r><n>{n}</n><x>{x}</x></r>" for n, x in rows[1:]) + "</t>", "t.xml")
    if kind == "parts":
        for n, x in rows[1:]:
            save(f"n;x\n{n};{x}\n", f"parts/{n}.csv")
        return "parts"
    separator = {"csv": ";", "tsv": "\t", "fwf": "   "}[kind]
    return save("".join(f"{n}{separator}{x}\n" for n, x in rows), f"t.{kind}")


def column(data, name="x"):
    with open_frame(data if isinstance(data, FileData) else FileData(data), [name]) as opened:
        frame = opened.frame
        values = (
            frame[name].tolist() if isinstance(frame, pd.DataFrame) else frame.collect()[name].to_arrow().to_pylist()
        )
    return [None if pd.isna(value) else value for value in values]


def reading(data, *suite, **options):
    return " ".join(report_on(data, *(suite or [not_null()]), **options).to_dict()["validations"][-1]["reading"])


def forbidding(*values):
    return expect("column_values_to_not_be_in_set", column="x", value_set=list(values))


FORMATS = ["csv", "tsv", "parts", "xlsx", "fwf", "xml"]


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["7", "0042"], None),
        (["7", "+33612345678"], None),
        (["31E4", "77E2"], None),
        (["2.5", "9e999"], None),
        (["1", "98765432109876543210987"], None),
        (["1.5", str(BIG)], None),
        (["1", "2", "3o"], None),
        (["1", str(BIG)], [1, BIG]),
        (["-7", "NULL", str(BIG)], [-7, None, BIG]),
        (["30.000", "0,5"], [30_000, 0.5]),
    ],
)
def test_text_is_a_number_only_if_nothing_is_lost(size, kind, cells, values):
    assert column(in_format(kind, cells)) == (values or cells)


def test_signs_and_exponents_are_still_numbers(size):
    assert column(save("n,x\n1,+4\n2,-4\n3,1.5E10\n4,2e-300\n5, 6\n")) == [4, -4, 1.5e10, 2e-300, 6]


@pytest.mark.parametrize("cells", [["54321", "8", "1,000"], ["1", "2", "3,5"]])
def test_a_stray_comma_among_numbers_leaves_text(size, cells):
    assert column(save("n,x\n" + "".join(f'1,"{cell}"\n' for cell in cells))) == cells


def test_a_column_that_is_not_wanted_still_shows_the_decimal_mark(size):
    assert column(save("x;y\n1,250;0,5\n2;3\n")) == [1.25, 2]
    assert "decimal comma in column 'x'" in reading("t.csv")
    with pytest.raises(SourceError, match="`thousands`"):
        column(save("x;y\n1.250;2\n3.125;0,5\n"))


@pytest.mark.parametrize("kind", FORMATS)
def test_a_word_for_null_is_counted_unless_the_suite_names_it(size, kind):
    path = in_format(kind, ["mild", "None", "n/a", "None"])
    assert column(path) == ["mild", None, None, None]
    assert "1 `n/a` in column 'x', 2 `None` in column 'x'" in reading(path)
    assert outcome(result_on(path, forbidding("None"))) == "failed:2"
    assert "None" not in reading(path, forbidding("None"))
    assert outcome(result_on(path, between("n", max_value=1, row_condition='x == "n/a"'))) == "failed:1"


@pytest.mark.parametrize("kind", FORMATS)
def test_na_among_two_letter_codes_needs_a_decision(kind):
    path = in_format(kind, ["BW", "NA", "ZA"])
    with pytest.raises(SourceError, match="keep_default_na"):
        fetch(path)
    assert len(fetch(path, columns=["n"])) == 3
    assert outcome(result_on(path, forbidding("NA"))) == "failed:1"


def test_na_among_codes_is_settled_by_an_option_or_by_the_numbers(size):
    path = save("n,x\n1,BW\n2,NA\n")
    assert fetch(path, keep_default_na=True)["x"].isna().tolist() == [False, True]
    assert fetch(path, keep_default_na=False)["x"].tolist() == ["BW", "NA"]
    assert column(save("n,x\n1,BW\n2,NA\nNA,ZA\n")) == ["BW", None, "ZA"]


def test_a_fetched_frame_remembers_what_its_reader_did(caplog):
    path = save("Secret title\n\nn,x\n1,a\n2,N/A\n")
    frame = fetch(path)
    said = reading(path)
    assert reading(frame.head(2)) == said == " ".join(record.getMessage() for record in caplog.records)
    assert "1 line of title (line 1)" in said
    assert "Secret" not in said
    assert "keep_default_na" in result_on(frame, forbidding("N/A")).error
    assert outcome(result_on(frame.dropna(), forbidding("N/A"))) == "passed"
    frame.to_parquet("t.parquet")
    assert reading(fetch("t.parquet")) == reading(save("n,x\n1,a\n")) == ""


@pytest.mark.parametrize(
    ("text", "values", "said"),
    [
        ('n,x\n"a\nb",5\n,\n\nc,6\n,\n', [5, None, 6], "nulls (line 4). Set `skip_blank_lines=True`"),
        ("n,x\r\n,\r\na,6\r\n,\r\n,\r\n", [None, 6], "2 rows of bare separators (lines 4, 5)"),
        ('n,x\na,1\nb,2\nc,3\n5" nail,4\n,\nd,5\n', [1, 2, 3, 4, None, 5], "nulls (line 6)"),
        ("\nx\n\n5\n\n6\n\n", [None, 5, None, 6], "2 blank lines (lines 1, 7)"),
        ("x\n5\n  \n6", [5, None, 6], "nulls (line 3)"),
        ('x\n5\n""\n\n', [5, None], "1 blank line (line 4)"),
        ("n,x,,\n,,,\n", [], "2 columns with no name"),
    ],
)
def test_a_gap_between_rows_is_a_row_of_nulls(size, text, values, said):
    assert column(save(text)) == values
    assert said in reading("t.csv")
    assert len(fetch("t.csv", skip_blank_lines=True)) == len([v for v in values if v]) + text.count('""')


def test_sentences_stay_few_and_reach_each_partition():
    for n in range(12):
        save(f"n,x\n{n},1\n" + "\n" * 1000, f"parts/who=planted{n}/{n}.csv")
    said = "Left out 12,000 blank lines (lines 3, 4, 5, 6, 7 and more in 0.csv, and 11 more of the files)."
    assert reading("parts") == reading("parts", partition_by="n") == said


def test_a_row_that_may_be_data_is_never_quoted_as_a_header():
    save("n,x,y\n1,a,b\n", "parts/1.csv")
    with pytest.raises(SourceError, match="the second lacks 'y'") as raised:
        fetch(Path(save("n,x,planted\n1,a,b\n", "parts/2.csv")).parent)
    with pytest.raises(SourceError, match="may have no header") as again:
        fetch(Path(save("2,planted,c\n3,N/A,d\n", "parts/0.csv")).parent)
    assert "planted" not in f"{raised.value} {again.value} {reading('parts/0.csv')}"
    assert "1 `N/A` in column 2." in reading(save("ann,planted\nbob,N/A\n"))


def test_a_total_is_found_at_every_size_whichever_columns_are_read(size):
    with pytest.raises(SourceError, match="skipfooter"):
        column(save("n;x;y\na;p;1,5\nb;q;2\nTotal;;3,5\n"))
    assert column(save("n,x\nShell,1\nBP,2\nTotal,9\n")) == [1, 2, 9]


def test_a_long_cell_is_read_without_changing_the_csv_module():
    limit = csv.field_size_limit()
    assert len(fetch(save(f"n,x\n1,{'y' * 200_000}\n"))["x"][0]) == 200_000 > limit


def test_a_late_wide_value_of_fixed_width_is_whole():
    assert column(save("n x\n" + "1 1\n" * 150 + "1 123\n", "t.fwf"))[-1] == 123


def test_a_repeated_name_is_refused_in_other_formats():
    pq.write_table(pa.table([[1], [-1]], names=["x", "x"]), "t.parquet")
    for path in ("t.parquet", save("<t><r><x>-1</x><x>1</x></r></t>", "t.xml"), save("x x\n1 2\n", "t.fwf")):
        with pytest.raises(SourceError, match="repeated"):
            fetch(path)


def test_a_sheet_keeps_its_text_and_its_errors():
    assert column(sheet([["n", "x"], [1, "2.50"], [2, 2.5]])) == ["2.50", "2.5"]
    assert column(sheet([["n", "x"], [1, 7], [], [2, "#N/A"], [3, "#REF!"], [4, None]])) == ["7", "#N/A", "#REF!", None]
    assert "1 empty row (row 3)" in reading("t.xlsx")
    sheet([["x"], [1]], "a.xlsx"), sheet([["x"], ["1.0"]], "b.xlsx")
    assert column("[ab].xlsx") == ["1", "1.0"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["n", "x"], [1, "=A2+1"]], "formula in cell B2"),
        ([["x", "n", "x"], [1, 2, 3]], "same name"),
        ([["n", "x"], ["m", "kg"], [2, 3]], "second header row"),
    ],
)
def test_a_doubtful_sheet_is_refused(rows, message):
    with pytest.raises(SourceError, match=message):
        fetch(sheet(rows))


def test_a_formula_counts_by_its_stored_value_unless_that_is_a_stand_in():
    def storing(value):
        with zipfile.ZipFile(sheet([["n", "x"], [1, "=A2+1"]])) as old, zipfile.ZipFile("new.xlsx", "w") as new:
            for name in old.namelist():
                new.writestr(
                    name, old.read(name).replace(b"<v />", b"<v></v>").replace(b"<v></v>", b"<v>%d</v>" % value)
                )
        return "new.xlsx"

    assert column(storing(2)) == [2]
    with pytest.raises(SourceError, match="no stored value"):
        column(storing(0))


def test_a_hidden_sheet_is_read_only_by_name():
    book = openpyxl.load_workbook(sheet([["n", "x"], [1, 1]]))
    shown = book.create_sheet("shown")
    shown.append(["n", "x"]), shown.append([1, 2])
    book.active, book["Sheet"].sheet_state = 1, "veryHidden"
    book.save("t.xlsx")
    assert (column("t.xlsx"), fetch("t.xlsx", sheet_name="Sheet")["x"].tolist()) == ([2], [1])
    assert "1 other sheet" in reading("t.xlsx")


@pytest.mark.parametrize("orient", ["split", "table", "index"])
def test_json_in_another_layout_needs_its_option(orient):
    pd.DataFrame({"x": [5, 6], "sold_at": [1_700_000_000] * 2}).to_json("t.json", orient=orient)
    with pytest.raises(SourceError, match=f"orient='{orient}'"):
        fetch("t.json")
    assert fetch("t.json", orient=orient).to_dict("list") == {"x": [5, 6], "sold_at": [1_700_000_000] * 2}


@pytest.mark.parametrize("declared", [False, True])
def test_json_loses_no_key_and_no_digit(size, declared):
    def read(text):
        return column(FileData(save(text, "t.jsonl"), declared=declared))

    with pytest.raises(SourceError, match="line 2 has a repeated key"):
        read('{"x": 1}\n{"x": -1, "x": 1}\n')
    assert read(f'{{"x": {BIG}}}\n{{"x": null}}\n') == [BIG, None]
    assert read(f'{{"x": {BIG}}}\n{{"x": 0.5}}\n') == [BIG, 0.5]
    assert read('{"x": "12E5000"}\n{"x": "1"}\n') == ["12E5000", "1"]


FAR, FINE = datetime.datetime(9999, 1, 1), pd.Timestamp("2026-01-01 00:00:00.000000001")


@pytest.mark.parametrize(
    ("first", "second", "bound"),
    [
        (pa.array([BIG]), pa.array([1.0]), BIG - 1),
        (pa.array([BIG]), pa.array([0.5]), BIG - 1),
        (pa.array([2**63 + 1], pa.uint64()), pa.array([1]), 2**63),
        (pa.array([9]), pa.array([None], pa.string()), 8),
        (pa.array([FINE], pa.timestamp("ns")), pa.array([0], pa.timestamp("ms")), "2026-01-01"),
        (pa.array([FAR]), pa.array([0], pa.timestamp("ns")), "2030-01-01"),
        (pa.array([FAR]), pa.array([FINE], pa.timestamp("ns")), "2030-01-01"),
    ],
)
def test_parquet_parts_of_two_types_keep_each_value(size, first, second, bound):
    pq.write_table(pa.table({"x": first}), "1.parquet"), pq.write_table(pa.table({"x": second}), "2.parquet")
    assert column("*.parquet") == [*first.to_pylist(), *second.to_pylist()]
    assert outcome(result_on("*.parquet", between(max_value=bound))) == "failed:1"


@pytest.mark.parametrize("time", [FAR, datetime.datetime(1, 1, 1), FINE])
def test_times_as_spark_writes_them_do_not_wrap(size, time):
    times = pa.array([time], pa.timestamp("ns" if time is FINE else "us"))
    pq.write_table(pa.table({"x": times}), "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert outcome(result_on("t.parquet", between(min_value="1700-01-01", max_value="2026-01-01"))) == "failed:1"
    assert fetch("t.parquet")["x"].tolist() == [time]


def test_a_padded_folder_is_a_number_only_to_a_suite_that_wants_one(size):
    for day in ("03", "20"):
        write_data.fn(pd.DataFrame({"x": [-1]}), f"lake/day={day}/p.parquet")
    assert column("lake", "day") == ["03", "20"]
    for condition in ("day == 3", "day < 10", 'day == "03"'):
        assert outcome(result_on("lake", between(min_value=0, row_condition=condition))) == "failed:1"


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("store", ["local", "s3"])
def test_the_files_of_a_lake_table_are_refused(request, tmp_path, store, log):
    root = str(tmp_path) if store == "local" else request.getfixturevalue("bucket").url
    for key in ("sales/data/p.parquet", "plain/p.parquet"):
        write_data.fn(pd.DataFrame({"x": [1]}), f"{root}/lake/{key}")
    save("{}", f"{root}/lake/sales/{log}"), save("{}", f"{root}/lake/metadata/notes.json")
    for path in ("sales/data", "sales/data/p.parquet", "sales/d*/*.parquet", "", "**/*.parquet"):
        with pytest.raises(SourceError, match=r"lake/sales is (a Delta|an Iceberg) table"):
            fetch(f"{root}/lake/{path}")
    assert len(fetch(f"{root}/lake/plain")) == len(fetch(f"{root}/lake/*/p.parquet")) == 1


def test_a_declared_asset_is_read_as_gx_reads_it_unless_a_value_would_suffer(size):
    def declared(text):
        return FileData(save(text), "csv", declared=True)

    assert column(declared("n,x\n1,NA\n2,BW\n,\n")) == [None, "BW", None]
    assert column(declared("n;x\n1;2\n"), "n;x") == ["1;2"]
    assert column(declared("x,x\n1,2\n"), "x.1") == [2]
    assert column(declared("n,x\n1,12E5000\n")) == ["12E5000"]
    codes = declared("n,x\n1,007\n2,12\n")
    assert outcome(result_on(codes, between(min_value=8))) == "failed:1"
    assert "leading zero" in reading(codes, between(min_value=8))
    assert outcome(result_on(codes, forbidding("007"))) == "failed:1"
    assert column(FileData(sheet([["n", "x"], [1, "#N/A"], [], [2, 5]]), declared=True)) == ["#N/A", None, "5"]


UNDER_A_CAP = """
import resource, sys
import pandas, polars, openpyxl, psutil
from prefect_dq import SourceError
from prefect_dq.sources.files import FileData, read_frame

resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30,) * 2)
for path in sys.argv[1:]:
    for declared in (False, True):
        try:
            read_frame(FileData(path, declared=declared))
        except SourceError as error:
            print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on address space")
def test_sparse_input_is_refused_before_it_fills_memory():
    records = [{f"k{n}": 1} for n in range(30_000)]
    paths = [
        sheet([["n", "x"], [1, 2]], XFD1048576=" "),
        save("\n".join(map(json.dumps, records)), "t.jsonl"),
        save(json.dumps({f"c{n}": record for n, record in enumerate(records)}), "t.json"),
        save(json.dumps([[1] * 30_000, *[[1]] * 30_000]), "lists.json"),
        save(",".join(f"c{n}" for n in range(3000)) + "\n" + ",\n" * 50_000 + ",".join("1" * 3000)),
        save("<t>" + "".join(f"<r><k{n}>1</k{n}></r>" for n in range(30_000)) + "</t>", "t.xml"),
    ]
    run = subprocess.run([sys.executable, "-c", UNDER_A_CAP, *paths], capture_output=True, text=True, timeout=100)
    assert run.stdout.count("The limit is 5,000,000 cells") == 12, run.stderr


@pytest.mark.parametrize("gap", [" , ", '" ",""', ",\t"])
def test_a_row_of_spaces_is_a_row_of_nulls(size, gap):
    assert column(save(f"x,n\n1,2\n{gap}\n3,4\n")) == [1, None, 3]
    assert column("t.csv", "n") == [2, None, 4]
    assert "nothing but spaces" in reading("t.csv")


def test_control_characters_are_content(size):
    assert column(save("n,x\n1,a\n,\x02\n")) == ["a", "\x02"]


def test_only_the_very_header_is_a_repeated_one(size):
    assert column(save("x,question 1\nx,question 2\n")) == ["x"]
    for header in ("n,x", '"n","x"'):
        with pytest.raises(SourceError, match="line 3 is a second header"):
            column(save(f"\ufeff{header}\n1,2\n" * 2))


def test_rows_that_only_resemble_units_or_a_total_are_data():
    assert column(save("n,x\nShell,0\nBP,0\nTotal,0\n")) == [0, 0, 0]
    assert column(save("n,x\nlate,late\n1,2\n3,4\nlate,5\n6,7\n")) == ["late", "2", "4", "5", "7"]


def test_one_number_does_not_make_a_title_of_a_header():
    with pytest.raises(SourceError, match="skiprows"):
        fetch(save("sizes on sale\nS|M\nL|XL\nM|42\n"))
    assert column(save("Prices in May\nn,x\ntea,$5\npie,$6\n")) == ["$5", "$6"]


@pytest.mark.parametrize("text", ["ann,planted\nbob,N/A\n", "ann,planted,\nbob,N/A,5\n", "1 Elm,planted\n2 Oak,N/A\n"])
def test_a_first_row_of_text_is_not_logged_as_names(caplog, text):
    fetch(save(text))
    assert "1 `N/A` in column 2." in caplog.text


@pytest.mark.parametrize("kind", ["csv", "xlsx", "fwf"])
def test_an_index_is_typed_like_a_column(kind):
    path = in_format(kind, ["007", "12"])
    assert list(fetch(path, index_col="x").index) == list(fetch(path, index_col=1, columns="n").index) == ["007", "12"]
    assert list(fetch(path, index_col=[0, 1]).index) == [(1, "007"), (2, "12")]


def test_options_that_choose_or_type_columns_work_in_each_format():
    assert fetch(in_format("fwf", ["007"]), usecols=["x"]).to_dict("list") == {"x": ["007"]}
    assert fetch(in_format("xml", ["2026-01-02"]), parse_dates=["x"])["x"][0] == pd.Timestamp("2026-01-02")
    assert fetch(sheet([["n", "x"], [1, 2.5], [2, None]]), dtype_backend="pyarrow")["x"].dropna().tolist() == [2.5]
    assert column(in_format("xlsx", ["TRUE", "false"])) == ["TRUE", "false"]


def test_what_lies_inside_an_xml_field_is_said_to_be_left_out():
    assert "inner elements of 1 field" in reading(in_format("xml", ["<price>-5</price>", "3"]))


@pytest.mark.parametrize("cells", [{"n": [1, 2], "x": ["a\rb", "c"]}, {"x": ["a;b", "1;2", None, "3;4"]}])
def test_written_text_comes_back_whole(cells):
    assert column(write_data.fn(pd.DataFrame(cells), "t.csv")) == cells["x"]


def test_bytes_that_are_no_text_can_be_written():
    assert column(write_data.fn(pd.DataFrame({"x": [b"\xff"]}), "t.csv")) == [str(b"\xff")]


def test_an_object_is_read_with_few_listings_and_needs_none(s3_proxy, make_bucket):
    folder = f"{make_bucket().url}/a/b/c"
    s3_proxy.inject(403, path="list-type", times=None)
    for name, listings in (("t.csv", 0), ("t.parquet", 1)):
        assert column(write_data.fn(pd.DataFrame({"x": [1]}), f"{folder}/{name}")) == [1]
        assert sum("list-type" in path for _, path in s3_proxy.requests) == listings


@pytest.mark.parametrize(
    ("cells", "regex", "verdict"),
    [
        (["1.10", "2.5"], r"^\d\.\d$", "failed:1"),
        (["1.10", "2.50"], r"^\d\.\d\d$", "passed"),
        ([" 12", "34"], r"^\d+$", "failed:1"),
        (["1,5", "2"], "^[^,]*$", "failed:1"),
        (["12345", ""], r"^\d{5}$", "passed"),
    ],
)
def test_a_regex_sees_numbers_as_the_file_spells_them(size, cells, regex, verdict):
    spelling = expect("column_values_to_match_regex", column="x", regex=regex)
    assert outcome(result_on(in_format("csv", cells), spelling)) == verdict


def test_numbers_stay_numbers_for_a_suite_that_also_counts_with_them():
    spelling = expect("column_values_to_match_regex", column="x", regex=r"^\d")
    assert report_on(in_format("csv", ["1.10", "10.00"]), spelling, between(max_value=10)).status == "passed"
    short = expect("column_values_to_match_regex", column="x", regex=r"^\d\.", row_condition="x > 9")
    assert outcome(result_on("t.csv", short)) == "failed:1"


def test_too_many_bare_separators_shift_no_value(size):
    with pytest.raises(SourceError, match="line 2 has no values"):
        column(save("n,x\n,,,\n1,-2\n"))
    assert fetch("t.csv", skip_blank_lines=True)["x"].tolist() == [-2]


def test_a_word_for_null_that_a_regex_forbids_is_text(size):
    path, rule = (
        in_format("csv", ["ok", "N/A"]),
        expect("column_values_to_not_match_regex", column="x", regex="(?i)n/a"),
    )
    assert outcome(result_on(path, rule)) == "failed:1"
    assert "keep_default_na" in result_on(fetch(path), rule).error


def test_an_empty_object_reaches_the_quarantine():
    path = save('[{"x": null, "more": {}}, {"x": 1}]', "t.json")
    split = split_rows.fn(path, [not_null()], max_bad_fraction=0.5, quarantine="rejects")
    assert fetch(split.report.quarantine.url)["more"].tolist() == ["{}"]


@pytest.mark.parametrize("cells_in_memory", [0, 1000])
def test_a_folder_that_a_column_of_the_file_hides_is_listed(tmp_path, monkeypatch, cells_in_memory):
    monkeypatch.setattr("prefect_dq.sources.files.IN_MEMORY_PARQUET_CELLS", cells_in_memory)
    (tmp_path / "year=2024").mkdir()
    pd.DataFrame({"year": [1999]}).to_parquet(tmp_path / "year=2024" / "a.parquet")
    with open_frame(FileData(str(tmp_path)), None) as opened:
        assert [sentence[:22] for sentence in opened.reading] == ["Left out 1 folder name"]


@pytest.mark.parametrize(("text", "cause"), [("\n" * 150 + "id,x\n1,2\n", "skiprows"), ("id,x\n1,a\0b\n", "NUL")])
def test_the_error_names_the_cause_of_a_file_that_is_not_empty_or_badly_encoded(text, cause):
    with pytest.raises(SourceError, match=cause):
        fetch_data.fn(save(text))


def test_a_number_that_is_too_large_for_its_date_format_is_kept_and_not_quoted(recwarn):
    book = openpyxl.load_workbook(sheet([["x"], [datetime.date(2024, 1, 31)], [4111111111111]]))
    book.active["A3"].number_format = "yyyy-mm-dd"
    book.save("t.xlsx")
    assert column("t.xlsx") == [datetime.datetime(2024, 1, 31), 4111111111111]
    assert not recwarn


@pytest.mark.back_end
def test_a_row_that_a_style_hides_is_read():
    page = '<table><tr><th>x</th></tr><tr><td>1</td></tr><tr style="display: none"><td>-1</td></tr></table>'
    assert column(save(page, "t.html")) == [1, -1]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.xml", '<t xmlns:a="a" xmlns:b="b"><r><a:x>-1</a:x><b:x>1</b:x></r></t>'),
        pytest.param("t.html", "<table><tr><th>x<th>x<tr><td>1<td>-1</table>", marks=pytest.mark.back_end),
    ],
)
def test_a_repeated_name_is_refused_in_markup(name, text):
    with pytest.raises(SourceError, match="repeated column name"):
        fetch(save(text, name))


def test_true_among_fractions_is_no_number(size):
    assert list(map(repr, column(save('[{"x": 1.5}, {"x": true}]', "t.json")))) == ["1.5", "True"]


def test_folder_names_in_another_encoding_stay_apart():
    for name in ("%E8", "%E9"):
        save("n\n1\n", f"t/x={name}/a.csv")
    assert column("t") == ["\\xe8", "\\xe9"]
