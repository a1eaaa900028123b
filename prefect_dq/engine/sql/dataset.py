"""A table or query on one snapshot."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import cached_property
from typing import Any

import sqlalchemy as sa
from attrs import evolve

from prefect_dq.compat import gx
from prefect_dq.compat.gx_metrics import Metric
from prefect_dq.dialects.base import ONE
from prefect_dq.dialects.server import Rows, Select, Sql
from prefect_dq.engine.check import FORBIDDEN_SET, MEASURED_BY_SPREAD, Check
from prefect_dq.engine.conditions import Condition
from prefect_dq.engine.outcome import ColumnNames
from prefect_dq.engine.over_time import ExpectColumnToBeFresh
from prefect_dq.engine.pushdown.dataset import (
    ENDS,
    Dataset,
    Key,
    Known,
    Sampled,
    Slot,
    Totals,
    may_hold,
    replaced,
    require_dates,
)
from prefect_dq.engine.row_rule import JUDGED_ROWS
from prefect_dq.engine.sql.columns import Columns, SqlTranslation, day_in_utc
from prefect_dq.engine.sql.distribution import Counts, question_of, value_counts
from prefect_dq.engine.sql.queries import Comparisons
from prefect_dq.engine.sql.samples import Search, add_samples
from prefect_dq.engine.sql.scope import SqlScope
from prefect_dq.engine.sql.statements import Grouped
from prefect_dq.engine.sql.totals import Duplicates, Plan, Total, fused, scan, total_of, violation_of
from prefect_dq.model import limits
from prefect_dq.model.errors import CannotEvaluate
from prefect_dq.model.kinds import ISO_TIME, TIMES, Kind, kind_of_value, require_comparable, sort_of, times_meant
from prefect_dq.model.partitions import PartitionKey
from prefect_dq.sources import Source
from prefect_dq.sources.query_parameters import NO_PARAMETERS, Parameters
from prefect_dq.sources.sql import SqlRows
from prefect_dq.sources.sql_snapshot import Snapshot

_ADDING = MEASURED_BY_SPREAD | {f"expect_column_{name}_to_be_between" for name in ("sum", "mean", "stdev")}
_ONLY_COMPARING = re.compile(
    "column_(values|min|max)_to_be_between|_set$|unique|to_be_equal|greater_than_b|to_be_fresh"
)
_OFFSET = r"[+-][0-9:]{2,5}\Z"
_BOUNDS = ("min_value", "max_value")
_PARTITIONS_IN_A_CASE = 1000  # each binds about five values


class SqlDataset(Dataset):
    is_sql = True
    keys_in_a_filter = 200
    keys: list[Sql]

    def __init__(
        self,
        source: SqlRows,
        snapshot: Snapshot,
        named: Mapping[str, Source],
        exported: bool = False,
        parameters: Parameters = NO_PARAMETERS,
    ) -> None:
        """If `exported`, the expressions are for queries that the user runs."""
        super().__init__()
        relation = source.relation_on(snapshot)
        snapshot.dialect.exported_rows = relation.rows if exported else None
        self.snapshot, self.rows = snapshot, relation.rows
        self.columns = Columns(relation, snapshot.dialect)
        self.dialect = snapshot.dialect.name
        self.any_column_holds_text = self.columns.dialect.any_column_holds_text
        self.names = ColumnNames(name for name, _ in relation.columns)
        self.schema = {name: self.columns.type_name(name) or "unknown" for name in self.columns.types}
        self.parameters = parameters
        self.comparisons = Comparisons(named, snapshot.timeout, parameters)
        self._translation = SqlTranslation(self.find, self.columns, self._cells, self._require_times_in_text_order)
        self._conditions: dict[Condition, Sql] = {}
        self._scanned: Select = sa.select().select_from(self.rows)
        self._key_columns: list[str | None] = []
        self._planned: Mapping[Slot, Plan] = {}
        self._by_spread: set[Slot] = set()
        self._value_counts: dict[Slot, Counts | None] = {}

    def kind(self, column: str) -> Kind:
        return self.columns.kinds[column]

    def fitted(self, check: Check, columns: Sequence[str]) -> gx.Judge:
        if check.judges_the_type:
            return self._with_type_as_named_here(check, columns[0])
        kinds = tuple(map(self.kind, columns))
        if not check.is_custom:
            self._require_known(check, kinds)
        if check.core_type == FORBIDDEN_SET:
            self.columns.require_plain(columns[0])
            forbidden = check.judge.arguments["value_set"] or ()
            if (held := self._translation.as_held(forbidden, sa.column(columns[0]), kinds[0])) is not None:
                return replaced(check, check.judge, value_set=held)
        if check.core_type in _ADDING and not check.is_custom and kinds[0] in (*TIMES, "time of day", "duration"):
            raise CannotEvaluate("A database cannot add up times. Bound their minimum or maximum instead.")
        if set(kinds) == {"text"} and not check.is_custom:
            if check.spec.type == ExpectColumnToBeFresh.expectation_type or (
                check.core_type in ENDS and times_meant(*(check.judge.arguments[name] for name in _BOUNDS))
            ):
                self._require_times_in_text_order(columns, are_times=True)
            elif check.core_type == "expect_column_pair_values_a_to_be_greater_than_b":
                self._require_times_in_text_order(columns)
        if kinds == ("aware time",) and check.core_type:
            check = _with_days_in_utc(check)
        # A float32 that the database returns is the number as written, unlike one that it compares.
        compared_here = check.shape == "aggregate" and "distinct_values" not in (check.core_type or "")
        judge = check.fitted(*("float" if kind == "float32" and compared_here else kind for kind in kinds))
        return judge if check.is_custom else self._without_unlike_values(check, judge, columns)

    @cached_property
    def planner(self) -> SqlScope:
        return self.scope(None, None, {})

    def _require_known(self, check: Check, kinds: Sequence[Kind]) -> None:
        if kinds and "null" not in (name := check.core_type or check.spec.type):
            for kind in kinds:
                self.columns.dialect.require_comparisons(kind)
            if not _ONLY_COMPARING.search(name):
                self.columns.dialect.require_functions()

    def _require_times_in_text_order(self, columns: Sequence[str], are_times: bool = False) -> None:
        """A frame ranks times in text as times. The order of the text is the same only if all are spelt alike."""
        spelt = {tuple(row) for name in columns for row in self.rows_of(self._spellings_of_times(name))}
        times = [spelling for spelling in spelt if spelling[0]]
        separators, zones, lengths = ({spelling[at] for spelling in times} for at in (1, 2, 3))
        # Of two times that are spelt to different lengths, the longer is the later, unless they are equal.
        is_mixed = len(separators - {""}) > 1 or len(zones) > 1
        if len(lengths) > 1 and not is_mixed:
            is_mixed = any(zones) or (not are_times and self._spell_one_time_twice(*columns))
        if is_mixed or (are_times and len(times) < len(spelt)):
            raise CannotEvaluate(
                "The column is text, and its times are not all spelt in one ISO form, so the database cannot rank "
                "them. Convert them to times in a SqlQuery."
            )

    def _spell_one_time_twice(self, *names: str) -> bool:
        call, substring = sa.func, self.columns.dialect.substring
        both: list[Sql] = list(map(sa.column, names))
        is_padded = (
            (substring(long, 1, call.length(short)) == short)
            & substring(long, call.length(short) + 1).regexp_match(r"\A[T 0:.]+\Z")
            for long, short in (both, both[::-1])
        )
        found = sa.exists().select_from(self.rows).where(self.columns.on_relation(sa.or_(*is_padded)))
        return bool(self.rows_of(sa.select(found)).scalar())

    def _spellings_of_times(self, name: str) -> Select:
        text: Sql = sa.column(name)
        call, substring = sa.func, self.columns.dialect.substring
        ending = substring(text, call.length(text) - 5, 6)
        zone = sa.case(
            (call.length(text) <= 10, ""), (text.like("%Z"), "Z"), (text.regexp_match(_OFFSET), ending), else_=""
        )
        is_time = sa.case((text.regexp_match(rf"\A{ISO_TIME}\Z"), 1), else_=0)
        parts = map(self.columns.on_relation, (is_time, substring(text, 11, 1), zone, call.length(text)))
        labelled = (part.label(f"dq_{number}") for number, part in enumerate(parts))
        return sa.select(*labelled).select_from(self.rows).where(text.is_not(None)).distinct()

    def _without_unlike_values(self, check: Check, judge: gx.Judge, columns: Sequence[str]) -> gx.Judge:
        """A database may convert them, and find the number 1 among the allowed texts."""
        given = judge.arguments
        if check.core_type == "expect_column_values_to_be_between":
            for bound in (given[name] for name in _BOUNDS if given[name] is not None):
                if sort_of(kind := kind_of_value(bound)) != sort_of(self.kind(columns[0])):
                    require_comparable(self.kind(columns[0]), kind)
        elif check.core_type == "expect_column_values_to_be_in_set" and (values := given["value_set"]):
            kept = [value for value in values if may_hold(self.kind(columns[0]), value)]
            return judge if len(kept) == len(values) else replaced(check, judge, value_set=kept)
        elif pairs := given.get("value_pairs_set"):
            kept = [
                pair
                for pair in pairs
                if all(one is None or may_hold(self.kind(name), one) for name, one in zip(columns, pair, strict=True))
            ]
            return judge if len(kept) == len(pairs) else replaced(check, judge, value_pairs_set=kept)
        return judge

    def _with_type_as_named_here(self, check: Check, column: str) -> gx.Judge:
        if (name := self.columns.type_name(column)) is None:
            raise CannotEvaluate(f"The database does not tell the type of {column!r}. Check it on its table.")
        others, given = self.columns.dialect.other_names_of_type(name), check.judge.arguments
        if any(str(one).upper() in others for one in given.get("type_list") or [given.get("type_")]):
            return replaced(check, check.judge, **({"type_list": [name]} if "type_list" in given else {"type_": name}))
        return check.judge

    def matches(self, condition: Condition) -> Sql:
        if condition not in self._conditions:
            test = self._translation.matches(self._lowered(condition))
            self._conditions[condition] = self.columns.on_relation(test)
        return self._conditions[condition]

    def judged(self, metric: Metric) -> Sql:
        return self.columns.on_relation(self._translation.judged(self.rule(metric)))

    def broken(self, metric: Metric) -> Sql:
        """Like GX's conditions, it names bare columns."""
        return self._translation.broken(self.rule(metric))

    def first_time(self, column: str) -> str | None:
        self.columns.dialect.require_functions()
        is_time = self.columns.on_relation(sa.column(column).regexp_match(rf"\A{ISO_TIME}\Z"))
        found = self.rows_of(sa.select(sa.column(column)).select_from(self.rows).where(is_time).limit(1)).scalar()
        return None if found is None else str(found)

    def rows_of(self, statement: sa.Executable) -> Rows:
        try:
            return self.snapshot.rows(statement)
        except sa.exc.DBAPIError as error:
            if reason := self.columns.dialect.reason_for(error):
                raise CannotEvaluate(reason) from None
            raise

    def _cells(self, text: Sql) -> list[object]:
        """The distinct texts, among which a number or a time may have several spellings."""
        value = self.columns.on_relation(text)
        distinct = sa.select(value).select_from(self.rows).where(value.is_not(None)).distinct()
        if len(cells := list(self.rows_of(distinct.limit(limits.COMPARED_ROWS + 1)).scalars())) > limits.COMPARED_ROWS:
            raise CannotEvaluate("A long column of text is compared with a number or a time. Put the value in quotes.")
        return cells

    def key_of(self, key: PartitionKey) -> Sql:
        name = self.find(key.column)
        self.columns.require_plain(name)
        require_dates(key, self.kind(name))
        self._key_columns.append(None if key.part else name)
        if key.part:
            return self._translation.part_of_time(key.part, sa.column(name))
        if self.kind(name) in ("duration", "time of day"):
            self._require_found_again(name)
        return self.columns.in_full(name)

    def _require_found_again(self, name: str) -> None:
        """A driver may change such a value, as a year into 365 days. Its partition would seem empty, and pass."""
        value = self.columns.in_full(name)
        present = sa.select(value).select_from(self.rows).where(value.is_not(None))
        found = list(self.rows_of(present.distinct().limit(limits.PARTITIONS + 1)).scalars())
        others = present.where(value.not_in([self._bound(name, one) for one in found]))
        if 0 < len(found) <= limits.PARTITIONS and self.rows_of(others.limit(1)).first():
            raise CannotEvaluate(f"The driver changes some values of {name!r}. Cast the column to text in a query.")

    def _bound(self, name: str | None, value: object) -> Sql:
        """SQLAlchemy would send a duration as a time since 1970 to most databases."""
        is_plain = name is None or self.kind(name) not in ("other", "duration")
        return sa.literal(value) if is_plain else sa.type_coerce(value, sa.types.NullType())

    def identify(self, key: Key) -> Key:
        def known_as(name: str | None, value: Any) -> object:
            return self.columns.as_stored(name, value) if name else value

        return tuple(map(known_as, self._key_columns, key))

    def within(self, key: Key) -> Sql:
        """True for the rows of one partition."""
        tests = []
        for expression, name, value in zip(self.keys, self._key_columns, key, strict=True):
            bound = self._bound(name, value)
            tests.append(expression.is_(None) if value is None else expression == bound)
            if name and isinstance(value, str) and self.columns.dialect.exact_hinders_index:
                tests.append(sa.column(name) == bound)  # which, unlike the exact test, can use an index
        return sa.and_(sa.true(), *tests)

    def narrowed(self, rows: Select, partitions: Sequence[Key]) -> Select:
        """To these partitions, if a filter can list them."""
        is_listed = self.keys and 0 < len(partitions) <= self.keys_in_a_filter
        return rows.where(sa.or_(*map(self.within, partitions))) if is_listed else rows

    @property
    def grouped(self) -> Grouped:
        """The rows of the chosen partitions."""
        kinds: list[Kind] = [self.kind(name) if name else "integer" for name in self._key_columns]
        return Grouped(self._scanned, self.keys, kinds, self.columns.dialect, self.snapshot.rows)

    def found_keys(self) -> list[Key]:
        return [tuple(row) for row in self.snapshot.rows(sa.select(*self.keys).select_from(self.rows).distinct())]

    def total_of(self, metric: Metric, condition: Condition | None) -> Plan:
        matching = sa.true() if condition is None else self.matches(condition)
        if metric.name == JUDGED_ROWS:
            return Total(metric, sa.func.count(sa.case((sa.and_(matching, self.judged(metric)), ONE))))
        return total_of(metric, matching, self.planner, self.columns)

    def totals(self, wanted: Mapping[Slot, Plan], chosen: Sequence[Key] | None) -> Totals:
        self._scanned, self._planned = self.narrowed(self._scanned, chosen or ()), wanted
        return scan(self.grouped, self.columns, wanted, capped=chosen is None)

    @property
    def can_recover(self) -> bool:
        return self.snapshot.dialect.can_recover

    def primary_key(self) -> Sequence[str]:
        """A query has none, nor has a table whose driver or catalog does not tell."""
        key: Sequence[str] = ()
        if isinstance(self.rows, sa.TableClause):
            with suppress(Exception), self.snapshot.guarded():  # the next statement reports a lost snapshot
                key = self.snapshot.dialect.primary_key(self.rows)
        return key if all(map(self.names.finds, key)) else ()

    def add_spread_counts(self, counts: Sequence[tuple[Condition | None, Metric]], totals: Totals) -> None:
        wanted: dict[Slot, Total] = {}
        covered: dict[Slot, tuple[Slot, list[Key]]] = {}
        for condition, count in counts:
            self._by_spread.add(slot := (condition, count.key))
            for keys, test in self.tests_by_partition(count, condition, totals):
                part = condition, f"{keys[0]!r} of {count.key}"
                wanted[part], covered[part] = Total(count, sa.func.count(sa.case((test, ONE)))), (slot, keys)
        found = fused(self.grouped, self.columns, wanted) if wanted else {}
        for part, (slot, keys) in covered.items():
            for key in keys:
                with suppress(KeyError):
                    totals[key][slot] = found[key][part]

    def tests_by_partition(
        self, count: Metric, condition: Condition | None, totals: Totals
    ) -> Iterator[tuple[list[Key], Sql]]:
        """For a check that depends on its partition's totals: some partitions, and what finds their bad rows."""
        rules: dict[Key, Sql] = {}
        for key, known in totals.items():
            with suppress(Exception):  # it shows when the partition is judged, and so does a lost snapshot
                rule = violation_of(count, sa.true(), self.scope(key, condition, known), self.columns)
                rules |= {} if isinstance(rule, Duplicates) else {key: sa.case((rule, ONE))}
        matching, keys = [] if condition is None else [self.matches(condition)], list(rules)
        for start in range(0, len(keys), _PARTITIONS_IN_A_CASE):
            some = {key: rules[key] for key in keys[start : start + _PARTITIONS_IN_A_CASE]}
            yield list(some), sa.and_(*matching, self.grouped.by_partition(some, self.within) == ONE)

    def known_duplicates(self, slot: Slot, totals: Totals) -> Sql | None:
        """What finds them in these partitions with no window, if their count has listed them all."""
        plan, counts = self._planned.get(slot), {key: known.get(slot, 0) for key, known in totals.items()}
        if not isinstance(plan, Duplicates) or not (found := plan.all_values(counts)):
            return None
        among = (self.columns.on_relation(sa.column(plan.names[0]).in_(values)) for values in found.values())
        tests = {key: sa.case((test, ONE)) for key, test in zip(found, among, strict=True)}
        return sa.and_(self.grouped.by_partition(tests, self.within) == ONE, plan.counted)

    def add_samples(self, wanted: Sequence[Sampled], totals: Totals) -> None:
        searches = []
        for check in wanted:
            counts, total = check.counts(totals), check.total
            if isinstance(total, Duplicates):
                search = Search(check, counts, total.counted, total.window_keys)
                searches.append(evolve(search, test=total.candidates(counts, search.most, self.columns)))
            elif isinstance(total, Total) and total.violation is not None:
                searches.append(Search(check, counts, total.violation))
            elif (check.condition, check.count.key) in self._by_spread:
                tests = self.tests_by_partition(check.count, check.condition, {key: totals[key] for key in counts})
                searches += (Search(check, {key: counts[key] for key in keys}, test) for keys, test in tests)
        failing = list(dict.fromkeys(key for search in searches for key in search.counts))
        rows = self.narrowed(self._scanned, failing) if 2 * len(failing) <= len(totals) else self._scanned
        add_samples(searches, evolve(self.grouped, rows=rows), self.columns, self.row_key, totals)

    def value_counts(self, metric: Metric, condition: Condition | None) -> Counts | None:
        """Of all partitions, read when the first one asks. None if they cannot be."""
        if (question := question_of(metric)) is None:
            return None
        if (slot := (condition, question)) not in self._value_counts:
            self._value_counts[slot] = None
            with suppress(sa.exc.SQLAlchemyError):
                matching = sa.true() if condition is None else self.matches(condition)
                self._value_counts[slot] = value_counts(metric, matching, self.grouped, self.columns)
        return self._value_counts[slot]

    def scope(self, key: Key | None, condition: Condition | None, known: Known) -> SqlScope:
        return SqlScope(self, key, condition, known)


def _with_days_in_utc(check: Check) -> Check:
    if "days in UTC" not in check.memo:
        given, written = check.judge.arguments, check.spec.kwargs
        bounds = (name for name in _BOUNDS if isinstance(given.get(name), date))
        changes = {
            name: day_in_utc(written[name] if isinstance(written.get(name), str) else given[name]) for name in bounds
        }
        if given.get("value_set"):
            changes["value_set"] = list(map(day_in_utc, given["value_set"]))
        changes = {name: value for name, value in changes.items() if not isinstance(value, str)}
        spec = evolve(check.spec, kwargs={**written, **changes})
        check.memo["days in UTC"] = evolve(check, spec=spec, judge=check.judge.replace(**changes), memo={})
    in_utc: Check = check.memo["days in UTC"]
    return in_utc
