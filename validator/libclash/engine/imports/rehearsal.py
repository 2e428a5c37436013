"""Telling a real guard from one that only postpones the failure.

A module may catch the error of each back end in turn, and raise once none is left. Following one path cannot see that,
since the first load is taken to succeed. So such a module is evaluated a second time, with every guarded load failing.
"""

from libclash.engine.imports import outline
from libclash.engine.imports.events import Attempt, Event, Import, OpenLibrary, Raise
from libclash.engine.imports.expressions import World
from libclash.engine.imports.statements import Evaluator
from libclash.engine.imports.values import NameScope
from libclash.support import paths

_MOST_ALTERNATIVES = 32


def needed_loads(world: World, fresh_scope: NameScope) -> list[Event]:
    """Return events that succeed if any one guarded load does, provided that the module cannot do without them all."""
    evaluator = Evaluator(world, rehearsing_failure=True)
    events = evaluator.run_module(outline.outline(fresh_scope.source), fresh_scope)
    loads = list(dict.fromkeys(evaluator.setbacks.failed_loads))
    raises = any(isinstance(event, Raise) and event.certain for event in events)
    if not raises or not loads or len(loads) > _MOST_ALTERNATIVES:
        return []
    to_blame = _load_to_blame(world, loads)
    if to_blame is None:
        return []
    chain: list[Event] = [to_blame]
    for load in reversed(loads):
        chain = [Attempt([load], chain)]
    return chain


def _load_to_blame(world: World, loads: list[Import | OpenLibrary]) -> Import | OpenLibrary | None:
    """Return the load whose failure is reported if all fail: that of a file which the package ships, if there is one.

    None is returned for a package that may as well use the machine's library.
    """
    prefix = world.finder.prefix
    for load in loads:
        if isinstance(load, Import):
            return Import(load.module, load.line, guarded=True)
        if prefix.file(load.name):
            return load
    libraries = [load.name for load in loads if isinstance(load, OpenLibrary)]
    looks_only_inside = all("/" in library and not paths.is_absolute(library) for library in libraries)
    return loads[0] if looks_only_inside else None
