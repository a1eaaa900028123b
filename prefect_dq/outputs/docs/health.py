"""The health of each dataset: a suite on one asset, whatever dates the asset's name holds.

Runs may arrive twice and in any order, and a dataset's record stays the same size however many there were.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from attrs import evolve

from prefect_dq.model.as_of import stands_for
from prefect_dq.model.report import Report, ResultStatus, worst
from prefect_dq.model.report.findings import ResultGroup, Section, anchor
from prefect_dq.model.report.sentences import problems
from prefect_dq.model.report.text import MASK, digest, is_number, rounded, visible
from prefect_dq.model.suite import Document, named_columns
from prefect_dq.outputs.names import Dataset, lasting_identifiers, run_key, run_time, stamp

TREND_RUNS = 30
MOST_REGULAR, MOST_ONE_OFF = 500, 150  # of the failing datasets, and as many of the others
FAILING: tuple[ResultStatus, ...] = ("failed", "errored")

_AS_OF = "-as-of-"
_LONGEST_NAME = 200
_WORST_FIRST = (*FAILING, "warned", "muted", "passed")
_RHYTHM_HOURS, _RHYTHM_RUNS = 22 * 24, 12
_MARKED_RUNS, _MARKED_ONE_OFFS = 240, 12


def point_key(report: Report) -> str:
    """The run's key, behind the time that it stands for if that was given, so that points sort by that time."""
    lead = f"{stamp(stands_for(report.as_of, report.started_at))}{_AS_OF}" if report.as_of else ""
    return lead + run_key(report)


def own_key(key: str) -> str:
    """The run's key in a point's."""
    return key.rpartition(_AS_OF)[2]


def columns_of(check: ResultGroup) -> list[str]:
    return [
        visible(column, 120) for column in dict.fromkeys(named_columns(check.result.kwargs) or check.result.columns)
    ]


def status_of(parts: Sequence[Section]) -> str:
    """The verdict, or "muted" where only muted failures kept them from passing."""
    status = worst(part.status for part in parts)
    failures = [check for part in parts for check in part.having("failed")]
    is_muted = failures and all(check.muted for check in failures) and not any(part.problems for part in parts)
    return "muted" if status == "warned" and is_muted else status


def identity(part: Section) -> Document:
    """What tells a dataset from the others. `None` stands for a part that is not known."""
    dataset = Dataset.of(part.validations)
    if whole := part.validations[0].part_of:
        dataset = evolve(dataset, folder=whole["folder"], identifiers=tuple(whole["identifiers"]))
    batch = None if dataset.identifiers is None else _telling(", ".join(dataset.identifiers))
    return {
        "suite": _telling(dataset.suite),
        "name": _telling(dataset.name),
        "folder": dataset.folder and _telling(dataset.folder),
        "batch": batch,
        "covers": sorted({_telling(", ".join(lasting_identifiers(one))) for one in part.validations} - {batch}),
    }


def _telling(name: str) -> str:
    """Long names that begin alike must not become one when they are cut."""
    return visible(name, _LONGEST_NAME) + (digest(name, 6) if len(name) > _LONGEST_NAME else "")


def names_of(dataset: Document) -> set[str]:
    """What a user may call it, from its whole suite down to one partition in one folder."""
    names = {dataset["name"], "/".join(filter(None, (dataset["folder"], dataset["name"])))}
    return {dataset["suite"], *names, *(f"{name} {dataset['batch']}" for name in names if dataset["batch"])}


def in_service(datasets: Iterable[Document], retired: Mapping[str, str]) -> list[Document]:
    """`retired` has the last run under each name. A dataset that was checked after it is back."""
    return [one for one in datasets if all(retired.get(name, "") < last_run(one) for name in names_of(one))]


def point_of(key: str, part: Section) -> Document:
    """One run in a dataset's history."""
    return {
        "key": key,
        "status": status_of([part]),
        "counts": Counter(check.label for check in part.checks),
        "rows": part.rows if any(one.rows is not None for one in part.validations) else None,
    }


def trouble_of(part: Section) -> Document:
    """What is wrong with a dataset in one run, in names only."""
    wrong = part.having(*FAILING)
    muted = [check for check in wrong if check.muted]
    active = [check for check in wrong if not check.muted]
    # A warning on another column is not why the dataset fails.
    deciding = [check for check in active if check.label in FAILING] or active

    def links(checks: list[ResultGroup]) -> list[list[str]]:
        first: dict[str, str] = {}
        for check in checks:
            for column in columns_of(check) or [""]:
                first.setdefault(column, anchor(part.suite, part.asset, check.position))
        return [[column, place] for column, place in first.items()][:50]

    return {
        "asset": visible(part.asset, 120),
        "anchor": anchor(part.suite, part.asset),
        "problem": visible(next(problems(part), ""), 200),
        "columns": links(deciding),
        "muted": links(muted),
        "until": min((check.result.muted_until or "" for check in muted), default=None),
        "owners": sorted({visible(check.result.owner, 60) for check in deciding if check.result.owner})[:5],
    }


