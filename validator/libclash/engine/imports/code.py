"""Source as the evaluator holds it: a module's text, its scopes, and its functions and classes.

Evaluating every call would take longer than importing the package. So a search of a function's text tells whether a
call can matter to the loader. The other calls are put off until their value is needed.
"""

import ast
import enum
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from libclash.engine.imports import outline
from libclash.engine.imports.finder import Module
from libclash.engine.imports.values import Opaque, Table

# Each match of _LOADER_CALL holds one of these. Looking for a word is far quicker than for a pattern.
_LOADER_WORDS = ("DLL", "Dll", "dll", "ibrary", "dlopen", "environ[")
_LOADER_CALL = re.compile(
    r"(?:DLL|LoadLibrary\w*|load_library|dlopen|add_dll_directory|setdlopenflags|find_library|DllDirectoryW?)\("
    r"|environ\[.PATH.\] *\+?=[^=]|[cn]dll\b"
)
_IMPORT = re.compile(r"import(?:(?<=[\s:;]import) [\w(*]|_module\(|__\()")
_PROVIDES_MODULES = re.compile(
    r"\.modules(?:\[.*\] *=[^=]|\.(?:setdefault|update)\()|sys\.path(?:\.(?:append|insert|extend)|.* \+?= )"
    r"|meta_path|path_hooks|addsitedir|__path__(?: *\+?=[^=]|\.(?:append|insert|extend))"
)
_REACH_OTHER_NAMESPACES = ("f_globals", "f_locals[", "__globals__", "getmodule(")
_READS_AN_ITEM = r"\[(?:[^\[\]\n]|\[[^\[\]\n]*\])*\] *(?![ =,])|\.(?:get|keys|items|values|copy)\("
_GAINS_NAMES = re.compile(
    rf"(?<! in )globals\(\)(?!{_READS_AN_ITEM})|globals\(\),|global_enum|\._convert_\("
    r"|setattr\(\s*sys\.modules\[(?:\w+\.__module__|__name__)\]"
)
_SETS_A_VARIABLE = re.compile(r"environ(?:\[.*\] *=[^=]|\.(?:setdefault|update)\()")
_SETS_ATTRIBUTES = ("setattr(", "__dict__", "vars(", ".__getattr__ =", ".__class__ =")
_FILE_TESTS = ("exists", "isfile", "is_file", "glob")
_FILE_TEST = re.compile(rf"\b(?:{'|'.join(_FILE_TESTS)})\b")
_LIBRARY_WORD = re.compile(r"(?<![a-z])lib|Lib|LIB|\.(?:so|dylib|dll|DLL)\b")
_CALLED = re.compile(r"(?<![\w.])(?<!def )(?<!class )([A-Za-z_][\w.]*+)\(")
_DECORATOR = re.compile(r"@([\w.]+)")
_GLOBAL = re.compile(r"global ([\w, ]+)")
_CHANGE = re.compile(
    r"\.(?:append|extend|insert|remove|pop\w*|update|add|clear|setdefault|discard|sort|reverse)\("
    r"|(?:\[.*\]|\.\w+) *[-+|]?=[^=]"
)


class Effect(enum.IntFlag):
    """What calling a function may do, judging by its text."""

    NONE = 0
    IMPORTS = enum.auto()
    """It imports, or sets an environment variable that later imports may read."""
    LOADS = enum.auto()
    """It opens a library, looks for one, steers the loader, or provides modules."""
    ASSIGNS_GLOBALS = enum.auto()
    RENAMES = enum.auto()
    """It reaches into a module that it is not part of, so that its caller may gain names."""


