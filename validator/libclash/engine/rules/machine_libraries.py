"""For `missing-library`: a package looks for a library of the machine, and fails without it."""

from collections.abc import Iterator
from dataclasses import replace

from libclash.engine.imports.lacks import Lack
from libclash.engine.rules import gaps
from libclash.engine.rules.scene import Judgement, Scene
from libclash.knowledge import runtimes
from libclash.packages.sources.package import Form


def judge(scene: Scene, rule: str) -> Iterator[Judgement]:
    for gap in gaps.of(scene, [Lack.SYSTEM_LIBRARY]):
        # What this machine lacks stops an environment on it. A package file may be meant for another machine.
        if not scene.system.is_image and gap.package.form is not Form.INSTALLED:
            gap.missing = {name: replace(missing, is_certain=False) for name, missing in gap.missing.items()}
        name = gap.first.name
        remedy = f"Install the system package that holds {name}."
        if gap.package.is_conda:
            remedy = f"Install the conda package that holds {name}, and add it to the recipe's `run` requirements."
        yield gap.judge(
            scene,
            rule,
            [gap.package.name, runtimes.stem(name)],
            summary=f"{gap.package} needs the machine's {name}, which no package here provides.",
            details=[f"{scene.prefix.short(gap.first.needed_by)} looks for it, and raises if there is none."],
            remedy=remedy,
            condition="on a machine without it",
        )
