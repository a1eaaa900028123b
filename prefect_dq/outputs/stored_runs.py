"""Puts stored results back together as the runs that they came from."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from prefect_dq.outputs import stored_json
from prefect_dq.outputs.keys import digest, time_of
from prefect_dq.report import Quarantine, Report, Validation

_KEY = re.compile(r"(?P<suite>.+)/(?P<run_name>[^/]+)/(?P<time>\d{8}T\d{6}\.\d{6}Z)/(?P<batch>[^/]+)\.json")


class _Stored(NamedTuple):
    validation: Validation
    run: dict[str, Any]  # arguments for Report
    position: int = 0
    total: int = 0


def group_keys(keys: Iterable[str]) -> list[list[str]]:
    """The keys that are in GX's layout, by run, newest first."""
    runs: dict[tuple[str, str], list[str]] = {}
    for key in keys:
        if match := _KEY.fullmatch(key):
            runs.setdefault((match["time"], match["run_name"]), []).append(key)
    return [runs[run] for run in sorted(runs, reverse=True)]


def assemble(keys: Sequence[str], contents: Sequence[bytes]) -> Iterator[tuple[Report, bool]]:
    """The runs in one group of keys, and whether each is whole. A run with a part missing never looks passed."""
    runs: dict[str, list[_Stored]] = {}
    for stored in map(_parse, keys, contents):
        runs.setdefault(stored.run["id"], []).append(stored)
    for parts in runs.values():
        parts.sort(key=lambda stored: stored.position)
        first, validations = parts[0], [stored.validation for stored in parts]
        if (missing := first.total - len({stored.position for stored in parts})) > 0:
            problem = f"{missing:,} of this run's {first.total:,} results are not in the store."
            validations.append(_gap(first.validation.suite, first.validation.asset, problem))
        yield Report(validations=tuple(validations), **first.run), missing <= 0


def _parse(key: str, content: bytes) -> _Stored:
    place = _KEY.fullmatch(key)
    assert place is not None
    suite = place["suite"].replace("/", ".")
    run: dict[str, Any] = {
        "id": digest(place["run_name"])[:8],
        "name": suite,
        "run_name": place["run_name"].replace("__none__", ""),
        "started_at": time_of(place["time"]),
    }
    try:
        stored = json.loads(content)
        validation = stored_json.load(stored)
        if not (ours := stored_json.additions(stored)):
            name = (stored.get("meta") or {}).get("checkpoint_name") or validation.suite
            return _Stored(validation, {**run, "name": str(name)})
        quarantine = ours["quarantine"] and Quarantine(**ours["quarantine"])
        fields = {name: ours[name] for name in stored_json.RUN_FIELDS}
        return _Stored(validation, {**run, **fields, "quarantine": quarantine}, ours["position"], ours["validations"])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        # One bad file must not hide the rest of the history.
        cause = error if isinstance(error, ValueError) else "it is not a validation result"
        return _Stored(_gap(suite, place["batch"], f"Cannot read the stored result {key}: {cause}."), run)


def _gap(suite: str, asset: str, problem: str) -> Validation:
    return Validation(suite, asset, {}, rows=None, status="errored", results=(), problem=problem)
