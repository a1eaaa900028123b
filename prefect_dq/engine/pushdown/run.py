"""Computes every total for every partition together, then lets each expectation judge each partition."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from attrs import evolve, field, frozen

from prefect_dq.compat import gx
from prefect_dq.compat.gx_metrics import Engine, Metric
from prefect_dq.engine.check import MEASURED_BY_SPREAD, NO_SPREAD, Check, is_vast
from prefect_dq.engine.conditions import Condition
from prefect_dq.engine.outcome import Outcome, choose_partitions, identifiers_of, json_value
from prefect_dq.engine.places import Samples, placed, unique_key
from prefect_dq.engine.pushdown.dataset import ENDS, ROWS, Dataset, Key, Known, Sampled, Scope, Slot, Totals
from prefect_dq.engine.pushdown.foreign_keys import RemoteKey
from prefect_dq.engine.references.foreign_key import is_foreign_key
from prefect_dq.model.errors import CannotEvaluate, ProjectError, SourceError
from prefect_dq.model.kinds import TIMES
from prefect_dq.model.partitions import Partitioning
from prefect_dq.model.report import Result

_PLANS_FROM_DATA = "expect_column_kl_divergence_to_be_less_than"
# One null in NOT IN (...) makes every row pass.
_NULL_SPOILS_SET = {
    f"expect_column_{name}_in_set" for name in ("values_to_be", "values_to_not_be", "distinct_values_to_be")
}
# Some databases do sums with a word as if it were 0, and rank it above every number.
_ARITHMETIC = MEASURED_BY_SPREAD | {
    f"expect_column_{name}_to_be_between" for name in ("mean", "median", "stdev", "sum", "quantile_values")
}
_COUNT_OF_SAMPLES = {
    "column.distinct_values.not_in_set": "column.distinct_values.not_in_set.count",
    "column.distinct_values.missing_from_column": "column.distinct_values.missing_from_column.count",
    "unexpected_rows_query.table": "unexpected_rows_query.row_count",
}
# The time that GX takes to print a query grows with the square of this.
_VALUES_IN_A_PRINTED_QUERY = 1000
_ROWS_OF_A_QUERY = 5  # each has all the columns
_ROW_SAMPLES = ("unexpected_values", "unexpected_rows", "unexpected_index_list", "unexpected_index_query")

# GX derives these from other metrics, with no statement of their own.
_DERIVED = ("table.column", "column.unique_proportion", "column.non_null_proportion", "column_values.nonnull.count")
_UNFUSED = "It cannot share the scan of the other expectations, so it has statements of its own."


# A check made ready for one dataset: its columns found, its values fitted and its metrics listed.


@frozen
class Prepared:
    check: Check
    judge: gx.Judge
    condition: Condition | None
    needs: Mapping[str, Metric]
    counts: tuple[Metric, ...]  # the first, less the second, is what the check looked at
    extremes: tuple[Metric, ...]  # those that must be numbers for a pass to count

    @property
    def reads_data_itself(self) -> bool:
        return self.check.has_own_logic or self.check.core_type == _PLANS_FROM_DATA

    @property
    def unexpected(self) -> Metric | None:
        """What counts the bad rows of a row-level check."""
        return self.needs.get(f"{self.judge.map_metric}.unexpected_count")

    def without_samples(self) -> Iterator[Metric]:
        yield from (*self.counts, *self.extremes)
        yield from (metric for name, metric in self.needs.items() if not _count_of(name, self.needs))

    def looked_at(self, scope: Scope) -> int | None:
        counts = [scope.value(metric) for metric in self.counts]
        return int(counts[0] - sum(count or 0 for count in counts[1:])) if counts else None

    def may_fail_rows(self, known: Known) -> bool:
        """False where the totals show that `mostly` is met."""
        count = self.unexpected
        if count is None or not self.counts:
            return False
        bad, rows, *missing = (known.get((self.condition, metric.key)) for metric in (count, *self.counts))
        if bad is None or not (judged := (rows or 0) - sum(filter(None, missing))):
            return bad != 0
        return bool((judged - bad) / judged < self.judge.arguments.get("mostly", 1))

    def sampled(self, totals: Mapping[Slot, object]) -> Sampled | None:
        values, index, rows = (
            self.needs.get(f"{self.judge.map_metric}.unexpected_{name}") for name in ("values", "index_list", "rows")
        )
        if not values or not (count := self.unexpected):
            return None
        others = (index if self.judge.result_format.get("unexpected_index_column_names") else None, rows)
        total = totals.get((self.condition, count.key))
        return Sampled(self.condition, count, values, tuple(filter(None, others)), total)

    def placed(self, result: Result, scope: Scope) -> Result:
        metric = self.needs.get(f"{self.judge.map_metric}.unexpected_values")
        values = scope.value(metric) if metric and scope.knows(metric) and not self.reads_data_itself else None
        return placed(result, values.places) if isinstance(values, Samples) else result

    def with_rows_of_query(self, result: Result, scope: Scope) -> Result:
        """A few rows of a failed query, which GX keeps only in the format COMPLETE."""
        rows = self.needs.get("unexpected_rows_query.table")
        most = min(_ROWS_OF_A_QUERY, self.judge.result_format["partial_unexpected_count"])
        if not rows or not most or result.status != "failed" or result.result.keys() != {"observed_value"}:
            return result
        with suppress(Exception):  # the count needed none of the cells, and one may be unreadable
            details = {"unexpected_rows": json_value(scope.value(rows)[:most])}
            return evolve(result, result={**result.result, "details": details})
        return result

    def verdict(self, scope: Scope, planner: Scope) -> tuple[bool, Mapping[str, Any]]:
        engine = (scope if self.reads_data_itself else planner).engine
        needs = _needs(self.judge, engine) if self.reads_data_itself else self.needs
        success, result = self.judge.verdict({name: self._value(name, needs, scope) for name in needs}, engine)
        extremes = [scope.value(extreme) for extreme in self.extremes] if success else []
        words = [isinstance(extreme, str | bytes) for extreme in extremes]
        if any(words) and not (self.check.core_type in ENDS and all(words)):
            raise CannotEvaluate("The column holds text where this needs numbers. Store only numbers in it.")
        if self.check.core_type in MEASURED_BY_SPREAD and any(map(is_vast, extremes)):
            raise CannotEvaluate(NO_SPREAD)
        return success, result

    def _value(self, name: str, needs: Mapping[str, Metric], scope: Scope) -> object:
        """Samples are fetched only where there are some, and where the result format shows them."""
        wanted = self.judge.result_format
        is_complete = wanted["result_format"] == "COMPLETE"
        if name.endswith(".unexpected_index_query"):
            is_short = len(self.judge.arguments.get("value_set") or ()) <= _VALUES_IN_A_PRINTED_QUERY
            is_wanted = is_complete or wanted.get("return_unexpected_index_query")
            return scope.value(needs[name]) if is_wanted and is_short else None
        if name.endswith(".unexpected_index_list") and not wanted.get("unexpected_index_column_names"):
            return None
        if name == "unexpected_rows_query.table" and self.reads_data_itself:
            return scope.value(needs[name].in_full())
        if name == "unexpected_rows_query.table" and not is_complete:
            return []
        count = _count_of(name, needs)
        return [] if count and not scope.value(count) else scope.value(needs[name])


def prepare(check: Check, dataset: Dataset) -> Prepared:
    columns = tuple(map(dataset.find, check.columns))
    for name in check.judge.result_format.get("unexpected_index_column_names") or ():
        dataset.find(name)
    if condition := check.condition:
        dataset.matches(condition)
    fitted = dataset.fitted(check, columns)
    kinds = tuple(map(dataset.kind, columns))
    if (slot := (dataset.dialect, fitted, columns, kinds)) not in check.memo:
        judge, engine = _adapted(check, fitted, columns), dataset.planner.engine
        needs: Mapping[str, Metric] = {}
        if check.has_own_logic:
            with suppress(Exception):  # it is asked again for each partition, with an engine that has data
                needs = _needs(judge, engine)
        elif check.core_type != _PLANS_FROM_DATA:
            needs = _needs(judge, engine)
        may_hold_text = "text" in kinds or (dataset.any_column_holds_text and not set(kinds) & set(TIMES))
        ends = ["column.max"] if check.core_type in _ARITHMETIC and may_hold_text else []
        is_numeric_end = check.core_type in ENDS and may_hold_text and kinds[0] != "text"
        ends = ["column.min", "column.max"] if check.core_type in MEASURED_BY_SPREAD or is_numeric_end else ends
        extremes = tuple(Metric.named(name, engine, column=columns[0]) for name in ends)
        check.memo[slot] = Prepared(check, judge, condition, needs, _counts(check, columns, needs, engine), extremes)
    prepared: Prepared = check.memo[slot]
    return evolve(prepared, check=check)


def _adapted(check: Check, judge: gx.Judge, columns: tuple[str, ...]) -> gx.Judge:
    changes: dict[str, object] = {}
    if columns != check.columns:
        named = [name for name in ("column", "column_A", "column_B") if judge.arguments.get(name)]
        changes = dict(zip(named, columns, strict=False)) or {"column_list": list(columns)}
    if check.core_type in _NULL_SPOILS_SET and (values := judge.arguments["value_set"]):
        present = [value for value in values if value is not None and value == value]
        changes |= {"value_set": present} if len(present) < len(values) else {}
    return judge.replace(**changes) if changes else judge


def _needs(judge: gx.Judge, engine: Engine) -> dict[str, Metric]:
    return {name: Metric(configuration, engine) for name, configuration in judge.needs(engine).items()}


def _counts(check: Check, columns: tuple[str, ...], needs: Mapping[str, Metric], engine: Engine) -> tuple[Metric, ...]:
    if check.looks_at == "table":
        return ()
    rows = needs.get(f"{check.judge.map_metric}.filtered_row_count") or Metric.named("table.row_count", engine)
    if check.looks_at == "rows" or not columns:
        return (rows,)
    return rows, Metric.named("column_values.nonnull.unexpected_count", engine, column=columns[0])


def _count_of(name: str, needs: Mapping[str, Metric]) -> Metric | None:
    """If the named metric holds samples, the metric that counts them."""
    stem, _, suffix = name.rpartition(".")
    return needs.get(f"{stem}.unexpected_count" if suffix in _ROW_SAMPLES else _COUNT_OF_SAMPLES.get(name, ""))


# All checks on all partitions.


@frozen
class Findings:
    """The outcomes, with what it takes to find their bad rows again."""

    outcomes: Mapping[Key, Outcome] = field(factory=dict)
    plans: Mapping[int, Prepared | RemoteKey] = field(factory=dict)  # by the positions of their results
    totals: Totals = field(factory=dict)
    key_columns: Sequence[str] = ()  # those that have one value, or one day, in a partition


def run(
    checks: Sequence[Check], dataset: Dataset, partitioning: Partitioning | None, key_of: Callable[[Check], RemoteKey]
) -> Findings:
    _partition(dataset, partitioning)
    plans = [_plan(check, dataset) for check in checks if not is_foreign_key(check)]
    chosen = _chosen_keys(dataset, dataset.found_keys(), partitioning) if _is_narrowed(partitioning) else None
    if chosen == []:
        return Findings()
    ready = [plan for plan in plans if isinstance(plan, Prepared)]
    wanted = _wanted(ready, dataset)
    totals = dataset.totals(wanted, chosen)
    chosen = chosen or _chosen_keys(dataset, list(totals), partitioning)
    judged = {key: totals[key] for key in chosen}
    by_spread = (plan for plan in ready if plan.check.core_type in MEASURED_BY_SPREAD)
    dataset.add_spread_counts([(plan.condition, count) for plan in by_spread if (count := plan.unexpected)], judged)
    if any(plan.may_fail_rows(totals[key]) for plan in ready for key in chosen):
        dataset.row_key = cache(
            lambda: list(map(dataset.find, dataset.primary_key() or unique_key(checks, dataset.names)))
        )
    sampled = (plan.sampled(wanted) for plan in ready)
    dataset.add_samples([one for one in sampled if one and one.counts(judged)], judged)
    sizes = {key: totals[key][ROWS] for key in chosen}
    key_of = cache(key_of)
    joined = {check: _joined(check, key_of, dataset, sizes) for check in checks if is_foreign_key(check)}

    def outcome(key: Key) -> Outcome:
        others = iter(_results(plans, dataset, key, totals[key]))
        results = tuple(joined[check][key] if check in joined else next(others) for check in checks)
        identifiers = identifiers_of(dataset.identify(key), partitioning) if partitioning else {}
        return Outcome(identifiers, sizes[key], results, dataset.schema)

    planned: dict[Check, Prepared | RemoteKey] = {plan.check: plan for plan in ready}
    planned |= {
        check: key_of(check) for check in joined if any(one.status == "failed" for one in joined[check].values())
    }
    return Findings(
        {key: outcome(key) for key in chosen},
        {position: planned[check] for position, check in enumerate(checks) if check in planned},
        totals,
        [dataset.find(key.column) for key in partitioning.keys if key.part in (None, "day")] if partitioning else (),
    )


def _joined(
    check: Check, key_of: Callable[[Check], RemoteKey], dataset: Dataset, sizes: Mapping[Key, int]
) -> Mapping[Key, Result]:
    try:
        return key_of(check).results(sizes)
    except SourceError:
        raise
    except Exception as error:
        return dict.fromkeys(sizes, _errored(check, error, dataset))


def keys_chosen(dataset: Dataset, partitioning: Partitioning) -> list[Key]:
    _partition(dataset, partitioning)
    return _chosen_keys(dataset, dataset.found_keys(), partitioning)


def _partition(dataset: Dataset, partitioning: Partitioning | None) -> None:
    try:
        dataset.keys = [dataset.key_of(key) for key in partitioning.keys] if partitioning else []
    except CannotEvaluate as problem:
        raise ProjectError(f"The data cannot be partitioned. {problem}") from None


def _chosen_keys(dataset: Dataset, found: list[Key], partitioning: Partitioning | None) -> list[Key]:
    by_identity = {dataset.identify(key): key for key in found}
    return [by_identity[key] for key in choose_partitions(list(by_identity), partitioning)] if partitioning else found


def _is_narrowed(partitioning: Partitioning | None) -> bool:
    return partitioning is not None and (bool(partitioning.chosen) or partitioning.window is not None)


def _plan(check: Check, dataset: Dataset) -> Prepared | Result:
    try:
        return prepare(check, dataset)
    except Exception as error:
        return _errored(check, error, dataset)


def _wanted(plans: Sequence[Prepared], dataset: Dataset) -> Mapping[Slot, object]:
    wanted: dict[Slot, object] = {}
    seen: set[Slot] = set()

    def gather(metric: Metric, condition: Condition | None) -> None:
        if (slot := (condition, metric.key)) in seen:
            return
        seen.add(slot)
        try:
            wanted[slot] = dataset.total_of(metric, condition)
        except Exception:
            # It is computed for each partition, where a real fault shows. Its inputs may still be totals.
            with suppress(Exception):
                for other in metric.dependencies(dataset.planner.engine).values():
                    gather(other, condition)

    for plan in plans:
        for metric in plan.without_samples():
            gather(metric, plan.condition)
    return wanted


def _results(plans: Sequence[Prepared | Result], dataset: Dataset, key: Key, known: Known) -> tuple[Result, ...]:
    fused = set(known)
    scope = cache(lambda condition: dataset.scope(key, condition, known))

    def result(plan: Prepared) -> Result:
        own = scope(plan.condition)
        found = plan.placed(_result(plan, dataset, own, fused), own)
        return plan.with_rows_of_query(found, own) if dataset.can_recover and not plan.reads_data_itself else found

    return tuple(plan if isinstance(plan, Result) else result(plan) for plan in plans)


def _result(plan: Prepared, dataset: Dataset, scope: Scope, fused: set[Slot]) -> Result:
    looked_at = None
    try:
        looked_at = plan.looked_at(scope)
        verdict = plan.verdict(scope, dataset.planner)
    except SourceError:
        raise
    except Exception as error:
        return _errored(plan.check, error, dataset, looked_at)
    if not dataset.is_sql:
        return plan.check.decided(verdict, looked_at, "gx")
    shared = (
        (plan.condition, metric.key) in fused or metric.name.startswith(_DERIVED) for metric in plan.without_samples()
    )
    if all(shared) and not plan.reads_data_itself:
        return plan.check.decided(verdict, looked_at, "sql")
    return plan.check.decided(verdict, looked_at, "gx", _UNFUSED)


def _errored(check: Check, error: Exception, dataset: Dataset, looked_at: int | None = None) -> Result:
    if isinstance(error, gx.MetricProviderError):
        return check.errored(f"GX cannot compute {check.spec.type} on {dataset.dialect}. Choose another expectation.")
    return check.errored(str(error) if isinstance(error, ProjectError) else error, looked_at)
