"""Evaluating expressions. What cannot be worked out is UNKNOWN, and calls are only followed if they may load."""

import abc
import ast
import builtins
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any, Protocol

from libclash.engine.imports import plain
from libclash.engine.imports.finder import Finder
from libclash.engine.imports.standard import Record, StandardLibrary
from libclash.engine.imports.values import (
    LONGEST,
    UNKNOWN,
    Deferred,
    External,
    Instance,
    Method,
    ModuleValue,
    NameScope,
    Opaque,
    RaisedError,
    force,
    items,
    truth,
)

_LARGEST_LITERAL = 128
_STEPS = 50_000
_CTYPES_NAMES = ("CDLL", "cdll", "windll", "WinDLL", "RTLD_GLOBAL")


class OutOfStepsError(Exception):
    pass


class World(Protocol):
    """What evaluation may ask about the rest of the prefix."""

    finder: Finder

    @property
    def standard(self) -> StandardLibrary: ...

    def scope_of(self, module: str) -> NameScope | None: ...

    def deferred(self, compute: Callable[[], Any]) -> Deferred: ...

    def may_bind(self, package: str, name: str, asking: NameScope | None = None, line: int = 0) -> bool: ...


class Expressions(abc.ABC):
    def __init__(self, world: World) -> None:
        self.world = world
        self.steps_left = _STEPS
        self.catching = 0
        """How many `try` blocks enclose the current statement."""

    @abc.abstractmethod
    def call(self, node: ast.Call, scope: NameScope) -> Any: ...

    @abc.abstractmethod
    def apply(self, function: Any, args: list[Any], keywords: dict[str, Any]) -> Any: ...

    @abc.abstractmethod
    def import_if_lazy(self, module: str, attribute: str) -> None: ...

    @abc.abstractmethod
    def note_guess(self, branch: Iterable[ast.AST]) -> None: ...

    @abc.abstractmethod
    def take_first_of_none(self, error_name: str) -> None: ...

    def refill(self) -> None:
        self.steps_left = _STEPS

    def value(self, node: ast.expr, scope: NameScope) -> Any:
        return force(self.lazy(node, scope))

    def lazy(self, node: ast.expr, scope: NameScope) -> Any:
        """Evaluate, but leave the result Deferred if it is."""
        self.steps_left -= 1
        if self.steps_left < 0:
            raise OutOfStepsError
        # Most nodes are these two, and a class pattern is slow.
        if type(node) is ast.Name:
            return self.look_up(node.id, scope)
        if type(node) is ast.Constant:
            return node.value
        match node:
            case ast.Attribute(owner, name):
                holder = self.value(owner, scope)
                if isinstance(holder, ModuleValue):
                    self.import_if_lazy(holder.name, name)
                return self.attribute(holder, name)
            case ast.Call():
                return self.call(node, scope)
            case ast.List(elements) | ast.Tuple(elements) | ast.Set(elements) if len(elements) <= _LARGEST_LITERAL:
                values = self.spread(elements, scope)
                if isinstance(node, ast.Set):
                    return plain.attempt(set, values)
                return tuple(values) if isinstance(node, ast.Tuple) else values
            case ast.Dict(keys, entries) if len(keys) <= _LARGEST_LITERAL:
                names = [key.value for key in keys if isinstance(key, ast.Constant)]
                known = len(names) == len(keys)
                return dict(zip(names, self.spread(entries, scope), strict=True)) if known else UNKNOWN
            case ast.NamedExpr(target, assigned):
                result = self.lazy(assigned, scope)
                self.assign(target, result, scope)
                return result
            case ast.ListComp(element, loops) | ast.GeneratorExp(element, loops) | ast.SetComp(element, loops):
                inner = NameScope(scope.module, {}, scope)
                results = [self.value(element, inner) if known else UNKNOWN for known in self._iterate(loops, inner)]
                return results[:LONGEST]
        return self._operation(node, scope)

    def _operation(self, node: ast.expr, scope: NameScope) -> Any:
        match node:
            case ast.BoolOp(operation, operands):
                return self._short_circuit(operands, scope, decisive=isinstance(operation, ast.Or))
            case ast.UnaryOp(ast.Not(), operand):
                is_true = truth(self.value(operand, scope))
                return UNKNOWN if is_true is None else not is_true
            case ast.UnaryOp(operation, operand):
                return plain.operate(operation, self.value(operand, scope))
            case ast.BinOp(left, operation, right):
                return plain.operate(operation, self.value(left, scope), self.value(right, scope))
            case ast.Compare(left, operations, others):
                operands = [self.value(operand, scope) for operand in (left, *others)]
                return plain.builtin("all", [list(map(self._compare, operations, operands, operands[1:]))], {})
            case ast.IfExp(test, chosen, other):
                is_true = truth(self.value(test, scope))
                if is_true is None:
                    self.note_guess([chosen])
                return self.lazy(other if is_true is False else chosen, scope)
            case ast.JoinedStr(parts):
                return plain.attempt(lambda *texts: "".join(map(str, texts)), *self.spread(parts, scope))
            case ast.FormattedValue(inner, conversion, None) if conversion != ord("r"):
                return self.value(inner, scope)
            case ast.Subscript(container, key):
                return self._subscript(self.value(container, scope), key, scope)
        return UNKNOWN

    def _compare(self, operation: ast.cmpop, left: Any, right: Any) -> Any:
        if right == External("os.environ"):
            return isinstance(operation, ast.In if left == "PATH" else ast.NotIn)
        # What is not installed has not been imported.
        if right == External("sys.modules") and isinstance(left, str) and self._is_not_installed(left):
            return isinstance(operation, ast.NotIn)
        return plain.operate(operation, left, right)

    def _is_not_installed(self, module: str) -> bool:
        return not module.startswith("_") and not self.world.finder.is_importable(module.partition(".")[0])

    def _short_circuit(self, operands: list[ast.expr], scope: NameScope, *, decisive: bool) -> Any:
        """Evaluate `and` or `or`. `decisive` is the truth at which it stops."""
        result = UNKNOWN
        certain = True
        for operand in operands:
            result = self.value(operand, scope)
            if truth(result) is decisive:
                return result
            certain &= truth(result) is not None
        return result if certain else UNKNOWN

    def _subscript(self, container: Any, key: ast.expr, scope: NameScope) -> Any:
        if isinstance(container, External) and container.name == "os.environ":
            if self.catching and self.value(key, scope) != "PATH":
                raise RaisedError("KeyError")
            return ""
        if isinstance(container, Opaque):
            self.lazy(key, scope)
            return UNKNOWN
        if isinstance(key, ast.Slice):
            bounds = [self.value(bound, scope) if bound else None for bound in (key.lower, key.upper, key.step)]
            return plain.subscript(container, plain.attempt(slice, *bounds))
        index = self.value(key, scope)
        if self.catching and type(container) is dict and isinstance(index, str) and index not in container:
            raise RaisedError("KeyError")
        if container == [] and isinstance(index, int):
            self.take_first_of_none("IndexError")
        return plain.subscript(container, index)

    def spread(self, nodes: list[ast.expr], scope: NameScope, *, lazily: bool = False) -> list[Any]:
        """Evaluate a list of arguments or elements, with each `*iterable` unpacked."""
        values: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                starred = items(self.value(node.value, scope))
                values += [UNKNOWN] if starred is None else starred
            else:
                values.append(self.lazy(node, scope) if lazily else self.value(node, scope))
        return values[:LONGEST]

    def _iterate(self, loops: list[ast.comprehension], scope: NameScope) -> Iterator[bool]:
        """Bind each combination of a comprehension in turn. Yield False for the part that is unknown."""
        if not loops:
            yield True
            return
        sequence = items(self.value(loops[0].iter, scope))
        if sequence is None:
            yield False
        for item in sequence or ():
            self.assign(loops[0].target, item, scope)
            if all(truth(self.value(test, scope)) is not False for test in loops[0].ifs):
                yield from self._iterate(loops[1:], scope)

    def look_up(self, name: str, scope: NameScope) -> Any:
        holder = scope.holder(name)
        if holder:
            return holder.names[name]
        if hasattr(builtins, name):
            return External("builtins." + name)
        if self.catching and not scope.top.star_imports:
            raise RaisedError("NameError")
        return self._starred(name, scope.top, set())

    def _starred(self, name: str, scope: NameScope, seen: set[str]) -> Any:
        """Look a name up in the modules that a scope imports `*` from."""
        for module in reversed(scope.star_imports):
            if module == "ctypes" and name in _CTYPES_NAMES:
                return self.attribute(External(module), name)
            if module in seen or self.world.finder.is_standard(module):
                continue
            seen.add(module)
            source = self.world.scope_of(module)
            if source is None:
                continue
            found = source.names[name] if name in source.names else self._starred(name, source, seen)
            if found is not UNKNOWN:
                return found
        return UNKNOWN

    def attribute(self, owner: Any, name: str) -> Any:
        match owner:
            case External(path):
                return self.world.standard.constants.get(f"{path}.{name}", External(f"{path}.{name}"))
            case ModuleValue(module):
                return self._module_attribute(module, name)
            case Record():
                return owner.attributes.get(name, UNKNOWN)
            case Instance():
                return self._instance_attribute(owner, name)
            case Opaque() | None:
                return UNKNOWN
            case PurePosixPath() if name in plain.PATH_ATTRIBUTES:
                return plain.path_attribute(owner, name)
            case (3, int(minor), 0, "final", 0) if name in ("major", "minor"):  # sys.version_info
                return minor if name == "minor" else 3
        return Method(owner, name)

    def _module_attribute(self, module: str, name: str) -> Any:
        scope = self.world.scope_of(module)
        if scope and name in scope.names:
            found = force(scope.names[name])
            if found is not UNKNOWN:
                return found
        if self.world.finder.find(f"{module}.{name}"):
            return ModuleValue(f"{module}.{name}")
        if name == "TYPE_CHECKING":
            return False
        return self._starred(name, scope, set()) if scope and name not in scope.names else UNKNOWN

    def _instance_attribute(self, instance: Instance, name: str) -> Any:
        if name in instance.attributes:
            return instance.attributes[name]
        function = instance.of.methods.get(name)
        if function is None:
            fallback = instance.of.methods.get("__getattr__") if instance.of.calls_loader else None
            return self.apply(Method(instance, fallback), [name], {}) if fallback else UNKNOWN
        if function.has_decorator("property"):
            return self.apply(Method(instance, function), [], {})
        return function if function.has_decorator("staticmethod") else Method(instance, function)

    def assign(self, target: ast.expr, value: Any, scope: NameScope) -> None:
        match target:
            case ast.Name(name):
                scope.bind(name, value)
            case ast.Tuple(targets) | ast.List(targets):
                values = items(force(value)) or []
                if len(values) != len(targets):
                    values = [UNKNOWN] * len(targets)
                for inner, inner_value in zip(targets, values, strict=True):
                    self.assign(inner, inner_value, scope)
            case ast.Starred(inner):
                self.assign(inner, UNKNOWN, scope)
            case ast.Attribute(owner, name):
                instance = self.lazy(owner, scope)
                if isinstance(instance, Instance) and not isinstance(instance, Record):
                    instance.attributes[name] = value
            case ast.Subscript(owner, key):
                table = self.lazy(owner, scope)
                entry = self.lazy(key, scope) if type(table) is dict else None
                if isinstance(entry, str):
                    table[entry] = value
