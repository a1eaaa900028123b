"""The tasks that read, reshape, write, name and profile data."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any
from uuid import UUID

from attrs import evolve

from prefect_dq.compat.prefect import call_sync
from prefect_dq.model.errors import ProjectError
from prefect_dq.model.options import Options, as_flag
from prefect_dq.model.partitions import PartitionBy
from prefect_dq.sources import Batch, Lakes, source_to_read
from prefect_dq.sources.frames import Frame
from prefect_dq.storage import locate
from prefect_dq.tasks import in_a_run, run_logger, while_waiting
from prefect_dq.tasks.signatures import uncached_task

if TYPE_CHECKING:
    import pandas as pd
    from deltalake import DeltaTable
    from great_expectations import ExpectationSuite
    from pyiceberg.table import Table as IcebergTable

SECONDS_BETWEEN_UPDATES = 2
MANY_FILES = 100


@uncached_task
def fetch_data(
    url: str | PathLike[str] | DeltaTable | IcebergTable,
    *,
    credentials: object = None,
    columns: Sequence[str] | None = None,
    format: str | None = None,
    **reader_options: object,
) -> pd.DataFrame:
    """Read a file, or all the files of a folder, prefix or glob, as one pandas DataFrame.

    Columns are typed as pandas types them, except that codes with leading zeros stay text. What is left out or
    reinterpreted is logged. A file that cannot be read without guessing raises `SourceError`, which names the
    option to set.

    Args:
        url: A path, or a URL in a bucket or on a web server. `*` matches within a folder and `**` across folders.
        credentials: A block or dict for the URL's cloud. By default, the environment's.
        columns: The columns to return, in this order.
        format: "csv", "tsv", "parquet", "json", "jsonl", "excel" and others. By default, from the file's name.
        **reader_options: Options of the pandas reader, such as `sep`, `encoding` or `sheet_name`.
    """
    source = Lakes().resolved(source_to_read(url, format, reader_options, credentials))
    progress = _ProgressArtifact(f"Reading {source.address()}", while_waiting()) if in_a_run() else None
    frame = source.fetch([columns] if isinstance(columns, str) else columns, progress)
    if progress:
        progress.finish()
    logger = run_logger()
    for sentence in Frame(frame).noted().reading:
        logger.warning("%s", sentence)
    if version := source.table_version():
        logger.info("Read %s at version %s.", source.address(), version)
    return frame


@uncached_task
def write_data(
    frame: object,
    url: str | PathLike[str],
    *,
    credentials: object = None,
    format: str | None = None,
    **writer_options: object,
) -> str:
    """Write a pandas, Polars or Arrow table to a file on disk or in a bucket, whole or not at all, and return its URL.

    The name chooses the format and the compression. `writer_options` go to pandas' writer, or Arrow's for Parquet.
    """
    from prefect_dq.formats.writers import write_table

    location = locate(url, credentials)
    write_table(frame, location, format, writer_options)
    return location.url


class _ProgressArtifact:
    """Appears only once a read has proved long, so that quick reads cost no API call."""

    def __init__(self, description: str, once_begun: Callable[[], None] | None) -> None:
        self._description = description
        self._once_begun = once_begun
        self._last_shown = time.monotonic()
        self._id: UUID | None = None

    def __call__(self, done: int, total: int) -> None:
        if done == 0:  # the downloads have begun. The clock starts after the imports, so that they do not count
            if self._once_begun:
                self._once_begun()
            self._last_shown = time.monotonic()
        elif time.monotonic() - self._last_shown > SECONDS_BETWEEN_UPDATES or (done == 1 and total >= MANY_FILES):
            self._show(90 * done / total)  # the rest is parsing

    def finish(self) -> None:
        if self._id:
            self._show(100)

    def _show(self, percent: float) -> None:
        from prefect import artifacts

        try:
            if self._id:
                call_sync(artifacts.update_progress_artifact, self._id, percent, description=self._description)
            else:
                self._id = call_sync(artifacts.create_progress_artifact, percent, description=self._description)
        except Exception as error:  # a progress bar is not worth a failed read
            logging.getLogger("prefect.prefect_dq").warning("Progress was not shown (%s).", type(error).__name__)
        self._last_shown = time.monotonic()


@uncached_task
def transform_data(frame: object, *steps: Callable[[Any], Any]) -> Any:
    """Pass `frame` through each step in turn, and return the last one's result.

    A step takes a frame and returns one. It may change the frame that it is given: `frame` itself stays as it was.
    """
    for number, step in enumerate(steps, 1):
        if not callable(step):
            raise ProjectError(
                f"Step {number} is a {type(step).__name__}, not a function. Write transform_data(frame, first, second)."
            )
    result = Frame(frame).copy().data
    for number, step in enumerate(steps, 1):
        result = step(result)
        if result is None:
            name = getattr(step, "__name__", type(step).__name__)
            raise ProjectError(f"Step {number} ({name}) returned None. End it with `return frame`.")
    return result


@uncached_task
def create_runtime_batch_request(
    data: object, *, data_asset_name: str | None = None, batch_identifiers: Mapping[str, object] | None = None
) -> Batch:
    """Name a frame, a path or a SQL table for a checkpoint. The data is neither copied nor hashed."""
    return Batch(data, data_asset_name or "", dict(batch_identifiers or {}))


@uncached_task
def list_partitions(
    url: str | PathLike[str] | DeltaTable | IcebergTable, *, credentials: object = None, **reader_options: object
) -> list[Batch]:
    """A small reference to each file of a folder, prefix or glob, for `validate.map` to hand to workers.

    Of a Delta or Iceberg table, there is one for each of its own partitions, all at one version.
    """
    from prefect_dq.run.jobs import batches_of, each_of

    [whole] = batches_of(source_to_read(url, None, reader_options, credentials), None)
    files = each_of(whole, whole.source.partitions())
    listing = tuple(str(file.identifiers["partition"]) for file in files if file.listed)
    return [evolve(file, listing=listing) for file in files]


@uncached_task
def profile_data(
    data: object,
    *,
    name: str | None = None,
    exclude: str | Sequence[str] = (),
    partition_by: PartitionBy = None,
    partition: object = None,
    per_file: bool = True,
    sensitive: str | Sequence[str] = (),
    references: Mapping[str, object] | None = None,
    over_time: bool = True,
    context_root_dir: str | PathLike[str] | None = None,
    credentials: object = None,
    statement_timeout: float | None = None,
) -> ExpectationSuite:
    """Learn a GX `ExpectationSuite` that this data passes, with room for the next batch to differ.

    From partitioned data, the suite is for one partition at a time.

    Args:
        data: Anything that `validate` accepts. A dict, folder, prefix or glob is a partitioned dataset.
        name: The suite's name. By default, the data's.
        exclude: Columns that the suite does not mention.
        partition_by: A column, several, or `{column: "year" | "month" | "day"}`.
        partition: Learn from this partition alone: its value, key or file name, or a dict of identifiers.
        per_file: False takes the files of a folder, prefix or glob as one table, as `partition_by` does.
        sensitive: Columns whose values are not written into the suite, and are masked when it runs.
        references: Other tables by name, in which to look for foreign keys. Runs of the suite need them too.
        over_time: False leaves out the checks over time. Without references, the suite then has GX's types alone.
        context_root_dir: The GX project, if `data` is a batch request for one of its assets.
    """
    from prefect_dq.compat.gx_objects import live_suite
    from prefect_dq.project.suites import suite_document
    from prefect_dq.run.profiling import learn_suite

    options = {"sensitive": sensitive, "credentials": credentials, "statement_timeout": statement_timeout}
    suite = learn_suite(
        data,
        Options.of(options, {"references": references}),
        name=name,
        exclude=exclude,
        partition_by=partition_by,
        partition=partition,
        per_file=as_flag("per_file", per_file),
        folder=context_root_dir,
        over_time=as_flag("over_time", over_time),
        warn=run_logger().warning,
    )
    return live_suite(suite_document(suite))
