"""What `expect_table_to_match_reference` takes for equal, and what it never lets pass."""

import random
from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal

import great_expectations as gx
import numpy as np
import pandas as pd
import polars as pl
import pytest

from prefect_dq import SourceError, validate
from prefect_dq.engine.matching import by_key
from prefect_dq.engine.plan import problem_with
from prefect_dq.expectations import ExpectTableToMatchReference
from prefect_dq.model.partitions import Partitioning, PartitionKey
from prefect_dq.model.suite import ExpectationSpec
from prefect_dq.sources import Batch
from tests.checking import expect, not_null, report_on

NAN, INF = float("nan"), float("inf")
DAYS = pl.DataFrame({"id": [1, 2, 3], "day": [date(2026, 3, 1), date(2026, 3, 2), date(2026, 3, 3)]})


def match(**kwargs):
    return expect("table_to_match_reference", reference="source", **kwargs)


def compare(data, reference, options=None, **kwargs):
    data, reference = (pl.DataFrame(one) if isinstance(one, dict) else one for one in (data, reference))
    return report_on(data, match(**kwargs), references={"source": reference}, **options or {}).validations[0].results[0]


def single(value):
    return pl.Series([value], dtype=pl.Float32) if isinstance(value, np.float32) else [value]


@pytest.mark.parametrize(
    ("one", "other", "tolerance", "status"),
    [
        (0.1 + 0.2, Decimal("0.30"), 0, "passed"),
        (1 / 3, 0.333333333333333, 0, "passed"),
        (9_876_543_210_987.65, Decimal("9876543210987.65"), 0, "passed"),
        (9_876_543_210_987.65, Decimal("9876543210987.66"), 0, "failed"),
        (9_876_543_210_987.65, 9_876_543_210_987.66, 0, "failed"),
        (2.0**53, Decimal(2**53) + Decimal("0.01"), 0, "failed"),
        (1e-12, 2e-12, 0, "failed"),
        (Decimal("0.123456789012345678"), Decimal("0.1234567890123456781"), 0, "failed"),
        (Decimal("1.5"), Decimal("1.500"), 0, "passed"),
        (2**53 + 1, 2.0**53, 0, "failed"),
        (2**62 + 1, 2**62, 0.5, "failed"),
        (2**62 + 1, Decimal(2**62 + 1), 0, "passed"),
        (1, 1.5, 0, "failed"),
        (np.float32(0.1), 0.1, 0, "passed"),
        (np.float32(1234567.9), 1234567.875, 0, "passed"),
        (np.float32(1 / 3), 1 / 3, 0, "passed"),
        (np.float32(1234567.89), 1234567.89, 0, "failed"),
        (1 / 3, Decimal("0.33"), 0, "failed"),
        (1 / 3, Decimal("0.33"), 0.005, "passed"),
        (Decimal("0.07"), Decimal("0.08"), 0.01, "passed"),
        (100.0, 100.02, 0.01, "failed"),
        (INF, INF, 0, "passed"),
        (INF, -INF, 1, "failed"),
        (INF, 1e308, 1, "failed"),
        (-0.0, 0, 0, "passed"),
        (NAN, None, 0, "passed"),
        (NAN, 0.0, 1, "failed"),
        (True, 1, 0, "passed"),
        (True, 2, 0, "failed"),
        ("1", 1, 0, "errored"),
    ],
)
@pytest.mark.parametrize("key", ["id", None])
def test_numbers(one, other, tolerance, status, key):
    sides = [{"id": [1], "x": single(value)} for value in (one, other)]
    assert [compare(*pair, key=key, tolerance=tolerance).status for pair in (sides, sides[::-1])] == [status] * 2


