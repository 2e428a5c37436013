"""Calling the packages' own functions and classes. One that may load runs at once, and any other on demand."""

import abc
import ast
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from libclash.engine.imports.code import CHANGED_UNSEEN, Code, Effect, Instance, Scope, Source
from libclash.engine.imports.events import Assumptions, Unresolved
from libclash.engine.imports.expressions import Expressions
from libclash.engine.imports.flow import OutOfStepsError, Way
from libclash.engine.imports.values import (
    CONTENT,
    GAP,
    LONGEST,
    UNBOUND,
    UNKNOWN,
    Box,
    External,
    Maybe,
    ModuleValue,
    Opaque,
    Reference,
    Table,
    options_of,
    with_gap,
)
from libclash.engine.imports.variables import World

UNKNOWN_KEYWORDS = "**"
_DEEPEST_CALL = 16
_DEEPEST_SEARCH = 3
_DEEPEST_REEXPORT = 6
_MOST_IDLE_CALLS = 8
_BRIEF_STEPS = 3000
_YIELDED = "(yielded)"
_TRANSPARENT_DECORATORS = frozenset(
    {"lru_cache", "cache", "wraps", "staticmethod", "classmethod", "property", "cached_property", "contextmanager"}
    | {"final", "override", "no_type_check"}
)
_ACROSS_MODULES = Effect.LOADS | Effect.RENAMES


@dataclass(eq=False)
class Managed(Opaque):
    """A call of a `@contextmanager` function, which runs only when a `with` enters it."""

    code: Code
    args: list[Any]
    keywords: dict[str, Any]


@dataclass(eq=False)
class _WithBody(Opaque):
    run: Callable[[Any], None]


