"""Data that stays in its database."""

from collections.abc import Mapping
from typing import Any

from attrs import field, frozen


@frozen(eq=False)
class SqlTable:
    """A table or view. `connection` is a URL, a SQLAlchemy `Engine` or a prefect-sqlalchemy block."""

    connection: Any = field(repr=False)
    table: str
    schema: str | None = field(default=None, kw_only=True)
    engine_options: Mapping[str, Any] = field(factory=dict, kw_only=True, repr=False)


@frozen(eq=False)
class SqlQuery:
    """The rows of a SELECT. `connection` is a URL, a SQLAlchemy `Engine` or a prefect-sqlalchemy block."""

    connection: Any = field(repr=False)
    query: Any
    engine_options: Mapping[str, Any] = field(factory=dict, kw_only=True, repr=False)
