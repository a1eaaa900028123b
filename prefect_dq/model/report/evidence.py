"""What is shown beside a failure: where its bad rows are, samples of them, and its age, owner and mute."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain, islice, repeat

from attrs import evolve, frozen

from prefect_dq.model.as_of import stands_for
from prefect_dq.model.report.findings import ResultGroup, partition_name, row_count
from prefect_dq.model.report.relations import differences, orphans
from prefect_dq.model.report.requirements import describe
from prefect_dq.model.report.results import (
    FILE,
    FOREIGN_KEY,
    INDEX,
    LINE,
    RECONCILIATION,
    ROW,
    Result,
    Segment,
    Validation,
)
from prefect_dq.model.report.text import (
    Code,
    Text,
    capitalised,
    counted,
    join,
    linked,
    listed,
    name,
    prose,
    text,
    value,
    visible,
)

# Text that cannot be taken for a number, a null or the rest of the sentence needs no quotes.
_BARE = re.compile(r"(?!(?:null|true|false|nan|inf|infinity)$)[^\W\d][\w-]{0,59}", re.IGNORECASE)
_MOST_OTHERS = 3
_ROWS, _MOST_ROWS = 5, 200
_PARTITION, _VALUE = "(partition)", "(value)"
_TITLES = {_PARTITION: "Partition", FILE: "File", LINE: "Line", ROW: "Row", INDEX: "Index", _VALUE: "Value"}

Row = Mapping[str, object]


# Where the bad rows are.


def explanation(check: ResultGroup) -> Text:
    """A sentence such as "All 306 are in `origin = LGA`, where every row fails." It shows cell values."""
    if not (outcomes := _explained_alike(check)):
        return ()
    segments = _added_up([result for _, result in outcomes])
    inside, rows = sum(one.unexpected_count for one in segments), sum(one.rows for one in segments)
    bad = sum(map(_bad_rows, (result for _, result in outcomes)))
    scope = _scope(check, outcomes)
    amount = f"{'all' if scope else 'All'} {bad:,}" if inside == bad else f"{inside:,} of the {bad:,}"
    places = (text(_place(one.where), f" ({one.unexpected_count:,})" if len(segments) > 1 else "") for one in segments)
    rate = "every row fails" if inside == rows else f"{row_count(inside, rows)} fail"
    return text(scope, f"{amount} are in ", join(" or ", places), f", where {rate}.")


def concentration(check: ResultGroup) -> str:
    """Such as "concentrated by origin". It names only columns, so it is fit for messages, logs and exceptions."""
    segments = (segment for _, result in _explained_alike(check) for segment in result.segments)
    columns = dict.fromkeys(column for segment in segments for column in segment.where)
    shown = ("file" if column == FILE else visible(column, 60) for column in columns)
    return f"concentrated by {' and '.join(shown)}" if columns else ""


def _explained_alike(check: ResultGroup) -> list[tuple[Validation, Result]]:
    """The partitions that share the explanation with the most bad rows. Only their counts can be added up."""
    alike: dict[frozenset[str], list[tuple[Validation, Result]]] = {}
    for validation, result in check.deciding:
        if result.segments:
            alike.setdefault(frozenset(map(_key, result.segments)), []).append((validation, result))
    return max(alike.values(), key=lambda outcomes: sum(_bad_rows(result) for _, result in outcomes), default=[])


def _key(segment: Segment) -> str:
    return repr(sorted(segment.where.items()))


def _bad_rows(result: Result) -> int:
    return int(result.result.get("unexpected_count") or sum(one.unexpected_count for one in result.segments))


def _added_up(results: Sequence[Result]) -> list[Segment]:
    totals: dict[str, Segment] = {}
    for one in (segment for result in results for segment in result.segments):
        sum_ = totals.get(_key(one), Segment(one.where, 0, 0))
        totals[_key(one)] = evolve(
            sum_, unexpected_count=sum_.unexpected_count + one.unexpected_count, rows=sum_.rows + one.rows
        )
    return list(totals.values())


def _scope(check: ResultGroup, explained: Sequence[tuple[Validation, Result]]) -> Text:
    """The counts say nothing of the same segment in other partitions, so the sentence names its own."""
    if len(check.outcomes) == 1:
        return ()
    if len(explained) == 1:
        return text("In ", name(partition_name(explained[0][0])), ", ")
    some = f"{len(explained):,} of " if len(explained) < len(check.deciding) else ""
    return (f"In {some}the {len(check.deciding):,} failing partitions, ",)


def _place(where: Mapping[str, object]) -> Text:
    rows = " and ".join(_condition(name(column), held) for column, held in where.items() if column != FILE)
    file = text("the file ", name(where[FILE])) if FILE in where else ()
    return join(" in ", (Code(rows), file))


def _condition(column: str, held: object) -> str:
    match held:
        case None:
            return f"{column} is null"
        case {"not": None}:
            return f"{column} is not null"
        case {"day": day}:
            return f"{column} on {visible(day, 40)}"
        case {"from": low, "below": high}:
            return f"{value(low)} <= {column} < {value(high)}"
        case {"from": low}:
            return f"{column} >= {value(low)}"
        case {"below": high}:
            return f"{column} < {value(high)}"
    return f"{column} = {held if isinstance(held, str) and _BARE.fullmatch(held) else value(held)}"


# The bad values, and a few bad rows with the key or line by which each can be found. These show cell values.


def samples(check: ResultGroup, most: int = 5) -> list[Text]:
    """Lines that show what broke the expectation."""
    if check.result.type == RECONCILIATION:
        several = len(check.outcomes) > 1
        return differences([(partition_name(one) if several else "", result) for one, result in check.deciding], most)
    commonest = orphans(check.results, most) if check.result.type == FOREIGN_KEY else ()
    return [line] if (line := commonest or _distinct_offenders(check, most)) else []


def _distinct_offenders(check: ResultGroup, most: int) -> Text:
    distinct: dict[str, None] = {}
    for item in islice((item for _, result in check.outcomes for item in _offenders(result)), 500):
        distinct[value(item)] = None
        if len(distinct) > most:
            return text(join(", ", list(distinct)[:most]), ", …")
    return join(", ", distinct)


def _offenders(result: Result) -> Iterator[object]:
    found = result.result
    listed = found.get("partial_unexpected_list") or found.get("unexpected_list")
    if isinstance(listed, list | tuple) and result.type != "expect_column_values_to_not_be_null":
        yield from listed[:50]


@frozen
class SampleRows:
    """A title is a `Code` where it is a column's name. A cell that a row lacks is empty."""

    header: list[str]
    rows: list[list[Code]]
    more_columns: int  # left out for want of room


