"""Text from an environment variable or a flow parameter, where True or False was meant."""

import pandas as pd
import pytest

from prefect_dq import ProjectError, fetch_data, profile_data, split_rows, validate
from tests.checking import between

SUITE = [between(min_value=0)]


@pytest.mark.parametrize(
    ("task", "name", "value"),
    [
        (validate, "per_file", "false"),
        (validate, "store", "False"),
        (validate, "sensitive", "true"),
        (split_rows, "quarantine", "false"),
        (split_rows, "max_bad_fraction", True),
        (profile_data, "per_file", "false"),
        (profile_data, "over_time", "0"),
        (fetch_data, "dayfirst", "false"),
    ],
)
def test_it_is_refused_before_anything_is_written(tmp_path, monkeypatch, task, name, value):
    monkeypatch.chdir(tmp_path)
    (data := tmp_path / "a.csv").write_text("x\n-1\n1\n")
    with pytest.raises(ProjectError, match=name):
        task.fn(data, *[SUITE] * (task in (validate, split_rows)), **{name: value})
    assert list(tmp_path.iterdir()) == [data]


def test_a_whole_suite_cannot_be_called_sensitive():
    with pytest.raises(ProjectError, match="masks nothing"):
        validate.fn(pd.DataFrame({"x": [1]}), {"meta": {"sensitive": "yes"}, "expectations": SUITE})


def test_text_keeps_no_bad_row_among_the_good():
    tolerant = between(min_value=0, mostly=0.5, meta={"prefect_dq": {"keep_tolerated_rows": "false"}})
    assert list(split_rows.fn(pd.DataFrame({"x": [-1, 1, 2]}), [tolerant], max_bad_fraction=0.5).good.x) == [1, 2]
