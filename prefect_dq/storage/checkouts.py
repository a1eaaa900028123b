"""A cache of shallow checkouts, one for each commit. None is changed once it has been handed out."""

import os
import re
import secrets
import shutil
import socket
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from prefect_dq.model.errors import ProjectError, SourceError, did_you_mean
from prefect_dq.storage.git import SILENCE_SECONDS, GitCommand, Meanwhile, Remote
from prefect_dq.storage.local import disk_errors
from prefect_dq.storage.retry import ATTEMPTS, retry_outages

# Checkouts are <cache>/CHECKOUTS/<repository>/<checkout>. The name marks them for any process that is given a path.
CHECKOUTS = "prefect-dq-checkouts"
COMMIT = re.compile(r"[0-9a-f]{40}")

SPARE_CHECKOUTS = 3
LONGEST_LEASE_SECONDS = 7 * 24 * 3600  # for a holder whose end we cannot see

_LISTING_SHARE = 1 / 24  # of `timeout`
_ABBREVIATED = re.compile(r"[0-9a-fA-F]{7,40}")


# What a path tells about the repository that holds it. Nothing here starts git.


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


# Who still uses a checkout, and the removal of those that nobody does. Callers hold the repository's lock.


class FlowRuns(NamedTuple):
    """The id of the flow run that asks for a checkout, and a way to learn whether another has ended."""

    current: str
    has_ended: Callable[[str], bool]


def lease(checkout: Path, ref: str, runs: FlowRuns | None) -> None:
    """Keep the checkout until the flow run ends, and until this process ends or is given a newer one of `ref`."""
    leases = checkout.parent / ".leases"
    leases.mkdir(exist_ok=True)
    (leases / f"process_{os.getpid()}_{_host()}_{zlib.crc32(ref.encode()):x}").write_text(checkout.name)
    if runs:
        (leases / f"run_{runs.current}_{checkout.name}").write_text(checkout.name)
    now = time.time_ns()
    os.utime(checkout, ns=(now, now))


def prune(home: Path, runs: FlowRuns | None) -> None:
    """Remove the checkouts that are neither leased nor among the last few that were asked for."""
    held = set()
    for file in (home / ".leases").iterdir():
        if _has_lapsed(file, runs):
            file.unlink()
        else:
            held.add(file.read_text())
    newest_first = sorted(home.glob("[0-9a-f]*"), key=lambda checkout: -checkout.stat().st_mtime_ns)
    for checkout in newest_first[SPARE_CHECKOUTS:]:
        if checkout.name not in held:
            _remove(checkout)


def _remove(folder: Path) -> None:
    """Windows deletes no read-only file, and git makes its objects so."""
    for file in folder.glob("**/.git/objects/*/*"):
        with suppress(OSError):
            file.chmod(0o600)
    shutil.rmtree(folder, ignore_errors=True)


def _has_lapsed(file: Path, runs: FlowRuns | None) -> bool:
    kind, holder, place, *_ = *file.name.split("_"), "", ""
    if kind == "process" and place == _host() and sys.platform != "win32":
        return not _is_running(int(holder))
    if time.time() - file.stat().st_mtime > LONGEST_LEASE_SECONDS:
        return True
    return kind == "run" and runs is not None and holder != runs.current and runs.has_ended(holder)


def _host() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):x}"


def _is_running(process: int) -> bool:
    try:
        os.kill(process, 0)  # signal 0 only asks
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def check_out(
    remote: Remote, ref: str | None, timeout: float, runs: FlowRuns | None = None, meanwhile: Meanwhile | None = None
) -> Path:
    """The root of a checkout of a branch, tag or commit; by default, of the default branch."""
    from filelock import FileLock

    if not isinstance(ref, str | None):
        raise ProjectError(
            f"`ref` is the name of a branch, tag or commit, not a {type(ref).__name__}. Put it in quotes."
        )
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "prefect-dq")
    cache = Path(os.environ.get("PREFECT_DQ_CACHE") or usual).expanduser().resolve()
    home = cache / CHECKOUTS / remote.key
    git = GitCommand(remote, timeout, meanwhile)
    with disk_errors("keep a checkout in the folder that PREFECT_DQ_CACHE chooses,", cache):
        home.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        home.mkdir(exist_ok=True)
        name, commit = retry_outages(lambda: _resolve(git, home, ref or "HEAD"))
        with FileLock(home / ".lock").acquire(ATTEMPTS * timeout):
            checkout = _cached(git, home, commit) or retry_outages(lambda: _download(git, home, name, commit))
            lease(checkout, ref or "HEAD", runs)
            prune(home, runs)
    return checkout


