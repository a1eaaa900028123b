import pandas as pd
import polars as pl
import pytest
from prefect import flow

from prefect_dq import ProjectError, transform_data


def test_steps_run_in_turn_and_leave_the_input_alone(prefect_server):
    def overwrite(frame):
        frame.loc[0, "n"] = 10
        return frame

    frame = pd.DataFrame({"n": [1, 2]})
    result = flow(lambda: transform_data(frame, overwrite, lambda frame: frame * 2), name="transform")()
    assert (frame["n"].tolist(), result["n"].tolist()) == ([1, 2], [20, 4])


def test_a_polars_frame_is_left_alone():
    frame = pl.DataFrame({"n": [1], "m": [2]})
    result = transform_data.fn(frame, lambda frame: frame.drop_in_place("n").to_frame())
    assert (frame.columns, result.columns) == (["n", "m"], ["n"])


@pytest.mark.parametrize(("step", "message"), [(lambda frame: None, "returned None"), ([len], "not a function")])
def test_a_wrong_step_is_named(step, message):
    with pytest.raises(ProjectError, match=f"Step 1.*{message}"):
        transform_data.fn(pd.DataFrame(), step)
