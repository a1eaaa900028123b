"""The unexpected rows of row-level checks, counted and sampled for all partitions at once."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import reduce
from operator import and_, or_
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Row, Window, functions, types

from prefect_dq.compat.gx_metrics import Metric
from prefect_dq.engine.check import IGNORED_ROWS
from prefect_dq.engine.conditions import Condition
from prefect_dq.engine.places import Samples, shaped
from prefect_dq.engine.pushdown.dataset import Key, Sampled, Totals
from prefect_dq.engine.row_rule import RULE_METRIC
from prefect_dq.engine.spark.columns import aliased, numbered
from prefect_dq.model.errors import NeedsGx

if TYPE_CHECKING:
    from prefect_dq.engine.spark import SparkDataset

UNIQUE = ("column_values.unique", "compound_columns.unique")
IN_ORDER = ("column_values.increasing", "column_values.decreasing")
Z_SCORE = "column_values.z_score.under_threshold"


def stem_of(metric: Metric) -> str:
    return metric.name.rpartition(".")[0]


def is_kept(metric: Metric) -> Column:
    """False for the rows that GX drops before it asks."""
    present = [functions.col(name).isNotNull() for name in metric.columns]
    if stem_of(metric) == "column_values.unique":
        return present[0]
    if (ignored := metric.domain.get("ignore_row_if", "never")) in ("never", "neither"):
        return functions.lit(True)
    return reduce(and_ if IGNORED_ROWS[ignored] == "any null" else or_, present)


class Repeats(NamedTuple):
    """The count of a check on uniqueness, which groups the rows in its own way."""

    metric: Metric

    def counts(self, rows: DataFrame, keys: Sequence[Column]) -> dict[Key, int]:
        """Of the partitions that have any."""
        values = aliased("value", list(map(functions.col, self.metric.columns)))
        groups = rows.where(is_kept(self.metric)).groupBy(*aliased("key", keys), *values).count()
        found = groups.where("count > 1").groupBy(*numbered("key", keys)).sum("count").collect()
        return {tuple(row[:-1]): row[-1] or 0 for row in found}


def with_z_scores(
    dataset: "SparkDataset", rows: DataFrame, condition: Condition | None, count: Metric, totals: Totals
) -> tuple[DataFrame, Column]:
    """The rows beside their partition's mean and spread, and which are too far. That is null in other partitions."""
    engine, x = dataset.planner.engine, dataset.operands(count)[0].column
    inputs = count.condition(engine).dependencies(engine)["column_values.z_score.map"].dependencies(engine)
    slots = [(condition, inputs[name].key) for name in ("column.mean", "column.standard_deviation")]
    if not all(isinstance(known.get(slot, 0), float | None) for known in totals.values() for slot in slots):
        raise NeedsGx  # a total has failed, or has more digits than a float
    name = f"dq_spread_{len(rows.columns)}"
    cells = [(*key, *(known[slot] for slot in slots), True) for key, known in totals.items()]
    declared = [field.dataType for field in rows.select(*dataset.keys).schema.fields]
    declared += [types.DoubleType(), types.DoubleType(), types.BooleanType()]
    spreads = _frame_of(rows, name, declared, cells)
    *keys, mean, spread, is_known = map(functions.col, spreads.columns)
    same = reduce(and_, (ours.eqNullSafe(theirs) for ours, theirs in zip(dataset.keys, keys, strict=True)), is_known)
    score, threshold = (x - mean) / functions.when(spread != 0, spread), count.arguments["threshold"]
    is_near = functions.abs(score) < abs(threshold) if count.arguments["double_sided"] else score < threshold
    is_far = functions.when(is_known, functions.coalesce(~is_near, functions.lit(False)))
    return rows.join(functions.broadcast(spreads), same, "left"), is_far


def _frame_of(beside: DataFrame, name: str, declared: Sequence[types.DataType], rows: Sequence[Key]) -> DataFrame:
    """Through Arrow, which needs no Python on the executors."""
    schema = types.StructType([types.StructField(f"{name}_{at}", kind) for at, kind in enumerate(declared)])

    def held(cell: object, kind: types.DataType) -> object:
        """Spark gives its instants in the zone of this process, without saying so."""
        return cell.astimezone(UTC) if isinstance(cell, datetime) and isinstance(kind, types.TimestampType) else cell

    columns = [[held(row[at], kind) for row in rows] for at, kind in enumerate(declared)]
    return beside.sparkSession.createDataFrame(pa.table(columns, schema.names), schema)


