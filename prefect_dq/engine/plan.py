"""Turns a suite into checks: each expectation ready to judge, or with the reason why it cannot be."""

import pickle
import re
import threading
from collections.abc import Mapping
from copy import deepcopy
from datetime import date, datetime, time, timedelta

import numpy as np
import pandas as pd
import polars as pl
from attrs import evolve
from cachetools import LRUCache

from prefect_dq.compat import gx
from prefect_dq.engine import matching  # noqa: F401 - registers its type
from prefect_dq.engine.check import BOUNDED_BY_CELLS, Check, quantiles_asked
from prefect_dq.engine.condition_parser import parse_condition
from prefect_dq.engine.outcome import json_value
from prefect_dq.engine.over_time import ExpectColumnToBeFresh
from prefect_dq.engine.parameters import has_parameter, is_parameter, substitute
from prefect_dq.engine.references import foreign_key  # noqa: F401 - which registers its type
from prefect_dq.engine.row_rule import ExpectRowsToSatisfy, columns_of, rule_in
from prefect_dq.model.errors import CannotEvaluate, ProjectError, did_you_mean
from prefect_dq.model.kinds import Cell
from prefect_dq.model.suite import ExpectationSpec, Suite, as_text

_RESULT_FORMATS = ("BOOLEAN_ONLY", "BASIC", "SUMMARY", "COMPLETE")
_CELL_ARGUMENTS = ("value_set", "value_pairs_set", "min_value", "max_value")
_DIVERGENCE = "expect_column_kl_divergence_to_be_less_than"
_QUANTILES = "expect_column_quantile_values_to_be_between"
_REMOVED = {
    "chisquare_test_p_value_to_be_greater_than": _DIVERGENCE,
    "bootstrapped_ks_test_p_value_to_be_greater_than": _DIVERGENCE,
    "parameterized_distribution_ks_test_p_value_to_be_greater_than": _QUANTILES,
    "pair_cramers_phi_value_to_be_less_than": "a custom expectation, or expect_column_pair_values_to_be_in_set,",
}

_planned: LRUCache[tuple[type, bytes, frozenset[str]], Check] = LRUCache(10_000)
_planned_lock = threading.Lock()


def plan(
    suite: Suite,
    parameters: Mapping[str, object] | None = None,
    result_format: object = None,
    as_of: datetime | None = None,
) -> list[Check]:
    """One check for each expectation, in the suite's order. Equal expectations are planned once a process."""
    values = {**suite.parameters, **(parameters or {})}
    chosen_format = None if result_format is None else _result_format(result_format)
    plugged = gx.plugin_metrics()
    return [_at(as_of, _planned_check(spec, values, chosen_format, plugged, as_of)) for spec in suite.expectations]


def _at(as_of: datetime | None, check: Check) -> Check:
    """The time goes into a copy, so that the plan which other runs share holds none."""
    return evolve(check, judge=check.judge.replace(as_of=as_of), memo={}) if as_of and check.judges_freshness else check


def problem_with(spec: ExpectationSpec) -> str | None:
    """What would make the expectation an error on any data."""
    spec = spec.stand_in or spec
    try:
        implementation = _implementation(spec)
        _check(_with_class_defaults(spec, implementation), implementation, None, frozenset())
        for regex in (spec.kwargs.get("regex"), *(spec.kwargs.get("regex_list") or ())):
            if isinstance(regex, str):
                _require_regex(regex)
    except CannotEvaluate as problem:
        return str(problem)
    return None


def _planned_check(
    spec: ExpectationSpec,
    parameters: Mapping[str, object],
    result_format: gx.Arguments | None,
    plugged: frozenset[str],
    as_of: datetime | None,
) -> Check:
    if spec.stand_in:
        return evolve(_planned_check(spec.stand_in, parameters, result_format, plugged, as_of), spec=spec, memo={})
    try:
        implementation = _implementation(spec)
        spec = _with_class_defaults(spec, implementation)
        if has_parameter(kwargs := dict(spec.kwargs)):
            spec = evolve(spec, kwargs=substitute(kwargs, parameters, as_of))
        if "rule" in spec.kwargs:
            spec = evolve(spec, kwargs={**spec.kwargs, "rule": as_text(spec.kwargs["rule"])})
        if gx.is_custom(implementation):  # which may read files or keep state as it is built
            return _check(spec, implementation, result_format, plugged)
        content = (spec.type, spec.kwargs, spec.severity, spec.notes, spec.description, spec.meta, result_format)
        try:
            key = (implementation, pickle.dumps(content), plugged)
        except (pickle.PicklingError, TypeError, AttributeError):
            return _check(spec, implementation, result_format, plugged)
        with _planned_lock:
            check = _planned.get(key)
        if check is None:
            # A private copy, so that a caller who edits a list in place does not edit the kept plan.
            own = evolve(spec, kwargs=deepcopy(spec.kwargs), meta=deepcopy(spec.meta))
            check = _check(own, implementation, result_format, plugged)
            with _planned_lock:
                _planned[key] = check
        return evolve(check)  # it shares the memo with other runs, and nothing that reaches a report
    except CannotEvaluate as problem:
        return Check.broken(spec, str(problem))


