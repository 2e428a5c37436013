"""Evaluating expressions and assignments. What cannot be worked out is UNKNOWN."""

import abc
import ast
from collections.abc import Callable, Sequence
from typing import Any

from libclash.engine.imports import containers, plain
from libclash.engine.imports.code import Code, Scope
from libclash.engine.imports.objects import Objects
from libclash.engine.imports.standard import BasePrefix, Separator
from libclash.engine.imports.values import (
    GAP,
    LONGEST,
    SOMETHING_FALSE,
    SOMETHING_TRUE,
    UNKNOWN,
    Box,
    External,
    Maybe,
    Method,
    ModuleValue,
    OneOf,
    Opaque,
    Table,
    boxed,
    maybe,
    one_of,
    options_of,
)

_LARGEST_LITERAL = 128
_SINGLETONS = (type(None), bool)


class Expressions(Objects):
    @abc.abstractmethod
    def call(self, node: ast.Call, scope: Scope) -> Any: ...

    @abc.abstractmethod
    def give(self, values: list[Any], scope: Scope) -> None:
        """Do what `yield` does."""

    def value(self, node: ast.expr, scope: Scope) -> Any:
        return self.force(self.lazy(node, scope))

    def lazy(self, node: ast.expr, scope: Scope) -> Any:
        """Evaluate, but leave the result put off if it is."""
        self.step()
        # Most nodes are these, and a class pattern is slow.
        if type(node) is ast.Name:
            return self.look_up(node.id, scope)
        if type(node) is ast.Constant:
            return node.value
        if type(node) is ast.Attribute:
            return self.attribute(self.value(node.value, scope), node.attr)
        if type(node) is ast.Call:
            return self.call(node, scope)
        match node:
            case ast.List(elements) | ast.Tuple(elements) | ast.Set(elements):
                return self._sequence(node, elements, scope)
            case ast.Dict(keys, entries):
                return self._dictionary(keys, entries, scope)
            case ast.NamedExpr(target, assigned):
                result = self.lazy(assigned, scope)
                while scope.is_comprehension and scope.parent:
                    scope = scope.parent
                self.assign(target, result, scope)
                return result
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(node, scope)
            case ast.Lambda():
                return Code(node, scope)
            case ast.Yield(given):
                self.give([self.lazy(given, scope) if given else None], scope)
                return UNKNOWN
            case ast.YieldFrom(given):
                self.give(self.items(self.lazy(given, scope)), scope)
                return UNKNOWN
        result = self._operation(node, scope)
        return self.unknown() if result is UNKNOWN else result

    def _operation(self, node: ast.expr, scope: Scope) -> Any:
        match node:
            case ast.BoolOp(operation, operands):
                return self._short_circuit(operands, scope, stops_at=isinstance(operation, ast.Or))
            case ast.UnaryOp(ast.Not(), operand):
                return self._negated(self.value(operand, scope))
            case ast.UnaryOp(operation, operand):
                return plain.operate(operation, self.data(self.lazy(operand, scope)))
            case ast.BinOp(left, operation, right):
                return self.operate(operation, self.lazy(left, scope), self.lazy(right, scope))
            case ast.Compare(left, operations, others):
                operands = [self.value(operand, scope) for operand in (left, *others)]
                results = list(map(self.compare, operations, operands, operands[1:]))
                return results[0] if len(results) == 1 else self.all_or_any(results, stops_at=False)
            case ast.IfExp(test, chosen, other):
                return self.branch(test, scope, lambda: self.lazy(chosen, scope), lambda: self.lazy(other, scope))
            case ast.JoinedStr(parts):
                texts = [self.value(part, scope) for part in parts]
                return plain.attempt(lambda *known: "".join(known), *texts)
            case ast.FormattedValue(inner, conversion, specification):
                shown = self.data(self.lazy(inner, scope))
                is_plain_str = conversion in (-1, ord("s")) and specification is None
                return plain.attempt(plain.BUILTINS["str"], shown) if is_plain_str else UNKNOWN
            case ast.Subscript(container, key):
                return self.item(self.value(container, scope), self.lazy(key, scope))
            case ast.Slice(lower, upper, stride):
                bounds = [self.value(bound, scope) if bound else None for bound in (lower, upper, stride)]
                return plain.attempt(slice, *bounds)
        return UNKNOWN

    def _sequence(self, node: ast.expr, elements: list[ast.expr], scope: Scope) -> Any:
        if len(elements) > _LARGEST_LITERAL:
            items = [element.value if isinstance(element, ast.Constant) else GAP for element in elements]
            items = items if len(items) < LONGEST and GAP not in items else [GAP]
        else:
            items = self.spread(elements, scope)
        if isinstance(node, ast.Tuple):
            return tuple(items)
        return Box(containers.set_of(items) if isinstance(node, ast.Set) else items)

    def _dictionary(self, keys: list[ast.expr | None], entries: list[ast.expr], scope: Scope) -> Box:
        if len(keys) > _LARGEST_LITERAL:
            return Box({GAP: UNKNOWN})
        content: dict[Any, Any] = {}
        for key, entry in zip(keys, entries, strict=True):
            # A key that is a class or a call is not worth working out.
            known_key = self.lazy(key, scope) if key else UNKNOWN
            content = containers.with_item(content, known_key, self.lazy(entry, scope))
        return Box(content)

    def spread(self, nodes: Sequence[ast.expr], scope: Scope) -> list[Any]:
        """Evaluate a list of arguments or elements, with each `*iterable` unpacked."""
        values: list[Any] = []
        for node in nodes:
            if type(node) is ast.Starred:
                values += self.items(self.lazy(node.value, scope))
            else:
                values.append(self.lazy(node, scope))
        return values if len(values) < LONGEST else [GAP]

    def operate(self, operation: ast.operator, left: Any, right: Any) -> Any:
        first = self.content(left)
        if isinstance(first, Opaque) and type(first) is not OneOf:
            return UNKNOWN
        if isinstance(operation, ast.Add) and type(first) in (list, tuple):
            joined = [*first, *self.items(right)]
            joined = joined if len(joined) < LONGEST else [GAP]
            return tuple(joined) if type(first) is tuple else Box(joined)
        return boxed(plain.operate(operation, self.data(left), self.data(right)))

    def compare(self, operation: ast.cmpop, left: Any, right: Any) -> Any:
        if isinstance(operation, ast.Is | ast.IsNot):
            answer = plain.for_each_option(_is_same, left, right)
        elif isinstance(operation, ast.In | ast.NotIn):
            answer = plain.for_each_option(self._contains, right, self.data(left))
        elif BasePrefix in (type(left), type(right)):
            return UNKNOWN
        else:
            operands = [each.spelling if type(each) is Separator else self.data(each) for each in (left, right)]
            return plain.for_each_option(lambda *both: plain.operate(operation, *both), *operands)
        return self._negated(answer) if isinstance(operation, ast.IsNot | ast.NotIn) else answer

    def _contains(self, container: Any, item: Any) -> Any:
        if type(container) is External:
            return self.system_contains(container.name, item)
        content = self.content(container)
        return plain.contains(content if type(content) is dict else self.data(content), item)

    def _negated(self, value: Any) -> Any:
        def negate(option: Any) -> Any:
            is_true = self.truth(option)
            return UNKNOWN if is_true is None else not is_true

        return plain.for_each_option(negate, value)

    def all_or_any(self, items: list[Any], *, stops_at: bool) -> Any:
        """`stops_at` is the truth of which one item settles the answer."""
        truths = [None if type(item) is Maybe else self.truth(item) for item in items]
        if stops_at in truths:
            return stops_at
        return UNKNOWN if None in truths else not stops_at

    def _short_circuit(self, operands: list[ast.expr], scope: Scope, *, stops_at: bool) -> Any:
        """Evaluate `and` or `or`."""
        if len(operands) == 1:
            return self.lazy(operands[0], scope)
        first = self.value(operands[0], scope)

        of_the_rest = UNKNOWN

        def rest() -> Any:
            nonlocal of_the_rest
            of_the_rest = self._short_circuit(operands[1:], scope, stops_at=stops_at)
            return of_the_rest

        def stop() -> Any:
            something = SOMETHING_TRUE if stops_at else SOMETHING_FALSE
            options = [(option, self.truth(option)) for option in options_of(first)]
            return one_of(
                something if known is None else option for option, known in options if known in (stops_at, None)
            )

        result = self.choose(first, stop, rest) if stops_at else self.choose(first, rest, stop)
        # `unknown and not loaded` is likelier false if `loaded` is likelier true.
        has_a_lean = (
            self.truth(result) is not None or self.lean(first) is not None or self.lean(of_the_rest) is stops_at
        )
        return result if has_a_lean else UNKNOWN

    def branch(self, test: ast.expr, scope: Scope, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        """Evaluate the branch that a test picks, or both."""

        def taking(code: Callable[[], Any], *, outcome: bool) -> Callable[[], Any]:
            def narrowed() -> Any:
                self._narrow(test, scope, outcome=outcome)
                return code()

            return narrowed

        return self.choose(self.value(test, scope), taking(if_true, outcome=True), taking(if_false, outcome=False))

    def choose(self, condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        is_true = self.truth(condition)
        if is_true is not None:
            return if_true() if is_true else if_false()
        lean = self.lean(condition)
        branches = [if_false, if_true] if lean is False else [if_true, if_false]
        return self.fork(branches, first_is_likelier=lean is not None)

    def _narrow(self, test: ast.expr, scope: Scope, *, outcome: bool) -> None:
        """After `if path:` or `if path is None:`, drop the options of `path` that the outcome rules out."""
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                self._narrow(operand, scope, outcome=not outcome)
            case ast.Name(name) | ast.Compare(ast.Name(name), [_], [ast.Constant()]):
                value = self.memory.read(scope.names, name)
                if type(value) is OneOf:
                    kept = [each for each in value.options if self._outcome_for(each, test) in (outcome, None)]
                    self.memory.write(scope.names, name, one_of(kept or value.options))

    def _outcome_for(self, option: Any, test: ast.expr) -> bool | None:
        match test:
            case ast.Compare(_, [operation], [ast.Constant(constant)]):
                return self.truth(self.compare(operation, self.force(option), constant))
        return self.truth(option)

    def _comprehension(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp, outer: Scope) -> Box:
        scope = Scope(outer.source, Table(), outer, is_comprehension=True)
        results: list[Any] = []

        def produce() -> Any:
            if isinstance(node, ast.DictComp):
                return self.lazy(node.key, scope), self.lazy(node.value, scope)
            if isinstance(node, ast.GeneratorExp) and results:
                # Whatever consumes a generator may stop early.
                return self.possibly(lambda: self.lazy(node.elt, scope), self.copy_of)
            return self.lazy(node.elt, scope)

        def loop(clauses: Sequence[ast.comprehension | ast.expr], *, is_sure: bool) -> None:
            if not clauses:
                result = produce()
                results.append(result if is_sure else maybe(self.copy_of(result)))
            elif isinstance(clauses[0], ast.comprehension):
                # Python evaluates the first iterable outside the comprehension.
                for item in self.items(self.lazy(clauses[0].iter, outer if clauses is node.generators else scope)):
                    self.assign(clauses[0].target, item.item if type(item) is Maybe else item, scope)
                    go_on_if(UNKNOWN if type(item) is Maybe else True, [*clauses[0].ifs, *clauses[1:]], is_sure=is_sure)
                    if item is GAP:
                        results.append(GAP)
            else:
                go_on_if(self.value(clauses[0], scope), clauses[1:], is_sure=is_sure)

        def go_on_if(condition: Any, clauses: Sequence[ast.comprehension | ast.expr], *, is_sure: bool) -> None:
            is_still_sure = is_sure and self.truth(condition) is True
            self.choose(condition, lambda: loop(clauses, is_sure=is_still_sure), lambda: None)

        loop(node.generators, is_sure=True)
        if len(results) >= LONGEST:
            results[:] = [GAP]
        if not isinstance(node, ast.DictComp):
            return Box(containers.set_of(results) if isinstance(node, ast.SetComp) else results)
        is_known = all(type(pair) is tuple and containers.is_key(pair[0]) for pair in results)
        return Box(dict(results) if is_known else {GAP: UNKNOWN})

    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        match target:
            case ast.Name(name):
                self.bind(name, value, scope)
            case ast.Tuple(targets) | ast.List(targets):
                for inner, inner_value in zip(targets, self._unpacked(value, targets), strict=True):
                    self.assign(inner, inner_value, scope)
            case ast.Starred(inner):
                self.assign(inner, UNKNOWN, scope)
            case ast.Attribute(owner, name):
                self.set_attribute(self.value(owner, scope), name, value)
            case ast.Subscript(owner, key):
                container = self.value(owner, scope)
                if container == External("sys.modules"):
                    self.provide_module(self.known_start(key, scope))
                else:
                    self.set_item(container, self.lazy(key, scope), value)

    def _unpacked(self, value: Any, targets: list[ast.expr]) -> list[Any]:
        columns = []
        has_star = any(isinstance(target, ast.Starred) for target in targets)
        for option in options_of(self.force(value)):
            items = self.items(option)
            fits = len(items) == len(targets) and Maybe not in map(type, items) and not has_star
            columns.append(items if fits else [self.unknown()] * len(targets))
        return [one_of(column) for column in zip(*columns, strict=True)]

    def known_start(self, node: ast.expr, scope: Scope) -> str:
        """Return how a string certainly begins. For `f"{__name__}.{unknown}"` that is the module's name and a dot."""
        whole = self.value(node, scope)
        if isinstance(whole, str):
            return whole
        match node:
            case ast.BinOp(left, ast.Add(), _):
                return self.known_start(left, scope)
            case ast.JoinedStr([first, *_]):
                return self.known_start(first, scope)
        return ""


def _is_same(left: Any, right: Any) -> Any:
    """Return `left is right`, or UNKNOWN."""
    if isinstance(left, _SINGLETONS):
        left, right = right, left
    if type(left) is ModuleValue and _is_builtin(right):
        return False
    if not isinstance(right, _SINGLETONS):
        return True if left is right and isinstance(left, Table | Code) else UNKNOWN
    if left is SOMETHING_TRUE:
        return UNKNOWN if right else False
    is_an_attribute_of_anything = type(left) is Method or (
        type(left) is External and "." in left.name and not _is_builtin(left)
    )
    is_decorated = type(left) is Code and left.header
    if type(left) is Opaque or is_an_attribute_of_anything or is_decorated:
        return UNKNOWN
    return left is right


def _is_builtin(value: Any) -> bool:
    return type(value) is External and value.name.removeprefix("builtins.").isidentifier() and "." in value.name
