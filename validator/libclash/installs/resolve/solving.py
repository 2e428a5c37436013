"""conda, then pip: the one way in which specs become packages, for `check`, `solve` and `--bounds` alike."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from libclash.installs.resolve.groups import Group
from libclash.installs.resolve.reader import PackageReader
from libclash.knowledge import conda_forge
from libclash.model import conda_specs
from libclash.model.install_set import InstallSet, PackageKind, PackageRef
from libclash.model.terms import Tool
from libclash.packages.sources import python_metadata
from libclash.packages.sources.overlay import layout_of
from libclash.packages.sources.package import Form, Package

_EGG_INFO = re.compile(r"site-packages/([\w.]+)-([^-/]+)(-py[\d.]+)?\.egg-info(/PKG-INFO)?$")
_SHARED_LIBRARY = re.compile(r"\.(so|dylib|dll)(\.\d+)*$")


@dataclass(frozen=True)
class Change:
    """What is to be met, beside the terms of the set."""

    conda: Sequence[str] = ()
    pip: Sequence[str] = ()
    fixed: Collection[str] = ()
    """The packages that stay whatever is required of them, such as those that were given as files."""
    upgraded: Collection[str] | None = None
    """For a plain install command: the packages that take their newest release, as with `pip install -U`.

    Such a command does not look at what the packages already there require. With None, the set stays consistent, and as
    little as possible moves.
    """
    group: Group | None = None
    """It tells which Pythons conda may choose. Without it, the set's Python stays."""


def spec_name(kind: PackageKind, spec: str) -> str:
    return conda_specs.name_in(spec) if kind is PackageKind.CONDA else canonicalize_name(Requirement(spec).name)


def conda_then_pip(base: InstallSet, change: Change, reader: PackageReader) -> InstallSet:
    """Return the set with a change made, or raise UnsolvableError.

    A package that replaces another is judged if that one was. A new one is a dependency.
    """
    asked_of_conda = set(map(conda_specs.name_in, base.terms.conda))
    result = _with(replace(base, displaced=()), base.displaced, judged=asked_of_conda)
    if change.conda:
        result = _with_conda(result, change, reader)
    if change.pip:
        result = _with_pip(result, change, reader)
    return _without_displaced(result, change, reader) if change.pip or base.displaced else result


def packages_of(install_set: InstallSet, reader: PackageReader) -> list[Package]:
    named = reader.open_all(install_set.named)
    dependencies = reader.open_all(install_set.dependencies)
    layout = layout_of(install_set.target, [*named, *dependencies])
    packages = [package for source in named for package in source.placed(layout)]
    return packages + [package for source in dependencies for package in source.placed(layout, named=False)]


def with_judged(install_set: InstallSet, refs: Iterable[PackageRef]) -> InstallSet:
    """Return the set with some of its dependencies among the packages that are judged in full."""
    promoted = list(refs)
    rest = tuple(ref for ref in install_set.dependencies if ref not in promoted)
    return replace(install_set, named=(*install_set.named, *promoted), dependencies=rest)


def _without(install_set: InstallSet, kind: PackageKind, names: Collection[str]) -> InstallSet:
    def kept(refs: Sequence[PackageRef]) -> tuple[PackageRef, ...]:
        return tuple(ref for ref in refs if ref.kind is not kind or ref.name not in names)

    return replace(install_set, named=kept(install_set.named), dependencies=kept(install_set.dependencies))


def _with(install_set: InstallSet, refs: Sequence[PackageRef], judged: Collection[str]) -> InstallSet:
    for kind in {ref.kind for ref in refs}:
        install_set = _without(install_set, kind, {ref.name for ref in refs if ref.kind is kind})
    install_set = replace(install_set, dependencies=(*install_set.dependencies, *refs))
    return with_judged(install_set, (ref for ref in refs if ref.name in judged))