@dataclass(eq=False)
class Source:
    """One module's text."""

    module: Module
    text: str
    _changed: dict[str, bool] = field(default_factory=dict)

    @functools.cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @functools.cached_property
    def declared_global(self) -> frozenset[str]:
        """The names that its functions may assign, whenever anyone calls them."""
        return frozenset(_declared_global(self.text))

    @functools.cached_property
    def gains_names(self) -> bool:
        """Whether it has code that adds to its own namespace. Anyone may call that, so it counts wherever it stands."""
        has_the_words = any(word in self.text for word in ("globals()", "global_enum", "._convert_(", "modules["))
        return has_the_words and _GAINS_NAMES.search(self.text) is not None

    @property
    def fills_others(self) -> bool:
        """Whether it takes another module from sys.modules, and has code that sets attributes."""
        takes_another = self.text.count("modules[") > self.text.count("modules[__name__]")
        return takes_another and ("setattr(" in self.text or "].__dict__" in self.text)

    def may_change(self, name: str) -> bool:
        """Whether a function may change the container or object of this name."""
        if name not in self._changed:
            self._changed[name] = self._shows_a_change(name)
        return self._changed[name]

    def _shows_a_change(self, name: str) -> bool:
        at = self.text.find(name)
        while at >= 0:
            line_start = self.text.rfind("\n", 0, at) + 1
            is_indented = self.text[line_start] in " \t"
            is_deleted = self.text.endswith("del ", line_start, at)
            if is_indented and (is_deleted or _CHANGE.match(self.text, at + len(name))):
                return True
            at = self.text.find(name, at + 1)
        return False


@dataclass(eq=False, slots=True)
class Scope:
    source: Source
    names: Table
    parent: "Scope | None" = None
    global_names: frozenset[str] = frozenset()
    outer_names: frozenset[str] = frozenset()
    """Those that are declared `nonlocal`."""
    is_comprehension: bool = False

    @property
    def top(self) -> "Scope":
        scope = self
        while scope.parent:
            scope = scope.parent
        return scope


CodeNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda


class Code(Opaque):
    """A function or class of the packages, parsed on first use."""

    def __init__(self, definition: outline.Definition | CodeNode, scope: Scope) -> None:
        self.definition = definition
        self.scope = scope
        if isinstance(definition, outline.Definition):
            self.is_class = definition.is_class
        else:
            self.is_class = isinstance(definition, ast.ClassDef)
        self.reach: dict[int, Effect] = {}
        """Its effects with those of all that it calls, by the depth of the search."""

    @functools.cached_property
    def text(self) -> str:
        if isinstance(self.definition, outline.Definition):
            return self.definition.text
        return "\n".join(self.scope.source.lines[self.definition.lineno - 1 : self.definition.end_lineno])

    @functools.cached_property
    def node(self) -> CodeNode | None:
        """None if it does not parse. A class's methods are stubs, and each is parsed when it is called."""
        definition = self.definition
        if not isinstance(definition, outline.Definition) and not outline.is_stub(definition):
            return definition
        node = outline.parse_one(outline.class_outline(self.text).text, definition.lineno) if self.is_class else None
        node = node or outline.parse_one(self.text, definition.lineno)
        return node if isinstance(node, CodeNode) else None

    @functools.cached_property
    def effects(self) -> Effect:
        return effects_in(self.text, is_class=self.is_class)

    @functools.cached_property
    def callees(self) -> list[str]:
        return called_in(self.text)

    @property
    def text_run_when_defined(self) -> str:
        """Its decorators, and for a class its body without the methods."""
        if not self.is_class:
            return self.header
        parts = outline.class_outline(self.text)
        # The body may call a function that it has defined, say as a decorator.
        return parts.code if parts.methods.isdisjoint(called_in(parts.code)) else self.text

    @functools.cached_property
    def header(self) -> str:
        """The lines of its decorators."""
        definition = self.definition
        if isinstance(definition, outline.Definition):
            return self.text[: definition.header]
        if isinstance(definition, ast.Lambda) or not definition.decorator_list:
            return ""
        return "\n".join(self.scope.source.lines[definition.decorator_list[0].lineno - 1 : definition.lineno - 1])

    @functools.cached_property
    def decorator_nodes(self) -> list[ast.expr]:
        node: object = self.definition
        if isinstance(node, outline.Definition) and node.header:
            node = outline.parse_one(self.header + "def function(): pass", node.lineno)
        return getattr(node, "decorator_list", [])

    @functools.cached_property
    def members(self) -> dict[str, "Code | ast.expr | None"]:
        """A class's methods and constants. None stands for a member that is bound in another way."""
        members: dict[str, Code | ast.expr | None] = {}
        for statement in self.node.body if isinstance(self.node, ast.ClassDef) else ():
            match statement:
                case ast.FunctionDef(name) if name not in members:
                    members[name] = Code(statement, self.scope)
                case ast.Assign([ast.Name(name)], ast.Constant() as constant) if name not in members:
                    members[name] = constant
                case _:
                    members |= dict.fromkeys(outline.bound_names(statement))
        return members

    @functools.cached_property
    def decorators(self) -> list[str]:
        """The last word of each, such as `lru_cache`."""
        return [last_name(node.func if isinstance(node, ast.Call) else node) for node in self.decorator_nodes]

    @functools.cached_property
    def ends_by_raising(self) -> bool:
        node = self.node if "raise " in self.text else None
        return isinstance(node, ast.FunctionDef) and isinstance(node.body[-1], ast.Raise)

    @functools.cached_property
    def is_generator(self) -> bool:
        if "yield" not in self.text or self.node is None:
            return False
        return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in _own_nodes(self.node))


