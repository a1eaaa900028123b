"""What a reader returns."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import pandas as pd


class Piece(NamedTuple):
    """Rows from one file. `frame` may lack columns that were not wanted, and `columns` names them all."""

    frame: pd.DataFrame
    columns: list[Hashable]


def stripped_names(names: Sequence[Hashable]) -> list[Hashable]:
    """The names without the spaces around them, unless only the spaces tell two of them apart."""
    stripped = [name.strip() if isinstance(name, str) else name for name in names]
    return stripped if len(set(stripped)) == len(names) else list(names)
