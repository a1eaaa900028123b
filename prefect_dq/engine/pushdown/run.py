"""Computes every total for every partition together, then lets each expectation judge each partition."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from prefect_dq.data.batch import Partitioning
from prefect_dq.engine.check import Check
from prefect_dq.engine.condition_form import Condition
from prefect_dq.engine.outcome import Outcome, choose_partitions, identifiers_of
from prefect_dq.engine.problems import CannotEvaluate
from prefect_dq.engine.pushdown.dataset import ROWS, Dataset, Key, Scope, Slot
from prefect_dq.engine.pushdown.gx_metrics import Metric
from prefect_dq.engine.pushdown.prepared import Prepared, prepare
from prefect_dq.errors import ProjectError, SourceError
from prefect_dq.report import Result

# GX derives these from other metrics, with no statement of their own.
_DERIVED = ("table.column", "column.unique_proportion", "column.non_null_proportion", "column_values.nonnull.count")
_UNFUSED = "It cannot share the scan of the other expectations, so it has statements of its own."


def run(checks: Sequence[Check], dataset: Dataset, partitioning: Partitioning | None) -> list[Outcome]:
    _partition(dataset, partitioning)
    plans = [_plan(check, dataset) for check in checks]
    chosen = _chosen_keys(dataset, dataset.found_keys(), partitioning) if _is_narrowed(partitioning) else None
    if chosen == []:
        return []
    ready = [plan for plan in plans if isinstance(plan, Prepared)]
    wanted = _wanted(ready, dataset)
    totals = dataset.totals(wanted, chosen)
    chosen = chosen or _chosen_keys(dataset, list(totals), partitioning)
    for plan in ready:
        values, count = (plan.needs.get(f"{plan.judge.map_metric}.unexpected_{name}") for name in ("values", "count"))
        if values and count and (slot := (plan.condition, count.key)) in wanted:
            dataset.add_samples(values, (plan.condition, values.key), slot, wanted[slot], totals)
    return [
        Outcome(
            identifiers_of(dataset.identify(key), partitioning) if partitioning else {},
            totals[key][ROWS],
            _results(plans, dataset, key, totals.pop(key)),
            dataset.schema,
        )
        for key in chosen
    ]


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


def _wanted(plans: Sequence[Prepared], dataset: Dataset) -> Mapping[Slot, Any]:
    wanted: dict[Slot, Any] = {}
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


def _results(
    plans: Sequence[Prepared | Result], dataset: Dataset, key: Key, known: dict[Slot, Any]
) -> tuple[Result, ...]:
    fused = set(known)
    scope = cache(lambda condition: dataset.scope(key, condition, known))
    return tuple(
        plan if isinstance(plan, Result) else _result(plan, dataset, scope(plan.condition), fused) for plan in plans
    )


def _result(plan: Prepared, dataset: Dataset, scope: Scope, fused: set[Slot]) -> Result:
    looked_at = None
    try:
        looked_at = plan.looked_at(scope)
        verdict = plan.verdict(scope, dataset.planner)
    except SourceError:
        raise
    except Exception as error:
        return _errored(plan.check, error, dataset, looked_at)
    if dataset.dialect == "spark":
        return plan.check.decided(verdict, looked_at, "gx")
    shared = (
        (plan.condition, metric.key) in fused or metric.name.startswith(_DERIVED) for metric in plan.without_samples()
    )
    if all(shared) and not plan.reads_data_itself:
        return plan.check.decided(verdict, looked_at, "sql")
    return plan.check.decided(verdict, looked_at, "gx", _UNFUSED)


def _errored(check: Check, error: Exception, dataset: Dataset, looked_at: int | None = None) -> Result:
    if type(error).__name__ == "MetricProviderError":
        return check.errored(f"GX cannot compute {check.spec.type} on {dataset.dialect}. Choose another expectation.")
    return check.errored(str(error) if isinstance(error, ProjectError) else error, looked_at)
