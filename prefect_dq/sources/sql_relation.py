"""A table or a query as something to select from: the types of its columns, and its rows as Arrow."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress

import pyarrow as pa
import sqlalchemy as sa
from attrs import frozen

from prefect_dq.dialects import Dialect
from prefect_dq.dialects.arrow import Export, arrow_tables
from prefect_dq.dialects.base import Mixed
from prefect_dq.dialects.server import Columns, all_of
from prefect_dq.model.errors import ProjectError, SourceError, did_you_mean
from prefect_dq.sources.query_parameters import COMMENTS, Marked, Parameters, marked, require_all_used
from prefect_dq.sources.sql_snapshot import Snapshot, unchained
from prefect_dq.storage.retry import retry_outages

CELLS_AT_A_TIME = 500_000


@frozen
class Relation:
    """`columns` pairs each name with its SQLAlchemy type, which is `NullType` where the database does not tell."""

    rows: sa.TableClause | sa.Subquery
    columns: Columns

    def emptied(self) -> "Relation":
        return Relation(all_of(self.rows).where(sa.false()).subquery("dq_empty"), self.columns)


def table_relation(snapshot: Snapshot, name: str, schema: str | None) -> Relation:
    with suppress(sa.exc.NoSuchTableError):
        return Relation(*snapshot.dialect.table(name, schema))
    if schema is None and "." in name:
        schema, _, name = name.partition(".")
        return table_relation(snapshot, name, schema)
    inspector = sa.inspect(snapshot.connection)
    known = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
    # As the database gave it, a name knows whether it needs quotes.
    alike = [other for other in known if other == name or (name not in known and other.casefold() == name.casefold())]
    if len(alike) != 1:
        raise SourceError(f"There is no table {snapshot.subject}.{did_you_mean(name, known) or ' Check its schema.'}")
    return Relation(*snapshot.dialect.table(alike[0], schema))


def query_relation(snapshot: Snapshot, query: object) -> Relation:
    text = one_select(query, snapshot.dialect) if isinstance(query, str) else None
    if isinstance(query, str):
        query = written_query(query, snapshot.dialect)
    elif isinstance(query, sa.TextClause):
        query = query.columns()
    if not isinstance(query, sa.SelectBase):
        raise ProjectError(f"The query is a {type(query).__name__}. Give a SELECT, as text or from SQLAlchemy.")
    rows = query.subquery("dq_source")
    declared = {column.name: column.type for column in rows.c if type(column.type).__name__.isupper()}
    columns = [(name, declared.get(name, found)) for name, found in snapshot.dialect.columns_of(rows, text)]
    return Relation(rows, columns)


def bound_relation(snapshot: Snapshot, query: str, parameters: Parameters) -> Relation:
    relation = query_relation(snapshot, bound_query(query, parameters, snapshot.dialect))
    if not all(isinstance(declared, sa.types.NullType) for _, declared in relation.columns):
        return relation
    # A database may tell the types only through a view, which can have no parameters.
    plain = re.sub(r"(?<!\\):dq_\d+", "(0)", marked_select(query, parameters, snapshot.dialect).text)
    with suppress(sa.exc.DBAPIError), snapshot.guarded():
        types = (declared for _, declared in query_relation(snapshot, plain).columns)
        return Relation(relation.rows, list(zip((name for name, _ in relation.columns), types, strict=True)))
    return relation


# SQL that a user wrote.


def bound_query(query: str, parameters: Parameters, dialect: Dialect) -> sa.TextualSelect:
    """With exactly these parameters."""
    select = marked_select(query, parameters, dialect)
    require_all_used(parameters, select.used, query)
    return bound(sa.text(select.text), select.values)


def marked_select(query: str, parameters: Parameters, dialect: Dialect) -> Marked:
    # The line break ends a comment on the last line.
    return marked(one_select(query, dialect) + "\n", parameters, dialect.tokens, colon=r"\:")


def bound(text: sa.TextClause, values: Parameters) -> sa.TextualSelect:
    """Each value gets a name of its own, since one statement may hold several users' queries."""
    # SQLAlchemy would drop the backslash wherever it writes the value in.
    if any(isinstance(value, str) and "\\:" in value for value in values.values()):
        raise ProjectError("A parameter holds a backslash before a colon. Join it from two parameters in the query.")
    types = {mark: Mixed() if value is None or isinstance(value, str) else None for mark, value in values.items()}
    marks = (sa.bindparam(mark, value, types[mark], unique=True) for mark, value in values.items())
    return text.bindparams(*marks).columns()


