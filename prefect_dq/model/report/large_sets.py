"""A large value set is written once for a run. Wherever it comes again, a list of one sentence stands in for it."""

import json
from collections.abc import Mapping
from typing import Any, TypeAlias

from prefect_dq.model.report.text import digest

LARGE = 1000  # a set with more values than this

_SETS = ("value_set", "value_pairs_set")

Arguments: TypeAlias = Mapping[str, Any]


class LargeSets:
    """Those of one run. Its partitions share their arguments, so each set is read only once."""

    def __init__(self) -> None:
        self._sentences: dict[int, tuple[list[object], str]] = {}  # the list is held, so that its id stays its own
        self._first: dict[str, tuple[int, list[object]]] = {}
        self._restored: dict[str, Arguments] = {}

    def abridged(self, arguments: Arguments) -> Arguments:
        """With a stand-in for each large set. Equal sets have equal stand-ins."""
        return _changed(arguments, {key: [self._sentence(values)] for key, values in _large(arguments).items()})

    def once(self, arguments: Arguments, position: int) -> Arguments:
        """Those of the validation at `position`, with a stand-in for each set that an earlier validation has."""
        repeated = {}
        for key, values in _large(arguments).items():
            sentence = self._sentence(values)
            if self._first.setdefault(sentence, (position, values))[0] != position:
                repeated[key] = [sentence]
        return _changed(arguments, repeated)

    def restored(self, arguments: Arguments) -> Arguments:
        """Undoes `once`, when it is given the arguments in the same order."""
        self.once(arguments, 0)
        found = {}
        for key in _SETS:
            match arguments.get(key):
                case [str(sentence)] if sentence in self._first:
                    found[key] = self._first[sentence][1]
        return self._restored.setdefault(repr(arguments), _changed(arguments, found)) if found else arguments

    def _sentence(self, values: list[object]) -> str:
        if id(values) not in self._sentences:
            name = digest(json.dumps(values, default=str))
            self._sentences[id(values)] = values, f"{len(values):,} values, listed earlier in this run (set {name})"
        return self._sentences[id(values)][1]


def _large(arguments: Arguments) -> dict[str, list[object]]:
    return {key: values for key in _SETS if isinstance(values := arguments.get(key), list) and len(values) > LARGE}


def _changed(arguments: Arguments, changes: Arguments) -> Arguments:
    return {**arguments, **changes} if changes else arguments
