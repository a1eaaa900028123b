import json
import os
import subprocess
import sys
from datetime import datetime

import great_expectations as gx
import great_expectations.expectations as gxe
import pandas as pd
import pytest
from great_expectations.expectations.row_conditions import Column

from prefect_dq import ProjectError, run_checkpoint, validate, validated
from prefect_dq.engine.plan import problem_with
from prefect_dq.model.suite import META_KEY
from prefect_dq.project import load_suite
from tests.project.shapes import old_expectation, old_suite, write


def only(suite):
    (spec,) = load_suite(suite).expectations
    return spec


@pytest.mark.parametrize(
    ("kind", "kept", "dropped"),
    [
        ("table_columns_to_match_set", {"column_set": ["x"]}, {"mostly": 1.0, "row_condition": "x > 1"}),
        ("column_mean_to_be_between", {"column": "x", "min_value": 1}, {"auto": False, "profiler_config": {}}),
        ("column_values_to_be_between", {"column": "x", "min_value": 1, "mostly": 0.9}, {"batch_id": "abc"}),
        ("column_values_to_be_between", {"column": "x", "max_value": 1}, {"allow_cross_type_comparisons": None}),
        ("column_values_to_not_be_null", {"column": "x"}, {"mostly": None, "include_config": True}),
        ("column_max_to_be_between", {"column": "x", "max_value": 1}, {"parse_strings_as_datetimes": False}),
    ],
)
def test_arguments_that_1x_dropped_are_removed(kind, kept, dropped):
    spec = only(old_suite(old_expectation(kind, **kept, **dropped)))
    assert (spec.kwargs, spec.meta, problem_with(spec)) == (kept, {}, None)


def test_parsing_strings_as_datetimes_moves_to_meta():
    spec = only([old_expectation(column="x", min_value="2024-01-01", parse_strings_as_datetimes=True)])
    assert spec.meta == {META_KEY: {"parse_strings_as_datetimes": True}}


def test_mistakes_reach_the_engine_instead_of_being_dropped():
    misplaced = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "x"}, "max_value": 3}
    suite = load_suite([old_expectation("colum_typo"), old_expectation(column="x", maxvalue=1), misplaced])
    assert [spec.kwargs for spec in suite.expectations] == [
        {},
        {"column": "x", "maxvalue": 1},
        {"column": "x", "max_value": 3},
    ]


@pytest.mark.parametrize("notes", ["a\n\nb", ["a", "b"], {"format": "markdown", "content": ["a", "b"]}])
def test_notes_and_parameters_of_0x(notes):
    expectation = old_expectation(column="x", meta={"notes": notes, "owner": "ops"})
    suite = load_suite(old_suite(expectation, meta={"notes": notes}, evaluation_parameters={"top": 3}))
    assert (suite.notes, suite.parameters) == ("a\n\nb", {"top": 3})
    assert (suite.expectations[0].notes, suite.expectations[0].meta) == ("a\n\nb", {"owner": "ops"})


def test_live_expectations_keep_their_python_values():
    day, condition = datetime(2024, 1, 1), Column("k") == "a"
    live = gxe.ExpectColumnValuesToBeBetween(column="x", min_value=day, row_condition=condition, severity="warning")
    spec = only(gx.ExpectationSuite("s", expectations=[live]))
    assert spec.kwargs == {"column": "x", "min_value": day, "row_condition": condition}
    assert (spec.severity, spec.implementation) == ("warning", gxe.ExpectColumnValuesToBeBetween)
    assert only(live.configuration).kwargs["min_value"] == day


def test_a_subclass_shows_its_fixed_arguments_and_can_be_overridden():
    class ExpectFewRiders(gxe.ExpectColumnValuesToBeBetween):
        column: str = "riders"
        max_value: int = 6
        mostly: float = 0.5

    assert only(ExpectFewRiders(mostly=1)).kwargs == {"column": "riders", "max_value": 6, "mostly": 1}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_suite_file_as_editors_save_it(tmp_path, encoding):
    text = json.dumps(old_suite(old_expectation(column="größe")), indent=2, ensure_ascii=False).replace("\n", "\r\n")
    write(tmp_path, {"suite.JSON": text.encode(encoding)})
    assert only(str(tmp_path / "suite.JSON")).kwargs == {"column": "größe"}


