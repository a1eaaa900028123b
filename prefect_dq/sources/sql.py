"""Data that stays in its database. SQLAlchemy is imported only once the database is asked."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator, KeysView, Mapping, ValuesView
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

from attrs import evolve, field, frozen

from prefect_dq.model.errors import ProjectError, SourceError
from prefect_dq.sources.base import Outline, Source
from prefect_dq.sources.query_parameters import Parameters, with_words_in, without_values

if TYPE_CHECKING:
    import pyarrow as pa

    from prefect_dq.sources.sql_relation import Relation
    from prefect_dq.sources.sql_snapshot import Connector, Snapshot

T = TypeVar("T")


@frozen(eq=False)
class SqlTable:
    """A table or view. `connection` is a URL, a SQLAlchemy `Engine` or a prefect-sqlalchemy block."""

    connection: Any = field(repr=False)
    table: str
    schema: str | None = field(default=None, kw_only=True)
    engine_options: Mapping[str, Any] = field(factory=dict, kw_only=True, repr=False)

    def __attrs_post_init__(self) -> None:
        if not (isinstance(self.table, str) and self.table):
            raise ProjectError("The table has no name. Give its name as text, or give a statement to SqlQuery.")

    def __reduce__(self) -> tuple[object, ...]:
        url, options = _connector(self).portable()
        return partial(SqlTable, schema=self.schema, engine_options=options), (url, self.table)


@frozen(eq=False)
class SqlQuery:
    """The rows of a SELECT, given as text or as a SQLAlchemy statement. `connection` is as for `SqlTable`.

    `parameters` are bound to each `:name` in the text. A list stands for the values after `IN`.
    """

    connection: Any = field(repr=False)
    query: Any
    parameters: Parameters | None = field(default=None, repr=False)
    engine_options: Mapping[str, Any] = field(factory=dict, kw_only=True, repr=False)

    def __attrs_post_init__(self) -> None:
        if self.parameters is not None and not isinstance(self.parameters, Mapping):
            raise ProjectError(f"parameters is a {type(self.parameters).__name__}. Give a dict, as in {{'day': day}}.")
        if self.parameters is not None and not isinstance(self.query, str):
            raise ProjectError("parameters are for a query in text. Bind a statement's values with its `params`.")
        if self.parameters:
            # A loop may go on to change its dict, and an iterator could be read only once.
            own = {
                name: list(one) if isinstance(one, Iterator | KeysView | ValuesView) else copy(one)
                for name, one in self.parameters.items()
            }
            object.__setattr__(self, "parameters", own)

    @property
    def sql(self) -> str:
        """The query as text with its values written in. The database is asked how it quotes them."""
        if isinstance(self.query, str) and self.parameters is None:
            return self.query
        from prefect_dq.sources.sql_relation import bound_query

        dialect = Database(self.connection, self.engine_options).on_snapshot(lambda snapshot: snapshot.dialect)
        query = self.query if self.parameters is None else bound_query(self.query, self.parameters, dialect)
        text = str(dialect.final(query).compile(dialect=dialect.driver, compile_kwargs={"literal_binds": True}))
        return text.replace("%%", "%") if dialect.driver.paramstyle in ("format", "pyformat") else text

    def __reduce__(self) -> tuple[object, ...]:
        from sqlalchemy import ClauseElement
        from sqlalchemy.sql.visitors import iterate

        # A cached comparator points back at its expression, and SQLAlchemy cannot always unpickle that loop.
        for part in iterate(self.query) if isinstance(self.query, ClauseElement) else ():
            vars(part).pop("comparator", None)
        url, options = _connector(self).portable()
        return partial(SqlQuery, engine_options=options), (url, self.query, self.parameters)


@frozen(eq=False)
class Database(Source):
    """A database with no table chosen, such as a project's datasource."""

    backend = "sql"

    connection: Any = field(repr=False)
    engine_options: Mapping[str, Any] = field(repr=False)
    reads_rows: bool = field(default=True, kw_only=True)

    @classmethod
    def of(cls, data: object, credentials: object = None) -> Self | None:
        return None

    def address(self) -> str:
        return _connector(self).name

    def reach(self) -> None:
        self.on_snapshot(lambda _: None)

    def outline(self) -> Outline:
        return Outline(evolve(self, reads_rows=False))

    def on_snapshot(self, read: Callable[[Snapshot], T], statement_timeout: float | None = None) -> T:
        return self._connector.read(self.address(), statement_timeout, read)

    @property
    def _connector(self) -> Connector:
        return evolve(_connector(self), reads_rows=self.reads_rows)

    def rows_of(self, query: object) -> SqlRows:
        chosen = SqlQuery(self.connection, query, engine_options=self.engine_options)
        return SqlRows(self.connection, self.engine_options, chosen, reads_rows=self.reads_rows)


