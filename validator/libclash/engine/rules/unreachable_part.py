"""A library opens its parts by name at its first use, and the loader would not find them."""

from collections.abc import Iterator

from libclash.engine.loaders.process import Image, Phase, Process
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.knowledge import cuda
from libclash.model.results import Severity, Verdict
from libclash.support import paths

RULE = "unreachable-part"


def run(scene: Scene) -> Iterator[Judgement]:
    lacking: dict[str, list[tuple[Process, Image, list[str]]]] = {}
    for process in scene.processes:
        for image in (*process.images, *process.dropped):
            names = [
                name for name in image.unreachable_parts if not any(other.name == name for other in process.images)
            ]
            if names:
                lacking.setdefault(image.path, []).append((process, image, names))
    for path, found in lacking.items():
        if scene.prefix.owners[path].judged or any(process.imports for process, _, _ in found):
            yield _judge(scene, found)


def _judge(scene: Scene, found: list[tuple[Process, Image, list[str]]]) -> Judgement:
    """Only work on a GPU calls the library. Another copy of its parts in the set shows that such work is meant."""
    _, front, names = found[0]
    prefix = scene.prefix
    known = cuda.front_library(front.binary.name if front.binary else None)
    assert known
    package = prefix.owners[front.path]
    copies = [path for path in prefix.owners if paths.base_name(path) == names[0]]
    other_fronts = [
        path
        for path, owner in prefix.owners.items()
        if owner is not package and known.soname.fullmatch(paths.base_name(path))
    ]
    lines = [
        f"The {known.title} in {package} opens {listing(names, 2)} by name, which the loader does not find.",
        f"It is loaded by {scene.chain(front)}. The import works, but the first call into {known.title} fails.",
    ]
    remedy = f"Install the {known.title} that has {names[0]}, and put its folder on LD_LIBRARY_PATH."
    if copies:
        lines.append(f"It is there as {prefix.describe(copies[0])}, outside the search path.")
        remedy = f"Put the environment's {paths.parent(copies[0])} on LD_LIBRARY_PATH."
    elif other_fronts:
        lines.append(f"{prefix.owners[other_fronts[0]]} has another generation of {known.title}.")
        remedy = f"Choose a release of {package.name} for that generation. Or: {remedy}"
    machine = scene.request.machine
    is_for_gpu = bool(copies or other_fronts or machine.gpus or machine.cuda)
    orders = [process.imports for process, image, _ in found if image.cause.phase is not Phase.PROBE]
    return scene.judge(
        RULE,
        Severity.WARNING if is_for_gpu else Severity.NOTE,
        [package.name, known.title.lower()],
        message="\n".join(lines),
        remedy=remedy if is_for_gpu else f"Nothing, unless you use a GPU. Then: {remedy}",
        files=[front.path, *copies[:1]],
        effects=dict.fromkeys(orders, Verdict.RISK) if is_for_gpu else {},
        location=front.cause.location,
    )
