"""Batch requests of every GX version, and the files or partitions that a request chooses."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from typing import Any, Self

import regex
from attrs import field, frozen

from prefect_dq.compat import gx_objects
from prefect_dq.model import limits
from prefect_dq.model.errors import ProjectError, did_you_mean
from prefect_dq.model.partitions import DATE_PARTS, Partitioning, PartitionKey, keys_of
from prefect_dq.model.suite import Document
from prefect_dq.project.documents import (
    checked,
    entries,
    entry,
    naming,
    not_null,
    refuse_misspelt,
    refuse_unknown,
    required,
    unknown,
)
from prefect_dq.project.locations import portable

LAST = slice(-1, None)
# A key of an asset's `batch_metadata`, which keeps the `index: -1` of a migrated checkpoint.
LAST_ONLY = "prefect_dq_last_batch_only"
OTHER_DATA = "To check other data in its place, pass `batch_request=`, or --data on the command line."

_KEYS = {*gx_objects.BLOCK_REQUEST_KEYS, "options", "batch_parameters", "batch_slice", "partitioner"}
_QUERY_KEYS = {"batch_filter_parameters", "custom_filter_function", "index", "limit"}
_PASSTHROUGH_KEYS = (
    *("reader_method", "reader_options", "splitter_method", "splitter_kwargs", "sampling_method", "sampling_kwargs"),
    *("schema_name", "table_name"),
)
_SORTER_KEYS = (
    *("name", "class_name", "module_name", "orderby", "datetime_format", "reference_list"),
    *("order_keys_by", "key_reference_list"),
)
_SLICE = re.compile(r"(?:slice)?[\[(]?((?:-?\d{1,18}|None)?(?:[:,](?:-?\d{1,18}|None)?){0,2})[\])]?")


class NeedsData(ProjectError):
    """The asset is sound, but its data comes at run time."""

    @classmethod
    def of(cls, asset: str) -> Self:
        return cls(
            f"The asset {asset!r} takes its data at run time, and none was given. "
            "Pass `batch_request=`, or --data on the command line."
        )


@frozen(eq=False)
class Request:
    """Which data to check: a batch request of any GX version, or a reference to a batch definition."""

    datasource: str | None = None
    asset: str | None = None
    connector: str | None = None  # of a block-style datasource
    batch_definition: str | None = None
    partitioner: Mapping[str, object] | None = None  # in place of a batch definition
    options: Mapping[str, object] = field(factory=dict, repr=False)  # identifiers that choose batches, or a dataframe
    accepts: Callable[..., bool] | None = None  # 0.x's custom_filter_function
    window: slice | None = None
    passthrough: Mapping[str, object] = field(factory=dict, repr=False)
    runtime: Mapping[str, object] = field(factory=dict, repr=False)  # a frame, a path or a query
    identifiers: Mapping[str, object] = field(factory=dict)  # the labels of runtime data
    live_datasource: "gx_objects.LiveDatasource | None" = field(default=None, repr=False)


@frozen(repr=False)
class Asset:
    """All that is needed to open one asset. `partitioner` splits files by name, and `splitter` rows by value."""

    name: str
    datasource: Document
    settings: Document
    partitioner: Document | None = None
    splitter: Document | None = None


def is_batch_request(value: object) -> bool:
    """Whether `value` is a GX batch request (as an object or a dict) or a live batch definition."""
    if isinstance(value, Mapping):
        return "datasource_name" in value or "runtime_parameters" in value or "data_asset_name" in value
    return isinstance(value, Request) or gx_objects.is_gx(value, "BatchRequestBase", "BatchRequest", "BatchDefinition")


def request_fields(value: object) -> Document | None:
    """A batch request as a dict, or `None` for anything else. Its frame is not copied."""
    if isinstance(value, Mapping):
        return dict(checked(value, dict, "A batch request"))
    return gx_objects.dump_request(value)


def read_request(value: object) -> Request:
    if isinstance(value, Request):
        return value
    if gx_objects.is_gx(value, "BatchDefinition"):
        return Request(**gx_objects.dump_batch_definition(value))
    if (fields := request_fields(value)) is None:
        raise ProjectError(f"A batch request must be a mapping or a GX batch request, not {type(value).__name__}.")
    query = entry(fields, "data_connector_query", dict)
    runtime, passthrough = (entry(fields, key, dict) for key in ("runtime_parameters", "batch_spec_passthrough"))
    with naming("The batch request"):
        refuse_unknown(fields, _KEYS)
        refuse_unknown(query, _QUERY_KEYS)
        refuse_misspelt(passthrough, _PASSTHROUGH_KEYS)
        if sum(runtime.get(key) is not None for key in ("batch_data", "path", "query")) > 1:
            raise ProjectError("`runtime_parameters` names its data twice. Keep one of batch_data, path and query.")
    if (accepts := query.get("custom_filter_function")) is not None and not callable(accepts):
        raise ProjectError("`custom_filter_function` must be a function. In a file, use `batch_filter_parameters`.")
    options = entry(query, "batch_filter_parameters", dict) | entry(fields, "options", dict)
    return Request(
        datasource=entry(fields, "datasource_name", str),
        asset=entry(fields, "data_asset_name", str),
        connector=entry(fields, "data_connector_name", str),
        partitioner=entry(fields, "partitioner", dict) or None,
        options=options | entry(fields, "batch_parameters", dict),
        accepts=accepts,
        window=_window(fields, query),
        passthrough=passthrough,
        runtime=runtime,
        identifiers=entry(fields, "batch_identifiers", dict),
    )


def _window(fields: Mapping[str, object], query: Mapping[str, object]) -> slice | None:
    index = query.get("index", fields.get("batch_slice"))
    if index is not None:
        window = _slice_of(index)
        return None if window in (slice(None), slice(0, None)) else window
    # As in 0.18, a `limit` beside the query counts batches, and only when there is a query.
    limit = entry(query, "limit", int) or (entry(fields, "limit", int) if query else None)
    if limit and limit < 0:
        raise ProjectError("`limit` counts batches, so it cannot be negative. Use `index` to count from the end.")
    return slice(limit) if limit else None


def _slice_of(index: object) -> slice:
    """GX takes a position, a slice, its bounds as a list, or any of these as text."""
    bounds: Any = index
    if isinstance(index, slice):
        bounds = [index.start, index.stop, index.step]
    elif isinstance(index, str) and (match := _SLICE.fullmatch(index.replace(" ", ""))):
        bounds = [None if part in ("", "None") else int(part) for part in re.split("[:,]", match[1])]
    elif type(index) is int:
        bounds = [index]
    elif isinstance(index, list | tuple) and len(index) == 1 and type(index[0]) is int:
        bounds = [index[0] - 1, index[0]]  # GX counts this one spelling from 1
    is_valid = isinstance(bounds, list | tuple) and all(bound is None or type(bound) is int for bound in bounds)
    if not is_valid or len(bounds) > 3 or list(bounds[2:]) == [0]:
        raise ProjectError('`index` must be a position such as -1, or a slice such as "-3:". Correct it.')
    if len(bounds) == 1 and bounds[0] is not None:
        return slice(bounds[0], bounds[0] + 1 or None)
    return slice(*bounds or [None])


# Which files or partitions a request chooses. All of them, unless it says otherwise.

# By GX's method, or by the format that it converts a time to.
_PERIODS = {"year": "year", "year_and_month": "month", "year_and_month_and_day": "day"}
_PERIODS |= {"%Y": "year", "%Y-%m": "month", "%Y-%m-%d": "day"}


def chosen_values(options: Mapping[str, object], usable: Collection[str]) -> Document:
    """The options that are set. One that nothing uses is refused: other data would be checked than was asked for."""
    chosen = not_null(options)
    for name in chosen:
        if name not in usable:
            takes = f" It takes: {', '.join(usable)}." if usable else " It takes none; remove it."
            raise ProjectError(f"This asset has no batch parameter {name!r}.{did_you_mean(name, usable) or takes}")
    return chosen


def partitioning_of(splitter: Mapping[str, object] | None, request: Request) -> Partitioning | None:
    keys = _partition_keys(splitter) if splitter else ()
    options = entry(splitter or {}, "batch_identifiers", dict) | dict(request.options)
    for column in {key.column for key in keys if key.part}:
        options |= _date_parts(options.pop(column, None), keys)
    chosen = chosen_values(options, [key.name for key in keys])
    if request.accepts and keys:
        raise ProjectError("`custom_filter_function` cannot choose among rows. Use `batch_filter_parameters`.")
    if splitter and keys:
        return Partitioning(keys, chosen, request.window, descending=not entry(splitter, "sort_ascending", bool, True))
    if request.window and not [None][request.window]:
        raise ProjectError("This asset has one batch, and `index` chooses another. Use -1, or remove it.")
    return None


def _partition_keys(splitter: Mapping[str, object]) -> tuple[PartitionKey, ...]:
    # GX leaves the method out of the file where it is the default for the other keys.
    usual = "multi_column_values" if "column_names" in splitter else "column_value"
    implied = {"divisor": "divided_integer", "mod": "mod_integer", "datetime_parts": "date_parts"}
    implied |= {"date_format_string": "converted_datetime"}
    usual = next((method for key, method in implied.items() if key in splitter), usual)
    method = re.sub("^_?(split|partition)_on_", "", entry(splitter, "method_name", str, usual))
    if method == "whole_table":
        return ()
    if method == "multi_column_values":
        return tuple(map(PartitionKey, entries(splitter, "column_names", str)))
    column = required(splitter, "column_name", str)
    if method == "column_value":
        return (PartitionKey(column),)
    given = {part.lower() for key in ("datetime_parts", "date_parts") for part in entries(splitter, key, str)}
    if method == "date_parts" and given and given <= set(DATE_PARTS):
        return tuple(PartitionKey(column, part) for part in DATE_PARTS if part in given)
    spelt = entry(splitter, "date_format_string", str, "%Y-%m-%d") if method == "converted_datetime" else method
    if spelt not in _PERIODS:
        raise ProjectError(
            f"This way of splitting ({method}) is not supported. Split by column values or by year, month and day; "
            "a query asset can compute such a column."
        )
    return keys_of((column, _PERIODS[spelt]))


def _date_parts(value: object, keys: Iterable[PartitionKey]) -> Document:
    """0.x chooses a date under its column's name, as {"year": ..., "month": ...} or as a date."""
    if isinstance(value, Mapping | None):
        return dict(value or {})
    parts = dict(zip(DATE_PARTS, map(int, re.findall(r"\d{1,4}", str(value))), strict=False))
    if not (re.match(r"\d{4}\b", str(value)) and all(key.part in parts for key in keys)):
        raise ProjectError("A date that chooses a partition is written YYYY-MM-DD. Correct it.")
    return {key.part: parts[key.part] for key in keys if key.part}


