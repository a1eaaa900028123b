"""The pages themselves. Each is one file, and only the search of older runs loads anything else."""

import base64
import hashlib
import json
import re
from collections.abc import Mapping
from datetime import UTC
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from prefect_dq.model.as_of import in_words
from prefect_dq.model.report import evidence, findings, requirements, sentences, text
from prefect_dq.model.report.findings import ResultGroup, Section, anchor
from prefect_dq.model.report.results import FOREIGN_KEY
from prefect_dq.model.suite import Document
from prefect_dq.outputs.docs import health, state
from prefect_dq.outputs.names import run_time

_RUN_ROW = re.compile(r'<a class="run" .*?</a>', re.DOTALL)


class Rule(NamedTuple):
    """An expectation on a run's page."""

    check: ResultGroup
    anchor: str
    trend: list[Document]


def render(template: str, page: str, **context: object) -> bytes:
    """`page` is the file's path in the site, from which its links to other pages are worked out."""
    html = _environment().get_template(f"{template}.html").render(root="../" * page.count("/"), **context)
    return html.encode(errors="backslashreplace")


def search_file(archive: bytes) -> bytes:
    """An archive's rows, for the home page. It is a script, since a page opened from a disk can load nothing else."""
    rows = "".join(_RUN_ROW.findall(archive.decode())).replace('<a class="run" href="../', '<a class="run" href="')
    return f"addArchived({json.dumps(rows)});".encode()


def rules(part: Section, past: Document) -> list[Rule]:
    """In reading order. Where one expectation is shown twice, its anchor leads to the worse."""
    names = {id(check.outcomes): name for check, name in health.check_names(part).items()}
    found: dict[str, Rule] = {}
    for check in part.having("failed", "errored", "skipped", "passed"):
        place = anchor(part.suite, part.asset, check.position)
        place += f"-{len(found)}" if place in found else ""
        found[place] = Rule(check, place, health.trend_of(past, names[id(check.outcomes)]))
    return list(found.values())


def found_lists(check: ResultGroup) -> list[tuple[str, int, str]]:
    """The long lists in what it found, other than its samples."""
    found = check.result.result
    mismatched = details.get("mismatched") if isinstance(details := found.get("details"), Mapping) else None
    lists = {"observed": found.get("observed_value"), "missing": found.get("partial_missing_list")}
    return state.long_lists({**lists, **(mismatched if isinstance(mismatched, Mapping) else {})})


def by_column(expectations: list[Document]) -> Mapping[str, list[Document]]:
    """An expectation stands under each of its columns. Those of the whole table come first."""
    filed: dict[str, list[Document]] = {}
    for expectation in expectations:
        for column in expectation["columns"] or [""]:
            filed.setdefault(column, []).append(expectation)
    return dict(sorted(filed.items()))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    style, script = ((files(__package__) / "templates" / name).read_text("utf-8") for name in ("site.css", "site.js"))
    environment.globals.update(
        style=Markup(style),
        script=Markup(script),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        anchor=anchor,
        FOREIGN_KEY=FOREIGN_KEY,
    )
    wording = (
        *(requirements.describe, sentences.problems, sentences.reading, sentences.set_aside),
        *(sentences.tally, sentences.verdict, evidence.explanation, evidence.sample_rows),
        *(evidence.same_rows, evidence.standing),
        *(findings.brief_finding, findings.finding, findings.trend, evidence.samples, findings.partition_name),
        *(text.counted, text.duration, text.visible, text.linked, run_time, rules, by_column, found_lists),
        *(state.run_page, state.suite_page, state.tagged, state.long_lists),
        *(health.columns_of, health.status_of, health.is_crowded, health.own_key, health.of_datasets),
    )
    environment.filters.update({function.__name__: function for function in wording})
    environment.filters.update(
        in_words=in_words,
        utc=lambda time: time.astimezone(UTC),
        number="{:,}".format,
        rounded=lambda number: text.value(text.rounded(number)),
        sentence_case=text.capitalised,
    )
    environment.tests.update(
        code=lambda part: isinstance(part, text.Code), link=lambda part: isinstance(part, text.Link)
    )
    return environment
