"""Keeps every test on this machine, and shares the servers that tests start."""

import os
import re
import sys
import tempfile

import pytest

from tests import back_ends

# Set before Prefect, boto3 or GX is imported, and inherited by every process that a test starts.
_HOME = tempfile.TemporaryDirectory(prefix="prefect-dq-tests-", ignore_cleanup_errors=True)
for _name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "PREFECT_"))]:
    del os.environ[_name]
os.environ.update(
    AWS_ACCESS_KEY_ID="testing-key",
    AWS_SECRET_ACCESS_KEY="testing-secret",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    DO_NOT_TRACK="1",
    GX_ANALYTICS_ENABLED="false",
    NO_GCE_CHECK="true",
    PREFECT_HOME=f"{_HOME.name}/prefect",
    PREFECT_SERVER_ALLOW_EPHEMERAL_MODE="false",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PYSPARK_PYTHON=sys.executable,  # or Spark runs Python functions in whichever python3 is on the PATH
    SNOWFLAKE_DISABLE_PLATFORM_DETECTION="true",
    XDG_CACHE_HOME=f"{_HOME.name}/cache",
)

pytest_plugins = [
    "tests.servers.databases",
    "tests.servers.prefect",
    "tests.servers.mail",
    "tests.servers.webhook",
    "tests.servers.browser",
    "tests.servers.s3",
    "tests.servers.git",
    "tests.servers.spark",
    *back_ends.MODULES,
]


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("prefect_dq.storage.retry.FIRST_WAIT_SECONDS", 0.01)


# Those that start many processes, run plain GX beside us, or repeat the shared cases on more than one frame, file and
# database.
_SLOW = re.compile(
    r"flows/|test_(manual|equals_gx|beside_old_gx|global_state|prefect_seam|s3_services|endurance|assets)\.py"
    r"|\[(dask|processes)|process_runner|_processes_|worker_process|a_subflow_needs"
    r"|sources/.*[\[-](nullable_pandas|polars|arrow|small_\w+|streamed_parquet|postgresql|mariadb)\b"
)


def pytest_itemcollected(item):
    if item.path.parent.name == "back_ends" or "spark" in item.fixturenames or "[spark" in item.name:
        item.add_marker("back_end")
    if _SLOW.search(item.nodeid):
        item.add_marker("slow")


def pytest_collection_modifyitems(items):
    """The files that start processes go first, so that no worker is left alone with one at the end."""
    slow = ("flows", "tasks", "sql", "tests", "back_ends")
    items.sort(key=lambda item: ("spark" not in item.nodeid, item.path.parent.name not in slow))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Under `--dist loadfile`, all tests of one back end go to one worker, so that a run starts its server once."""
    from xdist.scheduler import LoadFileScheduling

    class ByBackEnd(LoadFileScheduling):
        def _split_scope(self, nodeid):
            own = (name for name in ("spark", *back_ends.NAMES) if f"test_{name}.py" in nodeid or f"[{name}" in nodeid)
            return next(own, None) or super()._split_scope(nodeid)

    return ByBackEnd(config, log) if config.getvalue("dist") == "loadfile" else None