def test_yaml_values_are_read_as_gx_reads_them(tmp_path):
    write(tmp_path, {"s.yml": "- {type: t, kwargs: {value_set: [NO, on, 0123, '7', 1e3, 12:30, true, -4, ~]}}"})
    assert only(tmp_path / "s.yml").kwargs["value_set"] == ["NO", "on", "0123", "7", 1000.0, "12:30", True, -4, None]


@pytest.mark.parametrize("code", ["2024_01", "47E590003", "1_", "1.10", "+4915100000001", "'NULL'"])
def test_a_forbidden_code_that_looks_like_a_number_is_found(tmp_path, code):
    write(tmp_path, {"s.yml": f"- {{type: expect_column_values_to_not_be_in_set, column: x, value_set: [{code}]}}"})
    frame = pd.DataFrame({"x": [code.strip("'"), "7"]})
    assert validate.fn(frame, tmp_path / "s.yml", on_failure="continue").status == "failed"


def test_a_suite_is_named_by_its_path_in_the_project(make_project, monkeypatch):
    project = make_project({"expectations/orders/2024/strict.json": old_suite(), "expectations/a.b.json": old_suite()})
    assert project.suite_paths() == {
        "a.b": ("a.b",),
        "orders.2024.strict": ("orders", "2024", "strict"),
        "small": ("small",),
    }
    monkeypatch.chdir(project.root / "expectations")
    assert [load_suite(name).name for name in project.suite_names()] == project.suite_names()
    with pytest.raises(ProjectError, match="Did you mean 'small'"):
        load_suite("smal")


@pytest.mark.parametrize(
    ("suite", "message"),
    [
        ({"name": "hollow", "expectations": []}, "'hollow' has no expectations"),
        ([], "no expectations"),
        ([{"kwargs": {}}], "Expectation 1: It has no type"),
        ([{"type": "t", "severity": "fatal"}], "critical, warning, info"),
        ([gxe.ExpectColumnToExist], "Expected a GX expectation"),
        (None, "must be a mapping"),
        (old_suite(expectation=[old_expectation()]), "`expectation` is unknown. Did you mean 'expectations'"),
        (old_suite(owner="ops"), "move it under `meta`"),
        (old_suite(meta={"sensitve": ["email"]}), "Did you mean 'sensitive'"),
        ([{"type": "expect_rows_to_satisfy", "rule": "a > b", "meta": {"sensitive": True}}], "masks nothing"),
        (old_suite(old_expectation(meta={"Sensitive": True})), "Did you mean 'sensitive'"),
        (old_suite(old_expectation(meta={"prefect-dq": {"sensitive": True}})), "Did you mean 'prefect_dq'"),
        (old_suite(old_expectation(meta={"sensitive": [True]})), "must be text"),
        (
            [{"type": "pair", "column_A": {"$PARAMETER": "a"}, "column_B": "b", "meta": {"sensitive": True}}],
            "masks nothing",
        ),
        (old_suite(meta={"sensitive": pd.Index(["email", "phone"])}), "`sensitive` must be a list"),
        ([{"type": "t", "notes": ["n", {"type": "expect_column_to_exist"}]}], "`notes` holds an expectation"),
        ([{"type": "t", "severity": pd.NA}], "critical, warning, info"),
        (old_suite(meta={"sensitive": True}), "`sensitive` must be a list"),
        (old_suite(meta={"sensitive": {"columns": ["email"]}}), "`sensitive` must be a list"),
        (old_suite(meta={"sensitive": [["email"]]}), "Each item of `sensitive`"),
        (old_suite(suite_parameters={"top": 1}, evaluation_parameters={"top": 2}), "`top` is given in two places"),
        ([{"type": "a", "expectation_type": "b"}], "their values differ"),
        ([{"type": "t", "max_value": 1, "kwargs": {"max_value": 9}}], "`max_value` is given in two places"),
        ([{"type": "t", "severity": "critical", "kwargs": {"severity": "info"}}], "`severity` is given in two places"),
        ("missing.json", "no suite file"),
    ],
)
def test_what_is_no_suite_is_refused(suite, message):
    with pytest.raises(ProjectError, match=message):
        load_suite(suite)


@pytest.mark.parametrize("key", ["kwarg", "severty", "Kwargs"])
def test_a_misspelt_key_of_an_expectation_errors_it(key):
    written = {"type": "expect_column_values_to_not_be_null", "column": "x", key: "warning"}
    assert f"takes no argument {key!r}" in problem_with(only([written]))


