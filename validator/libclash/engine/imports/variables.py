"""Reading and changing what names stand for, in this module and in others."""

import builtins
import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

from libclash.engine.imports import plain
from libclash.engine.imports.code import CHANGED_UNSEEN, Code, Instance, Scope, Source
from libclash.engine.imports.events import Assumptions, Chance, Flag
from libclash.engine.imports.finder import Finder
from libclash.engine.imports.flow import Flow, OutOfStepsError, PathEndedError, Way
from libclash.engine.imports.standard import StandardLibrary
from libclash.engine.imports.values import (
    CONTENT,
    GAP,
    SOMETHING_FALSE,
    SOMETHING_TRUE,
    UNBOUND,
    UNKNOWN,
    Box,
    Deferred,
    Error,
    External,
    Maybe,
    Method,
    ModuleValue,
    OneOf,
    Opaque,
    Record,
    Reference,
    Table,
    blurred,
    one_of,
    options_of,
    with_gap,
)

_BUILTIN_NAMES = frozenset(dir(builtins)) | {"exit", "quit", "help", "copyright", "credits", "license"}
_DEEPEST_DATA = 5
_DEEPEST_LOOK_UP = 24
_DEFERRED_STEPS = 2000
_LONGEST_SWITCH = 18


class Variable(NamedTuple):
    """What another module says of one of its names."""

    value: Any = UNBOUND
    """A copy, as it is when the module has run."""
    is_flag: bool = False
    """It may depend on how the module's loads went."""
    is_reassigned: bool = False
    """One of the module's functions assigns it."""
    stars: tuple[str, ...] = ()
    """If it is unbound: the modules that may provide it through `import *`."""


class World(Protocol):
    """All that the evaluator sees of other modules and packages. `finder.places` records each question."""

    finder: Finder

    @property
    def standard(self) -> StandardLibrary: ...

    def variable(self, module: str, name: str) -> Variable: ...


