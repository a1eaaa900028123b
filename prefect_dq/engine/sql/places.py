"""Selects each sample's key in the statement with which GX fetches the samples."""

from collections.abc import Callable, Sequence

import sqlalchemy as sa

from prefect_dq.dialects.server import Rows, Select, Sql
from prefect_dq.engine.places import Place
from prefect_dq.engine.sql.statements import labelled


class SampleKeys:
    """Adds the key's columns to GX's statement. GX gets its own columns, and `places` the others."""

    def __init__(self, key: Sequence[str]) -> None:
        self._key = key
        self.places: list[Place] = []

    def fetch(self, execute: Callable[[Select], Rows], statement: Select) -> Rows:
        width = len(statement.selected_columns)
        key: list[Sql] = [sa.column(name) for name in self._key]
        try:
            found = execute(statement.add_columns(*labelled(key, "dq_key"))).freeze()
        except sa.exc.SQLAlchemyError:  # a custom metric may select from rows that lack the key
            return execute(statement)
        self.places = [dict(zip(self._key, row[width:], strict=True)) for row in found()]
        return found().columns(*range(width))
