"""One module's source -> its summary. Other modules can ask for its variables while it is only partly evaluated."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from libclash.engine.imports import outline, reliance
from libclash.engine.imports.code import Code, Source
from libclash.engine.imports.events import (
    Assumptions,
    Chance,
    Event,
    Flag,
    Means,
    ModuleSummary,
    Names,
    Provide,
    Raise,
    Unresolved,
)
from libclash.engine.imports.flow import STEPS, Exit, OutOfStepsError, Way
from libclash.engine.imports.functions import Managed
from libclash.engine.imports.importing import absolute_name
from libclash.engine.imports.outline import Definition, Statement, Unreadable
from libclash.engine.imports.statements import Statements
from libclash.engine.imports.values import (
    CONTENT,
    GAP,
    UNBOUND,
    UNKNOWN,
    Box,
    Deferred,
    External,
    Maybe,
    Method,
    ModuleValue,
    OneOf,
    Record,
    Reference,
    Table,
    blurred,
)
from libclash.engine.imports.variables import Variable, World, flag_of

_CHANGES_ITS_PATH = re.compile(r"__path__(?: *\+?=[^=]|\.(?:append|insert|extend)|\[:)|declare_namespace")
_UNCONDITIONAL = (ast.Import, ast.ImportFrom, Definition)
_IMPORTS = (ast.Import, ast.ImportFrom)
_MISHAPS = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)
"""Packages hold any Python at all. One statement that trips the evaluator must not cost the verdict on all the rest."""
_LONGEST_MESSAGE = 160


class Evaluator(Statements):
    """It runs only as far as it has to, so modules that import each other get the same values in either order."""

    def __init__(self, world: World, source: Source, assumptions: Assumptions) -> None:
        super().__init__(world, source, assumptions)
        self.places: set[str] = set()
        self._events: list[Event] = []
        self._statements = list(reversed(outline.outline(source.text)))
        """Those that are still to run, the next one last."""
        self._left_when_settled: dict[str, int] = {}
        """By name: how many statements are left once no other can bind it."""
        self._flags: set[str] = set()
        """The names that are bound under a condition, by a call, or more than once."""
        self._assigned: set[str] = set()
        """The names that a statement may bind, other than to the package's own submodule of that name."""
        self._bindable: set[str] = set()
        """The names that the statements so far leave bound in some process on this platform and Python."""
        self._may_list_themselves: set[str] = set()
        """Code that is not followed has a hand in these names, and may add them to `__all__`."""
        self._written_stars: list[str] = []
        for left, statement in enumerate(self._statements):
            self._index(statement, left)
        self._has_raised = False
        self._variables: dict[str, Variable] = {}

    def _index(self, statement: Statement, left: int) -> None:
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            self._may_list_themselves.update(each.id for each in statement.value.args if isinstance(each, ast.Name))
        is_constant = isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Constant)
        for name in outline.bound_names(statement):
            if name in self._left_when_settled or not (is_constant or isinstance(statement, _UNCONDITIONAL)):
                self._flags.add(name)
            self._left_when_settled.setdefault(name, left)
            if not isinstance(statement, ast.Delete) and not self._imports_own_submodules(statement):
                self._assigned.add(name)
            if not (is_constant or isinstance(statement, _IMPORTS) or _is_a_plain_function(statement)):
                self._may_list_themselves.add(name)
            if name == "*" and isinstance(statement, ast.stmt):
                self._written_stars += (absolute_name(node, self.top.source) for node in _star_imports(statement))

    def _imports_own_submodules(self, statement: Statement) -> bool:
        if not isinstance(statement, ast.ImportFrom) or any(alias.asname for alias in statement.names):
            return False
        return absolute_name(statement, self.top.source) == self.module.name

    def can_run_to(self, name: str | None) -> bool:
        """Whether there is something to run before a name, or with None the whole module, is settled."""
        return not self.is_busy and len(self._statements) > self._left_for(name)

    def _left_for(self, name: str | None) -> int:
        if name is None or isinstance(self.memory.read(self.top.names, name), Table):
            return 0  # Any later statement may change what a container holds.
        everything = len(self._statements)
        return min(self._left_when_settled.get(name, everything), self._left_when_settled.get("*", everything))

    def run_to(self, name: str | None) -> None:
        with self.finder.noting_in(self.places):
            while self.can_run_to(name):
                self.is_busy = True
                try:
                    self._run_next()
                finally:
                    self.is_busy = False

    def _run_next(self) -> None:
        statement = self._statements[-1]
        self.line = statement.lineno
        self.steps_left = STEPS
        self.chance = Chance.LIKELY
        start = self.memory.now
        try:
            onward = self.follow(lambda: self._top_level(statement))
            self._end_statement(onward)
        except (OutOfStepsError, RecursionError):
            self.memory.go_to(start)
            self._give_up_on(statement)
        except _MISHAPS as error:
            self.memory.go_to(start)
            self.note(Unresolved(f"libclash met a fault of its own there ({error!r}). Please report it"))
            self._give_up_on(statement, is_explained=True)
        self.exits = []
        self._statements.pop()

    def _note_bindable(self, statement: Statement) -> None:
        if isinstance(statement, ast.Delete):
            self._bindable.difference_update(outline.bound_names(statement))
        elif isinstance(statement, ast.If) and (is_true := self._fixed_answer(statement.test)) is not None:
            for inner in statement.body if is_true else statement.orelse:
                self._note_bindable(inner)
        else:
            self._bindable.update(outline.bound_names(statement))

    def _fixed_answer(self, test: ast.expr) -> bool | None:
        """Return the outcome of a test that only the platform and the Python decide."""
        for node in ast.walk(test):
            if isinstance(node, ast.Call | ast.NamedExpr) or getattr(node, "attr", "") == "environ":
                return None
            if isinstance(node, ast.Name) and node.id != "TYPE_CHECKING":
                is_standard = type(self.memory.read(self.top.names, node.id)) is External
                if node.id in self._flags or not is_standard:
                    return None
        return self.truth(self.value(test, self.top))

    def _top_level(self, statement: Statement) -> None:
        self._note_bindable(statement)
        if isinstance(statement, Definition):
            self.define(statement.name, Code(statement, self.top), self.top)
        elif isinstance(statement, Unreadable):
            self.is_open = True
            if statement.can_load:
                self.note(Unresolved(statement.why))
        else:
            self.statement(statement, self.top)

    def _end_statement(self, onward: list[Exit]) -> None:
        """Keep the statement's events. If every path raises, go on all the same, so as to find what else is wrong."""
        raising = sorted(self.take_exits(0, Way.RAISE), key=lambda path: -path.chance) if self.exits else []
        if raising:
            self.resume(onward or raising)
        if self.noted:
            self._events += self.settled_events()
        if raising and not onward:
            self._has_raised = True
            self._events.append(self._raise(raising[0], is_certain=True))
        else:
            likeliest = {path.value: path for path in reversed(raising) if path.chance > Chance.REMOTE}
            self._events += (self._raise(path, is_certain=False) for path in likeliest.values())

    def _raise(self, path: Exit, *, is_certain: bool) -> Raise:
        libraries = () if self.has_found_a_library else tuple(self.absent_libraries)
        has_a_cause = libraries or self.absent_modules or self.assumptions.failing
        error = path.value
        is_sure = is_certain and (has_a_cause or (error.is_deliberate and not self._relies_on_others()))
        absent = tuple(self.absent_modules)
        chance = Chance.CERTAIN if is_sure else path.chance
        message = error.message[:_LONGEST_MESSAGE]
        return Raise(error.base, absent, libraries, message, error.own_class, line=self.line, chance=chance)

    def _relies_on_others(self) -> bool:
        """Whether the statement tests what others are meant to fill in: an environment variable, or a registry."""
        source = self.top.source
        relied_on = reliance.of_statement(source.text, self.line)
        if relied_on.lines & self.lines_reading_variables or relied_on.names & source.declared_global:
            return True
        values = {name: self.memory.read(self.top.names, name) for name in relied_on.names}
        boxes = {name: value for name, value in values.items() if type(value) is Box}
        return any(source.may_change(name) or not self.content(box) for name, box in boxes.items())

    def _give_up_on(self, statement: Statement, *, is_explained: bool = False) -> None:
        """What the statement has done so far stays possible, and all that it may bind becomes unknown."""
        self.guards = 0
        has_loads = bool(self.noted) or (isinstance(statement, ast.stmt) and any(_imports(statement)))
        self._events += self.settled_events()
        for name in outline.bound_names(statement):
            self.memory.write(self.top.names, name, UNKNOWN)
        self.blur_module_state(with_globals=True)
        self.is_open = True
        if has_loads and not is_explained:
            self._events.append(Unresolved("a statement is too long or too deeply nested to follow", line=self.line))

    def own_names(self) -> list[Any]:
        source = self.top.source
        if self.is_open or self.module.folders or "globals()" in source.text:
            return [GAP]
        names = {*self.memory.entries(self.top.names), *self._left_when_settled, *source.declared_global}
        for module in self._written_stars:
            exported = _listed_names(self.content(self.module_variable(module, "__all__")))
            if exported is None:
                return [GAP]
            names |= exported
        return [Maybe(name) for name in sorted(names)]

    def variable(self, name: str) -> Variable:
        """Return what other modules see of a name. The caller has had the module run to it."""
        if name in self._variables:
            return self._variables[name]
        source = self.top.source
        value = self.copy_of(self.memory.read(self.top.names, name), for_others=name != "__all__")
        if type(value) is Box and source.may_change(name):
            value = Box(blurred(value.initial[CONTENT]))
        is_settled = len(self._statements) <= self._left_for(name)
        if not is_settled and (value is UNBOUND or name in self._flags):
            return Variable(UNKNOWN if name in self._assigned else UNBOUND)
        variable = Variable(value, name in self._flags, name in source.declared_global, self.likely_stars())
        if is_settled and not isinstance(value, Table) and not self.is_busy:
            self._variables[name] = variable
        return variable

    def forget(self) -> None:
        """Drop its values. They refer back to it, so they would otherwise wait for the collector."""
        self.memory.forget()
        self._variables.clear()
        self._statements.clear()
        self._own_reach.clear()
        self._idle_calls.clear()

    def summary(self, usual: "Evaluator") -> ModuleSummary:
        """The caller has had the module run to its end, and its evaluation under the usual assumptions too."""
        events = self._events
        if self.module.folders and _CHANGES_ITS_PATH.search(self.top.source.text):
            events = [Provide(Means.MODULES, f"{self.module.name}."), *events]
        changed = tuple(map(self._flag, sorted(set(self._differences(usual)))))
        places = frozenset(self.places | usual.places)
        return ModuleSummary(tuple(events), self._names(), frozenset(self.flags_read), changed, places)

    def _differences(self, usual: "Evaluator") -> list[str]:
        if usual is self:
            return []
        changed = [name for name in self._flags if self._outline_of(name) != usual._outline_of(name)]
        if not changed and not self.assumptions.flags:
            return []
        # A call that was put off may have been given one of them.
        return [*changed, *(name for name in self._flags if type(self.memory.read(self.top.names, name)) is Deferred)]

    def _flag(self, name: str) -> Flag:
        value = self.memory.read(self.top.names, name)
        with self.finder.noting_in(self.places):
            if type(value) is Reference and self.finder.find(f"{value.module}.{value.name}"):
                value = ModuleValue(f"{value.module}.{value.name}")
        return flag_of(f"{self.module.name}:{name}", value)

    def _outline_of(self, name: str) -> object:
        return _comparable(self.copy_of(self.memory.read(self.top.names, name)))

    def _names(self) -> Names:
        source = self.top.source
        bound = {name for name, value in self.memory.entries(self.top.names).items() if value is not UNBOUND}
        stars = list(self.stars)
        if self._has_raised or self.flags_read or any(event.guarded for event in self._events):
            # In a process where a load goes otherwise, so do the branches.
            bound.update(self._bindable & self._flags)
            stars += self._written_stars
        bound = (bound | source.declared_global) - self.own_submodules
        exported = self.memory.read(self.top.names, "__all__")
        listed = _listed_names(self.memory.read(exported, CONTENT) if type(exported) is Box else exported)
        is_open = self.is_open or "__getattr__" in bound or source.gains_names
        if listed is not None:
            listed |= (bound if is_open else self._may_list_themselves) - {"__getattr__"}
        return Names(
            frozenset(bound),
            tuple(dict.fromkeys(stars)),
            None if source.may_change("__all__") else listed,
            is_open,
            fills_others=source.fills_others,
        )


