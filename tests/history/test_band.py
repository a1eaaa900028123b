"""The band on plain series. Each verdict is a letter: "." passed, "X" failed, "?" not judged."""

import random
from datetime import datetime, timedelta

import pytest

from prefect_dq.engine.band import Band, Point, band

DEFAULTS = {"window": 30, "min_runs": 5, "deviations": 3.5, "tolerance": 0.05, "by_weekday": False}
MONDAY = datetime(2026, 3, 2)
DAY, HOUR, SECOND = timedelta(days=1), timedelta(hours=1), timedelta(seconds=1)


def replay(values, step=DAY, start=MONDAY, measure="rows", rows=1000, together=1, **arguments):
    points, letters = [], ""
    for at, value in enumerate(values):
        now = Point(step and start + at * step, value, rows[at] if isinstance(rows, list) else rows)
        found = band(points, now, measure, DEFAULTS | arguments, together)
        letters += "?" if not isinstance(found, Band) else "." if found.holds(value) else "X"
        points.append(now._replace(normal=letters[-1] != "X"))
    return letters, found


def verdicts(values, **how):
    return replay(values, **how)[0]


def noisy(values, noise=0.01, seed=0):
    chance = random.Random(seed)
    return [round(value * chance.gauss(1, noise)) for value in values]


def weeks(count, weekend=600, first=0):
    return [weekend if day % 7 > 4 else 1000 for day in range(first, first + 7 * count)]


@pytest.mark.parametrize("first", range(7))
@pytest.mark.parametrize("weekend", [200, 750, 1500])
def test_a_weekend_is_no_alarm_whichever_day_the_history_starts(first, weekend):
    assert "X" not in verdicts(noisy(weeks(8, weekend, first)), start=MONDAY + first * DAY)


@pytest.mark.parametrize("day", range(7, 35))
@pytest.mark.parametrize("factor", [2 / 3, 4 / 3])
def test_a_third_is_caught_on_any_day_of_a_cycle(day, factor):
    values = noisy(weeks(5, 400))[: day + 1]
    assert verdicts([*values[:-1], round(values[-1] * factor)])[-1] == "X"


def test_each_day_is_held_to_its_own_kind():
    letters, found = replay(noisy(weeks(4) + [1000] * 6))
    assert (letters[-6:], found.why["weekday"]) == (".....X", 5)
    assert 540 < found.low < 600 < found.high < 660


def test_a_first_weekend_is_not_judged_unless_it_is_a_tenth():
    assert [verdicts([1000] * 5 + [rows])[-1] for rows in (990, 500, 100)] == [".", "?", "X"]
    assert verdicts([1000] * 5 + [500], start=MONDAY + 3 * DAY)[-1] == "X"


@pytest.mark.parametrize(("step", "weekend"), [(DAY, 50), (SECOND, 600), (None, 600)])
def test_weekends_that_failed_at_first_are_learned(step, weekend):
    assert verdicts(noisy(weeks(20, weekend)), step=step) == "?????XX.....XX" + "." * 126


def test_a_bad_first_saturday_dooms_no_other():
    values = noisy(weeks(8))
    values[5] = 50
    assert verdicts(values)[5] == "X"
    assert "X" not in verdicts(values)[7:]
    values[5] = 200
    assert "X" not in verdicts(values)[21:]


