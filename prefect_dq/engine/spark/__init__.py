"""Validates a Spark DataFrame in its own session, with GX's Spark engine. Only totals and samples are collected."""

from collections.abc import Sequence
from typing import Any

from prefect_dq.data.batch import Partitioning
from prefect_dq.engine.check import Check
from prefect_dq.engine.outcome import Outcome
from prefect_dq.engine.pushdown.run import run
from prefect_dq.engine.spark.dataset import SparkDataset
from prefect_dq.errors import ProjectError


def evaluate(checks: Sequence[Check], frame: Any, partitioning: Partitioning | None) -> list[Outcome]:
    """An outcome for each chosen partition, or one for the whole frame."""
    if frame.isStreaming:
        raise ProjectError("A streaming DataFrame has no end to validate. Validate each batch in foreachBatch.")
    return run(checks, SparkDataset(frame), partitioning)
