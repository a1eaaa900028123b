"""Standard SQL. A subclass mends the places where its database would silently answer another question than a frame."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from math import inf
from types import ModuleType
from typing import Any, ClassVar

import sqlalchemy as sa
from sqlalchemy.sql import operators

from prefect_dq.dialects.server import Select, Server, Sql, SqlType
from prefect_dq.model.errors import CannotEvaluate
from prefect_dq.model.kinds import TIMES, Kind

Comparison = sa.BinaryExpression[Any]
Kinds = Mapping[type | tuple[type, ...], Kind]

ZERO: Sql = sa.literal_column("0")
ONE: Sql = sa.literal_column("1")
MILLION: Sql = sa.literal_column("1000000")
QUOTED = r"""'[^']*'|"(?:[^"]|"")*"|`[^`]*`|--[^\n]*|/\*.*?\*/"""
EXTREMES: Mapping[str, Callable[[Sql], Sql]] = {"column.min": sa.func.min, "column.max": sa.func.max}
ORDERINGS = (operators.lt, operators.le, operators.gt, operators.ge)
WHITE_SPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))
UTC_ZONE: Sql = sa.literal_column("'UTC'")
BECOMES_TWO_LETTERS = {"lower": "İ", "upper": "ß"}  # the common letter that does, in each change of case
# A statement that meets a value which it cannot judge fails on purpose, with one of these words in its error.
REFUSALS = {
    "dq_overflow": "An integer result is too large for the database. Multiply by 1.0 first to use floats.",
    "dq_slow_regex": "The regex backtracks so much on a value that the database gave up. "
    "Rewrite it without a repeat inside a repeat.",
    "dq_letter_case": "The database cannot change the case of a letter in the column as Python does. "
    "Use .str.contains() with (?i) instead.",
    "dq_zero_date": "The column holds a date that is no day, such as 0000-00-00, and is neither null nor a time. "
    "Correct the data, or make it null in a SqlQuery.",
    "dq_unknown_type": "It is not known how the database compares this type. Cast the column in a SqlQuery.",
    "dq_misfit": "The column holds a value of another type than it is used as, such as a word among numbers or times. "
    "Correct the data, or check the quotes in the suite.",
}


