"""A repair as data. Paths are paths in the prefix."""

from dataclasses import dataclass

from libclash.results import Finding


class RefusedError(Exception):
    """The repair would not be safe. The message says why."""


@dataclass(frozen=True)
class Remove:
    path: str

    def __str__(self) -> str:
        return f"remove {self.path}"


@dataclass(frozen=True)
class Redirect:
    path: str
    old: str
    new: str

    def __str__(self) -> str:
        return f"in {self.path}, ask for {self.new} instead of {self.old}"


@dataclass(frozen=True)
class AddRpath:
    path: str
    rpath: str

    def __str__(self) -> str:
        return f"in {self.path}, add the rpath {self.rpath}"


Step = Remove | Redirect | AddRpath


@dataclass(frozen=True)
class Plan:
    finding: Finding
    steps: tuple[Step, ...]
    proof: str
    """Why the steps are safe."""
