"""Read and fetch the packages of a request, group by group."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from libclash.errors import UsageError
from libclash.platforms import Version, host_platform
from libclash.request import Request, SystemChoice
from libclash.results import Skipped
from libclash.sources import groups, targets
from libclash.sources.package import Layout, Source
from libclash.sources.prefix import Prefix

_PYTHON_SPEC = re.compile(r"python *[= ]=? *3\.(\d{1,2})")


@dataclass(frozen=True)
class Assembly:
    """Packages that are installed together."""

    layout: Layout
    named: tuple[Source, ...]
    dependencies: tuple[Source, ...] = ()
    skipped: tuple[Skipped, ...] = ()

    def prefix(self, system: SystemChoice | None) -> Prefix:
        runs_here = self.layout.platform == host_platform()
        if system is SystemChoice.HOST and not runs_here:
            raise UsageError(f"--system host needs a {self.layout.platform} machine, and this is {host_platform()}")
        packages = groups.overlay(self.named, self.dependencies, self.layout)
        return Prefix(self.layout, packages, on_host=runs_here and system is not SystemChoice.TAG)

    def substituted(self, replacements: Mapping[Path, Source]) -> "Assembly":
        """The same packages, with some of the named ones in new builds."""
        return replace(self, named=tuple(replacements.get(source.path, source) for source in self.named))


def active_environment(*, building: bool) -> Path:
    if building and not os.environ.get("PREFIX"):
        raise UsageError("--building needs the build prefix: give it as a target, or set PREFIX")
    variables = ("PREFIX",) if building else ("VIRTUAL_ENV", "CONDA_PREFIX")
    return Path(next(filter(None, map(os.environ.get, variables)), sys.prefix))


def assemble(request: Request) -> Iterator[Assembly]:
    paths = request.targets
    if not paths and (request.building or not (request.pip or request.conda)):
        paths = (active_environment(building=request.building),)
    unique = {os.path.realpath(path): path for path in targets.expand(paths)}
    sources = [targets.open_target(path, building=request.building) for path in unique.values()]
    found = groups.partition(sources, request.platform, request.python or _python_in(request.conda))
    unused = [source for source in sources if not any(source in group.sources for group in found)]
    skipped = tuple(Skipped(str(source.path), groups.mismatch(source)) for source in unused)
    for group in found:
        layout = group.layout(conda=bool(request.conda))
        if not (request.pip or request.conda or request.deps):
            yield Assembly(layout, group.sources, skipped=skipped)
            continue
        from libclash.envs.fetch import fetch

        fetched = fetch(request, group, layout)
        yield Assembly(layout, (*group.sources, *fetched.named), (*fetched.dependencies,), (*skipped, *fetched.skipped))


def _python_in(specs: tuple[str, ...]) -> Version | None:
    return next(((3, int(found[1])) for spec in specs if (found := _PYTHON_SPEC.match(spec))), None)
