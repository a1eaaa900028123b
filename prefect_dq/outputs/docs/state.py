"""What the home page and the suite pages remember: bounded summaries, kept as JSON inside each page.

A page and its memory change in one atomic write, so concurrent runs cannot leave a stale page behind.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Self

from attrs import frozen

from prefect_dq.model.as_of import in_words
from prefect_dq.model.report import Report
from prefect_dq.model.report.findings import ResultGroup, Section, finding, sections
from prefect_dq.model.report.requirements import describe
from prefect_dq.model.report.sentences import tally
from prefect_dq.model.report.text import Code, Text, digest, slug, unstyled, values, visible
from prefect_dq.model.suite import Document
from prefect_dq.outputs.docs import health
from prefect_dq.outputs.names import lasting, run_key

HOME_RUNS, ARCHIVE_RUNS, SUITE_RUNS = 64, 128, 90

_SHORT_LIST, _LONGEST_LIST = 5, 2_000
_EMBEDDED = re.compile(rb'<script type="application/json" id="prefect-dq-state">(.*?)</script>', re.DOTALL)


def run_page(key: str) -> str:
    key = health.own_key(key)
    return f"runs/{key[:6]}/{key}.html"


def suite_page(suite: str) -> str:
    return f"suites/{slug(suite, 60)}-{digest(suite, 10)}.html"


def tagged(parts: Text) -> list[tuple[bool, str]]:
    """Text as JSON can hold it: each part, and whether it is a name or a value."""
    return [(isinstance(part, Code), str(part)) for part in parts]


def long_lists(lists: Mapping[str, object]) -> list[tuple[str, int, str]]:
    """The lists that a sentence cuts short: the name, the length and the items of each."""
    return [
        (visible(name, 60).replace("_", " "), len(items), unstyled(values(items, _LONGEST_LIST)))
        for name, items in lists.items()
        if isinstance(items, list | tuple) and len(items) > _SHORT_LIST
    ]


@frozen
class Addition:
    """What one run adds to the site."""

    report: Report
    key: str
    parts: list[Section]
    suites: dict[str, Document]  # for each suite's page, what it would remember of this run alone

    @classmethod
    def of(cls, report: Report) -> Self:
        key, parts = run_key(report), sections(report.validations)
        by_page: dict[str, list[Section]] = {}
        for part in parts:
            by_page.setdefault(suite_page(part.suite), []).append(part)
        suites = {page: _suite_summary(health.point_key(report), members) for page, members in by_page.items()}
        return cls(report, key, parts, suites)

    def is_in(self, suites: Mapping[str, Document]) -> bool:
        found = (page in suites and own["points"][0] in suites[page]["points"] for page, own in self.suites.items())
        return bool(self.suites) and all(found)

    def pasts(self, suites: Mapping[str, Document]) -> list[Document]:
        """Each part's dataset as it stood when this run ended."""

        def past(part: Section) -> Document:
            own = _dataset(key := health.point_key(self.report), part)
            known = health.find(suites.get(own["page"], {}).get("datasets", ()), own)
            earlier = [point for point in known["points"] if point["key"] < key] if known else []
            return health.thinned([{**own, "points": [*own["points"], *earlier][: health.TREND_RUNS]}])[0]

        return list(map(past, self.parts))


def embedded(page: bytes | None) -> Document | None:
    """The state in one of our pages. Other pages have none."""
    match = _EMBEDDED.search(page or b"")
    try:
        return dict(json.loads(match[1])) if match else None
    except ValueError:
        return None


# The home page.


def empty_home() -> Document:
    lists: Document = {"runs": [], "datasets": [], "archives": []}
    return {**lists, "columns": {}, "suites": {}, "totals": {}, "retired": {}, "earlier_site": None}


def add_to_home(home: Document, run: Addition) -> None:
    report, parts = run.report, run.parts
    # Runs mostly check the same columns, so each list is kept once.
    columns = " ".join(sorted({name for part in parts for check in part.checks for name in health.columns_of(check)}))
    home["columns"][digest(columns, 8)] = columns
    wrong = (check for part in parts for check in part.having(*health.FAILING) if not check.muted)
    row = {
        "key": run.key,
        "name": visible(report.name, 120),
        "run_name": visible(report.run_name, 120),
        **({"as_of": in_words(report.as_of)} if report.as_of else {}),
        "status": health.status_of(parts),
        "tally": tally(parts),
        "suites": list(dict.fromkeys(visible(part.suite, 120) for part in parts))[:20],
        "assets": list(dict.fromkeys(visible(part.asset, 120) for part in parts))[:20],
        "columns": digest(columns, 8),
        "wrong": list(dict.fromkeys(name for check in wrong for name in health.columns_of(check)))[:4],
    }
    home["runs"].append(row)
    home["totals"] = Counter(home["totals"]) + Counter(validation.status for validation in report.validations)
    arrivals = (_unmarked(dataset) for suite in run.suites.values() for dataset in suite["datasets"])
    home["datasets"] = health.record(home["datasets"], arrivals)


