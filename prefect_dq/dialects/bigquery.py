"""BigQuery."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from datetime import datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from prefect_dq.dialects.arrow import Export, Survey, arrow_type
from prefect_dq.dialects.base import UTC_ZONE, ZERO, Comparison, Mixed
from prefect_dq.dialects.regex import RE2, spelt
from prefect_dq.dialects.server import (
    Columns,
    Described,
    ErrorCode,
    Sql,
    SqlType,
    Statement,
    all_of,
    with_parts_changed,
)
from prefect_dq.dialects.warehouse import Warehouse
from prefect_dq.model.errors import ProjectError
from prefect_dq.model.kinds import Kind

# A statement takes 10,000 parameters, and an array counts as one.
_VALUES_WORTH_AN_ARRAY = 8
_QUOTING_A_CELL = re.compile(r"(Bad \w+ value|Invalid (?:date|time|\w*NUMERIC)\w*|Failed to parse|overflow).*")
_BIGNUMERIC = sa.Numeric(76, 38)
_TYPES: Mapping[str, SqlType] = {
    "INTEGER": sa.Integer(),
    "FLOAT": sa.Float(),
    "NUMERIC": sa.Numeric(),
    "BIGNUMERIC": sa.Numeric(),
    "BOOLEAN": sa.Boolean(),
    "STRING": sa.String(),
    "BYTES": sa.BINARY(),
    "JSON": sa.JSON(),
    "DATE": sa.DATE(),
    "TIME": sa.TIME(),
    "DATETIME": sa.DATETIME(),
    "TIMESTAMP": sa.TIMESTAMP(),
}


class BigQuery(Warehouse):
    extra = "bigquery"
    timeout_codes = ("stopped", "timeout")
    outage_codes = ("network", "backendError", "internalError", "jobBackendError", "rateLimitExceeded")
    values_in_a_statement = 9_000
    regexes_in_a_statement = 50  # spelt out they are long, and a request may have 10 MB
    tokens = re.compile(r"""('{3}|"{3}|['"`])(?:\\.|[^\\])*?\1|(?:--|#)[^\n]*|/\*.*?\*/|;""", re.DOTALL)

    # The server

    @classmethod
    def reached_by(cls, given: Any) -> tuple[sa.URL, Mapping[str, Any]] | None:
        # Asked for an attribute, a DuckDB relation would use its connection, which another thread may have.
        block = getattr(given, "__dict__", {}).get("gcp_credentials", given)  # of a BigQueryWarehouse
        if not hasattr(type(block), "get_bigquery_client"):
            return None
        key = block.service_account_info and block.service_account_info.get_secret_value()
        path = block.service_account_file and str(block.service_account_file.resolve())
        return sa.URL.create("bigquery", host=block.project), {"credentials_info": key, "credentials_path": path}

    @classmethod
    def new_engine(cls, url: sa.URL, options: Mapping[str, Any], connect_seconds: float) -> sa.Engine:
        """The driver looks for its credentials here. Its Storage API needs more rights, and refuses collated text."""
        arguments = {"prefer_bqstorage_client": False, **options.get("connect_args", {})}
        try:
            return super().new_engine(url, {**options, "connect_args": arguments}, connect_seconds)
        except ProjectError:
            raise
        except Exception as error:  # whose words may quote the key
            cause = type(error).__name__
        raise ProjectError(
            f"The credentials for BigQuery cannot be found or read ({cause}). "
            "Give a GcpCredentials block, or set GOOGLE_APPLICATION_CREDENTIALS."
        )

    def begin(self, undo: ExitStack) -> None:
        if self.session.timeout:
            from google.cloud.bigquery import QueryJobConfig

            limited = QueryJobConfig(job_timeout_ms=self._timeout_in_milliseconds)
            self.session.connection.execution_options(job_config=limited)

    @property
    def unwrapped_errors(self) -> tuple[type[Exception], ...]:
        from google.api_core.exceptions import GoogleAPIError
        from google.auth.exceptions import GoogleAuthError

        return GoogleAPIError, GoogleAuthError, OSError

    def error_code(self, error: BaseException) -> ErrorCode | None:
        """The reason that Google gives."""
        from google.api_core.exceptions import RetryError
        from google.auth.exceptions import TransportError

        if isinstance(error, RetryError | TransportError | OSError):
            return "network"
        cause = error.args[0] if error.args and isinstance(error.args[0], Exception) else error
        return next((detail.get("reason") for detail in getattr(cause, "errors", ())), None)

    @classmethod
    def words_of(cls, error: BaseException) -> str:
        return _QUOTING_A_CELL.sub(r"\1", super().words_of(error))

    def table(self, name: str, schema: str | None) -> tuple[sa.TableClause | sa.Subquery, Columns]:
        dataset = schema or (None if "." in name else getattr(self.driver, "dataset_id", None))
        if not dataset and "." not in name:
            raise ProjectError(f"The BigQuery table {name!r} has no dataset. Write dataset.{name}, or give `schema`.")
        # The driver also lists each field of a STRUCT, which is no column.
        columns = [column for column in super().table(name, schema)[1] if "." not in column[0]]
        rows = sa.table(f"{dataset}.{name}" if dataset else name)
        # A name that the table and a column share stands for the whole row.
        is_shared = name.rpartition(".")[2].casefold() in (column.casefold() for column, _ in columns)
        return all_of(rows).subquery("dq_source") if is_shared else rows, columns

    def query_types(self, rows: sa.FromClause, described: Described, text: str | None) -> list[SqlType]:
        """Only an array cannot be null in a query's result, and it is described by the type of its items."""
        types = ((_TYPES.get(column[1], sa.types.NullType()), column[6]) for _, column in described)
        return [declared if is_nullable else sa.ARRAY(declared) for declared, is_nullable in types]

    def survey(self, column: Sql, declared: SqlType) -> Survey:
        declared = self.stored_type(declared)
        if self.kind(declared) != "decimal" or arrow_type(declared):
            return super().survey(column, declared)
        # The driver does not tell NUMERIC from BIGNUMERIC, which has more digits than Arrow's decimals.
        is_long = sa.try_cast(column, sa.Numeric).is_distinct_from(column)
        return Survey.if_any(is_long, Export.as_text(column), Export(column, pa.decimal128(38, 9)))

    # Its SQL

    def stored_type(self, declared: SqlType) -> SqlType:
        """A TIMESTAMP is an instant, though the driver reflects it with no zone."""
        return sa.TIMESTAMP(timezone=True) if isinstance(declared, sa.TIMESTAMP) else declared

    def comparing(self, test: Comparison, values: list[Any], kind: Kind | None) -> list[Any]:
        """An array has one type, and the column must convert to it."""
        if kind == "integer" and getattr(test.right, "expanding", False):
            return [value for value in values if not isinstance(value, float)]  # the whole ones are integers by now
        if kind == "float":
            return [float(value) if type(value) in (int, Decimal) else value for value in values]
        return values

    def final(self, statement: Statement) -> Statement:
        """The driver must be told the type of each value, and a query's text parameters have none."""

        def as_text(bound: sa.BindParameter[Any]) -> None:
            if isinstance(bound.type, Mixed) and isinstance(bound.value, str | None):
                bound.type = sa.String()

        return super().final(with_parts_changed(statement, bindparam=as_text))

    def typed(self, value: object) -> Sql | None:
        """The driver sends every time as a DATETIME, and takes a number's type from its first use."""
        if isinstance(value, float):
            return None if math.isfinite(value) else self.as_float(sa.literal(repr(value)))
        if isinstance(value, Decimal) or (isinstance(value, int) and abs(value) >= 2**63):
            return sa.cast(sa.literal(f"{Decimal(value):f}"), _BIGNUMERIC)
        if isinstance(value, datetime):
            return sa.cast(sa.literal(str(value)), sa.TIMESTAMP if value.tzinfo else sa.DATETIME)
        return None

    def typed_list(self, values: Sequence[object]) -> Sql | None:
        is_one_type = len(set(map(type, values))) == 1 and self.typed(values[0]) is None
        return None if is_one_type and len(values) >= _VALUES_WORTH_AN_ARRAY else super().typed_list(values)

    def or_null(self, column: Sql, kind: Kind) -> Sql:
        return sa.case((~sa.func.is_nan(column, type_=sa.Boolean), column)) if kind == "float" else column

    def window_key(self, value: Sql, kind: Kind) -> Sql:
        """A window cannot be partitioned by floats. Adding zero makes -0.0 the same text as 0.0."""
        return self.as_text(value + ZERO) if kind == "float" else value

    def refusal(self, reason: str, subject: Sql) -> Sql:
        return sa.func.error(reason)

    def as_whole(self, integer: Sql) -> Sql:
        return sa.cast(integer, _BIGNUMERIC)

    def chance(self) -> Sql:
        return sa.func.rand()

    def in_microseconds(self, value: Sql, kind: Kind) -> Sql:
        return sa.func.unix_micros(value if kind == "aware time" else sa.func.timestamp(value, UTC_ZONE))

    def in_utc(self, instant: Sql) -> Sql:
        """A project may have another default zone."""
        return sa.func.datetime(instant, UTC_ZONE)

    def search(self, text: Sql, pattern: str) -> Sql:
        return text.regexp_match(spelt(pattern, RE2))