def _implementation(spec: ExpectationSpec) -> type[gx.Expectation]:
    if spec.problem:
        raise CannotEvaluate(spec.problem)
    known = gx.registered_types()
    if implementation := spec.implementation or known.get(spec.type):
        return implementation
    if instead := _REMOVED.get(spec.type.removeprefix("expect_column_")):
        raise CannotEvaluate(f"GX removed {spec.type} in 1.0. Use {instead} in its place.")
    remedy = did_you_mean(spec.type, known, likeness=0.9)  # all types begin alike
    raise CannotEvaluate(
        f"There is no expectation type {spec.type!r}.{remedy} "
        "If it is a custom one, import its class first, or allow plugins (allow_plugins=True, --allow-plugins)."
    )


def _with_class_defaults(spec: ExpectationSpec, implementation: type[gx.Expectation]) -> ExpectationSpec:
    """Spells out the defaults of a user's class that would be lost: parameters, and those written for GX 0.x."""
    if not gx.is_custom(implementation):
        return spec
    defaults, old = gx.defaults_of(implementation), gx.old_defaults_of(implementation)
    defaults.pop("default_kwarg_values", None)
    kwargs = {name: value for name, value in defaults.items() if has_parameter(value)}
    kwargs |= {name: value for name, value in old.items() if name in defaults}
    notes = defaults["notes"]
    return evolve(
        spec,
        kwargs=kwargs | dict(spec.kwargs),
        notes=spec.notes or ("\n\n".join(notes) if isinstance(notes, list) else notes),
        description=spec.description or defaults.get("description"),
        meta={**(defaults["meta"] or {}), **spec.meta},
    )


def _check(
    spec: ExpectationSpec,
    implementation: type[gx.Expectation],
    result_format: gx.Arguments | None,
    plugged: frozenset[str],
) -> Check:
    fields = gx.defaults_of(implementation)
    for name in spec.kwargs:
        if name not in fields and name not in gx.CONDITION_ARGUMENTS:
            raise CannotEvaluate(f"{spec.type} takes no argument {name!r}.{did_you_mean(name, fields)}")

    # GX never sees the condition: each backend narrows the rows itself, from the parsed form.
    written = [spec.kwargs.get(name, fields.get(name)) for name in gx.CONDITION_ARGUMENTS]
    condition = None if any(map(is_parameter, written)) else parse_condition(*written)
    unseen = (*gx.CONDITION_ARGUMENTS, "batch_id")
    arguments = {name: value for name, value in spec.kwargs.items() if name not in unseen}
    if gx.core_type_of(implementation):
        arguments |= {name: _spelt_for_gx(arguments[name]) for name in _CELL_ARGUMENTS if name in arguments}
    if isinstance(listed := arguments.get("value_set"), dict) and not is_parameter(listed):
        raise CannotEvaluate("value_set is a dict, or a Series that GX made into one. Give a list of values.")
    if isinstance(listed, str):  # GX takes the empty text for an empty set, which forbids nothing
        raise CannotEvaluate("value_set is text. Give a list of values, even for one.")
    if gx.is_custom(implementation):
        about = {"meta": deepcopy(dict(spec.meta)), "notes": spec.notes, "description": spec.description}
        arguments |= {name: value for name, value in about.items() if value and name in fields}
        arguments["severity"] = spec.severity
    try:
        own_format = _result_format(arguments.get("result_format") or "SUMMARY")
        chosen = result_format or own_format
        # Their measure is judged again later, so it must be kept, even under BOOLEAN_ONLY.
        if hasattr(implementation, "over_time") or issubclass(implementation, ExpectColumnToBeFresh):
            chosen = _result_format("BASIC")
        unconditional = {name: None for name in gx.CONDITION_ARGUMENTS if name in fields}
        expectation = _expectation(implementation, arguments)
        judge = gx.Judge(gx.with_arguments(expectation, unconditional), chosen)
        if gx.core_type_of(implementation) == _QUANTILES and not has_parameter(arguments):
            _require_a_range_each(dict(judge.arguments["quantile_ranges"]))
            judge = _with_exact_quantiles(judge)
    except gx.ValidationError as invalid:
        complaints = "; ".join(gx.complaints_in(invalid)).rstrip(".")
        raise CannotEvaluate(f"The arguments of {spec.type} are not valid: {complaints}.") from None
    except Exception as error:
        raise CannotEvaluate(f"The arguments of {spec.type} are not valid: {error}") from None

    if written[0] is None and "row_condition" not in spec.kwargs:  # a user's class may give itself one as it is built
        condition = parse_condition(*(getattr(expectation, name, None) for name in gx.CONDITION_ARGUMENTS))
    if isinstance(expectation, ExpectRowsToSatisfy) and not is_parameter(expectation.rule):
        if not isinstance(expectation.rule, str):
            raise CannotEvaluate('The rule is no text. Write it as "total == price * quantity".')
        judge = judge.replace(column_list=columns_of(rule_in(expectation.rule)))
    check = Check.ready(spec, implementation, judge, condition, plugged)
    _require_possible_bounds(*check.bounds)
    return check


