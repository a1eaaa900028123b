"""The first unexpected rows of every check in every partition, from one statement."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice

import sqlalchemy as sa
from attrs import frozen

from prefect_dq.compat.gx_metrics import Metric
from prefect_dq.dialects.base import ONE, ZERO
from prefect_dq.dialects.server import Select, Sql
from prefect_dq.engine.places import Samples, names_own_key, shaped
from prefect_dq.engine.pushdown.dataset import Key, Sampled, Totals, around_failures
from prefect_dq.engine.sql.columns import Columns
from prefect_dq.engine.sql.statements import Grouped, batches, constant, labelled
from prefect_dq.model.kinds import Cell

_CHECKS_IN_A_STATEMENT = 120  # each has a window, of which MySQL takes 127
_FREQUENT = 10_000  # past so many bad rows, a LIMIT finds the first ones sooner than all can be numbered

Row = Mapping[str, Cell]


@frozen(eq=False)
class Search:
    """For the rows of one check, in the partitions that have these counts of them."""

    check: Sampled
    counts: Mapping[Key, int]
    test: Sql
    alike: Sequence[Sql] = ()  # if given, a row is bad only if another that passes the test has the same of these

    @property
    def most(self) -> int:
        return max(_most(self.check, metric) for metric in (self.check.values, *self.check.others))

    def names(self, columns: Columns) -> Iterator[str]:
        yield from self.check.values.columns
        for metric in self.check.others:
            yield from _index_names(metric) if _is_index(metric) else columns.types


def add_samples(
    searches: Sequence[Search], grouped: Grouped, columns: Columns, row_key: Callable[[], Sequence[str]], totals: Totals
) -> None:
    def fetch(key: Sequence[str], some: Sequence[Search]) -> None:
        names = list(dict.fromkeys([*key, *(name for search in some for name in search.names(columns))]))
        try:
            found = _first_rows(some, grouped, names, columns)
        except sa.exc.SQLAlchemyError:
            if not key:
                raise
            return fetch((), some)  # the user may have no right to read the key
        for (search, partition), rows in found.items():
            # With fewer, the rows have changed since they were counted.
            if partition in search.counts and len(rows) >= min(search.most, search.counts[partition]):
                for metric in (search.check.values, *search.check.others):
                    first = rows[: _most(search.check, metric)]
                    totals[partition][search.check.condition, metric.key] = _as_gx_gives(metric, first, key, columns)
        return None

    for search in searches:
        for metric in (search.check.values, *search.check.others) if not search.most else ():
            for partition in search.counts:
                totals[partition][search.check.condition, metric.key] = []
    tests = {search: search.test for search in searches if search.most}
    key = row_key() if any(not names_own_key(one.check.values.arguments["result_format"]) for one in tests) else ()
    for some in batches(tests, grouped.dialect, _CHECKS_IN_A_STATEMENT):
        around_failures(partial(fetch, key), some)


def _first_rows(
    searches: Sequence[Search], grouped: Grouped, names: Sequence[str], columns: Columns
) -> dict[tuple[Search, Key], list[Row]]:
    width, start = len(grouped.keys), len(grouped.keys) + len(searches)
    numbered: dict[tuple[Search, Key], dict[int, Row]] = defaultdict(dict)
    mosts = [search.most for search in searches]
    for row in grouped.run(_statement(searches, grouped, list(map(columns.in_full, names)))):
        key = tuple(row[:width])
        named = {name: columns.as_stored(name, cell) for name, cell in zip(names, row[start:], strict=True)}
        for search, most, number in zip(searches, mosts, row[width:start], strict=True):
            if 0 < number <= most:
                numbered[search, key][number] = named
    return {found: [rows[number] for number in sorted(rows)] for found, rows in numbered.items()}


def _statement(searches: Sequence[Search], grouped: Grouped, cells: Sequence[Sql]) -> Select:
    """A row gives its partition, its number among the bad rows of each search or else 0, and its cells."""
    alike = [value for search in searches for value in search.alike]
    bad = _flagged(searches, grouped, [*cells, *alike])
    rows = sa.select(bad, grouped.dialect.place_in_scan().label("dq_place")).subquery("dq_placed")
    if alike:
        rows = _with_twins_only(searches, grouped, rows, len(cells))
    keys, (*columns, place) = grouped.split(rows)
    flags, rest = columns[: len(searches)], columns[len(searches) :]
    windows, values = grouped.windows(keys) or None, iter(rest[len(cells) :])
    numbers = []
    for search, flag in zip(searches, flags, strict=True):
        order = [*islice(values, len(search.alike)), place]
        numbers.append(flag * sa.func.sum(flag).over(partition_by=windows, order_by=order, rows=(None, 0)))
    rows = sa.select(*labelled([*keys, *numbers, *rest[: len(cells)]], "dq_sample")).subquery("dq_samples")
    own = zip(searches, grouped.split(rows)[1], strict=False)
    return sa.select(rows).where(sa.or_(*(number.between(ONE, constant(search.most)) for search, number in own)))


def _flagged(searches: Sequence[Search], grouped: Grouped, values: Sequence[Sql]) -> sa.Subquery:
    """The rows that pass some test, with a flag for each."""
    fewest = _FREQUENT if len(searches) > 1 else 0  # a lone search shares no scan, so it may as well stop early
    frequent = [one for one in searches if not one.alike and one.counts.get((), 0) > fewest]
    parts: list[Select] = []
    for search in frequent:
        first = grouped.select(*(ONE if one is search else ZERO for one in searches), *values).where(search.test)
        parts.append(sa.select(*first.limit(search.most).subquery(f"dq_first_{len(parts)}").c))
    if len(frequent) < len(searches):
        flags = (ZERO if one in frequent else sa.case((one.test, ONE), else_=ZERO) for one in searches)
        rows = grouped.select(*flags, *values).subquery("dq_tested")
        is_bad = sa.or_(*(flag == ONE for flag in grouped.split(rows)[1][: len(searches)]))
        parts.append(sa.select(rows).where(is_bad))
    return (sa.union_all(*parts) if len(parts) > 1 else parts[0]).subquery("dq_bad")


def _with_twins_only(searches: Sequence[Search], grouped: Grouped, rows: sa.Subquery, cells: int) -> sa.Subquery:
    """Takes the flag off a row whose values occur once."""
    keys, columns = grouped.split(rows)
    windows, values = grouped.windows(keys), iter(columns[len(searches) + cells :])
    for at, search in enumerate(searches):
        if search.alike:
            twins = sa.func.sum(columns[at]).over(partition_by=[*windows, *islice(values, len(search.alike))])
            columns[at] = sa.case((twins > ONE, columns[at]), else_=ZERO)
    return sa.select(*labelled([*keys, *columns], "dq_twin")).subquery("dq_twins")


def _as_gx_gives(metric: Metric, rows: Sequence[Row], key: Sequence[str], columns: Columns) -> object:
    wanted, names = metric.arguments["result_format"], metric.columns
    if metric.name.endswith(".unexpected_rows"):
        return [{name: row[name] for name in columns.types} for row in rows]
    if _is_index(metric) and wanted.get("exclude_unexpected_values") and rows:
        return [{name: [row[name] for row in rows] for name in _index_names(metric)}]
    if _is_index(metric):
        return [{name: row[name] for name in (*_index_names(metric), *names)} for row in rows]
    values = (shaped([row[name] for name in names], names, metric.domain) for row in rows)
    return Samples(values, () if names_own_key(wanted) else ({name: row[name] for name in key} for row in rows))


def _most(check: Sampled, metric: Metric) -> int:
    return int(metric.arguments["result_format"]["partial_unexpected_count"]) if _is_index(metric) else check.most


def _is_index(metric: Metric) -> bool:
    return metric.name.endswith(".unexpected_index_list")


def _index_names(metric: Metric) -> list[str]:
    return list(metric.arguments["result_format"]["unexpected_index_column_names"])
