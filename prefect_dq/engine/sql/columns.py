"""A relation's columns as checks must see them: NaN is null, and text equals only the very same text."""

from collections import Counter
from functools import cached_property
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql, postgresql
from sqlalchemy.sql import operators, visitors

from prefect_dq.data.sql_address import family_of
from prefect_dq.data.sql_relation import Relation
from prefect_dq.engine.literals import Kind
from prefect_dq.engine.sql.corrections import corrected

# PostgreSQL compares these with no text, or without regard to case.
_READ_AS_TEXT = (sa.Enum, sa.Uuid, postgresql.CITEXT)
_FRACTIONS = ("float", "float32", "decimal")


class Columns:
    def __init__(self, relation: Relation, dialect: Any) -> None:
        self._dialect, self.family = dialect, family_of(dialect.name)
        repeats = Counter(name for name, _ in relation.columns)
        self.types = {name: _stored(declared) for name, declared in relation.columns if repeats[name] == 1}
        self.kinds = {name: self._kind(declared) for name, declared in self.types.items()}

    def or_null(self, name: str) -> Any:
        """The column with NaN as null. Only PostgreSQL stores NaN."""
        has_nan = self.family == "postgresql" and self.kinds[name] in _FRACTIONS
        return sa.func.nullif(sa.column(name), sa.literal_column("'NaN'")) if has_nan else sa.column(name)

    def exact(self, name: str) -> Any:
        column, kind = self.or_null(name), self.kinds[name]
        if self.family == "postgresql" and isinstance(self.types[name], _READ_AS_TEXT):
            return sa.cast(column, sa.Text)
        if self.family == "mysql" and kind == "text":
            return sa.cast(column, mysql.CHAR(charset="utf8mb4")).collate(self._exact_collation())
        if self.family == "sqlite" and kind in ("text", "other"):
            return column.collate("binary")
        return column

    @cached_property
    def all_exact(self) -> list[Any]:
        return [self.exact(name).label(name) for name in self.types]

    def on_relation(self, expression: Any, keep_nan: bool = False) -> Any:
        """GX names bare columns. This is its expression as it must run on the relation itself."""

        def replace(element: Any, **_: Any) -> Any:
            if is_bare_column(element) and element.name in self.types:
                return element if keep_nan and self.kinds[element.name] in _FRACTIONS else self.exact(str(element.name))
            return element if self._ignores_collation(element) else None

        return visitors.replacement_traverse(corrected(expression, self.family, self.kinds), {}, replace)

    def type_name(self, name: str) -> str | None:
        try:
            return str(self.types[name].compile(self._dialect))
        except (KeyError, sa.exc.CompileError):  # a repeated name, or a type that SQLAlchemy does not know
            return None

    def _ignores_collation(self, element: Any) -> bool:
        """Converting text only to measure it, or to see whether it is null, would slow the scan."""
        if isinstance(element, sa.Function) and element.name == "char_length" and self.family == "mysql":
            return all(map(is_bare_column, element.clauses))
        tests_null = getattr(element, "operator", None) in (operators.is_, operators.is_not)
        return tests_null and is_bare_column(element.left) and self.kinds.get(element.left.name) == "text"

    def _exact_collation(self) -> str:
        if self._dialect.is_mariadb:
            return "utf8mb4_nopad_bin"
        return "utf8mb4_0900_bin" if self._dialect.server_version_info >= (8, 0, 17) else "utf8mb4_bin"

    def _kind(self, declared: Any) -> Kind:
        if isinstance(declared, sa.Float | sa.Numeric):
            single = {"postgresql": sa.REAL, "mysql": mysql.FLOAT}.get(self.family)
            if single and isinstance(declared, single):
                return "float32"
            return "float" if isinstance(declared, sa.Float) or self.family == "sqlite" else "decimal"
        if isinstance(declared, sa.DateTime):
            return "aware time" if declared.timezone else "naive time"
        kinds: dict[Any, Kind] = {sa.Integer: "integer", sa.Boolean: "boolean", sa.Date: "date", sa.String: "text"}
        if self.family == "postgresql":
            kinds |= {sa.Uuid: "text", postgresql.INTERVAL: "duration"}
        kinds[sa.Time] = "duration" if self.family == "mysql" else "time of day"
        return next((kind for base, kind in kinds.items() if isinstance(declared, base)), "other")


def is_bare_column(element: Any) -> bool:
    return isinstance(element, sa.ColumnClause) and not element.is_literal and element.table is None


def _stored(declared: Any) -> Any:
    return _stored(declared.data_type) if isinstance(declared, postgresql.DOMAIN) else declared
