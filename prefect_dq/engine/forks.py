"""Polars' threads do not survive a fork, and in the child it would wait for them for ever."""

import os
from functools import cache

from prefect_dq.model.errors import ProjectError

_first_process = cache(os.getpid)  # the one in which Polars started its threads for us


def require_polars_threads() -> None:
    if _first_process() != os.getpid():
        raise ProjectError(
            "This process was forked from one that had checked data, and Polars would hang in it. Start workers with "
            '`multiprocessing.get_context("spawn")`, or use threads.'
        )
