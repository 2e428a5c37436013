"""Noticing a function that a module calls again and again, to no new effect.

A large package registers hundreds of operators through one function, which holds an import. Following every call would
cost more than the rest of the package.
"""

from collections import Counter, defaultdict

from libclash.engine.imports.events import Event, Import, flatten
from libclash.engine.imports.values import Code

_MOST_IDLE_CALLS = 16


class Repeats:
    def __init__(self) -> None:
        self._imported: defaultdict[Code, set[str]] = defaultdict(set)
        self._idle_calls: Counter[Code] = Counter()

    def note_call(self, code: Code, events: list[Event]) -> None:
        """Count a call as idle if all that it did was to import what earlier calls imported."""
        happened = list(flatten(events))
        imported = {event.module for event in happened if isinstance(event, Import)}
        only_imports = all(isinstance(event, Import) for event in happened)
        if imported and only_imports and imported <= self._imported[code]:
            self._idle_calls[code] += 1
        else:
            self._idle_calls[code] = 0
        self._imported[code] |= imported

    def is_idle(self, code: Code) -> bool:
        """A function that calls a loader is never idle: the next call may name another library."""
        return self._idle_calls[code] >= _MOST_IDLE_CALLS and not code.calls_loader
