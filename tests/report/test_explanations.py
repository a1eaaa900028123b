"""What leads from a failure to its rows, in every output."""

import io
from datetime import timedelta
from xml.etree.ElementTree import fromstring

import pytest
from attrs import evolve

from prefect_dq.model.report import Segment
from prefect_dq.model.report.masking import mask
from prefect_dq.model.report.results import FILE, INDEX, LINE
from prefect_dq.model.report.sentences import failure_message, headline
from prefect_dq.outputs.junit import render_junit
from prefect_dq.outputs.terminal import print_report
from tests.report.examples import START, anomaly, failure, report, result, validation

LGA = {"origin": "LGA"}


def explained(*segments, bad=306, rows=100_000, **fields):
    found = {"element_count": rows, "unexpected_count": bad, "partial_unexpected_list": [1001]}
    return failure(result=found, segments=tuple(Segment(*one) for one in segments), **fields)


def printed(run):
    print_report(run, file=(output := io.StringIO()))
    return output.getvalue()


def months(*results):
    return report(*(validation(*one, identifiers={"month": month}) for month, one in enumerate(results, 1)))


@pytest.mark.parametrize(
    ("where", "words"),
    [
        (LGA, "origin = LGA"),
        ({"zip": "10001"}, 'zip = "10001"'),
        ({"note": "null"}, 'note = "null"'),
        ({**LGA, "gate": 7}, "origin = LGA and gate = 7"),
        ({"tip": None}, "tip is null"),
        ({"tip": {"not": None}}, "tip is not null"),
        ({"at": {"day": "2013-01-05"}}, "at on 2013-01-05"),
        ({"km": {"from": 100, "below": 200.0}}, "100 <= km < 200"),
        ({"km": {"from": 0.5}}, "km >= 0.5"),
        ({"km": {"below": 0}}, "km < 0"),
        ({FILE: "a.csv"}, "the file a.csv"),
        ({FILE: "a.csv", **LGA}, "origin = LGA in the file a.csv"),
    ],
)
def test_each_kind_of_segment(where, words):
    run = report(validation(explained((where, 306, 306))))
    for output in (printed(run), fromstring(render_junit(run)).find("*/*/failure").text):
        assert f"All 306 are in {words}, where every row fails." in output


def test_partial_counts_are_exact_and_never_rounded_to_all():
    nearly = report(validation(explained((LGA, 99_998, 99_999), bad=99_999)))
    assert "99,998 of the 99,999 are in origin = LGA, where 99,998 of 99,999 rows (over 99.99%) fail." in printed(
        nearly
    )
    two = report(validation(explained((LGA, 200, 200), ({"origin": "JFK"}, 106, 200))))
    assert "All 306 are in `origin = LGA` (200) or `origin = JFK` (106), where 306 of 400 rows" in two.to_markdown()


def test_a_message_names_the_column_and_not_the_value():
    message = failure_message(report(validation(explained((LGA, 306, 306), description="Fares are in dollars"))))
    assert "- Fares are in dollars (fare): failed, 306 of" in message
    assert message.endswith("concentrated by origin") and "LGA" not in message


def test_partitions_add_up_only_where_they_share_an_explanation():
    lga, jfk = explained((LGA, 306, 306)), explained(({"origin": "JFK"}, 400, 400), bad=400)
    assert "In the 2 failing partitions, all 612 are in origin = LGA" in printed(months([lga], [result()], [lga]))
    assert "In 2 of the 3 failing partitions, all 612 are in origin = LGA" in printed(months([lga], [jfk], [lga]))
    assert "In month=2, all 400 are in origin = JFK" in printed(months([lga], [jfk]))


def test_the_same_rows_must_be_the_same_in_every_partition():
    both = [failure(same_rows=(1,)), failure(column="tip", same_rows=(0,))]
    assert "The same rows as “tip must be at most 1000”." in printed(months(both, both))
    assert "same rows" not in printed(months(both, [result(), failure(column="tip")]))


def test_samples_come_with_their_places():
    run = report(validation(failure(1001, "x", places=({FILE: "a.csv", LINE: 17}, {FILE: "b.csv", LINE: 2}))))
    assert "| File | Line | `fare` |\n| :-- | :-- | :-- |\n| `a.csv` | `17` | `1001` |" in run.to_markdown()
    assert '  File   Line  fare\n            a.csv  17    1001\n            b.csv  2     "x"\n' in printed(run)


def test_a_common_bad_value_does_not_crowd_out_a_rare_one():
    run = report(validation(failure(*["CARD"] * 9, "CASH", places=tuple({LINE: n} for n in range(10)))))
    assert 'samples: "CARD", "CASH"' in printed(run)


@pytest.mark.parametrize(
    "found",
    [
        {"unexpected_index_column_names": ["id"], "partial_unexpected_index_list": [{"fare": 1001, "id": 5}]},
        {"observed_value": 1, "details": {"unexpected_rows": [{"id": 5, "fare": 1001}]}},
    ],
)
def test_index_columns_and_the_rows_of_a_query_are_shown(found):
    markdown = report(validation(failure(result=found))).to_markdown()
    assert "| `id` | `fare` |\n| :-- | :-- |\n| `5` | `1001` |" in markdown


