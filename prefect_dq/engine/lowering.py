"""Spells out times, rounding, defaults and a rule's tolerance as plain arithmetic, so all backends compute alike.

Times and durations become counts of microseconds. Floats are the same on every backend, and its own `round` is not.
"""

import re
from collections.abc import Callable
from functools import reduce
from itertools import islice

import pandas as pd
from attrs import evolve, frozen

from prefect_dq.engine import conditions as form
from prefect_dq.engine.conditions import Arithmetic, Choice, Compare, Condition, Function, Name, Term, Value
from prefect_dq.model.errors import CannotEvaluate
from prefect_dq.model.kinds import (
    ISO_TIME,
    NUMBERS,
    TIMES,
    Kind,
    comparable,
    kind_of_value,
    other_spellings,
    require_comparable,
)

# How far rounding may move a result, as a share of the numbers that went into it: a few units in the last place.
_NOISE = 2.0**-50
_FLOAT32_WEIGHT = 2.0**27  # a 4-byte float is rounded as a number this much larger would be
_FINITE = 1e300
_MOST_NODES = 20_000
_MOST_RESPELT = 400  # each time has some forty spellings, and a statement takes only so many values
MICROSECONDS_A_DAY = 86_400 * 10**6
_MICROSECONDS = {"total_seconds": 1e6, "days": float(MICROSECONDS_A_DAY)}
FRACTIONS = ("float", "float32", "decimal")
# pandas takes "1,5 hours" and "1 5 hours" for 15 hours, and the month of "P1M" for a minute.
MISREAD_DURATION = re.compile(r"\d[, ]+\d|^-?P[^T]*M")
_CLOCK = re.compile(r"\d\d?:\d\d[\d:.+-]*")
_MOMENTS = (*TIMES, "naive and aware")  # the last is a time whose zone only its cells tell
_TIMED = (*_MOMENTS, "duration")
# What arithmetic gives, where a time or a duration takes part.
_RESULTS = {
    ("time", "-", "time"): "duration",
    ("duration", "/", "duration"): "number",
    **dict.fromkeys([("time", "+", "duration"), ("time", "-", "duration"), ("duration", "+", "time")], "time"),
    **{("duration", symbol, "duration"): "duration" for symbol in "+-%"},
    **{("duration", symbol, "number"): "duration" for symbol in "*/"},
    ("number", "*", "duration"): "duration",
}


@frozen
class _Amount:
    term: Term
    kind: Kind
    absent: tuple[Condition, ...] = ()  # if one of these is true, a null in the data makes the term null
    size: Term | None = None  # if the term may be rounded, how large the numbers are that went into it

    @property
    def magnitude(self) -> Term:
        return self.size or Function("abs", self.term)

    @property
    def carries_rounding(self) -> bool:
        """Of numbers larger than itself."""
        return self.magnitude != Function("abs", self.term)

    @property
    def sort(self) -> str:
        if self.kind in _MOMENTS:
            return "time"
        return "number" if self.kind in (*NUMBERS, "boolean", "other") else self.kind


