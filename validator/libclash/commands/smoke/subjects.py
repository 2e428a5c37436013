"""A request -> the environments that this machine can run, made, with the predictions for them."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from libclash.commands.smoke import machines, matrix, modules
from libclash.engine.analysis import Analysis, require_modules
from libclash.engine.assembly import Assembly
from libclash.engine.prediction import predict
from libclash.engine.session import Session
from libclash.installs.envs import emulators, install, make
from libclash.installs.projects import kinds
from libclash.installs.resolve.sets import PendingSet
from libclash.model.install_set import Target
from libclash.model.platforms import OS, Platform, dotted, host_os_version, host_platform
from libclash.model.pythons import host_python
from libclash.model.request import Imports, Request
from libclash.model.results import ForeignRuns, Skipped, UnjudgedGroup, Verdict
from libclash.packages.sources.conda import CondaPackage
from libclash.packages.sources.environment import Environment
from libclash.packages.sources.wheel import Wheel
from libclash.support.errors import FetchError, LibclashError

_ONLY_PACKAGES = "only wheels, conda packages, environments and folders of modules can be run"


@dataclass(frozen=True, eq=False)
class SmokeSubject:
    name: str
    environment: make.Installed
    analysis: Analysis
    has_common_orders: bool = False
    """Its orders were named for it by those of other environments, and not by the user."""
    only: str | None = None
    """The one named package to run."""

    @property
    def orders_given(self) -> bool:
        return bool(self.analysis.scene.request.orders) and not self.has_common_orders

    @property
    def group(self) -> str:
        return self.analysis.assembly.layout.group

    @property
    def emulator(self) -> str | None:
        return self.environment.launcher.emulator

    @functools.cached_property
    def surfaces(self) -> list[modules.Surface]:
        return [each for each in modules.surfaces(self.analysis.scene) if self.only in (None, each.package.name)]

    def predictions(self) -> dict[Imports, Verdict]:
        orders = (process for process in self.analysis.orders if process.imports)
        return {process.imports: predict(self.analysis, process).verdict for process in orders}


@dataclass
class Subjects:
    ready: list[SmokeSubject] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    broken: bool = False
    """An environment of the matrix could not be solved or installed."""


def prepare(request: Request, session: Session, *, emulate: bool = False) -> Subjects:
    subjects = Subjects()
    rows = matrix.expand(request, session.settings.smoke)
    names: list[str] = []
    analyses: list[Analysis] = []
    for name, row in (rows or {"": request}).items():
        try:
            assemblies = _Choice(name, session, subjects.skipped, emulate).all_runnable(replace(row, needs_python=True))
        except FetchError as error:
            if not rows:
                raise
            _give_up(name, error, subjects)
            continue
        names += _names(name, assemblies)
        analyses += [session.judge(assembly.install_set, row) for assembly in assemblies]
    require_modules(analyses)
    for name, analysis in zip(names, _with_common_orders(analyses, session), strict=True):
        assembly = analysis.assembly
        try:
            environment = make.make(assembly.layout, (*assembly.dependencies, *assembly.named))
            environment = machines.launched(environment, analysis, subjects.skipped, emulate=emulate)
        except FetchError as error:
            if len(analyses) == 1 and not rows:
                raise
            _give_up(name, error, subjects)
            continue
        emulator = environment.launcher.emulator
        title = f"{name} under {emulator}" if emulator else name
        subjects.ready.append(SmokeSubject(title, environment, analysis, has_common_orders=not request.orders))
        subjects.skipped += assembly.skipped
        for order, module in analysis.absent.items():
            subjects.skipped.append(
                Skipped(f"`import {', '.join(order)}` in {name}", f"nothing there provides {module}")
            )
    return subjects


def complete(request: Request) -> Request:
    """Return the request with all that its packages need to run."""
    return replace(request, needs_python=True, deps=request.deps or not matrix.names_a_prefix(request))


def _give_up(name: str, error: LibclashError, subjects: Subjects) -> None:
    subjects.skipped.append(Skipped(f"the environment {name}", str(error)))
    subjects.broken = True


def _with_common_orders(analyses: list[Analysis], session: Session) -> Iterator[Analysis]:
    """An order that `check` picks in one environment is run in all that have its modules, so that they compare."""
    picked = dict.fromkeys(process.imports for analysis in analyses for process in analysis.orders if process.imports)
    for analysis in analyses:
        possible = tuple(order for order in picked if all(map(analysis.scene.modules.finder.find, order)))
        if analysis.scene.request.orders or set(possible) <= {process.imports for process in analysis.orders}:
            yield analysis
        else:
            yield session.judge(analysis.assembly.install_set, replace(analysis.scene.request, orders=possible))


@dataclass(frozen=True)
class _Choice:
    """Chooses the sets of one row of the matrix that can run here, and says why of the others."""

    row: str
    session: Session
    skipped: list[Skipped]
    emulate: bool

    def all_runnable(self, request: Request) -> list[Assembly]:
        """A group that cannot be solved or fetched does not stop the others."""
        attempts: list[tuple[str, Callable[[], list[Assembly]]]] = []
        if kinds.project_files(request):
            for pending in self.session.pending_sets(request):
                if self._can_run(pending.target.platform, pending.target.group):
                    attempts.append((pending.target.group, functools.partial(self._of_project, pending)))
        else:
            for single in request.each():
                group = Target(single.platform or host_platform(), single.python or host_python()).group
                attempts.append((group, functools.partial(self._runnable, single)))
        assemblies = []
        for group, attempt in attempts:
            try:
                assemblies += attempt()
            except FetchError as error:
                if len(attempts) == 1:
                    raise
                self.skipped.append(UnjudgedGroup(self._title(group), str(error), group))
        return assemblies

    def _title(self, group: object) -> str:
        return f"the environment {self.row} ({group})" if self.row else f"the runs for {group}"

    def _can_run(self, platform: Platform, group: object) -> bool:
        why = emulators.obstacle(platform, emulate=self.emulate)
        if why:
            self.skipped.append(ForeignRuns(self._title(group), why, str(platform)))
        return why is None

    def _of_project(self, pending: PendingSet) -> list[Assembly]:
        return [self.session.assemble(pending.solve())]

    def _runnable(self, request: Request) -> list[Assembly]:
        """The targets are looked at first, so that nothing is fetched for those that cannot run."""
        if request.platform and not self._can_run(request.platform, request.platform):
            return []
        if (request.pip or request.conda) and not (request.targets or request.building):
            return _assemblies(request, self.session)
        local = replace(request, pip=(), conda=(), deps=False)
        assemblies = _assemblies(local.only(None, None) if self.row else local, self.session)
        usable = list(filter(self._is_usable, assemblies))
        if not usable or (usable[0].layout.root and request == local):
            return usable
        sources = [source for assembly in usable for source in assembly.named if make.is_usable(source)]
        if self.row and request.python and not any(source.suits_python(request.python) for source in sources):
            self.skipped.append(Skipped(self._title(request.python.label), "no target is built for this Python"))
            return []
        platforms = dict.fromkeys(assembly.layout.platform for assembly in usable)
        runnable = []
        for platform in request.platforms or platforms:
            targets = tuple(dict.fromkeys(source.path for source in sources if source.suits_platform(platform)))
            single = replace(request, targets=targets, platforms=(platform,))
            runnable += _with_requirements(single, self.session, self.skipped) if targets else []
        return runnable

    def _is_usable(self, assembly: Assembly) -> bool:
        layout = assembly.layout
        if not self._can_run(layout.platform, layout.group):
            return False
        why = obstacle(assembly, emulate=self.emulate)
        if why:
            self.skipped.append(Skipped(self._title(layout.group), why))
        else:
            self.skipped.extend(
                Skipped(str(each.path), _ONLY_PACKAGES) for each in assembly.named if not make.is_usable(each)
            )
        return why is None


def _with_requirements(request: Request, session: Session, skipped: list[Skipped]) -> list[Assembly]:
    """A new environment gets the requirements of its packages even without --deps, if they can be had."""
    if request.deps or matrix.names_a_prefix(request):
        return _assemblies(request, session)
    try:
        return _assemblies(replace(request, deps=True), session)
    except FetchError as error:
        assemblies = _assemblies(request, session)
        if any(assembly.layout.conda for assembly in assemblies) and not request.conda:
            raise  # Without them there is no Python.
        skipped.append(Skipped("the requirements of the targets", str(error)))
        return assemblies


def _assemblies(request: Request, session: Session) -> list[Assembly]:
    return [session.assemble(install_set) for install_set in session.install_sets(request)]


def obstacle(assembly: Assembly, *, emulate: bool) -> str | None:
    """Return why a set cannot run here, or None."""
    layout = assembly.layout
    foreign = emulators.obstacle(layout.platform, emulate=emulate)
    if foreign:
        return foreign
    version = host_os_version() if layout.platform == host_platform() else None
    for source in assembly.named:
        needed = source.promises.get(layout.platform)
        if isinstance(source, Wheel | CondaPackage) and needed and version and needed[:2] > (*version, 0)[:2]:
            system = "macOS" if layout.platform.os is OS.MACOS else "glibc"
            return f"{source.path.name} needs {system} {dotted(needed)}, and this machine has {dotted(version)}"
    if layout.root and layout.site_packages and not install.interpreter(layout.root):
        return f"{layout.root} has no Python interpreter"
    return None if any(map(make.is_usable, assembly.named)) else _ONLY_PACKAGES


def _names(row: str, assemblies: list[Assembly]) -> list[str]:
    """Return a name for each environment. Where two would be equal, their targets tell them apart."""
    pythons_differ = len({assembly.layout.python for assembly in assemblies}) > 1
    plain_names = [_plain_name(row, assembly, with_python=pythons_differ) for assembly in assemblies]
    targets = [[source.path for source in assembly.named] for assembly in assemblies]
    names = []
    for name, own_targets in zip(plain_names, targets, strict=True):
        if plain_names.count(name) > 1:
            distinctive = [path for path in own_targets if not all(path in others for others in targets)]
            name = f"{name} with {', '.join(map(str, distinctive))}"
        names.append(name)
    return names


def _plain_name(row: str, assembly: Assembly, *, with_python: bool) -> str:
    """Return the name in the matrix, else the path of the prefix, else the platform and Python."""
    if row:
        return f"{row}/{assembly.layout.python.label}" if with_python else row
    prefixes = [source.path for source in assembly.named if isinstance(source, Environment)]
    return str(prefixes[0]) if prefixes else assembly.layout.group
