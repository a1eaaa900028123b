"""A Spark frame's columns as checks must see them, and row conditions on them."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from pyspark.sql import Column, DataFrame, functions, types

from prefect_dq.dialects.base import WHITE_SPACE
from prefect_dq.dialects.regex import PCRE, spelt
from prefect_dq.engine import conditions as form
from prefect_dq.engine.pushdown.dataset import as_integer_if_whole, may_hold
from prefect_dq.engine.pushdown.translation import Translation
from prefect_dq.model.errors import CannotEvaluate
from prefect_dq.model.kinds import ISO_TIME, NUMBERS, TIMES, Kind, comparable, require_comparable

_KINDS: dict[type, Kind] = {
    types.IntegralType: "integer",
    types.DoubleType: "float",
    types.FloatType: "float32",
    types.DecimalType: "decimal",
    types.BooleanType: "boolean",
    types.StringType: "text",
    types.BinaryType: "bytes",
    types.DateType: "date",
    types.TimestampType: "naive time",
    types.TimestampNTZType: "naive time",
}
_WIDE = types.DecimalType(38, 0)


def kind_of(declared: types.DataType) -> Kind:
    return next((kind for base, kind in _KINDS.items() if isinstance(declared, base)), "other")


def fields_of(struct: types.StructType, parent: str = "") -> Iterator[tuple[str, types.DataType]]:
    """Each column and nested field with its type, named as GX names them."""
    for field in struct.fields:
        path = parent + (quoted(field.name) if "." in field.name else field.name)
        yield path, field.dataType
        if isinstance(field.dataType, types.StructType):
            yield from fields_of(field.dataType, f"{path}.")


def as_frames_hold_it(frame: DataFrame) -> DataFrame:
    """NaN is null, and text has no collation under which "A" would equal "a"."""
    repeats = Counter(frame.columns)
    fields = [field for field in frame.schema.fields if repeats[field.name] == 1 and _differs(field.dataType)]
    return frame.withColumns({field.name: _plain(frame[quoted(field.name)], field.dataType) for field in fields})


def _differs(declared: types.DataType) -> bool:
    if isinstance(declared, types.StructType):
        return any(_differs(field.dataType) for field in declared.fields)
    is_collated = isinstance(declared, types.StringType) and declared != types.StringType()
    return is_collated or isinstance(declared, types.FloatType | types.DoubleType)


def _plain(column: Column, declared: types.DataType) -> Column:
    if isinstance(declared, types.StringType):
        return functions.collate(column, "UTF8_BINARY")
    if not isinstance(declared, types.StructType):
        return functions.when(~functions.isnan(column), column)
    for field in declared.fields:
        if _differs(field.dataType):
            column = column.withField(quoted(field.name), _plain(column[field.name], field.dataType))
    return column


def search(text: Column, regex: str) -> Column:
    return text.rlike(spelt(regex, PCRE))


def numbered(stem: str, columns: Sequence[object]) -> list[str]:
    """The names that `aliased` gives them."""
    return [f"{stem}_{at}" for at in range(len(columns))]


def aliased(stem: str, columns: Sequence[Column]) -> list[Column]:
    return [column.alias(name) for column, name in zip(columns, numbered(stem, columns), strict=True)]


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


class Operand(NamedTuple):
    column: Column
    declared: types.DataType

    @property
    def kind(self) -> Kind:
        return kind_of(self.declared)

    @property
    def zoned_kind(self) -> Kind:
        """Spark's timestamps are instants, which it shows without a zone, so a suite may write them either way."""
        return "aware time" if isinstance(self.declared, types.TimestampType) else self.kind

    def exact(self) -> Column:
        """The numbers, in a type in which they add up without overflow."""
        if self.kind not in (*NUMBERS, "boolean"):
            raise CannotEvaluate("The column holds no numbers, so it has no sum, mean or spread. Store numbers in it.")
        return self.column.cast(_WIDE) if self.kind in ("integer", "boolean") else self.column

    def time_spelt(self, declared: types.DataType) -> Column:
        """Null for text that is no ISO time."""
        text = functions.translate(self.column, "/", "-")
        return functions.when(text.rlike(rf"\A{ISO_TIME}\z"), text.try_cast(declared))

    def nanoseconds(self) -> Column:
        """What ISO text spells past the microseconds, at which Spark cuts it off."""
        return functions.rpad(functions.regexp_extract(self.column, r"\.\d{6}(\d{1,3})", 1), 3, "0").cast("int")

    def spells_zone(self) -> Column:
        return functions.regexp_extract(functions.translate(self.column, "/", "-"), ISO_TIME, 1) != ""

    def as_times(self, kind: Kind) -> "Operand":
        is_aware = kind == "aware time"
        declared = types.TimestampType() if is_aware else types.TimestampNTZType()
        time = self.time_spelt(declared)
        refusal = functions.raise_error("A time with a time zone is compared with one that has none.")
        is_other_clock = time.isNotNull() & (self.spells_zone() != is_aware)
        return Operand(functions.when(is_other_clock, refusal).otherwise(time), declared)

    def microseconds(self, kind: Kind, lenient: bool) -> Column:
        """Since 1970. `kind` is that of the times which text spells."""
        if self.kind not in ("text", *TIMES):
            raise CannotEvaluate("Spark computes only with times and ISO text as times. Cast the column to times.")
        time = self.as_times(kind) if self.kind == "text" else self
        if isinstance(time.declared, types.TimestampType):
            count = functions.unix_micros(time.column)
        else:
            since = functions.lit("1970-01-01").cast(types.TimestampNTZType())
            count = functions.timestamp_diff("MICROSECOND", since, time.column.cast(types.TimestampNTZType()))
        refusal = functions.when(self.column.isNotNull(), functions.raise_error("A column holds text that is no time."))
        return count if lenient else functions.coalesce(count, refusal)

    def comparable(self, value: object) -> object:
        try:
            return comparable(value, self.kind)
        except CannotEvaluate:
            return comparable(value, self.zoned_kind)

    def literal(self, value: object) -> Column:
        """Spark would compare an integer as a float, and move a time without a zone by this process's offset."""
        if self.kind == "integer":
            value = as_integer_if_whole(value)
        if isinstance(value, Decimal) and not abs(value) < 10**38:
            value = float(value)
        if isinstance(value, datetime) and not isinstance(self.declared, types.TimestampType):
            return functions.lit(value.isoformat()).cast(types.TimestampNTZType())
        return functions.lit(value)

    def among(self, values: Iterable[object]) -> Column:
        return self.column.isin([self.literal(value) for value in values if self.may_hold(value)])

    def may_hold(self, value: object) -> bool:
        """Spark would cast the column to suit one value of another type, or one float among integers."""
        stays_float = isinstance(as_integer_if_whole(value), float)
        return may_hold(self.kind, value) and not (self.kind == "integer" and stays_float)

    def compare_to(self, symbol: str, other: "Operand") -> Column:
        compare: Callable[[Column, Column], Column] = form.COMPARISONS[symbol]
        approximate = compare(self.column, other.column)
        if {self.kind, other.kind} != {"integer", "float"}:
            return approximate
        # Integers past 2**53 share a float with their neighbours.
        exact = compare(self.column.try_cast("long"), other.column.try_cast("long"))
        return functions.when(self.column == other.column, exact).otherwise(approximate)

    def compare_by_value(self, symbol: str, other: "Operand") -> Column:
        """Two texts that spell times are ordered as times, unless they have more digits than Spark's do."""
        plain = self.compare_to(symbol, other)
        if symbol in ("==", "!=") or not self.kind == other.kind == "text":
            return plain
        times = form.COMPARISONS[symbol](*(x.time_spelt(types.TimestampType()) for x in (self, other)))
        both = functions.concat(self.column, other.column)
        are_alike = both.contains(":") & ~both.rlike(r"\.\d{7}") & (self.spells_zone() == other.spells_zone())
        return functions.coalesce(functions.when(are_alike, times), plain)


