"""Every kind of source. Those that `make test` leaves out come from the `SOURCES` of each module in tests/back_ends."""

import csv
from importlib import import_module

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

from prefect_dq import validate
from tests.back_ends import MODULES
from tests.sources.gaps import OF_CSV, OF_DATABASES, OF_SPARK, OF_SQLITE, SUMS_OF_BOOLEANS, ZONES
from tests.sources.loading import Source, as_text, in_database, in_mysql, rows_of

ROWS_A_PART = 2


def pandas(table, fixture):
    """NumPy's types, but for integers that a float would round."""
    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_integer(column.type) and column.null_count and frame[name].abs().max() >= 2**53:
            frame[name] = pd.array(column.to_pylist(), "Int64")
    return frame


def nullable_pandas(table, fixture):
    nullable = {pa.int64(): pd.Int64Dtype(), pa.float64(): pd.Float64Dtype(), pa.bool_(): pd.BooleanDtype()}
    frame = table.to_pandas(types_mapper=lambda kind: nullable.get(kind) or pd.ArrowDtype(kind))
    # GX has three names for Int64, one in each expectation on types.
    return frame.astype({name: "int64" for name in frame if frame[name].dtype == "Int64" and not frame[name].hasnans})


def polars(table, fixture):
    return pl.from_arrow(table)


def arrow(table, fixture):
    return table


def small_csv(table, fixture):
    path = fixture("tmp_path_factory").mktemp("csv") / "table.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(table.column_names)
        writer.writerows(map(as_text, row.values()) for row in rows_of(table))
    return str(path)


def streamed_csv(table, fixture):
    _stream_everything(fixture)
    fixture("monkeypatch").setattr("prefect_dq.formats.delimited.CHUNK_CELLS", ROWS_A_PART * table.num_columns - 1)
    return small_csv(table, fixture)


def small_parquet(table, fixture):
    path = fixture("tmp_path_factory").mktemp("parquet") / "table.parquet"
    pq.write_table(table, path)
    return str(path)


def streamed_parquet(table, fixture):
    _stream_everything(fixture)
    folder = fixture("tmp_path_factory").mktemp("parts")
    for start in range(0, len(table) or 1, ROWS_A_PART):
        pq.write_table(table.slice(start, ROWS_A_PART), folder / f"part-{start:04}.parquet")
    return str(folder)


def sqlite(table, fixture):
    return in_database(fixture("sqlite_url"), table, {"zoned": _ZonedText(), "float32": sa.Double()})


def postgresql(table, fixture):
    return in_database(fixture("postgresql_url"), table, {}, holds_nan=True)


def mariadb(table, fixture):
    return in_mysql(fixture("mariadb_url"), table)


def spark(table, fixture):
    from pyspark.sql.pandas.types import from_arrow_schema

    return fixture("spark").createDataFrame(table, from_arrow_schema(table.schema, prefer_timestamp_ntz=True))


_OWN = {
    "pandas": Source(pandas),
    "nullable_pandas": Source(nullable_pandas),
    "polars": Source(polars),
    "arrow": Source(arrow),
    "small_csv": Source(small_csv, cannot_hold=("empty_text",), gaps=OF_CSV),
    "streamed_csv": Source(streamed_csv, cannot_hold=("empty_text",), gaps=OF_CSV),
    "small_parquet": Source(small_parquet),
    "streamed_parquet": Source(streamed_parquet),
    "sqlite": Source(sqlite, "BIGINT", ("long_decimals",), OF_SQLITE, is_database=True),
    "postgresql": Source(postgresql, "BIGINT", (), (*OF_DATABASES, SUMS_OF_BOOLEANS), is_database=True),
    "mariadb": Source(mariadb, "BIGINT", ("infinity",), (*OF_DATABASES, ZONES), is_database=True),
    "spark": Source(spark, "LongType", gaps=OF_SPARK),
}
_BACK_ENDS = {
    name: source for module in MODULES for name, source in getattr(import_module(module), "SOURCES", {}).items()
}
SOURCES = _OWN | _BACK_ENDS


def on_source(name, *more, marks=(), id=None):
    """A test's parameters, the first of which names a source."""
    return pytest.param(name, *more, marks=[*marks, *[pytest.mark.back_end] * (name in _BACK_ENDS)], id=id)


def validations(name, table, expectations, request, **options):
    """One validation for each partition of the table, or one for the whole, as the named source gives them."""
    source = SOURCES[name]
    data = source.load(table, request.getfixturevalue)
    suite = {"name": "suite", "expectations": list(expectations)}
    parameters = {"integer": source.integer}
    return validate.fn(data, suite, on_failure="continue", parameters=parameters, **options).validations


def _stream_everything(fixture):
    patch = fixture("monkeypatch")
    patch.setattr("prefect_dq.sources.files.IN_MEMORY_BYTES", 0)
    patch.setattr("prefect_dq.sources.files.IN_MEMORY_PARQUET_CELLS", -1)
    patch.setattr("prefect_dq.engine.frames.fused.ROWS_A_SLICE", ROWS_A_PART)
    patch.setattr("prefect_dq.engine.frames.run._ROWS_WORTH_SAVING_MEMORY", 0)


class _ZonedText(sa.types.UserDefinedType):
    """SQLAlchemy would drop the offset, which SQLite can keep and read."""

    cache_ok = True

    def get_col_spec(self):
        return "TIMESTAMP"

    def bind_processor(self, dialect):
        return as_text
