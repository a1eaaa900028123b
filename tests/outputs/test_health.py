"""What the Data Docs say of each dataset."""

import random
import re
import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner

from prefect_dq.cli import main
from prefect_dq.model.report import Segment
from prefect_dq.outputs.docs import DataDocs, health, open_store, state
from prefect_dq.outputs.store import ResultStore
from prefect_dq.storage import locate
from tests.outputs.test_docs import crawl
from tests.report.examples import START, failure, report, result, validation

UNREAD = {"rows": None, "problem": "There is no such file."}


@pytest.fixture
def site(tmp_path):
    return open_store(tmp_path)[1]


def add(site, *validations):
    """Each is a run of its own, a day after the one before."""
    for day, one in enumerate(validations):
        site.add(report(*(one if isinstance(one, list) else [one]), day=day))


def shown(site, page="index.html"):
    main = site.location.child(page).read().decode().partition("<main>")[2].partition("</main>")[0]
    return " ".join(re.sub("<[^>]+>", "", main).split())


@pytest.mark.parametrize(
    ("bad", "good"),
    [
        ({"asset": "north"}, {"asset": "south"}),
        ({"asset": "store_1"}, {"asset": "store_2"}),
        ({"source": "s3://lake/north/2026-03-01/rides.csv"}, {"source": "s3://lake/south/2026-03-02/rides.csv"}),
        ({"identifiers": {"vendor": 1}}, {"identifiers": {"vendor": 2}}),
        ({"source": "s3://live/landing/rides.csv"}, {"source": "s3://staging/landing/rides.csv"}),
        ({"source": f"s3://{'deep/' * 50}north/rides.csv"}, {"source": f"s3://{'deep/' * 50}south/rides.csv"}),
        ({"source": "/in/rides.north.csv.gz"}, {"source": "/in/rides.south.csv.gz"}),
        ({"source": "rides in postgresql database live"}, {"source": "rides in postgresql database staging"}),
        ({"source": "rides in sqlite database /north/a.db"}, {"source": "rides in sqlite database /south/a.db"}),
    ],
)
def test_a_pass_on_other_data_hides_no_failure(site, bad, good):
    add(site, validation(failure(), **bad), validation(result(), **good))
    for page in ("index.html", state.suite_page("trips")):
        assert "1 of 2 datasets is failing" in shown(site, page)
        assert "Failing since 2026-03-01 06:00 UTC on fare" in shown(site, page)


@pytest.mark.parametrize(
    ("bad", "good"),
    [
        ({"asset": "orders_2027-01-03"}, {"asset": "orders_2027-01-04"}),
        ({"source": "/in/date=2027-01-03/rides.csv"}, {"source": "/in/date=2027-01-04/rides.csv"}),
        ({"source": "/tmp/tmpa1b2c3d4/rides.csv"}, {"source": "/tmp/tmpz9y8x7_w/rides.csv"}),
        ({"identifiers": {"day": "2027-01-03"}}, {"identifiers": {"day": "2027-01-04"}}),
        ({"source": "/in/rides.2027-01-03.csv"}, {"source": "/in/rides.2027-01-04.csv.gz"}),
        ({"source": "s3://lake/2027/01/03/in/rides.csv"}, {"source": "s3://lake/2027/01/04/in/rides.csv"}),
        ({"source": "/home/work/in/rides.csv"}, {"source": "/builds/in/rides.csv"}),
        ({"source": "rides in duckdb database /in/2027-01.db"}, {"source": "rides in duckdb database /in/2027-02.db"}),
        (UNREAD | {"status": "errored"}, {"source": "/in/rides.csv", "identifiers": {"partition": "a.csv"}}),
    ],
)
def test_a_later_pass_on_the_same_dataset_ends_a_failure(site, bad, good):
    add(site, validation(failure(), **bad), validation(result(), **good))
    assert "The dataset is passing" in shown(site)


def test_a_run_of_all_partitions_settles_one_that_failed_alone(site):
    both = [validation(result(), identifiers={"vendor": number}) for number in (1, 2)]
    add(site, validation(failure(), identifiers={"vendor": 1}), both)
    assert "The dataset is passing" in shown(site)


def test_a_pass_in_one_folder_does_not_settle_a_run_of_several(site):
    north, south = validation(result(), source="/in/north/a.csv"), validation(failure(), source="/in/south/a.csv")
    add(site, [north, south], north)
    assert "1 of 2 datasets is failing" in shown(site)


def test_a_retired_dataset_has_no_health_until_it_is_checked_again(tmp_path):
    store, site = open_store(tmp_path)
    for day, one in enumerate([validation(failure(), asset="old"), validation(result(), asset="new")]):
        store.save(report(one, day=day))

    def retire(*names):
        return CliRunner().invoke(main, ["docs", "--store", str(tmp_path), *(f"--retire={name}" for name in names)])

    assert "Did you mean 'old'?" in retire("olde").output
    for names in (["old"], []):
        assert retire(*names).exit_code == 0
        assert all("The dataset is passing" in shown(site, page) for page in ("index.html", state.suite_page("trips")))
    assert retire("trips").exit_code == 0 and "Every dataset is retired" in shown(site)
    store.save(again := report(validation(failure(), asset="old"), day=2))
    site.add(again)
    assert "The dataset is failing" in shown(site)
    assert retire().exit_code == 0 and "The dataset is failing" in shown(site)