def _resolve(git: GitCommand, home: Path, ref: str) -> tuple[str | None, str]:
    """The ref's full name, if it is not a commit, and its commit. The user's text is never passed to git."""
    if COMMIT.fullmatch(ref.lower()):
        return None, ref.lower()
    # The server sends these without its pull requests, so a short limit tells one that is silent.
    commits = _refs(git, home, "--heads", "--tags", timeout=max(SILENCE_SECONDS + 5, git.timeout * _LISTING_SHARE))
    spellings = (ref, f"refs/heads/{ref}", f"refs/tags/{ref}", f"refs/{ref}")
    # git can ask for HEAD and other refs only by listing all.
    if commits.keys().isdisjoint(spellings) and not _ABBREVIATED.fullmatch(ref):
        commits = _refs(git, home)
    names = [name for name in spellings if name in commits]
    if len({commits[name] for name in names}) > 1:
        raise SourceError(f"{ref!r} names several commits in {git.remote.url}. Write {' or '.join(names)}.")
    if names:
        return names[0], commits[names[0]]
    if _ABBREVIATED.fullmatch(ref):
        return None, ref.lower()
    known = [name.split("/", 2)[2] for name in commits if name.startswith(("refs/heads/", "refs/tags/"))]
    missing = "default branch" if ref == "HEAD" else f"branch or tag {ref!r}"
    others = f" It has {', '.join(known[:10])}." if known else " It is empty."
    raise SourceError(f"{git.remote.url} has no {missing}.{did_you_mean(ref, known) or others} Check `ref`.")


def _refs(git: GitCommand, home: Path, *kinds: str, timeout: float | None = None) -> dict[str, str]:
    listing = git(home, "ls-remote", *kinds, "--", git.remote.url, timeout=timeout)
    # An annotated tag is listed twice, the second time as "name^{}" with its commit.
    return {name.removesuffix("^{}"): commit for commit, name in (line.split("\t") for line in listing.splitlines())}


def _cached(git: GitCommand, home: Path, commit: str) -> Path | None:
    for checkout in home.glob(f"{commit}*"):
        # A checkout that a flow has edited, or a cache cleaner has thinned, is no longer that commit.
        with suppress(SourceError):
            if not git(checkout, "status", "--porcelain", "--untracked-files=no"):
                return checkout
    return None


def _download(git: GitCommand, home: Path, name: str | None, commit: str) -> Path:
    for abandoned in home.glob(".incoming-*"):  # by a process that was killed
        _remove(abandoned)
    with tempfile.TemporaryDirectory(prefix=".incoming-", dir=home, ignore_cleanup_errors=True) as incoming:
        draft = _new_repository(git, Path(incoming, "checkout"))
        # By name, so that a branch which was force-pushed a moment ago gives its new commit.
        fetch = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--depth=1", "--")
        if name:
            git(draft, *fetch, git.remote.url, name)
        elif not _fetched_by_id(git, draft, fetch, commit):
            git(draft, *fetch, _history_with(git, Path(incoming, "history"), commit).as_uri(), "refs/wanted")
        git(draft, "checkout", "--quiet", "--detach", "FETCH_HEAD")
        _disarm_links(git, draft)
        return draft.rename(home / f"{git(draft, 'rev-parse', 'HEAD').strip()}-{secrets.token_hex(2)}")


def _new_repository(git: GitCommand, folder: Path) -> Path:
    folder.mkdir()
    git(folder, "init", "--quiet", "--template=")
    return folder


def _fetched_by_id(git: GitCommand, draft: Path, fetch: tuple[str, ...], commit: str) -> bool:
    """No server takes an abbreviated id, and some take no id at all."""
    if not COMMIT.fullmatch(commit):
        return False
    try:
        git(draft, *fetch, git.remote.url, commit)
    except SourceError as error:
        if not re.search("not our ref|unadvertised object|dumb http", str(error)):
            raise
        return False
    return True


def _history_with(git: GitCommand, folder: Path, commit: str) -> Path:
    """A copy of every branch and tag, in which refs/wanted is the commit."""
    _new_repository(git, folder)
    git(folder, "fetch", "--quiet", "--", git.remote.url, "+refs/heads/*:refs/copy/*", "+refs/tags/*:refs/tags/*")
    with suppress(SourceError):
        git(folder, "update-ref", "refs/wanted", f"{commit}^{{commit}}")
        return folder
    raise SourceError(f"{git.remote.url} has no branch, tag or single commit {commit!r}. Check `ref`.")


def _disarm_links(git: GitCommand, checkout: Path) -> None:
    """A link out of the checkout would let a repository read or overwrite this machine's files. It becomes text."""
    entries = git(checkout, "ls-files", "--stage", "-z").split("\0")
    for name in (entry.partition("\t")[2] for entry in entries if entry.startswith("120000")):
        link = checkout / name
        if link.is_symlink() and not Path(os.path.realpath(link)).is_relative_to(checkout):
            target = link.readlink()
            link.unlink()
            link.write_bytes(bytes(target))
            git(checkout, "update-index", "--skip-worktree", "--", name)
