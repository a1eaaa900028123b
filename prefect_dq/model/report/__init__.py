"""The outcome of a run, and the words that describe it."""

from attrs import frozen

from prefect_dq.model.report.markdown import render_markdown
from prefect_dq.model.report.results import (
    SEVERITIES,
    Quarantine,
    Result,
    ResultStatus,
    RunResults,
    RunStatus,
    Segment,
    Severity,
    Validation,
    worst,
)
from prefect_dq.model.report.sentences import in_brief

__all__ = [
    "SEVERITIES",
    "Quarantine",
    "Report",
    "Result",
    "ResultStatus",
    "RunStatus",
    "Segment",
    "Severity",
    "Validation",
    "worst",
]


@frozen(repr=False)
class Report(RunResults):
    """The verdict of a run with the result of every expectation, in the suite's order."""

    def to_markdown(self) -> str:
        """The text of the Prefect artifact."""
        return render_markdown(self)

    def __repr__(self) -> str:
        return f"<Report {in_brief(self)}>"

    def _repr_markdown_(self) -> str:
        return self.to_markdown()
