"""A regex means what it means to Python's `re`, and gives up where `re` would run for hours."""

import json
import random
import re

import pandas as pd
import polars as pl
import pytest

from prefect_dq.engine.frames.by_value import Searcher
from prefect_dq.model import limits
from tests.checking import between, expect, not_null, outcome, report_on, result_on

pytestmark = pytest.mark.timeout(120)

ENDLESS = r"^(\w|\w\w)+(?<!_)$"
PIECES = r"""
a b K é ß . \w \W \d \s \S \b \B ^ $ \A \Z [^a] [^\W\d] [a-k] [\s\D] [[:a] \1 (a|b) (\w) \n * + ? *? ++
{2} {e<=1} | (?=a) (?!\w) (?<=b) (?<!\s) (?>a*) (?i:k) (?-i:a) (?a:\w) (?s:.) (?(1)a|b) (?!)
"""
TRAP = "a" * 80 + "!"


@pytest.fixture(autouse=True)
def short_limit(monkeypatch):
    monkeypatch.setattr(limits, "REGEX_SECONDS", 0.2)


def on_x(name, **kwargs):
    return expect(f"column_values_to_{name}", column="x", **kwargs)


def schema(**keywords):
    return on_x("match_json_schema", json_schema=keywords)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_random_patterns_match_what_re_matches():
    pieces = PIECES.split()
    letters, chance, compared = "aaAbbkKKéÉßſ1²_ \n\x1c\u0301:]", random.Random(0), 0
    texts = pd.Series(["".join(chance.choices(letters, k=chance.randint(0, 4))) for _ in range(150)])
    for _ in range(900):
        pattern = chance.choice(["", "", "(?i)", "(?m)", "(?ai)"]) + "".join(
            chance.choices(pieces, k=chance.randint(1, 4))
        )
        try:
            right = [bool(re.search(pattern, text)) for text in texts.tolist()]
        except re.error:
            continue
        searcher, compared = Searcher(pattern), compared + 1
        assert list(map(searcher, texts.tolist())) == right == searcher.in_each(texts).tolist(), pattern
    assert compared > 500


@pytest.mark.parametrize(
    ("cells", "slow"),
    [
        ([TRAP], on_x("match_regex", regex=ENDLESS)),
        ([TRAP], on_x("not_match_regex", regex=ENDLESS)),
        ([TRAP], on_x("match_regex_list", regex_list=["a", ENDLESS], match_on="all")),
        ([TRAP, 1], on_x("not_match_regex", regex=ENDLESS)),
        ([TRAP, 1], on_x("not_match_regex_list", regex_list=[ENDLESS])),
        ([TRAP], not_null(row_condition=f"x.str.contains({ENDLESS!r})")),
        ([TRAP, 1], not_null(row_condition=f"x.str.contains({ENDLESS!r})")),
        ([json.dumps(TRAP)], schema(pattern=ENDLESS)),
        ([json.dumps({TRAP: 1})], schema(additionalProperties=False, patternProperties={ENDLESS: {}})),
        (
            [json.dumps([TRAP])],
            schema(pattern=ENDLESS, items={"$ref": "#"}, **{"$schema": "http://json-schema.org/draft-07/schema#"}),
        ),
    ],
)
def test_an_endless_regex_is_an_error_that_spoils_no_other(cells, slow):
    first, second = report_on({"x": cells}, slow, not_null()).validations[0].results
    assert (first.status, second.status) == ("errored", "passed")
    assert "backtracks" in first.error and TRAP not in f"{first.error}{first.error_detail}"


@pytest.mark.parametrize("extra", [[], [1]], ids=["text", "mixed"])
def test_many_slow_cells_do_not_add_up(extra):
    cells = [*(f"{number:024}!" for number in range(20_000)), *extra]
    frame = pd.DataFrame({"x": cells}).assign(part=lambda rows: rows.index % 30)
    report = report_on(frame, on_x("not_match_regex", regex=ENDLESS), partition_by="part")
    assert "backtracks" in report.validations[-1].results[0].error


def test_many_quick_cells_are_not_limited(monkeypatch):
    monkeypatch.setattr(limits, "REGEX_SECONDS", 0.05)
    cells = pl.DataFrame({"x": [f"order {number}" for number in range(100_000)]})
    assert outcome(result_on(cells, on_x("not_match_regex", regex=r"(?<!\d)7$"))) == "failed:1"


@pytest.mark.parametrize("end", ["$", r"\b$"])
def test_nested_repeats_alone_need_no_limit(end):
    assert outcome(result_on({"x": [TRAP, 1]}, on_x("match_regex", regex=r"^(\w|\w\w)+" + end))) == "failed:1"


def test_a_schema_still_judges_by_its_patterns():
    rule = schema(patternProperties={"^n": {"pattern": r"^\d+$"}}, additionalProperties=False, properties={"id": {}})
    cells = [json.dumps(cell) for cell in ({"id": 1, "n1": "7"}, {"n1": "x"}, {"other": "7"}, [1])]
    assert result_on({"x": cells}, rule).result["partial_unexpected_list"] == cells[1:3]


def test_a_posix_class_is_refused_as_in_a_database():
    assert "no class such as" in result_on({"x": ["a1"]}, on_x("not_match_regex", regex="[[:digit:]]")).error


def test_a_bad_regex_in_a_condition_is_named():
    assert (
        "not valid"
        in result_on({"x": [1], "k": ["a"]}, between(max_value=1, row_condition='k.str.contains("(")')).error
    )
