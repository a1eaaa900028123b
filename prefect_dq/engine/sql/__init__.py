"""Validates a table or a query inside its database."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar

import sqlalchemy as sa
from attrs import evolve

from prefect_dq.dialects.base import ONE, ZERO
from prefect_dq.dialects.server import Select, Sql
from prefect_dq.engine.check import Check
from prefect_dq.engine.column_types import declared_types, with_types
from prefect_dq.engine.outcome import Access, Outcome
from prefect_dq.engine.pushdown.explanation import explained
from prefect_dq.engine.pushdown.run import prepare, run
from prefect_dq.engine.references.foreign_key import is_foreign_key
from prefect_dq.engine.sql.dataset import SqlDataset
from prefect_dq.engine.sql.foreign_keys import SqlKey, read_keys_elsewhere
from prefect_dq.engine.sql.marks import SqlMarks
from prefect_dq.engine.sql.queries import without_bound_values
from prefect_dq.engine.sql.totals import Duplicates, violation_of
from prefect_dq.model.errors import CannotEvaluate, ProjectError, SourceError
from prefect_dq.model.partitions import Partitioning
from prefect_dq.sources.frames import free_name
from prefect_dq.sources.sql import SqlRows
from prefect_dq.sources.sql_snapshot import Snapshot

_SEPARATOR = "; "


def evaluate(
    checks: Sequence[Check], source: SqlRows, partitioning: Partitioning | None, access: Access
) -> list[Outcome]:
    """All outcomes come from one snapshot."""

    def outcomes(snapshot: Snapshot) -> list[Outcome]:
        dataset = SqlDataset(source, snapshot, access.named, parameters=access.parameters)
        findings = run(checks, dataset, partitioning, lambda check: SqlKey(check, dataset, access, source))
        if snapshot.lost or not dataset.can_recover:
            return list(findings.outcomes.values())
        found = explained(findings, dataset, partial(SqlMarks, dataset), access)
        snapshot.lost = None  # every verdict is in, so a timeout or an outage since has cost only the explanation
        return found

    read_keys_elsewhere(checks, source, access)
    found = [
        without_bound_values(outcome, source.bound)
        for outcome in source.on_snapshot(outcomes, access.statement_timeout)
    ]
    return with_types(checks, found, declared_types)


def parting(checks: Sequence[Check], source: SqlRows, column: str, access: Access) -> "SqlParting":
    return SqlParting(checks, source, column, access)


class SqlParting:
    """The good and the bad rows as two queries, from the conditions that the counts use."""

    most_rounds: ClassVar[int] = 12  # each adds a step to the two queries

    def __init__(self, checks: Sequence[Check], whole: SqlRows, column: str, access: Access) -> None:
        self._checks, self._good, self._column, self._access = checks, whole, column, access
        self._kept: Select = sa.select()
        self._taken: list[Select] = []

    def check_good(self) -> Outcome:
        access = evolve(self._access, explains=False) if self._taken else self._access  # only all rows are reported on
        (outcome,) = evaluate(self._checks, self._good, None, access)
        self._column = free_name(self._column, outcome.schema)
        return outcome

    def take_out(self, reasons: Mapping[Check, str]) -> bool:
        reasons = {check: reason for check, reason in reasons.items() if not check.judges_the_type}
        rows = self._good
        if self._taken:
            if not reasons:
                return False
            # As a WITH clause, since databases limit how deeply queries nest.
            rows = rows.rows_of(sa.select(self._kept.cte(f"dq_round_{len(self._taken)}")))

        def split(snapshot: Snapshot) -> tuple[Select, Select]:
            dataset = SqlDataset(rows, snapshot, {}, exported=True)
            keys = {check: SqlKey(check, dataset, self._access, rows) for check in reasons if is_foreign_key(check)}
            return _split(reasons, dataset, keys, self._column)

        try:
            self._kept, bad = rows.on_snapshot(split, self._access.statement_timeout)
        except CannotEvaluate as problem:
            raise ProjectError(f"The table cannot be split. {problem}") from None
        self._good = rows.rows_of(self._kept)
        self._taken.append(bad)
        return bool(reasons)

    def sides(self) -> tuple[SqlRows, SqlRows, int]:
        first, *later = self._taken
        bad = self._good.rows_of(sa.select(sa.union_all(first, *later).subquery("dq_bad")) if later else first)
        return self._good, bad, evaluate([], bad, None, self._access)[0].rows


def _split(
    reasons: Mapping[Check, str], dataset: SqlDataset, keys: Mapping[Check, SqlKey], reason_column: str
) -> tuple[Select, Select]:
    """The good rows, and the bad ones with their reasons."""
    if reason_column.casefold() in map(str.casefold, dataset.schema):
        raise ProjectError(f"The data already has a column {reason_column!r}. Choose another name for the reasons.")
    if len(dataset.schema) < len(dataset.names.all):
        raise ProjectError("The query gives two columns of one name. Rename one of them.")
    joined: sa.FromClause = dataset.rows
    flags = []
    for number, check in enumerate(reasons):
        if check in keys:
            joined, violation = keys[check].violation(joined, f"dq_known_{number}")
        else:
            violation = _violation(check, dataset)
        # CASE makes an unknown condition a 0, so that every row is on exactly one side.
        flags.append(sa.case((violation, ONE), else_=ZERO).label(f"dq_breaks_{number}"))
    columns = [sa.column(name, declared) for name, declared in dataset.columns.types.items()]
    flagged = sa.select(*columns, *flags).select_from(joined).subquery("dq_flagged")
    dataset.columns.dialect.quote_names(flagged)
    rows = sa.select(*(flagged.c[column.name] for column in columns))
    breaks = [flagged.c[flag.name] == ONE for flag in flags]
    listed: Sql = sa.literal("")
    for broken, reason in zip(breaks, reasons.values(), strict=True):
        listed = listed.concat(sa.case((broken, _SEPARATOR + reason), else_=""))
    is_bad = sa.or_(sa.false(), *breaks)
    why = dataset.columns.dialect.substring(listed, len(_SEPARATOR) + 1).label(reason_column)
    return rows.where(~is_bad), rows.add_columns(why).where(is_bad)


def _violation(check: Check, dataset: SqlDataset) -> Sql:
    try:
        plan = prepare(check, dataset)
        count = plan.needs[f"{plan.judge.map_metric}.unexpected_count"]
        matching = sa.true() if plan.condition is None else dataset.matches(plan.condition)
        rule = violation_of(count, matching, dataset.scope((), plan.condition, {}), dataset.columns)
    except (CannotEvaluate, SourceError):
        raise
    except Exception:
        raise CannotEvaluate(f"{check.spec.type} cannot be written as a condition on one row in SQL.") from None
    return rule.violation() if isinstance(rule, Duplicates) else rule
