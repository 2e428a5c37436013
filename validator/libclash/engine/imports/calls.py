"""Evaluating calls. A function of the packages runs at once if it may load something, and otherwise on demand."""

import abc
import ast
import contextlib
import posixpath
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any, Self

from libclash.engine.imports import loader_calls, plain
from libclash.engine.imports.events import AddDllDirectory, Event, Import, OpenLibrary, RemoveDllDirectory
from libclash.engine.imports.expressions import Expressions, OutOfStepsError, World
from libclash.engine.imports.repeats import Repeats
from libclash.engine.imports.setbacks import Setbacks
from libclash.engine.imports.standard import slashed
from libclash.engine.imports.values import (
    UNKNOWN,
    Code,
    External,
    Instance,
    Method,
    ModuleValue,
    NameScope,
    RaisedError,
    force,
    items,
    truth,
)
from libclash.support import paths

_DEEPEST_CALL = 16
_DEEPEST_SEARCH = 3
_FILE_TESTS = ("os.path.exists", "os.path.isfile", "glob.glob", "glob.iglob")
_HELPER_STEPS = 2000
_HELPER_COST = 20


class Calls(Expressions):
    def __init__(self, world: World, *, rehearsing_failure: bool = False) -> None:
        """With `rehearsing_failure`, each guarded load of the package's own native code fails."""
        super().__init__(world)
        self.setbacks = Setbacks()
        self.doubts = 0
        """How many unknown tests the current statement depends on."""
        self.has_guarded_load = False
        self._rehearsing_failure = rehearsing_failure
        self.events: list[Event] = []
        self.line = 0
        """The line of the top-level statement that is being evaluated."""
        self.function_body: list[ast.stmt] = []
        """That of the function which is being evaluated."""
        self._depth = 0
        self._repeats = Repeats()

    @abc.abstractmethod
    def run_body(self, body: list[ast.stmt], scope: NameScope) -> Any: ...

    @abc.abstractmethod
    def import_by_name(self, name: str, package: Any, scope: NameScope) -> Any: ...

    def call(self, node: ast.Call, scope: NameScope) -> Any:
        function = self.value(node.func, scope)
        args = self.spread(node.args, scope, lazily=True)
        keywords = {keyword.arg: self.lazy(keyword.value, scope) for keyword in node.keywords if keyword.arg}
        if isinstance(function, Code | Method):
            return self.apply(function, args, keywords)
        name = _called_name(function, node)
        if name in ("import_module", "__import__") and args and isinstance(force(args[0]), str):
            return self.import_by_name(force(args[0]), force(keywords.get("package", args[-1])), scope)
        if name == "close" and isinstance(node.func, ast.Attribute) and isinstance(node.func.value, ast.Name):
            self.close(self.lazy(node.func.value, scope))
        if name not in loader_calls.OPENERS and name not in loader_calls.STEERERS:
            return self.apply(function, args, keywords)
        args = _forced(args)
        keywords = _forced_keywords(keywords)
        call = loader_calls.LoaderCall(name, args, keywords, scope.module, self.line, self.setbacks)
        events = loader_calls.events_of(call, self.world.finder)
        for event in events:
            if self.catching and isinstance(event, OpenLibrary):
                self.guarded_load(event, "OSError")
            self.events.append(event)
        if name == "add_dll_directory":
            return loader_calls.AddedDirectories([event.path for event in events if isinstance(event, AddDllDirectory)])
        return External("ctypes.library")

    def close(self, value: Any) -> None:
        """Take added DLL directories away, if it is certain that this happens now."""
        if not isinstance(value, loader_calls.AddedDirectories) or self.doubts:
            return
        # A generator is evaluated in one go, but what follows its `yield` really comes after the caller's work.
        if any(isinstance(node, ast.Yield) for statement in self.function_body for node in ast.walk(statement)):
            return
        self.events += map(RemoveDllDirectory, value.folders)
        value.folders = []

    def guarded_load(self, load: Import | OpenLibrary, error_name: str) -> None:
        """Note a load inside a `try`. In a rehearsal of failure, it raises."""
        self.has_guarded_load = True
        if self._rehearsing_failure and not self.doubts:
            self.setbacks.failed_loads.append(load)
            raise RaisedError(error_name, certain=True)

    def note_guess(self, branch: Iterable[ast.AST]) -> None:
        self.setbacks.guessed = True
        self.setbacks.guessed_texts |= {text for node in branch for text in _chosen_texts(node)}

    def take_first_of_none(self, error_name: str) -> None:
        """Raise if the sequence is empty for want of a library. Otherwise it may only seem empty."""
        if self.setbacks.fruitless_search():
            raise RaisedError(error_name, certain=not self.doubts)

    def _note_probe(self, path: Any, answer: Any) -> Any:
        if isinstance(path, str | PurePosixPath) and answer is not UNKNOWN and paths.is_absolute(slashed(path)):
            self.setbacks.note_probe(posixpath.normpath(slashed(path)), is_there=bool(answer))
        return answer

    def apply(self, function: Any, args: list[Any], keywords: dict[str, Any]) -> Any:
        match function:
            case Method(receiver, Code() as code):
                return self._call_code(code, [receiver, *args], keywords, eagerly=receiver.of.calls_loader)
            case Code():
                return self._call_code(function, args, keywords, eagerly=False)
            case Method(PurePosixPath() as path, str(name)):
                args = _forced(args)
                answer = self.world.standard.path_method(path, name, args)
                if name == "glob" and args and isinstance(args[0], str):
                    return self._note_probe(path / args[0], answer)
                return self._note_probe(path, answer) if name in ("exists", "is_file") else answer
            case Method(receiver, str(name)):
                return plain.method(receiver, name, _forced(args), _forced_keywords(keywords))
            case External(name) if name.startswith("builtins."):
                return self._builtin(name.removeprefix("builtins."), args, keywords)
            case External(name) if self.world.standard.knows(name):
                args = _forced(args)
                answer = self.world.standard.call(name, args, _forced_keywords(keywords))
                if name == "importlib.util.find_spec" and answer is None and args and "." in args[0]:
                    self.setbacks.absent_modules.append(Import(args[0], self.line))
                return self._note_probe(args[0], answer) if name in _FILE_TESTS and args else answer
        return UNKNOWN

    def _builtin(self, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
        match name, args:
            case "map" | "filter", [function, sequence]:
                return self._map_or_filter(name, force(function), items(force(sequence)))
            case "getattr", [owner, str(attribute), *default]:
                return self._getattr(force(owner), attribute, default)
            case "hasattr", [owner, str(attribute), *_]:
                return self._hasattr(force(owner), attribute)
            case "next", [sequence] if force(sequence) == []:
                self.take_first_of_none("StopIteration")
            case "isinstance" | "print" | "setattr" | "type" | "super", _:
                return UNKNOWN
        return plain.builtin(name, _forced(args), keywords)

    def _map_or_filter(self, name: str, function: Any, elements: list[Any] | None) -> Any:
        if elements is None:
            return UNKNOWN
        results = elements
        if function is not None:
            results = [force(self.apply(function, [element], {})) for element in elements]
        if name == "map":
            return results
        return [element for element, result in zip(elements, results, strict=True) if truth(result) is not False]

    def _getattr(self, owner: Any, attribute: str, default: list[Any]) -> Any:
        if default and isinstance(owner, External) and self.world.standard.has(owner.name, attribute) is False:
            return default[0]
        if isinstance(owner, External | ModuleValue | Instance):
            return self.attribute(owner, attribute)
        return UNKNOWN

    def _hasattr(self, owner: Any, attribute: str) -> Any:
        if isinstance(owner, External):
            is_present = self.world.standard.has(owner.name, attribute)
            return UNKNOWN if is_present is None else is_present
        if isinstance(owner, ModuleValue | Instance) and self.attribute(owner, attribute) is not UNKNOWN:
            return True
        return UNKNOWN

    def _call_code(self, code: Code, args: list[Any], keywords: dict[str, Any], *, eagerly: bool) -> Any:
        must_run_now = eagerly or (self._may_load(code, _DEEPEST_SEARCH) and not self._repeats.is_idle(code))
        if not must_run_now:
            return self.world.deferred(lambda: self._helper()._run_quietly(code, args, keywords))
        events_before = len(self.events)
        result = self._run(code, args, keywords)
        self._repeats.note_call(code, self.events[events_before:])
        return result

    def _helper(self) -> Self:
        """Return an evaluator whose events are dropped, and whose steps count against ours."""
        helper = type(self)(self.world)
        helper.setbacks = self.setbacks
        helper._depth = self._depth + 1
        helper.steps_left = _HELPER_STEPS
        self.steps_left -= _HELPER_COST
        return helper

    def _run_quietly(self, code: Code, args: list[Any], keywords: dict[str, Any]) -> Any:
        with contextlib.suppress(RaisedError, OutOfStepsError):
            return self._run(code, args, keywords)
        return UNKNOWN

    def _may_load(self, code: Code, depth: int) -> bool:
        """Whether a function's text, or that of the functions that it calls, shows a load or an import."""
        if code.may_load is None:
            code.may_load = code.calls_loader or (not code.is_class and (code.imports or code.insists_on_a_library))
            if not code.may_load and depth and not code.is_class:
                code.may_load = any(self._may_load(callee, depth - 1) for callee in code.callees())
        return code.may_load

    def _run(self, code: Code, args: list[Any], keywords: dict[str, Any]) -> Any:
        if self._depth >= _DEEPEST_CALL:
            return UNKNOWN
        if code.is_class:
            instance = Instance(code)
            initialiser = code.methods.get("__init__")
            if initialiser:
                self._run(initialiser, [instance, *args], keywords)
            return instance
        node = code.node
        if not isinstance(node, ast.FunctionDef):
            return UNKNOWN
        self._depth += 1
        try:
            return self.run_body(node.body, self._bind(node.args, code.scope, args, keywords))
        except RaisedError as error:
            # Other errors come too easily from a path that was guessed wrongly.
            is_import_error = error.name in ("ImportError", "ModuleNotFoundError")
            if (self.catching and is_import_error) or (error.certain and self.setbacks):
                raise
            return UNKNOWN
        finally:
            self._depth -= 1

    def _bind(self, signature: ast.arguments, outer: NameScope, args: list[Any], keywords: dict[str, Any]) -> NameScope:
        """Return the scope of a call, with each parameter bound to its argument or its default."""
        positional = [argument.arg for argument in (*signature.posonlyargs, *signature.args)]
        keyword_only = [argument.arg for argument in signature.kwonlyargs]
        defaults = [*zip(reversed(positional), reversed(signature.defaults), strict=False)]
        defaults += [(name, node) for name, node in zip(keyword_only, signature.kw_defaults, strict=True) if node]
        names: dict[str, Any] = dict.fromkeys(positional + keyword_only, UNKNOWN)
        names |= {name: self.lazy(node, outer) for name, node in defaults}
        names |= dict(zip(positional, args, strict=False)) | keywords
        if signature.vararg:
            names[signature.vararg.arg] = tuple(args[len(positional) :])
        if signature.kwarg:
            names[signature.kwarg.arg] = UNKNOWN
        return NameScope(outer.module, names, outer)


def _called_name(function: Any, node: ast.Call) -> str:
    """Return the last part of what is called: `CDLL` for `ctypes.CDLL(...)`, also where `ctypes` is unknown."""
    if isinstance(function, External):
        return function.name.rpartition(".")[2]
    return node.func.attr if isinstance(node.func, ast.Attribute) else ""


def _forced(args: list[Any]) -> list[Any]:
    return [force(argument) for argument in args]


def _forced_keywords(keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: force(argument) for name, argument in keywords.items()}


def _chosen_texts(node: ast.AST) -> list[str]:
    """Return the string literals that an assignment or an expression may put into a name or a path."""
    chosen = node.value if isinstance(node, ast.Assign | ast.AugAssign) else node
    if not isinstance(chosen, ast.expr):
        return []
    literals = [inner.value for inner in ast.walk(chosen) if isinstance(inner, ast.Constant)]
    return [literal for literal in literals if isinstance(literal, str) and len(literal) > 1]
