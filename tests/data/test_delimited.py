"""CSV files as people save them."""

import csv
import io
import random
import traceback
from functools import partial

import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal

from prefect_dq import ProjectError, SourceError, fetch_data
from prefect_dq.formats.table_file import IS_OLDER_PANDAS
from prefect_dq.sources.files import FileData, open_frame, read_frame

exactly_as_pandas = partial(pd.read_csv, **({"float_precision": "round_trip"} if IS_OLDER_PANDAS else {}))

CLEAN = "id,name,zip,amount\n1,Zoë,01234,1234.5\n2,Ann,94110,20.25\n"
EXPECTED = pd.DataFrame({"id": [1, 2], "name": ["Zoë", "Ann"], "zip": ["01234", "94110"], "amount": [1234.5, 20.25]})
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def save(tmp_path):
    def save(text, name="data.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return str(tmp_path / name)

    return save


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n  \n\n"),
    "bare separators": CLEAN + ",,,\n\n , ,,\n",
    "bare separators and CR": (CLEAN + ",,,\n").replace("\n", "\r"),
    "spare separator": CLEAN.replace("\n", ",\n"),
    "spaces around names": CLEAN.replace("name", " name "),
    "quoted names after spaces": CLEAN.replace("id,name,zip", '"id", "name","zip"'),
    "space after a quote": CLEAN.replace("20.25", '"20.25" '),
    "title of two lines": "Sales\nJanuary 2024\n" + CLEAN,
    "title": "Sales\n" + CLEAN,
    "title with a comma": "Sales, January\n\n" + CLEAN,
    "padded title": "Sales,,,\n,,,\n" + CLEAN,
    "export details": "Exported,2024-01-31\nBy,Ann\n\n" + CLEAN,
    "title and semicolons": "Sales, January\n" + EUROPEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234,5", "1.234,5"),
    "thousands spaces": EUROPEAN.replace("1234,5", "1\u00a0234,5"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
}


@pytest.mark.parametrize("variant", SAME_AS_CLEAN)
def test_a_variant_gives_the_clean_result(save, variant):
    assert_frame_equal(fetch_data.fn(save(SAME_AS_CLEAN[variant], "DATA.CSV")), EXPECTED)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("# made, today\n" + CLEAN.replace("20.25", "20.25# a, b"), {"comment": "#"}),
        ("a,b\nc\n" + CLEAN, {"skiprows": 2}),
        ("a,b\nc\n" + CLEAN + ",,,\n", {"skiprows": lambda row: row < 2}),
        ("a\n" + CLEAN, {"header": 1}),
        (CLEAN.partition("\n")[2], {"names": list(EXPECTED)}),
        (CLEAN + "end\n", {"skipfooter": 1}),
        (CLEAN + "3\n", {"nrows": 2}),
        (CLEAN + "1,2,3,4,5\n", {"on_bad_lines": "skip"}),
        (CLEAN.replace(",", "::"), {"sep": "::"}),
        (CLEAN.replace(",", " \t "), {"sep": r"\s+"}),
        (CLEAN.replace(",", ";"), {"delimiter": ";"}),
        (CLEAN.replace("\n", ",x\n"), {"usecols": list(EXPECTED)}),
        (CLEAN.replace("Ann", "'Ann'"), {"quotechar": "'"}),
        (CLEAN, {"dtype": {"id": "int64"}}),
        (CLEAN, {"engine": "pyarrow", "low_memory": True}),
        (EUROPEAN, {"decimal": ","}),
    ],
)
def test_pandas_options_are_obeyed(save, text, options):
    assert_frame_equal(fetch_data.fn(save(text), **options), EXPECTED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a,b\n1,"two\nlines"\nplanted\n', "line 4 has 1 field"),
        ("a,b\n1,2\n3,4,planted\n", "line 3 has 3 field"),
        ("a,b\nplanted,1,2\nx,3,4\n", "line 2 has 3 field"),
        ("a,b,c\n1,2\n3,4,5,planted\n", "line 2 has 2 field"),
        ('a,b\n1,"planted\n2,3\n', "well-formed"),
        ("a;b\nplanted;1,234\n", "`decimal` or `thousands`"),
        ('a,b\nplanted,"1,5"\n', "`decimal` or `thousands`"),
        ("a;b\n1.200;1,5\n", "`decimal` or `thousands`"),
        ("Who,,What\nid,name,amount\n1,planted,2\n", "`skiprows`"),
        ("item,n\nplanted,1\nb,2\nTotal,3\n", "skipfooter=1"),
        ("a,b\n\nx,y,planted\n", "line 3 has 3 field"),
        ("", "empty"),
        ("a;b\nplanted;30.000\nx;8\n", "`decimal` or `thousands`"),
        ("a,b,a\n1,planted,2\n", "columns 1 and 3 have the same name, 'a'"),
        ("a,b, b\n1,2,planted\n", "columns 2 and 3 have the same name"),
        ("7,planted,planted\n8,x,y\n", "columns 2 and 3 have the same name"),
        ("n,load,span\nplanted,kg,m\nx,1,2\n", "second header row"),
        ("n,load\n,kg\nplanted,1\n", "second header row"),
        ("who,where\nplanted,y\nwho,where\nz,w\n", "line 3 is a second header row"),
        ('a,b\n1,x\n2,"planted\n3,"y\n', "line 3 .* closes in mid-field"),
        ("full name\nplanted,Ann\nRay,Bob\n", "`skiprows=1`"),
        ("pet\nplanted\np,q\n1,2\n", "line 3 has 2 field"),
        ("n\n1\n2\n\np,q\n1,planted\n", "line 5 has 2 field"),
        ("a,b\n1,planted\0more\n", "`encoding`"),
        ("land,n\nNA,planted\nZA,x\n", "keep_default_na"),
    ],
)
def test_a_doubtful_file_is_refused_by_cause_and_without_its_values(save, text, message):
    with pytest.raises(SourceError, match=message) as raised:
        fetch_data.fn(save(text))
    assert "planted" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_needs_its_option(save, encoding):
    path = save(CLEAN, encoding=encoding)
    with pytest.raises(SourceError, match="`encoding`"):
        fetch_data.fn(path)
    assert_frame_equal(fetch_data.fn(path, encoding=encoding), EXPECTED)


