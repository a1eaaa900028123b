"""`quality_gate`, which gives a pipeline one policy and one summary, and `@validated`, which checks its datasets."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import partial, wraps
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

from attrs import evolve, frozen
from prefect import Flow, Task
from prefect.context import TaskRunContext
from prefect.runtime import flow_run

from prefect_dq.blocks import QualityPolicy
from prefect_dq.compat.prefect import do_not_cache_the_task, guard_from_here
from prefect_dq.model.errors import ProjectError, ValidationFailed, did_you_mean
from prefect_dq.model.options import Folder, GateArguments, OptionArguments, Options, as_names, refuse_unknown
from prefect_dq.model.report import Report
from prefect_dq.model.suite import is_suite_name
from prefect_dq.run.ledger import Background, Ledger, OpenGate, current_gate, current_policy, inherited
from prefect_dq.run.policy import policy_of
from prefect_dq.tasks import in_a_run
from prefect_dq.tasks.base import may_retry
from prefect_dq.tasks.finish import conclude, perform, reading, send
from prefect_dq.tasks.following import VALIDATES, current_ledger
from prefect_dq.tasks.signatures import F, spelt_out

if TYPE_CHECKING:
    from prefect_dq.run.jobs import Run

Config = Folder | QualityPolicy | Mapping[str, object] | None


@spelt_out(GateArguments)
def quality_gate(
    context_root_dir: Folder | None = None, *, config: Config = None, **options: Unpack[GateArguments]
) -> Gate:
    """Use it with `with`, `async with` or as a decorator. Validations inside inherit its project and options.

    Args:
        context_root_dir: The GX project. By default, `gx/` or `great_expectations/` at or above the working directory.
        config: A YAML file, a `QualityPolicy` block or a block's name. Its options win over these arguments.
    """
    arguments = {"context_root_dir": context_root_dir, **options}
    if config is None:
        policy_of(arguments, None, current_policy())
    return Gate(arguments, config)


class Gate:
    """After the block, `report` is the summary of all that was checked in it."""

    report: Report

    def __init__(self, arguments: Mapping[str, object], config: Config) -> None:
        self._arguments = arguments
        self._config = config
        self._ledger: Ledger | None = None

    def __enter__(self) -> Self:
        from prefect_dq.run.gate import Summary

        if self._ledger:
            raise ProjectError("This gate is already open. Call quality_gate() again for another block.")
        config = self._config
        if isinstance(config, str) and not config.lower().endswith((".yml", ".yaml", ".json")):
            config = QualityPolicy.named(config)
        configured = config.options() if isinstance(config, QualityPolicy) else config
        policy = policy_of(self._arguments, configured, current_policy())
        self._summary = Summary(policy)
        self._ledger = Ledger(OpenGate(policy), guard_from_here())
        self._stack = ExitStack()
        self._stack.enter_context(self._ledger.active())
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        from prefect_dq.run.delivery import Delivered, raise_for
        from prefect_dq.run.gate import tell_of_all

        ledger, self._ledger = self._ledger, None
        assert ledger is not None
        self._stack.__exit__(kind, error, traceback)
        run, whole = self._summary.of(ledger, flow_run.flow_name if in_a_run() else None, error)
        delivered = send(run, whole.report, summary=True)
        self.report, undelivered = delivered.report, (*whole.undelivered, *delivered.failures)
        if current_gate() is None:  # or else the gate around this one has more days to tell of
            undelivered += tuple(tell_of_all(whole.held, run, self.report))
        current_ledger().add(evolve(whole, report=self.report, undelivered=undelivered))
        if error is None:
            raise_for(Delivered(self.report, undelivered), whole.stops)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        assert self._ledger is not None
        try:
            if error is None or isinstance(error, Exception):
                await asyncio.to_thread(self._ledger.entries)
        finally:
            self.__exit__(kind, error, traceback)

    def __call__(self, target: F) -> F:
        if isinstance(target, Flow):
            flow = copy(target)
            flow.fn = self(flow.fn)
            return cast(F, flow)
        arguments, config = self._arguments, self._config

        @wraps(target)
        def gated(*args: object, **kwargs: object) -> object:
            with Gate(arguments, config):
                return target(*args, **kwargs)

        @wraps(target)
        async def async_gated(*args: object, **kwargs: object) -> object:
            async with Gate(arguments, config):
                return await target(*args, **kwargs)

        return cast(F, async_gated if inspect.iscoroutinefunction(target) else gated)


@spelt_out(OptionArguments)
def validated(
    *,
    inputs: str | Sequence[str] | Mapping[str, object] = (),
    output: object = None,
    suites: Mapping[str, object] | None = None,
    context_root_dir: Folder | None = None,
    **options: Unpack[OptionArguments[None]],
) -> Callable[[F], F]:
    """Check a function's or task's datasets against the suites in `expectations/<dataset>/`.

    In `inputs` and `output`, a suite or a suite's file can stand in for a dataset's name.

    Args:
        inputs: The parameters to check, each named after its dataset, or a mapping from parameter to dataset.
        output: The dataset that is returned. For a tuple, one name for each item, or None to pass over it.
        suites: For a dataset, a suite or a tuple of suites in place of those in its folder.
        context_root_dir: The GX project. By default, the gate's.
    """
    refuse_unknown(options, [*inspect.signature(validated).parameters][:-1])
    Options.of(options)
    if not isinstance(suites, Mapping | None):
        raise ProjectError("`suites` maps datasets to suites. Write suites={dataset: suite}.")
    named_inputs = dict(inputs) if isinstance(inputs, Mapping) else {name: name for name in as_names(inputs)}
    several = isinstance(output, tuple) or (
        isinstance(output, list) and all(isinstance(item, str | None) for item in output)
    )
    returned = list(output) if several and isinstance(output, Sequence) else [output]
    given = [item for item in (*named_inputs.values(), *returned) if item is not None]
    if not given:
        raise ProjectError("@validated has nothing to check. Name its `inputs`, its `output` or both.")
    datasets = {str(item) for item in given if is_suite_name(item)}
    for dataset in (suites or {}).keys() - datasets:
        raise ProjectError(f"`suites` names {dataset!r}, which is no input or output.{did_you_mean(dataset, datasets)}")

    def dataset_of(item: object, otherwise: str) -> _Dataset:
        return (
            _Dataset(item, (suites or {}).get(item))
            if isinstance(item, str) and is_suite_name(item)
            else _Dataset(otherwise, item)
        )

    def decorate(target: F) -> F:
        name = (target.fn if isinstance(target, Task) else target).__name__
        outputs = {
            place: dataset_of(item, f"{name}.{place}" if several else name)
            for place, item in enumerate(returned)
            if item is not None
        }
        guard = _Guard(
            {parameter: dataset_of(item, parameter) for parameter, item in named_inputs.items()},
            outputs,
            len(returned) if several and outputs else None,
            context_root_dir,
            options,
        )
        if not isinstance(target, Task):
            return cast(F, guard.around(target))
        task = copy(target)
        task.fn = guard.around(task.fn)
        return cast(F, task)

    return decorate


def _stop_retrying_verdicts() -> None:
    """Under `@task`, the decorator first meets its task when that runs."""
    task = context.task if (context := TaskRunContext.get()) else None
    if task and getattr(task.fn, VALIDATES, False) and getattr(task.retry_condition_fn, "func", None) is not may_retry:
        task.retry_condition_fn = partial(may_retry, task.retry_condition_fn)


@frozen
class _Dataset:
    name: str
    suites: object  # None for those in its folder


@frozen
class _Guard:
    inputs: Mapping[str, _Dataset]
    outputs: Mapping[int, _Dataset]
    tuple_length: int | None  # None if the whole value is one dataset
    folder: Folder | None
    options: Mapping[str, object]

    def around(self, fn: Callable[..., Any]) -> Callable[..., object]:
        parameters = inspect.signature(fn).parameters
        for name in self.inputs.keys() - parameters.keys():
            raise ProjectError(f"{fn.__name__} has no parameter {name!r}.{did_you_mean(name, parameters)}")
        if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
            raise ProjectError(f"{fn.__name__} is a generator, which @validated cannot check. Return the data instead.")

        @wraps(fn)
        def checked(*args: object, **kwargs: object) -> object:
            self.check_inputs(fn, args, kwargs)
            with self._output_awaited(fn):
                value = fn(*args, **kwargs)
            return self.check_output(value)

        @wraps(fn)
        async def async_checked(*args: object, **kwargs: object) -> object:
            await asyncio.to_thread(self.check_inputs, fn, args, kwargs)
            with self._output_awaited(fn):
                value = await fn(*args, **kwargs)
            return await asyncio.to_thread(self.check_output, value)

        chosen = async_checked if inspect.iscoroutinefunction(fn) else checked
        setattr(chosen, VALIDATES, partial(self._check_cached, fn))
        return chosen

    def _check_cached(self, fn: object, tasks_fn: object, parameters: Mapping[str, object], value: object) -> None:
        """A suite or a file may have changed since the task was cached, and a gate has to meet its datasets."""
        if getattr(tasks_fn, "__wrapped__", None) is not fn:
            return  # another decorator stands between, and may have changed the values
        _stop_retrying_verdicts()
        for parameter, dataset in self.inputs.items():
            self._check(dataset, parameters[parameter])
        if callable(inner := getattr(fn, VALIDATES, None)):
            inner(fn, parameters, value)
        self.check_output(value)

    @contextmanager
    def _output_awaited(self, fn: Callable[..., object]) -> Iterator[None]:
        """A task that fails has no output to check, which counts even if its caller goes on."""
        try:
            yield
        except BaseException as error:
            context = TaskRunContext.get()
            is_the_task = context is not None and inspect.unwrap(context.task.fn) is inspect.unwrap(fn)
            if is_the_task and self.outputs and not isinstance(error, ValidationFailed):
                name = ", ".join(dataset.name for dataset in self.outputs.values())
                problem = f"The task stopped with {type(error).__name__}, so its output was not checked."
                current_ledger().add_problem(name, problem)
            raise

    def check_inputs(self, fn: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]) -> None:
        inherited(self.folder, self.options)  # so that a wrong policy is refused before the task does anything
        _stop_retrying_verdicts()
        bound = inspect.signature(fn).bind(*args, **kwargs)
        bound.apply_defaults()
        for parameter, dataset in self.inputs.items():
            self._check(dataset, bound.arguments[parameter])

    def check_output(self, value: Any) -> object:
        if (length := self.tuple_length) and not (isinstance(value, tuple | list) and len(value) == length):
            with current_ledger().errors_recorded(", ".join(dataset.name for dataset in self.outputs.values())):
                raise ProjectError(f"`output` names {length} datasets, so return a tuple of that many.")
        for place, dataset in self.outputs.items():
            self._check(dataset, value[place] if length else value)
        return value

    def _check(self, dataset: _Dataset, data: object) -> None:
        given = dataset.suites
        several = isinstance(given, tuple) or (isinstance(given, list) and all(isinstance(one, str) for one in given))
        suites = None if given is None else list(given) if several and isinstance(given, Sequence) else [given]
        with current_ledger().errors_recorded(dataset.name):
            _check_dataset(dataset.name, data, suites, *inherited(self.folder, self.options))


def _check_dataset(
    dataset: str, data: object, suites: Sequence[object] | None, folder: Folder | None, options: Options
) -> None:
    """As the gate's policy says: at once or in the background, and only once if the dataset is unchanged."""
    from prefect_dq.run.gate import dataset_run, goes_to_the_background, snapshot

    gate = current_gate()
    run = dataset_run(dataset, data, suites, folder, options, gate.policy.tags if gate else None)
    if not run.jobs and not run.unfound:
        do_not_cache_the_task()  # or a run with other tags would skip the check
    elif gate is None:
        perform(run)
    elif goes_to_the_background(run, gate.policy):
        current_ledger().add(
            Background(gate, guard_from_here(), dataset, lambda: partial(_check_once, snapshot(run), gate))
        )
    else:
        _check_once(run, gate)


def _check_once(run: Run, gate: OpenGate) -> None:
    from prefect_dq.run.execution import execute
    from prefect_dq.run.gate import fingerprint

    with reading(run):
        content = fingerprint(run) if gate.policy.check_once else None
        delivered = gate.once(content, lambda: send(run, execute(run)))
    conclude(run, delivered, delivered.report.success, content=content)
