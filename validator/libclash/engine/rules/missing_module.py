"""A package imports a module, or searches for a library, that neither it nor the set holds."""

from collections.abc import Iterator

from libclash.engine.imports import hollow
from libclash.engine.imports.lacks import Lack, Missing
from libclash.engine.rules import gaps
from libclash.engine.rules.gaps import Gap
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.model.results import Severity
from libclash.packages.sources.package import Form, Package

RULE = "missing-module"
_LACKS = (Lack.MODULE, Lack.INIT_FUNCTION, Lack.LIBRARY, Lack.REQUIREMENT)
_INSTALL_IT = "Have the build install the native code into the package, and fail if compiling it fails."


def run(scene: Scene) -> Iterator[Judgement]:
    found = gaps.of(scene, _LACKS)
    for gap in found:
        yield _judge(scene, gap)
    explained = {gap.package for gap in found if gap.lack is not Lack.REQUIREMENT}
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
    opener = hollow.module_wanting_a_library(package, scene.modules.usage)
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


def _judge(scene: Scene, gap: Gap) -> Judgement:
    return gap.judge(
        scene,
        RULE,
        [gap.package.name, gap.lack.name.lower().replace("_", "-")],
        summary=_summary(gap.package, gap.lack, listing(gap.missing)),
        details=[_detail(scene, missing) for missing in gap.missing.values()],
        remedy=_remedy(gap.package, gap.first),
        condition="unless something else installs it",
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
