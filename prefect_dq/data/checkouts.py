"""A cache of shallow checkouts, one for each commit. None is changed once it has been handed out."""

import os
import re
import secrets
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from prefect_dq.data.checkout_leases import FlowRuns, lease, prune
from prefect_dq.data.git import CHECKOUTS, COMMIT
from prefect_dq.data.git_command import SILENCE_SECONDS, GitCommand
from prefect_dq.data.git_remote import Remote
from prefect_dq.data.local import disk_errors
from prefect_dq.data.retry import ATTEMPTS, retry_outages
from prefect_dq.errors import ProjectError, SourceError, did_you_mean

_ABBREVIATED = re.compile(r"[0-9a-fA-F]{7,40}")


def check_out(remote: Remote, ref: str | None, timeout: float, runs: FlowRuns | None = None) -> Path:
    """The root of a checkout of a branch, tag or commit; by default, of the default branch."""
    from filelock import FileLock

    if not isinstance(ref, str | None):
        raise ProjectError(
            f"`ref` is the name of a branch, tag or commit, not a {type(ref).__name__}. Put it in quotes."
        )
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "prefect-dq")
    cache = Path(os.environ.get("PREFECT_DQ_CACHE") or usual).expanduser().resolve()
    home = cache / CHECKOUTS / remote.key
    git = GitCommand(remote, timeout)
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
    listing = git(home, "ls-remote", "--", git.remote.url, timeout=SILENCE_SECONDS + 5)
    # An annotated tag is listed twice, the second time as "name^{}" with its commit.
    commits = {name.removesuffix("^{}"): commit for commit, name in (line.split("\t") for line in listing.splitlines())}
    names = [name for name in (ref, f"refs/heads/{ref}", f"refs/tags/{ref}", f"refs/{ref}") if name in commits]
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


def _cached(git: GitCommand, home: Path, commit: str) -> Path | None:
    for checkout in home.glob(f"{commit}*"):
        # A checkout that a flow has edited, or a cache cleaner has thinned, is no longer that commit.
        with suppress(SourceError):
            if not git(checkout, "status", "--porcelain", "--untracked-files=no"):
                return checkout
    return None


def _download(git: GitCommand, home: Path, name: str | None, commit: str) -> Path:
    for abandoned in home.glob(".incoming-*"):  # by a process that was killed
        shutil.rmtree(abandoned, ignore_errors=True)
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
