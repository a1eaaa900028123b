"""Rules, keys, reconciliation and checks over time, as GX expectations. A suite file names them by type."""

from prefect_dq.engine.matching import ExpectTableToMatchReference
from prefect_dq.engine.over_time import (
    ExpectColumnNullRateToBeUsual,
    ExpectColumnStatisticToBeUsual,
    ExpectColumnToBeFresh,
    ExpectTableRowCountToBeUsual,
    ExpectTableSchemaToBeUnchanged,
)
from prefect_dq.engine.references.foreign_key import ExpectColumnValuesToExistIn
from prefect_dq.engine.row_rule import ExpectRowsToSatisfy

__all__ = [
    "ExpectColumnNullRateToBeUsual",
    "ExpectColumnStatisticToBeUsual",
    "ExpectColumnToBeFresh",
    "ExpectColumnValuesToExistIn",
    "ExpectRowsToSatisfy",
    "ExpectTableRowCountToBeUsual",
    "ExpectTableSchemaToBeUnchanged",
    "ExpectTableToMatchReference",
]
