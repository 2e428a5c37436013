"""A Request -> its InstallSets: the targets in groups, each with what --conda, --pip and --deps add."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from libclash.installs.resolve import groups, nothing
from libclash.installs.resolve.download import MissingFilesError
from libclash.installs.resolve.groups import Group
from libclash.installs.resolve.outside import outside_of
from libclash.installs.resolve.reader import PackageReader
from libclash.installs.resolve.solving import Change, conda_then_pip, packages_of, with_judged
from libclash.model.install_set import InstallSet, PackageKind, Target
from libclash.model.platforms import host_platform
from libclash.model.pythons import host_python
from libclash.model.request import Request
from libclash.model.results import Skipped, UnjudgedGroup
from libclash.model.terms import Indexes, Terms
from libclash.packages.sources import holders, python_metadata
from libclash.packages.sources.package import Form, Package, Source
from libclash.packages.systems import described
from libclash.support.errors import FetchError, UnsolvableError, UsageError


def active_environment(*, building: bool) -> Path:
    """Return the environment that is meant when no target is given."""
    if building and not os.environ.get("PREFIX"):
        raise UsageError("--building needs the build prefix: give it as a target, or set PREFIX")
    for variable in ("PREFIX",) if building else ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if os.environ.get(variable):
            return Path(os.environ[variable])
    raise UsageError(
        "no environment is active, and this folder holds no project file. "
        "Name a project, a package or an environment, or use --pip or --conda."
    )


@dataclass(frozen=True)
class PendingSet:
    """A set before it is solved, so that one which cannot be solved does not stop the others."""

    target: Target
    """As far as it is known: a conda solve may choose another Python."""
    solve: Callable[[], InstallSet]


def pending_sets(request: Request, reader: PackageReader) -> list[PendingSet]:
    if request.extras or request.groups or request.environment or request.all_extras or request.all_groups:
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
        terms.virtual_packages = described.virtual_packages(request.machine, group.target.platform)
        outside = (item for source in group.sources if source.is_environment for item in outside_of(source.path))
        install_set = InstallSet(group.target, refs, skipped=(*empty, *unused, *group.skipped, *outside), terms=terms)
        has_specs = request.pip or request.conda or request.deps
        return _with_specs(install_set, request, group, reader) if has_specs else install_set

    pending = [PendingSet(group.target, functools.partial(solve, group)) for group in dict.fromkeys(found)]
    return pending + [impossible(target, str(error)) for target, error in unmatched]


def impossible(target: Target, why: str) -> PendingSet:
    def refuse() -> InstallSet:
        raise UnsolvableError(why)

    return PendingSet(target, refuse)


def fetched(install_set: InstallSet, reader: PackageReader) -> InstallSet:
    """Return the set without the files that cannot be fetched, so that the rest is still judged."""
    refs = [*install_set.named, *install_set.dependencies]
    reasons = {
        ref: f"{ref.local_path} does not exist" for ref in refs if ref.local_path and not ref.local_path.exists()
    }
    try:
        reader.fetch([ref for ref in refs if ref not in reasons])
    except MissingFilesError as error:
        reasons |= error.reasons
    if not reasons:
        return install_set
    if len(reasons) == len(refs):
        raise FetchError("\n".join(reasons.values()))
    group = install_set.target.group
    return replace(
        install_set,
        named=tuple(ref for ref in install_set.named if ref not in reasons),
        dependencies=tuple(ref for ref in install_set.dependencies if ref not in reasons),
        skipped=(*install_set.skipped, *(UnjudgedGroup(ref.file_name, reasons[ref], group) for ref in reasons)),
    )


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


def _with_specs(install_set: InstallSet, request: Request, group: Group, reader: PackageReader) -> InstallSet:
    """Add what --conda, --pip and --deps ask for."""
    given = packages_of(install_set, reader)
    files = [package for package in given if package.form in (Form.CONDA, Form.WHEEL)]
    conda_specs, pip_specs = list(request.conda), list(request.pip)
    named = _names_of(request)
    if request.deps:
        conda_specs += [spec for package in files if package.is_conda for spec in package.requires]
        pip_specs += [spec for package in files if not package.is_conda for spec in package.requires]
    has_conda = request.conda or (request.deps and any(package.is_conda for package in files))
    if has_conda and (request.needs_python or request.pip or any(map(needs_python, given))):
        conda_specs.append("python")
    fixed = {package.name for package in files} - named[PackageKind.PIP]
    change = Change(conda_specs, pip_specs, fixed, named[PackageKind.CONDA] | named[PackageKind.PIP], group)
    result = conda_then_pip(install_set, change, reader)
    for name in sorted(named[PackageKind.PIP] & result.terms.unbuilt):
        item = next(item for item in result.skipped if item.what.endswith(f" {name}"))
        if not isinstance(item, UnjudgedGroup):
            raise UnsolvableError(f"{name} has no wheel in the release that pip takes: {item.why}. Name another.")
        if not result.named and not result.dependencies:
            raise FetchError(f"cannot fetch {name}: {item.why}")
    result = with_judged(result, [ref for ref in result.dependencies if ref.name in named[ref.kind]])
    pip_terms = list(python_metadata.requirements(request.pip, result.target))
    return replace(result, terms=replace(result.terms, pip=pip_terms))


def _names_of(request: Request) -> dict[PackageKind, set[str]]:
    named: dict[PackageKind, set[str]] = {PackageKind.CONDA: set(), PackageKind.PIP: set()}
    if request.conda:
        from libclash.installs.resolve import conda  # Slow to import.

        named[PackageKind.CONDA].update(map(conda.spec_name, request.conda))
    if request.pip:
        from libclash.installs.resolve import pip  # Slow to import.

        named[PackageKind.PIP].update(map(pip.spec_name, request.pip))
    return named


def needs_python(package: Package) -> bool:
    if package.form is Form.WHEEL or "python" in package.requirement_names:
        return True
    return any("site-packages/" in path for path in package.files)
