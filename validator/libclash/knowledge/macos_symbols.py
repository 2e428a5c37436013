"""The first macOS that has each of the newer symbols of libc++ and libSystem."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from libclash.model.platforms import Version, dotted

_LIBRARIES = {"/usr/lib/libc++.1.dylib": "libc++", "/usr/lib/libSystem.B.dylib": "libSystem"}


class Arrival(NamedTuple):
    macos: Version
    is_later: bool
    """That macOS still lacks the symbol, and is the newest of which the table knows."""

    @property
    def earliest(self) -> Version:
        major, minor = self.macos
        return (major, minor + 1) if self.is_later else self.macos

    def __str__(self) -> str:
        return f"{'after' if self.is_later else 'in'} macOS {dotted(self.macos)}"


def arrivals(install_name: str) -> Mapping[str, Arrival]:
    """Return the newer symbols of one of the system's libraries. For any other library there are none."""
    return _table()[_LIBRARIES[install_name]] if install_name in _LIBRARIES else {}


@functools.cache
def _table() -> dict[str, dict[str, Arrival]]:
    table: dict[str, dict[str, Arrival]] = {library: {} for library in _LIBRARIES.values()}
    for line in Path(__file__).with_suffix(".txt").read_text(encoding="ascii").splitlines():
        if not line.startswith("#"):
            library, since, symbol = line.split()
            macos = tuple(map(int, since.removeprefix(">").split(".")))
            table[library][symbol] = Arrival(macos, is_later=since.startswith(">"))
    return table
