"""Hides the values of sensitive columns, once, before any output sees them.

What is kept is on an allow-list, so whatever an unknown expectation adds to its result is hidden.
"""

import hmac
import re
import secrets
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import Any
from urllib.parse import quote

from attrs import evolve, frozen

from prefect_dq.model.report.relations import ROW_KINDS
from prefect_dq.model.report.requirements import TEMPLATES
from prefect_dq.model.report.results import (
    FILE,
    FOREIGN_KEY,
    INDEX,
    LINE,
    RECONCILIATION,
    ROW,
    ROW_RULE,
    Result,
    Validation,
)
from prefect_dq.model.report.sensitive import Sensitive
from prefect_dq.model.report.text import MASK, is_number
from prefect_dq.model.suite import COLUMN_ARGUMENTS, META_KEY, Json, named_columns

# Never stored: a plain digest of a partition's value could be reversed by trying every likely value.
_PARTITION_KEY = secrets.token_bytes(32)

_COUNTS = {
    *("element_count", "missing_count", "missing_percent", "unexpected_count"),
    *("unexpected_percent", "unexpected_percent_nonmissing", "unexpected_percent_total"),
}
_RECONCILED_COUNTS = {
    *(*ROW_KINDS, "changed_by_column", "repeated_keys", "repeated_keys_in_reference"),
    *("rows", "reference_rows"),
}
_OWN_VALUES = {"observed_value", "details", "partial_unexpected_list", "unexpected_list", "partial_missing_list"}
_ROWS = {"unexpected_rows", "unexpected_index_list", "partial_unexpected_index_list"}
# Types whose observed value is a count, a type or the names of columns.
_ABOUT_SHAPE = re.compile(r"expect_table_|expect_column_(proportion_of|null_rate|unique_value_count|to_exist|.*type)")
_QUERIES = ("unexpected_rows_query", "base_query", "comparison_query")
_NAME_COLUMNS = (*COLUMN_ARGUMENTS, "column_set")
_SUGGESTION = re.compile(r" Did you mean (.*)\?")
_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")
_UNPAIRED = re.compile(r"Only the (?:data|reference) has .*")
# These may have been copied from cells, or be cut to fit one.
_BOUNDS = ("min_value", "max_value", "sum_total", "regex", "regex_list", "like_pattern", "like_pattern_list")
# Arguments that state a rule, as opposed to listing values of the column.
_RULES = {
    *(*_NAME_COLUMNS, "column_index", "exact_match", "ignore_row_if"),
    *(*_BOUNDS, "mostly", "strict_min", "strict_max", "threshold", "method", "multiplier"),
    *("match_on", "escape", "strftime_format"),
    *("type_", "type_list", "result_format", "condition_parser", "batch_id", "other_table_name"),
    *("max_age", "max_ahead", "timezone", "statistic", "window", "min_runs", "deviations", "tolerance", "per"),
    "comparison_data_source_name",
}


class _Arguments:
    """One expectation's, which the partitions of a run share. A long value set is searched once for them all."""

    def __init__(self, given: Mapping[str, object], columns: Sensitive) -> None:
        self._given = given  # held, so that its id stays its own
        self.have_field = _has_field(given.get("value_set"), columns)
        self.scrubbed = cache(lambda words, keys: _replaced(words, self._quoted(keys)))
        self._quoted = cache(lambda keys: dict.fromkeys(_literals([given[key] for key in keys], columns), MASK))


Memo = dict[object, dict[int, _Arguments]]  # by the sensitive names and the schema, then by the arguments' id


def mask(validation: Validation, sensitive: Collection[str], memo: Memo | None = None) -> Validation:
    """`validation` without the values of the `sensitive` columns. The validations of a run share a `memo`."""
    if not sensitive:
        return validation
    schema = known_columns(validation)
    sensitive = [*sensitive, *_keys_into(Sensitive(sensitive), validation.results)]
    strangers = _values_among_names(validation, Sensitive(sensitive, schema))
    columns = Sensitive([*sensitive, *strangers], schema)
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
    telling = {spelling: token for spelling, token in spellings.items() if len(spelling) > 3}

    def path(words: str) -> str:
        return _replaced(masked_folders(words, columns), spellings)

    identifiers = {key: path(part) if isinstance(part, str) else part for key, part in validation.identifiers.items()}
    own = (result for result in validation.results if result.columns and all(one in columns for one in result.columns))
    discreet = _Discretion(
        lambda column, cell: columns.spares(column) and not columns.is_field_of(cell),
        path,
        _pattern_of([*telling, *strangers, *_leaves([result.result.get("partial_unexpected_list") for result in own])]),
    )
    seen = {} if memo is None else memo.setdefault((frozenset([*sensitive, *strangers]), *schema.items()), {})
    for result in validation.results:
        if id(result.kwargs) not in seen:
            seen[id(result.kwargs)] = _Arguments(result.kwargs, columns)
    results = (_masked_result(result, columns, discreet, seen[id(result.kwargs)]) for result in validation.results)
    return evolve(
        validation,
        suite=masked_folders(validation.suite, columns),
        asset=_replaced(masked_folders(validation.asset, columns), telling),
        identifiers=identifiers | hidden,
        source=validation.source and path(validation.source),
        problem=validation.problem and path(validation.problem),
        reading=tuple(_replaced(path(words), dict.fromkeys(strangers, MASK)) for words in validation.reading),
        schema={name: kind for name, kind in validation.schema.items() if name not in strangers},
        results=tuple(
            evolve(result, result=_without(strangers, result.result)) if strangers else result for result in results
        ),
    )


