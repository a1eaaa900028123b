"""Foreign keys on a frame or file, as anti-joins."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl
from attrs import evolve

from prefect_dq.engine.check import Check
from prefect_dq.engine.frames.aggregates import python_values
from prefect_dq.engine.frames.compile import Compiled
from prefect_dq.engine.frames.partitions import PARTITION, Partitions
from prefect_dq.engine.frames.samples import at_positions, no_samples, sample_limit, samples
from prefect_dq.engine.frames.scope import matches
from prefect_dq.engine.frames.table import Table
from prefect_dq.engine.outcome import Access
from prefect_dq.engine.references.equality import Column
from prefect_dq.engine.references.foreign_key import (
    DOUBTFUL_WORD,
    Orphans,
    Reference,
    has_doubtful_word,
    has_figures,
    is_foreign_key,
    most_shown,
    with_keys,
)
from prefect_dq.formats import Uses
from prefect_dq.model.errors import CannotEvaluate
from prefect_dq.model.kinds import as_written
from prefect_dq.model.report import Result
from prefect_dq.sources.base import OpenFrame

_ROW, _COUNT, _MATCHES = "row", "count", "matches"


class ForeignKeys:
    """Those of a suite. Their references are read before the data, whose reading they help to settle."""

    def __init__(self, checks: Sequence[Check], access: Access, opens_every_row: bool = True) -> None:
        self._references: dict[Check, Reference] = {}
        self._keys: dict[Check, list[Column]] = {}  # but not of a self-reference, which has the table's own
        self.problems: dict[Check, str] = {}
        for check in filter(is_foreign_key, checks):
            try:
                reference = Reference(check, access)
                if not (reference.is_checked and opens_every_row):
                    self._keys[check] = reference.keys()
                self._references[check] = reference
            except CannotEvaluate as problem:
                self.problems[check] = str(problem)

    @property
    def own_columns(self) -> list[str]:
        """Those that self-references look in."""
        return [name for check, one in self._references.items() if check not in self._keys for name in one.columns]

    def added_to(self, uses: Uses) -> Uses:
        keeping_word = [name for check in self._keys for name in self._having_word(check)]
        parts = [part for check, keys in self._keys.items() for part in zip(check.columns, keys, strict=True)]
        beside_others = {name for name, keys in parts if not has_figures(keys)}
        codes = [name for name, _ in parts if name not in beside_others and not uses.is_number(name)]
        return with_keys(uses, self.own_columns, keeping_word, codes)

    def results(
        self, check: Check, table: Table, partitions: Partitions, read: OpenFrame
    ) -> tuple[list[Result], Callable[[], pl.Series]]:
        """A result for each partition, and what finds the rows that are orphans."""
        if check in self.problems:
            raise CannotEvaluate(self.problems[check])
        self._require_word_kept(check, table, read.nulled)
        rows, sizes = _matching_rows(check, table, partitions)
        reference, values = self._references[check], [_values(table, name) for name in check.columns]
        theirs = self._keys.get(check) or _own_keys(reference, table)
        ours = [Column(table.lazy(check.columns), one) for one in values]
        keys = {f"part {number}": one for number, one in enumerate(values)}
        unmatched = reference.unmatched(rows, ours, theirs).select(_ROW, PARTITION, **keys)
        if table.in_memory:
            unmatched = unmatched.collect().lazy()

        compiled = Compiled(check.judge, None, samples=_sample_names(check))
        orphans, limit = unmatched.drop_nulls(list(keys)), sample_limit(compiled)
        first_rows = pl.col(_ROW) if limit is None else pl.col(_ROW).bottom_k(limit)
        totals, commonest, positions = pl.collect_all(
            [
                unmatched.group_by(PARTITION).agg(pl.len(), pl.all_horizontal(pl.col(keys).is_not_null()).sum()),
                _commonest(orphans, list(keys), most_shown(check), partitions.is_whole),
                orphans.group_by(PARTITION).agg(first_rows).sort(PARTITION),
            ],
            engine="streaming",
        )
        found = [Orphans(size, samples=_last_names(no_samples(compiled))) for size in sizes]
        for number, all_unmatched, count in totals.iter_rows():
            found[number].missing, found[number].count = all_unmatched - count, count
        for number, *key, count in zip(*map(_cells, commonest), strict=True):
            found[number].commonest.append((key, count))
        places = [np.sort(part.to_numpy().astype(np.int64)) for part in positions[_ROW]]
        if places:
            shaped = evolve(check, shape="multicolumn") if check.judge.arguments["column"] is None else check
            shown = samples(shaped, compiled, table, places)
            for number, metrics in zip(positions[PARTITION], shown, strict=True):
                found[number].samples = _last_names(metrics)
        results = [one.result(check, "polars") for one in found]
        for number, part in zip(positions[PARTITION], places, strict=True):
            results[number] = at_positions(results[number], part)
        return results, partial(_marked, orphans.select(_ROW), table.rows)

    def _having_word(self, check: Check) -> list[str]:
        return [
            name
            for name, keys in zip(check.columns, self._keys.get(check, ()), strict=False)
            if has_doubtful_word(keys)
        ]

    def _require_word_kept(self, check: Check, table: Table, nulled: Mapping[str, Sequence[str]]) -> None:
        """The rest of a compound key would go unchecked. A single one passes as a null, as it would as a word."""
        for name in self._having_word(check) if nulled and len(check.columns) > 1 else ():
            if DOUBTFUL_WORD in nulled.get(str(table.names.find(name)), ()) and table.take([name]).isna().any(
                axis=None
            ):
                raise CannotEvaluate(
                    f"`{DOUBTFUL_WORD}` is a key of the reference, but was read as null in the column {name!r}. "
                    "Read the file with the options `keep_default_na=False` and `na_values=['']`."
                )


def _marked(positions: pl.LazyFrame, rows: int) -> pl.Series:
    found = positions.collect(engine="streaming").to_series().sort()
    return pl.repeat(False, rows, eager=True).scatter(found, True)


def _matching_rows(check: Check, table: Table, partitions: Partitions) -> tuple[pl.LazyFrame, list[int]]:
    """The rows to check, with their positions and partitions, and how many each partition has."""
    rows = partitions.lazy(list(check.all_columns)).with_row_index(_ROW)
    if check.condition is not None:
        rows = rows.with_columns(matches(check.condition, table).alias(_MATCHES)).filter(_MATCHES)
    rows = (
        rows.with_columns(pl.lit(0, pl.UInt8).alias(PARTITION)) if partitions.is_whole else rows.drop_nulls(PARTITION)
    )
    if check.condition is None:
        return rows, partitions.rows
    sizes = dict(rows.group_by(PARTITION).len().collect(engine="streaming").iter_rows())
    return rows, [sizes.get(number, 0) for number in range(len(partitions.rows))]


def _values(table: Table, name: str) -> pl.Expr:
    operand = table.operand(name)
    if operand is None and table.take([name]).isna().all(axis=None):
        return pl.repeat(None, pl.len(), dtype=pl.String)
    if operand is None or operand.dtype.is_nested():
        raise CannotEvaluate(f"{name!r} holds mixed or nested values, which make no key. Convert it to one plain type.")
    return operand.expr


def _own_keys(reference: Reference, table: Table) -> list[Column]:
    reference.found_in(table.names)
    keys = {f"part {number}": _values(table, name) for number, name in enumerate(reference.columns)}
    frame = table.lazy(reference.columns).select(**keys).drop_nulls()
    return [Column(frame, pl.col(name)) for name in keys]


def _commonest(orphans: pl.LazyFrame, keys: list[str], most: int, is_whole: bool) -> pl.LazyFrame:
    """Each partition's keys with their counts. Those that are equally common come in their own order."""
    counts = orphans.group_by(PARTITION, *keys).len(_COUNT)
    ranked = counts.sort(_COUNT, *keys, descending=[True, *[False] * len(keys)])
    return ranked.head(most) if is_whole else ranked.filter(pl.int_range(pl.len()).over(PARTITION) < most)


def _cells(series: pl.Series) -> list[object]:
    return list(map(as_written, series)) if series.dtype == pl.Float32 else python_values(series)


def _sample_names(check: Check) -> tuple[str, ...]:
    wanted = check.judge.result_format
    names = ["unexpected_values", *["unexpected_rows"] * wanted["include_unexpected_rows"]]
    if wanted["result_format"] in ("SUMMARY", "COMPLETE"):
        names.append("unexpected_index_list")
    if wanted["result_format"] == "COMPLETE" or wanted.get("return_unexpected_index_query"):
        names.append("unexpected_index_query")
    return tuple(names)


def _last_names(metrics: Mapping[str, object]) -> dict[str, object]:
    return {name.rpartition(".")[2]: value for name, value in metrics.items()}
