"""`prefect-dq demo`."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

from click.testing import CliRunner

from prefect_dq.cli import main
from tests.servers.process import free_port


def assert_both_acts(output):
    good, bad = output.split("2. Bad data")
    assert "trips passed: 7 of 7" in good and "ended as Completed, and the trips were loaded" in good
    assert "trips failed: 4 of 7" in bad and "ended as Failed, and the trips were not loaded" in bad
    assert '"CARD"' in bad
    assert "All 30 are in vendor_id = 3, where every row fails." in bad


def test_it_uses_a_server_that_answers(prefect_server, prefect_api_url):
    result = CliRunner().invoke(main, ["demo"], catch_exceptions=False)
    assert result.exit_code == 0
    assert_both_acts(result.stdout)
    assert result.stdout.endswith(f"{prefect_api_url.removesuffix('/api')}/artifacts/key/dq-trips\n")


def test_it_needs_no_server_even_if_the_profile_names_one(tmp_path):
    settings = {"PREFECT_HOME": str(tmp_path), "PREFECT_API_URL": f"http://127.0.0.1:{free_port()}/api"}
    command = [sys.executable, "-c", "from prefect_dq.cli import main; main()", "demo"]
    done = subprocess.run(command, env=os.environ | settings, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert_both_acts(done.stdout)
    assert "prefect server start" in done.stdout
    with closing(sqlite3.connect(tmp_path / "prefect.db")) as database:  # the one that this command opens
        assert database.execute("SELECT key FROM artifact WHERE type = 'markdown'").fetchall() == [("dq-trips",)] * 2
        runs = database.execute("SELECT name, state_name FROM flow_run ORDER BY start_time").fetchall()
    assert runs == [("good-data", "Completed"), ("bad-data", "Failed")]
