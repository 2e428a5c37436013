"""A request with project files -> its sets. A manifest is solved, and a lock is taken as it is."""

import contextlib
import copy
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from libclash.installs.projects import direct_references, kinds
from libclash.installs.projects.model import CondaNeed, Lock, Locked, Needs, PipNeed, applies, parse_requirement
from libclash.installs.projects.project import Project, read_projects
from libclash.installs.resolve import groups, pip, sets
from libclash.installs.resolve.groups import Group
from libclash.installs.resolve.reader import PackageReader
from libclash.knowledge import conda_forge
from libclash.model.install_set import InstallSet, PackageKind, PackageRef, Target
from libclash.model.request import Request
from libclash.model.results import Location, Skipped
from libclash.model.terms import Terms
from libclash.packages.sources import conda_specs, holders
from libclash.packages.sources.overlay import layout_of
from libclash.packages.sources.package import Layout, Package, Source
from libclash.support.errors import FetchError, UnsolvableError, UsageError

_PACKAGE_NAME = re.compile(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?")
"""An entry such as `-e .` may have only its path to be called by."""


def pending_sets(request: Request, reader: PackageReader) -> list[sets.PendingSet]:
    """Each project is judged on its own, together with the package files and the specs that are given beside it."""
    paths = kinds.project_files(request.targets)
    sources = [reader.open_path(path) for path in holders.expand(request.targets) if path not in paths]
    if request.building or any(source.is_environment for source in sources):
        raise UsageError(f"{paths[0]} describes an environment of its own. Judge the installed one in another run.")
    pending = []
    for project in read_projects(paths, request):
        assembler = _Assembler(project, request, sources, reader)
        pending += [sets.PendingSet(target, functools.partial(assembler.solve, target)) for target in assembler.targets]
    return pending


class _Assembler:
    def __init__(self, project: Project, request: Request, sources: Sequence[Source], reader: PackageReader) -> None:
        self._project = project
        self._request = request
        self._sources = sources
        self._reader = reader
        self._lock = project.file if isinstance(project.file, Lock) else None
        pythons = tuple(dict.fromkeys(filter(None, (source.only_python for source in sources))))
        self.targets = project.targets(replace(request, pythons=request.pythons or pythons))
        self._locked = functools.cache(self._read_lock)

    def _read_lock(self, target: Target) -> Locked:
        return self._lock.locked(target) if self._lock else Locked()

    def solve(self, target: Target) -> InstallSet:
        project = self._project
        if not project.admits(target.python):
            raise UnsolvableError(
                f"{project.file.path} needs Python {project.file.requires_python}, not {target.python}"
            )
        if not project.is_for(target):
            raise UnsolvableError(f"{project.file.path} is limited to other environments than {target.group}")
        locked = self._locked(target)
        needs = project.manifest.needs(target.platform) if project.manifest else Needs()
        given = [source for source in self._sources if _suits(source, target)]
        replaced = {source.name for source in given}
        refs = [ref for ref in locked.files if ref.name not in replaced]
        install_set = InstallSet(
            target,
            tuple(source.ref for source in given),
            tuple(refs),
            terms=self._terms(needs, locked, target),
        )
        install_set = self._with_conda(install_set, given)
        # The solve has decided the Python, which markers may ask for.
        install_set = replace(install_set, terms=self._terms(needs, locked, install_set.target))
        install_set = self._with_pip(install_set, given)
        skipped = (*self._skipped(needs, locked, install_set.target), *install_set.skipped)
        return self._with_named(replace(install_set, skipped=skipped))

    def _terms(self, needs: Needs, locked: Locked, target: Target) -> Terms:
        """A spec on the command line takes the place of what the manifest says of that package."""
        request = self._request
        asked_pip = [PipNeed(Requirement(spec)) for spec in request.pip if pip.spec_name(spec)]
        asked_conda = [CondaNeed(conda_specs.name_in(spec), spec) for spec in request.conda]
        restated = {need.name for need in asked_pip} | {need.name for need in asked_conda}
        unbuilt = {entry.name for entry in (*needs.unbuilt, *locked.unbuilt) if applies(entry.marker, target)}
        own_pip = [need for need in needs.pip if applies(need.requirement.marker, target)]
        pip_needs = [need for need in own_pip if need.name not in restated | unbuilt]
        pip_needs += [need for need in asked_pip if applies(need.requirement.marker, target)]
        conda_needs = [*(need for need in needs.conda if need.name not in restated), *asked_conda]
        indexes = copy.deepcopy(needs.indexes)
        indexes.default = request.index_url or indexes.default
        indexes.by_package |= locked.indexes.by_package | {need.name: need.index for need in own_pip if need.index}
        lines: Iterable[tuple[str, Location | None]] = ((ref.name, line) for ref, line in locked.files.items())
        if not self._lock:
            written: list[PipNeed | CondaNeed] = [*own_pip, *needs.conda]
            lines = [(need.name, need.location) for need in reversed(written)]
        manifest = self._project.manifest
        written_specs = {need.name: need.spec for need in needs.conda}
        written_specs |= {need.name: _without_marker(need.requirement) for need in own_pip}
        return Terms(
            pip=list(dict.fromkeys(_without_marker(need.requirement) for need in pip_needs)),
            conda=[need.spec for need in conda_needs],
            pip_constraints=self._applying(needs.constraints, target),
            pip_overrides=self._applying(needs.overrides, target),
            conda_constraints=needs.conda_constraints,
            restated={name: spec for name, spec in written_specs.items() if name in restated},
            hashes={need.name: need.hashes for need in pip_needs if need.hashes},
            indexes=indexes,
            channels=request.channels or locked.channels or needs.channels,
            virtual_packages=needs.virtual_packages,
            unbuilt={name for name in unbuilt if _PACKAGE_NAME.fullmatch(name)},
            unmovable=locked.unmovable | {need.name for need in pip_needs if need.requirement.url},
            tool=(manifest or self._project.file).tool,
            manifest=manifest.path if manifest else None,
            locations={canonicalize_name(name): line for name, line in lines if line},
        )

    def _applying(self, specs: Iterable[str], target: Target) -> list[str]:
        """Return the constraints that hold on a target. A URL counts only if it is a wheel's: uv would build."""
        requirements = (parse_requirement(spec, self._project.file.document.at(1)) for spec in specs)
        applying = [PipNeed(each) for each in requirements if applies(each.marker, target)]
        wheels = [need for need in applying if direct_references.is_wheel(need.requirement.url or "")]
        taken = {need.name for need in wheels}
        versions = [need for need in applying if not need.requirement.url and need.name not in taken]
        return [_without_marker(need.requirement) for need in (*wheels, *versions)]

    @functools.cached_property
    def _locked_names(self) -> set[str]:
        """The packages that the lock holds in any group."""
        names = set()
        for target in self.targets:
            with contextlib.suppress(FetchError):
                names |= {ref.name for ref in self._locked(target).files}
        return names

    def _is_unmet(self, name: str, install_set: InstallSet, admits: Callable[[PackageRef], bool]) -> bool:
        """Whether a spec asks for a change of the lock. For a package that the lock holds, it is only a bound."""
        held = [ref for ref in (*install_set.named, *install_set.dependencies) if ref.name == name]
        return not any(map(admits, held)) if held else name not in self._locked_names

    def _own_requirements(self, given: Sequence[Source], install_set: InstallSet, kind: PackageKind) -> list[str]:
        """Return what the files that are given beside the project require, with --deps."""
        if not self._request.deps or not given:
            return []
        layout = self._layout(install_set)
        placed = (package for source in given if source.ref.kind is kind for package in source.placed(layout))
        return [spec for package in placed for spec in package.requires]

    def _layout(self, install_set: InstallSet) -> Layout:
        return layout_of(install_set.target, self._reader.open_all([*install_set.named, *install_set.dependencies]))

    def _with_conda(self, install_set: InstallSet, given: Sequence[Source]) -> InstallSet:
        terms = install_set.terms
        held = [ref for ref in install_set.dependencies if ref.kind is PackageKind.CONDA]
        wanted = self._own_requirements(given, install_set, PackageKind.CONDA)
        if self._lock:
            wanted = [spec for spec in (*self._request.conda, *wanted) if self._is_conda_unmet(spec, install_set)]
        else:
            wanted += terms.conda
        if not wanted:
            return install_set
        from libclash.installs.resolve import conda  # Slow to import.

        has_wheels = any(ref.kind is PackageKind.PIP for ref in (*install_set.named, *install_set.dependencies))
        if terms.pip or has_wheels or self._request.needs_python:
            wanted.append("python")
        target = install_set.target
        preferred = conda.records_for(
            {(ref.name, ref.version, ref.build) for ref in held}, terms.channels, target.platform
        )
        is_fixed = bool(self._request.pythons or self._lock or any(source.only_python for source in given))
        present = {source.name for source in given}
        specs = [spec for spec in (*wanted, *(ref.name for ref in held)) if conda_specs.name_in(spec) not in present]
        solution = conda.solve_with_python(specs, terms, Group(target, tuple(given), is_fixed), preferred)
        refs = [ref for ref in solution.refs if ref.name not in present]
        wheels = [ref for ref in install_set.dependencies if ref not in held]
        return replace(install_set, target=solution.target, dependencies=(*refs, *wheels))

    def _is_conda_unmet(self, spec: str, install_set: InstallSet) -> bool:
        name = conda_specs.name_in(spec)
        if name.startswith("__"):
            return False
        return self._is_unmet(name, install_set, lambda ref: conda_specs.admits(spec, ref.version, ref.build))

    def _is_pip_unmet(self, spec: str, install_set: InstallSet) -> bool:
        return self._is_unmet(pip.spec_name(spec), install_set, lambda ref: _admits(spec, ref.version))

    def _with_pip(self, install_set: InstallSet, given: Sequence[Source]) -> InstallSet:
        terms = install_set.terms
        asked = set(map(pip.spec_name, self._request.pip))
        wanted = self._own_requirements(given, install_set, PackageKind.PIP)
        if self._lock:
            wanted += [spec for spec in terms.pip if pip.spec_name(spec) in asked]
            wanted = [spec for spec in wanted if self._is_pip_unmet(spec, install_set)]
        else:
            wanted += terms.pip
        if not wanted:
            return install_set
        packages = sets.packages_of(install_set, self._reader)
        versions = {name: version for package in packages for name, version in package.distributions.items()}
        # As with pip, what is there already stays if it meets the requirement.
        outdated = {pip.spec_name(spec) for spec in wanted if not _admits(spec, versions.get(pip.spec_name(spec)))} - {
            source.name for source in given
        }
        present = (versions.keys() - outdated) | terms.unbuilt
        refs, skipped = pip.resolve(wanted, present, install_set.target, terms, named=asked)
        kept = [ref for ref in install_set.dependencies if ref.kind is PackageKind.CONDA or ref.name not in outdated]
        return replace(install_set, dependencies=(*kept, *refs), skipped=tuple(skipped))

    def _with_named(self, install_set: InstallSet) -> InstallSet:
        """Judge every wheel, as in an installed environment. Of conda's packages, judge those that were asked for."""
        asked = set(map(conda_specs.name_in, install_set.terms.conda))
        has_conda = any(ref.kind is PackageKind.CONDA for ref in install_set.dependencies)
        if has_conda and not self._project.manifest:
            asked |= _likely_asked_for(sets.packages_of(install_set, self._reader))
        asked -= conda_forge.INTERPRETERS
        named = [ref for ref in install_set.dependencies if ref.kind is PackageKind.PIP or ref.name in asked]
        others = [ref for ref in install_set.dependencies if ref not in named]
        return replace(install_set, named=(*install_set.named, *named), dependencies=tuple(others))

    def _skipped(self, needs: Needs, locked: Locked, target: Target) -> Iterator[Skipped]:
        file = self._project.file
        for entry in locked.unbuilt if self._lock else needs.unbuilt:
            if applies(entry.marker, target):
                yield entry.skipped
        if self._project.unread_manifest:
            yield Skipped(f"what was asked for when {file.path} was made", self._project.unread_manifest)
        for name in () if self._request.platforms else file.unknown_platforms:
            yield Skipped(f"the platform {name}", "libclash has no model of its loader")
        for source in self._sources:
            if not any(_suits(source, other) for other in self.targets):
                yield Skipped(str(source.path), groups.what_it_is_for(source))


def _suits(source: Source, target: Target) -> bool:
    return source.suits_platform(target.platform) and source.suits_python(target.python)


def _without_marker(requirement: Requirement) -> str:
    plain = copy.copy(requirement)
    plain.marker = None
    return str(plain)


def _admits(spec: str, version: str | None) -> bool:
    requirement = Requirement(spec)
    return version is not None and not requirement.url and requirement.specifier.contains(version, prereleases=True)


def _likely_asked_for(packages: Sequence[Package]) -> set[str]:
    """A lock alone does not say. Take what nothing else requires, and what Python can import."""
    required = {name for package in packages for name in package.requirement_names}
    return {
        package.name
        for package in packages
        if package.is_conda and (canonicalize_name(package.name) not in required or package.distributions)
    }
