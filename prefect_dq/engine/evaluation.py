"""Sends checks to the backend that a source names."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any, Protocol, cast

from attrs import evolve

from prefect_dq.engine.check import Check
from prefect_dq.engine.frames.foreign_keys import ForeignKeys
from prefect_dq.engine.frames.uses import uses_of
from prefect_dq.engine.matching.run import is_match, with_matches
from prefect_dq.engine.outcome import Access, Outcome, Parting, renumbered
from prefect_dq.model.partitions import Partitioning
from prefect_dq.sources import Source
from prefect_dq.sources.stamps import file_versions, require_versions


class _Backend(Protocol):
    """A module beside this one, which gets only sources that name it, and only checks that can run."""

    def evaluate(
        self, checks: Sequence[Check], source: Any, partitioning: Partitioning | None, access: Access
    ) -> list[Outcome]: ...

    def parting(self, checks: Sequence[Check], source: Any, column: str, access: Access) -> Parting[Check]: ...


def evaluate(
    checks: Sequence[Check], source: Source, partitioning: Partitioning | None, access: Access
) -> list[Outcome]:
    """An outcome for each chosen partition, or one for the whole source, with results in the checks' order."""
    ready = _ready(checks)
    own = [one for one in ready if not is_match(one)]
    has_matches = len(own) < len(ready)
    versions = file_versions(source) if has_matches else {}  # a comparison reads the data again
    outcomes = [renumbered(one, own, checks) for one in _backend(source).evaluate(own, source, partitioning, access)]
    if has_matches:
        outcomes = with_matches(ready, outcomes, source, partitioning, access)
        require_versions(source, versions)
    return _with_broken(checks, outcomes)


def parting(checks: Sequence[Check], source: Source, column: str, access: Access) -> Parting[Check]:
    """Takes the rows that break row-level checks out of a loaded source, with their reasons in `column`."""
    return _backend(source).parting(checks, source, column, access)


def loaded_for(checks: Sequence[Check], source: Source, access: Access | None = None) -> Source:
    """All of the data, as `evaluate` would read it. With `access`, references help to settle a file's keys."""
    uses = uses_of(_ready(checks))
    return source.loaded(ForeignKeys(checks, access).added_to(uses) if access and source.is_untyped else uses)


def _backend(source: Source) -> _Backend:
    return cast(_Backend, import_module(f"{__package__}.{source.backend}"))


def _ready(checks: Sequence[Check]) -> list[Check]:
    return [check for check in checks if check.problem is None]


def _with_broken(checks: Sequence[Check], outcomes: list[Outcome]) -> list[Outcome]:
    broken = {check: check.errored(check.problem) for check in checks if check.problem is not None}

    def merged(outcome: Outcome) -> Outcome:
        computed = iter(outcome.results)
        return evolve(outcome, results=tuple(broken.get(check) or next(computed) for check in checks))

    return list(map(merged, outcomes)) if broken else outcomes
