"""Evaluating statements. Both branches of an unknown test are followed."""

import ast
import functools
from collections.abc import Iterator
from typing import Any

from libclash.engine.imports import outline
from libclash.engine.imports.code import (
    Code,
    Scope,
    called_in,
    changes_something,
    effects_in,
)
from libclash.engine.imports.flow import Exit, PathEndedError, Way
from libclash.engine.imports.handling import Action, Handling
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
)

_MOST_TURNS = 8
"""Of a `while` loop that are followed one by one."""
_MOST_WIDENINGS = 4


class Statements(Handling):
    def block(self, body: list[ast.stmt], scope: Scope) -> None:
        for statement in body:
            self.statement(statement, scope)

    def statement(self, node: ast.stmt, scope: Scope) -> None:
        match node:
            case ast.ImportFrom():
                self.import_from(node, scope)
            case ast.Import():
                self.import_statement(node, scope)
            case ast.Assign([target], ast.GeneratorExp() as generator):
                self.assign(target, self.possibly(lambda: self.lazy(generator, scope), self.copy_of), scope)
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
                self.try_statement(node, scope)
            case ast.For():
                self._loop(self._turns_of_for(node, scope), node, scope)
            case ast.While():
                self._loop(self._turns_of_while(node, scope), node, scope)
            case ast.With(items, body):
                self.with_statement(items, body, scope)
            case ast.Match(subject, cases):
                self._match(self.value(subject, scope), cases, scope)
            case ast.Break():
                self.leave(Way.BREAK)
            case ast.Continue():
                self.leave(Way.CONTINUE)
            case ast.Raise():
                self.raise_statement(node, scope)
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
            self.change_system(old.name)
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
            case ast.Subscript(owner, key) if self.value(owner, scope) == External("os.environ"):
                self.set_environment_variable(self.value(key, scope), UNKNOWN)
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
