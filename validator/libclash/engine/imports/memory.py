"""The variables of one module's evaluation, with a way back to any earlier state.

Each write makes a new State that points at the one before, so the states form a tree. Both branches of an unknown test
start from one state, and `merge` then joins what they wrote.
"""

import functools
from collections.abc import Sequence
from typing import Any

from libclash.engine.imports.values import UNBOUND, UNKNOWN, Box, Table, blurred, joined_contents, one_of, options_of

_Cell = tuple[Table, str]


class State:
    """The memory after one write."""

    __slots__ = ("before", "depth", "key", "new", "old", "table")

    def __init__(self, before: "State | None", table: Table, key: str, old: Any, new: Any) -> None:
        self.before = before or self
        self.depth: int = before.depth + 1 if before else 0
        self.table = table
        self.key = key
        self.old = old
        self.new = new


class Memory:
    def __init__(self) -> None:
        self.now = State(None, Table(), "", UNBOUND, UNBOUND)
        self._tables: dict[Table, dict[str, Any]] = {}

    def entries(self, table: Table) -> dict[str, Any]:
        """Return a table's present values, for reading only. A value may be UNBOUND."""
        return self._tables.get(table, table.initial)

    def read(self, table: Table, key: str) -> Any:
        return self._tables.get(table, table.initial).get(key, UNBOUND)

    def write(self, table: Table, key: str, value: Any) -> None:
        entries = self._tables.get(table)
        if entries is None:
            entries = self._tables[table] = dict(table.initial)
        self.now = State(self.now, table, key, entries.get(key, UNBOUND), value)
        entries[key] = value

    def forget(self) -> None:
        self.now = State(None, Table(), "", UNBOUND, UNBOUND)
        self._tables.clear()

    def go_to(self, state: State) -> None:
        """Undo and redo writes until the memory is as it was in a state."""
        if state is self.now:
            return
        fork = _common_ancestor(self.now, state)
        for write in _writes_since(fork, self.now):
            self._tables[write.table][write.key] = write.old
        for write in reversed(_writes_since(fork, state)):
            self._tables[write.table][write.key] = write.new
        self.now = state

    def merge(self, states: Sequence[State]) -> int:
        """Go to the state in which each variable has any of the values that it has in these. The likeliest is first.

        Return a measure of the work.
        """
        states = list(dict.fromkeys(states))
        if len(states) == 1:
            self.go_to(states[0])
            return 0
        fork = functools.reduce(_common_ancestor, states)
        self.go_to(fork)
        changes = [_changes(fork, state) for state in states]
        for table, key in dict.fromkeys(cell for change in changes for cell in change):
            unchanged = self.read(table, key)
            values = [change.get((table, key), unchanged) for change in changes]
            values = list({id(value): value for value in values}.values())
            self.write(table, key, functools.reduce(joined_contents, values) if type(table) is Box else one_of(values))
        return len(states) * (self.now.depth - fork.depth)

    def widen(self, since: State, *, keeping: Table) -> bool:
        """Let all that has changed since a state hold anything, as after more turns of a loop.

        Return whether that lost something that was known.
        """
        has_lost = False
        for (table, key), value in _changes(_common_ancestor(since, self.now), self.now).items():
            if table is keeping:
                continue
            if type(table) is Box:
                self.write(table, key, blurred(value))
            elif UNKNOWN not in options_of(value):
                self.write(table, key, one_of([value, UNKNOWN]))
                # A name that the turn has made, such as a local variable, cannot steer the next turn.
                has_lost |= UNBOUND not in options_of(value)
        return has_lost


def _common_ancestor(first: State, second: State) -> State:
    while first is not second:
        if first.depth >= second.depth:
            first = first.before
        else:
            second = second.before
    return first


def _writes_since(ancestor: State, state: State) -> list[State]:
    """Return the writes that lead to a state, the latest first."""
    writes = []
    while state is not ancestor:
        writes.append(state)
        state = state.before
    return writes


def _changes(ancestor: State, state: State) -> dict[_Cell, Any]:
    return {(write.table, write.key): write.new for write in reversed(_writes_since(ancestor, state))}
