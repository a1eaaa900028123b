"""An expectation that is proposed for the suite, and the words of its note."""

from collections.abc import Callable, Sequence
from typing import Any

from attrs import evolve, frozen

from prefect_dq.profile.survey import expect
from prefect_dq.report import Result
from prefect_dq.suite import ExpectationSpec


def _all_hold(results: Sequence[Result]) -> bool:
    statuses = {result.status for result in results}
    return "passed" in statuses and statuses <= {"passed", "skipped"}


@frozen(eq=False)
class Rule:
    """It enters the suite if `accepts` the results of each trial. Else `otherwise` gets its turn."""

    spec: ExpectationSpec
    trials: tuple[ExpectationSpec, ...] = ()
    accepts: Callable[[Sequence[Result]], bool] = _all_hold
    otherwise: "Rule | None" = None

    def if_it_holds(self, **stricter: Any) -> "Rule":
        """For what was only guessed. A trial that is stricter than the rule leaves the rule a margin."""
        kwargs = {**self.spec.kwargs, **stricter, "result_format": "BOOLEAN_ONLY"}
        return evolve(self, trials=(ExpectationSpec(self.spec.type, kwargs),))

    def choices(self) -> list["Rule"]:
        return [self, *(self.otherwise.choices() if self.otherwise else ())]


def critical(ending: str, note: str, **kwargs: Any) -> Rule:
    return Rule(evolve(expect(ending, **kwargs), notes=note))


def warning(ending: str, note: str, **kwargs: Any) -> Rule:
    return Rule(evolve(expect(ending, **kwargs), notes=note, severity="warning"))


def first_of(*rules: Rule) -> Rule:
    return evolve(rules[0], otherwise=first_of(*rules[1:])) if len(rules) > 1 else rules[0]


def span(values: Any, unit: str = "") -> str:
    """Such as "3 to 7", or "3" if that is all."""
    ends = (f"{end:,.0f}" if abs(end) >= 1000 else f"{end:.4g}" for end in (min(values), max(values)))
    return " to ".join(f"{end}{unit}" for end in dict.fromkeys(ends))


def across(partitions: int) -> str:
    return f" in each of {partitions:,} partitions" if partitions > 1 else ""
