"""Joins files, and chunks of a file, into one table, provided that they agree."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import Any, TypeVar

import pandas as pd

from prefect_dq.data.tables.formats import DELIMITED
from prefect_dq.data.tables.large_integers import keep_exact_together
from prefect_dq.data.tables.readers import read_pieces
from prefect_dq.data.tables.table_file import TableFile
from prefect_dq.errors import SourceError

T = TypeVar("T")

_NUMBERS = ("integer", "floating", "mixed-integer-float")


class Agreement:
    """Remembers the first file's columns and the first type of each, and holds later files to them."""

    def __init__(self) -> None:
        self.columns: list[Any] = []
        self.first: TableFile | None = None
        self._kinds: dict[Hashable, tuple[str, TableFile]] = {}

    def check_columns(self, file: TableFile, columns: Sequence[Hashable]) -> None:
        if self.first is None:
            self.first, self.columns = file, list(columns)
        elif differing := sorted(map(repr, set(columns) ^ set(self.columns))):
            raise SourceError(
                f"{self.first.url} and {file.url} have different columns: only one has {', '.join(differing[:10])}. "
                "Fix the file, or choose files of one shape with a glob."
            )

    def clash(self, file: TableFile, name: Hashable, kind: str) -> SourceError | None:
        first_kind, first = self._kinds.setdefault(name, (kind, file))
        if kind == first_kind:
            return None
        return SourceError(
            f"Column {name!r} is {first_kind} in {first.url} but {kind} in {file.url}. "
            "Fix the file, or choose files of one shape with a glob."
        )


def gather(
    files: Sequence[TableFile],
    wanted: Collection[Hashable] | None,
    keep: Callable[[pd.DataFrame], T],
    in_chunks: bool = False,
) -> tuple[list[T], list[Any]]:
    """`keep(frame)` for each piece, and all the column names.

    Delimited text is typed as one long file would be: a column that is text in one piece is text in all.
    """
    as_text: set[Hashable] = set()
    all_delimited = all(file.format in DELIMITED for file in files)
    while True:
        agreement, kept, clashing = Agreement(), [], set()
        for file in files:
            for frame, columns in read_pieces(file, wanted, as_text, in_chunks):
                agreement.check_columns(file, columns)
                for name, kind in _kinds(frame) if in_chunks or len(files) > 1 else ():
                    if clash := agreement.clash(file, name, kind):
                        if name in as_text or not all_delimited:
                            raise clash
                        clashing.add(name)
                kept.append(keep(frame))
        if not clashing:
            return kept, agreement.columns
        as_text |= clashing


def _kinds(frame: pd.DataFrame) -> Iterator[tuple[Hashable, str]]:
    for name, column in frame.items():
        if len(column) and column.notna().any():
            values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
            kind = pd.api.types.infer_dtype(values)
            zone = getattr(column.dtype, "tz", None)
            yield name, "numeric" if kind in _NUMBERS else f"{kind} in {zone}" if zone else kind


def concatenate(files: Sequence[TableFile], wanted: Collection[Hashable] | None) -> tuple[pd.DataFrame, list[Any]]:
    frames, columns = gather(files, wanted, lambda frame: frame)
    frames = [frame for frame in frames if len(frame)] or frames[:1]  # a header alone has no types to offer
    if len(frames) == 1:
        return frames[0], columns
    # A column that is all null in one file was typed without evidence there.
    types = {}
    if any(not frame.dtypes.equals(frames[0].dtypes) for frame in frames):
        types = {name: frame[name].dtype for frame in frames for name, _ in _kinds(frame)}
    frames = [_with_nulls_typed(frame, types) for frame in frames]
    if types:
        keep_exact_together(frames)
    return pd.concat(frames, ignore_index=not any(frames[0].index.names)), columns


def _with_nulls_typed(frame: pd.DataFrame, types: dict[Hashable, Any]) -> pd.DataFrame:
    for name, dtype in types.items():
        if frame[name].dtype != dtype and frame[name].isna().all():
            holds_nulls = isinstance(dtype, pd.api.extensions.ExtensionDtype) or dtype.kind not in "iub"
            nullable = dtype if holds_nulls else object if dtype.kind == "b" else float
            frame = frame.copy(deep=False)
            frame[name] = pd.Series(index=frame.index, dtype=nullable)
    return frame
