"""Stages a delivery, sets its bad rows aside, and publishes the rest unless too many are bad."""

from prefect import flow
from prefect.runtime import flow_run

from prefect_dq import create_runtime_batch_request, fetch_data, split_rows, write_data


@flow
def write_audit_publish(
    data_url: str = "flows/data/faulty_trips.csv", lake_url: str = "flows/output", max_bad_fraction: float = 0.05
) -> None:
    """Readers of published/ see the last good table until the new one replaces it whole."""
    staged = write_data(fetch_data(data_url), f"{lake_url}/staged/{flow_run.id}.parquet")
    audited = split_rows(
        create_runtime_batch_request(staged, data_asset_name="trips"),
        "trips",
        context_root_dir="flows/gx",
        max_bad_fraction=max_bad_fraction,
        quarantine=f"{lake_url}/quarantine",
    )
    write_data(audited.good, f"{lake_url}/published/trips.parquet")


if __name__ == "__main__":
    write_audit_publish()
