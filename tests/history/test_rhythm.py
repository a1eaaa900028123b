import re
from datetime import date, timedelta

import pandas as pd

from prefect_dq.expectations import ExpectColumnStatisticToBeUsual, ExpectTableRowCountToBeUsual
from prefect_dq.outputs.message import message_of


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