def effects_in(text: str, *, is_class: bool = False) -> Effect:
    effects = Effect.NONE
    if ("import" in text and _IMPORT.search(text)) or ("environ" in text and _SETS_A_VARIABLE.search(text)):
        effects |= Effect.IMPORTS
    functions = text.split(" def ") if is_class and "raise " in text else [text]
    provides_modules = ("sys." in text or "path" in text) and _PROVIDES_MODULES.search(text)
    if provides_modules or _opens_a_library(text) or any(map(_looks_for_a_library, functions)):
        effects |= Effect.LOADS
    if "global " in text:
        effects |= Effect.ASSIGNS_GLOBALS
    changes_a_module = "modules" in text and any(word in text for word in _SETS_ATTRIBUTES)
    if changes_a_module or any(word in text for word in _REACH_OTHER_NAMESPACES):
        effects |= Effect.RENAMES
    return effects


def _opens_a_library(text: str) -> bool:
    return any(word in text for word in _LOADER_WORDS) and _LOADER_CALL.search(text) is not None


def _looks_for_a_library(function: str) -> bool:
    """Whether it may look for a library's file, and raise if there is none."""
    has_the_words = "raise " in function and any(word in function for word in _FILE_TESTS)
    return has_the_words and bool(_FILE_TEST.search(function) and _LIBRARY_WORD.search(function))


def changes_something(text: str) -> bool:
    """Whether a text seems to change a container or an object."""
    return _CHANGE.search(text) is not None


def called_in(text: str) -> list[str]:
    """Return the dotted names that a text seems to call."""
    return list(dict.fromkeys([*_CALLED.findall(text), *_DECORATOR.findall(text)]))


def last_name(node: ast.expr) -> str:
    """Return `c` for `a.b.c`."""
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _declared_global(text: str) -> Iterator[str]:
    for names in _GLOBAL.findall(text):
        yield from map(str.strip, names.split(","))


def _own_nodes(function: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes of a function, without those of the functions inside it."""
    for child in ast.iter_child_nodes(function):
        yield child
        if not isinstance(child, CodeNode):
            yield from _own_nodes(child)


class Instance(Table):
    """An object of a package's class. Its entries are its attributes."""

    def __init__(self, of: Code, attributes: dict[str, object]) -> None:
        self.of = of
        self.initial = attributes


CHANGED_UNSEEN = "(changed)"
"""The entry of an Instance that code which was not followed has had its hands on."""
