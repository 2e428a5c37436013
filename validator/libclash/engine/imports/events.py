"""What executing one module's top level does that matters to the loader, in order."""

from collections.abc import Iterator

import msgspec


class _Event(msgspec.Struct, frozen=True, tag=True, array_like=True):
    """The tag tells the kinds apart in the cache."""


class Import(_Event, frozen=True):
    module: str
    line: int
    guarded: bool = False
    """The module expects that it may fail, and raises an error of its own."""
    by_name: bool = False
    """It is made by a call such as `import_module`."""
    maybe_attribute: bool = False
    """As in `from package import name`, an attribute of that name would do as well."""


class OpenLibrary(_Event, frozen=True):
    """A load through ctypes or its like. `name` is a path, or a bare name for the loader to search."""

    name: str
    flags: int
    """Those of dlopen or LoadLibraryEx, in the platform's own numbers."""
    line: int
    guessed: bool = False
    """A test before it was unknown, so the name may come from the wrong branch."""


class ImportFile(_Event, frozen=True):
    """An extension module imported from outside its usual place."""

    path: str
    line: int


class AddDllDirectory(_Event, frozen=True):
    path: str


class RemoveDllDirectory(_Event, frozen=True):
    path: str


class ExtendPath(_Event, frozen=True):
    """Folders of the prefix join Windows' standard search: through PATH, or as the working directory."""

    folders: list[str]


class SetDlopenFlags(_Event, frozen=True):
    flags: int


class Raise(_Event, frozen=True):
    """The module raises here, on this platform."""

    line: int
    certain: bool = False
    """No unknown test stands between the module's start and this. The fields below are set only then."""
    absent_modules: list[Import] = []
    absent_libraries: list[str] = []
    guessed: bool = False


class Unresolved(_Event, frozen=True):
    why: str
    line: int


class Attempt(_Event, frozen=True):
    """Events whose failure the module survives, or that may not happen at all."""

    body: list["Event"] = []
    fallback: list["Event"] = []


Steering = AddDllDirectory | RemoveDllDirectory | ExtendPath | SetDlopenFlags
Event = Import | OpenLibrary | ImportFile | Steering | Raise | Unresolved | Attempt


def flatten(events: list[Event]) -> Iterator[Event]:
    for event in events:
        if isinstance(event, Attempt):
            yield from flatten(event.body + event.fallback)
        else:
            yield event