def can_share(one: Sampled, dataset: "SparkDataset") -> bool:
    """A custom check may read its neighbours, and GX's other lists must be of the same rows as the values."""
    is_ours = one.count.is_core or stem_of(one.count) == RULE_METRIC
    wanted = one.values.arguments["result_format"]
    has_plain_index = (
        all(other.name.endswith(".unexpected_index_list") for other in one.others)
        and wanted["result_format"] == "SUMMARY"
        and not wanted.get("exclude_unexpected_values")
        and all(name in dataset.schema and "." not in name for name in (*_index(one), *one.values.columns))
    )
    return is_ours and stem_of(one.count) not in IN_ORDER and one.most > 0 and (has_plain_index or not one.others)


def add_samples(dataset: "SparkDataset", totals: Totals, wanted: Sequence[Sampled]) -> None:
    """Adds the first unexpected values of each check in each partition, with one job."""
    key_columns = [_index(one) or dataset.key_for(one.values) for one in wanted]
    found = defaultdict[tuple[Key, int], list[Row]](list)
    for row in sorted(_first_rows(dataset, wanted, key_columns, totals).collect(), key=lambda row: row["rank"]):
        found[tuple(row[: len(dataset.keys)]), row["dq_check"]].append(row)
    for at, one in enumerate(wanted):
        names, place = one.values.columns, [name.replace("`", "") for name in key_columns[at]]
        for key, count in one.counts(totals).items():
            if len(rows := found[key, at][: one.most]) != min(count, one.most):
                continue  # the frame has changed since it was counted
            values = [row[f"values_{at}"] for row in rows]
            places = [dict(zip(place, row[f"place_{at}"], strict=True)) for row in rows if place]
            shown = (shaped(cells, names, one.values.domain) for cells in values)
            totals[key][one.condition, one.values.key] = Samples(shown, () if one.others else places)
            for index in one.others:
                named = (dict(zip(names, cells, strict=True)) for cells in values)
                totals[key][one.condition, index.key] = list(map(or_, places, named))


def _index(one: Sampled) -> Sequence[str]:
    return one.values.arguments["result_format"].get("unexpected_index_column_names") or () if one.others else ()


def _first_rows(
    dataset: "SparkDataset", wanted: Sequence[Sampled], key_columns: Sequence[Sequence[str]], totals: Totals
) -> DataFrame:
    """Each check on uniqueness reads its own columns, and all the others share one scan."""
    failing = list(dict.fromkeys(key for one in wanted for key in one.counts(totals)))
    rows = dataset.narrowed(failing).withColumn("dq_row", functions.monotonically_increasing_id())
    keys, check = numbered("key", dataset.keys), functions.col("dq_check")

    def meeting(rows: DataFrame, tests: Mapping[int, Column]) -> DataFrame:
        """A row for each test that it meets, with that check's cells."""
        met = functions.explode(functions.array(*(functions.when(test, at) for at, test in tests.items())))
        cells = (
            functions.when(check == at, _struct(names)).alias(f"{part}_{at}")
            for at in tests
            for part, names in (("values", wanted[at].values.columns), ("place", key_columns[at]))
            if names
        )
        found = rows.withColumn("dq_check", met).where(check.isNotNull())
        return found.select(*aliased("key", dataset.keys), check, "dq_row", *cells)

    parts, repeated, tests, joined = [], [], {}, rows
    for at, one in enumerate(wanted):
        is_judged = is_kept(one.count) & dataset.matches(one.condition) if one.condition else is_kept(one.count)
        if stem_of(one.count) in UNIQUE:
            twins = functions.count("*").over(Window.partitionBy(*keys, f"values_{at}"))
            parts.append(meeting(rows, {at: is_judged}).withColumn("twins", twins).where("twins > 1").drop("twins"))
            repeated.append(f"values_{at}")
        elif stem_of(one.count) == Z_SCORE:
            own = {key: totals[key] for key in one.counts(totals)}
            joined, is_far = with_z_scores(dataset, joined, one.condition, one.count, own)
            tests[at] = is_judged & is_far
        else:
            tests[at] = functions.when(is_judged, dataset.violation(one.count))
    parts += [meeting(joined, tests)] if tests else []
    every = reduce(lambda one, other: one.unionByName(other, allowMissingColumns=True), parts)
    # As in GX, repeated values come in their own order, and the others in that of the frame.
    rank = functions.row_number().over(Window.partitionBy(*keys, check).orderBy(*repeated, "dq_row"))
    return every.withColumn("rank", rank).where(functions.col("rank") <= max(one.most for one in wanted))


def _struct(names: Sequence[str]) -> Column:
    return functions.struct(*aliased("cell", list(map(functions.col, names))))
