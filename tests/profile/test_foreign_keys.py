import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sqlalchemy as sa

from prefect_dq import ProjectError, SqlTable, profile_data, validate

CUSTOMERS = pd.DataFrame({"id": range(1, 101), "name": [f"Customer {number}" for number in range(100)]})
AIRPORTS = pd.DataFrame({"faa": ["EWR", "JFK", "LGA", "ORD", "SFO"], "altitude": [18, 13, 22, 668, 12]})
REFERENCES = {"customers": CUSTOMERS, "airports": AIRPORTS}
KEYS = {"customer_id": "customers.id", "dest": "airports.faa"}


def trips(seed=0, rows=400):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": range(1, rows + 1),
            "customer_id": random.integers(1, 101, rows),
            "dest": random.choice(["EWR", "JFK", "LGA"], rows),
            "customer_age": random.integers(18, 90, rows),
            "percent": random.integers(1, 101, rows),
            "seats": random.choice([12, 13, 18], rows),
        }
    )


def learn(data, references=REFERENCES, **options):
    return profile_data.fn(data, references=references, **options)


def keys_of(suite):
    keys = [one for one in suite.expectations if one.expectation_type == "expect_column_values_to_exist_in"]
    return {key.column: key for key in keys}


def targets(suite):
    return {column: f"{key.reference}.{key.reference_column}" for column, key in keys_of(suite).items()}


def status(data, suite, references=REFERENCES):
    return validate.fn(data, suite, references=references, on_failure="continue").status


def test_keys_are_found_by_name_or_value_and_small_integers_are_none():
    suite = learn(trips())
    assert targets(suite) == KEYS
    assert status(trips(1), suite) == "passed"
    assert status(trips(1).replace({"customer_id": {7: 0}}), suite) == "failed"


def test_a_key_replaces_the_set_and_the_range_so_that_the_reference_may_grow():
    later = trips(1).replace({"dest": {"EWR": "SFO", "JFK": "ORD"}}).eval("customer_id = customer_id + 90000")
    grown = {**REFERENCES, "customers": pd.DataFrame({"id": range(90_001, 90_101)})}
    failed = validate.fn(later, learn(trips()), references=grown, on_failure="continue").validations[0].results
    assert not [one for one in failed if one.status != "passed" and one.type.endswith(("be_in_set", "to_be_between"))]


def test_a_key_that_nearly_holds_allows_as_many_orphans():
    def with_orphans(seed, every):
        return trips(seed).assign(customer_id=lambda frame: frame.customer_id.mask(frame.index % every == 0, 999))

    suite = learn(with_orphans(0, 20))
    assert "380 of its 400 values" in keys_of(suite)["customer_id"].notes
    assert [status(with_orphans(1, every), suite) for every in (18, 5)] == ["passed", "failed"]


def test_ids_with_gaps_need_no_name_and_a_matching_range_only_warns():
    random = np.random.default_rng(0)
    references = {"accounts": pd.DataFrame({"number": random.choice(10**6, 300, replace=False)})}
    references["users"] = pd.DataFrame({"id": range(1, 501)})
    data = pd.DataFrame(
        {"payer": random.choice(references["accounts"].number, 900), "by": random.integers(1, 501, 900)}
    )
    keys = keys_of(learn(data, references))
    assert {name: (key.reference, key.severity.value) for name, key in keys.items()} == {
        "payer": ("accounts", "critical"),
        "by": ("users", "warning"),
    }


@pytest.mark.parametrize(
    ("customers", "cause"),
    [
        (pd.DataFrame({"id": range(90, 200)}), "'customer_id' is named as one, but only"),
        (CUSTOMERS.astype(str), "different types"),
        (pd.concat([CUSTOMERS] * 2), "no column of text or whole numbers that is unique"),
        (CUSTOMERS.head(0), "no rows"),
    ],
)
def test_a_reference_with_no_key_is_said(customers, cause, caplog):
    suite = learn(trips(), {"customers": customers})
    assert not keys_of(suite)
    assert "No foreign key into 'customers'" in suite.notes
    assert cause in suite.notes and cause in caplog.text


def test_small_integers_are_no_key_as_text_either():
    assert targets(learn(trips().astype(str), {"customers": CUSTOMERS.astype(str)})) == {"customer_id": "customers.id"}


def test_a_file_of_countries_may_hold_namibia(tmp_path):
    (file := tmp_path / "countries.csv").write_text("iso,continent\nNA,AF\nUS,NA\nDE,EU\nFR,EU\n")
    suite = learn(pd.DataFrame({"sent_to": ["NA", "US", "DE"] * 50}), {"countries": file})
    assert (targets(suite), keys_of(suite)["sent_to"].mostly) == ({"sent_to": "countries.iso"}, 1)


def test_a_column_is_no_key_into_itself():
    frame = trips().assign(first_trip_id=lambda frame: frame.id // 2 + 1)
    assert targets(learn(frame, {"trips": frame})) == {"first_trip_id": "trips.id"}


def test_excluded_and_sensitive_columns():
    suite = learn(trips(), exclude="customer_id", sensitive="dest")
    assert list(keys_of(suite)) == ["dest"]
    assert "JFK" not in json.dumps(suite.to_json_dict())


def test_files_polars_nulls_and_partitions(tmp_path):
    for day in range(3):
        with_gaps = trips(day).assign(customer_id=lambda frame: frame.customer_id.mask(frame.index % 9 == 0))
        with_gaps.to_csv(tmp_path / f"trips{day}.csv", index=False)
    CUSTOMERS.to_csv(tmp_path / "customers.csv", index=False)
    references = {"customers": tmp_path / "customers.csv", "airports": pl.from_pandas(AIRPORTS)}
    suite = learn(tmp_path / "trips*.csv", references)
    assert targets(suite) == KEYS
    assert status(tmp_path / "trips1.csv", suite, references) == "passed"


def test_in_a_database(database_url):
    engine = sa.create_engine(database_url)
    for name, frame in {"trips": trips(), **REFERENCES}.items():
        frame.to_sql(name, engine, index=False)
    engine.dispose()
    references = {name: SqlTable(database_url, name) for name in REFERENCES}
    assert targets(learn(trips(), references)) == KEYS
    suite = learn(SqlTable(database_url, "trips"), references)
    assert targets(suite) == KEYS
    assert status(SqlTable(database_url, "trips"), suite, {}) == "passed"


def test_a_reference_is_one_table():
    with pytest.raises(ProjectError, match="several files or partitions"):
        learn(trips(), {"customers": {"old": CUSTOMERS, "new": CUSTOMERS}})
