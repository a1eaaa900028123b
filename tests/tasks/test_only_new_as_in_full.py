"""Whatever happens to a folder, `only_new` does not pass it where a full run would not."""

import json
from datetime import date
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from prefect_dq import SourceError, validate
from tests.checking import between, expect, not_null

SMALL = between(max_value=5)
DIGITS = expect("column_values_to_match_regex", column="x", regex=r"^\d+$")
WORDS = expect("column_values_to_be_in_set", column="x", value_set=["1", "one"])
NARROW = expect("column_values_to_be_in_type_list", column="x", type_list=["int32", "uint32"])


def csv(*values, day=1):
    return "day;x\n" + "".join(f"{day};{value}\n" for value in values)


def parquet(*values, kind=None):
    return pa.table({"day": [1] * len(values), "x": pa.array(values, kind)})


@pytest.fixture
def lake(tmp_path):
    (folder := tmp_path / "lake").mkdir()
    return folder


def change(lake, files):
    for name, content in files.items():
        if content is None:
            next(lake.glob(f"{name}.*")).unlink()
        elif isinstance(content, list):
            (lake / f"{name}.jsonl").write_text("".join(json.dumps({"day": 1, "x": cell}) + "\n" for cell in content))
        elif isinstance(content, str):
            (lake / f"{name}.csv").write_text(content)
        else:
            pq.write_table(content, lake / f"{name}.parquet")


def check(lake, expectations, only_new=True, **options):
    suite, store = {"name": "lake", "expectations": expectations}, only_new and lake.with_name("store")
    try:
        return validate.fn(lake, suite, store=store, only_new=only_new, on_failure="continue", **options)
    except SourceError as error:
        return error.report


CHANGES = {
    "only empty files remain": ([SMALL], {"a": csv(1), "b": csv()}, {"a": None}),
    "only nulls remain": ([SMALL], {"a": csv(1), "b": csv("")}, {"a": None}),
    "only numbers remain": ([WORDS], {"a": csv(1), "b": csv("one")}, {"b": None}),
    "a comma makes thousands of a point": ([SMALL], {"a": csv("1.500")}, {"b": csv("2,5")}),
    "and back": ([between(min_value=2)], {"a": csv("1.500"), "b": csv("2,5")}, {"b": csv("2.5")}),
    "a bare integer casts doubt on a point": ([SMALL], {"a": csv("2.000")}, {"b": csv(3)}),
    "so does another column": ([SMALL], {"a": csv("1.500")}, {"b": csv(2, day="2,5")}),
    "NA may be a code": ([between(min_value="A")], {"a": csv("one", "NA")}, {"b": csv("US", "DE")}),
    "another format": ([not_null()], {"a": csv(1), "b": csv("one")}, {"c": parquet("two")}),
    "a null makes floats": ([not_null("day"), DIGITS], {"a": parquet(1)}, {"b": parquet(None, kind="int64")}),
    "floats widen": ([between(max_value=0.1)], {"a": parquet(0.1, kind="float32")}, {"b": parquet(0.0)}),
    "integers widen": ([NARROW], {"a": parquet(1, kind="int32")}, {"b": parquet(1, kind="uint32")}),
    "unlike objects": ([not_null()], {"a": parquet(Decimal(1))}, {"b": parquet(date(2026, 1, 1))}),
    "unlike objects in JSON": ([not_null()], {"a": [[1], [2]]}, {"b": [1, "two"]}),
    "unlike fields in JSON": ([not_null("x.a")], {"a": [{"a": 1}]}, {"b": [{"a": "one"}]}),
}


@pytest.mark.parametrize(("expectations", "first", "then"), CHANGES.values(), ids=CHANGES)
def test_a_change_that_spoils_the_earlier_files_is_seen(lake, expectations, first, then):
    change(lake, first)
    assert check(lake, expectations).status == "passed"
    change(lake, then)
    assert check(lake, expectations).status == check(lake, expectations, only_new=False).status != "passed"


def test_a_partition_that_has_lost_its_values_fails_beside_a_new_one(lake):
    change(lake, {"a": csv(1), "b": csv("")})
    assert check(lake, [SMALL], partition_by="day")
    change(lake, {"a": None, "c": csv(1, day=2)})
    assert check(lake, [SMALL], partition_by="day").status == "failed"


def test_a_folder_that_comes_back_passed_under_other_types(lake):
    (lake / "old").mkdir()
    change(lake, {"old/a": csv(1), "old/b": csv("one")})
    assert check(lake, [not_null()])
    (lake / "old").rename(away := lake.with_name("away"))
    change(lake, {"c": csv(2)})
    assert check(lake, [not_null()])
    away.rename(lake / "old")
    change(lake, {"d": csv(3)})
    [validation] = check(lake, [not_null()]).validations
    assert validation.rows == 4 and "other columns or types" in validation.reading[-1]


def test_a_rolling_folder_of_integers_and_fractions_is_still_spared(lake):
    change(lake, {"a": csv(1), "b": csv(2)})
    check(lake, [SMALL])
    change(lake, {"a": None, "c": csv(1.5, "")})
    assert [check(lake, [SMALL]).checked_earlier for _ in "12"] == [1, 2]


def test_json_whose_other_fields_vary_is_still_spared(lake):
    change(lake, {"a": [{"a": 1, "b": 1}]})
    check(lake, [not_null("x.a")])
    change(lake, {"b": [{"a": 2, "c": "two"}]})
    assert check(lake, [not_null("x.a")]).checked_earlier == 1


def test_a_polars_expression_sees_all_of_the_files(lake):
    unique = [expect("rows_to_satisfy", rule=pl.col("x").is_unique())]
    change(lake, {"a": csv(1, 2)})
    assert check(lake, unique).status == "passed"
    change(lake, {"b": csv(2, 3)})
    [validation] = check(lake, unique).validations
    assert validation.status == "failed" and "Polars expression" in validation.reading[-1]


def test_a_pass_by_statistics_does_not_stand_for_a_scan(lake):
    change(lake, {"a": parquet(1)})
    check(lake, [SMALL])
    assert check(lake, [SMALL], use_statistics=False).checked_earlier == 0
