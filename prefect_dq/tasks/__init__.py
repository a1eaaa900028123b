"""The Prefect tasks: thin, with no validation logic. This module tells them what kind of run they are in."""

import logging
import sys
from collections.abc import Callable

from prefect.context import FlowRunContext, TaskRunContext
from prefect.logging import get_run_logger

from prefect_dq.compat.gx_import import load_gx, may_load_gx


def in_a_run() -> bool:
    return TaskRunContext.get() is not None or FlowRunContext.get() is not None


def run_logger() -> "logging.Logger | logging.LoggerAdapter[logging.Logger]":
    return get_run_logger() if in_a_run() else logging.getLogger("prefect.prefect_dq")


def while_waiting() -> Callable[..., None] | None:
    """What a task does while it waits for git or a download: it loads GX.

    Not in a program that has imported no validating task, nor on the clock of a task with a time limit.
    """
    run = TaskRunContext.get()
    has_time = run is not None and run.task.timeout_seconds is None
    return load_gx if has_time and "prefect_dq.tasks.validation" in sys.modules and may_load_gx() else None
