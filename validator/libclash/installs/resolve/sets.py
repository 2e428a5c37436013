"""A Request -> its InstallSets: the targets in groups, each with what --conda, --pip and --deps add."""

import functools
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from libclash.installs.resolve import groups, nothing
from libclash.installs.resolve.groups import Group
from libclash.installs.resolve.reader import PackageReader
from libclash.model.install_set import InstallSet, PackageKind, PackageRef, Target
from libclash.model.platforms import host_platform
from libclash.model.pythons import host_python
from libclash.model.request import Request
from libclash.model.results import Skipped
from libclash.model.terms import Indexes, Terms
from libclash.packages.sources import holders, python_metadata
from libclash.packages.sources.overlay import layout_of
from libclash.packages.sources.package import Form, Package, Source
from libclash.support.errors import UnsolvableError, UsageError


def active_environment(*, building: bool) -> Path:
    """Return the environment that is meant when no target is given."""
    if building and not os.environ.get("PREFIX"):
        raise UsageError("--building needs the build prefix: give it as a target, or set PREFIX")
    for variable in ("PREFIX",) if building else ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if os.environ.get(variable):
            return Path(os.environ[variable])
    return Path(sys.prefix)


@dataclass(frozen=True)
class PendingSet:
    """A set before it is solved, so that one which cannot be solved does not stop the others."""

    target: Target
    """As far as it is known: a conda solve may choose another Python."""
    solve: Callable[[], InstallSet]


def pending_sets(request: Request, reader: PackageReader) -> list[PendingSet]:
    if request.extras or request.groups or request.environment:
        raise UsageError("--extra, --group and --environment need a project file among the targets")
    sources, empty = nothing.without_empty(_open_targets(request, reader), request)
    found: list[Group] = []
    unmatched = []
    for single in request.each():
        try:
            found += _within_conda_specs(groups.partition(sources, single.platform, single.python), single)
        except UsageError as error:
            target = Target(single.platform or host_platform(), single.python or host_python())
            unmatched.append((target, error))
    if not found:
        raise unmatched[0][1]
    used = {source for group in found for source in group.sources}
    unused = [Skipped(str(source.path), groups.what_it_is_for(source)) for source in sources if source not in used]

    def solve(group: Group) -> InstallSet:
        refs = tuple(source.ref for source in group.sources)
        terms = Terms(conda=list(request.conda), indexes=Indexes(request.index_url), channels=request.channels)
        install_set = InstallSet(group.target, refs, skipped=(*empty, *unused, *group.skipped), terms=terms)
        if request.pip or request.conda or request.deps:
            # conda's packages come first, and pip adds only what they do not provide.
            install_set = _with_conda(install_set, request, group, reader)
            install_set = _with_pip(install_set, request, reader)
            terms.pip = list(python_metadata.requirements(request.pip, install_set.target))
        return install_set

    pending = [PendingSet(group.target, functools.partial(solve, group)) for group in dict.fromkeys(found)]
    return pending + [impossible(target, str(error)) for target, error in unmatched]


def impossible(target: Target, why: str) -> PendingSet:
    def refuse() -> InstallSet:
        raise UnsolvableError(why)

    return PendingSet(target, refuse)


def _open_targets(request: Request, reader: PackageReader) -> list[Source]:
    given = request.targets
    has_specs = bool(request.pip or request.conda)
    if not given and (request.building or not has_specs):
        given = (active_environment(building=request.building),)
    unique = {os.path.realpath(path): path for path in holders.expand(given)}
    return [reader.open_path(path, building=request.building) for path in unique.values()]


def _within_conda_specs(found: list[Group], request: Request) -> list[Group]:
    """Leave out the groups for a Python that a spec such as `python>=3.12` excludes, unless none would be left."""
    if not request.conda:
        return found
    from libclash.installs.resolve import conda

    def is_possible(group: Group) -> bool:
        return not group.python_is_fixed or conda.admit_python(request.conda, group.target.python)

    return list(filter(is_possible, found)) or found


def packages_of(install_set: InstallSet, reader: PackageReader) -> list[Package]:
    named = reader.open_all(install_set.named)
    dependencies = reader.open_all(install_set.dependencies)
    layout = layout_of(install_set.target, [*named, *dependencies])
    packages = [package for source in named for package in source.placed(layout)]
    return packages + [package for source in dependencies for package in source.placed(layout, named=False)]


def _extended(install_set: InstallSet, refs: list[PackageRef], named: set[str]) -> InstallSet:
    return replace(
        install_set,
        named=(*install_set.named, *(ref for ref in refs if ref.name in named)),
        dependencies=(*install_set.dependencies, *(ref for ref in refs if ref.name not in named)),
    )


def _with_conda(install_set: InstallSet, request: Request, group: Group, reader: PackageReader) -> InstallSet:
    has_conda_files = any(ref.kind is PackageKind.CONDA for ref in install_set.named)
    if not request.conda and not (request.deps and has_conda_files):
        return install_set
    from libclash.installs.resolve import conda

    given = packages_of(install_set, reader)
    named = {conda.spec_name(spec) for spec in request.conda}
    present = {package.name for package in given if package.is_conda} - named
    specs = list(request.conda)
    if request.deps:
        required = (spec for package in given if package.form is Form.CONDA for spec in package.requires)
        specs += [spec for spec in required if conda.spec_name(spec) not in present]
    if request.needs_python or request.pip or any(map(needs_python, given)):
        specs.append("python")
    solution = conda.solve_with_python(specs, install_set.terms, group)
    refs = [ref for ref in solution.refs if ref.name not in present]
    return _extended(replace(install_set, target=solution.target), refs, named)


def needs_python(package: Package) -> bool:
    if package.form is Form.WHEEL or "python" in package.requirement_names:
        return True
    return any("site-packages/" in path for path in package.files)


def _with_pip(install_set: InstallSet, request: Request, reader: PackageReader) -> InstallSet:
    has_wheels = any(ref.kind is PackageKind.PIP for ref in install_set.named)
    if not request.pip and not (request.deps and has_wheels):
        return install_set
    packages = packages_of(install_set, reader)
    specs = list(request.pip)
    if request.deps:
        specs += [spec for package in packages if package.form is Form.WHEEL for spec in package.requires]
    if not specs:
        return install_set
    from libclash.installs.resolve import pip

    named = {pip.spec_name(spec) for spec in request.pip}
    present = {name for package in packages for name in package.distributions} - named
    refs, skipped = pip.resolve(specs, present, install_set.target, install_set.terms, named=named)
    return _extended(replace(install_set, skipped=(*install_set.skipped, *skipped)), refs, named)
