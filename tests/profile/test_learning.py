import json
from datetime import date
from decimal import Decimal

import great_expectations as gx
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sqlalchemy as sa

from prefect_dq import ProjectError, SqlQuery, SqlTable, profile_data, split_rows, validate
from tests.profile.flights import day_of_flights, for_one_carrier
from tests.profile.orders import day_of_orders, orders

FAULTS = {
    "cents": lambda frame: frame.assign(amount=frame.amount * 100),
    "kilograms": lambda frame: frame.assign(weight=frame.weight / 1000),
    "sign": lambda frame: frame.assign(amount=-frame.amount),
    "case of a set": lambda frame: frame.assign(status=frame.status.str.upper()),
    "case of a code": lambda frame: frame.assign(coupon=frame.coupon.str.lower()),
    "half null": lambda frame: frame.assign(weight=frame.weight.mask(frame.index % 2 == 0)),
    "constant number": lambda frame: frame.assign(amount=20.0),
    "constant text": lambda frame: frame.assign(status="paid"),
    "constant flag": lambda frame: frame.assign(gift=False),
    "dropped": lambda frame: frame.drop(columns="email"),
    "retyped number": lambda frame: frame.astype({"order_id": str}),
    "retyped measure": lambda frame: frame.astype({"amount": str}),
    "retyped text": lambda frame: frame.assign(email=frame.index),
    "retyped time": lambda frame: frame.astype({"placed": str}),
    "swapped numbers": lambda frame: frame.assign(amount=frame.weight.fillna(800), weight=frame.amount),
    "swapped times": lambda frame: frame.assign(placed=frame.shipped, shipped=frame.placed),
    "repeated key": lambda frame: frame.assign(order_id=frame.order_id.clip(lower=frame.order_id.min() + 1)),
    "truncated": lambda frame: frame.head(len(frame) // 4),
    "tripled": lambda frame: pd.concat([frame] * 3).assign(order_id=range(3 * len(frame))),
}


def status(data, suite, **options):
    return validate.fn(data, suite, on_failure="continue", **options).status


def passes_in_plain_gx(frame, suite):
    result = gx.get_context(mode="ephemeral").data_sources.add_pandas("frames").read_dataframe(frame).validate(suite)
    return result.success


def about(suite, column):
    return [one.configuration for one in suite.expectations if getattr(one, "column", None) == column]


@pytest.fixture(scope="module")
def generic():
    return profile_data.fn(orders(14), name="orders", partition_by={"placed": "day"})


@pytest.fixture(scope="module")
def from_one_table():
    return profile_data.fn(day_of_orders(1))


@pytest.fixture(params=["generic", "from_one_table"])
def suite(request):
    return request.getfixturevalue(request.param)


def test_it_is_a_short_plain_suite_with_notes(suite):
    assert isinstance(suite, gx.ExpectationSuite)
    assert len(suite.expectations) < 4.5 * len(day_of_orders(0).columns)
    assert all(one.notes for one in suite.expectations)
    assert {one.severity.value for one in suite.expectations} == {"critical", "warning"}
    assert passes_in_plain_gx(day_of_orders(1), suite)


def test_later_days_pass(suite):
    later = {number: day_of_orders(number) for number in range(14, 44)}
    statuses = [one.status for one in validate.fn(later, suite, on_failure="continue").validations]
    assert statuses.count("passed") >= 24
    assert statuses.count("passed") + statuses.count("warned") >= 29


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_fail(suite, fault):
    assert status(day_of_orders(22), suite) == "passed"
    assert status(FAULTS[fault](day_of_orders(22)), suite) in ("failed", "errored")


@pytest.fixture(scope="module")
def for_flights():
    return profile_data.fn({number: day_of_flights(number) for number in range(14)})


@pytest.mark.parametrize("days", [1, 14])
def test_delays_of_one_carrier_in_seconds_fail_every_day(days):
    suite = profile_data.fn({number: day_of_flights(number) for number in range(days)})
    later = {number: day_of_flights(number) for number in range(14, 44)}
    spoilt = {number: for_one_carrier(frame, delay=frame.delay * 60) for number, frame in later.items()}
    assert validate.fn(later, suite, on_failure="continue").success
    batches = validate.fn(spoilt, suite, on_failure="continue").validations
    assert {batch.status for batch in batches} == {"failed"}
    failure = next(result for result in batches[0].results if result.status == "failed")
    assert failure.columns == ("delay",)
    assert "MQ" in str(failure.segments[0])


SEGMENT_FAULTS = {
    "smaller unit": lambda frame: for_one_carrier(frame, distance=frame.distance / 100),
    "larger unit beside zeros": lambda frame: for_one_carrier(frame, fee=frame.fee * 100),
    "sign": lambda frame: for_one_carrier(frame, distance=-frame.distance),
    "nulls beside cancellations": lambda frame: for_one_carrier(frame, delay=np.nan),
    "case": lambda frame: for_one_carrier(frame, plane=frame.plane.str.lower()),
    "frozen": lambda frame: for_one_carrier(frame, plane="N100"),
    "swapped": lambda frame: for_one_carrier(frame, distance=frame.delay.fillna(0), delay=frame.distance),
    "lost": lambda frame: frame[frame.carrier != "MQ"],
    "doubled": lambda frame: pd.concat([frame, frame[frame.carrier == "MQ"]], ignore_index=True),
}


@pytest.mark.parametrize("fault", SEGMENT_FAULTS)
def test_faults_in_a_tenth_of_the_rows_fail(for_flights, fault):
    assert status(day_of_flights(20), for_flights) == "passed"
    assert status(SEGMENT_FAULTS[fault](day_of_flights(20)), for_flights) == "failed"


def test_columns_that_are_null_together_may_not_vanish_together(for_flights):
    frame = day_of_flights(20)
    frame.loc[::2, ["delay", "air_time"]] = np.nan
    assert status(frame, for_flights) == "failed"


def test_a_split_keeps_the_usual_gaps_and_tails(for_flights):
    frame = day_of_flights(20)
    assert frame.delay.isna().any()
    assert split_rows.fn(frame, for_flights).bad.empty
    assert passes_in_plain_gx(frame, for_flights)


def test_a_new_category_only_warns(generic):
    frame = day_of_orders(22)
    frame.loc[0, "status"] = "gifted"
    assert status(frame, generic) == "warned"


def test_what_moves_is_not_pinned(suite):
    years_on = pd.Timedelta(days=1_000)
    frame = day_of_orders(15)
    frame = frame.assign(order_id=frame.order_id * 10**6, placed=frame.placed + years_on, month=12)
    assert status(frame.assign(shipped=frame.shipped + years_on), suite) == "passed"


def test_a_few_rows_a_period():
    suite = profile_data.fn(orders(14, rows=6), partition_by={"placed": "day"})
    report = validate.fn(orders(44, rows=6), suite, partition_by={"placed": "day"}, on_failure="continue")
    statuses = [one.status for one in report.validations]
    assert statuses[:14] == ["passed"] * 14
    assert statuses.count("failed") <= 3


def test_excluded_and_sensitive_columns():
    frame = day_of_orders(1).assign(amount=lambda frame: frame.amount + 7_770_000)
    suite = profile_data.fn(frame, exclude="coupon", sensitive=["Status", "amount", "email"])
    written = json.dumps([one.configuration.to_json_dict() for one in suite.expectations])
    assert not [word for word in ("coupon", "paid", "777", "7,77", "example") if word in written]
    assert {one.kwargs.get("max_value") for one in about(suite, "amount")} == {None}
    report = validate.fn(frame.assign(status="SECRET"), suite, on_failure="continue")
    assert report.status == "failed"
    assert "SECRET" not in report.to_markdown()


def test_a_sensitive_column_is_not_learned_under_another_name(postgresql_url):
    frame = pd.DataFrame({"user.email": ["hush"] * 90, "profile": ['{"email": "hush"}'] * 90, "email": ["hush"] * 90})
    frame.to_sql("t", postgresql_url)
    for data in frame, SqlQuery(postgresql_url, "SELECT email AS contact FROM t"):
        assert "hush" in str(profile_data.fn(data).to_json_dict())
        assert "hush" not in str(profile_data.fn(data, sensitive="email").to_json_dict())


def test_a_folder_is_a_partitioned_dataset_and_one_partition_can_be_chosen(tmp_path):
    for number, rows in enumerate([100, 110, 1_000]):
        day_of_orders(number, rows).to_csv(tmp_path / f"day{number}.csv", index=False)
    assert status(tmp_path, profile_data.fn(tmp_path), per_file=True) == "passed"
    specific = profile_data.fn(tmp_path, partition="day2")
    assert [status(tmp_path / f"day{number}.csv", specific) for number in (2, 0)] == ["passed", "failed"]


def test_a_partition_is_chosen_by_its_value():
    frame = pd.concat([day_of_orders(0, 50).assign(shop=1), day_of_orders(1, 900).assign(shop=2)])
    for chosen in (
        {"partition_by": "shop", "partition": 2},
        {"partition_by": {"placed": "day"}, "partition": date(2026, 3, 3)},
    ):
        suite = profile_data.fn(frame, **chosen)
        assert [status(frame[frame.shop == shop], suite) for shop in (2, 1)] == ["passed", "failed"]


def test_polars_gives_the_same_suite(from_one_table):
    assert profile_data.fn(pl.from_pandas(day_of_orders(1))).expectations == from_one_table.expectations


def test_a_database_is_profiled_in_place(database_url):
    engine = sa.create_engine(database_url)
    orders(3).to_sql("orders", engine, index=False)
    FAULTS["case of a set"](FAULTS["cents"](day_of_orders(9))).to_sql("spoilt", engine, index=False)
    engine.dispose()
    suite = profile_data.fn(SqlTable(database_url, "orders"), partition_by={"placed": "day"})
    assert suite.name == "orders"
    assert status(SqlTable(database_url, "orders"), suite, partition_by={"placed": "day"}) == "passed"
    results = validate.fn(SqlTable(database_url, "spoilt"), suite, on_failure="continue").validations[0].results
    assert {one.columns for one in results if one.status != "passed"} == {("amount",), ("status",)}


def test_a_database_gives_the_suite_of_its_frame(database_url):
    days = pd.concat([day_of_flights(number).assign(batch=number) for number in range(5)], ignore_index=True)
    engine = sa.create_engine(database_url)
    days.to_sql("flights", engine, index=False)
    engine.dispose()
    table = SqlTable(database_url, "flights")
    in_place, in_memory = (profile_data.fn(data, partition_by="batch") for data in (table, days))
    for column in ("carrier", "delay", "air_time", "fee", "plane"):
        assert [one.type for one in about(in_place, column)] == [one.type for one in about(in_memory, column)]
    assert status(table, in_place, partition_by="batch") == "passed"


def awkward(random, rows):
    def some(*values, dtype=None):
        return pd.Series([values[place] for place in random.integers(0, len(values), rows)], dtype=dtype)

    return pd.DataFrame(
        {
            "empty": some(None),
            "mixed": some(1, "a", None),
            "lists": some([1], [2, 3]),
            "infinite": some(1.0, np.inf, -2.5),
            "decimal": some(Decimal("1.10"), Decimal("-7.25"), None),
            "date": some(date(2026, 1, 1), date(2026, 5, 2)),
            "zoned": some(pd.Timestamp("2026-01-01", tz="Asia/Tokyo"), pd.Timestamp("2026-01-02", tz="Asia/Tokyo")),
            "category": some("a", "B", dtype="category"),
            "objects": some("é", "", " x\n", None, dtype=object),
            "nullable": some(1, None, 2**62 + 1, dtype="Int64"),
            "flag": some(True, False, None),
            "single": some(0.1, 0.7, dtype="float32"),
            "span": some(pd.Timedelta(1, "h"), pd.Timedelta(2, "h")),
            "tail": random.standard_cauchy(rows),
            "west": -random.pareto(1, rows),
            "rain": random.exponential(1, rows) * (random.random(rows) < 0.1),
            "zero": 0,
            'odd "name".1': random.normal(1e-9, 1e-10, rows),
        }
    )


@pytest.mark.parametrize(("rows", "partitions"), [(1, 1), (1, 9), (5, 3), (300, 1), (40, 9)])
def test_any_data_passes_its_own_suite(rows, partitions):
    random = np.random.default_rng(rows)
    data = {number: awkward(random, rows) for number in range(partitions)}
    suite = profile_data.fn(data)
    results = [one for part in validate.fn(data, suite, on_failure="continue").validations for one in part.results]
    assert [one for one in results if one.status in ("failed", "errored")] == []
    assert passes_in_plain_gx(data[0], suite)


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (day_of_orders(0).head(0), {}, "no rows"),
        (day_of_orders(0), {"sensitive": "emial"}, "Did you mean 'email'"),
        (day_of_orders(0)[["email"]], {"exclude": "email"}, "no column to learn"),
        (day_of_orders(0)[["email", "email"]], {}, "several columns"),
        (day_of_orders(0), {"partition": 1}, "partition_by"),
        (day_of_orders(0), {"partition": 9, "partition_by": "items"}, "chosen partition"),
        ({"monday": day_of_orders(0)}, {"partition": "mondy"}, "Did you mean 'monday'"),
    ],
)
def test_refusals(data, options, cause):
    with pytest.raises(ProjectError, match=cause):
        profile_data.fn(data, **options)


