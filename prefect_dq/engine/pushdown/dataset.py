"""What a backend provides so that checks can run inside it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from decimal import Decimal
from functools import cache, cached_property
from typing import Any, ClassVar, TypeVar

from attrs import frozen

from prefect_dq.compat import gx
from prefect_dq.compat.gx_metrics import Domain, Engine, Metric
from prefect_dq.engine.check import Check
from prefect_dq.engine.conditions import Condition, about_a_rule
from prefect_dq.engine.lowering import Lowering, kind_of_time, with_times_in_any_spelling
from prefect_dq.engine.outcome import ColumnNames
from prefect_dq.engine.row_rule import portable_rule_in
from prefect_dq.model import limits
from prefect_dq.model.errors import CannotEvaluate, NeedsGx, SourceError
from prefect_dq.model.kinds import LARGEST_EXACT_FLOAT, NUMBERS, Kind, is_null, kind_of_value, sort_of
from prefect_dq.model.partitions import PartitionKey

T = TypeVar("T")

Key = tuple[Any, ...]  # a partition's values; () is the whole
Slot = tuple[Condition | None, str]  # a metric's key under a row condition
Known = dict[Slot, Any]  # the metrics' values
Totals = dict[Key, Known]

ROWS: Slot = (None, "rows")
ENDS = ("expect_column_min_to_be_between", "expect_column_max_to_be_between")


@frozen(eq=False)
class Sampled:
    """A row-level check whose result shows some of its unexpected rows."""

    condition: Condition | None
    count: Metric
    values: Metric
    others: tuple[Metric, ...]  # its `unexpected_index_list` and `unexpected_rows`, where the format has them
    total: Any  # what `total_of` gave for the count, if anything

    @property
    def most(self) -> int:
        """How many values a partition shows."""
        return most_samples(self.values)

    def counts(self, totals: Totals) -> dict[Key, int]:
        """Of the partitions that are known to have unexpected rows."""
        slot = (self.condition, self.count.key)
        return {key: int(known[slot]) for key, known in totals.items() if known.get(slot)}


class Dataset(ABC):
    """A table, query or frame, and the keys that partition it."""

    dialect: str
    is_sql: ClassVar[bool] = False  # results say whether they shared its one statement
    keys_in_a_filter: ClassVar[int]  # for more partitions than so many, all rows are read
    any_column_holds_text = False
    names: ColumnNames
    schema: Mapping[str, str]

    def __init__(self) -> None:
        self.keys: list[Any] = []
        self.row_key: Callable[[], Sequence[str]] = tuple  # the columns that are fetched with samples
        self._rules: dict[Condition, Condition] = {}

    def find(self, wanted: str) -> str:
        """The column's name as GX's engine must be given it. Suites for databases may put a name in quotes."""
        return str(self.names.find(wanted if wanted in self.schema else wanted.strip('"`[]')))

    def fitted(self, check: Check, columns: Sequence[str]) -> gx.Judge:
        return check.fitted(*map(self.kind, columns))

    def identify(self, key: Key) -> Key:
        """The partition's values as a user knows them."""
        return key

    @property
    def can_recover(self) -> bool:
        """Whether a read that no verdict needs may fail at no cost to the user."""
        return True

    def primary_key(self) -> Sequence[str]:
        return ()

    @abstractmethod
    def add_spread_counts(self, counts: Sequence[tuple[Condition | None, Metric]], totals: Totals) -> None:
        """Adds the counts of z-scores and outliers that `totals` left out, since they depend on its results."""

    @abstractmethod
    def add_samples(self, wanted: Sequence[Sampled], totals: Totals) -> None:
        """Adds the samples of all checks to all partitions. One that is left out is asked of its `Scope`."""

    def _lowered(self, condition: Condition, is_rule: bool = False) -> Condition:
        condition = Lowering(self._zoned_kind, cache(self._time_kind), is_rule).lowered(condition)
        texts = ("text", "other") if self.any_column_holds_text else ("text",)
        return with_times_in_any_spelling(condition, lambda name: self.kind(self.find(name)) in texts)

    def _time_kind(self, name: str) -> Kind | None:
        column = self.find(name)
        may_be_text = self.kind(column) == "text" or self.any_column_holds_text
        return kind_of_time(self.first_time(column)) if may_be_text else None

    def rule(self, metric: Metric) -> Condition:
        """The rule of one of the metrics of `expect_rows_to_satisfy`, ready to translate."""
        if (parsed := portable_rule_in(metric.arguments["rule"])) not in self._rules:
            with about_a_rule():
                self._rules[parsed] = self._lowered(parsed, is_rule=True)
        return self._rules[parsed]

    def _zoned_kind(self, name: str) -> Kind:
        return self.kind(self.find(name))

    @cached_property
    def planner(self) -> "Scope":
        """Gives GX's expressions, and raises `NeedsGx` for whatever needs the data."""
        return self.scope(None, None, {})

    @abstractmethod
    def kind(self, column: str) -> Kind: ...

    @abstractmethod
    def key_of(self, key: PartitionKey) -> object:
        """The expression to group by."""

    @abstractmethod
    def matches(self, condition: Condition) -> object: ...

    @abstractmethod
    def first_time(self, column: str) -> str | None:
        """Any cell that is ISO text."""

    @abstractmethod
    def found_keys(self) -> list[Key]: ...

    @abstractmethod
    def total_of(self, metric: Metric, condition: Condition | None) -> object:
        """What `totals` needs to compute the metric for all partitions at once. Raises if nothing can."""

    @abstractmethod
    def totals(self, wanted: Mapping[Slot, Any], chosen: Sequence[Key] | None) -> Totals:
        """`ROWS` and the wanted totals of each partition. One that cannot be computed is left out."""

    @abstractmethod
    def scope(self, key: Key | None, condition: Condition | None, known: Known) -> "Scope": ...


