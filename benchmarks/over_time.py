"""`python -m benchmarks.over_time [TABLE ...]` prints the figures of docs/rhythm.md: false alarms and caught faults.

Faults are planted in the measures, which are replayed through the band. A partitioned `validate` on the first
periods of each table must give the replay's verdicts.
"""

import math
import sys
from collections import Counter, defaultdict
from itertools import accumulate
from statistics import fmean
from tempfile import TemporaryDirectory

import pandas as pd
from pandas.tseries.holiday import USFederalHolidayCalendar

from benchmarks.public_tables import HELD_OUT, TABLES, periods_of
from prefect_dq import validate
from prefect_dq.engine.band import Band, Point, band
from prefect_dq.expectations import (
    ExpectColumnNullRateToBeUsual,
    ExpectColumnStatisticToBeUsual,
    ExpectTableRowCountToBeUsual,
)

PERIODS, VALIDATED, SEGMENTS = 140, 30, 10
FAULT_EVERY = 8
DEFAULTS = ExpectTableRowCountToBeUsual().dict()
INCIDENTS = {
    "flights": ["2013-02-08", "2013-02-09"],  # the blizzard in the north-east
    "sp500": ["2001-09-01", "2008-10-01"],  # the exchange was closed for four days; the crash
}
WITH_HOLIDAYS = ("flights", "Chicago", "MplsStops", "Birthdays")
HOLIDAYS = USFederalHolidayCalendar().holidays("1969", "2020")
COLUMNS = ("failed", "failed, less incidents", "failed, with accepting", "thirds caught", "stalls caught")


def verdict(earlier, now, measure, together):
    found = band(earlier, now, measure, DEFAULTS, together[now.time])
    return "skipped" if not isinstance(found, Band) else "passed" if found.holds(now.value) else "failed"


def replay(points, measure, together, accepting=False):
    """The points as judged, with their verdicts. A user who is `accepting` does so at a third failure in a row."""
    earlier, judged = [], []
    for point in points:
        status = verdict(earlier, point, measure, together)
        earlier.append(point._replace(normal=status != "failed"))
        judged.append((earlier[-1], status))
        if accepting and not any(one.normal for one in earlier[-3:]):
            earlier = [point]
    return judged


def thirds(point, measure):
    if measure == "null_rate":
        return [point._replace(value=point.value + math.ceil(round((1 - point.value) * point.rows) / 3) / point.rows)]
    if measure == "rows":
        return [point._replace(value=rows, rows=rows) for rows in (round(point.value * by / 3) for by in (2, 4))]
    return [point._replace(value=point.value * by / 3) for by in (2, 4)]


def passed_periods(judged):
    """Some of those that passed, each with the points before it and from it on."""
    points = [point for point, _ in judged]
    return ((points[:at], points[at:]) for at in range(0, len(points), FAULT_EVERY) if judged[at][1] == "passed")


def thirds_caught(judged, measure, together):
    for earlier, (now, *_) in passed_periods(judged):
        faults = (fault for fault in thirds(now, measure) if fault.value != now.value)
        yield from (verdict(earlier, fault, measure, together) == "failed" for fault in faults)


def stalls_caught(judged, measure, together):
    for earlier, later in passed_periods(judged):
        if len(later) >= 3 and earlier[-1].normal:
            still = [earlier[-1]._replace(time=point.time) for point in later[:3]]
            yield any(verdict(earlier + still[:at], still[at], measure, together) == "failed" for at in range(3))


def points_of(groups, measure, column):
    values = {"rows": groups.size, "null_rate": lambda: 1 - groups[column].count() / groups.size()}
    series = values.get(measure, lambda: groups[column].mean())().dropna()
    rows = groups.size().to_dict()
    return [Point(start.to_pydatetime(), value, rows[start]) for start, value in series.items()]


def share_failed(replays, leaving_out=()):
    """Of the periods that were judged, those in which any series failed."""
    periods = defaultdict(bool)
    for point, status in (one for judged in replays for one in judged):
        if status != "skipped" and point.time not in leaving_out:
            periods[point.time] |= status == "failed"
    return fmean(periods.values())


