"""What is particular to a foreign key in files, in databases and in plain GX."""

import sqlite3
from contextlib import closing

import great_expectations as gx
import pandas as pd
import polars as pl
import pytest

from prefect_dq import ProjectError, SourceError, SqlTable, fetch_data, split_rows, validate
from prefect_dq.engine.plan import problem_with
from prefect_dq.expectations import ExpectColumnValuesToExistIn
from prefect_dq.formats.combine import Parts
from prefect_dq.model.suite import ExpectationSpec
from prefect_dq.sources.files import FileData
from tests.checking import expect, not_null, outcome, report_on, result_on


def key(**arguments):
    return expect("column_values_to_exist_in", **{"column": "k", "reference": "known", **arguments})


def suite_of(*expectations):
    return {"name": "suite", "expectations": list(expectations)}


def csv(folder, name, cells):
    path = folder / f"{name}.csv"
    path.write_text("k,n\n" + "".join(f"{cell},1\n" for cell in cells))
    return str(path)


@pytest.fixture
def parsed(monkeypatch):
    """The names of the files, each time that one is read."""
    names, start = [], Parts.__init__

    def counting(self, files, *more):
        names.extend(file.path.name for file in files)
        start(self, files, *more)

    monkeypatch.setattr(Parts, "__init__", counting)
    return names


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("ours", "theirs", "expected", "missing"),
    [
        (["007", "12"], ["7", "12"], "failed:1", 0),
        (["7", "12"], ["007", "12"], "failed:1", 0),
        (["12", ""], ["007", "12", "A1"], "passed", 1),
        (["7", "", "8"], ["7", "9"], "failed:1", 1),
        (["7", "NA"], ["7", "NA"], "passed", 1),
        (["7", "seven"], ["7"], "failed:1", 0),
        ([2**53 + 1, ""], [2**53, ""], "failed:1", 1),
        (["NA", "DE", "FR"], ["NA", "DE"], "failed:1", 0),
        (["NA", "EMEA"], ["NA", "EMEA"], "passed", 0),
        (["", ""], ["a"], "skipped", 2),
        (["1.10"], ["1.1", "2", "A"], "failed:1", 0),
        (["1.1", "2", "A"], ["1.10", "2"], "failed:2", 0),
        (["1.10", "+49", "1E3"], ["1.10", "+49", "1E3", "A"], "passed", 0),
        (["+49", "1E3"], ["49", "1000", "A"], "failed:2", 0),
        (["1.1"], ["1.1", "A"], "passed", 0),
        (["7"], ["seven"], "errored", None),
        (["7", ""], ["seven"], "errored", None),
        (["7"], [], "errored", None),
        (["7"], ["", ""], "errored", None),
    ],
)
def test_keys_in_csv_files_are_compared_as_they_are_written(
    ours, theirs, expected, missing, streamed, tmp_path, monkeypatch
):
    if streamed:
        monkeypatch.setattr("prefect_dq.sources.files.IN_MEMORY_BYTES", 0)
    csv(tmp_path, "known", theirs)
    result = result_on(csv(tmp_path, "data", ours), key())
    assert (outcome(result), result.result.get("missing_count")) == (expected, missing)


def test_text_never_matches_a_number_that_has_a_type(tmp_path):
    numbers, texts = pl.DataFrame({"k": [7]}), pl.DataFrame({"k": ["7"]})
    for data, known in (numbers, texts), (texts, numbers), (csv(tmp_path, "data", ["007"]), numbers):
        assert "different types" in result_on(data, key(), references={"known": known}).error


def test_a_compound_key_is_not_let_off_by_a_word_that_was_read_as_null(tmp_path):
    data, known = csv(tmp_path, "data", ["NA", "EMEA"]), pl.DataFrame({"k": ["NA", "EMEA"], "n": [2, 1]})
    rule = key(column=None, column_list=["k", "n"])
    assert outcome(result_on(data, rule, references={"known": known})) == "failed:1"
    split = split_rows.fn(data, suite_of(rule), references={"known": known}, max_bad_fraction=1)
    assert split.bad.k.tolist() == ["NA"]
    assert "was read as null" in result_on(fetch_data.fn(data), rule, references={"known": known}).error


def test_a_split_takes_out_a_code_that_only_looks_like_a_known_one(tmp_path):
    csv(tmp_path, "known", ["1.1", "2", "A"])
    split = split_rows.fn(csv(tmp_path, "data", ["1.10", "1.1", "2"]), suite_of(key()), max_bad_fraction=1)
    assert (split.good.k.tolist(), split.bad.k.tolist()) == (["1.1", "2"], ["1.10"])


def test_each_file_is_parsed_once(tmp_path, parsed):
    data = csv(tmp_path, "data", [1, 2])
    csv(tmp_path, "known", [1])
    report = report_on(data, key(), key(mostly=0.5), key(column="n", reference="data", reference_column="k"))
    assert list(map(outcome, report.validations[0].results)) == ["failed:1", "passed", "passed"]
    assert sorted(parsed) == ["data.csv", "known.csv"]