def test_a_daily_cycle_is_followed():
    values = noisy([1000 + 150 * min(hour % 24, 24 - hour % 24) for hour in range(110)])
    assert "X" not in verdicts(values, step=HOUR)
    letters, found = replay([*values[:-1], values[-1] * 2 // 3], step=HOUR)
    assert (letters[-1], found.why["hour"]) == ("X", 13)


def test_hourly_runs_follow_the_day_and_the_week():
    values = noisy([day * (1 + min(hour, 24 - hour) / 8) for day in weeks(2, 500) for hour in range(24)])
    assert "X" not in verdicts(values, step=HOUR)
    letters, found = replay([*values[:299], values[299] * 2], step=HOUR)
    assert (letters[-1], found.why["weekday"], found.why["hour"]) == ("X", 5, 11)


def test_a_loop_over_past_days_says_nothing_of_the_weekday_on_which_it_ran():
    saturday = MONDAY + 5 * DAY
    times = [saturday + run * SECOND for run in range(41)] + [saturday + day * DAY for day in range(1, 22)]
    *earlier, now = map(Point, times, noisy(weeks(9)))
    assert [band(earlier, now._replace(value=rows), "rows", DEFAULTS).holds(rows) for rows in (600, 1000)] == [
        True,
        False,
    ]


@pytest.mark.parametrize("step", [DAY, SECOND, None, 30 * DAY])
def test_noise_shows_no_cycle_or_trend_and_seldom_fails(step):
    runs = [replay(noisy([1000] * 40, 0.04, seed), step=step) for seed in range(20)]
    assert sum(letters.count("X") for letters, _ in runs) <= 7
    assert sum(bool(found.why) for _, found in runs) <= 1


@pytest.mark.parametrize("growth", [0.01, 0.08])
@pytest.mark.parametrize("runs", [5, 12, 40])
@pytest.mark.parametrize("step", [DAY, SECOND])
def test_growth_is_followed_and_a_stall_fails_within_three_runs_and_for_good(growth, runs, step):
    grown = [round(1000 * (1 + growth) ** run) for run in range(runs)]
    letters = verdicts(grown + grown[-1:] * 40, step=step)
    assert "X" not in letters[:runs]
    assert letters[runs + 2 :] == "X" * 38


def test_a_stall_is_seen_through_noise():
    assert "X" in verdicts(noisy([1000 * 1.01 ** min(run, 29) for run in range(33)], 0.002))[-3:]


def test_a_table_may_grow_by_a_fixed_amount_rest_at_weekends_and_miss_runs():
    assert "X" not in verdicts([1000 + 100 * (day - day // 7 * 2 - max(day % 7 - 4, 0)) for day in range(90)])
    earlier = [Point(MONDAY + day * DAY, 1000 * 1.02**day) for day in range(20)]
    assert band(earlier, now := Point(MONDAY + 30 * DAY, 1000 * 1.02**30), "sum", DEFAULTS).holds(now.value)


def test_a_value_that_always_changed_may_not_freeze_and_a_constant_one_may():
    values = noisy([1000] * 20, 0.03)
    assert verdicts(values + values[-1:] * 4)[-4:] == "..XX"
    assert "X" not in verdicts([1000] * 30)


@pytest.mark.parametrize("factor", [0, 0.5, 0.66, 0.85, 1.34, 2])
@pytest.mark.parametrize("usual", [[1000] * 140, weeks(20, 400)])
@pytest.mark.parametrize("begins", [14, 30])
def test_a_lasting_fault_never_becomes_normal(usual, factor, begins):
    values = noisy(usual[:begins] + [value * factor for value in usual[begins:]], 0.005)
    assert verdicts(values)[begins:] == "X" * (140 - begins)


@pytest.mark.parametrize("seed", range(4))
def test_a_lasting_fault_near_the_edge_of_the_band_does_not_slip_in(seed):
    letters = verdicts(noisy([1000] * 35 + [1400] * 75 + [1000] * 5, 0.05, seed))
    assert letters[35:110].count("X") >= 73
    assert letters[110:] == "." * 5


def test_a_fault_that_begins_on_the_first_weekend_fails_from_monday():
    assert all(
        letter == "X" for day, letter in enumerate(verdicts(noisy([1000] * 5 + [500] * 60))) if day > 6 and day % 7 < 5
    )


def test_a_fault_on_every_saturday_never_becomes_normal():
    values = noisy([1000] * 21 + [500 if day % 7 == 5 else 1000 for day in range(140)])
    assert verdicts(values).count("X") == 20


def test_a_slight_shift_and_a_slow_rise_become_normal():
    assert "X" not in verdicts(noisy([1000] * 30 + [1070] * 80, 0.005))[-40:]
    assert "X" not in verdicts(noisy([1000 + 3 * max(run - 30, 0) for run in range(200)]))


@pytest.mark.parametrize("loss", [0.004, 0.01, 0.03])
@pytest.mark.parametrize("steady", [0, 30])
def test_a_slow_leak_fails_before_half_is_lost_and_for_good(loss, steady):
    values = noisy([10_000 * (1 - loss) ** max(run - steady, 0) for run in range(240)])
    assert {letter for letter, value in zip(verdicts(values), values, strict=True) if value < 5_500} == {"X"}


def test_nulls_cannot_creep_up_for_ever():
    assert verdicts([run / 500 for run in range(200)], measure="null_rate").endswith("X" * 100)


def test_chance_is_larger_in_few_rows_and_among_many_series():
    assert [verdicts([size] * 5 + [size * 3 // 4], step=None)[-1] for size in (20, 2000)] == [".", "X"]
    assert verdicts([20] * 30 + [13])[-1] == "X"
    assert [verdicts([0.1] * 9 + [0.2], measure="null_rate", rows=rows)[-1] for rows in (20, 2000)] == [".", "X"]
    means = [*noisy([1000] * 30, 0.02), 1150]
    assert [verdicts(means, measure="mean", rows=[900] * 30 + [rows])[-1] for rows in (50, 900)] == [".", "X"]
    alone, among = (replay(means, together=count)[1] for count in (1, 50))
    assert among.low < alone.low < alone.high < among.high


def test_arguments_keep_their_meaning():
    assert replay([1000] * 20, measure="sum", tolerance=0.2)[1][:2] == pytest.approx((800, 1200))
    assert verdicts([7] * 8 + [8, 7], tolerance=0)[-3:] == ".X."
    assert verdicts(weeks(3), by_weekday=True, min_runs=2) == "?" * 14 + "." * 7
    values = noisy([1000] * 20, 0.1) + [1000, 1001] * 3 + [1150]
    assert [verdicts(values, window=window)[-1] for window in (30, 5)] == [".", "X"]
    assert verdicts(values, deviations=1)[-1] == "X"


@pytest.mark.parametrize("measure", ["rows", "null_rate", "mean"])
def test_any_series_gets_a_band_that_can_be_stored(measure):
    chance = random.Random(1)
    pool = {"rows": [0, 1, 2, 10**9], "null_rate": [0, 1e-9, 0.5, 1], "mean": [-1e250, -3, 0, 1e-250, 2, 1e250]}
    for _ in range(300):
        some, gaps = chance.sample(pool[measure], 2), chance.choices([0, 1, 3_600, 86_400, 10**7], k=2)
        times = [MONDAY]
        for _ in range(chance.randint(3, 30)):
            times.append(times[-1] + chance.choice(gaps) * SECOND)
        *earlier, now = (
            Point(at, chance.choice(some), chance.choice([None, 0, 9]), chance.random() < 0.8) for at in times
        )
        found = band(earlier, now, measure, DEFAULTS | {"min_runs": 2, "window": chance.choice([2, 30])})
        assert not isinstance(found, Band) or -1e300 < found.low <= found.high < 1e300
