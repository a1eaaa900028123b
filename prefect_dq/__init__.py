"""Prefect tasks that run Great Expectations."""

from importlib import import_module
from traceback import walk_stack
from typing import TYPE_CHECKING

from prefect_dq.compat import when_loaded
from prefect_dq.compat.gx_import import watch_gx

if TYPE_CHECKING:
    from prefect_dq.blocks import QualityPolicy as QualityPolicy
    from prefect_dq.model.errors import DataQualityError as DataQualityError
    from prefect_dq.model.errors import DeliveryFailed as DeliveryFailed
    from prefect_dq.model.errors import ProjectError as ProjectError
    from prefect_dq.model.errors import SourceError as SourceError
    from prefect_dq.model.errors import ValidationFailed as ValidationFailed
    from prefect_dq.model.report import Report as Report
    from prefect_dq.sources.sql import SqlQuery as SqlQuery
    from prefect_dq.sources.sql import SqlTable as SqlTable
    from prefect_dq.tasks.backtest import backtest_suite as backtest_suite
    from prefect_dq.tasks.clone import clone_project as clone_project
    from prefect_dq.tasks.clone import pull_repository as pull_repository
    from prefect_dq.tasks.data import create_runtime_batch_request as create_runtime_batch_request
    from prefect_dq.tasks.data import fetch_data as fetch_data
    from prefect_dq.tasks.data import list_partitions as list_partitions
    from prefect_dq.tasks.data import profile_data as profile_data
    from prefect_dq.tasks.data import transform_data as transform_data
    from prefect_dq.tasks.data import write_data as write_data
    from prefect_dq.tasks.finish import publish_report as publish_report
    from prefect_dq.tasks.gate import quality_gate as quality_gate
    from prefect_dq.tasks.gate import validated as validated
    from prefect_dq.tasks.validation import RunGreatExpectationsValidation as RunGreatExpectationsValidation
    from prefect_dq.tasks.validation import run_checkpoint as run_checkpoint
    from prefect_dq.tasks.validation import split_rows as split_rows
    from prefect_dq.tasks.validation import validate as validate

# Names load on first use, so that workers and the command line do not wait for libraries they never call.
_HOMES = {
    "DataQualityError": "model.errors",
    "DeliveryFailed": "model.errors",
    "ProjectError": "model.errors",
    "QualityPolicy": "blocks",
    "Report": "model.report",
    "RunGreatExpectationsValidation": "tasks.validation",
    "SourceError": "model.errors",
    "SqlQuery": "sources.sql",
    "SqlTable": "sources.sql",
    "ValidationFailed": "model.errors",
    "backtest_suite": "tasks.backtest",
    "clone_project": "tasks.clone",
    "create_runtime_batch_request": "tasks.data",
    "fetch_data": "tasks.data",
    "list_partitions": "tasks.data",
    "profile_data": "tasks.data",
    "publish_report": "tasks.finish",
    "pull_repository": "tasks.clone",
    "quality_gate": "tasks.gate",
    "run_checkpoint": "tasks.validation",
    "split_rows": "tasks.validation",
    "transform_data": "tasks.data",
    "validate": "tasks.validation",
    "validated": "tasks.gate",
    "write_data": "tasks.data",
}
__all__ = list(_HOMES)

watch_gx()
# A flow can end before its task first uses us, so its futures are followed from the start. A process in which Prefect
# only looks for blocks is left as it is.
if all(frame.f_code.co_name != "load_prefect_collections" for frame, _ in walk_stack(None)):
    when_loaded("prefect.flow_engine", "run_flow", lambda _: import_module(f"{__name__}.tasks.following"))


if not TYPE_CHECKING:  # or a checker would take any misspelt name for one of ours

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