def choose_files(names: Iterable[str], partitioner: Mapping[str, object], request: Request) -> dict[str, Document]:
    """The chosen names in order, each with the identifiers that the partitioner's regex finds in it."""
    pattern = compiled(partitioner)
    groups = group_names(partitioner)
    fixed = entry(partitioner, "fixed", dict)
    wanted = chosen_values(request.options, [*groups.values(), "path"]) | fixed
    files = {}
    for name in sorted(names):
        if match := _match(pattern, name):
            found = {group: match[index] for index, group in groups.items()}
            known = {"path": name, "data_asset_name": "DEFAULT_ASSET_NAME"} | found
            identifiers = {group: text for group, text in found.items() if group not in fixed}
            is_wanted = all(_same(key, known.get(key), value) for key, value in wanted.items())
            if is_wanted and (not request.accepts or request.accepts(batch_identifiers=identifiers)):
                files[name] = identifiers
    order = list(files)
    for sorter in reversed(_sorters(partitioner)):
        if sorter["name"] not in (known_groups := [*groups.values(), "path"]):
            raise unknown("group to sort by named", sorter["name"], known_groups)
        rank = _ranking(sorter)
        ranks = {name: rank(({"path": name} | files[name]).get(sorter["name"])) for name in order}
        order.sort(key=ranks.__getitem__, reverse=is_descending(sorter))
    if len(order := order[request.window or slice(None)]) > limits.PARTITIONS:
        raise ProjectError(f"{len(order):,} files match, over the limit of {limits.PARTITIONS:,}. Choose fewer.")
    return {name: files[name] for name in order}


