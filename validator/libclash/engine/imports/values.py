"""The values that source is evaluated over: plain Python constants and containers, and these stand-ins."""

import ast
import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from libclash.engine.imports import outline
from libclash.engine.imports.finder import Module

LONGEST = 4096
"""No string or container grows past this, so that no source can exhaust memory."""

_LOADER_CALL = re.compile(
    r"\b(?:CDLL|PyDLL|WinDLL|LoadLibrary\w*|load_library|dlopen|add_dll_directory|setdlopenflags|import_module"
    r"|__import__|ExtensionFileLoader|SetDllDirectoryW)\(|environ\[.PATH.\] *\+?="
)
_IMPORT = re.compile(r"\n[ \t]+(?:import \w|from [\w.]+ import )")
_FILE_TEST = re.compile(r"\b(?:exists|isfile|is_file|glob)\b")
_LIBRARY_WORD = re.compile(r"lib|\.so\b|\.dll", re.IGNORECASE)
_CALLED = re.compile(r"\b(\w+)\(")


class Opaque:
    """A value that is not plain data."""


UNKNOWN = Opaque()


@dataclass(frozen=True)
class External(Opaque):
    """A name in the standard library, or in a package that is not in the prefix."""

    name: str


@dataclass(frozen=True)
class ModuleValue(Opaque):
    name: str


@dataclass(eq=False)
class Deferred(Opaque):
    """A value that is only worked out if something needs it."""

    compute: Callable[[], Any]
    value: Any = UNKNOWN
    started: bool = False


def force(value: Any) -> Any:
    """Return the value, worked out if it was Deferred. One that depends on itself is UNKNOWN."""
    if type(value) is not Deferred:
        return value
    if not value.started:
        value.started = True
        value.value = force(value.compute())
    return value.value


@dataclass(eq=False)
class NameScope:
    module: Module
    names: dict[str, Any]
    parent: "NameScope | None" = None
    star_imports: list[str] = field(default_factory=list)
    global_names: set[str] = field(default_factory=set)
    source: str = ""

    @functools.cached_property
    def lines(self) -> list[str]:
        return self.source.split("\n")

    @property
    def top(self) -> "NameScope":
        return self.parent.top if self.parent else self

    def copy(self) -> "NameScope":
        return NameScope(self.module, dict(self.names), self.parent, list(self.star_imports), source=self.source)

    def unshare(self) -> None:
        """Give a copy containers of its own, so that changing them leaves the original alone."""
        self.names |= {name: value.copy() for name, value in self.names.items() if type(value) in (list, dict, set)}

    def bind(self, name: str, value: Any) -> None:
        holder = self.top if name in self.global_names else self
        holder.names[name] = value

    def holder(self, name: str) -> "NameScope | None":
        """Return the innermost scope that binds a name."""
        scope: NameScope | None = self
        while scope and name not in scope.names:
            scope = scope.parent
        return scope


class Code(Opaque):
    """A function or class of the packages, parsed on first use."""

    def __init__(self, source: outline.Definition | ast.FunctionDef | ast.ClassDef, scope: NameScope) -> None:
        self.source = source
        self.scope = scope
        self.is_class = source.is_class if isinstance(source, outline.Definition) else isinstance(source, ast.ClassDef)
        self.may_load: bool | None = None

    @functools.cached_property
    def text(self) -> str:
        if isinstance(self.source, outline.Definition):
            return self.source.text
        return "\n".join(self.scope.top.lines[self.source.lineno - 1 : self.source.end_lineno])

    @functools.cached_property
    def node(self) -> ast.stmt | None:
        if isinstance(self.source, outline.Definition):
            return next(iter(outline.parse("\n" * (self.source.lineno - 1) + self.text) or ()), None)
        return self.source

    @functools.cached_property
    def calls_loader(self) -> bool:
        return bool(_LOADER_CALL.search(self.text))

    @property
    def insists_on_a_library(self) -> bool:
        """Whether it seems to look for a library's file, and to raise if there is none."""
        return "raise " in self.text and bool(_FILE_TEST.search(self.text) and _LIBRARY_WORD.search(self.text))

    @property
    def imports(self) -> bool:
        return bool(_IMPORT.search(self.text))

    def callees(self) -> Iterator["Code"]:
        """Yield the functions and classes in its scope that its text seems to call."""
        for name in sorted(set(_CALLED.findall(self.text))):
            holder = self.scope.holder(name)
            if holder and isinstance(holder.names[name], Code):
                yield holder.names[name]

    @functools.cached_property
    def methods(self) -> dict[str, "Code"]:
        body = self.node.body if isinstance(self.node, ast.ClassDef) else []
        return {node.name: Code(node, self.scope) for node in body if isinstance(node, ast.FunctionDef)}

    def has_decorator(self, name: str) -> bool:
        return any(last_name(decorator).endswith(name) for decorator in getattr(self.node, "decorator_list", ()))


@dataclass(eq=False)
class Instance(Opaque):
    of: Code
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Method(Opaque):
    """A function of the packages with its first argument, or the name of a method of plain data."""

    receiver: Any
    function: Code | str


class RaisedError(Exception):
    """The source raises the exception of this name."""

    def __init__(self, name: str, *, certain: bool = False) -> None:
        self.name = name
        self.certain = certain
        """It does not rest on a guess: neither on an unknown test, nor on a name or key that only seems absent."""


def last_name(node: ast.expr | None) -> str:
    """`c` for `a.b.c`. A bare `except` or `raise` has no node, and stands for any exception."""
    return str(getattr(node, "attr", None) or getattr(node, "id", "Exception"))


def is_plain(value: Any) -> bool:
    """Whether a value is small and made of plain data throughout, so that a real operation on it is safe."""
    pending = [value]
    for _ in range(LONGEST):
        if not pending:
            return True
        item = pending.pop()
        if isinstance(item, Opaque) or (isinstance(item, str | bytes) and len(item) > LONGEST):
            return False
        if isinstance(item, int) and item.bit_length() > 64:
            return False
        if isinstance(item, list | tuple | set | frozenset | dict):
            pending += item.items() if isinstance(item, dict) else item
        elif isinstance(item, PurePosixPath):
            pending.append(str(item))
    return False


def truth(value: Any) -> bool | None:
    """Return what `if value` would decide, or None if that is unknown."""
    if isinstance(value, Code | Instance | ModuleValue):
        return True
    return None if isinstance(value, Opaque) else bool(value)


def items(value: Any) -> list[Any] | None:
    """What iterating gives, or None if that is unknown."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr) if is_plain(value) else None
    return list(value) if isinstance(value, list | tuple | dict | str) else None
