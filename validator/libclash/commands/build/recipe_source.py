"""The source tree of a recipe, from which to build a wheel."""

import json
import re
from pathlib import Path
from typing import Any

from libclash.commands.build import conda_packages
from libclash.commands.build.log import BuildError, Log
from libclash.commands.build.options import BuildOptions
from libclash.commands.build.project import META_YAML, is_python_project
from libclash.model.request import Request
from libclash.support.errors import UsageError
from libclash.support.files import decode_text

# A source section that is one literal path and nothing else.
_ONLY_A_PATH = re.compile(r"^source: *\n[ -]+path: *(['\"]?)([^{}#\n]+?)\1 *$(?=\s*\Z|\s*\n[a-z])", re.MULTILINE)


def fetch(recipe: Path, request: Request, options: BuildOptions, log: Log, scratch: Path) -> Path:
    """Return the Python project in the recipe's source. All but a plain path is fetched by the recipe's builder."""
    plain_path = _ONLY_A_PATH.search(decode_text(recipe.read_bytes()))
    if plain_path:
        tree = (recipe.parent / plain_path[2]).resolve()
    elif recipe.name == META_YAML:
        arguments = conda_packages.conda_build_arguments(recipe, request, options, scratch / "bld")
        conda_packages.run_builder(log, "Fetching the source", recipe, [*arguments, "--source"])
        tree = next(scratch.glob("bld/*/work"), scratch / "bld")
    else:
        tree = _with_rattler_build(recipe, request, options, log, scratch)
    if is_python_project(tree):
        return tree
    inner = [folder for folder in sorted(tree.glob("*")) if is_python_project(folder)]
    if len(inner) != 1:
        raise UsageError(
            f"the source of {recipe} has no pyproject.toml or setup.py at its top. "
            "Give the project's folder in place of the recipe."
        )
    return inner[0]


def _with_rattler_build(recipe: Path, request: Request, options: BuildOptions, log: Log, scratch: Path) -> Path:
    """Return the fetched source tree.

    rattler-build has no command that only fetches. So render the recipe, and build one that is nothing but its sources.
    """
    arguments = conda_packages.rattler_build_arguments(recipe, request, options, scratch / "rendered")
    start = log.path.stat().st_size
    conda_packages.run_builder(log, "Rendering the recipe", recipe, [*arguments, "--render-only", "--quiet"])
    printed = decode_text(log.path.read_bytes()[start:])
    try:
        outputs = json.JSONDecoder().raw_decode(printed, printed.index("\n[") + 1)[0]
        sources = next(filter(None, (output["recipe"].get("source") for output in outputs)), None)
    except (ValueError, KeyError) as error:
        raise BuildError(f"cannot read what rattler-build rendered. The full log is {log.path}") from error
    if not sources:
        raise UsageError(f"{recipe} has no source to build a wheel from")
    bare = scratch / "sources" / recipe.name
    bare.parent.mkdir()
    package = {"name": "sources", "version": "0"}
    anchored = [_anchored(source, recipe.parent) for source in sources]
    bare.write_text(json.dumps({"package": package, "source": anchored}))
    arguments = ["build", "--recipe", bare, "--output-dir", scratch / "bld", "--keep-build", "--log-style", "plain"]
    conda_packages.run_builder(log, "Fetching the source", bare, arguments)
    return next(scratch.glob("bld/bld/*/work"), scratch / "bld")


def _anchored(source: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return the source with its relative paths resolved against the recipe's folder."""
    anchored = source | {"patches": [str(folder / patch) for patch in source.get("patches", ())]}
    if "path" in source:
        anchored["path"] = str(folder / source["path"])
    return anchored
