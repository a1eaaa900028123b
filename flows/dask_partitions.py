"""Checks each file of a folder or S3 prefix on a Dask worker, which reads the file itself."""

from prefect import flow
from prefect_dask.task_runners import DaskTaskRunner

from prefect_dq import list_partitions, quality_gate, validate

# For a cluster that is already running, pass its `address` to DaskTaskRunner instead.
CLUSTER = {"n_workers": 2, "threads_per_worker": 1, "processes": True, "host": "127.0.0.1", "dashboard_address": None}


@flow(task_runner=DaskTaskRunner(cluster_kwargs=CLUSTER))
def dask_partitions(data_url: str = "flows/data/trips", suite: str = "flows/gx/expectations/trips.json") -> None:
    """The gate waits for every partition, and merges their results into one report and one artifact."""
    with quality_gate(on_failure="raise_later", check_orphans=False):
        validate.map(list_partitions(data_url), suite)


if __name__ == "__main__":
    dask_partitions()