class Dialect(Server):
    """All that differs between databases. What is added here to `Server` needs no connection."""

    columns_in_a_statement: ClassVar[int] = 980  # a little under the limit, which the partition keys share
    values_in_a_statement: ClassVar[int] = 32_000  # bound ones
    regexes_in_a_statement: ClassVar[float] = inf
    has_deviation: ClassVar[bool] = True
    has_durations: ClassVar[bool] = False
    backslash_escapes_in_like: ClassVar[bool] = True
    nested_with_sees_outer: ClassVar[bool] = True
    exact_hinders_index: ClassVar[bool] = False
    any_column_holds_text: ClassVar[bool] = False
    own_kinds: ClassVar[Kinds] = {}
    # The quoted texts, quoted names, comments and semicolons in a user's SQL.
    tokens: ClassVar[re.Pattern[str]] = re.compile(
        rf"\b[eE]'(?:\\.|''|[^'\\])*'|{QUOTED}|(?P<tag>\$\w*\$).*?(?P=tag)|;", re.DOTALL
    )
    # The database whose SQL GX is to write, where it knows too little of this one.
    name_for_gx: ClassVar[str | None] = None
    # SQLAlchemy's module for the database, where GX would connect to find it.
    module_for_gx: ClassVar[ModuleType | None] = None

    # Once set, the SQL is about these rows and is for the user to run, on any connection.
    exported_rows: sa.FromClause | None = None

    def respelt(self, token: str) -> str:
        """One of the `tokens` of a user's SQL, as it is sent."""
        return token

    def nestable(self, query: str) -> str:
        """A user's SELECT, as it can stand in brackets."""
        return query

    def require_comparisons(self, kind: Kind) -> None:
        """Raises `CannotEvaluate` unless such values are known to be compared as on a frame."""

    def require_functions(self) -> None:
        """Raises `CannotEvaluate` unless arithmetic, statistics and functions are known to give a frame's answers."""

    # Columns

    def quote_names(self, statement: sa.ClauseElement) -> None:
        """Gives back their quotes, in place, to the names of columns that lost them on the way through GX."""

    def stored_type(self, declared: SqlType) -> SqlType:
        """The type behind an alias, such as a domain."""
        return declared

    def kind(self, declared: SqlType) -> Kind:
        kinds: dict[type, Kind] = {sa.Float: "float", sa.Numeric: "decimal", sa.Integer: "integer", sa.String: "text"}
        kinds |= {sa.Boolean: "boolean", sa.Date: "date", sa.Time: "time of day"}
        kinds |= dict.fromkeys((sa.LargeBinary, sa.BINARY, sa.VARBINARY), "bytes")
        kinds[sa.DateTime] = "aware time" if getattr(declared, "timezone", False) else "naive time"
        return next(
            (kind for base, kind in (*self.own_kinds.items(), *kinds.items()) if isinstance(declared, base)), "other"
        )

    def type_for_gx(self, declared: SqlType) -> SqlType | str:
        return declared

    def other_names_of_type(self, name: str) -> set[str]:
        """What a suite may call this type, in capitals, which GX does not take for it."""
        return set()

    def or_null(self, column: Sql, kind: Kind) -> Sql:
        """With NaN as null. It may refuse a cell that is neither a value nor null."""
        return column

    def exact(self, column: Sql, declared: SqlType, kind: Kind) -> Sql:
        """Equal only to the very same value."""
        return self.or_null(column, kind)

    def ordered(self, value: Sql, kind: Kind | None) -> Sql:
        """Ranked as on a frame: text by its code points, and times in order of time."""
        return value

    def distinct(self, value: Sql, kind: Kind) -> Sql:
        """One value for all spellings of it. Beside a float32, another number may be rounded to 4 bytes."""
        return self.as_float(value) if kind == "float32" else value

    def window_key(self, value: Sql, kind: Kind) -> Sql:
        """What a window is partitioned by, to count the rows that have one value."""
        return self.distinct(value, kind)

    def tie_breakers(self, key: Sql, kind: Kind) -> list[Sql]:
        """What to group by beside a key, where the database could take two keys for one."""
        return []

    def misfit(self, column: Sql, kind: Kind, used_as: Kind = "other") -> Sql | None:
        """True for a cell that is not of its column's kind, in a database that lets such cells in."""
        return None

    def unlike(self, first: Sql, second: Sql) -> Sql | None:
        """True where one cell is a number and the other is not, in such a database."""
        return None

    def representative(self, value: Sql, texts_matter: bool) -> Sql:
        """For a column of no known type, one value for all cells of a type."""
        return value

    def refusal(self, reason: str, subject: Sql) -> Sql:
        """Fails the statement once it is evaluated. `reason` is a key of `REFUSALS`."""
        raise NotImplementedError

    def only_null(self, value: Sql) -> Sql:
        """For a type that the database may convert a suite's values to. A column of nulls alone may have no type."""
        return sa.case((value.is_not(None), self.refusal("dq_unknown_type", value)))

    def reason_for(self, error: sa.exc.DBAPIError) -> str | None:
        return next((words for reason, words in REFUSALS.items() if reason in str(error.orig)), None)

    # Numbers and times

    def as_float(self, number: Sql) -> Sql:
        return sa.cast(number, sa.Double)

    def as_whole(self, integer: Sql) -> Sql:
        """In a type in which arithmetic does not overflow."""
        return integer

    def overflowed(self, result: Sql) -> Sql | None:
        """For a database that goes on with a float, and no error, when a result is too large for an integer."""
        return None

    def difference(self, integer: Sql, number: Sql) -> Sql:
        """Of the right sign even past 2**53, where an integer shares a float with its neighbours."""
        exact = self.as_whole(integer) - self.as_whole(sa.cast(number, sa.BigInteger))
        return sa.case((self.as_float(integer) == number, exact), else_=integer - number)

    def infinite(self, sign: int) -> Sql:
        return self.as_float(sa.literal_column("'Infinity'" if sign > 0 else "'-Infinity'"))

    def floor(self, number: Sql) -> Sql:
        return sa.func.floor(number)

    def place_in_scan(self) -> Sql:
        """Grows from row to row, so that samples are the first bad rows. Where many machines scan, none is first."""
        return ZERO

    def computed_once(self, rows: Select) -> Select:
        """For a subquery whose columns are read many times, where the database would compute them each time."""
        return rows

    def chance(self) -> Sql:
        """A random number from 0 up to 1, drawn anew for each row."""
        return sa.func.random()

    def statistic(self, metric: str, value: Sql, kind: Kind) -> Sql | None:
        """The aggregate for one of GX's metrics, where GX's own is inexact or slow."""
        return None

    def at_shares(self, value: Sql, shares: Sequence[float]) -> Sql | None:
        """An aggregate that lists, exactly, the first value that reaches each share. With None, windows rank them."""
        return None

    def microseconds(self, value: Sql, kind: Kind) -> Sql:
        """A time since 1970, or a duration. A time without a zone counts as UTC's."""
        is_known = kind in TIMES or (kind == "duration" and self.has_durations)
        if is_known and (counted := self.in_microseconds(value, kind)) is not None:
            return counted
        raise CannotEvaluate(
            f"{self.name} cannot compute with {kind} values as times or durations. "
            "Convert the column to times, or compute the value, in a SqlQuery."
        )

    def in_microseconds(self, value: Sql, kind: Kind) -> Sql | None:
        """The database's way to `microseconds`, for a kind that has them."""
        return None

    def in_utc(self, instant: Sql) -> Sql:
        """As a clock in UTC shows it, whatever the session's zone."""
        return sa.func.timezone(UTC_ZONE, instant)

    def part_of_time(self, part: str, time: Sql, kind: Kind) -> Sql:
        return sa.cast(sa.extract(part, self.in_utc(time) if kind == "aware time" else time), sa.Integer)

    # Text

    def as_text(self, value: Sql) -> Sql:
        return sa.cast(value, sa.String)

    def length(self, text: Sql) -> Sql:
        return sa.func.length(text)

    def substring(self, text: Sql, start: Sql | int, length: Sql | int | None = None) -> Sql:
        """`start` counts from 1, and may lie outside the text."""
        return sa.func.substr(text, start, *([] if length is None else [length]), type_=sa.TEXT)

    def in_case(self, case: str, text: Sql) -> Sql:
        """`case` is "lower" or "upper"."""
        return sa.func.lower(text) if case == "lower" else sa.func.upper(text)

    def stripped(self, text: Sql) -> Sql:
        return sa.func.trim(text, WHITE_SPACE)

    def holds(self, test: str, text: Sql, part: str) -> Sql | None:
        """`test` is "startswith", "endswith" or "contains". None where `substr` and `replace` can tell."""
        return None

    def search(self, text: Sql, pattern: str) -> Sql | None:
        """True where Python would find the regex. None leaves it to the database's own."""
        return None

    def like(self, text: Sql, pattern: str, escape: str | None) -> Sql | None:
        """None where LIKE heeds letter case."""
        if escape is None and "\\" in pattern and not self.backslash_escapes_in_like:
            raise CannotEvaluate("Databases differ on what a backslash in a LIKE pattern means. Give `escape` too.")
        return None

    # GX's statements

    def comparing(self, test: Comparison, values: list[Any], kind: Kind | None) -> list[Any]:
        """The values to compare `test.left` with, which this may change to suit them."""
        return values

    def bind(self, test: Comparison, values: list[Any], common_type: SqlType | None) -> None:
        if isinstance(written := test.right, sa.BindParameter) and (common_type is not None or not values):
            bound = sa.bindparam(
                None, values if written.expanding else values[0], common_type, expanding=written.expanding
            )
            bound.expand_op, test.right = written.expand_op, bound


