"""Turning suites of any form and version into a `Suite`, and back into GX's JSON."""

import re
from collections.abc import Mapping
from datetime import date
from typing import Any

from prefect_dq.compat import gx_objects
from prefect_dq.model.errors import ProjectError
from prefect_dq.model.options import sensitive_names
from prefect_dq.model.report import SEVERITIES
from prefect_dq.model.report.text import digest
from prefect_dq.model.suite import (
    COLUMN_ARGUMENTS,
    META_KEY,
    Document,
    ExpectationSpec,
    Suite,
    as_text,
    named_columns,
    own_meta,
)
from prefect_dq.project.documents import (
    checked,
    either,
    entries,
    entry,
    naming,
    refuse_misspelt,
    refuse_unknown,
    without,
)

_DATE = re.compile(r"\d{4}-\d\d-\d\d")

SUITE_KEYS = {
    *("name", "expectation_suite_name", "expectations", "notes", "meta", "suite_parameters", "evaluation_parameters"),
    *("id", "ge_cloud_id", "data_asset_type", "data_asset_name", "execution_engine_type", "$schema"),
}
_FIELDS = ("severity", "notes", "description", "meta")
_BOOKKEEPING = {"id", "ge_cloud_id", "expectation_context", "rendered_content", "success_on_last_run"}
_STRUCTURE = {"type", "expectation_type", "kwargs", *_BOOKKEEPING}
_WITHOUT_EFFECT = {
    "allow_cross_type_comparisons",
    "auto",
    "batch_id",
    "include_config",
    "output_strftime_format",
    "profiler_config",
    *_BOOKKEEPING,
}
_NULL_MEANS_DEFAULT = {
    "catch_exceptions",
    "column",
    "column_index",
    "condition_parser",
    "ignore_row_if",
    "mostly",
    "result_format",
    "strict_max",
    "strict_min",
}
ON_THE_SCHEMA = {
    "expect_column_to_exist",
    "expect_table_column_count_to_be_between",
    "expect_table_column_count_to_equal",
    "expect_table_columns_to_match_ordered_list",
    "expect_table_columns_to_match_set",
}
_STATISTICS = "max mean median min proportion_of_unique_values quantile_values stdev sum unique_value_count"
_WITHOUT_MOSTLY = {
    *ON_THE_SCHEMA,
    *(f"expect_column_{statistic}_to_be_between" for statistic in _STATISTICS.split()),
    *(f"expect_column_distinct_values_to_{relation}_set" for relation in ("be_in", "contain", "equal")),
    *(f"expect_table_row_count_to_{relation}" for relation in ("be_between", "equal", "equal_other_table")),
    "expect_column_kl_divergence_to_be_less_than",
    "expect_column_most_common_value_to_be_in_set",
}
_NO_SET: Document = {"value_set": []}
# For each type: the argument that may be null, and the type and arguments that mean the same in 1.x.
_NULL_ALLOWS_ALL: dict[str, tuple[str, str, Document]] = {
    "expect_column_values_to_be_in_set": ("value_set", "expect_column_values_to_not_be_in_set", _NO_SET),
    "expect_column_distinct_values_to_be_in_set": (
        "value_set",
        "expect_column_distinct_values_to_contain_set",
        _NO_SET,
    ),
    "expect_column_values_to_be_of_type": ("type_", "expect_column_values_to_be_in_type_list", {"type_list": None}),
    "expect_table_columns_to_match_set": ("column_set", "expect_table_column_count_to_be_between", {}),
    "expect_table_columns_to_match_ordered_list": ("column_list", "expect_table_column_count_to_be_between", {}),
}
_RENAMED = {"expect_multicolumn_values_to_be_unique": "expect_select_column_values_to_be_unique_within_record"}


def build_suite(
    source: object, *, name: str | None = None, default_name: str | None = None, stem: str = "suite"
) -> Suite:
    """From a suite, one expectation or a list of them, live or as dicts. `name` overrides the suite's own.

    A suite with no name is called `default_name`, or else by `stem` and its content.
    """
    if gx_objects.is_gx(source, "ExpectationSuite"):
        source = gx_objects.dump_suite(source)
    elif isinstance(source, list | tuple):
        source = {"expectations": source}
    elif _is_expectation(source):
        source = {"expectations": [source]}
    suite = upgrade_suite(checked(source, dict, "A suite"))
    name = name or suite["name"] or default_name
    if not suite["expectations"]:
        raise ProjectError(f"The suite {name or stem!r} has no expectations, so it would check nothing. Add one.")
    expectations = tuple(_build_expectation(found, place) for place, found in enumerate(suite["expectations"], 1))
    name = name or f"{stem}-{content_name([(spec.type, spec.kwargs, spec.severity) for spec in expectations])}"
    return Suite(name, expectations, suite["notes"], suite["meta"], suite["suite_parameters"])


