"""Importing the modules below a package's top level. They share a process, and a new one goes on after a crash."""

import re
from dataclasses import dataclass, field

from libclash.commands.smoke import excuses, machine_wants
from libclash.commands.smoke.excuses import Weighed, Weight
from libclash.commands.smoke.modules import Surface
from libclash.commands.smoke.raised import Raised
from libclash.commands.smoke.runner import RunAttempt, Runner
from libclash.commands.smoke.script import EXIT, Script, thread_count
from libclash.engine.imports.finder import ModuleKind
from libclash.engine.rules.scene import Scene
from libclash.engine.search.bisection import find_boundary
from libclash.model.results import Outcome

_MOST_FAILURES = 10
"""A package that has failed in this many ways needs no more proof."""


@dataclass
class Swept:
    surface: Surface
    imported: list[str] = field(default_factory=list)
    failures: list[tuple[Script, RunAttempt]] = field(default_factory=list)
    """One module for each way of failing, in a process of its own."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The modules that cannot be imported here, each with what it wants."""
    warned_of: dict[str, tuple[Weighed, Raised]] = field(default_factory=dict)
    untried: list[str] = field(default_factory=list)
    attempts: list[RunAttempt] = field(default_factory=list)


def sweep(surface: Surface, runner: Runner, scene: Scene) -> Swept:
    """The surface's top level must be known to import."""
    return _Sweep(surface, runner, scene).run()


class _Sweep:
    def __init__(self, surface: Surface, runner: Runner, scene: Scene) -> None:
        self._surface = surface
        self._runner = runner
        self._scene = scene
        self._swept = Swept(surface)
        self._failing: list[str] = []

    def run(self) -> Swept:
        waiting = list(self._surface.lower)
        while waiting and len(self._swept.failures) < _MOST_FAILURES:
            reached = self._import_together(waiting)
            waiting = [name for name in waiting[reached:] if not self._is_below_a_failure(name)]
        self._swept.untried = waiting
        return self._swept

    def _together(self, modules: list[str]) -> RunAttempt:
        top = (self._surface.top,) if self._surface.top else ()
        return self._runner.attempt(Script(top, threads=thread_count(), sweep=tuple(modules)), attach=False)

    def _import_together(self, modules: list[str]) -> int:
        """Return how many of the modules the process has dealt with."""
        attempt = self._together(modules)
        self._swept.attempts.append(attempt)
        self._swept.imported += attempt.swept
        for module, raised in attempt.stumbles.items():
            if not self._is_below_a_failure(module):
                self._look_into(module, raised)
        if not attempt.failed:
            return len(modules)
        if attempt.step == EXIT:
            self._try_alone(self._first_to_spoil_the_exit(modules))
            return len(modules)
        ended_in = attempt.step.label.removeprefix("import ")
        position = modules.index(ended_in) if ended_in in modules else 0
        self._try_alone(modules[position])
        return position + 1

    def _first_to_spoil_the_exit(self, modules: list[str]) -> str:
        boundary = find_boundary(range(len(modules) + 1), lambda count: not self._together(modules[:count]).failed)
        return modules[boundary.first_bad - 1]

    def _is_below_a_failure(self, module: str) -> bool:
        parents = (*self._failing, *self._swept.skipped, *self._swept.warned_of)
        return any(module.startswith(f"{parent}.") for parent in parents)

    def _excuse(self, module: str, weighed: Weighed, raised: Raised) -> None:
        if weighed.weight is Weight.SKIPPED:
            self._swept.skipped[module] = weighed.why
        else:
            self._swept.warned_of[module] = weighed, raised

    def _look_into(self, module: str, raised: Raised) -> None:
        weighed = excuses.weigh(module, raised, self._surface.package, self._scene)
        if weighed.weight in (Weight.SKIPPED, Weight.UNDECLARED):
            self._excuse(module, weighed, raised)
        elif not any(_is_alike(raised, attempt.raised) for _, attempt in self._swept.failures):
            self._try_alone(module)

    def _is_loaded_by_the_top(self, module: str) -> bool:
        """A package may load its extension under another name than the file's, as cv2 does with cv2/cv2.abi3.so."""
        found = self._scene.modules.finder.find(module)
        if not (found and found.kind is ModuleKind.EXTENSION and self._surface.top):
            return False
        alone = self._runner.recall(Script((self._surface.top,), threads=thread_count()))
        return found.path in alone.extensions

    def _try_alone(self, module: str) -> None:
        """What went before it in the shared process may be the cause, so only a fresh process counts."""
        if len(self._swept.failures) >= _MOST_FAILURES:
            return
        script = Script((module,), threads=thread_count())
        attempt = self._runner.attempt(script)
        if not attempt.failed or self._is_loaded_by_the_top(module):
            self._swept.imported.append(module)
            return
        if wanted := machine_wants.of_ending(module, attempt.signal, attempt.error, attempt.output):
            self._swept.skipped[module] = wanted
            return
        if attempt.outcome is Outcome.ERROR and attempt.raised:
            weighed = excuses.weigh(module, attempt.raised, self._surface.package, self._scene)
            if weighed.weight is not Weight.FAILED:
                self._excuse(module, weighed, attempt.raised)
                return
        self._failing.append(module)
        if not any(_is_alike(attempt.raised, earlier.raised) for _, earlier in self._swept.failures):
            self._swept.failures.append((script, attempt))


def _is_alike(one: Raised | None, other: Raised | None) -> bool:
    return one is not None and other is not None and _gist(one) == _gist(other)


def _gist(raised: Raised) -> str:
    return re.sub(r"\S*[/\\]\S*", "", str(raised))
