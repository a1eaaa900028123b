"""Our results equal those of GX's own pandas engine, field for field, but for the documented differences."""

import math
import os
from collections import Counter
from functools import cache

import great_expectations as gx
import pandas as pd
import polars as pl
import pytest
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

from prefect_dq.compat.gx import registered_types
from prefect_dq.engine.outcome import json_value
from tests.checking import added_up, report_on
from tests.engine.random_cases import Cases

pytestmark = pytest.mark.filterwarnings("ignore")

SEEDS = range(int(os.environ.get("TEST_SEEDS", 16)))
SQL_ONLY = ("like_pattern", "other_table", "query_results", "unexpected_rows")
# All that may keep us from a verdict where GX gives one.
STATED_ERRORS = ("which can never match",)
# These fail without values, where GX may pass them or give no details.
STATISTICS = [
    f"expect_column_{name}_to_be_between" for name in ("sum", "proportion_of_unique_values", "quantile_values")
]


class Gx:
    """GX's own pandas engine."""

    def __init__(self, result_format):
        context = gx.get_context(mode="ephemeral")
        context.variables.progress_bars = {"globally": False}
        asset = context.data_sources.add_pandas("source").add_dataframe_asset("asset")
        self._definition, self._result_format = asset.add_batch_definition_whole_dataframe("all"), result_format

    def answer(self, frame, kind, kwargs):
        """(status, result)"""
        expectation = ExpectationConfiguration(type=kind, kwargs=kwargs).to_domain_obj()
        batch = self._definition.get_batch({"dataframe": frame})
        answer = batch.validate(expectation, result_format=self._result_format)
        if "raised_exception': True" in str(answer.exception_info):
            return "errored", {}
        return "passed" if answer.success else "failed", json_value(answer.result)


def same(ours, theirs, key=None):
    if key == "partial_unexpected_counts" and "None" in str(theirs):
        return added_up(ours) == added_up(theirs)  # GX counts each NaN by itself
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


def misleads_gx(frame, result):
    """The cases of docs/verdicts.md in which GX gives a wrong count."""
    types = [frame[name].dtype for name in result.columns if frame[name].hasnans]
    compares_nullable_nulls = len(result.columns) > 1 and any(getattr(kind, "na_value", 0) is pd.NA for kind in types)
    drops_the_condition = result.type == "expect_column_pair_values_to_be_in_set" and "row_condition" in result.kwargs
    forbids_a_quoted_number = result.type.endswith("not_be_in_set") and "1" in result.kwargs["value_set"]
    return compares_nullable_nulls or drops_the_condition or forbids_a_quoted_number


def matching_rows(frame, kwargs):
    return frame.query(kwargs["row_condition"]) if "row_condition" in kwargs else frame


def simplified(frame, kind, kwargs):
    """The same question in a form that GX answers: NumPy's types, the matching rows alone, and numbers unquoted."""
    rows = matching_rows(frame, kwargs).astype({"n": float, "m": float, "s": object, "z": object})
    kwargs = {name: value for name, value in kwargs.items() if name not in ("row_condition", "condition_parser")}
    if kind.endswith("not_be_in_set"):
        kwargs["value_set"] = [1 if value == "1" else value for value in kwargs["value_set"]]
    return rows.mask(rows.isna()), kind, kwargs


def standing(frame, result, status, is_same):
    """How our result stands to GX's, or None where nothing excuses the difference."""
    if result.status == "errored":
        is_stated = any(reason in result.error for reason in STATED_ERRORS)
        return "no verdict" if status == "errored" else "stricter" if is_stated else None
    if result.status == status and is_same:
        return status
    has_no_values = matching_rows(frame, result.kwargs)[list(result.columns)].dropna().empty
    if result.status == "skipped":
        return "stricter" if status == "passed" and has_no_values else None
    return "stricter" if result.status == "failed" and result.type in STATISTICS and has_no_values else None


@cache
def compared(seed):
    """Each of our results, how it stands to GX's, and GX's."""
    cases = Cases(seed)
    frame, expectations, theirs = cases.frame, list(cases.expectations()), Gx(cases.result_format)
    suite = [{"type": kind, "kwargs": kwargs} for kind, kwargs in expectations]
    (ours,) = report_on(frame, *suite, result_format=cases.result_format).validations
    found = []
    for result, (kind, kwargs) in zip(ours.results, expectations, strict=True):
        status, details = theirs.answer(frame, kind, kwargs)
        is_same = same(result.result, details)
        if status == "errored" or misleads_gx(frame, result):
            status, details = theirs.answer(*simplified(frame, kind, kwargs))
            is_same = result.result.get("unexpected_count") == details.get("unexpected_count")
        found.append((result, standing(frame, result, status, is_same), (status, details)))
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_results_equal_those_of_gx(seed):
    assert [(ours, theirs) for ours, how, theirs in compared(seed) if how is None] == []


def test_each_type_is_really_compared():
    standings = Counter((ours.type, how) for seed in SEEDS for ours, how, _ in compared(seed))
    for kind, _ in Cases(0).expectations():
        assert standings[kind, "passed"] + standings[kind, "failed"] >= len(SEEDS) / 2, kind
    for status in ("passed", "failed"):
        assert sum(count for (_, how), count in standings.items() if how == status) >= standings.total() / 4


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
        assert got.status == wanted.status, (got, wanted)
        for key in ("unexpected_count", "partial_unexpected_index_list"):
            assert got.result.get(key) == wanted.result.get(key), (got, wanted)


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
