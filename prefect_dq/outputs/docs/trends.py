"""The small trend of each expectation: what it measured in a dataset's last runs."""

import json
from collections import Counter
from collections.abc import Sequence

from prefect_dq.model.report.findings import ResultGroup, Section
from prefect_dq.model.report.text import MASK, digest, is_number, rounded
from prefect_dq.model.suite import Document
from prefect_dq.outputs.docs.health import columns_of

_MARKED_RUNS, _MARKED_ONE_OFFS = 240, 12
# Bounds and value sets are left out, so that a trend outlives their tuning.
_SUBJECT = ("rule", "row_condition", "unexpected_rows_query", "statistic", "reference", "regex")


def names_of(part: Section) -> dict[ResultGroup, str]:
    """What each expectation is known by from run to run, wherever it stands in the suite."""
    seen: Counter[str] = Counter()
    names = {}
    for check in sorted(part.checks, key=lambda check: check.position):
        subject = json.dumps(
            [check.result.type, columns_of(check), *map(check.result.kwargs.get, _SUBJECT)], default=str
        )
        seen[subject] += 1
        names[check] = digest(f"{subject}{seen[subject]}", 8)
    return names


def marks_of(part: Section) -> Document:
    """For each expectation its label, what it measured, and the unit of that."""
    return {name: [check.label, *_measure(check)] for check, name in names_of(part).items()}


def _measure(check: ResultGroup) -> tuple[float | str | None, str]:
    if check.status == "errored":
        return None, ""
    if check.unexpected:
        bad, seen = check.unexpected
        return (rounded(100 * bad / seen), "%") if seen else (bad, " rows")
    observed = [result.result.get("observed_value") for result in check.results]
    if MASK in observed:
        return MASK, ""
    # Partitions that each measured something have no one number.
    return rounded(observed[0]) if len(check.outcomes) == 1 and is_number(observed[0]) else None, ""


def trend_of(dataset: Document, name: str) -> list[Document]:
    """An expectation's marks, oldest first."""
    marked = ((point["key"], point.get("marks", {}).get(name)) for point in reversed(dataset["points"]))
    return [
        {"key": key, "label": mark[0], "value": mark[1] if is_number(mark[1]) else None, "unit": mark[2]}
        for key, mark in marked
        if mark
    ]


def of_datasets(datasets: Sequence[Document], name: str) -> list[tuple[Document, list[Document]]]:
    """An expectation's trend on each dataset, first on those that last broke it."""
    found = [(dataset, trend) for dataset in datasets if (trend := trend_of(dataset, name))]
    return sorted(found, key=lambda pair: pair[1][-1]["label"] in ("passed", "skipped"))


def thinned(datasets: Sequence[Document]) -> list[Document]:
    """The datasets share the room for marks, the newest runs first. A measure that is now masked is forgotten."""
    places = {(age, number) for number, one in enumerate(datasets) for age in range(len(one["points"]))}
    one_offs = [(0, number) for number, one in enumerate(datasets) if len(one["points"]) == 1]
    room = set(sorted(places.difference(one_offs[_MARKED_ONE_OFFS:]))[:_MARKED_RUNS])

    def points(number: int, dataset: Document) -> list[Document]:
        masked: set[str] = set()
        kept = []
        for age, point in enumerate(dataset["points"]):
            marks = point.get("marks", {}) if (age, number) in room else {}
            masked.update(name for name, mark in marks.items() if mark[1] == MASK)
            kept.append({**point, "marks": marks | {name: [marks[name][0], MASK, ""] for name in masked & {*marks}}})
        return kept

    return [{**dataset, "points": points(number, dataset)} for number, dataset in enumerate(datasets)]