def test_the_type_that_013_spelt_with_capitals():
    rule = old_expectation("column_pair_values_A_to_be_greater_than_B", column_A="high", column_B="low")
    report = validate.fn(pd.DataFrame({"high": [2, 1], "low": [1, 5]}), [rule], on_failure="continue")
    assert report.validations[0].results[0].result["unexpected_count"] == 1


@pytest.mark.parametrize("other", ["trips/all.yml", "trips/all.JSON", "trips/All.yaml", "trips.all.json"])
def test_two_files_of_one_name_are_refused(make_project, cli, other):
    project = make_project({"expectations/trips/all.json": old_suite(), f"expectations/{other}": old_suite()})
    step = validated(inputs="trips", context_root_dir=project.root, store=False)(lambda trips: None)
    for use in (lambda: project.suite("trips.all"), lambda: step(pd.DataFrame({"x": [1]}))):
        with pytest.raises(ProjectError, match="share the name"):
            use()
    assert "share the name" in cli("lint", "--project", project.root).output
    assert project.suite("small").expectations


@pytest.mark.parametrize("odd", ["more.json.txt", "more.jsn", "more.ymal", "more.json5", "more.YML.TXT"])
def test_a_suite_with_a_mistyped_ending_is_refused(make_project, cli, odd):
    project = make_project({"expectations/trips/all.json": old_suite()})
    (project.root / "expectations/trips" / odd).write_text("{}")
    with pytest.raises(ProjectError, match="End its name in"):
        validated(inputs="trips", context_root_dir=project.root, store=False)(lambda trips: None)(pd.DataFrame([1]))
    assert odd in cli("lint", "--project", project.root).output
    assert project.suite("trips.all").expectations


def test_notes_and_backups_in_a_store_are_no_suites(make_project):
    project = make_project({"expectations/trips/all.json": old_suite()})
    for name in ("README", "README.md", "notes.txt", "all.json~", "all.json.bak", "all.xml", "all.jsonnet"):
        (project.root / "expectations/trips" / name).write_text("{}")
    assert [name for name in project.suite_names() if name.startswith("trips")] == ["trips.all"]


def test_an_unnamed_suite_is_known_by_its_content():
    def name(top, **more):
        return load_suite([gxe.ExpectColumnValuesToBeBetween(column="x", max_value=top, **more)]).name

    assert name(1) == name(1, notes="Reworded.") != name(2)
    assert name(datetime(2024, 1, 1)) == name(datetime(2024, 1, 2))
    assert name(1, row_condition=Column("k") == "a") != name(1, row_condition=Column("k") == "b")
    assert name({"$PARAMETER": "top", "$PARAMETER.top": 1}) == name({"$PARAMETER": "top", "$PARAMETER.top": 2})


def test_an_unnamed_suite_has_one_name_in_every_process():
    code = """
from prefect_dq.project import load_suite
words = set("abcdefgh")
print(load_suite([{"type": "t", "column": word, "value_set": list(words), "key": object()} for word in words]).name)
"""
    runs = [{"args": [sys.executable, "-c", code], "env": os.environ | {"PYTHONHASHSEED": seed}} for seed in "12"]
    first, second = (subprocess.check_output(**run) for run in runs)
    assert first == second


def test_an_unnamed_file_is_known_by_its_place(tmp_path, monkeypatch):
    files = {f"repo/{folder}basic.json": [old_expectation(column="x")] for folder in ("", "orders/", "returns/")}
    files |= {f"loose/{top}/basic.json": [old_expectation(max_value=top)] for top in (1, 2)}
    monkeypatch.chdir(write(tmp_path, files | {"repo/.git/HEAD": ""}) / "repo" / "orders")
    *placed, one, two = (load_suite(tmp_path / file).name for file in files)
    assert placed == ["basic", "orders.basic", "returns.basic"]
    assert (one[:6], two[:6], one == two) == ("basic-", "basic-", False)


def test_an_unnamed_checkpoint_is_known_by_its_suites():
    def name(top):
        validation = {"data": pd.DataFrame({"x": [top]}), "suite": [old_expectation(column="x", max_value=top)]}
        return run_checkpoint.fn(checkpoint={"validations": [validation]}, store=False).name

    assert name(1) == name(1) != name(2)
