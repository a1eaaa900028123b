"""A parsed row condition as an expression of SQLAlchemy or Spark, which spell most of it alike."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING, Generic, TypeVar

from prefect_dq.engine import conditions as form
from prefect_dq.model.errors import CannotEvaluate
from prefect_dq.model.kinds import TIMES, Kind, comparable, kind_of_value, require_comparable

if TYPE_CHECKING:
    from pyspark.sql import Column

    from prefect_dq.dialects.server import Sql

Expression = TypeVar("Expression", "Sql", "Column")


class Translation(ABC, Generic[Expression]):
    @abstractmethod
    def function(self, name: str) -> Callable[..., Expression]:
        """One of length, lower, upper, trim, replace and substr."""

    @abstractmethod
    def column(self, name: str) -> tuple[Expression, Kind]: ...

    @abstractmethod
    def literal(self, value: object) -> Expression: ...

    @abstractmethod
    def is_null(self, subject: Expression) -> Expression: ...

    @abstractmethod
    def among(self, subject: Expression, values: list[object]) -> Expression: ...

    @abstractmethod
    def search(self, subject: Expression, regex: str) -> Expression: ...

    @abstractmethod
    def part_of_time(self, part: str, subject: Expression) -> Expression: ...

    @abstractmethod
    def case(self, *branches: tuple[Expression, Expression], otherwise: Expression) -> Expression: ...

    def fit(self, value: object, kind: Kind) -> object:
        return comparable(value, kind)

    def compare(self, symbol: str, left: Expression, right: Expression) -> Expression:
        test: Expression = form.COMPARISONS[symbol](left, right)
        return test

    def judged(self, rule: form.Condition) -> Expression:
        """True for the rows that are not missing. Only a null in one of the rule's columns excuses a row."""
        if isinstance(rule, form.Settled) and rule.excuses:  # the usual rule, which need not be computed for this
            return ~self.matches(form.AnyOf(rule.excuses))
        with form.about_a_rule():
            holds = self.matches(rule)
        return self._present(rule) | holds | ~holds

    def broken(self, rule: form.Condition) -> Expression:
        with form.about_a_rule():
            if isinstance(rule, form.Settled) and rule.excuses:
                return self._decided((self.matches(rule.part), 0), (self.judged(rule), 1))
            holds = self.matches(rule)
        return self._decided((holds, 0), (self._present(rule) | ~holds, 1))

    def _present(self, rule: form.Condition) -> Expression:
        names = dict.fromkeys(form.columns_in(rule))
        return reduce(operator.and_, (~self.is_null(self.column(name)[0]) for name in names))

    def _decided(self, *branches: tuple[Expression, int | None]) -> Expression:
        """True, false or unknown for the first test that holds, else false. Some databases have no boolean values."""
        flag = self.case(*((test, self.flag(value)) for test, value in branches), otherwise=self.flag(0))
        return flag == self.flag(1)

    def flag(self, value: int | None) -> Expression:
        return self.literal(value)

    def matches(self, condition: form.Condition) -> Expression:
        match condition:
            case form.All(parts):
                return reduce(operator.and_, map(self.matches, parts))
            case form.AnyOf(parts):
                return reduce(operator.or_, map(self.matches, parts))
            case form.Not(part):
                return ~self.matches(part)
            case form.Settled(part, excuses):
                return self._decided((self.matches(part), 1), *((self.matches(excuse), None) for excuse in excuses))
            case form.IsNull(term):
                return self.is_null(self._term(term)[0])
            case form.Among(term, values):
                subject, kind = self._term(term)
                return self.among(subject, [self.fit(value, kind) for value in values])
            case form.Compare(symbol, left, form.Value(value)):
                subject, kind = self._term(left)
                return self.compare(symbol, subject, self.literal(self.fit(value, kind)))
            case form.Compare(symbol, left, right):
                (first, first_kind), (second, second_kind) = self._term(left), self._term(right)
                require_comparable(first_kind, second_kind)
                return self.compare(symbol, first, second)
            case form.TextTest(name, term, text):
                return self._text_test(name, self._typed(term, ("text",)), text)

    def _text_test(self, name: str, subject: Expression, text: str) -> Expression:
        if name == "search":
            return self.search(subject, text)
        # LIKE would do, but in some databases it ignores letter case.
        length, wanted, size = self.function("length"), self.literal(text), self.literal(len(text))
        if name == "contains" and text:
            return length(self.function("replace")(subject, wanted, self.literal(""))) < length(subject)
        start = length(subject) - size + 1 if name == "endswith" else self.literal(1)
        return self.function("substr")(subject, start, size) == wanted

    def _term(self, term: form.Term) -> tuple[Expression, Kind]:
        match term:
            case form.Name(name):
                return self.column(name)
            case form.Value(value):
                return self.literal(value), "other"
            case form.Function("len", inner):
                return self.function("length")(self._typed(inner, ("text",))), "integer"
            case form.Function("lower" | "upper" | "strip" as name, inner):
                function = self.function("trim" if name == "strip" else name)
                return function(self._typed(inner, ("text",))), "text"
            case form.Function(part, inner):
                return self.part_of_time(part, self._typed(inner, (*TIMES, "text"))), "integer"
        raise TypeError(term)  # each backend does its own arithmetic

    def _numeric(self, term: form.Term, kinds: tuple[Kind, ...]) -> tuple[Expression, Kind]:
        number, kind = self._term(term)
        kind = kind_of_value(term.value) if isinstance(term, form.Value) else kind
        if kind not in kinds:
            raise CannotEvaluate(f"The row condition uses {kind} values where it needs numbers.")
        return number, kind

    def _typed(self, term: form.Term, kinds: tuple[Kind, ...]) -> Expression:
        expression, kind = self._term(term)
        if kind not in (*kinds, "other"):
            raise CannotEvaluate(f"The row condition uses a column of {kind} values where it needs {kinds[0]} values.")
        return expression
