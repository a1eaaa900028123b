"""`parse_strings_as_datetimes` of GX 0.x: the check sees a column of text as the times that it spells."""

import pandas as pd

from prefect_dq.engine.check import Check
from prefect_dq.engine.frames.table import PandasTable, Table
from prefect_dq.engine.problems import CannotEvaluate


def with_parsed_times(check: Check, table: Table) -> Table:
    frame = table.take(None if check.judge.result_format["include_unexpected_rows"] else check.all_columns)
    frame = frame.copy(deep=False)
    for name in check.columns:
        if table.kind(name) == "text":
            label = table.names.find(name)
            frame[label] = _times(frame[label], name)
    return PandasTable(frame)


def _times(texts: pd.Series, name: str) -> pd.Series:
    for options in ({"format": "ISO8601"}, {"format": "mixed"}):
        try:
            times = pd.to_datetime(texts.astype(object), **options)
        except (ValueError, OverflowError):
            continue
        # pandas reads "" and "NaT" as missing, which would hide them from the check.
        if times.isna().sum() == texts.isna().sum():
            return times
    raise CannotEvaluate(
        f"parse_strings_as_datetimes is set, but {name!r} holds text that is no time, or times in several zones. "
        "Find such text with expect_column_values_to_be_dateutil_parseable."
    )