@frozen
class Lowering:
    """`time_kind_of` tells which times a column of text spells, if any.

    In a rule, computed floats are equal within rounding, and a test that cannot be computed is false.
    """

    kind_of: Callable[[str], Kind]
    time_kind_of: Callable[[str], Kind | None]
    is_rule: bool = False

    def lowered(self, condition: Condition) -> Condition:
        if isinstance(condition, form.All | form.AnyOf):
            return type(condition)(tuple(map(self.lowered, condition.parts)))
        test = condition.part if isinstance(condition, form.Not) else condition
        if not self._computes(test):
            self._require_years(test)
            return condition
        found = self._test(test, test is not condition)
        if next(islice(form.nodes_in(found), _MOST_NODES, None), None):
            raise CannotEvaluate("The row condition nests round, %, / and defaults too deeply, or lists too much.")
        return found

    def _require_years(self, test: Condition) -> None:
        match test:
            case Compare(_, Name(name), Value(value)):
                values: tuple[object, ...] = (value,)
            case form.Among(Name(name), values):
                pass
            case _:
                return
        if any(map(lacks_year, values)) and self.kind_of(name) in TIMES:
            raise CannotEvaluate(
                f"The row condition compares the times in {name!r} with text that has no year. "
                'Write it as "2026-03-01 09:00", or compare .dt.hour with a number.'
            )

    def _computes(self, test: Condition) -> bool:
        """In a rule, text that is ranked against a time or a column is read as times, or "9" would come after "10"."""
        if any(isinstance(node, Arithmetic | Function | form.Round | form.Coalesce) for node in form.nodes_in(test)):
            return True
        return isinstance(test, Compare) and self._ranks_times_in_text(test)

    def _ranks_times_in_text(self, test: Compare) -> bool:
        if not self.is_rule or test.operator == "==":
            return False
        if not isinstance(test.left, Name | form.Coalesce):
            return False
        if isinstance(test.right, Value) and not re.fullmatch(ISO_TIME, str(test.right.value)):
            return False
        kinds = set(map(self.kind_of, form.columns_in(test)))
        return "text" in kinds and kinds <= {"text", "other", *TIMES}

    # Tests

    def _test(self, test: Condition, negated: bool) -> Condition:
        sides: list[_Amount]
        match test:
            case form.IsNull(term):
                x = self._amount(term)
                if negated:  # what cannot be computed is neither null nor not null
                    return form.Not(form.IsNull(x.term))
                return form.AnyOf(x.absent) if self.is_rule and x.absent else form.IsNull(x.term)
            case form.TextTest(_, term, _):
                sides = [self._amount(term)]
                test = evolve(test, term=sides[0].term)
            case form.Among(term, values):
                x, *listed = sides = self._alike(term, *map(Value, values))
                if self.is_rule and x.size and listed:
                    test = form.AnyOf(tuple(self._compared("==", x, one) for one in listed))
                else:
                    test = form.Among(x.term, tuple(one.term.value for one in listed if isinstance(one.term, Value)))
            case Compare(symbol, left, right):
                sides = self._alike(left, right, timed=self._ranks_times_in_text(test))
                test = self._compared(symbol, *sides)
        test = form.Not(test) if negated else test
        if not self.is_rule:
            return test
        finite = (Compare("<", side.size, Value(_FINITE)) for side in sides if side.size)
        return form.Settled(form.All((test, *finite)), tuple(null for side in sides for null in side.absent))

    def _compared(self, symbol: str, left: _Amount, right: _Amount) -> Condition:
        sizes = [side.size for side in (left, right) if side.size]
        if not (self.is_rule and sizes):
            return Compare(symbol, left.term, right.term)
        if isinstance(right.term, Value):
            right = evolve(right, term=Value(float(comparable(right.term.value, "float"))))
        slack = Arithmetic("*", reduce(_sum, sizes), Value(_NOISE))
        if symbol == "==":
            return Compare("<=", Function("abs", Arithmetic("-", left.term, right.term)), slack)
        ahead, behind = (left, right) if symbol in (">", "<=") else (right, left)
        return Compare("<=" if "=" in symbol else ">", Arithmetic("-", ahead.term, behind.term), slack)

    def _alike(self, *terms: Term, timed: bool = False) -> list[_Amount]:
        """Terms that are compared, or stand in for each other. Beside a time or a duration, text is one too."""
        amounts = [self._amount(term, timed) for term in terms]
        is_open = isinstance(terms[0], Arithmetic) and amounts[0].kind == "other" and amounts[-1].kind == "text"
        if not timed and (is_open or any(x.kind in _TIMED for x in amounts)):
            return self._alike(*terms, timed=True)
        if timed or (self.is_rule and not isinstance(terms[-1], Value)):
            require_comparable(*(x.kind for x in amounts))
        return amounts

    # Terms

    def _amount(self, term: Term, timed: bool = False) -> _Amount:
        """If `timed`, text stands for a time or a duration."""
        match term:
            case Name(name):
                kind, absent = self.kind_of(name), (form.IsNull(term),)
                if timed and kind in ("text", "other"):
                    kind = self.time_kind_of(name) or "naive and aware"
                if kind == "float32":
                    return _Amount(term, kind, absent, Arithmetic("*", Function("abs", term), Value(_FLOAT32_WEIGHT)))
                is_known = kind != "naive and aware"
                return _Amount(
                    form.Microseconds(name, kind, self.is_rule and is_known) if kind in _TIMED else term, kind, absent
                )
            case Value(value):
                return _constant(_time_in(value) if timed and isinstance(value, str) else value)
            case Arithmetic(symbol, left, right):
                sides = [self._amount(side, timed) for side in (left, right)]
                if not timed and symbol in "+-" and any(x.kind in (*_TIMED, "text") for x in sides):
                    return self._amount(term, timed=True)
                return self._arithmetic(symbol, *sides)
            case form.Round(inner, digits):
                return self._rounded(self._amount(inner), digits)
            case form.Coalesce(terms):
                return reduce(_or_else, self._alike(*terms, timed=timed))
            case Function("total_seconds" | "days" as unit, inner):
                x = self._amount(inner, timed=True)
                if x.kind != "duration":
                    raise CannotEvaluate(f"The row condition takes .dt.{unit} of what is no duration. Subtract times.")
                count = self._arithmetic("/", evolve(x, kind="float"), _constant(_MICROSECONDS[unit]))
                return evolve(count, term=Function("floor", count.term)) if unit == "days" else count
            case Function("abs", inner):
                x = self._amount(inner, timed)
                if x.sort == "time":
                    raise CannotEvaluate("The row condition takes abs() of a time. Subtract another time first.")
                return evolve(x, term=Function("abs", x.term))
            case Function(name, inner):
                x = self._amount(inner)
                kind = "text" if name in ("lower", "upper", "strip") else "integer"
                return _Amount(Function(name, inner if isinstance(inner, Name) else x.term), kind, x.absent)
        raise TypeError(term)

    def _arithmetic(self, symbol: str, a: _Amount, b: _Amount) -> _Amount:
        kind = _kind_of_result(symbol, a, b)
        divisor = b.term
        if self.is_rule and symbol in "/%" and form.may_be_zero(divisor):
            divisor = Function("nonzero", divisor)
        term, absent = Arithmetic(symbol, a.term, divisor), a.absent + b.absent
        is_exact = kind == "integer" or (kind in _TIMED and symbol in "+-%" and not (a.size or b.size))
        if is_exact:
            return _Amount(term, kind, absent)
        if symbol in "+-":  # a small difference of large numbers carries their rounding
            return _Amount(term, kind, absent, _sum(a.magnitude, b.magnitude))
        if symbol == "%" and self.is_rule:  # so that 0.15 % 0.05 is 0, and not just under 0.05
            quotient = self._arithmetic("/", a, b)
            times = Function("floor", _sum(quotient.term, Arithmetic("*", quotient.magnitude, Value(_NOISE))))
            term = Arithmetic("-", a.term, Arithmetic("*", b.term, times))
            size = Arithmetic("*", quotient.magnitude, Function("abs", b.term))
            return _Amount(term, kind, absent, _sum(size, Function("abs", term)))
        sizes: list[Term] = []
        if a.carries_rounding:
            sizes.append(Arithmetic(symbol, a.magnitude, Function("abs", divisor)))
        if b.carries_rounding and symbol == "*":
            sizes.append(Arithmetic("*", Function("abs", a.term), b.magnitude))
        elif b.carries_rounding:  # a divisor that only rounding keeps from 0 is 0, or the result would equal anything
            ratio = Arithmetic("/", b.magnitude, Function("abs", divisor))
            sound = Choice(Compare("<", ratio, Value(0.25 / _NOISE)), ratio, Value(0.0), "float")
            sizes.append(Arithmetic("*", Function("abs", term), Function("nonzero", sound)))
        return _Amount(term, kind, absent, reduce(_sum, sizes) if sizes else Function("abs", term))

    def _rounded(self, x: _Amount, digits: int) -> _Amount:
        """Halves go away from zero, and 2.675 is a half, though its float is just under one."""
        if x.sort != "number":
            raise CannotEvaluate(f"The row condition rounds {x.kind} values, where it needs numbers.")
        if x.kind == "integer" and digits >= 0:
            return x
        up, down = ("*", "/") if digits >= 0 else ("/", "*")
        scale = Value(10.0 ** abs(digits))
        nudge: Term = Arithmetic("*", x.magnitude, Value(_NOISE * 10.0**digits))
        nudge = Choice(Compare("<", nudge, Value(0.25)), nudge, Value(0.0), "float")
        steps = Function("floor", _sum(_sum(Arithmetic(up, Function("abs", x.term), scale), nudge), Value(0.5)))
        size = Arithmetic(down, steps, scale)
        sign = Choice(Compare("<", x.term, Value(0)), Value(-1.0), Value(1.0), "float")
        return _Amount(Arithmetic("*", sign, size), "float", x.absent, size)


