"""Evaluating imports and other loads: the two statements, `import_module`, and what a failure does."""

import ast
import functools
from typing import Any

from libclash.engine.imports.calls import Calls
from libclash.engine.imports.code import Scope, Source
from libclash.engine.imports.events import (
    Assumptions,
    Chance,
    Import,
    ImportFile,
    ImportNames,
    Load,
    OpenLibrary,
    Steering,
)
from libclash.engine.imports.finder import ModuleKind
from libclash.engine.imports.flow import Way
from libclash.engine.imports.values import (
    UNBOUND,
    UNKNOWN,
    Error,
    External,
    ModuleValue,
    OneOf,
    Opaque,
    Reference,
    one_of,
    options_of,
)
from libclash.engine.imports.variables import World
from libclash.support import paths

_NOT_FOUND = Error("ModuleNotFoundError")


class Importing(Calls):
    def __init__(self, world: World, source: Source, assumptions: Assumptions) -> None:
        super().__init__(world, source, assumptions)
        self.own_submodules: set[str] = set()
        """The names that the package has bound by `from . import name`. They exist only if the submodule does."""
        self._failing = dict(assumptions.failing)
        self._has_failed: set[str] = set()

    def load(self, event: Load, *, is_standard: bool = False) -> None:
        """Note a load, and go on as the assumptions say. The usual one is that it works."""
        worked = f"worked {event.subject}"
        if self.memory.read(self.done, worked) is True:
            return
        if self.has_opened_an_unknown_library and event.subject in self._has_failed:
            # That library may be just what the first try lacked.
            self.may_raise(Error("ImportError"), Chance.UNLIKELY)
            return
        noted = self.note(event)
        self.loads_noted += not is_standard
        failing = self._failing.get(noted.key) if self._failing else None
        if failing and failing.is_certain:
            self._has_failed.add(event.subject)
            self.leave(Way.RAISE, Error(failing.error, failing.own_class))
        if failing:
            self.may_raise(Error(failing.error, failing.own_class), failing.chance)
            if failing.chance.is_followed:
                self.chance = min(self.chance, Chance.UNLIKELY)
        elif type(event) is Import and event.taken_as_absent:
            self.absent_modules.append(event.module)
            self.leave(Way.RAISE, _NOT_FOUND)
        self.memory.write(self.done, worked, True)
        self.turn += type(event) is OpenLibrary

    def steer(self, events: list[Steering]) -> None:
        for event in events:
            self.note(event)
            self.turn += 1

    def import_statement(self, node: ast.Import, scope: Scope) -> None:
        for alias in node.names:
            module = self._import(alias.name)
            if alias.asname:
                self.bind(alias.asname, module, scope)
            else:
                top = alias.name.partition(".")[0]
                self.bind(top, self._module_value(top), scope)

    def import_from(self, node: ast.ImportFrom, scope: Scope) -> None:
        name = absolute_name(node, scope.source)
        module = self._import(name)
        if node.names[0].name == "*":
            self._import_star(name)
        elif type(module) is External:
            for alias in node.names:
                if self.guards and not self.world.standard.has(name, alias.name):
                    self.may_raise(Error("ImportError"), Chance.UNLIKELY)
                self.bind(alias.asname or alias.name, self.world.standard.attribute(name, alias.name), scope)
            if self.finder.find(name):
                self.load(ImportNames(name, tuple(alias.name for alias in node.names)), is_standard=True)
        elif name == self.module.name:
            self._import_from_itself(node, scope)
        else:
            if self._may_lack_names(name):
                self.load(ImportNames(name, tuple(alias.name for alias in node.names)))
            for alias in node.names:
                # Every package that defines this name means typing's.
                value = False if alias.name == "TYPE_CHECKING" else Reference(name, alias.name)
                self.bind(alias.asname or alias.name, value, scope)

    def _may_lack_names(self, name: str) -> bool:
        """The plain modules of one package are released together, so their names are taken to fit."""
        if name.partition(".")[0] != self.module.name.partition(".")[0]:
            return True
        module = self.finder.find(name)
        owners = self.finder.prefix.owners
        if module and (module.folders or owners.get(module.path) is not owners.get(self.module.path)):
            return True
        self.may_raise()
        return False

    def _import_from_itself(self, node: ast.ImportFrom, scope: Scope) -> None:
        for alias in node.names:
            value = self.memory.read(self.top.names, alias.name)
            if value is UNBOUND or alias.name in self.own_submodules:
                self.load(ImportNames(self.module.name, (alias.name,)))
                self.own_submodules.add(alias.name)
                value = ModuleValue(f"{self.module.name}.{alias.name}")
                value = value if self.finder.find(value.name) else UNKNOWN
            self.bind(alias.asname or alias.name, value, scope)

    def _import_star(self, module: str) -> None:
        self.stars[module] = max(self.chance, self.stars.get(module, Chance.REMOTE))
        if self.finder.is_standard(module):
            return
        source = self.finder.find(module)
        if source and source.kind is ModuleKind.EXTENSION:
            self.doubt_placeholders()
        # It may replace a constant that the module has set as a default.
        for name, value in list(self.memory.entries(self.top.names).items()):
            if not name.startswith("_") and (not isinstance(value, Opaque) or type(value) is OneOf):
                replaced = self.defer(functools.partial(self._replaced_by_star, module, name, value))
                self.memory.write(self.top.names, name, replaced)

    def _replaced_by_star(self, module: str, name: str, value: Any) -> Any:
        starred = self.module_variable(module, name)
        return value if starred is UNBOUND else one_of([starred, value])

    def import_by_name(self, function: str, args: list[Any], keywords: dict[str, Any]) -> Any:
        """Evaluate `importlib.import_module` or `__import__`."""

        def import_one(name: Any) -> Any:
            if not isinstance(name, str):
                self.may_raise(_NOT_FOUND, Chance.UNLIKELY if self.guards else Chance.REMOTE)
                return UNKNOWN
            if function == "__import__":
                return self._dunder_import(name, args, keywords)
            relative = name.lstrip(".")
            package = self.force(keywords.get("package", args[-1] if args else UNKNOWN))
            if relative != name and not isinstance(package, str):
                return self.unknown()
            full_name = _joined(package, len(name) - len(relative), relative)
            self._import_own_extension(full_name)
            return self._import(full_name)

        names = options_of(self.force(args[0] if args else keywords.get("name", UNKNOWN)))
        return self.fork([functools.partial(import_one, name) for name in names], first_is_likelier=True)

    def _dunder_import(self, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
        level = self.force(args[4] if len(args) > 4 else keywords.get("level", 0))
        if level != 0:
            return self.unknown()
        module = self._import(name)
        wants_the_last = self.truth(args[3] if len(args) > 3 else keywords.get("fromlist"))
        if wants_the_last is None:
            return UNKNOWN
        return module if wants_the_last else self._module_value(name.partition(".")[0])

    def _import_own_extension(self, name: str) -> None:
        """Handle a package that puts one of its folders first on sys.path, and imports its own name from there."""
        if name == self.module.name and self.module.folders:
            inside = self.finder.prefix.walk(paths.parent(self.module.path))
            own = (path for path in inside if self.finder.extension_name(path) == name.rpartition(".")[2])
            path = next(own, None)
            if path:
                self.load(ImportFile(path))

    def _import(self, name: str) -> Any:
        """Only a guard asks whether the module is there. Otherwise that is left to whoever follows the events."""
        is_standard = self.finder.is_standard(name)
        if self.has_stored_unknown_modules and not is_standard and not self.finder.find(name.partition(".")[0]):
            self.provide_module(name)
        is_there = self.finder.is_there(name.partition(".")[0], self.module) if self.guards else True
        if is_there is None or (is_standard and self.guards and not self.world.standard.has_submodule(name)):
            self.may_raise(_NOT_FOUND, Chance.UNLIKELY)
        self.load(Import(name, taken_as_absent=is_there is False), is_standard=is_standard)
        package, _, last = name.rpartition(".")
        if package == self.module.name and self.memory.read(self.top.names, last) is None:
            self.bind(last, ModuleValue(name), self.top)  # Python sets it in the package, over a placeholder.
        return self._module_value(name)

    def _module_value(self, name: str) -> Any:
        return External(name) if self.finder.is_standard(name) else ModuleValue(name)


def absolute_name(node: ast.ImportFrom, source: Source) -> str:
    module = source.module
    package = module.name if module.folders else module.name.rpartition(".")[0]
    return _joined(package, node.level, node.module or "")


def _joined(package: Any, dots: int, name: str) -> str:
    """Return the full name of an import that starts with so many dots."""
    if not dots:
        return name
    base = package.rsplit(".", dots - 1)[0]
    return ".".join(filter(None, [base, name]))
