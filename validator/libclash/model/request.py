"""What the user asked to have judged."""

import itertools
import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path

from libclash.model.machine import MachineSpec
from libclash.model.platforms import Platform
from libclash.model.pythons import Interpreter
from libclash.support.errors import UsageError
from libclash.support.redaction import redact

Imports = tuple[str, ...]


@dataclass(frozen=True)
class Request:
    targets: tuple[Path, ...] = ()
    pip: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    deps: bool = False
    channels: tuple[str, ...] = ()
    index_url: str | None = None
    platforms: tuple[Platform, ...] = ()
    pythons: tuple[Interpreter, ...] = ()
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    """A project's dependency groups, beside those that its tool installs by default."""
    default_groups: bool = True
    all_extras: bool = False
    all_groups: bool = False
    environment: str | None = None
    """One of a pixi project's."""
    orders: tuple[Imports, ...] = ()
    building: bool = False
    machine: MachineSpec = field(default_factory=MachineSpec)
    needs_python: bool = False
    """Solve with a Python even if no package asks for one, because the set is to be run."""
    as_author: bool = False
    """The reader answers for the packages that are named, even by a spec. So it is with `gate` and `audit`."""

    @property
    def platform(self) -> Platform | None:
        """The platform of a request that has one at most, as those from `each` do."""
        (platform,) = self.platforms or (None,)
        return platform

    @property
    def python(self) -> Interpreter | None:
        (python,) = self.pythons or (None,)
        return python

    def only(self, platform: Platform | None, python: Interpreter | None) -> "Request":
        """Return the request for one platform and one Python. None leaves the choice to the targets."""
        return replace(self, platforms=(platform,) if platform else (), pythons=(python,) if python else ())

    def each(self) -> list["Request"]:
        """Return a request for each combination of the platforms and the Pythons."""
        combinations = itertools.product(self.platforms or [None], self.pythons or [None])
        return [self.only(platform, python) for platform, python in combinations]

    def arguments(self) -> str:
        """Return the command-line words that ask for the same, to quote in a remedy. Secrets are left out."""
        words = [str(target) for target in self.targets]
        orders = [",".join(order) for order in self.orders]
        repeated = {
            "--pip": self.pip,
            "--conda": self.conda,
            "--channel": self.channels,
            "--order": orders,
            "--extra": self.extras,
            "--group": self.groups,
        }
        for flag, values in repeated.items():
            for value in values:
                words += [flag, value]
        switches = {"--deps": self.deps, "--building": self.building}
        switches |= {"--all-extras": self.all_extras, "--all-groups": self.all_groups}
        switches["--no-default-groups"] = not self.default_groups
        words += [flag for flag, is_on in switches.items() if is_on]
        choices = [
            ("--environment", self.environment),
            ("--index-url", self.index_url),
            *(("--platform", platform) for platform in self.platforms),
            *(("--python", python) for python in self.pythons),
        ]
        for flag, choice in choices:
            if choice:
                words += [flag, str(choice)]
        words += self.machine.arguments()
        return " ".join(map(_as_typed, ["", *words], words))


def _as_typed(word_before: str, word: str) -> str:
    """Any part of a URL may be a secret, so a variable stands in for it."""
    if redact(word) == word:
        return shlex.quote(word)
    return {"--index-url": '"$INDEX_URL"', "--channel": '"$CHANNEL"'}.get(word_before, shlex.quote(redact(word)))


def parse_order(text: str) -> Imports:
    modules = tuple(module.strip() for module in text.split(","))
    if not all(part.isidentifier() for module in modules for part in module.split(".")):
        raise UsageError(f"'{text}' is not an import order. Give module names with commas between, as in numpy,torch.")
    return modules
