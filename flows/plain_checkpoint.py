"""Runs a checkpoint. The flow fails if an expectation is not met, and either way leaves an artifact."""

from prefect import flow

from prefect_dq import run_checkpoint


@flow
def plain_checkpoint(checkpoint: str = "trips", project: str = "flows/gx", data_url: str | None = None) -> None:
    """`data_url` takes the place of the checkpoint's own data."""
    run_checkpoint(checkpoint, context_root_dir=project, batch_request=data_url)


if __name__ == "__main__":
    plain_checkpoint()
