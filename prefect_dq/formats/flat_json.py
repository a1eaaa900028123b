"""JSON Lines whose records are flat and alike, which Polars reads a block at a time.

Polars hides repeated keys, drops late ones and changes values of a second type. So it gets a file only once all of the
text has matched a pattern that leaves no room for those. Any other file is left to `json_records`.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from prefect_dq.formats.cells import ColumnTypes
from prefect_dq.formats.table_file import Piece, TableFile

SMALLEST_BYTES = 2**19  # below this, making the pattern costs more than it saves
SAMPLE_BYTES = 2**17
BLOCK_BYTES = 2**21
_MOST_KEYS = 100  # a longer pattern is slower than the other reader

_DIGITS = 15  # a float holds each such integer, as it must beside a null or a fraction
_INTEGER = rf"0|-?[1-9][0-9]{{0,{_DIGITS - 1}}}"
_EXPONENT = r"[eE][-+]?[0-9]{1,2}"
_FRACTION = rf"(?:-0|{_INTEGER})(?:\.[0-9]+(?:{_EXPONENT})?|{_EXPONENT})"
_CODE_POINT = r"(?i-u:[0-9a-ce-f][0-9a-f]{3}|d[0-7][0-9a-f]{2})"
_SURROGATES = r"(?i-u:d[89ab][0-9a-f]{2})\\u(?i-u:d[c-f][0-9a-f]{2})"
_TEXT = rf'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u(?:{_CODE_POINT}|{_SURROGATES}))*"'


class _Kind(NamedTuple):
    dtype: type[pl.DataType]
    pattern: str


_LONG_INTEGERS = _Kind(pl.Int64, "0|-?[1-9][0-9]{0,17}")
_FLOATS = _Kind(pl.Float64, f"{_FRACTION}|{_INTEGER}|null")
_KINDS: Mapping[frozenset[type], _Kind] = {
    frozenset(): _Kind(pl.Null, "null"),
    frozenset([bool]): _Kind(pl.Boolean, "true|false|null"),
    frozenset([str]): _Kind(pl.String, f"{_TEXT}|null"),
    frozenset([int]): _Kind(pl.Int64, f"{_INTEGER}|null"),
    frozenset([float]): _FLOATS,
    frozenset([int, float]): _FLOATS,
}


def flat_pieces(file: TableFile, types: ColumnTypes, in_chunks: bool) -> Iterator[Piece] | None:
    """None, unless the file is sure to be read as `read_json` would read it."""
    if file.format != "jsonl" or file.options or file.declared or file.path.stat().st_size < SMALLEST_BYTES:
        return None
    try:
        if not (kinds := _first_kinds(file)) or len(kinds) > _MOST_KEYS:
            return None
        fields = " *, *".join(f"(?:{_key(name)}) *: *(?:{kind.pattern})" for name, kind in kinds.items())
        pattern = rf"\A(?:\{{ *{fields} *\}}(?:\r?\n|\z))+\z"
        if not all(pl.Series([block]).cast(pl.String).str.contains(pattern).item() for block in _blocks(file)):
            return None
    except (ValueError, RecursionError, pl.exceptions.PolarsError):  # not JSON, not UTF-8, or too long a pattern
        return None
    return _pieces(file, kinds, list(filter(types.needs, kinds)) or list(kinds)[:1], in_chunks)


def _first_kinds(file: TableFile) -> dict[str, _Kind] | None:
    with file.path.open("rb") as stream:
        records = [json.loads(line) for line in stream.readlines(SAMPLE_BYTES)]
    if len(records) < 2 or not all(isinstance(one, dict) and one.keys() == records[0].keys() for one in records):
        return None
    kinds = {name: kind for name in records[0] if (kind := _kind([record[name] for record in records]))}
    return kinds if len(kinds) == len(records[0]) else None


def _kind(values: Sequence[object]) -> _Kind | None:
    held = frozenset(type(value) for value in values if value is not None)
    if held == {int} and any(isinstance(value, int) and abs(value) >= 10**_DIGITS for value in values):
        return _LONG_INTEGERS
    return _KINDS.get(held)


def _key(name: str) -> str:
    spellings = dict.fromkeys([json.dumps(name), json.dumps(name, ensure_ascii=False)])
    return "|".join(map(pl.escape_regex, spellings))


def _blocks(file: TableFile) -> Iterator[bytes]:
    with file.path.open("rb") as stream:
        while block := stream.read(BLOCK_BYTES):
            yield block + stream.readline()


def _pieces(file: TableFile, kinds: Mapping[str, _Kind], chosen: list[str], in_chunks: bool) -> Iterator[Piece]:
    schema, rows = {name: kinds[name].dtype for name in chosen}, 0
    frames = (pl.read_ndjson(block, schema=schema) for block in _blocks(file))
    for frame in frames if in_chunks else [pl.concat(frames)]:
        file.starts.add(np.arange(rows, rows + frame.height) + 1)
        rows += frame.height
        yield Piece(frame.to_pandas(), list(kinds))
