"""What rules look at, and what they return."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from libclash.engine.imports.finder import Module
from libclash.engine.imports.lacks import Missing
from libclash.engine.imports.modules import Modules
from libclash.engine.loaders.base import Machine
from libclash.engine.loaders.process import Cause, Failure, Image, Phase, Process
from libclash.engine.loaders.system import System
from libclash.knowledge import runtimes
from libclash.model.request import Imports, Request
from libclash.model.results import Finding, FindingPart, Location, Severity, Verdict
from libclash.packages.binaries.model import Binary, Native
from libclash.packages.sources import holders
from libclash.packages.sources.package import Form, Package
from libclash.packages.sources.prefix import Prefix
from libclash.support import paths
from libclash.support.demangle import demangle

Effects = Mapping[Imports, Verdict]
_LONGEST_SYMBOL = 160


@dataclass(frozen=True)
class Judgement:
    finding: Finding
    effects: Effects = field(default_factory=dict)
    """How it moves the verdict of each order."""
    failures: tuple[Failure, ...] = ()
    """The failed loads behind it, for a repair to work from."""


class Encounter(NamedTuple):
    """A load that opened a file, or passed over it as unfit."""

    number: int
    """Its place among all encounters, process by process."""
    process: Process
    cause: Cause


@dataclass
class Scene:
    request: Request
    prefix: Prefix
    system: System
    modules: Modules
    processes: list[Process]
    natives: dict[str, Native]
    """The native files of the judged packages."""
    machine: Machine
    unimportable: list[tuple[Module, Missing]]
    """The public modules that no order imports and that fail, with what each lacks."""

    @functools.cached_property
    def binaries(self) -> dict[str, Binary]:
        """The judged files and all others of the prefix that some process loads, each as this platform's slice."""
        binaries = {}
        for path in self.natives:
            binary = self.prefix.binary(path)
            if binary:
                binaries[path] = binary
        for process in self.processes:
            for image in (*process.images, *process.dropped):
                if image.inside and image.binary:
                    binaries[image.path] = image.binary
        return binaries

    @functools.cached_property
    def encounters(self) -> dict[str, list[Encounter]]:
        """By the file's path."""
        encounters: dict[str, list[Encounter]] = {}
        numbers = itertools.count()
        for process in self.processes:
            met = [(image.path, image.cause) for image in (*process.images, *process.dropped)]
            met += [(link.unfit, link.cause) for link in process.links if link.unfit and not link.reused]
            for path, cause in met:
                encounters.setdefault(path, []).append(Encounter(next(numbers), process, cause))
        return encounters

    @functools.cached_property
    def present(self) -> frozenset[str]:
        """The names of the packages and of the Python distributions in them."""
        names = (name for package in self.prefix.packages for name in (package.name, *package.distributions))
        return frozenset(map(canonicalize_name, names))

    def are_alternatives(self, first: Image, second: Image) -> bool:
        """Whether two files look like builds of one module, say for different processors, of which one is imported."""
        was_opened_on_its_own = second.cause.target == second.path and second.cause.phase is not Phase.IMPORT
        if not was_opened_on_its_own or paths.parent(first.path) != paths.parent(second.path):
            return False
        shorter, longer = sorted((runtimes.stem(first.path), runtimes.stem(second.path)), key=len)
        first_word = shorter.lstrip("_").partition("_")[0]
        return first_word in longer

    def judged_binaries(self) -> Iterator[tuple[Package, dict[str, Binary]]]:
        """Yield each judged package with its binaries by path."""
        judged = {path: binary for path, binary in self.binaries.items() if self.prefix.owners[path].judged}
        return self.by_owner(judged)

    def by_owner(self, binaries: Mapping[str, Binary]) -> Iterator[tuple[Package, dict[str, Binary]]]:
        grouped: dict[Package, dict[str, Binary]] = {}
        for path, binary in binaries.items():
            grouped.setdefault(self.prefix.owners[path], {})[path] = binary
        return iter(grouped.items())

    def owner_name(self, path: str) -> str:
        owner = self.prefix.owners.get(path)
        return owner.name if owner else "system"

    @functools.cached_property
    def _given_paths(self) -> set[Path]:
        return set(holders.expand(self.request.targets))

    def is_readers_own(self, package: Package) -> bool:
        """Whether the reader is this package's author. One who names a project, an environment or a spec is a user."""
        if self.request.as_author or self.request.building:
            return package.judged
        return package.form is not Form.INSTALLED and package.origin in self._given_paths

    def judge(
        self,
        rule: str,
        severity: Severity,
        key: Iterable[str],
        *,
        message: str,
        remedy: str,
        files: Iterable[str],
        for_users: str = "",
        is_about_other_machines: bool = False,
        effects: Effects | None = None,
        location: Location | None = None,
        owners: Iterable[Package] = (),
        mendable: bool = False,
        symbols: Iterable[str] = (),
        parts: Iterable[FindingPart] = (),
        failures: Iterable[Failure] = (),
    ) -> Judgement:
        """Make a finding. `key` makes its id, so it holds no version, hash or Python tag. `symbols` are mangled.

        With `for_users`, `remedy` is what the package's author can do, and a user is spared it.
        `is_about_other_machines` marks a fault that breaks only systems or Pythons which nobody asked about.
        A user gets that as a note.
        """
        involved = tuple(dict.fromkeys(files))
        packages = [*owners, *filter(None, map(self.prefix.owners.get, involved))]
        is_for_author = any(map(self.is_readers_own, packages))
        if for_users and is_for_author:
            remedy = f"Maintainers: {_as_clause(remedy)} Users: {_as_clause(for_users)}"
        elif for_users:
            remedy = for_users
        if is_about_other_machines and not is_for_author:
            severity = Severity.NOTE
        if mendable and any(package.form is not Form.LOOSE for package in packages):
            remedy = f"{remedy} To mend it: {self._fix_command()}"
        finding = Finding(
            finding_id(rule, key),
            rule,
            severity,
            message,
            self.prefix.layout.group,
            involved,
            tuple(dict.fromkeys(package.name for package in packages)),
            remedy,
            location,
            symbols=tuple(dict.fromkeys(map(demangle, symbols))),
            parts=tuple(parts),
        )
        return Judgement(finding, effects or {}, tuple(failures))

    def _fix_command(self) -> str:
        words = ["libclash fix", self.request.arguments()]
        if not self.request.building:
            words.append("--in-place" if self._is_only_an_environment() else "-o fixed")
        return " ".join(filter(None, words))

    def _is_only_an_environment(self) -> bool:
        has_files = bool(self.request.pip) or any(target.is_file() for target in self.request.targets)
        return self.prefix.layout.root is not None and not has_files

    def chain(self, image: Image) -> str:
        """Return how an image came to be loaded, as `import a -> a/_core.so -> libx.so`."""
        steps = [f"import {name}" for name in image.cause.modules[:1]]
        for ancestor in reversed(list(image.ancestry())):
            if ancestor.path:
                steps.append(self.prefix.short(ancestor.path))
        return " -> ".join(steps)


