"""JSON and JSON Lines."""

import json
from io import StringIO
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from prefect_dq.formats import Uses
from prefect_dq.formats.cells import exact_column, examine, is_large
from prefect_dq.formats.table_file import BLANK_LINES, IS_OLDER_PANDAS, TableFile


class _RepeatedKey(Exception):
    pass


def read_json(file: TableFile, uses: Uses) -> pd.DataFrame:
    options = dict(file.options)
    text = file.path.read_text(options.pop("encoding", None) or "utf-8-sig", options.pop("encoding_errors", None))
    lines = options.pop("lines", file.format == "jsonl")
    documents = _documents(file, text) if text.strip() or not lines else []
    only = documents[0] if len(documents) == 1 else None
    by_column = not lines and isinstance(only, dict) and all(isinstance(cells, list | dict) for cells in only.values())
    table = only if by_column or isinstance(only, list) else documents
    orient = options.get("orient")
    if isinstance(table, dict) and orient is None and not file.declared:
        _require_columns(file, table)
    _require_dense(file, only.get("data", []) if orient in ("split", "table") and isinstance(only, dict) else table)
    if not options and not file.declared:
        return _frame(table)

    # JSON has types of its own. pandas would turn "007" into 7, and numbers into dates for a column's name alone.
    as_written = {"precise_float": True} | ({} if orient == "table" else {"dtype": False})
    if IS_OLDER_PANDAS and "convert_dates" not in options:
        as_written["keep_default_dates"] = False
    defaults = {"precise_float": True} if file.declared else as_written
    frame = pd.read_json(StringIO(text), lines=lines, **defaults | options)
    if "dtype" not in options and orient != "table":
        _restore_values(frame, _in_layout(table, only, orient), uses)
    return frame


def _frame(table: Any, **labels: object) -> pd.DataFrame:
    frame = pd.DataFrame(table, **labels).reset_index(drop=True)
    if rounded := [name for name, column in frame.items() if column.dtype == np.float64 and is_large(column)]:
        cells = pd.DataFrame(table, dtype=object, **labels)
        for name in rounded:
            frame[name] = exact_column(list(cells[name]))
    return frame


def _in_layout(table: Any, only: Any, orient: str | None) -> pd.DataFrame:
    if orient == "split":
        return _frame(only["data"], columns=only.get("columns"))
    return _frame(list(only.values()) if orient == "index" else table)


def _restore_values(frame: pd.DataFrame, written: pd.DataFrame, uses: Uses) -> None:
    """Undoes, in place, what pandas' reader lost: digits of a large integer, or the spelling of a code."""
    for name in frame.select_dtypes("number").columns.intersection(written.columns):
        column = written[name].iloc[: len(frame)]
        if pd.api.types.infer_dtype(column) == "string":
            cells = pl.LazyFrame({"cell": pl.from_pandas(column)})
            is_code, numbers = examine(cells, {}, True, uses.is_text(name))
            is_lost = numbers is None or (is_code and uses.needs_no_numbers(name))
            is_lost |= frame[name].dtype.kind == "f" and is_large(frame[name])
        else:
            is_lost = frame[name].dtype.kind == "f" and column.dtype.kind != "f" and is_large(frame[name])
        if is_lost and len(column) == len(frame):
            frame[name] = column.set_axis(frame.index)


def _require_columns(file: TableFile, table: dict[str, object]) -> None:
    """Refuses pandas' other layouts, whose keys are not columns."""
    labels = next((list(cells) for cells in table.values() if isinstance(cells, dict)), [])
    if {"columns", "data"} <= table.keys() <= {"columns", "data", "index"}:
        layout = "split"
    elif table.keys() == {"schema", "data"}:
        layout = "table"
    elif labels and not all(label.isdecimal() for label in labels) and all(key[:1].isdecimal() for key in table):
        layout = "index"
    else:
        if labels != list(map(str, range(len(labels)))):
            file.note("Left out the keys that label the rows{where}. Set `orient` to keep them as the index.", times=1)
        return
    raise file.error(
        f"it seems to be in pandas' {layout!r} layout. Set `orient={layout!r}`, "
        "or `orient='columns'` if its keys are columns."
    )


def _require_dense(file: TableFile, table: Any) -> None:
    parts = list(table.values()) if isinstance(table, dict) else table
    objects = [part for part in parts if isinstance(part, dict)]
    lists = [len(part) for part in parts if isinstance(part, list)]
    if isinstance(table, list) and 0 < len(objects) < len(parts):
        odd = next(number for number, part in enumerate(parts, 1) if not isinstance(part, dict))
        raise file.error(f"record {odd} is not an object, as others are. Fix it, or the job that writes the file.")
    across = max([len(set(chain.from_iterable(objects))), *lists])
    shape = (across, len(parts)) if isinstance(table, dict) else (len(parts), across)
    file.require_dense(*shape, sum(map(len, objects)) + sum(lists), "Give the records the same keys.")


def _documents(file: TableFile, text: str) -> list[Any]:
    """The text's one value, or its value on each line: tools give either kind of file either extension."""
    decode, line = json.JSONDecoder(object_pairs_hook=_object).decode, 0
    try:
        try:
            return [decode(text)]
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
        documents, blank = [], []
        for line, record in enumerate(text.removesuffix("\n").split("\n"), 1):
            if record.strip():
                documents.append(decode(record))
            else:
                blank.append(line)
        file.note(BLANK_LINES, blank)
        file.starts.add(np.delete(np.arange(line + 1), [0, *blank]))
        return documents
    except json.JSONDecodeError as error:
        problem = f"line {line or error.lineno} is not valid JSON ({error.msg}). Fix that line"
    except _RepeatedKey:
        problem = f"an object{f' on line {line}' if line else ''} has a repeated key, which hides a value. Rename one"
    # Raised out here, because the decoder's error holds the whole text.
    raise file.error(f"{problem}, or fix the job that writes the file.")


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(fields := dict(pairs)) < len(pairs):
        raise _RepeatedKey
    return fields
