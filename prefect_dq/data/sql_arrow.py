"""One Arrow schema for all the rows of a relation, however late an odd value comes."""

import json
from datetime import date
from typing import Any

import pandas as pd
import pyarrow as pa
import sqlalchemy as sa

from prefect_dq.data.sql_relation import Relation
from prefect_dq.data.sql_snapshot import Snapshot
from prefect_dq.errors import SourceError

_PLAIN_TYPES = (
    (sa.Boolean, pa.bool_()),
    (sa.Date, pa.date32()),
    (sa.LargeBinary, pa.binary()),
    (sa.String, pa.string()),
)
_SQLITE_TYPES = {"integer": pa.int64(), "real": pa.float64(), "integer,real": pa.float64(), "blob": pa.binary()}


def arrow_schema(snapshot: Snapshot, relation: Relation, first_rows: list[Any]) -> pa.Schema:
    if snapshot.family == "sqlite":
        types = _surveyed(snapshot, relation)
    else:
        types = [
            _declared(declared) or _seen([row[position] for row in first_rows])
            for position, (_, declared) in enumerate(relation.columns)
        ]
    return pa.schema(zip((name for name, _ in relation.columns), types, strict=True))


def arrow_table(rows: list[Any], schema: pa.Schema) -> pa.Table:
    columns = zip(*rows, strict=True) if rows else [()] * len(schema)
    return pa.table([_array(values, field.type) for values, field in zip(columns, schema, strict=True)], schema=schema)


def _declared(declared: Any) -> pa.DataType | None:
    if isinstance(declared, sa.Integer):
        return pa.uint64() if getattr(declared, "unsigned", False) else pa.int64()
    if isinstance(declared, sa.Float):
        return pa.float64()
    if isinstance(declared, sa.Numeric):
        digits, scale = declared.precision or 0, declared.scale or 0
        if not 0 <= scale <= digits <= 76 or not digits:
            return pa.float64()
        return pa.decimal128(digits, scale) if digits <= 38 else pa.decimal256(digits, scale)
    if isinstance(declared, sa.DateTime):
        return pa.timestamp("us", "UTC" if declared.timezone else None)
    return next((arrow for base, arrow in _PLAIN_TYPES if isinstance(declared, base)), None)


def _seen(values: list[Any]) -> pa.DataType:
    """For a column of no known type. What is not plainly a number or bytes is kept as text."""
    kinds = {type(value) for value in values if value is not None}
    known = {int: pa.int64(), float: pa.float64(), bool: pa.bool_(), bytes: pa.binary()}
    return known.get(kinds.pop(), pa.string()) if len(kinds) == 1 else pa.string()


def _surveyed(snapshot: Snapshot, relation: Relation) -> list[pa.DataType]:
    """SQLite lets any column hold anything, so its declared types are only a hint."""

    def storage(name: str, declared: Any) -> Any:
        column: Any = sa.column(name)
        stored: Any = sa.func.nullif(sa.func.typeof(column), "null")
        if isinstance(declared, sa.Date | sa.DateTime):
            fits = sa.func.date(column) == (column if isinstance(declared, sa.Date) else sa.func.substr(column, 1, 10))
            stored = sa.case((fits, None), else_=stored)
        return sa.func.group_concat(sa.distinct(stored))

    found = snapshot.rows(
        sa.select(*(storage(*column) for column in relation.columns)).select_from(relation.rows)
    ).one()
    return [
        _SQLITE_TYPES.get(",".join(sorted(stored.split(","))), pa.string())
        if stored
        else _declared(declared) or pa.string()
        for stored, (_, declared) in zip(found, relation.columns, strict=True)
    ]


def _array(values: Any, wanted: pa.DataType) -> pa.Array:
    try:
        if wanted != pa.string() or all(value is None or type(value) is str for value in values):
            return pa.array(values, wanted, from_pandas=pa.types.is_decimal(wanted))
    except (pa.ArrowInvalid, TypeError):
        pass
    except OverflowError:  # MySQL does not say that a query's column is unsigned
        raise SourceError("The query gives an integer above 2**63. Cast its column to DECIMAL(20).") from None
    if pa.types.is_temporal(wanted):
        # SQLite keeps times as text, and MySQL's driver gives text for the date 0000-00-00.
        written = [value.isoformat() if isinstance(value, date) else value for value in values]
        return pa.array(pd.to_datetime(written, format="ISO8601", utc=True, errors="coerce")).cast(wanted, safe=False)
    convert = float if pa.types.is_floating(wanted) else _text
    return pa.array([None if value is None else convert(value) for value in values], wanted)


def _text(value: Any) -> str:
    return json.dumps(value, default=str) if isinstance(value, dict | list) else str(value)
