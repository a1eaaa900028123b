"""One planned expectation, and the rules that turn GX's answer into a result."""

import math
import re
from collections.abc import Callable, Hashable
from datetime import date, datetime, time
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

from attrs import field, frozen

from prefect_dq.compat import gx
from prefect_dq.engine.conditions import Condition, columns_in
from prefect_dq.engine.lowering import lacks_year
from prefect_dq.engine.outcome import json_value
from prefect_dq.engine.over_time import ExpectColumnToBeFresh
from prefect_dq.engine.row_rule import RULE_METRIC, Rule, rule_in
from prefect_dq.model.errors import CannotEvaluate
from prefect_dq.model.kinds import (
    TIMES,
    Kind,
    UnlikeTypes,
    comparable,
    fit,
    other_spellings,
    require_comparable,
    to_the_nanosecond,
)
from prefect_dq.model.report import Result, ResultStatus
from prefect_dq.model.report.results import AWAITS_HISTORY, SPREAD
from prefect_dq.model.suite import COLUMN_ARGUMENTS, ExpectationSpec, named_columns, own_meta


def _types(*names: str) -> frozenset[str]:
    return frozenset(f"expect_column_{name}" for name in names)


TYPE_CHECKS = _types("values_to_be_of_type", "values_to_be_in_type_list", "type_to_be")
_ABOUT_NULLS = _types("values_to_be_null", "values_to_not_be_null", "proportion_of_non_null_values_to_be_between")
BOUNDED_BY_CELLS = _types("values_to_be_between", "min_to_be_between", "max_to_be_between")
AVERAGES = _types("mean_to_be_between", "median_to_be_between")
MEASURED_BY_SPREAD = _types("value_z_scores_to_be_less_than", "values_to_not_be_outliers")
NO_SPREAD = "The column holds a value that is infinite or past 1e150, so it has no spread. Bound its values instead."
VAST = 1e150  # the squares of larger numbers add up to infinity, and within that spread every value is good
FORBIDDEN_SET = "expect_column_values_to_not_be_in_set"
COMPARING_COLUMNS = _types("pair_values_to_be_equal", "pair_values_a_to_be_greater_than_b") | {
    "expect_multicolumn_values_to_be_equal"
}
IGNORED_ROWS: dict[str, Literal["any null", "only nulls"]] = {
    "either_value_is_missing": "any null",
    "any_value_is_missing": "any null",
    "both_values_are_missing": "only nulls",
    "all_values_are_missing": "only nulls",
}
# Without values these are undefined, and so not met. Counts, shares and "contains this set" have an answer even then.
_STATISTICS = _types(
    *(f"{statistic}_to_be_between" for statistic in ("min", "max", "mean", "median", "stdev", "sum")),
    "quantile_values_to_be_between",
    "most_common_value_to_be_in_set",
    "kl_divergence_to_be_less_than",
)
# For each of pandas' methods, the rank at which a quantile is read. A fraction lies between two values.
QUANTILE_RANKS: dict[str, Callable[[float], float]] = {
    "nearest": round,
    "lower": math.floor,
    "higher": math.ceil,
    "linear": float,
    "midpoint": lambda place: (math.floor(place) + math.ceil(place)) / 2,
}
_AN_ERROR = re.compile(r"True|[0-9.]+(e-[0-9]+)?")  # as `allow_relative_error`, whose numbers GX turns into text


def quantiles_asked(arguments: gx.Arguments) -> tuple[list[float], str]:
    """The shares that a metric or its `quantile_ranges` ask for, and which of `QUANTILE_RANKS` reads them."""
    shares = list(map(float, arguments["quantiles"]))
    method = str(arguments.get("allow_relative_error") or "nearest")
    if _AN_ERROR.fullmatch(method):  # the exact value lies within any
        method = "nearest"
    if method not in QUANTILE_RANKS:
        raise CannotEvaluate(f"Make allow_relative_error a number, or one of {', '.join(QUANTILE_RANKS)}.")
    if not shares or not all(0 <= share <= 1 for share in shares):
        raise CannotEvaluate("List one or more quantiles between 0 and 1. Write the 90th percentile as 0.9.")
    return shares, method


