"""The times of whole processes, with bytecode compiled on both sides."""

import compileall
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import prefect_dq
from benchmarks.measure import in_turns, same
from benchmarks.trips import mixed_suite, trips

GX_SCRIPT = """
import json
import great_expectations as gx
import pandas as pd

context = gx.get_context(mode="ephemeral")
context.variables.progress_bars = {"globally": False}
asset = context.data_sources.add_pandas("source").add_dataframe_asset("trips")
batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": pd.read_parquet("trips.parquet")})
with open("suite.json") as file:
    suite = gx.ExpectationSuite(**json.load(file))
print(json.dumps(batch.validate(suite, result_format="SUMMARY").to_json_dict()))
"""
COMMAND = Path(sys.executable).with_name("prefect-dq")


def numbered_suite():
    """GX reorders its results, so each expectation carries its place."""
    suite = [{**one.configuration.to_json_dict(), "meta": {"place": at}} for at, one in enumerate(mixed_suite())]
    return {"name": "trips", "expectations": suite}


def require_same_results(report, validation):
    expected = sorted(validation["results"], key=lambda result: result["expectation_config"]["meta"]["place"])
    for got, wanted in zip(report["validations"][0]["results"], expected, strict=True):
        if (got["status"] == "passed") != wanted["success"] or not same(got["result"], wanted["result"]):
            raise AssertionError(f"{got} differs from GX's {wanted['result']}")


def compile_bytecode():
    compileall.compile_dir(Path(prefect_dq.__file__).parent, quiet=1)


def whole_command(repeats=3):
    with tempfile.TemporaryDirectory() as folder:
        trips(300_000).to_parquet(Path(folder, "trips.parquet"))
        Path(folder, "suite.json").write_text(json.dumps(numbered_suite()))

        def printed(*command):
            done = subprocess.run(command, cwd=folder, capture_output=True)
            if not done.stdout:
                raise RuntimeError(done.stderr.decode())
            return json.loads(done.stdout)

        (ours, report), (theirs, validation) = in_turns(
            partial(printed, COMMAND, "validate", "trips.parquet", "--suite", "suite.json", "--json"),
            partial(printed, sys.executable, "-c", GX_SCRIPT),
            repeats=repeats,
        )
    require_same_results(report, validation)
    return ours, theirs


def rows():
    compile_bytecode()
    run = partial(subprocess.run, check=True, capture_output=True)
    (prefect, _), (importing, _), (helping, _) = in_turns(
        partial(run, [sys.executable, "-c", "from prefect import flow"]),
        partial(run, [sys.executable, "-c", "from prefect_dq import validate"]),
        partial(run, [COMMAND, "--help"]),
        repeats=5,
    )
    against = "`from prefect import flow`"
    yield "`from prefect_dq import validate`", against, importing, prefect, 1 / 1.5
    yield "`prefect-dq --help`", against, helping, prefect, 2
    yield "The whole process of `prefect-dq validate`, 300,000 rows", "a GX script", *whole_command(), 2
