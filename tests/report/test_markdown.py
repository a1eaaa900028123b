import re

import pytest
from attrs import evolve
from markdown_it import MarkdownIt

from prefect_dq.model.report import Quarantine
from prefect_dq.model.report.markdown import artifact_key
from tests.report.examples import HOSTILE, anomaly, failure, hostile_report, report, result, validation


def in_order(markdown, *pieces):
    return re.search(".*".join(map(re.escape, pieces)), markdown, re.DOTALL)


def test_verdict_then_failures_then_folded_passes_then_facts():
    results = (
        result(column="tip", engine="gx", fallback="a custom metric"),
        result("skipped", skip_reason="The column is all null."),
        result("errored", error="No column 'x'.", error_detail="KeyError"),
        failure(1001, 2000.5, notes="Ask billing"),
    )
    run = report(
        validation(*results, notes="Owned by finance", source="s3://lake/rides.csv"),
        commit="0123abc",
        docs_url="https://docs.test/a (1).html",
        quarantine=Quarantine(2, 96, "s3://lake/bad.parquet"),
    )
    assert run._repr_markdown_() == run.to_markdown()
    assert in_order(
        run.to_markdown(),
        *("## 💥 nightly errored", "(https://docs.test/a%20%281%29.html)", "2 of 96 rows", "s3://lake/bad.parquet"),
        *("`fare` must be at most `1000`.", "Ask billing", "2 of 96 rows (2.08%)", "`1001`, `2000.5`"),
        *("No column 'x'. KeyError", "skipped", "The column is all null.", "Owned by finance"),
        *("<details>", "`tip`", "</details>", "a custom metric", "s3://lake/rides.csv", "0123abc", "0.42 s"),
    )


def test_a_problem_is_shown_when_there_are_no_results():
    assert (
        "The batch has no rows." in report(validation(problem="The batch has no rows.", status="failed")).to_markdown()
    )


def test_partitions_against_failures():
    vendors = {1: result(), None: result(), 2: failure()}
    markdown = report(*(validation(one, identifiers={"vendor": key}) for key, one in vendors.items())).to_markdown()
    assert in_order(
        markdown, "in 1 of 3 partitions", "❌ `vendor=2` | 96 | **1 (1.04%)** |", "✅ `vendor=null` | 96 | ✓"
    )


def test_history_is_drawn_with_its_band():
    markdown = report(validation(anomaly())).to_markdown()
    assert in_order(markdown, "usually `90` to `110`", "▁█", "xychart", "line [6.9, 6.9", "line [14.7, 14.7", "93.1]")


@pytest.mark.parametrize("words", HOSTILE)
def test_data_adds_no_markup(words):
    def tags(text):
        html = MarkdownIt().enable(["table", "strikethrough"]).render(hostile_report(text).to_markdown())
        html = re.sub(r'<a href="(http://127.0.0.1:9/\w+)">\1</a>', "", html.replace("<wbr>", ""))  # in notes
        return re.findall(r"<(/?[^\s>]+)", html)

    assert tags(words) == tags("harmless")


LONG = "<|😀" * 2_000
HUGE = {
    "failures": lambda: [validation(*(failure(*range(20), column=f"c{n}") for n in range(3_000)), result("errored"))],
    "partitions": lambda: [
        validation(*results, identifiers={"day": day})
        for results in [[failure(column=f"c{n}") for n in range(50)]]
        for day in range(1_000)
    ],
    "long text": lambda: [
        validation(
            *[failure(*(f"{n}{LONG}" for n in range(6)), column=LONG, notes=LONG, engine="gx", fallback=LONG)] * 5,
            *[result(column=LONG, notes=LONG), anomaly()] * 5,
            **dict.fromkeys(("asset", "notes", "source", "problem"), LONG),
            suite=f"{suite}{LONG}",
            identifiers={LONG: part},
        )
        for suite in range(30)
        for part in range(2)
    ],
    "suites": lambda: [validation(failure(), result(), suite=f"s{n}") for n in range(2_000)],
}


@pytest.mark.parametrize("shape", HUGE)
def test_any_report_stays_under_200_kb_and_says_what_it_left_out(shape):
    markdown = report(*HUGE[shape](), name=LONG, run_name=LONG, commit=LONG).to_markdown()
    assert len(markdown.encode()) < 200_000
    assert re.search(r"… and [\d,]+ more", markdown)
    assert "took 0.42 s" in markdown


def test_thousands_of_failures_do_not_hide_an_error():
    many = (failure(*["x" * 99] * 5, column=f"c{n}", notes="y" * 500) for n in range(3_000))
    assert "THE CAUSE" in report(validation(*many, result("errored", error="THE CAUSE"))).to_markdown()


def test_keys_are_valid_stable_and_distinct():
    names = ["a-b", "a_b", "a.b", "A-B", "a--b", "", "-", "表", "裏", "x" * 300, "x" * 301, "a-b\n"]
    names += [artifact_key("a_b"), artifact_key("a_b").removeprefix("dq-")]
    keys = [artifact_key(name) for name in names]
    assert len(set(keys)) == len(names)
    assert all(re.fullmatch("[a-z0-9-]{1,120}", key) for key in keys)
    assert keys[:2] == ["dq-a-b", "dq-a-b--648fa9b31bc7"]


def test_a_note_on_reading_shows_names_as_code_and_counts_no_absent_partition():
    read = validation(result(), identifiers={"n": 1}, reading=("The column `a` was left out.",))
    absent = evolve(validation(result(), identifiers={"n": 2}), rows=0)
    assert "- The column `a` was left out.\n" in report(read, absent).to_markdown() + "\n"
