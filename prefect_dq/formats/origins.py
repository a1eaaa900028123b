"""Which file, and which line of it, each row of a table came from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Pairs of a line and the number of rows that start on it and the next lines, so that a tidy file needs few.
Runs = NDArray[np.intp]


class Origin(NamedTuple):
    """One file's share of a table, whose rows are those of its files in turn."""

    name: str | None  # below the folder, if the table is one
    rows: int
    runs: Runs | None  # None where no number would lead to a row
    counts_lines: bool = False  # or else rows


def runs_of(lines: Sequence[int] | NDArray[np.intp]) -> Runs:
    """`lines` are those on which rows start, in order."""
    starts = np.asarray(lines, np.intp)
    firsts = np.flatnonzero(np.diff(starts, prepend=starts[:1] - 2) != 1)
    return np.column_stack([starts[firsts], np.diff(firsts, append=len(starts))])


def lines_at(runs: Runs, positions: NDArray[np.intp]) -> NDArray[np.intp]:
    firsts, counts = runs[np.argsort(runs[:, 0])].T
    ends = np.cumsum(counts)
    run = np.searchsorted(ends, positions, side="right")
    lines: NDArray[np.intp] = firsts[run] + positions - (ends[run] - counts[run])
    return lines
