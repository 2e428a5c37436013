"""Evaluating statements. Both branches of an unknown test are followed, and so is every handler that may run."""

import ast
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from libclash.engine.imports import errors, outline
from libclash.engine.imports.code import (
    Code,
    Instance,
    Scope,
    called_in,
    changes_something,
    effects_in,
    last_name,
)
from libclash.engine.imports.events import Chance
from libclash.engine.imports.flow import ANY_ERROR, Exit, PathEndedError, Way
from libclash.engine.imports.functions import Managed
from libclash.engine.imports.importing import Importing
from libclash.engine.imports.values import (
    GAP,
    UNBOUND,
    UNKNOWN,
    Box,
    Error,
    External,
    Maybe,
    Method,
    Table,
    options_of,
)

_MOST_TURNS = 8
"""Of a `while` loop that are followed one by one."""
_MOST_WIDENINGS = 4
_DEEPEST_BASE = 6
_HANDLED = "(handled)"
"""The variable that holds the exception which a bare `raise` raises again."""

Action = Callable[[], Any]


class Statements(Importing):
    def block(self, body: list[ast.stmt], scope: Scope) -> None:
        for statement in body:
            self.statement(statement, scope)

    def statement(self, node: ast.stmt, scope: Scope) -> None:
        match node:
            case ast.ImportFrom():
                self.import_from(node, scope)
            case ast.Import():
                self.import_statement(node, scope)
            case ast.Assign(targets, assigned):
                value = self.lazy(assigned, scope)
                for target in targets:
                    self.assign(target, value, scope)
            case ast.Expr(ast.Call(args=[], keywords=[]) as call):
                self.call(call, scope, for_effect=scope is self.top)
            case ast.Expr(expression):
                self.lazy(expression, scope)
            case ast.If(test, body, other):
                self.branch(test, scope, lambda: self.block(body, scope), lambda: self.block(other, scope))
            case ast.AnnAssign(target, _, ast.expr() as assigned):
                self.assign(target, self.lazy(assigned, scope), scope)
            case ast.AugAssign():
                self._augmented_assignment(node, scope)
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                self.define(name, Code(node, scope), scope)
            case ast.Return(returned):
                self.leave(Way.RETURN, self.lazy(returned, scope) if returned else None)
            case _:
                self._rarer_statement(node, scope)

    def _rarer_statement(self, node: ast.stmt, scope: Scope) -> None:
        match node:
            case ast.Try() | ast.TryStar():
                self._with_cleanup(
                    lambda: self._try(node, scope), node.finalbody and (lambda: self.block(node.finalbody, scope))
                )
            case ast.For():
                self._loop(self._turns_of_for(node, scope), node, scope)
            case ast.While():
                self._loop(self._turns_of_while(node, scope), node, scope)
            case ast.With(items, body):
                self._with(items, body, scope)
            case ast.Match(subject, cases):
                self._match(self.value(subject, scope), cases, scope)
            case ast.Break():
                self.leave(Way.BREAK)
            case ast.Continue():
                self.leave(Way.CONTINUE)
            case ast.Raise(raised):
                self.leave(Way.RAISE, replace(self._raised(raised, scope), is_deliberate=not self.calls_with_arguments))
            case ast.Assert(test):
                if self.truth(self.lazy(test, scope)) is False:
                    self.leave(Way.RAISE, Error("AssertionError", is_deliberate=not self.calls_with_arguments))
                self.may_raise()
            case ast.Delete(targets):
                for target in targets:
                    self._delete(target, scope)
            case ast.Global(names):
                scope.global_names |= frozenset(names) if scope.parent else frozenset()
            case ast.Nonlocal(names):
                scope.outer_names |= frozenset(names)

    def _augmented_assignment(self, node: ast.AugAssign, scope: Scope) -> None:
        old = self.value(node.target, scope)
        operand = self.lazy(node.value, scope)
        if type(old) is Box:
            # It changes the container itself, which other names may share.
            method = {ast.Add: "extend", ast.BitOr: "update"}.get(type(node.op), "(other)")
            self.apply(Method(old, method), [operand], {})
        elif isinstance(old, External) and old.name.startswith("sys."):
            self.change_system(old.name, UNKNOWN)
        else:
            self.blur(old)
            self.assign(node.target, self.operate(node.op, old, operand), scope)

    def _delete(self, target: ast.expr, scope: Scope) -> None:
        match target:
            case ast.Name(name):
                self.bind(name, UNBOUND if scope is self.top else UNKNOWN, scope)
            case ast.Tuple(targets) | ast.List(targets):
                for inner in targets:
                    self._delete(inner, scope)
            case ast.Subscript(owner) | ast.Attribute(owner):
                self.blur(self.lazy(owner, scope))

    def define(self, name: str, code: Code, scope: Scope) -> None:
        """Bind a function or a class. Its decorators and a class's body run only if they can matter."""
        text = code.text_run_when_defined
        if text and self._can_matter(text, scope):
            self._run_definition(code, scope)
        self.bind(name, code, scope)

    def _can_matter(self, text: str, scope: Scope) -> bool:
        if effects_in(text) or "raise " in text:
            return True
        if changes_something(text):
            self.blur_module_state(with_globals=False)
        matters = False
        for name in called_in(text):
            callee = self.find_code(name, scope.top)
            if callee and self.is_worth_following(callee, []):
                matters = True
            elif callee:
                self.pass_over(callee, [])
        return matters

    def _run_definition(self, code: Code, scope: Scope) -> None:
        decorators = [self.value(decorator, scope) for decorator in code.decorator_nodes]
        if code.is_class and isinstance(code.node, ast.ClassDef):
            self.block(code.node.body, Scope(scope.source, Table(), scope))
        for decorator in reversed(decorators):
            self.apply(decorator, [code], {})

    def _turns_of_for(self, node: ast.For, scope: Scope) -> Iterator[tuple[Any, Action]]:
        """Yield each turn of a loop: whether it is made, and what it does. GAP stands for any number of turns."""
        for item in self.items(self.lazy(node.iter, scope)):
            value = item.item if type(item) is Maybe else item

            def turn(value: Any = value) -> None:
                self.assign(node.target, value, scope)
                self.block(node.body, scope)

            yield (GAP if item is GAP else UNKNOWN if type(item) is Maybe else True), turn

    def _turns_of_while(self, node: ast.While, scope: Scope) -> Iterator[tuple[Any, Action]]:
        def tested_turn() -> None:
            self.branch(node.test, scope, lambda: self.block(node.body, scope), lambda: None)

        for _ in range(_MOST_TURNS):
            is_true = self.truth(self.value(node.test, scope))
            if is_true is False:
                return
            if is_true is None:
                break
            yield True, lambda: self.block(node.body, scope)
        yield GAP, tested_turn
        if self.truth(self.value(node.test, scope)):
            raise PathEndedError  # Only a `break` gets out.

    def _loop(self, turns: Iterator[tuple[Any, Action]], node: ast.For | ast.While, scope: Scope) -> None:
        since = len(self.exits)
        breaks: list[Exit] = []

        def make(turn: Action) -> None:
            self.step()
            onward = self.follow(turn)
            breaks.extend(self.take_exits(since, Way.BREAK))
            self.resume([*onward, *self.take_exits(since, Way.CONTINUE)])

        def make_all() -> None:
            for is_made, turn in turns:
                if is_made is GAP:
                    self._repeat(functools.partial(make, turn))
                else:
                    self.choose(is_made, functools.partial(make, turn), lambda: None)
            self.block(node.orelse, scope)

        onward = self.follow(make_all)
        self.resume([*breaks, *onward])

    def _repeat(self, turn: Action) -> None:
        """Make any number of turns: whatever one changes may then hold anything."""
        for _ in range(_MOST_WIDENINGS):
            before = self.memory.now
            self.fork([turn, lambda: None])
            if not self.memory.widen(before, keeping=self.done):
                return

    def _try(self, node: ast.Try | ast.TryStar, scope: Scope) -> None:
        since = len(self.exits)
        onward = self._guarded(lambda: self.block(node.body, scope), is_guard=bool(node.handlers))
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
        self.block(handler.body, scope)

    def _with_cleanup(self, code: Action, cleanup: Any) -> None:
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

    def _with(self, items: list[ast.withitem], body: list[ast.stmt], scope: Scope) -> None:
        def inside(entered: Any) -> None:
            if items[0].optional_vars:
                self.assign(items[0].optional_vars, entered, scope)
            if items[1:]:
                self._with(items[1:], body, scope)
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
        is_standard = type(maker) is External and not maker.name.startswith("contextlib.")
        is_harmless = is_standard or (isinstance(expression, ast.Call) and last_name(expression.func) == "open")
        clauses = [] if is_harmless or not self._may_swallow(manager) else [ANY_ERROR]
        if type(manager) is Managed:
            self.pass_over(manager.code, manager.args)
        entered = manager if is_standard else self._call_special(manager, "__enter__", [])
        self._swallowing(lambda: self._with_cleanup(lambda: inside(entered), lambda: self._exit(manager)), clauses)

    def _call_special(self, manager: Any, name: str, args: list[Any]) -> Any:
        return self.apply(self.attribute(manager, name), args, {}) if type(manager) is Instance else self.unknown()

    def _exit(self, manager: Any) -> None:
        self.close(manager)
        self._call_special(manager, "__exit__", [UNKNOWN] * 3)

    def _may_swallow(self, manager: Any) -> bool:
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

    def _match(self, subject: Any, cases: list[ast.match_case], scope: Scope) -> None:
        if not cases:
            return
        first = cases[0]

        def others() -> None:
            self._match(subject, cases[1:], scope)

        def matched() -> None:
            for name in outline.bound_names(ast.Match(ast.Constant(None), [ast.match_case(first.pattern, None, [])])):
                is_whole = isinstance(first.pattern, ast.MatchAs) and first.pattern.name == name
                self.bind(name, subject if is_whole else UNKNOWN, scope)
            self.branch(first.guard or ast.Constant(True), scope, lambda: self.block(first.body, scope), others)

        self.choose(self._fits(subject, first.pattern, scope), matched, others)

    def _fits(self, subject: Any, pattern: ast.pattern, scope: Scope) -> Any:
        match pattern:
            case ast.MatchValue(expected):
                return self.compare(ast.Eq(), subject, self.value(expected, scope))
            case ast.MatchSingleton(constant):
                return self.compare(ast.Is(), subject, constant)
            case ast.MatchAs(inner):
                return self._fits(subject, inner, scope) if inner else True
            case ast.MatchOr(patterns):
                return self.all_or_any([self._fits(subject, each, scope) for each in patterns], stops_at=True)
            case ast.MatchSequence(patterns) if type(subject) is tuple and len(subject) == len(patterns):
                if Maybe not in map(type, subject) and ast.MatchStar not in map(type, patterns):
                    pairs = zip(subject, patterns, strict=True)
                    return self.all_or_any([self._fits(self.force(a), b, scope) for a, b in pairs], stops_at=False)
        return UNKNOWN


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
