"""A made-up table of taxi trips with 21 columns, and a mixed suite of 50 expectations of which a few fail."""

import great_expectations.expectations as gxe
import numpy as np
import pandas as pd
from great_expectations.expectations.row_conditions import Column

BOROUGHS = ["Manhattan", "Brooklyn", "Queens", "Bronx", "Staten Island", "Newark Airport"]
PAYMENTS = ["card", "cash", "no charge", "dispute"]
MONEY = ["fare", "extra", "tax", "tip", "tolls", "surcharge"]
TEXT = ["stored", "payment", "borough", "plate"]


def trips(rows, seed=0):
    random = np.random.default_rng(seed)

    def some_null(values, share):
        return np.where(random.random(rows) < share, np.nan, values)

    def choice(texts):
        return pd.Series(texts).take(random.integers(0, len(texts), rows)).reset_index(drop=True)

    pickup = pd.Timestamp("2026-01-01") + pd.to_timedelta(random.integers(0, 31 * 86_400, rows), unit="s")
    frame = pd.DataFrame(
        {
            "trip_id": random.permutation(rows),
            "vendor": random.choice([1, 2, 4], rows),
            "pickup": pickup,
            "dropoff": pickup + pd.to_timedelta(random.integers(0, 3_600, rows), unit="s"),
            "passengers": some_null(random.choice(7, rows, p=[0.01, 0.69, 0.15, 0.05, 0.04, 0.04, 0.02]), 0.01),
            "distance": random.lognormal(0.6, 0.9, rows).round(2),
            "rate_code": random.integers(1, 7, rows),
            "stored": choice(["N"] * 99 + ["Y"]),
            "pickup_zone": random.integers(1, 266, rows),
            "dropoff_zone": random.integers(1, 266, rows),
            "payment": choice(PAYMENTS),
            "borough": choice(BOROUGHS),
            "plate": choice([f"{chr(65 + n % 26)}{chr(65 + n % 23)}-{10_000 + n}" for n in range(13_000)]),
            **{
                name: random.gamma(2, scale, rows).round(2)
                for name, scale in zip(MONEY, (6, 0.3, 0.2, 1, 0.2, 0.1), strict=True)
            },
            "congestion": some_null(random.choice([0, 2.5], rows), 0.3),
        }
    )
    return frame.assign(total=frame[MONEY].sum(axis=1).round(2))


# The row checks are data, so that other validators can be given the same ones.
NOT_NULL = ["trip_id", "vendor", "pickup", "dropoff", "passengers", "distance", "fare", "total", *TEXT]
RANGES = {"passengers": (1, 6), "distance": (0, 60), "pickup_zone": (1, 265), "dropoff_zone": (1, 265)}
RANGES |= dict.fromkeys([*MONEY, "total", "congestion"], (0, 500))
SETS = {
    "vendor": [1, 2, 4],
    "rate_code": [1, 2, 3, 4, 5, 6],
    "stored": ["N", "Y"],
    "payment": PAYMENTS,
    "borough": BOROUGHS,
}
PLATE = r"^[A-Z]{2}-\d{5}$"


def row_checks():
    return [
        *(gxe.ExpectColumnValuesToNotBeNull(column=name) for name in NOT_NULL),
        *(
            gxe.ExpectColumnValuesToBeBetween(column=name, min_value=low, max_value=high)
            for name, (low, high) in RANGES.items()
        ),
        *(gxe.ExpectColumnValuesToBeInSet(column=name, value_set=values) for name, values in SETS.items()),
        gxe.ExpectColumnValuesToMatchRegex(column="plate", regex=PLATE),
        gxe.ExpectColumnValueLengthsToBeBetween(column="borough", min_value=3, max_value=20),
        gxe.ExpectColumnValuesToBeUnique(column="trip_id"),
    ]


def mixed_suite():
    quartiles = {"quantiles": [0.25, 0.5, 0.75], "value_ranges": [[0, 10], [5, 15], [10, 30]]}
    return [
        *row_checks(),
        gxe.ExpectColumnPairValuesAToBeGreaterThanB(column_A="dropoff", column_B="pickup", or_equal=True),
        gxe.ExpectColumnPairValuesAToBeGreaterThanB(column_A="total", column_B="fare"),
        gxe.ExpectColumnValuesToBeBetween(column="tip", max_value=20, row_condition=Column("payment") == "cash"),
        gxe.ExpectColumnValuesToBeOfType(column="fare", type_="float64"),
        gxe.ExpectTableRowCountToBeBetween(min_value=1),
        gxe.ExpectTableColumnCountToEqual(value=21),
        gxe.ExpectColumnToExist(column="trip_id"),
        *(
            gxe.ExpectColumnMeanToBeBetween(column=name, min_value=1, max_value=30)
            for name in ("fare", "distance", "tip")
        ),
        gxe.ExpectColumnMedianToBeBetween(column="total", min_value=5, max_value=30),
        gxe.ExpectColumnStdevToBeBetween(column="fare", min_value=1, max_value=30),
        gxe.ExpectColumnMinToBeBetween(column="fare", min_value=0),
        gxe.ExpectColumnMaxToBeBetween(column="distance", max_value=60),
        gxe.ExpectColumnSumToBeBetween(column="tolls", min_value=1),
        gxe.ExpectColumnQuantileValuesToBeBetween(column="fare", quantile_ranges=quartiles),
        gxe.ExpectColumnUniqueValueCountToBeBetween(column="pickup_zone", min_value=1, max_value=265),
        gxe.ExpectColumnDistinctValuesToBeInSet(column="vendor", value_set=[1, 2, 4]),
    ]
