"""What a backtest found, as plain data and in words. Nothing here holds a value of a sensitive column."""

import json
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Literal, NamedTuple

from attrs import asdict, frozen

from prefect_dq.model.report import RunStatus, markdown
from prefect_dq.model.report.text import Code, Text, counted, join, listed, name, text, value, visible
from prefect_dq.model.suite import Document

_SHOWN_PARTITIONS, _SHOWN_SEGMENTS = 3, 2
_TABLE_BYTES = 45_000


@frozen
class Alarm:
    """One expectation that did not pass in the replay, or with no `position`, a problem of whole partitions."""

    status: RunStatus
    position: int | None  # in the suite, from 0
    expectation: str | None
    reason: str | None
    partitions: tuple[str, ...] = ()


@frozen
class Planted:
    """`warned` is a miss that the suite noticed, by an expectation that is muted or less severe than `fail_on`."""

    fault: str
    columns: tuple[str, ...]
    segment: Document | None  # its column and value
    partition: str
    status: Literal["caught", "warned", "missed"]
    suggestion: Document | None = None


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Text]]


@frozen(repr=False)
class Backtest:
    """How a suite did on past partitions, and on faults that were planted in some of those that passed."""

    name: str
    seed: int
    partitions: int  # on which anything was judged
    passed: int
    alarms: tuple[Alarm, ...]
    faults: tuple[Planted, ...] = ()
    untried: tuple[str, ...] = ()  # the expectations that cannot run on a copy of a partition
    problem: str | None = None  # why the figures cannot be relied on

    @property
    def caught(self) -> float:
        """The share of the planted faults that failed the suite. It is 0 if none could be planted."""
        return (len(self.faults) - len(self.misses)) / len(self.faults) if self.faults else 0.0

    @property
    def false_alarm_rate(self) -> float:
        """The share of the partitions that failed or errored. It is 1 if none was judged."""
        return (self.partitions - self.passed) / self.partitions if self.partitions else 1.0

    @property
    def false_alarms(self) -> list[Alarm]:
        return [alarm for alarm in self.alarms if alarm.status == "failed"]

    @property
    def misses(self) -> list[Planted]:
        return [fault for fault in self.faults if fault.status != "caught"]

    @property
    def suggestions(self) -> list[Document]:
        """The expectations to add, each once."""
        return deepcopy([*{repr(one.suggestion): one.suggestion for one in self.faults if one.suggestion}.values()])

    def to_dict(self) -> Document:
        """The backtest as JSON values."""
        totals = {"caught": self.caught, "false_alarm_rate": self.false_alarm_rate, "suggestions": self.suggestions}
        document: Document = json.loads(json.dumps(totals | asdict(self)))
        return document

    def to_markdown(self) -> str:
        """The text of the Prefect artifact."""
        blocks = [f"## Backtest of {markdown.inline((name(self.name),))}", f"**{markdown.escape(self.headline())}**"]
        for table in (*self.tables(), self.table_of_misses()):
            if table.rows:
                cells = (list(map(markdown.inline, row)) for row in table.rows)
                blocks += [f"### {table.title}", markdown.table(table.header, cells, len(table.rows), _TABLE_BYTES)]
        return "\n\n".join([*blocks, markdown.escape(self.footnote())]) + "\n"

    def headline(self) -> str:
        failed = f"{self.partitions - self.passed:,} of {counted(self.partitions, 'past partition')} did not pass."
        caught = f"It caught {_of([fault.status == 'caught' for fault in self.faults])} planted faults."
        return " ".join(filter(None, [self.problem, failed, caught if self.faults else None]))

    def footnote(self) -> str:
        spoilt = counted(len({fault.partition for fault in self.faults}), "partition")
        planted = f"Faults were planted in {spoilt}, with seed {self.seed}." if self.faults else "No fault was planted."
        if not self.misses:
            return planted
        mended = sum(miss.suggestion is not None for miss in self.misses)
        return (
            f"{planted} {counted(len(self.suggestions), 'more expectation')} would catch {mended:,} of the "
            f"{len(self.misses):,} missed, and fail no partition that passed."
        )

    def tables(self) -> Iterator[Table]:
        for status, title in (("errored", "Errors"), ("failed", "False alarms"), ("warned", "Warnings")):
            alarms = [_alarm_row(alarm) for alarm in self.alarms if alarm.status == status]
            yield Table(title, ("Expectation", "Times", "Partitions"), alarms)
        rows = []
        for kind in sorted({fault.fault for fault in self.faults}):
            alike = [fault for fault in self.faults if fault.fault == kind]
            whole = [fault.status == "caught" for fault in alike if not fault.segment]
            part = [fault.status == "caught" for fault in alike if fault.segment]
            rows.append([text(kind), text(_of(whole)), text(_of(part))])
        yield Table("Faults caught", ("Fault", "In the whole batch", "In one segment"), rows)
        yield Table("Not tried on faults", ("Expectation",), [[text(one)] for one in self.untried])

    def table_of_misses(self) -> Table:
        """By column, with a row for each expectation to add, and last one for the faults that have none."""
        groups: dict[tuple[str, str], list[Planted]] = {}
        for miss in self.misses:
            remedy = json.dumps(miss.suggestion, ensure_ascii=False) if miss.suggestion else ""
            groups.setdefault((miss.columns[0] if miss.columns else "", remedy), []).append(miss)
        ordered = sorted(groups.items(), key=lambda group: (group[0][0], not group[0][1], -len(group[1])))
        rows = [
            [text(name(column) if column else "(rows)"), _missed(misses), text(_as_code(remedy) or "None found.")]
            for (column, remedy), misses in ordered
        ]
        return Table("Misses", ("Column", "Missed", "Would be caught by"), rows)

    def __repr__(self) -> str:
        return f"<Backtest of {visible(self.name)}: {self.headline()}>"

    def _repr_markdown_(self) -> str:
        return self.to_markdown()


def _of(caught: Sequence[bool]) -> str:
    """Rounded down, so that a share never looks as if it met a threshold that it missed."""
    return f"{sum(caught):,} of {len(caught):,} ({100 * sum(caught) // len(caught)}%)" if caught else "none planted"


def _alarm_row(alarm: Alarm) -> list[Text]:
    shown = join("; ", alarm.partitions[:_SHOWN_PARTITIONS])
    more = len(alarm.partitions) - _SHOWN_PARTITIONS
    what = join(": ", [alarm.expectation or "", alarm.reason or ""])
    return [what, text(f"{len(alarm.partitions):,}"), text(shown, f" and {more:,} more" if more > 0 else "")]


def _missed(misses: Sequence[Planted]) -> Text:
    """Faults that were missed in the same places are named together."""
    places: dict[Text, dict[Text, None]] = {}
    for miss in misses:
        other = text(" with ", name(miss.columns[1])) if len(miss.columns) > 1 else ()
        fault = text(miss.fault, other, " (only warned of)" if miss.status == "warned" else "")
        segment = miss.segment and text(name(miss.segment["column"]), " = ", value(miss.segment["value"]))
        places.setdefault(fault, {})[segment or ()] = None
    together: dict[Text, list[Text]] = {}
    for fault, segments in places.items():
        where = text(" where ", listed(list(segments)[:_SHOWN_SEGMENTS], len(segments)))
        together.setdefault(text(" in the whole batch") if () in segments else where, []).append(fault)
    return join("; ", (text(join(", ", faults), where) for where, faults in together.items()))


def _as_code(document: str) -> Code:
    """Invisible characters as JSON spells them, so that the line is safe to print and can still be pasted."""
    return Code("".join(one if one.isprintable() else json.dumps(one)[1:-1] for one in document))