class Functions(Expressions):
    def __init__(self, world: World, source: Source, assumptions: Assumptions) -> None:
        super().__init__(world, source, assumptions)
        self._depth = 0
        self.calls_with_arguments = 0
        """How many of those are under way."""
        self.handlers_under_way = 0
        self._idle_calls: Counter[Code] = Counter()
        """How often in a row each function has been followed without asking for anything new."""
        self._own_reach: dict[Code, dict[int, Effect]] = {}

    @abc.abstractmethod
    def block(self, body: list[ast.stmt], scope: Scope) -> None: ...

    def call_code(self, code: Code, args: list[Any], keywords: dict[str, Any], *, for_effect: bool = False) -> Any:
        """`for_effect` says that the call has no arguments and no use for its result, so it must do something else."""
        if "contextmanager" in code.header and not code.is_class:
            return Managed(code, args, keywords)
        is_nested = code.scope.parent is not None
        rewords_an_error = self.handlers_under_way > 0 and code.ends_by_raising
        if is_nested or for_effect or rewords_an_error or self.is_worth_following(code, args):
            return self._follow_call(code, args, keywords)
        result = self.defer(lambda: self._run(code, args, keywords))
        self.pass_over(code, [*args, *keywords.values()])
        return result

    def is_worth_following(self, code: Code, args: list[Any]) -> bool:
        receiver = args[0] if args else None
        if type(receiver) is Instance and receiver.of.effects & Effect.LOADS and code in receiver.of.members.values():
            return True
        effects = self.reach(code)
        if effects & Effect.LOADS:
            return True
        # A large package registers hundreds of operators through one function, which holds an import.
        if self._idle_calls[code] >= _MOST_IDLE_CALLS:
            return False
        return bool(effects & Effect.IMPORTS or (effects & Effect.ASSIGNS_GLOBALS and code.scope is self.top))

    def _follow_call(self, code: Code, args: list[Any], keywords: dict[str, Any]) -> Any:
        self._idle_calls[code] += 1
        asked_before = len(self.asked_for)
        self.is_open |= bool(self.reach(code) & Effect.RENAMES)
        if self._depth or self.reach(code) & Effect.LOADS:
            result = self._run(code, args, keywords)
        else:
            result = self._run_briefly(code, args, keywords)
        if len(self.asked_for) > asked_before and self._idle_calls[code] < _MOST_IDLE_CALLS:
            self._idle_calls[code] = 0
        return result

    def _run_briefly(self, code: Code, args: list[Any], keywords: dict[str, Any]) -> Any:
        """Run a function that opens no library. If it takes long, what it has imported so far stays possible."""
        state, chance, exits = self.memory.now, self.chance, len(self.exits)
        held_back = max(0, self.steps_left - _BRIEF_STEPS)
        self.steps_left -= held_back
        try:
            return self._run(code, args, keywords)
        except OutOfStepsError:
            self.memory.go_to(state)
            self.chance = chance
            del self.exits[exits:]
            self._idle_calls[code] = _MOST_IDLE_CALLS
        finally:
            self.steps_left += held_back
        self.pass_over(code, [*args, *keywords.values()])
        return UNKNOWN

    def pass_over(self, function: Any, arguments: list[Any]) -> None:
        """Forget whatever a call that is not followed could change."""
        self.may_raise()
        is_code = type(function) is Code
        effects = self.reach(function) if is_code else Effect.NONE
        self.is_open |= bool(effects & Effect.RENAMES)
        sets_attributes = not is_code or "setattr(" in function.text or "__dict__" in function.text
        for argument in arguments:
            self.blur(argument)
            if type(argument) is ModuleValue and sets_attributes:
                self.provide_attribute(argument.name, "")
        for code in (function, *arguments):
            if type(code) is Code and code.scope.top is self.top:
                self.blur_module_state(with_globals=bool(self.reach(code) & Effect.ASSIGNS_GLOBALS))

    def reach(self, code: Code, depth: int = _DEEPEST_SEARCH) -> Effect:
        """Return the effects of calling a function or a class, with those of what it calls in its own package."""
        # This module is still running, so what it finds out about its own code does not hold for others.
        known = self._own_reach.setdefault(code, {}) if code.scope.top is self.top else code.reach
        if depth not in known:
            known[depth] = self._search_effects(code, depth)
        return known[depth]

    def _search_effects(self, code: Code, depth: int) -> Effect:
        if code.is_class:
            if code.effects & Effect.LOADS or not code.effects:
                return code.effects
            initialiser = code.members.get("__init__")
            return self.reach(initialiser, depth) if type(initialiser) is Code else Effect.NONE
        effects = code.effects
        for name in code.callees if depth and not effects & Effect.LOADS else ():
            callee = self.find_code(name, code.scope.top)
            if callee and callee is not code:
                found = self.reach(callee, depth - 1)
                effects |= found if callee.scope.top is code.scope.top else found & _ACROSS_MODULES
        return effects

    def find_code(self, dotted_name: str, top: Scope) -> Code | None:
        """Return the function or class that a name of a module stands for, if it is of the same package."""
        module = top.source.module.name
        package = module.partition(".")[0]
        first, *rest = dotted_name.split(".")
        if top is self.top and self.memory.read(top.names, first) is UNBOUND:
            return None
        value: Any = Reference(module, first)
        for _ in range(_DEEPEST_REEXPORT + len(rest)):
            if type(value) is ModuleValue and rest:
                value = Reference(value.name, rest.pop(0))
            if type(value) is not Reference or value.module.partition(".")[0] != package:
                break
            value = self._peek(value)
        return value if type(value) is Code and not rest else None

    def _peek(self, reference: Reference) -> Any:
        """Return a variable's likeliest value, without depending on it."""
        if reference.module == self.module.name:
            value = self.memory.read(self.top.names, reference.name)
        else:
            value = self.world.variable(reference.module, reference.name).value
        submodule = f"{reference.module}.{reference.name}"
        if value is UNBOUND and self.finder.find(submodule):
            return ModuleValue(submodule)
        return options_of(value)[0]

    def bases_of(self, code: Code) -> list[Any]:
        nodes = code.node.bases if isinstance(code.node, ast.ClassDef) else []
        is_named = (isinstance(node, ast.Name | ast.Attribute) for node in nodes)
        bases = [
            self.value(node, code.scope) if named else UNKNOWN for node, named in zip(nodes, is_named, strict=True)
        ]
        return [base for base in bases if base != External("builtins.object")]

    def _run(self, code: Code, args: list[Any], keywords: dict[str, Any]) -> Any:
        if self._depth >= _DEEPEST_CALL or code.node is None or isinstance(code.node, ast.AsyncFunctionDef):
            if code.node is None and code.effects & Effect.LOADS:
                self.note(Unresolved("the source of a function that it calls does not parse"))
            self.pass_over(code, [*args, *keywords.values()])
            return UNKNOWN
        self._depth += 1
        self.calls_with_arguments += bool(args or keywords)
        try:
            if code.is_class:
                return self._instantiate(code, args, keywords)
            if code.is_generator:
                return self.possibly(lambda: self._generate(code, args, keywords), self.copy_of)
            if _TRANSPARENT_DECORATORS.issuperset(code.decorators):
                return self._body(code, self._scope_for(code, args, keywords))

            def run_body() -> Any:
                return self._body(code, self._scope_for(code, args, keywords))

            # The decorator may or may not call the function, and may return anything.
            if len(args) == 1 and type(args[0]) is Code and not args[0].is_class:
                # It has been made into a decorator, so its body usually waits until the decorated function is called.
                self.fork([lambda: None, run_body], first_is_likelier=True)
            else:
                self.possibly(run_body, self.copy_of)
            return self.unknown()
        finally:
            self._depth -= 1
            self.calls_with_arguments -= bool(args or keywords)

    def _instantiate(self, code: Code, args: list[Any], keywords: dict[str, Any]) -> Any:
        if "__new__" in code.members or getattr(code.node, "keywords", None):
            self.pass_over(code, [*args, *keywords.values()])
            return UNKNOWN
        instance = Instance(code, {CHANGED_UNSEEN: True} if code.decorators else {})
        initialiser = self.member(code, "__init__")
        if type(initialiser) is Code:
            self._run(initialiser, [instance, *args], keywords)
        elif args or keywords:
            self.pass_over(UNKNOWN, [instance, *args, *keywords.values()])
        return instance

    def _body(self, code: Code, scope: Scope) -> Any:
        node = code.node
        if isinstance(node, ast.Lambda):
            return self.lazy(node.body, scope)
        assert node is not None
        since = len(self.exits)
        onward = self.follow(lambda: self.block(node.body, scope))
        return self.resume([*self.take_exits(since, Way.RETURN), *onward])

    def _generate(self, code: Code, args: list[Any], keywords: dict[str, Any]) -> Box:
        """Return all that a generator yields."""
        yielded = Box([])
        self._body(code, self._scope_for(code, args, keywords, {_YIELDED: yielded}))
        return yielded

    def enter(self, managed: Managed, body: Callable[[Any], None]) -> None:
        """Run a `@contextmanager` function, with the body of the `with` at its `yield`."""
        leaving = []

        def run_body(value: Any) -> None:
            since = len(self.exits)
            try:
                body(value)
            finally:
                # These leave the `with`, and not the function that it has entered.
                for way in (Way.RETURN, Way.BREAK, Way.CONTINUE):
                    leaving.extend(self.take_exits(since, way))

        scope = self._scope_for(managed.code, managed.args, managed.keywords, {_YIELDED: _WithBody(run_body)})
        try:
            self._body(managed.code, scope)
        finally:
            self.exits += leaving

    def give(self, values: list[Any], scope: Scope) -> None:
        receiver = self.memory.read(scope.names, _YIELDED)
        if type(receiver) is _WithBody:
            receiver.run(values[0] if values and type(values[0]) is not Maybe else UNKNOWN)
        elif type(receiver) is Box:
            items = [*self.memory.read(receiver, CONTENT), *values]
            self.memory.write(receiver, CONTENT, items if len(items) < LONGEST else [GAP])

    def _scope_for(
        self, code: Code, args: list[Any], keywords: dict[str, Any], more: dict[str, Any] | None = None
    ) -> Scope:
        """Return the scope of a call, with each parameter bound to its argument or its default."""
        assert code.node is not None and not isinstance(code.node, ast.ClassDef)
        signature = code.node.args
        positional = [argument.arg for argument in (*signature.posonlyargs, *signature.args)]
        keyword_only = [argument.arg for argument in signature.kwonlyargs]
        known_args = next((args[:at] for at, arg in enumerate(args) if type(arg) is Maybe), args)
        names: dict[str, Any] = dict.fromkeys(positional + keyword_only, UNKNOWN)
        given = dict(zip(positional, known_args, strict=False)) | {k: v for k, v in keywords.items() if k in names}
        if len(known_args) == len(args) and UNKNOWN_KEYWORDS not in keywords:
            defaults = [*zip(reversed(positional), reversed(signature.defaults), strict=False)]
            defaults += [(name, node) for name, node in zip(keyword_only, signature.kw_defaults, strict=True) if node]
            names |= {name: self._default(node, code) for name, node in defaults if name not in given}
        if signature.vararg:
            names[signature.vararg.arg] = tuple(args[len(positional) :]) if known_args is args else UNKNOWN
        if signature.kwarg:
            others = {name: value for name, value in keywords.items() if name not in names}
            names[signature.kwarg.arg] = UNKNOWN if UNKNOWN_KEYWORDS in others else Box(others)
        return Scope(code.scope.source, Table(names | given | (more or {})), code.scope)

    def _default(self, node: ast.expr, code: Code) -> Any:
        """A default is made once, so a container there keeps what earlier calls have put in."""
        value = self.lazy(node, code.scope)
        return Box(with_gap(self.memory.read(value, CONTENT))) if type(value) is Box else value
