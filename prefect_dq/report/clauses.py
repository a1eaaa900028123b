"""Wording for the arguments of an expectation: its bounds, its tolerance and its row condition."""

from collections.abc import Callable, Mapping
from typing import Any

from prefect_dq.report.text import Text, is_number, join, name, text, value, values

Arguments = Mapping[str, Any]

_OPERATORS = {"==": "is", "!=": "is not", "IN": "is one of", "NOT_IN": "is not one of"}


def bounds(arguments: Arguments) -> Text:
    low, high = arguments.get("min_value"), arguments.get("max_value")
    strict_low, strict_high = arguments.get("strict_min"), arguments.get("strict_max")
    if low is not None and high is not None and not strict_low and not strict_high:
        return text("exactly ", value(low)) if low == high else text("between ", value(low), " and ", value(high))
    above = () if low is None else text("above " if strict_low else "at least ", value(low))
    below = () if high is None else text("below " if strict_high else "at most ", value(high))
    return join(" and ", (above, below)) or ("anything",)


def tolerance(arguments: Arguments) -> Text:
    mostly: Any = arguments.get("mostly")
    if mostly is None or mostly == 1:
        return ()
    if is_number(mostly):
        return (f", in at least {mostly * 100:.10g}% of rows",)
    return text(", in a share of rows of at least ", value(mostly))


def condition(node: Any) -> Text:
    """A row condition, given as a string or as the JSON of GX's `Condition` objects."""
    match node:
        case {"type": "and" | "or" as word, "conditions": [*parts]}:
            return join(f" {word} ", (_grouped(part) for part in parts))
        case {"type": "nullity", "column": {"name": column}, "is_null": is_null}:
            return text(name(column), " is null" if is_null else " is not null")
        case {"type": "comparison", "column": {"name": column}, "operator": str(operator), "parameter": parameter}:
            return text(name(column), f" {_OPERATORS.get(operator, operator[:2])} ", values(parameter))
        case {"pass_through_filter": written} | str(written):
            return (name(written),)
    return (value(node),)


def _grouped(node: Any) -> Text:
    return text("(", condition(node), ")") if isinstance(node, Mapping) and "conditions" in node else condition(node)


def _quantiles(arguments: Arguments) -> Text:
    match ranges := arguments.get("quantile_ranges"):
        case {"quantiles": [*quantiles], "value_ranges": [*pairs]} if all(
            isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs
        ):
            return join(
                ", ",
                (
                    text(value(quantile), " ", bounds({"min_value": low, "max_value": high}))
                    for quantile, (low, high) in zip(quantiles[:10], pairs, strict=False)
                ),
            )
    return (value(ranges),)


def _position(arguments: Arguments) -> Text:
    index = arguments.get("column_index")
    return () if index is None else text(" at index ", value(index))


def _outlier_rule(arguments: Arguments) -> Text:
    given = (text(f"{key} ", value(arguments[key])) for key in ("method", "multiplier") if key in arguments)
    rule = join(", ", given)
    return rule and text(" (", rule, ")")


# The fields of a template that are not plain arguments.
CLAUSES: dict[str, Callable[[Arguments], Text]] = {
    "match_on": lambda arguments: ("all" if arguments["match_on"] == "all" else "any",),
    "outlier_rule": _outlier_rule,
    "position": _position,
    "quantiles": _quantiles,
    "range": bounds,
}
