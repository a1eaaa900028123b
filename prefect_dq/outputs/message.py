"""The message about a run: what failed, where and since when, in text that no service takes for markup."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from itertools import groupby, islice

from attrs import evolve, frozen

from prefect_dq.model.as_of import in_words
from prefect_dq.model.report import Report, Result, RunStatus, Severity, Validation, worst
from prefect_dq.model.report.evidence import age, explanation, samples
from prefect_dq.model.report.findings import ResultGroup, Section, anchor, finding, sections
from prefect_dq.model.report.sentences import complaint, problems, set_aside, tally, verdict
from prefect_dq.model.report.text import capitalised, prose, unstyled, visible
from prefect_dq.outputs.names import day_of, is_a_date, lasting

REST = "*"  # stands for no owner, and for each owner that `notify` does not name
LONGEST_BODY = 4_000  # as Slack advises. It is within the limits of Teams, Opsgenie and SNS too.
_SHORTEST_SUBJECT = 30
_MOST_LINES, _MOST_BATCHES, _MOST_PAGES, _MOST_SPANS = 200, 3, 4, 20
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]+)?")

# A block does not say which markup its service reads, so the text is made inert for all of them.
_LOOKALIKES = str.maketrans("<>*`~", "‹›∗ʼ∼")
_ACTIVE = re.compile(
    r"""
      @                       # a mention or an address
    | \](?=[(\[]) | \|(?=\|)  # a link; a spoiler
    | https?:(?=//) | www(?=\.)
    | &(?=\#?\w+;)            # an HTML entity
    | \{(?=\{)                # a placeholder, which a webhook block would fill with its secrets
    | =(?=\?)                 # an encoded word in a mail header
    """,
    re.VERBOSE | re.IGNORECASE,
)
_EMPHASIS = re.compile(r"(?<!\w)_+(?=\w[^\n]*_(?!\w))")
_ZERO_WIDTH_SPACE = "\u200b"


@frozen
class Audience:
    """Whose failures a message is about: some of the `named` owners. If none is named, the rest is everything."""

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


@frozen
class Message:
    """One summary, which every service gets. `report` has the verdict on its readers' share of the run."""

    report: Report
    subject: str  # one line
    summary: str
    links: Mapping[str, str]  # label to URL

    @property
    def body(self) -> str:
        links = "\n".join(f"{label}: {url}" for label, url in self.links.items())
        return f"{self.summary}\n\n{links}".strip()

    def fitted(self, fits: Callable[["Message"], bool]) -> "Message":
        """The fullest form that fits. The last to go are the first failure, the verdict and the first link."""
        return next(filter(fits, self._forms()), evolve(self, summary=self.report.status, links={}))

    def _forms(self) -> Iterator["Message"]:
        lines = self.summary[:LONGEST_BODY].splitlines()
        cuts = (count for count in range(len(lines) - 1, 1, -1) if lines[count - 1].startswith("- "))
        summaries = [self.summary, *("\n".join([*lines[:count], "- and more"]) for count in cuts)]
        first_link = dict([*self.links.items()][:1])
        for links in (self.links, first_link):
            yield from (evolve(self, summary=summary, links=links) for summary in summaries)
        for length in range(len(summaries[-1]) - 1, len(lines[0]) + _SHORTEST_SUBJECT, -_SHORTEST_SUBJECT):
            yield evolve(self, summary=f"{summaries[-1][:length]}...", links=first_link)
        yield evolve(self, summary=lines[0], links=first_link)
        for links in (first_link, {}):
            for length in range(max(len(self.subject), _SHORTEST_SUBJECT), _SHORTEST_SUBJECT - 1, -1):
                subject = shortened(self.subject, length)
                yield evolve(self, subject=subject, summary="" if links else self.report.status, links=links)


def shortened(subject: str, length: int) -> str:
    """Cut in the middle, since a subject ends with the verdict."""
    if len(subject) <= length:
        return subject
    end = min(len(" passed with warnings"), length - 3)
    return f"{subject[: length - end - 3]}...{subject[len(subject) - end :]}"


@frozen(eq=False)
class _Trouble:
    """A line of the message: a problem of the whole batch, or a check that was not met."""

    part: Section
    cause: str | ResultGroup

    @property
    def batches(self) -> list[Validation]:
        if isinstance(self.cause, str):
            return [one for one in self.part.validations if one.problem and self.cause.startswith(prose(one.problem))]
        return [validation for validation, _ in self.cause.worst_first]

    def is_minor(self, report: Report) -> bool:
        if isinstance(self.cause, str) or self.cause.status == "errored":
            return self.part.status == "warned"
        return not self.cause.result.is_severe(self.batches[0].fail_on or report.fail_on)


def message_of(whole: Report, audience: Audience = EVERYONE, values: bool = False, was_bad: bool = False) -> Message:
    """Without `values`, it holds no cell's value but a partition's date. `was_bad` lets it tell of a recovery."""
    own = audience.share(whole)
    share = list(map(_like_other_days, own)) if _is_backfill(whole.validations) else own
    assets = {id(merged): one.asset for merged, one in zip(share, own, strict=True)}
    parts = [
        evolve(part, checks=[check for check in part.checks if audience.hears(check.result.owner)])
        for part in sections(share)
    ]
    report = evolve(whole, validations=tuple(own) or (Validation("", "", {}, None, "passed", ()),))
    if not all(map(audience.hears_all, whole.validations)):
        owners = ", ".join(sorted(audience.owners - {REST})) or "the rest"
        report = evolve(report, name=f"{visible(whole.name, 130)} ({visible(owners, 60)})")
    checks = [(part, check) for part in parts for check in part.having("failed", "errored")]
    found = [_Trouble(part, problem) for part in parts for problem in problems(part)]
    found += [_Trouble(part, check) for part, check in checks if not check.muted]
    # What stopped the run comes first, as a message is cut from its end.
    places = {id(part): place for place, part in enumerate(parts)}
    troubles = sorted(found, key=lambda one: (one.is_minor(report), places[id(one.part)]))[:_MOST_LINES]
    counts = f": {tally(parts, report.checked_earlier)}" if parts or report.checked_earlier else ""
    lines = [
        f"{verdict(report)}{counts} (run {visible(whole.run_name, 80)})",
        *_lines(troubles, whole, values),
        *(_heading(part, part.validations, values) for part in parts[:_MOST_LINES] if not troubles),
        *map(unstyled, set_aside(whole, with_place=False)),
        *(["Checks of other owners did not pass."] if report.success and not whole.success else []),
    ]
    is_recovery = was_bad and report.success and not any(check.muted for _, check in checks)
    return Message(
        report,
        subject=_inert(("Recovered: " if is_recovery else "") + verdict(report)),
        summary=_inert("\n".join(lines)),
        links=_links(whole, troubles, assets),
    ).fitted(lambda message: len(message.body) <= LONGEST_BODY)


def _is_backfill(batches: Sequence[Validation]) -> bool:
    return len({one.as_of for one in batches if one.results or one.as_of}) > 1


def _like_other_days(batch: Validation) -> Validation:
    """Without the date in its name and the values of its parameters, so that a failure is told once for all days."""
    return evolve(batch, asset=lasting(batch.asset), results=tuple(result.public() for result in batch.results))


def _lines(troubles: Sequence[_Trouble], whole: Report, values: bool) -> Iterator[str]:
    is_backfill = _is_backfill(whole.validations)
    for part, same_dataset in groupby(troubles, key=lambda trouble: trouble.part):
        together = list(same_dataset)
        yield _heading(part, [batch for trouble in together for batch in trouble.batches], values)
        for trouble in together:
            cause, days = trouble.cause, _days(trouble, is_backfill)
            words = cause if isinstance(cause, str) else _failure(cause, whole.started_at, values)
            yield f"- {words.removesuffix('.')}. {days}." if days else f"- {words}"


def _days(trouble: _Trouble, is_backfill: bool) -> str:
    """When it went wrong, if the heading cannot tell."""
    if is_backfill and any(one.as_of for one in trouble.part.validations):
        times = sorted({one.as_of for one in trouble.batches if one.as_of})
        now = ["now"] * any(not one.as_of for one in trouble.batches)
        return f"As of {_spans([*dict.fromkeys(map(in_words, times)), *now])}"
    days = {day for one in trouble.batches if (day := day_of(_public_identifiers(one)))}
    is_daily = len(days) > _MOST_BATCHES and any(day.day > 1 for day in days)
    return f"Days: {_spans(sorted(map(str, days)))}" if is_daily else ""


def _spans(times: Sequence[str]) -> str:
    """Days in a row are given by the first and the last."""
    spans: list[list[str]] = []
    for time in times:
        if spans and time == _day_after(spans[-1][-1]):
            spans[-1].append(time)
        else:
            spans.append([time])
    shown = ", ".join(" to ".join(dict.fromkeys((span[0], span[-1]))) for span in spans[:_MOST_SPANS])
    return shown + (f" and {more:,} more" if (more := sum(map(len, spans[_MOST_SPANS:]))) else "")


def _day_after(time: str) -> str | None:
    return None if " " in time else str(date.fromisoformat(time) + timedelta(days=1))


def _public_identifiers(batch: Validation) -> Mapping[str, object]:
    """The identifiers that may be shown without `values`: dates, and those that come from no cell."""
    return {
        name: part
        for name, part in batch.identifiers.items()
        if name not in batch.identifier_columns
        or (is_a_date(name, part) if isinstance(part, int) else _ISO_TIME.fullmatch(str(part)))
    }


def _heading(part: Section, batches: Sequence[Validation], values: bool) -> str:
    # A table's first days wait for a history, and must not crowd out the one that failed.
    failed_first = sorted(batches, key=lambda batch: batch.status == "warned")
    names = list(dict.fromkeys(filter(None, (_batch_name(batch, values) for batch in failed_first))))
    more = f" and {len(names) - _MOST_BATCHES:,} more" if len(names) > _MOST_BATCHES else ""
    sources = {one.source for one in batches}
    where = [_file_name(*sources) if len(sources) == 1 else "", "; ".join(names[:_MOST_BATCHES]) + more]
    shown = ", ".join(words for words in where if words and words != part.asset)
    return f"{visible(part.suite, 80)} on {visible(part.asset, 80)}{f' ({shown})' if shown else ''}"


def _file_name(source: str | None) -> str:
    """The end of an address, which is where a date or a file's name is. Any other source is named by its asset."""
    is_a_path = source and re.match(r"/|[A-Za-z]:[/\\]|\w+://", source)
    return visible("/".join(re.split(r"[/\\]", source.rstrip("/"))[-2:]), 120) if source and is_a_path else ""


def _batch_name(batch: Validation, values: bool) -> str:
    allowed = batch.identifiers if values else _public_identifiers(batch)
    shown = {name: "null" if part is None else part for name, part in allowed.items()}
    if shown.keys() >= {"year", "month", "day"} and (day := day_of(shown)):
        shown = {"day": day} | {name: part for name, part in shown.items() if name not in ("year", "month", "day")}
    return visible(", ".join(f"{name}={part}" for name, part in shown.items()), 120)


def _failure(check: ResultGroup, started_at: datetime, values: bool) -> str:
    owner = check.result.owner
    # Bad days that lie apart have no one start.
    since = "" if _is_backfill([batch for batch, _ in check.outcomes]) else age(check, started_at)
    sentences = [complaint(check), since.capitalize(), f"Owner: {prose(owner, 100)}" if owner else ""]
    if values and check.status == "failed":
        found = "" if check.unexpected else unstyled(finding(check))
        shown = "; ".join(map(unstyled, samples(check)))
        extras = (capitalised(found), unstyled(explanation(check)), shown and f"Samples: {shown}")
        sentences += [visible(words, 300) for words in extras]
    return " ".join(f"{sentence.removesuffix('.')}." for sentence in sentences if sentence)


def _links(report: Report, troubles: Sequence[_Trouble], assets: Mapping[int, str]) -> dict[str, str]:
    """The first failure on each page, of which a gate has one for each check. `assets` are by a batch's id."""
    pages: dict[str, tuple[str, str]] = {}
    for trouble in troubles:
        part, position = trouble.part, None if isinstance(trouble.cause, str) else trouble.cause.position
        if page := trouble.batches[0].docs_url or report.docs_url:
            label = _inert(f"Data Docs of {visible(part.suite, 40)} on {visible(part.asset, 40)}")
            url = f"{page}#{anchor(part.suite, assets[id(trouble.batches[0])], position)}"
            pages.setdefault(page, (label if pages else "Data Docs", url))
    links = dict(islice(pages.values(), _MOST_PAGES)) or {"Data Docs": report.docs_url or ""}
    return {label: url for label, url in (links | {"Flow run": report.flow_run_url or ""}).items() if url}


def _inert(words: str) -> str:
    """Text that reads the same to a person, and that no service takes for markup or a mention."""
    words = words.replace(" <= ", " ≤ ").replace(" >= ", " ≥ ").translate(_LOOKALIKES)
    unstyled = _EMPHASIS.sub(lambda match: "ˍ" * len(match[0]), words)
    return _ACTIVE.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", unstyled)
