"""Who still uses a checkout, and the removal of those that nobody does. Callers hold the repository's lock."""

import os
import shutil
import socket
import sys
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

SPARE_CHECKOUTS = 3
LONGEST_LEASE_SECONDS = 7 * 24 * 3600  # for a holder whose end we cannot see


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
            shutil.rmtree(checkout, ignore_errors=True)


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
