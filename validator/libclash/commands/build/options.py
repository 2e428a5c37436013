"""What to build, beyond the platform and Python of the request."""

import enum
from dataclasses import dataclass
from pathlib import Path

from libclash.model.results import Skipped


class BuildKind(enum.StrEnum):
    WHEEL = "wheel"
    CONDA = "conda"


@dataclass(frozen=True)
class BuildOptions:
    output: Path
    kind: BuildKind | str | None = None
    """None means conda packages for a recipe, and a wheel for a project."""
    variant_files: tuple[Path, ...] = ()
    llvm_openmp: bool = False
    exclude_openmp: bool = False

    @property
    def log(self) -> Path:
        return self.output / "libclash-build.log"


@dataclass(frozen=True)
class Built:
    artifacts: tuple[Path, ...]
    skipped: tuple[Skipped, ...] = ()
    needs: tuple[str, ...] = ()
    """The conda packages that must supply what was left out of a wheel."""