def sample_rows(check: ResultGroup, most: int = _ROWS, most_columns: int = 8) -> SampleRows | None:
    """None where no row can be pointed at. `samples` has the bare values."""
    if check.status != "failed" or check.result.type == RECONCILIATION:
        return None
    found = (
        {**({_PARTITION: partition_name(validation)} if len(check.outcomes) > 1 else {}), **row}
        for validation, result in check.worst_first
        for row in _rows(result)
    )
    if not (rows := list(islice(found, most))):
        return None
    columns = list(dict.fromkeys(column for row in rows for column in row))
    shown = columns[:most_columns]
    return SampleRows(
        [_TITLES.get(column) or name(visible(column, 60)) for column in shown],
        [[_cell(row, column) for column in shown] for row in rows],
        len(columns) - len(shown),
    )


def sample_lines(check: ResultGroup) -> list[Text]:
    """For plain text: the table with its columns aligned, or else the bare values."""
    values = [text(" " * 9 if number else "samples: ", line) for number, line in enumerate(samples(check))]
    if not (shown := sample_rows(check)):
        return values
    rows: list[Sequence[str]] = [shown.header, *shown.rows]
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    lines = [
        text("  ", *(text(cell, " " * (width - len(cell))) for cell, width in zip(row, widths, strict=True)))[:-1]
        for row in rows
    ]
    more = [text(f"  and {counted(shown.more_columns, 'more column')}")] if shown.more_columns else []
    # A foreign key's values come with their counts, and one common value may crowd the others out of the table.
    listed = check.result.result.get("partial_unexpected_list") or ()
    in_table = set(map(value, listed[:_ROWS]))
    is_crowded = len(in_table) < _ROWS and not in_table.issuperset(map(value, listed))
    return [*(values if check.result.type == FOREIGN_KEY or is_crowded else ()), *lines, *more]


