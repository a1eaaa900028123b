"""Works out the Polars expressions that give one check all of its metrics."""

from math import inf

import polars as pl
from attrs import evolve, field, frozen

from prefect_dq.compat import gx
from prefect_dq.engine.check import AVERAGES, BOUNDED_BY_CELLS, Check
from prefect_dq.engine.conditions import about_a_rule
from prefect_dq.engine.frames.aggregates import AGGREGATES, HOLDING_PARTS, Aggregate, row_count
from prefect_dq.engine.frames.by_value import ByValue, by_value
from prefect_dq.engine.frames.operand import Operand, alias
from prefect_dq.engine.frames.partitions import PARTITION
from prefect_dq.engine.frames.rules import RULES, WINDOW_RULES
from prefect_dq.engine.frames.scope import truth
from prefect_dq.engine.frames.table import Table
from prefect_dq.engine.frames.types import engine_on_type
from prefect_dq.engine.over_time import ExpectColumnToBeFresh
from prefect_dq.engine.row_rule import JUDGED_ROWS, RULE_METRIC, Rule
from prefect_dq.model.errors import CannotEvaluate, NeedsGx
from prefect_dq.model.kinds import LARGEST_EXACT_FLOAT, times_meant

SAMPLE_METRICS = ("unexpected_values", "unexpected_rows", "unexpected_index_list", "unexpected_index_query")
SCHEMA_METRICS = ("table.columns", "table.column_count", "table.column_types")
_SEE_NULLS = ("column_values.nonnull", "column_values.null")
_SIFTED = ("in_set", "_regex", "_regex_list", "value_length.between", "value_length.equals")  # how their metrics end


@frozen(eq=False)
class Compiled:
    judge: gx.Judge
    looked_at: Aggregate | None
    aggregates: dict[str, Aggregate] = field(factory=dict)  # by the name under which the judge wants them
    violations: pl.Expr | None = None
    samples: tuple[str, ...] = ()
    schema_metrics: tuple[str, ...] = ()
    by_value: str | None = None
    engine: gx.Engine | None = None  # for a check of each object's type
    derived: tuple[dict[str, pl.Expr], ...] = ()  # columns that its other expressions read, each step after the last
    sifts: str | None = None  # the column of text whose cells Polars alone judges, each by itself

    @property
    def holds_values(self) -> bool:
        """Whether it needs many values at once, where other checks need only running totals."""
        is_window = self.judge.map_metric in WINDOW_RULES
        return is_window or any(
            name.startswith(HOLDING_PARTS) for one in self.aggregates.values() for name in one.parts
        )


def scope_name(check: Check) -> str:
    """The column of a pass that holds the check's row condition."""
    return f"where {check.condition!r}"


def compile_check(check: Check, table: Table, partitioned: bool) -> Compiled:
    """Raises `NeedsGx`. The answer depends on the columns' types alone, so it is kept with the check."""
    if check.has_own_logic:
        raise NeedsGx("it is a custom expectation")
    if check.plugin_metric:
        raise NeedsGx(f"a plugin provides the metric {check.plugin_metric}")
    if check.rule is not None:
        return _compile_rule(check, check.rule, table, partitioned)
    operands = [operand for name in check.columns if (operand := table.operand(name))]
    if len(operands) < len(check.columns):
        raise NeedsGx("the column holds mixed or unusual objects")
    if check.judges_the_type and not table.holds_text_objects(check.columns[0]):
        raise NeedsGx("each object has its own type")
    # A float16 has the dtype of a float32 here, and differs only in the expression that widens it.
    key = ("polars", partitioned, *((x.dtype, x.categorical, x.expr.meta.is_column()) for x in operands))
    if key not in check.memo:
        try:
            check.memo[key] = _compile(check, operands, partitioned)
        except NeedsGx as reason:
            check.memo[key] = str(reason)
    compiled: Compiled | str = check.memo[key]
    if isinstance(compiled, str):
        raise NeedsGx(compiled)
    return compiled


def _compile(check: Check, operands: list[Operand], partitioned: bool) -> Compiled:
    judge = check.fitted(*(x.kind for x in operands))
    engine = engine_on_type(check.columns[0], object) if check.judges_the_type else None
    try:
        needs = judge.needs(engine)
    except Exception:
        raise NeedsGx("it looks at the data to choose its metrics") from None
    scope = pl.col(scope_name(check)) if check.condition else None
    kept = _rows_kept(check, operands, scope)
    columns = [_as_bounded(x, check).within(kept) for x in operands]

    def named(aggregate: Aggregate, *qualifiers: object) -> Aggregate:
        # Row counts are shared by all columns, so that a wide suite counts the rows once.
        where = scope_name(check)
        parts = {
            f"{name} {() if name == 'rows' else (check.columns, *qualifiers)} {where}": expr
            for name, expr in aggregate.parts.items()
        }
        return Aggregate(parts, aggregate.finish)

    rows = named(Aggregate({"rows": row_count(scope)}))
    rows_kept = named(Aggregate({"kept": row_count(kept)}), judge.arguments.get("ignore_row_if"))
    aggregates, samples, violations, reason = {}, [], None, None
    for wanted, metric in needs.items():
        name, arguments = metric.metric_name, dict(metric.metric_value_kwargs)
        arguments.pop("result_format", None)
        suffix = name.removeprefix(f"{judge.map_metric}.")
        if metric.metric_domain_kwargs.get("table"):
            raise NeedsGx("it reads another table")
        if suffix == "unexpected_count":
            violations, reason = _violations(str(judge.map_metric), columns, arguments, partitioned)
        elif suffix in SAMPLE_METRICS:
            samples.append(suffix)
        elif suffix == "filtered_row_count":
            aggregates[wanted] = rows_kept
        elif name == "table.row_count":
            aggregates[wanted] = rows
        elif name in AGGREGATES and metric.metric_domain_kwargs.get("column") == next(iter(check.columns), ""):
            aggregates[wanted] = named(AGGREGATES[name](columns[0], **arguments), columns[0].kind)
        elif name not in SCHEMA_METRICS:
            raise NeedsGx(f"Polars has no rule for the metric {name}")
    looked_at = None if check.looks_at == "table" else rows_kept
    if check.looks_at == "values":
        looked_at = named(AGGREGATES["column.non_null_count"](columns[0]), columns[0].kind)
    schema_metrics = tuple(name for name in needs if name in SCHEMA_METRICS)
    compiled = Compiled(judge, looked_at, aggregates, violations, tuple(samples), schema_metrics, reason, engine)
    is_on_text = [x.kind for x in operands] == ["text"] and scope is None and reason is None
    sifts = is_on_text and violations is not None and str(judge.map_metric).endswith(_SIFTED)
    return evolve(compiled, sifts=alias(check.columns[0])) if sifts else compiled


