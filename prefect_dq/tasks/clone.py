"""The task that gets a GX project from git, and the pull step that gets a deployment's code."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from uuid import UUID

from prefect import get_client
from prefect.runtime import flow_run

from prefect_dq.model.errors import ProjectError
from prefect_dq.storage.checkouts import CHECKOUTS, FlowRuns, check_out
from prefect_dq.storage.git import parse_remote
from prefect_dq.storage.local import LocalLocation, disk_errors
from prefect_dq.tasks import in_a_run, while_waiting
from prefect_dq.tasks.signatures import uncached_task

_CONFIG = "great_expectations.yml"


@uncached_task
def clone_project(
    url: str | os.PathLike[str],
    *,
    ref: str | None = None,
    path: str | os.PathLike[str] | None = None,
    credentials: object = None,
    timeout: float = 600,
) -> Path:
    """Check out a repository, and return its GX folder. A commit that is already here is not downloaded again.

    Args:
        url: An https, ssh or file URL, or a local path.
        ref: A branch, tag or commit. By default, the repository's default branch.
        path: The GX folder, or a folder above it, within the repository. Needed only to choose among several.
        credentials: For https: a token, "user:password", a `Secret` block, or a GitHub or GitLab credentials block.
        timeout: The seconds that one download may take.
    """
    remote = parse_remote(url, credentials)
    inside = os.fspath(path or "").replace("\\", "/")
    checkout = check_out(remote, ref, timeout, _flow_runs(), while_waiting())
    start = LocalLocation(checkout).child(inside.removesuffix(_CONFIG)).path
    for usual in (start, start / "gx", start / "great_expectations"):
        if (usual / _CONFIG).is_file():
            return usual
    projects = sorted(config.parent for config in checkout.rglob(_CONFIG))
    if len(below := [project for project in projects if project.is_relative_to(start)]) == 1:
        return below[0]
    names = ", ".join(project.relative_to(checkout).as_posix() for project in below or projects)
    problem = "several GX projects" if below else f"no {_CONFIG}"
    remedy = f"Set `path` to one of: {names}." if names else "Check the address and `ref`."
    raise ProjectError(f"{remote.url} has {problem}{f' under {inside}' if inside else ''}. {remedy}")


def pull_repository(
    url: str, *, ref: str | None = None, credentials: object = None, timeout: float = 600
) -> dict[str, str]:
    """A pull step for `prefect.yaml`, with the arguments of `clone_project`. The run starts in a copy of the checkout.

    No token is written to disk, and local results, history and Data Docs are kept outside the run's folder.
    """
    checkout = check_out(parse_remote(url, credentials), ref, timeout)
    # A copy, since flows write where they run. Its path marks it as a checkout, whose results are kept elsewhere.
    copy = Path.cwd() / CHECKOUTS / checkout.parent.name / checkout.name
    with disk_errors("copy the repository to", copy):
        copy.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=copy.parent) as drafts:
            draft = shutil.copytree(checkout, Path(drafts, "copy"), symlinks=True)
            try:
                draft.rename(copy)
            except OSError:
                if not copy.is_dir():  # a worker with a fixed working directory may have it already
                    raise
    return {"directory": str(copy)}


def _flow_runs() -> FlowRuns | None:
    # The root run, because a subflow may return the path to its parent.
    return FlowRuns(str(flow_run.root_flow_run_id), _has_ended) if in_a_run() and flow_run.id else None


def _has_ended(flow_run_id: str) -> bool:
    # A run that this server cannot tell us about may be alive on another.
    with suppress(Exception), get_client(sync_client=True) as client:
        state = client.read_flow_run(UUID(flow_run_id)).state
        return state is not None and state.is_final()
    return False
