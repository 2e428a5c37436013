"""Evaluating calls. A function of the packages runs at once if it may load something, and otherwise on demand."""

import abc
import ast
import contextlib
from pathlib import PurePosixPath
from typing import Any, Self

from libclash.imports import loader_calls, plain
from libclash.imports.events import Event, OpenLibrary
from libclash.imports.expressions import Expressions, OutOfStepsError, World
from libclash.imports.values import (
    UNKNOWN,
    Code,
    External,
    Instance,
    Method,
    ModuleValue,
    RaisedError,
    Scope,
    force,
    items,
    truth,
)

_DEEPEST_CALL = 16
_DEEPEST_SEARCH = 3


class Calls(Expressions):
    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.events: list[Event] = []
        self.line = 0
        """The line of the top-level statement that is being evaluated."""
        self._depth = 0

    @abc.abstractmethod
    def run_body(self, body: list[ast.stmt], scope: Scope) -> Any: ...

    @abc.abstractmethod
    def import_by_name(self, name: str, package: Any, scope: Scope) -> Any: ...

    def call(self, node: ast.Call, scope: Scope) -> Any:
        function = self.value(node.func, scope)
        args = self.spread(node.args, scope, lazily=True)
        keywords = {keyword.arg: self.lazy(keyword.value, scope) for keyword in node.keywords if keyword.arg}
        name = function.name.rpartition(".")[2] if isinstance(function, External) else getattr(node.func, "attr", "")
        if isinstance(function, Code | Method):
            return self.apply(function, args, keywords)
        if name in ("import_module", "__import__") and args and isinstance(module := force(args[0]), str):
            return self.import_by_name(module, force(keywords.get("package", args[-1])), scope)
        if name not in loader_calls.OPENERS and name not in loader_calls.STEERERS:
            return self.apply(function, args, keywords)
        finder, forced = self.world.finder, {key: force(value) for key, value in keywords.items()}
        events = loader_calls.events_of(name, list(map(force, args)), forced, finder, (scope.module, self.line))
        if name in ("load_library", "dlopen"):
            # Anything could be called so: believe it only when it names a file that is there.
            events = [
                event
                for event in events
                if not isinstance(event, OpenLibrary) or finder.prefix.file(finder.look_at(event.name))
            ]
        self.events += events
        return External("ctypes.library")

    def apply(self, function: Any, args: list[Any], keywords: dict[str, Any]) -> Any:
        match function:
            case Method(receiver, Code() as code):
                return self._call_code(code, [receiver, *args], keywords, eagerly=receiver.of.calls_loader)
            case Code():
                return self._call_code(function, args, keywords, eagerly=False)
            case Method(receiver, str(name)):
                args, keywords = list(map(force, args)), {key: force(value) for key, value in keywords.items()}
                if isinstance(receiver, PurePosixPath):
                    return self.world.standard.path_method(receiver, name, args)
                return plain.method(receiver, name, args, keywords)
            case External(name) if name.startswith("builtins."):
                return self._builtin(name.removeprefix("builtins."), args, keywords)
            case External(name) if self.world.standard.knows(name):
                return self.world.standard.call(
                    name, list(map(force, args)), {k: force(v) for k, v in keywords.items()}
                )
        return UNKNOWN

    def _builtin(self, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
        match name, args:
            case "map" | "filter", [function, sequence]:
                if (elements := items(force(sequence))) is None:
                    return UNKNOWN
                function = force(function)
                results = [one if function is None else force(self.apply(function, [one], {})) for one in elements]
                kept = [one for one, result in zip(elements, results, strict=True) if truth(result) is not False]
                return results if name == "map" else kept
            case "getattr" | "hasattr", [owner, str(attribute), *default]:
                return self._reflect(name, force(owner), attribute, default)
            case "isinstance" | "print" | "setattr" | "type" | "super", _:
                return UNKNOWN
        return plain.builtin(name, list(map(force, args)), keywords)

    def _reflect(self, call: str, owner: Any, attribute: str, default: list[Any]) -> Any:
        if isinstance(owner, External) and (present := self.world.standard.has(owner.name, attribute)) is not None:
            if call == "hasattr":
                return present
            if not present and default:
                return default[0]
        if not isinstance(owner, External | ModuleValue | Instance):
            return UNKNOWN
        found = self.attribute(owner, attribute)
        return found if call == "getattr" else UNKNOWN if found is UNKNOWN or isinstance(owner, External) else True

    def _call_code(self, code: Code, args: list[Any], keywords: dict[str, Any], *, eagerly: bool) -> Any:
        if eagerly or self._may_load(code, _DEEPEST_SEARCH):
            return self._run(code, args, keywords)
        return self.world.deferred(lambda: self._helper()._run_quietly(code, args, keywords))

    def _helper(self) -> Self:
        """An evaluator whose events are dropped, and whose steps count against ours."""
        helper = type(self)(self.world)
        helper._depth, helper.steps_left = self._depth + 1, 2000
        self.steps_left -= 20
        return helper

    def _run_quietly(self, code: Code, args: list[Any], keywords: dict[str, Any]) -> Any:
        with contextlib.suppress(RaisedError, OutOfStepsError):
            return self._run(code, args, keywords)
        return UNKNOWN

    def _may_load(self, code: Code, depth: int) -> bool:
        if code.may_load is None:
            code.may_load = code.calls_loader or (not code.is_class and code.imports)
            if not code.may_load and depth and not code.is_class:
                holders = ((name, code.scope.holder(name)) for name in sorted(code.callees))
                callees = (holder.names[name] for name, holder in holders if holder)
                code.may_load = any(isinstance(one, Code) and self._may_load(one, depth - 1) for one in callees)
        return code.may_load

    def _run(self, code: Code, args: list[Any], keywords: dict[str, Any]) -> Any:
        if self._depth >= _DEEPEST_CALL:
            return UNKNOWN
        if code.is_class:
            instance = Instance(code)
            if initialiser := code.methods.get("__init__"):
                self._run(initialiser, [instance, *args], keywords)
            return instance
        if not isinstance(node := code.node, ast.FunctionDef):
            return UNKNOWN
        self._depth += 1
        try:
            return self.run_body(node.body, self._bind(node.args, code.scope, args, keywords))
        except RaisedError as error:
            # Other errors come too easily from a path that was guessed wrongly.
            if self.catching and error.args[0] in ("ImportError", "ModuleNotFoundError"):
                raise
            return UNKNOWN
        finally:
            self._depth -= 1

    def _bind(self, signature: ast.arguments, outer: Scope, args: list[Any], keywords: dict[str, Any]) -> Scope:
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
        return Scope(outer.module, names, outer)
