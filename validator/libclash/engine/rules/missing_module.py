"""A package imports a module, or searches for a library, that it does not hold."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from libclash.engine.imports import hollow, unreached
from libclash.engine.imports.absence import Lack, Missing
from libclash.engine.imports.finder import Module
from libclash.engine.rules.scene import Judgement, Scene, listing, spell
from libclash.model.request import Imports
from libclash.model.results import Severity, Verdict
from libclash.packages.sources.package import Form, Package

RULE = "missing-module"
_MOST_LINES = 8
_INSTALL_IT = "Have the build install the native code into the package, and fail if compiling it fails."


@dataclass
class _Gap:
    """All that one package lacks of one kind."""

    missing: dict[str, Missing] = field(default_factory=dict)
    orders: dict[Imports, None] = field(default_factory=dict)
    """The simulated orders that it stops."""
    other_imports: dict[Imports, None] = field(default_factory=dict)
    severity: Severity = Severity.NOTE

    def raise_to(self, severity: Severity) -> None:
        self.severity = max(self.severity, severity, key=lambda each: each.rank)


def run(scene: Scene) -> Iterator[Judgement]:
    gaps: dict[tuple[Package, Lack], _Gap] = {}

    def gap_of(missing: Missing) -> _Gap:
        gap = gaps.setdefault((scene.prefix.owners[missing.needed_by], missing.lack), _Gap())
        gap.missing.setdefault(missing.name, missing)
        return gap

    for process in scene.processes:
        for missing in process.missing:
            if missing.needed_by in missing.files and scene.prefix.owners[missing.needed_by].form is Form.LOOSE:
                continue  # Nothing says that this loose file is meant to be imported under its name.
            gap = gap_of(missing)
            gap.orders[process.imports] = None
            gap.raise_to(Severity.ERROR)
    simulated = {name for process in scene.processes for name in process.imports}
    for module, missing in unreached.unimportable(scene.modules, simulated):
        gap = gap_of(missing)
        gap.other_imports[(module.name,)] = None
        gap.raise_to(_severity_if_unreached(scene, module, missing))
    for (package, lack), gap in gaps.items():
        yield _judge(scene, package, lack, gap)
    explained = {package for package, lack in gaps if lack is not Lack.REQUIREMENT}
    for package in scene.prefix.packages:
        if package.judged and package not in explained:
            yield from _judge_if_hollow(scene, package)


def _judge_if_hollow(scene: Scene, package: Package) -> Iterator[Judgement]:
    """Judge a platform wheel without native code, in which no import is seen to fail."""
    if hollow.holds_nothing(package):
        yield scene.judge(
            RULE,
            Severity.ERROR,
            [package.name, "everything"],
            message=f"{package} is tagged as holding extension modules, but holds nothing to import.",
            remedy=_INSTALL_IT,
            files=[],
        )
        return
    opener = hollow.module_wanting_a_library(package)
    if opener:
        yield scene.judge(
            RULE,
            Severity.WARNING,
            [package.name, "library"],
            message=f"{package} is tagged for one platform, but holds no native code.\n"
            f"{scene.prefix.short(opener)} opens a library. That works only where the machine has it.",
            remedy=f"{_INSTALL_IT} If the library is meant to be the machine's, tag the wheel py3-none-any.",
            files=[opener],
        )


def _severity_if_unreached(scene: Scene, module: Module, missing: Missing) -> Severity:
    """Weigh a part that the package does not import itself. Many hold one for a back end that was not built."""
    parent, _, last = module.name.rpartition(".")
    was_built = missing.lack is not Lack.LIBRARY and bool(missing.files)
    has_lost_its_extensions = hollow.lacks_extensions(scene.prefix.owners[missing.needed_by])
    if not parent or was_built or has_lost_its_extensions:
        return Severity.ERROR
    if "." in parent or not module.folders:
        return Severity.NOTE
    return Severity.ERROR if scene.modules.offers(parent, last) else Severity.WARNING


def _judge(scene: Scene, package: Package, lack: Lack, gap: _Gap) -> Judgement:
    all_missing = list(gap.missing.values())
    stopped = sorted([*gap.orders, *gap.other_imports], key=len)
    shortest = [order for order in stopped if len(order) == len(stopped[0])]
    lines = [_summary(package, lack, listing(gap.missing))]
    lines += [_detail(scene, missing) for missing in all_missing[:_MOST_LINES]]
    lines.append(f"This stops {listing(map(spell, shortest))}.")
    # Another project's module may well be installed anyway.
    is_certain = lack is not Lack.REQUIREMENT
    held = (path for missing in all_missing for path in missing.files if path in scene.prefix.owners)
    return scene.judge(
        RULE,
        gap.severity if is_certain else Severity.WARNING,
        [package.name, lack.name.lower().replace("_", "-")],
        message="\n".join(lines),
        remedy=_remedy(package, all_missing[0]),
        files=[*(missing.needed_by for missing in all_missing), *held],
        effects=dict.fromkeys(gap.orders, Verdict.FAILS if is_certain else Verdict.UNKNOWN),
        location=all_missing[0].location,
    )


def _summary(package: Package, lack: Lack, names: str) -> str:
    if lack is Lack.INIT_FUNCTION:
        return f"{package} imports {names}, which Python cannot start."
    if lack is Lack.LIBRARY:
        return f"{package} looks for its library {names}, and fails because there is none."
    if lack is Lack.REQUIREMENT and package.form is Form.INSTALLED:
        return f"{package} imports {names}, which is not installed."
    if lack is Lack.REQUIREMENT:
        return f"{package} imports {names}, which neither it nor its requirements provide."
    return f"{package} imports {names}, which it does not hold."


def _detail(scene: Scene, missing: Missing) -> str:
    importer = scene.prefix.short(missing.needed_by)
    files = listing(map(scene.prefix.short, missing.files))
    if missing.lack is Lack.INIT_FUNCTION:
        return f"{files} does not export PyInit_{missing.name.rpartition('.')[2]}."
    if missing.lack is Lack.LIBRARY:
        return f"{importer} looks at {files}."
    if missing.files:
        return f"{importer} imports {missing.name}. There is only {files}, which {scene.prefix.layout.group} ignores."
    return f"{importer} imports {missing.name}."


def _remedy(package: Package, missing: Missing) -> str:
    if missing.lack is Lack.REQUIREMENT and package.form is Form.INSTALLED:
        return "Install the project that provides it."
    if missing.lack is Lack.REQUIREMENT:
        return "Add the project that provides it to the package's requirements."
    if missing.lack is Lack.INIT_FUNCTION:
        return "Give the file and its PyInit_ function the same module name, and export that function."
    if package.form is Form.INSTALLED:
        return f"Reinstall {package.name} for this Python. If that does not help, use another release."
    if missing.lack is Lack.MODULE and missing.files:
        return "Build it with the Python and for the platform that the package is tagged for, in a clean build folder."
    return _INSTALL_IT
