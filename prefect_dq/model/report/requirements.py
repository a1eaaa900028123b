"""What an expectation asks for, in words. Every output takes its wording from here."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, count
from string import Formatter

from prefect_dq.model.report.results import FOREIGN_KEY, RECONCILIATION, ROW_RULE, Arguments, Result
from prefect_dq.model.report.text import (
    MASK,
    Code,
    Text,
    capitalised,
    is_number,
    join,
    name,
    names,
    prose,
    text,
    unstyled,
    value,
    values,
    visible,
)
from prefect_dq.model.suite import COLUMN_ARGUMENTS, named_columns

_OF_COLUMN = {
    "distinct_values_to_be_in_set": "The distinct values of {column!n} must all be among {value_set}",
    "distinct_values_to_contain_set": "The distinct values of {column!n} must include {value_set}",
    "distinct_values_to_equal_set": "The distinct values of {column!n} must be exactly {value_set}",
    "kl_divergence_to_be_less_than": (
        "The KL divergence of {column!n} from its expected distribution must be below {threshold}"
    ),
    "max_to_be_between": "The maximum of {column!n} must be {range}",
    "mean_to_be_between": "The mean of {column!n} must be {range}",
    "median_to_be_between": "The median of {column!n} must be {range}",
    "min_to_be_between": "The minimum of {column!n} must be {range}",
    "most_common_value_to_be_in_set": "The most common value of {column!n} must be one of {value_set}",
    "null_rate_to_be_usual": "The share of nulls in {column!n} must be as usual{by_weekday? for the weekday|}",
    "pair_values_a_to_be_greater_than_b": "{column_A!n} must be greater than {or_equal?or equal to |}{column_B!n}",
    "pair_values_to_be_equal": "{column_A!n} must equal {column_B!n}",
    "pair_values_to_be_in_set": "The pair of {column_A!n} and {column_B!n} must be one of {value_pairs_set}",
    "proportion_of_non_null_values_to_be_between": "The proportion of non-null values in {column!n} must be {range}",
    "proportion_of_unique_values_to_be_between": "The proportion of distinct values in {column!n} must be {range}",
    "quantile_values_to_be_between": "The quantiles of {column!n} must be in their ranges: {quantiles}",
    "statistic_to_be_usual": "The {statistic!n} of {column!n} must be as usual{by_weekday? for the weekday|}",
    "stdev_to_be_between": "The standard deviation of {column!n} must be {range}",
    "sum_to_be_between": "The sum of {column!n} must be {range}",
    "to_be_fresh": "The newest time in {column!n} must be at most {max_age!n} old, and at most {max_ahead!n} ahead",
    "to_exist": "The column {column!n} must exist{position}",
    "type_to_be": "The column {column!n} must have the type {type_!n}",
    "unique_value_count_to_be_between": "The number of distinct values in {column!n} must be {range}",
    "value_lengths_to_be_between": "The length of {column!n} must be {range}",
    "value_lengths_to_equal": "The length of {column!n} must be {value}",
    "value_z_scores_to_be_less_than": "The {double_sided?absolute |}z-score of {column!n} must be below {threshold}",
    "values_to_be_between": "{column!n} must be {range}",
    "values_to_be_dateutil_parseable": "{column!n} must be readable as a date",
    "values_to_be_decreasing": "{column!n} must {strictly?fall|never rise} from row to row",
    "values_to_be_in_set": "{column!n} must be one of {value_set}",
    "values_to_be_in_type_list": "{column!n} must have one of the types {type_list!n}",
    "values_to_be_increasing": "{column!n} must {strictly?rise|never fall} from row to row",
    "values_to_be_json_parseable": "{column!n} must be valid JSON",
    "values_to_be_null": "{column!n} must be null",
    "values_to_be_of_type": "{column!n} must have the type {type_!n}",
    "values_to_be_unique": "{column!n} must be unique",
    "values_to_match_json_schema": "{column!n} must match the JSON schema {json_schema}",
    "values_to_match_like_pattern": "{column!n} must be like {like_pattern!n}",
    "values_to_match_like_pattern_list": "{column!n} must be like {match_on} of {like_pattern_list!n}",
    "values_to_match_regex": "{column!n} must match {regex!n}",
    "values_to_match_regex_list": "{column!n} must match {match_on} of {regex_list!n}",
    "values_to_match_strftime_format": "{column!n} must have the date format {strftime_format!n}",
    "values_to_not_be_in_set": "{column!n} must not be any of {value_set}",
    "values_to_not_be_null": "{column!n} must not be null",
    "values_to_not_be_outliers": "{column!n} must not be an outlier{outlier_rule}",
    "values_to_not_match_like_pattern": "{column!n} must not be like {like_pattern!n}",
    "values_to_not_match_like_pattern_list": "{column!n} must not be like any of {like_pattern_list!n}",
    "values_to_not_match_regex": "{column!n} must not match {regex!n}",
    "values_to_not_match_regex_list": "{column!n} must not match any of {regex_list!n}",
}

TEMPLATES = {
    **{f"expect_column_{ending}": template for ending, template in _OF_COLUMN.items()},
    "expect_compound_columns_to_be_unique": "The combination of {column_list!n} must be unique",
    "expect_multicolumn_sum_to_equal": "{column_list!n} must add up to {sum_total}",
    "expect_multicolumn_values_to_be_equal": "{column_list!n} must equal each other",
    "expect_query_results_to_match_comparison": (
        "The rows of {base_query!n} must match those of {comparison_query!n} in {comparison_data_source_name!n}"
    ),
    "expect_select_column_values_to_be_unique_within_record": "{column_list!n} must differ from each other",
    "expect_table_column_count_to_be_between": "The number of columns must be {range}",
    "expect_table_column_count_to_equal": "The number of columns must be {value}",
    "expect_table_columns_to_match_ordered_list": "The columns must be, in this order, {column_list!n}",
    "expect_table_columns_to_match_set": "The columns must {exact_match?be exactly|include} {column_set!n}",
    "expect_table_row_count_to_be_between": "The number of rows must be {range}",
    "expect_table_row_count_to_be_usual": "The number of rows must be as usual{by_weekday? for the weekday|}",
    "expect_table_row_count_to_equal": "The number of rows must be {value}",
    "expect_table_row_count_to_equal_other_table": "The number of rows must equal that of {other_table_name!n}",
    "expect_table_schema_to_be_unchanged": "The columns and their types must be those of the last good run",
    "unexpected_rows_expectation": "The query {unexpected_rows_query!n} must return no rows",
    ROW_RULE: "The rule {rule} must hold",
    FOREIGN_KEY: "{own_key} must exist in {reference!n}{reference_key}",
    RECONCILIATION: "The {key?rows|row count, nulls and sums} must match those of {reference!n}{matching}",
}

# What GX assumes when a suite leaves the argument out.
_DEFAULTS = {"exact_match": True, "match_on": "any", "statistic": "mean", "max_ahead": "1 day"}


_OPERATORS = {"==": "is", "!=": "is not", "IN": "is one of", "NOT_IN": "is not one of"}

_CONDITION_PARTS = 60
_LONGEST_REASON = 200
_VALUE_SET = re.compile(r"\{value_(pairs_)?set\}")

# Arguments that are worded elsewhere in the sentence, or say nothing about the data.
_UNSPOKEN = {
    *(*COLUMN_ARGUMENTS, "mostly", "row_condition", "condition_parser"),
    *("batch_id", "catch_exceptions", "result_format"),
}


# Wording for the arguments of an expectation: its bounds, its tolerance and its row condition.


def _bounds(arguments: Arguments) -> Text:
    low, high = arguments.get("min_value"), arguments.get("max_value")
    strict_low, strict_high = arguments.get("strict_min"), arguments.get("strict_max")
    if low is not None and high is not None and not strict_low and not strict_high:
        return text("exactly ", value(low)) if low == high else text("between ", value(low), " and ", value(high))
    above = () if low is None else text("above " if strict_low else "at least ", value(low))
    below = () if high is None else text("below " if strict_high else "at most ", value(high))
    return join(" and ", (above, below)) or ("anything",)


def _tolerance(arguments: Arguments) -> Text:
    mostly = arguments.get("mostly")
    if mostly is None or mostly == 1:
        return ()
    if is_number(mostly):
        return (f", in at least {mostly * 100:.10g}% of rows",)
    return text(", in a share of rows of at least ", value(mostly))


def condition(node: object) -> Text:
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


def _grouped(node: object) -> Text:
    return text("(", condition(node), ")") if isinstance(node, Mapping) and "conditions" in node else condition(node)


def _quantiles(arguments: Arguments) -> Text:
    match ranges := arguments.get("quantile_ranges"):
        case {"quantiles": [*quantiles], "value_ranges": [*pairs]} if all(
            isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs
        ):
            return join(
                ", ",
                (
                    text(value(quantile), " ", _bounds({"min_value": low, "max_value": high}))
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


def _own_key(arguments: Arguments) -> Text:
    columns = named_columns(arguments)
    return text("The combination of " if len(columns) > 1 else "", names(columns))


def _matching(arguments: Arguments) -> Text:
    tolerance = arguments.get("tolerance")
    within = text(", within ", value(tolerance)) if tolerance else ()
    return text(_naming(" by ", arguments.get("key")), _naming(", in ", arguments.get("columns")), within)


def _naming(lead: str, given: object) -> Text:
    return text(lead, names([given] if isinstance(given, str) else given)) if given else ()


# The fields of a template that are not plain arguments.
CLAUSES: dict[str, Callable[[Arguments], Text]] = {
    "match_on": lambda arguments: ("all" if arguments["match_on"] == "all" else "any",),
    "matching": _matching,
    "outlier_rule": _outlier_rule,
    "own_key": _own_key,
    "position": _position,
    "quantiles": _quantiles,
    "range": _bounds,
    "reference_key": lambda given: _naming(" as ", given.get("reference_column") or given.get("reference_column_list")),
    "rule": lambda arguments: (Code(prose(rule)) if isinstance(rule := arguments.get("rule"), str) else value(rule),),
}


def describe(result: Result, with_sets: bool = True) -> Text:
    """What the expectation asks for, as a sentence. The author's `description` wins; its columns are still named."""
    if not result.description:
        return requirement(result, with_sets)
    columns = [column for column in _columns(result) if column not in result.description]
    return text(prose(result.description), text(" (", names(columns), ")") if columns else "")