@pytest.mark.parametrize(
    ("one", "other", "status"),
    [
        ("2026-03-01T01:00:00+01:00", datetime(2026, 3, 1, tzinfo=UTC), "passed"),
        ("2026-03-01 00:00:00", date(2026, 3, 1), "passed"),
        ("2026-03-01T00:00:00.000000001", datetime(2026, 3, 1), "failed"),
        (datetime(2026, 3, 1, 0, 0, 1), date(2026, 3, 1), "failed"),
        (datetime(2026, 3, 1), datetime(2026, 3, 1, tzinfo=UTC), "errored"),
        ("soon", date(2026, 3, 1), "errored"),
        ("a", "a ", "failed"),
        ("", None, "failed"),
        ([1, None], [1, None], "passed"),
        ({"zip": "1"}, {"zip": "2"}, "failed"),
    ],
)
def test_other_values(one, other, status):
    sides = [{"id": [1], "x": [value]} for value in (one, other)]
    assert [compare(*pair, key="id").status for pair in (sides, sides[::-1])] == [status] * 2


def test_a_word_among_times_is_not_null():
    result = compare(
        {"id": [1, 2], "x": ["2026-03-01", "soon"]}, {"id": [1, 2], "x": [date(2026, 3, 1), None]}, key="id"
    )
    assert result.result["details"]["changed_by_column"] == {"x": 1}


def test_the_result_shows_keys_with_both_values():
    data = {"id": [5, 1, 2, 2, None], "x": [1, 10, 2, 2, 0], "y": list("abcde")}
    reference = {"ID": [1, 2, 3, None], "X": [11, 2, 3, 0], "Y": list("bcfe")}
    assert compare(data, reference, key="id").result == {
        "element_count": 5,
        "unexpected_count": 7,
        "details": {
            "missing": 2,
            "extra": 2,
            "changed": 1,
            "changed_by_column": {"x": 1},
            "repeated_keys": 1,
            "repeated_keys_in_reference": 0,
            "reference_rows": 4,
            "samples": [
                {"kind": "missing", "key": {"id": 3}, "values": {}},
                {"kind": "missing", "key": {"id": None}, "values": {}},
                {"kind": "extra", "key": {"id": 5}, "values": {}},
                {"kind": "extra", "key": {"id": None}, "values": {}},
                {"kind": "changed", "key": {"id": 1}, "values": {"x": {"data": 10, "reference": 11}}},
                {"kind": "repeated", "key": {"id": 2}, "values": {}},
            ],
        },
    }


def test_keys_that_share_a_hash_are_told_apart(monkeypatch):
    monkeypatch.setattr(pl.DataFrame, "hash_rows", lambda keys: keys[:, -1] % 10)
    details = compare({"id": [1, 2]}, {"id": [11, 2]}, key="id").result["details"]
    assert (details["missing"], details["extra"]) == (1, 1)


def test_without_a_key_it_names_the_totals_that_differ():
    result = compare({"x": [1, 2], "y": ["a", None], "z": [1, 1]}, {"x": [1.5, 2], "y": ["a", "b"], "z": [2, 0]})
    assert result.result["details"] == {
        "rows": 2,
        "reference_rows": 2,
        "columns": {"x": {"sum": {"data": 3, "reference": 3.5}}, "y": {"nulls": {"data": 1, "reference": 0}}},
    }


def test_a_sum_does_not_depend_on_order_and_shows_a_cent():
    cents = pl.Series("x", np.random.default_rng(0).integers(0, 10**10, 300_000))
    exact, floats = (cents.cast(pl.Decimal(20, 2)) / 100).to_frame(), pl.DataFrame({"x": cents.sort().to_numpy() / 100})
    assert compare(floats, exact).status == "passed"
    floats[0, "x"] += 0.01
    assert compare(floats, exact).status == "failed"


@pytest.mark.parametrize("seed", range(4))
def test_buckets_on_disk_count_as_plain_python_does(seed, monkeypatch):
    monkeypatch.setattr("prefect_dq.engine.matching.by_key.BUCKET_BYTES", 8_000)
    pick = random.Random(seed).choice
    sides = [[(pick(range(60)), pick("abc"), pick([1, 2, None])) for _ in range(150)] for _ in range(2)]
    data, reference = (pl.DataFrame(rows, ["a", "b", "x"], orient="row") for rows in sides)
    ours, theirs = (Counter(row[:2] for row in rows) for rows in sides)
    result = compare(data.lazy(), reference.cast({"a": pl.Float64}).lazy(), key=["a", "b"]).result
    assert result == compare(data, reference.cast({"a": pl.Float64}), key=["a", "b"]).result
    assert [result["details"][name] for name in ("missing", "extra", "changed", "repeated_keys")] == [
        sum(count for key, count in theirs.items() if key not in ours),
        sum(count for key, count in ours.items() if key not in theirs),
        sum(ours[row[:2]] == theirs[row[:2]] == 1 and row not in sides[1] for row in sides[0]),
        sum(count > 1 for count in ours.values()),
    ]


