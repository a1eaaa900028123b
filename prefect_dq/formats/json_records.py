"""JSON and JSON Lines. Python's decoder reads any file, and Polars reads JSON Lines whose records are alike.

Polars hides repeated keys, drops late ones and changes values of a second type. So it gets a file only once all of the
text has matched a pattern that leaves no room for those.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from graphlib import TopologicalSorter
from io import StringIO
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import polars as pl

from prefect_dq.formats import Uses
from prefect_dq.formats.cells import ColumnTypes, exact_column, examine, is_large
from prefect_dq.formats.table_file import BLANK_LINES, IS_OLDER_PANDAS, Piece, TableFile


class _RepeatedKey(Exception):
    pass


def read_json(file: TableFile, uses: Uses) -> pd.DataFrame:
    options = dict(file.options)
    text = file.path.read_text(options.pop("encoding", None) or "utf-8-sig", options.pop("encoding_errors", None))
    lines = options.pop("lines", file.format == "jsonl")
    documents = _documents(file, text) if text.strip() or not lines else []
    only = documents[0] if len(documents) == 1 else None
    by_column = not lines and isinstance(only, dict) and all(isinstance(cells, list | dict) for cells in only.values())
    table = only if by_column or isinstance(only, list) else documents
    orient = options.get("orient")
    if isinstance(table, dict) and orient is None and not file.declared:
        _require_columns(file, table)
    _require_dense(file, only.get("data", []) if orient in ("split", "table") and isinstance(only, dict) else table)
    if not options and not file.declared:
        return _frame(table)

    # JSON has types of its own. pandas would turn "007" into 7, and numbers into dates for a column's name alone.
    as_written = {"precise_float": True} | ({} if orient == "table" else {"dtype": False})
    if IS_OLDER_PANDAS and "convert_dates" not in options:
        as_written["keep_default_dates"] = False
    defaults = {"precise_float": True} if file.declared else as_written
    frame = pd.read_json(StringIO(text), lines=lines, **defaults | options)
    if "dtype" not in options and orient != "table":
        _restore_values(frame, _in_layout(table, only, orient), uses)
    return frame


def _frame(table: Any, **labels: object) -> pd.DataFrame:
    frame = pd.DataFrame(table, **labels).reset_index(drop=True)
    if rounded := [name for name, column in frame.items() if column.dtype == np.float64 and is_large(column)]:
        cells = pd.DataFrame(table, dtype=object, **labels)
        for name in rounded:
            frame[name] = exact_column(list(cells[name]))
    return frame


def _in_layout(table: Any, only: Any, orient: str | None) -> pd.DataFrame:
    if orient == "split":
        return _frame(only["data"], columns=only.get("columns"))
    return _frame(list(only.values()) if orient == "index" else table)


def _restore_values(frame: pd.DataFrame, written: pd.DataFrame, uses: Uses) -> None:
    """Undoes, in place, what pandas' reader lost: digits of a large integer, or the spelling of a code."""
    for name in frame.select_dtypes("number").columns.intersection(written.columns):
        column = written[name].iloc[: len(frame)]
        if pd.api.types.infer_dtype(column) == "string":
            cells = pl.LazyFrame({"cell": pl.from_pandas(column)})
            is_code, numbers = examine(cells, {}, True, uses.is_text(name))
            is_lost = numbers is None or (is_code and uses.needs_no_numbers(name))
            is_lost |= frame[name].dtype.kind == "f" and is_large(frame[name])
        else:
            is_lost = frame[name].dtype.kind == "f" and column.dtype.kind != "f" and is_large(frame[name])
        if is_lost and len(column) == len(frame):
            frame[name] = column.set_axis(frame.index)


def _require_columns(file: TableFile, table: dict[str, object]) -> None:
    """Refuses pandas' other layouts, whose keys are not columns."""
    labels = next((list(cells) for cells in table.values() if isinstance(cells, dict)), [])
    if {"columns", "data"} <= table.keys() <= {"columns", "data", "index"}:
        layout = "split"
    elif table.keys() == {"schema", "data"}:
        layout = "table"
    elif labels and not all(label.isdecimal() for label in labels) and all(key[:1].isdecimal() for key in table):
        layout = "index"
    else:
        if labels != list(map(str, range(len(labels)))):
            file.note("Left out the keys that label the rows{where}. Set `orient` to keep them as the index.", times=1)
        return
    raise file.error(
        f"it seems to be in pandas' {layout!r} layout. Set `orient={layout!r}`, "
        "or `orient='columns'` if its keys are columns."
    )


