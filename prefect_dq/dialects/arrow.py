"""A database's rows as Arrow tables of one schema, which keeps every value however late an odd one comes."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from typing import Any, Protocol, Self, runtime_checkable

import pandas as pd
import pyarrow as pa
import sqlalchemy as sa
from attrs import frozen

from prefect_dq.model.errors import SourceError

_Sql = sa.ColumnElement[Any]
_SqlType = sa.types.TypeEngine[Any]

_PLAIN_TYPES = (
    (sa.Boolean, pa.bool_()),
    (sa.Date, pa.date32()),
    (sa.LargeBinary, pa.binary()),
    (sa.String, pa.string()),
    (sa.Float, pa.float64()),
)
_MOST_DIGITS = 76


@frozen
class Export:
    """What to select for a column, and its Arrow type, which is None where only the values can tell."""

    selected: _Sql
    type: pa.DataType | None

    @classmethod
    def as_text(cls, column: _Sql) -> Self:
        return cls(sa.cast(column, sa.Text), pa.string())


@frozen
class Survey:
    """The aggregates to ask of a column, and what to make of the answers."""

    questions: Sequence[_Sql]
    decide: Callable[..., Export]

    @classmethod
    def settled(cls, export: Export) -> Self:
        return cls((), lambda: export)

    @classmethod
    def if_any(cls, is_odd: _Sql, then: Export, otherwise: Export) -> Self:
        odd_cells = sa.func.count(sa.case((is_odd, sa.literal_column("1"))))
        return cls([odd_cells], lambda found: then if found else otherwise)

    @classmethod
    def text_if_any(cls, is_odd: _Sql, column: _Sql, declared: _SqlType) -> Self:
        return cls.if_any(is_odd, Export.as_text(column), Export(column, arrow_type(declared)))


@runtime_checkable
class _SendsArrow(Protocol):
    def fetch_table(self) -> pa.Table: ...


def arrow_tables(
    result: sa.CursorResult[Any], names: Sequence[str], exports: Sequence[Export], size: int
) -> Iterator[pa.Table]:
    """One or more tables, of at most `size` rows each."""
    is_plain = all(export.type and not pa.types.is_decimal256(export.type) for export in exports)
    cursor = result.cursor if is_plain and isinstance(result.cursor, _SendsArrow) else None
    rows = [] if cursor else result.fetchmany(size)
    types = [export.type or _seen([row[at] for row in rows]) for at, export in enumerate(exports)]
    schema = pa.schema(zip(names, types, strict=True))
    if cursor:
        table = cursor.fetch_table().rename_columns(names)
        yield from (table.slice(start, size).cast(schema) for start in range(0, table.num_rows or 1, size))
        return
    yield _table(rows, schema)
    while rows and (rows := result.fetchmany(size)):
        yield _table(rows, schema)


def _table(rows: Sequence[Sequence[object]], schema: pa.Schema) -> pa.Table:
    columns = zip(*rows, strict=True) if rows else [()] * len(schema)
    return pa.table([_array(values, field.type) for values, field in zip(columns, schema, strict=True)], schema=schema)


def arrow_type(declared: _SqlType) -> pa.DataType | None:
    if isinstance(declared, sa.Integer):
        return pa.uint64() if getattr(declared, "unsigned", False) else pa.int64()
    if isinstance(declared, sa.Numeric) and not isinstance(declared, sa.Float):
        return decimal_type(declared.precision or 0, declared.scale or 0)
    if isinstance(declared, sa.DateTime):
        return pa.timestamp("us", "UTC" if declared.timezone else None)
    return next((arrow for base, arrow in _PLAIN_TYPES if isinstance(declared, base)), None)


def decimal_type(digits: int, scale: int) -> pa.DataType | None:
    if not (0 <= scale <= digits <= _MOST_DIGITS and digits):
        return None
    return pa.decimal128(digits, scale) if digits <= 38 else pa.decimal256(digits, scale)


def _seen(values: Sequence[object]) -> pa.DataType:
    """For a column of no known type. What is not plainly a number or bytes is kept as text."""
    kinds = {type(value) for value in values if value is not None}
    known = {int: pa.int64(), float: pa.float64(), bool: pa.bool_(), bytes: pa.binary(), memoryview: pa.binary()}
    return known.get(kinds.pop(), pa.string()) if len(kinds) == 1 else pa.string()


def _array(values: Sequence[Any], wanted: pa.DataType) -> pa.Array:
    try:
        if wanted != pa.string() or all(value is None or type(value) is str for value in values):
            return pa.array(values, wanted)
    except (pa.ArrowInvalid, TypeError):
        pass
    except OverflowError:  # MySQL does not say that a query's column is unsigned
        raise SourceError("The query gives an integer above 2**63. Cast its column to DECIMAL(20).") from None
    if pa.types.is_temporal(wanted):  # SQLite keeps times as text
        written = [value.isoformat() if isinstance(value, date) else value for value in values]
        return pa.array(pd.to_datetime(written, format="ISO8601", utc=True)).cast(wanted, safe=False)
    convert = float if pa.types.is_floating(wanted) else _text
    return pa.array([None if value is None else convert(value) for value in values], wanted)


def _text(value: object) -> str:
    if isinstance(value, dict | list):
        with suppress(TypeError):  # a map whose keys JSON lacks, such as dates
            return json.dumps(value, default=str)
    return str(value)
