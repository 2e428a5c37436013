"""Evaluating calls: of the loader, of the standard library, of built-in functions and of methods of data."""

import abc
import ast
import functools
import posixpath
import re
from pathlib import PurePosixPath
from typing import Any

from libclash.engine.imports import containers, errors, loader_calls, plain
from libclash.engine.imports.code import Code, Instance, Scope, last_name
from libclash.engine.imports.events import AddDllDirectory, Chance, FindLibrary, Means, RemoveDllDirectory
from libclash.engine.imports.flow import Way
from libclash.engine.imports.functions import UNKNOWN_KEYWORDS, Functions
from libclash.engine.imports.standard import slashed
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
    Record,
    boxed,
    maybe,
    one_of,
    options_of,
)
from libclash.support import paths

_FILE_TESTS = ("os.path.exists", "os.path.isfile", "glob.glob", "glob.iglob")
_ASK_THE_DISK = (*_FILE_TESTS, "os.path.isdir", "os.listdir")
_EXITS = ("sys.exit", "os._exit", "builtins.exit", "builtins.quit")
_LEAVE_ARGUMENTS_ALONE = frozenset(
    {"builtins", "collections", "copy", "inspect", "itertools", "json", "logging", "os", "pathlib", "platform", "re"}
    | {"sys", "textwrap", "typing", "warnings"}
)
_STORE_A_MODULE = ("load_module", "load_source", "load_dynamic")
_MAKES_PATHS = re.compile(r"os\.(mkdir|makedirs|symlink|link|rename|replace)|(shutil|urllib)\..+")
_METHODS_MAKING_PATHS = ("mkdir", "touch", "write_bytes", "write_text", "symlink_to", "hardlink_to")
_DATA_TYPES = {"builtins.str": str, "builtins.bytes": bytes, "builtins.list": list, "builtins.tuple": tuple}


