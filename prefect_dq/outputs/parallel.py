"""Many small reads or writes at once, since each mostly waits for the disk or the network."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_THREADS = 8


def for_each(action: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """The outcomes in order. The first item goes alone, so that a store that is down is asked only once."""
    first = [action(item) for item in items[:1]]
    if len(items) <= 2:
        return first + [action(item) for item in items[1:]]
    with ThreadPoolExecutor(_THREADS) as pool:
        return first + list(pool.map(action, items[1:]))
