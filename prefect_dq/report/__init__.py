"""The outcome of a run, and the words that describe it."""

from prefect_dq.report.model import (
    SEVERITIES,
    Quarantine,
    Report,
    Result,
    ResultStatus,
    RunStatus,
    Severity,
    Validation,
    worst,
)

__all__ = [
    "SEVERITIES",
    "Quarantine",
    "Report",
    "Result",
    "ResultStatus",
    "RunStatus",
    "Severity",
    "Validation",
    "worst",
]
