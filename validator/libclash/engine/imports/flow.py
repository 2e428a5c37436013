"""Paths through code: forks at unknown tests, exits such as `return` and `raise`, and the events on the way.

The evaluator follows one path at a time. A path that leaves its block is put aside as an Exit, and the statement that
it leaves for takes it up again. An event is certain if it lies on every path that reaches its statement's end.
"""

import contextlib
import enum
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from msgspec.structs import replace

from libclash.engine.imports.events import Chance, Event
from libclash.engine.imports.memory import Memory, State
from libclash.engine.imports.values import UNKNOWN, Error, Table, one_of

STEPS = 50_000
"""The most that one top-level statement may take."""
_WRITES_PER_STEP = 8
ANY_ERROR = Error()


class OutOfStepsError(Exception):
    pass


class PathEndedError(Exception):
    """The current path goes no further here. Its Exit has been noted."""


class Way(enum.Enum):
    ONWARD = enum.auto()
    RETURN = enum.auto()
    BREAK = enum.auto()
    CONTINUE = enum.auto()
    RAISE = enum.auto()


@dataclass(slots=True)
class Exit:
    """A path that has been put aside."""

    way: Way
    value: Any
    state: State
    chance: Chance
    """LIKELY at most: only the end of the statement shows what is certain."""


class Flow:
    def __init__(self) -> None:
        self.memory = Memory()
        self.exits: list[Exit] = []
        self.chance = Chance.LIKELY
        """That of the current path."""
        self.guards = 0
        """How many statements around the current one may catch an exception."""
        self.steps_left = STEPS
        self.line = 0
        """Of the top-level statement that is being evaluated."""
        self.done = Table()
        """By subject: whether the current path has asked for it. A load that has worked also has `worked SUBJECT`."""
        self.noted: list[Event] = []
        """The events of the current top-level statement, on all of its paths."""
        self.turn = 0
        self.loads_noted = 0
        """Counts the events that bring in something other than the standard library."""
        self.asked_for: set[str] = set()
        """The subjects of all its events so far."""

    def step(self, count: int = 1) -> None:
        self.steps_left -= count
        if self.steps_left < 0:
            raise OutOfStepsError

    def note(self, event: Event) -> Event:
        """Put an event on the current path."""
        event = replace(event, line=self.line, chance=self.chance, guarded=self.guards > 0, turn=self.turn)
        self.noted.append(event)
        self.asked_for.add(event.subject or _identity(event))
        self.memory.write(self.done, _identity(event), True)
        return event

    def settled_events(self) -> list[Event]:
        """Return the events of the statement that has just ended, each once, with their final chances."""
        settled: dict[object, Event] = {}
        for event in self.noted:
            key = event.key if event.subject else _identity(event)
            if key in settled:
                earlier = settled[key]
                chance = max(earlier.chance, event.chance)
                event = replace(earlier, chance=chance, guarded=earlier.guarded or event.guarded)
            if self.memory.read(self.done, _identity(event)) is True and event.chance > Chance.REMOTE:
                event = replace(event, chance=Chance.CERTAIN)
            settled[key] = event
        self.noted = []
        return list(settled.values())

    def leave(self, way: Way, value: Any = None) -> NoReturn:
        self.exits.append(Exit(way, value, self.memory.now, self.chance))
        raise PathEndedError

    def may_raise(self, error: Error = ANY_ERROR, chance: Chance = Chance.REMOTE) -> None:
        """Note that what was just evaluated could raise. That matters only where something may catch it."""
        if not self.guards and chance is Chance.REMOTE:
            return
        last = self.exits[-1] if self.exits else None
        if not (last and last.way is Way.RAISE and last.state is self.memory.now and last.value is error):
            self.exits.append(Exit(Way.RAISE, error, self.memory.now, min(chance, self.chance)))

    def unknown(self) -> Any:
        """Return the result of an operation that is not modelled."""
        self.may_raise()
        return UNKNOWN

    def follow(self, code: Callable[[], Any]) -> list[Exit]:
        """Evaluate code on the current path. Return that path as it goes onward, or nothing if it has left."""
        try:
            value = code()
        except PathEndedError:
            return []
        return [Exit(Way.ONWARD, value, self.memory.now, self.chance)]

    def take_exits(self, since: int, way: Way) -> list[Exit]:
        """Remove and return the exits of one way, among those after the first `since`."""
        recent = self.exits[since:]
        if recent:
            self.exits[since:] = [each for each in recent if each.way is not way]
        return [each for each in recent if each.way is way]

    def resume(self, paths: Sequence[Exit]) -> Any:
        """Make one path of these and go on with it. Return its value."""
        if not paths:
            raise PathEndedError
        likeliest_first = sorted(paths, key=lambda path: -path.chance)
        self.step(self.memory.merge([path.state for path in likeliest_first]) // _WRITES_PER_STEP)
        self.chance = likeliest_first[0].chance
        return one_of(path.value for path in likeliest_first)

    def fork(self, branches: Sequence[Callable[[], Any]], *, first_is_likelier: bool = False) -> Any:
        """Evaluate each branch from the current state, join those that go onward, and return their value.

        A process takes only one branch. So once a branch has loaded something, the later ones are unlikely.
        """
        start = self.memory.now
        chance = outer_chance = self.chance
        exits_before = len(self.exits)
        onward: list[Exit] = []
        for branch in branches:
            self.memory.go_to(start)
            self.chance = chance
            loads_before = self.loads_noted
            since = len(self.exits)
            ends = self.follow(branch)
            onward += ends
            goes_on = bool(ends) or any(each.way is not Way.RAISE for each in self.exits[since:])
            if goes_on and (first_is_likelier or self.loads_noted > loads_before):
                chance = min(chance, Chance.UNLIKELY)
        others = self.exits[exits_before:]
        if onward or any(each.way is not Way.RAISE for each in others):
            # A branch that raises is a check, and checks usually pass.
            for each in others:
                if each.way is Way.RAISE:
                    each.chance = min(each.chance, outer_chance, Chance.UNLIKELY)
        return self.resume(onward)

    @contextlib.contextmanager
    def set_aside(self, state: State, steps: int) -> Iterator[None]:
        """Evaluate in an earlier state, and then come back as if nothing had happened."""
        present = self.memory.now
        kept = self.exits, self.noted, self.chance, self.guards, self.steps_left, self.loads_noted, self.turn
        self.memory.go_to(state)
        self.exits = []
        self.noted = []
        self.chance = Chance.LIKELY
        self.guards = 0
        self.steps_left = steps
        try:
            yield
        finally:
            steps_taken = steps - self.steps_left
            self.exits, self.noted, self.chance, self.guards, self.steps_left, self.loads_noted, self.turn = kept
            self.steps_left -= steps_taken
            self.memory.go_to(present)

    def possibly(self, code: Callable[[], Any], keep: Callable[[Any], Any]) -> Any:
        """Evaluate code that may never run. Return what `keep` makes of its value, or UNKNOWN if it raises."""
        kept = [UNKNOWN]
        self.fork([lambda: kept.append(keep(code())), lambda: None])
        return kept[-1]


def _identity(event: Event) -> str:
    """Events without a subject, such as those that steer the loader, are told apart by all that they say.

    The line counts too: that one statement has tried an import says nothing of whether the next one does.
    """
    return f"{event.line} {event.subject}" if event.subject else repr(replace(event, chance=Chance.CERTAIN))
