"""Evaluating statements along one path. Where a test is unknown the likelier branch is taken, as an Attempt."""

import ast
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from libclash import paths
from libclash.imports import plain
from libclash.imports.calls import Calls
from libclash.imports.events import Attempt, Event, Import, ImportFile, Raise, Unresolved
from libclash.imports.expressions import OutOfStepsError
from libclash.imports.outline import Definition, Statement, Unreadable
from libclash.imports.values import (
    UNKNOWN,
    Code,
    External,
    ModuleValue,
    RaisedError,
    Scope,
    items,
    last_name,
    truth,
)

_CATCH_ALL = frozenset({"Exception", "BaseException"})
_LOAD_ERRORS = _CATCH_ALL | {"ImportError", "OSError", "WindowsError", "FileNotFoundError", "EnvironmentError"}
_JUMPS = (ast.Return, ast.Raise, ast.Continue, ast.Break)


class _Jump(Exception):
    def __init__(self, kind: type[ast.stmt], value: Any = None) -> None:
        self.kind, self.value = kind, value


class Evaluator(Calls):
    def run_module(self, statements: Sequence[Statement], scope: Scope) -> list[Event]:
        events = self.events
        for statement in statements:
            self.line, self.events = statement.lineno, events
            self.refill()
            if isinstance(statement, Definition):
                scope.names[statement.name] = Code(statement, scope)
            elif isinstance(statement, Unreadable):
                events.append(Unresolved("its source does not parse", self.line))
            else:
                self._run_top_level(statement, scope)
        return events

    def _run_top_level(self, statement: ast.stmt, scope: Scope) -> None:
        events = self.events
        try:
            self._statement(statement, scope)
        except RaisedError:
            events.append(Raise())
        except (_Jump, OutOfStepsError, RecursionError):
            if any(isinstance(node, ast.Import | ast.ImportFrom) for node in ast.walk(statement)):
                events.append(Unresolved("a statement is too long or too deeply nested to follow", self.line))

    def run_body(self, body: list[ast.stmt], scope: Scope) -> Any:
        events = self.events
        try:
            self._block(body, scope)
        except _Jump as jump:
            return jump.value
        finally:
            self.events = events
        return None

    def _block(self, body: list[ast.stmt], scope: Scope) -> None:
        for statement in body:
            self._statement(statement, scope)

    def _statement(self, node: ast.stmt, scope: Scope) -> None:
        match node:
            case ast.ImportFrom():
                self._import_from(node, scope)
            case ast.Import(aliases):
                for alias in aliases:
                    self._import(alias.name)
                    top = alias.name.partition(".")[0]
                    self._bind_name(alias.asname or top, self._module(alias.name if alias.asname else top), scope)
            case ast.Assign(targets, assigned):
                value = self.lazy(assigned, scope)
                for target in targets:
                    self.assign(target, value, scope)
            case ast.AnnAssign(target, _, ast.expr() as assigned):
                self.assign(target, self.lazy(assigned, scope), scope)
            case ast.AugAssign(target, operation, operand):
                self.assign(
                    target, plain.operate(operation, self.value(target, scope), self.value(operand, scope)), scope
                )
            case ast.Expr(expression):
                self.lazy(expression, scope)
            case ast.FunctionDef(name) | ast.ClassDef(name):
                scope.names[name] = Code(node, scope)
            case ast.Global(names):
                scope.global_names.update(names)
            case _:
                self._control(node, scope)

    def _control(self, node: ast.stmt, scope: Scope) -> None:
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
                raise RaisedError(last_name(raised.func if isinstance(raised, ast.Call) else raised))
            case ast.While() | ast.Match():
                for inner in ast.walk(node):
                    if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store):
                        self.assign(inner, UNKNOWN, scope)

    @contextlib.contextmanager
    def _collecting(self, into: list[Event]) -> Iterator[None]:
        outer, self.events = self.events, into
        try:
            yield
        finally:
            self.events = outer

    @contextlib.contextmanager
    def _uncertain(self) -> Iterator[None]:
        attempt, outer = Attempt(), self.events
        try:
            with self._collecting(attempt.body):
                yield
        finally:
            if attempt.body:
                outer.append(attempt)

    def _if(self, node: ast.If, scope: Scope) -> None:
        known = truth(self.value(node.test, scope))
        if known is not None:
            self._block(node.body if known else node.orelse, scope)
        elif isinstance(node.body[-1], ast.Raise):
            self._block(node.orelse, scope)
        elif node.orelse and isinstance(node.orelse[-1], ast.Raise):
            self._block(node.body, scope)
        elif isinstance(node.body[-1], _JUMPS):
            # The rest of the function may never be reached.
            self.events.append(rest := Attempt())
            self.events = rest.body
            self._block(node.orelse, scope)
        else:
            with self._uncertain():
                self._block(node.body, scope)

    def _for(self, node: ast.For, scope: Scope) -> None:
        sequence = items(self.value(node.iter, scope))
        with self._uncertain() if sequence is None else contextlib.nullcontext():
            for item in [UNKNOWN] if sequence is None else sequence:
                self.steps_left -= 1
                self.assign(node.target, item, scope)
                try:
                    self._block(node.body, scope)
                except _Jump as jump:
                    if jump.kind is ast.Return:
                        raise
                    if jump.kind is ast.Break:
                        return
        self._block(node.orelse, scope)

    def _with(self, node: ast.With, scope: Scope) -> None:
        suppressed: list[ast.expr] = []
        for item in node.items:
            context = item.context_expr
            if isinstance(context, ast.Call) and last_name(context.func) == "suppress":
                suppressed += context.args
            elif (value := self.lazy(context, scope)) is not None and item.optional_vars:
                self.assign(item.optional_vars, value, scope)
        handlers = [ast.ExceptHandler(ast.Tuple(suppressed), None, [ast.Pass()])] if suppressed else []
        self._try(ast.Try(node.body, handlers, [], []), scope)

    def _try(self, node: ast.Try, scope: Scope) -> None:
        on_load_error = _handler(node, _LOAD_ERRORS)
        survives = on_load_error is not None and not isinstance(on_load_error.body[-1], ast.Raise)
        attempt, outer = Attempt(), self.events
        before = Scope(scope.module, dict(scope.names), scope.parent, list(scope.star_imports)) if survives else scope
        self.catching += bool(node.handlers)
        try:
            try:
                with self._collecting(attempt.body):
                    self._block(node.body, scope)
            finally:
                self.catching -= bool(node.handlers)
                if on_load_error and not survives:
                    attempt.body[:] = (replace(e, guarded=True) if isinstance(e, Import) else e for e in attempt.body)
                outer += [attempt] if survives and attempt.body else attempt.body
        except RaisedError as error:
            kinds = {error.args[0], "ImportError"} if error.args[0] == "ModuleNotFoundError" else {error.args[0]}
            if (handler := _handler(node, _CATCH_ALL | kinds)) is None:
                raise
            self._handle(handler, scope)
            return
        except _Jump:
            self._plan_fallback(attempt, on_load_error if survives else None, before)
            raise
        self._plan_fallback(attempt, on_load_error if survives else None, before)
        with self._uncertain() if survives and attempt.body else contextlib.nullcontext():
            self._block(node.orelse, scope)

    def _handle(self, handler: ast.ExceptHandler, scope: Scope) -> None:
        if handler.name:
            scope.names[handler.name] = UNKNOWN
        self._block(handler.body, scope)

    def _plan_fallback(self, attempt: Attempt, handler: ast.ExceptHandler | None, scratch: Scope) -> None:
        """Whether a load fails is only known per order, so note what the handler would then do."""
        if handler and attempt.body:
            scratch.names |= {name: old.copy() for name, old in scratch.names.items() if type(old) in (list, dict, set)}
            with self._collecting(attempt.fallback), contextlib.suppress(_Jump, RaisedError):
                self._handle(handler, scratch)

    def _bind_name(self, name: str, value: Any, scope: Scope) -> None:
        (scope.top if name in scope.global_names else scope).names[name] = value

    def _module(self, name: str) -> Any:
        finder = self.world.finder
        return External(name) if finder.is_standard(name) or not finder.find(name) else ModuleValue(name)

    def _import(self, name: str) -> None:
        finder = self.world.finder
        if self.catching and not finder.is_importable(name):
            if finder.find(package := name.rpartition(".")[0]):
                self.events.append(Import(package, self.line))
            raise RaisedError("ModuleNotFoundError")
        self.events.append(Import(name, self.line))

    def _import_from(self, node: ast.ImportFrom, scope: Scope) -> None:
        name = _absolute(node.module or "", node.level, scope.top.names.get("__package__"))
        self._import(name)
        module = self._module(name)
        for alias in node.names:
            if alias.name == "*":
                scope.top.star_imports.append(name)
                continue
            if self.world.finder.find(f"{name}.{alias.name}"):
                self.events.append(Import(f"{name}.{alias.name}", self.line))
            self._bind_name(alias.asname or alias.name, self._imported(module, alias.name), scope)

    def _imported(self, module: Any, name: str) -> Any:
        if isinstance(module, External):
            return self.attribute(module, name)
        return self.world.deferred(lambda: self.attribute(module, name))

    def import_if_lazy(self, module: str, attribute: str) -> None:
        """A package with a module-level __getattr__ imports a submodule when it is first named."""
        if self.world.finder.find(name := f"{module}.{attribute}"):
            scope = self.world.scope_of(module)
            if scope and "__getattr__" in scope.names and attribute not in scope.names:
                self.events.append(Attempt([Import(name, self.line)]))

    def import_by_name(self, name: str, package: Any, scope: Scope) -> Any:
        name = _absolute(name.lstrip("."), len(name) - len(name.lstrip(".")), package)
        finder = self.world.finder
        if name == scope.module.name and scope.module.folders:
            # A package that imports its own name has put a folder with its extension in front of sys.path.
            inside = finder.prefix.walk(paths.parent(scope.module.path))
            own = [path for path in inside if finder.extension_name(path) == name.rpartition(".")[2]]
            self.events += [ImportFile(path, self.line) for path in own[:1]]
        self._import(name)
        return self._module(name)


def _absolute(name: str, level: int, package: Any) -> str:
    if not level or not isinstance(package, str):
        return name
    return ".".join(filter(None, [package.rsplit(".", level - 1)[0], name]))


def _handler(node: ast.Try, kinds: frozenset[str]) -> ast.ExceptHandler | None:
    for handler in node.handlers:
        caught = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
        if any(last_name(one) in kinds for one in caught):
            return handler
    return None
