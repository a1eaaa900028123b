"""A few bad rows as a small table, with the key or line by which each can be found. It shows cell values."""

from collections.abc import Mapping, Sequence
from itertools import chain, islice, repeat

from attrs import frozen

from prefect_dq.model.report.findings import ResultGroup, partition_name, samples
from prefect_dq.model.report.results import FILE, FOREIGN_KEY, INDEX, LINE, RECONCILIATION, ROW, Result
from prefect_dq.model.report.text import Code, Text, counted, name, text, value, visible

_ROWS, _MOST_ROWS = 5, 200
_PARTITION, _VALUE = "(partition)", "(value)"
_TITLES = {_PARTITION: "Partition", FILE: "File", LINE: "Line", ROW: "Row", INDEX: "Index", _VALUE: "Value"}

Row = Mapping[str, object]


@frozen
class SampleRows:
    """A title is a `Code` where it is a column's name. A cell that a row lacks is empty."""

    header: list[str]
    rows: list[list[Code]]
    more_columns: int  # left out for want of room


def sample_rows(check: ResultGroup, most: int = _ROWS, most_columns: int = 8) -> SampleRows | None:
    """None where no row can be pointed at. `findings.samples` has the bare values."""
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
    is_crowded = len(listed) > _ROWS > len(set(map(value, listed[:_ROWS])))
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
