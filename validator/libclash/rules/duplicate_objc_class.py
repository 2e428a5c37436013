"""Two images in one process define the same Objective-C class."""

from collections.abc import Iterator

from libclash.loaders.process import Image
from libclash.request import Imports
from libclash.results import Severity, Verdict
from libclash.rules.scene import Judgement, Scene, listing, spell

RULE = "duplicate-objc-class"


def run(scene: Scene) -> Iterator[Judgement]:
    meetings: dict[tuple[str, ...], list[tuple[Imports, Image, Image, str]]] = {}
    for process in scene.processes:
        first: dict[str, Image] = {}
        for image in process.images:
            for name in image.binary.objc_classes if image.binary else ():
                if (earlier := first.setdefault(name, image)) is not image and not scene.are_alternatives(
                    earlier, image
                ):
                    owners = tuple(sorted({scene.owner_name(earlier.path), scene.owner_name(image.path)}))
                    meetings.setdefault(owners, []).append((process.imports, earlier, image, name))
    for owners, found in meetings.items():
        files = list(dict.fromkeys(image.path for _, earlier, later, _ in found for image in (earlier, later)))
        classes = list(dict.fromkeys(name for *_, name in found))
        count = f"{len(classes)} Objective-C classes are" if len(classes) > 1 else "An Objective-C class is"
        yield scene.judge(
            RULE,
            Severity.WARNING,
            ["+".join(owners)],
            message=f"{count} defined twice after {spell(found[0][0])}: "
            f"{listing(classes, 3)}.\n"
            f"They are in {listing(map(scene.prefix.describe, files))}. Class names are global, so one copy's code may "
            "get the other's objects.",
            remedy="Load one copy of the library, or build each with a class prefix of its own.",
            files=files,
            effects={imports: Verdict.RISK for imports, *_ in found},
        )