class Calls(Functions):
    @abc.abstractmethod
    def import_by_name(self, function: str, args: list[Any], keywords: dict[str, Any]) -> Any: ...

    @abc.abstractmethod
    def own_names(self) -> list[Any]:
        """Return what `dir()` may give at the module's top level."""

    def call(self, node: ast.Call, scope: Scope, *, for_effect: bool = False) -> Any:
        function = self.value(node.func, scope)
        args = self.spread(node.args, scope)
        keywords = {keyword.arg or UNKNOWN_KEYWORDS: self.lazy(keyword.value, scope) for keyword in node.keywords}
        name = last_name(node.func)
        if self._is_a_loader(function, name, len(args), scope):
            return self._call_loader(name, args, keywords, scope)
        if name == "resource_filename":
            return self._call_function("pkg_resources.resource_filename", args, keywords)
        patches_modules = name == "dict" and args[:1] == [External("sys.modules")]  # As mock.patch.dict does.
        if isinstance(node.func, ast.Attribute) and (name in _STORE_A_MODULE or patches_modules):
            self.has_stored_unknown_modules = True
        if type(function) is External:
            return self._call_standard(function.name, args, keywords, scope, node)
        match node.func:
            case ast.Attribute(ast.Call(ast.Name("super"))):
                self.blur(self.look_up("self", scope))
            case ast.Attribute(ast.Attribute(owner, "__path__"), "append" | "insert" | "extend"):
                package = self.value(owner, scope)
                self.provide_module(f"{package.name}." if type(package) is ModuleValue else "")
        return self.apply(function, args, keywords, for_effect=for_effect)

    def _is_a_loader(self, function: Any, name: str, count: int, scope: Scope) -> bool:
        """Whether it is another package's loader, such as cffi's `dlopen`. Those are known by their names."""
        if name not in loader_calls.OPENERS and name not in loader_calls.STEERERS:
            return False
        code = function.function if type(function) is Method else function
        if type(code) is not Code:
            return type(code) is not External
        packages = {each.source.module.name.partition(".")[0] for each in (code.scope, scope)}
        return len(packages) > 1 and name in loader_calls.VAGUE_OPENERS and count > (name == "load_library")

    def apply(self, function: Any, args: list[Any], keywords: dict[str, Any], *, for_effect: bool = False) -> Any:
        match function:
            case Code():
                return self.call_code(function, args, keywords, for_effect=for_effect)
            case Method(receiver, Code() as code):
                return self.call_code(code, [receiver, *args], keywords)
            case Method(receiver, str(name)):
                result = self._call_method(receiver, name, args, keywords)
                return self.unknown() if result is UNKNOWN else result
            case External(name):
                return self._call_standard(name, args, keywords, self.top)
            case OneOf(options):
                calls = [functools.partial(self.apply, option, args, keywords) for option in options]
                return self.fork(calls, first_is_likelier=True)
        self.pass_over(UNKNOWN, [function, *args, *keywords.values()])
        return UNKNOWN

    def _call_loader(self, name: str, args: list[Any], keywords: dict[str, Any], scope: Scope) -> Any:
        values = [self.data(arg) for arg in args] or [self.data(keywords.get("name", UNKNOWN))]
        named = {keyword: self.data(value) for keyword, value in keywords.items()}

        def call_with(first: Any) -> Any:
            call = loader_calls.LoaderCall(name, [first, *values[1:]], named, scope.source.module)
            if name in loader_calls.STEERERS:
                events = loader_calls.steering(call, self.finder)
                self.may_raise()
                self.steer(events)
                return loader_calls.AddedDirectories([each.path for each in events if type(each) is AddDllDirectory])
            is_unseen = self._may_have_made(first) or self.world.standard.may_be_the_interpreters(first)
            opened = loader_calls.Opened() if is_unseen else loader_calls.opening(call, self.finder)
            if opened.library:
                self.load(opened.library)
            else:
                self.may_raise(Error("OSError"), Chance.UNLIKELY if self.guards else Chance.REMOTE)
            if opened.unresolved:
                self.note(opened.unresolved)
                self.has_opened_an_unknown_library = True
            for guess in opened.guesses:
                self.fork([functools.partial(self.load, guess), lambda: None])
            return Record()

        calls = [functools.partial(call_with, option) for option in options_of(values[0])]
        return self.fork(calls, first_is_likelier=True) if len(calls) > 1 else calls[0]()

    def close(self, value: Any) -> None:
        """Take added DLL directories away."""
        if type(value) is loader_calls.AddedDirectories:
            self.steer([RemoveDllDirectory(folder) for folder in value.folders])

    def _call_standard(
        self, name: str, args: list[Any], keywords: dict[str, Any], scope: Scope, node: ast.Call | None = None
    ) -> Any:
        owner, _, last = name.rpartition(".")
        if last in loader_calls.OPENERS or last in loader_calls.STEERERS:
            return self._call_loader(last, args, keywords, scope)
        if name in _EXITS:
            self.leave(Way.RAISE, Error("SystemExit", is_deliberate=not self.calls_with_arguments))
        if last in ("import_module", "__import__"):
            return self.import_by_name(last, args, keywords)
        if owner == "builtins":
            result = self._call_builtin(last, args, keywords, scope)
        elif owner in ("os.environ", "sys.modules", "sys.path", "sys.meta_path", "sys.path_hooks"):
            result = self._change_or_ask_system(owner, last, args, keywords, scope, node)
        else:
            result = self._call_function(name, args, keywords)
        if result is UNKNOWN and name.partition(".")[0] not in _LEAVE_ARGUMENTS_ALONE:
            self.pass_over(UNKNOWN, [*args, *keywords.values()])
        return self.unknown() if result is UNKNOWN else result

    def _call_function(self, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
        match name, args:
            case "typing.cast", [_, value]:
                return value
            case "os.getenv", [variable, *default]:
                return self.environment_variable(
                    self.force(variable), default[0] if default else keywords.get("default")
                )
            case "site.addsitedir", [folder, *_]:
                self.add_folder(folder, Means.FOLDER)
            case "ctypes.util.find_library", [library]:
                return plain.for_each_option(self._find_library, self.force(library))
            case "importlib.util.find_spec", [module, *_]:
                return plain.for_each_option(self._find_spec, self.force(module))
        if _MAKES_PATHS.fullmatch(name):
            self._note_made(args)
        if not self.world.standard.knows(name):
            return UNKNOWN
        values = [self.data(arg) for arg in args]
        if name in _ASK_THE_DISK and values and self._may_have_made(values[0]):
            return UNKNOWN
        answer = self.world.standard.call(name, values, {key: self.data(value) for key, value in keywords.items()})
        if name in _FILE_TESTS and values:
            self._note_search(values[0], answer)
        return boxed(answer)

    def _note_made(self, arguments: list[Any]) -> None:
        values = (option for argument in arguments for option in options_of(self.data(argument)))
        self.paths_made.update(
            posixpath.normpath(slashed(each)) for each in values if isinstance(each, str | PurePosixPath)
        )

    def _may_have_made(self, path: Any) -> bool:
        """Whether the module may have created a path that no package holds, or a folder above it."""
        if not self.paths_made or not isinstance(path, str | PurePosixPath):
            return False
        normal = posixpath.normpath(slashed(path))
        prefix = self.finder.prefix
        made = (each for each in self.paths_made if paths.is_within(f"{normal}/", each))
        return any(prefix.real(self.finder.look_at(prefix.inside(each))) is None for each in made)

    def _find_library(self, name: Any) -> Any:
        if not isinstance(name, str):
            return UNKNOWN
        in_prefix = self.world.standard.library_in_prefix(name)
        if in_prefix:
            return in_prefix
        self.guards += 1  # It never raises, but the module goes on in another way without the library.
        event = self.note(FindLibrary(name))
        self.guards -= 1
        failing = dict(self.assumptions.failing).get(event.key)
        if failing is None:
            return loader_calls.MACHINES_LIBRARY
        if failing.is_certain:
            return None
        answers = [None, loader_calls.MACHINES_LIBRARY]
        return one_of(answers if failing.chance.is_followed else reversed(answers))

    def _find_spec(self, name: Any) -> Any:
        is_there = self.finder.is_there(name, self.module) if isinstance(name, str) else None
        if is_there is False:
            self.absent_modules.append(name)
            package = name.rpartition(".")[0]
            if self.guards and package and self.finder.is_there(package, self.module) is False:
                self.leave(Way.RAISE, Error("ModuleNotFoundError"))  # It imports the package first.
            return None
        return self.world.standard.spec(name) if is_there else UNKNOWN

    def _note_search(self, path: Any, answer: Any) -> None:
        """Remember where the module has looked for a library, which may be why it raises later."""
        if not isinstance(path, str | PurePosixPath) or not loader_calls.is_library_name(str(path)):
            return
        if answer is not UNKNOWN and answer:
            self.has_found_a_library = True
        elif answer is not UNKNOWN and paths.is_absolute(slashed(path)):
            self.absent_libraries.append(posixpath.normpath(slashed(path)))

    def _change_or_ask_system(
        self, owner: str, method: str, args: list[Any], keywords: dict[str, Any], scope: Scope, node: ast.Call | None
    ) -> Any:
        match owner, method, args:
            case "os.environ", "get", [name, *default]:
                return self.environment_variable(self.force(name), default[0] if default else None)
            case "os.environ", "setdefault", [name, default]:
                value = self.environment_variable(self.force(name), default)
                self.set_environment_variable(self.force(name), value)
                return value
            case "os.environ", "pop", [name, *_]:
                self.set_environment_variable(self.force(name), UNKNOWN)
            case "os.environ", "update", _:
                for name, value in (self._entries(args[0] if args else Box({})) | keywords).items():
                    self.set_environment_variable(name, UNKNOWN if type(value) is Maybe else value)
            case "sys.modules", "get", [name, *_]:
                module = self.force(name)
                if self.system_contains(owner, module) is False and len(args) == 1:
                    return None
                return one_of([self.imported_module(module), args[1] if args[1:] else None])
            case "sys.modules", "update", _:
                for name in self._entries(args[0] if args else Box({})) | keywords:
                    self.provide_module(name if isinstance(name, str) else "")
            case "sys.modules", "setdefault", _:
                self.provide_module(self.known_start(node.args[0], scope) if node and node.args else "")
            case "sys.path", "append" | "insert", [*_, folder]:
                self.add_folder(folder, Means.FIRST_FOLDER if method == "insert" else Means.FOLDER)
            case "sys.path", "extend", [folders]:
                self.add_folders(folders, Means.FOLDER)
            case _, "append" | "insert" | "extend", _:
                self.change_system(owner, scope.source)
        return UNKNOWN

    def _entries(self, mapping: Any) -> dict[Any, Any]:
        content = self.content(mapping)
        return content if type(content) is dict else {GAP: UNKNOWN}

    def _call_method(self, receiver: Any, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
        if type(receiver) is Box and name not in containers.READING_METHODS:
            content = self.memory.read(receiver, CONTENT)
            if name in ("extend", "update"):
                args = [self.content(arg) for arg in args]
            elif name != "append":
                args = [self.force(arg) for arg in args]
            outcome = containers.call(content, name, args, keywords)
            if outcome.content is not content:
                self.memory.write(receiver, CONTENT, outcome.content)
            return outcome.result
        if name == "close":
            self.close(receiver)
        values = [self.data(arg) for arg in args]
        named = {keyword: self.data(value) for keyword, value in keywords.items()}
        if not isinstance(receiver, PurePosixPath):
            return boxed(plain.method(self.data(receiver), name, values, named))
        if name in _METHODS_MAKING_PATHS:
            self._note_made([receiver])
        if name in ("exists", "is_file", "is_dir", "glob", "iterdir") and self._may_have_made(receiver):
            return UNKNOWN
        answer = self.world.standard.path_method(receiver, name, values)
        if name in ("exists", "is_file"):
            self._note_search(receiver, answer)
        elif name == "glob" and values and isinstance(values[0], str):
            self._note_search(receiver / values[0], answer)
        return boxed(answer)

    def _call_builtin(self, name: str, args: list[Any], keywords: dict[str, Any], scope: Scope) -> Any:
        if errors.builtin_class(name):
            message = args[0] if args and isinstance(args[0], str) else ""
            return Error(name, message=message)
        if Maybe in map(type, args):
            return UNKNOWN
        match name, args:
            case "getattr" | "hasattr" | "setattr", [owner, attribute, *rest]:
                return self._reflect(name, self.force(owner), self.force(attribute), rest)
            case "exec" | "locals" | "vars" | "globals", _:
                self._reach_namespace(name, args, scope)
            case "open", [path, str(mode), *_] if "r" not in mode:
                self._note_made([path])
            case "dir", [] if scope is self.top:
                return Box(self.own_names())
            case "isinstance", [value, External(kind)] if kind in _DATA_TYPES:
                content = self.content(value)
                is_data = isinstance(content, str | bytes | int | list | dict | PurePosixPath | None)
                return isinstance(content, _DATA_TYPES[kind]) if is_data else UNKNOWN
            case "bool", [value]:
                is_true = self.truth(value)
                return UNKNOWN if is_true is None else is_true
            case "map" | "filter", [function, sequence]:
                return Box([result for item in self.items(sequence) for result in self._map(name, function, item)])
            case "next", [sequence, *default]:
                return self._next(self.force(sequence), default)
            case "any" | "all", [sequence]:
                return self.all_or_any(self.items(sequence), stops_at=name == "any")
            case "list" | "iter" | "tuple" | "reversed" | "enumerate", [] | [_] if not keywords:
                return _reshaped(name, self.items(args[0]) if args else [])
            case "dict", [] if UNKNOWN_KEYWORDS not in keywords:
                return Box(dict(keywords))
            case _ if name in plain.BUILTINS:
                named = {keyword: self.data(value) for keyword, value in keywords.items()}
                result = plain.attempt(plain.BUILTINS[name], *map(self.data, args), **named)
                if result is UNKNOWN and name == "sorted" and args:
                    return Box([maybe(item) for item in self.items(args[0])])
                return boxed(result)
        return UNKNOWN

    def _reach_namespace(self, name: str, args: list[Any], scope: Scope) -> None:
        """Note a call through which a module's variables can be changed without being named."""
        for namespace in args[1:]:
            self.blur(namespace)
        if name == "vars" and args:
            owner = self.force(args[0])
            self.blur(owner)
            if type(owner) is ModuleValue:
                self.provide_attribute(owner.name, "")
        elif name == "globals":
            if scope.top is self.top and self.top.source.gains_names:
                self.is_open = True
                self.doubt_placeholders()
        elif scope is self.top:
            self.is_open = True

    def _reflect(self, function: str, owner: Any, name: Any, rest: list[Any]) -> Any:
        if function == "setattr":
            if isinstance(name, str) and rest:
                self.set_attribute(owner, name, rest[0])
            elif type(owner) is ModuleValue:
                self.provide_attribute(owner.name, "")
            else:
                self.blur(owner)
            return UNKNOWN
        if not isinstance(name, str) or not isinstance(owner, External | ModuleValue | Instance):
            return UNKNOWN
        if type(owner) is External:
            is_there = self.world.standard.has(owner.name, name)
        else:
            value = self.module_variable(owner.name, name) if type(owner) is ModuleValue else UNKNOWN
            is_there = None if any(option in (UNKNOWN, UNBOUND) for option in options_of(value)) else True
        if function == "hasattr":
            return UNKNOWN if is_there is None else is_there
        if is_there is False:
            return rest[0] if rest else UNKNOWN
        found = self.attribute(owner, name)
        return found if is_there or not rest else one_of([found, rest[0]])

    def _map(self, name: str, function: Any, item: Any) -> list[Any]:
        """Return what `map` or `filter` makes of one item. They are lazy, so a call may never be made."""
        if item is GAP:
            return [GAP]
        element = item.item if type(item) is Maybe else item
        result = element
        if function is not None:
            result = self.possibly(lambda: self.force(self.apply(self.force(function), [element], {})), self.copy_of)
        if name == "map":
            return [maybe(result) if type(item) is Maybe else result]
        is_kept = self.truth(result)
        return [] if is_kept is False else [item if is_kept else maybe(item)]

    def _next(self, sequence: Any, default: list[Any]) -> Any:
        items = self.items(sequence)
        if not items and not default:
            self.take_first_of_none("StopIteration")
        if type(sequence) is Box and type(self.content(sequence)) is list and items:
            rest = [maybe(item) for item in items] if type(items[0]) is Maybe else items[1:]
            self.memory.write(sequence, CONTENT, rest)
        if items and type(items[0]) is not Maybe:
            return items[0]
        return default[0] if default and not items else UNKNOWN


def _reshaped(name: str, items: list[Any]) -> Any:
    if name == "tuple":
        return tuple(items)
    if name == "enumerate":
        has_known_positions = Maybe not in map(type, items)
        return Box(list(enumerate(items)) if has_known_positions else [GAP])
    return Box(items[::-1] if name == "reversed" else items)
