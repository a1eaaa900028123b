import io
from xml.etree.ElementTree import fromstring

import pytest

from prefect_dq.outputs.junit import render_junit
from prefect_dq.outputs.terminal import print_report
from tests.report.examples import HOSTILE, failure, hostile_report, report, result, validation


def printed(run):
    print_report(run, file=(output := io.StringIO()))
    return output.getvalue()


def test_the_terminal_shows_the_verdict_and_each_failure():
    assert printed(report(validation(result(), failure(1001, "[red]x")))).splitlines()[:5] == [
        "nightly failed: 1 of 2 expectations failed; 96 rows checked",
        "",
        "  FAILED  fare must be at most 1000.",
        "          2 of 96 rows (2.08%)",
        '          samples: 1001, "[red]x"',
    ]


@pytest.mark.parametrize("words", HOSTILE)
def test_data_cannot_drive_the_terminal_or_break_the_xml(words):
    assert all(line.isprintable() for line in printed(hostile_report(words)).split("\n"))
    assert fromstring(render_junit(hostile_report(words)).encode("ascii")).get("tests") == "15"


def test_junit_counts_and_names():
    results = (result(), failure(), failure(severity="warning"), result("errored", error="No."), result("skipped"))
    root = fromstring(render_junit(report(validation(*results, identifiers={"vendor": 2}))))
    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["5", "1", "1", "1"]
    assert root[0].get("name") == "trips on rides [vendor=2]"
    assert len({case.get("name") for case in root[0]}) == 5
    assert "1001" in root.find("*/*/failure").text


@pytest.mark.parametrize(
    "run",
    [
        report(),
        report(validation(result("skipped"), status="failed", problem="No rows.")),
        report(validation(status="errored", rows=None)),
        report(validation(failure(severity="warning"), status="failed")),
        report(validation(failure(severity="warning"))),
    ],
)
def test_junit_is_red_exactly_when_the_run_did_not_succeed(run):
    root = fromstring(render_junit(run))
    assert (root.get("failures") == root.get("errors") == "0") is run.success


def test_two_validations_of_one_suite_and_batch_have_distinct_case_names():
    root = fromstring(render_junit(report(validation(result()), validation(failure()))))
    assert len({(case.get("classname"), case.get("name")) for case in root.iter("testcase")}) == 2