def test_counts_are_of_all_rows_and_not_of_the_samples():
    result = result_on({"k": [*range(100, 400), *[5] * 30, 1]}, key(), references={"known": pl.DataFrame({"k": [1]})})
    assert result.result["partial_unexpected_counts"][:2] == [{"value": 5, "count": 30}, {"value": 100, "count": 1}]
    assert result.result["partial_unexpected_list"] == list(range(100, 120))
    assert result.result["partial_unexpected_index_list"] == list(range(20))


@pytest.mark.parametrize("result_format", ["BOOLEAN_ONLY", "BASIC", "SUMMARY", "COMPLETE"])
def test_the_result_is_that_of_a_set_with_the_same_values(result_format):
    among = expect("column_values_to_be_in_set", column="k", value_set=["a"])
    options = {"references": {"known": pl.DataFrame({"k": ["a"]})}, "result_format": result_format}
    for cells in ["a", "c", None, "b", "c"], ["a"]:
        ours, theirs = report_on({"k": cells}, key(), among, **options).validations[0].results
        assert (ours.status, ours.result) == (theirs.status, theirs.result)


def test_an_unreadable_reference_spoils_only_its_expectation_but_an_outage_is_raised(tmp_path, monkeypatch):
    (broken := tmp_path / "known.parquet").write_text("no table")
    options = {"references": {"known": str(broken)}}
    failed, other = report_on({"k": [1]}, key(), not_null("k"), **options).validations[0].results
    assert ("'known' cannot be read" in failed.error, other.status) == (True, "passed")

    def down(_):
        raise SourceError("The store is down.", outage=True)

    monkeypatch.setattr(FileData, "files", down)
    with pytest.raises(SourceError, match="is down"):
        report_on({"k": [1]}, key(), **options)


@pytest.fixture
def shop(tmp_path):
    """The table `orders`, and a function that runs SQL beside it."""

    def run(sql):
        with closing(sqlite3.connect(tmp_path / "shop.db")) as database, database:
            return [row[0] for row in database.execute(sql)]

    for table in "orders", "known":
        run(f"CREATE TABLE {table} (k INTEGER)")
        run(f"INSERT INTO {table} VALUES (1), (2), (NULL)")
    return SqlTable(f"sqlite:///{tmp_path / 'shop.db'}", "orders"), run


@pytest.mark.parametrize("references", [{}, {"known": pl.DataFrame({"k": [1, 2]})}], ids=["beside", "elsewhere"])
def test_an_orphan_that_arrives_after_a_split_is_bad(shop, references):
    orders, run = shop
    split = split_rows.fn(orders, suite_of(key()), references=references)
    run("INSERT INTO orders VALUES (3), (2)")
    assert (run(split.good.sql), run(split.bad.sql)) == ([1, 2, None, 2], [3])


def test_a_split_lists_only_so_many_keys(shop):
    orders, run = shop
    known = {"known": pl.DataFrame({"k": range(20_000)})}
    run("WITH n(k) AS (SELECT 0 UNION ALL SELECT k + 1 FROM n WHERE k < 9999) INSERT INTO orders SELECT k FROM n")
    assert len(run(split_rows.fn(orders, suite_of(key()), references=known).good.sql)) == 10_003
    run("INSERT INTO orders VALUES (10000)")
    with pytest.raises(ProjectError, match="10,000 values"):
        split_rows.fn(orders, suite_of(key()), references=known)


def test_a_table_beside_that_is_missing_or_empty_is_named(shop):
    orders, run = shop
    run("DELETE FROM known WHERE k IS NOT NULL")
    empty, missing, other = report_on(orders, key(), key(reference="knwon"), not_null("k")).validations[0].results
    assert "'known' has no keys" in empty.error
    assert "no table knwon" in missing.error
    assert outcome(other) == "failed:1"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"column": None}, "either column"),
        ({"column_list": ["a", "b"]}, "either column"),
        ({"reference_column_list": ["a", "b"]}, "Name as many"),
        ({"reference_column": "a", "reference_column_list": ["a"]}, "either reference_column"),
        ({"reference": None}, "reference"),
    ],
)
def test_arguments_that_make_no_key_are_refused(arguments, words):
    assert words in problem_with(ExpectationSpec(key()["type"], key(**arguments)["kwargs"]))


def test_the_reference_may_be_a_parameter():
    rule = ExpectColumnValuesToExistIn(column_list=["k"], reference={"$PARAMETER": "table"})
    options = {"references": {"known": pl.DataFrame({"k": [1]})}, "parameters": {"table": "known"}}
    report = validate.fn(pl.DataFrame({"k": [1, 2]}), [rule], on_failure="continue", **options)
    assert report.validations[0].results[0].result["partial_unexpected_list"] == [{"k": 2}]


def test_plain_gx_does_not_pass_it():
    frames = gx.get_context(mode="ephemeral").data_sources.add_pandas("frames")
    batch = frames.read_dataframe(pd.DataFrame({"k": [1]}))
    result = batch.validate(ExpectColumnValuesToExistIn(column="k", reference="known"))
    assert not result.success
    assert "Only prefect_dq" in result.result["details"]["note"]


@pytest.mark.parametrize("column", ["k", "K"])
def test_a_key_is_not_looked_up_in_itself(column, tmp_path):
    assert "each key would find itself" in result_on(csv(tmp_path, "known", [1]), key(reference_column=column)).error