def find(datasets: Iterable[Document], wanted: Document) -> Document | None:
    def is_same(one: Document) -> bool:
        if (one["suite"], one["name"]) != (wanted["suite"], wanted["name"]):
            return False
        return all(one[part] == wanted[part] or None in (one[part], wanted[part]) for part in ("folder", "batch"))

    return max(filter(is_same, datasets), key=last_run, default=None)


def record(datasets: Sequence[Document], arrivals: Iterable[Document]) -> list[Document]:
    """The datasets, worst first, with more of their runs. An arrival is a dataset of which one run is known."""
    by_name: dict[tuple[str, str], list[Document]] = {}
    for dataset in datasets:
        by_name.setdefault((dataset["suite"], dataset["name"]), []).append(dataset)
    for arrival in arrivals:
        namesakes = by_name.setdefault((arrival["suite"], arrival["name"]), [])
        if known := find(namesakes, arrival):
            namesakes.remove(known)
        namesakes[:] = [
            *(one for one in namesakes if not _answers_for(arrival, one)),
            _merged(known or arrival, arrival),
        ]
    ordered = sorted((one for namesakes in by_name.values() for one in namesakes), key=_place, reverse=True)
    kept = (one for room, alike in _kinds(ordered) for one in alike[:room])
    return sorted(sorted(kept, key=_place, reverse=True), key=lambda one: _rank(one["points"][0]))


def is_crowded(datasets: Sequence[Document]) -> bool:
    """Whether some may have been dropped."""
    return any(len(alike) >= room for room, alike in _kinds(datasets))


def _kinds(datasets: Sequence[Document]) -> list[tuple[int, list[Document]]]:
    """Each kind has its own room, so that one-off names push out neither a failure nor a regular dataset."""
    of_suite = Counter(one["suite"] for one in datasets)
    kinds: dict[tuple[bool, bool], list[Document]] = {}
    for one in datasets:
        is_regular = len(one["points"]) > 1 or of_suite[one["suite"]] == 1
        kinds.setdefault((is_regular, bool(one["since"])), []).append(one)
    return [(MOST_REGULAR if is_regular else MOST_ONE_OFF, alike) for (is_regular, _), alike in kinds.items()]


def _answers_for(whole: Document, one: Document) -> bool:
    """A partition that failed when it was checked alone is settled by a later run that checks it among others."""
    is_part = one["batch"] in whole.get("covers", ()) and one["folder"] == whole["folder"]
    return bool(one["since"]) and is_part and last_run(one) < last_run(whole)


def _merged(known: Document, arrival: Document) -> Document:
    [point] = arrival["points"]
    # One run may check several days' files. The worst of them stands for it.
    by_key = {one["key"]: one for one in sorted([point, *known["points"]], key=_rank, reverse=True)}
    points = [by_key[key] for key in sorted(by_key, reverse=True)]
    is_latest = points[0]["key"] == point["key"] and points[0]["status"] == point["status"]
    good = max([known.get("good", ""), *(one["key"] for one in points if one["status"] not in FAILING)])
    streak = (key for key in (known.get("since"), *by_key) if key and key > good)
    fills_in = point["key"] not in (points[0]["key"], own_key(point["key"]))  # and so tells nothing of the rhythm
    hours = known.get("hours", []) if fills_in else sorted({*known.get("hours", ()), _hour(point["key"])})
    return {
        **{name: item for name, item in (arrival if is_latest else known).items() if name != "covers"},
        **{part: arrival[part] if known[part] is None else known[part] for part in ("folder", "batch")},
        "points": points[:TREND_RUNS],
        "good": good,
        "since": min(streak, default=None),
        # The browser works out the rhythm from these, since only it knows the present time.
        "hours": [hour for hour in hours[:-_RHYTHM_RUNS] if hour > hours[-1] - _RHYTHM_HOURS] + hours[-_RHYTHM_RUNS:],
        # A job that always stands for yesterday is not late for that.
        "lag": min(_hour(own_key(one["key"])) - _hour(one["key"]) for one in points),
    }


def _hour(key: str) -> int:
    return int(run_time(key).timestamp() // 3600)


def last_run(dataset: Document) -> str:
    return str(dataset["points"][0]["key"])


def _place(dataset: Document) -> tuple[str, ...]:
    return last_run(dataset), *(dataset[part] or "" for part in ("suite", "name", "folder", "batch"))


def _rank(point: Document) -> int:
    return _WORST_FIRST.index(point["status"])


# The small trend of each expectation: what it measured in a dataset's last runs.


def check_names(part: Section) -> dict[ResultGroup, str]:
    """What each expectation is known by from run to run, wherever it stands in the suite."""
    seen: Counter[str] = Counter()
    names = {}
    for check in sorted(part.checks, key=lambda check: check.position):
        subject = check.result.identity
        seen[subject] += 1
        names[check] = digest(f"{subject}{seen[subject]}", 8)
    return names


def marks_of(part: Section) -> Document:
    """For each expectation its label, what it measured, and the unit of that."""
    return {name: [check.label, *_measure(check)] for check, name in check_names(part).items()}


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
