"""The expectation that rows satisfy a rule. Importing this module registers it with GX."""

from typing import Any, ClassVar, Literal

import polars as pl

from prefect_dq.compat import gx
from prefect_dq.compat.gx import MulticolumnMapExpectation, pydantic
from prefect_dq.engine.condition_parser import parse_rule
from prefect_dq.engine.conditions import Condition, columns_in
from prefect_dq.model.errors import CannotEvaluate
from prefect_dq.model.suite import PolarsRule, as_text

RULE_METRIC = "multicolumn_values.satisfy_rule"
BROKEN_ROWS, JUDGED_ROWS = f"{RULE_METRIC}.condition", f"{RULE_METRIC}.filtered_row_count"
Rule = Condition | pl.Expr

gx.declare_multicolumn_metric(
    RULE_METRIC,
    ("rule",),
    "The rule cannot be computed on this data. Check that it suits the types of its columns.",
)


class ExpectRowsToSatisfy(MulticolumnMapExpectation):
    """Each row satisfies a rule. A row for which a null makes the rule unknown is missing, not unexpected.

    Args:
        rule: Text in the language of row conditions, such as "total == price * quantity". For frames and files it may
            also be a Polars expression.
        mostly: The share of the rows, apart from the missing ones, that must satisfy it.
    """

    rule: str | dict[str, Any]
    column_list: list[str] = pydantic.Field(default=[], description="Leave it out: the rule names its columns.")
    ignore_row_if: Literal["never"] = "never"

    map_metric: ClassVar[str] = RULE_METRIC
    success_keys: ClassVar[tuple[str, ...]] = ("rule", "mostly")
    args_keys: ClassVar[tuple[str, ...]] = ("rule",)

    @pydantic.root_validator(pre=True)
    def _as_text(cls, given: dict[str, object]) -> dict[str, object]:
        return {name: as_text(value) for name, value in given.items() if name != "column_list"}

    def get_validation_dependencies(self, *arguments: Any, **options: Any) -> Any:
        # Only our planning fills in the columns. An error here would end plain GX's whole suite.
        base: type[gx.Expectation] = MulticolumnMapExpectation if self.column_list else gx.BatchExpectation
        return base.get_validation_dependencies(self, *arguments, **options)

    def _validate(self, *arguments: Any, **options: Any) -> Any:
        if not self.column_list:
            raise CannotEvaluate("Plain GX cannot compute a rule. Run the suite with prefect_dq's `validate`.")
        return super()._validate(*arguments, **options)


def rule_in(text: str) -> Rule:
    """Raises `CannotEvaluate` for a rule that is wrong on any data."""
    if not isinstance(text, PolarsRule):
        return parse_rule(text)
    expression = text.expression
    if expression.meta.has_multiple_outputs() or not expression.meta.root_names():
        raise CannotEvaluate('A Polars expression that is a rule must name each of its columns, as in pl.col("total").')
    return expression


def portable_rule_in(text: str) -> Condition:
    if isinstance(rule := rule_in(text), pl.Expr):
        raise CannotEvaluate(
            'A Polars expression runs only on frames and files. Write the rule as text, as in "a < b".'
        )
    return rule


def columns_of(rule: Rule) -> list[str]:
    return list(dict.fromkeys(rule.meta.root_names() if isinstance(rule, pl.Expr) else columns_in(rule)))
