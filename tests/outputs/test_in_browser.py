import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from attrs import evolve

from prefect_dq.model.report import Segment
from prefect_dq.model.report.findings import anchor
from prefect_dq.outputs.docs import open_store, state
from prefect_dq.outputs.names import run_key
from tests.report.examples import HOSTILE, START, anomaly, failure, hostile_report, report, result, validation


@pytest.fixture
def site(tmp_path):
    return open_store(tmp_path)[1]


def test_from_the_home_page_to_a_failure_and_its_suite(site, page):
    site.add(report(validation(result(), suite="orders"), name="hourly"))
    site.add(report(validation(result(column="tip"), failure(), anomaly(), notes="Owned by finance"), day=1))
    page.goto(site.home.local_path.as_uri())
    assert page.inner_text("h1") == "1 of 2 datasets is failing"

    runs = page.locator("#runs .run:visible")
    page.get_by_label("Filter runs").fill("ORDERS")
    assert runs.locator("b").all_inner_texts() == ["hourly"]
    page.get_by_label("Filter runs").clear()
    page.get_by_label("Status").select_option(label="Failed or errored")
    runs.click()

    assert "1001" in page.locator(".check").first.inner_text()
    assert page.locator("svg .band").is_visible()
    assert page.get_by_text("tip must be").is_visible()
    page.get_by_role("switch").check()
    assert not page.get_by_text("tip must be").is_visible()

    page.get_by_role("link", name="trips").click()
    assert "Owned by finance" in page.inner_text("main")
    assert all(url.startswith("file://") and url.endswith(".html") for url in page.requested)
    assert page.faults == []


def open_run(site, page, run, place=""):
    site.add(run)
    page.goto(f"{site.location.child(state.run_page(run_key(run))).local_path.as_uri()}#{place}")


@pytest.mark.parametrize("width", [390, 1280])
def test_a_link_puts_the_cause_on_the_first_screen(site, page, width):
    explained = failure(
        *range(1001, 1021),
        column="delay",
        segments=(Segment({"origin": "LGA"}, 20, 20),),
        places=tuple({"(line)": line} for line in range(700, 720)),
        notes="See https://wiki.test/a?b=1&c=2, not javascript:alert(1) or ftp://x.test. " + "And more. " * 200,
    )
    results = [failure(column=f"c{number}") if number % 2 else result(column=f"c{number}") for number in range(99)]
    page.set_viewport_size({"width": width, "height": 660})
    open_run(site, page, report(validation(*results, explained)), anchor("trips", "rides", 99))

    card = page.locator(".rule:target")
    cause = card.get_by_text("All 20 are in origin = LGA").bounding_box()
    assert 50 < cause["y"] < 660 - cause["height"]
    assert card.get_by_role("row", name="719 1020").is_visible()
    assert [link.get_attribute("href") for link in card.locator(".note a").all()] == ["https://wiki.test/a?b=1&c=2"]

    page.get_by_label("Filter rules").fill("C42")
    assert page.locator(".rule:visible").count() == 1
    page.evaluate("place => location.hash = place", anchor("trips", "rides", 7))
    page.locator(".rule:target").get_by_text("c7").wait_for(timeout=5000)
    assert page.faults == []


def test_long_lists_open_and_the_grid_has_every_rule(site, page):
    allowed = {"column": "kind", "value_set": [f"v{number}" for number in range(60)]}
    results = [result(type="expect_column_values_to_be_in_set", kwargs=allowed), *[failure()] * 15]
    open_run(site, page, report(*(validation(*results, identifiers={"n": number}) for number in range(2))))
    assert page.locator(".grid .hit").count() == 30
    assert not page.get_by_text("v59").is_visible()
    page.get_by_text("Value set (60)").click()
    assert page.get_by_text("v59").is_visible()


