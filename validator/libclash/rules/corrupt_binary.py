"""A binary that cannot be parsed."""

from collections.abc import Iterator

from libclash.results import Severity
from libclash.rules import impact as impacts
from libclash.rules.scene import Judgement, Scene
from libclash.sources.package import Package

RULE = "corrupt-binary"


def run(scene: Scene) -> Iterator[Judgement]:
    prefix = scene.prefix
    problems = {path: native.error for path, native in scene.natives.items() if native.error}
    for link in (link for process in scene.processes for link in process.links):
        if link.unfit and link.unfit in prefix.owners and link.image and link.image.assumed:
            native = prefix.native(link.unfit)
            if native is None or not native.slices:
                problems[link.unfit] = (native and native.error) or "it is not a loadable library"
    grouped: dict[Package, list[str]] = {}
    for path in problems:
        grouped.setdefault(prefix.owners[path], []).append(path)
    for package, files in grouped.items():
        count = f"{len(files)} binaries" if len(files) > 1 else "a binary"
        details = (f"{prefix.short(path)}: {problems[path]}." for path in files[:10])
        yield scene.judge(
            RULE,
            Severity.ERROR,
            [package.name],
            message="\n".join([f"{package} has {count} that cannot be parsed.", *details]),
            remedy="Build or download it again. Suspect any step that strips, patches or copies binaries as text.",
            files=files,
            effects=impacts.of_files(scene, files).effects(),
        )
