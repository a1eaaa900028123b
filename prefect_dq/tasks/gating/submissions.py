"""Follows the tasks submitted inside a gate, and brings their reports back from any worker."""

import inspect
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import copy
from functools import partial, wraps
from typing import Any

from prefect.client.schemas.objects import State, StateType
from prefect.context import FlowRunContext
from prefect.task_runners import TaskRunner
from pydantic import PrivateAttr

from prefect_dq.data.batch import Batch
from prefect_dq.tasks.gating.ledger import VALIDATES, Checked, Entry, Ledger
from prefect_dq.tasks.gating.policy import Policy

# A worker can hand back only a state or an exception, so the entries ride on one of those.
_ENTRIES = "_prefect_dq_entries"


class _StateWithEntries(State[Any]):
    _prefect_dq_entries: tuple[Entry, ...] = PrivateAttr(default=())


class _TrackingRunner(TaskRunner[Any]):
    """Stands in front of the flow's own task runner."""

    def __init__(self, runner: Any, ledger: Ledger) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.runner = runner
        self.ledger = ledger
        self._started = True

    def duplicate(self) -> Any:
        return self.runner.duplicate()

    def submit(self, task: Any, parameters: Any, wait_for: Any = None, dependencies: Any = None) -> Any:
        gated = task if task.isgenerator else _gated(task, self.ledger)
        future = self.runner.submit(task=gated, parameters=parameters, wait_for=wait_for, dependencies=dependencies)
        self.ledger.collectors.append(partial(_collect, future, task, self.ledger, _labels_of(parameters)))
        return future

    def map(self, task: Any, parameters: Any, wait_for: Any = None) -> Any:
        return super().map(task, parameters, wait_for)


def tracking(ledger: Ledger | None) -> AbstractContextManager[Any]:
    """While it lasts, the ledger learns of every task that the current flow submits."""
    context = FlowRunContext.get()
    if ledger is None or context is None or getattr(context.task_runner, "ledger", None) is ledger:
        return nullcontext()
    runner = context.task_runner
    runner = runner.runner if isinstance(runner, _TrackingRunner) else runner
    tracked: AbstractContextManager[Any] = context.model_copy(update={"task_runner": _TrackingRunner(runner, ledger)})
    return tracked


def _gated(task: Any, ledger: Ledger) -> Any:
    fn, enter = task.fn, partial(_own_ledger, ledger.policy, ledger.checked)

    @wraps(fn)
    def gated(*args: Any, **kwargs: Any) -> Any:
        with enter() as own:
            value = fn(*args, **kwargs)
        return _carrying(value, own)

    @wraps(fn)
    async def async_gated(*args: Any, **kwargs: Any) -> Any:
        with enter() as own:
            value = await fn(*args, **kwargs)
        return _carrying(value, own)

    changed = copy(task)
    changed.fn = async_gated if inspect.iscoroutinefunction(fn) else gated
    return changed


@contextmanager
def _own_ledger(policy: Policy, checked: Checked) -> Iterator[Ledger]:
    ledger = Ledger(policy, checked)
    try:
        with ledger.active(), tracking(ledger):
            yield ledger
    except BaseException as error:
        setattr(error, _ENTRIES, tuple(ledger.entries.values()))
        raise


def _carrying(value: Any, ledger: Ledger) -> Any:
    if not ledger.entries:
        return value
    fields = dict(value) if isinstance(value, State) else {"type": StateType.COMPLETED, "data": value}
    state = _StateWithEntries(**fields)
    setattr(state, _ENTRIES, tuple(ledger.entries.values()))
    return state


def _labels_of(parameters: Any) -> dict[str, Any]:
    """Which partition a task was given, for when its worker never says."""
    batch = parameters.get("data")
    # Other identifiers, and a column=value path, may hold the value of a column that the suite calls sensitive.
    if not isinstance(batch, Batch) or "=" in f"{batch.asset}{batch.identifiers.get('partition', '=')}":
        return {}
    return {"asset": batch.asset, "identifiers": {"partition": batch.identifiers["partition"]}}


def _collect(future: Any, task: Any, ledger: Ledger, labels: dict[str, Any]) -> None:
    try:
        future.wait()
        # `wait` leaves some runners' futures without their state, and this fetches it.
        outcome = future.result(raise_on_failure=False)
    except Exception as error:
        outcome = error
    state = future.state
    entries = getattr(state, _ENTRIES, None) or (isinstance(outcome, BaseException) and getattr(outcome, _ENTRIES, ()))
    for entry in entries or ():
        ledger.record(entry)
    finished = state.is_completed() and not isinstance(outcome, BaseException)
    if getattr(task.fn, VALIDATES, False) and not finished and not any(entry.stops for entry in entries or ()):
        ledger.record_problem(task.name, f"The task ended as {state.name} before it had checked its data.", **labels)