def _require_dense(file: TableFile, table: Any) -> None:
    parts = list(table.values()) if isinstance(table, dict) else table
    objects = [part for part in parts if isinstance(part, dict)]
    lists = [len(part) for part in parts if isinstance(part, list)]
    if isinstance(table, list) and 0 < len(objects) < len(parts):
        odd = next(number for number, part in enumerate(parts, 1) if not isinstance(part, dict))
        raise file.error(f"record {odd} is not an object, as others are. Fix it, or the job that writes the file.")
    across = max([len(set(chain.from_iterable(objects))), *lists])
    shape = (across, len(parts)) if isinstance(table, dict) else (len(parts), across)
    file.require_dense(*shape, sum(map(len, objects)) + sum(lists), "Give the records the same keys.")


def _documents(file: TableFile, text: str) -> list[Any]:
    """The text's one value, or its value on each line: tools give either kind of file either extension."""
    decode, line = json.JSONDecoder(object_pairs_hook=_object).decode, 0
    try:
        try:
            return [decode(text)]
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
        documents, blank = [], []
        for line, record in enumerate(text.removesuffix("\n").split("\n"), 1):
            if record.strip():
                documents.append(decode(record))
            else:
                blank.append(line)
        file.note(BLANK_LINES, blank)
        file.starts.add(np.delete(np.arange(line + 1), [0, *blank]))
        return documents
    except json.JSONDecodeError as error:
        problem = f"line {line or error.lineno} is not valid JSON ({error.msg}). Fix that line"
    except _RepeatedKey:
        problem = f"an object{f' on line {line}' if line else ''} has a repeated key, which hides a value. Rename one"
    # Raised out here, because the decoder's error holds the whole text.
    raise file.error(f"{problem}, or fix the job that writes the file.")


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(fields := dict(pairs)) < len(pairs):
        raise _RepeatedKey
    return fields


# Regular JSON Lines, which Polars reads a block at a time.

SMALLEST_BYTES = 2**19  # below this, making the pattern costs more than it saves
SAMPLE_BYTES = 2**17
BLOCK_BYTES = 2**23
_MOST_KEYS = 100  # a longer pattern is slower than the other reader

_DIGITS = 15  # a float holds each such integer, as it must beside a null or a fraction
_INTEGER = rf"0|-?[1-9][0-9]{{0,{_DIGITS - 1}}}"
_EXPONENT = r"[eE][-+]?[0-9]{1,2}"
_FRACTION = rf"(?:-0|{_INTEGER})(?:\.[0-9]+(?:{_EXPONENT})?|{_EXPONENT})"
_CODE_POINT = r"(?i-u:[0-9a-ce-f][0-9a-f]{3}|d[0-7][0-9a-f]{2})"
_SURROGATES = r"(?i-u:d[89ab][0-9a-f]{2})\\u(?i-u:d[c-f][0-9a-f]{2})"
_TEXT = rf'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u(?:{_CODE_POINT}|{_SURROGATES}))*"'


class _Irregular(ValueError):
    pass


class _Kind(NamedTuple):
    dtype: type[pl.DataType] | None  # None for objects and lists, whose keys and numbers Polars would make alike
    pattern: str


_LONG_INTEGERS = _Kind(pl.Int64, "0|-?[1-9][0-9]{0,17}")
_FLOATS = _Kind(pl.Float64, f"{_FRACTION}|{_INTEGER}|null")
_NULLS = _Kind(pl.Null, "null")
_KINDS: Mapping[frozenset[type], _Kind] = {
    frozenset(): _NULLS,
    frozenset([bool]): _Kind(pl.Boolean, "true|false|null"),
    frozenset([str]): _Kind(pl.String, f"{_TEXT}|null"),
    frozenset([int]): _Kind(pl.Int64, f"{_INTEGER}|null"),
    frozenset([float]): _FLOATS,
    frozenset([int, float]): _FLOATS,
}
_surveyed: WeakKeyDictionary[TableFile, dict[str, _Kind] | None] = WeakKeyDictionary()


def regular_pieces(file: TableFile, types: ColumnTypes, in_chunks: bool) -> Iterator[Piece] | None:
    """None, unless the file is sure to be read as `read_json` would read it."""
    if file.format != "jsonl" or file.options or file.declared or file.path.stat().st_size < SMALLEST_BYTES:
        return None
    if file not in _surveyed:
        _surveyed[file] = _survey(file)
    if not (kinds := _surveyed[file]):
        return None
    file.nested.update(name for name, kind in kinds.items() if not kind.dtype)
    return _pieces(file, kinds, list(filter(types.needs, kinds)) or list(kinds)[:1], in_chunks)


