"""The task that reshapes a frame between fetching and validating it."""

from collections.abc import Callable
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE

from prefect_dq.errors import ProjectError


@task(cache_policy=NO_CACHE, persist_result=False)
def transform_data(frame: Any, *steps: Callable[[Any], Any]) -> Any:
    """Pass `frame` through each step in turn, and return the last one's result.

    A step takes a frame and returns one. It may change the frame that it is given: `frame` itself stays as it was.
    """
    for number, step in enumerate(steps, 1):
        if not callable(step):
            raise ProjectError(
                f"Step {number} is a {type(step).__name__}, not a function. Write transform_data(frame, first, second)."
            )
    result = _own_copy(frame)
    for number, step in enumerate(steps, 1):
        result = step(result)
        if result is None:
            name = getattr(step, "__name__", type(step).__name__)
            raise ProjectError(f"Step {number} ({name}) returned None. End it with `return frame`.")
    return result


def _own_copy(frame: Any) -> Any:
    libraries = {kind.__module__.partition(".")[0] for kind in type(frame).__mro__}
    if "pandas" in libraries:
        # Even copy-on-write does not cover a write through `.array`. Arrow-backed text is shared, not copied.
        return frame.copy(deep=True)
    return frame.clone() if "polars" in libraries else frame