def _is_a_plain_function(statement: Statement) -> bool:
    return isinstance(statement, Definition) and not statement.is_class and not statement.header


def _listed_names(content: Any) -> frozenset[str] | None:
    """Return every name that an `__all__` may hold, or None if that is not known."""
    if not isinstance(content, list | tuple):
        return None
    items = [item.item if type(item) is Maybe else item for item in content]
    return frozenset(items) if all(isinstance(item, str) for item in items) else None


def _comparable(value: Any) -> object:
    """Return something that is equal for the values that two evaluations of one source make in the same way."""
    match value:
        case Table(initial):
            return _comparable(initial)
        case dict():
            return {key: _comparable(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_comparable, value))
        case OneOf(inner) | Maybe(inner):
            return type(value), _comparable(inner)
        case Code():
            return value.definition.lineno
        case Deferred() | Method() | Record() | Managed():
            return type(value)
    return value


def _imports(statement: ast.stmt) -> Iterator[ast.Import | ast.ImportFrom]:
    return (node for node in ast.walk(statement) if isinstance(node, ast.Import | ast.ImportFrom))


def _star_imports(statement: ast.stmt) -> Iterator[ast.ImportFrom]:
    return (node for node in _imports(statement) if isinstance(node, ast.ImportFrom) and node.names[0].name == "*")
