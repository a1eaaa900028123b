"""Expectations that hold SQL of the user's own."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from string import Formatter
from typing import Any

import sqlalchemy as sa
from attrs import evolve
from sqlalchemy.ext.compiler import compiles

from prefect_dq.compat import gx
from prefect_dq.compat.gx_metrics import AllRows, Metric, SqlEngine
from prefect_dq.dialects import Dialect
from prefect_dq.dialects.server import Rows, Select
from prefect_dq.engine.outcome import Outcome
from prefect_dq.engine.pushdown.dataset import Scope, is_sample_of_query, require_few
from prefect_dq.model import limits
from prefect_dq.model.errors import CannotEvaluate, SourceError
from prefect_dq.sources import Source
from prefect_dq.sources.query_parameters import NO_PARAMETERS, Marked, Parameters, require_no_nulls, without_values
from prefect_dq.sources.sql_relation import bound, marked_select, one_select, outside_quotes
from prefect_dq.sources.sql_snapshot import Snapshot

_BATCH = "subselect"  # the name by which queries written for GX may refer to {batch}
_WITH = r"(?:\A|\()(?:\s|--[^\n]*\n|#[^\n]*\n|/\*(?:(?!\*/).)*\*/)*+WITH\s+(?:RECURSIVE\s+)?"
_NO_ROWS_OF = "SELECT * FROM (%s) dq_empty WHERE 1 = 0"
_PLACE_OF_BATCH = "\0"
_BRACES = re.compile(r"(?<!\\[pP])\{([^\W\d]\w*)\}|[{}]")


def query_metric(
    metric: Metric, scope: Scope, batch: Select, snapshot: Snapshot, parameters: Parameters = NO_PARAMETERS
) -> object:
    """`batch` selects the rows that `{batch}` stands for, with the columns as the table has them."""
    dialect, is_sample = snapshot.dialect, is_sample_of_query(metric)

    def execute(statement: Select | sa.TextClause) -> Rows | AllRows:
        if not isinstance(statement, sa.TextClause):
            return snapshot.rows(statement.add_cte(batch.cte(_BATCH)))
        with _marked(statement.text, parameters, dialect) as (text, values, _):
            query = sa.text(text) if dialect.nested_with_sees_outer else _WithBatch(text, batch, dialect)
            # As a named subquery, the batch keeps its values bound and takes any alias.
            rows = _select_from(bound(query, values)).add_cte(batch.cte(_BATCH))
            return snapshot.rows(rows.limit(gx.MAX_RESULT_RECORDS)) if is_sample else AllRows(_all_rows(rows, snapshot))

    arguments = {}
    if metric.is_core and isinstance(query := metric.arguments.get(metric.query_argument), str):
        names = {"batch", *metric.arguments, *(metric.arguments.get("template_dict") or ())}
        # GX puts the query in brackets, and the line break ends a comment on its last line.
        text = one_select(_as_template(query, names), dialect) + "\n"
        arguments[metric.query_argument] = text if snapshot.reads_rows else _NO_ROWS_OF % text
    engine = SqlEngine(dialect, snapshot.connection, execute, scope.value).on(table_name=_BATCH)
    return metric.compute(engine, scope.inputs(metric), **arguments)


class Comparisons:
    """The rows of queries on other datasources, each read once for all partitions."""

    def __init__(
        self, named: Mapping[str, Source], timeout: float | None, parameters: Parameters = NO_PARAMETERS
    ) -> None:
        self._named, self._timeout, self._parameters = named, timeout, parameters
        self._found: dict[str, list[dict[str, object]] | str] = {}  # the rows, or why there are none

    def rows(self, metric: Metric) -> list[dict[str, object]]:
        def read(snapshot: Snapshot) -> list[dict[str, object]]:
            with _marked(metric.arguments["comparison_query"], self._parameters, snapshot.dialect) as (text, values, _):
                rows = _select_from(bound(sa.text(text), values))
                rows = rows if snapshot.reads_rows else rows.where(sa.false())
                return [dict(row) for row in _all_rows(rows, snapshot).mappings()]

        if metric.key not in self._found:
            other = self._named[metric.arguments["comparison_data_source_name"]]
            try:
                self._found[metric.key] = other.on_snapshot(read, self._timeout)
            except (SourceError, CannotEvaluate) as error:
                self._found[metric.key] = str(error)
        if isinstance(found := self._found[metric.key], str):
            raise CannotEvaluate(found)
        return found


def without_bound_values(outcome: Outcome, parameters: Parameters) -> Outcome:
    """The database's own words on an error may quote the values of the query that is being checked."""
    results = (
        evolve(result, error_detail=without_values(result.error_detail, parameters.values()))
        if result.error_detail
        else result
        for result in outcome.results
    )
    return evolve(outcome, results=tuple(results))


@contextmanager
def _marked(query: str, parameters: Parameters, dialect: Dialect) -> Iterator[Marked]:
    """An error in the block does not quote the values."""
    select = marked_select(query, parameters, dialect)
    require_no_nulls(select, parameters)
    try:
        yield select
    except sa.exc.StatementError as error:
        if not select.values:
            raise
        # The database's own words may quote a cell too, so they go where other such errors go.
        raise sa.exc.SQLAlchemyError(without_values(str(error.orig), select.values.values())) from None


def _as_template(query: str, names: Collection[str]) -> str:
    """GX wants every brace doubled that is no placeholder. Where that was not done, as in a regex's {5}, do it."""

    def escaped(found: re.Match[str]) -> str:
        if found[1] and found[1] not in names and not re.fullmatch(r"col_\d+", found[1]):
            raise CannotEvaluate(f"The query's {found[0]} is no placeholder. Correct it, or double all such braces.")
        return found[0] if found[1] else found[0] * 2

    try:
        fields = [field for _, field, _, _ in Formatter().parse(query) if field is not None]
        is_template = all(re.split(r"[.[]", field)[0] in names or field.startswith("col_") for field in fields)
    except ValueError:
        is_template = False
    return query if is_template else _BRACES.sub(escaped, query)


class _WithBatch(sa.TextClause):
    """A query in which each WITH names the batch again, for a database in which it would not see the outer name."""

    inherit_cache = False

    def __init__(self, text: str, batch: Select, dialect: Dialect) -> None:
        super().__init__(outside_quotes(_WITH, rf"\g<0>{_BATCH} AS ({_PLACE_OF_BATCH}), ", text, dialect))
        self.batch = batch


@compiles(_WithBatch)
def _with_batch(query: _WithBatch, compiler: Any, **options: Any) -> str:
    first, *rest = str(compiler.visit_textclause(query, **options)).split(_PLACE_OF_BATCH)
    return first + "".join(compiler.process(query.batch) + part for part in rest)


def _all_rows(rows: Select, snapshot: Snapshot) -> Rows:
    found = snapshot.rows(rows.limit(limits.COMPARED_ROWS + 1)).freeze()
    require_few(found.data)
    return found()


def _select_from(query: sa.TextualSelect) -> Select:
    return sa.select(sa.text("*")).select_from(query.subquery("dq_query"))