def test_a_wrong_option_or_column_is_named(save):
    with pytest.raises(ProjectError, match="seperator"):
        fetch_data.fn(save(CLEAN), seperator=";")
    with pytest.raises(ProjectError, match="Did you mean 'name'"):
        fetch_data.fn(save(CLEAN), columns=["Name"])


@pytest.mark.parametrize(
    "text",
    [
        "tags\na;b\nc;d\n",
        "name\nAnn Lee\nBob Ray\n",
        "a,b\nx;y;z,1\nu;v;w,2\n",
        ",v\n0,a\n",
        "id,tag list\nx,a;b\ny,c;1\nz,d;2\n",
        "id,a|b\n1,c|d\n",
    ],
)
def test_text_that_holds_a_separator_is_not_split(save, text):
    assert_frame_equal(fetch_data.fn(save(text)), exactly_as_pandas(io.StringIO(text)))


def test_columns_may_be_named_for_years_under_a_title(save):
    assert list(fetch_data.fn(save("Sales\n\nshop,2023,2024\na,1,2\n"))) == ["shop", "2023", "2024"]


def test_codes_are_found_beside_an_index_that_has_no_name(save):
    assert fetch_data.fn(save("a,b\nx,1,01\n"), index_col=0).to_dict("list") == {"a": [1], "b": ["01"]}


def test_a_declared_asset_is_typed_as_gx_would(save):
    assert read_frame(FileData(save(CLEAN), "csv", declared=True))["zip"].tolist() == [1234, 94110]


@pytest.mark.filterwarnings("error::pandas.errors.DtypeWarning")
def test_a_late_value_types_its_whole_column(save):
    frame = fetch_data.fn(save("code,mixed\n" + "1,1\n" * 300_000 + "01,x\n"))
    assert frame.iloc[[0, -1]].to_numpy().tolist() == [["1", "1"], ["01", "x"]]


def test_a_ragged_row_is_found_in_a_column_that_is_not_wanted(save, monkeypatch):
    monkeypatch.setattr("prefect_dq.sources.files.IN_MEMORY_BYTES", 0)
    with pytest.raises(SourceError, match="line 4"), open_frame(FileData(save(CLEAN + "3,Bob,1\n")), ["id"]):
        pass


CELLS = [
    ["1", "-20", "0", "+3", " 4", ""],
    ["0.1", "1e-7", "2", "NaN", "inf", "0.30000000000000004"],
    ["True", "false", "NA"],
    ["12", "007", " 01"],
    ["a b", "x,y", 'say "hi"', "two\nlines", "é;|", "null", "5"],
    ["2024-01-02", "09:30"],
    [""],
]


@pytest.mark.parametrize("seed", range(40))
def test_types_and_values_are_pandas_own_in_memory_and_streamed(save, monkeypatch, seed):
    pick = random.Random(seed)
    monkeypatch.setattr("prefect_dq.formats.rows.BLOCK_BYTES", pick.choice([64, 4096]))
    monkeypatch.setattr("prefect_dq.formats.delimited.CHUNK_CELLS", 12)
    monkeypatch.setattr("prefect_dq.sources.files.IN_MEMORY_BYTES", 0)
    kinds = [pick.choice(CELLS) for _ in range(pick.randint(1, 4))]
    names = ["id", *(f"c{n}" for n in range(len(kinds)))]
    rows = [[str(n), *map(pick.choice, kinds)] for n in range(pick.randint(1, 14))]
    sep, quoting, end = (
        pick.choice(",;\t"),
        pick.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        pick.choice(["\n", "\r\n"]),
    )

    def saved(rows):
        text = io.StringIO()
        csv.writer(text, delimiter=sep, quoting=quoting, lineterminator=end).writerows([names, *rows])
        return save(text.getvalue())

    codes = {name: str for name, *cells in zip(names, *rows, strict=True) if {"007", " 01"} & set(cells)}
    expected = exactly_as_pandas(saved(rows), sep=sep, dtype=codes)
    at = pick.randrange(len(rows))
    gap = [""] * len(names)
    spaced = [*rows[:at], gap, *rows[at:], gap]
    assert_frame_equal(fetch_data.fn(saved([*rows, gap])), expected, check_exact=True)
    assert_frame_equal(fetch_data.fn(saved(spaced), skip_blank_lines=True), expected, check_exact=True)
    with_nulls = exactly_as_pandas(saved(spaced[:-1]), sep=sep, dtype=codes)
    assert_frame_equal(fetch_data.fn(saved(spaced)), with_nulls, check_exact=True)
    with open_frame(FileData(saved(rows)), names[1:]) as opened:
        assert opened.columns == names
        streamed = opened.frame.collect(engine="streaming")
    assert streamed.equals(pl.from_pandas(expected[names[1:]]))
    assert streamed.dtypes == pl.from_pandas(expected[names[1:]]).dtypes

    rows[at] = pick.choice([[*rows[at], "9"], rows[at][:-1]])
    with pytest.raises(SourceError, match="field"):
        fetch_data.fn(saved(rows), sep=sep)
