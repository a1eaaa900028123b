"""Our results equal those of GX's own pandas engine, field for field, but for the documented differences."""

import math
import os

import great_expectations as gx
import pandas as pd
import polars as pl
import pytest
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

from prefect_dq.engine.gx import registered_types
from prefect_dq.engine.plain import plain
from tests.checking import report_on
from tests.engine.random_cases import Cases

pytestmark = pytest.mark.filterwarnings("ignore")

SEEDS = range(int(os.environ.get("TEST_SEEDS", 16)))
SQL_ONLY = ("like_pattern", "other_table", "query_results", "unexpected_rows")


def by_gx(frame, kinds, kwargs, result_format):
    """For each expectation (success, result), or None where GX raises."""
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    asset = context.data_sources.add_pandas("source").add_dataframe_asset("asset")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})

    def run(kind, kwargs):
        try:
            expectation = ExpectationConfiguration(type=kind, kwargs=kwargs).to_domain_obj()
            answer = batch.validate(expectation, result_format=result_format)
        except Exception:
            return None
        return (
            None if "raised_exception': True" in str(answer.exception_info) else (answer.success, plain(answer.result))
        )

    return [run(*one) for one in zip(kinds, kwargs, strict=True)]


def same(ours, theirs, key=None):
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(same(ours[key], theirs[key], key) for key in ours)
    if isinstance(ours, list) and isinstance(theirs, list):
        if key in ("partial_missing_list", "partial_unexpected_list") and sorted(map(str, ours)) == sorted(
            map(str, theirs)
        ):
            return True  # GX lists distinct values in the order of a set
        return len(ours) == len(theirs) and all(map(same, ours, theirs))
    if isinstance(ours, float) and isinstance(theirs, float | int):
        return math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-12)
    return ours == theirs


def is_documented(frame, result):
    """The cases of docs/differences.md that the random frames reach."""
    types = [frame[name].dtype for name in result.columns if frame[name].hasnans]
    compares_nullable_nulls = len(result.columns) > 1 and any(getattr(kind, "na_value", 0) is pd.NA for kind in types)
    gx_drops_the_condition = (
        result.type == "expect_column_pair_values_to_be_in_set" and "row_condition" in result.kwargs
    )
    return compares_nullable_nulls or gx_drops_the_condition


def has_nothing_to_look_at(frame, result):
    rows = frame.query(result.kwargs["row_condition"]) if "row_condition" in result.kwargs else frame
    return rows[list(result.columns)].dropna().empty


@pytest.mark.parametrize("seed", SEEDS)
def test_results_equal_those_of_gx(seed):
    cases = Cases(seed)
    kinds, kwargs = zip(*cases.expectations(), strict=True)
    suite = [{"type": kind, "kwargs": arguments} for kind, arguments in zip(kinds, kwargs, strict=True)]
    ours = report_on(cases.frame, *suite, result_format=cases.result_format).validations[0].results
    differences = []
    for result, theirs in zip(ours, by_gx(cases.frame, kinds, kwargs, cases.result_format), strict=True):
        if theirs is None or is_documented(cases.frame, result):
            continue
        if result.status == "skipped":
            assert has_nothing_to_look_at(cases.frame, result), result
            continue
        if result.status != ("passed" if theirs[0] else "failed") or not same(result.result, theirs[1]):
            differences.append((result, theirs, [str(cases.frame[name].dtype) for name in result.columns]))
    assert differences == []


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_each_partition_gets_the_result_that_it_would_get_alone(seed):
    cases = Cases(seed)
    suite = [{"type": kind, "kwargs": kwargs} for kind, kwargs in cases.expectations()]
    frame, options = cases.frame, {"result_format": cases.result_format}
    report = report_on(frame, *suite, partition_by="k", **options)
    assert sum(validation.rows for validation in report.validations) == len(frame)
    for validation in report.validations:
        key = validation.identifiers["k"]
        alone = report_on(frame[frame.k.isna() if key is None else frame.k == key], *suite, **options)
        for together, apart in zip(validation.results, alone.validations[0].results, strict=True):
            if "errored" not in (together.status, apart.status):
                assert together.status == apart.status, (together, apart)
                assert together.status == "skipped" or same(together.result, apart.result), (together, apart)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
@pytest.mark.parametrize("convert", [lambda frame: frame, pl.DataFrame.lazy, pl.DataFrame.to_arrow])
def test_polars_and_arrow_get_the_verdicts_of_pandas(seed, convert):
    cases = Cases(seed)
    frame = cases.frame.reset_index(drop=True)
    suite = [{"type": kind, "kwargs": kwargs} for kind, kwargs in cases.expectations() if "type" not in kind]
    expected = report_on(frame, *suite).validations[0].results
    for got, wanted in zip(
        report_on(convert(pl.from_pandas(frame)), *suite).validations[0].results, expected, strict=True
    ):
        if wanted.status != "errored":
            assert (got.status, got.result.get("unexpected_count")) == (
                wanted.status,
                wanted.result.get("unexpected_count"),
            ), (got, wanted)
            assert got.result.get("partial_unexpected_index_list") == wanted.result.get("partial_unexpected_index_list")


@pytest.mark.parametrize("seed", SEEDS[:4])
def test_the_ways_of_large_frames_give_the_same_results(seed, monkeypatch):
    cases = Cases(seed)
    suite = [{"type": kind, "kwargs": kwargs} for kind, kwargs in cases.expectations()]
    small = report_on(cases.frame, *suite).to_dict()["validations"]
    for threshold in ("run._ROWS_WORTH_SAVING_MEMORY", "fused._ROWS_WORTH_STREAMING", "rules._MANY_ROWS"):
        monkeypatch.setattr(f"prefect_dq.engine.frames.{threshold}", 0)
    assert same(report_on(cases.frame, *suite).to_dict()["validations"], small)


def test_the_random_cases_cover_every_type_that_runs_on_frames():
    core = {name for name, kind in registered_types().items() if kind.__module__.startswith("great_expectations")}
    covered = {kind for kind, _ in Cases(0).expectations()}
    assert [name for name in core - covered if not any(word in name for word in SQL_ONLY)] == []