def known_columns(validation: Validation) -> Mapping[str, str]:
    """A partition that only a reference has comes with no schema, and still shows that reference's values."""
    found = (result.result.get("details") or {} for result in validation.results if result.type == RECONCILIATION)
    return validation.schema or {
        column: ""
        for details in found
        for shown in (details.get("columns", {}), *(sample["key"] for sample in details.get("samples", ())))
        for column in shown
    }


def _keys_into(columns: Sensitive, results: Iterable[Result]) -> Iterator[str]:
    """The foreign keys that refer to a sensitive column, and so hold its values under another name."""
    for arguments in (result.kwargs for result in results if result.type == FOREIGN_KEY):
        pairs = zip(named_columns(arguments), reference_key(arguments), strict=False)
        yield from (own for own, theirs in pairs if theirs in columns)


def reference_key(arguments: Mapping[str, object]) -> tuple[str, ...]:
    """The columns that a foreign key refers to."""
    given = _leaves([arguments.get("reference_column"), arguments.get("reference_column_list")])
    return tuple(map(str, given)) or named_columns(arguments)


def _values_among_names(validation: Validation, columns: Sensitive) -> set[str]:
    """The column names that may be a row of data: a file with no header gives its first row as names."""
    present, expected = set(validation.schema), set[str]()
    for result in validation.results:
        expected.update(map(str, _leaves([item for key, item in result.kwargs.items() if key in _NAME_COLUMNS])))
        if result.type in (ROW_RULE, RECONCILIATION):
            expected.update(map(str, _leaves([result.columns, result.kwargs.get("key"), result.kwargs.get("columns")])))
        match result.type, result.result:
            case "expect_table_schema_to_be_unchanged", {"details": {"mismatched": {"removed": [*removed]}}}:
                expected.update(removed)
            case str(kind), {"observed_value": [*names]} if kind.startswith("expect_table_columns"):
                present.update(map(str, names))
    if not expected or any(name in columns for name in present):
        return set()
    wanted = Sensitive(expected)
    strangers = {name for name in present if name not in wanted}
    return strangers if strangers == present or any(name in columns for name in expected) else set()


def _without(names: Collection[str], item: object) -> Any:
    if isinstance(item, Mapping):
        return {key: _without(names, inner) for key, inner in item.items() if key not in names}
    if isinstance(item, list):
        return [_without(names, inner) for inner in item]
    # A check on the schema lists each name with its type.
    return MASK if str(item) in names or str(item).rpartition(": ")[0] in names else item


