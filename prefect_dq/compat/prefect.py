"""All that we use of Prefect beyond its public API. `tests/tasks/test_prefect_seam.py` names each use.

Prefect's own hooks run after a state is final and their errors are dropped, so they can neither fail a flow nor stop
a commit. The steps that can are added to its engines here. They leave a run in which nothing is checked as it was.
"""

import inspect
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager
from functools import cache, partial, wraps
from typing import Any, Literal, Protocol, TypeVar

from prefect import Task, allow_failure
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext, TaskRunContext
from prefect.futures import PrefectConcurrentFuture, PrefectFuture, PrefectFutureList
from prefect.transactions import BaseTransaction, get_transaction

T = TypeVar("T")

_OURS = "_prefect_dq"  # the attribute that we add to an engine, a task runner, a future or a state


def call_sync(function: Callable[..., object], *args: object, **kwargs: object) -> Any:
    """Calls one of the functions that would return a coroutine in an async flow."""
    return function(*args, **kwargs, _sync=True)


def note_on(thing: object) -> Any:
    return vars(thing).get(_OURS)


def attach(thing: object, note: T) -> T:
    """The note is copied and pickled with the thing, and is not sent to the API."""
    vars(thing)[_OURS] = note
    return note


# Engines


class RunSteps(Protocol):
    """What happens in one run of a task or a flow, in the thread or process that runs it."""

    def running(self, state: Callable[[], State[object]]) -> AbstractContextManager[None]:
        """Surrounds all attempts. It is entered even if a failed dependency leaves the run with none."""

    def attempt_begins(self) -> None: ...

    def returned(self, cache_key: str | None) -> None:
        """The task's function returned. An error raised here fails the attempt."""

    def served_from_cache(self, cache_key: str | None, value: object) -> None:
        """An error raised here fails the attempt."""

    def assets_to_be_announced(self) -> None:
        """The task's last attempt has ended, and `add_asset_metadata` still reaches the events of its assets."""

    def result_wanted(self) -> None:
        """The run has ended, and its caller did not ask for the state."""


def extend_engines(
    steps_of: Callable[[Task[..., object] | None, dict[str, object], int], RunSteps], flow_returned: Callable[[], None]
) -> None:
    """`steps_of` gets the task, or None for a flow, the parameters and the number of retries.

    An error from `flow_returned` fails the flow. That step stands alone, since a flow may be under way by the time that
    it first uses us.
    """
    from prefect.flow_engine import AsyncFlowRunEngine, FlowRunEngine
    from prefect.task_engine import AsyncTaskRunEngine, SyncTaskRunEngine

    @contextmanager
    def running(engine: Any) -> Iterator[None]:
        task = getattr(engine, "task", None)
        # A generator shares its context variables with whoever consumes it, so its checks are the consumer's.
        if (task or engine.flow).isgenerator:
            yield
            return
        steps = steps_of(task, engine.parameters or {}, (task or engine.flow).retries or 0)
        with attach(engine, steps).running(lambda: engine.state):
            yield

    @contextmanager
    def making_assets(engine: Any) -> Iterator[None]:
        yield
        if engine.state.is_final() and (steps := note_on(engine)):
            steps.assets_to_be_announced()

    def task_returned(engine: Any, result: Any, transaction: BaseTransaction) -> None:
        if steps := note_on(engine):
            key = transaction.key
            steps.served_from_cache(key, result.result) if transaction.is_committed() else steps.returned(key)

    for kind in (SyncTaskRunEngine, AsyncTaskRunEngine, FlowRunEngine, AsyncFlowRunEngine):
        _within(kind, "start", running, is_async=kind in (AsyncTaskRunEngine, AsyncFlowRunEngine))
        _before(kind, "run_context", lambda engine: (steps := note_on(engine)) and steps.attempt_begins())
    for kind in (SyncTaskRunEngine, AsyncTaskRunEngine):
        _within(kind, "asset_context", making_assets, is_async=kind is AsyncTaskRunEngine)
        _before(kind, "handle_success", task_returned)
        _before(kind, "result", lambda engine, *_, **__: (steps := note_on(engine)) and steps.result_wanted())
    for kind in (FlowRunEngine, AsyncFlowRunEngine):
        _before(kind, "handle_success", lambda *_, **__: flow_returned())


def _before(owner: type, name: str, step: Callable[..., object]) -> None:
    method = getattr(owner, name)

    @wraps(method)
    def extended(*args: object, **kwargs: object) -> object:
        step(*args, **kwargs)
        return method(*args, **kwargs)

    @wraps(method)
    async def async_extended(*args: object, **kwargs: object) -> object:
        step(*args, **kwargs)
        return await method(*args, **kwargs)

    setattr(owner, name, async_extended if inspect.iscoroutinefunction(method) else extended)