def take_archive(home: Document) -> tuple[str, list[Document]] | None:
    """Moves the oldest runs off a full home page. The archive is named by its content, so writers cannot clash."""
    if len(home["runs"]) < HOME_RUNS + ARCHIVE_RUNS:
        return None
    runs = [{**run, "names": home["columns"].get(run.get("columns"), "")} for run in home["runs"][:ARCHIVE_RUNS]]
    home["runs"] = home["runs"][ARCHIVE_RUNS:]
    used = {run.get("columns") for run in home["runs"]}
    home["columns"] = {name: columns for name, columns in home["columns"].items() if name in used}
    keys = sorted(run["key"] for run in runs)
    page = f"archive/{keys[0][:8]}-{digest(' '.join(keys))}.html"
    home["archives"].append({"page": page, "first": keys[0], "last": keys[-1]})
    return page, runs


def _unmarked(dataset: Document) -> Document:
    points = [{name: item for name, item in point.items() if name != "marks"} for point in dataset["points"]]
    return {**dataset, "points": points}


# A suite's page.


def add_to_suite(state: Document | None, summary: Document) -> Document:
    """The page shows the expectations of the newest run that reached them, in whichever order runs arrive."""
    earlier = state or {**summary, "datasets": []}
    by_key = {point["key"]: point for point in (*earlier["points"], *summary["points"])}
    return {
        **max(summary, earlier, key=lambda one: (bool(one["expectations"]), one["shown"])),
        "points": [by_key[key] for key in sorted(by_key, reverse=True)[:SUITE_RUNS]],
        "datasets": health.thinned(health.record(earlier["datasets"], summary["datasets"])),
    }


def _suite_summary(key: str, parts: Sequence[Section]) -> Document:
    point = {
        "key": key,
        "status": health.status_of(parts),
        "counts": Counter(check.label for part in parts for check in part.checks),
        "rows": sum(part.rows for part in parts),
        "assets": [visible(part.asset, 120) for part in parts[:3]],
        "tally": tally(parts),
    }
    shown = max(parts, key=lambda part: bool(part.checks))
    return {
        "name": visible(shown.suite, 200),
        "notes": shown.notes,
        "shown": key,
        "expectations": [_expectation(check, name) for check, name in health.check_names(shown).items()],
        "points": [point],
        "datasets": [_dataset(key, part) for part in parts],
    }


def _dataset(key: str, part: Section) -> Document:
    point = {**health.point_of(key, part), "marks": health.marks_of(part)}
    return {**health.identity(part), **health.trouble_of(part), "page": suite_page(part.suite), "points": [point]}


def _expectation(check: ResultGroup, name: str) -> Document:
    result = check.result
    return {
        "name": name,
        "columns": health.columns_of(check),
        "sentence": tagged(describe(result)),
        "finding": tagged(finding(check)),
        "severity": result.severity,
        "notes": result.notes,
        "lists": long_lists(result.kwargs),
        "owner": result.owner,
        "label": check.label,
    }


# The first release kept a history for each suite. Its pages turn into today's as runs are added.


def upgraded_home(home: Document, suite_at: Callable[[str], Document | None]) -> Document:
    home = empty_home() | home
    for page, listed in home["suites"].items():
        suite = suite_at(page) or _upgraded_suite({**listed, "points": listed["points"][:1], "expectations": []})
        known = [one for one in home["datasets"] if one["page"] != page]
        home["datasets"] = health.record([*known, *({**_unmarked(one), "page": page} for one in suite["datasets"])], ())
    return {**home, "suites": {}}


def suite_in(page: bytes | None) -> Document | None:
    suite = embedded(page)
    return _upgraded_suite(suite) if suite and "datasets" not in suite else suite


def _upgraded_suite(suite: Document) -> Document:
    expectations = [
        {**one, "name": f"e{number}", "columns": [one["column"]] if one["column"] else []}
        for number, one in enumerate(suite["expectations"])
    ]
    wrong = dict.fromkeys(one["column"] for one in expectations if one["label"] not in ("passed", "skipped"))

    def arrivals() -> Iterator[Document]:
        for age, point in enumerate(suite["points"]):
            # A run of several assets has one status and one count of rows for them all.
            own = {name: point[name] for name in ("key", "status", "counts")}
            own["rows"] = point["rows"] if len(point["assets"]) == 1 else None
            for number, asset in enumerate(point["assets"]):
                names = {"suite": suite["name"], "name": lasting(asset), "folder": None, "batch": None, "asset": asset}
                columns = [[column, ""] for column in wrong if age == number == 0]
                yield {**names, "page": suite_page(suite["name"]), "columns": columns, "points": [own]}

    datasets = health.record((), arrivals())
    return {**suite, "shown": suite["points"][0]["key"], "expectations": expectations, "datasets": datasets}
