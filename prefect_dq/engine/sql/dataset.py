"""A table or query on one snapshot."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from prefect_dq.data.batch import PartitionKey
from prefect_dq.data.sql_relation import relation_of
from prefect_dq.data.sql_snapshot import Snapshot
from prefect_dq.data.sql_source import SqlSource
from prefect_dq.engine import gx
from prefect_dq.engine.check import TYPE_CHECKS, Check
from prefect_dq.engine.condition_form import Condition
from prefect_dq.engine.literals import NUMBERS, Kind, as_written
from prefect_dq.engine.outcome import ColumnNames
from prefect_dq.engine.problems import CannotEvaluate
from prefect_dq.engine.pushdown.dataset import Dataset, Key, Slot, Totals
from prefect_dq.engine.pushdown.gx_metrics import Metric
from prefect_dq.engine.sql.columns import Columns
from prefect_dq.engine.sql.conditions import SqlTranslation
from prefect_dq.engine.sql.scan import scan, unexpected_values
from prefect_dq.engine.sql.scope import SqlScope
from prefect_dq.engine.sql.totals import Total, total_of

OtherSource = Callable[[str], SqlSource]

_KEYS_IN_A_FILTER = 200


class SqlDataset(Dataset):
    def __init__(self, snapshot: Snapshot, other_source: OtherSource | None = None) -> None:
        super().__init__()
        relation = relation_of(snapshot)
        self.snapshot, self.other_source, self.rows = snapshot, other_source, relation.rows
        self.columns = Columns(relation, snapshot.connection.dialect)
        self.dialect = snapshot.family
        self.names = ColumnNames(name for name, _ in relation.columns)
        self.schema = {name: self.columns.type_name(name) or "unknown" for name in self.columns.types}
        self.compared: dict[str, Any] = {}  # another datasource's rows, read once for all partitions
        self._translation = SqlTranslation(self.find, self.columns.kinds)
        self._scanned = sa.select().select_from(self.rows)
        self._key_columns: list[str | None] = []

    def kind(self, column: str) -> Kind:
        return self.columns.kinds[column]

    def fitted(self, check: Check, columns: Sequence[str]) -> gx.Judge:
        if check.core_type in TYPE_CHECKS and self.columns.type_name(columns[0]) is None:
            raise CannotEvaluate(f"The database does not tell the type of {columns[0]!r}. Check it on its table.")
        # A float32 that the database returns is the number as written, unlike one that it compares.
        compared_here = check.shape == "aggregate" and "distinct_values" not in (check.core_type or "")
        kinds = map(self.kind, columns)
        return check.fitted(*("float" if kind == "float32" and compared_here else kind for kind in kinds))

    def matches(self, condition: Condition) -> Any:
        return self.columns.on_relation(self._translation.matches(condition))

    def key_of(self, key: PartitionKey) -> Any:
        name = self.find(key.column)
        if isinstance(self.columns.types[name], sa.ARRAY | sa.JSON):
            raise CannotEvaluate(f"{name!r} holds lists or documents. Choose a column of plain values.")
        if key.part and self.kind(name) in (*NUMBERS, "boolean"):
            raise CannotEvaluate(f"{name!r} holds no dates, so it has no {key.part}. Choose a date column.")
        self._key_columns.append(None if key.part else name)
        if key.part:
            return self._translation.part_of_time(key.part, sa.column(name))
        # As a double, a float32 comes back with the digits that find its rows again.
        exact = self.columns.exact(name)
        return exact * sa.literal_column("1e0") if self.kind(name) == "float32" else exact

    def identify(self, key: Key) -> Key:
        def known_as(name: str | None, value: Any) -> Any:
            if isinstance(value, memoryview):
                return bytes(value)
            return as_written(value) if name and value is not None and self.kind(name) == "float32" else value

        return tuple(map(known_as, self._key_columns, key))

    def within(self, key: Key) -> Any:
        """True for the rows of one partition."""
        tests = []
        for expression, name, value in zip(self.keys, self._key_columns, key, strict=True):
            is_plain = name is None or self.kind(name) != "other"
            bound = sa.literal(value) if is_plain else sa.type_coerce(value, sa.types.NullType())
            tests.append(expression.is_(None) if value is None else expression == bound)
            if self.dialect == "mysql" and name and isinstance(value, str):
                tests.append(sa.column(name) == bound)  # which, unlike the exact test, can use an index
        return sa.and_(sa.true(), *tests)

    def found_keys(self) -> list[Key]:
        return [tuple(row) for row in self.snapshot.rows(sa.select(*self.keys).select_from(self.rows).distinct())]

    def total_of(self, metric: Metric, condition: Condition | None) -> Any:
        matching = sa.true() if condition is None else self.matches(condition)
        return total_of(metric, matching, self.planner, self.columns)

    def totals(self, wanted: Mapping[Slot, Any], chosen: Sequence[Key] | None) -> Totals:
        if chosen and len(chosen) <= _KEYS_IN_A_FILTER:
            self._scanned = self._scanned.where(sa.or_(*map(self.within, chosen)))
        return scan(self.snapshot, self._scanned, self.keys, wanted, capped=chosen is None)

    def add_samples(self, values: Metric, slot: Slot, count: Slot, total: Any, totals: Totals) -> None:
        """Finding rare failures takes a whole scan, so partitions share one. Frequent ones are soon found alone."""
        counts = {key: known[count] for key, known in totals.items() if known.get(count)}
        frequent = [key for key, found in counts.items() if found > gx.MAX_RESULT_RECORDS]
        if not isinstance(total, Total) or len(counts) - len(frequent) < 2 or len(frequent) > _KEYS_IN_A_FILTER:
            return
        rows = self._scanned.where(total.violation)
        if frequent:
            rows = rows.where(sa.case((sa.or_(*map(self.within, frequent)), 1), else_=0) == 0)
        for key, found in unexpected_values(self.snapshot, rows, self.keys, values, self.columns).items():
            totals.get(key, {})[slot] = found

    def scope(self, key: Key | None, condition: Condition | None, known: dict[Slot, Any]) -> SqlScope:
        return SqlScope(self, key, condition, known)
