"""Validates a Spark DataFrame in its own session, with GX's Spark engine. Only totals and samples are collected."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial, reduce
from operator import and_, or_
from typing import NoReturn, cast

from pyspark.sql import Column, DataFrame, Row, functions

from prefect_dq.compat import gx
from prefect_dq.compat.gx_metrics import Domain, Engine, Metric, spark_engine, spark_rows_in
from prefect_dq.engine.check import Check
from prefect_dq.engine.column_types import declared_types, with_types
from prefect_dq.engine.conditions import Condition
from prefect_dq.engine.outcome import Access, ColumnNames, Outcome
from prefect_dq.engine.places import Samples, names_own_key, shaped
from prefect_dq.engine.pushdown.dataset import (
    ROWS,
    Dataset,
    Key,
    Known,
    Sampled,
    Scope,
    Slot,
    Totals,
    around_failures,
    as_gx_reads,
    most_samples,
    replaced,
    require_dates,
)
from prefect_dq.engine.pushdown.explanation import explained
from prefect_dq.engine.pushdown.run import run
from prefect_dq.engine.row_rule import BROKEN_ROWS, JUDGED_ROWS, RULE_METRIC
from prefect_dq.engine.spark.columns import Operand, SparkTranslation, as_frames_hold_it, fields_of, kind_of
from prefect_dq.engine.spark.foreign_keys import SparkKey
from prefect_dq.engine.spark.marks import SparkMarks
from prefect_dq.engine.spark.metrics import RANKED, RULES, SET_COUNTS, TOTALS, Quantiles, Total, queried, ranked
from prefect_dq.engine.spark.violations import (
    IN_ORDER,
    UNIQUE,
    Z_SCORE,
    Repeats,
    add_samples,
    can_share,
    is_kept,
    stem_of,
    with_z_scores,
)
from prefect_dq.model import limits
from prefect_dq.model.errors import CannotEvaluate, NeedsGx, ProjectError, SourceError
from prefect_dq.model.kinds import ISO_TIME, Kind
from prefect_dq.model.partitions import Partitioning, PartitionKey
from prefect_dq.sources.base import cannot_split
from prefect_dq.sources.frames import SparkFrame
from prefect_dq.sources.query_parameters import NO_PARAMETERS, Parameters

_NAMING_COLUMNS = {
    "expect_column_to_exist": "column",
    "expect_table_columns_to_match_ordered_list": "column_list",
    "expect_table_columns_to_match_set": "column_set",
}

Plan = Total | Quantiles | Repeats


def evaluate(
    checks: Sequence[Check], source: SparkFrame, partitioning: Partitioning | None, access: Access
) -> list[Outcome]:
    """An outcome for each chosen partition, or one for the whole frame."""
    if source.frame.isStreaming:
        raise ProjectError("A streaming DataFrame has no end to validate. Validate each batch in foreachBatch.")
    dataset = SparkDataset(source.frame, access.parameters)
    findings = run(checks, dataset, partitioning, lambda check: SparkKey(check, dataset, access))
    outcomes = explained(findings, dataset, partial(SparkMarks, dataset), access)
    return with_types(checks, outcomes, declared_types)


def parting(checks: Sequence[Check], source: SparkFrame, column: str, access: Access) -> NoReturn:
    raise cannot_split()


class SparkDataset(Dataset):
    """Totals, order statistics and samples come from jobs that all partitions share. GX's engine does the rest."""

    dialect = "spark"
    keys_in_a_filter = 50
    keys: list[Column]

    def __init__(self, frame: DataFrame, parameters: Parameters = NO_PARAMETERS) -> None:
        super().__init__()
        self.parameters = parameters
        self.frame = as_frames_hold_it(frame)
        fields = list(fields_of(frame.schema))
        self._types = dict(fields)
        self._paths = {path.replace("`", ""): path for path in self._types}
        self.names = ColumnNames(path.replace("`", "") for path, _ in fields)
        self.schema = {field.name: field.dataType.simpleString() for field in frame.schema.fields}
        self._translation = SparkTranslation(self.operand)
        self._scanned = self.frame
        self._scanned_keys: set[Key] = set()

    def find(self, wanted: str) -> str:
        return self._paths[super().find(wanted.replace("`", ""))]

    def kind(self, column: str) -> Kind:
        return kind_of(self._types[column])

    def fitted(self, check: Check, columns: Sequence[str]) -> gx.Judge:
        if check.core_type in _NAMING_COLUMNS:
            return self._with_paths(check, _NAMING_COLUMNS[check.core_type])
        try:
            return super().fitted(check, columns)
        except CannotEvaluate:
            # Only inside Spark does a timestamp have a zone, and the other verdicts are reached outside it.
            if not (check.is_row_level or "distinct_values" in (check.core_type or "")):
                raise
            return check.fitted(*(self.operand(name).zoned_kind for name in columns))

    def _with_paths(self, check: Check, argument: str) -> gx.Judge:
        """GX lists a column named a.b in backticks, to tell it from a field."""
        given = check.judge.arguments[argument]
        names = [given] if isinstance(given, str) else list(given or ())
        paths = [self._paths.get(name, name) for name in names]
        if paths == names:
            return check.judge
        return replaced(check, check.judge, **{argument: paths[0] if isinstance(given, str) else paths})

    def matches(self, condition: Condition) -> Column:
        return self._translation.matches(self._lowered(condition))

    def judged(self, metric: Metric) -> Column:
        return self._translation.judged(self.rule(metric))

    def broken(self, metric: Metric) -> Column:
        return self._translation.broken(self.rule(metric))

    def first_time(self, column: str) -> str | None:
        times = self.frame.select(column).where(functions.col(column).rlike(rf"\A{ISO_TIME}\z")).head(1)
        return str(times[0][0]) if times else None

    def _zoned_kind(self, name: str) -> Kind:
        return self.operand(name).zoned_kind

    def key_of(self, key: PartitionKey) -> Column:
        column, kind = self._translation.column(key.column)
        require_dates(key, kind)
        if kind == "other":
            raise CannotEvaluate(f"{key.column!r} holds no plain values. Choose a column that does.")
        return self._translation.part_of_time(key.part, column) if key.part else column

    def within(self, key: Key) -> Column:
        tests = (expression.eqNullSafe(value) for expression, value in zip(self.keys, key, strict=True))
        return reduce(and_, tests, functions.lit(True))

    def narrowed(self, partitions: Sequence[Key]) -> DataFrame:
        """The rows of these partitions, if a filter can list them, and else all."""
        if self._scanned_keys and self._scanned_keys == set(partitions):
            return self._scanned
        is_listed = 0 < len(partitions) <= self.keys_in_a_filter
        return self.frame.filter(reduce(or_, map(self.within, partitions))) if is_listed else self.frame

    def found_keys(self) -> list[Key]:
        return [tuple(row) for row in _read(self.frame.select(*self.keys).distinct())]

    def operand(self, name: str) -> Operand:
        path = self.find(name)
        return Operand(functions.col(path), self._types[path])

    def operands(self, metric: Metric) -> list[Operand]:
        return list(map(self.operand, metric.columns))

    def violation(self, count: Metric) -> Column:
        """What the metric counts, where each row alone decides that."""
        unexpected: Column = self.planner.value(count.condition(self.planner.engine))[0]
        return unexpected

    def total_of(self, metric: Metric, condition: Condition | None) -> Plan:
        if metric.name in (JUDGED_ROWS, f"{RULE_METRIC}.unexpected_count"):
            counted = self.judged(metric) if metric.name == JUDGED_ROWS else self.broken(metric)
            return Total(functions.count_if(counted), int)
        if not metric.is_core:
            raise NeedsGx
        if metric.name in SET_COUNTS:
            return SET_COUNTS[metric.name](*self.operands(metric), metric.arguments["value_set"] or ())
        if metric.name in RANKED:
            return Quantiles.of(metric, *self.operands(metric))
        if not metric.is_aggregate:
            return self._count_of_rows(metric)
        if metric.name in TOTALS:
            return TOTALS[metric.name](*self.operands(metric))
        expression, domain = metric.aggregate(self.planner.inputs(metric))
        if any(domain.values()):
            raise NeedsGx
        return Total(expression, partial(as_gx_reads, metric.name))

    def _count_of_rows(self, metric: Metric) -> Plan:
        """GX has no aggregate for uniqueness, nor for pairs and lists of columns."""
        if not metric.name.endswith((".unexpected_count", ".filtered_row_count")) or stem_of(metric) in IN_ORDER:
            raise NeedsGx
        unexpected = self.violation(metric)
        if metric.name.endswith(".filtered_row_count"):
            return Total(functions.count_if(is_kept(metric)), int)
        if stem_of(metric) in UNIQUE:
            return Repeats(metric)
        return Total(functions.count_if(functions.when(is_kept(metric), unexpected)), int)

    def totals(self, wanted: Mapping[Slot, Plan], chosen: Sequence[Key] | None) -> Totals:
        self._scanned = self.narrowed(chosen or ())
        totals = self._aggregates({slot: one for slot, one in wanted.items() if isinstance(one, Total)}, chosen)
        if chosen is None and len(totals) > limits.PARTITIONS:
            return totals  # they are refused
        self._scanned_keys = set(totals)
        quantiles = [(slot, one) for slot, one in wanted.items() if isinstance(one, Quantiles)]
        if quantiles:
            around_failures(partial(self._add_quantiles, totals), quantiles)
        for slot, one in wanted.items():
            if isinstance(one, Repeats):
                with suppress(Exception):  # the fault shows when each partition is asked
                    counts = one.counts(self._matching(slot[0]), self.keys)
                    for key, known in totals.items():
                        known[slot] = counts.get(key, 0)
        return totals

    def _matching(self, condition: Condition | None) -> DataFrame:
        return self._scanned.filter(self.matches(condition)) if condition else self._scanned

    def _only(self, condition: Condition | None, value: Column) -> Column:
        return functions.when(self.matches(condition), value) if condition else value

    def _aggregates(self, wanted: Mapping[Slot, Total], chosen: Sequence[Key] | None) -> Totals:
        totals: Totals = {}

        def grouped(matching: DataFrame, slots: Sequence[Slot]) -> DataFrame:
            found = matching.groupBy(*self.keys).agg(functions.count("*"), *(wanted[slot].expression for slot in slots))
            return found.limit(limits.PARTITIONS + 1) if chosen is None else found

        def fused(condition: Condition | None, slots: Sequence[Slot]) -> None:
            for row in grouped(self._matching(condition), slots).collect():
                key, (count, *values) = tuple(row[: len(self.keys)]), row[len(self.keys) :]
                known = totals.setdefault(key, {})
                known |= {slot: wanted[slot].finish(value) for slot, value in zip(slots, values, strict=True)}
                if condition is None:
                    known[ROWS] = count
            if condition and (unmatched := [known for known in totals.values() if slots[0] not in known]):
                [values] = self.frame.limit(0).agg(*(wanted[slot].expression for slot in slots)).collect()
                for known in unmatched:
                    known |= {slot: wanted[slot].finish(value) for slot, value in zip(slots, values, strict=True)}

        by_condition = defaultdict(list)
        for slot in wanted:
            by_condition[slot[0]].append(slot)
        around_failures(partial(fused, None), by_condition.pop(None, []))
        if not totals:
            totals = {tuple(row[:-1]): {ROWS: row[-1]} for row in _read(grouped(self._scanned, []))}
        for condition, slots in by_condition.items():
            around_failures(partial(fused, condition), slots)
        return totals

    def _add_quantiles(self, totals: Totals, wanted: Sequence[tuple[Slot, Quantiles]]) -> None:
        """A column's median and quantiles are read from one series of its values."""
        names = [(condition, one.name) for (condition, _), one in wanted]
        series = {name: self._only(name[0], one.x.column) for name, (_, one) in zip(names, wanted, strict=True)}
        shares = [share for _, one in wanted for share in one.shares]
        found = ranked(self._scanned, self.keys, list(series.values()), shares)
        for position, (slot, one) in zip(map(list(series).index, names), wanted, strict=True):
            for key, known in totals.items():
                known[slot] = one.finish(found.get((key, position)))

    def add_spread_counts(self, counts: Sequence[tuple[Condition | None, Metric]], totals: Totals) -> None:
        def add(some: Sequence[tuple[Condition | None, Metric]]) -> None:
            rows, sums = self._scanned, []
            for condition, count in some:
                rows, is_far = with_z_scores(self, rows, condition, count, totals)
                bad = functions.sum(self._only(condition, is_far.cast("int")))
                sums.append(functions.struct(functions.count(is_far), bad))
            for row in rows.groupBy(*self.keys).agg(*sums).collect():
                found = zip(some, row[len(self.keys) :], strict=True)
                known = totals.get(tuple(row[: len(self.keys)]), {})
                known |= {(condition, count.key): bad for (condition, count), (judged, bad) in found if judged}

        if z_scores := [(condition, count) for condition, count in counts if stem_of(count) == Z_SCORE]:
            around_failures(add, z_scores)

    def add_samples(self, wanted: Sequence[Sampled], totals: Totals) -> None:
        shared = [one for one in wanted if can_share(one, self)]
        if sum(len(one.counts(totals)) for one in shared) > 1:  # a job for one alone stops at its last sample
            around_failures(partial(add_samples, self, totals), shared)

    def key_for(self, values: Metric) -> Sequence[str]:
        """The columns that give these samples their places."""
        is_ours = values.is_core or values.name.startswith(RULE_METRIC)
        return self.row_key() if is_ours and not names_own_key(values.arguments["result_format"]) else ()

    def scope(self, key: Key | None, condition: Condition | None, known: Known) -> Scope:
        return _SparkScope(self, key, condition, known)


