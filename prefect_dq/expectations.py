"""Checks over time, as GX expectations for ordinary suites. A JSON suite names them by type, with no import."""

from prefect_dq.engine.over_time.freshness import ExpectColumnToBeFresh
from prefect_dq.engine.over_time.measures import (
    ExpectColumnNullRateToBeUsual,
    ExpectColumnStatisticToBeUsual,
    ExpectTableRowCountToBeUsual,
    ExpectTableSchemaToBeUnchanged,
)

__all__ = [
    "ExpectColumnNullRateToBeUsual",
    "ExpectColumnStatisticToBeUsual",
    "ExpectColumnToBeFresh",
    "ExpectTableRowCountToBeUsual",
    "ExpectTableSchemaToBeUnchanged",
]
