"""Columns of a Spark frame, streamed to the driver for a comparison with another source."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, functions, types

from prefect_dq.engine.frames.table import table_of
from prefect_dq.engine.outcome import Access, ColumnNames
from prefect_dq.engine.pushdown.run import keys_chosen
from prefect_dq.engine.references.reading import Rows, Wanted, spooled
from prefect_dq.engine.spark import SparkDataset
from prefect_dq.engine.spark.columns import as_frames_hold_it, fields_of, numbered, quoted
from prefect_dq.formats import Uses
from prefect_dq.model.errors import SourceError
from prefect_dq.model.partitions import Partitioning
from prefect_dq.sources.frames import SparkFrame


@contextmanager
def rows(source: SparkFrame, wanted: Wanted, access: Access) -> Iterator[Rows]:
    whole = source.frame
    paths = {name: quoted(name) for name in whole.columns}
    fields = {path.replace("`", ""): path for path, _ in fields_of(whole.schema) if wanted.names is not None}
    found = wanted.among(ColumnNames([*whole.columns, *(name for name in fields if name not in paths)]))
    paths = fields | paths
    frame = as_frames_hold_it(whole).select(*(functions.col(paths[own]).alias(name) for name, own in found.items()))
    zone = whole.sparkSession.conf.get("spark.sql.session.timeZone")
    clocks = {field.name: zone for field in frame.schema.fields if isinstance(field.dataType, types.TimestampType)}
    with spooled(_tables(frame.distinct() if wanted.distinct else frame)) as scan:
        yield Rows(scan, clocks)


def fetch(source: SparkFrame, partition: Partitioning | None, uses: Uses, access: Access) -> pd.DataFrame:
    if partition:
        dataset = SparkDataset(source.frame)
        keys = keys_chosen(dataset, partition)
        source = SparkFrame(dataset.narrowed(keys) if keys else source.frame.limit(0))
    with rows(source, Wanted(), access) as found:
        return table_of(found.frame.collect()).take(None)


def _tables(frame: DataFrame) -> Iterator[pa.Table]:
    """`toArrow` would hold all rows at once, and `toLocalIterator` alone would make an object of each cell."""

    def packed(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:  # nested, as workers lack this package
        for batch in batches:
            stream = pa.BufferOutputStream()
            with pa.ipc.new_stream(stream, batch.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
                writer.write_batch(batch)
            yield pa.record_batch({"rows": [stream.getvalue().to_pybytes()]})

    renamed = frame.toDF(*numbered("dq", frame.columns))
    try:
        schema = frame.limit(0).toArrow().schema
        yield schema.empty_table()
        for (rows,) in renamed.mapInArrow(packed, "rows binary").toLocalIterator():
            yield pa.ipc.open_stream(rows).read_all().rename_columns(schema.names).cast(schema)
    except Exception as error:  # Spark's own words may quote a cell
        cause = type(error).__name__
        raise SourceError(f"Spark cannot send the DataFrame's rows ({cause}). Run its toArrow() to see why.") from None
