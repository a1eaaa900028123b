"""Reconciles a table with a reference, in Polars, whatever their sources are. Importing this registers it with GX."""

from typing import Any, ClassVar

from prefect_dq.compat import gx
from prefect_dq.compat.gx import BatchExpectation, OwnVerdict, pydantic

COMPARISON = "table.comparison_with_reference"
_UNJUDGED = "Only prefect_dq can read the reference. Run the suite with its `validate` or `run_checkpoint`."


class ExpectTableToMatchReference(OwnVerdict, BatchExpectation):
    """The table holds the same rows as another, which may be in any other kind of source.

    Args:
        reference: The name of the other table: in `references`, among the project's assets, or beside this table.
        key: The column or columns that identify a row. Without it, only row counts, nulls and sums are compared.
        columns: The columns to compare. By default all, which both tables must then have.
        tolerance: The absolute amount by which two numbers may differ, beyond the rounding of a float.
    """

    reference: str | dict[str, Any]
    key: list[str] | str | dict[str, Any] | None = None
    columns: list[str] | str | dict[str, Any] | None = None
    tolerance: float | dict[str, Any] = 0
    row_condition: Any = None
    condition_parser: Any = None

    map_metric: ClassVar[str] = COMPARISON  # by which the engine also knows a subclass
    metric_dependencies: ClassVar[tuple[str, ...]] = ("table.row_count",)
    success_keys: ClassVar[tuple[str, ...]] = ("reference", "key", "columns", "tolerance")

    @pydantic.validator("reference", "key", "columns", "tolerance", pre=True)
    def _is_given(cls, value: object) -> object:
        if isinstance(value, list | tuple | str) and not value:
            raise ValueError("it is empty. Give at least one name")
        if isinstance(value, dict) and "$PARAMETER" not in value:
            raise ValueError("it cannot be a mapping")
        return value

    @pydantic.validator("tolerance")
    def _is_an_amount(cls, tolerance: object) -> object:
        if isinstance(tolerance, float) and not 0 <= tolerance < float("inf"):
            raise ValueError("give a finite number that is not negative")
        return tolerance

    def _verdict(self, metrics: gx.Arguments, engine: gx.Engine | None) -> gx.Verdict:
        verdict: gx.Verdict = metrics.get(COMPARISON, (False, {"details": {"note": _UNJUDGED}}))
        return verdict
