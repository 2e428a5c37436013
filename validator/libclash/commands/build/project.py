"""What a folder holds that can be built."""

from dataclasses import dataclass
from pathlib import Path

import tomli

from libclash.support.errors import UsageError
from libclash.support.files import decode_text

META_YAML = "meta.yaml"
RECIPE_YAML = "recipe.yaml"
_RECIPE_FOLDERS = ("recipe", "conda.recipe", "conda-recipe")


@dataclass(frozen=True)
class BuildProject:
    folder: Path
    recipe: Path | None
    """The recipe's file, in the folder or in the usual subfolder."""
    is_python: bool

    @property
    def prefers_conda(self) -> bool:
        return self.recipe is not None and (self.recipe.parent == self.folder or not self.is_python)


def is_python_project(folder: Path) -> bool:
    if (folder / "setup.py").is_file():
        return True
    try:
        tables = tomli.loads(decode_text((folder / "pyproject.toml").read_bytes()))
    except OSError:
        return False
    except tomli.TOMLDecodeError:
        return True  # Building it will say what is wrong.
    return "build-system" in tables or "project" in tables


def _inspect(path: Path) -> BuildProject | None:
    path = path.resolve()
    if path.is_file() and path.name in (META_YAML, RECIPE_YAML):
        return BuildProject(path.parent, path, is_python_project(path.parent))
    folder = path
    if path.is_file() and path.name in ("pyproject.toml", "setup.py"):
        folder = path.parent
    candidates = (folder / inner / name for inner in ("", *_RECIPE_FOLDERS) for name in (RECIPE_YAML, META_YAML))
    project = BuildProject(folder, next(filter(Path.is_file, candidates), None), is_python_project(folder))
    return project if project.recipe or project.is_python else None


def is_buildable(path: Path) -> bool:
    """Whether `path` is a conda recipe, a feedstock or a Python project, or the main file of one."""
    return _inspect(path) is not None


def find(path: Path) -> BuildProject:
    if not path.exists():
        raise UsageError(f"{path} does not exist")
    project = _inspect(path)
    if project:
        return project
    raise UsageError(
        f"{path} has nothing to build: no meta.yaml, recipe.yaml or setup.py, and no pyproject.toml with a "
        "[build-system] or [project] table"
    )
