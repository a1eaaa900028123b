"""Checks a table inside its database, with one result for each vendor. Only counts and samples come back."""

from pathlib import Path

from prefect import flow
from prefect_sqlalchemy import SqlAlchemyConnector

from prefect_dq import SqlTable, fetch_data, validate


@flow
def sql_table(database: str, table: str = "trips", partition_by: str | None = "vendor_id") -> None:
    """`database` names a SQLAlchemy Connector block. A URL will do too, if it holds no password."""
    connection = database if "://" in database else SqlAlchemyConnector.load(database)
    validate(
        SqlTable(connection, table),
        "trips",
        context_root_dir="flows/gx",
        partition_by=partition_by,
        statement_timeout=600,
    )


if __name__ == "__main__":
    Path("flows/output").mkdir(exist_ok=True)
    example = "sqlite:///flows/output/trips.db"
    fetch_data.fn("flows/data/trips").to_sql("trips", example, index=False, if_exists="replace")
    sql_table(example)