@frozen(eq=False)
class SqlRows(Database):
    """One table or query of a database."""

    chosen: SqlTable | SqlQuery
    # What no error may quote. Rows that are chosen from a query's keep its values.
    bound: Parameters = field(factory=dict, repr=False)

    @classmethod
    def of(cls, data: object, credentials: object = None) -> Self | None:
        if isinstance(data, SqlQuery):
            return cls(data.connection, data.engine_options, data, data.parameters or {})
        return cls(data.connection, data.engine_options, data) if isinstance(data, SqlTable) else None

    @property
    def data(self) -> SqlTable | SqlQuery:
        return self.chosen

    @property
    def name(self) -> str:
        chosen = self.chosen
        return ".".join(filter(None, (chosen.schema, chosen.table))) if isinstance(chosen, SqlTable) else "query"

    @property
    def query(self) -> str | None:
        return with_words_in(str(self.chosen.query), self.bound) if isinstance(self.chosen, SqlQuery) else None

    def address(self) -> str:
        database = _connector(self).name
        return f"{self.name} in {database}" if isinstance(self.chosen, SqlTable) else f"a query on {database}"

    def reach(self) -> None:
        """The database must also know the table, or accept the query."""
        self.on_snapshot(self.relation_on)

    def beside(self, name: str) -> SqlRows | None:
        """In the same schema, unless the name has one."""
        chosen = self.chosen
        if isinstance(chosen, SqlTable) and "." not in name:
            other = evolve(chosen, table="".join([*chosen.table.rpartition(".")[:2], name]))
        else:
            other = SqlTable(self.connection, name, engine_options=self.engine_options)
        return SqlRows(self.connection, self.engine_options, other)

    def rows_of(self, query: object) -> SqlRows:
        return evolve(super().rows_of(query), bound=self.bound)

    def on_snapshot(self, read: Callable[[Snapshot], T], statement_timeout: float | None = None) -> T:
        with self._hiding_values():
            return super().on_snapshot(read, statement_timeout)

    def relation_on(self, snapshot: Snapshot) -> Relation:
        from prefect_dq.sources.sql_relation import bound_relation, query_relation, table_relation

        with snapshot.guarded():
            if isinstance(self.chosen, SqlTable):
                relation = table_relation(snapshot, self.chosen.table, self.chosen.schema)
            elif self.chosen.parameters is not None:
                relation = bound_relation(snapshot, self.chosen.query, self.chosen.parameters)
            else:
                relation = query_relation(snapshot, self.chosen.query)
        return relation if snapshot.reads_rows else relation.emptied()

    def tables(self, statement_timeout: float | None = None) -> Iterator[pa.Table]:
        return self.streamed(self.relation_on, statement_timeout)

    def streamed(self, relation_on: Callable[[Snapshot], Relation], timeout: float | None) -> Iterator[pa.Table]:
        """The rows of a relation that is made from this one."""
        from prefect_dq.sources.sql_relation import stream_rows

        with self._hiding_values():
            yield from stream_rows(lambda: self._connector.snapshot(self.address(), timeout), relation_on)

    @contextmanager
    def _hiding_values(self) -> Iterator[None]:
        try:
            yield
        except SourceError as error:
            if self.bound:
                ours, address, theirs = str(error).rpartition(self.address())
                theirs, remedy = re.split(r"(?=\. Check the connection)|\Z", theirs, maxsplit=1)
                error.args = (ours + address + without_values(theirs, self.bound.values()) + remedy,)
            raise


def _connector(given: SqlTable | SqlQuery | Database) -> Connector:
    from prefect_dq.sources.sql_snapshot import Connector

    return Connector.of(given.connection, given.engine_options)


@frozen(eq=False)
class DuckDbRelation(SqlRows):
    """`connection` is the relation. Each snapshot sees it as a view, and a split gives relations."""

    @classmethod
    def of(cls, data: object, credentials: object = None) -> Self | None:
        duckdb = sys.modules.get("duckdb")
        return cls(data, {}, SqlTable(data, _view())) if duckdb and isinstance(data, duckdb.DuckDBPyRelation) else None

    @property
    def data(self) -> Any:
        if isinstance(self.chosen, SqlTable):
            return self.connection
        from prefect_dq.dialects.duckdb_driver import borrowed

        with borrowed(self.connection._con):
            return self.connection.query(_view(), self.chosen.sql)

    @property
    def name(self) -> str:
        return "data"

    @property
    def query(self) -> str:
        return str(self.connection.sql_query())

    def address(self) -> str:
        return "a DuckDB relation"

    def rows_of(self, query: object) -> Self:
        return evolve(self, chosen=SqlQuery(self.connection, query))


def _view() -> str:
    from prefect_dq.dialects.duckdb_driver import RELATION

    return RELATION
