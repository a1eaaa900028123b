"""Places on a run's page in the Data Docs. Messages that were sent link to them, so they can never change."""

from prefect_dq.model.report.text import digest


def anchor(suite: str, asset: str, position: int | None = None) -> str:
    """What follows `#` for a suite on an asset, or for its result at `position` in `Validation.results`."""
    dataset = "d" + digest(f"{suite}\n{asset}", 6)
    return dataset if position is None else f"{dataset}-{position + 1}"
