"""How every check ends: its report goes to Prefect as an artifact, an event and a log line, and then is raised."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING
from uuid import UUID

from attrs import evolve
from prefect.runtime import flow_run

from prefect_dq.compat.prefect import call_sync
from prefect_dq.model.errors import DeliveryFailed
from prefect_dq.model.report import Report
from prefect_dq.model.report.markdown import artifact_key, escape
from prefect_dq.model.report.sentences import failure_message, headline
from prefect_dq.run.ledger import Checked, Held, current_gate
from prefect_dq.tasks import in_a_run, run_logger
from prefect_dq.tasks.events import emit_verdict
from prefect_dq.tasks.following import current_ledger
from prefect_dq.tasks.signatures import uncached_task

if TYPE_CHECKING:
    from prefect_dq.run.delivery import Delivered
    from prefect_dq.run.jobs import Run


def send(
    run: Run, report: Report, render: Callable[[Report], str] = Report.to_markdown, *, summary: bool = False
) -> Delivered:
    """A `summary` is the gate's report, whose parts are stored already."""
    from prefect_dq.run.delivery import deliver

    outputs: dict[str, Callable[[Report], object]] = {}
    if in_a_run():
        has_ui = (flow_run.ui_url or "").startswith(("http://", "https://"))  # a temporary server has none
        report = evolve(report, flow_run_id=flow_run.id, flow_run_url=flow_run.ui_url if has_ui else None)
        if run.options.publish and current_gate() is None:
            outputs["The artifact"] = lambda report: create_artifact(report.name, headline(report), render(report))
        outputs["The event"] = announce
    return deliver(run, report, outputs, keep=not summary, hold=not summary and _is_backfill(run))


def _is_backfill(run: Run) -> bool:
    """Its gate then sends one message for all the days."""
    return run.options.as_of is not None and current_gate() is not None


def _held(run: Run, report: Report) -> tuple[Held, ...]:
    from prefect_dq.run.delivery import readers_of

    return ((readers_of(run)[0], report),) if _is_backfill(run) else ()


def conclude(
    run: Run, delivered: Delivered, accepted: bool, failures: Sequence[str] = (), content: bytes | None = None
) -> Report:
    """Raises as the options say, or leaves that to the gate."""
    from prefect_dq.run.delivery import Delivered, raise_for

    on_failure = run.options.on_failure
    report, undelivered = delivered.report, (*failures, *delivered.failures)
    stops = not accepted and on_failure != "continue"
    current_ledger().add(Checked(report, stops, undelivered, content, _held(run, report)))
    if current_gate():
        # Raising this now could hide a failure that the gate raises later.
        undelivered = undelivered if on_failure == "raise_fast" else ()
    raise_for(Delivered(report, undelivered), stop=not accepted and on_failure == "raise_fast")
    return report


def reading(run: Run, render: Callable[[Report], str] = Report.to_markdown) -> AbstractContextManager[None]:
    """Sends an errored report if the block cannot read the run's data, and no retry mends that."""
    from prefect_dq.run.execution import traced

    def record(report: Report, is_outage: bool) -> Report:
        def tell() -> None:
            nonlocal report
            try:
                delivered = send(run, report, render)
                report, failures = delivered.report, delivered.failures
            except Exception as error:  # the data's error is the one to raise
                failures = (f"The errored run: {type(error).__name__}",)
            for failure in failures:
                run_logger().warning("Not delivered. %s", failure)

        unsent = report
        current_ledger().unless_retried(partial(copy_context().run, tell), is_outage)
        if report is unsent and in_a_run():  # the log is then its only trace, should the process be killed
            run_logger().warning("This is reported unless a retry mends it: %s", failure_message(report))
        if held := _held(run, report):  # the error's own entry, which has the same content, takes it over
            current_ledger().add(Checked(report, False, content=report.id.encode(), held=held))
        return report

    return traced(run, record)


def perform(run: Run) -> Report:
    from prefect_dq.run.execution import execute

    with reading(run):
        report = execute(run)
    delivered = send(run, report)
    return conclude(run, delivered, delivered.report.success)


@uncached_task
def publish_report(report: Report) -> UUID | None:
    """Publish the report as a markdown artifact and return its id. Outside a run there is nowhere to, so None."""
    if not in_a_run():
        return None
    try:
        return create_artifact(report.name, headline(report), report.to_markdown())
    except DeliveryFailed as error:
        raise DeliveryFailed(f"{headline(report)}\nNot delivered. The artifact: {error}", report) from None


def create_artifact(name: str, description: str, markdown: str) -> UUID:
    from prefect import artifacts

    create = partial(call_sync, artifacts.create_markdown_artifact)
    try:
        created: UUID = create(markdown, artifact_key(name), escape(description))
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"answered {status}" if status else f"could not be reached ({type(error).__name__})"
    else:
        return created
    # Raised out here, as the API's error may quote the artifact and its cell values.
    raise DeliveryFailed(f"The Prefect API {cause}. Check the server and its limits.")


def announce(report: Report) -> None:
    level = {"passed": logging.INFO, "warned": logging.WARNING}.get(report.status, logging.ERROR)
    run_logger().log(level, "%s", headline(report))
    emit_verdict(report, current_ledger().assets)
