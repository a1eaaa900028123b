"""What differs between databases, in one class for each, and the class for any other."""

import sqlalchemy as sa

from prefect_dq.dialects.base import ZERO, Dialect
from prefect_dq.dialects.bigquery import BigQuery
from prefect_dq.dialects.databricks import Databricks
from prefect_dq.dialects.duckdb import DuckDb
from prefect_dq.dialects.mssql import SqlServer
from prefect_dq.dialects.mysql import MySql
from prefect_dq.dialects.postgresql import PostgreSql
from prefect_dq.dialects.redshift import Redshift
from prefect_dq.dialects.server import Sql
from prefect_dq.dialects.snowflake import Snowflake
from prefect_dq.dialects.sqlite import Sqlite
from prefect_dq.dialects.trino import Trino
from prefect_dq.model.errors import CannotEvaluate
from prefect_dq.model.kinds import NUMBERS, Kind

__all__ = ["DIALECTS", "Dialect", "dialect_named"]

# By SQLAlchemy's name for the database, with which a URL begins.
DIALECTS: dict[str, type[Dialect]] = {
    "bigquery": BigQuery,
    "databricks": Databricks,
    "duckdb": DuckDb,
    "mariadb": MySql,
    "mssql": SqlServer,
    "mysql": MySql,
    "postgresql": PostgreSql,
    "redshift": Redshift,
    "snowflake": Snowflake,
    "sqlite": Sqlite,
    "trino": Trino,
}
_REMEDY = "Write the rule as a query of your own, or read the table into a frame."


def dialect_named(name: str) -> type[Dialect]:
    return DIALECTS.get(name, Unknown)


class Unknown(Dialect):
    """A database of which nothing is known. It gets only what all databases answer alike."""

    def require_comparisons(self, kind: Kind) -> None:
        if kind not in (*NUMBERS, "boolean", "date"):  # text has its collations, and times have zones and precisions
            raise CannotEvaluate(f"It is not known how {self.name} compares {kind} values. {_REMEDY}")

    def require_functions(self) -> None:
        raise CannotEvaluate(f"It is not known whether {self.name} computes this exactly. {_REMEDY}")

    def or_null(self, column: Sql, kind: Kind) -> Sql:
        """NaN is either unequal to itself, or equal to itself and so to its own negative."""
        if kind not in ("float", "float32", "decimal"):
            return column
        return sa.case((sa.and_(column == column, sa.or_(column != -column, column == ZERO)), column))
