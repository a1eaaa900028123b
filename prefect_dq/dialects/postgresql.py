"""PostgreSQL."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from decimal import Decimal
from typing import Any, ClassVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql
from sqlalchemy.sql import operators

from prefect_dq.dialects.arrow import Export, Survey, arrow_type, decimal_type
from prefect_dq.dialects.base import MILLION, ONE, WHITE_SPACE, ZERO, Comparison, Dialect, Kinds, Mixed
from prefect_dq.dialects.regex import POSTGRESQL, POSTGRESQL_ON_ASCII, spelt
from prefect_dq.dialects.server import Described, Select, Sql, SqlType
from prefect_dq.model.errors import ProjectError
from prefect_dq.model.kinds import NUMBERS, Kind

# psycopg 3 binds at most 65,535 values in a statement, and an array counts as one.
_VALUES_WORTH_AN_ARRAY = 200
# These compare with no text, or without regard to case or padding.
_READ_AS_TEXT = (sa.Enum, sa.Uuid, sa.CHAR, postgresql.CITEXT)
# In an array, Python would round a month or a long number, refuse an infinite time, and show bytes by their address.
_CHANGED_IN_ARRAYS = (postgresql.INTERVAL, sa.JSON, sa.Date, sa.DateTime, sa.LargeBinary)
# The users' tables that this transaction has read. pg_class is as of the snapshot, and the functions tell the present.
_RELOADED = """
SELECT 1 FROM pg_catalog.pg_locks LEFT JOIN pg_catalog.pg_class ON oid = relation
WHERE pid = pg_backend_pid() AND relation >= 16384 AND pg_index_has_property(relation, 'index_scan') IS NULL AND (
    pg_relation_filenode(relation) <> coalesce(relfilenode, 0)
    OR (pg_identify_object_as_address('pg_class'::regclass, relation, 0)).object_names[2] <> relname
)"""


class PostgreSql(Dialect):
    extra = "postgresql"
    drivers = ("psycopg", "psycopg2")
    has_durations = True
    columns_in_a_statement = 1640
    regexes_in_a_statement = 32  # it keeps so many compiled, and with more would compile each for every row
    own_kinds: ClassVar[Kinds] = {sa.REAL: "float32", sa.Uuid: "text", postgresql.INTERVAL: "duration"}

    # The server

    @classmethod
    def located(cls, url: sa.URL) -> sa.URL:
        if re.search(r"\.redshift(-serverless)?\.(.+\.)?amazonaws\.com", url.host or ""):
            raise ProjectError("The host is Redshift's, whose SQL is not PostgreSQL's. Begin the URL with redshift://.")
        return url

    def begin(self, undo: ExitStack) -> None:
        run = self.session.connection.execution_options(isolation_level="REPEATABLE READ").exec_driver_sql
        own: Any = self.session.connection.connection.driver_connection
        if self.driver.driver == "psycopg":  # which prepares a repeated statement, under a name that a pooler may reuse
            undo.callback(setattr, own, "prepare_threshold", own.prepare_threshold)
            own.prepare_threshold = None
        run("SET TRANSACTION READ ONLY")
        run("SET LOCAL extra_float_digits = 3")  # a server may be set to round the floats that it sends
        run("SET LOCAL DateStyle = ISO")  # the only one that psycopg reads. The order of day and month stays.
        if self.session.timeout:
            run(f"SET LOCAL statement_timeout = {self._timeout_in_milliseconds}")
        run("SAVEPOINT dq")

    def recover(self) -> None:
        self.session.connection.exec_driver_sql("ROLLBACK TO SAVEPOINT dq")

    def has_missed_a_reload(self) -> bool:
        """TRUNCATE, DROP and RENAME take no heed of older snapshots, to which the new rows are invisible."""
        return self.session.connection.exec_driver_sql(_RELOADED).first() is not None

    @classmethod
    def words_of(cls, error: BaseException) -> str:
        """A function that parses a cell, such as to_tsquery, quotes it in an error with no place in the statement."""
        cause = getattr(error, "orig", None)
        report = getattr(cause, "diag", None)
        may_quote = report and re.match("42(?!501)|P0|XX", report.sqlstate or "") and not report.statement_position
        return type(cause).__name__ if may_quote else super().words_of(error)

    def primary_key(self, table: sa.TableClause) -> list[str]:
        """SQLAlchemy's own lookup calls `unnest`, which BigQuery's driver redefines for the whole process."""
        lookup = sa.text(
            "SELECT attname FROM pg_catalog.pg_constraint JOIN pg_catalog.pg_attribute "
            "ON attrelid = conrelid AND attnum = ANY (conkey) "
            "WHERE conrelid = to_regclass(:name) AND contype = 'p' ORDER BY array_position(conkey, attnum)"
        )
        name = ".".join('"' + part.replace('"', '""') + '"' for part in (table.schema, table.name) if part)
        return list(self.session.connection.scalars(lookup, {"name": name}))

    def query_types(self, rows: sa.FromClause, described: Described, text: str | None) -> list[SqlType]:
        codes = ", ".join(str(int(description[1])) for _, description in described) or "0"
        lookup = f"SELECT oid, format_type(oid, NULL), typtype = 'e' FROM pg_catalog.pg_type WHERE oid IN ({codes})"
        known = {code: (name, is_enum) for code, name, is_enum in self.session.connection.exec_driver_sql(lookup)}

        def type_of(description: Sequence[Any]) -> SqlType:
            name, is_enum = known[description[1]]
            if name == "numeric" and (description[4] or 65535) != 65535:
                return sa.NUMERIC(description[4], description[5])
            return postgresql.ENUM(name=name) if is_enum else self._type_named(name)

        types = [type_of(description) for _, description in described]
        repeats = Counter(name for name, _ in described)  # no check can read a column whose name is repeated
        self._add_collations(
            rows, {name: one for (name, _), one in zip(described, types, strict=True) if repeats[name] == 1}
        )
        return types

    def _type_named(self, name: str) -> SqlType:
        if name.endswith("[]"):
            return postgresql.ARRAY(self._type_named(name.removesuffix("[]")))
        made: Callable[..., SqlType] = getattr(self.driver, "ischema_names", {}).get(name, sa.types.NullType)
        return made(timezone=True) if name.endswith("with time zone") else made()

    def _add_collations(self, rows: sa.FromClause, types: Mapping[str, SqlType]) -> None:
        """A cursor does not tell them."""
        texts = {name: declared for name, declared in types.items() if isinstance(declared, sa.VARCHAR | sa.TEXT)}
        if texts:
            asked = sa.select(*(sa.func.pg_collation_for(sa.func.min(sa.column(name))) for name in texts))
            found = self.session.connection.execute(asked.select_from(rows).where(sa.false())).one()
            for declared, collation in zip(texts.values(), found, strict=True):
                declared.collation = None if collation == '"default"' else (collation or "C").replace('"', "")

    def survey(self, column: Sql, declared: SqlType) -> Survey:
        declared = self.stored_type(declared)
        if isinstance(declared, postgresql.INTERVAL | sa.JSON):  # Python would round a month, and a long number
            return Survey.settled(Export.as_text(column))
        if isinstance(declared, sa.ARRAY) and isinstance(declared.item_type, _CHANGED_IN_ARRAYS):
            return Survey.settled(Export.as_text(column))
        if isinstance(declared, sa.Date | sa.DateTime):
            is_usual = sa.extract("year", column).between(ONE, sa.literal_column("9999"))
            return Survey.text_if_any(~is_usual, column, declared)
        if isinstance(declared, sa.Float) or not isinstance(declared, sa.Numeric):
            return super().survey(column, declared)

        def decide(greatest: Decimal | None, scale: int | None) -> Export:
            if greatest is not None and not greatest.is_finite():
                return Export.as_text(column)
            whole_digits = max(greatest.adjusted() + 1 if greatest else 1, 1)
            fitting = arrow_type(declared) or decimal_type(whole_digits + (scale or 0), scale or 0)
            return Export(column, fitting) if fitting else Export.as_text(column)

        return Survey([sa.func.max(sa.func.abs(column)), sa.func.max(sa.func.scale(column))], decide)

    # Its SQL

    def stored_type(self, declared: SqlType) -> SqlType:
        return self.stored_type(declared.data_type) if isinstance(declared, postgresql.DOMAIN) else declared

    def other_names_of_type(self, name: str) -> set[str]:
        bare = re.sub(r"\([\d, ]*\)| COLLATE .*", "", name)
        return {bare, bare.replace(" ", "_"), bare.removesuffix(" WITHOUT TIME ZONE")}

    def or_null(self, column: Sql, kind: Kind) -> Sql:
        has_nan = kind in ("float", "float32", "decimal")
        return sa.func.nullif(column, sa.literal_column("'NaN'")) if has_nan else column

    def exact(self, column: Sql, declared: SqlType, kind: Kind) -> Sql:
        # An unknown type may be a composite, whose value is neither NULL nor NOT NULL if one field is null.
        if isinstance(declared, (*_READ_AS_TEXT, sa.types.NullType)):
            return sa.cast(column, sa.Text)
        # Unlike the database's default, a column's own collation may take different texts for equal.
        return self.ordered(column, kind) if getattr(declared, "collation", None) else self.or_null(column, kind)

    def ordered(self, value: Sql, kind: Kind | None) -> Sql:
        return value.collate("C") if kind == "text" else value

    def as_whole(self, integer: Sql) -> Sql:
        return sa.cast(integer, sa.Numeric)

    def statistic(self, metric: str, value: Sql, kind: Kind) -> Sql | None:
        if metric == "column.sum" and kind == "float32":  # which would be added up in 4 bytes
            return sa.func.sum(self.as_float(value))
        # It needs no `1.0 *`, with which GX would have it convert every value.
        return sa.func.avg(value) if metric == "column.mean" and kind in NUMBERS else None

    def at_shares(self, value: Sql, shares: Sequence[float]) -> Sql:
        listed: Sql = sa.literal_column(f"CAST(ARRAY{list(shares)} AS float8[])")
        # COALESCE takes off a domain, a list of which the driver would give as text.
        return sa.Function("percentile_disc", listed).within_group(sa.func.coalesce(value, sa.null()))

    def computed_once(self, rows: Select) -> Select:
        return rows.offset(ZERO)

    def place_in_scan(self) -> Sql:
        return sa.func.row_number().over()

    def in_microseconds(self, value: Sql, kind: Kind) -> Sql:
        return sa.func.round(sa.func.date_part(sa.literal_column("'epoch'"), value) * MILLION)

    def in_case(self, case: str, text: Sql) -> Sql:
        return super().in_case(case, text.collate("und-x-icu")).collate("C")

    def stripped(self, text: Sql) -> Sql:
        return sa.func.btrim(text, WHITE_SPACE)

    def search(self, text: Sql, pattern: str) -> Sql:
        anywhere, on_ascii = spelt(pattern, POSTGRESQL), spelt(pattern, POSTGRESQL_ON_ASCII)
        if len(anywhere) < 2 * len(on_ascii) + 200:
            return text.regexp_match(anywhere)
        is_utf8 = sa.select(sa.func.getdatabaseencoding() == sa.literal_column("'UTF8'")).scalar_subquery()
        is_ascii = is_utf8 & (sa.func.octet_length(text) == sa.func.char_length(text))
        return sa.case((is_ascii, text.regexp_match(on_ascii)), else_=text.regexp_match(anywhere))

    def bind(self, test: Comparison, values: list[Any], common_type: SqlType | None) -> None:
        if len(values) <= _VALUES_WORTH_AN_ARRAY or isinstance(common_type, Mixed):
            return super().bind(test, values, common_type)
        item_type = common_type or sa.literal(values[0]).type
        if type(item_type) is sa.Numeric:  # an array holds one type
            values = [Decimal(str(value)) for value in values]
        is_among = test.operator is operators.in_op
        test.operator, test.negate = operators.eq if is_among else operators.ne, None
        test.right = (sa.any_ if is_among else sa.all_)(sa.bindparam(None, values, sa.ARRAY(item_type)))
        return None