def _with_conda(base: InstallSet, change: Change, reader: PackageReader) -> InstallSet:
    from libclash.installs.resolve import conda  # Slow to import.

    present = {package.name: package for package in packages_of(base, reader) if package.is_conda}
    specs = list(change.conda)
    preferred = []
    if change.upgraded is not None:
        outside = present.keys() - set(change.upgraded)
    else:
        builds = {(name, each.version, each.build) for name, each in present.items() if name not in change.fixed}
        preferred = conda.records_for(builds, base.terms.channels, base.target.platform)
        known = {record.name.normalized for record in preferred} | set(map(conda.spec_name, specs))
        required = {conda_specs.name_in(spec) for package in present.values() for spec in package.requires}
        # What the channels do not have stays as it is, unless it came only because another package required it.
        outside = {name for name in present if name in change.fixed or name not in known | required}
        specs += base.terms.conda
        for name, package in present.items():
            if name in outside:
                specs += [spec for spec in package.requires if conda_specs.name_in(spec) in present]
            elif name in conda_forge.INTERPRETERS and name in known:
                specs.append(f"{name} =={package.version} {package.build}")
            elif name not in required:
                specs.append(name)
    specs = [spec for spec in specs if conda.spec_name(spec) not in outside - {"python"}]
    group = change.group or Group(base.target, (), python_is_fixed=True)
    solution = conda.solve_with_python(specs, base.terms, group, preferred)
    solved = {ref.name: ref for ref in solution.refs if ref.name not in outside}
    same = {name for name, each in present.items() if name in solved and _is_build(solved[name], each)}
    rest = _without(replace(base, target=solution.target), PackageKind.CONDA, present.keys() - outside - same)
    judged = {name for name, package in present.items() if package.judged}
    return _with(rest, [ref for name, ref in solved.items() if name not in same], judged)


def _is_build(ref: PackageRef, package: Package) -> bool:
    return (ref.version, ref.build) == (package.version, package.build)


def _with_pip(base: InstallSet, change: Change, reader: PackageReader) -> InstallSet:
    from libclash.installs.resolve import pip  # Slow to import.

    terms = base.terms
    packages = packages_of(base, reader)
    stays = {*change.fixed, *terms.unmovable} if change.upgraded is None else set(change.fixed)
    wheels = {package.name: package for package in packages if package.installer and not package.is_conda}
    versions = {name: version for package in packages for name, version in _distributions(package).items()}
    versions |= {name: package.version for name, package in wheels.items()}
    specs = list(change.pip)
    if change.upgraded is None:
        specs += [*terms.pip, *_roots(base, specs, wheels, stays, versions)]
    asked = set(map(pip.spec_name, [*change.pip, *terms.pip]))

    installed = {}
    for name, package in wheels.items():
        requires = _met(package, versions) if change.upgraded is None else _requirement_lines(package, name)
        installed[name] = pip.Installed(package.version, requires)
    from_conda = {}
    for package in packages:
        for name, version in _distributions(package).items() if package.is_conda else ():
            # A wheel that was only needed by another gives way to conda's package again, if that now will do.
            if name not in wheels or (name not in asked and wheels[name].form is Form.WHEEL):
                requires = [] if terms.tool is Tool.PIXI else _requirement_lines(package, name)
                from_conda[name] = pip.Installed(version, requires)
    if terms.tool is Tool.PIXI:
        # pixi lets no wheel replace a conda package.
        pins = [f"{name}=={each.version}" for name, each in from_conda.items() if pip.is_version(each.version)]
        terms = replace(terms, pip_constraints=[*terms.pip_constraints, *pins])

    local_projects = {pip.spec_name(spec) for spec in specs if "file:" in spec} - wheels.keys()
    excluded = {name for package in packages if package.name in stays for name in _distributions(package)}
    excluded |= terms.unbuilt - local_projects
    locked, kept = pip.resolve(
        list(dict.fromkeys(specs)),
        base.target,
        terms,
        installed=installed | from_conda,
        upgraded=change.upgraded or (),
        excluded=excluded,
    )
    gone = {entry.name for entry in locked.unbuilt}
    if change.upgraded is None:
        gone |= wheels.keys() - (kept - from_conda.keys()) - excluded
    skipped = dict.fromkeys([*base.skipped, *(entry.skipped(base.target) for entry in locked.unbuilt)])
    rest = replace(
        _without(base, PackageKind.PIP, gone),
        skipped=tuple(skipped),
        terms=replace(
            base.terms, unbuilt=base.terms.unbuilt | {entry.name for entry in locked.unbuilt if entry.is_package}
        ),
    )
    return _with(rest, list(locked.files), {name for name, package in wheels.items() if package.judged})


