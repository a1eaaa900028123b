"""MySQL and MariaDB."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from decimal import Decimal
from functools import cached_property
from math import copysign, isinf
from typing import Any, ClassVar

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from prefect_dq.dialects.arrow import Export, Survey
from prefect_dq.dialects.base import (
    BECOMES_TWO_LETTERS,
    EXTREMES,
    ONE,
    QUOTED,
    REFUSALS,
    ZERO,
    Comparison,
    Dialect,
    Kinds,
    cased_letters,
    miscased,
)
from prefect_dq.dialects.regex import PCRE, longest_safe_text, required_characters, spelt
from prefect_dq.dialects.server import Described, Sql, SqlType
from prefect_dq.model.kinds import TIMES, Kind

# The type codes of the wire protocol. Text and bytes share theirs.
_TYPES: dict[int, Any] = (
    {1: mysql.TINYINT, 2: mysql.SMALLINT, 3: mysql.INTEGER, 8: mysql.BIGINT, 9: mysql.MEDIUMINT, 13: mysql.YEAR}
    | {4: mysql.FLOAT, 5: mysql.DOUBLE, 16: mysql.BIT, 245: mysql.JSON, 246: mysql.DECIMAL}
    | {7: mysql.TIMESTAMP, 10: sa.DATE, 11: mysql.TIME, 12: mysql.DATETIME}
    | {15: mysql.VARCHAR, 253: mysql.VARCHAR, 254: mysql.CHAR}
    | dict.fromkeys(range(249, 253), mysql.TEXT)
)
_CASED = r"[\p{Lu}\p{Ll}\p{Lt}]"
# A sigma that ends a word has a small letter of its own. Python looks past marks and the like to tell.
_FINAL_SIGMA = rf"(?<={_CASED})Σ(?!{_CASED})"
_MARK = r"[\p{M}\p{Lm}\p{Sk}\p{Cf}'.:\x{b7}\x{2018}\x{2019}]"
_UNCLEAR_SIGMA = rf"{_MARK}Σ|Σ{_MARK}++{_CASED}"
_REGEX_GAVE_UP = (3698, 3699)  # past MySQL's regexp_stack_limit or regexp_time_limit
_MODES_THAT_CHANGE_VALUES = ("PAD_CHAR_TO_FULL_LENGTH", "EMPTY_STRING_IS_NULL")
_ALL_ROWS = 2**64 - 1  # under a lower sql_select_limit, a result is cut short without a word


class MySql(Dialect):
    extra = "mysql"
    drivers = ("MySQLdb", "pymysql")
    timeout_codes = (1969, 3024)
    outage_codes = (1053, 1205, 1213, 1317, 1412, 1927)
    tokens = re.compile(rf"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|#[^\n]*|{QUOTED}|;""", re.DOTALL)
    failure_ends_transaction = False
    columns_in_a_statement = 2500
    exact_hinders_index = True
    nested_with_sees_outer = False
    own_kinds: ClassVar[Kinds] = {
        mysql.FLOAT: "float32",
        sa.Uuid: "text",
        (mysql.YEAR, mysql.BIT): "integer",
        sa.Time: "duration",
        (mysql.TINYBLOB, mysql.MEDIUMBLOB, mysql.LONGBLOB): "bytes",
    }

    # The server

    @property
    def name(self) -> str:
        return "mysql"

    def begin(self, undo: ExitStack) -> None:
        run = self.session.connection.execution_options(isolation_level="REPEATABLE READ").exec_driver_sql
        time_limit = "max_statement_time" if self._is_mariadb else "max_execution_time"
        names = ("sql_mode", "sql_select_limit", time_limit)
        before = dict(zip(names, run(f"SELECT @@{', @@'.join(names)}").one(), strict=True))
        modes = ",".join(mode for mode in before["sql_mode"].split(",") if mode not in _MODES_THAT_CHANGE_VALUES)
        wanted: dict[str, object] = {"sql_mode": modes, "sql_select_limit": _ALL_ROWS}
        if self.session.timeout:
            wanted[time_limit] = self.session.timeout if self._is_mariadb else self._timeout_in_milliseconds
        for name, value in wanted.items():
            if value != before[name]:
                undo.callback(run, _setting(name, before[name]))
                run(_setting(name, value))
        # The first read takes the snapshot. In an earlier one, a table that a loader then swaps in could look empty.
        run("START TRANSACTION READ ONLY")

    def query_types(self, rows: sa.FromClause, described: Described, text: str | None) -> list[SqlType]:
        charsets = sa.select(*(sa.func.charset(sa.func.min(sa.column(name))) for name, _ in described))
        found = self.session.connection.execute(charsets.select_from(rows).where(sa.false())).one()

        def type_of(description: Sequence[Any], charset: str) -> SqlType:
            made: Callable[..., SqlType] = _TYPES.get(description[1], sa.types.NullType)
            if made in (mysql.VARCHAR, mysql.CHAR, mysql.TEXT):
                return sa.BLOB() if charset == "binary" else made(length=description[3])
            return made(description[4], description[5]) if made is mysql.DECIMAL else made()

        return [type_of(description, charset) for (_, description), charset in zip(described, found, strict=True)]

    def survey(self, column: Sql, declared: SqlType) -> Survey:
        if isinstance(declared, mysql.FLOAT):  # which is sent with six digits only
            return Survey.settled(Export(column * sa.literal_column("1e0"), pa.float32()))
        if isinstance(declared, sa.Date | sa.DateTime):
            return Survey.text_if_any(_is_no_day(column), column, declared)
        if isinstance(declared, sa.Time):
            return Survey.settled(Export.as_text(column))
        return super().survey(column, declared)

    # Its SQL

    def or_null(self, column: Sql, kind: Kind) -> Sql:
        if kind not in TIMES:
            return column
        # In a branch of its own, the refusal would turn the times into text.
        refused = self.refusal("dq_zero_date", sa.func.to_days(column)) == ONE
        return sa.case((~_is_no_day(column), column), (refused, sa.null()))

    def misfit(self, column: Sql, kind: Kind, used_as: Kind = "other") -> Sql | None:
        return _is_no_day(column) if kind in TIMES else None

    def exact(self, column: Sql, declared: SqlType, kind: Kind) -> Sql:
        if isinstance(declared, mysql.YEAR):  # beside which 26 would be read as 2026
            return sa.cast(column, sa.Integer)
        if isinstance(declared, mysql.BIT):  # which is sent as bytes
            return sa.cast(column, mysql.BIGINT(unsigned=True))
        return self.as_text(column) if kind == "text" else column

    def window_key(self, value: Sql, kind: Kind) -> Sql:
        """A window sorts by the first kilobyte only."""
        return sa.func.sha2(value, sa.literal_column("256")) if kind in ("text", "bytes") else value

    def tie_breakers(self, key: Sql, kind: Kind) -> list[Sql]:
        """Beside a COUNT(DISTINCT), groups come from a sort, which reads only the first kilobyte too."""
        is_long = sa.func.length(key) > sa.literal_column("200")
        return [sa.case((is_long, self.window_key(key, kind)))] if kind in ("text", "bytes") else []

    def refusal(self, reason: str, subject: Sql) -> Sql:
        # An overflow's message quotes the expression. The subject keeps it from being worked out beforehand.
        return sa.literal_column(f"~0 + octet_length('{reason}')") + sa.func.isnull(subject)

    def reason_for(self, error: sa.exc.DBAPIError) -> str | None:
        gave_up = self.error_code(error.orig or error) in _REGEX_GAVE_UP
        return REFUSALS["dq_slow_regex"] if gave_up else super().reason_for(error)

    def as_float(self, number: Sql) -> Sql:
        return number.op("*", precedence=8, return_type=sa.Double)(sa.literal_column("1e0"))

    def infinite(self, sign: int) -> Sql:
        return sa.literal_column(repr(sign * sys.float_info.max))

    def chance(self) -> Sql:
        return sa.func.rand()

    def place_in_scan(self) -> Sql:
        """MariaDB numbers the rows of an unordered window in no order."""
        return sa.func.uuid_short()

    def in_microseconds(self, value: Sql, kind: Kind) -> Sql:
        return sa.func.timestampdiff(sa.literal_column("MICROSECOND"), sa.literal_column("'1970-01-01'"), value)

    def as_whole(self, integer: Sql) -> Sql:
        return sa.cast(integer, sa.Numeric(65, 0))

    def statistic(self, metric: str, value: Sql, kind: Kind) -> Sql | None:
        # Of exact numbers, a mean or a deviation has only four more digits. GX's `1.0 *` would make floats of them.
        if metric == "column.mean" and kind == "decimal":
            return sa.func.avg(value * sa.literal_column(f"1.{'0' * 16}"))
        if metric == "column.standard_deviation":
            return sa.func.stddev_samp(self.as_float(value))
        # A FLOAT is sent with six digits only.
        return EXTREMES[metric](self.as_float(value)) if metric in EXTREMES and kind == "float32" else None

    def as_text(self, value: Sql) -> Sql:
        return sa.cast(value, mysql.CHAR(charset="utf8mb4")).collate(self._exact_collation)

    def length(self, text: Sql) -> Sql:
        return sa.func.char_length(text)

    def in_case(self, case: str, text: Sql) -> Sql:
        convert, widening = getattr(str, case), BECOMES_TWO_LETTERS[case]
        ready = sa.func.replace(text, widening, convert(widening))
        unclear = f"[{miscased(case, cased_letters(), self._cased_by_server[case]).replace(widening, '')}\ud7ff]"
        if case == "lower":
            ready, unclear = sa.func.regexp_replace(ready, _FINAL_SIGMA, "ς"), f"{unclear}|{_UNCLEAR_SIGMA}"
        changed = sa.case(
            (sa.func.char_length(text) == sa.func.octet_length(text), super().in_case(case, text)),
            (_found(text, unclear), self.as_text(self.refusal("dq_letter_case", text))),
            else_=self._in_case(case, ready),
        )
        return self.as_text(changed)

    def stripped(self, text: Sql) -> Sql:
        return sa.func.regexp_replace(text, spelt(r"\A\s++|(?<!\s)\s++\Z", PCRE), "")

    def search(self, text: Sql, pattern: str) -> Sql:
        regex = spelt(pattern, PCRE)
        if not self._is_mariadb:
            return _found(text, regex)
        # Where MariaDB gives up, it only warns, and says "no match". Nothing else keeps this regex from matching.
        lacking = (rf"\A[^{character.strip('[]')}]*+\z" for character in required_characters(pattern))
        always = "|".join([*lacking, regex, r"\z"])
        gave_up = sa.and_(sa.func.char_length(text) > longest_safe_text(pattern), ~_found(text, always))
        cases = (_found(text, regex), ONE), (gave_up, self.refusal("dq_slow_regex", text)), (text.is_not(None), ZERO)
        return sa.case(*cases) == ONE

    def comparing(self, test: Comparison, values: list[Any], kind: Kind | None) -> list[Any]:
        """MySQL has no infinity."""
        if kind == "other":
            test.left = self.only_null(test.left)
        return [
            copysign(sys.float_info.max, value) if isinstance(value, float | Decimal) and isinf(value) else value
            for value in values
        ]

    def _in_case(self, case: str, text: Sql) -> Sql:
        newest = sa.cast(text, mysql.CHAR(charset="utf8mb4")).collate("utf8mb4_unicode_520_ci")
        return self.as_text(super().in_case(case, newest))

    @cached_property
    def _cased_by_server(self) -> Mapping[str, str]:
        both = (self._in_case(case, sa.literal(self._changeable(case))).label(case) for case in ("lower", "upper"))
        return dict(zip(("lower", "upper"), self.session.rows(sa.select(*both)).one(), strict=True))

    def _changeable(self, case: str) -> str:
        """MySQL drops the rest of a text at a letter that grows in bytes, such as Ⱥ. Here "?" stands for those."""
        return "".join(
            letter if self._is_mariadb or len(getattr(letter, case)().encode()) <= len(letter.encode()) else "?"
            for letter in cased_letters()
        )

    @cached_property
    def _exact_collation(self) -> str:
        if self._is_mariadb:
            return "utf8mb4_nopad_bin"
        version = self.driver.server_version_info
        return "utf8mb4_bin" if version and version < (8, 0, 17) else "utf8mb4_0900_bin"

    @property
    def _is_mariadb(self) -> bool:
        return getattr(self.driver, "is_mariadb", False)


def _setting(name: str, value: object) -> str:
    return f"SET SESSION {name} = {repr(value) if isinstance(value, str) else value}"


def _is_no_day(column: Sql) -> Sql:
    """0000-00-00, 2026-00-00 and 2026-02-30 can all be stored. IS NULL alone may take the first for null."""
    is_odd = sa.func.coalesce(sa.func.to_days(column), ZERO) < sa.literal_column("366")
    return is_odd & sa.cast(column, sa.Text).is_not(None)


def _found(text: Sql, regex: str) -> Sql:
    """RLIKE marks a regex as the database's own, where REGEXP is Python's and is yet to be spelt out."""
    return text.op("RLIKE", is_comparison=True, precedence=5)(sa.literal(regex))
