"""The files of a feedstock. Nothing outside its folder is read, so a link cannot bring a secret into a report."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from libclash.support.errors import TargetError
from libclash.support.files import decode_text

_RECIPE_NAMES = ("meta.yaml", "recipe.yaml")
_RECIPE_FOLDERS = ("recipe", "conda.recipe", "conda-recipe", ".")
_LARGEST_FILE = 4 << 20


class RecipeError(TargetError):
    """A file of the feedstock cannot be understood."""


@dataclass(frozen=True)
class Folder:
    root: Path
    recipe: str
    """The recipe file. Like every name here, it is relative to the root and has forward slashes."""
    edits: Mapping[str, bytes] = field(default_factory=dict)
    """Contents that stand in for those on disk."""

    @property
    def is_v1(self) -> bool:
        return self.recipe.endswith("recipe.yaml")

    def beside_recipe(self, name: str) -> str:
        return str(PurePosixPath(self.recipe).parent / name.replace("\\", "/"))

    def has(self, name: str) -> bool:
        return name in self.edits or os.path.isfile(self.root / name)

    def holds(self, path: Path) -> bool:
        """Whether a path lies within the feedstock once its links are followed."""
        return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.root))

    def data(self, name: str) -> bytes:
        if name in self.edits:
            return self.edits[name]
        path = self.root / name
        if not self.holds(path):
            raise RecipeError(f"{name} leads out of the feedstock")
        if not self.has(name):
            raise RecipeError(f"{name} does not exist")
        if path.stat().st_size > _LARGEST_FILE:
            raise RecipeError(f"{name} is larger than {_LARGEST_FILE >> 20} MiB")
        return path.read_bytes()

    def text(self, name: str) -> str:
        return decode_text(self.data(name))

    def names(self, folder: str, pattern: str) -> list[str]:
        return sorted(path.relative_to(self.root).as_posix() for path in (self.root / folder).glob(pattern))


def locate(path: Path) -> Folder:
    """Take a feedstock, its recipe folder, its recipe file, or a recipe that has no feedstock."""
    if not path.exists():
        raise TargetError(f"{path} does not exist")
    root = (path if path.is_dir() else path.parent).resolve()
    if root.name == "recipe" and any((root.parent / name).exists() for name in (".ci_support", "conda-forge.yml")):
        root = root.parent
    for folder in _RECIPE_FOLDERS:
        found = [str(PurePosixPath(folder, name)) for name in _RECIPE_NAMES if (root / folder / name).is_file()]
        if not found:
            continue
        feedstock = Folder(root, found[0])
        if feedstock.has("conda-forge.yml") and "rattler-build" in feedstock.text("conda-forge.yml"):
            return Folder(root, found[-1])
        return feedstock
    raise TargetError(f"{path} is not a feedstock: it has no recipe/meta.yaml or recipe/recipe.yaml")
