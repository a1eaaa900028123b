"""The faults that are planted in a clean batch, in all of its rows and in one segment."""

import re
from collections.abc import Collection, Hashable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from prefect_dq.model.kinds import ISO_TIME

_LEAST_CHANGE = 0.1  # of the rows that a fault is planted in
_SEGMENT_SHARES = (0.05, 0.2)
_FEWEST_SEGMENT_ROWS = 3
_MOST_CATEGORIES = 100
_NUMBERS = ("integer", "floating", "decimal")


class Segment(NamedTuple):
    column: str
    value: Hashable


class Fault(NamedTuple):
    kind: str
    columns: tuple[str, ...]  # none for lost or doubled rows
    segment: Segment | None
    frame: pd.DataFrame  # the spoilt batch


def faults(
    frame: pd.DataFrame, seed: int, *, spared: Collection[str] = (), no_segments: Collection[str] = ()
) -> Iterator[Fault]:
    """Each fault in each column that it suits. `spared` columns stay as they are. `no_segments` name no segment.

    A column keeps its kind of type, so that a check of types cannot catch a fault by an accident of the planting.
    """
    random = np.random.default_rng(seed)
    frame = frame.reset_index(drop=True)
    kinds = {name: _kind(frame[name]) for name in frame.columns if name not in spared and frame[name].notna().any()}
    half = np.arange(len(frame)) < len(frame) // 2
    places = [(None, np.full(len(frame), True))]
    if chosen := _segment(frame, {name: kind for name, kind in kinds.items() if name not in no_segments}, random):
        places.append((chosen, frame[chosen.column].isin([chosen.value]).to_numpy()))  # type: ignore[arg-type]
    for segment, rows in places:
        # A source that goes wrong loses all of its rows or values. A whole batch loses half, which is harder to see.
        emptied = rows if segment else random.permutation(half)
        for kind, changed in _changes(frame, kinds, rows, emptied, random):
            if all(_changed_share(frame[name][rows], new[rows]) >= _LEAST_CHANGE for name, new in changed.items()):
                spoilt = frame.copy(deep=False)
                for name, new in changed.items():
                    spoilt[name] = new
                yield Fault(kind, tuple(changed), segment, spoilt)
        if len(frame) > 1:
            yield Fault("lost rows", (), segment, frame[~rows if segment else half].reset_index(drop=True))
        yield Fault("doubled rows", (), segment, pd.concat([frame, frame[rows]], ignore_index=True))


def _kind(values: pd.Series) -> str:
    is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
    kind = pd.api.types.infer_dtype(values.cat.categories if is_categorical else values)
    return "category" if is_categorical and kind != "string" else kind


def _segment(frame: pd.DataFrame, kinds: dict[str, str], random: np.random.Generator) -> Segment | None:
    """A value with about a tenth of the rows. Whole numbers may be counts, so they serve only where no text does."""
    for wanted in (("string", "category", "boolean"), ("integer",)):
        found = [
            Segment(name, value)
            for name, kind in kinds.items()
            if kind in wanted and len(counts := frame[name].value_counts(sort=False)) <= _MOST_CATEGORIES
            for value, count in counts.items()
            if count >= _FEWEST_SEGMENT_ROWS and _SEGMENT_SHARES[0] <= count / len(frame) <= _SEGMENT_SHARES[1]
            if not re.fullmatch(ISO_TIME, str(value))  # an hour of one day is no category
        ]
        if found:
            return found[random.integers(len(found))]
    return None


def _changes(
    frame: pd.DataFrame, kinds: dict[str, str], rows: np.ndarray, emptied: np.ndarray, random: np.random.Generator
) -> Iterator[tuple[str, dict[str, pd.Series]]]:
    for name, kind in kinds.items():
        values = frame[name]
        if kind in _NUMBERS:
            wide = _widened(values, kind)
            yield "unit ×100", {name: _put(wide, rows, wide * 100)}
            yield "unit ÷100", {name: _put(wide, rows, (wide + 50) // 100 if kind == "integer" else wide / 100)}
            yield "flipped sign", {name: _put(wide, rows, wide * -1)}
        if kind == "string":
            is_upper = values[rows].dropna().astype(str).str.isupper().mean() > 0.5
            yield "letter case", {name: _put(values, rows, values.str.lower() if is_upper else values.str.upper())}
        yield "nulls", {name: _nullable(values).mask(emptied)}
        if (present := np.flatnonzero(rows & values.notna().to_numpy())).size:
            stuck = values.take(np.full(len(values), random.choice(present))).set_axis(values.index)
            yield "frozen", {name: _put(values, rows & values.notna().to_numpy(), stuck)}
    swapped = set()
    for name, kind in kinds.items():
        alike = [
            other
            for other in kinds
            if other != name and (kinds[other], frame[other].dtype) == (kind, frame[name].dtype)
        ]
        if alike and (pair := frozenset((name, other := alike[random.integers(len(alike))]))) not in swapped:
            swapped.add(pair)
            one, two = frame[name], frame[other]
            yield "swapped", {name: _put(one, rows, two), other: _put(two, rows, one)}


def _put(values: pd.Series, rows: np.ndarray, new: pd.Series) -> pd.Series:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.astype(object).mask(rows, new.astype(object)).astype("category")
    return values.mask(rows, new).astype(values.dtype)


def _widened(values: pd.Series, kind: str) -> pd.Series:
    """A narrow or unsigned type would overflow."""
    if values.dtype == object or kind == "decimal":
        return values.astype(object).where(values.notna(), np.nan)  # None cannot be multiplied
    if kind == "integer":
        return values.astype("int64" if isinstance(values.dtype, np.dtype) else "Int64")
    return values


def _nullable(values: pd.Series) -> pd.Series:
    """NumPy's integers would turn into floats, and its booleans into objects."""
    return values.convert_dtypes() if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iub" else values


def _changed_share(old: pd.Series, new: pd.Series) -> float:
    both = (old.notna() & new.notna()).to_numpy()
    unequal = old[both].to_numpy(object) != new[both].to_numpy(object)
    return float((unequal.sum() + (old.isna().to_numpy() != new.isna().to_numpy()).sum()) / len(old))
