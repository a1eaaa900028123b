"""Takes out the segments and the parts of places that would give a sensitive value away."""

import re
from collections.abc import Callable, Collection, Mapping

from attrs import evolve, frozen

from prefect_dq.model.report.results import FILE, INDEX, LINE, ROW, Result
from prefect_dq.model.suite import Json


@frozen
class Discretion:
    """What one batch's segments and places may say."""

    spares: Callable[[str, Json], bool]  # whether a column and its cell are free of sensitive ones
    path: Callable[[str], str]  # masks a file's name
    secrets: re.Pattern[str] | None  # the hidden values, which another column or a file's name may repeat

    def __call__(self, result: Result, hidden: Collection[str]) -> Result:
        """`hidden` are the columns whose samples were masked in this result, sensitive or not."""
        if not result.segments and not result.places:
            return result
        folded = {column.casefold() for column in hidden}

        def shown(cells: Mapping[str, Json]) -> dict[str, Json]:
            masked = {key: self.path(str(cell)) if key == FILE else cell for key, cell in cells.items()}
            return {key: cell for key, cell in masked.items() if key.casefold() not in folded and self._may(key, cell)}

        # A copy of the checked column would tell its samples, however short they are.
        told = (result.result.get("partial_unexpected_list") if hidden else None) or ()
        kept = (
            one for one in result.segments if not any(cell in told for cell in one.where.values() if cell is not None)
        )
        segments = ((one, shown(one.where)) for one in kept)
        places = tuple(map(shown, result.places))
        return evolve(
            result,
            segments=tuple(evolve(one, where=where) for one, where in segments if len(where) == len(one.where)),
            places=places if any(places) else (),
        )

    def _may(self, key: str, cell: Json) -> bool:
        if key in (LINE, ROW):
            return True
        # An index has no name to tell it by, and can be the sensitive column itself.
        is_spared = key == FILE or (key != INDEX and self.spares(key, cell))
        return is_spared and not (self.secrets and self.secrets.search(str(cell)))


def pattern_of(values: Collection[object]) -> re.Pattern[str] | None:
    """Short values, such as 2, turn up everywhere by chance."""
    telling = {re.escape(words) for words in map(str, values) if len(words) > 3 and words not in ("True", "False")}
    return re.compile(rf"(?<![^\W_])(?:{'|'.join(telling)})(?![^\W_])", re.IGNORECASE) if telling else None