def _compile_rule(check: Check, rule: Rule, table: Table, partitioned: bool) -> Compiled:
    """It is not kept, since a rule's expression depends on what columns of text hold."""
    where = scope_name(check)
    scope = pl.col(where) if check.condition else None
    if isinstance(rule, pl.Expr):
        holds = _on_own_names(rule, check.columns, table, [PARTITION] * partitioned + [where] * (scope is not None))
    else:
        with about_a_rule():
            holds = truth(rule, table, is_rule=True)
    # Only a null in one of its columns excuses a row.
    nulls = [x.expr.is_null() if (x := table.operand(name)) else pl.lit(True) for name in check.columns]
    name = f"rule {id(check)}"
    known = pl.col(name).is_not_null() | ~pl.any_horizontal(nulls)
    known = known if scope is None else known & scope
    judged = Aggregate({f"judged by {name}": pl.col(f"judged {name}").sum()})
    aggregates = {"table.row_count": Aggregate({f"rows () {where}": row_count(scope)})}
    aggregates[JUDGED_ROWS] = judged
    needs = check.judge.needs()
    wanted = tuple(suffix for suffix in SAMPLE_METRICS if f"{RULE_METRIC}.{suffix}" in needs)
    violations = pl.col(f"judged {name}") & ~pl.col(name).fill_null(False)
    own_names = {column: pl.col(alias(column)) for column in check.columns if isinstance(rule, pl.Expr)}
    steps = (own_names, {name: holds}, {f"judged {name}": known})
    return Compiled(check.judge, judged, aggregates, violations, wanted, derived=steps)


def _on_own_names(rule: pl.Expr, columns: tuple[str, ...], table: Table, groups: list[str]) -> pl.Expr:
    """A user's expression, inside a pass. An aggregate in it sees the matching rows of one partition."""
    try:
        schema = table.lazy(columns).select(pl.col(alias(name)).alias(name) for name in columns).select(rule)
        is_test = schema.collect_schema().dtypes() == [pl.Boolean]
    except pl.exceptions.PolarsError:
        is_test = False
    if not is_test:
        raise CannotEvaluate("The Polars expression is not true or false for each row. Check its columns' types.")
    return rule.over(groups) if groups else rule


def _as_bounded(x: Operand, check: Check) -> Operand:
    """The column as its bounds need it."""
    if x.kind == "text" and check.core_type in BOUNDED_BY_CELLS and (times := times_meant(*check.bounds)):
        return evolve(x, ranked_as=times[0])
    if x.kind == "text" and check.spec.type == ExpectColumnToBeFresh.expectation_type:
        return evolve(x, ranked_as="naive and aware")
    if x.kind != "integer" or x.categorical or check.core_type not in AVERAGES:
        return x
    # The mean and median of integers are floats, which cannot be told from a large bound's neighbours.
    if not any(isinstance(bound, int | float) and LARGEST_EXACT_FLOAT <= abs(bound) < inf for bound in check.bounds):
        return x
    return Operand(x.expr.cast(pl.Decimal(38, 0)), pl.Decimal(38, 0), "decimal")


def _rows_kept(check: Check, operands: list[Operand], scope: pl.Expr | None) -> pl.Expr | None:
    if check.ignores_rows_with is None:
        if check.judge.arguments.get("ignore_row_if") not in (None, "neither", "never"):
            raise NeedsGx("its arguments are unusual")
        return scope
    join = pl.all_horizontal if check.ignores_rows_with == "any null" else pl.any_horizontal
    present = join([x.expr.is_not_null() for x in operands])
    return present if scope is None else scope & present


def _violations(
    metric: str, columns: list[Operand], arguments: gx.Arguments, partitioned: bool
) -> tuple[pl.Expr, str | None]:
    """Nulls are decided here, once: a column rule passes over them, and to other rules an unknown is a fault."""
    rule, reason = RULES.get(metric) or WINDOW_RULES.get(metric), None
    if rule is None:
        raise NeedsGx(f"Polars has no rule for the metric {metric}")
    try:
        good = rule(*columns, **arguments)
    except ByValue as why:
        good, reason = by_value(columns[0], metric, dict(arguments)), f"{why}, so GX judged each distinct value"
    if partitioned and metric in WINDOW_RULES:
        good = good.over(PARTITION)
    bad = ~good.fill_null(False)
    if metric.startswith("column_values.") and metric not in _SEE_NULLS:
        return bad & columns[0].expr.is_not_null(), reason
    return (bad if columns[0].scope is None else bad & columns[0].scope), reason