def _require_a_range_each(ranges: gx.Arguments) -> None:
    """GX passes a quantile that has no range, and one that equals either end of a reversed range."""
    if len(ranges.get("quantiles", ())) != len(ranges.get("value_ranges", ())):
        raise CannotEvaluate("Give quantile_ranges `quantiles`, and one of `value_ranges` for each.")
    for low, high in ranges["value_ranges"]:
        if isinstance(low, int | float) and isinstance(high, int | float) and low > high:
            raise CannotEvaluate("One of `value_ranges` begins above its end. Swap its bounds.")


def _with_exact_quantiles(judge: gx.Judge) -> gx.Judge:
    """No backend estimates them, and pandas would take an allowed error for the name of a method."""
    _, method = quantiles_asked({**judge.arguments, **dict(judge.arguments["quantile_ranges"])})
    return judge.replace(allow_relative_error=False) if method == "nearest" else judge


def _spelt_for_gx(argument: Cell) -> Cell:
    """GX would take a Series for its index, and has no place for a duration or a period but as text."""
    if getattr(argument, "ndim", 0) or isinstance(argument, list | pl.Series):
        return list(map(_spelt_for_gx, argument))
    if isinstance(argument, tuple):
        return tuple(map(_spelt_for_gx, argument))
    if isinstance(argument, timedelta | np.timedelta64):
        return str(pd.Timedelta(argument))
    return str(argument) if isinstance(argument, pd.Period) else argument


def _expectation(implementation: type[gx.Expectation], arguments: gx.Arguments) -> gx.Expectation:
    try:
        return implementation(**arguments)
    except gx.ValidationError:
        # Suites for GX 0.x bound cells by any text, such as "A" or "1 March 2026".
        texts = {
            name: bound for name in ("min_value", "max_value") if isinstance(bound := arguments.get(name), str | time)
        }
        if gx.core_type_of(implementation) not in BOUNDED_BY_CELLS or not texts:
            raise
        return gx.with_arguments(implementation(**{**arguments, **dict.fromkeys(texts, 0)}), texts)


def _require_possible_bounds(low: object, high: object) -> None:
    if low != low or high != high:
        raise CannotEvaluate("A bound is NaN, which no value can be compared with. Give a number or leave it out.")
    numbers_cross = isinstance(low, int | float) and isinstance(high, int | float) and low > high
    if numbers_cross or (type(low) is date and type(high) is date and low > high):
        raise CannotEvaluate("min_value is greater than max_value, so no value can be between them. Swap them.")


def _require_regex(regex: str) -> None:
    try:
        re.compile(regex)
    except (re.error, OverflowError, RecursionError) as error:
        if pl.select(pl.lit("").str.contains(regex, strict=False)).item() is None:
            raise CannotEvaluate(f"The regex {regex!r} is not valid: {error}.") from None


def _result_format(chosen: object) -> gx.Arguments:
    options = dict(chosen) if isinstance(chosen, Mapping) else {"result_format": chosen}
    name = str(json_value(options.get("result_format", "SUMMARY"))).upper()
    if name not in _RESULT_FORMATS:
        raise ProjectError(f"result_format is {name!r}. Use one of {', '.join(_RESULT_FORMATS)}.")
    return gx.parse_result_format({**options, "result_format": name})
