"""Checks a dataset as the gate's policy says: at once or in the background, and only once if it is unchanged."""

from functools import partial
from typing import Any

from prefect_dq.runner.delivery import Delivered
from prefect_dq.runner.execution import execute
from prefect_dq.runner.options import Options
from prefect_dq.runner.run import Run
from prefect_dq.tasks.finish import conclude, perform, send
from prefect_dq.tasks.gating.datasets import dataset_run, fingerprint, is_in_memory, snapshot
from prefect_dq.tasks.gating.ledger import Ledger, current_ledger


def check_dataset(dataset: str, data: Any, suites: list[Any] | None, folder: Any, options: Options) -> bool:
    """Whether the dataset is known by now to be good."""
    ledger = current_ledger()
    run = dataset_run(dataset, data, suites, folder, options, ledger.policy.tags if ledger else None)
    if not run.jobs:
        return False
    if ledger is None:
        return perform(run).success
    if ledger.policy.parallel and options.on_failure != "raise_fast" and is_in_memory(run):
        ledger.in_background(dataset, lambda: partial(_check_once, snapshot(run), ledger))
        return False
    return _check_once(run, ledger)


def _check_once(run: Run, ledger: Ledger) -> bool:
    content = fingerprint(run) if ledger.policy.check_once else None
    delivered: Delivered = ledger.checked.once(content, lambda: send(run, execute(run)))
    return conclude(run, delivered, delivered.report.success, content=content).success