def test_a_column_of_mostly_zeros_may_hold_a_few_more_values():
    def visits(seed, share):
        random = np.random.default_rng(seed)
        return pd.DataFrame({"earlier": random.integers(1, 40, 300) * (random.random(300) < share)})

    suite = profile_data.fn({seed: visits(seed, 0.05) for seed in range(14)})
    assert [status(visits(99, 0.2) * factor, suite) for factor in (1, 100)] == ["passed", "failed"]


@pytest.mark.parametrize(
    ("column", "value", "verdict"),
    [
        ("items", 999_999, "failed"),
        ("items", -3, "failed"),
        ("age", 30.5, "failed"),
        ("price", np.nan, "warned"),
        ("postcode", "501", "warned"),
    ],
)
def test_a_single_bad_row_does_not_pass_unseen(column, value, verdict):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "items": random.integers(1, 9, 1_000),
            "age": random.integers(18, 90, 1_000),
            "price": random.uniform(5, 50, 1_000),
            "postcode": [f"{code:05}" for code in random.integers(400, 900, 1_000)],
            "rebate": random.choice([1.5, np.nan], 1_000),
        }
    )
    suite = profile_data.fn(frame)
    assert status(frame, suite) == "passed"
    assert status(frame.assign(**{column: [value, *frame[column][1:]]}), suite) == verdict
