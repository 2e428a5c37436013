"""A package imports a name or a submodule that another package does not have."""

from collections.abc import Iterator

from libclash.engine.imports.lacks import Lack
from libclash.engine.rules import gaps
from libclash.engine.rules.scene import Judgement, Scene, listing

RULE = "missing-name"


def run(scene: Scene) -> Iterator[Judgement]:
    for gap in gaps.of(scene, [Lack.NAME]):
        user = gap.package
        provider = gap.provider or user
        places = (
            f"{scene.prefix.short(each.needed_by)}:{each.line} imports {each.name}." for each in gap.missing.values()
        )
        yield gap.judge(
            scene,
            RULE,
            [user.name, provider.name],
            summary=f"{user} imports {listing(gap.missing)}, which {provider} does not have.",
            details=places,
            remedy=f"Bound the requirement on {provider.name} to the releases that have it.",
            for_users=f"Install another release of {user.name} or of {provider.name}.",
        )
