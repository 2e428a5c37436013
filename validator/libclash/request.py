"""What the user asked to have judged."""

import enum
import shlex
from dataclasses import dataclass
from pathlib import Path

from libclash.errors import UsageError
from libclash.platforms import Platform
from libclash.pythons import Interpreter
from libclash.redaction import redact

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
        """Return the command-line words that ask for the same, to quote in a remedy. Secrets are left out."""
        words = [str(target) for target in self.targets]
        orders = [",".join(order) for order in self.orders]
        repeated = {"--pip": self.pip, "--conda": self.conda, "--channel": self.channels, "--order": orders}
        for flag, values in repeated.items():
            for value in values:
                words += [flag, value]
        switches = {"--deps": self.deps, "--building": self.building}
        words += [flag for flag, is_on in switches.items() if is_on]
        single = {
            "--index-url": self.index_url,
            "--platform": self.platform,
            "--python": self.python,
            "--system": self.system,
        }
        for flag, choice in single.items():
            if choice:
                words += [flag, str(choice)]
        return shlex.join(map(redact, words))


def parse_order(text: str) -> Imports:
    modules = tuple(module.strip() for module in text.split(","))
    if not all(part.isidentifier() for module in modules for part in module.split(".")):
        raise UsageError(f"'{text}' is not an import order. Give module names with commas between, as in numpy,torch.")
    return modules