class Scope(ABC):
    """The rows of one partition that match one row condition. With no key, it is the planner."""

    def __init__(self, key: Key | None, condition: Condition | None, known: Known) -> None:
        self.key, self.condition, self._known = key, condition, known

    @property
    @abstractmethod
    def engine(self) -> Engine:
        """GX's engine on these rows."""

    @abstractmethod
    def aggregate(self, metric: Metric, expression: Any, domain: Domain) -> object: ...

    def knows(self, metric: Metric) -> bool:
        return (self.condition, metric.key) in self._known

    def value(self, metric: Metric) -> Any:
        if not self.knows(metric):
            if self.key is None and not (metric.is_expression or metric.name.startswith("table.column")):
                raise NeedsGx
            self._known[self.condition, metric.key] = self.compute(metric)
        return self._known[self.condition, metric.key]

    def inputs(self, metric: Metric) -> Mapping[str, object]:
        return _Inputs(self, metric.dependencies(self.engine))

    def compute(self, metric: Metric) -> Any:
        if metric.is_aggregate:
            return self.aggregate(metric, *metric.aggregate(self.inputs(metric)))
        return metric.compute(self.engine, self.inputs(metric))


class _Inputs(Mapping[str, object]):
    """Computed when they are read: GX declares the row count as an input of every condition, and few read it."""

    def __init__(self, scope: Scope, metrics: Mapping[str, Metric]) -> None:
        self._scope, self._metrics = scope, metrics

    def __getitem__(self, name: str) -> object:
        return self._scope.value(self._metrics[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._metrics)

    def __len__(self) -> int:
        return len(self._metrics)


def replaced(check: Check, judge: gx.Judge, **changes: object) -> gx.Judge:
    """Kept with the plan, since what is prepared for a judge is kept by its identity."""
    if (slot := (judge, repr(changes))) not in check.memo:
        check.memo[slot] = judge.replace(**changes)
    found: gx.Judge = check.memo[slot]
    return found


def may_hold(kind: Kind, value: object) -> bool:
    """Whether the value is of the column's sort. If not, a backend would convert it, and a frame would not."""
    found = kind_of_value(value)
    if kind == "boolean" or is_null(value):
        return found == "boolean"
    return kind == "other" or sort_of(kind) == sort_of(found)


def as_integer_if_whole(value: object) -> object:
    """Beside a float, a large integer would lose its last digits."""
    return int(value) if isinstance(value, float) and value.is_integer() and -(2**63) <= value < 2**63 else value


def require_dates(key: PartitionKey, kind: Kind) -> None:
    if key.part and kind in (*NUMBERS, "boolean"):
        raise CannotEvaluate(f"{key.column!r} holds no dates, so it has no {key.part}. Choose a date column.")


def most_samples(values: Metric) -> int:
    wanted = values.arguments["result_format"]
    is_complete = wanted["result_format"] == "COMPLETE"
    return gx.MAX_RESULT_RECORDS if is_complete else min(wanted["partial_unexpected_count"], gx.MAX_RESULT_RECORDS)


def is_sample_of_query(metric: Metric) -> bool:
    """Whether the first rows of a user's query will do."""
    return metric.name == "unexpected_rows_query.table" and not metric.arguments.get("fetch_all")


def require_few(rows: Sized) -> None:
    """For the rows of a user's query, fetched to one past the limit."""
    if len(rows) > limits.COMPARED_ROWS:
        raise CannotEvaluate(f"A query gives more than {limits.COMPARED_ROWS:,} rows. Have it count or total them.")


def as_gx_reads(metric: str, value: object) -> object:
    """As GX converts an aggregate, except that a decimal stays exact where the bounds are decimals."""
    if not isinstance(value, Decimal):
        return value if type(value) is int else gx.convert_to_json_serializable(value)
    if metric in ("column.min", "column.max"):
        return value
    is_whole = value.is_finite() and (value.as_tuple().exponent == 0 or abs(value) > LARGEST_EXACT_FLOAT)
    return round(value) if is_whole else float(value)


def around_failures(attempt: Callable[[Sequence[T]], None], parts: Sequence[T]) -> None:
    """Attempts all parts together, or else in halves, so that a broken part is the only one left undone."""
    try:
        attempt(parts)
    except SourceError:
        raise
    except Exception:
        if len(parts) > 1:
            around_failures(attempt, parts[: len(parts) // 2])
            around_failures(attempt, parts[len(parts) // 2 :])