def _masked_result(result: Result, columns: Sensitive, discreet: "_Discretion", arguments: _Arguments) -> Result:
    known = result.type in TEMPLATES
    queries = [result.kwargs[key] for key in _QUERIES if key in result.kwargs]
    pointers = (item for key, item in result.kwargs.items() if "column" in key or key == "key" or not known)
    is_about_shape = _ABOUT_SHAPE.match(result.type) or result.kwargs.get("statistic") == "distinct_count"
    harmless = ("observed_value", "details") if known and is_about_shape else ()
    shown = [item for key, item in result.result.items() if key in _OWN_VALUES and key not in harmless and not queries]
    exposed = (
        any(column in columns for column in (*result.columns, *_leaves(list(pointers))))
        or any(map(columns.named_in, queries))
        or (result.type == ROW_RULE and columns.named_in(result.kwargs.get("rule")))
        or any(_has_field(item, columns) for item in shown)
        or arguments.have_field
        # A custom expectation on the whole table may report any column.
        or (not known and not result.columns and "column" not in result.kwargs and result.engine in (None, "gx"))
    )
    kwargs = {key: _masked_argument(result, key, columns, exposed) for key in result.kwargs}
    changed = tuple(key for key, item in result.kwargs.items() if kwargs[key] is not item and kwargs[key] != item)
    texts = {
        key: words
        for key in ("error", "skip_reason", "fallback", "notes", "description")
        if (words := getattr(result, key))
    }
    scrub = partial(arguments.scrubbed, keys=changed)
    scrubbed: dict[str, Any] = {key: scrub(words) for key, words in texts.items()}
    if result.error:  # it may name a reference's file
        scrubbed["error"] = masked_folders(scrubbed["error"], columns)
    if result.error and exposed:
        # The name nearest to that of a missing column may be a value, in a first row that was taken for a header.
        scrubbed["error"] = _SUGGESTION.sub(lambda hint: hint[0] if hint[1] in columns else "", scrubbed["error"])
    if result.error and result.type == RECONCILIATION:
        scrubbed["error"] = _UNPAIRED.sub(lambda listing: _masked_names(listing[0], columns), scrubbed["error"])
    found = {
        key: _masked_field(key, item, columns, exposed and key not in harmless, bool(queries))
        for key, item in result.result.items()
    }
    if result.type == RECONCILIATION and found.get("details"):
        found["details"] = {key: _masked_detail(key, item, columns) for key, item in result.result["details"].items()}
    if exposed:
        scrubbed["meta"] = {key: _masked_meta(key, item, scrub) for key, item in result.meta.items()}
    masked = evolve(
        discreet(result, result.columns if exposed else ()),
        kwargs=kwargs if changed else result.kwargs,
        result=found,
        error_detail=result.error_detail and MASK,
        **scrubbed,
    )
    return kept_private(masked, [key for key in _BOUNDS if exposed and kwargs.get(key) is not None])


def _masked_meta(key: str, item: object, scrub: Callable[[str], str]) -> object:
    """The words on its care are kept as its notes are."""
    if key in ("owner", "muted_until", "reason") and isinstance(item, str):
        return scrub(item)
    return item if key == META_KEY else MASK


def kept_private(result: Result, arguments: Collection[str]) -> Result:
    """For arguments whose values may be secrets or cells. An error is logged, so it may not quote them either."""
    private = tuple(key for key in arguments if key not in _NAME_COLUMNS and not isinstance(result.kwargs[key], bool))
    if not private:
        return result
    given = list(map(str, _leaves([result.kwargs[key] for key in private]))) if result.error else []
    quoted = dict.fromkeys((*given, *(literal for words in given for literal in _literals_in(words))), MASK)
    return evolve(result, private=(*result.private, *private), error=result.error and _replaced(result.error, quoted))


def _masked_names(listing: str, columns: Sensitive) -> str:
    """The columns that only one table has. If a sensitive one may be among them, the others may be a row of data."""
    if not columns.named_in(listing) and not re.search(r"\d more", listing):
        return listing
    return _QUOTED.sub(lambda name: name[0] if name[0] in columns else MASK, listing)


def _has_field(found: object, columns: Sensitive) -> bool:
    return any(map(columns.is_field_of, found if isinstance(found, list) else [found]))


def _masked_argument(result: Result, key: str, columns: Sensitive, exposed: bool) -> object:
    item = result.kwargs[key]
    if key == "row_condition":
        return _masked_condition(item, columns)
    is_size = key == "value" and result.type in TEMPLATES
    # The arguments of a check against a reference are all names and limits.
    states_rule = key in _RULES or is_size or result.type in (FOREIGN_KEY, RECONCILIATION)
    is_name = isinstance(item, str) and re.fullmatch(r"[\w.]+", item) and item in columns
    if not exposed or states_rule or is_name or item is None or isinstance(item, bool):
        return item
    return MASK


def _masked_condition(node: Any, columns: Sensitive) -> object:
    match node:
        case {"conditions": [*parts]}:
            return {**node, "conditions": [_masked_condition(part, columns) for part in parts]}
        case {"column": {"name": column}}:
            return {**node, "parameter": MASK} if column in columns and "parameter" in node else node
    return MASK if any(map(columns.named_in, _leaves(node))) else node


def _masked_field(key: str, item: object, columns: Sensitive, exposed: bool, from_query: bool) -> object:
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
        return item
    return [MASK] * len(item) if key.endswith("_list") and isinstance(item, list) else MASK