def test_the_worst_of_one_runs_days_stands_for_the_dataset(site):
    add(site, [validation(result(), asset="a_2027-01-04"), validation(failure(), asset="a_2027-01-03")])
    assert "The dataset is failing" in shown(site)


def test_errors_count_mutes_show_and_the_worst_come_first(site):
    muted = validation(failure(muted_until="2026-04-01"), asset="quiet", status="warned")
    add(site, validation(failure(), asset="lost"), validation(asset="lost", **UNREAD), muted, validation(result()))
    assert re.search(
        "1 of 3 datasets is failing.* lost errored .*Failing since 2026-03-01 06:00 UTC There is no such file"
        ".* quiet muted .*Muted until 2026-04-01 on fare.* rides passed",
        shown(site),
    )


@pytest.mark.parametrize("seed", range(3))
def test_runs_may_arrive_in_any_order(site, seed):
    runs = [report(validation(result() if day == 2 else failure(column=f"c{day}")), day=day) for day in range(7)]
    for run in random.Random(seed).sample(runs * 2, 14):
        site.add(run)
    assert "Failing since 2026-03-04 06:00 UTC, now on c6" in shown(site)


def test_a_failure_may_be_older_than_the_runs_that_are_kept(site, monkeypatch):
    monkeypatch.setattr(health, "TREND_RUNS", 2)
    add(site, validation(result()), *[validation(failure())] * 5)
    site.add(report(validation(failure()), day=-1))
    assert "Failing since 2026-03-02" in shown(site)


def test_one_off_names_stop_adding_bytes_and_push_out_no_failure(site, monkeypatch):
    for module, name in ((health, "MOST_ONE_OFF"), (state, "SUITE_RUNS"), (state, "HOME_RUNS")):
        monkeypatch.setattr(module, name, 3)
    monkeypatch.setattr(state, "ARCHIVE_RUNS", 10)
    add(site, validation(failure(), asset="broken"), *[validation(result(), asset="regular")] * 2)
    sizes = []
    for number in range(100, 140):
        site.add(report(validation(result(), asset=f"upload_{number}"), day=number))
        sizes.append([len(site.location.child(page).read()) for page in ("index.html", state.suite_page("trips"))])
    assert sizes[-1][1] == sizes[-21][1]
    assert sizes[-1][0] - sizes[-21][0] < 1000  # the links to two more archives
    assert re.search("1 of 5 datasets is failing.* broken failed.* regular passed.* more datasets than", shown(site))


def test_each_dataset_has_its_own_trends(site):
    add(site, *(validation(failure(*[1001] * day), asset="ab"[day % 2], rows=10 ** (day % 2)) for day in range(1, 5)))
    pages = crawl(site)
    suite = pages[state.suite_page("trips")]
    assert sorted(re.findall("The rows of (.) in each run", suite)) == ["a", "b"]
    assert re.findall(r"Not met in 2 of the last 2 runs, from (\d)", suite) == ["2", "1"]
    assert "Not met in 2 of the last 2 runs" in pages[max(page for page in pages if page.startswith("runs/"))]


def test_a_rule_on_two_columns_is_filed_under_each(site):
    pair = result(type="expect_column_pair_values_to_be_equal", kwargs={"column_A": "x", "column_B": "y"})
    add(site, validation(pair), validation(**UNREAD))
    assert re.search(r"1 expectation x x must .* y x must", shown(site, state.suite_page("trips")))


def test_a_measure_that_becomes_sensitive_leaves_the_trend(site):
    add(site, *(validation(result(result={"observed_value": seen})) for seen in (77123, 77124, "[masked]")))
    pages = crawl(site)
    assert "77123" not in pages[state.suite_page("trips")] + pages[max(page for page in pages if "runs/" in page)]


def test_the_history_index_holds_no_cell_of_a_segment_or_place(tmp_path):
    store = open_store(tmp_path)[0]
    explained = failure(segments=(Segment({"origin": "LGA"}, 1, 30),), places=({"id": 5},), owner="ops")
    store.save(report(validation(explained)))
    [indexed] = store.recent("trips", "rides", limit=1)[0][1].results
    assert (indexed.segments, indexed.places, indexed.owner) == ((), (), "ops")
    assert next(store.reports()).validations[0].results == (explained,)


def test_a_store_of_the_first_release_rebuilds(site):
    assert site.rebuild(ResultStore(locate(Path(__file__).parent / "format_1"))) == 1
    assert "2 of 2 datasets are failing" in shown(site)
    assert len(crawl(site)) == 4


@pytest.mark.parametrize("new", [validation(result(), suite="other"), validation(asset="south", **UNREAD)])
def test_a_site_of_the_first_release_takes_a_run_and_loses_nothing(tmp_path, new):
    site = DataDocs(locate(shutil.copytree(Path(__file__).parent / "site_1", tmp_path / "site")))
    before = crawl(site)
    site.add(report(new, started_at=START + timedelta(days=9)))
    assert crawl(site).keys() > before.keys()
    assert re.search("4 validations.* north failed Suite trips Failing since 2026-03-01.* south", shown(site))
    assert "fare must be at most" in shown(site, state.suite_page("trips"))
    site.add(report(validation(result(), asset="north", source="/in/north.csv"), day=10))
    assert "north failed Suite" not in shown(site)
