"""A run's verdict, counts and failures in sentences, for every output."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from prefect_dq.model.as_of import in_words
from prefect_dq.model.report.evidence import concentration
from prefect_dq.model.report.findings import ResultGroup, Section, row_count, sections, trend, unlike, value_counts
from prefect_dq.model.report.relations import mismatch
from prefect_dq.model.report.requirements import subject, title
from prefect_dq.model.report.results import PIPELINE, RECONCILIATION, RunResults
from prefect_dq.model.report.text import Code, Text, counted, prose, text, unstyled, visible

LONGEST_MESSAGE = 2_000
_LONGEST_BRIEF = 230  # pytest cuts the middle out of a longer repr
_VERDICTS = {"passed": "passed", "warned": "passed with warnings", "failed": "failed", "errored": "errored"}


def verdict(report: RunResults) -> str:
    return f"{visible(report.name, 200)}{_as_of(report)} {_VERDICTS[report.status]}"


def _as_of(report: RunResults) -> str:
    """A verdict on another time must not be taken for one on the present."""
    times = sorted(one.as_of for one in report.validations if one.as_of)
    partly = " partly" * any(one.results and not one.as_of for one in report.validations)
    return f"{partly} as of {' to '.join(dict.fromkeys(map(in_words, (times[0], times[-1]))))}" if times else ""


def tally(parts: Sequence[Section], checked_earlier: int = 0) -> str:
    """Counts of expectations, rows and batches. An expectation counts once, however many partitions it ran on."""
    if checked_earlier:
        return f"{tally(parts) if parts else 'nothing new'}; {counted(checked_earlier, 'file')} checked earlier"
    checks = [check for part in parts for check in part.checks]
    statuses = Counter("muted" if one.muted else one.status for check in checks for one in check.sides)
    lead = next((status for status in ("failed", "errored") if statuses[status]), "passed")
    others = [other for other in ("errored", "muted", "skipped") if statuses[other] and other != lead]
    counts = [f"{statuses[lead]:,} of {counted(len(checks), 'expectation')} {lead}"]
    words = (
        ", ".join(counts + [f"{statuses[other]:,} {other}" for other in others]) if checks else "nothing was checked"
    )
    if len(parts) == 1 and any(validation.rows is not None for validation in parts[0].validations):
        rows = counted(parts[0].rows, "row")
        # "Failed on 978 rows" would read as 978 bad rows.
        words += f" on {rows}" if statuses.keys() <= {"passed"} else f"; {rows} checked"
    batches = {noun: verdicts for noun, verdicts in _batches(parts).items() if len(verdicts) > 1}
    if bad := [f"{sum(some):,} of {len(some):,} {noun}" for noun, some in batches.items() if any(some)]:
        return f"{words}; {' and '.join(bad)} did not pass"
    sizes = " and ".join(f"{len(some):,} {noun}" for noun, some in batches.items())
    return f"{words} in {sizes}" if sizes else words


def _batches(parts: Sequence[Section]) -> dict[str, list[bool]]:
    """Whether each dataset and each partition went wrong. One that several suites checked counts once."""
    datasets: dict[str, bool] = {}
    partitions: dict[tuple[str, str], bool] = {}
    for part in parts:
        for validation in part.validations if part.asset != PIPELINE else ():
            is_bad = not validation.success
            datasets[part.asset] = datasets.get(part.asset) or is_bad
            if len(part.validations) > 1:
                key = part.asset, repr((validation.identifiers, validation.source, validation.as_of))
                partitions[key] = partitions.get(key) or is_bad
    return {"datasets": list(datasets.values()), "partitions": list(partitions.values())}


def headline(report: RunResults) -> str:
    """One line of verdict and counts, free of cell values."""
    return f"{verdict(report)}: {tally(sections(report.validations), report.checked_earlier)}"


def in_brief(report: RunResults) -> str:
    """The name, the status and as many of the failures as fit in a short line, free of cell values."""
    words = f"{visible(report.name, 60)!r}{_as_of(report)} {report.status}"
    if report.success:
        return words
    parts = sections(report.validations)
    failures = [problem for part in parts for problem in problems(part)]
    checks = (check for part in parts for check in part.having("failed", "errored"))
    failures += [subject(check.result) for check in checks if not check.muted]
    for number, failure in enumerate(failures):
        longer = f"{words}{', ' if number else ': '}{visible(failure, 120)}"
        if len(longer) > _LONGEST_BRIEF - 20:
            return f"{words} and {len(failures) - number:,} more"
        words = longer
    return words


def failure_message(report: RunResults) -> str:
    """The headline and what went wrong, for exceptions, logs and messages: names and counts, never values."""
    parts = sections(report.validations)
    lines = [f"{verdict(report)}: {tally(parts, report.checked_earlier)}"]
    room = LONGEST_MESSAGE - len(lines[0]) - 40
    for line in _complaints(parts):
        if (room := room - len(line) - 3) < 0:
            total = sum(len(part.problems) + len(part.having("failed", "errored")) for part in parts)
            lines.append(f"and {total - len(lines) + 1:,} more")
            break
        lines.append(line)
    return "\n- ".join(lines)


def set_aside(report: RunResults, with_place: bool = True) -> list[Text]:
    """What became of the bad rows of each `split_rows`."""
    whole = report.quarantine
    return [
        text(
            f"{visible(part.name, 120)}: " if part.name else "",
            row_count(part.bad_rows, part.total_rows),
            " are bad, and could not be written to the quarantine" if part.lost else " set aside",
            text(" in ", Code(visible(part.url, 1_000))) if part.url and with_place else "",
        )
        for part in ((whole.parts or (whole,)) if whole else ())
    ]


def problems(part: Section) -> Iterator[str]:
    """What is wrong beyond the results, each thing once."""
    total = len(part.validations)
    for problem, times in part.problems.items():
        yield prose(problem) + (f" ({times:,} of {total:,} partitions)" if total > 1 else "")


def reading(part: Section, most: int = 10) -> list[Text]:
    """What the readers left out or reinterpreted, each thing once."""
    total = sum(one.rows != 0 or bool(one.reading) for one in part.validations)
    sentences = [
        text(_with_code(prose(sentence)), f" ({times:,} of {total:,} partitions)" if times < total else "")
        for sentence, times in part.reading.most_common(most)
    ]
    more = len(part.reading) - most
    return sentences + ([text(f"The report's JSON has {more:,} more such notes.")] if more > 0 else [])


def _with_code(sentence: str) -> Text:
    return text(*(Code(piece) if place % 2 else piece for place, piece in enumerate(re.split("`([^`]+)`", sentence))))


def _complaints(parts: Sequence[Section]) -> Iterator[str]:
    for part in parts:
        place = f"{visible(part.suite, 80)} on {visible(part.asset, 80)}: " if len(parts) > 1 else ""
        yield from (place + problem for problem in problems(part))
        yield from (place + complaint(check) for check in part.having("failed", "errored"))


def complaint(check: ResultGroup) -> str:
    """One line on a failure or an error: its title, its counts and the columns that explain it, but no cell's value."""
    result = check.result
    words = f"{title(result)}: {check.status}"
    if check.label != check.status:
        words += f" (muted until {prose(result.muted_until, 40)})" if check.muted else f" ({check.label})"
    if len(check.outcomes) > 1:
        words += f" in {len(check.deciding):,} of {len(check.outcomes):,} partitions"
    if check.status == "errored":
        return f"{words}. {prose(result.error, 400)}" if result.error else words
    if result.type == RECONCILIATION:
        counts = visible(unstyled(mismatch(check.results)), 400)
    elif past := trend(check.worst_first[0][1]):
        counts = unlike(past.why)
    else:
        counts = f"{row_count(*check.unexpected)} unexpected" if check.unexpected else value_counts(check)
    return ", ".join(filter(None, (words, counts, concentration(check))))