def requirement(result: Result, with_sets: bool = True) -> Text:
    """The sentence that the expectation's arguments make. A set of values is often copied from the cells."""
    arguments = result.kwargs
    if template := TEMPLATES.get(result.type):
        template = template if with_sets else _VALUE_SET.sub("the listed values", template)
        claim = _filled(template, {**_DEFAULTS, **arguments})
    else:
        claim = _custom(result, with_sets)
    if arguments.get("rule") == MASK:
        claim = text(claim, _naming(" for ", _columns(result)))
    rows = arguments.get("row_condition")
    where = text(", where ", condition(rows)) if rows else ()
    ending = " …" if len(where) > _CONDITION_PARTS else "."
    return text(claim, _tolerance(arguments), where[:_CONDITION_PARTS], ending)


def title(result: Result) -> str:
    """The description or the sentence in one short line, for messages, logs and exceptions."""
    return visible(unstyled(describe(result.public(), with_sets=False)).removesuffix("."), 240)


def subject(result: Result) -> str:
    """The type and the columns: a name for the expectation that holds no values."""
    columns = ", ".join(_columns(result))
    return visible(result.type, 100) + (f"({visible(columns, 100)})" if columns else "")


def _columns(result: Result) -> tuple[str, ...]:
    return result.columns if result.type == ROW_RULE else named_columns(result.kwargs)


