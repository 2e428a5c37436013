"""The values that source is evaluated over: Python's own constants, and these stand-ins for everything else."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

LONGEST = 4096
"""No string or container grows past this, so that no source can exhaust memory."""
MOST_OPTIONS = 6
CONTENT = "content"


class Opaque:
    """A value that is not plain data."""


UNKNOWN = Opaque()
UNBOUND = Opaque()
"""The value of a name that nothing has been assigned to."""
SOMETHING_TRUE = Opaque()
SOMETHING_FALSE = Opaque()


@dataclass(frozen=True)
class External(Opaque):
    """A name in the standard library, such as `os.path.join`."""

    name: str


@dataclass(frozen=True)
class ModuleValue(Opaque):
    name: str


@dataclass(frozen=True)
class Reference(Opaque):
    """What `from module import name` gave. It is looked up only if something needs it."""

    module: str
    name: str


@dataclass(eq=False)
class Deferred(Opaque):
    """The result of a call that loads nothing. It is worked out only if something needs it."""

    compute: Callable[[], Any] | None
    maker: object
    value: Any = UNKNOWN
    places: frozenset[str] = frozenset()
    flags_read: frozenset[str] = frozenset()
    """What the value depends on, as in ModuleSummary."""


@dataclass(frozen=True, eq=False)
class OneOf(Opaque):
    """What a name holds after branches that gave it different values. The likeliest comes first."""

    options: tuple[Any, ...]


@dataclass(frozen=True)
class Maybe(Opaque):
    """An item that a container may or may not hold."""

    item: Any


GAP = Maybe(UNKNOWN)
"""Any number of unknown items. In a dictionary, it is the key that stands for all unknown keys."""


@dataclass(eq=False, slots=True)
class Table(Opaque):
    """Anything that changes: a namespace, a container, an object. `Memory` holds the changes since `initial`."""

    initial: dict[str, Any] = field(default_factory=dict)


class Box(Table):
    """A list, dictionary or set. Its content is never changed in place, but replaced."""

    def __init__(self, content: list[Any] | dict[Any, Any] | set[Any]) -> None:
        self.initial = {CONTENT: content}


@dataclass(eq=False)
class Record(Opaque):
    """An object of the standard library that is true, with the few attributes that are known."""

    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Error(Opaque):
    """An exception."""

    base: str = ""
    """Its nearest built-in class. Empty if that is not known."""
    own_class: str = ""
    """Its class, if a package defines that."""
    message: str = field(default="", compare=False)
    is_deliberate: bool = field(default=False, compare=False)
    """The module raises it itself, or through functions without arguments: it is a check, and no mishap of a helper."""


@dataclass(eq=False)
class Method(Opaque):
    """A function of the packages with its first argument, or the name of a method of plain data."""

    receiver: Any
    function: Any


def one_of(values: Iterable[Any]) -> Any:
    """Return the value that stands for any of these."""
    options: list[Any] = []
    for value in values:
        for option in options_of(value):
            if not any(_is_same(option, known) for known in options):
                options.append(option)
    if len(options) > MOST_OPTIONS:
        options = [options[0], UNKNOWN]
    if len(options) == 1 or options[0] is UNKNOWN:
        return options[0]
    return OneOf(tuple(options))


def options_of(value: Any) -> tuple[Any, ...]:
    return value.options if type(value) is OneOf else (value,)


def _is_same(first: Any, second: Any) -> bool:
    """1 and True are equal, but they are not the same value."""
    return first is second or (type(first) is type(second) and first == second)


def maybe(item: Any) -> Maybe:
    return item if type(item) is Maybe else Maybe(item)


def boxed(data: Any) -> Any:
    """Return plain data with each list, dictionary and set in a Box."""
    if type(data) is list:
        return Box([boxed(item) for item in data])
    if type(data) is dict:
        return Box({key: boxed(item) for key, item in data.items()})
    if type(data) is set:
        return Box(data)
    return tuple(map(boxed, data)) if type(data) is tuple else data


def with_gap(content: Any) -> Any:
    """Return a Box's content after code that was not followed may have added to it."""
    if type(content) is dict:
        return content | {GAP: UNKNOWN}
    if type(content) is set:
        return content | {GAP}
    return content if content and content[-1] is GAP else [*content, GAP]


def blurred(content: Any) -> Any:
    """Return a Box's content after code that was not followed may have changed it in any way."""
    if type(content) is list:
        return with_gap([maybe(item) for item in content])
    return with_gap(type(content)())


def joined_contents(first: Any, second: Any) -> Any:
    """Return the content of a Box that two branches have left different."""
    if type(first) is dict:
        keys = first | second
        only_in_one = first.keys() ^ second.keys()
        return {key: maybe(keys[key]) if key in only_in_one else _joined_item(first[key], second[key]) for key in keys}
    if type(first) is set:
        return first if first == second else with_gap(first & second)
    shared = 0
    while shared < min(len(first), len(second)) and _is_same(first[shared], second[shared]):
        shared += 1
    return [*first[:shared], *map(maybe, first[shared:]), *map(maybe, second[shared:])][:LONGEST]


def _joined_item(first: Any, second: Any) -> Any:
    return GAP if Maybe in (type(first), type(second)) else one_of([first, second])


def is_plain(value: Any) -> bool:
    """Whether a value is small and made of plain data throughout, so that a real operation on it is safe."""
    pending = [value]
    for _ in range(LONGEST):
        if not pending:
            return True
        item = pending.pop()
        if item is None or (type(item) is str and len(item) <= LONGEST):
            continue
        if isinstance(item, Opaque) or (isinstance(item, str | bytes) and len(item) > LONGEST):
            return False
        if isinstance(item, int) and item.bit_length() > 128:
            return False
        if isinstance(item, list | tuple | set | frozenset | dict):
            pending += item.items() if isinstance(item, dict) else item
        elif isinstance(item, PurePosixPath):
            pending.append(str(item))
    return False
