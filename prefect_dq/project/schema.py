"""The JSON Schema of a suite file, made from the registered expectation classes, for editors to complete and check."""

import json
import re
from collections.abc import Iterable
from inspect import cleandoc

from prefect_dq.compat import gx
from prefect_dq.engine import plan  # noqa: F401 - which registers our own types
from prefect_dq.model.report import SEVERITIES
from prefect_dq.model.report.text import digest
from prefect_dq.model.suite import DATE_PATTERN, MUTE, Document
from prefect_dq.project.suites import SUITE_KEYS, ignored_arguments

SCHEMA_FILE = "suite.schema.json"  # in the project's folder, where no store takes it for a suite

_PARAMETER = {"type": "object", "required": ["$PARAMETER"], "properties": {"$PARAMETER": {"type": "string"}}}
_TYPE_KEYS = ("type", "expectation_type")
_OWNER = {"owner": {"description": "Who hears of a failure: a key of `notify`."}}
_MUTE = {
    MUTE: {"type": "string", "pattern": DATE_PATTERN, "description": "The last day on which a failure is muted."},
    "reason": {"description": "Why it is muted."},
}
# Where our reader takes more than GX's own schema does, or GX says nothing. YAML's dates are text to an editor.
_OWN: dict[str, Document] = {
    "severity": {"enum": list(SEVERITIES), "description": "A critical failure fails the run. The others warn."},
    "description": {"type": "string", "description": "What reports call this expectation."},
    "notes": {"type": ["string", "array", "object"], "description": "Text that reports show with the result."},
    "meta": {
        "type": "object",
        "description": "An `owner`, a mute, and anything of your own.",
        "properties": _OWNER | _MUTE,
    },
    "row_condition": {"type": ["string", "object"], "description": "Check only the rows that meet this condition."},
    "mostly": {"type": "number", "minimum": 0, "maximum": 1},
    "value_set": {"type": "array"},
    "min_value": {"type": ["number", "string"]},
    "max_value": {"type": ["number", "string"]},
    "result_format": {"type": ["string", "object"], "description": "BOOLEAN_ONLY, BASIC, SUMMARY or COMPLETE."},
}
_OF_THE_SUITE = {
    "name": {"type": ["string", "integer"], "description": "History and alerts go by it. A project ignores it."},
    "notes": {"description": "Text that reports show with the suite."},
    "meta": {
        "type": "object",
        "description": "An `owner`, the list of `sensitive` columns, and anything of your own.",
        "properties": _OWNER,
    },
    "suite_parameters": {"type": ["object", "null"], "description": "The default value of each parameter."},
}


def suite_schema() -> Document:
    """Draft 7, which editors know best."""
    classes = dict(sorted(gx.registered_types().items()))
    types = {"enum": list(classes), "markdownEnumDescriptions": list(map(_summary, classes.values()))}
    definitions: Document = {"parameter": _PARAMETER}
    definitions["expectation"] = {
        "type": "object",
        "properties": {"type": types, "expectation_type": {"enum": list(classes), "doNotSuggest": True}},
        "if": {"required": ["expectation_type"]},
        "else": {"required": ["type"]},
        "allOf": [{"if": _is_of_type(name), "then": _reference(name)} for name in classes],
    }
    for name, implementation in classes.items():
        definitions[name] = _expectation(name, implementation, definitions)
    expectations = {"type": "array", "minItems": 1, "items": _reference("expectation")}
    suite = _closed({"expectations": expectations, **_OF_THE_SUITE}, SUITE_KEYS) | {"required": ["expectations"]}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A suite of expectations",
        "if": {"type": "array"},
        "then": expectations,
        "else": suite,
        "definitions": definitions,
    }


def schema_text() -> bytes:
    return (json.dumps(suite_schema()) + "\n").encode()


def _is_of_type(name: str) -> Document:
    return {"anyOf": [{"properties": {key: {"const": name}}, "required": [key]} for key in _TYPE_KEYS]}


def _expectation(name: str, implementation: type[gx.Expectation], definitions: Document) -> Document:
    """An argument may stand beside `type` or under `kwargs`. Those that types have in common are defined once."""
    by_gx = implementation.schema()
    required = by_gx.get("required", [])
    documented = dict(re.findall(r"^ +(\w+): (.*)", cleandoc(implementation.__doc__ or ""), re.MULTILINE))
    ignored = ignored_arguments(name, is_old=False) | {"parse_strings_as_datetimes", "windows"}
    arguments = {}
    for key, field in by_gx["properties"].items():
        if key not in ignored and not key.endswith("metadata"):
            argument = _argument(key, field, documented.get(key), key in required)
            definitions[title := f"{key}-{digest(json.dumps(argument), 6)}"] = argument
            arguments[key] = _reference(title)
    beside = {"type": {"description": _summary(implementation)}, "kwargs": _closed(arguments, ignored)}
    return _closed(beside | arguments, {*ignored, *_TYPE_KEYS}) | {
        "if": {"required": ["kwargs"]},
        "else": {"required": required},
    }


def _argument(name: str, by_gx: Document, documented: str | None, is_required: bool) -> Document:
    own = dict(_OWN.get(name) or _plain(by_gx))
    description = own.pop("description", None) or by_gx.get("description") or documented or ""
    choices = [own, _reference("parameter"), *[{"type": "null"}] * (not is_required)]
    return {"description": " ".join(description.split()), "anyOf": choices}


def _plain(by_gx: Document) -> Document:
    """The types and limits alone. The few arguments that have a definition of their own are mappings."""
    if options := by_gx.get("anyOf"):
        # GX allows any mapping wherever it allows a $PARAMETER.
        return {"anyOf": [_plain(option) for option in options if option != {"type": "object"}] or options}
    kept = ("type", "enum", "minimum", "maximum", "exclusiveMinimum")
    return {key: by_gx[key] for key in kept if key in by_gx}


def _summary(implementation: type) -> str:
    return " ".join(cleandoc(implementation.__doc__ or "").partition("\n\n")[0].split())


def _closed(properties: Document, tolerated: Iterable[str]) -> Document:
    """Editors do not offer the keys that are only tolerated."""
    others: Document = {f"^({'|'.join(map(re.escape, sorted(tolerated)))})$": {}}
    return {"type": "object", "properties": properties, "patternProperties": others, "additionalProperties": False}


def _reference(name: str) -> Document:
    return {"$ref": f"#/definitions/{name}"}
