import json
from datetime import timedelta
from pathlib import Path

import pytest
from attrs import evolve

from prefect_dq import SourceError, validate
from prefect_dq.model.report import Quarantine, Segment
from prefect_dq.outputs import store as recent
from prefect_dq.outputs.docs import open_store
from prefect_dq.outputs.measures import Book, Measure, Record, Series
from prefect_dq.outputs.store import ResultStore
from prefect_dq.storage import locate
from prefect_dq.storage.listing import find_files
from tests.checking import not_null
from tests.report.examples import HOSTILE, START, anomaly, failure, hostile_report, report, result, validation

RICH = report(
    validation(
        failure(1001, notes="n", description="d", meta={"owner": "billing"}, engine="gx", fallback="why"),
        result("errored", error="e", error_detail="detail"),
        result("skipped", skip_reason="s", severity="info"),
        anomaly(),
        suite="taxi.trips",
        identifiers={"vendor": 2},
        identifier_columns={"vendor": "vendor_id"},
        schema={"fare": "float"},
        notes="notes",
        source="s3://lake/rides.csv",
    ),
    validation(asset="lost", rows=None, problem="Unreadable."),
    commit="0123abc",
    flow_run_id="flow",
    quarantine=Quarantine(1, 96, "s3://lake/bad"),
    id="0000beef",
)


# What format 2 has added. `format_2` holds this report and this record.
ZONES = {"column": "zone", "value_set": list(range(1001))}
EXPLAINED = {"segments": (Segment({"origin": "LGA"}, 1, 20),), "places": ({"id": 7},), "same_rows": (1,)}
CARED_FOR = {"owner": "billing", "muted_until": "2026-04-01", "failing_since": START.isoformat()}
DAY_BEFORE = START - timedelta(days=1)
RICHER = report(
    *(
        validation(
            failure(**EXPLAINED, **CARED_FOR),
            failure(column="zone", type="expect_column_values_to_be_in_set", kwargs=ZONES),
            identifiers={"vendor": vendor},
            reading=("1 blank line was left out.",),
            version="12",
            owner="fleet",
            as_of=DAY_BEFORE,
            part_of={"asset": "rides"},
        )
        for vendor in (1, 2)
    ),
    as_of=DAY_BEFORE,
    passes={"suite": {"rides-3.csv": "version"}},
    id="0000cafe",
)
MEASURED = Record(DAY_BEFORE, True, {"vendor": 1}, 96, (Measure("subject", "bounds", 12.5, "normal", 0.5),))


@pytest.fixture
def store(tmp_path):
    return ResultStore(locate(tmp_path / "store"))


def test_a_report_comes_back_as_it_was_saved(store, bucket):
    for place in (store, open_store(bucket.url)[0]):
        keys = place.save(RICH)
        assert keys[0].startswith("taxi/trips/run-0/20260301T060000.000000Z/rides-2-")
        assert place.save(RICH) == keys
        assert list(place.reports()) == [RICH]


def test_results_of_the_first_release_still_open():
    store = ResultStore(locate(Path(__file__).parent / "format_1"))
    assert list(store.reports()) == [RICH]
    assert store.recent("trips", "lost", limit=9) == [(START, RICH.validations[1])]


def test_results_of_format_2_open_whole():
    store = ResultStore(locate(Path(__file__).parent / "format_2"))
    assert list(store.reports()) == [RICHER]
    [(time, one)] = store.recent("trips", "rides", {"vendor": 2}, limit=9)
    assert (time, one.owner, one.results[0].muted_until) == (DAY_BEFORE, "fleet", "2026-04-01")
    assert Book(store, Series("trips", "rides")).read([START])[-1] == MEASURED
    assert store.passed("suite") == RICHER.passes["suite"]


def test_a_later_format_is_refused_by_its_number(store):
    [key] = store.save(report(validation(result())))
    file = store.location.child(key)
    file.write(file.read().replace(b'"format": 2', b'"format": 3'))
    [[refused]] = [run.validations for run in store.reports()]
    assert refused.status == "errored"
    assert refused.problem.endswith("a later release of prefect-dq wrote it, in format 3. Upgrade prefect-dq.")


def test_gx_reads_ours_and_we_read_those_of_gx(tmp_path):
    import great_expectations as gx
    import pandas as pd

    context = gx.get_context(mode="file", project_root_dir=tmp_path)
    batch = context.data_sources.add_pandas("p").add_dataframe_asset("rides").add_batch_definition_whole_dataframe("w")
    expectations = [gx.expectations.ExpectColumnValuesToBeBetween(column=name, max_value=1) for name in ("a", "gone")]
    suite = context.suites.add(gx.ExpectationSuite("my.suite", expectations))
    definition = context.validation_definitions.add(gx.ValidationDefinition(name="v", data=batch, suite=suite))
    definition.run(batch_parameters={"dataframe": pd.DataFrame({"a": [1, 2]})})
    store = ResultStore(locate(tmp_path / "gx/uncommitted/validations"))

    [[theirs]] = [run.validations for run in store.reports()]
    assert (theirs.suite, theirs.asset, theirs.rows, theirs.status) == ("my.suite", "rides", 2, "errored")
    assert {one.kwargs["column"]: one.status for one in theirs.results} == {"a": "failed", "gone": "errored"}

    store.save(RICH)
    store.save(RICHER)
    results = context.validation_results_store
    loaded = {key.expectation_suite_identifier.name: results.get(key) for key in results.list_keys()}
    assert set(loaded) == {"my.suite", "taxi.trips", "trips"}
    assert loaded["taxi.trips"].success is False
    assert loaded["taxi.trips"].results[0].result["partial_unexpected_list"] == [1001]


