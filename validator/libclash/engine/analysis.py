"""What judging one InstallSet gives."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from libclash.engine import groups
from libclash.engine.assembly import Assembly
from libclash.engine.loaders.process import Process
from libclash.engine.outcome import AbsentModule
from libclash.engine.rules.scene import Judgement, Scene
from libclash.model.request import Imports
from libclash.model.results import Skipped, TriedBounds
from libclash.packages.sources import holders
from libclash.support.errors import suggestion


@dataclass(frozen=True)
class Analysis:
    assembly: Assembly
    scene: Scene
    orders: tuple[Process, ...]
    """The orders asked for or chosen. The scene has these and more."""
    judgements: tuple[Judgement, ...]
    """Before exemptions."""
    skipped: tuple[Skipped, ...]
    absent: dict[Imports, str]
    """The orders asked for that name a module which this set lacks, with that module."""
    bounds: tuple[TriedBounds, ...] = ()
    """What --bounds tried."""

    @property
    def is_an_empty_project(self) -> bool:
        return self.assembly.install_set.terms.tool is not None and not self.scene.prefix.packages

    @property
    def absent_modules(self) -> tuple[AbsentModule, ...]:
        prefix = self.scene.prefix
        names = [entry.partition(".")[0] for entry in prefix.listdir(prefix.layout.site_packages) or ()]
        return tuple(AbsentModule(order, module, suggestion(module, names)) for order, module in self.absent.items())

    def is_given_as_file(self, name: str) -> bool:
        """Whether the user gave this package itself, so that no other version can take its place."""
        given = self._given
        return any(
            source.name == name and source.path in given and not source.is_environment for source in self.assembly.named
        )

    @functools.cached_property
    def _given(self) -> set[Path]:
        return set(holders.expand(self.scene.request.targets))


def require_modules(analyses: Sequence[Analysis]) -> None:
    groups.require_modules([analysis.absent_modules for analysis in analyses])
