"""Evaluating `raise`, `try` and `with`. Every handler that may run is followed."""

import ast
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from libclash.engine.imports import errors
from libclash.engine.imports.code import (
    Code,
    Instance,
    Scope,
    last_name,
)
from libclash.engine.imports.events import Chance
from libclash.engine.imports.flow import ANY_ERROR, Exit, Way
from libclash.engine.imports.functions import Managed
from libclash.engine.imports.importing import Importing
from libclash.engine.imports.values import (
    UNKNOWN,
    Error,
    External,
    Record,
    options_of,
)

_DEEPEST_BASE = 6
_MAY_SWALLOW = ("contextlib.ExitStack", "contextlib.suppress")
_JUMPS = (ast.Return, ast.Break, ast.Continue)
_HANDLED = "(handled)"
"""The variable that holds the exception which a bare `raise` raises again."""

Action = Callable[[], Any]


class Handling(Importing):
    def try_statement(self, node: ast.Try | ast.TryStar, scope: Scope) -> None:
        cleanup = functools.partial(self.block, node.finalbody, scope) if node.finalbody else None
        self._with_cleanup(lambda: self._try(node, scope), cleanup)

    def raise_statement(self, node: ast.Raise, scope: Scope) -> None:
        self.leave(Way.RAISE, replace(self._raised(node.exc, scope), is_deliberate=not self.calls_with_arguments))

    def _try(self, node: ast.Try | ast.TryStar, scope: Scope) -> None:
        since = len(self.exits)
        may_swallow = bool(node.handlers) or any(isinstance(each, _JUMPS) for each in node.finalbody)
        onward = self._guarded(lambda: self.block(node.body, scope), is_guard=may_swallow)
        raised = self.take_exits(since, Way.RAISE)
        if onward and node.orelse:
            onward = self.follow(lambda: self._continue_with(onward, lambda: self.block(node.orelse, scope)))
        for handler in node.handlers:
            if raised:
                self.memory.go_to(raised[0].state)
                caught, raised = _sort_out(raised, self._clauses(handler.type, scope))
                onward += self.follow(functools.partial(self._handle, handler, caught, scope))
        self.exits += raised
        self.resume(onward)

    def _guarded(self, code: Action, *, is_guard: bool = True) -> list[Exit]:
        self.guards += is_guard
        try:
            return self.follow(code)
        finally:
            self.guards -= is_guard

    def _continue_with(self, paths: list[Exit], code: Action) -> None:
        self.resume(paths)
        code()

    def _handle(self, handler: ast.ExceptHandler, caught: list[Exit], scope: Scope) -> None:
        error = self.resume(caught)
        self.memory.write(scope.names, _HANDLED, error)
        if handler.name:
            self.bind(handler.name, error, scope)
        self.handlers_under_way += 1
        try:
            self.block(handler.body, scope)
        finally:
            self.handlers_under_way -= 1

    def _with_cleanup(self, code: Action, cleanup: Action | None) -> None:
        """Evaluate code, and then the cleanup on each path that leaves it, as `finally` does."""
        if not cleanup:
            code()
            return
        since = len(self.exits)
        onward = self.follow(code)
        alike: dict[tuple[Way, Error | None], list[Exit]] = {}
        for path in self.exits[since:]:
            alike.setdefault((path.way, path.value if path.way is Way.RAISE else None), []).append(path)
        del self.exits[since:]
        onward = self.follow(lambda: self._continue_with(onward, cleanup))
        for paths in alike.values():
            self.follow(functools.partial(self._leave_after, paths, cleanup))
        self.resume(onward)

    def _leave_after(self, paths: list[Exit], cleanup: Action) -> None:
        value = self.resume(paths)
        cleanup()
        self.leave(paths[0].way, value)

    def _clauses(self, node: ast.expr | None, scope: Scope) -> list[Error]:
        if node is None:
            return [Error("BaseException")]
        value = self.value(node, scope)
        return [self._error_of(self.force(each)) for each in (value if type(value) is tuple else [value])]

    def _raised(self, node: ast.expr | None, scope: Scope) -> Error:
        if node is None:
            return _one_error(self.memory.read(scope.names, _HANDLED))
        if not isinstance(node, ast.Call):
            return self._error_of(self.value(node, scope))
        error = self._error_of(self.value(node.func, scope))
        match node.args:
            case [ast.Constant(str(message)), *_] | [ast.JoinedStr([ast.Constant(str(message)), *_]), *_]:
                return Error(error.base, error.own_class, message)
        return error

    def _error_of(self, value: Any, depth: int = _DEEPEST_BASE) -> Error:
        """Return the exception that a class or an object stands for."""
        if type(value) is External and errors.builtin_class(value.name.removeprefix("builtins.")):
            return Error(value.name.removeprefix("builtins."))
        code = value.of if type(value) is Instance else value
        if type(code) is Code and isinstance(code.node, ast.ClassDef) and depth:
            bases = self.bases_of(code)
            return Error(self._error_of(bases[0], depth - 1).base if bases else "", code.node.name)
        return _one_error(value)

    def with_statement(self, items: list[ast.withitem], body: list[ast.stmt], scope: Scope) -> None:
        def inside(entered: Any) -> None:
            if items[0].optional_vars:
                self.assign(items[0].optional_vars, entered, scope)
            if items[1:]:
                self.with_statement(items[1:], body, scope)
            else:
                self.block(body, scope)

        expression = items[0].context_expr
        maker = self.value(expression.func, scope) if isinstance(expression, ast.Call) else None
        if isinstance(expression, ast.Call) and maker == External("contextlib.suppress"):
            clauses = [clause for argument in expression.args for clause in self._clauses(argument, scope)]
            self._swallowing(lambda: inside(None), clauses)
            return
        manager = self.value(expression, scope)
        if type(manager) is Managed and manager.code.node and self.is_worth_following(manager.code, manager.args):
            self.enter(manager, inside)
            return
        is_standard = type(maker) is External and maker.name not in _MAY_SWALLOW
        is_harmless = is_standard or (isinstance(expression, ast.Call) and last_name(expression.func) == "open")
        clauses = [] if is_harmless or not self._may_swallow(manager) else [ANY_ERROR]
        if type(manager) is Managed:
            self.pass_over(manager.code, manager.args)
        entered = manager if is_standard else self._call_special(manager, "__enter__", [])
        self._swallowing(
            lambda: self._with_cleanup(lambda: inside(entered), lambda: self._exit(manager, entered)), clauses
        )

    def _call_special(self, manager: Any, name: str, args: list[Any]) -> Any:
        return self.apply(self.attribute(manager, name), args, {}) if type(manager) is Instance else self.unknown()

    def _exit(self, manager: Any, entered: Any) -> None:
        self.close(manager)
        self._call_special(manager, "__exit__", [UNKNOWN] * 3)
        self.blur(entered)  # It is often the manager itself, which has noted how the block went.

    def _may_swallow(self, manager: Any) -> bool:
        if type(manager) is Record:
            return False
        if type(manager) is Managed:
            return "except" in manager.code.text or "with " in manager.code.text
        leave = self.member(manager.of, "__exit__") if type(manager) is Instance else None
        if type(leave) is not Code or leave.node is None:
            return True
        results = (node.value for node in ast.walk(leave.node) if isinstance(node, ast.Return) and node.value)
        return any(not isinstance(result, ast.Constant) or result.value for result in results)

    def _swallowing(self, code: Action, clauses: list[Error]) -> None:
        since = len(self.exits)
        onward = self._guarded(code, is_guard=bool(clauses))
        caught, raised = _sort_out(self.take_exits(since, Way.RAISE), clauses)
        for path in raised if clauses == [ANY_ERROR] else ():
            # Whoever wraps an import so expects it to fail.
            path.chance = min(path.chance, Chance.UNLIKELY)
        self.exits += raised
        self.resume([*onward, *caught])


def _one_error(value: Any) -> Error:
    """Return the exception that a value holds, or an unknown one if it may hold several."""
    # Where one that is known stands beside the unknown one of a call that was not followed, the known one counts.
    options = [option for option in options_of(value) if option != ANY_ERROR]
    return options[0] if len(options) == 1 and type(options[0]) is Error else ANY_ERROR


def _sort_out(raised: list[Exit], clauses: list[Error]) -> tuple[list[Exit], list[Exit]]:
    """Return the paths that the clauses may catch, and those that they may not. A path can be in both."""
    caught = []
    uncaught = []
    for path in raised:
        answers = [errors.catches(clause, path.value) for clause in clauses]
        if True in answers or None in answers:
            caught.append(Exit(path.way, path.value, path.state, path.chance))
        if True not in answers:
            uncaught.append(path)
    return caught, uncaught
