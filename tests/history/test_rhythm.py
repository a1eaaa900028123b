import re
from datetime import date, timedelta

import pandas as pd
import pyarrow as pa
import pytest

from prefect_dq.expectations import ExpectColumnStatisticToBeUsual, ExpectTableRowCountToBeUsual
from prefect_dq.outputs.message import message_of
from tests.sources.sources import SOURCES, on_source, validations


def days(sizes):
    dates = pd.date_range("2026-03-02", periods=len(sizes))
    return pd.DataFrame({"at": dates.repeat(sizes)})


def test_each_output_tells_what_saturdays_have(check, tmp_path):
    sizes = [(400 if day % 7 > 4 else 1000) + day % 3 for day in range(26)] + [1000]
    report = check(days(sizes), [ExpectTableRowCountToBeUsual()], partition_by={"at": "day"})
    assert [one.results[0].status for one in report.validations][7:] == ["passed"] * 19 + ["failed"]
    assert re.search(r"observed `1000`, Saturdays have `3\d\d` to `4\d\d`", report.to_markdown())
    assert "the range for the last run alone" in report.to_markdown()
    assert "unlike other Saturdays" in repr(message_of(report))
    assert "Saturdays have" not in repr(message_of(report))
    assert "Saturdays have" in repr(message_of(report, values=True))
    [page] = [text for file in tmp_path.rglob("*.html") if 'class="band"' in (text := file.read_text())]
    assert "Saturdays have" in page
    assert re.search(r'class="band" x="9\d', page)


def test_a_table_that_stops_growing_fails_from_the_third_run(check):
    reports = [
        check(
            days([round(1000 * 1.01 ** min(run, 7))]),
            [ExpectTableRowCountToBeUsual()],
            as_of=date(2026, 3, 2) + timedelta(run),
        )
        for run in range(12)
    ]
    assert [report.status for report in reports[5:]] == ["passed"] * 5 + ["failed"] * 2
    assert "it has grown by about 1% a run" in reports[7].to_markdown()
    assert "it always grew, and has stood still" in reports[-1].to_markdown()


def test_a_statistic_that_is_mostly_zero_may_move_if_it_often_did(check):
    def statuses(*delays):
        frame = days([1] * len(delays)).assign(delay=delays)
        suite = [ExpectColumnStatisticToBeUsual(column="delay", statistic="median")]
        report = check(frame, suite, partition_by={"at": "day"}, store=False)
        return [one.status for one in report.validations[5:]]

    assert statuses(0, 0, 7.5, 0, -1, -3, -2, 129) == ["passed", "passed", "failed"]
    assert statuses(0, 0, 7.5, 0, 0, -3) == ["failed"]


MEDIAN = ExpectColumnStatisticToBeUsual(column="x", statistic="median")


def routes(short, scale=1.0):
    """Sixty flights on three routes, of which two more on the shortest move the median to it."""
    return [300 * scale] * short + [540 * scale] * (50 - short) + [2400 * scale] * 10


@pytest.mark.parametrize("source", map(on_source, SOURCES))
def test_a_median_of_few_rows_may_jump_between_usual_values(source, request):
    usual = [routes(29)] * 6 + [routes(31), [540.0], routes(29, scale=60)]
    days = [f"2026-03-{day:02}" for day, rows in enumerate(usual, 2) for _ in rows]
    table = pa.table({"day": days, "x": [x for rows in usual for x in rows]})
    judged = validations(source, table, [MEDIAN], request, partition_by="day")
    assert [one.results[0].status for one in judged] == ["skipped"] * 5 + ["passed"] * 3 + ["failed"]


@pytest.mark.parametrize(("copies", "status"), [(1, "passed"), (4, "failed")])
def test_only_a_small_batch_gets_that_room_from_stored_runs(check, copies, status):
    reports = [check(pd.DataFrame({"x": routes(short) * copies}), [MEDIAN]) for short in [29] * 6 + [31]]
    assert reports[-1].status == status


def test_a_fault_that_spreads_the_rows_does_not_widen_its_own_band(check):
    reports = [check(pd.DataFrame({"x": rows}), [MEDIAN]) for rows in [[540.0] * 60] * 6 + [routes(31)]]
    assert reports[-1].status == "failed"


def test_a_median_beside_an_infinite_value_is_judged(check):
    reports = [check(pd.DataFrame({"x": [5.0, x, x, float("inf"), 1.0]}), [MEDIAN]) for x in [5.0] * 6 + [50.0]]
    assert [report.status for report in reports[-2:]] == ["passed", "failed"]
