"""Expectations that hold SQL of the user's own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from prefect_dq import limits
from prefect_dq.data.sql_relation import written_query
from prefect_dq.data.sql_snapshot import Snapshot, read_snapshot
from prefect_dq.data.sql_source import SqlQuery
from prefect_dq.engine import gx
from prefect_dq.engine.problems import CannotEvaluate
from prefect_dq.engine.pushdown.dataset import Scope
from prefect_dq.engine.pushdown.gx_metrics import Metric, SqlEngine
from prefect_dq.errors import SourceError

if TYPE_CHECKING:
    from prefect_dq.engine.sql.dataset import SqlDataset

_BATCH = "subselect"  # the name by which queries written for GX may refer to {batch}


def query_metric(metric: Metric, scope: Scope, batch: Any, dataset: SqlDataset) -> Any:
    """`batch` selects the rows that `{batch}` stands for, with the columns as the table has them."""
    if metric.name == "comparison_query.data_source_table":
        return _comparable(_rows_of_other_datasource(metric, dataset))
    snapshot = dataset.snapshot
    # GX compares only the first rows of two queries, and passes whatever follows.
    is_compared = metric.name == "base_query.table"
    limit = limits.COMPARED_ROWS + 1 if is_compared else gx.MAX_RESULT_RECORDS if metric.is_core else None

    def execute(statement: Any) -> Any:
        if isinstance(statement, sa.TextClause):
            statement = _select_from(statement.text, snapshot).limit(limit)
        # As a named subquery, the batch keeps its values bound and takes any alias.
        return snapshot.rows(statement.add_cte(batch.cte(_BATCH)))

    engine = SqlEngine(snapshot.connection, execute, scope.value).on(table_name=_BATCH)
    if is_compared:
        return _comparable(metric.compute(engine, scope.inputs(metric), fetch_all=True))
    return metric.compute(engine, scope.inputs(metric))


def _rows_of_other_datasource(metric: Metric, dataset: SqlDataset) -> Any:
    name = metric.arguments["comparison_data_source_name"]
    if dataset.other_source is None:
        raise CannotEvaluate(f"It reads the datasource {name!r}, which needs a project. Pass context_root_dir.")

    def read(snapshot: Snapshot) -> list[dict[str, Any]]:
        rows = _select_from(metric.arguments["comparison_query"], snapshot).limit(limits.COMPARED_ROWS + 1)
        return [dict(row) for row in snapshot.rows(rows).mappings()]

    if metric.key not in dataset.compared:
        other = dataset.other_source(name)
        source = SqlQuery(other.connection, "", engine_options=other.engine_options)
        try:
            dataset.compared[metric.key] = read_snapshot(source, dataset.snapshot.timeout, read)
        except SourceError as error:
            dataset.compared[metric.key] = str(error)
    if isinstance(found := dataset.compared[metric.key], str):
        raise CannotEvaluate(found)
    return found


def _select_from(query: str, snapshot: Snapshot) -> Any:
    return sa.select(sa.text("*")).select_from(written_query(query, snapshot.family).subquery("dq_query"))


def _comparable(rows: list[Any]) -> list[Any]:
    if len(rows) > limits.COMPARED_ROWS:
        raise CannotEvaluate(f"A compared query gives more than {limits.COMPARED_ROWS:,} rows. Compare totals instead.")
    return rows