def written_query(text: str, dialect: Dialect) -> sa.TextualSelect:
    """One SELECT, with its colons and percent signs as they are."""
    # Queries written for GX may have their colons escaped already. The line break ends a comment on the last line.
    return sa.text(re.sub(r"\\?:", r"\\:", one_select(text, dialect)) + "\n").columns()


def one_select(text: str, dialect: Dialect) -> str:
    """Without its semicolon."""

    def checked(token: re.Match[str]) -> str:
        if token[0] != ";":
            return dialect.respelt(token[0])
        if dialect.tokens.sub(_without_comments, text[token.end() :]).strip("; \t\r\n"):
            raise ProjectError("The query holds more than one statement. Give one SELECT.")
        return ""

    return dialect.nestable(dialect.tokens.sub(checked, text))


def outside_quotes(pattern: str, replacement: str, text: str, dialect: Dialect) -> str:
    """As `re.sub` in any letter case, apart from quoted text and comments."""
    either = re.compile(f"(?P<wanted>{pattern})|{dialect.tokens.pattern}", re.DOTALL | re.IGNORECASE)
    return either.sub(lambda found: found.expand(replacement) if found["wanted"] else found[0], text)


def _without_comments(token: re.Match[str]) -> str:
    return "" if token[0].startswith(COMMENTS) else token[0]


# The rows as Arrow.


def stream_rows(
    new_snapshot: Callable[[], AbstractContextManager[Snapshot]], relation_on: Callable[[Snapshot], Relation]
) -> Iterator[pa.Table]:
    """All rows, through a server-side cursor, as one or more tables of the same schema.

    An outage is retried until the first table has been given. After that, rows would be repeated.
    """

    def all_tables() -> Iterator[pa.Table]:
        with new_snapshot() as snapshot:
            yield from _tables(snapshot, relation_on(snapshot))

    def start() -> tuple[pa.Table, Iterator[pa.Table]]:
        tables = all_tables()
        return next(tables), tables

    with unchained():
        first, rest = retry_outages(start)
        yield first
        yield from rest


def _tables(snapshot: Snapshot, relation: Relation) -> Iterator[pa.Table]:
    size = max(CELLS_AT_A_TIME // len(relation.columns), 1)
    exports = _exports(snapshot, relation)
    selected = (export.selected.label(f"dq_{number}") for number, export in enumerate(exports))
    everything = sa.select(*selected).select_from(relation.rows).execution_options(yield_per=size)
    with ExitStack() as cursor:
        with snapshot.guarded():
            result = cursor.enter_context(snapshot.connection.execute(snapshot.dialect.final(everything)))
            snapshot.require_current()
        tables = arrow_tables(result, [name for name, _ in relation.columns], exports, size)
        while True:
            with snapshot.guarded():
                table = next(tables, None)
            if table is None:
                return
            yield table


def _exports(snapshot: Snapshot, relation: Relation) -> list[Export]:
    """One statement looks through the columns whose type does not promise that Arrow can hold their values."""
    surveys = [snapshot.dialect.survey(sa.column(name), declared) for name, declared in relation.columns]
    asked = [question for survey in surveys for question in survey.questions]
    answers = iter(snapshot.rows(sa.select(*asked).select_from(relation.rows)).one() if asked else ())
    return [survey.decide(*(next(answers) for _ in survey.questions)) for survey in surveys]