@pytest.mark.parametrize("key", ["id", None])
def test_empty_tables(key):
    allowed = {"allow_empty": True}
    for by in (None, "day"):
        report = report_on(DAYS.clear(), match(key=key), references={"source": DAYS}, partition_by=by, **allowed)
        assert report.status == "failed"
    assert "has no rows" in compare(DAYS, DAYS.clear(), allowed, key=key).error
    assert compare(DAYS.clear(), DAYS.clear(), allowed, key=key).status == "skipped"


def test_a_column_of_one_side_is_named():
    data, reference = DAYS.with_columns(loaded=1), DAYS.with_columns(note=1)
    assert "Only the data has 'loaded'. Only the reference has 'note'." in compare(data, reference, key="id").error
    assert "The reference 'source' has no column 'loaded'" in compare(data, reference, columns=["loaded"]).error
    assert compare(data, reference, key="ID", columns="Day").status == "passed"


def test_an_unreadable_reference_spoils_nothing_else(tmp_path):
    report = report_on(DAYS, match(), not_null("id"), references={"source": tmp_path / "none.csv"})
    assert [result.status for result in report.validations[0].results] == ["errored", "passed"]


def test_a_condition_narrows_both_sides():
    narrowed = {"key": "id", "columns": ["id"], "condition_parser": "pandas"}
    assert compare(DAYS[1:], DAYS, row_condition="day > '2026-03-01'", **narrowed).status == "passed"
    assert compare(DAYS[1:], DAYS, row_condition="day == '2026-03-01'", **narrowed).status == "failed"


def statuses(data, reference, **options):
    report = report_on(data, match(key="id"), not_null("id"), references={"source": reference}, **options)
    return {part.identifiers["day"][-2:]: [result.status for result in part.results] for part in report.validations}


def test_a_partition_that_only_one_side_has_fails():
    assert statuses(DAYS[:2], DAYS[1:].cast({"day": pl.String}), partition_by="day", allow_empty=True) == {
        "01": ["failed", "passed"],
        "02": ["passed", "passed"],
        "03": ["failed", "skipped"],
    }


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({"chosen": {"day": "2026-03-01"}}, {"01": ["passed", "passed"]}),
        ({"chosen": {"day": "2026-03-03"}}, {"03": ["failed", "skipped"]}),
        ({"chosen": {"day": "2026-03-04"}}, {"04": ["skipped", "skipped"]}),
        ({"window": slice(0, 1)}, {"01": ["passed", "passed"]}),
        ({"window": slice(-1, None)}, {"02": ["passed", "passed"], "03": ["failed", "skipped"]}),
    ],
)
def test_a_choice_of_partitions_holds_for_both_sides(choice, expected):
    batch = Batch(DAYS[:2], "days", partitioning=Partitioning((PartitionKey("day"),), **choice))
    assert statuses(batch, DAYS) == expected


def test_a_day_is_that_of_the_datas_zone():
    utc = pl.DataFrame({"id": [1], "at": [datetime(2026, 3, 1, 23, tzinfo=UTC)]})
    tokyo = utc.with_columns(pl.col("at").dt.convert_time_zone("Asia/Tokyo"))
    assert compare(tokyo, utc, {"partition_by": {"at": "day"}}, key="id").status == "passed"


def test_one_file_of_several_is_not_compared_with_the_whole(tmp_path):
    for number, row in enumerate(DAYS.iter_slices(1)):
        row.write_csv(tmp_path / f"{number}.csv")
    assert compare(tmp_path, DAYS, key="id").status == "passed"
    assert "one of several" in compare(tmp_path, DAYS, {"per_file": True}, key="id").error


