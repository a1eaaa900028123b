"""What a path tells about the repository that holds it. Nothing here starts git."""

import os
import re
from contextlib import suppress
from pathlib import Path

# Checkouts are <cache>/CHECKOUTS/<repository>/<checkout>. The name marks them for any process that is given a path.
CHECKOUTS = "prefect-dq-checkouts"
COMMIT = re.compile(r"[0-9a-f]{40}")


def commit_of(path: Path) -> str | None:
    """The HEAD commit of the repository that holds `path`, if there is one."""
    path = path.resolve()
    with suppress(OSError, UnicodeError):
        for folder in (path, *path.parents):
            if (folder / ".git").exists():
                head = _read_head(folder / ".git")
                return head if COMMIT.match(head) else None
    return None


def _read_head(git: Path) -> str:
    if git.is_file():  # a worktree or a submodule
        git = git.parent / _line(git).removeprefix("gitdir: ")
    head = _line(git / "HEAD")
    if not head.startswith("ref: "):
        return head
    branch = head.removeprefix("ref: ")
    shared = git / _line(git / "commondir") if (git / "commondir").exists() else git
    if (shared / branch).exists():
        return _line(shared / branch)
    packed = _line(shared / "packed-refs").splitlines()
    return next((line.split()[0] for line in packed if line.endswith(f" {branch}")), "")


def _line(file: Path) -> str:
    return file.read_text("utf-8").strip()


def lasting_home(path: Path) -> Path | None:
    """For a path in one of our checkouts, its counterpart in a folder that outlives the repository's checkouts."""
    parts = Path(os.path.normpath(path.absolute())).parts
    if CHECKOUTS not in parts[:-2]:
        return None
    repository, _checkout, *inside = parts[parts.index(CHECKOUTS) + 1 :]
    home = os.environ.get("PREFECT_DQ_HOME") or Path(os.environ.get("PREFECT_HOME") or "~/.prefect", "dq")
    return Path(home).expanduser().absolute().joinpath("projects", repository, *inside)
