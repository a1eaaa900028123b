"""Row conditions in SQLAlchemy's words, with every value bound."""

from collections.abc import Callable, Mapping
from typing import Any

import sqlalchemy as sa

from prefect_dq.engine.literals import Kind
from prefect_dq.engine.pushdown.conditions import Translation


class SqlTranslation(Translation):
    functions = sa.func

    def __init__(self, find: Callable[[str], str], kinds: Mapping[str, Kind]) -> None:
        self._find, self._kinds = find, kinds

    def column(self, name: str) -> tuple[Any, Kind]:
        found = self._find(name)
        return sa.column(found), self._kinds[found]

    def literal(self, value: Any) -> Any:
        return sa.literal(value)

    def is_null(self, subject: Any) -> Any:
        return subject.is_(None)

    def among(self, subject: Any, values: list[Any]) -> Any:
        return subject.in_(values)

    def search(self, subject: Any, regex: str) -> Any:
        return subject.regexp_match(regex)

    def part_of_time(self, part: str, subject: Any) -> Any:
        return sa.cast(sa.extract(part, subject), sa.Integer)
