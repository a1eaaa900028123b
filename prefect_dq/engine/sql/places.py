"""Selects each sample's key in the statement with which GX fetches the samples."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import sqlalchemy as sa
from sqlalchemy.sql import visitors

from prefect_dq.compat.gx_metrics import Metric
from prefect_dq.dialects.server import Rows, Select, Sql
from prefect_dq.engine.places import Place


class SampleKeys:
    """Adds the key's columns to GX's statement. GX gets its own columns, and `places` the others."""

    def __init__(self, metric: Metric, key: Sequence[str]) -> None:
        self._key = key
        self._reads_a_window = metric.is_core and metric.name.startswith("column_values.unique.")
        self.places: list[Place] = []

    def fetch(self, execute: Callable[[Select], Rows], statement: Select) -> Rows:
        width = len(statement.selected_columns)
        try:
            found = execute(self._widened(statement)).freeze()
        except sa.exc.SQLAlchemyError:  # a custom metric may select from rows that lack the key
            return execute(statement)
        self.places = [dict(zip(self._key, row[width:], strict=True)) for row in found()]
        return found().columns(*range(width))

    def _widened(self, statement: Select) -> Select:
        key: list[Sql] = [sa.column(name).label(f"dq_key_{number}") for number, name in enumerate(self._key)]
        if not self._reads_a_window:
            return statement.add_columns(*key)
        # GX counts the values in a subquery that has only their own column.
        (narrow,) = statement.get_final_froms()
        wide = cast(Any, narrow).element.add_columns(*key).subquery("dq_counted")

        def replace(element: Any, **_: object) -> Any:
            return wide.c[element.name] if getattr(element, "table", None) is narrow else None

        moved = cast(Select, visitors.replacement_traverse(cast(Any, statement), {}, replace))
        return moved.add_columns(*list(wide.c)[-len(key) :])
