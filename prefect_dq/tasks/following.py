"""Follows every run of a task or a flow, so that no retry, cache or unresolved future loses a check."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import Any

from prefect import Task
from prefect.client.schemas.objects import State
from prefect.futures import PrefectFuture
from prefect.tasks import MaterializingTask

from prefect_dq.compat import prefect as seam
from prefect_dq.model.errors import DataQualityError, ValidationFailed
from prefect_dq.model.report.sentences import failure_message
from prefect_dq.run.ledger import Checked, Ledger, Ruling, active_ledger, current_gate
from prefect_dq.sources import Batch
from prefect_dq.tasks.events import describe_assets

# Set on a task's function to say that a run which ends without a report has checked nothing. Its value is True, or a
# function of the task's function, the parameters and a cached result, which makes the checks that the cache skipped.
VALIDATES = "_prefect_dq_validates"


def current_ledger() -> Ledger:
    """Outside every gate and run it is a new one, which serves only to guard the open transactions."""
    return active_ledger() or Ledger(None, partial(seam.guard_transactions, outside=None))


class _Run(Ledger):
    """One run of a task, or of a flow if `task` is None."""

    def __init__(self, task: Task[..., object] | None, parameters: Mapping[str, object], retries: int) -> None:
        super().__init__(current_gate(), seam.guard_from_here())
        if self._parent is None and task is not None and (submitted_in := seam.note_on(task)):
            self.gate, self.assets = submitted_in
        self._own_assets = tuple(asset.key for asset in task.assets) if isinstance(task, MaterializingTask) else ()
        self.assets = tuple(dict.fromkeys((*self._own_assets, *self.assets)))
        self._attempts_left = retries + 1
        self._held: list[tuple[Callable[[], object], bool]] = []
        self._held_earlier = self._held[:]
        self._task = task
        self._parameters = parameters
        self._earlier = Ledger(self.gate, self._guard)
        self._is_workers_own = self._parent is None and task is not None and seam.is_in_a_worker()
        self._never_ran: Checked | None = None

    @contextmanager
    def running(self, state: Callable[[], State[object]]) -> Iterator[None]:
        try:
            with self.active():
                yield
            last = state()
            if self._task is None and self.gate and last.is_completed():
                # A subflow that Prefect reused has no parts of its own.
                self.parts = self._reusable.setdefault(last.state_details.flow_run_id, self.parts)
            if self._task and _validates(self._task) and not last.is_completed() and not self.entries():
                entry = self._problem(self._task.name, _unchecked(last), **_labels_of(self._parameters))
                self._never_ran = None if last.is_final() else entry
                self.add(entry)
            if self._is_workers_own and (entries := self.entries()):
                seam.attach(last, entries)
        finally:
            self._parameters = {}
            self._release_held()
            if self._own_assets and not (self.gate or (self._parent and self._parent.assets)):
                self._forget_passes()
            if self.parts or self._earlier.parts:
                current_ledger().add(self)

    def attempt_begins(self) -> None:
        self.abandon()
        self._earlier.parts += self.parts
        self.parts = []
        self._attempts_left -= 1
        self._held_earlier, self._held = self._held or self._held_earlier, []

    def unless_retried(self, work: Callable[[], object], is_outage: bool) -> None:
        if self._attempts_left and (is_outage or not _validates(self._task)):
            self._held.append((work, is_outage))
        else:
            super().unless_retried(work, is_outage)

    def _release_held(self) -> None:
        """An earlier attempt's error stands if the last attempt checked nothing, as in `entries`."""
        is_replaced = self._held or not self._held_earlier or super().entries(wait=False)
        held = self._held if is_replaced else self._held_earlier
        self._attempts_left, self._held, self._held_earlier = 0, [], []
        for work, is_outage in held:
            self.unless_retried(work, is_outage)

    def assets_to_be_announced(self) -> None:
        if self._task and self._own_assets:
            is_complete = self.wait_for_checks()
            reports = [entry.report for entry in self.entries(wait=False)]
            describe_assets(self._own_assets, self._task.name, reports, is_complete)

    def _forget_passes(self) -> None:
        """They were kept only for the assets' events."""
        self.assets = ()
        if self.is_done() and self.ruling() == "commit":
            passes, self.parts = super().entries(), []
            for entry in passes:
                self.add(entry)

    def returned(self, cache_key: str | None) -> None:
        if cache_key and self.gate:
            self._reusable[cache_key] = self.parts
        if self._is_workers_own:
            _raise_unresolved()

    def served_from_cache(self, cache_key: str | None, value: object) -> None:
        if self._task and callable(check_again := getattr(self._task.fn, VALIDATES, None)):
            check_again(self._task.fn, self._parameters, value)
        self.parts = self.parts or self._reusable.get(cache_key, [])

    def result_wanted(self) -> None:
        # Prefect would hand the caller None, and let it go on.
        if self._never_ran and _raises_fast(self):
            raise ValidationFailed(failure_message(self._never_ran.report), self._never_ran.report)

    def entries(self, wait: bool = True) -> list[Checked]:
        """The checks of the last attempt replace the earlier ones, except bad data that it did not meet again."""
        earlier, last = self._earlier.entries(wait), super().entries(wait)
        if not last:
            return earlier
        met_again = {entry.report.name for entry in last if entry.found_bad_data()}
        return [entry for entry in earlier if entry.found_bad_data() and entry.report.name not in met_again] + last

    def is_done(self) -> bool:
        return self._earlier.is_done() and super().is_done()


