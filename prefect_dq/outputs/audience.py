"""Whose failures a message is about, and how the run looks to those owners."""

from collections.abc import Iterable

from attrs import evolve, frozen

from prefect_dq.model.report import Report, Result, RunStatus, Severity, Validation, worst

REST = "*"  # stands for no owner, and for each owner that `notify` does not name


@frozen
class Audience:
    """Some of the `named` owners. By default none is named, so the rest is everything."""

    owners: frozenset[str] = frozenset({REST})
    named: frozenset[str] = frozenset()

    def hears(self, owner: str | None) -> bool:
        return (owner if owner in self.named else REST) in self.owners

    def hears_all(self, validation: Validation) -> bool:
        return self.hears(validation.owner) and all(self.hears(result.owner) for result in validation.results)

    def share(self, report: Report) -> list[Validation]:
        """The validations that concern it, each with the status and the problem that are its own."""
        if not report.validations:
            return [Validation(report.name, report.name, {}, None, "errored", ())] * self.hears(None)
        return [own for one in report.validations if (own := self.part_of(one, report.fail_on))]

    def part_of(self, validation: Validation, fail_on: Severity) -> Validation | None:
        """Others' results stay in it, since a result is known by its position."""
        if self.hears_all(validation):
            return validation
        fail_on = validation.fail_on or fail_on
        statuses = [_status_of(result, fail_on) for result in validation.results if self.hears(result.owner)]
        problem = validation.problem if self.hears(validation.owner) else None
        if self.hears(validation.owner):
            statuses.append("passed" if not problem else "failed" if validation.results else "errored")
        status = worst(statuses)
        if not statuses or (status == "passed" and validation.problem):  # on an empty batch, nothing has passed
            return None
        # It is never worse than the whole, in which rows that were set aside only warn.
        is_worse = worst([status, validation.status]) != validation.status
        return evolve(validation, status=validation.status if is_worse else status, problem=problem)

    def alarm(self, share: Iterable[Validation]) -> RunStatus:
        """The status that alerts go by, in which a mute is no warning."""
        return worst(["passed", *(one.status for one in share if not self._is_only_muted(one))])

    def _is_only_muted(self, validation: Validation) -> bool:
        failed = [result for result in validation.results if result.status == "failed" and self.hears(result.owner)]
        is_muted = bool(failed) and all(result.muted_until for result in failed)
        return is_muted and validation.status == "warned" and not validation.problem


EVERYONE = Audience()


def _status_of(result: Result, fail_on: Severity) -> RunStatus:
    if result.status != "failed":
        return "errored" if result.status == "errored" else "passed"
    return "failed" if result.stops(fail_on) else "warned"