def content_name(content: object) -> str:
    """Tells apart what has no name, since history, artifacts and alerts go by name. The same in every process."""
    return digest(_spelling(content), 8)


def _spelling(value: Any) -> str:
    """Blind to what changes from run to run: dates, the value of a `$PARAMETER`, and the order of a set."""
    if isinstance(value, date) or (isinstance(value, str) and _DATE.match(value)):
        return "date"
    if isinstance(value, str | int | float):
        return repr(value)
    if isinstance(value, Mapping):
        kept = {key: item for key, item in value.items() if not str(key).startswith("$PARAMETER.")}
        return _spelling([f"{key}={_spelling(item)}" for key, item in kept.items()])
    if isinstance(value, list | tuple | set | frozenset) or getattr(value, "shape", None):
        return f"[{','.join(sorted(map(_spelling, value)))}]"
    if (fields := gx_objects.dump_condition(value)) is not None:
        return type(value).__name__ + _spelling(fields)
    return re.sub(r" at 0x\w+", "", repr(value))


def suite_document(suite: Suite) -> Document:
    """The suite as GX 1.x stores it."""
    expectations = [
        {"type": spec.type, "kwargs": dict(spec.kwargs), "meta": dict(spec.meta), "severity": spec.severity}
        | {field: text for field, text in (("notes", spec.notes), ("description", spec.description)) if text}
        for spec in suite.expectations
    ]
    parameters = {"suite_parameters": dict(suite.parameters)} if suite.parameters else {}
    return {
        "name": suite.name,
        "expectations": expectations,
        "meta": dict(suite.meta),
        "notes": suite.notes,
    } | parameters


def _is_expectation(source: object) -> bool:
    if isinstance(source, Mapping):
        return "expectations" not in source and ("type" in source or "expectation_type" in source)
    return isinstance(source, ExpectationSpec) or gx_objects.is_gx(source, "Expectation", "ExpectationConfiguration")


def _build_expectation(source: object, place: int) -> ExpectationSpec:
    if isinstance(source, ExpectationSpec):
        return source
    fields: Document
    with naming(f"Expectation {place}"):
        if gx_objects.is_gx(source, "Expectation"):
            fields = gx_objects.dump_expectation(source) | {"implementation": type(source)}
            fields["meta"] = dict(fields["meta"] or {})
            fields["notes"] = "\n\n".join(notes) if isinstance(notes := fields["notes"], list) else notes
        elif gx_objects.is_gx(source, "ExpectationConfiguration"):
            fields = upgrade_expectation(gx_objects.dump_configuration(source))
        elif isinstance(source, Mapping):
            fields = upgrade_expectation(source)
        else:
            raise ProjectError(f"Expected a GX expectation or a mapping, not {type(source).__name__}. Correct it.")
        severity = str(getattr(fields["severity"], "value", fields["severity"])).lower()
        if severity not in SEVERITIES:
            raise ProjectError(f"The severity {severity!r} is unknown. Use one of: {', '.join(reversed(SEVERITIES))}.")
        _require_masking(fields["meta"], fields["kwargs"])
    fields["severity"] = severity
    fields["kwargs"] = {name: as_text(value) for name, value in fields["kwargs"].items()}
    return ExpectationSpec(**fields)


def _require_masking(meta: Document, kwargs: Document) -> None:
    """`sensitive` lists columns, or else stands for all of the expectation's own."""
    is_open = any(isinstance(kwargs.get(name), Mapping) for name in COLUMN_ARGUMENTS)  # a $PARAMETER
    for part in (meta, own_meta(meta)):
        refuse_misspelt(part, ("sensitive", META_KEY))
        if not isinstance(marked := part.get("sensitive"), str | int | set | frozenset):
            entries(part, "sensitive", str)
        elif marked and isinstance(marked, str | int) and (is_open or not named_columns(kwargs)):
            raise ProjectError(
                "It does not spell out a `column`, so `sensitive` in its `meta` masks nothing. List the columns there."
            )


# Suites and expectations of 0.x in the 1.x shape, with a few keys for what 1.x dropped.


def upgrade_suite(suite: Mapping[str, object]) -> Document:
    refuse_unknown(suite, SUITE_KEYS, "Remove it, or move it under `meta`.")
    meta = entry(suite, "meta", dict)
    with naming("meta"):
        for part in (meta, entry(meta, META_KEY, dict)):
            refuse_misspelt(part, ("sensitive", META_KEY))
            if not isinstance(part.get("sensitive"), str | set | frozenset):
                entries(part, "sensitive", str)  # any other shape would name no column, and so mask nothing
            sensitive_names(part.get("sensitive"))
    return {
        "name": entry(suite, either(suite, "name", "expectation_suite_name"), str),
        "expectations": entry(suite, "expectations", list),
        "notes": _text_of(suite.get("notes")) or _text_of(meta.pop("notes", None)),
        "meta": meta,
        "suite_parameters": parameters_of(suite),
    }


