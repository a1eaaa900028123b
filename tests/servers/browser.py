"""Chromium, driven by Playwright and kept on this machine."""

from urllib.parse import urlsplit

import pytest

from tests.servers.process import program

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


# Playwright runs an event loop in the test's thread, which must not outlive the module: Prefect would notice it.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def page(browser):
    """A tab. `.requested` lists the addresses that it asked for, and `.faults` its script errors and dialogs."""
    with browser.new_context() as context:
        tab = context.new_page()
        tab.requested, tab.faults = [], []
        context.route(lambda url: urlsplit(url).hostname not in (None, "127.0.0.1"), lambda route: route.abort())
        tab.on("request", lambda request: tab.requested.append(request.url))
        tab.on("pageerror", lambda error: tab.faults.append(error))
        tab.on("dialog", lambda dialog: (tab.faults.append(dialog.message), dialog.dismiss()))
        yield tab
