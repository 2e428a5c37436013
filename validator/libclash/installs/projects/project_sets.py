"""A request with project files -> its sets. A manifest is solved, and a lock is taken as it is."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from libclash.installs.projects import kinds
from libclash.installs.projects.model import Lock, Needs
from libclash.installs.projects.project import Project, read_projects
from libclash.installs.projects.project_terms import terms_of
from libclash.installs.resolve import credentials, groups, pip, sets
from libclash.installs.resolve.groups import Group
from libclash.installs.resolve.locked import Locked, applies
from libclash.installs.resolve.reader import PackageReader
from libclash.installs.resolve.solving import Change, conda_then_pip, packages_of, spec_name, with_judged
from libclash.knowledge import conda_forge
from libclash.model import conda_specs
from libclash.model.install_set import InstallSet, PackageKind, PackageRef, Target
from libclash.model.request import Request
from libclash.model.results import OtherChoice, Skipped
from libclash.model.terms import Tool
from libclash.packages.sources import holders
from libclash.packages.sources.package import Package, Source
from libclash.support.errors import FetchError, UnsolvableError, UsageError


def pending_sets(request: Request, reader: PackageReader) -> list[sets.PendingSet]:
    """Each project is judged on its own, together with the package files and the specs that are given beside it."""
    paths = kinds.project_files(request)
    others = (path for path in holders.expand(request.targets) if not kinds.project_file(path, request))
    sources = [reader.open_path(path) for path in others]
    if request.building or any(source.is_environment for source in sources):
        raise UsageError(f"{paths[0]} describes an environment of its own. Judge the installed one in another run.")
    pending = []
    for project in read_projects(paths, request):
        pending += _Assembler(project, request, sources, reader).pending()
    return pending


class _Assembler:
    def __init__(self, project: Project, request: Request, sources: Sequence[Source], reader: PackageReader) -> None:
        self._project = project
        self._request = request
        self._sources = sources
        self._reader = reader
        self._lock = project.file if isinstance(project.file, Lock) else None
        pythons = tuple(dict.fromkeys(filter(None, (source.only_python for source in sources))))
        self._targets = project.targets(replace(request, pythons=request.pythons or pythons))
        self._locked = functools.cache(self._read_lock)
        self._solved = functools.cache(self._solve)

    def pending(self) -> list[sets.PendingSet]:
        unfit = self._unfit_targets()
        why = f"the versions that {self._project.file.path} pins cannot be installed there"
        left_out = tuple(Skipped(f"the packages for {target.group}", why) for target in unfit)

        def solve(target: Target) -> InstallSet:
            install_set = self._solved(target)
            return replace(install_set, skipped=(*install_set.skipped, *left_out))

        return [sets.PendingSet(each, functools.partial(solve, each)) for each in self._targets if each not in unfit]

    def _unfit_targets(self) -> list[Target]:
        """A frozen file is for the machine that it was made on. That it fails on a platform we guessed is no fault."""
        if not self._project.file.is_frozen or self._request.platforms:
            return []
        unfit = []
        for target in self._targets:
            try:
                self._solved(target)
            except UnsolvableError:
                unfit.append(target)
            except FetchError:
                return []
        return [] if len(unfit) == len(self._targets) else unfit

    def _read_lock(self, target: Target) -> Locked:
        return self._lock.locked(target) if self._lock else Locked()

    def _solve(self, target: Target) -> InstallSet:
        project = self._project
        if project.without_lock:
            with contextlib.suppress(UnsolvableError):
                install_set, stale = self._solve_as_it_is(target)
                if not stale:
                    return install_set
            return _Assembler(project.without_lock, self._request, self._sources, self._reader)._solve(target)
        install_set, stale = self._solve_as_it_is(target)
        return replace(install_set, skipped=(*install_set.skipped, *stale))

    def _solve_as_it_is(self, target: Target) -> tuple[InstallSet, list[Skipped]]:
        """Return the set, and the requirements of the manifest that the lock does not satisfy."""
        project, request = self._project, self._request
        if not project.admits(target.python):
            needed = f"{project.file.path} needs Python {project.file.requires_python}"
            raise UnsolvableError(f"{needed}, not {target.python}. --python chooses another.")
        if not project.is_for(target):
            raise UnsolvableError(f"{project.file.path} is limited to other environments than {target.group}")
        locked = self._locked(target)
        needs = project.manifest.needs(target.platform) if project.manifest else Needs()
        given = [source for source in self._sources if _suits(source, target)]
        replaced = {source.name for source in given}
        named = tuple(source.ref for source in given)
        refs = tuple(ref for ref in locked.files if ref.name not in replaced)
        install_set = InstallSet(target, named, refs, terms=terms_of(project, request, needs, locked, target))
        credentials.remember_settings(install_set.terms.indexes)
        stale = list(self._stale(needs, locked, install_set, replaced))
        pins = None
        if needs.solved_with and not self._lock:
            pins = self._installed(install_set, needs.solved_with, locked, given, None)
        install_set = self._installed(install_set, needs, locked, given, pins)
        skipped = dict.fromkeys([*self._skipped(needs, locked, install_set.target), *install_set.skipped])
        return self._with_named(replace(install_set, skipped=tuple(skipped))), stale

    def _installed(
        self, base: InstallSet, needs: Needs, locked: Locked, given: Sequence[Source], pins: InstallSet | None
    ) -> InstallSet:
        """Run conda's part and then pip's. conda decides the Python, which markers may ask for."""
        for part in (self._conda_change, self._pip_change):
            terms = terms_of(self._project, self._request, needs, locked, base.target)
            held = [ref for ref in pins.dependencies if ref.name not in terms.unmovable] if pins else []
            pinned = replace(
                terms,
                conda_constraints=[*terms.conda_constraints, *_pins(held, PackageKind.CONDA)],
                pip_constraints=[*terms.pip_constraints, *_pins(held, PackageKind.PIP)],
            )
            base = replace(base, terms=pinned)
            base = conda_then_pip(base, part(base, given), self._reader)
            base = replace(base, terms=replace(terms, unbuilt=base.terms.unbuilt))
        return base

    def _own_requirements(self, base: InstallSet, given: Sequence[Source], *, of_conda: bool) -> list[str]:
        """Return what the files that are given beside the project require, with --deps."""
        if not self._request.deps or not given:
            return []
        packages = packages_of(replace(base, dependencies=()), self._reader)
        return [spec for package in packages if package.is_conda == of_conda for spec in package.requires]

    def _conda_change(self, base: InstallSet, given: Sequence[Source]) -> Change:
        request, terms = self._request, base.terms
        specs = self._own_requirements(base, given, of_conda=True)
        if self._lock:
            specs = [spec for spec in (*request.conda, *specs) if self._changes_the_lock(spec, base, PackageKind.CONDA)]
        else:
            specs += terms.conda
        has_wheels = any(ref.kind is PackageKind.PIP for ref in (*base.named, *base.dependencies))
        if specs and (terms.pip or has_wheels or request.needs_python):
            specs.append("python")
        is_fixed = bool(request.pythons or self._lock or any(source.only_python for source in given))
        group = Group(base.target, tuple(given), is_fixed)
        return Change(specs, (), {source.name for source in given}, None if self._lock else (), group)

    def _pip_change(self, base: InstallSet, given: Sequence[Source]) -> Change:
        terms = base.terms
        asked = set(map(pip.spec_name, self._request.pip))
        specs = self._own_requirements(base, given, of_conda=False)
        fixed = {source.name for source in given}
        if self._lock:
            specs += [spec for spec in terms.pip if pip.spec_name(spec) in asked]
            return Change((), [spec for spec in specs if self._changes_the_lock(spec, base, PackageKind.PIP)], fixed)
        # conda runs `pip install -U`. pixi takes no wheel of what conda has.
        upgraded = set(map(pip.spec_name, terms.pip)) if terms.tool is Tool.CONDA else asked
        return Change((), [*specs, *terms.pip], fixed, upgraded)

    @functools.cached_property
    def _locked_names(self) -> set[str]:
        """The packages that the lock holds in any group."""
        names = set()
        for target in self._targets:
            with contextlib.suppress(FetchError):
                names |= {ref.name for ref in self._locked(target).files}
        return names

    def _changes_the_lock(self, spec: str, install_set: InstallSet, kind: PackageKind) -> bool:
        """For a package that the lock holds on some platform, a spec is only a bound."""
        name = spec_name(kind, spec)
        held = [ref for ref in (*install_set.named, *install_set.dependencies) if ref.name == name]
        if not held:
            return name not in self._locked_names and not name.startswith("__")
        if kind is PackageKind.CONDA:
            return not any(conda_specs.admits(spec, ref.version, ref.build) for ref in held)
        return not any(_admits(Requirement(spec), ref.version) for ref in held)

    def _stale(self, needs: Needs, locked: Locked, base: InstallSet, replaced: set[str]) -> Iterator[Skipped]:
        """Yield what the manifest asks for and the lock beside it does not hold."""
        if not self._lock or self._lock.is_made_here or not self._project.manifest:
            return
        why = f"{self._lock.path} does not satisfy {self._project.manifest.path}. Lock it again"
        overridden = set(map(pip.spec_name, needs.overrides))
        excused = {*replaced, *overridden, needs.own_name, *(entry.name for entry in locked.unbuilt)}
        builds = {ref.name: ref for ref in locked.files if ref.kind is PackageKind.CONDA}
        for need in needs.conda:
            ref = builds.get(need.name)
            is_met = ref and conda_specs.admits(need.spec, ref.version, ref.build)
            if not is_met and need.name not in excused and not need.name.startswith("__"):
                yield Skipped(f"the requirement {need.spec}", why)
        wanted = [
            need for need in needs.pip if need.name not in excused and applies(need.requirement.marker, base.target)
        ]
        brought = [each for need in wanted for each in self._lock.brought_by_extras(need, base.target)]
        wanted += [need for need in brought if need.name not in excused]
        versions: dict[str, str] = {
            canonicalize_name(ref.name): ref.version for ref in (*builds.values(), *locked.files)
        }
        if builds and any(need.name not in versions for need in wanted):
            packages = packages_of(sets.fetched(base, self._reader), self._reader)
            versions.update((name, each) for package in packages for name, each in package.distributions.items())
        for name, requirement in ((need.name, need.requirement) for need in wanted):
            if name not in versions or not requirement.specifier.contains(versions[name], prereleases=True):
                yield Skipped(f"the requirement {name}{requirement.specifier}", why)
        for entry in needs.unbuilt:
            if entry.is_package and entry.name not in {*excused, *versions} and applies(entry.marker, base.target):
                yield entry.skipped(base.target)

    def _with_named(self, install_set: InstallSet) -> InstallSet:
        """Judge every wheel, as in an installed environment. Of conda's packages, judge those that were asked for."""
        asked = set(map(conda_specs.name_in, install_set.terms.conda))
        has_conda = any(ref.kind is PackageKind.CONDA for ref in install_set.dependencies)
        if has_conda and not self._project.manifest:
            install_set = sets.fetched(install_set, self._reader)
            asked |= _likely_asked_for(packages_of(install_set, self._reader))
        elif has_conda and install_set.terms.tool is Tool.PIXI:
            asked |= set(map(pip.spec_name, install_set.terms.pip))
        asked -= conda_forge.INTERPRETERS
        refs = install_set.dependencies
        return with_judged(install_set, [ref for ref in refs if ref.kind is PackageKind.PIP or ref.name in asked])

    def _outdated(self, needs: Needs, target: Target) -> Iterator[Skipped]:
        """pixi brings its lock up to date before it installs, and keeps the locked versions where it can."""
        manifest = self._project.manifest
        if not manifest or manifest.tool is not Tool.PIXI:
            return
        path = manifest.path.with_name(manifest.lock_name)
        reasons = []
        if self._lock and self._lock.path == path:
            reasons = self._lock.outdated(needs, target)
        elif not self._lock and path.is_file():
            reasons = ["the packages were solved without it, where pixi keeps the locked versions that still fit"]
        for reason in reasons:
            why = f"{path} is out of date: {reason}. Run `pixi lock`"
            yield OtherChoice(f"the versions that pixi would lock for {manifest.path}", why)

    def _skipped(self, needs: Needs, locked: Locked, target: Target) -> Iterator[Skipped]:
        file = self._project.file
        unbuilt = [
            entry for entry in needs.unbuilt if not self._lock or (self._lock.is_made_here and not entry.is_package)
        ]
        for entry in (*locked.unbuilt, *unbuilt):
            if applies(entry.marker, target):
                yield entry.skipped(target)
        yield from locked.unchecked
        yield from self._outdated(needs, target)
        if not self._lock or self._lock.is_made_here:
            yield from needs.unchecked
            if (other_lock := file.path.with_name("pdm.lock")).is_file() and file.path.name == "pyproject.toml":
                yield Skipped(f"the versions in {other_lock}", f"export them: `{kinds.EXPORT_COMMANDS['pdm.lock']}`")
        if self._project.unread_manifest:
            yield Skipped(f"what was asked for when {file.path} was made", self._project.unread_manifest)
        for name in () if self._request.platforms else file.unknown_platforms:
            yield Skipped(f"the platform {name}", "libclash has no model of its loader")
        for source in self._sources:
            if not any(_suits(source, other) for other in self._targets):
                yield Skipped(str(source.path), groups.what_it_is_for(source))


def _suits(source: Source, target: Target) -> bool:
    return source.suits_platform(target.platform) and source.suits_python(target.python)


def _admits(requirement: Requirement, version: str) -> bool:
    return not requirement.url and requirement.specifier.contains(version, prereleases=True)


def _pins(refs: Sequence[PackageRef], kind: PackageKind) -> list[str]:
    return [f"{ref.name} =={ref.version} {ref.build}".strip() for ref in refs if ref.kind is kind]


def _likely_asked_for(packages: Sequence[Package]) -> set[str]:
    """A lock alone does not say. Take what nothing else requires, and what Python can import."""
    required = {name for package in packages for name in package.requirement_names}
    return {
        package.name
        for package in packages
        if package.is_conda and (canonicalize_name(package.name) not in required or package.distributions)
    }
