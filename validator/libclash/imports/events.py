"""What executing one module's top level does that matters to the loader, in order."""

from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Import:
    module: str
    line: int
    guarded: bool = False
    """The module expects that it may fail, and raises an error of its own."""


@dataclass(frozen=True)
class OpenLibrary:
    """A load through ctypes or its like. `name` is a path, or a bare name for the loader to search."""

    name: str
    global_scope: bool
    line: int


@dataclass(frozen=True)
class ImportFile:
    """An extension module imported from outside its usual place."""

    path: str
    line: int


@dataclass(frozen=True)
class AddDllDirectory:
    path: str


@dataclass(frozen=True)
class SetDlopenFlags:
    global_scope: bool


@dataclass(frozen=True)
class Raise:
    """The module raises here, on this platform."""


@dataclass(frozen=True)
class Unresolved:
    why: str
    line: int


@dataclass(frozen=True)
class Attempt:
    """Events whose failure the module survives, or that may not happen at all."""

    body: list["Event"] = field(default_factory=list)
    fallback: list["Event"] = field(default_factory=list)


Event = Import | OpenLibrary | ImportFile | AddDllDirectory | SetDlopenFlags | Raise | Unresolved | Attempt


def flatten(events: list[Event]) -> Iterator[Event]:
    for event in events:
        if isinstance(event, Attempt):
            yield from flatten(event.body + event.fallback)
        else:
            yield event
