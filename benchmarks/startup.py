"""Import and help times, with bytecode compiled on both sides."""

import compileall
import subprocess
import sys
from pathlib import Path

import prefect_dq
from benchmarks.measure import timed


def rows():
    compileall.compile_dir(Path(prefect_dq.__file__).parent, quiet=1)

    def best(*command):
        return timed(lambda: subprocess.run(command, check=True, capture_output=True), 7)[0]

    prefect, against = best(sys.executable, "-c", "from prefect import flow"), "`from prefect import flow`"
    importing = best(sys.executable, "-c", "from prefect_dq import validate")
    yield "`from prefect_dq import validate`", against, importing, prefect, 1 / 1.5
    yield "`prefect-dq --help`", against, best(Path(sys.executable).with_name("prefect-dq"), "--help"), prefect, 2
