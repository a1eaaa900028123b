"""Which file, and which line of it, each row of a table came from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prefect_dq.model.report.results import LINE, ROW

_BYTES_AT_ONCE = 2**14


class RowStarts:
    """The lines on which rows start, as one bit for each line."""

    def __init__(self) -> None:
        self._bits = bytearray()

    def __len__(self) -> int:
        return int.from_bytes(self._bits).bit_count()

    def add(self, lines: Sequence[int] | NDArray[np.intp]) -> None:
        """`lines` are in order."""
        if len(lines):
            first, stop = int(lines[0]) // 8, int(lines[-1]) // 8 + 1
            self._bits.extend(bytes(max(0, stop - len(self._bits))))
            marks = np.zeros(8 * (stop - first), bool)
            marks[np.asarray(lines) - 8 * first] = True
            np.frombuffer(self._bits, np.uint8)[first:stop] |= np.packbits(marks)

    def at(self, positions: NDArray[np.int64]) -> list[int]:
        """The lines of the rows at these positions, which are in order."""
        bits, found, rows = np.frombuffer(self._bits, np.uint8), [], 0
        for start in range(0, len(bits), _BYTES_AT_ONCE):
            lines = 8 * start + np.flatnonzero(np.unpackbits(bits[start : start + _BYTES_AT_ONCE]))
            low, high = np.searchsorted(positions, [rows, rows + len(lines)])
            found += lines[positions[low:high] - rows].tolist()
            rows += len(lines)
        return found


class Origin(NamedTuple):
    """One file's share of a table, whose rows are those of its files in turn."""

    name: str | None  # below the folder, if the table is one
    rows: int
    starts: RowStarts
    is_sheet: bool
    is_filtered: bool

    def places(self, positions: NDArray[np.int64]) -> list[dict[str, int]]:
        """Lines are trusted only if there is one for each row that was read."""
        if len(self.starts) == self.rows:
            return [{ROW if self.is_sheet else LINE: line} for line in self.starts.at(positions)]
        # In these, counting the rows would lead to another one.
        return [{} if self.is_sheet or self.is_filtered else {ROW: at + 1} for at in positions.tolist()]
