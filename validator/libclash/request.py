"""What the user asked to have judged."""

import enum
import shlex
from dataclasses import dataclass
from pathlib import Path

from libclash.errors import UsageError
from libclash.platforms import Platform
from libclash.pythons import Interpreter

Imports = tuple[str, ...]


class SystemChoice(enum.StrEnum):
    HOST = "host"
    TAG = "tag"


@dataclass(frozen=True)
class Request:
    targets: tuple[Path, ...] = ()
    pip: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    deps: bool = False
    channels: tuple[str, ...] = ()
    index_url: str | None = None
    platform: Platform | None = None
    python: Interpreter | None = None
    orders: tuple[Imports, ...] = ()
    building: bool = False
    system: SystemChoice | None = None
    needs_python: bool = False
    """Solve with a Python even if no package asks for one, because the set is to be run."""

    def arguments(self) -> str:
        """The command-line words that select the same packages, to quote in a remedy."""
        words = [str(target) for target in self.targets]
        for flag, values in (("--pip", self.pip), ("--conda", self.conda), ("--channel", self.channels)):
            words += [word for value in values for word in (flag, value)]
        words += [flag for flag, given in (("--deps", self.deps), ("--building", self.building)) if given]
        if self.platform:
            words += ["--platform", str(self.platform)]
        if self.python:
            words += ["--python", str(self.python)]
        return shlex.join(words)


def parse_order(text: str) -> Imports:
    modules = tuple(module.strip() for module in text.split(","))
    if not all(part.isidentifier() for module in modules for part in module.split(".")):
        raise UsageError(f"'{text}' is not an import order. Give module names with commas between, as in numpy,torch.")
    return modules
