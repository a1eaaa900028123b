"""JSON and JSON Lines."""

import json
from io import StringIO
from typing import Any

import pandas as pd

from prefect_dq.data.tables.table_file import TableFile


def read_json(file: TableFile) -> pd.DataFrame:
    options = dict(file.options)
    text = file.path.read_text(options.pop("encoding", None) or "utf-8-sig", options.pop("encoding_errors", None))
    lines = options.pop("lines", file.format == "jsonl")
    if file.declared:
        return pd.read_json(StringIO(text), lines=lines, **options)
    # JSON has types of its own. pandas would turn "007" into 7, and numbers into dates for a column's name alone.
    nullable = options == {"dtype_backend": "numpy_nullable"}  # which pandas' reader would reach by way of floats
    if options and not nullable:
        return pd.read_json(StringIO(text), lines=lines, **{"dtype": False, "precise_float": True} | options)
    documents = _documents(file, text) if text.strip() or not lines else []
    only = documents[0] if len(documents) == 1 else None
    by_column = not lines and isinstance(only, dict) and all(isinstance(cells, list | dict) for cells in only.values())
    frame = pd.DataFrame(only if by_column or isinstance(only, list) else documents, dtype=object if nullable else None)
    return frame.reset_index(drop=True)


def _documents(file: TableFile, text: str) -> list[Any]:
    """The text's one value, or its value on each line: tools give either kind of file either extension."""
    try:
        return [json.loads(text)]
    except json.JSONDecodeError as error:
        line, problem = error.lineno, error.msg
    if problem == "Extra data":
        documents = []
        try:
            for line, record in enumerate(text.split("\n"), 1):  # noqa: B007 - the error below names the line
                if record.strip():
                    documents.append(json.loads(record))
            return documents
        except json.JSONDecodeError as error:
            problem = error.msg
    # Raised out here, because the decoder's error holds the whole text.
    raise file.error(f"line {line} is not valid JSON ({problem}). Fix that line, or the job that writes the file.")
