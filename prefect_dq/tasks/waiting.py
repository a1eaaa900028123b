"""Whether a task that waits for git or a download should load GX meanwhile."""

import sys

from prefect.context import TaskRunContext

from prefect_dq.compat.gx_import import may_load_gx


def should_load_gx() -> bool:
    """Not in a program that has imported no validating task, nor on the clock of a task with a time limit."""
    run = TaskRunContext.get()
    has_time = run is not None and run.task.timeout_seconds is None
    return has_time and "prefect_dq.tasks.validation" in sys.modules and may_load_gx()
