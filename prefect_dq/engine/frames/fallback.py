"""Hands one expectation to GX's own pandas engine, on the rows that its condition matches."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import numpy.typing as npt
import pandas as pd
import polars as pl

from prefect_dq.compat import gx
from prefect_dq.engine.check import MEASURED_BY_SPREAD, NO_SPREAD, Check, is_vast
from prefect_dq.engine.conditions import columns_in
from prefect_dq.engine.frames.by_value import with_bounded_regexes
from prefect_dq.engine.frames.partitions import Partitions
from prefect_dq.engine.frames.samples import at_positions
from prefect_dq.engine.frames.scope import matches
from prefect_dq.engine.frames.table import PandasTable, Positions, Table
from prefect_dq.engine.places import sample_count
from prefect_dq.model.errors import CannotEvaluate
from prefect_dq.model.report import Result


def results_by_gx(check: Check, table: Table, partitions: Partitions, reason: str) -> list[Result]:
    judge = check.fitted(*map(table.kind, check.columns))
    results, conditions = [], with_bounded_regexes()
    for rows, positions in _matching_rows(check, table, partitions):
        looked_at = _looked_at(check, table, rows)
        try:
            if check.core_type in MEASURED_BY_SPREAD and _columns(check, table, rows).map(is_vast).any(axis=None):
                raise CannotEvaluate(NO_SPREAD)
            verdict = judge.verdict_on(_engine(rows, conditions))
            result = check.decided(verdict, looked_at, "gx", reason)
            with suppress(Exception):  # a verdict does not depend on its places
                if sample_count(result) and check.is_row_level and not check.has_own_logic:
                    if (bad := _listed(verdict, rows, positions)) is None:
                        bad = _unexpected(check, judge, table, rows.set_axis(positions), conditions)
                    result = at_positions(result, bad)
            results.append(result)
        except Exception as error:
            results.append(check.errored(_explained(error, check, table) if looked_at else error, looked_at, "gx"))
    return results


def _explained(error: Exception, check: Check, table: Table) -> Exception:
    texts = [name for name in check.columns if table.kind(name) == "text"]
    if not (texts and check.core_type and isinstance(error.__cause__ or error, TypeError)):
        return error
    return CannotEvaluate(
        f"The column {texts[0]!r} holds text, where this expectation needs numbers or times. In a file, one stray word "
        "makes a whole column text: expect_column_values_to_match_regex finds it."
    )


def violations_by_gx(check: Check, table: Table, partitions: Partitions) -> pl.Series:
    judge = check.fitted(*map(table.kind, check.columns))
    bad, conditions = np.zeros(table.rows, dtype=bool), with_bounded_regexes()
    for rows, positions in _matching_rows(check, table, partitions):
        bad[_unexpected(check, judge, table, rows.set_axis(positions), conditions)] = True
    return pl.Series(bad)


def _unexpected(check: Check, judge: gx.Judge, table: Table, rows: pd.DataFrame, conditions: gx.RowRules) -> Positions:
    """`rows` are labelled with their positions."""
    unexpected = judge.unexpected_on(_engine(rows, conditions))
    if not isinstance(unexpected, pd.Series):
        # A custom metric may answer with a bare array, for the rows that GX gave it.
        given = rows.index if len(unexpected) == len(rows) else rows.index[_present(check, table, rows)]
        unexpected = pd.Series(unexpected, index=given)
    return np.sort(unexpected.index[unexpected.astype(bool)].to_numpy(np.int64))


def _listed(verdict: gx.Verdict, rows: pd.DataFrame, positions: Positions) -> Positions | None:
    """The positions of the samples, if GX's labels tell them. That saves judging the rows again."""
    labels = verdict[1].get("partial_unexpected_index_list")
    if not labels or isinstance(labels[0], dict) or not rows.index.is_unique:
        return None
    found = rows.index.get_indexer(labels)
    return positions[found] if found.min() >= 0 else None


def _engine(rows: pd.DataFrame, conditions: gx.RowRules) -> gx.Engine:
    """A file without a header has numbers for labels, which a suite spells as text."""
    return gx.pandas_engine(rows.set_axis(list(map(str, rows.columns)), axis="columns"), conditions)


def _columns(check: Check, table: Table, rows: pd.DataFrame) -> pd.DataFrame:
    return rows[[table.names.find(name) for name in check.columns]]


def _matching_rows(check: Check, table: Table, partitions: Partitions) -> Iterator[tuple[pd.DataFrame, Positions]]:
    # A custom metric may read any column.
    reads_its_own = check.columns and check.core_type and not check.is_custom
    whole_rows = {} if reads_its_own else {"include_unexpected_rows": True}
    frame = table.sampled(check.columns, check.judge.result_format | whole_rows)
    if check.judge.result_format.get("unexpected_index_column_names") and frame.index.names[0] is None:
        frame = frame.reset_index(drop=True)  # GX looks these cells up by label, which may repeat
    in_scope = None
    if check.condition:
        tested = table.lazy(columns_in(check.condition)).select(matches(check.condition, table))
        in_scope = tested.collect().to_series().to_numpy()
    for positions in partitions.positions:
        if positions is None and in_scope is None:
            yield frame.copy(deep=False), np.arange(table.rows)
            continue
        positions = np.arange(table.rows) if positions is None else positions
        matching = positions if in_scope is None else positions[in_scope[positions]]
        yield frame.take(matching), matching


def _looked_at(check: Check, table: Table, rows: pd.DataFrame) -> int | None:
    return None if check.looks_at == "table" else int(_present(check, table, rows).sum())


def _present(check: Check, table: Table, rows: pd.DataFrame) -> npt.NDArray[np.bool_]:
    present = _columns(check, table, rows).notna().to_numpy()
    if check.looks_at == "values" or check.ignores_rows_with == "any null":
        return np.asarray(present.all(axis=1))
    return np.asarray(present.any(axis=1)) if check.ignores_rows_with else np.ones(len(rows), dtype=bool)


# `parse_strings_as_datetimes` of GX 0.x: the check sees a column of text as the times that it spells.


def with_parsed_times(check: Check, table: Table) -> Table:
    frame = table.sampled(check.all_columns, check.judge.result_format).copy(deep=False)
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
