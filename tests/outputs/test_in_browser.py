import pytest
from attrs import evolve

from prefect_dq.outputs.docs import open_store
from tests.report.examples import HOSTILE, anomaly, failure, hostile_report, report, result, validation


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
    assert body.locator("a, img, del, h1, script").count() == 0
    assert body.locator("svg[id^=mermaid]").count() == 1
    assert body.locator("h2").count() == len(HOSTILE) + 1
    assert all(f'"{words}"' in body.text_content() for words in HOSTILE[:6])
