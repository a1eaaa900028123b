"""A process that is forked after a validation is refused, where Polars would hang."""

import os
import signal

import pytest

from prefect_dq import ProjectError
from tests.checking import not_null, result_on


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_is_told_what_to_do():
    assert result_on({"x": [1]}, not_null()).status == "passed"
    if not (child := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        try:
            result_on({"x": [1]}, not_null())
        except ProjectError as error:
            os._exit("spawn" not in str(error))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