def write_in(test: Comparison, literals: Sequence[str]) -> None:
    """In place of the values that it would bind."""
    listed = ", ".join(literals)
    test.right = sa.literal_column(f"({listed})" if getattr(test.right, "expanding", False) else listed)


def chance_from(integer: Sql) -> Sql:
    """For a database whose random numbers are integers of any sign."""
    return sa.func.abs(integer % sa.literal_column("1000000000")) * sa.literal_column("1e-9")


def has_nanoseconds(values: Sequence[object]) -> bool:
    """A bound time loses them."""
    return any(getattr(value, "nanosecond", 0) for value in values)


@cache
def cased_letters() -> str:
    """No plane past the second has letters with a case."""
    return "".join(letter for letter in map(chr, range(0x20000)) if letter.lower() != letter.upper())


def miscased(case: str, letters: str, changed: str) -> str:
    """The letters whose case a database has `changed` otherwise than Python does."""
    return "".join(old for old, new in zip(letters, changed, strict=True) if new != getattr(old, case)())


class Mixed(sa.TypeDecorator[Any]):
    """Values of several types, each sent as it is."""

    impl = sa.types.NullType
    cache_ok = True

    def literal_processor(self, dialect: sa.Dialect) -> Callable[[object], str]:
        def written(value: object) -> str:
            literal = sa.literal(value)
            # The statement's compiler escapes what this gives, so text must not pass through another.
            if isinstance(value, str) and (quoted := literal.type.literal_processor(dialect)):
                return quoted(value)
            return str(literal.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))

        return written
