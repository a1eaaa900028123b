"""A shop's daily orders: weekends are quiet, sales grow, amounts have a long tail, and new coupons keep coming."""

import numpy as np
import pandas as pd


def day_of_orders(number, rows=200, seed=0):
    random = np.random.default_rng([seed, number])
    day = pd.Timestamp("2026-03-02") + pd.Timedelta(days=number)
    count = max(random.poisson(rows * (0.7 if day.weekday() > 4 else 1) * 1.005**number), 1)
    placed = day + pd.to_timedelta(random.integers(0, 86_400, count), "s")
    return pd.DataFrame(
        {
            "order_id": 10_000 * number + np.arange(count),
            "placed": placed,
            "shipped": placed + pd.to_timedelta(random.integers(60, 20_000, count), "s"),
            "month": day.month,
            "status": random.choice(["paid", "open", "refunded", "lost"], count, p=[0.6, 0.3, 0.0998, 0.0002]),
            "coupon": [f"SALE-{code}" for code in random.integers(100 + 10 * number, 160 + 10 * number, count)],
            "email": [f"user{code}@example.com" for code in random.integers(0, 5_000, count)],
            "items": random.integers(1, 6, count),
            "amount": (random.lognormal(3, 1.2, count) * 1.005**number).round(2),
            "weight": np.where(random.random(count) < 0.05, np.nan, random.gamma(9, 90, count).round(1)),
            "gift": random.random(count) < 0.3,
        }
    )


def orders(days, **options):
    return pd.concat([day_of_orders(number, **options) for number in range(days)], ignore_index=True)