def _filled(template: str, arguments: Arguments) -> Text:
    parts: list[str | Text] = []
    for literal, field, _, conversion in Formatter().parse(template):
        parts.append(literal)
        if field in CLAUSES:
            parts.append(CLAUSES[field](arguments))
        elif field and "?" in field:
            flag, choices = field.split("?")
            parts.append(choices.split("|")[0 if arguments.get(flag) else 1])
        elif field:
            given = arguments.get(field)
            parts.append(names([given] if isinstance(given, str) else given) if conversion else values(given))
    return text(*parts)


def _custom(result: Result, with_settings: bool) -> Text:
    """A type's name is a sentence by GX's convention, such as `expect_column_values_to_be_prime`."""
    wording = visible(result.type, 200).removeprefix("expect_").replace("_", " ").replace(" to ", " must ", 1)
    columns = named_columns(result.kwargs)
    if columns and wording.startswith("column values must "):
        claim = text(names(columns), wording.removeprefix("column values"))
    else:
        claim = text(capitalised(wording), text(" for ", names(columns)) if columns else "")
    given = [(key, item) for key, item in result.kwargs.items() if key not in _UNSPOKEN and item is not None]
    settings = join(", ", (text(f"{visible(key, 60)} ", value(item)) for key, item in given[:8]))
    return text(claim, text(" (", settings, ")") if settings and with_settings else "")


# The names by which a quarantined row tells which expectations it broke.


def reasons(results: Sequence[Result]) -> list[str]:
    """A different one for each result. Where the short names are alike, what each expectation asks for is added."""
    short = list(map(_short, results))
    times = Counter(short)
    taken = {reason for reason in short if times[reason] == 1}
    found = []
    for reason, result in zip(short, results, strict=True):
        if times[reason] > 1:
            long = f"{reason}: {_one_reason(unstyled(requirement(result)).removesuffix('.'))}"
            reason = next(one for one in chain([long], (f"{long} #{n}" for n in count(2))) if one not in taken)
            taken.add(reason)
        found.append(reason)
    return found


def _short(result: Result) -> str:
    if described := _one_reason(result.description or ""):
        return described
    if result.type == ROW_RULE and (rule := result.kwargs.get("rule")) != MASK:
        return f"{result.type}({_one_reason(str(rule))})"
    return subject(result)


def _one_reason(words: str) -> str:
    """Semicolons part a row's reasons."""
    return prose(words, _LONGEST_REASON).replace(";", ",")