class SparkTranslation(Translation[Column]):
    def __init__(self, operand: Callable[[str], Operand]) -> None:
        self._operand = operand

    def matches(self, condition: form.Condition) -> Column:
        """A bare column is compared as exactly as in an expectation."""
        match condition:
            case form.Among(form.Name(name), values):
                x = self._operand(name)
                return x.among(map(x.comparable, values))
            case form.Compare(symbol, form.Name(name), form.Value(value)):
                x = self._operand(name)
                return self.compare(symbol, x.column, x.literal(x.comparable(value)))
            case form.Compare(symbol, form.Name(name), form.Name(other)):
                x, y = self._operand(name), self._operand(other)
                require_comparable(x.kind, y.kind)
                return x.compare_by_value(symbol, y)
        return super().matches(condition)

    def _term(self, term: form.Term) -> tuple[Column, Kind]:
        match term:
            case form.Function("strip", inner):
                return functions.btrim(self._typed(inner, ("text",)), functions.lit(WHITE_SPACE)), "text"
            case form.Arithmetic(symbol, left, right):
                return _computed(symbol, self._number(left), self._number(right))
            case form.Function("abs", inner):
                number, kind = self._number(inner)
                return functions.abs(number), kind
            case form.Function("floor", inner):
                return _floor(self._number(inner)[0]), "float"
            case form.Function("nonzero", inner):
                number, kind = self._number(inner)
                return functions.when(number != 0, number), kind
            case form.Microseconds(name, kind, lenient):
                return self._operand(name).microseconds(kind, lenient).cast("double"), "float"
            case form.Choice(test, then, otherwise, kind):
                first, second = (
                    self._typed(one, ("text",)) if kind == "text" else self._number(one)[0] for one in (then, otherwise)
                )
                return self.case((self.matches(test), first), otherwise=second), kind
        return super()._term(term)

    def _number(self, term: form.Term) -> tuple[Column, Kind]:
        """As on a frame, integers stay exact and the rest are floats."""
        number, kind = self._numeric(term, (*NUMBERS, "boolean"))
        return (number.cast(_WIDE), kind) if kind == "integer" else (number.cast("double"), "float")

    def case(self, *branches: tuple[Column, Column], otherwise: Column) -> Column:
        for test, value in reversed(branches):
            otherwise = functions.when(test, value).otherwise(otherwise)
        return otherwise

    def function(self, name: str) -> Callable[..., Column]:
        function: Callable[..., Column] = getattr(functions, name)
        return function

    def column(self, name: str) -> tuple[Column, Kind]:
        x = self._operand(name)
        return x.column, x.kind

    def literal(self, value: object) -> Column:
        return functions.lit(value)

    def is_null(self, subject: Column) -> Column:
        return subject.isNull()

    def among(self, subject: Column, values: list[object]) -> Column:
        return subject.isin(values)

    def search(self, subject: Column, regex: str) -> Column:
        return search(subject, regex)

    def part_of_time(self, part: str, subject: Column) -> Column:
        return self.function(part)(subject)


def _computed(symbol: str, a: tuple[Column, Kind], b: tuple[Column, Kind]) -> tuple[Column, Kind]:
    """A remainder has the divisor's sign, and NaN is null."""
    is_whole = symbol != "/" and a[1] == b[1] == "integer"
    left, right = (number if is_whole else number.cast("double") for number, _ in (a, b))
    divisor = functions.when(right != 0, right)
    if symbol == "/":
        result = functions.when(right == 0, left * math.inf).otherwise(left / divisor)
    elif symbol == "%":
        result = (left % divisor + divisor) % divisor
    else:
        result = form.ARITHMETIC[symbol](left, right)
    return (result, "integer") if is_whole else (functions.nanvl(result, functions.lit(None)), "float")


def _floor(number: Column) -> Column:
    """Spark's own gives a long, which a large float does not fit."""
    return functions.when(functions.abs(number) < 1e18, functions.floor(number).cast("double")).otherwise(number)
