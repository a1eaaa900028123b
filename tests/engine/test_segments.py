"""Where the bad rows of frames, files and lake tables are."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from prefect_dq import split_rows
from prefect_dq.engine.frames import explanation
from prefect_dq.engine.segments import Count
from prefect_dq.engine.segments.search import Failure, propose
from prefect_dq.formats.combine import Parts
from prefect_dq.sources import files
from prefect_dq.sources.lake import LakeTable
from tests.checking import between, expect, not_null, report_on, result_on
from tests.servers.process import missing

ROWS = 6_000
RANDOM = np.random.default_rng(1)
TRIPS = pd.DataFrame(
    {
        "x": RANDOM.random(ROWS),
        "origin": RANDOM.choice(["EWR", "JFK", "LGA", "SFO"], ROWS),
        "carrier": RANDOM.choice(list("ABCDEFGH"), ROWS),
        "at": pd.Timestamp("2026-01-01") + pd.to_timedelta(RANDOM.integers(0, 20 * 86_400, ROWS), "s"),
        "miles": RANDOM.uniform(0, 1_000, ROWS).round(1),
        "gate": RANDOM.integers(1, 30, ROWS),
        "note": np.where(RANDOM.random(ROWS) < 0.1, None, "fine"),
    }
)
DELTA = pytest.param("delta", marks=pytest.mark.back_end)
AT_LGA = TRIPS.origin == "LGA"
SMALL = between(max_value=1)


def spoilt(rows, frame=TRIPS):
    return frame.assign(x=frame.x.mask(rows, 9.0))


def found(result):
    return [(one.where, one.unexpected_count, one.rows) for one in result.segments]


def whole(where, rows):
    return where, rows.sum(), rows.sum()


def as_source(kind, frame, folder, monkeypatch):
    if kind.startswith("streamed"):
        monkeypatch.setattr(files, "IN_MEMORY_BYTES", 0)
        monkeypatch.setattr(files, "IN_MEMORY_PARQUET_CELLS", 0)
    if kind.endswith(("csv", "parquet")):
        ending = kind.split()[-1]
        getattr(frame, f"to_{ending}")(folder / f"trips.{ending}", index=False)
        return folder / f"trips.{ending}"
    if kind == "delta":
        try:
            from deltalake import write_deltalake
        except ImportError:
            missing("deltalake")
        write_deltalake(folder, pa.table(frame))
        return folder
    return {"pandas": pd.DataFrame, "polars": pl.from_pandas, "lazy": pl.LazyFrame, "arrow": pa.table}[kind](frame)


CAUSES = [
    ({"origin": "LGA"}, AT_LGA),
    ({"gate": 7}, TRIPS.gate == 7),
    ({"at": {"day": "2026-01-05"}}, TRIPS["at"].dt.day == 5),
    ({"miles": {"from": 300, "below": 400}}, TRIPS.miles.between(300, 400, "left")),
    ({"miles": {"from": 900}}, TRIPS.miles >= 900),
    ({"note": None}, TRIPS.note.isna()),
    ({"carrier": "B", "origin": "LGA"}, AT_LGA & (TRIPS.carrier == "B")),
]


@pytest.mark.parametrize(
    "kind", ["pandas", "polars", "lazy", "arrow", "csv", "parquet", "streamed csv", "streamed parquet", DELTA]
)
def test_each_kind_of_cause_is_found_on_each_source(kind, tmp_path, monkeypatch):
    frame = TRIPS.drop(columns="x").assign(**{f"x{n}": spoilt(rows).x for n, (_, rows) in enumerate(CAUSES)})
    checks = [between(f"x{n}", max_value=1) for n in range(len(CAUSES))]
    # Each spoilt column would be as good a cause of the next one's failure.
    hidden = [check["kwargs"]["column"] for check in checks]
    [validation] = report_on(as_source(kind, frame, tmp_path, monkeypatch), *checks, sensitive=hidden).validations
    assert [found(result) for result in validation.results] == [[whole(*cause)] for cause in CAUSES]


def test_two_values_are_two_segments_with_the_larger_first():
    first, second = sorted("BE", key=lambda name: -(TRIPS.carrier == name).sum())
    assert found(result_on(spoilt(TRIPS.carrier.isin([first, second])), SMALL)) == [
        whole({"carrier": name}, TRIPS.carrier == name) for name in (first, second)
    ]


def test_counts_are_of_the_rows_that_the_check_looked_at():
    chance = np.random.default_rng(2).random(ROWS)
    frame = spoilt(np.where(AT_LGA, chance < 0.4, chance < 0.01))
    frame.loc[::7, "x"] = np.nan
    inside = frame[AT_LGA & (frame.gate > 10)].x.dropna()
    result = result_on(frame, between(max_value=1, row_condition="gate > 10", condition_parser="pandas"))
    assert found(result) == [({"origin": "LGA"}, (inside > 1).sum(), len(inside))]


@pytest.mark.parametrize("share", [0.001, 0.02, 0.3, 0.9])
def test_scattered_failures_get_no_explanation(share):
    result = result_on(spoilt(np.random.default_rng(3).random(ROWS) < share), SMALL)
    assert (result.status, result.segments) == ("failed", ())


def test_what_only_restates_the_failure_is_no_explanation():
    frame = TRIPS.assign(kilometres=TRIPS.miles * 1.609, code=TRIPS.origin.str.lower())
    known = expect("column_values_to_be_in_set", column="origin", value_set=["EWR", "JFK", "SFO"])
    results = report_on(frame, between("miles", max_value=900), known, not_null("note")).validations[0].results
    assert [(one.status, one.segments) for one in results] == [("failed", ())] * 3


def test_a_category_that_fixes_the_checked_number_still_explains():
    frame = TRIPS.assign(x=TRIPS.origin.map({"EWR": 0.1, "JFK": 0.2, "LGA": 9, "SFO": 0.4}))
    assert found(result_on(frame, SMALL)) == [whole({"origin": "LGA"}, AT_LGA)]


def test_a_segment_that_is_most_of_the_table_is_no_explanation():
    frame = spoilt(~AT_LGA & (np.arange(ROWS) % 3 == 0)).assign(is_lga=AT_LGA).drop(columns="origin")
    assert result_on(frame, SMALL).segments == ()


def test_a_category_wins_over_a_range_that_holds_the_same_rows():
    frame = spoilt(AT_LGA).assign(altitude=AT_LGA * 1_000 + TRIPS.miles / 2)
    assert found(result_on(frame, SMALL)) == [whole({"origin": "LGA"}, AT_LGA)]


@pytest.mark.parametrize(("rows", "expected"), [(19, []), (20, [({"carrier": "rare"}, 20, 20)])])
def test_no_value_is_named_that_fewer_than_twenty_rows_share(rows, expected):
    is_rare = TRIPS.index < rows
    assert found(result_on(spoilt(is_rare).assign(carrier=TRIPS.carrier.mask(is_rare, "rare")), SMALL)) == expected


@pytest.mark.parametrize("kind", ["pandas", "csv"])
def test_a_sensitive_column_is_not_used(kind, tmp_path, monkeypatch):
    data = as_source(kind, spoilt(AT_LGA), tmp_path, monkeypatch)
    assert result_on(data, SMALL, sensitive=["Origin"]).segments == ()


@pytest.mark.parametrize(
    ("name", "is_named"), [("origin_x", False), ("oldOrigin", False), ("origin2", False), ("original", True)]
)
def test_a_likely_copy_of_a_sensitive_column_is_not_used(name, is_named):
    frame = spoilt(AT_LGA).assign(**{name: TRIPS.origin}, origin="unknown")
    assert bool(result_on(frame, SMALL, sensitive=["origin"]).segments) == is_named


EMAILS = TRIPS.index.to_series().map("user{}@example.com".format).mask(AT_LGA, "ann.lee@example.com")
CODES = AT_LGA.map({True: "HIV", False: "TB"})
BORN = pd.Timestamp("1990-01-01") - pd.to_timedelta(TRIPS.miles + AT_LGA * 5_000, "D")
COPIES = {
    "the same": (EMAILS, EMAILS),
    "in capitals": (EMAILS, EMAILS.str.upper()),
    "inside a text": (EMAILS, ("Sent to " + EMAILS).where(AT_LGA, "none")),
    "a part": (EMAILS, EMAILS.str.split("@").str[0].where(AT_LGA, "none")),
    "of other rows": (EMAILS.shift(1), EMAILS.where(AT_LGA, "none")),
    "recoded": (AT_LGA.astype(int), AT_LGA.map({True: "yes", False: "no"})),
    "in another unit": (TRIPS.miles + AT_LGA * 5_000, (TRIPS.miles + AT_LGA * 5_000) * 1.1),
    "a short code with a few gaps": (CODES, CODES.mask(TRIPS.index % 50 == 0, "?")),
    "an age from a birthday": (BORN, 2026 - BORN.dt.year),
    "an age from a birthday as text": (BORN.astype(str), 2026 - BORN.dt.year),
    "of a field": (EMAILS.map(lambda email: {"email": email}), EMAILS),
}


@pytest.mark.parametrize("kind", ["pandas", "streamed parquet"])
@pytest.mark.parametrize("copy", COPIES)
def test_a_copy_of_a_sensitive_column_is_not_named_whatever_it_is_called(copy, kind, tmp_path, monkeypatch):
    frame = spoilt(AT_LGA)[["x"]].assign(private=COPIES[copy][0], other=COPIES[copy][1])
    assert result_on(frame.drop(columns="private"), SMALL).segments
    assert result_on(as_source(kind, frame, tmp_path, monkeypatch), SMALL, sensitive=["private"]).segments == ()


@pytest.mark.parametrize("bad", [AT_LGA, AT_LGA & (AT_LGA.cumsum() == 1)], ids=["a segment", "one row"])
def test_a_file_that_is_named_after_a_sensitive_value_is_not_named(bad, tmp_path):
    frame = spoilt(bad)[["x"]].assign(email=EMAILS)
    frame[AT_LGA].to_csv(tmp_path / "export_ann_lee_example_com.csv", index=False)
    frame[~AT_LGA].to_csv(tmp_path / "others.csv", index=False)
    assert "ann_lee" in str(result_on(tmp_path, SMALL, sensitive=["x"]).places)
    result = result_on(tmp_path, SMALL, sensitive=["email"])
    assert (result.segments, result.places[0]) == ((), {"(file)": "[masked]", "(line)": 2})
    assert result_on(tmp_path, SMALL, sensitive=["email"], explain=False).places == result.places


@pytest.mark.parametrize("sensitive", [[], ["answer"]])
def test_a_copy_of_the_checked_column_is_no_explanation(sensitive):
    answers = np.where(AT_LGA, "yes", "no")
    denied = expect("column_values_to_be_in_set", column="answer", value_set=["no"])
    result = result_on({"answer": answers, "reply": answers}, denied, sensitive=sensitive)
    assert (result.status, result.segments) == ("failed", ())


@pytest.mark.back_end
def test_a_lake_table_is_read_again_only_for_what_can_explain(tmp_path, monkeypatch):
    asked, copied = [], LakeTable._copied
    monkeypatch.setattr(LakeTable, "_copied", lambda table, wanted: asked.append(wanted) or copied(table, wanted))
    table = as_source("delta", spoilt(AT_LGA).assign(y=TRIPS.index), tmp_path, monkeypatch)
    assert result_on(table, between("y", min_value=1)).result["unexpected_count"] == 1
    assert found(result_on(table, SMALL)) == [whole({"origin": "LGA"}, AT_LGA)]
    assert asked == [{"y"}, {"x"}, {"y", *TRIPS}]


def test_gx_does_not_judge_again_what_cannot_be_explained(monkeypatch):
    asked = []
    monkeypatch.setattr("prefect_dq.engine.frames.run.violations_by_gx", lambda *given: asked.append(given))
    result = result_on({"x": [1, "one", 2]}, expect("column_values_to_be_in_set", column="x", value_set=[1, "one"]))
    assert (result.engine, result.status, asked) == ("gx", "failed", [])


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_folder_is_explained_by_its_file(is_streamed, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "IN_MEMORY_BYTES", 0 if is_streamed else 2**30)
    frame = spoilt(TRIPS.index // 2_000 == 1)
    for number, name in enumerate("abc"):
        frame.iloc[number * 2_000 :].head(2_000).to_csv(tmp_path / f"{name}.csv", index=False)
    assert found(result_on(tmp_path, SMALL)) == [({"(file)": "b.csv"}, 2_000, 2_000)]


def test_a_file_below_a_sensitive_folder_is_not_named(tmp_path):
    for origin, rows in spoilt(AT_LGA).groupby("origin"):
        (tmp_path / f"origin={origin}").mkdir()
        rows.drop(columns="origin").to_parquet(tmp_path / f"origin={origin}" / "part.parquet", index=False)
    assert found(result_on(tmp_path, SMALL)) == [whole({"origin": "LGA"}, AT_LGA)]
    assert result_on(tmp_path, SMALL, sensitive=["origin"]).segments == ()


@pytest.mark.parametrize("kind", ["pandas", "streamed parquet"])
def test_each_partition_has_its_own_cause_and_counts(kind, tmp_path, monkeypatch):
    one, other = AT_LGA & (TRIPS.carrier == "A"), TRIPS.note.isna() & (TRIPS.carrier == "C")
    data = as_source(kind, spoilt(one | other), tmp_path, monkeypatch)
    report = report_on(data, SMALL, between(max_value=2), partition_by="carrier")
    assert [(found(each.results[0]), each.results[0].same_rows) for each in report.validations[:3]] == [
        ([whole({"origin": "LGA"}, one)], (1,)),
        ([], ()),
        ([whole({"note": None}, other)], (1,)),
    ]


@pytest.mark.parametrize(
    "expectation",
    [
        expect("rows_to_satisfy", rule="x <= 1 or note != 'fine'"),
        expect("column_values_to_exist_in", column="key", reference="keys"),
        expect("column_values_to_be_in_set", column="mixed", value_set=[1, "one"]),
    ],
    ids=["rule", "foreign key", "by GX"],
)
def test_rules_keys_and_checks_that_gx_computes_are_explained(expectation):
    has_note = TRIPS.note.notna()
    frame = spoilt(AT_LGA).assign(
        x=lambda rows: rows.x.where(has_note),
        key=AT_LGA.astype(int).where(has_note),
        mixed=pd.Series([1, "one"] * (ROWS // 2)).mask(AT_LGA, 2).where(has_note),
    )
    result = result_on(frame, expectation, references={"keys": pd.DataFrame({"key": [0]})})
    assert found(result) == [whole({"origin": "LGA"}, AT_LGA & has_note)]


def test_same_rows_are_proved_and_not_guessed_from_equal_counts():
    frame = {"x": [9, 1, 1, 9], "y": [None, 1, 1, None], "z": [9, 9, 1, 1]}
    checks = [expect("nothing_known"), SMALL, between("z", max_value=1), not_null("y")]
    assert [one.same_rows for one in report_on(frame, *checks).validations[0].results] == [(), (3,), (), (1,)]


def test_split_rows_explains_what_it_took_out():
    checks = [expect("table_row_count_to_be_between", min_value=1), SMALL, between(max_value=2)]
    parted = split_rows.fn(spoilt(AT_LGA), {"name": "suite", "expectations": checks}, max_bad_fraction=0.5)
    result = parted.report.validations[0].results[1]
    assert (found(result), result.same_rows) == ([whole({"origin": "LGA"}, AT_LGA)], (2,))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ["^o.*$", "*", "row", "partition", 3])
def test_any_name_of_a_column_can_explain(name):
    frame = spoilt(AT_LGA).rename(columns={"origin": name}).assign(lists=[[1]] * ROWS, blank=None, endless=np.inf)
    frame["tiny"] = TRIPS.index * 5e-324
    assert found(result_on(frame, SMALL)) == [whole({str(name): "LGA"}, AT_LGA)]


def test_other_columns_are_read_only_to_explain_a_failure(tmp_path, monkeypatch):
    asked, of_columns = [], Parts.of_columns
    monkeypatch.setattr(Parts, "of_columns", lambda parts, wanted: asked.append(wanted) or of_columns(parts, wanted))
    path = as_source("csv", spoilt(AT_LGA), tmp_path, monkeypatch)
    assert result_on(path, between(max_value=1, mostly=0.5)).status == "passed"
    assert result_on(path, SMALL, explain=False).segments == ()
    assert asked == []
    result_on(path, SMALL)
    assert asked == [{*TRIPS} - {"x"}]


def test_a_fault_in_the_search_changes_no_result(monkeypatch):
    plain = result_on(spoilt(AT_LGA), SMALL, explain=False)
    monkeypatch.setattr(explanation, "propose", lambda *_: 1 / 0)
    assert result_on(spoilt(AT_LGA), SMALL) == plain


def test_chance_in_a_thin_sample_of_a_large_table_proposes_nothing_to_count():
    random = np.random.default_rng(0)
    cells = pl.DataFrame({f"c{number}": random.normal(size=220) for number in range(10)})
    failures = [Failure(pl.Series(random.permutation(220) < 30), Count(600, 60_000), []) for _ in range(8)]
    assert propose(cells, failures, hidden=()) == [[]] * 8