def _within(owner: type, name: str, scope: Callable[[object], AbstractContextManager[None]], is_async: bool) -> None:
    method = getattr(owner, name)

    @contextmanager
    def extended(engine: object, *args: object, **kwargs: object) -> Iterator[object]:
        with method(engine, *args, **kwargs) as value, scope(engine):
            yield value

    @asynccontextmanager
    async def async_extended(engine: object, *args: object, **kwargs: object) -> AsyncIterator[object]:
        async with method(engine, *args, **kwargs) as value:
            with scope(engine):
                yield value

    setattr(owner, name, wraps(method)(async_extended if is_async else extended))


def is_in_a_worker() -> bool:
    """Whether the flow is in another process, so that only the task's state gets back to it."""
    return bool((context := FlowRunContext.get()) and context.detached)


def holds_a_scarce_worker() -> bool:
    """Whether a task that is submitted from here may be unable to start until this one ends."""
    runner = (context := FlowRunContext.get()) and context.task_runner
    return TaskRunContext.get() is not None and (getattr(runner, "_max_workers", None) or sys.maxsize) < sys.maxsize


def do_not_persist_the_flow() -> None:
    """When its parent is retried, Prefect reuses a subflow whose result was persisted, and runs any other again."""
    for context in (FlowRunContext.get(), TaskRunContext.get()):
        if context:
            context.persist_result = False


# Futures

Submit = Callable[[Task[..., object]], PrefectFuture[object]]


def intercept_submissions(
    follow: Callable[[Task[..., object], dict[str, object], Submit], PrefectFuture[object]],
) -> None:
    """Has `follow` submit each task that is submitted or mapped. It gets the task, its parameters and the way to."""

    def extend_runner(*_: object, **__: object) -> None:
        runner: Any = (context := FlowRunContext.get()) and context.task_runner
        if runner and note_on(runner) is None:
            attach(runner, [])
            runner.submit = partial(submit, runner.submit)

    def submit(
        own: Callable[..., PrefectFuture[object]],
        task: Task[..., object],
        parameters: dict[str, object],
        *args: object,
        **kwargs: object,
    ) -> object:
        return follow(task, parameters, lambda task: own(task, parameters, *args, **kwargs))

    @wraps(own_results := PrefectFutureList.result)
    def results(futures: PrefectFutureList[object], *args: Any, **kwargs: Any) -> object:
        try:
            return own_results(futures, *args, **kwargs)
        except Exception as error:
            # The list raises its first failure on behalf of all, but a timeout tells of none.
            if not isinstance(error, TimeoutError):
                _mark_handled(futures)
            raise

    _before(Task, "submit", extend_runner)
    _before(Task, "map", extend_runner)
    PrefectFutureList.result = results  # type: ignore[method-assign,assignment]
    allow_failure.__init__ = lambda _, value: _mark_handled(value)  # type: ignore[method-assign,assignment,misc]


def kept_for_this_attempt() -> list[Any]:
    """A list that lasts as long as the task runner, which Prefect makes anew for each attempt of a flow."""
    context = FlowRunContext.get()
    kept: list[Any] | None = note_on(context.task_runner) if context else None
    return [] if kept is None else kept


class Ending:
    """How a submitted task ends, and whether the flow's code has looked. The task's result is not kept alive."""

    def __init__(self, future: PrefectFuture[object]) -> None:
        self.is_handled = False
        self.was_waited_for = False
        self._light: Any = _light_future(future)
        self._future = future if self._light is None else None
        attach(future, self)
        future.__class__ = _watched(type(future))

    def is_done(self) -> bool:
        return self.was_waited_for or (self._light is not None and self._light.done())

    def wait(self) -> State[object] | Exception:
        """The last state, or the runner's error if there is none, as when the worker died."""
        try:
            if self._future is None:
                state: State[object] = self._light.result()
                return state
            self._future.wait()
            return self._future.state
        except Exception as error:
            return error


def error_of(end: State[object] | Exception) -> object:
    """What a failed task raised, whether or not Prefect wrapped it in a result record."""
    return getattr(end.data, "result", end.data) if isinstance(end, State) and end.is_failed() else None


def can_be_awaited(future: PrefectFuture[object]) -> bool:
    """False for a task that is meant to outlive its flow, as on a task worker."""
    return hasattr(future, "wrapped_future")


