"""What the demo needs and a new user does not have: a git repository, a Prefect server and a quiet terminal."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from prefect import get_client, settings

from prefect_dq.errors import SourceError

SAMPLE = Path(__file__).with_name("sample")

_STARTUP_SECONDS = 300  # Prefect's own 20 are too few to create its database on a busy machine
_PROBE_SECONDS = 5


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Holds the checkout and its results too, so that the demo leaves none behind."""
    with TemporaryDirectory(prefix="prefect-dq-demo-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        with patch.dict(os.environ, PREFECT_DQ_CACHE=str(folder / "cache"), PREFECT_DQ_HOME=str(folder / "home")):
            yield folder


def sample_repository(folder: Path) -> str:
    if not shutil.which("git"):
        raise SourceError("The demo clones a project, and git is not on the PATH. Install git.")
    from git import Actor, Repo

    shutil.copytree(SAMPLE / "gx", folder / "gx")
    author = Actor("prefect-dq", "demo@example.invalid")
    with Repo.init(folder, initial_branch="main") as repository:
        repository.index.add(["gx"])
        repository.index.commit("Add the trips suite", author=author, committer=author, skip_hooks=True)
    return folder.as_uri()


def server_answers() -> bool:
    """Whether the user's Prefect profile names a server that can take the runs."""
    if not settings.PREFECT_API_URL.value():
        return False
    limits: Any = {"api.request_timeout": _PROBE_SECONDS, "client.max_retries": 0}
    try:
        with settings.temporary_settings(limits), get_client(sync_client=True) as client:
            client.read_flow_runs(limit=1)
    except Exception:
        return False
    return True


@contextmanager
def temporary_server() -> Iterator[None]:
    """Prefect starts it on first use. It writes to the database that `prefect server start` opens."""
    changes: Any = {
        "api.url": None,
        "server.ephemeral.enabled": True,
        "server.ephemeral.startup_timeout_seconds": _STARTUP_SECONDS,
        "server.analytics_enabled": False,
    }
    # Prefect announces the server's end as the process exits, after the demo's last word.
    logging.getLogger("prefect").addFilter(lambda record: not str(record.msg).startswith("Stopping temporary server"))
    with settings.temporary_settings(changes):
        yield


@contextmanager
def quiet_console() -> Iterator[None]:
    """The runs' logs still reach the server."""

    def drop(_record: logging.LogRecord) -> bool:
        return False

    with ExitStack() as restore:
        for handler in logging.getLogger().handlers:
            handler.addFilter(drop)
            restore.callback(handler.removeFilter, drop)
        yield
