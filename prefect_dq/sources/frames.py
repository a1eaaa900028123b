"""Frames that the user holds, in pandas, Polars, Arrow or Spark. Their libraries load on first use."""

from __future__ import annotations

import json
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Self

from attrs import evolve, field, frozen

from prefect_dq.formats import Uses
from prefect_dq.model.errors import ProjectError
from prefect_dq.sources.base import FrameSource, OpenFrame, Outline, Source, cannot_split

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

_LIBRARIES = ("pandas", "polars", "pyarrow")
_READING = "prefect_dq.reading"  # the key in a pandas frame's attrs


@frozen(eq=False)
class Frame(FrameSource):
    frame: Any = field(repr=False)
    is_ordered: bool = True

    @property
    def data(self) -> object:
        return self.frame

    @property
    def is_in_memory(self) -> bool:
        return self._library is not None and hasattr(self.frame, "shape")

    def version(self) -> object | None:
        return self.frame if self.is_in_memory else None

    def copy(self) -> Frame:
        # Even copy-on-write does not cover a write through `.array`. Arrow's tables never change.
        if self._library == "pandas":
            return Frame(self.frame.copy(deep=True))
        return Frame(self.frame.clone()) if self._library == "polars" else self

    def open(self, columns: Collection[str] | None, uses: Uses) -> AbstractContextManager[OpenFrame]:
        return nullcontext(self.noted())

    def noted(self) -> OpenFrame:
        """The frame, with what its reader said of it."""
        return OpenFrame(self.frame, None, *json.loads(self._attrs.get(_READING, "[]")))._replace(
            is_ordered=self.is_ordered
        )

    def derived(self, data: Any) -> object:
        if _READING in self._attrs and Frame(data)._library == "pandas":  # many of its methods drop attrs
            data = data.copy(deep=False)
            data.attrs.setdefault(_READING, self._attrs[_READING])
        return data

    def split(self, is_bad: pl.Series, reasons: pl.Series, column: str) -> tuple[Frame, Frame]:
        """The good rows, and the bad ones with their reasons in one more column, in the frame's own library."""
        import pyarrow as pa

        frame = self.frame
        try:
            if self._library == "pandas":
                good, bad = (frame.take(rows.arg_true().to_numpy()) for rows in (~is_bad, is_bad))
                bad[free_name(column, frame.columns)] = reasons.to_pandas().array
            elif self._library == "polars":
                good, bad = frame.filter(~is_bad), frame.filter(is_bad)
                bad = bad.with_columns(reasons.alias(free_name(column, frame.columns)))
            else:
                good, bad = (frame.filter(rows.to_arrow()) for rows in (~is_bad, is_bad))
                bad = bad.append_column(free_name(column, frame.column_names), reasons.to_arrow().cast(pa.string()))
        except (pa.ArrowNotImplementedError, ValueError) as error:
            raise ProjectError(
                f"The frame's own library cannot take rows out of one of its columns ({error}). "
                "Cast it to a plain type."
            ) from None
        return evolve(self, frame=good), Frame(bad)

    def tables(self, statement_timeout: float | None = None) -> Iterator[pa.Table]:
        from prefect_dq.formats.writers import as_arrow

        whole = self.collected()
        if not whole.is_in_memory:
            raise cannot_split()
        yield as_arrow(whole.frame)

    def collected(self) -> Frame:
        """The rows of a LazyFrame, whose query might give other rows each time. Any other frame is itself."""
        return Frame(self.frame.collect()) if self._library == "polars" and not self.is_in_memory else self

    @property
    def _library(self) -> str | None:
        homes = {kind.__module__.partition(".")[0] for kind in type(self.frame).__mro__}
        return next((library for library in _LIBRARIES if library in homes), None)

    @property
    def _attrs(self) -> Mapping[str, str]:
        return self.frame.attrs if self._library == "pandas" else {}


@frozen(eq=False)
class SparkFrame(Source):
    backend = "spark"

    frame: Any = field(repr=False)

    @classmethod
    def of(cls, data: object, credentials: object = None) -> Self | None:
        spark = sys.modules.get("pyspark.sql")
        return cls(data) if spark and isinstance(data, spark.DataFrame) else None

    @property
    def data(self) -> object:
        return self.frame

    def outline(self) -> Outline:
        return Outline(SparkFrame(self.frame.limit(0)))

    def beside(self, name: str) -> SparkFrame | None:
        session = self.frame.sparkSession
        return SparkFrame(session.table(name)) if session.catalog.tableExists(name) else None


def note_reading(frame: pd.DataFrame, reading: Sequence[str], nulled: Mapping[str, Sequence[str]]) -> None:
    """Keeps what a reader did with the frame, so that a later check can say it."""
    frame.attrs.pop(_READING, None)  # Parquet keeps attrs, and those were about another file
    if reading:
        frame.attrs[_READING] = json.dumps([reading, nulled])  # as text, since pandas copies attrs at each step


def free_name(name: str, taken: Collection[object]) -> str:
    return free_name(f"{name}_", taken) if name in taken else name
