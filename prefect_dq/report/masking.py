"""Hides the values of sensitive columns, once, before any output sees them.

What is kept is on an allow-list, so whatever an unknown expectation adds to its result is hidden.
"""

import hmac
import re
import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote

from attrs import evolve

from prefect_dq.report.model import Result, Validation
from prefect_dq.report.templates import TEMPLATES
from prefect_dq.report.text import MASK, is_number

# Never stored: a plain digest of a partition's value could be reversed by trying every likely value.
_PARTITION_KEY = secrets.token_bytes(32)

_COUNTS = {
    *("element_count", "missing_count", "missing_percent", "unexpected_count"),
    *("unexpected_percent", "unexpected_percent_nonmissing", "unexpected_percent_total"),
}
_OWN_VALUES = {"observed_value", "details", "partial_unexpected_list", "unexpected_list", "partial_missing_list"}
_ROWS = {"unexpected_rows", "unexpected_index_list", "partial_unexpected_index_list"}
# Types whose observed value is a count, a type or the names of columns.
_ABOUT_SHAPE = re.compile(r"expect_table_|expect_column_(proportion_of|null_rate|unique_value_count|to_exist|.*type)")
_QUERIES = ("unexpected_rows_query", "base_query", "comparison_query")
# Arguments that state a rule, as opposed to listing values of the column.
_RULES = {
    *("column", "column_A", "column_B", "column_list", "column_set", "column_index", "exact_match", "ignore_row_if"),
    *("mostly", "min_value", "max_value", "strict_min", "strict_max", "threshold", "method", "multiplier"),
    *("regex", "regex_list", "like_pattern", "like_pattern_list", "match_on", "escape", "strftime_format"),
    *("type_", "type_list", "sum_total", "result_format", "condition_parser", "batch_id", "other_table_name"),
    *("max_age", "max_ahead", "timezone", "statistic", "window", "min_runs", "deviations", "tolerance", "per"),
    "comparison_data_source_name",
}


def mask(validation: Validation, sensitive: Collection[str]) -> Validation:
    """`validation` without the values of the `sensitive` columns, whose names match in any letter case."""
    if not sensitive:
        return validation
    columns = _Sensitive([sensitive] if isinstance(sensitive, str) else sensitive, validation.schema)
    hidden = {
        key: _token(part)
        for key, part in validation.identifiers.items()
        if part is not None and (key in columns or validation.identifier_columns.get(key) in columns)
    }
    # A partition's value can also be part of a file's name.
    spellings = {
        spelling: token
        for key, token in hidden.items()
        for spelling in (str(validation.identifiers[key]), quote(str(validation.identifiers[key]), errors="replace"))
    }

    def path(words: Any) -> Any:
        return _replaced(columns.hive.sub(_hive_token, words), spellings) if isinstance(words, str) else words

    source = validation.source
    is_query = source and re.match(r"\W*(select|with)\s", source, re.IGNORECASE)
    return evolve(
        validation,
        suite=columns.hive.sub(_hive_token, validation.suite),
        asset=columns.hive.sub(_hive_token, validation.asset),
        identifiers={key: hidden.get(key) or path(part) for key, part in validation.identifiers.items()},
        source=MASK if is_query and columns.named_in(source) else path(source),
        problem=path(validation.problem),
        results=tuple(_masked_result(result, columns) for result in validation.results),
    )


class _Sensitive:
    """The sensitive columns of one batch."""

    def __init__(self, names: Iterable[str], schema: Iterable[str]) -> None:
        self._names = {str(name).strip().casefold() for name in names}
        self._schema = {str(name).casefold() for name in schema}
        spellings = sorted({spelling for name in self._names for spelling in (name, quote(name, safe=""))})
        any_name = "|".join(map(re.escape, spellings))
        self._word = re.compile(rf"(?<!\w)({any_name})(?!\w)", re.IGNORECASE)
        self.hive = re.compile(rf"(?<![^\W_])({any_name})=([^/\\]*)", re.IGNORECASE)

    def __contains__(self, column: object) -> bool:
        return column is not None and str(column).strip().casefold() in self._names

    def named_in(self, words: object) -> bool:
        return bool(self._word.search(str(words).casefold()))

    def spares(self, column: object) -> bool:
        """Whether this is one of the batch's other columns. A name that a query made up could stand for anything."""
        return column not in self and (not self._schema or str(column).casefold() in self._schema)


def _masked_result(result: Result, columns: _Sensitive) -> Result:
    known = result.type in TEMPLATES
    queries = [result.kwargs[key] for key in _QUERIES if key in result.kwargs]
    pointers = (item for key, item in result.kwargs.items() if "column" in key or not known)
    exposed = (
        any(column in columns for column in (*result.columns, *_leaves(list(pointers))))
        or any(map(columns.named_in, queries))
        # A custom expectation on the whole table may report any column.
        or (not known and not result.columns and "column" not in result.kwargs and result.engine in (None, "gx"))
    )
    kwargs = {key: _masked_argument(result, key, columns, exposed) for key in result.kwargs}
    changed = [item for key, item in result.kwargs.items() if kwargs[key] != item]
    texts = {
        key: words
        for key in ("error", "skip_reason", "fallback", "notes", "description")
        if (words := getattr(result, key))
    }
    quoted = dict.fromkeys(_literals(changed, columns), MASK) if texts else {}
    scrubbed: dict[str, Any] = {key: _replaced(words, quoted) for key, words in texts.items()}
    is_about_shape = _ABOUT_SHAPE.match(result.type) or result.kwargs.get("statistic") == "distinct_count"
    harmless = ("observed_value", "details") if known and is_about_shape else ()
    return evolve(
        result,
        kwargs=kwargs if changed else result.kwargs,
        result={
            key: _masked_field(key, item, columns, exposed and key not in harmless, bool(queries))
            for key, item in result.result.items()
        },
        error_detail=result.error_detail and MASK,
        meta={key: item if key == "prefect_dq" else MASK for key, item in result.meta.items()}
        if exposed
        else result.meta,
        **scrubbed,
    )


