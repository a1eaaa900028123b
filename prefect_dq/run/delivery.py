"""Takes a report to its stores, sites and readers. Every output is attempted, whatever became of the others."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import filterfalse
from threading import Lock
from typing import TypeVar
from weakref import WeakValueDictionary

from attrs import evolve, field, frozen

from prefect_dq.compat.gx_objects import Action
from prefect_dq.model.errors import DataQualityError, DeliveryFailed, ProjectError, ValidationFailed, did_you_mean
from prefect_dq.model.options import Options
from prefect_dq.model.report import Report
from prefect_dq.model.report.sentences import failure_message, headline
from prefect_dq.outputs.actions import is_a_message, run_actions
from prefect_dq.outputs.docs import DataDocs, open_store
from prefect_dq.outputs.names import fresh_part
from prefect_dq.outputs.notify import LastState, notify, targets_of
from prefect_dq.outputs.store import ResultStore
from prefect_dq.run.jobs import Run
from prefect_dq.run.streaks import with_streaks

T = TypeVar("T")
Output = Callable[[Report], object]

_LONGEST_WAIT_SECONDS = 120
_turns: "WeakValueDictionary[str, Lock]" = WeakValueDictionary()


@frozen
class Delivered:
    report: Report
    failures: tuple[str, ...] = ()


@frozen
class Readers:
    """Those who are to hear of a run."""

    options: Options
    actions: tuple[Action, ...] = field(repr=False)

    def tell(self, report: Report, last: LastState | None = None) -> list[str]:
        """Returns what could not be delivered."""
        failures: list[str] = []
        attempt = partial(_attempt, failures, report)
        if targets := attempt("The message", lambda _: targets_of(self.options.notify)):
            notify(report, targets, self.options, last, attempt)
        run_actions(self.actions, self.options.notify_values, attempt)
        return failures


def readers_of(run: Run) -> tuple[Readers, Readers]:
    """Those whose message can wait to be merged with other runs', and the rest."""
    options = run.options
    told = Options(notify=options.notify, notify_on=options.notify_on, notify_values=options.notify_values)
    untold = evolve(told, notify=None)
    actions: Sequence[Action] = run.checkpoint.actions if run.checkpoint else ()
    messages, own_code = tuple(filter(is_a_message, actions)), tuple(filterfalse(is_a_message, actions))
    if options.notify_on == "change":  # which is judged run by run, in the run's own store
        return Readers(untold, messages), Readers(told, own_code)
    return Readers(told, messages), Readers(untold, own_code)


def result_store(run: Run) -> ResultStore | None:
    """Where the run's history is, whether or not its checkpoint adds to it."""
    store = run.options.store
    if not isinstance(store, bool):
        return open_store(store, run.options.credentials)[0]
    location = run.project.results_store if store and run.project else None
    return ResultStore(location, run.project.is_0x) if location and run.project else None


def require_deliverable(run: Run) -> None:
    """Refuses a `notify` that cannot work, before any data is read."""
    if targets_of(run.options.notify) and run.options.notify_on == "change" and result_store(run) is None:
        raise ProjectError('notify_on="change" compares with stored results, and there is no store. Pass `store=`.')


def deliver(
    run: Run, report: Report, outputs: Mapping[str, Output] | None = None, keep: bool = True, hold: bool = False
) -> Delivered:
    """`outputs` come after the store and the docs, which are left out without `keep`.

    Messages go last. With `hold`, those that can wait are left to the caller.
    """
    failures: list[str] = []

    def attempt(what: str, output: Callable[[Report], T]) -> T | None:
        return _attempt(failures, report, what, output)

    # A run that found nothing new is no evidence, so the store and the docs do not hear of it.
    if keep and not (report.checked_earlier and all(one.checked_earlier for one in report.validations)):
        report = _with_streaks(run, report)
        sites: list[DataDocs] = attempt("The Data Docs", lambda _: _sites(run)) or []
        addresses = [attempt("The Data Docs", site.run_url) for site in sites]
        report = evolve(report, docs_url=next(filter(None, addresses), None))
        with _in_turn(run):
            fresh = fresh_part(report)
            _attempt(failures, fresh, "The stored result", partial(_save, run))
            for site in sites:
                _attempt(failures, fresh, "The Data Docs", site.add)
    for what, output in (outputs or {}).items():
        attempt(what, output)
    store = result_store(run) if run.options.notify is not None and run.options.notify_on == "change" else None
    everyone = Readers(run.options, tuple(run.checkpoint.actions) if run.checkpoint else ())
    failures += (readers_of(run)[1] if hold else everyone).tell(report, LastState(store, not keep) if store else None)
    return Delivered(report, tuple(failures))


def _attempt(failures: list[str], report: Report, what: str, output: Callable[[Report], T]) -> T | None:
    try:
        return output(report)
    except Exception as error:
        # Only our own messages are known to be free of secrets and cell values.
        cause = str(error) if isinstance(error, DataQualityError) else type(error).__name__
        failures.append(f"{what}: {cause}")
        return None


def raise_for(delivered: Delivered, stop: bool) -> None:
    """`stop` says that the verdict must stop the flow. It wins over a failed delivery."""
    report = delivered.report
    undelivered = "".join(f"\nNot delivered. {failure}" for failure in dict.fromkeys(delivered.failures))
    if stop:
        refused = "\nThe task's own rule did not accept this result." if report.success else ""
        raise ValidationFailed(failure_message(report) + refused + undelivered, report)
    if undelivered:
        raise DeliveryFailed((headline if report.success else failure_message)(report) + undelivered, report)


@contextmanager
def _in_turn(run: Run) -> Iterator[None]:
    """Threads that share a store queue here, which costs far less than competing for each of its indexes.

    The store is safe without this, so a thread that has waited long for a store that is down goes ahead.
    """
    store = run.options.store
    lock = _turns.setdefault(str(run.project.root if store is True and run.project else store), Lock())
    has_turn = lock.acquire(timeout=_LONGEST_WAIT_SECONDS)
    try:
        yield
    finally:
        if has_turn:
            lock.release()


def kept_in(run: Run) -> ResultStore | None:
    asked = not isinstance(run.options.store, bool) or run.checkpoint is None or run.checkpoint.stores_results
    return result_store(run) if asked else None


def _with_streaks(run: Run, report: Report) -> Report:
    # A failure's age is no reason to lose the failure. Saving reports a store that is out of reach.
    with suppress(Exception):
        return with_streaks(report, store) if (store := kept_in(run)) else report
    return report


def _save(run: Run, report: Report) -> None:
    if store := kept_in(run):
        store.save(report)


def _sites(run: Run) -> list[DataDocs]:
    store = run.options.store
    if not isinstance(store, bool):
        return [open_store(store, run.options.credentials)[1]]
    names = run.checkpoint.docs_sites if run.checkpoint else ()
    if not store or run.project is None or names is None:
        return []
    sites = run.project.docs_sites
    for name in names:
        if name not in sites:
            raise ProjectError(f"The project has no Data Docs site {name!r}.{did_you_mean(name, sites)}")
    return [DataDocs(sites[name].location, sites[name].base_url, result_store(run)) for name in names or sites]
