"""The state before this run, for `notify_on="change"`."""

import json
from datetime import UTC, datetime

from attrs import frozen

from prefect_dq.data.storage import Location, NotFound
from prefect_dq.outputs import recent
from prefect_dq.outputs.keys import digest
from prefect_dq.outputs.store import ResultStore
from prefect_dq.report import Report, RunStatus, worst

_FOLDER = ".prefect_dq_notified"


@frozen
class LastState:
    """Stored results tell the state, and a small note beside them tells what they cannot.

    That is a gate's own findings, a run with more partitions than the history keeps, and a message that was lost.
    """

    store: ResultStore
    of_gate: bool

    def read(self, report: Report) -> tuple[RunStatus, bool]:
        """The last status, and whether people were told of it. Before the first run, all was well."""
        try:
            note = json.loads(self._note(report).read())
        except NotFound:
            return self._stored(report, datetime.min.replace(tzinfo=UTC)) or "passed", True
        return self._stored(report, datetime.fromisoformat(note["time"])) or note["status"], note["told"]

    def write(self, report: Report, told: bool) -> None:
        note = {"time": datetime.now(UTC).isoformat(), "status": report.status, "told": told}
        self._note(report).write(json.dumps(note).encode(), content_type="application/json")

    def _stored(self, report: Report, since: datetime) -> RunStatus | None:
        statuses: list[RunStatus] = []
        for suite, asset in _subjects(report):
            history = self.store.recent(suite, asset, limit=recent.KEPT)
            earlier = [(time, validation) for time, validation in history if since < time < report.started_at]
            statuses += [validation.status for time, validation in earlier if time == earlier[0][0]]
        return worst(statuses) if statuses else None

    def _note(self, report: Report) -> Location:
        # A gate that stops early has met fewer datasets, and is still the same gate.
        subjects = None if self.of_gate else _subjects(report)
        return self.store.location.child(_FOLDER, digest(json.dumps([report.name, subjects])))


def _subjects(report: Report) -> list[tuple[str, str]]:
    return sorted({(validation.suite, validation.asset) for validation in report.validations})
