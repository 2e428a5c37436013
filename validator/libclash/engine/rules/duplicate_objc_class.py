"""Two images in one process define the same Objective-C class."""

from collections.abc import Iterator
from typing import NamedTuple

from libclash.engine.loaders.process import Image
from libclash.engine.rules.scene import Judgement, Scene, listing, spell
from libclash.model.request import Imports
from libclash.model.results import Severity, Verdict

RULE = "duplicate-objc-class"


class _Meeting(NamedTuple):
    order: Imports
    class_name: str
    earlier: Image
    later: Image


def run(scene: Scene) -> Iterator[Judgement]:
    by_owners: dict[tuple[str, ...], list[_Meeting]] = {}
    for meeting in _meetings(scene):
        owners = {scene.owner_name(meeting.earlier.path), scene.owner_name(meeting.later.path)}
        by_owners.setdefault(tuple(sorted(owners)), []).append(meeting)
    for owner_names, meetings in by_owners.items():
        files = [image.path for meeting in meetings for image in (meeting.earlier, meeting.later)]
        classes = list(dict.fromkeys(meeting.class_name for meeting in meetings))
        subject = f"{len(classes)} Objective-C classes are" if len(classes) > 1 else "An Objective-C class is"
        yield scene.judge(
            RULE,
            Severity.WARNING,
            ["+".join(owner_names)],
            message=f"{subject} defined twice after {spell(meetings[0].order)}: {listing(classes, 3)}.\n"
            f"They are in {listing(map(scene.prefix.describe, files))}. Class names are global, so one copy's code may "
            "get the other's objects.",
            remedy="Load one copy of the library, or build each with a class prefix of its own.",
            files=files,
            effects={meeting.order: Verdict.RISK for meeting in meetings},
        )


def _meetings(scene: Scene) -> Iterator[_Meeting]:
    for process in scene.processes:
        first_definers: dict[str, Image] = {}
        for image in process.images:
            for class_name in image.binary.objc_classes if image.binary else ():
                earlier = first_definers.setdefault(class_name, image)
                if earlier is not image and not scene.are_alternatives(earlier, image):
                    yield _Meeting(process.imports, class_name, earlier, image)
