"""A large value set costs a run its size once, however many partitions there are."""

import json

import great_expectations.expectations as gxe
import pandas as pd
import pytest

from prefect_dq import validate
from prefect_dq.engine import parameters
from prefect_dq.model.report import masking
from prefect_dq.outputs.docs import open_store
from prefect_dq.run import verdicts

CODES = [f"code-{number:04}" for number in range(1200)]
PAIRS = [[code, 1] for code in CODES]
SUITE = [
    gxe.ExpectColumnValuesToBeInSet(column="code", value_set=CODES, notes="Such as code-0007."),
    gxe.ExpectColumnPairValuesToBeInSet(column_A="code", column_B="size", value_pairs_set=PAIRS),
]


def check(store, suite=SUITE, shops=6, **options):
    data = pd.DataFrame({"shop": range(shops), "code": ["unknown", *CODES[1:shops]], "size": 1, "email": "a@b"})
    return validate.fn(data, suite, partition_by="shop", store=store, on_failure="continue", **options)


def test_each_set_is_written_once_and_read_back_into_every_partition(tmp_path):
    report = check(tmp_path)
    files = [file.read_text() for file in (tmp_path / "validations").rglob("*.json")]

    assert len(files) == 6 and sum(text.count(CODES[-1]) for text in files) == 2
    assert json.dumps(report.to_dict()).count(CODES[-1]) == 2
    assert all(one.results[0].kwargs["value_set"] == CODES for one in report.validations)
    [stored] = open_store(tmp_path)[0].reports()
    assert [one.results for one in stored.validations] == [one.results for one in report.validations]
    assert len({id(one.results[1].kwargs["value_pairs_set"]) for one in stored.validations}) == 1


def test_the_indexes_hold_no_large_set(tmp_path):
    [first, *_] = check(tmp_path).validations
    for _, one in open_store(tmp_path)[0].recent(first.suite, first.asset, limit=6):
        [sentence] = one.results[0].kwargs["value_set"]
        assert sentence.startswith("1,200 values")


def test_a_run_that_lost_the_result_with_its_sets_is_errored_and_shows_the_rest(tmp_path):
    check(tmp_path)
    next(file for file in (tmp_path / "validations").rglob("*.json") if CODES[-1] in file.read_text()).unlink()
    [stored] = open_store(tmp_path)[0].reports()
    assert [one.status for one in stored.validations] == [*["passed"] * 5, "errored"]


def test_two_large_sets_on_one_column_keep_their_own_streaks(tmp_path):
    def suite(*sets):
        return [gxe.ExpectColumnValuesToBeInSet(column="code", value_set=values) for values in sets]

    began = check(tmp_path, suite([*CODES, "unknown"], CODES))
    again = check(tmp_path, suite(CODES, [*CODES, "unknown"]))
    assert again.validations[0].results[0].failing_since == began.started_at.isoformat()


def test_a_sensitive_set_leaves_no_digest_and_no_value(tmp_path):
    report = check(tmp_path, sensitive=["code"])
    written = json.dumps(report.to_dict()) + "".join(file.read_text() for file in tmp_path.rglob("*.json"))
    assert "code-0" not in written and "1,200 values" not in written
    assert {one.results[0].notes for one in report.validations} == {"Such as [masked]."}


@pytest.mark.parametrize("sensitive", ["code", "email"])
def test_more_partitions_do_not_search_the_sets_more_often(monkeypatch, sensitive):
    searches = []

    def counted(search):
        return lambda found, *more: (CODES[-1] in repr(found) and searches.append(search)) or search(found, *more)

    monkeypatch.setattr(verdicts, "has_parameter", counted(parameters.has_parameter))
    for name in ("_has_field", "_literals"):
        monkeypatch.setattr(masking, name, counted(getattr(masking, name)))
    check(False, shops=2, sensitive=[sensitive])
    few = len(searches)
    check(False, shops=8, sensitive=[sensitive])
    assert 0 < few == len(searches) - few
