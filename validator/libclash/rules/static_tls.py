"""Initial-exec thread-local storage in libraries that are opened at run time."""

from collections.abc import Iterator

from libclash.knowledge.systems import STATIC_TLS_RESERVE
from libclash.loaders.process import Image, Phase, Process
from libclash.results import Severity
from libclash.rules.defects import judge_files
from libclash.rules.scene import Judgement, Scene, listing, spell

RULE = "static-tls"
_REMEDY = "Compile with -ftls-model=global-dynamic; for a bundled allocator, turn its initial-exec TLS off."


def run(scene: Scene) -> Iterator[Judgement]:
    if not scene.system.platform.musl:
        return _over_the_reserve(scene)
    return judge_files(
        scene,
        RULE,
        has_defect=lambda _, binary: bool(binary.static_tls) and binary.is_library,
        is_refused=lambda _, __: True,
        otherwise=Severity.ERROR,
        summary="uses initial-exec thread-local storage",
        why="musl refuses that in a library that is opened at run time.",
        remedy=_REMEDY,
        mendable=False,
    )


def _size(image: Image) -> int:
    return image.binary.static_tls if image.binary else 0


def _over_the_reserve(scene: Scene) -> Iterator[Judgement]:
    """One finding for each largest user. A program's own libraries need no reserve."""
    worst: dict[str, tuple[Process, list[Image]]] = {}
    for process in sorted(scene.processes, key=lambda process: len(process.imports)):
        if process.images[0].cause.phase is Phase.START:
            opened = (image for image in process.images if image.cause.phase is not Phase.START and _size(image))
            users = sorted(opened, key=_size, reverse=True)
            if sum(map(_size, users)) > STATIC_TLS_RESERVE and any(image.inside for image in users):
                worst.setdefault(users[0].path, (process, users))
    for largest, (process, users) in worst.items():
        sizes = listing(f"{scene.prefix.describe(image.path)}: {_size(image):,}" for image in users)
        yield scene.judge(
            RULE,
            Severity.WARNING,
            [scene.owner_name(largest)],
            message=f"{spell(process.imports)} takes {sum(map(_size, users)):,} bytes of static thread-local storage, "
            f'and glibc reserves about {STATIC_TLS_RESERVE:,}.\nA load may fail with "cannot allocate memory in static '
            f'TLS block". Bytes used by {sizes}.',
            remedy=_REMEDY,
            files=[image.path for image in users],
        )