def test_a_muted_failure_is_counted_apart_and_skipped_in_junit():
    muted = failure(muted_until="2026-04-01", meta={"reason": "a known fault"}, owner="billing")
    run = report(validation(muted, result(), status="warned"))
    assert headline(run) == "nightly passed with warnings: 1 of 2 expectations passed, 1 muted; 96 rows checked"
    assert "MUTED   fare" in printed(run)
    assert all(
        "Owner: billing; muted until 2026-04-01: a known fault" in one for one in (printed(run), run.to_markdown())
    )
    root = fromstring(render_junit(report(validation(muted, failure()))))
    assert (root.get("failures"), root.get("skipped")) == ("1", "1")


@pytest.mark.parametrize(("days", "words"), [(0, "New in this run"), (3, "Failing since 2026-02-26")])
def test_a_failure_is_new_or_has_a_date(days, words):
    since = (START - timedelta(days=days)).isoformat()
    assert f"<em>{words}</em>" in report(validation(failure(failing_since=since))).to_markdown()


def test_counts_cover_the_partitions_that_passed():
    run = months([explained(bad=32, rows=32)], [result(result={"element_count": 26_000, "unexpected_count": 0})])
    assert "32 of 26,032 rows (0.12%), in 1 of 2 partitions" in printed(run)
    assert "2 of 192 rows (1.04%), too many in 1 of 2" in printed(months([failure()], [result(bad=[1001])]))


def test_an_error_in_one_partition_does_not_hide_a_failure_in_another():
    run = months([result("errored", error="No column.", result={})], [failure(4711)])
    assert "1 of 1 expectation failed, 1 errored" in headline(run)
    for output in (printed(run), run.to_markdown()):
        assert "4711" in output and "1 of 96 rows" in output and "No column." in output


def test_the_grid_has_every_failure():
    first = [failure(column=f"c{n}") for n in range(13)] + [result(column="last")]
    second = [result(column=f"c{n}") for n in range(13)] + [failure(column="last")]
    assert "| ✓ | <strong>#14</strong> |" in months(first, second).to_markdown()


def test_the_worst_partition_is_charted_by_name():
    markdown = months([anomaly(120.0)], [anomaly(900.0)], [anomaly(50.0)]).to_markdown()
    assert "The worst partition is `month=2`. The last 7 runs, ending at `900`" in markdown


def test_only_web_addresses_in_notes_are_links():
    notes = "See https://wiki.test/a_b?c=1, not javascript:alert(1) or ftp://files.test/a."
    markdown = report(validation(failure(notes=notes), notes=notes)).to_markdown()
    assert markdown.count("](") == markdown.count("](https://wiki.test/a_b?c=1), not") == 2


def test_a_gate_links_to_each_dataset_and_counts_them_by_name():
    days = [validation(one, identifiers={"day": n}) for n, one in enumerate([result(), failure(), result()])]
    days = [evolve(one, docs_url=f"https://docs.test/{n}.html") for n, one in enumerate(days)]
    run = report(*days, validation(result(), asset="zones"), validation(result(), suite="keys", asset="zones"))
    assert headline(run).endswith("1 of 2 datasets and 1 of 3 partitions did not pass")
    assert "[rides](https://docs.test/1.html#" in run.to_markdown()


SECRET = "ann@example.test"


@pytest.mark.parametrize(
    "cells",
    [
        {"email": SECRET},
        {"user.Email": SECRET},
        {INDEX: SECRET + "2"},
        {"payload": f'{{"email": "{SECRET}2"}}'},
        {"made_up_by_a_query": SECRET + "2"},
        {"login": SECRET},
        {FILE: f"email={SECRET}2/a.csv"},
        {FILE: f"exports/{SECRET}.csv"},
    ],
)
def test_no_segment_or_place_gives_a_sensitive_value_away(cells):
    results = (failure(SECRET, column="email"), explained((cells, 306, 306), places=({**cells, LINE: 17},)))
    batch = validation(*results, schema=dict.fromkeys(("email", "fare", "login", "payload"), "str"))
    masked = mask(batch, ["email"])
    assert SECRET not in repr(masked)
    assert masked.results[1].places[0][LINE] == 17


def test_a_check_on_a_sensitive_column_is_explained_by_the_others():
    [alone] = mask(validation(explained((LGA, 306, 306), column="email", places=({"id": 5},))), ["email"]).results
    assert (alone.segments[0].where, alone.places) == (LGA, ({"id": 5},))
    # With a rule such as `email != origin`, the other column's value is the sensitive one.
    [pair] = mask(validation(explained((LGA, 306, 306), columns=("email", "origin"))), ["email"]).results
    assert not pair.segments


def test_an_error_in_some_partitions_is_still_a_sentence():
    errored = result(status="errored", error="No such column.")
    run = report(*(validation(one, identifiers={"day": day}) for day, one in enumerate([errored, result()])))
    assert "No such column. (in 1 of 2 partitions)" in run.to_markdown().replace("\\", "")
