"""A foreign key in a database: an anti-join where the reference is there too, and else only distinct keys move."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TypeGuard

import polars as pl
import sqlalchemy as sa

from prefect_dq.dialects.base import ONE, ZERO
from prefect_dq.dialects.server import Select, Sql
from prefect_dq.engine.check import Check
from prefect_dq.engine.outcome import Access, ColumnNames
from prefect_dq.engine.pushdown.dataset import Key
from prefect_dq.engine.pushdown.foreign_keys import Counted, Ranked, RemoteKey, can_join, frame_of
from prefect_dq.engine.references.equality import Column
from prefect_dq.engine.references.foreign_key import Reference, is_foreign_key, most_shown
from prefect_dq.engine.sql.columns import Columns
from prefect_dq.engine.sql.dataset import SqlDataset
from prefect_dq.engine.sql.statements import labelled
from prefect_dq.model import limits
from prefect_dq.model.errors import CannotEvaluate, ProjectError, SourceError
from prefect_dq.model.kinds import Cell
from prefect_dq.sources import Source
from prefect_dq.sources.sql import SqlRows
from prefect_dq.sources.sql_relation import Relation


class SqlKey(RemoteKey):
    def __init__(self, check: Check, dataset: SqlDataset, access: Access, source: SqlRows) -> None:
        super().__init__(check, dataset, access)
        self._dataset, self._source, self._columns = dataset, source, dataset.columns
        for name in self.names:
            self._columns.require_plain(name)
        self._matching = sa.true() if check.condition is None else dataset.matches(check.condition)
        self._values = list(map(self._columns.in_full, self.names))
        self.is_judged = sa.and_(self._matching, *(self._columns.or_null(name).is_not(None) for name in self.names))

    def rows_matching(self) -> dict[Key, int]:
        keys = self._dataset.keys
        counts = self._rows(*labelled([*keys, sa.func.count()])).group_by(*keys)
        return {tuple(row[:-1]): row[-1] for row in self._dataset.rows_of(counts)}

    def counted(self) -> Iterable[Counted]:
        width = len(self._dataset.keys)
        rows = self._dataset.rows_of(self._counts(self._dataset.rows, sa.true()))
        return ((tuple(row[:width]), tuple(row[width:-1]), row[-1]) for row in rows)

    def ranked(self) -> Iterable[Ranked] | None:
        if self._known is None:
            return None
        width, dialect = len(self._dataset.keys), self._columns.dialect
        *grouped, count = self._counts(*self._joined(self._dataset.rows, self._known, "dq_known")).subquery().c
        partition, values = grouped[:width], grouped[width:]
        alike = [*partition, sa.case((sa.or_(*(value.is_(None) for value in values)), ONE), else_=ZERO)]
        order = [count.desc(), *(value.asc() for value in map(dialect.ordered, values, self.kinds))]
        windows = [
            sa.func.sum(count).over(partition_by=alike),
            sa.func.row_number().over(partition_by=alike, order_by=order),
        ]
        *shown, rank = sa.select(*labelled([*grouped, count, *windows])).subquery().c
        rows = self._dataset.rows_of(sa.select(*shown).where(rank <= most_shown(self.check)).order_by(rank.asc()))
        return [(tuple(row[:width]), tuple(row[width:-2]), row[-2], int(row[-1])) for row in rows]

    def rows_with(self, partition: Key, keys: Sequence[Key], most: int) -> list[dict[str, Cell]]:
        chosen = self._rows(*self._columns.all_exact).where(self._dataset.within(partition), self._among(keys) == ONE)
        return [dict(zip(self._columns.types, row, strict=True)) for row in self._dataset.rows_of(chosen.limit(most))]

    def reference_keys(self) -> list[Column]:
        """Those of the same database come from the same snapshot."""
        if self._beside is None:
            return super().reference_keys()
        rows, columns, names = self._beside
        distinct = sa.select(*labelled(list(map(columns.in_full, names)))).select_from(rows).distinct()
        found = list(map(tuple, self._dataset.rows_of(distinct)))
        keys = frame_of(found, self.reference.columns, [columns.kinds[name] for name in names]).drop_nulls()
        return [Column(keys.lazy(), pl.col(name)) for name in keys.columns]

    def violation(self, rows: sa.FromClause, alias: str) -> tuple[sa.FromClause, Sql]:
        """`rows` with what they must be joined to, and the condition for a bad row. Both are for later use."""
        if self._known is not None:
            rows, is_unknown = self._joined(rows, self._known, alias)
            return rows, sa.and_(self.is_judged, is_unknown)
        # The keys that were found are listed, and not the orphans, so that one which arrives later is bad.
        found = self.found_keys()
        if len(found) * len(self.names) > limits.LISTED_KEY_VALUES:
            raise CannotEvaluate(
                f"Its keys cannot be joined to {self.reference.name!r} in the database, and have more than the "
                f"{limits.LISTED_KEY_VALUES:,} values that a query can list. Load the reference into the same "
                "database with the same types, or split the rows as a frame."
            )
        return rows, sa.and_(self.is_judged, self._among(found) == ZERO)

    def orphaned(self, rows: sa.FromClause, alias: str) -> tuple[sa.FromClause, Sql]:
        """As `violation`, for the snapshot in which `results` were found. It sends no statement."""
        if self._known is not None:
            return self.violation(rows, alias)
        return rows, sa.and_(self.is_judged, self._among(self.listed_orphans()) == ONE)

    def _rows(self, *columns: Sql) -> Select:
        return sa.select(*columns).select_from(self._dataset.rows).where(self._matching)

    def _counts(self, rows: sa.FromClause, wanted: Sql) -> Select:
        """Each partition and key, with its count."""
        chosen = sa.select(*labelled([*self._dataset.keys, *self._values])).select_from(rows)
        columns = list(chosen.where(self._matching, wanted).subquery().c)
        return sa.select(*columns, sa.func.count().label("dq_count")).group_by(*columns)

    def _joined(self, rows: sa.FromClause, known: Select, alias: str) -> tuple[sa.FromClause, Sql]:
        """A database hashes or indexes a derived table by itself, where it may scan a subquery for each row."""
        own = known.subquery()
        theirs = sa.select(*(key.label(f"{alias}_{at}") for at, key in enumerate(own.c))).distinct().subquery(alias)
        equal = (_join_key(self._columns, name) == key for name, key in zip(self.names, theirs.c, strict=True))
        return rows.outerjoin(theirs, sa.and_(*equal)), theirs.c[0].is_(None)

    def _among(self, keys: Sequence[Key]) -> Sql:
        """1 or 0. A CASE is flat, where a long OR is too deep for some databases."""
        columns: list[Sql] = list(map(sa.column, self.names))
        *first, last = columns
        endings: dict[Key, list[Cell]] = {}
        for key in keys:
            endings.setdefault(key[:-1], []).append(key[-1])
        tests = (
            sa.and_(*(column.in_([value]) for column, value in zip(first, start, strict=True)), last.in_(ends))
            for start, ends in endings.items()
        )
        return sa.case(*((self._columns.on_relation(test), ONE) for test in tests), else_=ZERO) if keys else ZERO

    @cached_property
    def _known(self) -> Select | None:
        """The reference's keys, if the database has them and compares them with ours as a frame would."""
        if self._beside is None:
            return None
        rows, columns, names = self._beside
        if not all(map(can_join, self.kinds, (columns.kinds[name] for name in names))):
            return None
        present = (columns.or_null(name).is_not(None) for name in names)
        some = sa.select(ONE.label("dq_0")).select_from(rows).where(*present).limit(1)
        if not self._dataset.rows_of(some).all():
            return None  # it is an error, unless the table is its own reference and has no keys either
        return sa.select(*labelled([_join_key(columns, name) for name in names])).select_from(rows)

    @cached_property
    def _beside(self) -> tuple[sa.FromClause, Columns, list[str]] | None:
        """The reference and the names of its key, if it is in this database."""
        if (relation := self._relation()) is None:
            return None
        columns = Columns(relation, self._columns.dialect)
        names = self.reference.found_in(ColumnNames(name for name, _ in relation.columns))
        for name in names:
            columns.require_plain(name)
        return relation.rows, columns, names

    def _relation(self) -> Relation | None:
        dataset, ours, theirs = self._dataset, self._source, self.reference.source
        if self.reference.is_checked:
            return Relation(dataset.rows, list(self._columns.types.items()))
        if not _is_beside(theirs, ours):
            return None
        snapshot, subject = dataset.snapshot, dataset.snapshot.subject
        snapshot.subject = theirs.address()
        try:
            return theirs.relation_on(snapshot)
        except (SourceError, ProjectError) as error:
            if snapshot.lost:
                raise
            raise self.reference.unreadable(str(error)) from None
        except sa.exc.SQLAlchemyError:
            raise self.reference.unreadable("Check its query and the user's rights.") from None
        finally:
            snapshot.subject = subject


def read_keys_elsewhere(checks: Sequence[Check], source: SqlRows, access: Access) -> None:
    """Before the snapshot begins, which would wait for them, and may hold the only connection that there is."""
    for check in filter(is_foreign_key, checks):
        with suppress(CannotEvaluate):  # which is raised again for the check's result
            reference = Reference(check, access)
            if not (reference.is_checked or _is_beside(reference.source, source)):
                reference.keys()


def _is_beside(other: Source, ours: SqlRows) -> TypeGuard[SqlRows]:
    reached_by = ours.connection, ours.engine_options
    return isinstance(other, SqlRows) and (other.connection, other.engine_options) == reached_by


def _join_key(columns: Columns, name: str) -> Sql:
    """A window's key is also short enough for the index that a database makes for a join."""
    return columns.dialect.window_key(columns.exact(name), columns.kinds[name])