class _Submission(Ledger):
    """A submitted task. A thread adds its run to this ledger, and another process sends its entries on the state."""

    ending: seam.Ending

    def __init__(self, task: Task[..., object], parameters: Mapping[str, object]) -> None:
        super().__init__(current_gate(), seam.guard_from_here())
        self._name = task.name
        self._labels = _labels_of(parameters) if _validates(task) else None
        self._has_ended = False
        self._is_worth_a_wait = bool(self.gate) or _validates(task) or not seam.holds_a_scarce_worker()
        self._may_starve = seam.holds_a_scarce_worker() and (seam.is_in_a_worker() or self._is_inside(_Submission))

    def entries(self, wait: bool = True) -> list[Checked]:
        if not self._has_ended and (wait or self.ending.is_done()):
            end = self.ending.wait()
            self.parts = self.parts or list(seam.note_on(end) or ())
            if self._labels is not None and not _is_completed(end):
                made = super().entries(wait)
                if all(entry.ruling() == "commit" and not entry.undelivered for entry in made):
                    problem = "The task failed after it had checked its inputs." if made else _unchecked(end)
                    self.parts = [*self.parts, self._problem(self._name, problem, **self._labels)]
            self._has_ended = True
        return super().entries(wait)

    def is_done(self) -> bool:
        return self.ending.is_done() and super().is_done()

    def wait_for_checks(self) -> bool:
        if self._labels is not None and not self.ending.is_done():
            if self._may_starve:
                return False
            self.entries()
        return super().wait_for_checks()

    def ruling(self) -> Ruling:
        return super().ruling() if self._is_worth_a_wait or self.is_done() else "do_not_cache"

    def abandon(self) -> None:
        self.ending.is_handled = True
        super().abandon()

    def failure(self) -> Exception | None:
        """What to raise if a check is the reason, or may be, that the task did not complete."""
        if _is_completed(end := self.ending.wait()):
            return None
        if isinstance(error := seam.error_of(end), DataQualityError):
            return error
        report = next((entry.report for entry in self.entries() if entry.stops), None)
        return None if report is None else ValidationFailed(failure_message(report), report)


def _follow(task: Task[..., object], parameters: Mapping[str, object], submit: seam.Submit) -> PrefectFuture[object]:
    submission = _Submission(task, parameters)
    if submission.gate or submission.assets:
        seam.attach(task := copy(task), (submission.gate, submission.assets))  # for a worker in another process
    with submission.active():
        future = submit(task)
    if submission.gate or _validates(task) or seam.can_be_awaited(future):
        submission.ending = seam.Ending(future)
        seam.kept_for_this_attempt().append(submission)
        current_ledger().add(submission)
    return future


def _flow_returned() -> None:
    _raise_unresolved()
    if (ledger := current_ledger()).gate and ledger.ruling() != "commit":
        seam.do_not_persist_the_flow()


def _raise_unresolved() -> None:
    """Raises the first failure that the code never looked at. A gate that was opened in this run has raised its own."""
    submissions: list[_Submission] = seam.kept_for_this_attempt()
    for submission in submissions:  # the list grows meanwhile, as tasks submit others
        submission.ending.wait()
    own = [one for one in submissions if one.gate is current_gate() and not one.ending.is_handled]
    failures = [failure for one in own if _raises_fast(one) and (failure := one.failure())]
    if failures:
        # A verdict says more than the errors that follow from it.
        first = next((error for error in failures if isinstance(error, ValidationFailed)), failures[0])
        first.add_note(f"The flow did not resolve {len(failures):,} failed future{'s' * (len(failures) > 1)}.")
        raise first


def _raises_fast(ledger: Ledger) -> bool:
    return ledger.gate is None or ledger.gate.policy.on_failure == "raise_fast"


def _validates(task: Task[..., object] | None) -> bool:
    return task is not None and hasattr(task.fn, VALIDATES)


def _is_completed(end: State[object] | Exception) -> bool:
    return isinstance(end, State) and end.is_completed()


def _unchecked(end: State[object] | Exception) -> str:
    if isinstance(end, Exception):
        return f"The task was cut short by {type(end).__name__} before it had checked its data."
    if end.is_final():
        return f"The task ended as {end.name} before it had checked its data."
    return "The task did not run, because a task that it depends on failed. Fix that task."


def _labels_of(parameters: Mapping[str, object]) -> dict[str, Any]:
    """Which partition a task was given, for when its worker never says."""
    batch = parameters.get("data")
    # Other identifiers, and a column=value path, may hold the value of a column that the suite calls sensitive.
    if not isinstance(batch, Batch) or "=" in f"{batch.asset}{batch.identifiers.get('partition', '=')}":
        return {}
    return {"asset": batch.asset, "identifiers": {"partition": batch.identifiers["partition"]}}


seam.extend_engines(_Run, _flow_returned)
seam.intercept_submissions(_follow)