def compiled(partitioner: Mapping[str, object]) -> regex.Pattern[str]:
    try:
        return regex.compile(entry(partitioner, "regex", str, ".*"))
    except (regex.error, OverflowError, RecursionError) as error:
        raise ProjectError(f"The pattern for file names is not a valid regex ({error}). Correct it.") from None


def _match(pattern: regex.Pattern[str], name: str) -> regex.Match[str] | None:
    # A pattern that was written on Windows separates folders by backslashes.
    spellings = (name, name.replace("/", "\\")) if r"\\" in pattern.pattern else (name,)
    try:
        return next(filter(None, (pattern.match(text, timeout=limits.REGEX_SECONDS) for text in spellings)), None)
    except TimeoutError:
        raise ProjectError(
            f"The pattern for file names took over {limits.REGEX_SECONDS:g} s on {name!r}. "
            "Remove its nested repeats, as in (a+)+."
        ) from None


def group_names(partitioner: Mapping[str, object]) -> dict[int, str]:
    """The name of each group that has one, by its number."""
    pattern = compiled(partitioner)
    listed = dict(zip(range(1, pattern.groups + 1), entries(partitioner, "group_names", str), strict=False))
    return {index: name for name, index in pattern.groupindex.items()} or listed


def _same(group: str, found: str | None, wanted: object) -> bool:
    """Month 1 is the month "01" of a file's name. Other texts must be equal, as codes may differ by a leading zero."""
    if found and (type(wanted) is int or group in DATE_PARTS):
        return found.lstrip("0") == str(wanted).lstrip("0")
    return found is not None and portable(found) == portable(str(wanted))


