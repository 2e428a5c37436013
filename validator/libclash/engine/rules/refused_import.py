"""A module raises an exception as it is imported: on this platform, with this Python or beside these packages."""

from collections.abc import Iterator

from libclash.engine.imports.lacks import Lack
from libclash.engine.rules import gaps
from libclash.engine.rules.scene import Judgement, Scene

RULE = "refused-import"


def run(scene: Scene) -> Iterator[Judgement]:
    for gap in gaps.of(scene, [Lack.CONSENT]):
        raises = (
            f"{scene.prefix.short(each.needed_by)}:{each.line} raises {each.name}" for each in gap.missing.values()
        )
        yield gap.judge(
            scene,
            RULE,
            [gap.package.name],
            summary=f"{gap.package} refuses to be imported on {scene.prefix.layout.group}, beside these packages.",
            details=raises,
            remedy="Say in the package's tags and requirements what that code tests for.",
            for_users=f"Meet that test, or install another release of {gap.package.name}.",
        )