def test_a_table_is_not_its_own_reference(tmp_path):
    DAYS.write_csv(path := tmp_path / "source.csv")
    assert "the very table" in report_on(path, match()).validations[0].results[0].error
    assert "the very table" in compare(path, str(path)).error
    assert "the very table" in compare(DAYS, DAYS).error  # as when a step has changed its input in place


@pytest.mark.parametrize("streamed", [False, True])
def test_a_load_that_keeps_a_files_text_is_faithful(tmp_path, streamed, monkeypatch):
    if streamed:
        monkeypatch.setattr("prefect_dq.sources.files.IN_MEMORY_BYTES", 0)
    text = "id,n,price,paid,name,long\n1,5,1.5,true,None,9007199254740993\n2,,2.5,false,Li,1\n"
    (path := tmp_path / "load.csv").write_text(text)
    loaded = pl.read_csv(path, infer_schema=False)
    assert [compare(*pair, key="id").status for pair in ((loaded, path), (path, loaded))] == ["passed"] * 2
    changed = compare(loaded.with_columns(price=pl.col("price") + "0"), path, key="id")
    assert changed.result["details"]["changed_by_column"] == {"price": 2}


def test_a_lost_zone_is_told_in_plain_words():
    error = compare({"at": [datetime(2026, 3, 1)]}, {"at": ["2026-03-01T00:00:00+02:00"]}, key="at").error
    assert error.endswith("or neither.")


def test_a_files_codes_are_compared_as_written(tmp_path):
    (path := tmp_path / "codes.csv").write_text("id,code,note\n1,1.10,NULL\n2,7,x\n")
    reference = {"id": [1, 2], "code": ["1.1", "7"], "note": [None, "x"]}
    [validation] = report_on(reference, match(key="id"), references={"source": path}).validations
    [sample] = validation.results[0].result["details"]["samples"]
    assert sample["values"] == {"code": {"data": "1.1", "reference": "1.10"}}
    assert validation.reading[0].startswith("In the reference 'source': Read these words as null")


@pytest.mark.parametrize(
    ("chosen", "samples"), [("BASIC", 20), ("SUMMARY", 20), ("COMPLETE", 200), ("BOOLEAN_ONLY", 0)]
)
def test_result_formats(chosen, samples):
    result = compare({"id": range(300)}, {"id": [-1]}, {"result_format": chosen}, key="id")
    assert (result.status, len(result.result.get("details", {}).get("samples", []))) == ("failed", samples)


def test_the_class_takes_parameters_and_a_severity():
    expectation = ExpectTableToMatchReference(reference="source", key={"$PARAMETER": "key"}, severity="warning")
    report = validate.fn(DAYS[1:], [expectation], references={"source": DAYS}, parameters={"key": ["id"]})
    assert (report.status, report.validations[0].results[0].result["details"]["missing"]) == ("warned", 1)


@pytest.mark.parametrize(
    "wrong", [{"key": []}, {"columns": ""}, {"tolerance": -1}, {"tolerance": NAN}, {"key": {"a": 1}}]
)
def test_impossible_arguments_are_found_without_data(wrong):
    spec = ExpectationSpec("expect_table_to_match_reference", {"reference": "source", **wrong})
    assert next(iter(wrong)) in problem_with(spec)


def test_plain_gx_does_not_pass_it():
    asset = gx.get_context(mode="ephemeral").data_sources.add_pandas("frames").add_dataframe_asset("frame")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": pd.DataFrame({"id": [1]})})
    found = batch.validate(ExpectTableToMatchReference(reference="source"))
    assert (found.success, "Only prefect_dq" in found.result["details"]["note"]) == (False, True)


def test_a_column_may_be_named_self():
    assert compare({"id": [1], "self": [1]}, {"id": [1], "self": [2]}, key="id").result["details"]["changed"] == 1


def test_a_reference_that_changes_meanwhile_gives_no_verdict(tmp_path, monkeypatch):
    DAYS.write_csv(path := tmp_path / "source.csv")
    verdicts = by_key.verdicts
    monkeypatch.setattr(by_key, "verdicts", lambda *given: DAYS[1:].write_csv(path) or verdicts(*given))
    with pytest.raises(SourceError, match="changed while it was read"):
        compare(DAYS, path, key="id")