def measured(name, parts, measure, column):
    """The figures of one check, and its verdicts by period and segment."""
    series = {key: points_of(rows.groupby("period"), measure, column) for key, rows in parts.items()}
    together = Counter(start for rows in parts.values() for start in rows.period.drop_duplicates())
    replays = {key: replay(points, measure, together) for key, points in series.items()}
    accepted = [
        replay(series[key], measure, together, accepting=True) if any(not one.normal for one, _ in judged) else judged
        for key, judged in replays.items()
    ]
    incidents = {*map(pd.Timestamp, INCIDENTS.get(name, ())), *(HOLIDAYS if name in WITH_HOLIDAYS else ())}
    caught = [one for judged in replays.values() for one in thirds_caught(judged, measure, together)]
    stalling = [] if measure == "null_rate" else replays.values()
    if measure == "rows":
        stalling = [replay(running_total(points), measure, together) for points in series.values()]
    stalls = [one for judged in stalling for one in stalls_caught(judged, measure, together)]
    failed = share_failed(replays.values()), share_failed(replays.values(), incidents), share_failed(accepted)
    verdicts = {(point.time, key): status for key, judged in replays.items() for point, status in judged}
    return (*failed, *(fmean(some) if some else None for some in (caught, stalls))), verdicts


def running_total(points):
    totals = accumulate(point.value for point in points)
    return [Point(point.time, total, total) for point, total in zip(points, totals, strict=True)]


def differences(parts, checks, verdicts):
    """How many verdicts of the product were compared with the replay's, and how many differ."""
    frame = pd.concat(rows.assign(part=key) for key, rows in parts.items())
    frame = frame[frame.period.isin(frame.period.drop_duplicates().nsmallest(VALIDATED))]
    with TemporaryDirectory() as store:
        report = validate.fn(frame, checks, partition_by=["part", "period"], store=store, on_failure="continue")
    same = [
        replayed[key] == result.status
        for batch in report.validations
        for result, replayed in zip(batch.results, verdicts, strict=True)
        if (key := (pd.Timestamp(batch.identifiers["period"]), batch.identifiers["part"])) in replayed
    ]
    return len(same), same.count(False)


def figures_of(name):
    table, periods = TABLES[name], periods_of(name, PERIODS)
    frame = pd.concat(periods, names=["period"]).reset_index(level=0).reset_index(drop=True)
    nulls = frame.drop(columns="period").isna().mean()
    gappy = nulls[nulls < 0.5].idxmax()
    # As warnings they are judged as if each stood alone: a batch that fails teaches none of its checks.
    checks = {("rows", None): ExpectTableRowCountToBeUsual(severity="warning")}
    checks["null_rate", gappy] = ExpectColumnNullRateToBeUsual(column=gappy, severity="warning")
    if table.amount:
        checks["mean", table.amount] = ExpectColumnStatisticToBeUsual(column=table.amount, severity="warning")
    scopes = {"whole": {"all": frame}}
    if table.segment:
        commonest = frame[table.segment].value_counts().index[:SEGMENTS]
        scopes["segments"] = {f"part {at}": frame[frame[table.segment] == one] for at, one in enumerate(commonest)}
    for scope, parts in scopes.items():
        figures, verdicts = zip(*(measured(name, parts, *check) for check in checks), strict=True)
        yield scope, dict(zip(checks, figures, strict=True)), differences(parts, list(checks.values()), verdicts)


def line(label, figures):
    cells = ([one for one in column if one is not None] for column in zip(*figures, strict=True))
    return f"| {label} | {' | '.join(f'{fmean(cell):.1%}' if cell else '' for cell in cells)} |"


def main(names):
    totals, compared, differing = defaultdict(list), 0, 0
    print(f"| | {' | '.join(COLUMNS)} |")
    for name in names or TABLES:
        for scope, checks, (seen, unlike) in figures_of(name):
            for (measure, column), figures in checks.items():
                print(line(f"{name}, {scope}, {measure} {column or ''}", [figures]), flush=True)
                totals[scope, "held out" if name in HELD_OUT else "tuned on"].append(figures)
                totals[scope, "all"].append(figures)
            compared, differing = compared + seen, differing + unlike
    for key, figures in sorted(totals.items()):
        print(line(", ".join(key), figures))
    print(f"{differing} of {compared:,} verdicts of `validate` differ from the replay's.")
    return bool(differing)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
