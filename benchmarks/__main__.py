"""`python -m benchmarks [NAME ...]` prints the table of docs/performance.md. Each group runs in a fresh process."""

import os
import platform
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version

GROUPS = (
    "frames",
    "validators",
    "peers",
    "statistics",
    "flow",
    "sql",
    "files",
    "parsing",
    "lake",
    "spark",
    "only_new",
    "rules",
    "foreign_keys",
    "matching",
    "profiling",
    "startup",
    "memory",
)


def line(work, against, ours, theirs, target, unit="s"):
    ratio = theirs / ours
    goal = "" if target is None else f"{target:.2g}x{'' if ratio >= target else ', **missed**'}"
    return f"| {work} | {against} | {_figure(ours)} {unit} | {_figure(theirs)} {unit} | {_figure(ratio)}x | {goal} |"


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def main(names):
    if len(names) == 1:
        for row in import_module(f"benchmarks.{names[0]}").rows():
            print(line(*row), flush=True)
        return
    libraries = ("great-expectations", "prefect", "pandas", "polars", "sqlalchemy")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()},", end=" ")
    print(", ".join(f"{name} {version(name)}" for name in libraries), end="\n\n")
    print("| Work | Against | Ours | Theirs | Ratio | Target |\n|---|---|---|---|---|---|", flush=True)
    for name in names or GROUPS:
        subprocess.run([sys.executable, "-m", "benchmarks", name], check=True)


if __name__ == "__main__":
    os.environ.update(GX_ANALYTICS_ENABLED="false", DO_NOT_TRACK="1", AWS_EC2_METADATA_DISABLED="true")
    os.environ.update(PREFECT_SERVER_ANALYTICS_ENABLED="false", PREFECT_LOGGING_LEVEL="CRITICAL")
    os.environ.update(PYTHONWARNINGS="ignore")
    main(sys.argv[1:])