def _light_future(future: Any) -> Any:
    # Defined here, so that it is pickled by value for a Dask worker that does not have this package.
    def without_result(state: "State[object]") -> "State[object]":
        return state if state.is_failed() else state.model_copy(update={"data": None})

    def settle(done: "Future[State[object]]") -> None:
        try:
            light.set_result(without_result(done.result()))
        except BaseException as error:
            light.set_exception(error if isinstance(error, Exception) else RuntimeError(type(error).__name__))

    if isinstance(future, PrefectConcurrentFuture):
        light: Future[State[object]] = Future()
        future.wrapped_future.add_done_callback(settle)
        return light
    dask = getattr(getattr(future, "wrapped_future", None), "client", None)
    return dask and dask.submit(without_result, future.wrapped_future)


@cache
def _watched(kind: Any) -> Any:
    def wait(future: PrefectFuture[object], timeout: float | None = None) -> None:
        kind.wait(future, timeout)
        note_on(future).was_waited_for = future._final_state is not None

    def result(future: PrefectFuture[object], *args: object, **kwargs: object) -> object:
        ending, is_over = note_on(future), True
        try:
            return kind.result(future, *args, **kwargs)
        except TimeoutError:
            is_over = future._final_state is not None
            raise
        finally:
            ending.is_handled |= is_over
            ending.was_waited_for |= is_over

    def state(future: object) -> object:
        current, caller = kind.state.fget(future), sys._getframe(1)
        # Prefect reads states to order tasks and to resolve what a flow returns. These few read them for the user.
        is_prefects = caller.f_globals.get("__name__", "").startswith(("prefect.", "prefect_dq."))
        is_users = not is_prefects or caller.f_code.co_name in ("submit", "map", "_resolve_result")
        note_on(future).is_handled |= is_users and (current.is_final() or current.name == "NotReady")
        return current

    return type(kind.__name__, (kind,), {"wait": wait, "result": result, "state": property(state)})


def _mark_handled(value: object) -> None:
    several = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple | set) else [value]
    for future in several:
        if isinstance(future, PrefectFuture) and (ending := note_on(future)):
            ending.is_handled = True


# Transactions


class Checks(Protocol):
    def is_done(self) -> bool: ...

    def ruling(self) -> Literal["commit", "do_not_cache", "roll_back"]:
        """Waits until they are done."""


def do_not_cache_the_task() -> None:
    if transaction := get_transaction():
        transaction.write_on_commit = False


def guard_from_here() -> Callable[[Checks], None]:
    """`guard_transactions`, for the transactions that are opened from now on."""
    return partial(guard_transactions, outside=get_transaction())


def guard_transactions(checks: Checks, outside: BaseTransaction | None) -> None:
    """Lets `checks` rule on each open transaction that is nested in `outside`."""
    transaction = get_transaction()
    while transaction is not None and transaction is not outside and transaction._token:
        children: list[Any] = transaction.children
        if not (children and isinstance(children[0], _Guard)):
            children.insert(0, _Guard(transaction))
        children[0].checks.append(checks)
        transaction = transaction.get_parent()


class _Guard:
    """A transaction's first child. Prefect commits the children first, and rolls all back if one does not commit."""

    def __init__(self, transaction: BaseTransaction) -> None:
        self.checks: list[Checks] = []
        self._transaction = transaction
        self._allows = True

    def commit(self) -> bool:
        transaction = self._transaction
        is_a_tasks = not all(map(_is_users_hook, transaction.on_rollback_hooks))
        # A task that has only its cache at stake gives that up, and does not wait.
        waits = not is_a_tasks or _has_hooks(transaction)
        rulings = {checks.ruling() if waits or checks.is_done() else "do_not_cache" for checks in self.checks}
        if is_a_tasks and "do_not_cache" in rulings:
            transaction.write_on_commit = False
        if "roll_back" in rulings:
            self._allows = False
            # Prefect's own hook would rename the task's state, and so hide `Warned`.
            transaction.on_rollback_hooks = list(filter(_is_users_hook, transaction.on_rollback_hooks))
        return self._allows

    def is_committed(self) -> bool:
        return self._allows

    def rollback(self) -> bool:
        return True


def _is_users_hook(hook: object) -> bool:
    return getattr(hook, "log_on_run", True)


def _has_hooks(transaction: BaseTransaction) -> bool:
    nested = (child for child in transaction.children if not isinstance(child, _Guard))
    own = transaction.on_commit_hooks or any(map(_is_users_hook, transaction.on_rollback_hooks))
    return bool(own) or any(map(_has_hooks, nested))
