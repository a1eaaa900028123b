"""Runs as GX's validation-result JSON, and back. What GX has no field for goes under `meta`."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache
from importlib.metadata import version
from typing import NamedTuple

from prefect_dq.model.report import SEVERITIES, Quarantine, Report, Result, RunStatus, Segment, Validation, worst
from prefect_dq.model.report.requirements import condition
from prefect_dq.model.report.results import LargeSets
from prefect_dq.model.report.text import MASK, digest, is_number
from prefect_dq.model.suite import META_KEY, Document, named_columns
from prefect_dq.outputs.names import stamp, time_of

FORMAT = 2
_LAST_0X = "0.18.22"


_RUN_FIELDS = ("id", "name", "run_name", "fail_on", "seconds", "commit", "flow_run_id", "flow_run_url", "docs_url")
_VALIDATION_FIELDS = ("rows", "status", "problem", "notes", "source")
_RESULT_FIELDS = (
    "status",
    "error",
    "error_detail",
    "skip_reason",
    "engine",
    "fallback",
    "owner",
    "muted_until",
    "failing_since",
)

_KEY = re.compile(r"(?P<suite>.+)/(?P<run_name>[^/]+)/(?P<time>\d{8}T\d{6}\.\d{6}Z)/(?P<batch>[^/]+)\.json")


def dump(report: Report, position: int, for_0x: bool = False) -> Document:
    """The report's validation at `position`. As in GX, `success` means that every expectation was met.

    GX 0.x and 1.x each reject the fields of the other, and one such file stops all of their Data Docs.
    """
    validation = report.validations[position]
    total = len(validation.results)
    met = sum(result.status in ("passed", "skipped") for result in validation.results)
    return {
        "success": validation.status == "passed",
        **(
            {"evaluation_parameters": {}}
            if for_0x
            else {"suite_name": validation.suite, "suite_parameters": {}, "id": None}
        ),
        "statistics": {
            "evaluated_expectations": total,
            "successful_expectations": met,
            "unsuccessful_expectations": total - met,
            "success_percent": 100 * met / total if total else None,
        },
        "results": [_dump_result(result, for_0x) for result in validation.results],
        "meta": {
            "great_expectations_version": _LAST_0X if for_0x else _gx_version(),
            "expectation_suite_name": validation.suite,
            "checkpoint_name": report.name,
            "run_id": {"run_name": report.run_name, "run_time": report.started_at.isoformat()},
            "validation_time": stamp(report.started_at),
            "active_batch_definition": {
                "datasource_name": META_KEY,
                "data_connector_name": META_KEY,
                "data_asset_name": validation.asset,
                "batch_identifiers": dict(validation.identifiers),
            },
            "batch_spec": {"data_asset_name": validation.asset},
            "batch_markers": {"ge_load_time": stamp(report.started_at)},
            META_KEY: {
                "format": FORMAT,
                **{name: getattr(report, name) for name in _RUN_FIELDS},
                "quarantine": report.quarantine and report.quarantine.to_dict(),
                "as_of": report.as_of and report.as_of.isoformat(),
                "position": position,
                "validations": len(report.validations),
                **{name: getattr(validation, name) for name in _VALIDATION_FIELDS},
                "reading": list(validation.reading),
                "version": validation.version,
                "owner": validation.owner,
                **({"part_of": validation.part_of} if validation.part_of else {}),
                "schema": dict(validation.schema),
                "identifier_columns": dict(validation.identifier_columns),
            },
        },
    }


def _additions(stored: Document) -> Document:
    """Our part of `meta`, which is empty in what GX wrote."""
    ours: Document = (stored.get("meta") or {}).get(META_KEY) or {}
    return ours


def load(stored: Document) -> Validation:
    """Reads what `dump` wrote, and what GX 0.13 to 1.x wrote."""
    meta, ours = stored.get("meta") or {}, _additions(stored)
    if ours.get("format", FORMAT) > FORMAT:
        raise ValueError(f"a later release of prefect-dq wrote it, in format {ours['format']}. Upgrade prefect-dq")
    batch = meta.get("active_batch_definition") or meta.get("batch_kwargs") or {}
    identifiers = batch.get("batch_identifiers") or {}
    results = tuple(map(_load_result, stored["results"]))
    if ours:
        fields = {name: ours[name] for name in (*_VALIDATION_FIELDS, "schema", "identifier_columns")}
        fields |= {"reading": tuple(ours.get("reading", ())), "version": ours.get("version")}
        fields |= {name: ours.get(name) for name in ("owner", "part_of")}
        fields["as_of"] = datetime.fromisoformat(ours["as_of"]) if ours.get("as_of") else None
        fields["started_at"] = datetime.fromisoformat(meta["run_id"]["run_time"])
    else:
        identifiers = {key: part for key, part in identifiers.items() if part != "<DATAFRAME>"}
        fields = {"rows": _rows(results), "status": _status(results, stored["success"])}
    return Validation(
        suite=str(stored.get("suite_name", meta.get("expectation_suite_name", "default"))),
        asset=str(batch.get("data_asset_name", "data")),
        identifiers=dict(identifiers),
        results=results,
        **fields,
    )


@cache
def _gx_version() -> str:
    return version("great-expectations")


def _dump_result(result: Result, for_0x: bool) -> Document:
    words = {name: text for name in ("severity", "notes", "description") if (text := getattr(result, name)) is not None}
    ours = {name: text for name in _RESULT_FIELDS if (text := getattr(result, name)) is not None}
    kwargs, found = dict(result.kwargs), dict(result.result)
    config: Document = {"type": result.type, "kwargs": kwargs, "meta": dict(result.meta), **words}
    if for_0x:
        # What 0.x has no field for, or cannot draw in its Data Docs, is kept among ours.
        config = {"expectation_type": result.type, "kwargs": kwargs, "meta": dict(result.meta)}
        ours |= words
        if isinstance(written := kwargs.get("row_condition"), Mapping):
            kwargs["row_condition"], ours["kwargs"] = "".join(condition(written)), {"row_condition": written}
        if found.get("unexpected_count") and found.get("unexpected_percent") is None:
            found, ours["result_in_details"] = {"observed_value": found.get("observed_value"), "details": found}, True
        if repr(MASK) in repr((kwargs, found)):  # it draws a type that it does not know as plain text
            config["expectation_type"], ours["type"] = f"{result.type} (masked)", result.type
    return {
        "success": result.status in ("passed", "skipped"),
        "expectation_config": config,
        "result": found,
        "exception_info": {
            "raised_exception": result.status == "errored",
            "exception_message": result.error,
            "exception_traceback": "" if for_0x else None,
        },
        "meta": {META_KEY: {**ours, "columns": result.columns, **result.explanation()}},
    }


def _load_result(stored: Document) -> Result:
    config = stored["expectation_config"]
    kwargs, meta = dict(config.get("kwargs") or {}), dict(config.get("meta") or {})
    fields: Document
    if ours := _additions(stored):
        fields = {name: ours.get(name) for name in _RESULT_FIELDS} | {"columns": tuple(ours["columns"])}
        fields |= {name: tuple(ours.get(name, ())) for name in ("same_rows", "places")}
        fields["segments"] = tuple(Segment(**segment) for segment in ours.get("segments", ()))
        config = {**ours, **config}  # for 0.x, the severity and the words are among ours
        kwargs |= ours.get("kwargs", {})
        notes = config.get("notes")
    else:
        kwargs.pop("batch_id", None)
        fields = {**_outcome(stored), "columns": named_columns(kwargs)}
        notes = _notes(config.get("notes") or meta.get("notes"))
    return Result(
        type=str(config["type" if "type" in config else "expectation_type"]),
        kwargs=kwargs,
        severity=config["severity"] if config.get("severity") in SEVERITIES else "critical",
        result=dict(stored["result"]["details"] if ours.get("result_in_details") else stored.get("result") or {}),
        notes=notes,
        description=config.get("description"),
        meta=meta,
        **fields,
    )


def _outcome(stored: Document) -> Document:
    # GX writes either one exception, or one for each metric.
    info = stored.get("exception_info") or {}
    for raised in (info, *info.values()):
        if isinstance(raised, Mapping) and raised.get("raised_exception"):
            detail = raised.get("exception_message")
            return {"status": "errored", "error": "GX could not evaluate it.", "error_detail": detail}
    return {"status": "passed" if stored["success"] else "failed"}


def _notes(notes: object) -> str | None:
    content = notes.get("content") if isinstance(notes, Mapping) else notes
    if isinstance(content, list):
        return "\n".join(map(str, content))
    return None if content is None else str(content)


def _rows(results: tuple[Result, ...]) -> int | None:
    for result in results:
        key = "observed_value" if result.type.startswith("expect_table_row_count") else "element_count"
        if is_number(result.result.get(key)) and not result.kwargs.get("row_condition"):
            return int(result.result[key])
    return None


def _status(results: tuple[Result, ...], success: bool) -> RunStatus:
    statuses: list[RunStatus] = [
        "errored" if result.status == "errored" else "failed" if result.severity == "critical" else "warned"
        for result in results
        if result.status != "passed"
    ]
    return worst(statuses or ["passed" if success else "failed"])


# Puts stored results back together as the runs that they came from.


class _Stored(NamedTuple):
    validation: Validation
    run: Document  # arguments for Report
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
        first, sets = parts[0], LargeSets()
        validations = [stored.validation.with_arguments(sets.restored) for stored in parts]
        if (missing := first.total - len({stored.position for stored in parts})) > 0:
            problem = f"{missing:,} of this run's {first.total:,} results are not in the store."
            validations.append(_gap(first.validation.suite, first.validation.asset, problem))
        yield Report(validations=tuple(validations), **first.run), missing <= 0


def _parse(key: str, content: bytes) -> _Stored:
    place = _KEY.fullmatch(key)
    assert place is not None
    suite = place["suite"].replace("/", ".")
    run: Document = {
        "id": digest(place["run_name"], 8),
        "name": suite,
        "run_name": place["run_name"].replace("__none__", ""),
        "started_at": time_of(place["time"]),
    }
    try:
        stored = json.loads(content)
        validation = load(stored)
        if not (ours := _additions(stored)):
            name = (stored.get("meta") or {}).get("checkpoint_name") or validation.suite
            return _Stored(validation, {**run, "name": str(name)})
        quarantine = ours["quarantine"] and Quarantine(**ours["quarantine"])
        fields = {name: ours[name] for name in _RUN_FIELDS} | {"as_of": validation.as_of}
        return _Stored(validation, {**run, **fields, "quarantine": quarantine}, ours["position"], ours["validations"])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        # One bad file must not hide the rest of the history.
        cause = error if isinstance(error, ValueError) else "it is not a validation result"
        return _Stored(_gap(suite, place["batch"], f"Cannot read the stored result {key}: {cause}."), run)


def _gap(suite: str, asset: str, problem: str) -> Validation:
    return Validation(suite, asset, {}, rows=None, status="errored", results=(), problem=problem)