def _survey(file: TableFile) -> dict[str, _Kind] | None:
    try:
        with file.path.open("rb") as stream:
            records = [json.loads(line) for line in stream.readlines(SAMPLE_BYTES)]
        if len(records) < 2 or not all(isinstance(record, dict) for record in records):
            return None
        kinds, pattern = _objects(records)
        return kinds if _all_match(_blocks(file), rf"\A(?:{pattern}(?:\r?\n|\z))+\z") else None
    except (ValueError, RecursionError, pl.exceptions.PolarsError):  # irregular, not JSON, or too long a pattern
        return None


def _objects(objects: Sequence[dict[str, object]]) -> tuple[dict[str, _Kind], str]:
    """The kind of each key, and a pattern for objects that keep those keys in one order and may leave some out."""
    layouts = list(dict.fromkeys(map(tuple, objects)))
    names = list(dict.fromkeys(chain.from_iterable(layouts)))
    always = [name for name in names if all(name in layout for layout in layouts)]
    if not always or len(names) > _MOST_KEYS:
        raise _Irregular
    kinds = {name: _kind([one[name] for one in objects if name in one]) for name in names}
    order = TopologicalSorter(dict.fromkeys(names, ()))
    for before, after in chain.from_iterable(map(pairwise, layouts)):
        order.add(after, before)
    ordered = list(order.static_order())
    first, fields = ordered.index(always[0]), []
    for at, name in enumerate(ordered):
        field = f"{' *, *' * (at > first)}(?:{_key(name)}) *: *(?:{kinds[name].pattern}){' *, *' * (at < first)}"
        # A gap would make floats of long integers, and of a column of nulls.
        is_required = at == first or kinds[name] in (_LONG_INTEGERS, _NULLS)
        fields.append(field if is_required else f"(?:{field})?")
    return kinds, rf"\{{ *{''.join(fields)} *\}}"


def _kind(values: Sequence[Any]) -> _Kind:
    filled = [value for value in values if value is not None]
    held = frozenset(map(type, filled))
    if held == {dict}:
        return _Kind(None, rf"{_objects([one for one in filled if one])[1]}|\{{ *\}}|null")
    if held == {list}:
        item = f"(?:{_kind(list(chain.from_iterable(filled))).pattern})"
        return _Kind(None, rf"\[ *(?:{item}(?: *, *{item})*)? *\]|null")
    if held == {int} and max(map(abs, filled)) >= 10**_DIGITS:
        return _LONG_INTEGERS
    if held not in _KINDS:
        raise _Irregular
    return _KINDS[held]


def _key(name: str) -> str:
    spellings = dict.fromkeys([json.dumps(name), json.dumps(name, ensure_ascii=False)])
    return "|".join(map(pl.escape_regex, spellings))


def _blocks(file: TableFile) -> Iterator[bytes]:
    with file.path.open("rb") as stream:
        while block := stream.read(BLOCK_BYTES):
            yield block + stream.readline()


def _all_match(blocks: Iterator[bytes], pattern: str) -> bool:
    def matches(block: bytes) -> bool:
        return bool(pl.Series([block]).cast(pl.String).str.contains(pattern).item())

    with ThreadPoolExecutor(threads := pl.thread_pool_size()) as pool:
        while batch := list(islice(blocks, 2 * threads)):
            if not all(pool.map(matches, batch)):
                return False
    return True


def _pieces(file: TableFile, kinds: Mapping[str, _Kind], chosen: list[str], in_chunks: bool) -> Iterator[Piece]:
    schema = {name: dtype for name in chosen if (dtype := kinds[name].dtype)}
    nested, rows = [name for name in chosen if name not in schema], 0
    for blocks in ([block] for block in _blocks(file)) if in_chunks else [_blocks(file)]:
        flat, cells = [], {name: list[object]() for name in nested}
        for block in blocks:
            flat.append(pl.read_ndjson(block, schema=schema) if schema else pl.DataFrame())
            records = json.loads(b"[%s]" % block.rstrip().replace(b"\n", b",")) if nested else []
            for name in nested:
                cells[name] += [record.get(name, np.nan) for record in records]
        frame = pl.concat(flat).to_pandas() if schema else pd.DataFrame()
        for name in nested:
            frame.insert(chosen.index(name), name, pd.Series(cells[name], dtype=object))
        file.starts.add(np.arange(rows, rows + len(frame)) + 1)
        rows += len(frame)
        yield Piece(frame, list(kinds))