def is_descending(sorter: Mapping[str, object]) -> bool:
    """A mistake is refused, since `index` would then choose a batch from the other end."""
    refuse_unknown(sorter, _SORTER_KEYS)
    if (order := entry(sorter, "orderby", str, "asc")) not in ("asc", "desc"):
        raise ProjectError(f"A sorter's `orderby` is asc or desc, not {order!r}. Correct it.")
    return order == "desc"


def _sorters(partitioner: Mapping[str, object]) -> list[Document]:
    order = "asc" if entry(partitioner, "sort_ascending", bool, True) else "desc"
    dates = entries(partitioner, "param_names", str)
    by_date = [{"name": name, "class_name": "NumericSorter", "orderby": order} for name in dates]
    return [
        sorter | {"name": required(sorter, "name", str)} for sorter in entries(partitioner, "sorters", dict)
    ] or by_date


def _ranking(sorter: Mapping[str, object]) -> Callable[[str | None], tuple[object, ...]]:
    """A sort key for the text of a group. One that did not match comes first."""
    kind = entry(sorter, "class_name", str, "LexicographicSorter")
    keys: dict[str, Callable[[str], object]] = {
        "LexicographicSorter": str,
        "NumericSorter": float,
        "DateTimeSorter": lambda text: datetime.strptime(text, entry(sorter, "datetime_format", str, "%Y%m%d")),
        "CustomListSorter": entries(sorter, "reference_list", str).index,
    }
    if kind not in keys:
        raise ProjectError(f"The sorter {kind} is not supported. Use one of: {', '.join(keys)}.")

    def rank(text: str | None) -> tuple[object, ...]:
        try:
            return () if text is None else (keys[kind](text),)
        except (ValueError, re.error):
            raise ProjectError(f"{kind} cannot place {text!r}. Correct the sorter or the pattern.") from None

    return rank