def test_search_finds_archived_runs_and_columns(site, page, monkeypatch):
    shutil.copytree(Path(__file__).parent / "site_1", site.location.local_path)
    monkeypatch.setattr(state, "HOME_RUNS", 1)
    monkeypatch.setattr(state, "ARCHIVE_RUNS", 2)
    for day, column in enumerate(["tolls", "tip"], 5):
        site.add(report(validation(result(column=column)), name=f"of-{day}", day=day))
    page.goto(site.home.local_path.as_uri())
    runs = page.locator("#runs .run:visible b")
    for words, name in (("oldest", "oldest"), ("tip", "of-6"), ("", "of-6"), ("tolls", "of-5")):
        page.get_by_label("Filter runs").fill(words)
        runs.get_by_text(name).wait_for(timeout=5000)
        assert runs.all_inner_texts() == [name]
    runs.click()
    assert page.get_by_text("tolls must be").is_visible()
    assert page.faults == []


# In hours since START, which is 06:00 on a Sunday.
WEEKDAYS = [24 * day for day in range(20) if day % 7 not in (0, 6)]
RHYTHMS = {
    "daily": (range(0, 24 * 9, 24), 30, 48),
    "hourly": (range(30, 60), 2, 5),
    "weekdays": (WEEKDAYS, 75, 96),
    "weekdays, last on a Wednesday": (WEEKDAYS[:-2], 30, 48),
    "weekdays, in the first week": (WEEKDAYS[:5], 75, 96),
    "office hours": ([day + hour for day in WEEKDAYS[:10] for hour in range(3)], 70, 80),
    "monthly": ([24 * day for day in (0, 31, 61, 92, 122)], 24 * 33, 24 * 50),
    "too few": ([0, 24, 48], 9000, None),
    "now and then": ([0, 3, 50, 61, 300, 420], 9000, None),
}


@pytest.mark.parametrize(("hours", "in_time", "late"), RHYTHMS.values(), ids=RHYTHMS)
def test_a_dataset_is_overdue_by_its_own_rhythm(site, page, hours, in_time, late):
    for hour in hours:
        site.add(report(validation(result()), started_at=START + timedelta(hours=hour)))
    for wait in filter(None, (in_time, late)):
        page.clock.set_fixed_time(START + timedelta(hours=hours[-1] + wait))
        page.goto(site.home.local_path.as_uri())
        assert ("overdue" in page.inner_text("h1")) == page.locator(".badge.overdue").count() == (wait == late)
    assert page.faults == []


def test_hostile_text_stays_text_and_fits_a_dark_phone(site, page):
    words = " ".join(HOSTILE[:2]) + "</script>\"'" + "W" * 80
    site.add(evolve(hostile_report(words), flow_run_url="javascript:alert(1)"))
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    for file in site.location.local_path.rglob("*.html"):
        page.goto(file.as_uri())
        assert page.locator("img, main script, a[href^=javascript]").count() == 0
        assert "<script>alert(1)</script>" in page.inner_text("main") or file.name.startswith("trips")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(14, 17, 22)"
    assert page.faults == []


def test_hostile_text_stays_text_in_the_prefect_ui(prefect_server, prefect_api_url, page):
    from prefect.client.schemas.actions import ArtifactCreate

    markdown = "\n".join(run.to_markdown() for run in [*map(hostile_report, HOSTILE), report(validation(anomaly()))])
    artifact = prefect_server.create_artifact(ArtifactCreate(type="markdown", data=markdown))
    page.goto(f"{prefect_api_url.removesuffix('/api')}/artifacts/artifact/{artifact.id}")
    body = page.locator("div:has(> h2):has(> details)")
    body.locator("svg").first.wait_for(timeout=60_000)
    assert body.locator("img, del, h1, script").count() == 0
    # An address in a note is a link, and reads as where it leads.
    assert all(one.text_content() == one.get_attribute("href") for one in body.locator("a").all())
    assert body.locator("svg[id^=mermaid]").count() == 1
    assert body.locator("h2").count() == len(HOSTILE) + 1
    assert all(f'"{words}"' in body.text_content() for words in HOSTILE[:6])


def test_a_job_that_stands_for_an_earlier_day_is_not_overdue_for_that(site, page):
    for day in range(14):
        started = START + timedelta(days=day)
        site.add(report(validation(result()), started_at=started, as_of=started - timedelta(days=2)))
    for wait, is_late in ((20, False), (48, True)):
        page.clock.set_fixed_time(started + timedelta(hours=wait))
        page.goto(site.home.local_path.as_uri())
        assert page.locator(".badge.overdue").count() == is_late
    assert "as of" in page.inner_text(".dataset")
