"""`python -m tests.sources.support` writes docs/back-ends.md from the table of cases and each source's gaps."""

from pathlib import Path

from tests.sources.cases import TABLES
from tests.sources.gaps import OF_DATABASES, OF_FRAMES
from tests.sources.sources import SOURCES

PAGE = Path(__file__).parents[2] / "docs" / "back-ends.md"

# By the name of a source: what users call it, its extra, and how it is tested.
DATA = {
    "pandas": ("pandas", "", "Real"),
    "polars": ("Polars", "", "Real"),
    "arrow": ("Arrow", "", "Real"),
    "streamed_csv": ("CSV", "", "Real"),
    "streamed_parquet": ("Parquet", "", "Real"),
    "delta": ("Delta", "delta", "Real: tables that deltalake wrote"),
    "iceberg": ("Iceberg", "iceberg", "Real: tables that pyiceberg wrote"),
    "spark": ("Spark", "spark", "Real: one local session"),
    "sqlite": ("SQLite", "", "Real"),
    "duckdb": ("DuckDB", "duckdb", "Real"),
    "postgresql": ("PostgreSQL", "postgresql", "Real"),
    "mariadb": ("MariaDB", "mysql", "Real"),
    "mysql": ("MySQL 8", "mysql", "Real"),
    "trino": ("Trino", "trino", "Real: its memory connector"),
    "snowflake": ("Snowflake", "snowflake", "Emulated: the real driver on fakesnow"),
    "bigquery": ("BigQuery", "bigquery", "Emulated: the real driver on bqemulator"),
    "databricks": ("Databricks", "databricks", "Compiled only: local Spark runs its SQL"),
    "mssql": ("SQL Server", "mssql", "Compiled only: sqlglot parses its SQL, and DuckDB runs the translation"),
    "redshift": ("Redshift", "redshift", "Compiled only: sqlglot parses its SQL, and DuckDB runs the translation"),
}
_EVERYTHING = "Data, suites, stores, Data Docs and quarantine"
_STORAGE = (
    ("S3", "", "Real: MinIO. Other services' answers are emulated.", _EVERYTHING),
    ("Google Cloud Storage", "gcs", "Emulated: the real client on gcp-storage-emulator", _EVERYTHING),
    ("Azure Blob Storage", "azure", "Emulated: the real client on Azurite", _EVERYTHING),
    ("HTTPS", "", "Real", "Reading data and suites"),
)


def page():
    rows = [(*DATA[name], *_support(SOURCES[name])) for name in DATA] + [(*row, "") for row in _STORAGE]
    lines = (f"| {name} | {extra and f'`{extra}`'} | {' | '.join(rest)} |" for name, extra, *rest in rows)
    table = "\n".join(lines)
    return f"""# Back ends

Every kind of data runs one table of {sum(len(table.cases) for table in TABLES.values())} cases, each with its right \
verdict and counts. It must give that verdict or say
`errored`. A case whose values it cannot hold is left out. Each database is also tested with partitions, samples,
a quarantine, profiling and a project's datasource. `python -m tests.sources.support` writes this page.

An emulator proves the way through the driver, but not that the service reads our SQL as its manual says. What is
emulated or only compiled has never met the real service.

| Back end | Extra | Tested | What runs | Also errored, because |
|---|---|---|---|---|
{table}

Some cases are errored on all frames, files and lake tables:

{_listed(OF_FRAMES)}

Others are errored in all databases:

{_listed(OF_DATABASES)}

[Databases](sql.md) and [warehouses](warehouses.md) give the details, and what a database that is not listed here gets.
"""


def _support(source):
    held = [(name, case) for name, table in TABLES.items() if name not in source.cannot_hold for case in table.cases]
    gaps = [case.gap_among(source.gaps, name) for name, case in held]
    usual = OF_DATABASES if source.is_database else OF_FRAMES
    own = (f"{gap.reason}." for gap in source.gaps if gap in gaps and gap not in usual)
    return f"{gaps.count(None)} of {len(held)} cases", " ".join(own)


def _listed(gaps):
    return "\n".join(f"- {gap.reason}." for gap in gaps)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
