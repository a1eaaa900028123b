"""Gives a comparison's results to the partitions that a backend has checked."""

from collections.abc import Mapping, Sequence

from attrs import evolve, frozen

from prefect_dq.compat import gx
from prefect_dq.engine.check import Check
from prefect_dq.engine.conditions import columns_in
from prefect_dq.engine.matching import COMPARISON, by_key, by_totals
from prefect_dq.engine.matching.sides import Opened, grouped, opened
from prefect_dq.engine.outcome import Access, Outcome, json_value
from prefect_dq.engine.references.reading import is_same_table
from prefect_dq.model.errors import CannotEvaluate, DataQualityError
from prefect_dq.model.kinds import Cell
from prefect_dq.model.partitions import Partitioning
from prefect_dq.model.report import Result
from prefect_dq.sources import Source

_ENGINE = "polars"


@frozen
class _Compared:
    results: list[Result]  # for each outcome
    lacking: Sequence[tuple[Mapping[str, Cell], Result]] = ()  # for each partition that only the reference has
    reading: Sequence[str] = ()


def is_match(check: Check) -> bool:
    return check.problem is None and check.judge.map_metric == COMPARISON


def with_matches(
    checks: Sequence[Check], outcomes: list[Outcome], source: Source, partitioning: Partitioning | None, access: Access
) -> list[Outcome]:
    """Adds the comparisons' results to those of the other checks, and an outcome for each partition that is lacking."""
    if not outcomes and not (partitioning and partitioning.chooses):
        return []  # an empty table, which is checked again as a whole
    compared = {check: _compared(check, outcomes, source, partitioning, access) for check in checks if is_match(check)}
    reading = [sentence for one in compared.values() for sentence in one.reading]

    def merged(position: int, outcome: Outcome) -> Outcome:
        others = iter(outcome.results)
        results = tuple(compared[check].results[position] if check in compared else next(others) for check in checks)
        return evolve(outcome, results=results, reading=tuple(dict.fromkeys([*outcome.reading, *reading])))

    lacking: dict[tuple[tuple[str, Cell], ...], dict[Check, Result]] = {}
    for check, one in compared.items():
        for identifiers, result in one.lacking:
            lacking.setdefault(tuple(identifiers.items()), {})[check] = result
    absent = (
        Outcome(dict(identifiers), 0, tuple(results.get(check) or check.on_missing_partition() for check in checks))
        for identifiers, results in lacking.items()
    )
    return [*(merged(*numbered) for numbered in enumerate(outcomes)), *absent]


def _compared(
    check: Check, outcomes: list[Outcome], source: Source, partitioning: Partitioning | None, access: Access
) -> _Compared:
    def errored(error: Exception) -> _Compared:
        if getattr(error, "outage", False):
            raise error
        result = check.errored(str(error) if isinstance(error, DataQualityError) else error, engine=_ENGINE)
        chosen = json_value(partitioning.chosen) if partitioning else {}
        return _Compared([result] * len(outcomes), [] if outcomes else [(chosen, result)])

    also = [*columns_in(check.condition), *(key.column for key in (partitioning.keys if partitioning else ()))]
    try:
        _require_two_whole_tables(check.judge.arguments["reference"], access)
        with opened(check, source, also, access) as both:
            try:
                return _compare(check, both, [outcome.rows for outcome in outcomes], partitioning)
            except Exception as error:  # here, or an open file would take the blame for it
                return errored(error)
    except Exception as error:
        return errored(error)


def _require_two_whole_tables(name: str, access: Access) -> None:
    if access.is_one_of_several:
        raise CannotEvaluate(
            "The data is one of several files or parts, and the reference is a whole table. "
            "Validate them together, with `partition_by` for a verdict on each part."
        )
    if is_same_table(access.reference(name), access.checked):
        raise CannotEvaluate(
            f"The reference {name!r} is the very table that is checked. Pass another as references={{{name!r}: data}}."
        )


def _compare(check: Check, both: Opened, rows: list[int], partitioning: Partitioning | None) -> _Compared:
    name, tolerance = check.judge.arguments["reference"], check.judge.arguments["tolerance"]
    if any(rows) and not both.tables[1].rows:
        raise CannotEvaluate(f"The reference {name!r} has no rows. Check the job that fills it.")
    groups = grouped(both, check.condition, partitioning)
    if groups.rows != rows:
        raise CannotEvaluate("The data changed while it was compared. Try again once it has been written.")
    if both.key:
        wanted = check.judge.result_format
        most = gx.MAX_RESULT_RECORDS if wanted["result_format"] == "COMPLETE" else wanted["partial_unexpected_count"]
        verdicts = by_key.verdicts(groups, both.key, both.compared, tolerance, most)
    else:
        verdicts = by_totals.verdicts(groups, both.compared, tolerance)
    results = [
        check.decided(
            check.judge.verdict({COMPARISON: (success, found)}),
            found["element_count"] + found["details"]["reference_rows"],
            _ENGINE,
        )
        for success, found in verdicts
    ]
    reading = [*both.data.reading, *(f"In the reference {name!r}: {sentence}" for sentence in both.reference.reading)]
    return _Compared(results[: len(rows)], list(zip(groups.lacking, results[len(rows) :], strict=True)), reading)