def lacks_year(time: object) -> bool:
    """pandas takes "09:00" for today and "Jan 5" for the year 1. Its "now" would go stale in a plan that is kept."""
    return isinstance(time, str) and not re.search(r"\d{4}", _CLOCK.sub("", time))


def kind_of_time(text: str | None) -> Kind | None:
    """Which times a column spells, going by its first ISO text."""
    return None if text is None else "aware time" if re.findall(ISO_TIME, text)[0] else "naive time"


def _sum(left: Term, right: Term) -> Term:
    return Arithmetic("+", left, right)


def _kind_of_result(symbol: str, a: _Amount, b: _Amount) -> Kind:
    kinds = {a.kind, b.kind}
    if kinds.isdisjoint(_TIMED):
        if kinds <= {"integer", "boolean"} and symbol != "/":
            return "integer"
        return "other" if kinds == {"other"} else "float"
    is_negation = symbol == "-" and a.term == Value(0) and b.kind == "duration"
    match "duration" if is_negation else _RESULTS.get((a.sort, symbol, b.sort)):
        case "time":
            return a.kind if a.sort == "time" else b.kind
        case "duration":
            require_comparable(*kinds.intersection(TIMES))
            return "duration"
        case "number":
            return "float"
    raise CannotEvaluate(
        f"The row condition computes {a.sort} {symbol} {b.sort}, which has no meaning. Text counts as a time there, "
        'and a duration is written as "3 hours". In a file, one stray word makes a whole column of numbers text.'
    )


