"""Takes a project from git and data from S3, transforms the data, and loads it only if it passes."""

import pandas as pd
from prefect import flow
from prefect.blocks.core import Block
from prefect.blocks.system import Secret

from prefect_dq import (
    clone_project,
    create_runtime_batch_request,
    fetch_data,
    run_checkpoint,
    transform_data,
    write_data,
)


def drop_test_rides(trips: pd.DataFrame) -> pd.DataFrame:
    return trips[trips["payment"] != "test"]


@flow
def check_and_load(
    repo_url: str = ".",
    data_url: str = "flows/data/trips",
    target_url: str = "flows/output/trips.parquet",
    ref: str | None = None,
    path: str | None = "flows/gx",
    token_block: str | None = None,
    aws_block: str | None = None,
) -> None:
    """`aws_block` is a prefect-aws block, such as "aws-credentials/lake". Without it, boto3 finds the credentials."""
    token = Secret.load(token_block) if token_block else None
    aws = Block.load(aws_block) if aws_block else None

    project = clone_project(repo_url, ref=ref, path=path, credentials=token)
    trips = transform_data(fetch_data(data_url, credentials=aws), drop_test_rides)
    batch = create_runtime_batch_request(trips, data_asset_name="trips")
    run_checkpoint("trips", context_root_dir=project, batch_request=batch, credentials=aws)
    write_data(trips, target_url, credentials=aws)


if __name__ == "__main__":
    check_and_load()