class Variables(Flow):
    def __init__(self, world: World, source: Source, assumptions: Assumptions) -> None:
        super().__init__()
        self.world = world
        self.finder = world.finder
        self.assumptions = assumptions
        self.module = source.module
        self.top = Scope(source, Table(world.standard.module_variables(source.module)))
        self.stars: dict[str, Chance] = {}
        self.is_open = False
        """Whether the module may have names that no statement shows."""
        self.flags_read: set[str] = set()
        self.is_busy = False
        """Whether it is in the middle of something, so that it cannot be asked to run on."""
        self._others = Table()
        """By `module:name`: this module's view of the variables of others."""
        self._handed_over = Table()
        """The Deferred values that code which was not followed has been given."""
        self._containers: set[str] = set()
        """The module's names that hold something which its functions may change."""
        self._flags_changed = {flag.name: flag for flag in assumptions.flags}
        self._nesting = 0

    def look_up(self, name: str, scope: Scope) -> Any:
        holder = scope.top if name in scope.global_names else scope
        while holder.parent:
            value = self.memory.read(holder.names, name)
            if value is not UNBOUND:
                return self._bound_options(value)
            holder = holder.parent
        if holder is self.top:
            value = self.memory.read(holder.names, name)
        elif name in _BUILTIN_NAMES:
            value = UNBOUND
        else:
            value = self.module_variable(holder.source.module.name, name, is_keeper=name in scope.global_names)
        if value is not UNBOUND and type(value) is not OneOf:
            return value
        has_other_sources = holder is not self.top or name in _BUILTIN_NAMES or self._may_exist(name)
        if value is not UNBOUND and not has_other_sources:
            return self._bound_options(value)
        return _with_unbound_as(value, lambda: self._unbound_name(name, scope))

    def _bound_options(self, value: Any) -> Any:
        """Where a name is not bound, reading it raises."""
        if type(value) is not OneOf or UNBOUND not in value.options:
            return value
        self.may_raise(Error("NameError"))
        return one_of(option for option in value.options if option is not UNBOUND)

    def _may_exist(self, name: str) -> bool:
        """Whether this module may have a name that none of its statements has bound."""
        return bool(self.stars or self.is_open or name in self.top.source.declared_global)

    def _unbound_name(self, name: str, scope: Scope) -> Any:
        if name in _BUILTIN_NAMES or (name == "WindowsError" and self.world.standard.is_windows):
            return External(f"builtins.{name}")
        if scope.top is not self.top:
            return self.unknown()
        starred = self._starred(name, self.likely_stars())
        if starred is not UNBOUND:
            return _with_unbound_as(starred, lambda: UNKNOWN)
        if self.guards and scope is self.top and not self._may_exist(name):
            self.leave(Way.RAISE, Error("NameError"))
        return self.unknown()

    def likely_stars(self) -> tuple[str, ...]:
        return tuple(module for module, chance in self.stars.items() if chance > Chance.REMOTE)

    def _starred(self, name: str, modules: tuple[str, ...]) -> Any:
        """Return what `from module import *` gives a name, or UNBOUND."""
        found = []
        for module in modules if not name.startswith("__") else ():
            if not self.finder.is_standard(module):
                found.append(self.module_variable(module, name))
            elif self.world.standard.exports(module, name):
                found.append(self.world.standard.attribute(module, name))
        bound = [value for value in found if value is not UNBOUND]
        return one_of(bound) if bound else UNBOUND

    def module_variable(self, module: str, name: str, *, is_keeper: bool = False) -> Any:
        """Return a variable of any module, or UNBOUND.

        A function that declares the name `global` is its keeper: it is taken to find the name as the module left it.
        """
        if module == self.module.name:
            return self.memory.read(self.top.names, name)
        value = self.memory.read(self._others, f"{module}:{name}")
        return _with_unbound_as(value, lambda: self._ask(module, name, is_keeper=is_keeper))

    def _ask(self, module: str, name: str, *, is_keeper: bool) -> Any:
        if self._nesting >= _DEEPEST_LOOK_UP:
            return UNKNOWN
        self.step()
        variable = self.world.variable(module, name)
        value = variable.value
        if value is UNBOUND and variable.stars:
            with self._nested():
                starred = self._starred(name, variable.stars)
            # A package stars a submodule which has said `from package import name`. That name is another submodule.
            others = [option for option in options_of(starred) if option != Reference(module, name)]
            return one_of(others or [UNBOUND])
        if variable.is_flag or is_switch(value):
            value = self.read_flag(f"{module}:{name}", value)
        if variable.is_reassigned and not is_keeper:
            value = UNKNOWN if value is UNBOUND else one_of([value, UNKNOWN])
        if isinstance(value, Table):
            self.memory.write(self._others, f"{module}:{name}", value)  # So that it stays one object.
        return value

    def read_flag(self, name: str, usual: Any) -> Any:
        """Return a variable as this process has it."""
        self.flags_read.add(name)
        flag = self._flags_changed.get(name)
        if flag is None:
            return usual
        if not flag.is_known:
            return UNKNOWN
        return ModuleValue(flag.module) if flag.module else flag.constant

    @contextlib.contextmanager
    def _nested(self) -> Iterator[None]:
        self._nesting += 1
        try:
            yield
        finally:
            self._nesting -= 1

    def module_attribute(self, module: str, name: str) -> Any:
        def submodule() -> Any:
            return ModuleValue(f"{module}.{name}") if self.finder.find(f"{module}.{name}") else self.unknown()

        return _with_unbound_as(self.module_variable(module, name), submodule)

    def bind(self, name: str, value: Any, scope: Scope) -> None:
        holder = scope.top if name in scope.global_names else scope
        if name in scope.outer_names:
            holder = scope.parent or scope
            while holder.parent and self.memory.read(holder.names, name) is UNBOUND:
                holder = holder.parent
        if holder.parent:
            self.memory.write(holder.names, name, value)
        else:
            self.set_module_variable(holder.source.module.name, name, value)

    def set_module_variable(self, module: str, name: str, value: Any) -> None:
        if module != self.module.name:
            self.memory.write(self._others, f"{module}:{name}", value)
            return
        self.memory.write(self.top.names, name, value)
        if isinstance(value, Table | Deferred):
            self._containers.add(name)

    def force(self, value: Any) -> Any:
        """Return a value with what was put off worked out."""
        kind = type(value)
        if kind is Reference:
            if self._nesting >= _DEEPEST_LOOK_UP:
                return UNKNOWN
            with self._nested():
                return self.force(self.module_attribute(value.module, value.name))
        if kind is Deferred:
            return self._work_out(value)
        if kind is OneOf:
            return one_of(map(self.force, value.options))
        return value

    def defer(self, code: Callable[[], Any]) -> Deferred:
        """Return the value that code would have now. Its events and its changes to variables are dropped."""
        state = self.memory.now

        def compute() -> Any:
            if self._nesting >= _DEEPEST_LOOK_UP:
                return UNKNOWN
            with self._nested(), self.set_aside(state, _DEFERRED_STEPS), self._noting_in(deferred):
                return self.copy_of(self.force(code()))
            return UNKNOWN

        deferred = Deferred(compute, self)
        return deferred

    @contextlib.contextmanager
    def _noting_in(self, deferred: Deferred) -> Iterator[None]:
        """What a Deferred value depends on counts for whoever uses the value."""
        places: set[str] = set()
        outer_flags = self.flags_read
        was_busy = self.is_busy
        self.flags_read = set()
        self.is_busy = True
        try:
            with self.finder.noting_in(places), contextlib.suppress(PathEndedError, OutOfStepsError):
                yield
        finally:
            deferred.places = frozenset(places)
            deferred.flags_read = frozenset(self.flags_read)
            self.flags_read = outer_flags
            self.is_busy = was_busy

    def _work_out(self, deferred: Deferred) -> Any:
        compute = deferred.compute
        if compute:
            deferred.compute = None  # A value that depends on itself stays unknown.
            deferred.value = compute()
        self.finder.places |= deferred.places
        self.flags_read |= deferred.flags_read
        if deferred.maker is not self and not deferred.flags_read.isdisjoint(self._flags_changed):
            return UNKNOWN
        if self.memory.read(self._handed_over, str(id(deferred))) is not UNBOUND:
            self.blur(deferred.value)
        return deferred.value

    def copy_of(self, value: Any, *, for_others: bool = False, depth: int = _DEEPEST_DATA) -> Any:
        """Return a value that no longer depends on this memory. Any module may add to a container `for_others`."""

        def copy(inner: Any) -> Any:
            return self.copy_of(inner, for_others=for_others, depth=depth - 1)

        if not isinstance(value, Opaque | tuple):
            return value
        if not depth or (type(value) is Code and value.scope.parent):
            return UNKNOWN
        match value:
            case tuple():
                return tuple(map(copy, value))
            case OneOf(options):
                return one_of(map(copy, options))
            case Maybe(item):
                return value if value is GAP else Maybe(copy(item))
            case Method(receiver, function):
                return Method(copy(receiver), function)
            case Instance():
                return Instance(value.of, {name: copy(each) for name, each in self.memory.entries(value).items()})
            case Box():
                content = self.memory.read(value, CONTENT)
                if type(content) is dict:
                    content = {key: copy(item) for key, item in content.items()}
                elif type(content) is list:
                    content = list(map(copy, content))
                return Box(with_gap(content) if for_others else content)
        return value

    def content(self, value: Any) -> Any:
        """Return what a Box holds now. Any other value stands for itself."""
        value = self.force(value)
        if type(value) is OneOf:
            return one_of(map(self.content, value.options))
        return self.memory.read(value, CONTENT) if type(value) is Box else value

    def data(self, value: Any, depth: int = _DEEPEST_DATA) -> Any:
        """Return a value as Python's own containers, all the way down."""
        if type(value) is str:
            return value
        content = self.content(value)
        if not depth:
            return UNKNOWN
        if type(content) is list or type(content) is tuple:
            self.step(len(content) // 16)
            return type(content)(self.data(item, depth - 1) for item in content)
        if type(content) is dict:
            return {key: self.data(item, depth - 1) for key, item in content.items()}
        if type(content) is OneOf:
            return one_of(self.data(option, depth - 1) for option in content.options)
        return content

    def items(self, value: Any) -> list[Any]:
        """Return what iterating gives. Any of the items may be a Maybe."""
        options = options_of(self.content(value))
        if options[0] == External("sys.path"):
            return [*self.world.standard.search_path(), GAP]
        if len(options) == 1:
            return plain.items_of(options[0])
        return [item if type(item) is Maybe else Maybe(item) for each in options for item in plain.items_of(each)]

    def truth(self, value: Any) -> bool | None:
        """Return what `if value` would decide, or None if that is not known."""
        content = self.content(value)
        if type(content) is OneOf:
            truths = set(map(self.truth, content.options))
            return truths.pop() if len(truths) == 1 else None
        if isinstance(content, list | tuple | set | dict) and content:
            return True if any(type(item) is not Maybe for item in plain.items_of(content)) else None
        if not isinstance(content, Opaque):
            return bool(content)
        if content is SOMETHING_FALSE:
            return False
        if content is SOMETHING_TRUE or isinstance(content, ModuleValue | Record | Error):
            return True
        is_module = type(content) is External and "." not in content.name
        is_function = type(content) is Code and not content.is_class and not content.header
        return True if is_module or is_function else None

    def lean(self, value: Any) -> bool | None:
        """Return the truth of a value's likeliest option."""
        return self.truth(options_of(self.force(value))[0])

    def blur(self, value: Any, depth: int = 2) -> None:
        """Forget what a container or an object holds, as code that is not followed may change it."""
        if not depth:
            return
        inner: Any = ()
        if type(value) is Box:
            content = self.memory.read(value, CONTENT)
            inner = content.values() if type(content) is dict else content
            self.memory.write(value, CONTENT, blurred(content))
        elif type(value) is Instance:
            attributes = dict(self.memory.entries(value))
            inner = attributes.values()
            for name, attribute in (attributes | {CHANGED_UNSEEN: True}).items():
                if UNKNOWN not in options_of(attribute):
                    self.memory.write(value, name, one_of([attribute, UNKNOWN]))
        elif type(value) is Deferred:
            self.memory.write(self._handed_over, str(id(value)), value)
        elif type(value) is Method:
            inner = [value.receiver]
        elif type(value) in (OneOf, tuple):
            for option in value if type(value) is tuple else value.options:
                self.blur(option, depth)
        for item in inner:
            self.blur(item, depth - 1)

    def doubt_placeholders(self) -> None:
        """Code that binds unknown names may replace those that the module has set to None."""
        for name, value in list(self.memory.entries(self.top.names).items()):
            if value is None:
                self.memory.write(self.top.names, name, UNKNOWN)

    def blur_module_state(self, *, with_globals: bool) -> None:
        """Forget what one of this module's functions may have changed in a call that was not followed."""
        source = self.top.source
        self._containers = set(filter(source.may_change, self._containers))
        for name in sorted(self._containers):
            self.blur(self.memory.read(self.top.names, name))
        for name in sorted(source.declared_global) if with_globals else ():
            self.memory.write(self.top.names, name, one_of([self.memory.read(self.top.names, name), UNKNOWN]))


def is_switch(value: Any) -> bool:
    """Whether a value is a small constant, as settings are."""
    return value is None or (type(value) in (bool, int, str) and len(str(value)) < _LONGEST_SWITCH)


def flag_of(name: str, value: Any) -> Flag:
    if type(value) is ModuleValue:
        return Flag(name, is_known=True, module=value.name)
    return Flag(name, is_known=True, constant=value) if is_switch(value) else Flag(name)


def _with_unbound_as(value: Any, otherwise: Callable[[], Any]) -> Any:
    if value is UNBOUND:
        return otherwise()
    if type(value) is OneOf and UNBOUND in value.options:
        # Where a program uses a name, it is likelier bound than not.
        return one_of([*(option for option in value.options if option is not UNBOUND), otherwise()])
    return value