class _SparkScope(Scope):
    def __init__(self, dataset: SparkDataset, key: Key | None, condition: Condition | None, known: Known):
        super().__init__(key, condition, known)
        self._dataset = dataset

    @cached_property
    def _rows(self) -> DataFrame:
        rows = self._dataset.frame.filter(self._dataset.within(self.key)) if self.key else self._dataset.frame
        return rows.filter(self._dataset.matches(self.condition)) if self.condition else rows

    @cached_property
    def engine(self) -> Engine:
        return spark_engine(self._rows)

    def aggregate(self, metric: Metric, expression: Column, domain: Domain) -> object:
        return as_gx_reads(metric.name, spark_rows_in(self.engine, domain).agg(expression).collect()[0][0])

    def compute(self, metric: Metric) -> object:
        name, operands = metric.name, self._dataset.operands
        if name == BROKEN_ROWS:
            return metric.as_condition(self._dataset.broken(metric))
        if name == JUDGED_ROWS:
            return self._rows.where(self._dataset.judged(metric)).count()
        if name.endswith(".unexpected_values") and (key := self._dataset.key_for(metric)):
            return self._samples(metric, key)
        if not metric.is_core:
            return super().compute(metric)
        if name.endswith(".condition") and (rule := RULES.get(name.removesuffix(".condition"))):
            return self._unexpected(metric, rule) if self.key is None else self._dataset.planner.value(metric)
        if name in TOTALS or name in SET_COUNTS:
            total = cast(Total, self._dataset.total_of(metric, self.condition))
            return total.finish(self._rows.agg(total.expression).collect()[0][0])
        if name in RANKED:
            return Quantiles.of(metric, *operands(metric)).among(self._rows)
        return queried(metric, self._rows, self._dataset.parameters) if metric.is_query else super().compute(metric)

    def _samples(self, metric: Metric, key: Sequence[str]) -> Samples:
        """GX's own job, which would select no key."""
        names = metric.columns
        unexpected, domain, columns = cast(tuple[Column, Domain, Domain], self.inputs(metric)["unexpected_condition"])
        rows = spark_rows_in(self.engine, domain if "column" in columns else {**domain, **columns})
        bad = rows.withColumn("__unexpected", unexpected).where("__unexpected")
        found = bad.select(*names, *key).limit(most_samples(metric)).collect()
        places = (
            {name.replace("`", ""): cell for name, cell in zip(key, row[len(names) :], strict=True)} for row in found
        )
        return Samples((shaped(row[: len(names)], names, metric.domain) for row in found), places)

    def _unexpected(self, metric: Metric, rule: Callable[..., Column]) -> object:
        operands = self._dataset.operands(metric)
        unexpected = ~functions.coalesce(rule(*operands, **metric.arguments), functions.lit(False))
        if "column" in metric.domain:
            unexpected = operands[0].column.isNotNull() & unexpected
        return metric.as_condition(unexpected)


def _read(frame: DataFrame) -> list[Row]:
    """For what no expectation is to blame for."""
    try:
        return frame.collect()
    except Exception as error:
        cause = type(error).__name__  # Spark's own words may quote a cell
    raise SourceError(f"Spark cannot compute the DataFrame ({cause}). Run its count() to see why.")
