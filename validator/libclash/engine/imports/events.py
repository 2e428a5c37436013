"""A module's summary: what running its top level asks of Python and of the loader, and which names it defines."""

import enum
from typing import NamedTuple

import msgspec


class Chance(enum.IntEnum):
    """Whether an event happens. All but CERTAIN mean "possible", and say which path a simulation follows."""

    REMOTE = 0
    """Only if a call that was not followed raises."""
    UNLIKELY = 1
    """In the place of other events, after a test that is not known."""
    LIKELY = 2
    CERTAIN = 3
    """On every path, unless the import has failed before."""

    @property
    def is_followed(self) -> bool:
        return self >= Chance.LIKELY


class _Event(msgspec.Struct, frozen=True, tag=True, array_like=True, kw_only=True):
    line: int = 0
    chance: Chance = Chance.CERTAIN
    guarded: bool = False
    """A `try` or a `with` surrounds it, so the module may survive its failure."""
    turn: int = 0
    """How often the module has changed the loader's state before. What failed in one turn may work in the next."""

    @property
    def subject(self) -> str:
        """What it asks for. It is the same wherever the module asks for that."""
        return ""

    @property
    def key(self) -> str:
        return f"{self.turn} {self.subject}"


class Import(_Event, frozen=True):
    module: str
    taken_as_absent: bool = False
    """No file provides it, and the events that follow are those after its ModuleNotFoundError."""
    maybe_attribute: bool = False
    """As in `from package import name`, an attribute of that name would do as well."""

    @property
    def subject(self) -> str:
        return f"import {self.module}"


class ImportNames(_Event, frozen=True):
    """The second half of `from module import names`."""

    module: str
    names: tuple[str, ...]

    @property
    def subject(self) -> str:
        return f"from {self.module} import {','.join(self.names)}"


class OpenLibrary(_Event, frozen=True):
    """A load through ctypes or its like. `name` is a path, or a bare name for the loader to search."""

    name: str
    flags: int
    """Those of dlopen or LoadLibraryEx, in the platform's own numbers."""

    @property
    def subject(self) -> str:
        return f"open {self.name} {self.flags}"


class FindLibrary(_Event, frozen=True):
    """`ctypes.util.find_library` asks the machine. It "fails" by returning None."""

    name: str

    @property
    def subject(self) -> str:
        return f"find {self.name}"


class ImportFile(_Event, frozen=True):
    """An extension module imported from outside its usual place."""

    path: str

    @property
    def subject(self) -> str:
        return f"start {self.path}"


class AddDllDirectory(_Event, frozen=True):
    path: str


class RemoveDllDirectory(_Event, frozen=True):
    path: str


class ExtendPath(_Event, frozen=True):
    """Folders of the prefix join Windows' standard search: through PATH, or as the working directory."""

    folders: tuple[str, ...]


class SetDlopenFlags(_Event, frozen=True):
    flags: int


class Means(enum.Enum):
    """The ways in which Python code provides what no file shows."""

    MODULES = enum.auto()
    """It stores, in sys.modules, names that start with `what`. Or it extends a package's `__path__`."""
    FOLDER = enum.auto()
    """It puts the folder `what` on sys.path. That is empty if the folder is not known."""
    FIRST_FOLDER = enum.auto()
    """As FOLDER, but ahead of site-packages, so that its modules hide the installed ones."""
    FINDER = enum.auto()
    """It installs an import hook, whose source is the file `what`."""
    ATTRIBUTE = enum.auto()
    """It sets `what`, spelt `module:name`, in another module. With `module:` alone, the name is not known."""


class Provide(_Event, frozen=True):
    means: Means
    what: str


class Flag(msgspec.Struct, frozen=True, array_like=True):
    """A variable whose value differs from the usual, because a load has failed or another module has set it."""

    name: str
    """Spelt `module:name`, or `ENVIRONMENT:name`."""
    is_known: bool = False
    constant: str | int | bool | None = None
    module: str = ""
    """If it is not empty, the value is this module, and not the constant."""


ENVIRONMENT = "os.environ"


class SetFlag(_Event, frozen=True):
    """The module sets an environment variable, or a variable of another module."""

    flag: Flag


class Raise(_Event, frozen=True):
    """An exception leaves the module."""

    error: str
    """The nearest built-in class of the exception. Empty if that is not known."""
    absent_modules: tuple[str, ...] = ()
    """The modules that it has looked for in vain."""
    absent_libraries: tuple[str, ...] = ()
    """The absolute paths, or patterns, at which it has found no library."""
    message: str = ""
    own_class: str = ""
    """Its class, if a package defines that."""

    @property
    def failing(self) -> "Failing":
        return Failing(self.error, self.chance, self.own_class)


class Unresolved(_Event, frozen=True):
    """Code that may load something, and that could not be followed."""

    why: str


Load = Import | ImportNames | OpenLibrary | FindLibrary | ImportFile
Steering = AddDllDirectory | RemoveDllDirectory | ExtendPath | SetDlopenFlags
Event = Load | Steering | Provide | SetFlag | Raise | Unresolved


class Names(msgspec.Struct, frozen=True, array_like=True):
    """What `from module import name` can find. It may list too much, and never too little."""

    bound: frozenset[str] = frozenset()
    stars: tuple[str, ...] = ()
    """The modules that it imports `*` from."""
    exported: frozenset[str] | None = None
    """What `__all__` may hold, if that is known."""
    is_open: bool = False
    """It has `__getattr__`, or another way to gain names."""
    fills_others: bool = False
    """It has code that may copy names into other modules of its package."""


class ModuleSummary(msgspec.Struct, frozen=True, array_like=True):
    events: tuple[Event, ...] = ()
    names: Names = Names(is_open=True)
    flags_read: frozenset[str] = frozenset()
    """The variables of others, as `module:name`, that it has used and that may differ from process to process."""
    flags_changed: tuple[Flag, ...] = ()
    places: frozenset[str] = frozenset()
    """The top-level import names under which its evaluation looked. It holds while the files there stay the same."""

    @property
    def raises(self) -> list[Raise]:
        return [event for event in self.events if type(event) is Raise]

    @property
    def certain_raise(self) -> Raise | None:
        return next((event for event in self.raises if event.chance is Chance.CERTAIN), None)


class Failing(NamedTuple):
    """How a load fails."""

    error: str
    """The built-in class of the exception."""
    chance: Chance = Chance.CERTAIN
    own_class: str = ""

    @property
    def is_certain(self) -> bool:
        return self.chance is Chance.CERTAIN


class Assumptions(NamedTuple):
    """How one process differs from the usual one, in which every load works."""

    failing: frozenset[tuple[str, Failing]] = frozenset()
    """The module's own loads that fail, by the event's key."""
    flags: frozenset[Flag] = frozenset()
    """Those of other modules that it reads."""

    def with_failure(self, event: Event, failing: Failing) -> "Assumptions":
        others = (entry for entry in self.failing if entry[0] != event.key)
        return self._replace(failing=frozenset([*others, (event.key, failing)]))


USUAL = Assumptions()