def _as_clause(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]


def finding_id(rule: str, key: Iterable[str]) -> str:
    return ":".join([rule, *key])


def listing(names: Iterable[str], most: int = 4) -> str:
    """Return the first few names, and how many more there are."""
    unique = list(dict.fromkeys(names))
    shown = ", ".join(unique[:most])
    if len(unique) > most:
        return f"{shown} and {len(unique) - most} more"
    return shown


def symbol_listing(symbols: Iterable[str], most: int = 3) -> str:
    """Return `listing` for symbols, demangled. A template's name can fill a page, so a long one is cut."""
    unique = list(dict.fromkeys(symbols))
    readable = [_shortened(demangle(symbol)) for symbol in unique[:most]]
    shown = ", ".join(readable)
    if len(unique) > most:
        return f"{shown} and {len(unique) - most} more"
    return shown


def _shortened(symbol: str) -> str:
    return symbol if len(symbol) <= _LONGEST_SYMBOL else symbol[:_LONGEST_SYMBOL] + "..."


def counted(count: int, noun: str) -> str:
    """Return "a symbol" or "3 symbols"."""
    return f"a {noun}" if count == 1 else f"{count} {noun}s"


def spell(imports: Imports) -> str:
    """Return an order as the Python line that makes it."""
    if not imports:
        return "loading them together"
    return "`" + "; ".join(f"import {name}" for name in imports) + "`"
