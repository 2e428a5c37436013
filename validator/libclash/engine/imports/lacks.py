"""What an import can lack."""

import enum
from dataclasses import dataclass

from libclash.model.results import Location


class Lack(enum.Enum):
    MODULE = enum.auto()
    """A module of the package's own."""
    INIT_FUNCTION = enum.auto()
    """The extension module is there, but Python finds no function to start it."""
    LIBRARY = enum.auto()
    """The package looks for its library, finds none, and fails."""
    REQUIREMENT = enum.auto()
    """Another project's module, which nothing in the set provides."""
    NAME = enum.auto()
    """A name or a submodule of another package that is there."""
    SYSTEM_LIBRARY = enum.auto()
    """The package looks for a library of the machine, and fails without it."""
    CONSENT = enum.auto()
    """Nothing is absent, but the module raises on this platform, with this Python or beside these packages."""


@dataclass(frozen=True)
class Missing:
    """Something without which an import fails."""

    lack: Lack
    name: str
    """Of the module, the name in it, or the library's file. For CONSENT, the exception."""
    needed_by: str
    """The path of the module that needs it."""
    line: int = 0
    files: tuple[str, ...] = ()
    """The builds that this Python cannot use, the module that lacks the name, or the places that were searched."""
    is_certain: bool = True
    """False where the machine, or a package that the set does not show, may have it."""

    @property
    def location(self) -> Location | None:
        return Location(self.needed_by, self.line) if self.line else None
