"""Collects the reports made inside a gate, in whichever thread or process they are made."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from threading import BoundedSemaphore, Lock
from typing import Any, TypeVar

from attrs import frozen

from prefect_dq.errors import DataQualityError, DeliveryFailed, ValidationFailed
from prefect_dq.report import Report, Validation
from prefect_dq.tasks.gating.policy import Policy

# Set on a task's function to say that a run which ends without a report has checked nothing.
VALIDATES = "_prefect_dq_validates"

T = TypeVar("T")

_CURRENT: ContextVar["Ledger | None"] = ContextVar("prefect_dq_ledger", default=None)


@frozen
class Entry:
    report: Report
    stops: bool  # whether it makes the gate raise
    undelivered: tuple[str, ...] = ()
    content: bytes | None = None  # the fingerprint of a dataset that is checked once

    @property
    def key(self) -> Any:
        """The same for repeats of one check, wherever they ran."""
        return self.content or id(self.report)


class Checked:
    """What came of each dataset that has been checked, by its fingerprint. A worker process gets a copy."""

    def __init__(self, known: dict[bytes, Any] | None = None) -> None:
        self._known = known or {}
        self._locks: dict[bytes, Lock] = {}

    def once(self, content: bytes | None, check: Callable[[], T]) -> T:
        if content is None:
            return check()
        with self._locks.setdefault(content, Lock()):
            if content not in self._known:
                self._known[content] = check()
        known: T = self._known[content]
        return known

    def __reduce__(self) -> Any:
        return Checked, (dict(self._known),)


class Ledger:
    def __init__(self, policy: Policy, checked: Checked | None = None) -> None:
        self.policy = policy
        self.checked = checked or Checked()
        self.entries: dict[Any, Entry] = {}
        self.collectors: list[Callable[[], None]] = []  # each waits for a submitted task and records its reports
        self._slots = BoundedSemaphore(policy.max_in_flight)
        self._background = ThreadPoolExecutor(policy.max_in_flight, "prefect-dq-gate")

    def record(self, entry: Entry) -> None:
        self.entries.setdefault(entry.key, entry)

    def record_problem(
        self, name: str, problem: str, asset: str | None = None, status: Any = "errored", identifiers: Any = None
    ) -> None:
        validation = Validation(name, asset or name, identifiers or {}, None, status, (), problem)
        self.record(Entry(Report(name, name, (validation,)), stops=self.policy.on_failure != "continue"))

    def in_background(self, name: str, prepare: Callable[[], Callable[[], Any]]) -> None:
        """Waits for a free slot before `prepare` takes its snapshot, which bounds the copies in memory."""
        self._slots.acquire()
        try:
            work = prepare()
        except BaseException:
            self._slots.release()
            raise

        def run() -> None:
            try:
                with suppress(BaseException), errors_recorded(name):
                    work()
            finally:
                self._slots.release()

        future: Future[None] = self._background.submit(copy_context().run, run)
        self.collectors.append(future.result)

    @contextmanager
    def active(self) -> Iterator[None]:
        """On leaving, waits for all that was started inside."""
        token = _CURRENT.set(self)
        try:
            yield
        except BaseException as error:
            if not isinstance(error, Exception):
                self.collectors.clear()  # a cancelled run must not wait for its tasks
            raise
        finally:
            _CURRENT.reset(token)
            self.wait()
            self._background.shutdown()

    def wait(self) -> None:
        while self.collectors:
            self.collectors.pop(0)()


def current_ledger() -> Ledger | None:
    return _CURRENT.get()


def current_policy() -> Policy | None:
    return ledger.policy if (ledger := _CURRENT.get()) else None


@contextmanager
def errors_recorded(name: str) -> Iterator[None]:
    """A check that could not be made counts as errored in the gate, even if someone catches the error."""
    try:
        yield
    except (ValidationFailed, DeliveryFailed):
        raise
    except BaseException as error:
        if ledger := current_ledger():
            ledger.record_problem(name, cause_of(error))
        raise


def cause_of(error: BaseException) -> str:
    # Another library's message may quote cell values.
    return str(error) if isinstance(error, DataQualityError) else f"The check was cut short by {type(error).__name__}."
