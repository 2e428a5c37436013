"""A binary that cannot be parsed."""

from collections.abc import Iterator

from libclash.engine.rules import impact as impacts
from libclash.engine.rules.scene import Judgement, Scene
from libclash.model.results import Severity
from libclash.packages.binaries.model import Native
from libclash.packages.sources.package import Package

RULE = "corrupt-binary"


def run(scene: Scene) -> Iterator[Judgement]:
    problems = _problems(scene)
    by_owner: dict[Package, list[str]] = {}
    for path in problems:
        by_owner.setdefault(scene.prefix.owners[path], []).append(path)
    for package, files in by_owner.items():
        count = f"{len(files)} binaries" if len(files) > 1 else "a binary"
        details = (f"{scene.prefix.short(path)}: {problems[path]}." for path in files[:10])
        yield scene.judge(
            RULE,
            Severity.ERROR,
            [package.name],
            message="\n".join([f"{package} has {count} that cannot be parsed.", *details]),
            remedy="Build or download it again. Suspect any step that strips, patches or copies binaries as text.",
            files=files,
            effects=impacts.of_files(scene, files).effects(),
        )


def _problems(scene: Scene) -> dict[str, str]:
    """Return what is wrong with each judged file that does not parse, and with each that stood in a load's way."""
    problems = {path: native.error for path, native in scene.natives.items() if native.error}
    for process in scene.processes:
        for link in process.links:
            if link.unfit and link.unfit in scene.prefix.owners and link.image and link.image.assumed:
                native = scene.prefix.native(link.unfit) or Native()
                if not native.slices:
                    problems[link.unfit] = native.error or "it is not a loadable library"
    return problems