def _masked_detail(key: str, item: Any, columns: Sensitive) -> object:
    """A reconciliation compares each column by itself, so the other columns' values can stay."""

    def cell(column: str, held: object) -> object:
        return MASK if column in columns or columns.is_field_of(held) else held

    def both(column: str, pair: Mapping[str, object] | None) -> object:
        return pair and {side: cell(column, held) for side, held in pair.items()}

    if key == "samples":
        return [
            {
                "kind": sample["kind"],
                "key": {column: cell(column, held) for column, held in sample["key"].items()},
                "values": {column: both(column, pair) for column, pair in (sample.get("values") or {}).items()},
            }
            for sample in item
        ]
    if key == "columns":
        return {
            column: {measure: pair if measure == "nulls" else both(column, pair) for measure, pair in totals.items()}
            for column, totals in item.items()
        }
    return item if key in _RECONCILED_COUNTS else MASK


def _masked_count(entry: object, columns: Sensitive, exposed: bool) -> object:
    if not isinstance(entry, Mapping):
        return MASK
    kept = ("count",) if exposed or columns.is_field_of(entry.get("value")) else ("count", "value")
    return {key: item if key in kept else _masked_row(item, columns, exposed) for key, item in entry.items()}


def _masked_row(row: object, columns: Sensitive, hide_all: bool) -> object:
    if not isinstance(row, Mapping):
        return MASK  # an index label or an unnamed row, which can be the sensitive column itself
    # Where index labels repeat, GX puts a list of labelled values in a cell.
    nested = {column for column, cell in row.items() if isinstance(cell, list | Mapping) or columns.is_field_of(cell)}
    kept = set() if hide_all else set(filter(columns.spares, row)) - nested
    return {column: cell if column in kept else MASK for column, cell in row.items()}


def _literals(arguments: object, columns: Sensitive) -> Iterator[str]:
    """What an error or a note might quote of these arguments: each whole, or a literal in a condition."""
    for leaf in map(str, _leaves(arguments)):
        inner = _literals_in(leaf) if columns.named_in(leaf) else ()
        yield from (words for words in (leaf, *inner) if len(words) > 3 and words not in columns)


def _literals_in(words: str) -> Iterator[str]:
    return map("".join, re.findall(r"""'([^']+)'|"([^"]+)"|(\d[\d.-]+)""", words))


def _leaves(item: object) -> Iterator[object]:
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


def masked_folders(words: str, columns: Sensitive) -> str:
    return columns.folder.sub(lambda match: f"{match[1]}={_token(match[2])}", words)


def _token(part: object) -> str:
    return f"masked-{hmac.digest(_PARTITION_KEY, ascii(part).encode(), 'sha256').hex()[:12]}"


# The segments and the parts of places that would give a sensitive value away.


@frozen
class _Discretion:
    """What one batch's segments and places may say."""

    spares: Callable[[str, Json], bool]  # whether a column and its cell are free of sensitive ones
    path: Callable[[str], str]  # masks a file's name
    secrets: re.Pattern[str] | None  # the hidden values, which another column or a file's name may repeat

    def __call__(self, result: Result, hidden: Collection[str]) -> Result:
        """`hidden` are the columns whose samples were masked in this result, sensitive or not."""
        if not result.segments and not result.places:
            return result
        folded = {column.casefold() for column in hidden}

        def shown(cells: Mapping[str, Json]) -> dict[str, Json]:
            masked = {key: self.path(str(cell)) if key == FILE else cell for key, cell in cells.items()}
            return {key: cell for key, cell in masked.items() if key.casefold() not in folded and self._may(key, cell)}

        # A copy of the checked column would tell its samples, however short they are.
        told = (result.result.get("partial_unexpected_list") if hidden else None) or ()
        kept = (
            one for one in result.segments if not any(cell in told for cell in one.where.values() if cell is not None)
        )
        segments = ((one, shown(one.where)) for one in kept)
        places = tuple(map(shown, result.places))
        return evolve(
            result,
            segments=tuple(evolve(one, where=where) for one, where in segments if len(where) == len(one.where)),
            places=places if any(places) else (),
        )

    def _may(self, key: str, cell: Json) -> bool:
        if key in (LINE, ROW):
            return True
        # An index has no name to tell it by, and can be the sensitive column itself.
        is_spared = key == FILE or (key != INDEX and self.spares(key, cell))
        return is_spared and not (self.secrets and self.secrets.search(str(cell)))


def _pattern_of(values: Collection[object]) -> re.Pattern[str] | None:
    """Short values, such as 2, turn up everywhere by chance."""
    telling = {re.escape(words) for words in map(str, values) if len(words) > 3 and words not in ("True", "False")}
    return re.compile(rf"(?<![^\W_])(?:{'|'.join(telling)})(?![^\W_])", re.IGNORECASE) if telling else None
