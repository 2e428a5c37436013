"""A wheel's std::mutex needs a newer msvcp140.dll than many Windows machines have."""

from collections.abc import Iterator

from libclash.engine.rules import impact as impacts
from libclash.engine.rules.defects import is_reached
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.knowledge import systems
from libclash.model.platforms import OS, dotted
from libclash.model.results import Severity
from libclash.packages.binaries.model import Binary
from libclash.packages.sources.package import Form, Package

RULE = "msvc-runtime"


def needs_new_mutex(binary: Binary, library: str) -> bool:
    """Whether a file locks a mutex that the compiler has set up, which an older runtime takes for a null pointer.

    With _DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR a new compiler leaves that to the runtime, as the old ones did.
    """
    if (binary.linker_version or ()) < systems.MSVC_MUTEX_CHANGE:
        return False
    used = {name for each in binary.dependencies if each.name.lower() == library.lower() for name in each.symbols}
    return systems.MSVC_MUTEX_LOCK in used and systems.MSVC_MUTEX_SETUP not in used


def run(scene: Scene) -> Iterator[Judgement]:
    """An older copy in another package is `shadowed-library`'s matter."""
    if scene.system.platform.os is not OS.WINDOWS:
        return
    leaning: dict[str, Binary] = {}
    for process in scene.processes:
        for link in process.links:
            user = link.requester
            is_the_machines = link.image and not link.image.inside and not link.displaced
            if is_the_machines and user and user.inside and user.binary and _leans_on_it(user.binary, link.request):
                leaning[user.path] = user.binary
    for package, binaries in scene.by_owner(leaning):
        if package.judged and not package.is_conda:
            yield _judge(scene, package, list(binaries))


def _leans_on_it(binary: Binary, library: str) -> bool:
    return bool(systems.WINDOWS_CXX_RUNTIME.fullmatch(library.lower())) and needs_new_mutex(binary, library)


def _judge(scene: Scene, package: Package, files: list[str]) -> Judgement:
    """A conda package gets its runtime from the channel."""
    is_exposed = package.form is Form.WHEEL and is_reached(scene, files)
    impact = impacts.of_files(scene, files)
    version = dotted(systems.MSVC_MUTEX_CHANGE)
    return scene.judge(
        RULE,
        Severity.WARNING if is_exposed else Severity.NOTE,
        [package.name],
        message=f"{package} crashes on machines whose msvcp140.dll is older than {version}, and brings none.\n"
        f"{listing(map(scene.prefix.short, files), 3)} was built by MSVC {version} or later, and its first lock of a "
        "std::mutex is then an access violation.",
        remedy="Define _DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR, or bundle the runtime with delvewheel.",
        for_users="Install the latest Visual C++ Redistributable.",
        is_about_other_machines=True,
        files=files,
        location=impact.location,
    )
