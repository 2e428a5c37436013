"""Evaluating statements along one path. Where a test is unknown the likelier branch is taken, as an Attempt."""

import ast
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from libclash.engine.imports import handlers, loader_calls, plain
from libclash.engine.imports.events import Attempt, Event, Import, Raise, Unresolved
from libclash.engine.imports.expressions import OutOfStepsError
from libclash.engine.imports.importing import Importing
from libclash.engine.imports.outline import Definition, Statement, Unreadable
from libclash.engine.imports.standard import Record
from libclash.engine.imports.values import UNKNOWN, Code, NameScope, RaisedError, force, items, last_name, truth

_JUMPS = (ast.Return, ast.Raise, ast.Continue, ast.Break)


class _Jump(Exception):
    """A `return`, `break` or `continue` on its way to the statement that it ends."""

    def __init__(self, kind: type[ast.stmt], value: Any = None) -> None:
        self.kind = kind
        self.value = value


class Evaluator(Importing):
    def run_module(self, statements: Sequence[Statement], scope: NameScope) -> list[Event]:
        events = self.events
        for statement in statements:
            self.line = statement.lineno
            self.events = events
            self.doubts = 0
            self.refill()
            if isinstance(statement, Definition):
                scope.names[statement.name] = Code(statement, scope)
            elif isinstance(statement, Unreadable):
                events.append(Unresolved(statement.why, self.line))
            else:
                self._run_top_level(statement, scope)
        return events

    def _run_top_level(self, statement: ast.stmt, scope: NameScope) -> None:
        events = self.events
        try:
            self._statement(statement, scope)
        except RaisedError as error:
            events.append(self.setbacks.raising(self.line) if error.certain else Raise(self.line))
        except (_Jump, OutOfStepsError, RecursionError):
            if any(isinstance(node, ast.Import | ast.ImportFrom) for node in ast.walk(statement)):
                events.append(Unresolved("a statement is too long or too deeply nested to follow", self.line))

    def run_body(self, body: list[ast.stmt], scope: NameScope) -> Any:
        events = self.events
        doubts = self.doubts
        outer_body = self.function_body
        self.function_body = body
        try:
            self._block(body, scope)
        except _Jump as jump:
            return jump.value
        finally:
            self.function_body = outer_body
            self.events = events
            self.doubts = doubts
        return None

    def _block(self, body: list[ast.stmt], scope: NameScope) -> None:
        for statement in body:
            self._statement(statement, scope)

    def _statement(self, node: ast.stmt, scope: NameScope) -> None:
        match node:
            case ast.ImportFrom():
                self.import_from(node, scope)
            case ast.Import():
                self.import_statement(node, scope)
            case ast.Assign(targets, assigned):
                value = self.lazy(assigned, scope)
                for target in targets:
                    self.assign(target, value, scope)
            case ast.AnnAssign(target, _, ast.expr() as assigned):
                self.assign(target, self.lazy(assigned, scope), scope)
            case ast.AugAssign(target, operation, operand):
                result = plain.operate(operation, self.value(target, scope), self.value(operand, scope))
                self.assign(target, result, scope)
            case ast.Expr() if self.setbacks and not self.doubts and handlers.is_exit(node):
                raise RaisedError("SystemExit", certain=True)
            case ast.Expr(expression):
                self.lazy(expression, scope)
            case ast.FunctionDef(name) | ast.ClassDef(name):
                scope.names[name] = Code(node, scope)
            case ast.Global(names):
                scope.global_names.update(names)
            case _:
                self._control(node, scope)

    def _control(self, node: ast.stmt, scope: NameScope) -> None:
        match node:
            case ast.If():
                self._if(node, scope)
            case ast.Try():
                try:
                    self._try(node, scope)
                finally:
                    self._block(node.finalbody, scope)
            case ast.For():
                self._for(node, scope)
            case ast.With():
                self._with(node, scope)
            case ast.Return(returned):
                raise _Jump(ast.Return, self.lazy(returned, scope) if returned else None)
            case ast.Break() | ast.Continue():
                raise _Jump(type(node))
            case ast.Raise(raised):
                exception = raised.func if isinstance(raised, ast.Call) else raised
                raise RaisedError(last_name(exception), certain=not self.doubts)
            case ast.Assert(test) if self.setbacks and truth(self.value(test, scope)) is False:
                raise RaisedError("AssertionError", certain=not self.doubts)
            case ast.While() | ast.Match():
                self._skip(node, scope)

    def _skip(self, node: ast.stmt, scope: NameScope) -> None:
        """Pass over a statement. What it assigns becomes unknown, and if it may return, so does what follows."""
        for inner in ast.walk(node):
            if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store):
                self.assign(inner, UNKNOWN, scope)
            elif isinstance(inner, ast.Return):
                self.doubts += 1

    @contextlib.contextmanager
    def _collecting(self, into: list[Event]) -> Iterator[None]:
        outer = self.events
        self.events = into
        try:
            yield
        finally:
            self.events = outer

    @contextlib.contextmanager
    def _uncertain(self) -> Iterator[None]:
        """Evaluate code that may not run at all."""
        attempt = Attempt()
        outer = self.events
        self.doubts += 1
        try:
            with self._collecting(attempt.body):
                yield
        finally:
            self.doubts -= 1
            if attempt.body:
                outer.append(attempt)

    def _if(self, node: ast.If, scope: NameScope) -> None:
        is_true = truth(self.value(node.test, scope))
        if is_true is not None:
            self._block(node.body if is_true else node.orelse, scope)
        elif isinstance(node.body[-1], ast.Raise):
            self._block(node.orelse, scope)
        elif node.orelse and isinstance(node.orelse[-1], ast.Raise):
            self._block(node.body, scope)
        elif isinstance(node.body[-1], _JUMPS):
            # The rest of the function may never be reached.
            rest = Attempt()
            self.events.append(rest)
            self.events = rest.body
            self.doubts += 1
            self._block(node.orelse, scope)
        else:
            self.note_guess(node.body)
            with self._uncertain():
                self._block(node.body, scope)
            if any(isinstance(inner, ast.Return) for inner in ast.walk(node)):
                self.doubts += 1

    def _for(self, node: ast.For, scope: NameScope) -> None:
        sequence = items(self.value(node.iter, scope))
        if sequence is None:
            with self._uncertain():
                ran_to_its_end = self._loop(node, [UNKNOWN], scope)
        else:
            ran_to_its_end = self._loop(node, sequence, scope)
        if ran_to_its_end:
            self._block(node.orelse, scope)

    def _loop(self, node: ast.For, sequence: list[Any], scope: NameScope) -> bool:
        """Run a loop's body for each item. Return False if it breaks."""
        for item in sequence:
            self.steps_left -= 1
            self.assign(node.target, item, scope)
            try:
                self._block(node.body, scope)
            except _Jump as jump:
                if jump.kind is ast.Return:
                    raise
                if jump.kind is ast.Break:
                    return False
        return True

    def _with(self, node: ast.With, scope: NameScope) -> None:
        """A `with` is a `try` whose handlers are what `contextlib.suppress` names."""
        suppressed: list[ast.expr] = []
        entered = []
        for item in node.items:
            context = item.context_expr
            if isinstance(context, ast.Call) and last_name(context.func) == "suppress":
                suppressed += context.args
                continue
            value = self.lazy(context, scope)
            entered.append(value)
            if value is not None and item.optional_vars:
                self.assign(item.optional_vars, value, scope)
        catching = [ast.ExceptHandler(ast.Tuple(suppressed), None, [ast.Pass()])] if suppressed else []
        try:
            self._try(ast.Try(node.body, catching, [], []), scope)
        finally:
            for value in entered:
                self.close(value)

    def assign(self, target: ast.expr, value: Any, scope: NameScope) -> None:
        match target:
            case ast.Subscript(ast.Attribute(attr="environ") | ast.Name("environ"), ast.Constant("PATH" | "Path")):
                self.events += loader_calls.path_events(force(value), scope.module, self.world.finder)
            case _:
                super().assign(target, value, scope)

    def _try(self, node: ast.Try, scope: NameScope) -> None:
        on_load_error = handlers.for_load_errors(node)
        survivor = on_load_error if on_load_error and not handlers.ends_by_raising(on_load_error) else None
        attempt = Attempt()
        scope_before = scope.copy() if survivor else scope
        try:
            self._try_body(node, scope, attempt, survives=survivor is not None, explains=on_load_error is not None)
        except RaisedError as error:
            handler = handlers.for_error(node, error.name)
            if handler is None:
                raise
            self._handle(handler, scope, is_certain=error.certain)
            return
        except _Jump:
            self._plan_fallback(attempt, survivor, scope_before)
            raise
        self._plan_fallback(attempt, survivor, scope_before)
        with self._uncertain() if survivor and attempt.body else contextlib.nullcontext():
            self._block(node.orelse, scope)

    def _try_body(self, node: ast.Try, scope: NameScope, attempt: Attempt, *, survives: bool, explains: bool) -> None:
        """Evaluate the body into `attempt`. It counts as an Attempt only if the module survives its failure."""
        outer = self.events
        self.catching += bool(node.handlers)
        try:
            with self._collecting(attempt.body):
                self._block(node.body, scope)
        finally:
            self.catching -= bool(node.handlers)
            if survives and attempt.body:
                outer.append(attempt)
            elif explains:
                outer += map(_as_guarded, attempt.body)
            else:
                outer += attempt.body

    def _handle(self, handler: ast.ExceptHandler, scope: NameScope, *, is_certain: bool) -> None:
        if handler.name:
            scope.names[handler.name] = Record()  # Nothing is known of the error, but it is not None.
        doubt = 0 if is_certain else 1
        self.doubts += doubt
        try:
            self._block(handler.body, scope)
        finally:
            self.doubts -= doubt

    def _plan_fallback(self, attempt: Attempt, handler: ast.ExceptHandler | None, scratch: NameScope) -> None:
        """Whether a load fails is only known per order, so note what the handler would then do."""
        if handler is None or not attempt.body:
            return
        scratch.unshare()
        setbacks = self.setbacks
        self.setbacks = setbacks.copy()
        try:
            with self._collecting(attempt.fallback), contextlib.suppress(_Jump):
                self._handle(handler, scratch, is_certain=True)
        except RaisedError as error:
            # A handler that can only raise guards nothing: the same loads come again, and now they must work.
            if error.certain and not self.catching:
                attempt.fallback.extend(map(_as_guarded, attempt.body))
        finally:
            self.setbacks = setbacks


def _as_guarded(event: Event) -> Event:
    return replace(event, guarded=True) if isinstance(event, Import) else event
