"""What is known of a part of a table without reading it."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class ColumnStatistics(NamedTuple):
    """None is unknown. No value of the part lies below `least` or above `greatest`, apart from NaN."""

    nulls: int | None = None
    nans: int | None = None  # matters only in a column of floats
    least: Any = None  # as `pyarrow.array` takes it for the column's type
    greatest: Any = None
    is_exact: bool = False  # whether both are values of the part, and not just bounds


class Part(NamedTuple):
    """A row group or a file. Its counts are exact, so deleted rows are not among them."""

    rows: int
    columns: Mapping[str, ColumnStatistics]  # nothing is known of one that is left out