@frozen(eq=False)
class Check:
    """`judge` knows nothing of the row condition: a backend hands it the metrics of the matching rows."""

    spec: ExpectationSpec
    problem: str | None = None
    judge: gx.Judge = field(default=None)
    condition: Condition | None = None
    shape: gx.Shape = "table"
    core_type: str | None = None
    has_own_logic: bool = False
    columns: tuple[str, ...] = ()  # the columns that it reads, apart from its condition's
    over_time: str | None = None  # what it measures, if `run` is to judge it against earlier runs
    plugin_metric: str | None = None  # a metric that it needs and a plugin provides, so no rule of ours may stand in
    memo: dict[Hashable, Any] = field(factory=dict)  # what backends derive from the check, kept with the plan

    @classmethod
    def broken(cls, spec: ExpectationSpec, problem: str) -> "Check":
        return cls(spec, problem, columns=named_columns(spec.kwargs))

    @classmethod
    def ready(
        cls,
        spec: ExpectationSpec,
        implementation: type,
        judge: gx.Judge,
        condition: Condition | None,
        plugged: frozenset[str],
    ) -> "Check":
        shape, core_type = gx.shape_of(implementation), gx.core_type_of(implementation)
        reads_columns = shape != "table" or core_type in TYPE_CHECKS
        columns = named_columns(judge.arguments) if reads_columns else ()
        own_logic, over_time = gx.has_own_logic(implementation), getattr(implementation, "over_time", None)
        plugin_metric = judge.plugin_metric(plugged)
        return cls(spec, None, judge, condition, shape, core_type, own_logic, columns, over_time, plugin_metric)

    @property
    def is_row_level(self) -> bool:
        return self.shape in ("column", "pair", "multicolumn")

    @property
    def rule(self) -> Rule | None:
        """What `expect_rows_to_satisfy` asks of each row."""
        if "rule" not in self.memo:
            has_rule = self.judge is not None and self.judge.map_metric == RULE_METRIC
            self.memo["rule"] = rule_in(self.judge.arguments["rule"]) if has_rule else None
        rule: Rule | None = self.memo["rule"]
        return rule

    @property
    def is_custom(self) -> bool:
        return self.has_own_logic or self.plugin_metric is not None

    @property
    def may_read_any_column(self) -> bool:
        """Unknown expectations may, and the check on the schema does."""
        is_ours = self.spec.type == ExpectColumnToBeFresh.expectation_type or self.over_time not in (None, "schema")
        is_ours |= self.spec.type == "expect_column_values_to_exist_in"
        return self.is_custom or not (self.core_type or is_ours or self.rule is not None)

    @property
    def judges_freshness(self) -> bool:
        return self.problem is None and self.judge.is_a(ExpectColumnToBeFresh)

    @property
    def judges_the_type(self) -> bool:
        return self.core_type in TYPE_CHECKS

    @property
    def all_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.columns, *columns_in(self.condition))))

    @property
    def bounds(self) -> tuple[object, object]:
        return self.judge.arguments.get("min_value"), self.judge.arguments.get("max_value")

    @property
    def ignores_rows_with(self) -> Literal["any null", "only nulls"] | None:
        return IGNORED_ROWS.get(self.judge.arguments.get("ignore_row_if") or "")

    @property
    def parses_times(self) -> bool:
        return bool(own_meta(self.spec.meta).get("parse_strings_as_datetimes"))

    @property
    def looks_at(self) -> Literal["values", "rows", "table"]:
        """What must exist for a pass to mean something: non-null values, matching rows, or only the table."""
        if self.shape == "table" or self.judges_the_type:
            return "table"
        return "rows" if self.shape in ("pair", "multicolumn") or self.core_type in _ABOUT_NULLS else "values"

    def fitted(self, *kinds: Kind) -> gx.Judge:
        """The judge with its bounds and sets made comparable with columns of these kinds. Raises `UnlikeTypes`."""
        if kinds not in self.memo:
            changes = self._fitted_arguments(kinds) if self.core_type and kinds else {}
            arguments = self.judge.arguments
            changes = {name: value for name, value in changes.items() if repr(value) != repr(arguments[name])}
            self.memo[kinds] = self.judge.replace(**changes) if changes else self.judge
        judge: gx.Judge = self.memo[kinds]
        return judge

    def _fitted_arguments(self, kinds: tuple[Kind, ...]) -> dict[str, object]:
        arguments, kind = self.judge.arguments, kinds[0]
        if self.core_type in COMPARING_COLUMNS and not self.is_custom:
            require_comparable(*kinds)
        if (values := arguments.get("value_set")) is not None:
            if self.core_type != FORBIDDEN_SET:  # where a value that matches nothing fails rows, as in GX
                if kind == "text" and any(isinstance(value, date) for value in values):
                    raise UnlikeTypes(kind, "date")  # or a CSV file would fail where its Parquet copy passes
                return {"value_set": [fit(value, kind) for value in values]}
            others = [text for value in values for text in other_spellings(value)] if kind == "text" else []
            return {"value_set": [comparable(value, kind) for value in values] + others}
        if arguments.get("value_pairs_set") is not None:
            return {"value_pairs_set": [tuple(map(fit, pair, kinds)) for pair in arguments["value_pairs_set"]]}
        if "values" in (shares := arguments.get("partition_object") or {}):
            return {"partition_object": {**shares, "values": [fit(value, kind) for value in shares["values"]]}}
        if self.core_type not in BOUNDED_BY_CELLS and not (self.core_type in AVERAGES and kind in TIMES):
            return {}
        bounds = {}
        for name in ("min_value", "max_value"):
            bound, written = arguments[name], self.spec.kwargs.get(name)
            if kind in TIMES and lacks_year(written):
                raise CannotEvaluate(f'{name} has no year. Write it as "2026-03-01", or as {{"$PARAMETER": "now()"}}.')
            if isinstance(bound, date) and isinstance(written, str | date):
                # GX reads "2026-03-01" as a date even for a column of text, which it then cannot compare.
                bound = written if kind in TIMES or (kind == "text" and self.is_row_level) else bound
                if kind == "text" and not self.is_row_level:
                    bound = to_the_nanosecond(written) or bound
            if kind == "text" and not self.is_row_level and type(bound) is date:
                bound = datetime.combine(bound, time())  # against a date, GX would cut the time off the column's text
            bounds[name] = fit(bound, kind)
        return bounds

    def decided(self, verdict: gx.Verdict, looked_at: int | None, engine: str, fallback: str | None = None) -> Result:
        """`looked_at` counts what `looks_at` names, after the row condition."""
        success, result = verdict
        if self.over_time:
            details = {AWAITS_HISTORY: True, SPREAD: json_value(result.get("details", {}).get(SPREAD))}
            measure = {"observed_value": json_value(result["observed_value"]), "details": details}
            return self._result("skipped", result=measure, engine=engine, fallback=fallback)
        if self.judges_the_type and result.get("element_count") is not None:
            looked_at = result["element_count"] - result["missing_count"]
        if looked_at == 0 and success and self.core_type in _STATISTICS and not self.is_custom:
            success, result = False, dict.fromkeys(result.keys() & {"observed_value"})
        if looked_at == 0 and success:
            return self._skipped(result=json_value(result), engine=engine, fallback=fallback)
        return self._result(
            "passed" if success else "failed", result=json_value(result), engine=engine, fallback=fallback
        )

    def errored(self, error: BaseException | str, looked_at: int | None = None, engine: str | None = None) -> Result:
        if isinstance(error, CannotEvaluate | str):
            return self._result("errored", error=str(error), engine=engine)
        if looked_at == 0 and self.core_type in MEASURED_BY_SPREAD and not self.is_custom:
            return self._skipped(engine=engine)
        if looked_at == 0 and self.core_type in _STATISTICS and not self.is_custom:
            return self._result("failed", result={"observed_value": None}, engine=engine)
        while error.__cause__ is not None:
            error = error.__cause__
        if isinstance(error, CannotEvaluate):  # which GX has wrapped
            return self.errored(error, engine=engine)
        if isinstance(error, gx.MetricProviderError):
            return self.errored(
                "GX does not run this type on this kind of data. Some types run only in SQL, others never."
            )
        cause = f"It could not be computed ({type(error).__name__}). Check its arguments against the column's type."
        return self._result("errored", error=cause, error_detail=str(error)[:2000], engine=engine)

    def on_missing_partition(self) -> Result:
        if self.problem:
            return self.errored(self.problem)
        return self._result("skipped", skip_reason="No row belongs to the chosen partition.")

    def _skipped(self, **details: Any) -> Result:
        what = "no values" if self.looks_at != "rows" else "no rows"
        where = " that match the row condition" if self.condition else ""
        if self.rule is not None:
            what, where = "no rows", f"{where}, apart from those where a null makes the rule unknown,"
        return self._result("skipped", skip_reason=f"There are {what}{where} to look at.", **details)

    def _result(self, status: ResultStatus, **details: Any) -> Result:
        return Result(status=status, **self._described, **details)

    @cached_property
    def _described(self) -> gx.Arguments:
        """Not in `memo`, which outlives the run: whoever holds a report may edit it."""
        spec, own = self.spec, self.judge.arguments if self.judge else {}
        # A subclass may set its column as a default, and the report must still name it.
        named = {name: own[name] for name in COLUMN_ARGUMENTS if own.get(name)}
        return {
            "type": spec.type,
            "kwargs": json_value({**named, **spec.kwargs}),
            "severity": spec.severity,
            "notes": spec.notes,
            "description": spec.description,
            "meta": json_value(spec.meta),
            "columns": self.columns,
        }


def is_vast(cell: object) -> bool:
    return isinstance(cell, float | Decimal) and abs(float(cell)) > VAST
