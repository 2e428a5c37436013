"""Where in the repository a finding is shown. GitHub shows nothing on a file that lives only inside a package."""

import os
import re
from pathlib import Path

from libclash.engine.rules import catalogue
from libclash.model.results import Finding, Location
from libclash.support.files import decode_text

_RECIPES = (
    *("recipe/meta.yaml", "recipe/recipe.yaml", "meta.yaml", "recipe.yaml"),
    *("pyproject.toml", "setup.py", "environment.yml", "requirements.txt"),
)


class Anchors:
    """Paths are relative to the workflow's workspace, or else to the working directory."""

    def __init__(self) -> None:
        self._root = Path(os.environ.get("GITHUB_WORKSPACE") or Path.cwd())
        self._recipe = next(filter(None, map(self._in_repository, _RECIPES)), None)
        self._lines = decode_text((self._root / self._recipe).read_bytes()).split("\n") if self._recipe else []

    def of(self, finding: Finding) -> Location | None:
        """Return a finding's own line if that is in the repository, or else the recipe's."""
        file = self._in_repository(finding.location.file) if finding.location else None
        if finding.location and file:
            return Location(file, max(finding.location.line, 1))
        if finding.location and finding.rule in catalogue.names("recipe"):
            return finding.location
        return self.naming(finding.packages)

    def naming(self, packages: tuple[str, ...]) -> Location | None:
        """Return the recipe's first line that names one of the packages, or its first line."""
        if self._recipe is None:
            return None
        name = re.compile(rf"(?<![\w-])({'|'.join(map(re.escape, packages))})(?![\w-])", re.IGNORECASE)
        found = (number for number, line in enumerate(self._lines, 1) if name.search(line.partition("#")[0]))
        return Location(self._recipe, next(found, 1) if packages else 1)

    def _in_repository(self, file: str) -> str | None:
        if not os.path.isfile(file):
            return None
        path = Path(file).resolve()
        root = self._root.resolve()
        return path.relative_to(root).as_posix() if path.is_relative_to(root) else None
