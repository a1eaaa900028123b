import json
from datetime import datetime

import great_expectations as gx
import great_expectations.expectations as gxe
import pytest
from great_expectations.expectations.row_conditions import Column

from prefect_dq import ProjectError
from prefect_dq.engine.plan import problem_with
from prefect_dq.project import load_suite
from prefect_dq.suite import META_KEY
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
        ("missing.json", "no suite file"),
    ],
)
def test_what_is_no_suite_is_refused(suite, message):
    with pytest.raises(ProjectError, match=message):
        load_suite(suite)
