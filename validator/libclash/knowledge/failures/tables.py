"""The rows of the TOML tables in this folder.

Texts are templates. `{name}` is a fact: a named group of the row's patterns, or the version of the package of that name
in the report's package list. A part in [brackets] is left out when one of its facts is unknown.
"""

import enum
import functools
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec


class MessageRole(enum.Enum):
    """What a message's presence says about the failure."""

    ERROR = "error"
    """It is the failure, unless the words around it make it a warning."""
    FATAL = "fatal"
    """It is the failure, whatever it calls itself."""
    ECHO = "echo"
    """It follows from some failure. Any other stated one, or a native stack, says more."""
    GUESS = "guess"
    """It suggests the cause when nothing else does."""
    NOISE = "noise"
    """It is harmless, but people report it."""


class Remedy(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What went wrong and what to do. An empty text leaves the cause's usual one."""

    summary: str = ""
    remedy: str = ""
    checked: bool = True
    """Whether `libclash check` can find this fault, given a cause that is one of its rules."""
    # What to install, as the words after each tool's install command.
    pip: str = ""
    conda: str = ""
    apt: str = ""
    dnf: str = ""
    apk: str = ""
    brew: str = ""


class KnownMessage(Remedy, frozen=True, kw_only=True):
    """A row of messages.toml."""

    phrases: tuple[str, ...]
    """Any of them is the message. Case and white space do not count."""
    cause: str
    role: MessageRole = MessageRole.ERROR
    certain: bool = True
    """False if another cause prints the same, so that confidence is never high."""
    is_upstreams: bool = False
    """The library stopped itself, during its own work."""
    file: Literal["before", "after"] | None = None
    """Where the library's name stands. A fact named `library` names it too."""
    line: str = ""
    """A pattern that the phrase's line must hold, alone or with the lines around it."""
    not_line: str = ""
    """A pattern that the phrase's line must not hold."""
    needs: str = ""
    """A pattern that the report must hold somewhere."""
    unless: str = ""
    """A pattern that marks a look-alike, anywhere in the report."""
    reveals: tuple[str, ...] = ()
    """Patterns whose named groups are facts, looked for from the phrase's line on."""


class SpecialCase(Remedy, frozen=True, kw_only=True):
    """A row of special_cases.toml: better advice for some failures of one cause."""

    cause: str
    match: str
    """A pattern for the traceback's last site-packages folder and the message. Its named groups are facts."""


class LibraryProvider(Remedy, frozen=True, kw_only=True):
    """A row of providers.toml."""

    match: str
    """A pattern for the start of the library's file name, in any case. Its named groups are facts."""


class KnownSuspect(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A row of suspects.toml, under the name of its cause."""

    category: Literal["packaging", "upstream", "unknown"]
    summary: str
    test: str
    """What to try, to tell it from the other suspects."""
    points: dict[str, int]
    """By signs, with spaces between them."""


Row = TypeVar("Row", bound=Remedy)


@functools.cache
def _document(name: str) -> Any:
    return msgspec.toml.decode((Path(__file__).parent / name).read_bytes())


def _rows(name: str, row_type: type[Row]) -> dict[str, Row]:
    return {key: msgspec.convert(row, row_type) for key, row in _document(name).items()}


@functools.cache
def known_messages() -> dict[str, KnownMessage]:
    """Return the rows by name. Of two with the same cause, the earlier says more."""
    return _rows("messages.toml", KnownMessage)


@functools.cache
def special_cases() -> dict[str, SpecialCase]:
    """Return the rows by name. The first that matches is used."""
    return _rows("special_cases.toml", SpecialCase)


@functools.cache
def providers() -> dict[str, LibraryProvider]:
    """Return the rows by name. The first that matches is used."""
    return _rows("providers.toml", LibraryProvider)


@functools.cache
def causes() -> dict[str, Remedy]:
    """Return the usual summary and remedy of each cause, in order of precedence."""
    return _rows("causes.toml", Remedy)


@functools.cache
def suspects() -> dict[str, KnownSuspect]:
    return msgspec.convert(_document("suspects.toml")["suspects"], dict[str, KnownSuspect])


@functools.cache
def signs() -> dict[str, str]:
    """Return the pattern of each sign that gives a suspect points."""
    return msgspec.convert(_document("suspects.toml")["signs"], dict[str, str])


@functools.cache
def endings() -> dict[str, tuple[str, ...]]:
    """Return, for rules of `check`, the ways in which their faults show."""
    return msgspec.convert(_document("endings.toml")["endings"], dict[str, tuple[str, ...]])


@functools.cache
def last_words_of_rules() -> dict[str, str]:
    return msgspec.convert(_document("endings.toml")["last_words"], dict[str, str])


@functools.cache
def subjects_of_rules() -> dict[str, str]:
    return msgspec.convert(_document("endings.toml")["subjects"], dict[str, str])
