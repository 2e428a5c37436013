"""What a walk through the imports asks of a loader."""

from typing import NamedTuple, Protocol

from libclash.model.results import Location


class Opening(NamedTuple):
    """Python asks the loader for a file."""

    path: str
    flags: int
    """Those of dlopen or LoadLibraryEx."""
    modules: tuple[str, ...]
    """The imports under way, outermost first."""
    location: Location | None
    optional: bool
    """It is not certain that the order fails without it."""


class NativeSide(Protocol):
    def open(self, opening: Opening) -> bool:
        """Load a file, and return whether that worked."""

    def has_library(self, name: str) -> bool | None:
        """Whether `find_library(name)` finds something. None if the machine is not known."""

    def add_dll_directory(self, path: str) -> None: ...

    def remove_dll_directory(self, path: str) -> None: ...

    def extend_path(self, folders: list[str]) -> None: ...
