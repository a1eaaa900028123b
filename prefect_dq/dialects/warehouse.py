"""What Snowflake and BigQuery share. Neither holds a snapshot, and both take a value's type from how it is sent."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from prefect_dq.dialects.base import Dialect, cased_letters
from prefect_dq.dialects.server import Sql, SqlType, Statement, with_parts_replaced
from prefect_dq.model.kinds import NUMBERS, Kind


class Warehouse(Dialect, ABC):
    failure_ends_transaction = False  # there is none
    exact_hinders_index = True

    @abstractmethod
    def typed(self, value: object) -> Sql | None:
        """The value with its type spelt out. None where the driver sends it rightly."""

    def typed_list(self, values: Sequence[object]) -> Sql | None:
        typed = map(self.typed, values)
        return sa.tuple_(*(sa.literal(value) if own is None else own for value, own in zip(values, typed, strict=True)))

    def final(self, statement: Statement) -> Statement:
        def replace(element: Any) -> Any:
            if isinstance(element, sa.WithinGroup):  # whose share must be a bare constant
                return element
            if not isinstance(element, sa.BindParameter) or element.value is None:
                return None
            if element.expanding:
                return self.typed_list(element.value) if element.value else None
            return self.typed(element.value)

        return with_parts_replaced(statement, replace)

    def exact(self, column: Sql, declared: SqlType, kind: Kind) -> Sql:
        """Reflection does not tell a column's collation, which may ignore letter case."""
        if kind != "text":
            return self.or_null(column, kind)
        # For a bare function in GROUP BY, BigQuery's driver writes a name that stands for nothing.
        return sa.type_coerce(sa.Function("collate", column, sa.literal_column("''")), sa.String)

    def statistic(self, metric: str, value: Sql, kind: Kind) -> Sql | None:
        if kind not in (*NUMBERS, "boolean"):
            return None
        number = sa.cast(value, sa.Integer) if kind == "boolean" else value
        if metric == "column.sum":
            return sa.func.sum(self.as_whole(number) if kind == "integer" else number)
        # Of exact numbers, these would be rounded to a few places.
        rounded = {"column.mean": sa.func.avg, "column.standard_deviation": sa.func.stddev_samp}.get(metric)
        return rounded(self.as_float(number)) if rounded else None

    def in_case(self, case: str, text: Sql) -> Sql:
        """Neither says what it makes of a letter that becomes two, or of a sigma that ends a word."""
        unclear = "".join(letter for letter in cased_letters() if len(getattr(letter, case)()) > 1)
        is_unclear = text.regexp_match(f"[{unclear}{'Σ' if case == 'lower' else ''}]")
        return sa.case((is_unclear, self.refusal("dq_letter_case", text)), else_=super().in_case(case, text))
