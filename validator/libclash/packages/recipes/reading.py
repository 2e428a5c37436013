"""Reading a whole feedstock. Jinja's sandbox does not bound time or memory, so a child process does the work."""

import contextlib
import pickle
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from libclash.model.results import Skipped
from libclash.packages.recipes import documents, recipe, templates, variants
from libclash.packages.recipes.folder import Folder, RecipeError
from libclash.packages.recipes.recipe import RecipeOutput

MOST_SECONDS = 120
_MOST_CPU_SECONDS = 30
_MOST_MEMORY = 1 << 30
# -P keeps the working directory, which may be the feedstock, off the module path.
_CHILD = "import sys; sys.path.append(sys.argv[1]); from libclash.packages.recipes.reading import serve; serve()"


@dataclass(frozen=True)
class Feedstock:
    folder: Folder
    outputs: tuple[RecipeOutput, ...]
    """Every output under every variant."""
    skipped: tuple[Skipped, ...]
    jobs: tuple[str, ...]
    """The labels of the CI jobs under which the recipe could be rendered."""


def read(folder: Folder, seconds: float = MOST_SECONDS, values: Mapping[str, str] | None = None) -> Feedstock:
    """Read the recipe under each CI job's variants, or only under the variant that `values` give."""
    question = pickle.dumps((folder, values))
    command = [sys.executable, "-P", "-c", _CHILD, str(Path(__file__).parents[3])]
    if sys.flags.isolated:
        command.insert(1, "-I")
    try:
        done = subprocess.run(command, input=question, capture_output=True, timeout=seconds, check=False)
    except subprocess.TimeoutExpired:
        raise RecipeError(f"{folder.recipe} was still being rendered after {seconds:g} seconds") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it takes too much time or memory"
        raise RecipeError(f"{folder.recipe} cannot be rendered: {cause}")
    result: Feedstock | RecipeError = pickle.loads(done.stdout)
    if isinstance(result, RecipeError):
        raise result
    return result


def serve() -> None:
    """The child's side: read the question from standard input, and write its Feedstock or an error."""
    if sys.platform != "win32":
        import resource

        for limit, most in ((resource.RLIMIT_AS, _MOST_MEMORY), (resource.RLIMIT_CPU, _MOST_CPU_SECONDS)):
            with contextlib.suppress(ValueError, OSError):  # macOS refuses to limit memory.
                resource.setrlimit(limit, (most, most))
    result: Feedstock | RecipeError
    try:
        result = _read_here(*pickle.load(sys.stdin.buffer))
    except RecipeError as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)


def _read_here(folder: Folder, values: Mapping[str, str] | None) -> Feedstock:
    skipped: list[Skipped] = []
    outputs: list[RecipeOutput] = []
    source = folder.text(folder.recipe)
    v1_document = documents.parse(source, folder.recipe) if folder.is_v1 else None
    found = [variants.given(values)] if values else variants.read(folder, skipped)
    failures = []
    jobs = []
    for variant in found:
        names = templates.names_for(variant.values)
        try:
            if v1_document is None:
                document = templates.render_meta(source, names, folder.recipe)
            else:
                document = templates.render_v1(v1_document, names, folder.recipe)
            outputs += recipe.OutputReader(folder, variant, skipped).outputs(document)
            jobs.append(variant.label)
        except RecipeError as error:
            failures.append(Skipped(f"the variant {variant.label}", str(error)))
    if len(failures) == len(found):
        raise RecipeError((failures or skipped)[0].why)
    if not outputs:
        skipped.append(Skipped("the recipe", "it is skipped under every variant"))
    return Feedstock(folder, tuple(outputs), tuple(dict.fromkeys([*skipped, *failures])), tuple(dict.fromkeys(jobs)))
