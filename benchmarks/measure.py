"""Timing, plain GX as the yardstick, and the check that both sides gave the same results."""

import json
import logging
import math
import subprocess
import time
import warnings
from contextlib import contextmanager
from copy import copy
from pathlib import Path

import great_expectations as gx

from tests.checking import added_up

logging.disable(logging.ERROR)  # GX logs each context that it makes, and each number that it cannot render


def timed(work, repeats=3):
    """The best time of `repeats`, and what the work returned."""
    best = math.inf
    for _ in range(repeats):
        start = time.perf_counter()
        value = work()
        best = min(best, time.perf_counter() - start)
    return best, value


def in_turns(*works, repeats=3):
    """For each work, its best time and what it returned. They take turns, so that a busy spell costs them alike."""
    best = [(math.inf, None)] * len(works)
    for _ in range(repeats):
        best = [min(run, timed(work, 1), key=lambda one: one[0]) for run, work in zip(best, works, strict=True)]
    return best


@contextmanager
def elsewhere(name):
    """A function that `with_<name>.py` answers from one warm process, in the environment that `make bench` built."""
    here = Path(__file__).parent
    command = [here.parent / f".servers/{name}/bin/python", "-I", here / f"with_{name}.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(*arguments):
            print(json.dumps(arguments), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield ask


def gx_checkpoint(expectations):
    """A function from a frame to GX's results, in the suite's order. Setting the checkpoint up is not timed."""
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    batches = (
        context.data_sources.add_pandas("source")
        .add_dataframe_asset("frames")
        .add_batch_definition_whole_dataframe("all")
    )
    suite = context.suites.add(gx.ExpectationSuite("suite", [copy(expectation) for expectation in expectations]))
    definition = context.validation_definitions.add(gx.ValidationDefinition(name="one", data=batches, suite=suite))
    checkpoint = context.checkpoints.add(gx.Checkpoint(name="checkpoint", validation_definitions=[definition]))
    order = {expectation.id: position for position, expectation in enumerate(suite.expectations)}

    def run(frame):
        with warnings.catch_warnings(action="ignore"):
            [validation] = checkpoint.run({"dataframe": frame}).run_results.values()
        return sorted(validation.results, key=lambda result: order[result.expectation_config.id])

    return run


def require_equal(validation, gx_results):
    for ours, theirs in zip(validation.results, gx_results, strict=True):
        expected = theirs.to_json_dict()["result"]
        if (ours.status == "passed") != theirs.success or not same(ours.result, expected):
            raise AssertionError(f"{ours} differs from GX's {expected}")


def same(ours, theirs, key=None):
    if key == "partial_unexpected_counts" and "None" in str(theirs):
        return added_up(ours) == added_up(theirs)  # GX counts each NaN by itself
    if isinstance(ours, dict):
        return ours.keys() == theirs.keys() and all(same(ours[key], theirs[key], key) for key in ours)
    return math.isclose(ours, theirs, rel_tol=1e-9) if isinstance(ours, float) else ours == theirs