def _roots(
    base: InstallSet, specs: Sequence[str], wheels: dict[str, Package], stays: set[str], versions: dict[str, str]
) -> list[str]:
    """Return the specs that keep the wheels which are there for their own sake, and what the fixed ones require."""
    of_fixed = [spec for name in sorted(stays & wheels.keys()) for spec in _met(wheels[name], versions)]
    if base.terms.tool and not base.terms.manifest:
        return [*of_fixed, *wheels]  # A lock alone does not say what was asked for.
    required = {name for package in wheels.values() for name in package.requirement_names}
    asked = [canonicalize_name(Requirement(spec).name) for spec in (*specs, *base.terms.pip)]
    reached: list[str] = [*asked, *(name for name in wheels if name not in required or name in stays)]
    for name in reached:
        reached += [other for other in wheels[name].requirement_names if other not in reached] if name in wheels else []
    return [*of_fixed, *(name for name in wheels if name not in required or name not in reached)]


def _met(package: Package, versions: dict[str, str]) -> list[str]:
    """Return the requirements that the set meets now. A change need not mend the others."""
    met = []
    for requirement in map(Requirement, package.requires):
        version = versions.get(canonicalize_name(requirement.name))
        if version and requirement.specifier.contains(version, prereleases=True):
            met.append(f"{requirement.name}{requirement.specifier}")
    return met


def _distributions(package: Package) -> dict[str, str]:
    """Return what pip sees of a package. Older conda packages have an .egg-info."""
    if package.distributions or not package.is_conda:
        return package.distributions
    eggs = filter(None, map(_EGG_INFO.search, package.files))
    return {canonicalize_name(egg[1]): egg[2] for egg in eggs}


def _requirement_lines(package: Package, distribution: str) -> list[str]:
    for path, name_in_store in package.files.items():
        if (
            path.endswith(".dist-info/METADATA")
            and canonicalize_name(path.split("/")[-2].split("-")[0]) == distribution
        ):
            lines = python_metadata.metadata(package.store.read(name_in_store)).get("requires_dist", ())
            return [line for line in lines if "@" not in line]
    return []


def _without_displaced(install_set: InstallSet, change: Change, reader: PackageReader) -> InstallSet:
    """Take out the conda packages that pip has uninstalled. It leaves their libraries, so one that has any stays."""
    refs = (*install_set.named, *install_set.dependencies)
    wheels = {ref.name for ref in refs if ref.kind is PackageKind.PIP and ref.name not in change.fixed}
    conda_set = replace(install_set, named=(), dependencies=tuple(ref for ref in refs if ref.kind is PackageKind.CONDA))
    names = set()
    for package in packages_of(conda_set, reader) if wheels else ():
        has_libraries = any(_SHARED_LIBRARY.search(path) for path in package.files if "site-packages/" not in path)
        distributions = _distributions(package).keys()
        if distributions and distributions <= wheels and not has_libraries and package.name not in change.fixed:
            names.add(package.name)
    displaced = tuple(ref for ref in conda_set.dependencies if ref.name in names)
    return replace(_without(install_set, PackageKind.CONDA, names), displaced=displaced)
