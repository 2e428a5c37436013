"""Finding where, in a row of releases, things stop working."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

Item = TypeVar("Item")


class Boundary(NamedTuple, Generic[Item]):
    last_good: Item
    first_bad: Item


def find_boundary(row: Sequence[Item], works: Callable[[Item], bool | None]) -> Boundary[Item]:
    """Return two neighbours of which the first works and the second does not.

    The row's first item must work, and its last must not. `works` returns None for an item that cannot be tried, and
    such items may lie between the two that are returned.
    """
    remaining = list(row)
    while len(remaining) > 2:
        middle = len(remaining) // 2
        outcome = works(remaining[middle])
        if outcome is None:
            del remaining[middle]
        elif outcome:
            del remaining[:middle]
        else:
            del remaining[middle + 1 :]
    return Boundary(remaining[0], remaining[-1])
