"""A foreign key beside a hand-written anti-join that gives the same counts, in Polars and in PostgreSQL."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl
import sqlalchemy as sa

from benchmarks.measure import in_turns
from prefect_dq import SqlTable, validate
from prefect_dq.expectations import ExpectColumnValuesToExistIn
from tests.servers.databases import new_database, postgresql, run_sql

FRAME_ROWS, TABLE_ROWS = 10_000_000, 2_000_000
ROWS_A_KEY = 10
SHARE_KNOWN = 0.999
SUITE = [ExpectColumnValuesToExistIn(column="customer", reference="customers", reference_column="id")]

Counts = tuple[int, int, list[tuple[object, int]]]  # the rows, the orphans, and the commonest of those
Row = tuple[str, str, float, float, float]


def rows() -> Iterator[Row]:
    keys = FRAME_ROWS // ROWS_A_KEY
    orders = pl.DataFrame({"customer": np.random.default_rng(0).integers(keys, size=FRAME_ROWS)})
    customers = pl.DataFrame({"id": np.arange(int(keys * SHARE_KNOWN))})
    yield _in_polars("integers", orders, customers)
    yield _in_polars("text", orders.cast(pl.String), customers.cast(pl.String))
    with postgresql() as address:
        yield _in_postgresql(new_database(address))


def _in_polars(kind: str, orders: pl.DataFrame, customers: pl.DataFrame) -> Row:
    def by_hand() -> Counts:
        orphans = orders.lazy().drop_nulls().join(customers.lazy(), left_on="customer", right_on="id", how="anti")
        counts = orphans.group_by("customer").len().sort("len", "customer", descending=[True, False]).collect()
        return len(orders), int(counts["len"].sum()), counts.head(20).rows()

    work = f"A foreign key of {kind}, {FRAME_ROWS:,} rows"
    return _compared(work, "hand-written Polars", lambda: _ours(orders, {"customers": customers}), by_hand)


def _in_postgresql(url: str) -> Row:
    keys = TABLE_ROWS // ROWS_A_KEY
    run_sql(
        url,
        f"CREATE TABLE orders AS SELECT n::bigint * 7919 % {keys} AS customer FROM generate_series(1, {TABLE_ROWS}) n",
        f"CREATE TABLE customers AS SELECT n::bigint AS id FROM generate_series(0, {int(keys * SHARE_KNOWN)}) n",
        "VACUUM ANALYZE",
    )
    orphans = """
        SELECT customer, count(*), sum(count(*)) OVER () FROM orders
        WHERE customer IS NOT NULL AND NOT EXISTS (SELECT FROM customers WHERE id = customer)
        GROUP BY customer ORDER BY 2 DESC, 1 LIMIT 20"""

    def by_hand() -> Counts:
        with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
            found = connection.exec_driver_sql(orphans).all()
            total = connection.exec_driver_sql("SELECT count(*) FROM orders").scalar_one()
        return total, int(found[0][2]), [(key, count) for key, count, _ in found]

    work = f"A foreign key in PostgreSQL with no index, {TABLE_ROWS:,} rows"
    return _compared(work, "a hand-written query", lambda: _ours(SqlTable(url, "orders"), {}), by_hand)


def _ours(orders: object, references: dict[str, object]) -> Counts:
    report = validate.fn(orders, SUITE, references=references, on_failure="continue", explain=False)
    found = report.validations[0].results[0].result
    commonest = [(one["value"], one["count"]) for one in found["partial_unexpected_counts"]]
    return found["element_count"], found["unexpected_count"], commonest


def _compared(work: str, against: str, ours: Callable[[], Counts], by_hand: Callable[[], Counts]) -> Row:
    (our_seconds, found), (their_seconds, expected) = in_turns(ours, by_hand)
    if found != expected:
        raise AssertionError(f"{work} gives {found}, and {against} gives {expected}")
    return f"{work}, `explain=False`", against, our_seconds, their_seconds, 1 / 1.3
