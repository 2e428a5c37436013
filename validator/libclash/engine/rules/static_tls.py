"""Initial-exec thread-local storage in libraries that are opened at run time."""

from collections.abc import Iterator
from typing import NamedTuple

from libclash.engine.loaders import static_tls
from libclash.engine.loaders.process import Image, Phase, Process
from libclash.engine.rules.defects import judge_files
from libclash.engine.rules.scene import Judgement, Scene, listing, spell
from libclash.knowledge.systems import GLIBC_RATIONS_STATIC_TLS, STATIC_TLS_RESERVE
from libclash.model.platforms import OS, dotted
from libclash.model.results import Severity
from libclash.packages.binaries.model import Binary

RULE = "static-tls"
_REMEDY = "Compile with -ftls-model=global-dynamic; for a bundled allocator, turn its initial-exec TLS off."


class _Overflow(NamedTuple):
    process: Process
    demands: dict[Image, int]
    only_with_old_glibc: bool

    @property
    def largest_first(self) -> list[Image]:
        return sorted(self.demands, key=self.demands.__getitem__, reverse=True)

    @property
    def culprit(self) -> Image:
        """The largest user of initial-exec storage: the others could do without the reserve."""
        return next(image for image in self.largest_first if image.binary and image.binary.static_tls)


def run(scene: Scene) -> Iterator[Judgement]:
    if scene.system.platform.musl:
        yield from _on_musl(scene)
    elif scene.system.platform.os is OS.LINUX:
        yield from _on_glibc(scene)


def _on_musl(scene: Scene) -> Iterator[Judgement]:
    def uses_initial_exec(path: str, binary: Binary) -> bool:
        return bool(binary.static_tls) and binary.is_library

    return judge_files(
        scene,
        RULE,
        has_defect=uses_initial_exec,
        is_refused=uses_initial_exec,
        otherwise=Severity.ERROR,
        summary="uses initial-exec thread-local storage",
        why="musl refuses that in a library that is opened at run time.",
        remedy=_REMEDY,
        mendable=False,
    )


def _on_glibc(scene: Scene) -> Iterator[Judgement]:
    """Yield one finding for each culprit's package, with the shortest order in which the reserve runs out."""
    by_package: dict[str, _Overflow] = {}
    for process in sorted(scene.processes, key=lambda process: len(process.imports)):
        overflow = _overflow(scene, process)
        if overflow:
            by_package.setdefault(scene.owner_name(overflow.culprit.path), overflow)
    for package, overflow in by_package.items():
        yield _judge(scene, package, overflow)


def _overflow(scene: Scene, process: Process) -> _Overflow | None:
    if process.images[0].cause.phase is not Phase.START:
        return None  # The process of a program other than Python, which opens nothing here.
    for rationed in (True, False):
        if rationed or _can_run_on_old_glibc(scene, process):
            demands = static_tls.demands(process, rationed=rationed)
            if sum(demands.values()) > STATIC_TLS_RESERVE and any(image.inside for image in demands):
                return _Overflow(process, demands, only_with_old_glibc=not rationed)
    return None


def _can_run_on_old_glibc(scene: Scene, process: Process) -> bool:
    """Whether every package in the process claims to run on a glibc that does not ration the reserve."""
    owners = {scene.prefix.owners[image.path] for image in process.images if image.inside}
    promises = [owner.promises.get(scene.system.platform) or () for owner in owners]
    return () < max(promises, default=()) < GLIBC_RATIONS_STATIC_TLS


def _judge(scene: Scene, package: str, overflow: _Overflow) -> Judgement:
    users = overflow.largest_first
    sizes = listing(f"{scene.prefix.describe(image.path)}: {overflow.demands[image]:,}" for image in users)
    condition = ""
    remedy = _REMEDY
    if overflow.only_with_old_glibc:
        condition = f" Before glibc {dotted(GLIBC_RATIONS_STATIC_TLS)}, TLS descriptors use it up too."
    if any(image.binary and not image.binary.static_tls for image in users):
        remedy += f" Until then, import {package} first, or preload {overflow.culprit.name}."
    return scene.judge(
        RULE,
        Severity.WARNING,
        [package],
        message=f"{spell(overflow.process.imports)} takes {sum(overflow.demands.values()):,} bytes of static "
        f"thread-local storage, and glibc reserves about {STATIC_TLS_RESERVE:,}.{condition}\n"
        f'A load may fail with "cannot allocate memory in static TLS block". Bytes used by {sizes}.',
        remedy=remedy,
        files=[overflow.culprit.path, *(image.path for image in users)],
    )
