"""Two copies of a toolkit are in one process, and one package points both at its own plugins."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from libclash.engine.imports import usage
from libclash.engine.loaders.process import Image, Phase, Process
from libclash.engine.rules.scene import Judgement, Scene, spell
from libclash.knowledge import partners
from libclash.knowledge.partners import PluginHost
from libclash.model.request import Imports
from libclash.model.results import Severity, Verdict
from libclash.packages.sources.package import Package

RULE = "foreign-plugins"


class _Redirection(NamedTuple):
    """Python code that sets a variable for the whole process."""

    variable: str
    source: str


class _Clash(NamedTuple):
    order: Imports
    host: PluginHost
    redirection: _Redirection
    own: Image
    other: Image


def run(scene: Scene) -> Iterator[Judgement]:
    by_owners: dict[tuple[str, str], list[_Clash]] = {}
    for process in scene.processes:
        for clash in _clashes(scene, process):
            owners = scene.owner_name(clash.own.path), scene.owner_name(clash.other.path)
            by_owners.setdefault(owners, []).append(clash)
    for owner_names, clashes in by_owners.items():
        yield _judge(scene, owner_names, clashes)


def _clashes(scene: Scene, process: Process) -> Iterator[_Clash]:
    copies: dict[tuple[PluginHost, str], list[Image]] = {}
    for image in process.images:
        generation = partners.plugin_host_of(image.path) if image.inside else None
        if generation and image.cause.phase is not Phase.PROBE:
            copies.setdefault(generation, []).append(image)
    for (host, _), images in copies.items():
        for own, other in itertools.permutations(images, 2):
            package = scene.prefix.owners[own.path]
            redirection = _redirection(scene, package, host)
            if redirection and package is not scene.prefix.owners[other.path]:
                yield _Clash(process.imports, host, redirection, own, other)


def _redirection(scene: Scene, package: Package, host: PluginHost) -> _Redirection | None:
    """Return where a package that has plugins sets one of the variables that lead to them."""
    if not any(f"/{host.plugin_folder}/" in path for path in package.files):
        return None
    for variable in host.variables:
        assignment = re.compile(rf"""["']{variable}["']\s*\]\s*=[^=]|(setdefault|putenv)\(\s*["']{variable}""".encode())
        for source in scene.modules.usage.sources_matching(package, assignment, variable):
            if usage.is_for_users(source):
                return _Redirection(variable, source)
    return None


def _judge(scene: Scene, owner_names: tuple[str, str], clashes: list[_Clash]) -> Judgement:
    order, host, redirection, own, other = clashes[0]
    prefix = scene.prefix
    return scene.judge(
        RULE,
        Severity.WARNING,
        owner_names,
        message=f"{prefix.owners[own.path]} points the {host.title} of {prefix.owners[other.path]} at the plugins of "
        f"its own {host.title}.\n"
        f"{spell(order)} loads both {prefix.short(own.path)} and {prefix.short(other.path)}, and "
        f"{prefix.short(redirection.source)} sets {redirection.variable} for the whole process. A plugin works only "
        "with the copy that it links to, so opening a window aborts.",
        remedy=f"Give the plugins' folder to your own {host.title} alone, not to the environment.",
        for_users=f"Install a build of {owner_names[0]} without {host.title}, or remove {redirection.variable} from "
        "os.environ after importing it.",
        files=[own.path, other.path, redirection.source],
        effects={clash.order: Verdict.RISK for clash in clashes},
    )
