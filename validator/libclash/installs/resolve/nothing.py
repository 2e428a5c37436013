"""Targets with nothing in them to judge. Passing those would be a claim about nothing."""

import shlex
from pathlib import Path

from libclash.model.request import Request
from libclash.model.results import Skipped
from libclash.packages.sources.holders import packages_in_folder
from libclash.packages.sources.package import Source
from libclash.support.errors import TargetError

_BUILD_FILES = ("pyproject.toml", "setup.py", "meta.yaml", "recipe.yaml", "recipe/meta.yaml", "recipe/recipe.yaml")


def without_empty(sources: list[Source], request: Request) -> tuple[list[Source], list[Skipped]]:
    """Return the sources to judge, and the empty files among them, such as an sdist beside its wheels."""
    has_others = bool(request.pip or request.conda) or any(not source.is_empty for source in sources)
    kept = []
    skipped = []
    for source in sources:
        # `smoke` can run a folder of pure Python, and packages can go into an empty environment.
        has_a_use = source.path.is_dir() and (request.needs_python or (has_others and source.is_environment))
        if not source.is_empty or has_a_use:
            kept.append(source)
        elif has_others and not source.path.is_dir():
            skipped.append(Skipped(str(source.path), "it holds no package and no binary"))
        else:
            raise TargetError(_explanation(source))
    return kept, skipped


def _explanation(source: Source) -> str:
    path = source.path
    if source.is_environment:
        return f"nothing is installed in the environment {path}. Name a package, or use --pip or --conda."
    sentences = [f"{path} holds no package and no binary, so there is nothing to judge."]
    if path.is_dir():
        sentences += _suggestions(path)
    return " ".join(sentences)


def _suggestions(folder: Path) -> list[str]:
    sentences = []
    if (folder / "dist").is_dir() and packages_in_folder(folder / "dist"):
        sentences.append(f"For its built packages: `libclash check {_typed(folder / 'dist')}`.")
    build_file = next((name for name in _BUILD_FILES if (folder / name).is_file()), None)
    if build_file:
        sentences.append(f"To build its {build_file} and judge the result: `libclash gate {_typed(folder)}`.")
    return sentences or ["Name a wheel, a conda package or an environment, or use --pip or --conda."]


def _typed(path: Path) -> str:
    return shlex.quote(str(path))
