"""The latest validations of each suite and asset, each list in one file, so that reading history is one request.

A line is `time good|bad name payload`. Payloads are packed one by one, so that adding a line unpacks none.
"""

import base64
import json
import zlib
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from prefect_dq.data.storage import Location, NotFound
from prefect_dq.errors import SourceError
from prefect_dq.outputs import stored_json
from prefect_dq.outputs.keys import digest, stamp, time_of
from prefect_dq.report import Report, Validation

# This many of the latest, and as many of the latest good ones, so that failures cannot push those out.
KEPT = 130

_SAMPLES = ("partial_unexpected", "unexpected_list", "unexpected_index", "unexpected_rows", "missing_rows")


def file_name(suite: str, asset: str, identifiers: Mapping[str, Any] | None) -> str:
    partition = None if identifiers is None else sorted((str(key), str(part)) for key, part in identifiers.items())
    return f"{digest(json.dumps([suite, asset, partition]))}.txt"


def line(report: Report, position: int, stored: Mapping[str, Any]) -> bytes:
    """`stored` without its samples, which only the stored result itself should hold."""
    results = [{**one, "result": _without_samples(one["result"])} for one in stored["results"]]
    payload = base64.b64encode(zlib.compress(json.dumps({**stored, "results": results}, default=str).encode(), 3))
    grade = "good" if report.validations[position].status in ("passed", "warned") else "bad"
    return f"{stamp(report.started_at)} {grade} {digest(report.id)}-{position:06} ".encode() + payload


def add(file: Location, lines: Iterable[bytes]) -> None:
    def change(content: bytes | None) -> bytes:
        by_name = {tuple(one[:80].split(b" ")[:3:2]): one for one in (*(content or b"").splitlines(), *lines)}
        newest_first = [by_name[name] for name in sorted(by_name, reverse=True)]
        room = KEPT - sum(map(_is_good, newest_first[:KEPT]))
        return b"\n".join([*newest_first[:KEPT], *list(filter(_is_good, newest_first[KEPT:]))[:room]])

    file.update(change, content_type="text/plain")


def read(file: Location, limit: int, good_only: bool) -> list[tuple[datetime, Validation]]:
    try:
        lines = file.read().splitlines()
    except NotFound:
        return []
    chosen = (list(filter(_is_good, lines)) if good_only else lines)[: min(limit, KEPT)]
    try:
        return [
            (time_of(time.decode()), stored_json.load(json.loads(zlib.decompress(base64.b64decode(payload)))))
            for time, _, _, payload in (one.split(b" ") for one in chosen)
        ]
    except (ValueError, zlib.error) as error:
        raise SourceError(f"Cannot read the history in {file}: {error}. Delete it to start afresh.") from None


def _without_samples(found: Any) -> Any:
    if not isinstance(found, Mapping):
        return found
    kept = {key: item for key, item in found.items() if not str(key).startswith(_SAMPLES)}
    return {**kept, "details": _without_samples(kept["details"])} if "details" in kept else kept


def _is_good(one: bytes) -> bool:
    return b" good " in one[:40]
