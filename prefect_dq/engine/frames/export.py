"""Columns of a frame or file, for a comparison with another source."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
import polars as pl

from prefect_dq.engine.frames.partitions import Partitions
from prefect_dq.engine.frames.table import Table, table_of
from prefect_dq.engine.outcome import Access
from prefect_dq.engine.references.reading import Rows, Wanted
from prefect_dq.formats import Uses
from prefect_dq.model.errors import CannotEvaluate
from prefect_dq.model.partitions import Partitioning
from prefect_dq.sources.base import FrameSource


@contextmanager
def rows(source: FrameSource, wanted: Wanted, access: Access) -> Iterator[Rows]:
    with source.open(wanted.names, wanted.uses) as opened:
        table = table_of(opened.frame, opened.columns)
        names = list(wanted.among(table.names))
        values = [_values(table, name).alias(name) for name in names]
        held = table.lazy(name for name in names if table.operand(name))
        frame = held.with_columns(values).select(pl.selectors.by_name(names))
        yield Rows(frame.unique() if wanted.distinct else frame, in_memory=table.in_memory, reading=opened.reading)


def fetch(source: FrameSource, partition: Partitioning | None, uses: Uses, access: Access) -> pd.DataFrame:
    with source.narrowed(partition).open(None, uses) as opened:
        table = table_of(opened.frame, opened.columns)
        return table.take(None, next(iter(Partitions(table, partition).positions), np.empty(0, np.int64)))


def _values(table: Table, name: str) -> pl.Expr:
    if operand := table.operand(name):
        return operand.expr
    if table.cells(name):
        raise CannotEvaluate(f"{name!r} holds mixed or nested objects. Convert it to one plain type, or leave it out.")
    return pl.lit(None, pl.String)
