"""Columns of a table or query, streamed out of their database for a comparison with another source."""

from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd
import polars as pl
import sqlalchemy as sa

from prefect_dq.dialects.server import Sql, SqlType
from prefect_dq.engine.frames.table import table_of
from prefect_dq.engine.outcome import Access, ColumnNames
from prefect_dq.engine.pushdown.run import keys_chosen
from prefect_dq.engine.references.equality import MOST_DIGITS
from prefect_dq.engine.references.reading import Rows, Wanted, spooled
from prefect_dq.engine.sql.columns import Columns
from prefect_dq.engine.sql.dataset import SqlDataset
from prefect_dq.formats import Uses
from prefect_dq.model.kinds import Kind
from prefect_dq.model.partitions import Partitioning
from prefect_dq.sources.sql import SqlRows
from prefect_dq.sources.sql_relation import Relation
from prefect_dq.sources.sql_snapshot import Snapshot


@contextmanager
def rows(source: SqlRows, wanted: Wanted, access: Access, partition: Partitioning | None = None) -> Iterator[Rows]:
    kinds: dict[str, Kind] = {}

    def chosen(snapshot: Snapshot) -> Relation:
        relation = source.relation_on(snapshot)
        columns = Columns(relation, snapshot.dialect)
        found = wanted.among(ColumnNames(name for name, _ in relation.columns))
        selected, types = [], []
        for number, (name, own) in enumerate(found.items()):
            value, declared = _in_full(columns, own)
            selected.append(value.label(label := f"dq_value_{number}"))
            types.append((label, declared))
            kinds[name] = columns.kinds[own]
            if wanted.distinct and columns.kinds[own] == "text":  # or a collation would take "a" for "A"
                selected.append(columns.distinct(own).label(f"dq_exact_{number}"))
        query = sa.select(*selected).select_from(relation.rows)
        if partition:
            dataset = SqlDataset(source, snapshot, {})
            within = map(dataset.within, keys_chosen(dataset, partition))
            query = query.where(sa.or_(sa.false(), *within))
        return Relation((query.distinct() if wanted.distinct else query).subquery("dq_chosen"), types)

    with spooled(source.streamed(chosen, access.statement_timeout)) as scan:
        found = zip(kinds.items(), scan.collect_schema(), strict=True)
        yield Rows(scan.select(_of_kind(scan, label, kind).alias(name) for (name, kind), label in found))


def fetch(source: SqlRows, partition: Partitioning | None, uses: Uses, access: Access) -> pd.DataFrame:
    with rows(source, Wanted(), access, partition) as found:
        return table_of(found.frame.collect()).take(None)


def _of_kind(scan: pl.LazyFrame, label: str, kind: Kind) -> pl.Expr:
    """A 4-byte float arrives as a double, and a decimal as text if the database does not tell its digits."""
    values = pl.col(label)
    if kind != "decimal" or scan.collect_schema()[label] != pl.String:
        return values.cast(pl.Float32) if kind == "float32" else values
    places = values.str.extract(r"\.(\d+)").str.len_bytes().fill_null(0)
    exponent = values.str.extract(r"[eE]([+-]?\d+)").cast(pl.Int64).fill_null(0)
    scale = scan.select((places - exponent).clip(0).max()).collect(engine="streaming").item() or 0
    if scale > MOST_DIGITS:
        return values
    numbers = values.cast(pl.Decimal(MOST_DIGITS, scale), strict=False)
    all_fit = scan.select(numbers.count() == values.count()).collect(engine="streaming").item()
    return numbers if all_fit else values


def _in_full(columns: Columns, name: str) -> tuple[Sql, SqlType]:
    """The value as the other checks see it, such as text without its padding, and the type that it has then."""
    kind = columns.kinds[name]
    if kind == "float32":
        return columns.in_full(name), sa.Double()
    return columns.exact(name) if kind in ("text", "decimal") else sa.column(name), columns.types[name]