def _masked_argument(result: Result, key: str, columns: _Sensitive, exposed: bool) -> Any:
    item = result.kwargs[key]
    if key == "row_condition":
        return _masked_condition(item, columns)
    is_size = key == "value" and result.type in TEMPLATES
    if not exposed or key in _RULES or is_size or item is None or isinstance(item, bool) or item in columns:
        return item
    return MASK


def _masked_condition(node: Any, columns: _Sensitive) -> Any:
    match node:
        case {"conditions": [*parts]}:
            return {**node, "conditions": [_masked_condition(part, columns) for part in parts]}
        case {"column": {"name": column}}:
            return {**node, "parameter": MASK} if column in columns and "parameter" in node else node
    return MASK if any(map(columns.named_in, _leaves(node))) else node


def _masked_field(key: str, item: Any, columns: _Sensitive, exposed: bool, from_query: bool) -> Any:
    if item is None or key == "unexpected_index_column_names" or (key in _COUNTS and is_number(item)):
        return item
    if key == "partial_unexpected_counts" and isinstance(item, list):
        return [_masked_count(entry, columns, exposed) for entry in item]
    if key in _ROWS and isinstance(item, list):
        return [_masked_row(row, columns, hide_all=exposed and from_query) for row in item]
    if from_query and key == "observed_value" and is_number(item):
        return item  # the number of rows that the query returned
    if from_query and key == "details" and isinstance(item, Mapping):
        return {name: _masked_field("unexpected_rows", rows, columns, exposed, True) for name, rows in item.items()}
    if key in _OWN_VALUES and not exposed:
        return _without_sensitive_keys(item, columns)
    return [MASK] * len(item) if key.endswith("_list") and isinstance(item, list) else MASK


def _masked_count(entry: Any, columns: _Sensitive, exposed: bool) -> Any:
    if not isinstance(entry, Mapping):
        return MASK
    kept = ("count",) if exposed else ("count", "value")
    return {key: item if key in kept else _masked_row(item, columns, exposed) for key, item in entry.items()}


def _masked_row(row: Any, columns: _Sensitive, hide_all: bool) -> Any:
    if not isinstance(row, Mapping):
        return MASK  # an index label or an unnamed row, which can be the sensitive column itself
    # Where index labels repeat, GX puts a list of labelled values in a cell.
    kept = {column for column, cell in row.items() if not hide_all and not isinstance(cell, list | Mapping)}
    return {column: cell if column in kept and columns.spares(column) else MASK for column, cell in row.items()}


def _without_sensitive_keys(item: Any, columns: _Sensitive) -> Any:
    if isinstance(item, Mapping):
        return {key: MASK if key in columns else _without_sensitive_keys(inner, columns) for key, inner in item.items()}
    return [_without_sensitive_keys(inner, columns) for inner in item] if isinstance(item, list) else item


def _literals(arguments: Any, columns: _Sensitive) -> Iterator[str]:
    """What an error or a note might quote of these arguments: each whole, or a literal in a condition."""
    for leaf in map(str, _leaves(arguments)):
        inner = re.findall(r"""'([^']+)'|"([^"]+)"|(\d[\d.-]+)""", leaf) if columns.named_in(leaf) else ()
        yield from (words for words in (leaf, *map("".join, inner)) if len(words) > 3 and words not in columns)


def _leaves(item: Any) -> Iterator[Any]:
    if isinstance(item, Mapping | list | tuple):
        for inner in item.values() if isinstance(item, Mapping) else item:
            yield from _leaves(inner)
    elif item is not None:
        yield item


def _replaced(words: str, replacements: Mapping[str, str]) -> str:
    present = sorted((old for old in replacements if old and old in words), key=len, reverse=True)
    if not present:
        return words
    # A short value, such as 2, is replaced only where it stands alone. Earlier replacements are passed over.
    olds = (re.escape(old) if len(old) > 3 else rf"(?<![^\W_]){re.escape(old)}(?![^\W_])" for old in present)
    pattern = "|".join(["masked-[0-9a-f]{12}", *olds])
    return re.sub(pattern, lambda match: replacements.get(match[0], match[0]), words)


def _hive_token(match: re.Match[str]) -> str:
    return f"{match[1]}={_token(match[2])}"


def _token(part: object) -> str:
    return f"masked-{hmac.digest(_PARTITION_KEY, ascii(part).encode(), 'sha256').hex()[:12]}"
