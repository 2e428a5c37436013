"""The imports that are under way, and what a failure of the innermost does to them."""

import enum
from dataclasses import dataclass, field

from libclash.engine.imports import events
from libclash.engine.imports.events import USUAL, Assumptions, Chance, Event, Failing, Flag, ModuleSummary
from libclash.engine.imports.finder import Module
from libclash.engine.imports.lacks import Missing
from libclash.engine.imports.modules import Modules
from libclash.engine.imports.native_side import Opening


class Fate(enum.Enum):
    """What a failure does to the order."""

    SURVIVED = enum.auto()
    MAY_STOP = enum.auto()
    STOPS = enum.auto()


@dataclass(slots=True)
class Frame:
    """A module that is running."""

    module: Module
    summary: ModuleSummary
    assumptions: Assumptions = USUAL
    event: Event | None = None
    """The one that is being played."""
    flags_before: dict[str, Flag | None] = field(default_factory=dict)
    """The flags that it has set itself, as they were before. Its summary already knows what it has made of them."""
    changes_seen: int = 0
    """How often the process's flags had changed when it last looked."""
    setbacks: list[Opening | Missing] = field(default_factory=list)
    """The failures of its own files that it has survived so far. If it raises in the end, one of them is the cause."""


def fate_of(failing: Failing, frames: list[Frame], modules: Modules, *, only_if_certain: bool = False) -> Fate:
    """Return what it does to the order if the innermost frame's event fails.

    With `only_if_certain`, any answer but STOPS may be given as MAY_STOP, which is quicker to find.
    """
    current = [(frame, frame.event) for frame in reversed(frames) if frame.event]
    if only_if_certain and any(event.chance is not Chance.CERTAIN for _, event in current):
        return Fate.MAY_STOP
    for frame, event in current:
        if type(event) is events.Raise or (event.chance is Chance.CERTAIN and not event.guarded):
            continue
        variant = modules.summary(frame.module, frame.assumptions.with_failure(event, failing))
        known = {(each.line, each.error, each.chance) for each in frame.summary.raises}
        new = [each for each in variant.raises if (each.line, each.error, each.chance) not in known]
        if not new:
            return Fate.SURVIVED
        failing = max(new, key=lambda each: each.chance).failing
    return Fate.STOPS if failing.is_certain else Fate.MAY_STOP