def parameters_of(holder: Mapping[str, object]) -> Document:
    parameters: Document = {}
    for key in ("evaluation_parameters", "suite_parameters", "parameters"):
        parameters = _joined(parameters, entry(holder, key, dict))
    return parameters


def upgrade_expectation(expectation: Mapping[str, object]) -> Document:
    # GX 0.13 wrote `values_A_to_be_greater_than_B`.
    kind = entry(expectation, either(expectation, "type", "expectation_type"), str, "").lower()
    if not kind:
        raise ProjectError('It has no type. Write {"type": "expect_...", "kwargs": {...}}.')
    # A key beside `kwargs` counts as an argument: ignoring a misplaced bound would pass bad data.
    beside = {str(key): value for key, value in expectation.items() if key not in _STRUCTURE}
    kwargs = _joined(beside, entry(expectation, "kwargs", dict))
    fields = {name: kwargs.pop(name, None) for name in _FIELDS}
    meta = entry(fields, "meta", dict)
    if kwargs.pop("parse_strings_as_datetimes", None):
        with naming("meta"):
            meta[META_KEY] = entry(meta, META_KEY, dict) | {"parse_strings_as_datetimes": True}
    ignored = ignored_arguments(kind, is_old="expectation_type" in expectation)
    kwargs = {
        name: value
        for name, value in kwargs.items()
        if name not in ignored and not (value is None and name in _NULL_MEANS_DEFAULT)
    }
    if "expectation_type" in expectation:
        _keep_old_defaults(kind, kwargs)
    context = entry(expectation, "expectation_context", dict)
    return {
        "stand_in": _allowing_all(kind, kwargs) if "expectation_type" in expectation else None,
        "type": _RENAMED.get(kind, kind),
        "kwargs": kwargs,
        "severity": "critical" if fields["severity"] is None else fields["severity"],
        "notes": _text_of(fields["notes"]) or _text_of(meta.pop("notes", None)),
        "description": entry(fields, "description", str) or entry(context, "description", str),
        "meta": meta,
    }


def _joined(first: Document, second: Document) -> Document:
    for key in first.keys() & second.keys():
        if len({repr(first[key]), repr(second[key])} - {"None", "{}"}) > 1:
            raise ProjectError(f"`{key}` is given in two places, with different values. Keep one.")
    return first | second | {key: value for key, value in first.items() if repr(second.get(key)) in ("None", "{}")}


def ignored_arguments(kind: str, is_old: bool) -> set[str]:
    """Those that 0.18 accepted without their changing its verdict, and 1.x rejects."""
    ignored = _WITHOUT_EFFECT | ({"mostly"} if kind in _WITHOUT_MOSTLY else set())
    if kind in ON_THE_SCHEMA:
        ignored |= {"row_condition", "condition_parser"} | ({"strict_min", "strict_max"} if is_old else set())
    return ignored


def _keep_old_defaults(kind: str, kwargs: Document) -> None:
    if kind == "expect_column_value_z_scores_to_be_less_than":
        kwargs.setdefault("double_sided", True)
    if kind.startswith("expect_column_pair_") and kwargs.get("ignore_row_if") == "never":
        kwargs["ignore_row_if"] = "neither"


def _allowing_all(kind: str, kwargs: Document) -> ExpectationSpec | None:
    """To 0.x, a null in place of what is allowed allows all. The column must still be there."""
    argument, stand_in, instead = _NULL_ALLOWS_ALL.get(kind, ("", "", {}))
    if not argument or kwargs.get(argument, "absent") is not None:
        return None
    rest = without(kwargs, argument)
    if argument == "column_set" and rest.pop("exact_match", True):  # which no table does
        return None
    return ExpectationSpec(stand_in, rest | instead)


def _text_of(notes: object) -> str | None:
    """Notes are text, a list of paragraphs, or {"format": ..., "content": either of those}."""
    if isinstance(notes, Mapping) and str(notes.get("type", notes.get("expectation_type"))).startswith("expect_"):
        raise ProjectError("`notes` holds an expectation, which would not run. Indent it like the others.")
    if isinstance(notes, Mapping):
        return _text_of(notes.get("content"))
    if isinstance(notes, list | tuple):
        return "\n\n".join(filter(None, map(_text_of, notes))) or None
    return None if notes is None else str(notes)