def test_a_result_of_gx_0_18(store):
    config = {
        "expectation_type": "expect_column_values_to_not_be_null",
        "kwargs": {"column": "a", "batch_id": "f00"},
        "meta": {"notes": {"format": "markdown", "content": ["Keep it"]}},
    }
    old = {
        "success": False,
        "evaluation_parameters": {},
        "results": [{"success": False, "expectation_config": config, "result": {"element_count": 9}}],
        "meta": {
            "expectation_suite_name": "old",
            "checkpoint_name": "daily",
            "active_batch_definition": {"data_asset_name": "t", "batch_identifiers": {"vendor": 1}},
        },
    }
    store.location.child("old/demo/20230102T030405.000006Z/f00.json").write(json.dumps(old).encode())
    [run] = store.reports()
    [one] = run.validations
    assert (run.name, run.run_name, run.status, run.started_at.year) == ("daily", "demo", "failed", 2023)
    assert (one.identifiers, one.rows, one.results[0].notes) == ({"vendor": 1}, 9, "Keep it")


@pytest.mark.parametrize("damage", [None, b"{", b"[]", b'{"meta": {"prefect_dq": {"format": 3}}}'])
def test_a_run_with_a_missing_or_unreadable_part_never_looks_passed(store, damage):
    _, bad = store.save(report(validation(result()), validation(failure())))
    store.location.child(bad).local_path.unlink() if damage is None else store.location.child(bad).write(damage)
    assert {run.status for run in store.reports()} == {"errored"}


def test_alike_validations_and_runs_do_not_overwrite_each_other(store):
    twice = [validation(result())] * 2
    assert len({*store.save(report(*twice)), *store.save(report(*twice))}) == 4
    assert [len(run.validations) for run in store.reports()] == [2, 2]


@pytest.mark.parametrize("name", ["../../x", "/tmp/x", "..", "", "C:\\x", "a\0b", "表" * 500, "a." * 900, HOSTILE[-1]])
def test_names_cannot_lead_outside_the_store(tmp_path, name):
    store, docs = open_store(tmp_path / "a/b/store")
    run = hostile_report(name)
    store.save(run)
    docs.add(run)
    assert all(file.is_relative_to(tmp_path / "a/b/store") for file in tmp_path.rglob("*") if file.is_file())
    assert list(store.reports()) == [run]


def test_recent_is_newest_first_and_failures_do_not_push_good_runs_out(store, monkeypatch):
    monkeypatch.setattr(recent, "KEPT", 4)
    for day in (1, 0, *range(2, 16)):
        one = anomaly(float(day), "passed" if day < 6 else "failed")
        store.save(report(validation(one, identifiers={"odd": day % 2}, schema={"a": "int"}), day=day))

    def days(*identifiers, **options):
        return [(time - START).days for time, _ in store.recent("trips", "rides", *identifiers, **options)]

    assert days(limit=3) == [15, 14, 13]
    assert days(limit=9) == [15, 14, 13, 12, 5, 4, 3, 2]
    assert days({"odd": 0}, limit=9) == [14, 12, 10, 8, 4, 2, 0]
    assert store.recent("trips", "other", limit=9) == []
    [(_, latest)] = store.recent("trips", "rides", limit=1)
    assert latest == validation(anomaly(15.0), identifiers={"odd": 1}, schema={"a": "int"})


def test_recent_is_one_request(bucket, s3_proxy):
    store, _ = open_store(bucket.url)
    for day in range(3):
        store.save(evolve(RICH, started_at=START.replace(day=1 + day)))
    s3_proxy.requests.clear()
    assert len(store.recent("taxi.trips", "rides", limit=120)) == 3
    assert len(s3_proxy.requests) == 1


def test_a_save_that_is_refused_can_be_repeated(bucket, s3_proxy):
    store, _ = open_store(bucket.url)
    s3_proxy.inject(403, method="PUT", path=".json", after=1)
    with pytest.raises(SourceError):
        store.save(RICH)
    store.save(RICH)
    assert list(store.reports()) == [RICH]
    assert len(store.recent("taxi.trips", "rides", limit=9)) == 1


@pytest.mark.parametrize(
    ("store", "pattern", "per_file"), [("", "", False), ("dq", "", True), ("dq", "**/*.json", False)]
)
def test_a_store_among_the_data_is_not_read_as_data(tmp_path, store, pattern, per_file):
    (tmp_path / store / "validations").mkdir(parents=True)
    for name in ("a.json", Path(store, "validations", "b.json")):
        (tmp_path / name).write_text('[{"x": 1}]')
    for _ in range(2):
        found = validate.fn(tmp_path / pattern, [not_null()], store=tmp_path / store, per_file=per_file)
        assert sum(one.rows for one in found.validations) == 2


def test_a_folder_of_data_may_share_the_name_of_the_data_docs(tmp_path):
    (tmp_path / "data_docs").mkdir()
    for name in ("a.html", "data_docs/b.html"):
        (tmp_path / name).touch()
    assert [entry.key for entry, _ in find_files(str(tmp_path), None)] == ["a.html", "data_docs/b.html"]
