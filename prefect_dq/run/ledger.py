"""Keeps account of the checks made in a gate, a task run or a flow run, in whichever thread or process."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from threading import BoundedSemaphore, Lock, Thread
from typing import TYPE_CHECKING, Literal

from attrs import evolve, frozen

from prefect_dq.model.errors import DataQualityError, DeliveryFailed, ProjectError, SourceError, ValidationFailed
from prefect_dq.model.options import Folder, Options
from prefect_dq.model.report import Report, RunStatus, Validation
from prefect_dq.run.policy import Policy

if TYPE_CHECKING:
    from prefect_dq.run.delivery import Delivered, Readers

Held = tuple["Readers", Report]  # a message that waits for the end of the gate
Ruling = Literal["commit", "do_not_cache", "roll_back"]
# Lets checks rule on the transactions that are open, and that were opened since the guard was made.
Guard = Callable[["Checked | Ledger"], None]

_CURRENT: ContextVar[Ledger | None] = ContextVar("prefect_dq_ledger", default=None)


@frozen(eq=False)
class Checked:
    """One check."""

    report: Report
    stops: bool  # whether the pipeline may not go on past the gate
    undelivered: tuple[str, ...] = ()
    content: bytes | None = None  # the same for entries that are one check, as of a dataset that is checked once
    held: tuple[Held, ...] = ()

    def ruling(self) -> Ruling:
        # A failure that is only reported stops no write, but the next run has to meet it again.
        return "roll_back" if self.stops else "commit" if self.report.success else "do_not_cache"

    def is_done(self) -> bool:
        return True

    def found_bad_data(self) -> bool:
        """As against an outage, which another attempt can mend."""
        parts = self.report.validations
        statuses = {
            one.status for part in parts if part.status == "errored" for one in part.results if not one.muted_until
        }
        return "failed" in statuses | {part.status for part in parts} or (self.stops and self.report.success)


# Outside a gate or an asset nobody reads a pass again, so a long flow need not keep its reports.
_A_PASS = Checked(Report("", "", (Validation("", "", {}, None, "passed", ()),)), stops=False)


class OpenGate:
    """What the checks in one gate share. A worker process gets a copy."""

    def __init__(self, policy: Policy, checked: dict[bytes, Delivered] | None = None) -> None:
        self.policy = policy
        self.slots = BoundedSemaphore(policy.max_in_flight)
        self._checked = checked or {}
        self._locks: dict[bytes, Lock] = {}

    def once(self, content: bytes | None, check: Callable[[], Delivered]) -> Delivered:
        """What came of the dataset with this fingerprint. One that met an error is checked again."""
        if content is None:
            return check()
        with self._locks.setdefault(content, Lock()):
            delivered = self._checked.get(content) or check()
            if delivered.report.status != "errored" and not delivered.failures:
                self._checked[content] = delivered
        return delivered

    def __reduce__(self) -> tuple[type[OpenGate], tuple[Policy, dict[bytes, Delivered]]]:
        return OpenGate, (self.policy, dict(self._checked))


class Ledger:
    """Entries, and the ledgers of what was started inside. They rule on the transactions that were opened inside."""

    def __init__(self, gate: OpenGate | None, guard: Guard) -> None:
        self.gate = gate
        self.parts: list[Checked | Ledger] = []
        self._guard = guard
        self._parent = outer = _CURRENT.get()
        # The checks behind each result that Prefect may reuse when the flow is retried, shared by all its ledgers.
        self._reusable: dict[object, list[Checked | Ledger]] = outer._reusable if outer else {}
        # The keys of the Prefect assets that are being made, whose events tell of these checks.
        self.assets: tuple[str, ...] = outer.assets if outer else ()

    def add(self, part: Checked | Ledger) -> None:
        is_a_pass = isinstance(part, Checked) and part.ruling() == "commit"
        self.parts.append(_A_PASS if is_a_pass and not (self.gate or self.assets) else part)
        if not is_a_pass:
            self._guard(part)

    def add_problem(
        self, name: str, problem: str, asset: str | None = None, status: RunStatus = "errored", owner: str | None = None
    ) -> None:
        self.add(self._problem(name, problem, asset, status, owner=owner))

    @contextmanager
    def errors_recorded(self, name: str) -> Iterator[None]:
        """A check that could not be made counts as errored, even if someone catches the error."""
        try:
            yield
        except (ValidationFailed, DeliveryFailed):
            raise
        except BaseException as error:
            if isinstance(error, SourceError) and error.report is not None:
                self.add(Checked(error.report, self._stops_at_an_error, content=error.report.id.encode()))
            elif isinstance(error, DataQualityError):
                self.add_problem(name, str(error))
            else:  # another library's message may quote cell values
                self.add_problem(name, f"The check was cut short by {type(error).__name__}.")
            raise

    def unless_retried(self, work: Callable[[], object], is_outage: bool) -> None:
        """Does `work`, which tells of data that could not be read, once no retry is left to mend that."""
        # A gate reports on each attempt, and links to what was stored.
        if self._parent and self._parent.gate is self.gate:
            self._parent.unless_retried(work, is_outage)
        else:
            work()

    def entries(self, wait: bool = True) -> list[Checked]:
        """Each check once, in the order in which they were started. Without `wait`, only those that are done."""
        found: dict[bytes | Checked, Checked] = {}
        for part in self.parts:
            for entry in [part] if isinstance(part, Checked) else part.entries(wait):
                same = found.get(key := entry.content or entry)
                found[key] = evolve(entry, held=same.held) if same and same.held else entry
        return list(found.values())

    def is_done(self) -> bool:
        return all(part.is_done() for part in self.parts)

    def wait_for_checks(self) -> bool:
        """Waits for the checks that are under way, and for no other task. False if one cannot be waited for."""
        waited = [part.wait_for_checks() for part in self.parts if isinstance(part, Ledger)]
        return all(waited)

    def ruling(self) -> Ruling:
        rulings = {entry.ruling() for entry in self.entries()}
        return "roll_back" if "roll_back" in rulings else "do_not_cache" if "do_not_cache" in rulings else "commit"

    def abandon(self) -> None:
        """The attempt that this belongs to has failed, and another takes its place."""
        for part in self.parts:
            if isinstance(part, Ledger):
                part.abandon()

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)

    def _problem(
        self,
        name: str,
        problem: str,
        asset: str | None = None,
        status: RunStatus = "errored",
        identifiers: Mapping[str, object] | None = None,
        owner: str | None = None,
    ) -> Checked:
        validation = Validation(name, asset or name, identifiers or {}, None, status, (), problem, owner=owner)
        return Checked(Report(name, name, (validation,)), self._stops_at_an_error)

    def _is_inside(self, kind: type[Ledger]) -> bool:
        return self._parent is not None and (isinstance(self._parent, kind) or self._parent._is_inside(kind))

    @property
    def _stops_at_an_error(self) -> bool:
        return not self.gate or self.gate.policy.on_failure != "continue"


class Background(Ledger):
    """A check in a thread of its own."""

    def __init__(self, gate: OpenGate, guard: Guard, name: str, prepare: Callable[[], Callable[[], object]]) -> None:
        """Waits for a free slot before `prepare` takes its snapshot, which bounds the copies in memory."""
        super().__init__(gate, guard)

        def run(work: Callable[[], object]) -> None:
            try:
                with suppress(BaseException), self.active(), self.errors_recorded(name):
                    work()
            finally:
                gate.slots.release()

        gate.slots.acquire()
        try:
            self._thread = Thread(target=copy_context().run, args=(run, prepare()), name="prefect-dq-gate")
            self._thread.start()
        except BaseException:
            gate.slots.release()
            raise

    def entries(self, wait: bool = True) -> list[Checked]:
        if wait:
            self._thread.join()
        return super().entries(wait)

    def is_done(self) -> bool:
        return not self._thread.is_alive()

    def wait_for_checks(self) -> bool:
        self._thread.join()
        return True


def active_ledger() -> Ledger | None:
    return _CURRENT.get()


def current_gate() -> OpenGate | None:
    return ledger.gate if (ledger := _CURRENT.get()) else None


def current_policy() -> Policy | None:
    return gate.policy if (gate := current_gate()) else None


def inherited(folder: Folder | None, *layers: Mapping[str, object]) -> tuple[Folder | None, Options]:
    """The project folder and the options of a call, over those of the gate around it."""
    policy = current_policy()
    # The gate sends one message for all that is inside it.
    options = Options.of({**policy.options, "notify": None} if policy else {}, *layers)
    if options.on_failure == "raise_later" and policy is None:
        raise ProjectError(
            'on_failure="raise_later" needs a gate to raise it. Put the call inside `with quality_gate():`, '
            'or use "raise_fast".'
        )
    return (policy.context_root_dir if policy and folder is None else folder), options
