"""One real Prefect server for the whole test run."""

import os
import sys

import pytest

from tests.servers.process import free_port, serving


@pytest.fixture(scope="session")
def prefect_api_url():
    # Starting a server takes a while, so a developer can name one that is already running.
    if running := os.environ.get("TEST_PREFECT_API_URL"):
        yield running
        return
    port = free_port()
    url = f"http://127.0.0.1:{port}/api"
    command = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    with serving(command, port, env={**os.environ, "PREFECT_API_URL": url, "PREFECT_SERVER_UI_API_URL": url}):
        yield url


@pytest.fixture
def prefect_server(prefect_api_url, monkeypatch):
    """Points this process, and those that it starts, at the server. Yields a client."""
    from prefect import get_client
    from prefect.context import get_settings_context
    from prefect.settings import PREFECT_API_URL, temporary_settings

    monkeypatch.setenv("PREFECT_API_URL", prefect_api_url)
    with temporary_settings({PREFECT_API_URL: prefect_api_url}), get_client(sync_client=True) as client:
        # Threads that Prefect starts do not inherit these settings, and would start a server of their own.
        monkeypatch.setattr("prefect.context.GLOBAL_SETTINGS_CONTEXT", get_settings_context())
        yield client
