"""Measures data with the engine that validates it, so that it stays in its database, cluster or file."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeVar

from attrs import evolve, frozen

from prefect_dq.data.batch import Batch
from prefect_dq.engine.evaluation import evaluate
from prefect_dq.engine.plan import plan
from prefect_dq.report import Result
from prefect_dq.suite import ExpectationSpec, Suite

Key = TypeVar("Key", bound=Hashable)


@frozen
class Survey:
    """Each call is one pass over the data."""

    batches: Sequence[Batch]
    statement_timeout: float | None = None

    def of_partitions(self, probes: Mapping[Key, ExpectationSpec]) -> tuple[list[int], dict[Key, list[Result]]]:
        """The rows of each partition that has any, and each probe's result on it."""
        checks = plan(Suite("probes", tuple(probes.values())))
        outcomes = [
            outcome
            for batch in self.batches
            for outcome in evaluate(checks, batch, statement_timeout=self.statement_timeout)
            if outcome.rows
        ]
        results = {key: [outcome.results[place] for outcome in outcomes] for place, key in enumerate(probes)}
        return [outcome.rows for outcome in outcomes], results

    def of_wholes(self, probes: Mapping[Key, ExpectationSpec]) -> dict[Key, list[Result]]:
        """For what costs a database a statement for each partition. A chosen partition is still the only one read."""
        if not probes:
            return {}
        wholes = [
            batch if batch.partitioning and batch.partitioning.chosen else evolve(batch, partitioning=None)
            for batch in self.batches
        ]
        return evolve(self, batches=wholes).of_partitions(probes)[1]


def expect(ending: str, **kwargs: Any) -> ExpectationSpec:
    return ExpectationSpec(f"expect_{ending}", {name: value for name, value in kwargs.items() if value is not None})


def observed(results: Sequence[Result]) -> list[Any]:
    return [result.result.get("observed_value") for result in results]
