"""The expectations about time. Importing this package registers them with GX."""

from prefect_dq.engine.over_time import freshness, measures

__all__ = ["freshness", "measures"]
