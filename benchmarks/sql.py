"""A failing suite on 1 million rows in PostgreSQL and MariaDB, beside plain GX and hand-written SQL."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import great_expectations as gx
import great_expectations.expectations as gxe
import sqlalchemy as sa
from great_expectations.core.partitioners import PartitionerColumnValue

from benchmarks.measure import in_turns
from prefect_dq import SqlTable, validate
from tests.servers.databases import mariadb, new_database, postgresql, run_sql

ROWS = 1_000_000
REPEATS = 2
GX_PARTITIONS_TIMED = 2  # GX takes the same time for each of the 16, so that a few stand for all

# Each fault is in 20 rows or fewer, or has one value, so that all sides must show the same samples.
COLUMNS = {
    "id": ("BIGINT", "CASE WHEN n % 124999 = 0 THEN n - 16 ELSE n END"),
    "vendor": ("INTEGER", "n % 3"),
    "zone": ("INTEGER", "n % 16"),
    "passengers": ("INTEGER", "CASE WHEN n % 70001 = 0 THEN NULL ELSE 1 + n % 6 END"),
    "distance": ("DOUBLE PRECISION", "CASE WHEN n % 90001 = 0 THEN 900 + n % 7 ELSE (n % 9973) / 100.0 END"),
    "fare": ("DOUBLE PRECISION", "CASE WHEN n % 60001 = 0 THEN 600 + n % 11 ELSE 3 + (n % 7919) / 50.0 END"),
    "tip": ("NUMERIC(8, 2)", "(n % 1009) / 100.0"),
    "minutes": ("INTEGER", "1 + n % 181"),
    "payment": ("VARCHAR(8)", "CASE WHEN n % 101 = 0 THEN 'void' WHEN n % 2 = 0 THEN 'cash' ELSE 'card' END"),
    "plate": ("VARCHAR(12)", "CONCAT('T', CASE WHEN n % 80021 = 0 THEN n % 97 ELSE 10000 + n % 80000 END)"),
}
RANGES = {
    "passengers": (1, 6),
    "distance": (0, 1000),
    "fare": (0, 500),
    "tip": (0, 50),
    "minutes": (1, 240),
    "zone": (0, 15),
}
SETS = {"vendor": [0, 1, 2], "payment": ["cash", "card", "app", "none"]}
STATISTICS = [("Min", "fare"), ("Max", "fare"), ("Mean", "fare"), ("Max", "distance"), ("Mean", "distance")]
STATISTICS += [("Sum", "minutes"), ("Min", "passengers"), ("Max", "minutes"), ("Mean", "tip")]
SHARES = [0.1, 0.5, 0.9]

# Each expectation with what finds its bad rows by hand, or with its aggregate.
ROW_CHECKS = [
    *((gxe.ExpectColumnValuesToNotBeNull(column=name), f"{name} IS NULL") for name in COLUMNS),
    *(
        (gxe.ExpectColumnValuesToBeBetween(column=name, min_value=a, max_value=b), f"{name} NOT BETWEEN {a} AND {b}")
        for name, (a, b) in RANGES.items()
    ),
    *(
        (gxe.ExpectColumnValuesToBeInSet(column=name, value_set=values), f"{name} NOT IN {tuple(values)}")
        for name, values in SETS.items()
    ),
    (gxe.ExpectColumnValueLengthsToEqual(column="plate", value=6), "LENGTH(plate) <> 6"),
    (gxe.ExpectColumnPairValuesAToBeGreaterThanB(column_A="fare", column_B="vendor"), "fare <= vendor"),
]
AGGREGATES = [
    *(
        (getattr(gxe, f"ExpectColumn{kind}ToBeBetween")(column=name, min_value=0), f"{kind}({name})")
        for kind, name in STATISTICS
    ),
    (gxe.ExpectTableRowCountToBeBetween(min_value=1), "COUNT(*)"),
]
COSTLY = [
    gxe.ExpectColumnMedianToBeBetween(column="fare", min_value=0),
    gxe.ExpectColumnMedianToBeBetween(column="minutes", min_value=0),
    gxe.ExpectColumnQuantileValuesToBeBetween(
        column="minutes", quantile_ranges={"quantiles": SHARES, "value_ranges": [[0, None]] * len(SHARES)}
    ),
    gxe.ExpectColumnValuesToBeUnique(column="id"),
    gxe.ExpectColumnValueZScoresToBeLessThan(column="distance", threshold=4, double_sided=True),
]

Row = tuple[str, str, float, float, float]
Facts = dict[int | None, list[Any]]  # for each partition, each check's observed value, or its count and samples


def rows() -> Iterator[Row]:
    """The work, what it is timed against, our seconds, theirs, and the least ratio of theirs to ours."""
    with postgresql() as address:
        url = _filled(new_database(address))
        whole = list(_compared("PostgreSQL, 35 checks of which 6 fail", url, None, costly=True))
        parted = list(_compared("The same in 16 partitions", url, "zone", costly=True))
        yield from (*whole, *parted)
        for (work, _, seconds, *_), (_, _, unparted, *_) in zip(parted[:2], whole[:2], strict=True):
            yield work, "our run on the whole table", seconds, unparted, 1 / 1.5
    with mariadb() as address:
        url = _filled(new_database(address))
        yield from _compared("MariaDB, 30 checks of which 4 fail", url, None, costly=False)


def suite_of(costly: bool) -> list[Any]:
    return [*(expectation for expectation, _ in (*ROW_CHECKS, *AGGREGATES)), *(COSTLY if costly else ())]


def _compared(work: str, url: str, key: str | None, costly: bool) -> Iterator[Row]:
    suite, engine = suite_of(costly), sa.create_engine(url, poolclass=sa.NullPool)
    ours = partial(validate.fn, SqlTable(url, "trips"), suite, partition_by=key, on_failure="continue")
    (default, report), (plain, unexplained), (hand, by_sql), (theirs, by_gx) = in_turns(
        ours,
        partial(ours, explain=False),
        partial(by_hand, engine, key, costly),
        _gx(url, key, suite),
        repeats=REPEATS,
    )
    facts, others = (
        {one.identifiers.get(key): [_facts(result.result) for result in one.results] for one in found.validations}
        for found in (report, unexplained)
    )
    if not (_same(facts, others) and _same(facts, by_sql) and _same({part: facts[part] for part in by_gx}, by_gx)):
        raise AssertionError(f"We give {facts}, the SQL by hand {by_sql}, and GX {by_gx}")
    theirs *= len(facts) / len(by_gx)
    against = f"GX, scaled from {len(by_gx)} partitions" if key else "GX"
    yield work, against, default, theirs, 3.0
    yield f"{work}, `explain=False`", against, plain, theirs, 3.0
    yield f"{work}, `explain=False`", "hand-written SQL", plain, hand, 1 / 1.3


def by_hand(engine: sa.Engine, key: str | None, costly: bool) -> Facts:
    part, grouping, window = (key, f"GROUP BY {key}", f"{key}, ") if key else ("NULL", "", "")
    with engine.connect() as connection:

        def run(statement: str) -> dict[Any, list[Any]]:
            found = defaultdict(list)
            for partition, *cells in connection.exec_driver_sql(statement):
                found[partition].append(cells)
            return found

        sums = [f"SUM(CASE WHEN {test} THEN 1 ELSE 0 END)" for _, test in ROW_CHECKS]
        sums += [total.replace("Mean", "Avg") for _, total in AGGREGATES]
        sums += ["AVG(distance)", "STDDEV_SAMP(distance)"] * costly
        totals = {one: row for one, (row,) in run(f"SELECT {part}, {', '.join(sums)} FROM trips {grouping}").items()}
        failed = [at for at in range(len(ROW_CHECKS)) if any(row[at] for row in totals.values())]
        tests = [ROW_CHECKS[at][1] for at in failed]
        shown = [ROW_CHECKS[at][0].column for at in failed]
        over = f"OVER ({f'PARTITION BY {key} ' if key else ''}ORDER BY id ROWS UNBOUNDED PRECEDING)"
        numbers = (f"CASE WHEN {test} THEN COUNT(CASE WHEN {test} THEN 1 END) {over} END" for test in tests)
        cells = (f"{number} n{at}, {name} v{at}" for at, (number, name) in enumerate(zip(numbers, shown, strict=True)))
        samples = run(
            f"SELECT * FROM (SELECT {part} part, {', '.join(cells)}, id FROM trips WHERE {' OR '.join(tests)}) bad "
            f"WHERE {' OR '.join(f'n{at} <= 20' for at in range(len(tests)))}"
        )
        facts: Facts = {}
        for one, row in totals.items():
            facts[one] = [
                *([count, []] for count in row[: len(ROW_CHECKS)]),
                *row[len(ROW_CHECKS) :][: len(AGGREGATES)],
            ]
            for at, position in enumerate(failed):
                first = [bad[2 * at + 1] for bad in samples[one] if (bad[2 * at] or math.inf) <= 20]
                facts[one][position][1] = _sorted(first)
        if costly:
            ranked = run(
                f"SELECT {part}, percentile_cont(0.5) WITHIN GROUP (ORDER BY fare), "
                "percentile_disc(0.5) WITHIN GROUP (ORDER BY minutes), "
                f"percentile_disc(ARRAY{SHARES}) WITHIN GROUP (ORDER BY minutes) FROM trips {grouping}"
            )
            twins = run(f"SELECT {part}, id, COUNT(*) FROM trips GROUP BY {window}id HAVING COUNT(*) > 1")
            spreads = ", ".join(
                f"({one or 0}, {row[-2]!r}::float8, {row[-1]!r}::float8)" for one, row in totals.items()
            )
            far = run(
                f"SELECT {part}, distance, id FROM trips JOIN (VALUES {spreads}) spreads (part, mean, deviation) "
                f"ON part = {key or 0} WHERE abs(distance - mean) / deviation >= 4"
            )
            for one, found in facts.items():
                ids = [value for value, times in twins[one] for _ in range(times)]
                found += [*ranked[one][0], [len(ids), _sorted(ids)], [len(far[one]), _sorted(x for x, _ in far[one])]]
    return facts


def _gx(url: str, key: str | None, expectations: list[Any]) -> Any:
    """Setting it up is not timed."""
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    add = context.data_sources.add_postgres if url.startswith("postgresql") else context.data_sources.add_sql
    asset = add("db", connection_string=url).add_table_asset("trips", table_name="trips")
    partitioner = PartitionerColumnValue(column_name=key) if key else None
    definition = asset.add_batch_definition("trips", partitioner, validate_partitioner=False)
    numbered = [one.copy(update={"meta": {"position": at}}) for at, one in enumerate(expectations)]
    suite = gx.ExpectationSuite("trips", expectations=numbered)

    def facts(part: int | None) -> list[Any]:
        results = definition.get_batch({key: part} if key else {}).validate(suite).results
        return [_facts(one.result) for one in sorted(results, key=lambda one: one.expectation_config.meta["position"])]

    return lambda: {part: facts(part) for part in (range(GX_PARTITIONS_TIMED) if key else [None])}


def _facts(result: Any) -> Any:
    if "unexpected_count" in result:
        return [result["unexpected_count"], _sorted(result["partial_unexpected_list"])]
    observed = result["observed_value"]
    return observed["values"] if isinstance(observed, dict) else observed


def _sorted(samples: Any) -> list[Any]:
    return sorted(samples, key=repr)


def _same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, dict):
        return ours.keys() == theirs.keys() and all(_same(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, list):
        return len(ours) == len(theirs) and all(map(_same, ours, theirs))
    return math.isclose(ours, theirs, rel_tol=1e-6) if isinstance(ours, float) else bool(ours == theirs)


def _filled(url: str) -> str:
    is_postgresql = url.startswith("postgresql")
    numbers = f"generate_series(1, {ROWS}) n" if is_postgresql else f"(SELECT seq AS n FROM seq_1_to_{ROWS}) numbers"
    run_sql(
        url,
        f"CREATE TABLE trips ({', '.join(f'{name} {kind}' for name, (kind, _) in COLUMNS.items())})",
        f"INSERT INTO trips SELECT {', '.join(value for _, value in COLUMNS.values())} FROM {numbers}",
        "VACUUM ANALYZE trips" if is_postgresql else "ANALYZE TABLE trips",
    )
    return url
