"""Data Docs: a static site of runs and suites."""

from prefect_dq.outputs.docs.site import DataDocs

__all__ = ["DataDocs"]
