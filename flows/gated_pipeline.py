"""A pipeline under one gate. Each dataset is checked against the suites in gx/expectations/<dataset>/."""

import pandas as pd
from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from prefect_dq import fetch_data, quality_gate, validated, write_data


@task(cache_policy=NO_CACHE)
@validated(inputs=["raw_trips", "zones"], output="zoned_trips")
def add_zones(raw_trips: pd.DataFrame, zones: pd.DataFrame) -> pd.DataFrame:
    return raw_trips.merge(zones, on="zone_id", how="left")


@task(cache_policy=NO_CACHE)
@validated(inputs="zoned_trips", output="revenue")
def sum_revenue(zoned_trips: pd.DataFrame) -> pd.DataFrame:
    return zoned_trips.groupby("zone", as_index=False).agg(revenue=("fare", "sum"))


@flow
def gated_pipeline(
    trips_url: str = "flows/data/trips",
    zones_url: str = "flows/data/zones.csv",
    target_url: str = "flows/output/revenue.csv",
    policy: str | None = None,
) -> None:
    """`policy` is a YAML file or the name of a Quality Policy block. Its options win over those written here."""
    with quality_gate("flows/gx", on_failure="raise_later", config=policy):
        revenue = sum_revenue(add_zones(fetch_data(trips_url), fetch_data(zones_url)))
    # After the gate, which by now has raised every failure at once.
    write_data(revenue, target_url)


if __name__ == "__main__":
    gated_pipeline()
