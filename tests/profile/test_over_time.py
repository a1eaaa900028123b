import numpy as np
import pandas as pd
import pytest

from prefect_dq import profile_data, validate

BY_DAY = {"day": "day"}
USUAL_COUNT = "expect_table_row_count_to_be_usual"


def readings(number, share=1.0):
    """Weekends are quiet, the meter only rises, and the note is filled in ever more often."""
    random = np.random.default_rng(number)
    day = pd.Timestamp("2021-03-01") + pd.Timedelta(days=number)
    count = int(share * random.normal(400 if day.weekday() > 4 else 1_000, 10))
    return pd.DataFrame(
        {
            "day": day,
            "reading_id": 1_000 * number + np.arange(count),
            "meter": 77_000 + 500 * (number + random.random(count)),
            "load": random.normal(50, 5, count),
            "note": np.where(random.random(count) < 0.3 + 0.01 * number, "read", None),
        }
    )


def days(count):
    return pd.concat(map(readings, range(count)), ignore_index=True)


def over_time(suite):
    own = [one for one in suite.expectations if type(one).__module__.startswith("prefect_dq.")]
    return {(one.expectation_type, getattr(one, "column", None)): one for one in own}


def verdicts(data, suite, **options):
    """Those of the checks over time alone."""
    only = {"name": "readings", "expectations": list(over_time(suite).values())}
    return [one.status for one in validate.fn(data, only, on_failure="continue", **options).validations]


@pytest.fixture(scope="module")
def suite():
    return profile_data.fn(days(21), partition_by=BY_DAY)


def test_only_the_rows_and_what_moves_are_followed(suite):
    assert set(over_time(suite)) == {
        (USUAL_COUNT, None),
        ("expect_column_statistic_to_be_usual", "meter"),
        ("expect_column_null_rate_to_be_usual", "note"),
    }


def test_with_no_store_the_fixed_band_judges(suite):
    plain = profile_data.fn(days(21), partition_by=BY_DAY, over_time=False)
    fixed = next(one for one in plain.expectations if one.expectation_type == "expect_table_row_count_to_be_between")
    assert not over_time(plain)
    assert dict(over_time(suite)[USUAL_COUNT, None].baseline) == {
        "min_value": fixed.min_value,
        "max_value": fixed.max_value,
    }
    in_watts = readings(22).assign(meter=lambda frame: frame.meter * 1_000)
    batches = [readings(22), readings(26), readings(22, 0.1), in_watts]
    assert [verdicts(batch, suite)[0] for batch in batches] == ["passed", "passed", "failed", "failed"]


def test_gx_types_alone_still_hold_the_band_but_its_ceiling_only_warns(suite):
    floor, ceiling = (
        one for one in suite.expectations if one.expectation_type == "expect_table_row_count_to_be_between"
    )
    baseline = over_time(suite)[USUAL_COUNT, None].baseline
    assert (floor.min_value, floor.max_value, floor.severity.value) == (baseline["min_value"], None, "critical")
    assert (ceiling.max_value, ceiling.severity.value) == (baseline["max_value"], "warning")


def test_the_whole_table_is_its_own_history(suite):
    table = pd.concat([days(30), readings(30, 0.6)])
    assert verdicts(table, suite, partition_by=BY_DAY) == ["passed"] * 30 + ["failed"]


@pytest.mark.parametrize("is_dated", [True, False])
def test_with_a_store_it_learns_the_week(suite, tmp_path, is_dated):
    def run(number, share=1.0):
        batch = readings(number, share)
        return verdicts(batch, suite, store=tmp_path, as_of=batch.day[0] if is_dated else None)[0]

    assert [run(number) for number in range(21, 44)] == ["passed"] * 23
    assert run(44, 0.6) == "failed"


def test_data_with_a_bad_day_still_passes_its_own_suite():
    table = pd.concat([days(23), readings(23, 0.6), readings(24)])
    report = validate.fn(table, profile_data.fn(table, partition_by=BY_DAY), partition_by=BY_DAY)
    assert report.status == "passed"


def test_from_one_table_an_unusual_count_only_warns():
    suite = profile_data.fn(readings(0))
    assert [one.severity.value for one in over_time(suite).values()] == ["warning"]
    assert not validate.fn(readings(0, 0.1), suite, on_failure="continue").success


def test_a_sensitive_column_is_not_followed(tmp_path):
    suite = profile_data.fn(days(14), partition_by=BY_DAY, sensitive=["meter", "note", "day"])
    assert set(over_time(suite)) == {(USUAL_COUNT, None)}
    assert validate.fn(days(14), suite, partition_by=BY_DAY, store=tmp_path).status == "passed"


def test_freshness_is_learned_only_from_a_table_that_is_alive():
    def log(age):
        return pd.DataFrame({"seen": pd.date_range(end=pd.Timestamp.now("UTC") - pd.Timedelta(age), periods=60)})

    fresh = ("expect_column_to_be_fresh", "seen")
    assert fresh not in over_time(profile_data.fn(log("3D")))
    assert fresh not in over_time(profile_data.fn(log("1h"), partition_by={"seen": "month"}))
    suite = profile_data.fn(log("1h"))
    assert [verdicts(log(age), suite)[0] for age in ("3D", "5D")] == ["passed", "warned"]