def _or_else(first: _Amount, default: _Amount) -> _Amount:
    """Only a null in the data gives way to the default. What cannot be computed stays so."""
    if not first.absent:
        return first
    require_comparable(first.kind, default.kind)
    kinds = {first.kind, default.kind}
    kind = default.kind if first.kind == "other" else first.kind
    if first.sort == default.sort == "number":
        kind = "integer" if kinds == {"integer"} else "float"
    is_null = form.AnyOf(first.absent)
    term = Choice(is_null, default.term, first.term, kind if kind in ("text", "integer") else "float")
    absent = (form.All((is_null, form.AnyOf(default.absent))),) if default.absent else ()
    if first.size or default.size:
        return _Amount(term, kind, absent, Choice(is_null, default.magnitude, first.magnitude, "float"))
    return _Amount(term, kind, absent, None if kinds.isdisjoint(FRACTIONS) else Function("abs", term))


def _constant(value: object) -> _Amount:
    kind = kind_of_value(value)
    if kind == "duration":
        return _Amount(Value(pd.Timedelta(value) / pd.Timedelta(microseconds=1)), kind)
    if kind in TIMES:
        return _Amount(Value(float(pd.Timestamp(value).as_unit("us").asm8.view("int64"))), kind)
    return _Amount(Value(value), kind)


def _time_in(text: str) -> object:
    try:
        if re.fullmatch(ISO_TIME, text):
            return pd.Timestamp(text)
        # pandas would take a bare number for nanoseconds.
        if re.match(r"\D*\d.*[A-Za-z:]", text) and not MISREAD_DURATION.search(text):
            return pd.Timedelta(text)
    except (ValueError, OverflowError):
        pass
    raise CannotEvaluate(
        'The row condition has text where it needs a time or a duration. Write it as "2026-03-01" or "3 hours".'
    )


# Times in columns of text.


def with_times_in_any_spelling(
    condition: Condition, is_text: Callable[[str], bool], reads_times: bool = False
) -> Condition:
    """A column of text, as in a CSV file, may spell a time otherwise than the condition does.

    The order of text says nothing of times with zones. Only a backend that `reads_times` in text is asked about those.
    """
    match condition:
        case form.All(parts) | form.AnyOf(parts):
            return type(condition)(tuple(with_times_in_any_spelling(part, is_text, reads_times) for part in parts))
        case form.Not(part):
            return form.Not(with_times_in_any_spelling(part, is_text, reads_times))
        case form.Among(Name(name) as term, values) if len(values) <= _MOST_RESPELT:
            if (others := [text for value in values for text in other_spellings(value)]) and is_text(name):
                return form.Among(term, (*values, *others))
        case Compare(symbol, Name(name) as term, Value(str(text))):
            if (time := re.fullmatch(ISO_TIME, text)) and is_text(name):
                if symbol == "==":
                    return form.Among(term, (text, *other_spellings(text)))
                if not time[1]:
                    later = _later(term, text, strictly=symbol in (">", "<="))
                    return later if symbol[0] == ">" else form.Not(later)
                if not reads_times:
                    raise CannotEvaluate(
                        f"The row condition ranks the text in {name!r} against a time with a time zone, which only "
                        "frames and files can do. Convert the column to times first."
                    )
                return Compare(symbol, term, Value(_time_in(text)))
    return condition


def _later(term: Term, time: str, strictly: bool) -> Condition:
    """By the order of text alone: past the time's longest spelling, or from its shortest, after a T or a space."""
    day, clock = time[:10], time[11:]
    clock = clock + "00:00:00.000000000"[len(clock) :] if strictly else clock.rstrip("0:.")
    if not clock:
        return Compare(">=", term, Value(day))
    with_t, spaced = (Compare(">" if strictly else ">=", term, Value(day + gap + clock)) for gap in "T ")
    return form.AnyOf((with_t, form.All((spaced, Compare("<", term, Value(f"{day}T"))))))
