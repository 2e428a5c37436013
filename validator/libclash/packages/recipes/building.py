"""What the recipe that is being built declares, as far as the builder's environment tells."""

import os
from dataclasses import dataclass
from pathlib import Path

from libclash.model.platforms import Platform
from libclash.packages.recipes import reading
from libclash.packages.recipes.folder import locate
from libclash.packages.recipes.recipe import RecipeOutput
from libclash.support.errors import TargetError


@dataclass(frozen=True)
class CurrentOutput:
    """The output whose script is running."""

    output: RecipeOutput
    sharing: tuple[RecipeOutput, ...]
    """It, and the outputs that take their files from its script. Any of them may declare what a file links to."""


def current_output(name: str, platform: Platform) -> CurrentOutput | None:
    """Return None if no builder has named the recipe. A recipe that cannot be read is a TargetError."""
    folder = os.environ.get("RECIPE_DIR")
    if not folder:
        return None
    # The builders export the variant's keys, which are in lower case.
    values = {key: value for key, value in os.environ.items() if key.islower()}
    values["target_platform"] = platform.subdir
    values.setdefault("build_platform", platform.subdir)
    if "PY_VER" in os.environ:
        values.setdefault("python", os.environ["PY_VER"])
    outputs = reading.read(locate(Path(folder)), values=values).outputs
    named = [output for output in outputs if output.name.lower() == name.lower()]
    if not named:
        raise TargetError(f"the recipe has no output called {name}")
    # meta.yaml may describe one package twice: at the top level, and as an output.
    if any(output.keys.output is None or output.is_staging for output in named):
        return CurrentOutput(named[-1], outputs)
    return CurrentOutput(named[-1], tuple(named))
