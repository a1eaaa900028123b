"""A day's flights: most leave about on time, some days are stormy, and a cancelled flight has no times."""

import numpy as np
import pandas as pd

CARRIERS = {"UA": 0.3, "DL": 0.25, "AA": 0.2, "B6": 0.14, "MQ": 0.1, "HA": 0.01}


def day_of_flights(number):
    random = np.random.default_rng(number)
    count, storm = random.poisson(900), random.lognormal(0, 0.4)
    is_late, is_cancelled = random.random(count) < 0.25 * storm, random.random(count) < 0.015 * storm**2
    delay = np.where(is_late, random.exponential(30 * storm, count), random.normal(-3, 4, count)).round()
    distance = random.lognormal(6.6, 0.6, count).round(1)
    return pd.DataFrame(
        {
            "carrier": random.choice(list(CARRIERS), count, p=list(CARRIERS.values())),
            "plane": [f"N{code}" for code in random.integers(100, 20_000, count)],
            "distance": distance,
            "delay": np.where(is_cancelled, np.nan, delay),
            "air_time": np.where(is_cancelled, np.nan, (20 + distance / 8).round()),
            "fee": (random.gamma(4, 10, count) * (random.random(count) < 0.2)).round(2),
        }
    )


def for_one_carrier(frame, **columns):
    return frame.assign(**{name: frame[name].mask(frame.carrier == "MQ", new) for name, new in columns.items()})
