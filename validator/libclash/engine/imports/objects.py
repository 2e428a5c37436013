"""Attributes and items: of modules, of the packages' own objects, of containers, and of `os.environ` and `sys`."""

import abc
import ast
from pathlib import PurePosixPath
from typing import Any

from libclash.engine.imports import containers, loader_calls, plain
from libclash.engine.imports.code import CHANGED_UNSEEN, Code, Effect, Instance, Source
from libclash.engine.imports.events import ENVIRONMENT, Assumptions, Import, Load, Means, Provide, SetFlag, Steering
from libclash.engine.imports.flow import Way
from libclash.engine.imports.standard import VERSION_FIELDS
from libclash.engine.imports.values import (
    CONTENT,
    GAP,
    UNBOUND,
    UNKNOWN,
    Box,
    Error,
    External,
    Maybe,
    Method,
    ModuleValue,
    OneOf,
    Opaque,
    Record,
    Table,
    one_of,
    options_of,
)
from libclash.engine.imports.variables import Variables, World, flag_of
from libclash.knowledge import standard_library

_DEEPEST_BASE = 6
_NO_ATTRIBUTE = Error("AttributeError")


class Objects(Variables, abc.ABC):
    def __init__(self, world: World, source: Source, assumptions: Assumptions) -> None:
        super().__init__(world, source, assumptions)
        self.environment = Table()
        """The environment variables that the module has set."""
        self.lines_reading_variables: set[int] = set()
        """Those of the top-level statements that have read an environment variable which the module has not set."""
        self.has_stored_unknown_modules = False
        self.paths_made: set[str] = set()
        """The paths that it has handed to something which may create them."""
        self.absent_modules: list[str] = []
        self.absent_libraries: list[str] = []
        self.has_found_a_library = False
        """These three say what the module has looked for, and so why it may raise."""
        self.has_opened_an_unknown_library = False

    @abc.abstractmethod
    def apply(self, function: Any, args: list[Any], keywords: dict[str, Any]) -> Any: ...

    @abc.abstractmethod
    def load(self, event: Load) -> None: ...

    @abc.abstractmethod
    def steer(self, events: list[Steering]) -> None: ...

    @abc.abstractmethod
    def bases_of(self, code: Code) -> list[Any]: ...

    def attribute(self, owner: Any, name: str) -> Any:
        match owner:
            case External(path):
                is_there = self.world.standard.has(path, name)
                if is_there is False and self.guards:
                    self.leave(Way.RAISE, _NO_ATTRIBUTE)
                if is_there is None:
                    self.may_raise(_NO_ATTRIBUTE)
                return self.world.standard.attribute(path, name)
            case ModuleValue(module):
                return self._attribute_of_module(module, name)
            case OneOf(options):
                return one_of(self.attribute(option, name) for option in options)
            case Record(attributes) if name in attributes:
                return attributes[name]
            case Instance():
                return self._attribute_of_instance(owner, name)
            case Code() if owner.is_class and owner.effects:
                return self._bound(self.member(owner, name), owner, instance=None)
            case Box() | loader_calls.AddedDirectories():
                return Method(owner, name)
            case Opaque() | None:
                return self.unknown()
            case PurePosixPath() if name in plain.PATH_ATTRIBUTES:
                return plain.path_attribute(owner, name)
            case tuple() if owner is self.world.standard.version_info and name in VERSION_FIELDS:
                return owner[VERSION_FIELDS.index(name)]
        return Method(owner, name)

    def _attribute_of_module(self, module: str, name: str) -> Any:
        if name == "TYPE_CHECKING":
            return False
        if name == "__dict__":
            self.provide_attribute(module, "")
        value = self.module_attribute(module, name)
        is_a_file = value == ModuleValue(f"{module}.{name}") and self.module_variable(module, name) is UNBOUND
        if is_a_file and self.module_variable(module, "__getattr__") is not UNBOUND:
            # A package with a module-level __getattr__ imports a submodule when it is first named.
            self.fork([lambda: self.load(Import(value.name)), lambda: None])
        return value

    def _attribute_of_instance(self, instance: Instance, name: str) -> Any:
        value = self.memory.read(instance, name)
        if value is not UNBOUND:
            return one_of(UNKNOWN if option is UNBOUND else option for option in options_of(value))
        member = self.member(instance.of, name)
        if member is UNBOUND and name.startswith("__"):
            self.blur(instance)  # `__dict__` gives the means to change it.
            return UNKNOWN
        if member is UNBOUND and instance.of.effects & Effect.LOADS:
            fallback = self.member(instance.of, "__getattr__")
            return self.apply(Method(instance, fallback), [name], {}) if type(fallback) is Code else self.unknown()
        if type(member) is not Code and self.memory.read(instance, CHANGED_UNSEEN) is not UNBOUND:
            return self.unknown()
        return self._bound(member, instance.of, instance)

    def _bound(self, member: Any, owner: Code, instance: Instance | None) -> Any:
        """Return what a member of a class gives when it is reached through the class or one of its objects."""
        if type(member) is not Code:
            # A base such as Enum, or a decorator, turns a class's constants into something else.
            is_as_written = member is not UNBOUND and not self.bases_of(owner) and not owner.decorators
            return member if is_as_written and instance else self.unknown()
        if "classmethod" in member.decorators:
            return Method(owner, member)
        if instance is None or "staticmethod" in member.decorators:
            return member
        if any(decorator.endswith("property") for decorator in member.decorators):
            return self.apply(Method(instance, member), [], {})
        return Method(instance, member)

    def member(self, code: Code, name: str, depth: int = _DEEPEST_BASE) -> Any:
        """Return a method or a constant of a class or its bases. UNBOUND if it has none, and UNKNOWN if it may."""
        if name in code.members:
            member = code.members[name]
            return member.value if isinstance(member, ast.Constant) else member or UNKNOWN
        first = UNBOUND
        for base in self.bases_of(code):
            is_known = type(base) is Code and base.is_class and depth
            found = self.member(base, name, depth - 1) if is_known else UNKNOWN
            if first is UNBOUND and (not is_known or name in base.members):
                return found
            if first is UNBOUND:
                first = found
            elif is_known and found not in (first, UNBOUND):
                return UNKNOWN  # A later base may come before the ancestor that the two share.
        return first

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        if type(owner) is Instance:
            self.memory.write(owner, name, value)
        elif type(owner) is ModuleValue:
            self.set_module_variable(owner.name, name, value)
            if owner.name != self.module.name:
                self.note(SetFlag(flag_of(f"{owner.name}:{name}", value)))
            self.provide_attribute(owner.name, "" if name in ("__class__", "__getattr__") else name)
            if name == "__path__":
                self.provide_module(f"{owner.name}.")
        elif owner == External("sys") and name == "path":
            self.add_folders(value, Means.FIRST_FOLDER)
        elif owner == External("sys"):
            self.change_system(f"sys.{name}")
        else:
            self.blur(owner)
            self.blur(value)

    def item(self, container: Any, key: Any) -> Any:
        if container == External("os.environ"):
            value = self.environment_variable(self.force(key), UNBOUND)
            if value is UNBOUND and self.guards:
                self.leave(Way.RAISE, Error("KeyError"))
            return one_of(UNKNOWN if option is UNBOUND else option for option in options_of(value))
        if container == External("sys.modules"):
            self.may_raise()
            return self.imported_module(self.force(key))
        if isinstance(container, Opaque) and type(container) not in (Box, OneOf):
            return UNKNOWN
        return plain.for_each_option(self._item_of, self.content(container), self.data(key))

    def _item_of(self, content: Any, key: Any) -> Any:
        is_absent_key = type(content) is dict and containers.is_key(key) and key not in content and GAP not in content
        if is_absent_key and self.guards:
            self.leave(Way.RAISE, Error("KeyError"))
        if content == [] and type(key) is int:
            self.take_first_of_none("IndexError")
        found = plain.subscript(content, key)
        return Box(found) if type(found) is list else found

    def take_first_of_none(self, error: str) -> None:
        """Raise where the module has found no library, as in `glob(pattern)[0]`. Any other empty list gives UNKNOWN."""
        if self.absent_libraries and not self.has_found_a_library:
            self.leave(Way.RAISE, Error(error))

    def set_item(self, container: Any, key: Any, value: Any) -> None:
        if type(container) is Box:
            content = containers.with_item(self.memory.read(container, CONTENT), key, value)
            self.memory.write(container, CONTENT, content)
        elif container == External("os.environ"):
            self.set_environment_variable(self.force(key), value)
        elif container == External("sys.path"):
            self.add_folders(value if type(self.content(value)) in (list, tuple) else (value,), Means.FIRST_FOLDER)
        elif type(container) is External:
            self.change_system(container.name)
        else:
            self.blur(container)
            self.blur(value)

    def environment_variable(self, name: Any, default: Any) -> Any:
        """Packages' own switches are taken to be unset. What a system or a login sets is not known."""
        if not isinstance(name, str):
            return UNKNOWN
        own = self.memory.read(self.environment, name)
        if name == "PATH":
            # It is unlikely to name a folder of the prefix, so all that counts is what the module adds.
            default = one_of(["", UNKNOWN])
        elif standard_library.is_set_by_systems(name):
            default = one_of([default, UNKNOWN])
        if UNBOUND in options_of(own):
            self.lines_reading_variables.add(self.line)
            default = self.read_flag(f"{ENVIRONMENT}:{name}", default)
        return one_of(default if option is UNBOUND else option for option in options_of(own))

    def set_environment_variable(self, name: Any, value: Any) -> None:
        if isinstance(name, str) and name.upper() == "PATH":
            self.steer(loader_calls.path_events(options_of(self.data(value))[0], self.module, self.finder))
        elif isinstance(name, str):
            self.memory.write(self.environment, name, value)
            self.note(SetFlag(flag_of(f"{ENVIRONMENT}:{name}", value)))
            self.turn += 1  # An import that has failed may work now.

    def system_contains(self, container: str, item: Any) -> Any:
        """Answer `item in os.environ` and `item in sys.modules`."""
        if container == "os.environ":
            value = self.environment_variable(item, UNBOUND)
            return plain.for_each_option(lambda each: UNKNOWN if each is UNKNOWN else each is not UNBOUND, value)
        if container == "sys.modules" and isinstance(item, str) and not item.startswith("_"):
            # What is not installed has not been imported.
            return False if self.finder.is_there(item.partition(".")[0], self.module) is False else UNKNOWN
        return UNKNOWN

    def imported_module(self, name: Any) -> Any:
        """Return `sys.modules[name]`. Code that takes its own module from there, or an unknown one, may add names."""
        if not isinstance(name, str) or name == self.module.name:
            self.is_open = True
        if not isinstance(name, str):
            return UNKNOWN
        return External(name) if self.finder.is_standard(name) else ModuleValue(name)

    def add_folder(self, added: Any, means: Means) -> None:
        for folder in options_of(self.data(added)):
            inside = loader_calls.folder_in_prefix(folder, self.finder)
            if inside not in self.finder.search_path:
                self.note(Provide(means, inside))

    def add_folders(self, added: Any, means: Means) -> None:
        for folder in self.items(added):
            self.add_folder(folder.item if type(folder) is Maybe else folder, means)

    def change_system(self, target: str, source: Source | None = None) -> None:
        """Note an unknown change to sys.path or to the import hooks."""
        if target == "sys.path":
            self.note(Provide(Means.FOLDER, ""))
        elif target in ("sys.meta_path", "sys.path_hooks"):
            self.has_stored_unknown_modules = True
            self.note(Provide(Means.FINDER, (source or self.top.source).module.path))

    def provide_module(self, start: str) -> None:
        """Note that sys.modules gains a name which starts so. Where nothing is known, it is of this package."""
        if start == self.module.name:
            self.is_open = True
        self.has_stored_unknown_modules |= not start
        self.note(Provide(Means.MODULES, start or self.module.name.partition(".")[0]))

    def provide_attribute(self, module: str, name: str) -> None:
        if module != self.module.name:
            self.note(Provide(Means.ATTRIBUTE, f"{module}:{name}"))
        elif not name:
            self.is_open = True