def _cell(row: Row, column: str) -> Code:
    if column not in row:
        return Code()
    return name(row[column]) if column in (_PARTITION, FILE) else value(row[column])


def _rows(result: Result) -> list[Row]:
    found = result.result
    keys = found.get("unexpected_index_column_names") or ()
    if keys and (keyed := _records(found.get("partial_unexpected_index_list") or found.get("unexpected_index_list"))):
        # A database gives these rows by a statement of their own, in any order. A file's follow its lines.
        lines = ({key: at for key, at in place.items() if key in (FILE, LINE, ROW)} for place in result.places)
        return [
            {**line, **{key: row[key] for key in keys if key in row}, **row}
            for row, line in zip(keyed, chain(lines, repeat({})), strict=False)
        ]
    if any(result.places):
        pairs = zip(result.places, found.get("partial_unexpected_list") or (), strict=False)
        return [{**place, **_named(sample, result.columns)} for place, sample in pairs]
    details = found.get("details")
    return _records((details if isinstance(details, Mapping) else found).get("unexpected_rows"))


def _records(listed: object) -> list[Row]:
    return [row for row in listed[:_MOST_ROWS] if isinstance(row, Mapping)] if isinstance(listed, list) else []


def _named(sample: object, columns: tuple[str, ...]) -> Row:
    if len(columns) == 1 and not (isinstance(sample, Mapping) and sample.keys() == set(columns)):
        return {columns[0]: sample}
    if isinstance(sample, Mapping):
        return sample
    if isinstance(sample, list | tuple) and len(sample) == len(columns):
        return dict(zip(columns, sample, strict=True))
    return {_VALUE: sample}


# Which other failures share its rows, its age, its mute, its owner and its author's note.


def same_rows(check: ResultGroup) -> Text:
    """A sentence that names the other expectations that failed on just these rows, in every partition."""
    if check.status != "failed" or not check.result.same_rows:
        return ()
    positions = set.intersection(*(set(result.same_rows) for result in check.results))
    for validation, result in check.outcomes:
        if result.status != "failed":
            positions -= {place for place, other in enumerate(validation.results) if other.status == "failed"}
    results = check.deciding[0][0].results
    others = [text("“", _unstopped(describe(results[place])), "”") for place in sorted(positions)[:_MOST_OTHERS]]
    return text("The same rows as ", listed(others, len(positions)), ".") if others else ()


def _unstopped(sentence: Text) -> Text:
    return sentence[:-1] if sentence[-1:] == (".",) else sentence


def age(check: ResultGroup, started_at: datetime) -> str:
    """Either "new" or "failing since DATE", for a run that started then. Nothing if no store could tell."""
    times = [
        (datetime.fromisoformat(result.failing_since), stands_for(batch.as_of, started_at))
        for batch, result in check.deciding
        if result.failing_since
    ]
    if not times:
        return ""
    since, own_time = min(times)
    is_new = since >= own_time and len({time for _, time in times}) == 1
    return "new" if is_new else f"failing since {since.astimezone(UTC):%Y-%m-%d}"


def mute(check: ResultGroup) -> Text:
    """Such as "muted until 2026-04-01: the vendor is on it"."""
    if not check.muted:
        return ()
    reason = check.result.meta.get("reason")
    why = text(": ", linked(prose(reason, 300))) if reason else ()
    return text(f"muted until {prose(check.result.muted_until, 40)}", why)


def standing(check: ResultGroup, started_at: datetime) -> Text:
    """The age, the owner and the mute in one line."""
    owner = f"owner: {prose(check.result.owner, 100)}" if check.result.owner and check.status != "skipped" else ""
    since = age(check, started_at)
    parts = join("; ", ("new in this run" if since == "new" else since, owner, mute(check)))
    return text(capitalised(parts[0]), parts[1:]) if parts else ()


def note(check: ResultGroup) -> Text:
    """Labelled, since it was written with the rule and says nothing of this run."""
    return text("About this rule: ", linked(prose(check.result.notes))) if check.result.notes else ()
