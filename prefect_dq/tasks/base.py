"""A Prefect task whose verdict cannot be cached, retried or lost."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Collection, Mapping
from copy import copy
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast, overload

from prefect import Task, unmapped
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRun
from prefect.context import TaskRunContext
from prefect.futures import PrefectFuture, PrefectFutureList
from prefect.runtime import flow_run
from prefect.states import Completed

from prefect_dq.compat.gx_import import load_gx, may_load_gx
from prefect_dq.compat.prefect import call_sync
from prefect_dq.model.errors import DataQualityError, ProjectError, SourceError
from prefect_dq.model.options import Folder, Options, given, refuse_unknown, shared
from prefect_dq.model.report import Report
from prefect_dq.model.report.sentences import headline
from prefect_dq.run.ledger import inherited
from prefect_dq.sources.labels import labelled
from prefect_dq.tasks.following import VALIDATES, current_ledger
from prefect_dq.tasks.signatures import CalledForItsState, CalledInAFlow, P, R, Runs

if TYPE_CHECKING:
    from prefect.tasks import RetryConditionCallable

T = TypeVar("T")
Arguments = TypeVar("Arguments", bound=Mapping[str, object])

_TASK_OPTIONS = frozenset(inspect.signature(Task.__init__).parameters) - {"self", "fn"}
_PREFECT_ARGUMENTS = ("return_state", "wait_for", "deferred")
# `map` would go through these item by item, which nobody means.
_NEVER_MAPPED = (
    "parameters",
    "references",
    "result_format",
    "sensitive",
    "notify",
    "partition_by",
    "credentials",
    "validations",
)
# A call that gives one of a pair sets the other's default aside.
_ALTERNATIVES = ({"checkpoint_name", "checkpoint"}, {"context_root_dir", "context"})


class ValidatingTask(Task[..., R]):
    """Runs `run`. Keywords that Prefect's `Task` does not know are defaults for each call."""

    run: Callable[..., object]
    _argument_names: tuple[str, ...]  # those of our own `run`, whatever a subclass makes of it

    def __init__(self, **arguments: object) -> None:
        self.defaults: dict[str, object] = {}
        task_options = self._take_defaults(arguments)
        task_options.setdefault("name", type(self).__name__)
        super().__init__(fn=self._entry(), **self._guarded(task_options))

    def with_options(self, **arguments: Any) -> Self:
        """A copy of the same class with other task options, or with defaults for any argument of the call."""
        changed = copy(self)
        task_options = changed._take_defaults(arguments)
        vars(changed).update(vars(super().with_options(**self._guarded(task_options))), fn=changed._entry())
        return changed

    if TYPE_CHECKING:

        @property
        def fn(self: Runs[P, T]) -> Callable[P, T]: ...  # type: ignore[override]

    def __get__(self, instance: object, owner: object) -> Self:
        return self

    @overload  # type: ignore[override]
    def __call__(self: Runs[P, T], *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    def __call__(self: CalledInAFlow[P], *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    def __call__(self: CalledForItsState[P], *args: P.args, **kwargs: P.kwargs) -> State[R]: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return_state = kwargs.pop("return_state", False)
        # Asked for a result, Prefect returns None for a task that it skipped, and the state for a named one.
        state: State[R] | Awaitable[State[R]] = super().__call__(*args, return_state=True, **kwargs)
        if inspect.isawaitable(state):
            return self._awaited(state, return_state)
        return state if return_state or not isinstance(state, State) else self._result(state)

    @overload  # type: ignore[override]
    def submit(self: Runs[P, object], *args: P.args, **kwargs: P.kwargs) -> PrefectFuture[R]: ...
    @overload
    def submit(self: CalledInAFlow[P], *args: P.args, **kwargs: P.kwargs) -> PrefectFuture[R]: ...
    @overload
    def submit(self: CalledForItsState[P], *args: P.args, **kwargs: P.kwargs) -> State[R]: ...
    def submit(self, *args: Any, **kwargs: Any) -> Any:
        return super().submit(*args, **kwargs)

    @overload  # type: ignore[override]
    def map(self: CalledInAFlow[P], *args: P.args, **kwargs: P.kwargs) -> PrefectFutureList[R]: ...
    @overload
    def map(self: CalledForItsState[P], *args: P.args, **kwargs: P.kwargs) -> list[State[R]]: ...
    @overload
    def map(self, *args: object, deferred: bool, **kwargs: object) -> PrefectFutureList[R]: ...
    def map(self, *args: Any, **kwargs: Any) -> Any:
        """Frames, suites and options are passed whole to each run, without `unmapped`."""
        names = [*inspect.signature(self.fn).parameters][: len(args)]
        whole = [_unmapped_if_whole(name, value) for name, value in zip(names, args, strict=False)]
        named: dict[str, Any] = {name: _unmapped_if_whole(name, value) for name, value in kwargs.items()}
        return super().map(*whole, *args[len(whole) :], **named)

    async def _awaited(self, pending: Awaitable[State[R]], return_state: bool) -> object:
        state = await pending
        return state if return_state else self._result(state)

    def _result(self, state: State[R]) -> object:
        if not state.is_final():
            raise SourceError(f"{self.name} did not run, because a task that it depends on failed. Fix that task.")
        if state.is_failed() and isinstance(error := call_sync(state.result, raise_on_failure=False), DataQualityError):
            # The task has logged its traceback. The flow's need only show the call, not Prefect's way to the result.
            raise error.with_traceback(None)
        return call_sync(state.result)

    def _over_defaults(self, arguments: Arguments) -> tuple[Arguments, Folder | None, Options]:
        """A call's arguments over the task's defaults, and its project folder and options over the gate's."""
        refuse_unknown(arguments, self._argument_names)
        own = given(arguments)
        set_aside = {name for pair in _ALTERNATIVES if pair & own.keys() for name in pair}
        chosen = {name: value for name, value in given(self.defaults).items() if name not in set_aside} | own
        return cast(Arguments, chosen), *inherited(chosen.get("context_root_dir"), shared(self.defaults), shared(own))

    def _required(self, name: str, value: object) -> object:
        """`...` means not given. None does not, as it may come from a task that forgot to return its frame."""
        if value is ... and name not in self.defaults:
            raise ProjectError(f"{self.name} needs `{name}`. Pass it in the call, or to `with_options`.")
        return self.defaults[name] if value is ... else value

    def _take_defaults(self, arguments: Mapping[str, object]) -> dict[str, object]:
        """Keeps the defaults of calls, and returns the rest, which are Prefect's."""
        refuse_unknown(arguments, (*self._argument_names, *sorted(_TASK_OPTIONS)))
        # Prefect's `on_failure` is a list of hooks, and ours a word.
        ours = {
            name: value
            for name, value in arguments.items()
            if name not in _TASK_OPTIONS or (name == "on_failure" and isinstance(value, str))
        }
        Options.of(shared(ours))
        self.defaults = {**self.defaults, **ours}
        return {name: value for name, value in arguments.items() if name not in ours}

    def _guarded(self, task_options: dict[str, Any]) -> dict[str, Any]:
        guarded = {**task_options, "cache_policy": NO_CACHE, "persist_result": False}
        for name in ("cache_key_fn", "result_storage_key"):
            guarded.pop(name, None)
        if "retry_condition_fn" in guarded or not hasattr(self, "retry_condition_fn"):
            guarded["retry_condition_fn"] = partial(may_retry, guarded.get("retry_condition_fn"))
        return guarded

    def _entry(self) -> Callable[..., Any]:
        """`fn`: it is `run`, but a warning that reaches Prefect's engine becomes the state `Warned`."""

        @wraps(self.run)
        def entry(*args: object, **kwargs: object) -> object:
            if may_load_gx():
                load_gx()
            with current_ledger().errors_recorded(self.name), labelled(flow_run=flow_run.id):
                return self._named_state(self.run(*args, **kwargs))

        @wraps(self.run)
        async def async_entry(*args: object, **kwargs: object) -> object:
            with current_ledger().errors_recorded(self.name), labelled(flow_run=flow_run.id):
                return self._named_state(await cast(Awaitable[object], self.run(*args, **kwargs)))

        chosen = async_entry if inspect.iscoroutinefunction(self.run) else entry
        # `wraps` copies a spelt-out signature with its `self`.
        vars(chosen).update({VALIDATES: True, "__signature__": inspect.signature(self.run)})
        return chosen

    def _named_state(self, value: object) -> object:
        report, context = getattr(value, "report", value), TaskRunContext.get()
        # A gate runs a shallow copy of the task, so it is known by an attribute that the copy shares.
        is_own_run = context is not None and getattr(context.task, "defaults", None) is self.defaults
        if is_own_run and isinstance(report, Report) and report.status != "passed":
            return Completed(name="Warned", message=headline(report), data=value)
        return value


def argument_names(run: Callable[..., object]) -> tuple[str, ...]:
    """The parameters of a spelt-out method, between its `self` and its `**`."""
    return tuple(inspect.signature(run).parameters)[1:-1]


def may_retry(
    own_condition: RetryConditionCallable | None, task: Task[..., object], task_run: TaskRun, state: State[object]
) -> bool | Awaitable[bool]:
    """Of our errors only an outage is worth another try."""
    error = state.data
    if isinstance(error, DataQualityError) and not getattr(error, "outage", False):
        return False
    return own_condition(task, task_run, state) if own_condition else True


def _unmapped_if_whole(name: str, value: object) -> object:
    if name in _PREFECT_ARGUMENTS or isinstance(value, unmapped):
        return value
    # Item by item, each table would be checked against only one of the expectations.
    is_list_of_expectations = name == "suite" and isinstance(value, Collection) and any(map(_is_expectation, value))
    is_frame = hasattr(type(value), "columns") or _is_expectation(value)
    whole = name in _NEVER_MAPPED or isinstance(value, Mapping) or is_frame or is_list_of_expectations
    return unmapped(value) if whole or type(value).__module__.startswith("great_expectations") else value


def _is_expectation(value: object) -> bool:
    return "expectations" not in value if isinstance(value, Mapping) else hasattr(value, "severity")
